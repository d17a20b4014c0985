/* The register machine of scalar kernels, whose private names start with `sk`.
 *
 * A place is a register together with the Lua stack slot of the same number. Numbers, booleans,
 * entities and views live in the register alone. Strings, tables and other objects live in the
 * slot, and the register has their address. The compiler knows the kind of value in each place, so
 * no operation tests one unless it has just read the value from outside.
 *
 * Operations that make a choice are splits. A split computes an outcome, and falls through if that
 * is the one that it expects; otherwise it jumps, at first to a stub that calls the compiler.
 *
 * Only the commonest operations have an opcode. The others are helpers: C functions that stand
 * beside the code that emits them. */
#ifndef RLUA_COMPILER_SCALAR_MACHINE_H
#define RLUA_COMPILER_SCALAR_MACHINE_H

#include "bindings/compiler/bytecode/layout.h"
#include "bindings/compiler/scalar/scalar.h"
#include "src/world/journal.h"

typedef struct sk_machine sk_machine;
typedef struct sk_op sk_op;

/* Values. */

typedef enum sk_kind {
    SK_UNSET, /* Nothing that can be used. */
    SK_NIL,
    SK_BOOLEAN,
    SK_INTEGER,
    SK_FLOAT,
    SK_ENTITY, /* One that exists in the kernel's world, even if it is pending delete. */

    /* These five are in a slot. With those above, they are all that a Lua value can be read as. */
    SK_STRING,
    SK_TABLE,
    SK_FUNCTION,
    SK_DEAD,   /* The handle of an entity of the kernel's world that is gone. */
    SK_OBJECT, /* Any other value. A query that the row has made has sk_predicates in `info`. */

    SK_TEXT,    /* The bytes of a string field, which has no Lua string yet. */
    SK_ROW,     /* A view of the type `info`, which points at its columns. */
    SK_VIEW,    /* A view of the type `info`, which is looked up at each use. */
    SK_ARRAY,   /* The array field `detail` of an SK_VIEW. */
    SK_VALUE,   /* A value in the sk_buffer `info`; or, if it has a place, one that is read-only. */
    SK_FIELDS,  /* A table constructor that is filling the sk_buffer `info`, for a value. */
    SK_VIRTUAL, /* The table number `detail` of virtuals.c, which has not been made. */
    SK_LIST,    /* The sk_list `info`, in list buffer number `detail`. */
    SK_LOOP,    /* A loop over a query with the sk_loop `info`, in list buffer `detail`. */
    SK_TYPE,    /* The rlua_type `info`. */
    SK_WORLD,   /* The kernel's world. */
    SK_BUILTIN, /* The sk_builtin `info`: a method, or an iterator. */
    SK_CLOSURE, /* A closure of the rlua_code `info` that frame number `detail` has made. */
} sk_kind;

/* The flags of a value. */
enum {
    SK_SEES_REMOVED = 1 << 0, /* A view that outlasts the staged removal of its component. */
    SK_BY_TERM = 1 << 1,      /* A view that is found through a term of a query. */
    SK_CURSOR = 1 << 2,       /* A view that is valid only during its loop's current step. */
    SK_FRESH = 1 << 3,        /* A table that this row has made, and so need not be undone. */
    SK_OF_OTHER = 1 << 4,     /* A cursor of a `via` term, which is not of its loop's entity. */
};

/* What is known about a value before it exists. It has no padding, so memcmp() compares two. */
typedef struct sk_value {
    uint8_t kind;     /* An sk_kind, which says what the last two fields mean. */
    uint8_t flags;    /* The flags above. */
    uint16_t place;   /* Where it is at run time; zero if nothing more is needed. */
    uint16_t detail;  /* A number for some kinds. */
    uint16_t loop;    /* For the cursor of a nested loop, one more than that loop's `detail`. */
    const void *info; /* A pointer for some kinds. */
} sk_value;

/* Whether a kind of value is in a Lua stack slot. */
static inline bool sk_in_slot(int kind) {
    return kind >= SK_STRING && kind <= SK_OBJECT;
}

/* One register. */
typedef union sk_register {
    double number;        /* SK_FLOAT. */
    int64_t integer;      /* SK_INTEGER, and SK_BOOLEAN as 0 or 1. */
    relics_entity entity; /* SK_ENTITY. */
    const void *object;   /* What lua_topointer() gives; or the struct of a read-only value. */
    struct {
        const rlua_raw_table *raw;
        size_t position; /* A guess at that of the key which `next` will be given. */
    } table;             /* SK_TABLE. */
    struct {
        const char *bytes;
        size_t length;
    } string; /* SK_STRING and SK_TEXT. */
    struct {
        const void *items;
        size_t count;
    } list; /* SK_LIST. */
    struct {
        const rl_column *columns;
        uint32_t index, slot;
    } row; /* SK_ROW. */
    struct {
        relics_entity entity;
        union {
            relics_entity target;
            const relics_term *term;
        };
    } view; /* SK_VIEW and SK_ARRAY. */
} sk_register;

/* The memory of a value that a row makes. */
typedef struct sk_buffer {
    struct sk_buffer *next;  /* The kernel's next buffer. */
    const rlua_shape *shape; /* The value's layout. */
    uint32_t site;           /* The hint of the constructor that uses it. */
    relics_value value;      /* What the core is given. It points into `data`. */
    unsigned char *data;     /* The struct, and then whether each field is given. */
    unsigned char *blank;    /* What `data` is for a value with nothing given. */
} sk_buffer;

/* What a list holds, and where it was made. */
typedef struct sk_list {
    char letter;           /* E, N or I as in relics_datum; or R, for the two ends of edges. */
    const rlua_type *type; /* The relationship of those edges. */
    uint32_t site;         /* The hint of the call that has made it. */
} sk_list;

/* Operations. The names of their operands are a, b, c and d, and the result goes to a. */

/* clang-format off */
#define SK_OPCODES(X)                                                                              \
    X(MOVE) X(MOVE_SLOT) X(TO_FLOAT)                                                               \
    X(FADD) X(FSUB) X(FMUL) X(FDIV) X(FMOD) X(FMIN) X(FMAX) X(FNEG) X(FABS) X(FSQRT) X(FCALL)      \
    X(IADD) X(ISUB) X(IMUL) X(IMOD) X(IDIV) X(IMIN) X(IMAX) X(AND) X(OR) X(XOR)                    \
    X(FLOOR) X(TO_INTEGER) X(TO_EXACT_FLOAT) /* These exit unless the number fits. */              \
    X(LOAD_F64) X(LOAD_F32) X(LOAD_INTEGER)  /* The column c bytes into the SK_ROW b. */                    \
    X(LOAD_U8) X(LOAD_I32) X(LOAD_TEXT)                                                                            \
    X(STORE_F64) X(STORE_SCALAR)             /* The same from a, unless the type is watched. */    \
    X(SET_ELEMENT) X(SET_FIELD)              /* Stores a as b[c]. d is its tag, or is */ \
                                             /* RLUA_IS_OBJECT for what is in a slot. */           \
    X(TO_STRING)                             /* Finds the SK_TEXT b in the `strings` cache. */     \
    X(TAKE_WORD)                             /* The word c bytes into the read-only value b. */    \
    X(PUT_WORD)                              /* Stores a at `info`, and sets the flag c bytes on. */ \
    X(WRITE_CELL)                            /* Stores b, of the kind d, in the variable a. */     \
    X(RUN)                                   /* Calls a helper that has one outcome. */            \
    /* Splits. */                                                                                  \
    X(FLESS) X(FLESS_EQUAL) X(FEQUAL) X(ILESS) X(ILESS_EQUAL) X(IEQUAL) X(SAME) X(SAME_TEXT)       \
    X(READ_CELL)   /* Copies b. The outcome is its kind, which is in c. */                         \
    X(LOAD_ENTITY) /* As LOAD_F64. The outcome is its kind. */                                     \
    X(LOAD_ANY)    /* Likewise, from the variable `info`. The helper loads a shared default. */   \
    X(GET_ELEMENT) X(GET_FIELD) /* Reads the table b under the integer or string c. Likewise. */   \
    X(METATABLE)   /* That of the table b. The outcome is its kind. */     \
    X(GET)         /* The component `info` of the entity b. The outcome is its kind. */            \
    X(FOR)         /* Adds c to a unless the count b is zero. The outcome is whether it has. */    \
    X(NEXT)        /* Counts c up, and takes that 8-byte item of the list b. Likewise. */          \
    X(ASK)         /* Calls a helper. */                                                           \
    X(CASE)        /* Tests the last outcome again. */                                             \
    /* Control. */                                                                                 \
    X(JUMP) X(CALL) X(RETURN) X(END_ROW) X(EXIT) X(STUB)
/* clang-format on */

#define SK_OPCODE(name) SK_OP_##name,
typedef enum sk_opcode { SK_OPCODES(SK_OPCODE) } sk_opcode;
#undef SK_OPCODE

/* What a helper returns to make the row exit. */
enum { SK_FAIL = -1 };

/* Runs an operation, and returns its outcome. It must not raise. */
typedef int (*sk_helper)(sk_machine *m, const sk_op *op);

/* One operation. */
struct sk_op {
    uint8_t code;        /* An sk_opcode. */
    uint8_t count;       /* The length of `args`. */
    int16_t expected;    /* The outcome for which a split falls through. */
    uint16_t a, b, c, d; /* Operands. A place is given as the offset of its register, in bytes. */
    /* The estimated nanoseconds since the last jump, here and in the interpreter. They are counted
     * when the operation jumps. */
    int16_t spent, saved;
    const sk_op *other; /* Where it jumps to. */
    const void *info;   /* What else it needs. */
    union {
        struct {
            sk_helper helper;     /* What it calls. */
            const sk_value *args; /* The helper's operands. */
        };
        double (*function)(double); /* What FCALL calls. */
        /* For GET, the table that it last looked in, as a number from the machine's `first_table`
         * on; and the component's columns there, or NULL. */
        struct {
            uint64_t table;
            const rl_column *columns;
        } latest;
    };
    const struct sk_position *position; /* Where it is in the source. */
};

/* A line of a function that is being run. */
typedef struct sk_position {
    const char *file; /* The function's source. */
    int line;         /* The line there. */
    int outer_line;   /* The line in the outermost function. */
} sk_position;

/* The operand that names a place. */
static inline uint16_t sk_operand_for(int place) {
    return (uint16_t)(place * sizeof(sk_register));
}

/* The place of an operand. */
static inline int sk_place_of(uint16_t operand) {
    return operand / (int)sizeof(sk_register);
}

/* Variables: Lua values that the kernel loads as it is entered, rather than in each row. */

typedef enum sk_source {
    SK_SUBJECT,       /* The function that is being run. */
    SK_ARGUMENT,      /* The extra argument number `key`. */
    SK_PREDICATE,     /* The loop's predicate number `key`. */
    SK_RESOURCES,     /* The world's resources. */
    SK_HELD,          /* The table of the values in the world's `any` fields. */
    SK_PINNED,        /* An object that a row has met, which a weak table keeps under `key`. */
    SK_OUTER_UPVALUE, /* The subject's upvalue number `key`. */
    SK_UPVALUE,       /* The upvalue number `key` of `parent`. */
    SK_FIELD,     /* The raw value in the table `parent`, under the string at the place `key`. */
    SK_METATABLE, /* The metatable of `parent`. */
    SK_INNER_PREDICATE, /* The predicate number `key` of the query or index `parent`. */
} sk_source;

/* How much the code assumes of a variable. When an assumption fails, the code is thrown away, and
 * a hint makes the variable take a later mode next time. */
typedef enum sk_mode {
    SK_FIXED, /* No row assigns it. Its kind stays, and so does a function's code, or a type. */
    SK_CELL,  /* Its kind is in the next place. Rows may assign numbers and booleans to it. */
    SK_LIVE,  /* It is not loaded. Each use goes to Lua. */
} sk_mode;

/* What a function or an SK_OBJECT is. The first are the values of rlua_class, for userdata of the
 * kernel's world. */
enum { SK_LUA_FUNCTION = RLUA_CLASSES, SK_C_FUNCTION, SK_HOST_FUNCTION, SK_FOREIGN };

/* One variable. */
typedef struct sk_variable {
    uint8_t source, mode, kind; /* An sk_source, an sk_mode, and a fixed variable's sk_kind. */
    uint8_t class;              /* What a fixed function or object is. */
    bool is_written;            /* Some operation assigns it. */
    uint16_t place;             /* Where it is loaded. */
    uint16_t parent, key;       /* Where it comes from, as `source` says. */
    uint32_t hint;              /* Its key among the hints. */
    /* An earlier variable that holds the same object, or is the same upvalue, and so stands for
     * this one. Then a store through one is a store through the other. */
    struct sk_variable *same;
    /* A fixed value's rlua_code, rlua_host_function or rlua_type, or its C function's address. */
    const void *info;
    const void *identity;     /* For an upvalue, what identifies it in this run. */
    sk_register loaded;       /* A written cell as it was loaded. */
    int64_t loaded_kind;      /* Its kind then. */
    const char *name;         /* What the script calls it, for messages; or NULL. */
    struct sk_variable *next; /* The next in the order of loading. */
} sk_variable;

/* Whether a variable's `same` is the same upvalue, rather than another holder of its object. */
static inline bool sk_is_same_upvalue(const sk_variable *variable) {
    return variable->same && variable->kind == SK_UNSET;
}

/* Kernels. */

/* The first slots of a kernel's stack. */
enum {
    SK_SLOT_MEMORY = 1, /* The list of all that the code needs to be kept alive. */
    SK_SLOT_PINS,       /* The pinned objects, weakly. */
    SK_FIRST_PLACE
};

enum { SK_MAX_HINTS = 256 };

/* What a kernel has learnt about one variable or instruction, and keeps when its code is dropped.
 */
typedef struct sk_hint {
    uint32_t key; /* A hash of the variable's name, or of the instruction's position. */
    uint8_t mode; /* The variable's sk_mode. Any other than SK_FIXED makes a real table. */
} sk_hint;

struct rlua_scalar {
    lua_State *slots;       /* A thread that never runs, whose stack has the slots. */
    sk_register *registers; /* By place. NULL while the kernel has no code. */
    int capacity;           /* How many places there are room for. */
    int stack_limit;        /* `slots` has room for LUA_MINSTACK values above this one. */
    int next_capacity;      /* The same, once the code has been thrown away. */
    sk_variable *variables; /* The first variable. */
    int variable_count;     /* The length of that list. */
    bool writes_other_rows; /* Some operation stores into the columns of another entity. */
    bool nests_c_calls; /* In the interpreter, some call would go through C, as a metamethod's does.
                         */
    bool has_written;   /* Some variable is written. */
    uint16_t *object_places; /* The places to clear on leaving, so that they keep nothing alive. */
    int object_count;        /* The length of that array. */
    struct sk_program *program; /* What the compiler keeps. */
    sk_machine *machine;        /* The machine that runs it. */
    uint32_t schema_version;    /* The registry's, when the code was begun. */
    int shape;                  /* The numbers of predicates and extra arguments that it is for. */
    const rlua_code *code;      /* The subject's `code` that it is for. */

    int64_t credit;   /* What it has saved lately, less what it has cost. */
    uint64_t backoff; /* The rows to interpret before it is tried again. */
    int failures;     /* Its back-offs since the credit was last full. */
    bool is_settled;  /* It has had its free compilations, so others count against it. */
    int restarts;     /* How often its code has been thrown away. */
    const sk_position *exit_position; /* Where the latest exit was, while the code lasts. */
    const char *exit_reason;          /* Its reason, before that was copied. */
    rlua_scalar_exit exit;            /* The latest exit. */

    int hint_count;              /* The length of `hints`. */
    sk_hint hints[SK_MAX_HINTS]; /* In no order. */
};

/* The machine. */

/* One entry of the undo log: 8 bytes of memory and what they held. Without an address, it is a mark
 * to roll the world's journal back to. */
typedef struct sk_undo {
    void *address; /* NULL for a mark. */
    uint64_t old;  /* The bytes, or the mark. */
} sk_undo;

/* Memory that the machine keeps from one run to the next. It is a userdata. */
typedef struct sk_memory {
    unsigned char *bytes; /* NULL while it is empty. */
    size_t size;          /* In bytes. */
} sk_memory;

/* The uses of the machine's memory. The rest are for lists. */
enum { SK_LOG, SK_CALLS, SK_EFFECTS, SK_FIRST_LIST, SK_MEMORIES = 256 };

/* The sizes of the machine's `strings` and `variable_filter`. */
enum { SK_CACHED_STRINGS = 256, SK_FILTER_BITS = 4096 };

/* The state of the kernel that is running. A Lua state has one. */
struct sk_machine {
    sk_register *registers; /* The kernel's. */
    lua_State *slots;       /* The kernel's. Above its places are the old values of Lua's stores. */
    relics_world *core;     /* The world's. */
    sk_undo *log, *log_end; /* The free part of the undo log. */
    int outcome;            /* That of the last split that has jumped. */
    /* Added to a table's index, gives a number that no earlier run has used. A commit can give the
     * index to another table. */
    uint64_t first_table;
    int64_t fuel;  /* The nanoseconds that may be spent before sk_poll(). */
    int64_t spent; /* The nanoseconds since the kernel was entered, with `fuel`. */
    int64_t saved; /* What the interpreter would have taken for them. */
    /* `spent` less this, and `saved`, are what the rows that have finished account for. */
    int64_t kept_fuel, kept_saved;
    int64_t compiling;     /* The nanoseconds of compiling since the kernel was entered. */
    uint64_t tried, exits; /* The rows that it has been given, and those that have exited. */

    /* Ends a row unless it is the first, and begins the next. Returns its code, or NULL to stop. */
    const sk_op *(*next_row)(sk_machine *m, bool has_run);
    size_t row, end;           /* The row that is running, and the one after the last. */
    uint64_t rows;             /* How many the function has run for. */
    const sk_op *start;        /* The code of each row, if they all have the same. */
    sk_register *arguments;    /* The registers of a row's own arguments. */
    const rl_loop *span;       /* The loop whose rows these are; NULL for other rows. */
    uint32_t yield_count;      /* How many of its terms give an argument. */
    uint64_t yield_kinds;      /* What `latest_start` is for: the kinds that those give. */
    const sk_op *latest_start; /* The code of the latest of its rows, or NULL. */
    rlua_scalar_reach reach;   /* Which of its rows to run. */
    size_t fetched_end;        /* The row up to which the span's neighbours have been prefetched. */
    size_t plain_end;          /* `end` if the loop's rows all have the same code, or zero. */
    const rlua_parameter *parameters; /* Those of the rows of data. */
    int width;                        /* The length of `parameters`. */
    /* A bit for each of them that is an entity, and for each that is not in a register's form. */
    uint32_t entity_parameters, converted_parameters;
    const relics_datum *data; /* The rows. */
    const void *event;        /* The value of the event that is being handled. */
    bool only_alive;          /* See rlua_scalar_run_data(). */

    bool is_dirty; /* The row has used the journal, temporary references or effects. */
    /* step_row() must look at the stage, at `wants_pause` and at all of the logs. */
    bool needs_checks;
    bool is_local;     /* See rlua_scalar_progress. */
    bool in_scope;     /* The world had a scope open, so that a change would not be committed. */
    bool is_metered;   /* There is an instruction budget. */
    bool wants_pause;  /* The kernel should be left after this row. */
    bool must_restart; /* An assumption has failed, so the code must be thrown away. */
    bool is_broken;    /* So must code that is half made, for lack of memory. */
    bool is_own_work;  /* It is in sk_protect_own(). */
    bool knows_layout; /* See rlua_knows_lua(). */
    bool is_busy;      /* A kernel has been entered. */
    uint64_t written_holders; /* A Bloom filter of the tables that have a written variable. */
    int64_t allowance;   /* The value of `spent` at which the instruction budget would run out. */
    size_t paused_at;    /* The kilobytes in use when the collector was held back, or zero. */
    size_t most_in_use;  /* The most kilobytes that have been in use since then. */
    uint32_t temp_refs;  /* How many temporary references the world had on entry. */
    size_t call_bytes;   /* The part of the SK_CALLS memory that is in use. */
    int call_depth;      /* The recursive calls that have not returned. */
    size_t effect_bytes; /* The part of the SK_EFFECTS memory that is in use. */
    int list_base;       /* The memory of list buffer 0, which rises with recursion. */
    const char *reason;  /* Why the row is exiting, if a helper knows. */

    rlua_scalar *kernel;          /* The kernel that has been entered. */
    const rlua_scalar_call *call; /* What it runs. */
    rlua_world *world;            /* The call's. */
    /* The thread on which all that can raise is done. It refuses to run Lua code. Its stack has the
     * table that keeps `memories`, and then the slots that recursive calls have saved. */
    lua_State *worker;
    lua_State *strings;    /* A thread that never runs, whose stack is the cache of strings.c. */
    bool has_large_memory; /* One of `memories` is too large to keep. */
    sk_memory memories[SK_MEMORIES];               /* By use. */
    uint64_t variable_filter[SK_FILTER_BITS / 64]; /* A Bloom filter of the fields and metatables
                                                      that are variables. */
};

/* The register of an operand that is a place. */
static inline sk_register *sk_at(const sk_machine *m, uint16_t operand) {
    return (sk_register *)(void *)((char *)m->registers + operand);
}

/* The register of a helper's operand number `index`. */
static inline sk_register *sk_arg(const sk_machine *m, const sk_op *op, int index) {
    return &m->registers[op->args[index].place];
}

/* The entity of a loop's row; zero for any other row. */
static inline relics_entity sk_row_entity(const sk_machine *m) {
    return m->span ? m->span->table->entities[m->row] : 0;
}

/* The slot of a place. */
static inline rlua_raw_value *sk_slot(const sk_machine *m, int place) {
    return &rlua_raw_stack(m->slots)[place];
}

/* The first free value on the stack of slots. */
static inline rlua_raw_value **sk_top(const sk_machine *m) {
    return &rlua_raw_thread_of(m->slots)->top;
}

/* Whether two strings have the same bytes. Most are short names, for which a call of memcmp() would
 * cost more than the work. */
static inline bool sk_same_text(const sk_register *a, const sk_register *b) {
    const char *x = a->string.bytes, *y = b->string.bytes;
    size_t length = a->string.length;
    if (length != b->string.length) {
        return false;
    }
    if (length < 4) {
        return !length ||
               (x[0] == y[0] && x[length / 2] == y[length / 2] && x[length - 1] == y[length - 1]);
    }
    return !memcmp(x, y, 4) && !memcmp(x + length - 4, y + length - 4, 4) &&
           (length <= 8 || x == y || !memcmp(x, y, length));
}

/* The stack index that a text has in the machine's `strings`. Names differ most at their ends. */
static inline size_t sk_string_entry(const sk_register *text) {
    const unsigned char *bytes = (const unsigned char *)text->string.bytes;
    size_t length = text->string.length;
    if (RL_UNLIKELY(!length)) { /* A host may give NULL for its bytes. */
        return 1;
    }
    uint32_t tail = bytes[length / 2] * 256U + bytes[length - 1];
    if (RL_LIKELY(length >= sizeof tail)) {
        memcpy(&tail, bytes + length - sizeof tail, sizeof tail);
    }
    return 1 + (tail + (uint32_t)length * 1000 + bytes[0] * 31U) * 0x9e3779b1U /
                   (UINT32_MAX / SK_CACHED_STRINGS + 1);
}

/* Makes the row exit for a reason. Returns SK_FAIL. */
static inline int sk_fail(sk_machine *m, const char *reason) {
    m->reason = reason;
    return SK_FAIL;
}

/* The bit of a table in the filter `written_holders`. */
static inline uint64_t sk_holder_bit(const void *table) {
    return (uint64_t)1 << ((uint32_t)(uintptr_t)table * 0x9e3779b1U >> 26);
}

/* The bit in `variable_filter` of a table and a key. NULL stands for the metatable, and for all
 * keys but short strings. */
static inline size_t sk_filter_bit(const void *table, const rlua_raw_string *key) {
    return ((uintptr_t)table / 16 + (key ? key->hash : 0)) % SK_FILTER_BITS;
}

/* Whether a variable may stand for such a field. */
static inline bool sk_may_be_variable(const sk_machine *m, const void *table,
                                      const rlua_raw_string *key) {
    size_t bit = sk_filter_bit(table, key);
    return m->variable_filter[bit / 64] >> bit % 64 & 1;
}

/* The short string in a place's slot, or NULL. */
static inline const rlua_raw_string *sk_short_string(const sk_machine *m, int place) {
    return sk_slot(m, place)->tag == RLUA_RAW_SHORT_STRING ? sk_slot(m, place)->as.object : NULL;
}

/* execute.c */

/* Runs rows from `op` on. Returns NULL once `next_row` has, and otherwise the operation that has
 * stopped a row: a stub, or one that exits. */
const sk_op *sk_execute(sk_machine *m, const sk_op *op);

/* transaction.c: undoing a row, and all that needs memory or can raise. */

/* Pushes the machine of a Lua state, making it if need be. */
sk_machine *sk_push_machine(lua_State *L);

/* A body for sk_protect(). `L` is the worker. */
typedef void (*sk_body)(lua_State *L, sk_machine *m, const void *argument);

/* Runs `body` protected, with no finalizer able to run, and moves all that it leaves on its stack
 * to the top of the slots. Returns the number of those values, or SK_FAIL if it has raised. */
int sk_protect(sk_machine *m, sk_body body, const void *argument);

/* As sk_protect(), for the kernel's own code and memory, which are not a row's garbage. */
int sk_protect_own(sk_machine *m, sk_body body, const void *argument);

/* Lets the collector run again after sk_protect(), which can run finalizers on `L`. */
void sk_resume_collector(sk_machine *m, lua_State *L);

/* The slow path of sk_reserve(). */
unsigned char *sk_grow(sk_machine *m, int use, size_t size);

/* Returns one of the machine's memories with at least `size` bytes, or NULL. Its contents stay. */
static inline unsigned char *sk_reserve(sk_machine *m, int use, size_t size) {
    bool fits = use < SK_MEMORIES && size < m->memories[use].size;
    return RL_LIKELY(fits) ? m->memories[use].bytes : sk_grow(m, use, size);
}

/* Drops the memories that are too large to keep between runs. */
void sk_trim_memories(sk_machine *m);

/* Makes room in a full undo log; false if it cannot. */
bool sk_grow_log(sk_machine *m);

/* Logs the 8 bytes at `address` before they are overwritten; false if there is no room. */
static inline bool sk_log_word(sk_machine *m, void *address) {
    if (RL_UNLIKELY(m->log == m->log_end) && !sk_grow_log(m)) {
        return false;
    }
    m->log->address = address;
    memcpy(&m->log++->old, address, sizeof(uint64_t));
    return true;
}

/* Sets `is_dirty`. */
static inline void sk_mark_dirty(sk_machine *m) {
    m->is_dirty = m->needs_checks = true;
}

/* Precedes a call of the core that changes `entity`, or for zero adds something new. Returns false
 * if the row must exit instead. */
bool sk_begin_change(sk_machine *m, relics_entity entity);

/* Whether the stack of slots has room for a store. */
static inline bool sk_has_stack(const sk_machine *m) {
    return *sk_top(m) <= sk_slot(m, m->kernel->stack_limit);
}

/* Makes room for many more values on the stack of slots; false if it cannot. */
bool sk_grow_stack(sk_machine *m);

/* Makes room on the stack of slots for a store's old value, and for the work of making it. The
 * store then pushes its table, key and old value; or for an upvalue, its sk_variable as light
 * userdata, nil and its old value. */
static inline bool sk_begin_store(sk_machine *m) {
    m->needs_checks = true;
    m->is_local = false;
    return RL_LIKELY(sk_has_stack(m)) || sk_grow_stack(m);
}

/* Logs what a table has under a key, before that is overwritten in place. Returns false if only
 * sk_begin_store() can make room. */
static RL_INLINE bool sk_log_store(sk_machine *m, sk_value table, const rlua_raw_value *key,
                                   const rlua_raw_value *old) {
    rlua_raw_value *log = *sk_top(m);
    if (table.flags & SK_FRESH) {
        return true;
    }
    if (RL_UNLIKELY(!sk_has_stack(m))) {
        return false;
    }
    rlua_raw_copy(&log[0], &(rlua_raw_value){{m->registers[table.place].object}, RLUA_RAW_TABLE});
    rlua_raw_copy(&log[1], key);
    rlua_raw_copy(&log[2], old);
    *sk_top(m) = log + 3;
    m->needs_checks = true;
    m->is_local = false;
    return true;
}

/* The slow path of sk_finish_row(). */
void sk_finish_dirty_row(sk_machine *m);

/* Makes what a row has done final. */
static inline void sk_finish_row(sk_machine *m) {
    m->log = (sk_undo *)(void *)m->memories[SK_LOG].bytes;
    *sk_top(m) = sk_slot(m, m->kernel->capacity);
    if (RL_UNLIKELY(m->is_dirty)) {
        sk_finish_dirty_row(m);
    }
}

/* Points a row's own arguments at row `row` of the loop's span. */
static inline void sk_bind_row(sk_machine *m, uint32_t row) {
    sk_register *arguments = m->arguments;
    relics_entity entity = arguments->entity = m->span->table->entities[row];
    for (size_t i = m->yield_count; i; i--) {
        arguments[i].row.index = row;
        arguments[i].row.slot = relics_slot_of(entity);
    }
}

/* Takes back all that a row has done. */
void sk_undo_row(sk_machine *m);

/* The nanoseconds between polls, where there is no budget. */
enum { SK_POLL_INTERVAL = 100000 };

/* The reason of an exit from code that is slower than the interpreter. */
extern const char sk_gains_nothing[];

/* Refills `fuel`. Returns false if the row must exit: for a debug hook, for the budget, or because
 * the kernel loses. */
bool sk_poll(sk_machine *m);

/* box.c: converting between places and Lua values. */

/* Returns the handle that a value is, if that is one of the kernel's world; or NULL. */
static inline const rlua_entity *sk_to_handle(const sk_machine *m, const rlua_raw_value *value) {
    const rlua_raw_userdata *userdata = value->as.object;
    if (value->tag != RLUA_RAW_USERDATA || userdata->user_values ||
        userdata->size != sizeof(rlua_entity)) {
        return NULL;
    }
    const rlua_entity *handle = (const void *)&userdata->memory;
    return handle->tag == RLUA_TAG(RLUA_ENTITY) && handle->world == m->world ? handle : NULL;
}

/* Copies a Lua value into a place, and returns its kind. Nil leaves the place as it is. */
int sk_load(sk_machine *m, int place, const rlua_raw_value *from);

/* As sk_load(), for the top value of the slots, which it pops. */
int sk_pop(sk_machine *m, int place);

/* Lua's tag for nil, a boolean or a number. */
static inline uint8_t sk_plain_tag(int kind, const sk_register *value) {
    return kind == SK_INTEGER ? RLUA_RAW_INTEGER
           : kind == SK_FLOAT ? RLUA_RAW_FLOAT
           : kind == SK_NIL   ? LUA_TNIL
           : value->integer   ? RLUA_RAW_TRUE
                              : RLUA_RAW_FALSE;
}

/* The slow path of sk_push_plain(), for the library's own objects. */
bool sk_push_own(sk_machine *m, sk_value value);

/* Pushes a value on the slots if that needs no allocation, and returns whether it has. */
static inline bool sk_push_plain(sk_machine *m, sk_value value) {
    const sk_register *from = &m->registers[value.place];
    rlua_raw_value *to = *sk_top(m);
    if (value.kind >= SK_NIL && value.kind <= SK_FLOAT) {
        to->as.integer = from->integer;
        to->tag = sk_plain_tag(value.kind, from);
    } else if (sk_in_slot(value.kind)) {
        rlua_raw_copy(to, sk_slot(m, value.place));
    } else {
        return sk_push_own(m, value);
    }
    *sk_top(m) = to + 1;
    return true;
}

/* Pushes a value on the worker, in an sk_body. A view, value or list becomes a new object. */
void sk_push(lua_State *L, sk_machine *m, sk_value value);

/* The slow path of sk_push_any(). */
bool sk_push_new(sk_machine *m, sk_value value);

/* Pushes a value on the slots, allocating if it must; false if that has failed. */
static inline bool sk_push_any(sk_machine *m, sk_value value) {
    return sk_push_plain(m, value) || sk_push_new(m, value);
}

/* Returns what the function or SK_OBJECT in a slot is, and sets `*info` as sk_variable has it. For
 * a Lua function that is NULL until it has a prototype. */
int sk_classify(sk_machine *m, int place, const void **info);

/* variables.c */

/* The mode that the hints give for a key. */
sk_mode sk_hinted_mode(const rlua_scalar *kernel, uint32_t key);

/* Records that a hint's key needs at least `mode`, and that the code must be thrown away. */
void sk_demote(sk_machine *m, uint32_t key, sk_mode mode);

/* Pushes a variable's present value on the slots. */
void sk_push_variable(sk_machine *m, const sk_variable *variable);

/* Pops a value from the slots into the Lua variable itself, which must not be nil if it is a
 * field. */
void sk_store_variable(sk_machine *m, const sk_variable *variable);

/* An sk_body, which decodes the Lua function of a variable and keeps its code alive. */
void sk_learn_code(lua_State *L, sk_machine *m, const void *variable);

/* Loads one variable, and returns its kind. It finds the `class` and `info` of a fixed one. */
int sk_load_variable(sk_machine *m, sk_variable *variable, int *class, const void **info);

/* Enters a variable that has been loaded in the machine's filters. */
void sk_add_to_filters(sk_machine *m, const sk_variable *variable);

/* Returns false, and demotes a written variable, if another is the same upvalue or field. */
bool sk_check_aliases(sk_machine *m, const sk_variable *written);

/* Loads all the variables. Returns false if the code does not suit them. */
bool sk_load_variables(sk_machine *m);

/* Stores the cells that have changed, and clears the slots. */
void sk_unload_variables(sk_machine *m);

/* Whether a row must exit rather than use a table in Lua, because a variable stands for the field:
 * for a load a written one, and for a store any. `table` and `key` can be NULL for all. */
bool sk_has_variable(sk_machine *m, const void *table, const sk_register *key, bool store);

/* compile.c */

/* Returns the code for rows whose own arguments are these, or NULL if there is no memory. The
 * places of the arguments are numbered from zero here, and are `arguments` at run time. */
const sk_op *sk_entry_for(sk_machine *m, const sk_value *arguments, int count);

/* Gives the kernel new, empty code; false if there is no memory. */
bool sk_reset(sk_machine *m);

/* Compiles what follows a stub that the machine has reached, and returns where to go on. Returns
 * NULL if the code must be thrown away. */
const sk_op *sk_compile(sk_machine *m, const sk_op *stub);

/* fields.c */

/* Finds the component of an SK_ROW, SK_VIEW or SK_ARRAY; false if the view is stale. */
bool sk_locate(const sk_machine *m, sk_value view, rl_component_ref *out);

/* Makes `out` the view of a component that has been found, and returns SK_ROW or SK_VIEW. */
static inline int sk_bind_view(sk_register *out, const rl_component_ref *ref) {
    if (ref->box || !ref->columns || ref->target) {
        *out = (sk_register){.view = {ref->entity, {ref->target}}};
        return SK_VIEW;
    }
    *out = (sk_register){.row = {ref->columns, ref->row, relics_slot_of(ref->entity)}};
    return SK_ROW;
}

/* Converts a value to a cell of a kind, with temporary references; false if it does not fit. `old`
 * is the cell that it will replace, or NULL. */
bool sk_to_cell(sk_machine *m, sk_value value, relics_kind kind, const void *old, void *out);

/* matches.c */

/* Pushes a predicate of the query or index in a place, or nil. */
void sk_push_predicate(sk_machine *m, int place, int number);

/* The slow path of sk_bind_yield(), for a term that is no component in the span's columns. */
sk_value sk_find_yield(const sk_machine *m, const relics_term *term, relics_entity entity,
                       bool may_lack, sk_register *out);

/* Fills in the register of what a term yields for a row of a loop's span. Returns its kind and its
 * flags. */
static inline sk_value sk_bind_yield(const sk_machine *m, const rl_loop *loop, uint32_t yield,
                                     uint32_t row, sk_register *out) {
    const relics_term *term = rl_yield(loop->query->plan, yield);
    relics_entity entity = loop->table->entities[row];
    int32_t column = loop->columns[yield];
    if (column < 0 || term->type->role != RELICS_COMPONENT) {
        return sk_find_yield(m, term, entity, column < 0 && term->op == RELICS_OPTIONAL, out);
    }
    *out = (sk_register){.row = {loop->table->columns + column, row, relics_slot_of(entity)}};
    return (sk_value){SK_ROW, .flags = SK_CURSOR | SK_SEES_REMOVED};
}

/* prefetch.c */

/* Whether the row is one of so many that what they read may not fit in the cache. */
static inline bool sk_may_prefetch(const sk_machine *m) {
    enum { LEAST_ROWS = 512 };
    return m->plain_end >= LEAST_ROWS;
}

/* A helper that fetches a later row's table. Its operand is a cursor, `d` is the column of an `any`
 * field, and `info` the variable SK_HELD. */
int sk_prefetch_table(sk_machine *m, const sk_op *op);

/* Fetches the fields of the neighbours of the next rows, up to a new `fetched_end`. */
void sk_prefetch_neighbours(sk_machine *m, const relics_type *type, relics_direction side);

/* rows.c */

/* The reason of the exit that leaves a loop over a query to its own kernel. */
extern const char sk_has_own_loop[];

/* recursion.c */

/* Saves the caller's places for the operation CALL; false if the row must exit. */
bool sk_push_call(sk_machine *m, const sk_op *call);

/* Restores them, and returns the operation after that call. */
const sk_op *sk_pop_call(sk_machine *m);

/* host.c */

/* Calls the host functions whose effects a row has put off. */
void sk_run_effects(sk_machine *m);

#endif
