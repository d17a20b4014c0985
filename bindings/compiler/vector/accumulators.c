/* Variables of the script that the function assigns: sums, counts, minima, maxima and flags.
 *
 * A pass that meets such an assignment makes the variable an accumulator and asks for another pass.
 * Reading it then gives a value that can only be built upon and stored back, each store becoming a
 * turn that rows take in order. Any other use demotes it to a plain input, whose assignment exits.
 */
#include "bindings/compiler/vector/compiler.h"

static int cell_of(rlua_compiler *c, int input) {
    for (int cell = 0; cell < c->bench.kernel->cell_count; cell++) {
        if (rlua_same_variable(&c->bench, c->accumulators[cell].input, input)) {
            return cell;
        }
    }
    return -1;
}

void rlua_demote(rlua_compiler *c, int cell) {
    c->accumulators[cell].demoted = true;
    c->pass->again = true;
}

bool rlua_accumulate_read(rlua_compiler *c, int input, rlua_symbol *result) {
    int cell = cell_of(c, input);
    if (cell < 0 || c->accumulators[cell].demoted) {
        return false;
    }
    if (!(RLUA_NUMBER_FORMS >> rlua_input_of(c, input)->first.form & 1)) {
        rlua_demote(c, cell);
        return false;
    }
    rlua_accumulator *accumulator = &c->accumulators[cell];
    accumulator->read = true;
    *result = rlua_single(
        c, (rlua_case){.kind = RLUA_IS_CARRIED, .index = cell, .part = accumulator->turn_count});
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
    if (!c->bench.kernel->cell_count || !(rlua_kinds(c, value) & carried)) {
        return false;
    }
    *result = rlua_each_case(c, value, carried, "adds to a total that some rows lack",
                             build_on_case, &wanted);
    return true;
}

bool rlua_accumulate_arithmetic(rlua_compiler *c, rlua_opcode op, rlua_symbol a, rlua_symbol b,
                                rlua_symbol *result) {
    if (op != OP_ADD && op != OP_SUB && op != OP_MUL) {
        return false;
    }
    uint32_t fold = op == OP_ADD ? RL_FOLD_ADD : op == OP_SUB ? RL_FOLD_SUBTRACT : RL_FOLD_MULTIPLY;
    return build_on(c, a, (update){fold, b}, result) ||
           (op != OP_SUB && build_on(c, b, (update){fold, a}, result));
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
rl_ref rlua_accumulate_order(rlua_compiler *c, rlua_opcode op, rlua_symbol a, rlua_symbol b) {
    const rlua_case *left = rlua_only(c, a, RLUA_IS_CARRIED);
    const rlua_case *carried = left ? left : rlua_only(c, b, RLUA_IS_CARRIED);
    if (!carried || carried->pending || !is_current(c, carried)) {
        return RL_NONE;
    }
    uint32_t fold = left ? RL_FOLD_IF_GREATER : RL_FOLD_IF_LESS;
    fold |= op == OP_LE ? RL_FOLD_IF_EQUAL : 0;
    rlua_number x = operand_of(c, left ? b : a);
    rl_ref beats = rl_add_node(c->dag, (rl_node){
                                           .op = RL_OP_BEATS,
                                           .in = {x.real, x.integer, x.whole, rlua_path(c)},
                                           .detail = rl_fold_detail((uint32_t)carried->index, fold),
                                       });
    rlua_accumulator *accumulator = &c->accumulators[carried->index];
    accumulator->race = (rlua_turn){RL_FOLD_REPLACE, rl_and(c->dag, rlua_path(c), beats), x};
    accumulator->race_count++;
    return beats;
}

static void add_turn(rlua_compiler *c, int cell, uint32_t fold, rlua_number operand) {
    rlua_accumulator *accumulator = &c->accumulators[cell];
    *RL_ADD(c->scratch, accumulator->turns, accumulator->turn_count) =
        (rlua_turn){fold, rlua_path(c), operand};
    c->work++;
}

static void add_pending(rlua_compiler *c, int cell, const rlua_pending *last) {
    int count = 0;
    for (const rlua_pending *step = last; step; step = step->earlier) {
        add_turn(c, cell, 0, step->operand);
        count++;
    }
    rlua_accumulator *accumulator = &c->accumulators[cell];
    for (int i = 1; i <= count; i++, last = last->earlier) {
        accumulator->turns[accumulator->turn_count - i] =
            (rlua_turn){last->fold, rlua_path(c), last->operand};
    }
}

static void store_case(rlua_compiler *c, int cell, const rlua_case *value, const char *reason) {
    if (value->kind == RLUA_IS_NUMBER) {
        add_turn(c, cell, RL_FOLD_REPLACE, operand_of(c, rlua_numeric(c, value->number)));
    } else if (value->kind == RLUA_IS_BOOLEAN) {
        add_turn(c, cell, RL_FOLD_BOOLEAN, (rlua_number){.whole = value->node});
    } else if (value->kind != RLUA_IS_CARRIED) {
        rlua_exit(c, reason);
    } else if (value->index == cell && is_current(c, value)) {
        add_pending(c, cell, value->pending);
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
    rlua_kernel *kernel = c->bench.kernel;
    value = rlua_refine(c, value);
    if (input < 0 || !can_accumulate(c, input, value)) {
        rlua_exit(c, reason);
        return;
    }
    int cell = cell_of(c, input);
    if (cell < 0 && kernel->cell_count < RLUA_MAX_CELLS) {
        c->accumulators[kernel->cell_count++].input = input;
        c->pass->again = true;
    } else if (cell < 0 || c->accumulators[cell].demoted) {
        rlua_exit(c,
                  rlua_format(c, "%s, and uses it as more than a sum, minimum or maximum", reason));
    } else {
        rl_ref path = rlua_path(c);
        for (int i = 0; i < value.count; i++) {
            if (rlua_follow(c, rl_and(c->dag, path, value.cases[i].when))) {
                store_case(c, cell, &value.cases[i], reason);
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
static bool leads_to_inputs(const rlua_kernel *kernel, int cell) {
    for (int i = 0; i < kernel->input_count; i++) {
        if (kernel->inputs[kernel->inputs[i].parent].cell == cell + 1) {
            return true;
        }
    }
    return false;
}

static void name_cells(rlua_compiler *c) {
    rlua_kernel *kernel = c->bench.kernel;
    kernel->cells = RL_TAKE(c->lasting, int, kernel->cell_count);
    for (int cell = 0; cell < kernel->cell_count; cell++) {
        kernel->cells[cell] = c->accumulators[cell].demoted ? -1 : c->accumulators[cell].input;
    }
    for (int i = 0; i < kernel->input_count; i++) {
        int cell = cell_of(c, i);
        kernel->inputs[i].cell = cell >= 0 && !c->accumulators[cell].demoted ? cell + 1 : 0;
    }
}

/* An accumulator changes subtype freely, and one that is never read may hold anything. */
static void loosen_inputs(rlua_compiler *c) {
    rlua_kernel *kernel = c->bench.kernel;
    for (int i = 0; i < kernel->input_count; i++) {
        rlua_input *input = &kernel->inputs[i];
        if (input->cell && c->accumulators[input->cell - 1].read) {
            input->forms = RLUA_NUMBER_FORMS;
        } else if (input->cell) {
            input->forms = input->origin == RLUA_FROM_FIELD ? ~(1U << RLUA_FORM_NIL) : ~0U;
        }
    }
}

void rlua_finish_accumulators(rlua_compiler *c) {
    int count = c->bench.kernel->cell_count;
    name_cells(c);
    bool distinct = rlua_cells_hold(&c->bench);
    for (int cell = 0; cell < count; cell++) {
        const rlua_accumulator *accumulator = &c->accumulators[cell];
        if (!accumulator->demoted &&
            (!distinct || !fits_pattern(accumulator) || leads_to_inputs(c->bench.kernel, cell))) {
            rlua_demote(c, cell);
        }
        for (int i = 0; i < accumulator->turn_count; i++) {
            const rlua_turn *turn = &accumulator->turns[i];
            rlua_number x = turn->operand;
            rl_add_node(c->dag, (rl_node){.op = RL_OP_FOLD,
                                          .in = {x.real, x.integer, x.whole, turn->mask},
                                          .detail = rl_fold_detail((uint32_t)cell, turn->fold)});
        }
    }
    if (!c->pass->again) {
        loosen_inputs(c);
    }
}
