/* The executor, which runs each step of a program on a whole block of rows before it goes on to
 * the next step (vectorised execution). It skips a step whose region has no live row. */
#include "src/kernel/vector/program.h"

/* Uniforms. */

static rl_word uniform_in(const rl_program *program, uint16_t reg) {
    return program->locations[reg].uniform[0];
}

static void set_uniform(rl_program *program, uint16_t reg, rl_word value) {
    rl_word *group = program->locations[reg].uniform;
    for (int row = 0; row < RL_GROUP; row++) {
        group[row] = value;
    }
}

void rl_program_change_input(rl_program *program, uint16_t reg, rl_word value) {
    set_uniform(program, reg, value);
    program->stale = true;
    program->revision++;
}

bool rl_program_prepare(rl_program *program) {
    for (uint32_t i = 0; program->stale && i < program->setup_count; i++) {
        const rl_step *step = &program->setup[i];
        rl_word operands[RL_OPERANDS];
        for (int k = 0; k < RL_OPERANDS; k++) {
            operands[k] = uniform_in(program, step->in[k]);
        }
        set_uniform(program, step->out, rl_evaluate(step->op, step->detail, operands));
    }
    program->stale = false;
    for (uint32_t i = 0; i < program->externals.lookup_count; i++) {
        rl_lookup_clear(&program->externals.lookups[i]);
    }
    for (uint32_t i = 0; i < program->assumption_count; i++) {
        const rl_assumption *assumed = &program->assumptions[i];
        if (uniform_in(program, assumed->reg).u != assumed->value.u) {
            return false;
        }
    }
    return true;
}

/* Blocks. */

rl_frame *rl_frame_init(void *memory, rl_program *program) {
    rl_frame *frame = memory;
    void **registers = (void **)((char *)memory + program->registers_offset);
    *frame = (rl_frame){.block.registers = registers,
                        .program = program,
                        .exit_sites = (uint16_t *)((char *)memory + program->exit_sites_offset)};
    for (uint32_t reg = 0; reg < program->register_count; reg++) {
        const rl_register_location *location = &program->locations[reg];
        registers[reg] =
            location->uniform ? (void *)location->uniform : (char *)memory + location->offset;
    }
    return frame;
}

/* Returns a source's first column in the span's table, or a negative number if it has none. */
static inline int32_t first_column(const rl_source *source, const rl_span *span) {
    if (source->yield >= 0) {
        return span->columns[source->yield];
    }
    const rl_signature_entry *entry = rl_signature_find(span->table, source->type, 0);
    return entry ? (int32_t)entry->column : RL_ABSENT;
}

/* Binds any table register, though the common ones are bound without this. */
static RL_NOINLINE void bind_table_register(rl_frame *frame, const rl_table_register *bound) {
    const rl_program *program = frame->program;
    const rl_table *table = frame->span.table;
    void **reg = &frame->block.registers[bound->reg];
    if (bound->source == 0) {
        *reg = table->entities + frame->base;
        return;
    }
    int32_t first = first_column(&program->externals.sources[bound->source], &frame->span);
    if (bound->presence) {
        memset(*reg, first < 0 ? 0 : 0xFF, sizeof(rl_mask));
    } else if (first < 0 || (bound->scratch_offset && !(frame->states & RL_DIRECT))) {
        *reg = (char *)frame +
               (bound->scratch_offset ? bound->scratch_offset : program->absent_column_offset);
    } else {
        *reg = rl_cell_at(&table->columns[(uint32_t)first + bound->column], frame->base);
    }
}

static inline void bind_table_registers(rl_frame *frame, uint32_t base, bool direct) {
    const rl_program *program = frame->program;
    const int32_t *firsts = frame->span.columns;
    const rl_column *columns = frame->span.table->columns;
    void **registers = frame->block.registers;
    const rl_table_register *end = program->table_registers + program->table_register_count;
    for (const rl_table_register *bound = program->table_registers; bound < end; bound++) {
        if (RL_LIKELY(bound->yield >= 0 && firsts[bound->yield] >= 0 &&
                      (direct || !bound->scratch_offset))) {
            registers[bound->reg] =
                rl_cell_at(&columns[(uint32_t)firsts[bound->yield] + bound->column], base);
        } else {
            bind_table_register(frame, bound);
        }
    }
}

static inline uint8_t tracking_state(const rl_frame *frame) {
    return frame->world->trackers.count && !frame->parallel ? 0 : RL_UNTRACKED;
}

/* Makes the rows from `first` up to `end` of the frame's span the current block. */
static inline void open_block(rl_frame *frame, uint32_t first, uint32_t end, bool direct) {
    uint32_t base = first - first % RL_GROUP;
    frame->span.first = first;
    frame->span.end = end;
    frame->base = base;
    frame->states = (direct ? RL_DIRECT : 0) | tracking_state(frame);
    frame->block.first_group = 0;
    frame->block.groups = (end - base + RL_GROUP - 1) / RL_GROUP;
    if (end - base < 64) {
        uint64_t rows = (UINT64_C(1) << (end - base)) - (UINT64_C(1) << (first - base));
        frame->block.live = (rl_mask){{rows}};
    } else {
        frame->block.live = rl_rows_between(first - base, end - base);
    }
    bind_table_registers(frame, base, direct);
}

/* fmod() may take a step for each bit of its quotient, which can have two thousand. */
static uint64_t remainder_cost(const rl_step *step, const rl_block *block, rl_mask rows) {
    enum { COST_OF_A_BIT = 8, MANTISSA_BITS = 52, EXPONENT_MASK = 0x7FF };
    uint64_t bits = 0;
    RL_EACH_ROW(row, rows) {
        uint64_t a =
            rl_word_at(rl_operand_of(step, block, 0), row).u >> MANTISSA_BITS & EXPONENT_MASK;
        uint64_t b =
            rl_word_at(rl_operand_of(step, block, 1), row).u >> MANTISSA_BITS & EXPONENT_MASK;
        bits += a > b ? a - b : 0;
    }
    return COST_OF_A_BIT * bits;
}

RL_NOINLINE static void count_branch_work(rl_frame *frame, const rl_step *step) {
    rl_mask rows = rl_live_rows(&frame->block, step->region);
    uint32_t count = rl_mask_count(&rows);
    /* These operations compute every row of the block, and the others only their region's. */
    bool whole_block = rl_portable_ops[step->op] || step->op == RL_OP_GATHER;
    frame->branch_work += count;
    frame->branch_cost += (uint64_t)rl_op_infos[step->op].cost *
                          (whole_block ? frame->block.groups * RL_GROUP : count);
    if (step->op == RL_OP_FMOD || step->op == RL_OP_FREM) { /* They are always inside a branch. */
        frame->branch_cost += remainder_cost(step, &frame->block, rows);
    }
}

static inline void run_steps(rl_frame *frame, uint32_t first, uint32_t end) {
    rl_block *block = &frame->block;
    const rl_step *steps = frame->program->steps;
    unsigned states = frame->states;
    for (const rl_step *step = steps + first, *last = steps + end; step < last; step++) {
        if (step->skip_if & states) {
            continue;
        }
        if (step->region) {
            if (!rl_mask_intersects(block->registers[step->region], &block->live)) {
                continue;
            }
            if (frame->counts_branch_work) {
                count_branch_work(frame, step);
            }
        }
        step->run(step, block);
    }
}

void rl_frame_compute(rl_frame *frame, const rl_span *span, bool check_staged) {
    frame->speculative = true;
    frame->exits = (rl_mask){0};
    frame->span = *span;
    open_block(frame, span->first, span->end, false);
    if (check_staged || span->unfiltered || span->subset) {
        rl_filter_rows(frame, check_staged);
    }
    frame->computed = frame->block.live;
    run_steps(frame, 0, frame->program->first_write_back);
}

void rl_frame_write_back(rl_frame *frame, uint32_t first, uint32_t end) {
    const rl_program *program = frame->program;
    rl_block *block = &frame->block;
    frame->states = tracking_state(frame); /* An exit may have added a tracker. */
    block->first_group = (first - frame->base) / RL_GROUP;
    block->groups = (end - frame->base + RL_GROUP - 1) / RL_GROUP;
    block->live =
        rl_mask_and(rl_rows_between(first - frame->base, end - frame->base), &frame->computed);
    frame->passed = (rl_mask){0};
    if (program->draw_count) {
        rl_write_back_draws(frame);
    }
    run_steps(frame, program->first_write_back, program->needed_steps[frame->states]);
    frame->rows += program->counts_rows ? 0 : rl_mask_count(&block->live);
}

/* Saves or compares the cells of some rows. Returns false if they differ. */
static inline bool visit_cells(rl_frame *frame, uint32_t first, uint32_t end, bool saves) {
    const rl_program *program = frame->program;
    char *saved = (char *)frame + program->saved_cells_offset;
    for (uint32_t i = 0; i < program->table_register_count;
         i++, saved += RL_BLOCK * sizeof(rl_word)) {
        const rl_table_register *bound = &program->table_registers[i];
        int32_t index = bound->source && !bound->presence
                            ? first_column(&program->externals.sources[bound->source], &frame->span)
                            : -1;
        if (index < 0) {
            continue;
        }
        const rl_column *column = &frame->span.table->columns[(uint32_t)index + bound->column];
        char *copy = saved + (size_t)(first - frame->base) * column->size;
        size_t size = (size_t)(end - first) * column->size;
        if (saves) {
            memcpy(copy, rl_cell_at(column, first), size);
        } else if (memcmp(copy, rl_cell_at(column, first), size) != 0) {
            return false;
        }
    }
    return true;
}

void rl_frame_save_cells(rl_frame *frame, uint32_t first) {
    visit_cells(frame, first, frame->span.end, true);
}

bool rl_frame_cells_unchanged(rl_frame *frame, uint32_t first, uint32_t end) {
    return visit_cells(frame, first, end, false);
}

bool rl_frame_find_copies(const rl_frame *frame, rl_copies *copies) {
    const rl_program *program = frame->program;
    void *const *registers = frame->block.registers;
    rl_mask rows = rl_rows_between(frame->span.first - frame->base, frame->span.end - frame->base);
    for (int w = 0; w < RL_MASK_WORDS; w++) {
        rows.words[w] &= ~frame->exits.words[w];
    }
    copies->count = 0;
    for (uint32_t i = program->first_write_back; i < program->step_count; i++) {
        const rl_step *step = &program->steps[i];
        if (step->op == RL_OP_TOUCH &&
            (tracking_state(frame) || !program->externals.sources[step->detail].type->watchers)) {
            continue;
        }
        if (step->op != RL_OP_STORE_64) {
            return false;
        }
        if (!rl_mask_intersects(registers[step->in[2]], &rows)) {
            continue;
        }
        if (!step->stride[1] || !rl_mask_covers(registers[step->in[2]], &rows) ||
            copies->count == RL_MAX_COPIES) {
            return false;
        }
        copies->columns[copies->count].to = registers[step->in[0]];
        copies->columns[copies->count++].from = registers[step->in[1]];
    }
    return !program->draw_count && rl_mask_covers(&frame->computed, &rows);
}

void rl_frame_run(rl_frame *frame, const rl_span *span) {
    const rl_program *program = frame->program;
    frame->speculative = false;
    frame->span = *span;
    /* A direct block overwrites whole groups, so its first and last groups must hold no row of the
     * table that is outside the span. */
    bool ends_on_group = span->end % RL_GROUP == 0 || span->end == span->table->count;
    for (uint32_t first = span->first, end; first < span->end; first = end) {
        bool starts_on_group = first % RL_GROUP == 0;
        bool at_once = program->in_place && starts_on_group && ends_on_group;
        end = at_once ? span->end : rl_block_end(first, span->end);
        open_block(frame, first, end, starts_on_group && (ends_on_group || end < span->end));
        run_steps(frame, 0, program->needed_steps[frame->states]);
    }
    frame->rows += program->counts_rows ? 0 : span->end - span->first;
}

void rl_frame_run_table(rl_frame *frame, const rl_table *table, const int32_t *columns) {
    uint32_t count = table->count;
    if (count - 1 >= RL_BLOCK) {
        rl_frame_run(frame, &(rl_span){table, columns, .end = count, .whole_table = true});
        return;
    }
    frame->speculative = false;
    frame->span = (rl_span){table, columns, .whole_table = true};
    frame->rows += frame->program->counts_rows ? 0 : count;
    open_block(frame, 0, count, true);
    run_steps(frame, 0, frame->program->needed_steps[frame->states]);
}

void rl_op_EXIT(const rl_step *step, rl_block *block) {
    rl_frame *frame = (rl_frame *)block;
    rl_mask rows = rl_live_rows(block, step->in[0]);
    for (int w = 0; w < RL_MASK_WORDS; w++) {
        rows.words[w] &= ~frame->exits.words[w];
        frame->exits.words[w] |= rows.words[w];
    }
    RL_EACH_ROW(row, rows) {
        frame->exit_sites[row] = (uint16_t)step->detail;
    }
}

void rl_op_COUNT_ROWS(const rl_step *step, rl_block *block) {
    rl_mask rows = rl_live_rows(block, step->in[0]);
    ((rl_frame *)block)->rows += rl_mask_count(&rows);
    ((rl_frame *)block)->passed = rows;
}
