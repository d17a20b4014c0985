/* The C API for prefab trees, groups and clones of subtrees. */
#include "fixture.h"

typedef struct aim {
    relics_entity at;
} aim;

#define CHILDREN(...) LIST(relics_prefab_desc, __VA_ARGS__)

static relics_entity ref(fixture *f, const char *path) {
    relics_entity id = 0;
    assert_ok(relics_ref(f->world, path, &id));
    return id;
}

/* Defines "tank", whose root aims at its gun, and returns the type of that aim. */
static const relics_type *define_tank(fixture *f) {
    const relics_type *type;
    relics_field at = RELICS_FIELD(aim, at, RELICS_ENTITY);
    relics_type_desc desc = {.name = "Aim", .fields = &at, .field_count = 1, .size = sizeof(aim)};
    assert_ok(relics_type_declare(f->registry, &desc, &type));
    assert_ok(relics_prefab_define(f->world, "mount", NULL, VALUES(VEC2(f->position, 1, 2))));
    relics_value aimed = {.type = type, .data = &(aim){ref(f, "turret/gun")}};
    relics_prefab_desc gun = {"gun", NULL, VALUES(edge(f->likes, ref(f, ""))), NULL, 0};
    relics_prefab_desc tank = {"tank", NULL, VALUES(aimed, edge(f->knows, ref(f, "flag"))),
                               CHILDREN({"turret", "mount", NULL, 0, &gun, 1}, {.name = "flag"})};
    assert_ok(relics_prefab_define_tree(f->world, &tank));
    return type;
}

static void assert_tank(fixture *f, const relics_type *type, relics_entity tank) {
    relics_entity gun = relics_child(f->world, tank, "turret/gun");
    aim aimed;
    label name;
    assert_ok(relics_get(f->world, tank, type, &aimed));
    assert_ok(relics_get(f->world, gun, relics_name_type(f->registry), &name));
    assert_true(aimed.at == gun && relics_target(f->world, gun, f->likes) == tank);
    assert_string_equal(relics_string_text(name.text), "gun");
    assert_true(relics_has_edge(f->world, tank, f->knows, relics_child(f->world, tank, "flag")));
    assert_vec2(f, relics_child(f->world, tank, "turret"), f->position, 1, 2);
}

static void each_instance_and_clone_has_its_own_refs(void **state) {
    fixture *f = *state;
    const relics_type *type = define_tank(f);
    relics_entity tanks[3];
    assert_ok(relics_spawn_many(f->world, 2, "tank", NULL, 0, tanks));
    assert_ok(relics_clone_tree(f->world, tanks[0], &tanks[2]));
    for (int i = 0; i < 3; i++) {
        assert_tank(f, type, tanks[i]);
    }
    assert_int_equal(relics_world_count(f->world), 12);
}

static void a_root_alone_has_no_refs(void **state) {
    fixture *f = *state;
    const relics_type *type = define_tank(f);
    relics_entity root;
    aim aimed;
    assert_ok(relics_spawn_root(f->world, "tank", &root));
    assert_ok(relics_get(f->world, root, type, &aimed));
    assert_true(!aimed.at && !relics_has(f->world, root, f->knows));
    assert_int_equal(relics_world_count(f->world), 1);
    assert_string_equal(relics_prefab_of(f->world, root), "tank");
}

static void bad_descriptors_and_stray_refs_are_refused(void **state) {
    fixture *f = *state;
    relics_prefab_desc endless = {.name = "endless", .child_count = 1};
    endless.children = &endless;
    assert_status(relics_prefab_define_tree(f->world, &endless), RELICS_ERR_LIMIT);
    relics_prefab_desc nameless = {"a", NULL, NULL, 0, CHILDREN({.name = NULL})};
    assert_status(relics_prefab_define_tree(f->world, &nameless), RELICS_ERR_BAD_ARGUMENT);
    assert_status(relics_prefab_define(f->world, "a", NULL, VALUES(edge(f->knows, ref(f, "") + 9))),
                  RELICS_ERR_BAD_ARGUMENT);
    assert_status(relics_spawn(f->world, NULL, VALUES(edge(f->knows, ref(f, ""))), NULL),
                  RELICS_ERR_DEAD_ENTITY);
    assert_null(relics_prefab_at(f->world, 0));
}

static void a_group_names_its_members_and_its_culprit(void **state) {
    fixture *f = *state;
    const relics_type *type = define_tank(f);
    relics_member members[] = {{NULL, VALUES(edge(f->likes, relics_member_ref(2)))},
                               {.prefab = "tank"},
                               {NULL, VALUES(edge(f->child_of, relics_member_ref(2)))}};
    relics_entity made[3];
    size_t failed = 0;
    assert_status(relics_spawn_group(f->world, members, 3, made, &failed), RELICS_ERR_CYCLE);
    assert_int_equal(failed, 2);
    members[2].value_count = 0;
    assert_ok(relics_spawn_group(f->world, members, 3, made, NULL));
    assert_true(relics_target(f->world, made[0], f->likes) == made[2]);
    assert_tank(f, type, made[1]);
    assert_int_equal(relics_world_count(f->world), 6);
}

/* The failure may come while the trees are staged, or in the commit. */
static void trees_in_a_scope_are_whole_whichever_allocation_fails(void **state) {
    (void)state;
    for (size_t skipped = 1, refused = 1; refused; skipped++) {
        fixture f = {0};
        fixture_open(&f, NULL);
        const relics_type *type = define_tank(&f);
        relics_entity tanks[3] = {0};
        assert_ok(relics_defer_begin(f.world));
        f.heap.fail_at = f.heap.requests + skipped;
        relics_status spawned = relics_spawn_many(f.world, 3, "tank", NULL, 0, tanks);
        relics_status committed = relics_defer_end(f.world);
        refused = f.heap.requests >= f.heap.fail_at;
        f.heap.fail_at = 0;
        size_t whole = 0;
        for (int i = 0; spawned == RELICS_OK && i < 3; i++) {
            if (relics_alive(f.world, tanks[i])) {
                assert_tank(&f, type, tanks[i]);
                whole++;
            }
        }
        assert_int_equal(relics_world_count(f.world), 4 * whole);
        assert_true(whole == 3 || spawned != RELICS_OK || committed != RELICS_OK);
        fixture_close(&f);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(each_instance_and_clone_has_its_own_refs),
        FIXTURE_TEST(a_root_alone_has_no_refs),
        FIXTURE_TEST(bad_descriptors_and_stray_refs_are_refused),
        FIXTURE_TEST(a_group_names_its_members_and_its_culprit),
        cmocka_unit_test(trees_in_a_scope_are_whole_whichever_allocation_fails),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
