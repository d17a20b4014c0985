/* Fails each allocation of a scenario in turn. The call that meets the failure must say so, and
 * leave a valid world: the same world as before, unless it was committing staged changes. Calling
 * again must then reach the state of a run in which nothing failed, and nothing may leak. */
#include "fixture.h"

enum { CROWD = 40, SLOTS = 512 };

typedef struct scene {
    fixture f;
    relics_entity hero, crowd[CROWD];
    const relics_type *mesh;
    relics_string *text;
    relics_query *placed, *sorted;
    relics_index *index;
    relics_tracker *tracker;
} scene;

static relics_status declare_type(scene *s) {
    relics_type_desc desc = {.name = "Mesh", .flags = RELICS_SHARED, .size = sizeof(vec2)};
    desc.fields = vec2_fields;
    desc.field_count = 2;
    desc.needs = &s->f.velocity;
    desc.need_count = 1;
    return relics_type_declare(s->f.registry, &desc, &s->mesh);
}

static relics_status create_string(scene *s) {
    return relics_string_create(s->f.registry, "hero", 4, &s->text);
}

static relics_status define_prefab(scene *s) {
    relics_value name = {.type = s->f.name, .data = &(label){s->text}};
    return relics_prefab_define(s->f.world, "hero", NULL,
                                VALUES(name, VEC2(s->mesh, 1, 2), bare(s->f.position)));
}

static relics_status create_query(scene *s) {
    relics_query_desc desc = {.terms = &(relics_term){.type = s->f.position}, .term_count = 1};
    return relics_query_create(s->f.world, &desc, &s->placed);
}

static relics_status create_sorted_query(scene *s) {
    relics_term terms[] = {{.type = s->f.position}, {.type = s->f.knows, .op = RELICS_WITH}};
    relics_query_desc desc = {.terms = terms, .term_count = 2, .parents_first = s->f.child_of};
    desc.sort_type = s->f.position;
    desc.sort_field = "x";
    return relics_query_create(s->f.world, &desc, &s->sorted);
}

static relics_status create_index(scene *s) {
    relics_index_desc desc = {.query = s->placed, .key_type = s->f.position, .key_field = "x"};
    return relics_index_create(&desc, &s->index);
}

static relics_status create_tracker(scene *s) {
    return relics_tracker_create(s->f.world, s->placed, &s->f.health, 1, &s->tracker);
}

static relics_status spawn_hero(scene *s) {
    return relics_spawn(s->f.world, "hero", VALUES(VEC2(s->f.health, 5, 5)), &s->hero);
}

static relics_status spawn_crowd(scene *s) {
    return relics_spawn_many(s->f.world, CROWD, NULL, VALUES(VEC2(s->f.position, 3, 4)), s->crowd);
}

static relics_status spawn_children(scene *s) {
    return relics_spawn_many(s->f.world, CROWD, "hero", VALUES(edge(s->f.child_of, s->hero)), NULL);
}

static relics_status link_hero(scene *s) {
    return relics_set(s->f.world, s->hero,
                      VALUES(VEC2(s->f.health, 1, 1), edge(s->f.likes, s->crowd[0]),
                             edge(s->f.likes, s->crowd[1]), edge(s->f.knows, s->crowd[2])));
}

static relics_status own_mesh(scene *s) {
    return relics_set(s->f.world, s->hero, VALUES(VEC2(s->mesh, 7, 7)));
}

static relics_status patch_hero(scene *s) {
    return relics_patch(s->f.world, s->hero, VALUES(bare(s->f.health), bare(s->f.tag)));
}

static relics_status clone_hero(scene *s) {
    return relics_clone(s->f.world, s->hero, &(relics_entity){0});
}

static relics_status disable_hero(scene *s) {
    return relics_disable(s->f.world, s->hero);
}

static relics_status enable_by_tag(scene *s) {
    return relics_remove(s->f.world, s->hero, relics_disabled(s->f.registry));
}

static relics_status match_pattern(scene *s) {
    relics_clause below = {{.variable = "part"}, s->f.child_of, {.entity = s->hero}, true, false};
    relics_pattern *pattern = NULL;
    size_t count = 0;
    relics_status status = relics_pattern_create(
        s->f.world, &(relics_pattern_desc){.clauses = &below, .clause_count = 1}, &pattern);
    status = status == RELICS_OK ? relics_pattern_match(pattern, NULL, &count) : status;
    assert_true(status != RELICS_OK || count == CROWD);
    relics_pattern_release(pattern);
    return status;
}

static relics_status tag_all(scene *s) {
    return relics_query_set(s->placed, VALUES(bare(s->f.tag), edge(s->f.knows, s->hero)));
}

static relics_status untag_all(scene *s) {
    return relics_query_remove(s->placed, s->f.tag, 0);
}

static relics_status loop_sorted(scene *s) {
    relics_iter it;
    relics_iter_begin(s->sorted, &it);
    while (relics_iter_next(&it)) {
    }
    return relics_iter_end(&it);
}

static relics_status ask_sorted(scene *s) {
    size_t count = 0;
    bool contains = false;
    relics_status status = relics_query_count(s->sorted, &count);
    if (status == RELICS_OK) {
        status = relics_query_contains(s->sorted, s->crowd[0], &contains);
    }
    assert_true(status != RELICS_OK || (count == 2 * CROWD + 2 && contains));
    return status;
}

/* A tracker that lacks the memory to note a change must report everything. */
static relics_status poll_tracker(scene *s) {
    relics_changes changes = relics_tracker_poll(s->tracker);
    assert_true(changes.everything || changes.count >= relics_world_count(s->f.world));
    return RELICS_OK;
}

static relics_status start_tracker(scene *s) {
    assert_true(relics_tracker_poll(s->tracker).everything);
    return RELICS_OK;
}

static relics_status read_index(scene *s) {
    const relics_entity *found = NULL;
    size_t count = 0;
    relics_status status = relics_index_find(s->index, &(double){3}, &found, &count);
    assert_true(status != RELICS_OK || count == CROWD);
    return status;
}

static relics_status find_path(scene *s) {
    relics_route route = {0};
    relics_walk_desc desc = {.type = s->f.knows, .direction = RELICS_BOTH, .weight = "x"};
    relics_status status = relics_path(s->f.world, s->crowd[5], s->crowd[6], &desc, &route);
    assert_true(status != RELICS_OK || route.count == 3);
    relics_route_free(s->f.world, &route);
    return status;
}

static relics_status traverse(scene *s) {
    relics_route route = {0};
    relics_walk_desc desc = {.type = s->f.child_of, .direction = RELICS_IN};
    relics_status status = relics_traverse(s->f.world, s->hero, &desc, &route);
    assert_true(status != RELICS_OK || route.count == CROWD);
    relics_route_free(s->f.world, &route);
    return status;
}

static relics_status unlink_hero(scene *s) {
    return relics_remove_edge(s->f.world, s->hero, s->f.likes, s->crowd[0]);
}

static relics_status despawn_target(scene *s) {
    return relics_despawn(s->f.world, s->crowd[1]);
}

static relics_status stir(void *context, relics_world *world, double dt) {
    scene *s = context;
    (void)dt;
    relics_status status = relics_despawn(world, s->crowd[3]);
    for (int i = 10; i < CROWD && status == RELICS_OK; i++) {
        status = relics_set(world, s->crowd[i],
                            VALUES(VEC2(s->f.health, i, i), edge(s->f.likes, s->crowd[i % 2 + 4])));
    }
    return status == RELICS_OK ? relics_emit(world, &VEC2(s->f.ping, 1, 1)) : status;
}

static relics_status add_phase(scene *s) {
    return relics_phase_add(s->f.world, "late", NULL, NULL);
}

static relics_status add_system(scene *s) {
    relics_system_desc desc = {.name = "stir", .phase = "late", .run = stir, .context = s};
    desc.group = "stirring";
    desc.after = (relics_names){LIST(const char *, "other")};
    return relics_system_add(s->f.world, &desc, NULL);
}

static relics_status ignore(void *context, relics_world *world, const relics_notice *notice) {
    (void)context;
    (void)world;
    (void)notice;
    return RELICS_OK;
}

static relics_status observe(scene *s, const relics_type *type, unsigned kinds) {
    relics_observer_desc desc = {.name = "ignore", .type = type, .kinds = kinds, .notify = ignore};
    return relics_observe(s->f.world, &desc, NULL);
}

static relics_status observe_health(scene *s) {
    return observe(s, s->f.health, RELICS_ON_ADD | RELICS_ON_REMOVE | RELICS_ON_CHANGE);
}

static relics_status observe_pings(scene *s) {
    return observe(s, s->f.ping, RELICS_ON_EVENT);
}

static relics_status write_observed(scene *s) {
    return relics_write(s->f.world, s->hero, s->f.health, X, &(double){99});
}

static relics_status observe_matches(scene *s) {
    relics_observer_desc desc = {.query = s->sorted, .notify = ignore};
    desc.kinds = RELICS_ON_ADD | RELICS_ON_REMOVE;
    return relics_observe(s->f.world, &desc, NULL);
}

static relics_status add_several(scene *s) {
    return relics_set(s->f.world, s->crowd[7], VALUES(VEC2(s->f.health, 2, 2), bare(s->f.tag)));
}

static relics_status set_and_add(scene *s) {
    return relics_set(s->f.world, s->crowd[7],
                      VALUES(VEC2(s->f.health, 3, 3), bare(s->f.velocity), bare(s->f.name)));
}

static relics_status add_observed(scene *s) {
    return relics_set(s->f.world, s->crowd[8], VALUES(VEC2(s->f.health, 4, 4)));
}

static relics_status remove_observed(scene *s) {
    return relics_remove(s->f.world, s->crowd[8], s->f.health);
}

static relics_status tick(scene *s) {
    return relics_world_tick(s->f.world, 1, NULL);
}

static relics_status pause_group(scene *s) {
    return relics_group_pause(s->f.world, "resting", true);
}

static relics_status rest(void *context, relics_world *world) {
    (void)context;
    (void)world;
    return RELICS_OK;
}

static relics_status after_tick(scene *s) {
    return relics_world_after_tick(s->f.world, rest, NULL, NULL);
}

static relics_status set_timer(scene *s) {
    return relics_timer_after(s->f.world, 1, &VEC2(s->f.ping, 1, 1), s->hero, NULL);
}

static relics_status run_phase(scene *s) {
    return relics_world_run_phase(s->f.world, "late", 1);
}

static relics_status clear(scene *s) {
    return relics_world_clear(s->f.world);
}

static relics_status despawn_hero(scene *s) {
    return relics_despawn(s->f.world, s->hero);
}

/* Enough entities that the few edges among them count as rare. */
static relics_status spawn_throng(scene *s) {
    return relics_spawn_many(s->f.world, 4 * CROWD, NULL,
                             VALUES(VEC2(s->f.position, 1, 1), bare(s->f.health)), NULL);
}

static relics_status adopt_two(scene *s) {
    return relics_spawn_many(s->f.world, 2, NULL,
                             VALUES(bare(s->f.position), edge(s->f.child_of, s->crowd[6])), NULL);
}

/* Loops three times over a new query, which keeps what it can from one loop to the next. The first
 * must find at least `least` entities. */
static relics_status loop_thrice(scene *s, relics_query_desc desc, size_t least) {
    relics_query *query = NULL;
    relics_status status = relics_query_create(s->f.world, &desc, &query);
    for (int loop = 0; loop < 3 && status == RELICS_OK; loop++) {
        relics_iter it;
        size_t count = 0;
        for (relics_iter_begin(query, &it); relics_iter_next(&it);) {
            count += it.count;
        }
        status = relics_iter_end(&it);
        assert_true(status != RELICS_OK || loop || count >= least);
    }
    relics_query_release(query);
    return status;
}

static relics_status loop_children(scene *s) {
    relics_term terms[] = {{.type = s->f.position}, {.type = s->f.position, .via = s->f.child_of}};
    return loop_thrice(
        s, (relics_query_desc){.terms = terms, .term_count = 2, .parents_first = s->f.child_of}, 2);
}

static relics_status loop_changed(scene *s) {
    relics_term term = {.type = s->f.health, .op = RELICS_CHANGED};
    return loop_thrice(s, (relics_query_desc){.terms = &term, .term_count = 1}, 4 * CROWD);
}

static relics_status despawn_sorted(scene *s) {
    return relics_query_despawn(s->sorted);
}

#define STEP(function)                                                                             \
    { function, #function }
static const struct {
    relics_status (*run)(scene *s);
    const char *name;
} steps[] = {
    STEP(declare_type),
    STEP(create_string),
    STEP(define_prefab),
    STEP(create_query),
    STEP(create_sorted_query),
    STEP(create_index),
    STEP(create_tracker),
    STEP(start_tracker),
    STEP(spawn_hero),
    STEP(spawn_crowd),
    STEP(spawn_children),
    STEP(link_hero),
    STEP(own_mesh),
    STEP(patch_hero),
    STEP(clone_hero),
    STEP(disable_hero),
    STEP(enable_by_tag),
    STEP(match_pattern),
    STEP(tag_all),
    STEP(loop_sorted),
    STEP(ask_sorted),
    STEP(poll_tracker),
    STEP(read_index),
    STEP(find_path),
    STEP(traverse),
    STEP(untag_all),
    STEP(unlink_hero),
    STEP(despawn_target),
    STEP(spawn_throng),
    STEP(adopt_two),
    STEP(loop_children),
    STEP(loop_changed),
    STEP(add_phase),
    STEP(add_system),
    STEP(observe_health),
    STEP(observe_pings),
    STEP(write_observed),
    STEP(add_several),
    STEP(set_and_add),
    STEP(add_observed),
    STEP(remove_observed),
    STEP(pause_group),
    STEP(after_tick),
    STEP(set_timer),
    STEP(tick),
    STEP(run_phase),
    STEP(despawn_hero),
    STEP(despawn_sorted),
    STEP(observe_matches),
    STEP(clear),
};
enum { STEPS = sizeof steps / sizeof *steps };

/* A digest of the entities, their components and their edges. It leaves ids out, as a failed spawn
 * may use some up. */
static uint64_t digest(fixture *f) {
    uint64_t total = relics_world_count(f->world);
    for (uint32_t slot = 0; slot < SLOTS; slot++) {
        relics_entity entity = relics_entity_in(f->world, slot);
        uint64_t hash = 0;
        const relics_type *type;
        for (size_t i = 0; entity && (type = relics_type_at(f->registry, i)); i++) {
            vec2 value = {0};
            if (!relics_has(f->world, entity, type)) {
                continue;
            }
            if (relics_type_size(type) == sizeof value) {
                assert_ok(relics_get(f->world, entity, type, &value));
            }
            if (relics_type_role(type) == RELICS_RELATIONSHIP) {
                hash += relics_neighbours(f->world, entity, type, RELICS_OUT, NULL, 0);
            }
            hash = (hash * 31 + i + (uint64_t)(value.x * 1000 + value.y)) * 0x9E3779B97F4A7C15U;
        }
        total += hash ^ (hash >> 29);
    }
    return total;
}

/* Plays the scenario with its `fail_at`-th allocation refused, or none for zero, and returns how
 * many it made. `after` is the digest after each step: recorded if nothing fails, else checked. */
static size_t play(size_t fail_at, bool exhausted, uint64_t after[STEPS]) {
    scene s = {0};
    fixture_open(&s.f, NULL);
    test_heap *heap = &s.f.heap;
    heap->requests = 0;
    heap->fail_at = fail_at;
    heap->exhausted = exhausted;
    for (size_t i = 0; i < STEPS; i++) {
        relics_status status = steps[i].run(&s);
        if (heap->fail_at && heap->requests >= heap->fail_at) {
            heap->fail_at = 0;
            assert_valid(&s.f);
        }
        if (status == RELICS_ERR_NO_MEMORY && fail_at) {
            if (steps[i].run != tick && digest(&s.f) != (i ? after[i - 1] : 0)) {
                fail_msg("allocation %zu: %s failed, but changed the world", fail_at,
                         steps[i].name);
            }
            status = steps[i].run(&s);
        }
        if (!fail_at) {
            after[i] = digest(&s.f);
        }
        if (status != RELICS_OK || digest(&s.f) != after[i]) {
            fail_msg("allocation %zu: %s went wrong (%s)", fail_at, steps[i].name,
                     relics_status_code(status));
        }
    }
    size_t requests = heap->requests;
    heap->fail_at = 0;
    relics_index_destroy(s.index);
    relics_tracker_destroy(s.tracker);
    relics_query_release(s.placed);
    relics_query_release(s.sorted);
    relics_string_release(s.f.registry, s.text);
    fixture_close(&s.f);
    return requests;
}

static void fail_each(bool exhausted) {
    uint64_t after[STEPS] = {0};
    size_t requests = play(0, false, after);
    assert_true(requests > STEPS);
    for (size_t i = 1; i <= requests; i++) {
        play(i, exhausted, after);
    }
    print_message("# %zu allocations failed in turn\n", requests);
}

static void one_allocation_fails(void **state) {
    (void)state;
    fail_each(false);
}

static void memory_runs_out_for_the_rest_of_a_call(void **state) {
    (void)state;
    fail_each(true);
}

static void creation_fails_cleanly(void **state) {
    (void)state;
    relics_status status = RELICS_ERR_NO_MEMORY;
    for (size_t fail_at = 1; status != RELICS_OK; fail_at++) {
        test_heap heap = {.fail_at = fail_at};
        relics_registry *registry = NULL;
        relics_world *world = NULL;
        relics_registry_desc desc = {.alloc = test_heap_alloc, .alloc_context = &heap};
        status = relics_registry_create(&desc, &registry);
        if (status == RELICS_OK) {
            status = relics_world_create(registry, NULL, &world);
            relics_registry_release(registry);
        }
        assert_status(status, heap.requests < fail_at ? RELICS_OK : RELICS_ERR_NO_MEMORY);
        if (status == RELICS_OK) {
            assert_ok(relics_world_destroy(world));
        }
        assert_int_equal(heap.bytes, 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(creation_fails_cleanly),
        cmocka_unit_test(one_allocation_fails),
        cmocka_unit_test(memory_runs_out_for_the_rest_of_a_call),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
