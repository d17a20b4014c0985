/* Saves and loads which changes the `changed` queries of systems have seen. Stamps are values of
 * one world's clock, and mean nothing in another, so a save holds only their order. It lists the
 * systems by when their queries last ran, and for each row the first of those systems that has seen
 * the row's latest change. All later systems have seen it too. A load makes up new stamps in the
 * same order.
 *
 * A system can be an exception to that order, because a change waits while its entity does not
 * match. Such a system is listed twice, and the rows of its first entry are those that it has not
 * seen. */
#include "src/query/query.h"
#include "src/snapshot/snapshot.h"

#include <stdlib.h>

static int compare_seen(const void *left, const void *right) {
    const rl_named_clock *a = left, *b = right;
    return a->seen.clock != b->seen.clock
               ? (a->seen.clock > b->seen.clock) - (a->seen.clock < b->seen.clock)
               : strcmp(a->name->text, b->name->text);
}

static bool has_seen(const rl_save *save) {
    for (uint32_t i = 0; i < save->clocks.count; i++) {
        if (save->clocks.items[i].seen.clock) {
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
        if (systems[middle].seen.clock < stamp) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

/* Writes a slot and a system's number for each row of a table that some system has seen, and
 * returns how many rows that is. `first` is the number of the first of `systems`. */
static uint32_t save_table_stamps(rl_save *save, const rl_table *table, const relics_type *type,
                                  const rl_named_clock *systems, uint32_t count, uint32_t first) {
    const rl_signature_entry *entry = rl_signature_find(table, type, 0);
    unsigned char *to = entry ? rl_put_space(&save->out, table->count, 8) : NULL;
    if (!to) {
        return 0;
    }
    const uint64_t *stamps = rl_stamps(table->columns + entry->column, type);
    size_t written = 0;
    for (uint32_t row = 0; row < table->count; row++) {
        if (stamps[row] <= systems[count - 1].seen.clock) {
            rl_set_u32(to, 2 * written, relics_slot_of(table->entities[row]));
            rl_set_u32(to, 2 * written++ + 1, first_to_see(systems, count, stamps[row]) + first);
        }
    }
    save->out.size -= 8 * (table->count - written);
    return (uint32_t)written;
}

static void save_type_stamps(rl_save *save, const relics_type *type, const rl_named_clock *systems,
                             uint32_t count, uint32_t first_number) {
    const rl_row_run *runs = save->runs.items;
    uint32_t rows = 0;
    rl_put_u32(&save->out, save->type_numbers.items[type->id]);
    size_t start = save->out.size;
    rl_put_u32(&save->out, 0);
    for (uint32_t first = 1; first < save->runs.count; first++) {
        for (uint32_t at = runs[first].last ? first : 0; at; at = runs[at].next) {
            rows += save_table_stamps(save, runs[at].table, type, systems, count, first_number);
        }
    }
    if (!save->out.failed) {
        rl_set_u32(save->out.bytes + start, 0, rows);
    }
}

/* Appends to the save's `scratch` the list for one type and one system's number, as it is written.
 * It clears `slots`, the set of the list's rows. */
static void list_unseen(rl_save *save, const relics_type *type, uint32_t system, uint64_t *slots) {
    rl_u32s *words = &save->scratch;
    uint32_t start = words->count, end = save->world->store.records.count;
    bool ok = RL_PUSH(save->out.heap, *words, save->type_numbers.items[type->id]) &&
              RL_PUSH(save->out.heap, *words, 0);
    for (uint32_t word = 0; word <= end / 64; word++) {
        for (uint32_t slot = word * 64; slots[word]; slot++, slots[word] >>= 1) {
            ok = ok && (!(slots[word] & 1) || (RL_PUSH(save->out.heap, *words, slot) &&
                                               RL_PUSH(save->out.heap, *words, system)));
        }
    }
    if (rl_save_allocated(save, ok)) {
        words->items[start + 1] = (words->count - start - 2) / 2;
    }
}

/* Writes the names of the systems that have changes waiting, and puts the lists of those changes in
 * the save's `scratch`. Returns how many names it wrote, and adds the lists to `*lists`. */
static uint32_t save_exceptions(rl_save *save, const rl_named_clock *systems, uint32_t count,
                                uint32_t *lists) {
    size_t size = (save->world->store.records.count / 64 + 1) * sizeof(uint64_t);
    uint64_t *slots = rl_alloc_zeroed(save->out.heap, size);
    uint32_t names = 0;
    save->scratch.count = 0;
    for (const rl_named_clock *system = systems;
         system < systems + count && rl_save_allocated(save, slots); system++) {
        uint32_t before = *lists;
        for (uint32_t i = 0; (system->query || system->seen.loaded.count) && i < save->types.count;
             i++) {
            const relics_type *type = save->types.items[i];
            if (system->query ? rl_query_find_unseen(system->query, type, slots)
                              : rl_seen_find_loaded(save->world, &system->seen, type, slots)) {
                list_unseen(save, type, names + 1, slots);
                ++*lists;
            }
        }
        if (*lists != before) {
            rl_put_string(&save->out, system->name->text, system->name->length);
            names++;
        }
    }
    rl_free(save->out.heap, slots, size);
    return names;
}

void rl_save_seen(rl_save *save) {
    if (save->options.roots || !has_seen(save)) {
        return;
    }
    rl_named_clock *systems = save->clocks.items;
    uint32_t count = save->clocks.count, lists = 0;
    qsort(systems, count, sizeof *systems, compare_seen);
    for (; !systems->seen.clock; count--) {
        systems++;
    }
    size_t start = save->out.size;
    rl_put_u32(&save->out, 0);
    uint32_t exceptions = save_exceptions(save, systems, count, &lists);
    if (!save->out.failed) {
        rl_set_u32(save->out.bytes + start, 0, exceptions + count);
    }
    for (uint32_t i = 0; i < count; i++) {
        rl_put_string(&save->out, systems[i].name->text, systems[i].name->length);
    }
    for (uint32_t i = 0; i < save->types.count; i++) {
        lists += rl_type_is(save->types.items[i], RELICS_MONITORED);
    }
    rl_put_u32(&save->out, lists);
    for (uint32_t i = 0; i < save->scratch.count; i++) {
        rl_put_u32(&save->out, save->scratch.items[i]);
    }
    for (uint32_t i = 0; i < save->types.count; i++) {
        if (rl_type_is(save->types.items[i], RELICS_MONITORED)) {
            save_type_stamps(save, save->types.items[i], systems, count, exceptions + 1);
        }
    }
}

/* Gives each listed row the stamp `before` plus its system's number. A row that is missing, or no
 * longer monitored, is skipped. Rows that get no stamp here count as changed. `systems` has the
 * index in the load's `clocks` of each entry of the list of systems. */
static relics_status load_type_stamps(rl_load *load, uint64_t before, const rl_u32s *systems) {
    const rl_saved_type *saved = rl_take_type(load);
    uint32_t count = rl_take_count(load->in, 8);
    const unsigned char *pairs = rl_take(load->in, count, 8);
    if (!saved || !pairs || !saved->type || !rl_type_is(saved->type, RELICS_MONITORED)) {
        return load->in->status;
    }
    for (size_t i = 0; i < count; i++) {
        const rl_entity_record *record = rl_load_record(load, rl_get_u32(pairs, 2 * i));
        uint32_t system = rl_get_u32(pairs, 2 * i + 1);
        if (!system || system > systems->count) {
            return rl_damaged(load->in, "a system is not in the list of systems");
        }
        const rl_table *table = record ? rl_table_of(&load->store, record) : NULL;
        const rl_signature_entry *entry = table ? rl_signature_find(table, saved->type, 0) : NULL;
        rl_seen *seen = &load->clocks.items[systems->items[system - 1]].seen;
        if (table && seen->clock != before + system) {
            rl_unseen unseen = {table->entities[record->row], saved->type->id};
            RL_TRY(rl_load_allocated(load, RL_PUSH(&load->world->heap, seen->loaded, unseen)));
        } else if (entry) {
            rl_stamp_new_row(table->columns + entry->column, saved->type, record->row,
                             before + system);
        }
    }
    return RELICS_OK;
}

static void sort_unseen(rl_seen *seen) {
    for (uint32_t i = 1; i < seen->loaded.count; i++) {
        if (rl_unseen_compare(&seen->loaded.items[i - 1], &seen->loaded.items[i]) > 0) {
            qsort(seen->loaded.items, seen->loaded.count, sizeof(rl_unseen), rl_unseen_compare);
            return;
        }
    }
}

relics_status rl_load_seen(rl_load *load) {
    if (load->in->at == load->in->end || load->options.merges) {
        load->in->at = load->in->end;
        return RELICS_OK;
    }
    uint32_t count = rl_take_count(load->in, 6);
    uint64_t before = load->stamp - count - 1;
    rl_u32s *systems = &load->scratch;
    systems->count = 0;
    for (uint32_t i = 1; i <= count; i++) {
        rl_named_clock *clock;
        RL_TRY(rl_take_clock(load, &clock));
        clock->seen.clock = clock->seen.base = before + i;
        RL_TRY(rl_load_allocated(
            load, RL_PUSH(load->heap, *systems, (uint32_t)(clock - load->clocks.items))));
    }
    for (uint32_t left = rl_take_count(load->in, 8); left; left--) {
        RL_TRY(load_type_stamps(load, before, systems));
    }
    for (uint32_t i = 0; i < load->clocks.count; i++) {
        sort_unseen(&load->clocks.items[i].seen);
    }
    return RELICS_OK;
}
