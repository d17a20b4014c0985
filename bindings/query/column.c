/* Making and reading column userdata. A column userdata stays usable for as long as its query has
 * the same matches in the same order, which is checked again after each structural change that
 * may concern the query. A finalizer can change the world, so each method checks again after it
 * allocates. */
#include "bindings/query/column.h"

enum { COLUMN_QUERY = 1, COLUMN_SHAPE, COLUMN_VALUES = COLUMN_SHAPE };

_Noreturn static void raise_stale(lua_State *L, rlua_column *column, const char *why) {
    column->stale = true;
    rlua_error(L, RELICS_ERR_STALE_VIEW, "the column of %s.%s is stale: %s",
               relics_type_name(column->type), column->field->name, why);
}

static bool covers_whole_tables(const rlua_column *column) {
    const rl_store *store = &column->world->core->store;
    for (uint32_t at = 0; at < column->count;) {
        const rl_entity_record *record = rl_record_find(store, column->entities[at]);
        const rl_table *table = record ? rl_table_of(store, record) : NULL;
        if (!table || table->count > column->count - at ||
            memcmp(table->entities, column->entities + at, table->count * sizeof(relics_entity)) !=
                0) {
            return false;
        }
        at += table->count;
    }
    return true;
}

/* Finds the run that starts at position `at`, and is at most `limit` long; false if that entity
 * lacks the component. A value in a box, on an edge, or in a table with staged changes is a run of
 * its own. */
static bool find_run(const rlua_column *column, uint32_t at, uint32_t limit, rlua_column_run *out) {
    const relics_world *core = column->world->core;
    relics_entity entity = column->entities[at];
    if (!rl_locate(core, entity, column->type, 0, RL_SEE_PENDING_REMOVE, &out->ref)) {
        return false;
    }
    out->data = rl_ref_cell(&out->ref, column->field->column + column->element);
    out->table = NULL;
    out->count = 1;
    if (limit == 1 || out->ref.box || out->ref.target) {
        return true;
    }
    const rl_table *table = rl_table_of(&core->store, rl_record_find(&core->store, entity));
    if (!table || rl_table_has_staged(core, table)) {
        return true;
    }
    uint32_t row = out->ref.row;
    limit = limit < table->count - row ? limit : table->count - row;
    if (column->whole_tables && column->structure == core->structure) {
        out->count = limit;
    }
    while (out->count < limit &&
           table->entities[row + out->count] == column->entities[at + out->count]) {
        out->count++;
    }
    out->table = out->count == table->count ? table : NULL;
    return true;
}

rlua_column_run rlua_check_run(lua_State *L, rlua_column *column, uint32_t at, uint32_t limit) {
    rlua_column_run run;
    if (column->version != column->type->version) {
        raise_stale(L, column, "its type was declared again");
    }
    if (!find_run(column, at, limit, &run)) {
        raise_stale(L, column, "an entity has lost the component");
    }
    return run;
}

/* Compares the entities of the column userdata at stack index 1 with its query's matches, unless
 * those are known to be the same. */
static void check_matches(lua_State *L, rlua_column *column, uint64_t structure) {
    lua_getiuservalue(L, 1, COLUMN_QUERY);
    uint64_t version = rl_query_version(rlua_check_query(L, -1)->core);
    if (!version || version != column->matches_version) {
        rl_entities *matches = rlua_push_matches(L, lua_gettop(L), false);
        column->stale = matches->count != column->count ||
                        (column->count && memcmp(matches->items, column->entities,
                                                 column->count * sizeof(relics_entity)) != 0);
        rlua_guard_end(matches);
        lua_pop(L, 1);
        rlua_core(L, column->world);
        column->whole_tables = covers_whole_tables(column);
    }
    column->structure = structure;
    column->matches_version = version;
    lua_pop(L, 1);
}

rlua_column *rlua_check_column(lua_State *L) {
    rlua_column *column = rlua_check(L, 1, RLUA_COLUMN);
    uint64_t structure = rlua_core(L, column->world)->structure;
    if (!column->stale && column->structure != structure) {
        check_matches(L, column, structure);
    }
    if (column->stale) {
        raise_stale(L, column, "its matches or its type have changed");
    }
    return column;
}

uint32_t rlua_column_position(lua_State *L, const rlua_column *column) {
    lua_Integer key = lua_type(L, 2) == LUA_TNUMBER ? lua_tointeger(L, 2) : 0;
    return key >= 1 && key <= column->count ? (uint32_t)key - 1 : column->count;
}

static void push_value(lua_State *L, rlua_column *column, uint32_t at) {
    rlua_column_run run = rlua_check_run(L, column, at, 1);
    rlua_push_stored_cell(L, column->world, &run.ref, column->field->column + column->element);
}

/* __index: a number reads a value, and any other key finds a method in the upvalue, a Lua table. */
static int column_index(lua_State *L) {
    if (lua_type(L, 2) != LUA_TNUMBER) {
        lua_settop(L, 2);
        lua_rawget(L, lua_upvalueindex(1));
        return 1;
    }
    rlua_column *column = rlua_check_column(L);
    uint32_t at = rlua_column_position(L, column);
    if (at == column->count) {
        return 0;
    }
    push_value(L, column, at);
    return 1;
}

static int column_length(lua_State *L) {
    lua_pushinteger(L, rlua_check_column(L)->count);
    return 1;
}

static int column_next(lua_State *L) {
    rlua_column *column = rlua_check_column(L);
    uint32_t at = lua_isnoneornil(L, 2) ? 0 : rlua_column_position(L, column) + 1;
    if (at >= column->count) {
        return 0;
    }
    lua_pushinteger(L, (lua_Integer)at + 1);
    push_value(L, column, at);
    return 2;
}

static int column_pairs(lua_State *L) {
    rlua_check_column(L);
    lua_pushcfunction(L, column_next);
    lua_pushvalue(L, 1);
    lua_pushnil(L);
    return 3;
}

/* column:toTable() -> array */
int rlua_column_to_table(lua_State *L) {
    lua_createtable(L, (int)rlua_check_column(L)->count, 0);
    rlua_column *column = rlua_check_column(L);
    for (uint32_t at = 0; at < column->count;) {
        if (!rlua_column_is_scalar(column)) {
            /* Pushing such a value can run a finalizer, so check the column each time. */
            push_value(L, rlua_check_column(L), at);
            lua_rawseti(L, -2, ++at);
            continue;
        }
        rlua_column_run run = rlua_check_run(L, column, at, column->count - at);
        for (size_t i = 0; i < run.count; i++) {
            rlua_push_scalar(L, column->field->kind, run.data + i * column->field->size);
            lua_rawseti(L, -2, ++at);
        }
    }
    return 1;
}

rlua_column *rlua_check_column_kind(lua_State *L, relics_kind last, const char *what) {
    rlua_column *column = rlua_check_column(L);
    if (column->field->kind > last) {
        rlua_error(L, RELICS_ERR_BAD_ARGUMENT, "%s needs numbers, but %s.%s is of kind %s", what,
                   relics_type_name(column->type), column->field->name,
                   relics_kind_name(column->field->kind));
    }
    return column;
}

/* column:bytes() -> string */
int rlua_column_bytes(lua_State *L) {
    rlua_column *column = rlua_check_column_kind(L, RELICS_BOOL, "bytes");
    size_t size = column->field->size;
    luaL_Buffer buffer;
    char *bytes = luaL_buffinitsize(L, &buffer, column->count * size);
    rlua_check_column(L);
    for (uint32_t at = 0; at < column->count;) {
        rlua_column_run run = rlua_check_run(L, column, at, column->count - at);
        memcpy(bytes + at * size, run.data, run.count * size);
        at += run.count;
    }
    luaL_pushresultsize(&buffer, column->count * size);
    return 1;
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

static void check_all_have_component(lua_State *L, const rlua_column *column) {
    rlua_column_run run;
    for (uint32_t at = 0; at < column->count; at += run.count) {
        if (!find_run(column, at, column->count - at, &run)) {
            rlua_raise(L, rl_missing(column->world->core, column->entities[at], column->type));
        }
    }
}

static void drop_future_entities(void *userdata, const rl_store *loaded) {
    rlua_column *column = userdata;
    for (uint32_t at = 0; !column->stale && at < column->count; at++) {
        column->stale = rl_id_is_future(loaded, column->entities[at]);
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
    lua_getiuservalue(L, 2, 1); /* Index 5: the shape, which owns the field. */
    uint32_t version = type->core->version;
    const rlua_field *field = rlua_check_field(L, type->shape, 3);
    uint32_t element = check_element(L, type, field);
    uint64_t structure = rlua_core(L, world)->structure;
    uint64_t matches_version = rl_query_version(rlua_check_query(L, 1)->core);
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
    column->matches_version = matches_version;
    column->count = matches->count;
    if (size) {
        memcpy(column->entities, matches->items, size);
    }
    rlua_guard_end(matches);
    lua_pushvalue(L, 1);
    lua_setiuservalue(L, -2, COLUMN_QUERY);
    lua_pushvalue(L, 5);
    lua_setiuservalue(L, -2, COLUMN_SHAPE);
    static const rlua_id_holder holder = {drop_future_entities};
    rlua_hold_ids(L, world, -1, &holder);

    rlua_core(L, world);
    column->whole_tables = covers_whole_tables(column);
    if (version == column->type->version) {
        check_all_have_component(L, column);
    }
    return 1;
}

void rlua_open_columns(lua_State *L, rlua_state *state) {
    static const luaL_Reg metamethods[] = {
        {"__newindex", rlua_column_newindex},
        {"__len", column_length},
        {"__pairs", column_pairs},
        {"__tostring", column_tostring},
        {NULL, NULL},
    };
    static const luaL_Reg methods[] = {
        {"fill", rlua_column_fill},        {"assign", rlua_column_assign},
        {"toTable", rlua_column_to_table}, {"bytes", rlua_column_bytes},
        {"sum", rlua_column_sum},          {"min", rlua_column_min},
        {"max", rlua_column_max},          {NULL, NULL},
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
