/* Changes that go straight to the tables. Their callers have applied the rules, and each leaves to
 * the stage whatever an observer, an edge or a lack of memory would complicate. The result is the
 * same either way, down to the order of rows and ids. */
#include "src/world/change.h"

static void changed(relics_world *world) {
    world->structure++;
    if (world->store.idle.first) {
        rl_tables_sweep(&world->store);
    }
}

/* Fills the lanes of one part in a new row, and gives their place. */
static rl_place fill(relics_world *world, const rl_table *table, uint32_t row,
                     const relics_type *type, rl_box *base) {
    const rl_lane *lanes = table->lanes + rl_part_find(table, type, 0)->lane;
    rl_place place = {.type = type, .lanes = lanes, .row = row};
    if (base && rl_type_is(type, RELICS_SHARED)) {
        *(rl_box **)rl_lane_at(lanes, row) = base;
        rl_box_retain(base);
        return place;
    }
    rl_place_init(world, &place, base ? base->data : type->schema.defaults);
    if (rl_type_is(type, RELICS_MONITORED)) {
        rl_stamps(lanes, type)[row] = world->clock;
    }
    return place;
}

/* Copies a row of some lanes into the `count` - 1 after it. */
static void replicate(relics_world *world, const rl_lane *lanes, uint32_t lane_count, uint32_t row,
                      size_t count) {
    for (const rl_lane *lane = lanes; count > 1 && lane < lanes + lane_count; lane++) {
        unsigned char *first = rl_lane_at(lane, row);
        for (size_t done = 1; done < count; done *= 2) {
            size_t next = done < count - done ? done : count - done;
            memcpy(first + done * lane->size, first, next * lane->size);
        }
        bool counted =
            lane->kind == RELICS_STRING || lane->kind == RELICS_ANY || lane->kind == RL_LANE_BOX;
        for (size_t copy = 1; counted && copy < count; copy++) {
            rl_lane_retain(world, lane->kind, first);
        }
    }
}

/* Whether an edge is only a link in the graph: it has no column, payload or validator. */
static bool is_bare_link(const relics_type *type) {
    return rl_type_is(type, RELICS_SPARSE) && !type->schema.lane_count && !type->schema.validate;
}

/* The table for the recipe's entities, with room for their edges; NULL if they must be staged. */
static rl_table *table_for_recipe(relics_world *world, uint32_t prefab, size_t entities,
                                  size_t value_count) {
    rl_store *store = &world->store;
    rl_stage *stage = &world->stage;
    stage->parts.count = 0;
    if (!RL_RESERVE(&world->heap, stage->parts, world->recipe.count)) {
        return NULL;
    }
    for (uint32_t i = 0; i < world->recipe.count; i++) {
        const rl_ingredient *ingredient = &world->recipe.items[i];
        const relics_type *type = ingredient->type;
        bool own_box = rl_type_is(type, RELICS_SHARED) &&
                       (!ingredient->base || ingredient->first != value_count);
        if ((ingredient->target && !is_bare_link(type)) || own_box ||
            rl_observed(&world->observers, type, RELICS_ON_ADD)) {
            return NULL;
        }
        if (!ingredient->target) {
            RL_APPEND(stage->parts, (rl_part){type, 0, type->id, 0});
        }
    }
    size_t links = entities * (world->recipe.count - stage->parts.count);
    if (links &&
        !rl_graph_reserve(&world->heap, &store->graph, links, rl_slots_after(store, entities))) {
        return NULL;
    }
    rl_parts_sort(stage->parts.items, stage->parts.count);
    return rl_table_get(store, prefab, stage->parts.items, stage->parts.count);
}

static void link_recipe(relics_world *world, uint32_t slot) {
    for (uint32_t i = 0; i < world->recipe.count; i++) {
        const rl_ingredient *ingredient = &world->recipe.items[i];
        if (ingredient->target) {
            uint32_t target = rl_index(ingredient->target);
            rl_edge_link(&world->store.graph, slot, ingredient->type, target, NULL, 0);
            rl_track_entity(world, target);
        }
    }
}

bool rl_direct_spawn(relics_world *world, uint32_t prefab, size_t entities,
                     const relics_value *values, size_t count, relics_entity *out) {
    rl_store *store = &world->store;
    rl_table *table =
        rl_may_skip_stage(world) ? table_for_recipe(world, prefab, entities, count) : NULL;
    if (!table || !rl_table_reserve(store, table, entities)) {
        return false;
    }
    bool links = table->part_count < world->recipe.count;
    uint32_t first = table->count;
    for (size_t i = 0; i < entities; i++) {
        relics_entity entity = rl_slot_take(store);
        rl_row_append(store, table, entity);
        if (links) {
            link_recipe(world, rl_index(entity));
        }
        rl_track_entity(world, rl_index(entity));
    }
    store->live += (uint32_t)entities;
    world->clock++;
    for (uint32_t i = 0; i < world->recipe.count; i++) {
        const rl_ingredient *ingredient = &world->recipe.items[i];
        if (rl_part_lanes(ingredient->type)) {
            rl_box *base = ingredient->base ? ingredient->base->box : NULL;
            rl_place place = fill(world, table, first, ingredient->type, base);
            rl_recipe_overlay(world, ingredient, values, count, &place);
        }
    }
    replicate(world, table->lanes, table->lane_count, first, entities);
    for (size_t i = 0; out && i < entities; i++) {
        out[i] = table->entities[first + i];
    }
    changed(world);
    return true;
}

/* Moves an entity to the table beside its own, if that exists and has or can get the room. */
static rl_table *step_aside(relics_world *world, rl_slot *slot, const relics_type *type,
                            bool added) {
    rl_store *store = &world->store;
    rl_table *to = rl_table_beside(store, rl_table_of(store, slot), type, added);
    if (!to || (to->count == to->capacity && !rl_table_reserve(store, to, 1))) {
        return NULL;
    }
    rl_row_move(store, slot, to);
    rl_track_entity(world, (uint32_t)(slot - store->slots.items));
    world->clock++;
    return to;
}

bool rl_direct_can_add(const relics_world *world, const relics_type *type) {
    const rl_schema *schema = &type->schema;
    return rl_may_skip_stage(world) && type->role == RELICS_COMPONENT && !schema->need_count &&
           !schema->has_required && !(schema->flags & RELICS_SHARED) &&
           !rl_observed(&world->observers, type, RELICS_ON_ADD);
}

bool rl_direct_can_remove(const relics_world *world, const relics_type *type) {
    return rl_may_skip_stage(world) && type->role == RELICS_COMPONENT &&
           !rl_observed(&world->observers, type, RELICS_ON_REMOVE);
}

bool rl_direct_add(relics_world *world, rl_slot *slot, const relics_value *value) {
    const relics_type *type = value->type;
    if (!rl_direct_can_add(world, type) ||
        rl_part_find(rl_table_of(&world->store, slot), type, 0)) {
        return false;
    }
    const rl_table *table = step_aside(world, slot, type, true);
    if (!table) {
        return false;
    }
    if (rl_part_lanes(type)) {
        rl_place place = fill(world, table, slot->row, type, NULL);
        rl_place_overlay(world, &place, value);
    }
    changed(world);
    return true;
}

bool rl_direct_remove(relics_world *world, rl_slot *slot, const relics_type *type) {
    if (!rl_direct_can_remove(world, type)) {
        return false;
    }
    if (!rl_part_find(rl_table_of(&world->store, slot), type, 0)) {
        return true;
    }
    if (!step_aside(world, slot, type, false)) {
        return false;
    }
    changed(world);
    return true;
}

bool rl_direct_prepare_shift(relics_world *world, const rl_table *from, const relics_type *type,
                             bool adds) {
    rl_stage *stage = &world->stage;
    stage->parts.count = 0;
    if (!RL_RESERVE(&world->heap, stage->parts, from->part_count + 1)) {
        return false;
    }
    for (uint32_t i = 0; i < from->part_count; i++) {
        if (from->parts[i].type != type) {
            RL_APPEND(stage->parts, from->parts[i]);
        }
    }
    if (adds) {
        RL_APPEND(stage->parts, (rl_part){type, 0, type->id, 0});
    }
    rl_parts_sort(stage->parts.items, stage->parts.count);
    rl_table *to =
        rl_table_get(&world->store, from->prefab, stage->parts.items, stage->parts.count);
    return to && rl_table_reserve(&world->store, to, from->count);
}

void rl_direct_shift(relics_world *world, rl_table *from, const relics_value *value, bool adds) {
    const relics_type *type = value->type;
    rl_table *to = rl_table_beside(&world->store, from, type, adds);
    uint32_t first = to->count;
    rl_rows_move(&world->store, from, to);
    for (uint32_t row = first; world->trackers.count && row < to->count; row++) {
        rl_track_entity(world, rl_index(to->entities[row]));
    }
    world->clock++;
    world->structure++;
    if (adds && rl_part_lanes(type)) {
        rl_place place = fill(world, to, first, type, NULL);
        rl_place_overlay(world, &place, value);
        replicate(world, place.lanes, rl_part_lanes(type), first, to->count - first);
    }
}

static bool is_unobserved(const relics_world *world, const rl_table *table) {
    for (uint32_t i = 0; world->observers.count && i < table->part_count; i++) {
        if (rl_observed(&world->observers, table->parts[i].type, RELICS_ON_REMOVE)) {
            return false;
        }
    }
    return true;
}

bool rl_direct_despawn(relics_world *world, relics_entity entity) {
    rl_store *store = &world->store;
    const rl_slot *slot = rl_slot_find(store, entity);
    if (!slot || !rl_may_skip_stage(world) || rl_first_port(&store->graph, rl_index(entity)) ||
        !is_unobserved(world, rl_table_of(store, slot))) {
        return false;
    }
    rl_row_remove(store, slot);
    rl_track_entity(world, rl_index(entity));
    rl_entity_release(world, rl_index(entity));
    store->live--;
    world->clock++;
    changed(world);
    return true;
}

bool rl_direct_can_clear(const relics_world *world, const rl_table *table) {
    const rl_graph *graph = &world->store.graph;
    for (uint32_t row = 0; graph->linked && row < table->count; row++) {
        if (rl_first_port(graph, rl_index(table->entities[row]))) {
            return false;
        }
    }
    return rl_may_skip_stage(world) && is_unobserved(world, table);
}

void rl_direct_clear(relics_world *world, rl_table *table) {
    for (uint32_t row = 0; row < table->count; row++) {
        rl_track_entity(world, rl_index(table->entities[row]));
        rl_entity_release(world, rl_index(table->entities[row]));
    }
    world->store.live -= table->count;
    world->clock++;
    rl_table_clear(&world->store, table);
    changed(world);
}
