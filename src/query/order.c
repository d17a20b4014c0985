/* Sorting entities by row, by depth in a hierarchy, and by a field. */
#include "src/query/query.h"
#include "src/type/number.h"

#include <math.h>
#include <stdlib.h>

typedef struct entry {
    uint64_t major;
    uint64_t minor;
    const relics_string *text; /* decides between equal `minor`s, reversed if those are 1 */
    relics_entity entity;
    uint32_t position;
} entry;

typedef RL_VEC(entry) entry_list;

static int compare_texts(const relics_string *a, const relics_string *b) {
    size_t left = relics_string_length(a);
    size_t right = relics_string_length(b);
    int order = memcmp(relics_string_text(a), relics_string_text(b), left < right ? left : right);
    return order ? order : (left > right) - (left < right);
}

static int compare(const void *left, const void *right) {
    const entry *a = left;
    const entry *b = right;
    if (a->major != b->major) {
        return a->major < b->major ? -1 : 1;
    }
    if (a->minor != b->minor) {
        return a->minor < b->minor ? -1 : 1;
    }
    if (a->text != b->text) {
        return a->minor ? compare_texts(b->text, a->text) : compare_texts(a->text, b->text);
    }
    return a->position < b->position ? -1 : 1;
}

static void sort(relics_world *world, entry_list *entries, relics_entity *out) {
    uint32_t sorted = 1;
    while (sorted < entries->count &&
           compare(&entries->items[sorted - 1], &entries->items[sorted]) < 0) {
        sorted++;
    }
    if (sorted < entries->count) {
        qsort(entries->items, entries->count, sizeof(entry), compare);
        for (uint32_t i = 0; i < entries->count; i++) {
            out[i] = entries->items[i].entity;
        }
    }
    RL_VEC_FREE(&world->heap, *entries);
}

relics_status rl_sort_by_row(relics_world *world, relics_entity *entities, uint32_t count) {
    entry_list entries = {0};
    if (count < 2) {
        return RELICS_OK;
    }
    if (!RL_RESERVE(&world->heap, entries, count)) {
        return rl_no_memory(world->registry);
    }
    for (uint32_t i = 0; i < count; i++) {
        const rl_entity_record *record = &world->store.records.items[relics_slot_of(entities[i])];
        uint64_t activation = rl_table_of(&world->store, record)->activation;
        RL_APPEND(entries, (entry){activation, record->row, NULL, entities[i], i});
    }
    sort(world, &entries, entities);
    return RELICS_OK;
}

typedef struct climb {
    uint32_t slot, edge, depth;
} climb;

typedef struct depths {
    rl_map known; /* slot to depth, from 1 at a root */
    RL_VEC(climb) stack;
} depths;

/* An entity on the stack counts as a root meanwhile, which is what ends a loop of edges. */
static bool start_climb(relics_world *world, depths *memo, const relics_type *type, uint32_t slot) {
    climb frame = {slot, rl_edge_first(&world->store.graph, slot, type, RELICS_OUT), 1};
    return rl_map_put(&world->heap, &memo->known, slot, 1) &&
           RL_PUSH(&world->heap, memo->stack, frame);
}

/* One more than the greatest depth of the entity's targets; zero if there is no memory. */
static uint32_t depth_of(relics_world *world, depths *memo, const relics_type *type,
                         uint32_t slot) {
    bool room = rl_map_get(&memo->known, slot) || start_climb(world, memo, type, slot);
    while (room && memo->stack.count) {
        climb *frame = &memo->stack.items[memo->stack.count - 1];
        if (!frame->edge) {
            rl_map_set(&memo->known, frame->slot, frame->depth);
            memo->stack.count--;
            continue;
        }
        const rl_edge *edge = &world->store.graph.edges.items[frame->edge];
        if (rl_edge_committed(edge)) {
            uint32_t above = (uint32_t)rl_map_get(&memo->known, edge->ends[RELICS_IN]);
            if (!above) {
                room = start_climb(world, memo, type, edge->ends[RELICS_IN]);
                continue;
            }
            frame->depth = above >= frame->depth ? above + 1 : frame->depth;
        }
        frame->edge = edge->next[RELICS_OUT];
    }
    return room ? (uint32_t)rl_map_get(&memo->known, slot) : 0;
}

/* Gives an entry the key of a lane. False for a NaN, which has no place among the numbers. */
static bool set_key(entry *item, relics_kind kind, const void *cell, bool descending) {
    const uint64_t sign = (uint64_t)1 << 63;
    if (kind == RELICS_STRING) {
        memcpy((void *)&item->text, cell, sizeof(void *));
        item->minor = descending;
        return true;
    }
    if (rl_kind_is_float(kind)) {
        double number = rl_load_float(kind, cell) + 0.0; /* the two zeros tie */
        if (isnan(number)) {
            return false;
        }
        memcpy(&item->minor, &number, sizeof number);
        item->minor = item->minor & sign ? ~item->minor : item->minor | sign;
    } else {
        relics_kind stored = kind == RELICS_ENTITY ? RELICS_I64 : kind;
        item->minor = (uint64_t)rl_load_integer(stored, cell) ^ sign;
    }
    item->minor = descending ? ~item->minor : item->minor;
    return true;
}

relics_status rl_sort_field(const relics_type *type, const char *name, const rl_field **out) {
    RL_TRY(rl_field_named(type, name, out));
    if ((*out)->info.count || (*out)->info.kind == RELICS_ANY) {
        return relics_fail(type->registry, RELICS_ERR_BAD_ARGUMENT,
                           "cannot sort by %s.%s: arrays and `any` fields have no order",
                           type->name->text, name);
    }
    return RELICS_OK;
}

relics_status rl_sort_for_query(const relics_query *query, relics_entity *entities,
                                uint32_t count) {
    relics_world *world = query->world;
    const rl_field *field = NULL;
    if (count < 2 || !(query->parents_first || query->sort_type)) {
        return RELICS_OK;
    }
    if (query->sort_type) {
        RL_TRY(rl_sort_field(query->sort_type, query->sort_field->text, &field));
    }
    const relics_term key = {.type = query->sort_type};
    entry_list entries = {0};
    depths memo = {0};
    bool room = RL_RESERVE(&world->heap, entries, count);
    for (uint32_t i = 0; room && i < count; i++) {
        entry item = {.entity = entities[i], .position = i};
        rl_component_ref ref;
        if (query->parents_first) {
            item.major = depth_of(world, &memo, query->parents_first, relics_slot_of(entities[i]));
            room = item.major != 0;
        }
        bool keyed =
            field && rl_term_ref(world, &key, entities[i], &ref) &&
            set_key(&item, field->info.kind, rl_ref_cell(&ref, field->column), query->descending);
        item.major = item.major * 2 + !keyed; /* those without a key come last */
        RL_APPEND(entries, item);
    }
    rl_map_free(&world->heap, &memo.known);
    RL_VEC_FREE(&world->heap, memo.stack);
    entries.count = room ? entries.count : 0;
    sort(world, &entries, entities);
    return room ? RELICS_OK : rl_no_memory(world->registry);
}
