/* What the files behind relics_lua/host.h share. That API lets a C program create a limited or
 * sandboxed Lua state, and load scripts into it. */
#ifndef RLUA_HOST_HOST_H
#define RLUA_HOST_HOST_H

#include "bindings/builtin/builtin.h"
#include "bindings/runtime/world.h"
#include "relics_lua/host.h"

/* calls.c */

/* Turns the error on top of the stack, from a protected call that returned `result`, into a status.
 * It also sets the message of `registry`, unless that is NULL. The error stays on the stack. */
relics_status rlua_host_failure(lua_State *L, relics_registry *registry, int result);

/* meters.c */

/* Wraps the functions of Lua's standard library that could evade the instruction budget. */
void rlua_meter_libraries(lua_State *L);

/* patterns.c */

/* The ways in which Lua's string library searches. */
typedef enum rlua_pattern_search {
    RLUA_FIND_TEXT, /* string.find() for literal text. */
    RLUA_FIND,      /* string.find() and string.match(): the first match of a pattern. */
    RLUA_REPLACE,   /* string.gsub(): all matches. */
    RLUA_ITERATE    /* string.gmatch(): all matches, and `^` is no anchor. */
} rlua_pattern_search;

/* Returns about how many steps Lua's matcher would take to search `subject` from offset `start`.
 * It stops as soon as the count passes `max_steps`. Both strings must end in a zero byte. */
int64_t rlua_search_cost(rlua_pattern_search search, const char *subject, size_t length,
                         size_t start, const char *pattern, size_t pattern_length,
                         int64_t max_steps);

#endif
