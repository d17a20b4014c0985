/* Writes the store: slots, rows and edges. A loaded world must go on exactly as the saved one would
 * have, so every order is kept: that of the free list, of tables and their rows, and of the edges
 * at both of their ends. */
#include "src/snapshot/snapshot.h"
#include "src/world/disable.h"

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
    if (save->options.roots) {
        rl_part_save_ids(save);
        return;
    }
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

void rl_save_list_tables(rl_save *save) {
    const rl_table_list *active = &save->world->store.active;
    if (rl_save_allocated(save, RL_EXTEND(save->out.heap, save->runs, active->count + 1))) {
        rl_row_run *run = save->runs.items;
        for (const rl_table *table = active->first; table; table = table->next) {
            *++run = (rl_row_run){.table = table, .count = table->count};
        }
    }
}

const rl_signature_entry *rl_next_saved_entry(const rl_save *save, const rl_row_run *run,
                                              uint32_t *at) {
    while (*at < run->table->signature_length) {
        const rl_signature_entry *entry = &run->table->signature[(*at)++];
        if (rl_save_keeps(save, entry->type) &&
            !(run->enables && rl_is_disabling_tag(entry->type)) &&
            (!entry->target || rl_save_has(save, entry->target))) {
            return entry;
        }
    }
    return NULL;
}

static uint64_t group_hash(const rl_save *save, const rl_row_run *run) {
    uint64_t hash = run->table->prefab;
    const rl_signature_entry *entry;
    for (uint32_t at = 0; (entry = rl_next_saved_entry(save, run, &at));) {
        hash = rl_mix(rl_mix(hash) + entry->type_id + 1) + entry->target;
    }
    return hash;
}

/* Whether two runs have the same prefab, and the same signature as far as it is saved. */
static bool same_group(const rl_save *save, const rl_row_run *a, const rl_row_run *b) {
    for (uint32_t in_a = 0, in_b = 0; a->table->prefab == b->table->prefab;) {
        const rl_signature_entry *left = rl_next_saved_entry(save, a, &in_a);
        const rl_signature_entry *right = rl_next_saved_entry(save, b, &in_b);
        if (!left || !right) {
            return left == right;
        }
        if (left->type != right->type || left->target != right->target) {
            break;
        }
    }
    return false;
}

/* Links `save->runs` into groups, and returns the number of groups. */
static uint32_t group_runs(rl_save *save) {
    rl_map firsts = {0};
    uint32_t groups = 0;
    if (!rl_save_allocated(save, rl_map_reserve(save->out.heap, &firsts, save->runs.count - 1))) {
        return 0;
    }
    rl_row_run *runs = save->runs.items;
    for (uint32_t index = 1; index < save->runs.count; index++) {
        uint64_t key = group_hash(save, &runs[index]);
        uint32_t first;
        while ((first = (uint32_t)rl_map_get(&firsts, key)) &&
               !same_group(save, &runs[first], &runs[index])) {
            key++;
        }
        if (first) {
            runs[runs[first].last].next = index;
            runs[first].last = index;
        } else {
            rl_map_set(&firsts, key, index);
            runs[index].last = index;
            groups++;
        }
    }
    rl_map_free(save->out.heap, &firsts);
    return groups;
}

/* Loops over the runs of the group that starts at index `first`. */
#define EACH_RUN(run, first)                                                                       \
    for (const rl_row_run *run = &save->runs.items[first]; (run)->table;                           \
         (run) = &save->runs.items[(run)->next])

static rl_component_ref first_value(const rl_row_run *run, const relics_type *type) {
    return rl_ref_in_table(run->table, rl_signature_find(run->table, type, 0), run->row);
}

static void save_shared_column(rl_save *save, uint32_t first, const relics_type *type) {
    EACH_RUN(run, first) {
        rl_box *const *boxes = rl_cell_at(first_value(run, type).columns, run->row);
        unsigned char *to = rl_put_space(&save->out, run->count, 4);
        for (uint32_t row = 0, number = 0; to && row < run->count; row++) {
            number =
                row && boxes[row] == boxes[row - 1] ? number : rl_save_shared(save, boxes[row]);
            rl_set_u32(to, row, number);
        }
    }
}

static void save_columns(rl_save *save, uint32_t first, uint32_t rows, const relics_type *type) {
    unsigned char *to = rl_put_block(save, type, rows).bytes;
    for (uint32_t column = 0; to && column < type->schema.column_count; column++) {
        EACH_RUN(run, first) {
            rl_component_ref ref = first_value(run, type);
            rl_save_column(save, to, &ref, column, run->table->entities + run->row, run->count);
            to += (size_t)run->count * rl_saved_size(type->schema.columns[column].kind);
        }
    }
}

static int compare_numbers(const void *left, const void *right) {
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

void rl_sort_u32s(rl_u32s *numbers) {
    if (numbers->count > 1) {
        qsort(numbers->items, numbers->count, sizeof(uint32_t), compare_numbers);
    }
}

/* Fills `save->scratch` with the type numbers of a run's saved components, in ascending order. */
static bool list_components(rl_save *save, const rl_row_run *run) {
    save->scratch.count = 0;
    if (!rl_save_allocated(
            save, RL_RESERVE(save->out.heap, save->scratch, run->table->signature_length))) {
        return false;
    }
    const rl_signature_entry *entry;
    for (uint32_t at = 0; (entry = rl_next_saved_entry(save, run, &at));) {
        if (!entry->target) {
            RL_APPEND(save->scratch, save->type_numbers.items[entry->type_id]);
        }
    }
    rl_sort_u32s(&save->scratch);
    return true;
}

static void save_group(rl_save *save, uint32_t first) {
    if (!list_components(save, &save->runs.items[first])) {
        return;
    }
    uint32_t rows = 0;
    EACH_RUN(run, first) {
        rows += run->count;
    }
    rl_put_u32(&save->out, save->prefab_numbers.items[save->runs.items[first].table->prefab]);
    rl_put_u32(&save->out, rows);
    EACH_RUN(run, first) {
        const relics_entity *entities = run->table->entities + run->row;
        uint32_t count = run->count;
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
    rl_put_u32(&save->out, group_runs(save));
    for (uint32_t i = 1; i < save->runs.count && !save->out.failed; i++) {
        if (save->runs.items[i].last) {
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
    uint32_t *positions; /* By edge_index(): its position among the outgoing edges of its type. */
} edge_lists;

/* Returns an edge's index for rl_save_edge_at(); zero if it leads out of `part`, which is NULL for
 * a whole world. */
static uint32_t edge_index(const rl_part *part, uint32_t edge) {
    return part ? (uint32_t)rl_map_get(&part->edge_indices, edge) : edge;
}

static RL_INLINE void list_side(const rl_save *save, const rl_part *part, const edge_lists *lists,
                                relics_direction side) {
    const rl_graph *graph = &save->world->store.graph;
    memcpy(lists->cursors, lists->starts, (save->types.count + 1) * sizeof(uint32_t));
    for (uint32_t i = 0, end = part ? part->slots.count : graph->first_adjacency.count; i < end;
         i++) {
        uint32_t slot = part ? part->slots.items[i] : i;
        for (uint32_t at = rl_first_adjacency(graph, slot); at;
             at = graph->adjacencies.items[at].next) {
            const rl_adjacency *adjacency = &graph->adjacencies.items[at];
            uint32_t number = save->type_numbers.items[adjacency->type_id];
            for (uint32_t edge = number ? adjacency->first[side] : 0; edge;
                 edge = graph->edges.items[edge].next[side]) {
                if (edge_index(part, edge)) {
                    lists->sides[side][lists->cursors[number]++] = edge;
                }
            }
        }
    }
}

static RL_INLINE void save_relationship(rl_save *save, const rl_part *part, const edge_lists *lists,
                                        uint32_t number) {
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
        lists->positions[edge_index(part, outgoing[i])] = i;
    }
    for (uint32_t i = 0; i < count; i++) {
        rl_set_u32(to, 2 * (size_t)count + i, lists->positions[edge_index(part, incoming[i])]);
    }
    rl_block_out block = rl_put_block(save, type, count);
    for (uint32_t i = 0; type->schema.column_count && i < count; i++) {
        rl_component_ref ref;
        rl_edge_ref(store, &store->graph.edges.items[outgoing[i]], &ref);
        rl_save_value(save, block, i, &ref);
    }
}

static RL_INLINE void save_edges(rl_save *save, const rl_part *part) {
    size_t types = (size_t)save->types.count + 2;
    size_t edges = rl_save_edge_end(save);
    save->scratch.count = 0;
    if (!rl_save_allocated(save, RL_EXTEND(save->out.heap, save->scratch, 2 * types + 3 * edges))) {
        return;
    }
    uint32_t *by_edge = save->scratch.items + 2 * types;
    edge_lists lists = {save->scratch.items,
                        save->scratch.items + types,
                        {by_edge, by_edge + edges},
                        by_edge + 2 * edges};
    for (uint32_t i = 1; i < edges; i++) {
        const relics_type *type = rl_save_edge_at(save, i)->type;
        if (type && save->type_numbers.items[type->id]) {
            lists.starts[save->type_numbers.items[type->id] + 1]++;
        }
    }
    for (size_t i = 1; i < types; i++) {
        lists.starts[i] += lists.starts[i - 1];
    }
    list_side(save, part, &lists, RELICS_OUT);
    list_side(save, part, &lists, RELICS_IN);
    for (uint32_t number = 1; number <= save->types.count; number++) {
        if (save->types.items[number - 1]->role == RELICS_RELATIONSHIP) {
            save_relationship(save, part, &lists, number);
        }
    }
}

/* The steps are inlined twice, so that a whole world's save tests nothing for a part. */
void rl_save_edges(rl_save *save) {
    if (save->options.roots) {
        save_edges(save, &save->part);
    } else {
        save_edges(save, NULL);
    }
}
