/* Writes a snapshot, section by section, in one pass. Strings and shared values are numbered as
 * rows, edges and prefabs refer to them, and so their sections come later. Types and systems are
 * sorted by name, so that the order of declaration leaves no trace. The store's sections are in
 * save_store.c. */
#include "src/query/query.h"
#include "src/snapshot/snapshot.h"

#include <stdlib.h>

void rl_save_use_type(rl_save *save, const relics_type *type) {
    if (type && !save->type_numbers.items[type->id] && rl_save_keeps(save, type)) {
        RL_APPEND(save->types, type);
        save->type_numbers.items[type->id] = save->types.count;
    }
}

static int compare_types(const void *left, const void *right) {
    const relics_type *const *a = left, *const *b = right;
    return strcmp((*a)->name->text, (*b)->name->text);
}

static void use_prefab(rl_save *save, uint32_t id) {
    if (id && !save->prefab_numbers.items[id]) {
        RL_APPEND(save->prefabs, id);
        save->prefab_numbers.items[id] = save->prefabs.count;
    }
}

/* The defined prefabs come first, then the names that only entities remember. A part of a world
 * has only the prefabs of its entities, and those that they contain. */
static void number_prefabs(rl_save *save) {
    const relics_world *world = save->world;
    for (uint32_t i = 0; !save->options.roots && i < world->prefab_order.count; i++) {
        use_prefab(save, world->prefab_order.items[i]);
    }
    for (uint32_t i = 1; i < save->runs.count; i++) {
        use_prefab(save, save->runs.items[i].table->prefab);
    }
    for (uint32_t i = 0; save->options.roots && i < save->prefabs.count; i++) {
        const rl_prefab_values *values = &world->prefabs.items[save->prefabs.items[i] - 1].values;
        for (uint32_t j = 0; j < values->count; j++) {
            use_prefab(save, values->items[j].prefab);
        }
    }
}

static void number_types(rl_save *save) {
    const relics_world *world = save->world;
    for (uint32_t i = 1; i < save->runs.count; i++) {
        const rl_signature_entry *entry;
        for (uint32_t at = 0; (entry = rl_next_saved_entry(save, &save->runs.items[i], &at));) {
            rl_save_use_type(save, entry->type);
        }
    }
    for (uint32_t i = 1, end = rl_save_edge_end(save); i < end; i++) {
        rl_save_use_type(save, rl_save_edge_at(save, i)->type);
    }
    for (uint32_t i = 0; i < save->prefabs.count; i++) {
        const rl_prefab *prefab = &world->prefabs.items[save->prefabs.items[i] - 1];
        for (uint32_t j = 0; prefab->defined && j < prefab->values.count; j++) {
            rl_save_use_type(save, prefab->values.items[j].box->type);
        }
    }
    rl_save_list_timers(save);
    qsort((void *)save->types.items, save->types.count, sizeof(relics_type *), compare_types);
    for (uint32_t i = 0; i < save->types.count; i++) {
        save->type_numbers.items[save->types.items[i]->id] = i + 1;
    }
}

static void put_interned(rl_save *save, const relics_string *name) {
    rl_put_string(&save->out, name->text, name->length);
}

static void save_types(rl_save *save) {
    number_prefabs(save);
    number_types(save);
    rl_put_u32(&save->out, save->types.count);
    for (uint32_t i = 0; i < save->types.count; i++) {
        const relics_type *type = save->types.items[i];
        put_interned(save, type->name);
        /* The built-in types with this prefix are newer than version 1. */
        save->extended |= strncmp(type->name->text, "relics.", strlen("relics.")) == 0;
        rl_put_u8(&save->out, type->role == RELICS_RELATIONSHIP ? RL_SAVED_RELATIONSHIP
                              : type->role == RELICS_EVENT      ? RL_SAVED_EVENT
                              : rl_type_is(type, RELICS_SHARED) ? RL_SAVED_SHARED
                                                                : RL_SAVED_COMPONENT);
        rl_put_u32(&save->out, type->schema.field_count);
        for (uint32_t j = 0; j < type->schema.field_count; j++) {
            const rl_field *field = &type->schema.fields[j];
            put_interned(save, field->name);
            rl_put_u8(&save->out, (uint8_t)field->info.kind);
            rl_put_u32(&save->out, field->info.count);
        }
    }
}

static int compare_clocks(const void *left, const void *right) {
    const rl_named_clock *a = left, *b = right;
    return strcmp(a->name->text, b->name->text);
}

static void list_clocks(rl_save *save) {
    const rl_schedule *schedule = &save->world->schedule;
    size_t capacity = (size_t)schedule->registered.count + schedule->unclaimed.count + 1;
    if (!rl_save_allocated(save, RL_RESERVE(save->out.heap, save->clocks, capacity))) {
        return;
    }
    for (const relics_system *system = schedule->registered.first; system; system = system->next) {
        const relics_query *query = system->desc.query;
        RL_APPEND(save->clocks, (rl_named_clock){system->name, system->clock,
                                                 query ? query->seen : (rl_seen){0}, query});
    }
    for (uint32_t i = 0; i < schedule->unclaimed.count; i++) {
        RL_APPEND(save->clocks, schedule->unclaimed.items[i]);
    }
    qsort(save->clocks.items, save->clocks.count, sizeof(rl_named_clock), compare_clocks);
}

/* Whether a system is part of the way to its next run. Other systems' clocks are not saved. */
static bool is_waiting(const rl_system_clock *clock) {
    return clock->ticks || clock->elapsed != 0 || clock->accrued != 0;
}

static void save_clocks(rl_save *save) {
    const rl_schedule *schedule = &save->world->schedule;
    rl_put_u64(&save->out, schedule->epoch);
    rl_put_f64(&save->out, schedule->backlog);
    for (size_t i = 0; i < RL_COUNT(save->world->random); i++) {
        rl_put_u64(&save->out, save->world->random[i]);
    }
    list_clocks(save);
    uint32_t waiting = 0;
    for (uint32_t i = 0; i < save->clocks.count; i++) {
        waiting += is_waiting(&save->clocks.items[i].clock);
    }
    rl_put_u32(&save->out, waiting);
    for (uint32_t i = 0; i < save->clocks.count; i++) {
        const rl_named_clock *named = &save->clocks.items[i];
        if (is_waiting(&named->clock)) {
            put_interned(save, named->name);
            rl_put_u32(&save->out, named->clock.ticks);
            rl_put_f64(&save->out, named->clock.elapsed);
            rl_put_f64(&save->out, named->clock.accrued);
        }
    }
}

static void save_prefabs(rl_save *save) {
    const relics_world *world = save->world;
    rl_put_u32(&save->out, save->prefabs.count);
    for (uint32_t i = 0; i < save->prefabs.count; i++) {
        const rl_prefab *prefab = &world->prefabs.items[save->prefabs.items[i] - 1];
        put_interned(save, prefab->name);
        rl_put_u8(&save->out, prefab->defined);
        if (prefab->defined) {
            rl_save_prefab_values(save, prefab);
        }
    }
}

static void save_transient(rl_save *save) {
    if (save->options.transient) {
        rl_put_u8(&save->out, 1);
    }
}

static void save_shared(rl_save *save) {
    rl_put_u32(&save->out, save->shared.count);
    for (uint32_t i = 0; i < save->shared.count; i++) {
        rl_put_u32(&save->out, save->type_numbers.items[save->shared.items[i]->type->id]);
        rl_save_box(save, save->shared.items[i]);
    }
}

static void save_strings(rl_save *save) {
    rl_put_u32(&save->out, save->strings.count);
    for (uint32_t i = 0; i < save->strings.count; i++) {
        put_interned(save, save->strings.items[i]);
    }
}

/* Estimates the size of a snapshot, so that a large one is seldom copied as it grows. */
static size_t estimate_size(const rl_store *store) {
    size_t size = 1024 + 4 * (2 * (size_t)rl_slot_end(store) - store->used);
    for (const rl_table *table = store->active.first; table; table = table->next) {
        size_t row = 4;
        for (uint32_t i = 0; i < table->column_count; i++) {
            row += table->columns[i].size;
        }
        size += 64 + row * table->count;
    }
    return size + 12 * (size_t)store->graph.committed;
}

/* Writes a section's tag, size and content. An optional section with no content is taken back. */
static void save_section(rl_save *save, rl_section section) {
    static void (*const writers[RL_SCRIPT])(rl_save *) = {
        [RL_TYPES] = save_types,         [RL_CLOCKS] = save_clocks,    [RL_SLOTS] = rl_save_slots,
        [RL_PREFABS] = save_prefabs,     [RL_ROWS] = rl_save_rows,     [RL_EDGES] = rl_save_edges,
        [RL_TIME] = rl_save_time,        [RL_TIMERS] = rl_save_timers, [RL_TREES] = rl_save_trees,
        [RL_TRANSIENT] = save_transient, [RL_SHARED] = save_shared,    [RL_STRINGS] = save_strings,
        [RL_SEEN] = rl_save_seen,
    };
    rl_writer *out = &save->out;
    size_t tag = out->size;
    if (section == RL_SLOTS) {
        save->slots_tag = tag;
    }
    rl_put_bytes(out, rl_section_tag(section), RL_TAG_SIZE);
    rl_put_u64(out, 0);
    size_t start = out->size;
    writers[section](save);
    if (out->size == start && rl_section_is_optional(section)) {
        out->size = tag;
    } else if (!out->failed) {
        rl_set_u64(out->bytes + start - 8, 0, out->size - start);
        save->extended |= rl_section_is_new(section);
    }
}

relics_status rl_save_world(rl_save *save, relics_world *world, const rl_save_options *options) {
    rl_heap *heap = &world->registry->heap;
    *save = (rl_save){.world = world, .options = *options, .out.heap = heap};
    uint32_t types = world->registry->types.count;
    rl_save_allocated(save, RL_RESERVE(heap, save->types, types) &&
                                RL_EXTEND(heap, save->type_numbers, types) &&
                                RL_EXTEND(heap, save->prefab_numbers, world->prefabs.count + 1) &&
                                RL_RESERVE(heap, save->prefabs, world->prefabs.count));
    if (options->roots) {
        rl_part_select(save);
    } else {
        rl_save_list_tables(save);
        rl_writer_reserve(&save->out, estimate_size(&world->store));
    }
    rl_put_bytes(&save->out, RL_MAGIC, RL_MAGIC_SIZE);
    rl_put_u32(&save->out, RL_FIRST_VERSION);
    rl_put_u64(&save->out, 0); /* The file's size, which rl_save_seal() fills in. */
    for (rl_section section = 0; section < RL_SCRIPT && !save->out.failed; section++) {
        save_section(save, section);
    }
    return save->out.failed ? rl_no_memory(world->registry) : RELICS_OK;
}

bool rl_save_seal(rl_save *save, const void *script, size_t size, uint64_t *checksum) {
    rl_writer *out = &save->out;
    rl_put_bytes(out, rl_section_tag(RL_SCRIPT), RL_TAG_SIZE);
    rl_put_u64(out, size);
    rl_put_bytes(out, script, size);
    if (rl_put_space(out, 1, RL_CHECKSUM_SIZE)) {
        /* A hash is always that of the first version's form, so it never changes with the format.
         */
        if ((save->extended || save->options.roots) && !save->options.hashes) {
            rl_set_u32(out->bytes + RL_MAGIC_SIZE, 0, RL_FORMAT_VERSION);
            memcpy(out->bytes + save->slots_tag,
                   save->options.roots ? RL_PART_TAG : RL_PLAIN_SLOTS_TAG, RL_TAG_SIZE);
        }
        *checksum = rl_image_seal(out);
    }
    return !out->failed;
}

void rl_save_free(rl_save *save) {
    rl_heap *heap = save->out.heap;
    if (heap) {
        rl_writer_free(&save->out);
        RL_VEC_FREE(heap, save->anys);
        RL_VEC_FREE(heap, save->types);
        RL_VEC_FREE(heap, save->type_numbers);
        RL_VEC_FREE(heap, save->prefab_numbers);
        RL_VEC_FREE(heap, save->prefabs);
        RL_VEC_FREE(heap, save->runs);
        RL_VEC_FREE(heap, save->timers);
        rl_part_free(heap, &save->part);
        RL_VEC_FREE(heap, save->strings);
        RL_VEC_FREE(heap, save->shared);
        RL_VEC_FREE(heap, save->clocks);
        RL_VEC_FREE(heap, save->scratch);
        rl_map_free(heap, &save->numbers);
    }
}
