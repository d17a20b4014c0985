/* The part of relics_world_validate() that compares each cache and summary with the store that it
 * was derived from. It brings none of them up to date, since that could hide a fault in catching up
 * later. So one that knows itself to be out of date is passed over. */
#include "src/migrate/validate.h"
#include "src/query/query.h"

static relics_status check_tables_by_type(rl_validator *run) {
    const rl_store *store = run->store;
    uint64_t unlisted = 0;
    for (uint32_t index = 1; index < store->tables.count; index++) {
        unlisted += store->tables.items[index] ? store->tables.items[index]->signature_length : 0;
    }
    for (uint32_t id = 0; id < store->with_type.count; id++) {
        const rl_table_link *link = store->with_type.items[id], *previous = NULL;
        for (; link; previous = link, link = link->next) {
            EXPECT(unlisted-- && link->previous == previous, "list of tables with type", id);
            EXPECT(rl_signature_find(link->table, run->world->registry->types.items[id], 0),
                   "table", link->table->index);
        }
    }
    EXPECT(!unlisted, "count of unlisted signature entries", unlisted);
    return RELICS_OK;
}

/* The oldest of the three marks that cover a row. */
static uint64_t mark_of(uint64_t *stamps, uint32_t row) {
    uint64_t group = *rl_group_mark(stamps, row), region = *rl_region_mark(stamps, row);
    uint64_t mark = group < region ? group : region, table = *rl_table_mark(stamps);
    return mark < table ? mark : table;
}

static relics_status check_marks(rl_validator *run) {
    for (const rl_table *table = run->store->active.first; table; table = table->next) {
        EXPECT(table->marked <= table->count, "table", table->index);
        for (uint32_t i = 0; i < table->column_count; i++) {
            uint32_t rows = table->columns[i].kind == RL_COLUMN_STAMP ? table->marked : 0;
            for (uint32_t row = 0; row < rows; row++) {
                uint64_t *stamps = rl_cell_at(&table->columns[i], 0);
                EXPECT(mark_of(stamps, row) >= stamps[row], "entity", table->entities[row]);
            }
        }
    }
    return RELICS_OK;
}

static relics_status check_relation(rl_validator *run, const relics_type *type,
                                    const rl_relation *relation) {
    const rl_graph *graph = run->graph;
    uint32_t count = 0, linked = 0;
    for (uint32_t at = relation->first, newer = 0; at; at = graph->edges.items[at].older) {
        EXPECT(at < graph->edges.count && ++count <= relation->count, "relationship", type->id);
        const rl_edge *edge = &graph->edges.items[at];
        EXPECT(edge->type == type && edge->newer == newer, "edge", at);
        EXPECT(!(edge->flags & RL_EDGE_UNLINKED), "edge", at);
        newer = at;
    }
    for (uint32_t at = 1; at < graph->edges.count; at++) {
        const rl_edge *edge = &graph->edges.items[at];
        linked += edge->type == type && !(edge->flags & RL_EDGE_UNLINKED);
    }
    EXPECT(count == relation->count && count == linked, "relationship", type->id);
    EXPECT(rl_type_is(type, RELICS_EXCLUSIVE) ? relation->targets.count >= graph->target_slots
                                              : !relation->targets.count,
           "relationship", type->id);
    for (uint32_t slot = 0; slot < relation->targets.count; slot++) {
        const rl_edge *edge = rl_edge_first_committed(graph, slot, type);
        EXPECT(relation->targets.items[slot] == (edge ? edge->ends[RELICS_IN] : 0), "slot", slot);
    }
    return RELICS_OK;
}

static relics_status check_relations(rl_validator *run) {
    for (uint32_t id = 0; id < run->graph->relations.count; id++) {
        const rl_relation *relation = &run->graph->relations.items[id];
        if (relation->since) {
            RL_TRY(check_relation(run, run->world->registry->types.items[id], relation));
        }
    }
    return RELICS_OK;
}

/* Checks that the next search by marks will find each row that has an unseen change. */
static relics_status check_unseen(rl_validator *run, const relics_query *query,
                                  const rl_table *table) {
    const rl_plan *plan = query->plan;
    for (uint32_t row = 0; row < table->marked; row++) {
        bool is_found = !rl_entity_changed(query, table->entities[row]);
        for (const relics_term *term = plan->terms; term < plan->terms + plan->term_count; term++) {
            is_found |= term->op == RELICS_CHANGED &&
                        mark_of(rl_stamps_in(table, term->type), row) > query->seen.searched;
        }
        EXPECT(is_found, "entity", table->entities[row]);
    }
    return RELICS_OK;
}

/* Checks a plan's cached tables, and the order that the query keeps of their matches. */
static relics_status check_query(rl_validator *run, const relics_query *query) {
    const rl_plan *plan = query->plan;
    const rl_order *order = &query->order;
    bool has_order = order->plan_version == plan->history.version &&
                     plan->history.structure == run->world->structure + 1;
    uint32_t tables = 0, matches = 0;
    for (const rl_table *table = run->store->active.first; table; table = table->next) {
        if (rl_table_matches(plan, table) == RL_NO) {
            continue;
        }
        EXPECT(tables < plan->tables.count && plan->tables.items[tables++].table == table,
               "cache of table", table->index);
        if (plan->has_changed && plan->changed_in_rows) {
            RL_TRY(check_unseen(run, query, table));
        }
        for (uint32_t row = 0; has_order && row < table->count; row++) {
            relics_entity entity = table->entities[row];
            EXPECT(
                !rl_entity_matches(run->world, plan, entity) ||
                    (matches < order->entities.count && order->entities.items[matches++] == entity),
                "kept order of entity", entity);
        }
    }
    EXPECT(tables == plan->tables.count, "count of cached tables", plan->tables.count);
    EXPECT(!has_order || matches == order->entities.count, "length of a kept order", matches);
    return RELICS_OK;
}

static relics_status check_queries(rl_validator *run) {
    const relics_world *world = run->world;
    for (const relics_query *query = world->queries; query; query = query->older) {
        const rl_plan *plan = query->plan;
        if (!plan->driving_term && plan->table_moves == world->table_moves &&
            plan->schema_version == world->registry->schema_version) {
            RL_TRY(check_query(run, query));
        }
    }
    return RELICS_OK;
}

static relics_status check_members(rl_validator *run) {
    const relics_world *world = run->world;
    if (world->observers.retests_all) {
        return RELICS_OK;
    }
    RL_EACH_OBSERVER(link, &world->observers.of_queries) {
        const relics_observer *observer = link->observer;
        const rl_plan *plan = observer->desc.query->plan;
        for (uint32_t slot = 1; slot < run->store->records.count; slot++) {
            bool is_member = slot < observer->members.count && observer->members.items[slot];
            EXPECT(is_member == rl_entity_matches(world, plan, relics_entity_in(world, slot)),
                   "slot", slot);
        }
    }
    return RELICS_OK;
}

static relics_status check_systems(rl_validator *run) {
    const rl_schedule *schedule = &run->world->schedule;
    uint32_t count = 0;
    const relics_system *system = schedule->registered.first, *previous = NULL;
    for (; system; previous = system, system = system->next) {
        EXPECT(++count <= schedule->registered.count && system->previous == previous, "system",
               count);
        EXPECT(rl_system_named(schedule, system->name) == system, "system", count);
        EXPECT(!schedule->is_ordered || (system->place < schedule->order.count &&
                                         schedule->order.items[system->place] == system),
               "system", count);
    }
    EXPECT(count == schedule->registered.count && count == schedule->named.count,
           "count of systems", count);
    return RELICS_OK;
}

relics_status rl_check_caches(rl_validator *run) {
    RL_TRY(check_tables_by_type(run));
    RL_TRY(check_marks(run));
    RL_TRY(check_relations(run));
    RL_TRY(check_queries(run));
    RL_TRY(check_members(run));
    return check_systems(run);
}
