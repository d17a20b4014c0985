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

/* Replaces functions of a global library with wrappers, each with the original as its upvalue. */
void rlua_wrap_functions(lua_State *L, const char *library, const luaL_Reg *wrappers);

/* coroutines.c */

/* Wraps the functions of Lua's coroutine library likewise. */
void rlua_meter_coroutines(lua_State *L);

/* patterns.c */

/* The ways in which Lua's string library searches. */
typedef enum rlua_search_kind {
    RLUA_FIND_TEXT, /* string.find() for literal text. */
    RLUA_FIND,      /* string.find(), string.match() and string.gsub(), for a pattern. */
    RLUA_ITERATE    /* string.gmatch(), in which `^` is no anchor. */
} rlua_search_kind;

/* A search that is under way. */
typedef struct rlua_search {
    rlua_search_kind kind;         /* How it searches. */
    const char *subject, *pattern; /* Both end in a zero byte. */
    size_t length, pattern_length; /* Their lengths. */
    size_t next;                   /* The offset to try next; past `length` if there is none. */
    const char *last_match;        /* The end of the last match, or NULL. */
} rlua_search;

/* Moves a search past its next match, and returns whether there was one. It adds to `*steps` about
 * how many steps Lua's matcher would take, and gives up as soon as they pass `max_steps`. */
bool rlua_search_next(rlua_search *search, int64_t *steps, int64_t max_steps);

#endif
