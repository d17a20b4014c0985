/* Checking and spawning prefab trees, and the groups of relics_spawn_group(). Both go by expanding
 * (expand.h): a definition is sound if it expands, and a prefab keeps the expansion that its spawns
 * use. */
#include "src/world/expand.h"

/* Checking definitions. */

/* Finds the trees that a change affects, from their definitions alone. */
typedef struct change_search {
    const relics_world *world;
    uint32_t changed; /* The id of a prefab that is about to change, or zero. */
    uint64_t since;   /* Those with a higher version have changed. */
    rl_u32s answers;  /* By prefab id: zero, or one plus whether it is affected. */
} change_search;

static bool is_affected(change_search *search, uint32_t id, uint32_t depth) {
    if (!search->answers.items[id] && depth <= RELICS_MAX_TREE_DEPTH) {
        const rl_prefab *prefab = &search->world->prefabs.items[id - 1];
        bool found = id == search->changed || prefab->version > search->since;
        search->answers.items[id] = 1;
        for (uint32_t i = 0; !found && prefab->is_tree && i < prefab->values.count; i++) {
            uint32_t inner = prefab->values.items[i].prefab;
            found = inner && is_affected(search, inner, depth + 1);
        }
        search->answers.items[id] += found;
    }
    return search->answers.items[id] > 1;
}

/* With `lenient`, a child's prefab may be missing, as it is once its script has been unloaded. */
static relics_status try_expanding(relics_world *world, uint32_t prefab, const rl_prefab *candidate,
                                   bool lenient) {
    rl_tree tree = {0};
    relics_status status = rl_expand_prefab(world, prefab, candidate, &tree);
    rl_tree_free(world, &tree);
    return lenient && tree.lacks_prefab ? RELICS_OK : status;
}

/* Checks the trees that contain `candidate`, or a prefab that is newer than `since`. */
static relics_status check_containers(relics_world *world, const rl_prefab *candidate,
                                      uint64_t since) {
    change_search search = {world, candidate ? candidate->id : 0, since, {0}};
    relics_status status = RELICS_OK;
    for (uint32_t i = 0; status == RELICS_OK && i < world->prefab_order.count; i++) {
        uint32_t id = world->prefab_order.items[i];
        if (!world->prefabs.items[id - 1].is_tree || id == search.changed) {
            continue;
        }
        if (!RL_EXTEND(&world->heap, search.answers, (size_t)world->prefabs.count + 1)) {
            status = rl_no_memory(world->registry);
        } else if (is_affected(&search, id, 0)) {
            status = try_expanding(world, id, candidate, true);
        }
    }
    RL_VEC_FREE(&world->heap, search.answers);
    return status;
}

relics_status rl_tree_check(relics_world *world, const rl_prefab *candidate, bool containers) {
    if (rl_prefab_is_tree(&candidate->values)) {
        RL_TRY(try_expanding(world, candidate->id, candidate, false));
    }
    return containers ? check_containers(world, candidate, UINT64_MAX) : RELICS_OK;
}

relics_status rl_trees_check(relics_world *world, uint64_t since) {
    return since == world->prefab_edits ? RELICS_OK : check_containers(world, NULL, since);
}

/* Spawning. */

void rl_tree_forget(relics_world *world, rl_prefab *prefab) {
    if (prefab->tree) {
        rl_tree_free(world, prefab->tree);
        rl_free(&world->heap, prefab->tree, sizeof(rl_tree));
        prefab->tree = NULL;
    }
}

/* Brings a prefab's `tree` up to date. */
static relics_status cache_tree(relics_world *world, rl_prefab *prefab) {
    if (prefab->tree && prefab->tree->prefab_edits == world->prefab_edits &&
        prefab->tree->schema_version == world->registry->schema_version) {
        return RELICS_OK;
    }
    rl_tree_forget(world, prefab);
    prefab->tree = rl_alloc_zeroed(&world->heap, sizeof(rl_tree));
    relics_status status = prefab->tree ? rl_expand_prefab(world, prefab->id, NULL, prefab->tree)
                                        : rl_no_memory(world->registry);
    if (status != RELICS_OK) {
        rl_tree_forget(world, prefab);
    }
    return status;
}

size_t rl_tree_size(relics_world *world, const char *name) {
    rl_prefab *prefab = rl_prefab_find(world, name);
    return prefab && prefab->is_tree && cache_tree(world, prefab) == RELICS_OK
               ? prefab->tree->group.members.count
               : 1;
}

relics_status rl_tree_spawn(relics_world *world, uint32_t prefab, size_t copies,
                            const relics_value *values, size_t count, relics_entity *out) {
    RL_TRY(cache_tree(world, &world->prefabs.items[prefab - 1]));
    rl_tree *tree = world->prefabs.items[prefab - 1].tree;
    RL_TRY(rl_tree_set_root(world, tree, values, count));
    rl_spawn_mark mark = rl_spawns_begin(world);
    RL_TRY(rl_group_spawn(world, &tree->group, copies, out));
    return rl_spawns_finish(world, &mark);
}

/* Spawns an expanded group. A member's failure is charged to its root. */
static relics_status spawn_members(relics_world *world, rl_tree *tree, relics_entity *out) {
    rl_spawn_mark mark = rl_spawns_begin(world);
    relics_status status = rl_group_spawn(world, &tree->group, 1, NULL);
    status = status == RELICS_OK ? rl_spawns_finish(world, &mark) : status;
    uint32_t culprit = tree->group.culprit ? tree->group.culprit : mark.culprit;
    for (uint32_t i = 0; i < tree->roots.count; i++) {
        tree->culprit += tree->roots.items[i] < culprit;
        if (out && status == RELICS_OK) {
            out[i] = tree->group.ids.items[tree->roots.items[i]];
        }
    }
    return status;
}

relics_status relics_spawn_group(relics_world *world, const relics_member *members, size_t count,
                                 relics_entity *out, size_t *failed) {
    RL_TRY(rl_world_ready(world));
    if (count > world->max_entities) {
        return rl_slots_reserve(&world->store, count); /* It fails with the world's limit. */
    }
    rl_tree tree = {0};
    relics_status status = rl_expand_members(world, members, (uint32_t)count, &tree);
    status = status == RELICS_OK ? spawn_members(world, &tree, out) : status;
    if (failed && tree.culprit && status != RELICS_ERR_NO_MEMORY) {
        *failed = tree.culprit - 1;
    }
    rl_tree_free(world, &tree);
    return rl_flush_after(world, status);
}
