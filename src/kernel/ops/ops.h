/* The table of the operations that kernels are made of, and the form in which they get their data.
 *
 * An operation works on a block of up to RL_BLOCK rows, in groups of eight. Its operands and result
 * are registers. A register of numbers has eight bytes a row, and a mask has one bit a row. A
 * uniform is a single group that is read again and again. Every operation must keep two rules. Rows
 * that are not live hold anything at all, so it must not trap on its data. Its result may share a
 * register with an operand, so it must read a row before it writes that row.
 *
 * To add an operation, list it in one of the tables below, and write its code where that table
 * says. Its flags decide what the compiler and the executor may do with it. */
#ifndef RL_KERNEL_OPS_OPS_H
#define RL_KERNEL_OPS_OPS_H

#include "src/platform/compiler.h"

enum {
    RL_BLOCK = 256,      /* The most rows in a block. */
    RL_GROUP = 8,        /* The rows in a group. */
    RL_GROUP_BYTES = 64, /* The size of a group of numbers, and the alignment of a register. */
    RL_MASK_WORDS = RL_BLOCK / 64,  /* The words in a mask. */
    RL_WORD_GROUPS = 64 / RL_GROUP, /* The groups in one of those words. */
    RL_OPERANDS = 4,                /* The most operands of an operation. */
};

/* One row's number. Its IR type says whether it is a float or an integer. */
typedef union rl_word {
    double f;   /* A float. */
    int64_t i;  /* An integer. */
    uint64_t u; /* The bits of either. */
} rl_word;

/* A set of the rows of a block. */
typedef struct rl_mask {
    uint64_t words[RL_MASK_WORDS]; /* Row r is bit r % 64 of word r / 64. */
} rl_mask;

/* The type of an operation's result. Strings and entities are integers: an address and an id. */
typedef enum rl_ir_type { RL_NOTHING, RL_FLOAT, RL_INTEGER, RL_MASK } rl_ir_type;

/* Flags that say what an operation is. Get these right: there is no cautious default. */
enum {
    /* It is never executed: its register is filled from outside. */
    RL_LEAF = 1 << 0,
    /* It is a leaf that has the same value in every row. */
    RL_UNIFORM = 1 << 1,
    /* It runs during write-back. Other operations must leave the world as it is while a block is
     * only being computed. */
    RL_WRITE_BACK = 1 << 2,
    /* It stores operand 1, which must be copied first if that is a column that is also stored. */
    RL_STORES_VALUE = 1 << 3,
    /* Operand 0 is a column that it overwrites and does not read. */
    RL_STORES_COLUMN = 1 << 4,
};

/* Flags that are promises, each of which allows an optimisation. Leaving one out costs only speed.
 * An operation with none is never removed, merged, skipped, run in place or run on threads, and is
 * assumed to exit, to read other entities and to be invalidated by an exit. */
enum {
    /* It only gives a result, so it can be dropped if unused, merged with an equal node, and
     * skipped outside its region. */
    RL_NO_EFFECT = 1 << 5,
    /* Its result depends on its operands alone, so rl_evaluate() can compute it ahead of the run
     * from constants or uniforms. */
    RL_PURE = 1 << 6,
    /* Its first two operands commute. */
    RL_COMMUTES = 1 << 7,
    /* It never hands a row to the interpreter. */
    RL_NEVER_EXITS = 1 << 8,
    /* It reaches no cell of another entity, a sparse edge or a shared value. */
    RL_OWN_CELLS = 1 << 9,
    /* What it has computed for later rows still holds after a row has been interpreted, provided
     * that the inputs and the world are unchanged. */
    RL_SURVIVES_EXIT = 1 << 10,
    /* Several threads may run it at once, on different rows and in any order. It writes only to
     * its frame and to its own rows, and never calls Lua. */
    RL_THREAD_SAFE = 1 << 11,
    /* If its result is a number, it may write that straight into the column where it is to be
     * stored, even if that column is one of its operands. */
    RL_IN_PLACE = 1 << 12,
    /* It uses no mask, so when it works in place it can take more than RL_BLOCK rows at once. */
    RL_ANY_LENGTH = 1 << 13,
    /* A random draw may depend on it. It may then be computed outside its region, and if one of
     * its operands depends on an earlier draw, one row at a time by rl_evaluate(). */
    RL_ROW_BY_ROW = 1 << 14,
    /* As RL_SURVIVES_EXIT, provided also that no Lua table or result of a host has changed. */
    RL_READS_OUTSIDE = 1 << 15,
};

/* The sets of flags that many operations share. */
enum {
    /* Never exits, reaches only its own row's cells, and is unaffected when another row exits. */
    RL_LOCAL = RL_NEVER_EXITS | RL_OWN_CELLS | RL_SURVIVES_EXIT,
    /* A function of its operands. */
    RL_MATHS = RL_LOCAL | RL_THREAD_SAFE | RL_NO_EFFECT | RL_PURE | RL_IN_PLACE | RL_ROW_BY_ROW,
    /* A function from numbers to a number that is computed a vector at a time. */
    RL_SIMD = RL_MATHS | RL_ANY_LENGTH,
    /* Reads a column of the row's own table. */
    RL_LOADS = RL_LOCAL | RL_THREAD_SAFE | RL_NO_EFFECT | RL_ROW_BY_ROW,
    /* Writes a column of the row's own table. */
    RL_STORES = RL_LOCAL | RL_WRITE_BACK | RL_STORES_VALUE | RL_STORES_COLUMN,
};

/* The tables. An entry is X(name, IR type, flags, cost). A node may override the IR type, and the
 * cost is for a group of rows, in vector additions. The operands are called a, b, c and d. An
 * initial F means floats, and an initial I integers, whose arithmetic wraps round. */

/* Operations that are written in vector_ops.h, and built once for each instruction set. */
#define RL_VECTOR_OPS(X)                                                                           \
    X(COPY, RL_INTEGER, RL_LOCAL | RL_THREAD_SAFE | RL_NO_EFFECT, 1) /* a, in a new register */    \
    X(SELECT, RL_INTEGER, RL_MATHS, 1) /* a ? b : c, where a is a mask */                          \
    X(FADD, RL_FLOAT, RL_SIMD | RL_COMMUTES, 1)                                                    \
    X(FSUB, RL_FLOAT, RL_SIMD, 1)                                                                  \
    X(FMUL, RL_FLOAT, RL_SIMD | RL_COMMUTES, 1)                                                    \
    X(FDIV, RL_FLOAT, RL_SIMD, 3)                                                                  \
    X(FMIN, RL_FLOAT, RL_SIMD, 1) /* a < b ? a : b */                                              \
    X(FMAX, RL_FLOAT, RL_SIMD, 1) /* a > b ? a : b */                                              \
    X(FNEG, RL_FLOAT, RL_SIMD, 1)                                                                  \
    X(FABS, RL_FLOAT, RL_SIMD, 1)                                                                  \
    X(SQRT, RL_FLOAT, RL_SIMD, 5)                                                                  \
    X(FLOOR, RL_FLOAT, RL_SIMD, 1)     /* Rounds down, to a float. */                              \
    X(ROUND_F32, RL_FLOAT, RL_SIMD, 1) /* Rounds to single precision. */                           \
    /* These seven are made by fusion, in lower.c. Each rounds as its separate parts would. */     \
    X(MUL_ADD, RL_FLOAT, RL_SIMD, 1) /* a * b + c */                                               \
    X(MUL_SUB, RL_FLOAT, RL_SIMD, 1) /* a * b - c */                                               \
    X(SUB_MUL, RL_FLOAT, RL_SIMD, 1) /* c - a * b */                                               \
    X(MUL_MUL, RL_FLOAT, RL_SIMD, 1) /* a * b * c */                                               \
    X(DOT, RL_FLOAT, RL_SIMD, 2)     /* a * b + c * d */                                           \
    X(NORM, RL_FLOAT, RL_SIMD, 5)    /* sqrt(a * b + c * d) */                                     \
    X(CLAMP, RL_FLOAT, RL_SIMD, 1)   /* FMAX(FMIN(a, b), c) */                                     \
    X(IADD, RL_INTEGER, RL_SIMD | RL_COMMUTES, 1)                                                  \
    X(ISUB, RL_INTEGER, RL_SIMD, 1)                                                                \
    X(IMUL, RL_INTEGER, RL_SIMD | RL_COMMUTES, 2)                                                  \
    X(IMIN, RL_INTEGER, RL_SIMD | RL_COMMUTES, 1)                                                  \
    X(IMAX, RL_INTEGER, RL_SIMD | RL_COMMUTES, 1)                                                  \
    X(AND, RL_INTEGER, RL_SIMD | RL_COMMUTES, 1) /* This and the next two are bitwise. */          \
    X(OR, RL_INTEGER, RL_SIMD | RL_COMMUTES, 1)                                                    \
    X(XOR, RL_INTEGER, RL_SIMD | RL_COMMUTES, 1)                                                   \
    X(SHIFT, RL_INTEGER, RL_SIMD, 2) /* a << b, or a logical a >> -b; 0 from 64 bits on */         \
    X(TO_FLOAT, RL_FLOAT, RL_SIMD, 1)                                                              \
    X(TO_INTEGER, RL_INTEGER, RL_SIMD, 1)      /* Truncates; 0 when out of range. */               \
    X(FLT, RL_MASK, RL_MATHS, 1)               /* a < b */                                         \
    X(FLE, RL_MASK, RL_MATHS, 1)               /* a <= b */                                        \
    X(FEQ, RL_MASK, RL_MATHS | RL_COMMUTES, 1) /* a == b */                                        \
    X(ILT, RL_MASK, RL_MATHS, 1)               /* a < b */                                         \
    X(IEQ, RL_MASK, RL_MATHS | RL_COMMUTES, 1) /* a == b */                                        \
    /* These widen the cells of COLUMN a. A column of 64-bit cells needs no load. */               \
    /* The width of each must also be in operand_stride(), in lower.c. */                          \
    X(LOAD_F32, RL_FLOAT, RL_LOADS, 1)                                                             \
    X(LOAD_I8, RL_INTEGER, RL_LOADS, 1)                                                            \
    X(LOAD_I16, RL_INTEGER, RL_LOADS, 1)                                                           \
    X(LOAD_I32, RL_INTEGER, RL_LOADS, 1)                                                           \
    X(LOAD_U8, RL_INTEGER, RL_LOADS, 1)                                                            \
    X(LOAD_U16, RL_INTEGER, RL_LOADS, 1)                                                           \
    X(LOAD_U32, RL_INTEGER, RL_LOADS, 1)                                                           \
    /* These narrow b, and store it in COLUMN a for the rows of mask c. */                         \
    X(STORE_F32, RL_NOTHING, RL_STORES | RL_THREAD_SAFE, 1)                                        \
    X(STORE_8, RL_NOTHING, RL_STORES | RL_THREAD_SAFE, 1)                                          \
    X(STORE_16, RL_NOTHING, RL_STORES | RL_THREAD_SAFE, 1)                                         \
    X(STORE_32, RL_NOTHING, RL_STORES | RL_THREAD_SAFE, 1)                                         \
    X(STORE_64, RL_NOTHING, RL_STORES | RL_THREAD_SAFE, 1)

/* Operations that are written in rowwise.c, and are the same on every instruction set. */
#define RL_ROWWISE_OPS(X)                                                                          \
    X(LOGIC, RL_MASK, RL_MATHS, 0)    /* a and b, negated as the RL_NOT_* bits of `detail` say */  \
    X(IDIV, RL_INTEGER, RL_MATHS, 16) /* Lua's a // b, which rounds down */                        \
    X(IMOD, RL_INTEGER, RL_MATHS, 16) /* Lua's a % b, with the sign of b */                        \
    X(IREM, RL_INTEGER, RL_MATHS, 16) /* C's a % b, with the sign of a */                          \
    X(RESIDUE, RL_FLOAT, RL_MATHS, 8) /* What converting integer a to a float loses. */            \
    X(FMOD, RL_FLOAT, RL_MATHS, 16)   /* Lua's a % b, with the sign of b */                        \
    X(FREM, RL_FLOAT, RL_MATHS, 16)   /* C's fmod(a, b), with the sign of a */                     \
    X(POW, RL_FLOAT, RL_MATHS, 120)                                                                \
    X(SIN, RL_FLOAT, RL_MATHS, 80)                                                                 \
    X(COS, RL_FLOAT, RL_MATHS, 80)                                                                 \
    X(TAN, RL_FLOAT, RL_MATHS, 80)                                                                 \
    X(ASIN, RL_FLOAT, RL_MATHS, 80)                                                                \
    X(ACOS, RL_FLOAT, RL_MATHS, 80)                                                                \
    X(ATAN2, RL_FLOAT, RL_MATHS, 120)                                                              \
    X(EXP, RL_FLOAT, RL_MATHS, 50)                                                                 \
    X(LOG, RL_FLOAT, RL_MATHS, 50) /* The natural logarithm. */                                    \
    X(LOG2, RL_FLOAT, RL_MATHS, 50)                                                                \
    X(LOG10, RL_FLOAT, RL_MATHS, 50)

/* Operations that use the world or other state of a run, which they reach through the rl_frame.
 * They are written in src/kernel/vector, as rl_op_NAME(). Each comment gives the operands, and the
 * `detail` in square brackets. */
#define RL_FRAME_OPS(X)                                                                            \
    /* (mask) [site]: Hands these rows to the interpreter. */                                      \
    X(EXIT, RL_NOTHING, RL_OWN_CELLS | RL_SURVIVES_EXIT, 0)                                        \
    /* (mask): Counts these rows, which are those that passed the query's predicates. */           \
    X(COUNT_ROWS, RL_NOTHING, RL_LOCAL | RL_THREAD_SAFE | RL_WRITE_BACK, 0)                        \
    /* (id): Whether each entity exists and is not pending delete. */                              \
    X(ALIVE, RL_MASK, RL_LOCAL | RL_THREAD_SAFE | RL_NO_EFFECT, 16)                                \
    /* (id, target) [source]: Finds each row's component reference in a located source. */         \
    /* The result, `found` below, is the rows that have one. */                                    \
    X(LOCATE, RL_MASK, RL_NEVER_EXITS | RL_SURVIVES_EXIT | RL_THREAD_SAFE | RL_NO_EFFECT, 64)      \
    /* (found) [rl_column_detail]: Reads one column through those references. */                   \
    X(FETCH, RL_INTEGER, RL_NEVER_EXITS | RL_SURVIVES_EXIT | RL_THREAD_SAFE | RL_NO_EFFECT, 16)    \
    /* (found) [source]: Whether a reference is to this row or an earlier live one of the */       \
    /* block, whose stores have not been written back yet: a read-after-write hazard. */           \
    X(HAZARD, RL_MASK, RL_LOCAL | RL_THREAD_SAFE | RL_NO_EFFECT, 8)                                \
    /* (found, value, mask) [rl_column_detail]: Writes one column through the references. */       \
    X(SCATTER, RL_NOTHING, RL_NEVER_EXITS | RL_SURVIVES_EXIT | RL_WRITE_BACK | RL_STORES_VALUE,    \
      64)                                                                                          \
    /* (string, mask): Retains the strings that a STORE_STRING is about to store. */               \
    X(RETAIN, RL_NOTHING, RL_LOCAL | RL_WRITE_BACK, 8)                                             \
    /* (column, string, mask): Stores strings, and releases those that they replace. */            \
    X(STORE_STRING, RL_NOTHING, RL_STORES, 16)                                                     \
    /* (mask) [source]: Reports the rows that were written to the trackers of the source. */       \
    X(TOUCH, RL_NOTHING, RL_LOCAL | RL_THREAD_SAFE | RL_WRITE_BACK, 0)                             \
    /* (column, mask): Marks rows as changed, by storing the clock in a column of stamps. */       \
    X(STAMP, RL_NOTHING, RL_LOCAL | RL_THREAD_SAFE | RL_WRITE_BACK, 4)                             \
    /* (key, key, mask) [lookup]: Finds or fills each row's entry in a lookup. The result, */      \
    /* `probe` below, has no value, and only makes the entries' readers come after it. */          \
    X(PROBE, RL_MASK, RL_NEVER_EXITS | RL_OWN_CELLS | RL_NO_EFFECT | RL_READS_OUTSIDE, 16)         \
    /* (probe) [rl_cache_detail]: Whether each row's value has one of a set of tags. */            \
    X(TAGGED, RL_MASK, RL_NEVER_EXITS | RL_OWN_CELLS | RL_NO_EFFECT | RL_READS_OUTSIDE, 0)         \
    /* (probe) [rl_cache_detail]: One word of each row's value. */                                 \
    X(GATHER, RL_INTEGER, RL_NEVER_EXITS | RL_OWN_CELLS | RL_NO_EFFECT | RL_READS_OUTSIDE, 8)      \
    /* (a, b, c, d) [function]: Calls a host's pure function. With more than four arguments, */    \
    /* d is the last of a chain of ARGUMENTs. The second is for one that is not thread-safe. */    \
    X(CALL, RL_FLOAT, RL_LOCAL | RL_THREAD_SAFE | RL_NO_EFFECT | RL_IN_PLACE, 80)                  \
    X(SERIAL_CALL, RL_FLOAT, RL_LOCAL | RL_NO_EFFECT | RL_IN_PLACE, 80)                            \
    /* The same, for a function that reads a part of the world that the kernel does not write. */  \
    X(WORLD_CALL, RL_FLOAT, RL_NEVER_EXITS | RL_OWN_CELLS | RL_NO_EFFECT | RL_READS_OUTSIDE, 80)   \
    /* (value, previous) [rl_argument_detail]: Passes one argument to the next call. The result */ \
    /* has no value, and only keeps the chain in order. */                                         \
    X(ARGUMENT, RL_MASK, RL_LOCAL | RL_THREAD_SAFE | RL_NO_EFFECT, 4)                              \
    /* (mask, low, high) [ranged]: Draws from the world's generator an integer from low to */      \
    /* high, or a float in [0, 1) if `ranged` is 0. */                                             \
    X(DRAW, RL_INTEGER, RL_NEVER_EXITS | RL_OWN_CELLS, 32)                                         \
    /* (as_float, integer, is_integer, mask) [rl_reduce_detail]: Whether each row's number */      \
    /* would replace an accumulator's running minimum or maximum. */                               \
    X(IS_NEW_BEST, RL_MASK, RL_NEVER_EXITS | RL_OWN_CELLS | RL_NO_EFFECT, 16)                      \
    /* (as_float, integer, is_integer, mask) [rl_reduce_detail]: Updates an accumulator with */    \
    /* each row's number. */                                                                       \
    X(REDUCE, RL_NOTHING, RL_LOCAL | RL_WRITE_BACK, 16)

/* Leaves, which have no code and no operands. */
#define RL_LEAF_OPS(X)                                                                             \
    /* The node's `known_value`. */                                                                \
    X(CONSTANT, RL_INTEGER, RL_LEAF | RL_NO_EFFECT | RL_UNIFORM, 0)                                \
    /* The input whose index is `detail`. */                                                       \
    X(INPUT, RL_INTEGER, RL_LEAF | RL_NO_EFFECT | RL_UNIFORM, 0)                                   \
    /* The column of the rows' table that an rl_column_detail() names, used where it lies. */      \
    X(COLUMN, RL_INTEGER, RL_LEAF | RL_NO_EFFECT, 0)                                               \
    /* All rows if the table has the source that an rl_column_detail() names, or else none. */     \
    X(PRESENT, RL_MASK, RL_LEAF | RL_NO_EFFECT, 0)

#define RL_ALL_OPS(X) RL_VECTOR_OPS(X) RL_ROWWISE_OPS(X) RL_FRAME_OPS(X) RL_LEAF_OPS(X)

/* An operation. The entry X(FADD, ...) gives RL_OP_FADD. */
#define RL_OP_NAME(name, ir_type, flags, cost) RL_OP_##name,
typedef enum rl_op { RL_ALL_OPS(RL_OP_NAME) RL_OP_LIMIT } rl_op;

/* The bits of the `detail` of a LOGIC, which negate its operands and its result. */
enum { RL_NOT_FIRST = 1, RL_NOT_SECOND = 2, RL_NOT_RESULT = 4 };

/* One entry of the tables. */
typedef struct rl_op_info {
    uint16_t flags;  /* What the operation is, and what it promises. */
    uint8_t ir_type; /* The rl_ir_type of its result, unless its node says otherwise. */
    uint8_t cost;    /* The time for a group of rows, in vector additions. */
} rl_op_info;

/* The entries of the tables, by rl_op. */
extern const rl_op_info rl_op_infos[RL_OP_LIMIT];

/* Running an operation. */

typedef struct rl_step rl_step;

/* What every operation sees of the current block. In a run, it is the start of an rl_frame. */
typedef struct rl_block {
    rl_mask live;         /* The rows being computed, or written back. */
    void **registers;     /* The address of each register. Register 0 is the mask of all rows. */
    uint32_t groups;      /* The number of groups to process, from the block's first. */
    uint32_t first_group; /* The groups before this one have no live row, so stores skip them. */
} rl_block;

/* The code of an operation, which runs one step on one block. */
typedef void rl_op_function(const rl_step *step, rl_block *block);

/* The states of a block in which some steps are skipped. */
enum {
    RL_DIRECT = 1 << 0,    /* Results are computed in their columns, and need no store. */
    RL_UNTRACKED = 1 << 1, /* No tracker needs to hear of the stores. */
    RL_BLOCK_STATES = 1 << 2
};

/* One instruction of a program: an operation with its registers. */
struct rl_step {
    rl_op_function *run;           /* The code to call. */
    uint16_t out, in[RL_OPERANDS]; /* The registers of the result and of the operands. */
    uint16_t region; /* The register of a mask. Only its rows of the result are ever used. */
    uint8_t stride[RL_OPERANDS]; /* The bytes in a group of each operand, or 0 for a uniform. */
    uint32_t detail;             /* An immediate operand, whose meaning depends on the operation. */
    uint8_t op;                  /* The rl_op. */
    uint8_t skip_if; /* The states of a block, from the set below, in which it has nothing to do. */
};

/* The code of some of the operations, by rl_op, with NULL for the rest. */
typedef rl_op_function *const rl_op_table[RL_OP_LIMIT];

/* The code of RL_VECTOR_OPS for any processor, and of RL_ROWWISE_OPS. */
extern rl_op_table rl_portable_ops, rl_rowwise_ops;

#if RELICS_AVX_
/* The code of RL_VECTOR_OPS for processors with AVX2, and with AVX-512. */
extern rl_op_table rl_avx2_ops, rl_avx512_ops;
#endif

/* Returns the widest vector operations that this processor can run, or the narrower ones that the
 * environment variable RELICS_KERNEL_ISA names: "avx2" or "portable". */
const rl_op_table *rl_choose_ops(void);

/* Applies a pure operation to one row. A mask, as an operand or the result, is 0 or all ones. */
rl_word rl_evaluate(rl_op op, uint32_t detail, const rl_word operands[RL_OPERANDS]);

/* Masks. Their rows are counted from the start of the block. */

/* Returns whether two masks have a row in common. */
static inline bool rl_mask_intersects(const rl_mask *a, const rl_mask *b) {
    if (a->words[0] & b->words[0]) {
        return true;
    }
    uint64_t both = 0;
    for (int w = 1; w < RL_MASK_WORDS; w++) {
        both |= a->words[w] & b->words[w];
    }
    return both != 0;
}

/* Returns whether `a` has every row of `b`. */
static inline bool rl_mask_covers(const rl_mask *a, const rl_mask *b) {
    uint64_t missing = 0;
    for (int w = 0; w < RL_MASK_WORDS; w++) {
        missing |= b->words[w] & ~a->words[w];
    }
    return !missing;
}

/* Returns whether a mask has any row. */
static inline bool rl_mask_any(const rl_mask *mask) {
    return rl_mask_intersects(mask, mask);
}

/* Returns the rows that are in both masks. */
static inline rl_mask rl_mask_and(rl_mask a, const rl_mask *b) {
    for (int w = 0; w < RL_MASK_WORDS; w++) {
        a.words[w] &= b->words[w];
    }
    return a;
}

/* Returns whether a mask has a row. */
static inline bool rl_mask_has(const rl_mask *mask, uint32_t row) {
    return mask->words[row / 64] >> row % 64 & 1;
}

/* Adds a row to a mask if `wanted`, without a branch. It never removes the row. */
static inline void rl_mask_add(rl_mask *mask, uint32_t row, bool wanted) {
    mask->words[row / 64] |= (uint64_t)wanted << row % 64;
}

/* Returns the first row from `row` on that a mask has, or that it lacks if not `wanted`. Returns
 * RL_BLOCK if there is none. */
static inline uint32_t rl_mask_find(const rl_mask *mask, uint32_t row, bool wanted) {
    for (; row < RL_BLOCK; row = row / 64 * 64 + 64) {
        uint64_t bits = (wanted ? mask->words[row / 64] : ~mask->words[row / 64]) >> row % 64;
        if (bits) {
            return row + rl_lowest_bit(bits);
        }
    }
    return RL_BLOCK;
}

/* Returns the first row of a mask, or RL_BLOCK if it is empty. */
static inline uint32_t rl_mask_first(const rl_mask *mask) {
    return rl_mask_find(mask, 0, true);
}

/* Returns the number of rows in a mask. */
static inline uint32_t rl_mask_count(const rl_mask *mask) {
    uint32_t count = 0;
    for (int w = 0; w < RL_MASK_WORDS; w++) {
        count += mask->words[w] ? rl_count_ones(mask->words[w]) : 0;
    }
    return count;
}

/* Returns the mask of the rows before `end`. */
static inline rl_mask rl_rows_below(uint32_t end) {
    rl_mask rows;
    uint64_t last = (UINT64_C(1) << end % 64) - 1;
    for (uint32_t w = 0; w < RL_MASK_WORDS; w++) {
        rows.words[w] = w < end / 64 ? UINT64_MAX : w == end / 64 ? last : 0;
    }
    return rows;
}

/* Returns the mask of the rows from `first` up to, but not including, `end`. */
static inline rl_mask rl_rows_between(uint32_t first, uint32_t end) {
    rl_mask rows = rl_rows_below(end);
    if (first) {
        rl_mask earlier = rl_rows_below(first);
        for (int w = 0; w < RL_MASK_WORDS; w++) {
            rows.words[w] &= ~earlier.words[w];
        }
    }
    return rows;
}

/* Returns the live rows of the mask in register `reg`. */
static inline rl_mask rl_live_rows(const rl_block *block, uint16_t reg) {
    return rl_mask_and(block->live, block->registers[reg]);
}

/* Runs the statement that follows for each `row` of `mask`, in order. */
#define RL_EACH_ROW(row, mask)                                                                     \
    for (uint32_t word_ = 0, row = 0; word_ < RL_MASK_WORDS; word_++)                              \
        for (uint64_t bits_ = (mask).words[word_];                                                 \
             bits_ && (row = word_ * 64 + rl_lowest_bit(bits_), true); bits_ &= bits_ - 1)

/* An operand as seen by code that goes row by row. */
typedef struct rl_operand {
    const rl_word *words; /* The contents of its register. */
    uint32_t index_mask;  /* All ones, or 0 for a uniform, so that every row reads word 0. */
} rl_operand;

/* Returns operand `index` of a step, which must be a number. */
static inline rl_operand rl_operand_of(const rl_step *step, const rl_block *block, int index) {
    return (rl_operand){block->registers[step->in[index]], step->stride[index] ? UINT32_MAX : 0};
}

/* Returns an operand's value in one row. */
static inline rl_word rl_word_at(rl_operand operand, uint32_t row) {
    return operand.words[row & operand.index_mask];
}

#endif
