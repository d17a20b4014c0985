/* Trackers: dirty sets of entities, which indexes, addons and observers of queries poll to catch up
 * with the world.
 *
 * A tracker may report an entity that has not changed, but never misses one that has. When it
 * cannot list the changes, it reports that everything has changed. A kernel's stores mark a table
 * once, and the table's rows are listed only if the tracker is polled. */
#include "src/query/query.h"
#include "src/world/change.h"

/* A set of small numbers that remembers the order in which they were added. */
typedef struct dirty_set {
    RL_VEC(bool) has; /* By number, whether it is in the set. */
    rl_u32s list;     /* The members, in order. */
} dirty_set;

struct relics_tracker {
    relics_world *world; /* Retained, so the tracker stays valid after the world closes. */
    relics_query *query; /* The retained query whose `via` terms it follows, or NULL. */
    RL_VEC(relics_type *) watches; /* The types whose stores it reports. */
    dirty_set slots, tables;       /* The entities, and whole tables, marked since the last poll. */
    rl_u32s polled;                /* The slots that the last poll returned. */
    bool entity_fields;            /* It watches every watched type that has entity fields. */
    bool everything;               /* Whether the next poll reports that everything has changed. */
    void (*forget)(void *owner);   /* See rl_tracker_set_owner(). It may be NULL. */
    void *owner;                   /* The argument of `forget`. */
};

static RL_NOINLINE void grow_and_mark(relics_tracker *tracker, dirty_set *set, uint32_t number) {
    rl_heap *heap = &tracker->world->heap;
    if (RL_EXTEND(heap, set->has, (size_t)number + 1) && RL_PUSH(heap, set->list, number)) {
        set->has.items[number] = true;
    } else {
        tracker->everything = true;
    }
}

static inline void mark(relics_tracker *tracker, dirty_set *set, uint32_t number) {
    if (tracker->everything || (number < set->has.count && set->has.items[number])) {
        return;
    }
    if (number < set->has.count && set->list.count < set->list.capacity) {
        RL_APPEND(set->list, number);
        set->has.items[number] = true;
    } else {
        grow_and_mark(tracker, set, number);
    }
}

/* Clears the membership flags, but leaves the list for the caller. */
static void unmark_all(dirty_set *set) {
    bool *has = set->has.items;
    const uint32_t *numbers = set->list.items;
    for (uint32_t i = 0, count = set->list.count; i < count; i++) {
        has[numbers[i]] = false;
    }
}

static bool is_watching(const relics_tracker *tracker, const relics_type *type) {
    for (uint32_t i = 0; i < tracker->watches.count; i++) {
        if (tracker->watches.items[i] == type) {
            return true;
        }
    }
    return tracker->entity_fields && type->schema.has_entities;
}

void rl_trackers_mark(relics_world *world, const uint32_t *slots, uint32_t count) {
    for (uint32_t i = 0; i < world->trackers.count; i++) {
        relics_tracker *tracker = world->trackers.items[i];
        for (uint32_t at = 0; at < count && !tracker->everything; at++) {
            mark(tracker, &tracker->slots, slots[at]);
        }
    }
}

void rl_track_uncommitted(relics_world *world, uint32_t slot, bool everything) {
    for (uint32_t i = 0; i < world->trackers.count; i++) {
        relics_tracker *tracker = world->trackers.items[i];
        tracker->everything |= everything;
        mark(tracker, &tracker->slots, slot);
    }
}

void rl_track_ref(relics_world *world, const rl_component_ref *ref) {
    /* A store into a shared box changes every entity that shares it, and they are not listed. */
    bool shared = rl_type_is(ref->type, RELICS_SHARED) && ref->box->refs > 1;
    for (uint32_t i = 0; i < world->trackers.count; i++) {
        relics_tracker *tracker = world->trackers.items[i];
        if (is_watching(tracker, ref->type)) {
            tracker->everything |= shared;
            mark(tracker, &tracker->slots, relics_slot_of(ref->entity));
        }
    }
}

void rl_track_table(relics_world *world, const rl_table *table, const relics_type *type) {
    for (uint32_t i = 0; i < world->trackers.count; i++) {
        relics_tracker *tracker = world->trackers.items[i];
        if (is_watching(tracker, type)) {
            tracker->everything |= rl_type_is(type, RELICS_SHARED);
            mark(tracker, &tracker->tables, table->index);
        }
    }
}

void rl_track_everything(relics_world *world) {
    for (uint32_t i = 0; i < world->trackers.count; i++) {
        world->trackers.items[i]->everything = true;
    }
}

static bool watch(relics_tracker *tracker, const relics_type *type) {
    relics_type *own = tracker->world->registry->types.items[type->id];
    if (is_watching(tracker, own)) {
        return true;
    }
    bool ok = RL_PUSH(&tracker->world->heap, tracker->watches, own);
    own->registry->watch_version += own->schema.has_entities && !own->watchers;
    own->watchers += ok;
    return ok;
}

static relics_tracker *new_tracker(relics_world *world, relics_tracker initial) {
    bool ok = RL_RESERVE(&world->heap, world->trackers, 1);
    relics_tracker *tracker = ok ? rl_alloc(&world->heap, sizeof *tracker) : NULL;
    if (tracker) {
        *tracker = initial;
        RL_APPEND(world->trackers, tracker);
    }
    return tracker;
}

relics_tracker *rl_tracker_of_entity_fields(relics_world *world) {
    return new_tracker(world, (relics_tracker){.world = world, .entity_fields = true});
}

relics_status relics_tracker_create(relics_world *world, relics_query *query,
                                    const relics_type *const *watches, size_t count,
                                    relics_tracker **out) {
    RL_TRY(rl_world_ready(world));
    for (size_t i = 0; i < count; i++) {
        RL_TRY(rl_check_type(world, watches[i]));
    }
    if (query && query->world != world) {
        return relics_fail(world->registry, RELICS_ERR_BAD_ARGUMENT,
                           "the query is of another world");
    }
    relics_tracker *tracker =
        new_tracker(world, (relics_tracker){.world = world, .query = query, .everything = true});
    if (!tracker) {
        return rl_no_memory(world->registry);
    }
    bool ok = true;
    relics_world_retain(world);
    if (query) {
        relics_query_retain(query);
    }
    for (size_t i = 0; ok && i < count; i++) {
        ok = watch(tracker, watches[i]);
    }
    for (uint32_t i = 0; ok && query && i < query->plan->yield_count; i++) {
        ok = watch(tracker, rl_yield(query->plan, i)->type);
    }
    if (!ok) {
        relics_tracker_destroy(tracker);
        return rl_no_memory(world->registry);
    }
    *out = tracker;
    return RELICS_OK;
}

static void free_marks(rl_heap *heap, relics_tracker *tracker) {
    RL_VEC_FREE(heap, tracker->slots.has);
    RL_VEC_FREE(heap, tracker->slots.list);
    RL_VEC_FREE(heap, tracker->tables.has);
    RL_VEC_FREE(heap, tracker->tables.list);
}

void rl_tracker_set_owner(relics_tracker *tracker, void (*forget)(void *owner), void *owner) {
    tracker->forget = forget;
    tracker->owner = owner;
}

void rl_trackers_compact(relics_world *world) {
    for (uint32_t i = 0; i < world->trackers.count; i++) {
        relics_tracker *tracker = world->trackers.items[i];
        tracker->everything = true;
        free_marks(&world->heap, tracker);
        if (tracker->forget) {
            RL_VEC_FREE(&world->heap, tracker->polled);
            tracker->forget(tracker->owner);
        }
    }
}

void rl_tracker_free(relics_tracker *tracker) {
    relics_world *world = tracker->world;
    rl_heap *heap = &world->heap;
    for (uint32_t i = 0; i < tracker->watches.count; i++) {
        relics_type *type = tracker->watches.items[i];
        type->watchers--;
        type->registry->watch_version += type->schema.has_entities && !type->watchers;
    }
    RL_VEC_REMOVE(world->trackers, tracker);
    RL_VEC_FREE(heap, tracker->watches);
    free_marks(heap, tracker);
    RL_VEC_FREE(heap, tracker->polled);
    relics_query_release(tracker->query);
    rl_free(heap, tracker, sizeof *tracker);
}

void relics_tracker_destroy(relics_tracker *tracker) {
    if (tracker) {
        relics_world *world = tracker->world;
        rl_tracker_free(tracker);
        relics_world_release(world);
    }
}

/* Marks the entities of the marked tables. An entity that has left one was marked when it moved. */
static void mark_rows(relics_tracker *tracker) {
    const rl_store *store = &tracker->world->store;
    for (uint32_t i = 0; i < tracker->tables.list.count && !tracker->everything; i++) {
        const rl_table *table = store->tables.items[tracker->tables.list.items[i]];
        for (uint32_t row = 0; table && row < table->count; row++) {
            mark(tracker, &tracker->slots, relics_slot_of(table->entities[row]));
        }
    }
}

/* Marks the sources of edges to marked entities, for each `via` term: a source reads its target's
 * components, so it changes when the target does. */
static void mark_sources(relics_tracker *tracker) {
    const rl_graph *graph = &tracker->world->store.graph;
    const rl_plan *plan = tracker->query->plan;
    uint32_t count = tracker->slots.list.count;
    for (uint32_t term = 0; term < plan->term_count; term++) {
        const relics_type *via = plan->terms[term].via;
        for (uint32_t i = 0; via && i < count && !tracker->everything; i++) {
            for (uint32_t at = rl_edge_first(graph, tracker->slots.list.items[i], via, RELICS_IN);
                 at; at = graph->edges.items[at].next[RELICS_IN]) {
                mark(tracker, &tracker->slots, graph->edges.items[at].ends[RELICS_OUT]);
            }
        }
    }
}

bool rl_tracker_has_bulk_changes(const relics_tracker *tracker) {
    return tracker->everything || tracker->tables.list.count;
}

relics_changes rl_tracker_take(relics_tracker *tracker) {
    mark_rows(tracker);
    if (tracker->query) {
        mark_sources(tracker);
    }
    unmark_all(&tracker->slots);
    unmark_all(&tracker->tables);
    if (tracker->everything) { /* A compaction cannot free this while its reader may need it. */
        RL_VEC_FREE(&tracker->world->heap, tracker->polled);
    }
    rl_u32s taken = tracker->slots.list;
    tracker->slots.list = tracker->polled;
    tracker->slots.list.count = tracker->tables.list.count = 0;
    tracker->polled = taken;
    bool everything = tracker->everything;
    tracker->everything = false;
    return (relics_changes){everything, taken.items, everything ? 0 : taken.count};
}

bool rl_tracker_is_idle(relics_tracker *tracker) {
    if (tracker->world->stage.pending_deletes.count) {
        rl_referrers_track_pending(tracker->world);
    }
    return !tracker->slots.list.count && !rl_tracker_has_bulk_changes(tracker);
}

/* Addons poll before every look-up, and mostly there is nothing to report. */
relics_changes relics_tracker_poll(relics_tracker *tracker) {
    return rl_tracker_is_idle(tracker) ? (relics_changes){0} : rl_tracker_take(tracker);
}

void relics_tracker_reset(relics_tracker *tracker) {
    tracker->everything = true;
}
