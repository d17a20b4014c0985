/* The Lua module relics.addons.websocket.native, and what its kinds of userdata share: their
 * lifetime, their protection against re-entry, and helpers that list entities and types. */
#include "sync.h"

int addon_open_websocket(lua_State *L);

void ws_check_memory(lua_State *L, bool failed) {
    if (failed) {
        relics_lua_error(L, RELICS_ERR_NO_MEMORY, "out of memory while replicating");
    }
}

void ws_check_version(lua_State *L, const ws_type *entry) {
    if (relics_type_version(entry->type) != entry->version) {
        relics_lua_error(L, RELICS_ERR_CONFLICT, "%s was declared anew while it was replicated",
                         relics_type_name(entry->type));
    }
}

void ws_close(ws_object *object) {
    if (object->busy) {
        object->close_pending = true;
    } else if (object->free) {
        object->free(object);
        object->free = NULL;
    }
}

static int close_object(lua_State *L) {
    ws_close(net_check_object(L, 1, lua_tostring(L, lua_upvalueindex(1))));
    return 0;
}

static void end_work(ws_object *object, bool failed) {
    object->busy = false;
    if (failed || object->close_pending) {
        ws_close(object);
    }
}

int ws_run(lua_State *L, lua_CFunction work, ws_object *first, ws_object *second) {
    int count = lua_gettop(L);
    net_expect(L, count < LUA_MINSTACK, "fewer arguments");
    lua_pushcfunction(L, work);
    for (int i = 1; i <= count; i++) {
        lua_pushvalue(L, i);
    }
    second = second ? second : first;
    first->busy = second->busy = true;
    bool failed = lua_pcall(L, count, LUA_MULTRET, 0) != LUA_OK;
    end_work(first, failed);
    end_work(second, failed);
    return failed ? lua_error(L) : lua_gettop(L) - count;
}

void *ws_new_object(lua_State *L, size_t size, const char *name, const luaL_Reg *methods,
                    void (*free)(void *object)) {
    ws_object *object = memset(lua_newuserdatauv(L, size, 4), 0, size);
    if (luaL_getmetatable(L, name) == LUA_TNIL) {
        lua_pop(L, 1);
        lua_newtable(L);
        lua_pushboolean(L, false);
        lua_setfield(L, -2, "__metatable");
        lua_newtable(L);
        luaL_setfuncs(L, methods, 0);
        lua_pushstring(L, name);
        lua_pushcclosure(L, close_object, 1);
        lua_pushvalue(L, -1);
        lua_setfield(L, -4, "__gc");
        lua_setfield(L, -2, "close");
        lua_setfield(L, -2, "__index");
        /* The metatable is registered last, in case memory runs out before it is complete. */
        lua_pushvalue(L, -1);
        lua_setfield(L, LUA_REGISTRYINDEX, name);
    }
    lua_setmetatable(L, -2);
    object->free = free;
    return object;
}

void *ws_check_object(lua_State *L, int index, const char *name) {
    ws_object *object = net_check_object(L, index, name);
    if (!object->free) {
        relics_lua_error(L, RELICS_ERR_CLOSED, "the %s is closed", name);
    } else if (object->busy) {
        relics_lua_error(L, RELICS_ERR_BUSY, "the %s is at work", name);
    }
    return object;
}

void ws_list_slots(const net_heap *heap, const relics_world *world, net_buffer *slots) {
    net_clear(slots);
    size_t left = relics_world_count(world);
    for (uint32_t slot = 0; left && slot < UINT32_MAX; slot++) {
        if (relics_entity_in(world, slot)) {
            net_append(heap, slots, &slot, sizeof slot);
            left--;
        }
    }
}

size_t ws_list_types(const net_heap *heap, const relics_world *world, relics_entity entity,
                     net_buffer *out) {
    for (;;) {
        size_t capacity = out->capacity / sizeof(relics_type *);
        size_t count =
            relics_types_of(world, entity, WS_ARRAY(const relics_type *, *out), capacity);
        if (count <= capacity) {
            return count;
        }
        if (!net_reserve(heap, out, count * sizeof(relics_type *))) {
            return 0;
        }
    }
}

size_t ws_list_neighbours(const net_heap *heap, const relics_world *world, relics_entity entity,
                          const relics_type *type, relics_direction direction, net_buffer *out) {
    for (;;) {
        size_t capacity = out->capacity / sizeof entity;
        size_t count = relics_neighbours(world, entity, type, direction,
                                         WS_ARRAY(relics_entity, *out), capacity);
        if (count <= capacity) {
            return count;
        }
        if (!net_reserve(heap, out, count * sizeof entity)) {
            return 0;
        }
    }
}

static int native_generation(lua_State *L) {
    const relics_registry *registry = relics_lua_registry(L);
    const relics_type *type;
    lua_Integer sum = 0;
    for (size_t i = 0; (type = relics_type_at(registry, i)); i++) {
        sum += 1 + (lua_Integer)relics_type_version(type);
    }
    lua_pushinteger(L, sum);
    return 1;
}

static int native_layout(lua_State *L) {
    const relics_type *type = relics_lua_check_type(L, 1);
    lua_newtable(L);
    /* The count is read each time, because a finalizer can declare the type anew. */
    for (int i = 0; (size_t)i < relics_type_field_count(type); i++) {
        relics_field field = *relics_type_field(type, i);
        lua_pushstring(L, field.name);
        lua_rawseti(L, -2, 3 * i + 1);
        lua_pushstring(L, relics_kind_name(field.kind));
        lua_rawseti(L, -2, 3 * i + 2);
        lua_pushinteger(L, field.count);
        lua_rawseti(L, -2, 3 * i + 3);
    }
    return 1;
}

static int native_spawn_root(lua_State *L) {
    size_t size;
    const char *prefab = net_check_text(L, 2, &size);
    relics_entity entity;
    relics_status status = relics_spawn_root(relics_lua_check_world(L, 1), prefab, &entity);
    if (status != RELICS_OK) {
        return relics_lua_raise(L, status);
    }
    lua_pushinteger(L, (lua_Integer)entity);
    return 1;
}

int addon_open_websocket(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"catalog", ws_new_catalog},
        {"generation", native_generation},
        {"layout", native_layout},
        {"spawnRoot", native_spawn_root},
        {"replica", ws_new_replica},
        {"clientView", ws_new_client_view},
        {"walk", ws_new_walk},
        {"unpack", ws_unpack},
        {NULL, NULL},
    };
    luaL_newlib(L, functions);
    lua_getfield(L, LUA_REGISTRYINDEX, "relics.classes");
    lua_setfield(L, -2, "classes");
    lua_pushinteger(L, WS_SHORT_VALUE);
    lua_setfield(L, -2, "SHORT_VALUE");
    lua_pushinteger(L, WS_MAX_DEPTH);
    lua_setfield(L, -2, "MAX_DEPTH");
    return 1;
}
