#include "src/kernel/ir/dag.h"

/* Diagrams can grow exponentially. These bound one operation, its recursion included, and the sum
 * of them all. */
enum { MAX_EFFORT = 400, MAX_DECISIONS = 30000 };

static uint32_t bucket_of(uint32_t a, uint32_t b, uint32_t c) {
    return ((a * 0x9E3779B1U + b * 0x85EBCA6BU + c * 0xC2B2AE35U) >> 16) % RL_LOGIC_BUCKETS;
}

/* The low edge is never negated, which keeps each formula's form unique. */
static rl_formula decide(rl_logic *logic, uint32_t variable, rl_formula low, rl_formula high) {
    if (low == high) {
        return low;
    }
    uint32_t negated = low & 1;
    low ^= negated;
    high ^= negated;
    uint32_t *bucket = &logic->buckets[bucket_of(variable, low, high)];
    for (uint32_t at = *bucket; at; at = logic->decisions[at].next) {
        const rl_decision *old = &logic->decisions[at];
        if (old->variable == variable && old->low == low && old->high == high) {
            return at << 1 | negated;
        }
    }
    rl_decision *made = RL_ADD(logic->arena, logic->decisions, logic->count);
    *made = (rl_decision){.variable = variable, .low = low, .high = high, .next = *bucket};
    *bucket = logic->count - 1;
    return *bucket << 1 | negated;
}

static rl_formula branch(const rl_logic *logic, rl_formula formula, uint32_t variable, int high) {
    const rl_decision *top = &logic->decisions[formula >> 1];
    if (top->variable != variable) {
        return formula;
    }
    return (high ? top->high : top->low) ^ (formula & 1);
}

static rl_formula conjoin(rl_logic *logic, rl_formula a, rl_formula b) {
    if (a > b) {
        return conjoin(logic, b, a);
    }
    if (a == RL_FORMULA_FALSE || (a ^ b) == 1) {
        return RL_FORMULA_FALSE;
    }
    if (a == RL_FORMULA_TRUE || a == b) {
        return b;
    }
    uint32_t reg = bucket_of(a, b, 0);
    if (logic->known[reg].a == a && logic->known[reg].b == b) {
        return logic->known[reg].result;
    }
    if (++logic->effort > MAX_EFFORT || logic->count > MAX_DECISIONS) {
        return RL_FORMULA_UNKNOWN;
    }

    /* The newest variable is on top, so adding a condition to a long path takes one step. */
    uint32_t first = logic->decisions[a >> 1].variable;
    uint32_t second = logic->decisions[b >> 1].variable;
    uint32_t top = first > second ? first : second;
    rl_formula sides[2];
    for (int high = 0; high < 2; high++) {
        sides[high] = conjoin(logic, branch(logic, a, top, high), branch(logic, b, top, high));
        if (sides[high] == RL_FORMULA_UNKNOWN) {
            return RL_FORMULA_UNKNOWN;
        }
    }
    logic->known[reg].a = a;
    logic->known[reg].b = b;
    logic->known[reg].result = decide(logic, top, sides[0], sides[1]);
    return logic->known[reg].result;
}

void rl_logic_init(rl_logic *logic, rl_arena *arena) {
    logic->arena = arena;
    *RL_ADD(arena, logic->decisions, logic->count) = (rl_decision){0};
}

rl_formula rl_logic_variable(rl_logic *logic) {
    return decide(logic, ++logic->variables, RL_FORMULA_FALSE, RL_FORMULA_TRUE);
}

rl_formula rl_logic_and(rl_logic *logic, rl_formula a, rl_formula b) {
    logic->effort = 0;
    return conjoin(logic, a, b);
}
