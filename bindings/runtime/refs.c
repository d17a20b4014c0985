/* Lua values that the core refers to. The core cannot store a Lua value, so it stores an `any`
 * reference: a reference-counted index into a Lua table that holds the value. Temporary references
 * are those made for one call; the world keeps them on a stack, so that an error cannot leak them.
 * The deep copy that templates need is here too. */
#include "bindings/runtime/arrays.h"
#include "bindings/runtime/instances.h"
#include "bindings/runtime/world.h"

uint32_t rlua_hold_in(lua_State *L, rl_heap *heap, rl_any_pool *pool, int index) {
    /* The Lua table is written before the index is taken, because writing it can raise. */
    uint32_t next = pool->free ? pool->free : pool->counts.count + !pool->counts.count;
    lua_pushvalue(L, index);
    lua_rawseti(L, -2, next);
    if (!rl_any_pool_take(heap, pool)) {
        lua_pushnil(L);
        lua_rawseti(L, -2, next);
        rlua_raise(L, rl_no_memory(rlua_state_of(L)->registry));
    }
    lua_pop(L, 1);
    return next;
}

/* As rlua_core(), but it never commits, and so runs no script. */
static relics_world *open_core(lua_State *L, rlua_world *world) {
    return rlua_is_open(world) ? world->core : rlua_core_slow(L, world);
}

relics_any rlua_hold(lua_State *L, rlua_world *world, int index) {
    if (lua_isnoneornil(L, index)) {
        return 0;
    }
    index = lua_absindex(L, index);
    relics_world *core = open_core(L, world);
    rlua_push_from(L, world->ref_stack, RLUA_WORLD_HELD);
    return rlua_hold_in(L, &core->heap, &core->anys, index);
}

relics_any rlua_hold_unlimited(lua_State *L, rlua_world *world, int index) {
    index = lua_absindex(L, index);
    relics_world *core = open_core(L, world);
    /* A copy of the heap is used, because a limit bypass would stay in force after an error. */
    rl_heap unlimited = core->heap;
    unlimited.limit = 0;
    rlua_push_from(L, world->ref_stack, RLUA_WORLD_HELD);
    relics_any any = rlua_hold_in(L, &unlimited, &core->anys, index);
    core->heap.bytes = unlimited.bytes;
    return any;
}

void rlua_push_held(lua_State *L, const rlua_world *world, relics_any any) {
    lua_State *ref_stack = any & RL_ANY_STATIC ? world->state->ref_stack : world->ref_stack;
    lua_rawgeti(ref_stack, any & RL_ANY_STATIC ? RLUA_STATE_DEFAULTS : RLUA_WORLD_HELD,
                any & RL_ANY_INDEX);
    lua_xmove(ref_stack, L, 1);
}

bool rlua_is_plain_table(lua_State *L, int index) {
    if (!lua_istable(L, index)) {
        return false;
    }
    if (!lua_getmetatable(L, index)) {
        return !rlua_name_of_class(L, index);
    }
    lua_pop(L, 1);
    return rlua_class_of_instance(L, index) != NULL;
}

/* Replaces the Lua table on top of the stack with its copy in `copies`. A table met for the first
 * time gets an empty copy, and joins the worklist to be filled in. */
static void replace_with_copy(lua_State *L, int copies, int worklist, lua_Integer *count) {
    lua_pushvalue(L, -1);
    if (lua_rawget(L, copies) == LUA_TNIL) {
        lua_pop(L, 1);
        lua_newtable(L);
        if (lua_getmetatable(L, -2)) {
            rlua_set_class(L);
        }
        lua_pushvalue(L, -2);
        lua_pushvalue(L, -2);
        lua_rawset(L, copies);
        lua_pushvalue(L, -2);
        lua_rawseti(L, worklist, ++*count);
    }
    lua_replace(L, -2);
}

/* Replaces a handle on top of the stack with that of the entity to which `ids` maps it, if any. */
static void map_handle(lua_State *L, rlua_world *world, const rl_map *ids) {
    const rlua_entity *entity = ids ? rlua_test(L, -1, RLUA_ENTITY) : NULL;
    relics_entity id = entity && entity->world == world ? rl_map_get(ids, entity->live_id) : 0;
    if (id) {
        rlua_push_handle(L, world, id);
        lua_replace(L, -2);
    }
}

void rlua_deep_copy(lua_State *L) {
    rlua_deep_copy_mapped(L, NULL, NULL);
}

void rlua_deep_copy_mapped(lua_State *L, rlua_world *world, const rl_map *ids) {
    luaL_checkstack(L, 16, NULL);
    if (!rlua_is_plain_table(L, -1)) {
        map_handle(L, world, ids);
        return;
    }
    int root = lua_gettop(L);
    int arrays = root + 1;
    int copies = root + 2;
    int worklist = root + 3;
    int from = root + 4;
    int to = root + 5;
    lua_Integer count = 0;
    rlua_push_arrays(L);
    lua_newtable(L);
    lua_newtable(L);
    lua_pushvalue(L, root);
    replace_with_copy(L, copies, worklist, &count);
    lua_replace(L, root);
    while (count) {
        lua_settop(L, worklist);
        lua_rawgeti(L, worklist, count--);
        lua_pushvalue(L, from);
        lua_rawget(L, copies);
        if (rlua_has_array_mark(L, arrays, from)) {
            rlua_set_array_mark(L, arrays, to);
        }
        for (lua_pushnil(L); lua_next(L, from);) {
            if (rlua_is_plain_table(L, -1)) {
                replace_with_copy(L, copies, worklist, &count);
            }
            map_handle(L, world, ids);
            lua_pushvalue(L, -2);
            map_handle(L, world, ids);
            lua_insert(L, -2);
            lua_rawset(L, to);
        }
    }
    lua_settop(L, root);
}

static rlua_temp_ref *new_temp_ref(lua_State *L, rlua_world *world) {
    relics_world *core = open_core(L, world);
    if (!RL_PUSH(&core->heap, world->temp_refs, (rlua_temp_ref){0})) {
        rlua_raise(L, rl_no_memory(core->registry));
    }
    return &world->temp_refs.items[world->temp_refs.count - 1];
}

relics_string *rlua_temp_string(lua_State *L, rlua_world *world, int index) {
    rlua_temp_ref *temp_ref = new_temp_ref(L, world);
    size_t length;
    const char *text = lua_tolstring(L, index, &length);
    rlua_ok(L, relics_string_create(world->core->registry, text, length, &temp_ref->string));
    return temp_ref->string;
}

relics_any rlua_temp_any(lua_State *L, rlua_world *world, int index) {
    rlua_temp_ref *temp_ref = new_temp_ref(L, world);
    temp_ref->any = rlua_hold(L, world, index);
    return temp_ref->any;
}

uint32_t rlua_temp_refs_begin(rlua_world *world) {
    if (world->temp_refs.count && !rl_scope_depth(world->core)) {
        rlua_temp_refs_end(world, 0);
    }
    return world->temp_refs.count;
}

void rlua_temp_refs_end(rlua_world *world, uint32_t mark) {
    while (world->temp_refs.count > mark) {
        const rlua_temp_ref *temp_ref = &world->temp_refs.items[--world->temp_refs.count];
        relics_string_release(world->core->registry, temp_ref->string);
        rl_any_release(world->core, temp_ref->any);
    }
}
