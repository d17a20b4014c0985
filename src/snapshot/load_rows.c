/* Reads rows into the new store. Rows are appended in the saved order, which
 * restores the order of loops. Every live slot must get exactly one row. */
#include "src/snapshot/snapshot.h"

/* Saved entities with the same prefab and components. Their values are in `load->components`. */
typedef struct group {
    uint32_t prefab;            /* The world's id for their prefab, or zero. */
    uint32_t count;             /* The number of entities. */
    const unsigned char *slots; /* The entities' slots, as the snapshot has numbers. */
} group;

static rl_signature_entry entry_for(const relics_type *type, relics_entity target) {
    return (rl_signature_entry){.type = type, .target = target, .type_id = type->id};
}

/* Returns an adjacency's first outgoing edge if its relationship is dense; otherwise zero. */
static uint32_t first_dense(const rl_graph *graph, uint32_t adjacency) {
    uint32_t edge = graph->adjacencies.items[adjacency].first[RELICS_OUT];
    return edge && !rl_type_is(graph->edges.items[edge].type, RELICS_SPARSE) ? edge : 0;
}

/* Fills `load->signature` for an entity of the current group: its components, those in
 * `load->needs`, and its dense edges. */
static relics_status build_signature(rl_load *load, uint32_t slot) {
    const rl_graph *graph = &load->store.graph;
    load->signature.count = 0;
    size_t components = (size_t)load->components.count + load->needs.count;
    RL_TRY(rl_load_allocated(load, RL_RESERVE(load->heap, load->signature, components + 1)));
    for (uint32_t i = 0; i < load->needs.count; i++) {
        RL_APPEND(load->signature, entry_for(load->needs.items[i].type, 0));
    }
    for (uint32_t i = 0; i < load->components.count; i++) {
        RL_APPEND(load->signature, entry_for(load->components.items[i].saved->type, 0));
    }
    for (uint32_t adjacency = rl_first_adjacency(graph, slot); adjacency;
         adjacency = graph->adjacencies.items[adjacency].next) {
        for (uint32_t at = first_dense(graph, adjacency); at;) {
            const rl_edge *edge = &graph->edges.items[at];
            rl_signature_entry entry =
                entry_for(edge->type, rl_entity_at(&load->store, edge->ends[RELICS_IN]));
            RL_TRY(rl_load_allocated(load, RL_PUSH(load->heap, load->signature, entry)));
            at = edge->next[RELICS_OUT];
        }
    }
    rl_signature_sort(load->signature.items, load->signature.count);
    return RELICS_OK;
}

/* Whether an entity of the current group has exactly the dense edges of a table. */
static bool belongs_in(const rl_load *load, const rl_table *table, uint32_t slot) {
    const rl_graph *graph = &load->store.graph;
    uint32_t entries = load->components.count + load->needs.count;
    for (uint32_t adjacency = rl_first_adjacency(graph, slot); adjacency;
         adjacency = graph->adjacencies.items[adjacency].next) {
        for (uint32_t at = first_dense(graph, adjacency); at; entries++) {
            const rl_edge *edge = &graph->edges.items[at];
            if (!rl_signature_find(table, edge->type,
                                   rl_entity_at(&load->store, edge->ends[RELICS_IN]))) {
                return false;
            }
            at = edge->next[RELICS_OUT];
        }
    }
    return entries == table->signature_length;
}

/* Stamps the next `count` rows and zeroes their references, so that the store can be freed if the
 * load fails before they are filled. */
static void prepare_columns(const rl_load *load, const rl_table *table, uint32_t count) {
    for (uint32_t i = 0; i < table->column_count; i++) {
        const rl_column *column = &table->columns[i];
        void *first = rl_cell_at(column, table->count);
        if (column->kind == RL_COLUMN_STAMP) {
            for (uint32_t row = 0; row < count; row++) {
                ((uint64_t *)first)[row] = load->stamp;
            }
        } else if (column->kind == RELICS_STRING || column->kind == RELICS_ANY ||
                   column->kind == RL_COLUMN_BOX) {
            memset(first, 0, (size_t)count * column->size);
        }
    }
}

static relics_status append_rows(rl_load *load, rl_table *table, const unsigned char *slots,
                                 uint32_t count) {
    rl_store *store = &load->store;
    RL_TRY(rl_load_allocated(load, rl_table_reserve(store, table, count)));
    prepare_columns(load, table, count);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t slot = rl_get_u32(slots, i);
        const rl_entity_record *record = rl_load_record(load, slot);
        if (!record || record->table) {
            return rl_damaged(load->in, "a row's entity is not alive, or has another row");
        }
        rl_row_append(store, table, rl_entity_at(store, slot));
    }
    store->live += count;
    return RELICS_OK;
}

/* Fills one row of a component that was saved as shared, or is shared now. */
static relics_status fill_shared(rl_load *load, const rl_saved_block *block, uint32_t from,
                                 const rl_column *columns, uint32_t row) {
    const relics_type *type = block->saved->type;
    if (block->saved->role != RL_SAVED_SHARED) {
        return rl_load_box(load, block, from, rl_cell_at(columns, row));
    }
    rl_saved_shared *shared = rl_shared_at(load, block->saved, rl_get_u32(block->bytes, from));
    if (!shared) {
        return RELICS_ERR_BAD_FILE;
    }
    if (!shared->box) {
        rl_component_ref ref = {.type = type, .columns = columns, .row = row};
        RL_TRY(rl_load_values(load, &shared->block, 0, &ref, 1));
        rl_make_templates(&ref);
        return RELICS_OK;
    }
    rl_box_retain(shared->box);
    *(rl_box **)rl_cell_at(columns, row) = shared->box;
    return RELICS_OK;
}

/* Fills a table's last `count` rows from the current group's values, starting at value `from`. */
static relics_status fill_components(rl_load *load, const rl_table *table, uint32_t from,
                                     uint32_t count) {
    uint32_t first = table->count - count;
    for (uint32_t i = 0; i < load->components.count; i++) {
        const rl_saved_block *block = &load->components.items[i];
        const relics_type *type = block->saved->type;
        const rl_signature_entry *entry = rl_signature_find(table, type, 0);
        if (block->saved->role == RL_SAVED_SHARED || rl_type_is(type, RELICS_SHARED)) {
            for (uint32_t row = 0; row < count; row++) {
                RL_TRY(fill_shared(load, block, from + row, table->columns + entry->column,
                                   first + row));
            }
        } else {
            rl_component_ref ref = rl_ref_in_table(table, entry, first);
            RL_TRY(rl_load_values(load, block, from, &ref, count));
        }
    }
    return RELICS_OK;
}

/* Fills the payloads of the dense edges of a table's last `count` rows. */
static relics_status fill_payloads(rl_load *load, const rl_table *table, uint32_t count) {
    for (const rl_signature_entry *entry = table->signature;
         entry < table->signature + table->signature_length; entry++) {
        bool has_payload = entry->target && entry->type->schema.column_count;
        for (uint32_t row = table->count - count; has_payload && row < table->count; row++) {
            rl_component_ref ref = rl_ref_in_table(table, entry, row);
            rl_saved_payload payload =
                load->payloads.items[rl_edge_find(&load->store.graph, relics_slot_of(ref.entity),
                                                  entry->type, relics_slot_of(entry->target))];
            RL_TRY(rl_load_values(load, &load->edge_blocks.items[payload.block], payload.row, &ref,
                                  1));
        }
    }
    return RELICS_OK;
}

/* Gives each entity of a group its row. A group goes into one table, unless its entities have
 * different dense edges or needs, which split it into runs. */
static relics_status fill_tables(rl_load *load, const group *g, bool needs_vary) {
    for (uint32_t from = 0, end; from < g->count; from = end) {
        RL_TRY(rl_load_list_needs(load, g->prefab, rl_get_u32(g->slots, from)));
        RL_TRY(build_signature(load, rl_get_u32(g->slots, from)));
        rl_table *table =
            rl_table_get(&load->store, g->prefab, load->signature.items, load->signature.count);
        if (!table) {
            return rl_no_memory(load->world->registry);
        }
        end = load->payloads.count || needs_vary ? from + 1 : g->count;
        while (end < g->count && !needs_vary &&
               belongs_in(load, table, rl_get_u32(g->slots, end))) {
            end++;
        }
        RL_TRY(append_rows(load, table, g->slots + 4 * (size_t)from, end - from));
        RL_TRY(fill_components(load, table, from, end - from));
        RL_TRY(rl_load_fill_needs(load, table, end - from));
        RL_TRY(fill_payloads(load, table, end - from));
    }
    return RELICS_OK;
}

static relics_status load_group(rl_load *load, uint32_t number, bool needs_vary) {
    rl_reader *in = load->in;
    uint32_t prefab = rl_take_u32(in);
    if (prefab > load->prefabs.count) {
        return rl_damaged(in, "a prefab is not in the list of prefabs");
    }
    group g = {.prefab = prefab ? load->prefabs.items[prefab - 1].id : 0};
    g.count = rl_take_count(in, 4);
    g.slots = rl_take(in, g.count, 4);
    load->components.count = 0;
    for (uint32_t left = rl_take_count(in, 4); left; left--) {
        rl_saved_type *saved = rl_take_type(load);
        if (!saved || saved->role >= RL_SAVED_RELATIONSHIP || saved->last_group == number) {
            return rl_damaged(in, "a group has a type that is no component, or a component twice");
        }
        saved->last_group = number;
        rl_saved_block block = saved->role == RL_SAVED_SHARED
                                   ? (rl_saved_block){saved, rl_take(in, g.count, 4), g.count}
                                   : rl_take_block(load, saved, g.count);
        RL_TRY(
            rl_load_allocated(load, !saved->type || RL_PUSH(load->heap, load->components, block)));
    }
    RL_TRY(in->status);
    RL_TRY(rl_translate_slots(load, &g.slots, g.count));
    return fill_tables(load, &g, needs_vary);
}

relics_status rl_load_rows(rl_load *load) {
    bool needs_vary = rl_load_has_sparse_needs(load);
    for (uint32_t left = rl_take_count(load->in, 12); left; left--) {
        RL_TRY(load_group(load, left, needs_vary));
    }
    return load->store.live == load->store.used ? RELICS_OK
                                                : rl_damaged(load->in, "an entity has no row");
}
