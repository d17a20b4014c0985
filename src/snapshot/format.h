/* The constants and the byte order of the binary format, which docs/formats.md describes. */
#ifndef RL_FORMAT_H
#define RL_FORMAT_H

#include "storage/type.h"

#include <string.h>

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

#endif
