/* The part of a grid that must be quick or needs a tracker: finding the cell of a position,
 * reporting the chunks that have changed, and the common case of reading and writing a cell. */
#include "block.h"

#include <math.h>

#define AXES 3
#define MAX_SIDE 4096 /* of a chunk, in tiles */

enum { KEPT_SLOTS = ADDON_KEPT_WORLD + 1 }; /* a table that cells.lua maintains */

int addon_open_tilegrid(lua_State *L);

typedef struct locator {
    addon_object object;
    const relics_type *metadata;
    relics_tracker *tracker;
    relics_changes changes; /* those still to be reported */
    double tile_size;
    int32_t sizes[AXES]; /* of a chunk */
} locator;

typedef struct spot {
    int32_t chunk[AXES], tile[AXES];
    uint32_t cell;
} spot;

static void locator_free(void *object) {
    const locator *grid = object;
    if (grid->tracker) {
        relics_tracker_destroy(grid->tracker);
    }
}

static const addon_class locator_class = {"tile grid", sizeof(locator), locator_free};

/* Finds the position that starts at argument 2. It is false beyond the range of chunks. */
static inline bool find_spot(lua_State *L, const locator *grid, int axes, spot *found) {
    static const char *const names[AXES] = {"x", "y", "z"};
    bool in_range = true;
    *found = (spot){0};
    for (int axis = axes - 1; axis >= 0; axis--) {
        double at = addon_check_number(L, 2 + axis, names[axis]), tiles = at / grid->tile_size;
        int64_t size = grid->sizes[axis], reach = size << 31;
        if (!(tiles >= (double)-reach && tiles < (double)reach)) {
            if (!isfinite(at)) {
                relics_lua_error(L, RELICS_ERR_BAD_ARGUMENT, "%s must be finite, got %f",
                                 names[axis], at);
            }
            in_range = false;
            continue;
        }
        /* It rounds down without a branch, even where a negative quotient has underflowed. */
        int64_t whole = (int64_t)tiles;
        whole -= (tiles < (double)whole) | ((at < 0) & (tiles == 0));
        found->chunk[axis] = (int32_t)((whole + reach) / size + INT32_MIN);
        found->tile[axis] = (int32_t)((whole + reach) % size);
        found->cell = found->cell * (uint32_t)size + (uint32_t)found->tile[axis];
    }
    return in_range;
}

/* The key of a 3D chunk is a string, so pushing it can run a finalizer. */
static inline void push_key(lua_State *L, const int32_t *chunk, int axes) {
    if (axes == 2) {
        /* An odd factor keeps keys distinct, and spreads them over a Lua table's hash. */
        lua_Unsigned both = (lua_Unsigned)(uint32_t)chunk[0] << 32 | (uint32_t)chunk[1];
        lua_pushinteger(L, (lua_Integer)(both * 0x9e3779b97f4a7c15U));
    } else {
        lua_pushlstring(L, (const char *)chunk, AXES * sizeof *chunk);
    }
}

/* locator:key(x, y, [z]) -> the key of a chunk */
static int locator_key(lua_State *L) {
    int32_t chunk[AXES] = {0};
    int axes = lua_isnoneornil(L, 4) ? 2 : 3;
    for (int axis = 0; axis < axes; axis++) {
        chunk[axis] = (int32_t)addon_check_integer(L, 2 + axis, "a place", INT32_MIN, INT32_MAX);
    }
    push_key(L, chunk, axes);
    return 1;
}

/* locator:locate(x, y, [z]) -> cell, chunk x, y, z, tile x, y, z; or nil beyond the range */
static int locator_locate(lua_State *L) {
    const locator *grid = addon_check(L, 1, &locator_class);
    int axes = lua_isnoneornil(L, 4) ? 2 : 3;
    spot found;
    if (!find_spot(L, grid, axes, &found)) {
        return 0;
    }
    lua_pushinteger(L, found.cell);
    for (int i = 0; i < 2 * AXES; i++) {
        if (i % AXES < axes) {
            lua_pushinteger(L, (i < AXES ? found.chunk : found.tile)[i % AXES]);
        } else {
            lua_pushnil(L);
        }
    }
    return 1 + 2 * AXES;
}

/* Skips the changes that concern no chunk, and returns whether any are left. */
static bool has_changes(lua_State *L, int index, locator *grid) {
    const relics_world *world = grid->object.world;
    for (relics_changes *left = &grid->changes; !left->everything; left->slots++, left->count--) {
        if (left->count == 0) {
            *left = relics_tracker_poll(grid->tracker);
            if (left->everything || left->count == 0) {
                return left->everything;
            }
        }
        lua_getiuservalue(L, index, KEPT_SLOTS);
        bool was_chunk = lua_rawgeti(L, -1, left->slots[0]) != LUA_TNIL;
        lua_pop(L, 2);
        if (was_chunk ||
            relics_has(world, relics_entity_in(world, left->slots[0]), grid->metadata)) {
            break;
        }
    }
    return true;
}

/* locator:nextChange() -> true for everything; or a slot and its entity, if any; or nil */
static int locator_next_change(lua_State *L) {
    locator *grid = addon_check(L, 1, &locator_class);
    if (!has_changes(L, 1, grid)) {
        return 0;
    }
    if (grid->changes.everything) {
        grid->changes = (relics_changes){0};
        lua_pushboolean(L, true);
        return 1;
    }
    uint32_t slot = *grid->changes.slots++;
    grid->changes.count--;
    lua_pushinteger(L, slot);
    relics_lua_push_entity(L, grid->object.world, relics_entity_in(grid->object.world, slot));
    return 2;
}

/* locator:reset() makes the next change be everything. */
static int locator_reset(lua_State *L) {
    locator *grid = addon_check(L, 1, &locator_class);
    grid->changes = (relics_changes){.everything = true};
    return 0;
}

/* locator:slotOf(entity) -> slot */
static int locator_slot_of(lua_State *L) {
    const locator *grid = addon_check(L, 1, &locator_class);
    lua_pushinteger(L, relics_slot_of(relics_lua_check_entity(L, 2, grid->object.world)));
    return 1;
}

/* A grid's own methods for single cells deal with the ordinary case, and leave any other to the
 * general method. They take a position, a layer's name unless they are for a surface, and then a
 * value to write or a fallback. Their upvalues spare them from checking and fetching the rest. */
enum { UP_LOCATOR = 1, UP_GRID, UP_GENERAL, UP_GROUPS, UP_IDS, UP_SURFACE, UP_DEFAULT, UP_WORLD };

typedef struct visit {
    const addon_object *owner;
    spot at;
    int name;          /* where that of the layer or surface is */
    int group;         /* the type of the chunk's entry in the groups: nil if there is no chunk */
    tile_block *block; /* NULL if the chunk lacks it */
} visit;

/* Finds the block at a position, and leaves it on top of the stack. */
static inline bool begin_visit(lua_State *L, int axes, bool tiles, visit *found) {
    locator *grid = lua_touserdata(L, lua_upvalueindex(UP_LOCATOR));
    *found = (visit){&grid->object, .name = tiles ? 2 + axes : lua_upvalueindex(UP_SURFACE)};
    if (!lua_rawequal(L, 1, lua_upvalueindex(UP_GRID)) || lua_type(L, found->name) != LUA_TSTRING ||
        !find_spot(L, grid, axes, &found->at)) {
        return false;
    }
    push_key(L, found->at.chunk, axes);
    const relics_world *world = relics_lua_check_world(L, lua_upvalueindex(UP_WORLD));
    if (!grid->object.world || has_changes(L, lua_upvalueindex(UP_LOCATOR), grid)) {
        return false;
    }
    found->group = lua_rawget(L, lua_upvalueindex(UP_GROUPS));
    if (found->group != LUA_TTABLE) {
        return found->group == LUA_TNIL && lua_rawlen(L, found->name);
    }
    lua_pushvalue(L, found->name);
    if (lua_rawget(L, -2) == LUA_TNIL) {
        return lua_rawlen(L, found->name);
    }
    tile_block *block = found->block = tile_block_test(L, -1);
    return block && found->at.cell < block->count && relics_alive(world, block->chunk);
}

static int call_general(lua_State *L, int arguments) {
    lua_settop(L, arguments);
    lua_pushvalue(L, lua_upvalueindex(UP_GENERAL));
    lua_insert(L, 1);
    lua_call(L, arguments, LUA_MULTRET);
    return lua_gettop(L);
}

static inline int read_cell(lua_State *L, int axes, bool tiles) {
    int arguments = lua_gettop(L), fallback = tiles ? 3 + axes : lua_upvalueindex(UP_DEFAULT);
    visit found;
    if (!begin_visit(L, axes, tiles, &found)) {
        return call_general(L, arguments);
    }
    if (found.block) {
        tile_block_push_cell(L, found.block, found.at.cell);
        return 1;
    }
    bool has_fallback = !tiles || (arguments >= fallback && !lua_isnil(L, fallback));
    if (found.group == LUA_TTABLE) {
        push_key(L, found.at.chunk, axes);
        lua_rawget(L, lua_upvalueindex(UP_IDS));
        if (!has_fallback || !found.owner->world ||
            !relics_alive(found.owner->world, (relics_entity)lua_tointeger(L, -1))) {
            return call_general(L, arguments);
        }
    } else if (!tiles || !has_fallback) {
        return 1; /* the nil that stands for no chunk */
    }
    lua_pushvalue(L, fallback);
    return 1;
}

static inline int write_cell(lua_State *L, int axes, bool tiles) {
    int arguments = lua_gettop(L), value = 2 + axes + tiles;
    visit found;
    if (arguments < value || !begin_visit(L, axes, tiles, &found) || !found.block) {
        return call_general(L, arguments);
    }
    if (tile_block_store(L, found.block, found.at.cell, value) &&
        lua_getiuservalue(L, -1, 1) == LUA_TTABLE) {
        lua_pushnil(L);
        lua_setfield(L, -2, "cleanIn");
    }
    return 0;
}

#define QUICK(verb, axes, tiles)                                                                   \
    static int verb##_##axes##_##tiles(lua_State *L) {                                             \
        return verb##_cell(L, axes, tiles);                                                        \
    }
QUICK(read, 2, 0)
QUICK(read, 3, 0)
QUICK(read, 2, 1)
QUICK(read, 3, 1)
QUICK(write, 2, 0)
QUICK(write, 3, 0)
QUICK(write, 2, 1)
QUICK(write, 3, 1)

/* locator:quicken(grid, method, groups, ids, surface, default, axes, writes) -> a function that
 * does what the method does for that grid, faster. Without a surface it is for tiles. */
static int locator_quicken(lua_State *L) {
    static const lua_CFunction functions[2][2][2] = {
        {{read_2_0, read_3_0}, {read_2_1, read_3_1}},
        {{write_2_0, write_3_0}, {write_2_1, write_3_1}}};
    addon_check(L, 1, &locator_class);
    addon_check_type(L, UP_GENERAL, "the method", LUA_TFUNCTION);
    addon_check_type(L, UP_GROUPS, "the groups", LUA_TTABLE);
    addon_check_type(L, UP_IDS, "the ids", LUA_TTABLE);
    lua_Integer axes = addon_check_integer(L, UP_DEFAULT + 1, "the number of axes", 2, AXES);
    int writes = lua_toboolean(L, UP_DEFAULT + 2);
    lua_settop(L, UP_DEFAULT);
    lua_getiuservalue(L, 1, ADDON_KEPT_WORLD);
    lua_pushcclosure(L, functions[writes][lua_isnil(L, UP_SURFACE)][axes - 2], UP_WORLD);
    return 1;
}

/* new(world, Metadata, Layers, size, depth, tileSize, slots) -> locator */
static int tilegrid_new(lua_State *L) {
    const relics_type *watches[] = {relics_lua_check_type(L, 2), relics_lua_check_type(L, 3)};
    int32_t size = (int32_t)addon_check_integer(L, 4, "chunkSize", 1, MAX_SIDE);
    int32_t depth = (int32_t)addon_check_integer(L, 5, "chunkDepth", 1, MAX_SIDE);
    double tile_size = addon_check_number(L, 6, "tileSize");
    if (!(tile_size > 0 && isfinite(tile_size))) {
        return relics_lua_error(L, RELICS_ERR_BAD_ARGUMENT,
                                "tileSize must be a finite number above zero");
    }
    addon_check_type(L, 7, "the slots", LUA_TTABLE);
    locator *grid = addon_new(L, &locator_class, 1, 1);
    grid->metadata = watches[0];
    grid->sizes[0] = grid->sizes[1] = size;
    grid->sizes[2] = depth;
    grid->tile_size = tile_size;
    lua_pushvalue(L, 7);
    lua_setiuservalue(L, -2, KEPT_SLOTS);
    relics_status status =
        relics_tracker_create(grid->object.world, NULL, watches, 2, &grid->tracker);
    return status == RELICS_OK ? 1 : relics_lua_raise(L, status);
}

int addon_open_tilegrid(lua_State *L) {
    static const luaL_Reg methods[] = {{"key", locator_key},
                                       {"locate", locator_locate},
                                       {"nextChange", locator_next_change},
                                       {"reset", locator_reset},
                                       {"slotOf", locator_slot_of},
                                       {"quicken", locator_quicken},
                                       {NULL, NULL}};
    addon_define(L, &locator_class, methods);
    lua_pushcfunction(L, tilegrid_new);
    return 1;
}
