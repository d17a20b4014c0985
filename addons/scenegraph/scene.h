/* A scene graph. The world holds the truth; this is a mirror of it, laid out for two jobs: finding
 * a child by name, and recomputing the transforms below whatever has moved.
 *
 * A node follows its parent if that is a node too. Any other entity follows the node that it is
 * attached to, and nothing follows it, so ChildOf being acyclic makes the whole a forest. */
#ifndef SCENE_H
#define SCENE_H

#include "../support/object.h"

/* Doubles, because a float near 640 is only good to 0.00003, and errors add up with depth. */
typedef struct scene_transform {
    double position[3], rotation[4], scale[3];
} scene_transform;

/* The WorldTransform component. */
typedef struct scene_placement {
    scene_transform transform;
    double matrix[16]; /* row-major */
} scene_placement;

#define SCENE_IDENTITY                                                                             \
    {                                                                                              \
        .rotation = {0, 0, 0, 1}, .scale = { 1, 1, 1 }                                             \
    }

typedef struct scene_types {
    const relics_type *name, *local, *offset, *placement, *attached_to, *child_of;
} scene_types;

typedef enum scene_role { SCENE_NONE, SCENE_NODE, SCENE_ATTACHED } scene_role;

/* Records refer to each other by index. Record 0 is the parent of the roots, and otherwise none. */
typedef struct scene_record {
    relics_entity entity; /* zero in a free record */
    uint32_t seen;        /* the last pass that has dealt with it, and all above it */
    uint32_t parent, child, next, previous;
    uint8_t role;
    bool dirty; /* it is listed as needing its subtree recomputed */
    bool stale; /* it is listed as needing its component written */
} scene_record;

/* A node's entry in the hash table of (parent, name), at the index of its record. */
typedef struct scene_label {
    relics_string *name;
    uint32_t hash, next, previous;
    bool filed;
} scene_label;

typedef ADDON_VEC(uint32_t) scene_indices;

typedef struct scene {
    addon_object object;
    scene_types types;
    relics_tracker *structure, *motion;
    relics_query *with_name, *with_local, *with_offset, *with_placement;

    ADDON_VEC(scene_record) records;
    ADDON_VEC(scene_transform) locals, worlds; /* by record; apart, so that walks stay in cache */
    uint32_t free_record;                      /* free ones are chained by `next` */
    scene_indices by_slot;
    ADDON_VEC(scene_label) labels;
    scene_indices buckets;            /* `count` is a power of two */
    ADDON_VEC(relics_entity) pending; /* entities still to be read */

    scene_indices dirty, stale, queue; /* each has room for every record, so a pass cannot fail */
    uint32_t pass;
} scene;

relics_status scene_start(scene *graph);
void scene_free(void *object);

/* The record in an entity's slot, or zero. */
static inline uint32_t scene_record_in(const scene *graph, uint32_t slot) {
    return slot < graph->by_slot.capacity ? graph->by_slot.items[slot] : 0;
}

/* The record of that very entity, or zero. */
static inline uint32_t scene_record_of(const scene *graph, relics_entity entity) {
    uint32_t index = scene_record_in(graph, relics_slot_of(entity));
    return graph->records.items[index].entity == entity ? index : 0;
}

static inline void scene_mark(scene_indices *list, bool *flag, uint32_t index) {
    if (!*flag) {
        *flag = true;
        list->items[list->count++] = index;
    }
}

/* What the world says of an entity now: its role, and the node that it follows or zero. */
scene_role scene_role_of(const scene *graph, relics_entity entity, relics_entity *anchor);
scene_transform scene_local_of(const scene *graph, relics_entity entity, scene_role role);

void scene_set_local(scene *graph, uint32_t index, const scene_transform *local);

/* Catches up with the committed structure and names, and with `entity`, if it is not zero, even
 * where its changes are staged. */
relics_status scene_catch_up(scene *graph, relics_entity entity);

/* The living node of that name under `parent`, or among the roots for zero; or zero. Of namesakes,
 * which only edits behind the scene's back can make, it is the lowest id. */
relics_entity scene_child_named(const scene *graph, relics_entity parent, const char *name,
                                size_t length);

/* Brings every WorldTransform component up to date. */
relics_status scene_update(scene *graph);

/* The current world transform of a node or attached entity. It changes no component. */
relics_status scene_world_transform(scene *graph, relics_entity entity, scene_transform *out);

#endif
