/* What the parts of the host API share: above all, the limits of a state that it made. */
#ifndef RLUA_EMBED_H
#define RLUA_EMBED_H

#include "builtin.h"
#include "relics_lua/host.h"
#include "world.h"

/* It is the context of the state's allocator, and frees itself with the last block. */
typedef struct rlua_limits {
    relics_alloc_fn alloc;
    void *context;
    size_t bytes, memory_limit;
    rlua_state *state; /* NULL until the library is open */
    int64_t budget;    /* zero for none */
    int64_t left;
    unsigned spares;       /* further budgets for the callbacks that follow a runaway one */
    unsigned script_ticks; /* ticks in progress that a script began, which renew nothing */
    uint64_t ticks;        /* of the host's worlds, at the last renewal */
    uint64_t spent_in;     /* the state's count of entries when the budget ran out */
    bool sandbox;
    bool spent;
    /* Neither limit applies to the library's work on scripts, but both do to the callbacks that it
     * sets off. This is one more than the callbacks in progress when that work began, or zero. */
    int waiver;
} rlua_limits;

/* Makes limits that are held until rlua_limits_release(); NULL if there is no memory. */
rlua_limits *rlua_limits_create(const relics_lua_desc *desc);
void rlua_limits_release(rlua_limits *limits);

/* The allocators of a registry and of the state. Their context is the limits. */
void *rlua_limited_alloc(void *context, void *block, size_t old_size, size_t new_size);
void *rlua_charged_alloc(void *context, void *block, size_t old_size, size_t new_size);

/* NULL for a state that the host made itself. */
rlua_limits *rlua_limits_of(lua_State *L);

/* As lua_pcall(), with the state's limits, if it has any, applied or waived meanwhile. */
int rlua_pcall_limited(lua_State *L, int arguments, int results, int handler, bool limited);

/* Starts counting instructions in a state whose library is open. */
void rlua_budget_start(lua_State *L);

/* What is left of the budget, for work in C that is counted as instructions. */
int64_t rlua_budget_left(lua_State *L);

/* Counts such work, and raises if it is more than RLUA_LEEWAY beyond what is left. */
enum { RLUA_LEEWAY = 10000 };
void rlua_charge(lua_State *L, uint64_t cost);

/* Makes those of Lua's own functions that can run for very long charge for it. */
void rlua_meter_libraries(lua_State *L);

/* How many steps Lua's matcher takes, up to `most`, to find the first match of a pattern in
 * `subject` from `start` on, or all matches. */
typedef enum rlua_search { RLUA_FIND_TEXT, RLUA_FIND, RLUA_REPLACE, RLUA_ITERATE } rlua_search;
int64_t rlua_search_cost(rlua_search search, const char *subject, size_t length, size_t start,
                         const char *pattern, size_t pattern_length, int64_t most);

/* The status of the first code in a message, such as "game.lua:3: relics[cycle]: ...". If it has
 * one, `*text` becomes what follows. */
relics_status rlua_status_in(const char *message, const char **text);

/* Turns the error on top of the stack, of a protected call that ended in `result`, into a status
 * and the registry's message. */
relics_status rlua_host_failure(lua_State *L, relics_registry *registry, int result);

#endif
