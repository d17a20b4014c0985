/* Creating, closing and freeing a world, and its public scopes and commits.
 *
 * Closing and freeing are separate steps. rl_world_close() frees the contents. The struct, and what
 * its holders still need, stays until relics_world_release() drops the last reference. */
#include "src/world/change.h"

#include <math.h>

enum { MAX_THREADS = 256 };

relics_status relics_world_create(relics_registry *registry, const relics_world_desc *desc,
                                  relics_world **out) {
    relics_world_desc options = desc ? *desc : (relics_world_desc){0};
    if (!isfinite(options.fixed_step) || options.fixed_step < 0 || options.threads > MAX_THREADS) {
        return relics_fail(registry, RELICS_ERR_BAD_ARGUMENT,
                           "a world needs a positive fixed step, and at most %d threads",
                           MAX_THREADS);
    }
    if (options.max_fixed_steps > RL_FIXED_STEPS_LIMIT) {
        return relics_fail(registry, RELICS_ERR_BAD_ARGUMENT,
                           "a tick can have at most %d fixed steps", RL_FIXED_STEPS_LIMIT);
    }
    rl_heap heap = {.alloc = registry->heap.alloc,
                    .context = registry->heap.context,
                    .limit = options.memory_limit};
    relics_world *world = rl_alloc(&heap, sizeof *world);
    if (!world) {
        return rl_no_memory(registry);
    }
    *world = (relics_world){
        .store = {.world = world},
        .stage = {.round = 1},
        .clock = 1,
        .heap = heap,
        .registry = registry,
        .refs = 1,
        .next = registry->worlds,
        .schedule = {.fixed_step = options.fixed_step > 0 ? options.fixed_step : 1.0 / 60,
                     .max_fixed_steps = options.max_fixed_steps ? options.max_fixed_steps
                                                                : RELICS_MAX_FIXED_STEPS},
        .max_entities = options.max_entities ? options.max_entities : UINT32_MAX - 1,
        .threads = options.threads ? options.threads : 1,
        .jobs = options.jobs,
        .jobs_context = options.jobs_context,
    };
    if (world->next) {
        world->next->previous = world;
    }
    registry->worlds = world;
    relics_registry_retain(registry);
    rl_random_seed(world, options.seed);
    relics_status status = rl_store_init(&world->store, world);
    if (status == RELICS_OK) {
        status = rl_schedule_init(world);
    }
    if (status != RELICS_OK) {
        relics_world_release(world);
        return status;
    }
    *out = world;
    return RELICS_OK;
}

void rl_world_close(relics_world *world) {
    if (world->closed) {
        return;
    }
    world->closed = true;
    if (world->binding.closed) {
        world->binding.closed(world->binding.context);
    }
    *(world->previous ? &world->previous->next : &world->registry->worlds) = world->next;
    if (world->next) {
        world->next->previous = world->previous;
    }
    if (world->free_kernels) {
        world->free_kernels(world);
    }
    rl_timers_free(world, &world->timers);
    RL_VEC_FREE(&world->heap, world->tasks.rings);
    rl_stage_free(world);
    rl_referrers_free(world);
    rl_observers_free(world);
    rl_schedule_free(world);
    world->on_error = NULL;
    rl_store_free(&world->store);
    /* The prefabs' names stay, for the handles of entities that came from them. */
    rl_prefab *prefab;
    for (uint32_t i = 0; (prefab = rl_prefab_or_backup(world, i)) != NULL; i++) {
        rl_prefab_values_free(world, &prefab->values);
    }
    world->prefab_order.count = 0;
    RL_VEC_FREE(&world->heap, world->spawn_list);
    rl_track_everything(world);
}

relics_status relics_world_destroy(relics_world *world) {
    if (!world) {
        return RELICS_OK;
    }
    /* A loop in a stopped coroutine must not make the world count as busy. */
    if (world->binding.coroutine_loops) {
        rl_world_ready_slow(world); /* A failure to commit no longer matters. */
    }
    if (!world->closed && rl_is_busy(world) && (!world->unwound || world->host_calls)) {
        return rl_world_require_idle(world, "close");
    }
    rl_world_close(world);
    relics_world_release(world);
    return RELICS_OK;
}

void relics_world_retain(relics_world *world) {
    world->refs++;
}

void relics_world_release(relics_world *world) {
    if (!world || --world->refs) {
        return;
    }
    rl_world_close(world);
    rl_prefabs_free(world);
    RL_VEC_FREE(&world->heap, world->trackers);
    RL_VEC_FREE(&world->heap, world->anys.counts);
    rl_map_free(&world->heap, &world->plans);
    relics_registry *registry = world->registry;
    rl_heap heap = world->heap;
    rl_free(&heap, world, sizeof *world);
    relics_registry_release(registry);
}

bool relics_world_closed(const relics_world *world) {
    return world->closed;
}

relics_registry *relics_world_registry(const relics_world *world) {
    return world->registry;
}

size_t relics_world_count(const relics_world *world) {
    return world->store.live;
}

relics_world_stats relics_world_get_stats(const relics_world *world) {
    relics_world_stats stats = {
        .entities = world->store.live,
        .archetypes = (size_t)world->store.active.count + world->store.idle.count,
        .edges = world->store.graph.committed,
        .bytes = world->heap.bytes,
        .systems = world->schedule.registered.count,
        .observers = world->observers.count,
        .waiting_notices = world->observers.queue.events.count,
        .tick_seconds = world->schedule.tick_seconds,
        .dropped_seconds = world->schedule.dropped_seconds,
        .timers = world->timers.by_id.count,
        .tasks = world->tasks.count,
    };
    memcpy(stats.notices, world->observers.calls, sizeof stats.notices);
    return stats;
}

void *relics_world_realloc(relics_world *world, void *block, size_t old_size, size_t new_size) {
    return block || new_size ? rl_realloc(&world->heap, block, old_size, new_size) : NULL;
}

relics_status rl_world_ready_slow(relics_world *world) {
    if (world->closed) {
        return relics_fail(world->registry, RELICS_ERR_CLOSED, "the world is closed");
    }
    return world->binding.suspend_loops(world->binding.context);
}

relics_status rl_world_require_idle(relics_world *world, const char *what) {
    RL_TRY(rl_world_ready(world));
    if (rl_is_busy(world)) {
        return relics_fail(world->registry, RELICS_ERR_BUSY,
                           "cannot %s inside a system, an observer, a running loop or a deferred "
                           "scope; do it after the tick",
                           what);
    }
    return rl_flush(world);
}

void rl_world_store_changed(relics_world *world) {
    world->clock++;
    world->structure++;
    world->table_moves++;
    rl_track_everything(world);
    rl_observers_resync(world);
}

void rl_world_exchange_store(relics_world *world, rl_store *store) {
    rl_store old = world->store;
    world->store = *store;
    *store = old;
    rl_world_store_changed(world);
}

relics_status rl_flush_after(relics_world *world, relics_status status) {
    if (status == RELICS_OK) {
        return rl_flush(world);
    }
    if (!world->stage.waiting || world->stage.depth) {
        return status;
    }
    rl_failure failure = {0};
    rl_failure_keep(world, &failure, status);
    rl_commit(world);
    return rl_failure_raise(world, &failure);
}

relics_status rl_unlock_and_flush(relics_world *world, relics_status status) {
    rl_unlock(world);
    return rl_flush_after(world, status);
}

relics_status relics_defer_begin(relics_world *world) {
    RL_TRY(rl_world_ready(world));
    rl_scope_begin(world);
    world->stage.defers++;
    return RELICS_OK;
}

relics_status relics_defer_end(relics_world *world) {
    if (!world->stage.defers) {
        return relics_fail(world->registry, RELICS_ERR_BAD_ARGUMENT, "no deferred scope is open");
    }
    rl_scope_end(world);
    world->stage.defers--;
    RL_TRY(rl_world_ready(world));
    return rl_flush(world);
}

bool relics_world_despawning(const relics_world *world) {
    return world->stage.pending_deletes.count || world->stage.dying.count;
}

relics_status relics_world_commit(relics_world *world) {
    RL_TRY(rl_world_ready(world));
    if (world->stage.locks) {
        return relics_fail(world->registry, RELICS_ERR_BUSY,
                           "cannot commit inside a query loop or an observer");
    }
    return rl_commit(world);
}
