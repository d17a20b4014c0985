/* From a graph to a program: drops dead nodes, fuses chains, and shares out as few temporaries as
 * will do, so that a block's working set stays in the first-level cache. */
#include "src/kernel/vector/program.h"

enum {
    /* The extra line keeps temporaries from all falling into the same cache sets. */
    TEMPORARY_BYTES = RL_BLOCK * sizeof(rl_word) + RL_GROUP_BYTES,
    MASK_BYTES = RL_GROUP_BYTES,
    FOR_EVER = INT32_MAX,
};

typedef struct usage {
    uint32_t uses;
    uint32_t position, last_read;
    rl_node_id home_column; /* The lane that its value may go straight into. */
    uint16_t reg;
    uint16_t home_reg; /* Of a lane: the slot of such values. */
    bool temporary;
} usage;

typedef struct lowering {
    rl_dag *dag;
    rl_arena *arena;
    rl_program *program;
    const rl_op_table *ops;
    usage *usages;
    rl_node_id *order;
    uint32_t count;
    uint16_t *unused[2]; /* Free slots for numbers, and for masks. */
    uint32_t unused_count[2];
} lowering;

static unsigned flags_of(const rl_node *node) {
    return rl_op_infos[node->op].flags;
}

/* Stores run one after another, so one must not read a lane that another has just written. */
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

/* The operands of `ref`, if it is an `op` whose one user may as well compute it. */
static const rl_node_id *absorbable(const lowering *l, rl_node_id id, rl_op op) {
    const rl_node *node = &l->dag->nodes[id];
    return node->op == op && !node->uniform && l->usages[id].uses == 1 ? node->in : NULL;
}

static void become(rl_node *node, rl_op op, rl_node_id a, rl_node_id b, rl_node_id c,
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
        become(node, RL_OP_DOT, left[0], left[1], right[0], right[1]);
    } else if (node->op == RL_OP_FADD && product) {
        become(node, RL_OP_MUL_ADD, product[0], product[1], other, RL_NONE);
    } else if (node->op == RL_OP_FSUB && product) {
        become(node, left ? RL_OP_MUL_SUB : RL_OP_SUB_MUL, product[0], product[1], other, RL_NONE);
    } else if (node->op == RL_OP_FMUL && product) {
        become(node, RL_OP_MUL_MUL, product[0], product[1], other, RL_NONE);
    } else if (node->op == RL_OP_SQRT && (inner = absorbable(l, node->in[0], RL_OP_DOT))) {
        become(node, RL_OP_NORM, inner[0], inner[1], inner[2], inner[3]);
    } else if (node->op == RL_OP_FMAX && (inner = absorbable(l, node->in[0], RL_OP_FMIN))) {
        become(node, RL_OP_CLAMP, inner[0], inner[1], node->in[1], RL_NONE);
    } else if (node->op == RL_OP_STORE_F32 &&
               (inner = absorbable(l, node->in[1], RL_OP_ROUND_F32)) &&
               l->dag->nodes[inner[0]].op != RL_OP_COLUMN) { /* A lane may be overwritten first. */
        node->in[1] = inner[0];
    }
}

/* Order. */

/* All of a block's random numbers are drawn together, row by row, so everything that decides which
 * rows draw comes before them, or among them. */
typedef enum stage { BEFORE_DRAWS, DRAWS, AFTER_DRAWS, COMMIT, STAGES } stage;

static stage stage_of(const rl_node *node) {
    if (flags_of(node) & RL_WRITE_BACK) {
        return COMMIT;
    }
    return node->op == RL_OP_DRAW || node->serial ? DRAWS
           : node->drawn                          ? AFTER_DRAWS
                                                  : BEFORE_DRAWS;
}

static void schedule(lowering *l, rl_node_id id) {
    const rl_node *node = &l->dag->nodes[id];
    uint32_t position = l->count++;
    l->order[position] = id;
    l->usages[id].position = position;
    /* These are read again for each run of rows that is committed. */
    bool lasting = flags_of(node) & RL_WRITE_BACK;
    for (int k = flags_of(node) & RL_STORES_COLUMN ? 1 : 0; k <= RL_OPERANDS; k++) {
        usage *operand = &l->usages[k < RL_OPERANDS ? node->in[k] : node->region];
        if (operand->last_read != FOR_EVER) {
            operand->last_read = lasting ? FOR_EVER : position;
        }
    }
}

static void order_nodes(lowering *l) {
    const rl_dag *dag = l->dag;
    l->order = RL_TAKE(dag->arena, rl_node_id, dag->count);
    uint32_t starts[STAGES];
    for (stage now = BEFORE_DRAWS; now < STAGES; now++) {
        starts[now] = l->count;
        for (rl_node_id id = 0; id < dag->count; id++) {
            const rl_node *node = &dag->nodes[id];
            if (l->usages[id].uses && !node->uniform && !(flags_of(node) & RL_LEAF) &&
                stage_of(node) == now) {
                schedule(l, id);
            }
        }
    }
    l->program->first_draw = starts[DRAWS];
    l->program->draw_count = starts[AFTER_DRAWS] - starts[DRAWS];
    l->program->first_write_back = starts[COMMIT];
}

/* Whether a value may overwrite a lane as soon as it is computed. */
static bool can_go_home(const lowering *l, rl_node_id value, rl_node_id column) {
    const rl_node *node = &l->dag->nodes[value];
    const usage *use = &l->usages[value];
    return !node->uniform && flags_of(node) & RL_IN_PLACE && node->region == RL_ALWAYS &&
           !use->home_column && l->usages[column].last_read <= use->position;
}

/* A chain of conditional assignments all goes to the lane, where each changes only its own rows. */
static void send_home(lowering *l, const rl_node *store) {
    rl_node_id column = store->in[0];
    rl_node_id value = store->in[1];
    while (can_go_home(l, value, column)) {
        const rl_node *node = &l->dag->nodes[value];
        l->usages[value].home_column = column;
        if (node->op != RL_OP_SELECT ||
            l->usages[node->in[2]].last_read != l->usages[value].position) {
            break;
        }
        value = node->in[2];
    }
}

/* Slots. */

static uint32_t reserve(rl_program *program, size_t size) {
    uint32_t offset = (uint32_t)program->frame_size;
    program->frame_size += (size + RL_GROUP_BYTES - 1) / RL_GROUP_BYTES * RL_GROUP_BYTES;
    return offset;
}

static uint16_t add_reg(lowering *l, rl_home home) {
    rl_program *program = l->program;
    *RL_ADD(l->arena, program->homes, program->register_count) = home;
    return (uint16_t)(program->register_count - 1);
}

static uint16_t add_uniform(lowering *l, rl_word value) {
    rl_word *group = RL_TAKE(l->arena, rl_word, RL_GROUP);
    for (int row = 0; row < RL_GROUP; row++) {
        group[row] = value;
    }
    return add_reg(l, (rl_home){.uniform = group});
}

static uint16_t add_link(lowering *l, const rl_node *leaf, bool result) {
    rl_program *program = l->program;
    bool presence = leaf->op == RL_OP_PRESENT;
    uint16_t reg = add_reg(l, (rl_home){.offset = presence ? reserve(program, MASK_BYTES) : 0});
    *RL_ADD(l->arena, program->links, program->link_count) = (rl_link){
        .reg = reg,
        .source = (uint16_t)(leaf->detail >> RL_COLUMN_BITS),
        .column = leaf->detail & RL_TARGET_COLUMN,
        .spare = result ? reserve(program, TEMPORARY_BYTES) : 0,
        .presence = presence,
    };
    return reg;
}

static void release(lowering *l, rl_node_id id, uint32_t position) {
    usage *use = &l->usages[id];
    if (use->temporary && use->last_read == position) {
        int pool = l->dag->nodes[id].ir_type == RL_MASK;
        l->unused[pool][l->unused_count[pool]++] = use->reg;
        use->temporary = false;
    }
}

static uint16_t result_reg(lowering *l, rl_node_id id) {
    const rl_node *node = &l->dag->nodes[id];
    usage *use = &l->usages[id];
    if (use->home_column) {
        usage *column = &l->usages[use->home_column];
        if (!column->home_reg) {
            column->home_reg = add_link(l, &l->dag->nodes[use->home_column], true);
        }
        return column->home_reg;
    }
    int pool = node->ir_type == RL_MASK;
    use->temporary = true;
    if (l->unused_count[pool]) {
        return l->unused[pool][--l->unused_count[pool]];
    }
    size_t size = pool ? MASK_BYTES : TEMPORARY_BYTES;
    return add_reg(l, (rl_home){.offset = reserve(l->program, size)});
}

/* Steps. */

static uint8_t narrow_stride(rl_op op) {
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
    run = run ? run : rl_scalar_ops[node->op];
    rl_step step = {
        .run = node->serial ? rl_op_DRAW
               : run        ? run
                            : rl_frame_ops[node->op],
        .op = node->op,
        .detail = node->detail,
        .gate = l->usages[node->region].reg,
    };
    for (int k = 0; k < RL_OPERANDS; k++) {
        step.in[k] = l->usages[node->in[k]].reg;
        step.stride[k] = l->dag->nodes[node->in[k]].uniform ? 0 : narrow_stride(node->op);
    }
    return step;
}

static void place_leaves_and_uniforms(lowering *l) {
    const rl_dag *dag = l->dag;
    rl_program *program = l->program;
    program->input_registers = RL_TAKE(l->arena, uint16_t, program->parts.input_count);
    add_uniform(l, dag->nodes[RL_ALWAYS].sample);
    for (rl_node_id id = RL_NEVER; id < dag->count; id++) {
        const rl_node *node = &dag->nodes[id];
        usage *use = &l->usages[id];
        if (!use->uses || id == RL_ALWAYS) {
            continue;
        }
        if (node->uniform) {
            use->reg = add_uniform(l, node->sample);
        } else if (flags_of(node) & RL_LEAF) {
            use->reg = add_link(l, node, false);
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
            (rl_assumption){l->usages[id].reg, dag->nodes[id].sample};
    }
}

static void place_steps(lowering *l) {
    rl_program *program = l->program;
    program->step_count = l->count;
    program->steps = RL_TAKE(l->arena, rl_step, l->count + 1);
    l->unused[0] = RL_TAKE(l->dag->arena, uint16_t, l->count);
    l->unused[1] = RL_TAKE(l->dag->arena, uint16_t, l->count);
    for (uint32_t position = 0; position < l->count; position++) {
        rl_node_id id = l->order[position];
        const rl_node *node = &l->dag->nodes[id];
        rl_step *step = &program->steps[position];
        *step = step_of(l, node);
        step->needless =
            flags_of(node) & RL_STORES_COLUMN && l->usages[node->in[1]].home_column == node->in[0];

        /* The last slot freed is the first reused, which makes a SELECT work in place. */
        release(l, node->region, position);
        for (int k = 0; k < RL_OPERANDS; k++) {
            release(l, node->in[k], position);
        }
        if (node->ir_type != RL_NOTHING) {
            step->out = l->usages[id].reg = result_reg(l, id);
        }
    }
}

static void find_shortcuts(const lowering *l) {
    rl_program *program = l->program;
    program->direct_count = program->step_count;
    while (program->direct_count && program->steps[program->direct_count - 1].needless) {
        program->direct_count--;
    }
    program->in_place = true;
    for (uint32_t position = 0; position < program->direct_count; position++) {
        rl_node_id id = l->order[position];
        if (program->steps[position].op == RL_OP_TOUCH && !program->steps[position].in[0]) {
            continue;
        }
        program->in_place &=
            l->usages[id].home_column && flags_of(&l->dag->nodes[id]) & RL_ANY_LENGTH;
    }
    for (uint32_t i = 0; i < program->link_count; i++) {
        program->in_place &= !program->parts.sources[program->links[i].source].optional;
    }
}

/* A program makes only the promises that all of its steps make. */
static void summarise(const lowering *l) {
    rl_program *program = l->program;
    unsigned promises = ~0U;
    for (uint32_t position = 0; position < l->count; position++) {
        rl_op op = l->dag->nodes[l->order[position]].op;
        promises &= rl_op_infos[op].flags;
        program->cost += rl_op_infos[op].cost;
        program->tallies |= op == RL_OP_TALLY;
    }
    program->may_exit = !(promises & RL_NEVER_EXITS);
    program->reads_other_entities = !(promises & RL_OWN_CELLS);
    program->invalidated_by_exit = !(promises & RL_SURVIVES_EXIT);
    program->thread_safe = promises & RL_THREAD_SAFE && !program->may_exit;
}

rl_program *rl_lower(rl_dag *dag, rl_blueprint parts, rl_arena *arena) {
    rl_program *program = RL_TAKE(arena, rl_program, 1);
    lowering l = {.dag = dag, .arena = arena, .program = program, .ops = rl_choose_ops()};
    program->parts = parts;

    copy_stored_columns(dag);
    count_uses(&l);
    for (rl_node_id id = 0; id < dag->count; id++) {
        if (l.usages[id].uses && !dag->nodes[id].uniform) {
            fuse(&l, &dag->nodes[id]);
        }
    }
    count_uses(&l);
    order_nodes(&l);
    summarise(&l);
    for (uint32_t position = program->first_write_back; position < l.count && !program->may_exit;
         position++) {
        const rl_node *node = &dag->nodes[l.order[position]];
        if (node->op == RL_OP_STORE_64 && node->in[2] == RL_ALWAYS) {
            send_home(&l, node);
        }
    }

    reserve(program, sizeof(rl_frame));
    program->nowhere = reserve(program, TEMPORARY_BYTES);
    program->generators = reserve(program, program->draw_count ? sizeof(rl_generators) : 0);
    for (uint32_t i = 0; i < parts.source_count; i++) {
        if (parts.sources[i].located) {
            parts.sources[i].refs_offset = reserve(program, sizeof(rl_row_refs));
        }
    }
    place_leaves_and_uniforms(&l);
    place_steps(&l);
    find_shortcuts(&l);
    program->registers = reserve(program, program->register_count * sizeof(void *));
    return program;
}
