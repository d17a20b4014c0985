/* The C half of JSON: the private module relics.json.native, on which lua/relics/json/exact.lua is
 * built. write.c encodes, and read.c has the passes that run before and after lua-cjson's parser.
 *
 * `orders` and `arrays` below are weak Lua tables that exact.lua passes. The first maps an object
 * to the list of its keys in order. The second is the set of bindings/runtime/arrays.h. */
#ifndef RLUA_JSON_JSON_H
#define RLUA_JSON_JSON_H

#include "bindings/runtime/state.h"

/* The deepest nesting of arrays and objects that is read or written. */
enum { RLUA_JSON_DEPTH = 200 };

/* write.c */

/* Pushes the module relics.json.native. */
int rlua_open_json(lua_State *L);

/* read.c */

/* mark(text, orderDepth) -> marked text, marks, count of keys | nil, problem, position
 * Checks the tokens of a text and rewrites it for cjson. The objects of the outer `orderDepth`
 * levels get order keys. */
int rlua_json_mark(lua_State *L);

/* resolve(parsed, marks, orderDepth, orders, arrays) -> value, count of keys
 * Undoes mark() in the value that cjson parsed, in place. A lower count than mark() returned means
 * that some object had a key twice. */
int rlua_json_resolve(lua_State *L);

/* members(text, position, [stride]) -> list of positions
 * Skims the array or object that is next in the text, without decoding it. The list has the first
 * and last position of each key and value in turn, or of every stride-th. Returns nothing if no
 * array or object is next, or if it does not end. */
int rlua_json_members(lua_State *L);

/* Returns the length of the UTF-8 sequence at `at`, or zero if it is malformed or passes `end`.
 * The byte at `at` must not be ASCII. */
static inline int rlua_utf8_length(const char *at, const char *end) {
    const unsigned char *bytes = (const unsigned char *)at;
    int length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
    if (bytes[0] < 0xc2 || bytes[0] > 0xf4 || end - at < length) {
        return 0;
    }
    unsigned code = bytes[0] & (0x7fU >> length);
    for (int i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80) {
            return 0;
        }
        code = code << 6 | (bytes[i] & 0x3fU);
    }
    bool overlong = (length == 3 && code < 0x800) || (length == 4 && code < 0x10000);
    return overlong || code > 0x10ffff || (code >= 0xd800 && code < 0xe000) ? 0 : length;
}

#endif
