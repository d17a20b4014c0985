/* Spawning and cloning. A spawn builds the spawn list (spawn_list.c), checks it, and tries
 * direct.c. Otherwise it reserves all of its memory, stages the entities, and runs the validators
 * of their edges. Inside a scope, one entity with only plain components needs no list or check.
 *
 * A staged entity has its id at once, and can be read and changed, but has no row until the commit.
 * A spawn that fails after that point is undone by despawning it, which gives no event. */
#include "src/world/change.h"

/* The arguments of one spawn. */
typedef struct spawn_call {
    const rl_prefab *prefab;    /* NULL for none. */
    size_t entities;            /* How many to spawn. */
    const relics_value *values; /* The values that override the prefab's. */
    size_t count;               /* How many values there are. */
    relics_entity *out;         /* Receives the ids; may be NULL. */
    bool with_needs;            /* Whether to add needed components; a clone does not. */
} spawn_call;

typedef RL_VEC(relics_value) value_list;

/* Checks required fields and targets. It also lists the edges that have a validator, because a
 * validator can overwrite the spawn list. */
static relics_status check_spawn_list(relics_world *world, const relics_value *values, size_t count,
                                      value_list *to_validate) {
    for (uint32_t at = 0; at < world->spawn_list.count; at++) {
        const rl_spawn_entry *entry = &world->spawn_list.items[at];
        const rl_schema *schema = &entry->type->schema;
        for (uint32_t i = 0; schema->has_required && i < schema->field_count; i++) {
            if (schema->fields[i].info.required && !rl_spawn_list_gives(entry, values, count, i)) {
                return rl_not_given(entry->type, i);
            }
        }
        if (entry->target && !relics_alive(world, entry->target)) {
            return rl_dead(world, entry->target);
        }
        if (schema->validate) {
            RL_TRY(rl_journal_forbid_callback(world));
            relics_value edge = {.type = entry->type, .target = entry->target};
            if (!RL_PUSH(&world->heap, *to_validate, edge)) {
                return rl_no_memory(world->registry);
            }
        }
    }
    return RELICS_OK;
}

static bool reserve_edges(relics_world *world, size_t entities) {
    size_t edges = 0;
    for (uint32_t i = 0; i < world->spawn_list.count; i++) {
        edges += world->spawn_list.items[i].target != 0;
    }
    return rl_graph_reserve(&world->heap, &world->store.graph, entities * edges,
                            rl_slots_after(&world->store, entities));
}

/* Releases the boxes of the drafted changes before index `end`, and returns false. */
static bool drop_drafts(relics_world *world, uint32_t end) {
    while (end > world->stage.changes.count) {
        rl_box_release(world, world->stage.changes.items[--end].box);
    }
    return false;
}

/* Reserves the stage and the graph, and drafts every entity's changes, with their boxes, in the
 * spare room of the stage's `changes`. A draft's `edge` is the slot of its target. */
static bool draft_changes(relics_world *world, const spawn_call *call) {
    uint32_t width = world->spawn_list.count;
    if ((uint64_t)call->entities * width > UINT32_MAX ||
        !rl_journal_reserve(world, call->entities) ||
        !rl_stage_reserve(world, call->entities, call->entities * width) ||
        (!world->spawn_list_is_plain && !reserve_edges(world, call->entities))) {
        return false;
    }
    rl_change *changes = world->stage.changes.items;
    uint32_t end = world->stage.changes.count;
    for (size_t e = 0; e < call->entities; e++) {
        const rl_spawn_entry *entry = world->spawn_list.items;
        for (uint32_t left = width; left; left--, entry++) {
            rl_box *box = NULL;
            if (rl_needs_box(entry->type) &&
                !(box = rl_spawn_list_box(world, entry, call->values, call->count))) {
                return drop_drafts(world, end);
            }
            changes[end++] =
                (rl_change){.type = entry->type, .box = box, .edge = relics_slot_of(entry->target)};
        }
    }
    return true;
}

/* Stages one entity with the next `width` drafted changes. One entry of the journal covers it. */
static RL_INLINE relics_entity stage_spawn(relics_world *world, uint32_t prefab, uint32_t width) {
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
        if (RL_UNLIKELY(change->edge)) {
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
                                                  .prefab = prefab,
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

/* Hides a new edge until it has been validated, or shows it again. If either end is pending delete,
 * the edge is hidden already and stays so. */
static void set_edge_hidden(relics_world *world, relics_entity entity, const relics_value *edge,
                            bool hidden) {
    rl_graph *graph = &world->store.graph;
    uint32_t at =
        rl_edge_find(graph, relics_slot_of(entity), edge->type, relics_slot_of(edge->target));
    if (at && relics_alive(world, entity) && relics_alive(world, edge->target)) {
        rl_edge *entry = &graph->edges.items[at];
        uint32_t others = entry->flags & ~(uint32_t)RL_EDGE_PENDING_DELETE;
        rl_edge_set_flags(graph, entry, others | (hidden ? RL_EDGE_PENDING_DELETE : 0));
    }
}

static relics_status validate_new_edge(relics_world *world, relics_entity entity,
                                       const relics_value *edge) {
    rl_component_ref ref;
    if (!relics_alive(world, entity) ||
        !rl_locate(world, entity, edge->type, edge->target, RL_SEE_PENDING_DELETE, &ref)) {
        return RELICS_OK;
    }
    rl_box *payload = rl_box_copy(world, &ref);
    relics_status status = payload ? rl_validate_edge(world, entity, edge->target, payload)
                                   : rl_no_memory(world->registry);
    rl_box_release(world, payload);
    set_edge_hidden(world, entity, edge, false);
    return status;
}

static relics_entity staged_entity(const relics_world *world, size_t index) {
    return rl_entity_at(&world->store, world->stage.entities.items[index].slot);
}

/* Validates the edges of the staged entities from index `first` on. A validator sees the new entity
 * with its components and, as in a `set`, without the edge in question. A refusal despawns all the
 * new entities before any observer or query has seen them. */
static relics_status run_validators(relics_world *world, uint32_t first, size_t entities,
                                    const value_list *to_validate) {
    relics_status status = RELICS_OK;
    size_t edges = entities * to_validate->count;
    rl_lock(world);
    for (size_t i = 0; i < edges; i++) {
        set_edge_hidden(world, staged_entity(world, first + i / to_validate->count),
                        &to_validate->items[i % to_validate->count], true);
    }
    for (size_t i = 0; status == RELICS_OK && i < edges; i++) {
        status = validate_new_edge(world, staged_entity(world, first + i / to_validate->count),
                                   &to_validate->items[i % to_validate->count]);
    }
    for (size_t e = entities; status != RELICS_OK && e--;) {
        relics_entity entity = staged_entity(world, first + e);
        rl_despawn_many(world, &entity, 1);
    }
    rl_unlock(world);
    return status;
}

static RL_NOINLINE relics_status spawn_staged(relics_world *world, const spawn_call *call,
                                              const value_list *to_validate) {
    bool was_flushed = rl_is_flushed(world);
    uint32_t first = world->stage.entities.count;
    /* Undoing a spawn stages a despawn, which must not fail too. */
    bool undoable = was_flushed || to_validate->count;
    if ((undoable && !rl_despawn_reserve(world, call->entities)) || !draft_changes(world, call)) {
        if (was_flushed) {
            rl_stage_trim(world);
        }
        return rl_no_memory(world->registry);
    }
    for (size_t e = 0; e < call->entities; e++) {
        relics_entity entity =
            stage_spawn(world, call->prefab ? call->prefab->id : 0, world->spawn_list.count);
        if (call->out) {
            call->out[e] = entity;
        }
    }
    if (to_validate->count) {
        RL_TRY(run_validators(world, first, call->entities, to_validate));
    }
    return was_flushed && call->entities > 1 ? rl_stage_reserve_rows(world) : RELICS_OK;
}

/* Spawns directly or on the stage. The caller flushes. */
static RL_INLINE relics_status spawn(relics_world *world, const spawn_call *call) {
    value_list to_validate = {0};
    RL_TRY(rl_spawn_list_build(world, call->prefab, call->values, call->count, call->with_needs));
    relics_status status = world->spawn_list_is_plain
                               ? RELICS_OK
                               : check_spawn_list(world, call->values, call->count, &to_validate);
    if (status == RELICS_OK) {
        status = rl_slots_reserve(&world->store, call->entities);
    }
    if (status == RELICS_OK && call->entities &&
        !(rl_is_flushed(world) &&
          rl_direct_spawn(world, call->prefab ? call->prefab->id : 0, call->entities, call->values,
                          call->count, call->out))) {
        status = spawn_staged(world, call, &to_validate);
    }
    if (to_validate.items) {
        RL_VEC_FREE(&world->heap, to_validate);
    }
    return status;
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

relics_status relics_spawn_many(relics_world *world, size_t entities, const char *prefab,
                                const relics_value *values, size_t count, relics_entity *out) {
    spawn_call call = {NULL, entities, values, count, NULL, true};
    call.out = out;
    RL_TRY(rl_world_ready(world));
    RL_TRY(rl_check_values(world, values, count));
    if (prefab) {
        RL_TRY(find_prefab(world, prefab, &call.prefab));
    }
    relics_status status = spawn(world, &call);
    return status == RELICS_OK ? rl_flush(world) : rl_flush_after(world, status);
}

/* Whether a slot can be taken with no need of rl_slots_reserve(). */
static bool has_spare_slot(const relics_world *world) {
    const rl_store *store = &world->store;
    return store->used < world->max_entities &&
           (store->free_slot || store->records.count < store->records.capacity);
}

/* Drafts a component at index `*end`, if it has no rule to check and there is memory. `value` and
 * `base` are the caller's and the prefab's, and one of them may be NULL. */
static RL_INLINE bool draft_component(relics_world *world, const relics_type *type,
                                      const relics_value *value, rl_box *base, uint32_t *end) {
    if (type->role != RELICS_COMPONENT || type->schema.need_count || type->schema.has_required) {
        return false;
    }
    rl_box *box = NULL;
    if (rl_needs_box(type) && !(box = rl_spawn_box(world, type, value, base))) {
        return false;
    }
    rl_change *change = &world->stage.changes.items[(*end)++];
    change->type = type;
    change->box = box;
    change->edge = 0;
    return true;
}

/* Drafts the changes of one entity without a spawn list, which nothing needs if the values are
 * distinct components with no rules. It returns false, with nothing changed, in any other case. */
static RL_INLINE bool draft_plain(relics_world *world, const rl_prefab *prefab,
                                  const relics_value *values, size_t count, uint32_t *width) {
    uint32_t inherited = prefab ? prefab->values.count : 0;
    uint64_t unused = 0; /* The bits of the values that have not been drafted. */
    for (size_t i = 0; i < count; i++) {
        if (values[i].target || !rl_is_component(world, values[i].type) ||
            (unused & rl_type_bit(values[i].type))) {
            return false;
        }
        unused |= rl_type_bit(values[i].type);
    }
    if (!has_spare_slot(world) || !rl_journal_reserve(world, 1) ||
        !rl_stage_reserve(world, 1, inherited + count)) {
        return false;
    }
    uint32_t end = world->stage.changes.count;
    for (uint32_t i = 0; i < inherited; i++) {
        rl_box *base = prefab->values.items[i].box;
        const relics_value *value = NULL;
        for (size_t at = 0; (unused & rl_type_bit(base->type)) && at < count; at++) {
            if (values[at].type == base->type) {
                value = &values[at];
                unused ^= rl_type_bit(base->type);
            }
        }
        if (!draft_component(world, base->type, value, base, &end)) {
            return drop_drafts(world, end);
        }
    }
    for (size_t i = 0; i < count; i++) {
        if ((!inherited || (unused & rl_type_bit(values[i].type))) &&
            !draft_component(world, values[i].type, &values[i], NULL, &end)) {
            return drop_drafts(world, end);
        }
    }
    *width = end - world->stage.changes.count;
    return true;
}

static RL_NOINLINE relics_status spawn_in_scope(relics_world *world, const char *prefab,
                                                const relics_value *values, size_t count,
                                                relics_entity *out) {
    RL_TRY(rl_world_ready(world)); /* This can end the scope of a stopped coroutine's loop. */
    const rl_prefab *found = NULL;
    uint32_t width = 0;
    if (!rl_scope_depth(world) || count > RELICS_MAX_VALUES ||
        (prefab && find_prefab(world, prefab, &found) != RELICS_OK) ||
        !draft_plain(world, found, values, count, &width)) {
        return relics_spawn_many(world, 1, prefab, values, count, out);
    }
    relics_entity entity = stage_spawn(world, found ? found->id : 0, width);
    if (out) {
        *out = entity;
    }
    return RELICS_OK;
}

relics_status relics_spawn(relics_world *world, const char *prefab, const relics_value *values,
                           size_t count, relics_entity *out) {
    return rl_scope_depth(world) ? spawn_in_scope(world, prefab, values, count, out)
                                 : relics_spawn_many(world, 1, prefab, values, count, out);
}

/* Appends a component or edge of the original to `copies`. A value that the original shares is
 * shared by the clone too; any other is copied. */
static bool copy_value(relics_world *world, const rl_component_ref *ref, rl_prefab_values *copies) {
    if (!RL_RESERVE(&world->heap, *copies, 1)) {
        return false;
    }
    bool shares = rl_type_is(ref->type, RELICS_SHARED) && ref->box->refs > 1;
    rl_box *box = shares ? rl_box_retain(ref->box) : rl_box_copy(world, ref);
    if (box) {
        RL_APPEND(*copies, (rl_prefab_value){.box = box, .target = ref->target});
    }
    return box != NULL;
}

/* Appends an entity's component of one type, or all its visible edges of that type, to `copies`. */
static bool copy_values_of(relics_world *world, relics_entity entity, const relics_type *type,
                           rl_prefab_values *copies) {
    const rl_store *store = &world->store;
    rl_component_ref ref;
    if (type->role == RELICS_COMPONENT) {
        return !rl_locate(world, entity, type, 0, RL_SEE_CURRENT, &ref) ||
               copy_value(world, &ref, copies);
    }
    bool ok = true;
    for (uint32_t at = rl_edge_first(&store->graph, relics_slot_of(entity), type, RELICS_OUT);
         ok && at; at = store->graph.edges.items[at].next[RELICS_OUT]) {
        const rl_edge *edge = &store->graph.edges.items[at];
        ok = !rl_edge_visible(edge) || !rl_edge_ref(store, edge, &ref) ||
             copy_value(world, &ref, copies);
    }
    return ok;
}

/* A clone is spawned from a temporary prefab, which has the original's values and prefab id. */
relics_status relics_clone(relics_world *world, relics_entity entity, relics_entity *out) {
    RL_TRY(rl_world_ready(world));
    if (!relics_alive(world, entity)) {
        return rl_dead(world, entity);
    }
    rl_prefab prefab = {.id = rl_prefab_of(world, rl_record_find(&world->store, entity))};
    RL_VEC(const relics_type *) types = {0};
    size_t count = relics_types_of(world, entity, NULL, 0);
    bool ok = RL_EXTEND(&world->heap, types, count);
    relics_types_of(world, entity, types.items, types.count);
    for (uint32_t i = 0; ok && i < types.count; i++) {
        ok = copy_values_of(world, entity, types.items[i], &prefab.values);
    }
    RL_VEC_FREE(&world->heap, types);
    spawn_call call = {.prefab = &prefab, .entities = 1};
    call.out = out;
    relics_status status = ok ? spawn(world, &call) : rl_no_memory(world->registry);
    rl_prefab_values_free(world, &prefab.values);
    return rl_flush_after(world, status);
}
