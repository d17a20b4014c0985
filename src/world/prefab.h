/* The definitions of prefabs, seen as trees, and the refs in them.
 *
 * A definition is one flat list of values, so that checkpoints, migrations and saves need know
 * nothing of trees. The root's values come first. Each child follows in preorder, as a header and
 * then its values. A header is the child's relics.Name, and is the only value with a `depth`.
 *
 * A definition holds its base's values and children too. It does not hold those of a child's
 * prefab, which expand.c adds when it expands the definition for a spawn. */
#ifndef RL_WORLD_PREFAB_H
#define RL_WORLD_PREFAB_H

#include "src/world/disable.h"

/* The id of relics.Name, which src/type/registry.c declares after the other built-in types. */
enum { RL_NAME_ID = RL_DISABLED_BY_PARENT_ID + 1 };

/* Refs. A ref is an id whose generation no entity can have, so it fits any entity cell. */

/* The upper half of a ref whose lower half is zero for the root, or else one plus an index into the
 * world's `ref_paths`. The next number is that of relics_member_ref(). */
#define RL_PATH_REF 0x80000000U

/* Whether an id is from relics_ref() or relics_member_ref(). */
static inline bool rl_is_ref(relics_entity id) {
    return id >> 33 == RL_PATH_REF >> 1;
}

/* The path of an id that relics_ref() has given for this world; NULL for any other id. */
const char *rl_ref_path(const relics_world *world, relics_entity id);

/* The id in one field of a type's struct; zero unless the field holds entities. */
static inline relics_entity rl_entity_field(const rl_field *field, const void *data) {
    relics_entity id = 0;
    if (field->info.kind == RELICS_ENTITY) {
        memcpy(&id, (const unsigned char *)data + field->info.offset, sizeof id);
    }
    return id;
}

/* Takes the first name off a path, and sets `*path` to the rest, or to NULL after the last name.
 * Returns the interned name, or NULL if nothing can have it. It is in children.c. */
const relics_string *rl_path_step(const relics_registry *registry, const char **path);

/* A key for the child with that name of the parent with that number. */
static inline uint64_t rl_child_key(uint32_t parent, const relics_string *name) {
    return rl_mix(parent) ^ (uintptr_t)name;
}

/* As rl_check_values() for one value, whose target may also be a ref. It is in prefab.c. */
relics_status rl_check_value_or_ref(const relics_world *world, const relics_value *value);

/* Walking a definition (prefab_values.c). */

/* The root of a definition, or one child. Its members are indices into `list`. */
typedef struct rl_prefab_node {
    const rl_prefab_value *list;   /* The whole definition; NULL if there is no such node. */
    const rl_prefab_value *header; /* NULL for the root. */
    uint32_t first;                /* Its first value. */
    uint32_t children;             /* The end of its values, and its first child's header. */
    uint32_t end;                  /* The end of its subtree. */
} rl_prefab_node;

/* The root of a definition. */
rl_prefab_node rl_prefab_root(const rl_prefab_values *values);

/* The child of `parent` whose header is at `at`, or no node if that is the parent's `end`. */
rl_prefab_node rl_prefab_child_at(const rl_prefab_node *parent, uint32_t at);

/* Loops over the children of an rl_prefab_node. */
#define RL_EACH_CHILD(child, parent)                                                               \
    for (rl_prefab_node child = rl_prefab_child_at(&(parent), (parent).children); (child).list;    \
         (child) = rl_prefab_child_at(&(parent), (child).end))

/* The name in a child's header. */
static inline relics_string *rl_prefab_child_name(const rl_prefab_value *header) {
    relics_string *name;
    memcpy((void *)&name, header->box->data, sizeof(void *));
    return name;
}

/* The child of `parent` with that name, or no node. */
rl_prefab_node rl_prefab_child_named(const rl_prefab_node *parent, const relics_string *name);

/* Whether a definition has a child or a ref. */
bool rl_prefab_is_tree(const rl_prefab_values *values);

/* Fails with RELICS_ERR_BAD_ARGUMENT if two siblings have one name. */
relics_status rl_prefab_check_names(relics_world *world, const rl_prefab_values *values);

/* A prefab's value in the form that overrides another. It borrows from `value`. */
static inline relics_value rl_prefab_value_view(const rl_prefab_value *value) {
    return (relics_value){value->box->type, value->box->data, value->target, value->given};
}

/* The node of `values` with the same path as the node of `other` that holds value `index`. */
rl_prefab_node rl_prefab_node_like(const rl_prefab_values *values, const rl_prefab_values *other,
                                   uint32_t index);

/* Finds in `values` the counterpart of value `index` of another definition: the value with the same
 * type and target, in the node with the same path. Returns NULL if there is none. */
rl_prefab_value *rl_prefab_find_like(const rl_prefab_values *values, const rl_prefab_values *other,
                                     uint32_t index);

/* Appends a copy of a value, which shares its box; false if there is no memory. */
bool rl_prefab_values_push(relics_world *world, rl_prefab_values *values,
                           const rl_prefab_value *value);

/* Whether a variant has left one field of a value to its base. For a header, field zero stands for
 * the child's prefab. */
static inline bool rl_field_is_inherited(const rl_prefab_value *value, uint32_t field) {
    return value->inherited_fields[field / 32] >> (field % 32) & 1;
}

/* Marks a field as inherited, if `inherited`. */
static inline void rl_field_inherit(rl_prefab_value *value, uint32_t field, bool inherited) {
    value->inherited_fields[field / 32] |= (uint32_t)inherited << (field % 32);
}

/* Names and definitions (prefab.c, prefab_define.c). */

/* The prefab with that name, defined or not; NULL if the name is new. */
rl_prefab *rl_prefab_find(const relics_world *world, const char *name);

/* Whether the chain of bases from prefab `id` comes to `ancestor`. */
bool rl_prefab_descends_from(const relics_world *world, uint32_t id, uint32_t ancestor);

/* Exchanges a prefab's values for `*values`, and gives it a new version. */
void rl_prefab_exchange(relics_world *world, rl_prefab *prefab, rl_prefab_values *values);

/* Makes a prefab undefined. The caller takes it out of `prefab_order`. */
void rl_prefab_clear(relics_world *world, rl_prefab *prefab);

/* Fails with RELICS_ERR_LIMIT, because a definition is too large or too deep. */
relics_status rl_prefab_too_large(relics_registry *registry);

/* After a batch of definitions that began when the world's `prefab_edits` was `since`, merges the
 * older variants of those prefabs over them again. The caller ends with rl_trees_check(), and
 * restores its checkpoint after a failure. */
relics_status rl_prefabs_follow(relics_world *world, uint64_t since);

/* Trees (tree.c). */

/* Checks that a definition would expand: its children's prefabs and its refs exist, and it neither
 * contains itself nor passes the limits. If `containers`, the same must go on holding for the trees
 * that contain it. `candidate` stands for the world's prefab with its id. */
relics_status rl_tree_check(relics_world *world, const rl_prefab *candidate, bool containers);

/* Checks the trees that contain a prefab whose version is above `since`. */
relics_status rl_trees_check(relics_world *world, uint64_t since);

/* Spawns `copies` instances of a tree, with checked `values` for each root, and does not flush.
 * `out` is NULL or receives the roots. */
relics_status rl_tree_spawn(relics_world *world, uint32_t prefab, size_t copies,
                            const relics_value *values, size_t count, relics_entity *out);

/* Frees the expansion that spawning a prefab has cached, if any. */
void rl_tree_forget(relics_world *world, rl_prefab *prefab);

/* How many entities a spawn of the named prefab makes; one if it would fail or `name` is NULL. */
size_t rl_tree_size(relics_world *world, const char *name);

/* Subtrees of entities (children.c). */

/* As relics_child(), and adds to `*passed` the number of children that it has looked at. */
relics_entity rl_child_find(const relics_world *world, relics_entity entity, const char *path,
                            size_t *passed);

/* The entity after `at` in a preorder walk of the subtree of `root`, or zero. */
relics_entity rl_subtree_next(const relics_world *world, relics_entity root, relics_entity at);

/* As relics_clone_tree(), but it does not flush. It fills the empty map `copies` with the id of
 * each original's copy; the caller frees that, even after a failure. It is in clone.c. */
relics_status rl_clone_tree(relics_world *world, relics_entity entity, rl_map *copies,
                            relics_entity *out);

#endif
