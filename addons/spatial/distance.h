/* The distances that the searches compare.
 *
 * Rounding is monotonic, so the computed gap to a bounding box never exceeds the computed distance
 * to a point inside it. Pruning therefore loses nothing that a plain scan would find. */
#ifndef SPATIAL_DISTANCE_H
#define SPATIAL_DISTANCE_H

#include "tree.h"

/* Returns the squared distance between two points. */
static inline double spatial_square_between(const double *a, const double *b) {
    double x = a[0] - b[0], y = a[1] - b[1], z = a[2] - b[2];
    return x * x + y * y + z * z;
}

/* Returns the Euclidean distance between two points, even if its square overflows. */
static inline double spatial_distance(const double *a, const double *b) {
    double square = spatial_square_between(a, b);
    return isinf(square) ? hypot(hypot(a[0] - b[0], a[1] - b[1]), a[2] - b[2]) : sqrt(square);
}

/* Returns whether two points are at most `radius` apart, even if the radius's square overflows. */
static inline bool spatial_within(const double *a, const double *b, double radius) {
    double limit = radius * radius;
    return isinf(limit) ? spatial_distance(a, b) <= radius : spatial_square_between(a, b) <= limit;
}

/* Returns the squared distance between `bounds` and the bounding box from `low` to `high`. */
static inline double spatial_square_gap(const spatial_aabb *bounds, const double *low,
                                        const double *high) {
    double square = 0;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        double before = bounds->low[axis] - high[axis], after = low[axis] - bounds->high[axis];
        double gap = before > after ? before : after;
        gap = gap > 0 ? gap : 0;
        square += gap * gap;
    }
    return square;
}

/* Returns whether two bounding boxes, the second from `low` to `high`, share a point. */
static inline bool spatial_boxes_overlap(const spatial_aabb *bounds, const double *low,
                                         const double *high) {
    int all = 1;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        all &= (low[axis] <= bounds->high[axis]) & (high[axis] >= bounds->low[axis]);
    }
    return all;
}

#endif
