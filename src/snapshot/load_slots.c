/* Reads the saved ids into the new store's entity records. A whole world has a record for each of
 * its slots. A part lists only its entities, and the slots between them become free. A merge gives
 * the entities slots 1 and up instead, so that its store is no larger than what it adds. */
#include "src/snapshot/snapshot.h"

#include <inttypes.h>

/* The most slots that loading a part may leave free, which bounds what a small file can ask for. */
enum { MAX_SKIPPED_SLOTS = 1 << 24 };

static relics_status load_free_list(rl_load *load) {
    rl_store *store = &load->store;
    uint32_t count = rl_take_count(load->in, 4);
    const unsigned char *list = rl_take(load->in, count, 4);
    for (uint32_t i = count; i--;) {
        uint32_t slot = rl_get_u32(list, i);
        bool unused = slot && slot < store->records.count && !rl_load_record(load, slot);
        /* A slot that is already in the list has a link, except the last, whose link is zero. */
        bool repeats_last = i < count - 1 && slot == rl_get_u32(list, count - 1);
        if (!unused || repeats_last || store->records.items[slot].row) {
            return rl_damaged(load->in, "the list of free slots has one that is not free");
        }
        store->records.items[slot].row = store->free_slot;
        store->free_slot = slot;
    }
    store->free_count = count;
    return RELICS_OK;
}

static relics_status load_world_slots(rl_load *load) {
    rl_store *store = &load->store;
    uint32_t count = rl_take_count(load->in, 4);
    const unsigned char *states = rl_take(load->in, count, 4);
    RL_TRY(rl_load_allocated(load, RL_RESERVE(&load->world->heap, store->records, count)));
    rl_entity_record *records = store->records.items + 1;
    uint32_t all_bits = 0, used = 0;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t state = rl_get_u32(states, i);
        bool live = state & RL_SAVED_LIVE;
        records[i] =
            (rl_entity_record){.state = (state & RL_GENERATION) | (live ? RL_RECORD_USED : 0)};
        all_bits |= state;
        used += live;
    }
    store->records.count += count;
    store->used = used;
    if (all_bits & ~(RL_SAVED_LIVE | RL_GENERATION)) {
        return rl_damaged(load->in, "a generation is too high");
    }
    return load_free_list(load);
}

/* Checks that the saved ids are possible and that their slots ascend, and consumes the section.
 * Stores how many there are, and the last slot. */
static relics_status check_ids(const rl_load *load, rl_reader *in, uint32_t *count,
                               uint32_t *last) {
    *count = *last = 0;
    relics_entity id;
    for (uint32_t at = 0; (id = rl_image_next(&load->image, &at)); ++*count) {
        if (relics_slot_of(id) <= *last || id >> 32 > RL_GENERATION) {
            return rl_damaged(in, "an id is impossible, or out of order");
        }
        *last = relics_slot_of(id);
    }
    if (!load->image.partial) {
        rl_take(in, rl_take_count(in, 4), 4); /* The slots, and then the free list. */
        rl_take(in, rl_take_count(in, 4), 4);
    } else if (rl_take_u32(in) == *count) {
        rl_take(in, *count, 8);
    } else {
        rl_damaged(in, "an id is missing");
    }
    return in->status;
}

static relics_status load_part_slots(rl_load *load, uint32_t count, uint32_t last) {
    rl_store *store = &load->store;
    if (last - count > MAX_SKIPPED_SLOTS) {
        return relics_fail(
            load->world->registry, RELICS_ERR_LIMIT,
            "the save is a part of a world whose ids skip more than %d slots; merge it instead",
            MAX_SKIPPED_SLOTS);
    }
    RL_TRY(
        rl_load_allocated(load, RL_EXTEND(&load->world->heap, store->records, (size_t)last + 1)));
    for (uint32_t at = 0; at < count;) {
        relics_entity id = rl_image_next(&load->image, &at);
        store->records.items[relics_slot_of(id)].state = (uint32_t)(id >> 32) | RL_RECORD_USED;
    }
    for (uint32_t slot = last; slot; slot--) {
        if (!rl_load_record(load, slot)) {
            store->records.items[slot].row = store->free_slot;
            store->free_slot = slot;
        }
    }
    store->used = count;
    store->free_count = last - count;
    return RELICS_OK;
}

/* Each entity's new id is known from here on, so entity fields are translated as they are read.
 * The ids are those that rl_slot_take() will give, since nothing else may use the world. */
static relics_status load_merged_slots(rl_load *load, uint32_t count) {
    rl_store *live = &load->world->store;
    rl_merge *merge = &load->merge;
    merge->translated.heap = load->heap;
    RL_TRY(rl_slots_reserve(live, count));
    RL_TRY(rl_load_allocated(load, RL_RESERVE(&load->world->heap, load->store.records, count) &&
                                       RL_RESERVE(load->heap, merge->entities, count) &&
                                       rl_map_reserve(load->heap, &merge->slots, count)));
    uint32_t free_slot = live->free_slot, fresh = live->records.count;
    for (uint32_t at = 0; merge->entities.count < count;) {
        rl_merged_entity entity = {rl_image_next(&load->image, &at),
                                   free_slot ? rl_entity_at(live, free_slot) : fresh++};
        free_slot = free_slot ? live->records.items[free_slot].row : 0;
        RL_APPEND(merge->entities, entity);
        rl_map_set(&merge->slots, relics_slot_of(entity.saved),
                   relics_slot_of(rl_slot_take(&load->store)));
    }
    return RELICS_OK;
}

static relics_status load_listed_slots(rl_load *load) {
    /* The image's own reader stays at the start until the end, for rl_image_next(). */
    rl_reader in = *load->in;
    uint32_t count, last;
    RL_TRY(check_ids(load, &in, &count, &last));
    RL_TRY(load->options.merges ? load_merged_slots(load, count)
                                : load_part_slots(load, count, last));
    *load->in = in;
    return RELICS_OK;
}

relics_status rl_load_slots(rl_load *load) {
    const relics_world *world = load->world;
    RL_TRY(load->options.merges || load->image.partial ? load_listed_slots(load)
                                                       : load_world_slots(load));
    if (load->store.used > world->max_entities) {
        return relics_fail(world->registry, RELICS_ERR_LIMIT,
                           "the save has %" PRIu32 " entities, and the world's limit is %zu",
                           load->store.used, world->max_entities);
    }
    return RELICS_OK;
}

relics_status rl_translate_slots(rl_load *load, const unsigned char **slots, size_t count) {
    if (!load->options.merges) {
        return RELICS_OK;
    }
    load->merge.translated.size = 0;
    unsigned char *to = rl_put_space(&load->merge.translated, count, 4);
    for (size_t i = 0; to && i < count; i++) {
        rl_set_u32(to, i, (uint32_t)rl_map_get(&load->merge.slots, rl_get_u32(*slots, i)));
    }
    *slots = to;
    return rl_load_allocated(load, to != NULL);
}
