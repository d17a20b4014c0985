/* Finds a function's labels and loops, and which registers each instruction may still need. The
 * compiler forgets the others, so that paths which differ only in those can share their code. */
#include "bindings/compiler/scalar/compiler.h"

enum { MAX_REGISTERS = 256 };

/* What one instruction does to the registers. */
typedef struct effect {
    sk_set reads;
    sk_set kills;   /* Those that it always overwrites. */
    sk_set assigns; /* Those that it may overwrite. */
} effect;

/* An open list reaches the last register. */
static void add(sk_set *set, int first, int count) {
    int end = count == RLUA_OPEN ? MAX_REGISTERS : RLUA_MIN(first + count, MAX_REGISTERS);
    for (int word = first / 64; word * 64 < end; word++) {
        uint64_t from = word == first / 64 ? UINT64_MAX << first % 64 : UINT64_MAX;
        uint64_t below = end - word * 64 < 64 ? ((uint64_t)1 << (end - word * 64)) - 1 : UINT64_MAX;
        set->words[word] |= from & below;
    }
}

static void add_operand(sk_set *set, rlua_operand operand) {
    if (operand.storage == RLUA_IN_REGISTER) {
        add(set, operand.index, 1);
    }
}

static void unite(sk_set *set, const sk_set *other) {
    for (size_t i = 0; i < RL_COUNT(set->words); i++) {
        set->words[i] |= other->words[i];
    }
}

static void find_reads(const rlua_instruction *in, sk_set *reads) {
    switch (in->action) {
    case RLUA_DO_SET:
        add_operand(reads, in->value);
        /* Falls through. */
    case RLUA_DO_GET:
    case RLUA_DO_METHOD:
        add_operand(reads, in->access.object);
        add_operand(reads, in->access.key);
        break;
    case RLUA_DO_ARITHMETIC:
    case RLUA_DO_COMPARE:
        add_operand(reads, in->operation.written.left);
        add_operand(reads, in->operation.written.right);
        break;
    case RLUA_DO_CALL:
    case RLUA_DO_TAIL_CALL:
        add(reads, in->call.arguments.first, in->call.arguments.count);
        /* Falls through. */
    case RLUA_DO_MOVE:
    case RLUA_DO_SET_UPVALUE:
    case RLUA_DO_NOT:
    case RLUA_DO_LENGTH:
    case RLUA_DO_TEST:
    case RLUA_DO_TEST_MOVE:
        add_operand(reads, in->value);
        break;
    case RLUA_DO_SET_LIST:
        add_operand(reads, in->value);
        /* Falls through. */
    case RLUA_DO_CONCAT:
    case RLUA_DO_RETURN:
        add(reads, in->list.first, in->list.count);
        break;
    case RLUA_DO_FOR_ENTER:
    case RLUA_DO_FOR_REPEAT:
        add(reads, in->numeric_for.counter, 1);
        add(reads, in->numeric_for.limit, 1);
        add(reads, in->numeric_for.step, 1);
        break;
    case RLUA_DO_FOR_IN_ENTER:
        add(reads, in->generic_for.closing, 1);
        add_operand(reads, in->value);
        break;
    case RLUA_DO_FOR_IN_CALL:
        add(reads, in->generic_for.iterator, 1);
        add(reads, in->generic_for.state, 1);
        add(reads, in->generic_for.control, 1);
        break;
    case RLUA_DO_FOR_IN_REPEAT:
        add(reads, in->generic_for.variables.first, 1);
        break;
    default:
        break;
    }
}

static effect effect_of(const rlua_instruction *in) {
    effect found = {0};
    find_reads(in, &found.reads);
    switch (in->action) {
    case RLUA_DO_METHOD:
        add(&found.kills, in->access.self, 1);
        /* Falls through. */
    case RLUA_DO_MOVE:
    case RLUA_DO_CLOSURE:
    case RLUA_DO_NEW_TABLE:
    case RLUA_DO_GET:
    case RLUA_DO_ARITHMETIC:
    case RLUA_DO_NOT:
    case RLUA_DO_LENGTH:
    case RLUA_DO_CONCAT:
        add(&found.kills, in->result, 1);
        break;
    case RLUA_DO_NIL:
    case RLUA_DO_VARARG:
        add(&found.kills, in->list.first, in->list.count);
        break;
    case RLUA_DO_CALL:
        add(&found.kills, in->call.results.first, in->call.results.count);
        break;
    case RLUA_DO_TAIL_CALL:
        add(&found.kills, in->value.index, RLUA_OPEN);
        break;
    case RLUA_DO_TEST_MOVE:
        add(&found.assigns, in->result, 1);
        break;
    case RLUA_DO_FOR_ENTER:
    case RLUA_DO_FOR_REPEAT:
        add(&found.kills, in->numeric_for.variable, 1);
        break;
    case RLUA_DO_FOR_IN_CALL:
        add(&found.kills, in->generic_for.variables.first, in->generic_for.variables.count);
        break;
    case RLUA_DO_FOR_IN_ENTER:
    case RLUA_DO_FOR_IN_REPEAT:
        add(&found.kills, in->generic_for.control, 1);
        break;
    default:
        break;
    }
    unite(&found.assigns, &found.kills);
    return found;
}

static bool may_jump(rlua_action action) {
    return (action >= RLUA_DO_JUMP && action <= RLUA_DO_TEST_MOVE) ||
           (action >= RLUA_DO_FOR_ENTER && action <= RLUA_DO_FOR_IN_REPEAT &&
            action != RLUA_DO_FOR_IN_CALL);
}

static bool may_fall_through(rlua_action action) {
    return action != RLUA_DO_JUMP && action != RLUA_DO_RETURN && action != RLUA_DO_FOR_IN_ENTER &&
           action != RLUA_DO_UNKNOWN;
}

/* Marks the loop that the backward jump at `end` closes. A generic `for` is entered at its call,
 * and keeps its state until it is left, because the cursors of a query's loop end with that. */
static void mark_loop(rl_arena *arena, sk_function *function, int end) {
    const rlua_instruction *in = &function->code->instructions[end];
    bool is_generic = in->action == RLUA_DO_FOR_IN_REPEAT;
    sk_set *assigned = RL_TAKE(arena, sk_set, 1);
    for (int pc = in->target; pc <= end; pc++) {
        effect found = effect_of(&function->code->instructions[pc]);
        unite(assigned, &found.assigns);
        function->facts[pc].in_loop = true;
        if (is_generic) {
            add(&function->facts[pc].live, in->generic_for.state, 1);
        }
    }
    if (in->action == RLUA_DO_FOR_REPEAT) {
        /* The variable stays a copy of the counter, unless the body assigns it. */
        assigned->words[in->numeric_for.variable / 64] &=
            ~((uint64_t)1 << in->numeric_for.variable % 64);
    }
    function->facts[is_generic ? end - 1 : in->target].assigned = assigned;
}

/* A closure can read its registers during any call. */
static sk_set find_captured(const rlua_code *code) {
    sk_set captured = {0};
    for (int pc = 0; pc < code->instruction_count; pc++) {
        const rlua_instruction *in = &code->instructions[pc];
        const rlua_code *nested = in->action == RLUA_DO_CLOSURE ? &code->nested[in->index] : NULL;
        for (int i = 0; nested && i < nested->upvalue_count; i++) {
            add(&captured, nested->captures[i].index, nested->captures[i].in_register);
        }
    }
    return captured;
}

/* One backward pass. Returns whether it has changed anything. */
static bool propagate(sk_function *function, const sk_set *captured) {
    const rlua_code *code = function->code;
    bool changed = false;
    for (int pc = code->instruction_count - 1; pc >= 0; pc--) {
        const rlua_instruction *in = &code->instructions[pc];
        effect found = effect_of(in);
        sk_set after = {0};
        if (may_jump(in->action)) {
            unite(&after, &function->facts[in->target].live);
        }
        if (may_fall_through(in->action) && pc + 1 < code->instruction_count) {
            unite(&after, &function->facts[pc + 1].live);
        }
        sk_set *live = &function->facts[pc].live;
        for (size_t i = 0; i < RL_COUNT(live->words); i++) {
            uint64_t word = (after.words[i] & ~found.kills.words[i]) | found.reads.words[i] |
                            captured->words[i] | live->words[i];
            changed |= word != live->words[i];
            live->words[i] = word;
        }
    }
    return changed;
}

void sk_analyse(rl_arena *arena, sk_function *function) {
    const rlua_code *code = function->code;
    function->facts = RL_TAKE(arena, sk_facts, code->instruction_count);
    for (int pc = 0; pc < code->instruction_count; pc++) {
        const rlua_instruction *in = &code->instructions[pc];
        function->is_vararg |= in->action == RLUA_DO_VARARG;
        /* Only its own loop leads to the body of a generic `for`. */
        if (may_jump(in->action) && in->action != RLUA_DO_FOR_IN_REPEAT) {
            function->facts[in->target].is_label = true;
        }
        if (may_jump(in->action) && in->target <= pc) {
            mark_loop(arena, function, pc);
        }
    }
    sk_set captured = find_captured(code);
    while (propagate(function, &captured)) {
    }
}
