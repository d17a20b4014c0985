/* Reads prefabs, and merges them with the world's. A saved definition replaces the world's, unless
 * a script defines that prefab: then the script's stays, and only a rollback restores its shared
 * values. A prefab that the save lacks is removed, unless a script defines it, it predates the
 * world's first save or load, or the save is an import or a part. A merge keeps all of the world's.
 */
#include "src/snapshot/snapshot.h"
#include "src/world/prefab.h"

static rl_prefab *prefab_at(const rl_load *load, uint32_t id) {
    return &load->world->prefabs.items[id - 1];
}

static bool is_owned(const rl_load *load, const rl_prefab *prefab) {
    const rl_load_options *options = &load->options;
    return prefab->defined &&
           (options->merges ||
            (options->owns_prefab && options->owns_prefab(options->context, prefab->name->text)));
}

rl_prefab_value *rl_prefab_value_find(const rl_prefab_values *values, const relics_type *type) {
    for (uint32_t i = 0; i < values->count && !values->items[i].depth; i++) {
        if (values->items[i].box->type == type) {
            return &values->items[i];
        }
    }
    return NULL;
}

/* Makes `*holder` refer to `box`, and releases the box that it referred to. */
static void assign_box(relics_world *world, rl_box **holder, rl_box *box) {
    rl_box_retain(box);
    rl_box_release(world, *holder);
    *holder = box;
}

/* Appends a value that holds the defaults; NULL if there is no memory. */
static rl_prefab_value *add_value(rl_load *load, rl_prefab_values *values, const relics_type *type,
                                  relics_entity target) {
    relics_world *world = load->world;
    rl_prefab_value value = {.target = target};
    if (!RL_RESERVE(&world->heap, *values, 1) || !(value.box = rl_box_create(world, type, NULL))) {
        return NULL;
    }
    size_t fields = type->schema.field_count;
    if (fields && !(value.given = rl_alloc_zeroed(&world->heap, fields * sizeof(bool)))) {
        rl_box_release(world, value.box);
        return NULL;
    }
    RL_APPEND(*values, value);
    return &values->items[values->count - 1];
}

/* One value of a prefab, as the save has it. */
typedef struct saved_value {
    rl_saved_block block;       /* Its fields, as one row. */
    relics_entity target;       /* An edge's target, or zero. */
    const unsigned char *given; /* By saved field: whether the prefab gives it. */
    rl_saved_shared *shared;    /* NULL unless the type was saved as shared. */
} saved_value;

static relics_status take_value(rl_load *load, saved_value *out) {
    rl_reader *in = load->in;
    const rl_saved_type *saved = rl_take_type(load);
    if (!saved) {
        return RELICS_ERR_BAD_FILE;
    }
    if (saved->role == RL_SAVED_EVENT) {
        rl_damaged(in, "a prefab's value is an event");
    }
    out->target = rl_take_u64(in);
    if (saved->role == RL_SAVED_RELATIONSHIP
            ? !relics_slot_of(out->target) || out->target >> 32 > RL_GENERATION
            : out->target != 0) {
        rl_damaged(in, "a prefab's value has an impossible target");
    }
    out->given = rl_take(in, 1, saved->field_count);
    out->shared =
        saved->role == RL_SAVED_SHARED ? rl_shared_at(load, saved, rl_take_u32(in)) : NULL;
    out->block = out->shared ? out->shared->block : rl_take_block(load, saved, 1);
    return in->status;
}

/* A script's prefab stays, so only the saved values that entities share matter. Those entities will
 * share the script's value instead, unless the load is a rollback. */
static relics_status load_owned_value(rl_load *load, rl_saved_prefab *prefab,
                                      rl_saved_shared *from) {
    if (!from || !from->box) {
        return RELICS_OK;
    }
    rl_prefab_value *value = add_value(load, &prefab->values, from->box->type, 0);
    RL_TRY(rl_load_allocated(load, value != NULL));
    const rl_prefab_value *own = rl_prefab_find_like(&prefab_at(load, prefab->id)->values,
                                                     &prefab->values, prefab->values.count - 1);
    if (own && !load->options.rewinds) {
        assign_box(load->world, &from->box, own->box);
    }
    assign_box(load->world, &value->box, from->box);
    return RELICS_OK;
}

/* `node` tells the root and the children of one prefab apart. */
static relics_status load_value(rl_load *load, rl_saved_prefab *prefab, uint32_t node,
                                const saved_value *from) {
    const rl_saved_type *saved = from->block.saved;
    rl_box *shared = from->shared ? from->shared->box : NULL;
    if (prefab->owned) {
        return load_owned_value(load, prefab, from->shared);
    }
    /* Two values that one node cannot both have get equal keys. */
    uint64_t key = rl_mix(rl_mix((uint64_t)prefab->id << 32 | saved->type->id) + node) +
                   (rl_type_is(saved->type, RELICS_EXCLUSIVE) ? 0 : from->target);
    if (rl_map_get(&load->visited, key)) {
        return relics_fail(saved->type->registry, RELICS_ERR_CONFLICT, "prefab '%s' has %s twice",
                           prefab_at(load, prefab->id)->name->text, saved->type->name->text);
    }
    RL_TRY(rl_load_allocated(load, rl_map_put(load->heap, &load->visited, key, 1)));
    rl_prefab_value *value = add_value(load, &prefab->values, saved->type, from->target);
    if (!value) {
        return rl_no_memory(load->world->registry);
    }
    for (uint32_t i = 0; i < saved->type->schema.field_count; i++) {
        const rl_saved_field *source = &load->sources.items[saved->first_source + i];
        value->given[i] = source->kind != RL_NO_SOURCE && from->given[source->index];
    }
    if (shared) {
        assign_box(load->world, &value->box, shared);
        return RELICS_OK;
    }
    rl_component_ref ref = rl_ref_to_box(value->box);
    RL_TRY(rl_load_values(load, &from->block, 0, &ref, 1));
    if (!rl_type_is(saved->type, RELICS_SHARED)) {
        rl_make_templates(&ref);
    }
    return RELICS_OK;
}

/* Reads the refs that follow a value in a tree into `refs`: the target's, then by saved field. */
static relics_status take_refs(rl_load *load, saved_value *value, relics_entity *refs) {
    const rl_saved_type *saved = value->block.saved;
    memset(refs, 0, (RELICS_MAX_FIELDS + 1) * sizeof *refs);
    for (uint32_t count = rl_take_count(load->in, 9); count; count--) {
        uint32_t position = rl_take_u32(load->in);
        size_t length;
        const char *path = rl_take_string(load->in, &length);
        RL_TRY(load->in->status);
        if (position > saved->field_count || position > RELICS_MAX_FIELDS ||
            (!position && !value->target) || strlen(path) != length) {
            return rl_damaged(load->in, "a prefab's ref is impossible");
        }
        RL_TRY(relics_ref(load->world, path, &refs[position]));
    }
    value->target = refs[0] ? refs[0] : value->target;
    return load->in->status;
}

/* Puts refs in the fields of the value that has just been loaded. */
static relics_status store_refs(const rl_load *load, const rl_saved_prefab *prefab,
                                const rl_saved_type *saved, const relics_entity *refs) {
    const rl_prefab_value *value = &prefab->values.items[prefab->values.count - 1];
    for (uint32_t i = 0; i < saved->type->schema.field_count; i++) {
        const relics_field *field = &saved->type->schema.fields[i].info;
        const rl_saved_field *source = &load->sources.items[saved->first_source + i];
        if (source->kind != RELICS_ENTITY || !refs[source->index + 1]) {
            continue;
        }
        if (field->kind != RELICS_ENTITY || rl_type_is(saved->type, RELICS_SHARED)) {
            return relics_fail(saved->type->registry, RELICS_ERR_CONFLICT,
                               "%s.%s cannot hold the ref that prefab '%s' has there",
                               saved->type->name->text, field->name,
                               prefab_at(load, prefab->id)->name->text);
        }
        memcpy(value->box->data + field->offset, &refs[source->index + 1], sizeof *refs);
    }
    return RELICS_OK;
}

/* Reads the values of the root or of the latest child. */
static relics_status load_values(rl_load *load, rl_saved_prefab *prefab, bool with_refs) {
    uint32_t node = prefab->values.count;
    relics_entity refs[RELICS_MAX_FIELDS + 1];
    for (uint32_t count = rl_take_count(load->in, 12); count; count--) {
        saved_value value;
        RL_TRY(take_value(load, &value));
        RL_TRY(with_refs ? take_refs(load, &value, refs) : RELICS_OK);
        if (with_refs && prefab->values.count >= RELICS_MAX_TREE_SIZE) {
            return rl_prefab_too_large(load->world->registry);
        }
        if (value.block.saved->type) {
            RL_TRY(load_value(load, prefab, node, &value));
            RL_TRY(with_refs && !prefab->owned ? store_refs(load, prefab, value.block.saved, refs)
                                               : RELICS_OK);
        }
    }
    return load->in->status;
}

static relics_status load_header(rl_load *load, rl_saved_prefab *prefab, uint32_t depth) {
    relics_world *world = load->world;
    uint32_t id = 0;
    size_t length;
    const char *name = rl_take_name(load->in), *base = rl_take_string(load->in, &length);
    RL_TRY(load->in->status);
    if (strchr(name, '/') || strlen(base) != length) {
        return rl_damaged(load->in, "a prefab's child has an impossible name");
    }
    if (depth > RELICS_MAX_TREE_DEPTH || prefab->values.count >= RELICS_MAX_TREE_SIZE) {
        return rl_prefab_too_large(world->registry);
    }
    RL_TRY(length ? rl_prefab_id(world, base, &id) : RELICS_OK);
    rl_prefab_value *header =
        add_value(load, &prefab->values, relics_name_type(world->registry), 0);
    RL_TRY(rl_load_allocated(load, header != NULL));
    header->given[0] = true;
    header->depth = depth;
    header->prefab = id;
    relics_string *interned = NULL;
    relics_status status = rl_name_create(world->registry, name, &interned);
    memcpy(header->box->data, (void *)&interned, sizeof(void *));
    return status;
}

/* Reads the nodes of all trees. Each tree starts with its root, and goes on in preorder. */
static relics_status load_nodes(rl_load *load) {
    rl_reader *in = load->in;
    for (uint32_t tree = 0, deepest = 0; in->at != in->end;) {
        uint32_t number = rl_take_u32(in), depth = rl_take_u32(in);
        rl_saved_prefab *prefab =
            number && number <= load->prefabs.count ? &load->prefabs.items[number - 1] : NULL;
        if (!prefab || !prefab->defined || depth > deepest ||
            (depth ? number != tree : number == tree || prefab->values.count)) {
            return rl_damaged(in, "a node of a prefab's tree is out of place");
        }
        tree = number;
        deepest = depth + 1;
        RL_TRY(depth ? load_header(load, prefab, depth) : RELICS_OK);
        RL_TRY(load_values(load, prefab, true));
    }
    return RELICS_OK;
}

/* A save has no transient values, so the world's prefab keeps those that it has, at their old
 * positions in their nodes. */
static relics_status keep_transient_values(rl_load *load, rl_saved_prefab *prefab) {
    const rl_prefab_values *old = &prefab_at(load, prefab->id)->values;
    rl_prefab_values *values = &prefab->values;
    for (uint32_t i = 0, first = 0; i < old->count; i++) {
        const relics_type *type = old->items[i].box->type;
        first = old->items[i].depth ? i + 1 : first;
        if (!rl_type_is(type, RELICS_TRANSIENT) || rl_prefab_find_like(values, old, i)) {
            continue;
        }
        rl_prefab_node node = rl_prefab_node_like(values, old, i);
        bool has_place = node.header || !first;
        for (uint32_t at = node.first; rl_type_is(type, RELICS_EXCLUSIVE) && at < node.children;
             at++) {
            has_place &= node.list[at].box->type != type;
        }
        if (!has_place) {
            continue;
        }
        RL_TRY(rl_load_allocated(load, rl_prefab_values_push(load->world, values, &old->items[i])));
        uint32_t to =
            node.first + (i - first) < node.children ? node.first + (i - first) : node.children;
        rl_prefab_value kept = values->items[values->count - 1];
        memmove(&values->items[to + 1], &values->items[to], (values->count - 1 - to) * sizeof kept);
        values->items[to] = kept;
    }
    return RELICS_OK;
}

/* A variant goes on following its base, in the parts that the world's definition inherited. */
static void keep_inheritance(const rl_load *load, rl_saved_prefab *prefab) {
    const rl_prefab *old = prefab_at(load, prefab->id);
    for (uint32_t i = 0; old->base && i < prefab->values.count; i++) {
        rl_prefab_value *value = &prefab->values.items[i];
        const rl_prefab_value *like = rl_prefab_find_like(&old->values, &prefab->values, i);
        if (like) {
            value->inherited = like->inherited;
            memcpy(value->inherited_fields, like->inherited_fields, sizeof like->inherited_fields);
        }
    }
    /* A child that has anything of its own is not inherited whole, and nor are its ancestors. */
    uint32_t depth = 0;
    for (uint32_t i = prefab->values.count; old->base && i--;) {
        rl_prefab_value *value = &prefab->values.items[i];
        if (!value->depth) {
            depth = value->inherited ? depth : UINT32_MAX;
        } else if (!value->inherited || value->depth < depth) {
            value->inherited = false;
            depth = value->depth;
        }
    }
}

static relics_status load_prefab(rl_load *load, rl_saved_prefab *prefab) {
    const char *name = rl_take_name(load->in);
    prefab->defined = rl_take_u8(load->in);
    RL_TRY(load->in->status);
    RL_TRY(rl_prefab_id(load->world, name, &prefab->id));
    if (!prefab->defined) {
        return RELICS_OK;
    }
    RL_TRY(rl_load_allocated(load, RL_EXTEND(load->heap, load->scratch, prefab->id + 1) &&
                                       RL_PUSH(load->heap, load->prefab_order, prefab->id)));
    if (load->scratch.items[prefab->id]++) {
        return rl_damaged(load->in, "a prefab is defined twice");
    }
    prefab->owned = is_owned(load, prefab_at(load, prefab->id));
    return load_values(load, prefab, false);
}

relics_status rl_load_prefabs(rl_load *load) {
    const relics_world *world = load->world;
    uint32_t count = rl_take_count(load->in, 7);
    rl_map_free(load->heap, &load->visited);
    load->scratch.count = 0; /* By prefab id: whether the save defines it. */
    RL_TRY(rl_load_allocated(load,
                             RL_EXTEND(load->heap, load->prefabs, count) &&
                                 RL_EXTEND(load->heap, load->scratch, world->prefabs.count + 1)));
    for (uint32_t i = 0; i < count; i++) {
        RL_TRY(load_prefab(load, &load->prefabs.items[i]));
    }
    for (uint32_t i = 0; i < world->prefab_order.count; i++) {
        const rl_prefab *prefab = prefab_at(load, world->prefab_order.items[i]);
        bool stays = !world->has_history || prefab->predates_saves || load->options.imports ||
                     load->image.partial;
        if (!load->scratch.items[prefab->id] && (stays || is_owned(load, prefab))) {
            RL_TRY(rl_load_allocated(load, RL_PUSH(load->heap, load->prefab_order, prefab->id)));
        }
    }
    return RELICS_OK;
}

relics_status rl_load_trees(rl_load *load) {
    RL_TRY(load_nodes(load));
    for (uint32_t i = 0; i < load->prefabs.count; i++) {
        rl_saved_prefab *prefab = &load->prefabs.items[i];
        relics_status status = rl_prefab_check_names(load->world, &prefab->values);
        RL_TRY(status == RELICS_ERR_BAD_ARGUMENT
                   ? rl_damaged(load->in, "two children in a prefab have one name")
                   : status);
        if (prefab->defined && !prefab->owned) {
            RL_TRY(load->image.transient ? RELICS_OK : keep_transient_values(load, prefab));
            keep_inheritance(load, prefab);
        }
    }
    return RELICS_OK;
}

static void apply_prefab(rl_load *load, rl_saved_prefab *saved) {
    rl_prefab *prefab = prefab_at(load, saved->id);
    if (!saved->owned) {
        rl_prefab_exchange(load->world, prefab, &saved->values);
        return;
    }
    for (uint32_t i = 0; i < saved->values.count; i++) {
        rl_prefab_value *own = rl_prefab_find_like(&prefab->values, &saved->values, i);
        if (own && !own->depth) {
            assign_box(load->world, &own->box, saved->values.items[i].box);
        }
    }
    load->world->prefab_edits++; /* Expansions point into the boxes. */
}

void rl_load_apply_prefabs(rl_load *load) {
    relics_world *world = load->world;
    for (uint32_t i = 0; i < load->prefabs.count; i++) {
        if (load->prefabs.items[i].defined) {
            apply_prefab(load, &load->prefabs.items[i]);
        }
    }
    for (uint32_t i = 0; i < world->prefabs.count; i++) {
        world->prefabs.items[i].defined = false;
    }
    world->prefab_order.count = 0;
    for (uint32_t i = 0; i < load->prefab_order.count; i++) {
        RL_APPEND(world->prefab_order, load->prefab_order.items[i]);
        prefab_at(load, load->prefab_order.items[i])->defined = true;
    }
    for (uint32_t i = 0; i < world->prefabs.count; i++) {
        if (!world->prefabs.items[i].defined) {
            rl_prefab_clear(world, &world->prefabs.items[i]);
        }
    }
}
