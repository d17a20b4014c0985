/* Materialised indexes: a query's matches, kept as a sparse set and optionally hashed by a key.
 * An index catches up when it is read, by testing again the entities that its tracker reports.
 *
 * Members are kept in no order, and those with equal hashes form a doubly linked chain. Results are
 * sorted when they are listed, so their order does not depend on when the index was read. */
#include "src/query/query.h"

#include "src/type/number.h"
#include "src/world/change.h"
#include "src/world/journal.h"

typedef struct member {
    relics_entity entity;
    uint64_t hash;           /* Of its key. */
    uint32_t previous, next; /* The slots of its neighbours in its hash's chain, or zero. */
    bool keyed;              /* It has a key, and so is in a chain. */
} member;

struct relics_index {
    relics_world *world;
    relics_query *query;
    relics_tracker *tracker;
    relics_term key_term; /* Finds the key's component. Its type is NULL if there is no key. */
    uint32_t key_count;   /* How many fields the key has. */
    /* Their names, since a migration can move the fields. */
    relics_string *key_names[RELICS_MAX_KEY_FIELDS];
    RL_VEC(member) members;
    rl_u32s positions; /* By slot: the index in `members` plus one, or zero. */
    rl_map chains;     /* Maps a hash to the first slot of its chain. */
    rl_entities found; /* The result of the last relics_index_find(); also scratch space. */
    unsigned readers;  /* How many reads are in progress. Their callbacks may destroy the index. */
    bool filtered;     /* Members must pass the query's filter. */
    bool updating;     /* The members are being updated, so the filter may not read the index. */
    bool destroyed;    /* The last read in progress must free the index. */
};

/* A key: for each field, what word_of() gives. */
typedef struct key_words {
    uint64_t items[RELICS_MAX_KEY_FIELDS];
} key_words;

static relics_status find_key_field(const relics_type *type, const relics_string *interned,
                                    const rl_field **out) {
    const char *name = interned->text;
    /* Names are interned, so the search by text is needed only for its error. */
    const rl_field *end = type->schema.fields + type->schema.field_count;
    for (*out = type->schema.fields; *out != end && (*out)->name != interned;) {
        ++*out;
    }
    if (*out == end) {
        return rl_field_named(type, name, out);
    }
    if ((*out)->info.count || (*out)->info.kind == RELICS_ANY) {
        return relics_fail(type->registry, RELICS_ERR_BAD_ARGUMENT,
                           "%s.%s cannot be a key: it must be a number, bool, string or entity",
                           relics_type_name(type), name);
    }
    return RELICS_OK;
}

relics_status rl_index_key(const relics_index *index, rl_index_fields *out) {
    out->count = 0;
    if (!index->key_count) {
        return relics_fail(index->world->registry, RELICS_ERR_BAD_ARGUMENT, "the index has no key");
    }
    for (uint32_t i = 0; i < index->key_count; i++) {
        RL_TRY(find_key_field(index->key_term.type, index->key_names[i], &out->items[i]));
    }
    out->count = index->key_count;
    return RELICS_OK;
}

/* Turns a value into a word, so that equal values have equal words. False for a NaN, which equals
 * nothing. A string's word is its address: the string cannot be freed without a store, which the
 * tracker reports. */
static bool word_of(const rl_field *field, const void *value, uint64_t *word) {
    *word = 0;
    if (!rl_kind_is_float(field->info.kind)) {
        rl_cell_copy(word, value, field->size);
        return true;
    }
    double number = rl_load_float(field->info.kind, value);
    if (number != 0) {
        memcpy(word, &number, sizeof number);
    }
    return number == number;
}

/* Reads an entity's key; false if it has none. */
static bool read_key(const relics_index *index, const rl_index_fields *fields, relics_entity entity,
                     key_words *key) {
    rl_component_ref ref;
    bool has_key = fields->count && rl_term_ref(index->world, &index->key_term, entity, &ref);
    for (uint32_t i = 0; has_key && i < fields->count; i++) {
        const rl_field *field = fields->items[i];
        has_key = word_of(field, rl_ref_cell(&ref, field->column), &key->items[i]);
    }
    return has_key;
}

/* A key of one field is its own hash, so its chain holds no other key. */
static uint64_t hash_key(const key_words *key, uint32_t count) {
    uint64_t hash = key->items[0];
    for (uint32_t i = 1; i < count; i++) {
        hash = rl_mix(hash) + key->items[i];
    }
    return hash;
}

static member *member_in(const relics_index *index, uint32_t slot) {
    uint32_t position = slot < index->positions.count ? index->positions.items[slot] : 0;
    return position ? &index->members.items[position - 1] : NULL;
}

static void remove_member(relics_index *index, uint32_t slot) {
    member *removed = member_in(index, slot);
    if (!removed) {
        return;
    }
    if (removed->next) {
        member_in(index, removed->next)->previous = removed->previous;
    }
    if (removed->previous) {
        member_in(index, removed->previous)->next = removed->next;
    } else if (removed->keyed) {
        rl_map_set(&index->chains, removed->hash, removed->next);
    }
    *removed = index->members.items[--index->members.count];
    index->positions.items[relics_slot_of(removed->entity)] = index->positions.items[slot];
    index->positions.items[slot] = 0;
}

/* The key's fields; none if a migration has made one unusable. Only a search by key reports that as
 * an error. */
static rl_index_fields usable_key(const relics_index *index) {
    rl_index_fields fields = {0};
    if (index->key_count) {
        rl_index_key(index, &fields);
    }
    return fields;
}

static relics_status add_member(relics_index *index, relics_entity entity,
                                const rl_index_fields *fields) {
    rl_heap *heap = &index->world->heap;
    uint32_t slot = relics_slot_of(entity);
    key_words key = {0};
    member added = {.entity = entity, .keyed = read_key(index, fields, entity, &key)};
    added.hash = hash_key(&key, fields->count);
    if (!RL_EXTEND(heap, index->positions, (size_t)slot + 1) ||
        !RL_RESERVE(heap, index->members, 1) ||
        (added.keyed && !rl_map_reserve(heap, &index->chains, 1))) {
        return rl_no_memory(index->world->registry);
    }
    if (added.keyed) {
        added.next = (uint32_t)rl_map_get(&index->chains, added.hash);
        if (added.next) {
            member_in(index, added.next)->previous = slot;
        }
        rl_map_set(&index->chains, added.hash, slot);
    }
    RL_APPEND(index->members, added);
    index->positions.items[slot] = index->members.count;
    return RELICS_OK;
}

static relics_status rebuild(relics_index *index) {
    while (index->members.count) {
        remove_member(index, relics_slot_of(index->members.items[index->members.count - 1].entity));
    }
    index->found.count = 0;
    RL_TRY(index->filtered ? rl_query_collect(index->query, false, &index->found)
                           : rl_query_collect_unfiltered(index->query, &index->found));
    rl_index_fields fields = usable_key(index);
    for (uint32_t i = 0; i < index->found.count; i++) {
        RL_TRY(add_member(index, index->found.items[i], &fields));
    }
    return RELICS_OK;
}

static relics_status update_members(relics_index *index, relics_changes changes) {
    const relics_world *world = index->world;
    const relics_query *query = index->query;
    rl_index_fields fields = usable_key(index);
    uint32_t schema_version = world->registry->schema_version;
    for (size_t i = 0; i < changes.count; i++) {
        remove_member(index, changes.slots[i]);
        relics_entity entity = relics_entity_in(world, changes.slots[i]);
        bool passes = entity && rl_entity_matches(world, query->plan, entity);
        if (passes && index->filtered && query->filter) {
            RL_TRY(rl_query_filter(query, entity, &passes));
        }
        /* The filter may have changed a type, which leaves `fields` dangling. */
        if (schema_version != world->registry->schema_version) {
            return rebuild(index);
        }
        if (passes) {
            RL_TRY(add_member(index, entity, &fields));
        }
    }
    return RELICS_OK;
}

static relics_status apply_changes(relics_index *index) {
    RL_TRY(rl_world_ready(index->world));
    if (index->updating) {
        return relics_fail(index->world->registry, RELICS_ERR_BUSY,
                           "an index cannot be read by its own filter");
    }
    /* Failing once the changes have been taken would make the filter run again for every member. */
    if (index->query->filter && index->filtered && !rl_tracker_is_idle(index->tracker)) {
        RL_TRY(rl_journal_forbid_callback(index->world));
    }
    relics_changes changes = relics_tracker_poll(index->tracker);
    bool from_scratch = changes.everything || index->query->plan->has_changed;
    if (!from_scratch && !changes.count) {
        return RELICS_OK;
    }
    rl_lock(index->world);
    index->updating = true;
    relics_status status = from_scratch ? rebuild(index) : update_members(index, changes);
    index->updating = false;
    if (status != RELICS_OK) {
        relics_tracker_reset(index->tracker);
    }
    return rl_unlock_and_flush(index->world, status);
}

/* Brings the members up to date. After a failure the index may have been freed. */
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
    for (uint32_t i = 0; i < RELICS_MAX_KEY_FIELDS; i++) {
        const char *name = i ? desc->more_key_fields[i - 1] : desc->key_field;
        if (!name) {
            break;
        }
        RL_TRY(rl_name_create(registry, name, &index->key_names[i]));
        index->key_count++;
        for (uint32_t earlier = 0; earlier < i; earlier++) {
            if (index->key_names[earlier] == index->key_names[i]) {
                return relics_fail(registry, RELICS_ERR_BAD_ARGUMENT, "the key has %s.%s twice",
                                   type->name->text, name);
            }
        }
    }
    return rl_index_key(index, &(rl_index_fields){0});
}

static void free_members(void *owner) {
    relics_index *index = owner;
    rl_heap *heap = &index->world->heap;
    RL_VEC_FREE(heap, index->members);
    RL_VEC_FREE(heap, index->positions);
    RL_VEC_FREE(heap, index->found);
    rl_map_free(heap, &index->chains);
}

static relics_status create_tracker(relics_index *index, const relics_index_desc *desc) {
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
        status = create_tracker(index, desc);
    }
    if (status == RELICS_OK) {
        rl_tracker_set_owner(index->tracker, free_members, index);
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
    for (uint32_t i = 0; i < index->key_count; i++) {
        relics_string_release(world->registry, index->key_names[i]);
    }
    free_members(index);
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

/* Whether a member has a key. The null entity there stands for any entity that is not alive. */
static bool has_key(const relics_index *index, const rl_index_fields *fields, const member *item,
                    const key_words *wanted) {
    key_words key = {{item->hash}};
    bool same = fields->count == 1 ? item->keyed : read_key(index, fields, item->entity, &key);
    for (uint32_t i = 0; same && i < fields->count; i++) {
        same = fields->items[i]->info.kind == RELICS_ENTITY && !wanted->items[i]
                   ? !relics_alive(index->world, key.items[i])
                   : key.items[i] == wanted->items[i];
    }
    return same;
}

/* Appends to `found` the members that have a key, or all if that is NULL. False if there is no
 * memory. */
static bool scan_members(relics_index *index, const rl_index_fields *fields, const key_words *key) {
    for (uint32_t i = 0; i < index->members.count; i++) {
        const member *item = &index->members.items[i];
        if ((!key || has_key(index, fields, item, key)) &&
            !RL_PUSH(&index->world->heap, index->found, item->entity)) {
            return false;
        }
    }
    return true;
}

/* Appends the members whose key has these values to `found`. The null entity finds the members that
 * name no live one, which no one chain holds. A despawned entity finds its members until it is
 * freed, so that its observers can. False if there is no memory. */
static bool list_keyed(relics_index *index, const rl_index_fields *fields,
                       const void *const *values) {
    key_words key = {0};
    bool has_null = false;
    for (uint32_t i = 0; i < fields->count; i++) {
        bool is_entity = fields->items[i]->info.kind == RELICS_ENTITY;
        if (!word_of(fields->items[i], values[i], &key.items[i]) ||
            (is_entity && key.items[i] && !rl_record_find(&index->world->store, key.items[i]))) {
            return true;
        }
        has_null |= is_entity && !key.items[i];
    }
    if (has_null) {
        return scan_members(index, fields, &key);
    }
    for (uint32_t slot = (uint32_t)rl_map_get(&index->chains, hash_key(&key, fields->count));
         slot;) {
        const member *item = member_in(index, slot);
        if ((fields->count == 1 || has_key(index, fields, item, &key)) &&
            !RL_PUSH(&index->world->heap, index->found, item->entity)) {
            return false;
        }
        slot = item->next;
    }
    return true;
}

/* The filter may have staged changes, which catch_up() then committed. This drops from `found` the
 * entities that no longer match as a result. */
static void drop_unmatched(relics_index *index) {
    uint32_t kept = 0;
    for (uint32_t i = 0; i < index->found.count; i++) {
        if (rl_entity_matches(index->world, index->query->plan, index->found.items[i])) {
            index->found.items[kept++] = index->found.items[i];
        }
    }
    index->found.count = kept;
}

relics_status relics_index_find_by(relics_index *index, const void *const *values,
                                   size_t value_count, const relics_entity **entities,
                                   size_t *count) {
    relics_world *world = index->world;
    uint64_t structure = world->structure;
    RL_TRY(catch_up(index));
    rl_index_fields fields = {0};
    if (values) {
        RL_TRY(rl_index_key(index, &fields));
    }
    if (value_count != fields.count) {
        return relics_fail(world->registry, RELICS_ERR_BAD_ARGUMENT,
                           "give one value for each field of the index's key, which has %u",
                           (unsigned)index->key_count);
    }
    index->found.count = 0;
    if (!(values ? list_keyed(index, &fields, values) : scan_members(index, NULL, NULL))) {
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

relics_status relics_index_find(relics_index *index, const void *key,
                                const relics_entity **entities, size_t *count) {
    return relics_index_find_by(index, key ? &key : NULL, key != NULL, entities, count);
}
