/* The two phases of a load. rl_load_build() reads the sections, in the order in which they depend
 * on each other, into an rl_load, and does all that can fail. rl_load_apply() then exchanges the
 * result for the world's state, and rl_load_free() frees whichever state is left over. The clocks
 * section is also read here. */
#include "src/query/query.h"
#include "src/snapshot/snapshot.h"

#include <math.h>

static bool is_duration(double seconds) {
    return isfinite(seconds) && seconds >= 0;
}

relics_status rl_take_clock(rl_load *load, rl_named_clock **out) {
    const char *text = rl_take_name(load->in);
    relics_string *name;
    RL_TRY(load->in->status);
    RL_TRY(rl_load_allocated(load, RL_RESERVE(&load->world->heap, load->clocks, 1)));
    RL_TRY(rl_name_create(load->world->registry, text, &name));
    uint64_t position = rl_map_get(&load->clock_indices, (uintptr_t)name);
    if (position) {
        relics_string_release(load->world->registry, name);
    } else {
        RL_APPEND(load->clocks, (rl_named_clock){.name = name});
        position = load->clocks.count;
    }
    *out = &load->clocks.items[position - 1];
    return rl_load_allocated(
        load, rl_map_put(load->heap, &load->clock_indices, (uintptr_t)name, position));
}

static relics_status load_clocks(rl_load *load) {
    rl_reader *in = load->in;
    load->epoch = rl_take_u64(in);
    load->backlog = rl_take_f64(in);
    uint64_t any_bits = 0;
    for (size_t i = 0; i < RL_COUNT(load->random); i++) {
        any_bits |= load->random[i] = rl_take_u64(in);
    }
    if (load->epoch > INT64_MAX || !is_duration(load->backlog) || !any_bits) {
        return rl_damaged(in, "the epoch, the backlog or the random state is impossible");
    }
    for (uint32_t left = rl_take_count(in, 26); left; left--) {
        rl_named_clock *saved;
        RL_TRY(rl_take_clock(load, &saved));
        saved->clock.ticks = rl_take_u32(in);
        saved->clock.elapsed = rl_take_f64(in);
        saved->clock.accrued = rl_take_f64(in);
        if (!(saved->clock.elapsed >= 0 && is_duration(saved->clock.accrued))) {
            rl_damaged(in, "a system's clock is negative or not a number");
        }
        RL_TRY(in->status);
    }
    return RELICS_OK;
}

static relics_status load_transient(rl_load *load) {
    return load->image.transient && rl_take_u8(load->in) != 1
               ? rl_damaged(load->in, "its value is not 1")
               : RELICS_OK;
}

relics_status rl_load_build(rl_load *load, relics_world *world, const void *bytes, size_t size,
                            const rl_load_options *options) {
    /* The reader of an optional section is called even if it is left out, and so is empty. */
    static const struct {
        rl_section section;
        relics_status (*read)(rl_load *load);
    } steps[] = {
        {RL_TYPES, rl_load_types},      {RL_CLOCKS, load_clocks},
        {RL_SLOTS, rl_load_slots},      {RL_STRINGS, rl_load_strings},
        {RL_SHARED, rl_load_shared},    {RL_PREFABS, rl_load_prefabs},
        {RL_TREES, rl_load_trees},      {RL_EDGES, rl_load_edges},
        {RL_ROWS, rl_load_rows},        {RL_SEEN, rl_load_seen},
        {RL_TRANSIENT, load_transient}, {RL_TIME, rl_load_time},
        {RL_TIMERS, rl_load_timers},
    };
    *load = (rl_load){.world = world,
                      .heap = &world->registry->heap,
                      .options = *options,
                      .limit = world->heap.limit};
    /* A store that is being replaced must not count against the new one. */
    if (!options->merges && world->heap.limit &&
        world->heap.limit <= SIZE_MAX - world->heap.bytes) {
        world->heap.limit += world->heap.bytes;
    }
    RL_TRY(rl_image_open(world->registry, bytes, size, &load->image));
    /* Skip enough clock values for rl_load_seen() to give one to each saved system; the section's
     * size bounds their number. To any other query, rows with those stamps count as changed. */
    const rl_reader *seen = &load->image.sections[RL_SEEN];
    load->stamp = world->clock += (uint64_t)(seen->end - seen->at) + 1;
    /* Reserved now, so that queueing RELICS_ON_RESTORE after the load cannot fail. */
    RL_TRY(rl_load_allocated(load, RL_RESERVE(&world->heap, world->observers.queue.events,
                                              world->observers.of_restores.kinds != 0)));
    RL_TRY(rl_store_init(&load->store, world));
    for (size_t i = 0; i < RL_COUNT(steps); i++) {
        load->in = &load->image.sections[steps[i].section];
        RL_TRY(steps[i].read(load));
        RL_TRY(rl_reader_end(load->in));
    }
    RL_TRY(rl_load_settle_disabling(load));
    if (options->merges) {
        return rl_merge_reserve(load);
    }
    if (load->store.free_count > load->store.used) {
        rl_slots_shed(&load->store);
    }
    return RELICS_OK;
}

/* Resets every system's clock, and then lets each system claim the saved clock of its name. */
static void apply_clocks(rl_load *load) {
    rl_schedule *schedule = &load->world->schedule;
    rl_named_clocks old = schedule->unclaimed;
    schedule->unclaimed = load->clocks;
    load->clocks = old;
    for (relics_system *system = schedule->registered.first; system; system = system->next) {
        system->clock = (rl_system_clock){0};
        if (system->desc.query) {
            rl_seen_free(load->world, &system->desc.query->seen);
        }
    }
    /* A second pass, because two systems can share a query, and a reset would undo a claim. */
    for (relics_system *system = schedule->registered.first; system; system = system->next) {
        rl_system_claim_clock(system);
    }
    schedule->backlog = load->backlog;
    memcpy(load->world->random, load->random, sizeof load->random);
}

void rl_history_begin(relics_world *world) {
    for (uint32_t i = 0; !world->has_history && i < world->prefabs.count; i++) {
        world->prefabs.items[i].predates_saves = world->prefabs.items[i].defined;
    }
    world->has_history = true;
}

void rl_load_apply(rl_load *load) {
    if (load->options.merges) {
        rl_merge_apply(load);
        return;
    }
    rl_history_begin(load->world);
    rl_load_apply_prefabs(load);
    load->world->schedule.epoch = load->epoch;
    if (!load->options.imports) {
        apply_clocks(load);
    }
    rl_timers old = load->world->timers;
    load->world->timers = load->timers;
    load->timers = old;
    rl_plans_mark_dead_targets(load->world, &load->store);
    rl_world_exchange_store(load->world, &load->store);
}

void rl_load_free(rl_load *load) {
    relics_world *world = load->world;
    if (!world) {
        return;
    }
    if (load->options.merges) {
        rl_merge_free(load);
    }
    if (load->store.world) {
        rl_store_free(&load->store);
    }
    for (uint32_t i = 0; i < load->strings.count; i++) {
        relics_string_release(world->registry, load->strings.items[i]);
    }
    for (uint32_t i = 0; i < load->shared.count; i++) {
        rl_box_release(world, load->shared.items[i].box);
    }
    for (uint32_t i = 0; i < load->prefabs.count; i++) {
        rl_prefab_values_free(world, &load->prefabs.items[i].values);
    }
    rl_timers_free(world, &load->timers);
    rl_named_clocks_free(world, &load->clocks);
    RL_VEC_FREE(load->heap, load->types);
    RL_VEC_FREE(load->heap, load->sources);
    RL_VEC_FREE(load->heap, load->strings);
    RL_VEC_FREE(load->heap, load->shared);
    RL_VEC_FREE(load->heap, load->prefabs);
    RL_VEC_FREE(load->heap, load->prefab_order);
    RL_VEC_FREE(load->heap, load->edge_blocks);
    RL_VEC_FREE(load->heap, load->payloads);
    RL_VEC_FREE(load->heap, load->components);
    RL_VEC_FREE(load->heap, load->needs);
    RL_VEC_FREE(load->heap, load->signature);
    RL_VEC_FREE(load->heap, load->scratch);
    rl_map_free(load->heap, &load->visited);
    rl_map_free(load->heap, &load->clock_indices);
    world->heap.limit = load->limit;
    load->world = NULL;
}
