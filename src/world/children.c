/* Finding entities in the ChildOf hierarchy: by a path of names, and in preorder. Like other calls
 * on an entity, these see staged changes. */
#include "src/world/change.h"
#include "src/world/prefab.h"

const relics_type *relics_name_type(const relics_registry *registry) {
    return registry->types.items[RL_NAME_ID];
}

const relics_string *rl_path_step(const relics_registry *registry, const char **path) {
    const char *name = *path;
    size_t length = strcspn(name, "/");
    *path = name[length] ? name + length + 1 : NULL;
    return length ? rl_string_find(registry, name, length) : NULL;
}

/* The first visible edge to a parent from `at` on, among its children's; or NULL. */
static const rl_edge *visible_child(const rl_graph *graph, uint32_t at) {
    while (at && !rl_edge_visible(&graph->edges.items[at])) {
        at = graph->edges.items[at].next[RELICS_IN];
    }
    return at ? &graph->edges.items[at] : NULL;
}

static const rl_edge *first_child(const relics_world *world, relics_entity parent) {
    const rl_graph *graph = &world->store.graph;
    return visible_child(graph, rl_edge_first(graph, relics_slot_of(parent),
                                              relics_child_of(world->registry), RELICS_IN));
}

static relics_entity child_named(const relics_world *world, relics_entity parent,
                                 const relics_string *name, size_t *passed) {
    const rl_graph *graph = &world->store.graph;
    const rl_entity_record *record = rl_record_find(&world->store, parent);
    uint32_t at =
        rl_edge_first(graph, relics_slot_of(parent), relics_child_of(world->registry), RELICS_IN);
    for (; name && at; at = graph->edges.items[at].next[RELICS_IN]) {
        const rl_edge *edge = &graph->edges.items[at];
        relics_entity child = rl_entity_at(&world->store, edge->ends[RELICS_OUT]);
        rl_component_ref ref;
        ++*passed;
        if (rl_edge_visible_from(edge, record) &&
            rl_locate(world, child, relics_name_type(world->registry), 0, RL_SEE_CURRENT, &ref) &&
            !memcmp(rl_ref_cell(&ref, 0), (const void *)&name, sizeof(void *))) {
            return child;
        }
    }
    return 0;
}

relics_entity rl_child_find(const relics_world *world, relics_entity entity, const char *path,
                            size_t *passed) {
    const rl_entity_record *record = rl_record_find(&world->store, entity);
    if (!path || !record || !rl_record_is_readable(record)) {
        return 0;
    }
    for (path = *path ? path : NULL; path && entity;) {
        entity = child_named(world, entity, rl_path_step(world->registry, &path), passed);
    }
    return entity;
}

relics_entity relics_child(const relics_world *world, relics_entity entity, const char *path) {
    return rl_child_find(world, entity, path, &(size_t){0});
}

relics_entity rl_subtree_next(const relics_world *world, relics_entity root, relics_entity at) {
    const rl_graph *graph = &world->store.graph;
    const rl_edge *next = first_child(world, at);
    for (uint32_t slot = relics_slot_of(at); !next && slot != relics_slot_of(root);) {
        rl_adjacency *adjacency = rl_adjacency_find(graph, slot, relics_child_of(world->registry));
        uint32_t up = adjacency ? rl_edge_first_visible(graph, adjacency) : 0;
        if (!up) {
            return 0; /* The entity has left the subtree. */
        }
        next = visible_child(graph, graph->edges.items[up].next[RELICS_IN]);
        slot = graph->edges.items[up].ends[RELICS_IN];
    }
    return next ? rl_entity_at(&world->store, next->ends[RELICS_OUT]) : 0;
}
