/* Little-endian output and input. Each remembers its first failure, so that a run of calls needs
 * one check: failed output is dropped, and failed input reads as zeros. */
#ifndef RL_STREAM_H
#define RL_STREAM_H

#include "snapshot/format.h"

typedef struct rl_output {
    rl_heap *heap;
    unsigned char *bytes;
    size_t size, capacity;
    bool failed; /* there was no memory */
} rl_output;

bool rl_output_reserve(rl_output *out, size_t extra);
void rl_output_free(rl_output *out);

/* Appends room for `count` items, valid until the next output; NULL if the output has failed. */
unsigned char *rl_put_room(rl_output *out, size_t count, size_t size);

void rl_put_bytes(rl_output *out, const void *bytes, size_t size);
void rl_put_u8(rl_output *out, uint8_t value);
void rl_put_u32(rl_output *out, uint32_t value);
void rl_put_u64(rl_output *out, uint64_t value);
void rl_put_f64(rl_output *out, double value);
void rl_put_string(rl_output *out, const char *text, size_t length);

/* The bits of a float, with all NaNs as one. */
static inline uint64_t rl_f64_bits(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return value == value ? bits : UINT64_C(0x7ff8000000000000);
}

typedef struct rl_input {
    relics_registry *registry;
    const unsigned char *origin; /* of the whole snapshot */
    const unsigned char *at, *end;
    const char *section;
    relics_status status;
} rl_input;

/* Fails with RELICS_ERR_BAD_FILE and the place, unless the input has failed already. */
relics_status rl_damaged(rl_input *in, const char *why);

/* The next `count` items, or NULL. */
const unsigned char *rl_take(rl_input *in, size_t count, size_t size);

uint8_t rl_take_u8(rl_input *in);
uint32_t rl_take_u32(rl_input *in);
uint64_t rl_take_u64(rl_input *in);
double rl_take_f64(rl_input *in);

/* A count of items of at least `least` bytes each, which must fit in what is left. */
uint32_t rl_take_count(rl_input *in, size_t least);

/* Both end with a zero. A name is not empty and has no other. */
const char *rl_take_string(rl_input *in, size_t *length);
const char *rl_take_name(rl_input *in);

/* The input's status, having checked that nothing is left. */
relics_status rl_input_end(rl_input *in);

#endif
