/* A table holds all the entities that have the same components, the same dense edges and the same
 * prefab: one archetype. Its signature is the sorted list of those components and edges. Each
 * entity is a row, and each field or array element is a column: a contiguous, aligned array that a
 * loop or kernel can run over. Adding or removing a component moves the entity's row to another
 * table.
 *
 * This file finds and creates tables, sizes their memory, and frees them. A table is in the store's
 * active list while it has rows, and otherwise in the idle list, where it waits to be reused or
 * swept.
 *
 * A table's hash is the sum of its prefab and the hashes of its signature entries. So the table
 * that is one component away is a single lookup, and tables need no graph of links to each
 * other. */
#include "src/world/world.h"

#include <stdlib.h>

enum { ALIGNMENT = 64, FIRST_CAPACITY = 8, MAX_IDLE_TABLES = 1024, MAX_IDLE_BYTES = 16 << 20 };

static int compare_entries(const void *left, const void *right) {
    const rl_signature_entry *a = left;
    const rl_signature_entry *b = right;
    if (a->type_id != b->type_id) {
        return a->type_id < b->type_id ? -1 : 1;
    }
    return (a->target > b->target) - (a->target < b->target);
}

void rl_signature_sort(rl_signature_entry *signature, uint32_t count) {
    /* Signatures are usually nearly sorted, which suits insertion sort. If that moves more than
     * eight entries for each one, qsort() takes over. */
    size_t budget = (size_t)count * 8;
    for (uint32_t i = 1; i < count; i++) {
        rl_signature_entry entry = signature[i];
        uint32_t at = i;
        for (; at && compare_entries(&signature[at - 1], &entry) > 0; at--) {
            signature[at] = signature[at - 1];
        }
        signature[at] = entry;
        if (i - at > budget) {
            qsort(signature, count, sizeof *signature, compare_entries);
            return;
        }
        budget -= i - at;
    }
}

const rl_signature_entry *rl_signature_search(const rl_table *table, uint32_t type_id,
                                              relics_entity target) {
    const rl_signature_entry wanted = {.target = target, .type_id = type_id};
    const rl_signature_entry *entry = table->signature;
    for (uint32_t count = table->signature_length; count;) {
        if (compare_entries(entry + count / 2, &wanted) < 0) {
            entry += count / 2 + 1;
            count -= count / 2 + 1;
        } else {
            count /= 2;
        }
    }
    bool found = entry < table->signature + table->signature_length && entry->type_id == type_id;
    return found && (!target || entry->target == target) ? entry : NULL;
}

static bool same_entries(const rl_signature_entry *a, const rl_signature_entry *b, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        if (a[i].type_id != b[i].type_id || a[i].target != b[i].target) {
            return false;
        }
    }
    return true;
}

static void list_remove(rl_table_list *list, const rl_table *table) {
    *(table->previous ? &table->previous->next : &list->first) = table->next;
    *(table->next ? &table->next->previous : &list->last) = table->previous;
    list->count--;
}

static void list_insert(rl_table_list *list, rl_table *table, bool first) {
    table->previous = first ? NULL : list->last;
    table->next = first ? list->first : NULL;
    *(table->previous ? &table->previous->next : &list->first) = table;
    *(table->next ? &table->next->previous : &list->last) = table;
    list->count++;
}

void rl_table_activate(rl_store *store, rl_table *table) {
    list_remove(&store->idle, table);
    store->idle_bytes -= table->block_size;
    list_insert(&store->active, table, false);
    table->activation = ++store->world->activations;
    store->world->table_moves++;
}

void rl_table_deactivate(rl_store *store, rl_table *table) {
    list_remove(&store->active, table);
    list_insert(&store->idle, table, table->has_targets);
    store->idle_bytes += table->block_size;
    table->activation = 0;
    table->marked = 0;
    store->world->table_moves++;
}

static size_t header_size(size_t entries, size_t columns) {
    return sizeof(rl_table) + entries * (sizeof(rl_signature_entry) + sizeof(rl_table_link)) +
           columns * sizeof(rl_column);
}

/* The link of each signature entry. They follow the columns. */
static rl_table_link *links_of(const rl_table *table) {
    return (rl_table_link *)(table->columns + table->column_count);
}

bool rl_tables_reserve(rl_store *store, size_t count) {
    rl_heap *heap = &store->world->heap;
    /* Freeing a table must not need memory, so its entry in `free_tables` is reserved now. */
    return RL_RESERVE(heap, store->tables, count) &&
           RL_RESERVE(heap, store->free_tables, store->active.count + store->idle.count + count) &&
           rl_map_reserve(heap, &store->signatures, count);
}

/* Gives an empty table an index, and lists it as idle, under its hash and under its types. */
static void enlist(rl_store *store, rl_table *table) {
    table->index = store->free_tables.count ? store->free_tables.items[--store->free_tables.count]
                                            : store->tables.count++;
    store->tables.items[table->index] = table;
    table->same_hash = rl_map_get_pointer(&store->signatures, table->hash);
    rl_map_set(&store->signatures, table->hash, (uintptr_t)table);
    list_insert(&store->idle, table, table->has_targets);
    store->idle_bytes += table->block_size;
    for (uint32_t i = 0; i < table->signature_length; i++) {
        rl_table_link **head = &store->with_type.items[table->signature[i].type_id];
        rl_table_link *link = &links_of(table)[i];
        *link = (rl_table_link){table, NULL, *head};
        if (*head) {
            (*head)->previous = link;
        }
        *head = link;
    }
}

/* Appends the descriptions of one signature entry's columns to a new table. */
static void add_columns(rl_table *table, rl_signature_entry *entry) {
    const rl_schema *schema = &entry->type->schema;
    rl_column *column = table->columns + table->column_count;
    entry->column = table->column_count;
    table->column_count += rl_table_columns_for(entry->type);
    table->has_targets |= entry->target != 0;
    table->has_refs |= schema->has_refs || (schema->flags & RELICS_SHARED);
    if (schema->flags & RELICS_SHARED) {
        *column = (rl_column){NULL, sizeof(rl_box *), RL_COLUMN_BOX};
        return;
    }
    for (uint32_t i = 0; i < schema->column_count; i++) {
        *column++ = (rl_column){NULL, schema->columns[i].size, schema->columns[i].kind};
    }
    if (schema->flags & RELICS_MONITORED) {
        *column = (rl_column){NULL, sizeof(uint64_t), RL_COLUMN_STAMP};
    }
}

static rl_table *create_table(rl_store *store, uint32_t prefab, const rl_signature_entry *signature,
                              uint32_t count, uint64_t hash) {
    rl_heap *heap = &store->world->heap;
    size_t columns = 0;
    for (uint32_t i = 0; i < count; i++) {
        columns += rl_table_columns_for(signature[i].type);
    }
    bool ok =
        columns <= INT32_MAX && rl_tables_reserve(store, 1) &&
        (!count || RL_EXTEND(heap, store->with_type, (size_t)signature[count - 1].type_id + 1));
    rl_table *table = ok ? rl_alloc(heap, header_size(count, columns)) : NULL;
    if (!table) {
        return NULL;
    }
    *table = (rl_table){.signature_length = count, .prefab = prefab, .hash = hash};
    table->signature = (rl_signature_entry *)(table + 1);
    table->columns = (rl_column *)(table->signature + count);
    for (uint32_t i = 0; i < count; i++) {
        table->signature[i] = signature[i];
        add_columns(table, &table->signature[i]);
        uint8_t *hint = &table->hints[signature[i].type_id % RL_SIGNATURE_HINTS];
        if (!*hint) {
            *hint = i < UINT8_MAX ? (uint8_t)(i + 1) : UINT8_MAX;
        }
    }
    enlist(store, table);
    return table;
}

static RL_INLINE uint64_t hash_of(uint32_t prefab, const rl_signature_entry *signature,
                                  uint32_t count) {
    uint64_t hash = prefab;
    for (uint32_t i = 0; i < count; i++) {
        hash += rl_entry_hash(signature[i].type_id, signature[i].target);
    }
    return hash;
}

rl_table *rl_table_find(const rl_store *store, uint32_t prefab, const rl_signature_entry *signature,
                        uint32_t count) {
    rl_table *table = rl_map_get_pointer(&store->signatures, hash_of(prefab, signature, count));
    while (table && !(table->prefab == prefab && table->signature_length == count &&
                      same_entries(table->signature, signature, count))) {
        table = table->same_hash;
    }
    return table;
}

rl_table *rl_table_get(rl_store *store, uint32_t prefab, const rl_signature_entry *signature,
                       uint32_t count) {
    rl_table *table = rl_table_find(store, prefab, signature, count);
    return table ? table
                 : create_table(store, prefab, signature, count, hash_of(prefab, signature, count));
}

/* Whether the table `with` is the table `without` plus the component `type`. */
static bool differ_by(const rl_table *with, const rl_table *without, const relics_type *type) {
    if (with->prefab != without->prefab ||
        with->signature_length != without->signature_length + 1) {
        return false;
    }
    const rl_signature_entry *other = without->signature;
    const rl_signature_entry *end = other + without->signature_length;
    for (uint32_t i = 0; i < with->signature_length; i++) {
        if (with->signature[i].type != type &&
            (other == end || !same_entries(&with->signature[i], other++, 1))) {
            return false;
        }
    }
    return true;
}

rl_table *rl_table_neighbour(const rl_store *store, const rl_table *from, const relics_type *type,
                             bool added) {
    uint64_t step = rl_entry_hash(type->id, 0);
    rl_table *table =
        rl_map_get_pointer(&store->signatures, added ? from->hash + step : from->hash - step);
    while (table && !differ_by(added ? table : from, added ? from : table, type)) {
        table = table->same_hash;
    }
    return table;
}

/* The bytes that a column takes, with its padding. A multiple of 1,024 gets one more cache line,
 * because columns a power of two apart would compete for the same cache sets. A long one gets
 * several, or a load would wait for recent stores at the same offset in another page. */
static uint64_t column_size(uint64_t capacity, size_t item_size) {
    enum { LONG_COLUMN = 16384, LONG_PADDING = 5 * ALIGNMENT };
    uint64_t size = (capacity * item_size + ALIGNMENT - 1) & ~(uint64_t)(ALIGNMENT - 1);
    return size % 1024 ? size : size + (size < LONG_COLUMN ? ALIGNMENT : LONG_PADDING);
}

/* The bytes that precede a column's cells: the marks of a column of stamps. */
static uint64_t marks_size(uint64_t capacity, const rl_column *column) {
    return column->kind == RL_COLUMN_STAMP ? column_size(rl_mark_count(capacity), sizeof(rl_mark))
                                           : 0;
}

/* Copies a column to `*cursor` in a new block, advances the cursor, and returns the new column. */
static unsigned char *move_column(unsigned char **cursor, const void *from, uint32_t count,
                                  uint64_t capacity, size_t item_size) {
    unsigned char *column = *cursor;
    if (count) {
        memcpy(column, from, count * item_size);
    }
    *cursor += column_size(capacity, item_size);
    return column;
}

static bool resize(rl_store *store, rl_table *table, uint64_t capacity) {
    uint64_t size = ALIGNMENT + column_size(capacity, sizeof(relics_entity));
    for (uint32_t i = 0; i < table->column_count && size <= SIZE_MAX / 2; i++) {
        size += marks_size(capacity, &table->columns[i]) +
                column_size(capacity, table->columns[i].size);
    }
    unsigned char *block = size <= SIZE_MAX / 2 ? rl_alloc(&store->world->heap, size) : NULL;
    if (!block) {
        return false;
    }
    /* Kernels also compute on the unused cells after the last row, where stray bits could be slow
     * subnormals, so a small block is cleared. In a long column those cells are one vector among
     * many, and clearing the block would touch every page. */
    if (capacity <= 1024) {
        memset(block, 0, size);
    }
    unsigned char *cursor = block + (ALIGNMENT - (uintptr_t)block % ALIGNMENT) % ALIGNMENT;
    table->entities = (void *)move_column(&cursor, table->entities, table->count, capacity,
                                          sizeof(relics_entity));
    for (uint32_t i = 0; i < table->column_count; i++) {
        rl_column *column = &table->columns[i];
        cursor += marks_size(capacity, column);
        column->data = move_column(&cursor, column->data, table->count, capacity, column->size);
    }
    rl_free(&store->world->heap, table->block, table->block_size);
    if (!table->activation) {
        store->idle_bytes += size - table->block_size;
    }
    table->block = block;
    table->block_size = size;
    table->capacity = (uint32_t)capacity;
    table->marked = 0;
    return true;
}

bool rl_table_reserve(rl_store *store, rl_table *table, size_t extra) {
    uint64_t needed = (uint64_t)table->count + table->reserved + extra;
    if (needed <= table->capacity) {
        return true;
    }
    uint64_t capacity = table->capacity;
    capacity = capacity < 4096 ? capacity * 2 : capacity * 3 / 2;
    capacity = capacity < FIRST_CAPACITY ? FIRST_CAPACITY : capacity;
    capacity = capacity < needed || capacity > UINT32_MAX ? needed : capacity;
    return capacity <= UINT32_MAX && resize(store, table, capacity);
}

static void free_table(rl_heap *heap, rl_table *table) {
    rl_free(heap, table->block, table->block_size);
    rl_free(heap, table, header_size(table->signature_length, table->column_count));
}

/* Undoes enlist(). */
static void delist(rl_store *store, const rl_table *table) {
    for (uint32_t i = 0; i < table->signature_length; i++) {
        const rl_table_link *link = &links_of(table)[i];
        rl_table_link **head = &store->with_type.items[table->signature[i].type_id];
        *(link->previous ? &link->previous->next : head) = link->next;
        if (link->next) {
            link->next->previous = link->previous;
        }
    }
    rl_table *head = rl_map_get_pointer(&store->signatures, table->hash);
    if (head == table) {
        rl_map_set(&store->signatures, table->hash, (uintptr_t)table->same_hash);
    } else {
        while (head->same_hash != table) {
            head = head->same_hash;
        }
        head->same_hash = table->same_hash;
    }
    list_remove(&store->idle, table);
    store->idle_bytes -= table->block_size;
    store->tables.items[table->index] = NULL;
    RL_APPEND(store->free_tables, table->index);
}

static void destroy_idle(rl_store *store, rl_table *table) {
    delist(store, table);
    free_table(&store->world->heap, table);
}

void rl_table_destroy(rl_store *store, rl_table *table) {
    rl_table_clear(store, table);
    destroy_idle(store, table);
}

void rl_table_transfer(rl_store *store, rl_store *from, rl_table *table, rl_table *place) {
    rl_table_deactivate(from, table);
    delist(from, table);
    enlist(store, table);
    rl_table_activate(store, table);
    list_remove(&store->active, table);
    table->previous = place->previous;
    table->next = place;
    *(place->previous ? &place->previous->next : &store->active.first) = table;
    place->previous = table;
    store->active.count++;
    table->activation = place->activation;
    for (uint32_t row = 0; row < table->count; row++) {
        rl_entity_record *record = &store->records.items[relics_slot_of(table->entities[row])];
        record->table = table->index;
        record->row = row;
    }
}

void rl_tables_sweep(rl_store *store) {
    size_t limit = store->world->heap.limit;
    size_t budget = limit && limit / 16 < MAX_IDLE_BYTES ? limit / 16 : MAX_IDLE_BYTES;
    for (rl_table *table = store->idle.first, *next; table; table = next) {
        if (!table->has_targets && store->idle.count <= MAX_IDLE_TABLES &&
            store->idle_bytes <= budget) {
            break;
        }
        next = table->next;
        destroy_idle(store, table);
    }
}

void rl_tables_compact(rl_store *store) {
    rl_heap *heap = &store->world->heap;
    while (store->idle.first) {
        destroy_idle(store, store->idle.first);
    }
    for (rl_table *table = store->active.first; table; table = table->next) {
        if (table->capacity - table->count > table->count / 8 + FIRST_CAPACITY) {
            resize(store, table, table->count);
        }
    }
    while (store->tables.count > 1 && !store->tables.items[store->tables.count - 1]) {
        store->tables.count--;
    }
    store->free_tables.count = 0;
    for (uint32_t index = store->tables.count; --index;) {
        if (!store->tables.items[index]) {
            RL_APPEND(store->free_tables, index);
        }
    }
    RL_SHRINK(heap, store->tables);
    rl_set_capacity(heap, (void *)&store->free_tables.items, &store->free_tables.capacity,
                    store->tables.count - 1, sizeof(uint32_t));
    rl_map_shrink(heap, &store->signatures);
}

void rl_tables_free(rl_store *store) {
    rl_heap *heap = &store->world->heap;
    for (uint32_t i = 0; i < store->tables.count; i++) {
        rl_table *table = store->tables.items[i];
        if (table) {
            rl_table_clear(store, table);
        }
    }
    for (uint32_t i = 0; i < store->tables.count; i++) {
        if (store->tables.items[i]) {
            free_table(heap, store->tables.items[i]);
        }
    }
    RL_VEC_FREE(heap, store->tables);
    RL_VEC_FREE(heap, store->free_tables);
    RL_VEC_FREE(heap, store->with_type);
    rl_map_free(heap, &store->signatures);
}
