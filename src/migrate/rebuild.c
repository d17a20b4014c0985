/* Builds a converted copy of one world, and then exchanges the two. In order, it checks the edges
 * against the relationship's new rules, and copies the graph, the tables, and the values of prefabs
 * and their backups. The copy keeps every id, and the order of edges. It keeps the order of rows
 * too, unless a change between dense and sparse splits or merges tables.
 *
 * The copy is built with the pending type. Once the schemas are exchanged, rl_rebuild_apply()
 * points the copy at the real type, and the old data at the pending one, so that each is freed with
 * the schema it was made for. */
#include "src/migrate/rebuild.h"

#include "src/type/type.h"
#include "src/world/world.h"

#include <inttypes.h>

bool rl_world_holds(const relics_world *world, const relics_type *type) {
    const rl_store *store = &world->store;
    for (uint32_t i = 1; i < store->tables.count; i++) {
        if (store->tables.items[i] && rl_signature_find(store->tables.items[i], type, 0)) {
            return true;
        }
    }
    for (uint32_t i = 1; i < store->graph.edges.count; i++) {
        if (store->graph.edges.items[i].type == type) {
            return true;
        }
    }
    const rl_prefab *prefab;
    for (uint32_t i = 0; (prefab = rl_prefab_or_backup(world, i)) != NULL; i++) {
        const rl_prefab_values *values = &prefab->values;
        for (uint32_t j = 0; j < values->count; j++) {
            if (values->items[j].box->type == type) {
                return true;
            }
        }
    }
    return false;
}

static uint32_t degree(const rl_graph *graph, uint32_t slot, const relics_type *type,
                       relics_direction side) {
    const rl_adjacency *adjacency = rl_adjacency_find(graph, slot, type);
    return adjacency ? adjacency->visible[side] : 0;
}

static relics_status check_exclusive(const rl_store *store, const relics_type *type) {
    for (uint32_t slot = 1; slot < store->graph.first_adjacency.count; slot++) {
        uint32_t targets = degree(&store->graph, slot, type, RELICS_OUT);
        if (targets > 1) {
            return relics_fail(type->registry, RELICS_ERR_CONFLICT,
                               "%s cannot become exclusive: entity %" PRIu64 " has %" PRIu32
                               " targets",
                               type->name->text, rl_entity_at(store, slot), targets);
        }
    }
    return RELICS_OK;
}

/* Kahn's topological sort: an entity is queued once every edge to it comes from a queued entity.
 * The entities on a cycle never are. */
static relics_status check_acyclic(const rl_store *store, const relics_type *type) {
    const rl_graph *graph = &store->graph;
    uint32_t slots = graph->first_adjacency.count;
    size_t size = (2 * (size_t)slots + 1) * sizeof(uint32_t);
    uint32_t *in_degree = rl_alloc(&store->world->heap, size);
    if (!in_degree) {
        return rl_no_memory(type->registry);
    }
    uint32_t *queue = in_degree + slots;
    uint32_t count = 0;
    for (uint32_t slot = 0; slot < slots; slot++) {
        in_degree[slot] = degree(graph, slot, type, RELICS_IN);
        if (!in_degree[slot]) {
            queue[count++] = slot;
        }
    }
    for (uint32_t i = 0; i < count; i++) {
        for (uint32_t at = rl_edge_first(graph, queue[i], type, RELICS_OUT); at;
             at = graph->edges.items[at].next[RELICS_OUT]) {
            uint32_t target = graph->edges.items[at].ends[RELICS_IN];
            if (--in_degree[target] == 0) {
                queue[count++] = target;
            }
        }
    }
    rl_free(&store->world->heap, in_degree, size);
    if (count < slots) {
        return relics_fail(type->registry, RELICS_ERR_CONFLICT,
                           "%s cannot become acyclic: its edges form a loop", type->name->text);
    }
    return RELICS_OK;
}

static relics_status check_new_rules(const rl_rebuild *rebuild) {
    const relics_type *type = rebuild->migration->type;
    unsigned gained = rebuild->migration->pending->schema.flags & ~type->schema.flags;
    if (gained & RELICS_EXCLUSIVE) {
        RL_TRY(check_exclusive(&rebuild->world->store, type));
    }
    return gained & RELICS_ACYCLIC ? check_acyclic(&rebuild->world->store, type) : RELICS_OK;
}

/* Copies an edge, and sets `*out` to the copy's index. An edge of the migrated type gets its
 * converted payload as a box, which copy_row() moves into a table if the edge is dense. With
 * `originals_only`, such an edge is left out if it was linked after the migration. */
static relics_status copy_edge(rl_rebuild *rebuild, const rl_edge *edge, bool originals_only,
                               uint32_t *out) {
    const rl_store *old = &rebuild->world->store;
    const relics_type *type = edge->type;
    rl_box *payload = edge->payload;
    if (type == rebuild->migration->type) {
        uint64_t key = rl_original_key(rl_entity_at(old, edge->ends[RELICS_OUT]),
                                       rl_entity_at(old, edge->ends[RELICS_IN]));
        if (originals_only && !(rebuild->originals && rl_map_get(rebuild->originals, key))) {
            return RELICS_OK;
        }
        rl_component_ref ref = {.type = type};
        if (type->schema.column_count) {
            rl_edge_ref(old, edge, &ref);
        }
        RL_TRY(rl_rebuild_value(rebuild, &ref, key, NULL, &payload));
        type = rebuild->migration->pending;
        if (!type->schema.column_count) {
            rl_box_release(rebuild->world, payload);
            payload = NULL;
        }
    } else if (payload) {
        rl_box_retain(payload);
    }
    *out = rl_edge_link(&rebuild->store.graph, edge->ends[RELICS_OUT], type, edge->ends[RELICS_IN],
                        payload, 0);
    return RELICS_OK;
}

/* Each edge is in two ordered lists, its source's and its target's. The first pass links the copies
 * in the order of the sources' lists. The second moves each to the end of its target's list, in
 * that list's old order. `copies` maps an old edge's index to its copy's, or to zero. */
static relics_status copy_edges(rl_rebuild *rebuild, bool originals_only, uint32_t *copies) {
    const rl_graph *old = &rebuild->world->store.graph;
    for (relics_direction side = RELICS_OUT; side <= RELICS_IN; side++) {
        for (uint32_t first = 1; first < old->edges.count; first++) {
            if (!old->edges.items[first].type || old->edges.items[first].previous[side]) {
                continue;
            }
            for (uint32_t at = first; at; at = old->edges.items[at].next[side]) {
                if (side == RELICS_OUT) {
                    RL_TRY(copy_edge(rebuild, &old->edges.items[at], originals_only, &copies[at]));
                } else if (copies[at]) {
                    rl_edge_move_last(&rebuild->store.graph, copies[at], side);
                }
            }
        }
    }
    return RELICS_OK;
}

static relics_status copy_graph(rl_rebuild *rebuild) {
    relics_world *world = rebuild->world;
    const rl_graph *old = &world->store.graph;
    if (!old->linked) {
        return RELICS_OK;
    }
    /* Reverting cannot be refused, so if the edges break the old rules, those linked since the
     * migration are dropped. */
    relics_status status = check_new_rules(rebuild);
    bool originals_only = status == RELICS_ERR_CONFLICT && rebuild->reverting;
    if (status != RELICS_OK && !originals_only) {
        return status;
    }
    rl_u32s copies = {0};
    if (!rl_graph_reserve(&world->heap, &rebuild->store.graph, old->linked,
                          world->store.records.count) ||
        !RL_EXTEND(&world->heap, copies, old->edges.count)) {
        return rl_no_memory(world->registry);
    }
    status = copy_edges(rebuild, originals_only, copies.items);
    RL_VEC_FREE(&world->heap, copies);
    return status;
}

static bool has_dense_edges(const relics_type *type) {
    return type->role == RELICS_RELATIONSHIP && !rl_type_is(type, RELICS_SPARSE);
}

/* Finds or makes the copy's table for the entity in `slot`, which is now in table `old`. NULL if
 * there is no memory. */
static rl_table *table_for(rl_rebuild *rebuild, const rl_table *old, uint32_t slot) {
    const relics_type *pending = rebuild->migration->pending;
    const rl_graph *graph = &rebuild->store.graph;
    uint32_t edges = has_dense_edges(pending) ? degree(graph, slot, pending, RELICS_OUT) : 0;
    rebuild->signature.count = 0;
    if (!RL_RESERVE(&rebuild->world->heap, rebuild->signature, old->signature_length + edges + 1)) {
        return NULL;
    }
    for (uint32_t i = 0; i < old->signature_length; i++) {
        if (old->signature[i].type_id != pending->id) {
            RL_APPEND(rebuild->signature, old->signature[i]);
        } else if (pending->role == RELICS_COMPONENT) {
            RL_APPEND(rebuild->signature,
                      (rl_signature_entry){.type = pending, .type_id = pending->id});
        }
    }
    for (uint32_t at = edges ? rl_edge_first(graph, slot, pending, RELICS_OUT) : 0; at;
         at = graph->edges.items[at].next[RELICS_OUT]) {
        relics_entity target =
            rl_entity_at(&rebuild->store, graph->edges.items[at].ends[RELICS_IN]);
        RL_APPEND(rebuild->signature,
                  (rl_signature_entry){.type = pending, .target = target, .type_id = pending->id});
    }
    rl_signature_sort(rebuild->signature.items, rebuild->signature.count);
    return rl_table_get(&rebuild->store, old->prefab, rebuild->signature.items,
                        rebuild->signature.count);
}

/* Takes the box that copy_edge() left on a dense edge. The caller owns it. */
static rl_box *take_payload(rl_graph *graph, relics_entity source,
                            const rl_signature_entry *entry) {
    uint32_t at =
        rl_edge_find(graph, relics_slot_of(source), entry->type, relics_slot_of(entry->target));
    rl_box *payload = graph->edges.items[at].payload;
    graph->edges.items[at].payload = NULL;
    return payload;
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
    uint32_t row = rl_row_append(&rebuild->store, table, entity);
    const rl_signature_entry *from = old->signature;
    for (const rl_signature_entry *entry = table->signature;
         entry < table->signature + table->signature_length; entry++) {
        const rl_column *columns = table->columns + entry->column;
        if (entry->type_id == type->id) {
            rl_unbox(world, entry->type, columns, row,
                     component ? box : take_payload(&rebuild->store.graph, entity, entry));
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

static relics_status copy_table(rl_rebuild *rebuild, const rl_table *old) {
    /* Dense edges are in the signature, so rows that shared a table may now need different ones. */
    bool may_split = has_dense_edges(rebuild->migration->pending);
    rl_table *table = NULL;
    for (uint32_t row = 0; row < old->count; row++) {
        if (!table || may_split) {
            table = table_for(rebuild, old, relics_slot_of(old->entities[row]));
            if (!table || !rl_table_reserve(&rebuild->store, table, may_split ? 1 : old->count)) {
                return rl_no_memory(rebuild->world->registry);
            }
        }
        RL_TRY(copy_row(rebuild, old, row, table));
    }
    return RELICS_OK;
}

static relics_status copy_store(rl_rebuild *rebuild) {
    const rl_store *old = &rebuild->world->store;
    rl_store *store = &rebuild->store;
    RL_TRY(rl_store_init(store, rebuild->world));
    if (!rl_slots_wake(&rebuild->world->store, UINT32_MAX) ||
        !RL_EXTEND(&rebuild->world->heap, store->records, old->records.count)) {
        return rl_no_memory(rebuild->world->registry);
    }
    memcpy(store->records.items, old->records.items, old->records.count * sizeof(rl_entity_record));
    RL_TRY(copy_graph(rebuild));
    for (const rl_table *table = old->active.first; table; table = table->next) {
        RL_TRY(copy_table(rebuild, table));
    }
    store->free_slot = old->free_slot;
    store->free_count = old->free_count;
    store->used = old->used;
    store->live = old->live;
    return RELICS_OK;
}

/* Whether a prefab counts as giving field `index` of its converted value, `box`. A field that
 * reverting brings back counts if it is required or differs from its default. */
static bool is_given(const rl_rebuild *rebuild, const rl_prefab_value *old, const rl_box *box,
                     uint32_t index) {
    const rl_schema *schema = &box->type->schema;
    const rl_field *field = &schema->fields[index];
    if (rebuild->sources[index] != RL_NO_FIELD) {
        return old->given[rebuild->sources[index]];
    }
    return rebuild->reverting &&
           (field->info.required ||
            memcmp(box->data + field->info.offset, schema->defaults + field->info.offset,
                   (size_t)field->column_count * field->size) != 0);
}

static relics_status copy_prefab_value(rl_rebuild *rebuild, const rl_prefab *prefab,
                                       uint32_t index) {
    const rl_prefab_value *old = &prefab->values.items[index];
    relics_world *world = rebuild->world;
    uint32_t fields = rebuild->migration->pending->schema.field_count;
    if (!RL_RESERVE(&world->heap, rebuild->prefab_values, 1)) {
        return rl_no_memory(world->registry);
    }
    rl_prefab_value value = {.target = old->target};
    rl_component_ref ref = rl_ref_to_box(old->box);
    /* A prefab keeps the fields that it gave, and all of a shared value, which entities may have
     * written. A backup is never `defined`, and keeps none, so its values cannot refuse a
     * migration. They matter only if the script fails, and then their originals return. */
    const relics_type *type = old->box->type;
    bool kept[RELICS_MAX_FIELDS];
    for (uint32_t i = 0; i < type->schema.field_count; i++) {
        kept[i] = prefab->defined && (old->given[i] || rl_type_is(type, RELICS_SHARED));
    }
    /* The complement keeps these keys apart from entities' ids, and the checkpoint's number keeps a
     * backup apart from its prefab. A backup never changes, so a position identifies its value. */
    uint64_t owner = ~(prefab->checkpoint << 32 | prefab->id);
    uint64_t key = rl_original_key(owner, prefab->defined ? old->target : index);
    RL_TRY(rl_rebuild_value(rebuild, &ref, key, kept, &value.box));
    value.given = fields ? rl_alloc(&world->heap, fields * sizeof(bool)) : NULL;
    if (fields && !value.given) {
        rl_box_release(world, value.box);
        return rl_no_memory(world->registry);
    }
    for (uint32_t i = 0; i < fields; i++) {
        value.given[i] = is_given(rebuild, old, value.box, i);
    }
    RL_APPEND(rebuild->prefab_values, value);
    return RELICS_OK;
}

/* Converts the migrated type's values in a prefab or a backup. */
static relics_status copy_prefab(rl_rebuild *rebuild, const rl_prefab *prefab) {
    const relics_type *type = rebuild->migration->type;
    uint32_t found = 0;
    for (uint32_t i = 0; i < prefab->values.count; i++) {
        if (prefab->values.items[i].box->type != type) {
            continue;
        }
        if (found++ && prefab->defined &&
            rl_type_is(rebuild->migration->pending, RELICS_EXCLUSIVE)) {
            return relics_fail(type->registry, RELICS_ERR_CONFLICT,
                               "%s cannot become exclusive: prefab '%s' has several targets",
                               type->name->text, prefab->name->text);
        }
        RL_TRY(copy_prefab_value(rebuild, prefab, i));
    }
    return RELICS_OK;
}

relics_status rl_rebuild_prepare(rl_rebuild *rebuild) {
    relics_world *world = rebuild->world;
    /* The copy and the originals are temporary, so the memory limit is raised to make room for
     * them. Reverting has no limit at all. */
    size_t limit = world->heap.limit;
    world->heap.limit = limit && !rebuild->reverting ? limit + 3 * world->heap.bytes : 0;
    world->clock++;
    relics_status status = copy_store(rebuild);
    /* A shared box is converted once, for its first holder. Backups, which keep no fields, come
     * last, so they cannot reset a value that an entity or a prefab shares. */
    const rl_prefab *prefab;
    for (uint32_t i = 0; status == RELICS_OK && (prefab = rl_prefab_or_backup(world, i)) != NULL;
         i++) {
        status = copy_prefab(rebuild, prefab);
    }
    rl_boxes_release(world, &rebuild->shared);
    RL_VEC_FREE(&world->heap, rebuild->signature);
    world->heap.limit = limit;
    return status;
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

static void retype_store(rl_store *store, const relics_type *from, const relics_type *to) {
    for (uint32_t i = 1; i < store->tables.count; i++) {
        if (store->tables.items[i]) {
            retype_table(store->tables.items[i], from, to);
        }
    }
    for (uint32_t i = 1; i < store->graph.edges.count; i++) {
        rl_edge *edge = &store->graph.edges.items[i];
        if (edge->type == from) {
            edge->type = to;
            if (edge->payload) {
                edge->payload->type = to;
            }
        }
    }
}

static void exchange_prefab_values(rl_rebuild *rebuild) {
    const relics_world *world = rebuild->world;
    rl_prefab_value *copy = rebuild->prefab_values.items;
    const rl_prefab *prefab;
    for (uint32_t i = 0; (prefab = rl_prefab_or_backup(world, i)) != NULL; i++) {
        for (uint32_t j = 0; j < prefab->values.count; j++) {
            rl_prefab_value old = prefab->values.items[j];
            if (old.box->type == rebuild->migration->type) {
                prefab->values.items[j] = *copy;
                *copy++ = old;
            }
        }
    }
}

static void retype_values(const rl_prefab_values *values, const relics_type *from,
                          const relics_type *to) {
    for (uint32_t i = 0; i < values->count; i++) {
        if (values->items[i].box->type == from) {
            values->items[i].box->type = to;
        }
    }
}

void rl_rebuild_apply(rl_rebuild *rebuild) {
    relics_world *world = rebuild->world;
    const relics_type *type = rebuild->migration->type;
    const relics_type *pending = rebuild->migration->pending;
    exchange_prefab_values(rebuild);
    const rl_prefab *prefab;
    for (uint32_t i = 0; (prefab = rl_prefab_or_backup(world, i)) != NULL; i++) {
        retype_values(&prefab->values, pending, type);
    }
    retype_values(&rebuild->prefab_values, type, pending);
    retype_store(&world->store, type, pending);
    retype_store(&rebuild->store, pending, type);
    rl_world_exchange_store(world, &rebuild->store);
}

void rl_rebuild_free(rl_rebuild *rebuild) {
    if (rebuild->store.world) {
        rl_store_free(&rebuild->store);
    }
    rl_prefab_values_free(rebuild->world, &rebuild->prefab_values);
}
