/* Materialized indexes. Each read first judges anew the entities that the tracker names. Members
 * are kept in no order, those with equal keys in a chain, and are sorted when they are listed. */
#include "src/query/query.h"

#include "src/type/number.h"

typedef struct member {
    relics_entity entity;
    uint64_t key;
    uint32_t previous, next; /* slots, in the chain of its key */
    bool keyed;
} member;

struct relics_index {
    relics_world *world;
    relics_query *query;
    relics_tracker *tracker;
    relics_term key_term;
    relics_string *key_name;
    RL_VEC(member) members;
    rl_u32s positions; /* by slot: its index in `members` plus one, or zero */
    rl_map chains;     /* key to the first slot */
    rl_entities found;
    unsigned readers; /* calls in progress, whose callbacks may destroy the index */
    bool filtered, judging, destroyed;
};

relics_status rl_index_key(const relics_index *index, const rl_field **out) {
    const relics_type *type = index->key_term.type;
    if (!type) {
        return relics_fail(index->world->registry, RELICS_ERR_BAD_ARGUMENT, "the index has no key");
    }
    const char *name = relics_string_text(index->key_name);
    RL_TRY(rl_field_named(type, name, out));
    if ((*out)->info.count || (*out)->info.kind == RELICS_ANY) {
        return relics_fail(type->registry, RELICS_ERR_BAD_ARGUMENT,
                           "%s.%s cannot be a key: it must be a number, bool, string or entity",
                           relics_type_name(type), name);
    }
    return RELICS_OK;
}

/* Equal values give equal bits, and NaN, which equals nothing, gives false. A string is known by
 * its address: it cannot be freed before a store that the tracker reports. */
static bool key_of(const rl_field *field, const void *value, uint64_t *key) {
    *key = 0;
    if (!rl_kind_is_float(field->info.kind)) {
        rl_cell_copy(key, value, field->size);
        return true;
    }
    double number = rl_load_float(field->info.kind, value);
    if (number != 0) {
        memcpy(key, &number, sizeof number);
    }
    return number == number;
}

static member *member_in(const relics_index *index, uint32_t slot) {
    uint32_t position = slot < index->positions.count ? index->positions.items[slot] : 0;
    return position ? &index->members.items[position - 1] : NULL;
}

static void evict(relics_index *index, uint32_t slot) {
    member *gone = member_in(index, slot);
    if (!gone) {
        return;
    }
    if (gone->next) {
        member_in(index, gone->next)->previous = gone->previous;
    }
    if (gone->previous) {
        member_in(index, gone->previous)->next = gone->next;
    } else if (gone->keyed) {
        rl_map_set(&index->chains, gone->key, gone->next);
    }
    *gone = index->members.items[--index->members.count];
    index->positions.items[relics_slot_of(gone->entity)] = index->positions.items[slot];
    index->positions.items[slot] = 0;
}

/* The key field, or NULL if there is none to use. Only a lookup reports why. */
static const rl_field *usable_key(const relics_index *index) {
    const rl_field *field;
    return index->key_term.type && rl_index_key(index, &field) == RELICS_OK ? field : NULL;
}

static relics_status admit(relics_index *index, relics_entity entity, const rl_field *field) {
    rl_heap *heap = &index->world->heap;
    uint32_t slot = relics_slot_of(entity);
    member added = {.entity = entity};
    rl_component_ref ref;
    added.keyed = field && rl_term_ref(index->world, &index->key_term, entity, &ref) &&
                  key_of(field, rl_ref_cell(&ref, field->column), &added.key);
    if (!RL_EXTEND(heap, index->positions, (size_t)slot + 1) ||
        !RL_RESERVE(heap, index->members, 1) ||
        (added.keyed && !rl_map_reserve(heap, &index->chains, 1))) {
        return rl_no_memory(index->world->registry);
    }
    if (added.keyed) {
        added.next = (uint32_t)rl_map_get(&index->chains, added.key);
        if (added.next) {
            member_in(index, added.next)->previous = slot;
        }
        rl_map_set(&index->chains, added.key, slot);
    }
    RL_APPEND(index->members, added);
    index->positions.items[slot] = index->members.count;
    return RELICS_OK;
}

static relics_status rebuild(relics_index *index) {
    while (index->members.count) {
        evict(index, relics_slot_of(index->members.items[index->members.count - 1].entity));
    }
    index->found.count = 0;
    RL_TRY(index->filtered ? rl_query_collect(index->query, false, &index->found)
                           : rl_query_gather(index->query, &index->found));
    const rl_field *field = usable_key(index);
    for (uint32_t i = 0; i < index->found.count; i++) {
        RL_TRY(admit(index, index->found.items[i], field));
    }
    return RELICS_OK;
}

static relics_status rejudge(relics_index *index, relics_changes changes) {
    const relics_world *world = index->world;
    const relics_query *query = index->query;
    const rl_field *field = usable_key(index);
    uint32_t schema_version = world->registry->schema_version;
    for (size_t i = 0; i < changes.count; i++) {
        evict(index, changes.slots[i]);
        relics_entity entity = relics_entity_in(world, changes.slots[i]);
        bool passes = entity && rl_entity_matches(world, query->plan, entity);
        if (passes && index->filtered && query->filter) {
            RL_TRY(query->filter(query->filter_context, entity, &passes));
        }
        if (schema_version != world->registry->schema_version) {
            return rebuild(index);
        }
        if (passes) {
            RL_TRY(admit(index, entity, field));
        }
    }
    return RELICS_OK;
}

static relics_status apply_changes(relics_index *index) {
    RL_TRY(rl_world_ready(index->world));
    if (index->judging) {
        return relics_fail(index->world->registry, RELICS_ERR_BUSY,
                           "an index cannot be read by its own filter");
    }
    relics_changes changes = relics_tracker_poll(index->tracker);
    bool afresh = changes.everything || index->query->plan->has_changed;
    if (!afresh && !changes.count) {
        return RELICS_OK;
    }
    rl_lock(index->world);
    index->judging = true;
    relics_status status = afresh ? rebuild(index) : rejudge(index, changes);
    index->judging = false;
    if (status != RELICS_OK) {
        relics_tracker_reset(index->tracker);
    }
    return rl_unlock_and_flush(index->world, status);
}

/* After a failure the index may be gone. */
static relics_status catch_up(relics_index *index) {
    index->readers++;
    relics_status status = apply_changes(index);
    index->readers--;
    if (index->destroyed) {
        if (status == RELICS_OK) {
            status = relics_fail(index->world->registry, RELICS_ERR_UNKNOWN_NAME,
                                 "the index was removed while it was being read");
        }
        relics_index_destroy(index);
    }
    return status;
}

static relics_status set_key(relics_index *index, const relics_index_desc *desc) {
    const relics_type *type = desc->key_type;
    relics_registry *registry = index->world->registry;
    if (!type || !desc->key_field || type->registry != registry ||
        (type->role != RELICS_COMPONENT && !rl_type_is(type, RELICS_EXCLUSIVE))) {
        return relics_fail(registry, RELICS_ERR_BAD_ARGUMENT,
                           "a key is a field of a component or of an exclusive relationship");
    }
    index->key_term = (relics_term){.type = type, .op = RELICS_OPTIONAL};
    RL_TRY(rl_name_create(registry, desc->key_field, &index->key_name));
    const rl_field *field;
    return rl_index_key(index, &field);
}

static relics_status track(relics_index *index, const relics_index_desc *desc) {
    rl_heap *heap = &index->world->heap;
    RL_VEC(const relics_type *) watches = {0};
    if (!RL_RESERVE(heap, watches, desc->watch_count + 1)) {
        return rl_no_memory(index->world->registry);
    }
    for (size_t i = 0; i < desc->watch_count; i++) {
        RL_APPEND(watches, desc->watches[i]);
    }
    if (desc->key_type) {
        RL_APPEND(watches, desc->key_type);
    }
    relics_status status = relics_tracker_create(index->world, index->query, watches.items,
                                                 watches.count, &index->tracker);
    RL_VEC_FREE(heap, watches);
    return status;
}

relics_status rl_index_create(const relics_index_desc *desc, bool filtered, relics_index **out) {
    if (!desc || !desc->query) {
        return RELICS_ERR_BAD_ARGUMENT;
    }
    relics_world *world = desc->query->world;
    RL_TRY(rl_world_ready(world));
    relics_index *index = rl_alloc_zeroed(&world->heap, sizeof *index);
    if (!index) {
        return rl_no_memory(world->registry);
    }
    *index = (relics_index){.world = world, .query = desc->query, .filtered = filtered};
    relics_world_retain(world);
    relics_query_retain(desc->query);
    relics_status status = desc->key_type || desc->key_field ? set_key(index, desc) : RELICS_OK;
    if (status == RELICS_OK) {
        status = track(index, desc);
    }
    if (status == RELICS_OK) {
        *out = index;
    } else {
        relics_index_destroy(index);
    }
    return status;
}

relics_status relics_index_create(const relics_index_desc *desc, relics_index **out) {
    return rl_index_create(desc, true, out);
}

void relics_index_destroy(relics_index *index) {
    if (!index) {
        return;
    }
    index->destroyed = true;
    if (index->readers) {
        return;
    }
    relics_world *world = index->world;
    if (index->tracker) {
        relics_tracker_destroy(index->tracker);
    }
    relics_query_release(index->query);
    relics_string_release(world->registry, index->key_name);
    RL_VEC_FREE(&world->heap, index->members);
    RL_VEC_FREE(&world->heap, index->positions);
    RL_VEC_FREE(&world->heap, index->found);
    rl_map_free(&world->heap, &index->chains);
    rl_free(&world->heap, index, sizeof *index);
    relics_world_release(world);
}

relics_status relics_index_count(relics_index *index, size_t *out) {
    RL_TRY(catch_up(index));
    *out = index->members.count;
    return RELICS_OK;
}

relics_status relics_index_contains(relics_index *index, relics_entity entity, bool *out) {
    RL_TRY(catch_up(index));
    const member *found = member_in(index, relics_slot_of(entity));
    *out = found && found->entity == entity;
    return RELICS_OK;
}

/* With `unset`, only the members whose entity key names no entity. Those are in no one chain. */
static bool list_members(relics_index *index, bool unset) {
    for (uint32_t i = 0; i < index->members.count; i++) {
        const member *each = &index->members.items[i];
        bool wanted = !unset || (each->keyed && !rl_record_find(&index->world->store, each->key));
        if (wanted && !RL_PUSH(&index->world->heap, index->found, each->entity)) {
            return false;
        }
    }
    return true;
}

static bool list_keyed(relics_index *index, const rl_field *field, const void *value) {
    uint64_t key;
    if (!key_of(field, value, &key)) {
        return true;
    }
    if (field->info.kind == RELICS_ENTITY && !rl_record_find(&index->world->store, key)) {
        return key || list_members(index, true);
    }
    for (uint32_t slot = (uint32_t)rl_map_get(&index->chains, key); slot;) {
        const member *each = member_in(index, slot);
        if (!RL_PUSH(&index->world->heap, index->found, each->entity)) {
            return false;
        }
        slot = each->next;
    }
    return true;
}

/* Leaves out what the filter's own changes, committed since, have taken away. */
static void drop_unmatched(relics_index *index) {
    uint32_t kept = 0;
    for (uint32_t i = 0; i < index->found.count; i++) {
        if (rl_entity_matches(index->world, index->query->plan, index->found.items[i])) {
            index->found.items[kept++] = index->found.items[i];
        }
    }
    index->found.count = kept;
}

relics_status relics_index_find(relics_index *index, const void *key,
                                const relics_entity **entities, size_t *count) {
    relics_world *world = index->world;
    uint64_t structure = world->structure;
    RL_TRY(catch_up(index));
    const rl_field *field = NULL;
    if (key) {
        RL_TRY(rl_index_key(index, &field));
    }
    index->found.count = 0;
    if (!(key ? list_keyed(index, field, key) : list_members(index, false))) {
        return rl_no_memory(world->registry);
    }
    if (structure != world->structure) {
        drop_unmatched(index);
    }
    RL_TRY(rl_sort_by_row(world, index->found.items, index->found.count));
    RL_TRY(rl_sort_for_query(index->query, index->found.items, index->found.count));
    *entities = index->found.items;
    *count = index->found.count;
    return RELICS_OK;
}
