/* Coded errors, which read "FILE:LINE: relics[CODE]: MESSAGE", and the descriptions of values in
 * them. The position is that of the innermost script: frames of C and of built-in modules are
 * skipped, so an error points at the user's code. */
#include "bindings/value/value.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { SHOWN_TEXT = 40 }; /* The most bytes of a string that a message quotes. */

bool rlua_is_script(const lua_Debug *frame) {
    return *frame->what != 'C' && strncmp(frame->source, "=[relics]", 9) != 0;
}

bool rlua_find_script(lua_State *L, lua_Debug *frame) {
    for (int level = 0; lua_getstack(L, level, frame); level++) {
        lua_getinfo(L, "Sl", frame);
        if (rlua_is_script(frame)) {
            return true;
        }
    }
    return false;
}

void rlua_push_position(lua_State *L) {
    lua_Debug frame;
    if (rlua_find_script(L, &frame) && frame.currentline > 0) {
        lua_pushfstring(L, "%s:%d", frame.short_src, frame.currentline);
    } else {
        lua_pushliteral(L, "");
    }
}

static _Noreturn void raise_top(lua_State *L) {
    lua_error(L);
    abort(); /* lua_error() does not return, but is not declared _Noreturn. */
}

/* Raises the message on top of the stack, with the position and the code in front of it. */
static _Noreturn void raise_coded(lua_State *L, relics_status status) {
    const char *message = lua_tostring(L, -1);
    rlua_push_position(L);
    lua_pushfstring(L, "%s%srelics[%s]: %s", lua_tostring(L, -1), lua_rawlen(L, -1) ? ": " : "",
                    relics_status_code(status), message);
    raise_top(L);
}

_Noreturn void rlua_error(lua_State *L, relics_status status, const char *format, ...) {
    luaL_checkstack(L, 5, NULL);
    va_list arguments;
    va_start(arguments, format);
    lua_pushvfstring(L, format, arguments);
    va_end(arguments);
    raise_coded(L, status);
}

int relics_lua_error(lua_State *L, relics_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *message = lua_pushvfstring(L, format, arguments);
    va_end(arguments);
    rlua_error(L, status, "%s", message);
}

_Noreturn void rlua_raise(lua_State *L, relics_status status) {
    luaL_checkstack(L, 5, NULL);
    rlua_state *state = rlua_state_of(L);
    if (status == RELICS_ERR_CALLBACK && state->has_error) {
        state->has_error = false;
        rlua_push_from(L, state->ref_stack, RLUA_STATE_ERROR);
        lua_pushnil(state->ref_stack);
        lua_replace(state->ref_stack, RLUA_STATE_ERROR);
        raise_top(L);
    }
    lua_pushstring(L, relics_registry_error(state->registry));
    if (status == RELICS_ERR_CALLBACK) {
        raise_top(L);
    }
    raise_coded(L, status);
}

int relics_lua_raise(lua_State *L, relics_status status) {
    rlua_raise(L, status);
}

relics_status rlua_status_in(const char *message, const char **text) {
    const char *code = strstr(message, "relics[");
    for (relics_status status = RELICS_OK + 1; code && status < RELICS_ERR_CALLBACK; status++) {
        char prefix[48];
        int length = snprintf(prefix, sizeof prefix, "relics[%s]: ", relics_status_code(status));
        if (strncmp(code, prefix, (size_t)length) == 0) {
            *text = code + length;
            return status;
        }
    }
    return strstr(message, "not enough memory") ? RELICS_ERR_NO_MEMORY : RELICS_ERR_CALLBACK;
}

/* Pushes a phrase such as "an entity". To scripts, a cursor is a view. */
static const char *push_class_noun(lua_State *L, rlua_class class) {
    const char *name = rlua_class_name(class == RLUA_CURSOR ? RLUA_VIEW : class);
    return lua_pushfstring(L, "%s %s", strchr("aeio", *name) ? "an" : "a", name);
}

static const char *describe_userdata(lua_State *L, int index) {
    const rlua_type *type = rlua_test(L, index, RLUA_TYPE);
    const rlua_value *value = rlua_test(L, index, RLUA_VALUE);
    if (type && type->core) {
        return lua_pushfstring(L, "the %s %s", rlua_role_name(type->core->role),
                               type->core->name->text);
    }
    if (value && value->shape->type->core) {
        return lua_pushfstring(L, "a value of %s", value->shape->type->core->name->text);
    }
    for (rlua_class each = 0; each < RLUA_CLASSES; each++) {
        if (rlua_test(L, index, each)) {
            return push_class_noun(L, each);
        }
    }
    return lua_pushstring(L, "a userdata");
}

const char *rlua_describe(lua_State *L, int index) {
    luaL_checkstack(L, 3, NULL);
    switch (lua_type(L, index)) {
    case LUA_TNONE:
        return lua_pushstring(L, "nothing");
    case LUA_TNIL:
        return lua_pushstring(L, "nil");
    case LUA_TBOOLEAN:
        return lua_pushstring(L, lua_toboolean(L, index) ? "true" : "false");
    case LUA_TNUMBER:
        lua_pushvalue(L, index);
        return lua_tostring(L, -1);
    case LUA_TSTRING: {
        char start[SHOWN_TEXT + 1] = "";
        bool truncated = lua_rawlen(L, index) > SHOWN_TEXT;
        memcpy(start, lua_tostring(L, index), truncated ? SHOWN_TEXT : lua_rawlen(L, index));
        return lua_pushfstring(L, "the string \"%s%s\"", start, truncated ? "..." : "");
    }
    case LUA_TUSERDATA:
        return describe_userdata(L, index);
    default:
        return lua_pushfstring(L, "a %s", luaL_typename(L, index));
    }
}

static _Noreturn void raise_bad_argument(lua_State *L, int index, const char *expected,
                                         const char *got) {
    lua_Debug frame;
    if (!lua_getstack(L, 0, &frame) || !lua_getinfo(L, "n", &frame) || !frame.name) {
        rlua_error(L, RELICS_ERR_BAD_ARGUMENT, "argument %d must be %s, got %s", index, expected,
                   got);
    }
    index -= !strcmp(frame.namewhat, "method"); /* A method call does not count `self`. */
    if (!index) {
        rlua_error(L, RELICS_ERR_BAD_ARGUMENT, "'%s' must be called on %s, got %s", frame.name,
                   expected, got);
    }
    rlua_error(L, RELICS_ERR_BAD_ARGUMENT, "argument %d of '%s' must be %s, got %s", index,
               frame.name, expected, got);
}

_Noreturn void rlua_wrong_argument(lua_State *L, int index, const char *expected) {
    index = lua_absindex(L, index);
    raise_bad_argument(L, index, expected, rlua_describe(L, index));
}

_Noreturn void rlua_wrong_class(lua_State *L, int index, rlua_class class) {
    index = lua_absindex(L, index);
    /* Described before anything is pushed, which would fill the index of a missing argument. */
    const char *got = rlua_describe(L, index);
    raise_bad_argument(L, index, push_class_noun(L, class), got);
}
