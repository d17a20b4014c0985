/* Searches over the collision surface of a grid's 2D chunks: A* for one path, and Dijkstra's
 * algorithm for a flow field.
 *
 * A map has no bounds, so a search keeps its state in *pages* of 16 by 16 tiles, which it makes as
 * it reaches them and finds by hashing. A page has a copy of its collision factors, whatever the
 * size of a chunk. A *node* is the index of a tile in the arrays of all pages. */
#ifndef TILE_SEARCH_H
#define TILE_SEARCH_H

#include "../support/object.h"

enum {
    TILE_PAGE_SHIFT = 4,
    TILE_PAGE_SIDE = 1 << TILE_PAGE_SHIFT,
    TILE_PAGE_AREA = TILE_PAGE_SIDE * TILE_PAGE_SIDE,
    TILE_MAX_NODES = 1 << 23 /* The most tiles in the pages of one search. */
};

#define TILE_NO_NODE UINT32_MAX
#define TILE_SQRT2 1.4142135623730951

/* The status of a search that only the chunk map can explain, as when it meets a faulty chunk. */
#define TILE_OUTDATED RELICS_ERR_BUSY

/* A tile, counted from the origin. */
typedef struct tile_point {
    int64_t x, y;
} tile_point;

/* The steps to a tile's neighbours: four straight ones, and then four diagonal ones. Diagonal step
 * 4 + i is straight step i and the next one together. */
enum { TILE_STRAIGHT = 4, TILE_STEPS = 8 };
static const struct tile_step {
    int x, y;
} tile_steps[TILE_STEPS] = {{1, 0}, {0, 1}, {-1, 0}, {0, -1}, {1, 1}, {-1, 1}, {-1, -1}, {1, -1}};

/* A node's mark is the step by which it was reached, or TILE_SOURCE. TILE_SETTLED is added once its
 * cost is final. */
enum { TILE_SOURCE = TILE_STEPS, TILE_SETTLED = 16 };

typedef struct tile_page {
    tile_point corner;              /* Its tile with the lowest coordinates. */
    uint32_t beside[TILE_STRAIGHT]; /* By step, one more than the next page's index, if known. */
} tile_page;

/* A node that waits to be settled. */
typedef struct tile_candidate {
    double estimate; /* Its cost, and the least that the rest of the way can cost. */
    uint32_t node;
} tile_candidate;

/* The memory of a grid's searches, which holds the result of the last. All zeros is empty. */
typedef struct tile_search {
    ADDON_VEC(tile_page) pages;
    ADDON_VEC(uint32_t) slots;      /* The hash table of pages; see tile_slot_of(). */
    ADDON_VEC(double) factors;      /* By node, its collision factor; zero where no chunk is. */
    ADDON_VEC(double) costs;        /* By node, the least cost so far. */
    ADDON_VEC(uint8_t) marks;       /* By node. */
    ADDON_VEC(tile_candidate) heap; /* A binary heap, with the least estimate first. */
    ADDON_VEC(uint32_t) ties;       /* A stack of candidates that tie with the heap's last. */
} tile_search;

/* What to search for. */
typedef struct tile_request {
    tile_point source;
    /* With a target the search is A*. Without one, costs are those of the way *to* the source. */
    const tile_point *target;
    bool diagonal;  /* Diagonal steps are allowed. */
    double reach;   /* It settles no node that costs more. */
    uint64_t limit; /* It settles at most this many nodes. */
} tile_request;

static inline tile_point tile_corner_of(tile_point tile) {
    return (tile_point){tile.x & -TILE_PAGE_SIDE, tile.y & -TILE_PAGE_SIDE};
}

/* Returns the slot of the page that has a tile, or else the empty slot where that page belongs. A
 * slot holds one more than a page's index. `count` is a power of two, and some slot is empty. */
static inline uint32_t tile_slot_of(const tile_page *pages, const uint32_t *slots, uint32_t count,
                                    tile_point tile) {
    tile_point corner = tile_corner_of(tile);
    uint64_t hash =
        (uint64_t)corner.x * 0x9e3779b97f4a7c15U + (uint64_t)corner.y * 0xc2b2ae3d27d4eb4fU;
    uint32_t slot = (uint32_t)((hash >> 32) * count >> 32);
    for (; slots[slot]; slot = (slot + 1) & (count - 1)) {
        tile_point other = pages[slots[slot] - 1].corner;
        if (other.x == corner.x && other.y == corner.y) {
            break;
        }
    }
    return slot;
}

/* Returns the node of a tile in the page with that index. */
static inline uint32_t tile_node_in(uint32_t page, tile_point tile) {
    tile_point corner = tile_corner_of(tile);
    return page * TILE_PAGE_AREA +
           (uint32_t)((tile.y - corner.y) * TILE_PAGE_SIDE + (tile.x - corner.x));
}

/* Returns the node of a tile, or TILE_NO_NODE if no page has it. */
static inline uint32_t tile_node_of(const tile_page *pages, const uint32_t *slots, uint32_t count,
                                    tile_point tile) {
    uint32_t page = slots[tile_slot_of(pages, slots, count, tile)];
    return page ? tile_node_in(page - 1, tile) : TILE_NO_NODE;
}

/* Frees the pages of a search that was large, or with `all` of any search. */
void tile_search_release(relics_world *world, tile_search *search, bool all);

#endif
