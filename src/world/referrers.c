/* An entity field reads nil once its target has died, though nothing is stored into it. This finds
 * those fields at a despawn, in the types that something watches, and reports them as changed.
 *
 * A search scans the fields' columns, which is quick, and needs no upkeep while kernels rewrite
 * them. Once searches have repeated, it builds a reverse index instead, from each target to its
 * referrers. A tracker adds to the index and nothing removes from it, so every entry is checked
 * when it is used. The index is dropped after a store to a whole table, or when it has doubled. */
#include "src/world/change.h"

#include <stdlib.h>

/* Building the index costs about as much as this many scans. */
enum { SCANS_BEFORE_INDEX = 16 };

/* A Bloom filter with one hash: whether any wanted target has a slot with these low bits. It saves
 * a scan from reading the record of each target. */
typedef struct slot_filter {
    bool has[1024];
} slot_filter;

/* Receives one entity cell that is not null; false if there is no memory. */
typedef bool (*cell_visitor)(relics_world *world, const rl_component_ref *ref, uint32_t column,
                             relics_entity target);

static bool is_watched(const relics_type *type) {
    return type->schema.has_entities && type->watchers;
}

static inline bool visit_cell(relics_world *world, const rl_component_ref *ref, uint32_t column,
                              cell_visitor visit) {
    relics_entity target;
    memcpy(&target, rl_ref_cell(ref, column), sizeof target);
    return !target || visit(world, ref, column, target);
}

static inline bool visit_rows(relics_world *world, const rl_table *table, uint32_t first,
                              uint32_t end, const slot_filter *filter, cell_visitor visit) {
    bool ok = true;
    for (uint32_t i = 0; i < table->signature_length; i++) {
        const rl_signature_entry *entry = &table->signature[i];
        const rl_schema *schema = &entry->type->schema;
        for (uint32_t column = 0; is_watched(entry->type) && column < schema->column_count;
             column++) {
            if (schema->columns[column].kind != RELICS_ENTITY) {
                continue;
            }
            /* A shared component's fields are in boxes, so it has no column to filter. */
            const relics_entity *targets =
                filter && !rl_type_is(entry->type, RELICS_SHARED)
                    ? rl_cell_at(&table->columns[entry->column + column], 0)
                    : NULL;
            for (uint32_t row = first; row < end; row++) {
                if (!targets || RL_UNLIKELY(filter->has[targets[row] % sizeof filter->has])) {
                    rl_component_ref ref = rl_ref_in_table(table, entry, row);
                    ok = ok && visit_cell(world, &ref, column, visit);
                }
            }
        }
    }
    return ok;
}

/* Visits the payload of a sparse edge. That of a dense edge is in its source's row. */
static bool visit_edge(relics_world *world, const rl_edge *edge, cell_visitor visit) {
    rl_component_ref ref;
    if (!edge->payload || !is_watched(edge->type) || !rl_edge_ref(&world->store, edge, &ref)) {
        return true;
    }
    bool ok = true;
    for (uint32_t column = 0; ok && column < edge->type->schema.column_count; column++) {
        ok = edge->type->schema.columns[column].kind != RELICS_ENTITY ||
             visit_cell(world, &ref, column, visit);
    }
    return ok;
}

static bool visit_entity(relics_world *world, uint32_t slot, cell_visitor visit) {
    const rl_graph *graph = &world->store.graph;
    const rl_entity_record *record = &world->store.records.items[slot];
    const rl_table *table = rl_table_of(&world->store, record);
    bool ok = !table || visit_rows(world, table, record->row, record->row + 1, NULL, visit);
    for (uint32_t next = rl_first_adjacency(graph, slot); next;) {
        const rl_adjacency *adjacency = &graph->adjacencies.items[next];
        bool watched = is_watched(world->registry->types.items[adjacency->type_id]);
        for (uint32_t at = watched ? adjacency->first[RELICS_OUT] : 0; ok && at;
             at = graph->edges.items[at].next[RELICS_OUT]) {
            ok = visit_edge(world, &graph->edges.items[at], visit);
        }
        next = adjacency->next;
    }
    return ok;
}

static inline bool visit_all(relics_world *world, const slot_filter *filter, cell_visitor visit) {
    const rl_graph *graph = &world->store.graph;
    bool ok = true;
    for (const rl_table *table = world->store.active.first; ok && table; table = table->next) {
        ok = visit_rows(world, table, 0, table->count, filter, visit);
    }
    for (uint32_t i = 1; ok && world->referrers.in_edges && i < graph->edges.count; i++) {
        ok = visit_edge(world, &graph->edges.items[i], visit);
    }
    return ok;
}

/* The reverse index. */

static void drop_index(relics_world *world) {
    rl_referrers *referrers = &world->referrers;
    if (referrers->tracker) {
        rl_tracker_free(referrers->tracker);
    }
    referrers->tracker = NULL;
    /* If this index has paid for itself, the next is built at once. */
    referrers->searches = referrers->searches > 2 * SCANS_BEFORE_INDEX ? SCANS_BEFORE_INDEX : 0;
    RL_VEC_FREE(&world->heap, referrers->first);
    RL_VEC_FREE(&world->heap, referrers->entries);
}

void rl_referrers_free(relics_world *world) {
    drop_index(world);
    RL_VEC_FREE(&world->heap, world->referrers.found);
}

void rl_referrers_refresh(relics_world *world) {
    const relics_registry *registry = world->registry;
    rl_referrers *referrers = &world->referrers;
    rl_referrers_free(world);
    referrers->watch_version = registry->watch_version;
    referrers->needed = referrers->in_edges = false;
    for (uint32_t i = 0; i < registry->types.count; i++) {
        const relics_type *type = registry->types.items[i];
        referrers->needed |= is_watched(type);
        referrers->in_edges |= is_watched(type) && rl_type_is(type, RELICS_SPARSE);
    }
}

static bool add_entry(relics_world *world, const rl_component_ref *ref, uint32_t column,
                      relics_entity target) {
    (void)column;
    rl_referrers *referrers = &world->referrers;
    uint32_t slot = relics_slot_of(target);
    if (!rl_record_find(&world->store, target)) {
        return true;
    }
    if (!RL_EXTEND(&world->heap, referrers->first, (size_t)slot + 1) ||
        !RL_PUSH(&world->heap, referrers->entries,
                 (rl_referrer){relics_slot_of(ref->entity), referrers->first.items[slot]})) {
        return false;
    }
    referrers->first.items[slot] = referrers->entries.count;
    return true;
}

/* Brings the index up to date, or builds it if that is due. Returns whether there is one. The index
 * is optional, so it keeps to the memory limit. */
static bool update_index(relics_world *world) {
    rl_referrers *referrers = &world->referrers;
    bool ok;
    referrers->searches++;
    if (referrers->tracker) {
        ok = !rl_tracker_has_bulk_changes(referrers->tracker);
        relics_changes changes = ok ? rl_tracker_take(referrers->tracker) : (relics_changes){0};
        for (size_t i = 0; ok && i < changes.count; i++) {
            ok = visit_entity(world, changes.slots[i], add_entry);
        }
    } else if (referrers->searches > SCANS_BEFORE_INDEX) {
        referrers->tracker = rl_tracker_of_entity_fields(world);
        ok = referrers->tracker && visit_all(world, NULL, add_entry);
        referrers->max_entries = 2 * (size_t)referrers->entries.count + world->store.used;
    } else {
        return false;
    }
    if (!ok || referrers->entries.count > referrers->max_entries) {
        drop_index(world);
    }
    return referrers->tracker != NULL;
}

/* Searching. */

static bool is_deleted(const relics_world *world, relics_entity entity) {
    const rl_entity_record *record = rl_record_find(&world->store, entity);
    return record && (record->state & RL_RECORD_PENDING_DELETE);
}

static inline bool find_if_deleted(relics_world *world, const rl_component_ref *ref,
                                   uint32_t column, relics_entity target) {
    (void)column;
    return !is_deleted(world, target) ||
           RL_PUSH(&world->heap, world->referrers.found, relics_slot_of(ref->entity));
}

static bool scan(relics_world *world, const rl_despawn *deletes, uint32_t count) {
    slot_filter filter = {0};
    for (uint32_t i = 0; i < count; i++) {
        filter.has[deletes[i].slot % sizeof filter.has] = true;
    }
    return visit_all(world, &filter, find_if_deleted);
}

static int by_slot(const void *left, const void *right) {
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

/* Visits, once and in the order of their slots, the entities whose fields may name one of the
 * `count` pending deletes. So the order does not depend on whether there is an index. */
static bool visit_referrers(relics_world *world, const rl_despawn *deletes, uint32_t count,
                            cell_visitor visit) {
    rl_referrers *referrers = &world->referrers;
    rl_u32s *found = &referrers->found;
    bool indexed = update_index(world);
    world->heap.limit_bypasses++;
    found->count = 0;
    bool ok = indexed || scan(world, deletes, count);
    for (uint32_t i = 0; indexed && i < count; i++) {
        uint32_t slot = deletes[i].slot;
        uint32_t at = slot < referrers->first.count ? referrers->first.items[slot] : 0;
        for (; ok && at; at = referrers->entries.items[at - 1].next) {
            ok = RL_PUSH(&world->heap, *found, referrers->entries.items[at - 1].slot);
        }
    }
    if (found->count > 1) {
        qsort(found->items, found->count, sizeof(uint32_t), by_slot);
    }
    for (uint32_t i = 0; ok && i < found->count; i++) {
        ok = (i && found->items[i] == found->items[i - 1]) ||
             visit_entity(world, found->items[i], visit);
    }
    world->heap.limit_bypasses--;
    return ok;
}

static bool report_if_dying(relics_world *world, const rl_component_ref *ref, uint32_t column,
                            relics_entity target) {
    const rl_schema *schema = &ref->type->schema;
    return !is_deleted(world, target) ||
           rl_touch_dying_target(world, ref, &schema->fields[schema->columns[column].field]);
}

bool rl_referrers_report_dying(relics_world *world) {
    const rl_stage *stage = &world->stage;
    world->referrers.deletes_tracked = 0;
    return !stage->dying.count || !rl_has_referrers(world) ||
           visit_referrers(world, stage->dying.items, stage->dying.count, report_if_dying);
}

static bool track_if_deleted(relics_world *world, const rl_component_ref *ref, uint32_t column,
                             relics_entity target) {
    (void)column;
    if (is_deleted(world, target)) {
        rl_track_uncommitted(world, relics_slot_of(ref->entity), false);
    }
    return true;
}

void rl_referrers_track_pending(relics_world *world) {
    const rl_stage *stage = &world->stage;
    uint32_t first = world->referrers.deletes_tracked, end = stage->pending_deletes.count;
    if (first < end && rl_has_referrers(world)) {
        world->referrers.deletes_tracked = end;
        if (!visit_referrers(world, stage->pending_deletes.items + first, end - first,
                             track_if_deleted)) {
            rl_track_uncommitted(world, 0, true);
        }
    }
}

void rl_referrers_untrack_last(relics_world *world) {
    uint32_t last = world->stage.pending_deletes.count - 1;
    if (world->referrers.deletes_tracked > last) {
        world->referrers.deletes_tracked = last;
        if (!visit_referrers(world, &world->stage.pending_deletes.items[last], 1,
                             track_if_deleted)) {
            rl_track_uncommitted(world, 0, true);
        }
    }
}

void rl_referrers_forget(relics_world *world, uint32_t slot) {
    if (slot < world->referrers.first.count) {
        world->referrers.first.items[slot] = 0;
    }
}
