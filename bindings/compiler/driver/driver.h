/* Runs an `each` function or the body of a `for` over a query: as a kernel where that pays, and
 * otherwise in Lua.
 *
 * each.c begins the loop of an `each` function, and loops.c takes over that of a `for`. run.c
 * drives a kernel over either, and hands other rows to each.c. cache.c finds or compiles that
 * kernel. reasons.c records why rows leave it, in the counts that sites.c keeps, and report.c sums
 * the runs of a system or an observer. */
#ifndef RLUA_COMPILER_DRIVER_DRIVER_H
#define RLUA_COMPILER_DRIVER_DRIVER_H

#include "bindings/compiler/inputs/inputs.h"

/* The ways in which a row can run. */
typedef enum rlua_tier {
    RLUA_TIER_VECTOR,
    RLUA_TIER_SCALAR,
    RLUA_TIER_INTERPRETED,
    RLUA_TIERS
} rlua_tier;

/* What happened in one run over a loop. */
typedef struct rlua_each_stats {
    bool compiled;             /* At least half of the rows went to a kernel. */
    uint64_t rows[RLUA_TIERS]; /* The rows that the function ran for, in each tier. */
    uint64_t exits;   /* The rows of a compiled run that were interpreted; otherwise zero. */
    int line;         /* The source line that `reason` is about, or zero. */
    char reason[160]; /* Why rows were, or could be, interpreted; empty if there is no reason. */
} rlua_each_stats;

/* The sum of the rows of all tiers. */
static inline uint64_t rlua_all_rows(const uint64_t rows[RLUA_TIERS]) {
    return rows[RLUA_TIER_VECTOR] + rows[RLUA_TIER_SCALAR] + rows[RLUA_TIER_INTERPRETED];
}

/* Prepares stats for a run. */
static inline void rlua_clear_stats(rlua_each_stats *stats) {
    memset(stats, 0, offsetof(rlua_each_stats, reason) + 1);
}

/* How many rows a system has left to the interpreter at one line, for one reason. */
typedef struct rlua_site_count {
    struct rlua_site_count *next; /* The count that was added before it, or NULL. */
    uint64_t rows;                /* The rows in the last run. */
    uint64_t total_rows;          /* The rows in all runs. */
    int line;                     /* The line in `file`. */
    const char *file;             /* The name of the source. It is stored after `reason`. */
    char reason[];                /* What the function does there, worded to follow "it". */
} rlua_site_count;

/* The counts of one report, which keeps them alive. */
typedef struct rlua_sites {
    rlua_site_count *first; /* The count that was added last, or NULL. */
    int count;              /* The length of that list. */
} rlua_sites;

/* The sums of several runs over loops. */
typedef struct rlua_tally {
    uint64_t rows[RLUA_TIERS]; /* Their rows, in each tier. */
    uint64_t exits;            /* Their exits. */
    uint64_t compiled_rows;    /* The rows of those that were compiled, exits included. */
} rlua_tally;

/* How one function has run for one system, query or loop; see cache.h. */
typedef struct rlua_profile rlua_profile;

/* What a system or an observer has run, for its stats(). It is a userdata. While one of its
 * functions runs it is the state's `report`, and the loops that begin meanwhile add to it. */
struct rlua_report {
    rlua_compile_mode compile;    /* The system's option. */
    rlua_kernel *steady;          /* The kernel for rlua_run_steady(), or NULL. */
    rlua_profile *steady_profile; /* The profile that it belongs to. */
    bool covers_loops;  /* Loops that begin now are counted; they are not inside `each`. */
    bool compiled;      /* The system's last run, or all of an observer's, was compiled. */
    rlua_tally last;    /* The system's last run, or all of an observer's. */
    rlua_tally earlier; /* The system's runs before that, without `compiled_rows`. */
    uint64_t earlier_compiled_runs; /* How many of those were compiled. */
    rlua_sites sites;               /* Where rows were interpreted. */
    uint64_t reason_rows;           /* The interpreted rows of the loop that gave `reason`. */
    int line;                       /* As in rlua_each_stats, for the loop with most such rows. */
    char reason[sizeof((rlua_each_stats){0}.reason)]; /* Likewise. */
};

/* The user values of a report. */
enum {
    RLUA_REPORT_SITES = 1, /* The head of its list of rlua_site_count. */
    RLUA_REPORT_EACH,      /* The profile of a system's `each` function. */
    RLUA_REPORT_LOOPS,     /* The profiles of its loops; see cache.c. */
    RLUA_REPORT_STEADY,    /* Its `steady` kernel. */
    RLUA_REPORT_ANCHORS,   /* That kernel's anchors. */
    RLUA_REPORT_VALUES = RLUA_REPORT_ANCHORS
};

/* A run over a loop that has begun: of an `each` function, or of the body of a `for`. */
typedef struct rlua_each_call {
    rlua_loop *loop;           /* The loop. It is a `for` if it has a `driver`. */
    rlua_run_context ctx;      /* The function and its arguments, and the kernel that is loaded. */
    rlua_compile_mode compile; /* Whether to compile, with the world's option applied. */
    rlua_profile *profile;     /* The function's profile; NULL for a C function. */
    int profile_index;         /* Its stack index. A loaded kernel's values are above it. */
    rlua_report *report;       /* What the run is counted in, or NULL. The profile keeps it. */
    /* If the run has no vector kernel at all, the count that gets its rows; else NULL. */
    rlua_site_count *whole_run;
    bool ignores_entity; /* The function never reads its entity, so rows need no handles. */
    /* In a `for`: rlua_interpret_rows() would hand every row over, so it need not be asked again
     * before a vector kernel is due. */
    bool interprets_all;
    rlua_each_stats stats; /* What the run has done so far. */
} rlua_each_call;

/* each.c */

/* Runs a system's `each` function from a callback of the core, with the world locked; the core
 * commits afterwards. `push(L, argument)` pushes the query, the report, the function and `dt`. A
 * Lua error becomes a status, with a traceback in its message. */
relics_status rlua_each_callback(rlua_world *world, rlua_report *report, rlua_body push,
                                 void *argument);

/* Runs those rows in [first, end) of the loop's table that still match and pass the predicates,
 * and counts them in the stats. Every row that no vector kernel takes comes here.
 *
 * It returns `end`, or else the first row that it has handed to a `for`: the loop's `next` and
 * `end` are then the rows that the `for` must run. Any rows after those are offered again later. */
uint32_t rlua_interpret_rows(rlua_each_call *call, uint32_t first, uint32_t end);

/* Gives the rest of the loop to rlua_interpret_rows(). Returns false if that hands rows over. */
bool rlua_interpret_spans(rlua_each_call *call);

/* Adds query:each() as the library opens. */
void rlua_open_each(lua_State *L, rlua_state *state);

/* loops.c */

/* The state's `loop_hooks`. */
extern const rlua_loop_hooks rlua_for_hooks;

/* report.c */

/* Pushes a new report. */
rlua_report *rlua_new_report(lua_State *L);

/* Pushes the state's current report and returns it. If there is none, it pushes nil. */
rlua_report *rlua_push_current_report(lua_State *L, const rlua_state *state);

/* Precedes each run of a system: the last run becomes an earlier one. With `keeps_mode`, the mode
 * and the reason stay as they were, for an `each` that is skipped because nothing matches. */
void rlua_report_begin_run(rlua_report *report, bool keeps_mode);

/* Adds a run's stats to its report, if it has one. */
void rlua_report_run(const rlua_each_call *call);

/* As rlua_callback() with a traceback, while `report` is the state's and covers loops. */
relics_status rlua_reported_callback(rlua_state *state, rlua_report *report, rlua_body body,
                                     void *argument);

/* Sets the fields of stats() that come from a report, in the Lua table on top of the stack. */
void rlua_set_report_fields(lua_State *L, const rlua_report *report);

/* Combines a world's `compile` with a system's: the one that compiles less wins. */
static inline rlua_compile_mode rlua_mode_in(const rlua_world *world, rlua_compile_mode mode) {
    return world->compile == RLUA_COMPILE_AUTO || mode == RLUA_COMPILE_NEVER ? mode
                                                                             : world->compile;
}

/* The mode of a loop that begins now. A system's "require" is only about its `each`. */
static inline rlua_compile_mode rlua_loop_mode(const rlua_world *world) {
    const rlua_report *report = world->state->report;
    bool limits = report && report->compile != RLUA_COMPILE_REQUIRE;
    return rlua_mode_in(world, limits ? report->compile : RLUA_COMPILE_AUTO);
}

/* steady.c */

/* Follows an ordinary run of a system's `each`, whose kernel is still loaded, and sets or clears
 * the `steady` of the report, which is at stack index `report`. */
void rlua_consider_steady(const rlua_each_call *call, int report);

/* Runs a system's `each` with the report's `steady` kernel, or else does nothing and returns false.
 * The last values that `push` pushes are the report, the function and `dt`. Neither may raise. */
bool rlua_run_steady(rlua_report *report, const rlua_query *query, rlua_body push, void *argument);

/* sites.c */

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
