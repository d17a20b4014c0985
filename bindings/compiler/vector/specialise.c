/* Runs a function's bytecode on symbolic values.
 *
 * A branch splits the current path in two, each with the mask of its rows. Paths wait at their next
 * instruction and the earliest goes first, so they meet and merge wherever the branches rejoin.
 * Loops are unrolled and calls inlined. Whatever is not understood makes its path exit. */
#include "bindings/compiler/vector/compiler.h"

#include <string.h>

enum {
    MAX_DEPTH = 12,       /* Of inlined calls. */
    MAX_TURNS = 1024,     /* Of a loop with uniform bounds. */
    MAX_WORK = 60000,     /* Instructions followed. */
    MAX_NODES = 30000,    /* After which no more are. */
    SPARE_REGISTERS = 12, /* For lists of values that run past a function's own. */
};

/* Paths. */

static void wait_at(rlua_activation *f, int pc, rlua_path_state arriving) {
    rlua_compiler *c = f->c;
    if (arriving.mask == RL_NEVER) {
        return;
    }
    rlua_path_state *waiting = &f->stops[pc].waiting;
    f->earliest = pc < f->earliest ? pc : f->earliest;
    if (!waiting->mask) {
        *waiting = arriving;
        return;
    }
    rl_node_id before = rlua_path(c);
    waiting->mask = rl_or(c->dag, waiting->mask, arriving.mask);
    rlua_follow(c, waiting->mask);
    for (int r = 0; r < f->function.code->register_count; r++) {
        rlua_symbol *kept = &waiting->registers[r];
        /* A register that one path never set is not in use. */
        bool used = kept->count && arriving.registers[r].count;
        *kept =
            used ? rlua_merge(c, arriving.mask, arriving.registers[r], *kept) : (rlua_symbol){0};
    }
    rlua_follow(c, before);
}

static void go_to(rlua_activation *f, int pc) {
    f->now.mask = rlua_path(f->c);
    wait_at(f, pc, f->now);
    rlua_follow(f->c, RL_NEVER);
}

/* Sends the rows that fail `condition` to `otherwise`, and stays with the rest. */
static void require(rlua_activation *f, rl_node_id condition, int otherwise) {
    rlua_compiler *c = f->c;
    if (f->while_turns > 1 && rl_node_of(c->dag, condition)->uniform) {
        condition = rl_assume(c->dag, condition).i ? RL_ALWAYS : RL_NEVER;
    }
    rlua_path_state leaving = f->now;
    leaving.mask = rl_and_not(c->dag, rlua_path(c), condition);
    if (leaving.mask != RL_NEVER) {
        int count = f->function.code->register_count + SPARE_REGISTERS;
        leaving.registers = rlua_list_of(c, leaving.registers, count).values;
        c->work += count / 16;
        wait_at(f, otherwise, leaving);
    }
    rlua_enter(c, condition);
}

/* A test is followed by the jump that it takes when its outcome is `k`. */
static void test(rlua_activation *f, rlua_instruction in, rl_node_id outcome) {
    require(f, in.k ? outcome : rl_not(f->c->dag, outcome), f->pc + 2);
}

static void loop_back(rlua_activation *f, int target, bool depends_on_row) {
    if (depends_on_row && ++f->stops[f->pc].iterations >= f->c->ctx.kernel->unroll_limit) {
        rlua_exit_overrun(f->c);
    }
    for (int pc = target; pc < f->pc; pc++) {
        f->stops[pc].iterations = 0;
    }
    f->c->work += (f->pc - target) / 16;
    go_to(f, target);
}

static void jump(rlua_activation *f, int target) {
    if (target > f->pc) {
        go_to(f, target);
        return;
    }
    rlua_stop *here = &f->stops[f->pc];
    bool thinned = here->last_mask != rlua_path(f->c);
    here->last_mask = rlua_path(f->c);
    f->while_turns++;
    loop_back(f, target, thinned);
}

/* Operands. */

static rlua_symbol stored(const rlua_activation *f, rlua_instruction in) {
    return in.k ? rlua_constant_at(f, in.c) : rlua_register(f, in.c);
}

/* `count` is one more than the number of values, or 0 for all up to the top. */
static rlua_list gather(const rlua_activation *f, int first, int count) {
    rlua_list list =
        rlua_list_of(f->c, f->now.registers + first, count ? count - 1 : f->now.top - first);
    for (int i = 0; i < list.count; i++) {
        list.values[i] = rlua_register(f, first + i);
    }
    return list;
}

static void scatter(rlua_activation *f, int first, int count, rlua_list list) {
    if (count == 0) {
        if (list.ragged ||
            first + list.count > f->function.code->register_count + SPARE_REGISTERS) {
            rlua_exit(f->c, "passes on a varying or very long list of values");
            return;
        }
        count = list.count + 1;
        f->now.top = first + list.count;
    }
    for (int i = 0; i < count - 1; i++) {
        f->now.registers[first + i] = rlua_item(list, i);
    }
}

/* Numeric for loops. The three hidden registers hold the counter, the limit and the step. */

static double sample_of(rlua_compiler *c, rlua_number constant) {
    return rl_node_of(c->dag, rlua_real(c, constant))->sample.f;
}

/* Stays with the rows that go round with this counter. Returns whether that is for them to say. */
static bool take_turn(rlua_activation *f, int base, rlua_number counter, int after) {
    rlua_compiler *c = f->c;
    rlua_number limit = rlua_need_number(c, rlua_register(f, base + 1));
    bool rising = sample_of(c, rlua_need_number(c, rlua_register(f, base + 2))) > 0;
    rl_node_id inside = rlua_compare(c, OP_LE, rising ? counter : limit, rising ? limit : counter);
    require(f, inside, after);
    f->now.registers[base] = f->now.registers[base + 3] = rlua_numeric(c, counter);
    return !rl_is_constant(c->dag, inside);
}

static void begin_for(rlua_activation *f, rlua_instruction in) {
    rlua_compiler *c = f->c;
    rl_dag *dag = c->dag;
    rlua_number start = rlua_need_number(c, rlua_register(f, in.a));
    rlua_number limit = rlua_need_number(c, rlua_register(f, in.a + 1));
    rlua_number step = rlua_need_number(c, rlua_register(f, in.a + 2));
    if (!rlua_is_uniform(c, step)) {
        rlua_exit(c, "has a loop whose step depends on the row");
        return;
    }
    step = rlua_assume_number(c, step);
    if (rlua_is_uniform(c, start)) {
        start = rlua_assume_number(c, start);
        limit = rlua_is_uniform(c, limit) ? rlua_assume_number(c, limit) : limit;
    }
    if (step.whole == RL_ALWAYS && start.integer) {
        rlua_exit_if(c, rl_not(dag, start.whole), "starts a loop at a float in some rows only");
        start = rlua_from_integer(start.integer);
    } else {
        start = rlua_from_float(rlua_real(c, start));
        limit = rlua_from_float(rlua_real(c, limit));
    }

    /* Lua treats a NaN differently on entering a loop than on repeating it. */
    rl_node_id sound =
        rl_and(dag, rlua_compare(c, OP_EQ, start, start), rlua_compare(c, OP_EQ, limit, limit));
    double stride = sample_of(c, step);
    rlua_exit_if(c, stride > 0 || stride < 0 ? rl_not(dag, sound) : RL_ALWAYS,
                 "has a loop with a step of zero or a NaN among its bounds");
    if (rlua_is_constant(c, start) && rlua_is_constant(c, limit) &&
        (sample_of(c, limit) - sample_of(c, start)) / stride >= MAX_TURNS) {
        rlua_exit(c, rlua_format(c, "has a loop of more than %d turns", MAX_TURNS));
    }
    f->now.registers[in.a + 1] = rlua_numeric(c, limit);
    f->now.registers[in.a + 2] = rlua_numeric(c, step);
    take_turn(f, in.a, start, f->pc + in.bx + 2);
}

static void repeat_for(rlua_activation *f, rlua_instruction in) {
    rlua_compiler *c = f->c;
    rlua_number counter = rlua_need_number(c, rlua_register(f, in.a));
    rlua_number step = rlua_need_number(c, rlua_register(f, in.a + 2));
    if (!rlua_is_constant(c, step)) {
        rlua_exit(c, "has a loop whose step depends on the row");
        return;
    }
    rlua_number next = rlua_arithmetic(c, OP_ADD, counter, step);
    if (next.whole == RL_ALWAYS) {
        rl_node_id fell = rlua_compare(c, OP_LT, next, counter);
        require(f, sample_of(c, step) > 0 ? rl_not(c->dag, fell) : fell, f->pc + 1);
    }
    loop_back(f, f->pc + 1 - in.bx, take_turn(f, in.a, next, f->pc + 1));
}

static void repeat_generic_for(rlua_activation *f, rlua_instruction in) {
    rlua_compiler *c = f->c;
    rl_node_id more = rl_not(c->dag, rlua_equal(c, rlua_register(f, in.a + 4), rlua_nil()));
    require(f, more, f->pc + 1);
    f->now.registers[in.a + 2] = rlua_register(f, in.a + 4);
    loop_back(f, f->pc + 1 - in.bx, more != RL_ALWAYS);
}

/* Calls. */

static void leave(rlua_activation *f, rlua_list results) {
    rlua_compiler *c = f->c;
    rl_node_id mask = rlua_path(c);
    if (mask == RL_NEVER) {
        return;
    }
    if (f->returned != RL_NEVER) {
        rlua_follow(c, rl_or(c->dag, f->returned, mask));
        results = rlua_merge_lists(c, mask, results, f->results);
    }
    f->results = results;
    f->returned = rlua_path(c);
    rlua_follow(c, RL_NEVER);
}

static void call(rlua_activation *f, rlua_instruction in) {
    rlua_list results = rlua_call(f->c, rlua_register(f, in.a), gather(f, in.a + 1, in.b));
    if (in.op == OP_TAILCALL) {
        leave(f, results);
    } else {
        scatter(f, in.a, in.c, results);
    }
}

/* Instructions. */

/* Those that only set register A. Returns no cases for any other. */
static rlua_symbol load(const rlua_activation *f, rlua_instruction in) {
    rlua_compiler *c = f->c;
    switch (in.op) {
    case OP_MOVE:
        return rlua_register(f, in.b);
    case OP_LOADI:
        return rlua_whole(f->c, in.signed_bx);
    case OP_LOADF:
        return rlua_numeric(c, rlua_from_float(rl_float(c->dag, in.signed_bx)));
    case OP_LOADK:
        return rlua_constant_at(f, in.bx);
    case OP_LOADKX:
        return rlua_constant_at(f, rlua_next_instruction(f).ax);
    case OP_LOADFALSE:
    case OP_LOADTRUE:
        return rlua_boolean(c, in.op == OP_LOADTRUE ? RL_ALWAYS : RL_NEVER);
    case OP_GETUPVAL:
        return rlua_get_upvalue(f, in.b);
    case OP_GETTABUP:
        return rlua_get_index(c, rlua_get_upvalue(f, in.b), rlua_constant_at(f, in.c));
    case OP_GETTABLE:
        return rlua_get_index(c, rlua_register(f, in.b), rlua_register(f, in.c));
    case OP_GETI:
        return rlua_get_index(c, rlua_register(f, in.b), rlua_whole(f->c, in.c));
    case OP_GETFIELD:
        return rlua_get_index(c, rlua_register(f, in.b), rlua_constant_at(f, in.c));
    case OP_NEWTABLE:
        return rlua_new_temporary(c);
    case OP_NOT:
        return rlua_boolean(c, rl_not(c->dag, rlua_truth(c, rlua_register(f, in.b))));
    case OP_LEN:
        return rlua_length(c, rlua_register(f, in.b));
    default:
        if ((in.op >= OP_ADDI && in.op <= OP_SHR) || in.op == OP_UNM || in.op == OP_BNOT) {
            return rlua_compute(f, in);
        }
        return (rlua_symbol){0};
    }
}

static void set_list(const rlua_activation *f, rlua_instruction in) {
    int before = in.c + (in.k ? rlua_next_instruction(f).ax * 256 : 0);
    rlua_list items = gather(f, in.a + 1, in.b ? in.b + 1 : 0);
    for (int i = 0; i < items.count; i++) {
        rlua_assign(f->c, rlua_register(f, in.a), rlua_whole(f->c, before + i + 1),
                    items.values[i]);
    }
}

static bool store(const rlua_activation *f, rlua_instruction in) {
    rlua_compiler *c = f->c;
    switch (in.op) {
    case OP_SETUPVAL:
        rlua_set_upvalue(f, in.b, rlua_register(f, in.a));
        return true;
    case OP_SETTABUP:
        rlua_assign(c, rlua_get_upvalue(f, in.a), rlua_constant_at(f, in.b), stored(f, in));
        return true;
    case OP_SETTABLE:
        rlua_assign(c, rlua_register(f, in.a), rlua_register(f, in.b), stored(f, in));
        return true;
    case OP_SETI:
        rlua_assign(c, rlua_register(f, in.a), rlua_whole(f->c, in.b), stored(f, in));
        return true;
    case OP_SETLIST:
        set_list(f, in);
        return true;
    case OP_SETFIELD:
        rlua_assign(c, rlua_register(f, in.a), rlua_constant_at(f, in.b), stored(f, in));
        return true;
    default:
        return false;
    }
}

static bool steer(rlua_activation *f, rlua_instruction in) {
    rlua_compiler *c = f->c;
    switch (in.op) {
    case OP_JMP:
        jump(f, f->pc + 1 + in.jump);
        return true;
    case OP_LFALSESKIP:
        f->now.registers[in.a] = rlua_boolean(c, RL_NEVER);
        go_to(f, f->pc + 2);
        return true;
    case OP_TESTSET:
        test(f, in, rlua_truth(c, rlua_register(f, in.b)));
        f->now.registers[in.a] = rlua_register(f, in.b);
        return true;
    case OP_CALL:
    case OP_TAILCALL:
        call(f, in);
        return true;
    case OP_RETURN:
    case OP_RETURN0:
    case OP_RETURN1:
        leave(f, gather(f, in.a, in.op == OP_RETURN ? in.b : in.op == OP_RETURN0 ? 1 : 2));
        return true;
    case OP_FORPREP:
        begin_for(f, in);
        return true;
    case OP_FORLOOP:
        repeat_for(f, in);
        return true;
    case OP_TFORPREP:
        rlua_exit_if(c, rlua_truth(c, rlua_register(f, in.a + 3)),
                     "has a loop with a value to be closed");
        go_to(f, f->pc + 1 + in.bx);
        return true;
    case OP_TFORCALL:
        scatter(f, in.a + 4, in.c + 1,
                rlua_call(c, rlua_register(f, in.a), gather(f, in.a + 1, 3)));
        return true;
    case OP_TFORLOOP:
        repeat_generic_for(f, in);
        return true;
    default:
        if (in.op < OP_EQ || in.op > OP_TEST) {
            return false;
        }
        test(f, in, rlua_condition(f, in));
        return true;
    }
}

static void execute(rlua_activation *f, rlua_instruction in) {
    rlua_symbol *registers = f->now.registers;
    rlua_symbol loaded = load(f, in);
    if (loaded.count) {
        registers[in.a] = loaded;
        return;
    }
    if (store(f, in) || steer(f, in)) {
        return;
    }
    switch (in.op) {
    case OP_LOADNIL:
        scatter(f, in.a, in.b + 2, (rlua_list){0});
        break;
    case OP_SELF:
        loaded = rlua_register(f, in.b);
        registers[in.a] = rlua_get_index(f->c, loaded, stored(f, in));
        registers[in.a + 1] = loaded;
        break;
    case OP_VARARG:
        scatter(f, in.a, in.c, f->extras);
        break;
    case OP_MMBIN:
    case OP_MMBINI:
    case OP_MMBINK:
    case OP_EXTRAARG:
    case OP_VARARGPREP:
        break;
    case OP_CLOSE:
        rlua_close_registers(f, in.a);
        break;
    case OP_CONCAT:
        rlua_exit(f->c, "joins strings");
        break;
    case OP_CLOSURE:
        registers[in.a] = rlua_make_closure(f, in.bx);
        break;
    case OP_TBC:
        rlua_exit(f->c, "has a variable to be closed");
        break;
    default:
        rlua_exit(f->c, "uses an instruction that kernels lack");
    }
}

static void run_paths(rlua_activation *f, rlua_caller *place) {
    rlua_compiler *c = f->c;
    while (f->earliest < f->function.code->code_count) {
        f->pc = f->earliest++;
        f->now = f->stops[f->pc].waiting;
        if (!f->now.mask) {
            continue;
        }
        f->stops[f->pc].waiting.mask = RL_NONE;
        rlua_follow(c, f->now.mask);
        c->pass->instructions += f->now.mask == c->pass->common;
        place->line = f->function.code->lines[f->pc];
        if (++c->work > MAX_WORK || c->dag->count > MAX_NODES) {
            rlua_exit(c, RLUA_TOO_LONG);
            continue;
        }
        execute(f, rlua_decode(f->function.code->code[f->pc]));
        go_to(f, f->pc + 1);
    }
}

rlua_list rlua_inline(rlua_compiler *c, rlua_closure function, const char *name,
                      rlua_list arguments) {
    const rlua_code *code = function.code;
    int depth = c->caller ? c->caller->depth + 1 : 0;
    if (!code || depth > MAX_DEPTH) {
        rlua_exit(c, code ? "nests its calls too deeply" : "has bytecode of an unknown format");
        return (rlua_list){0};
    }
    rlua_activation *f = RL_TAKE(c->scratch, rlua_activation, 1); /* Closures may outlive it. */
    *f = (rlua_activation){.c = c, .function = function, .returned = RL_NEVER};
    f->stops = RL_TAKE(c->scratch, rlua_stop, code->code_count + 1);
    c->work += (code->code_count + code->register_count) / 16;
    rlua_path_state entry = {.mask = rlua_path(c)};
    entry.registers = RL_TAKE(c->scratch, rlua_symbol, code->register_count + SPARE_REGISTERS);
    for (int i = 0; i < code->parameter_count; i++) {
        entry.registers[i] = rlua_item(arguments, i);
    }
    if (arguments.count > code->parameter_count) {
        f->extras.values = arguments.values + code->parameter_count;
        f->extras.count = arguments.count - code->parameter_count;
    }

    rlua_caller place = {
        .caller = c->caller, .function = function.input, .name = name, .depth = depth};
    c->caller = &place;
    wait_at(f, 0, entry);
    run_paths(f, &place);
    rlua_close_registers(f, 0);
    c->caller = place.caller;
    rlua_follow(c, f->returned);
    return f->results;
}
