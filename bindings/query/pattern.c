/* world:match(), and the methods that refine a pattern. A pattern never changes: each refinement
 * makes a new one. */
#include "bindings/query/pattern.h"

/* The stack of world:match(). */
enum { WORLD = 1, CLAUSES, CONSTANTS, NAMES };

rlua_pattern *rlua_check_pattern(lua_State *L, int index) {
    rlua_pattern *pattern = rlua_check(L, index, RLUA_PATTERN);
    rlua_core(L, pattern->world);
    if (!pattern->core) {
        rlua_error(L, RELICS_ERR_CLOSED, "the pattern has been finalized");
    }
    return pattern;
}

/* Pushes a pattern that has no core yet. */
static rlua_pattern *push_pattern(lua_State *L, rlua_world *world) {
    rlua_pace_collector(L, world);
    rlua_pattern *pattern =
        rlua_new(L, world->state, RLUA_PATTERN, sizeof *pattern, RLUA_PATTERN_VALUES);
    pattern->world = world;
    rlua_push_from(L, world->ref_stack, RLUA_WORLD_SELF);
    lua_setiuservalue(L, -2, RLUA_PATTERN_WORLD);
    return pattern;
}

/* Raises for the value on top of the stack. */
static _Noreturn void wrong_part(lua_State *L, int clause, const char *part, const char *expected) {
    rlua_error(L, RELICS_ERR_BAD_ARGUMENT, "in clause %d, %s must be %s, got %s", clause, part,
               expected, rlua_describe(L, -1));
}

/* Pops a subject or an object into the list that keeps it alive. */
static relics_operand pop_operand(lua_State *L, rlua_world *world, int clause, const char *part) {
    relics_operand operand = {0};
    if (lua_type(L, -1) == LUA_TSTRING && lua_rawlen(L, -1) &&
        strlen(lua_tostring(L, -1)) == lua_rawlen(L, -1)) {
        operand.variable = lua_tostring(L, -1);
    } else if (rlua_test(L, -1, RLUA_ENTITY)) {
        operand.entity = rlua_check_entity_of(L, -1, world)->id;
    } else {
        wrong_part(L, clause, part, "a variable's name or an entity");
    }
    int list = operand.variable ? NAMES : CONSTANTS;
    lua_rawseti(L, list, (lua_Integer)lua_rawlen(L, list) + 1);
    return operand;
}

/* Raises if the clause on top of the stack has a key that means nothing. */
static void check_keys(lua_State *L, int clause) {
    for (lua_pushnil(L); lua_next(L, -2);) {
        lua_pop(L, 1);
        if (lua_type(L, -1) == LUA_TSTRING) {
            rl_nearest nearest = {.wrong = lua_tostring(L, -1)};
            if (strcmp(nearest.wrong, "transitive") != 0 && strcmp(nearest.wrong, "absent") != 0) {
                rl_nearest_offer(&nearest, "transitive");
                rl_nearest_offer(&nearest, "absent");
                rlua_raise(L, rl_fail_unknown(rlua_state_of(L)->registry, RELICS_ERR_BAD_ARGUMENT,
                                              "option", "a clause", &nearest));
            }
        } else if (!lua_isinteger(L, -1) || lua_tointeger(L, -1) < 1 || lua_tointeger(L, -1) > 3) {
            wrong_part(L, clause, "a key", "1, 2, 3 or the name of an option");
        }
    }
}

static relics_clause read_clause(lua_State *L, rlua_world *world, int number) {
    relics_clause clause = {0};
    if (lua_rawgeti(L, CLAUSES, number) != LUA_TTABLE) {
        rlua_error(L, RELICS_ERR_BAD_ARGUMENT, "clause %d must be a table, got %s", number,
                   rlua_describe(L, -1));
    }
    int at = lua_gettop(L);
    check_keys(L, number);
    clause.transitive = rlua_flag_option(L, at, "transitive", false);
    clause.absent = rlua_flag_option(L, at, "absent", false);
    lua_rawgeti(L, at, 1);
    clause.subject = pop_operand(L, world, number, "the subject");
    lua_rawgeti(L, at, 2);
    const rlua_type *type = rlua_test(L, -1, RLUA_TYPE);
    if (!type || !type->core || type->core->role == RELICS_EVENT) {
        wrong_part(L, number, "the type", "a component or a relationship");
    }
    clause.type = type->core;
    if (lua_rawgeti(L, at, 3) != LUA_TNIL) {
        clause.object = pop_operand(L, world, number, "the object");
    }
    lua_settop(L, at - 1);
    return clause;
}

/* The number of clauses, which must be all that their table holds. */
static int count_clauses(lua_State *L) {
    if (!lua_istable(L, CLAUSES)) {
        rlua_wrong_argument(L, CLAUSES, "an array of clauses");
    }
    int count = 0;
    for (lua_pushnil(L); lua_next(L, CLAUSES); count++) {
        lua_pop(L, 1);
        if (count == RELICS_MAX_CLAUSES) {
            rlua_error(L, RELICS_ERR_LIMIT, "a pattern has at most %d clauses", RELICS_MAX_CLAUSES);
        }
        if (!lua_isinteger(L, -1)) {
            rlua_error(L, RELICS_ERR_BAD_ARGUMENT, "the clauses must be an array, got the key %s",
                       rlua_describe(L, -1));
        }
    }
    return count;
}

/* world:match(clauses) -> pattern */
static int world_match(lua_State *L) {
    rlua_world *world = rlua_check_world(L, WORLD);
    int count = count_clauses(L);
    lua_settop(L, CLAUSES);
    lua_newtable(L);
    lua_newtable(L);
    relics_clause clauses[RELICS_MAX_CLAUSES];
    for (int i = 0; i < count; i++) {
        clauses[i] = read_clause(L, world, i + 1);
    }
    rlua_pattern *pattern = push_pattern(L, world);
    lua_pushvalue(L, CONSTANTS);
    lua_setiuservalue(L, -2, RLUA_PATTERN_CONSTANTS);
    relics_pattern_desc desc = {.clauses = clauses, .clause_count = (size_t)count};
    relics_world *core = rlua_core(L, world);
    RLUA_DO(world->state, L, relics_pattern_create(core, &desc, &pattern->core));
    return 1;
}

/* Pushes a pattern with no core yet, and the lists of the one at stack index 1. With `appends`, its
 * predicates end with argument 2. */
static rlua_pattern *push_refinement(lua_State *L, bool appends) {
    rlua_pattern *pattern = push_pattern(L, rlua_check_pattern(L, 1)->world);
    rlua_inherit_list(L, 1, RLUA_PATTERN_CONSTANTS, false);
    pattern->where_count = rlua_inherit_list(L, 1, RLUA_PATTERN_WHERE, appends);
    return pattern;
}

/* pattern:where(fn) -> pattern */
static int pattern_where(lua_State *L) {
    rlua_check_pattern(L, 1);
    rlua_check_function(L, 2);
    rlua_pattern *pattern = push_refinement(L, true);
    pattern->core = rlua_check_pattern(L, 1)->core;
    pattern->core->refs++;
    return 1;
}

/* pattern:includeDisabled() -> pattern */
static int pattern_include_disabled(lua_State *L) {
    rlua_pattern *pattern = push_refinement(L, false);
    const relics_pattern *base = rlua_check_pattern(L, 1)->core;
    RLUA_DO(pattern->world->state, L, rl_pattern_including_disabled(base, &pattern->core));
    return 1;
}

static int pattern_gc(lua_State *L) {
    rlua_pattern *pattern = rlua_check(L, 1, RLUA_PATTERN);
    relics_pattern_release(pattern->core);
    pattern->core = NULL;
    return 0;
}

static int pattern_tostring(lua_State *L) {
    const rlua_pattern *pattern = rlua_check(L, 1, RLUA_PATTERN);
    lua_pushliteral(L, "pattern (");
    for (uint32_t i = 0; pattern->core && i < pattern->core->variable_count; i++) {
        lua_pushfstring(L, i ? ", %s" : "%s", relics_pattern_variable(pattern->core, i));
        lua_concat(L, 2);
    }
    lua_pushliteral(L, ")");
    lua_concat(L, 2);
    return 1;
}

void rlua_open_patterns(lua_State *L, rlua_state *state) {
    static const luaL_Reg metamethods[] = {
        {"__gc", pattern_gc}, {"__tostring", pattern_tostring}, {NULL, NULL}};
    static const luaL_Reg methods[] = {
        {"where", pattern_where}, {"includeDisabled", pattern_include_disabled}, {NULL, NULL}};
    static const luaL_Reg of_worlds[] = {{"match", world_match}, {NULL, NULL}};
    rlua_define_class(L, state, RLUA_PATTERN, metamethods, methods);
    rlua_add_methods(L, state, RLUA_WORLD, of_worlds);
    rlua_open_answers(L, state);
}
