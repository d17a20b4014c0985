/* Decides which rows a program is given. It takes spans from a loop, and filters out of each block
 * the rows that do not match the query, or that have stopped matching because of staged changes.
 * Cheap tests decide most rows, and the query's own matching is asked about the rest. */
#include "src/kernel/vector/program.h"

/* Whether a row may fail the term although its table matches and the program does not check it. */
static bool needs_filter(const relics_term *term) {
    return term->op != RELICS_YIELD && term->op != RELICS_OPTIONAL &&
           (term->via || rl_term_is_incoming(term) || rl_type_is(term->type, RELICS_SPARSE));
}

bool rl_programs_can_filter(const rl_plan *plan) {
    for (uint32_t i = 0; i < plan->term_count; i++) {
        if (needs_filter(&plan->terms[i])) {
            return false;
        }
    }
    return true;
}

uint64_t rl_loop_size(const rl_loop *loop) {
    const rl_plan *plan = loop->query->plan;
    if (loop->patience) {
        return plan->rare_edges;
    }
    uint64_t rows = loop->list.count;
    for (uint32_t i = 0; !loop->listed && i < plan->tables.count; i++) {
        rows += plan->tables.items[i].table->count;
    }
    return rows;
}

/* A small table takes less time to run than to fetch from memory. */
static void prefetch_tables(const rl_plan *plan, uint32_t at) {
    if (at + 2 < plan->tables.count) {
        RL_PREFETCH(plan->tables.items[at + 2].table);
        RL_PREFETCH(&plan->tables.items[at + 2].table->dying);
        RL_PREFETCH(plan->tables.items[at + 1].table->columns);
    }
}

bool rl_next_span(rl_loop *loop, rl_span *span) {
    const rl_plan *plan = loop->query->plan;
    if (RL_UNLIKELY(loop->patience)) {
        rl_loop_list_remainder(loop);
    }
    if (loop->listed) {
        span->mixed = span->unfiltered = false;
        if (!rl_loop_next(loop)) {
            return false;
        }
    } else if (loop->at < plan->tables.count) {
        const rl_matched_table *matched = &plan->tables.items[loop->at];
        prefetch_tables(plan, loop->at);
        loop->table = matched->table;
        loop->first = 0;
        loop->count = matched->table->count;
        loop->columns = plan->columns.items + (size_t)loop->at++ * plan->yield_count;
        span->mixed = matched->by_row || matched->table->dying;
        span->unfiltered = span->mixed && (matched->table->dying || !rl_programs_can_filter(plan));
    } else {
        return false;
    }
    span->whole_table = !loop->listed;
    span->subset = NULL;
    span->table = loop->table;
    span->columns = loop->columns;
    span->first = loop->first;
    span->end = loop->first + loop->count;
    return true;
}

void rl_join_spans(rl_loop *loop, rl_span *span, rl_row_subset *subset) {
    enum { WIDEST_GAP = 2 * RL_GROUP };
    const rl_entity_record *records = loop->query->world->store.records.items;
    *subset = (rl_row_subset){.origin = span->first - span->first % RL_GROUP};
    uint32_t run_end = span->end;
    for (; !loop->recheck && loop->at < loop->list.count; loop->at++) {
        const rl_entity_record *next = &records[relics_slot_of(loop->list.items[loop->at])];
        if (next->table != span->table->index || next->row - span->end > WIDEST_GAP ||
            next->row - subset->origin >= RL_BLOCK) {
            break;
        }
        rl_mask_add(&subset->rows, next->row - subset->origin, true);
        span->end = next->row + 1;
    }
    if (span->end > run_end) {
        for (uint32_t row = span->first; row < run_end; row++) {
            rl_mask_add(&subset->rows, row - subset->origin, true);
        }
        span->subset = subset;
        loop->count = span->end - span->first;
    }
}

uint32_t rl_subset_count(const rl_row_subset *subset, uint32_t first, uint32_t end) {
    rl_mask rows = rl_rows_between(first - subset->origin, end - subset->origin);
    rows = rl_mask_and(rows, &subset->rows);
    return rl_mask_count(&rows);
}

/* Staged changes. */

static void note_staged(rl_staged_cursor *cursor, const rl_store *store, const rl_table *table,
                        uint32_t slot) {
    const rl_entity_record *record = &store->records.items[slot];
    if (slot && record->table == table->index && record->row >= cursor->unaffected_from) {
        cursor->unaffected_from = record->row + 1;
    }
}

bool rl_staged_ahead(rl_staged_cursor *cursor, const rl_loop *loop, uint32_t row) {
    const relics_world *world = loop->query->world;
    const rl_stage *stage = &world->stage;
    if (cursor->table != loop->table) {
        *cursor = (rl_staged_cursor){.table = loop->table};
    }
    uint32_t unread = stage->entities.count - cursor->entities + stage->pending_deletes.count -
                      cursor->pending_deletes;
    if (loop->query->plan->relational || unread > loop->first + loop->count - row) {
        return true;
    }
    for (; cursor->entities < stage->entities.count; cursor->entities++) {
        note_staged(cursor, &world->store, loop->table,
                    stage->entities.items[cursor->entities].slot);
    }
    for (; cursor->pending_deletes < stage->pending_deletes.count; cursor->pending_deletes++) {
        note_staged(cursor, &world->store, loop->table,
                    stage->pending_deletes.items[cursor->pending_deletes].slot);
    }
    return row < cursor->unaffected_from;
}

/* Filtering. */

/* Whether it is certain that no staged change affects the edges and targets that the query yields
 * for an entity. */
static bool edges_are_unaffected(const rl_frame *frame, uint32_t slot) {
    const rl_store *store = &frame->world->store;
    for (uint32_t i = 0; i < frame->plan->yield_count; i++) {
        const relics_term *term = rl_yield(frame->plan, i);
        const relics_type *type = term->via ? term->via : term->type;
        if (type->role != RELICS_RELATIONSHIP) {
            continue;
        }
        uint32_t first = rl_edge_first(&store->graph, slot, type, RELICS_OUT);
        const rl_edge *edge = first ? &store->graph.edges.items[first] : NULL;
        if (edge && (edge->flags || edge->next[RELICS_OUT] ||
                     (term->via && (term->type->role != RELICS_COMPONENT ||
                                    store->records.items[edge->ends[RELICS_IN]].staged)))) {
            return false;
        }
    }
    return true;
}

/* Drops the live rows whose first edge shows that they fail a term. Rows for which that edge is not
 * enough stay live, and are added to `undecided`. */
static void filter_by_edges(rl_frame *frame, const relics_term *term, rl_mask *undecided) {
    const rl_graph *graph = &frame->world->store.graph;
    const relics_entity *entities = frame->span.table->entities + frame->base;
    relics_direction side = rl_term_is_incoming(term) ? RELICS_IN : RELICS_OUT;
    bool wanted = !rl_term_is_negated(term);
    if (term->via || term->op == RELICS_ONE_OF || term->op == RELICS_CHANGED) {
        *undecided = frame->block.live;
        return;
    }
    rl_mask kept = {0};
    RL_EACH_ROW(row, frame->block.live) {
        uint32_t edge = rl_edge_first(graph, relics_slot_of(entities[row]), term->type, side);
        bool unsure = edge && (term->other || graph->edges.items[edge].flags);
        rl_mask_add(undecided, row, unsure);
        rl_mask_add(&kept, row, unsure || (edge != 0) == wanted);
    }
    frame->block.live = kept;
}

/* Applies the cheap tests. Returns the live rows that only the query's own matching can decide. */
static rl_mask filter_by_terms(rl_frame *frame, bool check_staged) {
    rl_mask undecided = frame->span.table->dying ? frame->block.live : (rl_mask){0};
    for (uint32_t i = 0; i < frame->plan->term_count; i++) {
        const relics_term *term = &frame->plan->terms[i];
        bool filters = term->op != RELICS_YIELD && term->op != RELICS_OPTIONAL;
        /* A dense edge stays in its table when its target's despawn is staged. */
        if (needs_filter(term) ||
            (check_staged && filters && term->type->role == RELICS_RELATIONSHIP)) {
            filter_by_edges(frame, term, &undecided);
        }
    }
    return undecided;
}

void rl_filter_rows(rl_frame *frame, bool check_staged) {
    if (frame->span.subset) {
        rl_mask in_span = {0};
        RL_EACH_ROW(row, frame->block.live) {
            rl_mask_add(&in_span, row, rl_span_has(&frame->span, frame->base + row));
        }
        frame->block.live = in_span;
    }
    if (!check_staged && !frame->span.unfiltered) {
        return;
    }
    const relics_world *world = frame->world;
    const rl_plan *plan = frame->plan;
    const relics_entity *entities = frame->span.table->entities + frame->base;
    rl_mask undecided = filter_by_terms(frame, check_staged);
    if (!check_staged && !rl_mask_any(&undecided)) {
        return;
    }
    rl_mask kept = {0};
    RL_EACH_ROW(row, frame->block.live) {
        relics_entity entity = entities[row];
        const rl_entity_record *record = &world->store.records.items[relics_slot_of(entity)];
        bool staged = check_staged && (record->staged || record->state & RL_RECORD_PENDING_DELETE);
        bool certain = !staged && !rl_mask_has(&undecided, row) &&
                       (!check_staged || !plan->relational ||
                        edges_are_unaffected(frame, relics_slot_of(entity)));
        if (certain || ((!frame->span.mixed || rl_entity_matches(world, plan, entity)) &&
                        (!check_staged || rl_still_matches(world, plan, entity)))) {
            rl_mask_add(staged ? &frame->exits : &kept, row, true);
        } else if (plan->has_changed) {
            /* The interpreter skips the row too, and keeps its change for a later loop. */
            rl_mask_add(&frame->exits, row, true);
        }
    }
    frame->block.live = kept;
}
