/* Disabling and enabling entities with their descendants.
 *
 * Invariant, after each commit: a child of a disabled parent has the tag Disabled, and an entity
 * has DisabledByParent only beside Disabled and under a disabled parent. Both are ordinary tags, so
 * saves, clones, observers and the journal need to know nothing of them.
 *
 * relics_disable() and relics_enable() stage the whole subtree at once, so that a running loop
 * passes over it. Whatever else can break the invariant, such as a new parent or a tag that is set
 * by hand, is settled by the commit. */
#include "src/world/disable.h"
#include "src/world/change.h"

/* An entity's state, with its staged changes, as a bit for each tag. */
enum { ENABLED = 0, DISABLED = 1 << 0, BY_PARENT = 1 << 1, INHERITED = DISABLED | BY_PARENT };

static const relics_type *tag_of(const relics_registry *registry, unsigned bit) {
    return registry->types.items[bit == DISABLED ? RL_DISABLED_ID : RL_DISABLED_BY_PARENT_ID];
}

const relics_type *relics_disabled(const relics_registry *registry) {
    return tag_of(registry, DISABLED);
}

const relics_type *relics_disabled_by_parent(const relics_registry *registry) {
    return tag_of(registry, BY_PARENT);
}

static unsigned state_of(const relics_world *world, uint32_t slot) {
    relics_entity entity = rl_entity_at(&world->store, slot);
    unsigned state = ENABLED;
    for (unsigned bit = DISABLED; bit <= BY_PARENT; bit <<= 1) {
        state |= relics_has(world, entity, tag_of(world->registry, bit)) ? bit : 0;
    }
    return state;
}

static bool has_disabled_parent(const relics_world *world, uint32_t slot) {
    relics_entity parent =
        relics_target(world, rl_entity_at(&world->store, slot), relics_child_of(world->registry));
    return relics_has(world, parent, relics_disabled(world->registry));
}

/* The state that an entity should have, given the one that it has. */
static unsigned due_state(unsigned state, bool under_disabled) {
    return state == DISABLED ? DISABLED : under_disabled ? INHERITED : ENABLED;
}

/* Stages a state. It needs room for two changes. */
static void stage_state(relics_world *world, uint32_t slot, unsigned state) {
    unsigned changed = state ^ state_of(world, slot);
    for (unsigned bit = DISABLED; bit <= BY_PARENT; bit <<= 1) {
        const relics_type *tag = tag_of(world->registry, bit);
        if (!(changed & bit) || rl_stage_cancel(world, slot, tag)) {
            continue;
        }
        if (state & bit) {
            rl_stage_add(world, slot, tag, NULL);
        } else {
            rl_stage_remove(world, slot, tag);
        }
    }
}

/* Appends the children of a parent that are not yet in the state that is due to them. */
static bool list_children(relics_world *world, uint32_t parent, bool disabled, rl_u32s *out) {
    const rl_graph *graph = &world->store.graph;
    for (uint32_t at = rl_edge_first(graph, parent, relics_child_of(world->registry), RELICS_IN);
         at; at = graph->edges.items[at].next[RELICS_IN]) {
        uint32_t child = graph->edges.items[at].ends[RELICS_OUT];
        unsigned state = state_of(world, child);
        if (rl_edge_visible(&graph->edges.items[at]) && state != due_state(state, disabled) &&
            !RL_PUSH(&world->heap, *out, child)) {
            return false;
        }
    }
    return true;
}

/* Stages a state for an entity, and what follows from it for the descendants, breadth first. It
 * returns false, having staged nothing, if there is no memory. */
static bool stage_subtree(relics_world *world, uint32_t root, unsigned state) {
    bool disabled = state != ENABLED;
    rl_u32s below = {0};
    bool ok = list_children(world, root, disabled, &below);
    for (uint32_t i = 0; ok && i < below.count; i++) {
        ok = list_children(world, below.items[i], disabled, &below);
    }
    size_t count = (size_t)below.count + 1;
    ok = ok && rl_stage_reserve(world, count, 2 * count) && rl_journal_reserve(world, 2 * count);
    if (ok) {
        stage_state(world, root, state);
        for (uint32_t i = 0; i < below.count; i++) {
            stage_state(world, below.items[i], disabled ? INHERITED : ENABLED);
        }
    }
    RL_VEC_FREE(&world->heap, below);
    return ok;
}

static relics_status set_own_state(relics_world *world, relics_entity entity, bool disabled) {
    RL_TRY(rl_world_ready(world));
    if (!rl_record_find(&world->store, entity)) {
        return rl_dead(world, entity);
    }
    uint32_t slot = relics_slot_of(entity);
    unsigned state = disabled ? DISABLED : due_state(ENABLED, has_disabled_parent(world, slot));
    if (!relics_alive(world, entity) || state == state_of(world, slot)) {
        return RELICS_OK;
    }
    return stage_subtree(world, slot, state) ? rl_flush(world) : rl_no_memory(world->registry);
}

relics_status relics_disable(relics_world *world, relics_entity entity) {
    return set_own_state(world, entity, true);
}

relics_status relics_enable(relics_world *world, relics_entity entity) {
    return set_own_state(world, entity, false);
}

bool relics_enabled(const relics_world *world, relics_entity entity) {
    return relics_alive(world, entity) &&
           !relics_has(world, entity, relics_disabled(world->registry));
}

static bool has_staged_tag(const rl_stage *stage, const rl_staged_entity *staged) {
    uint32_t at = staged->components;
    while (at && !rl_is_disabling_tag(stage->changes.items[at - 1].type)) {
        at = stage->changes.items[at - 1].next;
    }
    return at != 0;
}

/* Settles the staged entities that should be disabled, or else those that should be enabled, with
 * their descendants. It sets `*has_tags` if any has a staged tag. False if there is no memory. */
static bool settle(relics_world *world, bool disabled, bool *has_tags) {
    for (uint32_t i = 0, count = world->stage.entities.count; i < count; i++) {
        const rl_staged_entity *staged = &world->stage.entities.items[i];
        uint32_t slot = staged->slot;
        bool has_tag = has_staged_tag(&world->stage, staged);
        if ((!has_tag && !staged->edges) ||
            !relics_alive(world, rl_entity_at(&world->store, slot))) {
            continue;
        }
        *has_tags |= has_tag;
        unsigned state = state_of(world, slot);
        unsigned due = due_state(state, has_disabled_parent(world, slot));
        if ((due != ENABLED) == disabled && (has_tag || due != state) &&
            !stage_subtree(world, slot, due)) {
            return false;
        }
    }
    return true;
}

rl_settling rl_disabling_settle(relics_world *world) {
    uint64_t clock = world->clock;
    bool has_tags = false;
    /* One pass only enables and the other only disables, so no subtree is switched again and again,
     * whatever the order of the changes. */
    if (!settle(world, false, &has_tags) || !settle(world, true, &has_tags)) {
        return RL_TAGS_OUT_OF_ROOM;
    }
    return world->clock != clock ? RL_TAGS_RESTAGED
           : has_tags            ? RL_TAGS_SETTLED
                                 : RL_NO_TAGS_STAGED;
}
