/* Which rows a program is given: a loop's spans, less the rows that do not match. */
#include "src/kernel/vector/program.h"

/* Whether neither a row's table nor the program tells if it meets the term. */
static bool needs_sifting(const relics_term *term) {
    return term->op != RELICS_YIELD && term->op != RELICS_OPTIONAL &&
           (term->via || term->op == RELICS_INCOMING || rl_type_is(term->type, RELICS_SPARSE));
}

bool rl_programs_can_filter(const rl_plan *plan) {
    for (uint32_t i = 0; i < plan->term_count; i++) {
        if (needs_sifting(&plan->terms[i])) {
            return false;
        }
    }
    return true;
}

uint64_t rl_loop_size(const rl_loop *loop) {
    const rl_plan *plan = loop->query->plan;
    uint64_t rows = loop->list.count;
    for (uint32_t i = 0; !loop->listed && i < plan->matches.count; i++) {
        rows += plan->matches.items[i].table->count;
    }
    return rows;
}

/* A small table takes less time to run than to fetch. */
static void look_ahead(const rl_plan *plan, uint32_t at) {
    if (at + 2 < plan->matches.count) {
        __builtin_prefetch(plan->matches.items[at + 2].table);
        __builtin_prefetch(&plan->matches.items[at + 2].table->dying);
        __builtin_prefetch(plan->matches.items[at + 1].table->columns);
    }
}

bool rl_next_span(rl_loop *loop, rl_span *span) {
    const rl_plan *plan = loop->query->plan;
    if (loop->listed) {
        span->mixed = span->unfiltered = false;
        if (!rl_loop_next(loop)) {
            return false;
        }
    } else if (loop->at < plan->matches.count) {
        const rl_match *match = &plan->matches.items[loop->at];
        look_ahead(plan, loop->at);
        loop->table = match->table;
        loop->first = 0;
        loop->count = match->table->count;
        loop->columns = plan->columns.items + (size_t)loop->at++ * plan->yield_count;
        span->mixed = match->by_row || match->table->dying;
        span->unfiltered = span->mixed && (match->table->dying || !rl_programs_can_filter(plan));
    } else {
        return false;
    }
    span->whole = !loop->listed;
    span->members = NULL;
    span->table = loop->table;
    span->columns = loop->columns;
    span->first = loop->first;
    span->end = loop->first + loop->count;
    return true;
}

void rl_join_spans(rl_loop *loop, rl_span *span, rl_members *members) {
    enum { WIDEST_GAP = 2 * RL_GROUP };
    const rl_entity_record *records = loop->query->world->store.records.items;
    *members = (rl_members){.origin = span->first - span->first % RL_GROUP};
    uint32_t run_end = span->end;
    for (; !loop->recheck && loop->at < loop->list.count; loop->at++) {
        const rl_entity_record *next = &records[relics_slot_of(loop->list.items[loop->at])];
        if (next->table != span->table->index || next->row - span->end > WIDEST_GAP ||
            next->row - members->origin >= RL_BLOCK) {
            break;
        }
        rl_mask_add(&members->rows, next->row - members->origin, true);
        span->end = next->row + 1;
    }
    if (span->end > run_end) {
        for (uint32_t row = span->first; row < run_end; row++) {
            rl_mask_add(&members->rows, row - members->origin, true);
        }
        span->members = members;
        loop->count = span->end - span->first;
    }
}

uint32_t rl_members_between(const rl_members *members, uint32_t first, uint32_t end) {
    rl_mask rows = rl_rows_between(first - members->origin, end - members->origin);
    rows = rl_mask_and(rows, &members->rows);
    return rl_mask_count(&rows);
}

/* Staged changes. */

static void note_staged(rl_staged_cursor *staged_cursor, const rl_store *store,
                        const rl_table *table, uint32_t index) {
    const rl_entity_record *record = &store->records.items[index];
    if (index && record->table == table->index && record->row >= staged_cursor->calm_from) {
        staged_cursor->calm_from = record->row + 1;
    }
}

bool rl_staged_ahead(rl_staged_cursor *staged_cursor, const rl_loop *loop, uint32_t row) {
    const relics_world *world = loop->query->world;
    const rl_stage *stage = &world->stage;
    if (staged_cursor->table != loop->table) {
        *staged_cursor = (rl_staged_cursor){.table = loop->table};
    }
    uint32_t news = stage->entities.count - staged_cursor->entities + stage->pending_deletes.count -
                    staged_cursor->pending_deletes;
    if (loop->query->plan->relational || news > loop->first + loop->count - row) {
        return true;
    }
    for (; staged_cursor->entities < stage->entities.count; staged_cursor->entities++) {
        note_staged(staged_cursor, &world->store, loop->table,
                    stage->entities.items[staged_cursor->entities].slot);
    }
    for (; staged_cursor->pending_deletes < stage->pending_deletes.count;
         staged_cursor->pending_deletes++) {
        note_staged(staged_cursor, &world->store, loop->table,
                    stage->pending_deletes.items[staged_cursor->pending_deletes].slot);
    }
    return row < staged_cursor->calm_from;
}

/* Sifting. */

/* Whether nothing that is staged bears on the edges and targets that the query yields for a row. */
static bool has_calm_edges(const rl_frame *frame, uint32_t slot) {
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

/* Drops the live rows whose first edge shows that they fail a term. Where it cannot tell, they stay
 * and are `doubtful`. */
static void filter_by_edges(rl_frame *frame, const relics_term *term, rl_mask *doubtful) {
    const rl_graph *graph = &frame->world->store.graph;
    const relics_entity *entities = frame->span.table->entities + frame->base;
    relics_direction side = term->op == RELICS_INCOMING ? RELICS_IN : RELICS_OUT;
    bool wanted = term->op != RELICS_WITHOUT;
    if (term->via || term->op == RELICS_ONE_OF || term->op == RELICS_CHANGED) {
        *doubtful = frame->block.live;
        return;
    }
    rl_mask kept = {0};
    RL_EACH_ROW(row, frame->block.live) {
        uint32_t edge = rl_edge_first(graph, relics_slot_of(entities[row]), term->type, side);
        bool doubt = edge && (term->other || graph->edges.items[edge].flags);
        rl_mask_add(doubtful, row, doubt);
        rl_mask_add(&kept, row, doubt || (edge != 0) == wanted);
    }
    frame->block.live = kept;
}

/* The live rows that only the query itself can judge. */
static rl_mask filter_by_terms(rl_frame *frame, bool disturbed) {
    rl_mask doubtful = frame->span.table->dying ? frame->block.live : (rl_mask){0};
    for (uint32_t i = 0; i < frame->plan->term_count; i++) {
        const relics_term *term = &frame->plan->terms[i];
        bool filters = term->op != RELICS_YIELD && term->op != RELICS_OPTIONAL;
        /* A dense edge stays in its table when its target's despawn is staged. */
        if (needs_sifting(term) ||
            (disturbed && filters && term->type->role == RELICS_RELATIONSHIP)) {
            filter_by_edges(frame, term, &doubtful);
        }
    }
    return doubtful;
}

static void drop_gaps(rl_frame *frame) {
    rl_mask kept = {0};
    RL_EACH_ROW(row, frame->block.live) {
        rl_mask_add(&kept, row, rl_span_has(&frame->span, frame->base + row));
    }
    frame->block.live = kept;
}

void rl_filter_rows(rl_frame *frame, bool disturbed) {
    if (frame->span.members) {
        drop_gaps(frame);
    }
    if (!disturbed && !frame->span.unfiltered) {
        return;
    }
    const relics_world *world = frame->world;
    const rl_plan *plan = frame->plan;
    const relics_entity *entities = frame->span.table->entities + frame->base;
    rl_mask doubtful = filter_by_terms(frame, disturbed);
    if (!disturbed && !rl_mask_meets(&doubtful, &doubtful)) {
        return;
    }
    rl_mask kept = {0};
    RL_EACH_ROW(row, frame->block.live) {
        relics_entity entity = entities[row];
        const rl_entity_record *record = &world->store.records.items[relics_slot_of(entity)];
        bool staged = disturbed && (record->staged || record->state & RL_RECORD_PENDING_DELETE);
        bool calm =
            !staged && !rl_mask_has(&doubtful, row) &&
            (!disturbed || !plan->relational || has_calm_edges(frame, relics_slot_of(entity)));
        if (calm || ((!frame->span.mixed || rl_entity_matches(world, plan, entity)) &&
                     (!disturbed || rl_still_matches(world, plan, entity)))) {
            rl_mask_add(staged ? &frame->exits : &kept, row, true);
        }
    }
    frame->block.live = kept;
}
