/* A spatial index: a spatial set whose members are the entities that have a position component.
 * Writes to positions cost it no callback: it catches up from a tracker before each search. */
#ifndef SPATIAL_INDEX_H
#define SPATIAL_INDEX_H

#include "set.h"

#define SPATIAL_MAX_SUMS 16 /* The most sums in one call of gather. */

/* A numeric field, or an element of one. A reload can renumber fields, so the name is kept, and
 * spatial_field_find() resolves it again. */
typedef struct spatial_field {
    const relics_type *type; /* The component. */
    const char *name;        /* The field's name. Lua owns the text. */
    uint32_t element;        /* The element of an array field, from 1, or zero for a scalar. */
    int index;               /* The field's index in the type, once resolved. */
    relics_kind kind;        /* The field's kind, once resolved. */
} spatial_field;

/* Where an index reads its members' extents. A member without the component is a point. */
typedef struct spatial_sizes {
    /* All in one component: a radius alone; or half of a box's side for each axis, and then perhaps
     * the offset of its centre for each. User values keep their names alive. */
    spatial_field fields[2 * SPATIAL_AXES];
    int count;             /* The length of `fields`, which is zero if members have no extents. */
    uint32_t type_version; /* The component's version when `fields` were last resolved. */
    relics_query *query;   /* Matches every entity that has the component. */
} spatial_sizes;

/* The userdata behind spatial.index2d() and spatial.index3d(). */
typedef struct spatial_index {
    spatial_set set; /* Its ids are entities. */
    /* The coordinates, all in one component. User values keep their names alive. */
    spatial_field fields[SPATIAL_AXES];
    uint32_t type_version; /* That component's version when `fields` were last resolved. */
    /* Matches the entities that have the component. It leaves out disabled ones, unless there is a
     * `member_query` to decide that. */
    relics_query *positions;
    spatial_sizes sizes; /* The extents. */
    /* A query that members must also match, or NULL. A user value keeps its filter alive. */
    relics_query *member_query;
    relics_tracker *tracker; /* Reports the slots whose position or membership may have changed. */
    relics_changes unread;   /* Changes that were polled, but that a kernel could not read. */
    uint32_t scanned;        /* The rows that the last build read, whether members or not. */

    /* For each slot below its capacity, the point number of the member there, or zero. */
    ADDON_VEC(uint32_t) slot_map;
    bool has_slot_map;         /* False after a build, until spatial_fill_slot_map() is called. */
    ADDON_VEC(double) scratch; /* The scratch space of spatial_gather(), kept between calls. */
} spatial_index;

/* index.c */

/* Sets `index` and `kind` from the field's type and name. Fails unless the type is a component and
 * the field, or its chosen element, is a single number. */
relics_status spatial_field_find(relics_world *world, spatial_field *field);

/* Returns a resolved field's column for the iterator's current rows. The query's first term must be
 * the field's component. */
static inline void *spatial_field_column(const spatial_field *field, const relics_iter *it) {
    return relics_iter_element(it, 0, field->index, field->element ? field->element - 1 : 0);
}

/* Stores the value that an entity has in a resolved field. */
relics_status spatial_field_read(relics_world *world, relics_entity entity,
                                 const spatial_field *field, double *out);

/* Creates a query that yields one component. It matches disabled entities too, if `disabled`. */
relics_status spatial_query_of(relics_world *world, relics_term term, bool disabled,
                               relics_query **out);

/* Finishes a new index whose `axes`, `fields`, `sizes` and `member_query` are set. Its tracker
 * watches the `count` types in `watches`, which must include the components of those fields. */
relics_status spatial_index_start(spatial_index *index, const relics_type *const *watches,
                                  size_t count);

/* Frees what an index owns, even if it was never started. This is its addon_class.free. */
void spatial_index_free(void *object);

/* Brings the tree up to date with the world. A canonical tree depends only on the world's state,
 * and not on the index's history. It may run the filter of `member_query`. */
relics_status spatial_index_catch_up(spatial_set *set, spatial_need need);

/* Fills `slot_map`, if a build has invalidated it. */
relics_status spatial_fill_slot_map(spatial_index *index);

/* Returns the point of the member in a slot, or NULL. The slot map must have been filled. */
static inline spatial_point *spatial_point_in(const spatial_index *index, uint32_t slot) {
    uint32_t number = slot < index->slot_map.capacity ? index->slot_map.items[slot] : 0;
    return number ? &index->set.tree.points.items[number - 1] : NULL;
}

/* sizes.c. Reading a box can move its point, by the offset of its centre. */

/* Resolves the fields of a new index's `sizes`, and makes their query. */
relics_status spatial_sizes_start(spatial_index *index);

/* Reads the extent of one member, whose point has just been read. `extent` must be all zeros. */
relics_status spatial_read_size(spatial_index *index, spatial_point *point, spatial_extent *extent);

/* Reads the extents of all members, whose points have just been read. */
relics_status spatial_read_sizes(spatial_index *index);

/* gather.c */

/* One total that spatial_gather() computes for each member. */
typedef struct spatial_sum {
    spatial_field from; /* The neighbours' field to add up. If its type is NULL, each adds 1. */
    spatial_field to;   /* The member's field that receives the total. */
} spatial_sum;

/* Catches up, then computes and stores each of `count` sums for each member, over the other members
 * within `radius`. It resolves the sums' fields itself, and uses `L` only for its budget. */
relics_status spatial_gather(lua_State *L, spatial_index *index, double radius, spatial_sum *sums,
                             size_t count);

#endif
