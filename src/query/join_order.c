/* Chooses which variable a join binds next. With nothing to follow, it scans the subject of the
 * rarest clause. Otherwise it follows the clause whose bound end has the fewest edges.
 *
 * Even those may be many, as with the children of a town. So it looks for a much rarer variable
 * from which edges lead forwards to the same place, and scans that instead: an entity tends to have
 * few targets, however many sources it has. The first level, which runs only once, may also start
 * from any other variable that is rarer still. */
#include "src/query/pattern.h"

#include <math.h>

enum {
    FEW = 16,          /* So few edges are followed without looking for a better way. */
    SCAN_WEIGHT = 2,   /* Scanning for a value and testing it costs about as much as these edges. */
    LONG_PROBE = 16384 /* The most work spent on learning how much a transitive clause reaches. */
};

/* How many entities or edges have a clause's type, or else `limit` or more. The time that this
 * takes follows the result, even for a component that is in very many tables. */
static uint64_t size_of(rl_join *join, uint32_t number, uint64_t limit) {
    const relics_pattern *pattern = join->pattern;
    const relics_type *type = pattern->clauses[number].type;
    rl_clause_size *size = &join->sizes[number];
    if (size->is_exact || size->least >= limit) {
        return size->least;
    }
    if (type->role == RELICS_RELATIONSHIP) {
        const rl_relation *relation = rl_relation_of(pattern->world, type);
        join->out_of_memory |= !relation;
        *size = (rl_clause_size){relation ? relation->count : 0, true};
        return size->least;
    }
    const rl_table_link *link = rl_tables_with(&pattern->world->store, type);
    for (size->least = 0; link && size->least < limit; link = link->next, join->work++) {
        bool is_skipped = pattern->skips_disabled && rl_table_is_disabled(link->table);
        size->least += is_skipped ? 0 : link->table->count;
    }
    size->is_exact = !link;
    return size->least;
}

/* Finds the rarest clause with its subject among `variables`, if it has a size below `limit`. It
 * returns that size and sets `*subject`, or else returns `limit`. */
static RL_NOINLINE uint64_t find_rarest(rl_join *join, rl_operand_set variables, uint64_t limit,
                                        uint8_t *subject) {
    const relics_pattern *pattern = join->pattern;
    /* The bound rises in steps, so that no common clause is counted far beyond the rarest. */
    for (uint64_t step = FEW;; step *= FEW) {
        uint64_t bound = step < limit ? step : limit, least = bound;
        for (uint32_t i = 0; i < pattern->clause_count; i++) {
            const rl_clause *clause = &pattern->clauses[i];
            if (!clause->absent && (variables & rl_operand_bit(clause->ends[RELICS_OUT])) &&
                size_of(join, i, least) < least) {
                least = join->sizes[i].least;
                *subject = clause->ends[RELICS_OUT];
            }
        }
        if (least < bound || bound == limit) {
            return least;
        }
    }
}

/* Makes the level follow the clause with the fewest edges from a bound end to an unbound one, if
 * there is any, and returns their number. */
static uint64_t follow_fewest(const rl_join *join, rl_join_level *level) {
    const relics_pattern *pattern = join->pattern;
    uint64_t fewest = UINT64_MAX;
    const rl_store *store = &pattern->world->store;
    relics_direction best_side = RELICS_OUT;
    level->follows = NULL;
    for (rl_clause_set links =
             (join->bound_ends[RELICS_OUT] ^ join->bound_ends[RELICS_IN]) & pattern->positive;
         links; links &= links - 1) {
        const rl_clause *clause = rl_first_clause(pattern, links);
        relics_direction side =
            join->bound & rl_operand_bit(clause->ends[RELICS_OUT]) ? RELICS_OUT : RELICS_IN;
        relics_entity from = join->values[clause->ends[side]];
        const rl_adjacency *adjacency =
            rl_record_find(store, from)
                ? rl_adjacency_find(&store->graph, relics_slot_of(from), clause->type)
                : NULL;
        uint64_t edges = adjacency ? adjacency->visible[side] : 0;
        /* The first edges of a transitive clause lead to more, so a plain clause goes before it. */
        edges = clause->transitive ? FEW * edges : edges;
        if (edges < fewest) {
            fewest = edges;
            best_side = side;
            level->follows = clause;
            level->edge = adjacency ? adjacency->first[side] : 0;
        }
    }
    if (level->follows) {
        level->variable = level->follows->ends[!best_side];
        rl_reach_restart(&level->reach, join->values[level->follows->ends[best_side]],
                         level->follows->type, best_side);
    }
    return fewest;
}

/* Whether a transitive search takes more than `work`. It runs the search that far. */
static bool reaches_beyond(rl_join *join, rl_reach *reach, uint64_t work) {
    relics_world *world = join->pattern->world;
    while (!join->out_of_memory && !rl_reach_is_complete(reach) &&
           rl_reach_next_work(&world->store, reach) <= work) {
        join->out_of_memory = !rl_reach_expand(world, reach);
    }
    join->work += reach->work;
    return !rl_reach_is_complete(reach);
}

/* Makes the level scan a variable, if that is much less work than following its clause. */
static RL_NOINLINE void prefer_scan(rl_join *join, rl_join_level *level, uint64_t edges) {
    bool transitive = level->follows->transitive;
    uint64_t work = !transitive ? edges : edges / FEW > LONG_PROBE ? edges / FEW : LONG_PROBE;
    rl_operand_set upstream = join->pattern->operands[level->variable].upstream;
    uint8_t rarest = 0;
    uint64_t cost =
        SCAN_WEIGHT * find_rarest(join, upstream & ~join->bound, work / SCAN_WEIGHT + 1, &rarest);
    if (cost >= work && level == join->levels) {
        uint64_t size = find_rarest(join, ~join->bound, (uint64_t)sqrt((double)work) + 1, &rarest);
        cost = size * size;
    }
    if (cost < work && (!transitive || reaches_beyond(join, &level->reach, FEW + cost))) {
        level->follows = NULL;
        level->variable = rarest;
    }
}

void rl_join_choose(rl_join *join, rl_join_level *level) {
    uint64_t edges = follow_fewest(join, level);
    const rl_clause *clause = level->follows;
    if (!clause) {
        find_rarest(join, ~join->bound, (uint64_t)UINT32_MAX + 1, &level->variable);
    } else if (edges > FEW || (edges && clause->transitive && level->reach.side == RELICS_IN)) {
        prefer_scan(join, level, edges);
    }
}
