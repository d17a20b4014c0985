/* Registering, replacing and removing systems, and pausing their groups. Names are unique: a new
 * system replaces the one that has its name, and takes over its position and its clock. A system
 * that is removed while it runs is freed when it returns (tick.c). */
#include "src/query/query.h"

#include <math.h>

static void free_names(relics_world *world, rl_names *names) {
    for (uint32_t i = 0; i < names->count; i++) {
        relics_string_release(world->registry, names->items[i]);
    }
    RL_VEC_FREE(&world->heap, *names);
}

static relics_status add_name(relics_world *world, rl_names *names, const char *name) {
    if (!name || !*name) {
        return relics_fail(world->registry, RELICS_ERR_BAD_ARGUMENT, "a name cannot be empty");
    }
    if (!RL_RESERVE(&world->heap, *names, 1)) {
        return rl_no_memory(world->registry);
    }
    RL_TRY(rl_name_create(world->registry, name, &names->items[names->count]));
    names->count++;
    return RELICS_OK;
}

void rl_system_free(relics_system *system) {
    relics_world *world = system->world;
    if (system->desc.release) {
        system->desc.release(system->desc.context);
    }
    relics_query_release(system->desc.query);
    free_names(world, &system->after);
    free_names(world, &system->before);
    RL_VEC_FREE(&world->heap, system->rules);
    relics_string_release(world->registry, system->name);
    relics_string_release(world->registry, system->phase);
    relics_string_release(world->registry, system->group);
    relics_string_release(world->registry, system->failure);
    rl_free(&world->heap, system, sizeof *system);
}

/* Checks and copies the names and the query, and reserves the memory to order the system. */
static relics_status init_system(relics_system *system, const relics_system_desc *desc) {
    relics_world *world = system->world;
    uint32_t phase;
    if (desc->query && desc->query->world != world) {
        return relics_fail(world->registry, RELICS_ERR_BAD_ARGUMENT,
                           "the query is of another world");
    }
    if (desc->query && desc->query->plan->has_changed) {
        relics_query_retain(desc->query);
        system->desc.query = desc->query;
    }
    RL_TRY(rl_phase_named(world, desc->phase ? desc->phase : "update", &phase));
    system->phase = world->schedule.phases.items[phase].name;
    relics_string_retain(system->phase);
    RL_TRY(rl_name_create(world->registry, desc->name, &system->name));
    RL_TRY(rl_name_create(world->registry, desc->group ? desc->group : "default", &system->group));
    for (size_t i = 0; i < desc->after.count; i++) {
        RL_TRY(add_name(world, &system->after, desc->after.items[i]));
    }
    for (size_t i = 0; i < desc->before.count; i++) {
        RL_TRY(add_name(world, &system->before, desc->before.items[i]));
    }
    const relics_string *all = rl_name_find(world->registry, "*");
    if (rl_names_have(&system->after, all) && rl_names_have(&system->before, all)) {
        return relics_fail(world->registry, RELICS_ERR_CYCLE,
                           "system '%s' cannot run both before and after all others", desc->name);
    }
    bool ok = RL_EXTEND(&world->heap, system->rules, desc->after.count + desc->before.count) &&
              rl_system_reserve(system);
    return ok ? RELICS_OK : rl_no_memory(world->registry);
}

/* Frees a system that has left the schedule, unless it is running; run_system() then frees it. */
static void mark_removed(relics_system *system) {
    system->removed = true;
    if (!system->running) {
        rl_system_free(system);
    }
}

static relics_status register_system(relics_system *system) {
    rl_schedule *schedule = &system->world->schedule;
    relics_system *old = rl_system_named(schedule, system->name);
    RL_TRY(rl_system_register(system, old));
    /* A new system waits for the next pass; a replacement runs if the old one had not run yet. */
    system->pass = old ? old->pass : schedule->pass;
    if (old) {
        system->clock = old->clock;
        mark_removed(old);
    }
    rl_system_claim_clock(system);
    return RELICS_OK;
}

void rl_system_claim_clock(relics_system *system) {
    rl_named_clocks *clocks = &system->world->schedule.unclaimed;
    for (uint32_t i = clocks->count; i--;) {
        if (clocks->items[i].name == system->name) {
            system->clock = clocks->items[i].clock;
            rl_seen *outdated =
                system->desc.query ? &system->desc.query->seen : &clocks->items[i].seen;
            rl_seen_free(system->world, outdated);
            *outdated = clocks->items[i].seen;
            relics_string_release(system->world->registry, system->name);
            clocks->items[i] = clocks->items[--clocks->count];
        }
    }
}

void rl_named_clocks_free(relics_world *world, rl_named_clocks *clocks) {
    for (uint32_t i = 0; i < clocks->count; i++) {
        relics_string_release(world->registry, clocks->items[i].name);
        rl_seen_free(world, &clocks->items[i].seen);
    }
    RL_VEC_FREE(&world->heap, *clocks);
}

relics_status relics_system_add(relics_world *world, const relics_system_desc *desc,
                                relics_system **out) {
    RL_TRY(rl_world_ready(world));
    if (!desc->name || !*desc->name || !strcmp(desc->name, "*") || !desc->run) {
        return relics_fail(world->registry, RELICS_ERR_BAD_ARGUMENT,
                           "a system needs a name other than \"*\", and a function to run");
    }
    if (!isfinite(desc->interval) || desc->interval < 0 || (desc->interval > 0 && desc->every)) {
        return relics_fail(world->registry, RELICS_ERR_BAD_ARGUMENT,
                           "system '%s' takes `every` or a positive `interval`, not both",
                           desc->name);
    }
    relics_system *system = rl_alloc(&world->heap, sizeof *system);
    if (!system) {
        return rl_no_memory(world->registry);
    }
    *system = (relics_system){.world = world,
                              .desc = {.every = desc->every,
                                       .interval = desc->interval,
                                       .disabled = desc->disabled,
                                       .when = desc->when,
                                       .run = desc->run,
                                       .context = desc->context}};
    relics_status status = init_system(system, desc);
    if (status == RELICS_OK) {
        status = register_system(system);
    }
    if (status != RELICS_OK) {
        rl_system_free(system);
        return status;
    }
    /* This is set last, so that a failure leaves the context with the caller. */
    system->desc.release = desc->release;
    if (out) {
        *out = system;
    }
    return RELICS_OK;
}

void relics_system_remove(relics_system *system) {
    if (system && !system->removed) {
        rl_system_unregister(system);
        mark_removed(system);
    }
}

void rl_systems_remove_all(relics_world *world,
                           relics_status (*run)(void *context, relics_world *world, double dt)) {
    for (relics_system *system = world->schedule.registered.last, *previous; system;
         system = previous) {
        previous = system->previous;
        if (system->desc.run == run) {
            relics_system_remove(system);
        }
    }
}

bool rl_system_detach(relics_system *system) {
    if (system->running) {
        return false;
    }
    rl_system_unregister(system);
    system->removed = true;
    return true;
}

relics_status rl_system_reattach(relics_system *system) {
    relics_world *world = system->world;
    const rl_schedule *schedule = &world->schedule;
    if (world->closed || relics_system_find(world, system->name->text) ||
        rl_phase_index(schedule, system->phase) == schedule->phases.count) {
        rl_system_free(system);
        return RELICS_OK;
    }
    if (!rl_system_reserve(system)) {
        return rl_no_memory(world->registry);
    }
    RL_TRY(rl_system_register(system, NULL));
    system->removed = false;
    return RELICS_OK;
}

void rl_system_discard(relics_system *system) {
    relics_system *successor = relics_system_find(system->world, system->name->text);
    if (successor) {
        successor->clock = system->clock;
    }
    if (successor && successor->desc.query && system->desc.query) {
        rl_seen_inherit(successor->desc.query, system->desc.query);
    }
    rl_system_free(system);
}

relics_system *relics_system_find(const relics_world *world, const char *name) {
    return rl_system_named(&world->schedule, rl_name_find(world->registry, name));
}

relics_system *relics_system_at(const relics_world *world, size_t index) {
    rl_systems_order((relics_world *)world); /* The order is a cache. */
    return index < world->schedule.order.count ? world->schedule.order.items[index] : NULL;
}

const char *relics_system_name(const relics_system *system) {
    return system->name->text;
}

const char *relics_system_phase(const relics_system *system) {
    return system->phase->text;
}

const char *relics_system_group(const relics_system *system) {
    return relics_string_text(system->group);
}

relics_system_stats relics_system_get_stats(const relics_system *system) {
    return system->stats;
}

void relics_system_enable(relics_system *system, bool enabled) {
    system->desc.disabled = !enabled;
}

bool relics_system_enabled(const relics_system *system) {
    return !system->desc.disabled && !system->removed;
}

bool relics_group_paused(const relics_world *world, const char *group) {
    return rl_names_have(&world->schedule.paused, rl_name_find(world->registry, group));
}

relics_status relics_group_pause(relics_world *world, const char *group, bool paused) {
    RL_TRY(rl_world_ready(world));
    if (relics_group_paused(world, group) == paused) {
        return RELICS_OK;
    }
    if (paused) {
        return add_name(world, &world->schedule.paused, group);
    }
    relics_string *name = rl_name_find(world->registry, group);
    RL_VEC_REMOVE(world->schedule.paused, name);
    relics_string_release(world->registry, name);
    return RELICS_OK;
}

void rl_schedule_free(relics_world *world) {
    rl_schedule *schedule = &world->schedule;
    rl_named_clocks_free(world, &schedule->unclaimed);
    for (relics_system *system; (system = schedule->registered.first) != NULL;) {
        /* A system that an exception has left will never return to run_system(). */
        system->running &= world->host_calls || !world->unwound;
        relics_system_remove(system);
    }
    for (uint32_t i = 0; i < schedule->phases.count; i++) {
        relics_string_release(world->registry, schedule->phases.items[i].name);
    }
    for (uint32_t i = 0; i < schedule->post_tick.count; i++) {
        if (schedule->post_tick.items[i].release) {
            schedule->post_tick.items[i].release(schedule->post_tick.items[i].context);
        }
    }
    free_names(world, &schedule->paused);
    free_names(world, &schedule->only);
    free_names(world, &schedule->except);
    RL_VEC_FREE(&world->heap, schedule->order);
    rl_map_free(&world->heap, &schedule->named);
    rl_map_free(&world->heap, &schedule->mentions[RL_AFTER]);
    rl_map_free(&world->heap, &schedule->mentions[RL_BEFORE]);
    RL_VEC_FREE(&world->heap, schedule->phases);
    RL_VEC_FREE(&world->heap, schedule->post_tick);
}
