/* The ranked searches: the k nearest members to a point, and the first k along a ray. Both are
 * branch and bound, with a max-heap of the best so far. */
#include "bodies.h"

/* What a search measures. Each has its own copy of the traversal, in which it is a constant. */
typedef enum search_metric { TO_POINTS, TO_BODIES, ALONG_RAY } search_metric;

typedef struct nearest_search {
    const spatial_tree *tree;
    const spatial_probe *probe;
    spatial_sieve *sieve;    /* NULL if it would reject nothing. */
    spatial_neighbour *best; /* A max-heap: the worst neighbour so far is at the top. */
    size_t count, capacity;
    double limit; /* A member with a greater `square` cannot be a result. */
} nearest_search;

/* Replaces the top of the heap with `candidate`, and restores the heap order. */
static void replace_worst(spatial_neighbour *heap, size_t count, spatial_neighbour candidate) {
    size_t hole = 0;
    for (size_t child = 1; child < count; hole = child, child = 2 * child + 1) {
        child += child + 1 < count && spatial_ranks_before(&heap[child], &heap[child + 1]);
        if (!spatial_ranks_before(&candidate, &heap[child])) {
            break;
        }
        heap[hole] = heap[child];
    }
    heap[hole] = candidate;
}

/* Adds a member to the heap if it is in range, is among the best so far and passes the sieve. */
static ADDON_INLINE void offer(nearest_search *search, spatial_neighbour candidate) {
    spatial_neighbour *heap = search->best;
    bool full = search->count == search->capacity;
    if (candidate.distance > search->probe->reach ||
        (full && !spatial_ranks_before(&candidate, heap)) ||
        (search->sieve && !spatial_sieve_accepts(search->sieve, candidate.id))) {
        return;
    }
    if (full) {
        replace_worst(heap, search->count, candidate);
    } else {
        size_t hole = search->count++;
        for (; hole && spatial_ranks_before(&heap[(hole - 1) / 2], &candidate);
             hole = (hole - 1) / 2) {
            heap[hole] = heap[(hole - 1) / 2];
        }
        heap[hole] = candidate;
    }
    if (search->count == search->capacity) {
        search->limit = heap[0].square;
    }
}

static ADDON_INLINE void search_points(nearest_search *search, uint32_t first, uint32_t end) {
    const spatial_point *points = search->tree->points.items;
    /* A copy stays in registers, whereas the heap's stores could alias the probe. */
    const double *at = search->probe->from, from[SPATIAL_AXES] = {at[0], at[1], at[2]};
    for (uint32_t i = first; i < end; i++) {
        double square = spatial_square_between(points[i].at, from);
        if (square <= search->limit) {
            double distance = isinf(square) ? spatial_distance(points[i].at, at) : 0;
            offer(search, (spatial_neighbour){square, distance, points[i].id});
        }
    }
}

static void search_bodies(nearest_search *search, uint32_t first, uint32_t end) {
    const spatial_probe *probe = search->probe;
    spatial_body origin = spatial_box_body(probe->from, probe->from), body;
    for (uint32_t i = first; search->tree->has_extents && i < end; i += 2) {
        ADDON_PREFETCH(&search->tree->points.items[i]);
        ADDON_PREFETCH(&search->tree->extents.items[i]);
    }
    for (uint32_t i = first; i < end; i++) {
        if (!spatial_body_of(search->tree, i, &body)) {
            continue;
        }
        double square = probe->is_ray ? spatial_ray_hits(probe, &body)
                                      : spatial_box_square(&body.bounds, &origin.bounds);
        double distance = 0;
        if (!probe->is_ray && square <= search->limit) {
            distance = spatial_separation(&body, &origin);
            square =
                body.radius == 0 || square > distance * distance ? square : distance * distance;
        }
        if (square <= search->limit) {
            offer(search, (spatial_neighbour){square, isinf(square) ? distance : 0,
                                              search->tree->points.items[i].id});
        }
    }
}

static ADDON_INLINE void search_members(nearest_search *search, search_metric metric,
                                        uint32_t first, uint32_t end) {
    if (metric == TO_POINTS) {
        search_points(search, first, end);
    } else {
        search_bodies(search, first, end);
    }
}

/* Returns whether a node at squared distance `gap` can improve the result. At a tie with the worst
 * neighbour only a lower id can, unless the squares have overflowed. */
static bool may_hold_candidate(const nearest_search *search, const spatial_node *node, double gap) {
    if (gap != search->limit) {
        return gap < search->limit;
    }
    return search->count < search->capacity || isinf(gap) || node->min_id < search->best[0].id;
}

static ADDON_INLINE double gap_to(const spatial_probe *probe, search_metric metric,
                                  const spatial_node *node) {
    return metric == ALONG_RAY ? spatial_ray_enters(probe, &node->bounds)
                               : spatial_square_gap(&node->bounds, probe->from, probe->from);
}

typedef void (*search_fn)(nearest_search *search, uint32_t node);

/* Searches a subtree, the nearer child first. `recurse` is this function for the same metric. */
static ADDON_INLINE void search_node(nearest_search *search, uint32_t node, search_metric metric,
                                     search_fn recurse) {
    const spatial_node *nodes = search->tree->nodes.items;
    if (spatial_is_leaf(search->tree, node)) {
        search_members(search, metric, nodes[node].first, spatial_points_end(search->tree, node));
        return;
    }
    uint32_t children[2] = {node + 1, nodes[node + 1].skip};
    const spatial_node *a = &nodes[children[0]], *b = &nodes[children[1]];
    ADDON_PREFETCH(&a[1].skip);
    ADDON_PREFETCH(&b[1].skip);
    double gaps[2] = {gap_to(search->probe, metric, a), gap_to(search->probe, metric, b)};
    int nearer = gaps[0] == gaps[1] ? b->min_id < a->min_id : gaps[1] < gaps[0];
    for (int i = 0; i < 2; i++) {
        int side = nearer ^ i;
        if (may_hold_candidate(search, &nodes[children[side]], gaps[side])) {
            recurse(search, children[side]);
        }
    }
}

static void search_to_points(nearest_search *search, uint32_t node) {
    search_node(search, node, TO_POINTS, search_to_points);
}
static void search_to_bodies(nearest_search *search, uint32_t node) {
    search_node(search, node, TO_BODIES, search_to_bodies);
}
static void search_along_ray(nearest_search *search, uint32_t node) {
    search_node(search, node, ALONG_RAY, search_along_ray);
}

size_t spatial_nearest(const spatial_tree *tree, const spatial_probe *probe, spatial_sieve *sieve,
                       spatial_neighbour *out, size_t count) {
    static const search_fn searches[] = {search_to_points, search_to_bodies, search_along_ray};
    search_metric metric = probe->is_ray ? ALONG_RAY : tree->has_extents ? TO_BODIES : TO_POINTS;
    nearest_search search = {.tree = tree,
                             .probe = probe,
                             .sieve = spatial_sieve_is_active(sieve) ? sieve : NULL,
                             .best = out,
                             .capacity = count,
                             .limit = probe->reach * probe->reach};
    if (count == 0 || spatial_has_nan(probe->from) || spatial_has_nan(probe->along)) {
        return 0;
    }
    if (tree->nodes.count) {
        searches[metric](&search, 0);
    }
    search_members(&search, metric, tree->first_loose, tree->points.count);

    /* Heapsort leaves the nearest first. */
    for (size_t left = search.count; left-- > 0;) {
        spatial_neighbour worst = out[0];
        replace_worst(out, left, out[left]);
        if (!isinf(worst.square)) {
            worst.distance = metric == ALONG_RAY ? worst.square : sqrt(worst.square);
        }
        out[left] = worst;
    }
    return search.count;
}
