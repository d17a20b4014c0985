#include "storage/number.h"

#include <math.h>
#include <string.h>

/* A host's struct may be packed, so every access is a copy. */
typedef union number {
    double f64;
    float f32;
    int8_t i8;
    int16_t i16;
    int32_t i32;
    int64_t i64;
    uint8_t u8;
    uint16_t u16;
    uint32_t u32;
} number;

#define LOAD(member) (memcpy(&n.member, from, sizeof n.member), n.member)
#define STORE(member, type)                                                                        \
    (n.member = (type)value, n.member == value && memcpy(to, &n.member, sizeof n.member))

int64_t rl_load_integer(relics_kind kind, const void *from) {
    number n;
    switch (kind) {
    case RELICS_I8:
        return LOAD(i8);
    case RELICS_I16:
        return LOAD(i16);
    case RELICS_I32:
        return LOAD(i32);
    case RELICS_I64:
        return LOAD(i64);
    case RELICS_U16:
        return LOAD(u16);
    case RELICS_U32:
        return LOAD(u32);
    default:
        return LOAD(u8);
    }
}

double rl_load_float(relics_kind kind, const void *from) {
    number n;
    if (kind == RELICS_F64) {
        return LOAD(f64);
    }
    return kind == RELICS_F32 ? (double)LOAD(f32) : (double)rl_load_integer(kind, from);
}

static void store_rounded(relics_kind kind, void *to, double value) {
    if (kind == RELICS_F64) {
        memcpy(to, &value, sizeof value);
    } else {
        float rounded = (float)value;
        memcpy(to, &rounded, sizeof rounded);
    }
}

bool rl_store_integer(relics_kind kind, void *to, int64_t value) {
    number n;
    switch (kind) {
    case RELICS_I8:
        return STORE(i8, int8_t);
    case RELICS_I16:
        return STORE(i16, int16_t);
    case RELICS_I32:
        return STORE(i32, int32_t);
    case RELICS_I64:
        memcpy(to, &value, sizeof value);
        return true;
    case RELICS_U8:
        return STORE(u8, uint8_t);
    case RELICS_U16:
        return STORE(u16, uint16_t);
    case RELICS_U32:
        return STORE(u32, uint32_t);
    default:
        store_rounded(kind, to, (double)value);
        return true;
    }
}

bool rl_store_float(relics_kind kind, void *to, double value) {
    if (rl_kind_is_float(kind)) {
        store_rounded(kind, to, value);
        return true;
    }
    bool whole = value >= -0x1p63 && value < 0x1p63 && floor(value) == value;
    return whole && rl_store_integer(kind, to, (int64_t)value);
}

bool rl_lane_same(relics_kind kind, const void *a, const void *b) {
    if (!rl_kind_is_float(kind)) {
        return memcmp(a, b, relics_kind_size(kind)) == 0;
    }
    double x = rl_load_float(kind, a);
    double y = rl_load_float(kind, b);
    return x == y || (isnan(x) && isnan(y));
}
