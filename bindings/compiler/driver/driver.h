/* The compiled way to run an `each` function. */
#ifndef RLUA_COMPILER_DRIVER_DRIVER_H
#define RLUA_COMPILER_DRIVER_DRIVER_H

#include "bindings/query/query.h"

typedef enum rlua_compile { RLUA_AUTO, RLUA_NEVER, RLUA_REQUIRE } rlua_compile;

/* What system:stats() tells of the last run of an `each` function. */
typedef struct rlua_each_stats {
    bool compiled;
    uint64_t rows, exits;
    int line;         /* zero for none */
    char reason[160]; /* empty for none */
} rlua_each_stats;

/* A call of an `each` function. On the stack, from the top down: `extras` further arguments, the
 * function, the query, and the userdata whose user value `cache` is free for the compiler. */
typedef struct rlua_each {
    int extras;
    int cache;
    rlua_compile compile;
    rlua_each_stats *stats;
} rlua_each;

/* The same as a traced callback from the core, which commits afterwards. `push(L, argument)` pushes
 * those values. */
relics_status rlua_each_callback(rlua_world *world, const rlua_each *each, rlua_body push,
                                 void *argument);

/* A call of an `each` function whose loop has begun, and where its parts are on the stack. */
typedef struct rlua_each_call {
    rlua_loop loop;
    const rlua_each *each;
    int owner;
    int function;        /* Followed by the extra arguments. */
    int where;           /* The list of predicates, or nil, which comes next. */
    bool ignores_entity; /* So rows can do without their handles. */
} rlua_each_call;

/* Runs all of the loop, as a kernel wherever one serves and pays, and fills in the stats. If it
 * returns false it has run none of it, and the loop is to be interpreted. */
bool rlua_run_compiled(lua_State *L, rlua_each_call *call);

/* From each.c: interprets rows of the loop's span, and counts them in the stats. */
void rlua_interpret_rows(lua_State *L, rlua_each_call *call, uint32_t first, uint32_t end);

/* Adds query:each() as the library opens. */
void rlua_open_each(lua_State *L, rlua_state *state);

#endif
