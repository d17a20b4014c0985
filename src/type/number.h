/* Loads and range-checked stores of cells of the numeric kinds. A host's struct may be packed, so a
 * cell need not be aligned, and every access is a memcpy(). */
#ifndef RL_TYPE_NUMBER_H
#define RL_TYPE_NUMBER_H

#include "src/type/type.h"

#include <math.h>
#include <string.h>

/* An aligned copy of one numeric cell. */
typedef union rl_number {
    double f64;   /* For RELICS_F64. */
    float f32;    /* For RELICS_F32. */
    int8_t i8;    /* For RELICS_I8. */
    int16_t i16;  /* For RELICS_I16. */
    int32_t i32;  /* For RELICS_I32. */
    int64_t i64;  /* For RELICS_I64. */
    uint8_t u8;   /* For RELICS_U8 and RELICS_BOOL. */
    uint16_t u16; /* For RELICS_U16. */
    uint32_t u32; /* For RELICS_U32. */
} rl_number;

/* Reads the cell at `from`, through the local `n`. */
#define RL_LOAD(member) (memcpy(&n.member, from, sizeof n.member), n.member)

/* Writes `value` to the cell at `to` if `type` can hold it, and gives whether it can. */
#define RL_STORE(member, type)                                                                     \
    (n.member = (type)value, n.member == value && memcpy(to, &n.member, sizeof n.member))

/* Reads a cell of an integer kind or of RELICS_BOOL. */
static inline int64_t rl_load_integer(relics_kind kind, const void *from) {
    rl_number n;
    switch (kind) {
    case RELICS_I8:
        return RL_LOAD(i8);
    case RELICS_I16:
        return RL_LOAD(i16);
    case RELICS_I32:
        return RL_LOAD(i32);
    case RELICS_I64:
        return RL_LOAD(i64);
    case RELICS_U16:
        return RL_LOAD(u16);
    case RELICS_U32:
        return RL_LOAD(u32);
    default:
        return RL_LOAD(u8);
    }
}

/* Reads a cell of any numeric kind as a double. */
static inline double rl_load_float(relics_kind kind, const void *from) {
    rl_number n;
    if (kind == RELICS_F64) {
        return RL_LOAD(f64);
    }
    return kind == RELICS_F32 ? (double)RL_LOAD(f32) : (double)rl_load_integer(kind, from);
}

/* Writes a cell of a float kind, rounding for RELICS_F32. */
static inline void rl_store_rounded(relics_kind kind, void *to, double value) {
    if (kind == RELICS_F64) {
        memcpy(to, &value, sizeof value);
    } else {
        float rounded = (float)value;
        memcpy(to, &rounded, sizeof rounded);
    }
}

/* Writes an integer to a cell of any numeric kind. Float kinds round. Returns false, and stores
 * nothing, if the value is out of an integer kind's range. */
static inline bool rl_store_integer(relics_kind kind, void *to, int64_t value) {
    rl_number n;
    switch (kind) {
    case RELICS_I8:
        return RL_STORE(i8, int8_t);
    case RELICS_I16:
        return RL_STORE(i16, int16_t);
    case RELICS_I32:
        return RL_STORE(i32, int32_t);
    case RELICS_I64:
        memcpy(to, &value, sizeof value);
        return true;
    case RELICS_U8:
        return RL_STORE(u8, uint8_t);
    case RELICS_U16:
        return RL_STORE(u16, uint16_t);
    case RELICS_U32:
        return RL_STORE(u32, uint32_t);
    default:
        rl_store_rounded(kind, to, (double)value);
        return true;
    }
}

/* As rl_store_integer(), for a double. An integer kind also refuses a value with a fraction. */
static inline bool rl_store_float(relics_kind kind, void *to, double value) {
    if (rl_kind_is_float(kind)) {
        rl_store_rounded(kind, to, value);
        return true;
    }
    bool integral = value >= -0x1p63 && value < 0x1p63 && floor(value) == value;
    return integral && rl_store_integer(kind, to, (int64_t)value);
}

/* Whether two cells of any one kind hold the same value. All NaNs are the same, and so are the two
 * zeros. */
static inline bool rl_cell_same(relics_kind kind, const void *a, const void *b) {
    if (!rl_kind_is_float(kind)) {
        return memcmp(a, b, relics_kind_size(kind)) == 0;
    }
    double x = rl_load_float(kind, a);
    double y = rl_load_float(kind, b);
    return x == y || (isnan(x) && isnan(y));
}

#undef RL_LOAD
#undef RL_STORE

#endif
