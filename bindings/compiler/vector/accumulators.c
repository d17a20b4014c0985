/* Variables of the script that the function assigns: sums, counts, minima, maxima and flags.
 *
 * A pass that meets such an assignment makes the variable an accumulator and asks for another pass.
 * Reading it then gives a value that can only be built upon and stored back, each store becoming a
 * turn that rows take in order. Any other use demotes it to a plain input, whose assignment exits.
 */
#include "bindings/compiler/vector/compiler.h"

static int accumulator_of(rlua_compiler *c, int input) {
    for (int which = 0; which < c->ctx.kernel->accumulator_count; which++) {
        if (rlua_same_variable(&c->ctx, c->accumulators[which].input, input)) {
            return which;
        }
    }
    return -1;
}

void rlua_demote(rlua_compiler *c, int which) {
    c->accumulators[which].demoted = true;
    c->pass->again = true;
}

bool rlua_accumulate_read(rlua_compiler *c, int input, rlua_symbol *result) {
    int which = accumulator_of(c, input);
    if (which < 0 || c->accumulators[which].demoted) {
        return false;
    }
    if (!(RLUA_NUMBER_FORMS >> rlua_input_of(c, input)->first.form & 1)) {
        rlua_demote(c, which);
        return false;
    }
    rlua_accumulator *accumulator = &c->accumulators[which];
    accumulator->read = true;
    *result = rlua_single(
        c, (rlua_case){.kind = RLUA_IS_CARRIED, .index = which, .part = accumulator->turn_count});
    return true;
}

static rlua_number operand_of(rlua_compiler *c, rlua_symbol value) {
    rlua_number number = rlua_need_number(c, value);
    number.real = rlua_real(c, number);
    return number;
}

typedef struct update {
    uint32_t fold;
    rlua_symbol operand;
} update;

static rlua_symbol build_on_case(rlua_compiler *c, const rlua_case *carried, const void *context) {
    const update *wanted = context;
    rlua_pending step = {carried->pending, wanted->fold, operand_of(c, wanted->operand)};
    rlua_case built = *carried;
    built.pending = rl_arena_copy(c->scratch, &step, sizeof step);
    return rlua_single(c, built);
}

/* Rows may differ in their accumulator, as they do in `count[unit.team]`. */
static bool build_on(rlua_compiler *c, rlua_symbol value, update wanted, rlua_symbol *result) {
    unsigned carried = 1U << RLUA_IS_CARRIED;
    if (!c->ctx.kernel->accumulator_count || !(rlua_kinds(c, value) & carried)) {
        return false;
    }
    *result = rlua_each_case(c, value, carried, "adds to a total that some rows lack",
                             build_on_case, &wanted);
    return true;
}

bool rlua_accumulate_arithmetic(rlua_compiler *c, rlua_operator op, rlua_symbol a, rlua_symbol b,
                                rlua_symbol *result) {
    if (op != RLUA_ADD && op != RLUA_SUBTRACT && op != RLUA_MULTIPLY) {
        return false;
    }
    uint32_t fold = op == RLUA_ADD        ? RL_FOLD_ADD
                    : op == RLUA_SUBTRACT ? RL_FOLD_SUBTRACT
                                          : RL_FOLD_MULTIPLY;
    return build_on(c, a, (update){fold, b}, result) ||
           (op != RLUA_SUBTRACT && build_on(c, b, (update){fold, a}, result));
}

/* math.min and math.max keep their first argument unless the second is strictly better. */
bool rlua_accumulate_extreme(rlua_compiler *c, bool greatest, rlua_symbol a, rlua_symbol b,
                             rlua_symbol *result) {
    uint32_t better = greatest ? RL_FOLD_IF_GREATER : RL_FOLD_IF_LESS;
    uint32_t worse = greatest ? RL_FOLD_IF_LESS : RL_FOLD_IF_GREATER;
    return build_on(c, a, (update){better, b}, result) ||
           build_on(c, b, (update){RL_FOLD_REPLACE & ~worse, a}, result);
}

/* Whether nothing has been stored on this path since the value was read. */
static bool is_current(rlua_compiler *c, const rlua_case *carried) {
    const rlua_accumulator *accumulator = &c->accumulators[carried->index];
    for (int i = carried->part; i < accumulator->turn_count; i++) {
        if (!rl_excludes(c->dag, rlua_path(c), accumulator->turns[i].mask)) {
            return false;
        }
    }
    return true;
}

/* Takes `if x > best` to go on `then best = x`. rlua_finish_accumulators() sees that it did. */
rl_node_id rlua_accumulate_order(rlua_compiler *c, rlua_operator op, rlua_symbol a, rlua_symbol b) {
    const rlua_case *left = rlua_only(c, a, RLUA_IS_CARRIED);
    const rlua_case *carried = left ? left : rlua_only(c, b, RLUA_IS_CARRIED);
    if (!carried || carried->pending || !is_current(c, carried)) {
        return RL_NONE;
    }
    uint32_t fold = left ? RL_FOLD_IF_GREATER : RL_FOLD_IF_LESS;
    fold |= op == RLUA_LESS_EQUAL ? RL_FOLD_IF_EQUAL : 0;
    rlua_number x = operand_of(c, left ? b : a);
    rl_node_id beats =
        rl_add_node(c->dag, (rl_node){
                                .op = RL_OP_BEATS,
                                .in = {x.real, x.integer, x.whole, rlua_path(c)},
                                .detail = rl_fold_detail((uint32_t)carried->index, fold),
                            });
    rlua_accumulator *accumulator = &c->accumulators[carried->index];
    accumulator->race = (rlua_turn){RL_FOLD_REPLACE, rl_and(c->dag, rlua_path(c), beats), x};
    accumulator->race_count++;
    return beats;
}

static void add_turn(rlua_compiler *c, int which, uint32_t fold, rlua_number operand) {
    rlua_accumulator *accumulator = &c->accumulators[which];
    *RL_ADD(c->scratch, accumulator->turns, accumulator->turn_count) =
        (rlua_turn){fold, rlua_path(c), operand};
    c->work++;
}

static void add_pending(rlua_compiler *c, int which, const rlua_pending *last) {
    int count = 0;
    for (const rlua_pending *step = last; step; step = step->earlier) {
        add_turn(c, which, 0, step->operand);
        count++;
    }
    rlua_accumulator *accumulator = &c->accumulators[which];
    for (int i = 1; i <= count; i++, last = last->earlier) {
        accumulator->turns[accumulator->turn_count - i] =
            (rlua_turn){last->fold, rlua_path(c), last->operand};
    }
}

static void store_case(rlua_compiler *c, int which, const rlua_case *value, const char *reason) {
    if (value->kind == RLUA_IS_NUMBER) {
        add_turn(c, which, RL_FOLD_REPLACE, operand_of(c, rlua_numeric(c, value->number)));
    } else if (value->kind == RLUA_IS_BOOLEAN) {
        add_turn(c, which, RL_FOLD_BOOLEAN, (rlua_number){.whole = value->node});
    } else if (value->kind != RLUA_IS_CARRIED) {
        rlua_exit(c, reason);
    } else if (value->index == which && is_current(c, value)) {
        add_pending(c, which, value->pending);
    } else {
        rlua_demote(c, value->index);
    }
}

/* A field must be the table's own and be there already, so that storing it is only a store. */
static bool can_accumulate(rlua_compiler *c, int index, rlua_symbol value) {
    const rlua_input *input = rlua_input_of(c, index);
    if (input->origin == RLUA_FROM_FIELD &&
        (input->inherited || input->first.form == RLUA_FORM_NIL)) {
        return false;
    }
    for (int i = 0; i < value.count; i++) {
        rlua_kind kind = value.cases[i].kind;
        if (kind == RLUA_IS_NUMBER || kind == RLUA_IS_BOOLEAN || kind == RLUA_IS_CARRIED) {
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
        c->pass->again = true;
    } else if (which < 0 || c->accumulators[which].demoted) {
        rlua_exit(c,
                  rlua_format(c, "%s, and uses it as more than a sum, minimum or maximum", reason));
    } else {
        rl_node_id path = rlua_path(c);
        for (int i = 0; i < value.count; i++) {
            if (rlua_follow(c, rl_and(c->dag, path, value.cases[i].when))) {
                store_case(c, which, &value.cases[i], reason);
            }
        }
        rlua_follow(c, path);
    }
}

static bool fits_pattern(const rlua_accumulator *accumulator) {
    const rlua_turn *turns = accumulator->turns;
    for (int i = 0; i < accumulator->turn_count; i++) {
        if (turns[i].fold == RL_FOLD_BOOLEAN && accumulator->read) {
            return false;
        }
    }
    return accumulator->race_count == 0 ||
           (accumulator->race_count == 1 && accumulator->turn_count == 1 &&
            memcmp(turns, &accumulator->race, sizeof *turns) == 0);
}

/* An earlier pass may have read through the variable, and its inputs are still loaded. */
static bool leads_to_inputs(const rlua_kernel *kernel, int which) {
    for (int i = 0; i < kernel->input_count; i++) {
        if (kernel->inputs[kernel->inputs[i].parent].accumulator == which + 1) {
            return true;
        }
    }
    return false;
}

static void name_accumulators(rlua_compiler *c) {
    rlua_kernel *kernel = c->ctx.kernel;
    kernel->accumulators = RL_TAKE(c->lasting, int, kernel->accumulator_count);
    for (int which = 0; which < kernel->accumulator_count; which++) {
        kernel->accumulators[which] =
            c->accumulators[which].demoted ? -1 : c->accumulators[which].input;
    }
    for (int i = 0; i < kernel->input_count; i++) {
        int which = accumulator_of(c, i);
        kernel->inputs[i].accumulator =
            which >= 0 && !c->accumulators[which].demoted ? which + 1 : 0;
    }
}

/* An accumulator changes subtype freely, and one that is never read may hold anything. */
static void loosen_inputs(rlua_compiler *c) {
    rlua_kernel *kernel = c->ctx.kernel;
    for (int i = 0; i < kernel->input_count; i++) {
        rlua_input *input = &kernel->inputs[i];
        if (input->accumulator && c->accumulators[input->accumulator - 1].read) {
            input->forms = RLUA_NUMBER_FORMS;
        } else if (input->accumulator) {
            input->forms = input->origin == RLUA_FROM_FIELD ? ~(1U << RLUA_FORM_NIL) : ~0U;
        }
    }
}

void rlua_finish_accumulators(rlua_compiler *c) {
    int count = c->ctx.kernel->accumulator_count;
    name_accumulators(c);
    bool distinct = rlua_accumulators_hold(&c->ctx);
    for (int which = 0; which < count; which++) {
        const rlua_accumulator *accumulator = &c->accumulators[which];
        if (!accumulator->demoted &&
            (!distinct || !fits_pattern(accumulator) || leads_to_inputs(c->ctx.kernel, which))) {
            rlua_demote(c, which);
        }
        for (int i = 0; i < accumulator->turn_count; i++) {
            const rlua_turn *turn = &accumulator->turns[i];
            rlua_number x = turn->operand;
            rl_add_node(c->dag, (rl_node){.op = RL_OP_FOLD,
                                          .in = {x.real, x.integer, x.whole, turn->mask},
                                          .detail = rl_fold_detail((uint32_t)which, turn->fold)});
        }
    }
    if (!c->pass->again) {
        loosen_inputs(c);
    }
}
