/* Searches of the tree: range queries by stackless traversal, k nearest neighbours by branch and
 * bound with a max-heap, and all close pairs by dual-tree traversal.
 *
 * Rounding is monotonic, so the computed gap to a bounding box never exceeds the computed distance
 * to a point inside it. Pruning therefore loses nothing that a plain scan would find. */
#include "tree.h"

/* Leaves that a range query lists and prefetches before it scans them. */
#define LEAF_BATCH 32

static double square_between(const double *a, const double *b) {
    double x = a[0] - b[0], y = a[1] - b[1], z = a[2] - b[2];
    return x * x + y * y + z * z;
}

double spatial_distance(const double *a, const double *b) {
    double square = square_between(a, b);
    return isinf(square) ? hypot(hypot(a[0] - b[0], a[1] - b[1]), a[2] - b[2]) : sqrt(square);
}

/* Returns whether two points are at most `radius` apart, even if the radius's square overflows. */
static bool within(const double *a, const double *b, double radius) {
    double limit = radius * radius;
    return isinf(limit) ? spatial_distance(a, b) <= radius : square_between(a, b) <= limit;
}

/* Returns the squared distance between `bounds` and the bounding box from `low` to `high`. */
static double square_gap(const spatial_aabb *bounds, const double *low, const double *high) {
    double square = 0;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        double before = bounds->low[axis] - high[axis], after = low[axis] - bounds->high[axis];
        double gap = before > after ? before : after;
        gap = gap > 0 ? gap : 0;
        square += gap * gap;
    }
    return square;
}

static bool overlaps(const spatial_aabb *bounds, const double *low, const double *high) {
    int all = 1;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        all &= (low[axis] <= bounds->high[axis]) & (high[axis] >= bounds->low[axis]);
    }
    return all;
}

/* Regions */

/* The result of a range query. `count` goes on rising past `capacity`, but no more is stored. */
typedef struct hit_list {
    uint32_t *indices;
    size_t count, capacity;
} hit_list;

static void scan(const spatial_point *points, uint32_t i, uint32_t end, spatial_region region,
                 hit_list *found) {
    size_t count = found->count, capacity = found->capacity;
    for (; i < end; i++) {
        /* Storing every point, and counting only the hits, avoids an unpredictable branch. */
        if (count < capacity) {
            found->indices[count] = i;
        }
        count += region.radius < 0 ? overlaps(&region.bounds, points[i].at, points[i].at)
                                   : within(points[i].at, region.bounds.low, region.radius);
    }
    found->count = count;
}

static bool region_reaches(const spatial_region *region, const spatial_aabb *bounds) {
    if (region->radius < 0) {
        return overlaps(&region->bounds, bounds->low, bounds->high);
    }
    return square_gap(bounds, region->bounds.low, region->bounds.low) <=
           region->radius * region->radius;
}

/* Lists up to LEAF_BATCH more leaves that the region reaches, starting at node `*cursor`, and
 * prefetches their points. Advances the cursor, and returns the number of leaves. */
static int next_leaves(const spatial_tree *tree, const spatial_region *region, uint32_t *cursor,
                       uint32_t *leaves) {
    int count = 0;
    uint32_t i = *cursor;
    while (i < tree->nodes.count && count < LEAF_BATCH) {
        const spatial_node *node = &tree->nodes.items[i];
        if (!region_reaches(region, &node->bounds)) {
            i = node->skip;
            continue;
        }
        if (spatial_is_leaf(tree, i)) {
            leaves[count++] = i;
            for (uint32_t point = node->first; point < spatial_points_end(tree, i); point += 2) {
                ADDON_PREFETCH(&tree->points.items[point]);
            }
        } else {
            ADDON_PREFETCH(&tree->nodes.items[node[1].skip]);
        }
        i++;
    }
    *cursor = i;
    return count;
}

size_t spatial_find(const spatial_tree *tree, const spatial_region *region, uint32_t *out,
                    size_t capacity) {
    const spatial_point *points = tree->points.items;
    hit_list found = {out, 0, capacity};
    if (!points || spatial_has_nan(region->bounds.low)) {
        return 0;
    }
    for (uint32_t cursor = 0, leaves[LEAF_BATCH]; cursor < tree->nodes.count;) {
        int count = next_leaves(tree, region, &cursor, leaves);
        for (int i = 0; i < count; i++) {
            scan(points, tree->nodes.items[leaves[i]].first, spatial_points_end(tree, leaves[i]),
                 *region, &found);
        }
    }
    scan(points, tree->first_loose, tree->points.count, *region, &found);
    return found.count;
}

/* Nearest neighbours */

typedef struct nearest_search {
    const spatial_tree *tree;
    const relics_world *world;
    const double *centre;
    double radius;
    spatial_neighbour *best; /* A max-heap: the worst neighbour so far is at the top. */
    size_t count, capacity;
    double limit; /* A point with a greater squared distance cannot be a result. */
} nearest_search;

static bool ranks_before(const spatial_neighbour *a, const spatial_neighbour *b) {
    if (a->square != b->square) {
        return a->square < b->square;
    }
    return a->distance != b->distance ? a->distance < b->distance : a->id < b->id;
}

/* Replaces the top of the heap with `candidate`, and restores the heap order. */
static void replace_worst(spatial_neighbour *heap, size_t count, spatial_neighbour candidate) {
    size_t hole = 0;
    for (size_t child = 1; child < count; hole = child, child = 2 * child + 1) {
        child += child + 1 < count && ranks_before(&heap[child], &heap[child + 1]);
        if (!ranks_before(&candidate, &heap[child])) {
            break;
        }
        heap[hole] = heap[child];
    }
    heap[hole] = candidate;
}

/* Adds a point to the heap if it is alive, in range and among the best so far. */
static void offer_point(nearest_search *search, const spatial_point *point, double square) {
    spatial_neighbour *heap = search->best, candidate = {square, 0, point->id};
    if (isinf(square)) {
        candidate.distance = spatial_distance(point->at, search->centre);
    }
    bool full = search->count == search->capacity;
    if (candidate.distance > search->radius || (full && !ranks_before(&candidate, heap)) ||
        (search->world && !relics_alive(search->world, point->id))) {
        return;
    }
    if (full) {
        replace_worst(heap, search->count, candidate);
    } else {
        size_t hole = search->count++;
        for (; hole && ranks_before(&heap[(hole - 1) / 2], &candidate); hole = (hole - 1) / 2) {
            heap[hole] = heap[(hole - 1) / 2];
        }
        heap[hole] = candidate;
    }
    if (search->count == search->capacity) {
        search->limit = heap[0].square;
    }
}

static void search_points(nearest_search *search, uint32_t first, uint32_t end) {
    const spatial_point *points = search->tree->points.items;
    for (uint32_t i = first; i < end; i++) {
        double square = square_between(points[i].at, search->centre);
        if (square <= search->limit) {
            offer_point(search, &points[i], square);
        }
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

/* Searches a subtree, the nearer child first. */
static void search_node(nearest_search *search, uint32_t node) {
    const spatial_node *nodes = search->tree->nodes.items;
    if (spatial_is_leaf(search->tree, node)) {
        search_points(search, nodes[node].first, spatial_points_end(search->tree, node));
        return;
    }
    uint32_t children[2] = {node + 1, nodes[node + 1].skip};
    const spatial_node *a = &nodes[children[0]], *b = &nodes[children[1]];
    ADDON_PREFETCH(&a[1].skip);
    ADDON_PREFETCH(&b[1].skip);
    double gaps[2] = {square_gap(&a->bounds, search->centre, search->centre),
                      square_gap(&b->bounds, search->centre, search->centre)};
    int nearer = gaps[0] == gaps[1] ? b->min_id < a->min_id : gaps[1] < gaps[0];
    for (int i = 0; i < 2; i++) {
        int side = nearer ^ i;
        if (may_hold_candidate(search, &nodes[children[side]], gaps[side])) {
            search_node(search, children[side]);
        }
    }
}

size_t spatial_nearest(const spatial_tree *tree, const relics_world *world,
                       const spatial_region *ball, spatial_neighbour *out, size_t count) {
    double radius = ball->radius;
    nearest_search search = {tree, world, ball->bounds.low, radius, out, 0, count, radius * radius};
    if (count == 0 || spatial_has_nan(search.centre)) {
        return 0;
    }
    if (tree->nodes.count) {
        search_node(&search, 0);
    }
    search_points(&search, tree->first_loose, tree->points.count);

    /* Heapsort leaves the nearest first. */
    for (size_t left = search.count; left-- > 0;) {
        spatial_neighbour worst = out[0];
        replace_worst(out, left, out[left]);
        worst.distance = isinf(worst.square) ? worst.distance : sqrt(worst.square);
        out[left] = worst;
    }
    return search.count;
}

/* Pairs */

enum { LEAF_PAIRS_PER_CHECK = 256 }; /* How often a search for pairs looks at the budget. */

typedef struct pair_search {
    lua_State *L;
    const spatial_tree *tree;
    double radius;
    spatial_pair_fn visit;
    void *context;
    unsigned leaf_pairs;  /* How many pairs of leaves it has searched. */
    relics_status status; /* A failure ends the search. */
} pair_search;

static void pair_leaves(const pair_search *search, uint32_t a, uint32_t b) {
    const spatial_point *points = search->tree->points.items;
    const spatial_node *other = &search->tree->nodes.items[b];
    uint32_t a_end = spatial_points_end(search->tree, a),
             b_end = spatial_points_end(search->tree, b);
    double radius = search->radius;
    for (uint32_t i = search->tree->nodes.items[a].first; i < a_end; i++) {
        if (square_gap(&other->bounds, points[i].at, points[i].at) > radius * radius) {
            continue;
        }
        for (uint32_t j = a == b ? i + 1 : other->first; j < b_end; j++) {
            if (within(points[i].at, points[j].at, radius)) {
                search->visit(search->context, i, j);
            }
        }
    }
}

/* Visits the close pairs that have one point under node `a` and one under `b`, which is the same
 * node or a later one. It descends into the larger subtree. */
static void pair_nodes(pair_search *search, uint32_t a, uint32_t b) {
    const spatial_tree *tree = search->tree;
    const spatial_node *nodes = tree->nodes.items;
    if (search->status != RELICS_OK ||
        square_gap(&nodes[a].bounds, nodes[b].bounds.low, nodes[b].bounds.high) >
            search->radius * search->radius) {
        return;
    }
    if (spatial_is_leaf(tree, a) && spatial_is_leaf(tree, b)) {
        pair_leaves(search, a, b);
        if (++search->leaf_pairs % LEAF_PAIRS_PER_CHECK == 0) {
            search->status = relics_lua_check_budget(search->L);
        }
    } else if (a == b) {
        pair_nodes(search, a + 1, a + 1);
        pair_nodes(search, a + 1, nodes[a + 1].skip);
        pair_nodes(search, nodes[a + 1].skip, nodes[a + 1].skip);
    } else if (nodes[a].skip - a > nodes[b].skip - b) {
        pair_nodes(search, a + 1, b);
        pair_nodes(search, nodes[a + 1].skip, b);
    } else {
        pair_nodes(search, a, b + 1);
        pair_nodes(search, a, nodes[b + 1].skip);
    }
}

relics_status spatial_pairs(lua_State *L, const spatial_tree *tree, double radius,
                            spatial_pair_fn visit, void *context) {
    pair_search search = {L, tree, radius, visit, context, 0, RELICS_OK};
    if (tree->nodes.count) {
        pair_nodes(&search, 0, 0);
    }
    return search.status;
}
