/* Trees of entities: prefabs with children, references inside them, and copies of subtrees.
 *
 * A tree spawns whole or not at all, and observers hear of it once it is whole. Its entities get
 * their ids, rows and events in preorder: a parent, and then each child with its own subtree. */
#ifndef RELICS_PREFAB_H
#define RELICS_PREFAB_H

#include "type.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The most entities in one instance of a prefab, and the most children and values in one
 * definition of a tree. */
#define RELICS_MAX_TREE_SIZE 16384

/* The most levels of children below a prefab's root. */
#define RELICS_MAX_TREE_DEPTH 64

/* The most values of one member of a group, which may have an edge to each of many others. */
#define RELICS_MAX_MEMBER_VALUES 32768

/* A prefab, or one child in it. */
typedef struct relics_prefab_desc {
    /* The prefab's name. For a child, a name with no '/' that its siblings do not have. */
    const char *name;
    /* The prefab that it starts from, or NULL. A prefab copies its base when it is defined, whereas
     * a child's prefab is looked up at each spawn. */
    const char *base;
    const relics_value *values; /* They override the fields that they give. */
    size_t value_count;         /* The number of values. */
    /* Its ChildOf children, in order. One that `base` has under the same name is overridden. */
    const struct relics_prefab_desc *children;
    size_t child_count; /* The number of children. */
} relics_prefab_desc;

/* As relics_prefab_define(), with children. relics_spawn() then makes the whole tree, and gives its
 * root. It fails with RELICS_ERR_UNKNOWN_NAME for a ref to no child, RELICS_ERR_CYCLE if the prefab
 * contains itself, and RELICS_ERR_LIMIT if it is too large; likewise if it would do any of that to
 * a prefab that contains it. */
RELICS_API relics_status relics_prefab_define_tree(relics_world *world,
                                                   const relics_prefab_desc *desc);

/* Stores in `*out` a stand-in for the entity at `path`, such as "turret/gun", in each instance of a
 * prefab. The root's path is "". Use it as an entity field or an edge's target in the definition of
 * a prefab of this world. Anywhere else it is the id of no entity. */
RELICS_API relics_status relics_ref(relics_world *world, const char *path, relics_entity *out);

/* Returns relics.Name, the built-in component that holds the name of a prefab's child. Its struct
 * is one relics_string pointer, the field "value". */
RELICS_API const relics_type *relics_name_type(const relics_registry *registry);

/* Follows a path of names down from `entity`, taking at each step the first ChildOf child with that
 * relics.Name. Returns zero if there is none. */
RELICS_API relics_entity relics_child(const relics_world *world, relics_entity entity,
                                      const char *path);

/* As relics_clone(), but copies the entity's ChildOf descendants too. Entity fields and edges that
 * point into the subtree point at the copies. */
RELICS_API relics_status relics_clone_tree(relics_world *world, relics_entity entity,
                                           relics_entity *out);

/* Spawns only the root of a prefab, without its children or the edges to refs, and with zero in the
 * fields that are refs. It suits a replica, to which each child comes by itself. */
RELICS_API relics_status relics_spawn_root(relics_world *world, const char *prefab,
                                           relics_entity *out);

/* One member of a group: the arguments of a relics_spawn(). */
typedef struct relics_member {
    const char *prefab;         /* Its prefab, which may be a tree; or NULL. */
    const relics_value *values; /* They may name other members with relics_member_ref(). */
    size_t value_count;         /* The number of values. */
} relics_member;

/* Returns a stand-in for the member with that index, for an entity field or an edge's target in
 * relics_spawn_group(). */
static inline relics_entity relics_member_ref(uint32_t index) {
    return (relics_entity)0x80000001U << 32 | index;
}

/* Spawns `count` entities that may refer to each other, in order, as a tree is spawned: all or
 * none. `out` is NULL or has room for their ids. If a member is at fault, its index goes to
 * `*failed`, unless that is NULL; an edge that a validator refuses counts against its later end. A
 * member may have RELICS_MAX_MEMBER_VALUES values. */
RELICS_API relics_status relics_spawn_group(relics_world *world, const relics_member *members,
                                            size_t count, relics_entity *out, size_t *failed);

#ifdef __cplusplus
}
#endif

#endif
