/* Queries and indexes inside a row: loops over them, and lists of their matches. A query with
 * predicates, sets or `changed` terms makes the row exit. */
#include "bindings/compiler/scalar/compiler.h"

enum {
    MAX_SHAPES = 8, /* Of the queries that one loop goes over. */
    /* In nanoseconds. */
    BEGIN_COST = 30,
    BEGIN_SAVING = 400,
    STEP_COST = 4,
    STEP_SAVING = 30,
};

/* What a query yields. Only the first `count` terms are compared. */
typedef struct sk_yields {
    uint64_t count;
    const relics_type *types[RELICS_MAX_YIELDS];
} sk_yields;

/* A loop in a list buffer. The entities follow, if it has a list. */
typedef struct nested_loop {
    rl_loop core;
    uint32_t row; /* The current row of the span. */
} nested_loop;

static size_t describe_yields(const rl_plan *plan, sk_yields *out) {
    out->count = plan->yield_count;
    for (uint32_t i = 0; i < plan->yield_count; i++) {
        out->types[i] = rl_yield(plan, i)->type;
    }
    return offsetof(sk_yields, types) + plan->yield_count * sizeof *out->types;
}

/* The index that an object is, or NULL if it is a query. */
static const rlua_index *index_of(const void *object) {
    return *(const uint64_t *)object == RLUA_TAG(RLUA_INDEX) ? object : NULL;
}

/* The core's query for a query or an index; NULL if the row must exit. */
static relics_query *query_of(sk_machine *m, const void *object) {
    const rlua_index *index = index_of(object);
    relics_query *query = (index ? index->query : (const rlua_query *)object)->core;
    if (!query || (index && !index->registered)) {
        return NULL;
    }
    if ((query->filter || query->plan->has_changed) && !(index && index->materialized)) {
        m->reason = "uses a query that has a predicate, a set or a `changed` term";
        return NULL;
    }
    return query;
}

/* Copies the matches of a query, or those members of an index that have `key`, to a list buffer.
 * They start `offset` bytes into it. Returns the buffer, or NULL. */
static unsigned char *collect(sk_machine *m, const void *object, const void *key, int buffer,
                              size_t offset, size_t *count) {
    const rlua_index *index = index_of(object);
    rl_entities list = {0};
    const relics_entity *found;
    relics_status status;
    if (index && (index->materialized || key)) {
        status = relics_index_find(index->core, key, &found, count);
    } else {
        status = rl_query_collect(query_of(m, object), false, &list);
        found = list.items;
        *count = list.count;
    }
    unsigned char *bytes =
        status == RELICS_OK ? sk_reserve(m, m->list_base + buffer, offset + *count * sizeof *found)
                            : NULL;
    if (bytes && *count) {
        memcpy(bytes + offset, found, *count * sizeof *found);
        m->fuel -= STEP_COST * (int64_t)*count;
        m->saved += STEP_SAVING * (int64_t)*count;
    }
    RL_VEC_FREE(&m->core->heap, list);
    return bytes;
}

/* Resolves the object of a method. Returns false, having compiled the call, unless it is of the
 * class `wanted`. */
static bool take_object(sk_compiler *c, sk_call *call, int wanted) {
    int class;
    call->args[0] = sk_resolve(c, call->args[0], &class);
    if (class != wanted) {
        sk_call_foreign(c, call);
    }
    return class == wanted;
}

/* Lists. */

/* Converts the key of index:find(). Any that the field cannot hold is left to the interpreter. */
static bool to_key(sk_machine *m, const rlua_index *index, sk_value value, void *key) {
    const rl_field *field;
    return index->key_type && rl_index_key(index->core, &field) == RELICS_OK &&
           value.kind != SK_DEAD && sk_to_cell(m, value, field->info.kind, NULL, key);
}

/* `d` is the list buffer. A second operand is a key. */
static int list_matches(sk_machine *m, const sk_op *op) {
    const void *object = sk_arg(m, op, 0)->object;
    uint64_t key = 0;
    size_t count;
    if (!query_of(m, object) || (op->count > 1 && !to_key(m, object, op->args[1], &key))) {
        return SK_FAIL;
    }
    const unsigned char *items = collect(m, object, op->count > 1 ? &key : NULL, op->d, 0, &count);
    *sk_at(m, op->a) = (sk_register){.list = {items, items ? count : 0}};
    return items ? 0 : SK_FAIL;
}

static void give_list(sk_compiler *c, sk_call *call, int operands) {
    int buffer = sk_free_list_buffer(c, 0);
    int to = sk_into(c, call->index);
    sk_emit_helper(c, list_matches, BEGIN_COST, to, call->args, operands)->d = (uint16_t)buffer;
    sk_count_saving(c, BEGIN_SAVING);
    sk_give(call, sk_made_list(c, 'E', NULL, to, buffer));
}

static void entities(sk_compiler *c, sk_call *call, int class) {
    if (take_object(c, call, class)) {
        give_list(c, call, 1);
    }
}

static void index_find(sk_compiler *c, sk_call *call, int class) {
    if (take_object(c, call, class)) {
        give_list(c, call, 2);
    }
}

static int count_matches(sk_machine *m, const sk_op *op) {
    relics_query *query = ((const rlua_query *)sk_arg(m, op, 0)->object)->core;
    size_t count;
    if (!query || query->filter || relics_query_count(query, &count) != RELICS_OK) {
        return sk_fail(m, "uses a query that has a predicate, a set or a `changed` term");
    }
    sk_at(m, op->a)->integer = (int64_t)count;
    return 0;
}

static void query_count(sk_compiler *c, sk_call *call, int class) {
    if (take_object(c, call, class)) {
        int to = sk_into(c, call->index);
        sk_emit_helper(c, count_matches, BEGIN_COST, to, call->args, 1);
        sk_count_saving(c, 2 * BEGIN_COST);
        sk_give(call, sk_placed(SK_INTEGER, to));
    }
}

/* Loops. */

static nested_loop *loop_in(const sk_machine *m, int buffer) {
    return (nested_loop *)(void *)m->memories[m->list_base + buffer].bytes;
}

/* The outcome is whether the query yields `info`. `d` is the list buffer. */
static int begin_loop(sk_machine *m, const sk_op *op) {
    const void *object = sk_arg(m, op, 0)->object;
    relics_query *query = query_of(m, object);
    sk_yields yields;
    if (!query || query->filter || rl_plan_refresh(m->core, query->plan) != RELICS_OK) {
        return SK_FAIL;
    }
    if (((const sk_yields *)op->info)->count != query->plan->yield_count ||
        memcmp(op->info, &yields, describe_yields(query->plan, &yields)) != 0) {
        return false;
    }
    const rlua_index *index = index_of(object);
    size_t count = 0;
    bool is_listed = !rl_query_by_tables(query) || (index && index->materialized);
    unsigned char *bytes = is_listed ? collect(m, object, NULL, op->d, sizeof(nested_loop), &count)
                                     : sk_reserve(m, m->list_base + op->d, sizeof(nested_loop));
    if (!bytes) {
        return SK_FAIL;
    }
    /* The loop is never ended, so it does not free a list that is not its own. */
    nested_loop *loop = loop_in(m, op->d);
    loop->row = 0;
    if (is_listed) {
        rl_loop_begin_list(&loop->core, query,
                           (rl_entities){(relics_entity *)(loop + 1), (uint32_t)count, 0});
        return true;
    }
    return rl_loop_begin(&loop->core, query, false) == RELICS_OK ? true : SK_FAIL;
}

static uintptr_t look_at_yields(sk_compiler *c, sk_value object) {
    const relics_query *query = query_of(c->m, sk_now(c, object)->object);
    sk_yields yields = {0};
    return (uintptr_t)sk_intern(c, &yields,
                                query ? describe_yields(query->plan, &yields) : sizeof yields);
}

/* Leaves a `run` function whose loop over a query is not inside another loop. */
static void leave_to_own_kernel(sk_compiler *c) {
    bool in_loop = !c->state.entry;
    for (int i = 0; i < c->state.depth; i++) {
        in_loop |= c->frames[i].function->facts[c->frames[i].pc - 1].in_loop;
    }
    if (c->m->call->is_whole_run && !in_loop) {
        sk_refuse(c, "%s", sk_has_own_loop);
    }
}

const sk_builtin sk_query_step = {"iter", sk_refuse_step, 0};

static void iterate(sk_compiler *c, sk_call *call, int class) {
    int found;
    call->args[0] = sk_resolve(c, call->args[0], &found);
    if (found != class) {
        sk_refuse_error(c);
    }
    leave_to_own_kernel(c);
    int buffer = sk_free_list_buffer(c, 0);
    sk_count_saving(c, BEGIN_SAVING);
    for (int tries = 0; tries < MAX_SHAPES; tries++) {
        const void *yields = (const void *)sk_peek(c, look_at_yields, call->args[0]);
        sk_op *op = sk_emit_helper(c, begin_loop, BEGIN_COST, 0, call->args, 1);
        op->info = yields;
        op->d = (uint16_t)buffer;
        if (sk_test(c, op)) {
            sk_give(call, sk_static(SK_BUILTIN, &sk_query_step));
            sk_give(call, (sk_value){SK_LOOP, .detail = (uint16_t)buffer, .info = yields});
            return;
        }
    }
    sk_refuse(c, "loops over too many different queries");
}

/* The outcome is whether there is another match. */
static int next_match(sk_machine *m, const sk_op *op) {
    nested_loop *loop = loop_in(m, op->d);
    rl_loop *core = &loop->core;
    for (;; m->fuel -= STEP_COST) {
        if (++loop->row >= core->first + core->count) {
            if (!rl_loop_next(core)) {
                core->count = 0;
                return false;
            }
            loop->row = core->first;
        }
        relics_entity entity = sk_at(m, op->a)->entity = core->table->entities[loop->row];
        if (rl_loop_span_unchanged(core) || rl_still_matches(m->core, core->query->plan, entity)) {
            return true;
        }
    }
}

sk_value sk_bind_yield(const sk_machine *m, const rl_loop *loop, uint32_t yield, uint32_t row,
                       sk_register *out) {
    const relics_term *term = rl_yield(loop->query->plan, yield);
    relics_entity entity = loop->table->entities[row];
    int32_t column = loop->columns[yield];
    rl_component_ref ref;
    if (column >= 0 && term->type->role == RELICS_COMPONENT) {
        *out = (sk_register){.row = {loop->table->columns + column, row, relics_slot_of(entity)}};
        return (sk_value){SK_ROW, .flags = SK_CURSOR | SK_SEES_REMOVED};
    }
    if (column < 0 && term->op == RELICS_OPTIONAL && !rl_term_ref(m->core, term, entity, &ref)) {
        return SK_NIL_VALUE;
    }
    out->view.entity = entity;
    out->view.term = term;
    return (sk_value){SK_VIEW, .flags = SK_CURSOR | SK_BY_TERM};
}

/* `c` is the number of the term among those that are yielded. The outcome is its kind. */
static int take_yield(sk_machine *m, const sk_op *op) {
    const nested_loop *loop = loop_in(m, op->d);
    return sk_bind_yield(m, &loop->core, op->c, loop->row, sk_at(m, op->a)).kind;
}

void sk_step_loop(sk_compiler *c, sk_value loop, int first, int count) {
    const sk_yields *yields = loop.info;
    sk_forget_cursors(c, loop.detail);
    sk_count_saving(c, STEP_SAVING);
    int to = sk_into(c, first);
    sk_op *op = sk_emit_helper(c, next_match, STEP_COST, to, NULL, 0);
    op->d = loop.detail;
    bool has_match = sk_test(c, op);
    sk_assign(c, first, sk_placed(has_match ? SK_ENTITY : SK_NIL, to));
    const sk_frame *frame = sk_frame_of(c);
    const sk_set *live = &frame->function->facts[frame->pc].live;
    for (int i = 1; i < count; i++) {
        sk_value value = SK_NIL_VALUE;
        if (has_match && (uint64_t)i <= yields->count &&
            sk_set_has(live, first + i - frame->base)) {
            const relics_type *type = yields->types[i - 1];
            to = sk_into(c, first + i);
            op = sk_emit_helper(c, take_yield, STEP_COST, to, NULL, 0);
            op->c = (uint16_t)(i - 1);
            op->d = loop.detail;
            value = sk_placed(sk_split(c, op), to);
            if (value.kind != SK_NIL) {
                value.flags = SK_CURSOR | (value.kind == SK_ROW ? SK_SEES_REMOVED : SK_BY_TERM);
                value.loop = (uint16_t)(loop.detail + 1);
                value.info = rlua_type_of(c->L, type);
                value = rlua_is_tag(type) ? sk_boolean(c, true) : value;
            }
        }
        sk_assign(c, first + i, value);
    }
}

static void query_each(sk_compiler *c, sk_call *call, int detail) {
    (void)call;
    (void)detail;
    sk_refuse(c, "%s", c->m->call->is_whole_run ? sk_has_own_loop : "calls query:each");
}

const sk_builtin sk_query_methods[] = {
    {"query:iter", iterate, RLUA_QUERY},
    {"query:each", query_each, 0},
    {"query:entities", entities, RLUA_QUERY},
    {"query:count", query_count, RLUA_QUERY},
    {"query:first", NULL, 0},
    {"query:contains", NULL, 0},
    {"index:iter", iterate, RLUA_INDEX},
    {"index:entities", entities, RLUA_INDEX},
    {"index:find", index_find, RLUA_INDEX},
    {"index:count", NULL, 0},
    {"index:contains", NULL, 0},
    {NULL, NULL, 0},
};
