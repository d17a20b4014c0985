/* A kernel under construction: a graph of operations in which every value is computed once.
 *
 * Nodes are made in an order in which they can run. Each belongs to a region, the mask of the rows
 * that were on the path when it was made; outside it the node's value is arbitrary, so that a block
 * with no such row can skip it. A node whose operands are all uniform is uniform too, and runs once
 * a run. One whose operands are all constant is a constant. */
#ifndef RL_KERNEL_IR_DAG_H
#define RL_KERNEL_IR_DAG_H

#include "src/kernel/ir/arena.h"
#include "src/kernel/ops/ops.h"

/* Boolean formulas as reduced, ordered decision diagrams, so that equal formulas are equal numbers.
 * This is how the compiler knows that two branches have rejoined, or that one is never taken. */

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

typedef uint32_t rl_node_id;

/* No node, and the two constant masks. */
enum { RL_NONE, RL_NEVER, RL_ALWAYS };

typedef struct rl_range {
    int64_t low, high;
} rl_range;

#define RL_ANY_INTEGER ((rl_range){INT64_MIN, INT64_MAX})

typedef struct rl_node {
    uint8_t op, ir_type;
    bool uniform;
    bool drawn;  /* It depends on a random number. */
    bool serial; /* And another depends on it, so it is computed row by row among the draws. */
    uint32_t detail;
    rl_node_id in[RL_OPERANDS];
    rl_node_id region;
    rl_node_id next;    /* In its hash bucket. */
    rl_formula formula; /* Of a mask. */
    rl_range range;     /* Of an integer. */
    rl_word sample;     /* A constant's value, or a uniform's at the time of compiling. */
} rl_node;

enum { RL_DAG_BUCKETS = 1024 };

typedef struct rl_dag {
    rl_arena *arena;
    rl_node *nodes;
    uint32_t count;
    rl_node_id region;   /* For the nodes made from now on. */
    rl_node_id *assumed; /* Uniforms that the dag takes to equal their samples. */
    uint32_t assumed_count;
    rl_logic logic;
    rl_node_id buckets[RL_DAG_BUCKETS];
} rl_dag;

rl_dag *rl_dag_create(rl_arena *arena);

static inline const rl_node *rl_node_of(const rl_dag *dag, rl_node_id id) {
    return &dag->nodes[id];
}

static inline bool rl_is_constant(const rl_dag *dag, rl_node_id id) {
    return dag->nodes[id].op == RL_OP_CONSTANT;
}

/* Adds the node that `op`, `in` and `detail` describe, unless an equal one can serve. A `sort` or
 * `range` left zero is worked out; an INPUT brings its `sample`. */
rl_node_id rl_add_node(rl_dag *dag, rl_node node);

rl_node_id rl_float(rl_dag *dag, double value);
rl_node_id rl_integer(rl_dag *dag, int64_t value);
rl_node_id rl_unary(rl_dag *dag, rl_op op, rl_node_id a);
rl_node_id rl_binary(rl_dag *dag, rl_op op, rl_node_id a, rl_node_id b);
rl_node_id rl_select(rl_dag *dag, rl_node_id mask, rl_node_id yes, rl_node_id no);

/* What `value` comes to in the rows of `mask`, without the selections that the mask decides. */
rl_node_id rl_within(rl_dag *dag, rl_node_id mask, rl_node_id value);

/* Makes a uniform constant, at the price of a kernel that only serves while it keeps its value. */
rl_word rl_assume(rl_dag *dag, rl_node_id uniform);

/* Lets a draw depend on `ref`. False if that takes an operation which cannot go row by row. */
bool rl_serialise(rl_dag *dag, rl_node_id id);

rl_node_id rl_not(rl_dag *dag, rl_node_id a);
rl_node_id rl_and(rl_dag *dag, rl_node_id a, rl_node_id b);
rl_node_id rl_and_not(rl_dag *dag, rl_node_id a, rl_node_id b);
rl_node_id rl_or(rl_dag *dag, rl_node_id a, rl_node_id b);

/* True only if it is certain. */
bool rl_implies(rl_dag *dag, rl_node_id a, rl_node_id b);
bool rl_excludes(rl_dag *dag, rl_node_id a, rl_node_id b);

#endif
