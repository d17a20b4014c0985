/* Worlds with many free slots: compacting them, and loading their compressed saves. */
#include "fixture.h"

#include "src/snapshot/snapshot.h"

static uint64_t hash_of(relics_world *world) {
    uint64_t hash = 0;
    assert_ok(relics_world_hash(world, &hash));
    return hash;
}

/* Leaves the world with enough free slots to be saved as version 2. */
static relics_snapshot snapshot_after_a_crowd(fixture *f) {
    relics_snapshot saved;
    assert_ok(relics_spawn_many(f->world, 40000, NULL, NULL, 0, NULL));
    assert_ok(relics_world_clear(f->world));
    assert_ok(relics_world_snapshot(f->world, &saved));
    assert_true(saved.size < 600);
    return saved;
}

static void refuses_wrong_runs_of_slots(void **state) {
    fixture *f = *state;
    relics_snapshot saved = snapshot_after_a_crowd(f);
    uint64_t hash = hash_of(f->world);
    rl_image image;
    assert_ok(rl_image_open(f->registry, saved.bytes, saved.size, &image));
    const rl_reader *slots = &image.sections[RL_SLOTS];
    rl_writer file = {.bytes = saved.bytes, .size = saved.size};
    for (const unsigned char *at = slots->at; at < slots->end; at += 4) {
        unsigned char *word = file.bytes + (at - file.bytes);
        const uint32_t right = rl_get_u32(word, 0), wrong[] = {1 << 24, 1U << 31, UINT32_MAX};
        for (size_t i = 0; i < RL_COUNT(wrong); i++) {
            rl_set_u32(word, 0, wrong[i]);
            rl_image_seal(&file);
            assert_int_equal(relics_world_restore(f->world, saved.bytes, saved.size, NULL),
                             RELICS_ERR_BAD_FILE);
        }
        rl_set_u32(word, 0, right);
    }
    rl_image_seal(&file);
    assert_ok(relics_world_restore(f->world, saved.bytes, saved.size, NULL));
    assert_int_equal(hash_of(f->world), hash);
    relics_snapshot_free(f->registry, &saved);
}

static void compacts_whatever_allocation_fails(void **state) {
    fixture *f = *state;
    relics_snapshot saved = snapshot_after_a_crowd(f);
    relics_snapshot_free(f->registry, &saved);
    relics_entity parent = spawn(f, VALUES(VEC2(f->position, 1, 2)));
    relics_entity children[200];
    assert_ok(relics_spawn_many(
        f->world, 200, NULL, VALUES(edge(f->child_of, parent), edge(f->likes, parent)), children));
    for (int i = 0; i < 150; i++) {
        assert_ok(relics_despawn(f->world, children[i * 7 % 200]));
    }
    assert_ok(relics_world_snapshot(f->world, &saved));
    uint64_t before = hash_of(f->world);
    assert_ok(relics_world_compact(f->world));
    uint64_t after = hash_of(f->world);
    assert_true(relics_world_get_stats(f->world).bytes < 30000);
    for (size_t n = 1, reached = true; reached; n++) {
        assert_ok(relics_world_restore(f->world, saved.bytes, saved.size, NULL));
        f->heap.fail_at = f->heap.requests + n;
        relics_status status = relics_world_compact(f->world);
        reached = f->heap.requests >= f->heap.fail_at;
        f->heap.fail_at = 0;
        assert_valid(f);
        assert_int_equal(hash_of(f->world), status == RELICS_OK ? after : before);
    }
    relics_snapshot_free(f->registry, &saved);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(refuses_wrong_runs_of_slots),
        FIXTURE_TEST(compacts_whatever_allocation_fails),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
