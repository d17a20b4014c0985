/* Saves and loads which changes the `changed` queries of systems have seen. Stamps are values of
 * one world's clock, and mean nothing in another, so a save holds only their order. It lists the
 * systems by when their queries last ran, and for each row the first of those systems that has seen
 * the row's latest change. All later systems have seen it too. A load makes up new stamps in the
 * same order. */
#include "src/query/query.h"
#include "src/snapshot/snapshot.h"

#include <stdlib.h>

static int compare_seen(const void *left, const void *right) {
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

/* Returns, by binary search, the index of the first system whose query ran at or after `stamp`. The
 * last system's query must have. */
static uint32_t first_to_see(const rl_named_clock *systems, uint32_t count, uint64_t stamp) {
    uint32_t low = 0;
    for (uint32_t high = count - 1; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        if (systems[middle].seen < stamp) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

/* Writes a slot and a system's number for each row of a table that some system has seen, and
 * returns how many rows that is. */
static uint32_t save_table_stamps(rl_save *save, const rl_table *table, const relics_type *type,
                                  const rl_named_clock *systems, uint32_t count) {
    const rl_signature_entry *entry = rl_signature_find(table, type, 0);
    unsigned char *to = entry ? rl_put_space(&save->out, table->count, 8) : NULL;
    if (!to) {
        return 0;
    }
    const uint64_t *stamps = rl_stamps(table->columns + entry->column, type);
    size_t written = 0;
    for (uint32_t row = 0; row < table->count; row++) {
        if (stamps[row] <= systems[count - 1].seen) {
            rl_set_u32(to, 2 * written, relics_slot_of(table->entities[row]));
            rl_set_u32(to, 2 * written++ + 1, first_to_see(systems, count, stamps[row]) + 1);
        }
    }
    save->out.size -= 8 * (table->count - written);
    return (uint32_t)written;
}

static void save_type_stamps(rl_save *save, const relics_type *type, const rl_named_clock *systems,
                             uint32_t count) {
    const rl_grouped_table *tables = save->tables.items;
    uint32_t rows = 0;
    rl_put_u32(&save->out, save->type_numbers.items[type->id]);
    size_t start = save->out.size;
    rl_put_u32(&save->out, 0);
    for (uint32_t first = 1; first < save->tables.count; first++) {
        for (uint32_t at = tables[first].last ? first : 0; at; at = tables[at].next) {
            rows += save_table_stamps(save, tables[at].table, type, systems, count);
        }
    }
    if (!save->out.failed) {
        rl_set_u32(save->out.bytes + start, 0, rows);
    }
}

void rl_save_seen(rl_save *save) {
    rl_named_clock *systems = save->clocks.items;
    uint32_t count = save->clocks.count, monitored = 0;
    qsort(systems, count, sizeof *systems, compare_seen);
    for (; !systems->seen; count--) {
        systems++;
    }
    rl_put_u32(&save->out, count);
    for (uint32_t i = 0; i < count; i++) {
        rl_put_string(&save->out, systems[i].name->text, systems[i].name->length);
    }
    for (uint32_t i = 0; i < save->types.count; i++) {
        monitored += rl_type_is(save->types.items[i], RELICS_MONITORED);
    }
    rl_put_u32(&save->out, monitored);
    for (uint32_t i = 0; i < save->types.count; i++) {
        if (rl_type_is(save->types.items[i], RELICS_MONITORED)) {
            save_type_stamps(save, save->types.items[i], systems, count);
        }
    }
}

/* Gives each listed row the stamp `before` plus its system's number. A row that is missing, or no
 * longer monitored, is skipped. Rows that get no stamp here count as changed. */
static relics_status load_type_stamps(rl_load *load, uint64_t before, uint32_t systems) {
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
        RL_TRY(load_type_stamps(load, before, systems));
    }
    return RELICS_OK;
}
