/* The methods that describe a world or an entity in plain Lua tables, for tools and debugging:
 * statistics, archetypes, indexes and exported components. */
#include "bindings/api/api.h"

#include <stdlib.h>

/* world:stats() -> table */
static int world_stats(lua_State *L) {
    static const char *const kinds[] = {"add",     "remove",  "change", "spawn",
                                        "despawn", "restore", "event"};
    relics_world_stats stats = relics_world_get_stats(rlua_check_world(L, 1)->core);
    uint64_t notices = 0;
    lua_createtable(L, 0, 10);
    lua_createtable(L, 0, RL_COUNT(kinds));
    for (size_t i = 0; i < RL_COUNT(kinds); i++) {
        rlua_set_integer(L, kinds[i], stats.notices[i]);
        notices += stats.notices[i];
    }
    lua_setfield(L, -2, "noticesByKind");
    rlua_set_integer(L, "notices", notices);
    rlua_set_integer(L, "pending", stats.waiting_notices);
    rlua_set_integer(L, "entities", stats.entities);
    rlua_set_integer(L, "archetypes", stats.archetypes);
    rlua_set_integer(L, "edges", stats.edges);
    rlua_set_integer(L, "bytes", stats.bytes);
    rlua_set_integer(L, "systems", stats.systems);
    rlua_set_integer(L, "observers", stats.observers);
    rlua_set_integer(L, "timers", stats.timers);
    rlua_set_integer(L, "tasks", stats.tasks);
    lua_pushnumber(L, stats.dropped_seconds);
    lua_setfield(L, -2, "droppedSeconds");
    lua_pushnumber(L, stats.tick_seconds);
    lua_setfield(L, -2, "tickSeconds");
    return 1;
}

/* Pushes an entry of world:archetypes(). The caller locks the world, so that no finalizer changes
 * the tables while they are listed. */
static void push_archetype(lua_State *L, const relics_world *core, const rl_table *table) {
    lua_createtable(L, 0, 4);
    lua_createtable(L, (int)table->signature_length, 0);
    for (uint32_t i = 0; i < table->signature_length; i++) {
        const rl_signature_entry *entry = &table->signature[i];
        lua_pushfstring(L, entry->target ? "%s(%I)" : "%s", entry->type->name->text,
                        (lua_Integer)entry->target);
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    lua_setfield(L, -2, "components");
    if (table->prefab) {
        lua_pushstring(L, core->prefabs.items[table->prefab - 1].name->text);
        lua_setfield(L, -2, "prefab");
    }
    rlua_set_integer(L, "entities", table->count - table->dying);
    rlua_set_integer(L, "bytes", table->block_size);
}

static void list_archetypes(lua_State *L, void *argument) {
    const relics_world *core = argument;
    lua_Integer count = 0;
    lua_newtable(L);
    for (const rl_table *table = core->store.active.first; table; table = table->next) {
        push_archetype(L, core, table);
        lua_rawseti(L, -2, ++count);
    }
}

/* world:archetypes() -> list */
static int world_archetypes(lua_State *L) {
    rlua_world *world = rlua_check_world(L, 1);
    rlua_run_locked(L, world, list_archetypes, world->core, 0);
    return 1;
}

/* The arguments of native.surveyArchetypes(). */
typedef struct archetype_survey {
    const relics_world *core;
    uint32_t next;     /* The index of the next table. */
    lua_Integer above; /* Only tables with more bytes are listed. */
} archetype_survey;

static void survey_archetypes(lua_State *L, void *argument) {
    enum { TABLES_PER_CALL = 128 };
    archetype_survey *survey = argument;
    const rl_store *store = &survey->core->store;
    lua_Integer listed = 0, seen = 0;
    lua_createtable(L, 0, 3);
    lua_newtable(L);
    for (int i = 0; i < TABLES_PER_CALL && survey->next < store->tables.count; i++) {
        const rl_table *table = store->tables.items[survey->next++];
        if (!table || !table->count) {
            continue;
        }
        seen++;
        for (uint32_t at = 0; at < table->signature_length; at++) {
            lua_pushboolean(L, true);
            lua_setfield(L, -2, table->signature[at].type->name->text);
        }
        if ((lua_Integer)table->block_size > survey->above) {
            push_archetype(L, survey->core, table);
            lua_rawseti(L, -3, ++listed);
        }
    }
    lua_setfield(L, -2, "types");
    rlua_set_integer(L, "seen", seen);
    if (survey->next < store->tables.count) {
        rlua_set_integer(L, "next", survey->next);
    }
}

/* native.surveyArchetypes(world, first, above) -> the entries of world:archetypes() that have more
 * than `above` bytes, among a few tables from the index `first`. The list also has `seen`, how many
 * of those tables hold entities; `types`, the set of their types' names; and `next`, the index to
 * go on from, if there is one. A dense relationship can make too many tables to list in a tick. */
static int native_survey_archetypes(lua_State *L) {
    rlua_world *world = rlua_check_world(L, 1);
    archetype_survey survey = {world->core, (uint32_t)lua_tointeger(L, 2), lua_tointeger(L, 3)};
    rlua_run_locked(L, world, survey_archetypes, &survey, 0);
    return 1;
}

static int compare_strings(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* world:indexes() -> names, sorted */
static int world_indexes(lua_State *L) {
    rlua_push_from(L, rlua_check_world(L, 1)->ref_stack, RLUA_WORLD_INDEXES);
    int indexes = lua_gettop(L);
    int count = 0;
    /* Leaves every name on the stack, which keeps it alive while the pointers are sorted. */
    for (lua_pushnil(L); lua_next(L, indexes); lua_pushvalue(L, -1), count++) {
        lua_pop(L, 1);
        luaL_checkstack(L, 6, "too many indexes");
    }
    const char **names = (const char **)lua_newuserdatauv(L, (size_t)count * sizeof(char *), 0);
    for (int i = 0; i < count; i++) {
        names[i] = lua_tostring(L, indexes + 1 + i);
    }
    qsort((void *)names, (size_t)count, sizeof(char *), compare_strings);
    lua_createtable(L, count, 0);
    for (int i = 0; i < count; i++) {
        lua_pushstring(L, names[i]);
        lua_rawseti(L, -2, i + 1);
    }
    return 1;
}

static int compare_type_names(const void *a, const void *b) {
    return strcmp((*(const relics_type *const *)a)->name->text,
                  (*(const relics_type *const *)b)->name->text);
}

const relics_type **rlua_push_types_of(lua_State *L, const rlua_entity *entity, size_t *count) {
    size_t capacity = relics_types_of(rlua_core(L, entity->world), entity->live_id, NULL, 0);
    const relics_type **types =
        (const relics_type **)lua_newuserdatauv(L, capacity * sizeof(void *), 0);
    /* Allocating may have run a finalizer that changed the entity. */
    *count = relics_types_of(rlua_core(L, entity->world), entity->live_id, types, capacity);
    *count = *count < capacity ? *count : capacity;
    qsort((void *)types, *count, sizeof(void *), compare_type_names);
    return types;
}

/* entity:components() -> its component types, in the order of their names */
static int entity_components(lua_State *L) {
    size_t count;
    const relics_type **types = rlua_push_types_of(L, rlua_check(L, 1, RLUA_ENTITY), &count);
    lua_Integer length = 0;
    lua_newtable(L);
    for (size_t i = 0; i < count; i++) {
        if (types[i]->role == RELICS_COMPONENT) {
            rlua_push_type(L, types[i]);
            lua_rawseti(L, -2, ++length);
        }
    }
    return 1;
}

/* Pushes the fields of a component or edge as a deep copy in a Lua table, with ids for entities. */
static void push_fields(lua_State *L, const rlua_entity *entity, const relics_type *type,
                        relics_entity target) {
    rl_component_ref ref;
    lua_newtable(L);
    if (!rl_locate(rlua_core(L, entity->world), entity->live_id, type, target,
                   RL_SEE_PENDING_DELETE, &ref)) {
        return;
    }
    const rlua_shape *shape = rlua_push_value_at(L, entity->world, &ref)->shape;
    for (uint32_t i = 0; i < shape->field_count; i++) {
        rlua_value_export(L, -1, &shape->fields[i]);
        const rlua_entity *other = rlua_test(L, -1, RLUA_ENTITY);
        if (other && shape->fields[i].kind == RELICS_ENTITY) {
            lua_pop(L, 1);
            lua_pushinteger(L, (lua_Integer)other->id);
        }
        rlua_deep_copy(L);
        lua_setfield(L, -3, shape->fields[i].name);
    }
    lua_pop(L, 1);
}

static void push_edges(lua_State *L, const rlua_entity *entity, const relics_type *type) {
    size_t count;
    const relics_entity *targets = rlua_push_neighbours(L, entity, type, RELICS_OUT, &count);
    lua_createtable(L, (int)count, 0);
    for (size_t i = 0; i < count; i++) {
        lua_createtable(L, 0, 2);
        rlua_set_integer(L, "target", targets[i]);
        push_fields(L, entity, type, targets[i]);
        lua_setfield(L, -2, "edge");
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    lua_remove(L, -2);
}

/* entity:export() -> table */
static int entity_export(lua_State *L) {
    const rlua_entity *entity = rlua_check(L, 1, RLUA_ENTITY);
    const rl_entity_record *record =
        rl_record_find(&rlua_core(L, entity->world)->store, entity->live_id);
    if (!record || !rl_record_is_readable(record)) {
        rlua_raise_dead(L, entity);
    }
    size_t count;
    const relics_type **types = rlua_push_types_of(L, entity, &count);
    lua_createtable(L, 0, 4);
    rlua_set_integer(L, "id", entity->id);
    lua_pushstring(L, relics_prefab_of(rlua_core(L, entity->world), entity->live_id));
    lua_setfield(L, -2, "prefab");
    lua_newtable(L);
    lua_newtable(L);
    for (size_t i = 0; i < count; i++) {
        bool is_edge = types[i]->role == RELICS_RELATIONSHIP;
        if (is_edge) {
            push_edges(L, entity, types[i]);
        } else {
            push_fields(L, entity, types[i], 0);
        }
        lua_setfield(L, is_edge ? -2 : -3, types[i]->name->text);
    }
    lua_setfield(L, -3, "relationships");
    lua_setfield(L, -2, "components");
    return 1;
}

void rlua_open_reports(lua_State *L, rlua_state *state) {
    static const luaL_Reg world_methods[] = {{"stats", world_stats},
                                             {"archetypes", world_archetypes},
                                             {"indexes", world_indexes},
                                             {NULL, NULL}};
    static const luaL_Reg entity_methods[] = {
        {"components", entity_components}, {"export", entity_export}, {NULL, NULL}};
    static const luaL_Reg native[] = {{"surveyArchetypes", native_survey_archetypes}, {NULL, NULL}};
    rlua_add_functions(L, state, RLUA_STATE_NATIVE, native);
    rlua_add_methods(L, state, RLUA_WORLD, world_methods);
    rlua_add_methods(L, state, RLUA_ENTITY, entity_methods);
}
