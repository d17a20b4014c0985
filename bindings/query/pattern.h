/* Patterns as scripts see them. A core pattern has the clauses. This layer adds `where` predicates,
 * and keeps the handles of the constants, since a load can give an id to another entity. */
#ifndef RLUA_QUERY_PATTERN_H
#define RLUA_QUERY_PATTERN_H

#include "bindings/query/query.h"
#include "src/query/pattern.h"

/* ---- pattern.c ---- */

/* The user values of a pattern. Each list is a Lua array that never changes. */
enum {
    RLUA_PATTERN_WORLD = 1, /* The world's userdata. */
    RLUA_PATTERN_CONSTANTS, /* The list of the constants' handles, in the order of the operands. */
    RLUA_PATTERN_WHERE,     /* The list of predicates; nil if empty. */
    RLUA_PATTERN_VALUES = RLUA_PATTERN_WHERE
};

/* The userdata of a pattern. */
typedef struct rlua_pattern {
    uint64_t tag;         /* RLUA_TAG(RLUA_PATTERN). */
    rlua_world *world;    /* Kept alive by a user value. */
    relics_pattern *core; /* Owns one reference; NULL once the userdata is finalized. */
    uint32_t where_count; /* How many predicates it has. */
    int for_hint;         /* As a query's. */
} rlua_pattern;

/* The pattern at `index`. It raises if the pattern is finalized or its world is closed. */
rlua_pattern *rlua_check_pattern(lua_State *L, int index);

/* ---- answers.c ---- */

/* Calls rl_join_create() for the pattern at `index`, which has a core, and gives the join the
 * present ids of the constants. It cannot raise. */
rl_join *rlua_create_join(lua_State *L, int index, rl_join_goal goal);

/* Adds the methods of patterns that find their answers. */
void rlua_open_answers(lua_State *L, rlua_state *state);

#endif
