/* Making, merging and inspecting symbols, and Lua's rules for truth and equality. A merge joins the
 * cases of one kind with a select where it can, and otherwise keeps each under its mask. */
#include "bindings/compiler/vector/compiler.h"

#include <string.h>

/* A symbol with more cases becomes RLUA_IS_UNKNOWN. */
enum { MAX_CASES = RLUA_MAX_ENUMERATED_KEYS + 4 };

rlua_symbol rlua_nil(void) {
    static const rlua_case nil = {.kind = RLUA_IS_NIL, .when = RL_ALWAYS};
    return (rlua_symbol){.count = 1, .cases = &nil};
}

rlua_symbol rlua_single(rlua_compiler *c, rlua_case only) {
    only.when = RL_ALWAYS;
    return (rlua_symbol){.count = 1, .cases = rl_arena_copy(c->scratch, &only, sizeof only)};
}

rlua_symbol rlua_boolean(rlua_compiler *c, rl_node_id mask) {
    return rlua_single(c, (rlua_case){.kind = RLUA_IS_BOOLEAN, .node = mask});
}

rlua_symbol rlua_numeric(rlua_compiler *c, rlua_number number) {
    return rlua_single(c, (rlua_case){.kind = RLUA_IS_NUMBER, .number = number});
}

rlua_symbol rlua_string(rlua_compiler *c, const char *text) {
    return rlua_single(c, (rlua_case){.kind = RLUA_IS_STRING, .text = {text, strlen(text)}});
}

rlua_symbol rlua_from_constant(rlua_compiler *c, const rlua_constant *constant) {
    switch (constant->tag) {
    case RLUA_CONSTANT_FALSE:
        return rlua_boolean(c, RL_NEVER);
    case RLUA_CONSTANT_TRUE:
        return rlua_boolean(c, RL_ALWAYS);
    case RLUA_CONSTANT_INTEGER:
        return rlua_numeric(c, rlua_from_integer(rl_integer(c->dag, constant->integer)));
    case RLUA_CONSTANT_FLOAT:
        return rlua_numeric(c, rlua_from_float(rl_float(c->dag, constant->number)));
    case RLUA_CONSTANT_STRING:
        return rlua_single(c, (rlua_case){.kind = RLUA_IS_STRING, .text = constant->string});
    default:
        return rlua_nil();
    }
}

rlua_list rlua_list_of(rlua_compiler *c, const rlua_symbol *values, int count) {
    size_t size = (size_t)count * sizeof *values;
    return (rlua_list){.values = rl_arena_copy(c->scratch, values, size), .count = count};
}

rlua_symbol rlua_item(rlua_list list, int index) {
    return index < list.count ? list.values[index] : rlua_nil();
}

rl_node_id rlua_string_node(rlua_compiler *c, const rlua_case *string) {
    return string->node ? string->node : rlua_constant_string(c, string->text);
}

static bool same_text(rlua_compiler *c, rlua_text a, rlua_text b) {
    c->work += (int64_t)a.length / 16;
    return a.bytes && b.bytes && a.length == b.length && memcmp(a.bytes, b.bytes, a.length) == 0;
}

/* Changes `no` to be `yes` in the rows of `mask`. Returns false if one case cannot hold both. */
static bool merge_case(rlua_compiler *c, rl_node_id mask, const rlua_case *yes, rlua_case *no) {
    if (yes->kind != no->kind) {
        return false;
    }
    no->input = yes->input == no->input ? no->input : 0;
    switch (yes->kind) {
    case RLUA_IS_NUMBER:
        no->number = rlua_select_number(c, mask, yes->number, no->number);
        return true;
    case RLUA_IS_STRING:
        if (!same_text(c, yes->text, no->text)) {
            no->node = rl_select(c->dag, mask, rlua_string_node(c, yes), rlua_string_node(c, no));
            no->text = (rlua_text){0};
        }
        return true;
    case RLUA_IS_BOOLEAN:
    case RLUA_IS_ENTITY:
        no->node = rl_select(c->dag, mask, yes->node, no->node);
        return true;
    case RLUA_IS_FOUND_TABLE:
        if (yes->index != no->index || yes->table_read != no->table_read) {
            return false;
        }
        /* Each address is valid only in the branch that has read it. */
        no->node = rl_select(c->dag, mask, yes->node, no->node);
        return true;
    default:
        return yes->index == no->index && yes->subindex == no->subindex &&
               yes->pending == no->pending;
    }
}

rlua_symbol rlua_merge(rlua_compiler *c, rl_node_id mask, rlua_symbol yes, rlua_symbol no) {
    if (yes.cases == no.cases) {
        return yes;
    }
    rl_dag *dag = c->dag;
    c->work += RLUA_STEP_WORK * (int64_t)(yes.count + no.count + yes.count * no.count / 4);
    rlua_case cases[2 * MAX_CASES];
    int count = 0;
    for (int i = 0; i < no.count; i++) {
        cases[count] = no.cases[i];
        cases[count].when = rl_and_not(dag, no.cases[i].when, mask);
        count += !rl_excludes(dag, dag->region, cases[count].when);
    }
    int others = count;
    for (int i = 0; i < yes.count; i++) {
        rl_node_id when = rl_and(dag, mask, yes.cases[i].when);
        if (rl_excludes(dag, dag->region, when)) {
            continue;
        }
        int at = 0;
        while (at < others && !merge_case(c, mask, &yes.cases[i], &cases[at])) {
            at++;
        }
        if (at < others) {
            cases[at].when = rl_or(dag, cases[at].when, when);
        } else {
            cases[count] = yes.cases[i];
            cases[count++].when = when;
        }
    }
    if (count <= 1 || count > MAX_CASES) {
        return rlua_single(c, count == 1 ? cases[0] : (rlua_case){.kind = RLUA_IS_UNKNOWN});
    }
    return (rlua_symbol){count, rl_arena_copy(c->scratch, cases, (size_t)count * sizeof *cases),
                         yes.name ? yes.name : no.name};
}

rlua_list rlua_merge_lists(rlua_compiler *c, rl_node_id mask, rlua_list yes, rlua_list no) {
    rlua_list merged = {.count = yes.count > no.count ? yes.count : no.count,
                        .variable_length =
                            yes.variable_length || no.variable_length || yes.count != no.count};
    merged.values = RL_TAKE(c->scratch, rlua_symbol, merged.count);
    for (int i = 0; i < merged.count; i++) {
        merged.values[i] = rlua_merge(c, mask, rlua_item(yes, i), rlua_item(no, i));
    }
    return merged;
}

rlua_symbol rlua_refine(rlua_compiler *c, rlua_symbol value) {
    c->work += 2 * (int64_t)value.count;
    if (value.count > 1) {
        rlua_case *cases = RL_TAKE(c->scratch, rlua_case, value.count);
        int count = 0;
        for (int i = 0; i < value.count; i++) {
            if (!rl_excludes(c->dag, rlua_path(c), value.cases[i].when)) {
                cases[count++] = value.cases[i];
            }
        }
        if (count <= 1) {
            cases[0].when = RL_ALWAYS;
            count = 1;
        }
        value = (rlua_symbol){count, cases, value.name};
    }
    for (int i = 0; i < value.count; i++) {
        if (value.cases[i].kind == RLUA_IS_UNKNOWN) {
            rlua_exit_if(c, value.cases[i].when,
                         "uses a value that may be too many different things");
        }
    }
    return value;
}

rlua_symbol rlua_refine_and_demote(rlua_compiler *c, rlua_symbol value) {
    value = rlua_refine(c, value);
    for (int i = 0; i < value.count; i++) {
        if (value.cases[i].kind == RLUA_IS_ACCUMULATOR) {
            rlua_demote(c, value.cases[i].index);
        }
    }
    return value;
}

const rlua_case *rlua_only(rlua_compiler *c, rlua_symbol value, rlua_kind kind) {
    value = rlua_refine(c, value);
    return value.count == 1 && value.cases[0].kind == kind ? value.cases : NULL;
}

unsigned rlua_kinds(rlua_compiler *c, rlua_symbol value) {
    unsigned kinds = 0;
    value = rlua_refine(c, value);
    for (int i = 0; i < value.count; i++) {
        kinds |= 1U << value.cases[i].kind;
    }
    return kinds;
}

const rlua_case *rlua_need_kind(rlua_compiler *c, rlua_symbol value, rlua_kind kind,
                                const char *reason) {
    value = rlua_refine_and_demote(c, value);
    for (int i = 0; i < value.count; i++) {
        if (value.cases[i].kind == kind) {
            rlua_exit_if(c, rl_not(c->dag, value.cases[i].when), reason);
            return &value.cases[i];
        }
    }
    rlua_exit(c, reason);
    return NULL;
}

rlua_symbol rlua_each_case(rlua_compiler *c, rlua_symbol value, unsigned kinds, const char *reason,
                           rlua_visitor *visit, const void *context) {
    rl_dag *dag = c->dag;
    value = kinds & 1U << RLUA_IS_ACCUMULATOR ? rlua_refine(c, value)
                                              : rlua_refine_and_demote(c, value);
    rl_node_id wanted = RL_NEVER;
    for (int i = 0; i < value.count; i++) {
        if (kinds >> value.cases[i].kind & 1) {
            wanted = rl_or(dag, wanted, value.cases[i].when);
        }
    }
    rlua_exit_if(c, rl_not(dag, wanted), reason);

    rl_node_id path = rlua_path(c);
    rlua_symbol result = {0};
    for (int i = 0; i < value.count; i++) {
        const rlua_case *subject = &value.cases[i];
        if (!(kinds >> subject->kind & 1) || !rlua_set_path(c, rl_and(dag, path, subject->when))) {
            continue;
        }
        rlua_symbol visited = visit(c, subject, context);
        if (rlua_path(c) != RL_NEVER) {
            rlua_set_path(c, path);
            result = result.count ? rlua_merge(c, subject->when, visited, result) : visited;
        }
    }
    rlua_set_path(c, result.count ? path : RL_NEVER);
    return result.count ? result : rlua_nil();
}

rl_node_id rlua_truth(rlua_compiler *c, rlua_symbol value) {
    rl_dag *dag = c->dag;
    value = rlua_refine(c, value);
    rl_node_id truth = RL_ALWAYS;
    for (int i = 0; i < value.count; i++) {
        const rlua_case *one = &value.cases[i];
        if (one->kind == RLUA_IS_NIL) {
            truth = rl_and_not(dag, truth, one->when);
        } else if (one->kind == RLUA_IS_BOOLEAN) {
            truth = rl_and_not(dag, truth, rl_and_not(dag, one->when, one->node));
        }
    }
    return truth;
}

/* The rows where two cases are equal. `both` is the rows that have both cases. */
static rl_node_id equal_cases(rlua_compiler *c, const rlua_case *a, const rlua_case *b,
                              rl_node_id both) {
    rl_dag *dag = c->dag;
    if (a->kind >= RLUA_IS_ENTITY && b->kind >= RLUA_IS_ENTITY) {
        if (a->kind == RLUA_IS_ENTITY && b->kind == RLUA_IS_ENTITY) {
            return rl_binary(dag, RL_OP_IEQ, a->node, b->node);
        }
        if (rlua_is_script_table(c, a) && rlua_is_script_table(c, b)) {
            return rlua_same_table(c, a, b, both);
        }
        rlua_exit_if(c, both, "compares objects that are not entities or plain tables");
        return RL_NEVER;
    }
    switch (a->kind == b->kind ? a->kind : RLUA_IS_UNKNOWN) {
    case RLUA_IS_NIL:
        return RL_ALWAYS;
    case RLUA_IS_BOOLEAN:
        return rl_select(dag, a->node, b->node, rl_not(dag, b->node));
    case RLUA_IS_NUMBER:
        return rlua_compare(c, RLUA_EQUAL, a->number, b->number);
    case RLUA_IS_STRING:
        if (a->text.bytes && b->text.bytes) {
            return same_text(c, a->text, b->text) ? RL_ALWAYS : RL_NEVER;
        }
        return rl_binary(dag, RL_OP_IEQ, rlua_string_node(c, a), rlua_string_node(c, b));
    default:
        return RL_NEVER;
    }
}

rl_node_id rlua_equal(rlua_compiler *c, rlua_symbol a, rlua_symbol b) {
    rl_dag *dag = c->dag;
    /* An accumulator is known not to be nil, so comparing it with nil need not demote it. */
    bool with_nil = rlua_only(c, a, RLUA_IS_NIL) || rlua_only(c, b, RLUA_IS_NIL);
    a = with_nil ? rlua_refine(c, a) : rlua_refine_and_demote(c, a);
    b = with_nil ? rlua_refine(c, b) : rlua_refine_and_demote(c, b);
    rl_node_id equal = RL_NEVER;
    c->work += 3 * RLUA_STEP_WORK * (int64_t)(a.count * b.count);
    for (int i = 0; i < a.count; i++) {
        for (int j = 0; j < b.count && (!j || rlua_check_work(c)); j++) {
            rl_node_id both = rl_and(dag, a.cases[i].when, b.cases[j].when);
            rl_node_id same = equal_cases(c, &a.cases[i], &b.cases[j], both);
            equal = rl_or(dag, equal, rl_and(dag, both, same));
        }
    }
    return equal;
}
