/* The geometry of members with extents, and of rays.
 *
 * A test of a member includes the test of its bounding box, with the arithmetic that prunes nodes.
 * Rounding therefore cannot make an answer depend on the shape of the tree. */
#ifndef SPATIAL_BODIES_H
#define SPATIAL_BODIES_H

#include "distance.h"

#define SPATIAL_MISS 2.0 /* The fraction of a ray that hits nothing. It is beyond any hit. */

/* A point, a box or a ball: all that is within a radius of a box. */
typedef struct spatial_body {
    spatial_aabb core;   /* That box. A ball's is its centre. */
    double radius;       /* That radius. */
    spatial_aabb bounds; /* The bounding box of the whole. */
} spatial_body;

/* Returns the body of the box from `low` to `high`, or of a point if they are the same. */
static inline spatial_body spatial_box_body(const double *low, const double *high) {
    spatial_aabb box = {{low[0], low[1], low[2]}, {high[0], high[1], high[2]}};
    return (spatial_body){box, 0, box};
}

/* Stores the body of the point at an index. Returns false if no search may find it, because it is a
 * tombstone or its centre is not finite. */
static inline bool spatial_body_of(const spatial_tree *tree, uint32_t i, spatial_body *body) {
    static const spatial_extent none = {0};
    const spatial_extent *extent = tree->has_extents ? &tree->extents.items[i] : &none;
    const double *at = tree->points.items[i].at;
    body->radius = extent->radius;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        body->core.low[axis] = at[axis] - extent->half[axis];
        body->core.high[axis] = at[axis] + extent->half[axis];
        body->bounds.low[axis] = body->core.low[axis] - extent->radius;
        body->bounds.high[axis] = body->core.high[axis] + extent->radius;
    }
    return isfinite(at[0]) && isfinite(at[1]) && isfinite(at[2]);
}

/* Returns the squared distance between two bounding boxes. */
static inline double spatial_box_square(const spatial_aabb *a, const spatial_aabb *b) {
    return spatial_square_gap(a, b->low, b->high);
}

/* Returns the distance between two bounding boxes, even if its square overflows. */
static inline double spatial_box_distance(const spatial_aabb *a, const spatial_aabb *b) {
    double square = spatial_box_square(a, b), distance = 0;
    for (int axis = 0; isinf(square) && axis < SPATIAL_AXES; axis++) {
        double gap = fmax(a->low[axis] - b->high[axis], b->low[axis] - a->high[axis]);
        distance = hypot(distance, fmax(gap, 0));
    }
    return isinf(square) ? distance : sqrt(square);
}

/* Returns the distance between the surfaces of two bodies, or zero if they overlap. */
static inline double spatial_separation(const spatial_body *a, const spatial_body *b) {
    double distance = spatial_box_distance(&a->core, &b->core) - (a->radius + b->radius);
    return distance > 0 ? distance : 0;
}

/* Returns whether two bodies are at most `distance` apart. */
static inline bool spatial_bodies_within(const spatial_body *a, const spatial_body *b,
                                         double distance) {
    if (spatial_box_square(&a->bounds, &b->bounds) > distance * distance) {
        return false;
    }
    double reach = distance + (a->radius + b->radius), limit = reach * reach;
    return isinf(limit) ? spatial_box_distance(&a->core, &b->core) <= reach
                        : spatial_box_square(&a->core, &b->core) <= limit;
}

/* Returns the fraction of the way at which a ray enters a bounding box, or SPATIAL_MISS. This is
 * the slab test. It divides, as multiplying by a reciprocal could miss a point exactly on the ray.
 */
static inline double spatial_ray_enters(const spatial_probe *ray, const spatial_aabb *bounds) {
    double enters = 0, leaves = 1;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        double low = bounds->low[axis] - ray->from[axis], along = ray->along[axis];
        double high = bounds->high[axis] - ray->from[axis];
        if (along != 0) {
            double first = (along > 0 ? low : high) / along,
                   last = (along > 0 ? high : low) / along;
            enters = first > enters ? first : enters;
            leaves = last < leaves ? last : leaves;
        } else if (low > 0 || high < 0) {
            return SPATIAL_MISS;
        }
    }
    return enters <= leaves ? enters : SPATIAL_MISS;
}

/* Returns the fraction of the way at which a ray first touches a body, or SPATIAL_MISS. */
static inline double spatial_ray_hits(const spatial_probe *ray, const spatial_body *body) {
    double enters = spatial_ray_enters(ray, &body->bounds), limit = body->radius * body->radius;
    const double *centre = body->core.low, *from = ray->from;
    if (enters > 1 || body->radius == 0 || spatial_square_between(centre, from) <= limit) {
        return enters;
    }
    /* A power of two shortens the ray without rounding, so that its square cannot overflow. */
    const double *way = ray->along;
    double unit = fabs(way[0]) + fabs(way[1]) + fabs(way[2]) > 0x1p256 ? 0x1p-640 : 1;
    double along[SPATIAL_AXES] = {way[0] * unit, way[1] * unit, way[2] * unit};
    /* The cross product gives the discriminant without the cancellation of the usual formula. */
    double square = 0, ahead = 0, aside = 0;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        int next = (axis + 1) % SPATIAL_AXES;
        double offset = centre[axis] - from[axis];
        double cross = offset * along[next] - (centre[next] - from[next]) * along[axis];
        square += along[axis] * along[axis];
        ahead += offset * along[axis];
        aside += cross * cross;
    }
    if (!(ahead > 0 && aside <= square * limit)) {
        return SPATIAL_MISS;
    }
    double fraction = (ahead - sqrt(square * limit - aside)) / square * unit;
    return fraction > 1 ? SPATIAL_MISS : fraction > enters ? fraction : enters;
}

#endif
