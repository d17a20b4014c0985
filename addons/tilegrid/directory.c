/* Keeps a locator's directory, a hash table with chaining, equal to the chunk map's owners. Like
 * the chunk map, it is in Lua's memory.
 *
 * Making a userdata can run a finalizer that uses the grid, so each one is made before the
 * directory is looked at. */
#include "locator.h"

#define FIRST_BUCKETS 16
/* A userdata has too few user values for a chunk with more layers, so the chunk map answers. */
#define MAX_LAYERS 4096

/* The stack indices of the arguments, and of the values that are pushed after them. */
enum { LOCATOR = 1, KEY, ID, TILES, SURFACES, ENTRY };

/* Decodes a key of the chunk map. */
static tile_key check_key(lua_State *L) {
    int32_t chunk[TILE_AXES];
    if (lua_type(L, KEY) == LUA_TSTRING && lua_rawlen(L, KEY) == sizeof chunk) {
        memcpy(chunk, lua_tostring(L, KEY), sizeof chunk);
        return tile_key_of(chunk, TILE_AXES);
    }
    lua_Integer xy = addon_check_integer(L, KEY, "a key", LUA_MININTEGER, LUA_MAXINTEGER);
    return (tile_key){(uint64_t)xy, TILE_FLAT};
}

/* Doubles the hash table if it is half full. */
static void reserve_bucket(lua_State *L, tile_locator *grid) {
    if (grid->entry_count < grid->bucket_count / 2) {
        return;
    }
    size_t count = grid->bucket_count ? 2 * grid->bucket_count : FIRST_BUCKETS;
    tile_entry **buckets = (tile_entry **)lua_newuserdatauv(L, count * sizeof(tile_entry *), 0);
    tile_entry **old = grid->buckets;
    size_t old_count = grid->bucket_count;
    memset((void *)buckets, 0, count * sizeof(tile_entry *));
    grid->buckets = buckets;
    grid->bucket_count = count;
    for (size_t i = 0; i < old_count; i++) {
        for (tile_entry *entry = old[i], *next; entry; entry = next) {
            next = entry->next;
            entry->next = NULL;
            *tile_link_of(grid, entry->key) = entry;
        }
    }
    lua_setiuservalue(L, LOCATOR, TILE_USER_VALUE_BUCKETS);
}

/* Pops a value into the entry's user value `index`, and returns it if it is a tile block. */
static tile_block *keep_block(lua_State *L, int index) {
    tile_block *block = tile_block_test(L, -1);
    lua_setiuservalue(L, ENTRY, index);
    return block;
}

/* Fills the entry from the Lua tables of layers, and returns whether they all fit. */
static bool read_layers(lua_State *L, tile_entry *entry, uint32_t capacity) {
    int kept = 0;
    for (lua_pushnil(L); lua_next(L, TILES);) {
        if (entry->layer_count == capacity || lua_type(L, -2) != LUA_TSTRING) {
            return false;
        }
        tile_layer *layer = &entry->layers[entry->layer_count++];
        layer->block = keep_block(L, ++kept);
        layer->name = lua_tolstring(L, -1, &layer->length);
        lua_pushvalue(L, -1);
        lua_setiuservalue(L, ENTRY, ++kept);
        if (!layer->block || !layer->block->holds_tiles) {
            return false;
        }
    }
    for (lua_pushnil(L); lua_next(L, SURFACES);) {
        const char *name = lua_type(L, -2) == LUA_TSTRING ? lua_tostring(L, -2) : "";
        tile_surface surface = strcmp(name, "elevation") == 0 ? TILE_ELEVATION : TILE_COLLISION;
        tile_block *block = keep_block(L, kept + 1 + (int)surface);
        entry->surfaces[surface] = block;
        if (!block || block->holds_tiles) {
            return false;
        }
    }
    return true;
}

/* Pushes an entry for the arguments, at the stack index ENTRY. */
static tile_entry *push_entry(lua_State *L, tile_key key) {
    relics_entity chunk = (relics_entity)addon_check_integer(L, ID, "an id", 1, LUA_MAXINTEGER);
    bool has_layers = lua_istable(L, TILES) && lua_istable(L, SURFACES);
    uint32_t count = 0;
    for (lua_pushnil(L); has_layers && count < MAX_LAYERS && lua_next(L, TILES); lua_pop(L, 1)) {
        count++;
    }
    lua_settop(L, SURFACES);
    tile_entry *entry = lua_newuserdatauv(L, sizeof *entry + count * sizeof(tile_layer),
                                          2 * (int)count + TILE_SURFACES);
    *entry = (tile_entry){.key = key, .chunk = chunk};
    entry->usable = has_layers && read_layers(L, entry, count);
    lua_settop(L, ENTRY);
    return entry;
}

static void list_as_fast(tile_locator *grid, tile_entry *entry) {
    entry->next_fast = grid->fast;
    entry->fast_link = &grid->fast;
    if (grid->fast) {
        grid->fast->fast_link = &entry->next_fast;
    }
    grid->fast = entry;
    grid->peak = 0;
}

static void unlist_as_fast(tile_locator *grid, tile_entry *entry) {
    *entry->fast_link = entry->next_fast;
    if (entry->next_fast) {
        entry->next_fast->fast_link = entry->fast_link;
    }
    entry->fast_link = NULL;
    grid->peak = 0;
}

double tile_peak(tile_locator *grid) {
    if (!(grid->peak > 0)) {
        double peak = 1;
        for (tile_entry *entry = grid->fast; entry; entry = entry->next_fast) {
            double own = tile_block_peak(entry->surfaces[TILE_COLLISION]);
            peak = own > peak ? own : peak;
            if (own <= 1) {
                unlist_as_fast(grid, entry);
            }
        }
        grid->peak = peak;
    }
    return grid->peak;
}

bool tile_find_ground(const tile_locator *grid, tile_point tile, tile_ground *out) {
    const tile_axis *along = &grid->axes[0];
    int64_t x = tile_chunk_of(along, tile.x), y = tile_chunk_of(along, tile.y);
    int32_t chunk[TILE_AXES] = {(int32_t)x, (int32_t)y, 0};
    *out = (tile_ground){.x = tile.x - x * along->size, .y = tile.y - y * along->size};
    const tile_entry *entry = grid->buckets && chunk[0] == x && chunk[1] == y
                                  ? *tile_link_of(grid, tile_key_of(chunk, 2))
                                  : NULL;
    if (!entry || !relics_alive(grid->object.world, entry->chunk)) {
        return true;
    }
    const tile_block *block = entry->surfaces[TILE_COLLISION];
    if (!entry->usable || (block && block->count != along->size * along->size)) {
        return false;
    }
    out->cells = block ? block->cells : NULL;
    out->uniform = 1;
    return true;
}

int tile_publish(lua_State *L) {
    tile_locator *grid = tile_check_locator(L);
    tile_key key = check_key(L);
    lua_settop(L, SURFACES);
    tile_entry *entry = NULL;
    if (!lua_isnil(L, ID)) {
        reserve_bucket(L, grid);
        entry = push_entry(L, key);
    } else if (!grid->buckets) {
        return 0;
    }
    lua_settop(L, ENTRY);

    /* This can fail, but runs no finalizer, and nothing is collected before the links are right. */
    lua_getiuservalue(L, LOCATOR, TILE_USER_VALUE_ENTRIES);
    lua_pushvalue(L, KEY);
    lua_pushvalue(L, ENTRY);
    lua_rawset(L, -3);
    tile_entry **link = tile_link_of(grid, key);
    if (*link && (*link)->fast_link) {
        unlist_as_fast(grid, *link);
    }
    if (*link) {
        *link = (*link)->next;
        grid->entry_count--;
    }
    if (entry) {
        entry->next = *link;
        *link = entry;
        grid->entry_count++;
    }
    if (entry && entry->usable && entry->surfaces[TILE_COLLISION] && key.z == TILE_FLAT) {
        list_as_fast(grid, entry);
    }
    return 0;
}

int tile_distrust(lua_State *L) {
    const tile_locator *grid = tile_check_locator(L);
    tile_entry *entry = grid->buckets ? *tile_link_of(grid, check_key(L)) : NULL;
    if (entry) {
        entry->usable = false;
    }
    return 0;
}
