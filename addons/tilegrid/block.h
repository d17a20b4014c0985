/* One layer of one chunk: a userdata that is a flat array of tile numbers or of doubles. Its
 * user value is the table of layers that has claimed it. */
#ifndef TILE_BLOCK_H
#define TILE_BLOCK_H

#include "../support/object.h"

#define TILE_MAX_CELLS (1 << 24) /* in one chunk */

typedef struct tile_block {
    const void *tag;
    relics_entity chunk; /* the last to claim it */
    uint32_t count;
    bool holds_tiles;
    double cells[]; /* int32_t, if it holds tiles */
} tile_block;

/* The block at `index`, or NULL. */
tile_block *tile_block_test(lua_State *L, int index);

/* Pushes a cell that is in range. */
void tile_block_push_cell(lua_State *L, const tile_block *block, uint32_t cell);

/* Stores the value at `index` in a cell that is in range, and returns whether that changed it. It
 * raises if the value does not fit. */
bool tile_block_store(lua_State *L, tile_block *block, uint32_t cell, int index);

#endif
