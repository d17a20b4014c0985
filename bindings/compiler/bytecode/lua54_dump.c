/* Reads what Lua 5.4's lua_dump() writes (ldump.c in its sources), with or without debug
 * information. The format is the same in all of 5.4's releases. Every read is checked against the
 * end of the dump. The instructions are left to lua54_opcodes.c. */
#include "bindings/compiler/bytecode/bytecode.h"

#include <limits.h>
#include <string.h>

/* The types of constants. */
enum {
    TAG_NIL = 0,
    TAG_FALSE = 1,
    TAG_TRUE = 17,
    TAG_INTEGER = 3,
    TAG_FLOAT = 19,
    TAG_SHORT_STRING = 4,
    TAG_LONG_STRING = 20,
};

enum { WORD_SIZE = 4 }; /* The bytes of an instruction. */

typedef struct reader {
    rl_arena *arena, *scratch;
    const char *at;
    size_t left;
    bool failed; /* From then on everything reads as zero. */
} reader;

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

/* A varint: seven bits a byte, most significant first. The high bit marks the last byte. */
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

/* Reads the length of a list. Items take at least a byte each, so a longer list is corrupt. */
static int read_count(reader *from) {
    int count = read_int(from);
    from->failed = from->failed || (size_t)count > from->left;
    return from->failed ? 0 : count;
}

/* A string is stored with its length plus one; 0 is no string. */
static rlua_text read_text(reader *from) {
    size_t size = (size_t)read_int(from);
    const char *bytes = size ? skip(from, size - 1) : NULL;
    if (!bytes) {
        return (rlua_text){0};
    }
    return (rlua_text){memcpy(rl_arena_take(from->arena, size), bytes, size - 1), size - 1};
}

static void skip_text(reader *from) {
    size_t size = (size_t)read_int(from);
    skip(from, size ? size - 1 : 0);
}

static rlua_constant read_constant(reader *from) {
    rlua_constant constant = {.tag = RLUA_CONSTANT_NIL};
    switch (read_byte(from)) {
    case TAG_NIL:
        break;
    case TAG_FALSE:
        constant.tag = RLUA_CONSTANT_FALSE;
        break;
    case TAG_TRUE:
        constant.tag = RLUA_CONSTANT_TRUE;
        break;
    case TAG_INTEGER:
        constant.tag = RLUA_CONSTANT_INTEGER;
        read_bytes(from, &constant.integer, sizeof constant.integer);
        break;
    case TAG_FLOAT:
        constant.tag = RLUA_CONSTANT_FLOAT;
        read_bytes(from, &constant.number, sizeof constant.number);
        break;
    case TAG_SHORT_STRING:
    case TAG_LONG_STRING:
        constant.tag = RLUA_CONSTANT_STRING;
        constant.string = read_text(from);
        break;
    default:
        from->failed = true;
    }
    return constant;
}

/* Returns the line of each instruction, or zeros for a stripped function. The dump has a signed
 * byte for each: the difference from the line before, or -128 for the next of a list of absolute
 * lines. */
static const int *read_lines(reader *from, int word_count, int line) {
    int count = read_count(from);
    const char *deltas = skip(from, (size_t)count);
    int absolute = read_count(from);
    int *lines = RL_TAKE(from->scratch, int, word_count);
    for (int pc = 0; !from->failed && pc < count && pc < word_count; pc++) {
        int delta = ((unsigned char)deltas[pc] ^ 0x80) - 0x80;
        if (delta == -128) {
            read_int(from); /* The instruction that the entry is for. */
            line = read_int(from);
            absolute--;
        } else {
            line += delta;
        }
        lines[pc] = line;
    }
    from->failed = from->failed || absolute != 0;
    return lines;
}

static void read_function(reader *from, rlua_code *function) {
    skip_text(from); /* The name of the source. */
    int first_line = read_int(from);
    read_int(from); /* The last line. */
    function->parameter_count = read_byte(from);
    function->reads_first = read_byte(from) != 0; /* It takes `...`. */
    function->register_count = read_byte(from);

    int word_count = read_count(from);
    const char *words = skip(from, (size_t)word_count * WORD_SIZE);
    int constant_count = read_count(from);
    function->constants = RL_TAKE(from->arena, rlua_constant, constant_count);
    for (int i = 0; i < constant_count; i++) {
        function->constants[i] = read_constant(from);
    }

    function->upvalue_count = read_count(from);
    function->captures = RL_TAKE(from->arena, rlua_capture, function->upvalue_count);
    for (int i = 0; i < function->upvalue_count; i++) {
        function->captures[i].in_register = read_byte(from) != 0;
        function->captures[i].index = read_byte(from);
        read_byte(from); /* Its kind. */
    }

    int nested_count = read_count(from);
    function->nested = RL_TAKE(from->arena, rlua_code, nested_count);
    for (rlua_code *inner = function->nested; inner < function->nested + nested_count; inner++) {
        read_function(from, inner);
        for (int i = 0; i < inner->upvalue_count; i++) {
            function->reads_first |= inner->captures[i].in_register && !inner->captures[i].index;
        }
    }

    /* Debug information. */
    const int *lines = read_lines(from, word_count, first_line);
    for (int locals = read_count(from); locals > 0; locals--) {
        skip_text(from); /* The local's name, and then the two ends of its scope. */
        read_int(from);
        read_int(from);
    }
    function->upvalue_names = RL_TAKE(from->arena, rlua_text, function->upvalue_count);
    int named = read_count(from);
    for (int i = 0; i < named && i < function->upvalue_count; i++) {
        function->upvalue_names[i] = read_text(from);
    }

    from->failed = from->failed || !rlua_translate_lua54(from->arena, from->scratch, function,
                                                         words, lines, word_count);
}

const rlua_code *rlua_read_lua54_dump(rl_arena *arena, rl_arena *scratch, const char *dump,
                                      size_t size) {
    /* The signature, version and format, a guard against text conversion, and three sizes. */
    static const char expected[] = "\x1bLua\x54\x00\x19\x93\r\n\x1a\n\x04\x08\x08";
    reader from = {.arena = arena, .scratch = scratch, .at = dump, .left = size};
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
