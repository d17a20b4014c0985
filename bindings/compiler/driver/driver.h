/* Runs an `each` function over a query: as a kernel where that pays, and otherwise in Lua.
 *
 * each.c begins the loop and interprets rows. run.c drives a kernel over the loop, and hands rows
 * back to each.c. cache.c finds or compiles that kernel. reasons.c records why rows leave it, in
 * the counts that sites.c keeps. */
#ifndef RLUA_COMPILER_DRIVER_DRIVER_H
#define RLUA_COMPILER_DRIVER_DRIVER_H

#include "bindings/query/query.h"

/* A system's `compile` option, in the order of its names in api/system.c. */
typedef enum rlua_compile_mode {
    RLUA_COMPILE_AUTO,   /* Use a kernel while it gains. */
    RLUA_COMPILE_NEVER,  /* Always interpret. */
    RLUA_COMPILE_REQUIRE /* Compile whatever it costs, and raise if every row would exit. */
} rlua_compile_mode;

/* What system:stats() reports about the last run of an `each` function. */
typedef struct rlua_each_stats {
    bool compiled;    /* At least half of the rows went to a kernel. */
    uint64_t rows;    /* The rows that the function ran for, compiled or not. */
    uint64_t exits;   /* The rows of a compiled run that were interpreted; otherwise zero. */
    int line;         /* The source line that `reason` is about, or zero. */
    char reason[160]; /* Why rows were, or could be, interpreted; empty if there is no reason. */
} rlua_each_stats;

/* How many rows a system has left to the interpreter at one line, for one reason. */
typedef struct rlua_site_count {
    struct rlua_site_count *next; /* The count that was added before it, or NULL. */
    uint64_t rows;                /* The rows in the last run. */
    uint64_t total_rows;          /* The rows in all runs. */
    int line;                     /* The line in `file`. */
    const char *file;             /* The name of the source. It is stored after `reason`. */
    char reason[];                /* What the function does there, worded to follow "it". */
} rlua_site_count;

/* The counts of one system. It starts zeroed, and they live as long as the system's profile. */
typedef struct rlua_sites {
    rlua_site_count *first; /* The count that was added last, or NULL. */
    int count;              /* The length of that list. */
    /* If the run in progress has no kernel at all, the count that gets its rows; else NULL. */
    rlua_site_count *whole_run;
} rlua_sites;

/* Describes a run of an `each` function. Its Lua values go on the stack in this order: the owner (a
 * system or a query), the query, the function, and the extra arguments. */
typedef struct rlua_each {
    int extras;                /* How many extra arguments follow each row's own. */
    int profile_value;         /* The user value of the owner that keeps the function's profile. */
    rlua_compile_mode compile; /* Whether to compile. */
    rlua_each_stats *stats;    /* Overwritten by the run. */
    rlua_sites *sites;         /* Where to count the rows that are interpreted, or NULL. */
} rlua_each;

/* A run of an `each` function whose loop has begun. */
typedef struct rlua_each_call {
    rlua_loop loop;        /* The loop. It comes first, so a pointer to it is one to the call. */
    const rlua_each *each; /* What to run. */
    int owner;             /* The stack index of the owner. */
    int function;          /* The stack index of the function. The extra arguments follow it. */
    int where;             /* The stack index of the list of the query's predicates, or of a nil. */
    bool ignores_entity;   /* The function never reads its entity, so rows need no handles. */
} rlua_each_call;

/* each.c */

/* Runs an `each` function from a callback of the core, with the world locked; the core commits
 * afterwards. `push(L, argument)` pushes the values that rlua_each lists. A Lua error becomes a
 * status, with a traceback in its message. */
relics_status rlua_each_callback(rlua_world *world, const rlua_each *each, rlua_body push,
                                 void *argument);

/* Calls the function for those rows in [first, end) of the loop's table that still match and pass
 * the predicates, and counts them in the stats. */
void rlua_interpret_rows(lua_State *L, rlua_each_call *call, uint32_t first, uint32_t end);

/* Adds query:each() as the library opens. */
void rlua_open_each(lua_State *L, rlua_state *state);

/* run.c */

/* Runs the whole loop, in a kernel wherever one is valid and gains, and fills in the stats. If it
 * returns false it has run no row, and the caller must interpret the loop. If it raises, the rows
 * before the loop's `next` have been reached, and no later row has been touched. */
bool rlua_run_compiled(lua_State *L, rlua_each_call *call);

/* sites.c */

/* Precedes each run of a system: it forgets the last run's rows. */
void rlua_sites_begin_run(rlua_sites *sites);

/* Counts rows at a site, unless that is NULL. */
static inline void rlua_count_rows(rlua_site_count *site, uint64_t rows) {
    if (site) {
        site->rows += rows;
        site->total_rows += rows;
    }
}

/* Pushes a list of `{ file, line, reason, rows }`, most rows first: of all runs if `total`, and
 * otherwise of the last. */
void rlua_push_sites(lua_State *L, const rlua_sites *sites, bool total);

#endif
