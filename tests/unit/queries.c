/* The C API for queries and their loops. */
#include "fixture.h"

static void assert_matches(fixture *f, const relics_term *terms, size_t term_count,
                           const relics_entity *expected, size_t count) {
    relics_query *query = query_of(f, terms, term_count);
    assert_visits(query, expected, count);
    assert_int_equal(count_of(query), count);
    relics_query_release(query);
}

static void terms_select_entities(void **state) {
    fixture *f = *state;
    relics_entity still = spawn(f, VALUES(bare(f->position)));
    relics_entity moving = spawn(f, VALUES(bare(f->position), bare(f->velocity)));
    relics_entity tagged = spawn(f, VALUES(bare(f->tag)));
    relics_term position = {.type = f->position};

    assert_matches(f, TERMS(position), ENTITIES(still, moving));
    assert_matches(f, TERMS(position, {.type = f->velocity, .op = RELICS_WITH}), ENTITIES(moving));
    assert_matches(f, TERMS(position, {.type = f->velocity, .op = RELICS_WITHOUT}),
                   ENTITIES(still));
    assert_matches(f, TERMS(position, {.type = f->velocity, .op = RELICS_OPTIONAL}),
                   ENTITIES(still, moving));
    assert_matches(
        f, TERMS({.type = f->velocity, .op = RELICS_ONE_OF}, {.type = f->tag, .op = RELICS_ONE_OF}),
        ENTITIES(moving, tagged));
}

static void dense_and_sparse_edges_match_alike(void **state) {
    fixture *f = *state;
    const relics_type *storages[] = {f->likes, f->knows};
    for (int i = 0; i < 2; i++) {
        const relics_type *type = storages[i];
        relics_entity a = spawn(f, NULL, 0);
        relics_entity b = spawn(f, NULL, 0);
        relics_entity to_a = spawn(f, VALUES(edge(type, a)));
        relics_entity to_both = spawn(f, VALUES(edge(type, a), edge(type, b)));
        assert_matches(f, TERMS({.type = type, .op = RELICS_WITH}), ENTITIES(to_a, to_both));
        assert_matches(f, TERMS({.type = type, .other = b}), ENTITIES(to_both));
        assert_matches(f, TERMS({.type = type, .op = RELICS_INCOMING, .other = to_a}), ENTITIES(a));
        assert_ok(relics_world_clear(f->world));
    }
}

static void loops_give_aligned_columns(void **state) {
    fixture *f = *state;
    relics_query *query = query_of(f, TERMS({.type = f->position, .writes = true},
                                            {.type = f->velocity, .op = RELICS_OPTIONAL}));
    relics_entity moving[500] = {0};
    assert_ok(relics_spawn_many(f->world, 500, NULL,
                                VALUES(VEC2(f->position, 10, 0), bare(f->velocity)), moving));
    relics_entity still = spawn(f, VALUES(VEC2(f->position, 10, 0)));

    relics_iter it;
    relics_iter_begin(query, &it);
    while (relics_iter_next(&it)) {
        double *x = relics_iter_column(&it, 0, X);
        const double *speed = relics_iter_column(&it, 1, Y);
        assert_true(it.entities[0] != moving[0] || (uintptr_t)x % 64 == 0);
        for (size_t i = 0; i < it.count; i++) {
            x[i] += speed ? speed[i] : -1;
        }
    }
    assert_ok(relics_iter_end(&it));
    assert_vec2(f, moving[499], f->position, 12, 0);
    assert_vec2(f, still, f->position, 9, 0);
    relics_query_release(query);
}

static void a_loop_stages_its_structural_changes(void **state) {
    fixture *f = *state;
    relics_query *query = query_of(f, TERMS({.type = f->position}));
    assert_ok(relics_spawn_many(f->world, 100, NULL, VALUES(bare(f->position)), NULL));

    size_t visits = 0;
    relics_iter it;
    relics_iter_begin(query, &it);
    while (relics_iter_next(&it)) {
        for (size_t i = 0; i < it.count; i++, visits++) {
            spawn(f, VALUES(bare(f->position)));
            assert_ok(relics_set(f->world, it.entities[i], VALUES(bare(f->tag))));
        }
        assert_status(relics_world_commit(f->world), RELICS_ERR_BUSY);
        assert_status(relics_world_tick(f->world, 1, NULL), RELICS_ERR_BUSY);
        assert_status(relics_world_destroy(f->world), RELICS_ERR_BUSY);
    }
    assert_ok(relics_iter_end(&it));
    assert_int_equal(visits, 100);
    assert_int_equal(count_of(query), 200);
    relics_query_release(query);
}

static void bulk_changes_reach_every_match(void **state) {
    fixture *f = *state;
    relics_query *placed = query_of(f, TERMS({.type = f->position}));
    relics_query *tagged = query_of(f, TERMS({.type = f->tag}));
    relics_entity plain = spawn(f, VALUES(VEC2(f->position, 1, 1)));
    relics_entity moving = spawn(f, VALUES(bare(f->position), VEC2(f->velocity, 9, 9)));
    relics_entity bystander = spawn(f, VALUES(bare(f->velocity)));
    spawn(f, VALUES(edge(f->child_of, plain)));

    assert_ok(relics_query_set(placed, VALUES(VEC2(f->velocity, 3, 3), bare(f->tag))));
    assert_vec2(f, plain, f->position, 1, 1);
    assert_vec2(f, moving, f->velocity, 3, 3);
    assert_ok(relics_query_remove(placed, f->position, 0));
    assert_int_equal(count_of(placed), 0);
    assert_int_equal(count_of(tagged), 2);
    assert_ok(relics_query_despawn(tagged));
    assert_int_equal(relics_world_count(f->world), 1);
    assert_vec2(f, bystander, f->velocity, 1, 2);
    relics_query_release(placed);
    relics_query_release(tagged);
}

static relics_status is_east(void *context, relics_entity entity, bool *passes) {
    fixture *f = context;
    double x = 0;
    relics_status status = relics_read(f->world, entity, f->position, X, &x);
    *passes = x > 0;
    return status;
}

static relics_query *query_east(fixture *f, relics_query_desc desc) {
    relics_query *query = NULL;
    desc.terms = &(relics_term){.type = f->position};
    desc.term_count = 1;
    desc.filter = is_east;
    desc.filter_context = f;
    assert_ok(relics_query_create(f->world, &desc, &query));
    return query;
}

static void a_query_filters_and_orders(void **state) {
    fixture *f = *state;
    relics_entity low = spawn(f, VALUES(VEC2(f->position, 1, 1)));
    relics_entity high = spawn(f, VALUES(VEC2(f->position, 1, 3)));
    relics_entity middle = spawn(f, VALUES(VEC2(f->position, 1, 2), bare(f->tag)));
    spawn(f, VALUES(VEC2(f->position, -1, 9)));
    relics_query *sorted = query_east(
        f, (relics_query_desc){.sort_type = f->position, .sort_field = "y", .descending = true});
    assert_visits(sorted, ENTITIES(high, middle, low));

    assert_ok(relics_set(f->world, high, VALUES(edge(f->child_of, middle))));
    assert_ok(relics_set(f->world, low, VALUES(edge(f->child_of, high))));
    relics_query *top_down = query_east(f, (relics_query_desc){.parents_first = f->child_of});
    assert_visits(top_down, ENTITIES(middle, high, low));
    relics_query_release(sorted);
    relics_query_release(top_down);
}

static void a_change_is_seen_by_one_loop(void **state) {
    fixture *f = *state;
    relics_entity a = spawn(f, VALUES(bare(f->health)));
    relics_entity b = spawn(f, VALUES(bare(f->health)));
    relics_query *changed = query_of(f, TERMS({.type = f->health, .op = RELICS_CHANGED}));
    assert_visits(changed, ENTITIES(a, b));
    assert_visits(changed, NULL, 0);
    assert_ok(relics_write(f->world, b, f->health, X, &(double){1}));
    assert_visits(changed, ENTITIES(b));
    relics_query_release(changed);
}

/* Takes one step of a loop over its query, and fails if there was one. */
static relics_status fail_after_one_run(void *query, relics_world *world, double dt) {
    (void)dt;
    relics_iter it;
    relics_iter_begin(query, &it);
    bool fails = relics_iter_next(&it);
    assert_ok(relics_iter_end(&it));
    return fails ? relics_fail(relics_world_registry(world), RELICS_ERR_CALLBACK, "oops")
                 : RELICS_OK;
}

static void changes_wait_after_a_system_fails(void **state) {
    fixture *f = *state;
    spawn(f, VALUES(bare(f->health)));
    relics_entity same_run = spawn(f, VALUES(bare(f->health)));
    relics_entity next_run = spawn(f, VALUES(bare(f->health), bare(f->tag)));
    relics_query *changed = query_of(f, TERMS({.type = f->health, .op = RELICS_CHANGED}));
    relics_system_desc desc = {
        .name = "react", .run = fail_after_one_run, .context = changed, .query = changed};
    assert_ok(relics_system_add(f->world, &desc, NULL));
    assert_status(relics_world_tick(f->world, 1, NULL), RELICS_ERR_CALLBACK);
    assert_visits(changed, ENTITIES(same_run, next_run));

    /* Outside a system, leaving a loop early consumes all. */

    assert_ok(relics_write(f->world, same_run, f->health, X, &(double){1}));
    assert_ok(relics_write(f->world, next_run, f->health, X, &(double){1}));
    assert_status(fail_after_one_run(changed, f->world, 0), RELICS_ERR_CALLBACK);
    assert_int_equal(count_of(changed), 0);
    relics_query_release(changed);
}

/* The entity that a filter refuses, and the one at which it fails. */
typedef struct refusals {
    relics_entity refused, failing;
} refusals;

static relics_status refuse(void *context, relics_entity entity, bool *passes) {
    const refusals *which = context;
    *passes = entity != which->refused;
    return entity == which->failing ? RELICS_ERR_CALLBACK : RELICS_OK;
}

static void changes_wait_for_a_filter(void **state) {
    fixture *f = *state;
    relics_entity e[5] = {0};
    assert_ok(relics_spawn_many(f->world, 5, NULL, VALUES(bare(f->health)), e));
    refusals which = {e[1], e[3]};
    relics_query *changed = NULL;
    relics_query_desc desc = {TERMS({.type = f->health, .op = RELICS_CHANGED}), .filter = refuse,
                              .filter_context = &which};
    assert_ok(relics_query_create(f->world, &desc, &changed));
    relics_iter it;
    relics_iter_begin(changed, &it);
    assert_true(relics_iter_next(&it) && it.count == 1);
    assert_false(relics_iter_next(&it));
    assert_status(relics_iter_end(&it), RELICS_ERR_CALLBACK);
    which = (refusals){0};
    assert_visits(changed, ENTITIES(e[1], e[2], e[4]));
    relics_query_release(changed);
}

static void a_tracker_names_the_referrers_of_a_dead_entity(void **state) {
    fixture *f = *state;
    const relics_type *aim = NULL;
    relics_type_desc desc = {.name = "Aim",
                             .size = sizeof(relics_entity),
                             .fields = &(relics_field){.name = "at", .kind = RELICS_ENTITY},
                             .field_count = 1};
    assert_ok(relics_type_declare(f->registry, &desc, &aim));
    relics_tracker *tracker = NULL;
    assert_ok(relics_tracker_create(f->world, NULL, &aim, 1, &tracker));
    for (int i = 0; i < 20; i++) {
        relics_entity target = spawn(f, NULL, 0), kept = 0;
        relics_entity holder = spawn(f, VALUES({.type = aim, .data = &target}));
        relics_tracker_poll(tracker);
        assert_ok(relics_despawn(f->world, target));
        relics_changes changes = relics_tracker_poll(tracker);
        assert_int_equal(changes.count, 2);
        assert_int_equal(changes.slots[0], relics_slot_of(holder));
        assert_ok(relics_get(f->world, holder, aim, &kept));
        assert_int_equal(kept, target);
    }
    relics_tracker_destroy(tracker);
}

static void an_index_follows_stores_into_columns(void **state) {
    fixture *f = *state;
    relics_entity entity = spawn(f, VALUES(VEC2(f->position, -1, 7)));
    spawn(f, VALUES(VEC2(f->position, 5, 8)));
    relics_query *east = query_east(f, (relics_query_desc){0});
    relics_index *index = NULL;
    relics_index_desc desc = {.query = east, .key_type = f->position, .key_field = "y"};
    assert_ok(relics_index_create(&desc, &index));
    const relics_entity *found = NULL;
    size_t count = 0;
    assert_ok(relics_index_find(index, &(double){7}, &found, &count));
    assert_int_equal(count, 0);

    relics_query *all = query_of(f, TERMS({.type = f->position, .writes = true}));
    relics_iter it;
    relics_iter_begin(all, &it);
    assert_true(relics_iter_next(&it));
    *(double *)relics_iter_column(&it, 0, X) = 1;
    assert_ok(relics_iter_end(&it));

    assert_ok(relics_index_find(index, &(double){7}, &found, &count));
    assert_int_equal(count, 1);
    assert_memory_equal(found, &entity, sizeof entity);
    relics_index_destroy(index);
    relics_query_release(east);
    relics_query_release(all);
}

static void a_tracker_names_what_changed(void **state) {
    fixture *f = *state;
    relics_entity entities[1000] = {0};
    assert_ok(relics_spawn_many(f->world, 1000, NULL, VALUES(bare(f->position)), entities));
    relics_tracker *tracker = NULL;
    assert_ok(relics_tracker_create(f->world, NULL, &f->position, 1, &tracker));
    assert_true(relics_tracker_poll(tracker).everything);
    assert_int_equal(relics_tracker_poll(tracker).count, 0);

    assert_ok(relics_write(f->world, entities[5], f->position, X, &(double){1}));
    assert_ok(relics_write(f->world, entities[5], f->position, Y, &(double){1}));
    relics_changes changes = relics_tracker_poll(tracker);
    assert_false(changes.everything);
    assert_int_equal(changes.count, 1);
    assert_int_equal(changes.slots[0], relics_slot_of(entities[5]));
    relics_tracker_destroy(tracker);
}

static void dropped_queries_leave_nothing_behind(void **state) {
    fixture *f = *state;
    size_t bytes[2] = {0};
    for (int half = 0; half < 2; half++) {
        for (int i = 0; i < 1000; i++) {
            relics_entity target = spawn(f, VALUES(bare(f->position)));
            relics_query_release(query_of(f, TERMS({.type = f->likes, .other = target})));
            assert_ok(relics_despawn(f->world, target));
        }
        bytes[half] = f->heap.bytes;
    }
    assert_int_equal(bytes[1], bytes[0]);
}

static void keys_have_several_fields(void **state) {
    fixture *f = *state;
    relics_entity a = spawn(f, VALUES(VEC2(f->position, 1, 2)));
    relics_entity b = spawn(f, VALUES(VEC2(f->position, 1, 3)));
    relics_entity c = spawn(f, VALUES(VEC2(f->position, 1, 2)));
    relics_sort_key keys[] = {{f->position, "y", false}, {.descending = true}};
    relics_query_desc desc = {.terms = &(relics_term){.type = f->position},
                              .term_count = 1,
                              .sort_type = f->position,
                              .sort_field = "x",
                              .then_by = keys,
                              .then_by_count = 2};
    relics_query *query = NULL;
    assert_ok(relics_query_create(f->world, &desc, &query));
    assert_visits(query, ENTITIES(c, a, b));

    relics_index *index = NULL;
    assert_ok(relics_index_create(
        &(relics_index_desc){
            .query = query, .key_type = f->position, .key_field = "y", .more_key_fields = {"x"}},
        &index));
    const relics_entity *found = NULL;
    size_t count = 0;
    const void *values[] = {&(double){3}, &(double){1}};
    assert_ok(relics_index_find_by(index, values, 2, &found, &count));
    assert_int_equal(count, 1);
    assert_int_equal(found[0], b);
    assert_status(relics_index_find(index, values[0], &found, &count), RELICS_ERR_BAD_ARGUMENT);
    relics_index_destroy(index);
    relics_query_release(query);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(terms_select_entities),
        FIXTURE_TEST(dense_and_sparse_edges_match_alike),
        FIXTURE_TEST(loops_give_aligned_columns),
        FIXTURE_TEST(a_loop_stages_its_structural_changes),
        FIXTURE_TEST(bulk_changes_reach_every_match),
        FIXTURE_TEST(a_query_filters_and_orders),
        FIXTURE_TEST(a_change_is_seen_by_one_loop),
        FIXTURE_TEST(changes_wait_after_a_system_fails),
        FIXTURE_TEST(changes_wait_for_a_filter),
        FIXTURE_TEST(a_tracker_names_the_referrers_of_a_dead_entity),
        FIXTURE_TEST(an_index_follows_stores_into_columns),
        FIXTURE_TEST(keys_have_several_fields),
        FIXTURE_TEST(a_tracker_names_what_changed),
        FIXTURE_TEST(dropped_queries_leave_nothing_behind),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
