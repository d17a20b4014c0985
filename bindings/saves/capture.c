/* Takes a world's snapshot in two steps. capture() writes everything but the script section, and
 * hands the `any` values to Lua, which encodes and packs them. seal() then completes the image. */
#include "bindings/saves/saves.h"

static void free_save(void *save) {
    rl_save_free(save);
}

/* Saves the world at stack index 1, and pushes the guard that owns the result. The save only
 * borrows its `any` references, so nothing may run a finalizer until their last use. */
static rl_save *push_save(lua_State *L, const char *what) {
    rl_save *save = rlua_guard(L, rlua_state_of(L), sizeof *save, free_save);
    rl_save_options options = {.hashes = strcmp(what, "hash") == 0};
    relics_status status = rl_save_world(save, rlua_check_idle_world(L, what)->core, &options);
    if (status != RELICS_OK) {
        rlua_guard_end(save);
        rlua_raise(L, status);
    }
    return save;
}

int rlua_saves_capture(lua_State *L) {
    enum { WORLD = 1, WHAT, VALUES, CODECS, GUARD };
    rlua_world *world = rlua_check_idle_world(L, luaL_checkstring(L, WHAT));
    lua_settop(L, WHAT);
    lua_newtable(L);
    lua_newtable(L);
    const rl_save *save = push_save(L, luaL_checkstring(L, WHAT));
    for (uint32_t i = 0; i < save->anys.count; i++) {
        const rl_saved_any *saved = &save->anys.items[i];
        rlua_push_held(L, world, saved->any);
        lua_rawseti(L, VALUES, i + 1);
        if (rlua_push_codec(L, saved->type, saved->field, "encode")) {
            lua_rawseti(L, CODECS, i + 1);
        }
    }
    /* A template stands for a copy that has not been made yet, so each holder saves its own
     * copy. */
    for (uint32_t i = 0; i < save->anys.count; i++) {
        if (save->anys.items[i].any & RL_ANY_TEMPLATE) {
            lua_rawgeti(L, VALUES, i + 1);
            rlua_deep_copy(L);
            lua_rawseti(L, VALUES, i + 1);
        }
    }
    return 3;
}

int rlua_saves_owner(lua_State *L) {
    lua_Integer number = luaL_checkinteger(L, 2);
    rl_save *save = push_save(L, "save");
    if (number < 1 || number > save->anys.count) {
        return 0;
    }
    rl_saved_any saved = save->anys.items[number - 1];
    rlua_guard_end(save);
    lua_pushfstring(L, "%s.%s", saved.type->name->text,
                    saved.type->schema.fields[saved.field].info.name);
    lua_pushinteger(L, (lua_Integer)saved.entity);
    return 2;
}

int rlua_saves_seal(lua_State *L) {
    rl_save *save = rlua_check_guard(L, 1, free_save);
    size_t size;
    const char *script = luaL_checklstring(L, 2, &size);
    uint64_t checksum;
    if (!rl_save_seal(save, script, size, &checksum) ||
        !(save->options.hashes || rl_image_compress(rlua_state_of(L)->registry, &save->out))) {
        rlua_guard_end(save);
        rlua_error(L, RELICS_ERR_NO_MEMORY, "out of memory");
    }
    if (save->options.hashes) {
        lua_pushinteger(L, (lua_Integer)checksum);
    } else {
        lua_pushlstring(L, (const char *)save->out.bytes, save->out.size);
    }
    rlua_guard_end(save);
    return 1;
}
