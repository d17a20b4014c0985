/* The methods of entities and worlds that the compiler turns into IR. Each gives the results of the
 * original, and exits for arguments that it does not handle or that would raise. */
#include "bindings/compiler/vector/compiler.h"

enum { HAS, GET, TARGET, PARENT };
enum { RESOURCES, EPOCH, ALPHA, TIME };

static const char bad_arguments[] = "calls a method with arguments that kernels do not take";

static rlua_list exit_unsupported(rlua_compiler *c) {
    rlua_exit(c, bad_arguments);
    return (rlua_list){0};
}

static rl_node_id entity_at(rlua_compiler *c, rlua_list arguments, int index) {
    const rlua_case *entity =
        rlua_need_kind(c, rlua_item(arguments, index), RLUA_IS_ENTITY, bad_arguments);
    return entity ? entity->node : c->pass->self;
}

static const relics_type *type_at(rlua_compiler *c, rlua_list arguments, int index) {
    int input = rlua_object_input(c, rlua_item(arguments, index), RLUA_INPUT_TYPE);
    return input < 0 ? NULL : rlua_input_of(c, input)->expected.identity;
}

/* entity:has, get, target and parent. */
static rlua_list call_find(rlua_compiler *c, rlua_list arguments, int what) {
    rl_node_id entity = entity_at(c, arguments, 0);
    const relics_type *type =
        what == PARENT ? relics_child_of(c->ctx.world->core->registry) : type_at(c, arguments, 1);
    bool edge = type && type->role == RELICS_RELATIONSHIP;
    int most = what == PARENT ? 1 : edge && what != TARGET ? 3 : 2;
    if (!type || type->role == RELICS_EVENT || (what == TARGET && !edge) ||
        arguments.count > most) {
        return exit_unsupported(c);
    }
    int source = rlua_source_for(c, entity, type,
                                 arguments.count == 3 ? entity_at(c, arguments, 2) : RL_NONE);
    if (source < 0 || what == GET) {
        return rlua_one_value(c, rlua_source_symbol(c, source));
    }
    rl_node_id found = c->pass->source_states[source].found;
    return rlua_one_value(c, what == HAS
                                 ? rlua_boolean(c, found)
                                 : rlua_merge(c, found, rlua_edge_target(c, source), rlua_nil()));
}

static bool is_this_world(rlua_compiler *c, rlua_list arguments) {
    return rlua_object_input(c, rlua_item(arguments, 0), RLUA_INPUT_WORLD) >= 0;
}

/* The live entity with an id, or nil. */
static rlua_symbol entity_with(rlua_compiler *c, rlua_symbol id) {
    rl_node_id key = rlua_need_integer(c, rlua_need_number(c, id), bad_arguments);
    return rlua_merge(c, rlua_alive(c, key), rlua_entity_symbol(c, key), rlua_nil());
}

static rlua_list call_entity(rlua_compiler *c, rlua_list arguments, int detail) {
    (void)detail;
    if (!is_this_world(c, arguments) || arguments.count != 2) {
        return exit_unsupported(c);
    }
    return rlua_one_value(c, entity_with(c, arguments.values[1]));
}

/* world:has and world:get, which take an entity or its id. */
static rlua_list call_find_in_world(rlua_compiler *c, rlua_list arguments, int what) {
    if (!is_this_world(c, arguments) || arguments.count < 2) {
        return exit_unsupported(c);
    }
    rlua_list shifted = rlua_list_of(c, arguments.values + 1, arguments.count - 1);
    if (rlua_only(c, shifted.values[0], RLUA_IS_NUMBER)) {
        shifted.values[0] = entity_with(c, shifted.values[0]);
    }
    return call_find(c, shifted, what);
}

/* Whether entity:write may be given the same field twice. It stores only the last value, and
 * storing each could mark a monitored component as changed when it is not. */
static bool is_repeated(rlua_compiler *c, rlua_list pairs, int key) {
    for (int i = 2; i < key; i += 2) {
        if (rlua_equal(c, pairs.values[i], pairs.values[key]) != RL_NEVER) {
            return true;
        }
    }
    return false;
}

/* entity:read and entity:write. */
static rlua_list call_access(rlua_compiler *c, rlua_list arguments, int writes) {
    rl_node_id entity = entity_at(c, arguments, 0);
    const relics_type *type = type_at(c, arguments, 1);
    if (!type || type->role != RELICS_COMPONENT || arguments.count < 3 ||
        (writes && arguments.count % 2)) {
        return exit_unsupported(c);
    }
    rlua_case view = {.kind = RLUA_IS_VIEW, .index = rlua_source_for(c, entity, type, RL_NONE)};
    if (view.index < 0) {
        return (rlua_list){0};
    }
    rlua_exit_if(c, rl_not(c->dag, c->pass->source_states[view.index].found),
                 rlua_format(c, "uses a %s that an entity lacks", relics_type_name(type)));
    rlua_list results = {.values = RL_TAKE(c->scratch, rlua_symbol, arguments.count)};
    for (int i = 2; i < arguments.count; i += 1 + writes) {
        rlua_symbol field = rlua_read_field(c, &view, arguments.values[i]);
        if (rlua_only(c, field, RLUA_IS_ARRAY) || (writes && is_repeated(c, arguments, i))) {
            return exit_unsupported(c);
        }
        if (writes) {
            rlua_write_field(c, &view, arguments.values[i], arguments.values[i + 1]);
        } else {
            results.values[results.count++] = field;
        }
    }
    return writes ? rlua_one_value(c, arguments.values[0]) : results;
}

static rlua_list call_id(rlua_compiler *c, rlua_list arguments, int detail) {
    (void)detail;
    rl_node_id id = entity_at(c, arguments, 0);
    rlua_exit_if(c, rl_binary(c->dag, RL_OP_ILT, id, rl_integer(c->dag, 0)),
                 "asks for the id of a dead entity");
    return rlua_one_value(c, rlua_numeric(c, rlua_from_integer(id)));
}

static rlua_list call_alive(rlua_compiler *c, rlua_list arguments, int detail) {
    (void)detail;
    return rlua_one_value(c, rlua_boolean(c, rlua_alive(c, entity_at(c, arguments, 0))));
}

static rlua_list call_world(rlua_compiler *c, rlua_list arguments, int detail) {
    (void)detail;
    entity_at(c, arguments, 0);
    return rlua_one_value(c, rlua_read_input(c, rlua_add_input(c, RLUA_FROM_WORLD, 0, 0)));
}

/* The result of such a method is the same for every row, so it is an input. */
static rlua_list call_getter(rlua_compiler *c, rlua_list arguments, int which) {
    static const char *const names[] = {"resources", "epoch", "alpha", "time"};
    int world = rlua_object_input(c, rlua_item(arguments, 0), RLUA_INPUT_WORLD);
    if (world < 0 || arguments.count > 1) {
        return exit_unsupported(c);
    }
    int name = rlua_anchor_text(c, (rlua_text){names[which], strlen(names[which])});
    rlua_symbol result = rlua_read_input(c, rlua_add_input(c, RLUA_FROM_METHOD, world, name));
    result.name = rlua_format(c, "world:%s()", names[which]);
    return rlua_one_value(c, result);
}

/* Returns the mask of the rows that draw a random number, if possible one that depends on no
 * earlier draw. What is drawn for a row that exits is never used, so the mask may be the path plus
 * any rows that have exited. */
static rl_node_id drawing_rows(rlua_compiler *c) {
    rl_dag *dag = c->dag;
    rl_node_id path = rlua_path(c);
    if (!rl_node_of(dag, path)->depends_on_draw) {
        return path;
    }
    rl_node_id widest = rl_or(dag, path, c->pass->exited);
    c->work += 2 * (int64_t)dag->count;
    for (rl_node_id id = RL_ALWAYS; id < dag->count && rlua_work(c) <= c->max_work; id++) {
        const rl_node *node = rl_node_of(dag, id);
        if (node->ir_type == RL_MASK && !node->depends_on_draw && rl_implies(dag, path, id) &&
            rl_implies(dag, id, widest)) {
            return id;
        }
    }
    return path;
}

static rlua_list call_random(rlua_compiler *c, rlua_list arguments, int detail) {
    static const char reason[] = "asks world:random for a range that is empty or not whole";
    rl_dag *dag = c->dag;
    (void)detail;
    if (!is_this_world(c, arguments) || arguments.count > 3) {
        return exit_unsupported(c);
    }
    bool ranged = arguments.count > 1;
    rl_node draw = {.op = RL_OP_DRAW, .ir_type = ranged ? RL_INTEGER : RL_FLOAT, .detail = ranged};
    if (ranged) {
        draw.in[1] = rl_integer(dag, 1);
        for (int i = 1; i < arguments.count; i++) {
            rlua_number bound = rlua_need_number(c, arguments.values[i]);
            draw.in[i + 3 - arguments.count] = rlua_need_integer(c, bound, reason);
        }
        rlua_exit_if(c, rl_binary(dag, RL_OP_ILT, draw.in[2], draw.in[1]), reason);
        draw.range = (rl_range){rl_node_of(dag, draw.in[1])->range.low,
                                rl_node_of(dag, draw.in[2])->range.high};
    }
    draw.in[0] = drawing_rows(c);
    for (int k = 0; k < RL_OPERANDS; k++) {
        if (!rl_prepare_draw_operand(dag, draw.in[k])) {
            rlua_exit(c, "draws a random number that depends on what an earlier one led to");
        }
    }
    if (rlua_path(c) == RL_NEVER) {
        return (rlua_list){0};
    }
    rl_node_id drawn = rl_add_node(dag, draw);
    return rlua_one_value(
        c, rlua_numeric(c, ranged ? rlua_from_integer(drawn) : rlua_from_float(drawn)));
}

const rlua_builtin_entry rlua_methods[] = {
    {"entity:alive", call_alive, 0},
    {"entity:get", call_find, GET},
    {"entity:has", call_find, HAS},
    {"entity:id", call_id, 0},
    {"entity:parent", call_find, PARENT},
    {"entity:patch", rlua_call_change, RLUA_PATCH},
    {"entity:read", call_access, false},
    {"entity:remove", rlua_call_change, RLUA_REMOVE},
    {"entity:set", rlua_call_change, RLUA_SET},
    {"entity:target", call_find, TARGET},
    {"entity:world", call_world, 0},
    {"entity:write", call_access, true},
    {"world:alpha", call_getter, ALPHA},
    {"world:entity", call_entity, 0},
    {"world:epoch", call_getter, EPOCH},
    {"world:get", call_find_in_world, GET},
    {"world:has", call_find_in_world, HAS},
    {"world:random", call_random, 0},
    {"world:resources", call_getter, RESOURCES},
    {"world:time", call_getter, TIME},
    {NULL, NULL, 0},
};
