/* The tables of a migrated type. Their rows are copied, in loop order, into tables of a second
 * store that has no entity records. Each copy then takes the place of the table that gave it its
 * first row. So the order of rows stays, unless the rows regroup: a dense edge is part of a
 * signature, so gaining or losing one splits or merges tables. */
#include "src/migrate/rebuild.h"
#include "src/world/change.h"

#include <stdlib.h>

static bool has_dense_edges(const relics_type *type) {
    return type->role == RELICS_RELATIONSHIP && !rl_type_is(type, RELICS_SPARSE);
}

static bool regroups(const rl_rebuild *rebuild) {
    const rl_migration *migration = rebuild->migration;
    return has_dense_edges(migration->type) != has_dense_edges(migration->pending) ||
           rebuild->dropped.count;
}

/* Fills `rebuild->signature` with a table's entries, leaving out the migrated relationship's. False
 * if there is no memory. */
static bool copy_signature(rl_rebuild *rebuild, const rl_table *old) {
    const relics_type *pending = rebuild->migration->pending;
    rebuild->signature.count = 0;
    if (!RL_RESERVE(&rebuild->world->heap, rebuild->signature, old->signature_length + 1)) {
        return false;
    }
    for (uint32_t i = 0; i < old->signature_length; i++) {
        rl_signature_entry entry = old->signature[i];
        entry.type = entry.type_id == pending->id ? pending : entry.type;
        if (entry.type != pending || !entry.target) {
            RL_APPEND(rebuild->signature, entry);
        }
    }
    return true;
}

/* Finds or makes the copy's table for the entity in `slot`, which is now in table `old`. NULL if
 * there is no memory. */
static rl_table *table_for(rl_rebuild *rebuild, const rl_table *old, uint32_t slot) {
    const relics_type *pending = rebuild->migration->pending;
    const rl_store *store = &rebuild->world->store;
    bool ok = copy_signature(rebuild, old);
    for (uint32_t at =
             has_dense_edges(pending) ? rl_edge_first(&store->graph, slot, pending, RELICS_OUT) : 0;
         ok && at; at = store->graph.edges.items[at].next[RELICS_OUT]) {
        relics_entity target = rl_entity_at(store, store->graph.edges.items[at].ends[RELICS_IN]);
        ok = rl_map_get(&rebuild->dropped, at) ||
             RL_PUSH(&rebuild->world->heap, rebuild->signature,
                     (rl_signature_entry){pending, target, pending->id, 0});
    }
    rl_signature_sort(rebuild->signature.items, rebuild->signature.count);
    return ok ? rl_table_get(&rebuild->store, old->prefab, rebuild->signature.items,
                             rebuild->signature.count)
              : NULL;
}

static rl_box *take_payload(rl_rebuild *rebuild, relics_entity source,
                            const rl_signature_entry *entry) {
    return rl_rebuild_take_payload(
        rebuild, rl_edge_find(&rebuild->world->store.graph, relics_slot_of(source),
                              rebuild->migration->type, relics_slot_of(entry->target)));
}

static void copy_cells(relics_world *world, const rl_column *to, uint32_t row,
                       const rl_column *from, uint32_t old_row, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        rl_cell_copy(rl_cell_at(&to[i], row), rl_cell_at(&from[i], old_row), to[i].size);
        rl_cell_retain(world, to[i].kind, rl_cell_at(&to[i], row));
    }
}

/* Appends an entity to `table`. Apart from the migrated type's entries, the two signatures are the
 * same, so they are walked in step. */
static relics_status copy_row(rl_rebuild *rebuild, const rl_table *old, uint32_t old_row,
                              rl_table *table) {
    relics_world *world = rebuild->world;
    const relics_type *type = rebuild->migration->type;
    relics_entity entity = old->entities[old_row];
    const rl_signature_entry *component =
        type->role == RELICS_COMPONENT ? rl_signature_find(old, type, 0) : NULL;
    rl_box *box = NULL;
    uint64_t stamp = world->clock;
    if (component) {
        rl_component_ref ref = rl_ref_in_table(old, component, old_row);
        RL_TRY(rl_rebuild_value(rebuild, &ref, rl_original_key(entity, 0), NULL, &box));
        stamp = rl_type_is(type, RELICS_MONITORED) ? rl_stamps(ref.columns, type)[old_row] : stamp;
    }
    uint32_t row = table->count++;
    table->entities[row] = entity;
    const rl_signature_entry *from = old->signature;
    for (const rl_signature_entry *entry = table->signature;
         entry < table->signature + table->signature_length; entry++) {
        const rl_column *columns = table->columns + entry->column;
        if (entry->type_id == type->id) {
            rl_unbox(world, entry->type, columns, row,
                     component ? box : take_payload(rebuild, entity, entry));
            if (rl_type_is(entry->type, RELICS_MONITORED)) {
                rl_stamp_new_row(columns, entry->type, row, stamp);
            }
            continue;
        }
        while (from->type_id == type->id) {
            from++;
        }
        copy_cells(world, columns, row, old->columns + from->column, old_row,
                   rl_table_columns_for(entry->type));
        from++;
    }
    return RELICS_OK;
}

static relics_status copy_table(rl_rebuild *rebuild, rl_table *old) {
    bool may_split = regroups(rebuild) && has_dense_edges(rebuild->migration->pending);
    rl_table *table = NULL;
    for (uint32_t row = 0; row < old->count; row++) {
        if (!table || may_split) {
            table = table_for(rebuild, old, relics_slot_of(old->entities[row]));
            if (!table || !rl_table_reserve(&rebuild->store, table, may_split ? 1 : old->count) ||
                !RL_RESERVE(&rebuild->world->heap, rebuild->places, 1)) {
                return rl_no_memory(rebuild->world->registry);
            }
        }
        RL_TRY(copy_row(rebuild, old, row, table));
        if (!table->activation) {
            rl_table_activate(&rebuild->store, table);
            RL_APPEND(rebuild->places, old);
        }
    }
    return RELICS_OK;
}

static int by_loop_order(const void *left, const void *right) {
    const rl_table *a = *(rl_table *const *)left, *b = *(rl_table *const *)right;
    return a->activation != b->activation ? (a->activation < b->activation ? -1 : 1)
                                          : (a->index > b->index) - (a->index < b->index);
}

/* Lists the tables that have the type, and those that its edges' sources regroup with. */
static bool list_tables(rl_rebuild *rebuild) {
    rl_store *store = &rebuild->world->store;
    rl_heap *heap = &rebuild->world->heap;
    rl_tables *tables = &rebuild->replaced;
    bool ok = true;
    for (const rl_table_link *link = rl_tables_with(store, rebuild->migration->type); ok && link;
         link = link->next) {
        ok = RL_PUSH(heap, *tables, link->table);
    }
    for (uint32_t at = regroups(rebuild) ? rebuild->edges.first : 0; ok && at;
         at = store->graph.edges.items[at].older) {
        uint32_t source = store->graph.edges.items[at].ends[RELICS_OUT];
        const rl_table *table = rl_table_of(store, &store->records.items[source]);
        ok = copy_signature(rebuild, table);
        rl_table *bare = ok ? rl_table_find(store, table->prefab, rebuild->signature.items,
                                            rebuild->signature.count)
                            : NULL;
        ok = ok && (!bare || RL_PUSH(heap, *tables, bare));
    }
    if (tables->count > 1) {
        qsort((void *)tables->items, tables->count, sizeof(void *), by_loop_order);
    }
    uint32_t distinct = 0;
    for (uint32_t i = 0; i < tables->count; i++) {
        if (!distinct || tables->items[i] != tables->items[distinct - 1]) {
            tables->items[distinct++] = tables->items[i];
        }
    }
    tables->count = distinct;
    return ok;
}

relics_status rl_rebuild_tables(rl_rebuild *rebuild) {
    relics_world *world = rebuild->world;
    RL_TRY(rl_store_init(&rebuild->store, world));
    if (!list_tables(rebuild)) {
        return rl_no_memory(world->registry);
    }
    for (uint32_t i = 0; i < rebuild->replaced.count; i++) {
        RL_TRY(copy_table(rebuild, rebuild->replaced.items[i]));
    }
    bool ok = rl_tables_reserve(&world->store, rebuild->places.count) &&
              RL_EXTEND(&world->heap, world->store.with_type, rebuild->store.with_type.count);
    return ok ? RELICS_OK : rl_no_memory(world->registry);
}

static void retype_table(rl_table *table, const relics_type *from, const relics_type *to) {
    for (rl_signature_entry *entry = table->signature;
         entry < table->signature + table->signature_length; entry++) {
        if (entry->type != from) {
            continue;
        }
        entry->type = to;
        for (uint32_t row = 0; rl_type_is(to, RELICS_SHARED) && row < table->count; row++) {
            (*(rl_box **)rl_cell_at(&table->columns[entry->column], row))->type = to;
        }
    }
}

void rl_rebuild_apply_tables(rl_rebuild *rebuild) {
    relics_world *world = rebuild->world;
    const relics_type *type = rebuild->migration->type, *old = rebuild->migration->pending;
    bool has_split = false;
    for (uint32_t i = 0; i < rebuild->places.count; i++) {
        rl_table *table = rebuild->store.active.first;
        retype_table(table, old, type);
        rl_table_transfer(&world->store, &rebuild->store, table, rebuild->places.items[i]);
        has_split |= i && rebuild->places.items[i] == rebuild->places.items[i - 1];
        for (uint32_t row = 0; world->trackers.count && row < table->count; row++) {
            rl_track_entity(world, relics_slot_of(table->entities[row]));
        }
    }
    for (uint32_t i = 0; i < rebuild->replaced.count; i++) {
        retype_table(rebuild->replaced.items[i], type, old);
        rl_table_destroy(&world->store, rebuild->replaced.items[i]);
    }
    /* The parts of a table have all taken its rank. */
    for (rl_table *table = world->store.active.first; has_split && table; table = table->next) {
        table->activation = ++world->activations;
    }
}
