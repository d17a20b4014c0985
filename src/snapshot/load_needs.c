/* Gives loaded entities the transient components that their components and edges require, since a
 * save leaves those out. Each has the value that a spawn would give it: its prefab's, or else the
 * defaults. A requirement that is not transient is never added, because the save says whether the
 * entity had it. Nor is any, if the save has kept transient data. */
#include "src/snapshot/snapshot.h"

static bool has_component(const rl_load *load, const relics_type *type) {
    for (uint32_t i = 0; i < load->components.count; i++) {
        if (load->components.items[i].saved->type == type) {
            return true;
        }
    }
    for (uint32_t i = 0; i < load->needs.count; i++) {
        if (load->needs.items[i].type == type) {
            return true;
        }
    }
    return false;
}

/* Whether every required field has a value. `base` is the prefab's value, or NULL. */
static bool can_make(const relics_type *type, const rl_prefab_value *base) {
    for (uint32_t i = 0; i < type->schema.field_count; i++) {
        if (type->schema.fields[i].info.required && !(base && (!base->given || base->given[i]))) {
            return false;
        }
    }
    return true;
}

static relics_status add_needs_of(rl_load *load, uint32_t prefab, const relics_type *type) {
    for (uint32_t i = 0; i < type->schema.need_count; i++) {
        const relics_type *need = type->schema.needs[i];
        if (!rl_type_is(need, RELICS_TRANSIENT) || has_component(load, need)) {
            continue;
        }
        const rl_prefab_value *base =
            prefab ? rl_prefab_value_find(&load->world->prefabs.items[prefab - 1].values, need)
                   : NULL;
        rl_load_need entry = {need, base ? base->box : NULL};
        RL_TRY(rl_load_allocated(load,
                                 !can_make(need, base) || RL_PUSH(load->heap, load->needs, entry)));
    }
    return RELICS_OK;
}

relics_status rl_load_list_needs(rl_load *load, uint32_t prefab, uint32_t slot) {
    const rl_graph *graph = &load->store.graph;
    load->needs.count = 0;
    if (load->image.transient) {
        return RELICS_OK;
    }
    for (uint32_t i = 0; i < load->components.count; i++) {
        RL_TRY(add_needs_of(load, prefab, load->components.items[i].saved->type));
    }
    for (uint32_t adjacency = rl_first_adjacency(graph, slot); adjacency;
         adjacency = graph->adjacencies.items[adjacency].next) {
        uint32_t edge = graph->adjacencies.items[adjacency].first[RELICS_OUT];
        RL_TRY(edge ? add_needs_of(load, prefab, graph->edges.items[edge].type) : RELICS_OK);
    }
    /* The list is its own worklist. */
    for (uint32_t i = 0; i < load->needs.count; i++) {
        RL_TRY(add_needs_of(load, prefab, load->needs.items[i].type));
    }
    return RELICS_OK;
}

bool rl_load_has_sparse_needs(const rl_load *load) {
    for (uint32_t i = 0; i < load->edge_blocks.count; i++) {
        const relics_type *type = load->edge_blocks.items[i].saved->type;
        for (uint32_t j = 0; rl_type_is(type, RELICS_SPARSE) && j < type->schema.need_count; j++) {
            if (rl_type_is(type->schema.needs[j], RELICS_TRANSIENT)) {
                return true;
            }
        }
    }
    return false;
}

static relics_status fill_need(rl_load *load, const rl_load_need *need, const rl_column *columns,
                               uint32_t row) {
    const relics_type *type = need->type;
    if (!rl_type_is(type, RELICS_SHARED)) {
        rl_ref_init(load->world, &(rl_component_ref){.type = type, .columns = columns, .row = row},
                    need->base ? need->base->data : type->schema.defaults);
        return RELICS_OK;
    }
    rl_box *box = need->base ? rl_box_retain(need->base) : rl_box_create(load->world, type, NULL);
    rl_unbox(load->world, type, columns, row, box);
    return rl_load_allocated(load, box != NULL);
}

relics_status rl_load_fill_needs(rl_load *load, const rl_table *table, uint32_t count) {
    for (uint32_t i = 0; i < load->needs.count; i++) {
        const rl_load_need *need = &load->needs.items[i];
        const rl_column *columns = table->columns + rl_signature_find(table, need->type, 0)->column;
        for (uint32_t row = table->count - count; row < table->count; row++) {
            RL_TRY(fill_need(load, need, columns, row));
        }
    }
    return RELICS_OK;
}
