/* The part of a grid that must be quick or needs a tracker: finding the cell of a position,
 * reporting the chunks that have changed, and the common case of tileAt. */
#include "block.h"

#include <math.h>

#define AXES 3

/* A locator's user values. cells.lua maintains the two tables. */
enum { KEPT_WORLD = 1, KEPT_SLOTS, KEPT_TILES };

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

/* An odd factor keeps keys distinct, and spreads them over a Lua table's hash. */
static lua_Integer key_of(int32_t x, int32_t y) {
    lua_Unsigned both = (lua_Unsigned)(uint32_t)x << 32 | (uint32_t)y;
    return (lua_Integer)(both * 0x9e3779b97f4a7c15U);
}

/* locator:key(x, y) -> the key of a 2D chunk */
static int locator_key(lua_State *L) {
    lua_pushinteger(L, key_of((int32_t)luaL_checkinteger(L, 2), (int32_t)luaL_checkinteger(L, 3)));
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

/* The upvalues of a grid's own tileAt, which spare it from checking and fetching them. */
enum { UP_LOCATOR = 1, UP_GRID, UP_GENERAL, UP_WORLD, UP_TILES };

/* Pushes a tile, or the fallback where there is no chunk, unless the case is out of the ordinary.
 */
static bool push_tile(lua_State *L) {
    locator *grid = lua_touserdata(L, lua_upvalueindex(UP_LOCATOR));
    relics_lua_check_world(L, lua_upvalueindex(UP_WORLD));
    spot found;
    if (!grid->object.world || has_changes(L, lua_upvalueindex(UP_LOCATOR), grid) ||
        !find_spot(L, grid, 2, &found)) {
        return false;
    }
    int type = lua_rawgeti(L, lua_upvalueindex(UP_TILES), key_of(found.chunk[0], found.chunk[1]));
    if (type == LUA_TNIL && lua_type(L, 4) == LUA_TSTRING) {
        lua_pushvalue(L, 5); /* without a fallback, that is the nil just pushed */
        return true;
    }
    lua_pushvalue(L, 4);
    if (type != LUA_TTABLE || lua_rawget(L, -2) != LUA_TUSERDATA) {
        return false;
    }
    const tile_block *block = tile_block_test(L, -1);
    if (!block || found.cell >= block->count || !relics_alive(grid->object.world, block->chunk)) {
        return false;
    }
    tile_block_push_cell(L, block, found.cell);
    return true;
}

/* grid:tileAt(x, y, layer, [fallback]) */
static int quick_tile_at(lua_State *L) {
    int count = lua_gettop(L);
    if (count < 4 || !lua_rawequal(L, 1, lua_upvalueindex(UP_GRID)) || !push_tile(L)) {
        lua_settop(L, count);
        lua_pushvalue(L, lua_upvalueindex(UP_GENERAL));
        lua_insert(L, 1);
        lua_call(L, count, 1);
    }
    return 1;
}

/* locator:quicken(grid, tileAt) -> a function that does the same for that grid, faster */
static int locator_quicken(lua_State *L) {
    addon_check(L, 1, &locator_class);
    lua_settop(L, UP_GENERAL);
    lua_getiuservalue(L, 1, KEPT_WORLD);
    lua_getiuservalue(L, 1, KEPT_TILES);
    lua_pushcclosure(L, quick_tile_at, UP_TILES);
    return 1;
}

/* new(world, Metadata, Layers, size, depth, tileSize, slots, tiles) -> locator */
static int tilegrid_new(lua_State *L) {
    const relics_type *watches[] = {relics_lua_check_type(L, 2), relics_lua_check_type(L, 3)};
    luaL_checktype(L, 7, LUA_TTABLE);
    luaL_checktype(L, 8, LUA_TTABLE);
    locator *grid = addon_new(L, &locator_class, 1, 2);
    grid->metadata = watches[0];
    grid->sizes[0] = grid->sizes[1] = (int32_t)luaL_checkinteger(L, 4);
    grid->sizes[2] = (int32_t)luaL_checkinteger(L, 5);
    grid->tile_size = luaL_checknumber(L, 6);
    lua_pushvalue(L, 7);
    lua_setiuservalue(L, -2, KEPT_SLOTS);
    lua_pushvalue(L, 8);
    lua_setiuservalue(L, -2, KEPT_TILES);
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
