/* What the parts of the host API share: above all, the limits of a state that it made. */
#ifndef RLUA_HOST_HOST_H
#define RLUA_HOST_HOST_H

#include "bindings/builtin/builtin.h"
#include "bindings/runtime/world.h"
#include "relics_lua/host.h"

/* Makes those of Lua's own functions that can run for very long charge for it. */
void rlua_meter_libraries(lua_State *L);

/* How many steps Lua's matcher takes, up to `most`, to find the first match of a pattern in
 * `subject` from `start` on, or all matches. */
typedef enum rlua_pattern_search {
    RLUA_FIND_TEXT,
    RLUA_FIND,
    RLUA_REPLACE,
    RLUA_ITERATE
} rlua_pattern_search;
int64_t rlua_search_cost(rlua_pattern_search search, const char *subject, size_t length,
                         size_t start, const char *pattern, size_t pattern_length, int64_t most);

/* Turns the error on top of the stack, of a protected call that ended in `result`, into a status
 * and the registry's message. */
relics_status rlua_host_failure(lua_State *L, relics_registry *registry, int result);

#endif
