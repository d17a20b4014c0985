/* Spawning, despawning, setting, removing, emitting, timers and drawing random numbers, and the
 * world's other methods. Each effect is the call of the core that the bindings would make, in the
 * same order, and the world's journal can take it back. */
#include "bindings/compiler/scalar/compiler.h"

enum {
    /* In nanoseconds. The work of the core is the same in the interpreter, and so is in both. */
    CHANGE_COST = 30,
    CHANGE_SAVING = 90,
    SPAWN_SAVING = 150,
    METHOD_SAVING = 25,
};

/* Resolves an argument, and returns whether it is a type, or a value in a buffer. */
static bool is_value(sk_compiler *c, sk_value *argument) {
    int class;
    *argument = sk_resolve(c, *argument, &class);
    return argument->kind == SK_TYPE || (argument->kind == SK_VALUE && !argument->place);
}

/* Whether is_value() holds for all the arguments from `first` on. */
static bool are_values(sk_compiler *c, sk_call *call, int first) {
    bool are_plain = true;
    for (int i = first; i < call->count; i++) {
        are_plain &= is_value(c, &call->args[i]);
    }
    return are_plain;
}

/* Converts a type, or a value in a buffer, to the core's form. The core copies a value whole if it
 * has no flags for its fields. */
static inline relics_value to_core(sk_value operand) {
    if (operand.kind == SK_TYPE) {
        return (relics_value){.type = ((const rlua_type *)operand.info)->core};
    }
    const sk_buffer *buffer = operand.info;
    relics_value value = buffer->value;
    uint64_t given;
    memcpy(&given, value.given, sizeof given);
    bool is_whole = given == UINT64_MAX / 255 && buffer->shape->field_count <= sizeof given;
    value.given = is_whole ? NULL : value.given;
    return value;
}

/* Converts a helper's operands from `first` on, and returns their number. */
static size_t take_values(const sk_op *op, int first, relics_value *out) {
    for (int i = first; i < op->count; i++) {
        out[i - first] = to_core(op->args[i]);
    }
    return (size_t)(op->count - first);
}

static int outcome_of(sk_machine *m, relics_status status) {
    m->reason = status == RELICS_ERR_BUSY ? "makes an edge that has a validator" : NULL;
    return status == RELICS_OK ? 0 : SK_FAIL;
}

static sk_op *emit_change(sk_compiler *c, sk_helper helper, int to, const sk_value *args,
                          int count) {
    sk_count_saving(c, CHANGE_SAVING);
    return sk_emit_helper(c, helper, CHANGE_COST, to, args, count);
}

static int spawn(sk_machine *m, const sk_op *op) {
    relics_value values[SK_MAX_LIST];
    bool has_prefab = op->count && sk_is_string(op->args[0]);
    const sk_register *name = has_prefab ? sk_arg(m, op, 0) : NULL;
    if (name && (!name->string.length || strlen(name->string.bytes) != name->string.length)) {
        return SK_FAIL;
    }
    const char *prefab = name ? name->string.bytes : NULL;
    size_t count = take_values(op, has_prefab, values);
    return sk_begin_change(m, 0) ? outcome_of(m, relics_spawn(m->core, prefab, values, count,
                                                              &sk_at(m, op->a)->entity))
                                 : SK_FAIL;
}

static void world_spawn(sk_compiler *c, sk_call *call, int detail) {
    (void)detail;
    if (!are_values(c, call, 1 + sk_is_string(call->args[1])) || call->args[0].kind != SK_WORLD) {
        sk_call_foreign_change(c, call);
        return;
    }
    int to = sk_into(c, call->index);
    sk_count_saving(c, SPAWN_SAVING);
    emit_change(c, spawn, to, call->args + 1, call->count - 1);
    sk_give(call, sk_placed(SK_ENTITY, to));
}

/* `d` says whether to patch. */
static int set(sk_machine *m, const sk_op *op) {
    relics_value values[SK_MAX_LIST];
    const relics_entity *entity = &sk_arg(m, op, 0)->entity;
    size_t count = take_values(op, 1, values);
    return sk_begin_change(m, *entity)
               ? outcome_of(m, rl_set_many(m->core, entity, 1, values, count, op->d))
               : SK_FAIL;
}

static void entity_set(sk_compiler *c, sk_call *call, int patch) {
    if (!are_values(c, call, 1) || call->args[0].kind != SK_ENTITY) {
        sk_call_foreign_change(c, call);
        return;
    }
    emit_change(c, set, 0, call->args, call->count)->d = (uint16_t)patch;
    sk_give(call, call->args[0]);
}

static int remove_one(sk_machine *m, const sk_op *op) {
    relics_entity entity = sk_arg(m, op, 0)->entity;
    relics_value what = {.type = ((const rlua_type *)op->args[1].info)->core,
                         .target = op->count > 2 ? sk_arg(m, op, 2)->entity : 0};
    return sk_begin_change(m, entity) ? outcome_of(m, rl_remove_many(m->core, &entity, 1, &what, 1))
                                      : SK_FAIL;
}

static void entity_remove(sk_compiler *c, sk_call *call, int detail) {
    (void)detail;
    const rlua_type *type = sk_storable_type(c, &call->args[1]);
    bool has_target =
        type && type->core->role == RELICS_RELATIONSHIP && call->args[2].kind == SK_ENTITY;
    if (!type || call->args[0].kind != SK_ENTITY || call->count != 2 + has_target) {
        sk_call_foreign_change(c, call);
        return;
    }
    sk_unbind_views(c, type);
    emit_change(c, remove_one, 0, call->args, call->count);
    sk_give(call, call->args[0]);
}

static int despawn(sk_machine *m, const sk_op *op) {
    relics_entity entity = sk_arg(m, op, 0)->entity;
    return sk_begin_change(m, entity) ? outcome_of(m, relics_despawn(m->core, entity)) : SK_FAIL;
}

static void entity_despawn(sk_compiler *c, sk_call *call, int detail) {
    (void)detail;
    if (call->args[0].kind == SK_ENTITY) {
        emit_change(c, despawn, 0, call->args, 1);
    } else if (call->args[0].kind != SK_DEAD) {
        sk_refuse_error(c);
    }
}

/* The outcome is whether it has emitted. An event that names an entity which is not alive must
 * carry the handle, which only world:emit() itself can arrange. */
static int emit(sk_machine *m, const sk_op *op) {
    relics_value event = to_core(op->args[0]);
    const rl_schema *schema = &event.type->schema;
    for (uint32_t i = 0; event.data && schema->has_entities && i < schema->field_count; i++) {
        relics_entity entity = 0;
        if (schema->fields[i].info.kind == RELICS_ENTITY) {
            memcpy(&entity, (const char *)event.data + schema->fields[i].info.offset,
                   sizeof entity);
        }
        if (entity && !relics_alive(m->core, entity)) {
            return false;
        }
    }
    return sk_begin_change(m, 0) && rl_emit(m->core, &event, 0) == RELICS_OK ? true : SK_FAIL;
}

static void world_emit(sk_compiler *c, sk_call *call, int detail) {
    (void)detail;
    if (!are_values(c, call, 1) || call->args[0].kind != SK_WORLD || call->count != 2 ||
        !sk_test(c, emit_change(c, emit, 0, call->args + 1, 1))) {
        sk_call_foreign_change(c, call);
    }
}

/* The operands are the seconds, the event and, if there is one, the owner. */
static int set_timer(sk_machine *m, const sk_op *op) {
    relics_value event = to_core(op->args[1]);
    relics_entity owner = op->count > 2 ? sk_arg(m, op, 2)->entity : 0;
    relics_timer id;
    if ((op->count > 2 && !owner) || !sk_begin_change(m, 0) ||
        relics_timer_after(m->core, sk_arg(m, op, 0)->number, &event, owner, &id) != RELICS_OK) {
        return SK_FAIL;
    }
    sk_at(m, op->a)->integer = (int64_t)id;
    return 0;
}

static void world_after(sk_compiler *c, sk_call *call, int detail) {
    (void)detail;
    bool has_owner = call->count > 3 && call->args[3].kind != SK_NIL;
    if (call->args[0].kind != SK_WORLD || call->count < 3 ||
        (has_owner && call->args[3].kind != SK_ENTITY)) {
        sk_refuse_error(c);
    }
    if (!is_value(c, &call->args[2])) {
        sk_call_foreign_change(c, call);
        return;
    }
    call->args[1] = sk_to_float(c, call->args[1]);
    int to = sk_into(c, call->index);
    emit_change(c, set_timer, to, call->args + 1, 2 + has_owner);
    sk_give(call, sk_placed(SK_INTEGER, to));
}

/* The outcome is whether the timer was waiting. */
static int cancel_timer(sk_machine *m, const sk_op *op) {
    return sk_begin_change(m, 0) && rl_journal_reserve(m->core, 1)
               ? rl_timer_cancel_undoably(m->core, (relics_timer)sk_arg(m, op, 0)->integer)
               : SK_FAIL;
}

static void world_cancel(sk_compiler *c, sk_call *call, int detail) {
    (void)detail;
    if (call->args[0].kind != SK_WORLD) {
        sk_refuse_error(c);
    }
    sk_value id = sk_to_integer(c, call->args[1]);
    sk_give(call, sk_boolean(c, sk_test(c, emit_change(c, cancel_timer, 0, &id, 1))));
}

static void call_change(sk_compiler *c, sk_call *call, int detail) {
    (void)detail;
    sk_call_foreign_change(c, call);
}

/* The world. */

static int draw(sk_machine *m, const sk_op *op) {
    relics_world *core = m->core;
    for (size_t i = 0; i < RL_COUNT(core->random); i++) {
        if (!sk_log_word(m, &core->random[i])) {
            return SK_FAIL;
        }
    }
    m->is_local = false;
    if (!op->count) {
        sk_at(m, op->a)->number = rl_random_float(core);
        return 0;
    }
    int64_t low = op->count == 2 ? sk_arg(m, op, 0)->integer : 1;
    int64_t high = sk_arg(m, op, op->count - 1)->integer;
    bool is_whole = op->count == 1 && !high;
    if (!is_whole && low > high) {
        return SK_FAIL;
    }
    sk_at(m, op->a)->integer =
        is_whole ? (int64_t)relics_world_random(core) : rl_random_between(core, low, high);
    return 0;
}

static void check_world(sk_compiler *c, const sk_call *call) {
    if (call->args[0].kind != SK_WORLD) {
        sk_refuse_error(c);
    }
    sk_count_saving(c, METHOD_SAVING);
}

static void world_random(sk_compiler *c, sk_call *call, int detail) {
    enum { COST = 8 };
    (void)detail;
    check_world(c, call);
    if (call->count > 3) {
        sk_refuse_error(c);
    }
    for (int i = 1; i < call->count; i++) {
        call->args[i] = sk_to_integer(c, call->args[i]);
    }
    int to = sk_into(c, call->index);
    sk_emit_helper(c, draw, COST, to, call->args + 1, call->count - 1);
    sk_give(call, sk_placed(call->count == 1 ? SK_FLOAT : SK_INTEGER, to));
}

static void world_resources(sk_compiler *c, sk_call *call, int detail) {
    (void)detail;
    check_world(c, call);
    sk_give(call, sk_read(c, sk_variable_for(c, SK_RESOURCES, 0, 0, NULL), call->index));
}

enum { EPOCH, COUNT };

static int read_world(sk_machine *m, const sk_op *op) {
    sk_at(m, op->a)->integer =
        (int64_t)(op->d == EPOCH ? relics_world_epoch(m->core) : relics_world_count(m->core));
    return 0;
}

static void world_read(sk_compiler *c, sk_call *call, int which) {
    check_world(c, call);
    int to = sk_into(c, call->index);
    sk_emit_helper(c, read_world, 2, to, NULL, 0)->d = (uint16_t)which;
    sk_give(call, sk_placed(SK_INTEGER, to));
}

static int read_time(sk_machine *m, const sk_op *op) {
    sk_at(m, op->a)->number = relics_world_time(m->core);
    return 0;
}

static void world_time(sk_compiler *c, sk_call *call, int detail) {
    (void)detail;
    check_world(c, call);
    int to = sk_into(c, call->index);
    sk_emit_helper(c, read_time, 2, to, NULL, 0);
    sk_give(call, sk_placed(SK_FLOAT, to));
}

const sk_builtin sk_effects[] = {
    {"world:spawn", world_spawn, 0},
    {"world:emit", world_emit, 0},
    {"world:after", world_after, 0},
    {"world:cancel", world_cancel, 0},
    {"world:time", world_time, 0},
    {"entity:set", entity_set, false},
    {"entity:patch", entity_set, true},
    {"entity:remove", entity_remove, 0},
    {"entity:despawn", entity_despawn, 0},
    {"entity:clone", call_change, 0},
    {"world:random", world_random, 0},
    {"world:resources", world_resources, 0},
    {"world:epoch", world_read, EPOCH},
    {"world:count", world_read, COUNT},
    {"world:alpha", NULL, 0},
    {"world:index", NULL, 0},
    {NULL, NULL, 0},
};
