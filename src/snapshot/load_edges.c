/* Reads edges into the new store's graph. They are read before the rows, because the dense edges
 * decide which table each source is in. A relationship may have become exclusive or acyclic since
 * the save, so those rules are checked again. */
#include "src/snapshot/snapshot.h"

#include <inttypes.h>

static relics_status refuse_edge(const rl_load *load, const relics_type *type, uint32_t slot,
                                 const char *rule, const char *violation) {
    relics_entity saved = load->options.merges ? load->merge.entities.items[slot - 1].saved
                                               : rl_entity_at(&load->store, slot);
    return relics_fail(type->registry, RELICS_ERR_CONFLICT,
                       "%s is %s, but in the save entity %" PRIu64 " %s", type->name->text, rule,
                       saved, violation);
}

/* Looks for a cycle by an iterative depth-first search from every source. A slot's entry in `marks`
 * is zero until it is reached, `done` once it is finished, and in between the edge that the search
 * is following from it. `path` is the stack of slots. */
static relics_status check_acyclic(rl_load *load, const relics_type *type, uint32_t first_edge) {
    const uint32_t done = UINT32_MAX;
    const rl_graph *graph = &load->store.graph;
    size_t slots = load->store.records.count;
    load->scratch.count = 0;
    RL_TRY(rl_load_allocated(load, RL_EXTEND(load->heap, load->scratch, 2 * slots)));
    uint32_t *marks = load->scratch.items, *path = marks + slots;
    for (uint32_t start = first_edge; start < graph->edges.count; start++) {
        size_t depth = 0;
        uint32_t slot = graph->edges.items[start].ends[RELICS_OUT];
        for (;;) {
            uint32_t edge = 0;
            if (!marks[slot]) {
                edge = rl_edge_first(graph, slot, type, RELICS_OUT);
            } else if (marks[slot] != done) {
                return refuse_edge(load, type, slot, "acyclic", "is on a loop of it");
            }
            while (!edge && depth) {
                marks[slot] = done;
                slot = path[--depth];
                edge = graph->edges.items[marks[slot]].next[RELICS_OUT];
            }
            marks[slot] = edge ? edge : done;
            if (!edge) {
                break;
            }
            path[depth++] = slot;
            slot = graph->edges.items[edge].ends[RELICS_IN];
        }
    }
    return RELICS_OK;
}

static relics_status link_edge(rl_load *load, const rl_saved_block *block, uint32_t row,
                               uint32_t source, uint32_t target) {
    rl_graph *graph = &load->store.graph;
    const relics_type *type = block->saved->type;
    if (!rl_load_record(load, source) || !rl_load_record(load, target)) {
        return rl_damaged(load->in, "an edge has an end that is not alive");
    }
    if (rl_type_is(type, RELICS_EXCLUSIVE)) {
        if (rl_edge_first(graph, source, type, RELICS_OUT)) {
            return refuse_edge(load, type, source, "exclusive", "has several targets");
        }
    } else if (rl_edge_find(graph, source, type, target)) {
        return rl_damaged(load->in, "an edge comes twice");
    }
    uint32_t edge = rl_edge_link(graph, source, type, target, NULL, 0);
    if (!rl_type_is(type, RELICS_SPARSE)) {
        load->payloads.items[edge] = (rl_saved_payload){load->edge_blocks.count - 1, row};
    } else if (type->schema.column_count) {
        return rl_load_box(load, block, row, &graph->edges.items[edge].payload);
    }
    return RELICS_OK;
}

static relics_status load_relationship(rl_load *load, const rl_saved_type *saved) {
    rl_graph *graph = &load->store.graph;
    uint32_t count = rl_take_count(load->in, 12);
    const unsigned char *sources = rl_take(load->in, count, 8); /* The targets follow them. */
    const unsigned char *incoming = rl_take(load->in, count, 4);
    rl_saved_block block = rl_take_block(load, saved, count);
    const relics_type *type = saved->type;
    if (!block.bytes || !type || !count) {
        return load->in->status;
    }
    RL_TRY(rl_load_allocated(
        load, rl_graph_reserve(&load->world->heap, graph, count, load->store.records.count) &&
                  RL_PUSH(load->heap, load->edge_blocks, block)));
    RL_TRY(rl_translate_slots(load, &sources, 2 * (size_t)count));
    const unsigned char *targets = sources + 4 * (size_t)count;
    /* A new graph has no free entries, so these edges get consecutive indices. */
    uint32_t first = graph->edges.count;
    if (!rl_type_is(type, RELICS_SPARSE)) {
        RL_TRY(
            rl_load_allocated(load, RL_EXTEND(load->heap, load->payloads, (size_t)first + count)));
    }
    for (uint32_t i = 0; i < count; i++) {
        RL_TRY(link_edge(load, &block, i, rl_get_u32(sources, i), rl_get_u32(targets, i)));
    }
    for (uint32_t i = 0; i < count; i++) {
        if (rl_get_u32(incoming, i) >= count) {
            return rl_damaged(load->in, "the order of incoming edges names one that is not there");
        }
        rl_edge_move_last(graph, first + rl_get_u32(incoming, i), RELICS_IN);
    }
    return rl_type_is(type, RELICS_ACYCLIC) ? check_acyclic(load, type, first) : RELICS_OK;
}

relics_status rl_load_edges(rl_load *load) {
    for (uint32_t i = 0; i < load->types.count; i++) {
        if (load->types.items[i].role == RL_SAVED_RELATIONSHIP) {
            RL_TRY(load_relationship(load, &load->types.items[i]));
        }
    }
    return RELICS_OK;
}
