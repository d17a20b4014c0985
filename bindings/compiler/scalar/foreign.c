/* Finds the built-in functions by name, and calls the real ones.
 *
 * A C function that runs no script, keeps no argument and changes only what the world's journal
 * records can simply be called, protected, with its arguments made into Lua values. That is no
 * faster than in the interpreter, but the rest of the row stays compiled. */
#include "bindings/compiler/scalar/compiler.h"

#include <stdio.h>

enum {
    /* In nanoseconds. The function's own work is the same in the interpreter, and so is in both. */
    PROTECT_COST = 90,
    CALL_COST = 60,
    ARGUMENT_COST = 6,
};

const sk_builtin *sk_find_builtin(const char *name) {
    static const sk_builtin *const lists[] = {
        sk_maths,       sk_library,         sk_entity_methods, sk_effects, sk_query_methods,
        sk_refinements, sk_array_functions, sk_disabling,      sk_patterns};
    for (size_t i = 0; i < RL_COUNT(lists); i++) {
        for (const sk_builtin *builtin = lists[i]; builtin->name; builtin++) {
            if (!strcmp(builtin->name, name)) {
                return builtin;
            }
        }
    }
    return NULL;
}

sk_value sk_method(sk_compiler *c, int class, sk_value key) {
    key = sk_is_string(key) ? sk_pin_string(c, key) : key;
    if (!sk_is_string(key) || !sk_is_constant(c, key)) {
        sk_refuse(c, "chooses a method by a value");
    }
    char name[64];
    const sk_register *text = sk_now(c, key);
    snprintf(name, sizeof name, "%s:%s", rlua_class_name((rlua_class) class), text->string.bytes);
    const sk_builtin *builtin =
        strlen(text->string.bytes) == text->string.length ? sk_find_builtin(name) : NULL;
    if (!builtin) {
        sk_refuse(c, "calls %s", name);
    }
    return sk_static(SK_BUILTIN, builtin);
}

const sk_builtin *sk_library_function(sk_compiler *c, const void *address, const char **name) {
    lua_CFunction function;
    memcpy((void *)&function, (const void *)&address, sizeof address);
    const rlua_limits *limits = c->m->world->state->limits;
    *name = limits && function == limits->table_insert   ? "table.insert"
            : limits && function == limits->table_remove ? "table.remove"
                                                         : rlua_library_name(c->L, function);
    return *name ? sk_find_builtin(*name) : NULL;
}

/* Protected helpers. */

void sk_push_first(lua_State *L, sk_machine *m, const void *op) {
    sk_push(L, m, ((const sk_op *)op)->args[0]);
}

static int run_protected(sk_machine *m, const sk_op *op) {
    if (sk_protect(m, *(const sk_body *)op->info, op) == SK_FAIL) {
        return SK_FAIL;
    }
    int kind = sk_pop(m, sk_place_of(op->a));
    m->fuel -= kind == SK_STRING ? (int64_t)sk_at(m, op->a)->string.length / 4 : 0;
    return kind;
}

sk_value sk_emit_protected(sk_compiler *c, sk_body body, sk_kind kind, int index,
                           const sk_value *args, int count) {
    int to = sk_into(c, index);
    sk_op *op = sk_emit_helper(c, run_protected, PROTECT_COST + CALL_COST, to, args, count);
    op->info = sk_intern(c, (const void *)&body, sizeof body);
    sk_count_saving(c, CALL_COST);
    sk_may_hold_object(c, to);
    return kind == SK_UNSET ? sk_split_kind(c, op, to) : sk_placed(kind, to);
}

/* Calls. */

/* The places to which a call's results go. */
typedef struct result_places {
    uint16_t values[RELICS_MAX_RESULTS], kinds[RELICS_MAX_RESULTS];
} result_places;

/* The first operand is the function. */
static void call_function(lua_State *L, sk_machine *m, const void *argument) {
    const sk_op *op = argument;
    luaL_checkstack(L, op->count + LUA_MINSTACK, NULL);
    for (int i = 0; i < op->count; i++) {
        sk_push(L, m, op->args[i]);
        m->fuel -= sk_is_string(op->args[i]) ? (int64_t)sk_arg(m, op, i)->string.length / 4 : 0;
    }
    lua_call(L, op->count - 1, LUA_MULTRET);
}

/* Whether the function could read a field whose variable is newer. One that is given an entity can
 * reach any table, as `clone` does through `any` fields. */
static bool would_miss_store(sk_machine *m, const sk_op *op) {
    for (int i = 1; i < op->count; i++) {
        if ((op->args[i].kind == SK_TABLE &&
             sk_has_variable(m, sk_arg(m, op, i)->object, NULL, false)) ||
            (op->args[i].kind == SK_ENTITY && op->d && sk_has_variable(m, NULL, NULL, false))) {
            return true;
        }
    }
    return false;
}

/* `d` says whether the function changes the world. The outcome is the number of results. */
static int call_foreign(sk_machine *m, const sk_op *op) {
    const result_places *places = op->info;
    if (m->written_holders && would_miss_store(m, op)) {
        return SK_FAIL;
    }
    int count =
        op->d && !sk_begin_change(m, UINT64_MAX) ? SK_FAIL : sk_protect(m, call_function, op);
    sk_mark_dirty(m); /* It may have left temporary references. */
    for (int i = count - 1; i >= 0; i--) {
        m->registers[places->kinds[i]].integer = sk_pop(m, places->values[i]);
    }
    return count;
}

/* The function of a method, as a constant. */
static sk_value method_function(sk_compiler *c, const sk_builtin *builtin) {
    sk_program *program = c->program;
    for (int place = SK_FIRST_PLACE; place < program->place_count; place++) {
        if (program->places[place].kind == SK_FUNCTION &&
            c->m->registers[place].object == builtin) {
            return sk_placed(SK_FUNCTION, place);
        }
    }
    int place = sk_new_places(c, SK_CONSTANT, 1);
    const char *name = strchr(builtin->name, ':');
    rlua_push_from(c->L, c->m->world->state->ref_stack, RLUA_STATE_NATIVE);
    lua_getfield(c->L, -1, "methods");
    lua_pushlstring(c->L, builtin->name, (size_t)(name - builtin->name));
    lua_rawget(c->L, -2);
    lua_getfield(c->L, -1, name + 1);
    lua_xmove(c->L, c->m->slots, 1);
    lua_replace(c->m->slots, place);
    lua_pop(c->L, 3);
    program->places[place].kind = SK_FUNCTION;
    c->m->registers[place].object = builtin;
    return sk_placed(SK_FUNCTION, place);
}

/* Any other object could be one of the library's from another world, whose journal is off. */
static sk_value passable(sk_compiler *c, sk_value value) {
    int class;
    value = sk_resolve(c, value, &class);
    if (value.kind == SK_FIELDS || value.kind == SK_LIST) {
        sk_need_real(c, value);
    }
    value = sk_is_made_query(value) ? sk_storable(c, value) : value;
    if (value.kind == SK_ARRAY || value.kind >= SK_BUILTIN || value.kind == SK_LOOP ||
        (value.kind == SK_OBJECT && class == SK_FOREIGN)) {
        sk_refuse(c, "passes on an array field, a local function or a host's object");
    }
    return value;
}

static void call_itself(sk_compiler *c, sk_call *call, bool changes) {
    sk_value args[SK_MAX_LIST + 1];
    args[0] =
        call->callee.kind == SK_BUILTIN ? method_function(c, call->callee.info) : call->callee;
    for (int i = 0; i < call->count; i++) {
        args[1 + i] = passable(c, call->args[i]);
    }
    result_places places;
    for (int i = 0; i < RELICS_MAX_RESULTS; i++) {
        places.values[i] = (uint16_t)sk_into(c, SK_TEMP);
        places.kinds[i] = (uint16_t)sk_into(c, SK_TEMP);
        sk_may_hold_object(c, places.values[i]);
    }
    sk_count_saving(c, CALL_COST);
    sk_op *op =
        sk_emit_helper(c, call_foreign, PROTECT_COST + CALL_COST + ARGUMENT_COST * call->count, 0,
                       args, 1 + call->count);
    op->info = sk_intern(c, &places, sizeof places);
    op->d = changes;
    int count = sk_split(c, op);
    if (changes) {
        sk_unbind_views(c, NULL);
    }
    for (int i = 0; i < count && (call->wanted == RLUA_OPEN || i < call->wanted); i++) {
        sk_value result = sk_read_cell(c, places.values[i], places.kinds[i], SK_TEMP);
        sk_give(call, result);
    }
}

void sk_call_foreign(sk_compiler *c, sk_call *call) {
    call_itself(c, call, false);
}

void sk_call_foreign_change(sk_compiler *c, sk_call *call) {
    call_itself(c, call, true);
}
