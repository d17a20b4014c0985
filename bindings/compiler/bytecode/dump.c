/* Reads what the lua_dump() of Lua 5.4 or 5.5 writes (ldump.c in their sources), with or without
 * debug information. A version's format is the same in all of its releases. Every read is checked
 * against the end of the dump. The instructions are left to opcodes.c. */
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

enum { WORD_SIZE = 4 }; /* The bytes of an instruction, and of an int. */

/* What a function does with `...`. */
enum { HIDDEN_VARARGS = 1, VARARG_TABLE = 2 };

/* A string of the dump. */
typedef struct dumped_text {
    rlua_text text;
    bool is_copied; /* `text` is in the arena, and no longer in the dump. */
} dumped_text;

typedef struct reader {
    rl_arena *arena, *scratch;
    const char *start, *at;
    size_t left;
    dumped_text *texts; /* Those so far. Lua 5.5 writes each once, and then refers to it. */
    int text_count;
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

/* Lua 5.5 aligns its arrays of words. */
static void skip_padding(reader *from) {
    skip(from, RLUA_LUA_55 ? (0 - (size_t)(from->at - from->start)) % WORD_SIZE : 0);
}

/* A varint has seven bits a byte, most significant first. The high bit marks the last byte in Lua
 * 5.4, and all the others in 5.5. */
static uint64_t read_varint(reader *from, uint64_t most) {
    uint64_t value = 0;
    while (!from->failed && value <= most >> 7) {
        int byte = read_byte(from);
        value = value << 7 | (uint64_t)(byte & 0x7F);
        if (byte >> 7 != RLUA_LUA_55) {
            return value;
        }
    }
    from->failed = true;
    return 0;
}

static int read_int(reader *from) {
    return (int)read_varint(from, INT_MAX);
}

/* Lua 5.5 writes a varint with the sign in its lowest bit. */
static int64_t read_integer(reader *from) {
    uint64_t bits = 0;
    if (RLUA_LUA_55) {
        bits = read_varint(from, UINT64_MAX);
        bits = bits & 1 ? ~(bits >> 1) : bits >> 1;
    } else {
        read_bytes(from, &bits, sizeof bits);
    }
    return (int64_t)bits;
}

/* Reads the length of a list. Items take at least a byte each, so a longer list is corrupt. */
static int read_count(reader *from) {
    int count = read_int(from);
    from->failed = from->failed || (size_t)count > from->left;
    return from->failed ? 0 : count;
}

/* A string is stored with its length plus one, and in Lua 5.5 with its terminator. A zero is no
 * string in Lua 5.4; in 5.5 the number of an earlier string follows, or another zero. */
static dumped_text *skip_text(reader *from) {
    size_t size = (size_t)read_int(from);
    if (!size) {
        int number = RLUA_LUA_55 ? read_int(from) : 0;
        from->failed = from->failed || number > from->text_count;
        return number && !from->failed ? &from->texts[number - 1] : NULL;
    }
    const char *bytes = skip(from, RLUA_LUA_55 ? size : size - 1);
    if (!bytes) {
        return NULL;
    }
    dumped_text *added = RL_ADD(from->scratch, from->texts, from->text_count);
    *added = (dumped_text){{bytes, size - 1}, false};
    return added;
}

static rlua_text read_text(reader *from) {
    dumped_text *found = skip_text(from);
    if (found && !found->is_copied) {
        rlua_text *text = &found->text;
        text->bytes =
            memcpy(rl_arena_take(from->arena, text->length + 1), text->bytes, text->length);
        found->is_copied = true;
    }
    return found ? found->text : (rlua_text){0};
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
        constant.integer = read_integer(from);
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

/* Reads one of the two numbers of an absolute line. */
static int read_line_number(reader *from) {
    int32_t number = 0;
    if (!RLUA_LUA_55) {
        return read_int(from);
    }
    skip_padding(from);
    read_bytes(from, &number, sizeof number);
    return number;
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
            read_line_number(from); /* The instruction that the entry is for. */
            line = read_line_number(from);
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
    if (!RLUA_LUA_55) {
        skip_text(from); /* The name of the source. */
    }
    int first_line = read_int(from);
    read_int(from); /* The last line. */
    function->parameter_count = read_byte(from);
    int flags = read_byte(from);
    function->reads_first = flags & (HIDDEN_VARARGS | VARARG_TABLE);
    function->has_vararg_table = flags & VARARG_TABLE;
    function->register_count = read_byte(from);

    int word_count = read_count(from);
    skip_padding(from);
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
    if (RLUA_LUA_55) {
        skip_text(from); /* The name of the source. */
    }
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

    from->failed = from->failed || !rlua_translate_words(from->arena, from->scratch, function,
                                                         words, lines, word_count);
}

static bool skip_expected(reader *from, const void *expected, size_t size) {
    const char *bytes = skip(from, size);
    return bytes && memcmp(bytes, expected, size) == 0;
}

/* Lua 5.5 writes the size of a type before each sample of it. */
static bool skip_sample(reader *from, const void *expected, size_t size) {
    return (!RLUA_LUA_55 || (size_t)read_byte(from) == size) && skip_expected(from, expected, size);
}

/* The header has the signature, version and format, a guard against text conversion, and then the
 * sizes of Lua's types and samples of them. */
static bool skip_header(reader *from) {
    static const char start[] = {'\x1b', 'L', 'u', 'a', RLUA_LUA_55 ? 0x55 : 0x54, 0};
    const int32_t small = -0x5678, word = 0x12345678;
    const int64_t integer = RLUA_LUA_55 ? -0x5678 : 0x5678;
    const double number = RLUA_LUA_55 ? -370.5 : 370.5;
    return skip_expected(from, start, sizeof start) &&
           skip_expected(from, "\x19\x93\r\n\x1a\n", 6) &&
           (RLUA_LUA_55
                ? skip_sample(from, &small, sizeof small) && skip_sample(from, &word, sizeof word)
                : skip_expected(from, "\4\10\10", 3)) &&
           skip_sample(from, &integer, sizeof integer) && skip_sample(from, &number, sizeof number);
}

const rlua_code *rlua_read_dump(rl_arena *arena, rl_arena *scratch, const char *dump, size_t size) {
    reader from = {.arena = arena, .scratch = scratch, .start = dump, .at = dump, .left = size};
    if (!skip_header(&from)) {
        return NULL;
    }
    read_byte(&from); /* The number of upvalues, which comes again. */
    rlua_code *function = RL_TAKE(arena, rlua_code, 1);
    read_function(&from, function);
    return from.failed || from.left != 0 ? NULL : function;
}
