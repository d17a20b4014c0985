/* Saving a world as one binary image, and loading it back.
 *
 * A save's bytes never depend on addresses or on the order in which types were declared, nor by
 * default on transient data, so their checksum serves as the world's hash.
 *
 * A load trusts nothing in the bytes. It builds a second store, and all else that it needs, beside
 * the world's own, and only then applies them, which cannot fail. A merge moves that store's rows
 * into the world's instead of replacing it.
 *
 * Types, prefabs, strings, shared values and `any` values are referred to by "number": their
 * position in the snapshot's list of them, from 1. A "block" here is the format's: the fields of
 * several values of one type, column after column. */
#ifndef RL_SNAPSHOT_SNAPSHOT_H
#define RL_SNAPSHOT_SNAPSHOT_H

#include "src/snapshot/format.h"
#include "src/world/world.h"

/* Saving: the state. */

/* The value of one `any` field, which the bindings write into the script section. */
typedef struct rl_saved_any {
    relics_any any;          /* The value, borrowed from the world. */
    uint32_t field;          /* The index of the field that holds it. */
    const relics_type *type; /* The type that has that field. */
    relics_entity entity; /* The entity that holds it; zero in a prefab, timer or shared value. */
} rl_saved_any;

/* Adjacent rows of one table that are saved. In a save of a whole world they are all of its rows.
 * Runs whose signatures differ only in what is not saved are linked into one group. */
typedef struct rl_row_run {
    const rl_table *table; /* An active table. */
    uint32_t row, count;   /* The first of the rows, and how many there are. */
    uint32_t next;         /* The index of the group's next run, or zero. */
    uint32_t last;         /* In a group's first run, the index of its last; zero in the others. */
    bool enables;          /* The rows are disabled only by an ancestor that is not saved. */
} rl_row_run;

/* What to save. */
typedef struct rl_save_options {
    bool hashes;    /* Only the checksum is wanted, as the world's hash. */
    bool transient; /* Transient components and edges are saved too. */
    /* If set, only those of these that are alive are saved, with their descendants. It is read only
     * by rl_save_world(). */
    const rl_entities *roots;
} rl_save_options;

/* The entities and edges of a save of part of a world. See part.c. */
typedef struct rl_part {
    rl_u32s slots;       /* The entities' slots, in ascending order. */
    rl_map members;      /* Maps each of those slots to a value that is not zero. */
    rl_u32s edges;       /* The edges between them, from index 1. */
    rl_map edge_indices; /* Maps each of those edges to its index in `edges`. */
} rl_part;

/* A save in progress. Its memory is the registry's, so that a world at its limit can still be
 * saved. It borrows all that it lists from the world. */
typedef struct rl_save {
    relics_world *world;     /* The world that is being saved. */
    rl_save_options options; /* A copy of the caller's options. */
    bool extended;           /* It holds something that version 1 cannot. */
    size_t slots_tag;        /* Where the tag of RL_SLOTS is in `out`. */
    rl_writer out; /* The bytes so far. Any failed allocation of the save fails this writer. */
    RL_VEC(rl_saved_any) anys; /* The `any` values met so far, in the order of their numbers. */
    RL_VEC(const relics_type *) types; /* The types in use, sorted by name. */
    rl_u32s type_numbers;              /* By type id: its number, or zero if it is not saved. */
    rl_u32s prefab_numbers;            /* By prefab id: its number, or zero if it is not saved. */
    rl_u32s prefabs;         /* The ids of the saved prefabs, in the order of their numbers. */
    RL_VEC(rl_row_run) runs; /* The saved rows in loop order, from index 1. */
    RL_VEC(const rl_timer *) timers; /* The saved timers, in the order in which they fire. */
    rl_part part;                    /* Empty unless the options have `roots`. */
    /* The strings met so far, in the order of their numbers. */
    RL_VEC(const relics_string *) strings;
    RL_VEC(rl_box *) shared; /* The shared values met so far, in the order of their numbers. */
    rl_named_clocks clocks;  /* The clocks of all systems, registered or not. */
    rl_map numbers;          /* Maps the address of a string or shared box to its number. */
    rl_u32s scratch;         /* Working space, which each section uses in its own way. */
} rl_save;

/* Space in the output for one block. */
typedef struct rl_block_out {
    /* Its start, valid until the next write; NULL if the writer has failed. */
    unsigned char *bytes;
    uint32_t rows; /* How many values it holds. */
} rl_block_out;

/* Fails the save unless `allocated` is true. Returns whether the save is still good. */
static inline bool rl_save_allocated(rl_save *save, bool allocated) {
    save->out.failed |= !allocated;
    return !save->out.failed;
}

/* Whether a save keeps the values of a type. */
static inline bool rl_save_keeps(const rl_save *save, const relics_type *type) {
    return save->options.transient || !rl_type_is(type, RELICS_TRANSIENT);
}

/* Whether an entity is alive, and is among those that are saved. */
static inline bool rl_save_has(const rl_save *save, relics_entity entity) {
    return rl_record_find(&save->world->store, entity) &&
           (!save->options.roots || rl_map_get(&save->part.members, relics_slot_of(entity)));
}

/* The end of the indices, from 1, at which rl_save_edge_at() has the edges to save. */
static inline uint32_t rl_save_edge_end(const rl_save *save) {
    return save->options.roots ? save->part.edges.count : save->world->store.graph.edges.count;
}

/* Returns the edge at one of those indices. It may be a free entry, whose type is NULL. */
static inline const rl_edge *rl_save_edge_at(const rl_save *save, uint32_t index) {
    return &save->world->store.graph.edges
                .items[save->options.roots ? save->part.edges.items[index] : index];
}

/* save.c */

/* Writes an idle world, or a part of it, but not the script section. `*save` needs rl_save_free()
 * even if this fails. */
relics_status rl_save_world(rl_save *save, relics_world *world, const rl_save_options *options);

/* Adds a type to those that RL_TYPES will list, unless it is NULL or is not saved. */
void rl_save_use_type(rl_save *save, const relics_type *type);

/* Finishes a save with `size` bytes of script section and the checksum, which it also stores in
 * `*checksum`. It does not look at the world. Returns false if there is no memory. */
bool rl_save_seal(rl_save *save, const void *script, size_t size, uint64_t *checksum);

/* Frees a save and its bytes. A zeroed struct is allowed. */
void rl_save_free(rl_save *save);

/* part.c */

/* Appends a query's matches to a list in the world's heap, and leaves the world idle. The query's
 * filter can run, and so can the observers of what it stages. */
relics_status rl_part_collect(relics_world *world, relics_query *query, rl_entities *roots);

/* Fills `save->part` and `save->runs` from the options' `roots`. */
void rl_part_select(rl_save *save);

/* Writes a part's form of RL_SLOTS. */
void rl_part_save_ids(rl_save *save);

/* Frees a part's lists. */
void rl_part_free(rl_heap *heap, rl_part *part);

/* save_prefabs.c */

/* Writes a prefab's list of values for RL_PREFABS. A tree's is empty. */
void rl_save_prefab_values(rl_save *save, const rl_prefab *prefab);

/* Writes the content of RL_TREES. The prefabs must have been written. */
void rl_save_trees(rl_save *save);

/* save_store.c */

/* Fills `save->runs` with all rows of the world. */
void rl_save_list_tables(rl_save *save);

/* Returns a run's next signature entry that is saved, from index `*at` on, and moves `*at` past it.
 * Returns NULL at the end. */
const rl_signature_entry *rl_next_saved_entry(const rl_save *save, const rl_row_run *run,
                                              uint32_t *at);

/* Sorts numbers into ascending order. */
void rl_sort_u32s(rl_u32s *numbers);

/* Writes the content of RL_SLOTS. */
void rl_save_slots(rl_save *save);

/* Links `save->runs` into groups, and writes the content of RL_ROWS. */
void rl_save_rows(rl_save *save);

/* Writes the content of RL_EDGES. */
void rl_save_edges(rl_save *save);

/* save_values.c */

/* Appends the space for a block of `rows` values of a type. */
rl_block_out rl_put_block(rl_save *save, const relics_type *type, uint32_t rows);

/* Writes to `to` one column of the value at `ref` and of the next `count - 1` rows of its table,
 * whose entities are `owners`. Strings and `any` values get their numbers as they are met. */
void rl_save_column(rl_save *save, unsigned char *to, const rl_component_ref *ref, uint32_t column,
                    const relics_entity *owners, uint32_t count);

/* Writes the value at `ref` into one row of a block. */
void rl_save_value(rl_save *save, rl_block_out block, uint32_t row, const rl_component_ref *ref);

/* Appends a box's value as a block of one row. */
void rl_save_box(rl_save *save, rl_box *box);

/* Returns the number of a shared value, and adds it to `save->shared` if it is new. */
uint32_t rl_save_shared(rl_save *save, rl_box *box);

/* Loading: the state. */

/* A snapshot, divided into its sections. It borrows the bytes. */
typedef struct rl_image {
    /* A reader for the content of each section. That of a section that is left out is empty. */
    rl_reader sections[RL_SECTIONS];
    uint32_t version; /* Zero in an image that the bindings have built from a document. */
    bool compressed;  /* It needs rl_image_decompress() before any other use. */
    bool partial;     /* It holds a part of a world. */
    bool transient;   /* It has kept transient data. */
} rl_image;

/* How to load. The bindings supply the callbacks, which may be NULL. They may raise a Lua error,
 * because all that a load holds is in its rl_load, where rl_load_free() finds it. */
typedef struct rl_load_options {
    bool skip_unknown; /* Leave out undeclared types instead of failing. */
    /* The load is a rollback, so the shared values of a script's prefabs are restored too. */
    bool rewinds;
    /* The save has only entities, prefabs and an epoch, so the world keeps its system clocks,
     * random state and other prefabs. */
    bool imports;
    /* The entities are added to the world's under new ids. The world keeps all that it has. */
    bool merges;
    void *context; /* Passed to the callbacks. */
    /* Whether a script defines the named prefab, whose definition then outranks the saved one. */
    bool (*owns_prefab)(void *context, const char *name);
    /* Returns a new reference to the script section's value of that number, or zero for nil. */
    relics_any (*take_any)(void *context, uint32_t number, const relics_type *type, uint32_t field);
    /* For a field that has become `any`: returns a new reference to the value of a saved cell. */
    relics_any (*make_any)(void *context, relics_kind kind, const void *cell);
    /* For a field that is no longer `any`: stores the value of that number into `cell`, with a
     * reference of its own, or returns false if it does not fit `kind`. */
    bool (*read_any)(void *context, uint32_t number, relics_kind kind, void *cell);
} rl_load_options;

/* One field of a type, as the save declares it. */
typedef struct rl_saved_field {
    relics_kind kind;      /* Its saved kind. */
    uint32_t count, index; /* Its array length or zero, and its index among the saved fields. */
    size_t offset;         /* The bytes that the fields before it take in one row. */
} rl_saved_field;

/* The kind of an rl_saved_field that the save lacks, so that the declared field gets its
 * default. */
#define RL_NO_SOURCE ((relics_kind)(RELICS_ANY + 1))

/* One type as the save declares it, and the declared type that it is loaded as. */
typedef struct rl_saved_type {
    const char *name;        /* Its saved name, which points into the snapshot. */
    rl_saved_role role;      /* How its values are stored. */
    uint32_t field_count;    /* How many fields were saved. */
    size_t row_size;         /* The bytes that one value takes. */
    const relics_type *type; /* The declared type; NULL if it is skipped. */
    /* Where the entries for the declared type's fields start in the load's `sources`. */
    uint32_t first_source;
    uint32_t last_group; /* The last group that listed it, to detect a component listed twice. */
} rl_saved_type;

/* One block of the snapshot. */
typedef struct rl_saved_block {
    const rl_saved_type *saved; /* The type of its values. */
    const unsigned char *bytes; /* Its start in the snapshot; NULL if the reader has failed. */
    uint32_t rows;              /* How many values it holds. */
} rl_saved_block;

/* One saved value of a shared component. */
typedef struct rl_saved_shared {
    rl_saved_block block; /* The value as it was saved. */
    rl_box *box; /* The loaded value; NULL unless the type is declared, and still shared. */
} rl_saved_shared;

/* One prefab of the save. */
typedef struct rl_saved_prefab {
    uint32_t id;  /* The world's id for its name. */
    bool defined; /* False if it is only a name that entities remember. */
    /* A script defines it, so `values` has only the shared values to restore, if any. */
    bool owned;
    /* The loaded values. Applying the load may exchange them for the old ones. */
    rl_prefab_values values;
} rl_saved_prefab;

/* Where a dense edge's payload is in the snapshot, until the edge's source has a row to hold it. */
typedef struct rl_saved_payload {
    uint32_t block, row; /* An index into the load's `edge_blocks`, and a row of that block. */
} rl_saved_payload;

/* A transient component that a loaded entity gets because it is required. */
typedef struct rl_load_need {
    const relics_type *type; /* The component. */
    rl_box *base; /* The value of the entity's prefab, borrowed; NULL for the defaults. */
} rl_load_need;

/* One entity of a merge. */
typedef struct rl_merged_entity {
    relics_entity saved, id; /* Its id in the save, and the id that it will have in the world. */
} rl_merged_entity;

/* Where the rows of one loaded table go in a merge. */
typedef struct rl_merged_table {
    rl_table *from, *to;   /* The table in the load's store, and the table in the world's. */
    uint32_t first, count; /* The rows that they become. */
} rl_merged_table;

/* The state of a merge. See merge.c. */
typedef struct rl_merge {
    RL_VEC(rl_merged_entity) entities; /* By their slot in the load's store, minus one. */
    rl_map slots;                      /* Maps a saved slot to the slot in the load's store. */
    RL_VEC(rl_merged_table) tables;    /* In loop order. */
    rl_writer translated;              /* The result of rl_translate_slots(). */
} rl_merge;

/* A load in progress. */
typedef struct rl_load {
    relics_world *world; /* The world that is being loaded into; NULL once the load is freed. */
    rl_heap *heap;       /* The registry's heap, for the lists and maps below, except `clocks`. */
    rl_load_options options; /* A copy of the caller's options. */
    rl_image image;          /* The snapshot. */
    rl_reader *in;           /* The reader of the current section. */
    rl_store store;          /* The new store, and after rl_load_apply() the old one. */
    size_t limit;   /* The world's own memory limit, which is raised while there are two stores. */
    uint64_t stamp; /* The stamp of restored rows that no system has seen. */
    RL_VEC(rl_saved_type) types; /* The saved types, in the order of their numbers. */
    /* For each field of each declared type in turn, the saved field that supplies its value. */
    RL_VEC(rl_saved_field) sources;
    RL_VEC(relics_string *) strings; /* The saved strings, interned, with a reference to each. */
    RL_VEC(rl_saved_shared) shared;  /* The saved shared values. */
    RL_VEC(rl_saved_prefab) prefabs; /* The saved prefabs. */
    /* The ids of the prefabs that will be defined after the load, in order. */
    rl_u32s prefab_order;
    RL_VEC(rl_saved_block) edge_blocks; /* The payloads of each loaded relationship. */
    /* By edge: where its payload is. Empty if no edge is dense. */
    RL_VEC(rl_saved_payload) payloads;
    /* The current group's block for each component that is not skipped. For a saved shared type it
     * holds numbers, not fields. */
    RL_VEC(rl_saved_block) components;
    RL_VEC(rl_load_need) needs;           /* What the entities that are being given rows require. */
    RL_VEC(rl_signature_entry) signature; /* Working space for one table's signature. */
    rl_u32s scratch; /* Working space, which each section uses in its own way. */
    /* Detects duplicates: first among the types, and then among the values of prefabs. */
    rl_map visited;
    uint64_t epoch, random[4]; /* The saved epoch and random state. */
    double backlog;            /* The saved time that fixed steps have yet to consume. */
    rl_named_clocks clocks;    /* The saved clocks of systems, in the world's heap. */
    /* Maps the address of a system's name to its index in `clocks`, plus one. */
    rl_map clock_indices;
    rl_merge merge;   /* Empty unless the options have `merges`. */
    rl_timers timers; /* The saved time and timers, and after rl_load_apply() the old ones. */
} rl_load;

/* Returns RELICS_OK if `allocated` is true, and otherwise fails with RELICS_ERR_NO_MEMORY. */
static inline relics_status rl_load_allocated(const rl_load *load, bool allocated) {
    return allocated ? RELICS_OK : rl_no_memory(load->world->registry);
}

/* Returns the new store's record for a slot; NULL if the slot is out of range or has no live
 * entity. */
static inline rl_entity_record *rl_load_record(const rl_load *load, uint32_t slot) {
    rl_entity_record *record =
        slot < load->store.records.count ? &load->store.records.items[slot] : NULL;
    return record && (record->state & RL_RECORD_USED) ? record : NULL;
}

/* Returns the id that a saved entity will have in the world; zero if it is not alive in the save.
 */
static inline relics_entity rl_load_entity(const rl_load *load, relics_entity saved) {
    if (!load->options.merges) {
        return rl_record_find(&load->store, saved) ? saved : 0;
    }
    uint64_t slot = rl_map_get(&load->merge.slots, relics_slot_of(saved));
    const rl_merged_entity *entity = slot ? &load->merge.entities.items[slot - 1] : NULL;
    return entity && entity->saved == saved ? entity->id : 0;
}

/* image.c */

/* Fills in the size and the checksum of a snapshot that has room for both, and returns the
 * checksum. */
uint64_t rl_image_seal(const rl_writer *image);

/* Checks a snapshot's magic, version, size and checksum, and fails with RELICS_ERR_BAD_FILE. */
relics_status rl_image_verify(relics_registry *registry, const void *bytes, size_t size);

/* Finds the sections of a snapshot. It is safe whether or not the bytes have been verified. */
relics_status rl_image_open(relics_registry *registry, const void *bytes, size_t size,
                            rl_image *out);

/* Whether an entity is alive in a snapshot. */
bool rl_image_has(const rl_image *image, relics_entity entity);

/* Returns a snapshot's next entity in the order of their slots, or zero after the last. `*at`
 * starts at zero. Unless the snapshot has been loaded, the ids may be impossible or repeated. */
relics_entity rl_image_next(const rl_image *image, uint32_t *at);

/* compress.c */

/* Compresses the slots of a sealed snapshot if most of them are free, and they are many. False if
 * there is no memory. */
bool rl_image_compress(relics_registry *registry, rl_writer *image);

/* Whether unverified bytes have compressed slots, and so need rl_image_decompress() before any
 * other use. */
bool rl_image_is_compressed(relics_registry *registry, const void *bytes, size_t size);

/* Verifies a compressed snapshot, and writes it with plain slots to an empty writer. The caller
 * frees the writer even if this fails. */
relics_status rl_image_decompress(relics_registry *registry, const void *bytes, size_t size,
                                  rl_writer *out);

/* load.c */

/* Reads a snapshot for an idle world, without changing the world's entities, prefab definitions or
 * systems. `*load` needs rl_load_free() even if this fails, and nothing else may use the world
 * until then. */
relics_status rl_load_build(rl_load *load, relics_world *world, const void *bytes, size_t size,
                            const rl_load_options *options);

/* Gives the world all that rl_load_build() read. It cannot fail. The caller updates any handles. */
void rl_load_apply(rl_load *load);

/* Frees a load with whichever store it holds, and puts the world's memory limit back. A zeroed or
 * already freed struct is allowed. */
void rl_load_free(rl_load *load);

/* Notes that a world has been saved or loaded. Prefabs that were defined before the first such time
 * count as part of the program, and stay defined after every load. A later prefab is removed by
 * loading a save that lacks it, unless a script defines it. */
void rl_history_begin(relics_world *world);

/* Reads a system's name, and finds or adds its entry in `load->clocks`. `*out` is valid until the
 * next call. */
relics_status rl_take_clock(rl_load *load, rl_named_clock **out);

/* load_types.c */

/* Returns the declared type that a saved type is loaded as: the type of that name and role, or else
 * the latest of that role whose `was` is the name. Failing those, it returns the component or
 * relationship of that name in the other role, for the caller to report, or NULL. */
const relics_type *rl_type_for_saved(const relics_registry *registry, const char *name,
                                     relics_role role);

/* Fails with RELICS_ERR_UNKNOWN_NAME, and suggests the nearest event if `role` is that of events,
 * and otherwise the nearest component or relationship. */
relics_status rl_unknown_type(relics_registry *registry, const char *name, relics_role role);

/* Reads RL_TYPES, and matches each type and field with a declared one. */
relics_status rl_load_types(rl_load *load);

/* Reads a type's number, and returns that type; NULL if the reader has failed, now or before. */
rl_saved_type *rl_take_type(rl_load *load);

/* load_values.c */

/* Consumes a block of `rows` values of a saved type. */
rl_saved_block rl_take_block(rl_load *load, const rl_saved_type *saved, uint32_t rows);

/* Converts `count` values of a block, from `row` on, and stores them at `ref` and in the rows after
 * it. String and `any` cells there must already hold valid references, or zeros. */
relics_status rl_load_values(rl_load *load, const rl_saved_block *block, uint32_t row,
                             const rl_component_ref *ref, uint32_t count);

/* Makes a box of one value of a block. After a failure `*out` is NULL, or a box that the caller
 * must release. */
relics_status rl_load_box(rl_load *load, const rl_saved_block *block, uint32_t row, rl_box **out);

/* Marks the `any` values at `ref` with RL_ANY_TEMPLATE, so that each holder will get its own
 * copy. */
void rl_make_templates(const rl_component_ref *ref);

/* Reads RL_STRINGS, and interns them. */
relics_status rl_load_strings(rl_load *load);

/* Reads RL_SHARED, and boxes the values whose types are still shared. */
relics_status rl_load_shared(rl_load *load);

/* Returns the shared value of that number. If there is none of the type `saved`, it fails the
 * reader and returns NULL. */
rl_saved_shared *rl_shared_at(rl_load *load, const rl_saved_type *saved, uint32_t number);

/* load_prefabs.c */

/* Reads RL_PREFABS, and decides which of the world's own prefabs stay. */
relics_status rl_load_prefabs(rl_load *load);

/* Reads RL_TREES, and completes the loaded prefabs with what a save does not hold. */
relics_status rl_load_trees(rl_load *load);

/* Returns the value of a type that a prefab's root has, or NULL. */
rl_prefab_value *rl_prefab_value_find(const rl_prefab_values *values, const relics_type *type);

/* The step of rl_load_apply() that gives the world its new prefabs. */
void rl_load_apply_prefabs(rl_load *load);

/* load_edges.c */

/* Reads RL_EDGES into the new store, and checks the exclusive and acyclic relationships. */
relics_status rl_load_edges(rl_load *load);

/* load_disabling.c */

/* Gives the new store's entities the tags of disabling that follow from their parents. It can move
 * rows, so all of them must have been read. */
relics_status rl_load_settle_disabling(rl_load *load);

/* load_needs.c */

/* Fills `load->needs` for an entity of the current group. `prefab` is the world's id for the
 * group's prefab, or zero. */
relics_status rl_load_list_needs(rl_load *load, uint32_t prefab, uint32_t slot);

/* Whether a loaded sparse edge requires a transient component, so that entities with the same
 * components and dense edges can have different needs. */
bool rl_load_has_sparse_needs(const rl_load *load);

/* Gives a table's last `count` rows their values of the components in `load->needs`. */
relics_status rl_load_fill_needs(rl_load *load, const rl_table *table, uint32_t count);

/* load_slots.c */

/* Reads RL_SLOTS into the new store's entity records and free list. For a merge, it also fills
 * `entities` and `slots`. */
relics_status rl_load_slots(rl_load *load);

/* In a merge, points `*slots`, a list in the snapshot, at a copy that has the new store's slots, or
 * zero where there is no entity. The copy lasts until the next call. */
relics_status rl_translate_slots(rl_load *load, const unsigned char **slots, size_t count);

/* load_rows.c */

/* Reads RL_ROWS into the new store's tables. The edges must have been read. */
relics_status rl_load_rows(rl_load *load);

/* seen.c, for both saving and loading. */

/* Writes the content of RL_SEEN, which is empty unless a system's `changed` query has run. The
 * clocks and the rows must have been written. */
void rl_save_seen(rl_save *save);

/* Reads RL_SEEN, if it is there, into the stamps of the new rows and the systems' clocks. */
relics_status rl_load_seen(rl_load *load);

/* timers.c, for both saving and loading. */

/* Writes the content of RL_TIME, which is empty in a hash and while the time is zero. */
void rl_save_time(rl_save *save);

/* Fills `save->timers`, and calls rl_save_use_type() for the event of each. */
void rl_save_list_timers(rl_save *save);

/* Writes the content of RL_TIMERS, which is empty if the world has never had a timer. */
void rl_save_timers(rl_save *save);

/* Reads RL_TIME into `load->timers`. */
relics_status rl_load_time(rl_load *load);

/* Reads RL_TIMERS into `load->timers`. The slots must have been read. */
relics_status rl_load_timers(rl_load *load);

/* Makes room in the world for the loaded timers of a merge. */
relics_status rl_merge_reserve_timers(rl_load *load);

/* Moves the loaded timers that have an owner into the world, under new ids. It cannot fail. */
void rl_merge_timers(rl_load *load);

/* merge.c */

/* The last step of building a merge: reserves all that rl_merge_apply() needs in the world. */
relics_status rl_merge_reserve(rl_load *load);

/* What rl_load_apply() does for a merge. It queues the observers' events, and the caller flushes.
 */
void rl_merge_apply(rl_load *load);

/* The step of rl_load_free() that frees a merge's lists, and the tables that it did not fill. */
void rl_merge_free(rl_load *load);

/* announce.c */

/* Makes room for the events of a merge whose `tables` are known; false if there is no memory. */
bool rl_merge_reserve_events(const rl_load *load);

/* Queues the events of a merge that has been applied. It cannot fail. */
void rl_merge_announce(const rl_load *load);

/* After a load has been applied, sends RELICS_ON_RESTORE to observers, and flushes. With `notify`,
 * it first sends the events that spawning every restored entity would. */
relics_status rl_load_announce(relics_world *world, bool notify);

#endif
