/* Strict checks of arguments and option tables. Options are read raw, so no metamethod runs. */
#include "bindings/runtime/state.h"

#include <math.h>

enum { MAX_NAMES = 4096 }; /* The most names in one list option. */

static bool is_name(lua_State *L, int index) {
    return lua_type(L, index) == LUA_TSTRING && lua_rawlen(L, index) &&
           strlen(lua_tostring(L, index)) == lua_rawlen(L, index);
}

const char *rlua_check_name(lua_State *L, int index) {
    if (!is_name(L, index)) {
        rlua_wrong_argument(L, index, "a name");
    }
    return lua_tostring(L, index);
}

static bool to_integer(lua_State *L, int index, lua_Integer *out) {
    int is_integer = 0;
    *out = lua_type(L, index) == LUA_TNUMBER ? lua_tointegerx(L, index, &is_integer) : 0;
    return is_integer;
}

lua_Integer rlua_check_integer(lua_State *L, int index) {
    lua_Integer value;
    if (!to_integer(L, index, &value)) {
        rlua_wrong_argument(L, index, "an integer");
    }
    return value;
}

lua_Number rlua_check_number(lua_State *L, int index) {
    if (lua_type(L, index) != LUA_TNUMBER) {
        rlua_wrong_argument(L, index, "a number");
    }
    return lua_tonumber(L, index);
}

void rlua_check_function(lua_State *L, int index) {
    if (!lua_isfunction(L, index)) {
        rlua_wrong_argument(L, index, "a function");
    }
}

/* Raises for the string on top of the stack, and suggests the most similar of `names`. */
static _Noreturn void raise_unknown(lua_State *L, const char *kind, const char *owner,
                                    const char *const *names) {
    rl_nearest nearest = {.wrong = lua_tostring(L, -1)};
    for (; *names; names++) {
        rl_nearest_offer(&nearest, *names);
    }
    rlua_raise(L, rl_fail_unknown(rlua_state_of(L)->registry, RELICS_ERR_BAD_ARGUMENT, kind, owner,
                                  &nearest));
}

/* The index among `names` of the string on top of the stack, or -1. */
static int position_in(lua_State *L, const char *const *names) {
    for (int i = 0; is_name(L, -1) && names[i]; i++) {
        if (!strcmp(names[i], lua_tostring(L, -1))) {
            return i;
        }
    }
    return -1;
}

void relics_lua_check_options(lua_State *L, int index, const char *what, const char *const *keys) {
    index = lua_absindex(L, index);
    if (lua_isnoneornil(L, index)) {
        return;
    }
    if (!lua_istable(L, index)) {
        rlua_error(L, RELICS_ERR_BAD_ARGUMENT, "the options of %s must be a table, got %s", what,
                   rlua_describe(L, index));
    }
    for (lua_pushnil(L); lua_next(L, index);) {
        lua_pop(L, 1);
        if (lua_type(L, -1) != LUA_TSTRING) {
            rlua_error(L, RELICS_ERR_BAD_ARGUMENT,
                       "the options of %s must be named, got the key %s", what,
                       rlua_describe(L, -1));
        }
        if (position_in(L, keys) < 0) {
            raise_unknown(L, "option", what, keys);
        }
    }
}

static _Noreturn void wrong_option(lua_State *L, const char *key, const char *expected, int value) {
    rlua_error(L, RELICS_ERR_BAD_ARGUMENT, "option '%s' must be %s, got %s", key, expected,
               rlua_describe(L, value));
}

bool rlua_option(lua_State *L, int index, const char *key, int type) {
    index = lua_absindex(L, index);
    luaL_checkstack(L, 4, NULL);
    if (!lua_istable(L, index)) {
        lua_pushnil(L);
        return false;
    }
    lua_pushstring(L, key);
    int found = lua_rawget(L, index);
    if (found != LUA_TNIL && type != LUA_TNONE && found != type) {
        wrong_option(L, key, lua_pushfstring(L, "a %s", lua_typename(L, type)), -2);
    }
    return found != LUA_TNIL;
}

bool rlua_flag_option(lua_State *L, int index, const char *key, bool fallback) {
    bool value = rlua_option(L, index, key, LUA_TBOOLEAN) ? lua_toboolean(L, -1) : fallback;
    lua_pop(L, 1);
    return value;
}

const char *rlua_name_option(lua_State *L, int index, const char *key) {
    if (rlua_option(L, index, key, LUA_TNONE) && !is_name(L, -1)) {
        wrong_option(L, key, "a name", -1);
    }
    const char *name = lua_tostring(L, -1);
    lua_pop(L, 1);
    return name;
}

lua_Integer rlua_integer_option(lua_State *L, int index, const char *key, lua_Integer least,
                                lua_Integer most, lua_Integer fallback) {
    lua_Integer value = fallback;
    if (rlua_option(L, index, key, LUA_TNONE) &&
        (!to_integer(L, -1, &value) || value < least || value > most)) {
        wrong_option(L, key, lua_pushfstring(L, "an integer from %I to %I", least, most), -2);
    }
    lua_pop(L, 1);
    return value;
}

lua_Number rlua_seconds_option(lua_State *L, int index, const char *key) {
    bool set = rlua_option(L, index, key, LUA_TNUMBER);
    lua_Number seconds = lua_tonumber(L, -1);
    if (set && !(seconds > 0 && isfinite(seconds))) {
        wrong_option(L, key, "a positive number of seconds", -1);
    }
    lua_pop(L, 1);
    return seconds;
}

int rlua_choice_option(lua_State *L, int index, const char *key, const char *const *choices) {
    int choice = rlua_option(L, index, key, LUA_TSTRING) ? position_in(L, choices) : 0;
    if (choice < 0) {
        raise_unknown(L, key, NULL, choices);
    }
    lua_pop(L, 1);
    return choice;
}

relics_names rlua_names_option(lua_State *L, int index, const char *key) {
    if (!rlua_option(L, index, key, LUA_TNONE)) {
        return (relics_names){0};
    }
    int given = lua_gettop(L);
    bool is_list = lua_istable(L, given);
    size_t count = is_list ? lua_rawlen(L, given) : 1;
    if (count > MAX_NAMES) {
        rlua_error(L, RELICS_ERR_LIMIT, "option '%s' can list at most %d names", key, MAX_NAMES);
    }
    lua_pushnil(L);
    if (!count && lua_next(L, given)) {
        wrong_option(L, key, "a name or a list of names", given);
    }
    lua_settop(L, given);
    /* The userdata keeps its own references to the names, whatever becomes of the list. */
    const char **names = (const char **)lua_newuserdatauv(L, count * sizeof(char *), (int)count);
    for (size_t i = 0; i < count; i++) {
        if (is_list) {
            lua_rawgeti(L, given, (lua_Integer)i + 1);
        } else {
            lua_pushvalue(L, given);
        }
        if (!is_name(L, -1)) {
            wrong_option(L, key, "a name or a list of names", -1);
        }
        names[i] = lua_tostring(L, -1);
        lua_setiuservalue(L, -2, (int)i + 1);
    }
    lua_replace(L, given);
    return (relics_names){names, count};
}
