/* Reads the collision factors of tiles that are near each other, without a search's pages. A cursor
 * remembers the chunk that it is in, so most reads need no hashing. */
#ifndef TILE_CURSOR_H
#define TILE_CURSOR_H

#include "locator.h"

typedef struct tile_cursor {
    tile_locator *grid;
    tile_point corner; /* The first tile of `ground`'s chunk. */
    tile_ground ground;
    bool failed; /* It has met a chunk that only the chunk map can answer for. */
} tile_cursor;

static inline void tile_enter_chunk(tile_cursor *cursor, tile_point tile) {
    cursor->failed |= !tile_find_ground(cursor->grid, tile, &cursor->ground);
    cursor->corner = (tile_point){tile.x - cursor->ground.x, tile.y - cursor->ground.y};
}

/* Returns a cursor at a tile. The directory must be up to date. */
static inline tile_cursor tile_cursor_at(tile_locator *grid, tile_point tile) {
    tile_cursor cursor = {.grid = grid};
    tile_enter_chunk(&cursor, tile);
    return cursor;
}

/* Returns a tile's collision factor, which is zero where there is no chunk that it can read. */
static ADDON_INLINE double tile_factor_at(tile_cursor *cursor, int64_t x, int64_t y) {
    int64_t size = cursor->grid->axes[0].size;
    if ((uint64_t)(x - cursor->corner.x) >= (uint64_t)size ||
        (uint64_t)(y - cursor->corner.y) >= (uint64_t)size) {
        tile_enter_chunk(cursor, (tile_point){x, y});
    }
    const double *cells = cursor->ground.cells;
    return cells ? cells[(y - cursor->corner.y) * size + (x - cursor->corner.x)]
                 : cursor->ground.uniform;
}

#endif
