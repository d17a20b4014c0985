/* Sorting entities by row, by depth in a hierarchy, and by a field. Each entity's key is computed
 * once, as unsigned integers or a string. Ties are broken by original position, which makes qsort()
 * stable and its result the same on every platform. */
#include "src/query/query.h"
#include "src/type/number.h"

#include <math.h>
#include <stdlib.h>

typedef struct sort_entry {
    uint64_t major;            /* Compared first. */
    uint64_t minor;            /* Compared second. With a string key, 1 means descending. */
    const relics_string *text; /* A string key, compared third. */
    relics_entity entity;
    uint32_t position; /* In the input; compared last. */
} sort_entry;

typedef RL_VEC(sort_entry) sort_entries;

static int compare_texts(const relics_string *a, const relics_string *b) {
    size_t left = relics_string_length(a);
    size_t right = relics_string_length(b);
    int order = memcmp(relics_string_text(a), relics_string_text(b), left < right ? left : right);
    return order ? order : (left > right) - (left < right);
}

static int compare(const void *left, const void *right) {
    const sort_entry *a = left;
    const sort_entry *b = right;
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

/* Sorts the entries into `out`, which holds their entities in the original order, and frees
 * them. */
static void sort_and_free(relics_world *world, sort_entries *entries, relics_entity *out) {
    uint32_t sorted = 1;
    while (sorted < entries->count &&
           compare(&entries->items[sorted - 1], &entries->items[sorted]) < 0) {
        sorted++;
    }
    if (sorted < entries->count) {
        qsort(entries->items, entries->count, sizeof(sort_entry), compare);
        for (uint32_t i = 0; i < entries->count; i++) {
            out[i] = entries->items[i].entity;
        }
    }
    RL_VEC_FREE(&world->heap, *entries);
}

relics_status rl_sort_by_row(relics_world *world, relics_entity *entities, uint32_t count) {
    sort_entries entries = {0};
    if (count < 2) {
        return RELICS_OK;
    }
    if (!RL_RESERVE(&world->heap, entries, count)) {
        return rl_no_memory(world->registry);
    }
    for (uint32_t i = 0; i < count; i++) {
        const rl_entity_record *record = &world->store.records.items[relics_slot_of(entities[i])];
        uint64_t activation = rl_table_of(&world->store, record)->activation;
        RL_APPEND(entries, (sort_entry){activation, record->row, NULL, entities[i], i});
    }
    sort_and_free(world, &entries, entities);
    return RELICS_OK;
}

/* An entity whose depth is being found: its next edge to follow, and its depth so far. */
typedef struct depth_frame {
    uint32_t slot, edge, depth;
} depth_frame;

typedef struct depth_memo {
    rl_map known; /* Maps a slot to its depth, which is 1 at a root. */
    RL_VEC(depth_frame) stack;
} depth_memo;

/* While an entity is on the stack its depth counts as 1, so a cycle of edges ends the search. */
static bool push_frame(relics_world *world, depth_memo *memo, const relics_type *type,
                       uint32_t slot) {
    depth_frame frame = {slot, rl_edge_first(&world->store.graph, slot, type, RELICS_OUT), 1};
    return rl_map_put(&world->heap, &memo->known, slot, 1) &&
           RL_PUSH(&world->heap, memo->stack, frame);
}

/* One more than the greatest depth of the entity's targets; zero if there is no memory. It is a
 * memoised depth-first search, with its own stack because a hierarchy can be very deep. */
static uint32_t depth_of(relics_world *world, depth_memo *memo, const relics_type *type,
                         uint32_t slot) {
    bool ok = rl_map_get(&memo->known, slot) || push_frame(world, memo, type, slot);
    while (ok && memo->stack.count) {
        depth_frame *frame = &memo->stack.items[memo->stack.count - 1];
        if (!frame->edge) {
            rl_map_set(&memo->known, frame->slot, frame->depth);
            memo->stack.count--;
            continue;
        }
        const rl_edge *edge = &world->store.graph.edges.items[frame->edge];
        if (rl_edge_committed(edge)) {
            uint32_t target_depth = (uint32_t)rl_map_get(&memo->known, edge->ends[RELICS_IN]);
            if (!target_depth) {
                ok = push_frame(world, memo, type, edge->ends[RELICS_IN]);
                continue;
            }
            frame->depth = target_depth >= frame->depth ? target_depth + 1 : frame->depth;
        }
        frame->edge = edge->next[RELICS_OUT];
    }
    return ok ? (uint32_t)rl_map_get(&memo->known, slot) : 0;
}

/* Sets an entry's key from a cell, mapping a number to an unsigned integer of the same order. False
 * for a NaN, which has no order. */
static bool set_key(sort_entry *item, relics_kind kind, const void *cell, bool descending) {
    const uint64_t sign = (uint64_t)1 << 63;
    if (kind == RELICS_STRING) {
        memcpy((void *)&item->text, cell, sizeof(void *));
        item->minor = descending;
        return true;
    }
    if (rl_kind_is_float(kind)) {
        double number = rl_load_float(kind, cell) + 0.0; /* Turns -0 into +0, so that they tie. */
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
    sort_entries entries = {0};
    depth_memo memo = {0};
    bool ok = RL_RESERVE(&world->heap, entries, count);
    for (uint32_t i = 0; ok && i < count; i++) {
        sort_entry item = {.entity = entities[i], .position = i};
        rl_component_ref ref;
        if (query->parents_first) {
            item.major = depth_of(world, &memo, query->parents_first, relics_slot_of(entities[i]));
            ok = item.major != 0;
        }
        bool keyed =
            field && rl_term_ref(world, &key, entities[i], &ref) &&
            set_key(&item, field->info.kind, rl_ref_cell(&ref, field->column), query->descending);
        item.major = item.major * 2 + !keyed; /* Entities without a key come last. */
        RL_APPEND(entries, item);
    }
    rl_map_free(&world->heap, &memo.known);
    RL_VEC_FREE(&world->heap, memo.stack);
    entries.count = ok ? entries.count : 0;
    sort_and_free(world, &entries, entities);
    return ok ? RELICS_OK : rl_no_memory(world->registry);
}
