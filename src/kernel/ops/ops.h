/* The operations that kernels are made of.
 *
 * An operation works on a block of up to RL_BLOCK rows, in groups of eight. A number is eight bytes
 * a row, a mask one bit a row. A uniform is a single group that is read again and again. Rows that
 * are not live hold anything at all, so no operation may trap on its data. */
#ifndef RL_KERNEL_OPS_OPS_H
#define RL_KERNEL_OPS_OPS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    RL_BLOCK = 256,
    RL_GROUP = 8,
    RL_GROUP_BYTES = 64,
    RL_MASK_WORDS = RL_BLOCK / 64,
    RL_OPERANDS = 4,
};

typedef union rl_word {
    double f;
    int64_t i;
    uint64_t u;
} rl_word;

typedef struct rl_mask {
    uint64_t words[RL_MASK_WORDS];
} rl_mask;

/* What an operation gives. Strings and entities are integers: an address and an id. */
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
 * An operation with none is never removed, merged, moved, run in place or run on threads, and is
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
};

/* The sets of flags that many operations share. */
enum {
    /* Never exits, reaches only its own row's cells, and keeps no state from row to row. */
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

/* Built once for each instruction set: X(name, sort, flags, cost). */
#define RL_VECTOR_OPS(X)                                                                           \
    X(COPY, RL_INTEGER, RL_LOCAL | RL_THREAD_SAFE | RL_NO_EFFECT, 1)                               \
    X(SELECT, RL_INTEGER, RL_MATHS, 1) /* mask ? b : c */                                          \
    X(FADD, RL_FLOAT, RL_SIMD | RL_COMMUTES, 1)                                                    \
    X(FSUB, RL_FLOAT, RL_SIMD, 1)                                                                  \
    X(FMUL, RL_FLOAT, RL_SIMD | RL_COMMUTES, 1)                                                    \
    X(FDIV, RL_FLOAT, RL_SIMD, 3)                                                                  \
    X(FMIN, RL_FLOAT, RL_SIMD, 1) /* a < b ? a : b */                                              \
    X(FMAX, RL_FLOAT, RL_SIMD, 1) /* a > b ? a : b */                                              \
    X(FNEG, RL_FLOAT, RL_SIMD, 1)                                                                  \
    X(FABS, RL_FLOAT, RL_SIMD, 1)                                                                  \
    X(SQRT, RL_FLOAT, RL_SIMD, 5)                                                                  \
    X(FLOOR, RL_FLOAT, RL_SIMD, 1)                                                                 \
    X(ROUND_F32, RL_FLOAT, RL_SIMD, 1)                                                             \
    X(MUL_ADD, RL_FLOAT, RL_SIMD, 1) /* a * b + c, rounded twice like all of these */              \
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
    X(AND, RL_INTEGER, RL_SIMD | RL_COMMUTES, 1)                                                   \
    X(OR, RL_INTEGER, RL_SIMD | RL_COMMUTES, 1)                                                    \
    X(XOR, RL_INTEGER, RL_SIMD | RL_COMMUTES, 1)                                                   \
    X(SHIFT, RL_INTEGER, RL_SIMD, 2) /* Left; right, logically, for a negative count. */           \
    X(TO_FLOAT, RL_FLOAT, RL_SIMD, 1)                                                              \
    X(TO_INTEGER, RL_INTEGER, RL_SIMD, 1) /* Truncates; 0 when out of range. */                    \
    X(FLT, RL_MASK, RL_MATHS, 1)                                                                   \
    X(FLE, RL_MASK, RL_MATHS, 1)                                                                   \
    X(FEQ, RL_MASK, RL_MATHS | RL_COMMUTES, 1)                                                     \
    X(ILT, RL_MASK, RL_MATHS, 1)                                                                   \
    X(IEQ, RL_MASK, RL_MATHS | RL_COMMUTES, 1)                                                     \
    X(LOAD_F32, RL_FLOAT, RL_LOADS, 1)                                                             \
    X(LOAD_I8, RL_INTEGER, RL_LOADS, 1)                                                            \
    X(LOAD_I16, RL_INTEGER, RL_LOADS, 1)                                                           \
    X(LOAD_I32, RL_INTEGER, RL_LOADS, 1)                                                           \
    X(LOAD_U8, RL_INTEGER, RL_LOADS, 1)                                                            \
    X(LOAD_U16, RL_INTEGER, RL_LOADS, 1)                                                           \
    X(LOAD_U32, RL_INTEGER, RL_LOADS, 1)                                                           \
    X(STORE_F32, RL_NOTHING, RL_STORES | RL_THREAD_SAFE, 1) /* lane, value, mask */                \
    X(STORE_8, RL_NOTHING, RL_STORES | RL_THREAD_SAFE, 1)                                          \
    X(STORE_16, RL_NOTHING, RL_STORES | RL_THREAD_SAFE, 1)                                         \
    X(STORE_32, RL_NOTHING, RL_STORES | RL_THREAD_SAFE, 1)                                         \
    X(STORE_64, RL_NOTHING, RL_STORES | RL_THREAD_SAFE, 1)

/* Pure, and the same on every instruction set. All but LOGIC go through their rows one by one. */
#define RL_SCALAR_OPS(X)                                                                           \
    X(LOGIC, RL_MASK, RL_MATHS, 0) /* a and b, with the negations of RL_NOT_* */                   \
    X(IDIV, RL_INTEGER, RL_MATHS, 16)                                                              \
    X(IMOD, RL_INTEGER, RL_MATHS, 16)                                                              \
    X(IREM, RL_INTEGER, RL_MATHS, 16)                                                              \
    X(RESIDUE, RL_FLOAT, RL_MATHS, 8) /* What converting an integer to a float loses. */           \
    X(FMOD, RL_FLOAT, RL_MATHS, 16)                                                                \
    X(FREM, RL_FLOAT, RL_MATHS, 16)                                                                \
    X(POW, RL_FLOAT, RL_MATHS, 120)                                                                \
    X(SIN, RL_FLOAT, RL_MATHS, 80)                                                                 \
    X(COS, RL_FLOAT, RL_MATHS, 80)                                                                 \
    X(TAN, RL_FLOAT, RL_MATHS, 80)                                                                 \
    X(ASIN, RL_FLOAT, RL_MATHS, 80)                                                                \
    X(ACOS, RL_FLOAT, RL_MATHS, 80)                                                                \
    X(ATAN2, RL_FLOAT, RL_MATHS, 120)                                                              \
    X(EXP, RL_FLOAT, RL_MATHS, 50)                                                                 \
    X(LOG, RL_FLOAT, RL_MATHS, 50)                                                                 \
    X(LOG2, RL_FLOAT, RL_MATHS, 50)                                                                \
    X(LOG10, RL_FLOAT, RL_MATHS, 50)

/* These reach beyond their operands; program.h describes them. */
#define RL_FRAME_OPS(X)                                                                            \
    X(EXIT, RL_NOTHING, RL_OWN_CELLS | RL_SURVIVES_EXIT, 0)                                        \
    X(TALLY, RL_NOTHING, RL_LOCAL | RL_THREAD_SAFE | RL_WRITE_BACK, 0)                             \
    X(ALIVE, RL_MASK, RL_LOCAL | RL_THREAD_SAFE | RL_NO_EFFECT, 16)                                \
    X(LOCATE, RL_MASK, RL_NEVER_EXITS | RL_SURVIVES_EXIT | RL_THREAD_SAFE | RL_NO_EFFECT, 64)      \
    X(FETCH, RL_INTEGER, RL_NEVER_EXITS | RL_SURVIVES_EXIT | RL_THREAD_SAFE | RL_NO_EFFECT, 16)    \
    X(OVERTAKEN, RL_MASK, RL_LOCAL | RL_THREAD_SAFE | RL_NO_EFFECT, 8)                             \
    X(SCATTER, RL_NOTHING, RL_NEVER_EXITS | RL_SURVIVES_EXIT | RL_WRITE_BACK | RL_STORES_VALUE,    \
      64)                                                                                          \
    X(RETAIN, RL_NOTHING, RL_LOCAL | RL_WRITE_BACK, 8)                                             \
    X(STORE_STRING, RL_NOTHING, RL_STORES, 16)                                                     \
    X(TOUCH, RL_NOTHING, RL_LOCAL | RL_THREAD_SAFE | RL_WRITE_BACK, 0)                             \
    X(STAMP, RL_NOTHING, RL_LOCAL | RL_THREAD_SAFE | RL_WRITE_BACK, 4)                             \
    X(PROBE, RL_MASK, RL_NEVER_EXITS | RL_OWN_CELLS | RL_NO_EFFECT, 16)                            \
    X(TAGGED, RL_MASK, RL_NEVER_EXITS | RL_OWN_CELLS | RL_NO_EFFECT, 0)                            \
    X(GATHER, RL_INTEGER, RL_NEVER_EXITS | RL_OWN_CELLS | RL_NO_EFFECT, 8)                         \
    X(DRAW, RL_INTEGER, RL_NEVER_EXITS | RL_OWN_CELLS, 32)                                         \
    X(BEATS, RL_MASK, RL_NEVER_EXITS | RL_OWN_CELLS | RL_NO_EFFECT, 16)                            \
    X(FOLD, RL_NOTHING, RL_LOCAL | RL_WRITE_BACK, 16)

#define RL_LEAF_OPS(X)                                                                             \
    X(CONSTANT, RL_INTEGER, RL_LEAF | RL_NO_EFFECT | RL_UNIFORM, 0)                                \
    X(INPUT, RL_INTEGER, RL_LEAF | RL_NO_EFFECT | RL_UNIFORM, 0)                                   \
    X(COLUMN, RL_INTEGER, RL_LEAF | RL_NO_EFFECT, 0)                                               \
    X(PRESENT, RL_MASK, RL_LEAF | RL_NO_EFFECT, 0)

#define RL_ALL_OPS(X) RL_VECTOR_OPS(X) RL_SCALAR_OPS(X) RL_FRAME_OPS(X) RL_LEAF_OPS(X)

#define RL_OP_NAME(name, ir_type, flags, cost) RL_OP_##name,
typedef enum rl_op { RL_ALL_OPS(RL_OP_NAME) RL_OP_LIMIT } rl_op;

enum { RL_NOT_FIRST = 1, RL_NOT_SECOND = 2, RL_NOT_RESULT = 4 };

typedef struct rl_op_info {
    uint16_t flags;
    uint8_t ir_type;
    uint8_t cost; /* For a group of rows, in additions. */
} rl_op_info;

extern const rl_op_info rl_op_infos[RL_OP_LIMIT];

typedef struct rl_step rl_step;

/* What every operation sees of the block in hand. It is the first member of an rl_frame. */
typedef struct rl_block {
    rl_mask live; /* The rows being computed, or committed. */
    void **registers;
    uint32_t groups;
} rl_block;

typedef void rl_op_function(const rl_step *step, rl_block *block);

/* An operation with its operands, which are slot numbers. */
struct rl_step {
    rl_op_function *run;
    uint16_t out, in[RL_OPERANDS];
    uint16_t gate; /* A mask, or 0 for all rows: only these rows of the result are ever used. */
    uint8_t stride[RL_OPERANDS]; /* Bytes from one group to the next. */
    uint32_t detail;
    uint8_t op;
    bool needless; /* A store whose value went straight into the lane, if the block allowed it. */
};

typedef rl_op_function *const rl_op_table[RL_OP_LIMIT];

#if defined(__x86_64__) && !defined(_WIN32)
#define RL_HAS_X86_OPS 1 /* Compilers for Windows do not align the stack for wide vectors. */
extern rl_op_table rl_avx2_ops, rl_avx512_ops;
#endif
extern rl_op_table rl_portable_ops, rl_scalar_ops, rl_frame_ops;

/* The vector operations for this processor, or the narrower ones that RELICS_KERNEL_ISA names. */
const rl_op_table *rl_choose_ops(void);

/* Applies a pure operation to one row. A mask is 0 or all ones. */
rl_word rl_evaluate(rl_op op, uint32_t detail, const rl_word operands[RL_OPERANDS]);

static inline bool rl_mask_meets(const rl_mask *a, const rl_mask *b) {
    uint64_t both = 0;
    for (int w = 0; w < RL_MASK_WORDS; w++) {
        both |= a->words[w] & b->words[w];
    }
    return both != 0;
}

static inline rl_mask rl_mask_and(rl_mask a, const rl_mask *b) {
    for (int w = 0; w < RL_MASK_WORDS; w++) {
        a.words[w] &= b->words[w];
    }
    return a;
}

static inline bool rl_mask_has(const rl_mask *mask, uint32_t row) {
    return mask->words[row / 64] >> row % 64 & 1;
}

static inline void rl_mask_add(rl_mask *mask, uint32_t row, bool wanted) {
    mask->words[row / 64] |= (uint64_t)wanted << row % 64;
}

/* RL_BLOCK if there is none. */
static inline uint32_t rl_mask_first(const rl_mask *mask) {
    for (uint32_t w = 0; w < RL_MASK_WORDS; w++) {
        if (mask->words[w]) {
            return w * 64 + (uint32_t)__builtin_ctzll(mask->words[w]);
        }
    }
    return RL_BLOCK;
}

static inline uint32_t rl_mask_count(const rl_mask *mask) {
    uint32_t count = 0;
    for (int w = 0; w < RL_MASK_WORDS; w++) {
        count += mask->words[w] ? (uint32_t)__builtin_popcountll(mask->words[w]) : 0;
    }
    return count;
}

static inline rl_mask rl_rows_below(uint32_t end) {
    rl_mask rows;
    uint64_t last = (UINT64_C(1) << end % 64) - 1;
    for (uint32_t w = 0; w < RL_MASK_WORDS; w++) {
        rows.words[w] = w < end / 64 ? UINT64_MAX : w == end / 64 ? last : 0;
    }
    return rows;
}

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

/* The live rows of the mask in `slot`. Slot 0 has every row. */
static inline rl_mask rl_live_rows(const rl_block *block, uint16_t reg) {
    return rl_mask_and(block->live, block->registers[reg]);
}

/* Runs the statement that follows for each `row` of `mask`, in order. */
#define RL_EACH_ROW(row, mask)                                                                     \
    for (uint32_t word_ = 0, row = 0; word_ < RL_MASK_WORDS; word_++)                              \
        for (uint64_t bits_ = (mask).words[word_];                                                 \
             bits_ && (row = word_ * 64 + (uint32_t)__builtin_ctzll(bits_), true);                 \
             bits_ &= bits_ - 1)

/* An operand as seen by code that goes row by row. */
typedef struct rl_operand {
    const rl_word *words;
    uint32_t keep; /* 0 for a uniform. */
} rl_operand;

static inline rl_operand rl_operand_of(const rl_step *step, const rl_block *block, int index) {
    return (rl_operand){block->registers[step->in[index]], step->stride[index] ? UINT32_MAX : 0};
}

static inline rl_word rl_word_at(rl_operand operand, uint32_t row) {
    return operand.words[row & operand.keep];
}

#endif
