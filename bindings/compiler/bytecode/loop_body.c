/* Turns the body of a generic `for` into a function of its own, which the compilers treat like any
 * other.
 *
 * The loop's variables become its parameters, so its registers are renumbered from the first of
 * those. The locals below the loop become upvalues. Lua uses a local in place, but an upvalue only
 * through a register, so such an instruction gains loads before it and a store after it. The end of
 * the body returns, and whatever leaves the loop exits, so that Lua does it. */
#include "bindings/compiler/bytecode/bytecode.h"

enum {
    SCRATCH_REGISTERS = 3, /* The most locals that one instruction reads. */
    MAX_REGISTERS = 256
};

/* What the closures that may exist while the loop runs can do with a local. */
typedef enum sharing { NOT_CAPTURED, READ_BY_CLOSURE, ASSIGNED_BY_CLOSURE } sharing;

typedef struct builder {
    rl_arena *arena;
    const rlua_code *function; /* The function that has the loop. */
    rlua_code *body;           /* Its `instructions` are NULL while they are only being counted. */
    int enter, call;           /* The loop's own instructions on each side of the body. */
    int first_variable;        /* The function's register for the body's register 0. */
    int *starts;               /* For each instruction of the function, its index in the body. */

    const rlua_instruction *source; /* The instruction that is being translated. */
    int weight;                     /* Its weight, until an instruction has been given that. */
    int loaded[SCRATCH_REGISTERS];  /* The locals that have been loaded for it. */
    int loaded_count;

    bool used[MAX_REGISTERS], assigned[MAX_REGISTERS]; /* What the body does with each local. */
    const char *refusals[MAX_REGISTERS];               /* Why using a local exits, or NULL. */
} builder;

static bool jumps(const rlua_instruction *in) {
    return (in->action >= RLUA_DO_JUMP && in->action <= RLUA_DO_TEST_MOVE) ||
           (in->action >= RLUA_DO_FOR_ENTER && in->action <= RLUA_DO_FOR_IN_REPEAT &&
            in->action != RLUA_DO_FOR_IN_CALL);
}

/* Locals that closures share. */

/* What a closure of `code` can do with a register or an upvalue of the function that makes it. */
static sharing sharing_by(const rlua_code *code, bool in_register, int index) {
    int n = 0;
    while (n < code->upvalue_count &&
           (code->captures[n].in_register != in_register || code->captures[n].index != index)) {
        n++;
    }
    if (n == code->upvalue_count) {
        return NOT_CAPTURED;
    }
    for (int pc = 0; pc < code->instruction_count; pc++) {
        const rlua_instruction *in = &code->instructions[pc];
        if ((in->action == RLUA_DO_SET_UPVALUE && in->index == n) ||
            (in->action == RLUA_DO_CLOSURE &&
             sharing_by(&code->nested[in->index], false, n) == ASSIGNED_BY_CLOSURE)) {
            return ASSIGNED_BY_CLOSURE;
        }
    }
    return READ_BY_CLOSURE;
}

/* A forward data-flow analysis of one register. An instruction is queued at most twice. */
typedef struct flow {
    uint8_t *sharings; /* On arrival at each instruction. */
    int *queue;
    int queued;
} flow;

static void flow_to(flow *f, int pc, sharing arriving) {
    if (f->sharings[pc] < arriving) {
        f->sharings[pc] = (uint8_t)arriving;
        f->queue[f->queued++] = pc;
    }
}

/* Follows each capture of a local until its scope ends, and returns what reaches the loop. */
static sharing sharing_in_loop(const builder *b, flow *f, int local) {
    const rlua_code *code = b->function;
    memset(f->sharings, NOT_CAPTURED, (size_t)code->instruction_count);
    for (int pc = 0; pc < code->instruction_count; pc++) {
        const rlua_instruction *in = &code->instructions[pc];
        if (in->action == RLUA_DO_CLOSURE) {
            flow_to(f, pc, sharing_by(&code->nested[in->index], true, local));
        }
    }
    while (f->queued) {
        int pc = f->queue[--f->queued];
        const rlua_instruction *in = &code->instructions[pc];
        if (jumps(in)) {
            flow_to(f, in->target, f->sharings[pc]);
        }
        if (in->action != RLUA_DO_JUMP && in->action != RLUA_DO_RETURN &&
            (in->action != RLUA_DO_CLOSE || in->index > local) &&
            pc + 1 < code->instruction_count) {
            flow_to(f, pc + 1, f->sharings[pc]);
        }
    }
    return f->sharings[b->call];
}

/* A closure that a kernel inlines could reach a local as an upvalue, and Lua's API cannot say that
 * the two are one variable. That is harmless only if nothing assigns it. */
static void refuse_shared_locals(builder *b, rl_arena *scratch, lua_State *L) {
    int count = b->function->instruction_count;
    flow f = {RL_TAKE(scratch, uint8_t, count), RL_TAKE(scratch, int, 2 * count), 0};
    for (int local = 0; local < b->first_variable; local++) {
        if (!b->used[local]) {
            continue;
        }
        rlua_charge(L, (uint64_t)count / 8);
        sharing shared = sharing_in_loop(b, &f, local);
        if (shared == ASSIGNED_BY_CLOSURE || (shared && b->assigned[local])) {
            char text[128];
            snprintf(text, sizeof text, "uses '%.40s', a changing local that a function shares",
                     b->body->upvalue_names[b->body->first_local + local].bytes);
            b->refusals[local] = rl_arena_copy(b->arena, text, strlen(text) + 1);
        }
    }
}

/* Instructions. */

static void emit(builder *b, rlua_instruction in) {
    rlua_code *body = b->body;
    in.line = b->source->line;
    in.weight = (uint8_t)b->weight;
    b->weight = 0;
    if (body->instructions) {
        body->instructions[body->instruction_count] = in;
        body->weight += in.weight;
    }
    body->instruction_count++;
}

static void emit_exit(builder *b, const char *reason) {
    rlua_code *body = b->body;
    emit(b, (rlua_instruction){RLUA_DO_EXIT, .index = body->exit_count});
    if (body->instructions) {
        *RL_ADD(b->arena, body->exit_reasons, body->exit_count) = reason;
    }
}

static bool is_local(const builder *b, int r) {
    return r < b->first_variable;
}

/* Returns the upvalue that stands for a local, after an exit if the body must not use that. */
static int use_local(builder *b, int local) {
    b->used[local] = true;
    if (b->refusals[local]) {
        emit_exit(b, b->refusals[local]);
    }
    return b->body->first_local + local;
}

static int16_t renumber(builder *b, int r) {
    b->body->reads_first |= r == b->first_variable;
    return (int16_t)(r - b->first_variable);
}

static int16_t scratch_register(const builder *b, int which) {
    return (int16_t)(b->body->register_count - SCRATCH_REGISTERS + which);
}

/* Renumbers an operand. A local is first loaded into a scratch register. */
static void read_operand(builder *b, rlua_operand *operand) {
    if (operand->storage != RLUA_IN_REGISTER) {
        return;
    }
    if (!is_local(b, operand->index)) {
        operand->index = renumber(b, operand->index);
        return;
    }
    int which = 0;
    while (which < b->loaded_count && b->loaded[which] != operand->index) {
        which++;
    }
    if (which == b->loaded_count) {
        b->loaded[b->loaded_count++] = operand->index;
        rlua_operand upvalue = {RLUA_IN_UPVALUE, use_local(b, operand->index)};
        emit(b, (rlua_instruction){RLUA_DO_MOVE, .result = scratch_register(b, which),
                                   .value = upvalue});
    }
    operand->index = scratch_register(b, which);
}

static void read_operation(builder *b, rlua_operation *operation) {
    read_operand(b, &operation->written.left);
    read_operand(b, &operation->written.right);
    read_operand(b, &operation->primitive.left);
    read_operand(b, &operation->primitive.right);
}

/* Stores the first scratch register in a local. */
static void store(builder *b, int local) {
    b->assigned[local] = true;
    int upvalue = use_local(b, local);
    emit(b, (rlua_instruction){RLUA_DO_SET_UPVALUE, .index = upvalue,
                               .value = {RLUA_IN_REGISTER, scratch_register(b, 0)}});
}

static void emit_with_result(builder *b, rlua_instruction in) {
    int result = in.result;
    in.result = is_local(b, result) ? scratch_register(b, 0) : renumber(b, result);
    emit(b, in);
    if (is_local(b, result)) {
        store(b, result);
    }
}

static void emit_nil(builder *b, rlua_registers list) {
    if (!is_local(b, list.first)) {
        emit(b, (rlua_instruction){RLUA_DO_NIL, .list = {renumber(b, list.first), list.count}});
        return;
    }
    emit(b, (rlua_instruction){RLUA_DO_NIL, .list = {scratch_register(b, 0), 1}});
    for (int i = 0; i < list.count; i++) {
        store(b, list.first + i);
    }
}

/* The closure is of a copy of the nested function, whose captures are in the body's terms. */
static void emit_closure(builder *b, rlua_instruction in) {
    rlua_code nested = b->function->nested[in.index];
    nested.captures = rl_arena_copy(b->arena, nested.captures,
                                    (size_t)nested.upvalue_count * sizeof *nested.captures);
    for (rlua_capture *from = nested.captures; from < nested.captures + nested.upvalue_count;
         from++) {
        if (from->in_register) {
            from->in_register = !is_local(b, from->index);
            from->index = from->in_register ? renumber(b, from->index) : use_local(b, from->index);
        }
    }
    in.index = b->body->nested_count;
    if (b->body->instructions) {
        *RL_ADD(b->arena, b->body->nested, b->body->nested_count) = nested;
    }
    emit_with_result(b, in);
}

static bool is_in_body(const builder *b, int pc) {
    return pc > b->enter && pc <= b->call;
}

static void emit_jump(builder *b, int target) {
    if (is_in_body(b, target)) {
        emit(b, (rlua_instruction){RLUA_DO_JUMP, .target = b->starts[target]});
    } else {
        emit_exit(b, "leaves its loop early");
    }
}

/* A branch that leaves the loop, or assigns a local as it jumps, is inverted to skip that work. */
static void emit_branch(builder *b, rlua_instruction in, int pc) {
    bool moves = in.action == RLUA_DO_TEST_MOVE;
    int target = in.target;
    if (is_in_body(b, target) && !(moves && is_local(b, in.result))) {
        in.result = moves ? renumber(b, in.result) : 0;
        in.target = b->starts[target];
        emit(b, in);
        return;
    }
    in.action = moves ? RLUA_DO_TEST : in.action;
    in.jump_if = !in.jump_if;
    in.target = b->starts[pc + 1];
    emit(b, in);
    if (moves) {
        emit_with_result(b,
                         (rlua_instruction){RLUA_DO_MOVE, .result = in.result, .value = in.value});
    }
    emit_jump(b, target);
}

static void emit_inner_loop(builder *b, rlua_instruction in) {
    if (in.action == RLUA_DO_FOR_ENTER || in.action == RLUA_DO_FOR_REPEAT) {
        rlua_numeric_for of = in.numeric_for;
        in.numeric_for = (rlua_numeric_for){renumber(b, of.counter), renumber(b, of.limit),
                                            renumber(b, of.step), renumber(b, of.variable)};
    } else {
        rlua_generic_for of = in.generic_for;
        if (in.action == RLUA_DO_FOR_IN_ENTER) {
            read_operand(b, &in.value);
        }
        in.generic_for = (rlua_generic_for){renumber(b, of.iterator),
                                            renumber(b, of.state),
                                            renumber(b, of.control),
                                            renumber(b, of.closing),
                                            {renumber(b, of.variables.first), of.variables.count}};
    }
    in.target = jumps(&in) ? b->starts[in.target] : 0;
    emit(b, in);
}

/* Lists, the registers of inner loops and a method's `self` are always above the loop. */
static void translate(builder *b, int pc) {
    rlua_instruction in = *b->source;
    switch (in.action) {
    case RLUA_DO_NOTHING:
    case RLUA_DO_UNKNOWN:
    case RLUA_DO_EXIT:
        emit(b, in);
        break;
    case RLUA_DO_MOVE:
    case RLUA_DO_NOT:
    case RLUA_DO_LENGTH:
        read_operand(b, &in.value);
        emit_with_result(b, in);
        break;
    case RLUA_DO_NIL:
        emit_nil(b, in.list);
        break;
    case RLUA_DO_SET_UPVALUE:
        read_operand(b, &in.value);
        emit(b, in);
        break;
    case RLUA_DO_CLOSURE:
        emit_closure(b, in);
        break;
    case RLUA_DO_VARARG:
        emit_exit(b, "uses the `...` of the function around its loop");
        break;

    case RLUA_DO_NEW_TABLE:
        emit_with_result(b, in);
        break;
    case RLUA_DO_GET:
    case RLUA_DO_METHOD:
        read_operand(b, &in.access.object);
        read_operand(b, &in.access.key);
        in.access.self = in.action == RLUA_DO_METHOD ? renumber(b, in.access.self) : 0;
        emit_with_result(b, in);
        break;
    case RLUA_DO_SET:
        read_operand(b, &in.access.object);
        read_operand(b, &in.access.key);
        read_operand(b, &in.value);
        emit(b, in);
        break;
    case RLUA_DO_SET_LIST:
        read_operand(b, &in.value);
        in.list.first = renumber(b, in.list.first);
        emit(b, in);
        break;
    case RLUA_DO_ARITHMETIC:
        read_operation(b, &in.operation);
        emit_with_result(b, in);
        break;
    case RLUA_DO_CONCAT:
        in.list.first = renumber(b, in.list.first);
        emit_with_result(b, in);
        break;

    case RLUA_DO_JUMP:
        emit_jump(b, in.target);
        break;
    case RLUA_DO_COMPARE:
        read_operation(b, &in.operation);
        emit_branch(b, in, pc);
        break;
    case RLUA_DO_TEST:
    case RLUA_DO_TEST_MOVE:
        read_operand(b, &in.value);
        emit_branch(b, in, pc);
        break;

    case RLUA_DO_CALL:
        read_operand(b, &in.value);
        in.call.arguments.first = renumber(b, in.call.arguments.first);
        in.call.results.first = renumber(b, in.call.results.first);
        emit(b, in);
        break;
    case RLUA_DO_TAIL_CALL:
    case RLUA_DO_RETURN:
        emit_exit(b, "returns from inside its loop");
        break;

    case RLUA_DO_FOR_ENTER:
    case RLUA_DO_FOR_REPEAT:
    case RLUA_DO_FOR_IN_ENTER:
    case RLUA_DO_FOR_IN_CALL:
    case RLUA_DO_FOR_IN_REPEAT:
        emit_inner_loop(b, in);
        break;
    case RLUA_DO_MARK_TO_CLOSE:
    case RLUA_DO_CLOSE: /* One that closes locals comes before a jump out of the loop. */
        in.index = is_local(b, in.index) ? 0 : in.index - b->first_variable;
        emit(b, in);
        break;
    }
}

static void translate_body(builder *b) {
    b->body->instruction_count = 0;
    for (int pc = b->enter + 1; pc <= b->call; pc++) {
        b->starts[pc] = b->body->instruction_count;
        b->source = &b->function->instructions[pc];
        b->weight = b->source->weight;
        b->loaded_count = 0;
        if (pc < b->call) {
            translate(b, pc);
        } else {
            emit(b, (rlua_instruction){RLUA_DO_RETURN, .list = {0, 0}});
        }
    }
}

/* Finding the loop. */

/* Returns the ENTER of the only loop that fits, or -1. Lua's API gives a call's line, but not its
 * instruction. A stripped function is at line -1. */
static int find_loop(const rlua_code *function, int line, int closing) {
    int found = -1;
    for (int pc = 0; pc < function->instruction_count; pc++) {
        const rlua_instruction *in = &function->instructions[pc];
        if (in->action == RLUA_DO_FOR_IN_ENTER &&
            function->instructions[in->target].generic_for.closing == closing &&
            function->instructions[in->target].line == RLUA_MAX(line, 0)) {
            if (found >= 0) {
                return -1;
            }
            found = pc;
        }
    }
    return found;
}

static void name_upvalues(builder *b, lua_State *L, const lua_Debug *frame) {
    rlua_code *body = b->body;
    body->upvalue_names = RL_TAKE(b->arena, rlua_text, body->upvalue_count);
    for (int n = 0; n < body->upvalue_count; n++) {
        if (n < body->first_local) {
            body->upvalue_names[n] = b->function->upvalue_names[n];
            continue;
        }
        const char *name = lua_getlocal(L, frame, n - body->first_local + 1);
        lua_pop(L, 1);
        body->upvalue_names[n] =
            (rlua_text){rl_arena_copy(b->arena, name, strlen(name) + 1), strlen(name)};
    }
}

const rlua_code *rlua_refusing_code(rl_arena *arena, const char *reason, int line) {
    rlua_code *code = RL_TAKE(arena, rlua_code, 1);
    code->loop_line = RLUA_MAX(line, 0);
    *RL_ADD(arena, code->exit_reasons, code->exit_count) = reason;
    *RL_ADD(arena, code->instructions, code->instruction_count) =
        (rlua_instruction){RLUA_DO_EXIT, .line = code->loop_line};
    return code;
}

const rlua_code *rlua_extract_loop_body(rlua_arena *arena, rl_arena *scratch,
                                        const rlua_code *function, const lua_Debug *frame,
                                        int closing) {
    int enter = find_loop(function, frame->currentline, closing);
    if (enter < 0) {
        return rlua_refusing_code(&arena->core, "cannot be told from another loop on its line",
                                  frame->currentline);
    }
    const rlua_generic_for *loop = &function->instructions[enter].generic_for;
    rlua_code *body = RL_TAKE(&arena->core, rlua_code, 1);
    *body = (rlua_code){
        .parameter_count = loop->variables.count,
        .register_count = function->register_count - loop->variables.first + SCRATCH_REGISTERS,
        .upvalue_count = function->upvalue_count + loop->iterator,
        .first_local = function->upvalue_count,
        .loop_line = RLUA_MAX(frame->currentline, 0),
        .constants = function->constants,
    };
    builder b = {.arena = &arena->core,
                 .function = function,
                 .body = body,
                 .enter = enter,
                 .call = function->instructions[enter].target,
                 .first_variable = loop->variables.first,
                 .starts = RL_TAKE(scratch, int, function->instruction_count)};
    name_upvalues(&b, arena->L, frame);

    /* The first pass finds the locals that are used, and the second where each jump leads. */
    translate_body(&b);
    refuse_shared_locals(&b, scratch, arena->L);
    translate_body(&b);
    body->instructions = RL_TAKE(b.arena, rlua_instruction, body->instruction_count);
    translate_body(&b);
    return body;
}
