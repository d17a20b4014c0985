/* Boolean formulas as a reduced, ordered binary decision diagram (BDD) with complement edges. Each
 * formula has exactly one form, so comparing numbers tells the compiler that two branches have
 * rejoined, or that a branch is never taken. */
#include "src/kernel/ir/dag.h"

enum {
    /* Diagrams can grow exponentially, so this bounds the steps and recursion of one operation. */
    MAX_STEPS = 400,
    FIRST_TABLE_SIZE = 256,
    USEFUL_MEMO_SIZE = 16384,
};

static uint32_t bucket_of(const rl_bdd *bdd, uint32_t a, uint32_t b, uint32_t c) {
    return (a * 0x9E3779B1U + b * 0x85EBCA6BU + c * 0xC2B2AE35U) >> 14 & (bdd->table_size - 1);
}

/* Replaces the hash table and the memo, and links every node into its new bucket. */
static void resize_tables(rl_bdd *bdd, uint32_t size) {
    bdd->table_size = size;
    bdd->buckets = RL_TAKE(bdd->arena, uint32_t, size);
    bdd->memo = RL_TAKE(bdd->arena, rl_bdd_memo, size);
    for (uint32_t at = 1; at < bdd->count; at++) {
        rl_bdd_node *node = &bdd->nodes[at];
        uint32_t *bucket = &bdd->buckets[bucket_of(bdd, node->variable, node->low, node->high)];
        node->next = *bucket;
        *bucket = at;
    }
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
    if (bdd->count == bdd->table_size) {
        resize_tables(bdd, 4 * bdd->table_size);
    }
    uint32_t *bucket = &bdd->buckets[bucket_of(bdd, variable, low, high)];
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

/* Returns the conjunction of two formulas if it takes no work, and otherwise RL_FORMULA_UNKNOWN. */
static rl_formula trivial_conjunction(rl_formula a, rl_formula b) {
    if (a == RL_FORMULA_FALSE || b == RL_FORMULA_FALSE || (a ^ b) == 1) {
        return RL_FORMULA_FALSE;
    }
    return a == RL_FORMULA_TRUE || a == b ? b : b == RL_FORMULA_TRUE ? a : RL_FORMULA_UNKNOWN;
}

/* The newest variable is on top, so adding a condition to a long path takes one step. */
static uint32_t top_variable(const rl_bdd *bdd, rl_formula a, rl_formula b) {
    uint32_t first = bdd->nodes[a >> 1].variable;
    uint32_t second = bdd->nodes[b >> 1].variable;
    return first > second ? first : second;
}

static rl_formula conjoin(rl_bdd *bdd, rl_formula a, rl_formula b) {
    rl_formula result = trivial_conjunction(a, b);
    if (result != RL_FORMULA_UNKNOWN) {
        return result;
    }
    rl_bdd_memo memo = bdd->memo[bucket_of(bdd, a, b, 0)];
    if (memo.a == a && memo.b == b && memo.result != RL_FORMULA_UNKNOWN) {
        return memo.result;
    }
    if (++bdd->steps > bdd->last_step) {
        return RL_FORMULA_UNKNOWN;
    }
    uint32_t top = top_variable(bdd, a, b);
    rl_formula sides[2];
    for (int high = 0; high < 2; high++) {
        sides[high] = conjoin(bdd, cofactor(bdd, a, top, high), cofactor(bdd, b, top, high));
        if (sides[high] == RL_FORMULA_UNKNOWN) {
            return RL_FORMULA_UNKNOWN;
        }
    }
    result = make_node(bdd, top, sides[0], sides[1]);
    bdd->memo[bucket_of(bdd, a, b, 0)] = (rl_bdd_memo){a, b, result};
    return result;
}

/* Unlike conjoin(), this makes no node, and stops at the first way for both formulas to hold. */
static bool disjoint(rl_bdd *bdd, rl_formula a, rl_formula b) {
    rl_formula trivial = trivial_conjunction(a, b);
    if (trivial != RL_FORMULA_UNKNOWN) {
        return trivial == RL_FORMULA_FALSE;
    }
    rl_bdd_memo *memo = &bdd->memo[bucket_of(bdd, a, b, 0)];
    if (memo->a == a && memo->b == b) {
        return memo->result == RL_FORMULA_FALSE;
    }
    if (++bdd->steps > bdd->last_step) {
        return false;
    }
    uint32_t top = top_variable(bdd, a, b);
    bool result = disjoint(bdd, cofactor(bdd, a, top, 0), cofactor(bdd, b, top, 0)) &&
                  disjoint(bdd, cofactor(bdd, a, top, 1), cofactor(bdd, b, top, 1));
    if (bdd->steps <= bdd->last_step) {
        *memo = (rl_bdd_memo){a, b, result ? RL_FORMULA_FALSE : RL_FORMULA_UNKNOWN};
    }
    return result;
}

void rl_bdd_init(rl_bdd *bdd, rl_arena *arena) {
    bdd->arena = arena;
    *RL_ADD(arena, bdd->nodes, bdd->count) = (rl_bdd_node){0};
    resize_tables(bdd, FIRST_TABLE_SIZE);
}

rl_formula rl_bdd_variable(rl_bdd *bdd) {
    return make_node(bdd, ++bdd->variables, RL_FORMULA_FALSE, RL_FORMULA_TRUE);
}

/* A long chain of `elseif` has few nodes, but takes cubic time unless the memo holds many pairs. */
static void begin_operation(rl_bdd *bdd) {
    if (bdd->steps > bdd->table_size && bdd->table_size < USEFUL_MEMO_SIZE) {
        resize_tables(bdd, 4 * bdd->table_size);
    }
    bdd->last_step = bdd->steps + MAX_STEPS;
}

rl_formula rl_bdd_and(rl_bdd *bdd, rl_formula a, rl_formula b) {
    begin_operation(bdd);
    return conjoin(bdd, a, b);
}

bool rl_bdd_disjoint(rl_bdd *bdd, rl_formula a, rl_formula b) {
    begin_operation(bdd);
    return disjoint(bdd, a, b);
}
