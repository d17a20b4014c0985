/* Running a join: the levels of its search, and the tests of its clauses. Start at rl_join_next().
 *
 * Each answer comes once because the values of each level are distinct. Values are found and tested
 * as of the last commit. A finished answer is tested again only if the world has changed since the
 * join began. A level copies what its edges lead to before any answer is handed out, because staged
 * changes can reorder a list of edges. */
#include "src/query/pattern.h"

enum {
    SHORT_LIST = 64, /* A spare join keeps a list that has room for at most so many values. */
    FIRST_EDGES = 16 /* RL_JOIN_FIRST lists so many edges at a time. */
};

static size_t join_size(const relics_pattern *pattern) {
    return sizeof(rl_join) + pattern->variable_count * sizeof(rl_join_level);
}

rl_join *rl_join_create(relics_pattern *pattern, rl_join_goal goal) {
    rl_join *join = pattern->spare;
    pattern->spare = NULL;
    join = join ? join : rl_alloc_zeroed(&pattern->world->heap, join_size(pattern));
    if (!join) {
        return NULL;
    }
    pattern->refs++;
    memset(join, 0, offsetof(rl_join, scratch));
    memset(join->sizes, 0, pattern->clause_count * sizeof *join->sizes);
    join->pattern = pattern;
    join->goal = goal;
    join->free_count = pattern->operand_count;
    for (uint32_t i = pattern->variable_count; i < pattern->operand_count; i++) {
        rl_join_give(join, i, pattern->operands[i].entity);
    }
    return join;
}

static void end_scan(rl_join_level *level) {
    if (level->scans) {
        rl_loop_end(&level->loop);
        level->scans = false;
    }
}

/* Frees those of a join's lists that have room for more than `kept` values. */
static void free_lists(rl_join *join, uint32_t kept) {
    const relics_pattern *pattern = join->pattern;
    for (uint32_t i = 0; i < pattern->variable_count; i++) {
        rl_reach_trim(pattern->world, &join->levels[i].reach, kept);
    }
    for (uint32_t i = 0; i < pattern->clause_count; i++) {
        rl_reach_trim(pattern->world, &join->paths[i].kept, kept);
    }
    rl_reach_trim(pattern->world, &join->scratch, kept);
}

void rl_join_free_spare(relics_pattern *pattern) {
    if (pattern->spare) {
        free_lists(pattern->spare, 0);
        rl_free(&pattern->world->heap, pattern->spare, join_size(pattern));
    }
}

void rl_join_release(rl_join *join) {
    relics_pattern *pattern = join->pattern;
    for (uint32_t i = 0; i < join->depth; i++) {
        end_scan(&join->levels[i]);
    }
    free_lists(join, SHORT_LIST);
    rl_join_free_spare(pattern);
    pattern->spare = join;
    relics_pattern_release(pattern);
}

/* Tests. */

/* The table of an entity that was there at the last commit, or NULL. */
static inline const rl_table *committed_table(const rl_store *store, relics_entity entity) {
    const rl_entity_record *record = rl_record_find(store, entity);
    return record && !(record->state & RL_RECORD_DYING) ? rl_table_of(store, record) : NULL;
}

/* Whether the entities of a table may be a level's values. */
static bool suits(const relics_pattern *pattern, const rl_table *table,
                  rl_clause_set component_tests) {
    for (rl_clause_set left = component_tests; left; left &= left - 1) {
        const rl_clause *clause = rl_first_clause(pattern, left);
        if (!rl_signature_find(table, clause->type, 0) != clause->absent) {
            return false;
        }
    }
    return !pattern->skips_disabled || !rl_table_is_disabled(table);
}

/* Whether a variable may take an entity that must meet these clauses. */
static bool is_eligible(const relics_pattern *pattern, relics_entity entity,
                        rl_clause_set component_tests) {
    const rl_table *table = committed_table(&pattern->world->store, entity);
    return table && suits(pattern, table, component_tests);
}

/* Whether a clause holds at the last commit. `newest` is the operand that was bound last. */
static bool holds(rl_join *join, const rl_clause *clause, uint32_t newest) {
    const rl_store *store = &join->pattern->world->store;
    relics_entity subject = join->values[clause->ends[RELICS_OUT]];
    relics_entity object = join->values[clause->ends[RELICS_IN]];
    const rl_table *table = committed_table(store, subject);
    bool found;
    join->work++;
    if (!clause->is_edge) {
        found = table && rl_signature_find(table, clause->type, 0);
    } else if (!table || !committed_table(store, object)) {
        found = false;
    } else if (clause->transitive) {
        found = rl_join_has_path(join, clause,
                                 clause->ends[RELICS_OUT] == newest ? RELICS_IN : RELICS_OUT);
    } else {
        uint32_t edge = rl_edge_find(&store->graph, relics_slot_of(subject), clause->type,
                                     relics_slot_of(object));
        found = edge && rl_edge_committed(&store->graph.edges.items[edge]);
    }
    return found != clause->absent;
}

/* Whether the bound operands meet, at the last commit, all that concerns only them. */
static bool all_hold(rl_join *join) {
    const relics_pattern *pattern = join->pattern;
    bool ok = true;
    for (uint32_t i = 0; ok && i < pattern->variable_count; i++) {
        ok = !(join->bound & rl_operand_bit(i)) || is_eligible(pattern, join->values[i], 0);
    }
    for (rl_clause_set left = join->bound_ends[RELICS_OUT] & join->bound_ends[RELICS_IN];
         ok && left; left &= left - 1) {
        const rl_clause *clause = rl_first_clause(pattern, left);
        ok = holds(join, clause, clause->ends[RELICS_OUT]);
    }
    return ok;
}

/* Whether an answer survives the staged changes. A path is not searched again: that could take time
 * linear in the world for every answer, and a loop that despawns all that it reaches would cut its
 * own way to the rest. */
static bool survives_stage(rl_join *join) {
    const relics_pattern *pattern = join->pattern;
    const relics_world *world = pattern->world;
    bool ok = true;
    for (uint32_t i = 0; ok && i < pattern->variable_count; i++) {
        ok = (pattern->skips_disabled ? relics_enabled : relics_alive)(world, join->values[i]);
    }
    for (uint32_t i = 0; ok && i < pattern->clause_count; i++) {
        const rl_clause *clause = &pattern->clauses[i];
        relics_entity subject = join->values[clause->ends[RELICS_OUT]];
        relics_entity object = join->values[clause->ends[RELICS_IN]];
        if (clause->transitive) {
            ok = clause->absent || (relics_alive(world, subject) && relics_alive(world, object));
        } else {
            ok = clause->absent != (clause->is_edge
                                        ? relics_has_edge(world, subject, clause->type, object)
                                        : relics_has(world, subject, clause->type));
        }
    }
    join->work += pattern->clause_count;
    return ok;
}

static inline bool is_answer(rl_join *join) {
    return (!join->outdated || all_hold(join)) &&
           (!join->pattern->world->stage.waiting || join->goal == RL_JOIN_COMMITTED ||
            join->goal == RL_JOIN_COUNT || survives_stage(join));
}

/* Levels. */

static RL_NOINLINE uint32_t judge_table(const relics_pattern *pattern, const rl_join_level *level,
                                        uint32_t index) {
    const rl_table *table = pattern->world->store.tables.items[index];
    return 2 * index + (table && suits(pattern, table, level->component_tests));
}

/* Appends the eligible entities at the other ends of up to `most` of a level's next edges. */
static RL_INLINE void list_edges(rl_join *join, rl_join_level *level, uint32_t most) {
    relics_world *world = join->pattern->world;
    const rl_edge *edges = world->store.graph.edges.items;
    const rl_entity_record *records = world->store.records.items;
    size_t side = level->reach.side;
    uint32_t at = level->edge, taken = 0;
    for (; at && taken < most; taken++) {
        const rl_edge *edge = &edges[at];
        uint32_t slot = edge->ends[side ^ 1], table = records[slot].table;
        uint32_t *verdict = &level->verdicts[table % RL_JOIN_VERDICTS];
        at = edge->next[side];
        if (RL_UNLIKELY(*verdict / 2 != table)) {
            *verdict = judge_table(join->pattern, level, table);
        }
        /* Neither end of a committed edge is dying. */
        if (*verdict % 2 && rl_edge_committed(edge) &&
            !RL_PUSH(&world->heap, level->reach.found, rl_entity_at(&world->store, slot))) {
            join->out_of_memory = true;
            at = 0;
        }
    }
    level->edge = at;
    join->work += taken;
}

static RL_NOINLINE void begin_scan(rl_join *join, rl_join_level *level) {
    relics_query *query = join->pattern->operands[level->variable].query;
    level->scans = rl_loop_begin(&level->loop, query, false) == RELICS_OK;
    join->out_of_memory |= !level->scans;
    join->work += level->loop.list.count;
}

static void open_level(rl_join *join) {
    const relics_pattern *pattern = join->pattern;
    rl_join_level *level = &join->levels[join->depth++];
    rl_clause_set tested = join->bound_ends[RELICS_OUT] & join->bound_ends[RELICS_IN];
    rl_join_choose(join, level);
    rl_join_toggle(join, level->variable);
    rl_clause_set tests = join->bound_ends[RELICS_OUT] & join->bound_ends[RELICS_IN] & ~tested;
    if (level->component_tests != (tests & ~pattern->edges)) {
        level->component_tests = tests & ~pattern->edges;
        memset(level->verdicts, 0, sizeof level->verdicts);
    }
    level->edge_tests = tests & pattern->edges;
    level->at = 0;
    join->work += pattern->clause_count;
    if (level->follows) {
        level->edge_tests &= ~((rl_clause_set)1 << (level->follows - pattern->clauses));
    } else {
        begin_scan(join, level);
    }
    if (!level->follows || level->follows->transitive) {
        level->edge = 0;
    }
}

static void close_level(rl_join *join) {
    rl_join_level *level = &join->levels[--join->depth];
    end_scan(level);
    rl_join_toggle(join, level->variable);
}

/* As rl_loop_next(), but it may give a whole table of which only some rows have the edges that the
 * query asks for. Finding the end of a run of those would make `first` go through them all, and the
 * levels below pass over the others anyway. */
static bool next_span(rl_loop *loop) {
    const rl_plan *plan = loop->query->plan;
    if (loop->listed || loop->patience || loop->row || loop->at == plan->tables.count) {
        return rl_loop_next(loop);
    }
    loop->table = plan->tables.items[loop->at++].table;
    loop->first = 0;
    loop->count = loop->table->count;
    return true;
}

/* The values that a level has ready, from its `at` up to `end`. */
typedef struct value_run {
    const relics_entity *items;
    uint32_t end;
    bool is_eligible; /* All are known to pass the level's tests of components. */
} value_run;

/* Gives the values that a level has ready, fetching more if it has none; false at its end. */
static inline bool next_values(rl_join *join, rl_join_level *level, value_run *run) {
    if (level->scans) {
        rl_loop *loop = &level->loop;
        if (level->at == loop->first + loop->count) {
            if (!next_span(loop)) {
                return false;
            }
            level->at = loop->first;
        }
        *run = (value_run){loop->table->entities, loop->first + loop->count, !loop->table->dying};
        return true;
    }
    rl_reach *reach = &level->reach;
    bool is_path = level->follows && level->follows->transitive;
    if (level->at == reach->found.count) {
        if (level->edge) {
            list_edges(join, level, join->goal == RL_JOIN_FIRST ? FIRST_EDGES : UINT32_MAX);
        } else if (is_path && !rl_reach_is_complete(reach)) {
            uint64_t before = reach->work;
            join->out_of_memory |= !rl_reach_expand(join->pattern->world, reach);
            join->work += reach->work - before;
        } else {
            return false;
        }
    }
    *run = (value_run){reach->found.items, reach->found.count, !is_path && !join->outdated};
    return true;
}

static bool passes_edge_tests(rl_join *join, const rl_join_level *level) {
    rl_clause_set left = level->edge_tests;
    while (left && holds(join, rl_first_clause(join->pattern, left), level->variable)) {
        left &= left - 1;
    }
    return !left;
}

/* Binds the level's variable to the next of those values that passes its tests. False if none does,
 * or the slice ends first. */
static inline bool bind_value(rl_join *join, rl_join_level *level, value_run run) {
    if (join->goal == RL_JOIN_COUNT && join->depth == join->free_count && run.is_eligible &&
        !level->edge_tests) {
        join->count += run.end - level->at; /* Each of them is an answer. */
        join->work++;
        level->at = run.end;
    }
    while (level->at < run.end && join->work++ < RL_JOIN_SLICE) {
        relics_entity entity = join->values[level->variable] = run.items[level->at++];
        if ((run.is_eligible || is_eligible(join->pattern, entity, level->component_tests)) &&
            (!level->edge_tests || passes_edge_tests(join, level))) {
            return true;
        }
    }
    return false;
}

/* Ends a slice. The owner may run code that reorders edges, so no list stays half made. */
static RL_NOINLINE rl_join_result pause_join(rl_join *join) {
    for (uint32_t i = 0; i < join->depth; i++) {
        list_edges(join, &join->levels[i], UINT32_MAX);
    }
    return join->out_of_memory ? RL_JOIN_NO_MEMORY : join->depth ? RL_JOIN_PAUSED : RL_JOIN_DONE;
}

/* Forgets what a commit or a load may have made untrue. */
static void note_changes(rl_join *join) {
    join->structure = join->pattern->world->structure;
    join->outdated = join->started;
    for (uint32_t i = 0; i < join->pattern->clause_count; i++) {
        join->paths[i].kept.start = 0;
    }
    for (uint32_t i = 0; i < join->pattern->variable_count; i++) {
        memset(join->levels[i].verdicts, 0, sizeof join->levels[i].verdicts);
    }
}

rl_join_result rl_join_next(rl_join *join) {
    /* Whether the operands that are bound meet their clauses. */
    bool is_consistent = false;
    if (RL_UNLIKELY(!join->started || join->structure != join->pattern->world->structure)) {
        note_changes(join);
        is_consistent = !join->started && all_hold(join);
        join->started = true;
    }
    for (;;) {
        if (is_consistent && join->depth < join->free_count) {
            open_level(join);
        } else if (is_consistent && is_answer(join) && !join->out_of_memory) {
            join->count++;
            if (join->goal != RL_JOIN_COUNT) {
                return RL_JOIN_FOUND;
            }
        }
        if (RL_UNLIKELY(join->out_of_memory || !join->depth || join->work >= RL_JOIN_SLICE)) {
            return pause_join(join);
        }
        rl_join_level *level = &join->levels[join->depth - 1];
        value_run run;
        bool has_values = next_values(join, level, &run);
        is_consistent = has_values && bind_value(join, level, run);
        if (!has_values) {
            close_level(join);
        }
    }
}

/* Outliving commits and loads. */

/* Makes the rest of a level's loop the list of its `reach`. */
static void list_scan(rl_join *join, rl_join_level *level) {
    rl_loop *loop = &level->loop;
    join->out_of_memory |= rl_loop_detach(loop, level->at) != RELICS_OK;
    rl_reach_trim(join->pattern->world, &level->reach, 0);
    level->reach.found = loop->list;
    level->at = loop->at;
    level->scans = false;
    join->work += loop->list.count;
}

size_t rl_join_detach(rl_join *join) {
    size_t bytes = 0;
    for (rl_join_level *level = join->levels; level < join->levels + join->depth; level++) {
        if (level->scans) {
            list_scan(join, level);
        }
        bytes += level->reach.found.capacity * sizeof(relics_entity) +
                 level->reach.seen.capacity * sizeof(rl_map_entry);
    }
    return bytes;
}

static void drop_future_id(const rl_store *store, relics_entity *id) {
    *id = rl_id_is_future(store, *id) ? 0 : *id;
}

void rl_join_drop_future_ids(rl_join *join, const rl_store *store) {
    for (uint32_t i = 0; i < join->pattern->operand_count; i++) {
        drop_future_id(store, &join->values[i]);
    }
    for (rl_join_level *level = join->levels; level < join->levels + join->depth; level++) {
        rl_reach *reach = &level->reach;
        drop_future_id(store, &reach->start);
        for (uint32_t i = 0; i < reach->found.count; i++) {
            if (rl_id_is_future(store, reach->found.items[i])) {
                if (reach->seen.count) {
                    rl_map_set(&reach->seen, reach->found.items[i], 0);
                }
                reach->found.items[i] = 0;
            }
        }
    }
}
