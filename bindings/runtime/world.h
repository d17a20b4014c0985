/* The Lua side of a world: its userdata, the handles of its entities, and the Lua values that it
 * holds for the core. */
#ifndef RLUA_RUNTIME_WORLD_H
#define RLUA_RUNTIME_WORLD_H

#include "bindings/runtime/state.h"

/* world.c: the userdata of a world. */

/* The stack indices of the values on a world's reference stack. Only the world's userdata refers to
 * that stack, so a cycle through any of these values can be collected. */
enum {
    RLUA_WORLD_SELF = 1,     /* The world's userdata. */
    RLUA_WORLD_HANDLES,      /* Maps a slot to the handle of the entity there. */
    RLUA_WORLD_DEAD_HANDLES, /* Maps an id to the handle of a dead entity, weakly. */
    RLUA_WORLD_ID_HOLDERS,   /* Maps a userdata that keeps ids, weakly, to its rlua_id_holder. */
    RLUA_WORLD_HELD,         /* Maps the index of an `any` reference to its value. */
    RLUA_WORLD_RESOURCES,    /* The Lua table of the world's resources. */
    RLUA_WORLD_INDEXES,      /* Maps a name to the userdata of that index. */
    RLUA_WORLD_PRIVATE,      /* A Lua table for the built-in modules' own data. */
    RLUA_WORLD_METATABLE,    /* The metatable of the world's handles. */
    RLUA_WORLD_ON_ERROR      /* The world's error handler, or nil. */
};

typedef struct rlua_entity rlua_entity;
typedef struct rlua_loop rlua_loop;
typedef struct rlua_handlers rlua_handlers;

/* A temporary reference: a string or `any` reference made for one call into the core. */
typedef struct rlua_temp_ref {
    relics_string *string; /* The string to release, or NULL. */
    relics_any any;        /* The `any` reference to release, or zero. */
} rlua_temp_ref;

/* The `compile` option of a world or a system, in the order of its names. */
typedef enum rlua_compile_mode {
    RLUA_COMPILE_AUTO,   /* Use a kernel while it gains. */
    RLUA_COMPILE_NEVER,  /* Always interpret. */
    RLUA_COMPILE_SCALAR, /* As RLUA_COMPILE_AUTO, but with no vector kernels. */
    RLUA_COMPILE_REQUIRE /* For systems: compile at any cost, and raise if every row would exit. */
} rlua_compile_mode;

/* The userdata of a world. Its user value is its reference stack. */
struct rlua_world {
    uint64_t tag;                /* RLUA_TAG(RLUA_WORLD). */
    relics_world *core;          /* The core's world, retained; NULL unless attached. */
    rlua_state *state;           /* The data of the Lua state that the world is in. */
    lua_State *ref_stack;        /* The reference stack that holds the RLUA_WORLD_ values. */
    rlua_world *previous, *next; /* The links of the list `state->worlds`. */
    int anchor;      /* A Lua registry reference that keeps a host-owned world, or LUA_NOREF. */
    bool host_owned; /* The host made the world, and only the host can close it. */
    /* A coroutine was collected with a loop open. That loop still counts in the core's
     * `coroutine_loops`, so that the next call into the world commits what it staged. */
    bool needs_flush;
    /* The world has been saved or loaded, so a load may revive the handles of dead entities. */
    bool keeps_dead_handles;
    /* By slot, the handle that RLUA_WORLD_HANDLES has, or NULL if that is not known. It saves a
     * despawn from asking Lua. It is in the registry's heap. */
    RL_VEC(rlua_entity *) known_handles;
    size_t unknown_handles; /* How many handles have been made for slots beyond `known_handles`. */
    RL_VEC(rlua_temp_ref) temp_refs; /* The temporary references, as a stack. */
    rlua_loop *coroutine_loops;      /* The list of `iter` loops in coroutines that hold a lock. */
    rl_map suspended;                /* Maps a thread to its outermost suspended loop. */
    size_t loop_bytes;   /* The size of the lists that loops keep while they hold no lock. */
    size_t stepped_at;   /* The world's least size since rlua_pace_collector() last ran a step. */
    size_t collected_at; /* The same since it last ran a full cycle. */
    rlua_handlers *open_handlers; /* Those of the core's `open_observer`. */
    rlua_compile_mode compile;    /* Unless it is RLUA_COMPILE_AUTO, it limits every system's. */
};

/* Pushes a world's userdata that has no core yet. */
rlua_world *rlua_new_world(lua_State *L, rlua_state *state);

/* Attaches a userdata to a core world: installs its hooks, and takes over one reference to it. */
void rlua_world_attach(rlua_world *world, relics_world *core);

/* Undoes rlua_world_attach(), and releases the reference. */
void rlua_world_detach(rlua_world *world);

/* Returns the userdata of a core world, making a host-owned one if there is none. It pushes
 * nothing, and raises if the world is closed. */
rlua_world *rlua_world_of(lua_State *L, relics_world *core);

/* Whether a world has a core that has not been closed. */
static inline bool rlua_is_open(const rlua_world *world) {
    return world->core && !world->core->closed;
}

/* Whether a world is open and has no loops in coroutines, so that rlua_core() has nothing to do. */
static inline bool rlua_is_ready(const rlua_world *world) {
    return rlua_is_open(world) && !world->core->binding.coroutine_loops && !world->suspended.count;
}

/* The slow path of rlua_core(). */
relics_world *rlua_core_slow(lua_State *L, rlua_world *world);

/* Returns the core of a world, or raises if it is closed. It first suspends the loops of stopped
 * coroutines and resumes this thread's own. That can commit and run observers, so fetch pointers
 * into the store afterwards. */
static inline relics_world *rlua_core(lua_State *L, rlua_world *world) {
    return RL_LIKELY(rlua_is_ready(world)) ? world->core : rlua_core_slow(L, world);
}

/* Returns the world at `index`, after the checks and the work of rlua_core(). */
static inline rlua_world *rlua_check_world(lua_State *L, int index) {
    rlua_world *world = rlua_check(L, index, RLUA_WORLD);
    rlua_core(L, world);
    return world;
}

/* Tells Lua's collector how much the world has grown. A dropped loop or query holds memory of the
 * world's that the collector cannot see, so each new one calls this. It can run finalizers. */
void rlua_pace_collector(lua_State *L, rlua_world *world);

/* Raises unknown_name unless the world has had a prefab of that name. */
void rlua_check_prefab(lua_State *L, const rlua_world *world, const char *name);

/* The userdata of a query. bindings/query makes it, and host functions can take it. */
typedef struct rlua_query {
    uint64_t tag;         /* RLUA_TAG(RLUA_QUERY). */
    rlua_world *world;    /* Kept alive by a user value. */
    relics_query *core;   /* Owns one reference; NULL once the userdata is finalized. */
    uint32_t where_count; /* How many predicates it has. */
    bool has_sets;        /* It has a withIndex or withoutIndex refinement. */
    int for_hint;         /* The number of the local that held its last `for` loop, or zero. */
} rlua_query;

/* The query at `index`. It raises if the query is finalized or its world is closed. */
rlua_query *rlua_check_query(lua_State *L, int index);

/* handles.c: the userdata of entities. */

/* A handle. Its metatable keeps the world's userdata alive. */
struct rlua_entity {
    uint64_t tag;      /* RLUA_TAG(RLUA_ENTITY). */
    rlua_world *world; /* The world that the entity is or was in. */
    /* The id while the entity exists, and zero once it is gone. Give the core this and not `id`,
     * which a load can reuse for another entity. */
    relics_entity live_id;
    relics_entity id; /* The id that scripts and messages show, even once the entity is gone. */
    uint32_t prefab;  /* The number of the entity's prefab, from 1; zero for none. */
};

/* Pushes a new handle for an id. It is dead until its `live_id` is set. */
rlua_entity *rlua_new_handle(lua_State *L, rlua_world *world, relics_entity id);

/* Pushes the handle of an entity that exists, even if it is pending delete or dying. For any other
 * id it pushes nil and returns NULL. */
rlua_entity *rlua_push_entity(lua_State *L, rlua_world *world, relics_entity entity);

/* As rlua_push_entity(), but an entity that is gone gets a new, dead handle instead of nil. */
rlua_entity *rlua_push_handle(lua_State *L, rlua_world *world, relics_entity entity);

/* Pushes a list of the handles of those entities that exist. Finalizers can run meanwhile, so they
 * must be unable to change or free `entities`. */
void rlua_push_entities(lua_State *L, rlua_world *world, const relics_entity *entities,
                        size_t count);

/* Enters the blank handle at `index` in RLUA_WORLD_HANDLES, under the slot that the next spawn will
 * take, and returns that slot. A spawn calls this last before the core, so that nothing is left to
 * fail once the entity exists. No loop may come to the entity before rlua_settle_handle(). */
uint32_t rlua_offer_handle(lua_State *L, rlua_world *world, int index);

/* Makes the blank handle on top of the stack, which was offered for `slot`, the new entity's. If
 * the entity already has a handle, that replaces the blank. If it is gone, or zero because the
 * spawn failed, the blank becomes a dead handle. */
rlua_entity *rlua_settle_handle(lua_State *L, rlua_world *world, uint32_t slot,
                                relics_entity entity);

/* Drops the world's `known_handles`. */
void rlua_forget_handles(rlua_world *world);

/* Returns the handle at `index`, which may be dead. Raises unless it is of `world`. */
rlua_entity *rlua_check_entity_of(lua_State *L, int index, const rlua_world *world);

/* The number at `index` if it could be an id; otherwise zero. */
static inline relics_entity rlua_to_id(lua_State *L, int index) {
    lua_Integer id = lua_type(L, index) == LUA_TNUMBER ? lua_tointeger(L, index) : 0;
    return id > 0 ? (relics_entity)id : 0;
}

/* As rlua_check_entity_of(), but an integer id at `index` is first replaced with its handle. */
rlua_entity *rlua_check_entity_or_id(lua_State *L, int index, rlua_world *world);

/* Raises unless the target of an edge or a term is of `world`. */
void rlua_check_target(lua_State *L, const rlua_entity *target, const rlua_world *world);

/* Raises dead_entity for a handle. */
_Noreturn void rlua_raise_dead(lua_State *L, const rlua_entity *entity);

/* Pushes the dead handle that loading `id` would revive, or pushes nil and returns NULL. */
rlua_entity *rlua_push_revivable(lua_State *L, const rlua_world *world, relics_entity id);

/* Whether a handle's entity exists or a load can revive it. If neither, its id may now belong to
 * another entity. */
bool rlua_exists_or_revivable(lua_State *L, const rlua_entity *handle);

/* A class of userdata that keep entity ids from one call to the next. After a load, ids that the
 * loaded store has yet to give out will belong to other entities. */
typedef struct rlua_id_holder {
    /* Makes `userdata` forget those ids. */
    void (*drop_future_ids)(void *userdata, const rl_store *loaded);
} rlua_id_holder;

/* Has each later load call `holder` on the userdata at `index`, until that is collected. */
void rlua_hold_ids(lua_State *L, const rlua_world *world, int index, const rlua_id_holder *holder);

/* Replaces an id with zero if the loaded store has yet to give it out. */
static inline void rlua_drop_future_id(const rl_store *loaded, relics_entity *id) {
    *id = rl_id_is_future(loaded, *id) ? 0 : *id;
}

/* Calls the rlua_id_holder of every userdata given to rlua_hold_ids(). It never raises. */
void rlua_drop_future_ids(const rlua_world *world, const rl_store *loaded);

/* The core's `died` hook: marks the handles of the entities in `slots` as dead. It never raises. */
void rlua_entities_died(void *world, const uint32_t *slots, uint32_t count);

/* refs.c: Lua values that the core refers to. */

/* Holds the value at `index`: keeps it alive with the world, and returns an `any` reference to it,
 * which the caller releases with rl_any_release(). Nil gives zero. */
relics_any rlua_hold(lua_State *L, rlua_world *world, int index);

/* As rlua_hold(), but ignores the world's memory limit, so that reading a full world still works.
 * The value must not be nil. */
relics_any rlua_hold_unlimited(lua_State *L, rlua_world *world, int index);

/* Holds the value at `index` in `pool`, and returns its index there. The pool's values are in the
 * Lua table on top of the stack, which it pops. */
uint32_t rlua_hold_in(lua_State *L, rl_heap *heap, rl_any_pool *pool, int index);

/* Pushes the value of an `any` reference, or nil for zero. A template is not copied. */
void rlua_push_held(lua_State *L, const rlua_world *world, relics_any any);

/* Whether the value at `index` is a plain table: a Lua table with no metatable, or an instance of
 * a relics.class(). Such a class itself is not one. */
bool rlua_is_plain_table(lua_State *L, int index);

/* Replaces a plain table on top of the stack with a copy in which the plain tables among its values
 * are copied too, at any depth. Cycles and sharing are preserved. Other values stay as they are. */
void rlua_deep_copy(lua_State *L);

/* As rlua_deep_copy(). Unless `ids` is NULL, it maps ids of `world` to others, and each handle
 * that it lists is replaced: as a key, as a value, or by itself on top of the stack. */
void rlua_deep_copy_mapped(lua_State *L, rlua_world *world, const rl_map *ids);

/* Returns a mark for rlua_temp_refs_end(). Outside any scope, it first releases the temporary
 * references that an error left behind. */
uint32_t rlua_temp_refs_begin(rlua_world *world);

/* Returns a temporary reference to the core's copy of the string at `index`. */
relics_string *rlua_temp_string(lua_State *L, rlua_world *world, int index);

/* Returns a temporary `any` reference to the value at `index`. */
relics_any rlua_temp_any(lua_State *L, rlua_world *world, int index);

/* Releases the temporary references made since rlua_temp_refs_begin() returned `mark`. */
void rlua_temp_refs_end(rlua_world *world, uint32_t mark);

/* As RLUA_DO(), but releases the temporary references made since `mark` before it can raise. */
#define RLUA_DO_WITH_TEMP_REFS(world, L, mark, call)                                               \
    do {                                                                                           \
        relics_status rlua_status;                                                                 \
        RLUA_CALL(rlua_status, (world)->state, L, call);                                           \
        if ((world)->temp_refs.count > (mark)) {                                                   \
            rlua_temp_refs_end(world, mark);                                                       \
        }                                                                                          \
        rlua_ok(L, rlua_status);                                                                   \
    } while (0)

/* compact.c */

/* The core's `compact` hook: shrinks the world's Lua tables, and collects all garbage. It replaces
 * RLUA_WORLD_HANDLES, and leaves the old table empty. */
relics_status rlua_world_compact(void *world);

/* protect.c: running Lua code with a world locked. */

/* As rlua_protect(), but with the world locked, and followed by rlua_flush_and_raise(). */
void rlua_run_locked(lua_State *L, rlua_world *world, rlua_body body, void *argument, int count);

/* Commits the stage, unless a scope is open or the world has been closed. It never raises. */
relics_status rlua_flush(lua_State *L, rlua_world *world);

/* Flushes after a protected call whose Lua status was `result`. It then raises the call's error,
 * which is on top of the stack, or else the commit's. */
void rlua_flush_and_raise(lua_State *L, rlua_world *world, int result);

#endif
