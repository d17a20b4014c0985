/* Operations on what is not a plain lane of numbers in the row's own table: other entities, shared
 * values, sparse edges, strings and change stamps. */
#include "program.h"
#include "storage/number.h"

static rl_places *places_of(rl_frame *frame, uint32_t source) {
    return (rl_places *)((char *)frame + frame->program->parts.sources[source].places);
}

static const rl_place *place_at(const rl_places *places, uint32_t row) {
    return &places->of[places->same ? 0 : row];
}

void rl_op_ALIVE(const rl_action *step, rl_block *block) {
    const rl_store *store = &((rl_frame *)block)->world->store;
    rl_operand ids = rl_operand_of(step, block, 0);
    rl_mask rows = rl_live_rows(block, step->gate);
    rl_mask alive = {0};
    RL_EACH_ROW(row, rows) {
        const rl_slot *slot = rl_slot_find(store, rl_word_at(ids, row).u);
        rl_mask_add(&alive, row, slot && !(slot->state & RL_SLOT_DOOMED));
    }
    *(rl_mask *)block->slots[step->out] = alive;
}

/* As rl_term_place(), but making use of neighbours' targets being mostly in the same table. */
static rl_mask follow_edges(const rl_frame *frame, const relics_term *term, rl_mask rows,
                            rl_place *places) {
    const rl_store *store = &frame->world->store;
    const rl_graph graph = store->graph;
    const rl_slot *slots = store->slots.items;
    const relics_type *via = term->via;
    const relics_entity *entities = frame->span.table->entities + frame->base;
    const rl_lane *lanes = NULL;
    uint32_t table = 0;
    rl_mask found = rows;
    RL_EACH_ROW(row, rows) {
        uint32_t edge = rl_edge_first(&graph, rl_index(entities[row]), via, RELICS_OUT);
        while (edge && RL_UNLIKELY(!rl_edge_committed(&graph.edges.items[edge]))) {
            edge = graph.edges.items[edge].next[RELICS_OUT];
        }
        const rl_slot *target = edge ? &slots[graph.edges.items[edge].ends[RELICS_IN]] : NULL;
        if (target && target->table != table) {
            const rl_table *home = rl_table_of(store, target);
            const rl_part *part = rl_part_find(home, term->type, 0);
            table = target->table;
            lanes = part ? home->lanes + part->lane : NULL;
        }
        if (RL_LIKELY(target && lanes)) {
            places[row].box = NULL;
            places[row].lanes = lanes;
            places[row].row = target->row;
        } else {
            found.words[row / 64] &= ~(UINT64_C(1) << row % 64);
        }
    }
    return found;
}

static bool can_follow_edges(const relics_term *term) {
    return term->via && term->type->role == RELICS_COMPONENT && term->type->schema.lane_count &&
           !rl_type_is(term->type, RELICS_SHARED);
}

static bool locate(const rl_action *step, const rl_frame *frame, const relics_term *term,
                   uint32_t row, rl_place *out) {
    relics_entity entity = rl_word_at(rl_operand_of(step, &frame->block, 0), row).u;
    if (term) {
        return rl_term_place(frame->world, term, entity, out);
    }
    return rl_locate(frame->world, entity, frame->program->parts.sources[step->detail].type,
                     rl_word_at(rl_operand_of(step, &frame->block, 1), row).u, RL_SEE_CURRENT, out);
}

void rl_op_LOCATE(const rl_action *step, rl_block *block) {
    rl_frame *frame = (rl_frame *)block;
    int yield = frame->program->parts.sources[step->detail].yield;
    const relics_term *term = yield < 0 ? NULL : rl_yield(frame->plan, (uint32_t)yield);
    rl_places *places = places_of(frame, step->detail);
    rl_mask rows = rl_live_rows(block, step->gate);
    rl_mask found = {0};

    /* The rows of a table share the target of a dense edge. */
    places->same = term ? term->via && !rl_type_is(term->via, RELICS_SPARSE)
                        : !step->stride[0] && !step->stride[1];
    if (places->same) {
        uint32_t first = rl_mask_first(&rows);
        found = first < RL_BLOCK && locate(step, frame, term, first, places->of) ? rows : found;
    } else if (term && can_follow_edges(term)) {
        found = follow_edges(frame, term, rows, places->of);
    } else {
        RL_EACH_ROW(row, rows) {
            rl_mask_add(&found, row, locate(step, frame, term, row, &places->of[row]));
        }
    }
    *(rl_mask *)block->slots[step->out] = found;
}

static inline rl_word load(const rl_place *place, uint32_t lane, rl_type_lane field) {
    rl_word word = {0};
    if (lane == RL_TARGET_LANE) {
        return (rl_word){.u = place->target};
    }
    const void *from = place->box ? place->box->data + field.offset
                                  : place->lanes[lane].data + (size_t)place->row * field.size;
    if (RL_LIKELY(field.size == sizeof word)) {
        memcpy(&word, from, sizeof word);
    } else if (field.kind == RELICS_F32) {
        float single;
        memcpy(&single, from, sizeof single);
        word.f = single;
    } else { /* A string gets here if addresses have 32 bits. */
        word.i = rl_load_integer(field.kind == RELICS_STRING ? RELICS_U32 : field.kind, from);
    }
    return word;
}

static rl_mask found_rows(const rl_action *step, const rl_block *block, uint16_t wanted) {
    rl_mask rows = rl_live_rows(block, wanted);
    const rl_mask *found = block->slots[step->in[0]];
    for (int w = 0; w < RL_MASK_WORDS; w++) {
        rows.words[w] &= found->words[w];
    }
    return rows;
}

void rl_op_FETCH(const rl_action *step, rl_block *block) {
    rl_frame *frame = (rl_frame *)block;
    uint32_t source = step->detail >> RL_LANE_BITS;
    uint32_t lane = step->detail & RL_TARGET_LANE;
    const rl_places *places = places_of(frame, source);
    const rl_schema *schema = &frame->program->parts.sources[source].type->schema;
    rl_type_lane field = lane == RL_TARGET_LANE ? (rl_type_lane){0} : schema->lanes[lane];
    rl_word *out = block->slots[step->out];
    rl_mask rows = found_rows(step, block, step->gate);
    if (rl_mask_meets(&rows, &rows) && places->same) {
        rl_word word = load(places->of, lane, field);
        for (uint32_t row = 0, end = block->groups * RL_GROUP; row < end; row++) {
            out[row] = word;
        }
        return;
    }
    RL_EACH_ROW(row, rows) {
        out[row] = load(&places->of[row], lane, field);
    }
}

void rl_op_OVERTAKEN(const rl_action *step, rl_block *block) {
    rl_frame *frame = (rl_frame *)block;
    const rl_places *places = places_of(frame, step->detail);
    const rl_table *table = frame->span.table;
    rl_mask rows = found_rows(step, block, 0);
    rl_mask overtaken = {0};
    RL_EACH_ROW(row, rows) {
        const rl_place *place = place_at(places, row);
        uintptr_t offset = (uintptr_t)place->lanes - (uintptr_t)table->lanes;
        rl_mask_add(&overtaken, row,
                    !place->box && offset < table->lane_count * sizeof(rl_lane) &&
                        place->row >= frame->span.first && place->row <= frame->base + row);
    }
    *(rl_mask *)block->slots[step->out] = overtaken;
}

static void store(relics_kind kind, void *to, rl_word value) {
    if (rl_kind_is_float(kind)) {
        rl_store_float(kind, to, value.f);
    } else if (kind == RELICS_BOOL) {
        *(bool *)to = value.i != 0;
    } else {
        rl_store_integer(kind == RELICS_ENTITY ? RELICS_I64 : kind, to, value.i);
    }
}

void rl_op_SCATTER(const rl_action *step, rl_block *block) {
    rl_frame *frame = (rl_frame *)block;
    const rl_places *places = places_of(frame, step->detail >> RL_LANE_BITS);
    uint32_t lane = step->detail & RL_TARGET_LANE;
    rl_operand values = rl_operand_of(step, block, 1);
    rl_mask rows = found_rows(step, block, step->in[2]);
    RL_EACH_ROW(row, rows) {
        const rl_place *place = place_at(places, row);
        store(place->type->schema.lanes[lane].kind, rl_place_lane(place, lane),
              rl_word_at(values, row));
        rl_touch_place(frame->world, place);
    }
}

/* A string that one store lets go of may be what another stores, so all the new references of a
 * commit are counted first. */
void rl_op_RETAIN(const rl_action *step, rl_block *block) {
    rl_operand values = rl_operand_of(step, block, 0);
    rl_mask rows = rl_live_rows(block, step->in[1]);
    RL_EACH_ROW(row, rows) {
        relics_string *string = rl_string_in(rl_word_at(values, row));
        if (string) {
            string->refs++;
        }
    }
}

void rl_op_STORE_STRING(const rl_action *step, rl_block *block) {
    relics_registry *registry = ((rl_frame *)block)->world->registry;
    relics_string **lane = block->slots[step->in[0]];
    rl_operand values = rl_operand_of(step, block, 1);
    rl_mask rows = rl_live_rows(block, step->in[2]);
    RL_EACH_ROW(row, rows) {
        relics_string *old = lane[row];
        lane[row] = rl_string_in(rl_word_at(values, row));
        if (old) {
            relics_string_release(registry, old);
        }
    }
}

static void touch_row(const rl_frame *frame, const relics_type *type, uint32_t row) {
    rl_touch_place(frame->world,
                   &(rl_place){.type = type, .entity = frame->span.table->entities[row]});
}

/* Marking a table is cheap, but makes its trackers read all of it again: after every exit, if the
 * exits ask them. So that is only for a table that is written whole and in one go. */
void rl_op_TOUCH(const rl_action *step, rl_block *block) {
    const rl_frame *frame = (rl_frame *)block;
    const rl_span *span = &frame->span;
    const relics_type *type = frame->program->parts.sources[step->detail].type;
    if (!type->watchers || !frame->world->trackers.count || frame->split) {
        return;
    }
    if (step->in[0] || frame->holding) {
        rl_mask rows = rl_live_rows(block, step->in[0]);
        RL_EACH_ROW(row, rows) {
            touch_row(frame, type, frame->base + row);
        }
    } else if (span->whole) {
        rl_touch_table(frame->world, span->table, type);
    } else {
        for (uint32_t row = span->first; row < span->end; row++) {
            touch_row(frame, type, row);
        }
    }
}

void rl_op_STAMP(const rl_action *step, rl_block *block) {
    uint64_t *stamps = block->slots[step->in[0]];
    rl_mask rows = rl_live_rows(block, step->in[1]);
    RL_EACH_ROW(row, rows) {
        stamps[row] = ((rl_frame *)block)->world->clock;
    }
}
