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

static inline void bind_table_registers(rl_frame *frame, const rl_span *span) {
    const rl_program *program = frame->program;
    const rl_table *table = span->table;
    const rl_source *sources = program->externals.sources;
    const rl_column *columns = table->columns;
    void **registers = frame->block.registers;
    uint32_t base = frame->base;
    bool direct = frame->direct;
    const rl_table_register *end = program->table_registers + program->table_register_count;
    for (const rl_table_register *bound = program->table_registers; bound < end; bound++) {
        if (bound->source == 0) {
            registers[bound->reg] = table->entities + base;
            continue;
        }
        int32_t first = first_column(&sources[bound->source], span);
        if (bound->presence) {
            memset(registers[bound->reg], first < 0 ? 0 : 0xFF, sizeof(rl_mask));
        } else if (first < 0 || (bound->scratch_offset && !direct)) {
            registers[bound->reg] =
                (char *)frame +
                (bound->scratch_offset ? bound->scratch_offset : program->absent_column_offset);
        } else {
            registers[bound->reg] = rl_cell_at(&columns[(uint32_t)first + bound->column], base);
        }
    }
}

static inline void open_block(rl_frame *frame, const rl_span *span) {
    frame->span = *span;
    frame->base = span->first - span->first % RL_GROUP;
    frame->block.groups = (span->end - frame->base + RL_GROUP - 1) / RL_GROUP;
    frame->block.live = rl_rows_between(span->first - frame->base, span->end - frame->base);
    bind_table_registers(frame, span);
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
    bool direct = frame->direct;
    for (const rl_step *step = steps + first, *last = steps + end; step < last; step++) {
        if (step->region ? !rl_mask_intersects(block->registers[step->region], &block->live)
                         : step->skip_if_direct && direct) {
            continue;
        }
        if (step->region && frame->counts_branch_work) {
            count_branch_work(frame, step);
        }
        step->run(step, block);
    }
}

void rl_frame_compute(rl_frame *frame, const rl_span *span, bool check_staged) {
    frame->speculative = true;
    frame->direct = false;
    frame->exits = (rl_mask){0};
    open_block(frame, span);
    if (check_staged || span->unfiltered || span->subset) {
        rl_filter_rows(frame, check_staged);
    }
    frame->computed = frame->block.live;
    run_steps(frame, 0, frame->program->first_write_back);
}

uint32_t rl_frame_next_exit(const rl_frame *frame, uint32_t row) {
    rl_mask later = rl_mask_and(rl_rows_between(row - frame->base, RL_BLOCK), &frame->exits);
    uint32_t first = rl_mask_first(&later);
    return first < RL_BLOCK ? frame->base + first : frame->span.end;
}

void rl_frame_write_back(rl_frame *frame, uint32_t first, uint32_t end) {
    const rl_program *program = frame->program;
    rl_block *block = &frame->block;
    block->groups = (end - frame->base + RL_GROUP - 1) / RL_GROUP;
    block->live =
        rl_mask_and(rl_rows_between(first - frame->base, end - frame->base), &frame->computed);
    frame->passed = (rl_mask){0};
    if (program->draw_count) {
        rl_write_back_draws(frame);
    }
    run_steps(frame, program->first_write_back, program->step_count);
    frame->rows += program->counts_rows ? 0 : rl_mask_count(&block->live);
}

void rl_frame_run(rl_frame *frame, const rl_span *span) {
    const rl_program *program = frame->program;
    rl_span block = *span;
    frame->speculative = false;
    for (; block.first < span->end; block.first = block.end) {
        /* A direct block overwrites whole groups, so its first and last groups must hold no row of
         * the table that is outside the span. */
        bool starts_on_group = block.first % RL_GROUP == 0;
        bool ends_on_group = span->end % RL_GROUP == 0 || span->end == span->table->count;
        bool at_once = program->in_place && starts_on_group && ends_on_group;
        block.end = at_once ? span->end : rl_block_end(block.first, span->end);
        frame->direct = starts_on_group && (ends_on_group || block.end < span->end);
        open_block(frame, &block);
        run_steps(frame, 0, frame->direct ? program->direct_count : program->step_count);
    }
    frame->rows += program->counts_rows ? 0 : span->end - span->first;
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
