/* Writes the store: slots, rows and edges. A loaded world must go on exactly as the saved one would
 * have, so every order is kept: that of the free list, of tables and their rows, and of the edges
 * at both of their ends. */
#include "src/snapshot/snapshot.h"

#include <stdlib.h>

/* Writes each dormant slot's generation, or else the free ones' numbers. Returns how many. */
static uint32_t save_dormant(rl_save *save, bool generations) {
    const rl_store *store = &save->world->store;
    uint32_t first = store->records.count, written = 0;
    for (uint32_t i = store->dormant.count; i--; first = store->dormant.items[i].end) {
        const rl_slot_run *run = &store->dormant.items[i];
        uint32_t count = generations || !run->retired ? run->end - first : 0;
        unsigned char *to = rl_put_space(&save->out, count, 4);
        for (uint32_t at = 0; to && at < count; at++) {
            rl_set_u32(to, at, generations ? run->generation : first + at);
        }
        written += count;
    }
    return written;
}

void rl_save_slots(rl_save *save) {
    const rl_store *store = &save->world->store;
    const rl_entity_record *records = store->records.items;
    uint32_t count = store->records.count - 1;
    rl_put_u32(&save->out, rl_slot_end(store) - 1);
    unsigned char *to = rl_put_space(&save->out, count, 4);
    for (uint32_t i = 0; to && i < count; i++) {
        uint32_t state = records[i + 1].state;
        rl_set_u32(to, i, (state & RL_GENERATION) | (state & RL_RECORD_USED ? RL_SAVED_LIVE : 0));
    }
    save_dormant(save, true);
    size_t list = save->out.size;
    to = rl_put_space(&save->out, (size_t)store->free_count + 1, 4);
    for (uint32_t i = 1, slot = store->free_slot; to && slot; slot = records[slot].row) {
        rl_set_u32(to, i++, slot);
    }
    count = store->free_count + save_dormant(save, false);
    if (!save->out.failed) {
        rl_set_u32(save->out.bytes + list, 0, count);
    }
}

/* Returns a table's next signature entry that is not transient, from index `*at` on, and moves
 * `*at` past it. Returns NULL at the end. */
static const rl_signature_entry *next_saved_entry(const rl_table *table, uint32_t *at) {
    while (*at < table->signature_length) {
        const rl_signature_entry *entry = &table->signature[(*at)++];
        if (!rl_type_is(entry->type, RELICS_TRANSIENT)) {
            return entry;
        }
    }
    return NULL;
}

static uint64_t group_hash(const rl_table *table) {
    uint64_t hash = table->prefab;
    const rl_signature_entry *entry;
    for (uint32_t at = 0; (entry = next_saved_entry(table, &at));) {
        hash = rl_mix(rl_mix(hash) + entry->type_id + 1) + entry->target;
    }
    return hash;
}

/* Whether two tables have the same prefab and, transient entries apart, the same signature. */
static bool same_group(const rl_table *a, const rl_table *b) {
    for (uint32_t in_a = 0, in_b = 0; a->prefab == b->prefab;) {
        const rl_signature_entry *left = next_saved_entry(a, &in_a);
        const rl_signature_entry *right = next_saved_entry(b, &in_b);
        if (!left || !right) {
            return left == right;
        }
        if (left->type != right->type || left->target != right->target) {
            break;
        }
    }
    return false;
}

/* Fills `save->tables` with the active tables, links them into groups, and returns the number of
 * groups. */
static uint32_t group_tables(rl_save *save) {
    const rl_table_list *active = &save->world->store.active;
    rl_map firsts = {0};
    uint32_t groups = 0;
    if (!rl_save_allocated(save, RL_EXTEND(save->out.heap, save->tables, active->count + 1) &&
                                     rl_map_reserve(save->out.heap, &firsts, active->count))) {
        return 0;
    }
    rl_grouped_table *tables = save->tables.items;
    uint32_t index = 1;
    for (const rl_table *table = active->first; table; table = table->next, index++) {
        uint64_t key = group_hash(table);
        uint32_t first;
        while ((first = (uint32_t)rl_map_get(&firsts, key)) &&
               !same_group(tables[first].table, table)) {
            key++;
        }
        tables[index].table = table;
        if (first) {
            tables[tables[first].last].next = index;
            tables[first].last = index;
        } else {
            rl_map_set(&firsts, key, index);
            tables[index].last = index;
            groups++;
        }
    }
    rl_map_free(save->out.heap, &firsts);
    return groups;
}

static void save_shared_column(rl_save *save, uint32_t first, const relics_type *type) {
    for (uint32_t at = first; at; at = save->tables.items[at].next) {
        const rl_table *table = save->tables.items[at].table;
        rl_box *const *boxes =
            (void *)table->columns[rl_signature_find(table, type, 0)->column].data;
        unsigned char *to = rl_put_space(&save->out, table->count, 4);
        for (uint32_t row = 0, number = 0; to && row < table->count; row++) {
            number =
                row && boxes[row] == boxes[row - 1] ? number : rl_save_shared(save, boxes[row]);
            rl_set_u32(to, row, number);
        }
    }
}

static void save_columns(rl_save *save, uint32_t first, uint32_t rows, const relics_type *type) {
    unsigned char *to = rl_put_block(save, type, rows).bytes;
    for (uint32_t column = 0; to && column < type->schema.column_count; column++) {
        for (uint32_t at = first; at; at = save->tables.items[at].next) {
            const rl_table *table = save->tables.items[at].table;
            rl_component_ref ref = rl_ref_in_table(table, rl_signature_find(table, type, 0), 0);
            rl_save_column(save, to, &ref, column, table->entities, table->count);
            to += (size_t)table->count * rl_saved_size(type->schema.columns[column].kind);
        }
    }
}

static int compare_numbers(const void *left, const void *right) {
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

/* Fills `save->scratch` with the type numbers of a table's saved components, in ascending order. */
static bool list_components(rl_save *save, const rl_table *table) {
    save->scratch.count = 0;
    if (!rl_save_allocated(
            save, RL_RESERVE(save->out.heap, save->scratch, table->signature_length + 1))) {
        return false;
    }
    const rl_signature_entry *entry;
    for (uint32_t at = 0; (entry = next_saved_entry(table, &at));) {
        if (!entry->target) {
            RL_APPEND(save->scratch, save->type_numbers.items[entry->type_id]);
        }
    }
    qsort(save->scratch.items, save->scratch.count, sizeof(uint32_t), compare_numbers);
    return true;
}

static void save_group(rl_save *save, uint32_t first) {
    const rl_grouped_table *tables = save->tables.items;
    if (!list_components(save, tables[first].table)) {
        return;
    }
    uint32_t rows = 0;
    for (uint32_t at = first; at; at = tables[at].next) {
        rows += tables[at].table->count;
    }
    rl_put_u32(&save->out, save->prefab_numbers.items[tables[first].table->prefab]);
    rl_put_u32(&save->out, rows);
    for (uint32_t at = first; at; at = tables[at].next) {
        const relics_entity *entities = tables[at].table->entities;
        uint32_t count = tables[at].table->count;
        unsigned char *to = rl_put_space(&save->out, count, 4);
        for (uint32_t row = 0; to && row < count; row++) {
            rl_set_u32(to, row, relics_slot_of(entities[row]));
        }
    }
    rl_put_u32(&save->out, save->scratch.count);
    for (uint32_t i = 0; i < save->scratch.count; i++) {
        const relics_type *type = save->types.items[save->scratch.items[i] - 1];
        rl_put_u32(&save->out, save->scratch.items[i]);
        if (rl_type_is(type, RELICS_SHARED)) {
            save_shared_column(save, first, type);
        } else {
            save_columns(save, first, rows, type);
        }
    }
}

void rl_save_rows(rl_save *save) {
    rl_put_u32(&save->out, group_tables(save));
    for (uint32_t i = 1; i < save->tables.count && !save->out.failed; i++) {
        if (save->tables.items[i].last) {
            save_group(save, i);
        }
    }
}

/* The saved edges in the order of each side: by type number (a counting sort), then by the slot at
 * that side, then as they were linked. The arrays are slices of `save->scratch`. */
typedef struct edge_lists {
    /* By type number: where its edges start in `sides`. A last entry ends them. */
    uint32_t *starts;
    uint32_t *cursors;  /* By type number: where its next edge goes while a side is being listed. */
    uint32_t *sides[2]; /* For each side, the edges in order. */
    uint32_t *positions; /* By edge: its position among the outgoing edges of its type. */
} edge_lists;

static void list_side(const rl_save *save, const edge_lists *lists, relics_direction side) {
    const rl_graph *graph = &save->world->store.graph;
    memcpy(lists->cursors, lists->starts, (save->types.count + 1) * sizeof(uint32_t));
    for (uint32_t slot = 1; slot < graph->first_adjacency.count; slot++) {
        for (uint32_t at = rl_first_adjacency(graph, slot); at;
             at = graph->adjacencies.items[at].next) {
            const rl_adjacency *adjacency = &graph->adjacencies.items[at];
            uint32_t number = save->type_numbers.items[adjacency->type_id];
            for (uint32_t edge = number ? adjacency->first[side] : 0; edge;
                 edge = graph->edges.items[edge].next[side]) {
                lists->sides[side][lists->cursors[number]++] = edge;
            }
        }
    }
}

static void save_relationship(rl_save *save, const edge_lists *lists, uint32_t number) {
    const rl_store *store = &save->world->store;
    const relics_type *type = save->types.items[number - 1];
    uint32_t count = lists->starts[number + 1] - lists->starts[number];
    const uint32_t *outgoing = lists->sides[RELICS_OUT] + lists->starts[number];
    const uint32_t *incoming = lists->sides[RELICS_IN] + lists->starts[number];
    rl_put_u32(&save->out, count);
    unsigned char *to = rl_put_space(&save->out, count, 3 * sizeof(uint32_t));
    if (!to) {
        return;
    }
    for (uint32_t i = 0; i < count; i++) {
        const rl_edge *edge = &store->graph.edges.items[outgoing[i]];
        rl_set_u32(to, i, edge->ends[RELICS_OUT]);
        rl_set_u32(to, (size_t)count + i, edge->ends[RELICS_IN]);
        lists->positions[outgoing[i]] = i;
    }
    for (uint32_t i = 0; i < count; i++) {
        rl_set_u32(to, 2 * (size_t)count + i, lists->positions[incoming[i]]);
    }
    rl_block_out block = rl_put_block(save, type, count);
    for (uint32_t i = 0; type->schema.column_count && i < count; i++) {
        rl_component_ref ref;
        rl_edge_ref(store, &store->graph.edges.items[outgoing[i]], &ref);
        rl_save_value(save, block, i, &ref);
    }
}

void rl_save_edges(rl_save *save) {
    const rl_graph *graph = &save->world->store.graph;
    size_t types = (size_t)save->types.count + 2;
    size_t edges = graph->edges.count;
    save->scratch.count = 0;
    if (!rl_save_allocated(save, RL_EXTEND(save->out.heap, save->scratch, 2 * types + 3 * edges))) {
        return;
    }
    uint32_t *by_edge = save->scratch.items + 2 * types;
    edge_lists lists = {save->scratch.items,
                        save->scratch.items + types,
                        {by_edge, by_edge + edges},
                        by_edge + 2 * edges};
    for (size_t i = 1; i < edges; i++) {
        const relics_type *type = graph->edges.items[i].type;
        if (type && save->type_numbers.items[type->id]) {
            lists.starts[save->type_numbers.items[type->id] + 1]++;
        }
    }
    for (size_t i = 1; i < types; i++) {
        lists.starts[i] += lists.starts[i - 1];
    }
    list_side(save, &lists, RELICS_OUT);
    list_side(save, &lists, RELICS_IN);
    for (uint32_t number = 1; number <= save->types.count; number++) {
        if (save->types.items[number - 1]->role == RELICS_RELATIONSHIP) {
            save_relationship(save, &lists, number);
        }
    }
}
