/* The C API for patterns. */
#include "fixture.h"

#define CLAUSES(...) LIST(relics_clause, __VA_ARGS__)
#define VARIABLE(name)                                                                             \
    { .variable = (name) }

static relics_status create(fixture *f, const relics_clause *clauses, size_t count,
                            relics_pattern **out) {
    relics_pattern_desc desc = {.clauses = clauses, .clause_count = count};
    return relics_pattern_create(f->world, &desc, out);
}

/* Gives the answer's first entity the tag, which stays staged. */
static relics_status tag_first(void *context, const relics_entity *answer) {
    fixture *f = context;
    assert_status(relics_world_commit(f->world), RELICS_ERR_BUSY);
    return relics_set(f->world, answer[0], VALUES(bare(f->tag)));
}

static void a_pattern_visits_and_counts_its_answers(void **state) {
    fixture *f = *state;
    relics_entity root = spawn(f, NULL, 0);
    relics_entity child = spawn(f, VALUES(edge(f->child_of, root)));
    relics_entity grandchild = spawn(f, VALUES(edge(f->child_of, child)));
    relics_pattern *pattern = NULL;
    assert_ok(create(f,
                     CLAUSES({VARIABLE("part"), f->child_of, VARIABLE("whole"), true, false},
                             {.subject = VARIABLE("part"), .type = f->tag, .absent = true}),
                     &pattern));
    assert_string_equal(relics_pattern_variable(pattern, 1), "whole");
    assert_null(relics_pattern_variable(pattern, 2));

    size_t count = 0;
    assert_ok(relics_pattern_match(pattern, NULL, &count));
    assert_int_equal(count, 3);
    assert_ok(relics_pattern_match(pattern, &(relics_match_desc){.limit = 2}, &count));
    assert_int_equal(count, 2);
    relics_match_desc desc = {
        .bound = (relics_entity[]){0, child}, .visit = tag_first, .context = f};
    assert_ok(relics_pattern_match(pattern, &desc, NULL));
    assert_true(relics_has(f->world, grandchild, f->tag));

    assert_ok(relics_disable(f->world, root));
    assert_false(relics_enabled(f->world, child));
    assert_ok(relics_pattern_match(pattern, NULL, &count));
    assert_int_equal(count, 0);
    assert_ok(relics_enable(f->world, root));
    assert_ok(relics_pattern_match(pattern, NULL, &count));
    assert_int_equal(count, 1);
    relics_pattern_release(pattern);
}

static relics_status give_up(void *calls) {
    return ++*(int *)calls < 3 ? RELICS_OK : RELICS_ERR_LIMIT;
}

static void progress_can_stop_a_long_search(void **state) {
    fixture *f = *state;
    assert_ok(relics_spawn_many(f->world, 5000, NULL, VALUES(bare(f->tag)), NULL));
    relics_pattern *pattern = NULL;
    assert_ok(create(f,
                     CLAUSES({.subject = VARIABLE("a"), .type = f->tag},
                             {.subject = VARIABLE("b"), .type = f->tag},
                             {.subject = VARIABLE("c"), .type = f->tag}),
                     &pattern));
    int calls = 0;
    relics_match_desc desc = {.progress = give_up, .context = &calls};
    assert_status(relics_pattern_match(pattern, &desc, NULL), RELICS_ERR_LIMIT);
    assert_int_equal(calls, 3);
    relics_pattern_release(pattern);
}

static void bad_clauses_are_refused(void **state) {
    fixture *f = *state;
    const relics_clause bad[] = {
        {.subject = VARIABLE("a")},
        {.type = f->tag},
        {.subject = {"a", spawn(f, NULL, 0)}, .type = f->tag},
        {.subject = VARIABLE("a"), .type = f->ping},
        {.subject = VARIABLE("a"), .type = f->likes},
        {.subject = VARIABLE("a"), .type = f->tag, .absent = true},
    };
    relics_pattern *pattern = NULL;
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) {
        assert_status(create(f, &bad[i], 1, &pattern), RELICS_ERR_BAD_ARGUMENT);
    }
    assert_status(create(f, bad, 0, &pattern), RELICS_ERR_BAD_ARGUMENT);
    assert_status(create(f, bad, RELICS_MAX_CLAUSES + 1, &pattern), RELICS_ERR_LIMIT);
    assert_null(pattern);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_pattern_visits_and_counts_its_answers),
        FIXTURE_TEST(progress_can_stop_a_long_search),
        FIXTURE_TEST(bad_clauses_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
