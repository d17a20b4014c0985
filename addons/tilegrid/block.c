/* The module relics.addons.tilegrid.block; definitions.lua documents each function.
 *
 * A tile block owns no memory outside its userdata and retains no world, so it needs no finalizer.
 * Its doubles are always finite. */
#include "block.h"

#include <math.h>
#include <string.h>

int addon_open_tile_block(lua_State *L);

static const char block_name[] = "tile block";

tile_block *tile_block_test(lua_State *L, int index) {
    tile_block *block = lua_touserdata(L, index);
    return block && lua_rawlen(L, index) >= sizeof *block && block->tag == block_name ? block
                                                                                      : NULL;
}

static tile_block *check_block(lua_State *L) {
    tile_block *block = tile_block_test(L, 1);
    if (!block) {
        relics_lua_error(L, RELICS_ERR_BAD_VALUE, "a chunk's layer is a %s, not a tile block",
                         luaL_typename(L, 1));
    }
    return block;
}

static size_t cell_size(bool holds_tiles) {
    return holds_tiles ? sizeof(int32_t) : sizeof(double);
}

static unsigned char *cell_at(const tile_block *block, uint32_t cell) {
    return (unsigned char *)block->cells + cell * cell_size(block->holds_tiles);
}

static void push_cell(lua_State *L, const tile_block *block, uint32_t cell) {
    if (block->holds_tiles) {
        lua_pushinteger(L, tile_block_tile(block, cell));
    } else {
        lua_pushnumber(L, block->cells[cell]);
    }
}

double tile_block_peak(tile_block *block) {
    if (!(block->peak > 0)) {
        double peak = 1;
        for (uint32_t cell = 0; cell < block->count; cell++) {
            peak = block->cells[cell] > peak ? block->cells[cell] : peak;
        }
        block->peak = peak;
    }
    return block->peak;
}

bool tile_block_store(lua_State *L, tile_block *block, uint32_t cell, int index) {
    double number = lua_type(L, index) == LUA_TNUMBER ? lua_tonumber(L, index) : NAN;
    if (block->holds_tiles
            ? !(number >= INT32_MIN && number <= UINT32_MAX && number == floor(number))
            : !isfinite(number)) {
        relics_lua_error(L, RELICS_ERR_BAD_VALUE, "%s, got %s",
                         block->holds_tiles ? "a tile must be a whole number that fits 32 bits"
                                            : "an elevation or collision must be a finite number",
                         lua_type(L, index) == LUA_TNUMBER ? luaL_tolstring(L, index, NULL)
                                                           : luaL_typename(L, index));
    }
    uint32_t tile = block->holds_tiles ? (uint32_t)(int64_t)number : 0;
    const void *bytes = block->holds_tiles ? (const void *)&tile : (const void *)&number;
    bool changes = memcmp(cell_at(block, cell), bytes, cell_size(block->holds_tiles)) != 0;
    if (block->peak > 0 && changes &&
        (number > block->peak || (block->peak > 1 && block->cells[cell] >= block->peak))) {
        block->peak = 0;
        block->watched = true;
    }
    memcpy(cell_at(block, cell), bytes, cell_size(block->holds_tiles));
    return changes;
}

static tile_block *push_block(lua_State *L, bool holds_tiles, lua_Integer count) {
    if (count < 1 || count > TILE_MAX_CELLS) {
        relics_lua_error(L, RELICS_ERR_LIMIT, "a chunk holds from 1 to %d tiles, not %I",
                         TILE_MAX_CELLS, count);
    }
    size_t size = sizeof(tile_block) + (size_t)count * cell_size(holds_tiles);
    tile_block *block = lua_newuserdatauv(L, size, 1);
    *block = (tile_block){.tag = block_name, .count = (uint32_t)count, .holds_tiles = holds_tiles};
    return block;
}

/* new(holdsTiles, count, one value or an array of them) -> tile block */
static int block_new(lua_State *L) {
    lua_settop(L, 3);
    lua_Integer count = addon_check_integer(L, 2, "the count", 0, LUA_MAXINTEGER);
    tile_block *block = push_block(L, lua_toboolean(L, 1), count);
    size_t size = cell_size(block->holds_tiles);
    memset(block->cells, 0, block->count * size);
    if (!lua_istable(L, 3)) {
        tile_block_store(L, block, 0, 3);
        for (uint32_t cell = 1; cell < block->count; cell++) {
            memcpy(cell_at(block, cell), block->cells, size);
        }
        return 1;
    }
    if (lua_rawlen(L, 3) != block->count) {
        return relics_lua_error(L, RELICS_ERR_BAD_VALUE, "this chunk needs %d values, got %I",
                                (int)block->count, (lua_Integer)lua_rawlen(L, 3));
    }
    for (uint32_t cell = 0; cell < block->count; cell++) {
        lua_rawgeti(L, 3, cell + 1);
        tile_block_store(L, block, cell, 5);
        lua_pop(L, 1);
    }
    return 1;
}

static uint32_t check_cell(lua_State *L, const tile_block *block) {
    return (uint32_t)addon_check_integer(L, 2, "a cell", 0, (lua_Integer)block->count - 1);
}

/* get(block, cell) -> value. Tile cells count from zero. */
static int block_get(lua_State *L) {
    const tile_block *block = check_block(L);
    push_cell(L, block, check_cell(L, block));
    return 1;
}

/* set(block, cell, value) -> whether it changed, whether trackers must now be told */
static int block_set(lua_State *L) {
    tile_block *block = check_block(L);
    bool changes = tile_block_store(L, block, check_cell(L, block), 3);
    lua_pushboolean(L, changes);
    lua_pushboolean(L, changes && block->watched);
    block->watched &= !changes;
    return 2;
}

/* count(value) -> the number of tile cells, or nil if the value is not a tile block */
static int block_count(lua_State *L) {
    const tile_block *block = tile_block_test(L, 1);
    if (block) {
        lua_pushinteger(L, block->count);
    }
    return block != NULL;
}

static int block_to_table(lua_State *L) {
    const tile_block *block = check_block(L);
    lua_createtable(L, (int)block->count, 0);
    for (uint32_t cell = 0; cell < block->count; cell++) {
        push_cell(L, block, cell);
        lua_rawseti(L, -2, cell + 1);
    }
    return 1;
}

/* Copies `count` values of `size` bytes between this machine's byte order and little-endian, in
 * either direction. */
static void copy_little_endian(void *to, const void *from, size_t count, size_t size) {
    const uint16_t one = 1;
    if (*(const unsigned char *)&one) {
        memcpy(to, from, count * size);
        return;
    }
    for (size_t i = 0; i < count * size; i++) {
        ((unsigned char *)to)[i] = ((const unsigned char *)from)[i ^ (size - 1)];
    }
}

/* toBytes(block) -> string */
static int block_to_bytes(lua_State *L) {
    const tile_block *block = check_block(L);
    size_t size = cell_size(block->holds_tiles);
    luaL_Buffer bytes;
    char *buffer = luaL_buffinitsize(L, &bytes, block->count * size);
    copy_little_endian(buffer, block->cells, block->count, size);
    luaL_pushresultsize(&bytes, block->count * size);
    return 1;
}

/* encode(block) -> string */
static int block_encode(lua_State *L) {
    check_block(L)->watched = true;
    return block_to_bytes(L);
}

/* fromBytes(string, holdsTiles) -> block */
static int block_from_bytes(lua_State *L) {
    bool holds_tiles = lua_toboolean(L, 2);
    size_t size = cell_size(holds_tiles), length = lua_rawlen(L, 1);
    bool valid = lua_type(L, 1) == LUA_TSTRING && length && length % size == 0;
    if (valid) {
        tile_block *block = push_block(L, holds_tiles, (lua_Integer)(length / size));
        copy_little_endian(block->cells, lua_tostring(L, 1), block->count, size);
        for (uint32_t cell = 0; !holds_tiles && cell < block->count; cell++) {
            valid &= isfinite(block->cells[cell]) != 0;
        }
    }
    return valid ? 1 : relics_lua_error(L, RELICS_ERR_BAD_FILE, "a saved layer is damaged");
}

/* claim(block, layers, chunk id) -> the tile block, now owned by `layers`. If another Lua table of
 * layers already owns it, as after a clone, the result is a copy. */
static int block_claim(lua_State *L) {
    tile_block *block = check_block(L);
    lua_settop(L, 3);
    if (lua_getiuservalue(L, 1, 1) == LUA_TNIL || lua_rawequal(L, 2, 4)) {
        lua_pushvalue(L, 1);
    } else {
        tile_block *copy = push_block(L, block->holds_tiles, block->count);
        memcpy(copy->cells, block->cells, block->count * cell_size(block->holds_tiles));
        copy->watched = block->watched;
        block = copy;
    }
    block->chunk = (relics_entity)addon_check_integer(L, 3, "an id", 1, LUA_MAXINTEGER);
    lua_pushvalue(L, 2);
    lua_setiuservalue(L, -2, 1);
    return 1;
}

int addon_open_tile_block(lua_State *L) {
    static const luaL_Reg functions[] = {{"new", block_new},
                                         {"get", block_get},
                                         {"set", block_set},
                                         {"count", block_count},
                                         {"claim", block_claim},
                                         {"toTable", block_to_table},
                                         {"toBytes", block_to_bytes},
                                         {"encode", block_encode},
                                         {"fromBytes", block_from_bytes},
                                         {NULL, NULL}};
    luaL_newlib(L, functions);
    return 1;
}
