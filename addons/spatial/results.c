/* Turning what a search has found into a Lua array. Whenever Lua allocates, a finalizer can change
 * the tree, so hits are copied to the C stack or to a userdata before any is pushed. */
#include "lookups.h"

#define HIT_BITS 9 /* an entity's id leaves room for them */
#define STACK_HITS (1 << HIT_BITS)
#define HITS_TO_KEEP_HANDLES 2 /* for each member, since the last build */

/* Whether an id is that of an entity whose despawn is staged, or has happened since the search. */
static bool is_dead(const spatial_set *set, spatial_id id) {
    return spatial_class_of(set)->of_entities && !relics_alive(set->object.world, id);
}

/* Few are ever dead, and asking first would wait on cache misses that overlap with others while
 * the entities are pushed. */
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
        if (is_dead(set, ids[i])) {
            lua_pop(L, 1);
            return false;
        }
    }
    return true;
}

void spatial_push_sorted(lua_State *L, const spatial_set *set, spatial_id *ids, size_t count) {
    spatial_sort(ids, ids + count, count);
    while (!spatial_push_living(L, set, ids, count)) {
        size_t alive = 0;
        for (size_t i = 0; i < count; i++) {
            ids[alive] = ids[i];
            alive += !is_dead(set, ids[i]);
        }
        count = alive;
    }
}

/* Neighbours in space are scattered over the world's tables of slots and handles, and a hit costs a
 * cache miss in each. So a tree that is searched a lot keeps its entities' handles in its own
 * order, as they are first found. This pushes that table, unless the set changes in the making of
 * it. */
static bool push_handles(lua_State *L, spatial_set *set) {
    if (!set->has_handles) {
        uint64_t edition = set->edition;
        lua_createtable(L, set->tree.loose < INT32_MAX ? (int)set->tree.loose : 0, 0);
        spatial_recheck(L, set);
        if (set->edition != edition) {
            lua_pop(L, 1);
            return false;
        }
        lua_setiuservalue(L, 1, SPATIAL_KEPT_HANDLES);
        set->has_handles = true;
    }
    lua_getiuservalue(L, 1, SPATIAL_KEPT_HANDLES);
    return true;
}

/* As spatial_push_sorted(), for up to STACK_HITS entities at these indices, with the table of
 * handles on top of the stack. Only a loose point can change its entity before the next build. */
static void push_recalled(lua_State *L, const spatial_set *set, const uint32_t *indices,
                          spatial_id *ids, size_t count) {
    relics_world *world = set->object.world;
    bool all_alive = !relics_world_despawning(world);
    uint32_t loose = set->tree.loose;
    size_t alive = 0;
    for (size_t i = 0; i < count; i++) {
        spatial_id id = ids[i];
        ids[alive] = id << HIT_BITS | i;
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
            if (key <= loose) {
                lua_pushvalue(L, -1);
                lua_rawseti(L, handles, key);
            }
        }
        lua_rawseti(L, handles + 1, (lua_Integer)++length);
    }
}

static void push_hits(lua_State *L, spatial_set *set, const uint32_t *indices, spatial_id *ids,
                      size_t count) {
    for (size_t i = 0; i < count; i++) {
        ids[i] = set->tree.points.items[indices[i]].id;
    }
    bool can_recall = spatial_class_of(set)->of_entities && count <= STACK_HITS;
    set->served += can_recall ? count : 0;
    if (can_recall && set->served > (uint64_t)set->members * HITS_TO_KEEP_HANDLES &&
        push_handles(L, set)) {
        push_recalled(L, set, indices, ids, count);
    } else {
        spatial_push_sorted(L, set, ids, count);
    }
}

static size_t list_members(const spatial_set *set, uint32_t *indices, size_t capacity) {
    size_t count = 0;
    for (uint32_t i = 0; i < set->tree.points.count && count < capacity; i++) {
        indices[count] = i;
        count += set->tree.points.items[i].id != 0;
    }
    return count < capacity ? count : set->members;
}

void spatial_push_region(lua_State *L, spatial_set *set, const spatial_region *region) {
    spatial_id few_ids[2 * STACK_HITS], *ids = few_ids;
    uint32_t few_indices[STACK_HITS], *indices = few_indices;
    for (size_t capacity = STACK_HITS;; spatial_recheck(L, set)) {
        spatial_catch_up(L, set, false);
        size_t count = region ? spatial_find(&set->tree, region, indices, capacity)
                              : list_members(set, indices, capacity);
        if (count <= capacity) {
            push_hits(L, set, indices, ids, count);
            return;
        }
        capacity = count + count / 8;
        lua_settop(L, 1);
        ids = lua_newuserdatauv(L, capacity * (2 * sizeof *ids + sizeof *indices), 0);
        indices = (uint32_t *)(ids + 2 * capacity);
    }
}
