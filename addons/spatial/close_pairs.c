/* Finds all close pairs of a tree's members, or between two trees, by dual-tree traversal.
 *
 * Scripts add up forces in the order of the pairs, so that order is fixed: by pair of leaves, then
 * by the first point, then by the second. Where the processor has AVX2, a point is tested against
 * several of the other leaf's at once, with the same arithmetic. */
#include "bodies.h"

#ifdef ADDON_AVX2
#include <immintrin.h>
#endif

enum { LEAF_PAIRS_PER_CHECK = 256 }; /* How often a search for pairs looks at the budget. */

typedef struct pair_search {
    lua_State *L;
    const spatial_tree *tree;
    const double *columns[SPATIAL_AXES]; /* The points' coordinates, by axis. */
    double radius, limit;                /* The greatest distance, and its square. */
    /* Visits the close pairs that have one point in leaf `a` and one in leaf `b`. */
    void (*pair_leaves)(const struct pair_search *search, uint32_t a, uint32_t b);
    spatial_pair_fn visit;
    void *context;
    unsigned leaf_pairs;  /* How many pairs of leaves it has searched. */
    relics_status status; /* A failure ends the search. */
} pair_search;

static void pair_leaves_plainly(const pair_search *search, uint32_t a, uint32_t b) {
    const spatial_point *points = search->tree->points.items;
    const spatial_node *other = &search->tree->nodes.items[b];
    uint32_t a_end = spatial_points_end(search->tree, a),
             b_end = spatial_points_end(search->tree, b);
    for (uint32_t i = search->tree->nodes.items[a].first; i < a_end; i++) {
        if (spatial_square_gap(&other->bounds, points[i].at, points[i].at) > search->limit) {
            continue;
        }
        for (uint32_t j = a == b ? i + 1 : other->first; j < b_end; j++) {
            if (spatial_within(points[i].at, points[j].at, search->radius)) {
                spatial_pair pair = {i, j};
                search->visit(search->context, &pair, 1);
            }
        }
    }
}

/* Stores the bodies and the indices of a leaf's members that are close to another leaf, and returns
 * their number. */
static uint32_t bodies_near(const pair_search *search, uint32_t leaf, uint32_t other,
                            spatial_body *bodies, uint32_t *indices) {
    const spatial_tree *tree = search->tree;
    uint32_t count = 0;
    for (uint32_t i = tree->nodes.items[leaf].first; i < spatial_points_end(tree, leaf); i++) {
        indices[count] = i;
        count += spatial_body_of(tree, i, &bodies[count]) &&
                 spatial_box_square(&bodies[count].bounds, &tree->nodes.items[other].bounds) <=
                     search->limit;
    }
    return count;
}

static void pair_leaves_of_bodies(const pair_search *search, uint32_t a, uint32_t b) {
    spatial_body bodies[2][SPATIAL_LEAF_POINTS];
    uint32_t indices[2][SPATIAL_LEAF_POINTS];
    uint32_t a_count = bodies_near(search, a, b, bodies[0], indices[0]);
    uint32_t b_count = a_count ? bodies_near(search, b, a, bodies[1], indices[1]) : 0;
    for (uint32_t i = 0; i < a_count; i++) {
        for (uint32_t j = a == b ? i + 1 : 0; j < b_count; j++) {
            if (spatial_bodies_within(&bodies[0][i], &bodies[1][j], search->radius)) {
                spatial_pair pair = {indices[0][i], indices[1][j]};
                search->visit(search->context, &pair, 1);
            }
        }
    }
}

#ifdef ADDON_AVX2

enum { PAIRS_AT_ONCE = 2 };

/* Returns a bit for each of four points from `first` on, which is set if the point is within the
 * radius of the bounding box from `low` to `high`. If `high` is NULL, that is the point `low`. */
ADDON_AVX2 static ADDON_INLINE uint64_t test_four(const pair_search *search, int axes, size_t first,
                                                  const double *low, const double *high) {
    __m256d square = _mm256_setzero_pd();
    for (int axis = 0; axis < axes; axis++) {
        __m256d at = _mm256_loadu_pd(search->columns[axis] + first), gap = low[axis] - at;
        if (high) {
            gap = _mm256_max_pd(_mm256_max_pd(gap, at - high[axis]), _mm256_setzero_pd());
        }
        square = axis ? square + gap * gap : gap * gap;
    }
    return (uint64_t)_mm256_movemask_pd(
        _mm256_cmp_pd(square, _mm256_set1_pd(search->limit), _CMP_LE_OQ));
}

/* As test_four(), for `count` points of a leaf. */
ADDON_AVX2 static ADDON_INLINE uint64_t test_points(const pair_search *search, int axes,
                                                    size_t first, size_t count, const double *low,
                                                    const double *high) {
    uint64_t bits = 0;
    size_t i = 0;
    do {
        bits |= (test_four(search, axes, first + i, low, high) |
                 test_four(search, axes, first + i + 4, low, high) << 4)
                << i;
        i += SPATIAL_LANES;
    } while (i < count);
    return _bzhi_u64(bits, (unsigned)count);
}

/* Appends at `end` the pairs of point `i` with `count` points from `first` on, and returns the new
 * end. Storing beyond the last pair avoids an unpredictable branch. */
ADDON_AVX2 static ADDON_INLINE spatial_pair *pair_point(const pair_search *search, int axes,
                                                        uint32_t i, uint32_t first, size_t count,
                                                        spatial_pair *end) {
    uint64_t hits = test_points(search, axes, first, count, search->tree->points.items[i].at, NULL);
    spatial_pair *next = end;
    end += _mm_popcnt_u64(hits);
    do {
        for (int k = 0; k < PAIRS_AT_ONCE; k++, hits &= hits - 1) {
            *next++ = (spatial_pair){i, first + (uint32_t)_tzcnt_u64(hits)};
        }
    } while (hits);
    return end;
}

ADDON_AVX2 static ADDON_INLINE void pair_leaves_widely(const pair_search *search, int axes,
                                                       uint32_t a, uint32_t b) {
    const spatial_tree *tree = search->tree;
    const spatial_node *other = &tree->nodes.items[b];
    uint32_t first = tree->nodes.items[a].first, last = spatial_points_end(tree, a) - 1;
    spatial_pair pairs[SPATIAL_PAIRS_AT_MOST + PAIRS_AT_ONCE], *end = pairs;
    if (a == b) {
        for (uint32_t i = first; i < last; i++) {
            end = pair_point(search, axes, i, i + 1, last - i, end);
        }
    } else {
        size_t count = spatial_points_end(tree, b) - other->first;
        uint64_t near = test_points(search, axes, first, last + 1 - first, other->bounds.low,
                                    other->bounds.high);
        for (; near; near &= near - 1) {
            end = pair_point(search, axes, first + (uint32_t)_tzcnt_u64(near), other->first, count,
                             end);
        }
    }
    search->visit(search->context, pairs, (size_t)(end - pairs));
}

ADDON_AVX2 static void pair_leaves_2d(const pair_search *search, uint32_t a, uint32_t b) {
    pair_leaves_widely(search, 2, a, b);
}
ADDON_AVX2 static void pair_leaves_3d(const pair_search *search, uint32_t a, uint32_t b) {
    pair_leaves_widely(search, SPATIAL_AXES, a, b);
}

/* Switches the search to AVX2 if it can use that, and then copies the coordinates to `scratch`. */
static void widen(pair_search *search, uint32_t second_root, double *scratch) {
    const spatial_tree *tree = search->tree;
    if (tree->has_extents || isinf(search->limit) || !ADDON_HAS_AVX2()) {
        return;
    }
    spatial_aabb all = tree->nodes.items[0].bounds, second = tree->nodes.items[second_root].bounds;
    spatial_enclose(&all, second.low, second.high);
    int axes = all.low[2] == 0 && all.high[2] == 0 ? 2 : SPATIAL_AXES;
    size_t count = spatial_points_end(tree, second_root);
    for (int axis = 0; axis < axes; axis++, scratch += count + SPATIAL_LANES) {
        for (size_t i = 0; i < count; i++) {
            scratch[i] = tree->points.items[i].at[axis];
        }
        for (size_t i = 0; i < SPATIAL_LANES; i++) {
            scratch[count + i] = 0;
        }
        search->columns[axis] = scratch;
    }
    search->pair_leaves = axes == 2 ? pair_leaves_2d : pair_leaves_3d;
}

#endif

static inline bool are_close(const pair_search *search, uint32_t a, uint32_t b) {
    const spatial_node *nodes = search->tree->nodes.items;
    return !(spatial_square_gap(&nodes[a].bounds, nodes[b].bounds.low, nodes[b].bounds.high) >
             search->limit);
}

/* Visits the close pairs that have one point under node `a` and one under `b`, which is the same
 * node or a later one that is close to it. It descends into the larger subtree. */
static void pair_nodes(pair_search *search, uint32_t a, uint32_t b) {
    const spatial_node *nodes = search->tree->nodes.items;
    while (search->status == RELICS_OK) {
        uint32_t a_size = nodes[a].skip - a, b_size = nodes[b].skip - b;
        if (a_size + b_size == 2) {
            search->pair_leaves(search, a, b);
            if (++search->leaf_pairs % LEAF_PAIRS_PER_CHECK == 0) {
                search->status = relics_lua_check_budget(search->L);
            }
            return;
        }
        if (a == b) {
            pair_nodes(search, a + 1, a + 1);
            b = nodes[a + 1].skip;
            if (are_close(search, a + 1, b)) {
                pair_nodes(search, a + 1, b);
            }
            a = b;
            continue;
        }
        /* Both children are tested before any branch, so that a misprediction costs less. */
        bool splits_a = a_size > b_size;
        uint32_t second = nodes[(splits_a ? a : b) + 1].skip;
        uint32_t first_a = a + splits_a, first_b = b + !splits_a;
        a = splits_a ? second : a;
        b = splits_a ? b : second;
        bool first_close = are_close(search, first_a, first_b),
             second_close = are_close(search, a, b);
        if (first_close) {
            pair_nodes(search, first_a, first_b);
        }
        if (!second_close) {
            return;
        }
    }
}

relics_status spatial_pairs(lua_State *L, const spatial_tree *tree, uint32_t second_root,
                            double radius, double *scratch, spatial_pair_fn visit, void *context) {
    pair_search search = {.L = L,
                          .tree = tree,
                          .radius = radius,
                          .limit = radius * radius,
                          .pair_leaves =
                              tree->has_extents ? pair_leaves_of_bodies : pair_leaves_plainly,
                          .visit = visit,
                          .context = context};
    if (tree->nodes.count == 0) {
        return RELICS_OK;
    }
#ifdef ADDON_AVX2
    widen(&search, second_root, scratch);
#else
    (void)scratch;
#endif
    pair_nodes(&search, 0, second_root);
    return search.status;
}
