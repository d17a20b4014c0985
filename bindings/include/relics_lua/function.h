/* Host functions: plain C functions that scripts call, and that kernels call without leaving for
 * the interpreter. One description gives both, so the two cannot disagree. */
#ifndef RELICS_LUA_FUNCTION_H
#define RELICS_LUA_FUNCTION_H

#include <relics.h>

#ifdef __cplusplus
extern "C" {
#endif

#include <lua.h>

/* The most parameters, and the most results, of a host function. */
#define RELICS_MAX_PARAMETERS 16
#define RELICS_MAX_RESULTS 8

/* One argument or result. The letter before each member stands for it in a signature. */
typedef union relics_datum {
    double number;        /* n: any number. */
    int64_t integer;      /* i: a number with an integer value. */
    bool boolean;         /* b */
    relics_entity entity; /* e: zero for one that is gone. As a result, that becomes nil. */
    void *object;         /* o: the block of a userdata. Only a parameter. */
    relics_query *query;  /* q: a query, which lasts for the call. Only a parameter. */
    struct {
        const char *bytes;
        size_t length;
    } string; /* s: an argument's bytes are followed by a zero byte. */
    struct {
        const void *items;
        size_t count;
    } list; /* E, N, I: an array of entities that exist, of doubles or of int64_t. Only a result. */
} relics_datum;

/* One call of a host function's `invoke`. */
typedef struct relics_call {
    void *context;          /* The description's. */
    const relics_datum *in; /* The arguments, by parameter. */
    /* Receives the results. Strings and lists need only last until the function is next called. */
    relics_datum *out;
    uint32_t absent; /* Bit i is set if the optional parameter i is nil or left out. */
    uint32_t nils;   /* Starts at zero. Set bit i to make result i nil. */
    /* The world of the entities and queries among the arguments, or NULL if there are none; a
     * kernel always gives its own world. A function that gives entities sets it to their world. */
    relics_world *world;
    /* A kernel is calling. Then no script can run, so the callbacks of queries fail. */
    bool compiled;
} relics_call;

/* What a host function does. With none of the first four flags, only the interpreter calls it. A
 * kernel may repeat a call that has no effect, or make it early. */
enum {
    RELICS_PURE = 1 << 0,        /* Its results depend only on its arguments. */
    RELICS_READS_WORLD = 1 << 1, /* They depend on a world too. It changes nothing. */
    RELICS_READS_HOST = 1 << 2,  /* They depend on what effects change. It changes nothing. */
    /* It changes the host, but no world or Lua state, and it has no results and cannot fail. It is
     * called once for each call in the script, in the script's order. */
    RELICS_EFFECT = 1 << 3,
    RELICS_THREAD_SAFE = 1 << 4 /* A pure `call` or `block` may run on several threads at once. */
};

/* Describes a host function. Give either `call` or `invoke`. */
typedef struct relics_function_desc {
    const char *name; /* Its name in messages. */
    unsigned flags;   /* The RELICS_ flags above. */
    void *context;    /* Passed to each of the functions below. */

    /* The simple form takes `inputs` numbers and gives one; an effect's result is dropped. */
    int inputs;
    double (*call)(void *context, const double *in);
    /* Optionally, `call` for `count` rows at once: `in[i][row]` gives `out[row]`. The function must
     * be pure, or have `reads`. */
    void (*block)(void *context, const double *const *in, double *out, size_t count);

    /* The general form has a letter of relics_datum for each parameter and each result. The
     * parameters after a `|` are optional. If the last is an optional `q`, a script can leave out
     * the optional ones before it, rather than pass nil. NULL stands for none. */
    const char *parameters, *results;
    /* A failure is raised in the script, with the registry's error text as its message. */
    relics_status (*invoke)(relics_call *call);
    /* For an `o` parameter, the name under which luaL_newmetatable() registered its metatable. */
    const char *class_name;

    /* Optionally, what the interpreter calls in place of `call` or `invoke`, whatever the
     * arguments. It must give the same results. Only kernels then call `invoke`, which can leave a
     * hard case to this function by failing. */
    lua_CFunction interpret;
    /* How many values to pop from the stack and keep with the function, such as the userdata that
     * owns `context`. `interpret` finds them at RELICS_UPVALUE(1) and on. */
    int upvalues;

    /* With RELICS_READS_WORLD, optionally the world. Only that world's kernels then call it. */
    const relics_world *world;
    /* With `call` and `world`, optionally whether its results can depend on the fields of a type.
     * It is then as fast as a pure function in a kernel that writes no such type. */
    bool (*reads)(void *context, const relics_type *type);
    /* With `reads`, optionally whether its results may differ now that a row has changed or
     * despawned `entity`, and perhaps spawned others. If not, a kernel need not call it again. */
    bool (*is_affected)(void *context, relics_entity entity);
} relics_function_desc;

/* The pseudo-index of one of a host function's `upvalues`, from 1. */
#define RELICS_UPVALUE(i) lua_upvalueindex(2 + (i))

/* Pushes a host function. The description and its strings are copied. Raises if it is not valid. */
RELICS_API void relics_lua_push_function(lua_State *L, const relics_function_desc *desc);

/* Calls the function at `index` once for each of `count` rows, as a kernel where it can. A row has
 * a datum for each letter of `parameters`: n, i, b, s or e. It is skipped if one of its entities is
 * not alive when its turn comes. The function can do anything, so it must be unable to change or
 * free `rows`. Its errors pass through. */
RELICS_API void relics_lua_call_rows(lua_State *L, int index, relics_world *world,
                                     const char *parameters, const relics_datum *rows,
                                     size_t count);

#ifdef __cplusplus
}
#endif

#endif
