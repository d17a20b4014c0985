/* Runs a function's bytecode on symbolic values.
 *
 * A branch splits the current path in two, each with the mask of its rows. Paths wait at their next
 * instruction and the earliest goes first, so they meet and merge wherever the branches rejoin.
 * Loops are unrolled and calls inlined. Whatever is not understood makes its path exit. */
#include "compiler.h"

#include <string.h>

enum {
    MAX_DEPTH = 8,        /* Of inlined calls. */
    MAX_TURNS = 1024,     /* Of a loop with uniform bounds. */
    MAX_SPINS = 8,        /* Of a loop that rows leave at different times. */
    MAX_WORK = 60000,     /* Instructions followed. */
    MAX_NODES = 30000,    /* Slot numbers have 16 bits. */
    SPARE_REGISTERS = 12, /* For lists of values that run past a function's own. */
};

typedef struct path {
    rl_ref mask;
    int top; /* After a call or `...` that gives all of its values. */
    rlua_symbol *registers;
} path;

typedef struct stop {
    path waiting;
    rl_ref last_mask; /* Of a jump backwards. */
    int spins;
} stop;

typedef struct activation {
    rlua_compiler *c;
    const rlua_prototype *code;
    int function; /* The input that is its closure. */
    rlua_list extras, results;
    rl_ref returned;
    stop *stops;
    int earliest, pc;
    int while_turns;
    path now;
} activation;

/* Paths. */

static void wait_at(activation *f, int pc, path arriving) {
    rlua_compiler *c = f->c;
    if (arriving.mask == RL_NEVER) {
        return;
    }
    path *waiting = &f->stops[pc].waiting;
    f->earliest = pc < f->earliest ? pc : f->earliest;
    if (!waiting->mask) {
        *waiting = arriving;
        return;
    }
    rl_ref before = rlua_path(c);
    waiting->mask = rl_or(c->dag, waiting->mask, arriving.mask);
    rlua_follow(c, waiting->mask);
    for (int r = 0; r < f->code->register_count; r++) {
        rlua_symbol *kept = &waiting->registers[r];
        /* A register that one path never set is not in use. */
        bool used = kept->count && arriving.registers[r].count;
        *kept =
            used ? rlua_merge(c, arriving.mask, arriving.registers[r], *kept) : (rlua_symbol){0};
    }
    rlua_follow(c, before);
}

static void go_to(activation *f, int pc) {
    f->now.mask = rlua_path(f->c);
    wait_at(f, pc, f->now);
    rlua_follow(f->c, RL_NEVER);
}

/* Sends the rows that fail `condition` to `otherwise`, and stays with the rest. */
static void require(activation *f, rl_ref condition, int otherwise) {
    rlua_compiler *c = f->c;
    if (f->while_turns > 1 && rl_node_of(c->dag, condition)->uniform) {
        condition = rl_assume(c->dag, condition).i ? RL_ALWAYS : RL_NEVER;
    }
    path leaving = f->now;
    leaving.mask = rl_and_not(c->dag, rlua_path(c), condition);
    if (leaving.mask != RL_NEVER) {
        int count = f->code->register_count + SPARE_REGISTERS;
        leaving.registers = rlua_list_of(c, leaving.registers, count).values;
        c->work += count / 16;
        wait_at(f, otherwise, leaving);
    }
    rlua_enter(c, condition);
}

/* A test is followed by the jump that it takes when its outcome is `k`. */
static void test(activation *f, rlua_instruction in, rl_ref outcome) {
    require(f, in.k ? outcome : rl_not(f->c->dag, outcome), f->pc + 2);
}

static void loop_back(activation *f, int target, bool depends_on_row) {
    if (depends_on_row && ++f->stops[f->pc].spins >= MAX_SPINS) {
        rlua_exit_if(f->c, RL_ALWAYS, "repeats a loop whose length depends on the row too often");
    }
    for (int pc = target; pc < f->pc; pc++) {
        f->stops[pc].spins = 0;
    }
    f->c->work += (f->pc - target) / 16;
    go_to(f, target);
}

static void jump(activation *f, int target) {
    if (target > f->pc) {
        go_to(f, target);
        return;
    }
    stop *here = &f->stops[f->pc];
    bool thinned = here->last_mask != rlua_path(f->c);
    here->last_mask = rlua_path(f->c);
    f->while_turns++;
    loop_back(f, target, thinned);
}

/* Operands. */

static rlua_symbol get(const activation *f, int r) {
    return f->now.registers[r].count ? f->now.registers[r] : rlua_nil();
}

static rlua_symbol constant(const activation *f, int index) {
    return rlua_from_constant(f->c, &f->code->constants[index]);
}

static rlua_symbol integer(const activation *f, int64_t value) {
    return rlua_numeric(f->c, rlua_from_integer(rl_integer(f->c->dag, value)));
}

static rlua_symbol upvalue(const activation *f, int index) {
    rlua_symbol value = rlua_get_upvalue(f->c, f->function, index);
    value.name = f->code->upvalue_names[index].bytes;
    return value;
}

static rlua_symbol stored(const activation *f, rlua_instruction in) {
    return in.k ? constant(f, in.c) : get(f, in.c);
}

/* `count` is one more than the number of values, or 0 for all up to the top. */
static rlua_list gather(const activation *f, int first, int count) {
    rlua_list list =
        rlua_list_of(f->c, f->now.registers + first, count ? count - 1 : f->now.top - first);
    for (int i = 0; i < list.count; i++) {
        list.values[i] = get(f, first + i);
    }
    return list;
}

static void scatter(activation *f, int first, int count, rlua_list list) {
    if (count == 0) {
        if (list.ragged || first + list.count > f->code->register_count + SPARE_REGISTERS) {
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

/* Operators. */

static rlua_symbol arithmetic(rlua_compiler *c, rlua_opcode op, rlua_symbol a, rlua_symbol b) {
    rlua_symbol result;
    if (rlua_accumulate_arithmetic(c, op, a, b, &result)) {
        return result;
    }
    rlua_number left = rlua_need_number(c, a);
    return rlua_numeric(c, rlua_arithmetic(c, op, left, rlua_need_number(c, b)));
}

static rl_ref order(rlua_compiler *c, rlua_opcode op, rlua_symbol a, rlua_symbol b) {
    rl_ref result = rlua_accumulate_order(c, op, a, b);
    if (result) {
        return result;
    }
    if (rlua_only(c, a, RLUA_IS_STRING) && rlua_only(c, b, RLUA_IS_STRING)) {
        rlua_exit(c, "compares strings by their order");
    }
    rlua_number left = rlua_need_number(c, a);
    return rlua_compare(c, op, left, rlua_need_number(c, b));
}

static rlua_symbol compute(const activation *f, rlua_instruction in) {
    rlua_compiler *c = f->c;
    rlua_symbol b = get(f, in.b);
    switch (in.op) {
    case OP_ADDI:
        return arithmetic(c, OP_ADD, b, integer(f, in.signed_c));
    case OP_SHRI:
        return arithmetic(c, OP_SHR, b, integer(f, in.signed_c));
    case OP_SHLI:
        return arithmetic(c, OP_SHL, integer(f, in.signed_c), b);
    case OP_UNM:
    case OP_BNOT:
        return arithmetic(c, in.op, b, b);
    default:
        return in.op >= OP_ADD ? arithmetic(c, in.op, b, get(f, in.c))
                               : arithmetic(c, in.op - OP_ADDK + OP_ADD, b, constant(f, in.c));
    }
}

static rl_ref condition(const activation *f, rlua_instruction in) {
    rlua_compiler *c = f->c;
    rlua_symbol a = get(f, in.a);
    switch (in.op) {
    case OP_EQ:
        return rlua_equal(c, a, get(f, in.b));
    case OP_EQK:
        return rlua_equal(c, a, constant(f, in.b));
    case OP_EQI:
        return rlua_equal(c, a, integer(f, in.signed_b));
    case OP_LT:
    case OP_LE:
        return order(c, in.op, a, get(f, in.b));
    case OP_LTI:
    case OP_LEI:
        return order(c, in.op == OP_LTI ? OP_LT : OP_LE, a, integer(f, in.signed_b));
    case OP_GTI:
    case OP_GEI:
        return order(c, in.op == OP_GTI ? OP_LT : OP_LE, integer(f, in.signed_b), a);
    default:
        return rlua_truth(c, a);
    }
}

/* Numeric for loops. The three hidden registers hold the counter, the limit and the step. */

static double sample_of(rlua_compiler *c, rlua_number constant) {
    return rl_node_of(c->dag, rlua_real(c, constant))->sample.f;
}

/* Stays with the rows that go round with this counter. Returns whether that is for them to say. */
static bool take_turn(activation *f, int base, rlua_number counter, int after) {
    rlua_compiler *c = f->c;
    rlua_number limit = rlua_need_number(c, get(f, base + 1));
    bool rising = sample_of(c, rlua_need_number(c, get(f, base + 2))) > 0;
    rl_ref inside = rlua_compare(c, OP_LE, rising ? counter : limit, rising ? limit : counter);
    require(f, inside, after);
    f->now.registers[base] = f->now.registers[base + 3] = rlua_numeric(c, counter);
    return !rl_is_constant(c->dag, inside);
}

static void begin_for(activation *f, rlua_instruction in) {
    rlua_compiler *c = f->c;
    rl_dag *dag = c->dag;
    rlua_number start = rlua_need_number(c, get(f, in.a));
    rlua_number limit = rlua_need_number(c, get(f, in.a + 1));
    rlua_number step = rlua_need_number(c, get(f, in.a + 2));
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
    rl_ref sound =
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

static void repeat_for(activation *f, rlua_instruction in) {
    rlua_compiler *c = f->c;
    rlua_number counter = rlua_need_number(c, get(f, in.a));
    rlua_number step = rlua_need_number(c, get(f, in.a + 2));
    if (!rlua_is_constant(c, step)) {
        rlua_exit(c, "has a loop whose step depends on the row");
        return;
    }
    rlua_number next = rlua_arithmetic(c, OP_ADD, counter, step);
    if (next.whole == RL_ALWAYS) {
        rl_ref fell = rlua_compare(c, OP_LT, next, counter);
        require(f, sample_of(c, step) > 0 ? rl_not(c->dag, fell) : fell, f->pc + 1);
    }
    loop_back(f, f->pc + 1 - in.bx, take_turn(f, in.a, next, f->pc + 1));
}

static void repeat_generic_for(activation *f, rlua_instruction in) {
    rlua_compiler *c = f->c;
    rl_ref more = rl_not(c->dag, rlua_equal(c, get(f, in.a + 4), rlua_nil()));
    require(f, more, f->pc + 1);
    f->now.registers[in.a + 2] = get(f, in.a + 4);
    loop_back(f, f->pc + 1 - in.bx, more != RL_ALWAYS);
}

/* Calls. */

static void leave(activation *f, rlua_list results) {
    rlua_compiler *c = f->c;
    rl_ref mask = rlua_path(c);
    if (mask == RL_NEVER) {
        return;
    }
    if (f->returned != RL_NEVER) {
        rlua_list earlier = f->results;
        rlua_list merged = {
            .count = earlier.count > results.count ? earlier.count : results.count,
            .ragged = earlier.ragged || results.ragged || earlier.count != results.count,
        };
        merged.values = RL_TAKE(c->scratch, rlua_symbol, merged.count);
        rlua_follow(c, rl_or(c->dag, f->returned, mask));
        for (int i = 0; i < merged.count; i++) {
            merged.values[i] = rlua_merge(c, mask, rlua_item(results, i), rlua_item(earlier, i));
        }
        results = merged;
    }
    f->results = results;
    f->returned = rlua_path(c);
    rlua_follow(c, RL_NEVER);
}

static void call(activation *f, rlua_instruction in) {
    rlua_list results = rlua_call(f->c, get(f, in.a), gather(f, in.a + 1, in.b));
    if (in.op == OP_TAILCALL) {
        leave(f, results);
    } else {
        scatter(f, in.a, in.c, results);
    }
}

/* Instructions. */

/* Those that only set register A. Returns no cases for any other. */
static rlua_symbol load(const activation *f, rlua_instruction in) {
    rlua_compiler *c = f->c;
    switch (in.op) {
    case OP_MOVE:
        return get(f, in.b);
    case OP_LOADI:
        return integer(f, in.signed_bx);
    case OP_LOADF:
        return rlua_numeric(c, rlua_from_float(rl_float(c->dag, in.signed_bx)));
    case OP_LOADK:
        return constant(f, in.bx);
    case OP_LOADKX:
        return constant(f, rlua_decode(f->code->code[f->pc + 1]).ax);
    case OP_LOADFALSE:
    case OP_LOADTRUE:
        return rlua_boolean(c, in.op == OP_LOADTRUE ? RL_ALWAYS : RL_NEVER);
    case OP_GETUPVAL:
        return upvalue(f, in.b);
    case OP_GETTABUP:
        return rlua_index(c, upvalue(f, in.b), constant(f, in.c));
    case OP_GETTABLE:
        return rlua_index(c, get(f, in.b), get(f, in.c));
    case OP_GETI:
        return rlua_index(c, get(f, in.b), integer(f, in.c));
    case OP_GETFIELD:
        return rlua_index(c, get(f, in.b), constant(f, in.c));
    case OP_NEWTABLE:
        return rlua_new_temporary(c);
    case OP_NOT:
        return rlua_boolean(c, rl_not(c->dag, rlua_truth(c, get(f, in.b))));
    case OP_LEN:
        return rlua_length(c, get(f, in.b));
    default:
        if ((in.op >= OP_ADDI && in.op <= OP_SHR) || in.op == OP_UNM || in.op == OP_BNOT) {
            return compute(f, in);
        }
        return (rlua_symbol){0};
    }
}

static void set_list(const activation *f, rlua_instruction in) {
    int before = in.c + (in.k ? rlua_decode(f->code->code[f->pc + 1]).ax * 256 : 0);
    rlua_list items = gather(f, in.a + 1, in.b ? in.b + 1 : 0);
    for (int i = 0; i < items.count; i++) {
        rlua_assign(f->c, get(f, in.a), integer(f, before + i + 1), items.values[i]);
    }
}

static bool store(const activation *f, rlua_instruction in) {
    rlua_compiler *c = f->c;
    switch (in.op) {
    case OP_SETUPVAL:
        rlua_set_upvalue(c, f->function, in.b, get(f, in.a), f->code->upvalue_names[in.b].bytes);
        return true;
    case OP_SETTABUP:
        rlua_assign(c, upvalue(f, in.a), constant(f, in.b), stored(f, in));
        return true;
    case OP_SETTABLE:
        rlua_assign(c, get(f, in.a), get(f, in.b), stored(f, in));
        return true;
    case OP_SETI:
        rlua_assign(c, get(f, in.a), integer(f, in.b), stored(f, in));
        return true;
    case OP_SETLIST:
        set_list(f, in);
        return true;
    case OP_SETFIELD:
        rlua_assign(c, get(f, in.a), constant(f, in.b), stored(f, in));
        return true;
    default:
        return false;
    }
}

static bool steer(activation *f, rlua_instruction in) {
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
        test(f, in, rlua_truth(c, get(f, in.b)));
        f->now.registers[in.a] = get(f, in.b);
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
        rlua_exit_if(c, rlua_truth(c, get(f, in.a + 3)), "has a loop with a value to be closed");
        go_to(f, f->pc + 1 + in.bx);
        return true;
    case OP_TFORCALL:
        scatter(f, in.a + 4, in.c + 1, rlua_call(c, get(f, in.a), gather(f, in.a + 1, 3)));
        return true;
    case OP_TFORLOOP:
        repeat_generic_for(f, in);
        return true;
    default:
        if (in.op < OP_EQ || in.op > OP_TEST) {
            return false;
        }
        test(f, in, condition(f, in));
        return true;
    }
}

static void execute(activation *f, rlua_instruction in) {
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
        loaded = get(f, in.b);
        registers[in.a] = rlua_index(f->c, loaded, stored(f, in));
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
    case OP_CLOSE: /* Whatever made something to close has exited. */
        break;

    case OP_CONCAT:
        rlua_exit(f->c, "joins strings");
        break;
    case OP_CLOSURE:
        rlua_exit(f->c, "makes a function");
        break;
    case OP_TBC:
        rlua_exit(f->c, "has a variable to be closed");
        break;
    default:
        rlua_exit(f->c, "uses an instruction that kernels lack");
    }
}

static void run_paths(activation *f, rlua_caller *place) {
    rlua_compiler *c = f->c;
    while (f->earliest < f->code->code_count) {
        f->pc = f->earliest++;
        f->now = f->stops[f->pc].waiting;
        if (!f->now.mask) {
            continue;
        }
        f->stops[f->pc].waiting.mask = RL_NONE;
        rlua_follow(c, f->now.mask);
        c->pass->instructions += f->now.mask == c->pass->common;
        place->line = f->code->lines[f->pc];
        if (++c->work > MAX_WORK || c->dag->count > MAX_NODES) {
            rlua_exit(c, "is too long once its loops are unrolled and its calls inlined");
            continue;
        }
        execute(f, rlua_decode(f->code->code[f->pc]));
        go_to(f, f->pc + 1);
    }
}

rlua_list rlua_inline(rlua_compiler *c, int function, const char *name, rlua_list arguments) {
    const rlua_prototype *code = rlua_code_of(c, function);
    int depth = c->place ? c->place->depth + 1 : 0;
    if (!code || depth > MAX_DEPTH) {
        rlua_exit(c, code ? "nests its calls too deeply" : "has bytecode of an unknown format");
        return (rlua_list){0};
    }
    activation f = {.c = c, .code = code, .function = function, .returned = RL_NEVER};
    f.stops = RL_TAKE(c->scratch, stop, code->code_count + 1);
    c->work += (code->code_count + code->register_count) / 16;
    path entry = {.mask = rlua_path(c)};
    entry.registers = RL_TAKE(c->scratch, rlua_symbol, code->register_count + SPARE_REGISTERS);
    for (int i = 0; i < code->parameter_count; i++) {
        entry.registers[i] = rlua_item(arguments, i);
    }
    if (arguments.count > code->parameter_count) {
        f.extras.values = arguments.values + code->parameter_count;
        f.extras.count = arguments.count - code->parameter_count;
    }

    rlua_caller place = {.caller = c->place, .function = function, .name = name, .depth = depth};
    c->place = &place;
    wait_at(&f, 0, entry);
    run_paths(&f, &place);
    c->place = place.caller;
    rlua_follow(c, f.returned);
    return f.results;
}
