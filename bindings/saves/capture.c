/* Takes a world's snapshot in two steps. capture() writes everything but the script section, and
 * hands the `any` values to Lua, which encodes and packs them. seal() then completes the image. */
#include "bindings/query/query.h"
#include "bindings/saves/saves.h"

static void free_save(void *save) {
    rl_save_free(save);
}

static void release_query(void *query) {
    relics_query_release(*(relics_query **)query);
}

void rlua_push_host_query(lua_State *L, const rlua_state *state, relics_query *query) {
    *(relics_query **)rlua_guard(L, state, sizeof(relics_query *), release_query) = query;
    relics_query_retain(query);
}

/* Pushes a guard that owns the matches of the query at `index`, and returns them. */
static rl_entities *push_roots(lua_State *L, rlua_world *world, int index) {
    if (rlua_test(L, index, RLUA_GUARD)) {
        relics_query **query = rlua_check_guard(L, index, release_query);
        rl_entities *roots = rlua_push_list(L, world);
        RLUA_DO(world->state, L, rl_part_collect(rlua_core(L, world), *query, roots));
        rlua_guard_end((void *)query);
        return roots;
    }
    if (!rlua_test(L, index, RLUA_QUERY)) {
        rlua_error(L, RELICS_ERR_BAD_ARGUMENT, "the option 'query' must be a query, got %s",
                   rlua_describe(L, index));
    }
    if (rlua_check_query(L, index)->world != world) {
        rlua_error(L, RELICS_ERR_BAD_ARGUMENT, "the query belongs to another world");
    }
    return rlua_push_matches(L, index, false);
}

int rlua_saves_capture(lua_State *L) {
    enum { WORLD = 1, WHAT, TRANSIENT, QUERY, ROOTS, VALUES, CODECS, GUARD };
    const char *what = luaL_checkstring(L, WHAT);
    rlua_world *world = rlua_check_idle_world(L, what);
    lua_settop(L, QUERY);
    rl_entities *roots = lua_isnil(L, QUERY) ? NULL : push_roots(L, world, QUERY);
    rl_save_options options = {.hashes = strcmp(what, "hash") == 0,
                               .transient = lua_toboolean(L, TRANSIENT),
                               .roots = roots};
    lua_settop(L, ROOTS);
    lua_newtable(L);
    lua_newtable(L);
    /* The save only borrows its `any` references, so nothing may run a finalizer until their last
     * use. */
    rl_save *save = rlua_guard(L, world->state, sizeof *save, free_save);
    relics_status status = rl_save_world(save, rlua_check_idle_world(L, what)->core, &options);
    if (roots) {
        rlua_guard_end(roots);
    }
    if (status != RELICS_OK) {
        rlua_guard_end(save);
        rlua_raise(L, status);
    }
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
    const rl_save *save = rlua_check_guard(L, 1, free_save);
    if (number < 1 || number > save->anys.count) {
        return 0;
    }
    rl_saved_any saved = save->anys.items[number - 1];
    /* An encoder may have declared the type again since, with fewer fields. */
    const rl_schema *schema = &saved.type->schema;
    lua_pushfstring(L, "%s.%s", saved.type->name->text,
                    saved.field < schema->field_count ? schema->fields[saved.field].info.name
                                                      : "?");
    lua_pushinteger(L, (lua_Integer)saved.entity);
    return 2;
}

int rlua_saves_seal(lua_State *L) {
    rl_save *save = rlua_check_guard(L, 1, free_save);
    size_t size;
    const char *script = luaL_checklstring(L, 2, &size);
    save->extended |= lua_toboolean(L, 3);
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
