/* Turns the hits of a search into a Lua array, sorted by id and without dead entities.
 *
 * Whenever Lua allocates, a finalizer can change the tree, so hits are copied to the C stack or to
 * a userdata before any is pushed. */
#include "lookups.h"

#define HIT_BITS 9 /* An entity id can be shifted left by this much without loss. */
#define STACK_HITS (1 << HIT_BITS)
/* Hits for each member, since the last build, after which handles are cached. */
#define HITS_BEFORE_CACHING 2

void spatial_push_member(lua_State *L, const spatial_set *set, spatial_id id) {
    if (spatial_class_of(set)->of_entities) {
        relics_lua_push_entity(L, set->object.world, id);
    } else {
        lua_pushinteger(L, (lua_Integer)id);
    }
}

/* Liveness is checked after pushing. Few entities are ever dead, and checking first would wait for
 * each cache miss in turn, whereas the misses overlap while entities are pushed. */
bool spatial_push_living(lua_State *L, const spatial_set *set, const spatial_id *ids,
                         size_t count) {
    if (!spatial_class_of(set)->of_entities) {
        lua_createtable(L, count < INT32_MAX ? (int)count : 0, 0);
        for (size_t i = 0; i < count; i++) {
            lua_pushinteger(L, (lua_Integer)ids[i]);
            lua_rawseti(L, -2, (lua_Integer)i + 1);
        }
        return true;
    }
    relics_lua_push_entities(L, set->object.world, ids, count);
    spatial_recheck(L, set);
    for (size_t i = 0; i < count; i++) {
        if (spatial_is_dead(set, ids[i])) {
            lua_pop(L, 1);
            return false;
        }
    }
    return true;
}

void spatial_push_sorted(lua_State *L, const spatial_set *set, spatial_filter *filter,
                         spatial_id *ids, size_t count) {
    spatial_sort(ids, ids + count, count);
    if (filter) {
        count = spatial_keep_passing(L, set, filter, ids, count);
    }
    while (!spatial_push_living(L, set, ids, count)) {
        size_t alive = 0;
        for (size_t i = 0; i < count; i++) {
            ids[alive] = ids[i];
            alive += !spatial_is_dead(set, ids[i]);
        }
        count = alive;
    }
}

/* Pushes the handle cache: a Lua table from point number to entity handle, filled as entities are
 * first found. Returns false, and pushes nothing, if a finalizer changed the set while the Lua
 * table was being made.
 *
 * Neighbours in space are scattered over the world's entity records and handles, so a hit costs a
 * cache miss in each. A tree that is searched a lot avoids both by keeping handles in its own
 * order. */
static bool push_handle_cache(lua_State *L, spatial_set *set) {
    if (!set->has_handle_cache) {
        uint64_t revision = set->revision;
        lua_createtable(L, set->tree.first_loose < INT32_MAX ? (int)set->tree.first_loose : 0, 0);
        spatial_recheck(L, set);
        if (set->revision != revision) {
            lua_pop(L, 1);
            return false;
        }
        lua_setiuservalue(L, 1, SPATIAL_USER_VALUE_HANDLES);
        set->has_handle_cache = true;
    }
    lua_getiuservalue(L, 1, SPATIAL_USER_VALUE_HANDLES);
    return true;
}

/* As spatial_push_sorted(), but for up to STACK_HITS entities whose points are at `indices`, with
 * the handle cache on top of the stack. Loose points are not cached, because a loose point's number
 * can pass to another entity before the next build. */
static void push_cached(lua_State *L, const spatial_set *set, const uint32_t *indices,
                        spatial_id *ids, size_t count) {
    relics_world *world = set->object.world;
    bool all_alive = !relics_world_despawning(world);
    uint32_t first_loose = set->tree.first_loose;
    size_t alive = 0;
    for (size_t i = 0; i < count; i++) {
        spatial_id id = ids[i];
        ids[alive] = id << HIT_BITS | i; /* The low bits find the hit again after sorting. */
        alive += all_alive || relics_alive(world, id);
    }
    spatial_sort(ids, ids + alive, alive);

    int handles = lua_gettop(L);
    lua_createtable(L, (int)alive, 0);
    for (size_t i = 0, length = 0; i < alive; i++) {
        lua_Integer key = (lua_Integer)indices[ids[i] % STACK_HITS] + 1;
        if (lua_rawgeti(L, handles, key) == LUA_TNIL) {
            lua_pop(L, 1);
            spatial_recheck(L, set);
            relics_lua_push_entity(L, world, ids[i] >> HIT_BITS);
            if (lua_isnil(L, -1)) {
                lua_pop(L, 1);
                continue;
            }
            if (key <= first_loose) {
                lua_pushvalue(L, -1);
                lua_rawseti(L, handles, key);
            }
        }
        lua_rawseti(L, handles + 1, (lua_Integer)++length);
    }
}

/* Pushes the array for `count` hits. `ids` must have room for twice as many. */
static void push_hits(lua_State *L, spatial_set *set, const uint32_t *indices, spatial_id *ids,
                      size_t count) {
    bool can_cache = spatial_class_of(set)->of_entities && count <= STACK_HITS;
    set->hit_count += can_cache ? count : 0;
    if (can_cache && set->hit_count > (uint64_t)set->members * HITS_BEFORE_CACHING &&
        push_handle_cache(L, set)) {
        push_cached(L, set, indices, ids, count);
    } else {
        spatial_push_sorted(L, set, NULL, ids, count);
    }
}

void spatial_push_region(lua_State *L, spatial_set *set, const spatial_region *region, int filter) {
    int top = lua_gettop(L);
    spatial_filter test;
    bool has_filter = filter <= top && spatial_has_filter(L, filter);
    if (has_filter) {
        test = spatial_check_filter(L, set, filter);
    }
    spatial_id few_ids[2 * STACK_HITS], *ids = few_ids;
    uint32_t few_indices[STACK_HITS], *indices = few_indices;
    for (size_t capacity = STACK_HITS;; spatial_recheck(L, set)) {
        spatial_catch_up(L, set, SPATIAL_NEED_RANGES);
        size_t count = spatial_set_find(set, region, &(spatial_hits){indices, ids, capacity});
        if (count <= capacity && has_filter) {
            spatial_push_sorted(L, set, &test, ids, count);
            return;
        }
        if (count <= capacity) {
            push_hits(L, set, indices, ids, count);
            return;
        }
        capacity = count + count / 8;
        lua_settop(L, top);
        ids = lua_newuserdatauv(L, capacity * (2 * sizeof *ids + sizeof *indices), 0);
        indices = (uint32_t *)(ids + 2 * capacity);
    }
}
