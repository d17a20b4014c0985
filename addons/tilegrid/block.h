/* A tile block: one layer of one chunk, as a userdata that holds a flat array with a *tile cell*
 * for each position. A visual layer holds 32-bit tile numbers, and a surface holds doubles.
 *
 * Its one user value is its owner: the chunk's Lua table of layers, which has claimed it. */
#ifndef TILE_BLOCK_H
#define TILE_BLOCK_H

#include "../support/object.h"

#include <string.h>

#define TILE_MAX_CELLS (1 << 24) /* The most tile cells in one tile block. */

/* The userdata. It has no metatable. */
typedef struct tile_block {
    const void *tag;     /* A private address that tells it from other userdata. */
    relics_entity chunk; /* The chunk that claimed it last, or zero. */
    uint32_t count;      /* The number of tile cells, at least one. */
    bool holds_tiles;    /* True for a visual layer, and false for a surface. */
    bool watched;        /* Trackers must hear of its next change, as after a save has read it. */
    double peak;         /* What tile_block_peak() gives, or zero if that is not known. */
    double cells[];      /* The tile cells. With `holds_tiles` they are packed int32_t instead. */
} tile_block;

/* Returns the tile block at stack index `index`, or NULL if the value is anything else. */
tile_block *tile_block_test(lua_State *L, int index);

/* Returns a tile of a visual layer. `cell` must be below `count`. */
static inline int32_t tile_block_tile(const tile_block *block, uint32_t cell) {
    int32_t tile;
    memcpy(&tile, (const unsigned char *)block->cells + cell * sizeof tile, sizeof tile);
    return tile;
}

/* Returns the highest value of a surface, or 1 if that is higher. Trackers will hear of a store
 * that may change the result. */
double tile_block_peak(tile_block *block);

/* Stores the value at stack index `index` in a tile cell, and returns whether that changed it.
 * `cell` must be below `count`. Raises unless the value is a signed or unsigned 32-bit integer, for
 * a visual layer, or a finite number, for a surface. */
bool tile_block_store(lua_State *L, tile_block *block, uint32_t cell, int index);

#endif
