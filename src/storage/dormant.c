/* Dormant slots: the free slots above the highest entity, kept as runs of equal generations and not
 * as records. They come last in the free list, in ascending order, and get their records back when
 * a spawn needs them. So whether a slot is dormant changes no id and no save.
 *
 * Invariant: while there are dormant slots, the records have no spare capacity. A spawn that finds
 * the free list empty therefore calls rl_slots_reserve(), and never takes a dormant slot as new. */
#include "src/world/world.h"

enum {
    /* Slots go dormant only if they are this many times as many as their runs. */
    MIN_RUN = 64,
    /* rl_slots_sort() gives the free slots in a block of this many the same generation. A larger
     * block makes fewer runs, but lets one busy slot use up the generations of more others. */
    BLOCK = 4096,
    /* No slot is raised beyond this generation, so each keeps at least half of its own. Otherwise
     * frequent compactions would retire a whole block along with each busy slot. */
    MAX_LEVEL = RL_GENERATION / 2
};

const rl_slot_run *rl_dormant_run(const rl_store *store, uint32_t slot) {
    uint32_t low = 0, high = store->dormant.count;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (slot < store->dormant.items[middle].end) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low ? &store->dormant.items[low - 1] : NULL;
}

/* Returns the link of the free list that holds its first slot from `slot` up, or its final zero. */
static uint32_t *link_from(rl_store *store, uint32_t slot) {
    uint32_t *link = &store->free_slot;
    while (*link && *link < slot) {
        link = &store->records.items[*link].row;
    }
    return link;
}

static bool set_capacity(rl_store *store, uint32_t capacity) {
    return rl_set_capacity(&store->world->heap, (void *)&store->records.items,
                           &store->records.capacity, capacity, sizeof(rl_entity_record));
}

bool rl_slots_wake(rl_store *store, size_t count) {
    while (store->dormant.count && store->free_count < count) {
        uint32_t first = store->records.count, left = rl_slot_end(store) - first;
        uint64_t wanted = (uint64_t)count - store->free_count + first / 2;
        uint32_t end = first + (wanted < left ? (uint32_t)wanted : left);
        if (!set_capacity(store, end)) {
            return false;
        }
        uint32_t *link = link_from(store, first);
        for (uint32_t slot = first; slot < end; slot++) {
            const rl_slot_run *run = &store->dormant.items[store->dormant.count - 1];
            store->records.items[slot] = (rl_entity_record){.state = run->generation};
            if (!run->retired) {
                *link = slot;
                link = &store->records.items[slot].row;
                store->free_count++;
            }
            store->dormant.count -= slot + 1 == run->end;
        }
        store->records.count = end;
    }
    return true;
}

/* Returns the lowest slot from which on there is no entity, and the free slots are the ascending
 * end of the free list. */
static uint32_t first_to_shed(const rl_store *store) {
    const rl_entity_record *records = store->records.items;
    uint32_t first = store->records.count;
    while (first > 1 && !(records[first - 1].state & RL_RECORD_USED)) {
        first--;
    }
    for (uint32_t slot = store->free_slot; slot; slot = records[slot].row) {
        first = slot >= first && records[slot].row && records[slot].row < slot ? slot + 1 : first;
    }
    return first;
}

void rl_slots_shed(rl_store *store) {
    rl_heap *heap = &store->world->heap;
    uint32_t first = first_to_shed(store), end = store->records.count;
    uint32_t next_free = *link_from(store, first), free_count = 0;
    rl_slot_runs runs = {0};
    bool ok = true;
    for (uint32_t slot = first; ok && slot < end; slot++) {
        const rl_entity_record *record = &store->records.items[slot];
        rl_slot_run run = {slot + 1, record->state, slot != next_free};
        rl_slot_run *last = runs.count ? &runs.items[runs.count - 1] : NULL;
        if (last && last->generation == run.generation && last->retired == run.retired) {
            last->end++;
        } else {
            ok = runs.count < (end - first) / MIN_RUN && RL_PUSH(heap, runs, run);
        }
        next_free = run.retired ? next_free : record->row;
        free_count += !run.retired;
    }
    if (ok && RL_RESERVE(heap, store->dormant, runs.count) && set_capacity(store, first)) {
        *link_from(store, first) = 0;
        store->free_count -= free_count;
        store->records.count = first;
        while (runs.count) {
            RL_APPEND(store->dormant, runs.items[--runs.count]);
        }
    } else {
        RL_SHRINK(heap, store->records);
    }
    RL_VEC_FREE(heap, runs);
}

/* Lists the free slots of one block ahead of the free list, and levels their generations. They are
 * marked by a `staged` that is not zero. */
static void relist_block(rl_store *store, uint32_t first, uint32_t end) {
    rl_entity_record *records = store->records.items;
    uint32_t highest = 0;
    for (uint32_t slot = first; slot < end; slot++) {
        uint32_t generation = records[slot].staged ? records[slot].state : 0;
        highest = generation > highest && generation <= MAX_LEVEL ? generation : highest;
    }
    for (uint32_t slot = end; slot-- > first;) {
        if (records[slot].staged) {
            uint32_t generation = records[slot].state > highest ? records[slot].state : highest;
            records[slot] = (rl_entity_record){.state = generation, .row = store->free_slot};
            store->free_slot = slot;
        }
    }
}

bool rl_slots_sort(rl_store *store) {
    if (!rl_slots_wake(store, UINT32_MAX)) {
        return false;
    }
    for (; store->free_slot; store->free_slot = store->records.items[store->free_slot].row) {
        store->records.items[store->free_slot].staged = 1;
    }
    for (uint32_t end = store->records.count, first; end; end = first) {
        first = (end - 1) / BLOCK * BLOCK;
        relist_block(store, first, end);
    }
    return true;
}
