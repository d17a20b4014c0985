/* The locator, which is the native half of a tile grid. It turns world positions into chunk
 * coordinates and tile cells, reports changed chunks to chunkmap.lua, and has the fast paths for
 * reading and writing one tile cell.
 *
 * A fast path reads the chunk map's Lua tables only while no change to a chunk is pending. In any
 * unusual case it calls the Lua method that it stands in for. */
#include "block.h"

#include <math.h>

#define AXES 3
#define MAX_SIDE 4096 /* The most tiles along a chunk's side. */

/* A locator's second user value is the chunk map's `bySlot`, which chunkmap.lua maintains. */
enum { USER_VALUE_SLOTS = ADDON_USER_VALUE_WORLD + 1 };

int addon_open_tilegrid(lua_State *L);

typedef struct locator {
    addon_object object;
    const relics_type *metadata; /* ChunkMetadata. */
    const relics_type *layers;   /* ChunkLayers. */
    relics_tracker *tracker;     /* Watches ChunkMetadata and ChunkLayers. */
    relics_changes changes;      /* Changes that have been polled but not yet reported. */
    double tile_size;            /* World units along a tile's side. */
    int32_t sizes[AXES];         /* A chunk's size along each axis, in tiles. */
} locator;

typedef struct tile_address {
    int32_t chunk[AXES]; /* The chunk's coordinates. */
    int32_t tile[AXES];  /* The tile's coordinates within the chunk. */
    uint32_t cell;       /* The tile's index in a tile block: x varies fastest. */
} tile_address;

static void locator_free(void *object) {
    const locator *grid = object;
    if (grid->tracker) {
        relics_tracker_destroy(grid->tracker);
    }
}

static const addon_class locator_class = {"tile grid", sizeof(locator), locator_free};

/* Converts the world position that starts at argument 2. Returns false if its chunk coordinates do
 * not fit 32 bits, and raises if it is not finite. */
static inline bool find_address(lua_State *L, const locator *grid, int axes, tile_address *found) {
    static const char *const names[AXES] = {"x", "y", "z"};
    bool in_range = true;
    *found = (tile_address){0};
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
        /* Round down without a branch, even where a negative quotient has underflowed to zero. */
        int64_t floored = (int64_t)tiles;
        floored -= (tiles < (double)floored) | ((at < 0) & (tiles == 0));
        found->chunk[axis] = (int32_t)((floored + reach) / size + INT32_MIN);
        found->tile[axis] = (int32_t)((floored + reach) % size);
        found->cell = found->cell * (uint32_t)size + (uint32_t)found->tile[axis];
    }
    return in_range;
}

/* Pushes the key of a chunk in the chunk map: an integer in 2D and a string in 3D. Pushing a string
 * can run a finalizer. */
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

/* locator:locate(x, y, [z]) -> tile cell, chunk x, y, z, tile x, y, z; or nil if no chunk can hold
 * the position */
static int locator_locate(lua_State *L) {
    const locator *grid = addon_check(L, 1, &locator_class);
    int axes = lua_isnoneornil(L, 4) ? 2 : 3;
    tile_address found;
    if (!find_address(L, grid, axes, &found)) {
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

/* Skips the changes that concern no chunk, polling the tracker as needed, and returns whether any
 * are left. The locator is at stack index `index`. */
static bool has_changes(lua_State *L, int index, locator *grid) {
    const relics_world *world = grid->object.world;
    for (relics_changes *left = &grid->changes; !left->everything; left->slots++, left->count--) {
        if (left->count == 0) {
            *left = relics_tracker_poll(grid->tracker);
            if (left->everything || left->count == 0) {
                return left->everything;
            }
        }
        lua_getiuservalue(L, index, USER_VALUE_SLOTS);
        bool was_chunk = lua_rawgeti(L, -1, left->slots[0]) != LUA_TNIL;
        lua_pop(L, 2);
        if (was_chunk ||
            relics_has(world, relics_entity_in(world, left->slots[0]), grid->metadata)) {
            break;
        }
    }
    return true;
}

/* locator:nextChange() -> true if everything may have changed; or a changed slot and the entity in
 * it, if any; or nil if no change is left */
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

/* locator:reset() makes nextChange() report that everything has changed. */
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

/* Stores a chunk's layers again, so that trackers hear of a change that was made in place. */
static void touch(lua_State *L, const locator *grid, relics_entity chunk) {
    relics_world *world = grid->object.world;
    const relics_field *field = relics_type_field(grid->layers, 0);
    relics_any layers;
    /* A script can have declared the type anew. */
    if (field && field->kind == RELICS_ANY &&
        relics_read(world, chunk, grid->layers, 0, &layers) == RELICS_OK) {
        relics_status status = relics_write(world, chunk, grid->layers, 0, &layers);
        if (status != RELICS_OK) {
            relics_lua_raise(L, status);
        }
    }
}

/* locator:touch(chunk) */
static int locator_touch(lua_State *L) {
    const locator *grid = addon_check(L, 1, &locator_class);
    touch(L, grid, relics_lua_check_entity(L, 2, grid->object.world));
    return 0;
}

/* The fast paths take a position, a layer's name unless they are for a surface, and then a value to
 * write or a fallback. All else is in these upvalues, and needs no check or look-up on each call.
 * All but the last are the arguments of locator:specialise(), in order. */
enum {
    UP_LOCATOR = 1,
    UP_GRID,      /* The grid's handle, which must be the receiver. */
    UP_SLOW_PATH, /* The general method, in tilegrid.lua. */
    UP_GROUPS,    /* The chunk map's `tiles` or `surfaces`. */
    UP_IDS,       /* The chunk map's `ids`. */
    UP_SURFACE,   /* The surface's name, or nil for visual layers. */
    UP_DEFAULT,   /* The surface's value in a chunk that lacks it. */
    UP_WORLD      /* The world's userdata. */
};

typedef struct cell_access {
    const addon_object *owner; /* The locator. */
    tile_address at;
    int name_index; /* The stack index of the layer's or surface's name. */
    /* The Lua type of the chunk's entry in UP_GROUPS: nil if there is no chunk, and boolean if the
     * chunk is unusable. */
    int group_type;
    tile_block *block; /* NULL if there is no chunk, or it lacks the layer or surface. */
} cell_access;

/* Finds the tile block at the position in the arguments, and leaves it, or nil, on top of the
 * stack. Returns false if the call must take the slow path. */
static inline bool find_cell(lua_State *L, int axes, bool tiles, cell_access *found) {
    locator *grid = lua_touserdata(L, lua_upvalueindex(UP_LOCATOR));
    *found =
        (cell_access){&grid->object, .name_index = tiles ? 2 + axes : lua_upvalueindex(UP_SURFACE)};
    if (!lua_rawequal(L, 1, lua_upvalueindex(UP_GRID)) ||
        lua_type(L, found->name_index) != LUA_TSTRING || !find_address(L, grid, axes, &found->at)) {
        return false;
    }
    push_key(L, found->at.chunk, axes);
    const relics_world *world = relics_lua_check_world(L, lua_upvalueindex(UP_WORLD));
    if (!grid->object.world || has_changes(L, lua_upvalueindex(UP_LOCATOR), grid)) {
        return false;
    }
    found->group_type = lua_rawget(L, lua_upvalueindex(UP_GROUPS));
    if (found->group_type != LUA_TTABLE) {
        return found->group_type == LUA_TNIL && lua_rawlen(L, found->name_index);
    }
    lua_pushvalue(L, found->name_index);
    if (lua_rawget(L, -2) == LUA_TNIL) {
        return lua_rawlen(L, found->name_index);
    }
    tile_block *block = found->block = tile_block_test(L, -1);
    return block && found->at.cell < block->count && relics_alive(world, block->chunk);
}

static int call_slow_path(lua_State *L, int arguments) {
    lua_settop(L, arguments);
    lua_pushvalue(L, lua_upvalueindex(UP_SLOW_PATH));
    lua_insert(L, 1);
    lua_call(L, arguments, LUA_MULTRET);
    return lua_gettop(L);
}

static inline int read_cell(lua_State *L, int axes, bool tiles) {
    int arguments = lua_gettop(L), fallback = tiles ? 3 + axes : lua_upvalueindex(UP_DEFAULT);
    cell_access found;
    if (!find_cell(L, axes, tiles, &found)) {
        return call_slow_path(L, arguments);
    }
    if (found.block) {
        tile_block_push_cell(L, found.block, found.at.cell);
        return 1;
    }
    bool has_fallback = !tiles || (arguments >= fallback && !lua_isnil(L, fallback));
    if (found.group_type == LUA_TTABLE) {
        push_key(L, found.at.chunk, axes);
        lua_rawget(L, lua_upvalueindex(UP_IDS));
        if (!has_fallback || !found.owner->world ||
            !relics_alive(found.owner->world, (relics_entity)lua_tointeger(L, -1))) {
            return call_slow_path(L, arguments);
        }
    } else if (!tiles || !has_fallback) {
        return 1; /* There is no chunk: return the nil that find_cell() left. */
    }
    lua_pushvalue(L, fallback);
    return 1;
}

static inline int write_cell(lua_State *L, int axes, bool tiles) {
    int arguments = lua_gettop(L), value = 2 + axes + tiles;
    cell_access found;
    if (arguments < value || !find_cell(L, axes, tiles, &found) || !found.block) {
        return call_slow_path(L, arguments);
    }
    if (!tile_block_store(L, found.block, found.at.cell, value)) {
        return 0;
    }
    /* Trackers hear only of the first change since the tile block was encoded. */
    if (found.block->encoded) {
        found.block->encoded = false;
        touch(L, lua_touserdata(L, lua_upvalueindex(UP_LOCATOR)), found.block->chunk);
    }
    /* A change marks the chunk dirty, through the Lua table of layers that owns the tile block. */
    if (lua_getiuservalue(L, -1, 1) == LUA_TTABLE) {
        lua_pushnil(L);
        lua_setfield(L, -2, "cleanIn");
    }
    return 0;
}

/* Wraps read_cell() or write_cell() for constant `axes` and `tiles`, as read_2_0() and so on. */
#define FAST_PATH(verb, axes, tiles)                                                               \
    static int verb##_##axes##_##tiles(lua_State *L) {                                             \
        return verb##_cell(L, axes, tiles);                                                        \
    }
FAST_PATH(read, 2, 0)
FAST_PATH(read, 3, 0)
FAST_PATH(read, 2, 1)
FAST_PATH(read, 3, 1)
FAST_PATH(write, 2, 0)
FAST_PATH(write, 3, 0)
FAST_PATH(write, 2, 1)
FAST_PATH(write, 3, 1)

/* locator:specialise(grid, method, groups, ids, surface, default, axes, writes) -> the fast path of
 * `method` for that grid. If `surface` is nil, it is for visual layers. */
static int locator_specialise(lua_State *L) {
    static const lua_CFunction functions[2][2][2] = {
        {{read_2_0, read_3_0}, {read_2_1, read_3_1}},
        {{write_2_0, write_3_0}, {write_2_1, write_3_1}}};
    addon_check(L, 1, &locator_class);
    addon_check_type(L, UP_SLOW_PATH, "the method", LUA_TFUNCTION);
    addon_check_type(L, UP_GROUPS, "the groups", LUA_TTABLE);
    addon_check_type(L, UP_IDS, "the ids", LUA_TTABLE);
    lua_Integer axes = addon_check_integer(L, UP_DEFAULT + 1, "the number of axes", 2, AXES);
    int writes = lua_toboolean(L, UP_DEFAULT + 2);
    lua_settop(L, UP_DEFAULT);
    lua_getiuservalue(L, 1, ADDON_USER_VALUE_WORLD);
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
    grid->layers = watches[1];
    grid->sizes[0] = grid->sizes[1] = size;
    grid->sizes[2] = depth;
    grid->tile_size = tile_size;
    lua_pushvalue(L, 7);
    lua_setiuservalue(L, -2, USER_VALUE_SLOTS);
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
                                       {"specialise", locator_specialise},
                                       {"touch", locator_touch},
                                       {NULL, NULL}};
    addon_define(L, &locator_class, methods);
    lua_pushcfunction(L, tilegrid_new);
    return 1;
}
