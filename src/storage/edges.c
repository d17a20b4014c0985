/* The edge graph's lists. Edges and adjacencies live in arrays with free lists, and edges are also
 * in a chained hash table, so finding, linking or unlinking one does not depend on how many edges
 * its ends have. Only exclusive edges are not hashed. The visible and committed counts always agree
 * with the edges' flags. */
#include "src/world/world.h"

/* An exclusive edge is found in its source's outgoing list instead, which is short. */
static bool is_hashed(const relics_type *type) {
    return !rl_type_is(type, RELICS_EXCLUSIVE);
}

static uint32_t *bucket_of(const rl_graph *graph, uint32_t source, const relics_type *type,
                           uint32_t target) {
    uint64_t hash = rl_mix(((uint64_t)source << 32 | target) + type->id * 0x9e3779b97f4a7c15U);
    return &graph->buckets.items[hash & (graph->buckets.count - 1)];
}

static uint32_t *bucket_of_edge(const rl_graph *graph, const rl_edge *edge) {
    return bucket_of(graph, edge->ends[RELICS_OUT], edge->type, edge->ends[RELICS_IN]);
}

static void hash_insert(rl_graph *graph, uint32_t index) {
    uint32_t *bucket = bucket_of_edge(graph, &graph->edges.items[index]);
    graph->edges.items[index].same_hash = *bucket;
    *bucket = index;
}

static inline void hash_remove(rl_graph *graph, uint32_t index) {
    uint32_t *link = bucket_of_edge(graph, &graph->edges.items[index]);
    while (*link != index) {
        link = &graph->edges.items[*link].same_hash;
    }
    *link = graph->edges.items[index].same_hash;
}

uint32_t rl_edge_find(const rl_graph *graph, uint32_t source, const relics_type *type,
                      uint32_t target) {
    const rl_edge *edges = graph->edges.items;
    if (!is_hashed(type)) {
        uint32_t at = rl_edge_first(graph, source, type, RELICS_OUT);
        while (at && edges[at].ends[RELICS_IN] != target) {
            at = edges[at].next[RELICS_OUT];
        }
        return at;
    }
    uint32_t at = graph->hashed ? *bucket_of(graph, source, type, target) : 0;
    while (at && (edges[at].ends[RELICS_OUT] != source || edges[at].ends[RELICS_IN] != target ||
                  edges[at].type != type)) {
        at = edges[at].same_hash;
    }
    return at;
}

uint32_t rl_edge_first_visible(const rl_graph *graph, rl_adjacency *adjacency) {
    const rl_edge *edges = graph->edges.items;
    uint32_t at = adjacency->last_hidden ? edges[adjacency->last_hidden].next[RELICS_OUT]
                                         : adjacency->first[RELICS_OUT];
    for (; at && !rl_edge_visible(&edges[at]); at = edges[at].next[RELICS_OUT]) {
        adjacency->last_hidden = at;
    }
    return at;
}

static bool grow_buckets(rl_heap *heap, rl_graph *graph, size_t needed) {
    size_t count = 16;
    while (count < needed) {
        count *= 2;
    }
    rl_u32s old = graph->buckets;
    rl_u32s grown = {0};
    if (!RL_EXTEND(heap, grown, count)) {
        return false;
    }
    graph->buckets = grown;
    for (uint32_t i = 0; i < old.count; i++) {
        for (uint32_t at = old.items[i], next; at; at = next) {
            next = graph->edges.items[at].same_hash;
            hash_insert(graph, at);
        }
    }
    RL_VEC_FREE(heap, old);
    return true;
}

/* Makes every relation's `targets` cover as many slots as there is room for in `first_adjacency`.
 */
static RL_NOINLINE bool grow_targets(rl_heap *heap, rl_graph *graph) {
    for (uint32_t i = 0; i < graph->relations.count; i++) {
        rl_relation *relation = &graph->relations.items[i];
        if (relation->targets.count &&
            !RL_EXTEND(heap, relation->targets, graph->first_adjacency.capacity)) {
            return false;
        }
    }
    graph->target_slots = graph->first_adjacency.capacity;
    return true;
}

bool rl_graph_reserve(rl_heap *heap, rl_graph *graph, size_t count, uint32_t slots) {
    if (!count) {
        return true;
    }
    size_t fresh_edges = count > graph->free_edges ? count - graph->free_edges : 0;
    size_t fresh_adjacencies =
        2 * count > graph->free_adjacencies ? 2 * count - graph->free_adjacencies : 0;
    size_t buckets = graph->hashed + count;
    return count < UINT32_MAX / 4 && RL_EXTEND(heap, graph->edges, 1) &&
           RL_EXTEND(heap, graph->adjacencies, 1) &&
           RL_EXTEND(heap, graph->first_adjacency, slots) &&
           (slots <= graph->target_slots || grow_targets(heap, graph)) &&
           RL_RESERVE(heap, graph->edges, fresh_edges) &&
           RL_RESERVE(heap, graph->adjacencies, fresh_adjacencies) &&
           (buckets <= graph->buckets.count || grow_buckets(heap, graph, buckets));
}

/* Returns the link in an entity's chain that points to its adjacency for a type, or to where that
 * would be inserted. */
static uint32_t *adjacency_link(rl_graph *graph, uint32_t slot, uint32_t type_id) {
    uint32_t *link = &graph->first_adjacency.items[slot];
    while (*link && graph->adjacencies.items[*link].type_id < type_id) {
        link = &graph->adjacencies.items[*link].next;
    }
    return link;
}

static uint32_t ensure_adjacency(rl_graph *graph, uint32_t slot, uint32_t type_id) {
    uint32_t *link = adjacency_link(graph, slot, type_id);
    if (*link && graph->adjacencies.items[*link].type_id == type_id) {
        return *link;
    }
    uint32_t index = graph->free_adjacency;
    if (index) {
        graph->free_adjacency = graph->adjacencies.items[index].next;
        graph->free_adjacencies--;
    } else {
        index = graph->adjacencies.count++;
    }
    graph->adjacencies.items[index] = (rl_adjacency){.type_id = type_id, .next = *link};
    *link = index;
    return index;
}

static void free_adjacency_if_unused(rl_graph *graph, uint32_t slot, uint32_t index) {
    rl_adjacency *adjacency = &graph->adjacencies.items[index];
    if (!adjacency->first[RELICS_OUT] && !adjacency->first[RELICS_IN]) {
        *adjacency_link(graph, slot, adjacency->type_id) = adjacency->next;
        adjacency->next = graph->free_adjacency;
        graph->free_adjacency = index;
        graph->free_adjacencies++;
    }
}

/* Lists an edge on one side after the edge `previous`, or first if that is zero. */
static void list_insert(rl_graph *graph, uint32_t index, int side, uint32_t previous) {
    rl_edge *edge = &graph->edges.items[index];
    rl_adjacency *adjacency = &graph->adjacencies.items[edge->adjacencies[side]];
    uint32_t *link = previous ? &graph->edges.items[previous].next[side] : &adjacency->first[side];
    edge->previous[side] = previous;
    edge->next[side] = *link;
    *(*link ? &graph->edges.items[*link].previous[side] : &adjacency->last[side]) = index;
    *link = index;
}

static void list_append(rl_graph *graph, uint32_t index, int side) {
    uint32_t adjacency = graph->edges.items[index].adjacencies[side];
    list_insert(graph, index, side, graph->adjacencies.items[adjacency].last[side]);
}

static void list_remove(rl_graph *graph, const rl_edge *edge, int side) {
    rl_adjacency *adjacency = &graph->adjacencies.items[edge->adjacencies[side]];
    uint32_t previous = edge->previous[side];
    uint32_t next = edge->next[side];
    if (side == RELICS_OUT && edge == graph->edges.items + adjacency->last_hidden) {
        adjacency->last_hidden = previous;
    }
    *(previous ? &graph->edges.items[previous].next[side] : &adjacency->first[side]) = next;
    *(next ? &graph->edges.items[next].previous[side] : &adjacency->last[side]) = previous;
}

/* Notes that an edge has become committed, or has stopped being. A commit may add a source's new
 * edge before it removes the old. */
static void note_commitment(rl_relation *relation, const rl_edge *edge, bool committed) {
    relation->changes++;
    if (relation->targets.count) {
        uint32_t *target = &relation->targets.items[edge->ends[RELICS_OUT]];
        if (committed || *target == edge->ends[RELICS_IN]) {
            *target = committed ? edge->ends[RELICS_IN] : 0;
        }
    }
}

static void relation_insert(rl_graph *graph, rl_relation *relation, uint32_t index) {
    rl_edge *edge = &graph->edges.items[index];
    edge->newer = 0;
    edge->older = relation->first;
    if (relation->first) {
        graph->edges.items[relation->first].newer = index;
    }
    relation->first = index;
    relation->count++;
    if (rl_edge_committed(edge)) {
        note_commitment(relation, edge, true);
    }
}

static void relation_remove(rl_graph *graph, rl_relation *relation, const rl_edge *edge) {
    *(edge->newer ? &graph->edges.items[edge->newer].older : &relation->first) = edge->older;
    if (edge->older) {
        graph->edges.items[edge->older].newer = edge->newer;
    }
    relation->count--;
    if (rl_edge_committed(edge)) {
        note_commitment(relation, edge, false);
    }
}

const rl_relation *rl_relation_of(relics_world *world, const relics_type *type) {
    rl_graph *graph = &world->store.graph;
    if (!RL_EXTEND(&world->heap, graph->relations, (size_t)type->id + 1)) {
        return NULL;
    }
    rl_relation *relation = &graph->relations.items[type->id];
    if (!relation->since) {
        if (rl_type_is(type, RELICS_EXCLUSIVE) &&
            !RL_EXTEND(&world->heap, relation->targets, (size_t)graph->target_slots + 1)) {
            return NULL;
        }
        relation->since = world->clock + 1;
        for (uint32_t i = 1; i < graph->edges.count; i++) {
            const rl_edge *edge = &graph->edges.items[i];
            if (edge->type == type && !(edge->flags & RL_EDGE_UNLINKED)) {
                relation_insert(graph, relation, i);
            }
        }
    }
    return relation;
}

/* Adds the edge to the counts that its flags put it in, or with a `step` of -1 takes it out. */
static void update_counts(rl_graph *graph, const rl_edge *edge, int step) {
    if (rl_edge_visible(edge)) {
        graph->adjacencies.items[edge->adjacencies[RELICS_OUT]].visible[RELICS_OUT] +=
            (uint32_t)step;
        graph->adjacencies.items[edge->adjacencies[RELICS_IN]].visible[RELICS_IN] += (uint32_t)step;
    }
    if (rl_edge_committed(edge)) {
        graph->committed += (uint32_t)step;
    }
}

/* Lists an edge at both of its ends, after the edges `previous`, or last if that is NULL. */
static inline void attach(rl_graph *graph, uint32_t index, const uint32_t *previous) {
    rl_edge *edge = &graph->edges.items[index];
    for (int side = 0; side < 2; side++) {
        edge->adjacencies[side] = ensure_adjacency(graph, edge->ends[side], edge->type->id);
        if (previous) {
            list_insert(graph, index, side, previous[side]);
        } else {
            list_append(graph, index, side);
        }
    }
    if (is_hashed(edge->type)) {
        hash_insert(graph, index);
        graph->hashed++;
    }
    rl_relation *relation = rl_kept_relation(graph, edge->type);
    if (relation) {
        relation_insert(graph, relation, index);
    }
    graph->linked++;
    update_counts(graph, edge, 1);
}

uint32_t rl_edge_link(rl_graph *graph, uint32_t source, const relics_type *type, uint32_t target,
                      rl_box *payload, uint32_t flags) {
    uint32_t index = graph->free_edge;
    if (index) {
        graph->free_edge = graph->edges.items[index].same_hash;
        graph->free_edges--;
    } else {
        index = graph->edges.count++;
    }
    graph->edges.items[index] =
        (rl_edge){.type = type, .payload = payload, .ends = {source, target}, .flags = flags};
    attach(graph, index, NULL);
    return index;
}

void rl_edge_put_back(rl_graph *graph, uint32_t edge, const uint32_t previous[2], uint32_t flags) {
    rl_edge *entry = &graph->edges.items[edge];
    if (!(entry->flags & RL_EDGE_UNLINKED)) {
        rl_edge_unlink(graph, edge);
    }
    entry->flags = flags;
    attach(graph, edge, previous);
    graph->adjacencies.items[entry->adjacencies[RELICS_OUT]].last_hidden = 0;
}

void rl_relation_rehash(relics_world *world, const relics_type *type) {
    rl_graph *graph = &world->store.graph;
    rl_relation *relation = rl_kept_relation(graph, type);
    if (!relation) {
        return;
    }
    if (is_hashed(type) && graph->hashed + relation->count > graph->buckets.count) {
        grow_buckets(&world->heap, graph, graph->hashed + relation->count); /* Or chains grow. */
    }
    for (uint32_t at = relation->first; at; at = graph->edges.items[at].older) {
        (is_hashed(type) ? hash_insert : hash_remove)(graph, at);
    }
    graph->hashed += is_hashed(type) ? relation->count : -relation->count;
    RL_VEC_FREE(&world->heap, relation->targets);
    *relation = (rl_relation){0};
}

void rl_edge_move_last(rl_graph *graph, uint32_t edge, relics_direction side) {
    list_remove(graph, &graph->edges.items[edge], (int)side);
    list_append(graph, edge, (int)side);
    rl_relation *relation = rl_kept_relation(graph, graph->edges.items[edge].type);
    if (relation) {
        relation->changes++;
    }
}

void rl_edge_set_flags(rl_graph *graph, rl_edge *edge, uint32_t flags) {
    bool was_visible = rl_edge_visible(edge);
    bool was_committed = rl_edge_committed(edge);
    update_counts(graph, edge, -1);
    edge->flags = flags;
    rl_relation *relation = rl_kept_relation(graph, edge->type);
    if (relation && was_committed != rl_edge_committed(edge)) {
        note_commitment(relation, edge, !was_committed);
    }
    if (!was_visible && rl_edge_visible(edge)) {
        graph->adjacencies.items[edge->adjacencies[RELICS_OUT]].last_hidden = 0;
    }
    update_counts(graph, edge, 1);
}

void rl_edge_unlink(rl_graph *graph, uint32_t edge) {
    rl_edge *entry = &graph->edges.items[edge];
    update_counts(graph, entry, -1);
    for (int side = 0; side < 2; side++) {
        list_remove(graph, entry, side);
        free_adjacency_if_unused(graph, entry->ends[side], entry->adjacencies[side]);
    }
    if (is_hashed(entry->type)) {
        hash_remove(graph, edge);
        graph->hashed--;
    }
    rl_relation *relation = rl_kept_relation(graph, entry->type);
    if (relation) {
        relation_remove(graph, relation, entry);
    }
    graph->linked--;
    entry->flags |= RL_EDGE_UNLINKED | RL_EDGE_REMOVED;
}

void rl_edge_free(relics_world *world, rl_graph *graph, uint32_t edge) {
    rl_edge *entry = &graph->edges.items[edge];
    if (!(entry->flags & RL_EDGE_UNLINKED)) {
        rl_edge_unlink(graph, edge);
    }
    rl_box_release(world, entry->payload);
    *entry = (rl_edge){.same_hash = graph->free_edge};
    graph->free_edge = edge;
    graph->free_edges++;
}

void rl_graph_free(relics_world *world, rl_graph *graph) {
    for (uint32_t i = 0; i < graph->edges.count; i++) {
        rl_box_release(world, graph->edges.items[i].payload);
    }
    RL_VEC_FREE(&world->heap, graph->edges);
    RL_VEC_FREE(&world->heap, graph->adjacencies);
    RL_VEC_FREE(&world->heap, graph->first_adjacency);
    RL_VEC_FREE(&world->heap, graph->buckets);
    for (uint32_t i = 0; i < graph->relations.count; i++) {
        RL_VEC_FREE(&world->heap, graph->relations.items[i].targets);
    }
    RL_VEC_FREE(&world->heap, graph->relations);
    *graph = (rl_graph){0};
}

bool rl_edges_each(rl_graph *graph, uint32_t slot, bool (*visit)(void *context, rl_edge *edge),
                   void *context) {
    for (int side = 0; side < 2; side++) {
        for (uint32_t adjacency = rl_first_adjacency(graph, slot); adjacency;
             adjacency = graph->adjacencies.items[adjacency].next) {
            for (uint32_t at = graph->adjacencies.items[adjacency].first[side]; at;
                 at = graph->edges.items[at].next[side]) {
                if (!visit(context, &graph->edges.items[at])) {
                    return false;
                }
            }
        }
    }
    return true;
}
