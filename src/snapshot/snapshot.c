/* The public snapshot, hash and restore calls. For a world that has been pushed into a Lua state
 * they defer to the bindings, which add the script section. */
#include "src/snapshot/snapshot.h"
#include "src/world/change.h"

/* Compresses a sealed save, shrinks its buffer to fit and moves it into `out`; false if there is no
 * memory. */
static bool move_bytes(rl_save *save, relics_snapshot *out) {
    rl_writer *writer = &save->out;
    void *bytes = rl_image_compress(save->world->registry, writer)
                      ? rl_realloc(writer->heap, writer->bytes, writer->capacity, writer->size)
                      : NULL;
    if (bytes) {
        *out = (relics_snapshot){bytes, writer->size};
        writer->bytes = NULL;
    }
    return bytes != NULL;
}

static relics_status write_snapshot(relics_world *world, const rl_save_options *options,
                                    relics_snapshot *out, uint64_t *hash) {
    rl_save save;
    relics_status status = rl_save_world(&save, world, options);
    if (status == RELICS_OK && save.anys.count) {
        status = relics_fail(world->registry, RELICS_ERR_BAD_VALUE,
                             "%s holds a script's values, which need a Lua state",
                             save.anys.items[0].type->name->text);
    }
    if (status == RELICS_OK &&
        !(rl_save_seal(&save, NULL, 0, hash) && (!out || move_bytes(&save, out)))) {
        status = rl_no_memory(world->registry);
    }
    if (status == RELICS_OK && out) {
        rl_history_begin(world);
    }
    rl_save_free(&save);
    return status;
}

/* Saves a world into `out` and its checksum into `hash`. `out` is NULL if only the hash is
 * wanted. */
static relics_status take_snapshot(relics_world *world, relics_snapshot_desc desc,
                                   relics_snapshot *out, uint64_t *hash) {
    RL_TRY(rl_world_require_idle(world, out ? "take a snapshot" : "hash a world"));
    if (world->binding.snapshot) {
        return world->binding.snapshot(world->binding.context, &desc, out, hash);
    }
    rl_entities roots = {0};
    rl_save_options options = {
        .hashes = !out, .transient = desc.transient, .roots = desc.query ? &roots : NULL};
    relics_status status = desc.query ? rl_part_collect(world, desc.query, &roots) : RELICS_OK;
    if (status == RELICS_OK) {
        status = write_snapshot(world, &options, out, hash);
    }
    RL_VEC_FREE(&world->heap, roots);
    return status;
}

relics_status relics_world_snapshot_with(relics_world *world, const relics_snapshot_desc *desc,
                                         relics_snapshot *out) {
    uint64_t hash;
    return take_snapshot(world, desc ? *desc : (relics_snapshot_desc){0}, out, &hash);
}

relics_status relics_world_snapshot(relics_world *world, relics_snapshot *out) {
    return relics_world_snapshot_with(world, NULL, out);
}

void relics_snapshot_free(relics_registry *registry, relics_snapshot *snapshot) {
    rl_free(&registry->heap, snapshot->bytes, snapshot->size);
    *snapshot = (relics_snapshot){0};
}

relics_status relics_world_hash(relics_world *world, uint64_t *out) {
    return take_snapshot(world, (relics_snapshot_desc){0}, NULL, out);
}

/* Builds a load and, if `apply` is set, applies it. Otherwise it only checks that the load would
 * work. */
static relics_status read_snapshot(relics_world *world, const void *bytes, size_t size,
                                   const relics_restore_desc *desc, bool apply) {
    RL_TRY(rl_world_require_idle(world, "restore"));
    rl_load load;
    rl_load_options options = {.skip_unknown = desc->skip_unknown, .merges = desc->merge};
    relics_status status = rl_load_build(&load, world, bytes, size, &options);
    if (status == RELICS_OK && apply) {
        rl_load_apply(&load);
        for (uint32_t i = 0; desc->skipped && i < load.types.count; i++) {
            if (!load.types.items[i].type) {
                desc->skipped(desc->context, load.types.items[i].name);
            }
        }
        for (uint32_t i = 0; desc->merged && i < load.merge.entities.count; i++) {
            desc->merged(desc->context, load.merge.entities.items[i].saved,
                         load.merge.entities.items[i].id);
        }
    }
    rl_load_free(&load);
    return status;
}

static relics_status restore(relics_world *world, const void *bytes, size_t size,
                             const relics_restore_desc *desc) {
    RL_TRY(rl_image_verify(world->registry, bytes, size));
    if (desc->merge) {
        RL_TRY(read_snapshot(world, bytes, size, desc, true));
        return rl_flush(world);
    }
    /* With `notify`, the old entities are despawned first, once a trial load has shown that the
     * snapshot is good. An observer's failure must not leave the world empty, so it is kept and
     * returned at the end. */
    rl_failure failure = {0};
    if (desc->notify) {
        RL_TRY(read_snapshot(world, bytes, size, desc, false));
        rl_failure_keep(world, &failure, relics_world_clear(world));
    }
    relics_status status = read_snapshot(world, bytes, size, desc, true);
    rl_failure_keep(world, &failure,
                    status == RELICS_OK ? rl_load_announce(world, desc->notify) : status);
    return rl_failure_raise(world, &failure);
}

relics_status relics_world_restore(relics_world *world, const void *bytes, size_t size,
                                   const relics_restore_desc *desc) {
    relics_restore_desc options = desc ? *desc : (relics_restore_desc){0};
    RL_TRY(rl_world_require_idle(world, "restore"));
    if (world->binding.restore) {
        return world->binding.restore(world->binding.context, bytes, size, &options);
    }
    if (!rl_image_is_compressed(world->registry, bytes, size)) {
        return restore(world, bytes, size, &options);
    }
    rl_writer plain = {.heap = &world->registry->heap};
    relics_status status = rl_image_decompress(world->registry, bytes, size, &plain);
    if (status == RELICS_OK) {
        status = restore(world, plain.bytes, plain.size, &options);
    }
    rl_writer_free(&plain);
    return status;
}
