/* What the bindings keep for a Lua state, and the checks and errors that they all use.
 *
 * Any Lua call that allocates can run a finalizer, which can change or close a world and redeclare
 * a type. So a binding allocates first and fetches places last, or works in a pinned scope. */
#ifndef RLUA_RUNTIME_STATE_H
#define RLUA_RUNTIME_STATE_H

#include "relics_lua.h"
#include "relics_lua/host.h"
#include "src/world/world.h"

#include <lauxlib.h>

/* Every userdata of ours starts with a tag, which is cheaper to check than its metatable. */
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
    RLUA_GUARD,
    RLUA_CLASSES
} rlua_class;

#define RLUA_TAG(class) (0x9d2c5e11c5a7e000U + (class))

typedef struct rlua_world rlua_world;

/* Tables on the stack of the state's vault, a thread that never runs. */
enum {
    RLUA_STATE_MODULE = 1,
    RLUA_STATE_NATIVE,   /* what the built-in Lua modules get */
    RLUA_STATE_DEFAULTS, /* static `any` references to their values */
    RLUA_STATE_QUERIES,  /* address to the userdata of each query that has a filter, weakly */
    RLUA_STATE_ERROR,    /* not a table: the error value of a failed callback */
    RLUA_STATE_TRACED,   /* nor these: the last error that rlua_protect() caught, and where */
    RLUA_STATE_TRACEBACK
};

/* The key of the rlua_state in the Lua registry. */
#define RLUA_STATE_KEY "relics.state"

typedef struct rlua_state {
    relics_registry *registry; /* NULL once the state is closing */
    lua_State *ref_stack;
    lua_State *current; /* the thread on which the core's callbacks run */
    rlua_world *worlds; /* those that are not yet finalized */
    int metatables[RLUA_CLASSES];
    int callbacks;    /* in progress */
    uint64_t entries; /* callbacks so far that were not inside another */
    bool has_error;   /* RLUA_STATE_ERROR is the cause of the RELICS_ERR_CALLBACK on its way */
    bool has_traceback;
} rlua_state;

/* Opens the library if need be, and raises if the state is closing. */
rlua_state *rlua_state_of(lua_State *L);

/* The same without either: NULL if the library was never opened. */
rlua_state *rlua_state_find(lua_State *L);

/* Pushes a vault: a thread with room for its values, and for a protected call. */
lua_State *rlua_new_ref_stack(lua_State *L);
void rlua_new_weak_table(lua_State *L);

/* The name that a class has in `native.methods`, such as "world". */
const char *rlua_class_name(rlua_class class);

/* The userdata at `index` if it is of that class, or NULL. */
static inline void *rlua_test(lua_State *L, int index, rlua_class class) {
    uint64_t *tag = lua_touserdata(L, index);
    return tag && lua_rawlen(L, index) >= sizeof *tag && *tag == RLUA_TAG(class) ? tag : NULL;
}

/* Raises bad_argument: "argument N must be EXPECTED, got ...". */
_Noreturn void rlua_wrong_argument(lua_State *L, int index, const char *expected);
_Noreturn void rlua_wrong_class(lua_State *L, int index, rlua_class class);

static inline void *rlua_check(lua_State *L, int index, rlua_class class) {
    void *object = rlua_test(L, index, class);
    if (RL_UNLIKELY(!object)) {
        rlua_wrong_class(L, index, class);
    }
    return object;
}

/* Pushes a zeroed userdata of a class, with its tag and metatable. */
void *rlua_new(lua_State *L, const rlua_state *state, rlua_class class, size_t size, int values);

/* Makes a class's metatable. `methods`, if any, become its __index and `native.methods[name]`. */
void rlua_define_class(lua_State *L, rlua_state *state, rlua_class class,
                       const luaL_Reg *metamethods, const luaL_Reg *methods);

/* Pushes a copy of a class's metatable that keeps the value at the absolute index `kept` alive,
 * which spares each userdata that has it a user value. */
void rlua_push_metatable(lua_State *L, const rlua_state *state, rlua_class class, int kept);

/* Add functions to a class's methods, to the module, or to what the built-in modules get. */
void rlua_add_methods(lua_State *L, const rlua_state *state, rlua_class class,
                      const luaL_Reg *methods);
void rlua_add_functions(lua_State *L, const rlua_state *state, int table, const luaL_Reg *list);

/* Stores into the table on top of the stack. */
static inline void rlua_set_integer(lua_State *L, const char *key, uint64_t value) {
    lua_pushinteger(L, (lua_Integer)value);
    lua_setfield(L, -2, key);
}

/* Pushes a value from a vault's stack. */
static inline void rlua_push_from(lua_State *L, lua_State *ref_stack, int index) {
    lua_pushvalue(ref_stack, index);
    lua_xmove(ref_stack, L, 1);
}

/* Raise coded errors at the line of the nearest script. Formats are lua_pushfstring()'s. */
_Noreturn void rlua_error(lua_State *L, relics_status status, const char *format, ...);
_Noreturn void rlua_raise(lua_State *L, relics_status status);

_Noreturn void rlua_closing(lua_State *L);

static inline void rlua_ok(lua_State *L, relics_status status) {
    if (RL_UNLIKELY(status != RELICS_OK)) {
        rlua_raise(L, status);
    }
}

/* The status of the first code in a message, such as "game.lua:3: relics[cycle]: ...". If it has
 * one, `*text` becomes what follows. */
relics_status rlua_status_in(const char *message, const char **text);

/* Whether a frame, with its "S" information, is a script's, not C or a built-in module's. */
bool rlua_is_script(const lua_Debug *frame);

/* Finds the innermost such frame. */
bool rlua_find_script(lua_State *L, lua_Debug *frame);

/* Pushes "file:line" of the nearest script, or "" if there is none. */
void rlua_push_position(lua_State *L);

/* Pushes and returns a short description of a value, without running its metamethods. */
const char *rlua_describe(lua_State *L, int index);

/* Strict checks: nothing is coerced. A name is a non-empty string with no zero byte. */
const char *rlua_check_name(lua_State *L, int index);
lua_Integer rlua_check_integer(lua_State *L, int index);
lua_Number rlua_check_number(lua_State *L, int index);
void rlua_check_function(lua_State *L, int index);

/* Pushes an option of the table (or nil) at `index`, and returns whether it is set. Unless `type`
 * is LUA_TNONE, it must then be of that type. */
bool rlua_option(lua_State *L, int index, const char *key, int type);

/* These leave the stack as it was. A name stays valid while the table holds it. */
bool rlua_flag_option(lua_State *L, int index, const char *key, bool fallback);
const char *rlua_name_option(lua_State *L, int index, const char *key);
lua_Integer rlua_integer_option(lua_State *L, int index, const char *key, lua_Integer least,
                                lua_Integer most, lua_Integer fallback);
lua_Number rlua_seconds_option(lua_State *L, int index, const char *key);

/* The index of a string option among `choices`, which end with NULL; 0 if it is not set. */
int rlua_choice_option(lua_State *L, int index, const char *key, const char *const *choices);

/* Reads a list option into a new userdata, which it pushes. A single name is a list of one. */
relics_names rlua_names_option(lua_State *L, int index, const char *key);

/* Pushes a zeroed userdata, with one user value, whose `finalize` runs when it is closed or
 * collected. */
void *rlua_new_closable(lua_State *L, const char *name, size_t size, lua_CFunction finalize);

/* Pushes a guard: a zeroed block whose `free` runs when it is collected or rlua_guard_end() is
 * called, whichever is first. It owns C resources while Lua can raise. */
void *rlua_guard(lua_State *L, const rlua_state *state, size_t size, void (*free)(void *block));
void rlua_guard_end(void *block);

/* The block of the guard at `index`, which must have that `free` and not have ended. */
void *rlua_check_guard(lua_State *L, int index, void (*free)(void *block));

/* Evaluates a call into the core, which may call back on this thread, into `status`. */
#define RLUA_CALL(status, state, L, call)                                                          \
    do {                                                                                           \
        rlua_state *rlua_entered = (state);                                                        \
        lua_State *rlua_outer = rlua_entered->current;                                             \
        rlua_entered->current = (L);                                                               \
        (status) = (call);                                                                         \
        rlua_entered->current = rlua_outer;                                                        \
    } while (0)

/* The same, raising if it fails. */
#define RLUA_DO(state, L, call)                                                                    \
    do {                                                                                           \
        relics_status rlua_status;                                                                 \
        RLUA_CALL(rlua_status, state, L, call);                                                    \
        rlua_ok(L, rlua_status);                                                                   \
    } while (0)

/* Runs `body(L, argument)` protected, for a callback from the core. With `traced`, an error becomes
 * the registry's error text, with a traceback; without, its value is raised again as it is. */
typedef void (*rlua_body)(lua_State *L, void *argument);
relics_status rlua_callback(rlua_state *state, rlua_body body, void *argument, bool traced);

/* Runs `body` protected on `L`, with the top `count` values as its stack, and returns Lua's status.
 * They are replaced by what the body leaves on its stack, or by the error. */
int rlua_protect(lua_State *L, rlua_body body, void *argument, int count);

/* Each file's part of opening the library. */
void rlua_open_guards(lua_State *L, rlua_state *state);

/* It is the context of the state's allocator, and frees itself with the last block. */
typedef struct rlua_limits {
    relics_alloc_fn alloc;
    void *context;
    size_t bytes, memory_limit;
    rlua_state *state; /* NULL until the library is open */
    int64_t budget;    /* zero for none */
    int64_t left;
    unsigned spares;       /* further budgets for the callbacks that follow a runaway one */
    unsigned script_ticks; /* ticks in progress that a script began, which renew nothing */
    uint64_t ticks;        /* of the host's worlds, at the last renewal */
    uint64_t spent_in;     /* the state's count of entries when the budget ran out */
    bool sandbox;
    bool spent;
    /* Neither limit applies to the library's work on scripts, but both do to the callbacks that it
     * sets off. This is one more than the callbacks in progress when that work began, or zero. */
    int limit_bypass;
} rlua_limits;

/* Makes limits that are held until rlua_limits_release(); NULL if there is no memory. */
rlua_limits *rlua_limits_create(const relics_lua_desc *desc);

void rlua_limits_release(rlua_limits *limits);

/* The allocators of a registry and of the state. Their context is the limits. */
void *rlua_limited_alloc(void *context, void *block, size_t old_size, size_t new_size);

void *rlua_charged_alloc(void *context, void *block, size_t old_size, size_t new_size);

/* NULL for a state that the host made itself. */
rlua_limits *rlua_limits_of(lua_State *L);

/* As lua_pcall(), with the state's limits, if it has any, applied or waived meanwhile. */
int rlua_pcall_limited(lua_State *L, int arguments, int results, int handler, bool limited);

/* Starts counting instructions in a state whose library is open. */
void rlua_budget_start(lua_State *L);

/* What is left of the budget, for work in C that is counted as instructions. */
int64_t rlua_budget_left(lua_State *L);

/* Counts such work, and raises if it is more than RLUA_LEEWAY beyond what is left. */
enum { RLUA_LEEWAY = 10000 };

void rlua_charge(lua_State *L, uint64_t cost);

#endif
