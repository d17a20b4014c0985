/* Finds the rows that a `changed` query must look at, by the marks that summarise each column of
 * stamps (src/storage/stamps.h). It skips the tables, regions and groups whose marks are no newer
 * than the query's last search, so the cost follows the changes.
 *
 * That is exact because every row with an unseen change has a newer mark. A row gets one when it is
 * stamped, when it moves, and when a loop leaves its change waiting. */
#include "src/query/query.h"

typedef struct search search;

/* Deals with the group of rows at `first`, which has a recent mark; false to stop. */
typedef bool group_visit(const search *s, size_t first);

/* A search of tables, one at a time. */
struct search {
    const relics_query *query;
    uint64_t since; /* A mark is recent if it is later than this. */
    const rl_table *table;

    /* For a search of the query's own rows. */
    rl_entities *out;
    bool by_row;  /* Some of the table's rows may not match. */
    bool consume; /* The changes that are found are about to be consumed. */

    /* For a search of the targets of a `via` term. */
    const relics_type *via;
    rl_source_visit *visit;
    void *context;

    uint32_t count;                     /* The length of `stamps`. */
    uint64_t *stamps[RELICS_MAX_TERMS]; /* The table's column for each term that is searched. */
};

/* One level of marks: it finds the mark that covers a row. */
typedef rl_mark *mark_level(uint64_t *stamps, size_t row);

static rl_mark *table_mark(uint64_t *stamps, size_t row) {
    (void)row;
    return rl_table_mark(stamps);
}

static RL_INLINE bool is_recent(const search *s, mark_level *level, size_t row) {
    uint32_t i = 0;
    do {
        rl_mark *mark = level(s->stamps[i], row);
        if (RL_ATOMIC_LOAD(mark) > s->since) {
            return true;
        }
    } while (++i < s->count);
    return false;
}

static size_t end_of(const search *s, size_t first, size_t length) {
    return s->table->count - first > length ? first + length : s->table->count;
}

/* A bit for each row of the group at `first` that may have an unseen change. */
static uint32_t candidates_in(const search *s, size_t first) {
    const rl_seen seen = {.slots = s->query->seen.slots};
    const relics_entity *entities = s->table->entities + first;
    size_t count = end_of(s, first, RL_MARK_GROUP) - first;
    uint32_t rows = 0;
    for (uint32_t term = 0; term < s->count; term++) {
        const uint64_t *stamps = s->stamps[term] + first;
        for (size_t i = 0; i < count; i++) {
            rows |= (uint32_t)(stamps[i] > rl_seen_clock(&seen, relics_slot_of(entities[i]))) << i;
        }
    }
    return rows;
}

static bool search_group(const search *s, size_t first) {
    relics_world *world = s->query->world;
    if (!RL_RESERVE(&world->heap, *s->out, RL_MARK_GROUP)) {
        return false;
    }
    for (uint32_t left = candidates_in(s, first); left; left &= left - 1) {
        size_t row = first + rl_lowest_bit(left);
        relics_entity entity = s->table->entities[row];
        if (!s->by_row || rl_row_matches(world, s->query->plan, entity)) {
            RL_APPEND(*s->out, entity);
        } else if (s->consume) {
            /* It can come to match without moving, so the next search must find it again. */
            rl_mark_row(s->stamps[0], row, world->clock + 1);
        }
    }
    return true;
}

static bool visit_sources(const search *s, size_t first) {
    const rl_graph *graph = &s->query->world->store.graph;
    for (size_t row = first, end = end_of(s, first, RL_MARK_GROUP); row < end; row++) {
        uint32_t target = relics_slot_of(s->table->entities[row]);
        for (uint32_t at =
                 s->stamps[0][row] > s->since ? rl_edge_first(graph, target, s->via, RELICS_IN) : 0;
             at; at = graph->edges.items[at].next[RELICS_IN]) {
            const rl_edge *edge = &graph->edges.items[at];
            if (rl_edge_committed(edge) && !s->visit(s->context, edge->ends[RELICS_OUT])) {
                return false;
            }
        }
    }
    return true;
}

/* Visits the recent groups of the table whose `stamps` the search has; false if that stops. */
static RL_INLINE bool search_table(search *s, rl_table *table, group_visit *visit) {
    if (table->marked < table->count) {
        rl_table_mark_rows(table, table->marked, table->count, s->query->world->clock);
        table->marked = table->count;
    }
    s->table = table;
    if (!is_recent(s, table_mark, 0)) {
        return true;
    }
    for (size_t region = 0; region < table->count; region += RL_MARK_REGION) {
        if (!is_recent(s, rl_region_mark, region)) {
            continue;
        }
        size_t end = end_of(s, region, RL_MARK_REGION);
        for (size_t group = region; group < end; group += RL_MARK_GROUP) {
            if (is_recent(s, rl_group_mark, group) && !visit(s, group)) {
                return false;
            }
        }
    }
    return true;
}

bool rl_each_changed_source(const relics_query *query, const relics_term *term,
                            rl_source_visit *visit, void *context) {
    search s;
    s.query = query;
    s.since = query->seen.clock;
    s.via = term->via;
    s.visit = visit;
    s.context = context;
    s.count = 1;
    for (rl_table *table = query->world->store.active.first; table; table = table->next) {
        s.stamps[0] = rl_stamps_in(table, term->type);
        if (s.stamps[0] && !search_table(&s, table, visit_sources)) {
            return false;
        }
    }
    return true;
}

bool rl_query_find_recent(const relics_query *query, bool consume, rl_entities *out) {
    const rl_plan *plan = query->plan;
    const relics_type *types[RELICS_MAX_TERMS];
    search s;
    s.query = query;
    s.since = query->seen.searched;
    s.out = out;
    s.consume = consume;
    uint32_t count = 0;
    for (uint32_t i = 0; i < plan->term_count; i++) {
        if (plan->terms[i].op == RELICS_CHANGED) {
            types[count++] = plan->terms[i].type;
        }
    }
    s.count = count;
    for (uint32_t at = 0; count && at < plan->tables.count; at++) {
        rl_table *table = plan->tables.items[at].table;
        for (uint32_t i = 0; i < count; i++) {
            s.stamps[i] = rl_stamps_in(table, types[i]);
        }
        s.by_row = plan->tables.items[at].by_row || table->dying;
        if (!search_table(&s, table, search_group)) {
            return false;
        }
    }
    return true;
}
