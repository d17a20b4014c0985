/* A grid's look-ups of chunks and its conversions, as host functions that read the locator's
 * directory.
 *
 * Each handles only the usual case. In any other it fails for a kernel, and gives no results to the
 * interpreter, so that reads.lua calls the general method. Each takes x, y, and a z
 * that is left out in 2D. */
#include "locator.h"

/* The upvalues of each host function. */
enum { UP_LOCATOR = 1, UP_WORLD };

/* The status of a case that is left to the general method. */
#define UNUSUAL RELICS_ERR_BUSY

/* Returns the number of axes of a call, or zero if the grid is unusable. */
static ADDON_INLINE int axes_of(const relics_call *call) {
    const tile_locator *grid = call->context;
    return addon_is_usable(&grid->object, call) ? TILE_AXES - (int)(call->absent >> 2 & 1) : 0;
}

/* Converts the call's world position. Returns the number of axes, or zero in an unusual case. */
static ADDON_INLINE int read_position(const relics_call *call, tile_address *found) {
    int axes = axes_of(call);
    const relics_datum *in = call->in;
    return tile_locate(call->context, axes, in[0].number, in[1].number, in[2].number, found) ? axes
                                                                                             : 0;
}

/* As read_position(), for a call that gives chunk coordinates. */
static int read_coordinates(const relics_call *call, int32_t *chunk) {
    int axes = axes_of(call);
    for (int axis = 0; axis < axes; axis++) {
        chunk[axis] = (int32_t)call->in[axis].integer;
        if (chunk[axis] != call->in[axis].integer) {
            return 0;
        }
    }
    return axes;
}

/* Gives the living chunk at these coordinates or nil, and whether there is one. */
static relics_status give_chunk(relics_call *call, const int32_t *chunk, int axes) {
    const tile_entry *entry;
    if (!axes || tile_has_changes(call->context) ||
        !tile_find(call->context, tile_key_of(chunk, axes), &entry)) {
        return UNUSUAL;
    }
    call->nils = !entry;
    call->out[0].entity = entry ? entry->chunk : 0;
    call->out[1].boolean = entry != NULL;
    return RELICS_OK;
}

/* chunkAt(x, y, [z]) -> the chunk or nil, whether there is one */
static relics_status invoke_chunk_at(relics_call *call) {
    tile_address at;
    int axes = read_position(call, &at);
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
    int axes = read_position(call, &at);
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
    int fits = lua_type(L, index) == LUA_TNUMBER;
    if (fits && letter == 'i') {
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
    relics_datum in[TILE_AXES], out[2 * TILE_AXES];
    relics_call call = {lua_touserdata(L, RELICS_UPVALUE(UP_LOCATOR)), in, out, 0, 0, NULL, false};
    int count = (int)strlen(results);
    in[2].integer = 0;
    call.absent = (uint32_t)lua_isnoneornil(L, 3) << 2;
    if (!read_argument(L, 1, parameters[0], &in[0]) ||
        !read_argument(L, 2, parameters[0], &in[1]) ||
        (!call.absent && !read_argument(L, 3, parameters[0], &in[2]))) {
        return 0;
    }
    call.world = relics_lua_check_world(L, RELICS_UPVALUE(UP_WORLD));
    if (invoke(&call) != RELICS_OK) {
        return 0;
    }
    ADDON_UNROLL(8)
    for (int i = 0; i < count; i++) {
        push_result(L, &call, i, results[i]);
    }
    return count;
}

/* Each reader's name in Lua and in C, and its signature. */
#define READERS(X)                                                                                 \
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
