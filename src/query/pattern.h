/* Patterns, and the joins that find their answers.
 *
 * A join is a backtracking search that binds one variable at each level, and tests each clause as
 * soon as its operands are bound. Every level chooses its variable afresh, from the numbers of
 * edges that the entities bound so far really have, so one crowded entity does not spoil a plan.
 * Those numbers, and the orders of rows and edges, are all that decide the order of the answers,
 * and a save keeps them.
 *
 * A join runs in slices, and between two of them holds no pointer into the store, apart from its
 * loops over tables. Once those are detached it survives commits and loads. */
#ifndef RL_QUERY_PATTERN_H
#define RL_QUERY_PATTERN_H

#include "src/query/query.h"

/* ---- pattern.c ---- */

/* A set of a pattern's operands, with a bit for each. */
typedef uint64_t rl_operand_set;

/* The set of one operand. */
static inline rl_operand_set rl_operand_bit(uint32_t operand) {
    return (rl_operand_set)1 << operand;
}

/* A set of a pattern's clauses, with a bit for each. */
typedef uint32_t rl_clause_set;

/* A clause, with its operands numbered. */
typedef struct rl_clause {
    const relics_type *type; /* The component or relationship. */
    rl_operand_set operands; /* The set of its `ends`. */
    uint8_t ends[2]; /* By side, its subject and object. A component has the subject twice. */
    bool is_edge;    /* The type is a relationship. */
    bool transitive, absent; /* As in relics_clause. */
} rl_clause;

/* A variable, or one mention of a constant entity. */
typedef struct rl_pattern_operand {
    relics_string *name;  /* The variable's name; NULL for a constant. */
    relics_entity entity; /* The constant. */
    /* Matches all that a variable can be, going by the clauses that it is the subject of. NULL if
     * there are none, and then the variable is only ever reached by an edge. */
    relics_query *query;
    rl_operand_set upstream; /* It, and those from which the clauses' edges lead forwards to it. */
    rl_clause_set ends[2];   /* By side, the clauses that have it at that end. */
} rl_pattern_operand;

struct relics_pattern {
    relics_world *world;                  /* Retained. */
    size_t refs;                          /* How many references there are to the pattern. */
    bool skips_disabled;                  /* No variable takes a disabled entity. */
    uint32_t clause_count, operand_count; /* The lengths of the two arrays. */
    uint32_t variable_count;              /* How many of the operands are variables. */
    rl_clause_set edges, positive; /* The clauses about edges, and those that are not absent. */
    /* The last join that ended, or NULL. A small search would spend longer allocating a new one. */
    struct rl_join *spare;
    /* The transitive ones are last, as they cost most to test. */
    rl_clause clauses[RELICS_MAX_CLAUSES];
    /* The variables, then the constants as written. */
    rl_pattern_operand operands[RELICS_MAX_VARIABLES];
};

/* The first clause of a set that is not empty. */
static inline const rl_clause *rl_first_clause(const relics_pattern *pattern, rl_clause_set set) {
    return &pattern->clauses[rl_lowest_bit(set)];
}

/* The number of the variable with a name, or `variable_count` if there is none. */
uint32_t rl_pattern_find_variable(const relics_pattern *pattern, const char *name, size_t length);

/* Makes a pattern that is `pattern`, but whose variables take disabled entities too. */
relics_status rl_pattern_including_disabled(const relics_pattern *pattern, relics_pattern **out);

/* ---- reach.c ---- */

/* A breadth-first search along committed edges, which goes only as far as it is asked to. All zeros
 * is one that has not started. */
typedef struct rl_reach {
    const relics_type *type; /* The relationship. */
    relics_direction side;   /* Which of each entity's edges it follows. */
    relics_entity start;     /* It is in `found` only if a cycle leads back to it. */
    rl_entities found;       /* What it has reached, each once, in order. */
    rl_map seen;             /* The set of `found`, once that is too long to search. */
    uint32_t expanded; /* Of `start` and then `found`, how many have had their edges followed. */
    uint64_t work;     /* How many entities and edges that has taken. */
} rl_reach;

/* Starts a search again, keeping its memory. */
static inline void rl_reach_restart(rl_reach *reach, relics_entity start, const relics_type *type,
                                    relics_direction side) {
    /* This takes no longer than finding them did, however large the map has once been. */
    for (uint32_t i = 0; reach->seen.count && i < reach->found.count; i++) {
        rl_map_set(&reach->seen, reach->found.items[i], 0);
    }
    reach->type = type;
    reach->side = side;
    reach->start = start;
    reach->found.count = reach->expanded = 0;
    reach->work = 0;
}

/* Whether a search has found all that it can reach. */
static inline bool rl_reach_is_complete(const rl_reach *reach) {
    return reach->expanded > reach->found.count;
}

/* What the `work` of an incomplete search will be after its next rl_reach_expand(). */
uint64_t rl_reach_next_work(const rl_store *store, const rl_reach *reach);

/* Follows the edges of the next entity of an incomplete search; false if there is no memory. */
bool rl_reach_expand(relics_world *world, rl_reach *reach);

/* Frees a search's memory if it has room for more than `kept` entities. */
static inline void rl_reach_trim(relics_world *world, rl_reach *reach, uint32_t kept) {
    if (reach->found.capacity > kept) {
        RL_VEC_FREE(&world->heap, reach->found);
        rl_map_free(&world->heap, &reach->seen);
    }
}

/* What the tests of one transitive clause remember. */
typedef struct rl_path_test {
    rl_reach kept;   /* The search from the end that stays the same from test to test. */
    uint64_t credit; /* The work of the searches from the other end since `kept` started. */
} rl_path_test;

/* ---- join.c ---- */

enum { RL_JOIN_VERDICTS = 8 }; /* The length of a level's `verdicts`. */

/* The search for one variable's values. */
typedef struct rl_join_level {
    uint8_t variable; /* The variable that it binds. */
    /* The clauses that a value must meet, about its components and about edges. */
    rl_clause_set component_tests, edge_tests;
    /* A direct-mapped cache of whether tables pass `component_tests`. An entry is twice a table's
     * index, plus one if it does. So zero rules out the entities that have no table. */
    uint32_t verdicts[RL_JOIN_VERDICTS];
    const rl_clause *follows; /* The clause whose edges give the values, or NULL. */
    uint32_t edge;            /* If that is not transitive, its next edge to list; or zero. */
    bool scans;               /* The values come from `loop`, and not from `reach`. */
    uint32_t at;              /* The next position in `reach.found`, or row of the span. */
    rl_reach reach;           /* The values from edges, or from a detached loop. */
    rl_loop loop;             /* The loop over the variable's query. */
} rl_join_level;

/* What is known of the number of entities or edges that have a clause's type. */
typedef struct rl_clause_size {
    uint64_t least; /* There are at least so many. */
    bool is_exact;  /* There are no more. */
} rl_clause_size;

/* What a join is asked for. */
typedef enum rl_join_goal {
    RL_JOIN_EACH,      /* Each answer that staged changes have not ended. */
    RL_JOIN_FIRST,     /* Only the first of those. */
    RL_JOIN_COMMITTED, /* Each answer as of the last commit. */
    RL_JOIN_COUNT      /* Only the number of those, so it never returns RL_JOIN_FOUND. */
} rl_join_goal;

/* One search for a pattern's answers. */
typedef struct rl_join {
    relics_pattern *pattern; /* Retained. */
    rl_join_goal goal;       /* What it is asked for. */
    bool started;            /* It has tested what was given. */
    bool outdated;           /* There has been a commit or a load since then. */
    bool out_of_memory;      /* It has failed, and finds nothing more. */
    uint32_t depth;          /* How many levels are open. */
    uint32_t free_count;     /* How many variables were not given, which is the greatest depth. */
    rl_operand_set bound;    /* The operands that were given, or that an open level binds. */
    rl_clause_set bound_ends[2]; /* By side, the clauses that have a bound operand at that end. */
    uint64_t count;              /* The answers that it has found. */
    uint64_t structure;          /* The world's, at the last slice. */
    uint64_t work;               /* The steps taken. Its owner may reset this between slices. */
    /* The members from here on stay in a spare join. */
    rl_reach scratch; /* The search from the other end of a path that is being tested. */
    rl_path_test paths[RELICS_MAX_CLAUSES];     /* By clause. */
    rl_clause_size sizes[RELICS_MAX_CLAUSES];   /* By clause. */
    relics_entity values[RELICS_MAX_VARIABLES]; /* By operand. An answer is the first of these. */
    rl_join_level levels[];                     /* One for each of the pattern's variables. */
} rl_join;

/* The `work` at which rl_join_next() pauses. One step may go far past it, but takes at most time
 * linear in the size of the world. */
enum { RL_JOIN_SLICE = 4096 };

/* Why rl_join_next() has returned. */
typedef enum rl_join_result {
    RL_JOIN_FOUND,    /* There is an answer in `values`. */
    RL_JOIN_PAUSED,   /* It has used up its slice. It goes on once `work` has been reset. */
    RL_JOIN_DONE,     /* There are no more answers. */
    RL_JOIN_NO_MEMORY /* It has failed, and set no error. */
} rl_join_result;

/* Makes a join with only the constants bound; NULL if there is no memory. */
rl_join *rl_join_create(relics_pattern *pattern, rl_join_goal goal);

/* Marks a free operand as bound, or a bound one as free. */
static inline void rl_join_toggle(rl_join *join, uint32_t operand) {
    const rl_clause_set *ends = join->pattern->operands[operand].ends;
    join->bound ^= rl_operand_bit(operand);
    join->bound_ends[RELICS_OUT] ^= ends[RELICS_OUT];
    join->bound_ends[RELICS_IN] ^= ends[RELICS_IN];
}

/* Fixes an operand before the first rl_join_next(). Zero stands for an entity that is gone. */
static inline void rl_join_give(rl_join *join, uint32_t operand, relics_entity entity) {
    if (!(join->bound & rl_operand_bit(operand))) {
        join->free_count--;
        rl_join_toggle(join, operand);
    }
    join->values[operand] = entity;
}

/* Searches on. The world must stay locked until the next call, unless the join is detached. */
rl_join_result rl_join_next(rl_join *join);

/* Turns the join's loops into lists, so that it survives commits until the next rl_join_next(). If
 * memory runs out, the join fails there. Returns the size of its lists, in bytes. */
size_t rl_join_detach(rl_join *join);

/* Before `store` is loaded, makes a detached join forget the ids which that has yet to give out. */
void rl_join_drop_future_ids(rl_join *join, const rl_store *store);

/* Ends a join, which its pattern may keep as its spare. */
void rl_join_release(rl_join *join);

/* Frees a pattern's spare join, if it has one. */
void rl_join_free_spare(relics_pattern *pattern);

/* ---- reach.c, for a join ---- */

/* Whether one or more committed edges lead from the subject of a transitive clause to its object.
 * Both exist. The search from the end on side `kept` serves later tests too. */
bool rl_join_has_path(rl_join *join, const rl_clause *clause, relics_direction kept);

/* ---- join_order.c ---- */

/* Chooses an unbound variable for a new level, and where its values come from: it sets `variable`
 * and `follows`, and if that is not NULL restarts `reach` and sets `edge` to the first edge. */
void rl_join_choose(rl_join *join, rl_join_level *level);

#endif
