#include "bindings/compiler/bytecode/bytecode.h"

#include <limits.h>
#include <string.h>

typedef struct reader {
    rl_arena *arena;
    const char *at;
    size_t left;
    bool failed; /* From then on everything reads as zero. */
} reader;

rlua_instruction rlua_decode(uint32_t word) {
    rlua_instruction in = {
        .op = (rlua_opcode)(word & 0x7F),
        .a = (int)(word >> 7 & 0xFF),
        .k = word >> 15 & 1,
        .b = (int)(word >> 16 & 0xFF),
        .c = (int)(word >> 24),
        .bx = (int)(word >> 15),
        .ax = (int)(word >> 7),
    };
    in.signed_b = in.b - 0x7F;
    in.signed_c = in.c - 0x7F;
    in.signed_bx = in.bx - 0xFFFF;
    in.jump = in.ax - 0xFFFFFF;
    return in;
}

static const char *skip(reader *from, size_t size) {
    if (from->failed || size > from->left) {
        from->failed = true;
        return NULL;
    }
    from->at += size;
    from->left -= size;
    return from->at - size;
}

static void read_bytes(reader *from, void *into, size_t size) {
    const char *bytes = skip(from, size);
    if (bytes) {
        memcpy(into, bytes, size);
    }
}

static int read_byte(reader *from) {
    unsigned char byte = 0;
    read_bytes(from, &byte, 1);
    return byte;
}

/* Seven bits a byte, most significant first; the high bit marks the last. */
static int read_int(reader *from) {
    int value = 0;
    while (!from->failed && value <= INT_MAX >> 7) {
        int byte = read_byte(from);
        value = value << 7 | (byte & 0x7F);
        if (byte & 0x80) {
            return value;
        }
    }
    from->failed = true;
    return 0;
}

/* The length of a list whose items take a byte or more each. */
static int read_count(reader *from) {
    int count = read_int(from);
    from->failed = from->failed || (size_t)count > from->left;
    return from->failed ? 0 : count;
}

static rlua_text read_text(reader *from) {
    size_t size = (size_t)read_int(from);
    const char *bytes = size ? skip(from, size - 1) : NULL;
    if (!bytes) {
        return (rlua_text){0};
    }
    return (rlua_text){memcpy(rl_arena_take(from->arena, size), bytes, size - 1), size - 1};
}

static rlua_constant read_constant(reader *from) {
    rlua_constant constant = {.tag = (rlua_constant_tag)read_byte(from)};
    switch (constant.tag) {
    case RLUA_CONSTANT_NIL:
    case RLUA_CONSTANT_FALSE:
    case RLUA_CONSTANT_TRUE:
        break;
    case RLUA_CONSTANT_INTEGER:
        read_bytes(from, &constant.integer, sizeof constant.integer);
        break;
    case RLUA_CONSTANT_FLOAT:
        read_bytes(from, &constant.number, sizeof constant.number);
        break;
    case RLUA_CONSTANT_STRING:
    case RLUA_CONSTANT_LONG_STRING:
        constant.tag = RLUA_CONSTANT_STRING;
        constant.string = read_text(from);
        break;
    default:
        from->failed = true;
    }
    return constant;
}

/* Each instruction has the difference from the line before, or -128 for an entry of its own. */
static void read_lines(reader *from, rlua_code *function, int line) {
    int count = read_count(from);
    const char *steps = skip(from, (size_t)count);
    int absolute = read_count(from);
    function->lines = RL_TAKE(from->arena, int, function->code_count);
    for (int pc = 0; !from->failed && pc < count && pc < function->code_count; pc++) {
        int step = ((unsigned char)steps[pc] ^ 0x80) - 0x80;
        if (step == -128) {
            read_int(from);
            line = read_int(from);
            absolute--;
        } else {
            line += step;
        }
        function->lines[pc] = line;
    }
    from->failed = from->failed || absolute != 0;
}

static void read_names(reader *from, rlua_code *function) {
    for (int locals = read_count(from); locals > 0; locals--) {
        read_text(from);
        read_int(from);
        read_int(from);
    }
    function->upvalue_names = RL_TAKE(from->arena, rlua_text, function->upvalue_count);
    int named = read_count(from);
    for (int i = 0; i < named && i < function->upvalue_count; i++) {
        function->upvalue_names[i] = read_text(from);
    }
}

static bool mentions_first_register(rlua_instruction in) {
    bool stores = in.op >= OP_SETTABUP && in.op <= OP_SETFIELD;
    bool has_a =
        in.op != OP_JMP && in.op != OP_EXTRAARG && in.op != OP_SETTABUP && in.op != OP_RETURN0;
    bool has_b = in.op == OP_MOVE || (in.op >= OP_GETTABLE && in.op <= OP_GETFIELD) ||
                 in.op == OP_SETTABLE || (in.op >= OP_SELF && in.op <= OP_MMBIN) ||
                 (in.op >= OP_UNM && in.op <= OP_LEN) || (in.op >= OP_EQ && in.op <= OP_LE) ||
                 in.op == OP_TESTSET;
    bool has_c = in.op == OP_GETTABLE || (in.op >= OP_ADD && in.op <= OP_SHR) ||
                 ((stores || in.op == OP_SELF) && !in.k);
    return (has_a && in.a == 0) || (has_b && in.b == 0) || (has_c && in.c == 0);
}

static void read_function(reader *from, rlua_code *function);

static void read_captures(reader *from, rlua_code *function) {
    function->upvalue_count = read_count(from);
    function->captures = RL_TAKE(from->arena, rlua_capture, function->upvalue_count);
    for (int i = 0; i < function->upvalue_count; i++) {
        function->captures[i].in_register = read_byte(from) != 0;
        function->captures[i].index = read_byte(from);
        read_byte(from); /* Its kind. */
    }
}

static void read_nested(reader *from, rlua_code *function) {
    int count = read_count(from);
    function->nested = RL_TAKE(from->arena, rlua_code, count);
    for (rlua_code *inner = function->nested; inner < function->nested + count; inner++) {
        read_function(from, inner);
        for (int i = 0; i < inner->upvalue_count; i++) {
            function->reads_first |= inner->captures[i].in_register && !inner->captures[i].index;
        }
    }
}

static void read_function(reader *from, rlua_code *function) {
    read_text(from); /* The source. */
    int first_line = read_int(from);
    read_int(from);
    function->parameter_count = read_byte(from);
    function->reads_first = read_byte(from) != 0; /* It takes `...`. */
    function->register_count = read_byte(from);

    function->code_count = read_count(from);
    function->code = RL_TAKE(from->arena, uint32_t, function->code_count);
    read_bytes(from, function->code, (size_t)function->code_count * sizeof *function->code);

    for (int pc = 0; pc < function->code_count; pc++) {
        function->reads_first |= mentions_first_register(rlua_decode(function->code[pc]));
    }

    int constants = read_count(from);
    function->constants = RL_TAKE(from->arena, rlua_constant, constants);
    for (int i = 0; i < constants; i++) {
        function->constants[i] = read_constant(from);
    }
    read_captures(from, function);
    read_nested(from, function);
    read_lines(from, function, first_line);
    read_names(from, function);
}

const rlua_code *rlua_read_bytecode(rl_arena *arena, const char *dump, size_t size) {
    /* The signature, version and format, a guard against text conversion, and three sizes. */
    static const char expected[] = "\x1bLua\x54\x00\x19\x93\r\n\x1a\n\x04\x08\x08";
    reader from = {.arena = arena, .at = dump, .left = size};
    char header[sizeof expected - 1] = {0};
    int64_t integer = 0;
    double number = 0;
    read_bytes(&from, header, sizeof header);
    read_bytes(&from, &integer, sizeof integer);
    read_bytes(&from, &number, sizeof number);
    if (memcmp(header, expected, sizeof header) != 0 || integer != 0x5678 || number != 370.5) {
        return NULL;
    }
    read_byte(&from); /* The number of upvalues, which comes again. */
    rlua_code *function = RL_TAKE(arena, rlua_code, 1);
    read_function(&from, function);
    return from.failed || from.left != 0 ? NULL : function;
}
