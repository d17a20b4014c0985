/* Storing into the fields of components and edge payloads, and reporting that.
 *
 * A store takes effect at once, in the table or in a staged box. It advances the clock and marks
 * the trackers. If it changes a monitored value in a table, it also stamps the row and queues a
 * change event. */
#include "src/type/number.h"
#include "src/world/change.h"

relics_status rl_write_reserve_slow(relics_world *world, const relics_type *type, size_t count) {
    if (!rl_journal_reserve(world, count * rl_journal_entries_for(type))) {
        return rl_no_memory(world->registry);
    }
    if (!rl_observed(&world->observers, type, RELICS_ON_CHANGE)) {
        return RELICS_OK;
    }
    rl_event_queue *queue = &world->observers.queue;
    size_t fields = type->schema.field_count;
    size_t words = 2 * (type->schema.size / sizeof(uint64_t) + fields);
    bool ok = RL_RESERVE(&world->heap, queue->events, count * fields) &&
              RL_RESERVE(&world->heap, queue->words, count * words);
    return ok ? RELICS_OK : rl_no_memory(world->registry);
}

/* Appends a field's present value to the queue's `words`, for a change event. */
static void save_field(relics_world *world, const rl_component_ref *ref, const rl_field *field) {
    rl_event_queue *queue = &world->observers.queue;
    unsigned char *to = (unsigned char *)(queue->words.items + queue->words.count);
    for (uint32_t i = 0; i < field->column_count; i++) {
        rl_cell_copy(to + (size_t)i * field->size, rl_ref_cell(ref, field->column + i),
                     field->size);
    }
    rl_cell_retain(world, field->info.kind, to);
    queue->words.count += rl_field_words(field);
}

/* Changes to an entity that is pending delete give no event. */
static bool wants_change_event(const relics_world *world, const rl_component_ref *ref) {
    const rl_entity_record *record = &world->store.records.items[relics_slot_of(ref->entity)];
    return rl_observed(&world->observers, ref->type, RELICS_ON_CHANGE) &&
           !(record->state & RL_RECORD_PENDING_DELETE);
}

/* Queues a change event, with the field's present value as its old one. The caller then appends the
 * new value. */
static inline rl_queued_event *queue_change(relics_world *world, const rl_component_ref *ref,
                                            const rl_field *field) {
    if (world->journal.on) {
        rl_journal_add(world, RL_UNDO_EVENT, 0)->old = world->observers.extra_work;
    }
    rl_queued_event *queued = rl_event_append(world, RELICS_ON_CHANGE, world->clock);
    queued->type = ref->type;
    queued->entity = ref->entity;
    queued->field = (int)(field - ref->type->schema.fields);
    queued->first_word = world->observers.queue.words.count;
    queued->after_removal = !relics_has(world, ref->entity, ref->type);
    save_field(world, ref, field);
    return queued;
}

/* Records a cell in the journal, which is on, and hands it the cell's reference. */
static inline void record_cell(relics_world *world, const rl_component_ref *ref, void *cell,
                               relics_kind kind, uint32_t size) {
    uint32_t slot = ref->type->watchers ? relics_slot_of(ref->entity) : 0;
    rl_undo *entry = rl_journal_add(world, RL_UNDO_CELL, slot);
    entry->cell_kind = (uint8_t)kind;
    entry->size = (uint8_t)size;
    entry->flag = slot && ref->box && ref->box->refs > 1;
    entry->cell = cell;
    rl_cell_copy(&entry->old, cell, size);
}

static RL_INLINE void assign_cell(relics_world *world, const rl_component_ref *ref, void *cell,
                                  relics_kind kind, uint32_t size, const void *from) {
    if (world->journal.on) {
        record_cell(world, ref, cell, kind, size);
    }
    if (rl_cell_is_counted(kind)) {
        rl_cell_retain(world, kind, from);
        if (world->journal.on) {
            world->journal.has_refs = true;
        } else {
            rl_cell_release(world, kind, cell);
        }
    }
    rl_cell_copy(cell, from, size);
}

/* The opposite of rl_cell_same(), for a caller that knows the size. */
static RL_INLINE bool cell_differs(relics_kind kind, uint32_t size, const void *a, const void *b) {
    if (rl_kind_is_float(kind)) {
        return !rl_cell_same(kind, a, b);
    }
    uint64_t x = 0, y = 0;
    rl_cell_copy(&x, a, size);
    rl_cell_copy(&y, b, size);
    return x != y;
}

/* Whether a change to the value at `ref` gets a stamp. A staged value gets one at the commit. */
static bool is_stamped(const rl_component_ref *ref) {
    return rl_type_is(ref->type, RELICS_MONITORED) && ref->columns;
}

static RL_INLINE void stamp(relics_world *world, const rl_component_ref *ref) {
    if (world->journal.on) {
        uint64_t *cell = &rl_stamps(ref->columns, ref->type)[ref->row];
        record_cell(world, ref, cell, RELICS_I64, sizeof *cell);
    }
    rl_stamp_row(ref->columns, ref->type, ref->row, world->clock);
}

static RL_INLINE void write_cells(relics_world *world, const rl_component_ref *ref,
                                  const rl_field *field, uint32_t first, uint32_t count,
                                  const unsigned char *from) {
    relics_kind kind = field->info.kind;
    size_t size = field->size;
    uint32_t column = field->column + first;
    bool changes = false;
    for (uint32_t i = 0; is_stamped(ref) && !changes && i < count; i++) {
        changes = cell_differs(kind, field->size, rl_ref_cell(ref, column + i), from + i * size);
    }
    world->clock++;
    if (changes) {
        stamp(world, ref);
    }
    bool with_event = changes && wants_change_event(world, ref);
    if (with_event) {
        queue_change(world, ref, field);
    }
    for (uint32_t i = 0; i < count; i++) {
        assign_cell(world, ref, rl_ref_cell(ref, column + i), kind, field->size, from + i * size);
    }
    if (with_event) {
        save_field(world, ref, field);
    }
    rl_touch_ref(world, ref);
}

void rl_write_cells(relics_world *world, const rl_component_ref *ref, const rl_field *field,
                    uint32_t first, uint32_t count, const void *from) {
    if (RL_LIKELY(count == 1)) {
        write_cells(world, ref, field, first, 1, from);
    } else {
        write_cells(world, ref, field, first, count, from);
    }
}

/* The struct that a field is written from; NULL if a patch leaves the field alone. */
static const unsigned char *source_of(const relics_value *value, uint32_t field, bool patch) {
    if (rl_value_gives(value, field)) {
        return value->data;
    }
    return patch ? NULL : value->type->schema.defaults;
}

void rl_write_value(relics_world *world, const rl_component_ref *ref, const relics_value *value,
                    bool patch) {
    const rl_schema *schema = &ref->type->schema;
    if (rl_observed(&world->observers, ref->type, RELICS_ON_CHANGE)) {
        for (uint32_t i = 0; i < schema->field_count; i++) {
            const rl_field *field = &schema->fields[i];
            const unsigned char *from = source_of(value, i, patch);
            if (from) {
                rl_write_cells(world, ref, field, 0, field->column_count,
                               from + field->info.offset);
            }
        }
        return;
    }
    /* With no event for any field, one report covers them all. */
    bool stored = false, changed = false, compares = is_stamped(ref);
    for (uint32_t i = 0; i < schema->column_count; i++) {
        rl_column_layout column = schema->columns[i];
        const unsigned char *from = source_of(value, column.field, patch);
        if (from) {
            void *cell = rl_ref_cell(ref, i);
            if (compares && cell_differs(column.kind, column.size, cell, from + column.offset)) {
                changed = true;
                compares = false;
            }
            assign_cell(world, ref, cell, column.kind, column.size, from + column.offset);
            stored = true;
        }
    }
    if (stored) {
        world->clock++;
        rl_touch_ref(world, ref);
    }
    if (changed) {
        stamp(world, ref);
    }
}

void rl_write_rows(relics_world *world, const rl_component_ref *first, const rl_table *whole_table,
                   const rl_field *field, uint32_t element, uint32_t count,
                   const unsigned char *values, size_t stride) {
    const relics_type *type = first->type;
    /* Numbers and bools are copied in bulk, unless something must know about each row. */
    if (field->info.kind <= RELICS_BOOL &&
        (!type->watchers || (whole_table && !rl_type_is(type, RELICS_MONITORED)))) {
        unsigned char *to = rl_ref_cell(first, field->column + element);
        if (stride) {
            memcpy(to, values, (size_t)count * field->size);
        } else {
            rl_cell_copy(to, values, field->size);
            rl_cell_repeat(to, field->size, count);
        }
        world->clock++;
        rl_touch_table(world, whole_table, type);
        return;
    }
    const rl_table *table =
        rl_table_of(&world->store, rl_record_find(&world->store, first->entity));
    rl_component_ref ref = *first;
    for (uint32_t i = 0; i < count; i++) {
        if (i) {
            ref.entity = table->entities[++ref.row];
        }
        rl_write_cells(world, &ref, field, element, 1, values + i * stride);
    }
}

void rl_touch_table(relics_world *world, const rl_table *table, const relics_type *type) {
    if (type->watchers) {
        rl_track_table(world, table, type);
    }
}

void rl_touch_ref(relics_world *world, const rl_component_ref *ref) {
    if (ref->type->watchers && world->trackers.count) {
        rl_track_ref(world, ref);
    }
}

bool rl_touch_dying_target(relics_world *world, const rl_component_ref *ref,
                           const rl_field *field) {
    rl_track_ref(world, ref);
    if (!rl_type_is(ref->type, RELICS_MONITORED)) {
        return true;
    }
    rl_stamp_row(ref->columns, ref->type, ref->row, ++world->clock);
    if (!wants_change_event(world, ref)) {
        return true;
    }
    if (rl_write_reserve(world, ref->type, 1) != RELICS_OK) {
        return false;
    }
    queue_change(world, ref, field)->target_died = true;
    /* The field keeps the id, but its new value is no entity. */
    RL_APPEND(world->observers.queue.words, 0);
    return true;
}
