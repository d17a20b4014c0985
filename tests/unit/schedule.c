/* Systems and observers. Their callbacks write to a journal, which the tests then read. */
#include "fixture.h"

#include <stdio.h>
#include <string.h>

static char journal[512];

static void note(const char *word) {
    size_t used = strlen(journal);
    snprintf(journal + used, sizeof journal - used, used ? " %s" : "%s", word);
}

static void assert_journal(const char *expected) {
    char written[sizeof journal];
    memcpy(written, journal, sizeof journal);
    journal[0] = '\0';
    assert_string_equal(written, expected);
}

static relics_status note_run(void *name, relics_world *world, double dt) {
    (void)dt;
    note(name);
    return strcmp(name, "broken") == 0
               ? relics_fail(relics_world_registry(world), RELICS_ERR_CALLBACK, "it broke")
               : RELICS_OK;
}

static relics_status add(fixture *f, char *name, relics_system_desc desc) {
    desc.name = name;
    desc.context = name;
    desc.run = note_run;
    return relics_system_add(f->world, &desc, NULL);
}

static void assert_tick(fixture *f, double dt, const char *expected) {
    assert_ok(relics_world_tick(f->world, dt, NULL));
    assert_journal(expected);
}

#define NAMES(...) ((relics_names){LIST(const char *, __VA_ARGS__)})

static void systems_run_by_phase_rule_and_registration(void **state) {
    fixture *f = *state;
    assert_ok(relics_phase_add(f->world, "input", "preUpdate", NULL));
    assert_ok(add(f, "draw", (relics_system_desc){.phase = "render"}));
    assert_ok(add(f, "last", (relics_system_desc){.after = NAMES("*")}));
    assert_ok(add(f, "b", (relics_system_desc){.after = NAMES("a")}));
    assert_ok(add(f, "keys", (relics_system_desc){.phase = "input"}));
    assert_tick(f, 0, "keys b last draw");
    assert_ok(add(f, "a", (relics_system_desc){0}));
    assert_tick(f, 0, "keys a b last draw");

    relics_system_desc loop = {.after = NAMES("b"), .before = NAMES("a")};
    assert_status(add(f, "c", loop), RELICS_ERR_CYCLE);
    assert_status(add(f, "c", (relics_system_desc){.phase = "lunch"}), RELICS_ERR_UNKNOWN_NAME);
    assert_status(relics_phase_remove(f->world, "input"), RELICS_ERR_CONFLICT);
    relics_system_remove(relics_system_find(f->world, "last"));
    assert_tick(f, 0, "keys a b draw");
    assert_int_equal(relics_system_get_stats(relics_system_at(f->world, 0)).runs, 3);
}

static void the_fixed_phase_runs_once_a_step(void **state) {
    fixture *f = *state;
    assert_ok(add(f, "f", (relics_system_desc){.phase = "fixedUpdate"}));
    assert_tick(f, 0.5 / 60, "");
    assert_tick(f, 2.0 / 60, "f f");
    assert_float_equal(relics_world_alpha(f->world), 0.5, 1e-6);
    assert_tick(f, 1000, "f f f f f f f f");
    assert_tick(f, 0, "");
    assert_int_equal(relics_world_epoch(f->world), 4);
}

static void systems_can_sit_ticks_out(void **state) {
    fixture *f = *state;
    assert_ok(add(f, "second", (relics_system_desc){.every = 2}));
    assert_ok(add(f, "timed", (relics_system_desc){.interval = 3}));
    assert_ok(add(f, "ai", (relics_system_desc){.group = "ai"}));
    assert_ok(add(f, "off", (relics_system_desc){.disabled = true}));
    assert_tick(f, 1, "ai");
    assert_ok(relics_group_pause(f->world, "ai", true));
    assert_tick(f, 1, "second");
    assert_tick(f, 1, "timed");
    assert_ok(relics_group_pause(f->world, "ai", false));
    assert_ok(relics_world_tick(f->world, 1, &(relics_tick_desc){.except = NAMES("default")}));
    assert_journal("ai");
}

static relics_status note_error(void *context, relics_status status, const char *message,
                                const char *name) {
    (void)context;
    note(status == RELICS_ERR_CALLBACK && strstr(message, "it broke") ? name : "?");
    return RELICS_OK;
}

static void a_failure_ends_the_tick_unless_it_is_handled(void **state) {
    fixture *f = *state;
    assert_ok(add(f, "broken", (relics_system_desc){0}));
    assert_ok(add(f, "next", (relics_system_desc){0}));
    assert_status(relics_world_tick(f->world, 0, NULL), RELICS_ERR_CALLBACK);
    assert_journal("broken");
    relics_world_on_error(f->world, note_error, NULL);
    assert_tick(f, 0, "broken broken next");
    assert_tick(f, 0, "next");
}

static void note_release(void *context) {
    (void)context;
    note("released");
}

static void a_context_is_released_once(void **state) {
    fixture *f = *state;
    assert_ok(add(f, "s", (relics_system_desc){.release = note_release}));
    assert_ok(add(f, "s", (relics_system_desc){.release = note_release}));
    assert_tick(f, 0, "released s");
    assert_ok(relics_world_destroy(f->world));
    f->world = NULL;
    assert_journal("released");
}

static relics_status note_notice(void *context, relics_world *world, const relics_notice *notice) {
    (void)context;
    (void)world;
    const vec2 *value = notice->value;
    char word[64];
    switch (notice->kind) {
    case RELICS_ON_CHANGE:
        snprintf(word, sizeof word, "%g>%g", *(const double *)notice->before,
                 *(const double *)notice->after);
        break;
    case RELICS_ON_REMOVE:
        snprintf(word, sizeof word, "remove(%g)%s", value->x, notice->despawning ? "!" : "");
        break;
    case RELICS_ON_EVENT:
        snprintf(word, sizeof word, "event(%g)", value->x);
        break;
    default:
        snprintf(word, sizeof word, "%s",
                 notice->kind == RELICS_ON_ADD     ? "add"
                 : notice->kind == RELICS_ON_SPAWN ? "spawn"
                                                   : "despawn");
    }
    note(word);
    return RELICS_OK;
}

static relics_observer *observe(fixture *f, const relics_type *type, unsigned kinds) {
    relics_observer *observer = NULL;
    relics_observer_desc desc = {.type = type, .kinds = kinds, .notify = note_notice};
    assert_ok(relics_observe(f->world, &desc, &observer));
    return observer;
}

static void observers_follow_an_entity_through_its_life(void **state) {
    fixture *f = *state;
    observe(f, f->health, RELICS_ON_ADD | RELICS_ON_REMOVE | RELICS_ON_CHANGE);
    relics_observer *lives = observe(f, NULL, RELICS_ON_SPAWN | RELICS_ON_DESPAWN);
    relics_entity entity = spawn(f, VALUES(VEC2(f->health, 9, 0)));
    assert_journal("spawn add");
    assert_ok(relics_set(f->world, entity, VALUES(VEC2(f->health, 4, 0))));
    assert_ok(relics_write(f->world, entity, f->health, X, &(double){4}));
    assert_journal("9>4");
    spawn(f, VALUES(VEC2(f->health, 1, 0), edge(f->child_of, entity)));
    assert_ok(relics_despawn(f->world, entity));
    assert_journal("spawn add remove(1)! despawn remove(4)! despawn");
    relics_observer_remove(lives);
    spawn(f, NULL, 0);
    assert_journal("");
}

static void staged_changes_are_reported_net_and_events_in_order(void **state) {
    fixture *f = *state;
    observe(f, f->position, RELICS_ON_ADD | RELICS_ON_REMOVE);
    observe(f, f->ping, RELICS_ON_EVENT);
    relics_entity entity = spawn(f, NULL, 0);
    assert_ok(relics_defer_begin(f->world));
    assert_ok(relics_emit(f->world, &VEC2(f->ping, 1, 0)));
    assert_ok(relics_set(f->world, entity, VALUES(bare(f->position))));
    assert_ok(relics_remove(f->world, entity, f->position));
    assert_ok(relics_emit(f->world, &VEC2(f->ping, 2, 0)));
    assert_journal("");
    assert_ok(relics_defer_end(f->world));
    assert_journal("event(1) event(2)");
}

static relics_status echo(void *context, relics_world *world, const relics_notice *notice) {
    (void)context;
    return relics_emit(world, &(relics_value){.type = notice->type});
}

static void an_endless_chain_of_observers_is_cut(void **state) {
    fixture *f = *state;
    relics_observer_desc desc = {
        .name = "echo", .type = f->ping, .kinds = RELICS_ON_EVENT, .notify = echo};
    assert_ok(relics_observe(f->world, &desc, NULL));
    assert_status(relics_emit(f->world, &VEC2(f->ping, 0, 0)), RELICS_ERR_LIMIT);
    assert_non_null(strstr(relics_registry_error(f->registry), "echo"));
    assert_tick(f, 0, "");
}

static void timers_fire_in_order_and_are_rolled_back(void **state) {
    fixture *f = *state;
    relics_entity owner = spawn(f, NULL, 0);
    relics_timer cancelled;
    relics_snapshot saved;
    observe(f, f->ping, RELICS_ON_EVENT);
    assert_ok(relics_timer_after(f->world, 2, &VEC2(f->ping, 1, 0), owner, NULL));
    assert_ok(relics_timer_after(f->world, 1, &VEC2(f->ping, 2, 0), 0, NULL));
    assert_ok(relics_timer_after(f->world, 1, &VEC2(f->ping, 3, 0), 0, &cancelled));
    assert_status(relics_timer_after(f->world, -1, &VEC2(f->ping, 4, 0), 0, NULL),
                  RELICS_ERR_BAD_ARGUMENT);
    assert_status(relics_timer_after(f->world, 1, &VEC2(f->position, 4, 0), 0, NULL),
                  RELICS_ERR_BAD_ARGUMENT);
    assert_tick(f, 0.5, "");
    assert_ok(relics_world_snapshot(f->world, &saved));
    assert_true(relics_timer_cancel(f->world, cancelled));
    assert_tick(f, 2, "event(2) event(1)");

    assert_ok(relics_world_restore(f->world, saved.bytes, saved.size, NULL));
    relics_snapshot_free(f->registry, &saved);
    assert_true(relics_world_time(f->world) == 0.5);
    assert_ok(relics_despawn(f->world, owner));
    assert_status(relics_timer_after(f->world, 1, &VEC2(f->ping, 4, 0), owner, NULL),
                  RELICS_ERR_DEAD_ENTITY);
    assert_tick(f, 2, "event(2) event(3)");
    assert_false(relics_timer_cancel(f->world, cancelled));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(systems_run_by_phase_rule_and_registration),
        FIXTURE_TEST(the_fixed_phase_runs_once_a_step),
        FIXTURE_TEST(systems_can_sit_ticks_out),
        FIXTURE_TEST(a_failure_ends_the_tick_unless_it_is_handled),
        FIXTURE_TEST(a_context_is_released_once),
        FIXTURE_TEST(observers_follow_an_entity_through_its_life),
        FIXTURE_TEST(staged_changes_are_reported_net_and_events_in_order),
        FIXTURE_TEST(an_endless_chain_of_observers_is_cut),
        FIXTURE_TEST(timers_fire_in_order_and_are_rolled_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
