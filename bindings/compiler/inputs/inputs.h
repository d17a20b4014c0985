/* A kernel as the bindings hold it, and the inputs that it is specialised to.
 *
 * An input is a Lua value that the function reads from outside its row: an argument, an upvalue, a
 * field of a Lua table. The compiler records where each input came from and what kind of value it
 * was. Before each run, and after each exit, the inputs are loaded onto the Lua stack again and
 * checked against those records. These checks are the kernel's guards: it runs only if all pass. */
#ifndef RLUA_COMPILER_INPUTS_INPUTS_H
#define RLUA_COMPILER_INPUTS_INPUTS_H

#include "bindings/compiler/bytecode/subject.h"
#include "bindings/query/query.h"
#include "src/kernel/vector/program.h"

/* Inputs. */

/* Where an input is read from, in terms of the `parent` and `key` of its rlua_input. An anchor is
 * an entry of the kernel's list of constants; see rlua_kernel. No script can assign to the first
 * four. */
typedef enum rlua_origin {
    RLUA_FROM_STACK,     /* The value at the function's stack index plus `key`. */
    RLUA_FROM_CONSTANT,  /* Anchor `key`. */
    RLUA_FROM_WORLD,     /* The world's userdata. */
    RLUA_FROM_HELD,      /* The Lua table of the values in the world's `any` fields. */
    RLUA_FROM_UPVALUE,   /* Upvalue number `key` of `parent`. */
    RLUA_FROM_FIELD,     /* `parent[k]`, where k is what rlua_push_key() pushes for `key`. */
    RLUA_FROM_RAW,       /* As RLUA_FROM_FIELD, but ignoring the metatable. */
    RLUA_FROM_NEXT,      /* The key of `parent` after input `key`, or its first if `key` is 0. */
    RLUA_FROM_METATABLE, /* The metatable of `parent`, or nil. */
    RLUA_FROM_LENGTH,    /* `#parent`. */
    RLUA_FROM_METHOD,    /* The result of the C method of `parent` that anchor `key` names. */
} rlua_origin;

/* The kinds of Lua value that guards tell apart. */
typedef enum rlua_input_kind {
    RLUA_INPUT_NIL,
    RLUA_INPUT_BOOLEAN,
    RLUA_INPUT_INT32,   /* An integer of 32 bits, so its sums and products cannot wrap. */
    RLUA_INPUT_INTEGER, /* Any other integer. */
    RLUA_INPUT_FLOAT,
    RLUA_INPUT_STRING,
    RLUA_INPUT_LONG_STRING, /* A string of more than RLUA_MAX_STRING bytes. Reading it exits. */
    RLUA_INPUT_TABLE,
    RLUA_INPUT_FUNCTION,   /* A Lua function. Its identity is its rlua_prototype. */
    RLUA_INPUT_C_FUNCTION, /* If it is a host function, its identity is the rlua_host_function. */
    RLUA_INPUT_TYPE,       /* A declared type. Its identity is the relics_type. */
    RLUA_INPUT_ENTITY,     /* An entity of the running world. */
    RLUA_INPUT_WORLD,      /* The running world. */
    RLUA_INPUT_VIEW,       /* A component's view in this world. Its identity is the relics_type. */
    RLUA_INPUT_VALUE,      /* A detached component. */
    RLUA_INPUT_OTHER,      /* Any value that kernels cannot use. */
    RLUA_INPUT_UNLOADABLE, /* Reading it could run a metamethod or raise an error. */
    RLUA_INPUT_NOT_LOADED, /* It needs memory, and the run is unprotected. No kernel expects it. */
} rlua_input_kind;

/* The longest string that a kernel takes from Lua, as it must copy and hash each one. */
enum { RLUA_MAX_STRING = 65536 };

/* The three kinds of number, as a set of bits. */
#define RLUA_NUMBER_INPUTS                                                                         \
    (1U << RLUA_INPUT_INT32 | 1U << RLUA_INPUT_INTEGER | 1U << RLUA_INPUT_FLOAT)

/* The words in which an input reaches the program. Word w of input i is the program's input
 * i * RLUA_WORDS + w. */
enum {
    RLUA_WORD_MAIN,       /* An integer, a boolean mask, an entity's id, or an address. */
    RLUA_WORD_AS_FLOAT,   /* A number of either subtype, as a float. */
    RLUA_WORD_IS_INTEGER, /* A mask that is set if the number is an integer. */
    RLUA_WORDS
};

/* What one load of an input found. */
typedef struct rlua_input_value {
    rlua_input_kind kind;      /* The kind of value. */
    bool allocated;            /* Loading it allocated Lua memory, so a finalizer may have run. */
    const void *identity;      /* What guards compare besides the kind, or NULL; see the kinds. */
    lua_CFunction function;    /* The function, if it is a C function. Guards compare it too. */
    rl_word words[RLUA_WORDS]; /* The value as the program gets it. */
} rlua_input_value;

/* How to load one input, and its guard. Input 0 is the function itself. */
typedef struct rlua_input {
    rlua_origin origin; /* Where the value is read from. */
    int parent;         /* The earlier input that holds this one, if the origin needs one. */
    int key;            /* Which value to read; its meaning depends on the origin. */
    /* What the compiler found. Later loads must have the same identity. */
    rlua_input_value expected;
    unsigned allowed_kinds; /* A bit for each kind of value that passes the guard. */
    int accumulator;        /* One more than the index of the accumulator that it is, or zero. */
    bool inherited;         /* The last load did not find it among a Lua table's own fields. */
    /* It is a small Lua table whose keys are inputs too. Rows index it by comparing their key with
     * each of those, and not through a lookup. */
    bool enumerated;
} rlua_input;

/* Lookups: reads of Lua tables whose keys differ from row to row. */

/* What a table read uses as its key. */
typedef enum rlua_key_kind {
    RLUA_BY_ANCHOR,  /* A constant. */
    RLUA_BY_INTEGER, /* A row's integer. */
    RLUA_BY_STRING,  /* A row's string. */
    RLUA_BY_ENTITY,  /* The handle of a row's entity. */
    RLUA_BY_LENGTH   /* No key: it reads the table's length. */
} rlua_key_kind;

/* One read of a Lua table. `path[leg].x` has two: `[leg]` and `.x`. */
typedef struct rlua_table_read {
    int parent; /* The earlier read that gives the table, or -1 for the access path's root. */
    rlua_key_kind key_kind; /* The kind of key. */
    int key;                /* The anchor of a constant key. */
} rlua_table_read;

enum { RLUA_MAX_TABLE_READS = 24 }; /* In one access path. */

/* The access path of a lookup: a tree of table reads. Read i fills the lookup's cache i. */
typedef struct rlua_access_path {
    int root;       /* The input that is the outermost Lua table. */
    bool is_nested; /* Its own table is one inside that, whose address is each row's second key. */
    rlua_table_read *reads; /* The reads, each after its parent. */
    uint32_t read_count;    /* How many reads there are. */
} rlua_access_path;

/* Kernels. */

/* A point in the function at which rows can exit to the interpreter. */
typedef struct rlua_exit_site {
    int line;             /* The line in the function's source, or zero if that is unknown. */
    int inner_function;   /* The input in whose source the exit is: the function or a helper. */
    int inner_line;       /* The line in that source, or zero. */
    const char *reason;   /* What the function does there, worded to follow "it". */
    bool at_unroll_limit; /* With a higher unroll limit, rows would not have to exit here. */
} rlua_exit_site;

/* The guard on a component or relationship type that a kernel uses. */
typedef struct rlua_type_guard {
    const relics_type *type; /* The type. */
    uint32_t version;        /* Its version when compiled. A redeclaration fails the guard. */
    bool written;            /* The function assigns to it, so `observed` must not change. */
    bool observed;           /* It had an onChange observer when the kernel was compiled. */
} rlua_type_guard;

/* Whether the world has an onChange observer of the type. */
static inline bool rlua_changes_observed(const relics_world *world, const relics_type *type) {
    return rl_observed(&world->observers, type, RELICS_ON_CHANGE);
}

/* One compiled variant of a function, as a userdata. Its user value is the list of its anchors: the
 * constants, prototypes and blocks of memory that must live as long as it does. All of the arrays
 * below are in those blocks. */
typedef struct rlua_kernel {
    rl_program *program; /* The lowered steps. Never NULL, as it also checks assumed values. */
    rl_frame *frame;     /* Where the program runs; NULL if every row would exit. */
    rlua_input *inputs;  /* The inputs, in the order of loading. */
    int *accumulators;   /* The input that each accumulator is, or -1 if it was demoted. */
    rlua_access_path *access_paths; /* The access path of each of the program's lookups. */
    rlua_exit_site *sites;  /* The exit sites, by the number that an EXIT operation carries. */
    rlua_type_guard *types; /* The guards on types. */
    int input_count;        /* The length of `inputs`. */
    int accumulator_count;  /* The length of `accumulators`. */
    int type_count;         /* The length of `types`. */
    int reported_site;      /* The exit site that stats report while no row has exited, or -1. */
    uint32_t accesses;      /* The field accesses that interpreting any row would make. */
    uint32_t instructions;  /* The Lua instructions that interpreting any row would run. */
    uint32_t node_count;    /* The number of IR nodes that it was lowered from. */
    int64_t compile_work;   /* The compiler's estimate of the nanoseconds that it took. */
    bool cut_short;         /* The compiler reached its limit on work, or on a function's length. */
    bool required;          /* It was compiled with higher limits, as a system must have it. */
    int unroll_limit;       /* The most iterations compiled of a loop whose length varies by row. */
    int unroll_exits;       /* How many rows have exited at that limit. */
    uint64_t load_count;    /* Loads of its inputs so far, by which a run detects a nested run. */
} rlua_kernel;

/* The first anchors of every kernel: the strings "__index", "__len" and "__mode". */
enum { RLUA_ANCHOR_INDEX = 1, RLUA_ANCHOR_LENGTH, RLUA_ANCHOR_MODE };

/* What one run or compilation of a function works on, and where its values are on the Lua stack. */
typedef struct rlua_run_context {
    lua_State *L;            /* The running thread. */
    rlua_world *world;       /* The query's world. */
    const rlua_query *query; /* The query whose rows are being run. */
    const rlua_loop *loop;   /* The loop over those rows. */
    /* The function. The extra arguments follow it on the stack, and then the list of the query's
     * predicates. */
    rlua_subject subject;
    const rlua_prototype *prototype; /* The function's prototype, or the loop body's. */
    int extras;                      /* How many extra arguments there are. */
    int predicates;   /* How many of the query's predicates a row must pass: all or none. */
    bool metered;     /* The state has an instruction budget, to which the run is charged. */
    bool unprotected; /* Nothing may raise, so an input that would need memory fails its guard. */
    int64_t owed;     /* Nanoseconds of work that are too few to have been charged yet. */

    rlua_kernel *kernel; /* The kernel that is loaded or being compiled, or NULL. */
    int anchors;         /* The stack index of its list of anchors. Its inputs follow. */
} rlua_run_context;

enum { RLUA_MAX_OWED = 256 }; /* Fewer nanoseconds than this are not worth a charge. */

/* Charges an estimate of nanoseconds to the instruction budget, if there is one. It may raise
 * `limit`, so no row may be half written. It never runs a script otherwise. */
static inline void rlua_meter(rlua_run_context *ctx, int64_t time) {
    if (RL_UNLIKELY(ctx->metered) && (ctx->owed += time) >= RLUA_MAX_OWED) {
        rlua_charge_kernel(ctx->L, ctx->owed);
        ctx->owed = 0;
    }
}

/* The stack index of a loaded input. */
static inline int rlua_input_index(const rlua_run_context *ctx, int input) {
    return ctx->anchors + 1 + input;
}

/* Pushes the key of an input that is a field: input `key`, or anchor `-key` if `key` < 0. */
static inline void rlua_push_key(const rlua_run_context *ctx, int key) {
    if (key < 0) {
        lua_rawgeti(ctx->L, ctx->anchors, -key);
    } else {
        lua_pushvalue(ctx->L, rlua_input_index(ctx, key));
    }
}

/* inputs.c */

/* Pushes one input and describes it. The inputs before it must be the top of the stack. It pushes
 * exactly one value, which is only a placeholder if the input is unloadable. */
rlua_input_value rlua_load_input(const rlua_run_context *ctx, rlua_input *input);

enum { RLUA_READING_STACK = 24 }; /* The most stack that one read of a Lua table takes. */

/* The stack space that a kernel's inputs need, with that for loading them and for its lookups. */
static inline int rlua_stack_for_inputs(const rlua_kernel *kernel) {
    return kernel->input_count + RLUA_READING_STACK + LUA_MINSTACK;
}

/* Pushes all of the kernel's inputs above its anchors, checks their guards, and gives their values
 * to its program. Returns false if the kernel must not run; the caller then resets the stack.
 * The caller of an `unprotected` run must have made room on the stack. */
bool rlua_load_inputs(const rlua_run_context *ctx);

/* Does the same with less work, if the stack and the temporary references are those of the latest
 * load. It returns false if only rlua_load_inputs() can tell. */
bool rlua_refresh_inputs(const rlua_run_context *ctx);

/* How a read from a Lua table ended. */
typedef enum rlua_read_result {
    RLUA_READ_OWN,       /* The table itself gave the answer, which may be nil. */
    RLUA_READ_INHERITED, /* The answer came through `__index`. */
    RLUA_READ_FAILED     /* Only the interpreter can find the answer. */
} rlua_read_result;

/* Given a key on top of the stack that the Lua table at `index` lacks, follows the chain of
 * `__index` tables and replaces the key with the value. It fails, leaving the key, at an `__index`
 * that is not a table, on a very long chain, and `for_lookup` at a table that has weak
 * values, is held weakly or holds an accumulator. */
rlua_read_result rlua_read_inherited(const rlua_run_context *ctx, int index, bool for_lookup);

/* Pushes the length of the Lua table at `index`. If it has a `__len`, pushes that and fails. */
rlua_read_result rlua_push_length(const rlua_run_context *ctx, int index);

/* Pushes the metamethod that `anchor` names, of the Lua table at `index`, and returns its Lua type.
 * If there is none, it pushes nothing and returns LUA_TNIL. */
int rlua_push_metamethod(const rlua_run_context *ctx, int index, int anchor);

/* Whether the collector may take the values of the Lua table at `index`, even under live keys. */
bool rlua_has_weak_values(const rlua_run_context *ctx, int index);

/* Returns the address of the core's interned copy of the string on top of the stack. A temporary
 * reference keeps the copy until the inputs are loaded again. */
uint64_t rlua_intern_string(const rlua_run_context *ctx);

/* Charges a metered run for hashing a string of `length` bytes, as rlua_meter() does. */
static inline void rlua_meter_string(const rlua_run_context *ctx, size_t length) {
    if (RL_UNLIKELY(ctx->metered) && length >= RLUA_MAX_OWED / 4) {
        rlua_charge_kernel(ctx->L, (int64_t)length);
    }
}

/* accumulators.c */

/* Whether two loaded inputs are aliases of one upvalue or one field of a Lua table. */
bool rlua_same_variable(const rlua_run_context *ctx, int a, int b);

/* The aliasing guard: whether each accumulator is reached through just those loaded inputs that are
 * marked as being it, and none could be a metamethod. */
bool rlua_accumulators_unaliased(const rlua_run_context *ctx);

/* Stores the accumulators that have changed in the script's variables. */
void rlua_write_back_accumulators(const rlua_run_context *ctx);

/* Whether some accumulator is a field of the Lua table with an address; or for NULL, of any. */
bool rlua_has_accumulators(const rlua_run_context *ctx, const void *table);

/* resolve.c */

/* The rl_resolver of every kernel, which follows a lookup's access path. `context` is the
 * rlua_run_context. It raises if memory or the budget runs out. */
void rlua_resolve(void *context, uint32_t lookup, const uint16_t *entries, uint32_t count);

#endif
