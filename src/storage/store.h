/* The store: a world's entity records, archetype tables and edge graph, and the boxes and
 * component references through which their values are reached. It only holds data; the rules of
 * changing it, such as staging, cascades and observers, are in src/world. A load builds a second
 * store and exchanges it for the first.
 *
 * Loops visit tables in the order in which they last became non-empty, so appending entities in
 * loop order to a new store reproduces that order. */
#ifndef RL_STORAGE_STORE_H
#define RL_STORAGE_STORE_H

#include <string.h>

#include "relics/entity.h"
#include "src/storage/edges.h"
#include "src/type/type.h"

/* The mask of a generation. An id is a 21-bit generation above a 32-bit slot. */
#define RL_GENERATION 0x1fffffU

/* The flags in an entity record's state, above the generation. */
enum {
    RL_RECORD_USED = 1 << 21,           /* The slot holds an entity. */
    RL_RECORD_PENDING_DELETE = 1 << 22, /* Its despawn is staged, or is being committed. */
    RL_RECORD_DYING = 1 << 23,     /* Its despawn is being committed, and observers are running. */
    RL_RECORD_HAS_HANDLE = 1 << 24 /* The bindings must be called when it is gone. */
};

/* Where the entity in one slot is. A slot that is neither used nor in the free list has run out of
 * generations, and is never used again. */
typedef struct rl_entity_record {
    /* The generation and the RL_RECORD_ flags. A free slot has its next generation. */
    uint32_t state;
    uint32_t table; /* The index of the entity's table; zero while its spawn is staged. */
    uint32_t row;   /* Its row in that table. In a free slot, the next free slot. */
    /* One plus its index in the stage's entities; zero if it has no staged changes. */
    uint32_t staged;
} rl_entity_record;

/* Adjacent dormant slots that are alike. See dormant.c. */
typedef struct rl_slot_run {
    uint32_t end;        /* The slot after its last. It starts where the slots below it end. */
    uint32_t generation; /* The next generation of each. */
    bool retired;        /* Whether they are never used again. */
} rl_slot_run;

typedef RL_VEC(rl_slot_run) rl_slot_runs;

/* A reference-counted value in struct form: a shared component, a staged value, a prefab's value or
 * a sparse edge's payload. It holds a reference to each string and `any` in it. */
struct rl_box {
    uint32_t refs; /* The reference count. */
    uint32_t size; /* The size of `data`, in bytes. */
    union {
        const relics_type *type; /* The type of the value. */
        rl_box *next_free;       /* In a pool, the next box of this size. */
    };
    unsigned char data[]; /* The type's struct. */
};

/* The most 8-byte words of data in a box that a pool keeps. */
enum { RL_POOLED_WORDS = 16 };

/* Free lists of small boxes, since every staged value and every event has a box for a short time.
 */
typedef struct rl_box_pool {
    rl_box *free[RL_POOLED_WORDS + 1]; /* The head of each list, by words of data. */
    size_t bytes, limit;               /* The size of its boxes, and the most that this may be. */
    uint64_t allocated;                /* How many boxes the world has taken from its heap. */
} rl_box_pool;

/* The kinds of column that hold no field. They continue relics_kind. */
enum {
    RL_COLUMN_BOX = RELICS_ANY + 1, /* Each cell is a reference to a shared component's box. */
    RL_COLUMN_STAMP                 /* Each cell is the 64-bit stamp of a monitored component. */
};

/* One field or array element, for all rows of a table. */
typedef struct rl_column {
    unsigned char *data; /* The cells: 64-byte aligned, and padded to a multiple of 64 bytes. */
    uint32_t size;       /* The size of one cell, in bytes. */
    uint32_t kind;       /* A relics_kind, RL_COLUMN_BOX or RL_COLUMN_STAMP. */
} rl_column;

/* One component or dense edge in a table's signature. A shared component has one column, of boxes.
 * Any other entry has its type's columns, followed by a column of stamps if the type is
 * monitored. */
typedef struct rl_signature_entry {
    const relics_type *type; /* The component or relationship. */
    relics_entity target;    /* The edge's target; zero for a component. */
    uint32_t type_id; /* A copy of `type->id`, so that searches need not follow the pointer. */
    uint32_t column;  /* The index of its first column in the table. */
} rl_signature_entry;

/* The length of a table's `hints`. */
enum { RL_SIGNATURE_HINTS = 64 };

typedef struct rl_table rl_table;

/* One signature entry's place in the list of all entries of its type. */
typedef struct rl_table_link {
    rl_table *table;                       /* The table that has the entry. */
    struct rl_table_link *previous, *next; /* Its neighbours, in no useful order. */
} rl_table_link;

/* An archetype table: the entities that have one signature and one prefab. See table.c. */
struct rl_table {
    uint32_t count, capacity;                /* Rows in use, and rows allocated. */
    uint32_t signature_length, column_count; /* The lengths of `signature` and `columns`. */
    /* Its components and dense edges, ordered by type id, then target. */
    rl_signature_entry *signature;
    rl_column *columns;      /* The columns of each signature entry in turn. */
    relics_entity *entities; /* The id of the entity in each row. */
    /* A shortcut for rl_signature_find(), indexed by type id modulo its length: one plus the index
     * of the first entry with such an id, capped at 255; zero if there is none. */
    uint8_t hints[RL_SIGNATURE_HINTS];
    uint64_t staged_round; /* Equals the stage's round if a row may have staged changes. */
    /* Its rank in loop order, taken when it last became non-empty; zero while it is empty. */
    uint64_t activation;
    uint32_t dying;    /* How many of its rows are dying. */
    uint32_t reserved; /* Rows set aside for entities that the current commit will move here. */
    uint32_t index;    /* Its index in the store's `tables`. */
    uint32_t prefab;   /* The id of its entities' prefab; zero for none. */
    /* Whether some column holds counted references, and whether some signature entry is an edge. */
    bool has_refs, has_targets;
    uint64_t hash;             /* The hash of its signature and prefab. */
    rl_table *same_hash;       /* The next table with that hash. */
    rl_table *previous, *next; /* Its neighbours in the active list, or in the idle list. */
    void *block;               /* The one allocation that holds `entities` and all cells. */
    size_t block_size;         /* The size of that allocation, in bytes. */
    /* How many rows have left it one by one. With `activation` and `count`, it tells whether the
     * rows are still the same. */
    uint64_t departures;
    uint32_t marked; /* The rows before this one are covered by marks. See stamps.h. */
};

/* A doubly linked list of tables. */
typedef struct rl_table_list {
    rl_table *first, *last; /* Its ends; NULL if it is empty. */
    uint32_t count;         /* Its length. */
} rl_table_list;

/* All of a world's entities, components and edges. */
typedef struct rl_store {
    relics_world *world;              /* The world whose heap and `any` pool the store uses. */
    RL_VEC(rl_entity_record) records; /* The entity records, by slot. Slot 0 is never used. */
    /* The head of the free list, or zero. The last slot freed is the first reused. */
    uint32_t free_slot;
    uint32_t free_count; /* The length of the free list, without the dormant slots. */
    uint32_t used;       /* How many slots are in use, staged spawns included. */
    uint32_t live;       /* How many entities there were at the last commit. */
    /* The tables, by index. Entry 0 and those of freed tables are NULL. */
    RL_VEC(rl_table *) tables;
    rl_u32s free_tables;  /* The indices of freed tables, for reuse. */
    rl_map signatures;    /* Maps a hash to the first table that has it. */
    rl_table_list active; /* The non-empty tables, in loop order. */
    rl_table_list idle; /* The empty tables that are kept for reuse, the next to be freed first. */
    size_t idle_bytes;  /* The sum of `block_size` over the idle tables. */
    rl_graph graph;     /* The edges. */
    RL_VEC(rl_table_link *) with_type; /* By type id, the head of its list. It may be short. */
    rl_slot_runs dormant;              /* The slots above `records`, the highest first. */
} rl_store;

/* Where one entity's component or edge payload is: in a box, or in a row of a table. It owns
 * nothing, and is valid until the next structural change, staged or not. */
typedef struct rl_component_ref {
    const relics_type *type; /* The component or relationship. */
    relics_entity entity;    /* The component's owner, or the edge's source. */
    relics_entity target;    /* The edge's target; zero for a component. */
    rl_box *box;             /* The box that holds the value; NULL if the value is in columns. */
    /* The signature entry's first column, which for a shared component is its column of boxes. NULL
     * if no table holds the value. */
    const rl_column *columns;
    uint32_t row; /* The entity's row in those columns. */
} rl_component_ref;

/* store.c: the store as a whole, and its entity records. */

/* Makes an empty store for a world. After a failure it holds no memory. */
relics_status rl_store_init(rl_store *store, relics_world *world);

/* Frees a store's edges, tables and records, and releases the references in them. */
void rl_store_free(rl_store *store);

/* Makes room for `count` more entities. It fails with RELICS_ERR_LIMIT if they would pass the
 * world's limit or there are no ids left, or with RELICS_ERR_NO_MEMORY. It can move the records. */
relics_status rl_slots_reserve(rl_store *store, size_t count);

/* Takes a slot that rl_slots_reserve() made room for, and returns the new entity's id. The entity
 * has no table yet. */
static inline relics_entity rl_slot_take(rl_store *store) {
    uint32_t slot = store->free_slot;
    uint32_t generation = 0;
    if (slot) {
        generation = store->records.items[slot].state;
        store->free_slot = store->records.items[slot].row;
        store->free_count--;
    } else {
        slot = store->records.count++;
    }
    store->records.items[slot] = (rl_entity_record){.state = generation | RL_RECORD_USED};
    store->used++;
    return (uint64_t)generation << 32 | slot;
}

/* Undoes the latest rl_slot_take(), so that the next gives the same id. `was_new` says that the
 * free list was empty then. */
void rl_slot_put_back(rl_store *store, uint32_t slot, bool was_new);

/* Frees a slot and advances its generation. The caller removes the entity's row and edges. */
static inline void rl_slot_release(rl_store *store, uint32_t slot) {
    rl_entity_record *record = &store->records.items[slot];
    uint32_t generation = record->state & RL_GENERATION;
    store->used--;
    if (generation == RL_GENERATION) {
        *record = (rl_entity_record){.state = generation};
        return;
    }
    *record = (rl_entity_record){.state = generation + 1, .row = store->free_slot};
    store->free_slot = slot;
    store->free_count++;
}

/* Returns an upper bound on the number of records once `count` reserved slots have been taken. */
static inline uint32_t rl_slots_after(const rl_store *store, size_t count) {
    size_t slots = store->records.count + count;
    return slots < store->records.capacity ? (uint32_t)slots : store->records.capacity;
}

/* Returns the id of the entity in a slot, or for a free slot the id that it will give out next. */
static inline relics_entity rl_entity_at(const rl_store *store, uint32_t slot) {
    return ((uint64_t)(store->records.items[slot].state & RL_GENERATION) << 32) | slot;
}

/* Returns the record of an entity that exists, even if its spawn is staged or it is pending delete
 * or dying; otherwise NULL. */
static inline rl_entity_record *rl_record_find(const rl_store *store, relics_entity entity) {
    if (relics_slot_of(entity) >= store->records.count) {
        return NULL;
    }
    rl_entity_record *record = &store->records.items[relics_slot_of(entity)];
    uint64_t state = (entity >> 32) + RL_RECORD_USED;
    return (record->state & (RL_GENERATION | RL_RECORD_USED)) == state ? record : NULL;
}

/* Whether an entity exists and is not pending delete. */
static inline bool rl_is_alive(const rl_store *store, relics_entity entity) {
    const rl_entity_record *record = rl_record_find(store, entity);
    return record && !(record->state & RL_RECORD_PENDING_DELETE);
}

/* Notes that the bindings have a handle for the entity, and so must be called when it is gone. */
static inline void rl_record_mark_handle(rl_entity_record *record) {
    record->state |= RL_RECORD_HAS_HANDLE;
}

/* Returns the slot after the last that the store has had, dormant or not. */
static inline uint32_t rl_slot_end(const rl_store *store) {
    return store->dormant.count ? store->dormant.items[0].end : store->records.count;
}

/* Returns the generation of any slot, dormant or not, with the RL_RECORD_ flags. */
uint32_t rl_slot_state(const rl_store *store, uint32_t slot);

/* Whether an id's slot has moved on to a later generation, so that the store will never give the id
 * out again. */
static inline bool rl_id_is_past(const rl_store *store, relics_entity id) {
    return id >> 32 < (rl_slot_state(store, relics_slot_of(id)) & RL_GENERATION);
}

/* Whether the store has yet to give out an id, so that a later entity may get it. */
static inline bool rl_id_is_future(const rl_store *store, relics_entity id) {
    return !rl_record_find(store, id) && !rl_id_is_past(store, id);
}

/* Returns an entity's table; NULL while its spawn is staged. */
static inline rl_table *rl_table_of(const rl_store *store, const rl_entity_record *record) {
    return store->tables.items[record->table];
}

/* dormant.c: free slots that have no record. */

/* Returns the run of a slot above the records; NULL if the store has never had that slot. */
const rl_slot_run *rl_dormant_run(const rl_store *store, uint32_t slot);

/* Gives dormant slots their records until the free list has `count`, or none is dormant; false if
 * there is no memory. It can move the records. */
bool rl_slots_wake(rl_store *store, size_t count);

/* Makes as many slots dormant as it can, and frees their records. Nothing may be staged, and no
 * tracker may still list those slots. */
void rl_slots_shed(rl_store *store);

/* Puts the free list in ascending order, and raises the generations in it to those of their
 * neighbours. That changes the ids to come. Nothing may be staged. False if there is no memory. */
bool rl_slots_sort(rl_store *store);

/* table.c: signatures, and the life and memory of tables. */

/* What one signature entry adds to a table's hash. */
static inline uint64_t rl_entry_hash(uint32_t type_id, relics_entity target) {
    return rl_mix(target * 0x9e3779b97f4a7c15U + type_id + 1);
}

/* Sorts entries into the order of a signature: by type id, then target. */
void rl_signature_sort(rl_signature_entry *signature, uint32_t count);

/* The slow path of rl_signature_find(): a binary search of the signature. */
const rl_signature_entry *rl_signature_search(const rl_table *table, uint32_t type_id,
                                              relics_entity target);

/* Returns a table's signature entry for a type and target, or NULL. A zero `target` finds a
 * component, or a relationship's entry with the lowest target. */
static inline const rl_signature_entry *rl_signature_find(const rl_table *table,
                                                          const relics_type *type,
                                                          relics_entity target) {
    uint32_t hint = table->hints[type->id % RL_SIGNATURE_HINTS];
    if (!hint) {
        return NULL;
    }
    const rl_signature_entry *entry = &table->signature[hint - 1];
    bool found =
        entry->type_id == type->id && hint < UINT8_MAX && (!target || entry->target == target);
    return RL_LIKELY(found) ? entry : rl_signature_search(table, type->id, target);
}

/* Returns how many columns a signature entry of this type has. */
static inline uint32_t rl_table_columns_for(const relics_type *type) {
    if (rl_type_is(type, RELICS_SHARED)) {
        return 1;
    }
    return type->schema.column_count + rl_type_is(type, RELICS_MONITORED);
}

/* Returns the address of one row's cell in a column. */
static inline void *rl_cell_at(const rl_column *column, uint32_t row) {
    return column->data + (size_t)row * column->size;
}

/* Finds or creates the table with this prefab and sorted signature, whose `column` fields are
 * ignored. Returns NULL if there is no memory. An empty table may be freed by the next
 * rl_tables_sweep(). */
rl_table *rl_table_get(rl_store *store, uint32_t prefab, const rl_signature_entry *signature,
                       uint32_t count);

/* As rl_table_get(), but returns NULL if there is no such table. */
rl_table *rl_table_find(const rl_store *store, uint32_t prefab, const rl_signature_entry *signature,
                        uint32_t count);

/* Returns the list of the tables, idle or not, that have a type, each once for every such entry. */
static inline const rl_table_link *rl_tables_with(const rl_store *store, const relics_type *type) {
    return type->id < store->with_type.count ? store->with_type.items[type->id] : NULL;
}

/* Makes room for `count` more tables; false if there is no memory. */
bool rl_tables_reserve(rl_store *store, size_t count);

/* Moves a non-empty table into a store that has room for it and its types, and points its entities'
 * records at it. It goes just ahead of the table `place`, and takes the same `activation`. */
void rl_table_transfer(rl_store *store, rl_store *from, rl_table *table, rl_table *place);

/* Frees a table, and releases the references in its rows. Their records are left to the caller. */
void rl_table_destroy(rl_store *store, rl_table *table);

/* Returns the existing table that is `from` with one component added, or removed if `added` is
 * false; NULL if there is no such table. */
rl_table *rl_table_neighbour(const rl_store *store, const rl_table *from, const relics_type *type,
                             bool added);

/* Makes room for `extra` rows beyond those in use and reserved; false if there is no memory. It can
 * move the cells and `entities`. */
bool rl_table_reserve(rl_store *store, rl_table *table, size_t extra);

/* Moves a table that has gained its first row from the idle list to the end of the active list. */
void rl_table_activate(rl_store *store, rl_table *table);

/* Moves a table that has lost its last row to the idle list. */
void rl_table_deactivate(rl_store *store, rl_table *table);

/* Frees idle tables: all that have an edge in their signature, and then the longest idle of the
 * others while they are over a budget of tables or bytes. */
void rl_tables_sweep(rl_store *store);

/* Frees the idle tables, and the spare capacity of the others. It can move their cells. */
void rl_tables_compact(rl_store *store);

/* Frees all tables, and releases the references in their rows. */
void rl_tables_free(rl_store *store);

/* rows.c: adding, moving and removing rows. The destination's room must be reserved, and its new
 * cells are left for the caller to fill. A row that leaves a table is replaced by the table's last.
 * Entity records are kept up to date. */

/* The most entities in a batch, whose rows are handled together, one column at a time. */
enum { RL_BATCH = 64 };

/* Appends a row for an entity, and returns its index. */
static inline uint32_t rl_row_append(rl_store *store, rl_table *table, relics_entity entity) {
    uint32_t row = table->count++;
    if (!row) {
        rl_table_activate(store, table);
    }
    table->entities[row] = entity;
    rl_entity_record *record = &store->records.items[relics_slot_of(entity)];
    record->table = table->index;
    record->row = row;
    return row;
}

/* Moves an entity to another table. It keeps the values that both tables have, and releases the
 * others. */
void rl_row_move(rl_store *store, rl_entity_record *record, rl_table *to);

/* As rl_row_move(), for each of a batch of slots in turn. Their entities are all in `from`. */
void rl_batch_move(rl_store *store, rl_table *from, const uint32_t *slots, uint32_t count,
                   rl_table *to);

/* As rl_row_move(), for all the rows of a non-empty table, in their order. */
void rl_rows_move(rl_store *store, rl_table *from, rl_table *to);

/* Removes an entity's row and releases its references. The entity's own record is left to the
 * caller. */
void rl_row_remove(rl_store *store, const rl_entity_record *record);

/* As rl_row_remove(), for each of a batch of slots in turn. Their entities are all in `from`. */
void rl_batch_remove(rl_store *store, rl_table *from, const uint32_t *slots, uint32_t count);

/* Removes all rows and releases their references. The entities' records are left to the caller. */
void rl_table_clear(rl_store *store, rl_table *table);

/* value.c: cells, boxes and component references. These calls keep reference counts right, but
 * touch no clock, stamp, tracker or observer. */

/* Copies a cell of 1, 2, 4 or 8 bytes, without counting references. */
static inline void rl_cell_copy(void *to, const void *from, uint32_t size) {
    if (size == 8) {
        memcpy(to, from, 8);
    } else if (size == 4) {
        memcpy(to, from, 4);
    } else if (size == 1) {
        memcpy(to, from, 1);
    } else {
        memcpy(to, from, 2);
    }
}

/* Copies the cell at `first` into the `count` - 1 cells after it, without counting references. */
void rl_cell_repeat(unsigned char *first, uint32_t size, size_t count);

/* Reads a cell of the kind RELICS_ANY. */
static inline relics_any rl_any_in(const void *cell) {
    relics_any any;
    memcpy(&any, cell, sizeof any);
    return any;
}

/* Adds a reference to an `any` value. Zero is allowed. */
void rl_any_retain(relics_world *world, relics_any any);

/* Drops a reference to an `any` value. Zero is allowed. */
void rl_any_release(relics_world *world, relics_any any);

/* Whether cells of this kind hold a reference to a string, an `any` value or a box. */
static inline bool rl_cell_is_counted(uint32_t kind) {
    return (1U << kind & (1U << RELICS_STRING | 1U << RELICS_ANY | 1U << RL_COLUMN_BOX)) != 0;
}

/* Adds a reference to the string, `any` or box in a cell. For other kinds it does nothing. */
void rl_cell_retain(relics_world *world, uint32_t kind, const void *cell);

/* Drops a reference to the string, `any` or box in a cell. For other kinds it does nothing. */
void rl_cell_release(relics_world *world, uint32_t kind, const void *cell);

/* Overwrites an initialised cell, retaining the new value and releasing the old. */
void rl_cell_assign(relics_world *world, relics_kind kind, void *cell, const void *from);

/* Returns a box with one reference and a copy of the struct `data`, or of the defaults if `data` is
 * NULL. Returns NULL if there is no memory. */
rl_box *rl_box_create(relics_world *world, const relics_type *type, const void *data);

/* As rl_box_create(), but with the fields that `value` gives in place of those of `base`. */
rl_box *rl_box_of_value(relics_world *world, const relics_value *value, const void *base);

/* As rl_box_create(), but copies the value at `ref`. */
rl_box *rl_box_copy(relics_world *world, const rl_component_ref *ref);

/* Adds a reference to a box, and returns the box. */
static inline rl_box *rl_box_retain(rl_box *box) {
    box->refs++;
    return box;
}

/* Drops a reference to a box, and frees the box with the last. NULL is allowed. */
void rl_box_release(relics_world *world, rl_box *box);

/* Sets how many bytes the world's pool may keep, and empties the pool if it has more. A world that
 * has made only a few boxes keeps none. */
void rl_box_pool_limit(relics_world *world, size_t limit);

/* Fills the uninitialised cells of one signature entry in `row` from a box, and takes over the
 * caller's reference to it. `box` may be NULL for an unshared type with no fields. The stamp is
 * left to the caller. */
void rl_unbox(relics_world *world, const relics_type *type, const rl_column *columns, uint32_t row,
              rl_box *box);

/* As rl_unbox(), for `count` adjacent rows from `first` on. */
void rl_unbox_rows(relics_world *world, const relics_type *type, const rl_column *columns,
                   uint32_t first, rl_box *const *boxes, uint32_t count);

/* Returns a component reference to the value of one signature entry in one row. */
static inline rl_component_ref rl_ref_in_table(const rl_table *table,
                                               const rl_signature_entry *entry, uint32_t row) {
    rl_component_ref ref = {entry->type, table->entities[row],           entry->target,
                            NULL,        table->columns + entry->column, row};
    if (rl_type_is(entry->type, RELICS_SHARED)) {
        ref.box = *(rl_box **)rl_cell_at(ref.columns, row);
    }
    return ref;
}

/* Returns a component reference to the value in a box, with no entity. */
static inline rl_component_ref rl_ref_to_box(rl_box *box) {
    return (rl_component_ref){.type = box->type, .box = box};
}

/* Returns the address of one cell of a value. `column` counts among the type's own columns. */
static inline void *rl_ref_cell(const rl_component_ref *ref, uint32_t column) {
    if (ref->box) {
        return ref->box->data + ref->type->schema.columns[column].offset;
    }
    return rl_cell_at(&ref->columns[column], ref->row);
}

/* Fills the uninitialised cells at `ref` from a struct, and retains its strings and `any`
 * values. */
void rl_ref_init(relics_world *world, const rl_component_ref *ref, const void *data);

/* Whether a relics_value supplies the field with this index. */
static inline bool rl_value_gives(const relics_value *value, uint32_t field) {
    return value->data && (!value->given || value->given[field]);
}

/* Overwrites, at `ref`, the fields that `value` gives. */
void rl_ref_overlay(relics_world *world, const rl_component_ref *ref, const relics_value *value);

/* Copies the value at `ref` into a struct, which borrows its strings and `any` values. */
void rl_ref_read(const rl_component_ref *ref, void *out);

#endif
