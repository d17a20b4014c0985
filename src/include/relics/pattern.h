/* Patterns: joins over the graph, whose answers bind several entities at once. Like queries, they
 * see the world as of the last commit. */
#ifndef RELICS_PATTERN_H
#define RELICS_PATTERN_H

#include "type.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The most clauses in one pattern. */
#define RELICS_MAX_CLAUSES 32

/* The most variables in one pattern, which is as many as its clauses can name. */
#define RELICS_MAX_VARIABLES (2 * RELICS_MAX_CLAUSES)

/* A reference-counted list of clauses, for one world. */
typedef struct relics_pattern relics_pattern;

/* The subject or the object of a clause. Exactly one of the two members is set. */
typedef struct relics_operand {
    const char *variable; /* The name of a variable. */
    relics_entity entity; /* An entity, which stands for itself. */
} relics_operand;

/* One condition: the subject has a component, or an edge to the object. */
typedef struct relics_clause {
    relics_operand subject;  /* The component's owner, or the edge's source. */
    const relics_type *type; /* A component or relationship. */
    relics_operand object;   /* The edge's target. All zeros for a component. */
    bool transitive;         /* One or more edges lead from the subject to the object. */
    bool absent; /* The condition is false. Each variable must be in a clause that is not absent. */
} relics_clause;

/* The options of relics_pattern_create(). */
typedef struct relics_pattern_desc {
    const relics_clause *clauses; /* The conditions that an answer must meet. */
    size_t clause_count;          /* The number of clauses; at least one. */
    /* Variables take disabled entities too, as they do if a clause names relics_disabled(). */
    bool include_disabled;
} relics_pattern_desc;

/* Creates a pattern. The caller releases it with relics_pattern_release(), before or after the
 * world is destroyed. */
RELICS_API relics_status relics_pattern_create(relics_world *world, const relics_pattern_desc *desc,
                                               relics_pattern **out);

/* Drops a reference to a pattern, and frees the pattern with the last. NULL is allowed. */
RELICS_API void relics_pattern_release(relics_pattern *pattern);

/* Returns the name of a variable, which the pattern owns, or NULL past the last. Variables are
 * numbered from zero, in the order in which they first appear. */
RELICS_API const char *relics_pattern_variable(const relics_pattern *pattern, size_t index);

/* The options of relics_pattern_match(). Its callbacks' structural changes are staged, and any
 * status from them but RELICS_OK ends the search. */
typedef struct relics_match_desc {
    /* By variable, the entity that it must be, or zero if it is free. NULL leaves all free. */
    const relics_entity *bound;
    /* Receives each answer, which has an entity for each variable. It is not given an answer that a
     * staged change has ended. It may be NULL, to count the answers as of the last commit. */
    relics_status (*visit)(void *context, const relics_entity *answer);
    /* Is called after every few thousand steps, so that a long search can be stopped. It may be
     * NULL. */
    relics_status (*progress)(void *context);
    void *context; /* Passed to the callbacks. */
    size_t limit;  /* The search ends at this many answers. Default: no limit. */
} relics_match_desc;

/* Finds a pattern's answers, each once, in an order that a save preserves, and then commits unless
 * a scope is open. It stores how many it found into `*count`. `desc` and `count` may be NULL. */
RELICS_API relics_status relics_pattern_match(relics_pattern *pattern,
                                              const relics_match_desc *desc, size_t *count);

#ifdef __cplusplus
}
#endif

#endif
