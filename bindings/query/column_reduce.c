/* The sum, least and greatest of a column. */
#include "bindings/query/column.h"

enum { BLOCK = 256 }; /* values that are widened at a time */

typedef enum reduction { SUM, MIN, MAX } reduction;

typedef union number {
    double real;
    int64_t integer;
} number;

/* Widens numbers to doubles or to 64-bit integers, as their kind reads in Lua. */
static void widen(relics_kind kind, const unsigned char *from, size_t count, number *to) {
#define WIDEN(name, type, member)                                                                  \
    case name:                                                                                     \
        for (size_t i = 0; i < count; i++) {                                                       \
            type value;                                                                            \
            memcpy(&value, from + i * sizeof value, sizeof value);                                 \
            to[i].member = value;                                                                  \
        }                                                                                          \
        break
    switch (kind) {
        WIDEN(RELICS_F32, float, real);
        WIDEN(RELICS_I8, int8_t, integer); // NOLINT(bugprone-signed-char-misuse)
        WIDEN(RELICS_I16, int16_t, integer);
        WIDEN(RELICS_I32, int32_t, integer);
        WIDEN(RELICS_U8, uint8_t, integer);
        WIDEN(RELICS_U16, uint16_t, integer);
        WIDEN(RELICS_U32, uint32_t, integer);
    default:
        memcpy(to, from, count * sizeof *to);
    }
#undef WIDEN
}

/* Both folds go in order and give what Lua's `+`, math.min and math.max would. */
static double fold_reals(reduction how, double result, const number *values, size_t count) {
    for (size_t i = 0; i < count; i++) {
        double value = values[i].real;
        if (how == SUM) {
            result += value;
        } else if (how == MIN ? value < result : result < value) {
            result = value;
        }
    }
    return result;
}

static int64_t fold_integers(reduction how, int64_t result, const number *values, size_t count) {
    for (size_t i = 0; i < count; i++) {
        int64_t value = values[i].integer;
        if (how == SUM) {
            result = (int64_t)((uint64_t)result + (uint64_t)value);
        } else if (how == MIN ? value < result : result < value) {
            result = value;
        }
    }
    return result;
}

static int reduce(lua_State *L, reduction how, const char *what) {
    rlua_column *column = rlua_check_column_kind(L, RELICS_U32, what);
    bool real = rl_kind_is_float(column->field->kind);
    number result = {0}, block[BLOCK];
    for (uint32_t at = 0; at < column->count;) {
        uint32_t left = column->count - at;
        rlua_column_run run = rlua_check_run(L, column, at, left < BLOCK ? left : BLOCK);
        widen(column->field->kind, run.data, run.count, block);
        if (!at && how != SUM) {
            result = block[0];
        }
        if (real) {
            result.real = fold_reals(how, result.real, block, run.count);
        } else {
            result.integer = fold_integers(how, result.integer, block, run.count);
        }
        at += run.count;
    }
    if (!column->count && how != SUM) {
        lua_pushnil(L);
    } else if (real) {
        lua_pushnumber(L, result.real);
    } else {
        lua_pushinteger(L, result.integer);
    }
    return 1;
}

int rlua_column_sum(lua_State *L) {
    return reduce(L, SUM, "sum");
}

int rlua_column_min(lua_State *L) {
    return reduce(L, MIN, "min");
}

int rlua_column_max(lua_State *L) {
    return reduce(L, MAX, "max");
}
