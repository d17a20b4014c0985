/* The store: entity slots, archetype tables and the edge graph. It holds a world's entities and
 * knows none of its rules. A load builds a second store and exchanges it for the first.
 *
 * Loops visit tables in the order in which they last became non-empty, so appending entities in
 * loop order to a new store reproduces that order. */
#ifndef RL_STORAGE_STORE_H
#define RL_STORAGE_STORE_H

#include <string.h>

#include "relics/entity.h"
#include "src/storage/edges.h"
#include "src/type/type.h"

#define RL_GENERATION 0x1fffffU /* an id is a generation above a 32-bit slot number */

enum { /* flags in a slot's state, above the generation */
       RL_RECORD_USED = 1 << 21,
       RL_RECORD_PENDING_DELETE = 1 << 22, /* its despawn is staged, or under way */
       RL_RECORD_DYING = 1 << 23,          /* its despawn is under way: observers are being told */
       RL_RECORD_HAS_HANDLE = 1 << 24      /* the bindings want to hear of its death */
};

/* A slot that is neither used nor in the free list has run out of generations. */
typedef struct rl_entity_record {
    uint32_t state;
    uint32_t table;  /* zero while its spawn is staged */
    uint32_t row;    /* in a free slot, the next free one */
    uint32_t staged; /* its staged changes, or zero */
} rl_entity_record;

/* A counted value in struct form: shared, staged, a prefab's, or a sparse edge's payload. */
struct rl_box {
    uint32_t refs;
    uint32_t size; /* of `data` */
    const relics_type *type;
    unsigned char data[];
};

enum { RL_COLUMN_BOX = RELICS_ANY + 1, RL_COLUMN_STAMP }; /* lane kinds beyond the fields' own */

/* A column: 64-byte aligned, and padded to a multiple of 64 bytes. */
typedef struct rl_column {
    unsigned char *data;
    uint32_t size;
    uint32_t kind;
} rl_column;

/* A component or dense edge of a table. A shared component has one lane, of boxes. Anything else
 * has its type's lanes, and then, if it is monitored, one of 64-bit change stamps. */
typedef struct rl_signature_entry {
    const relics_type *type;
    relics_entity target;
    uint32_t type_id;
    uint32_t column; /* its first */
} rl_signature_entry;

enum { RL_SIGNATURE_HINTS = 64 };

typedef struct rl_table rl_table;
struct rl_table {
    uint32_t count, capacity;
    uint32_t signature_length, column_count;
    rl_signature_entry *signature; /* ordered by type id, then target */
    rl_column *columns;
    relics_entity *entities;
    /* By type id, modulo its length: 1 + the first part with such an id, at most 255; 0 for none.
     */
    uint8_t hints[RL_SIGNATURE_HINTS];
    uint64_t staged_round; /* equals the stage's round if a row may have staged changes */
    uint64_t activation;   /* when it last became non-empty; zero while it is empty */
    uint32_t dying;        /* rows that observers are being told the death of */
    uint32_t reserved;     /* rows promised to the commit in progress */
    uint32_t index;
    uint32_t prefab; /* zero for none */
    bool has_refs, has_targets;
    uint64_t hash;
    rl_table *same_hash;
    rl_table *previous, *next; /* among the active tables, or the idle ones */
    void *block;
    size_t block_size;
};

typedef struct rl_table_list {
    rl_table *first, *last;
    uint32_t count;
} rl_table_list;

typedef struct rl_store {
    relics_world *world;
    RL_VEC(rl_entity_record) records; /* slot 0 is never used */
    uint32_t free_slot;               /* the last one freed is the first reused */
    uint32_t free_count;
    uint32_t used;             /* slots in use, staged spawns included */
    uint32_t live;             /* entities as of the last commit */
    RL_VEC(rl_table *) tables; /* by index; entry 0 and those of freed tables are NULL */
    rl_u32s free_tables;
    rl_map signatures; /* hash to table */
    rl_table_list active;
    rl_table_list idle; /* empty and kept for reuse, the next to be freed first */
    size_t idle_bytes;
    rl_graph graph;
} rl_store;

relics_status rl_store_init(rl_store *store, relics_world *world);
void rl_store_free(rl_store *store);

static inline relics_entity rl_entity_at(const rl_store *store, uint32_t index) {
    return ((uint64_t)(store->records.items[index].state & RL_GENERATION) << 32) | index;
}

/* The slot of an entity that exists, even if it is staged, doomed or dying; otherwise NULL. */
static inline rl_entity_record *rl_record_find(const rl_store *store, relics_entity entity) {
    if (relics_slot_of(entity) >= store->records.count) {
        return NULL;
    }
    rl_entity_record *record = &store->records.items[relics_slot_of(entity)];
    bool same = (record->state & RL_GENERATION) == entity >> 32;
    return same && (record->state & RL_RECORD_USED) ? record : NULL;
}

/* Notes that the bindings have a handle for the entity, and so must hear of its death. */
static inline void rl_record_mark_handle(rl_entity_record *record) {
    record->state |= RL_RECORD_HAS_HANDLE;
}

/* Whether the id is of an entity that has died, so that this history never gives it out again. */
static inline bool rl_id_is_past(const rl_store *store, relics_entity id) {
    return relics_slot_of(id) < store->records.count &&
           id < rl_entity_at(store, relics_slot_of(id));
}

/* NULL while the entity's spawn is staged. */
static inline rl_table *rl_table_of(const rl_store *store, const rl_entity_record *record) {
    return store->tables.items[record->table];
}

relics_status rl_slots_reserve(rl_store *store, size_t count);
relics_entity rl_slot_take(rl_store *store); /* after rl_slots_reserve() */
void rl_slot_release(rl_store *store, uint32_t index);

/* At most how many slots there will be once `count` reserved ones are taken. */
static inline uint32_t rl_slots_after(const rl_store *store, size_t count) {
    size_t slots = store->records.count + count;
    return slots < store->records.capacity ? (uint32_t)slots : store->records.capacity;
}

const rl_signature_entry *rl_signature_search(const rl_table *table, uint32_t type_id,
                                              relics_entity target);

/* A zero `target` finds a component, or the first edge of a relationship. */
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

/* How many lanes a part of this type has. */
static inline uint32_t rl_table_columns_for(const relics_type *type) {
    if (rl_type_is(type, RELICS_SHARED)) {
        return 1;
    }
    return type->schema.column_count + rl_type_is(type, RELICS_MONITORED);
}

static inline void *rl_cell_at(const rl_column *column, uint32_t row) {
    return column->data + (size_t)row * column->size;
}

void rl_signature_sort(rl_signature_entry *signature, uint32_t count);

/* Finds or makes the table with these sorted parts, whose `lane` does not matter. NULL if there is
 * no memory. An empty table lasts until the next rl_tables_sweep(). */
rl_table *rl_table_get(rl_store *store, uint32_t prefab, const rl_signature_entry *signature,
                       uint32_t count);

/* The existing table that differs from `from` only in having, or lacking, one component. */
rl_table *rl_table_beside(const rl_store *store, const rl_table *from, const relics_type *type,
                          bool added);

/* Makes room for `extra` rows beyond those in use and reserved. It can move the lanes. */
bool rl_table_reserve(rl_store *store, rl_table *table, size_t extra);

/* Frees empty tables: all that have a target, and the oldest others beyond a budget. */
void rl_tables_sweep(rl_store *store);
void rl_tables_free(rl_store *store);

/* Row operations keep the slots up to date. They need the room reserved, and leave new lanes for
 * the caller to fill. A removed row is replaced by the table's last. */
uint32_t rl_row_append(rl_store *store, rl_table *table, relics_entity entity);
void rl_row_move(rl_store *store, rl_entity_record *record, rl_table *to);
void rl_row_remove(rl_store *store, const rl_entity_record *record);

/* Moves all the rows of a table that has some, in their order. */
void rl_rows_move(rl_store *store, rl_table *from, rl_table *to);

/* Removes all rows, leaving their slots to the caller. */
void rl_table_clear(rl_store *store, rl_table *table);

/* Tell the store that a table has gained its first row, or lost its last. */
void rl_table_activate(rl_store *store, rl_table *table);
void rl_table_deactivate(rl_store *store, rl_table *table);

/* Values at rest: boxes, places, and the references that fields hold. */

/* Where one entity's component or edge payload is: in a box, or in a row of lanes. It is valid
 * until the next structural change, staged or not. */
typedef struct rl_component_ref {
    const relics_type *type;
    relics_entity entity; /* the component's owner, or the edge's source */
    relics_entity target;
    rl_box *box;
    const rl_column *columns; /* the part's first, unless the value is in a box and not shared */
    uint32_t row;
} rl_component_ref;

static inline void *rl_ref_cell(const rl_component_ref *ref, uint32_t column) {
    if (ref->box) {
        return ref->box->data + ref->type->schema.columns[column].offset;
    }
    return rl_cell_at(&ref->columns[column], ref->row);
}

static inline rl_component_ref rl_ref_in_table(const rl_table *table,
                                               const rl_signature_entry *entry, uint32_t row) {
    rl_component_ref ref = {entry->type, table->entities[row],           entry->target,
                            NULL,        table->columns + entry->column, row};
    if (rl_type_is(entry->type, RELICS_SHARED)) {
        ref.box = *(rl_box **)rl_cell_at(ref.columns, row);
    }
    return ref;
}

static inline rl_component_ref rl_ref_to_box(rl_box *box) {
    return (rl_component_ref){.type = box->type, .box = box};
}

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

static inline bool rl_value_gives(const relics_value *value, uint32_t field) {
    return value->data && (!value->given || value->given[field]);
}

static inline relics_any rl_any_in(const void *cell) {
    relics_any any;
    memcpy(&any, cell, sizeof any);
    return any;
}

void rl_any_retain(relics_world *world, relics_any any);
void rl_any_release(relics_world *world, relics_any any);

/* Count, or give up, the reference in a lane of the given kind, if it holds one. */
void rl_cell_retain(relics_world *world, uint32_t kind, const void *cell);
void rl_cell_release(relics_world *world, uint32_t kind, const void *cell);

/* Overwrites a lane that holds a value, and tells no one. */
void rl_cell_assign(relics_world *world, relics_kind kind, void *cell, const void *from);

/* A box with one reference and a copy of the struct `data`, or of the defaults if that is NULL.
 * NULL if there is no memory. */
rl_box *rl_box_create(relics_world *world, const relics_type *type, const void *data);
rl_box *rl_box_copy(relics_world *world, const rl_component_ref *ref);
/* Adds a reference to a box, and returns the box. */
static inline rl_box *rl_box_retain(rl_box *box) {
    box->refs++;
    return box;
}

void rl_box_release(relics_world *world, rl_box *box); /* NULL is allowed */

/* Fills a place whose lanes hold nothing yet from a struct. */
void rl_ref_init(relics_world *world, const rl_component_ref *ref, const void *data);

/* Fills a part's new lanes in a row from a box, which it takes over, or NULL if the type needs
 * none. It leaves the change stamp to the caller. */
void rl_unbox(relics_world *world, const relics_type *type, const rl_column *columns, uint32_t row,
              rl_box *box);

/* Overwrites the fields that `value` gives, and tells no one. */
void rl_ref_overlay(relics_world *world, const rl_component_ref *ref, const relics_value *value);

/* Copies a place into a struct, which borrows its references. */
void rl_ref_read(const rl_component_ref *ref, void *out);

#endif
