/* Lua 5.4 functions, as read from what lua_dump writes. */
#ifndef RLUA_COMPILER_BYTECODE_BYTECODE_H
#define RLUA_COMPILER_BYTECODE_BYTECODE_H

#include "bindings/runtime/state.h"
#include "src/kernel/ir/arena.h"

#include <stdbool.h>

/* clang-format off */
typedef enum rlua_opcode {
    OP_MOVE, OP_LOADI, OP_LOADF, OP_LOADK, OP_LOADKX, OP_LOADFALSE, OP_LFALSESKIP, OP_LOADTRUE,
    OP_LOADNIL, OP_GETUPVAL, OP_SETUPVAL, OP_GETTABUP, OP_GETTABLE, OP_GETI, OP_GETFIELD,
    OP_SETTABUP, OP_SETTABLE, OP_SETI, OP_SETFIELD, OP_NEWTABLE, OP_SELF, OP_ADDI,
    OP_ADDK, OP_SUBK, OP_MULK, OP_MODK, OP_POWK, OP_DIVK, OP_IDIVK, OP_BANDK, OP_BORK, OP_BXORK,
    OP_SHRI, OP_SHLI,
    OP_ADD, OP_SUB, OP_MUL, OP_MOD, OP_POW, OP_DIV, OP_IDIV, OP_BAND, OP_BOR, OP_BXOR, OP_SHL, OP_SHR,
    OP_MMBIN, OP_MMBINI, OP_MMBINK, OP_UNM, OP_BNOT, OP_NOT, OP_LEN, OP_CONCAT, OP_CLOSE, OP_TBC,
    OP_JMP, OP_EQ, OP_LT, OP_LE, OP_EQK, OP_EQI, OP_LTI, OP_LEI, OP_GTI, OP_GEI, OP_TEST, OP_TESTSET,
    OP_CALL, OP_TAILCALL, OP_RETURN, OP_RETURN0, OP_RETURN1, OP_FORLOOP, OP_FORPREP, OP_TFORPREP,
    OP_TFORCALL, OP_TFORLOOP, OP_SETLIST, OP_CLOSURE, OP_VARARG, OP_VARARGPREP, OP_EXTRAARG
} rlua_opcode;
/* clang-format on */

/* An instruction under each reading of its operands; the opcode says which apply. */
typedef struct rlua_instruction {
    rlua_opcode op;
    int a, b, c, signed_b, signed_c, bx, signed_bx, ax, jump;
    bool k;
} rlua_instruction;

rlua_instruction rlua_decode(uint32_t word);

/* The tags of a dump. */
typedef enum rlua_constant_tag {
    RLUA_CONSTANT_NIL = 0,
    RLUA_CONSTANT_FALSE = 1,
    RLUA_CONSTANT_TRUE = 17,
    RLUA_CONSTANT_INTEGER = 3,
    RLUA_CONSTANT_FLOAT = 19,
    RLUA_CONSTANT_STRING = 4,
    RLUA_CONSTANT_LONG_STRING = 20,
} rlua_constant_tag;

typedef struct rlua_text {
    const char *bytes; /* With a terminator. NULL for a name that was stripped. */
    size_t length;
} rlua_text;

typedef struct rlua_constant {
    rlua_constant_tag tag; /* Never RLUA_CONSTANT_LONG_STRING. */
    int64_t integer;
    double number;
    rlua_text string;
} rlua_constant;

/* Where a new closure finds an upvalue: in a register of its maker, or among its upvalues. */
typedef struct rlua_capture {
    bool in_register;
    int index;
} rlua_capture;

typedef struct rlua_code {
    int parameter_count, register_count, code_count, upvalue_count;
    bool reads_first; /* It may use its first argument. */
    uint32_t *code;
    int *lines; /* Of each instruction; zeros for a stripped function. */
    rlua_constant *constants;
    rlua_text *upvalue_names;
    rlua_capture *captures;
    struct rlua_code *nested;
} rlua_code;

/* NULL unless the dump is in the format of Lua 5.4 with 64-bit numbers. */
const rlua_code *rlua_read_bytecode(rl_arena *arena, const char *dump, size_t size);

/* A userdata for all closures with the same bytecode. */
typedef struct rlua_prototype {
    const rlua_code *code; /* NULL if it cannot be read. */
} rlua_prototype;

enum {
    RLUA_PROTOTYPE_MEMORY = 1,
    RLUA_PROTOTYPE_VARIANT_CACHES,
    RLUA_PROTOTYPE_VALUES = RLUA_PROTOTYPE_VARIANT_CACHES
};

/* Pushes the routine of the Lua function at the absolute `index`. Returns whether the closure is
 * new to it: only then does it allocate, which lets finalizers run. */
bool rlua_push_prototype(lua_State *L, int index);

/* The name in Lua's own library of a C function, as in "math.sqrt"; NULL if it is not there. */
const char *rlua_library_name(lua_State *L, lua_CFunction function);

/* Whether this Lua computes `x ^ 2` as `x * x`. */
bool rlua_squares_by_product(lua_State *L);

/* An arena whose memory is a list of userdata, at the absolute `index`. */
typedef struct rlua_arena {
    rl_arena core;
    lua_State *L;
    int index;
} rlua_arena;

void rlua_arena_init(rlua_arena *arena, lua_State *L, int index);

#endif
