/* Query terms that are more than a type: relics.optional, relics.via and relics.targeting. A term
 * belongs to no world, so its target is checked when a query is made from it. */
#include "bindings/query/query.h"

static rlua_term read_term(lua_State *L, int index) {
    const rlua_term *term = rlua_test(L, index, RLUA_TERM);
    if (term) {
        return *term;
    }
    const rlua_type *type = rlua_test(L, index, RLUA_TYPE);
    if (!type || !type->core || type->core->role == RELICS_EVENT) {
        rlua_wrong_argument(L, index, "a component, a relationship or a query term");
    }
    return (rlua_term){.tag = RLUA_TAG(RLUA_TERM), .term = {.type = type->core}};
}

relics_entity rlua_term_other(lua_State *L, const rlua_entity *entity) {
    return rlua_exists_or_revivable(L, entity) ? entity->id : entity->id | RL_DEAD_TARGET;
}

relics_term rlua_check_term(lua_State *L, int index, const rlua_world *world) {
    rlua_term term = read_term(L, index);
    if (term.target) {
        rlua_check_target(L, term.target, world);
        term.term.other = rlua_term_other(L, term.target);
    } else if (term.term.other && world->core &&
               rl_id_is_future(&world->core->store, term.term.other)) {
        term.term.other |= RL_DEAD_TARGET;
    }
    return term.term;
}

/* Pushes a term, and returns 1. Its user value is the value at stack index `kept`: the target's
 * handle, or the type or term that it was made from, which keeps any target alive. */
static int return_term(lua_State *L, rlua_term term, int kept) {
    *(rlua_term *)rlua_new(L, rlua_state_of(L), RLUA_TERM, sizeof term, 1) = term;
    lua_pushvalue(L, kept);
    lua_setiuservalue(L, -2, 1);
    return 1;
}

/* relics.optional(term) -> term */
static int optional(lua_State *L) {
    rlua_term term = read_term(L, 1);
    term.term.op = RELICS_OPTIONAL;
    return return_term(L, term, 1);
}

/* relics.targeting(R, target) -> term */
static int targeting(lua_State *L) {
    rlua_check_role(L, 1, RELICS_RELATIONSHIP);
    rlua_term term = read_term(L, 1);
    term.term.other = rlua_to_id(L, 2);
    if (!term.term.other) {
        term.target = rlua_check(L, 2, RLUA_ENTITY);
        term.term.other = term.target->id;
    }
    return return_term(L, term, 2);
}

/* relics.via(R, term) -> term */
static int via(lua_State *L) {
    const relics_type *relationship = rlua_check_role(L, 1, RELICS_RELATIONSHIP)->core;
    rlua_term term = read_term(L, 2);
    if (!rl_type_is(relationship, RELICS_EXCLUSIVE)) {
        rlua_wrong_argument(L, 1, "an exclusive relationship");
    }
    if (term.term.via) {
        rlua_error(L, RELICS_ERR_BAD_ARGUMENT,
                   "a `via` term follows one edge, and cannot hold another");
    }
    term.term.via = relationship;
    return return_term(L, term, 2);
}

void rlua_push_term_text(lua_State *L, const relics_term *term) {
    const char *text =
        lua_pushfstring(L, term->other ? "%s(entity %I)" : "%s", term->type->name->text,
                        (lua_Integer)(term->other & ~RL_DEAD_TARGET));
    if (term->via) {
        lua_pushfstring(L, "%s via %s", text, term->via->name->text);
        lua_replace(L, -2);
    }
    static const char *const prefixes[] = {"",        "optional ", "with ",    "without ",
                                           "any of ", "incoming ", "changed ", "without incoming "};
    lua_pushfstring(L, "%s%s", prefixes[term->op], lua_tostring(L, -1));
    lua_replace(L, -2);
}

static int term_tostring(lua_State *L) {
    const rlua_term *term = rlua_check(L, 1, RLUA_TERM);
    rlua_state_of(L); /* Raises if the state is closing. */
    rlua_push_term_text(L, &term->term);
    return 1;
}

void rlua_open_terms(lua_State *L, rlua_state *state) {
    static const luaL_Reg metamethods[] = {{"__tostring", term_tostring}, {NULL, NULL}};
    static const luaL_Reg functions[] = {
        {"optional", optional}, {"targeting", targeting}, {"via", via}, {NULL, NULL}};
    rlua_define_class(L, state, RLUA_TERM, metamethods, NULL);
    rlua_add_functions(L, state, RLUA_STATE_MODULE, functions);
}
