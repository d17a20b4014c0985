/* What a scalar kernel is made of: values, operations and variables. Private names start with `sk`.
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
#ifndef RLUA_COMPILER_SCALAR_CODE_H
#define RLUA_COMPILER_SCALAR_CODE_H

#include "bindings/compiler/bytecode/layout.h"
#include "bindings/compiler/scalar/scalar.h"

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
    X(MOVE) X(MOVE_SLOT) X(MOVE_WHOLE)       /* A word; a word and the slot; a register. */        \
    X(TO_FLOAT)                                                                                    \
    X(FADD) X(FSUB) X(FMUL) X(FDIV) X(FMOD) X(FMIN) X(FMAX) X(FNEG) X(FABS) X(FSQRT) X(FCALL)      \
    X(IADD) X(ISUB) X(IMUL) X(IMOD) X(IDIV) X(IMIN) X(IMAX) X(AND) X(OR) X(XOR)                    \
    X(FLOOR) X(TO_INTEGER) X(TO_EXACT_FLOAT) /* These exit unless the number fits. */              \
    X(LOAD_F64) X(LOAD_F32) X(LOAD_INTEGER)  /* The column c bytes into the SK_ROW b. */           \
    X(LOAD_U8) X(LOAD_I32) X(LOAD_TEXT)                                                            \
    X(STORE_F64) X(STORE_SCALAR)             /* The same from a, unless the type is watched. */    \
    X(SET_ELEMENT) X(SET_FIELD)              /* Stores a as b[c]. d is its tag, or is */           \
                                             /* RLUA_IS_OBJECT for what is in a slot. */           \
    X(TO_STRING)                             /* Finds the SK_TEXT b in the `strings` cache. */     \
    X(TAKE_WORD)                             /* The word c bytes into the read-only value b. */    \
    X(PUT_WORD)                              /* Stores a at `info`; sets a flag c bytes on. */     \
    X(WRITE_CELL)                            /* Stores b, of the kind d, in the variable a. */     \
    X(RUN)                                   /* Calls a helper that has one outcome. */            \
    /* Splits. */                                                                                  \
    X(FLESS) X(FLESS_EQUAL) X(FEQUAL) X(ILESS) X(ILESS_EQUAL) X(IEQUAL) X(SAME) X(SAME_TEXT)       \
    X(READ_CELL)   /* Copies b. The outcome is its kind, which is in c. */                         \
    X(LOAD_ENTITY) /* As LOAD_F64. The outcome is its kind. */                                     \
    X(LOAD_ANY)    /* Likewise, from the variable `info`. The helper loads a shared default. */    \
    X(GET_ELEMENT) X(GET_FIELD) /* Reads the table b under the integer or string c. Likewise. */   \
    X(METATABLE)   /* That of the table b. The outcome is its kind. */                             \
    X(GET)         /* The component `info` of the entity b. The outcome is its kind. */            \
    X(FOR)         /* Adds c to a unless the count b is zero. The outcome is whether it has. */    \
    X(NEXT)        /* Counts c up, and takes that 8-byte item of the list b. Likewise. */          \
    X(ASK)         /* Calls a helper. */                                                           \
    X(CASE)        /* Tests the last outcome again. */                                             \
    /* Control. */                                                                                 \
    X(JUMP) X(CALL) X(RETURN) X(END_ROW) X(EXIT) X(STUB)

/* The operations that have a chained form, NAME_b or NAME_c. That operand is the float which the
 * operation before has computed, and comes in a register of the processor. Otherwise each step of a
 * formula would wait for a store and a load. */
#define SK_CHAINED_OPCODES(X)                                                                      \
    X(FADD, b) X(FADD, c) X(FSUB, b) X(FSUB, c) X(FMUL, b) X(FMUL, c) X(FDIV, b) X(FDIV, c)        \
    X(FSQRT, b) X(FLOOR, b) X(FLESS, b) X(FLESS, c) X(FLESS_EQUAL, b) X(FLESS_EQUAL, c)
/* clang-format on */

#define SK_OPCODE(name) SK_OP_##name,
#define SK_CHAINED_OPCODE(name, operand) SK_OP_##name##_##operand,
typedef enum sk_opcode { SK_OPCODES(SK_OPCODE) SK_CHAINED_OPCODES(SK_CHAINED_OPCODE) } sk_opcode;
#undef SK_OPCODE
#undef SK_CHAINED_OPCODE

/* Whether an operation leaves a float for a chained one. */
static inline bool sk_leaves_float(int code) {
    return (code >= SK_OP_TO_FLOAT && code <= SK_OP_FCALL) || code == SK_OP_LOAD_F64 ||
           code == SK_OP_LOAD_F32 || (code >= SK_OP_FADD_b && code <= SK_OP_FSQRT_b);
}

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
        uint64_t type_key;          /* For GET, the sk_type_key() of its type. */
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

#endif
