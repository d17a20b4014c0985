/* Lua functions, decoded once into instructions that belong to no version of Lua.
 *
 * The compilers read only this form. An instruction names every register that it uses, its operands
 * are explicit, and its jumps are absolute. Lua's opcodes and register conventions stay in
 * dump.c and opcodes.c, which read those of the Lua that the library is built for. */
#ifndef RLUA_COMPILER_BYTECODE_BYTECODE_H
#define RLUA_COMPILER_BYTECODE_BYTECODE_H

#include "bindings/runtime/state.h"
#include "src/kernel/ir/arena.h"

#include <stdbool.h>

/* Constants and operands. */

/* A string that may contain zero bytes. */
typedef struct rlua_text {
    const char *bytes; /* Followed by a terminator. NULL for a name that was stripped. */
    size_t length;     /* In bytes, without the terminator. */
} rlua_text;

typedef enum rlua_constant_tag {
    RLUA_CONSTANT_NIL,
    RLUA_CONSTANT_FALSE,
    RLUA_CONSTANT_TRUE,
    RLUA_CONSTANT_INTEGER,
    RLUA_CONSTANT_FLOAT,
    RLUA_CONSTANT_STRING,
} rlua_constant_tag;

/* A literal of the source. */
typedef struct rlua_constant {
    rlua_constant_tag tag; /* Its type, which says what member holds its value. */
    union {
        int64_t integer;  /* The value of an integer. */
        double number;    /* The value of a float. */
        rlua_text string; /* The value of a string. */
    };                    /* Unused for nil and the booleans. */
} rlua_constant;

/* Where an operand's value is. */
typedef enum rlua_storage {
    RLUA_IN_REGISTER,
    RLUA_IN_CONSTANT,
    RLUA_IN_UPVALUE,
    /* Immediates, whose value is the operand's `index`. */
    RLUA_IMMEDIATE_BOOLEAN,
    RLUA_IMMEDIATE_INTEGER,
    RLUA_IMMEDIATE_FLOAT,
} rlua_storage;

/* A value that an instruction reads. */
typedef struct rlua_operand {
    unsigned storage : 3; /* An rlua_storage. */
    signed index : 29;    /* Which register, constant or upvalue, from 0; or an immediate. */
} rlua_operand;

enum { RLUA_OPEN = -1 };

/* Consecutive registers that hold a list of values.
 *
 * An open list is as long as the call or `...` that writes it makes it, and may run past the
 * function's own registers. The next instruction reads it, as the end of an open list that may
 * start at an earlier register. An unreachable return may read one that nothing has written. */
typedef struct rlua_registers {
    int16_t first; /* The register of the first value. */
    int16_t count; /* The number of values, or RLUA_OPEN. */
} rlua_registers;

/* Lua's operators. There is no `>` or `>=`, as Lua defines `a > b` to be `b < a`. */
typedef enum rlua_operator {
    RLUA_ADD,
    RLUA_SUBTRACT,
    RLUA_MULTIPLY,
    RLUA_MODULO,
    RLUA_POWER,
    RLUA_DIVIDE,
    RLUA_FLOOR_DIVIDE,
    RLUA_BIT_AND,
    RLUA_BIT_OR,
    RLUA_BIT_XOR,
    RLUA_SHIFT_LEFT,
    RLUA_SHIFT_RIGHT,
    /* Unary. */
    RLUA_NEGATE,
    RLUA_BIT_NOT,
    /* Comparisons. */
    RLUA_EQUAL,
    RLUA_LESS,
    RLUA_LESS_EQUAL,
} rlua_operator;

/* An operator and its operands. */
typedef struct rlua_expression {
    rlua_operator op; /* The operator. */
    /* Registers or literals. A unary operator has its operand in both, as its metamethod does. */
    rlua_operand left, right;
} rlua_expression;

/* An arithmetic operation or a comparison, in the two forms that Lua gives it. They differ only
 * where one operand is a literal number. */
typedef struct rlua_operation {
    /* As the source has it. This chooses a metamethod, and gives it its arguments. */
    rlua_expression written;
    /* What Lua computes when no metamethod is involved. That is not always the written result:
     * `x - 0` may be computed as `x + 0`, which turns -0.0 into 0.0. */
    rlua_expression primitive;
} rlua_operation;

/* Instructions. */

/* The registers of a numeric `for`. Only the loop's own two instructions use the first three once
 * it has started, so a compiler may keep the loop's state there in any form. */
typedef struct rlua_numeric_for {
    int16_t counter, limit, step; /* On entry these hold the start, the limit and the step. */
    int16_t variable;             /* A copy of the counter; or the counter, if it is read-only. */
} rlua_numeric_for;

/* The registers of a generic `for`. */
typedef struct rlua_generic_for {
    int16_t iterator, state;  /* The first two values after `in`. */
    int16_t control;          /* A copy of the first variable; or that one, if it is read-only. */
    int16_t closing;          /* The fourth value. */
    rlua_registers variables; /* The script's variables; never open. */
} rlua_generic_for;

/* What an instruction does, in terms of the members of rlua_instruction. Unless it jumps or
 * returns, the next instruction follows. */
typedef enum rlua_action {
    RLUA_DO_NOTHING, /* Stands for the interpreter's own bookkeeping. */
    RLUA_DO_UNKNOWN, /* Something that the decoder does not know; only Lua can run it. */
    RLUA_DO_EXIT,    /* Only Lua can go on from here, for exit reason number `index`. */

    RLUA_DO_MOVE,        /* result = value */
    RLUA_DO_NIL,         /* Sets each register of `list` to nil. */
    RLUA_DO_SET_UPVALUE, /* Upvalue number `index` = value */
    RLUA_DO_CLOSURE,     /* result = a new closure of nested function number `index` */
    RLUA_DO_VARARG,      /* list = ... */

    RLUA_DO_NEW_TABLE, /* result = {} */
    RLUA_DO_GET,       /* result = access.object[access.key] */
    RLUA_DO_METHOD,    /* As RLUA_DO_GET, and at the same time access.self = access.object */
    RLUA_DO_SET,       /* access.object[access.key] = value */
    RLUA_DO_SET_LIST,  /* Stores `list` in the new table `value`, under the keys from `index` on. */

    RLUA_DO_ARITHMETIC, /* result = operation, which is arithmetic or bitwise */
    RLUA_DO_NOT,        /* result = not value */
    RLUA_DO_LENGTH,     /* result = #value */
    RLUA_DO_CONCAT,     /* result = the values of `list`, joined */

    RLUA_DO_JUMP,      /* Jumps to `target`. */
    RLUA_DO_COMPARE,   /* Jumps to `target` if the outcome of `operation` is `jump_if`. */
    RLUA_DO_TEST,      /* Jumps to `target` if the truth of `value` is `jump_if`. */
    RLUA_DO_TEST_MOVE, /* As RLUA_DO_TEST, and result = value if it jumps. For `and` and `or`. */

    RLUA_DO_CALL,      /* call.results = value(call.arguments) */
    RLUA_DO_TAIL_CALL, /* return value(call.arguments) */
    RLUA_DO_RETURN,    /* Returns `list`. Returning closes all registers, as RLUA_DO_CLOSE does. */

    /* A numeric `for` is ENTER, the body, REPEAT. Both have the same `numeric_for`. */
    RLUA_DO_FOR_ENTER,  /* Sets the variable; or, for no iterations, jumps to `target`, the end. */
    RLUA_DO_FOR_REPEAT, /* Unless the loop is over, steps it and jumps to `target`, the body. */

    /* A generic `for` is ENTER, the body, CALL, REPEAT. All have the same `generic_for`, except
     * that ENTER may find `closing` in another register than the one that it leaves it in. */
    RLUA_DO_FOR_IN_ENTER, /* Marks `closing` to be closed, copies the register `value` to `control`,
                             and jumps to `target`, the CALL. */
    RLUA_DO_FOR_IN_CALL,  /* variables = iterator(state, control) */
    RLUA_DO_FOR_IN_REPEAT, /* Unless the first variable is nil, copies it to `control` and jumps to
                              `target`, the body. */

    RLUA_DO_MARK_TO_CLOSE, /* Register number `index` is a to-be-closed variable. */
    RLUA_DO_CLOSE,         /* The registers from number `index` on go out of scope: their upvalues
                              and to-be-closed variables are closed. */
} rlua_action;

/* The operands of indexing. */
typedef struct rlua_access {
    rlua_operand object, key; /* What is indexed, and by what. */
    int self;                 /* The register for a method's first argument. */
} rlua_access;

/* The lists of a call. */
typedef struct rlua_call_lists {
    rlua_registers arguments, results; /* Either may be open. They may overlap. */
} rlua_call_lists;

/* The room that a table constructor asks for. It affects the order of keys, and where a border is.
 */
typedef struct rlua_table_sizes {
    int elements, keys; /* For the list, and for all other keys. */
} rlua_table_sizes;

/* One decoded instruction. Its action says which of the members after `weight` apply. It is packed
 * tightly, because decoded code counts towards a script's memory limit. */
typedef struct rlua_instruction {
    rlua_action action; /* What it does. */
    int line;           /* Its line in the source, or 0 in a stripped function. */
    /* How many of Lua's own instructions it stands for, which may be none. Limits, costs and count
     * hooks are measured in those. The first counts on arrival, and the rest once it has run; for
     * a branch, only if it jumps. */
    uint8_t weight;

    bool jump_if;       /* The outcome on which a branch jumps. */
    int16_t result;     /* The register that it writes. */
    rlua_operand value; /* The value that it copies, stores, tests or calls. */
    union {
        int target; /* The index of the instruction that it may jump to. */
        int index;  /* The number of an upvalue, nested function or register, or a key. */
    };              /* No action uses both. */
    union {
        rlua_registers list;          /* The values that it reads or writes. */
        rlua_table_sizes sizes;       /* For a new table. */
        rlua_access access;           /* For indexing. */
        rlua_operation operation;     /* For arithmetic and comparisons. */
        rlua_call_lists call;         /* For calls. */
        rlua_numeric_for numeric_for; /* For a numeric `for`. */
        rlua_generic_for generic_for; /* For a generic `for`. */
    };                                /* No action uses more than one of these. */
} rlua_instruction;

/* Functions. */

/* Where a new closure finds one of its upvalues. */
typedef struct rlua_capture {
    bool in_register; /* In a register of the enclosing function, not among its upvalues. */
    int index;        /* Which register or upvalue, counting from 0. */
} rlua_capture;

/* A decoded function. It never changes, and lives in the arena that it was read into. */
typedef struct rlua_code {
    int parameter_count;   /* Named parameters, which arrive in the first registers. */
    int register_count;    /* Registers that it uses, not counting open lists. */
    int upvalue_count;     /* The length of `upvalue_names` and of `captures`. */
    int instruction_count; /* The length of `instructions`. */

    int weight;                     /* The total weight of its instructions. */
    bool reads_first;               /* It may use its first argument. */
    bool has_vararg_table;          /* It keeps its `...` in a table, which only Lua can make. */
    rlua_instruction *instructions; /* It starts at the first, and never runs past the last. */
    rlua_constant *constants;       /* The literals that are not immediates. */
    rlua_text *upvalue_names;       /* The name of each upvalue in the source. */
    rlua_capture *captures;         /* Where each upvalue comes from, for a nested function. */
    struct rlua_code *nested;       /* The functions that are defined directly inside it. */

    /* The remaining members are zero except in the body of a loop. */
    int loop_line;             /* The line of the `for`, or zero if that is unknown. */
    int first_local;           /* The first upvalue that stands for a local; see subject.h. */
    int nested_count;          /* The length of `nested`. */
    int exit_count;            /* The length of `exit_reasons`. */
    const char **exit_reasons; /* What it does at each RLUA_DO_EXIT, worded to follow "it". */
} rlua_code;

/* dump.c */

/* Decodes what lua_dump() wrote, in linear time. Returns NULL unless the dump is in the format of
 * this Lua, with 64-bit numbers. The result is in `arena`, and refers to neither `dump` nor
 * `scratch`. */
const rlua_code *rlua_read_dump(rl_arena *arena, rl_arena *scratch, const char *dump, size_t size);

/* opcodes.c */

/* Gives `code` its instructions, from `count` 32-bit words of bytecode and the line of each. The
 * words need not be aligned. Sets `reads_first` if an instruction mentions the first register.
 * Returns false if an instruction is cut short or a jump leads to none. */
bool rlua_translate_words(rl_arena *arena, rl_arena *scratch, rlua_code *code, const char *words,
                          const int *lines, int count);

/* prototypes.c */

/* A function with this many bytes of stripped bytecode is decoded only on request. */
enum { RLUA_MAX_BYTECODE = 98304 };

/* A userdata that is shared by all closures with the same bytecode, below RLUA_MAX_BYTECODE. */
typedef struct rlua_prototype {
    const rlua_code *code; /* The decoded function; NULL if undecoded, or of an unknown format. */
    size_t size;           /* The bytes of its bytecode, counted up to RLUA_MAX_BYTECODE. */
} rlua_prototype;

/* A prototype's user values. */
enum {
    RLUA_PROTOTYPE_MEMORY = 1,     /* The list of userdata that holds its code. */
    RLUA_PROTOTYPE_VARIANT_CACHES, /* A Lua table in which the driver keeps its kernels. */
    RLUA_PROTOTYPE_LOOPS, /* Maps the places of its loops to the prototypes of their bodies. */
    RLUA_PROTOTYPE_VALUES = RLUA_PROTOTYPE_LOOPS
};

/* Pushes the prototype of the Lua function at the absolute `index`. Returns whether this closure
 * has not been seen before: only then does it allocate, which lets finalizers run. */
bool rlua_push_prototype(lua_State *L, int index);

/* Returns the prototype of a closure that has been seen before, or NULL. It never allocates. */
const rlua_prototype *rlua_find_prototype(lua_State *L, int index);

/* Pushes a prototype for the body of the generic `for` that a call is running. The call's function
 * is at the absolute `index`, `frame` has its line, and the loop's closing value is in register
 * `closing`. The prototype always has code, which only exits if the loop cannot be found.
 *
 * A closure that has not been seen before must be dumped. That adds its time, in nanoseconds, to
 * `*debt`, and is not done while the debt is high: this then pushes nothing, and returns false. The
 * caller pays the debt off as rows run. */
bool rlua_push_loop_prototype(lua_State *L, int index, const lua_Debug *frame, int closing,
                              int64_t *debt);

/* Pushes the prototype that stands for any loop whose body has not been looked for. */
void rlua_push_unknown_loop(lua_State *L);

/* Decodes the Lua function at the absolute `index` however long it is, unless that has been done,
 * and returns its prototype's `code`. */
const rlua_code *rlua_decode_long_function(lua_State *L, int index);

/* Returns the name of a C function in Lua's own basic, math, table or string library, as in
 * "math.sqrt", or NULL if it is not there. Raises if memory runs out. */
const char *rlua_library_name(lua_State *L, lua_CFunction function);

/* Pops a Lua function, fills in the source of `info`, and returns the name of its file or chunk. */
static inline const char *rlua_pop_source(lua_State *L, lua_Debug *info) {
    lua_getinfo(L, ">S", info);
    return *info->source == '@' ? info->source + 1 : info->short_src;
}

/* Returns whether this Lua has the layout in layout.h. If not, no function gets decoded. */
bool rlua_knows_lua(lua_State *L);

enum { RLUA_PAIRS_RESULTS = RLUA_LUA_55 ? 4 : 3 }; /* How many values `pairs` returns. */

/* Returns whether this Lua computes `x ^ 2` as `x * x`. */
bool rlua_squares_by_product(lua_State *L);

/* An arena whose memory is a list of userdata, so that the collector frees it even after an error.
 * Taking memory from it can raise, and can run finalizers. */
typedef struct rlua_arena {
    rl_arena core; /* The arena to take from. It points to this struct, which must not move. */
    lua_State *L;  /* The thread whose stack holds the list. */
    int index;     /* The absolute stack index of the list. */
} rlua_arena;

/* Starts an arena that appends its memory to the Lua table at the absolute `index`. */
void rlua_arena_init(rlua_arena *arena, lua_State *L, int index);

/* loop_body.c */

/* Makes a function of a loop's body; the arguments are as for rlua_push_loop_prototype(). The
 * result is in `arena`, and refers to `function`. */
const rlua_code *rlua_extract_loop_body(rlua_arena *arena, rl_arena *scratch,
                                        const rlua_code *function, const lua_Debug *frame,
                                        int closing);

/* Makes a body that exits at once. `reason` is not copied. */
const rlua_code *rlua_refusing_code(rl_arena *arena, const char *reason, int line);

#endif
