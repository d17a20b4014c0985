/* The userdata of worlds and entities, and the Lua values that a world keeps. */
#ifndef RLUA_RUNTIME_WORLD_H
#define RLUA_RUNTIME_WORLD_H

#include "bindings/runtime/state.h"

/* Values on the stack of a world's vault, a thread that never runs. Only the world's userdata
 * refers to it, so a cycle through any of them is collected. */
enum {
    RLUA_WORLD_SELF = 1,
    RLUA_WORLD_HANDLES,      /* slot to entity userdata */
    RLUA_WORLD_DEAD_HANDLES, /* id to the userdata of a dead entity, weakly */
    RLUA_WORLD_HELD,         /* `any` index to value */
    RLUA_WORLD_RESOURCES,
    RLUA_WORLD_INDEXES,   /* name to index */
    RLUA_WORLD_PRIVATE,   /* for the built-in Lua modules */
    RLUA_WORLD_METATABLE, /* of its entities */
    RLUA_WORLD_ON_ERROR   /* a function, or nil */
};

typedef struct rlua_loop rlua_loop;

/* A string or `any` reference that was made for a call into the core. */
typedef struct rlua_temp_ref {
    relics_string *string;
    relics_any any;
} rlua_temp_ref;

struct rlua_world {
    uint64_t tag;
    relics_world *core; /* retained; NULL once the userdata is finalized */
    rlua_state *state;
    lua_State *ref_stack;
    rlua_world *previous, *next;
    int anchor; /* a reference that keeps a lent world's userdata, or LUA_NOREF */
    bool host_owned;
    bool needs_flush; /* a loose loop was collected, and counts as one until the next review */
    bool
        keeps_dead_handles; /* it has been saved, so a load may bring dead entities' handles back */
    RL_VEC(rlua_temp_ref) temp_refs;
    rlua_loop *coroutine_loops; /* `iter` loops in coroutines that hold a scope open */
    rl_map suspended;           /* thread to its outermost loop that has given its scope up */
};

/* An entity. Its metatable keeps the world. */
typedef struct rlua_entity {
    uint64_t tag;
    rlua_world *world;
    relics_entity key; /* its id while it exists, then zero: a load can reuse the id */
    relics_entity id;
    uint32_t prefab;
} rlua_entity;

relics_world *rlua_core_slow(lua_State *L, rlua_world *world);

/* The core of a world, which must be open. It can commit what a stopped coroutine staged. */
static inline relics_world *rlua_core(lua_State *L, rlua_world *world) {
    relics_world *core = world->core;
    if (RL_UNLIKELY(!core || core->closed || core->binding.coroutine_loops ||
                    world->suspended.count)) {
        return rlua_core_slow(L, world);
    }
    return core;
}

static inline bool rlua_is_open(const rlua_world *world) {
    return world->core && !world->core->closed;
}

/* The open world at `index`. */
static inline rlua_world *rlua_check_world(lua_State *L, int index) {
    rlua_world *world = rlua_check(L, index, RLUA_WORLD);
    rlua_core(L, world);
    return world;
}

/* Pushes a world's userdata that has no core yet. */
rlua_world *rlua_new_world(lua_State *L, rlua_state *state);

/* Ties a userdata to a core world, and takes over one reference to that world. */
void rlua_world_attach(rlua_world *world, relics_world *core);

/* Unties them, and releases the reference. */
void rlua_world_detach(rlua_world *world);

/* The userdata of a core world, which it makes (as lent) if there is none. */
rlua_world *rlua_world_of(lua_State *L, relics_world *core);

/* Pushes the userdata of an entity that exists, even doomed or dying; otherwise nil, and NULL. */
rlua_entity *rlua_push_entity(lua_State *L, rlua_world *world, relics_entity entity);

/* Pushes an array of entities, as relics_lua_push_entities() does. */
void rlua_push_entities(lua_State *L, rlua_world *world, const relics_entity *entities,
                        size_t count);

/* The entity at `index`, which must be of `world`. */
rlua_entity *rlua_check_entity_of(lua_State *L, int index, const rlua_world *world);

/* The same, but an id there is first replaced with its entity, which may be dead. */
rlua_entity *rlua_check_entity_or_id(lua_State *L, int index, rlua_world *world);

/* As rlua_push_entity(), but an entity that is gone gets a new, dead userdata. */
rlua_entity *rlua_push_handle(lua_State *L, rlua_world *world, relics_entity entity);

/* A spawn makes its handle first, so that nothing is left to fail once the entity exists. The first
 * call pushes a blank handle. The second gives the blank on top to an entity, or replaces it with
 * the one that the entity has by then. */
void rlua_prepare_handle(lua_State *L, rlua_world *world);
rlua_entity *rlua_assign_handle(lua_State *L, rlua_world *world, relics_entity entity);

/* Raises unknown_name unless the world has had a prefab of that name. */
void rlua_check_prefab(lua_State *L, const rlua_world *world, const char *name);

/* Raises unless the target of an edge or a term is of `world`. */
void rlua_check_target(lua_State *L, const rlua_entity *target, const rlua_world *world);

/* Raises dead_entity. */
_Noreturn void rlua_dead(lua_State *L, const rlua_entity *entity);

/* Pushes a userdata for an id, with no key: it is dead until it is given one. */
rlua_entity *rlua_new_handle(lua_State *L, rlua_world *world, relics_entity id);

/* Pushes the dead userdata that a load of that id would bring back, or nil. */
rlua_entity *rlua_push_revivable(lua_State *L, const rlua_world *world, relics_entity id);

/* Whether a handle's entity exists, or a load can bring it back. If not, its id may be another's.
 */
bool rlua_may_live(lua_State *L, const rlua_entity *handle);

/* The core's notice that a slot's entity is gone. */
void rlua_entity_died(void *world, uint32_t slot);

/* Keeps the value at `index` with the world, until rl_any_release(). Nil gives zero. */
relics_any rlua_hold(lua_State *L, rlua_world *world, int index);

/* The same even at the world's memory limit, for what reading needs. The value is not nil. */
relics_any rlua_hold_always(lua_State *L, rlua_world *world, int index);

/* The same in any pool, whose values are in the table on top of the stack, which it pops. */
uint32_t rlua_hold_in(lua_State *L, rl_heap *heap, rl_any_pool *pool, int index);

/* Pushes a held value or a default as it is, even if it is a template. */
void rlua_push_held(lua_State *L, const rlua_world *world, relics_any any);

/* Whether the value at `index` is a table with no metatable. */
bool rlua_is_plain_table(lua_State *L, int index);

/* Replaces the value on top of the stack with a deep copy of its plain tables. */
void rlua_deep_copy(lua_State *L);

/* Loans last until rlua_temp_refs_end() is given the count of them from before. Those that an error
 * leaves behind end at the next rlua_temp_refs_begin() outside any scope, which returns that count.
 */
uint32_t rlua_temp_refs_begin(rlua_world *world);
relics_string *rlua_temp_string(lua_State *L, rlua_world *world, int index);
relics_any rlua_temp_any(lua_State *L, rlua_world *world, int index);
void rlua_temp_refs_end(rlua_world *world, uint32_t count);

/* Evaluates a call into the core, ends the loans since `mark`, and raises if the call failed. */
#define RLUA_DO_WITH_TEMP_REFS(world, L, mark, call)                                               \
    do {                                                                                           \
        relics_status rlua_status;                                                                 \
        RLUA_CALL(rlua_status, (world)->state, L, call);                                           \
        if ((world)->temp_refs.count > (mark)) {                                                   \
            rlua_temp_refs_end(world, mark);                                                       \
        }                                                                                          \
        rlua_ok(L, rlua_status);                                                                   \
    } while (0)

/* Runs `body` as rlua_protect() does, in a pinned scope, then commits and raises any error. */
void rlua_run_locked(lua_State *L, rlua_world *world, rlua_body body, void *argument, int count);

/* Commits at the end of a scope, unless another is open or the world has been closed. */
relics_status rlua_flush(lua_State *L, rlua_world *world);

/* The same after a protected call that ended in `result`. It raises its error or the commit's. */
void rlua_finish(lua_State *L, rlua_world *world, int result);

#endif
