/* The locator's methods, and the fast paths for writing one tile cell; see locator.h.
 *
 * A fast path reads the chunk map's Lua tables only while no change to a chunk is pending. In any
 * unusual case it calls the Lua method that it stands in for. */
#include "locator.h"

#define MAX_SIDE 4096 /* The most tiles along a chunk's side. */

int addon_open_tilegrid(lua_State *L);

static void locator_free(void *object) {
    tile_locator *grid = object;
    if (grid->tracker) {
        relics_tracker_destroy(grid->tracker);
    }
    ADDON_FREE(grid->object.world, grid->known);
    ADDON_FREE(grid->object.world, grid->points);
    tile_search_release(grid->object.world, &grid->search, true);
}

static const addon_class locator_class = {"tile grid", sizeof(tile_locator), locator_free};

tile_locator *tile_check_locator(lua_State *L) {
    return addon_check(L, 1, &locator_class);
}

/* Converts the world position that starts at argument 2. Returns false if its chunk coordinates do
 * not fit 32 bits, and raises if it is not finite. */
static inline bool find_address(lua_State *L, const tile_locator *grid, int axes,
                                tile_address *found) {
    static const char *const names[TILE_AXES] = {"x", "y", "z"};
    bool in_range = true;
    *found = (tile_address){0};
    for (int axis = axes - 1; axis >= 0; axis--) {
        double at = addon_check_number(L, 2 + axis, names[axis]);
        if (!tile_place(grid, axis, at, found)) {
            if (!isfinite(at)) {
                relics_lua_error(L, RELICS_ERR_BAD_ARGUMENT, "%s must be finite, got %f",
                                 names[axis], at);
            }
            in_range = false;
        }
    }
    return in_range;
}

/* Pushes the key of a chunk in the chunk map: an integer in 2D and a string in 3D. Pushing a string
 * can run a finalizer. */
static inline void push_key(lua_State *L, const int32_t *chunk, int axes) {
    if (axes == 2) {
        lua_pushinteger(L, (lua_Integer)tile_key_of(chunk, axes).xy);
    } else {
        lua_pushlstring(L, (const char *)chunk, TILE_AXES * sizeof *chunk);
    }
}

/* locator:key(x, y, [z]) -> the key of a chunk */
static int locator_key(lua_State *L) {
    int32_t chunk[TILE_AXES] = {0};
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
    const tile_locator *grid = tile_check_locator(L);
    int axes = lua_isnoneornil(L, 4) ? 2 : 3;
    tile_address found;
    if (!find_address(L, grid, axes, &found)) {
        return 0;
    }
    lua_pushinteger(L, found.cell);
    for (int i = 0; i < 2 * TILE_AXES; i++) {
        if (i % TILE_AXES < axes) {
            lua_pushinteger(L, (i < TILE_AXES ? found.chunk : found.tile)[i % TILE_AXES]);
        } else {
            lua_pushnil(L);
        }
    }
    return 1 + 2 * TILE_AXES;
}

bool tile_skip_other_changes(tile_locator *grid) {
    const relics_world *world = grid->object.world;
    for (relics_changes *left = &grid->changes; !left->everything; left->slots++, left->count--) {
        if (left->count == 0) {
            *left = relics_tracker_poll(grid->tracker);
            if (left->everything || left->count == 0) {
                return left->everything;
            }
        }
        uint32_t slot = left->slots[0];
        if (tile_may_be_chunk(grid, slot) ||
            relics_has(world, relics_entity_in(world, slot), grid->metadata)) {
            break;
        }
    }
    return true;
}

/* locator:nextChange() -> true if everything may have changed; or a changed slot and the entity in
 * it, if any; or nil if no change is left */
static int locator_next_change(lua_State *L) {
    tile_locator *grid = tile_check_locator(L);
    if (!tile_has_changes(grid)) {
        return 0;
    }
    if (grid->changes.everything) {
        grid->changes = (relics_changes){0};
        lua_pushboolean(L, true);
        return 1;
    }
    uint32_t slot = *grid->changes.slots++;
    grid->changes.count--;
    if (slot < grid->known.capacity) {
        grid->known.items[slot] = false;
    }
    lua_pushinteger(L, slot);
    relics_lua_push_entity(L, grid->object.world, relics_entity_in(grid->object.world, slot));
    return 2;
}

/* locator:reset() makes nextChange() report that everything has changed. */
static int locator_reset(lua_State *L) {
    tile_locator *grid = tile_check_locator(L);
    grid->changes = (relics_changes){.everything = true};
    return 0;
}

/* locator:slotOf(entity) -> slot. The next change in that slot is reported, chunk or not. */
static int locator_slot_of(lua_State *L) {
    tile_locator *grid = tile_check_locator(L);
    uint32_t slot = relics_slot_of(relics_lua_check_entity(L, 2, grid->object.world));
    if (ADDON_RESERVE(grid->object.world, grid->known, (size_t)slot + 1)) {
        grid->known.items[slot] = true;
    } else {
        grid->knows_any = true;
    }
    lua_pushinteger(L, slot);
    return 1;
}

/* Stores a chunk's layers again, so that trackers hear of a change that was made in place. */
static void touch(lua_State *L, const tile_locator *grid, relics_entity chunk) {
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
    const tile_locator *grid = tile_check_locator(L);
    touch(L, grid, relics_lua_check_entity(L, 2, grid->object.world));
    return 0;
}

/* The fast paths take a position, a layer's name unless they are for a surface, and then a value.
 * All else is in these upvalues, and needs no check or look-up on each call. All but the last are
 * the arguments of locator:specialise(), in order. */
enum {
    UP_LOCATOR = 1,
    UP_GRID,      /* The grid's handle, which must be the receiver. */
    UP_SLOW_PATH, /* The general method, in tilegrid.lua. */
    UP_GROUPS,    /* The chunk map's `tiles` or `surfaces`. */
    UP_SURFACE,   /* The surface's name, or nil for visual layers. */
    UP_WORLD      /* The world's userdata. */
};

/* Returns the tile block at the position in the arguments, and leaves it on top of the stack.
 * Returns NULL if the call must take the slow path. */
static inline tile_block *find_block(lua_State *L, int axes, bool tiles, tile_address *at) {
    tile_locator *grid = lua_touserdata(L, lua_upvalueindex(UP_LOCATOR));
    int name = tiles ? 2 + axes : lua_upvalueindex(UP_SURFACE);
    if (!lua_rawequal(L, 1, lua_upvalueindex(UP_GRID)) || lua_type(L, name) != LUA_TSTRING ||
        !find_address(L, grid, axes, at)) {
        return NULL;
    }
    push_key(L, at->chunk, axes);
    const relics_world *world = relics_lua_check_world(L, lua_upvalueindex(UP_WORLD));
    if (!grid->object.world || tile_has_changes(grid) ||
        lua_rawget(L, lua_upvalueindex(UP_GROUPS)) != LUA_TTABLE) {
        return NULL;
    }
    lua_pushvalue(L, name);
    lua_rawget(L, -2);
    tile_block *block = tile_block_test(L, -1);
    return block && at->cell < block->count && relics_alive(world, block->chunk) ? block : NULL;
}

static int call_slow_path(lua_State *L, int arguments) {
    lua_settop(L, arguments);
    lua_pushvalue(L, lua_upvalueindex(UP_SLOW_PATH));
    lua_insert(L, 1);
    lua_call(L, arguments, LUA_MULTRET);
    return lua_gettop(L);
}

static inline int write_cell(lua_State *L, int axes, bool tiles) {
    int arguments = lua_gettop(L), value = 2 + axes + tiles;
    tile_address at;
    tile_block *block = arguments < value ? NULL : find_block(L, axes, tiles, &at);
    if (!block) {
        return call_slow_path(L, arguments);
    }
    if (!tile_block_store(L, block, at.cell, value)) {
        return 0;
    }
    if (block->watched) {
        block->watched = false;
        touch(L, lua_touserdata(L, lua_upvalueindex(UP_LOCATOR)), block->chunk);
    }
    /* A change marks the chunk dirty, through the Lua table of layers that owns the tile block. */
    if (lua_getiuservalue(L, -1, 1) == LUA_TTABLE) {
        lua_pushnil(L);
        lua_setfield(L, -2, "cleanIn");
    }
    return 0;
}

static int write_surface_2d(lua_State *L) {
    return write_cell(L, 2, false);
}
static int write_surface_3d(lua_State *L) {
    return write_cell(L, 3, false);
}
static int write_tile_2d(lua_State *L) {
    return write_cell(L, 2, true);
}
static int write_tile_3d(lua_State *L) {
    return write_cell(L, 3, true);
}

/* locator:specialise(grid, method, groups, surface, axes) -> the fast path of `method` for that
 * grid. If `surface` is nil, it is for visual layers. */
static int locator_specialise(lua_State *L) {
    static const lua_CFunction functions[2][2] = {{write_surface_2d, write_surface_3d},
                                                  {write_tile_2d, write_tile_3d}};
    tile_check_locator(L);
    addon_check_type(L, UP_SLOW_PATH, "the method", LUA_TFUNCTION);
    addon_check_type(L, UP_GROUPS, "the groups", LUA_TTABLE);
    lua_Integer axes = addon_check_integer(L, UP_SURFACE + 1, "the number of axes", 2, TILE_AXES);
    lua_settop(L, UP_SURFACE);
    lua_getiuservalue(L, 1, ADDON_USER_VALUE_WORLD);
    lua_pushcclosure(L, functions[lua_isnil(L, UP_SURFACE)][axes - 2], UP_WORLD);
    return 1;
}

static tile_axis axis_of(int32_t size) {
    int shift = 0;
    while (1 << shift < size) {
        shift++;
    }
    return (tile_axis){size, 1 << shift == size ? shift : -1, size * -0x1p31, size * 0x1p31};
}

/* new(world, Metadata, Layers, size, depth, tileSize) -> tile_locator */
static int tilegrid_new(lua_State *L) {
    const relics_type *watches[] = {relics_lua_check_type(L, 2), relics_lua_check_type(L, 3)};
    int32_t size = (int32_t)addon_check_integer(L, 4, "chunkSize", 1, MAX_SIDE);
    int32_t depth = (int32_t)addon_check_integer(L, 5, "chunkDepth", 1, MAX_SIDE);
    double tile_size = addon_check_number(L, 6, "tileSize");
    if (!(tile_size > 0 && isfinite(tile_size))) {
        return relics_lua_error(L, RELICS_ERR_BAD_ARGUMENT,
                                "tileSize must be a finite number above zero");
    }
    lua_newtable(L);
    tile_locator *grid = addon_new(L, &locator_class, 1, 2);
    grid->metadata = watches[0];
    grid->layers = watches[1];
    grid->axes[0] = grid->axes[1] = axis_of(size);
    grid->axes[2] = axis_of(depth);
    grid->tile_size = tile_size;
    lua_rawgeti(L, LUA_REGISTRYINDEX, LUA_RIDX_MAINTHREAD);
    grid->main_thread = lua_tothread(L, -1);
    lua_pop(L, 1);
    lua_pushvalue(L, -2);
    lua_setiuservalue(L, -2, TILE_USER_VALUE_ENTRIES);
    relics_status status =
        relics_tracker_create(grid->object.world, NULL, watches, 2, &grid->tracker);
    return status == RELICS_OK ? 1 : relics_lua_raise(L, status);
}

int addon_open_tilegrid(lua_State *L) {
    static const luaL_Reg methods[] = {{"key", locator_key},
                                       {"locate", locator_locate},
                                       {"nextChange", locator_next_change},
                                       {"publish", tile_publish},
                                       {"distrust", tile_distrust},
                                       {"readers", tile_readers},
                                       {"cellReader", tile_cell_reader},
                                       {"pathFinder", tile_path_finder},
                                       {"flowField", tile_flow_field},
                                       {"sightReader", tile_sight_reader},
                                       {"reset", locator_reset},
                                       {"slotOf", locator_slot_of},
                                       {"specialise", locator_specialise},
                                       {"touch", locator_touch},
                                       {NULL, NULL}};
    addon_define(L, &locator_class, methods);
    tile_define_flow_field(L);
    lua_pushcfunction(L, tilegrid_new);
    return 1;
}
