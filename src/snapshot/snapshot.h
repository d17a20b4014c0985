/* Reading a snapshot. A load builds a second store, and all else that it needs, beside the world's
 * own; only then does it commit, which cannot fail. It trusts nothing in the bytes. */
#ifndef RL_SNAPSHOT_SNAPSHOT_H
#define RL_SNAPSHOT_SNAPSHOT_H

#include "src/snapshot/format.h"
#include "src/world/world.h"

/* Writing a snapshot. Nothing in the bytes depends on addresses, on the order in which types were
 * declared, or on transient data, so their checksum serves as the world's hash. */

/* The value of an `any` field, which the bindings put into the script section. */
typedef struct rl_saved_any {
    relics_any any; /* borrowed from the world */
    uint32_t field;
    const relics_type *type;
    relics_entity entity; /* zero in a prefab or a shared value */
} rl_saved_any;

/* A table's place in the snapshot. Tables that differ only in transient parts form one group. */
typedef struct rl_grouped_table {
    const rl_table *table;
    uint32_t next; /* in its group, or zero */
    uint32_t last; /* in the first of a group; zero in the others */
} rl_grouped_table;

/* Its memory is the registry's, so that a world at its limit can still be saved. */
typedef struct rl_save {
    relics_world *world;
    rl_writer out;
    RL_VEC(rl_saved_any) anys;         /* numbered from 1 */
    RL_VEC(const relics_type *) types; /* those in use, by name */
    rl_u32s type_numbers;              /* by id; zero if it is not saved */
    rl_u32s prefab_numbers;            /* by id */
    RL_VEC(rl_grouped_table) tables;
    RL_VEC(const relics_string *) strings;
    RL_VEC(rl_box *) shared;
    rl_named_clocks clocks; /* of all systems, with borrowed names */
    rl_map numbers;         /* of strings and shared boxes, by address */
    rl_u32s scratch;
} rl_save;

/* Writes all of an idle world but the script section. It needs rl_save_free() even if it fails. */
relics_status rl_save_world(rl_save *save, relics_world *world);

/* Adds the script section and the checksum, without looking at the world. */
bool rl_save_seal(rl_save *save, const void *script, size_t size, uint64_t *checksum);

void rl_save_free(rl_save *save);

/* For the writer's own files: */

/* Notes whether an allocation worked, and returns whether all have. */
static inline bool rl_save_got(rl_save *save, bool memory) {
    save->out.failed |= !memory;
    return !save->out.failed;
}

/* Room for the fields of `rows` values of one type, a column for each lane. */
typedef struct rl_block_out {
    unsigned char *bytes; /* NULL if the output has failed */
    uint32_t rows;
} rl_block_out;

rl_block_out rl_put_block(rl_save *save, const relics_type *type, uint32_t rows);

/* Writes one lane of `place`, and of the next `count - 1` rows of its table, whose entities are
 * `owners`. Strings and `any` values are numbered as they are met. */
void rl_save_column(rl_save *save, unsigned char *to, const rl_component_ref *ref, uint32_t column,
                    const relics_entity *owners, uint32_t count);

/* Write one value: into a row of a block, or as a block of its own. */
void rl_save_value(rl_save *save, rl_block_out block, uint32_t row, const rl_component_ref *ref);
void rl_save_box(rl_save *save, rl_box *box);

/* The number of a shared value. */
uint32_t rl_save_shared(rl_save *save, rl_box *box);

void rl_save_slots(rl_save *save);
void rl_save_rows(rl_save *save);
void rl_save_edges(rl_save *save);

/* The second needs the first to be true, and the clocks and the rows to have been written. */
bool rl_save_has_seen(const rl_save *save);
void rl_save_seen(rl_save *save);

/* A snapshot's sections, which borrow its bytes. */
typedef struct rl_image {
    rl_reader sections[RL_SECTIONS];
} rl_image;

/* Checks the header, the size and the checksum. */
relics_status rl_image_verify(relics_registry *registry, const void *bytes, size_t size);

/* Finds the sections. It is safe whether or not the bytes have been verified. */
relics_status rl_image_open(relics_registry *registry, const void *bytes, size_t size,
                            rl_image *out);

/* Whether an entity is alive in a snapshot. */
bool rl_image_has(const rl_image *image, relics_entity entity);

/* The type that continues a saved one: of its role, and of its name or else one that `was` it.
 * Failing that, the one of its name in the other role, or NULL. */
const relics_type *rl_type_for_saved(const relics_registry *registry, const char *name,
                                     bool relationship);

/* Fails with RELICS_ERR_UNKNOWN_NAME and the nearest name. */
relics_status rl_unknown_type(relics_registry *registry, const char *name);

typedef struct rl_load_options {
    bool skip_unknown;
    bool rewinds; /* the shared values of a script's prefab are restored too */
    bool imports; /* it has only entities, prefabs and an epoch */
    /* The bindings' part. All that a load holds is in its struct, so these may raise. */
    void *context;
    bool (*owns_prefab)(void *context, const char *name);
    /* A new reference to the script section's value of that number, or zero for nil. */
    relics_any (*take_any)(void *context, uint32_t number, const relics_type *type, uint32_t field);
    /* For a field that has become `any`: the same, for a lane of another kind. */
    relics_any (*make_any)(void *context, relics_kind kind, const void *cell);
    /* For one that no longer is: stores the value of that number, with a reference of its own, or
     * returns false if it does not fit. */
    bool (*read_any)(void *context, uint32_t number, relics_kind kind, void *cell);
} rl_load_options;

typedef struct rl_saved_field {
    relics_kind kind;
    uint32_t count, index;
    size_t offset; /* the bytes that the fields before it take in one row */
} rl_saved_field;

typedef struct rl_saved_type {
    const char *name;
    rl_saved_role role;
    uint32_t field_count;
    size_t row_size;
    const relics_type *type; /* NULL if it is skipped */
    uint32_t sources;        /* where the load's `sources` continue each of the type's fields */
    uint32_t group;          /* the last group that had it */
} rl_saved_type;

/* The fields of `rows` values of one type, a column for each lane. */
typedef struct rl_saved_block {
    const rl_saved_type *saved;
    const unsigned char *bytes;
    uint32_t rows;
} rl_saved_block;

typedef struct rl_saved_shared {
    rl_saved_block block;
    rl_box *box; /* NULL unless the type is declared, and still shared */
} rl_saved_shared;

typedef struct rl_saved_prefab {
    uint32_t id;
    bool defined;
    bool owned; /* by a script: `values` has only the shared ones to restore, if any */
    rl_prefab_values values;
} rl_saved_prefab;

/* Where a dense edge's payload waits until its source has a row. */
typedef struct rl_saved_payload {
    uint32_t block, row;
} rl_saved_payload;

typedef struct rl_load {
    relics_world *world;
    rl_heap *heap; /* the registry's, for the lists below */
    rl_load_options options;
    rl_image image;
    rl_reader *in;  /* the section at hand */
    rl_store store; /* the new one, and after the commit the old one */
    size_t limit;   /* the world's, which is raised while it holds both stores */
    uint64_t stamp; /* of restored rows that no system has seen */
    RL_VEC(rl_saved_type) types;
    RL_VEC(rl_saved_field) sources; /* a kind of RL_NO_SOURCE leaves a field its default */
    RL_VEC(relics_string *) strings;
    RL_VEC(rl_saved_shared) shared;
    RL_VEC(rl_saved_prefab) prefabs;
    rl_u32s prefab_order;
    RL_VEC(rl_saved_block) edge_blocks;
    RL_VEC(rl_saved_payload) payloads; /* by edge; empty if no edge is dense */
    RL_VEC(rl_saved_block) columns;    /* of the group at hand */
    RL_VEC(rl_signature_entry) signature;
    rl_u32s scratch;
    rl_map met; /* the types, and then the values of prefabs, that have come so far */
    uint64_t epoch, random[4];
    double backlog;
    rl_named_clocks clocks;
    rl_map clock_indices; /* from 1, by the address of the name */
} rl_load;

#define RL_NO_SOURCE ((relics_kind)(RELICS_ANY + 1))

/* Reads a snapshot for an idle world, without changing it. The load needs rl_load_free() even if
 * this fails, and nothing else may use the world until then. */
relics_status rl_load_build(rl_load *load, relics_world *world, const void *bytes, size_t size,
                            const rl_load_options *options);

/* Gives the world what was read. Handles are the caller's matter. */
void rl_load_apply(rl_load *load);
void rl_load_free(rl_load *load);

/* Notes that a world has been saved or loaded. The prefabs that it had before then are its
 * program's own, and stay through every load; a later one goes if the save lacks it. */
void rl_history_begin(relics_world *world);

/* Tells observers of a load: of all that it brought, with `notify`, and that it happened. */
relics_status rl_load_announce(relics_world *world, bool notify);

/* For the reader's own files: */

static inline relics_status rl_load_got(const rl_load *load, bool memory) {
    return memory ? RELICS_OK : rl_no_memory(load->world->registry);
}

/* Reads a type's number. NULL if the input has failed. */
rl_saved_type *rl_take_type(rl_load *load);

/* Reads a system's name, and finds or adds its clock, which is valid until the next call. */
relics_status rl_take_clock(rl_load *load, rl_named_clock **out);

/* Its `bytes` are NULL if the input has failed. */
rl_saved_block rl_take_block(rl_load *load, const rl_saved_type *saved, uint32_t rows);

/* The shared value of that number, which must be of that type; NULL if the input has failed. */
rl_saved_shared *rl_shared_at(rl_load *load, const rl_saved_type *saved, uint32_t number);

/* Stores `count` values of a block, from `row` on, into `place` and the rows after it. Lanes that
 * can hold references must hold valid ones, or zeros. */
relics_status rl_load_values(rl_load *load, const rl_saved_block *block, uint32_t row,
                             const rl_component_ref *ref, uint32_t count);

/* Marks the `any` values of a place as templates, so that each holder will get a copy. */
void rl_make_templates(const rl_component_ref *ref);

/* Makes a box of one value. If that fails, `*out` is still NULL or the caller's to release. */
relics_status rl_load_box(rl_load *load, const rl_saved_block *block, uint32_t row, rl_box **out);

relics_status rl_load_types(rl_load *load);
relics_status rl_load_strings(rl_load *load);
relics_status rl_load_shared(rl_load *load);
relics_status rl_load_prefabs(rl_load *load);
relics_status rl_load_slots(rl_load *load);
relics_status rl_load_edges(rl_load *load);
relics_status rl_load_rows(rl_load *load);
relics_status rl_load_seen(rl_load *load);

void rl_load_apply_prefabs(rl_load *load);

/* The slot of a saved entity that is alive, or NULL. */
static inline rl_entity_record *rl_load_record(const rl_load *load, uint32_t index) {
    rl_entity_record *record =
        index < load->store.records.count ? &load->store.records.items[index] : NULL;
    return record && (record->state & RL_RECORD_USED) ? record : NULL;
}

#endif
