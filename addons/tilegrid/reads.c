/* A grid's look-ups and conversions, as host functions that read the locator's directory.
 *
 * Each handles only the usual case. In any other it fails for a kernel, and gives no results to the
 * interpreter, so that reads.lua calls the general method. Each takes x and y first, and last a z
 * that is left out in 2D. */
#include "locator.h"

/* The upvalues of each host function. */
enum { UP_LOCATOR = 1, UP_WORLD };

/* The status of a case that is left to the general method. */
#define UNUSUAL RELICS_ERR_BUSY

/* Returns the number of axes of a call whose z is parameter `z`, or zero if the grid is unusable.
 */
static ADDON_INLINE int axes_of(const relics_call *call, int z) {
    const tile_locator *grid = call->context;
    return addon_is_usable(&grid->object, call) ? TILE_AXES - (int)(call->absent >> z & 1) : 0;
}

/* Converts the call's world position. Returns the number of axes, or zero in an unusual case. */
static ADDON_INLINE int read_position(const relics_call *call, int z, tile_address *found) {
    const tile_locator *grid = call->context;
    int axes = axes_of(call, z);
    *found = (tile_address){0};
    bool valid = (axes != TILE_AXES || tile_place(grid, 2, call->in[z].number, found)) &&
                 tile_place(grid, 1, call->in[1].number, found) &&
                 tile_place(grid, 0, call->in[0].number, found);
    return valid ? axes : 0;
}

/* As read_position(), for a call that gives chunk coordinates. */
static int read_coordinates(const relics_call *call, int32_t *chunk) {
    int axes = axes_of(call, 2);
    for (int axis = 0; axis < axes; axis++) {
        chunk[axis] = (int32_t)call->in[axis].integer;
        if (chunk[axis] != call->in[axis].integer) {
            return 0;
        }
    }
    return axes;
}

/* Finds the living chunk at these coordinates, or NULL, and makes the second result whether there
 * is one. The first result is nil if there is none. Returns false in an unusual case. */
static ADDON_INLINE bool find_chunk(relics_call *call, const int32_t *chunk, int axes,
                                    const tile_entry **out) {
    tile_locator *grid = call->context;
    if (!axes || tile_has_changes(grid)) {
        return false;
    }
    const tile_entry *entry = grid->buckets ? *tile_link_of(grid, tile_key_of(chunk, axes)) : NULL;
    if (entry && !(entry->usable && relics_alive(call->world, entry->chunk))) {
        return false;
    }
    call->nils = !entry;
    call->out[1].boolean = entry != NULL;
    *out = entry;
    return true;
}

/* Returns a chunk's visual layer, or NULL. Lua interns short strings, so the addresses often match.
 */
static ADDON_INLINE const tile_block *find_layer(const tile_entry *entry,
                                                 const relics_datum *name) {
    for (uint32_t i = 0; i < entry->layer_count; i++) {
        const tile_layer *layer = &entry->layers[i];
        if (layer->length == name->string.length &&
            (layer->name == name->string.bytes ||
             memcmp(layer->name, name->string.bytes, layer->length) == 0)) {
            return layer->block;
        }
    }
    return NULL;
}

/* tile(x, y, layer, [z]) -> the tile or nil, whether there is a chunk */
static ADDON_INLINE relics_status invoke_tile(relics_call *call) {
    tile_address at;
    const tile_entry *entry;
    int axes = read_position(call, 3, &at);
    if (!call->in[2].string.length || !find_chunk(call, at.chunk, axes, &entry)) {
        return UNUSUAL;
    }
    const tile_block *block = entry ? find_layer(entry, &call->in[2]) : NULL;
    if (block && at.cell >= block->count) {
        return UNUSUAL;
    }
    call->nils = !block;
    call->out[0].integer = block ? tile_block_tile(block, at.cell) : 0;
    return RELICS_OK;
}

static ADDON_INLINE relics_status read_surface(relics_call *call, tile_surface surface,
                                               double unset) {
    tile_address at;
    const tile_entry *entry;
    int axes = read_position(call, 2, &at);
    if (!find_chunk(call, at.chunk, axes, &entry)) {
        return UNUSUAL;
    }
    const tile_block *block = entry ? entry->surfaces[surface] : NULL;
    if (block && at.cell >= block->count) {
        return UNUSUAL;
    }
    call->out[0].number = block ? block->cells[at.cell] : unset;
    return RELICS_OK;
}

/* elevationAt(x, y, [z]) and collisionAt(x, y, [z]) -> the value or nil, whether there is a chunk.
 * The values where they are unset are SURFACE_DEFAULTS in components.lua. */
static ADDON_INLINE relics_status invoke_elevation(relics_call *call) {
    return read_surface(call, TILE_ELEVATION, 0);
}
static ADDON_INLINE relics_status invoke_collision(relics_call *call) {
    return read_surface(call, TILE_COLLISION, 1);
}

static relics_status give_chunk(relics_call *call, const int32_t *chunk, int axes) {
    const tile_entry *entry;
    if (!find_chunk(call, chunk, axes, &entry)) {
        return UNUSUAL;
    }
    call->out[0].entity = entry ? entry->chunk : 0;
    return RELICS_OK;
}

/* chunkAt(x, y, [z]) -> the chunk or nil, whether there is one */
static relics_status invoke_chunk_at(relics_call *call) {
    tile_address at;
    int axes = read_position(call, 2, &at);
    return give_chunk(call, at.chunk, axes);
}

/* chunk(chunk x, y, [z]) -> the chunk or nil, whether there is one */
static relics_status invoke_chunk(relics_call *call) {
    int32_t chunk[TILE_AXES] = {0};
    int axes = read_coordinates(call, chunk);
    return give_chunk(call, chunk, axes);
}

/* locate(x, y, [z]) -> chunk x, y, z, tile x, y, z */
static relics_status invoke_locate(relics_call *call) {
    tile_address at;
    int axes = read_position(call, 2, &at);
    for (int axis = 0; axis < TILE_AXES; axis++) {
        call->out[axis].integer = at.chunk[axis];
        call->out[TILE_AXES + axis].integer = at.tile[axis];
    }
    return axes ? RELICS_OK : UNUSUAL;
}

/* center(chunk x, y, [z]) -> x, y, z */
static relics_status invoke_center(relics_call *call) {
    const tile_locator *grid = call->context;
    int32_t chunk[TILE_AXES] = {0};
    int axes = read_coordinates(call, chunk);
    call->out[0].number = (chunk[0] + 0.5) * ((double)grid->axes[0].size * grid->tile_size);
    call->out[1].number = (chunk[1] + 0.5) * ((double)grid->axes[1].size * grid->tile_size);
    call->out[2].number = (chunk[2] + 0.5) * (double)grid->axes[2].size * grid->tile_size;
    return axes ? RELICS_OK : UNUSUAL;
}

/* The interpreter's side */

/* Converts an argument, and returns whether it fits its letter. */
static ADDON_INLINE bool read_argument(lua_State *L, int index, char letter, relics_datum *datum) {
    int fits = lua_type(L, index) == (letter == 's' ? LUA_TSTRING : LUA_TNUMBER);
    if (fits && letter == 's') {
        datum->string.bytes = lua_tolstring(L, index, &datum->string.length);
    } else if (fits && letter == 'i') {
        datum->integer = lua_tointegerx(L, index, &fits);
    } else if (fits) {
        datum->number = lua_tonumber(L, index);
    }
    return fits;
}

static ADDON_INLINE void push_result(lua_State *L, const relics_call *call, int i, char letter) {
    if (call->nils >> i & 1) {
        lua_pushnil(L);
    } else if (letter == 'i') {
        lua_pushinteger(L, call->out[i].integer);
    } else if (letter == 'n') {
        lua_pushnumber(L, call->out[i].number);
    } else if (letter == 'b') {
        lua_pushboolean(L, call->out[i].boolean);
    } else {
        relics_lua_push_entity(L, call->world, call->out[i].entity);
    }
}

/* Calls `invoke` as a kernel would, but gives no results where a kernel would exit. */
static ADDON_INLINE int interpret(lua_State *L, const char *parameters, const char *results,
                                  relics_status (*invoke)(relics_call *call)) {
    relics_datum in[TILE_AXES + 1], out[2 * TILE_AXES];
    relics_call call = {lua_touserdata(L, RELICS_UPVALUE(UP_LOCATOR)), in, out, 0, 0, NULL, false};
    int z = parameters[2] == 's' ? 3 : 2, count = (int)strlen(results);
    in[z].integer = 0;
    call.absent = (uint32_t)lua_isnoneornil(L, z + 1) << z;
    if (!read_argument(L, 1, parameters[0], &in[0]) ||
        !read_argument(L, 2, parameters[0], &in[1]) ||
        (z == 3 && !read_argument(L, 3, 's', &in[2])) ||
        (!call.absent && !read_argument(L, z + 1, parameters[0], &in[z]))) {
        return 0;
    }
    call.world = relics_lua_check_world(L, RELICS_UPVALUE(UP_WORLD));
    if (invoke(&call) != RELICS_OK) {
        return 0;
    }
#pragma GCC unroll 8
    for (int i = 0; i < count; i++) {
        push_result(L, &call, i, results[i]);
    }
    return count;
}

/* Each reader's name in Lua and in C, and its signature. */
#define READERS(X)                                                                                 \
    X("tile", tile, "nns|n", "ib")                                                                 \
    X("elevationAt", elevation, "nn|n", "nb")                                                      \
    X("collisionAt", collision, "nn|n", "nb")                                                      \
    X("chunkAt", chunk_at, "nn|n", "eb")                                                           \
    X("chunk", chunk, "ii|i", "eb")                                                                \
    X("locate", locate, "nn|n", "iiiiii")                                                          \
    X("center", center, "ii|i", "nnn")

#define DEFINE_INTERPRET(key, reader, takes, gives)                                                \
    static int interpret_##reader(lua_State *L) {                                                  \
        return interpret(L, takes, gives, invoke_##reader);                                        \
    }
READERS(DEFINE_INTERPRET)

#define DESCRIBE(key, reader, takes, gives)                                                        \
    {.name = (key),                                                                                \
     .flags = RELICS_READS_WORLD,                                                                  \
     .parameters = (takes),                                                                        \
     .results = (gives),                                                                           \
     .invoke = invoke_##reader,                                                                    \
     .interpret = interpret_##reader,                                                              \
     .upvalues = UP_WORLD},

int tile_readers(lua_State *L) {
    static const relics_function_desc readers[] = {READERS(DESCRIBE)};
    tile_locator *grid = tile_check_locator(L);
    lua_newtable(L);
    for (size_t i = 0; i < sizeof readers / sizeof *readers; i++) {
        relics_function_desc desc = readers[i];
        desc.context = grid;
        lua_pushvalue(L, 1);
        lua_getiuservalue(L, 1, ADDON_USER_VALUE_WORLD);
        relics_lua_push_function(L, &desc);
        lua_setfield(L, -2, desc.name);
    }
    return 1;
}
