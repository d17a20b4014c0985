/* Lua tables that are indexed by a row's value, memoised in a hash table with linear probing. The
 * Lua table is read once for each distinct key, so the cost follows the number of rows and never
 * the size of the table. A lookup that is over half full is cleared before the next block, so that
 * a block's keys always fit. */
#include "src/kernel/vector/program.h"

static rl_lookup *lookup_of(const rl_step *step, const rl_block *block) {
    return &((const rl_frame *)block)->program->externals.lookups[step->detail & 0xFF];
}

static const rl_lookup_cache *cache_of(const rl_step *step, const rl_lookup *lookup) {
    return &lookup->caches[step->detail >> 8 & 0xFF];
}

void rl_lookup_clear(rl_lookup *lookup) {
    lookup->epoch++;
    lookup->filled = lookup->probes = 0;
    lookup->uncached = lookup->starts_uncached;
    for (uint32_t i = 0; i < lookup->cache_count; i++) {
        lookup->caches[i].tags_seen = 0;
    }
}

/* Fibonacci hashing, which spreads both runs of integers and aligned addresses. */
static inline uint32_t first_entry(int64_t a, int64_t b) {
    uint64_t mixed = ((uint64_t)a + (uint64_t)b * 0x9E3779B1U) * UINT64_C(0x9E3779B97F4A7C15);
    return (uint32_t)(mixed / (UINT64_MAX / RL_LOOKUP_SIZE + 1));
}

static inline bool has_keys(const rl_lookup *lookup, uint32_t entry, int64_t a, int64_t b) {
    return lookup->entries[entry].keys[0] == a && lookup->entries[entry].keys[1] == b &&
           lookup->entries[entry].epoch == lookup->epoch;
}

/* The entries that a block has added to a lookup, and that are yet to be filled. */
typedef struct misses {
    uint32_t count;
    uint16_t entries[RL_BLOCK];
} misses;

static inline void add_miss(rl_lookup *lookup, misses *missed, uint32_t entry, int64_t a,
                            int64_t b) {
    lookup->entries[entry].keys[0] = a;
    lookup->entries[entry].keys[1] = b;
    missed->entries[missed->count++] = (uint16_t)entry;
}

RL_NOINLINE static uint32_t find_or_add(rl_lookup *lookup, misses *missed, int64_t a, int64_t b) {
    uint32_t entry = first_entry(a, b);
    for (; lookup->entries[entry].epoch == lookup->epoch; entry = (entry + 1) % RL_LOOKUP_SIZE) {
        if (has_keys(lookup, entry, a, b)) {
            return entry;
        }
    }
    add_miss(lookup, missed, entry, a, b);
    lookup->entries[entry].epoch = lookup->epoch;
    lookup->filled++;
    return entry;
}

void rl_op_PROBE(const rl_step *step, rl_block *block) {
    rl_frame *frame = (rl_frame *)block;
    rl_lookup *lookup = lookup_of(step, block);
    if (lookup->filled > RL_LOOKUP_SIZE / 2 || lookup->uncached) {
        bool uncached = lookup->uncached || lookup->probes < 2 * lookup->filled;
        rl_lookup_clear(lookup);
        lookup->uncached = uncached;
    }
    rl_operand first = rl_operand_of(step, block, 0);
    rl_operand second = rl_operand_of(step, block, 1);
    rl_mask rows = rl_live_rows(block, step->in[2]);
    misses missed;
    missed.count = 0;
    if (lookup->uncached) {
        RL_EACH_ROW(row, rows) {
            add_miss(lookup, &missed, row, rl_word_at(first, row).i, rl_word_at(second, row).i);
            lookup->row_entries[row] = (uint16_t)row;
        }
    } else {
        lookup->probes += rl_mask_count(&rows);
        RL_EACH_ROW(row, rows) {
            int64_t a = rl_word_at(first, row).i;
            int64_t b = rl_word_at(second, row).i;
            uint32_t entry = first_entry(a, b);
            if (RL_UNLIKELY(!has_keys(lookup, entry, a, b))) {
                entry = find_or_add(lookup, &missed, a, b);
            }
            lookup->row_entries[row] = (uint16_t)entry;
        }
    }
    if (missed.count) {
        frame->resolve(frame->context, step->detail, missed.entries, missed.count);
        frame->cache_fills += (uint64_t)lookup->cache_count * missed.count;
    }
}

void rl_op_TAGGED(const rl_step *step, rl_block *block) {
    const rl_lookup *lookup = lookup_of(step, block);
    const rl_lookup_cache *cache = cache_of(step, lookup);
    unsigned wanted = step->detail >> 16;
    rl_mask tagged = {0};
    if (!(cache->tags_seen & ~wanted)) {
        memset(&tagged, 0xFF, sizeof tagged);
    } else if (cache->tags_seen & wanted) {
        rl_mask rows = rl_live_rows(block, step->region);
        RL_EACH_ROW(row, rows) {
            rl_mask_add(&tagged, row, wanted >> cache->tags[lookup->row_entries[row]] & 1);
        }
    }
    *(rl_mask *)block->registers[step->out] = tagged;
}

void rl_op_GATHER(const rl_step *step, rl_block *block) {
    const rl_lookup *lookup = lookup_of(step, block);
    const rl_lookup_cache *cache = cache_of(step, lookup);
    uint32_t word = step->detail >> 16;
    rl_word *out = block->registers[step->out];
    for (size_t first = 0, end = block->groups * RL_GROUP; first < end; first += RL_GROUP) {
        for (size_t row = first; row < first + RL_GROUP; row++) {
            out[row] = cache->values[lookup->row_entries[row]][word];
        }
    }
}
