/* Spawning. Start at spawn(). It builds the spawn list (spawn_list.h), and checks it unless it is
 * plain. Outside a scope it then appends rows to the table at once, on the terms of direct.c.
 * Otherwise it reserves all of its memory, stages the entities, and runs the validators of their
 * edges. The steps are inlined, so that a spawn of one entity from a plain list is compiled without
 * the loops and tests that it cannot need.
 *
 * A prefab with children or refs goes to tree.c, and comes back through group.c for these steps.
 *
 * A staged entity has its id at once, and can be read and changed, but has no row until the commit.
 * A spawn that fails after that point is undone by despawning it, which gives no event. */
#include "src/world/spawn_list.h"

/* One spawn. */
typedef struct spawn_call {
    rl_spawn_list list;
    uint32_t prefab;    /* The prefab's id, or zero. */
    size_t entities;    /* How many to spawn. */
    relics_entity *out; /* Receives the ids; may be NULL. */
} spawn_call;

relics_status rl_spawn_check(relics_world *world, rl_spawn_list list, bool *validates) {
    RL_EACH_ENTRY(entry, list) {
        const rl_schema *schema = &entry->type->schema;
        for (uint32_t i = 0; schema->has_required && i < schema->field_count; i++) {
            if (schema->fields[i].info.required && !rl_spawn_entry_gives(entry, i)) {
                return rl_not_given(entry->type, i);
            }
        }
        if (entry->target && !rl_is_ref(entry->target) && !relics_alive(world, entry->target)) {
            return rl_dead(world, entry->target);
        }
        if (schema->validate) {
            RL_TRY(rl_journal_forbid_callback(world));
            *validates = true;
        }
    }
    return RELICS_OK;
}

static RL_INLINE bool reserve_edges(relics_world *world, spawn_call call) {
    if (call.list.is_plain) {
        return true;
    }
    size_t edges = 0;
    RL_EACH_ENTRY(entry, call.list) {
        edges += entry->target != 0;
    }
    return rl_graph_reserve(&world->heap, &world->store.graph, call.entities * edges,
                            rl_slots_after(&world->store, call.entities));
}

static RL_INLINE bool is_edge(rl_spawn_list list, const rl_spawn_entry *entry) {
    return !list.is_plain && entry->target;
}

/* Whether an entry can go without the stage. An edge must be only a link in the graph, with no
 * column, payload or validator, and a shared component must have the prefab's box. */
static RL_INLINE bool can_skip_stage(const relics_world *world, rl_spawn_list list,
                                     const rl_spawn_entry *entry) {
    const relics_type *type = entry->type;
    if (is_edge(list, entry)
            ? !rl_type_is(type, RELICS_SPARSE) || type->schema.column_count || type->schema.validate
            : rl_type_is(type, RELICS_SHARED) && (!entry->base || entry->first)) {
        return false;
    }
    return !rl_is_queried(&world->observers, type) &&
           (list.is_plain || rl_is_ref(entry->target) ||
            !rl_spawn_inherits_disabling(&world->store, type, entry->target));
}

/* Notes where a table has each component of the list; false if it lacks one. */
static RL_INLINE bool find_columns(rl_spawn_list list, const rl_table *table) {
    RL_EACH_ENTRY(entry, list) {
        if (!is_edge(list, entry)) {
            const rl_signature_entry *found = rl_signature_find(table, entry->type, 0);
            if (!found) {
                return false;
            }
            entry->columns = table->columns + found->column;
        }
    }
    return true;
}

static RL_NOINLINE rl_table *create_table(relics_world *world, uint32_t prefab,
                                          rl_spawn_entry *entries, rl_spawn_entry *end) {
    rl_spawn_list list = {entries, end, false};
    world->stage.signature.count = 0;
    RL_EACH_ENTRY(entry, list) {
        if (!entry->target && !rl_signature_push(world, entry->type, 0)) {
            return NULL;
        }
    }
    rl_table *table = rl_table_for_signature(world, prefab);
    return table && find_columns(list, table) ? table : NULL;
}

/* Returns the table of a direct spawn, or NULL if the spawn must be staged. */
static RL_INLINE rl_table *table_for(relics_world *world, spawn_call call) {
    uint64_t hash = call.prefab;
    uint32_t length = 0;
    RL_EACH_ENTRY(entry, call.list) {
        if (RL_UNLIKELY(!can_skip_stage(world, call.list, entry))) {
            return NULL;
        }
        if (!is_edge(call.list, entry)) {
            hash += rl_entry_hash(entry->type->id, 0);
            length++;
        }
    }
    rl_table *table = rl_table_guess(world, hash, call.prefab, length);
    return RL_LIKELY(table && find_columns(call.list, table))
               ? table
               : create_table(world, call.prefab, call.list.entries, call.list.end);
}

static RL_INLINE void init_component(relics_world *world, rl_spawn_list list,
                                     const rl_spawn_entry *entry, uint32_t row) {
    const relics_type *type = entry->type;
    if (RL_UNLIKELY(rl_type_is(type, RELICS_SHARED))) {
        *(rl_box **)rl_cell_at(entry->columns, row) = rl_box_retain(entry->base->box);
        return;
    }
    rl_row_init(world, type, entry->columns, row, entry->first,
                entry->base ? entry->base->box->data : type->schema.defaults, world->clock);
    if (!list.is_plain && entry->last != entry->first) {
        rl_spawn_entry_overlay(
            world, entry, &(rl_component_ref){.type = type, .columns = entry->columns, .row = row});
    }
}

/* How many events the components and edges of one new entity give. */
static RL_INLINE size_t count_events(const relics_world *world, rl_spawn_list list) {
    size_t events = 0;
    if (world->observers.count) {
        RL_EACH_ENTRY(entry, list) {
            events += rl_observed(&world->observers, entry->type, RELICS_ON_ADD);
        }
    }
    return events;
}

/* Takes a slot and a row, whose cells are left to the caller, and links the entity's edges. */
static RL_INLINE relics_entity append_entity(relics_world *world, rl_spawn_list list,
                                             rl_table *table, const relics_entity *ids) {
    rl_store *store = &world->store;
    relics_entity entity = rl_slot_take(store);
    rl_row_append(store, table, entity);
    RL_EACH_ENTRY(entry, list) {
        if (is_edge(list, entry)) {
            uint32_t target = relics_slot_of(rl_spawn_target(entry->target, ids));
            rl_edge_link(&store->graph, relics_slot_of(entity), entry->type, target, NULL, 0);
            rl_track_entity(world, target);
        }
    }
    rl_track_entity(world, relics_slot_of(entity));
    return entity;
}

static RL_INLINE void init_row(relics_world *world, rl_spawn_list list, uint32_t row) {
    RL_EACH_ENTRY(entry, list) {
        if (!is_edge(list, entry)) {
            init_component(world, list, entry, row);
        }
    }
}

rl_table *rl_spawn_quiet_table(relics_world *world, rl_spawn_list list, uint32_t prefab) {
    return rl_prefab_has_audience(&world->observers, prefab) || count_events(world, list)
               ? NULL
               : table_for(world, (spawn_call){.list = list, .prefab = prefab});
}

void rl_spawn_append(relics_world *world, rl_spawn_list list, rl_table *table,
                     const relics_entity *ids) {
    append_entity(world, list, table, ids);
    world->store.live++;
    init_row(world, list, table->count - 1);
}

/* Returns false, with no entity made, if the spawn must be staged. */
static RL_INLINE bool spawn_direct(relics_world *world, spawn_call call) {
    rl_store *store = &world->store;
    rl_table *table =
        rl_may_skip_stage(world) && !rl_prefab_has_audience(&world->observers, call.prefab)
            ? table_for(world, call)
            : NULL;
    if (!table || !reserve_edges(world, call) ||
        (RL_UNLIKELY(table->capacity - table->count < call.entities) &&
         !rl_table_reserve(store, table, call.entities))) {
        return false;
    }
    size_t events = call.entities * count_events(world, call.list);
    if (RL_UNLIKELY(events) && !RL_RESERVE(&world->heap, world->observers.queue.events, events)) {
        return false;
    }
    uint32_t first = table->count;
    for (size_t i = 0; i < call.entities; i++) {
        relics_entity entity = append_entity(world, call.list, table, NULL);
        if (call.out) {
            call.out[i] = entity;
        }
    }
    store->live += (uint32_t)call.entities;
    world->clock++;
    world->structure++;
    /* Only the first row is built; the others are copies of it. */
    init_row(world, call.list, first);
    if (call.entities > 1) {
        rl_row_replicate(world, table->columns, table->column_count, first, call.entities);
    }
    for (size_t i = 0; RL_UNLIKELY(events) && i < call.entities; i++) {
        RL_EACH_ENTRY(entry, call.list) {
            rl_queue_addition(world, entry->type, table->entities[first + i], entry->target,
                              world->clock);
        }
    }
    return true;
}

/* Releases the boxes of the drafted changes before index `end`, and returns false. */
static bool drop_drafts(relics_world *world, size_t end) {
    while (end > world->stage.changes.count) {
        rl_box_release(world, world->stage.changes.items[--end].box);
    }
    return false;
}

/* Reserves the stage and the graph, and drafts every entity's changes, with their boxes, in the
 * spare room of the stage's `changes`. A draft's `edge` is the slot of its target. */
static RL_INLINE bool draft_changes(relics_world *world, spawn_call call, uint32_t width) {
    if ((uint64_t)call.entities * width > UINT32_MAX || !rl_journal_reserve(world, call.entities) ||
        !rl_stage_reserve(world, call.entities, call.entities * width) ||
        !reserve_edges(world, call)) {
        return false;
    }
    size_t end = world->stage.changes.count;
    for (size_t e = 0; e < call.entities; e++) {
        RL_EACH_ENTRY(entry, call.list) {
            rl_change *change = &world->stage.changes.items[end];
            change->type = entry->type;
            change->edge = relics_slot_of(entry->target);
            change->box = NULL;
            if (rl_needs_box(entry->type) && !(change->box = rl_spawn_entry_box(world, entry))) {
                return drop_drafts(world, end);
            }
            end++;
        }
    }
    return true;
}

/* Stages one entity with the next `width` drafted changes. One entry of the journal covers it. */
static RL_INLINE relics_entity stage_spawn(relics_world *world, spawn_call call, uint32_t width) {
    rl_stage *stage = &world->stage;
    bool is_new = !world->store.free_slot;
    relics_entity entity = rl_slot_take(&world->store);
    uint32_t slot = relics_slot_of(entity);
    if (world->journal.on) {
        rl_journal_add(world, RL_UNDO_SPAWN, slot)->flag = is_new;
    }
    uint64_t first_order = world->clock + 1, order = first_order;
    uint32_t components = 0, edges = 0, at = stage->changes.count;
    rl_change *changes = stage->changes.items;
    for (uint32_t end = at + width; at < end;) {
        rl_change *change = &changes[at++];
        change->order = ++order;
        if (!call.list.is_plain && change->edge) {
            change->edge = rl_edge_link(&world->store.graph, slot, change->type, change->edge,
                                        change->box, RL_EDGE_ADDED | RL_EDGE_LISTED);
            change->box = NULL;
            change->next = edges;
            edges = at;
        } else {
            change->next = components;
            change->adds = true;
            components = at;
        }
    }
    stage->changes.count = at;
    RL_APPEND(stage->entities, (rl_staged_entity){.slot = slot,
                                                  .prefab = call.prefab,
                                                  .components = components,
                                                  .edges = edges,
                                                  .first_order = first_order,
                                                  .last_order = order,
                                                  .spawned = true});
    world->store.records.items[slot].staged = stage->entities.count;
    world->clock = order;
    stage->waiting = true;
    return entity;
}

bool rl_spawn_stage(relics_world *world, rl_spawn_list list, uint32_t prefab,
                    const relics_entity *ids) {
    spawn_call call = {.list = list, .prefab = prefab, .entities = 1};
    uint32_t width = (uint32_t)(list.end - list.entries);
    if (!draft_changes(world, call, width)) {
        return false;
    }
    for (uint32_t i = 0; i < width; i++) {
        world->stage.changes.items[world->stage.changes.count + i].edge =
            relics_slot_of(rl_spawn_target(list.entries[i].target, ids));
    }
    stage_spawn(world, call, width);
    return true;
}

static RL_INLINE relics_status spawn_staged(relics_world *world, spawn_call call, bool validates) {
    rl_spawn_mark mark = rl_spawns_begin(world);
    uint32_t width = (uint32_t)(call.list.end - call.list.entries);
    /* Undoing a spawn stages a despawn, which must not fail too. */
    bool undoable = mark.was_flushed || validates;
    if ((undoable && !rl_despawn_reserve(world, call.entities)) ||
        !draft_changes(world, call, width)) {
        if (mark.was_flushed) {
            rl_stage_trim(world);
        }
        return rl_no_memory(world->registry);
    }
    for (size_t e = 0; e < call.entities; e++) {
        relics_entity entity = stage_spawn(world, call, width);
        if (call.out) {
            call.out[e] = entity;
        }
    }
    return validates || (mark.was_flushed && call.entities > 1) ? rl_spawns_finish(world, &mark)
                                                                : RELICS_OK;
}

/* Whether one slot can be taken with no need of rl_slots_reserve(). */
static bool has_spare_slot(const relics_world *world) {
    const rl_store *store = &world->store;
    return store->used < world->max_entities &&
           (store->free_slot || store->records.count < store->records.capacity);
}

/* Spawns from a list that has been checked. The caller flushes. */
static RL_INLINE relics_status spawn_checked(relics_world *world, spawn_call call, bool validates) {
    if (RL_UNLIKELY(call.entities != 1 || !has_spare_slot(world))) {
        RL_TRY(rl_slots_reserve(&world->store, call.entities));
    }
    return !call.entities || spawn_direct(world, call) ? RELICS_OK
                                                       : spawn_staged(world, call, validates);
}

/* Completes and checks any list, and spawns from it. The caller flushes. */
static RL_NOINLINE relics_status spawn_any(relics_world *world, spawn_call call, bool with_needs) {
    bool validates = false;
    if (!call.list.is_plain) {
        if (with_needs && !rl_spawn_list_add_needs(world, &call.list)) {
            return rl_no_memory(world->registry);
        }
        RL_TRY(rl_spawn_check(world, call.list, &validates));
    }
    return spawn_checked(world, call, validates);
}

relics_status rl_spawn_copy(relics_world *world, uint32_t prefab, const rl_prefab_values *values,
                            relics_entity *out) {
    spawn_call call = {.prefab = prefab, .entities = 1};
    call.out = out;
    return rl_spawn_list_merge(world, values->items, values->count, NULL, 0, &call.list)
               ? spawn_any(world, call, false)
               : rl_no_memory(world->registry);
}

/* A loop tends to spawn one prefab many times, so the last name is compared before hashing. */
static relics_status find_prefab(relics_world *world, const char *name, const rl_prefab **out) {
    *out = world->last_prefab ? &world->prefabs.items[world->last_prefab - 1] : NULL;
    if (!*out || !(*out)->defined || strcmp((*out)->name->text, name) != 0) {
        RL_TRY(rl_prefab_named(world, name, out));
        world->last_prefab = (*out)->id;
    }
    return RELICS_OK;
}

static RL_INLINE relics_status spawn(relics_world *world, size_t entities, const char *name,
                                     const relics_value *values, size_t count, relics_entity *out) {
    RL_TRY(rl_world_ready(world));
    RL_TRY(rl_check_values(world, values, count));
    const rl_prefab *prefab = NULL;
    if (name) {
        RL_TRY(find_prefab(world, name, &prefab));
        if (RL_UNLIKELY(prefab->is_tree)) {
            return rl_flush_after(world,
                                  rl_tree_spawn(world, prefab->id, entities, values, count, out));
        }
    }
    rl_spawn_list list;
    uint32_t id = prefab ? prefab->id : 0;
    relics_status status;
    if (!rl_spawn_list_merge(world, prefab ? prefab->values.items : NULL,
                             prefab ? prefab->values.count : 0, values, count, &list)) {
        status = rl_no_memory(world->registry);
    } else if (RL_LIKELY(entities == 1 && list.is_plain)) {
        status =
            spawn_checked(world, (spawn_call){{list.entries, list.end, true}, id, 1, out}, false);
    } else {
        status = spawn_any(world, (spawn_call){list, id, entities, out}, true);
    }
    return RL_LIKELY(status == RELICS_OK) ? rl_flush(world) : rl_flush_after(world, status);
}

relics_status relics_spawn_many(relics_world *world, size_t entities, const char *prefab,
                                const relics_value *values, size_t count, relics_entity *out) {
    return entities == 1 ? relics_spawn(world, prefab, values, count, out)
                         : spawn(world, entities, prefab, values, count, out);
}

RL_NOINLINE relics_status relics_spawn(relics_world *world, const char *prefab,
                                       const relics_value *values, size_t count,
                                       relics_entity *out) {
    return spawn(world, 1, prefab, values, count, out);
}

/* Appends a copy of a value with zero for each ref in its fields. */
static bool push_without_refs(relics_world *world, rl_prefab_values *values,
                              rl_prefab_value value) {
    const relics_type *type = value.box->type;
    bool copies = type->schema.has_entities && !rl_type_is(type, RELICS_SHARED);
    value.box = copies ? rl_box_create(world, type, value.box->data) : rl_box_retain(value.box);
    for (uint32_t i = 0; copies && value.box && i < type->schema.field_count; i++) {
        const rl_field *field = &type->schema.fields[i];
        if (rl_is_ref(rl_entity_field(field, value.box->data))) {
            memset(value.box->data + field->info.offset, 0, sizeof(relics_entity));
        }
    }
    bool ok = value.box && rl_prefab_values_push(world, values, &value);
    rl_box_release(world, value.box);
    return ok;
}

relics_status relics_spawn_root(relics_world *world, const char *prefab, relics_entity *out) {
    const rl_prefab *found = NULL;
    RL_TRY(rl_world_ready(world));
    RL_TRY(prefab ? find_prefab(world, prefab, &found) : RELICS_OK);
    if (!found || !found->is_tree) {
        return relics_spawn(world, prefab, NULL, 0, out);
    }
    rl_prefab_values values = {0};
    bool ok = true;
    for (const rl_prefab_value *value = found->values.items, *end = value + found->values.count;
         ok && value != end && !value->depth; value++) {
        ok = rl_is_ref(value->target) || push_without_refs(world, &values, *value);
    }
    spawn_call call = {.prefab = found->id, .entities = 1};
    call.out = out;
    relics_status status =
        ok && rl_spawn_list_merge(world, values.items, values.count, NULL, 0, &call.list)
            ? spawn_any(world, call, true)
            : rl_no_memory(world->registry);
    rl_prefab_values_free(world, &values);
    return rl_flush_after(world, status);
}
