/* Setting, removing and despawning for all of a query's matches. Where the matches are whole tables
 * and the stage can be skipped (src/world/direct.c), a table is changed at a time. Otherwise the
 * matches are listed, and changed as any list of entities is. */
#include "src/query/query.h"
#include "src/world/change.h"

typedef enum bulk_op { SET, REMOVE, DESPAWN } bulk_op;

/* Lists the entities that a loop would visit. It flushes what the filter staged, and leaves out the
 * entities which that despawned. */
static relics_status list_live_matches(relics_query *query, rl_entities *list) {
    relics_world *world = query->world;
    rl_lock(world);
    RL_TRY(rl_unlock_and_flush(world, rl_query_collect(query, true, list)));
    uint32_t end = list->count;
    list->count = 0;
    for (uint32_t i = 0; i < end; i++) {
        if (relics_alive(world, list->items[i])) {
            RL_APPEND(*list, list->items[i]);
        }
    }
    return RELICS_OK;
}

static relics_status change_matches(relics_query *query, bulk_op op, const relics_value *values,
                                    size_t count) {
    relics_world *world = query->world;
    rl_entities list = {0};
    relics_status status = list_live_matches(query, &list);
    if (status == RELICS_OK && op == SET) {
        status = rl_set_many(world, list.items, list.count, values, count, false);
    } else if (status == RELICS_OK && op == REMOVE) {
        status = rl_remove_many(world, list.items, list.count, values, count);
    } else if (status == RELICS_OK) {
        status = rl_despawn_many(world, list.items, list.count);
    }
    RL_VEC_FREE(&world->heap, list);
    return status;
}

/* Refreshes the plan, and says whether the matches are exactly the rows of its tables. */
static bool matches_whole_tables(relics_query *query) {
    const rl_plan *plan = query->plan;
    bool whole = rl_plan_refresh(query->world, query->plan) == RELICS_OK && !query->filter &&
                 rl_query_by_tables(query);
    for (uint32_t i = 0; whole && i < plan->tables.count; i++) {
        whole = !plan->tables.items[i].by_row;
    }
    return whole;
}

/* Adds or removes a component a table at a time, reserving the memory for all tables first. False,
 * having changed no entity, if it cannot. */
static bool move_tables(relics_query *query, const relics_value *value, bool adds) {
    relics_world *world = query->world;
    const relics_type *type = value->type;
    const rl_plan *plan = query->plan;
    bool possible = (adds ? rl_direct_can_add : rl_direct_can_remove)(world, type) &&
                    matches_whole_tables(query);
    for (uint32_t i = 0; possible && i < plan->tables.count; i++) {
        const rl_table *table = plan->tables.items[i].table;
        if (adds == !rl_signature_find(table, type, 0)) {
            possible = rl_direct_reserve_move_all(world, table, type, adds);
        } else {
            possible = !adds || !type->schema.field_count; /* Fields would need overwriting. */
        }
    }
    for (uint32_t i = 0; possible && i < plan->tables.count; i++) {
        rl_table *table = plan->tables.items[i].table;
        if (adds == !rl_signature_find(table, type, 0)) {
            rl_direct_move_all(world, table, value, adds);
        }
    }
    if (rl_is_flushed(world)) {
        rl_tables_sweep(&world->store);
    }
    return possible;
}

relics_status relics_query_set(relics_query *query, const relics_value *values, size_t count) {
    RL_TRY(rl_world_ready(query->world));
    RL_TRY(rl_check_values(query->world, values, count));
    return count == 1 && move_tables(query, values, true)
               ? RELICS_OK
               : change_matches(query, SET, values, count);
}

relics_status rl_query_remove(relics_query *query, const relics_value *values, size_t count) {
    RL_TRY(rl_world_ready(query->world));
    RL_TRY(count ? rl_check_type(query->world, values->type) : RELICS_OK);
    return count == 1 && move_tables(query, values, false)
               ? RELICS_OK
               : change_matches(query, REMOVE, values, count);
}

relics_status relics_query_remove(relics_query *query, const relics_type *type,
                                  relics_entity target) {
    return rl_query_remove(query, &(relics_value){.type = type, .target = target}, 1);
}

relics_status relics_query_despawn(relics_query *query) {
    relics_world *world = query->world;
    const rl_plan *plan = query->plan;
    RL_TRY(rl_world_ready(world));
    bool whole_tables = matches_whole_tables(query);
    for (uint32_t i = 0; whole_tables && i < plan->tables.count; i++) {
        whole_tables = rl_direct_can_clear(world, plan->tables.items[i].table);
    }
    if (!whole_tables) {
        return change_matches(query, DESPAWN, NULL, 0);
    }
    for (uint32_t i = 0; i < plan->tables.count; i++) {
        rl_direct_clear(world, plan->tables.items[i].table);
    }
    return RELICS_OK;
}
