/* Finds the names of systems and groups that match nothing. They are legal, as the system may be
 * registered later, but are often misspelt, so tools list them. */
#include "src/world/world.h"

enum { MAX_NOTED = 16 }; /* For each of `only` and `except`. */

static bool has_group(const rl_schedule *schedule, const relics_string *group) {
    for (const relics_system *system = schedule->registered.first; system; system = system->next) {
        if (system->group == group) {
            return true;
        }
    }
    return false;
}

/* A name that there is no memory for is noted by a later tick. */
static void note_groups(relics_world *world, rl_names *noted, const relics_names *groups) {
    for (size_t i = 0; groups && i < groups->count && noted->count < MAX_NOTED; i++) {
        relics_string *name = rl_name_find(world->registry, groups->items[i]);
        if (!has_group(&world->schedule, name) && !rl_names_have(noted, name) &&
            RL_RESERVE(&world->heap, *noted, 1) &&
            rl_name_create(world->registry, groups->items[i], &name) == RELICS_OK) {
            RL_APPEND(*noted, name);
        }
    }
}

void rl_note_tick_groups(relics_world *world, const relics_tick_desc *desc) {
    note_groups(world, &world->schedule.only, desc->only);
    note_groups(world, &world->schedule.except, &desc->except);
}

static bool next_rule(const relics_world *world, rl_unmatched *search) {
    const relics_string *all = rl_name_find(world->registry, "*");
    for (const relics_system *system; (system = relics_system_at(world, search->system_index));
         search->system_index++, search->at = 0) {
        const rl_names *names = search->naming == RL_NAMED_AFTER ? &system->after : &system->before;
        while (search->at < names->count) {
            search->name = names->items[search->at++];
            const relics_system *named = relics_system_find(world, search->name->text);
            if (search->name != all && (!named || named->phase != system->phase)) {
                search->system = system->name;
                search->other_phase = named ? named->phase : NULL;
                return true;
            }
        }
    }
    return false;
}

static bool next_group(const rl_schedule *schedule, rl_unmatched *search) {
    const rl_names *names = search->naming == RL_NAMED_PAUSE  ? &schedule->paused
                            : search->naming == RL_NAMED_ONLY ? &schedule->only
                                                              : &schedule->except;
    while (search->at < names->count) {
        search->name = names->items[search->at++];
        if (!has_group(schedule, search->name)) {
            return true;
        }
    }
    return false;
}

bool rl_next_unmatched(const relics_world *world, rl_unmatched *search) {
    while (search->naming < RL_NAMINGS) {
        if (search->naming <= RL_NAMED_BEFORE ? next_rule(world, search)
                                              : next_group(&world->schedule, search)) {
            return true;
        }
        *search = (rl_unmatched){.naming = search->naming + 1};
    }
    return false;
}
