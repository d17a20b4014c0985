/* Expanding prefab trees into groups (group.h), and spawning them. Start at expand().
 *
 * Several definitions can speak of one entity of an instance: its own prefab, the prefab that has
 * it as a child, and any further out that override it. Each of those is a layer. The first pass
 * lists the entities in preorder with their layers. The second, once every path can be followed,
 * resolves the refs and merges each entity's layers, the innermost first.
 *
 * A prefab keeps its expansion until any prefab or type changes. An expansion only points into the
 * definitions, so it holds no state, and dropping it changes nothing. */
#include "src/world/group.h"

/* Stands for no member, where an index of one is expected. */
#define NO_MEMBER UINT32_MAX

/* What one definition says of one entity. */
typedef struct tree_layer {
    rl_prefab_node node;
    uint32_t scope; /* The member that is that definition's root, where its refs start. */
} tree_layer;

/* The place of one member in the tree. */
typedef struct tree_place {
    const rl_prefab *prefab;       /* Its own prefab, or NULL. */
    const rl_prefab_value *header; /* Has its name; NULL for a root. */
    uint32_t parent;               /* Its parent, or NO_MEMBER. */
    uint32_t named_in;             /* The scope of the layer that names its prefab, or NO_MEMBER. */
    uint32_t first, end;           /* Its layers, the outermost first. */
} tree_place;

/* A group that is made of prefabs' instances. */
typedef struct rl_tree {
    rl_group group;
    /* Copies of the definitions' values, with members for refs as targets. Each member's innermost
     * layer is in `bases`, and what overrides that is in `overrides`. */
    rl_prefab_values bases;
    RL_VEC(relics_value) overrides;
    uint32_t root_bases;     /* How many of `bases` are the first member's. */
    uint32_t entries;        /* How many of the group's entries the expansion made. */
    uint64_t prefab_edits;   /* The world's, when it was expanded. */
    uint32_t schema_version; /* The registry's, when it was expanded. */
} rl_tree;

/* An expansion in progress. */
typedef struct expansion {
    relics_world *world;
    rl_tree *tree;
    const rl_prefab *candidate;   /* Stands for the world's prefab with its id; or NULL. */
    const relics_member *members; /* The caller's values for each root; or NULL. */
    RL_VEC(tree_layer) layers;
    RL_VEC(tree_place) places; /* By member. */
    rl_u32s roots;             /* The members that have no parent. */
    rl_map children;           /* Maps an rl_child_key() to one plus that child's index. */
    uint32_t current;          /* The index in `roots` of the tree being worked on. */
    size_t value_count;        /* How many values the layers have. */
    uint64_t newest;           /* The highest version among the prefabs so far. */
    bool has_candidate;        /* Whether the candidate has been met. */
    bool lacks_prefab;         /* Whether it has failed for want of a child's prefab. */
} expansion;

static const char *root_name(const expansion *e) {
    const rl_prefab *prefab = e->places.items[e->roots.items[e->current]].prefab;
    return prefab ? prefab->name->text : "";
}

/* The first pass. */

/* Finds the prefab with that id for the newest member. It must not be one whose definition led
 * here, nor a variant of the root, which would hold the root's children once it had followed. */
static relics_status enter_prefab(expansion *e, uint32_t id) {
    relics_world *world = e->world;
    tree_place *place = &e->places.items[e->places.count - 1];
    bool is_candidate = e->candidate && e->candidate->id == id;
    place->prefab = is_candidate ? e->candidate : &world->prefabs.items[id - 1];
    const char *name = place->prefab->name->text;
    if (!is_candidate && !place->prefab->defined) {
        e->lacks_prefab = true;
        return relics_fail(world->registry, RELICS_ERR_UNKNOWN_NAME,
                           "prefab '%s' contains the prefab '%s', which is not defined",
                           root_name(e), name);
    }
    e->has_candidate |= is_candidate;
    e->newest = place->prefab->version > e->newest ? place->prefab->version : e->newest;
    for (uint32_t at = place->named_in; at != NO_MEMBER; at = e->places.items[at].named_in) {
        const rl_prefab *outer = e->places.items[at].prefab;
        if (outer->id == id ||
            (outer == e->candidate && rl_prefab_descends_from(world, id, outer->id))) {
            return relics_fail(world->registry, RELICS_ERR_CYCLE,
                               "prefab '%s' contains itself, through the child '%s' of prefab '%s'",
                               outer->name->text, rl_prefab_child_name(place->header)->text,
                               e->places.items[place->named_in].prefab->name->text);
        }
    }
    tree_layer layer = {rl_prefab_root(&place->prefab->values), e->places.count - 1};
    return RL_PUSH(&world->heap, e->layers, layer) ? RELICS_OK : rl_no_memory(world->registry);
}

static relics_status add_children(expansion *e, uint32_t parent, uint32_t depth);

/* Adds a member and its subtree. The layers from `place.first` on are those from outside it. */
static relics_status add_member(expansion *e, tree_place place, uint32_t prefab, uint32_t depth) {
    uint32_t member = e->places.count;
    if (depth > RELICS_MAX_TREE_DEPTH ||
        member - e->roots.items[e->current] >= RELICS_MAX_TREE_SIZE) {
        return relics_fail(e->world->registry, RELICS_ERR_LIMIT,
                           "prefab '%s' would have more than %d entities, or %d levels of children",
                           root_name(e), RELICS_MAX_TREE_SIZE, RELICS_MAX_TREE_DEPTH);
    }
    if (!RL_PUSH(&e->world->heap, e->places, place)) {
        return rl_no_memory(e->world->registry);
    }
    RL_TRY(prefab ? enter_prefab(e, prefab) : RELICS_OK);
    e->places.items[member].end = e->layers.count;
    for (uint32_t i = place.first; i < e->layers.count; i++) {
        e->value_count += e->layers.items[i].node.children - e->layers.items[i].node.first;
    }
    return add_children(e, member, depth);
}

/* Adds the child `node`, which the parent's layer `innermost` is the first to have. */
static relics_status add_child(expansion *e, uint32_t parent, uint32_t innermost,
                               rl_prefab_node node, uint32_t depth) {
    rl_heap *heap = &e->world->heap;
    const relics_string *name = rl_prefab_child_name(node.header);
    tree_place place = {NULL, node.header, parent, NO_MEMBER, e->layers.count, 0};
    uint32_t prefab = 0, first = e->places.items[parent].first;
    if (!RL_RESERVE(heap, e->layers, innermost + 1 - first) ||
        !rl_map_put(heap, &e->children, rl_child_key(parent, name), e->places.count + 1)) {
        return rl_no_memory(e->world->registry);
    }
    for (uint32_t i = first; i <= innermost; i++) {
        tree_layer layer = e->layers.items[i];
        layer.node = i == innermost ? node : rl_prefab_child_named(&layer.node, name);
        if (layer.node.list) {
            RL_APPEND(e->layers, layer);
        }
        if (!prefab && layer.node.list && layer.node.header->prefab) {
            prefab = layer.node.header->prefab;
            place.named_in = layer.scope;
        }
    }
    return add_member(e, place, prefab, depth);
}

static relics_status add_children(expansion *e, uint32_t parent, uint32_t depth) {
    for (uint32_t i = e->places.items[parent].end; i-- > e->places.items[parent].first;) {
        rl_prefab_node node = e->layers.items[i].node;
        RL_EACH_CHILD(child, node) {
            if (!rl_map_get(&e->children,
                            rl_child_key(parent, rl_prefab_child_name(child.header)))) {
                RL_TRY(add_child(e, parent, i, child, depth + 1));
            }
        }
    }
    return RELICS_OK;
}

/* Adds an instance of the prefab with that id, or a lone entity for zero. */
static relics_status add_root(expansion *e, uint32_t prefab) {
    e->current = e->roots.count;
    if (!RL_PUSH(&e->world->heap, e->roots, e->places.count)) {
        return rl_no_memory(e->world->registry);
    }
    e->value_count += e->members ? e->members[e->current].value_count : 0;
    return add_member(e, (tree_place){NULL, NULL, NO_MEMBER, NO_MEMBER, e->layers.count, 0}, prefab,
                      0);
}

/* The second pass. */

/* Finds the member that a ref in a value of `type` names, from the member `scope`. */
static relics_status resolve(const expansion *e, relics_entity ref, uint32_t scope,
                             const relics_type *type, uint32_t *out) {
    relics_registry *registry = e->world->registry;
    const char *path = rl_ref_path(e->world, ref);
    if (!path) {
        uint32_t index = relics_slot_of(ref);
        if (!e->members || ref != relics_member_ref(index) || index >= e->roots.count) {
            return relics_fail(registry, RELICS_ERR_BAD_ARGUMENT,
                               "%s has a ref to no member of a group", type->name->text);
        }
        *out = e->roots.items[index];
        return RELICS_OK;
    }
    *out = scope;
    for (const char *rest = *path ? path : NULL; rest;) {
        uint64_t found =
            rl_map_get(&e->children, rl_child_key(*out, rl_path_step(registry, &rest)));
        if (!found) {
            return relics_fail(registry, RELICS_ERR_UNKNOWN_NAME,
                               "prefab '%s' has no child '%s', to which its %s has a ref",
                               root_name(e), path, type->name->text);
        }
        *out = (uint32_t)found - 1;
    }
    return RELICS_OK;
}

/* Makes a value's target a member if it is a ref, and lists a link for each ref in its fields. */
static relics_status resolve_value(expansion *e, uint32_t member, uint32_t scope,
                                   relics_value *value) {
    const relics_type *type = value->type;
    rl_link link = {.type = type, .from = member};
    if (rl_is_ref(value->target)) {
        RL_TRY(resolve(e, value->target, scope, type, &link.to));
        value->target = relics_member_ref(link.to);
    }
    link.target = value->target;
    for (uint32_t i = 0; type->schema.has_entities && i < type->schema.field_count; i++) {
        const rl_field *field = &type->schema.fields[i];
        relics_entity ref = rl_value_gives(value, i) ? rl_entity_field(field, value->data) : 0;
        if (!rl_is_ref(ref)) {
            continue;
        }
        if (rl_type_is(type, RELICS_SHARED)) {
            return relics_fail(type->registry, RELICS_ERR_BAD_VALUE,
                               "%s.%s cannot be a ref, because instances share that component",
                               type->name->text, field->info.name);
        }
        link.column = field->column;
        RL_TRY(resolve(e, ref, scope, type, &link.to));
        if (!RL_PUSH(&e->world->heap, e->tree->group.links, link)) {
            return rl_no_memory(type->registry);
        }
    }
    return RELICS_OK;
}

/* Copies a layer's values to the tree's `bases` or `overrides`, which have room. */
static relics_status add_layer(expansion *e, uint32_t member, const tree_layer *layer,
                               bool is_base) {
    for (uint32_t i = layer->node.first; i < layer->node.children; i++) {
        rl_prefab_value base = layer->node.list[i];
        relics_value value = rl_prefab_value_view(&base);
        RL_TRY(resolve_value(e, member, layer->scope, &value));
        base.target = value.target;
        if (is_base) {
            RL_APPEND(e->tree->bases, base);
        } else {
            RL_APPEND(e->tree->overrides, value);
        }
    }
    return RELICS_OK;
}

/* Gives a member the merge of `bases` and `values`, with the components that those need. */
static relics_status set_member(relics_world *world, rl_group *group, uint32_t member,
                                uint32_t prefab, const rl_prefab_value *bases, uint32_t base_count,
                                const relics_value *values, size_t count) {
    rl_spawn_list list;
    return rl_spawn_list_merge(world, bases, base_count, values, count, &list) &&
                   (list.is_plain || rl_spawn_list_add_needs(world, &list)) &&
                   rl_group_set(world, group, member, prefab, list)
               ? RELICS_OK
               : rl_no_memory(world->registry);
}

static relics_status merge_layers(expansion *e, uint32_t member) {
    rl_tree *tree = e->tree;
    relics_registry *registry = e->world->registry;
    const tree_place *place = &e->places.items[member];
    uint32_t bases = tree->bases.count, overrides = tree->overrides.count;
    for (uint32_t i = place->end; i-- > place->first;) {
        RL_TRY(add_layer(e, member, &e->layers.items[i], i + 1 == place->end));
    }
    if (place->header) {
        RL_APPEND(tree->overrides, rl_prefab_value_view(place->header));
        RL_APPEND(tree->overrides, (relics_value){.type = relics_child_of(registry),
                                                  .target = relics_member_ref(place->parent)});
    }
    const relics_member *given = e->members && !place->header ? &e->members[e->current] : NULL;
    for (size_t i = 0; given && i < given->value_count; i++) {
        relics_value value = given->values[i];
        RL_TRY(resolve_value(e, member, member, &value));
        RL_APPEND(tree->overrides, value);
    }
    tree->root_bases = member ? tree->root_bases : tree->bases.count;
    return set_member(e->world, &tree->group, member, place->prefab ? place->prefab->id : 0,
                      tree->bases.items + bases, tree->bases.count - bases,
                      tree->overrides.items + overrides, tree->overrides.count - overrides);
}

static relics_status merge_all(expansion *e) {
    rl_tree *tree = e->tree;
    rl_heap *heap = &e->world->heap;
    /* Entries point into these arrays, which must not move. */
    if (!RL_RESERVE(heap, tree->bases, e->value_count + 1) ||
        !RL_RESERVE(heap, tree->overrides, e->value_count + 2 * (size_t)e->places.count) ||
        !RL_EXTEND(heap, tree->group.members, e->places.count)) {
        return rl_no_memory(e->world->registry);
    }
    e->current = 0;
    for (uint32_t i = 0; i < e->places.count; i++) {
        e->current += i && !e->places.items[i].header;
        RL_TRY(merge_layers(e, i));
    }
    tree->entries = tree->group.entries.count;
    tree->prefab_edits = e->world->prefab_edits;
    tree->schema_version = e->world->registry->schema_version;
    return RELICS_OK;
}

static void free_expansion(expansion *e) {
    RL_VEC_FREE(&e->world->heap, e->layers);
    RL_VEC_FREE(&e->world->heap, e->places);
    RL_VEC_FREE(&e->world->heap, e->roots);
    rl_map_free(&e->world->heap, &e->children);
}

static void free_tree(relics_world *world, rl_tree *tree) {
    rl_group_free(world, &tree->group);
    RL_VEC_FREE(&world->heap, tree->bases);
    RL_VEC_FREE(&world->heap, tree->overrides);
}

/* Fills `e->tree` with one instance of a prefab. The tree needs freeing even after a failure. */
static relics_status expand(expansion *e, uint32_t prefab) {
    relics_status status = add_root(e, prefab);
    status = status == RELICS_OK ? merge_all(e) : status;
    free_expansion(e);
    return status;
}

/* Checking definitions. */

static relics_status try_expanding(expansion *e, uint32_t prefab) {
    rl_tree tree = {0};
    e->tree = &tree;
    relics_status status = expand(e, prefab);
    free_tree(e->world, &tree);
    e->tree = NULL;
    return status;
}

/* Checks the trees that contain `candidate`, or a prefab that is newer than `since`. A tree that
 * is broken for another reason, such as a prefab's removal, does not count. */
static relics_status check_containers(relics_world *world, const rl_prefab *candidate,
                                      uint64_t since) {
    for (uint32_t i = 0; i < world->prefab_order.count; i++) {
        const rl_prefab *prefab = &world->prefabs.items[world->prefab_order.items[i] - 1];
        expansion e = {.world = world, .candidate = candidate};
        relics_status status = prefab->is_tree ? try_expanding(&e, prefab->id) : RELICS_OK;
        if (status == RELICS_ERR_NO_MEMORY ||
            (status != RELICS_OK && !e.lacks_prefab && (e.has_candidate || e.newest > since))) {
            return status;
        }
    }
    return RELICS_OK;
}

relics_status rl_tree_check(relics_world *world, const rl_prefab *candidate, bool containers) {
    if (rl_prefab_is_tree(&candidate->values)) {
        RL_TRY(try_expanding(&(expansion){.world = world, .candidate = candidate}, candidate->id));
    }
    return containers ? check_containers(world, candidate, UINT64_MAX) : RELICS_OK;
}

relics_status rl_trees_check(relics_world *world, uint64_t since) {
    return since == world->prefab_edits ? RELICS_OK : check_containers(world, NULL, since);
}

/* Spawning. */

void rl_tree_forget(relics_world *world, rl_prefab *prefab) {
    if (prefab->tree) {
        free_tree(world, prefab->tree);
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
    relics_status status =
        prefab->tree ? expand(&(expansion){.world = world, .tree = prefab->tree}, prefab->id)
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
    /* The root's list depends on the call, and takes the place of the last call's. */
    tree->group.entries.count = tree->entries;
    RL_TRY(set_member(world, &tree->group, 0, prefab, tree->bases.items, tree->root_bases, values,
                      count));
    rl_spawn_mark mark = rl_spawns_begin(world);
    RL_TRY(rl_group_spawn(world, &tree->group, copies, out));
    return rl_spawns_finish(world, &mark);
}

static relics_status add_group_member(expansion *e, const relics_member *member) {
    const rl_prefab *prefab = NULL;
    if (member->value_count > RELICS_MAX_MEMBER_VALUES) {
        return relics_fail(e->world->registry, RELICS_ERR_LIMIT, "a member has at most %d values",
                           RELICS_MAX_MEMBER_VALUES);
    }
    for (size_t i = 0; i < member->value_count; i++) {
        RL_TRY(rl_check_value_or_ref(e->world, &member->values[i]));
    }
    RL_TRY(member->prefab ? rl_prefab_named(e->world, member->prefab, &prefab) : RELICS_OK);
    return add_root(e, prefab ? prefab->id : 0);
}

/* After a failure, `e->current` is the root at fault, or `count` if there is none. */
static relics_status spawn_members(expansion *e, size_t count, relics_entity *out) {
    for (uint32_t i = 0; i < count; i++) {
        e->current = i;
        RL_TRY(add_group_member(e, &e->members[i]));
    }
    RL_TRY(merge_all(e));
    rl_group *group = &e->tree->group;
    rl_spawn_mark mark = rl_spawns_begin(e->world);
    relics_status status = rl_group_spawn(e->world, group, 1, NULL);
    status = status == RELICS_OK ? rl_spawns_finish(e->world, &mark) : status;
    uint32_t culprit = group->culprit ? group->culprit : mark.culprit;
    e->current = (uint32_t)count;
    for (uint32_t i = 0; i < count; i++) {
        e->current = e->roots.items[i] < culprit ? i : e->current;
        if (out && status == RELICS_OK) {
            out[i] = group->ids.items[e->roots.items[i]];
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
    expansion e = {.world = world, .tree = &tree, .members = members};
    relics_status status = spawn_members(&e, count, out);
    if (failed && status != RELICS_OK && e.current < count) {
        *failed = e.current;
    }
    free_expansion(&e);
    free_tree(world, &tree);
    return rl_flush_after(world, status);
}
