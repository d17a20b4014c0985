/* Symbolic execution of a decoded function, with if-conversion: branches become masks.
 *
 * A branch splits the current path in two, each with the mask of its rows. Paths wait at their next
 * instruction and the earliest runs first, so they meet and merge wherever the branches rejoin. No
 * row is ever on two paths. Loops are unrolled and calls are inlined, so the result has no control
 * flow. Whatever is not understood makes its path exit. */
#include "bindings/compiler/vector/compiler.h"

#include <string.h>

enum {
    RECURSION_SHARE = 5,   /* One recursion may take the limit on work divided by this. */
    MAX_ITERATIONS = 1024, /* Iterations of a `for` with uniform bounds. */
    SPARE_REGISTERS = 12,  /* For open lists that run past a function's own registers. */
};

/* Paths. */

/* Queues a path at an instruction, merging it with any path that already waits there. */
static void wait_at(rlua_activation *f, int pc, rlua_path_state arriving) {
    rlua_compiler *c = f->c;
    if (arriving.mask == RL_NEVER) {
        return;
    }
    rlua_path_state *waiting = &f->points[pc].waiting;
    f->earliest = pc < f->earliest ? pc : f->earliest;
    if (!waiting->mask) {
        *waiting = arriving;
        return;
    }
    rl_node_id before = rlua_path(c);
    waiting->mask = rl_or(c->dag, waiting->mask, arriving.mask);
    rlua_set_path(c, waiting->mask);
    c->work += 3 * (int64_t)f->function.code->register_count;
    for (int r = 0; r < f->function.code->register_count; r++) {
        rlua_symbol *kept = &waiting->registers[r];
        /* A register that one path never set is not in use. */
        bool used = kept->count && arriving.registers[r].count;
        *kept =
            used ? rlua_merge(c, arriving.mask, arriving.registers[r], *kept) : (rlua_symbol){0};
    }
    rlua_set_path(c, before);
}

/* Sends the rows that fail `condition` to the instruction `otherwise`, and keeps the others. */
static void split_path(rlua_activation *f, rl_node_id condition, int otherwise) {
    rlua_compiler *c = f->c;
    /* Once a `while`, `repeat` or `goto` has looped twice, uniform conditions are assumed to keep
     * their values, so that a loop with a uniform bound is unrolled exactly. */
    if (f->backward_jumps > 1 && rl_node_of(c->dag, condition)->uniform) {
        condition = rl_assume(c->dag, condition).i ? RL_ALWAYS : RL_NEVER;
    }
    rlua_path_state leaving = f->current;
    leaving.mask = rl_and_not(c->dag, rlua_path(c), condition);
    if (leaving.mask != RL_NEVER) {
        int count = f->function.code->register_count + SPARE_REGISTERS;
        leaving.registers = rlua_list_of(c, leaving.registers, count).values;
        wait_at(f, otherwise, leaving);
    }
    rlua_narrow_path(c, condition);
}

/* Keeps the rows that take a branch on the path, and sends the others to the next instruction. */
static void take_branch(rlua_activation *f, const rlua_instruction *in, rl_node_id outcome) {
    split_path(f, in->jump_if ? outcome : rl_not(f->c->dag, outcome), f->pc + 1);
}

/* Queues the current path at an instruction, which leaves no path current. */
static void go_to(rlua_activation *f, int pc) {
    f->current.mask = rlua_path(f->c);
    wait_at(f, pc, f->current);
    rlua_set_path(f->c, RL_NEVER);
}

/* Unrolls one more iteration of the loop that `in` ends. It counts towards the unroll limit only
 * if some rows may have left the loop. The counts of inner loops start again. */
static void loop_back(rlua_activation *f, const rlua_instruction *in, bool depends_on_row) {
    if (depends_on_row && ++f->points[f->pc].iterations >= f->c->ctx.kernel->unroll_limit) {
        rlua_exit_at_unroll_limit(f->c);
    }
    for (int pc = in->target; pc < f->pc; pc++) {
        f->points[pc].iterations = 0;
    }
    f->c->work += 2 * (int64_t)(f->pc - in->target);
    go_to(f, in->target);
}

static void jump(rlua_activation *f, const rlua_instruction *in) {
    if (in->target > f->pc) {
        go_to(f, in->target);
        return;
    }
    rlua_program_point *here = &f->points[f->pc];
    bool mask_changed = here->last_mask != rlua_path(f->c);
    here->last_mask = rlua_path(f->c);
    f->backward_jumps++;
    loop_back(f, in, mask_changed);
}

/* Lists of values. */

static rlua_list read_list(const rlua_activation *f, rlua_registers from) {
    int count = from.count == RLUA_OPEN ? f->current.top - from.first : from.count;
    rlua_list list = rlua_list_of(f->c, f->current.registers + from.first, count);
    for (int i = 0; i < list.count; i++) {
        list.values[i] = rlua_register(f, from.first + i);
    }
    return list;
}

static void write_list(rlua_activation *f, rlua_registers to, rlua_list list) {
    if (to.count == RLUA_OPEN) {
        if (list.variable_length ||
            to.first + list.count > f->function.code->register_count + SPARE_REGISTERS) {
            rlua_exit(f->c, "passes on a varying or very long list of values");
            return;
        }
        to.count = list.count;
        f->current.top = to.first + list.count;
    }
    for (int i = 0; i < to.count; i++) {
        f->current.registers[to.first + i] = rlua_item(list, i);
    }
}

/* Ends the current path, and merges its results with those of the paths that returned before. */
static void return_values(rlua_activation *f, rlua_list results) {
    rlua_compiler *c = f->c;
    rl_node_id mask = rlua_path(c);
    if (mask == RL_NEVER) {
        return;
    }
    if (f->returned != RL_NEVER) {
        rlua_set_path(c, rl_or(c->dag, f->returned, mask));
        results = rlua_merge_lists(c, mask, results, f->results);
    }
    f->results = results;
    f->returned = rlua_path(c);
    if (c->caller->depth == 0 && f->function.input == 0) {
        c->pass->returned = f->returned;
    }
    rlua_set_path(c, RL_NEVER);
}

/* Numeric `for` loops. */

static double constant_value(rlua_compiler *c, rlua_number constant) {
    return rl_node_of(c->dag, rlua_as_float(c, constant))->known_value.f;
}

/* Keeps the rows whose `counter` is within the limit on the path, and sends the others to `after`.
 * Returns whether that is only decided when the kernel runs. */
static bool begin_iteration(rlua_activation *f, const rlua_numeric_for *loop, rlua_number counter,
                            int after) {
    rlua_compiler *c = f->c;
    rlua_number limit = rlua_need_number(c, rlua_register(f, loop->limit));
    bool rising = constant_value(c, rlua_need_number(c, rlua_register(f, loop->step))) > 0;
    rl_node_id inside =
        rlua_compare(c, RLUA_LESS_EQUAL, rising ? counter : limit, rising ? limit : counter);
    split_path(f, inside, after);
    f->current.registers[loop->counter] = f->current.registers[loop->variable] =
        rlua_numeric(c, counter);
    return !rl_is_constant(c->dag, inside);
}

static void enter_for(rlua_activation *f, const rlua_instruction *in) {
    rlua_compiler *c = f->c;
    rl_dag *dag = c->dag;
    const rlua_numeric_for *loop = &in->numeric_for;
    rlua_number start = rlua_need_number(c, rlua_register(f, loop->counter));
    rlua_number limit = rlua_need_number(c, rlua_register(f, loop->limit));
    rlua_number step = rlua_need_number(c, rlua_register(f, loop->step));
    if (!rlua_is_uniform(c, step)) {
        rlua_exit(c, "has a loop whose step depends on the row");
        return;
    }
    step = rlua_assume_number(c, step);
    if (rlua_is_uniform(c, start)) {
        start = rlua_assume_number(c, start);
        limit = rlua_is_uniform(c, limit) ? rlua_assume_number(c, limit) : limit;
    }
    if (step.is_integer == RL_ALWAYS && start.integer) {
        rlua_exit_if(c, rl_not(dag, start.is_integer),
                     "starts a loop at a float in some rows only");
        start = rlua_from_integer(start.integer);
    } else {
        start = rlua_from_float(rlua_as_float(c, start));
        limit = rlua_from_float(rlua_as_float(c, limit));
    }

    /* Lua treats a NaN differently on entering a loop than on repeating it. */
    rl_node_id no_nan = rl_and(dag, rlua_compare(c, RLUA_EQUAL, start, start),
                               rlua_compare(c, RLUA_EQUAL, limit, limit));
    double stride = constant_value(c, step);
    rlua_exit_if(c, stride > 0 || stride < 0 ? rl_not(dag, no_nan) : RL_ALWAYS,
                 "has a loop with a step of zero or a NaN among its bounds");
    if (rlua_is_constant(c, start) && rlua_is_constant(c, limit) &&
        (constant_value(c, limit) - constant_value(c, start)) / stride >= MAX_ITERATIONS) {
        rlua_exit(c, rlua_format(c, "has a loop of more than %d turns", MAX_ITERATIONS));
    }
    f->current.registers[loop->limit] = rlua_numeric(c, limit);
    f->current.registers[loop->step] = rlua_numeric(c, step);
    begin_iteration(f, loop, start, in->target);
}

static void repeat_for(rlua_activation *f, const rlua_instruction *in) {
    rlua_compiler *c = f->c;
    const rlua_numeric_for *loop = &in->numeric_for;
    rlua_number counter = rlua_need_number(c, rlua_register(f, loop->counter));
    rlua_number step = rlua_need_number(c, rlua_register(f, loop->step));
    if (!rlua_is_constant(c, step)) {
        rlua_exit(c, "has a loop whose step depends on the row");
        return;
    }
    rlua_number next = rlua_arithmetic(c, RLUA_ADD, counter, step);
    if (next.is_integer == RL_ALWAYS) { /* An integer loop ends rather than wrap around. */
        rl_node_id fell = rlua_compare(c, RLUA_LESS, next, counter);
        split_path(f, constant_value(c, step) > 0 ? rl_not(c->dag, fell) : fell, f->pc + 1);
    }
    loop_back(f, in, begin_iteration(f, loop, next, f->pc + 1));
}

/* Instructions. */

/* Executes one instruction for the rows of the current path. Returns whether the rows that are
 * still on the path jump to its target; otherwise they go on to the next instruction. */
static bool execute(rlua_activation *f, const rlua_instruction *in) {
    rlua_compiler *c = f->c;
    rlua_symbol *registers = f->current.registers;
    switch (in->action) {
    case RLUA_DO_NOTHING:
        break;
    case RLUA_DO_UNKNOWN:
        rlua_exit(c, "uses an instruction that kernels lack");
        break;
    case RLUA_DO_EXIT:
        rlua_exit(c, f->function.code->exit_reasons[in->index]);
        break;

    case RLUA_DO_MOVE:
        registers[in->result] = rlua_read_operand(f, in->value);
        break;
    case RLUA_DO_NIL:
        write_list(f, in->list, (rlua_list){0});
        break;
    case RLUA_DO_SET_UPVALUE:
        rlua_set_upvalue(f, in->index, rlua_read_operand(f, in->value));
        break;
    case RLUA_DO_CLOSURE:
        registers[in->result] = rlua_make_closure(f, in->index);
        break;
    case RLUA_DO_VARARG:
        write_list(f, in->list, f->varargs);
        break;

    case RLUA_DO_NEW_TABLE:
        registers[in->result] = rlua_new_temporary(c);
        break;
    case RLUA_DO_GET:
    case RLUA_DO_METHOD: {
        rlua_symbol object = rlua_read_operand(f, in->access.object);
        registers[in->result] = rlua_get_index(c, object, rlua_read_operand(f, in->access.key));
        if (in->action == RLUA_DO_METHOD) {
            registers[in->access.self] = object;
        }
        break;
    }
    case RLUA_DO_SET: {
        rlua_symbol value = rlua_read_operand(f, in->value);
        rlua_symbol key = rlua_read_operand(f, in->access.key);
        rlua_assign(c, rlua_read_operand(f, in->access.object), key, value);
        break;
    }
    case RLUA_DO_SET_LIST: {
        rlua_symbol table = rlua_read_operand(f, in->value);
        rlua_list items = read_list(f, in->list);
        for (int i = 0; i < items.count; i++) {
            rlua_assign(c, table, rlua_integer_symbol(c, in->index + i), items.values[i]);
        }
        break;
    }

    case RLUA_DO_ARITHMETIC:
        registers[in->result] = rlua_compute(f, &in->operation);
        break;
    case RLUA_DO_NOT:
        registers[in->result] =
            rlua_boolean(c, rl_not(c->dag, rlua_truth(c, rlua_read_operand(f, in->value))));
        break;
    case RLUA_DO_LENGTH:
        registers[in->result] = rlua_length(c, rlua_read_operand(f, in->value));
        break;
    case RLUA_DO_CONCAT:
        rlua_exit(c, "joins strings");
        break;

    case RLUA_DO_JUMP:
        return true;
    case RLUA_DO_COMPARE:
        take_branch(f, in, rlua_condition(f, &in->operation));
        return true;
    case RLUA_DO_TEST:
    case RLUA_DO_TEST_MOVE: {
        rlua_symbol value = rlua_read_operand(f, in->value);
        take_branch(f, in, rlua_truth(c, value));
        if (in->action == RLUA_DO_TEST_MOVE) {
            registers[in->result] = value;
        }
        return true;
    }

    case RLUA_DO_CALL:
    case RLUA_DO_TAIL_CALL: {
        rlua_list results =
            rlua_call(c, rlua_read_operand(f, in->value), read_list(f, in->call.arguments));
        if (in->action == RLUA_DO_CALL) {
            write_list(f, in->call.results, results);
        } else {
            return_values(f, results);
        }
        break;
    }
    case RLUA_DO_RETURN:
        return_values(f, read_list(f, in->list));
        break;

    case RLUA_DO_FOR_ENTER:
        enter_for(f, in);
        break;
    case RLUA_DO_FOR_REPEAT:
        repeat_for(f, in);
        break;
    case RLUA_DO_FOR_IN_ENTER:
        rlua_exit_if(c, rlua_truth(c, rlua_register(f, in->generic_for.closing)),
                     "has a loop with a value to be closed");
        registers[in->generic_for.control] = rlua_read_operand(f, in->value);
        return true;
    case RLUA_DO_FOR_IN_CALL: {
        const rlua_generic_for *loop = &in->generic_for;
        rlua_symbol arguments[] = {rlua_register(f, loop->state), rlua_register(f, loop->control)};
        write_list(f, loop->variables,
                   rlua_call(c, rlua_register(f, loop->iterator), rlua_list_of(c, arguments, 2)));
        break;
    }
    case RLUA_DO_FOR_IN_REPEAT: {
        rlua_symbol first = rlua_register(f, in->generic_for.variables.first);
        rl_node_id more = rl_not(c->dag, rlua_equal(c, first, rlua_nil()));
        split_path(f, more, f->pc + 1);
        registers[in->generic_for.control] = first;
        loop_back(f, in, more != RL_ALWAYS);
        break;
    }

    case RLUA_DO_MARK_TO_CLOSE:
        rlua_exit(c, "has a variable to be closed");
        break;
    case RLUA_DO_CLOSE:
        rlua_close_registers(f, in->index);
        break;
    }
    return false;
}

/* Counts one of Lua's instructions for the current path. At a limit the path exits, and this
 * returns false. */
static bool count_instruction(rlua_compiler *c) {
    c->pass->instructions += rlua_path(c) == c->pass->common_path;
    c->work += RLUA_INSTRUCTION_WORK;
    return rlua_check_work(c);
}

/* A worklist, ordered by instruction. It ends when every path has returned or exited. */
static void run_paths(rlua_activation *f, rlua_caller *caller) {
    rlua_compiler *c = f->c;
    while (f->earliest < f->function.code->instruction_count && !c->pass->too_long) {
        f->pc = f->earliest++;
        f->current = f->points[f->pc].waiting;
        if (!f->current.mask) {
            continue;
        }
        f->points[f->pc].waiting.mask = RL_NONE;
        rlua_set_path(c, f->current.mask);
        const rlua_instruction *in = &f->function.code->instructions[f->pc];
        caller->line = in->line;
        if (in->weight > 0 && !count_instruction(c)) {
            continue;
        }
        bool jumps = execute(f, in);
        for (int i = 1; i < in->weight && rlua_path(c) != RL_NEVER; i++) {
            count_instruction(c);
        }
        if (jumps && rlua_path(c) != RL_NEVER) {
            jump(f, in);
        } else {
            go_to(f, f->pc + 1);
        }
    }
}

/* Returns whether a call would nest too deeply. A recursion that depends on the row and branches
 * grows exponentially, so once one has taken its share of the work, the next pass inlines half as
 * many levels of it. Rows that recur only a few times then stay in the kernel. */
static bool nests_too_deeply(rlua_compiler *c, const rlua_code *code, int depth) {
    const rlua_caller *first = NULL;
    for (const rlua_caller *caller = c->caller; caller; caller = caller->caller) {
        first = caller->code == code ? caller : first;
    }
    if (!first || first->path == rlua_path(c)) {
        return depth > RLUA_MAX_DEPTH;
    }
    if (depth > RLUA_MAX_DEPTH || depth - first->depth > c->recursion_limit) {
        return true;
    }
    if (!c->pass->recursion_cut && rlua_work(c) - first->work > c->max_work / RECURSION_SHARE) {
        c->recursion_limit /= 2;
        c->pass->recursion_cut = c->pass->needs_another = true;
    }
    return c->pass->recursion_cut;
}

rlua_list rlua_inline(rlua_compiler *c, rlua_closure function, const char *name,
                      rlua_list arguments) {
    const rlua_code *code = function.code;
    int depth = c->caller ? c->caller->depth + 1 : 0;
    if (!code || nests_too_deeply(c, code, depth)) {
        rlua_exit(c, code ? "nests its calls too deeply" : "has bytecode of an unknown format");
        return (rlua_list){0};
    }
    if (!rlua_check_work(c)) {
        return (rlua_list){0};
    }
    rlua_activation *f = RL_TAKE(c->scratch, rlua_activation, 1); /* Closures may outlive it. */
    *f = (rlua_activation){.c = c, .function = function, .returned = RL_NEVER};
    f->points = RL_TAKE(c->scratch, rlua_program_point, code->instruction_count + 1);
    rlua_path_state entry = {.mask = rlua_path(c)};
    entry.registers = RL_TAKE(c->scratch, rlua_symbol, code->register_count + SPARE_REGISTERS);
    for (int i = 0; i < code->parameter_count; i++) {
        entry.registers[i] = rlua_item(arguments, i);
    }
    if (arguments.count > code->parameter_count) {
        f->varargs.values = arguments.values + code->parameter_count;
        f->varargs.count = arguments.count - code->parameter_count;
    }

    rlua_caller caller = {.caller = c->caller,
                          .function = function.input,
                          .name = name,
                          .depth = depth,
                          .code = code,
                          .path = entry.mask,
                          .work = rlua_work(c)};
    c->caller = &caller;
    wait_at(f, 0, entry);
    run_paths(f, &caller);
    rlua_close_registers(f, 0);
    c->caller = caller.caller;
    rlua_set_path(c, f->returned);
    return f->results;
}
