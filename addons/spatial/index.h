/* A spatial index: a tree that follows one component of a world. */
#ifndef SPATIAL_INDEX_H
#define SPATIAL_INDEX_H

#include "set.h"

#define SPATIAL_MAX_SUMS 16 /* in one gather */

/* A numeric field. A reload can renumber fields, so it is found again by name. */
typedef struct spatial_field {
    const relics_type *type;
    const char *name;
    uint32_t element; /* of an array field, from 1; or zero */
    int index;
    relics_kind kind;
} spatial_field;

typedef struct spatial_index {
    spatial_set set;
    spatial_field fields[SPATIAL_AXES]; /* user values keep their names */
    uint32_t version;                   /* of their type, when they were found */
    relics_query *positions;
    relics_query *narrowing; /* or NULL; a user value keeps its filter */
    relics_tracker *tracker;
    uint32_t scanned; /* positions that the last build read, members or not */

    ADDON_VEC(uint32_t) places; /* by slot: one more than the index of its point, or zero */
    bool has_places;            /* they are filled in when first needed after a build */
    ADDON_VEC(double) scratch;
} spatial_index;

/* Finds a field by name, and checks that it, or its element, is a number. */
relics_status spatial_field_find(relics_world *world, spatial_field *field);

/* A found field's column in a run of a loop whose first term yields its component. */
static inline void *spatial_field_column(const spatial_field *field, const relics_iter *it) {
    return relics_iter_element(it, 0, field->index, field->element ? field->element - 1 : 0);
}

/* Starts an index whose axes, fields and narrowing are set. */
relics_status spatial_index_start(spatial_index *index, const relics_type *const *watches,
                                  size_t count);
void spatial_index_free(void *object);

/* Catches up with the world; with `pristine`, to a tree that depends on nothing but its state. */
relics_status spatial_index_catch_up(spatial_set *set, bool pristine);

relics_status spatial_fill_places(spatial_index *index);

/* The point in an entity's slot, or NULL. It needs the places filled. */
static inline spatial_point *spatial_point_in(const spatial_index *index, uint32_t slot) {
    uint32_t place = slot < index->places.capacity ? index->places.items[slot] : 0;
    return place ? &index->set.tree.points.items[place - 1] : NULL;
}

/* Adds up `from` over each member's neighbours into `to`. With no type, `from` counts them. */
typedef struct spatial_sum {
    spatial_field from, to;
} spatial_sum;

relics_status spatial_gather(spatial_index *index, double radius, spatial_sum *sums, size_t count);

#endif
