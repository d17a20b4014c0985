/* The native half of a scene graph: a mirror of the hierarchy. The world's components and edges are
 * authoritative, and the mirror can always be rebuilt from them. It is laid out for two jobs:
 * finding a child by name, and recomputing the transforms below whatever has moved.
 *
 * A *node* is an entity with NodeName. An entity's *anchor* is the node whose transform it follows:
 * for a node, its ChildOf parent if that is a node too; for any other entity, its AttachedTo target
 * if that is a node. Only nodes are anchors, and ChildOf is acyclic, so the whole is a forest. */
#ifndef SCENE_H
#define SCENE_H

#include "../support/object.h"

/* The layout of the LocalTransform and LocalOffset components. It uses doubles because a float near
 * 640 is only good to 0.00003, and errors add up with depth. */
typedef struct scene_transform {
    double position[3]; /* The translation. */
    double rotation[4]; /* A quaternion: x, y, z, w. */
    double scale[3];    /* A factor for each axis. */
} scene_transform;

/* The layout of the WorldTransform component. */
typedef struct scene_world_data {
    scene_transform transform; /* The entity's transform in world space. */
    double matrix[16];         /* That transform as a row-major matrix. */
} scene_world_data;

/* Initialises a scene_transform that changes nothing. */
#define SCENE_IDENTITY                                                                             \
    {                                                                                              \
        .rotation = {0, 0, 0, 1}, .scale = { 1, 1, 1 }                                             \
    }

/* The types that a scene is made of. */
typedef struct scene_types {
    const relics_type *name;            /* NodeName, which makes an entity a node. */
    const relics_type *local;           /* LocalTransform: a node relative to its anchor. */
    const relics_type *offset;          /* LocalOffset: an attached entity relative to its node. */
    const relics_type *world_transform; /* WorldTransform, which the scene computes. */
    const relics_type *attached_to;     /* The AttachedTo relationship. */
    const relics_type *child_of;        /* The core's ChildOf relationship. */
} scene_types;

/* What an entity is to the scene: nothing, a node, or a non-node that is attached to a node. */
typedef enum scene_role { SCENE_NONE, SCENE_NODE, SCENE_ATTACHED } scene_role;

/* The mirror's entry for one node or attached entity. Entries refer to each other by index. Entry 0
 * is a sentinel: as `parent` it is the parent of all roots, and in any other link it means none. */
typedef struct scene_entry {
    relics_entity entity;    /* The entity, or zero in a free entry. */
    uint32_t last_pass;      /* The last pass that visited this entry and all its ancestors. */
    uint32_t parent, child;  /* Its anchor's entry, and its first child. */
    uint32_t next, previous; /* Its siblings, in a doubly linked list. */
    uint8_t role;            /* A scene_role. */
    bool dirty;              /* Its subtree must be recomputed. It is on the scene's dirty list. */
    bool stale;              /* Its WorldTransform must be written. It is on the stale list. */
} scene_entry;

/* A node's item in the name table, a hash table keyed by parent entry and name. A label has the
 * same index as its entry. */
typedef struct scene_label {
    relics_string *name;     /* The node's name, retained. */
    uint32_t hash;           /* The hash of its parent's index and its name. */
    uint32_t next, previous; /* Its neighbours in the bucket's chain, or zero. */
    bool in_table;           /* False for an attached entity or a free entry. */
} scene_label;

/* An array of entry indices. */
typedef ADDON_VEC(uint32_t) scene_indices;

/* The mirror's userdata. */
typedef struct scene {
    addon_object object;               /* Holds the world. */
    scene_types types;                 /* Set before scene_start(). */
    relics_tracker *structure_tracker; /* Reports structural changes, and writes to NodeName. */
    relics_tracker *motion_tracker;    /* Reports writes to LocalTransform and LocalOffset. */
    lua_Integer revision;              /* Rises whenever `structure_tracker` reports anything. */
    /* Each matches the entities that have its component. Only `with_world_transform` writes. */
    relics_query *with_name, *with_local, *with_offset, *with_world_transform;

    ADDON_VEC(scene_entry) entries; /* `count` includes the sentinel and the free entries. */
    /* Each entry's local and world transform, kept apart so that walks over links stay in cache. */
    ADDON_VEC(scene_transform) locals, worlds;
    uint32_t free_entry;               /* The head of the free list, chained by `next`, or zero. */
    scene_indices by_slot;             /* The entry for each slot below its capacity, or zero. */
    ADDON_VEC(scene_label) labels;     /* Each entry's label. */
    scene_indices buckets;             /* The name table's chains. `count` is a power of two. */
    ADDON_VEC(relics_entity) worklist; /* Entities whose entries are still to be synced. */

    /* The dirty list, the stale list, and scratch space for a traversal. Each has room for every
     * entry, so that recomputing transforms cannot fail. */
    scene_indices dirty, stale, queue;
    uint32_t pass; /* The number of the current pass, for `last_pass`. */
} scene;

/* Returns the index of the entry in a slot, whichever entity it is for, or zero. */
static inline uint32_t scene_entry_in(const scene *graph, uint32_t slot) {
    return slot < graph->by_slot.capacity ? graph->by_slot.items[slot] : 0;
}

/* Returns the index of an entity's entry, or zero if it has none. */
static inline uint32_t scene_entry_of(const scene *graph, relics_entity entity) {
    uint32_t index = scene_entry_in(graph, relics_slot_of(entity));
    return graph->entries.items[index].entity == entity ? index : 0;
}

/* Sets an entry's `dirty` or `stale` flag and adds it to the matching list, unless already set. */
static inline void scene_mark(scene_indices *list, bool *flag, uint32_t index) {
    if (!*flag) {
        *flag = true;
        list->items[list->count++] = index;
    }
}

/* mirror.c */

/* Finishes a new mirror whose `types` are set. The first catch-up fills it. */
relics_status scene_start(scene *graph);

/* Frees what a mirror owns, even if scene_start() failed. This is its addon_class.free. */
void scene_free(void *object);

/* Returns an entity's role, and stores its anchor or zero. It reads the world, not the mirror. */
scene_role scene_role_of(const scene *graph, relics_entity entity, relics_entity *anchor);

/* Reads a node's LocalTransform, or any other entity's LocalOffset, from the world. Returns the
 * identity if the entity lacks that component. */
scene_transform scene_local_of(const scene *graph, relics_entity entity, scene_role role);

/* Stores an entry's local transform, and marks the entry dirty if that changed it. */
void scene_set_local(scene *graph, uint32_t index, const scene_transform *local);

/* Syncs the mirror with the committed structure and names. Unless `entity` is zero, it also syncs
 * that entity, staged changes included. */
relics_status scene_catch_up(scene *graph, relics_entity entity);

/* Returns the living node of that name under `parent`, or among the roots if `parent` is zero; or
 * zero if there is none. If several have the name, which only direct edits and clones can cause, it
 * returns the lowest id. The mirror must have caught up. */
relics_entity scene_child_named(const scene *graph, relics_entity parent, const char *name,
                                size_t length);

/* propagate.c */

/* Brings every WorldTransform component up to date. After a failure, the next call starts from
 * scratch. */
relics_status scene_update(scene *graph);

/* Stores the current world transform of a node or attached entity. It changes no component. */
relics_status scene_world_transform(scene *graph, relics_entity entity, scene_transform *out);

#endif
