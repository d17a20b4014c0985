/* Reductions: script variables that the function assigns as sums, counts, minima, maxima or flags.
 *
 * A pass that meets such an assignment makes the variable an accumulator, and asks for another
 * pass. Reading the variable then gives a value that can only be operated on and stored back. Each
 * store becomes an update, which rows make in row order, so even a float sum is the interpreter's.
 * Any other use demotes the variable to an ordinary input, whose assignment is an exit. */
#include "bindings/compiler/vector/compiler.h"

/* The accumulator that is the same variable as `input`, or -1. */
static int accumulator_of(rlua_compiler *c, int input) {
    c->work += 2 * RLUA_STEP_WORK * (int64_t)c->ctx.kernel->accumulator_count;
    for (int which = 0; which < c->ctx.kernel->accumulator_count; which++) {
        if (rlua_same_variable(&c->ctx, c->accumulators[which].input, input)) {
            return which;
        }
    }
    return -1;
}

void rlua_demote(rlua_compiler *c, int accumulator) {
    c->accumulators[accumulator].demoted = true;
    c->pass->needs_another = true;
}

bool rlua_accumulate_read(rlua_compiler *c, int input, rlua_symbol *result) {
    int which = accumulator_of(c, input);
    if (which < 0 || c->accumulators[which].demoted) {
        return false;
    }
    if (!(RLUA_NUMBER_INPUTS >> rlua_input_of(c, input)->expected.kind & 1)) {
        rlua_demote(c, which);
        return false;
    }
    rlua_accumulator *accumulator = &c->accumulators[which];
    accumulator->read = true;
    *result = rlua_single(c, (rlua_case){.kind = RLUA_IS_ACCUMULATOR,
                                         .index = which,
                                         .update_count = accumulator->update_count});
    return true;
}

static rlua_number operand_of(rlua_compiler *c, rlua_symbol value) {
    rlua_number number = rlua_need_number(c, value);
    number.as_float = rlua_as_float(c, number);
    return number;
}

typedef struct request {
    uint32_t reduction;
    rlua_symbol operand;
} request;

static rlua_symbol add_pending_to_case(rlua_compiler *c, const rlua_case *subject,
                                       const void *context) {
    const request *wanted = context;
    rlua_pending_update pending = {subject->pending, wanted->reduction,
                                   operand_of(c, wanted->operand)};
    rlua_case built = *subject;
    built.pending = rl_arena_copy(c->scratch, &pending, sizeof pending);
    return rlua_single(c, built);
}

/* Rows may differ in their accumulator, as they do in `count[unit.team]`. */
static bool add_pending(rlua_compiler *c, rlua_symbol value, request wanted, rlua_symbol *result) {
    unsigned accumulator_kind = 1U << RLUA_IS_ACCUMULATOR;
    if (!c->ctx.kernel->accumulator_count || !(rlua_kinds(c, value) & accumulator_kind)) {
        return false;
    }
    *result = rlua_each_case(c, value, accumulator_kind, "adds to a total that some rows lack",
                             add_pending_to_case, &wanted);
    return true;
}

bool rlua_accumulate_arithmetic(rlua_compiler *c, rlua_operator op, rlua_symbol a, rlua_symbol b,
                                rlua_symbol *result) {
    if (op != RLUA_ADD && op != RLUA_SUBTRACT && op != RLUA_MULTIPLY) {
        return false;
    }
    uint32_t reduction = op == RLUA_ADD        ? RL_REDUCE_ADD
                         : op == RLUA_SUBTRACT ? RL_REDUCE_SUBTRACT
                                               : RL_REDUCE_MULTIPLY;
    return add_pending(c, a, (request){reduction, b}, result) ||
           (op != RLUA_SUBTRACT && add_pending(c, b, (request){reduction, a}, result));
}

/* math.min and math.max keep their first argument unless the second is strictly better. */
bool rlua_accumulate_extreme(rlua_compiler *c, bool greatest, rlua_symbol a, rlua_symbol b,
                             rlua_symbol *result) {
    uint32_t better = greatest ? RL_REDUCE_IF_GREATER : RL_REDUCE_IF_LESS;
    uint32_t worse = greatest ? RL_REDUCE_IF_LESS : RL_REDUCE_IF_GREATER;
    return add_pending(c, a, (request){better, b}, result) ||
           add_pending(c, b, (request){RL_REDUCE_REPLACE & ~worse, a}, result);
}

/* Whether the accumulator has had no update on this path since the value was read from it. */
static bool is_current(rlua_compiler *c, const rlua_case *subject) {
    const rlua_accumulator *accumulator = &c->accumulators[subject->index];
    c->work += 4 * (int64_t)(accumulator->update_count - subject->update_count);
    for (int i = subject->update_count; i < accumulator->update_count; i++) {
        if (!rl_excludes(c->dag, rlua_path(c), accumulator->updates[i].mask)) {
            return false;
        }
    }
    return true;
}

/* Assumes that `if x > best` is followed by `then best = x`. fits_pattern() checks that later. */
rl_node_id rlua_accumulate_order(rlua_compiler *c, rlua_operator op, rlua_symbol a, rlua_symbol b) {
    const rlua_case *left = rlua_only(c, a, RLUA_IS_ACCUMULATOR);
    const rlua_case *subject = left ? left : rlua_only(c, b, RLUA_IS_ACCUMULATOR);
    if (!subject || subject->pending || !is_current(c, subject)) {
        return RL_NONE;
    }
    uint32_t reduction = left ? RL_REDUCE_IF_GREATER : RL_REDUCE_IF_LESS;
    reduction |= op == RLUA_LESS_EQUAL ? RL_REDUCE_IF_EQUAL : 0;
    rlua_number x = operand_of(c, left ? b : a);
    rl_node_id is_new_best =
        rl_add_node(c->dag, (rl_node){
                                .op = RL_OP_IS_NEW_BEST,
                                .in = {x.as_float, x.integer, x.is_integer, rlua_path(c)},
                                .detail = rl_reduce_detail((uint32_t)subject->index, reduction),
                            });
    rlua_accumulator *accumulator = &c->accumulators[subject->index];
    accumulator->expected_update =
        (rlua_update){RL_REDUCE_REPLACE, rl_and(c->dag, rlua_path(c), is_new_best), x};
    accumulator->comparison_count++;
    return is_new_best;
}

static void add_update(rlua_compiler *c, int which, uint32_t reduction, rlua_number operand) {
    rlua_accumulator *accumulator = &c->accumulators[which];
    *RL_ADD(c->scratch, accumulator->updates, accumulator->update_count) =
        (rlua_update){reduction, rlua_path(c), operand};
    c->work += RLUA_NODE_WORK; /* It becomes a node when the pass ends. */
}

static void store_case(rlua_compiler *c, int which, const rlua_case *value, const char *reason) {
    if (value->kind == RLUA_IS_NUMBER) {
        add_update(c, which, RL_REDUCE_REPLACE, operand_of(c, rlua_numeric(c, value->number)));
    } else if (value->kind == RLUA_IS_BOOLEAN) {
        add_update(c, which, RL_REDUCE_BOOLEAN, (rlua_number){.is_integer = value->node});
    } else if (value->kind != RLUA_IS_ACCUMULATOR) {
        rlua_exit(c, reason);
    } else if (value->index == which && is_current(c, value)) {
        /* Pending operations become updates. They are linked from last to first, so this appends
         * an update for each, and then fills those in backwards. */
        const rlua_pending_update *last = value->pending;
        int count = 0;
        for (const rlua_pending_update *pending = last; pending; pending = pending->earlier) {
            add_update(c, which, 0, pending->operand);
            count++;
        }
        rlua_accumulator *accumulator = &c->accumulators[which];
        for (int i = 1; i <= count; i++, last = last->earlier) {
            accumulator->updates[accumulator->update_count - i] =
                (rlua_update){last->reduction, rlua_path(c), last->operand};
        }
    } else {
        rlua_demote(c, value->index);
    }
}

/* A field must already exist in the table itself, so that assigning it calls no metamethod and adds
 * no key. */
static bool can_accumulate(rlua_compiler *c, int index, rlua_symbol value) {
    const rlua_input *input = rlua_input_of(c, index);
    if (input->origin == RLUA_FROM_FIELD &&
        (input->inherited || input->expected.kind == RLUA_INPUT_NIL)) {
        return false;
    }
    for (int i = 0; i < value.count; i++) {
        rlua_kind kind = value.cases[i].kind;
        if (kind == RLUA_IS_NUMBER || kind == RLUA_IS_BOOLEAN || kind == RLUA_IS_ACCUMULATOR) {
            return true;
        }
    }
    return false;
}

void rlua_set_input(rlua_compiler *c, int input, rlua_symbol value, const char *reason) {
    rlua_kernel *kernel = c->ctx.kernel;
    value = rlua_refine(c, value);
    if (input < 0 || !can_accumulate(c, input, value)) {
        rlua_exit(c, reason);
        return;
    }
    int which = accumulator_of(c, input);
    if (which < 0 && kernel->accumulator_count < RLUA_MAX_ACCUMULATORS) {
        c->accumulators[kernel->accumulator_count++].input = input;
        c->pass->needs_another = true;
    } else if (which < 0 || c->accumulators[which].demoted) {
        rlua_exit(c,
                  rlua_format(c, "%s, and uses it as more than a sum, minimum or maximum", reason));
    } else {
        rl_node_id path = rlua_path(c);
        for (int i = 0; i < value.count; i++) {
            if (rlua_set_path(c, rl_and(c->dag, path, value.cases[i].when))) {
                store_case(c, which, &value.cases[i], reason);
            }
        }
        rlua_set_path(c, path);
    }
}

/* An accumulator that is assigned a boolean must never be read, and a comparison must be followed
 * by exactly the update that it assumed. */
static bool fits_pattern(const rlua_accumulator *accumulator) {
    const rlua_update *updates = accumulator->updates;
    for (int i = 0; i < accumulator->update_count; i++) {
        if (updates[i].reduction == RL_REDUCE_BOOLEAN && accumulator->read) {
            return false;
        }
    }
    return accumulator->comparison_count == 0 ||
           (accumulator->comparison_count == 1 && accumulator->update_count == 1 &&
            memcmp(updates, &accumulator->expected_update, sizeof *updates) == 0);
}

/* An earlier pass may have indexed the variable, and the inputs that it added are still loaded. */
static bool is_parent_of_input(const rlua_kernel *kernel, int which) {
    for (int i = 0; i < kernel->input_count; i++) {
        if (kernel->inputs[kernel->inputs[i].parent].accumulator == which + 1) {
            return true;
        }
    }
    return false;
}

void rlua_finish_accumulators(rlua_compiler *c) {
    rlua_kernel *kernel = c->ctx.kernel;
    int count = kernel->accumulator_count;
    kernel->accumulators = RL_TAKE(c->persistent, int, count);
    for (int which = 0; which < count; which++) {
        kernel->accumulators[which] =
            c->accumulators[which].demoted ? -1 : c->accumulators[which].input;
    }
    for (int i = 0; i < kernel->input_count; i++) {
        int which = accumulator_of(c, i);
        kernel->inputs[i].accumulator =
            which >= 0 && !c->accumulators[which].demoted ? which + 1 : 0;
    }

    bool unaliased = rlua_accumulators_unaliased(&c->ctx);
    for (int which = 0; which < count; which++) {
        const rlua_accumulator *accumulator = &c->accumulators[which];
        if (!accumulator->demoted &&
            (!unaliased || !fits_pattern(accumulator) || is_parent_of_input(kernel, which))) {
            rlua_demote(c, which);
        }
        for (int i = 0; i < accumulator->update_count; i++) {
            const rlua_update *update = &accumulator->updates[i];
            rlua_number x = update->operand;
            rl_add_node(c->dag,
                        (rl_node){.op = RL_OP_REDUCE,
                                  .in = {x.as_float, x.integer, x.is_integer, update->mask},
                                  .detail = rl_reduce_detail((uint32_t)which, update->reduction)});
        }
    }
    if (c->pass->needs_another) {
        return;
    }

    /* Widens the guards: an accumulator may change between integer and float, and one that is never
     * read may start as anything. */
    for (int i = 0; i < kernel->input_count; i++) {
        rlua_input *input = &kernel->inputs[i];
        if (input->accumulator && c->accumulators[input->accumulator - 1].read) {
            input->allowed_kinds = RLUA_NUMBER_INPUTS;
        } else if (input->accumulator) {
            input->allowed_kinds = input->origin == RLUA_FROM_FIELD ? ~(1U << RLUA_INPUT_NIL) : ~0U;
        }
    }
}
