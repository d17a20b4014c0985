/* relics_world_validate(): cross-checks the entity records, graph, tables, stage, prefabs and
 * reference counts. Its invariants hold wherever a script can run, even in the middle of a commit.
 * It bounds every chain that it follows, so a corrupt world cannot hang it. What is derived from
 * those is checked last, in validate_caches.c.
 *
 * A failure's message quotes the condition, and calls an adjacency a "port". */
#include "src/migrate/validate.h"

static bool in_use(const rl_store *store, uint32_t slot) {
    return slot && slot < store->records.count &&
           (store->records.items[slot].state & RL_RECORD_USED);
}

/* Counts one more reference to `key`, and fails if that is more than its own count, `refs`. */
static relics_status count_reference(rl_validator *run, rl_map *seen, uint64_t key, size_t refs,
                                     const char *thing) {
    uint64_t holders = rl_map_get(seen, key) + 1;
    EXPECT(holders <= refs, thing, key);
    return rl_map_put(&run->heap, seen, key, holders) ? RELICS_OK
                                                      : rl_no_memory(run->world->registry);
}

static relics_status check_cell(rl_validator *run, uint32_t kind, const void *cell) {
    if (kind == RELICS_STRING) {
        const relics_string *string;
        memcpy((void *)&string, cell, sizeof string);
        return string
                   ? count_reference(run, &run->strings, (uintptr_t)string, string->refs, "string")
                   : RELICS_OK;
    }
    relics_any any = kind == RELICS_ANY ? rl_any_in(cell) : 0;
    uint32_t index = any & RL_ANY_INDEX;
    if (!index || (any & RL_ANY_STATIC)) {
        return RELICS_OK;
    }
    const rl_u32s *counts = &run->world->anys.counts;
    EXPECT(index < counts->count, "reference", index);
    return count_reference(run, &run->anys, index, counts->items[index], "reference");
}

/* `box` may be NULL. */
static relics_status check_box(rl_validator *run, const rl_box *box, const relics_type *type) {
    if (!box) {
        return RELICS_OK;
    }
    uint64_t key = (uintptr_t)box;
    EXPECT(box->type == type && box->size >= type->schema.size, "box", key);
    bool first = !rl_map_get(&run->boxes, key);
    for (uint32_t i = 0; first && i < type->schema.column_count; i++) {
        const rl_column_layout *column = &type->schema.columns[i];
        RL_TRY(check_cell(run, column->kind, box->data + column->offset));
    }
    return count_reference(run, &run->boxes, key, box->refs, "box");
}

static relics_status check_used_record(rl_validator *run, uint32_t index) {
    const rl_store *store = run->store;
    const rl_stage *stage = &run->world->stage;
    const rl_entity_record *record = &store->records.items[index];
    EXPECT(!(record->state & RL_RECORD_DYING) || (record->state & RL_RECORD_PENDING_DELETE), "slot",
           index);
    EXPECT(!(record->state & RL_RECORD_PENDING_DELETE) || stage->waiting || stage->depth, "slot",
           index);
    EXPECT(record->staged <= stage->entities.count, "slot", index);
    EXPECT(!record->staged || rl_staged_of(stage, record)->slot == index, "slot", index);
    if (!record->table) {
        EXPECT(record->staged || (record->state & RL_RECORD_PENDING_DELETE), "slot", index);
        return RELICS_OK;
    }
    EXPECT(record->table < store->tables.count && rl_table_of(store, record), "slot", index);
    const rl_table *table = rl_table_of(store, record);
    EXPECT(record->row < table->count, "slot", index);
    EXPECT(table->entities[record->row] == rl_entity_at(store, index), "slot", index);
    return RELICS_OK;
}

static relics_status check_records(rl_validator *run) {
    const rl_store *store = run->store;
    uint32_t used = 0, placed = 0, dying = 0, spare = 0;
    for (uint32_t index = 1; index < store->records.count; index++) {
        const rl_entity_record *record = &store->records.items[index];
        if (in_use(store, index)) {
            RL_TRY(check_used_record(run, index));
            used++;
            placed += record->table != 0;
            dying += record->table && (record->state & RL_RECORD_DYING);
        } else {
            EXPECT(!(record->state & ~RL_GENERATION), "free slot", index);
            EXPECT(!rl_first_adjacency(run->graph, index), "free slot", index);
        }
    }
    for (uint32_t at = store->free_slot; at; at = store->records.items[at].row) {
        EXPECT(at < store->records.count && !in_use(store, at), "free slot", at);
        EXPECT(++spare <= store->free_count, "free slot", at);
    }
    EXPECT(spare == store->free_count, "count of free slots", store->free_count);
    for (uint32_t i = store->dormant.count, first = store->records.count; i--;) {
        const rl_slot_run *slots = &store->dormant.items[i];
        EXPECT(store->records.count == store->records.capacity, "dormant run", i);
        EXPECT(slots->end > first && slots->generation <= RL_GENERATION, "dormant run", i);
        first = slots->end;
    }
    EXPECT(used == store->used, "count of used slots", store->used);
    EXPECT(placed - dying == store->live, "count of entities", store->live);
    return RELICS_OK;
}

/* Every row of a table whose signature has a dense edge must have that edge in the graph. */
static relics_status check_dense_entry(rl_validator *run, const rl_table *table,
                                       const rl_signature_entry *entry) {
    EXPECT(table->has_targets && !rl_type_is(entry->type, RELICS_SPARSE), "table", table->index);
    for (uint32_t row = 0; row < table->count; row++) {
        relics_entity entity = table->entities[row];
        EXPECT(rl_record_find(run->store, entry->target), "table", table->index);
        uint32_t at = rl_edge_find(run->graph, relics_slot_of(entity), entry->type,
                                   relics_slot_of(entry->target));
        EXPECT(at && !(run->graph->edges.items[at].flags & RL_EDGE_ADDED), "entity", entity);
    }
    return RELICS_OK;
}

static relics_status check_entry(rl_validator *run, const rl_table *table,
                                 const rl_signature_entry *entry) {
    const relics_type *type = entry->type;
    const rl_column *columns = table->columns + entry->column;
    EXPECT((type->role == RELICS_RELATIONSHIP) == (entry->target != 0), "table", table->index);
    if (entry->target) {
        RL_TRY(check_dense_entry(run, table, entry));
    }
    if (rl_type_is(type, RELICS_SHARED)) {
        EXPECT(columns->kind == RL_COLUMN_BOX && table->has_refs, "table", table->index);
        for (uint32_t row = 0; row < table->count; row++) {
            const rl_box *box = rl_ref_in_table(table, entry, row).box;
            EXPECT(box, "entity", table->entities[row]);
            RL_TRY(check_box(run, box, type));
        }
        return RELICS_OK;
    }
    EXPECT(table->has_refs || !type->schema.has_refs, "table", table->index);
    for (uint32_t i = 0; i < type->schema.column_count; i++) {
        const rl_column_layout *declared = &type->schema.columns[i];
        EXPECT(columns[i].kind == declared->kind && columns[i].size == declared->size, "table",
               table->index);
        EXPECT((uintptr_t)columns[i].data % 64 == 0, "table", table->index);
        for (uint32_t row = 0; type->schema.has_refs && row < table->count; row++) {
            RL_TRY(check_cell(run, columns[i].kind, rl_cell_at(&columns[i], row)));
        }
    }
    return RELICS_OK;
}

static relics_status check_signature(rl_validator *run, const rl_table *table) {
    uint32_t columns = 0;
    for (uint32_t i = 0; i < table->signature_length; i++) {
        const rl_signature_entry *entry = &table->signature[i];
        EXPECT(entry->type_id == entry->type->id && entry->column == columns, "table",
               table->index);
        EXPECT(!i || entry[-1].type_id < entry->type_id ||
                   (entry[-1].type_id == entry->type_id && entry[-1].target < entry->target),
               "table", table->index);
        columns += rl_table_columns_for(entry->type);
        EXPECT(columns <= table->column_count, "table", table->index);
        RL_TRY(check_entry(run, table, entry));
    }
    EXPECT(columns == table->column_count, "table", table->index);
    EXPECT(table->prefab <= run->world->prefabs.count, "table", table->index);
    const rl_table *filed = rl_map_get_pointer(&run->store->signatures, table->hash);
    for (uint32_t left = run->store->tables.count; filed && filed != table && left; left--) {
        filed = filed->same_hash;
    }
    EXPECT(filed == table, "table", table->index);
    return RELICS_OK;
}

static relics_status check_table(rl_validator *run, const rl_table *table) {
    EXPECT(table->count <= table->capacity, "table", table->index);
    EXPECT((table->count != 0) == (table->activation != 0), "table", table->index);
    uint32_t dying = 0;
    for (uint32_t row = 0; row < table->count; row++) {
        const rl_entity_record *record = rl_record_find(run->store, table->entities[row]);
        EXPECT(record && record->table == table->index && record->row == row, "table",
               table->index);
        EXPECT(!record->staged || table->staged_round == run->world->stage.round, "table",
               table->index);
        dying += (record->state & RL_RECORD_DYING) != 0;
    }
    EXPECT(dying == table->dying, "table", table->index);
    return check_signature(run, table);
}

static relics_status check_list(rl_validator *run, const rl_table_list *list, bool active) {
    const rl_table *previous = NULL;
    uint32_t count = 0;
    for (const rl_table *table = list->first; table; previous = table, table = table->next) {
        EXPECT(++count <= list->count && table->previous == previous, "table", table->index);
        EXPECT(active == (table->count != 0), "table", table->index);
        EXPECT(!active || !previous || previous->activation < table->activation, "table",
               table->index);
    }
    EXPECT(count == list->count && list->last == previous, "count of listed tables", list->count);
    return RELICS_OK;
}

static relics_status check_tables(rl_validator *run) {
    const rl_store *store = run->store;
    uint32_t count = 0;
    for (uint32_t index = 1; index < store->tables.count; index++) {
        const rl_table *table = store->tables.items[index];
        if (table) {
            EXPECT(table->index == index, "table", index);
            RL_TRY(check_table(run, table));
            count++;
        }
    }
    for (uint32_t i = 0; i < store->free_tables.count; i++) {
        uint32_t index = store->free_tables.items[i];
        EXPECT(index && index < store->tables.count && !store->tables.items[index], "table", index);
    }
    EXPECT(count == store->active.count + store->idle.count, "count of tables", count);
    RL_TRY(check_list(run, &store->active, true));
    return check_list(run, &store->idle, false);
}

/* Checks one of the two lists of adjacency `at`, and adds its length to `*linked`. */
static relics_status check_side(rl_validator *run, uint32_t slot, uint32_t at, int side,
                                uint32_t *linked) {
    const rl_graph *graph = run->graph;
    const rl_adjacency *adjacency = &graph->adjacencies.items[at];
    uint32_t previous = 0, visible = 0;
    for (uint32_t index = adjacency->first[side]; index;
         index = graph->edges.items[index].next[side]) {
        EXPECT(index < graph->edges.count && ++*linked <= 2 * graph->linked, "port", at);
        const rl_edge *edge = &graph->edges.items[index];
        EXPECT(edge->type && edge->type->id == adjacency->type_id, "edge", index);
        EXPECT(!(edge->flags & RL_EDGE_UNLINKED), "edge", index);
        EXPECT(edge->ends[side] == slot && edge->adjacencies[side] == at, "edge", index);
        EXPECT(edge->previous[side] == previous, "edge", index);
        visible += rl_edge_visible(edge);
        EXPECT(side == RELICS_IN || visible <= 1 || !rl_type_is(edge->type, RELICS_EXCLUSIVE),
               "edge", index);
        previous = index;
    }
    EXPECT(adjacency->last[side] == previous && adjacency->visible[side] == visible, "port", at);
    return RELICS_OK;
}

static relics_status check_adjacencies(rl_validator *run) {
    const rl_graph *graph = run->graph;
    uint32_t ends = 0, adjacencies = 0;
    for (uint32_t slot = 0; slot < graph->first_adjacency.count; slot++) {
        const rl_adjacency *previous = NULL;
        for (uint32_t at = rl_first_adjacency(graph, slot); at; at = previous->next) {
            EXPECT(at < graph->adjacencies.count && in_use(run->store, slot), "slot", slot);
            const rl_adjacency *adjacency = &graph->adjacencies.items[at];
            EXPECT(!previous || previous->type_id < adjacency->type_id, "port", at);
            EXPECT(adjacency->first[RELICS_OUT] || adjacency->first[RELICS_IN], "port", at);
            RL_TRY(check_side(run, slot, at, RELICS_OUT, &ends));
            RL_TRY(check_side(run, slot, at, RELICS_IN, &ends));
            previous = adjacency;
            adjacencies++;
        }
    }
    for (uint32_t at = graph->free_adjacency; at; at = graph->adjacencies.items[at].next) {
        EXPECT(at < graph->adjacencies.count && ++adjacencies < graph->adjacencies.count,
               "free port", at);
    }
    EXPECT(adjacencies + 1 >= graph->adjacencies.count, "count of ports", graph->adjacencies.count);
    EXPECT(ends == 2 * graph->linked, "count of linked edges", graph->linked);
    return RELICS_OK;
}

static relics_status check_linked_edge(rl_validator *run, uint32_t index) {
    const rl_store *store = run->store;
    const rl_edge *edge = &run->graph->edges.items[index];
    uint32_t source = edge->ends[RELICS_OUT], target = edge->ends[RELICS_IN];
    EXPECT(in_use(store, source) && in_use(store, target), "edge", index);
    EXPECT(rl_edge_find(run->graph, source, edge->type, target) == index, "edge", index);
    uint32_t states = store->records.items[source].state | store->records.items[target].state;
    EXPECT(!(states & RL_RECORD_PENDING_DELETE) ==
               !(edge->flags & (RL_EDGE_PENDING_DELETE | RL_EDGE_DYING)),
           "edge", index);
    EXPECT(!edge->flags || run->world->stage.waiting || run->world->stage.depth, "edge", index);
    if (rl_type_is(edge->type, RELICS_SPARSE) || (edge->flags & RL_EDGE_ADDED)) {
        EXPECT(edge->payload || !edge->type->schema.column_count, "edge", index);
    } else if (rl_edge_committed(edge)) {
        const rl_table *table = rl_table_of(store, &store->records.items[source]);
        EXPECT(table && rl_signature_find(table, edge->type, rl_entity_at(store, target)), "edge",
               index);
    }
    return RELICS_OK;
}

static relics_status check_edges(rl_validator *run) {
    const rl_graph *graph = run->graph;
    uint32_t linked = 0, committed = 0, spare = 0;
    for (uint32_t index = 1; index < graph->edges.count; index++) {
        const rl_edge *edge = &graph->edges.items[index];
        if (!edge->type) {
            spare++;
            continue;
        }
        RL_TRY(check_box(run, edge->payload, edge->type));
        if (!(edge->flags & RL_EDGE_UNLINKED)) {
            RL_TRY(check_linked_edge(run, index));
            linked++;
            committed += rl_edge_committed(edge);
        }
    }
    for (uint32_t at = graph->free_edge; at; at = graph->edges.items[at].same_hash) {
        EXPECT(at < graph->edges.count && !graph->edges.items[at].type && spare--, "free edge", at);
    }
    EXPECT(!spare, "count of lost edges", spare);
    EXPECT(linked == graph->linked, "count of linked edges", graph->linked);
    EXPECT(committed == graph->committed, "count of committed edges", graph->committed);
    return RELICS_OK;
}

static relics_status check_stage(rl_validator *run) {
    const rl_stage *stage = &run->world->stage;
    EXPECT(stage->locks <= stage->depth, "count of scopes", stage->depth);
    EXPECT(stage->waiting || stage->depth ||
               (!stage->entities.count && !stage->pending_deletes.count),
           "stage of round", stage->round);
    for (uint32_t i = 0; i < stage->entities.count; i++) {
        const rl_staged_entity *staged = &stage->entities.items[i];
        uint32_t slot = staged->slot, left = stage->changes.count;
        if (!slot) {
            continue;
        }
        EXPECT(in_use(run->store, slot) && run->store->records.items[slot].staged == i + 1, "slot",
               slot);
        for (uint32_t at = staged->components; at; at = stage->changes.items[at - 1].next) {
            EXPECT(at <= stage->changes.count && left--, "staged change", at);
            const rl_change *change = &stage->changes.items[at - 1];
            if (change->type) {
                RL_TRY(check_box(run, change->box, change->type));
            }
        }
    }
    return RELICS_OK;
}

static relics_status check_prefabs(rl_validator *run) {
    const rl_prefab *prefab;
    for (uint32_t i = 0; (prefab = rl_prefab_or_backup(run->world, i)) != NULL; i++) {
        EXPECT(prefab->checkpoint || prefab->id == i + 1, "prefab", prefab->id);
        for (uint32_t at = 0; at < prefab->values.count; at++) {
            const rl_box *box = prefab->values.items[at].box;
            RL_TRY(check_box(run, box, box ? box->type : NULL));
        }
    }
    return RELICS_OK;
}

static relics_status check_timers(rl_validator *run) {
    const rl_timers *timers = &run->world->timers;
    size_t tasks = 0;
    for (uint32_t i = 0; i < timers->queue.count; i++) {
        const rl_timer *timer = timers->queue.items[i];
        EXPECT(timer->position == i && timer->id <= timers->last_id, "timer", timer->id);
        EXPECT(!i || i >= timers->admitted || timers->queue.items[(i - 1) / 2]->due <= timer->due,
               "timer", timer->id);
        EXPECT(!timer->owner || rl_record_find(run->store, timer->owner), "timer", timer->id);
        EXPECT(!timer->id || rl_map_get_pointer(&timers->by_id, timer->id) == timer, "timer",
               timer->id);
        RL_TRY(check_box(run, timer->event, timer->event ? timer->event->type : NULL));
        tasks += !timer->event;
    }
    EXPECT(tasks == run->world->tasks.count && tasks + timers->by_id.count == timers->queue.count,
           "count of tasks", tasks);
    return RELICS_OK;
}

/* When nothing is staged and no scope is open, every reference to a box has been seen, so a higher
 * count is a leak. */
static relics_status check_leaks(rl_validator *run) {
    if (run->world->stage.waiting || run->world->stage.depth) {
        return RELICS_OK;
    }
    for (uint32_t i = 0; i < run->boxes.capacity; i++) {
        const rl_map_entry *entry = &run->boxes.entries[i];
        const rl_box *box = (void *)(uintptr_t)entry->key; // NOLINT(performance-no-int-to-ptr)
        EXPECT(!entry->value || box->refs == entry->value, "box", entry->key);
    }
    return RELICS_OK;
}

relics_status relics_world_validate(relics_world *world) {
    static relics_status (*const checks[])(rl_validator *) = {
        check_records, check_adjacencies, check_edges, check_tables,    check_stage,
        check_prefabs, check_timers,      check_leaks, rl_check_caches,
    };
    RL_TRY(rl_world_ready(world));
    rl_validator run = {.world = world,
                        .store = &world->store,
                        .graph = &world->store.graph,
                        .heap = {.alloc = world->heap.alloc, .context = world->heap.context}};
    relics_status status = RELICS_OK;
    for (size_t i = 0; i < RL_COUNT(checks) && status == RELICS_OK; i++) {
        status = checks[i](&run);
    }
    rl_map_free(&run.heap, &run.boxes);
    rl_map_free(&run.heap, &run.strings);
    rl_map_free(&run.heap, &run.anys);
    return status;
}
