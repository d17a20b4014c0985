/* Running a join: the levels of its search, and the tests of its clauses. Start at rl_join_next().
 *
 * Each answer comes once because the values of each level are distinct. Values are found and tested
 * as of the last commit. A finished answer is tested again only if the world has changed since the
 * join began. */
#include "src/query/pattern.h"

static size_t join_size(const relics_pattern *pattern) {
    return sizeof(rl_join) + pattern->variable_count * sizeof(rl_join_level);
}

rl_join *rl_join_create(relics_pattern *pattern, bool current) {
    rl_join *join = rl_alloc_zeroed(&pattern->world->heap, join_size(pattern));
    if (!join) {
        return NULL;
    }
    pattern->refs++;
    join->pattern = pattern;
    join->current = current;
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

void rl_join_free(rl_join *join) {
    if (!join) {
        return;
    }
    relics_pattern *pattern = join->pattern;
    relics_world *world = pattern->world;
    for (uint32_t i = 0; i < pattern->variable_count; i++) {
        end_scan(&join->levels[i]);
        rl_reach_free(world, &join->levels[i].reach);
    }
    for (uint32_t i = 0; i < pattern->clause_count; i++) {
        rl_reach_free(world, &join->paths[i].kept);
    }
    rl_reach_free(world, &join->scratch);
    rl_free(&world->heap, join, join_size(pattern));
    relics_pattern_release(pattern);
}

/* Tests. */

/* The table of an entity that was there at the last commit, or NULL. */
static inline const rl_table *committed_table(const rl_store *store, relics_entity entity) {
    const rl_entity_record *record = rl_record_find(store, entity);
    return record && !(record->state & RL_RECORD_DYING) ? rl_table_of(store, record) : NULL;
}

/* As committed_table(), but NULL unless a variable may take the entity. */
static inline const rl_table *eligible_table(const relics_pattern *pattern, relics_entity entity) {
    const rl_table *table = committed_table(&pattern->world->store, entity);
    return table && pattern->skips_disabled && rl_table_is_disabled(table) ? NULL : table;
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
        ok = !(join->bound & rl_operand_bit(i)) || eligible_table(pattern, join->values[i]);
    }
    for (uint32_t i = 0; ok && i < pattern->clause_count; i++) {
        const rl_clause *clause = &pattern->clauses[i];
        ok = (clause->operands & ~join->bound) || holds(join, clause, clause->ends[RELICS_OUT]);
    }
    return ok;
}

/* Whether an answer survives the staged changes. Paths are not searched again, which could take
 * time linear in the world for every answer. */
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
        bool found = !clause->is_edge
                         ? relics_has(world, subject, clause->type)
                         : object && relics_has_edge(world, subject, clause->type, object);
        ok = clause->transitive || found != clause->absent;
    }
    join->work += pattern->clause_count;
    return ok;
}

static inline bool is_answer(rl_join *join) {
    return (!join->outdated || all_hold(join)) &&
           (!join->current || !join->pattern->world->stage.waiting || survives_stage(join));
}

/* Levels. */

static void expand(rl_join *join, rl_join_level *level) {
    uint64_t before = level->reach.work;
    join->out_of_memory |=
        !rl_reach_expand(join->pattern->world, &level->reach, !level->follows->transitive);
    join->work += level->reach.work - before;
}

static void open_level(rl_join *join) {
    const relics_pattern *pattern = join->pattern;
    rl_join_level *level = &join->levels[join->depth++];
    rl_join_choose(join, level);
    rl_operand_set bit = rl_operand_bit(level->variable);
    join->bound |= bit;
    join->work += pattern->clause_count;
    level->at = level->test_count = 0;
    for (uint32_t i = 0; i < pattern->clause_count; i++) {
        const rl_clause *clause = &pattern->clauses[i];
        /* A scan gives only entities that meet the clauses about components. */
        bool is_met = level->follows ? clause == level->follows : !clause->is_edge;
        if ((clause->operands & bit) && !(clause->operands & ~join->bound) && !is_met) {
            level->tests[level->test_count++] = (uint8_t)i;
        }
    }
    if (!level->follows) {
        relics_query *query = pattern->operands[level->variable].query;
        level->scans = rl_loop_begin(&level->loop, query, false) == RELICS_OK;
        join->out_of_memory |= !level->scans;
        join->work += level->loop.list.count;
    } else if (!level->follows->transitive) {
        expand(join, level);
    }
}

static void close_level(rl_join *join) {
    rl_join_level *level = &join->levels[--join->depth];
    end_scan(level);
    join->bound &= ~rl_operand_bit(level->variable);
}

/* As rl_loop_next(), but it may give a whole table of which only some rows have the edges that the
 * query asks for. Finding the end of a run of those would make `first` go through them all, and the
 * levels below pass over the others anyway. */
static bool next_span(rl_loop *loop) {
    const rl_plan *plan = loop->query->plan;
    if (loop->listed || loop->patience || loop->at == plan->tables.count) {
        return rl_loop_next(loop);
    }
    loop->table = plan->tables.items[loop->at++].table;
    loop->first = 0;
    loop->count = loop->table->count;
    return true;
}

/* Gives the values that a level has ready, fetching more if it has none; false at its end. */
static inline bool next_values(rl_join *join, rl_join_level *level, const relics_entity **values,
                               uint32_t *end) {
    if (level->scans) {
        rl_loop *loop = &level->loop;
        if (level->at == loop->first + loop->count) {
            if (!next_span(loop)) {
                return false;
            }
            level->at = loop->first;
        }
        *values = loop->table->entities;
        *end = loop->first + loop->count;
        return true;
    }
    const rl_reach *reach = &level->reach;
    while (level->at == reach->found.count) {
        if (!level->follows || !level->follows->transitive || rl_reach_is_complete(reach) ||
            join->out_of_memory) {
            return false;
        }
        expand(join, level);
    }
    *values = reach->found.items;
    *end = reach->found.count;
    return true;
}

/* Binds the level's variable to the next of those values that passes its tests. False if none does,
 * or the slice ends first. */
static inline bool bind_value(rl_join *join, rl_join_level *level, const relics_entity *values,
                              uint32_t end) {
    const relics_pattern *pattern = join->pattern;
    const uint8_t *tests_end = level->tests + level->test_count;
    while (level->at < end && join->work++ < RL_JOIN_SLICE) {
        relics_entity entity = join->values[level->variable] = values[level->at++];
        const rl_table *table = eligible_table(pattern, entity);
        const uint8_t *test = level->tests;
        for (; table && test < tests_end; test++) {
            const rl_clause *clause = &pattern->clauses[*test];
            if (clause->is_edge ? !holds(join, clause, level->variable)
                                : !rl_signature_find(table, clause->type, 0) != clause->absent) {
                break;
            }
        }
        if (table && test == tests_end) {
            return true;
        }
    }
    return false;
}

/* Forgets what a commit or a load may have made untrue. */
static void note_changes(rl_join *join) {
    join->structure = join->pattern->world->structure;
    join->outdated = join->started;
    for (uint32_t i = 0; i < join->pattern->clause_count; i++) {
        join->paths[i].kept.start = 0;
    }
}

rl_join_result rl_join_next(rl_join *join) {
    if (RL_UNLIKELY(join->structure != join->pattern->world->structure)) {
        note_changes(join);
    }
    /* Whether the operands that are bound meet their clauses. */
    bool is_consistent = !join->started && all_hold(join);
    join->started = true;
    for (;;) {
        if (is_consistent && join->depth < join->free_count) {
            open_level(join);
        } else if (is_consistent && is_answer(join) && !join->out_of_memory) {
            return RL_JOIN_FOUND;
        }
        if (RL_UNLIKELY(join->out_of_memory || !join->depth || join->work >= RL_JOIN_SLICE)) {
            return join->out_of_memory ? RL_JOIN_NO_MEMORY
                   : join->depth       ? RL_JOIN_PAUSED
                                       : RL_JOIN_DONE;
        }
        rl_join_level *level = &join->levels[join->depth - 1];
        const relics_entity *values;
        uint32_t end;
        bool has_values = next_values(join, level, &values, &end);
        is_consistent = has_values && bind_value(join, level, values, end);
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
    rl_reach_free(join->pattern->world, &level->reach);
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
