/* The C API for entities and their components, with staged changes. */
#include "fixture.h"

#include <stdio.h>

static const bool only_y[] = {false, true};

static void set_replaces_and_patch_merges(void **state) {
    fixture *f = *state;
    relics_entity entity = spawn(f, VALUES(VEC2(f->velocity, 7, 8)));
    relics_value change = {.type = f->velocity, .data = &(vec2){-1, 9}, .given = only_y};
    assert_ok(relics_patch(f->world, entity, &change, 1));
    assert_vec2(f, entity, f->velocity, 7, 9);
    assert_ok(relics_set(f->world, entity, &change, 1));
    assert_vec2(f, entity, f->velocity, 1, 9);
}

static void fields_are_read_and_written_singly(void **state) {
    fixture *f = *state;
    relics_entity entity = spawn(f, VALUES(bare(f->velocity)));
    double x = 0;
    assert_ok(relics_write(f->world, entity, f->velocity, Y, &(double){5}));
    assert_ok(relics_read(f->world, entity, f->velocity, X, &x));
    assert_true(x == 1);
    assert_vec2(f, entity, f->velocity, 1, 5);
    assert_status(relics_read(f->world, entity, f->position, X, &x), RELICS_ERR_MISSING_COMPONENT);
    assert_status(relics_read(f->world, entity, f->velocity, -1, &x), RELICS_ERR_UNKNOWN_FIELD);
    assert_status(relics_write(f->world, entity, f->velocity, 2, &x), RELICS_ERR_UNKNOWN_FIELD);
}

static void rows_keep_their_values_as_neighbours_leave(void **state) {
    fixture *f = *state;
    enum { COUNT = 1000 };
    relics_entity entities[COUNT];
    for (int i = 0; i < COUNT; i++) {
        entities[i] = spawn(f, VALUES(VEC2(f->position, i, -i), bare(f->tag)));
    }
    for (int i = 0; i < COUNT; i++) {
        if (i % 3 == 0) {
            assert_ok(relics_despawn(f->world, entities[i]));
        } else if (i % 3 == 1) {
            assert_ok(relics_remove(f->world, entities[i], f->tag));
        }
    }
    for (int i = 0; i < COUNT; i++) {
        assert_int_equal(relics_has(f->world, entities[i], f->tag), i % 3 == 2);
        if (i % 3 != 0) {
            assert_vec2(f, entities[i], f->position, i, -i);
        }
    }
    assert_int_equal(relics_world_count(f->world), 666);
}

static void a_dead_id_never_reaches_its_successor(void **state) {
    fixture *f = *state;
    relics_entity dead = spawn(f, VALUES(bare(f->position)));
    assert_ok(relics_despawn(f->world, dead));
    relics_entity successor = spawn(f, VALUES(VEC2(f->position, 3, 4)));

    const relics_entity ids[] = {dead, 0, successor + 1000, UINT64_MAX};
    for (size_t i = 0; i < sizeof ids / sizeof *ids; i++) {
        vec2 value;
        assert_false(relics_alive(f->world, ids[i]));
        assert_false(relics_has(f->world, ids[i], f->position));
        assert_status(relics_get(f->world, ids[i], f->position, &value), RELICS_ERR_DEAD_ENTITY);
        assert_status(relics_set(f->world, ids[i], VALUES(bare(f->position))),
                      RELICS_ERR_DEAD_ENTITY);
        assert_ok(relics_despawn(f->world, ids[i]));
    }
    assert_vec2(f, successor, f->position, 3, 4);
}

static void an_exhausted_slot_is_retired(void **state) {
    fixture *f = *state;
    relics_entity first = spawn(f, NULL, 0);
    relics_entity last = first;
    size_t reuses = 0;
    for (;; reuses++) {
        assert_ok(relics_despawn(f->world, last));
        relics_entity next = spawn(f, NULL, 0);
        assert_in_range(next, 1, (UINT64_C(1) << 53) - 1);
        assert_false(relics_alive(f->world, first) || relics_alive(f->world, last));
        if (relics_slot_of(next) != relics_slot_of(first)) {
            break;
        }
        assert_true(next > last);
        last = next;
    }
    assert_in_range(reuses, (1 << 21) - 2, 1 << 21);
    assert_int_equal(relics_entity_in(f->world, relics_slot_of(first)), 0);
}

static void spawning_stops_at_the_entity_limit(void **state) {
    (void)state;
    fixture f;
    fixture_open(&f, &(relics_world_desc){.max_entities = 3});
    relics_entity entity = spawn(&f, NULL, 0);
    assert_status(relics_spawn_many(f.world, 3, NULL, NULL, 0, NULL), RELICS_ERR_LIMIT);
    assert_status(relics_spawn_many(f.world, SIZE_MAX, NULL, NULL, 0, NULL), RELICS_ERR_LIMIT);
    assert_ok(relics_spawn_many(f.world, 2, NULL, NULL, 0, NULL));
    assert_status(relics_spawn(f.world, NULL, NULL, 0, NULL), RELICS_ERR_LIMIT);
    assert_status(relics_clone(f.world, entity, &entity), RELICS_ERR_LIMIT);
    assert_ok(relics_despawn(f.world, entity));
    spawn(&f, NULL, 0);
    assert_int_equal(relics_world_count(f.world), 3);
    fixture_close(&f);
}

static void a_world_stays_within_its_memory_limit(void **state) {
    (void)state;
    enum { LIMIT = 1 << 20 };
    fixture f;
    fixture_open(&f, &(relics_world_desc){.memory_limit = LIMIT});
    relics_status status = RELICS_OK;
    for (int i = 0; i < LIMIT && status == RELICS_OK; i++) {
        status = relics_spawn(f.world, NULL, VALUES(bare(f.position)), NULL);
    }
    assert_status(status, RELICS_ERR_NO_MEMORY);
    assert_in_range(relics_world_get_stats(f.world).bytes, LIMIT / 4, LIMIT);
    assert_ok(relics_world_clear(f.world));
    spawn(&f, VALUES(bare(f.position)));
    fixture_close(&f);
}

static void a_refused_value_cancels_the_others(void **state) {
    fixture *f = *state;
    relics_entity entity = spawn(f, VALUES(VEC2(f->position, 1, 1)));
    assert_status(relics_set(f->world, entity,
                             VALUES(VEC2(f->position, 2, 2), bare(f->tag), edge(f->likes, 999))),
                  RELICS_ERR_DEAD_ENTITY);
    assert_status(relics_set(f->world, entity, VALUES(bare(f->tag), bare(f->ping))),
                  RELICS_ERR_BAD_ARGUMENT);
    assert_vec2(f, entity, f->position, 1, 1);
    assert_false(relics_has(f->world, entity, f->tag));
}

static void prefabs_merge_field_by_field(void **state) {
    fixture *f = *state;
    relics_value y = {.type = f->position, .data = &(vec2){0, 30}, .given = only_y};
    assert_ok(relics_prefab_define(f->world, "base", NULL, VALUES(VEC2(f->position, 10, 20))));
    assert_ok(relics_prefab_define(f->world, "derived", "base", VALUES(y, bare(f->tag))));

    relics_entity entity = 0;
    assert_ok(relics_spawn(f->world, "derived", NULL, 0, &entity));
    assert_vec2(f, entity, f->position, 10, 30);
    assert_string_equal(relics_prefab_at(f->world, 1), "derived");
    assert_null(relics_prefab_at(f->world, 2));

    relics_prefab_remove(f->world, "derived");
    assert_string_equal(relics_prefab_of(f->world, entity), "derived");
    assert_status(relics_spawn(f->world, "derived", NULL, 0, NULL), RELICS_ERR_UNKNOWN_NAME);
}

static void a_shared_value_is_one_until_it_is_set(void **state) {
    fixture *f = *state;
    const relics_type *mesh = declare_vec2(f, "Mesh", RELICS_COMPONENT, RELICS_SHARED);
    assert_ok(relics_prefab_define(f->world, "tree", NULL, VALUES(VEC2(mesh, 1, 1))));
    relics_entity trees[3] = {0};
    assert_ok(relics_spawn_many(f->world, 3, "tree", NULL, 0, trees));
    assert_ok(relics_set(f->world, trees[2], VALUES(VEC2(mesh, 5, 5))));
    assert_ok(relics_write(f->world, trees[0], mesh, X, &(double){2}));
    assert_vec2(f, trees[1], mesh, 2, 1);
    assert_vec2(f, trees[2], mesh, 5, 5);
}

static void a_clone_has_the_components_and_outgoing_edges(void **state) {
    fixture *f = *state;
    relics_entity friend = spawn(f, NULL, 0);
    relics_entity original =
        spawn(f, VALUES(VEC2(f->position, 1, 2), edge(f->likes, friend), edge(f->knows, friend)));
    relics_entity child = spawn(f, VALUES(edge(f->child_of, original)));
    relics_entity copy = 0;
    assert_ok(relics_clone(f->world, original, &copy));
    assert_ok(relics_despawn(f->world, original));
    assert_vec2(f, copy, f->position, 1, 2);
    assert_true(relics_has_edge(f->world, copy, f->likes, friend));
    assert_true(relics_has_edge(f->world, copy, f->knows, friend));
    assert_false(relics_alive(f->world, child));
}

static void staged_changes_show_on_the_entity_first(void **state) {
    fixture *f = *state;
    relics_query *tagged = query_of(f, TERMS({.type = f->tag}));
    relics_entity old = spawn(f, VALUES(bare(f->position)));
    relics_entity doomed = spawn(f, VALUES(bare(f->tag)));

    assert_ok(relics_defer_begin(f->world));
    relics_entity fresh = spawn(f, VALUES(VEC2(f->velocity, 3, 4), bare(f->tag)));
    assert_ok(relics_set(f->world, old, VALUES(VEC2(f->velocity, 5, 6))));
    assert_ok(relics_remove(f->world, old, f->position));
    assert_ok(relics_despawn(f->world, doomed));
    assert_ok(relics_set(f->world, doomed, VALUES(bare(f->position))));
    assert_vec2(f, fresh, f->velocity, 3, 4);
    assert_false(relics_has(f->world, old, f->position) || relics_alive(f->world, doomed));
    assert_int_equal(count_of(tagged), 1);
    assert_ok(relics_defer_end(f->world));

    assert_visits(tagged, ENTITIES(fresh));
    assert_vec2(f, old, f->velocity, 5, 6);
    assert_int_equal(relics_world_count(f->world), 2);
    assert_int_not_equal(relics_defer_end(f->world), RELICS_OK);
    relics_query_release(tagged);
}

static void a_retained_world_outlives_its_destruction(void **state) {
    fixture *f = *state;
    relics_world *world = f->world;
    relics_entity entity = spawn(f, VALUES(bare(f->position)));
    relics_query *query = query_of(f, TERMS({.type = f->position}));
    relics_world_retain(world);
    assert_ok(relics_world_destroy(world));
    f->world = NULL;

    size_t count = 0;
    assert_true(relics_world_closed(world));
    assert_false(relics_alive(world, entity));
    assert_status(relics_spawn(world, NULL, NULL, 0, NULL), RELICS_ERR_CLOSED);
    assert_status(relics_world_tick(world, 1, NULL), RELICS_ERR_CLOSED);
    relics_world_release(world);
    assert_status(relics_query_count(query, &count), RELICS_ERR_CLOSED);
    relics_query_release(query);
}

static void an_entity_of_hundreds_of_components_finds_each(void **state) {
    enum { TYPES = 900 };
    fixture *f = *state;
    const relics_type *types[TYPES];
    relics_entity entity = spawn(f, NULL, 0);
    assert_ok(relics_defer_begin(f->world));
    for (int i = 0; i < TYPES; i++) {
        char name[16];
        snprintf(name, sizeof name, "T%d", i);
        types[i] = declare_vec2(f, name, RELICS_COMPONENT, 0);
        /* Some remainders of the types' ids occur only among the later ones. */
        if (i % 3 && (i % 64 < 48 || i > 800)) {
            assert_ok(relics_set(f->world, entity, VALUES(VEC2(types[i], i, 0))));
        }
    }
    assert_ok(relics_defer_end(f->world));
    for (int i = 0; i < TYPES; i++) {
        bool held = i % 3 && (i % 64 < 48 || i > 800);
        assert_int_equal(relics_has(f->world, entity, types[i]), held);
        if (held) {
            assert_vec2(f, entity, types[i], i, 0);
        }
    }
}

static void a_world_tells_whether_any_despawn_is_staged(void **state) {
    fixture *f = *state;
    relics_entity entity = spawn(f, NULL, 0);
    assert_ok(relics_defer_begin(f->world));
    assert_false(relics_world_despawning(f->world));
    assert_ok(relics_despawn(f->world, entity));
    assert_true(relics_world_despawning(f->world));
    assert_ok(relics_defer_end(f->world));
    assert_false(relics_world_despawning(f->world));
}

/* A struct with a cell of every size, and a counted one. */
typedef struct mixed {
    relics_string *text;
    int32_t i32;
    int16_t i16;
    uint8_t u8;
} mixed;

/* Spawns, changes and despawns many entities in a scattered order, and returns the world's hash. */
static uint64_t hash_after_changes(bool deferred) {
    enum { COUNT = 300, PASSES = 5 };
    static const relics_field fields[] = {
        RELICS_FIELD(mixed, text, RELICS_STRING), RELICS_FIELD(mixed, i32, RELICS_I32),
        RELICS_FIELD(mixed, i16, RELICS_I16), RELICS_FIELD(mixed, u8, RELICS_U8)};
    fixture f;
    fixture_open(&f, NULL);
    const relics_type *type;
    relics_type_desc desc = {
        .name = "Mixed", .fields = fields, .field_count = 4, .size = sizeof(mixed)};
    assert_ok(relics_type_declare(f.registry, &desc, &type));
    relics_entity all[COUNT];
    uint64_t sum = 0, hash;
    for (int pass = 0; pass < PASSES; pass++) {
        assert_ok(deferred ? relics_defer_begin(f.world) : RELICS_OK);
        for (int i = 0; i < COUNT - 20 * pass; i++) {
            relics_entity *entity = &all[pass ? (i * 7 + pass) % COUNT : i];
            mixed data = {NULL, i, (int16_t)(i + pass), (uint8_t)i};
            assert_ok(relics_string_create(f.registry, "abcdefg", (size_t)i % 7, &data.text));
            relics_value value = {.type = type, .data = &data};
            if (pass == 0) {
                *entity = spawn(&f, VALUES(value, VEC2(f.position, i, 0)));
            } else if (pass == 1) {
                assert_ok(relics_set(f.world, *entity, VALUES(VEC2(f.health, 0, i))));
            } else if (pass == 2) {
                assert_ok(relics_remove(f.world, *entity, type));
            } else if (pass == 3) {
                assert_ok(relics_set(f.world, *entity, &value, 1));
            } else {
                assert_ok(relics_despawn(f.world, *entity));
            }
            relics_string_release(f.registry, data.text);
        }
        assert_ok(deferred ? relics_defer_end(f.world) : RELICS_OK);
        assert_valid(&f);
        assert_ok(relics_world_hash(f.world, &hash));
        sum = sum * 31 + hash;
    }
    fixture_close(&f);
    return sum;
}

static void commits_batches_as_it_would_single_changes(void **state) {
    (void)state;
    assert_int_equal(hash_after_changes(true), hash_after_changes(false));
}

static void keeps_little_memory_after_a_large_commit(void **state) {
    fixture *f = *state;
    enum { COUNT = 100000 };
    assert_ok(relics_spawn_many(f->world, COUNT, NULL, VALUES(bare(f->position)), NULL));
    size_t bytes = f->heap.bytes;
    for (int round = 0; round < 2; round++) {
        assert_ok(relics_world_clear(f->world));
        assert_ok(relics_defer_begin(f->world));
        assert_ok(relics_spawn_many(f->world, COUNT, NULL, VALUES(bare(f->position)), NULL));
        assert_ok(relics_defer_end(f->world));
    }
    assert_in_range(f->heap.bytes, bytes, bytes + (2 << 20));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(an_entity_of_hundreds_of_components_finds_each),
        FIXTURE_TEST(a_world_tells_whether_any_despawn_is_staged),
        FIXTURE_TEST(set_replaces_and_patch_merges),
        FIXTURE_TEST(fields_are_read_and_written_singly),
        FIXTURE_TEST(rows_keep_their_values_as_neighbours_leave),
        FIXTURE_TEST(a_dead_id_never_reaches_its_successor),
        FIXTURE_TEST(an_exhausted_slot_is_retired),
        cmocka_unit_test(spawning_stops_at_the_entity_limit),
        cmocka_unit_test(a_world_stays_within_its_memory_limit),
        FIXTURE_TEST(a_refused_value_cancels_the_others),
        FIXTURE_TEST(prefabs_merge_field_by_field),
        FIXTURE_TEST(a_shared_value_is_one_until_it_is_set),
        FIXTURE_TEST(a_clone_has_the_components_and_outgoing_edges),
        FIXTURE_TEST(staged_changes_show_on_the_entity_first),
        FIXTURE_TEST(a_retained_world_outlives_its_destruction),
        cmocka_unit_test(commits_batches_as_it_would_single_changes),
        FIXTURE_TEST(keeps_little_memory_after_a_large_commit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
