/* Expanding prefabs into groups (group.h). Start at finish().
 *
 * Several definitions can speak of one entity of an instance: its own prefab, the prefab that has
 * it as a child, and any further out that override it. Each of those is a layer. The first pass
 * lists the entities in preorder with their layers. The second, once every path can be followed,
 * resolves the refs and merges each entity's layers, the innermost first. */
#include "src/world/expand.h"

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

/* An expansion in progress. */
typedef struct expansion {
    relics_world *world;
    rl_tree *tree;
    const rl_prefab *candidate;   /* Stands for the world's prefab with its id; or NULL. */
    const relics_member *members; /* The caller's values for each root; or NULL. */
    RL_VEC(tree_layer) layers;
    RL_VEC(tree_place) places; /* By member. */
    rl_map children;           /* Maps an rl_child_key() to one plus that child's index. */
    uint32_t current;          /* The index in the tree's `roots` of the tree being worked on. */
    size_t value_count;        /* How many values the layers have. */
} expansion;

static const char *root_name(const expansion *e) {
    const rl_prefab *prefab = e->places.items[e->tree->roots.items[e->current]].prefab;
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
        e->tree->lacks_prefab = true;
        return relics_fail(world->registry, RELICS_ERR_UNKNOWN_NAME,
                           "prefab '%s' contains the prefab '%s', which is not defined",
                           root_name(e), name);
    }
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
        member - e->tree->roots.items[e->current] >= RELICS_MAX_TREE_SIZE) {
        return relics_fail(e->world->registry, RELICS_ERR_LIMIT,
                           "prefab '%s' would have more than %d entities, or %d levels of children",
                           root_name(e), RELICS_MAX_TREE_SIZE, RELICS_MAX_TREE_DEPTH);
    }
    /* Members can multiply their prefabs' sizes, so this stops a group that could never spawn. */
    if (e->members && member >= e->world->max_entities) {
        return rl_slots_reserve(&e->world->store, SIZE_MAX);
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
    e->current = e->tree->roots.count;
    if (!RL_PUSH(&e->world->heap, e->tree->roots, e->places.count)) {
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
        if (!e->members || ref != relics_member_ref(index) || index >= e->tree->roots.count) {
            return relics_fail(registry, RELICS_ERR_BAD_ARGUMENT,
                               "%s has a ref to no member of a group", type->name->text);
        }
        *out = e->tree->roots.items[index];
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

/* Runs the second pass if the first has ended in `status`, and frees the expansion. */
static relics_status finish(expansion *e, relics_status status) {
    status = status == RELICS_OK ? merge_all(e) : status;
    e->tree->culprit = status == RELICS_OK ? 0 : e->current + 1;
    RL_VEC_FREE(&e->world->heap, e->layers);
    RL_VEC_FREE(&e->world->heap, e->places);
    rl_map_free(&e->world->heap, &e->children);
    return status;
}

relics_status rl_expand_prefab(relics_world *world, uint32_t prefab, const rl_prefab *candidate,
                               rl_tree *tree) {
    expansion e = {.world = world, .tree = tree, .candidate = candidate};
    return finish(&e, add_root(&e, prefab));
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

relics_status rl_expand_members(relics_world *world, const relics_member *members, uint32_t count,
                                rl_tree *tree) {
    expansion e = {.world = world, .tree = tree, .members = members};
    relics_status status = RELICS_OK;
    for (uint32_t i = 0; status == RELICS_OK && i < count; i++) {
        e.current = i;
        status = add_group_member(&e, &members[i]);
    }
    return finish(&e, status);
}

relics_status rl_tree_set_root(relics_world *world, rl_tree *tree, const relics_value *values,
                               size_t count) {
    tree->group.entries.count = tree->entries;
    return set_member(world, &tree->group, 0, tree->group.members.items[0].prefab,
                      tree->bases.items, tree->root_bases, values, count);
}

void rl_tree_free(relics_world *world, rl_tree *tree) {
    rl_group_free(world, &tree->group);
    RL_VEC_FREE(&world->heap, tree->roots);
    RL_VEC_FREE(&world->heap, tree->bases);
    RL_VEC_FREE(&world->heap, tree->overrides);
}
