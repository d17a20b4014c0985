/* Runs an `each` function or the body of a `for` over a query: as a kernel where that pays, and
 * otherwise in Lua.
 *
 * each.c begins the loop of an `each` function, and loops.c takes over that of a `for`. run.c
 * drives a vector kernel over either, which cache.c finds or compiles and loading.c loads. Its
 * other rows go through exits.c to scalar_tier.c, and what that leaves to the interpreter is
 * counted by sites.c. functions.c and notices.c give scalar kernels to functions that are not over
 * a query. report.c sums the runs of a system or an observer. */
#ifndef RLUA_COMPILER_DRIVER_DRIVER_H
#define RLUA_COMPILER_DRIVER_DRIVER_H

#include "bindings/compiler/inputs/inputs.h"
#include "bindings/compiler/scalar/scalar.h"

/* The ways in which a row can run. */
typedef enum rlua_tier {
    RLUA_TIER_VECTOR,
    RLUA_TIER_SCALAR,
    RLUA_TIER_INTERPRETED,
    RLUA_TIERS
} rlua_tier;

/* What happened in one run over a loop. */
typedef struct rlua_each_stats {
    bool has_kernel;           /* A vector kernel was ready, which matters if there was no row. */
    uint64_t rows[RLUA_TIERS]; /* The rows that the function ran for, in each tier. */
    int line;                  /* The source line that `reason` is about, or zero. */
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

/* The sums of several runs. */
typedef struct rlua_tally {
    uint64_t rows[RLUA_TIERS]; /* Their rows, in each tier. */
    uint64_t exits;      /* Their interpreted rows, not counting runs that were not compiled. */
    uint64_t whole_runs; /* How many were of a `run` function that was one scalar row. */
} rlua_tally;

/* How one function has run for one system, query or loop; see cache.h. */
typedef struct rlua_profile rlua_profile;

/* What a system or an observer has run, for its stats(). It is a userdata. While one of its
 * functions runs it is the state's `report`, and the loops that begin meanwhile add to it. */
struct rlua_report {
    rlua_compile_mode compile;    /* The system's option. */
    rlua_kernel *steady;          /* The kernel for rlua_run_steady(), or NULL. */
    rlua_profile *steady_profile; /* The profile that it belongs to. */
    rl_plan *steady_plan;         /* Its query's plan, while that has not been finalized. */
    rlua_scalar *run_kernel;      /* The kernel of the system's `run` function, or NULL. */
    const void *trivial_run;      /* That function, if it is too short to need one. */
    bool covers_loops;  /* Loops that begin now are counted; they are not inside `each`. */
    bool compiled;      /* The system's last run, or all of an observer's, was compiled. */
    rlua_tally last;    /* The system's last run, or all of an observer's. */
    rlua_tally earlier; /* The system's runs before that. */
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
    RLUA_REPORT_FUNCTIONS, /* The scalar kernels of its other functions; see functions.c. */
    RLUA_REPORT_RUN,       /* The scalar kernel of a system's `run` function. */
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
    rlua_site_count *site;     /* The count for the rows that are being interpreted, or NULL. */
    bool must_compile;         /* It raises if every row would exit, and has no vector kernel. */
    /* The latest rows were run by the scalar kernel, and changed no Lua value or other entity. */
    bool stayed_local;
    rlua_scalar_reach reach; /* Whether the scalar kernel may go on into later spans. */
    bool skips_scalar;       /* The scalar kernel has already refused the next row. */
    bool ignores_entity;     /* The function never reads its entity, so rows need no handles. */
    /* In a `for`: the count of steps up to which rlua_run_rows() would hand every row over, so that
     * it need not be asked again unless a vector kernel is due. */
    uint64_t interprets_until;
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
 * It returns false if it has handed rows to a `for`: the loop's `next` and `end` are then the rows
 * that the `for` must run. Any rows after those are offered again later. */
bool rlua_run_rows(rlua_each_call *call, uint32_t first, uint32_t end);

/* Gives the rest of the loop to rlua_run_rows(). Returns false if that hands rows over. */
bool rlua_run_spans(rlua_each_call *call);

/* Adds query:each() as the library opens. */
void rlua_open_each(lua_State *L, rlua_state *state);

/* scalar_tier.c */

/* What a run's scalar kernel is entered with. */
static inline rlua_scalar_call rlua_scalar_call_of(const rlua_each_call *call) {
    const rlua_run_context *ctx = &call->ctx;
    return (rlua_scalar_call){.subject = &ctx->subject,
                              .world = ctx->world,
                              .loop = call->loop,
                              .where = ctx->subject.function + ctx->extras + 1,
                              .first_extra = ctx->subject.function + 1,
                              .extras = ctx->extras,
                              .is_forced = call->compile != RLUA_COMPILE_AUTO};
}

/* Runs rows from `first` on in the profile's scalar kernel, and returns the first that is left.
 * The interpreter must run those from there up to `*end`, which it may lower. */
uint32_t rlua_try_scalar(rlua_each_call *call, uint32_t first, uint32_t *end);

/* Leaves a kernel, and charges the budget for it. */
void rlua_leave_scalar(lua_State *L, rlua_scalar *kernel);

/* As rlua_leave_scalar(), inside a loop. Returns false if a finalizer has changed the world or run
 * a kernel meanwhile. */
bool rlua_leave_quietly(const rlua_run_context *ctx, rlua_scalar *kernel);

/* Gives the stats the reason of a kernel's last exit, and returns the report's count for that, or
 * NULL if there is no report. The kernel's function is the subject's. */
rlua_site_count *rlua_blame_exit(rlua_scalar *kernel, const rlua_subject *subject,
                                 rlua_report *report, rlua_each_stats *stats);

/* functions.c */

/* Calls a system's `run` function. It and its arguments are on top of the stack. */
void rlua_call_run(lua_State *L, rlua_world *world, int report, int arguments);

/* Pushes the Lua table of the scalar kernels of a report, or of those that have none. Its weak keys
 * are prototypes, and the numbers of an observer's handlers. */
void rlua_push_kernels(lua_State *L, const rlua_report *report);

/* As relics_lua_call_rows(), with arguments that have been checked. */
void rlua_call_rows(lua_State *L, int function, rlua_world *world, const char *letters,
                    const relics_datum *rows, size_t count);

/* The `search` of the loop hooks. */
void rlua_run_search(lua_State *L, rlua_search *search);

/* notices.c */

/* An observer has a handler for each kind of notice, which takes up to four arguments. */
enum { RLUA_HANDLERS = 7, RLUA_MAX_NOTICE_ARGUMENTS = 4 };

/* An observer's handlers. The caller sets the first three members, and zeroes the rest. */
struct rlua_handlers {
    rlua_world *world;   /* The observer's. */
    rlua_report *report; /* What the handlers have run. It keeps their kernels. */
    /* The world's reference to a userdata whose user value i + 1 handles the kind `1 << i`. */
    relics_any anchor;
    rlua_scalar *kernels[RLUA_HANDLERS]; /* NULL until the handler has run. */
    uint64_t notices;                    /* How many the observer has had. */
    bool was_tried; /* rlua_notify_quickly() has tried a kernel on the current notice. */

    rlua_scalar *open;     /* The kernel that has been entered, or NULL. The rest is about that. */
    uint64_t open_rows;    /* The notices that it has handled. */
    bool wants_pause;      /* It must be left before the next. */
    rlua_subject subject;  /* Its handler, which is on top of the stack. */
    rlua_scalar_call call; /* What it was entered with. */
    int width;             /* The number of its parameters. */
    char letters[RLUA_MAX_NOTICE_ARGUMENTS];              /* Their letters, and then zeros. */
    rlua_parameter parameters[RLUA_MAX_NOTICE_ARGUMENTS]; /* The parameters themselves. */
};

/* Handles a notice in a kernel, if that can be done from the core's callback with no protection.
 * Returns whether it has. */
bool rlua_notify_quickly(rlua_handlers *handlers, relics_observer *observer,
                         const relics_notice *notice);

/* Follows that if it has not, in a protected call, with the handler on top of the stack. Returns
 * false if the caller must call the handler. */
bool rlua_notify_compiled(lua_State *L, rlua_handlers *handlers, const relics_notice *notice);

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

/* Pushes a report. */
void rlua_push_report(lua_State *L, const rlua_report *report);

/* Adds a run's stats to a report, unless that is NULL. */
void rlua_report_run(rlua_report *report, const rlua_each_stats *stats);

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

/* The report that counts the rows of a loop that begins now, or NULL. */
static inline rlua_report *rlua_loop_report(const rlua_state *state) {
    return state->report && state->report->covers_loops ? state->report : NULL;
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

enum { RLUA_STEADY_VALUES = 4 };

/* Runs a system's `each` with the report's `steady` kernel, or else does nothing and returns false.
 * `push` pushes RLUA_STEADY_VALUES values: any one, the report, the function and `dt`. Neither may
 * raise. */
bool rlua_run_steady(rlua_report *report, const rlua_query *query, rlua_body push, void *argument);

/* sites.c */

/* Finds or adds a report's count for a reason at a line. Adding one can raise, and can run
 * finalizers. */
rlua_site_count *rlua_find_site(lua_State *L, rlua_report *report, const char *file, int line,
                                const char *reason);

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
