/* Changes to all of a query's matches. */
#include "query/query.h"
#include "storage/change.h"

typedef enum action { SET, REMOVE, DESPAWN } action;

/* Lists the entities that a loop would visit, and commits what the filter staged. */
static relics_status choose(relics_query *query, rl_entities *list) {
    relics_world *world = query->world;
    RL_TRY(rl_world_ready(world));
    rl_pin(world);
    RL_TRY(rl_unpin_after(world, rl_query_collect(query, true, list)));
    uint32_t end = list->count;
    list->count = 0;
    for (uint32_t i = 0; i < end; i++) {
        if (relics_alive(world, list->items[i])) {
            RL_APPEND(*list, list->items[i]);
        }
    }
    return RELICS_OK;
}

static relics_status change_matches(relics_query *query, action what, const relics_value *values,
                                    size_t count) {
    relics_world *world = query->world;
    rl_entities list = {0};
    relics_status status = choose(query, &list);
    if (status == RELICS_OK && what == SET) {
        status = rl_set_many(world, list.items, list.count, values, count, false);
    } else if (status == RELICS_OK && what == REMOVE) {
        status = rl_remove_many(world, list.items, list.count, values, count);
    } else if (status == RELICS_OK) {
        status = rl_despawn_many(world, list.items, list.count);
    }
    RL_VEC_FREE(&world->heap, list);
    return status;
}

relics_status relics_query_set(relics_query *query, const relics_value *values, size_t count) {
    return change_matches(query, SET, values, count);
}

relics_status rl_query_remove(relics_query *query, const relics_value *values, size_t count) {
    return change_matches(query, REMOVE, values, count);
}

relics_status relics_query_remove(relics_query *query, const relics_type *type,
                                  relics_entity target) {
    return rl_query_remove(query, &(relics_value){.type = type, .target = target}, 1);
}

relics_status relics_query_despawn(relics_query *query) {
    relics_world *world = query->world;
    const rl_plan *plan = query->plan;
    RL_TRY(rl_world_ready(world));
    RL_TRY(rl_plan_refresh(world, query->plan));
    bool whole_tables = !query->filter && rl_query_by_tables(query);
    for (uint32_t i = 0; whole_tables && i < plan->matches.count; i++) {
        const rl_match *match = &plan->matches.items[i];
        whole_tables = !match->by_row && rl_direct_can_clear(world, match->table);
    }
    if (!whole_tables) {
        return change_matches(query, DESPAWN, NULL, 0);
    }
    for (uint32_t i = 0; i < plan->matches.count; i++) {
        rl_direct_clear(world, plan->matches.items[i].table);
    }
    return RELICS_OK;
}
