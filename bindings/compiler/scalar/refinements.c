/* The queries that a row makes, with world:query() and refinements such as `with` and `where`.
 *
 * Each call makes its query once, and later rows use that again until it is collected. No script
 * can tell, because a row exits rather than store or compare one, and none has changes to see. The
 * predicates that a row adds are not in the query at all, but in its value's `info`. */
#include "bindings/compiler/scalar/queries.h"

enum { FIND_COST = 20, MAKE_SAVING = 500 }; /* In nanoseconds. */

enum { INCLUDES_DISABLED = UINT16_MAX }; /* In place of a relics_term_op. */

const sk_predicates *sk_take_query(sk_compiler *c, sk_call *call, int class) {
    int found;
    sk_value object = call->args[0] = sk_resolve(c, call->args[0], &found);
    if (found != class) {
        sk_refuse(c, "calls a method of a query or an index on something else");
    }
    if (sk_is_made_query(object)) {
        return object.info;
    }
    int count = sk_split(c, sk_emit_helper(c, sk_count_predicates, 2, 0, &object, 1));
    if (count > SK_MAX_PREDICATES) {
        sk_refuse(c, "uses a query that has too many predicates");
    }
    object = count ? sk_pin(c, object) : SK_NIL_VALUE;
    if (count && !sk_variable_of(c, object)) {
        sk_refuse(c, "uses too many different queries with predicates in one place");
    }
    return sk_intern(c, &(sk_predicates){object.place, .inherited = (int16_t)count},
                     sizeof(sk_predicates));
}

int sk_added_predicates(sk_value value, const sk_value **out) {
    const sk_predicates *predicates = sk_is_made_query(value) ? value.info
                                      : value.kind == SK_LOOP
                                          ? ((const sk_loop *)value.info)->predicates
                                          : NULL;
    *out = predicates ? predicates->added : NULL;
    return predicates ? predicates->count : 0;
}

/* The helpers' operands are the world or the query to refine, and then types. `d` is the
 * relics_term_op of those. The pins have the query under the operation's address, and what it was
 * made from under the next. */

static void make_query(lua_State *L, sk_machine *m, const void *argument) {
    const sk_op *op = argument;
    relics_term terms[SK_MAX_LIST];
    sk_push(L, m, op->args[0]);
    const rlua_query *base = op->args[0].kind == SK_WORLD ? NULL : lua_touserdata(L, 1);
    for (int i = 1; i < op->count; i++) {
        terms[i - 1] = (relics_term){
            .type = ((const rlua_type *)op->args[i].info)->core,
            .op = (relics_term_op)op->d,
            .group = base && op->d == RELICS_ONE_OF ? (uint16_t)base->core->plan->term_count : 0};
    }
    rlua_push_with_terms(L, terms, op->count - 1, op->d == INCLUDES_DISABLED);
    rlua_push_from(L, m->slots, SK_SLOT_PINS);
    lua_pushnil(L);
    lua_rawsetp(L, -2, op);
    lua_pushvalue(L, 1);
    lua_rawsetp(L, -2, (const char *)op + 1);
    lua_pushvalue(L, 2);
    lua_rawsetp(L, -2, op);
    lua_pop(L, 1);
    lua_remove(L, 1);
}

static int find_query(sk_machine *m, const sk_op *op) {
    lua_State *slots = m->slots;
    const rlua_query *base = op->args[0].kind == SK_WORLD ? NULL : sk_arg(m, op, 0)->object;
    if (base && base->core->plan->has_changed) {
        return sk_fail(m, "refines a query that has a `changed` term");
    }
    if (base && op->count == 1 && op->d != INCLUDES_DISABLED) {
        lua_pushvalue(slots, op->args[0].place);
    } else {
        lua_rawgetp(slots, SK_SLOT_PINS, (const char *)op + 1);
        bool is_same = lua_touserdata(slots, -1) == (base ? (const void *)base : m->world);
        lua_pop(slots, 1);
        if (lua_rawgetp(slots, SK_SLOT_PINS, op) == LUA_TNIL || !is_same) {
            lua_pop(slots, 1);
            m->fuel -= MAKE_SAVING;
            if (sk_protect(m, make_query, op) == SK_FAIL) {
                return SK_FAIL;
            }
        }
    }
    sk_pop(m, sk_place_of(op->a));
    return 0;
}

static void give_query(sk_compiler *c, sk_call *call, int operands, int term_op,
                       const sk_predicates *predicates) {
    for (int i = 1; i < operands; i++) {
        if (!sk_storable_type(c, &call->args[i])) {
            sk_refuse(c, "makes a query with a term that is not just a type");
        }
    }
    int to = sk_into(c, call->index);
    sk_may_hold_object(c, to);
    sk_emit_helper(c, find_query, FIND_COST, to, call->args, operands)->d = (uint16_t)term_op;
    sk_count_saving(c, MAKE_SAVING);
    sk_give(call, (sk_value){SK_OBJECT, .place = (uint16_t)to,
                             .info = sk_intern(c, predicates, sizeof *predicates)});
}

static void world_query(sk_compiler *c, sk_call *call, int term_op) {
    int class;
    call->args[0] = sk_resolve(c, call->args[0], &class);
    if (call->args[0].kind != SK_WORLD) {
        sk_refuse(c, "calls world:query on something else");
    }
    give_query(c, call, call->count, term_op, &(sk_predicates){0});
}

static void query_with(sk_compiler *c, sk_call *call, int term_op) {
    give_query(c, call, call->count, term_op, sk_take_query(c, call, RLUA_QUERY));
}

static void query_include_disabled(sk_compiler *c, sk_call *call, int detail) {
    give_query(c, call, 1, detail, sk_take_query(c, call, RLUA_QUERY));
}

static void query_where(sk_compiler *c, sk_call *call, int detail) {
    sk_predicates predicates = *sk_take_query(c, call, RLUA_QUERY);
    sk_value test = call->args[1];
    sk_need_function(c, test);
    test = test.kind == SK_FUNCTION ? sk_pin(c, test) : test;
    if ((test.place && !sk_variable_of(c, test)) ||
        predicates.inherited + predicates.count == SK_MAX_PREDICATES) {
        sk_refuse(c, "uses a query that has too many predicates");
    }
    predicates.added[predicates.count++] = test;
    give_query(c, call, 1, detail, &predicates);
}

const sk_builtin sk_refinements[] = {
    {"world:query", world_query, RELICS_YIELD},
    {"query:with", query_with, RELICS_WITH},
    {"query:without", query_with, RELICS_WITHOUT},
    {"query:any", query_with, RELICS_ONE_OF},
    {"query:includeDisabled", query_include_disabled, INCLUDES_DISABLED},
    {"query:where", query_where, 0},
    {NULL, NULL, 0},
};
