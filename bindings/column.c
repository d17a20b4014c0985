/* Columns: one field of all of a query's matches. A column remembers its entities, never where
 * they are, and works through them in runs of adjacent rows. */
#include "query.h"

enum { COLUMN_QUERY = 1, COLUMN_SHAPE, COLUMN_VALUES = COLUMN_SHAPE };
enum { BLOCK = 256 }; /* values that are widened at a time */

typedef struct rlua_column {
    uint64_t tag;
    rlua_world *world;
    const relics_type *type;
    const rlua_field *field;
    uint32_t element;   /* from zero */
    uint32_t version;   /* of the type */
    uint64_t structure; /* the world's, when the matches were last compared */
    bool tabular;       /* the entities were then the rows of whole tables */
    bool stale;
    uint32_t count;
    relics_entity entities[];
} rlua_column;

/* The values of `count` entities, side by side from the first one's place on. */
typedef struct column_run {
    rl_place place;
    const rl_table *table; /* if the run is the whole of it */
    unsigned char *data;
    uint32_t count;
} column_run;

static bool is_plain(const rlua_column *column) {
    return column->field->kind <= RELICS_BOOL;
}

_Noreturn static void stale(lua_State *L, rlua_column *column, const char *why) {
    column->stale = true;
    rlua_error(L, RELICS_ERR_STALE_VIEW, "the column of %s.%s is stale: %s",
               relics_type_name(column->type), column->field->name, why);
}

static bool is_tabular(const rlua_column *column) {
    const rl_store *store = &column->world->core->store;
    for (uint32_t at = 0; at < column->count;) {
        const rl_slot *slot = rl_slot_find(store, column->entities[at]);
        const rl_table *table = slot ? rl_table_of(store, slot) : NULL;
        if (!table || table->count > column->count - at ||
            memcmp(table->entities, column->entities + at, table->count * sizeof(relics_entity)) !=
                0) {
            return false;
        }
        at += table->count;
    }
    return true;
}

/* Finds the run that starts at the `at`-th entity, and is at most `most` long; false if that
 * entity lacks the component. */
static bool find_run(const rlua_column *column, uint32_t at, uint32_t most, column_run *out) {
    const relics_world *core = column->world->core;
    relics_entity entity = column->entities[at];
    if (!rl_locate(core, entity, column->type, 0, RL_SEE_LINGERING, &out->place)) {
        return false;
    }
    out->data = rl_place_lane(&out->place, column->field->lane + column->element);
    out->table = NULL;
    out->count = 1;
    if (most == 1 || out->place.box || out->place.target) {
        return true;
    }
    const rl_table *table = rl_table_of(&core->store, rl_slot_find(&core->store, entity));
    if (!table || (core->stage.waiting && table->staged == core->stage.round)) {
        return true;
    }
    uint32_t row = out->place.row;
    most = most < table->count - row ? most : table->count - row;
    if (column->tabular && column->structure == core->structure) {
        out->count = most;
    }
    while (out->count < most &&
           table->entities[row + out->count] == column->entities[at + out->count]) {
        out->count++;
    }
    out->table = out->count == table->count ? table : NULL;
    return true;
}

static column_run check_run(lua_State *L, rlua_column *column, uint32_t at, uint32_t most) {
    column_run run;
    if (column->version != column->type->version) {
        stale(L, column, "its type was declared again");
    }
    if (!find_run(column, at, most, &run)) {
        stale(L, column, "an entity has lost the component");
    }
    return run;
}

/* The column at 1, whose query must still have the same matches in the same order. */
static rlua_column *check_column(lua_State *L) {
    rlua_column *column = rlua_check(L, 1, RLUA_COLUMN);
    uint64_t structure = rlua_core(L, column->world)->structure;
    if (!column->stale && column->structure != structure) {
        lua_getiuservalue(L, 1, COLUMN_QUERY);
        rl_entities *matches = rlua_push_matches(L, lua_gettop(L), false);
        column->stale = matches->count != column->count ||
                        (column->count && memcmp(matches->items, column->entities,
                                                 column->count * sizeof(relics_entity)) != 0);
        rlua_guard_end(matches);
        lua_pop(L, 2);
        rlua_core(L, column->world);
        column->structure = structure;
        column->tabular = is_tabular(column);
    }
    if (column->stale) {
        stale(L, column, "its matches or its type have changed");
    }
    return column;
}

/* The position, from zero, that the key at 2 names; or the column's length if it names none. */
static uint32_t position_of(lua_State *L, const rlua_column *column) {
    lua_Integer key = lua_type(L, 2) == LUA_TNUMBER ? lua_tointeger(L, 2) : 0;
    return key >= 1 && key <= column->count ? (uint32_t)key - 1 : column->count;
}

static void push_value(lua_State *L, rlua_column *column, uint32_t at) {
    column_run run = check_run(L, column, at, 1);
    rlua_push_stored(L, column->world, &run.place, column->field->lane + column->element);
}

/* Its upvalue is the table of methods. */
static int column_index(lua_State *L) {
    if (lua_type(L, 2) != LUA_TNUMBER) {
        lua_settop(L, 2);
        lua_rawget(L, lua_upvalueindex(1));
        return 1;
    }
    rlua_column *column = check_column(L);
    uint32_t at = position_of(L, column);
    if (at == column->count) {
        return 0;
    }
    push_value(L, column, at);
    return 1;
}

static int column_length(lua_State *L) {
    lua_pushinteger(L, check_column(L)->count);
    return 1;
}

/* Converted values for the entities from `first` to before `end`, `stride` bytes apart. */
typedef struct column_store {
    uint32_t first, end;
    const unsigned char *values;
    size_t stride;
} column_store;

/* Stores a run of numbers at once. The copies double, so that the library's own loop does them. */
static void copy_run(const column_run *run, size_t size, const unsigned char *values, bool repeat) {
    size_t total = run->count * size, done = repeat ? size : total;
    memcpy(run->data, values, done);
    while (done < total) {
        size_t chunk = done < 4096 ? done : 4096;
        chunk = chunk < total - done ? chunk : total - done;
        memcpy(run->data + done, run->data, chunk);
        done += chunk;
    }
}

/* It needs rl_write_reserve(). */
static void store_run(const rlua_column *column, column_run *run, const unsigned char *values,
                      size_t stride) {
    relics_world *core = column->world->core;
    const relics_type *type = column->type;
    bool unwatched = !type->watchers;
    if (is_plain(column) && (unwatched || (run->table && !rl_type_is(type, RELICS_MONITORED)))) {
        copy_run(run, column->field->size, values, stride == 0);
        core->clock++;
        if (!unwatched) {
            rl_touch_table(core, run->table, type);
        }
        return;
    }
    const rl_field *field = &type->schema.fields[column->field->index];
    const rl_store *store = &core->store;
    const rl_table *table = rl_table_of(store, rl_slot_find(store, run->place.entity));
    for (uint32_t i = 0; i < run->count; i++) {
        if (i) {
            run->place.entity = table->entities[++run->place.row];
        }
        rl_write_lanes(core, &run->place, field, column->element, 1, values + i * stride);
    }
}

/* Stores all of the values or none, ends the loans made since there were `loans`, and commits. */
static int store_values(lua_State *L, rlua_column *column, column_store store, uint32_t loans) {
    rlua_world *world = column->world;
    for (uint32_t at = store.first; at < store.end;) {
        at += check_run(L, column, at, store.end - at).count;
    }
    relics_status status = rl_write_reserve(world->core, column->type, store.end - store.first);
    for (uint32_t at = store.first; at < store.end && status == RELICS_OK;) {
        column_run run = check_run(L, column, at, store.end - at);
        store_run(column, &run, store.values + (at - store.first) * store.stride, store.stride);
        at += run.count;
    }
    rlua_loans_end(world, loans);
    RLUA_DO(world->state, L, rl_settle_after(world->core, status));
    return 0;
}

/* It runs no script, which could end the loans of the values before. */
static void check_value(lua_State *L, const rlua_column *column, int index, void *out) {
    rlua_check_lane(L, index, column->world, relics_type_name(column->type), column->field, out);
}

/* Stores the value at `index` for each entity from `first` to before `end`. */
static int store_one(lua_State *L, rlua_column *column, int index, uint32_t first, uint32_t end) {
    uint32_t loans = rlua_loans_begin(column->world);
    uint64_t value = 0;
    lua_settop(L, index);
    check_value(L, column, index, &value);
    return store_values(L, column, (column_store){first, end, (unsigned char *)&value, 0}, loans);
}

static int column_newindex(lua_State *L) {
    rlua_column *column = check_column(L);
    uint32_t at = position_of(L, column);
    if (at == column->count) {
        rlua_error(L, RELICS_ERR_BAD_ARGUMENT, "a column of %I values has no position %s",
                   (lua_Integer)column->count, rlua_describe(L, 2));
    }
    return store_one(L, column, 3, at, at + 1);
}

/* column:fill(value) */
static int column_fill(lua_State *L) {
    rlua_column *column = check_column(L);
    return store_one(L, column, 2, 0, column->count);
}

/* column:assign(array) */
static int column_assign(lua_State *L) {
    rlua_column *column = check_column(L);
    if (!lua_istable(L, 2)) {
        rlua_wrong_argument(L, 2, "an array");
    }
    /* Where nil is a value, an array with holes can seem shorter than it is. */
    lua_Unsigned length = lua_rawlen(L, 2);
    if (length > column->count || (length < column->count && column->field->kind < RELICS_ENTITY)) {
        rlua_error(L, RELICS_ERR_BAD_ARGUMENT, "a column of %I values cannot take an array of %I",
                   (lua_Integer)column->count, (lua_Integer)length);
    }
    unsigned char *values = lua_newuserdatauv(L, (size_t)column->count * column->field->size, 0);
    check_column(L);
    uint32_t loans = rlua_loans_begin(column->world);
    int top = lua_gettop(L);
    for (uint32_t at = 0; at < column->count; at++) {
        lua_rawgeti(L, 2, (lua_Integer)at + 1);
        check_value(L, column, top + 1, values + (size_t)at * column->field->size);
        lua_settop(L, top);
    }
    return store_values(L, column, (column_store){0, column->count, values, column->field->size},
                        loans);
}

/* column:toTable() -> array */
static int column_to_table(lua_State *L) {
    lua_createtable(L, (int)check_column(L)->count, 0);
    rlua_column *column = check_column(L);
    for (uint32_t at = 0; at < column->count;) {
        if (!is_plain(column)) { /* pushing such a value can run a finalizer */
            push_value(L, check_column(L), at);
            lua_rawseti(L, -2, ++at);
            continue;
        }
        column_run run = check_run(L, column, at, column->count - at);
        for (size_t i = 0; i < run.count; i++) {
            rlua_push_plain(L, column->field->kind, run.data + i * column->field->size);
            lua_rawseti(L, -2, ++at);
        }
    }
    return 1;
}

/* The column at 1, whose kind must be no later than `last` for the method `what`. */
static rlua_column *check_kind(lua_State *L, relics_kind last, const char *what) {
    rlua_column *column = check_column(L);
    if (column->field->kind > last) {
        rlua_error(L, RELICS_ERR_BAD_ARGUMENT, "%s needs numbers, but %s.%s is of kind %s", what,
                   relics_type_name(column->type), column->field->name,
                   relics_kind_name(column->field->kind));
    }
    return column;
}

/* column:bytes() -> string */
static int column_bytes(lua_State *L) {
    rlua_column *column = check_kind(L, RELICS_BOOL, "bytes");
    size_t size = column->field->size;
    luaL_Buffer buffer;
    char *bytes = luaL_buffinitsize(L, &buffer, column->count * size);
    check_column(L);
    for (uint32_t at = 0; at < column->count;) {
        column_run run = check_run(L, column, at, column->count - at);
        memcpy(bytes + at * size, run.data, run.count * size);
        at += run.count;
    }
    luaL_pushresultsize(&buffer, column->count * size);
    return 1;
}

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
    rlua_column *column = check_kind(L, RELICS_U32, what);
    bool real = rl_kind_is_float(column->field->kind);
    number result = {0}, block[BLOCK];
    for (uint32_t at = 0; at < column->count;) {
        uint32_t left = column->count - at;
        column_run run = check_run(L, column, at, left < BLOCK ? left : BLOCK);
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

static int column_sum(lua_State *L) {
    return reduce(L, SUM, "sum");
}
static int column_min(lua_State *L) {
    return reduce(L, MIN, "min");
}
static int column_max(lua_State *L) {
    return reduce(L, MAX, "max");
}

static int column_tostring(lua_State *L) {
    const rlua_column *column = rlua_check(L, 1, RLUA_COLUMN);
    if (!rlua_is_open(column->world)) {
        lua_pushliteral(L, "column (closed)");
    } else {
        lua_pushfstring(L, "column %s.%s (%I values)", relics_type_name(column->type),
                        column->field->name, (lua_Integer)column->count);
    }
    return 1;
}

/* Which element of a field argument 4 names, from zero. */
static uint32_t check_element(lua_State *L, const rlua_type *type, const rlua_field *field) {
    const char *owner = relics_type_name(type->core);
    if (!field->count) {
        if (!lua_isnil(L, 4)) {
            rlua_error(L, RELICS_ERR_BAD_ARGUMENT, "%s.%s is not an array", owner, field->name);
        }
        return 0;
    }
    lua_Integer element = lua_isnil(L, 4) ? 0 : rlua_check_integer(L, 4);
    if (element < 1 || element > field->count) {
        rlua_error(L, RELICS_ERR_BAD_ARGUMENT, "a column of %s.%s needs an element from 1 to %d",
                   owner, field->name, (int)field->count);
    }
    return (uint32_t)element - 1;
}

static void check_complete(lua_State *L, const rlua_column *column) {
    column_run run;
    for (uint32_t at = 0; at < column->count; at += run.count) {
        if (!find_run(column, at, column->count - at, &run)) {
            rlua_raise(L, rl_missing(column->world->core, column->entities[at], column->type));
        }
    }
}

/* query:column(C, field, [element]) -> column */
static int query_column(lua_State *L) {
    rlua_world *world = rlua_check_query(L, 1)->world;
    const rlua_type *type = rlua_check_type(L, 2);
    if (type->core->role != RELICS_COMPONENT && !rl_type_is(type->core, RELICS_EXCLUSIVE)) {
        rlua_wrong_argument(L, 2, "a component or an exclusive relationship");
    }
    lua_settop(L, 4);
    lua_getiuservalue(L, 2, 1); /* the shape, which owns the field */
    uint32_t version = type->core->version;
    const rlua_field *field = rlua_check_field(L, type->shape, 3);
    uint32_t element = check_element(L, type, field);
    uint64_t structure = rlua_core(L, world)->structure;
    rl_entities *matches = rlua_push_matches(L, 1, false);
    size_t size = matches->count * sizeof(relics_entity);

    rlua_column *column =
        rlua_new(L, world->state, RLUA_COLUMN, sizeof *column + size, COLUMN_VALUES);
    column->world = world;
    column->type = type->core;
    column->field = field;
    column->element = element;
    column->version = version;
    column->structure = structure;
    column->count = matches->count;
    if (size) {
        memcpy(column->entities, matches->items, size);
    }
    rlua_guard_end(matches);
    lua_pushvalue(L, 1);
    lua_setiuservalue(L, -2, COLUMN_QUERY);
    lua_pushvalue(L, 5);
    lua_setiuservalue(L, -2, COLUMN_SHAPE);

    rlua_core(L, world);
    column->tabular = is_tabular(column);
    if (version == column->type->version) {
        check_complete(L, column);
    }
    return 1;
}

void rlua_open_columns(lua_State *L, rlua_state *state) {
    static const luaL_Reg metamethods[] = {
        {"__newindex", column_newindex},
        {"__len", column_length},
        {"__tostring", column_tostring},
        {NULL, NULL},
    };
    static const luaL_Reg methods[] = {
        {"fill", column_fill},        {"assign", column_assign},
        {"toTable", column_to_table}, {"bytes", column_bytes},
        {"sum", column_sum},          {"min", column_min},
        {"max", column_max},          {NULL, NULL},
    };
    static const luaL_Reg query_methods[] = {{"column", query_column}, {NULL, NULL}};
    rlua_define_class(L, state, RLUA_COLUMN, metamethods, methods);
    lua_rawgeti(L, LUA_REGISTRYINDEX, state->metatables[RLUA_COLUMN]);
    lua_getfield(L, -1, "__index");
    lua_pushcclosure(L, column_index, 1);
    lua_setfield(L, -2, "__index");
    lua_pop(L, 1);
    rlua_add_methods(L, state, RLUA_QUERY, query_methods);
}
