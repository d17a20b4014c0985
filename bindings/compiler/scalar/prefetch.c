/* Fetches what a loop's later rows will read into the cache.
 *
 * A row that reads its own Lua table, or its children's fields, follows a chain of loads that are
 * seldom cached, and waiting for them takes longer than all the rest of the row. */
#include "bindings/compiler/scalar/machine.h"

enum {
    LINE = 64,        /* In bytes. */
    HEADER_LINES = 5, /* They take in what is allocated with or just after a table. */
    DISTANCE = 4,     /* In rows. */
    ROWS = 24,        /* Whose neighbours are fetched together. */
    MAX_EDGES = 6 * ROWS,
    MAX_COLUMNS = 3,
};

static void fetch_header(uintptr_t address) {
    for (uintptr_t line = 0; line < HEADER_LINES; line++) {
        RL_PREFETCH((const void *)(address + line * LINE));
    }
}

int sk_prefetch_table(sk_machine *m, const sk_op *op) {
    if (sk_may_prefetch(m) && m->row + DISTANCE < m->plain_end) {
        const rl_column *column = &sk_arg(m, op, 0)->row.columns[op->d];
        relics_any any = rl_any_in(rl_cell_at(column, (uint32_t)m->row + DISTANCE));
        const rlua_raw_table *held = m->registers[((const sk_variable *)op->info)->place].table.raw;
        if (rlua_raw_has_element(held, any)) {
            fetch_header((uintptr_t)rlua_raw_element_cell(held, any).as->object);
        }
    }
    return 0;
}

/* Fills `slots` with those of the neighbours of `count` entities, and returns how many it has. Each
 * loop takes one step along all of the chains, so that the processor waits for many at once. */
static size_t find_neighbours(const rl_store *store, const relics_entity *entities, size_t count,
                              const relics_type *type, relics_direction side, uint32_t *slots) {
    const rl_graph *graph = &store->graph;
    uint32_t edges[MAX_EDGES];
    size_t found = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t adjacency = rl_first_adjacency(graph, relics_slot_of(entities[i]));
        RL_PREFETCH(&graph->adjacencies.items[adjacency]);
    }
    for (size_t i = 0; i < count; i++) {
        edges[found] = rl_edge_first(graph, relics_slot_of(entities[i]), type, side);
        RL_PREFETCH(&graph->edges.items[edges[found]]);
        found += edges[found] != 0;
    }
    for (size_t i = 0; i < found; i++) {
        const rl_edge *edge = &graph->edges.items[edges[i]];
        slots[i] = edge->ends[side == RELICS_OUT];
        RL_PREFETCH(&store->records.items[slots[i]]);
        if (edge->next[side] && found < MAX_EDGES) {
            RL_PREFETCH(&graph->edges.items[edge->next[side]]);
            edges[found++] = edge->next[side];
        }
    }
    return found;
}

void sk_prefetch_neighbours(sk_machine *m, const relics_type *type, relics_direction side) {
    const rl_store *store = &m->core->store;
    /* If few rows ask, most of the work would be wasted. */
    if (m->row > m->fetched_end + DISTANCE || !store->graph.linked) {
        m->fetched_end = m->row + 1;
        return;
    }
    m->fetched_end = RLUA_MIN(m->row + ROWS, m->plain_end);
    uint32_t slots[MAX_EDGES];
    size_t found = find_neighbours(store, m->span->table->entities + m->row,
                                   m->fetched_end - m->row, type, side, slots);
    const rl_table *tables[MAX_EDGES];
    size_t count = 0;
    for (size_t i = 0; i < found; i++) {
        const rl_table *table = rl_table_of(store, &store->records.items[slots[i]]);
        if (table && (!count || table != tables[count - 1])) {
            tables[count++] = table;
            fetch_header((uintptr_t)table);
        }
    }
    for (size_t i = 0; i < count; i++) {
        for (uint32_t column = 0; column < tables[i]->column_count && column < MAX_COLUMNS;
             column++) {
            RL_PREFETCH(tables[i]->columns[column].data);
        }
    }
}
