/* Putting entities in order: by row, by depth in a hierarchy, and by a field. */
#ifndef RL_QUERY_ORDER_H
#define RL_QUERY_ORDER_H

#include "src/world/world.h"

/* ---- sort.c ---- */

/* A 128-bit number by which an entity is sorted. From the top, it has a 32-bit rank, a 64-bit key
 * and the entity's 32-bit position in the input. So no two are equal, and every way of sorting them
 * gives the same, stable, result. */
typedef struct rl_sort_entry {
    uint64_t high, low; /* Its two halves. */
} rl_sort_entry;

/* Makes an entry. `rank` must be less than UINT32_MAX. */
static inline rl_sort_entry rl_sort_entry_of(uint32_t rank, uint64_t key, uint32_t position) {
    return (rl_sort_entry){(uint64_t)rank << 32 | key >> 32, key << 32 | position};
}

/* The position in the input that an entry stands for. */
static inline uint32_t rl_sort_position(rl_sort_entry entry) {
    return (uint32_t)entry.low;
}

/* Compares two entries as numbers. */
static inline bool rl_sort_entry_less(rl_sort_entry a, rl_sort_entry b) {
    return a.high < b.high + (a.low < b.low);
}

/* How keys compare: as numbers, or as the strings whose addresses they are. */
typedef enum rl_key_order { RL_BY_NUMBER, RL_BY_TEXT, RL_BY_TEXT_DESCENDING } rl_key_order;

/* Sorts entries, in linear time if each is near its place and O(n log n) at worst. `scratch` has
 * eight bytes for each entry. */
void rl_sort_entries(rl_sort_entry *entries, uint32_t count, rl_key_order order, void *scratch);

/* ---- depth.c ---- */

/* Gives each entity's depth: one more than the greatest of its targets', or 1 with none. False if
 * there is no memory. */
bool rl_find_depths(relics_world *world, const relics_type *type, const relics_entity *entities,
                    uint32_t count, uint32_t *depths);

/* ---- order.c ---- */

/* One of a query's sort keys. */
typedef struct rl_sort_key {
    const relics_type *type; /* The type that has the field, or NULL for the entity's id. */
    relics_string *field;    /* The field's name, since a migration can move the field. */
    bool descending;         /* The greatest value comes first. */
} rl_sort_key;

/* Some entities, and the order that they were last put in. All zeros is empty. */
typedef struct rl_order {
    rl_entities entities; /* The input, which for a query is its matches as its plan gives them. */
    rl_u32s ranks;        /* For each: twice its depth, plus one if it has no key. */
    RL_VEC(rl_sort_entry) entries; /* One for each, sorted. */
    /* The query's rl_plan_version() and rl_hierarchy_version() then. The first is zero if nothing
     * is kept. */
    uint64_t plan_version, hierarchy_version;
    bool used; /* The query has been put in order before, so it is likely to be again. */
} rl_order;

/* Frees the memory of an order, which is then empty. */
void rl_order_free(relics_world *world, rl_order *order);

/* Appends the matches of a query that has an order and no `changed` term, in that order. */
relics_status rl_query_list_in_order(relics_query *query, rl_entities *out);

/* Sorts entities by the activation of their tables, and then by row. Each must be in a table. */
relics_status rl_sort_by_row(relics_world *world, relics_entity *entities, uint32_t count);

/* As rl_sort_by_row() for a list's entities from `first` on, and drops those that are repeated.
 * False if there is no memory. */
bool rl_sort_distinct(relics_world *world, rl_entities *list, uint32_t first);

/* Sorts entities, stably, by the query's `parents_first` and then its sort keys, if it has those.
 * Each must be in a table. A failure changes nothing. */
relics_status rl_sort_for_query(const relics_query *query, relics_entity *entities, uint32_t count);

/* Finds a field to sort by. It fails if there is none of that name, or it is an array or `any`. */
relics_status rl_sort_field(const relics_type *type, const char *name, const rl_field **out);

#endif
