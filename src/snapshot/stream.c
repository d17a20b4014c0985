/* The writer and the reader of the format's numbers and strings. Both keep their first failure, and
 * the reader never reads past its end. */
#include "src/snapshot/format.h"

bool rl_writer_reserve(rl_writer *out, size_t extra) {
    if (!out->failed && (extra > out->capacity - out->size || !out->bytes)) {
        size_t capacity = out->capacity + out->capacity / 2 + extra + 256;
        void *bytes =
            capacity > extra ? rl_realloc(out->heap, out->bytes, out->capacity, capacity) : NULL;
        out->failed = !bytes;
        if (bytes) {
            out->bytes = bytes;
            out->capacity = capacity;
        }
    }
    return !out->failed;
}

void rl_writer_free(rl_writer *out) {
    if (out->bytes) {
        rl_free(out->heap, out->bytes, out->capacity);
    }
    *out = (rl_writer){.heap = out->heap};
}

unsigned char *rl_put_space(rl_writer *out, size_t count, size_t size) {
    out->failed |= size && count > SIZE_MAX / 4 / size;
    if (!rl_writer_reserve(out, count * size)) {
        return NULL;
    }
    out->size += count * size;
    return out->bytes + out->size - count * size;
}

void rl_put_bytes(rl_writer *out, const void *bytes, size_t size) {
    unsigned char *to = rl_put_space(out, size, 1);
    if (to && size) {
        memcpy(to, bytes, size);
    }
}

static inline void put_number(rl_writer *out, const void *number, size_t size) {
    unsigned char *to = rl_put_space(out, 1, size);
    if (to) {
        rl_copy_little(to, number, size, 1);
    }
}

void rl_put_u8(rl_writer *out, uint8_t value) {
    put_number(out, &value, sizeof value);
}
void rl_put_u32(rl_writer *out, uint32_t value) {
    put_number(out, &value, sizeof value);
}
void rl_put_u64(rl_writer *out, uint64_t value) {
    put_number(out, &value, sizeof value);
}
void rl_put_f64(rl_writer *out, double value) {
    rl_put_u64(out, rl_f64_bits(value));
}

void rl_put_string(rl_writer *out, const char *text, size_t length) {
    out->failed |= length >= UINT32_MAX;
    rl_put_u32(out, (uint32_t)length);
    rl_put_bytes(out, text, length);
    rl_put_u8(out, 0);
}

relics_status rl_damaged(rl_reader *in, const char *why) {
    if (in->status == RELICS_OK) {
        in->status = relics_fail(in->registry, RELICS_ERR_BAD_FILE,
                                 "the save is damaged near byte %zu (%s): %s",
                                 (size_t)(in->at - in->origin), in->section, why);
    }
    return in->status;
}

const unsigned char *rl_take(rl_reader *in, size_t count, size_t size) {
    size_t left = (size_t)(in->end - in->at);
    if (count == 1 ? size > left : size && count > left / size) {
        rl_damaged(in, "it ends too soon");
    }
    if (in->status != RELICS_OK) {
        return NULL;
    }
    in->at += count * size;
    return in->at - count * size;
}

uint8_t rl_take_u8(rl_reader *in) {
    const unsigned char *bytes = rl_take(in, 1, 1);
    return bytes ? *bytes : 0;
}

uint32_t rl_take_u32(rl_reader *in) {
    const unsigned char *bytes = rl_take(in, 1, 4);
    return bytes ? rl_get_u32(bytes, 0) : 0;
}

uint64_t rl_take_u64(rl_reader *in) {
    const unsigned char *bytes = rl_take(in, 1, 8);
    return bytes ? rl_get_u64(bytes, 0) : 0;
}

double rl_take_f64(rl_reader *in) {
    uint64_t bits = rl_take_u64(in);
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

uint32_t rl_take_count(rl_reader *in, size_t min_size) {
    uint32_t count = rl_take_u32(in);
    if (count > (size_t)(in->end - in->at) / min_size || count == UINT32_MAX) {
        rl_damaged(in, "a count is more than the save has room for");
        return 0;
    }
    return count;
}

const char *rl_take_string(rl_reader *in, size_t *length) {
    *length = rl_take_u32(in);
    const char *text = (const char *)rl_take(in, 1, *length);
    if (rl_take_u8(in)) {
        rl_damaged(in, "a string does not end with a zero");
    }
    if (!text || in->status != RELICS_OK) {
        *length = 0;
        return "";
    }
    return text;
}

const char *rl_take_name(rl_reader *in) {
    size_t length;
    const char *name = rl_take_string(in, &length);
    if (!length || strlen(name) != length) {
        rl_damaged(in, "a name is empty or holds a zero");
    }
    return name;
}

relics_status rl_reader_end(rl_reader *in) {
    return in->at == in->end ? in->status : rl_damaged(in, "it has bytes left over");
}
