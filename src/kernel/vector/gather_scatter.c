/* The loads and stores that vector_ops.h cannot do: those through the component references that
 * LOCATE has found, and those of strings and stamps. Stores are also reported to trackers here. */
#include "src/kernel/vector/gathered.h"
#include "src/type/number.h"

static const rl_component_ref *ref_at(const rl_row_refs *refs, uint32_t row) {
    return &refs->of[refs->same ? 0 : row];
}

static inline rl_word load_column(const rl_component_ref *ref, uint32_t column,
                                  rl_column_layout layout) {
    rl_word word = {0};
    const void *from = ref->box ? ref->box->data + layout.offset
                                : ref->columns[column].data + (size_t)ref->row * layout.size;
    if (RL_LIKELY(layout.size == sizeof word)) {
        memcpy(&word, from, sizeof word);
    } else if (layout.kind == RELICS_F32) {
        float single;
        memcpy(&single, from, sizeof single);
        word.f = single;
    } else { /* An `any` gets here, and so does a string if addresses have 32 bits. */
        word.i = rl_load_integer(layout.kind > RELICS_BOOL ? RELICS_U32 : layout.kind, from);
    }
    return word;
}

static inline rl_word load(const rl_component_ref *ref, uint32_t column, rl_column_layout layout) {
    return column == RL_TARGET_COLUMN ? (rl_word){.u = ref->target}
                                      : load_column(ref, column, layout);
}

static rl_mask found_rows(const rl_step *step, const rl_block *block, uint16_t wanted) {
    return rl_mask_and(rl_live_rows(block, wanted), block->registers[step->in[0]]);
}

void rl_op_FETCH(const rl_step *step, rl_block *block) {
    rl_frame *frame = (rl_frame *)block;
    uint32_t source = step->detail >> RL_COLUMN_BITS;
    uint32_t column = step->detail & RL_TARGET_COLUMN;
    const rl_row_refs *refs = rl_row_refs_of(frame, source);
    const rl_schema *schema = &frame->program->externals.sources[source].type->schema;
    rl_column_layout layout =
        column == RL_TARGET_COLUMN ? (rl_column_layout){0} : schema->columns[column];
    rl_word *out = block->registers[step->out];
    rl_mask rows = found_rows(step, block, step->region);
    if (rl_mask_any(&rows) && refs->same) {
        rl_word word = load(refs->of, column, layout);
        for (uint32_t row = 0, end = block->groups * RL_GROUP; row < end; row++) {
            out[row] = word;
        }
        return;
    }
    if (layout.size == sizeof *out) {
        rl_column_layout word = {.offset = layout.offset, .size = sizeof *out};
        RL_EACH_ROW(row, rows) {
            out[row] = load_column(&refs->of[row], column, word);
        }
        return;
    }
    RL_EACH_ROW(row, rows) {
        out[row] = load(&refs->of[row], column, layout);
    }
}

static bool is_in_table(const rl_component_ref *ref, const rl_table *table) {
    uintptr_t offset = (uintptr_t)ref->columns - (uintptr_t)table->columns;
    return !ref->box && offset < table->column_count * sizeof(rl_column);
}

/* Whether a reference is to one of the rows of a gathered block up to `last`. */
static RL_NOINLINE bool is_gathered(const rl_gathered *block, const rl_component_ref *ref,
                                    uint32_t last) {
    for (uint32_t i = 0; i <= last; i++) {
        if (block->rows[i] == ref->row && is_in_table(ref, block->tables[i])) {
            return true;
        }
    }
    return false;
}

/* Every row from the first hazard on counts as one, since a gathered block ends there. A set of
 * bits for the numbers of the block's rows spares most searches. */
static rl_mask gathered_hazards(const rl_gathered *block, const rl_row_refs *refs, rl_mask rows) {
    enum { WORDS = 512 };
    uint64_t numbers[WORDS] = {0};
    for (uint32_t i = 0; i < block->table.count; i++) {
        numbers[block->rows[i] / 64 % WORDS] |= (uint64_t)1 << block->rows[i] % 64;
    }
    RL_EACH_ROW(row, rows) {
        const rl_component_ref *ref = ref_at(refs, row);
        if (!ref->box && numbers[ref->row / 64 % WORDS] >> ref->row % 64 & 1 &&
            is_gathered(block, ref, row)) {
            return rl_mask_and(rl_rows_between(row, RL_BLOCK), &rows);
        }
    }
    return (rl_mask){0};
}

void rl_op_HAZARD(const rl_step *step, rl_block *block) {
    rl_frame *frame = (rl_frame *)block;
    const rl_row_refs *refs = rl_row_refs_of(frame, step->detail);
    rl_mask rows = found_rows(step, block, 0);
    rl_mask hazards = {0};
    if (rl_gathered_in(frame)) {
        hazards = gathered_hazards(rl_gathered_in(frame), refs, rows);
    } else {
        RL_EACH_ROW(row, rows) {
            const rl_component_ref *ref = ref_at(refs, row);
            rl_mask_add(&hazards, row,
                        is_in_table(ref, frame->span.table) && ref->row >= frame->span.first &&
                            ref->row <= frame->base + row &&
                            rl_mask_has(&block->live, ref->row - frame->base));
        }
    }
    *(rl_mask *)block->registers[step->out] = hazards;
}

static void store(relics_kind kind, void *to, rl_word value) {
    if (rl_kind_is_float(kind)) {
        rl_store_float(kind, to, value.f);
    } else if (kind == RELICS_BOOL) {
        *(bool *)to = value.i != 0;
    } else {
        rl_store_integer(kind == RELICS_ENTITY ? RELICS_I64 : kind, to, value.i);
    }
}

void rl_op_SCATTER(const rl_step *step, rl_block *block) {
    rl_frame *frame = (rl_frame *)block;
    const rl_row_refs *refs = rl_row_refs_of(frame, step->detail >> RL_COLUMN_BITS);
    uint32_t column = step->detail & RL_TARGET_COLUMN;
    rl_operand values = rl_operand_of(step, block, 1);
    rl_mask rows = found_rows(step, block, step->in[2]);
    RL_EACH_ROW(row, rows) {
        const rl_component_ref *ref = ref_at(refs, row);
        store(ref->type->schema.columns[column].kind, rl_ref_cell(ref, column),
              rl_word_at(values, row));
        rl_touch_ref(frame->world, ref);
    }
}

/* One store may release the last reference to a string that another is about to store, so
 * write-back retains all the new strings first. */
void rl_op_RETAIN(const rl_step *step, rl_block *block) {
    rl_operand values = rl_operand_of(step, block, 0);
    rl_mask rows = rl_live_rows(block, step->in[1]);
    RL_EACH_ROW(row, rows) {
        relics_string *string = rl_string_in(rl_word_at(values, row));
        if (string) {
            string->refs++;
        }
    }
}

void rl_op_STORE_STRING(const rl_step *step, rl_block *block) {
    relics_registry *registry = ((rl_frame *)block)->world->registry;
    relics_string **column = block->registers[step->in[0]];
    rl_operand values = rl_operand_of(step, block, 1);
    rl_mask rows = rl_live_rows(block, step->in[2]);
    RL_EACH_ROW(row, rows) {
        relics_string *old = column[row];
        column[row] = rl_string_in(rl_word_at(values, row));
        if (old && old->refs > 1) {
            old->refs--;
        } else if (old) {
            relics_string_release(registry, old);
        }
    }
}

static void touch_row(const rl_frame *frame, const relics_type *type, uint32_t row) {
    rl_touch_ref(frame->world,
                 &(rl_component_ref){.type = type, .entity = frame->span.table->entities[row]});
}

/* Marking a whole table is cheap, but makes its trackers read all of it again, and an interpreted
 * row could poll them after every exit. So a table is marked only if all of it is written without
 * exits. A parallel run marks its tables at the end. */
void rl_op_TOUCH(const rl_step *step, rl_block *block) {
    const rl_frame *frame = (rl_frame *)block;
    const rl_span *span = &frame->span;
    const relics_type *type = frame->program->externals.sources[step->detail].type;
    if (!type->watchers) {
        return;
    }
    if (step->in[0] || frame->speculative) {
        rl_mask rows = rl_live_rows(block, step->in[0]);
        RL_EACH_ROW(row, rows) {
            touch_row(frame, type, frame->base + row);
        }
    } else if (span->whole_table) {
        rl_touch_table(frame->world, span->table, type);
    } else {
        for (uint32_t row = span->first; row < span->end; row++) {
            touch_row(frame, type, row);
        }
    }
}

void rl_op_STAMP(const rl_step *step, rl_block *block) {
    const rl_frame *frame = (rl_frame *)block;
    uint64_t *stamps = block->registers[step->in[0]];
    uint64_t clock = frame->world->clock;
    rl_mask rows = rl_live_rows(block, step->in[1]);
    uint32_t marked = rl_gathered_in(frame) ? UINT32_MAX : 0; /* Scattering marks those rows. */
    RL_EACH_ROW(row, rows) {
        stamps[row] = clock;
        if (frame->base + row >= marked) {
            rl_mark_row(stamps - frame->base, frame->base + row, clock);
            marked = ((frame->base + row) / RL_MARK_GROUP + 1) * RL_MARK_GROUP;
        }
    }
}
