/* Queries as scripts see them: terms, refinements, indexes, and the loop that `iter` and `each`
 * share. A core query handles the terms and the order. This layer adds the refinements that need
 * Lua: `where` predicates, and "sets", which are the indexes or arrays of withIndex and
 * withoutIndex. */
#ifndef RLUA_QUERY_QUERY_H
#define RLUA_QUERY_QUERY_H

#include "bindings/value/value.h"
#include "src/query/query.h"

/* ---- terms.c ---- */

/* The userdata of a term made by relics.optional, relics.via or relics.targeting. */
typedef struct rlua_term {
    uint64_t tag;              /* RLUA_TAG(RLUA_TERM). */
    relics_term term;          /* The core's term. rlua_check_term() works out `other` anew. */
    const rlua_entity *target; /* The target's handle, which the user value keeps alive; or NULL. */
} rlua_term;

/* The `other` of a term that names `entity`: its id, with RL_DEAD_TARGET if it is dead and no load
 * can revive it. */
relics_entity rlua_term_other(lua_State *L, const rlua_entity *entity);

/* Reads the type or term at `index`. It raises if the term's target is not an entity of `world`. */
relics_term rlua_check_term(lua_State *L, int index, const rlua_world *world);

/* Pushes a description of a term, such as "without Frozen". */
void rlua_push_term_text(lua_State *L, const relics_term *term);

/* ---- query.c ---- */

/* The user values of a query. Each list is a Lua array that never changes; nil if empty. */
enum {
    RLUA_QUERY_WORLD = 1, /* The world's userdata. */
    RLUA_QUERY_WHERE,     /* The list of predicates. */
    RLUA_QUERY_WITHIN,    /* The list of sets that a match must be in. */
    RLUA_QUERY_OUTSIDE,   /* The list of sets that a match must not be in. */
    RLUA_QUERY_VALUES = RLUA_QUERY_OUTSIDE
};

/* Pushes the userdata of a query that has predicates or sets. If that has been collected, it pushes
 * nil and returns false. */
bool rlua_push_query(lua_State *L, const rlua_query *query);

/* Gives the userdata on top of the stack the list in user value `which` of the one at `base`, and
 * returns the list's length. With `appends`, it gets a copy that ends with argument 2. */
uint32_t rlua_inherit_list(lua_State *L, int base, int which, bool appends);

/* Pushes a query of some terms, in the world at stack index 1; or the query there, with those terms
 * added. With `include_disabled`, it matches disabled entities too. Unlike a script's call, it does
 * not ask the collector to run. */
void rlua_push_with_terms(lua_State *L, const relics_term *terms, int count, bool include_disabled);

/* ---- filter.c ---- */

/* The relics_filter_fn of a query with predicates or sets. `context` is its rlua_query. */
relics_status rlua_query_filter(void *context, relics_entity entity, bool *passes);

/* The id of the `n`-th entity of the array at `index`, or zero if that entity is gone. It raises
 * unless the element is an entity of `world`. */
relics_entity rlua_member_at(lua_State *L, int index, lua_Integer n, const rlua_world *world);

/* Pushes a value for each term that a query yields for a matching entity: a view, true for a tag,
 * or nil for an absent term. */
void rlua_push_views(lua_State *L, const rlua_query *query, relics_entity entity,
                     rl_visibility visibility);

/* Pushes a guard that owns an empty list of entities, to be grown on the world's heap, and returns
 * the list. Passing the list to rlua_guard_end() frees it early. */
rl_entities *rlua_push_list(lua_State *L, rlua_world *world);

/* As rlua_push_list(), filled with the matches of the query at `index` as of the last commit, in
 * loop order. It applies the query's sets, but not its predicates. With `unchanged`, it ignores
 * what the query has seen. */
rl_entities *rlua_push_candidates(lua_State *L, int index, bool unchanged);

/* ---- bulk.c ---- */

/* As rlua_push_candidates(), but applies the predicates too. With `current`, it also leaves out the
 * entities whose staged changes end their match, as a loop does. */
rl_entities *rlua_push_matches(lua_State *L, int index, bool current);

/* ---- index.c. In these, `index` is the stack index of an index userdata. ---- */

/* The userdata of an index. */
typedef struct rlua_index {
    uint64_t tag;              /* RLUA_TAG(RLUA_INDEX). */
    rlua_world *world;         /* The query's world. */
    const rlua_query *query;   /* Kept alive by a user value. */
    relics_index *core;        /* NULL for a lazy index without a key, and once removed. */
    const rlua_type *key_type; /* NULL if there is no key. */
    bool materialized;         /* `core` has exactly the members, so the query need not be run. */
    bool registered;           /* The world has it under its name: it is not removed or replaced. */
} rlua_index;

/* The values to look up in an index. */
typedef struct rlua_index_key {
    uint32_t count;                        /* How many there are; zero to list all members. */
    uint64_t cells[RELICS_MAX_KEY_FIELDS]; /* Each holds a value of its field's kind. */
} rlua_index_key;

/* Calls relics_index_find_by() on the index's `core`. */
relics_status rlua_index_find(const rlua_index *index, const rlua_index_key *key,
                              const relics_entity **entities, size_t *count);

/* As rlua_push_list(), filled with the index's members. */
rl_entities *rlua_push_members(lua_State *L, int index);

/* Whether an entity is a member. Like any read of an index, it can run predicates and raise. */
bool rlua_index_contains(lua_State *L, int index, relics_entity entity);

/* The index's world. It raises if the index has been removed or the world is closed. */
rlua_world *rlua_index_world(lua_State *L, int index);

/* ---- loop.c ---- */

/* A script's loop: a core loop, its current row, and the cursors that follow that row. It is a
 * userdata for `iter`, and lives on the C stack for rlua_loop_run_locked(). A pattern's loop has a
 * `join` instead of a query, a core loop and cursors. */
struct rlua_loop {
    uint64_t tag;         /* RLUA_TAG(RLUA_LOOP), if it is a userdata. */
    uint32_t row;         /* The current row, in the span's table. */
    uint32_t next;        /* The first row of the span that the loop has not reached. */
    uint32_t end;         /* For `iter`: the row after those that it may give to the script. */
    relics_entity entity; /* The entity in `row`. */
    /* How often its cursors have advanced the world's clock by a fast store. After an exit, the
     * driver compares this with the clock to learn whether the row changed anything else. */
    uint64_t stores;
    rlua_world *world; /* The query's world. */
    rlua_query *query; /* The query's userdata, which the loop's owner keeps alive. */
    rl_loop core;      /* The core loop, which holds the current span. */
    bool begun;        /* `core` has begun, and holds a reference to its query until the end. */
    bool ended;        /* rlua_loop_end() has run. */
    bool locked;       /* It holds a lock, so its span and its cursors' columns stay valid. */
    /* In this span, every yielded term is in table columns and none is a tag. */
    bool yields_only_cursors;
    /* The table that a locked loop last bound its cursors to, or NULL. */
    const rl_table *bound_table;
    bool has_cursors;                        /* `cursors` is filled in, and Lua keeps them alive. */
    uint32_t yield_count;                    /* How many values a row yields after its entity. */
    rlua_cursor *cursors[RELICS_MAX_YIELDS]; /* One for each yielded term. */
    /* If the loop is not a userdata, a reference that keeps the cursors alive until it ends. */
    relics_any anchor;
    bool has_stepped;    /* For `iter`: its function has been called. */
    bool in_for;         /* A `for` will close the loop, so it may hold a lock between steps. */
    bool suspended;      /* It gave up its lock because its coroutine stopped. */
    bool has_predicates; /* Each row must pass the query's predicates. */
    bool ignores_staged; /* It also visits the entities whose staged changes end their match. */
    lua_State *thread;   /* The coroutine that runs the `for`; NULL for the main thread or none. */
    size_t list_bytes;   /* What it has added to the world's `loop_bytes`. */
    rlua_loop *next_coroutine_loop; /* The next in the world's `coroutine_loops`. */

    uint64_t steps; /* For `iter`: how many rows it has given to the script. */
    void *driver;   /* The compiler's state for the loop, or NULL; see rlua_loop_hooks. */
    /* Until `steps` reaches this, the loop moves from span to span without asking its driver. */
    uint64_t drive_at;
    bool driving; /* A hook that can run scripts is in progress, or has raised. */
    struct rl_join
        *join; /* For a pattern, its search, which it owns until it ends. Otherwise NULL. */
};

/* Begins a zeroed loop over the query at `index`, which with `consume` marks the query's changes as
 * seen. The caller must first lock the world and set `locked`, or else call rl_loop_detach()
 * afterwards. */
void rlua_loop_begin(lua_State *L, rlua_loop *loop, int index, bool consume);

/* Begins a zeroed loop over the entities of `list` that match, and tests no predicates. The loop
 * takes the list's memory and leaves it empty. */
void rlua_loop_begin_list(rlua_loop *loop, rlua_query *query, rl_entities *list);

/* Moves to the next span and binds the cursors to it; false at the end. */
bool rlua_loop_next_span(rlua_loop *loop);

/* Points the cursors at the columns of the core loop's span, if the loop is locked, and sets
 * `yields_only_cursors`. */
void rlua_loop_bind_cursors(rlua_loop *loop);

/* Makes the cursors look their entity up at each use, as they must while tables can change. */
void rlua_loop_unbind_cursors(rlua_loop *loop);

/* Pushes a new cursor for each yielded term. `owner` is the stack index of the loop's userdata, or
 * zero if it has none. */
void rlua_loop_push_cursors(lua_State *L, rlua_loop *loop, int owner);

/* Pushes a value for each term that the current row yields: its cursor, true for a tag, or nil for
 * an absent term. `cursors` is the stack or upvalue index of the first cursor. */
void rlua_loop_push_yields(lua_State *L, const rlua_loop *loop, int cursors);

/* Pushes the current entity, and then as rlua_loop_push_yields(). `handles` is the stack or upvalue
 * index of the world's Lua table of handles. Making a handle can run a finalizer that ends the
 * loop, and then the yields may be missing. */
static inline void rlua_loop_push_row(lua_State *L, const rlua_loop *loop, int handles,
                                      int cursors) {
    if (RL_UNLIKELY(lua_rawgeti(L, handles, relics_slot_of(loop->entity)) == LUA_TNIL)) {
        lua_pop(L, 1);
        rlua_push_handle(L, loop->world, loop->entity);
    }
    if (RL_LIKELY(loop->yields_only_cursors)) {
        int step = cursors < LUA_REGISTRYINDEX ? -1 : 1;
        for (uint32_t i = 0; i < loop->yield_count; i++, cursors += step) {
            lua_pushvalue(L, cursors);
        }
    } else if (!loop->ended) {
        rlua_loop_push_yields(L, loop, cursors);
    }
}

/* Whether the current row passes the predicates in the list at index `where`. They can raise, or
 * end the loop. `cursors` is as for rlua_loop_push_yields(). */
bool rlua_loop_passes(lua_State *L, rlua_loop *loop, int where, int cursors);

/* Moves to a row of the span. */
static inline void rlua_loop_move(rlua_loop *loop, uint32_t row) {
    loop->row = row;
    loop->next = row + 1;
    loop->entity = loop->core.table->entities[row];
}

/* As rlua_loop_move(); false if staged changes have ended that row's match. */
static inline bool rlua_loop_seek(rlua_loop *loop, uint32_t row) {
    rlua_loop_move(loop, row);
    if (rl_loop_span_unchanged(&loop->core) || loop->ignores_staged ||
        rl_still_matches(loop->world->core, loop->core.query->plan, loop->entity)) {
        return true;
    }
    rl_loop_skip(&loop->core, loop->entity);
    return false;
}

/* Makes the cursors stale and frees what the loop holds, except for its lock, which the caller
 * releases. If it has `failed`, the changes that it did not reach wait for the next loop. Calling
 * it again does nothing. */
void rlua_loop_end(rlua_loop *loop, bool failed);

/* As rlua_run_locked(), with `loop` as the argument of `body`. The loop is zeroed C memory. The
 * body begins it, and this ends it, even if the body raises. */
void rlua_loop_run_locked(lua_State *L, rlua_world *world, rlua_loop *loop, rlua_body body,
                          int count);

/* ---- bulk.c: searches. ---- */

/* The stack index of a search's list of predicates. */
enum { RLUA_SEARCH_WHERE = 2 };

/* A loop that only finds matches. */
typedef struct rlua_search {
    rlua_loop loop;      /* It comes first, so a pointer to it is one to the search. */
    rl_entities *found;  /* Receives the matches; NULL to stop at the first. */
    relics_entity first; /* The first match, if `found` is NULL; zero if there is none. */
    int cursors;         /* The stack index of its cursors; zero until a predicate needs them. */
} rlua_search;

/* Records a match; false if there is no memory. */
bool rlua_search_add(rlua_search *search, relics_entity entity);

/* Interprets the rows in [first, end) of the span, and returns how many it has got through. It may
 * push the cursors, which must stay on the stack. */
uint32_t rlua_search_rows(lua_State *L, rlua_search *search, uint32_t first, uint32_t end);

/* ---- iter.c ---- */

/* The upvalues of a loop's iterator function. There is a cursor for each yielded term. */
#define RLUA_STEP_LOOP lua_upvalueindex(1)
#define RLUA_STEP_HANDLES lua_upvalueindex(2)
#define RLUA_STEP_WHERE lua_upvalueindex(3)
#define RLUA_STEP_CURSORS lua_upvalueindex(4)

/* The user values of a loop: its query or pattern, its coroutine, its iterator function and its
 * driver. */
enum {
    RLUA_LOOP_QUERY = 1,
    RLUA_LOOP_THREAD,
    RLUA_LOOP_STEP,
    RLUA_LOOP_DRIVER,
    RLUA_LOOP_VALUES = RLUA_LOOP_DRIVER
};

/* How the compiler, a higher layer, runs the rows of a `for`. The first two are called by the
 * iterator function, and may use its whole stack. They run rows until some need the interpreter,
 * and set the loop's `next` and `end` to those; or else they run the loop to its end. */
struct rlua_loop_hooks {
    /* Is offered a locked loop that has just begun, and sets its `driver` to take it. The loop is
     * local number `local` of the call `caller`. */
    void (*start)(lua_State *L, rlua_loop *loop, lua_Debug *caller, int local);
    /* Goes on after those rows. Returns false, having run none, unless that `for` is calling. */
    bool (*resume)(lua_State *L, rlua_loop *loop);
    /* Lets go of the loop's span, as the rest of the loop is about to become a list. */
    void (*interrupt)(rlua_loop *loop);
    /* Lets go of the loop for good, and clears its `driver`. Neither of these two uses Lua. */
    void (*finish)(rlua_loop *loop);
    /* Runs the whole of a search that has begun, and has predicates. */
    void (*search)(lua_State *L, rlua_search *search);
};

/* Whether local number `local` of a call is the iterator function's loop, and is that call's last
 * active local. That is where a generic `for` keeps its closing value. */
bool rlua_is_closing_value(lua_State *L, const lua_Debug *caller, int local);

/* Begins a step of an iterator whose loop is not locked: starts a new loop, or locks again for one
 * whose coroutine has resumed. `for_hint` is that of its query or pattern. */
void rlua_loop_prepare_step(lua_State *L, rlua_loop *loop, int *for_hint);

/* Ends an iterator's loop and flushes. If the loop's body has `failed`, an error of the commit is
 * dropped, so that it does not replace the body's. */
void rlua_loop_close(lua_State *L, rlua_loop *loop, bool failed);

/* Has each later load correct the ids that the loop at `index` keeps. */
void rlua_loop_hold_ids(lua_State *L, const rlua_loop *loop, int index);

/* Calls rl_join_detach(), and counts the join's lists among those of the world's loops. */
void rlua_loop_detach_join(rlua_loop *loop);

/* Suspends the loops whose coroutines have yielded or died, and flushes what they staged. This is
 * the core's `suspend_loops` hook, and `world` is an rlua_world. */
relics_status rlua_loops_suspend_stopped(void *world);

/* How many locks rlua_loops_suspend_stopped() would release. */
unsigned rlua_loops_stopped(const rlua_world *world);

/* Locks the world again for the running thread's outermost suspended loop, if it has one. */
void rlua_loops_resume(lua_State *L, rlua_world *world);

/* Ends, without a commit, the loops of stopped coroutines that still hold a lock. With `all`, it
 * ends those of running coroutines too. */
void rlua_loops_abandon(rlua_world *world, bool all);

/* Pushes the four values of a generic `for` over the query at `index`, and returns 4. If `list` is
 * not NULL, the loop goes over that, as with rlua_loop_begin_list(). */
int rlua_push_iterator(lua_State *L, int index, rl_entities *list);

/* ---- Called as the library opens. ---- */

/* Defines the class of cursors. */
void rlua_open_cursors(lua_State *L, rlua_state *state);

/* Defines the class of terms, and relics.optional, relics.targeting and relics.via. */
void rlua_open_terms(lua_State *L, rlua_state *state);

/* Defines the class of queries, and world:query(). */
void rlua_open_queries(lua_State *L, rlua_state *state);

/* Adds the query methods that count, list and change matches. */
void rlua_open_bulk(lua_State *L, rlua_state *state);

/* Defines the class of loops, and query:iter(). */
void rlua_open_iterators(lua_State *L, rlua_state *state);

/* Defines the class of patterns, and world:match(). */
void rlua_open_patterns(lua_State *L, rlua_state *state);

/* Defines the class of column userdata, and query:column(). */
void rlua_open_columns(lua_State *L, rlua_state *state);

/* Defines the class of indexes, and world:createIndex() and world:index(). */
void rlua_open_indexes(lua_State *L, rlua_state *state);

#endif
