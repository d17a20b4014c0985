/* The C API's loop, relics_iter. It cuts an rl_loop's spans into runs: adjacent rows that still
 * match and pass the filter, and whose values are contiguous. It keeps the world locked from
 * relics_iter_begin() to relics_iter_end(). */
#include "src/query/query.h"

#include <assert.h>

/* What a relics_iter keeps in its `opaque` bytes. */
typedef struct iter_state {
    rl_loop loop;
    relics_status status; /* The first failure, which stops the loop. */
    uint32_t first;       /* The current run's first row. */
    uint32_t next;        /* The row of the span to consider next. */
    /* How many terms the plan yields, if the run starts at its table's first row; or zero. */
    uint32_t direct_yields;
    const relics_type *const *types; /* The plan's `yield_types`. */
    const rl_column *columns;        /* Those of the run's table. */
    /* It goes through the plan's tables with no filter, and each yielded term is in columns. */
    bool by_tables;
    bool open;          /* The loop has begun and not ended, so it holds its lock. */
    bool ignores_stage; /* It visits even the rows whose match a staged change has ended. */
} iter_state;

static_assert(sizeof(iter_state) <= sizeof(((relics_iter *)0)->opaque), "relics_iter is too small");

static iter_state *state_of(relics_iter *it) {
    return (iter_state *)(void *)it->opaque;
}

void relics_iter_begin(relics_query *query, relics_iter *it) {
    iter_state *state = state_of(it);
    it->count = 0;
    it->entities = NULL;
    state->next = state->direct_yields = 0;
    state->ignores_stage = state->by_tables = false;
    state->status = rl_world_ready(query->world);
    if (state->status == RELICS_OK) {
        state->status = rl_loop_begin(&state->loop, query, true);
    }
    state->open = state->status == RELICS_OK;
    if (state->open) {
        rl_lock(query->world);
        state->types = query->plan->yield_types;
        state->by_tables =
            rl_query_by_tables(query) && !query->filter && !query->plan->yields_by_row;
    }
}

void relics_iter_begin_committed(relics_query *query, relics_iter *it) {
    relics_iter_begin(query, it);
    state_of(it)->ignores_stage = true;
}

/* The host writes through raw pointers, so a term marked `writes` counts as stored in every row of
 * the run. This stamps those rows and reports them to trackers. */
static void report_writes(const iter_state *state, uint32_t count, uint32_t yield) {
    const rl_loop *loop = &state->loop;
    relics_world *world = loop->query->world;
    const relics_term *term = rl_yield(loop->query->plan, yield);
    rl_component_ref ref;
    if (!rl_term_ref(world, term, loop->table->entities[state->first], &ref)) {
        return;
    }
    world->clock++;
    if (rl_type_is(term->type, RELICS_MONITORED)) {
        rl_stamp_rows(ref.columns, term->type, ref.row, count, world->clock);
    }
    if (count == 1) {
        rl_touch_ref(world, &ref);
    } else {
        rl_touch_table(world, loop->table, term->type);
    }
}

static RL_NOINLINE void finish_run(relics_iter *it) {
    iter_state *state = state_of(it);
    const rl_plan *plan = state->loop.query->plan;
    for (uint32_t i = 0, left = it->count ? plan->written : 0; left; i++, left >>= 1) {
        if (left & 1) {
            report_writes(state, (uint32_t)it->count, i);
        }
    }
    it->count = state->direct_yields = 0;
}

static bool row_passes(iter_state *state, uint32_t row) {
    const relics_query *query = state->loop.query;
    relics_entity entity = state->loop.table->entities[row];
    bool passes = state->ignores_stage || rl_still_matches(query->world, query->plan, entity);
    if (passes && query->filter) {
        state->status = rl_query_filter(query, entity, &passes);
    }
    if (!passes && state->status == RELICS_OK) {
        rl_loop_skip(&state->loop, entity);
    }
    return passes && state->status == RELICS_OK;
}

/* Finds the run that starts at row `next`, and returns its length, which is zero if that row fails.
 * It moves `next` past the run, and past the failing row that ended it. A term that is RL_BY_ROW
 * limits a run to one row. */
static uint32_t take_run(iter_state *state) {
    const rl_loop *loop = &state->loop;
    uint32_t end = loop->first + loop->count;
    state->first = state->next;
    const rl_plan *plan = loop->query->plan;
    for (uint32_t i = 0; plan->yields_by_row && i < plan->yield_count; i++) {
        end = loop->columns[i] == RL_BY_ROW ? state->first + 1 : end;
    }
    if (!loop->query->filter && (state->ignores_stage || rl_loop_span_unchanged(loop))) {
        state->next = end;
    }
    while (state->next < end) {
        if (!row_passes(state, state->next++)) {
            return state->next - 1 - state->first;
        }
    }
    return end - state->first;
}

static inline void give_run(relics_iter *it, uint32_t first, uint32_t count) {
    iter_state *state = state_of(it);
    const rl_table *table = state->loop.table;
    it->count = count;
    it->entities = table->entities + first;
    state->columns = table->columns;
    state->direct_yields = first ? 0 : state->loop.query->plan->yield_count;
}

/* The general case of relics_iter_next(). */
static RL_NOINLINE bool next_run(relics_iter *it) {
    iter_state *state = state_of(it);
    rl_loop *loop = &state->loop;
    if (!state->open) {
        return false;
    }
    finish_run(it);
    while (state->status == RELICS_OK) {
        if (state->next >= loop->first + loop->count) {
            if (!rl_loop_next(loop)) {
                return false;
            }
            state->next = loop->first;
        }
        uint32_t count = take_run(state);
        if (count && state->status == RELICS_OK) {
            give_run(it, state->first, count);
            return true;
        }
    }
    return false;
}

/* Moves on from the end of a span. It is quick if the next run is the whole of the next table. */
static RL_INLINE bool next_table(relics_iter *it) {
    iter_state *state = state_of(it);
    rl_loop *loop = &state->loop;
    if (!rl_loop_next_table(loop)) {
        return next_run(it);
    }
    if (!rl_loop_span_unchanged(loop) && !state->ignores_stage) {
        it->count = state->next = 0;
        return next_run(it);
    }
    state->first = 0;
    state->next = loop->count;
    give_run(it, 0, loop->count);
    return true;
}

static RL_NOINLINE bool finish_and_next_table(relics_iter *it) {
    finish_run(it);
    return next_table(it);
}

bool relics_iter_next(relics_iter *it) {
    const iter_state *state = state_of(it);
    if (!state->by_tables || state->next < state->loop.first + state->loop.count) {
        return next_run(it);
    }
    /* Stores into types that nothing watches need only advance the clock. */
    const relics_query *query = state->loop.query;
    const relics_type *const *type = state->types;
    for (uint32_t left = query->plan->written; left; left >>= 1, type++) {
        if (left & 1 && (*type)->watchers) {
            return finish_and_next_table(it);
        }
        rl_touch_world(query->world);
    }
    return next_table(it);
}

/* Lists the entities that a loop over changes has not reached. The host may have stopped anywhere
 * in the current run, so only the run's first row is known to have been reached. */
static void leave_unreached(relics_iter *it) {
    iter_state *state = state_of(it);
    bool failed = state->status != RELICS_OK;
    /* A filter that fails has reached its own row, but the run before that row is never given. */
    for (uint32_t row = state->first; failed && row + 1 < state->next; row++) {
        rl_loop_skip(&state->loop, state->loop.table->entities[row]);
    }
    rl_loop_leave(&state->loop, it->count ? state->first + 1 : state->next);
    if (failed) {
        rl_query_end_unreached(state->loop.query, true);
    }
}

relics_status relics_iter_end(relics_iter *it) {
    iter_state *state = state_of(it);
    if (state->open) {
        if (state->loop.consumes) {
            leave_unreached(it);
        }
        finish_run(it);
        state->open = state->by_tables = false;
        rl_loop_end(&state->loop);
        state->status = rl_unlock_and_flush(state->loop.query->world, state->status);
    }
    return state->status;
}

void *relics_iter_element(const relics_iter *it, int yield, int field, uint32_t element) {
    const iter_state *state = (const iter_state *)(const void *)it->opaque;
    const rl_loop *loop = &state->loop;
    if (!it->count || (uint32_t)yield >= loop->query->plan->yield_count) {
        return NULL;
    }
    const relics_term *term = rl_yield(loop->query->plan, (uint32_t)yield);
    const rl_schema *schema = &term->type->schema;
    if ((uint32_t)field >= schema->field_count || element >= schema->fields[field].column_count) {
        return NULL;
    }
    uint32_t column = schema->fields[field].column + element;
    if (loop->columns[yield] >= 0) {
        return rl_cell_at(&loop->table->columns[(uint32_t)loop->columns[yield] + column],
                          state->first);
    }
    rl_component_ref ref;
    bool present = rl_term_ref(loop->query->world, term, it->entities[0], &ref);
    return present ? rl_ref_cell(&ref, column) : NULL;
}

void *relics_iter_column(const relics_iter *it, int yield, int field) {
    const iter_state *state = (const iter_state *)(const void *)it->opaque;
    uint32_t at = (uint32_t)yield;
    if (RL_LIKELY(at < state->direct_yields)) {
        const rl_schema *schema = &state->types[at]->schema;
        int32_t first = state->loop.columns[at];
        if (RL_LIKELY((uint32_t)field < schema->field_count && first >= 0)) {
            return state->columns[(uint32_t)first + schema->fields[(uint32_t)field].column].data;
        }
    }
    return relics_iter_element(it, yield, field, 0);
}
