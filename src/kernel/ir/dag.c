/* Builds the IR, and optimises each node as it is added: constant folding, common subexpression
 * elimination by hash-consing, range analysis of integers, and a few algebraic rules. Masks are
 * compared by their formulas, so a combination of masks is not computed twice. */
#include "src/kernel/ir/dag.h"

#include <string.h>

enum {
    MAX_DRAW_OPERAND_DEPTH = 24,
    FIRST_BUCKET_COUNT = 256,
    EVALUATION_STEPS = 4, /* What folding a constant counts as. */
};

/* A mask that is not a known combination of others becomes a new variable of the BDD. */
static rl_node_id append(rl_dag *dag, rl_node node) {
    rl_node_id id = dag->count;
    if (node.ir_type == RL_MASK) {
        if (node.op != RL_OP_LOGIC && node.op != RL_OP_CONSTANT) {
            node.formula = RL_FORMULA_UNKNOWN;
        }
        if (node.formula == RL_FORMULA_UNKNOWN) {
            node.formula = rl_bdd_variable(&dag->bdd);
        }
        *rl_bdd_owner(&dag->bdd, node.formula) = id;
    }
    *RL_ADD(dag->arena, dag->nodes, dag->count) = node;
    return id;
}

rl_dag *rl_dag_create(rl_arena *arena) {
    rl_dag *dag = RL_TAKE(arena, rl_dag, 1);
    dag->arena = arena;
    dag->region = RL_ALWAYS;
    dag->bucket_count = FIRST_BUCKET_COUNT;
    dag->buckets = RL_TAKE(arena, rl_node_id, FIRST_BUCKET_COUNT);
    rl_bdd_init(&dag->bdd, arena);
    rl_node node = {.op = RL_OP_CONSTANT, .uniform = true, .region = RL_ALWAYS};
    append(dag, node);
    node.ir_type = RL_MASK;
    append(dag, node);
    node.formula = RL_FORMULA_TRUE;
    node.known_value.i = -1;
    append(dag, node);
    return dag;
}

/* Ranges. They let the compiler drop the checks on stores, divisions and comparisons. */

static int64_t least(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static int64_t greatest(int64_t a, int64_t b) {
    return a > b ? a : b;
}

/* Whether `a + b`, `a - b` or `a * b` would overflow. */

static bool sum_overflows(int64_t a, int64_t b) {
    return b > 0 ? a > INT64_MAX - b : a < INT64_MIN - b;
}

static bool difference_overflows(int64_t a, int64_t b) {
    return b < 0 ? a > INT64_MAX + b : a < INT64_MIN + b;
}

static bool product_overflows(int64_t a, int64_t b) {
    return a == -1 ? b == INT64_MIN : a && (int64_t)((uint64_t)a * (uint64_t)b) / a != b;
}

static rl_range range_of_product(rl_range a, rl_range b) {
    rl_range range = {INT64_MAX, INT64_MIN};
    for (int corner = 0; corner < 4; corner++) {
        int64_t x = corner & 1 ? a.low : a.high, y = corner & 2 ? b.low : b.high;
        if (product_overflows(x, y)) {
            return RL_ANY_INTEGER;
        }
        range = (rl_range){least(range.low, x * y), greatest(range.high, x * y)};
    }
    return range;
}

static rl_range range_of_bits(rl_op op, rl_range a, rl_range b) {
    if (op == RL_OP_AND && (a.low >= 0 || b.low >= 0)) {
        return (rl_range){0, least(a.low < 0 ? INT64_MAX : a.high, b.low < 0 ? INT64_MAX : b.high)};
    }
    if (a.low < 0 || b.low < 0) {
        return RL_ANY_INTEGER;
    }
    return (rl_range){
        0, (int64_t)((UINT64_C(2) << rl_highest_bit((uint64_t)(a.high | b.high | 1))) - 1)};
}

static rl_range range_of(const rl_dag *dag, const rl_node *node) {
    rl_range a = dag->nodes[node->in[0]].range;
    rl_range b = dag->nodes[node->in[1]].range;
    rl_range c = dag->nodes[node->in[2]].range;
    switch (node->op) {
    case RL_OP_CONSTANT:
        return (rl_range){node->known_value.i, node->known_value.i};
    case RL_OP_SELECT:
        return (rl_range){least(b.low, c.low), greatest(b.high, c.high)};
    case RL_OP_IMIN:
        return (rl_range){least(a.low, b.low), least(a.high, b.high)};
    case RL_OP_IMAX:
        return (rl_range){greatest(a.low, b.low), greatest(a.high, b.high)};
    case RL_OP_IADD:
        return sum_overflows(a.low, b.low) || sum_overflows(a.high, b.high)
                   ? RL_ANY_INTEGER
                   : (rl_range){a.low + b.low, a.high + b.high};
    case RL_OP_ISUB:
        return difference_overflows(a.low, b.high) || difference_overflows(a.high, b.low)
                   ? RL_ANY_INTEGER
                   : (rl_range){a.low - b.high, a.high - b.low};
    case RL_OP_IMUL:
        return range_of_product(a, b);
    case RL_OP_IDIV:
        return b.low > 0 ? (rl_range){least(a.low, 0), greatest(a.high, 0)} : RL_ANY_INTEGER;
    case RL_OP_IMOD:
        return (rl_range){b.low < 0 ? b.low + 1 : 0, b.high > 0 ? b.high - 1 : 0};
    case RL_OP_AND:
    case RL_OP_OR:
    case RL_OP_XOR:
        return range_of_bits(node->op, a, b);
    default:
        return RL_ANY_INTEGER;
    }
}

/* Nodes. */

static rl_node_id *bucket_of(rl_dag *dag, const rl_node *node) {
    uint64_t hash = node->op + ((uint64_t)node->detail << 8);
    for (int k = 0; k < RL_OPERANDS; k++) {
        hash = (hash ^ node->in[k]) * UINT64_C(0x9E3779B97F4A7C15);
    }
    if (node->op == RL_OP_CONSTANT) {
        hash = (node->known_value.u ^ node->known_value.u >> 32) * UINT64_C(0x9E3779B97F4A7C15);
    }
    return &dag->buckets[hash >> 40 & (dag->bucket_count - 1)];
}

/* Whether the hash table holds such nodes. combine() finds LOGIC nodes by their formulas. */
static bool is_hashed(const rl_node *node) {
    return rl_op_infos[node->op].flags & RL_NO_EFFECT && node->op != RL_OP_LOGIC;
}

static void grow_buckets(rl_dag *dag) {
    dag->bucket_count *= 8;
    dag->buckets = RL_TAKE(dag->arena, rl_node_id, dag->bucket_count);
    for (rl_node_id id = RL_ALWAYS + 1; id < dag->count; id++) {
        if (is_hashed(&dag->nodes[id])) {
            rl_node_id *bucket = bucket_of(dag, &dag->nodes[id]);
            dag->nodes[id].next = *bucket;
            *bucket = id;
        }
    }
}

/* An equal node can be reused only if it is valid in all of the rows where `node` is needed. */
static rl_node_id find_equal(rl_dag *dag, rl_node_id first, const rl_node *node) {
    for (rl_node_id id = first; id; id = dag->nodes[id].next) {
        const rl_node *old = &dag->nodes[id];
        dag->steps++;
        if (old->op == node->op && old->ir_type == node->ir_type && old->detail == node->detail &&
            old->known_value.u == node->known_value.u &&
            memcmp(old->in, node->in, sizeof old->in) == 0 &&
            rl_implies(dag, node->region, old->region)) {
            return id;
        }
    }
    return RL_NONE;
}

/* Fills in the fields that follow from a node's operands. Returns whether it can be folded to a
 * constant. */
static bool derive_from_operands(rl_dag *dag, rl_node *node) {
    unsigned flags = rl_op_infos[node->op].flags;
    bool constant = flags & RL_PURE;
    rl_word operands[RL_OPERANDS];
    node->uniform = flags & (RL_PURE | RL_UNIFORM);
    for (int k = 0; k < RL_OPERANDS; k++) {
        const rl_node *operand = &dag->nodes[node->in[k]];
        constant = constant && operand->op == RL_OP_CONSTANT;
        node->uniform = node->uniform && operand->uniform;
        node->depends_on_draw = node->depends_on_draw || operand->depends_on_draw;
        operands[k] = operand->known_value;
    }
    if (node->uniform && flags & RL_PURE) {
        dag->steps += EVALUATION_STEPS;
        node->known_value = rl_evaluate(node->op, node->detail, operands);
    }
    if (node->uniform || flags & RL_LEAF || !(flags & RL_NO_EFFECT) || node->op == RL_OP_LOGIC) {
        node->region = RL_ALWAYS;
    } else if (!node->region) {
        node->region = dag->region;
    }
    node->depends_on_draw =
        node->depends_on_draw || dag->nodes[node->region].depends_on_draw || node->op == RL_OP_DRAW;
    return constant;
}

rl_node_id rl_add_node(rl_dag *dag, rl_node node) {
    const rl_op_info *info = &rl_op_infos[node.op];
    dag->steps++;
    if (!node.ir_type) {
        node.ir_type = info->ir_type;
    }
    if (info->flags & RL_COMMUTES && node.in[0] > node.in[1]) {
        rl_node_id first = node.in[0];
        node.in[0] = node.in[1];
        node.in[1] = first;
    }
    if (derive_from_operands(dag, &node)) {
        if (node.ir_type == RL_MASK) {
            return node.known_value.i ? RL_ALWAYS : RL_NEVER;
        }
        return rl_add_node(dag, (rl_node){.op = RL_OP_CONSTANT,
                                          .ir_type = node.ir_type,
                                          .known_value = node.known_value});
    }
    if (node.ir_type == RL_INTEGER && node.range.low == 0 && node.range.high == 0) {
        node.range = range_of(dag, &node);
    }
    if (!is_hashed(&node)) {
        return append(dag, node);
    }
    if (dag->count > dag->bucket_count) {
        grow_buckets(dag);
    }
    rl_node_id *bucket = bucket_of(dag, &node);
    rl_node_id equal = find_equal(dag, *bucket, &node);
    if (equal) {
        return equal;
    }
    node.next = *bucket;
    *bucket = append(dag, node);
    return *bucket;
}

rl_node_id rl_float(rl_dag *dag, double value) {
    return rl_add_node(
        dag, (rl_node){.op = RL_OP_CONSTANT, .ir_type = RL_FLOAT, .known_value.f = value});
}

rl_node_id rl_integer(rl_dag *dag, int64_t value) {
    return rl_add_node(dag, (rl_node){.op = RL_OP_CONSTANT, .known_value.i = value});
}

rl_node_id rl_unary(rl_dag *dag, rl_op op, rl_node_id a) {
    rl_op source = dag->nodes[a].op;
    if (op == RL_OP_ROUND_F32 && (source == RL_OP_ROUND_F32 || source == RL_OP_LOAD_F32)) {
        return a;
    }
    return rl_add_node(dag, (rl_node){.op = (uint8_t)op, .in = {a}});
}

static bool is_power_of_two(int64_t value) {
    return value > 0 && (value & (value - 1)) == 0;
}

rl_node_id rl_binary(rl_dag *dag, rl_op op, rl_node_id a, rl_node_id b) {
    rl_range left = dag->nodes[a].range;
    rl_range right = dag->nodes[b].range;
    if (op == RL_OP_ILT && (left.high < right.low || left.low >= right.high)) {
        return left.high < right.low ? RL_ALWAYS : RL_NEVER;
    }
    if (op == RL_OP_IEQ && (a == b || left.high < right.low || left.low > right.high)) {
        return a == b ? RL_ALWAYS : RL_NEVER;
    }
    if (op == RL_OP_IMOD && rl_is_constant(dag, b) && is_power_of_two(right.low)) {
        return rl_binary(dag, RL_OP_AND, a, rl_integer(dag, right.low - 1));
    }
    return rl_add_node(dag, (rl_node){.op = (uint8_t)op, .in = {a, b}});
}

static bool is_negation(const rl_node *node) {
    return node->op == RL_OP_LOGIC && node->in[1] == RL_ALWAYS;
}

rl_node_id rl_select(rl_dag *dag, rl_node_id mask, rl_node_id yes, rl_node_id no) {
    if (yes == no || rl_implies(dag, dag->region, mask)) {
        return yes;
    }
    if (rl_excludes(dag, dag->region, mask)) {
        return no;
    }
    rl_node test = dag->nodes[mask];
    uint8_t ir_type = dag->nodes[yes].ir_type;
    if (ir_type == RL_MASK) {
        return rl_or(dag, rl_and(dag, mask, yes), rl_and_not(dag, no, mask));
    }
    if (is_negation(&test) && dag->nodes[no].op != RL_OP_COLUMN) {
        return rl_select(dag, test.in[0], no, yes);
    }
    if (test.op == RL_OP_FLT || test.op == RL_OP_ILT) {
        bool floats = test.op == RL_OP_FLT;
        if (test.in[0] == yes && test.in[1] == no) {
            return rl_binary(dag, floats ? RL_OP_FMIN : RL_OP_IMIN, yes, no);
        }
        if (test.in[0] == no && test.in[1] == yes) {
            return rl_binary(dag, floats ? RL_OP_FMAX : RL_OP_IMAX, yes, no);
        }
    }
    return rl_add_node(dag,
                       (rl_node){.op = RL_OP_SELECT, .ir_type = ir_type, .in = {mask, yes, no}});
}

rl_node_id rl_within(rl_dag *dag, rl_node_id mask, rl_node_id value) {
    while (dag->nodes[value].op == RL_OP_SELECT) {
        const rl_node_id *in = dag->nodes[value].in;
        dag->steps++;
        if (rl_implies(dag, mask, in[0])) {
            value = in[1];
        } else if (rl_excludes(dag, mask, in[0])) {
            value = in[2];
        } else {
            break;
        }
    }
    return value;
}

rl_word rl_assume(rl_dag *dag, rl_node_id uniform) {
    if (!rl_is_constant(dag, uniform)) {
        *RL_ADD(dag->arena, dag->assumed, dag->assumed_count) = uniform;
    }
    return dag->nodes[uniform].known_value;
}

/* A node whose operands depend on a draw is computed among the draws. A node that depends on one
 * only through its region is hoisted out of the region, and computed before the draws. */
static bool prepare_draw_operand(rl_dag *dag, rl_node_id id, int depth) {
    rl_node *node = &dag->nodes[id];
    if (!node->depends_on_draw || node->among_draws || node->op == RL_OP_DRAW) {
        return true;
    }
    if (depth == MAX_DRAW_OPERAND_DEPTH || !(rl_op_infos[node->op].flags & RL_ROW_BY_ROW)) {
        return false;
    }
    bool drawn = false;
    for (int k = 0; k < RL_OPERANDS; k++) {
        if (!prepare_draw_operand(dag, node->in[k], depth + 1)) {
            return false;
        }
        drawn = drawn || dag->nodes[node->in[k]].depends_on_draw;
    }
    node->depends_on_draw = node->among_draws = drawn;
    node->region = RL_ALWAYS;
    return true;
}

bool rl_prepare_draw_operand(rl_dag *dag, rl_node_id id) {
    return prepare_draw_operand(dag, id, 0);
}

/* Masks. */

/* Makes a LOGIC node, unless some node already computes the same formula. */
static rl_node_id combine(rl_dag *dag, rl_node_id a, rl_node_id b, uint32_t negations) {
    rl_node node = {.op = RL_OP_LOGIC, .in = {a, b}, .detail = negations};
    rl_formula sides[2];
    for (int k = 0; k < 2; k++) {
        const rl_node *side = &dag->nodes[node.in[k]];
        uint32_t negation = k ? RL_NOT_SECOND : RL_NOT_FIRST;
        sides[k] = side->formula ^ (negations & negation ? 1U : 0U);
        if (is_negation(side)) {
            node.in[k] = side->in[0];
            node.detail ^= negation;
        }
    }
    node.formula = rl_bdd_and(&dag->bdd, sides[0], sides[1]);
    if (node.formula == RL_FORMULA_UNKNOWN) {
        return rl_add_node(dag, node);
    }
    node.formula ^= negations & RL_NOT_RESULT ? 1U : 0U;
    rl_node_id same = *rl_bdd_owner(&dag->bdd, node.formula);
    if (same) {
        return same;
    }
    rl_node_id opposite = *rl_bdd_owner(&dag->bdd, node.formula ^ 1);
    if (opposite) {
        node.in[0] = opposite;
        node.in[1] = RL_ALWAYS;
        node.detail = RL_NOT_FIRST;
    }
    return rl_add_node(dag, node);
}

rl_node_id rl_not(rl_dag *dag, rl_node_id a) {
    return combine(dag, a, RL_ALWAYS, RL_NOT_FIRST);
}

rl_node_id rl_and(rl_dag *dag, rl_node_id a, rl_node_id b) {
    return a == RL_ALWAYS ? b : b == RL_ALWAYS ? a : combine(dag, a, b, 0);
}

rl_node_id rl_and_not(rl_dag *dag, rl_node_id a, rl_node_id b) {
    return combine(dag, a, b, RL_NOT_SECOND);
}

rl_node_id rl_or(rl_dag *dag, rl_node_id a, rl_node_id b) {
    return combine(dag, a, b, RL_NOT_FIRST | RL_NOT_SECOND | RL_NOT_RESULT);
}

bool rl_implies(rl_dag *dag, rl_node_id a, rl_node_id b) {
    return rl_bdd_disjoint(&dag->bdd, dag->nodes[a].formula, dag->nodes[b].formula ^ 1);
}

bool rl_excludes(rl_dag *dag, rl_node_id a, rl_node_id b) {
    return rl_bdd_disjoint(&dag->bdd, dag->nodes[a].formula, dag->nodes[b].formula);
}
