/* The other tests trust the validator, so here it must notice each kind of damage. So it reaches
 * inside a world. */
#include "fixture.h"

#include "src/query/query.h"

/* Flips bits of a number in the world, and back again. */
#define assert_noticed(number, bits)                                                               \
    do {                                                                                           \
        (number) ^= (bits);                                                                        \
        relics_status status = relics_world_validate(f->world);                                    \
        (number) ^= (bits);                                                                        \
        assert_status(status, RELICS_ERR_CONFLICT);                                                \
        assert_valid(f);                                                                           \
    } while (0)

static void notices_damaged_slots_and_tables(void **state) {
    fixture *f = *state;
    rl_store *store = &f->world->store;
    relics_entity entity = spawn(f, VALUES(bare(f->position), bare(f->velocity)));
    spawn(f, VALUES(bare(f->position), bare(f->velocity)));
    assert_ok(relics_despawn(f->world, spawn(f, VALUES(bare(f->tag)))));
    rl_entity_record *record = rl_record_find(store, entity);
    rl_table *table = rl_table_of(store, record);
    assert_noticed(record->row, 1);
    assert_noticed(record->state, 1);
    assert_noticed(record->state, RL_RECORD_PENDING_DELETE);
    assert_noticed(record->staged, 1);
    assert_noticed(store->live, 1);
    assert_noticed(store->used, 1);
    assert_noticed(store->free_count, 2);
    assert_noticed(store->active.count, 2);
    assert_noticed(table->entities[1], 1);
    assert_noticed(table->dying, 1);
    assert_noticed(table->hash, 1);
    assert_noticed(table->signature[1].column, 1);
    assert_noticed(table->columns[0].size, 1);
}

static void notices_damaged_edges(void **state) {
    fixture *f = *state;
    rl_graph *graph = &f->world->store.graph;
    relics_entity target = spawn(f, NULL, 0);
    relics_entity source = spawn(f, VALUES(edge(f->likes, target), edge(f->knows, target)));
    rl_table *table = rl_table_of(&f->world->store, rl_record_find(&f->world->store, source));
    rl_adjacency *port = rl_adjacency_find(graph, relics_slot_of(source), f->knows);
    rl_edge *sparse = &graph->edges.items[port->first[RELICS_OUT]];
    assert_noticed(graph->linked, 1);
    assert_noticed(graph->committed, 1);
    assert_noticed(port->visible[RELICS_OUT], 1);
    assert_noticed(port->last[RELICS_IN], 1);
    assert_noticed(sparse->previous[RELICS_IN], 1);
    assert_noticed(sparse->ends[RELICS_IN], 3);
    assert_noticed(sparse->flags, RL_EDGE_ADDED);
    assert_noticed(sparse->payload->refs, 1);
    assert_noticed(sparse->payload->refs, 2);
    assert_noticed(table->signature[0].target, 3);
}

static void notices_damage_among_staged_changes(void **state) {
    fixture *f = *state;
    relics_string *text;
    assert_ok(relics_string_create(f->registry, "held once", 9, &text));
    assert_ok(relics_defer_begin(f->world));
    spawn(f, VALUES({.type = f->name, .data = &(label){text}}));
    relics_string_release(f->registry, text);
    assert_noticed(text->refs, 1);
    assert_noticed(f->world->stage.entities.items[0].slot, 2);
    assert_noticed(f->world->stage.changes.items[0].next, 1);
    assert_ok(relics_defer_end(f->world));
}

static void list_matches(relics_query *query) {
    relics_iter it;
    for (relics_iter_begin(query, &it); relics_iter_next(&it);) {
    }
    assert_ok(relics_iter_end(&it));
}

static relics_status ignore_notice(void *context, relics_world *world,
                                   const relics_notice *notice) {
    (void)context, (void)world, (void)notice;
    return RELICS_OK;
}

static void notices_damaged_summaries_of_the_store(void **state) {
    fixture *f = *state;
    rl_store *store = &f->world->store;
    assert_ok(relics_spawn_many(f->world, 200, NULL, NULL, 0, NULL));
    assert_ok(relics_world_clear(f->world));
    assert_ok(relics_world_compact(f->world));
    relics_entity parent = spawn(f, NULL, 0);
    relics_entity child = spawn(f, VALUES(bare(f->health), edge(f->child_of, parent)));
    assert_non_null(rl_relation_of(f->world, f->child_of));
    rl_relation *relation = rl_kept_relation(&store->graph, f->child_of);
    assert_noticed(store->dormant.items[0].end, 201);
    assert_noticed(relation->count, 2);
    assert_noticed(relation->first, 1);
    assert_noticed(relation->targets.items[relics_slot_of(child)], 1);
    const uint32_t types = store->with_type.count;
    assert_noticed(store->with_type.count, types);
    assert_noticed(f->world->schedule.registered.count, 1);
}

static void notices_damaged_caches_of_queries(void **state) {
    fixture *f = *state;
    relics_entity entity = spawn(f, VALUES(bare(f->health)));
    rl_table *table = rl_table_of(&f->world->store, rl_record_find(&f->world->store, entity));
    relics_query *changed, *ordered;
    relics_term term = {.type = f->health, .op = RELICS_CHANGED};
    relics_query_desc desc = {.terms = &term, .term_count = 1};
    assert_ok(relics_query_create(f->world, &desc, &changed));
    term.op = RELICS_WITH;
    desc.parents_first = f->child_of;
    assert_ok(relics_query_create(f->world, &desc, &ordered));
    for (int i = 0; i < 2; i++) {
        list_matches(changed);
        list_matches(ordered);
    }
    assert_noticed(table->marked, 2);
    assert_noticed(rl_stamps_in(table, f->health)[0], 1 << 20);
    assert_noticed(changed->seen.slots.items[0].bits, 2);
    assert_noticed(changed->plan->tables.count, 1);
    assert_noticed(ordered->order.entities.items[0], 2);
    relics_query_release(changed);
    relics_query_release(ordered);
}

static void notices_damaged_members_of_an_observer(void **state) {
    fixture *f = *state;
    relics_entity entity = spawn(f, VALUES(bare(f->tag)));
    relics_observer_desc desc = {.kinds = RELICS_ON_ADD, .notify = ignore_notice};
    assert_ok(relics_query_create(f->world, &(relics_query_desc){0}, &desc.query));
    relics_observer *observer;
    assert_ok(relics_observe(f->world, &desc, &observer));
    relics_query_release(desc.query);
    assert_noticed(observer->members.items[relics_slot_of(entity)], 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(notices_damaged_slots_and_tables),
        FIXTURE_TEST(notices_damaged_edges),
        FIXTURE_TEST(notices_damage_among_staged_changes),
        FIXTURE_TEST(notices_damaged_summaries_of_the_store),
        FIXTURE_TEST(notices_damaged_caches_of_queries),
        FIXTURE_TEST(notices_damaged_members_of_an_observer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
