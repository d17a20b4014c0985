/* Reading and writing the fields of one entity. */
#include "src/type/number.h"
#include "src/world/change.h"

#include <inttypes.h>

bool rl_edge_place(const rl_store *store, const rl_edge *edge, rl_place *out) {
    relics_entity source = rl_entity_at(store, edge->ends[RELICS_OUT]);
    relics_entity target = rl_entity_at(store, edge->ends[RELICS_IN]);
    if (edge->payload || !edge->type->schema.lane_count) {
        *out = (rl_place){edge->type, source, target, edge->payload, NULL, 0};
        return true;
    }
    const rl_slot *slot = &store->slots.items[rl_index(source)];
    const rl_table *table = rl_table_of(store, slot);
    const rl_part *part = rl_part_find(table, edge->type, target);
    if (part) {
        *out = rl_place_in(table, part, slot->row);
    }
    return part != NULL;
}

static bool edge_in_sight(const rl_edge *edge, const rl_slot *source, rl_sight sight) {
    if (sight == RL_SEE_CURRENT) {
        return rl_edge_shows(edge, source);
    }
    return sight == RL_SEE_LINGERING || !(edge->flags & RL_EDGE_DROPPED);
}

static bool locate_edge(const rl_store *store, const rl_slot *slot, const relics_type *type,
                        relics_entity target, rl_sight sight, rl_place *out) {
    const rl_graph *graph = &store->graph;
    const rl_edge *edges = graph->edges.items;
    uint32_t source = (uint32_t)(slot - store->slots.items);
    if (target) {
        uint32_t at =
            rl_slot_find(store, target) ? rl_edge_find(graph, source, type, rl_index(target)) : 0;
        return at && edge_in_sight(&edges[at], slot, sight) &&
               rl_edge_place(store, &edges[at], out);
    }
    /* A visible edge comes before any that only this sight, or only the dying, can see. */
    rl_port *port = rl_port_find(graph, source, type);
    uint32_t at = port ? rl_edge_first_visible(graph, port) : 0;
    if (port && !at && (sight != RL_SEE_CURRENT || (slot->state & RL_SLOT_DYING))) {
        at = port->first[RELICS_OUT];
        while (at && !edge_in_sight(&edges[at], slot, sight)) {
            at = edges[at].next[RELICS_OUT];
        }
    }
    return at && rl_edge_place(store, &edges[at], out);
}

bool rl_locate_slowly(const relics_world *world, relics_entity entity, const relics_type *type,
                      relics_entity target, rl_sight sight, rl_place *out) {
    const rl_slot *slot = rl_slot_find(&world->store, entity);
    if (!slot || (sight == RL_SEE_CURRENT && !rl_slot_answers(slot))) {
        return false;
    }
    if (type->role != RELICS_COMPONENT) {
        return locate_edge(&world->store, slot, type, target, sight, out);
    }
    const rl_change *change = rl_change_find(&world->stage, slot, type);
    if (change && change->adds) {
        *out = (rl_place){.type = type, .entity = entity, .box = change->box};
        return true;
    }
    const rl_table *table = rl_table_of(&world->store, slot);
    const rl_part *part = table ? rl_part_find(table, type, 0) : NULL;
    if (!part || (change && sight != RL_SEE_LINGERING)) {
        return false;
    }
    *out = rl_place_in(table, part, slot->row);
    return true;
}

relics_status rl_dead(const relics_world *world, relics_entity entity) {
    return relics_fail(world->registry, RELICS_ERR_DEAD_ENTITY,
                       entity ? "entity %" PRIu64 " was despawned" : "the entity was despawned",
                       entity);
}

relics_status rl_missing(const relics_world *world, relics_entity entity, const relics_type *type) {
    if (!rl_slot_find(&world->store, entity)) {
        return rl_dead(world, entity);
    }
    return relics_fail(world->registry, RELICS_ERR_MISSING_COMPONENT,
                       "entity %" PRIu64 " has no %s", entity, type->name->text);
}

relics_status rl_write_reserve(relics_world *world, const relics_type *type, size_t count) {
    if (!rl_observed(&world->observers, type, RELICS_ON_CHANGE)) {
        return RELICS_OK;
    }
    rl_notice_queue *queue = &world->observers.queue;
    size_t fields = type->schema.field_count;
    size_t words = 2 * (type->schema.size / sizeof(uint64_t) + fields);
    bool room = RL_RESERVE(&world->heap, queue->notices, count * fields) &&
                RL_RESERVE(&world->heap, queue->bytes, count * words);
    return room ? RELICS_OK : rl_no_memory(world->registry);
}

static void record_field(relics_world *world, const rl_place *place, const rl_field *field) {
    rl_notice_queue *queue = &world->observers.queue;
    unsigned char *to = (unsigned char *)(queue->bytes.items + queue->bytes.count);
    for (uint32_t i = 0; i < field->lanes; i++) {
        rl_lane_copy(to + (size_t)i * field->size, rl_place_lane(place, field->lane + i),
                     field->size);
    }
    rl_lane_retain(world, field->info.kind, to);
    queue->bytes.count += rl_field_words(field);
}

/* Observers hear nothing of the doomed. */
static bool is_audible(const relics_world *world, const rl_place *place) {
    const rl_slot *slot = &world->store.slots.items[rl_index(place->entity)];
    return rl_observed(&world->observers, place->type, RELICS_ON_CHANGE) &&
           !(slot->state & RL_SLOT_DOOMED);
}

static void assign_lanes(relics_world *world, const rl_place *place, const rl_field *field,
                         uint32_t first, uint32_t count, const unsigned char *from) {
    for (uint32_t i = 0; i < count; i++, from += field->size) {
        void *lane = rl_place_lane(place, field->lane + first + i);
        if (field->info.kind <= RELICS_BOOL) {
            rl_lane_copy(lane, from, field->size);
        } else {
            rl_lane_assign(world, field->info.kind, lane, from);
        }
    }
}

static bool would_change(const rl_place *place, const rl_field *field, uint32_t first,
                         uint32_t count, const unsigned char *from) {
    for (uint32_t i = 0; i < count; i++, from += field->size) {
        if (!rl_lane_same(field->info.kind, rl_place_lane(place, field->lane + first + i), from)) {
            return true;
        }
    }
    return false;
}

void rl_write_lanes(relics_world *world, const rl_place *place, const rl_field *field,
                    uint32_t first, uint32_t count, const void *from) {
    const relics_type *type = place->type;
    world->clock++;
    bool audible = false;
    if (rl_type_is(type, RELICS_MONITORED) && place->lanes &&
        would_change(place, field, first, count, from)) {
        rl_stamps(place->lanes, type)[place->row] = world->clock;
        audible = is_audible(world, place);
    }
    if (audible) {
        rl_notice_post(world, (rl_notice){.kind = RELICS_ON_CHANGE,
                                          .order = world->clock,
                                          .type = type,
                                          .entity = place->entity,
                                          .field = (int)(field - type->schema.fields),
                                          .values = world->observers.queue.bytes.count,
                                          .doubtful = !relics_has(world, place->entity, type)});
        record_field(world, place, field);
    }
    assign_lanes(world, place, field, first, count, from);
    if (audible) {
        record_field(world, place, field);
    }
    rl_touch_place(world, place);
}

/* Fills `total` bytes with copies of the `size` bytes at `value`. The copies double, so that
 * memcpy's own loop does the work. */
static void repeat(unsigned char *to, size_t total, const unsigned char *value, size_t size) {
    memcpy(to, value, size);
    for (size_t done = size; done < total;) {
        size_t chunk = done < 4096 ? done : 4096;
        chunk = chunk < total - done ? chunk : total - done;
        memcpy(to + done, to, chunk);
        done += chunk;
    }
}

void rl_write_rows(relics_world *world, const rl_place *first, const rl_table *whole,
                   const rl_field *field, uint32_t element, uint32_t count,
                   const unsigned char *values, size_t stride) {
    const relics_type *type = first->type;
    if (field->info.kind <= RELICS_BOOL &&
        (!type->watchers || (whole && !rl_type_is(type, RELICS_MONITORED)))) {
        unsigned char *to = rl_place_lane(first, field->lane + element);
        size_t total = (size_t)count * field->size;
        if (stride) {
            memcpy(to, values, total);
        } else {
            repeat(to, total, values, field->size);
        }
        world->clock++;
        rl_touch_table(world, whole, type);
        return;
    }
    const rl_table *table = rl_table_of(&world->store, rl_slot_find(&world->store, first->entity));
    rl_place place = *first;
    for (uint32_t i = 0; i < count; i++) {
        if (i) {
            place.entity = table->entities[++place.row];
        }
        rl_write_lanes(world, &place, field, element, 1, values + i * stride);
    }
}

void rl_touch_table(relics_world *world, const rl_table *table, const relics_type *type) {
    if (type->watchers) {
        rl_track_table(world, table, type);
    }
}

void rl_touch_place(relics_world *world, const rl_place *place) {
    if (place->type->watchers) {
        rl_track_place(world, place);
    }
}

bool relics_alive(const relics_world *world, relics_entity entity) {
    const rl_slot *slot = rl_slot_find(&world->store, entity);
    return slot && !(slot->state & RL_SLOT_DOOMED);
}

relics_entity relics_entity_in(const relics_world *world, uint32_t slot) {
    const rl_store *store = &world->store;
    bool committed = slot < store->slots.count && store->slots.items[slot].table &&
                     !(store->slots.items[slot].state & RL_SLOT_DYING);
    return committed ? rl_entity_at(store, slot) : 0;
}

bool relics_has(const relics_world *world, relics_entity entity, const relics_type *type) {
    rl_place place;
    return type && type->registry == world->registry &&
           rl_locate(world, entity, type, 0, RL_SEE_CURRENT, &place);
}

static relics_status find(relics_world *world, relics_entity entity, const relics_type *type,
                          relics_entity target, rl_place *place) {
    RL_TRY(rl_world_ready(world));
    RL_TRY(rl_check_type(world, type));
    if (rl_locate(world, entity, type, target, RL_SEE_HELD, place)) {
        return RELICS_OK;
    }
    return rl_missing(world, entity, type) == RELICS_ERR_DEAD_ENTITY ? RELICS_ERR_DEAD_ENTITY
                                                                     : RELICS_ERR_MISSING_COMPONENT;
}

relics_status relics_get_edge(relics_world *world, relics_entity source, const relics_type *type,
                              relics_entity target, void *out) {
    rl_place place;
    RL_TRY(find(world, source, type, target, &place));
    rl_place_read(&place, out);
    return RELICS_OK;
}

relics_status relics_get(relics_world *world, relics_entity entity, const relics_type *type,
                         void *out) {
    return relics_get_edge(world, entity, type, 0, out);
}

static relics_status find_field(relics_world *world, relics_entity entity, const relics_type *type,
                                int field, rl_place *place) {
    RL_TRY(find(world, entity, type, 0, place));
    if (relics_type_field(type, field)) {
        return RELICS_OK;
    }
    return relics_fail(world->registry, RELICS_ERR_UNKNOWN_FIELD, "%s has no field number %d",
                       type->name->text, field);
}

relics_status relics_read(relics_world *world, relics_entity entity, const relics_type *type,
                          int field, void *out) {
    rl_place place;
    RL_TRY(find_field(world, entity, type, field, &place));
    const rl_field *wanted = &type->schema.fields[field];
    for (uint32_t i = 0; i < wanted->lanes; i++) {
        rl_lane_copy((unsigned char *)out + (size_t)i * wanted->size,
                     rl_place_lane(&place, wanted->lane + i), wanted->size);
    }
    return RELICS_OK;
}

relics_status relics_write(relics_world *world, relics_entity entity, const relics_type *type,
                           int field, const void *value) {
    rl_place place;
    RL_TRY(find_field(world, entity, type, field, &place));
    RL_TRY(rl_write_reserve(world, type, 1));
    const rl_field *wanted = &type->schema.fields[field];
    rl_write_lanes(world, &place, wanted, 0, wanted->lanes, value);
    return rl_settle(world);
}

typedef struct type_list {
    const relics_type **out;
    size_t count, capacity;
} type_list;

static void list_if_held(const relics_world *world, relics_entity entity, const relics_type *type,
                         type_list *list) {
    if (relics_has(world, entity, type) && list->count++ < list->capacity) {
        list->out[list->count - 1] = type;
    }
}

size_t relics_types_of(const relics_world *world, relics_entity entity, const relics_type **out,
                       size_t capacity) {
    const rl_slot *slot = rl_slot_find(&world->store, entity);
    if (!slot) {
        return 0;
    }
    type_list list = {out, 0, capacity};
    const rl_table *table = rl_table_of(&world->store, slot);
    for (uint32_t i = 0; table && i < table->part_count; i++) {
        if (!table->parts[i].target) {
            list_if_held(world, entity, table->parts[i].type, &list);
        }
    }
    const rl_pending *pending = rl_pending_of(&world->stage, slot);
    for (uint32_t at = pending ? pending->components : 0; at;) {
        const rl_change *change = &world->stage.changes.items[at - 1];
        list_if_held(world, entity, change->type, &list);
        at = change->next;
    }
    const rl_graph *graph = &world->store.graph;
    for (uint32_t at = rl_first_port(graph, rl_index(entity)); at;) {
        const rl_port *port = &graph->ports.items[at];
        list_if_held(world, entity, world->registry->types.items[port->type_id], &list);
        at = port->next;
    }
    return list.count;
}
