/* The sum, minimum and maximum of a column userdata. Values are widened a batch at a time and
 * combined in order, so the result is what a Lua loop with `+`, math.min or math.max would give. */
#include "bindings/query/column.h"

enum { BATCH = 256 }; /* How many values are widened at a time. */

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

static double reduce_reals(reduction op, double result, const number *values, size_t count) {
    for (size_t i = 0; i < count; i++) {
        double value = values[i].real;
        if (op == SUM) {
            result += value;
        } else if (op == MIN ? value < result : result < value) {
            result = value;
        }
    }
    return result;
}

static int64_t reduce_integers(reduction op, int64_t result, const number *values, size_t count) {
    for (size_t i = 0; i < count; i++) {
        int64_t value = values[i].integer;
        if (op == SUM) {
            result = (int64_t)((uint64_t)result + (uint64_t)value);
        } else if (op == MIN ? value < result : result < value) {
            result = value;
        }
    }
    return result;
}

static int reduce(lua_State *L, reduction op, const char *what) {
    rlua_column *column = rlua_check_column_kind(L, RELICS_U32, what);
    bool real = rl_kind_is_float(column->field->kind);
    number result = {0}, batch[BATCH];
    for (uint32_t at = 0; at < column->count;) {
        uint32_t left = column->count - at;
        rlua_column_run run = rlua_check_run(L, column, at, left < BATCH ? left : BATCH);
        widen(column->field->kind, run.data, run.count, batch);
        if (!at && op != SUM) {
            result = batch[0];
        }
        if (real) {
            result.real = reduce_reals(op, result.real, batch, run.count);
        } else {
            result.integer = reduce_integers(op, result.integer, batch, run.count);
        }
        at += run.count;
    }
    if (!column->count && op != SUM) {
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
