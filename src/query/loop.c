/* The core loop, on which all others are built. It goes straight through the plan's tables where it
 * can. A query that is sorted, or has a `changed`, driving or rare term, first collects its matches
 * in a list, and the loop joins the entities that are in adjacent rows into spans. */
#include "src/query/query.h"

enum { FEW_EDGES = 16 }; /* Listing the matches of so few is always quick. */

static void init_loop(rl_loop *loop, relics_query *query) {
    loop->query = query;
    loop->table = NULL;
    loop->first = loop->count = loop->at = loop->row = loop->patience = 0;
    loop->listed = loop->recheck = loop->consumes = false;
    loop->list = (rl_entities){0};
}

void rl_loop_list_remainder(rl_loop *loop) {
    const rl_store *store = &loop->query->world->store;
    const rl_plan *plan = loop->query->plan;
    loop->patience = 0;
    if (loop->at == plan->tables.count || !rl_query_list_all(loop->query, &loop->list)) {
        rl_loop_end(loop);
        return;
    }
    uint64_t reached = plan->tables.items[loop->at].activation;
    for (loop->at = 0; loop->at < loop->list.count; loop->at++) {
        const rl_entity_record *record = rl_record_find(store, loop->list.items[loop->at]);
        uint64_t activation = rl_table_of(store, record)->activation;
        if (activation > reached || (activation == reached && record->row >= loop->row)) {
            break;
        }
    }
    loop->listed = true;
    loop->table = NULL;
    loop->first = loop->count = loop->row = 0;
}

static RL_NOINLINE bool next_in_tables(rl_loop *loop) {
    const relics_world *world = loop->query->world;
    const rl_plan *plan = loop->query->plan;
    for (; loop->at < plan->tables.count; loop->at++, loop->row = 0) {
        const rl_matched_table *cached = &plan->tables.items[loop->at];
        rl_table *table = cached->table;
        uint32_t first = loop->row;
        uint32_t end = table->count;
        if (cached->by_row || table->dying) {
            while (first < end && !rl_row_matches(world, plan, table->entities[first])) {
                first++;
                if (RL_UNLIKELY(loop->patience) && !--loop->patience) {
                    loop->row = first;
                    rl_loop_list_remainder(loop);
                    return rl_loop_next_slow(loop);
                }
            }
            end = first + (first < table->count);
            while (end < table->count && rl_row_matches(world, plan, table->entities[end])) {
                end++;
            }
        }
        if (first < end) {
            loop->table = table;
            loop->first = first;
            loop->count = end - first;
            loop->columns = plan->columns.items + (size_t)loop->at * plan->yield_count;
            loop->row = end < table->count ? end : 0;
            loop->at += end == table->count;
            return true;
        }
    }
    return false;
}

/* Makes the rows from the list's next entity up to `end` the span. */
static inline bool take_span(rl_loop *loop, const rl_entity_record *record, uint32_t end) {
    rl_table *table = rl_table_of(&loop->query->world->store, record);
    loop->first = record->row;
    loop->count = end - record->row;
    loop->at += loop->count;
    loop->columns = loop->own_columns;
    if (table != loop->table || loop->recheck) {
        loop->table = table;
        rl_table_yield_columns(loop->query->plan, table, loop->own_columns);
    }
    return true;
}

static const rl_entity_record *next_record(const rl_loop *loop) {
    return &loop->query->world->store.records.items[relics_slot_of(loop->list.items[loop->at])];
}

static RL_NOINLINE bool next_rechecked(rl_loop *loop) {
    for (; loop->at < loop->list.count; loop->at++) {
        relics_entity entity = loop->list.items[loop->at];
        if (rl_entity_matches(loop->query->world, loop->query->plan, entity)) {
            return take_span(loop, next_record(loop), next_record(loop)->row + 1);
        }
        rl_loop_skip(loop, entity);
    }
    return false;
}

static bool next_in_list(rl_loop *loop) {
    if (loop->at == loop->list.count) {
        return false;
    }
    const rl_entity_record *record = next_record(loop);
    const rl_table *table = rl_table_of(&loop->query->world->store, record);
    uint32_t end = record->row + 1;
    for (uint32_t at = loop->at + 1; at < loop->list.count && end < table->count &&
                                     table->entities[end] == loop->list.items[at];
         at++) {
        end++;
    }
    return take_span(loop, record, end);
}

bool rl_loop_next_slow(rl_loop *loop) {
    return !loop->listed   ? next_in_tables(loop)
           : loop->recheck ? next_rechecked(loop)
                           : next_in_list(loop);
}

static bool append(relics_world *world, const relics_entity *entities, uint32_t count,
                   rl_entities *out) {
    if (!RL_RESERVE(&world->heap, *out, count)) {
        return false;
    }
    if (count) {
        memcpy(out->items + out->count, entities, count * sizeof *entities);
    }
    out->count += count;
    return true;
}

/* Appends the entities of the current span, from `row` of its table on. */
static bool append_rows(relics_world *world, const rl_loop *loop, uint32_t row, rl_entities *out) {
    uint32_t end = loop->first + loop->count;
    return row >= end || append(world, loop->table->entities + row, end - row, out);
}

/* As append_rows(), and then runs the loop to its end, appending every later span. */
static bool append_remaining(rl_loop *loop, uint32_t row, rl_entities *out) {
    relics_world *world = loop->query->world;
    bool ok = append_rows(world, loop, row, out);
    while (ok && rl_loop_next(loop)) {
        ok = append_rows(world, loop, loop->first, out);
    }
    return ok;
}

bool rl_query_list_all(relics_query *query, rl_entities *out) {
    relics_world *world = query->world;
    const rl_plan *plan = query->plan;
    rl_loop loop;
    init_loop(&loop, query);
    world->heap.limit_bypasses++;
    bool ok = plan->driving_term || plan->rare_term ? rl_plan_follow_edges(world, plan, out)
                                                    : append_remaining(&loop, 0, out);
    world->heap.limit_bypasses--;
    return ok;
}

/* Whether the plan's tables are searched by their marks for the matches that may have changed. */
static bool finds_recent(const rl_plan *plan) {
    return plan->has_changed && plan->changed_in_rows && !plan->driving_term && !plan->rare_term;
}

/* Appends the entities that match but for the `changed` terms, without sorting them. It may leave
 * out those that have not changed. */
static relics_status collect_unsorted(relics_query *query, bool consume, rl_entities *out) {
    relics_world *world = query->world;
    world->heap.limit_bypasses++;
    const rl_plan *plan = query->plan;
    bool by_sources = plan->changed_via && !plan->changed_own && !plan->driving_term;
    bool ok = finds_recent(plan) ? rl_query_find_recent(query, consume, out)
                                 : (by_sources && rl_query_find_sources(query, out)) ||
                                       rl_query_list_all(query, out);
    world->heap.limit_bypasses--;
    return ok ? RELICS_OK : rl_no_memory(world->registry);
}

relics_status rl_query_collect_unfiltered(relics_query *query, rl_entities *out) {
    RL_TRY(rl_plan_refresh(query->world, query->plan));
    if (!query->plan->has_changed) {
        return rl_query_is_ordered(query) ? rl_query_list_in_order(query, out)
                                          : collect_unsorted(query, false, out);
    }
    uint32_t first = out->count;
    RL_TRY(collect_unsorted(query, false, out));
    uint32_t end = out->count;
    out->count = first;
    for (uint32_t i = first; i < end; i++) {
        if (rl_entity_changed(query, out->items[i])) {
            RL_APPEND(*out, out->items[i]);
        }
    }
    if (out->count == first) {
        return RELICS_OK;
    }
    return rl_sort_for_query(query, out->items + first, out->count - first);
}

/* As rl_query_collect_unfiltered() into the loop's list, but consumes the changes unless it fails.
 */
static relics_status consume_changes(rl_loop *loop) {
    rl_entities *list = &loop->list;
    RL_TRY(collect_unsorted(loop->query, true, list));
    RL_TRY(rl_query_take_changes(loop->query, list));
    if (finds_recent(loop->query->plan)) {
        loop->query->seen.searched = loop->query->seen.clock;
    }
    loop->consumes = true;
    relics_status status =
        list->count ? rl_sort_for_query(loop->query, list->items, list->count) : RELICS_OK;
    for (uint32_t i = 0; status != RELICS_OK && i < list->count; i++) {
        rl_loop_skip(loop, list->items[i]);
    }
    return status;
}

relics_status rl_loop_begin(rl_loop *loop, relics_query *query, bool consume) {
    init_loop(loop, query);
    RL_TRY(rl_plan_refresh(query->world, query->plan));
    if (rl_query_by_tables(query)) {
        return RELICS_OK;
    }
    const rl_plan *plan = query->plan;
    if (plan->rare_term && plan->rare_edges > FEW_EDGES && !plan->has_changed &&
        !rl_query_is_ordered(query)) {
        loop->patience = plan->rare_edges;
        return RELICS_OK;
    }
    loop->listed = true;
    relics_status status = consume && query->plan->has_changed
                               ? consume_changes(loop)
                               : rl_query_collect_unfiltered(query, &loop->list);
    if (status != RELICS_OK) {
        rl_loop_end(loop);
    }
    return status;
}

void rl_loop_begin_list(rl_loop *loop, relics_query *query, rl_entities list) {
    init_loop(loop, query);
    loop->listed = loop->recheck = true;
    loop->list = list;
}

/* The position in the loop's list of its first entity from `row` of its span's table on. */
static uint32_t position_of(const rl_loop *loop, uint32_t row) {
    const rl_store *store = &loop->query->world->store;
    uint32_t at = loop->at;
    for (uint32_t end = loop->first + loop->count; at && row < end; at--) {
        const rl_entity_record *record = rl_record_find(store, loop->list.items[at - 1]);
        if (!record || rl_table_of(store, record) != loop->table || record->row < row ||
            record->row >= end) {
            break;
        }
        end = record->row;
    }
    return at;
}

relics_status rl_loop_detach(rl_loop *loop, uint32_t row) {
    relics_world *world = loop->query->world;
    if (loop->listed) {
        loop->at = position_of(loop, row);
        loop->first = loop->count = 0;
        loop->recheck = true;
        return RELICS_OK;
    }
    rl_entities remaining = {0};
    world->heap.limit_bypasses++;
    bool ok = append_remaining(loop, row, &remaining);
    world->heap.limit_bypasses--;
    rl_loop_end(loop);
    rl_loop_begin_list(loop, loop->query, remaining);
    return ok ? RELICS_OK : rl_no_memory(world->registry);
}

void rl_loop_leave(rl_loop *loop, uint32_t row) {
    relics_query *query = loop->query;
    uint32_t at = position_of(loop, row);
    rl_query_end_unreached(query, false);
    if (at < loop->list.count) {
        loop->list.count -= at;
        memmove(loop->list.items, loop->list.items + at, loop->list.count * sizeof(relics_entity));
        query->unreached = loop->list;
        loop->list = (rl_entities){0};
    }
}

void rl_loop_end(rl_loop *loop) {
    if (loop->list.items) {
        RL_VEC_FREE(&loop->query->world->heap, loop->list);
    }
}
