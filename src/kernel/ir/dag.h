/* The IR of a kernel: a directed acyclic graph of operations, hash-consed so that each value is
 * computed once. It has no control flow, because the compiler turns branches into masks
 * (if-conversion).
 *
 * A node comes after its operands, so the nodes can run in the order in which they were made. Each
 * has a region: the mask of the rows that were on the path when it was made. Its value in other
 * rows is arbitrary, so a block with no row in the region can skip it. A pure node whose operands
 * are all uniform is uniform too, and runs only when an input changes. If they are all constant, it
 * is folded to a constant. */
#ifndef RL_KERNEL_IR_DAG_H
#define RL_KERNEL_IR_DAG_H

#include "src/kernel/ir/arena.h"
#include "src/kernel/ops/ops.h"

/* Boolean formulas: bdd.c. */

/* A formula is twice the index of a node of the diagram, plus 1 if it is that node's negation.
 * Equivalent formulas are equal numbers. */
typedef uint32_t rl_formula;

#define RL_FORMULA_FALSE 0U
#define RL_FORMULA_TRUE 1U
#define RL_FORMULA_UNKNOWN UINT32_MAX

/* The formula `variable ? high : low`. */
typedef struct rl_bdd_node {
    uint32_t variable;    /* The variable that it tests, from 1. Node 0, false, has 0. */
    rl_formula low, high; /* The formulas for when the variable is false, and true. */
    uint32_t next;        /* The next node in its hash bucket, or 0. */
    uint32_t owner[2];    /* The IR nodes that compute the formula and its negation, or RL_NONE. */
} rl_bdd_node;

/* What is known of the conjunction of two formulas. */
typedef struct rl_bdd_memo {
    rl_formula a, b;   /* The two formulas. */
    rl_formula result; /* Their conjunction, or RL_FORMULA_UNKNOWN if only that it can be true. */
} rl_bdd_memo;

/* A binary decision diagram, which all the masks of one graph share. */
typedef struct rl_bdd {
    rl_arena *arena;     /* Where `nodes` is allocated. */
    rl_bdd_node *nodes;  /* Every node made so far. */
    uint32_t count;      /* The length of `nodes`. */
    uint32_t variables;  /* The number of variables made so far. */
    uint64_t steps;      /* The steps of all operations so far, as a measure of time. */
    uint64_t last_step;  /* The value of `steps` at which the current operation gives up. */
    uint32_t *buckets;   /* The first node of each hash bucket, or 0. */
    rl_bdd_memo *memo;   /* A direct-mapped cache of recent conjunctions. */
    uint32_t table_size; /* The length of both: a power of two, which grows with use. */
} rl_bdd;

/* Sets up a diagram, which must already be zeroed. */
void rl_bdd_init(rl_bdd *bdd, rl_arena *arena);

/* Returns the formula of a new variable, which is independent of all others. */
rl_formula rl_bdd_variable(rl_bdd *bdd);

/* Returns the conjunction of two formulas, or RL_FORMULA_UNKNOWN if it is too costly to find. */
rl_formula rl_bdd_and(rl_bdd *bdd, rl_formula a, rl_formula b);

/* Returns true if two formulas cannot both hold. It gives false if that is too costly to find. */
bool rl_bdd_disjoint(rl_bdd *bdd, rl_formula a, rl_formula b);

/* Returns where the IR node that computes a formula is recorded. The pointer is valid until the
 * diagram next grows. */
static inline uint32_t *rl_bdd_owner(rl_bdd *bdd, rl_formula formula) {
    return &bdd->nodes[formula >> 1].owner[formula & 1];
}

/* The graph: dag.c. */

/* The index of a node in its graph. */
typedef uint32_t rl_node_id;

/* The ids that every graph has: no node, the mask of no rows, and the mask of all rows. */
enum { RL_NONE, RL_NEVER, RL_ALWAYS };

/* The values that an integer can have. */
typedef struct rl_range {
    int64_t low, high; /* Both bounds are included. */
} rl_range;

#define RL_ANY_INTEGER ((rl_range){INT64_MIN, INT64_MAX})

/* One operation, applied to earlier nodes. */
typedef struct rl_node {
    uint8_t op, ir_type;        /* An rl_op, and the rl_ir_type of its result. */
    bool uniform;               /* Its value is the same for all rows. */
    bool depends_on_draw;       /* It is a random draw, or its operands or region depend on one. */
    bool among_draws;           /* It depends on one draw and another depends on it; see draws.c. */
    uint32_t detail;            /* An immediate operand, whose meaning depends on the operation. */
    rl_node_id in[RL_OPERANDS]; /* The operands. Those that are not used are RL_NONE. */
    rl_node_id region;          /* The mask of the rows in which its value is valid. */
    rl_node_id next;            /* The next node in its hash bucket, or RL_NONE. */
    rl_formula formula;         /* For a mask, what it computes from other masks. */
    rl_range range;             /* For an integer, the values that it can have. */
    rl_word known_value;        /* A constant's value, or a uniform's when it was compiled. */
} rl_node;

/* A kernel under construction. */
typedef struct rl_dag {
    rl_arena *arena;        /* Where the graph and its arrays are allocated. */
    rl_node *nodes;         /* The nodes, by id. */
    uint32_t count;         /* The length of `nodes`. */
    rl_node_id region;      /* The region of the nodes made from now on. The compiler sets it. */
    rl_node_id *assumed;    /* The uniforms that have been passed to rl_assume(). */
    uint32_t assumed_count; /* The length of `assumed`. */
    rl_bdd bdd;             /* The formulas of the masks. */
    rl_node_id *buckets;    /* The first node of each hash bucket, or RL_NONE. */
    uint32_t bucket_count;  /* The length of `buckets`: a power of two, which grows with `count`. */
    uint64_t steps;         /* The nodes asked for and compared so far, as a measure of time. */
} rl_dag;

/* Creates a graph that has only RL_NONE, RL_NEVER and RL_ALWAYS. It lasts as long as the arena. */
rl_dag *rl_dag_create(rl_arena *arena);

/* Returns a node. Once another has been added, the pointer may be to an outdated copy. */
static inline const rl_node *rl_node_of(const rl_dag *dag, rl_node_id id) {
    return &dag->nodes[id];
}

/* Returns whether a node is a constant, whose value is then its `known_value`. */
static inline bool rl_is_constant(const rl_dag *dag, rl_node_id id) {
    return dag->nodes[id].op == RL_OP_CONSTANT;
}

/* Adds the node that `op`, `in` and `detail` describe, or returns a constant or an existing node
 * that has its value. An `ir_type`, `range` or `region` left zero is worked out. The caller gives
 * the `known_value` of an INPUT. */
rl_node_id rl_add_node(rl_dag *dag, rl_node node);

/* Returns the node of a float constant. */
rl_node_id rl_float(rl_dag *dag, double value);

/* Returns the node of an integer constant. */
rl_node_id rl_integer(rl_dag *dag, int64_t value);

/* Returns a node for `op(a)`, simplified where possible. */
rl_node_id rl_unary(rl_dag *dag, rl_op op, rl_node_id a);

/* Returns a node for `op(a, b)`, simplified where the ranges of the operands allow. */
rl_node_id rl_binary(rl_dag *dag, rl_op op, rl_node_id a, rl_node_id b);

/* Returns a node that is `mask ? yes : no` within the current region. It can select masks too. */
rl_node_id rl_select(rl_dag *dag, rl_node_id mask, rl_node_id yes, rl_node_id no);

/* Returns a node that equals `value` in the rows of `mask`, skipping each outer SELECT whose
 * outcome the mask decides. */
rl_node_id rl_within(rl_dag *dag, rl_node_id mask, rl_node_id value);

/* Returns a uniform's present value, for the compiler to specialise on. The kernel is then valid
 * only while the uniform keeps that value. */
rl_word rl_assume(rl_dag *dag, rl_node_id uniform);

/* Arranges for a node to be computed in time to be an operand of a DRAW. Returns false if it
 * depends on an earlier draw through too long a chain, or an operation without RL_ROW_BY_ROW. */
bool rl_prepare_draw_operand(rl_dag *dag, rl_node_id id);

/* Returns the mask of the rows that are not in `a`. */
rl_node_id rl_not(rl_dag *dag, rl_node_id a);

/* Returns the mask of the rows that are in both `a` and `b`. */
rl_node_id rl_and(rl_dag *dag, rl_node_id a, rl_node_id b);

/* Returns the mask of the rows that are in `a` but not in `b`. */
rl_node_id rl_and_not(rl_dag *dag, rl_node_id a, rl_node_id b);

/* Returns the mask of the rows that are in `a` or in `b`. */
rl_node_id rl_or(rl_dag *dag, rl_node_id a, rl_node_id b);

/* Returns true if every row of `a` is certain to be in `b`. False may only mean "unknown". */
bool rl_implies(rl_dag *dag, rl_node_id a, rl_node_id b);

/* Returns true if no row can be in both `a` and `b`. False may only mean "unknown". */
bool rl_excludes(rl_dag *dag, rl_node_id a, rl_node_id b);

#endif
