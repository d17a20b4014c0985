/* Queries and their loops. Queries with equal terms share a plan, which caches the non-empty tables
 * that can match. A plan catches up when it is next used, so a change to the world costs nothing
 * per query.
 *
 * A "match" is an entity that satisfies the terms. Loops visit tables in order of activation, which
 * is when each last became non-empty, unless the query is sorted or has a driving term. A rare
 * term changes how the matches are found, but not their order. */
#ifndef RL_QUERY_QUERY_H
#define RL_QUERY_QUERY_H

#include "src/query/changed.h"
#include "src/query/order.h"
#include "src/world/disable.h"
#include "src/world/journal.h"

/* ---- plan.c ---- */

/* Used for the index of a yielded term's first column, where a loop cannot use the columns. */
enum {
    RL_ABSENT = -1, /* The term is optional, and the table lacks it. */
    RL_BY_ROW = -2  /* The term is shared, sparse or `via`: ask rl_term_ref() for each row. */
};

/* A table in a plan's cache. */
typedef struct rl_matched_table {
    rl_table *table;     /* It may have been freed, unless the plan is up to date. */
    uint64_t activation; /* While the table at `index` has this activation, the entry is valid. */
    uint32_t index;      /* The table's index in the store. */
    bool by_row;         /* Some rows may not match, so each must be tested. */
} rl_matched_table;

typedef struct rl_plan rl_plan;

/* What tells whether a plan's matches may have changed. See version.c. */
typedef struct rl_plan_history {
    uint64_t version;   /* Rises when they may have. */
    uint64_t structure; /* One plus the world's `structure` when that was last checked, or zero. */
    uint64_t changes;   /* The sum then of the counters of the tables and relations that matter. */
    uint64_t since;     /* The sum then of those relations' `since`. */
    rl_plan *targets;   /* The owned plan for the components that `via` terms name, or NULL. */
} rl_plan_history;

/* A list of terms, and the cache of the tables that can match them. */
struct rl_plan {
    size_t refs;         /* How many references there are to the plan. */
    uint64_t hash;       /* Of the terms and the prefab: the key in the world's `plans`. */
    rl_plan *same_hash;  /* The next plan with that hash, or NULL. */
    uint32_t prefab;     /* The id of the prefab that matches must come from, or zero. */
    bool skips_disabled; /* No disabled entity matches. */
    RL_VEC(rl_matched_table) tables; /* The cached tables, in loop order. */
    /* For each cached table, the `yield_count` results of rl_table_yield_columns(). */
    RL_VEC(int32_t) columns;
    uint64_t table_moves;    /* The world's `table_moves` when the cache was last up to date. */
    uint64_t activations;    /* Tables activated up to this number have been considered. */
    uint32_t schema_version; /* The registry's version when the terms were last analysed. */
    bool relational;         /* Whether an entity matches can depend on edges or other entities. */
    bool has_changed;        /* There is a `changed` term. */
    bool changed_via;        /* One of those has a `via`. */
    bool changed_own;        /* One of those has no `via`. */
    bool changed_in_rows;    /* Each of those has its stamps in the rows of the matches. */
    /* A sparse or incoming term that names one entity, or NULL. If there is one, the matches are
     * found by following that entity's edges, and no tables are cached. */
    const relics_term *driving_term;
    bool needs_edges; /* Some term that signatures cannot decide is met only through an edge. */
    /* If so few edges meet such a term that the matches are best found from them, that term, or the
     * first of its RELICS_ONE_OF group. Otherwise NULL. */
    const relics_term *rare_term;
    uint32_t rare_edges;     /* How many edges there were for `rare_term` when it was chosen. */
    uint64_t rare_at;        /* One plus the world's `structure` when that was decided, or zero. */
    rl_plan_history history; /* What rl_plan_version() last found. */
    bool yields_by_row;      /* Some yielded term can be RL_BY_ROW. */
    uint32_t written;        /* A bit for each yielded term that is marked `writes`. */
    uint32_t yield_count, term_count;   /* The lengths of `yields` and `terms`. */
    uint16_t yields[RELICS_MAX_YIELDS]; /* The index in `terms` of each term that yields a value. */
    const relics_type *yield_types[RELICS_MAX_YIELDS]; /* The type of each of those terms. */
    relics_term terms[];                               /* The terms, in the order given. */
};

/* The term that yields a loop's `yield`-th value, counting from zero. */
static inline const relics_term *rl_yield(const rl_plan *plan, uint32_t yield) {
    return &plan->terms[plan->yields[yield]];
}

/* Finds or makes the plan for these terms, which must be valid. It skips disabled entities unless
 * `include_disabled` is set or a term names their tag. The caller owns one reference. */
relics_status rl_plan_get(relics_world *world, const relics_term *terms, uint32_t count,
                          uint32_t prefab, bool include_disabled, rl_plan **out);

/* Drops a reference, and frees the plan with the last. `plan` may be NULL. */
void rl_plan_release(relics_world *world, rl_plan *plan);

/* Brings the plan's cache up to date, even at the world's memory limit. */
relics_status rl_plan_refresh(relics_world *world, rl_plan *plan);

/* A bit that no entity's id has. Set in a term's `other`, it marks that entity as dead for good. */
#define RL_DEAD_TARGET ((relics_entity)1 << 63)

/* Before `store` is loaded, sets RL_DEAD_TARGET in each term that names an id which that store has
 * yet to give out. Otherwise the term would match whichever new entity gets the id. */
void rl_plans_mark_dead_targets(relics_world *world, const rl_store *store);

/* ---- version.c ---- */

/* Returns a number, never zero, that stays the same only while the plan has the same matches in the
 * same order, leaving aside a staged change to the order of a driving term's edges. It ignores the
 * world's memory limit, and counts running out of memory as a change. */
uint64_t rl_plan_version(relics_world *world, rl_plan *plan);

/* As rl_plan_version(), for a query's matches and their order. It is zero if those can also depend
 * on the values of fields, through a sort key, a filter or a `changed` term. */
uint64_t rl_query_version(relics_query *query);

/* Returns a number that stays the same only while the committed edges of the query's
 * `parents_first` do. */
uint64_t rl_hierarchy_version(relics_query *query);

/* ---- edges.c ---- */

/* Whether a term is met only by the entities at one end of an edge, which is not in a signature. */
bool rl_term_needs_edge(const relics_term *term);

/* Sets the `rare_term` of a plan whose tables are up to date. */
void rl_plan_choose_rare_term(relics_world *world, rl_plan *plan);

/* Appends, in loop order, the matches of an up-to-date plan that has a driving or a rare term.
 * False if there is no memory. */
bool rl_plan_follow_edges(relics_world *world, const rl_plan *plan, rl_entities *out);

/* ---- query.c ---- */

/* A plan, with what equal queries do not share: an order, a filter and the changes seen. */
struct relics_query {
    relics_world *world; /* Retained. */
    rl_plan *plan;       /* The query owns one reference. */
    size_t refs;         /* How many references there are to the query. */
    rl_seen seen;        /* Which changes its loops have consumed. */
    /* The entities whose changes the last loop consumed, but which it ended without reaching. */
    rl_entities unreached;
    const relics_type *parents_first; /* The relationship whose targets come first, or NULL. */
    uint32_t key_count;               /* How many sort keys it has. */
    relics_filter_fn filter;          /* A further test of each match, or NULL. */
    void *filter_context;             /* The first argument of `filter`. */
    relics_query *newer, *older;      /* Its neighbours among the world's `queries`. */
    rl_order order;                   /* The order that the matches were last put in. */
    /* The `since` and `changes` that rl_hierarchy_version() last found for `parents_first`. */
    uint64_t hierarchy_since, hierarchy_changes;
    uint64_t hierarchy_version;             /* What it last returned. */
    rl_sort_key keys[RELICS_MAX_SORT_KEYS]; /* The sort keys, the most significant first. */
};

/* As rl_query_collect_unfiltered(), but runs the query's filter, for which the world must be
 * locked. With `current`, it also leaves out the entities that no longer match because of staged
 * changes, as a loop does. */
relics_status rl_query_collect(relics_query *query, bool current, rl_entities *out);

/* Calls the query's filter, which it must have. The world must be locked. */
static inline relics_status rl_query_filter(const relics_query *query, relics_entity entity,
                                            bool *passes) {
    RL_TRY(rl_journal_forbid_callback(query->world));
    relics_status status;
    RL_CALL_HOST(query->world, status = query->filter(query->filter_context, entity, passes));
    return status;
}

/* Whether a query puts its matches in an order of its own. */
static inline bool rl_query_is_ordered(const relics_query *query) {
    return query->parents_first || query->key_count;
}

/* Whether a loop can go through the plan's tables in order, with no list of entities. The plan must
 * be up to date. */
static inline bool rl_query_by_tables(const relics_query *query) {
    return !query->plan->driving_term && !query->plan->rare_term && !query->plan->has_changed &&
           !rl_query_is_ordered(query);
}

/* ---- match.c ---- */

/* Whether none, all or perhaps some of a table's rows match. One entity is never RL_SOME. */
typedef enum rl_match_result { RL_NO, RL_YES, RL_SOME } rl_match_result;

/* Whether a term is about the edges that an entity is the target of. */
static inline bool rl_term_is_incoming(const relics_term *term) {
    return term->op == RELICS_INCOMING || term->op == RELICS_NOT_INCOMING;
}

/* Whether a match must lack what the term names. */
static inline bool rl_term_is_negated(const relics_term *term) {
    return term->op == RELICS_WITHOUT || term->op == RELICS_NOT_INCOMING;
}

/* Whether a table's signature alone says if its rows have the term. */
static inline bool rl_term_in_signature(const relics_term *term) {
    return !term->via && !rl_term_is_incoming(term) && !rl_type_is(term->type, RELICS_SPARSE);
}

/* What a table's signature and prefab say about whether its rows match. */
rl_match_result rl_table_matches(const rl_plan *plan, const rl_table *table);

/* Fills `columns` with an entry for each yielded term: the index of its first column in a matching
 * table, or RL_ABSENT or RL_BY_ROW. */
void rl_table_yield_columns(const rl_plan *plan, const rl_table *table, int32_t *columns);

/* Whether an entity matches as of the last commit. `changed` terms count as `with`. */
bool rl_entity_matches(const relics_world *world, const rl_plan *plan, relics_entity entity);

/* As rl_entity_matches(), for an entity in one of the plan's cached tables. */
bool rl_row_matches(const relics_world *world, const rl_plan *plan, relics_entity entity);

/* Whether an entity that matched at the last commit still does, counting staged changes. */
bool rl_still_matches(const relics_world *world, const rl_plan *plan, relics_entity entity);

/* Finds where a term's value is for an entity, as of the last commit. False if there is no such
 * value, as when an optional term is absent. */
bool rl_term_ref(const relics_world *world, const relics_term *term, relics_entity entity,
                 rl_component_ref *out);

/* ---- changed.c ---- */

/* Whether a term is `changed`, and has stamps. A migration can stop its type being monitored, and
 * the term then always counts as changed. */
static inline bool rl_term_has_stamps(const relics_term *term) {
    return term->op == RELICS_CHANGED && rl_type_is(term->type, RELICS_MONITORED);
}

/* Whether a matching entity has a change that the query has not seen, for each `changed` term. */
bool rl_entity_changed(const relics_query *query, relics_entity entity);

/* As rl_query_find_recent(), for a query whose `changed` terms all have a `via`, and that has no
 * driving term. It returns false, having appended nothing, if every match should be listed instead.
 */
bool rl_query_find_sources(relics_query *query, rl_entities *out);

/* Consumes the query's changes, as a loop does when it begins. `matches` must be all that match but
 * for the `changed` terms, or the candidates that a search has found. Only those that have changed
 * stay in it, in their order. A failure changes nothing. */
relics_status rl_query_take_changes(relics_query *query, rl_entities *matches);

/* Undoes rl_query_take_changes() for one changed entity that the loop will not visit. */
void rl_query_keep_change(relics_query *query, relics_entity entity);

/* Empties the query's `unreached`. With `keep`, as after an error, their changes wait for the next
 * loop. */
void rl_query_end_unreached(relics_query *query, bool keep);

/* Sets a bit in `slots` for each entity with a change to `type` that is older than the query's last
 * loop, and still waits. It returns whether there is any. `slots` has a bit for every record. */
bool rl_query_find_unseen(const relics_query *query, const relics_type *type, uint64_t *slots);

/* As rl_query_find_unseen(), for what a load has left and no loop has used yet. */
bool rl_seen_find_loaded(const relics_world *world, const rl_seen *seen, const relics_type *type,
                         uint64_t *slots);

/* ---- recent.c ---- */

/* Is given the slot of an edge's source; false to stop. */
typedef bool rl_source_visit(void *context, uint32_t slot);

/* For a `via` term that has stamps, visits every source, matching or not, whose target has changed
 * since the query's last loop. False if a visit has stopped it. */
bool rl_each_changed_source(const relics_query *query, const relics_term *term,
                            rl_source_visit *visit, void *context);

/* Appends, in loop order, entities that match but for the `changed` terms, among which are all that
 * have an unseen change to any such term. The plan must be up to date, with `changed_in_rows` and
 * its tables cached. With `consume`, the caller is about to consume the changes, and then sets the
 * query's `searched`. False if there is no memory. */
bool rl_query_find_recent(const relics_query *query, bool consume, rl_entities *out);

/* ---- loop.c ---- */

/* Appends the plan's matches, as if no term were `changed` and with no query's order, even at the
 * memory limit. The plan must be up to date. False if there is no memory. */
bool rl_query_list_all(relics_query *query, rl_entities *out);

/* Appends the query's matches as of the last commit, in loop order. It neither runs the filter nor
 * marks changes as seen. A failure may leave some appended. */
relics_status rl_query_collect_unfiltered(relics_query *query, rl_entities *out);

/* A loop hands out spans: runs of adjacent rows that matched at the last commit. It ignores the
 * query's filter. The world must be locked while a span is in use, and for the whole loop unless
 * `recheck` is set. */
typedef struct rl_loop {
    relics_query *query;    /* Not retained. */
    rl_table *table;        /* The current span's table; NULL before the first span. */
    uint32_t first, count;  /* The span's first row, and its length. */
    const int32_t *columns; /* What rl_table_yield_columns() gives for the span's table. */
    uint32_t at;            /* The next position in the plan's cached tables, or in `list`. */
    uint32_t row;           /* The row of that cached table at which the search goes on. */
    /* If the plan has a rare term, how many more rows to test before listing the remaining matches
     * from its edges. A loop that stops at an early match is spared that. Otherwise zero. */
    uint32_t patience;
    bool listed;      /* The loop follows `list`, not the plan's tables. */
    bool recheck;     /* Commits may outdate `list`, so each entity is matched again. */
    bool consumes;    /* It has consumed the changes of the entities in `list`. */
    rl_entities list; /* The entities to visit, if `listed`. The loop owns it. */
    int32_t own_columns[RELICS_MAX_YIELDS]; /* What `columns` points at, if `listed`. */
} rl_loop;

/* Begins a loop, which with `consume` marks the query's changes as seen. If it succeeds, call
 * rl_loop_end(). */
relics_status rl_loop_begin(rl_loop *loop, relics_query *query, bool consume);

/* Begins a loop that takes ownership of `list`, and visits those of its entities that match. */
void rl_loop_begin_list(rl_loop *loop, relics_query *query, rl_entities list);

/* Ends a loop's `patience` between two spans, and makes it `listed` if there is the memory. */
void rl_loop_list_remainder(rl_loop *loop);

/* The general case of rl_loop_next(): lists, and tables whose rows must be tested. */
bool rl_loop_next_slow(rl_loop *loop);

/* For a loop that is not `listed`: moves to the next table and returns true if all of its rows
 * match. Otherwise it does nothing. */
static inline bool rl_loop_next_table(rl_loop *loop) {
    const rl_plan *plan = loop->query->plan;
    if (loop->at < plan->tables.count) {
        const rl_matched_table *cached = &plan->tables.items[loop->at];
        if (!cached->by_row && !cached->table->dying) {
            loop->table = cached->table;
            loop->first = 0;
            loop->count = cached->table->count;
            loop->columns = plan->columns.items + (size_t)loop->at++ * plan->yield_count;
            return true;
        }
    }
    return false;
}

/* Moves to the next span; false at the end. */
static inline bool rl_loop_next(rl_loop *loop) {
    return (!loop->listed && rl_loop_next_table(loop)) || rl_loop_next_slow(loop);
}

/* Turns the remainder of a loop, from `row` of its span's table on, into a list that survives
 * commits. If memory runs out, the loop is still valid but lacks some entities. */
relics_status rl_loop_detach(rl_loop *loop, uint32_t row);

/* Notes that the loop passes over an entity, which no longer matches or fails a filter. Its changes
 * wait until it matches. */
static inline void rl_loop_skip(const rl_loop *loop, relics_entity entity) {
    if (RL_UNLIKELY(loop->consumes)) {
        rl_query_keep_change(loop->query, entity);
    }
}

/* Before a loop that `consumes` is ended, makes its remainder, from `row` of its span's table on,
 * the query's `unreached`. */
void rl_loop_leave(rl_loop *loop, uint32_t row);

/* Frees the loop's list, if it has one. */
void rl_loop_end(rl_loop *loop);

/* Whether all rows of the span are sure to match still, despite any staged changes. If this is
 * false, ask rl_still_matches() for each row. */
static inline bool rl_loop_span_unchanged(const rl_loop *loop) {
    const rl_stage *stage = &loop->query->world->stage;
    return !stage->waiting ||
           (loop->table->staged_round != stage->round && !loop->query->plan->relational);
}

/* As rl_loop_span_unchanged(), for one row of the span. */
static inline bool rl_loop_row_unchanged(const rl_loop *loop, uint32_t row) {
    const rl_entity_record *record =
        &loop->query->world->store.records.items[relics_slot_of(loop->table->entities[row])];
    return !(record->staged | (record->state & RL_RECORD_PENDING_DELETE)) &&
           !loop->query->plan->relational;
}

/* ---- bulk.c ---- */

/* As relics_query_remove(), but for all the types and targets that `values` name. */
relics_status rl_query_remove(relics_query *query, const relics_value *values, size_t count);

/* ---- index.c ---- */

/* As relics_index_create(), but unless `filtered` the index ignores the query's filter. That suits
 * a filter whose answer can change with nothing for the index's tracker to report. */
relics_status rl_index_create(const relics_index_desc *desc, bool filtered, relics_index **out);

/* The fields of an index's key. */
typedef struct rl_index_fields {
    uint32_t count;                               /* How many there are. */
    const rl_field *items[RELICS_MAX_KEY_FIELDS]; /* In the order that they were named. */
} rl_index_fields;

/* Finds the key's fields as they are declared now. It fails if the index has no key, or if a
 * migration has dropped a field or changed it into one that cannot be a key. */
relics_status rl_index_key(const relics_index *index, rl_index_fields *out);

#endif
