/* Replicas, which apply the server's batches to a client's world. The structure of a whole batch is
 * checked before anything changes. It is then applied in four passes:
 *
 * 1. spawn_pass() creates the entities first, so that anything can refer to them.
 * 2. unlink_pass() removes old edges before new ones come, so that no cycle forms by accident.
 * 3. store_pass() stores components and edges, and removes components.
 * 4. finish_pass() orders sources and despawns. Despawns come last, so that no entity is caught in
 *    a cascade over an edge that it no longer has. */
#include "sync.h"

#define REPLICA "relics.addons.websocket.Replica"

/* The stack indices of apply()'s arguments. After them come the set of prefab names that it has
 * defined temporarily, and the message of the first change that the world refused. */
enum {
    AT_BODY = 2,
    AT_ENTITIES,
    AT_IDS,
    AT_SPAWNING,
    AT_SEEN,
    AT_UNPACK,
    AT_HOLDS,
    AT_GONE,
    AT_RELINK,
    AT_PREFABS,
    AT_REFUSAL
};

typedef struct replica {
    ws_object object;
    net_heap heap;
    relics_world *world; /* The local world, which the replica retains. */
    net_buffer types;    /* A ws_type for each of the server's types, in the schema's order. */
    net_buffer fields;   /* The ws_field entries of those types. */
    net_buffer items;    /* The items of the batch record that was read last. */
    net_buffer value;    /* Scratch space that fits the struct of any of the local types. */
    net_buffer strings;  /* The strings in `value`, to release once it has been stored. */
    net_buffer present, neighbours; /* Scratch lists of one entity's types and neighbours. */
} replica;

/* A decoded batch record. It is valid until the next read_record(). */
typedef struct batch_record {
    relics_entity id; /* The server's id of the entity. */
    ws_record_kind kind;
    const char *prefab; /* Only for WS_NEW. It is not terminated. */
    size_t prefab_length;
    const ws_item *items;
    size_t count;
} batch_record;

static const ws_type *entry_of(const replica *self, const ws_item *item) {
    return WS_ARRAY(ws_type, self->types) + ws_position(item->tag);
}

/* Decodes the next batch record. Returns false if it is malformed or memory runs out. */
static bool read_record(replica *self, ws_reader *in, batch_record *out) {
    uint32_t low = (uint32_t)ws_get(in);
    uint64_t high = ws_get(in);
    *out = (batch_record){.id = (high >> WS_KIND_BITS) << 32 | low,
                          .kind = (ws_record_kind)(high & ((1 << WS_KIND_BITS) - 1))};
    if (out->kind == WS_NEW) {
        out->prefab_length = (size_t)ws_get(in);
        out->prefab = (const char *)ws_get_bytes(in, out->prefab_length);
    }
    net_clear(&self->items);
    ws_item item;
    for (uint64_t last = 0; out->kind != WS_GONE && (item.tag = ws_get(in)); last = item.tag) {
        if (item.tag < last || ws_position(item.tag) >= WS_COUNT(ws_type, self->types)) {
            return false;
        }
        ws_get_item(in, entry_of(self, &item)->relationship, &item);
        net_append(&self->heap, &self->items, &item, sizeof item);
    }
    out->items = WS_ARRAY(ws_item, self->items);
    out->count = WS_COUNT(ws_item, self->items);
    return !in->failed && !self->items.failed;
}

/* Returns the local copy of the entity with one of the server's ids, or zero. */
static relics_entity local_entity(lua_State *L, const replica *self, relics_entity id) {
    bool known = lua_rawgeti(L, AT_ENTITIES, (lua_Integer)id) != LUA_TNIL;
    relics_entity entity = known ? relics_lua_check_entity(L, -1, self->world) : 0;
    lua_pop(L, 1);
    return entity;
}

/* Whether a local entity is a copy, and not one of the client's own. */
static bool is_replicated(lua_State *L, const replica *self, relics_entity entity) {
    relics_lua_push_entity(L, self->world, entity);
    bool replicated = lua_rawget(L, AT_IDS) != LUA_TNIL;
    lua_pop(L, 1);
    return replicated;
}

/* Whether a snapshot is replacing older copies, some of which it may not have reached yet. */
static bool is_resyncing(lua_State *L) {
    return lua_istable(L, AT_SEEN);
}

/* Raises if memory ran out. Any other change that the local world refuses is skipped, and the first
 * refusal is kept for the caller. An edge that forms a cycle with outdated edges is not reported,
 * because the snapshot sends it again. */
static void check_status(lua_State *L, const replica *self, relics_status status) {
    if (status == RELICS_ERR_NO_MEMORY) {
        relics_lua_raise(L, status);
    }
    if (status != RELICS_OK && lua_isnil(L, AT_REFUSAL) &&
        !(status == RELICS_ERR_CYCLE && is_resyncing(L))) {
        lua_pushfstring(L, "relics[%s]: %s", relics_status_code(status),
                        relics_registry_error(relics_world_registry(self->world)));
        lua_replace(L, AT_REFUSAL);
    }
}

/* Unlinks the copies that would be despawned along with `entity`. Their edges may be outdated, and
 * the server says itself which copies go. */
static void prevent_cascade(lua_State *L, replica *self, relics_entity entity) {
    for (size_t i = 0; i < WS_COUNT(ws_type, self->types); i++) {
        const relics_type *type = WS_ARRAY(ws_type, self->types)[i].type;
        size_t count = type && relics_type_flags(type) & RELICS_CASCADE_DELETE
                           ? ws_list_neighbours(&self->heap, self->world, entity, type, RELICS_IN,
                                                &self->neighbours)
                           : 0;
        for (size_t n = 0; n < count; n++) {
            relics_entity source = WS_ARRAY(relics_entity, self->neighbours)[n];
            if (is_replicated(L, self, source)) {
                check_status(L, self, relics_remove_edge(self->world, source, type, entity));
            }
        }
    }
}

static void despawn_copy(lua_State *L, replica *self, relics_entity id) {
    relics_entity entity = local_entity(L, self, id);
    if (entity && is_resyncing(L)) {
        prevent_cascade(L, self, entity);
    }
    check_status(L, self, relics_despawn(self->world, entity));
    lua_pushvalue(L, AT_GONE);
    lua_pushinteger(L, (lua_Integer)id);
    lua_call(L, 1, 0);
}

/* A copy keeps the name of its prefab even if the client has no such prefab. An empty prefab is
 * then defined, which apply() removes again after the pass. */
static relics_entity spawn(lua_State *L, const replica *self, const char *prefab) {
    relics_entity entity = 0;
    relics_status status = relics_spawn_root(self->world, prefab, &entity);
    if (status == RELICS_ERR_UNKNOWN_NAME) {
        lua_pushboolean(L, true);
        lua_setfield(L, AT_PREFABS, prefab);
        status = relics_prefab_define(self->world, prefab, NULL, NULL, 0);
        status = status ? status : relics_spawn(self->world, prefab, NULL, 0, &entity);
    }
    check_status(L, self, status);
    return status == RELICS_OK ? entity : 0;
}

/* Entering a new copy in the Lua tables can run out of memory. Until it is entered, its id is kept
 * in the `spawning` argument, so that Mirror:removeUnlisted() can despawn it. */
static void note_spawning(lua_State *L, relics_entity entity) {
    lua_pushinteger(L, (lua_Integer)entity);
    lua_rawseti(L, AT_SPAWNING, 1);
}

static void spawn_pass(lua_State *L, replica *self, const batch_record *record) {
    if (record->kind != WS_NEW) {
        return;
    }
    if (is_resyncing(L)) {
        lua_pushboolean(L, true);
        lua_rawseti(L, AT_SEEN, (lua_Integer)record->id);
    }
    const char *prefab = lua_pushlstring(L, record->prefab, record->prefab_length);
    relics_entity entity = local_entity(L, self, record->id);
    const char *had = relics_prefab_of(self->world, entity);
    if (!relics_alive(self->world, entity) || strcmp(had ? had : "", prefab) != 0) {
        if (entity) {
            despawn_copy(L, self, record->id);
        }
        entity = spawn(L, self, *prefab ? prefab : NULL);
        note_spawning(L, entity);
        relics_lua_push_entity(L, self->world, entity);
        if (!lua_isnil(L, -1)) {
            lua_pushvalue(L, -1);
            lua_pushinteger(L, (lua_Integer)record->id);
            lua_rawset(L, AT_IDS);
        }
        lua_rawseti(L, AT_ENTITIES, (lua_Integer)record->id);
        note_spawning(L, 0);
    }
    lua_pop(L, 1);
}

/* Returns the position of a local type in the server's schema, or -1. */
static ptrdiff_t position_of(const replica *self, const relics_type *type) {
    for (size_t i = 0; i < WS_COUNT(ws_type, self->types); i++) {
        if (WS_ARRAY(ws_type, self->types)[i].type == type) {
            return (ptrdiff_t)i;
        }
    }
    return -1;
}

/* Returns the index of a batch record's first component or edge of a type, or `record->count` if it
 * has none. */
static size_t first_item(const replica *self, const batch_record *record, const relics_type *type) {
    size_t i = 0;
    while (i < record->count && (entry_of(self, &record->items[i])->type != type ||
                                 ws_lists_sources(record->items[i].tag))) {
        i++;
    }
    return i;
}

/* Removes an entity's edges of one relationship, except those that the batch record lists in the
 * order that they already have. The server sends the payloads of all the others, so store_pass()
 * links them again in order. Edges to the client's own entities stay. */
static void unlink_edges(lua_State *L, replica *self, const batch_record *record,
                         relics_entity entity, const relics_type *type) {
    size_t next = first_item(self, record, type);
    uint64_t tag = next < record->count ? record->items[next].tag : 0;
    size_t count =
        ws_list_neighbours(&self->heap, self->world, entity, type, RELICS_OUT, &self->neighbours);
    for (size_t i = 0; i < count; i++) {
        relics_entity target = WS_ARRAY(relics_entity, self->neighbours)[i], listed = 0;
        while (next < record->count && record->items[next].tag == tag &&
               !(listed = local_entity(L, self, record->items[next].target))) {
            next++;
        }
        if (listed == target) {
            next++;
        } else if (is_replicated(L, self, target)) {
            check_status(L, self, relics_remove_edge(self->world, entity, type, target));
        }
    }
}

/* Pushes what the client's unacknowledged writes hold of a component, being newer than the server's
 * value: true for all of it, a set of the names of some fields, or nil. Returns its Lua type. */
static int push_held(lua_State *L, const ws_type *entry, relics_entity id) {
    if (!entry->granted) {
        lua_pushnil(L);
        return LUA_TNIL;
    }
    lua_pushvalue(L, AT_HOLDS);
    lua_pushinteger(L, (lua_Integer)id);
    relics_lua_push_type(L, entry->type);
    lua_call(L, 2, 1);
    return lua_type(L, -1);
}

/* Removes a component, unless the client holds any of it. */
static void remove_component(lua_State *L, replica *self, const ws_type *entry, relics_entity id,
                             relics_entity entity) {
    if (push_held(L, entry, id) == LUA_TNIL) {
        check_status(L, self, relics_remove(self->world, entity, entry->type));
    }
    lua_pop(L, 1);
}

/* Removes the components, or the edges, that a WS_NEW or WS_RESHAPED batch record leaves out. */
static void prune(lua_State *L, replica *self, const batch_record *record, relics_role role) {
    relics_entity entity = record->kind == WS_NEW || record->kind == WS_RESHAPED
                               ? local_entity(L, self, record->id)
                               : 0;
    size_t count = entity ? ws_list_types(&self->heap, self->world, entity, &self->present) : 0;
    for (size_t i = 0; i < count; i++) {
        const relics_type *type = WS_ARRAY(const relics_type *, self->present)[i];
        if (relics_type_role(type) != role ||
            (role == RELICS_COMPONENT && first_item(self, record, type) < record->count)) {
            continue;
        }
        ptrdiff_t position = position_of(self, type);
        if (position >= 0 && role == RELICS_RELATIONSHIP) {
            unlink_edges(L, self, record, entity, type);
        } else if (position >= 0) {
            const ws_type *entry = WS_ARRAY(ws_type, self->types) + position;
            remove_component(L, self, entry, record->id, entity);
        }
    }
}

static void unlink_pass(lua_State *L, replica *self, const batch_record *record) {
    prune(L, self, record, RELICS_RELATIONSHIP);
}

static relics_status unpack_string(replica *self, ws_reader *in, unsigned char *to) {
    size_t length = (size_t)ws_get(in);
    const char *text = (const char *)ws_get_bytes(in, length);
    relics_string *string = NULL;
    if (!text || !to) {
        return RELICS_OK;
    }
    relics_status status =
        relics_string_create(relics_world_registry(self->world), text, length, &string);
    net_append(&self->heap, &self->strings, &string, sizeof string);
    memcpy(to, &string, sizeof string);
    return status;
}

/* Fills `self->value` from an item's bytes, and marks in `given` the local fields that it set. */
static relics_status unpack_fields(lua_State *L, replica *self, const ws_type *entry,
                                   const ws_item *item, bool *given) {
    ws_reader in = ws_read(item->bytes, item->size);
    relics_status status = RELICS_OK;
    for (size_t i = 0; i < entry->field_count && status == RELICS_OK; i++) {
        const ws_field *field = WS_ARRAY(ws_field, self->fields) + entry->first_field + i;
        unsigned char *to = field->index >= 0 ? self->value.data + field->offset : NULL;
        if (field->kind == RELICS_STRING) {
            status = unpack_string(self, &in, to);
        } else if (field->kind == RELICS_ENTITY) {
            relics_entity other = local_entity(L, self, ws_get_id(&in));
            if (to) {
                memcpy(to, &other, sizeof other);
            }
        } else {
            const unsigned char *bytes = ws_get_bytes(&in, field->size);
            if (bytes && to) {
                memcpy(to, bytes, field->size);
                *to = field->kind == RELICS_BOOL ? *to != 0 : *to;
            }
        }
        if (to) {
            given[field->index] = true;
        }
    }
    return status == RELICS_OK && (in.failed || in.at != in.end)
               ? relics_fail(relics_world_registry(self->world), RELICS_ERR_BAD_VALUE,
                             "the server sent a malformed %s", relics_type_name(entry->type))
               : status;
}

/* Stores an item, apart from the fields in what push_held() has left on top of the stack. */
static void store(lua_State *L, replica *self, const ws_item *item, relics_entity entity,
                  relics_entity target) {
    const ws_type *entry = entry_of(self, item);
    /* A copy is disabled in its own right, since the client may not have the parent that is why. */
    if (entry->type == relics_disabled(relics_world_registry(self->world))) {
        check_status(L, self, relics_disable(self->world, entity));
        return;
    }
    if (entry->has_any_fields) {
        lua_pushvalue(L, AT_UNPACK);
        relics_lua_push_entity(L, self->world, entity);
        relics_lua_push_type(L, entry->type);
        relics_lua_push_entity(L, self->world, target);
        lua_pushlstring(L, (const char *)item->bytes, item->size);
        lua_pushvalue(L, -6);
        lua_call(L, 5, 0);
        return;
    }
    bool given[RELICS_MAX_FIELDS], held[RELICS_MAX_FIELDS];
    size_t checked = 0;
    for (; lua_istable(L, -1) && checked < relics_type_field_count(entry->type); checked++) {
        const char *name = relics_type_field(entry->type, (int)checked)->name;
        held[checked] = lua_getfield(L, -1, name) != LUA_TNIL;
        lua_pop(L, 1);
    }
    ws_check_version(L, entry);
    memset(given, 0, relics_type_field_count(entry->type));
    relics_status status = unpack_fields(L, self, entry, item, given);
    for (size_t i = 0; i < checked; i++) {
        given[i] = given[i] && !held[i];
    }
    relics_value value = {entry->type, self->value.data, target, given};
    if (status == RELICS_OK) {
        /* relics_patch() keeps the fields that only the client has, but it would write a shared
         * component through to the prefab. */
        bool shared = relics_type_flags(entry->type) & RELICS_SHARED;
        status = (shared ? relics_set : relics_patch)(self->world, entity, &value, 1);
    }
    for (size_t i = 0; i < WS_COUNT(relics_string *, self->strings); i++) {
        relics_string_release(relics_world_registry(self->world),
                              WS_ARRAY(relics_string *, self->strings)[i]);
    }
    net_clear(&self->strings);
    check_status(L, self, status);
}

static void store_pass(lua_State *L, replica *self, const batch_record *record) {
    relics_entity entity = record->count ? local_entity(L, self, record->id) : 0;
    for (size_t i = 0; entity && i < record->count; i++) {
        const ws_item *item = &record->items[i];
        const ws_type *entry = entry_of(self, item);
        if (!entry->type || ws_lists_sources(item->tag) ||
            (!item->bytes && record->kind != WS_PATCH)) {
            continue;
        }
        relics_entity target = entry->relationship ? local_entity(L, self, item->target) : 0;
        if (!item->bytes) {
            remove_component(L, self, entry, record->id, entity);
        } else if (target || !entry->relationship) {
            if (push_held(L, entry, record->id) != LUA_TBOOLEAN) {
                store(L, self, item, entity, target);
            }
            lua_pop(L, 1);
        }
    }
    prune(L, self, record, RELICS_COMPONENT);
}

/* Puts a target's sources in the server's order, by unlinking and linking again each source from
 * the first that is out of order. */
static void order_sources(lua_State *L, replica *self, const ws_item *item, relics_entity target) {
    const ws_type *entry = entry_of(self, item);
    size_t count = ws_list_neighbours(&self->heap, self->world, target, entry->type, RELICS_IN,
                                      &self->neighbours);
    ws_reader in = ws_read(item->bytes, item->size);
    for (size_t next = 0; in.at < in.end && !in.failed;) {
        relics_entity source = local_entity(L, self, ws_get_id(&in));
        if (!source || !relics_has_edge(self->world, source, entry->type, target)) {
            continue;
        }
        while (next < count && WS_ARRAY(relics_entity, self->neighbours)[next] != source) {
            next++;
        }
        if (next < count) {
            next++;
            continue;
        }
        lua_pushvalue(L, AT_RELINK);
        relics_lua_push_entity(L, self->world, source);
        relics_lua_push_type(L, entry->type);
        relics_lua_push_entity(L, self->world, target);
        lua_call(L, 3, 0);
    }
}

static void finish_pass(lua_State *L, replica *self, const batch_record *record) {
    if (record->kind == WS_GONE) {
        despawn_copy(L, self, record->id);
    }
    for (size_t i = 0; i < record->count; i++) {
        const ws_item *item = &record->items[i];
        const ws_type *entry = entry_of(self, item);
        if (ws_lists_sources(item->tag) && item->bytes && entry->type && entry->relationship) {
            order_sources(L, self, item, local_entity(L, self, record->id));
        }
    }
}

static void run_pass(lua_State *L, replica *self, ws_reader in,
                     void (*pass)(lua_State *, replica *, const batch_record *)) {
    batch_record record;
    while (in.at < in.end && read_record(self, &in, &record)) {
        pass(L, self, &record);
    }
}

static int apply(lua_State *L) {
    size_t size;
    const char *body = net_check_text(L, AT_BODY, &size);
    net_check_table(L, AT_ENTITIES);
    net_check_table(L, AT_IDS);
    net_check_table(L, AT_SPAWNING);
    for (int index = AT_UNPACK; index <= AT_RELINK; index++) {
        net_check_function(L, index);
    }
    lua_settop(L, AT_PREFABS - 1);
    lua_newtable(L);
    lua_pushnil(L);

    replica *self = lua_touserdata(L, 1);
    bool reshapes = false;
    lua_Integer count = 0;
    for (ws_reader in = ws_read(body, size); in.at < in.end; count++) {
        batch_record record;
        if (!read_record(self, &in, &record)) {
            return 0;
        }
        reshapes |= record.kind != WS_PATCH;
        for (size_t i = 0; i < record.count; i++) {
            reshapes |= ws_lists_sources(record.items[i].tag);
        }
    }
    if (reshapes) {
        run_pass(L, self, ws_read(body, size), spawn_pass);
        for (lua_pushnil(L); lua_next(L, AT_PREFABS); lua_pop(L, 1)) {
            relics_prefab_remove(self->world, lua_tostring(L, -2));
        }
        run_pass(L, self, ws_read(body, size), unlink_pass);
    }
    run_pass(L, self, ws_read(body, size), store_pass);
    if (reshapes) {
        run_pass(L, self, ws_read(body, size), finish_pass);
    }
    ws_check_memory(L, self->present.failed || self->neighbours.failed);
    lua_pushinteger(L, count);
    lua_pushvalue(L, AT_REFUSAL);
    return 2;
}

static int replica_apply(lua_State *L) {
    return ws_run(L, apply, ws_check_object(L, 1, REPLICA), NULL);
}

static void free_replica(void *object) {
    replica *self = object;
    if (self->world) {
        relics_world_release(self->world);
    }
    net_buffer *buffers[] = {&self->types,   &self->fields,  &self->items,     &self->value,
                             &self->strings, &self->present, &self->neighbours};
    for (size_t i = 0; i < sizeof buffers / sizeof *buffers; i++) {
        net_free(&self->heap, buffers[i]);
    }
}

static relics_kind check_kind(lua_State *L, int index) {
    const char *name = net_check_text(L, index, NULL);
    relics_kind kind = RELICS_F64;
    while (kind < RELICS_ANY && strcmp(relics_kind_name(kind), name) != 0) {
        kind++;
    }
    net_expect(L, !strcmp(relics_kind_name(kind), name), "a kind of field");
    return kind;
}

/* Reads one field of the server's layout, which is on top of the stack. The field is copied only if
 * the local type has one of the same name, kind and length. */
static ws_field read_field(lua_State *L, const relics_type *type, lua_Integer first) {
    lua_rawgeti(L, -1, first);
    lua_rawgeti(L, -2, first + 1);
    lua_rawgeti(L, -3, first + 2);
    const char *name = net_check_text(L, -3, NULL);
    size_t count = net_check_size(L, -1, RELICS_MAX_ELEMENTS);
    ws_field field = {.kind = check_kind(L, -2), .index = -1};
    field.size = (uint32_t)(relics_kind_size(field.kind) * (count ? count : 1));
    int index = type ? relics_type_field_index(type, name) : -1;
    const relics_field *own = index >= 0 ? relics_type_field(type, index) : NULL;
    if (own && own->kind == field.kind && own->count == count) {
        field.index = index;
        field.offset = own->offset;
    }
    lua_pop(L, 3);
    return field;
}

/* Appends the server's type that the Lua table on top of the stack describes. */
static void add_type(lua_State *L, replica *self) {
    ws_type entry = {.first_field = WS_COUNT(ws_field, self->fields)};
    lua_getfield(L, -1, "relationship");
    lua_getfield(L, -2, "granted");
    entry.type = lua_getfield(L, -3, "type") == LUA_TNIL ? NULL : relics_lua_check_type(L, -1);
    entry.version = entry.type ? relics_type_version(entry.type) : 0;
    entry.relationship = lua_toboolean(L, -3);
    entry.granted = lua_toboolean(L, -2);
    net_expect(L, lua_getfield(L, -4, "layout") == LUA_TTABLE, "a layout");
    entry.field_count = lua_rawlen(L, -1) / 3;
    net_expect(L, entry.field_count <= RELICS_MAX_FIELDS, "fewer fields");
    for (size_t i = 0; i < entry.field_count; i++) {
        ws_field field = read_field(L, entry.type, 3 * (lua_Integer)i + 1);
        entry.has_any_fields |= field.kind == RELICS_ANY;
        net_append(&self->heap, &self->fields, &field, sizeof field);
    }
    net_append(&self->heap, &self->types, &entry, sizeof entry);
    net_reserve(&self->heap, &self->value, entry.type ? relics_type_size(entry.type) : 0);
    lua_pop(L, 4);
}

int ws_new_replica(lua_State *L) {
    static const luaL_Reg methods[] = {{"apply", replica_apply}, {NULL, NULL}};
    net_check_table(L, 2);
    replica *self = ws_new_object(L, sizeof *self, REPLICA, methods, free_replica);
    self->heap = net_heap_of(L);
    self->world = relics_lua_check_world(L, 1);
    relics_world_retain(self->world);
    for (lua_Integer i = 1; lua_rawgeti(L, 2, i) == LUA_TTABLE; i++) {
        add_type(L, self);
        lua_pop(L, 1);
    }
    lua_pop(L, 1);
    net_reserve(&self->heap, &self->strings, RELICS_MAX_FIELDS * sizeof(relics_string *));
    ws_check_memory(L, self->types.failed || self->fields.failed || self->value.failed ||
                           self->strings.failed);
    return 1;
}
