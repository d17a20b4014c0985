/* Loads a snapshot into a world that has scripts. From the first byte read to the commit, nothing
 * here runs a finalizer, and all that can fail comes before the first change. */
#include "saves.h"

/* The stack of the protected part. REFILLS holds pairs: a table, and its new content. */
enum { WORLD = 1, BYTES, VALUES, OWNED, REFILLS, OPTIONS, RESULT };

typedef struct installation {
    lua_State *L;
    rlua_world *world;
    rl_load load;
    rl_load_options options;
    relics_status status;
    bool pinned;
} installation;

static bool owns_prefab(void *context, const char *name) {
    lua_State *L = ((installation *)context)->L;
    bool owned = lua_getfield(L, OWNED, name) != LUA_TNIL;
    lua_pop(L, 1);
    return owned;
}

static relics_any hold_value(void *context, uint32_t number, const relics_type *type,
                             uint32_t field) {
    (void)type;
    (void)field;
    const installation *job = context;
    lua_rawgeti(job->L, VALUES, number);
    relics_any any = rlua_hold(job->L, job->world, -1);
    lua_pop(job->L, 1);
    return any;
}

static relics_any note_codec(void *context, uint32_t number, const relics_type *type,
                             uint32_t field) {
    lua_State *L = ((installation *)context)->L;
    if (rlua_push_codec(L, type, field, "decode")) {
        lua_rawseti(L, RESULT, number);
    }
    return 0;
}

/* Stands for a value that is about to come, so that storing that needs no memory. */
static const char placeholder;

static void reserve_keys(lua_State *L, int table, int content) {
    for (lua_pushnil(L); lua_next(L, content); lua_settop(L, content + 1)) {
        lua_pushvalue(L, -2);
        if (lua_rawget(L, table) == LUA_TNIL) {
            lua_pushvalue(L, content + 1);
            lua_pushlightuserdata(L, (void *)&placeholder);
            lua_rawset(L, table);
        }
    }
}

static void release_keys(lua_State *L, int table, int content) {
    for (lua_pushnil(L); lua_next(L, table); lua_settop(L, content + 1)) {
        if (lua_touserdata(L, -1) == &placeholder) {
            lua_pushvalue(L, -2);
            lua_pushnil(L);
            lua_rawset(L, table);
        }
    }
}

static void refill(lua_State *L, int table, int content) {
    for (lua_pushnil(L); lua_next(L, table); lua_settop(L, content + 1)) {
        lua_pushvalue(L, -2);
        lua_pushvalue(L, -1);
        lua_rawget(L, content);
        lua_rawset(L, table);
    }
}

static void each_refill(lua_State *L, void (*step)(lua_State *L, int table, int content)) {
    for (lua_Integer i = 1; lua_rawgeti(L, REFILLS, i) == LUA_TTABLE; i += 2) {
        if (lua_rawgeti(L, REFILLS, i + 1) == LUA_TTABLE) {
            step(L, lua_gettop(L) - 1, lua_gettop(L));
        }
        lua_pop(L, 2);
    }
    lua_pop(L, 1);
}

static void build(lua_State *L, void *argument) {
    installation *job = argument;
    job->L = L;
    RLUA_CALL(job->status, job->world->state, L, rl_world_idle(job->world->core, "load"));
    if (job->status == RELICS_OK) {
        rl_pin(job->world->core); /* raising an error can run a finalizer */
        job->pinned = true;
        job->status = rl_load_build(&job->load, job->world->core, lua_tostring(L, BYTES),
                                    lua_rawlen(L, BYTES), &job->options);
    }
}

static void build_and_commit(lua_State *L, void *argument) {
    installation *job = argument;
    build(L, job);
    if (job->status != RELICS_OK) {
        return;
    }
    lua_Integer skipped = 0;
    for (uint32_t i = 0; i < job->load.types.count; i++) {
        if (!job->load.types.items[i].type) { /* as a key, because lua_pushstring() can collect */
            lua_pushinteger(L, ++skipped);
            lua_setfield(L, RESULT, job->load.types.items[i].name);
        }
    }
    rlua_handles_prepare(L, job->world, &job->load);
    each_refill(L, reserve_keys);
    each_refill(L, refill);
    rlua_handles_commit(L, job->world, &job->load);
    rl_load_commit(&job->load);
    job->world->buries = true;
}

static int run(lua_State *L, installation *job, rlua_body body) {
    luaL_checktype(L, BYTES, LUA_TSTRING);
    for (int i = VALUES; i <= OPTIONS; i++) {
        luaL_checktype(L, i, LUA_TTABLE);
    }
    lua_settop(L, OPTIONS);
    lua_newtable(L);
    job->options.skip_unknown = rlua_flag_option(L, OPTIONS, "skip", false);
    job->options.rewinds = rlua_flag_option(L, OPTIONS, "rewinds", false);
    job->options.imports = rlua_flag_option(L, OPTIONS, "imports", false);
    job->options.context = job;
    job->options.owns_prefab = owns_prefab;
    job->world = rlua_check_idle_world(L, "load");
    for (int i = WORLD; i <= RESULT; i++) {
        lua_pushvalue(L, i);
    }
    int result = rlua_protect(L, body, job, RESULT);
    rl_load_free(&job->load);
    if (job->pinned) {
        rl_unpin(job->world->core);
    }
    if (result != LUA_OK) {
        each_refill(L, release_keys);
        return lua_error(L);
    }
    lua_settop(L, RESULT);
    return job->status == RELICS_OK ? 1 : rlua_push_failure(L, job->world->state, job->status);
}

int rlua_saves_survey(lua_State *L) {
    installation job = {.options.take_any = note_codec};
    int results = run(L, &job, build);
    job.world->buries |= job.status == RELICS_OK;
    return results;
}

int rlua_saves_install(lua_State *L) {
    installation job = {.options.take_any = hold_value};
    return run(L, &job, build_and_commit);
}
