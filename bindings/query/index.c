/* Named indexes. A materialised index answers from a core index (src/query/index.c). A lazy one
 * runs its query at each read. If a lazy index has a key, it also has a core index that ignores the
 * query's predicates and sets: find() takes candidates from that, and tests each against the
 * query. */
#include "bindings/query/query.h"

enum { INDEX_QUERY = 1, INDEX_NAME, INDEX_VALUES = INDEX_NAME };

static const char *push_name(lua_State *L, int at) {
    lua_getiuservalue(L, at, INDEX_NAME);
    return lua_tostring(L, -1);
}

/* The index at stack index `at`. It raises if the index is removed or its world is closed. */
static rlua_index *check_index(lua_State *L, int at) {
    rlua_index *index = rlua_check(L, at, RLUA_INDEX);
    rlua_core(L, index->world);
    if (!index->registered || !index->query->core) {
        rlua_error(L, RELICS_ERR_UNKNOWN_NAME, "index '%s' was removed or replaced",
                   push_name(L, at));
    }
    return index;
}

static int push_query(lua_State *L, int at) {
    lua_getiuservalue(L, at, INDEX_QUERY);
    return lua_gettop(L);
}

static void destroy_index(rlua_index *index) {
    relics_index_destroy(index->core);
    index->core = NULL;
    index->registered = false;
}

relics_status rlua_index_find(const rlua_index *index, const rlua_index_key *key,
                              const relics_entity **entities, size_t *count) {
    const void *values[RELICS_MAX_KEY_FIELDS];
    for (uint32_t i = 0; i < key->count; i++) {
        values[i] = &key->cells[i];
    }
    return relics_index_find_by(index->core, key->count ? values : NULL, key->count, entities,
                                count);
}

/* Appends to `list` the core index's members that have `key`. */
static relics_status copy_found(const rlua_index *index, const rlua_index_key *key,
                                rl_entities *list) {
    relics_world *core = index->world->core;
    const relics_entity *entities;
    size_t count;
    RL_TRY(rlua_index_find(index, key, &entities, &count));
    if (!RL_RESERVE(&core->heap, *list, count)) {
        return rl_no_memory(core->registry);
    }
    for (size_t i = 0; i < count; i++) {
        RL_APPEND(*list, entities[i]);
    }
    return RELICS_OK;
}

rlua_world *rlua_index_world(lua_State *L, int index) {
    return check_index(L, index)->world;
}

rl_entities *rlua_push_members(lua_State *L, int index) {
    int at = lua_absindex(L, index);
    const rlua_index *self = check_index(L, at);
    if (!self->materialized) {
        int query = push_query(L, at);
        rl_entities *matches = rlua_push_matches(L, query, false);
        lua_remove(L, query);
        return matches;
    }
    rl_entities *list = rlua_push_list(L, self->world);
    check_index(L, at);
    RLUA_DO(self->world->state, L, copy_found(self, &(rlua_index_key){0}, list));
    return list;
}

bool rlua_index_contains(lua_State *L, int index, relics_entity entity) {
    const rlua_index *self = check_index(L, index);
    bool contains = false;
    RLUA_DO(self->world->state, L,
            self->materialized ? relics_index_contains(self->core, entity, &contains)
                               : relics_query_contains(self->query->core, entity, &contains));
    return contains;
}

/* index:count() -> integer */
static int index_count(lua_State *L) {
    const rlua_index *index = check_index(L, 1);
    size_t count = 0;
    RLUA_DO(index->world->state, L,
            index->materialized ? relics_index_count(index->core, &count)
                                : relics_query_count(index->query->core, &count));
    lua_pushinteger(L, (lua_Integer)count);
    return 1;
}

/* index:contains(entity) -> boolean */
static int index_contains(lua_State *L) {
    const rlua_entity *entity = rlua_check_entity_of(L, 2, check_index(L, 1)->world);
    lua_pushboolean(L, entity->live_id && rlua_index_contains(L, 1, entity->live_id));
    return 1;
}

/* Returns a list as an array, and frees it. */
static int return_list(lua_State *L, rlua_world *world, rl_entities *list) {
    rlua_push_entities(L, world, list->items, list->count);
    rlua_guard_end(list);
    return 1;
}

/* index:entities() -> entities */
static int index_entities(lua_State *L) {
    rlua_world *world = check_index(L, 1)->world;
    return return_list(L, world, rlua_push_members(L, 1));
}

/* index:iter() -> iterator */
static int index_iter(lua_State *L) {
    rl_entities *members = check_index(L, 1)->materialized ? rlua_push_members(L, 1) : NULL;
    return rlua_push_iterator(L, push_query(L, 1), members);
}

/* Converts an argument to a field's value. It raises for a value of the wrong type, and returns
 * false for one that the field cannot hold, such as a number out of range or a dead entity. */
static bool check_key_value(lua_State *L, int at, const rlua_index *index, const rlua_field *field,
                            void *cell) {
    if (rl_kind_is_number(field->kind) && lua_type(L, at) == LUA_TNUMBER) {
        return rlua_to_scalar(L, at, field->kind, cell);
    }
    if (field->kind == RELICS_ENTITY && rlua_test(L, at, RLUA_ENTITY)) {
        relics_entity entity = rlua_check_entity_of(L, at, index->world)->live_id;
        memcpy(cell, &entity, sizeof entity);
        return entity != 0;
    }
    rlua_check_cell(L, at, index->world, relics_type_name(index->key_type->core), field, cell);
    return true;
}

/* Converts the `given` arguments after the index to its key; false if no member can have that. */
static bool check_key(lua_State *L, const rlua_index *index, int given, rlua_index_key *key) {
    const rlua_type *type = index->key_type;
    if (!type) {
        rlua_error(L, RELICS_ERR_BAD_ARGUMENT, "index '%s' has no key", push_name(L, 1));
    }
    rl_index_fields fields;
    rlua_ok(L, rl_index_key(index->core, &fields));
    if (fields.count > 1 && given != (int)fields.count) {
        rlua_error(L, RELICS_ERR_BAD_ARGUMENT, "the key of index '%s' takes %d values, got %d",
                   push_name(L, 1), (int)fields.count, given);
    }
    bool is_possible = true;
    for (uint32_t i = 0; i < fields.count; i++) {
        const rlua_field *field = &type->shape->fields[fields.items[i] - type->core->schema.fields];
        is_possible &= check_key_value(L, 2 + (int)i, index, field, &key->cells[i]);
    }
    key->count = fields.count;
    return is_possible;
}

/* Keeps those of a lazy index's candidates that pass its query's refinements. */
static void keep_matches(lua_State *L, rl_entities *list) {
    uint32_t kept = 0;
    for (uint32_t i = 0; i < list->count; i++) {
        if (rlua_index_contains(L, 1, list->items[i])) {
            list->items[kept++] = list->items[i];
        }
    }
    list->count = kept;
}

/* index:find(values...) -> entities */
static int index_find(lua_State *L) {
    int given = lua_gettop(L) - 1;
    lua_settop(L, 1 + RELICS_MAX_KEY_FIELDS);
    rlua_world *world = check_index(L, 1)->world;
    rl_entities *list = rlua_push_list(L, world);
    const rlua_index *index = check_index(L, 1);
    uint32_t temp_refs = rlua_temp_refs_begin(world);
    rlua_index_key key = {0};
    bool is_possible = check_key(L, index, given, &key);
    RLUA_DO_WITH_TEMP_REFS(world, L, temp_refs,
                           is_possible ? copy_found(index, &key, list) : RELICS_OK);
    if (!index->materialized) {
        keep_matches(L, list);
    }
    return return_list(L, world, list);
}

/* index:name() -> string */
static int index_name(lua_State *L) {
    rlua_check(L, 1, RLUA_INDEX);
    push_name(L, 1);
    return 1;
}

/* index:remove() */
static int index_remove(lua_State *L) {
    rlua_index *index = rlua_check(L, 1, RLUA_INDEX);
    if (index->registered && rlua_is_open(index->world)) {
        rlua_push_from(L, index->world->ref_stack, RLUA_WORLD_INDEXES);
        push_name(L, 1);
        lua_pushnil(L);
        lua_rawset(L, -3);
    }
    destroy_index(index);
    return 0;
}

static int index_gc(lua_State *L) {
    destroy_index(rlua_check(L, 1, RLUA_INDEX));
    return 0;
}

static int index_tostring(lua_State *L) {
    const rlua_index *index = rlua_check(L, 1, RLUA_INDEX);
    lua_pushfstring(L, "index '%s'%s", push_name(L, 1), index->registered ? "" : " (removed)");
    return 1;
}

/* The component or relationship at position `n` of the array at stack index `list`. `option` names
 * the array in an error. */
static const rlua_type *listed_type(lua_State *L, int list, lua_Integer n, const char *option) {
    lua_rawgeti(L, list, n);
    const rlua_type *type = rlua_test(L, -1, RLUA_TYPE);
    if (!type || !type->core || type->core->role == RELICS_EVENT) {
        rlua_error(L, RELICS_ERR_BAD_ARGUMENT, "%s[%I] must be a component or relationship, got %s",
                   option, n, rlua_describe(L, -1));
    }
    lua_pop(L, 1);
    return type;
}

/* Reads the option `watches` into `desc`, and leaves on the stack the memory that it points at. */
static void read_watches(lua_State *L, int options, relics_index_desc *desc) {
    if (!rlua_option(L, options, "watches", LUA_TTABLE)) {
        return;
    }
    int list = lua_gettop(L);
    desc->watch_count = lua_rawlen(L, list);
    if (desc->watch_count > RELICS_MAX_TERMS) {
        rlua_error(L, RELICS_ERR_LIMIT, "an index can watch at most %d types", RELICS_MAX_TERMS);
    }
    const relics_type **types = lua_newuserdatauv(L, desc->watch_count * sizeof *types, 0);
    for (size_t i = 0; i < desc->watch_count; i++) {
        types[i] = listed_type(L, list, (lua_Integer)i + 1, "watches")->core;
    }
    desc->watches = types;
}

/* Reads the option `key` into `desc`, and leaves on the stack the names that it points at. Returns
 * the key's type, or NULL if there is no key. */
static const rlua_type *read_key(lua_State *L, int options, relics_index_desc *desc) {
    if (!rlua_option(L, options, "key", LUA_TTABLE)) {
        return NULL;
    }
    int list = lua_gettop(L);
    const rlua_type *type = listed_type(L, list, 1, "key");
    size_t length = lua_rawlen(L, list);
    if (length > 1 + RELICS_MAX_KEY_FIELDS) {
        rlua_error(L, RELICS_ERR_LIMIT, "a key has at most %d fields", RELICS_MAX_KEY_FIELDS);
    }
    for (int i = 2; i == 2 || i <= (int)length; i++) {
        if (lua_rawgeti(L, list, i) != LUA_TSTRING) {
            rlua_error(L, RELICS_ERR_BAD_ARGUMENT,
                       "option 'key' must be a type and a field's name, or several names");
        }
        rlua_check_field(L, type->shape, lua_gettop(L));
        *(i == 2 ? &desc->key_field : &desc->more_key_fields[i - 3]) = lua_tostring(L, -1);
    }
    desc->key_type = type->core;
    return type;
}

/* Registers the index on top of the stack under the name at stack index 2, and destroys any other
 * of that name. */
static void register_index(lua_State *L, rlua_index *index) {
    rlua_push_from(L, index->world->ref_stack, RLUA_WORLD_INDEXES);
    lua_pushvalue(L, 2);
    lua_rawget(L, -2);
    rlua_index *replaced = rlua_test(L, -1, RLUA_INDEX);
    lua_pushvalue(L, 2);
    lua_pushvalue(L, -4);
    lua_rawset(L, -4);
    if (replaced) {
        destroy_index(replaced);
    }
    index->registered = true;
    lua_pop(L, 2);
}

/* world:createIndex(name, query, [options]) -> index */
static int world_create_index(lua_State *L) {
    static const char *const keys[] = {"materialized", "watches", "key", NULL};
    rlua_world *world = rlua_check_world(L, 1);
    rlua_check_name(L, 2);
    const rlua_query *query = rlua_check_query(L, 3);
    if (query->world != world) {
        rlua_error(L, RELICS_ERR_BAD_ARGUMENT, "the query belongs to another world");
    }
    lua_settop(L, 4);
    relics_lua_check_options(L, 4, "createIndex", keys);
    /* A tracker cannot report changes to a set, which may be an array or a lazy index, so an index
     * of a query with sets is always lazy. */
    bool materialized = rlua_flag_option(L, 4, "materialized", false) && !query->has_sets;
    relics_index_desc desc = {0};
    read_watches(L, 4, &desc);
    const rlua_type *key_type = read_key(L, 4, &desc);

    rlua_index *index = rlua_new(L, world->state, RLUA_INDEX, sizeof *index, INDEX_VALUES);
    index->world = world;
    index->query = query;
    index->key_type = key_type;
    index->materialized = materialized || (key_type && !query->where_count && !query->has_sets);
    lua_pushvalue(L, 3);
    lua_setiuservalue(L, -2, INDEX_QUERY);
    lua_pushvalue(L, 2);
    lua_setiuservalue(L, -2, INDEX_NAME);
    desc.query = rlua_check_query(L, 3)->core;
    if (materialized || key_type) {
        rlua_charge(L, world->core->trackers.count / 16); /* For removing it, in a pass over all. */
        RLUA_DO(world->state, L, rl_index_create(&desc, materialized, &index->core));
    }
    register_index(L, index);
    return 1;
}

/* world:index(name) -> index */
static int world_index(lua_State *L) {
    const rlua_world *world = rlua_check_world(L, 1);
    rl_nearest nearest = {.wrong = rlua_check_name(L, 2)};
    lua_settop(L, 2);
    rlua_push_from(L, world->ref_stack, RLUA_WORLD_INDEXES);
    lua_pushvalue(L, 2);
    if (lua_rawget(L, 3) != LUA_TNIL) {
        return 1;
    }
    for (; lua_next(L, 3); lua_pop(L, 1)) {
        rl_nearest_offer(&nearest, lua_tostring(L, -2));
    }
    rlua_raise(L, rl_fail_unknown(world->core->registry, RELICS_ERR_UNKNOWN_NAME, "index", NULL,
                                  &nearest));
}

void rlua_open_indexes(lua_State *L, rlua_state *state) {
    static const luaL_Reg metamethods[] = {
        {"__gc", index_gc}, {"__tostring", index_tostring}, {NULL, NULL}};
    static const luaL_Reg methods[] = {
        {"count", index_count},       {"contains", index_contains},
        {"entities", index_entities}, {"iter", index_iter},
        {"find", index_find},         {"name", index_name},
        {"remove", index_remove},     {NULL, NULL},
    };
    static const luaL_Reg world_methods[] = {
        {"createIndex", world_create_index}, {"index", world_index}, {NULL, NULL}};
    rlua_define_class(L, state, RLUA_INDEX, metamethods, methods);
    rlua_add_methods(L, state, RLUA_WORLD, world_methods);
}
