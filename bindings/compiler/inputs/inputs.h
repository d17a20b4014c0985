/* A function compiled for one shape of query, and the inputs on which that rests.
 *
 * Inputs are the values that a function takes from outside its row: arguments, upvalues, and the
 * fields of plain tables. They are loaded onto the Lua stack for each run and after each exit, and
 * the kernel only serves if each still has the shape that it had when it was compiled. */
#ifndef RLUA_COMPILER_INPUTS_INPUTS_H
#define RLUA_COMPILER_INPUTS_INPUTS_H

#include "bindings/compiler/bytecode/bytecode.h"
#include "bindings/query/query.h"
#include "src/kernel/vector/program.h"

typedef enum rlua_origin {
    RLUA_FROM_STACK,    /* `key` places after the function. */
    RLUA_FROM_CONSTANT, /* Anchor `key`. */
    RLUA_FROM_WORLD,
    RLUA_FROM_UPVALUE,   /* Number `key` of `parent`. */
    RLUA_FROM_FIELD,     /* Of `parent`, under input `key`, or if that is negative anchor `-key`. */
    RLUA_FROM_RAW,       /* The same, whatever its metatable says. */
    RLUA_FROM_NEXT,      /* The key of `parent` after input `key`, or its first if that is 0. */
    RLUA_FROM_METATABLE, /* Of `parent`. */
    RLUA_FROM_LENGTH,    /* Of `parent`. */
    RLUA_FROM_METHOD,    /* What the method of `parent` named by anchor `key` returns. */
} rlua_origin;

typedef enum rlua_form {
    RLUA_FORM_NIL,
    RLUA_FORM_BOOLEAN,
    RLUA_FORM_SMALL, /* An integer that 32 bits hold, so that its sums and products cannot wrap. */
    RLUA_FORM_INTEGER,
    RLUA_FORM_FLOAT,
    RLUA_FORM_STRING,
    RLUA_FORM_TABLE,
    RLUA_FORM_FUNCTION, /* The identity is its rlua_prototype. */
    RLUA_FORM_C_FUNCTION,
    RLUA_FORM_TYPE,   /* The identity is its core. */
    RLUA_FORM_ENTITY, /* Of this world, like the next two. */
    RLUA_FORM_WORLD,
    RLUA_FORM_VIEW, /* Of a component; the identity is its type. */
    RLUA_FORM_VALUE,
    RLUA_FORM_OTHER,
    RLUA_FORM_UNLOADABLE, /* It would take a metamethod. */
} rlua_form;

#define RLUA_NUMBER_FORMS (1U << RLUA_FORM_SMALL | 1U << RLUA_FORM_INTEGER | 1U << RLUA_FORM_FLOAT)

/* What one load found. The words are those that the program gets. */
enum { RLUA_WORD_MAIN, RLUA_WORD_REAL, RLUA_WORD_WHOLE, RLUA_WORDS };

typedef struct rlua_sample {
    rlua_form form;
    bool allocated; /* So a finalizer may have run. */
    const void *identity;
    lua_CFunction function;
    rl_word words[RLUA_WORDS];
} rlua_sample;

typedef struct rlua_input {
    rlua_origin origin;
    int parent, key;
    rlua_sample first; /* As it was compiled. */
    unsigned forms;    /* A bit for each that will do. */
    int accumulator;   /* One more than the cell that it is, if it is one. */
    bool inherited;    /* At the last load, it was not a table's own field. */
    bool spread;       /* It is a table that rows index by comparing their key with each of its. */
} rlua_input;

typedef enum rlua_by {
    RLUA_BY_ANCHOR,
    RLUA_BY_INTEGER,
    RLUA_BY_STRING,
    RLUA_BY_ENTITY,
    RLUA_BY_LENGTH
} rlua_by;

/* How to fill a lookup's columns: each is a step from the root table or from an earlier column. */
typedef struct rlua_hop {
    int parent; /* -1 for the root. */
    rlua_by by;
    int key; /* An anchor, or one of the probe's keys. */
} rlua_hop;

enum { RLUA_MAX_HOPS = 24 };

typedef struct rlua_route {
    int root;
    rlua_hop *hops;
    uint32_t hop_count;
} rlua_route;

/* A place where rows can exit. */
typedef struct rlua_site {
    int line;
    const char *reason;
    bool overrun; /* A kernel with more spins would have gone on. */
} rlua_site;

typedef struct rlua_type_use {
    const relics_type *type;
    uint32_t version;
    bool written, observed;
} rlua_type_use;

static inline bool rlua_changes_observed(const relics_world *world, const relics_type *type) {
    return rl_observed(&world->observers, type, RELICS_ON_CHANGE);
}

/* A userdata. Its user value, the anchors, is a list of all that it needs kept alive. */
typedef struct rlua_kernel {
    rl_program *program;
    rl_frame *frame; /* NULL if every row would exit. */
    rlua_input *inputs;
    int *accumulators; /* The input of each of the program's cells, or -1. */
    rlua_route *routes;
    rlua_site *sites;
    rlua_type_use *types;
    int input_count, accumulator_count, type_count;
    int verdict;                     /* The site to report when no row has exited, or -1. */
    uint32_t accesses, instructions; /* Of fields, and of Lua's, that every row would perform. */
    uint32_t size;                   /* In nodes. */
    int unroll_limit;                /* Turns of a loop that rows leave at different times. */
    int overruns;                    /* Rows that have exited for want of more. */
    uint64_t loads;                  /* Tells a run that a nested one has used the kernel. */
} rlua_kernel;

enum { RLUA_ANCHOR_INDEX = 1, RLUA_ANCHOR_LENGTH }; /* The names of two metamethods. */

/* Where a run keeps things on the Lua stack. */
typedef struct rlua_run_context {
    lua_State *L;
    rlua_world *world;
    const rlua_query *query;
    const rlua_loop *loop;
    int function; /* Followed by the extra arguments, and then the predicates' list. */
    int extras;

    rlua_kernel *kernel;
    int anchors; /* Followed by the inputs. */
} rlua_run_context;

static inline int rlua_input_index(const rlua_run_context *ctx, int input) {
    return ctx->anchors + 1 + input;
}

/* Pushes the `key` of an input that is a field. */
static inline void rlua_push_key(const rlua_run_context *ctx, int key) {
    if (key < 0) {
        lua_rawgeti(ctx->L, ctx->anchors, -key);
    } else {
        lua_pushvalue(ctx->L, rlua_input_index(ctx, key));
    }
}

/* inputs.c */

/* Pushes one input, which must be the next. */
rlua_sample rlua_fetch(const rlua_run_context *ctx, rlua_input *input);

/* Pushes all of the kernel's inputs and gives them to its program. False if it does not serve. */
bool rlua_load_inputs(const rlua_run_context *ctx);

typedef enum rlua_outcome { RLUA_OWN, RLUA_INHERITED, RLUA_FAILED } rlua_outcome;

/* Given a key on top of the stack that the table at `index` lacks, replaces it with what the table
 * inherits. With `past_cells` false it fails at a table that has a cell among its fields. */
rlua_outcome rlua_inherit(const rlua_run_context *ctx, int index, bool past_accumulators);

/* Pushes the length of the table at `index`; or fails, and pushes its `__len`. */
rlua_outcome rlua_push_length(const rlua_run_context *ctx, int index);

/* Pushes a metamethod of the table at `index` and gives its type; pushes nothing for nil. */
int rlua_push_metamethod(const rlua_run_context *ctx, int index, int anchor);

/* The address of the world's copy of the string on top of the stack. It lasts until the inputs are
 * loaded again. */
uint64_t rlua_intern(const rlua_run_context *ctx);

/* cells.c */

/* Whether two loaded inputs are the same variable. */
bool rlua_same_variable(const rlua_run_context *ctx, int a, int b);

/* Whether each cell can be written, and is read only through the inputs known to be it. */
bool rlua_accumulators_hold(const rlua_run_context *ctx);

/* Writes the cells that have changed back to the script's variables. */
void rlua_write_back_accumulators(const rlua_run_context *ctx);

/* Whether some cell is a field of the table at `index`. */
bool rlua_has_accumulators(const rlua_run_context *ctx, int index);

/* resolve.c */

/* An rl_resolver, whose context is the bench. */
void rlua_resolve(void *context, uint32_t lookup, const int64_t *keys, uint32_t entry);

#endif
