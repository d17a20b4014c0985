/* Keeping the records' links and names in step with the world. */
#include "scene.h"

#include <string.h>

#define FIRST_BUCKETS 16

static relics_status query_of(scene *graph, const relics_type *type, bool writes,
                              relics_query **out) {
    relics_term term = {.type = type, .writes = writes};
    relics_query_desc desc = {.terms = &term, .term_count = 1};
    return relics_query_create(graph->object.world, &desc, out);
}

relics_status scene_start(scene *graph) {
    relics_world *world = graph->object.world;
    const scene_types *types = &graph->types;
    const relics_type *moving[] = {types->local, types->offset};
    graph->buckets.count = FIRST_BUCKETS;
    bool started =
        ADDON_PUSH(world, graph->records, (scene_record){0}) &&
        ADDON_PUSH(world, graph->worlds, (scene_transform)SCENE_IDENTITY) &&
        ADDON_RESERVE(world, graph->buckets, FIRST_BUCKETS) &&
        relics_tracker_create(world, NULL, &types->name, 1, &graph->structure) == RELICS_OK &&
        relics_tracker_create(world, NULL, moving, 2, &graph->motion) == RELICS_OK &&
        query_of(graph, types->name, false, &graph->with_name) == RELICS_OK &&
        query_of(graph, types->local, false, &graph->with_local) == RELICS_OK &&
        query_of(graph, types->offset, false, &graph->with_offset) == RELICS_OK &&
        query_of(graph, types->placement, true, &graph->with_placement) == RELICS_OK;
    return started ? RELICS_OK : addon_no_memory(world);
}

static void forget_all(scene *graph) {
    relics_registry *registry = relics_world_registry(graph->object.world);
    for (uint32_t i = 1; i < graph->records.count; i++) {
        relics_string_release(registry, graph->labels.items[i].name);
        graph->by_slot.items[relics_slot_of(graph->records.items[i].entity)] = 0;
        graph->labels.items[i] = (scene_label){0};
        graph->records.items[i] = (scene_record){0};
    }
    if (graph->records.count > 1) {
        memset(graph->buckets.items, 0, graph->buckets.count * sizeof *graph->buckets.items);
        graph->records.items[0].child = 0;
        graph->records.count = 1;
    }
    graph->free_record = graph->dirty.count = graph->stale.count = graph->pending.count = 0;
}

void scene_free(void *object) {
    scene *graph = object;
    relics_world *world = graph->object.world;
    forget_all(graph);
    relics_tracker *trackers[] = {graph->structure, graph->motion};
    for (int i = 0; i < 2 && trackers[i]; i++) {
        relics_tracker_destroy(trackers[i]);
    }
    relics_query *queries[] = {graph->with_name, graph->with_local, graph->with_offset,
                               graph->with_placement};
    for (int i = 0; i < 4 && queries[i]; i++) {
        relics_query_release(queries[i]);
    }
    ADDON_FREE(world, graph->records);
    ADDON_FREE(world, graph->locals);
    ADDON_FREE(world, graph->worlds);
    ADDON_FREE(world, graph->by_slot);
    ADDON_FREE(world, graph->labels);
    ADDON_FREE(world, graph->buckets);
    ADDON_FREE(world, graph->pending);
    ADDON_FREE(world, graph->dirty);
    ADDON_FREE(world, graph->stale);
    ADDON_FREE(world, graph->queue);
}

/* Names */

static uint32_t hash_of(uint32_t parent, const char *name, size_t length) {
    uint64_t hash = parent * 0x9e3779b97f4a7c15U;
    for (size_t i = 0; i < length; i++) {
        hash = (hash ^ (unsigned char)name[i]) * 0x100000001b3U;
    }
    return (uint32_t)((hash ^ hash >> 29) * 0xbf58476d1ce4e5b9U >> 32);
}

static uint32_t *bucket_of(const scene *graph, uint32_t hash) {
    return &graph->buckets.items[hash & (graph->buckets.count - 1)];
}

static void file_label(scene *graph, uint32_t index) {
    scene_label *labels = graph->labels.items;
    uint32_t *bucket = bucket_of(graph, labels[index].hash);
    labels[index].next = *bucket;
    labels[index].previous = 0;
    labels[index].filed = true;
    labels[*bucket].previous = index;
    *bucket = index;
}

static void unfile_label(scene *graph, uint32_t index) {
    scene_label *labels = graph->labels.items, *label = &labels[index];
    if (label->filed) {
        *(label->previous ? &labels[label->previous].next : bucket_of(graph, label->hash)) =
            label->next;
        labels[label->next].previous = label->previous;
        relics_string_release(relics_world_registry(graph->object.world), label->name);
        *label = (scene_label){0};
    }
}

static void set_label(scene *graph, uint32_t index) {
    const scene_record *record = &graph->records.items[index];
    relics_string *name = NULL;
    relics_read(graph->object.world, record->entity, graph->types.name, 0, &name);
    relics_string_retain(name);
    unfile_label(graph, index);
    graph->labels.items[index].name = name;
    graph->labels.items[index].hash =
        hash_of(record->parent, relics_string_text(name), relics_string_length(name));
    file_label(graph, index);
}

static bool grow_buckets(scene *graph) {
    size_t count = 2 * (size_t)graph->buckets.count;
    if (!ADDON_RESERVE(graph->object.world, graph->buckets, count)) {
        return false;
    }
    graph->buckets.count = (uint32_t)count;
    memset(graph->buckets.items, 0, count * sizeof *graph->buckets.items);
    for (uint32_t i = 1; i < graph->records.count; i++) {
        if (graph->labels.items[i].filed) {
            file_label(graph, i);
        }
    }
    return true;
}

relics_entity scene_child_named(const scene *graph, relics_entity parent, const char *name,
                                size_t length) {
    uint32_t hash = hash_of(scene_record_of(graph, parent), name, length);
    relics_entity found = 0, anchor;
    for (uint32_t i = *bucket_of(graph, hash); i; i = graph->labels.items[i].next) {
        const scene_label *label = &graph->labels.items[i];
        relics_entity entity = graph->records.items[i].entity;
        if (label->hash == hash && (!found || entity < found) &&
            relics_string_length(label->name) == length &&
            memcmp(relics_string_text(label->name), name, length) == 0 &&
            scene_role_of(graph, entity, &anchor) == SCENE_NODE && anchor == parent &&
            relics_alive(graph->object.world, entity)) {
            found = entity;
        }
    }
    return found;
}

/* Records */

static void link_record(scene *graph, uint32_t index, uint32_t parent) {
    scene_record *records = graph->records.items, *record = &records[index];
    record->parent = parent;
    record->previous = 0;
    record->next = records[parent].child;
    records[record->next].previous = index;
    records[parent].child = index;
    scene_mark(&graph->dirty, &record->dirty, index);
}

static void unlink_record(scene *graph, uint32_t index) {
    scene_record *records = graph->records.items, *record = &records[index];
    *(record->previous ? &records[record->previous].next : &records[record->parent].child) =
        record->next;
    records[record->next].previous = record->previous;
    record->parent = 0;
}

/* Its followers become roots until they have been read again. */
static bool drop_record(scene *graph, uint32_t index) {
    scene_record *records = graph->records.items, *record = &records[index];
    for (uint32_t child; (child = record->child) != 0;) {
        if (!ADDON_PUSH(graph->object.world, graph->pending, records[child].entity)) {
            return false;
        }
        unlink_record(graph, child);
        link_record(graph, child, 0);
    }
    unlink_record(graph, index);
    unfile_label(graph, index);
    graph->by_slot.items[relics_slot_of(record->entity)] = 0;
    record->entity = 0;
    record->role = SCENE_NONE;
    record->next = graph->free_record;
    graph->free_record = index;
    return true;
}

static bool add_free_record(scene *graph) {
    relics_world *world = graph->object.world;
    size_t count = (size_t)graph->records.count + 1;
    bool fits =
        ADDON_RESERVE(world, graph->records, count) && ADDON_RESERVE(world, graph->locals, count) &&
        ADDON_RESERVE(world, graph->worlds, count) && ADDON_RESERVE(world, graph->labels, count) &&
        ADDON_RESERVE(world, graph->dirty, count) && ADDON_RESERVE(world, graph->stale, count) &&
        ADDON_RESERVE(world, graph->queue, count) &&
        (count <= graph->buckets.count || grow_buckets(graph));
    if (fits) {
        graph->free_record = graph->records.count++;
    }
    return fits;
}

static bool queue_sources(scene *graph, relics_entity node, const relics_type *type) {
    relics_world *world = graph->object.world;
    size_t count = relics_neighbours(world, node, type, RELICS_IN, NULL, 0);
    if (count == 0) {
        return true;
    }
    if (!ADDON_RESERVE(world, graph->pending, graph->pending.count + count)) {
        return false;
    }
    relics_entity *room = graph->pending.items + graph->pending.count;
    graph->pending.count += (uint32_t)relics_neighbours(world, node, type, RELICS_IN, room, count);
    return true;
}

/* Gives zero if memory runs out. */
static uint32_t add_record(scene *graph, relics_entity entity, scene_role role) {
    uint32_t slot = relics_slot_of(entity);
    if (!ADDON_RESERVE(graph->object.world, graph->by_slot, (size_t)slot + 1) ||
        (!graph->free_record && !add_free_record(graph))) {
        return 0;
    }
    uint32_t index = graph->free_record;
    scene_record *record = &graph->records.items[index];
    graph->free_record = record->next;
    graph->by_slot.items[slot] = index;
    record->entity = entity;
    record->role = (uint8_t)role;
    link_record(graph, index, 0);
    bool queued = role != SCENE_NODE || (queue_sources(graph, entity, graph->types.attached_to) &&
                                         queue_sources(graph, entity, graph->types.child_of));
    return queued ? index : 0;
}

scene_role scene_role_of(const scene *graph, relics_entity entity, relics_entity *anchor) {
    const relics_world *world = graph->object.world;
    const scene_types *types = &graph->types;
    bool is_node = relics_has(world, entity, types->name);
    *anchor = relics_target(world, entity, is_node ? types->child_of : types->attached_to);
    if (*anchor && !relics_has(world, *anchor, types->name)) {
        *anchor = 0;
    }
    return is_node ? SCENE_NODE : *anchor ? SCENE_ATTACHED : SCENE_NONE;
}

scene_transform scene_local_of(const scene *graph, relics_entity entity, scene_role role) {
    const relics_type *type = role == SCENE_NODE ? graph->types.local : graph->types.offset;
    scene_transform local = SCENE_IDENTITY;
    if (relics_has(graph->object.world, entity, type)) {
        relics_get(graph->object.world, entity, type, &local);
    }
    return local;
}

void scene_set_local(scene *graph, uint32_t index, const scene_transform *local) {
    scene_transform *known = &graph->locals.items[index];
    /* As bytes, so that a NaN that stays is no change, and a zero that changes sign is one. */
    if (memcmp((const char *)known, (const char *)local, sizeof *local) != 0) {
        *known = *local;
        scene_mark(&graph->dirty, &graph->records.items[index].dirty, index);
    }
}

/* Makes an entity's record agree with the world. It is false if memory runs out. */
static bool read_entity(scene *graph, relics_entity entity) {
    relics_entity anchor;
    scene_role role = scene_role_of(graph, entity, &anchor);
    uint32_t index = scene_record_in(graph, relics_slot_of(entity));
    const scene_record *old = &graph->records.items[index];
    if (index && (old->entity != entity || old->role != role)) {
        if (old->entity != entity && relics_alive(graph->object.world, old->entity)) {
            return true; /* `entity` is the slot's former owner */
        }
        if (!drop_record(graph, index)) {
            return false;
        }
        index = 0;
    }
    if (role == SCENE_NONE) {
        return true;
    }
    index = index ? index : add_record(graph, entity, role);
    if (!index) {
        return false;
    }

    /* An anchor that has no record yet queues its followers when it gets one. */
    uint32_t parent = scene_record_of(graph, anchor);
    if (anchor && graph->records.items[parent].role != SCENE_NODE) {
        return ADDON_PUSH(graph->object.world, graph->pending, anchor);
    }
    scene_record *record = &graph->records.items[index];
    if (record->parent != parent) {
        unlink_record(graph, index);
        link_record(graph, index, parent);
    }
    if (role == SCENE_NODE) {
        set_label(graph, index);
    }
    scene_transform local = scene_local_of(graph, entity, role);
    scene_set_local(graph, index, &local);
    scene_mark(&graph->stale, &record->stale, index); /* its component may be new */
    return true;
}

static bool read_with_pending(scene *graph, relics_entity entity) {
    bool fits = !entity || read_entity(graph, entity);
    while (fits && graph->pending.count) {
        fits = read_entity(graph, graph->pending.items[--graph->pending.count]);
    }
    return fits;
}

static bool read_everything(scene *graph) {
    bool fits = true;
    forget_all(graph);
    relics_iter it;
    relics_iter_begin(graph->with_name, &it);
    while (fits && relics_iter_next(&it)) {
        for (size_t row = 0; fits && row < it.count; row++) {
            if (!scene_record_of(graph, it.entities[row])) {
                fits = read_with_pending(graph, it.entities[row]);
            }
        }
    }
    return relics_iter_end(&it) == RELICS_OK && fits;
}

relics_status scene_catch_up(scene *graph, relics_entity entity) {
    relics_world *world = graph->object.world;
    relics_changes changes = relics_tracker_poll(graph->structure);
    bool fits = !changes.everything || read_everything(graph);
    for (size_t i = 0; fits && !changes.everything && i < changes.count; i++) {
        relics_entity owner = relics_entity_in(world, changes.slots[i]);
        uint32_t index = scene_record_in(graph, changes.slots[i]);
        fits = read_with_pending(graph, owner ? owner : graph->records.items[index].entity);
    }
    if (fits && read_with_pending(graph, entity)) {
        return RELICS_OK;
    }
    relics_tracker_reset(graph->structure);
    return addon_no_memory(world);
}
