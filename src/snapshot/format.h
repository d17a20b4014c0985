/* The constants and the byte order of the binary format, which docs/formats.md describes. */
#ifndef RL_SNAPSHOT_FORMAT_H
#define RL_SNAPSHOT_FORMAT_H

#include <string.h>

#include "src/type/type.h"

#define RL_MAGIC "\x89RELICS\n"
#define RL_SAVED_LIVE 0x80000000U /* in a saved slot, above its generation */

enum {
    RL_FORMAT_VERSION = 1,
    RL_MAGIC_SIZE = 8,
    RL_HEADER_SIZE = RL_MAGIC_SIZE + 4 + 8, /* then come the version and the size of the whole */
    RL_TAG_SIZE = 4,
    RL_CHECKSUM_SIZE = 8
};

/* In the order of the file. */
typedef enum rl_section {
    RL_TYPES,
    RL_CLOCKS,
    RL_SLOTS,
    RL_PREFABS,
    RL_ROWS,
    RL_EDGES,
    RL_SHARED,
    RL_STRINGS,
    RL_SEEN, /* only if a system has a `changed` query that has looked */
    RL_SCRIPT,
    RL_SECTIONS
} rl_section;

static inline const char *rl_section_tag(rl_section section) {
    static const char tags[RL_SECTIONS][RL_TAG_SIZE + 1] = {"TYPE", "CLCK", "SLOT", "PRFB", "ROWS",
                                                            "EDGE", "SHRD", "STRS", "SEEN", "SCRP"};
    return tags[section];
}

typedef enum rl_saved_role {
    RL_SAVED_COMPONENT,
    RL_SAVED_SHARED,
    RL_SAVED_RELATIONSHIP
} rl_saved_role;

/* The bytes that one value of a kind takes. Kinds are saved as their relics_kind. */
static inline uint32_t rl_saved_size(relics_kind kind) {
    static const uint8_t sizes[] = {8, 4, 1, 2, 4, 8, 1, 2, 4, 1, 4, 8, 4};
    return sizes[kind];
}

/* Copies `count` numbers of `size` bytes between the machine's byte order and little-endian. */
static inline void rl_copy_little(void *to, const void *from, size_t size, size_t count) {
    const uint16_t probe = 1;
    if (*(const unsigned char *)&probe) {
        memcpy(to, from, size * count);
        return;
    }
    for (size_t i = 0; i < size * count; i++) {
        ((unsigned char *)to)[i] = ((const unsigned char *)from)[i ^ (size - 1)];
    }
}

static inline uint32_t rl_get_u32(const unsigned char *bytes, size_t index) {
    uint32_t value;
    rl_copy_little(&value, bytes + index * sizeof value, sizeof value, 1);
    return value;
}

static inline uint64_t rl_get_u64(const unsigned char *bytes, size_t index) {
    uint64_t value;
    rl_copy_little(&value, bytes + index * sizeof value, sizeof value, 1);
    return value;
}

static inline void rl_set_u32(unsigned char *bytes, size_t index, uint32_t value) {
    rl_copy_little(bytes + index * sizeof value, &value, sizeof value, 1);
}

static inline void rl_set_u64(unsigned char *bytes, size_t index, uint64_t value) {
    rl_copy_little(bytes + index * sizeof value, &value, sizeof value, 1);
}

/* XXH64, with a seed of zero. */
uint64_t rl_checksum(const void *bytes, size_t size);

/* Little-endian output and input. Each remembers its first failure, so that a run of calls needs
 * one check: failed output is dropped, and failed input reads as zeros. */

typedef struct rl_writer {
    rl_heap *heap;
    unsigned char *bytes;
    size_t size, capacity;
    bool failed; /* there was no memory */
} rl_writer;

bool rl_writer_reserve(rl_writer *out, size_t extra);
void rl_writer_free(rl_writer *out);

/* Appends room for `count` items, valid until the next output; NULL if the output has failed. */
unsigned char *rl_put_room(rl_writer *out, size_t count, size_t size);

void rl_put_bytes(rl_writer *out, const void *bytes, size_t size);
void rl_put_u8(rl_writer *out, uint8_t value);
void rl_put_u32(rl_writer *out, uint32_t value);
void rl_put_u64(rl_writer *out, uint64_t value);
void rl_put_f64(rl_writer *out, double value);
void rl_put_string(rl_writer *out, const char *text, size_t length);

/* The bits of a float, with all NaNs as one. */
static inline uint64_t rl_f64_bits(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return value == value ? bits : UINT64_C(0x7ff8000000000000);
}

typedef struct rl_reader {
    relics_registry *registry;
    const unsigned char *origin; /* of the whole snapshot */
    const unsigned char *at, *end;
    const char *section;
    relics_status status;
} rl_reader;

/* Fails with RELICS_ERR_BAD_FILE and the place, unless the input has failed already. */
relics_status rl_damaged(rl_reader *in, const char *why);

/* The next `count` items, or NULL. */
const unsigned char *rl_take(rl_reader *in, size_t count, size_t size);

uint8_t rl_take_u8(rl_reader *in);
uint32_t rl_take_u32(rl_reader *in);
uint64_t rl_take_u64(rl_reader *in);
double rl_take_f64(rl_reader *in);

/* A count of items of at least `least` bytes each, which must fit in what is left. */
uint32_t rl_take_count(rl_reader *in, size_t least);

/* Both end with a zero. A name is not empty and has no other. */
const char *rl_take_string(rl_reader *in, size_t *length);
const char *rl_take_name(rl_reader *in);

/* The input's status, having checked that nothing is left. */
relics_status rl_reader_end(rl_reader *in);

#endif
