/* Searches over the visible edges of one relationship: breadth-first and depth-first traversal, and
 * cheapest paths by Dijkstra's algorithm.
 *
 * A walk's memory grows only with what it has reached. It copies an entity's edges into "hops"
 * before it asks for their costs, because the `weigh` callback can change the graph. */
#include "src/type/number.h"
#include "src/world/world.h"

#include <math.h>

/* An entity that the walk has reached. Nodes are named by their index, and the start is 0. */
typedef struct node {
    relics_entity entity;
    double cost;     /* Of the cheapest path found so far. */
    uint32_t depth;  /* In edges from the start. */
    uint32_t parent; /* The node before it on that path. */
} node;

/* An edge that leads from node `from` to entity `to`, and the side of `from` that it is on. */
typedef struct hop {
    relics_entity to;
    uint32_t from;
    relics_direction side;
} hop;

/* An entry of the priority queue, a binary heap. Of equal costs, the first pushed comes first. */
typedef struct heap_entry {
    double cost;
    uint32_t sequence;
    uint32_t node;
} heap_entry;

typedef struct walker {
    relics_world *world;
    const relics_walk_desc *desc;
    const rl_field *weight; /* The field that holds an edge's cost, or NULL. */
    uint32_t version;       /* The relationship's version when `weight` was looked up. */
    RL_VEC(node) nodes;     /* In the order reached, so also the breadth-first queue. */
    rl_map reached;         /* Maps an entity to its node's index plus one. */
    RL_VEC(hop) hops;       /* The edges still to follow; the depth-first stack. */
    RL_VEC(heap_entry) heap;
    uint32_t pushes;           /* Numbers the heap's entries. */
    RL_VEC(relics_step) steps; /* The result. */
    double cost;               /* Of the path in `steps`. */
} walker;

static relics_status no_memory(const walker *walk) {
    return rl_no_memory(walk->world->registry);
}

static relics_status find_weight(walker *walk) {
    const relics_type *type = walk->desc->type;
    RL_TRY(rl_field_named(type, walk->desc->weight, &walk->weight));
    if (!rl_kind_is_number(walk->weight->info.kind) || walk->weight->info.count) {
        return relics_fail(type->registry, RELICS_ERR_BAD_ARGUMENT,
                           "the weight %s.%s must be a single number", relics_type_name(type),
                           walk->desc->weight);
    }
    walk->version = type->version;
    return RELICS_OK;
}

static bool add_node(walker *walk, node added) {
    rl_heap *heap = &walk->world->heap;
    return RL_PUSH(heap, walk->nodes, added) &&
           rl_map_put(heap, &walk->reached, added.entity, walk->nodes.count);
}

/* NULL if the walk has not reached the entity. */
static node *node_of(const walker *walk, relics_entity entity) {
    uint64_t found = rl_map_get(&walk->reached, entity);
    return found ? &walk->nodes.items[found - 1] : NULL;
}

static bool push_side(walker *walk, uint32_t from, relics_direction side) {
    const rl_store *store = &walk->world->store;
    uint32_t slot = relics_slot_of(walk->nodes.items[from].entity);
    uint32_t at = rl_edge_first(&store->graph, slot, walk->desc->type, side);
    for (; at; at = store->graph.edges.items[at].next[side]) {
        const rl_edge *edge = &store->graph.edges.items[at];
        hop next = {rl_entity_at(store, edge->ends[!side]), from, side};
        if (rl_edge_visible_from(edge, &store->records.items[slot]) &&
            !RL_PUSH(&walk->world->heap, walk->hops, next)) {
            return false;
        }
    }
    return true;
}

/* Appends a node's edges to the hops, outgoing first, each side in the order it was linked. */
static relics_status push_hops(walker *walk, uint32_t from) {
    relics_direction direction = walk->desc->direction;
    bool pushed = (direction == RELICS_IN || push_side(walk, from, RELICS_OUT)) &&
                  (direction == RELICS_OUT || push_side(walk, from, RELICS_IN));
    return pushed ? RELICS_OK : no_memory(walk);
}

/* Finds what a hop costs: INFINITY if it is to be skipped, or if an earlier call of `weigh` has
 * removed its edge. */
static relics_status hop_cost(walker *walk, hop next, double *cost) {
    const relics_walk_desc *desc = walk->desc;
    *cost = 1;
    if (!walk->weight && !desc->weigh) {
        return RELICS_OK;
    }
    const rl_store *store = &walk->world->store;
    relics_entity here = walk->nodes.items[next.from].entity;
    relics_entity source = next.side == RELICS_OUT ? here : next.to;
    relics_entity target = next.side == RELICS_OUT ? next.to : here;
    uint32_t at =
        rl_edge_find(&store->graph, relics_slot_of(source), desc->type, relics_slot_of(target));
    if (!at || !rl_edge_visible_from(&store->graph.edges.items[at],
                                     &store->records.items[relics_slot_of(here)])) {
        *cost = INFINITY;
        return RELICS_OK;
    }
    if (walk->weight) {
        if (walk->version != desc->type->version) {
            RL_TRY(find_weight(walk));
        }
        rl_component_ref ref;
        if (!rl_edge_ref(store, &store->graph.edges.items[at], &ref)) {
            *cost = INFINITY;
            return RELICS_OK;
        }
        *cost = rl_load_float(walk->weight->info.kind, rl_ref_cell(&ref, walk->weight->column));
    }
    if (desc->weigh) {
        relics_status status;
        RL_CALL_HOST(walk->world, status = desc->weigh(desc->context, source, target, cost));
        RL_TRY(status);
    }
    if (!(*cost >= 0)) {
        return relics_fail(walk->world->registry, RELICS_ERR_BAD_VALUE,
                           "the %s edge from entity %llu to entity %llu costs %g, but a cost must "
                           "be zero or more",
                           relics_type_name(desc->type), (unsigned long long)source,
                           (unsigned long long)target, *cost);
    }
    return RELICS_OK;
}

/* Follows a hop to an entity that is new to the walk, unless its edge is skipped. */
static relics_status discover(walker *walk, hop next, bool *followed) {
    double cost;
    RL_TRY(hop_cost(walk, next, &cost));
    *followed = cost < INFINITY;
    relics_step step = {next.to, walk->nodes.items[next.from].depth + 1};
    if (*followed && !(add_node(walk, (node){.entity = step.entity, .depth = step.depth}) &&
                       RL_PUSH(&walk->world->heap, walk->steps, step))) {
        return no_memory(walk);
    }
    return RELICS_OK;
}

static bool at_depth_limit(const walker *walk, uint32_t index) {
    return walk->desc->max_depth && walk->nodes.items[index].depth >= walk->desc->max_depth;
}

static relics_status breadth_first(walker *walk) {
    for (uint32_t from = 0; from < walk->nodes.count && !at_depth_limit(walk, from); from++) {
        walk->hops.count = 0;
        RL_TRY(push_hops(walk, from));
        for (uint32_t i = 0; i < walk->hops.count; i++) {
            bool followed;
            if (!node_of(walk, walk->hops.items[i].to)) {
                RL_TRY(discover(walk, walk->hops.items[i], &followed));
            }
        }
    }
    return RELICS_OK;
}

/* As push_hops(), but reversed, so that the first edge is on top of the stack. */
static relics_status push_hops_reversed(walker *walk, uint32_t from) {
    uint32_t low = walk->hops.count;
    RL_TRY(push_hops(walk, from));
    for (uint32_t high = walk->hops.count; low + 1 < high; low++, high--) {
        hop swapped = walk->hops.items[low];
        walk->hops.items[low] = walk->hops.items[high - 1];
        walk->hops.items[high - 1] = swapped;
    }
    return RELICS_OK;
}

/* Once the depth limit has stopped a branch, a shorter way to a known entity can lead to new
 * entities. The walk then goes through the known entity again, without listing it twice. */
static relics_status depth_first(walker *walk) {
    bool hit_limit = false;
    RL_TRY(push_hops_reversed(walk, 0));
    while (walk->hops.count) {
        hop next = walk->hops.items[--walk->hops.count];
        uint32_t depth = walk->nodes.items[next.from].depth + 1;
        uint32_t index = walk->nodes.count;
        node *known = node_of(walk, next.to);
        bool followed = false;
        if (!known) {
            RL_TRY(discover(walk, next, &followed));
        } else if (hit_limit && depth < known->depth) {
            double cost;
            RL_TRY(hop_cost(walk, next, &cost));
            followed = cost < INFINITY;
            known->depth = followed ? depth : known->depth;
            index = (uint32_t)(known - walk->nodes.items);
        }
        if (followed && at_depth_limit(walk, index)) {
            hit_limit = true;
        } else if (followed) {
            RL_TRY(push_hops_reversed(walk, index));
        }
    }
    return RELICS_OK;
}

static bool precedes(heap_entry a, heap_entry b) {
    return a.cost < b.cost || (a.cost == b.cost && a.sequence < b.sequence);
}

static bool heap_push(walker *walk, uint32_t index) {
    heap_entry added = {walk->nodes.items[index].cost, walk->pushes++, index};
    if (!RL_RESERVE(&walk->world->heap, walk->heap, 1)) {
        return false;
    }
    heap_entry *heap = walk->heap.items;
    size_t at = walk->heap.count++;
    for (; at && precedes(added, heap[(at - 1) / 2]); at = (at - 1) / 2) {
        heap[at] = heap[(at - 1) / 2];
    }
    heap[at] = added;
    return true;
}

static heap_entry heap_pop(walker *walk) {
    heap_entry *heap = walk->heap.items;
    heap_entry best = heap[0];
    heap_entry last = heap[--walk->heap.count];
    size_t at = 0;
    for (size_t child = 1; child < walk->heap.count; at = child, child = 2 * at + 1) {
        child += child + 1 < walk->heap.count && precedes(heap[child + 1], heap[child]);
        if (!precedes(heap[child], last)) {
            break;
        }
        heap[at] = heap[child];
    }
    heap[at] = last;
    return best;
}

/* Queues the entity that a hop leads to, if the hop is the cheapest way there so far. */
static relics_status relax(walker *walk, hop next) {
    double cost;
    RL_TRY(hop_cost(walk, next, &cost));
    const node *from = &walk->nodes.items[next.from];
    node better = {next.to, from->cost + cost, from->depth + 1, next.from};
    node *known = node_of(walk, next.to);
    if (cost == INFINITY || (known && known->cost <= better.cost)) {
        return RELICS_OK;
    }
    uint32_t index = known ? (uint32_t)(known - walk->nodes.items) : walk->nodes.count;
    if (known) {
        *known = better;
    }
    return (known || add_node(walk, better)) && heap_push(walk, index) ? RELICS_OK
                                                                       : no_memory(walk);
}

static relics_status build_path(walker *walk, const node *end) {
    if (!RL_EXTEND(&walk->world->heap, walk->steps, (size_t)end->depth + 1)) {
        return no_memory(walk);
    }
    walk->cost = end->cost;
    for (uint32_t left = walk->steps.count; left--; end = &walk->nodes.items[end->parent]) {
        walk->steps.items[left] = (relics_step){end->entity, left};
    }
    return RELICS_OK;
}

/* There is no decrease-key: an outdated entry stays in the heap, and is skipped when popped. */
static relics_status dijkstra(walker *walk, relics_entity goal) {
    if (!heap_push(walk, 0)) {
        return no_memory(walk);
    }
    while (walk->heap.count) {
        heap_entry best = heap_pop(walk);
        const node *here = &walk->nodes.items[best.node];
        if (best.cost > here->cost) {
            continue;
        }
        if (here->entity == goal) {
            return build_path(walk, here);
        }
        walk->hops.count = 0;
        RL_TRY(push_hops(walk, best.node));
        for (uint32_t i = 0; i < walk->hops.count; i++) {
            RL_TRY(relax(walk, walk->hops.items[i]));
        }
    }
    return RELICS_OK;
}

static relics_status check_walk(relics_world *world, relics_entity start,
                                const relics_walk_desc *desc) {
    RL_TRY(rl_world_ready(world));
    const relics_type *type = desc ? desc->type : NULL;
    if (!type || type->registry != world->registry || type->role != RELICS_RELATIONSHIP) {
        return relics_fail(world->registry, RELICS_ERR_BAD_ARGUMENT,
                           "a walk needs one of the world's relationships");
    }
    if ((unsigned)desc->direction > RELICS_BOTH) {
        return relics_fail(world->registry, RELICS_ERR_BAD_ARGUMENT, "%d is not a direction",
                           (int)desc->direction);
    }
    return rl_record_find(&world->store, start) ? RELICS_OK : rl_dead(world, start);
}

/* Searches from `start`: for a path to `goal`, or for everything if that is zero. */
static relics_status search(walker *walk, relics_entity start, relics_entity goal) {
    if (goal && walk->desc->weight) {
        RL_TRY(find_weight(walk));
    }
    if (!rl_record_is_readable(rl_record_find(&walk->world->store, start))) {
        return RELICS_OK;
    }
    if (!add_node(walk, (node){.entity = start})) {
        return no_memory(walk);
    }
    if (goal) {
        return dijkstra(walk, goal);
    }
    return walk->desc->depth_first ? depth_first(walk) : breadth_first(walk);
}

static relics_status run_walk(relics_world *world, relics_entity start, relics_entity goal,
                              const relics_walk_desc *desc, relics_route *out) {
    walker walk = {.world = world, .desc = desc};
    rl_lock(world);
    relics_status status = search(&walk, start, goal);
    RL_VEC_FREE(&world->heap, walk.nodes);
    RL_VEC_FREE(&world->heap, walk.hops);
    RL_VEC_FREE(&world->heap, walk.heap);
    rl_map_free(&world->heap, &walk.reached);
    *out = (relics_route){walk.steps.items, walk.steps.count, walk.cost, walk.steps.capacity};
    status = rl_unlock_and_flush(world, status);
    if (status != RELICS_OK) {
        relics_route_free(world, out);
    }
    return status;
}

relics_status relics_traverse(relics_world *world, relics_entity start,
                              const relics_walk_desc *desc, relics_route *out) {
    *out = (relics_route){0};
    RL_TRY(check_walk(world, start, desc));
    return run_walk(world, start, 0, desc, out);
}

relics_status relics_path(relics_world *world, relics_entity from, relics_entity to,
                          const relics_walk_desc *desc, relics_route *out) {
    *out = (relics_route){0};
    RL_TRY(check_walk(world, from, desc));
    return rl_record_find(&world->store, to) ? run_walk(world, from, to, desc, out)
                                             : rl_dead(world, to);
}

void relics_route_free(relics_world *world, relics_route *route) {
    rl_free(&world->heap, route->steps, route->capacity * sizeof *route->steps);
    *route = (relics_route){0};
}
