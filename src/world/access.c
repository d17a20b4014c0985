/* Finding the components and edge payloads of one entity, and the public calls that read and write
 * them. A look-up sees the entity's staged changes over its table. The stores are in write.c. */
#include "src/world/change.h"

#include <inttypes.h>

bool rl_edge_ref(const rl_store *store, const rl_edge *edge, rl_component_ref *out) {
    relics_entity source = rl_entity_at(store, edge->ends[RELICS_OUT]);
    relics_entity target = rl_entity_at(store, edge->ends[RELICS_IN]);
    if (edge->payload || !edge->type->schema.column_count) {
        *out = (rl_component_ref){edge->type, source, target, edge->payload, NULL, 0};
        return true;
    }
    const rl_entity_record *record = &store->records.items[relics_slot_of(source)];
    const rl_table *table = rl_table_of(store, record);
    const rl_signature_entry *entry = rl_signature_find(table, edge->type, target);
    if (entry) {
        *out = rl_ref_in_table(table, entry, record->row);
    }
    return entry != NULL;
}

static bool can_see_edge(const rl_edge *edge, const rl_entity_record *source,
                         rl_visibility visibility) {
    if (visibility == RL_SEE_CURRENT) {
        return rl_edge_visible_from(edge, source);
    }
    return visibility == RL_SEE_PENDING_REMOVE || !(edge->flags & RL_EDGE_REMOVED);
}

static bool locate_edge(const rl_store *store, const rl_entity_record *record,
                        const relics_type *type, relics_entity target, rl_visibility visibility,
                        rl_component_ref *out) {
    const rl_graph *graph = &store->graph;
    const rl_edge *edges = graph->edges.items;
    uint32_t source = (uint32_t)(record - store->records.items);
    if (target) {
        uint32_t at = rl_record_find(store, target)
                          ? rl_edge_find(graph, source, type, relics_slot_of(target))
                          : 0;
        return at && can_see_edge(&edges[at], record, visibility) &&
               rl_edge_ref(store, &edges[at], out);
    }
    /* Prefer a visible edge to one that only a wider visibility, or a dying entity, can see. */
    rl_adjacency *adjacency = rl_adjacency_find(graph, source, type);
    uint32_t at = adjacency ? rl_edge_first_visible(graph, adjacency) : 0;
    if (adjacency && !at && (visibility != RL_SEE_CURRENT || (record->state & RL_RECORD_DYING))) {
        at = adjacency->first[RELICS_OUT];
        while (at && !can_see_edge(&edges[at], record, visibility)) {
            at = edges[at].next[RELICS_OUT];
        }
    }
    return at && rl_edge_ref(store, &edges[at], out);
}

bool rl_locate_slow(const relics_world *world, relics_entity entity, const relics_type *type,
                    relics_entity target, rl_visibility visibility, rl_component_ref *out) {
    const rl_entity_record *record = rl_record_find(&world->store, entity);
    if (!record || (visibility == RL_SEE_CURRENT && !rl_record_is_readable(record))) {
        return false;
    }
    if (type->role != RELICS_COMPONENT) {
        return locate_edge(&world->store, record, type, target, visibility, out);
    }
    const rl_change *change = rl_change_find(&world->stage, record, type);
    if (change && change->adds) {
        *out = (rl_component_ref){.type = type, .entity = entity, .box = change->box};
        return true;
    }
    const rl_table *table = rl_table_of(&world->store, record);
    const rl_signature_entry *entry = table ? rl_signature_find(table, type, 0) : NULL;
    if (!entry || (change && visibility != RL_SEE_PENDING_REMOVE)) {
        return false;
    }
    *out = rl_ref_in_table(table, entry, record->row);
    return true;
}

relics_status rl_dead(const relics_world *world, relics_entity entity) {
    return relics_fail(world->registry, RELICS_ERR_DEAD_ENTITY,
                       entity ? "entity %" PRIu64 " was despawned" : "the entity was despawned",
                       entity);
}

relics_status rl_missing(const relics_world *world, relics_entity entity, const relics_type *type) {
    if (!rl_record_find(&world->store, entity)) {
        return rl_dead(world, entity);
    }
    return relics_fail(world->registry, RELICS_ERR_MISSING_COMPONENT,
                       "entity %" PRIu64 " has no %s", entity, type->name->text);
}

bool relics_alive(const relics_world *world, relics_entity entity) {
    return rl_is_alive(&world->store, entity);
}

relics_entity relics_entity_in(const relics_world *world, uint32_t slot) {
    const rl_store *store = &world->store;
    bool committed = slot < store->records.count && store->records.items[slot].table &&
                     !(store->records.items[slot].state & RL_RECORD_DYING);
    return committed ? rl_entity_at(store, slot) : 0;
}

uint32_t relics_slot_limit(const relics_world *world) {
    return world->store.records.count;
}

bool relics_has(const relics_world *world, relics_entity entity, const relics_type *type) {
    rl_component_ref ref;
    return type && type->registry == world->registry &&
           rl_locate(world, entity, type, 0, RL_SEE_CURRENT, &ref);
}

/* The first step of a public read or write. It fails if the entity lacks the component or edge. */
static RL_INLINE relics_status locate_checked(relics_world *world, relics_entity entity,
                                              const relics_type *type, relics_entity target,
                                              rl_component_ref *ref) {
    RL_TRY(rl_world_ready(world));
    if (!rl_is_component(world, type)) {
        RL_TRY(rl_check_type(world, type));
    }
    if (rl_locate(world, entity, type, target, RL_SEE_PENDING_DELETE, ref)) {
        return RELICS_OK;
    }
    /* Both results are spelt out, so that static analysis sees that neither is RELICS_OK. */
    return rl_missing(world, entity, type) == RELICS_ERR_DEAD_ENTITY ? RELICS_ERR_DEAD_ENTITY
                                                                     : RELICS_ERR_MISSING_COMPONENT;
}

RL_NOINLINE relics_status relics_get_edge(relics_world *world, relics_entity source,
                                          const relics_type *type, relics_entity target,
                                          void *out) {
    rl_component_ref ref;
    RL_TRY(locate_checked(world, source, type, target, &ref));
    rl_ref_read(&ref, out);
    return RELICS_OK;
}

/* The common case of locate_checked(), without a call: finds a type's first column and the row of
 * an entity that has no staged change. False says only that this is not that case. No type of
 * another registry, and nothing in a closed world, is found. */
static RL_INLINE bool find_in_row(const relics_world *world, relics_entity entity,
                                  const relics_type *type, const rl_column **columns, size_t *row) {
    const rl_entity_record *record = rl_record_find(&world->store, entity);
    if (RL_UNLIKELY(!record || record->staged || world->binding.coroutine_loops)) {
        return false;
    }
    const rl_table *table = rl_table_of(&world->store, record);
    size_t hint = table->hints[type->id % RL_SIGNATURE_HINTS];
    if (RL_UNLIKELY(!hint || table->signature[hint - 1].type != type)) {
        return false;
    }
    *columns = table->columns + table->signature[hint - 1].column;
    *row = record->row;
    return true;
}

relics_status relics_get(relics_world *world, relics_entity entity, const relics_type *type,
                         void *out) {
    const rl_column *columns;
    size_t row;
    if (RL_UNLIKELY(!type || !type->schema.in_columns ||
                    !find_in_row(world, entity, type, &columns, &row))) {
        return relics_get_edge(world, entity, type, 0, out);
    }
    rl_row_load(&type->schema, columns, row, out);
    return RELICS_OK;
}

/* As find_in_row(), for the column of a plain field. */
static RL_INLINE bool find_plain_field(const relics_world *world, relics_entity entity,
                                       const relics_type *type, uint32_t field,
                                       const rl_column **column, size_t *row) {
    if (RL_UNLIKELY(field >= type->schema.field_count || !type->schema.fields[field].is_plain ||
                    !find_in_row(world, entity, type, column, row))) {
        return false;
    }
    *column += type->schema.fields[field].column;
    return true;
}

static RL_INLINE relics_status locate_field(relics_world *world, relics_entity entity,
                                            const relics_type *type, int field,
                                            rl_component_ref *ref) {
    RL_TRY(locate_checked(world, entity, type, 0, ref));
    if ((uint32_t)field < type->schema.field_count) {
        return RELICS_OK;
    }
    return relics_fail(world->registry, RELICS_ERR_UNKNOWN_FIELD, "%s has no field number %d",
                       type->name->text, field);
}

static RL_NOINLINE relics_status read_field(relics_world *world, relics_entity entity,
                                            const relics_type *type, int field, void *out) {
    rl_component_ref ref;
    RL_TRY(locate_field(world, entity, type, field, &ref));
    const rl_field *wanted = &type->schema.fields[field];
    for (uint32_t i = 0; i < wanted->column_count; i++) {
        rl_cell_copy((unsigned char *)out + (size_t)i * wanted->size,
                     rl_ref_cell(&ref, wanted->column + i), wanted->size);
    }
    return RELICS_OK;
}

relics_status relics_read(relics_world *world, relics_entity entity, const relics_type *type,
                          int field, void *out) {
    size_t row;
    const rl_column *column;
    if (RL_UNLIKELY(!type ||
                    !find_plain_field(world, entity, type, (uint32_t)field, &column, &row))) {
        return read_field(world, entity, type, field, out);
    }
    rl_row_copy_cell(column, row, out, NULL, false);
    return RELICS_OK;
}

static RL_NOINLINE relics_status write_field(relics_world *world, relics_entity entity,
                                             const relics_type *type, int field,
                                             const void *value) {
    rl_component_ref ref;
    RL_TRY(locate_field(world, entity, type, field, &ref));
    RL_TRY(rl_write_reserve(world, type, 1));
    const rl_field *wanted = &type->schema.fields[field];
    rl_write_cells(world, &ref, wanted, 0, wanted->column_count, value);
    return rl_flush(world);
}

relics_status relics_write(relics_world *world, relics_entity entity, const relics_type *type,
                           int field, const void *value) {
    size_t row;
    const rl_column *column;
    if (RL_UNLIKELY(!type || !rl_is_unwatched(world, type) ||
                    !find_plain_field(world, entity, type, (uint32_t)field, &column, &row))) {
        return write_field(world, entity, type, field, value);
    }
    rl_row_copy_cell(column, row, NULL, value, true);
    world->clock++;
    return rl_flush(world);
}

/* The output of relics_types_of(). `count` goes on rising past `capacity`. */
typedef struct type_list {
    const relics_type **out;
    size_t count, capacity;
} type_list;

static void list_if_present(const relics_world *world, relics_entity entity,
                            const relics_type *type, type_list *list) {
    if (relics_has(world, entity, type) && list->count++ < list->capacity) {
        list->out[list->count - 1] = type;
    }
}

size_t relics_types_of(const relics_world *world, relics_entity entity, const relics_type **out,
                       size_t capacity) {
    const rl_entity_record *record = rl_record_find(&world->store, entity);
    if (!record) {
        return 0;
    }
    type_list list = {out, 0, capacity};
    const rl_table *table = rl_table_of(&world->store, record);
    for (uint32_t i = 0; table && i < table->signature_length; i++) {
        if (!table->signature[i].target) {
            list_if_present(world, entity, table->signature[i].type, &list);
        }
    }
    const rl_staged_entity *staged = rl_staged_of(&world->stage, record);
    for (uint32_t at = staged ? staged->components : 0; at;) {
        const rl_change *change = &world->stage.changes.items[at - 1];
        list_if_present(world, entity, change->type, &list);
        at = change->next;
    }
    const rl_graph *graph = &world->store.graph;
    for (uint32_t at = rl_first_adjacency(graph, relics_slot_of(entity)); at;) {
        const rl_adjacency *adjacency = &graph->adjacencies.items[at];
        list_if_present(world, entity, world->registry->types.items[adjacency->type_id], &list);
        at = adjacency->next;
    }
    return list.count;
}
