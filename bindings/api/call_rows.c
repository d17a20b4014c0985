/* relics_lua_call_rows(): calls a script's function once for each row of a host's array. */
#include "bindings/runtime/world.h"

/* Pushes a datum. An entity that is gone becomes nil. */
static void push_datum(lua_State *L, rlua_world *world, char letter, const relics_datum *datum) {
    switch (letter) {
    case 'n':
        lua_pushnumber(L, datum->number);
        break;
    case 'i':
        lua_pushinteger(L, datum->integer);
        break;
    case 'b':
        lua_pushboolean(L, datum->boolean);
        break;
    case 's':
        lua_pushlstring(L, datum->string.bytes, datum->string.length);
        break;
    default:
        rlua_push_entity(L, world, datum->entity);
    }
}

/* Calls the function at the absolute `index` with one row, unless one of its entities is dead. */
static void call_row(lua_State *L, int index, rlua_world *world, const char *parameters,
                     const relics_datum *row) {
    int count = 0;
    lua_pushvalue(L, index);
    for (; parameters[count]; count++) {
        push_datum(L, world, parameters[count], &row[count]);
    }
    /* This comes last, because pushing can run a finalizer that despawns. */
    for (int i = 0; i < count; i++) {
        if (parameters[i] == 'e' &&
            !(rlua_is_open(world) && relics_alive(world->core, row[i].entity))) {
            lua_pop(L, 1 + count);
            return;
        }
    }
    lua_call(L, count, 0);
}

void relics_lua_call_rows(lua_State *L, int index, relics_world *world, const char *parameters,
                          const relics_datum *rows, size_t count) {
    index = lua_absindex(L, index);
    parameters = parameters ? parameters : "";
    size_t width = strlen(parameters);
    luaL_checkstack(L, RELICS_MAX_PARAMETERS + LUA_MINSTACK, NULL);
    if (width > RELICS_MAX_PARAMETERS || strspn(parameters, "nibse") != width) {
        rlua_error(L, RELICS_ERR_BAD_ARGUMENT,
                   "a row has at most %d of the letters n, i, b, s and e, got '%s'",
                   RELICS_MAX_PARAMETERS, parameters);
    }
    if (!world || !lua_isfunction(L, index)) {
        rlua_error(L, RELICS_ERR_BAD_ARGUMENT, "calling rows needs a function and a world");
    }
    rlua_world *owner = rlua_world_of(L, world);
    rlua_push_from(L, owner->ref_stack, RLUA_WORLD_SELF); /* The function may drop the world. */
    if (lua_iscfunction(L, index)) {
        rlua_time_calls(L);
    }
    for (size_t row = 0; row < count; row++) {
        call_row(L, index, owner, parameters, width ? rows + row * width : NULL);
    }
    lua_pop(L, 1);
}
