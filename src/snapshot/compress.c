/* Compresses the slots section, as version 2 allows. A save is always made with plain slots, and
 * converted last; a load converts it back first. So nothing else knows of the compression, and a
 * world's hash does not depend on it.
 *
 * The section is an array of 32-bit words. It is written as literals and runs, where a run goes on
 * with `period` interleaved arithmetic progressions. That covers the generations and the free list
 * of entities that were despawned in a regular order. */
#include "src/snapshot/snapshot.h"

enum {
    MIN_FREE_SLOTS = 1 << 15, /* A world with fewer is not compressed. */
    MAX_RUN_WORDS = 1 << 24,  /* In all the runs of a save, which bounds the work of a load. */
    /* The search for runs. These are no part of the format. */
    MIN_RUN = 8,
    MAX_PERIOD = 64,
    LOOK_AHEAD = 4 * MAX_PERIOD,
    MAX_SKIP = 256
};

typedef struct word_run {
    uint32_t length, period;
} word_run;

/* What a run has at word `at`, which is at least two periods from the start. */
static uint32_t predict(const unsigned char *words, size_t at, size_t period) {
    return 2 * rl_get_u32(words, at - period) - rl_get_u32(words, at - 2 * period);
}

/* The run with this period that starts at word `at`, and ends by word `end`. */
static word_run run_at(const unsigned char *words, size_t at, size_t end, uint32_t period) {
    word_run run = {0, period};
    for (; at < end && rl_get_u32(words, at) == predict(words, at, period); at++) {
        run.length++;
    }
    return run;
}

static word_run longest_run(const unsigned char *words, size_t at, size_t end) {
    size_t horizon = end - at < LOOK_AHEAD ? end : at + LOOK_AHEAD;
    word_run best = {0};
    for (uint32_t period = 1; period <= MAX_PERIOD && period <= at / 2; period++) {
        word_run run = run_at(words, at, horizon, period);
        if (at + run.length == horizon) {
            return run_at(words, at, end, period);
        }
        best = run.length > best.length ? run : best;
    }
    return best;
}

static void put_piece(rl_writer *out, const unsigned char *literals, size_t count, word_run run) {
    rl_put_u32(out, (uint32_t)count);
    rl_put_bytes(out, literals, 4 * count);
    rl_put_u32(out, run.length);
    rl_put_u32(out, run.period);
}

static relics_status compress_slots(rl_writer *out, rl_reader *in) {
    const unsigned char *words = in->at;
    size_t count = (size_t)(in->end - in->at) / 4, written = 0, budget = MAX_RUN_WORDS;
    for (size_t at = 1; at < count && budget >= MIN_RUN;) {
        word_run run = longest_run(words, at, count - at < budget ? count : at + budget);
        if (run.length < MIN_RUN) {
            /* The longer that no run is found, the less often one is looked for. */
            size_t skip = (at - written) / 16;
            at += 1 + (skip < MAX_SKIP ? skip : MAX_SKIP);
            continue;
        }
        put_piece(out, words + 4 * written, at - written, run);
        written = at += run.length;
        budget -= run.length;
    }
    if (written < count) {
        put_piece(out, words + 4 * written, count - written, (word_run){0});
    }
    return RELICS_OK;
}

static relics_status decompress_slots(rl_writer *out, rl_reader *in) {
    size_t start = out->size, budget = MAX_RUN_WORDS;
    while (in->at < in->end && in->status == RELICS_OK && !out->failed) {
        uint32_t literals = rl_take_count(in, 4);
        rl_put_bytes(out, rl_take(in, literals, 4), 4 * (size_t)literals);
        uint32_t length = rl_take_u32(in), period = rl_take_u32(in);
        size_t at = (out->size - start) / 4;
        if (length > budget) {
            return rl_damaged(in, "its runs stand for more than 16777216 numbers");
        }
        if (length && (!period || period > at / 2)) {
            return rl_damaged(in, "a run continues numbers that are not there");
        }
        budget -= length;
        for (size_t end = rl_put_space(out, length, 4) ? at + length : at; at < end; at++) {
            rl_set_u32(out->bytes + start, at, predict(out->bytes + start, at, period));
        }
    }
    return in->status;
}

/* Writes a copy of a snapshot as version 2, with its slots passed through `convert` and given
 * another tag. */
static relics_status convert_image(rl_writer *out, rl_reader slots, size_t size, const char *tag,
                                   relics_status (*convert)(rl_writer *out, rl_reader *in)) {
    size_t start = (size_t)(slots.at - slots.origin);
    rl_put_bytes(out, slots.origin, start);
    RL_TRY(convert(out, &slots));
    size_t length = out->size - start;
    rl_put_bytes(out, slots.end, size - (size_t)(slots.end - slots.origin));
    if (out->failed) {
        return rl_no_memory(slots.registry);
    }
    rl_set_u32(out->bytes + RL_MAGIC_SIZE, 0, RL_FORMAT_VERSION);
    memcpy(out->bytes + start - 8 - RL_TAG_SIZE, tag, RL_TAG_SIZE);
    rl_set_u64(out->bytes + start - 8, 0, length);
    rl_image_seal(out);
    return RELICS_OK;
}

bool rl_image_compress(relics_registry *registry, rl_writer *image) {
    rl_image sections;
    rl_image_open(registry, image->bytes, image->size, &sections);
    if (sections.partial) {
        return true;
    }
    rl_reader slots = sections.sections[RL_SLOTS];
    uint32_t count = rl_get_u32(slots.at, 0), free = rl_get_u32(slots.at, (size_t)count + 1);
    if (free < MIN_FREE_SLOTS || free <= count / 2) {
        return true;
    }
    rl_writer out = {.heap = image->heap};
    bool ok = convert_image(&out, slots, image->size, rl_section_tag(RL_SLOTS), compress_slots) ==
              RELICS_OK;
    if (ok && out.size < image->size) {
        rl_writer plain = *image;
        *image = out;
        out = plain;
    }
    rl_writer_free(&out);
    return ok;
}

bool rl_image_is_compressed(relics_registry *registry, const void *bytes, size_t size) {
    rl_image image;
    return size && rl_image_open(registry, bytes, size, &image) == RELICS_OK && image.compressed;
}

relics_status rl_image_decompress(relics_registry *registry, const void *bytes, size_t size,
                                  rl_writer *out) {
    rl_image image;
    RL_TRY(rl_image_verify(registry, bytes, size));
    RL_TRY(rl_image_open(registry, bytes, size, &image));
    return convert_image(out, image.sections[RL_SLOTS], size, RL_PLAIN_SLOTS_TAG, decompress_slots);
}
