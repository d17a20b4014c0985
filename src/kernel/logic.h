/* Boolean formulas as reduced, ordered decision diagrams, so that equal formulas are equal numbers.
 * This is how the compiler knows that two branches have rejoined, or that one is never taken. */
#ifndef RL_KERNEL_LOGIC_H
#define RL_KERNEL_LOGIC_H

#include "arena.h"

/* Twice the index of a decision; the low bit negates. */
typedef uint32_t rl_formula;

#define RL_FORMULA_FALSE 0U
#define RL_FORMULA_TRUE 1U
#define RL_FORMULA_UNKNOWN UINT32_MAX

typedef struct rl_decision {
    uint32_t variable;
    rl_formula low, high;
    uint32_t next;     /* In its hash bucket. */
    uint32_t owner[2]; /* For the caller: what computes this formula, and its negation. */
} rl_decision;

enum { RL_LOGIC_BUCKETS = 512 };

typedef struct rl_logic {
    rl_arena *arena;
    rl_decision *decisions;
    uint32_t count, variables, effort;
    uint32_t buckets[RL_LOGIC_BUCKETS];
    struct {
        rl_formula a, b, result;
    } known[RL_LOGIC_BUCKETS];
} rl_logic;

/* `logic` must be zeroed. */
void rl_logic_init(rl_logic *logic, rl_arena *arena);
rl_formula rl_logic_variable(rl_logic *logic);

/* RL_FORMULA_UNKNOWN when the answer would take too long to find. */
rl_formula rl_logic_and(rl_logic *logic, rl_formula a, rl_formula b);

static inline uint32_t *rl_logic_owner(rl_logic *logic, rl_formula formula) {
    return &logic->decisions[formula >> 1].owner[formula & 1];
}

#endif
