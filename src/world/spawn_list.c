/* Recipes: what a new entity or prefab is made of. */
#include "src/world/change.h"

static bool overrides(const relics_value *value, const rl_ingredient *ingredient) {
    return value->type == ingredient->type && value->target == ingredient->target;
}

/* The ingredient that a value of this type and target would override or replace, or NULL. */
static rl_ingredient *find(relics_world *world, const relics_type *type, relics_entity target) {
    for (uint32_t i = 0; i < world->recipe.count; i++) {
        rl_ingredient *ingredient = &world->recipe.items[i];
        if (ingredient->type == type &&
            (ingredient->target == target || rl_type_is(type, RELICS_EXCLUSIVE))) {
            return ingredient;
        }
    }
    return NULL;
}

static bool add_needs(relics_world *world, uint32_t none) {
    for (uint32_t at = 0; at < world->recipe.count; at++) {
        const rl_schema *schema = &world->recipe.items[at].type->schema;
        for (uint32_t i = 0; i < schema->need_count; i++) {
            rl_ingredient need = {.type = schema->needs[i], .first = none};
            if (!find(world, need.type, 0) && !RL_PUSH(&world->heap, world->recipe, need)) {
                return false;
            }
        }
    }
    return true;
}

relics_status rl_recipe_build(relics_world *world, const rl_prefab *prefab,
                              const relics_value *values, size_t count, bool with_needs) {
    uint32_t inherited = prefab ? prefab->values.count : 0;
    uint32_t none = (uint32_t)count;
    world->recipe.count = 0;
    if (!RL_RESERVE(&world->heap, world->recipe, inherited + count)) {
        return rl_no_memory(world->registry);
    }
    for (uint32_t i = 0; i < inherited; i++) {
        const rl_prefab_value *base = &prefab->values.items[i];
        RL_APPEND(world->recipe, (rl_ingredient){base->box->type, base->target, base, none});
    }
    for (uint32_t i = 0; i < count; i++) {
        rl_ingredient fresh = {values[i].type, values[i].target, NULL, i};
        rl_ingredient *known = find(world, fresh.type, fresh.target);
        if (!known) {
            RL_APPEND(world->recipe, fresh);
        } else if (known->target != fresh.target) {
            *known = fresh;
        } else if (known->first == none) {
            known->first = i;
        }
    }
    return !with_needs || add_needs(world, none) ? RELICS_OK : rl_no_memory(world->registry);
}

bool rl_recipe_gives(const rl_ingredient *ingredient, const relics_value *values, size_t count,
                     uint32_t field) {
    const rl_prefab_value *base = ingredient->base;
    bool given = base && (!base->given || base->given[field]);
    for (size_t i = ingredient->first; !given && i < count; i++) {
        given = overrides(&values[i], ingredient) && rl_value_gives(&values[i], field);
    }
    return given;
}

void rl_recipe_overlay(relics_world *world, const rl_ingredient *ingredient,
                       const relics_value *values, size_t count, const rl_place *place) {
    for (size_t i = ingredient->first; i < count; i++) {
        if (overrides(&values[i], ingredient)) {
            rl_place_overlay(world, place, &values[i]);
        }
    }
}

rl_box *rl_recipe_box(relics_world *world, const rl_ingredient *ingredient,
                      const relics_value *values, size_t count) {
    rl_box *base = ingredient->base ? ingredient->base->box : NULL;
    if (base && ingredient->first == count && rl_type_is(ingredient->type, RELICS_SHARED)) {
        rl_box_retain(base);
        return base;
    }
    rl_box *box = rl_box_create(world, ingredient->type, base ? base->data : NULL);
    if (box) {
        rl_place place = rl_place_of_box(box);
        rl_recipe_overlay(world, ingredient, values, count, &place);
    }
    return box;
}
