/* Migrations, as a two-phase commit across all the worlds of a registry. The first phase converts a
 * copy of each world's values of the type (rebuild.c), and can fail. The second exchanges the
 * schemas and puts the copies in place, and cannot. Reverting is a migration to the old schema. */
#include "src/migrate/migrate.h"

#include "src/migrate/rebuild.h"
#include "src/type/type.h"

#include <inttypes.h>
#include <stdio.h>

typedef RL_VEC(rl_rebuild) rl_rebuilds;

static relics_status check_pending(const relics_type *type, const relics_type *pending) {
    const char *name = type->name->text;
    if (type->fixed) {
        return relics_fail(type->registry, RELICS_ERR_CONFLICT,
                           "%s is declared in C, so a script cannot change it", name);
    }
    if (type->role != pending->role) {
        return relics_fail(type->registry, RELICS_ERR_CONFLICT,
                           "%s cannot change between component, relationship and event", name);
    }
    if (pending->name != type->name && relics_type_find(type->registry, pending->name->text)) {
        return relics_fail(type->registry, RELICS_ERR_CONFLICT,
                           "%s cannot be renamed to %s, which is another type", name,
                           pending->name->text);
    }
    return RELICS_OK;
}

/* Fails if any world is busy. A flush can run observers, which can close any world, so the walk
 * of the list starts again after each flush that had work to do. */
static relics_status flush_worlds(relics_registry *registry) {
    for (relics_world *world = registry->worlds; world;) {
        bool had_work = world->stage.waiting || world->binding.coroutine_loops;
        RL_TRY(rl_world_require_idle(world, "change a type"));
        world = had_work ? registry->worlds : world->next;
    }
    return RELICS_OK;
}

/* Sets `sources[i]` to the field of `old` that field `i` of `schema` continues, or RL_NO_FIELD. */
static void match_fields(const rl_schema *schema, const rl_schema *old, int *sources) {
    const char *names[RELICS_MAX_FIELDS];
    for (uint32_t i = 0; i < old->field_count; i++) {
        names[i] = old->fields[i].info.name;
    }
    rl_fields_match(schema, names, old->field_count, sources);
}

/* For reverting from `later` to `schema`: the inverse of the pairing that applying used. */
static void match_fields_back(const rl_schema *schema, const rl_schema *later, int *sources) {
    int forward[RELICS_MAX_FIELDS];
    match_fields(later, schema, forward);
    for (uint32_t i = 0; i < schema->field_count; i++) {
        sources[i] = RL_NO_FIELD;
    }
    for (uint32_t i = 0; i < later->field_count; i++) {
        if (forward[i] != RL_NO_FIELD) {
            sources[forward[i]] = (int)i;
        }
    }
}

static rl_map *originals_of(const rl_migration *migration, const relics_world *world) {
    for (uint32_t i = 0; i < migration->originals.count; i++) {
        if (migration->originals.items[i].world == world) {
            return &migration->originals.items[i].boxes;
        }
    }
    return NULL;
}

static relics_status prepare_worlds(rl_migration *migration, const int *sources, bool reverting,
                                    rl_rebuilds *rebuilds) {
    relics_registry *registry = migration->type->registry;
    bool keeps_originals = migration->reversible && !reverting;
    uint32_t worlds = 0;
    for (const relics_world *world = registry->worlds; world; world = world->next) {
        worlds++;
    }
    if (!RL_RESERVE(&registry->heap, *rebuilds, worlds) ||
        !RL_RESERVE(&registry->heap, migration->originals, keeps_originals ? worlds : 0) ||
        !rl_map_reserve(&registry->heap, &registry->type_names, 1)) {
        return rl_no_memory(registry);
    }
    for (relics_world *world = registry->worlds; world; world = world->next) {
        if (!rl_world_holds(world, migration->type)) {
            continue;
        }
        if (keeps_originals) {
            relics_world_retain(world);
            RL_APPEND(migration->originals, (rl_originals){.world = world});
        }
        rl_rebuild *rebuild = &rebuilds->items[rebuilds->count++];
        *rebuild = (rl_rebuild){.migration = migration,
                                .sources = sources,
                                .reverting = reverting,
                                .world = world,
                                .originals = originals_of(migration, world)};
        RL_TRY(rl_rebuild_prepare(rebuild));
    }
    return RELICS_OK;
}

/* Exchanges the type's name with `*name`. The registry's map of names must have room for one
 * more. */
static void exchange_name(relics_type *type, relics_string **name) {
    relics_string *old = type->name;
    type->name = *name;
    *name = old;
    rl_map_set(&type->registry->type_names, (uintptr_t)old, 0);
    rl_map_set(&type->registry->type_names, (uintptr_t)type->name, (uintptr_t)type);
}

static void exchange_schemas(relics_type *type, relics_type *pending) {
    rl_schema old = type->schema;
    type->schema = pending->schema;
    pending->schema = old;
    type->watchers += rl_type_is(type, RELICS_MONITORED);
    type->watchers -= rl_type_is(pending, RELICS_MONITORED);
    type->version++;
    type->registry->schema_version++;
    type->registry->watch_version++;
    exchange_name(type, &pending->name);
}

/* Even a world with none of a relationship's edges may keep their targets, as if it were still
 * exclusive. */
static void update_graphs(const relics_type *type, const relics_type *old) {
    if (rl_type_is(type, RELICS_EXCLUSIVE) != rl_type_is(old, RELICS_EXCLUSIVE)) {
        for (relics_world *world = type->registry->worlds; world; world = world->next) {
            rl_relation_rehash(world, type);
        }
    }
}

static relics_status migrate(rl_migration *migration, bool reverting) {
    relics_type *type = migration->type;
    relics_type *pending = migration->pending;
    RL_TRY(flush_worlds(type->registry));
    RL_TRY(check_pending(type, pending));
    int sources[RELICS_MAX_FIELDS];
    (reverting ? match_fields_back : match_fields)(&pending->schema, &type->schema, sources);
    pending->id = type->id;

    rl_rebuilds rebuilds = {0};
    relics_status status = prepare_worlds(migration, sources, reverting, &rebuilds);
    /* The originals are done with once reverting succeeds or applying fails. They must be released
     * before the exchange, while their type has the schema that they were made for. */
    if (reverting == (status == RELICS_OK)) {
        rl_migration_end(migration);
    }
    if (status == RELICS_OK) {
        exchange_schemas(type, pending);
        update_graphs(type, pending);
        for (uint32_t i = 0; i < rebuilds.count; i++) {
            rl_rebuild_apply(&rebuilds.items[i]);
        }
        for (uint32_t i = 0; i < migration->originals.count; i++) {
            rl_boxes_retype(&migration->originals.items[i].boxes, pending);
        }
    }
    for (uint32_t i = 0; i < rebuilds.count; i++) {
        rl_rebuild_free(&rebuilds.items[i]);
    }
    RL_VEC_FREE(&type->registry->heap, rebuilds);
    return status;
}

relics_status rl_migration_apply(rl_migration *migration) {
    return migrate(migration, false);
}

/* Gives a type a placeholder name. Reverting a rename needs this if another type has taken the old
 * name since. */
static relics_status rename_discarded(relics_type *type) {
    char text[48];
    snprintf(text, sizeof text, "(discarded type %" PRIu32 ")", type->id);
    relics_string *name = NULL;
    RL_TRY(rl_name_create(type->registry, text, &name));
    exchange_name(type, &name);
    relics_string_release(type->registry, name);
    return RELICS_OK;
}

relics_status rl_migration_revert(rl_migration *migration) {
    const rl_map *names = &migration->type->registry->type_names;
    relics_type *holder = rl_map_get_pointer(names, (uintptr_t)migration->pending->name);
    if (holder && holder != migration->type) {
        RL_TRY(rename_discarded(holder));
    }
    return migrate(migration, true);
}

void rl_migration_end(rl_migration *migration) {
    for (uint32_t i = 0; i < migration->originals.count; i++) {
        rl_originals *originals = &migration->originals.items[i];
        rl_boxes_release(originals->world, &originals->boxes);
        relics_world_release(originals->world);
    }
    RL_VEC_FREE(&migration->type->registry->heap, migration->originals);
}
