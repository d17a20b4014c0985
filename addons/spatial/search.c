/* Searches of the tree. Rounding is monotonic, so the gap to a box never exceeds the computed
 * distance to a point in it, and pruning loses nothing that a plain scan would find. */
#include "tree.h"

#define LEAF_BATCH 32

static double square_between(const double *a, const double *b) {
    double x = a[0] - b[0], y = a[1] - b[1], z = a[2] - b[2];
    return x * x + y * y + z * z;
}

double spatial_distance(const double *a, const double *b) {
    double square = square_between(a, b);
    return isinf(square) ? hypot(hypot(a[0] - b[0], a[1] - b[1]), a[2] - b[2]) : sqrt(square);
}

static bool within(const double *a, const double *b, double radius) {
    double limit = radius * radius;
    return isinf(limit) ? spatial_distance(a, b) <= radius : square_between(a, b) <= limit;
}

/* The squared distance between a box and the one from `low` to `high`. */
static double square_gap(const spatial_box *box, const double *low, const double *high) {
    double square = 0;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        double before = box->low[axis] - high[axis], after = low[axis] - box->high[axis];
        double gap = before > after ? before : after;
        gap = gap > 0 ? gap : 0;
        square += gap * gap;
    }
    return square;
}

static bool overlaps(const spatial_box *box, const double *low, const double *high) {
    int all = 1;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        all &= (low[axis] <= box->high[axis]) & (high[axis] >= box->low[axis]);
    }
    return all;
}

/* Regions */

typedef struct hits {
    uint32_t *indices;
    size_t count, capacity;
} hits;

static void scan(const spatial_point *points, uint32_t i, uint32_t end, spatial_region region,
                 hits *found) {
    size_t count = found->count, capacity = found->capacity;
    for (; i < end; i++) {
        /* Storing every candidate spares a branch that could not be predicted. */
        if (count < capacity) {
            found->indices[count] = i;
        }
        count += region.radius < 0 ? overlaps(&region.box, points[i].at, points[i].at)
                                   : within(points[i].at, region.box.low, region.radius);
    }
    found->count = count;
}

static bool reaches(const spatial_region *region, const spatial_box *box) {
    if (region->radius < 0) {
        return overlaps(&region->box, box->low, box->high);
    }
    return square_gap(box, region->box.low, region->box.low) <= region->radius * region->radius;
}

/* Lists up to LEAF_BATCH more leaves that a region reaches, and starts to fetch their points. */
static int next_leaves(const spatial_tree *tree, const spatial_region *region, uint32_t *cursor,
                       uint32_t *leaves) {
    int count = 0;
    uint32_t i = *cursor;
    while (i < tree->nodes.count && count < LEAF_BATCH) {
        const spatial_node *node = &tree->nodes.items[i];
        if (!reaches(region, &node->box)) {
            i = node->next;
            continue;
        }
        if (spatial_is_leaf(tree, i)) {
            leaves[count++] = i;
            for (uint32_t point = node->first; point < spatial_end(tree, i); point += 2) {
                ADDON_PREFETCH(&tree->points.items[point]);
            }
        } else {
            ADDON_PREFETCH(&tree->nodes.items[node[1].next]);
        }
        i++;
    }
    *cursor = i;
    return count;
}

size_t spatial_find(const spatial_tree *tree, const spatial_region *region, uint32_t *out,
                    size_t capacity) {
    const spatial_point *points = tree->points.items;
    hits found = {out, 0, capacity};
    if (!points || spatial_has_nan(region->box.low)) {
        return 0;
    }
    for (uint32_t cursor = 0, leaves[LEAF_BATCH]; cursor < tree->nodes.count;) {
        int count = next_leaves(tree, region, &cursor, leaves);
        for (int i = 0; i < count; i++) {
            scan(points, tree->nodes.items[leaves[i]].first, spatial_end(tree, leaves[i]), *region,
                 &found);
        }
    }
    scan(points, tree->loose, tree->points.count, *region, &found);
    return found.count;
}

/* Nearest neighbours */

typedef struct contest {
    const spatial_tree *tree;
    const relics_world *world;
    const double *centre;
    double radius;
    spatial_neighbour *best; /* a heap with the worst on top */
    size_t count, capacity;
    double limit; /* no greater square can enter */
} contest;

static bool ranks_before(const spatial_neighbour *a, const spatial_neighbour *b) {
    if (a->square != b->square) {
        return a->square < b->square;
    }
    return a->distance != b->distance ? a->distance < b->distance : a->id < b->id;
}

static void replace_worst(spatial_neighbour *heap, size_t count, spatial_neighbour entrant) {
    size_t place = 0;
    for (size_t child = 1; child < count; place = child, child = 2 * child + 1) {
        child += child + 1 < count && ranks_before(&heap[child], &heap[child + 1]);
        if (!ranks_before(&entrant, &heap[child])) {
            break;
        }
        heap[place] = heap[child];
    }
    heap[place] = entrant;
}

static void admit(contest *race, const spatial_point *point, double square) {
    spatial_neighbour *heap = race->best, entrant = {square, 0, point->id};
    if (isinf(square)) {
        entrant.distance = spatial_distance(point->at, race->centre);
    }
    bool full = race->count == race->capacity;
    if (entrant.distance > race->radius || (full && !ranks_before(&entrant, heap)) ||
        (race->world && !relics_alive(race->world, point->id))) {
        return;
    }
    if (full) {
        replace_worst(heap, race->count, entrant);
    } else {
        size_t place = race->count++;
        for (; place && ranks_before(&heap[(place - 1) / 2], &entrant); place = (place - 1) / 2) {
            heap[place] = heap[(place - 1) / 2];
        }
        heap[place] = entrant;
    }
    if (race->count == race->capacity) {
        race->limit = heap[0].square;
    }
}

static void try_points(contest *race, uint32_t first, uint32_t end) {
    const spatial_point *points = race->tree->points.items;
    for (uint32_t i = first; i < end; i++) {
        double square = square_between(points[i].at, race->centre);
        if (square <= race->limit) {
            admit(race, &points[i], square);
        }
    }
}

static bool may_hold_entrant(const contest *race, const spatial_node *node, double gap) {
    if (gap != race->limit) {
        return gap < race->limit;
    }
    return race->count < race->capacity || isinf(gap) || node->least < race->best[0].id;
}

static void try_node(contest *race, uint32_t node) {
    const spatial_node *nodes = race->tree->nodes.items;
    if (spatial_is_leaf(race->tree, node)) {
        try_points(race, nodes[node].first, spatial_end(race->tree, node));
        return;
    }
    uint32_t children[2] = {node + 1, nodes[node + 1].next};
    const spatial_node *a = &nodes[children[0]], *b = &nodes[children[1]];
    ADDON_PREFETCH(&a[1].next);
    ADDON_PREFETCH(&b[1].next);
    double gaps[2] = {square_gap(&a->box, race->centre, race->centre),
                      square_gap(&b->box, race->centre, race->centre)};
    int nearer = gaps[0] == gaps[1] ? b->least < a->least : gaps[1] < gaps[0];
    for (int turn = 0; turn < 2; turn++) {
        int side = nearer ^ turn;
        if (may_hold_entrant(race, &nodes[children[side]], gaps[side])) {
            try_node(race, children[side]);
        }
    }
}

size_t spatial_nearest(const spatial_tree *tree, const relics_world *world,
                       const spatial_region *ball, spatial_neighbour *out, size_t count) {
    double radius = ball->radius;
    contest race = {tree, world, ball->box.low, radius, out, 0, count, radius * radius};
    if (count == 0 || spatial_has_nan(race.centre)) {
        return 0;
    }
    if (tree->nodes.count) {
        try_node(&race, 0);
    }
    try_points(&race, tree->loose, tree->points.count);

    for (size_t left = race.count; left-- > 0;) {
        spatial_neighbour worst = out[0];
        replace_worst(out, left, out[left]);
        worst.distance = isinf(worst.square) ? worst.distance : sqrt(worst.square);
        out[left] = worst;
    }
    return race.count;
}

/* Pairs */

typedef struct pairing {
    const spatial_tree *tree;
    double radius;
    spatial_pair_fn visit;
    void *context;
} pairing;

static void pair_leaves(const pairing *job, uint32_t a, uint32_t b) {
    const spatial_point *points = job->tree->points.items;
    const spatial_node *other = &job->tree->nodes.items[b];
    uint32_t a_end = spatial_end(job->tree, a), b_end = spatial_end(job->tree, b);
    double radius = job->radius;
    for (uint32_t i = job->tree->nodes.items[a].first; i < a_end; i++) {
        if (square_gap(&other->box, points[i].at, points[i].at) > radius * radius) {
            continue;
        }
        for (uint32_t j = a == b ? i + 1 : other->first; j < b_end; j++) {
            if (within(points[i].at, points[j].at, radius)) {
                job->visit(job->context, i, j);
            }
        }
    }
}

/* Pairs each point of `a` with each of `b`, which is the same node or a later one. */
static void pair_nodes(const pairing *job, uint32_t a, uint32_t b) {
    const spatial_tree *tree = job->tree;
    const spatial_node *nodes = tree->nodes.items;
    if (square_gap(&nodes[a].box, nodes[b].box.low, nodes[b].box.high) >
        job->radius * job->radius) {
        return;
    }
    if (spatial_is_leaf(tree, a) && spatial_is_leaf(tree, b)) {
        pair_leaves(job, a, b);
    } else if (a == b) {
        pair_nodes(job, a + 1, a + 1);
        pair_nodes(job, a + 1, nodes[a + 1].next);
        pair_nodes(job, nodes[a + 1].next, nodes[a + 1].next);
    } else if (nodes[a].next - a > nodes[b].next - b) {
        pair_nodes(job, a + 1, b);
        pair_nodes(job, nodes[a + 1].next, b);
    } else {
        pair_nodes(job, a, b + 1);
        pair_nodes(job, a, nodes[b + 1].next);
    }
}

void spatial_pairs(const spatial_tree *tree, double radius, spatial_pair_fn visit, void *context) {
    if (tree->nodes.count) {
        pair_nodes(&(pairing){tree, radius, visit, context}, 0, 0);
    }
}
