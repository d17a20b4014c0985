/* The list of phases, in running order. Unlike systems, phases are not sorted by rules: a phase is
 * inserted next to the one that it names, and stays there until it is added again. */
#include "src/world/world.h"

relics_status rl_schedule_init(relics_world *world) {
    static const char *const names[] = {"preUpdate", "fixedUpdate", "update", "postUpdate",
                                        "render"};
    if (!RL_RESERVE(&world->heap, world->schedule.phases, RL_COUNT(names))) {
        return rl_no_memory(world->registry);
    }
    for (size_t i = 0; i < RL_COUNT(names); i++) {
        rl_phase phase = {.built_in = true, .fixed = i == 1};
        RL_TRY(rl_name_create(world->registry, names[i], &phase.name));
        RL_APPEND(world->schedule.phases, phase);
    }
    return RELICS_OK;
}

uint32_t rl_phase_index(const rl_schedule *schedule, const relics_string *name) {
    uint32_t index = 0;
    while (index < schedule->phases.count && schedule->phases.items[index].name != name) {
        index++;
    }
    return index;
}

const char *relics_phase_at(const relics_world *world, size_t index) {
    const rl_schedule *schedule = &world->schedule;
    return index < schedule->phases.count ? schedule->phases.items[index].name->text : NULL;
}

relics_status rl_phase_named(const relics_world *world, const char *name, uint32_t *index) {
    *index = rl_phase_index(&world->schedule, rl_name_find(world->registry, name));
    if (*index < world->schedule.phases.count) {
        return RELICS_OK;
    }
    rl_nearest nearest = {.wrong = name ? name : ""};
    for (uint32_t i = 0; i < world->schedule.phases.count; i++) {
        rl_nearest_offer(&nearest, relics_phase_at(world, i));
    }
    return rl_fail_unknown(world->registry, RELICS_ERR_UNKNOWN_NAME, "phase", NULL, &nearest);
}

static void remove_phase(rl_schedule *schedule, uint32_t index) {
    rl_phase *phases = schedule->phases.items;
    memmove(phases + index, phases + index + 1,
            (--schedule->phases.count - index) * sizeof *phases);
    schedule->version++;
}

/* Inserts a phase just before its `before`, or else after its `after`, or else last. The list has
 * room for it. */
static void insert_phase(rl_schedule *schedule, rl_phase phase) {
    rl_phase *phases = schedule->phases.items;
    uint32_t count = schedule->phases.count++;
    uint32_t at = count;
    if (phase.before || phase.after) {
        const relics_string *anchor = phase.before ? phase.before : phase.after;
        for (at = 0; phases[at].name != anchor;) {
            at++;
        }
    }
    /* Skip the phases that were added with only an `after`, so that those with the same anchor stay
     * in the order in which they were added. */
    if (!phase.before && phase.after) {
        do {
            at++;
        } while (at < count && phases[at].after && !phases[at].before);
    }
    memmove(phases + at + 1, phases + at, (count - at) * sizeof *phases);
    phases[at] = phase;
    schedule->version++;
}

relics_status relics_phase_add(relics_world *world, const char *name, const char *before,
                               const char *after) {
    rl_schedule *schedule = &world->schedule;
    uint32_t before_index = UINT32_MAX;
    uint32_t after_index = UINT32_MAX;
    RL_TRY(rl_world_ready(world));
    RL_TRY(before ? rl_phase_named(world, before, &before_index) : RELICS_OK);
    RL_TRY(after ? rl_phase_named(world, after, &after_index) : RELICS_OK);
    uint32_t old = rl_phase_index(schedule, rl_name_find(world->registry, name));
    bool known = old < schedule->phases.count;
    if (!name || !*name) {
        return relics_fail(world->registry, RELICS_ERR_BAD_ARGUMENT, "a phase needs a name");
    }
    if (known && schedule->phases.items[old].built_in) {
        return relics_fail(world->registry, RELICS_ERR_CONFLICT, "phase '%s' is built in", name);
    }
    if (old == before_index || old == after_index ||
        (before && after && before_index <= after_index)) {
        return relics_fail(world->registry, RELICS_ERR_CYCLE,
                           "phase '%s' cannot be both after '%s' and before '%s'", name,
                           after ? after : name, before ? before : name);
    }
    rl_phase phase = {.before = before ? schedule->phases.items[before_index].name : NULL,
                      .after = after ? schedule->phases.items[after_index].name : NULL};
    if (!known) {
        if (!RL_RESERVE(&world->heap, schedule->phases, 1)) {
            return rl_no_memory(world->registry);
        }
        RL_TRY(rl_name_create(world->registry, name, &phase.name));
        insert_phase(schedule, phase);
        return RELICS_OK;
    }
    /* Adding a phase again moves it, unless it names the same neighbours as before. */
    const rl_phase *current = &schedule->phases.items[old];
    if (current->before == phase.before && current->after == phase.after) {
        return RELICS_OK;
    }
    phase.name = current->name;
    phase.tick = current->tick;
    remove_phase(schedule, old);
    insert_phase(schedule, phase);
    schedule->is_ordered = false;
    return RELICS_OK;
}

relics_status relics_phase_remove(relics_world *world, const char *name) {
    rl_schedule *schedule = &world->schedule;
    uint32_t index;
    RL_TRY(rl_world_ready(world));
    RL_TRY(rl_phase_named(world, name, &index));
    rl_phase phase = schedule->phases.items[index];
    bool used = phase.built_in;
    for (const relics_system *system = schedule->registered.first; system; system = system->next) {
        used |= system->phase == phase.name;
    }
    if (used) {
        return relics_fail(world->registry, RELICS_ERR_CONFLICT,
                           "phase '%s' is built in, or still has systems", name);
    }
    remove_phase(schedule, index);
    relics_string_release(world->registry, phase.name);
    return RELICS_OK;
}
