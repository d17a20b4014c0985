/* What the C files of the module relics.addons.inspector.scan share. */
#ifndef ADDON_INSPECTOR_H
#define ADDON_INSPECTOR_H

#include "../net/checks.h"

/* Whether a byte of UTF-8 continues a character. */
static inline bool inspector_continues(char byte) {
    return (byte & 0xC0) == 0x80;
}

/* Decodes UTF-8 into characters without case, and returns their count. `out` has room for `length`.
 * Malformed bytes give arbitrary characters. */
size_t inspector_fold(const char *text, size_t length, int32_t *out);

/* scan.search() and scan.advance(), in search.c. */
int inspector_search(lua_State *L);
int inspector_advance(lua_State *L);

#endif
