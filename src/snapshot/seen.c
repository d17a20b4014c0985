/* What the `changed` queries of systems have seen. Stamps are times of one process, so a save holds
 * only their order: the systems, by when they last looked, and for each row the first of them that
 * has seen its latest change. All that follow that one have seen it too. */
#include "src/query/query.h"
#include "src/snapshot/snapshot.h"

#include <stdlib.h>

static int compare_looks(const void *left, const void *right) {
    const rl_named_clock *a = left, *b = right;
    return a->seen != b->seen ? (a->seen > b->seen) - (a->seen < b->seen)
                              : strcmp(a->name->text, b->name->text);
}

bool rl_save_has_seen(const rl_save *save) {
    for (uint32_t i = 0; i < save->clocks.count; i++) {
        if (save->clocks.items[i].seen) {
            return true;
        }
    }
    return false;
}

/* The index of the first system that looked at or after a time. The last one did. */
static uint32_t first_to_see(const rl_named_clock *looks, uint32_t count, uint64_t stamp) {
    uint32_t low = 0;
    for (uint32_t high = count - 1; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        if (looks[middle].seen < stamp) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

/* Returns how many rows it has written. */
static uint32_t save_table(rl_save *save, const rl_table *table, const relics_type *type,
                           const rl_named_clock *looks, uint32_t count) {
    const rl_signature_entry *entry = rl_signature_find(table, type, 0);
    unsigned char *room = entry ? rl_put_room(&save->out, table->count, 8) : NULL;
    if (!room) {
        return 0;
    }
    const uint64_t *stamps = rl_stamps(table->columns + entry->column, type);
    size_t written = 0;
    for (uint32_t row = 0; row < table->count; row++) {
        if (stamps[row] <= looks[count - 1].seen) {
            rl_set_u32(room, 2 * written, relics_slot_of(table->entities[row]));
            rl_set_u32(room, 2 * written++ + 1, first_to_see(looks, count, stamps[row]) + 1);
        }
    }
    save->out.size -= 8 * (table->count - written);
    return (uint32_t)written;
}

static void save_type(rl_save *save, const relics_type *type, const rl_named_clock *looks,
                      uint32_t count) {
    const rl_grouped_table *tables = save->tables.items;
    uint32_t rows = 0;
    rl_put_u32(&save->out, save->type_numbers.items[type->id]);
    size_t start = save->out.size;
    rl_put_u32(&save->out, 0);
    for (uint32_t first = 1; first < save->tables.count; first++) {
        for (uint32_t at = tables[first].last ? first : 0; at; at = tables[at].next) {
            rows += save_table(save, tables[at].table, type, looks, count);
        }
    }
    if (!save->out.failed) {
        rl_set_u32(save->out.bytes + start, 0, rows);
    }
}

void rl_save_seen(rl_save *save) {
    rl_named_clock *looks = save->clocks.items;
    uint32_t count = save->clocks.count, monitored = 0;
    qsort(looks, count, sizeof *looks, compare_looks);
    for (; !looks->seen; count--) {
        looks++;
    }
    rl_put_u32(&save->out, count);
    for (uint32_t i = 0; i < count; i++) {
        rl_put_string(&save->out, looks[i].name->text, looks[i].name->length);
    }
    for (uint32_t i = 0; i < save->types.count; i++) {
        monitored += rl_type_is(save->types.items[i], RELICS_MONITORED);
    }
    rl_put_u32(&save->out, monitored);
    for (uint32_t i = 0; i < save->types.count; i++) {
        if (rl_type_is(save->types.items[i], RELICS_MONITORED)) {
            save_type(save, save->types.items[i], looks, count);
        }
    }
}

/* A row that is not there, or no longer monitored, is passed over: it counts as changed. */
static relics_status load_type(rl_load *load, uint64_t before, uint32_t systems) {
    const rl_saved_type *saved = rl_take_type(load);
    uint32_t count = rl_take_count(load->in, 8);
    const unsigned char *pairs = rl_take(load->in, count, 8);
    if (!saved || !pairs || !saved->type || !rl_type_is(saved->type, RELICS_MONITORED)) {
        return load->in->status;
    }
    for (size_t i = 0; i < count; i++) {
        const rl_entity_record *record = rl_load_record(load, rl_get_u32(pairs, 2 * i));
        uint32_t system = rl_get_u32(pairs, 2 * i + 1);
        if (!system || system > systems) {
            return rl_damaged(load->in, "a system is not in the list of systems");
        }
        const rl_table *table = record ? rl_table_of(&load->store, record) : NULL;
        const rl_signature_entry *entry = table ? rl_signature_find(table, saved->type, 0) : NULL;
        if (entry) {
            rl_stamps(table->columns + entry->column, saved->type)[record->row] = before + system;
        }
    }
    return RELICS_OK;
}

relics_status rl_load_seen(rl_load *load) {
    if (load->in->at == load->in->end) {
        return RELICS_OK;
    }
    uint32_t systems = rl_take_count(load->in, 6);
    uint64_t before = load->stamp - systems - 1;
    for (uint32_t i = 1; i <= systems; i++) {
        rl_named_clock *clock;
        RL_TRY(rl_take_clock(load, &clock));
        clock->seen = before + i;
    }
    for (uint32_t left = rl_take_count(load->in, 8); left; left--) {
        RL_TRY(load_type(load, before, systems));
    }
    return RELICS_OK;
}
