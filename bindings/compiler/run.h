/* The compiled way to run an `each` function. */
#ifndef RLUA_COMPILER_RUN_H
#define RLUA_COMPILER_RUN_H

#include "../query.h"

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

#endif
