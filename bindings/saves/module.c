/* Opens relics.saves.native, and has its small functions: checks of arguments, and look-ups of
 * types and their codecs. A codec is the "encode" or "decode" function of an `any` field.
 * lua/relics/saves/native.lua describes each function of the module. */
#include "bindings/runtime/instances.h"
#include "bindings/saves/saves.h"
#include "src/type/type.h"

rlua_world *rlua_check_idle_world(lua_State *L, const char *what) {
    if (!rlua_test(L, 1, RLUA_WORLD)) {
        rlua_error(L, RELICS_ERR_BAD_ARGUMENT, "cannot %s %s: call this on a world, with a colon",
                   what, rlua_describe(L, 1));
    }
    rlua_world *world = rlua_check_world(L, 1);
    RLUA_DO(world->state, L, rl_world_require_idle(world->core, what));
    return world;
}

int rlua_push_failure(lua_State *L, const rlua_state *state, relics_status status) {
    lua_pushstring(L, relics_registry_error(state->registry));
    lua_pushnil(L);
    lua_pushstring(L, relics_status_code(status));
    lua_rotate(L, -3, -1);
    return 3;
}

/* Pushes a type's table of "encode" or "decode" functions and returns true, or pushes nothing. */
static bool push_codecs(lua_State *L, const relics_type *type, const char *which) {
    const rlua_type *binding = type->binding;
    int top = lua_gettop(L);
    bool found = binding &&
                 lua_rawgeti(L, LUA_REGISTRYINDEX, binding->reference) == LUA_TUSERDATA &&
                 lua_getiuservalue(L, -1, 1) == LUA_TUSERDATA &&
                 lua_getiuservalue(L, -1, RLUA_SHAPE_INFO) == LUA_TTABLE &&
                 lua_getfield(L, -1, which) == LUA_TTABLE;
    if (found) {
        lua_copy(L, -1, top + 1);
    }
    lua_settop(L, top + found);
    return found;
}

bool rlua_push_codec(lua_State *L, const relics_type *type, uint32_t field, const char *which) {
    if (!push_codecs(L, type, which)) {
        return false;
    }
    bool found = lua_getfield(L, -1, type->schema.fields[field].info.name) == LUA_TFUNCTION;
    lua_copy(L, -1, -2);
    lua_pop(L, 2 - found);
    return found;
}

static int saves_has_decoders(lua_State *L) {
    const relics_registry *registry = rlua_state_of(L)->registry;
    bool found = false;
    for (uint32_t i = 0; i < registry->types.count && !found; i++) {
        if (push_codecs(L, registry->types.items[i], "decode")) {
            lua_pushnil(L);
            found = lua_next(L, -2);
        }
        lua_settop(L, 0);
    }
    lua_pushboolean(L, found);
    return 1;
}

static int saves_check_idle(lua_State *L) {
    rlua_check_idle_world(L, luaL_checkstring(L, 2));
    return 0;
}

static int saves_announce(lua_State *L) {
    rlua_world *world = rlua_check_world(L, 1);
    RLUA_DO(world->state, L, rl_load_announce(world->core, lua_toboolean(L, 2)));
    return 0;
}

/* Completes the description of a field that is on top of the stack. `source` indexes the saved
 * names at stack index 2, or is RL_NO_FIELD. */
static void describe_field(lua_State *L, const relics_type *type, uint32_t index, int source) {
    lua_pushinteger(L, type->schema.fields[index].info.count);
    lua_setfield(L, -2, "count");
    if (source != RL_NO_FIELD) {
        lua_rawgeti(L, 2, source + 1);
        lua_setfield(L, -2, "source");
    }
    if (rlua_push_codec(L, type, index, "encode")) {
        lua_setfield(L, -2, "encode");
    }
    if (rlua_push_codec(L, type, index, "decode")) {
        lua_setfield(L, -2, "decode");
    }
}

static int saves_describe(lua_State *L) {
    const relics_type *type = rlua_check_type(L, 1)->core;
    luaL_checktype(L, 2, LUA_TTABLE);
    luaL_checktype(L, 3, LUA_TTABLE);
    const char *names[RELICS_MAX_FIELDS];
    uint32_t count = 0;
    for (; count < RELICS_MAX_FIELDS && lua_rawgeti(L, 2, count + 1) == LUA_TSTRING; count++) {
        names[count] = lua_tostring(L, -1);
        lua_pop(L, 1);
    }
    int sources[RELICS_MAX_FIELDS];
    rl_fields_match(&type->schema, names, count, sources);
    for (uint32_t i = 0; i < type->schema.field_count; i++) {
        if (lua_rawgeti(L, 3, i + 1) == LUA_TTABLE) {
            describe_field(L, type, i, sources[i]);
        }
        lua_pop(L, 1);
    }
    lua_pushstring(L, type->role == RELICS_RELATIONSHIP ? "relationship"
                      : type->role == RELICS_EVENT      ? "event"
                      : rl_type_is(type, RELICS_SHARED) ? "shared"
                                                        : "component");
    return 1;
}

static int saves_find_type(lua_State *L) {
    const rlua_state *state = rlua_state_of(L);
    const char *name = luaL_checkstring(L, 1);
    relics_role role = lua_type(L, 2) == LUA_TSTRING ? RELICS_EVENT
                       : lua_toboolean(L, 2)         ? RELICS_RELATIONSHIP
                                                     : RELICS_COMPONENT;
    const relics_type *type = rl_type_for_saved(state->registry, name, role);
    if (!type) {
        return rlua_push_failure(L, state, rl_unknown_type(state->registry, name, role));
    }
    rlua_push_type(L, type);
    return 1;
}

static int saves_nearest(lua_State *L) {
    rl_nearest nearest = {.wrong = luaL_checkstring(L, 1)};
    luaL_checktype(L, 2, LUA_TTABLE);
    for (lua_Integer i = 1; lua_rawgeti(L, 2, i) == LUA_TSTRING; i++) {
        rl_nearest_offer(&nearest, lua_tostring(L, -1));
        lua_pop(L, 1);
    }
    lua_pushstring(L, nearest.best);
    return 1;
}

static int saves_check_options(lua_State *L) {
    const char *keys[4] = {0};
    for (int i = 0; i + 1 < (int)RL_COUNT(keys); i++) {
        keys[i] = luaL_optstring(L, 3 + i, NULL);
    }
    relics_lua_check_options(L, 1, luaL_checkstring(L, 2), keys);
    return 0;
}

static int saves_is_entity(lua_State *L) {
    lua_pushboolean(L, rlua_test(L, 1, RLUA_ENTITY) != NULL);
    return 1;
}

static int saves_class_of(lua_State *L) {
    lua_pushstring(L, rlua_class_of_instance(L, 1));
    return 1;
}

static int saves_set_class(lua_State *L) {
    luaL_checktype(L, 1, LUA_TTABLE);
    luaL_checktype(L, 2, LUA_TTABLE);
    lua_settop(L, 2);
    rlua_set_class(L);
    return 1;
}

int rlua_open_saves(lua_State *L) {
    static const luaL_Reg functions[] = {{"announce", saves_announce},
                                         {"capture", rlua_saves_capture},
                                         {"checkIdle", saves_check_idle},
                                         {"checkOptions", saves_check_options},
                                         {"classOf", saves_class_of},
                                         {"decompress", rlua_saves_decompress},
                                         {"describe", saves_describe},
                                         {"dryRun", rlua_saves_dry_run},
                                         {"findInvalid", rlua_saves_find_invalid},
                                         {"findType", saves_find_type},
                                         {"handle", rlua_saves_handle},
                                         {"hasDecoders", saves_has_decoders},
                                         {"install", rlua_saves_install},
                                         {"isEntity", saves_is_entity},
                                         {"nearest", saves_nearest},
                                         {"nextIds", rlua_saves_next_ids},
                                         {"owner", rlua_saves_owner},
                                         {"pack", rlua_saves_pack},
                                         {"packColumn", rlua_saves_pack_column},
                                         {"readColumn", rlua_saves_read_column},
                                         {"seal", rlua_saves_seal},
                                         {"setClass", saves_set_class},
                                         {"sortedKeys", rlua_saves_sorted_keys},
                                         {"unpack", rlua_saves_unpack},
                                         {NULL, NULL}};
    luaL_newlib(L, functions);
    return 1;
}
