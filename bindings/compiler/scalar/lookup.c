/* The compiler's side of variables: finding them, reading and assigning them, and pinning the
 * objects that rows meet so that those have variables too. variables.c loads them. */
#include "bindings/compiler/scalar/compiler.h"
#include "bindings/runtime/function.h"

enum {
    MAX_FIELD_VARIABLES = 160, /* In one kernel. Later fields are read from their tables. */
    MAX_PINS = 12,             /* The objects or strings that one instruction tells apart. */
    MAX_PINNED_LENGTH = 64,    /* Of such a string. */
    LIVE_COST = 40,            /* The nanoseconds of reading or assigning an upvalue in Lua. */
};

static uint32_t hint_for(sk_source source, int key, const char *name) {
    uint64_t hash = source == SK_FIELD || source == SK_UPVALUE || source == SK_OUTER_UPVALUE
                        ? source == SK_FIELD
                        : (uint64_t)source << 32 | (uint32_t)key;
    for (const char *at = name; at && *at && at < name + MAX_PINNED_LENGTH; at++) {
        hash = hash * 131 + (unsigned char)*at;
    }
    return (uint32_t)rl_mix(name || hash > 1 ? hash : (uint64_t)key + 2);
}

/* Whether the innermost function seems to assign a variable. Knowing that saves a restart. */
static bool seems_assigned(sk_compiler *c, const sk_variable *variable) {
    const rlua_code *code = c->state.depth ? sk_frame_of(c)->function->code : NULL;
    for (int pc = 0; code && variable->name && pc < code->instruction_count; pc++) {
        const rlua_instruction *in = &code->instructions[pc];
        const char *name = NULL;
        if (variable->source != SK_FIELD && in->action == RLUA_DO_SET_UPVALUE) {
            name = code->upvalue_names[in->index].bytes;
        } else if (variable->source == SK_FIELD && in->action == RLUA_DO_SET &&
                   in->access.key.storage == RLUA_IN_CONSTANT &&
                   code->constants[in->access.key.index].tag == RLUA_CONSTANT_STRING) {
            name = code->constants[in->access.key.index].string.bytes;
        }
        if (name && !strcmp(name, variable->name)) {
            return true;
        }
    }
    return false;
}

static bool is_object(int kind) {
    return kind == SK_TABLE || kind == SK_FUNCTION || kind == SK_OBJECT;
}

static sk_variable *find_holder(const sk_compiler *c, int kind, const void *object) {
    sk_variable *found = c->m->kernel->variables;
    while (found && (found->mode != SK_FIXED || found->same || found->kind != kind ||
                     c->m->registers[found->place].object != object)) {
        found = found->next;
    }
    return found;
}

static sk_variable *find_upvalue(const sk_compiler *c, const void *identity) {
    sk_variable *found = identity ? c->m->kernel->variables : NULL;
    while (found && found->identity != identity) {
        found = found->next;
    }
    return found;
}

/* The code refers to a host function's description, whose address must not be used again. */
static void keep_description(sk_compiler *c, int place) {
    lua_getupvalue(c->m->slots, place, RLUA_FUNCTION_DESC);
    lua_xmove(c->m->slots, c->L, 1);
    lua_pushboolean(c->L, true);
    lua_rawset(c->L, c->program->arena.index);
}

static sk_variable *add_variable(sk_compiler *c, sk_variable wanted) {
    sk_machine *m = c->m;
    sk_variable *variable = rl_arena_copy(c->arena, &wanted, sizeof wanted);
    variable->place = (uint16_t)sk_new_places(c, SK_VARIABLE, 2);
    int class;
    int kind = sk_load_variable(m, variable, &class, &variable->info);
    if (variable->mode == SK_FIXED && kind >= SK_BOOLEAN && kind <= SK_FLOAT &&
        seems_assigned(c, variable)) {
        variable->mode = SK_CELL;
        sk_load_variable(m, variable, &class, &variable->info);
    }
    variable->class = (uint8_t) class;
    if (class == SK_LUA_FUNCTION) {
        sk_learn_code(c->L, m, variable);
        sk_classify(m, variable->place, &variable->info);
    } else if (class == SK_HOST_FUNCTION) {
        keep_description(c, variable->place);
    }
    variable->same = find_upvalue(c, variable->identity);
    if (!variable->same && variable->mode == SK_FIXED) {
        variable->kind = (uint8_t)kind;
        variable->same =
            is_object(kind) ? find_holder(c, kind, m->registers[variable->place].object) : NULL;
    }
    if (variable->mode == SK_CELL || sk_in_slot(kind)) {
        sk_may_hold_object(c, variable->place);
    }
    sk_add_to_filters(m, variable);
    c->program->places[variable->place].variable = variable;
    sk_variable **last = &m->kernel->variables;
    while (*last) {
        last = &(*last)->next;
    }
    m->kernel->variable_count++;
    *last = variable;
    /* Two tables that were apart when their variables were made may be one in this run. */
    for (sk_variable *other = m->kernel->variables; variable->source == SK_FIELD && other;
         other = other->next) {
        if (other->is_written && other->key == variable->key && !sk_check_aliases(m, other)) {
            sk_stop(c);
        }
    }
    return variable;
}

sk_variable *sk_variable_for(sk_compiler *c, sk_source source, int parent, int key,
                             const char *name) {
    rlua_scalar *kernel = c->m->kernel;
    sk_variable *found = kernel->variables;
    while (found && (found->source != source || found->parent != parent || found->key != key)) {
        found = found->next;
    }
    if (!found) {
        uint32_t hint = hint_for(source, key, name);
        bool can_be_live = source >= SK_OUTER_UPVALUE && source <= SK_FIELD;
        sk_mode mode = sk_hinted_mode(kernel, hint);
        if (source == SK_FIELD &&
            (mode == SK_LIVE || kernel->variable_count > MAX_FIELD_VARIABLES)) {
            return NULL;
        }
        mode = source == SK_SUBJECT || source == SK_PINNED ? SK_FIXED
               : can_be_live                               ? mode
                                                           : RLUA_MIN(mode, SK_CELL);
        found = add_variable(c, (sk_variable){(uint8_t)source, (uint8_t)mode,
                                              .parent = (uint16_t)parent, .key = (uint16_t)key,
                                              .hint = hint, .name = name});
    }
    return sk_is_same_upvalue(found) ? found->same : found;
}

/* Reading and assigning. */

sk_value sk_split_kind(sk_compiler *c, sk_op *op, int place) {
    /* The operation runs, and may fill the slot, before its outcome is known here. */
    sk_may_hold_object(c, place);
    return sk_placed(sk_split(c, op), place);
}

sk_value sk_read_cell(sk_compiler *c, int place, int kind_place, int index) {
    int to = sk_into(c, index);
    return sk_split_kind(c, sk_emit(c, SK_OP_READ_CELL, to, place, kind_place), to);
}

static int read_live(sk_machine *m, const sk_op *op) {
    sk_push_variable(m, op->info);
    return sk_pop(m, sk_place_of(op->a));
}

sk_value sk_read(sk_compiler *c, sk_variable *variable, int index) {
    if (variable->mode == SK_CELL) {
        return sk_read_cell(c, variable->place, variable->place + 1, index);
    }
    if (variable->mode == SK_LIVE) {
        int to = sk_into(c, index);
        sk_op *op = sk_emit_helper(c, read_live, LIVE_COST / 2, to, NULL, 0);
        op->info = variable;
        return sk_split_kind(c, op, to);
    }
    variable = variable->same ? variable->same : variable;
    if (variable->kind == SK_OBJECT && variable->class == RLUA_TYPE) {
        return sk_static(SK_TYPE, variable->info);
    }
    if (variable->kind == SK_OBJECT && variable->class == RLUA_WORLD) {
        return sk_static(SK_WORLD, NULL);
    }
    return sk_placed(variable->kind, variable->place);
}

/* The helper of WRITE_CELL, for a cell whose kind changes. Only the first word of a cell is logged,
 * and a field that is nil may need memory or have a __newindex. */
static int check_overwrite(sk_machine *m, const sk_op *op) {
    const sk_variable *variable = op->info;
    int64_t old = sk_at(m, op->a)[1].integer;
    if (old > SK_FLOAT || (old == SK_NIL && variable->source == SK_FIELD)) {
        sk_demote(m, variable->hint, SK_LIVE);
        return SK_FAIL;
    }
    return 0;
}

static int write_live(sk_machine *m, const sk_op *op) {
    if (!sk_begin_store(m) || !sk_push_any(m, op->args[0])) {
        return SK_FAIL;
    }
    lua_pushlightuserdata(m->slots, (void *)op->info);
    lua_pushnil(m->slots);
    sk_push_variable(m, op->info);
    lua_rotate(m->slots, -4, 3);
    sk_store_variable(m, op->info);
    return 0;
}

void sk_write(sk_compiler *c, sk_variable *variable, sk_value value) {
    bool fits_cell = value.kind >= SK_BOOLEAN && value.kind <= SK_FLOAT;
    if (variable->mode < (fits_cell ? SK_CELL : SK_LIVE)) {
        sk_restart(c, variable->hint, fits_cell ? SK_CELL : SK_LIVE);
    }
    sk_machine *m = c->m;
    variable->is_written = m->kernel->has_written = true;
    if (variable->mode == SK_LIVE) {
        value = sk_storable(c, value);
        sk_emit_helper(c, write_live, LIVE_COST, 0, &value, 1)->info = variable;
        return;
    }
    sk_add_to_filters(m, variable);
    /* Two variables that were apart when they were made may be one in this run. */
    if (!sk_check_aliases(m, variable)) {
        sk_stop(c);
    }
    sk_op *op = sk_emit(c, SK_OP_WRITE_CELL, variable->place, value.place, 0);
    op->d = value.kind;
    op->helper = check_overwrite;
    op->info = variable;
}

/* Pinning. */

static uintptr_t pin_object(sk_compiler *c, sk_value value) {
    sk_variable *variable = find_holder(c, value.kind, sk_now(c, value)->object);
    if (!variable) {
        int key = ++c->program->pin_count;
        rlua_push_from(c->L, c->m->slots, SK_SLOT_PINS);
        rlua_push_from(c->L, c->m->slots, value.place);
        lua_rawseti(c->L, -2, key);
        lua_pop(c->L, 1);
        variable = sk_variable_for(c, SK_PINNED, 0, key, NULL);
    }
    return variable->place;
}

sk_value sk_pin(sk_compiler *c, sk_value value) {
    for (int tries = 0; !sk_variable_of(c, value) && tries < MAX_PINS; tries++) {
        int place = (int)sk_peek(c, pin_object, value);
        if (sk_test(c, sk_emit(c, SK_OP_SAME, 0, value.place, place))) {
            return sk_read(c, c->program->places[place].variable, SK_TEMP);
        }
    }
    return value;
}

static uintptr_t pin_text(sk_compiler *c, sk_value value) {
    const sk_register *now = sk_now(c, value);
    return now->string.length > MAX_PINNED_LENGTH
               ? 0
               : sk_string(c, now->string.bytes, now->string.length).place;
}

sk_value sk_pin_string(sk_compiler *c, sk_value value) {
    for (int tries = 0; !sk_is_constant(c, value) && tries < MAX_PINS; tries++) {
        int place = (int)sk_peek(c, pin_text, value);
        if (!place) {
            break;
        }
        if (sk_compare(c, RLUA_EQUAL, value, sk_placed(SK_STRING, place))) {
            return sk_placed(SK_STRING, place);
        }
    }
    return value;
}

/* Objects of the library. */

static int classify(sk_machine *m, const sk_op *op) {
    const void *info;
    return sk_classify(m, op->args[0].place, &info);
}

/* Describes a view or a cursor, and fills in its register unless it is stale. */
static sk_value unwrap(const sk_machine *m, const void *object, sk_register *out) {
    const rlua_view *view = object;
    const rlua_cursor *cursor = object;
    if (view->tag == RLUA_TAG(RLUA_VIEW)) {
        bool is_live = view->entity->live_id && (!view->target || view->target->live_id);
        *out = (sk_register){
            .view = {view->entity->live_id, {view->target ? view->target->live_id : 0}}};
        return (sk_value){is_live ? SK_VIEW : SK_UNSET,
                          view->visibility == RL_SEE_PENDING_REMOVE ? SK_SEES_REMOVED : 0,
                          .info = view->type};
    }
    const rlua_loop *loop = cursor->loop;
    if (!loop->begun || !rl_record_find(&m->core->store, loop->entity)) {
        return (sk_value){0};
    }
    if (cursor->columns && cursor->type->core->role == RELICS_COMPONENT) {
        *out = (sk_register){.row = {cursor->columns, loop->row, relics_slot_of(loop->entity)}};
        return (sk_value){SK_ROW, SK_CURSOR | SK_SEES_REMOVED, .info = cursor->type};
    }
    out->view.entity = loop->entity;
    out->view.term = rl_yield(loop->core.query->plan, cursor->yield);
    return (sk_value){SK_VIEW, SK_CURSOR | SK_BY_TERM, .info = cursor->type};
}

static uintptr_t describe_view(sk_compiler *c, sk_value value) {
    sk_register ignored;
    sk_value found = unwrap(c->m, sk_now(c, value)->object, &ignored);
    return (uintptr_t)sk_intern(c, &found, sizeof found);
}

static int unwrap_if_same(sk_machine *m, const sk_op *op) {
    sk_value found = unwrap(m, sk_arg(m, op, 0)->object, sk_at(m, op->a));
    return !memcmp(&found, op->info, sizeof found);
}

sk_value sk_resolve(sk_compiler *c, sk_value value, int *class) {
    *class = sk_is_made_query(value) ? RLUA_QUERY : SK_FOREIGN;
    if (value.kind != SK_OBJECT || sk_is_made_query(value)) {
        return value;
    }
    const sk_variable *variable = sk_variable_of(c, value);
    *class = variable ? variable->class : sk_split(c, sk_emit_helper(c, classify, 8, 0, &value, 1));
    if (*class == RLUA_TYPE || *class == RLUA_WORLD) {
        value = *class == RLUA_TYPE ? sk_pin(c, value) : sk_static(SK_WORLD, NULL);
        if (value.kind == SK_OBJECT) {
            sk_refuse(c, "chooses among too many types");
        }
    }
    if (*class != RLUA_VIEW && *class != RLUA_CURSOR) {
        return value;
    }
    int place = sk_into(c, SK_TEMP);
    for (int tries = 0; tries < MAX_PINS; tries++) {
        const sk_value *view = (const sk_value *)sk_peek(c, describe_view, value);
        sk_op *op = sk_emit_helper(c, unwrap_if_same, 4, place, &value, 1);
        op->info = view;
        if (sk_test(c, op)) {
            if (view->kind == SK_UNSET) {
                sk_refuse_error(c);
            }
            value = *view;
            value.place = (uint16_t)place;
            return value;
        }
    }
    sk_refuse(c, "chooses among views of too many types");
}
