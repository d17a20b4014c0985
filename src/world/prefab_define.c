/* Defining prefabs. Start at relics_prefab_define_tree(). It checks the descriptor, lists the
 * values and children that the descriptor itself gives, and merges that list over the base's.
 *
 * The result is flat, so an ordinary change to the base does not reach it. But it marks what was
 * inherited, and so rl_prefabs_follow() can take the variant's own part out again and merge it over
 * a new base. */
#include "src/world/prefab.h"
#include "src/world/spawn_list.h"

/* Checking a descriptor. */

static relics_status check_value(relics_world *world, const relics_value *value, bool in_child) {
    RL_TRY(rl_check_value_or_ref(world, value));
    const relics_type *type = value->type;
    bool is_parent = type == relics_child_of(world->registry);
    if (in_child && (is_parent || type == relics_name_type(world->registry))) {
        return relics_fail(world->registry, RELICS_ERR_BAD_ARGUMENT,
                           "a prefab's child gets its %s from the tree", type->name->text);
    }
    return is_parent && rl_is_ref(value->target)
               ? relics_fail(world->registry, RELICS_ERR_CYCLE,
                             "a prefab's root cannot be a child in its own tree")
               : RELICS_OK;
}

relics_status rl_prefab_too_large(relics_registry *registry) {
    return relics_fail(registry, RELICS_ERR_LIMIT,
                       "a prefab has at most %d values and children, and %d levels of children",
                       RELICS_MAX_TREE_SIZE, RELICS_MAX_TREE_DEPTH);
}

/* `*size` counts the values and children so far. */
static relics_status check_desc(relics_world *world, const relics_prefab_desc *desc, uint32_t depth,
                                size_t *size) {
    if (desc->value_count > RELICS_MAX_VALUES) {
        return rl_check_values(world, desc->values, desc->value_count);
    }
    *size += desc->value_count + (depth != 0);
    if (depth > RELICS_MAX_TREE_DEPTH || *size > RELICS_MAX_TREE_SIZE) {
        return rl_prefab_too_large(world->registry);
    }
    if (depth && (!desc->name || !*desc->name || strchr(desc->name, '/'))) {
        return relics_fail(world->registry, RELICS_ERR_BAD_ARGUMENT,
                           "a child needs a name with no '/', got '%s'",
                           desc->name ? desc->name : "");
    }
    for (size_t i = 0; i < desc->value_count; i++) {
        RL_TRY(check_value(world, &desc->values[i], depth != 0));
    }
    for (size_t i = 0; i < desc->child_count; i++) {
        RL_TRY(check_desc(world, &desc->children[i], depth + 1, size));
    }
    return RELICS_OK;
}

/* Building lists of values. */

/* A list that is being built. Its owner frees `list`, even after a failure. */
typedef struct builder {
    relics_world *world;
    uint32_t id; /* The prefab that is being defined. */
    /* The base is the prefab's own former definition, so only what that inherited is inherited. */
    bool extends_itself;
    rl_prefab_values list;
} builder;

/* Appends the value of an entry; NULL if there is no memory. */
static rl_prefab_value *add_value(builder *out, const rl_spawn_entry *entry) {
    bool given[RELICS_MAX_FIELDS];
    uint32_t fields = entry->type->schema.field_count;
    for (uint32_t i = 0; i < fields; i++) {
        given[i] = rl_spawn_entry_gives(entry, i);
    }
    rl_prefab_value value = {.box = rl_spawn_entry_box(out->world, entry),
                             .target = entry->target,
                             .given = fields ? given : NULL};
    bool added = value.box && rl_prefab_values_push(out->world, &out->list, &value);
    rl_box_release(out->world, value.box);
    return added ? &out->list.items[out->list.count - 1] : NULL;
}

static relics_status add_header(builder *out, const relics_prefab_desc *child, uint32_t depth) {
    relics_world *world = out->world;
    const rl_prefab *prefab = &world->prefabs.items[out->id - 1];
    /* A prefab that names itself is a cycle even before it exists, as the expansion will report. */
    if (child->base && strcmp(child->base, prefab->name->text) != 0) {
        RL_TRY(rl_prefab_named(world, child->base, &prefab));
    }
    relics_string *name;
    RL_TRY(rl_name_create(world->registry, child->name, &name));
    relics_value value = {.type = relics_name_type(world->registry), .data = (void *)&name};
    rl_prefab_value *header =
        add_value(out, &(rl_spawn_entry){.type = value.type, .first = &value, .last = &value});
    relics_string_release(world->registry, name);
    if (!header) {
        return rl_no_memory(world->registry);
    }
    header->depth = depth;
    header->prefab = child->base ? prefab->id : 0;
    return RELICS_OK;
}

/* Appends the values and children that a descriptor gives. */
static relics_status add_own(builder *out, const relics_prefab_desc *desc, uint32_t depth) {
    relics_world *world = out->world;
    rl_spawn_list own;
    if (!rl_spawn_list_merge(world, NULL, 0, desc->values, desc->value_count, &own)) {
        return rl_no_memory(world->registry);
    }
    RL_EACH_ENTRY(entry, own) {
        if (!add_value(out, entry)) {
            return rl_no_memory(world->registry);
        }
    }
    for (size_t i = 0; i < desc->child_count; i++) {
        RL_TRY(add_header(out, &desc->children[i], depth + 1));
        RL_TRY(add_own(out, &desc->children[i], depth + 1));
    }
    return RELICS_OK;
}

/* Appends the part of a variant that it did not inherit. */
static bool add_uninherited(builder *out, const rl_prefab_values *values) {
    for (uint32_t i = 0; i < values->count; i++) {
        if (values->items[i].inherited) {
            continue;
        }
        if (!rl_prefab_values_push(out->world, &out->list, &values->items[i])) {
            return false;
        }
        rl_prefab_value *copy = &out->list.items[out->list.count - 1];
        copy->prefab = rl_field_is_inherited(copy, 0) ? 0 : copy->prefab;
        for (uint32_t f = 0; !copy->depth && f < copy->box->type->schema.field_count; f++) {
            copy->given[f] &= !rl_field_is_inherited(copy, f);
        }
    }
    return true;
}

/* Marks what a merged value has inherited. It came from `base` and `own`, and either may be NULL.
 */
static void mark_inherited(const builder *out, rl_prefab_value *value, const rl_prefab_value *base,
                           const relics_value *own) {
    const rl_prefab_value *former = out->extends_itself ? base : NULL;
    value->inherited = !own && (!former || former->inherited);
    memset(value->inherited_fields, 0, sizeof value->inherited_fields);
    for (uint32_t i = 0; i < value->box->type->schema.field_count; i++) {
        rl_field_inherit(value, i,
                         !(own && rl_value_gives(own, i)) &&
                             (!former || rl_field_is_inherited(former, i)));
    }
}

static bool merge_header(builder *out, const rl_prefab_value *base, const rl_prefab_value *own) {
    bool names_prefab = own && own->prefab;
    if (!rl_prefab_values_push(out->world, &out->list, names_prefab || !base ? own : base)) {
        return false;
    }
    rl_prefab_value *header = &out->list.items[out->list.count - 1];
    relics_value mention = {.data = header->box->data, .given = &names_prefab};
    mark_inherited(out, header, base, own ? &mention : NULL);
    return true;
}

static bool merge_values(builder *out, const rl_prefab_node *base, const rl_prefab_node *own) {
    relics_world *world = out->world;
    RL_VEC(relics_value) overrides = {0};
    bool ok = RL_RESERVE(&world->heap, overrides, own->children - own->first);
    for (uint32_t i = own->first; ok && i < own->children; i++) {
        RL_APPEND(overrides, rl_prefab_value_view(&own->list[i]));
    }
    rl_spawn_list merged = {0};
    ok = ok && rl_spawn_list_merge(world, base->list ? base->list + base->first : NULL,
                                   base->children - base->first, overrides.items, overrides.count,
                                   &merged);
    for (const rl_spawn_entry *entry = merged.entries; ok && entry != merged.end; entry++) {
        rl_prefab_value *value = add_value(out, entry);
        ok = value != NULL;
        if (ok) {
            mark_inherited(out, value, entry->base, entry->first);
        }
    }
    RL_VEC_FREE(&world->heap, overrides);
    return ok;
}

/* Appends a node of the base, overridden by one of the variant. Either may be no node. */
static bool merge(builder *out, rl_prefab_node base, rl_prefab_node own) {
    if (((base.header || own.header) && !merge_header(out, base.header, own.header)) ||
        !merge_values(out, &base, &own)) {
        return false;
    }
    RL_EACH_CHILD(child, base) {
        if (!merge(out, child, rl_prefab_child_named(&own, rl_prefab_child_name(child.header)))) {
            return false;
        }
    }
    RL_EACH_CHILD(child, own) {
        if (!rl_prefab_child_named(&base, rl_prefab_child_name(child.header)).list &&
            !merge(out, (rl_prefab_node){0}, child)) {
            return false;
        }
    }
    return true;
}

/* Replaces a list of own values with their merge over a base. */
static relics_status merge_over(builder *own, const rl_prefab *base) {
    builder merged = {own->world, own->id, base->id == own->id, {0}};
    bool ok = merge(&merged, rl_prefab_root(&base->values), rl_prefab_root(&own->list));
    rl_prefab_values_free(own->world, &own->list);
    own->list = merged.list;
    if (!ok) {
        return rl_no_memory(own->world->registry);
    }
    bool has_children = rl_prefab_root(&own->list).children < own->list.count;
    return has_children && own->list.count > RELICS_MAX_TREE_SIZE
               ? rl_prefab_too_large(own->world->registry)
               : RELICS_OK;
}

/* Installing a list. */

/* When a prefab is defined again, as in a reload, a shared value that has not changed keeps the box
 * that it has in the prefab or a backup. Old and new entities then go on sharing one value. */
static void keep_sharing(builder *out, uint32_t index) {
    rl_box **box = &out->list.items[index].box;
    if (!rl_type_is((*box)->type, RELICS_SHARED) || (*box)->refs > 1) {
        return;
    }
    const rl_prefab *prefab;
    for (uint32_t at = 0; (prefab = rl_prefab_or_backup(out->world, at)) != NULL; at++) {
        const rl_prefab_value *old =
            prefab->id == out->id ? rl_prefab_find_like(&prefab->values, &out->list, index) : NULL;
        if (old && !memcmp(old->box->data, (*box)->data, (*box)->size)) {
            rl_box_release(out->world, *box);
            *box = rl_box_retain(old->box);
            return;
        }
    }
}

static void install(builder *out, uint32_t base) {
    for (uint32_t i = 0; i < out->list.count; i++) {
        keep_sharing(out, i);
    }
    rl_prefab_install(out->world, out->id, out->list);
    out->list = (rl_prefab_values){0};
    out->world->prefabs.items[out->id - 1].base = base;
}

/* The base that prefab `id` will follow if it is defined over `base`. A chain of bases never
 * loops. */
static uint32_t base_to_follow(const relics_world *world, uint32_t id, const rl_prefab *base) {
    if (base->id == id) {
        return base->base;
    }
    bool is_new = !world->prefabs.items[id - 1].version;
    return is_new || !rl_prefab_descends_from(world, base->id, id) ? base->id : 0;
}

static relics_status define(builder *out, const relics_prefab_desc *desc) {
    relics_world *world = out->world;
    const rl_prefab *base = NULL;
    RL_TRY(desc->base ? rl_prefab_named(world, desc->base, &base) : RELICS_OK);
    RL_TRY(add_own(out, desc, 0));
    RL_TRY(desc->child_count ? rl_prefab_check_names(world, &out->list) : RELICS_OK);
    RL_TRY(base ? merge_over(out, base) : RELICS_OK);
    rl_prefab candidate = world->prefabs.items[out->id - 1];
    candidate.values = out->list;
    candidate.base = base ? base_to_follow(world, out->id, base) : 0;
    /* Under a checkpoint, the containers may be about to change too. rl_trees_check() sees to
     * them at the end. */
    RL_TRY(
        rl_tree_check(world, &candidate, candidate.is_contained && !world->prefab_backups.count));
    install(out, candidate.base);
    return RELICS_OK;
}

relics_status relics_prefab_define_tree(relics_world *world, const relics_prefab_desc *desc) {
    builder out = {.world = world};
    RL_TRY(rl_world_ready(world));
    RL_TRY(check_desc(world, desc, 0, &(size_t){0}));
    RL_TRY(rl_prefab_id(world, desc->name, &out.id));
    relics_status status = define(&out, desc);
    rl_prefab_values_free(world, &out.list);
    return status;
}

relics_status relics_prefab_define(relics_world *world, const char *name, const char *base,
                                   const relics_value *values, size_t count) {
    return relics_prefab_define_tree(
        world,
        &(relics_prefab_desc){.name = name, .base = base, .values = values, .value_count = count});
}

/* Following bases. */

static relics_status follow(relics_world *world, const rl_prefab *variant, const rl_prefab *base) {
    builder out = {.world = world, .id = variant->id};
    relics_status status = add_uninherited(&out, &variant->values) ? merge_over(&out, base)
                                                                   : rl_no_memory(world->registry);
    if (status == RELICS_OK) {
        install(&out, base->id);
    }
    rl_prefab_values_free(world, &out.list);
    return status;
}

relics_status rl_prefabs_follow(relics_world *world, uint64_t since) {
    uint64_t batch_end = world->prefab_edits;
    /* Bases tend to come before their variants, so the second pass seldom finds any work. */
    for (uint64_t edits = since; edits != world->prefab_edits;) {
        edits = world->prefab_edits;
        for (uint32_t i = 0; i < world->prefab_order.count; i++) {
            const rl_prefab *variant = &world->prefabs.items[world->prefab_order.items[i] - 1];
            const rl_prefab *base = variant->base ? &world->prefabs.items[variant->base - 1] : NULL;
            /* A variant from the batch has its base as it was then, as after a restart. Only the
             * base's own following can outdate it. */
            if (base && base->defined && base->version > variant->version &&
                base->version > (variant->version > since ? batch_end : since)) {
                RL_TRY(follow(world, variant, base));
            }
        }
    }
    return RELICS_OK;
}
