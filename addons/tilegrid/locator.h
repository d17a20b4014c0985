/* The locator, which is the native half of a tile grid. It turns world positions into chunk
 * coordinates and tile cells, reports changed chunks to chunkmap.lua, and keeps a *directory*: a
 * copy of the chunk map that C can read without Lua. */
#ifndef TILE_LOCATOR_H
#define TILE_LOCATOR_H

#include "block.h"
#include "search.h"

#include <math.h>

#define TILE_AXES 3
#define TILE_FLAT INT64_MIN /* The `z` in the key of a 2D chunk. */
#define TILE_HASH_FACTOR 0x9e3779b97f4a7c15U

/* A locator's further user values. */
enum {
    TILE_USER_VALUE_ENTRIES = ADDON_USER_VALUE_WORLD + 1, /* Maps a Lua key to its tile_entry. */
    TILE_USER_VALUE_BUCKETS                               /* The userdata that holds `buckets`. */
};

/* The surfaces that a chunk can have. */
typedef enum tile_surface { TILE_ELEVATION, TILE_COLLISION, TILE_SURFACES } tile_surface;

/* A chunk's coordinates, as the directory compares them. */
typedef struct tile_key {
    uint64_t xy; /* Both coordinates, scrambled. In 2D it is also the chunk map's key. */
    int64_t z;   /* The third coordinate, or TILE_FLAT. */
} tile_key;

/* A visual layer of a chunk. */
typedef struct tile_layer {
    const char *name;        /* The bytes of a Lua string. */
    size_t length;           /* The length of `name`. */
    const tile_block *block; /* Its tiles. */
} tile_layer;

/* A chunk in the directory. It is a userdata, whose user values keep its names and tile blocks. */
typedef struct tile_entry {
    tile_key key;                        /* Where the chunk is. */
    struct tile_entry *next;             /* The next entry in its bucket, or NULL. */
    relics_entity chunk;                 /* The chunk that owns the key. */
    bool usable;                         /* If not, only the chunk map can answer for it. */
    uint32_t layer_count;                /* The length of `layers`. */
    tile_block *surfaces[TILE_SURFACES]; /* NULL for a surface that it lacks. */
    struct tile_entry *next_fast;        /* The next entry in the locator's `fast`, or NULL. */
    struct tile_entry **fast_link; /* What points to it in that list, or NULL if it is not there. */
    tile_layer layers[];           /* Its visual layers, in no order. */
} tile_entry;

/* The chunks along one axis. */
typedef struct tile_axis {
    int64_t size;     /* A chunk's size, in tiles. */
    int shift;        /* The logarithm of a size that is a power of two, or else -1. */
    double low, high; /* Chunks can hold the tiles from `low` up to, but without, `high`. */
} tile_axis;

/* The userdata. */
typedef struct tile_locator {
    addon_object object;
    const relics_type *metadata; /* ChunkMetadata. */
    const relics_type *layers;   /* ChunkLayers. */
    relics_tracker *tracker;     /* Watches ChunkMetadata and ChunkLayers. */
    relics_changes changes;      /* Changes that have been polled but not yet reported. */
    double tile_size;            /* World units along a tile's side. */
    tile_axis axes[TILE_AXES];   /* The shape of a chunk. */
    ADDON_VEC(bool) known;       /* By slot, whether the chunk map may have a chunk there. */
    bool knows_any;              /* `known` could not grow, so that holds for every slot. */
    tile_entry **buckets;        /* The directory's hash table, or NULL before its first entry. */
    size_t bucket_count;         /* A power of two, or zero. */
    size_t entry_count;          /* How many entries the buckets hold. */
    tile_entry *fast;            /* Lists the entries that may have a collision factor above 1. */
    double peak;                 /* What tile_peak() gives, or zero if that is not known. */
    tile_search search;          /* The memory of searches. */
    uint64_t search_count;       /* How many searches have used it. */
    ADDON_VEC(double) points;    /* The tile centres of the last path; see path.c. */
    lua_State *main_thread;      /* The state whose budget searches use. */
    uint32_t work;               /* Counts the tiles that searches visit. */
} tile_locator;

/* Where a world position is. */
typedef struct tile_address {
    int32_t chunk[TILE_AXES]; /* The chunk's coordinates. */
    int32_t tile[TILE_AXES];  /* The tile's coordinates within the chunk. */
    uint32_t cell;            /* The tile's index in a tile block: x varies fastest. */
} tile_address;

/* Converts one coordinate of a world position to that of its tile, counted from the origin. Returns
 * false if the chunk coordinate does not fit 32 bits. */
static inline bool tile_floor(const tile_axis *along, double tile_size, double at, int64_t *out) {
    double tiles = at / tile_size;
    if (!(tiles >= along->low && tiles < along->high)) {
        return false;
    }
    int64_t floored = (int64_t)tiles;
    floored -= tiles < (double)floored;
    if (!islessgreater(tiles, 0)) { /* A negative quotient may have underflowed to zero. */
        floored = -(at < 0);
    }
    *out = floored;
    return true;
}

/* As tile_floor(), for a 2D position. */
static inline bool tile_point_at(const tile_axis *along, double tile_size, double x, double y,
                                 tile_point *out) {
    return tile_floor(along, tile_size, x, &out->x) && tile_floor(along, tile_size, y, &out->y);
}

/* Returns the chunk coordinate of a tile that is at most 2^32 chunks from the origin. */
static inline int64_t tile_chunk_of(const tile_axis *along, int64_t tile) {
    return along->shift >= 0 ? tile >> along->shift
                             : (tile + (along->size << 32)) / along->size - (INT64_C(1) << 32);
}

/* Converts one coordinate of a world position. `found` starts zeroed, and the last axis goes first.
 * Returns false if the chunk coordinate does not fit 32 bits. */
static inline bool tile_place(const tile_locator *grid, int axis, double at, tile_address *found) {
    const tile_axis *along = &grid->axes[axis];
    int64_t floored;
    if (!tile_floor(along, grid->tile_size, at, &floored)) {
        return false;
    }
    int64_t chunk = tile_chunk_of(along, floored), size = along->size;
    found->chunk[axis] = (int32_t)chunk;
    found->tile[axis] = (int32_t)(floored - chunk * size);
    found->cell = found->cell * (uint32_t)size + (uint32_t)found->tile[axis];
    return true;
}

/* As tile_place(), for a whole position. Its z counts only with three axes. */
static ADDON_INLINE bool tile_locate(const tile_locator *grid, int axes, double x, double y,
                                     double z, tile_address *found) {
    *found = (tile_address){0};
    return (axes != TILE_AXES || tile_place(grid, 2, z, found)) && tile_place(grid, 1, y, found) &&
           tile_place(grid, 0, x, found);
}

/* Returns the key of a chunk. An odd factor keeps keys distinct, and spreads them over a hash. */
static inline tile_key tile_key_of(const int32_t *chunk, int axes) {
    uint64_t both = (uint64_t)(uint32_t)chunk[0] << 32 | (uint32_t)chunk[1];
    return (tile_key){both * TILE_HASH_FACTOR, axes == 2 ? TILE_FLAT : chunk[2]};
}

/* Returns the link that holds a key's entry, or the NULL that ends its bucket. The directory must
 * have buckets. */
static inline tile_entry **tile_link_of(const tile_locator *grid, tile_key key) {
    /* The highest bits of a product spread a lattice of chunks almost without collisions. */
    uint64_t hash = key.xy + (uint64_t)key.z * 0xc2b2ae3d27d4eb4fU;
    tile_entry **link = &grid->buckets[(hash >> 32) * grid->bucket_count >> 32];
    while (*link && ((*link)->key.xy != key.xy || (*link)->key.z != key.z)) {
        link = &(*link)->next;
    }
    return link;
}

/* Finds a key's entry, or NULL, in a directory that is up to date. Returns false if only the chunk
 * map can answer. */
static inline bool tile_find(const tile_locator *grid, tile_key key, const tile_entry **out) {
    const tile_entry *entry = *out = grid->buckets ? *tile_link_of(grid, key) : NULL;
    return !entry || (entry->usable && relics_alive(grid->object.world, entry->chunk));
}

/* Whether the chunk map may have a chunk in a slot. */
static inline bool tile_may_be_chunk(const tile_locator *grid, uint32_t slot) {
    return grid->knows_any || (slot < grid->known.capacity && grid->known.items[slot]);
}

/* grid.c */

/* Returns the open locator at stack index 1, or raises. */
tile_locator *tile_check_locator(lua_State *L);

/* The slow path of tile_has_changes(). */
bool tile_skip_other_changes(tile_locator *grid);

/* Skips the changes that concern no chunk, polling the tracker as needed, and returns whether any
 * are left. If none are, the chunk map and the directory are up to date. */
static inline bool tile_has_changes(tile_locator *grid) {
    if (!grid->changes.everything && !grid->changes.count) {
        relics_changes polled = relics_tracker_poll(grid->tracker);
        if (!polled.everything && !polled.count) {
            return false;
        }
        grid->changes = polled;
    }
    return tile_skip_other_changes(grid);
}

/* Whether the grid is open and its directory is up to date. */
static inline bool tile_is_ready(tile_locator *grid) {
    return grid->object.world && !grid->object.busy && !tile_has_changes(grid);
}

/* Runs a search in `grid->search`, which then has at least the source's page. The directory must be
 * up to date. No script runs meanwhile. It fails with TILE_OUTDATED, which has no message, or past
 * TILE_MAX_NODES, or for lack of memory or of budget. */
relics_status tile_search_run(tile_locator *grid, const tile_request *request);

/* Counts a tile that a search has visited, and now and then fails if the budget is used up. */
static inline relics_status tile_count_work(tile_locator *grid) {
    return ++grid->work % 16384 ? RELICS_OK : relics_lua_check_budget(grid->main_thread);
}

/* The `reads` of a host function that reads the directory. */
static inline bool tile_depends_on(const tile_locator *grid, const relics_type *type) {
    return type == grid->metadata || type == grid->layers;
}

/* Its `is_affected`. The tracker hears of all but a despawn that is still staged. */
static inline bool tile_is_affected(tile_locator *grid, relics_entity entity) {
    return !tile_is_ready(grid) || tile_may_be_chunk(grid, relics_slot_of(entity));
}

/* directory.c */

/* The collision factors of the 2D chunk that has a tile. */
typedef struct tile_ground {
    int64_t x, y;        /* The tile's coordinates within the chunk. */
    const double *cells; /* The chunk's factors, or NULL if they are all `uniform`. */
    double uniform;      /* 1 in a chunk with no collision, and 0 where there is no chunk. */
} tile_ground;

/* Finds the ground at a tile, in a directory that is up to date. If only the chunk map can answer,
 * it returns false and the ground is closed. */
bool tile_find_ground(const tile_locator *grid, tile_point tile, tile_ground *out);

/* Returns the highest collision factor of the 2D chunks, or 1 if that is higher. The directory must
 * be up to date. */
double tile_peak(tile_locator *grid);

/* locator:publish(key, [id, tiles, surfaces]) and locator:distrust(key); see definitions.lua. */
int tile_publish(lua_State *L);
int tile_distrust(lua_State *L);

/* reads.c */

/* locator:readers() -> a Lua table of host functions; see definitions.lua. */
int tile_readers(lua_State *L);

/* cells.c */

/* locator:cellReader(axes, layer or surface) -> a host function; see definitions.lua. */
int tile_cell_reader(lua_State *L);

/* path.c, flow.c and sight.c */

/* locator:pathFinder(), locator:flowField(x, y, reach) and locator:sightReader(); see
 * definitions.lua. */
int tile_path_finder(lua_State *L);
int tile_flow_field(lua_State *L);
int tile_sight_reader(lua_State *L);

/* Registers the metatable of flow fields. */
void tile_define_flow_field(lua_State *L);

#endif
