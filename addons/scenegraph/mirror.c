/* Keeps the mirror's links and names in step with the world.
 *
 * A tracker reports the entities that may have changed. Syncing an entity can affect its anchor
 * and the entities anchored to it, which then go on a worklist. Names are in a chained hash table,
 * keyed by parent and name. After a failure the tracker is reset, so the next catch-up starts from
 * scratch. */
#include "scene.h"

#include <string.h>

#define FIRST_BUCKETS 16

static relics_status query_of(scene *graph, const relics_type *type, bool writes,
                              relics_query **out) {
    relics_term term = {.type = type, .writes = writes};
    relics_query_desc desc = {.terms = &term, .term_count = 1, .include_disabled = true};
    return relics_query_create(graph->object.world, &desc, out);
}

relics_status scene_start(scene *graph) {
    relics_world *world = graph->object.world;
    const scene_types *types = &graph->types;
    const relics_type *moving[] = {types->local, types->offset};
    graph->buckets.count = FIRST_BUCKETS;
    bool started =
        ADDON_PUSH(world, graph->entries, (scene_entry){0}) &&
        ADDON_PUSH(world, graph->worlds, (scene_transform)SCENE_IDENTITY) &&
        ADDON_RESERVE(world, graph->buckets, FIRST_BUCKETS) &&
        relics_tracker_create(world, NULL, &types->name, 1, &graph->structure_tracker) ==
            RELICS_OK &&
        relics_tracker_create(world, NULL, moving, 2, &graph->motion_tracker) == RELICS_OK &&
        query_of(graph, types->name, false, &graph->with_name) == RELICS_OK &&
        query_of(graph, types->local, false, &graph->with_local) == RELICS_OK &&
        query_of(graph, types->offset, false, &graph->with_offset) == RELICS_OK &&
        query_of(graph, types->world_transform, true, &graph->with_world_transform) == RELICS_OK;
    return started ? RELICS_OK : addon_no_memory(world);
}

static void clear_entries(scene *graph) {
    relics_registry *registry = relics_world_registry(graph->object.world);
    for (uint32_t i = 1; i < graph->entries.count; i++) {
        relics_string_release(registry, graph->labels.items[i].name);
        graph->by_slot.items[relics_slot_of(graph->entries.items[i].entity)] = 0;
        graph->labels.items[i] = (scene_label){0};
        graph->entries.items[i] = (scene_entry){0};
    }
    if (graph->entries.count > 1) {
        memset(graph->buckets.items, 0, graph->buckets.count * sizeof *graph->buckets.items);
        graph->entries.items[0].child = 0;
        graph->entries.count = 1;
    }
    graph->free_entry = graph->dirty.count = graph->stale.count = graph->worklist.count = 0;
}

void scene_free(void *object) {
    scene *graph = object;
    relics_world *world = graph->object.world;
    clear_entries(graph);
    relics_tracker *trackers[] = {graph->structure_tracker, graph->motion_tracker};
    for (int i = 0; i < 2 && trackers[i]; i++) {
        relics_tracker_destroy(trackers[i]);
    }
    relics_query *queries[] = {graph->with_name, graph->with_local, graph->with_offset,
                               graph->with_world_transform};
    for (int i = 0; i < 4 && queries[i]; i++) {
        relics_query_release(queries[i]);
    }
    ADDON_FREE(world, graph->entries);
    ADDON_FREE(world, graph->locals);
    ADDON_FREE(world, graph->worlds);
    ADDON_FREE(world, graph->by_slot);
    ADDON_FREE(world, graph->labels);
    ADDON_FREE(world, graph->buckets);
    ADDON_FREE(world, graph->worklist);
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

static void insert_label(scene *graph, uint32_t index) {
    scene_label *labels = graph->labels.items;
    uint32_t *bucket = bucket_of(graph, labels[index].hash);
    labels[index].next = *bucket;
    labels[index].previous = 0;
    labels[index].in_table = true;
    labels[*bucket].previous = index;
    *bucket = index;
}

static void remove_label(scene *graph, uint32_t index) {
    scene_label *labels = graph->labels.items, *label = &labels[index];
    if (label->in_table) {
        *(label->previous ? &labels[label->previous].next : bucket_of(graph, label->hash)) =
            label->next;
        labels[label->next].previous = label->previous;
        relics_string_release(relics_world_registry(graph->object.world), label->name);
        *label = (scene_label){0};
    }
}

/* Enters a node in the name table under its current parent and name, replacing its old label. */
static void set_label(scene *graph, uint32_t index) {
    const scene_entry *entry = &graph->entries.items[index];
    relics_string *name = NULL;
    relics_read(graph->object.world, entry->entity, graph->types.name, 0, &name);
    relics_string_retain(name);
    remove_label(graph, index);
    graph->labels.items[index].name = name;
    graph->labels.items[index].hash =
        hash_of(entry->parent, relics_string_text(name), relics_string_length(name));
    insert_label(graph, index);
}

static bool grow_buckets(scene *graph) {
    size_t count = 2 * (size_t)graph->buckets.count;
    if (!ADDON_RESERVE(graph->object.world, graph->buckets, count)) {
        return false;
    }
    graph->buckets.count = (uint32_t)count;
    memset(graph->buckets.items, 0, count * sizeof *graph->buckets.items);
    for (uint32_t i = 1; i < graph->entries.count; i++) {
        if (graph->labels.items[i].in_table) {
            insert_label(graph, i);
        }
    }
    return true;
}

relics_entity scene_child_named(const scene *graph, relics_entity parent, const char *name,
                                size_t length) {
    uint32_t hash = hash_of(scene_entry_of(graph, parent), name, length);
    relics_entity found = 0, anchor;
    for (uint32_t i = *bucket_of(graph, hash); i; i = graph->labels.items[i].next) {
        const scene_label *label = &graph->labels.items[i];
        relics_entity entity = graph->entries.items[i].entity;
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

/* Entries */

/* Makes an unlinked entry the first child of `parent`, and marks it dirty. */
static void link_entry(scene *graph, uint32_t index, uint32_t parent) {
    scene_entry *entries = graph->entries.items, *entry = &entries[index];
    entry->parent = parent;
    entry->previous = 0;
    entry->next = entries[parent].child;
    entries[entry->next].previous = index;
    entries[parent].child = index;
    scene_mark(&graph->dirty, &entry->dirty, index);
}

static void unlink_entry(scene *graph, uint32_t index) {
    scene_entry *entries = graph->entries.items, *entry = &entries[index];
    *(entry->previous ? &entries[entry->previous].next : &entries[entry->parent].child) =
        entry->next;
    entries[entry->next].previous = entry->previous;
    entry->parent = 0;
}

/* Puts an entry on the free list. Its children become roots, and go on the worklist to be synced
 * again. Returns false if memory runs out. */
static bool remove_entry(scene *graph, uint32_t index) {
    scene_entry *entries = graph->entries.items, *entry = &entries[index];
    for (uint32_t child; (child = entry->child) != 0;) {
        if (!ADDON_PUSH(graph->object.world, graph->worklist, entries[child].entity)) {
            return false;
        }
        unlink_entry(graph, child);
        link_entry(graph, child, 0);
    }
    unlink_entry(graph, index);
    remove_label(graph, index);
    graph->by_slot.items[relics_slot_of(entry->entity)] = 0;
    entry->entity = 0;
    entry->role = SCENE_NONE;
    entry->next = graph->free_entry;
    graph->free_entry = index;
    return true;
}

/* Grows every array that is indexed by entry, and makes the new entry the free list, which must be
 * empty. */
static bool add_free_entry(scene *graph) {
    relics_world *world = graph->object.world;
    size_t count = (size_t)graph->entries.count + 1;
    bool ok =
        ADDON_RESERVE(world, graph->entries, count) && ADDON_RESERVE(world, graph->locals, count) &&
        ADDON_RESERVE(world, graph->worlds, count) && ADDON_RESERVE(world, graph->labels, count) &&
        ADDON_RESERVE(world, graph->dirty, count) && ADDON_RESERVE(world, graph->stale, count) &&
        ADDON_RESERVE(world, graph->queue, count) &&
        (count <= graph->buckets.count || grow_buckets(graph));
    if (ok) {
        graph->free_entry = graph->entries.count++;
    }
    return ok;
}

/* Puts every entity that has an edge of `type` to `node` on the worklist. */
static bool queue_sources(scene *graph, relics_entity node, const relics_type *type) {
    relics_world *world = graph->object.world;
    size_t count = relics_neighbours(world, node, type, RELICS_IN, NULL, 0);
    if (count == 0) {
        return true;
    }
    if (!ADDON_RESERVE(world, graph->worklist, graph->worklist.count + count)) {
        return false;
    }
    relics_entity *tail = graph->worklist.items + graph->worklist.count;
    graph->worklist.count += (uint32_t)relics_neighbours(world, node, type, RELICS_IN, tail, count);
    return true;
}

/* Adds an entry as a root and, for a node, puts its children and attached entities on the worklist.
 * Returns the entry's index, or zero if memory runs out. */
static uint32_t add_entry(scene *graph, relics_entity entity, scene_role role) {
    uint32_t slot = relics_slot_of(entity);
    if (!ADDON_RESERVE(graph->object.world, graph->by_slot, (size_t)slot + 1) ||
        (!graph->free_entry && !add_free_entry(graph))) {
        return 0;
    }
    uint32_t index = graph->free_entry;
    scene_entry *entry = &graph->entries.items[index];
    graph->free_entry = entry->next;
    graph->by_slot.items[slot] = index;
    entry->entity = entity;
    entry->role = (uint8_t)role;
    link_entry(graph, index, 0);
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
    /* Bytes are compared, so an unchanged NaN is no change, but a zero that changes sign is. */
    if (memcmp((const char *)known, (const char *)local, sizeof *local) != 0) {
        *known = *local;
        scene_mark(&graph->dirty, &graph->entries.items[index].dirty, index);
    }
}

/* Makes an entity's entry agree with the world. Returns false if memory runs out. */
static bool sync_entity(scene *graph, relics_entity entity) {
    relics_entity anchor;
    scene_role role = scene_role_of(graph, entity, &anchor);
    uint32_t index = scene_entry_in(graph, relics_slot_of(entity));
    const scene_entry *old = &graph->entries.items[index];
    if (index && (old->entity != entity || old->role != role)) {
        if (old->entity != entity && relics_alive(graph->object.world, old->entity)) {
            return true; /* `entity` is dead, and its slot has been reused. */
        }
        if (!remove_entry(graph, index)) {
            return false;
        }
        index = 0;
    }
    if (role == SCENE_NONE) {
        return true;
    }
    index = index ? index : add_entry(graph, entity, role);
    if (!index) {
        return false;
    }

    /* The anchor has no node entry yet. Adding one will put this entity back on the worklist. */
    uint32_t parent = scene_entry_of(graph, anchor);
    if (anchor && graph->entries.items[parent].role != SCENE_NODE) {
        return ADDON_PUSH(graph->object.world, graph->worklist, anchor);
    }
    scene_entry *entry = &graph->entries.items[index];
    if (entry->parent != parent) {
        unlink_entry(graph, index);
        link_entry(graph, index, parent);
    }
    if (role == SCENE_NODE) {
        set_label(graph, index);
    }
    scene_transform local = scene_local_of(graph, entity, role);
    scene_set_local(graph, index, &local);
    /* Its WorldTransform may be newly added, so write it even if nothing has moved. */
    scene_mark(&graph->stale, &entry->stale, index);
    return true;
}

/* Syncs `entity`, unless it is zero, and then drains the worklist. */
static bool sync_with_worklist(scene *graph, relics_entity entity) {
    bool ok = !entity || sync_entity(graph, entity);
    while (ok && graph->worklist.count) {
        ok = sync_entity(graph, graph->worklist.items[--graph->worklist.count]);
    }
    return ok;
}

static bool sync_everything(scene *graph) {
    bool ok = true;
    clear_entries(graph);
    relics_iter it;
    relics_iter_begin(graph->with_name, &it);
    while (ok && relics_iter_next(&it)) {
        for (size_t row = 0; ok && row < it.count; row++) {
            if (!scene_entry_of(graph, it.entities[row])) {
                ok = sync_with_worklist(graph, it.entities[row]);
            }
        }
    }
    return relics_iter_end(&it) == RELICS_OK && ok;
}

relics_status scene_catch_up(scene *graph, relics_entity entity) {
    relics_world *world = graph->object.world;
    relics_changes changes = relics_tracker_poll(graph->structure_tracker);
    graph->revision += changes.everything || changes.count;
    bool ok = !changes.everything || sync_everything(graph);
    for (size_t i = 0; ok && !changes.everything && i < changes.count; i++) {
        relics_entity owner = relics_entity_in(world, changes.slots[i]);
        uint32_t index = scene_entry_in(graph, changes.slots[i]);
        ok = sync_with_worklist(graph, owner ? owner : graph->entries.items[index].entity);
    }
    if (ok && sync_with_worklist(graph, entity)) {
        return RELICS_OK;
    }
    relics_tracker_reset(graph->structure_tracker);
    return addon_no_memory(world);
}
