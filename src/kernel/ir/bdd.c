/* Boolean formulas as a reduced, ordered binary decision diagram (BDD) with complement edges. Each
 * formula has exactly one form, so comparing numbers tells the compiler that two branches have
 * rejoined, or that a branch is never taken. */
#include "src/kernel/ir/dag.h"

/* Diagrams can grow exponentially. MAX_EFFORT bounds the steps, and so the recursion, of one
 * conjunction. Past MAX_NODES, no new conjunction is worked out. */
enum { MAX_EFFORT = 400, MAX_NODES = 30000 };

static uint32_t bucket_of(uint32_t a, uint32_t b, uint32_t c) {
    return ((a * 0x9E3779B1U + b * 0x85EBCA6BU + c * 0xC2B2AE35U) >> 16) % RL_BDD_BUCKETS;
}

/* Finds or makes the formula `variable ? high : low`. A node's low edge is never negated, which
 * keeps each formula's form unique. */
static rl_formula make_node(rl_bdd *bdd, uint32_t variable, rl_formula low, rl_formula high) {
    if (low == high) {
        return low;
    }
    uint32_t negated = low & 1;
    low ^= negated;
    high ^= negated;
    uint32_t *bucket = &bdd->buckets[bucket_of(variable, low, high)];
    for (uint32_t at = *bucket; at; at = bdd->nodes[at].next) {
        const rl_bdd_node *old = &bdd->nodes[at];
        if (old->variable == variable && old->low == low && old->high == high) {
            return at << 1 | negated;
        }
    }
    rl_bdd_node *made = RL_ADD(bdd->arena, bdd->nodes, bdd->count);
    *made = (rl_bdd_node){.variable = variable, .low = low, .high = high, .next = *bucket};
    *bucket = bdd->count - 1;
    return *bucket << 1 | negated;
}

/* Returns what `formula` becomes once `variable` is fixed. It must test no newer variable. */
static rl_formula cofactor(const rl_bdd *bdd, rl_formula formula, uint32_t variable, int high) {
    const rl_bdd_node *top = &bdd->nodes[formula >> 1];
    if (top->variable != variable) {
        return formula;
    }
    return (high ? top->high : top->low) ^ (formula & 1);
}

static rl_formula conjoin(rl_bdd *bdd, rl_formula a, rl_formula b) {
    if (a > b) {
        return conjoin(bdd, b, a);
    }
    if (a == RL_FORMULA_FALSE || (a ^ b) == 1) {
        return RL_FORMULA_FALSE;
    }
    if (a == RL_FORMULA_TRUE || a == b) {
        return b;
    }
    uint32_t cached = bucket_of(a, b, 0);
    if (bdd->memo[cached].a == a && bdd->memo[cached].b == b) {
        return bdd->memo[cached].result;
    }
    if (++bdd->effort > MAX_EFFORT || bdd->count > MAX_NODES) {
        return RL_FORMULA_UNKNOWN;
    }

    /* The newest variable is on top, so adding a condition to a long path takes one step. */
    uint32_t first = bdd->nodes[a >> 1].variable;
    uint32_t second = bdd->nodes[b >> 1].variable;
    uint32_t top = first > second ? first : second;
    rl_formula sides[2];
    for (int high = 0; high < 2; high++) {
        sides[high] = conjoin(bdd, cofactor(bdd, a, top, high), cofactor(bdd, b, top, high));
        if (sides[high] == RL_FORMULA_UNKNOWN) {
            return RL_FORMULA_UNKNOWN;
        }
    }
    bdd->memo[cached].a = a;
    bdd->memo[cached].b = b;
    bdd->memo[cached].result = make_node(bdd, top, sides[0], sides[1]);
    return bdd->memo[cached].result;
}

void rl_bdd_init(rl_bdd *bdd, rl_arena *arena) {
    bdd->arena = arena;
    *RL_ADD(arena, bdd->nodes, bdd->count) = (rl_bdd_node){0};
}

rl_formula rl_bdd_variable(rl_bdd *bdd) {
    return make_node(bdd, ++bdd->variables, RL_FORMULA_FALSE, RL_FORMULA_TRUE);
}

rl_formula rl_bdd_and(rl_bdd *bdd, rl_formula a, rl_formula b) {
    bdd->effort = 0;
    return conjoin(bdd, a, b);
}
