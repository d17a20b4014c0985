/* Sorting entities by row, by depth in a hierarchy, and by a field.
 *
 * A query keeps the order that it last gave. While its matches stay the same, it reads the keys
 * again and sorts from that order, which is quick if they have only drifted. When the matches
 * change, those that remain keep their places in it. The kept order is only where sorting starts,
 * so the result is always that of a stable sort of the matches.
 *
 * Each further key is another pass, in which the runs of ties so far take the place of depths. */
#include "src/query/query.h"
#include "src/type/number.h"

#include <math.h>

relics_status rl_sort_field(const relics_type *type, const char *name, const rl_field **out) {
    RL_TRY(rl_field_named(type, name, out));
    if ((*out)->info.count || (*out)->info.kind == RELICS_ANY) {
        return relics_fail(type->registry, RELICS_ERR_BAD_ARGUMENT,
                           "cannot sort by %s.%s: arrays and `any` fields have no order",
                           type->name->text, name);
    }
    return RELICS_OK;
}

void rl_order_free(relics_world *world, rl_order *order) {
    RL_VEC_FREE(&world->heap, order->entities);
    RL_VEC_FREE(&world->heap, order->ranks);
    RL_VEC_FREE(&world->heap, order->entries);
    order->plan_version = 0;
}

/* Keys. */

/* Maps a cell to a key: a string's address, or an unsigned integer with the order of the number.
 * False for a NaN, which has no order. */
static RL_INLINE bool key_of(relics_kind kind, const void *cell, bool descending, uint64_t *key) {
    const uint64_t sign = (uint64_t)1 << 63;
    if (kind == RELICS_STRING) {
        *key = (uintptr_t) * (relics_string *const *)cell;
        return true;
    }
    uint64_t bits;
    if (rl_kind_is_float(kind)) {
        double number = rl_load_float(kind, cell) + 0.0; /* Turns -0 into +0, so that they tie. */
        if (isnan(number)) {
            return false;
        }
        memcpy(&bits, &number, sizeof number);
        bits ^= -(bits >> 63) | sign;
    } else {
        bits = (uint64_t)rl_load_integer(kind == RELICS_ENTITY ? RELICS_I64 : kind, cell) ^ sign;
    }
    *key = bits ^ -(uint64_t)descending;
    return true;
}

/* Fills `keys` for the order's entities, and sets the lowest bits of their ranks. An entity that
 * follows the one before it in a table needs no look-up. */
static RL_INLINE void read_keys_of_kind(const relics_query *query, const rl_sort_key *by,
                                        const rl_field *field, relics_kind kind,
                                        const rl_order *order, uint64_t *keys) {
    const rl_store *store = &query->world->store;
    const relics_term term = {.type = by->type};
    const relics_entity *entities = order->entities.items;
    uint32_t *ranks = order->ranks.items;
    bool descending = by->descending;
    size_t size = field->size;
    for (size_t i = 0, count = order->entities.count; i < count;) {
        rl_component_ref ref;
        if (!rl_term_ref(query->world, &term, entities[i], &ref)) {
            keys[i] = 0;
            ranks[i++] |= 1;
            continue;
        }
        const rl_entity_record *record = &store->records.items[relics_slot_of(entities[i])];
        const rl_table *table = rl_table_of(store, record);
        const relics_entity *in_table = table->entities + record->row;
        size_t most = ref.box || ref.target ? 1 : table->count - record->row;
        size_t end = count - i < most ? count : i + most;
        const unsigned char *cell = rl_ref_cell(&ref, field->column);
        do {
            uint64_t key = 0;
            ranks[i] = (ranks[i] & ~1U) | !key_of(kind, cell, descending, &key);
            keys[i] = key;
            cell += size;
        } while (++i < end && entities[i] == *++in_table);
    }
}

/* As read_keys_of_kind(). With no field, the keys are the entities' ids. */
static void read_keys(const relics_query *query, const rl_sort_key *by, const rl_field *field,
                      const rl_order *order, uint64_t *keys) {
    if (!field) {
        for (uint32_t i = 0; i < order->entities.count; i++) {
            order->ranks.items[i] &= ~1U;
            keys[i] = order->entities.items[i] ^ -(uint64_t)by->descending;
        }
    } else if (field->info.kind == RELICS_F64) {
        read_keys_of_kind(query, by, field, RELICS_F64, order, keys);
    } else {
        read_keys_of_kind(query, by, field, field->info.kind, order, keys);
    }
}

/* Sorting. */

/* Sizes the order's ranks for its entities, and fills in their depths; false if there is no memory.
 */
static bool find_ranks(const relics_query *query, rl_order *order) {
    uint32_t count = order->entities.count;
    order->ranks.count = 0;
    if (!RL_EXTEND(&query->world->heap, order->ranks, count) ||
        (query->parents_first &&
         !rl_find_depths(query->world, query->parents_first, order->entities.items, count,
                         order->ranks.items))) {
        return false;
    }
    for (uint32_t i = 0; query->parents_first && i < count; i++) {
        order->ranks.items[i] *= 2;
    }
    return true;
}

static rl_key_order key_order(const rl_sort_key *by, const rl_field *field) {
    return !field || field->info.kind != RELICS_STRING ? RL_BY_NUMBER
           : by->descending                            ? RL_BY_TEXT_DESCENDING
                                                       : RL_BY_TEXT;
}

/* Gives sorted entries the next `keys`, and ranks that keep each run of ties where it is. */
static void rank_ties(rl_order *order, const uint64_t *keys) {
    rl_sort_entry *entries = order->entries.items;
    rl_sort_entry last = entries[0];
    for (uint32_t i = 0, run = 0; i < order->entities.count; i++) {
        run += entries[i].high != last.high || entries[i].low >> 32 != last.low >> 32;
        last = entries[i];
        uint32_t position = rl_sort_position(last);
        entries[i] = rl_sort_entry_of(2 * run + (order->ranks.items[position] & 1), keys[position],
                                      position);
    }
}

/* Sorts the order's entries by its ranks and the query's keys, whose `fields` find_fields() gave.
 * `scratch` has a word for each entity. */
static void sort_order(const relics_query *query, const rl_field *const *fields, rl_order *order,
                       uint64_t *scratch) {
    rl_sort_entry *entries = order->entries.items;
    const uint32_t *ranks = order->ranks.items;
    uint32_t count = order->entities.count;
    bool has_keys = query->key_count && count > 1;
    if (has_keys) {
        read_keys(query, query->keys, fields[0], order, scratch);
    }
    for (uint32_t i = 0; i < count; i++) {
        uint32_t position = rl_sort_position(entries[i]);
        entries[i] = rl_sort_entry_of(ranks[position], has_keys ? scratch[position] : 0, position);
    }
    rl_sort_entries(entries, count, key_order(query->keys, fields[0]), scratch);
    for (uint32_t i = 1; has_keys && i < query->key_count; i++) {
        read_keys(query, &query->keys[i], fields[i], order, scratch);
        rank_ties(order, scratch);
        rl_sort_entries(entries, count, key_order(&query->keys[i], fields[i]), scratch);
    }
}

static void list_order(const rl_order *order, relics_entity *out) {
    const relics_entity *entities = order->entities.items;
    const rl_sort_entry *entries = order->entries.items;
    for (uint32_t i = 0, count = order->entities.count; i < count; i++) {
        out[i] = entities[rl_sort_position(entries[i])];
    }
}

/* Begins an order from a copy of some entities; false if there is no memory. */
static bool begin_order(relics_world *world, rl_order *order, const relics_entity *entities,
                        uint32_t count) {
    if (!RL_RESERVE(&world->heap, order->entities, count) ||
        !RL_RESERVE(&world->heap, order->entries, count)) {
        return false;
    }
    for (uint32_t i = 0; i < count; i++) {
        RL_APPEND(order->entities, entities[i]);
        RL_APPEND(order->entries, rl_sort_entry_of(0, 0, i));
    }
    return true;
}

/* An entry that sorts an entity by its table's activation, and then by row. */
static rl_sort_entry entry_by_row(const rl_store *store, const rl_entity_record *record,
                                  uint32_t position) {
    return (rl_sort_entry){rl_table_of(store, record)->activation,
                           (uint64_t)record->row << 32 | position};
}

relics_status rl_sort_by_row(relics_world *world, relics_entity *entities, uint32_t count) {
    if (count < 2) {
        return RELICS_OK;
    }
    const rl_store *store = &world->store;
    rl_order order = {0};
    bool ok = begin_order(world, &order, entities, count);
    if (ok) {
        for (uint32_t i = 0; i < count; i++) {
            order.entries.items[i] =
                entry_by_row(store, &store->records.items[relics_slot_of(entities[i])], i);
        }
        rl_sort_entries(order.entries.items, count, RL_BY_NUMBER, entities);
        list_order(&order, entities);
    }
    rl_order_free(world, &order);
    return ok ? RELICS_OK : rl_no_memory(world->registry);
}

bool rl_sort_distinct(relics_world *world, rl_entities *list, uint32_t first) {
    uint32_t end = list->count;
    if (end - first < 2) {
        return true;
    }
    if (rl_sort_by_row(world, list->items + first, end - first) != RELICS_OK) {
        return false;
    }
    list->count = first + 1;
    for (uint32_t i = first + 1; i < end; i++) {
        if (list->items[i] != list->items[list->count - 1]) {
            RL_APPEND(*list, list->items[i]);
        }
    }
    return true;
}

/* Finds the field of each of a query's keys, and leaves that of an id as it is. A migration may
 * have dropped one, which is an error only when there is something to sort. */
static relics_status find_fields(const relics_query *query, uint32_t count, const rl_field **out) {
    for (uint32_t i = 0; count > 1 && i < query->key_count; i++) {
        if (query->keys[i].type) {
            RL_TRY(rl_sort_field(query->keys[i].type, query->keys[i].field->text, &out[i]));
        }
    }
    return RELICS_OK;
}

relics_status rl_sort_for_query(const relics_query *query, relics_entity *entities,
                                uint32_t count) {
    if (count < 2 || !rl_query_is_ordered(query)) {
        return RELICS_OK;
    }
    const rl_field *fields[RELICS_MAX_SORT_KEYS] = {0};
    RL_TRY(find_fields(query, count, fields));
    rl_order order = {0};
    bool ok = begin_order(query->world, &order, entities, count) && find_ranks(query, &order);
    if (ok) {
        sort_order(query, fields, &order, entities);
        list_order(&order, entities);
    }
    rl_order_free(query->world, &order);
    return ok ? RELICS_OK : rl_no_memory(query->world->registry);
}

/* Keeping an order. */

/* Finds an entity's position in `matches`, by a binary search that needs them to be in the order of
 * their rows. Returns their count if it finds none. */
static uint32_t search_by_row(const rl_store *store, const rl_entities *matches,
                              relics_entity entity) {
    const rl_entity_record *record = rl_record_find(store, entity);
    if (!record || !record->table) {
        return matches->count;
    }
    rl_sort_entry wanted = entry_by_row(store, record, 0);
    for (uint32_t first = 0, end = matches->count; first < end;) {
        uint32_t middle = first + (end - first) / 2;
        relics_entity other = matches->items[middle];
        if (other == entity) {
            return middle;
        }
        if (rl_sort_entry_less(entry_by_row(store, &store->records.items[relics_slot_of(other)], 0),
                               wanted)) {
            first = middle + 1;
        } else {
            end = middle;
        }
    }
    return matches->count;
}

/* Makes the order's entries stand for `matches`: first the entities that it already had, as they
 * were ordered, and then the others. It overwrites the ranks, and the entries must have room.
 * `is_kept` has a false for each match. */
static void carry_over(const rl_store *store, rl_order *order, const rl_entities *matches,
                       bool *is_kept) {
    uint32_t *moved_to = order->ranks.items;
    uint32_t count = matches->count;
    for (uint32_t i = 0, next = 0; i < order->entities.count; i++) {
        relics_entity entity = order->entities.items[i];
        uint32_t at = next < count && matches->items[next] == entity
                          ? next
                          : search_by_row(store, matches, entity);
        moved_to[i] = at;
        next = (at < count ? at : next) + 1;
    }
    rl_sort_entry *to = order->entries.items;
    for (uint32_t i = 0; i < order->entities.count; i++) {
        uint32_t at = moved_to[rl_sort_position(order->entries.items[i])];
        if (at < count) {
            is_kept[at] = true;
            *to++ = rl_sort_entry_of(0, 0, at);
        }
    }
    for (uint32_t at = 0; at < count; at++) {
        if (!is_kept[at]) {
            *to++ = rl_sort_entry_of(0, 0, at);
        }
    }
    order->entries.count = count;
}

/* Gives the query's order its present matches; false if there is no memory. */
static bool update_matches(relics_query *query) {
    rl_heap *heap = &query->world->heap;
    rl_order *order = &query->order;
    rl_entities matches = {0};
    RL_VEC(bool) is_kept = {0};
    order->entries.count = 0;
    bool ok = rl_query_list_all(query, &matches) &&
              RL_RESERVE(heap, order->entries, matches.count) &&
              RL_EXTEND(heap, is_kept, matches.count);
    if (ok) {
        carry_over(&query->world->store, order, &matches, is_kept.items);
    }
    RL_VEC_FREE(heap, is_kept);
    RL_VEC_FREE(heap, order->entities);
    order->entities = matches;
    return ok;
}

/* As rl_query_list_in_order(). After a failure the query's order must be freed. */
static relics_status list_kept_order(relics_query *query, rl_entities *out) {
    relics_world *world = query->world;
    rl_order *order = &query->order;
    uint64_t plan_version = rl_plan_version(world, query->plan);
    uint64_t hierarchy_version = rl_hierarchy_version(query);
    /* Linking an edge again moves a driving term's match at once, and not at the commit. */
    bool same_matches = plan_version == order->plan_version && !query->plan->driving_term;
    bool same_ranks = same_matches && hierarchy_version == order->hierarchy_version;
    if ((!same_matches && !update_matches(query)) || (!same_ranks && !find_ranks(query, order)) ||
        !RL_RESERVE(&world->heap, *out, order->entities.count)) {
        return rl_no_memory(world->registry);
    }
    order->plan_version = plan_version;
    order->hierarchy_version = hierarchy_version;
    const rl_field *fields[RELICS_MAX_SORT_KEYS] = {0};
    RL_TRY(find_fields(query, order->entities.count, fields));
    if (order->entities.count) {
        if (query->key_count || !same_ranks) {
            sort_order(query, fields, order, out->items + out->count);
        }
        list_order(order, out->items + out->count);
        out->count += order->entities.count;
    }
    return RELICS_OK;
}

relics_status rl_query_list_in_order(relics_query *query, rl_entities *out) {
    const rl_heap *heap = &query->world->heap;
    rl_order *order = &query->order;
    relics_status status = list_kept_order(query, out);
    /* The memory is not worth keeping for a query that is used once, in a world that is short of
     * it, or when most of the matches have gone. */
    if (status != RELICS_OK || !order->used || (heap->limit && heap->bytes > heap->limit / 2) ||
        order->entries.capacity / 4 > order->entries.count + RL_BATCH) {
        rl_order_free(query->world, order);
    }
    order->used = true;
    return status;
}
