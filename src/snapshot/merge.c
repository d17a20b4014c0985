/* Adds the entities of a save to a live world, all or none.
 *
 * The save is first loaded into a store of its own, like any other, which checks and converts it.
 * No edge leads out of that store, so what holds there for exclusive and acyclic relationships
 * holds in the world too. rl_merge_reserve() then makes room in the world, and rl_merge_apply()
 * moves the rows across a column at a time, which cannot fail. Nothing here visits the world's own
 * entities. */
#include "src/snapshot/snapshot.h"
#include "src/world/change.h"
#include "src/world/prefab.h"

/* Returns the id in the world of the entity in a slot of the load's store; zero for slot zero. */
static relics_entity new_id(const rl_load *load, uint32_t slot) {
    return slot ? load->merge.entities.items[slot - 1].id : 0;
}

/* Finds or creates the world's table for the rows of a loaded one, and makes room for them. No two
 * loaded tables have the same one. */
static bool reserve_table(rl_load *load, rl_table *from) {
    load->signature.count = 0;
    if (!RL_RESERVE(load->heap, load->signature, from->signature_length + 1)) {
        return false;
    }
    for (uint32_t i = 0; i < from->signature_length; i++) {
        rl_signature_entry entry = from->signature[i];
        entry.target = new_id(load, relics_slot_of(entry.target));
        RL_APPEND(load->signature, entry);
    }
    rl_signature_sort(load->signature.items, load->signature.count);
    rl_store *live = &load->world->store;
    rl_table *to = rl_table_get(live, from->prefab, load->signature.items, load->signature.count);
    return to && rl_table_reserve(live, to, from->count) &&
           RL_PUSH(load->heap, load->merge.tables,
                   (rl_merged_table){from, to, to->count, from->count});
}

/* Points a new prefab's edges at the merged entities, and drops those whose target is not saved. */
static void translate_prefab(rl_load *load, rl_prefab_values *values) {
    uint32_t end = values->count;
    values->count = 0;
    for (uint32_t i = 0; i < end; i++) {
        rl_prefab_value value = values->items[i];
        if (!value.target || rl_is_ref(value.target) ||
            (value.target = rl_load_entity(load, value.target))) {
            RL_APPEND(*values, value);
        } else {
            rl_free(&load->world->heap, value.given,
                    value.box->type->schema.field_count * sizeof(bool));
            rl_box_release(load->world, value.box);
        }
    }
}

relics_status rl_merge_reserve(rl_load *load) {
    relics_world *world = load->world;
    const rl_graph *graph = &load->store.graph;
    for (rl_table *table = load->store.active.first; table; table = table->next) {
        RL_TRY(rl_load_allocated(load, reserve_table(load, table)));
    }
    RL_TRY(rl_merge_reserve_timers(load));
    load->scratch.count = 0; /* By loaded edge: the world's edge. */
    return rl_load_allocated(
        load, RL_EXTEND(load->heap, load->scratch, graph->edges.count) &&
                  rl_graph_reserve(&world->heap, &world->store.graph, graph->linked,
                                   rl_slots_after(&world->store, load->store.used)) &&
                  rl_merge_reserve_events(load));
}

/* The cells take their references with them, so the loaded table is left empty. */
static void move_rows(const rl_load *load, const rl_merged_table *move) {
    const rl_table *from = move->from;
    for (const rl_signature_entry *entry = from->signature;
         entry < from->signature + from->signature_length; entry++) {
        relics_entity target = new_id(load, relics_slot_of(entry->target));
        const rl_column *to =
            move->to->columns + rl_signature_find(move->to, entry->type, target)->column;
        for (uint32_t i = 0; i < rl_table_columns_for(entry->type); i++) {
            memcpy(rl_cell_at(&to[i], move->first), from->columns[entry->column + i].data,
                   (size_t)move->count * to[i].size);
        }
    }
    for (uint32_t row = 0; row < move->count; row++) {
        relics_entity entity = new_id(load, relics_slot_of(from->entities[row]));
        rl_row_append(&load->world->store, move->to, entity);
        rl_track_entity(load->world, relics_slot_of(entity));
    }
    move->from->count = 0;
}

/* The loaded edges were linked in the order that their sources list them, and the targets' order
 * is restored afterwards. */
static void move_edges(rl_load *load) {
    rl_graph *from = &load->store.graph, *to = &load->world->store.graph;
    uint32_t *linked = load->scratch.items;
    for (uint32_t i = 1; i < from->edges.count; i++) {
        rl_edge *edge = &from->edges.items[i];
        linked[i] =
            rl_edge_link(to, relics_slot_of(new_id(load, edge->ends[RELICS_OUT])), edge->type,
                         relics_slot_of(new_id(load, edge->ends[RELICS_IN])), edge->payload, 0);
        edge->payload = NULL;
    }
    for (uint32_t i = 1; i < from->adjacencies.count; i++) {
        for (uint32_t at = from->adjacencies.items[i].first[RELICS_IN]; at;
             at = from->edges.items[at].next[RELICS_IN]) {
            rl_edge_move_last(to, linked[at], RELICS_IN);
        }
    }
}

static void add_prefabs(rl_load *load) {
    for (uint32_t i = 0; i < load->prefabs.count; i++) {
        rl_saved_prefab *prefab = &load->prefabs.items[i];
        if (prefab->defined && !prefab->owned) {
            translate_prefab(load, &prefab->values);
            rl_prefab_install(load->world, prefab->id, prefab->values);
            prefab->values = (rl_prefab_values){0};
        }
    }
}

void rl_merge_apply(rl_load *load) {
    relics_world *world = load->world;
    const rl_merge *merge = &load->merge;
    for (uint32_t i = 0; i < merge->entities.count; i++) {
        rl_slot_take(&world->store);
    }
    for (uint32_t i = 0; i < merge->tables.count; i++) {
        move_rows(load, &merge->tables.items[i]);
    }
    move_edges(load);
    add_prefabs(load);
    rl_merge_timers(load);
    world->store.live += merge->entities.count;
    world->clock++;
    world->structure++;
    rl_merge_announce(load);
}

void rl_merge_free(rl_load *load) {
    RL_VEC_FREE(load->heap, load->merge.entities);
    RL_VEC_FREE(load->heap, load->merge.tables);
    rl_map_free(load->heap, &load->merge.slots);
    rl_writer_free(&load->merge.translated);
    rl_tables_sweep(&load->world->store);
}
