/* What the files on queries share. matches.c finds matches as a row runs, queries.c compiles the
 * methods that use them, and refinements.c those that make queries. */
#ifndef RLUA_COMPILER_SCALAR_QUERIES_H
#define RLUA_COMPILER_SCALAR_QUERIES_H

#include "bindings/compiler/scalar/compiler.h"

enum { SK_MAX_PREDICATES = 6 }; /* Of one query. Each takes an inlined frame. */

/* The predicates of a query, in order. It has no padding. */
typedef struct sk_predicates {
    int32_t owner;     /* The place of the variable whose query or index has the first ones. */
    int16_t inherited; /* How many those are. */
    int16_t count;     /* The length of `added`. */
    sk_value added[SK_MAX_PREDICATES]; /* Those that the row has added: variables or closures. */
} sk_predicates;

/* Whether there is any predicate. */
static inline bool sk_has_predicates(const sk_predicates *predicates) {
    return predicates->inherited || predicates->count;
}

/* What a query yields. Only the first `count` types are kept. */
typedef struct sk_yields {
    uint64_t count;                              /* The length of `types`. */
    const relics_type *types[RELICS_MAX_YIELDS]; /* The type of each yielded term. */
} sk_yields;

/* The flags of a loop. */
enum {
    SK_SKIPS_ENDED = 1 << 0, /* It skips the entities whose staged changes end their match. */
    SK_CONSUMES = 1 << 1,    /* It would mark the query's changes as seen. */
    SK_KEEPS = 1 << 2,       /* It has room to list its matches. */
    SK_AS_FILTER = 1 << 3,   /* Its predicates get views rather than cursors, as the core's do. */
    SK_IF_SHORT = 1 << 4,    /* If it is long, the row exits so that it can be a vector kernel. */
};

/* The `info` of an SK_LOOP. It has no padding. */
typedef struct sk_loop {
    const sk_yields *yields;         /* What its query yields. */
    const sk_predicates *predicates; /* What a match must pass. */
    uintptr_t flags;                 /* The flags above. */
} sk_loop;

/* matches.c: helpers, none of which tests predicates. A query or an index is their first operand,
 * and `d` is a list buffer. */

/* Fills in the yields of a query or an index, and returns their size in bytes. */
size_t sk_describe_yields(const void *object, sk_yields *out);

/* The outcome is the number of predicates that a match must pass. */
int sk_count_predicates(sk_machine *m, const sk_op *op);

/* Lists the matches in `a`. Further operands are the key of an index. */
int sk_list_matches(sk_machine *m, const sk_op *op);

/* Counts the matches in `a`. */
int sk_count_matches(sk_machine *m, const sk_op *op);

/* The outcome is whether the second operand matches. */
int sk_test_match(sk_machine *m, const sk_op *op);

/* Begins the sk_loop `info`, over only the second operand if there is one. The outcome is whether
 * the query has that loop's yields. */
int sk_begin_loop(sk_machine *m, const sk_op *op);

/* The rest are about the loop in the list buffer `d`, and have no operands. */

/* Moves to the next match, and puts it in `a`. `c` has the flags. The outcome is whether there is
 * one. */
int sk_next_match(sk_machine *m, const sk_op *op);

/* Puts the current match in `a`. */
int sk_take_match(sk_machine *m, const sk_op *op);

/* Puts the cursor of yield number `c` in `a`. The outcome is its kind. */
int sk_take_cursor(sk_machine *m, const sk_op *op);

/* The same for a view, whose rl_visibility is `b`. */
int sk_take_view(sk_machine *m, const sk_op *op);

/* Adds the current match to the loop's list. */
int sk_keep_match(sk_machine *m, const sk_op *op);

/* Puts that list in `a`. */
int sk_take_kept(sk_machine *m, const sk_op *op);

/* refinements.c */

/* Resolves the object of a method, which must be of a class, and returns its predicates. */
const sk_predicates *sk_take_query(sk_compiler *c, sk_call *call, int class);

#endif
