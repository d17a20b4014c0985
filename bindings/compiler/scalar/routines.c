/* Routines: the parts of built-in functions that call back into a script, such as the loop of
 * `query:each`. They are written in Lua, and inlined like any other function, so their loops and
 * calls need nothing new from the compiler. Lua itself never runs one.
 *
 * A routine's globals are the built-in functions whose names begin with "routine:". Its frame has
 * no file, so an exit is blamed on the script's call. */
#include "bindings/compiler/scalar/compiler.h"

void sk_pass_to_routine(sk_call *call, const char *source, int count) {
    call->routine = source;
    call->result_count = 0;
    for (int i = 0; i < count; i++) {
        sk_give(call, call->args[i]);
    }
}

/* The registry keeps each routine's prototype, under the address of its source. */
const rlua_code *sk_routine_code(sk_compiler *c, const char *source) {
    lua_State *L = c->L;
    int top = lua_gettop(L);
    if (lua_rawgetp(L, LUA_REGISTRYINDEX, source) == LUA_TNIL) {
        if (luaL_loadstring(L, lua_pushfstring(L, "return %s", source)) != LUA_OK) {
            lua_error(L);
        }
        rlua_push_prototype(L, lua_gettop(L));
        lua_pushvalue(L, -1);
        lua_rawsetp(L, LUA_REGISTRYINDEX, source);
    }
    const rlua_code *chunk = ((const rlua_prototype *)lua_touserdata(L, -1))->code;
    lua_settop(L, top);
    return chunk ? chunk->nested : NULL;
}

sk_value sk_routine_global(sk_compiler *c, sk_value key) {
    const char *name = lua_pushfstring(c->L, "routine:%s", sk_now(c, key)->string.bytes);
    sk_value found = sk_static(SK_BUILTIN, sk_find_builtin(name));
    lua_pop(c->L, 1);
    return found;
}

void sk_need_function(sk_compiler *c, sk_value value) {
    if (value.kind != SK_FUNCTION && value.kind != SK_CLOSURE && value.kind != SK_BUILTIN) {
        sk_refuse_error(c);
    }
}
