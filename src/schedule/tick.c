/* Running systems. Start at relics_world_tick(). A tick fires the timers that are due, runs each
 * phase in order, and then the post-tick callbacks. The fixed phase runs once for each whole fixed
 * step that has accumulated, up to the world's cap; time beyond that is dropped.
 *
 * Each system runs in its own scope, which is flushed when it returns, so the next system sees its
 * changes. A failure ends the tick, unless the error handler accepts it; the system is then
 * disabled.
 *
 * Systems may add, remove and reorder systems and phases. The loops detect that from the schedule's
 * `version`, and no system runs twice in one pass, nor a moved phase twice in one tick. */
#include "src/platform/clock.h"
#include "src/query/query.h"
#include "src/world/change.h"

#include <math.h>

/* A phase that a system adds can run in the same tick, and add another. This ends such a chain. */
enum { MAX_NEW_PHASES = 1000 };

static bool is_listed(const relics_names *names, const relics_string *group) {
    for (size_t i = 0; i < names->count; i++) {
        if (!strcmp(names->items[i], relics_string_text(group))) {
            return true;
        }
    }
    return false;
}

/* Whether the system is enabled, and its group is neither paused nor left out of this tick. */
static bool may_run(const relics_system *system, const relics_tick_desc *groups) {
    return !system->desc.disabled &&
           !rl_names_have(&system->world->schedule.paused, system->group) &&
           (!groups || ((!groups->only || is_listed(groups->only, system->group)) &&
                        !is_listed(&groups->except, system->group)));
}

/* Subtracts all whole steps from `*time`, and returns how many there were. */
static double take_steps(double *time, double step) {
    double steps = floor((*time + RL_TIME_TOLERANCE) / step);
    double left_over = *time - steps * step;
    *time = left_over > 0 && left_over < step ? left_over : 0;
    return steps;
}

/* Advances a system's clock. If it is due, `*dt` becomes the time since its last run. */
static bool is_due(relics_system *system, double *dt) {
    rl_system_clock *clock = &system->clock;
    if (!system->desc.every && system->desc.interval == 0) {
        return true;
    }
    clock->elapsed += *dt;
    if (system->desc.every) {
        if (++clock->ticks < system->desc.every) {
            return false;
        }
    } else {
        clock->accrued += *dt;
        if (take_steps(&clock->accrued, system->desc.interval) < 1) {
            return false;
        }
    }
    *dt = clock->elapsed;
    clock->elapsed = 0;
    clock->ticks = 0;
    return true;
}

/* Calls a system if its `when` allows it and it is due. Its clock stops while `when` is false. */
static relics_status call_system(relics_system *system, double dt, bool *ran) {
    const relics_system_desc *desc = &system->desc;
    *ran = true;
    if (desc->when) {
        RL_TRY(desc->when(desc->context, system->world, ran));
    }
    *ran = *ran && is_due(system, &dt);
    if (!*ran || !desc->query) {
        return *ran ? desc->run(desc->context, system->world, dt) : RELICS_OK;
    }
    /* A loop in C cannot tell an error from a `break`, but the system's status does. */
    rl_query_end_unreached(desc->query, false);
    relics_status status = desc->run(desc->context, system->world, dt);
    rl_query_end_unreached(desc->query, status != RELICS_OK);
    return status;
}

/* Keeps the error of a system's run for tools, or forgets the last one after a run that worked. */
static void note_outcome(relics_system *system, relics_status status) {
    rl_failure failure = {0};
    rl_failure_keep(system->world, &failure, status);
    relics_string_release(system->world->registry, system->failure);
    system->failure = failure.message;
}

/* Calls a system in a scope, flushes, and reports a failure. `*last_time` is when the previous
 * system ended, and becomes when this one did, so the time is read once per system. */
static relics_status run_system(relics_system *system, double dt, double *last_time) {
    relics_world *world = system->world;
    double start = *last_time;
    bool ran;
    system->running = true;
    rl_scope_begin(world);
    relics_status status;
    RL_CALL_HOST(world, status = call_system(system, dt, &ran));
    rl_scope_end(world);
    if (RL_UNLIKELY(status != RELICS_OK || (system->failure && ran))) {
        note_outcome(system, status);
    }
    if (status == RELICS_OK) {
        /* Suspend loops that the system left in stopped coroutines; their locks block a flush. */
        status = rl_world_ready(world);
        status = rl_flush_after(world, status);
    } else {
        status = rl_flush_after(world, status);
        /* Disable the system first, so that the handler can enable it again. It stays disabled only
         * if the handler accepts the failure. */
        bool was_disabled = system->desc.disabled;
        system->desc.disabled = true;
        status = rl_report_failure(world, status, "system", system->name);
        system->desc.disabled = status == RELICS_OK ? system->desc.disabled : was_disabled;
    }
    *last_time = rl_steady_seconds();
    if (ran) {
        system->stats.runs++;
        system->stats.seconds = *last_time - start;
        system->stats.total_seconds += *last_time - start;
    }
    system->running = false;
    if (system->removed) {
        rl_system_free(system);
    }
    return status;
}

/* A small system takes less time to run than to fetch from memory. */
static void prefetch_systems(const rl_systems *order, uint32_t at) {
    if (at + 1 < order->count && order->items[at] && order->items[at + 1]) {
        RL_PREFETCH(&order->items[at + 1]->desc.context);
        RL_PREFETCH(&order->items[at + 1]->pass);
        RL_PREFETCH(order->items[at]->desc.context);
    }
}

/* Makes one pass over a phase's systems. */
static relics_status run_phase(relics_world *world, const relics_string *phase, double dt,
                               const relics_tick_desc *groups, double *last_time) {
    rl_schedule *schedule = &world->schedule;
    uint64_t pass = ++schedule->pass;
    rl_systems_order(world);
    for (uint32_t at = 0; at < schedule->order.count;) {
        relics_system *system = schedule->order.items[at++];
        if (!system || system->phase != phase || system->pass == pass) {
            continue;
        }
        system->pass = pass;
        prefetch_systems(&schedule->order, at);
        uint64_t version = schedule->version;
        RL_TRY(may_run(system, groups) ? run_system(system, dt, last_time) : RELICS_OK);
        /* If the order has changed, start again; `pass` marks the systems already visited. */
        if (schedule->version != version) {
            rl_systems_order(world);
            at = 0;
        }
    }
    return RELICS_OK;
}

/* Adds `dt` to the backlog, and takes out the fixed steps of one tick. */
static unsigned take_fixed_steps(rl_schedule *schedule, double dt) {
    double backlog = schedule->backlog += dt;
    double due = take_steps(&schedule->backlog, schedule->fixed_step);
    if (due <= schedule->max_fixed_steps) {
        return (unsigned)due;
    }
    double dropped = (due - schedule->max_fixed_steps) * schedule->fixed_step;
    schedule->dropped_seconds += isfinite(dropped) ? dropped : backlog;
    return schedule->max_fixed_steps;
}

/* Runs the timers and all the phases of one tick. */
static relics_status run_phases(relics_world *world, double dt, const relics_tick_desc *groups,
                                double *last_time) {
    rl_schedule *schedule = &world->schedule;
    uint64_t tick = ++schedule->ticks;
    unsigned steps = take_fixed_steps(schedule, dt);
    world->timers.now = rl_time_after(world->timers.now, dt);
    if (rl_timer_is_due(&world->timers)) {
        relics_status status = rl_timers_fire(world);
        *last_time = rl_steady_seconds();
        RL_TRY(status);
    }
    uint32_t phases_left = schedule->phases.count + MAX_NEW_PHASES;
    for (uint32_t at = 0; at < schedule->phases.count; at++) {
        rl_systems_order(world);
        rl_phase phase = schedule->phases.items[at];
        if (phase.tick != tick && !phases_left--) {
            return relics_fail(world->registry, RELICS_ERR_LIMIT,
                               "systems added more than %d phases to one tick, up to '%s'",
                               MAX_NEW_PHASES, phase.name->text);
        }
        schedule->phases.items[at].tick = tick;
        if (!phase.has_systems) {
            continue;
        }
        uint64_t version = schedule->version;
        /* `phase` is a copy, so its `tick` says whether it ran before being moved here. */
        for (unsigned run = phase.fixed ? steps : 1; run && phase.tick != tick; run--) {
            RL_TRY(run_phase(world, phase.name, phase.fixed ? schedule->fixed_step : dt, groups,
                             last_time));
        }
        /* Go on after the phase's new index or, if it is gone, with the phase that followed it. */
        if (schedule->version != version) {
            uint32_t moved = rl_phase_index(schedule, phase.name);
            at = moved < schedule->phases.count ? moved : at - 1;
        }
    }
    return RELICS_OK;
}

/* Runs the post-tick callbacks, and returns the first failure. A callback can close the world, or
 * queue another callback, which waits for the next tick. */
static relics_status run_post_tick(relics_world *world) {
    rl_schedule *schedule = &world->schedule;
    rl_post_tick_callbacks callbacks = schedule->post_tick;
    rl_failure failure = {0};
    schedule->post_tick = (rl_post_tick_callbacks){0};
    /* Reserve the new list now, so that callbacks can queue themselves again in a full world. */
    world->heap.limit_bypasses++;
    (void)RL_RESERVE(&world->heap, schedule->post_tick, callbacks.count);
    world->heap.limit_bypasses--;
    relics_world_retain(world);
    for (uint32_t i = 0; i < callbacks.count; i++) {
        const rl_post_tick_callback *callback = &callbacks.items[i];
        relics_status status = world->closed ? RELICS_OK : callback->call(callback->context, world);
        if (status != RELICS_OK && world->on_error) {
            status =
                world->on_error(world->error_context, status, world->registry->error, "afterTick");
        }
        rl_failure_keep(world, &failure, status);
        if (callback->release) {
            callback->release(callback->context);
        }
    }
    RL_VEC_FREE(&world->heap, callbacks);
    relics_status status = rl_failure_raise(world, &failure);
    relics_world_release(world);
    return status;
}

/* Follows a tick or a single phase with the post-tick callbacks, or with the hook for a failure. */
static relics_status end_tick(relics_world *world, relics_status status) {
    rl_schedule *schedule = &world->schedule;
    schedule->ticking = false;
    if (status == RELICS_OK) {
        return schedule->post_tick.count ? run_post_tick(world) : RELICS_OK;
    }
    if (!schedule->on_failed_tick) {
        return status;
    }
    rl_failure failure = {0};
    rl_failure_keep(world, &failure, status);
    relics_world_retain(world);
    if (failure.message) {
        schedule->on_failed_tick(schedule->failed_tick_context, failure.message->text);
    }
    status = rl_failure_raise(world, &failure);
    relics_world_release(world);
    return status;
}

static relics_status check_can_run(relics_world *world, const char *what, double dt) {
    RL_TRY(rl_world_require_idle(world, what));
    if (!isfinite(dt) || dt < 0) {
        return relics_fail(world->registry, RELICS_ERR_BAD_ARGUMENT,
                           "dt must be finite and not negative, got %g", dt);
    }
    return RELICS_OK;
}

relics_status relics_world_tick(relics_world *world, double dt, const relics_tick_desc *desc) {
    rl_schedule *schedule = &world->schedule;
    RL_TRY(check_can_run(world, "tick", dt));
    if (desc) {
        rl_note_tick_groups(world, desc);
    }
    schedule->epoch++;
    schedule->ticking = true;
    double start = rl_steady_seconds();
    double last_time = start;
    relics_status status = run_phases(world, dt, desc, &last_time);
    schedule->tick_seconds = last_time - start;
    return end_tick(world, status);
}

relics_status relics_world_run_phase(relics_world *world, const char *phase, double dt) {
    rl_schedule *schedule = &world->schedule;
    uint32_t index;
    RL_TRY(check_can_run(world, "run a phase", dt));
    RL_TRY(rl_phase_named(world, phase, &index));
    schedule->ticking = true;
    double last_time = rl_steady_seconds();
    relics_status status =
        run_phase(world, schedule->phases.items[index].name, dt, NULL, &last_time);
    return end_tick(world, status);
}

uint64_t relics_world_epoch(const relics_world *world) {
    return world->schedule.epoch;
}

uint64_t rl_tick_count(const relics_world *world) {
    return world->schedule.ticks;
}

double relics_world_alpha(const relics_world *world) {
    /* A save from a world with a longer step leaves whole steps, which the next tick runs. */
    double backlog = world->schedule.backlog, step = world->schedule.fixed_step;
    if (backlog >= step) {
        take_steps(&backlog, step);
    }
    return backlog / step;
}

relics_status relics_world_after_tick(relics_world *world,
                                      relics_status (*call)(void *, relics_world *), void *context,
                                      relics_release_fn release) {
    RL_TRY(rl_world_ready(world));
    return RL_PUSH(&world->heap, world->schedule.post_tick,
                   (rl_post_tick_callback){call, context, release})
               ? RELICS_OK
               : rl_no_memory(world->registry);
}

void rl_post_tick_cancel(relics_world *world, relics_status (*call)(void *, relics_world *)) {
    rl_post_tick_callbacks *callbacks = &world->schedule.post_tick;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < callbacks->count; i++) {
        rl_post_tick_callback callback = callbacks->items[i];
        if (callback.call != call) {
            callbacks->items[kept++] = callback;
        } else if (callback.release) {
            callback.release(callback.context);
        }
    }
    callbacks->count = kept;
}

void *rl_on_failed_tick(relics_world *world, rl_failed_tick_fn call, void *context) {
    void *previous = world->schedule.failed_tick_context;
    world->schedule.on_failed_tick = call;
    world->schedule.failed_tick_context = context;
    return previous;
}

void relics_world_quit(relics_world *world, int code) {
    world->schedule.quitting = true;
    world->schedule.quit_code = code;
}

bool relics_world_quitting(const relics_world *world, int *code) {
    if (code) {
        *code = world->schedule.quit_code;
    }
    return world->schedule.quitting;
}
