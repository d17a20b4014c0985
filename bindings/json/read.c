/* The passes before and after lua-cjson's parser that make it exact.
 *
 * cjson reads every number as a float, and gives the same table for [] and {}. So mark() moves the
 * n-th number or empty array into a list and writes the number n, a "mark", in its place. After
 * parsing, resolve() replaces each mark with its value.
 *
 * cjson also loses the order of keys. Where that is wanted, the n-th key of an object gains an
 * "order key" before it, "\xffN": KEY. The byte 0xff is not UTF-8, so no real key looks like
 * one. */
#include "bindings/json/json.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum { SHORT_DIGITS = 18, LONGEST_NUMBER = 200 };
enum { TEXT = 1, ORDER_DEPTH, MARKS }; /* The stack indices of mark(). */

/* The state of mark(). */
typedef struct scanner {
    lua_State *L;
    luaL_Buffer out;         /* The marked text. */
    const char *at, *end;    /* The input that is left. */
    const char *copied;      /* The input before this has been copied to `out`, or replaced. */
    const char *previous;    /* The start of the previous token. */
    const char *problem;     /* Why the scan failed. */
    lua_Integer order_depth; /* How many outer levels get order keys. */
    lua_Integer marks, keys; /* How many of each there have been. */
    int depth;               /* How many arrays and objects are open. */
    /* By depth: the count of order keys in the open object, or -1 if it is not an object. */
    lua_Integer members[RLUA_JSON_DEPTH + 1];
} scanner;

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}
static bool is_space(char c) {
    return c == ' ' || c == '\n' || c == '\t' || c == '\r';
}

static bool is_word(char c) {
    return is_digit(c) || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || c == '_' || c == '.' ||
           c == '+' || c == '-';
}

/* skip_spaces() and skip_digits() rely on the zero byte that ends every Lua string. */
static const char *skip_spaces(const char *at) {
    while (is_space(*at)) {
        at++;
    }
    return at;
}

static const char *skip_digits(const char *at) {
    while (is_digit(*at)) {
        at++;
    }
    return at;
}

static bool fail(scanner *s, const char *problem) {
    s->problem = problem;
    return false;
}

static void copy_up_to(scanner *s, const char *end) {
    luaL_addlstring(&s->out, s->copied, (size_t)(end - s->copied));
    s->copied = end;
}

/* Appends a positive integer in decimal. */
static void add_count(luaL_Buffer *out, lua_Integer count) {
    char digits[24];
    size_t first = sizeof digits;
    for (; count; count /= 10) {
        digits[--first] = (char)('0' + count % 10);
    }
    luaL_addlstring(out, digits + first, sizeof digits - first);
}

/* Pops a value into MARKS, and writes its mark instead of the input up to `end`. */
static void mark_value(scanner *s, const char *end) {
    lua_rawseti(s->L, MARKS, ++s->marks);
    copy_up_to(s, s->at);
    luaL_addchar(&s->out, ' ');
    add_count(&s->out, s->marks);
    luaL_addchar(&s->out, ' ');
    s->at = end;
    s->copied = end;
}

/* Stores the float nearest to `digits / scale`, where `scale` is a power of ten. Small `digits`
 * take Clinger's fast path. Larger ones need a 128-bit integer type, and without one it returns
 * false. */
static bool divide_exactly(uint64_t digits, uint64_t scale, double *out) {
    if (digits < UINT64_C(1) << DBL_MANT_DIG) { /* Both are exact as floats. */
        *out = (double)digits / (double)scale;
        return true;
    }
#ifdef RL_HAS_UINT128
    /* The quotient has 63 or 64 bits. Its lowest is a sticky bit, set if there is a remainder, so
     * that the conversion to a float rounds correctly. */
    int shift = (int)(63 + rl_highest_bit(scale) - rl_highest_bit(digits));
    rl_uint128 dividend = (rl_uint128)digits << shift;
    uint64_t quotient = (uint64_t)(dividend / scale);
    *out = ldexp((double)(quotient | ((rl_uint128)quotient * scale != dividend)), -shift);
    return true;
#else
    return false;
#endif
}

/* Pushes a well-formed number that has at most SHORT_DIGITS digits and no exponent. For any other
 * it pushes nothing and returns false. "-0" becomes a float, to keep its sign. */
static bool push_short_number(lua_State *L, const char *at, const char *end) {
    bool negative = *at == '-', fraction = false;
    lua_Integer digits = 0, scale = 1;
    int count = 0;
    for (at += negative; at < end; at++) {
        if (*at == '.') {
            fraction = true;
        } else if (is_digit(*at) && count++ < SHORT_DIGITS) {
            digits = digits * 10 + (*at - '0');
            scale *= fraction ? 10 : 1;
        } else {
            return false;
        }
    }
    double number;
    if (!fraction && (digits || !negative)) {
        lua_pushinteger(L, negative ? -digits : digits);
    } else if (divide_exactly((uint64_t)digits, (uint64_t)scale, &number)) {
        lua_pushnumber(L, negative ? -number : number);
    } else {
        return false;
    }
    return true;
}

static bool scan_number(scanner *s, const char *end) {
    const char *digits = s->at + (*s->at == '-');
    const char *whole_end = skip_digits(digits);
    const char *at = whole_end;
    if (*at == '.' && is_digit(at[1])) {
        at = skip_digits(at + 1);
    }
    if (*at == 'e' || *at == 'E') {
        const char *exponent = at + 1 + (at[1] == '+' || at[1] == '-');
        at = is_digit(*exponent) ? skip_digits(exponent) : at;
    }
    if (at != end || whole_end == digits || (*digits == '0' && whole_end > digits + 1)) {
        return fail(s, "a malformed number");
    }
    bool integer = whole_end == end;
    if (!push_short_number(s->L, s->at, end)) {
        char token[LONGEST_NUMBER + 1];
        size_t length = end - s->at <= LONGEST_NUMBER ? (size_t)(end - s->at) : 0;
        memcpy(token, s->at, length);
        token[length] = '\0';
        bool read = lua_stringtonumber(s->L, token) != 0;
        if (integer && !(read && lua_isinteger(s->L, -1))) {
            return fail(s, "an integer that does not fit in 64 bits");
        }
        if (!read || isinf(lua_tonumber(s->L, -1))) {
            return fail(s, "a number that is too large or too long");
        }
    }
    mark_value(s, end);
    return true;
}

static bool word_is(const scanner *s, const char *end, const char *word) {
    return *s->at == *word && (size_t)(end - s->at) == strlen(word) &&
           memcmp(s->at, word, strlen(word)) == 0;
}

static bool scan_word(scanner *s) {
    const char *end = skip_digits(s->at);
    while (is_word(*end)) {
        end++;
    }
    if (word_is(s, end, "true") || word_is(s, end, "false") || word_is(s, end, "null")) {
        s->at = end;
        return true;
    }
    if (word_is(s, end, "NaN") || word_is(s, end, "Infinity") || word_is(s, end, "-Infinity")) {
        lua_pushnumber(s->L, *s->at == 'N' ? NAN : *s->at == 'I' ? INFINITY : -INFINITY);
        mark_value(s, end);
        return true;
    }
    if (is_digit(*s->at) || strchr("+-.", *s->at)) {
        return scan_number(s, end);
    }
    return fail(s, end == s->at ? "a character that has no place in JSON"
                                : "a bare word; strings and keys need double quotes");
}

static bool scan_string(scanner *s) {
    const char *at = s->at + 1;
    while (*at != '"') {
        if (at == s->end || *at == '\n') {
            return fail(s, at == s->end ? "the text ends inside a string"
                                        : "a string with no closing quote");
        }
        int length = *at & 0x80 ? rlua_utf8_length(at, s->end) : 1;
        if (!length || !*at) {
            return fail(s, length ? "a zero byte" : "a string that is not UTF-8");
        }
        at += length + (*at == '\\' && (at[1] == '"' || at[1] == '\\'));
    }
    at++;
    if (s->members[s->depth] >= 0 && (*s->previous == '{' || *s->previous == ',')) {
        s->keys++;
        if (s->depth <= s->order_depth) {
            copy_up_to(s, s->at);
            luaL_addstring(&s->out, "\"\xff");
            add_count(&s->out, ++s->members[s->depth]);
            luaL_addstring(&s->out, "\":");
            luaL_addlstring(&s->out, s->at, (size_t)(at - s->at));
            luaL_addchar(&s->out, ',');
        }
    }
    s->at = at;
    return true;
}

static bool scan_opening(scanner *s) {
    if (s->depth == RLUA_JSON_DEPTH) {
        return fail(s, "arrays and objects nested more than 200 deep");
    }
    const char *next = skip_spaces(s->at + 1);
    if (*s->at == '[' && *next == ']') {
        lua_pushboolean(s->L, true);
        const char *inside = s->at;
        mark_value(s, next + 1);
        for (; inside < next; inside++) {
            if (*inside == '\n') { /* Kept, so that cjson's errors fall on the right line. */
                luaL_addchar(&s->out, '\n');
            }
        }
    } else {
        s->members[++s->depth] = *s->at++ == '[' ? -1 : 0;
    }
    return true;
}

static bool scan_token(scanner *s) {
    switch (*s->at) {
    case '"':
        return scan_string(s);
    case '{':
    case '[':
        return scan_opening(s);
    case '}':
    case ']':
        if (*s->previous == ',') {
            s->at = s->previous;
            return fail(s, "a trailing comma, which JSON does not allow");
        }
        s->depth -= s->depth > 0;
        s->at++;
        return true;
    case ',':
    case ':':
        s->at++;
        return true;
    case '/':
    case '#':
        return fail(s, "a comment, which JSON does not allow");
    case '\'':
        return fail(s, "a single quote; strings and keys need double quotes");
    default:
        return *s->at ? scan_word(s) : fail(s, "a zero byte");
    }
}

int rlua_json_mark(lua_State *L) {
    size_t size;
    const char *text = luaL_checklstring(L, TEXT, &size);
    scanner s = {.L = L, .at = text, .end = text + size, .copied = text, .previous = ""};
    s.order_depth = luaL_checkinteger(L, ORDER_DEPTH);
    s.members[0] = -1;
    lua_settop(L, ORDER_DEPTH);
    lua_newtable(L);
    luaL_buffinitsize(L, &s.out, size);
    for (s.at = skip_spaces(s.at); s.at < s.end; s.at = skip_spaces(s.at)) {
        const char *token = s.at;
        if (!scan_token(&s)) {
            lua_pushnil(L);
            lua_pushstring(L, s.problem);
            lua_pushinteger(L, s.at - text + 1);
            return 3;
        }
        s.previous = token;
    }
    copy_up_to(&s, s.end);
    luaL_pushresult(&s.out);
    lua_pushvalue(L, MARKS);
    lua_pushinteger(L, s.keys);
    return 3;
}

enum { PARSED = 1, MARKED, ORDERED_DEPTH, ORDERS, ARRAYS }; /* The arguments of resolve(). */

/* Removes the order keys from the object on top of the stack, and lists their values in ORDERS. */
static void collect_order(lua_State *L) {
    int object = lua_gettop(L);
    lua_pushvalue(L, object);
    lua_newtable(L);
    for (lua_Integer i = 1;; i++) {
        lua_pushfstring(L, "\xff%I", i);
        lua_pushvalue(L, -1);
        if (lua_rawget(L, object) == LUA_TNIL) {
            break;
        }
        lua_rawseti(L, object + 2, i);
        lua_pushnil(L);
        lua_rawset(L, object);
    }
    lua_pop(L, 2);
    lua_rawset(L, ORDERS);
}

/* Pushes the value that the mark at `index` stands for. In the list, true means an empty array. */
static void push_marked(lua_State *L, int index) {
    if (lua_rawgeti(L, MARKED, (lua_Integer)lua_tonumber(L, index)) == LUA_TBOOLEAN) {
        lua_newtable(L);
        lua_insert(L, -2);
        lua_pushvalue(L, -2);
        lua_insert(L, -2);
        lua_rawset(L, ARRAYS);
    }
}

/* Resolves the marks in the table on top of the stack and in those that it contains. Returns how
 * many keys their objects have in all. */
static lua_Integer resolve_table(lua_State *L, lua_Integer ordered_levels) {
    luaL_checkstack(L, 8, "nested JSON");
    int table = lua_gettop(L);
    bool object = lua_rawlen(L, table) == 0;
    if (object && ordered_levels > 0) {
        collect_order(L);
    }
    lua_Integer keys = 0;
    for (lua_pushnil(L); lua_next(L, table); lua_settop(L, table + 1)) {
        keys += object;
        int type = lua_type(L, -1);
        if (type == LUA_TTABLE) {
            keys += resolve_table(L, ordered_levels - 1);
        } else if (type == LUA_TNUMBER) {
            lua_pushvalue(L, -2);
            push_marked(L, table + 2);
            lua_rawset(L, table);
        }
    }
    return keys;
}

int rlua_json_resolve(lua_State *L) {
    luaL_checktype(L, MARKED, LUA_TTABLE);
    luaL_checktype(L, ORDERS, LUA_TTABLE);
    luaL_checktype(L, ARRAYS, LUA_TTABLE);
    lua_Integer keys = 0;
    lua_pushvalue(L, PARSED);
    if (lua_istable(L, -1)) {
        keys = resolve_table(L, luaL_checkinteger(L, ORDERED_DEPTH));
    } else if (lua_type(L, -1) == LUA_TNUMBER) {
        push_marked(L, PARSED);
    }
    lua_pushinteger(L, keys);
    return 2;
}

/* Returns the end of the value, key or separator at `at`, or NULL if the text ends first. */
static const char *skip_value(const char *at) {
    static const bool is_structural[256] = {
        [0] = true, ['"'] = true, ['{'] = true, ['}'] = true, ['['] = true, [']'] = true};
    size_t depth = 0;
    do {
        while (depth && !is_structural[(unsigned char)*at]) {
            at++;
        }
        if (*at == '"') {
            for (at++; *at && *at != '"'; at++) {
                at += *at == '\\' && at[1];
            }
        } else if (*at == '{' || *at == '[') {
            depth++;
        } else if (*at == '}' || *at == ']') {
            depth -= depth > 0;
        } else {
            while (is_word(at[0]) && is_word(at[1])) {
                at++;
            }
        }
        if (!*at++) {
            return NULL;
        }
    } while (depth);
    return at;
}

int rlua_json_members(lua_State *L) {
    size_t size;
    const char *text = luaL_checklstring(L, 1, &size);
    lua_Integer position = luaL_checkinteger(L, 2);
    luaL_argcheck(L, position >= 1 && (size_t)position <= size + 1, 2, "out of the text");
    lua_Integer stride = luaL_optinteger(L, 3, 1), seen = 0;
    luaL_argcheck(L, stride >= 1, 3, "not positive");
    const char *at = skip_spaces(text + position - 1);
    if (*at != '{' && *at != '[') {
        return 0;
    }
    lua_newtable(L);
    lua_Integer count = 0;
    for (at = skip_spaces(at + 1); *at != '}' && *at != ']'; at = skip_spaces(at)) {
        const char *end = skip_value(at);
        if (!end) {
            return 0;
        }
        if (*at != ',' && *at != ':' && seen++ % stride == 0) {
            lua_pushinteger(L, at - text + 1);
            lua_rawseti(L, -2, ++count);
            lua_pushinteger(L, end - text);
            lua_rawseti(L, -2, ++count);
        }
        at = end;
    }
    return 1;
}
