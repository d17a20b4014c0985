/* Finds what is not in a column of the row's own table: other entities, shared values and edges.
 * LOCATE gives each row a component reference, which gather_scatter.c reads and writes through. The
 * usual cases have fast paths, which must agree with rl_locate() and rl_term_ref(). */
#include "src/kernel/vector/gathered.h"

void rl_op_ALIVE(const rl_step *step, rl_block *block) {
    const rl_store *store = &((rl_frame *)block)->world->store;
    rl_operand ids = rl_operand_of(step, block, 0);
    rl_mask rows = rl_live_rows(block, step->region);
    rl_mask alive = {0};
    RL_EACH_ROW(row, rows) {
        const rl_entity_record *record = rl_record_find(store, rl_word_at(ids, row).u);
        rl_mask_add(&alive, row, record && !(record->state & RL_RECORD_PENDING_DELETE));
    }
    *(rl_mask *)block->registers[step->out] = alive;
}

/* Finds one component of many entities. It remembers the last table, which successive entities
 * mostly share. */
typedef struct finder {
    const rl_store *store;
    const relics_type *type;
    bool shared;
    uint32_t table;
    const rl_column *columns;
} finder;

static finder finder_of(const rl_frame *frame, const relics_type *type) {
    return (finder){&frame->world->store, type, .shared = rl_type_is(type, RELICS_SHARED)};
}

/* Fills in only the fields of `out` that reading needs. The entity must be in a table. */
static inline bool find_component(finder *f, const rl_entity_record *record,
                                  rl_component_ref *out) {
    if (RL_UNLIKELY(record->table != f->table)) {
        const rl_table *table = rl_table_of(f->store, record);
        const rl_signature_entry *entry = rl_signature_find(table, f->type, 0);
        f->table = record->table;
        f->columns = entry ? table->columns + entry->column : NULL;
    }
    out->box = f->shared && f->columns ? *(rl_box **)rl_cell_at(f->columns, record->row) : NULL;
    out->columns = f->columns;
    out->row = record->row;
    return f->columns != NULL;
}

static inline void drop_unless(rl_mask *rows, uint32_t row, bool kept) {
    if (RL_UNLIKELY(!kept)) {
        rows->words[row / 64] &= ~(UINT64_C(1) << row % 64);
    }
}

/* find_via(), find_edges() and find_shared() are rl_term_ref() for the usual kinds of term. Each
 * returns the rows that it found a reference for. */

static rl_mask find_via(const rl_frame *frame, const relics_term *term, rl_mask rows,
                        rl_component_ref *refs) {
    const rl_graph *graph = &frame->world->store.graph;
    const rl_u32s targets = rl_kept_targets(graph, term->via);
    const rl_entity_record *records = frame->world->store.records.items;
    const relics_entity *entities = frame->span.table->entities + frame->base;
    finder f = finder_of(frame, term->type);
    rl_mask found = rows;
    RL_EACH_ROW(row, rows) {
        uint32_t target =
            rl_committed_target(graph, targets, relics_slot_of(entities[row]), term->via);
        drop_unless(&found, row, target && find_component(&f, &records[target], &refs[row]));
    }
    return found;
}

static rl_mask find_edges(const rl_frame *frame, const relics_type *type, rl_mask rows,
                          rl_component_ref *refs) {
    const rl_store *store = &frame->world->store;
    const rl_graph graph = store->graph;
    const relics_entity *entities = frame->span.table->entities + frame->base;
    rl_mask found = rows;
    RL_EACH_ROW(row, rows) {
        const rl_edge *edge = rl_edge_first_committed(&graph, relics_slot_of(entities[row]), type);
        drop_unless(&found, row, edge != NULL);
        if (edge) {
            refs[row] = (rl_component_ref){.type = type,
                                           .entity = entities[row],
                                           .target = rl_entity_at(store, edge->ends[RELICS_IN]),
                                           .box = edge->payload};
        }
    }
    return found;
}

static rl_mask find_shared(const rl_frame *frame, const relics_type *type, rl_mask rows,
                           rl_component_ref *refs) {
    const rl_table *table = frame->span.table;
    const rl_signature_entry *entry = rl_signature_find(table, type, 0);
    if (!entry) {
        return (rl_mask){0};
    }
    rl_box *const *boxes = rl_cell_at(&table->columns[entry->column], frame->base);
    RL_EACH_ROW(row, rows) {
        refs[row].box = boxes[row];
    }
    return rows;
}

/* As rl_locate(), for a component of the entity that each row names. */
static rl_mask find_components(const rl_frame *frame, const relics_type *type, rl_operand ids,
                               rl_mask rows, rl_component_ref *refs) {
    finder f = finder_of(frame, type);
    rl_mask found = rows;
    RL_EACH_ROW(row, rows) {
        relics_entity entity = rl_word_at(ids, row).u;
        const rl_entity_record *record = rl_record_find(f.store, entity);
        drop_unless(&found, row,
                    record && RL_LIKELY(rl_signature_suffices(record, type))
                        ? find_component(&f, record, &refs[row])
                        : rl_locate(frame->world, entity, type, 0, RL_SEE_CURRENT, &refs[row]));
    }
    return found;
}

static bool locate_row(const rl_step *step, const rl_frame *frame, const relics_term *term,
                       uint32_t row, rl_component_ref *out) {
    relics_entity entity = rl_word_at(rl_operand_of(step, &frame->block, 0), row).u;
    if (term) {
        return rl_term_ref(frame->world, term, entity, out);
    }
    return rl_locate(frame->world, entity, frame->program->externals.sources[step->detail].type,
                     rl_word_at(rl_operand_of(step, &frame->block, 1), row).u, RL_SEE_CURRENT, out);
}

static bool same_in_all_rows(rl_operand operand, rl_mask rows, uint32_t first) {
    if (operand.index_mask) {
        RL_EACH_ROW(row, rows) {
            if (operand.words[row].u != operand.words[first].u) {
                return false;
            }
        }
    }
    return true;
}

/* Whether one reference serves all the rows. The rows of a table have the same target for a dense
 * edge, and a term with a dense edge is located only to reach that target. */
static bool share_one_ref(const rl_step *step, const rl_block *block, const relics_term *term,
                          rl_mask rows, uint32_t first) {
    if (!term) {
        return same_in_all_rows(rl_operand_of(step, block, 0), rows, first) &&
               same_in_all_rows(rl_operand_of(step, block, 1), rows, first);
    }
    const relics_type *edge = term->via ? term->via : term->type;
    return edge->role == RELICS_RELATIONSHIP && !rl_type_is(edge, RELICS_SPARSE) &&
           !rl_gathered_in((const rl_frame *)block);
}

static rl_mask locate_each(const rl_step *step, const rl_frame *frame, const relics_term *term,
                           rl_mask rows, rl_component_ref *refs) {
    const relics_type *type = frame->program->externals.sources[step->detail].type;
    bool reads_table = term && !term->via; /* The stand-in for gathered rows has no boxes. */
    if (type->role == RELICS_COMPONENT && type->schema.column_count &&
        !(reads_table && rl_gathered_in(frame))) {
        return !term
                   ? find_components(frame, type, rl_operand_of(step, &frame->block, 0), rows, refs)
               : term->via ? find_via(frame, term, rows, refs)
                           : find_shared(frame, type, rows, refs);
    }
    if (reads_table && !term->other && type->role == RELICS_RELATIONSHIP) {
        return find_edges(frame, type, rows, refs);
    }
    rl_mask found = {0};
    RL_EACH_ROW(row, rows) {
        rl_mask_add(&found, row, locate_row(step, frame, term, row, &refs[row]));
    }
    return found;
}

void rl_op_LOCATE(const rl_step *step, rl_block *block) {
    rl_frame *frame = (rl_frame *)block;
    int yield = frame->program->externals.sources[step->detail].yield;
    const relics_term *term = yield < 0 ? NULL : rl_yield(frame->plan, (uint32_t)yield);
    rl_row_refs *refs = rl_row_refs_of(frame, step->detail);
    rl_mask rows = rl_live_rows(block, step->region);
    uint32_t first = rl_mask_first(&rows);
    refs->same = first < RL_BLOCK && share_one_ref(step, block, term, rows, first);
    if (!refs->same) {
        rows = locate_each(step, frame, term, rows, refs->of);
    } else if (!locate_row(step, frame, term, first, refs->of)) {
        rows = (rl_mask){0};
    }
    *(rl_mask *)block->registers[step->out] = rows;
}
