/* Lowers the IR to a program. In order: dead code elimination, fusion of chains of arithmetic,
 * scheduling, the choice of results to compute straight into their columns, and linear scan
 * register allocation. Using few registers keeps a block's working set in the first-level cache. */
#include "src/kernel/vector/program.h"

enum {
    /* A register of numbers. The extra cache line spreads registers over the cache sets. */
    NUMBERS_BYTES = RL_BLOCK * sizeof(rl_word) + RL_GROUP_BYTES,
    MASK_BYTES = RL_GROUP_BYTES,
    FOR_EVER = INT32_MAX,
};

/* What lowering knows about one node. */
typedef struct usage {
    uint32_t uses;                /* 0 if the node is dead. */
    uint32_t position, last_read; /* The indices of its step, and of the last step to read it. */
    rl_node_id destination;       /* The COLUMN that its value may go straight into, or RL_NONE. */
    uint16_t reg;
    uint16_t direct_reg; /* For a COLUMN, the register of the values whose destination it is. */
    bool holds_register; /* Its register is freed after its last read. */
} usage;

typedef struct lowering {
    rl_dag *dag;
    rl_arena *arena;
    rl_program *program;
    const rl_op_table *ops;
    usage *usages;               /* By node id. */
    rl_node_id *order;           /* The node of each step. */
    uint32_t count;              /* The length of `order`. */
    uint16_t *free_registers[2]; /* Two stacks: registers for numbers, and for masks. */
    uint32_t free_count[2];
} lowering;

#define ENTRY(name, ir_type, flags, cost) [RL_OP_##name] = rl_op_##name,
static rl_op_table frame_ops = {RL_FRAME_OPS(ENTRY)};

static unsigned flags_of(const rl_node *node) {
    return rl_op_infos[node->op].flags;
}

/* Stores run one after another, so a store must not take its value from a column that an earlier
 * store has overwritten. */
static void copy_stored_columns(rl_dag *dag) {
    uint32_t count = dag->count;
    bool *stored = RL_TAKE(dag->arena, bool, count);
    for (rl_node_id id = 0; id < count; id++) {
        if (flags_of(&dag->nodes[id]) & RL_STORES_COLUMN) {
            stored[dag->nodes[id].in[0]] = true;
        }
    }
    for (rl_node_id id = 0; id < count; id++) {
        rl_node node = dag->nodes[id];
        if (flags_of(&node) & RL_STORES_VALUE && stored[node.in[1]]) {
            rl_node copy = {.op = RL_OP_COPY, .in = {node.in[1]}, .region = RL_ALWAYS};
            rl_node_id copied = rl_add_node(dag, copy);
            dag->nodes[id].in[1] = copied;
        }
    }
}

static void use_operands(lowering *l, const rl_node *node) {
    for (int k = 0; k < RL_OPERANDS; k++) {
        l->usages[node->in[k]].uses++;
    }
    l->usages[node->region].uses++;
}

/* Only the nodes that an effect or an assumption needs get any uses. */
static void count_uses(lowering *l) {
    const rl_dag *dag = l->dag;
    l->usages = RL_TAKE(dag->arena, usage, dag->count);
    for (uint32_t i = 0; i < dag->assumed_count; i++) {
        l->usages[dag->assumed[i]].uses++;
    }
    for (rl_node_id id = 0; id < dag->count; id++) {
        if (!(flags_of(&dag->nodes[id]) & RL_NO_EFFECT)) {
            l->usages[id].uses++;
            use_operands(l, &dag->nodes[id]);
        }
    }
    for (rl_node_id id = dag->count; id-- > 0;) {
        if (l->usages[id].uses && flags_of(&dag->nodes[id]) & RL_NO_EFFECT) {
            use_operands(l, &dag->nodes[id]);
        }
    }
}

/* Fusion. */

/* Returns the operands of node `id` if it is an `op` that can be fused into its only user, or else
 * NULL. */
static const rl_node_id *absorbable(const lowering *l, rl_node_id id, rl_op op) {
    const rl_node *node = &l->dag->nodes[id];
    return node->op == op && !node->uniform && l->usages[id].uses == 1 ? node->in : NULL;
}

static void rewrite(rl_node *node, rl_op op, rl_node_id a, rl_node_id b, rl_node_id c,
                    rl_node_id d) {
    node->op = (uint8_t)op;
    memcpy(node->in, (rl_node_id[]){a, b, c, d}, sizeof node->in);
}

static void fuse(const lowering *l, rl_node *node) {
    const rl_node_id *left = absorbable(l, node->in[0], RL_OP_FMUL);
    const rl_node_id *right = absorbable(l, node->in[1], RL_OP_FMUL);
    const rl_node_id *product = left ? left : right;
    rl_node_id other = node->in[left ? 1 : 0];
    const rl_node_id *inner;
    if (node->op == RL_OP_FADD && left && right) {
        rewrite(node, RL_OP_DOT, left[0], left[1], right[0], right[1]);
    } else if (node->op == RL_OP_FADD && product) {
        rewrite(node, RL_OP_MUL_ADD, product[0], product[1], other, RL_NONE);
    } else if (node->op == RL_OP_FSUB && product) {
        rewrite(node, left ? RL_OP_MUL_SUB : RL_OP_SUB_MUL, product[0], product[1], other, RL_NONE);
    } else if (node->op == RL_OP_FMUL && product) {
        rewrite(node, RL_OP_MUL_MUL, product[0], product[1], other, RL_NONE);
    } else if (node->op == RL_OP_SQRT && (inner = absorbable(l, node->in[0], RL_OP_DOT))) {
        rewrite(node, RL_OP_NORM, inner[0], inner[1], inner[2], inner[3]);
    } else if (node->op == RL_OP_FMAX && (inner = absorbable(l, node->in[0], RL_OP_FMIN))) {
        rewrite(node, RL_OP_CLAMP, inner[0], inner[1], node->in[1], RL_NONE);
    } else if (node->op == RL_OP_STORE_F32 &&
               (inner = absorbable(l, node->in[1], RL_OP_ROUND_F32)) &&
               l->dag->nodes[inner[0]].op != RL_OP_COLUMN) {
        /* The store rounds anyway. It must not read a column, which may be overwritten first. */
        node->in[1] = inner[0];
    }
}

/* Scheduling. */

/* The sections of a program, in order. All of a block's random numbers are drawn together, row by
 * row, so everything that decides which rows draw comes before the draws, or among them. */
typedef enum section { BEFORE_DRAWS, DRAWS, AFTER_DRAWS, WRITE_BACK, SECTIONS } section;

static section section_of(const rl_node *node) {
    if (flags_of(node) & RL_WRITE_BACK) {
        return WRITE_BACK;
    }
    return node->op == RL_OP_DRAW || node->among_draws ? DRAWS
           : node->depends_on_draw                     ? AFTER_DRAWS
                                                       : BEFORE_DRAWS;
}

static void schedule(lowering *l, rl_node_id id) {
    const rl_node *node = &l->dag->nodes[id];
    uint32_t position = l->count++;
    l->order[position] = id;
    l->usages[id].position = position;
    /* Write-back runs once for each run of rows between exits, so its operands are never freed. */
    bool written_back = flags_of(node) & RL_WRITE_BACK;
    for (int k = flags_of(node) & RL_STORES_COLUMN ? 1 : 0; k <= RL_OPERANDS; k++) {
        usage *operand = &l->usages[k < RL_OPERANDS ? node->in[k] : node->region];
        if (operand->last_read != FOR_EVER) {
            operand->last_read = written_back ? FOR_EVER : position;
        }
    }
}

static void order_nodes(lowering *l) {
    const rl_dag *dag = l->dag;
    l->order = RL_TAKE(dag->arena, rl_node_id, dag->count);
    uint32_t starts[SECTIONS];
    for (section now = BEFORE_DRAWS; now < SECTIONS; now++) {
        starts[now] = l->count;
        for (rl_node_id id = 0; id < dag->count; id++) {
            const rl_node *node = &dag->nodes[id];
            if (l->usages[id].uses && !node->uniform && !(flags_of(node) & RL_LEAF) &&
                section_of(node) == now) {
                schedule(l, id);
            }
        }
    }
    l->program->first_draw = starts[DRAWS];
    l->program->draw_count = starts[AFTER_DRAWS] - starts[DRAWS];
    l->program->first_write_back = starts[WRITE_BACK];
}

/* Whether a value may overwrite a column as soon as it is computed. */
static bool can_compute_in(const lowering *l, rl_node_id value, rl_node_id column) {
    const rl_node *node = &l->dag->nodes[value];
    const usage *use = &l->usages[value];
    return !node->uniform && flags_of(node) & RL_IN_PLACE && node->region == RL_ALWAYS &&
           !use->destination && l->usages[column].last_read <= use->position;
}

/* Makes the column of each unmasked store the destination of its value, unless a row may exit. A
 * chain of conditional assignments all goes to the column, where each SELECT then changes only its
 * own rows. */
static void choose_destinations(lowering *l) {
    if (l->program->may_exit) {
        return;
    }
    for (uint32_t position = l->program->first_write_back; position < l->count; position++) {
        const rl_node *store = &l->dag->nodes[l->order[position]];
        if (store->op != RL_OP_STORE_64 || store->in[2] != RL_ALWAYS) {
            continue;
        }
        rl_node_id column = store->in[0];
        rl_node_id value = store->in[1];
        while (can_compute_in(l, value, column)) {
            const rl_node *node = &l->dag->nodes[value];
            l->usages[value].destination = column;
            if (node->op != RL_OP_SELECT ||
                l->usages[node->in[2]].last_read != l->usages[value].position) {
                break;
            }
            value = node->in[2];
        }
    }
}

/* Registers. */

/* Adds `size` bytes to the frame, and returns their offset. */
static uint32_t reserve(rl_program *program, size_t size) {
    uint32_t offset = (uint32_t)program->frame_size;
    program->frame_size += (size + RL_GROUP_BYTES - 1) / RL_GROUP_BYTES * RL_GROUP_BYTES;
    return offset;
}

static uint16_t add_register(lowering *l, rl_register_location location) {
    rl_program *program = l->program;
    *RL_ADD(l->arena, program->locations, program->register_count) = location;
    return (uint16_t)(program->register_count - 1);
}

static uint16_t add_uniform(lowering *l, rl_word value) {
    rl_word *group = RL_TAKE(l->arena, rl_word, RL_GROUP);
    for (int row = 0; row < RL_GROUP; row++) {
        group[row] = value;
    }
    return add_register(l, (rl_register_location){.uniform = group});
}

static uint16_t add_table_register(lowering *l, const rl_node *leaf, bool result) {
    rl_program *program = l->program;
    bool presence = leaf->op == RL_OP_PRESENT;
    uint16_t source = (uint16_t)(leaf->detail >> RL_COLUMN_BITS);
    uint16_t reg = add_register(
        l, (rl_register_location){.offset = presence ? reserve(program, MASK_BYTES) : 0});
    *RL_ADD(l->arena, program->table_registers, program->table_register_count) =
        (rl_table_register){
            .reg = reg,
            .source = source,
            .column = leaf->detail & RL_TARGET_COLUMN,
            .scratch_offset = result ? reserve(program, NUMBERS_BYTES) : 0,
            .presence = presence,
            .yield = (int8_t)(presence || !source ? -1 : program->externals.sources[source].yield),
        };
    return reg;
}

static void release(lowering *l, rl_node_id id, uint32_t position) {
    usage *use = &l->usages[id];
    if (use->holds_register && use->last_read == position) {
        int pool = l->dag->nodes[id].ir_type == RL_MASK;
        l->free_registers[pool][l->free_count[pool]++] = use->reg;
        use->holds_register = false;
    }
}

static uint16_t allocate_result(lowering *l, rl_node_id id) {
    const rl_node *node = &l->dag->nodes[id];
    usage *use = &l->usages[id];
    if (use->destination) {
        usage *column = &l->usages[use->destination];
        if (!column->direct_reg) {
            column->direct_reg = add_table_register(l, &l->dag->nodes[use->destination], true);
        }
        return column->direct_reg;
    }
    int pool = node->ir_type == RL_MASK;
    use->holds_register = true;
    if (l->free_count[pool]) {
        return l->free_registers[pool][--l->free_count[pool]];
    }
    size_t size = pool ? MASK_BYTES : NUMBERS_BYTES;
    return add_register(l, (rl_register_location){.offset = reserve(l->program, size)});
}

/* Steps. */

/* Returns the bytes in a group of an operand that is not uniform. */
static uint8_t operand_stride(rl_op op) {
    switch (op) {
    case RL_OP_LOAD_I8:
    case RL_OP_LOAD_U8:
        return RL_GROUP;
    case RL_OP_LOAD_I16:
    case RL_OP_LOAD_U16:
        return 2 * RL_GROUP;
    case RL_OP_LOAD_F32:
    case RL_OP_LOAD_I32:
    case RL_OP_LOAD_U32:
        return 4 * RL_GROUP;
    default:
        return RL_GROUP_BYTES;
    }
}

static rl_step step_of(const lowering *l, const rl_node *node) {
    rl_op_function *run = (*l->ops)[node->op];
    run = run ? run : rl_rowwise_ops[node->op];
    rl_step step = {
        .run = node->among_draws ? rl_op_DRAW
               : run             ? run
                                 : frame_ops[node->op],
        .op = node->op,
        .detail = node->detail,
        .region = l->usages[node->region].reg,
    };
    for (int k = 0; k < RL_OPERANDS; k++) {
        step.in[k] = l->usages[node->in[k]].reg;
        step.stride[k] = l->dag->nodes[node->in[k]].uniform ? 0 : operand_stride(node->op);
    }
    return step;
}

static void emit_leaves_and_uniforms(lowering *l) {
    const rl_dag *dag = l->dag;
    rl_program *program = l->program;
    program->input_registers = RL_TAKE(l->arena, uint16_t, program->externals.input_count);
    add_uniform(l, dag->nodes[RL_ALWAYS].known_value); /* Register 0. */
    for (rl_node_id id = RL_NEVER; id < dag->count; id++) {
        const rl_node *node = &dag->nodes[id];
        usage *use = &l->usages[id];
        if (!use->uses || id == RL_ALWAYS) {
            continue;
        }
        if (node->uniform) {
            use->reg = add_uniform(l, node->known_value);
        } else if (flags_of(node) & RL_LEAF) {
            use->reg = add_table_register(l, node, false);
        }
        if (node->op == RL_OP_INPUT) {
            program->input_registers[node->detail] = use->reg;
        } else if (node->uniform && node->op != RL_OP_CONSTANT) {
            rl_step *step = RL_ADD(l->arena, program->setup, program->setup_count);
            *step = step_of(l, node);
            step->out = use->reg;
        }
    }
    for (uint32_t i = 0; i < dag->assumed_count; i++) {
        rl_node_id id = dag->assumed[i];
        *RL_ADD(l->arena, program->assumptions, program->assumption_count) =
            (rl_assumption){l->usages[id].reg, dag->nodes[id].known_value};
    }
}

static void emit_steps(lowering *l) {
    rl_program *program = l->program;
    program->step_count = l->count;
    program->steps = RL_TAKE(l->arena, rl_step, l->count + 1);
    l->free_registers[0] = RL_TAKE(l->dag->arena, uint16_t, l->count);
    l->free_registers[1] = RL_TAKE(l->dag->arena, uint16_t, l->count);
    for (uint32_t position = 0; position < l->count; position++) {
        rl_node_id id = l->order[position];
        const rl_node *node = &l->dag->nodes[id];
        rl_step *step = &program->steps[position];
        *step = step_of(l, node);
        bool is_stored =
            flags_of(node) & RL_STORES_COLUMN && l->usages[node->in[1]].destination == node->in[0];
        step->skip_if = is_stored ? RL_DIRECT : node->op == RL_OP_TOUCH ? RL_UNTRACKED : 0;

        /* The last register freed is the first reused, which makes a SELECT work in place. */
        release(l, node->region, position);
        for (int k = 0; k < RL_OPERANDS; k++) {
            release(l, node->in[k], position);
        }
        if (node->ir_type != RL_NOTHING) {
            step->out = l->usages[id].reg = allocate_result(l, id);
        }
    }
}

static void analyse_direct_blocks(const lowering *l) {
    rl_program *program = l->program;
    for (unsigned states = 0; states < RL_BLOCK_STATES; states++) {
        uint32_t count = program->step_count;
        while (count && program->steps[count - 1].skip_if & states) {
            count--;
        }
        program->needed_steps[states] = count;
    }
    program->in_place = true;
    for (uint32_t position = 0; position < program->needed_steps[RL_DIRECT]; position++) {
        rl_node_id id = l->order[position];
        /* A TOUCH of all rows reports the span, and reads no mask. */
        if (program->steps[position].op == RL_OP_TOUCH && !program->steps[position].in[0]) {
            continue;
        }
        program->in_place &=
            l->usages[id].destination && flags_of(&l->dag->nodes[id]) & RL_ANY_LENGTH;
    }
    for (uint32_t i = 0; i < program->table_register_count; i++) {
        program->in_place &=
            !program->externals.sources[program->table_registers[i].source].optional;
    }
}

/* A program makes only the promises that all of its steps make. */
static void derive_properties(const lowering *l) {
    rl_program *program = l->program;
    unsigned promises = ~0U;
    program->survives_local_exit = true;
    for (uint32_t position = 0; position < l->count; position++) {
        rl_op op = l->dag->nodes[l->order[position]].op;
        promises &= rl_op_infos[op].flags;
        program->survives_local_exit &=
            (rl_op_infos[op].flags & (RL_SURVIVES_EXIT | RL_READS_OUTSIDE)) != 0;
        program->cost += rl_op_infos[op].cost;
        if (l->dag->nodes[l->order[position]].region != RL_ALWAYS) {
            program->branch_cost += rl_op_infos[op].cost;
        }
        program->reads_liveness |= op == RL_OP_ALIVE;
        program->counts_rows |= op == RL_OP_COUNT_ROWS;
    }
    program->may_exit = !(promises & RL_NEVER_EXITS);
    program->reads_other_entities = !(promises & RL_OWN_CELLS);
    program->invalidated_by_exit = !(promises & RL_SURVIVES_EXIT);
    program->thread_safe = promises & RL_THREAD_SAFE && !program->may_exit;
}

rl_program *rl_lower(rl_dag *dag, rl_externals externals, rl_arena *arena) {
    rl_program *program = RL_TAKE(arena, rl_program, 1);
    lowering l = {.dag = dag, .arena = arena, .program = program, .ops = rl_choose_ops()};
    program->externals = externals;

    copy_stored_columns(dag);
    count_uses(&l);
    for (rl_node_id id = 0; id < dag->count; id++) {
        if (l.usages[id].uses && !dag->nodes[id].uniform) {
            fuse(&l, &dag->nodes[id]);
        }
    }
    count_uses(&l);
    order_nodes(&l);
    derive_properties(&l);
    choose_destinations(&l);

    reserve(program, sizeof(rl_frame));
    program->absent_column_offset = reserve(program, NUMBERS_BYTES);
    program->exit_sites_offset =
        reserve(program, program->may_exit ? RL_BLOCK * sizeof(uint16_t) : 0);
    program->random_states_offset =
        reserve(program, program->draw_count ? sizeof(rl_random_states) : 0);
    program->call_buffers_offset =
        reserve(program, externals.functions ? sizeof(rl_call_buffers) : 0);
    for (uint32_t i = 0; i < externals.source_count; i++) {
        if (externals.sources[i].located) {
            externals.sources[i].refs_offset = reserve(program, sizeof(rl_row_refs));
        }
    }
    emit_leaves_and_uniforms(&l);
    emit_steps(&l);
    analyse_direct_blocks(&l);
    program->saved_cells_offset = reserve(
        program, program->may_exit ? (size_t)program->table_register_count * NUMBERS_BYTES : 0);
    program->registers_offset = reserve(program, program->register_count * sizeof(void *));
    return program;
}
