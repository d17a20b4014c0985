/* What the bindings keep for each Lua state, and the tools that every binding uses: errors,
 * userdata classes, argument checks, protected calls and resource limits.
 *
 * Any Lua call that allocates can run a finalizer, which can change or close a world and declare a
 * type. So a binding either allocates first and fetches component references last, or locks the
 * world while it works. In these headers, a parameter called `index` is a stack index. */
#ifndef RLUA_RUNTIME_STATE_H
#define RLUA_RUNTIME_STATE_H

#include "bindings/runtime/versions.h"
#include "relics_lua.h"
#include "relics_lua/host.h"
#include "src/world/world.h"

#include <lauxlib.h>

/* state.c: the data of a Lua state. */

/* The classes of userdata. Each such userdata starts with the RLUA_TAG() of its class, which is
 * cheaper to check than its metatable. */
typedef enum rlua_class {
    RLUA_WORLD,
    RLUA_ENTITY,
    RLUA_TYPE,
    RLUA_VALUE,
    RLUA_VIEW,
    RLUA_CURSOR,
    RLUA_ARRAY,
    RLUA_FIELD,
    RLUA_TERM,
    RLUA_QUERY,
    RLUA_LOOP,
    RLUA_COLUMN,
    RLUA_INDEX,
    RLUA_SYSTEM,
    RLUA_OBSERVER,
    RLUA_TASK,
    RLUA_CHILD,
    RLUA_REF,
    RLUA_GUARD,
    RLUA_PATTERN,
    RLUA_CLASSES
} rlua_class;

#define RLUA_TAG(class) (0x9d2c5e11c5a7e000U + (class))

typedef struct rlua_world rlua_world;
typedef struct rlua_limits rlua_limits;
typedef struct rlua_report rlua_report;
typedef struct rlua_task rlua_task;
typedef struct rlua_loop_hooks rlua_loop_hooks;

/* The stack indices of the values on a state's reference stack. */
enum {
    RLUA_STATE_MODULE = 1, /* The table that `require "relics"` returns. */
    RLUA_STATE_NATIVE,     /* The table `relics.native`, which only built-in modules get. */
    RLUA_STATE_DEFAULTS,   /* Maps the index of a static `any` reference to that field default. */
    RLUA_STATE_QUERIES,    /* Maps the address of a query with a filter to its userdata, weakly. */
    RLUA_STATE_ERROR,      /* The error value of the last callback that failed. */
    RLUA_STATE_TRACED,     /* The last error value whose traceback was recorded. */
    RLUA_STATE_TRACEBACK   /* The traceback of RLUA_STATE_TRACED. */
};

/* The key of the rlua_state in the Lua registry. */
#define RLUA_STATE_KEY "relics.state"

/* The library's data in one Lua state, shared by all of its threads. It is a userdata. */
typedef struct rlua_state {
    relics_registry *registry;    /* The types, retained; NULL once the state is closing. */
    lua_State *ref_stack;         /* The reference stack that holds the RLUA_STATE_ values. */
    lua_State *current;           /* The thread on which callbacks from the core run. */
    rlua_world *worlds;           /* The head of the list of worlds that are not yet finalized. */
    rlua_limits *limits;          /* NULL unless relics_lua_create() gave the state a limit. */
    int metatables[RLUA_CLASSES]; /* A Lua registry reference to each class's metatable. */
    int callback_depth;           /* The number of callbacks in progress. */
    uint64_t outer_callbacks;     /* The number of callbacks so far that were not inside another. */
    bool has_error;     /* RLUA_STATE_ERROR caused the RELICS_ERR_CALLBACK now being returned. */
    bool has_traceback; /* RLUA_STATE_TRACED has been set since the last callback began. */
    const rlua_loop_hooks *loop_hooks; /* How the compiler takes over `for` loops. */
    rlua_report *report; /* That of the innermost running system or observer, or NULL. */
    rlua_task *task;     /* The innermost task that is running, or NULL. */
    int recent_loops;    /* A Lua registry reference to a cache of `for` loops, or zero. */
    int64_t loop_debt;   /* The `debt` of rlua_push_loop_prototype(). */
} rlua_state;

/* Returns the state's data, opening the library if need be. Raises if the state is closing. */
rlua_state *rlua_state_of(lua_State *L);

/* Returns the state's data even while it is closing, or NULL if the library is not open. */
rlua_state *rlua_state_find(lua_State *L);

/* Pushes a reference stack: a Lua thread that never runs, and holds values for C at fixed stack
 * indices. It has space for those values and for a protected call. */
lua_State *rlua_new_ref_stack(lua_State *L);

/* Pushes a copy of the value at `index` of a reference stack onto `L`. */
static inline void rlua_push_from(lua_State *L, lua_State *ref_stack, int index) {
    lua_pushvalue(ref_stack, index);
    lua_xmove(ref_stack, L, 1);
}

/* Pushes a new Lua table whose keys or values are weak, as `mode`, "k" or "v", says. */
void rlua_new_weak_table(lua_State *L, const char *mode);

/* Sets an integer field of the Lua table on top of the stack. */
static inline void rlua_set_integer(lua_State *L, const char *key, uint64_t value) {
    lua_pushinteger(L, (lua_Integer)value);
    lua_setfield(L, -2, key);
}

/* Adds functions to `table`, which is RLUA_STATE_MODULE or RLUA_STATE_NATIVE. */
void rlua_add_functions(lua_State *L, const rlua_state *state, int table, const luaL_Reg *list);

/* Raises the `closed` error for a Lua state that is closing. */
_Noreturn void rlua_raise_closing(lua_State *L);

/* errors.c: coded errors, which read "FILE:LINE: relics[CODE]: MESSAGE". */

/* Raises a coded error at the line of the nearest script. The format is lua_pushfstring()'s. */
_Noreturn void rlua_error(lua_State *L, relics_status status, const char *format, ...);

/* Raises the failure of a call into the core, with the registry's error text as its message. If a
 * callback caused the failure, the callback's error is raised again instead. */
_Noreturn void rlua_raise(lua_State *L, relics_status status);

/* Calls rlua_raise() unless `status` is RELICS_OK. */
static inline void rlua_ok(lua_State *L, relics_status status) {
    if (RL_UNLIKELY(status != RELICS_OK)) {
        rlua_raise(L, status);
    }
}

/* Raises bad_argument: "argument N must be EXPECTED, got ...". */
_Noreturn void rlua_wrong_argument(lua_State *L, int index, const char *expected);

/* As rlua_wrong_argument(), for an argument that should be a userdata of `class`. */
_Noreturn void rlua_wrong_class(lua_State *L, int index, rlua_class class);

/* Returns the status of the first code in a message, such as "game.lua:3: relics[cycle]: ...", and
 * points `*text` at what follows the code. Without a code it leaves `*text` alone, and returns
 * RELICS_ERR_NO_MEMORY for Lua's own memory error or RELICS_ERR_CALLBACK for any other. */
relics_status rlua_status_in(const char *message, const char **text);

/* Whether a frame is a script's, not C or a built-in module's. It needs the "S" information. */
bool rlua_is_script(const lua_Debug *frame);

/* Fills `frame` with the "Sl" information of the innermost script; false if there is none. */
bool rlua_find_script(lua_State *L, lua_Debug *frame);

/* Pushes "file:line" of the innermost script, or "" if there is none. */
void rlua_push_position(lua_State *L);

/* Pushes and returns a short description of a value, without running its metamethods. */
const char *rlua_describe(lua_State *L, int index);

/* classes.c: making and recognising userdata. */

/* The name that a class has in messages and in `native.methods`, such as "world". */
const char *rlua_class_name(rlua_class class);

/* Makes a class's metatable. `methods`, if any, become its __index and `native.methods[name]`. */
void rlua_define_class(lua_State *L, rlua_state *state, rlua_class class,
                       const luaL_Reg *metamethods, const luaL_Reg *methods);

/* Adds functions to a class's table of methods, `native.methods[name]`. */
void rlua_add_methods(lua_State *L, const rlua_state *state, rlua_class class,
                      const luaL_Reg *methods);

/* Pushes a copy of a class's metatable that keeps the value at the absolute index `kept` alive, as
 * its element 1. Userdata that share this metatable need no user value each for that purpose. */
void rlua_push_metatable(lua_State *L, const rlua_state *state, rlua_class class, int kept);

/* Pushes a zeroed userdata of a class, with its tag, its metatable and `values` user values. */
void *rlua_new(lua_State *L, const rlua_state *state, rlua_class class, size_t size, int values);

/* Returns the userdata at `index` if it is of `class`, and otherwise NULL. */
static inline void *rlua_test(lua_State *L, int index, rlua_class class) {
    uint64_t *tag = lua_touserdata(L, index);
    return tag && lua_rawlen(L, index) >= sizeof *tag && *tag == RLUA_TAG(class) ? tag : NULL;
}

/* Returns the userdata at `index`, or raises bad_argument if it is not of `class`. */
static inline void *rlua_check(lua_State *L, int index, rlua_class class) {
    void *object = rlua_test(L, index, class);
    if (RL_UNLIKELY(!object)) {
        rlua_wrong_class(L, index, class);
    }
    return object;
}

/* arguments.c: checks of arguments and options. They coerce nothing, and raise bad_argument.
 * An option is the field `key` of the Lua table at `index`; nil in place of the table sets none. */

/* Returns the argument at `index`, which must be a name: a non-empty string with no zero byte. */
const char *rlua_check_name(lua_State *L, int index);

/* Returns the argument at `index`, which must be a number with an integer value. */
lua_Integer rlua_check_integer(lua_State *L, int index);

/* Returns the argument at `index`, which must be a number. */
lua_Number rlua_check_number(lua_State *L, int index);

/* Raises unless the argument at `index` is a function. */
void rlua_check_function(lua_State *L, int index);

/* Pushes an option, or nil, and returns whether it is set. An option that is set must have the Lua
 * type `type`, unless that is LUA_TNONE. */
bool rlua_option(lua_State *L, int index, const char *key, int type);

/* Returns a boolean option, or `fallback` if it is not set. It pushes nothing. */
bool rlua_flag_option(lua_State *L, int index, const char *key, bool fallback);

/* Returns an option that is a name, or NULL if it is not set. It pushes nothing, so the name is
 * valid only while the table holds it. */
const char *rlua_name_option(lua_State *L, int index, const char *key);

/* Returns an integer option from `least` to `most`, or `fallback` if it is not set. It pushes
 * nothing. */
lua_Integer rlua_integer_option(lua_State *L, int index, const char *key, lua_Integer least,
                                lua_Integer most, lua_Integer fallback);

/* Returns a positive, finite number of seconds, or zero if it is not set. It pushes nothing. */
lua_Number rlua_seconds_option(lua_State *L, int index, const char *key);

/* Returns the position of a string option among `choices`, which end with NULL, or zero if it is
 * not set. It pushes nothing. */
int rlua_choice_option(lua_State *L, int index, const char *key, const char *const *choices);

/* Reads an option that is a list of names, or a single name. It pushes one value: a userdata that
 * owns the result, or nil if the option is not set. */
relics_names rlua_names_option(lua_State *L, int index, const char *key);

/* protect.c: calls between the core and Lua, and C resources that must survive a Lua error. */

/* Evaluates a call into the core and assigns its result to `status`. Meanwhile the core's callbacks
 * run on the thread `L`. */
#define RLUA_CALL(status, state, L, call)                                                          \
    do {                                                                                           \
        rlua_state *rlua_entered = (state);                                                        \
        lua_State *rlua_outer = rlua_entered->current;                                             \
        rlua_entered->current = (L);                                                               \
        (status) = (call);                                                                         \
        rlua_entered->current = rlua_outer;                                                        \
    } while (0)

/* As RLUA_CALL(), but raises if the call fails. */
#define RLUA_DO(state, L, call)                                                                    \
    do {                                                                                           \
        relics_status rlua_status;                                                                 \
        RLUA_CALL(rlua_status, state, L, call);                                                    \
        rlua_ok(L, rlua_status);                                                                   \
    } while (0)

/* A function that runs under protection, and so may raise. */
typedef void (*rlua_body)(lua_State *L, void *argument);

/* Runs `body` protected on `state->current`, as a callback from the core, and leaves the stack as
 * it was. An error becomes a status and the registry's error text. With `traced`, that text has a
 * traceback; without, the error value is kept for rlua_raise() to raise again unchanged. */
relics_status rlua_callback(rlua_state *state, rlua_body body, void *argument, bool traced);

/* Runs `body` protected on `L`, with the top `count` values as its stack, and returns Lua's status.
 * Those values are replaced by what the body leaves on its stack, or by the error. */
int rlua_protect(lua_State *L, rlua_body body, void *argument, int count);

/* Pushes a guard, a userdata that owns C resources while Lua can raise, and returns its zeroed
 * block of `size` bytes. `free` runs once: at rlua_guard_end(), or when the guard is collected. */
void *rlua_guard(lua_State *L, const rlua_state *state, size_t size, void (*free)(void *block));

/* Runs the `free` of the guard that owns `block` now, unless it has already run. */
void rlua_guard_end(void *block);

/* Returns the block of the guard at `index`. Raises unless it has that `free` and has not ended. */
void *rlua_check_guard(lua_State *L, int index, void (*free)(void *block));

/* Pushes a zeroed userdata with one user value, whose metatable is registered under `name`.
 * `finalize` is both its __close and its __gc, so it must be safe to run twice. */
void *rlua_new_closable(lua_State *L, const char *name, size_t size, lua_CFunction finalize);

/* Defines the class of guards. */
void rlua_open_guards(lua_State *L, rlua_state *state);

/* platform.c */

/* Pushes the module relics.platform. */
int rlua_open_platform(lua_State *L);

/* limits.c: the limits of a state from relics_lua_create(), and its allocators. */

/* The lesser and the greater of two numbers. An argument may be evaluated twice. */
#define RLUA_MIN(a, b) ((a) < (b) ? (a) : (b))
#define RLUA_MAX(a, b) ((a) > (b) ? (a) : (b))

/* The limits and their counters. This is the context of the allocators below. A registry can
 * outlive its Lua state, so the struct frees itself when the last block is freed. */
struct rlua_limits {
    relics_alloc_fn alloc;  /* The underlying allocator. */
    void *context;          /* The context of `alloc`. */
    size_t bytes;           /* The bytes in use, plus one until rlua_limits_release(). */
    size_t memory_limit;    /* The most that `bytes` may be, reserves aside; zero for no limit. */
    size_t host_limit;      /* A higher memory limit during one of the host's calls, or zero. */
    rlua_state *state;      /* The state's data; NULL until the library is open. */
    int64_t budget;         /* The instructions that a renewal grants; zero for no limit. */
    int64_t left;           /* The instructions that remain; negative after an overrun. */
    int64_t time_left;      /* The nanoseconds of processor time that remain, likewise. */
    int64_t free_time;      /* The nanoseconds of kernels that are still free of charge. */
    int64_t sampled_at;     /* The coarse clock at the last sample. */
    int64_t sampled_time;   /* The thread's processor time at the last sample. */
    unsigned extra_budgets; /* How many more callbacks may get a new budget after a runaway one. */
    unsigned script_ticks;  /* Ticks in progress that a script began, which renew nothing. */
    unsigned nested_closes; /* The calls of coroutine.close in progress. */
    uint64_t host_ticks;    /* The total tick count of host-owned worlds at the last renewal. */
    uint64_t exhausted_in;  /* The state's `outer_callbacks` when the budget ran out. */
    uint64_t failed_round;  /* The last round of events in which a callback ran out of memory. */
    unsigned full_failures; /* How many callbacks did so in that round. */
    /* A sandbox's metered versions of these two, which kernels treat as Lua's own; or NULL. */
    lua_CFunction table_insert, table_remove;
    bool sandbox;      /* The state is a sandbox. */
    bool closed;       /* The state has closed, so `state` may have been freed. */
    bool slow;         /* The last sample was a long one. */
    bool hit_limit;    /* The memory limit has been hit since the last callback began. */
    bool exhausted;    /* The budget has run out, and has not been refilled. */
    bool was_full;     /* The memory limit has been hit since the host last freed scripts. */
    bool reserve_open; /* A script has failed with the memory full, and it is still so. */
    bool refused;      /* Lua's last request was refused, and it will collect and retry. */
    /* During a limit bypass, the rlua_callback_level() at which it began; otherwise zero. A bypass
     * exempts the library's own work on scripts, but not the callbacks that it causes. */
    int limit_bypass;
    bool bypass_is_timed; /* A script has caused the bypass, and pays for its time. */
};

/* One more than the number of callbacks in progress. */
static inline int rlua_callback_level(const rlua_limits *limits) {
    return 1 + (limits->state ? limits->state->callback_depth : 0);
}

/* Whether the limits are bypassed for the code that is running. */
static inline bool rlua_is_bypassed(const rlua_limits *limits) {
    return limits->limit_bypass && limits->limit_bypass == rlua_callback_level(limits);
}

/* Makes limits that last at least until rlua_limits_release(); NULL if there is no memory. */
rlua_limits *rlua_limits_create(const relics_lua_desc *desc);

/* Gives up the creator's reference. The limits are freed once no block is in use either. */
void rlua_limits_release(rlua_limits *limits);

/* Follows a script's failure. If the memory is full, it opens the reserve for other scripts. */
void rlua_note_failure(rlua_limits *limits);

/* Whether several observers have run out of memory in the round of events that is being delivered.
 * Each failure costs a full collection, so the round's remaining callbacks are not run. */
bool rlua_is_thrashing(rlua_limits *limits);

/* The allocator of the state's own registry. It refuses to grow past the memory limit. */
void *rlua_limited_alloc(void *context, void *block, size_t old_size, size_t new_size);

/* The allocator of the Lua state. As rlua_limited_alloc(), but it also charges the budget. */
void *rlua_charged_alloc(void *context, void *block, size_t old_size, size_t new_size);

/* Returns the limits of a state, or NULL if relics_lua_create() did not make it. */
rlua_limits *rlua_limits_of(lua_State *L);

/* As lua_pcall(), with the state's limits applied if `limited` and otherwise bypassed. */
int rlua_pcall_limited(lua_State *L, int arguments, int results, int handler, bool limited);

/* Returns the memory limit for a load that begins with `bytes` in use: `limit`, or a little more if
 * that leaves no room for a script. A limit of zero, for none, stays zero. */
size_t rlua_load_limit(size_t limit, size_t bytes);

/* As rlua_callback() without `traced`, for a save or a restore that the host asks for. Outside any
 * script it has a new budget and memory to spare, whatever the scripts have used up. */
relics_status rlua_run_for_host(rlua_state *state, rlua_body body, void *argument);

/* budget.c: the instruction budget, and the processor time that goes with it. */

/* Starts counting instructions, in a state whose library is open. */
void rlua_budget_start(lua_State *L, uint64_t budget);

/* Gives a budget that has just been renewed the further time of a load. */
void rlua_add_load_time(rlua_limits *limits);

/* Begins a callback on `L`, once it counts in `callback_depth`, so that the host's own time is not
 * charged to it. It fails if the callback would only run into one of the limits. */
relics_status rlua_begin_callback(lua_State *L, rlua_limits *limits);

/* Follows a protected call of a script whose Lua status was `result`, and charges the last of its
 * time. It may replace the error on top of the stack, and returns the status that goes with it. */
int rlua_end_limited_call(lua_State *L, rlua_limits *limits, int result);

/* Whether Lua is running and the budget's time is up. It neither allocates nor raises. */
bool rlua_is_out_of_time(rlua_limits *limits);

/* Whether the budget's hook raised on a thread, and no hook has run on that thread since. */
bool rlua_hooks_are_off(lua_State *thread);

/* As lua_gethookmask(), but zero for the budget's own hook. */
int rlua_debug_hook_mask(lua_State *L);

/* Returns the instructions that remain, or INT64_MAX if there is no budget or it is bypassed. */
int64_t rlua_budget_left(lua_State *L);

/* How many instructions one rlua_charge() may go beyond what remains of the budget. */
enum { RLUA_LEEWAY = 10000 };

/* Counts work done in C as `cost` instructions. Raises `limit` if the cost is more than RLUA_LEEWAY
 * beyond what remains, or the budget is already far overdrawn. */
void rlua_charge(lua_State *L, uint64_t cost);

/* As rlua_charge(), for the estimated time of compiling or running a kernel. */
void rlua_charge_kernel(lua_State *L, int64_t nanoseconds);

/* The most nanoseconds that rlua_charge_kernel() could be given before the budget runs out. */
int64_t rlua_kernel_time_left(lua_State *L);

/* Makes the budget time each call until the thread's next count event. It precedes a loop in C that
 * calls a script's choice of function: if that is in C too, no instruction runs. */
void rlua_time_calls(lua_State *L);

/* Raises `limit` before work that nothing can interrupt, if it would take more than a whole
 * budget's time. `nanoseconds` is a low estimate. */
void rlua_require_time(lua_State *L, double nanoseconds);

/* self_close.c */

/* In Lua 5.5, replaces `coroutine.close` with one that refuses to close the running coroutine where
 * that could not yield. */
void rlua_guard_self_close(lua_State *L);

#endif
