/* The binary format of a snapshot, which docs/formats.md describes: its constants, its byte order,
 * and the writer and reader of its numbers and strings. Nothing here knows about worlds. */
#ifndef RL_SNAPSHOT_FORMAT_H
#define RL_SNAPSHOT_FORMAT_H

#include <string.h>

#include "src/type/type.h"

/* The bytes that a snapshot starts with. */
#define RL_MAGIC "\x89RELICS\n"

/* Set above the generation of a saved slot whose entity is alive. */
#define RL_SAVED_LIVE 0x80000000U

/* The format's versions, and the sizes of its fixed pieces in bytes. */
enum {
    RL_FIRST_VERSION = 1,  /* Written whenever it can hold the world. */
    RL_FORMAT_VERSION = 2, /* The newest. */
    RL_MAGIC_SIZE = 8,
    RL_HEADER_SIZE = RL_MAGIC_SIZE + 4 + 8, /* The magic, the version and the file's size. */
    RL_TAG_SIZE = 4,
    RL_CHECKSUM_SIZE = 8
};

/* In version 2, RL_SLOTS has its own tag only if it is compressed, and otherwise one of these. The
 * second is for a part of a world, which lists only the ids of its entities. */
#define RL_PLAIN_SLOTS_TAG "SLT1"
#define RL_PART_TAG "PART"

/* The sections, in the order of the file. Those between RL_EDGES and RL_SHARED are new in version
 * 2. They come before the shared values and the strings, so that their values can have either. */
typedef enum rl_section {
    RL_TYPES,     /* The types in use, with their fields. */
    RL_CLOCKS,    /* The epoch, the backlog, the random state and the systems' clocks. */
    RL_SLOTS,     /* Each slot's generation, and the free list. */
    RL_PREFABS,   /* The prefabs, with their values. */
    RL_ROWS,      /* The entities and their components, in loop order. */
    RL_EDGES,     /* The edges and their payloads. */
    RL_TIME,      /* The world's time. A hash leaves it out. */
    RL_TIMERS,    /* The last id of a timer, and the timers that are waiting. */
    RL_TREES,     /* The values and children of the prefabs that have children or refs. */
    RL_TRANSIENT, /* One byte, which says that the save has kept transient data. */
    RL_SHARED,    /* The values of shared components. */
    RL_STRINGS,   /* The texts of string fields. */
    RL_SEEN,      /* What systems' `changed` queries have seen. It is left out if none has run. */
    RL_SCRIPT,    /* Lua values, which only the bindings read and write. */
    RL_SECTIONS   /* The number of sections. */
} rl_section;

/* Returns the four letters that start a section. */
static inline const char *rl_section_tag(rl_section section) {
    static const char tags[RL_SECTIONS][RL_TAG_SIZE + 1] = {
        [RL_TYPES] = "TYPE", [RL_CLOCKS] = "CLCK",    [RL_SLOTS] = "SLOT",  [RL_PREFABS] = "PRFB",
        [RL_ROWS] = "ROWS",  [RL_EDGES] = "EDGE",     [RL_TIME] = "TIME",   [RL_TIMERS] = "TIMR",
        [RL_TREES] = "TREE", [RL_TRANSIENT] = "TRNS", [RL_SHARED] = "SHRD", [RL_STRINGS] = "STRS",
        [RL_SEEN] = "SEEN",  [RL_SCRIPT] = "SCRP",
    };
    return tags[section];
}

/* Whether version 1 lacks a section. */
static inline bool rl_section_is_new(rl_section section) {
    return section > RL_EDGES && section < RL_SHARED;
}

/* Whether a section is left out when it is empty. */
static inline bool rl_section_is_optional(rl_section section) {
    return section == RL_SEEN || rl_section_is_new(section);
}

/* How a saved type's values are stored. */
typedef enum rl_saved_role {
    RL_SAVED_COMPONENT,    /* In the rows. */
    RL_SAVED_SHARED,       /* In RL_SHARED; each row has the number of its value. */
    RL_SAVED_RELATIONSHIP, /* With the edges. */
    RL_SAVED_EVENT         /* With the timers that will emit them. New in version 2. */
} rl_saved_role;

/* Returns how many bytes one cell of a kind takes in a snapshot. Kinds themselves are saved as
 * their relics_kind. */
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

/* Reads item `index` of an unaligned array of little-endian 32-bit numbers. */
static inline uint32_t rl_get_u32(const unsigned char *bytes, size_t index) {
    uint32_t value;
    rl_copy_little(&value, bytes + index * sizeof value, sizeof value, 1);
    return value;
}

/* As rl_get_u32(), for 64-bit numbers. */
static inline uint64_t rl_get_u64(const unsigned char *bytes, size_t index) {
    uint64_t value;
    rl_copy_little(&value, bytes + index * sizeof value, sizeof value, 1);
    return value;
}

/* Writes item `index` of an unaligned array of little-endian 32-bit numbers. */
static inline void rl_set_u32(unsigned char *bytes, size_t index, uint32_t value) {
    rl_copy_little(bytes + index * sizeof value, &value, sizeof value, 1);
}

/* As rl_set_u32(), for 64-bit numbers. */
static inline void rl_set_u64(unsigned char *bytes, size_t index, uint64_t value) {
    rl_copy_little(bytes + index * sizeof value, &value, sizeof value, 1);
}

/* Returns the bits of a double. Every NaN gives the same bits, so that equal worlds save alike. */
static inline uint64_t rl_f64_bits(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return value == value ? bits : UINT64_C(0x7ff8000000000000);
}

/* checksum.c */

/* Returns the XXH64 hash of some bytes, with a seed of zero. */
uint64_t rl_checksum(const void *bytes, size_t size);

/* stream.c: the writer. */

/* A growing buffer of output. After its first failure it drops all output, so that a run of calls
 * needs only one check. Set `heap` and zero the rest to begin. */
typedef struct rl_writer {
    rl_heap *heap;         /* Where the buffer comes from. */
    unsigned char *bytes;  /* The buffer, which moves as it grows. */
    size_t size, capacity; /* Bytes written, and bytes allocated. */
    bool failed;           /* There was no memory, or something was too large. */
} rl_writer;

/* Makes room for `extra` more bytes; false if the writer has failed, now or before. */
bool rl_writer_reserve(rl_writer *out, size_t extra);

/* Frees the buffer, and leaves the writer empty and usable. */
void rl_writer_free(rl_writer *out);

/* Appends uninitialised space for `count` items of `size` bytes, and returns its address, which is
 * valid until the next write. Returns NULL if the writer has failed. */
unsigned char *rl_put_space(rl_writer *out, size_t count, size_t size);

/* Appends bytes as they are. */
void rl_put_bytes(rl_writer *out, const void *bytes, size_t size);

/* Appends one byte. */
void rl_put_u8(rl_writer *out, uint8_t value);

/* Appends a little-endian 32-bit number. */
void rl_put_u32(rl_writer *out, uint32_t value);

/* Appends a little-endian 64-bit number. */
void rl_put_u64(rl_writer *out, uint64_t value);

/* Appends a double, as rl_f64_bits() gives it. */
void rl_put_f64(rl_writer *out, double value);

/* Appends a 32-bit length, the text and a zero. */
void rl_put_string(rl_writer *out, const char *text, size_t length);

/* stream.c: the reader. */

/* A bounds-checked position in borrowed bytes. After its first failure every read gives zero, NULL
 * or "", so that a run of calls needs only one check. */
typedef struct rl_reader {
    relics_registry *registry;   /* Receives the message of a failure. */
    const unsigned char *origin; /* The start of the whole snapshot, for the offsets in messages. */
    const unsigned char *at, *end; /* The next byte to read, and the end of what may be read. */
    const char *section;           /* What is being read, for messages. */
    relics_status status;          /* The first failure, or RELICS_OK. */
} rl_reader;

/* Fails the reader with RELICS_ERR_BAD_FILE, its position and `why`, unless it has failed already.
 * Returns the reader's status. */
relics_status rl_damaged(rl_reader *in, const char *why);

/* Consumes `count` items of `size` bytes, and returns their address; NULL if the reader has failed,
 * now or before. */
const unsigned char *rl_take(rl_reader *in, size_t count, size_t size);

/* Reads one byte. */
uint8_t rl_take_u8(rl_reader *in);

/* Reads a little-endian 32-bit number. */
uint32_t rl_take_u32(rl_reader *in);

/* Reads a little-endian 64-bit number. */
uint64_t rl_take_u64(rl_reader *in);

/* Reads a little-endian double. */
double rl_take_f64(rl_reader *in);

/* Reads the length of a list whose items take at least `min_size` bytes each. It fails unless so
 * many fit in what is left, so that a damaged count cannot cause a huge allocation. */
uint32_t rl_take_count(rl_reader *in, size_t min_size);

/* Reads a string, and returns its text, which is in the snapshot and ends with a zero. */
const char *rl_take_string(rl_reader *in, size_t *length);

/* As rl_take_string(), but fails if the text is empty or contains a zero. */
const char *rl_take_name(rl_reader *in);

/* Fails the reader if it has bytes left, and returns its status. */
relics_status rl_reader_end(rl_reader *in);

#endif
