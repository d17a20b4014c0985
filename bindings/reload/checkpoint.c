/* A checkpoint remembers a world's prefabs, and the order of its systems and phases, from before a
 * script ran. The prefabs' values wait in an undefined prefab, where migrations find them. */
#include "bindings/reload/reload.h"

#include <stdio.h>

#define CHECKPOINT "relics.checkpoint"

typedef struct kept_prefab {
    uint32_t id, count;
    rl_prefab_values room; /* reserved, so that restoring cannot fail */
} kept_prefab;

typedef struct checkpoint {
    relics_world *world; /* retained */
    rl_names systems;
    RL_VEC(rl_phase) phases; /* it holds references to their names */
    RL_VEC(kept_prefab) prefabs;
    uint32_t shelf;   /* the id of the undefined prefab */
    uint32_t shelved; /* how many values it was given */
} checkpoint;

static rl_prefab_values *values_of(const relics_world *world, uint32_t id) {
    return &world->prefabs.items[id - 1].values;
}

/* False if there is none, or a script has defined a prefab of its name. */
static bool has_shelf(const checkpoint *point) {
    const relics_world *world = point->world;
    return point->shelf && !world->closed && !world->prefabs.items[point->shelf - 1].defined &&
           values_of(world, point->shelf)->count == point->shelved;
}

static void free_order(checkpoint *point) {
    relics_world *world = point->world;
    for (uint32_t i = 0; i < point->systems.count; i++) {
        relics_string_release(world->registry, point->systems.items[i]);
    }
    for (uint32_t i = 0; i < point->phases.count; i++) {
        relics_string_release(world->registry, point->phases.items[i].name);
    }
    RL_VEC_FREE(&world->heap, point->systems);
    RL_VEC_FREE(&world->heap, point->phases);
}

static int checkpoint_free(lua_State *L) {
    checkpoint *point = luaL_checkudata(L, 1, CHECKPOINT);
    relics_world *world = point->world;
    if (!world) {
        return 0;
    }
    if (has_shelf(point)) {
        rl_prefab_values_free(world, values_of(world, point->shelf));
    }
    for (uint32_t i = 0; i < point->prefabs.count; i++) {
        RL_VEC_FREE(&world->heap, point->prefabs.items[i].room);
    }
    RL_VEC_FREE(&world->heap, point->prefabs);
    free_order(point);
    point->world = NULL;
    relics_world_release(world);
    return 0;
}

static bool keep_order(checkpoint *point) {
    const rl_schedule *schedule = &point->world->schedule;
    if (!RL_RESERVE(&point->world->heap, point->systems, schedule->registered.count) ||
        !RL_RESERVE(&point->world->heap, point->phases, schedule->phases.count)) {
        return false;
    }
    for (uint32_t i = 0; i < schedule->registered.count; i++) {
        RL_APPEND(point->systems, schedule->registered.items[i]->name);
        relics_string_retain(point->systems.items[i]);
    }
    for (uint32_t i = 0; i < schedule->phases.count; i++) {
        RL_APPEND(point->phases, schedule->phases.items[i]);
        relics_string_retain(point->phases.items[i].name);
    }
    return true;
}

/* Checkpoints nest, and each takes the first shelf that is empty. */
static bool take_shelf(checkpoint *point) {
    for (unsigned depth = 0;; depth++) {
        char name[32];
        uint32_t id = 0;
        snprintf(name, sizeof name, "\1shelf %u", depth);
        if (rl_prefab_id(point->world, name, &id) != RELICS_OK) {
            return false;
        }
        rl_prefab *shelf = &point->world->prefabs.items[id - 1];
        if (!shelf->defined && !shelf->values.count) {
            point->shelf = id;
            shelf->shelf = true;
            return true;
        }
    }
}

static bool shelve(checkpoint *point, rl_prefab_value value) {
    rl_heap *heap = &point->world->heap;
    rl_prefab_values *shelf = values_of(point->world, point->shelf);
    if (!RL_RESERVE(heap, *shelf, 1)) {
        return false;
    }
    if (value.given) {
        size_t size = value.box->type->schema.field_count * sizeof(bool);
        bool *given = rl_alloc(heap, size);
        if (!given) {
            return false;
        }
        value.given = memcpy(given, value.given, size);
    }
    value.box->refs++;
    RL_APPEND(*shelf, value);
    point->shelved++;
    return true;
}

static bool keep_prefabs(checkpoint *point) {
    relics_world *world = point->world;
    uint32_t count = world->prefab_order.count;
    bool ok = !count || (take_shelf(point) && RL_EXTEND(&world->heap, point->prefabs, count));
    for (uint32_t i = 0; ok && i < count; i++) {
        kept_prefab *kept = &point->prefabs.items[i];
        kept->id = world->prefab_order.items[i];
        const rl_prefab_values *values = values_of(world, kept->id);
        kept->count = values->count;
        ok = RL_RESERVE(&world->heap, kept->room, values->count);
        for (uint32_t j = 0; ok && j < values->count; j++) {
            rl_prefab_value value = values->items[j];
            value.owner = kept->id;
            ok = shelve(point, value);
        }
    }
    return ok;
}

/* checkpoint(world) -> checkpoint */
static int checkpoint_create(lua_State *L) {
    checkpoint *point = rlua_new_record(L, CHECKPOINT, sizeof *point, checkpoint_free);
    point->world = rlua_check_world(L, 1)->core;
    relics_world_retain(point->world);
    point->world->heap.waivers++;
    bool ok = keep_order(point) && keep_prefabs(point);
    point->world->heap.waivers--;
    if (!ok) {
        rlua_raise(L, rl_no_memory(point->world->registry));
    }
    return 1;
}

/* NULL if the script has closed the world. */
static checkpoint *open_checkpoint(lua_State *L) {
    checkpoint *point = luaL_checkudata(L, 1, CHECKPOINT);
    return point->world && !point->world->closed ? point : NULL;
}

/* Moves the item at `from` back to `to`, keeping the order of the others. */
static void move_back(void *items, size_t size, uint32_t to, uint32_t from) {
    unsigned char *bytes = items;
    unsigned char item[sizeof(rl_phase)];
    memcpy(item, bytes + from * size, size);
    memmove(bytes + (to + 1) * size, bytes + to * size, (from - to) * size);
    memcpy(bytes + to * size, item, size);
}

/* Puts the systems whose names were there before in their old places, ahead of the new ones. */
static relics_status arrange_systems(const checkpoint *point) {
    relics_world *world = point->world;
    rl_schedule *schedule = &world->schedule;
    rl_systems *systems = &schedule->registered;
    for (uint32_t i = 0, placed = 0; i < point->systems.count; i++) {
        for (uint32_t at = placed; at < systems->count; at++) {
            if (systems->items[at]->name == point->systems.items[i]) {
                move_back((void *)systems->items, sizeof systems->items[0], placed++, at);
                break;
            }
        }
    }
    return rl_systems_order(world);
}

static void restore_phases(const checkpoint *point) {
    rl_schedule *schedule = &point->world->schedule;
    uint32_t placed = 0;
    for (uint32_t i = 0; i < point->phases.count; i++) {
        for (uint32_t at = placed; at < schedule->phases.count; at++) {
            if (schedule->phases.items[at].name == point->phases.items[i].name) {
                schedule->phases.items[at] = point->phases.items[i];
                move_back(schedule->phases.items, sizeof(rl_phase), placed++, at);
                break;
            }
        }
    }
    /* A new phase stays if the host has put a system in it. */
    for (uint32_t at = schedule->phases.count; at > placed; at--) {
        relics_phase_remove(point->world, schedule->phases.items[at - 1].name->text);
    }
}

/* keep(checkpoint): what was registered again keeps its place. */
static int checkpoint_keep(lua_State *L) {
    const checkpoint *point = open_checkpoint(L);
    if (!point) {
        return 0;
    }
    rl_u32s *order = &point->world->prefab_order;
    for (uint32_t i = 0, placed = 0; i < point->prefabs.count; i++) {
        for (uint32_t at = placed; at < order->count; at++) {
            if (order->items[at] == point->prefabs.items[i].id) {
                move_back(order->items, sizeof order->items[0], placed++, at);
                break;
            }
        }
    }
    rlua_ok(L, arrange_systems(point));
    return checkpoint_free(L);
}

/* clearPrefabs(checkpoint): the new prefabs must be gone before the types go back. */
static int checkpoint_clear_prefabs(lua_State *L) {
    const checkpoint *point = open_checkpoint(L);
    for (size_t count = point ? point->world->prefab_order.count : 0; count; count--) {
        relics_prefab_remove(point->world, relics_prefab_at(point->world, count - 1));
    }
    return 0;
}

/* restore(checkpoint), once the types and the systems are back. */
static int checkpoint_restore(lua_State *L) {
    checkpoint *point = open_checkpoint(L);
    if (!point) {
        return 0;
    }
    for (uint32_t i = 0, next = 0; has_shelf(point) && i < point->prefabs.count; i++) {
        kept_prefab *kept = &point->prefabs.items[i];
        for (uint32_t j = 0; j < kept->count; j++) {
            RL_APPEND(kept->room, values_of(point->world, point->shelf)->items[next++]);
        }
        rl_prefab_install(point->world, kept->id, kept->room);
        kept->room = (rl_prefab_values){0};
    }
    if (has_shelf(point)) {
        values_of(point->world, point->shelf)->count = point->shelved = 0;
    }
    restore_phases(point);
    rlua_ok(L, arrange_systems(point));
    return checkpoint_free(L);
}

const luaL_Reg rlua_checkpoint_functions[] = {
    {"checkpoint", checkpoint_create},
    {"keep", checkpoint_keep},
    {"clearPrefabs", checkpoint_clear_prefabs},
    {"restore", checkpoint_restore},
    {NULL, NULL},
};
