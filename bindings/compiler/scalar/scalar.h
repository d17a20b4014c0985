/* Scalar kernels: Lua functions that run one row at a time on a typed register machine.
 *
 * A row is a transaction. If it meets anything that the kernel cannot do, or that would raise, it
 * is undone, and the caller has the interpreter run it from the top. So a kernel never raises, and
 * no script runs between rlua_scalar_enter() and rlua_scalar_leave(). code.h describes the
 * machine, and compiler.h how its code is made. */
#ifndef RLUA_COMPILER_SCALAR_SCALAR_H
#define RLUA_COMPILER_SCALAR_SCALAR_H

#include "bindings/compiler/bytecode/subject.h"
#include "bindings/query/query.h"
#include "relics_lua/function.h"

/* The code of one function for one world, and the record of whether it gains. It is a userdata. */
typedef struct rlua_scalar rlua_scalar;

/* What a kernel runs. It must stay as it is until the kernel is left. */
typedef struct rlua_scalar_call {
    const rlua_subject *subject; /* The function. Its `code` may be NULL, for the function's own. */
    rlua_world *world;           /* The world whose entities the function works on. */
    rlua_loop *loop;             /* The loop whose rows it runs, or NULL for rows of data. */
    int where;                   /* The stack index of the list of that loop's predicates. */
    int first_extra, extras;     /* The stack values that follow each row's own arguments. */
    /* The function is one long row. If it has a loop over a query, that loop is better run by
     * itself, where it can be a vector kernel, and so the row exits. */
    bool is_whole_run;
    bool is_forced;      /* The kernel never backs off. */
    rlua_search *search; /* If not NULL, this gets the rows that pass, and no function runs. */
} rlua_scalar_call;

/* One parameter of the rows of data. */
typedef struct rlua_parameter {
    /* A letter of relics_datum for one that is not a list or an object; or `0` for nil, `v` for a
     * value whose struct is the datum's `object`, or `w` for the view that onAdd gets, of the
     * row's first datum, with its own `entity` as the edge's target. */
    char letter;
    const rlua_type *type; /* The type of a value or a view. */
} rlua_parameter;

/* Where and why a row has exited. */
typedef struct rlua_scalar_exit {
    char file[256];    /* The source of the innermost function; empty for the whole function. */
    int line;          /* The line there. */
    int outer_line;    /* The line in the function that the kernel runs. */
    char reason[160];  /* What the function does there, worded to follow "it". */
    bool is_permanent; /* The row would exit there whatever its data, not to raise an error. */
    bool is_for_loop;  /* It has left so that a loop over a query can run by itself. */
    uint64_t serial;   /* Rises whenever those above change. */
    void *count;       /* For the caller's own use. It is cleared then. */
} rlua_scalar_exit;

/* Pushes a kernel with no code yet. */
rlua_scalar *rlua_new_scalar_kernel(lua_State *L);

/* Makes a static `reason` the latest exit's, for a row that cannot be given to the kernel. */
void rlua_scalar_note_refusal(rlua_scalar *kernel, const char *reason);

/* How many of the next `rows` rows to interpret before the kernel is worth entering. It counts
 * them off, and rlua_scalar_last_exit() says why there are any. */
uint64_t rlua_scalar_take_backoff(rlua_scalar *kernel, uint64_t rows);

/* Loads the function's variables and locks the world. Returns false, having done neither, if the
 * interpreter must run the next row. The caller keeps the kernel alive until it leaves. */
bool rlua_scalar_enter(rlua_scalar *kernel, const rlua_scalar_call *call);

/* What a call that runs rows has done. */
typedef struct rlua_scalar_progress {
    size_t next;     /* The first row that it has not finished. */
    uint64_t rows;   /* The rows that the function has run for. */
    bool has_exited; /* The interpreter must run `next`. Otherwise the kernel can, once left. */
    /* The rows have changed only their own entities, and no Lua value that was there before. */
    bool is_local;
    bool wants_pause; /* The kernel must be left before it runs more rows, even at the end. */
} rlua_scalar_progress;

/* How far rlua_scalar_run_span() goes. */
typedef enum rlua_scalar_reach {
    RLUA_ONE_DRY_ROW, /* The first row that finishes is undone too, and ends the call. */
    RLUA_TO_END,
    RLUA_ALL_SPANS, /* `end` is that of the span, and the loop then moves on to its later spans. */
} rlua_scalar_reach;

/* Runs the rows in [first, end) of the loop's span that match and pass its predicates. If it stops
 * before the end, the caller must leave the kernel. */
rlua_scalar_progress rlua_scalar_run_span(rlua_scalar *kernel, uint32_t first, uint32_t end,
                                          rlua_scalar_reach reach);

/* As rlua_scalar_run_span(), for `count` rows of `width` data each. With `only_alive`, it skips a
 * row that has an entity which is not alive; without, such an entity must at least exist. Until the
 * kernel is left, the same `parameters` must have the same contents. */
rlua_scalar_progress rlua_scalar_run_data(rlua_scalar *kernel, const rlua_parameter *parameters,
                                          int width, const relics_datum *rows, size_t count,
                                          bool only_alive);

/* Follows rlua_scalar_run_data() for an emitted event. It runs the next, whose value is `event`,
 * and all those that rl_events_advance() then gives. */
rlua_scalar_progress rlua_scalar_run_events(rlua_scalar *kernel, const void *event);

/* Stores the variables that rows have changed, and unlocks the world without a commit. It can run
 * finalizers. Returns the estimated nanoseconds to charge to an instruction budget. */
int64_t rlua_scalar_leave(rlua_scalar *kernel);

/* The latest exit, or else why the kernel is backing off. It lasts until the next is entered. */
rlua_scalar_exit *rlua_scalar_last_exit(rlua_scalar *kernel);

#endif
