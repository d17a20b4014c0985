/* Encodes Lua values as JSON, and opens the module relics.json.native. Equal values give equal text
 * in any locale: keys come in a fixed order, and each number reads back with the same value and
 * subtype. All memory is Lua's, so an error can be raised at any point without a leak. */
#include "bindings/json/json.h"
#include "bindings/runtime/arrays.h"

#include <float.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The stack indices of encode() and rows(). RANKS maps the keys of the option `first` to their
 * ranks. MEMBERS lists the keys and values of the open objects, which keeps them alive. */
enum { VALUE = 1, OPTIONS, ORDERS, ARRAYS, RANKS, OUTPUT, KEYS, MEMBERS };
enum { NUMBER_SIZE = 48, UNRANKED = 1 << 30 };

/* A key of an object that is being written. Keys are sorted by rank, and then by their bytes. */
typedef struct object_key {
    const char *text;
    size_t length;
    lua_Integer rank; /* Its position in the order that was asked for, or UNRANKED. */
    lua_Integer held; /* Its index in MEMBERS. Its value is at the next index. */
} object_key;

/* A growing array of bytes, kept in a userdata. Unlike luaL_Buffer, it need not be on top of the
 * stack. */
typedef struct buffer {
    char *bytes;
    size_t size, capacity;
    int index; /* The stack index of the userdata. */
} buffer;

typedef struct encoder {
    lua_State *L;
    buffer out;                /* The text so far. */
    buffer keys;               /* A stack of object_key: the keys of all open objects. */
    lua_Integer indent_levels; /* How many outer levels get a line for each member. */
    lua_Integer margin;        /* Extra levels of indentation for each new line. */
    const char *comma, *colon; /* The separators, with or without a space. */
    bool lossy;                /* Bytes that are not UTF-8 become U+FFFD. */
    bool bare;                 /* NaN and the infinities are written as words, not as null. */
} encoder;

/* Adds `size` bytes to a buffer, and returns them for the caller to fill. The buffer may move. */
static char *grow(lua_State *L, buffer *b, size_t size) {
    if (size > b->capacity - b->size) {
        size_t capacity = 2 * b->capacity + size + 256;
        char *bytes = lua_newuserdatauv(L, capacity, 0);
        if (b->size) {
            memcpy(bytes, b->bytes, b->size);
        }
        lua_replace(L, b->index);
        b->bytes = bytes;
        b->capacity = capacity;
    }
    b->size += size;
    return b->bytes + b->size - size;
}

static void put(encoder *e, const char *text, size_t length) {
    if (length) {
        memcpy(grow(e->L, &e->out, length), text, length);
    }
}

static void put_text(encoder *e, const char *text) {
    put(e, text, strlen(text));
}

static void put_integer(encoder *e, bool negative, uint64_t magnitude) {
    char digits[NUMBER_SIZE];
    size_t first = sizeof digits;
    do {
        digits[--first] = (char)('0' + magnitude % 10);
        magnitude /= 10;
    } while (magnitude);
    digits[first - 1] = '-';
    first -= negative;
    put(e, digits + first, sizeof digits - first);
}

/* Writes the shortest decimal that reads back as `number`. Its magnitude must be zero, or from 2^-7
 * up to 2^53, so that its fraction fits in 64 bits. This is Steele and White's free-format
 * algorithm in fixed point: digits are made until the error is less than half the gap to the next
 * float. */
static void put_float_fast(encoder *e, double number) {
    int exponent;
    uint64_t scaled = (uint64_t)ldexp(frexp(fabs(number), &exponent), DBL_MANT_DIG + 1);
    int shift = DBL_MANT_DIG + 1 - exponent;
    uint64_t one = (uint64_t)1 << shift;
    uint64_t fraction = scaled & (one - 1);
    put_integer(e, signbit(number), scaled >> shift);
    char digits[NUMBER_SIZE] = ".";
    size_t count = 1;
    bool low = false, high = false;
    for (uint64_t half_gap = 10; !low && !high; half_gap *= 10) {
        fraction *= 10;
        int digit = (int)(fraction >> shift);
        fraction &= one - 1;
        low = fraction < half_gap;
        high = one - fraction < half_gap;
        digits[count++] = (char)('0' + digit + (high && (!low || 2 * fraction > one)));
    }
    put(e, digits, count);
}

/* Writes any finite float, trying more and more digits until the text reads back exactly. */
static void put_float_slow(encoder *e, double number) {
    char text[NUMBER_SIZE];
    for (int digits = fabs(number) < DBL_MIN ? 1 : DBL_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
        (void)snprintf(text, sizeof text, "%.*g", digits, number);
        if (strtod(text, NULL) == number) {
            break;
        }
    }
    size_t whole = strspn(text, "-0123456789");
    put(e, text, whole);
    if (text[whole] != 'e') { /* It is the locale's decimal point, or the end. */
        const char *fraction = text + whole + strcspn(text + whole, "0123456789");
        put_text(e, ".");
        put_text(e, *fraction ? fraction : "0");
    } else {
        put_text(e, text + whole);
    }
}

static void put_number(encoder *e) {
    if (lua_isinteger(e->L, -1)) {
        lua_Integer integer = lua_tointeger(e->L, -1);
        put_integer(e, integer < 0, integer < 0 ? 0 - (uint64_t)integer : (uint64_t)integer);
        return;
    }
    double number = lua_tonumber(e->L, -1);
    if (!isfinite(number)) {
        const char *word = isnan(number) ? "NaN" : number > 0 ? "Infinity" : "-Infinity";
        put_text(e, e->bare ? word : "null");
    } else if (number == 0 || (fabs(number) >= 0x1p-7 && fabs(number) < 0x1p53)) {
        put_float_fast(e, number);
    } else {
        put_float_slow(e, number);
    }
}

static void put_escape(encoder *e, char c) {
    static const char escaped[] = "\"\\\n\r\t";
    const char *found = c ? strchr(escaped, c) : NULL;
    char text[8] = {'\\'};
    if (found) {
        text[1] = "\"\\nrt"[found - escaped];
    } else if (!(c & 0x80)) {
        (void)snprintf(text, sizeof text, "\\u%04x", (unsigned)c);
    } else if (e->lossy) {
        memcpy(text, "\\ufffd", sizeof "\\ufffd");
    } else {
        rlua_error(e->L, RELICS_ERR_BAD_VALUE, "JSON cannot hold a string that is not UTF-8");
    }
    put_text(e, text);
}

static void put_string(encoder *e, const char *text, size_t size) {
    const char *end = text + size;
    put(e, "\"", 1);
    for (const char *at = text; at < end;) {
        int length =
            *at & 0x80 ? rlua_utf8_length(at, end) : *at >= ' ' && *at != '"' && *at != '\\';
        if (length) {
            at += length;
        } else {
            put(e, text, (size_t)(at - text));
            put_escape(e, *at);
            text = ++at;
        }
    }
    put(e, text, (size_t)(end - text));
    put(e, "\"", 1);
}

static void put_newline(encoder *e, int level) {
    size_t width = 2 * (size_t)(e->margin + level);
    char *line = grow(e->L, &e->out, 1 + width);
    line[0] = '\n';
    memset(line + 1, ' ', width);
}

static void begin_member(encoder *e, bool first, int level) {
    if (level < e->indent_levels) {
        put(e, ",", !first);
        put_newline(e, level + 1);
    } else if (!first) {
        put_text(e, e->comma);
    }
}

static void put_value(encoder *e, int level);

static int compare_keys(const void *left, const void *right) {
    const object_key *a = left, *b = right;
    if (a->rank != b->rank) {
        return a->rank < b->rank ? -1 : 1;
    }
    int order = memcmp(a->text, b->text, a->length < b->length ? a->length : b->length);
    return order ? order : (a->length > b->length) - (a->length < b->length);
}

static object_key *key_at(const encoder *e, size_t index) {
    return (object_key *)(void *)e->keys.bytes + index;
}

static size_t key_count(const encoder *e) {
    return e->keys.size / sizeof(object_key);
}

/* Replaces the list of keys on top of the stack with a Lua table from key to rank. */
static void rank_keys(lua_State *L) {
    lua_newtable(L);
    for (lua_Integer i = (lua_Integer)lua_rawlen(L, -2); i > 0; i--) {
        lua_rawgeti(L, -2, i);
        lua_pushinteger(L, i);
        lua_rawset(L, -3);
    }
    lua_remove(L, -2);
}

/* Appends the keys of the Lua table at `table` to the encoder's `keys`, and its keys and values to
 * MEMBERS. */
static void gather_keys(encoder *e, int table, int ranks) {
    lua_State *L = e->L;
    for (lua_pushnil(L); lua_next(L, table);) {
        object_key key = {.held = 2 * (lua_Integer)key_count(e) + 1};
        lua_rawseti(L, MEMBERS, key.held + 1);
        if (lua_type(L, -1) != LUA_TSTRING && !lua_isinteger(L, -1)) {
            rlua_error(L, RELICS_ERR_BAD_VALUE, "JSON cannot hold a table with a %s as a key",
                       luaL_typename(L, -1));
        }
        lua_pushvalue(L, -1);
        key.rank = lua_rawget(L, ranks) == LUA_TNUMBER ? lua_tointeger(L, -1) : UNRANKED;
        lua_copy(L, -2, -1);
        key.text = lua_tolstring(L, -1, &key.length);
        lua_rawseti(L, MEMBERS, key.held);
        memcpy(grow(L, &e->keys, sizeof key), &key, sizeof key);
    }
}

/* Writes an object's members in order, and returns whether it has any. */
static bool put_members(encoder *e, int table, int level) {
    lua_State *L = e->L;
    size_t first = key_count(e);
    lua_pushvalue(L, table);
    bool ordered = lua_rawget(L, ORDERS) == LUA_TTABLE;
    if (ordered) {
        rank_keys(L);
    }
    gather_keys(e, table, ordered ? lua_gettop(L) : RANKS);
    lua_pop(L, 1);
    size_t end = key_count(e);
    if (end - first > 1) {
        qsort(key_at(e, first), end - first, sizeof(object_key), compare_keys);
    }
    for (size_t i = first; i < end; i++) {
        object_key key = *key_at(e, i);
        begin_member(e, i == first, level);
        put_string(e, key.text, key.length);
        put_text(e, e->colon);
        lua_rawgeti(L, MEMBERS, key.held + 1);
        put_value(e, level + 1);
    }
    e->keys.size = first * sizeof(object_key);
    return end > first;
}

/* Whether a Lua table's keys are exactly 1 to `length`. An empty table is an array only if it is in
 * ARRAYS. */
static bool is_array(lua_State *L, int table, lua_Integer length) {
    lua_Integer count = 0;
    for (lua_pushnil(L); lua_next(L, table); count++) {
        lua_Integer key = lua_isinteger(L, -2) ? lua_tointeger(L, -2) : 0;
        lua_pop(L, 1);
        if (key < 1 || key > length) {
            lua_pop(L, 1);
            return false;
        }
    }
    return count ? count == length : rlua_has_array_mark(L, ARRAYS, table);
}

static void put_table(encoder *e, int level) {
    lua_State *L = e->L;
    if (level == RLUA_JSON_DEPTH) {
        rlua_error(L, RELICS_ERR_BAD_VALUE,
                   "JSON cannot hold a cycle, or tables nested more than %d deep", level);
    }
    luaL_checkstack(L, 8, "nested JSON");
    int table = lua_gettop(L);
    lua_Integer length = (lua_Integer)lua_rawlen(L, table);
    bool array = is_array(L, table, length);
    put(e, array ? "[" : "{", 1);
    for (lua_Integer i = 1; array && i <= length; i++) {
        begin_member(e, i == 1, level);
        lua_rawgeti(L, table, i);
        put_value(e, level + 1);
    }
    if ((array ? length > 0 : put_members(e, table, level)) && level < e->indent_levels) {
        put_newline(e, level);
    }
    put(e, array ? "]" : "}", 1);
}

/* Writes the value on top of the stack, and pops it. */
static void put_value(encoder *e, int level) {
    lua_State *L = e->L;
    int type = lua_type(L, -1);
    if (type == LUA_TNUMBER) {
        put_number(e);
    } else if (type == LUA_TTABLE) {
        put_table(e, level);
    } else if (type == LUA_TSTRING) {
        put_string(e, lua_tostring(L, -1), lua_rawlen(L, -1));
    } else if (type == LUA_TBOOLEAN) {
        put_text(e, lua_toboolean(L, -1) ? "true" : "false");
    } else if (type == LUA_TNIL || (type == LUA_TLIGHTUSERDATA && !lua_touserdata(L, -1))) {
        put_text(e, "null");
    } else {
        rlua_error(L, RELICS_ERR_BAD_VALUE, "JSON cannot hold a %s", luaL_typename(L, -1));
    }
    lua_pop(L, 1);
}

/* Reads an option as a count of levels: true means all of them, and false or nil means none. */
static lua_Integer level_option(lua_State *L, const char *name) {
    lua_getfield(L, OPTIONS, name);
    lua_Integer level = lua_isinteger(L, -1)   ? lua_tointeger(L, -1)
                        : lua_toboolean(L, -1) ? RLUA_JSON_DEPTH
                                               : 0;
    lua_pop(L, 1);
    return level < 0 ? 0 : level > RLUA_JSON_DEPTH ? RLUA_JSON_DEPTH : level;
}

/* Reads the options, and sets the stack up as far as MEMBERS. */
static encoder new_encoder(lua_State *L) {
    for (int i = OPTIONS; i <= ARRAYS; i++) {
        luaL_checktype(L, i, LUA_TTABLE);
    }
    lua_settop(L, ARRAYS);
    if (lua_getfield(L, OPTIONS, "first") != LUA_TTABLE) {
        lua_pop(L, 1);
        lua_newtable(L);
    }
    rank_keys(L);
    lua_settop(L, KEYS);
    lua_newtable(L);
    encoder e = {.L = L, .out.index = OUTPUT, .keys.index = KEYS};
    e.indent_levels = level_option(L, "indent");
    e.margin = level_option(L, "margin");
    e.lossy = level_option(L, "lossy");
    e.bare = level_option(L, "bare");
    lua_getfield(L, OPTIONS, "indent");
    e.comma = lua_toboolean(L, -1) ? ", " : ",";
    e.colon = lua_toboolean(L, -1) ? ": " : ":";
    return e;
}

/* encode(value, options, orders, arrays) -> text */
static int json_encode(lua_State *L) {
    encoder e = new_encoder(L);
    lua_pushvalue(L, VALUE);
    put_value(&e, 0);
    lua_pushlstring(L, e.out.bytes, e.out.size);
    return 1;
}

/* rows(template, options, orders, arrays, count) -> text: see json.encodeRows() */
static int json_rows(lua_State *L) {
    luaL_checktype(L, VALUE, LUA_TTABLE);
    lua_Integer count = luaL_checkinteger(L, ARRAYS + 1);
    lua_Integer length = (lua_Integer)lua_rawlen(L, VALUE);
    encoder e = new_encoder(L);
    int top = lua_gettop(L);
    for (lua_Integer row = 1; row <= count; row++) {
        for (lua_Integer i = 1; i <= length; i++, lua_settop(L, top)) {
            if (lua_rawgeti(L, VALUE, i) == LUA_TSTRING) {
                put(&e, lua_tostring(L, -1), lua_rawlen(L, -1));
            } else if (lua_istable(L, -1) && lua_rawgeti(L, top + 1, 1) == LUA_TSTRING &&
                       lua_rawgeti(L, top + 1, 2) == LUA_TTABLE &&
                       lua_rawgeti(L, -1, row) != LUA_TNIL) {
                put(&e, lua_tostring(L, top + 2), lua_rawlen(L, top + 2));
                put_value(&e, 0);
            }
        }
    }
    lua_pushlstring(L, e.out.bytes, e.out.size);
    return 1;
}

/* single(number) -> a number of few digits that rounds to the same 32-bit float */
static int json_single(lua_State *L) {
    double number = luaL_checknumber(L, 1);
    double scale = 1;
    for (int places = 0; places <= DBL_DIG && fabs(number) <= FLT_MAX; places++) {
        double rounded = round(number * scale) / scale;
        if ((float)rounded == (float)number) {
            number = rounded;
            break;
        }
        scale *= 10;
    }
    lua_pushnumber(L, number);
    return 1;
}

/* precedes(a, b) -> whether key `a` sorts before `b` by bytes. Lua's `<` follows the locale. */
static int json_precedes(lua_State *L) {
    object_key a = {0}, b = {0};
    a.text = luaL_checklstring(L, 1, &a.length);
    b.text = luaL_checklstring(L, 2, &b.length);
    lua_pushboolean(L, compare_keys(&a, &b) < 0);
    return 1;
}

/* Raises unless argument 1 is nil, or a table of booleans with no keys but `keys`. */
static int check_flags(lua_State *L, const char *what, const char *const *keys) {
    lua_settop(L, 1);
    relics_lua_check_options(L, 1, what, keys);
    for (; *keys; keys++) {
        rlua_flag_option(L, 1, *keys, false);
    }
    return 0;
}

static int json_check_decode_options(lua_State *L) {
    return check_flags(L, "json.decode", (const char *[]){"order", "unique", NULL});
}

static int json_check_encode_options(lua_State *L) {
    return check_flags(L, "json.encode", (const char *[]){"indent", "bare", "lossy", NULL});
}

#ifdef RELICS_LINK_CJSON
int luaopen_cjson(lua_State *L);
#endif

int rlua_open_json(lua_State *L) {
    static const luaL_Reg functions[] = {{"mark", rlua_json_mark},
                                         {"resolve", rlua_json_resolve},
                                         {"members", rlua_json_members},
                                         {"encode", json_encode},
                                         {"rows", json_rows},
                                         {"single", json_single},
                                         {"precedes", json_precedes},
                                         {"checkDecodeOptions", json_check_decode_options},
                                         {"checkEncodeOptions", json_check_encode_options},
                                         {NULL, NULL}};
    luaL_newlib(L, functions);
    lua_pushlightuserdata(L, NULL);
    lua_setfield(L, -2, "null");
    rlua_push_arrays(L);
    lua_setfield(L, -2, "arrays");
#ifdef RELICS_LINK_CJSON
    lua_pushcfunction(L, luaopen_cjson);
    lua_setfield(L, -2, "openCjson");
#endif
    return 1;
}
