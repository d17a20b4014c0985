/* Finding and writing one entity's components and edges, through its staged changes. */
#ifndef RL_ACCESS_H
#define RL_ACCESS_H

#include "storage/world.h"

typedef enum rl_sight {
    RL_SEE_CURRENT,  /* what `get` and `has` see: staged changes, and nothing of the doomed */
    RL_SEE_HELD,     /* what `read` and a held view see: the doomed too */
    RL_SEE_LINGERING /* what a cursor sees: even what is staged for removal */
} rl_sight;

/* Whether `get` and `has` still answer for an entity: it is alive, or dying. */
static inline bool rl_slot_answers(const rl_slot *slot) {
    return (slot->state & (RL_SLOT_DOOMED | RL_SLOT_DYING)) != RL_SLOT_DOOMED;
}

/* Whether an edge shows when asked of the entity in `slot`, one of its ends. */
static inline bool rl_edge_shows(const rl_edge *edge, const rl_slot *slot) {
    return slot->state & RL_SLOT_DYING ? !(edge->flags & (RL_EDGE_DROPPED | RL_EDGE_STAGED))
                                       : rl_edge_visible(edge);
}

bool rl_locate_slowly(const relics_world *world, relics_entity entity, const relics_type *type,
                      relics_entity target, rl_sight sight, rl_place *out);

/* Whether an entity's table alone says if it has the type. */
static inline bool rl_table_tells(const rl_slot *slot, const relics_type *type) {
    return !slot->pending && !(slot->state & RL_SLOT_DOOMED) && type->role == RELICS_COMPONENT;
}

/* Finds a component, or the edge to `target`, or with a zero `target` the first edge. */
static inline bool rl_locate(const relics_world *world, relics_entity entity,
                             const relics_type *type, relics_entity target, rl_sight sight,
                             rl_place *out) {
    const rl_slot *slot = rl_slot_find(&world->store, entity);
    if (!slot) {
        return false;
    }
    if (!rl_table_tells(slot, type)) {
        return rl_locate_slowly(world, entity, type, target, sight, out);
    }
    const rl_table *table = rl_table_of(&world->store, slot);
    const rl_part *part = rl_part_find(table, type, 0);
    if (part) {
        *out = rl_place_in(table, part, slot->row);
    }
    return part != NULL;
}

/* The place of a linked edge's payload; false if it has already left its source's table. */
bool rl_edge_place(const rl_store *store, const rl_edge *edge, rl_place *out);

/* Fails with RELICS_ERR_DEAD_ENTITY. */
relics_status rl_dead(const relics_world *world, relics_entity entity);

/* Says why rl_locate() found nothing: a dead entity, or a missing component. */
relics_status rl_missing(const relics_world *world, relics_entity entity, const relics_type *type);

/* Makes room for the notices that overwriting `count` places of this type can raise. */
relics_status rl_write_reserve(relics_world *world, const relics_type *type, size_t count);

/* Stores `count` lanes of one field, from its `first` element on, and tells whoever watches. It
 * needs rl_write_reserve() before, and rl_settle() after. */
void rl_write_lanes(relics_world *world, const rl_place *place, const rl_field *field,
                    uint32_t first, uint32_t count, const void *from);

/* Reports that any row of a table may have had a store into `type`, as after a kernel. */
void rl_touch_table(relics_world *world, const rl_table *table, const relics_type *type);

/* Reports a store into one place by code that wrote its lanes itself. */
void rl_touch_place(relics_world *world, const rl_place *place);

/* The change stamps of a monitored part, given its first lane. A changed row gets the clock. */
static inline uint64_t *rl_stamps(const rl_lane *lanes, const relics_type *type) {
    return (uint64_t *)(void *)lanes[type->schema.lane_count].data;
}

#endif
