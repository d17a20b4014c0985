/* Values at rest: boxes, places, and the references that fields hold. */
#ifndef RL_VALUE_H
#define RL_VALUE_H

#include "storage/store.h"

#include <string.h>

/* Where one entity's component or edge payload is: in a box, or in a row of lanes. It is valid
 * until the next structural change, staged or not. */
typedef struct rl_place {
    const relics_type *type;
    relics_entity entity; /* the component's owner, or the edge's source */
    relics_entity target;
    rl_box *box;
    const rl_lane *lanes; /* the part's first, unless the value is in a box and not shared */
    uint32_t row;
} rl_place;

static inline void *rl_place_lane(const rl_place *place, uint32_t lane) {
    if (place->box) {
        return place->box->data + place->type->schema.lanes[lane].offset;
    }
    return rl_lane_at(&place->lanes[lane], place->row);
}

static inline rl_place rl_place_in(const rl_table *table, const rl_part *part, uint32_t row) {
    rl_place place = {part->type, table->entities[row],      part->target,
                      NULL,       table->lanes + part->lane, row};
    if (rl_type_is(part->type, RELICS_SHARED)) {
        place.box = *(rl_box **)rl_lane_at(place.lanes, row);
    }
    return place;
}

static inline rl_place rl_place_of_box(rl_box *box) {
    return (rl_place){.type = box->type, .box = box};
}

static inline void rl_lane_copy(void *to, const void *from, uint32_t size) {
    if (size == 8) {
        memcpy(to, from, 8);
    } else if (size == 4) {
        memcpy(to, from, 4);
    } else if (size == 1) {
        memcpy(to, from, 1);
    } else {
        memcpy(to, from, 2);
    }
}

static inline bool rl_value_gives(const relics_value *value, uint32_t field) {
    return value->data && (!value->given || value->given[field]);
}

static inline relics_any rl_any_in(const void *lane) {
    relics_any any;
    memcpy(&any, lane, sizeof any);
    return any;
}

void rl_any_retain(relics_world *world, relics_any any);
void rl_any_release(relics_world *world, relics_any any);

/* Count, or give up, the reference in a lane of the given kind, if it holds one. */
void rl_lane_retain(relics_world *world, uint32_t kind, const void *lane);
void rl_lane_release(relics_world *world, uint32_t kind, const void *lane);

/* Overwrites a lane that holds a value, and tells no one. */
void rl_lane_assign(relics_world *world, relics_kind kind, void *lane, const void *from);

/* A box with one reference and a copy of the struct `data`, or of the defaults if that is NULL.
 * NULL if there is no memory. */
rl_box *rl_box_create(relics_world *world, const relics_type *type, const void *data);
rl_box *rl_box_copy(relics_world *world, const rl_place *place);
void rl_box_release(relics_world *world, rl_box *box); /* NULL is allowed */

/* Fills a place whose lanes hold nothing yet from a struct. */
void rl_place_init(relics_world *world, const rl_place *place, const void *data);

/* Fills a part's new lanes in a row from a box, which it takes over, or NULL if the type needs
 * none. It leaves the change stamp to the caller. */
void rl_unbox(relics_world *world, const relics_type *type, const rl_lane *lanes, uint32_t row,
              rl_box *box);

/* Overwrites the fields that `value` gives, and tells no one. */
void rl_place_overlay(relics_world *world, const rl_place *place, const relics_value *value);

/* Copies a place into a struct, which borrows its references. */
void rl_place_read(const rl_place *place, void *out);

#endif
