/* Finds the matches of queries and indexes as a row runs. It follows bindings/query/loop.c, bulk.c
 * and index.c, but leaves predicates to the code that queries.c compiles. */
#include "bindings/compiler/scalar/queries.h"

enum {
    MAX_SHORT = 256, /* The rows from which a vector kernel repays the exit of the outer row. */
    /* In nanoseconds. */
    MATCH_COST = 4,
    MATCH_SAVING = 30,
    SETS_COST = 500,
};

/* A loop in a list buffer. Its list follows: the entities to visit, or those that it has kept. */
typedef struct nested_loop {
    rl_loop core;
    uint32_t row;  /* The current row of the span. */
    uint32_t kept; /* How many matches it has kept. */
} nested_loop;

/* The index that an object is, or NULL if it is a query. */
static const rlua_index *index_of(const void *object) {
    return *(const uint64_t *)object == RLUA_TAG(RLUA_INDEX) ? object : NULL;
}

static const rlua_query *query_of(const void *object) {
    return index_of(object) ? index_of(object)->query : object;
}

/* The core's index that has exactly an object's matches, or NULL. */
static relics_index *members_of(const void *object) {
    const rlua_index *index = index_of(object);
    return index && index->materialized ? index->core : NULL;
}

/* A helper's first operand; NULL if that has been finalized or removed. */
static const void *object_of(const sk_machine *m, const sk_op *op) {
    const void *object = sk_arg(m, op, 0)->object;
    const rlua_index *index = index_of(object);
    return query_of(object)->core && (!index || index->registered) ? object : NULL;
}

static bool has_succeeded(sk_machine *m, relics_status status) {
    if (status == RELICS_ERR_BUSY) {
        m->reason = "reads a materialized index that must first run its predicates or sets";
    }
    return status == RELICS_OK;
}

size_t sk_describe_yields(const void *object, sk_yields *out) {
    const relics_query *query = query_of(object)->core;
    out->count = query ? query->plan->yield_count : 0;
    for (uint32_t i = 0; i < out->count; i++) {
        out->types[i] = rl_yield(query->plan, i)->type;
    }
    return offsetof(sk_yields, types) + out->count * sizeof *out->types;
}

int sk_count_predicates(sk_machine *m, const sk_op *op) {
    const void *object = object_of(m, op);
    return !object ? SK_FAIL : members_of(object) ? 0 : (int)query_of(object)->where_count;
}

void sk_push_predicate(sk_machine *m, int place, int number) {
    lua_State *slots = m->slots;
    int top = lua_gettop(slots);
    if (rlua_push_query(slots, query_of(m->registers[place].object)) &&
        lua_getiuservalue(slots, -1, RLUA_QUERY_WHERE) == LUA_TTABLE) {
        lua_rawgeti(slots, -1, number + 1);
    }
    lua_copy(slots, -1, top + 1);
    lua_settop(slots, top + 1);
}

/* Lists. */

typedef struct set_search {
    const rlua_query *query;
    rl_entities *list;
} set_search;

static void apply_sets(lua_State *L, sk_machine *m, const void *argument) {
    const set_search *search = argument;
    (void)m;
    rlua_push_query(L, search->query);
    rl_entities *found = rlua_push_candidates(L, 1, false);
    *search->list = *found;
    *found = (rl_entities){0};
    rlua_guard_end(found);
    lua_settop(L, 0);
}

static bool collect_from_query(sk_machine *m, const rlua_query *query, rl_entities *list) {
    if (!query->has_sets) {
        return rl_query_collect_unfiltered(query->core, list) == RELICS_OK;
    }
    m->fuel -= SETS_COST;
    m->saved += SETS_COST;
    if (sk_protect(m, apply_sets, &(set_search){query, list}) == SK_FAIL) {
        m->reason = "uses a query whose set has a predicate, or is not valid";
        return false;
    }
    return true;
}

/* Copies the matches of a query, or those members of an index that have `key`, to a list buffer.
 * They start `offset` bytes into it. Returns the buffer, or NULL. */
static unsigned char *collect(sk_machine *m, const void *object, const rlua_index_key *key,
                              int buffer, size_t offset, size_t *count) {
    rl_entities list = {0};
    const relics_entity *found;
    bool ok;
    if (key || members_of(object)) {
        ok = has_succeeded(
            m, rlua_index_find(index_of(object), key ? key : &(rlua_index_key){0}, &found, count));
    } else {
        ok = collect_from_query(m, query_of(object), &list);
        found = list.items;
        *count = list.count;
    }
    unsigned char *bytes =
        ok ? sk_reserve(m, m->list_base + buffer, offset + *count * sizeof *found) : NULL;
    if (bytes && *count) {
        memcpy(bytes + offset, found, *count * sizeof *found);
        m->fuel -= MATCH_COST * (int64_t)*count;
        m->saved += MATCH_SAVING * (int64_t)*count;
    }
    RL_VEC_FREE(&m->core->heap, list);
    return bytes;
}

/* Converts the key of index:find(). Any that the field cannot hold is left to the interpreter. */
static bool to_key(sk_machine *m, const rlua_index *index, const sk_op *op, rlua_index_key *key) {
    const relics_query *query = index->query->core;
    if (!index->materialized && (query->filter || query->plan->has_changed)) {
        m->reason = "finds by key in a lazy index that has a predicate, a set or a `changed` term";
        return false;
    }
    rl_index_fields fields;
    if (!index->key_type || rl_index_key(index->core, &fields) != RELICS_OK ||
        (fields.count > 1 && fields.count + 1 != op->count)) {
        return false;
    }
    for (key->count = 0; key->count < fields.count; key->count++) {
        sk_value value = op->args[1 + key->count];
        relics_kind kind = fields.items[key->count]->info.kind;
        if (value.kind == SK_DEAD || !sk_to_cell(m, value, kind, NULL, &key->cells[key->count])) {
            return false;
        }
    }
    return true;
}

int sk_list_matches(sk_machine *m, const sk_op *op) {
    const void *object = object_of(m, op);
    rlua_index_key key = {0};
    size_t count;
    if (!object || (op->count > 1 && !to_key(m, object, op, &key))) {
        return SK_FAIL;
    }
    const unsigned char *items = collect(m, object, op->count > 1 ? &key : NULL, op->d, 0, &count);
    *sk_at(m, op->a) = (sk_register){.list = {items, items ? count : 0}};
    return items ? 0 : SK_FAIL;
}

int sk_count_matches(sk_machine *m, const sk_op *op) {
    const void *object = sk_arg(m, op, 0)->object;
    const rlua_query *query = query_of(object);
    size_t count = 0;
    bool ok = members_of(object) ? has_succeeded(m, relics_index_count(members_of(object), &count))
              : query->has_sets  ? collect(m, object, NULL, op->d, 0, &count) != NULL
                                 : relics_query_count(query->core, &count) == RELICS_OK;
    sk_at(m, op->a)->integer = (int64_t)count;
    return ok ? 0 : SK_FAIL;
}

int sk_test_match(sk_machine *m, const sk_op *op) {
    const void *object = sk_arg(m, op, 0)->object;
    const rlua_query *query = query_of(object);
    relics_entity entity = sk_arg(m, op, 1)->entity;
    bool matches;
    if (members_of(object)) {
        relics_status status = relics_index_contains(members_of(object), entity, &matches);
        return has_succeeded(m, status) ? matches : SK_FAIL;
    }
    matches = rl_entity_matches(m->core, query->core->plan, entity) &&
              rl_entity_changed(query->core, entity);
    return matches && query->has_sets ? sk_fail(m, "tests one entity against a query's sets")
                                      : matches;
}

/* Loops. None is ever ended, so none frees a list, which is not its own. */

static nested_loop *loop_in(const sk_machine *m, int buffer) {
    return (nested_loop *)(void *)m->memories[m->list_base + buffer].bytes;
}

static relics_entity *list_of(nested_loop *loop) {
    return (relics_entity *)(loop + 1);
}

/* Why a loop over all of a query's matches cannot run here; NULL if it can. */
static const char *obstacle_to(const rlua_query *query, uintptr_t flags) {
    if ((flags & SK_CONSUMES) && query->core->plan->has_changed) {
        return "loops over a query that has a `changed` term";
    }
    return (flags & SK_AS_FILTER) && (query->has_sets || rl_query_is_ordered(query->core))
               ? "counts a lazy index that has a predicate, and an order or a set"
               : NULL;
}

static size_t rows_in_tables(const rl_plan *plan) {
    size_t rows = 0;
    for (uint32_t i = 0; i < plan->tables.count; i++) {
        rows += plan->tables.items[i].table->count;
    }
    return rows;
}

int sk_begin_loop(sk_machine *m, const sk_op *op) {
    const sk_loop *wanted = op->info;
    const void *object = sk_arg(m, op, 0)->object;
    const rlua_query *query = query_of(object);
    bool is_single = op->count > 1;
    sk_yields yields;
    size_t size = sk_describe_yields(object, &yields);
    if (wanted->yields->count != yields.count || memcmp(wanted->yields, &yields, size) != 0) {
        return false;
    }
    m->reason = is_single || members_of(object) ? NULL : obstacle_to(query, wanted->flags);
    if (m->reason || rl_plan_refresh(m->core, query->core->plan) != RELICS_OK) {
        return SK_FAIL;
    }
    if ((wanted->flags & SK_IF_SHORT) && rows_in_tables(query->core->plan) > MAX_SHORT) {
        return sk_fail(m, sk_has_own_loop);
    }
    bool is_listed = members_of(object) || query->has_sets || !rl_query_by_tables(query->core);
    size_t count = !is_listed && (wanted->flags & SK_KEEPS) ? rows_in_tables(query->core->plan) : 1;
    if (is_listed && !is_single
            ? !collect(m, object, NULL, op->d, sizeof(nested_loop), &count)
            : !sk_reserve(m, m->list_base + op->d,
                          sizeof(nested_loop) + count * sizeof(relics_entity))) {
        return SK_FAIL;
    }
    nested_loop *loop = loop_in(m, op->d);
    loop->row = loop->kept = 0;
    if (is_single) {
        *list_of(loop) = sk_arg(m, op, 1)->entity;
    } else if (!is_listed) {
        return rl_loop_begin(&loop->core, query->core, false) == RELICS_OK ? true : SK_FAIL;
    }
    rl_loop_begin_list(&loop->core, query->core, (rl_entities){list_of(loop), (uint32_t)count, 0});
    loop->core.recheck = members_of(object) != NULL;
    return true;
}

static relics_entity current_match(const nested_loop *loop) {
    return loop->core.table->entities[loop->row];
}

int sk_next_match(sk_machine *m, const sk_op *op) {
    nested_loop *loop = loop_in(m, op->d);
    rl_loop *core = &loop->core;
    for (;; m->fuel -= MATCH_COST) {
        if (++loop->row >= core->first + core->count) {
            if (!rl_loop_next(core)) {
                core->count = 0;
                return false;
            }
            loop->row = core->first;
        }
        relics_entity entity = sk_at(m, op->a)->entity = current_match(loop);
        if (rl_loop_span_unchanged(core) || !(op->c & SK_SKIPS_ENDED) ||
            rl_still_matches(m->core, core->query->plan, entity)) {
            return true;
        }
    }
}

int sk_take_match(sk_machine *m, const sk_op *op) {
    sk_at(m, op->a)->entity = current_match(loop_in(m, op->d));
    return 0;
}

/* A term sees the last commit, so what it finds stays where it is for the whole row. */
sk_value sk_find_yield(const sk_machine *m, const relics_term *term, relics_entity entity,
                       bool may_lack, sk_register *out) {
    rl_component_ref ref;
    bool may_be_row = term->via && term->type->role == RELICS_COMPONENT;
    bool is_found = (may_be_row || may_lack) && rl_term_ref(m->core, term, entity, &ref);
    if (may_lack && !is_found) {
        return SK_NIL_VALUE;
    }
    if (may_be_row && is_found && sk_bind_view(out, &ref) == SK_ROW) {
        return (sk_value){SK_ROW, .flags = SK_CURSOR | SK_SEES_REMOVED | SK_OF_OTHER};
    }
    out->view.entity = entity;
    out->view.term = term;
    return (sk_value){SK_VIEW, .flags = SK_CURSOR | SK_BY_TERM};
}

int sk_take_cursor(sk_machine *m, const sk_op *op) {
    const nested_loop *loop = loop_in(m, op->d);
    return sk_bind_yield(m, &loop->core, op->c, loop->row, sk_at(m, op->a)).kind;
}

int sk_take_view(sk_machine *m, const sk_op *op) {
    const nested_loop *loop = loop_in(m, op->d);
    const relics_term *term = rl_yield(loop->core.query->plan, op->c);
    rl_component_ref ref;
    if (!rl_term_ref(m->core, term, current_match(loop), &ref)) {
        return SK_NIL;
    }
    *sk_at(m, op->a) = (sk_register){.view = {ref.entity, {ref.target}}};
    bool is_bound = op->b == RL_SEE_PENDING_DELETE &&
                    rl_locate(m->core, ref.entity, term->type, ref.target, op->b, &ref);
    return is_bound ? sk_bind_view(sk_at(m, op->a), &ref) : SK_VIEW;
}

/* This overwrites only those of the entities to visit that the loop has passed. */
int sk_keep_match(sk_machine *m, const sk_op *op) {
    nested_loop *loop = loop_in(m, op->d);
    list_of(loop)[loop->kept++] = current_match(loop);
    return 0;
}

int sk_take_kept(sk_machine *m, const sk_op *op) {
    nested_loop *loop = loop_in(m, op->d);
    *sk_at(m, op->a) = (sk_register){.list = {list_of(loop), loop->kept}};
    return 0;
}
