/* The rules of adding and removing, shared by single, staged and bulk changes. */
#ifndef RL_WORLD_CHANGE_H
#define RL_WORLD_CHANGE_H

#include "src/world/world.h"

/* Checks that a type is one of the world's components or relationships. */
relics_status rl_check_type(const relics_world *world, const relics_type *type);

/* Checks the types, references and targets of values. */
relics_status rl_check_values(const relics_world *world, const relics_value *values, size_t count);

/* Fails because a field with no default was not given. */
relics_status rl_not_given(const relics_type *type, uint32_t field);

/* Checks that `value`, which may be NULL, gives every such field. */
relics_status rl_check_required(const relics_type *type, const relics_value *value);

/* Asks a relationship's validator about the edge that `payload` is the whole value of. The world
 * must be pinned. */
relics_status rl_validate_edge(relics_world *world, relics_entity source, relics_entity target,
                               const rl_box *payload);

/* Fails with RELICS_ERR_CYCLE if visible edges lead from `target` to `source`. */
relics_status rl_check_acyclic(relics_world *world, relics_entity source, const relics_type *type,
                               relics_entity target);

/* Releases the boxes that world->steps still hold, and empties it. */
void rl_set_steps_clear(relics_world *world);

/* Resolves a prefab, values over it, and the components that those need, into world->recipe: one
 * ingredient for each component or edge. `prefab` may be NULL. */
relics_status rl_spawn_list_build(relics_world *world, const rl_prefab *prefab,
                                  const relics_value *values, size_t count, bool with_needs);

/* Whether the prefab or the values give one field of an ingredient. */
bool rl_spawn_list_gives(const rl_spawn_entry *entry, const relics_value *values, size_t count,
                         uint32_t field);

/* Writes the values that override an ingredient into a place that holds its base. */
void rl_spawn_list_overlay(relics_world *world, const rl_spawn_entry *entry,
                           const relics_value *values, size_t count, const rl_component_ref *ref);

/* A reference to the box that one entity gets for an ingredient; NULL if there is no memory. */
rl_box *rl_spawn_list_box(relics_world *world, const rl_spawn_entry *entry,
                          const relics_value *values, size_t count);

/* Whether a value of this type needs a box while it is staged. */
static inline bool rl_needs_box(const relics_type *type) {
    return type->schema.column_count || rl_type_is(type, RELICS_SHARED);
}

/* Each of these returns false, having changed nothing, if the change must be staged after all. */
bool rl_direct_spawn(relics_world *world, uint32_t prefab, size_t entities,
                     const relics_value *values, size_t count, relics_entity *out);
bool rl_direct_add(relics_world *world, rl_entity_record *record, const relics_value *value);
bool rl_direct_remove(relics_world *world, rl_entity_record *record, const relics_type *type);
bool rl_direct_despawn(relics_world *world, relics_entity entity);

/* Whether the type lets a component be added or removed directly now. */
bool rl_direct_can_add(const relics_world *world, const relics_type *type);
bool rl_direct_can_remove(const relics_world *world, const relics_type *type);

/* Add such a component to all the rows of a table that lacks it, or remove it from all of one that
 * has it. The first call gets the memory, which lasts until the caller sweeps the tables. */
bool rl_direct_prepare_shift(relics_world *world, const rl_table *from, const relics_type *type,
                             bool adds);
void rl_direct_shift(relics_world *world, rl_table *from, const relics_value *value, bool adds);

/* Whether rl_direct_clear() may despawn a whole table. */
bool rl_direct_can_clear(const relics_world *world, const rl_table *table);
void rl_direct_clear(relics_world *world, rl_table *table);

static inline rl_staged_entity *rl_staged_of(const rl_stage *stage,
                                             const rl_entity_record *record) {
    return record->staged ? &stage->entities.items[record->staged - 1] : NULL;
}

/* The staged change to one of an entity's components, or NULL. */
rl_change *rl_change_find(const rl_stage *stage, const rl_entity_record *record,
                          const relics_type *type);

/* Makes room to stage `changes` changes to `entities` entities. The calls below need it. */
bool rl_stage_reserve(relics_world *world, size_t entities, size_t changes);

rl_staged_entity *rl_stage_entity(relics_world *world, uint32_t slot);

/* Stages the addition of a component that the entity lacks, taking over `box`. */
void rl_stage_add(relics_world *world, uint32_t slot, const relics_type *type, rl_box *box);

void rl_stage_remove(relics_world *world, uint32_t slot, const relics_type *type);

/* Takes back the staged change to a component; false if there is none. */
bool rl_stage_cancel(relics_world *world, uint32_t slot, const relics_type *type);

/* Stages a new edge, taking over `payload`. It needs rl_graph_reserve() too. */
void rl_stage_add_edge(relics_world *world, uint32_t source, const relics_type *type,
                       uint32_t target, rl_box *payload);

/* Stages the removal of a linked edge, or takes that back. */
void rl_stage_remove_edge(relics_world *world, uint32_t edge);

void rl_stage_restore_edge(relics_world *world, uint32_t edge);

/* Stages the removal of all of a source's edges of one relationship. */
void rl_stage_remove_edges(relics_world *world, uint32_t source, const relics_type *type);

/* Stages a despawn. It needs room in `doomed`. */
void rl_stage_despawn(relics_world *world, uint32_t slot);

/* Takes back every staged despawn. None may be of a staged spawn. */
void rl_stage_cancel_despawns(relics_world *world);

/* Takes back an entity's staged changes, leaving its record empty. */
void rl_stage_discard(relics_world *world, rl_staged_entity *staged);

/* Frees the scratch space that one large change left behind, or all of it. */
void rl_stage_trim(relics_world *world);

void rl_stage_free(relics_world *world);

/* The steps of a round that concern the dead. The first marks them and queues their notices; until
 * it is confirmed it can be undone, and must be if it fails for lack of memory. */
bool rl_despawns_begin(relics_world *world);

void rl_despawns_undo(relics_world *world);

void rl_despawns_confirm(relics_world *world);

void rl_despawns_end(relics_world *world);

/* Frees the slot of an entity that has left its table and has no edges. */
void rl_entity_release(relics_world *world, uint32_t slot);

/* How many words of a queue's `bytes` one value of a field takes. */
static inline uint32_t rl_field_words(const rl_field *field) {
    return (field->column_count * field->size + 7) / 8;
}

/* Queues a notice, taking over its references even if there is no memory, which gives false. */
bool rl_queue_event(relics_world *world, rl_queued_event queued);

/* Queues the removal of the value in `place`, if anyone observes that. */
bool rl_queue_removal(relics_world *world, const rl_component_ref *ref, uint64_t order,
                      bool despawning);

/* Drops the queued notices from the `count`-th on. */
void rl_events_truncate(relics_world *world, uint32_t count);

/* Queues a notice for each observer of a query that the dying entity matched. */
bool rl_queue_unmatched(relics_world *world, const rl_despawn *despawn);

/* Queues a notice for each entity that has started or stopped matching an observed query. */
bool rl_queue_match_changes(relics_world *world);

/* Makes the observers of queries take the present matches as known. */
void rl_observers_resync(relics_world *world);

/* The first failure of a commit, kept while the other observers run. */
typedef struct rl_failure {
    relics_status status;
    relics_string *message;
} rl_failure;

void rl_failure_keep(relics_world *world, rl_failure *failure, relics_status status);

relics_status rl_failure_raise(relics_world *world, rl_failure *failure);

/* Names the system or observer in the error's text, and offers that to the error handler. It
 * returns RELICS_OK if the handler took it. */
relics_status rl_report_failure(relics_world *world, relics_status status, const char *what,
                                const relics_string *name);

/* Tells the observers of everything in the queue. */
void rl_events_deliver(relics_world *world, rl_failure *failure);

/* Frees the observers that were removed during a delivery. */
void rl_observers_sweep(relics_world *world);

void rl_observers_free(relics_world *world);

/* How changes reach trackers. Marking never fails: a tracker that cannot remember a change
 * reports everything instead. */

void rl_trackers_mark(relics_world *world, uint32_t slot);

/* An entity has come, gone, moved between tables, or gained or lost an edge at either end. */
static inline void rl_track_entity(relics_world *world, uint32_t slot) {
    if (world->trackers.count) {
        rl_trackers_mark(world, slot);
    }
}

void rl_track_ref(relics_world *world, const rl_component_ref *ref);
void rl_track_table(relics_world *world, const rl_table *table, const relics_type *type);
void rl_track_everything(relics_world *world);

/* A tracker of structure alone, for an observer of `query`. */
relics_status rl_tracker_of_matches(relics_query *query, relics_tracker **out);

#endif
