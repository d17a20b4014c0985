/* Host functions as the compilers see them. relics_lua/function.h has their public side. */
#ifndef RLUA_RUNTIME_FUNCTION_H
#define RLUA_RUNTIME_FUNCTION_H

#include "bindings/runtime/state.h"
#include "relics_lua/function.h"

/* The upvalues of the C closure that scripts call. */
enum {
    RLUA_FUNCTION_DESC = 1, /* Its rlua_host_function, a userdata that refers to no Lua value. */
    RLUA_FUNCTION_CLASS     /* The metatable that its `o` parameters must have, or nil. */
};

/* A checked description. It never changes. */
typedef struct rlua_host_function {
    relics_function_desc desc; /* Its strings are copies. Use the letters below, not its own. */
    int parameter_count;       /* How many parameters there are, optional ones included. */
    int required_count;        /* How many of them must be given. Further arguments are ignored. */
    int result_count;          /* How many results there are. */
    char parameters[RELICS_MAX_PARAMETERS]; /* The letter of each parameter, for either form. */
    char results[RELICS_MAX_RESULTS];       /* The letter of each result, for either form. */
} rlua_host_function;

/* Whether the last parameter is an optional query, which may stand in the place of an optional
 * parameter before it. */
static inline bool rlua_takes_last_query(const rlua_host_function *function) {
    return function->parameter_count > function->required_count &&
           function->parameters[function->parameter_count - 1] == 'q';
}

/* Returns the host function at `index`, or NULL for any other value. It needs one free stack slot,
 * and neither allocates nor raises. */
const rlua_host_function *rlua_to_host_function(lua_State *L, int index);

#endif
