/* Reads prefabs, and merges them with the world's. A saved definition replaces the world's, unless
 * a script defines that prefab: then the script's stays, and only a rollback restores its shared
 * values. A prefab that the save lacks is removed, unless a script defines it, it predates the
 * world's first save or load, or the save is an import or a part. A merge keeps all of the world's.
 */
#include "src/snapshot/snapshot.h"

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
    for (uint32_t i = 0; i < values->count; i++) {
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
        return rl_damaged(in, "a prefab's value is an event");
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

/* A value's key in `load->visited`. Two values that one prefab cannot both have get equal keys. */
static uint64_t value_key(const rl_saved_prefab *prefab, const relics_type *type,
                          relics_entity target) {
    return rl_mix((uint64_t)prefab->id << 32 | type->id) +
           (rl_type_is(type, RELICS_EXCLUSIVE) ? 0 : target);
}

static relics_status load_value(rl_load *load, rl_saved_prefab *prefab, const saved_value *from) {
    const rl_saved_type *saved = from->block.saved;
    rl_box *shared = from->shared ? from->shared->box : NULL;
    if (prefab->owned && !(shared && load->options.rewinds)) {
        rl_prefab_value *own =
            rl_prefab_value_find(&prefab_at(load, prefab->id)->values, saved->type);
        if (own && shared) {
            /* Entities that shared the saved value will share the script's instead. */
            assign_box(load->world, &from->shared->box, own->box);
        }
        return RELICS_OK;
    }
    uint64_t key = value_key(prefab, saved->type, from->target);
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

/* A save has no transient values, so the world's prefab keeps those that it has, at their old
 * positions in its list. */
static relics_status keep_transient_values(rl_load *load, rl_saved_prefab *prefab) {
    const rl_prefab_values *old = &prefab_at(load, prefab->id)->values;
    rl_prefab_values *values = &prefab->values;
    for (uint32_t i = 0; i < old->count; i++) {
        const relics_type *type = old->items[i].box->type;
        if (!rl_type_is(type, RELICS_TRANSIENT) ||
            rl_map_get(&load->visited, value_key(prefab, type, old->items[i].target))) {
            continue;
        }
        rl_prefab_value *added = add_value(load, values, type, old->items[i].target);
        if (!added) {
            return rl_no_memory(load->world->registry);
        }
        assign_box(load->world, &added->box, old->items[i].box);
        if (added->given) {
            memcpy(added->given, old->items[i].given, type->schema.field_count * sizeof(bool));
        }
        for (uint32_t at = values->count - 1; at > i; at--) {
            rl_prefab_value later = values->items[at];
            values->items[at] = values->items[at - 1];
            values->items[at - 1] = later;
        }
    }
    return RELICS_OK;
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
    for (uint32_t count = rl_take_count(load->in, 12); count; count--) {
        saved_value value;
        RL_TRY(take_value(load, &value));
        if (value.block.saved->type) {
            RL_TRY(load_value(load, prefab, &value));
        }
    }
    return prefab->owned || load->image.transient ? RELICS_OK : keep_transient_values(load, prefab);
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

static void apply_prefab(rl_load *load, rl_saved_prefab *saved) {
    rl_prefab_values *values = &prefab_at(load, saved->id)->values;
    if (!saved->owned) {
        rl_prefab_values old = *values;
        *values = saved->values;
        saved->values = old;
        return;
    }
    for (uint32_t i = 0; i < saved->values.count; i++) {
        rl_box *box = saved->values.items[i].box;
        rl_prefab_value *own = rl_prefab_value_find(values, box->type);
        if (own) {
            assign_box(load->world, &own->box, box);
        }
    }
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
            rl_prefab_values_free(world, &world->prefabs.items[i].values);
        }
    }
}
