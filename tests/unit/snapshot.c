/* The C API for snapshots, restores and hashes. */
#include "fixture.h"

static uint64_t hash_of(relics_world *world) {
    uint64_t hash = 0;
    assert_ok(relics_world_hash(world, &hash));
    return hash;
}

static relics_status count_run(void *context, relics_world *world, double dt) {
    (void)world;
    *(double *)context += dt;
    return RELICS_OK;
}

/* Something of everything that a snapshot holds. Returns the parent of the others. */
static relics_entity populate(fixture *f) {
    const relics_type *mesh = declare_vec2(f, "Mesh", RELICS_COMPONENT, RELICS_SHARED);
    const relics_type *cache = declare_vec2(f, "Cache", RELICS_COMPONENT, RELICS_TRANSIENT);
    label name = {0};
    assert_ok(relics_string_create(f->registry, "a\0b", 3, &name.text));
    assert_ok(relics_prefab_define(f->world, "ship", NULL, VALUES(VEC2(mesh, 3, 4), bare(cache))));
    relics_entity parent = spawn(f, VALUES(VEC2(f->position, 1, 2), {f->name, &name, 0, NULL}));
    relics_entity ships[6];
    assert_ok(relics_spawn_many(f->world, 6, "ship", VALUES(VEC2(f->health, 5, 6)), ships));
    for (int i = 5; i >= 0; i--) {
        assert_ok(relics_set(f->world, ships[i],
                             VALUES(edge(f->child_of, parent),
                                    {f->likes, &(vec2){i, 0}, ships[i % 2], NULL},
                                    {f->knows, &(vec2){0, i}, parent, NULL})));
    }
    assert_ok(relics_remove(f->world, ships[2], cache));
    assert_ok(relics_despawn(f->world, ships[3]));
    assert_ok(relics_world_tick(f->world, 0.02, NULL));
    relics_world_random(f->world);
    relics_string_release(f->registry, name.text);
    return parent;
}

static void restores_everything(void **state) {
    fixture *f = *state;
    relics_entity parent = populate(f), before[5], after[5];
    relics_snapshot saved;
    assert_ok(relics_world_snapshot(f->world, &saved));
    uint64_t hash = hash_of(f->world), random = relics_world_random(f->world);
    relics_neighbours(f->world, parent, f->child_of, RELICS_IN, before, 5);
    relics_entity next = spawn(f, VALUES(bare(f->tag)));
    assert_ok(relics_despawn(f->world, parent));
    assert_int_not_equal(hash_of(f->world), hash);

    assert_ok(relics_world_restore(f->world, saved.bytes, saved.size, NULL));
    assert_valid(f);
    assert_int_equal(hash_of(f->world), hash);
    assert_vec2(f, parent, f->position, 1, 2);
    assert_int_equal(relics_neighbours(f->world, parent, f->child_of, RELICS_IN, after, 5), 5);
    assert_memory_equal(before, after, sizeof before);
    assert_vec2(f, after[0], f->likes, 5, 0);
    assert_vec2(f, after[0], f->knows, 0, 5);
    assert_int_equal(relics_world_random(f->world), random);
    assert_int_equal(spawn(f, VALUES(bare(f->tag))), next);
    relics_snapshot_free(f->registry, &saved);
}

static void a_clock_waits_for_its_system(void **state) {
    fixture *f = *state;
    double time = 0;
    relics_system_desc slow = {.name = "slow", .every = 2, .run = count_run, .context = &time};
    relics_system *system;
    relics_snapshot saved;
    assert_ok(relics_system_add(f->world, &slow, &system));
    assert_ok(relics_world_tick(f->world, 1, NULL));
    assert_ok(relics_world_snapshot(f->world, &saved));
    uint64_t hash = hash_of(f->world);
    relics_system_remove(system);
    assert_ok(relics_world_restore(f->world, saved.bytes, saved.size, NULL));
    assert_int_equal(hash_of(f->world), hash);
    assert_ok(relics_system_add(f->world, &slow, NULL));
    assert_ok(relics_world_tick(f->world, 2, NULL));
    assert_true(time == 3);
    relics_snapshot_free(f->registry, &saved);
}

static void brings_back_required_transients_or_changes_nothing(void **state) {
    fixture *f = *state;
    const relics_type *needs[] = {
        declare_vec2(f, "Cache", RELICS_COMPONENT, RELICS_TRANSIENT),
        declare_vec2(f, "Atlas", RELICS_COMPONENT, RELICS_TRANSIENT | RELICS_SHARED)};
    const relics_type *sprite;
    relics_type_desc desc = {.name = "Sprite", .needs = needs, .need_count = 2};
    assert_ok(relics_type_declare(f->registry, &desc, &sprite));
    relics_entity entity = spawn(f, VALUES(bare(sprite), VEC2(needs[0], 1, 2)));
    relics_snapshot saved;
    assert_ok(relics_world_snapshot(f->world, &saved));
    relics_status status = RELICS_ERR_NO_MEMORY;
    for (size_t n = 1; status == RELICS_ERR_NO_MEMORY; n++) {
        assert_vec2(f, entity, needs[0], 1, 2);
        f->heap.fail_at = f->heap.requests + n;
        status = relics_world_restore(f->world, saved.bytes, saved.size, NULL);
        f->heap.fail_at = 0;
        assert_valid(f);
    }
    assert_ok(status);
    assert_vec2(f, entity, needs[0], 0, 0);
    assert_vec2(f, entity, needs[1], 0, 0);
    relics_snapshot_free(f->registry, &saved);
}

static void alpha_is_a_fraction_after_a_longer_step(void **state) {
    fixture *f = *state;
    relics_world *slow;
    relics_snapshot saved;
    assert_ok(relics_world_create(f->registry, &(relics_world_desc){.fixed_step = 1}, &slow));
    assert_ok(relics_world_tick(slow, 5.5 / 60, NULL));
    assert_ok(relics_world_snapshot(slow, &saved));
    assert_ok(relics_world_restore(f->world, saved.bytes, saved.size, NULL));
    assert_true(relics_world_alpha(f->world) > 0.499 && relics_world_alpha(f->world) < 0.501);
    relics_snapshot_free(f->registry, &saved);
    relics_world_destroy(slow);
}

static void note_skipped(void *context, const char *name) {
    assert_string_equal(name, "Mesh");
    ++*(int *)context;
}

static relics_status look(void *query, relics_world *world, double dt) {
    (void)world, (void)dt;
    relics_iter it;
    relics_iter_begin(query, &it);
    while (relics_iter_next(&it)) {
    }
    return relics_iter_end(&it);
}

static void a_system_keeps_what_its_query_has_seen(void **state) {
    fixture *f = *state;
    relics_query *own = query_of(f, TERMS({.type = f->health, .op = RELICS_CHANGED}));
    relics_query *other = query_of(f, TERMS({.type = f->health, .op = RELICS_CHANGED}));
    relics_system_desc desc = {.name = "look", .run = look, .context = own, .query = own};
    assert_ok(relics_system_add(f->world, &desc, NULL));
    relics_query_release(own); /* the system holds it */
    spawn(f, VALUES(bare(f->health)));
    assert_ok(relics_world_tick(f->world, 1, NULL));
    assert_ok(look(other, f->world, 0));
    spawn(f, VALUES(bare(f->health)));
    relics_snapshot saved;
    assert_ok(relics_world_snapshot(f->world, &saved));
    assert_ok(relics_world_tick(f->world, 1, NULL));
    assert_ok(relics_world_restore(f->world, saved.bytes, saved.size, NULL));
    assert_int_equal(count_of(own), 1);
    assert_int_equal(count_of(other), 2);
    relics_snapshot_free(f->registry, &saved);
    relics_query_release(other);
}

static void skips_unknown_types_on_request(void **state) {
    fixture *f = *state;
    populate(f);
    relics_snapshot saved;
    assert_ok(relics_world_snapshot(f->world, &saved));
    fixture other;
    fixture_open(&other, NULL);
    int skipped = 0;
    relics_restore_desc skip = {.skip_unknown = true, .skipped = note_skipped, .context = &skipped};
    assert_status(relics_world_restore(other.world, saved.bytes, saved.size, NULL),
                  RELICS_ERR_UNKNOWN_NAME);
    assert_ok(relics_world_restore(other.world, saved.bytes, saved.size, &skip));
    assert_int_equal(skipped, 1);
    assert_int_equal(relics_world_count(other.world), 6);
    fixture_close(&other);
    relics_snapshot_free(f->registry, &saved);
}

static relics_status count_notice(void *context, relics_world *world, const relics_notice *notice) {
    (void)world;
    ((int *)context)[notice->kind]++;
    return RELICS_OK;
}

static void notifies_on_request(void **state) {
    fixture *f = *state;
    populate(f);
    int heard[RELICS_ON_EVENT] = {0};
    relics_observer_desc desc = {.kinds = RELICS_ON_SPAWN | RELICS_ON_DESPAWN | RELICS_ON_RESTORE,
                                 .notify = count_notice,
                                 .context = heard};
    relics_snapshot saved;
    assert_ok(relics_observe(f->world, &desc, NULL));
    assert_ok(relics_world_snapshot(f->world, &saved));
    assert_ok(relics_world_restore(f->world, saved.bytes, saved.size, NULL));
    assert_int_equal(heard[RELICS_ON_SPAWN] + heard[RELICS_ON_DESPAWN], 0);
    assert_ok(relics_world_restore(f->world, saved.bytes, saved.size,
                                   &(relics_restore_desc){.notify = true}));
    assert_int_equal(heard[RELICS_ON_DESPAWN], 6);
    assert_int_equal(heard[RELICS_ON_SPAWN], 6);
    assert_int_equal(heard[RELICS_ON_RESTORE], 2);
    relics_snapshot_free(f->registry, &saved);
}

static void refuses_every_cut_and_every_changed_byte(void **state) {
    fixture *f = *state;
    populate(f);
    relics_snapshot saved;
    assert_ok(relics_world_snapshot(f->world, &saved));
    spawn(f, VALUES(bare(f->tag)));
    uint64_t hash = hash_of(f->world);
    unsigned char *bytes = saved.bytes;
    for (size_t i = 0; i < saved.size; i++) {
        assert_status(relics_world_restore(f->world, bytes, i, NULL), RELICS_ERR_BAD_FILE);
        bytes[i] ^= 0x10;
        assert_status(relics_world_restore(f->world, bytes, saved.size, NULL), RELICS_ERR_BAD_FILE);
        bytes[i] ^= 0x10;
    }
    assert_int_equal(hash_of(f->world), hash);
    relics_snapshot_free(f->registry, &saved);
}

/* Refuses the n-th allocation from now, for n = 1, 2 and so on, until a call needs fewer. */
static void survives_each_failed_allocation(void **state) {
    fixture *f = *state;
    populate(f);
    relics_snapshot saved;
    relics_status status = RELICS_ERR_NO_MEMORY;
    for (size_t n = 1; status == RELICS_ERR_NO_MEMORY; n++) {
        f->heap.fail_at = f->heap.requests + n;
        status = relics_world_snapshot(f->world, &saved);
    }
    f->heap.fail_at = 0;
    assert_ok(status);
    uint64_t restored = hash_of(f->world);
    spawn(f, VALUES(bare(f->tag)));
    uint64_t current = hash_of(f->world);
    status = RELICS_ERR_NO_MEMORY;
    for (size_t n = 1; status == RELICS_ERR_NO_MEMORY; n++) {
        f->heap.fail_at = f->heap.requests + n;
        status = relics_world_restore(f->world, saved.bytes, saved.size, NULL);
        f->heap.fail_at = 0;
        assert_valid(f);
        assert_int_equal(hash_of(f->world), status == RELICS_OK ? restored : current);
    }
    assert_ok(status);
    relics_snapshot_free(f->registry, &saved);
}

/* What the observers and the callback of a merge have been told. */
typedef struct merge_log {
    relics_entity root, copy; /* A saved entity, and what it has become. */
    size_t entities, notices;
} merge_log;

static void log_merged(void *context, relics_entity saved, relics_entity entity) {
    merge_log *log = context;
    log->copy = saved == log->root ? entity : log->copy;
    log->entities++;
}

static relics_status log_notice(void *context, relics_world *world, const relics_notice *notice) {
    (void)world;
    (void)notice;
    ((merge_log *)context)->notices++;
    return RELICS_OK;
}

static void saves_and_merges_a_part_whatever_allocation_fails(void **state) {
    fixture *f = *state;
    merge_log log = {.root = populate(f)};
    relics_entity outsider = spawn(f, VALUES(bare(f->tag)));
    assert_ok(relics_set(f->world, log.root,
                         VALUES(edge(f->likes, outsider), edge(f->child_of, outsider))));
    assert_ok(relics_timer_after(f->world, 1, &VEC2(f->ping, 1, 2), log.root, NULL));
    relics_snapshot_desc part = {query_of(f, TERMS({.type = f->name})), true};
    relics_snapshot saved;
    relics_status status = RELICS_ERR_NO_MEMORY;
    for (size_t n = 1; status == RELICS_ERR_NO_MEMORY; n++) {
        f->heap.fail_at = f->heap.requests + n;
        status = relics_world_snapshot_with(f->world, &part, &saved);
    }
    f->heap.fail_at = 0;
    assert_ok(status);
    relics_prefab_remove(f->world, "ship");
    const relics_observer_desc observers[] = {{.kinds = RELICS_ON_SPAWN},
                                              {.kinds = RELICS_ON_ADD, .type = f->knows},
                                              {.kinds = RELICS_ON_ADD, .type = f->health},
                                              {.kinds = RELICS_ON_ADD, .query = part.query}};
    for (size_t i = 0; i < sizeof observers / sizeof observers[0]; i++) {
        relics_observer_desc desc = observers[i];
        desc.notify = log_notice;
        desc.context = &log;
        assert_ok(relics_observe(f->world, &desc, NULL));
    }
    uint64_t before = hash_of(f->world);
    relics_restore_desc merge = {.merge = true, .merged = log_merged, .context = &log};
    /* The allocator stays exhausted, so a merge that needed memory too late would be seen to. */
    f->heap.exhausted = true;
    size_t n = 0;
    do {
        assert_int_equal(hash_of(f->world), before);
        assert_int_equal(log.entities + log.notices, 0);
        f->heap.fail_at = f->heap.requests + ++n;
        status = relics_world_restore(f->world, saved.bytes, saved.size, &merge);
        f->heap.fail_at = 0;
        assert_valid(f);
    } while (status == RELICS_ERR_NO_MEMORY);
    assert_ok(status);
    assert_true(n > 20);
    assert_int_equal(relics_world_count(f->world), 7 + 6);
    assert_int_equal(log.entities, 6);
    assert_int_equal(log.notices, 6 + 5 + 5 + 1);
    assert_vec2(f, log.copy, f->position, 1, 2);
    assert_int_equal(relics_neighbours(f->world, log.copy, f->child_of, RELICS_IN, NULL, 0), 5);
    assert_false(relics_has(f->world, log.copy, f->likes));
    assert_int_equal(relics_world_get_stats(f->world).timers, 2);
    assert_string_equal(relics_prefab_at(f->world, 0), "ship");
    relics_query_release(part.query);
    relics_snapshot_free(f->registry, &saved);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(restores_everything),
        FIXTURE_TEST(a_clock_waits_for_its_system),
        FIXTURE_TEST(a_system_keeps_what_its_query_has_seen),
        FIXTURE_TEST(brings_back_required_transients_or_changes_nothing),
        FIXTURE_TEST(alpha_is_a_fraction_after_a_longer_step),
        FIXTURE_TEST(skips_unknown_types_on_request),
        FIXTURE_TEST(notifies_on_request),
        FIXTURE_TEST(refuses_every_cut_and_every_changed_byte),
        FIXTURE_TEST(survives_each_failed_allocation),
        FIXTURE_TEST(saves_and_merges_a_part_whatever_allocation_fails),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
