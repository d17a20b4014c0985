/* Loads an image into a world that has scripts, as a two-phase commit. The first phase builds the
 * new store, and reserves the memory for handles and for the Lua tables whose content is replaced.
 * The second makes the changes, and cannot fail. From the first byte read until the load is
 * applied, nothing here runs a finalizer, which could change the world. */
#include "bindings/saves/saves.h"

/* Stack indices, both outside and inside the protected call. VALUES has the `any` values by number.
 * OWNED has the names of the prefabs that scripts own. REPLACEMENTS lists pairs: a Lua table, and
 * its new content. RESULT gathers a dry run's decoders, or a load's skipped type names. IDS is nil
 * unless the load is a merge, and then has the handles for rlua_push_merged_handle(). */
enum { WORLD = 1, BYTES, VALUES, OWNED, REPLACEMENTS, OPTIONS, REPORT, RESULT, IDS };

typedef struct load_job {
    lua_State *L;
    rlua_world *world;
    rl_load load;
    rl_load_options options;
    relics_status status;
    bool locked;     /* The job has locked the world, and must unlock it. */
    bool stopped_gc; /* The job has stopped the collector, and must restart it. */
} load_job;

/* The next five functions are the callbacks of rl_load_options. */

static bool owns_prefab(void *context, const char *name) {
    lua_State *L = ((load_job *)context)->L;
    bool owned = lua_getfield(L, OWNED, name) != LUA_TNIL;
    lua_pop(L, 1);
    return owned;
}

static relics_any take_any(void *context, uint32_t number, const relics_type *type,
                           uint32_t field) {
    (void)type;
    (void)field;
    const load_job *job = context;
    lua_rawgeti(job->L, VALUES, number);
    relics_any any = rlua_hold(job->L, job->world, -1);
    lua_pop(job->L, 1);
    return any;
}

static relics_any make_any(void *context, relics_kind kind, const void *cell) {
    load_job *job = context;
    lua_State *L = job->L;
    /* Making a string or a handle could run a finalizer. */
    if (kind > RELICS_BOOL && lua_gc(L, LUA_GCISRUNNING) > 0) {
        lua_gc(L, LUA_GCSTOP);
        job->stopped_gc = true;
    }
    relics_entity entity = kind == RELICS_ENTITY ? *(const relics_entity *)cell : 0;
    if (entity && job->options.merges) {
        rlua_push_merged_handle(L, job->world, IDS, entity);
    } else if (entity) {
        rlua_push_future_handle(L, job->world, entity);
    } else {
        rlua_push_cell(L, job->world, kind, cell);
    }
    relics_any any = rlua_hold(L, job->world, -1);
    lua_pop(L, 1);
    return any;
}

/* Whether a handle among the saved values is that of an entity, and not one that stays dead. */
static bool will_live(const load_job *job, const rlua_entity *handle) {
    if (!job->options.merges) {
        return rlua_exists_or_revivable(job->L, handle);
    }
    lua_rawgeti(job->L, IDS, (lua_Integer)handle->id);
    bool merged = lua_touserdata(job->L, -1) == handle;
    lua_pop(job->L, 1);
    return merged;
}

static bool read_any(void *context, uint32_t number, relics_kind kind, void *cell) {
    const load_job *job = context;
    lua_State *L = job->L;
    int type = lua_rawgeti(L, VALUES, number);
    bool fits = false;
    if (kind == RELICS_ENTITY) {
        const rlua_entity *entity = rlua_test(L, -1, RLUA_ENTITY);
        fits = entity || type == LUA_TNIL;
        *(relics_entity *)cell = entity && will_live(job, entity) ? entity->id : 0;
    } else if (type == LUA_TNUMBER) {
        fits = rlua_convert_number(L, -1, kind, cell);
    } else if (kind != RELICS_STRING) {
        fits = rlua_to_scalar(L, -1, kind, cell);
    } else if (type == LUA_TSTRING) {
        rlua_ok(L, relics_string_create(job->world->state->registry, lua_tostring(L, -1),
                                        lua_rawlen(L, -1), (relics_string **)cell));
        fits = true;
    }
    lua_pop(L, 1);
    return fits;
}

/* A dry run's take_any: it notes the value's decoder in RESULT, and leaves the field nil. */
static relics_any collect_decoder(void *context, uint32_t number, const relics_type *type,
                                  uint32_t field) {
    lua_State *L = ((load_job *)context)->L;
    if (rlua_push_codec(L, type, field, "decode")) {
        lua_rawseti(L, RESULT, number);
    }
    return 0;
}

/* Its address is stored under each key that a Lua table is about to gain, so that storing the real
 * value needs no memory. */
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

/* Undoes reserve_keys(), after a failure. */
static void release_keys(lua_State *L, int table, int content) {
    for (lua_pushnil(L); lua_next(L, table); lua_settop(L, content + 1)) {
        if (lua_touserdata(L, -1) == &placeholder) {
            lua_pushvalue(L, -2);
            lua_pushnil(L);
            lua_rawset(L, table);
        }
    }
}

/* Makes the Lua table at `table` equal to the one at `content`. It needs reserve_keys() first. */
static void replace_content(lua_State *L, int table, int content) {
    for (lua_pushnil(L); lua_next(L, table); lua_settop(L, content + 1)) {
        lua_pushvalue(L, -2);
        lua_pushvalue(L, -1);
        lua_rawget(L, content);
        lua_rawset(L, table);
    }
}

static void each_replacement(lua_State *L, void (*step)(lua_State *L, int table, int content)) {
    for (lua_Integer i = 1; lua_rawgeti(L, REPLACEMENTS, i) == LUA_TTABLE; i += 2) {
        if (lua_rawgeti(L, REPLACEMENTS, i + 1) == LUA_TTABLE) {
            step(L, lua_gettop(L) - 1, lua_gettop(L));
        }
        lua_pop(L, 2);
    }
    lua_pop(L, 1);
}

/* Makes the handles that a merge still lacks. That can run a finalizer, so it comes first. A
 * damaged image is left for the load to report. */
static void make_merged_handles(lua_State *L, rlua_world *world) {
    rl_image image;
    if (rl_image_open(world->state->registry, lua_tostring(L, BYTES), lua_rawlen(L, BYTES),
                      &image) == RELICS_OK) {
        relics_entity saved;
        for (uint32_t at = 0; (saved = rl_image_next(&image, &at)); lua_pop(L, 1)) {
            rlua_push_merged_handle(L, world, IDS, saved);
        }
    }
}

static void build(lua_State *L, void *argument) {
    load_job *job = argument;
    job->L = L;
    RLUA_CALL(job->status, job->world->state, L, rl_world_require_idle(job->world->core, "load"));
    if (job->status == RELICS_OK) {
        rl_lock(job->world->core); /* Raising an error can run a finalizer. */
        job->locked = true;
        job->status = rl_load_build(&job->load, job->world->core, lua_tostring(L, BYTES),
                                    lua_rawlen(L, BYTES), &job->options);
    }
}

/* Stores the count of entities and the names of the skipped types in REPORT. Each name is first
 * made as a key of RESULT, because lua_pushstring() can run a finalizer and lua_setfield()
 * cannot. */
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

static void build_and_apply(lua_State *L, void *argument) {
    load_job *job = argument;
    build(L, job);
    if (job->status != RELICS_OK) {
        return;
    }
    fill_report(L, &job->load);
    if (job->options.merges) {
        rlua_merged_handles_prepare(L, job->world, IDS, &job->load);
        rl_load_apply(&job->load);
        rlua_merged_handles_apply(L, job->world, IDS, &job->load);
        job->world->keeps_dead_handles = true;
        return;
    }
    rlua_handles_prepare(L, job->world, &job->load);
    each_replacement(L, reserve_keys);

    /* The second phase: nothing from here on can fail. */
    each_replacement(L, replace_content);
    rlua_handles_apply(L, job->world, &job->load);
    rl_load_apply(&job->load);
    job->world->keeps_dead_handles = true;
}

/* Checks the arguments, runs `body` protected, and frees the load whatever happens. Returns the
 * count of results for Lua. */
static int run_load(lua_State *L, load_job *job, rlua_body body) {
    luaL_checktype(L, BYTES, LUA_TSTRING);
    for (int i = VALUES; i <= REPORT; i++) {
        luaL_checktype(L, i, LUA_TTABLE);
    }
    lua_settop(L, REPORT);
    lua_newtable(L);
    job->options.skip_unknown = rlua_flag_option(L, OPTIONS, "skip", false);
    job->options.rewinds = rlua_flag_option(L, OPTIONS, "rewinds", false);
    job->options.imports = rlua_flag_option(L, OPTIONS, "imports", false);
    job->options.merges = lua_getfield(L, OPTIONS, "ids") == LUA_TTABLE;
    if (job->options.merges) {
        make_merged_handles(L, rlua_check_world(L, WORLD));
    }
    job->options.context = job;
    job->options.owns_prefab = owns_prefab;
    job->options.make_any = make_any;
    job->options.read_any = read_any;
    job->world = rlua_check_idle_world(L, "load");
    for (int i = WORLD; i <= IDS; i++) {
        lua_pushvalue(L, i);
    }
    int result = rlua_protect(L, body, job, IDS);
    rl_load_free(&job->load);
    if (job->locked) {
        rl_unlock(job->world->core);
    }
    if (job->stopped_gc) {
        lua_gc(L, LUA_GCRESTART);
    }
    if (result != LUA_OK) {
        rlua_handles_cancel(L, job->world);
        each_replacement(L, release_keys);
        return lua_error(L);
    }
    lua_settop(L, RESULT);
    return job->status == RELICS_OK ? 1 : rlua_push_failure(L, job->world->state, job->status);
}

int rlua_saves_dry_run(lua_State *L) {
    load_job job = {.options.take_any = collect_decoder};
    int results = run_load(L, &job, build);
    /* A load with `notify` despawns every entity next, and must be able to revive the handles. */
    job.world->keeps_dead_handles |= job.status == RELICS_OK;
    return results;
}

int rlua_saves_install(lua_State *L) {
    load_job job = {.options.take_any = take_any};
    return run_load(L, &job, build_and_apply);
}
