/* Translates the instructions of Lua 5.4 or 5.5 into the neutral ones of bytecode.h. No other file
 * knows their opcodes (lopcodes.h in Lua's sources), how they pack operands, or how they lay out
 * loops and calls.
 *
 * Some of Lua's instructions are two words: a test and its JMP, an operator and its MMBIN, an
 * instruction and its EXTRAARG. Each pair becomes one instruction, which is sound because Lua never
 * jumps to the second word. One pass numbers the instructions, and a second translates them. */
#include "bindings/compiler/bytecode/bytecode.h"

#include <string.h>

/* The opcodes of Lua 5.5. opcode_of() gives the same numbers to those of 5.4. */
/* clang-format off */
typedef enum opcode {
    OP_MOVE, OP_LOADI, OP_LOADF, OP_LOADK, OP_LOADKX, OP_LOADFALSE, OP_LFALSESKIP, OP_LOADTRUE,
    OP_LOADNIL, OP_GETUPVAL, OP_SETUPVAL, OP_GETTABUP, OP_GETTABLE, OP_GETI, OP_GETFIELD,
    OP_SETTABUP, OP_SETTABLE, OP_SETI, OP_SETFIELD, OP_NEWTABLE, OP_SELF, OP_ADDI,
    OP_ADDK, OP_SUBK, OP_MULK, OP_MODK, OP_POWK, OP_DIVK, OP_IDIVK, OP_BANDK, OP_BORK, OP_BXORK,
    OP_SHLI, OP_SHRI,
    OP_ADD, OP_SUB, OP_MUL, OP_MOD, OP_POW, OP_DIV, OP_IDIV, OP_BAND, OP_BOR, OP_BXOR, OP_SHL, OP_SHR,
    OP_MMBIN, OP_MMBINI, OP_MMBINK, OP_UNM, OP_BNOT, OP_NOT, OP_LEN, OP_CONCAT, OP_CLOSE, OP_TBC,
    OP_JMP, OP_EQ, OP_LT, OP_LE, OP_EQK, OP_EQI, OP_LTI, OP_LEI, OP_GTI, OP_GEI, OP_TEST, OP_TESTSET,
    OP_CALL, OP_TAILCALL, OP_RETURN, OP_RETURN0, OP_RETURN1, OP_FORLOOP, OP_FORPREP, OP_TFORPREP,
    OP_TFORCALL, OP_TFORLOOP, OP_SETLIST, OP_CLOSURE, OP_VARARG, OP_GETVARG, OP_ERRNNIL,
    OP_VARARGPREP, OP_EXTRAARG
} opcode;
/* clang-format on */

/* In the order of OP_ADD to OP_SHR, of OP_ADDK to OP_BXORK, and of the events from ADD_EVENT on. */
static const rlua_operator binary_operators[] = {
    RLUA_ADD,    RLUA_SUBTRACT, RLUA_MULTIPLY,     RLUA_MODULO,
    RLUA_POWER,  RLUA_DIVIDE,   RLUA_FLOOR_DIVIDE, RLUA_BIT_AND,
    RLUA_BIT_OR, RLUA_BIT_XOR,  RLUA_SHIFT_LEFT,   RLUA_SHIFT_RIGHT,
};

enum { ADD_EVENT = 6 }; /* TM_ADD in Lua's ltm.h. */

/* OP_NEWTABLE and OP_SETLIST give C this many of the 16 bits that B and C share. */
enum { TABLE_C_BITS = RLUA_LUA_55 ? 10 : 8 };

/* A word under each reading of its operands; the opcode says which apply. */
typedef struct word {
    opcode op;
    int a, b, c, signed_b, signed_c, bx, signed_bx, ax, jump;
    bool k;
} word;

typedef struct translator {
    const char *words;
    int count;
    int *starts; /* For each word, one more than the index of its instruction; 0 for a second. */
    bool has_vararg_table, failed;
} translator;

static opcode opcode_of(int number) {
    if (!RLUA_LUA_55 && (number == OP_SHLI || number == OP_SHRI)) {
        return number == OP_SHLI ? OP_SHRI : OP_SHLI;
    }
    return (opcode)(!RLUA_LUA_55 && number > OP_VARARG ? number + 2 : number);
}

static word word_at(translator *t, int pc) {
    uint32_t bits = 0;
    if (pc >= 0 && pc < t->count) {
        memcpy(&bits, t->words + (size_t)pc * sizeof bits, sizeof bits);
    } else {
        t->failed = true;
    }
    word w = {
        .op = opcode_of((int)(bits & 0x7F)),
        .a = (int)(bits >> 7 & 0xFF),
        .k = bits >> 15 & 1,
        .b = (int)(bits >> 16 & 0xFF),
        .c = (int)(bits >> 24),
        .bx = (int)(bits >> 15),
        .ax = (int)(bits >> 7),
    };
    if (w.op == OP_NEWTABLE || w.op == OP_SETLIST) {
        w.b &= (1 << (16 - TABLE_C_BITS)) - 1;
        w.c = (int)(bits >> (32 - TABLE_C_BITS));
    }
    w.k |= RLUA_LUA_55 && w.op == OP_SELF; /* Its key is always a constant. */
    w.signed_b = w.b - 0x7F;
    w.signed_c = w.c - 0x7F;
    w.signed_bx = w.bx - 0xFFFF;
    w.jump = w.ax - 0xFFFFFF;
    return w;
}

static bool is_binary(word w) {
    return w.op >= OP_ADDI && w.op <= OP_SHR;
}

static bool is_test(word w) {
    return w.op >= OP_EQ && w.op <= OP_TESTSET;
}

static int length_in_words(word w) {
    bool has_extra = w.op == OP_LOADKX || w.op == OP_NEWTABLE || (w.op == OP_SETLIST && w.k);
    return has_extra || is_binary(w) || is_test(w) ? 2 : 1;
}

static int length_in_instructions(word w) {
    return w.op == OP_LFALSESKIP ? 2 : RLUA_LUA_55 && w.op == OP_FORPREP ? 4 : 1;
}

static bool mentions_first_register(word w) {
    bool stores = w.op >= OP_SETTABUP && w.op <= OP_SETFIELD;
    bool has_a = w.op != OP_JMP && w.op != OP_EXTRAARG && w.op != OP_SETTABUP && w.op != OP_RETURN0;
    bool has_b = w.op == OP_MOVE || (w.op >= OP_GETTABLE && w.op <= OP_GETFIELD) ||
                 w.op == OP_SETTABLE || (w.op >= OP_SELF && w.op <= OP_MMBIN) ||
                 (w.op >= OP_UNM && w.op <= OP_LEN) || (w.op >= OP_EQ && w.op <= OP_LE) ||
                 w.op == OP_TESTSET;
    bool has_c = w.op == OP_GETTABLE || w.op == OP_GETVARG || (w.op >= OP_ADD && w.op <= OP_SHR) ||
                 ((stores || w.op == OP_SELF) && !w.k);
    return (has_a && w.a == 0) || (has_b && w.b == 0) || (has_c && w.c == 0);
}

/* Operands. */

static rlua_operand in_register(int index) {
    return (rlua_operand){RLUA_IN_REGISTER, index};
}

static rlua_operand in_constant(int index) {
    return (rlua_operand){RLUA_IN_CONSTANT, index};
}

static rlua_operand in_upvalue(int index) {
    return (rlua_operand){RLUA_IN_UPVALUE, index};
}

static rlua_operand register_or_constant_c(word w) {
    return w.k ? in_constant(w.c) : in_register(w.c);
}

static rlua_operand integer_literal(int value) {
    return (rlua_operand){RLUA_IMMEDIATE_INTEGER, value};
}

static rlua_operand float_literal(int value) {
    return (rlua_operand){RLUA_IMMEDIATE_FLOAT, value};
}

/* Lua stores one more than the number of values, or 0 for an open list. */
static rlua_registers counted(int first, int stored_count) {
    return (rlua_registers){first, stored_count ? stored_count - 1 : RLUA_OPEN};
}

/* The index of the instruction that starts at word `pc`. */
static int target_at(translator *t, int pc) {
    if (pc < 0 || pc >= t->count || !t->starts[pc]) {
        t->failed = true;
        return 0;
    }
    return t->starts[pc] - 1;
}

/* Operations. */

/* Lua's compiler may swap the operands or negate a literal: `1 + x` is ADDI 1, `x - 1` is ADDI -1,
 * and `x << 1` is SHRI -1. The MMBIN that follows has the source's event and operands. */
static rlua_operation binary_operation(translator *t, word w, word mmbin) {
    rlua_expression primitive = {.left = in_register(w.b)};
    if (w.op == OP_SHLI) {
        primitive = (rlua_expression){RLUA_SHIFT_LEFT, integer_literal(w.signed_c), primitive.left};
    } else if (w.op == OP_ADDI || w.op == OP_SHRI) {
        primitive.op = w.op == OP_ADDI ? RLUA_ADD : RLUA_SHIFT_RIGHT;
        primitive.right = integer_literal(w.signed_c);
    } else if (w.op < OP_ADD) {
        primitive.op = binary_operators[w.op - OP_ADDK];
        primitive.right = in_constant(w.c);
    } else {
        primitive.op = binary_operators[w.op - OP_ADD];
        primitive.right = in_register(w.c);
    }

    size_t event = (size_t)(mmbin.c - ADD_EVENT);
    if (event >= RL_COUNT(binary_operators)) {
        t->failed = true;
        return (rlua_operation){primitive, primitive};
    }
    rlua_operand a = in_register(mmbin.a);
    rlua_operand b = mmbin.op == OP_MMBINI   ? integer_literal(mmbin.signed_b)
                     : mmbin.op == OP_MMBINK ? in_constant(mmbin.b)
                                             : in_register(mmbin.b);
    bool swapped = mmbin.op != OP_MMBIN && mmbin.k;
    return (rlua_operation){{binary_operators[event], swapped ? b : a, swapped ? a : b}, primitive};
}

static rlua_operation comparison(word w) {
    rlua_operator op = w.op == OP_EQ || w.op == OP_EQK || w.op == OP_EQI   ? RLUA_EQUAL
                       : w.op == OP_LT || w.op == OP_LTI || w.op == OP_GTI ? RLUA_LESS
                                                                           : RLUA_LESS_EQUAL;
    rlua_operand a = in_register(w.a);
    if (w.op < OP_EQI) {
        rlua_expression both = {op, a, w.op == OP_EQK ? in_constant(w.b) : in_register(w.b)};
        return (rlua_operation){both, both};
    }

    /* The immediate is an integer. C says that the source had a float of the same value. */
    rlua_operand immediate = integer_literal(w.signed_b);
    rlua_operand literal = w.c ? float_literal(w.signed_b) : immediate;
    if (w.op == OP_GTI || w.op == OP_GEI) {
        return (rlua_operation){{op, literal, a}, {op, immediate, a}};
    }
    return (rlua_operation){{op, a, literal}, {op, a, immediate}};
}

/* Instructions. */

static rlua_instruction unary(rlua_action action, int result, rlua_operand value) {
    return (rlua_instruction){action, .result = result, .value = value};
}

static rlua_instruction get(int result, rlua_operand object, rlua_operand key) {
    return (rlua_instruction){RLUA_DO_GET, .result = result, .access = {object, key, 0}};
}

static rlua_instruction set(rlua_operand object, rlua_operand key, rlua_operand value) {
    return (rlua_instruction){RLUA_DO_SET, .value = value, .access = {object, key, 0}};
}

/* The number in the C of a table's instruction, whose high bits may be in the next word. */
static int extended_c(translator *t, word w, int pc) {
    return w.c + (w.k ? word_at(t, pc + 1).ax << TABLE_C_BITS : 0);
}

/* Lua 5.5's variable is read-only, and is the counter. It takes the step's register, so
 * append_word() exchanges the start and the step first. */
static rlua_instruction numeric_for(rlua_action action, int base, int target) {
    rlua_numeric_for loop = RLUA_LUA_55 ? (rlua_numeric_for){base + 2, base + 1, base, base + 2}
                                        : (rlua_numeric_for){base, base + 1, base + 2, base + 3};
    return (rlua_instruction){action, .target = target, .numeric_for = loop};
}

/* Only the loop's TFORCALL has the number of its variables. Lua 5.5's first variable is read-only,
 * and is the control. The loop makes room for it by exchanging that with the closing value. */
static rlua_instruction generic_for(rlua_action action, word tforcall, int target) {
    int base = tforcall.a;
    int control = base + (RLUA_LUA_55 ? 3 : 2);
    int closing = base + (RLUA_LUA_55 && action != RLUA_DO_FOR_IN_ENTER ? 2 : 3);
    rlua_registers variables = {base + (RLUA_LUA_55 ? 3 : 4), tforcall.c};
    return (rlua_instruction){action, .value = in_register(base + 2), .target = target,
                              .generic_for = {base, base + 1, control, closing, variables}};
}

/* A test takes the JMP after it when its outcome equals k. */
static rlua_instruction branch(translator *t, word w, int pc) {
    rlua_instruction in;
    if (w.op == OP_TEST) {
        in = (rlua_instruction){RLUA_DO_TEST, .value = in_register(w.a)};
    } else if (w.op == OP_TESTSET) {
        in = unary(RLUA_DO_TEST_MOVE, w.a, in_register(w.b));
    } else {
        in = (rlua_instruction){RLUA_DO_COMPARE, .operation = comparison(w)};
    }
    in.jump_if = w.k;
    in.target = target_at(t, pc + 2 + word_at(t, pc + 1).jump);
    return in;
}

/* Leaves the line and weight to the caller. */
static rlua_instruction translate(translator *t, word w, int pc) {
    if (is_test(w)) {
        return branch(t, w, pc);
    }
    if (is_binary(w)) {
        return (rlua_instruction){RLUA_DO_ARITHMETIC, .result = w.a,
                                  .operation = binary_operation(t, w, word_at(t, pc + 1))};
    }
    switch (w.op) {
    case OP_MOVE:
        return unary(RLUA_DO_MOVE, w.a, in_register(w.b));
    case OP_LOADI:
        return unary(RLUA_DO_MOVE, w.a, integer_literal(w.signed_bx));
    case OP_LOADF:
        return unary(RLUA_DO_MOVE, w.a, float_literal(w.signed_bx));
    case OP_LOADK:
        return unary(RLUA_DO_MOVE, w.a, in_constant(w.bx));
    case OP_LOADKX:
        return unary(RLUA_DO_MOVE, w.a, in_constant(word_at(t, pc + 1).ax));
    case OP_LOADFALSE:
    case OP_LFALSESKIP: /* The caller adds the jump. */
        return unary(RLUA_DO_MOVE, w.a, (rlua_operand){RLUA_IMMEDIATE_BOOLEAN, false});
    case OP_LOADTRUE:
        return unary(RLUA_DO_MOVE, w.a, (rlua_operand){RLUA_IMMEDIATE_BOOLEAN, true});
    case OP_LOADNIL:
        return (rlua_instruction){RLUA_DO_NIL, .list = {w.a, w.b + 1}};
    case OP_GETUPVAL:
        return unary(RLUA_DO_MOVE, w.a, in_upvalue(w.b));
    case OP_SETUPVAL:
        return (rlua_instruction){RLUA_DO_SET_UPVALUE, .index = w.b, .value = in_register(w.a)};
    case OP_CLOSURE:
        return (rlua_instruction){RLUA_DO_CLOSURE, .result = w.a, .index = w.bx};
    case OP_VARARG:
        return (rlua_instruction){RLUA_DO_VARARG, .list = counted(w.a, w.c)};
    case OP_VARARGPREP:
        return (rlua_instruction){.action =
                                      t->has_vararg_table ? RLUA_DO_UNKNOWN : RLUA_DO_NOTHING};

    case OP_NEWTABLE:
        return (rlua_instruction){
            RLUA_DO_NEW_TABLE, .result = w.a,
            .sizes = {extended_c(t, w, pc), w.b && w.b < 31 ? 1 << (w.b - 1) : 0}};
    case OP_GETTABUP:
        return get(w.a, in_upvalue(w.b), in_constant(w.c));
    case OP_GETTABLE:
        return get(w.a, in_register(w.b), in_register(w.c));
    case OP_GETI:
        return get(w.a, in_register(w.b), integer_literal(w.c));
    case OP_GETFIELD:
        return get(w.a, in_register(w.b), in_constant(w.c));
    case OP_SELF:
        return (rlua_instruction){RLUA_DO_METHOD, .result = w.a,
                                  .access = {in_register(w.b), register_or_constant_c(w), w.a + 1}};
    case OP_SETTABUP:
        return set(in_upvalue(w.a), in_constant(w.b), register_or_constant_c(w));
    case OP_SETTABLE:
        return set(in_register(w.a), in_register(w.b), register_or_constant_c(w));
    case OP_SETI:
        return set(in_register(w.a), integer_literal(w.b), register_or_constant_c(w));
    case OP_SETFIELD:
        return set(in_register(w.a), in_constant(w.b), register_or_constant_c(w));
    case OP_SETLIST:
        return (rlua_instruction){RLUA_DO_SET_LIST, .value = in_register(w.a),
                                  .index = extended_c(t, w, pc) + 1,
                                  .list = {w.a + 1, w.b ? w.b : RLUA_OPEN}};

    case OP_UNM:
    case OP_BNOT: {
        rlua_expression both = {w.op == OP_UNM ? RLUA_NEGATE : RLUA_BIT_NOT, in_register(w.b),
                                in_register(w.b)};
        return (rlua_instruction){RLUA_DO_ARITHMETIC, .result = w.a, .operation = {both, both}};
    }
    case OP_NOT:
        return unary(RLUA_DO_NOT, w.a, in_register(w.b));
    case OP_LEN:
        return unary(RLUA_DO_LENGTH, w.a, in_register(w.b));
    case OP_CONCAT:
        return (rlua_instruction){RLUA_DO_CONCAT, .result = w.a, .list = {w.a, w.b}};

    case OP_JMP:
        return (rlua_instruction){RLUA_DO_JUMP, .target = target_at(t, pc + 1 + w.jump)};
    case OP_CALL:
        return (rlua_instruction){RLUA_DO_CALL, .value = in_register(w.a),
                                  .call = {counted(w.a + 1, w.b), counted(w.a, w.c)}};
    case OP_TAILCALL:
        return (rlua_instruction){RLUA_DO_TAIL_CALL, .value = in_register(w.a),
                                  .call = {.arguments = counted(w.a + 1, w.b)}};
    case OP_RETURN:
        return (rlua_instruction){RLUA_DO_RETURN, .list = counted(w.a, w.b)};
    case OP_RETURN0:
    case OP_RETURN1:
        return (rlua_instruction){RLUA_DO_RETURN, .list = {w.a, w.op == OP_RETURN1}};

    case OP_FORPREP:
        return numeric_for(RLUA_DO_FOR_ENTER, w.a, target_at(t, pc + 2 + w.bx));
    case OP_FORLOOP:
        return numeric_for(RLUA_DO_FOR_REPEAT, w.a, target_at(t, pc + 1 - w.bx));
    case OP_TFORPREP:
        return generic_for(RLUA_DO_FOR_IN_ENTER, word_at(t, pc + 1 + w.bx),
                           target_at(t, pc + 1 + w.bx));
    case OP_TFORCALL:
        return generic_for(RLUA_DO_FOR_IN_CALL, w, 0);
    case OP_TFORLOOP:
        return generic_for(RLUA_DO_FOR_IN_REPEAT, word_at(t, pc - 1), target_at(t, pc + 1 - w.bx));

    case OP_TBC:
        return (rlua_instruction){RLUA_DO_MARK_TO_CLOSE, .index = w.a};
    case OP_CLOSE:
        return (rlua_instruction){RLUA_DO_CLOSE, .index = w.a};
    default:
        return (rlua_instruction){.action = RLUA_DO_UNKNOWN};
    }
}

static void append(rlua_code *code, rlua_instruction in, int line, int weight) {
    in.line = line;
    in.weight = (uint8_t)weight;
    code->weight += weight;
    code->instructions[code->instruction_count++] = in;
}

static void append_word(translator *t, rlua_code *code, int pc, int line) {
    word w = word_at(t, pc);
    if (RLUA_LUA_55 && w.op == OP_FORPREP) {
        int spare = w.a + 3;
        append(code, unary(RLUA_DO_MOVE, spare, in_register(w.a)), line, 0);
        append(code, unary(RLUA_DO_MOVE, w.a, in_register(w.a + 2)), line, 0);
        append(code, unary(RLUA_DO_MOVE, w.a + 2, in_register(spare)), line, 0);
        code->register_count = RLUA_MAX(code->register_count, spare + 1);
    }
    append(code, translate(t, w, pc), line, length_in_words(w));
    if (w.op == OP_LFALSESKIP) {
        append(code, (rlua_instruction){RLUA_DO_JUMP, .target = target_at(t, pc + 2)}, line, 0);
    }
}

bool rlua_translate_words(rl_arena *arena, rl_arena *scratch, rlua_code *code, const char *words,
                          const int *lines, int count) {
    translator t = {words, count, RL_TAKE(scratch, int, count), code->has_vararg_table, false};
    int total = 0;
    for (int pc = 0, next_start = 0; pc < count; pc++) {
        word w = word_at(&t, pc);
        code->reads_first |= mentions_first_register(w);
        if (pc == next_start) {
            t.starts[pc] = total + 1;
            total += length_in_instructions(w);
            next_start += length_in_words(w);
        }
    }

    code->instructions = RL_TAKE(arena, rlua_instruction, total);
    for (int pc = 0; pc < count; pc++) {
        if (t.starts[pc]) {
            append_word(&t, code, pc, lines[pc]);
        }
    }
    return !t.failed && code->weight == count;
}
