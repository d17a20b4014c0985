/* The C half of the relics.json module. */
#ifndef RLUA_JSON_JSON_H
#define RLUA_JSON_JSON_H

#include "bindings/runtime/state.h"

enum { RLUA_JSON_DEPTH = 200 }; /* of arrays and objects, read or written */

int rlua_open_json(lua_State *L);

int rlua_json_mark(lua_State *L);
int rlua_json_resolve(lua_State *L);
int rlua_json_members(lua_State *L);

/* The length of the well-formed UTF-8 sequence at `at`, which is not ASCII; otherwise zero. */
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
