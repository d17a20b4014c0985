/* Queries, their loops, and the `each` functions that run over them. */
#ifndef RLUA_QUERY_QUERY_H
#define RLUA_QUERY_QUERY_H

#include "bindings/value/value.h"
#include "src/query/query.h"

/* A term made by relics.optional, relics.via or relics.targeting. Its user value keeps the
 * target. */
typedef struct rlua_term {
    uint64_t tag;
    relics_term term;
    const rlua_entity *target;
} rlua_term;

/* What a term's `other` is for an entity. */
relics_entity rlua_term_end(lua_State *L, const rlua_entity *entity);

/* Reads a type or a term. It raises unless its target, if any, is an entity of `world`. */
relics_term rlua_check_term(lua_State *L, int index, const rlua_world *world);
void rlua_push_term_text(lua_State *L, const relics_term *term);

enum {
    RLUA_QUERY_WORLD = 1,
    RLUA_QUERY_WHERE,  /* a list of predicates, or nil */
    RLUA_QUERY_WITHIN, /* lists of indexes and arrays of entities, or nil */
    RLUA_QUERY_OUTSIDE,
    RLUA_QUERY_KERNELS, /* free for the compiler's cache */
    RLUA_QUERY_VALUES = RLUA_QUERY_KERNELS
};

typedef struct rlua_query {
    uint64_t tag;
    rlua_world *world;
    relics_query *core; /* NULL once the userdata is finalized */
    uint32_t where_count;
    bool has_sets; /* it has withIndex or withoutIndex refinements */
    int for_hint;  /* the local in which its last `for` kept the loop */
} rlua_query;

/* The query at `index`, whose world must be open. */
rlua_query *rlua_check_query(lua_State *L, int index);

/* Pushes the userdata of a query that has a filter; false, and nil, if it has been collected. */
bool rlua_push_query(lua_State *L, const rlua_query *query);

/* The filter of a core query whose userdata, the context, has predicates or sets. */
relics_status rlua_query_filter(void *context, relics_entity entity, bool *passes);

/* The id of the `n`-th entity of the array at `index`, or zero if it is gone. */
relics_entity rlua_member_at(lua_State *L, int index, lua_Integer n, const rlua_world *world);

/* Pushes the views of what a query yields for an entity that matches it. */
void rlua_push_views(lua_State *L, const rlua_query *query, relics_entity entity,
                     rl_visibility visibility);

/* Pushes a guard that owns a list of entities from the world's heap. */
rl_entities *rlua_push_list(lua_State *L, rlua_world *world);

/* Pushes such a list of the matches of the query at `index`, in loop order, with all refinements.
 * With `current`, it leaves out the entities that a loop would skip. */
rl_entities *rlua_push_matches(lua_State *L, int index, bool current);

/* The same as of the last commit, with the query's sets but without its predicates. */
rl_entities *rlua_push_candidates(lua_State *L, int index);

/* Pushes such a list of the members of the index at `index`. */
rl_entities *rlua_push_members(lua_State *L, int index);
bool rlua_index_contains(lua_State *L, int index, relics_entity entity);
rlua_world *rlua_index_world(lua_State *L, int index);

/* A script's loop: a core loop, the row that it is at, and the cursors that show that row. */
struct rlua_loop {
    uint64_t tag;
    uint32_t row;         /* in the span's table */
    uint32_t next;        /* the row of the span that comes next */
    relics_entity entity; /* in that row */
    uint64_t stores;      /* how many ticks of the world's clock were plain stores by its cursors */
    rlua_world *world;
    rlua_query *query;
    rl_loop core;
    bool begun, ended;
    bool locked; /* it holds a scope open, so its span and its cursors' lanes are good */
    bool plain;  /* every yielded term of the span is present, in plain lanes, and is no tag */
    bool has_cursors;
    uint32_t yield_count;
    rlua_cursor *cursors[RELICS_MAX_YIELDS];
    /* For `each`: the reference that keeps the cursors until they are told of the end. */
    relics_any anchor;
    /* For `iter`: */
    bool started;
    bool in_for; /* a `for` will close it, so it may hold a scope between steps */
    bool suspended;
    bool tests; /* the query's predicates */
    lua_State *thread;
    rlua_loop *next_coroutine_loop;
};

/* Begins a zeroed loop over the query at `index`. The caller pins the world and sets `pinned`. */
void rlua_loop_begin(lua_State *L, rlua_loop *loop, int index);

/* The same without using up the query's `changed` terms. */
void rlua_loop_begin_unseen(lua_State *L, rlua_loop *loop, int index);

/* The same over `list`, which it takes over. */
void rlua_loop_begin_list(rlua_loop *loop, rlua_query *query, rl_entities *list);

/* Moves to the next span and points the cursors at it. */
bool rlua_loop_next_span(rlua_loop *loop);

/* Points the cursors at the span that the core loop holds. */
void rlua_loop_bind_cursors(rlua_loop *loop);

/* Makes the cursors look their entity up at each use, as they must while tables can change. */
void rlua_loop_unbind_cursors(rlua_loop *loop);

/* Pushes a new cursor for each yielded term. `owner` is the index of the loop's userdata, or 0. */
void rlua_loop_push_cursors(lua_State *L, rlua_loop *loop, int owner);

/* Pushes what the current row yields, given the index of the first of the pushed cursors. */
void rlua_loop_push_yields(lua_State *L, const rlua_loop *loop, int cursors);

/* Pushes the current entity too, first. `handles` is the index of the world's table of them. */
static inline void rlua_loop_push_row(lua_State *L, const rlua_loop *loop, int handles,
                                      int cursors) {
    if (RL_UNLIKELY(lua_rawgeti(L, handles, relics_slot_of(loop->entity)) == LUA_TNIL)) {
        lua_pop(L, 1);
        rlua_push_handle(L, loop->world, loop->entity);
    }
    if (RL_LIKELY(loop->plain)) {
        int step = cursors < LUA_REGISTRYINDEX ? -1 : 1;
        for (uint32_t i = 0; i < loop->yield_count; i++, cursors += step) {
            lua_pushvalue(L, cursors);
        }
    } else if (!loop->ended) {
        rlua_loop_push_yields(L, loop, cursors);
    }
}

/* Whether the current row passes the predicates in the list at `where`. */
bool rlua_loop_passes(lua_State *L, rlua_loop *loop, int where, int cursors);

/* Moves to a row of the span; false if staged changes have ended its match. */
static inline bool rlua_loop_seek(rlua_loop *loop, uint32_t row) {
    loop->row = row;
    loop->entity = loop->core.table->entities[row];
    return rl_loop_undisturbed(&loop->core) ||
           rl_still_matches(loop->world->core, loop->core.query->plan, loop->entity);
}

/* Makes the cursors stale and frees what the loop holds. It leaves the pin to the caller. */
void rlua_loop_end(rlua_loop *loop);

/* Runs `body(L, loop)` for a zeroed loop in C's memory as rlua_run_locked() does, and ends the loop
 * whatever happens. The body begins it. */
void rlua_loop_drive(lua_State *L, rlua_world *world, rlua_loop *loop, rlua_body body, int count);

/* Gives up the scopes of loops whose coroutines have stopped: the core's `review` hook. */
relics_status rlua_loops_suspend_stopped(void *world);

/* How many scopes that would give up. */
unsigned rlua_loops_stopped(const rlua_world *world);

/* Gives a parked loop of the running thread its scope again. */
void rlua_loops_resume(lua_State *L, rlua_world *world);

/* Ends, without a commit, the loops of stopped coroutines that still hold a scope, or with `all`
 * those of running ones too. */
void rlua_loops_abandon(rlua_world *world, bool all);

/* Returns the four values of a generic `for` over the query at `index`. If `list` is not NULL, the
 * loop takes over its entities instead of finding its own, and tests no predicates. */
int rlua_push_iterator(lua_State *L, int index, rl_entities *list);

/* Each file's part of opening the library. */
void rlua_open_cursors(lua_State *L, rlua_state *state);
void rlua_open_terms(lua_State *L, rlua_state *state);
void rlua_open_queries(lua_State *L, rlua_state *state);
void rlua_open_bulk(lua_State *L, rlua_state *state);
void rlua_open_iterators(lua_State *L, rlua_state *state);
void rlua_open_columns(lua_State *L, rlua_state *state);
void rlua_open_indexes(lua_State *L, rlua_state *state);

#endif
