/* The edge graph: every edge of every relationship, in doubly linked adjacency lists at both of its
 * ends, in the order of linking. Dense and sparse edges are both here. A dense edge is also an
 * entry in the signature of its source's table, and that table holds its payload.
 *
 * Staged changes are made in place and marked with flags. Calls on an entity see the edges that are
 * "visible", and queries see those that are "committed". */
#ifndef RL_STORAGE_EDGES_H
#define RL_STORAGE_EDGES_H

#include "relics/graph.h"
#include "src/type/type.h"

typedef struct rl_box rl_box;

/* The flags of an edge. A committed edge with nothing staged has none. */
enum {
    RL_EDGE_ADDED = 1 << 0,   /* It was added since the last commit. */
    RL_EDGE_REMOVED = 1 << 1, /* It was removed since the last commit. */
    /* One of its ends is pending delete. A spawn also sets this to hide an edge until the edge has
     * been validated. */
    RL_EDGE_PENDING_DELETE = 1 << 2,
    RL_EDGE_DYING = 1 << 3, /* One of its ends is dying. */
    /* It is in no adjacency and waits to be freed, as after being added and removed in a scope. */
    RL_EDGE_UNLINKED = 1 << 4,
    RL_EDGE_LISTED = 1 << 5 /* It is in its source's list of staged changes. */
};

/* One edge. Each pair is indexed by side: RELICS_OUT for the source, RELICS_IN for the target. */
typedef struct rl_edge {
    const relics_type *type; /* The relationship; NULL if this entry is free. */
    /* Owned by the edge. NULL for a committed dense edge, or one with no fields. */
    rl_box *payload;
    uint32_t ends[2];              /* The slots of the source and the target. */
    uint32_t adjacencies[2];       /* The adjacency that lists the edge at each end. */
    uint32_t previous[2], next[2]; /* Its neighbours in each end's list, or zero. */
    uint32_t newer, older;         /* Its neighbours in its rl_relation, if that is being kept. */
    uint32_t same_hash;            /* The next edge in its hash bucket, or in the free list. */
    uint32_t flags;                /* The RL_EDGE_ flags. Change them with rl_edge_set_flags(). */
} rl_edge;

/* One entity's edges of one relationship: an outgoing and an incoming list, indexed by side. It
 * exists only while one of the lists has an edge. */
typedef struct rl_adjacency {
    uint32_t type_id; /* The relationship's id. */
    uint32_t next;    /* The entity's next adjacency in order of type id, or the next free one. */
    uint32_t first[2], last[2]; /* The ends of each list, or zero. */
    uint32_t visible[2];        /* How many edges of each list are visible. */
    /* An outgoing edge that, like all before it, is not visible; or zero. The search for the first
     * visible edge resumes after it. */
    uint32_t last_hidden;
} rl_adjacency;

/* All the linked edges of one relationship, in no useful order. The list is kept only once a query
 * has asked for it. */
typedef struct rl_relation {
    uint64_t since; /* The world's clock when it was first asked for, plus one; zero until then. */
    uint64_t changes; /* Rises when its committed edges, or their order, may have changed. */
    uint32_t first;   /* An edge, from which `older` leads to the others; or zero. */
    uint32_t count;   /* The length of the list. */
    /* If it is exclusive: by source's slot, the slot of the committed edge's target, or zero. It is
     * read where the lists would miss the cache three times for each entity. Otherwise empty. */
    rl_u32s targets;
} rl_relation;

/* All the edges of a store. Edges and adjacencies are named by their index, and index zero is never
 * used, so that zero means none. All zeros is an empty graph. */
typedef struct rl_graph {
    RL_VEC(rl_edge) edges;            /* The edges, free entries included. */
    RL_VEC(rl_adjacency) adjacencies; /* The adjacencies, free entries included. */
    /* By slot: the entity's first adjacency. It may be shorter than the store's records. */
    rl_u32s first_adjacency;
    rl_u32s buckets; /* A chained hash table of the non-exclusive edges, by their ends and type. */
    RL_VEC(rl_relation) relations; /* By type id. It may be shorter than the list of types. */
    uint32_t target_slots;         /* The least length of a relation's `targets`, if it has them. */
    uint32_t free_edge, free_adjacency;    /* The heads of the two free lists. */
    uint32_t free_edges, free_adjacencies; /* The lengths of the two free lists. */
    uint32_t linked, hashed; /* How many edges are linked, and how many of them are in `buckets`. */
    uint32_t committed;      /* How many edges are committed. */
} rl_graph;

/* Whether calls on an entity see an edge: it is not removed, and no despawn of an end has begun. */
static inline bool rl_edge_visible(const rl_edge *edge) {
    return !(edge->flags & (RL_EDGE_REMOVED | RL_EDGE_PENDING_DELETE | RL_EDGE_DYING));
}

/* Whether queries see an edge: it was there at the last commit, and neither end is dying. */
static inline bool rl_edge_committed(const rl_edge *edge) {
    return !(edge->flags & (RL_EDGE_ADDED | RL_EDGE_DYING));
}

/* Returns the first adjacency of the entity in a slot, or zero if it has no edges. */
static inline uint32_t rl_first_adjacency(const rl_graph *graph, uint32_t slot) {
    return slot < graph->first_adjacency.count ? graph->first_adjacency.items[slot] : 0;
}

/* Returns an entity's adjacency for a relationship; NULL if it has no such edge in either
 * direction. */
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

/* Returns the first of an entity's edges on one side, whatever its flags, or zero. Follow
 * `next[side]` for the others. */
static inline uint32_t rl_edge_first(const rl_graph *graph, uint32_t slot, const relics_type *type,
                                     relics_direction side) {
    const rl_adjacency *adjacency = rl_adjacency_find(graph, slot, type);
    return adjacency ? adjacency->first[side] : 0;
}

/* The list that is being kept of a relationship's edges, or NULL. */
static inline rl_relation *rl_kept_relation(const rl_graph *graph, const relics_type *type) {
    return type->id < graph->relations.count && graph->relations.items[type->id].since
               ? &graph->relations.items[type->id]
               : NULL;
}

/* A relationship's `targets`, which are empty unless they are being kept. */
static inline rl_u32s rl_kept_targets(const rl_graph *graph, const relics_type *type) {
    return type->id < graph->relations.count ? graph->relations.items[type->id].targets
                                             : (rl_u32s){0};
}

/* Returns an entity's first committed outgoing edge, or NULL. */
static inline const rl_edge *rl_edge_first_committed(const rl_graph *graph, uint32_t slot,
                                                     const relics_type *type) {
    uint32_t at = rl_edge_first(graph, slot, type, RELICS_OUT);
    while (at && RL_UNLIKELY(!rl_edge_committed(&graph->edges.items[at]))) {
        at = graph->edges.items[at].next[RELICS_OUT];
    }
    return at ? &graph->edges.items[at] : NULL;
}

/* Returns the slot of that edge's target, or zero. `targets` is what rl_kept_targets() gives. */
static inline uint32_t rl_committed_target(const rl_graph *graph, rl_u32s targets, uint32_t slot,
                                           const relics_type *type) {
    if (RL_LIKELY(slot < targets.count)) {
        return targets.items[slot];
    }
    const rl_edge *edge = rl_edge_first_committed(graph, slot, type);
    return edge ? edge->ends[RELICS_IN] : 0;
}

/* Returns the first visible outgoing edge, or zero. It remembers the hidden edges that it skips, so
 * that removing a source's first edge again and again in one scope takes linear time. */
uint32_t rl_edge_first_visible(const rl_graph *graph, rl_adjacency *adjacency);

/* Returns the linked edge between these slots, whatever its flags, or zero. */
uint32_t rl_edge_find(const rl_graph *graph, uint32_t source, const relics_type *type,
                      uint32_t target);

/* Returns the list of a relationship's edges in the world's store, valid until the next call; NULL
 * if there is no memory. The first call for a relationship goes through the whole graph. */
const rl_relation *rl_relation_of(relics_world *world, const relics_type *type);

/* Makes room for `count` more edges whose ends have slots less than `slots`; false if there is no
 * memory. It can move the edges and adjacencies. */
bool rl_graph_reserve(rl_heap *heap, rl_graph *graph, size_t count, uint32_t slots);

/* Appends a new edge to the lists at both of its ends, and returns its index. The room must be
 * reserved. The edge takes over the caller's reference to `payload`. */
uint32_t rl_edge_link(rl_graph *graph, uint32_t source, const relics_type *type, uint32_t target,
                      rl_box *payload, uint32_t flags);

/* Gives an edge, linked or not, the flags and the positions that it had before the graph's latest
 * change. `previous` has the edge that it followed on each side. It needs no memory. */
void rl_edge_put_back(rl_graph *graph, uint32_t edge, const uint32_t previous[2], uint32_t flags);

/* Updates the graph after a relationship has become exclusive or has stopped being, and stops
 * keeping its list. If it has edges, rl_relation_of() must have listed them. */
void rl_relation_rehash(relics_world *world, const relics_type *type);

/* Moves a linked edge to the end of its list on one side. */
void rl_edge_move_last(rl_graph *graph, uint32_t edge, relics_direction side);

/* Replaces a linked edge's flags, and updates the counts that depend on them. */
void rl_edge_set_flags(rl_graph *graph, rl_edge *edge, uint32_t flags);

/* Takes an edge out of its lists and marks it unlinked and removed. Its entry and payload stay
 * until rl_edge_free(). */
void rl_edge_unlink(rl_graph *graph, uint32_t edge);

/* Unlinks an edge if it is still linked, releases its payload and frees its entry. */
void rl_edge_free(relics_world *world, rl_graph *graph, uint32_t edge);

/* Frees all edges and their payloads, and leaves the graph empty. */
void rl_graph_free(relics_world *world, rl_graph *graph);

/* Calls `visit` for every linked edge of an entity, outgoing first, and stops and returns false as
 * soon as `visit` does. An edge from the entity to itself is visited twice. `visit` must not link
 * or unlink. */
bool rl_edges_each(rl_graph *graph, uint32_t slot, bool (*visit)(void *context, rl_edge *edge),
                   void *context);

#endif
