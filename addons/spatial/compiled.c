/* The searches as kernels call them: each is the `invoke` of a host function. Whatever is unusual
 * fails here without a message, and the interpreter's version then gives the result or the error.
 *
 * A kernel reads a list in place while it makes other searches, so each search has a list of its
 * own in the set. */
#include "lookups.h"

spatial_set *spatial_receiver(relics_call *call) {
    spatial_set *set = call->in[0].object;
    return addon_is_usable(&set->object, call) ? set : NULL;
}

/* Catches up. No script can run meanwhile, so the set stays open. */
static relics_status catch_up(spatial_set *set, spatial_need need) {
    return spatial_class_of(set)->catch_up(set, need);
}

/* Returns whether the call has a query as its parameter `i`. */
static bool has_query(const relics_call *call, int i) {
    return !(call->absent >> i & 1);
}

/* Catches up, and then makes the sieve for a call whose parameter `filter` is the filter. */
static inline relics_status begin_search(const relics_call *call, spatial_set *set,
                                         spatial_need need, int filter, spatial_sieve *sieve) {
    relics_query *query = has_query(call, filter) ? call->in[filter].query : NULL;
    relics_status status = query && !spatial_class_of(set)->of_entities ? RELICS_ERR_BAD_ARGUMENT
                                                                        : catch_up(set, need);
    *sieve = (spatial_sieve){spatial_world_with_dead(set), query, RELICS_OK};
    return status;
}

static void give_list(relics_datum *result, const void *items, size_t count) {
    result->list.items = items;
    result->list.count = count;
}

/* Finds the members in a region, and stores their ids in a list that has room for twice as many.
 * Returns their number, or SIZE_MAX if memory runs out. */
static inline size_t find_ids(spatial_set *set, const spatial_region *region, spatial_list list) {
    for (;;) {
        size_t room = set->lists[list].capacity / 2;
        spatial_hits hits = {set->hits.items, set->lists[list].items,
                             room < set->hits.capacity ? room : set->hits.capacity};
        size_t count = spatial_set_find(set, region, &hits);
        if (count <= hits.capacity) {
            return count;
        }
        if (!ADDON_RESERVE(set->object.world, set->hits, count) ||
            !ADDON_RESERVE(set->object.world, set->lists[list], 2 * count)) {
            return SIZE_MAX;
        }
    }
}

/* Gives the living members in a region, or all of them if it is NULL, sorted by id. The parameter
 * `filter` is the filter. */
static inline relics_status give_region(relics_call *call, spatial_set *set,
                                        const spatial_region *region, int filter,
                                        spatial_list list) {
    spatial_sieve sieve;
    relics_status status = begin_search(call, set, SPATIAL_NEED_RANGES, filter, &sieve);
    if (status != RELICS_OK) {
        return status;
    }
    size_t count = find_ids(set, region, list);
    if (count == SIZE_MAX) {
        return RELICS_ERR_NO_MEMORY;
    }
    spatial_id *ids = set->lists[list].items;
    if (spatial_sieve_is_active(&sieve)) {
        size_t kept = 0;
        for (size_t i = 0; i < count; i++) {
            ids[kept] = ids[i];
            kept += spatial_sieve_accepts(&sieve, ids[i]);
        }
        count = kept;
    }
    if (count > 1) {
        spatial_sort(ids, ids + count, count);
    }
    give_list(&call->out[0], ids, count);
    return sieve.status;
}

static inline void read_point(const relics_datum *in, int axes, double *at) {
    for (int axis = 0; axis < axes && axis < SPATIAL_AXES; axis++) {
        at[axis] = in[axis].number;
    }
}

static inline relics_status give_ball(relics_call *call, int axes) {
    spatial_set *set = spatial_receiver(call);
    spatial_region ball = {.radius = fabs(call->in[1 + axes].number)};
    if (!set || set->axes != axes || isnan(ball.radius)) {
        return RELICS_ERR_BAD_ARGUMENT;
    }
    read_point(call->in + 1, axes, ball.bounds.low);
    return give_region(call, set, &ball, 2 + axes, SPATIAL_LIST_BALL);
}

static inline relics_status give_box(relics_call *call, int axes) {
    spatial_set *set = spatial_receiver(call);
    if (!set || set->axes != axes) {
        return RELICS_ERR_BAD_ARGUMENT;
    }
    spatial_region box = {.radius = -1};
    read_point(call->in + 1, axes, box.bounds.low);
    read_point(call->in + 1 + axes, axes, box.bounds.high);
    return give_region(call, set, &box, 1 + 2 * axes, SPATIAL_LIST_BOX);
}

relics_status spatial_invoke_circle(relics_call *call) {
    return give_ball(call, 2);
}
relics_status spatial_invoke_sphere(relics_call *call) {
    return give_ball(call, 3);
}
relics_status spatial_invoke_rect(relics_call *call) {
    return give_box(call, 2);
}
relics_status spatial_invoke_box(relics_call *call) {
    return give_box(call, 3);
}

relics_status spatial_invoke_members(relics_call *call) {
    spatial_set *set = spatial_receiver(call);
    return set ? give_region(call, set, NULL, 1, SPATIAL_LIST_ALL) : RELICS_ERR_BAD_ARGUMENT;
}

relics_status spatial_invoke_nearest(relics_call *call) {
    spatial_set *set = spatial_receiver(call);
    if (!set) {
        return RELICS_ERR_BAD_ARGUMENT;
    }
    double wanted = call->in[1 + set->axes].number;
    bool has_radius = !(call->absent >> (2 + set->axes) & 1);
    spatial_probe probe = {.reach = has_radius ? fabs(call->in[2 + set->axes].number) : INFINITY};
    if (!(wanted >= 0) || wanted != floor(wanted) || isnan(probe.reach)) {
        return RELICS_ERR_BAD_ARGUMENT;
    }
    read_point(call->in + 1, set->axes, probe.from);
    spatial_sieve sieve;
    relics_status status = begin_search(call, set, SPATIAL_NEED_NODES, 3 + set->axes, &sieve);
    if (status != RELICS_OK) {
        return status;
    }
    relics_world *world = set->object.world;
    size_t count = wanted < set->members ? (size_t)wanted : set->members;
    if (!ADDON_RESERVE(world, set->neighbours, count) ||
        !ADDON_RESERVE(world, set->distances, count) ||
        !ADDON_RESERVE(world, set->lists[SPATIAL_LIST_NEAREST], count)) {
        return RELICS_ERR_NO_MEMORY;
    }
    spatial_id *ids = set->lists[SPATIAL_LIST_NEAREST].items;
    count = spatial_nearest(&set->tree, &probe, &sieve, set->neighbours.items, count);
    for (size_t i = 0; i < count; i++) {
        ids[i] = set->neighbours.items[i].id;
        set->distances.items[i] = set->neighbours.items[i].distance;
    }
    give_list(&call->out[0], ids, count);
    give_list(&call->out[1], set->distances.items, count);
    return sieve.status;
}

relics_status spatial_invoke_raycast(relics_call *call) {
    spatial_set *set = spatial_receiver(call);
    if (!set) {
        return RELICS_ERR_BAD_ARGUMENT;
    }
    spatial_probe ray = {0};
    double to[SPATIAL_AXES] = {0};
    read_point(call->in + 1, set->axes, ray.from);
    read_point(call->in + 1 + set->axes, set->axes, to);
    spatial_sieve sieve;
    relics_status status = spatial_aim_ray(&ray, to) ? begin_search(call, set, SPATIAL_NEED_NODES,
                                                                    1 + 2 * set->axes, &sieve)
                                                     : RELICS_ERR_BAD_ARGUMENT;
    if (status != RELICS_OK) {
        return status;
    }
    spatial_neighbour hit = {0};
    call->nils = spatial_nearest(&set->tree, &ray, &sieve, &hit, 1) ? 0 : 1 << 0 | 1 << 1;
    call->out[0].entity = hit.id; /* A point set's ids are positive, so `integer` reads the same. */
    call->out[1].number = hit.distance;
    return sieve.status;
}

relics_status spatial_invoke_count(relics_call *call) {
    spatial_set *set = spatial_receiver(call);
    if (!set) {
        return RELICS_ERR_BAD_ARGUMENT;
    }
    if (has_query(call, 1)) {
        relics_status status = give_region(call, set, NULL, 1, SPATIAL_LIST_COUNT);
        call->out[0].integer = status == RELICS_OK ? (int64_t)call->out[0].list.count : 0;
        return status;
    }
    relics_status status =
        spatial_class_of(set)->of_entities ? catch_up(set, SPATIAL_NEED_RANGES) : RELICS_OK;
    call->out[0].integer = set->members;
    return status;
}
