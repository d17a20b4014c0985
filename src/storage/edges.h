/* The edge graph: who points at whom, in the order they were linked. Dense and sparse edges are
 * both here; a dense edge is also a part of its source's table, which holds its payload.
 *
 * Staged changes are made in place, under flags, so that calls on an entity see the edges that are
 * "visible" while queries see those that are "committed". */
#ifndef RL_STORAGE_EDGES_H
#define RL_STORAGE_EDGES_H

#include "relics/graph.h"
#include "src/type/type.h"

typedef struct rl_box rl_box;

enum {
    RL_EDGE_ADDED = 1 << 0,          /* added since the last commit */
    RL_EDGE_REMOVED = 1 << 1,        /* removed since the last commit */
    RL_EDGE_PENDING_DELETE = 1 << 2, /* an end is doomed */
    RL_EDGE_DYING = 1 << 3,          /* an end is dying */
    RL_EDGE_UNLINKED = 1 << 4,       /* staged and dropped again: it only waits to be freed */
    RL_EDGE_LISTED = 1 << 5          /* its source's staged changes name it */
};

/* Each pair is indexed by RELICS_OUT, for the source's side, and RELICS_IN, for the target's. */
typedef struct rl_edge {
    const relics_type *type; /* NULL if the entry is free */
    rl_box *payload;         /* NULL for a committed dense edge, or one with no fields */
    uint32_t ends[2];        /* slot numbers */
    uint32_t adjacencies[2];
    uint32_t previous[2], next[2];
    uint32_t same_hash; /* or the next free entry */
    uint32_t flags;
} rl_edge;

/* One entity's edges of one relationship. An entity's ports are chained in order of type id. */
typedef struct rl_adjacency {
    uint32_t type_id;
    uint32_t next;
    uint32_t first[2], last[2];
    uint32_t visible[2];
    uint32_t passed; /* an outgoing edge that, like all before it, is not visible; or zero */
} rl_adjacency;

/* Edges and ports are named by their index, and entry 0 of each is never used. */
typedef struct rl_graph {
    RL_VEC(rl_edge) edges;
    RL_VEC(rl_adjacency) adjacencies;
    rl_u32s first_adjacency; /* by slot; it covers only the slots that have needed it */
    rl_u32s buckets;         /* finds the edges that are not exclusive by their ends and type */
    uint32_t free_edge, free_adjacency;    /* the first of each */
    uint32_t free_edges, free_adjacencies; /* how many */
    uint32_t linked, hashed;
    uint32_t committed;
} rl_graph;

static inline bool rl_edge_visible(const rl_edge *edge) {
    return !(edge->flags & (RL_EDGE_REMOVED | RL_EDGE_PENDING_DELETE | RL_EDGE_DYING));
}

static inline bool rl_edge_committed(const rl_edge *edge) {
    return !(edge->flags & (RL_EDGE_ADDED | RL_EDGE_DYING));
}

static inline uint32_t rl_first_adjacency(const rl_graph *graph, uint32_t slot) {
    return slot < graph->first_adjacency.count ? graph->first_adjacency.items[slot] : 0;
}

/* NULL if the entity has no such edge in either direction. */
static inline rl_adjacency *rl_adjacency_find(const rl_graph *graph, uint32_t slot,
                                              const relics_type *type) {
    for (uint32_t at = rl_first_adjacency(graph, slot); at;
         at = graph->adjacencies.items[at].next) {
        if (graph->adjacencies.items[at].type_id == type->id) {
            return &graph->adjacencies.items[at];
        }
    }
    return NULL;
}

/* The first of an entity's edges on one side, whatever its flags; `next[side]` leads on. */
static inline uint32_t rl_edge_first(const rl_graph *graph, uint32_t slot, const relics_type *type,
                                     relics_direction side) {
    const rl_adjacency *adjacency = rl_adjacency_find(graph, slot, type);
    return adjacency ? adjacency->first[side] : 0;
}

/* The first visible outgoing edge, or zero. It remembers what it passes, so that removing a
 * source's first edge again and again in one scope stays linear. */
uint32_t rl_edge_first_visible(const rl_graph *graph, rl_adjacency *adjacency);

/* The linked edge with these ends, whatever its flags, or zero. */
uint32_t rl_edge_find(const rl_graph *graph, uint32_t source, const relics_type *type,
                      uint32_t target);

/* Makes room for `count` more edges among the first `slots` slots. */
bool rl_graph_reserve(rl_heap *heap, rl_graph *graph, size_t count, uint32_t slots);

/* Links a new edge last at both ends, in reserved room. It takes over `payload`. */
uint32_t rl_edge_link(rl_graph *graph, uint32_t source, const relics_type *type, uint32_t target,
                      rl_box *payload, uint32_t flags);

/* Makes a linked edge the last on one side. */
void rl_edge_move_last(rl_graph *graph, uint32_t edge, relics_direction side);

/* Changes an edge's flags and the counts that depend on them. */
void rl_edge_set_flags(rl_graph *graph, rl_edge *edge, uint32_t flags);

/* Takes an edge out of the graph, but keeps its entry. */
void rl_edge_unlink(rl_graph *graph, uint32_t edge);

/* Unlinks an edge if need be, and frees its entry and payload. */
void rl_edge_free(relics_world *world, rl_graph *graph, uint32_t edge);

void rl_graph_free(relics_world *world, rl_graph *graph);

/* Calls `visit` for every linked edge of an entity, outgoing first, until it returns false. A loop
 * from the entity to itself comes twice. `visit` must not link or unlink. */
bool rl_edges_each(rl_graph *graph, uint32_t slot, bool (*visit)(void *context, rl_edge *edge),
                   void *context);

#endif
