/* pattern:count() and pattern:first() inside a row. They follow bindings/query/answers.c, for a
 * pattern that has no predicates. */
#include "bindings/compiler/scalar/compiler.h"
#include "bindings/query/pattern.h"

enum {
    MAX_ANSWER = 8, /* The most variables that `first` gives. */
    /* In nanoseconds. */
    SEARCH_COST = 60,
    SEARCH_SAVING = 250,
    STEP_COST = 4,
};

/* The operands after the pattern are each bound variable's name and entity. False if a name is not
 * that of a variable. */
static bool give_bound(const sk_machine *m, const sk_op *op, rl_join *join) {
    for (int i = 1; i < op->count; i += 2) {
        const sk_register *name = sk_arg(m, op, i);
        uint32_t variable =
            rl_pattern_find_variable(join->pattern, name->string.bytes, name->string.length);
        if (variable == join->pattern->variable_count) {
            return false;
        }
        rl_join_give(join, variable,
                     op->args[i + 1].kind == SK_DEAD ? 0 : sk_arg(m, op, i + 1)->entity);
    }
    return true;
}

/* Runs a join to its goal; false if the row must exit. */
static bool run_join(sk_machine *m, rl_join *join) {
    rl_join_result result;
    do {
        result = rl_join_next(join);
        m->fuel -= STEP_COST * (int64_t)join->work;
        m->saved += STEP_COST * (int64_t)join->work;
        join->work = 0;
    } while (result == RL_JOIN_PAUSED && sk_poll(m));
    return result == RL_JOIN_FOUND || result == RL_JOIN_DONE;
}

/* `d` is the rl_join_goal, and `info` has the places for the results. For `first`, the outcome is
 * zero if there is no answer, and otherwise one more than its length. */
static int search(sk_machine *m, const sk_op *op) {
    const rlua_pattern *pattern = sk_arg(m, op, 0)->object;
    const uint16_t *places = op->info;
    if (!pattern->core) {
        return SK_FAIL;
    }
    if (pattern->where_count) {
        return sk_fail(m, "uses a pattern that has a predicate");
    }
    uint32_t length = pattern->core->variable_count;
    if (op->d == RL_JOIN_FIRST && length > MAX_ANSWER) {
        return sk_fail(m, "gets too many results from a call");
    }
    rl_join *join = rlua_create_join(m->slots, op->args[0].place, (rl_join_goal)op->d);
    if (!join) {
        return SK_FAIL;
    }
    int outcome = give_bound(m, op, join) && run_join(m, join) ? 0 : SK_FAIL;
    if (op->d == RL_JOIN_COUNT) {
        m->registers[places[0]].integer = (int64_t)join->count;
    } else if (join->count) {
        for (uint32_t i = 0; i < length; i++) {
            m->registers[places[i]].entity = join->values[i];
        }
        outcome = 1 + (int)length;
    }
    rl_join_release(join);
    return outcome;
}

/* Lists the operands of search(), and returns their number. */
static int take_operands(sk_compiler *c, const sk_call *call, sk_value *operands) {
    int class;
    operands[0] = sk_resolve(c, call->args[0], &class);
    if (class != RLUA_PATTERN) {
        sk_refuse(c, "calls a method of a pattern on something else");
    }
    if (call->args[1].kind == SK_NIL) {
        return 1;
    }
    if (call->args[1].kind != SK_VIRTUAL) {
        sk_refuse(c, "binds a pattern's variables with a table that it has not just made");
    }
    int count = 1 + sk_list_virtual(c, call->args[1], operands + 1);
    for (int i = 2; i < count; i += 2) {
        if (operands[i].kind != SK_ENTITY && operands[i].kind != SK_DEAD) {
            sk_refuse_error(c);
        }
    }
    return count;
}

void sk_search_pattern(sk_compiler *c, sk_call *call, int goal) {
    sk_value operands[1 + 2 * SK_MAX_VIRTUAL_FIELDS];
    int count = take_operands(c, call, operands);
    uint16_t places[MAX_ANSWER];
    for (int i = 0; i < MAX_ANSWER; i++) {
        places[i] = (uint16_t)sk_into(c, SK_TEMP);
    }
    sk_count_saving(c, SEARCH_SAVING);
    sk_op *op = sk_emit_helper(c, search, SEARCH_COST, 0, operands, count);
    op->info = sk_intern(c, places, sizeof places);
    op->d = (uint16_t)goal;
    if (goal == RL_JOIN_COUNT) {
        sk_give(call, sk_placed(SK_INTEGER, places[0]));
        return;
    }
    int length = sk_split(c, op) - 1;
    if (length <= 0) {
        sk_give(call, length ? SK_NIL_VALUE : sk_boolean(c, true));
    }
    for (int i = 0; i < length; i++) {
        sk_give(call, sk_placed(SK_ENTITY, places[i]));
    }
}

const sk_builtin sk_patterns[] = {
    {"pattern:count", sk_search_pattern, RL_JOIN_COUNT},
    {"pattern:first", sk_search_pattern, RL_JOIN_FIRST},
    {NULL, NULL, 0},
};
