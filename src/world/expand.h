/* Expanding prefabs into the groups that spawn them. See expand.c. */
#ifndef RL_WORLD_EXPAND_H
#define RL_WORLD_EXPAND_H

#include "src/world/group.h"

/* A group that is made of prefabs' instances. It only points into the definitions, so it holds no
 * state, and lasts until any prefab or type changes. All zeros is an empty one. */
typedef struct rl_tree {
    rl_group group;
    rl_u32s roots; /* The members that have no parent in the group. */
    /* Copies of the definitions' values, with members for refs as targets. Each member's innermost
     * layer is in `bases`, and what overrides that is in `overrides`. */
    rl_prefab_values bases;
    RL_VEC(relics_value) overrides;
    uint32_t root_bases;     /* How many of `bases` are the first member's. */
    uint32_t entries;        /* How many of the group's entries the expansion made. */
    uint64_t prefab_edits;   /* The world's, when it was expanded. */
    uint32_t schema_version; /* The registry's, when it was expanded. */
    uint32_t culprit;        /* After a failure, one plus the root at fault, or zero. */
    bool lacks_prefab;       /* Whether it has failed because a child's prefab is not defined. */
} rl_tree;

/* Fills an empty tree with one instance of a prefab. `candidate` is NULL, or stands for the world's
 * prefab with its id. The tree needs rl_tree_free() even after a failure. */
relics_status rl_expand_prefab(relics_world *world, uint32_t prefab, const rl_prefab *candidate,
                               rl_tree *tree);

/* As rl_expand_prefab(), with a root for each of the members, which it checks. */
relics_status rl_expand_members(relics_world *world, const relics_member *members, uint32_t count,
                                rl_tree *tree);

/* Makes `values` override the root of a prefab's tree, in the place of any earlier ones. */
relics_status rl_tree_set_root(relics_world *world, rl_tree *tree, const relics_value *values,
                               size_t count);

/* Frees a tree's arrays. */
void rl_tree_free(relics_world *world, rl_tree *tree);

#endif
