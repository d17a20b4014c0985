/* Storing into column userdata. Every value is converted, and every entity checked, before the
 * first is written, so a store that raises for a bad value changes nothing. */
#include "bindings/query/column.h"

/* Converted values for the positions from `first` to before `end`. They are `stride` bytes apart; a
 * stride of zero repeats one value. */
typedef struct column_store {
    uint32_t first, end;
    const unsigned char *values;
    size_t stride;
} column_store;

/* Stores all of the values or none, ends the temporary references made since the mark `temp_refs`,
 * and flushes. The first pass only checks, since rlua_check_run() can raise. */
static int store_values(lua_State *L, rlua_column *column, column_store store, uint32_t temp_refs) {
    rlua_world *world = column->world;
    for (uint32_t at = store.first; at < store.end;) {
        at += rlua_check_run(L, column, at, store.end - at).count;
    }
    relics_status status = rl_write_reserve(world->core, column->type, store.end - store.first);
    for (uint32_t at = store.first; at < store.end && status == RELICS_OK;) {
        rlua_column_run run = rlua_check_run(L, column, at, store.end - at);
        rl_write_rows(world->core, &run.ref, run.table,
                      &column->type->schema.fields[column->field->index], column->element,
                      run.count, store.values + (at - store.first) * store.stride, store.stride);
        at += run.count;
    }
    rlua_temp_refs_end(world, temp_refs);
    RLUA_DO(world->state, L, rl_flush_after(world->core, status));
    return 0;
}

/* Converts a Lua value to a cell. It must run no script, because that could release the temporary
 * references of the values already converted. */
static void check_value(lua_State *L, const rlua_column *column, int index, void *out) {
    rlua_check_cell(L, index, column->world, relics_type_name(column->type), column->field, out);
}

/* Stores the value at `index` for each entity from `first` to before `end`. */
static int store_one(lua_State *L, rlua_column *column, int index, uint32_t first, uint32_t end) {
    uint32_t temp_refs = rlua_temp_refs_begin(column->world);
    uint64_t value = 0;
    lua_settop(L, index);
    check_value(L, column, index, &value);
    return store_values(L, column, (column_store){first, end, (unsigned char *)&value, 0},
                        temp_refs);
}

int rlua_column_newindex(lua_State *L) {
    rlua_column *column = rlua_check_column(L);
    uint32_t at = rlua_column_position(L, column);
    if (at == column->count) {
        rlua_error(L, RELICS_ERR_BAD_ARGUMENT, "a column of %I values has no position %s",
                   (lua_Integer)column->count, rlua_describe(L, 2));
    }
    return store_one(L, column, 3, at, at + 1);
}

/* column:fill(value) */
int rlua_column_fill(lua_State *L) {
    rlua_column *column = rlua_check_column(L);
    return store_one(L, column, 2, 0, column->count);
}

static int assign_bytes(lua_State *L) {
    rlua_column *column = rlua_check_column_kind(L, RELICS_BOOL, "assigning bytes");
    size_t length, size = column->field->size;
    const unsigned char *bytes = (const unsigned char *)lua_tolstring(L, 2, &length);
    if (length != column->count * size) {
        rlua_error(L, RELICS_ERR_BAD_ARGUMENT, "a column of %I bytes cannot take %I",
                   (lua_Integer)column->count * (lua_Integer)size, (lua_Integer)length);
    }
    for (size_t i = 0; column->field->kind == RELICS_BOOL && i < length; i++) {
        if (bytes[i] > 1) {
            rlua_error(L, RELICS_ERR_BAD_VALUE, "the byte of a bool must be 0 or 1, got %d",
                       bytes[i]);
        }
    }
    return store_values(L, column, (column_store){0, column->count, bytes, size},
                        rlua_temp_refs_begin(column->world));
}

/* column:assign(array, column or bytes) */
int rlua_column_assign(lua_State *L) {
    rlua_column *column = rlua_check_column(L);
    const rlua_column *other = rlua_test(L, 2, RLUA_COLUMN);
    if (lua_type(L, 2) == LUA_TSTRING) {
        return assign_bytes(L);
    }
    if (!other && !lua_istable(L, 2)) {
        rlua_wrong_argument(L, 2, "an array, a column or a string of bytes");
    }
    /* Nil is a valid value of the kinds from RELICS_ENTITY on, and an array with holes can seem
     * shorter than it is. */
    lua_Unsigned length = other ? other->count : lua_rawlen(L, 2);
    if (length > column->count ||
        (length < column->count && (other || column->field->kind < RELICS_ENTITY))) {
        rlua_error(L, RELICS_ERR_BAD_ARGUMENT, "a column of %I values cannot take %I",
                   (lua_Integer)column->count, (lua_Integer)length);
    }
    if (other) {
        /* Copy the source out first, since the two may cover the same cells. */
        bool same_kind = rlua_column_is_scalar(column) && other->field->kind == column->field->kind;
        lua_pushcfunction(L, same_kind ? rlua_column_bytes : rlua_column_to_table);
        lua_pushvalue(L, 2);
        lua_call(L, 1, 1);
        lua_replace(L, 2);
        if (same_kind) {
            return assign_bytes(L);
        }
    }
    unsigned char *values = lua_newuserdatauv(L, (size_t)column->count * column->field->size, 0);
    rlua_check_column(L);
    uint32_t temp_refs = rlua_temp_refs_begin(column->world);
    int top = lua_gettop(L);
    for (uint32_t at = 0; at < column->count; at++) {
        lua_rawgeti(L, 2, (lua_Integer)at + 1);
        check_value(L, column, top + 1, values + (size_t)at * column->field->size);
        lua_settop(L, top);
    }
    return store_values(L, column, (column_store){0, column->count, values, column->field->size},
                        temp_refs);
}
