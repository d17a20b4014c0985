/* The rules and steps of structural changes. Only the core includes this header.
 *
 * A call (set.c, spawn.c, remove.c) checks its arguments, and tries the fast path that goes
 * straight to the tables (direct.c). Otherwise it reserves memory, records the change on the stage
 * (stage.c), and flushes. The commit (commit.c) moves the rows, runs the despawns (despawn.c), and
 * delivers the events (event_queue.c). At each step all memory is reserved first, so that nothing
 * fails half-way. Where a function here allocates and returns a bool, false means out of
 * memory, with no error set. */
#ifndef RL_WORLD_CHANGE_H
#define RL_WORLD_CHANGE_H

#include "src/world/disable.h"
#include "src/world/journal.h"

/* Checks (check.c, acyclic.c). */

/* Whether a type is a component of the world's registry, which needs no further check. */
static inline bool rl_is_component(const relics_world *world, const relics_type *type) {
    return type && type->registry == world->registry && type->role == RELICS_COMPONENT;
}

/* Checks that a type is a component or relationship of the world's registry. */
relics_status rl_check_type(const relics_world *world, const relics_type *type);

/* The slow path of rl_check_values(), which also sets the error. */
relics_status rl_check_values_slow(const relics_world *world, const relics_value *values,
                                   size_t count);

/* Checks the number of values, their types, and that exactly the edges have targets, all alive. */
static RL_INLINE relics_status rl_check_values(const relics_world *world,
                                               const relics_value *values, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (RL_UNLIKELY(count > RELICS_MAX_VALUES || values[i].target ||
                        !rl_is_component(world, values[i].type))) {
            return rl_check_values_slow(world, values, count);
        }
    }
    return RELICS_OK;
}

/* Fails with RELICS_ERR_BAD_VALUE, because a required field was not given. */
relics_status rl_not_given(const relics_type *type, uint32_t field);

/* Checks that `value`, which may be NULL, gives every required field of the type. */
relics_status rl_check_required(const relics_type *type, const relics_value *value);

/* Checks that a value is an event of the world's registry, and gives its required fields. */
static inline relics_status rl_check_event(const relics_world *world, const relics_value *event) {
    const relics_type *type = event->type;
    if (!type || type->registry != world->registry || type->role != RELICS_EVENT) {
        return relics_fail(world->registry, RELICS_ERR_BAD_ARGUMENT,
                           "only an event can be emitted");
    }
    return type->schema.has_required ? rl_check_required(type, event) : RELICS_OK;
}

/* Calls a relationship's validator on a proposed edge, whose whole value is `payload`. The world
 * must be locked. */
relics_status rl_validate_edge(relics_world *world, relics_entity source, relics_entity target,
                               const rl_box *payload);

/* Fails with RELICS_ERR_CYCLE if visible edges of the type lead from `target` to `source`. */
relics_status rl_check_acyclic(relics_world *world, relics_entity source, const relics_type *type,
                               relics_entity target);

/* Finding the table of a signature that is in any order. A table's hash is a sum, so the signature
 * needs sorting only if the table is new (stage.c). */

/* Returns the table that most likely has a signature with this hash, prefab and length, or NULL.
 * The caller checks that it has each entry. A loop tends to want one table many times. */
static RL_INLINE rl_table *rl_table_guess(relics_world *world, uint64_t hash, uint32_t prefab,
                                          uint32_t length) {
    const rl_store *store = &world->store;
    rl_table *table =
        world->last_table < store->tables.count ? store->tables.items[world->last_table] : NULL;
    if (RL_UNLIKELY(!table || table->hash != hash)) {
        table = rl_map_get_pointer(&store->signatures, hash);
        world->last_table = table ? table->index : 0;
    }
    return table && table->prefab == prefab && table->signature_length == length ? table : NULL;
}

/* As rl_table_neighbour(), for a table that has rows, but remembers the answer. */
static RL_INLINE rl_table *rl_table_after_move(relics_world *world, const rl_table *from,
                                               const relics_type *type, bool added) {
    const rl_store *store = &world->store;
    rl_known_move *move = &world->moves[(from->index + 3 * type->id) % RL_COUNT(world->moves)];
    if (move->from == from->activation && move->type_id == type->id &&
        move->schema_version == world->registry->schema_version &&
        move->table < store->tables.count && store->tables.items[move->table] &&
        store->tables.items[move->table]->activation == move->to) {
        return store->tables.items[move->table];
    }
    rl_table *to = rl_table_neighbour(store, from, type, added);
    if (to && to->activation) {
        *move = (rl_known_move){from->activation, to->activation, type->id, to->index,
                                world->registry->schema_version};
    }
    return to;
}

/* Appends an entry to the stage's scratch `signature`. */
static inline bool rl_signature_push(relics_world *world, const relics_type *type,
                                     relics_entity target) {
    return RL_PUSH(&world->heap, world->stage.signature,
                   (rl_signature_entry){type, target, type->id, 0});
}

/* As rl_table_get(), for the distinct entries in the stage's scratch `signature`. */
rl_table *rl_table_for_signature(relics_world *world, uint32_t prefab);

/* Setting (set.c). */

/* One value to set on one entity. */
typedef struct rl_set_step {
    relics_entity entity;      /* The entity to change. */
    const relics_type *type;   /* The component or relationship. */
    const relics_value *value; /* The caller's value; NULL for a component that another needs. */
    rl_box *box;               /* An owned box, made early in case the step needs one, or NULL. */
    bool adds;                 /* Whether the entity lacks the component or edge. */
} rl_set_step;

/* Where an entity's reference to the box of a shared component is: on the stage, or in its row. */
rl_box **rl_shared_holder(relics_world *world, uint32_t slot, const relics_type *type);

/* Spawning (spawn.c, spawn_list.h). */

/* One component or edge of an entity that is about to be spawned, or of a prefab being defined. */
typedef struct rl_spawn_entry {
    const relics_type *type;     /* The component or relationship. */
    relics_entity target;        /* The edge's target, or zero for a component. */
    const rl_prefab_value *base; /* The prefab's value to start from, or NULL for the defaults. */
    /* The first and the last of the caller's values that override it; NULL if none does. */
    const relics_value *first, *last;
    const rl_column *columns; /* In a direct spawn, its first column in the entity's table. */
} rl_spawn_entry;

/* Changes that skip the stage (direct.c). The functions that change entities and return a bool
 * return false, with no entity changed, if the change must be staged after all. */

/* Copies `row` of some columns into the `count` - 1 rows after it, and retains their references. */
void rl_row_replicate(relics_world *world, const rl_column *columns, uint32_t column_count,
                      uint32_t row, size_t count);

/* Adds distinct components that the entity lacks, in a flushed world. It may queue events, so the
 * caller flushes. */
bool rl_direct_add(relics_world *world, relics_entity entity, rl_entity_record *record,
                   const relics_value *values, size_t count);

/* As rl_direct_add(), but removes one component. It also returns true if the entity lacks it. */
bool rl_direct_remove(relics_world *world, relics_entity entity, rl_entity_record *record,
                      const relics_type *type);

/* Despawns an entity that has no edges. */
bool rl_direct_despawn(relics_world *world, relics_entity entity);

/* Whether a component of this type may be added to whole tables now. */
bool rl_direct_can_add(const relics_world *world, const relics_type *type);

/* Whether a component of this type may be removed from whole tables now. */
bool rl_direct_can_remove(const relics_world *world, const relics_type *type);

/* Finds or creates the table that rl_direct_move_all() will fill, and reserves its rows. If it is
 * empty, the next rl_tables_sweep() may free it. */
bool rl_direct_reserve_move_all(relics_world *world, const rl_table *from, const relics_type *type,
                                bool adds);

/* Adds a component to all the rows of a table that lacks it, or removes it from all the rows of a
 * table that has it. The caller checks rl_direct_can_add() or rl_direct_can_remove() before, and
 * sweeps the tables after. */
void rl_direct_move_all(relics_world *world, rl_table *from, const relics_value *value, bool adds);

/* Whether all of a table's entities may be despawned without the stage now. */
bool rl_direct_can_clear(relics_world *world, const rl_table *table);

/* Despawns all the entities of a table for which rl_direct_can_clear() holds. */
void rl_direct_clear(relics_world *world, rl_table *table);

/* Recording changes on the stage (stage.c). Recording cannot fail, given rl_stage_reserve() and
 * rl_journal_reserve(). A change takes one entry of the journal, and the removal of an edge two. */

/* Whether a value of this type needs a box while it is staged. */
static inline bool rl_needs_box(const relics_type *type) {
    return type->schema.column_count || rl_type_is(type, RELICS_SHARED);
}

/* An entity's staged changes, or NULL if it has none. */
static inline rl_staged_entity *rl_staged_of(const rl_stage *stage,
                                             const rl_entity_record *record) {
    return record->staged ? &stage->entities.items[record->staged - 1] : NULL;
}

/* The staged change to one of an entity's components, or NULL. */
static inline rl_change *rl_change_find(const rl_stage *stage, const rl_entity_record *record,
                                        const relics_type *type) {
    const rl_staged_entity *staged = rl_staged_of(stage, record);
    for (uint32_t at = staged ? staged->components : 0; at;) {
        rl_change *change = &stage->changes.items[at - 1];
        if (change->type == type) {
            return change;
        }
        at = change->next;
    }
    return NULL;
}

/* Makes room to stage a total of `changes` changes to `entities` entities. */
static inline bool rl_stage_reserve(relics_world *world, size_t entities, size_t changes) {
    return RL_RESERVE(&world->heap, world->stage.entities, entities) &&
           RL_RESERVE(&world->heap, world->stage.changes, changes);
}

/* Advances the clock, and notes that a commit is due, and that loops over the entity's table must
 * check for staged changes. */
static inline void rl_stage_mark(relics_world *world, const rl_entity_record *record) {
    rl_table *table = rl_table_of(&world->store, record);
    if (table) {
        table->staged_round = world->stage.round;
    }
    world->stage.waiting = true;
    world->clock++;
}

/* Puts an entity on the stage if it is not there yet, and advances the clock. */
static RL_INLINE rl_staged_entity *rl_stage_entity(relics_world *world, uint32_t slot) {
    rl_stage *stage = &world->stage;
    rl_entity_record *record = &world->store.records.items[slot];
    rl_stage_mark(world, record);
    rl_staged_entity *staged = rl_staged_of(stage, record);
    if (!staged) {
        staged = &stage->entities.items[stage->entities.count++];
        *staged = (rl_staged_entity){.slot = slot, .first_order = world->clock};
        record->staged = stage->entities.count;
    }
    staged->last_order = world->clock;
    return staged;
}

/* Appends a change to an entity's lists. */
static RL_INLINE void rl_stage_change(relics_world *world, uint32_t slot, rl_change change) {
    if (world->journal.on) {
        const rl_staged_entity *known =
            rl_staged_of(&world->stage, &world->store.records.items[slot]);
        rl_journal_add(world, RL_UNDO_CHANGE, slot)->old = known ? known->last_order : 0;
    }
    rl_staged_entity *staged = rl_stage_entity(world, slot);
    uint32_t *head = change.edge ? &staged->edges : &staged->components;
    change.order = staged->last_order;
    change.next = *head;
    RL_APPEND(world->stage.changes, change);
    *head = world->stage.changes.count;
}

/* Stages the addition of a component that is not in the entity's table, taking over `box`. */
static RL_INLINE void rl_stage_add(relics_world *world, uint32_t slot, const relics_type *type,
                                   rl_box *box) {
    rl_stage_change(world, slot, (rl_change){.type = type, .box = box, .adds = true});
}

/* Stages the removal of a component that is in the entity's table. */
static RL_INLINE void rl_stage_remove(relics_world *world, uint32_t slot, const relics_type *type) {
    rl_stage_change(world, slot, (rl_change){.type = type});
}

/* Cancels the staged addition or removal of a component, and returns whether there was one. */
bool rl_stage_cancel(relics_world *world, uint32_t slot, const relics_type *type);

/* Stages a new edge between two slots, taking over `payload`. It needs rl_graph_reserve() too. */
void rl_stage_add_edge(relics_world *world, uint32_t source, const relics_type *type,
                       uint32_t target, rl_box *payload);

/* Stages the removal of a linked edge. An edge that was never committed is unlinked at once. */
void rl_stage_remove_edge(relics_world *world, uint32_t edge);

/* Stages the removal of all of a source's edges of one relationship. */
void rl_stage_remove_edges(relics_world *world, uint32_t source, const relics_type *type);

/* Cancels the staged removal of an edge, and makes it the last edge at both of its ends. */
void rl_stage_restore_edge(relics_world *world, uint32_t edge);

/* Marks an entity as pending delete, and hides its edges. It needs rl_despawn_reserve(), and an
 * entry of the journal for the entity and for each edge. */
void rl_stage_despawn(relics_world *world, uint32_t slot);

/* Cancels every staged despawn. None may be the despawn of a staged spawn. */
void rl_stage_cancel_despawns(relics_world *world);

/* Cancels all of an entity's staged changes. The entity stays on the stage, with empty lists. */
void rl_stage_discard(relics_world *world, rl_staged_entity *staged);

/* Frees the scratch arrays that one large change has left behind. Nothing may be staged. */
void rl_stage_trim(relics_world *world);

/* Discards all staged changes and queued events, and frees their arrays. */
void rl_stage_free(relics_world *world);

/* Despawning in one round of a commit (despawn.c). The functions are in the order of their use. */

/* One level of the depth-first search for the entities that a despawn cascades to. */
typedef struct rl_cascade_frame {
    uint32_t slot;      /* The entity whose incoming edges are being followed. */
    uint32_t adjacency; /* Its next adjacency to look at, or zero. */
    uint32_t edge;      /* The next incoming edge of the current adjacency, or zero. */
} rl_cascade_frame;

/* Marks the pending deletes, and all that they cascade to, as dying, and queues their events. It
 * must be followed by rl_despawns_undo() or, if it succeeded, by rl_despawns_confirm(). */
bool rl_despawns_begin(relics_world *world);

/* Undoes the marks of rl_despawns_begin(). The caller drops the queued events. */
void rl_despawns_undo(relics_world *world);

/* Makes the despawns final. Dying entities stop counting as live, but keep their rows. */
void rl_despawns_confirm(relics_world *world);

/* Frees the rows, edges and slots of the dying entities, once the observers have run. */
void rl_despawns_end(relics_world *world);

/* Calls the bindings' `died` hook if the entity in a slot has a handle. */
static inline void rl_entity_drop_handle(relics_world *world, uint32_t slot) {
    if ((world->store.records.items[slot].state & RL_RECORD_HAS_HANDLE) && world->binding.died) {
        world->binding.died(world->binding.context, &slot, 1);
    }
}

/* Frees the slot of an entity that has left its table and has no edges, and calls the
 * bindings' `died` hook if the entity has a handle. */
void rl_entity_release(relics_world *world, uint32_t slot);

/* As rl_entity_release(), for each of a batch of slots in turn. */
void rl_batch_release(relics_world *world, const uint32_t *slots, uint32_t count);

/* Entity fields that turn nil (referrers.c, write.c). */

/* The slow path of rl_has_referrers(). */
void rl_referrers_refresh(relics_world *world);

/* Whether a despawn may turn a watched entity field nil. */
static inline bool rl_has_referrers(relics_world *world) {
    if (RL_UNLIKELY(world->referrers.watch_version != world->registry->watch_version)) {
        rl_referrers_refresh(world);
    }
    return world->referrers.needed;
}

/* Reports a change in each watched entity field that names a dying entity. */
bool rl_referrers_report_dying(relics_world *world);

/* Marks in the trackers the entities whose fields name a pending delete. Such a field reads nil at
 * once, so whatever polls a tracker must not wait for the commit. */
void rl_referrers_track_pending(relics_world *world);

/* Takes back rl_referrers_track_pending() for the newest pending delete, which is about to be
 * cancelled: the fields that name it will read as before. */
void rl_referrers_untrack_last(relics_world *world);

/* Empties the list of the referrers of an entity that is being freed. */
void rl_referrers_forget(relics_world *world, uint32_t slot);

/* Frees the reverse index and the search's memory. */
void rl_referrers_free(relics_world *world);

/* Reports to the stamps, observers and trackers that an entity field names a dying entity. */
bool rl_touch_dying_target(relics_world *world, const rl_component_ref *ref, const rl_field *field);

/* Failures of callbacks (failure.c). */

/* The first of several failures, kept while later callbacks run. All zeros means no failure. */
typedef struct rl_failure {
    relics_status status;   /* The failure's status. */
    relics_string *message; /* An owned copy of its text, or NULL. */
} rl_failure;

/* Keeps `status`, with the registry's error text, if it is the first failure. */
void rl_failure_keep(relics_world *world, rl_failure *failure, relics_status status);

/* Makes a kept failure the registry's error again, releases its message, and returns its status. */
relics_status rl_failure_raise(relics_world *world, rl_failure *failure);

/* Adds "(in `what` '`name`')" to the error's text, and passes it to the world's error handler. It
 * returns the handler's status, or `status` if there is no handler. */
relics_status rl_report_failure(relics_world *world, relics_status status, const char *what,
                                const relics_string *name);

/* Queueing and delivering events (event_queue.c). */

/* How many of a queue's `words` one value of a field takes. */
static inline uint32_t rl_field_words(const rl_field *field) {
    return (field->column_count * field->size + 7) / 8;
}

/* Appends an event to a queue that has room, and returns it for the caller to fill in. */
static inline rl_queued_event *rl_event_append(relics_world *world, relics_notice_kind kind,
                                               uint64_t order) {
    static const rl_queued_event blank; /* Compilers copy this faster than they clear a struct. */
    rl_event_queue *queue = &world->observers.queue;
    rl_queued_event *queued = &queue->events.items[queue->events.count];
    *queued = blank;
    queued->order = order;
    queued->sequence = queue->events.count++;
    queued->kind = kind;
    world->stage.waiting = true;
    return queued;
}

/* Queues an event. It takes over the event's references even if it fails. */
bool rl_queue_event(relics_world *world, rl_queued_event queued);

/* Queues the event of an added component or edge, if its type's additions are observed. */
static inline bool rl_queue_addition(relics_world *world, const relics_type *type,
                                     relics_entity entity, relics_entity target, uint64_t order) {
    if (!rl_observed(&world->observers, type, RELICS_ON_ADD)) {
        return true;
    }
    if (!RL_RESERVE(&world->heap, world->observers.queue.events, 1)) {
        return false;
    }
    rl_queued_event *queued = rl_event_append(world, RELICS_ON_ADD, order);
    queued->type = type;
    queued->entity = entity;
    queued->target = target;
    return true;
}

/* Queues a removal event with a copy of the value at `ref`, if its type's removals are observed. */
bool rl_queue_removal(relics_world *world, const rl_component_ref *ref, uint64_t order,
                      bool despawning);

/* Drops all queued events but the first `count`. */
void rl_events_truncate(relics_world *world, uint32_t count);

/* Drops all events, also those of a delivery that an exception has ended. */
void rl_events_free(relics_world *world);

/* What one commit has done so far. See RELICS_MAX_COMMIT_WORK for how its work is counted. */
typedef struct rl_commit_progress {
    rl_failure failure; /* The first failure. */
    uint32_t round;     /* The number of the current round, from zero. */
    uint32_t entities;  /* How many entities were alive in the first round. */
    uint64_t work;      /* The observers' work. */
    uint64_t failures;  /* How many of their calls have failed. */
    uint64_t peak; /* The work of the first round, or of the busiest early call if that is more. */
} rl_commit_progress;

/* Whether a commit's observers have done more work than they may. */
static inline bool rl_commit_is_overworked(const rl_commit_progress *commit) {
    return commit->work > RELICS_MAX_COMMIT_WORK + 8 * (commit->entities + commit->peak);
}

/* Lets an observer that has handled an emitted event take the next one in the same call, if that is
 * of the same type and has no other observer. Returns its value, which the call's notice then has
 * too; or NULL. */
const void *rl_events_advance(relics_world *world);

/* Calls the observers of every queued event, under a lock, and keeps the first failure. It drops
 * the remaining events once the commit is overworked. */
void rl_events_deliver(relics_world *world, rl_commit_progress *commit);

/* Observers (observers.c). */

/* Loops over the links of an rl_observer_list. */
#define RL_EACH_OBSERVER(link, list)                                                               \
    for (const rl_observer_link *link = (list)->first; (link); (link) = (link)->next)

/* Notes a list that a new observer will join once it is complete. `type` may be NULL. */
bool rl_observer_enlist(relics_observer *observer, const relics_type *type, rl_listing listing);

/* Frees the observers that have been removed, unless a delivery is in progress. */
void rl_observers_sweep(relics_world *world);

/* Frees all of the world's observers. */
void rl_observers_free(relics_world *world);

/* The observers of queries (matches.c). */

/* Sets up a new observer of a query, and retains the query. Even a failure needs rl_matches_end().
 */
relics_status rl_matches_begin(relics_observer *observer);

/* Releases what rl_matches_begin() took. */
void rl_matches_end(relics_observer *observer);

/* Queues a removal event for each observer of a query that a dying entity matched. */
bool rl_queue_unmatched(relics_world *world, const rl_despawn *despawn);

/* Queues an event for each entity that has started or stopped matching an observed query. The round
 * has been applied, and is still on the stage. */
bool rl_queue_match_changes(relics_world *world);

/* Resets the `members` of each observer of a query to the present matches, without any event. */
void rl_observers_resync(relics_world *world);

/* Makes the next commit report every match of an observed query as new. */
void rl_matches_forget(relics_world *world);

/* Marking trackers (tracker.c). Marking never fails: a tracker with no memory to remember a change
 * reports that everything has changed. */

/* As rl_track_entity(), for each of `count` slots. */
void rl_trackers_mark(relics_world *world, const uint32_t *slots, uint32_t count);

/* Marks an entity in every tracker, because it has been spawned or despawned, has moved between
 * tables, or has gained or lost an edge at either end. */
static inline void rl_track_entity(relics_world *world, uint32_t slot) {
    if (world->trackers.count) {
        rl_trackers_mark(world, &slot, 1);
    }
}

/* Marks an entity, or `everything`, for a change that is staged or rolled back. */
void rl_track_uncommitted(relics_world *world, uint32_t slot, bool everything);

/* Marks the entity of `ref` in the trackers that watch its type. */
void rl_track_ref(relics_world *world, const rl_component_ref *ref);

/* Marks all the rows of a table in the trackers that watch `type`. */
void rl_track_table(relics_world *world, const rl_table *table, const relics_type *type);

/* Makes every tracker report, at its next poll, that everything has changed. */
void rl_track_everything(relics_world *world);

/* Creates a tracker of the stores into all watched types that have entity fields, with nothing
 * marked yet. It does not retain the world. Returns NULL if there is no memory. */
relics_tracker *rl_tracker_of_entity_fields(relics_world *world);

/* Has rl_trackers_compact() call `forget`, which frees what the owner will rebuild at its next
 * poll. The owner must keep no poll's result while the world is idle. */
void rl_tracker_set_owner(relics_tracker *tracker, void (*forget)(void *owner), void *owner);

/* As rl_track_everything(), and frees the marks that the trackers had. */
void rl_trackers_compact(relics_world *world);

/* Frees a tracker, without releasing its world. */
void rl_tracker_free(relics_tracker *tracker);

/* Whether the next poll would report a whole table, or everything. */
bool rl_tracker_has_bulk_changes(const relics_tracker *tracker);

/* Whether the next poll would report nothing. */
bool rl_tracker_is_idle(relics_tracker *tracker);

/* As relics_tracker_poll(), but without rl_referrers_track_pending(). */
relics_changes rl_tracker_take(relics_tracker *tracker);

/* Steps of creating and freeing a world (random.c, prefab.c). */

/* Seeds the generator of a new world, whose state is still zero. */
void rl_random_seed(relics_world *world, uint64_t value);

/* Frees the prefabs' names and ids. Closing the world has already freed their values. */
void rl_prefabs_free(relics_world *world);

#endif
