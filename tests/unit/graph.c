/* Each test runs twice: on dense edges, then on sparse ones. */
#include "fixture.h"

#include <math.h>

static unsigned storage;

static const relics_type *relationship(fixture *f, unsigned flags) {
    return declare_vec2(f, "Link", RELICS_RELATIONSHIP, flags | storage);
}

static void link_at(fixture *f, const relics_type *type, relics_entity source, relics_entity target,
                    double x) {
    relics_value value = {.type = type, .target = target, .data = &(vec2){x, 0}};
    assert_ok(relics_set(f->world, source, &value, 1));
}

static void assert_neighbours(fixture *f, relics_entity entity, const relics_type *type,
                              relics_direction direction, const relics_entity *expected,
                              size_t count) {
    relics_entity found[8] = {0};
    assert_int_equal(relics_neighbours(f->world, entity, type, direction, found, 8), count);
    assert_memory_equal(found, expected, count * sizeof *found);
}

static void edges_keep_their_order_and_payloads(void **state) {
    fixture *f = *state;
    const relics_type *link = relationship(f, RELICS_REVERSE_INDEX);
    relics_entity e[4] = {0};
    assert_ok(relics_spawn_many(f->world, 4, NULL, NULL, 0, e));
    link_at(f, link, e[3], e[1], 1);
    link_at(f, link, e[0], e[2], 2);
    link_at(f, link, e[0], e[1], 3);
    link_at(f, link, e[0], e[2], 4);
    assert_neighbours(f, e[0], link, RELICS_OUT, ENTITIES(e[2], e[1]));
    assert_neighbours(f, e[1], link, RELICS_IN, ENTITIES(e[3], e[0]));
    assert_vec2(f, e[0], link, 4, 0);

    assert_ok(relics_remove_edge(f->world, e[0], link, e[2]));
    assert_vec2(f, e[0], link, 3, 0);
    assert_ok(relics_despawn(f->world, e[1]));
    assert_int_equal(relics_world_get_stats(f->world).edges, 0);
    assert_int_equal(relics_world_count(f->world), 3);
}

static void replacing_an_exclusive_edge_never_cascades(void **state) {
    fixture *f = *state;
    const relics_type *link =
        relationship(f, RELICS_EXCLUSIVE | RELICS_REVERSE_INDEX | RELICS_CASCADE_DELETE);
    relics_entity first = spawn(f, NULL, 0);
    relics_entity second = spawn(f, NULL, 0);
    relics_entity source = spawn(f, VALUES(edge(link, first)));
    link_at(f, link, source, second, 0);
    assert_ok(relics_despawn(f->world, first));
    assert_int_equal(relics_target(f->world, source, link), second);
    assert_ok(relics_despawn(f->world, second));
    assert_false(relics_alive(f->world, source));
}

static void a_long_chain_refuses_a_loop_and_dies_whole(void **state) {
    fixture *f = *state;
    const relics_type *link = relationship(f, RELICS_EXCLUSIVE | RELICS_REVERSE_INDEX |
                                                  RELICS_CASCADE_DELETE | RELICS_ACYCLIC);
    relics_entity root = spawn(f, NULL, 0);
    relics_entity last = root;
    for (int i = 0; i < 100000; i++) {
        last = spawn(f, VALUES(edge(link, last)));
    }
    assert_status(relics_set(f->world, root, VALUES(edge(link, last))), RELICS_ERR_CYCLE);
    assert_status(relics_set(f->world, root, VALUES(edge(link, root))), RELICS_ERR_CYCLE);
    assert_ok(relics_despawn(f->world, root));
    assert_int_equal(relics_world_count(f->world), 0);
    assert_in_range(relics_world_get_stats(f->world).archetypes, 0, 4);
}

static relics_status refuse_self(void *context, relics_world *world, relics_entity source,
                                 const relics_value *value) {
    (void)context;
    return source != value->target
               ? RELICS_OK
               : relics_fail(relics_world_registry(world), RELICS_ERR_INVALID_EDGE, "not itself");
}

static void a_validator_judges_edges(void **state) {
    fixture *f = *state;
    const relics_type *link = NULL;
    relics_type_desc desc = {
        .name = "Link", .role = RELICS_RELATIONSHIP, .flags = storage, .validate = refuse_self};
    assert_ok(relics_type_declare(f->registry, &desc, &link));
    relics_entity target = spawn(f, NULL, 0);
    spawn(f, VALUES(edge(link, target)));
    assert_status(relics_set(f->world, target, VALUES(edge(link, target))),
                  RELICS_ERR_INVALID_EDGE);
    assert_int_equal(relics_world_get_stats(f->world).edges, 1);
}

/* 0 -> 1 -> 2 -> 3 costs 3 in three steps, and 0 -> 3 costs 10 in one. 3 leads back to 0. */
static const relics_type *build_ring(fixture *f, relics_entity e[4]) {
    const relics_type *link = relationship(f, 0);
    assert_ok(relics_spawn_many(f->world, 4, NULL, NULL, 0, e));
    for (int i = 0; i < 4; i++) {
        link_at(f, link, e[i], e[(i + 1) % 4], 1);
    }
    link_at(f, link, e[0], e[3], 10);
    return link;
}

static void assert_route(fixture *f, relics_route *route, const relics_entity *expected,
                         size_t count) {
    assert_int_equal(route->count, count);
    for (size_t i = 0; i < count; i++) {
        assert_int_equal(route->steps[i].entity, expected[i]);
    }
    relics_route_free(f->world, route);
}

static void a_traversal_visits_each_entity_once(void **state) {
    fixture *f = *state;
    relics_entity e[4] = {0};
    relics_walk_desc desc = {.type = build_ring(f, e)};
    relics_route route = {0};
    assert_ok(relics_traverse(f->world, e[0], &desc, &route));
    assert_route(f, &route, ENTITIES(e[1], e[3], e[2]));
    desc.depth_first = true;
    assert_ok(relics_traverse(f->world, e[0], &desc, &route));
    assert_route(f, &route, ENTITIES(e[1], e[2], e[3]));
    desc.direction = RELICS_IN;
    desc.max_depth = 1;
    assert_ok(relics_traverse(f->world, e[0], &desc, &route));
    assert_route(f, &route, ENTITIES(e[3]));
}

static relics_status avoid(void *context, relics_entity source, relics_entity target,
                           double *cost) {
    (void)source;
    *cost = target == *(relics_entity *)context ? INFINITY : *cost;
    return RELICS_OK;
}

static void a_path_is_the_cheapest(void **state) {
    fixture *f = *state;
    relics_entity e[4] = {0};
    relics_walk_desc desc = {.type = build_ring(f, e), .weight = "x"};
    relics_route route = {0};
    assert_ok(relics_path(f->world, e[0], e[3], &desc, &route));
    assert_true(route.cost == 3);
    assert_route(f, &route, e, 4);

    desc.weigh = avoid;
    desc.context = &e[1];
    assert_ok(relics_path(f->world, e[0], e[3], &desc, &route));
    assert_route(f, &route, ENTITIES(e[0], e[3]));
    assert_ok(relics_path(f->world, e[0], e[2], &desc, &route));
    assert_route(f, &route, NULL, 0);

    link_at(f, desc.type, e[0], e[3], -1);
    assert_status(relics_path(f->world, e[0], e[3], &desc, &route), RELICS_ERR_BAD_VALUE);
}

static void only_a_relationship_of_the_worlds_registry_has_edges(void **state) {
    fixture *f = *state;
    fixture other;
    fixture_open(&other, NULL);
    relics_entity target = spawn(f, NULL, 0);
    relics_entity source = spawn(f, VALUES(bare(f->position), edge(f->child_of, target)));
    assert_true(relics_has_edge(f->world, source, f->child_of, target));
    assert_false(relics_has_edge(f->world, source, other.child_of, target));
    assert_false(relics_has_edge(f->world, source, f->position, target));
    assert_int_equal(relics_target(f->world, source, other.child_of), 0);
    fixture_close(&other);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(edges_keep_their_order_and_payloads),
        FIXTURE_TEST(replacing_an_exclusive_edge_never_cascades),
        FIXTURE_TEST(a_long_chain_refuses_a_loop_and_dies_whole),
        FIXTURE_TEST(a_validator_judges_edges),
        FIXTURE_TEST(a_traversal_visits_each_entity_once),
        FIXTURE_TEST(a_path_is_the_cheapest),
        FIXTURE_TEST(only_a_relationship_of_the_worlds_registry_has_edges),
    };
    int failures = cmocka_run_group_tests_name("dense", tests, NULL, NULL);
    storage = RELICS_SPARSE;
    return failures + cmocka_run_group_tests_name("sparse", tests, NULL, NULL);
}
