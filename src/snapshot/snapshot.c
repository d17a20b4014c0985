/* The public calls. A world that has scripts leaves them to its bindings. */
#include "snapshot/load.h"
#include "snapshot/save.h"

static relics_status take_snapshot(relics_world *world, bool lasting, relics_snapshot *out) {
    RL_TRY(rl_world_idle(world, lasting ? "take a snapshot" : "hash a world"));
    if (world->binding.snapshot) {
        return world->binding.snapshot(world->binding.context, lasting, out);
    }
    rl_save save;
    uint64_t checksum;
    relics_status status = rl_save_world(&save, world);
    if (status == RELICS_OK && save.anys.count) {
        status = relics_fail(world->registry, RELICS_ERR_BAD_VALUE,
                             "%s holds a script's values, which need a Lua state",
                             save.anys.items[0].type->name->text);
    }
    if (status == RELICS_OK) {
        rl_output *output = &save.out;
        void *bytes = rl_save_seal(&save, NULL, 0, &checksum)
                          ? rl_realloc(output->heap, output->bytes, output->capacity, output->size)
                          : NULL;
        if (bytes) {
            *out = (relics_snapshot){bytes, output->size};
            output->bytes = NULL;
        } else {
            status = rl_no_memory(world->registry);
        }
    }
    if (status == RELICS_OK && lasting) {
        rl_history_begin(world);
    }
    rl_save_free(&save);
    return status;
}

relics_status relics_world_snapshot(relics_world *world, relics_snapshot *out) {
    return take_snapshot(world, true, out);
}

void relics_snapshot_free(relics_registry *registry, relics_snapshot *snapshot) {
    rl_free(&registry->heap, snapshot->bytes, snapshot->size);
    *snapshot = (relics_snapshot){0};
}

relics_status relics_world_hash(relics_world *world, uint64_t *out) {
    relics_snapshot snapshot = {0};
    RL_TRY(take_snapshot(world, false, &snapshot));
    *out = rl_get_u64((unsigned char *)snapshot.bytes + snapshot.size - RL_CHECKSUM_SIZE, 0);
    relics_snapshot_free(world->registry, &snapshot);
    return RELICS_OK;
}

static relics_status read_snapshot(relics_world *world, const void *bytes, size_t size,
                                   const relics_restore_desc *desc, bool commit) {
    RL_TRY(rl_world_idle(world, "restore"));
    rl_load load;
    rl_load_options options = {.skip_unknown = desc->skip_unknown};
    relics_status status = rl_load_build(&load, world, bytes, size, &options);
    if (status == RELICS_OK && commit) {
        rl_load_commit(&load);
        for (uint32_t i = 0; desc->skipped && i < load.types.count; i++) {
            if (!load.types.items[i].type) {
                desc->skipped(desc->context, load.types.items[i].name);
            }
        }
    }
    rl_load_free(&load);
    return status;
}

relics_status relics_world_restore(relics_world *world, const void *bytes, size_t size,
                                   const relics_restore_desc *desc) {
    relics_restore_desc options = desc ? *desc : (relics_restore_desc){0};
    RL_TRY(rl_world_idle(world, "restore"));
    if (world->binding.restore) {
        return world->binding.restore(world->binding.context, bytes, size, &options);
    }
    RL_TRY(rl_image_verify(world->registry, bytes, size));
    /* An observer's failure must not leave the world empty, so it waits until the end. */
    rl_failure failure = {0};
    if (options.notify) {
        RL_TRY(read_snapshot(world, bytes, size, &options, false));
        rl_failure_keep(world, &failure, relics_world_clear(world));
    }
    relics_status status = read_snapshot(world, bytes, size, &options, true);
    rl_failure_keep(world, &failure,
                    status == RELICS_OK ? rl_load_announce(world, options.notify) : status);
    return rl_failure_raise(world, &failure);
}
