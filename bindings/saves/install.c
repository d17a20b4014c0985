/* Loads a snapshot into a world that has scripts. From the first byte read to the commit, nothing
 * here runs a finalizer, and all that can fail comes before the first change. */
#include "bindings/saves/saves.h"

/* The stack of the protected part. REFILLS holds pairs: a table, and its new content. */
enum { WORLD = 1, BYTES, VALUES, OWNED, REFILLS, OPTIONS, REPORT, RESULT };

typedef struct installation {
    lua_State *L;
    rlua_world *world;
    rl_load load;
    rl_load_options options;
    relics_status status;
    bool locked;
    bool paused; /* it has stopped the collector */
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

static relics_any hold_column(void *context, relics_kind kind, const void *cell) {
    installation *job = context;
    lua_State *L = job->L;
    /* Making a string or a handle could run a finalizer. */
    if (kind > RELICS_BOOL && lua_gc(L, LUA_GCISRUNNING) > 0) {
        lua_gc(L, LUA_GCSTOP);
        job->paused = true;
    }
    if (kind == RELICS_ENTITY && *(const relics_entity *)cell) {
        rlua_push_future_handle(L, job->world, *(const relics_entity *)cell);
    } else {
        rlua_push_cell(L, job->world, kind, cell);
    }
    relics_any any = rlua_hold(L, job->world, -1);
    lua_pop(L, 1);
    return any;
}

static bool read_value(void *context, uint32_t number, relics_kind kind, void *cell) {
    const installation *job = context;
    lua_State *L = job->L;
    int type = lua_rawgeti(L, VALUES, number);
    bool fits = false;
    if (kind == RELICS_ENTITY) {
        const rlua_entity *entity = rlua_test(L, -1, RLUA_ENTITY);
        fits = entity || type == LUA_TNIL;
        *(relics_entity *)cell = entity && rlua_may_live(L, entity) ? entity->id : 0;
    } else if (type == LUA_TNUMBER) {
        fits = rlua_convert_number(L, -1, kind, cell);
    } else if (kind != RELICS_STRING) {
        fits = rlua_to_plain(L, -1, kind, cell);
    } else if (type == LUA_TSTRING) {
        rlua_ok(L, relics_string_create(job->world->state->registry, lua_tostring(L, -1),
                                        lua_rawlen(L, -1), (relics_string **)cell));
        fits = true;
    }
    lua_pop(L, 1);
    return fits;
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
        rl_lock(job->world->core); /* raising an error can run a finalizer */
        job->locked = true;
        job->status = rl_load_build(&job->load, job->world->core, lua_tostring(L, BYTES),
                                    lua_rawlen(L, BYTES), &job->options);
    }
}

/* Names are first made as keys, because lua_pushstring() can run a finalizer. */
static void fill_report(lua_State *L, const rl_load *load) {
    lua_pushinteger(L, load->store.live);
    lua_setfield(L, REPORT, "entities");
    lua_getfield(L, REPORT, "skipped");
    int list = lua_gettop(L);
    lua_Integer count = (lua_Integer)lua_rawlen(L, list);
    for (uint32_t i = 0; i < load->types.count; i++) {
        if (!load->types.items[i].type) {
            lua_pushinteger(L, ++count);
            lua_setfield(L, RESULT, load->types.items[i].name);
        }
    }
    for (lua_pushnil(L); lua_next(L, RESULT); lua_pop(L, 1)) {
        lua_pushvalue(L, -2);
        lua_rawseti(L, list, lua_tointeger(L, -2));
    }
    lua_pop(L, 1);
}

static void build_and_commit(lua_State *L, void *argument) {
    installation *job = argument;
    build(L, job);
    if (job->status != RELICS_OK) {
        return;
    }
    fill_report(L, &job->load);
    rlua_handles_prepare(L, job->world, &job->load);
    each_refill(L, reserve_keys);
    each_refill(L, refill);
    rlua_handles_apply(L, job->world, &job->load);
    rl_load_apply(&job->load);
    job->world->keeps_dead_handles = true;
}

static int run(lua_State *L, installation *job, rlua_body body) {
    luaL_checktype(L, BYTES, LUA_TSTRING);
    for (int i = VALUES; i <= REPORT; i++) {
        luaL_checktype(L, i, LUA_TTABLE);
    }
    lua_settop(L, REPORT);
    lua_newtable(L);
    job->options.skip_unknown = rlua_flag_option(L, OPTIONS, "skip", false);
    job->options.rewinds = rlua_flag_option(L, OPTIONS, "rewinds", false);
    job->options.imports = rlua_flag_option(L, OPTIONS, "imports", false);
    job->options.context = job;
    job->options.owns_prefab = owns_prefab;
    job->options.make_any = hold_column;
    job->options.read_any = read_value;
    job->world = rlua_check_idle_world(L, "load");
    for (int i = WORLD; i <= RESULT; i++) {
        lua_pushvalue(L, i);
    }
    int result = rlua_protect(L, body, job, RESULT);
    rl_load_free(&job->load);
    if (job->locked) {
        rl_unlock(job->world->core);
    }
    if (job->paused) {
        lua_gc(L, LUA_GCRESTART);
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
    job.world->keeps_dead_handles |= job.status == RELICS_OK;
    return results;
}

int rlua_saves_install(lua_State *L) {
    installation job = {.options.take_any = hold_value};
    return run(L, &job, build_and_commit);
}
