/* Host functions that each read the tile cells of one layer, from the locator's directory.
 *
 * They take a position and give one number, so that vector kernels can call them. A case that only
 * the general method can answer gives NaN, and reads.lua then calls that method. */
#include "locator.h"

/* The other results that are no tile cell, as reads.lua knows them. */
#define NO_CHUNK INFINITY
#define NO_LAYER 0x1p40

/* The upvalues of each function. The last is the layer's name. */
enum { UP_READER = 1, UP_LOCATOR, UP_WORLD, UP_NAME };

/* The context of one function. */
typedef struct cell_reader {
    tile_locator *grid;
    int axes;
    tile_surface surface; /* What it reads, unless it has a name. */
    const char *name;     /* The visual layer that it reads, or NULL. */
    size_t length;        /* The length of `name`. */
} cell_reader;

/* Lua interns short strings, so the addresses of equal names often match. */
static ADDON_INLINE const tile_block *find_layer(const cell_reader *reader,
                                                 const tile_entry *entry) {
    for (uint32_t i = 0; i < entry->layer_count; i++) {
        const tile_layer *layer = &entry->layers[i];
        if (layer->name == reader->name || (layer->length == reader->length &&
                                            !memcmp(layer->name, reader->name, layer->length))) {
            return layer->block;
        }
    }
    return NULL;
}

/* Returns the block of a chunk, if that has the tile cell; or else NULL and the result in `*out`.
 */
static ADDON_INLINE const tile_block *find_block(const cell_reader *reader, tile_key key,
                                                 uint32_t cell, double *out) {
    const tile_entry *entry;
    *out = NAN;
    if (!tile_find(reader->grid, key, &entry)) {
        return NULL;
    }
    const tile_block *block = !entry         ? NULL
                              : reader->name ? find_layer(reader, entry)
                                             : entry->surfaces[reader->surface];
    if (!block) {
        /* The values of unset surfaces are SURFACE_DEFAULTS in components.lua. */
        *out = !entry         ? NO_CHUNK
               : reader->name ? NO_LAYER
                              : (double)(reader->surface == TILE_COLLISION);
        return NULL;
    }
    return cell < block->count ? block : NULL;
}

static ADDON_INLINE double cell_value(const tile_block *block, uint32_t cell) {
    return block->holds_tiles ? tile_block_tile(block, cell) : block->cells[cell];
}

static ADDON_INLINE double read_at(const cell_reader *reader, int axes, const double *in) {
    tile_address at;
    double other = NAN;
    const tile_block *block = tile_is_ready(reader->grid) && tile_locate(reader->grid, axes, in[0],
                                                                         in[1], in[axes - 1], &at)
                                  ? find_block(reader, tile_key_of(at.chunk, axes), at.cell, &other)
                                  : NULL;
    return block ? cell_value(block, at.cell) : other;
}

static double read_one(void *context, const double *in) {
    const cell_reader *reader = context;
    return reader->axes == 2 ? read_at(reader, 2, in) : read_at(reader, TILE_AXES, in);
}

/* A large map is seldom in the cache, so the cells of a batch are fetched before any is read. Each
 * of the three steps has a loop of its own, whose variables fit in the processor's registers. */
static ADDON_INLINE void read_batches(const cell_reader *reader, int axes, const double *const *in,
                                      double *out, size_t count) {
    enum { BATCH = 64 };
    const tile_block *blocks[BATCH];
    tile_key keys[BATCH];
    uint32_t cells[BATCH];
    const double *x = in[0], *y = in[1], *z = in[axes - 1];
    for (size_t first = 0; first < count; first += BATCH) {
        size_t size = count - first < BATCH ? count - first : BATCH;
        for (size_t i = 0, row = first; i < size; i++, row++) {
            tile_address at;
            bool fits = tile_locate(reader->grid, axes, x[row], y[row], z[row], &at);
            keys[i] = tile_key_of(at.chunk, axes);
            cells[i] = fits ? at.cell : TILE_MAX_CELLS;
        }
        for (size_t i = 0; i < size; i++) {
            out[first + i] = NAN;
            blocks[i] = cells[i] == TILE_MAX_CELLS
                            ? NULL
                            : find_block(reader, keys[i], cells[i], &out[first + i]);
            if (blocks[i]) {
                ADDON_PREFETCH(&blocks[i]->cells[cells[i] >> blocks[i]->holds_tiles]);
            }
        }
        for (size_t i = 0; i < size; i++) {
            if (blocks[i]) {
                out[first + i] = cell_value(blocks[i], cells[i]);
            }
        }
    }
}

static void read_many(void *context, const double *const *in, double *out, size_t count) {
    const cell_reader reader = *(const cell_reader *)context;
    if (!tile_is_ready(reader.grid)) {
        for (size_t i = 0; i < count; i++) {
            out[i] = NAN;
        }
    } else if (reader.axes == 2) {
        read_batches(&reader, 2, in, out, count);
    } else {
        read_batches(&reader, TILE_AXES, in, out, count);
    }
}

static bool reads(void *context, const relics_type *type) {
    return tile_depends_on(((const cell_reader *)context)->grid, type);
}

static bool is_affected(void *context, relics_entity entity) {
    return tile_is_affected(((const cell_reader *)context)->grid, entity);
}

static int interpret(lua_State *L) {
    cell_reader *reader = lua_touserdata(L, RELICS_UPVALUE(UP_READER));
    double in[TILE_AXES] = {0};
    for (int axis = 0; axis < reader->axes; axis++) {
        in[axis] = lua_type(L, axis + 1) == LUA_TNUMBER ? lua_tonumber(L, axis + 1) : NAN;
    }
    relics_lua_check_world(L, RELICS_UPVALUE(UP_WORLD));
    lua_pushnumber(L, read_one(reader, in));
    return 1;
}

int tile_cell_reader(lua_State *L) {
    tile_locator *grid = tile_check_locator(L);
    int axes = (int)addon_check_integer(L, 2, "the axes", 2, TILE_AXES);
    cell_reader *reader = lua_newuserdatauv(L, sizeof *reader, 0);
    *reader = (cell_reader){.grid = grid, .axes = axes};
    if (lua_type(L, 3) == LUA_TSTRING) {
        reader->name = lua_tolstring(L, 3, &reader->length);
    } else {
        reader->surface =
            (tile_surface)addon_check_integer(L, 3, "a surface", 0, TILE_SURFACES - 1);
    }
    lua_pushvalue(L, 1);
    lua_getiuservalue(L, 1, ADDON_USER_VALUE_WORLD);
    lua_pushvalue(L, 3);
    relics_lua_push_function(L, &(relics_function_desc){.name = "a tile grid's reader",
                                                        .flags = RELICS_READS_WORLD,
                                                        .context = reader,
                                                        .inputs = axes,
                                                        .call = read_one,
                                                        .block = read_many,
                                                        .interpret = interpret,
                                                        .upvalues = UP_NAME,
                                                        .world = grid->object.world,
                                                        .reads = reads,
                                                        .is_affected = is_affected});
    return 1;
}
