/* The depths of entities in a hierarchy, found by a memoised depth-first search. It has its own
 * stack, because a hierarchy can be very deep. */
#include "src/query/order.h"

/* With fewer slots than this for each entity, an array is a cheaper memo than a hash map. */
enum { SLOTS_PER_ENTITY = 32 };

/* An entity whose depth is being found: its next edge to follow, and its depth so far. */
typedef struct depth_frame {
    uint32_t slot, edge, depth;
} depth_frame;

typedef struct depth_search {
    relics_world *world;
    const relics_type *type;
    rl_u32s by_slot; /* Each slot's depth, or zero. If it is empty, `by_hash` has them. */
    rl_map by_hash;
    RL_VEC(depth_frame) stack; /* The entities that wait for the depth of a target. */
} depth_search;

static inline uint32_t recall(const depth_search *s, uint32_t slot) {
    return s->by_slot.count ? s->by_slot.items[slot] : (uint32_t)rl_map_get(&s->by_hash, slot);
}

static inline bool remember(depth_search *s, uint32_t slot, uint32_t depth) {
    if (!s->by_slot.count) {
        return rl_map_put(&s->world->heap, &s->by_hash, slot, depth);
    }
    s->by_slot.items[slot] = depth;
    return true;
}

static inline depth_frame frame_for(const depth_search *s, uint32_t slot) {
    return (depth_frame){slot, rl_edge_first(&s->world->store.graph, slot, s->type, RELICS_OUT), 1};
}

/* Returns zero if there is no memory. An entity counts as depth 1 until its own is known, so a
 * cycle of edges ends the search. */
static RL_NOINLINE uint32_t search_from(depth_search *s, uint32_t slot) {
    const rl_edge *edges = s->world->store.graph.edges.items;
    depth_frame frame = frame_for(s, slot);
    bool ok = remember(s, slot, 1);
    while (ok && (frame.edge || s->stack.count)) {
        if (!frame.edge) {
            ok = remember(s, frame.slot, frame.depth);
            frame = s->stack.items[--s->stack.count];
        }
        const rl_edge *edge = &edges[frame.edge];
        if (rl_edge_committed(edge)) {
            uint32_t target = edge->ends[RELICS_IN];
            uint32_t depth = recall(s, target);
            if (!depth) {
                ok = ok && remember(s, target, 1) && RL_PUSH(&s->world->heap, s->stack, frame);
                frame = frame_for(s, target);
                continue;
            }
            frame.depth = depth >= frame.depth ? depth + 1 : frame.depth;
        }
        frame.edge = edge->next[RELICS_OUT];
    }
    return ok && remember(s, slot, frame.depth) ? frame.depth : 0;
}

/* The depth of an entity whose only target has a known depth, as most have; otherwise zero. */
static inline uint32_t depth_below_target(depth_search *s, rl_u32s targets, uint32_t slot) {
    uint32_t above = slot < targets.count ? recall(s, targets.items[slot]) : 0;
    return above && remember(s, slot, above + 1) ? above + 1 : 0;
}

bool rl_find_depths(relics_world *world, const relics_type *type, const relics_entity *entities,
                    uint32_t count, uint32_t *depths) {
    depth_search s = {.world = world, .type = type};
    rl_u32s targets = rl_kept_targets(&world->store.graph, type);
    uint32_t slots = world->store.records.count;
    bool ok = slots / SLOTS_PER_ENTITY > count || RL_EXTEND(&world->heap, s.by_slot, slots);
    for (uint32_t i = 0; ok && i < count; i++) {
        uint32_t slot = relics_slot_of(entities[i]);
        uint32_t depth = recall(&s, slot);
        depth = depth ? depth : depth_below_target(&s, targets, slot);
        depths[i] = depth ? depth : search_from(&s, slot);
        ok = depths[i] != 0;
    }
    RL_VEC_FREE(&world->heap, s.by_slot);
    rl_map_free(&world->heap, &s.by_hash);
    RL_VEC_FREE(&world->heap, s.stack);
    return ok;
}
