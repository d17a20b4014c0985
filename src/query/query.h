/* Queries. Equal terms share a plan, which caches the non-empty tables that can match. A plan
 * catches up when it is used, so a change to the world costs nothing for each query. */
#ifndef RL_QUERY_QUERY_H
#define RL_QUERY_QUERY_H

#include "src/world/world.h"

enum { /* what a match records for a yielded term, if not its first lane */
       RL_ABSENT = -1,
       RL_BY_ROW = -2 /* shared, sparse or `via`: each row has a place of its own, or none */
};

typedef struct rl_match {
    rl_table *table;
    uint64_t activation; /* the table is still there and non-empty while it has this one */
    uint32_t index;
    bool by_row; /* some of its rows may not match */
} rl_match;

typedef struct rl_plan rl_plan;
struct rl_plan {
    size_t refs;
    uint64_t hash;
    rl_plan *same_hash;
    uint32_t prefab;
    RL_VEC(rl_match) matches; /* in loop order */
    RL_VEC(int32_t) columns;  /* `yield_count` for each match */
    uint64_t table_moves;     /* the world's, when the matches were last right */
    uint64_t activations;
    uint32_t schema_version;
    bool relational; /* whether an entity matches can depend on edges, or on other entities */
    bool has_changed;
    const relics_term
        *driving_term; /* a term that ties all matches to one entity's edges, or NULL */
    uint32_t yield_count, term_count;
    uint16_t yields[RELICS_MAX_YIELDS]; /* indices of terms */
    relics_term terms[];
};

struct relics_query {
    relics_world *world;
    rl_plan *plan;
    size_t refs;
    uint64_t seen; /* the clock when its last loop began */
    const relics_type *parents_first, *sort_type;
    relics_string *sort_field;
    bool descending;
    relics_filter_fn filter;
    void *filter_context;
    rl_entities hierarchy; /* its matches, if `parents_first` alone orders them... */
    uint64_t structure;    /* ...as of this `structure` of the world, plus one */
};

static inline const relics_term *rl_yield(const rl_plan *plan, uint32_t yield) {
    return &plan->terms[plan->yields[yield]];
}

/* Marks a term's `other` as dead for good: no entity has such an id. */
#define RL_DEAD_TARGET ((relics_entity)1 << 63)

/* Severs the terms that name an id which `store`, about to be loaded, has yet to give out. */
void rl_plans_mark_dead_targets(relics_world *world, const rl_store *store);

relics_status rl_plan_get(relics_world *world, const relics_term *terms, uint32_t count,
                          uint32_t prefab, rl_plan **out);
void rl_plan_release(relics_world *world, rl_plan *plan);

/* Brings the plan's matches up to date. */
relics_status rl_plan_refresh(relics_world *world, rl_plan *plan);

typedef enum rl_verdict { RL_NO, RL_YES, RL_SOME } rl_verdict;

/* Whether none, all or some of a table's rows match. */
rl_verdict rl_table_matches(const rl_plan *plan, const rl_table *table);

/* Fills `lanes` with where a matching table has each yielded term. */
void rl_table_yield_columns(const rl_plan *plan, const rl_table *table, int32_t *columns);

/* Whether an entity matches as of the last commit. `changed` terms count as `with`. */
bool rl_entity_matches(const relics_world *world, const rl_plan *plan, relics_entity entity);

/* Whether an entity that matched at the last commit still does, with its staged changes. */
bool rl_still_matches(const relics_world *world, const rl_plan *plan, relics_entity entity);

/* Whether a matching entity passes the query's `changed` terms. */
bool rl_entity_changed(const relics_query *query, relics_entity entity);

/* Where a term's value is for an entity that matched; false if an optional one is absent. */
bool rl_term_ref(const relics_world *world, const relics_term *term, relics_entity entity,
                 rl_component_ref *out);

/* Sorts entities that are in tables: into the order of their tables and rows, and then (stably)
 * into the order that a query asks for. */
relics_status rl_sort_by_row(relics_world *world, relics_entity *entities, uint32_t count);
relics_status rl_sort_for_query(const relics_query *query, relics_entity *entities, uint32_t count);

/* Finds a field that has an order, or fails. */
relics_status rl_sort_field(const relics_type *type, const char *name, const rl_field **out);

/* Appends the query's matches as of the last commit, in loop order. It does not run the filter. */
relics_status rl_query_gather(relics_query *query, rl_entities *out);

/* The same with the filter. The world must be pinned. With `current`, it leaves out the entities
 * that a loop would skip. */
relics_status rl_query_collect(relics_query *query, bool current, rl_entities *out);

/* As relics_query_remove(), for the types and targets that `values` name. */
relics_status rl_query_remove(relics_query *query, const relics_value *values, size_t count);

/* Whether the matches are just the matching rows of the plan's tables, in that order. The plan
 * must be fresh. */
static inline bool rl_query_by_tables(const relics_query *query) {
    return !query->plan->driving_term && !query->plan->has_changed && !query->parents_first &&
           !query->sort_type;
}

/* Uses up the query's `changed` terms, as the start of a loop does. */
void rl_query_mark_seen(relics_query *query);

/* Takes that back, given the query's `seen` from before. */
static inline void rl_query_restore_seen(relics_query *query, uint64_t seen) {
    query->seen = seen;
}

/* A loop hands out spans: runs of rows that matched at the last commit. It ignores the query's
 * filter. The world must be pinned from each rl_loop_next() until its span is done with, and for
 * the whole loop unless it is `listed`. */
typedef struct rl_loop {
    relics_query *query;
    rl_table *table; /* the span */
    uint32_t first, count;
    const int32_t *columns; /* for each yielded term: its first lane, RL_ABSENT or RL_BY_ROW */
    uint32_t at;            /* in the plan's matches, or in the list */
    uint32_t row;           /* where the search for the next span goes on */
    bool listed;            /* it follows `list`, not the plan's tables */
    bool recheck;           /* there may have been commits since the list was made */
    rl_entities list;
    int32_t own_columns[RELICS_MAX_YIELDS];
} rl_loop;

/* Begins a loop, which uses up the query's `changed` terms. It needs rl_loop_end() if it works. */
relics_status rl_loop_begin(rl_loop *loop, relics_query *query);

/* Begins a loop over `list`, which it takes over, skipping the entities that do not match. */
void rl_loop_begin_list(rl_loop *loop, relics_query *query, rl_entities list);

bool rl_loop_next_slow(rl_loop *loop);

static inline bool rl_loop_next(rl_loop *loop) {
    const rl_plan *plan = loop->query->plan;
    if (!loop->listed && loop->at < plan->matches.count) {
        const rl_match *match = &plan->matches.items[loop->at];
        if (!match->by_row && !match->table->dying) {
            loop->table = match->table;
            loop->first = 0;
            loop->count = match->table->count;
            loop->columns = plan->columns.items + (size_t)loop->at++ * plan->yield_count;
            return true;
        }
    }
    return rl_loop_next_slow(loop);
}

/* Turns the rest of a loop, from `row` of its span on, into a list that survives commits. */
relics_status rl_loop_detach(rl_loop *loop, uint32_t row);
void rl_loop_end(rl_loop *loop);

/* Whether the span's rows are sure to match still. If not, ask rl_still_matches() for each. */
static inline bool rl_loop_undisturbed(const rl_loop *loop) {
    const rl_stage *stage = &loop->query->world->stage;
    return !stage->waiting ||
           (loop->table->staged_round != stage->round && !loop->query->plan->relational);
}

/* What the bindings need of indexes beyond the public calls. */

/* As relics_index_create(). Unless `filtered`, the members are all that match the query's terms:
 * for a filter whose answer can change without the tracker hearing of it. */
relics_status rl_index_create(const relics_index_desc *desc, bool filtered, relics_index **out);

/* The key field as it is declared now. It fails if the index has no key, or if a migration has
 * dropped the field or made it one that cannot be a key. */
relics_status rl_index_key(const relics_index *index, const rl_field **out);

#endif
