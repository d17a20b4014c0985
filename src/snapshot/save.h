/* Writing a snapshot. Nothing in the bytes depends on addresses, on the order in which types were
 * declared, or on transient data, so their checksum serves as the world's hash. */
#ifndef RL_SAVE_H
#define RL_SAVE_H

#include "snapshot/stream.h"
#include "storage/access.h"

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
    rl_output out;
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
void rl_save_lane(rl_save *save, unsigned char *to, const rl_place *place, uint32_t lane,
                  const relics_entity *owners, uint32_t count);

/* Write one value: into a row of a block, or as a block of its own. */
void rl_save_value(rl_save *save, rl_block_out block, uint32_t row, const rl_place *place);
void rl_save_box(rl_save *save, rl_box *box);

/* The number of a shared value. */
uint32_t rl_save_shared(rl_save *save, rl_box *box);

void rl_save_slots(rl_save *save);
void rl_save_rows(rl_save *save);
void rl_save_edges(rl_save *save);

/* The second needs the first to be true, and the clocks and the rows to have been written. */
bool rl_save_has_seen(const rl_save *save);
void rl_save_seen(rl_save *save);

#endif
