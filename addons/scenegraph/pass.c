/* Computing world transforms, and writing them to their component. */
#include "scene.h"

#include <string.h>

#define TRANSFORM_LANES 10
#define PLACEMENT_LANES 26
#define VARYING_LANES 22 /* a matrix's last row is always its default */
#define LOOKAHEAD 12
#define BLOCK 64       /* rows that are turned into columns together */
#define BULK_SHARE 16  /* a sweep is cheaper once one record in so many has changed */
#define SHORT_CLIMB 64 /* ancestors that one entity's transform is worked out from directly */

static inline void prefetch(const scene_transform *transform) {
    ADDON_PREFETCH(transform->position);
    ADDON_PREFETCH(&transform->scale[2]);
}

/* Scale is per axis, so shear never arises. */
static inline scene_transform compose(const scene_transform *parent, const scene_transform *local) {
    const double *p = parent->rotation, *q = local->rotation;
    scene_transform world;
    double v[3];
    for (int i = 0; i < 3; i++) {
        v[i] = parent->scale[i] * local->position[i];
        world.scale[i] = parent->scale[i] * local->scale[i];
    }
    double t[3] = {2 * (p[1] * v[2] - p[2] * v[1]), 2 * (p[2] * v[0] - p[0] * v[2]),
                   2 * (p[0] * v[1] - p[1] * v[0])};
    world.position[0] = parent->position[0] + (v[0] + p[3] * t[0] + (p[1] * t[2] - p[2] * t[1]));
    world.position[1] = parent->position[1] + (v[1] + p[3] * t[1] + (p[2] * t[0] - p[0] * t[2]));
    world.position[2] = parent->position[2] + (v[2] + p[3] * t[2] + (p[0] * t[1] - p[1] * t[0]));
    world.rotation[0] = p[3] * q[0] + p[0] * q[3] + p[1] * q[2] - p[2] * q[1];
    world.rotation[1] = p[3] * q[1] - p[0] * q[2] + p[1] * q[3] + p[2] * q[0];
    world.rotation[2] = p[3] * q[2] + p[0] * q[1] - p[1] * q[0] + p[2] * q[3];
    world.rotation[3] = p[3] * q[3] - p[0] * q[0] - p[1] * q[1] - p[2] * q[2];
    return world;
}

static inline scene_placement place(const scene_transform *world) {
    const double *p = world->position, *s = world->scale;
    double x = world->rotation[0], y = world->rotation[1], z = world->rotation[2];
    double w = world->rotation[3];
    return (scene_placement){
        *world,
        {[0] = (1 - 2 * (y * y + z * z)) * s[0],
         [1] = 2 * (x * y - z * w) * s[1],
         [2] = 2 * (x * z + y * w) * s[2],
         [3] = p[0],
         [4] = 2 * (x * y + z * w) * s[0],
         [5] = (1 - 2 * (x * x + z * z)) * s[1],
         [6] = 2 * (y * z - x * w) * s[2],
         [7] = p[1],
         [8] = 2 * (x * z - y * w) * s[0],
         [9] = 2 * (y * z + x * w) * s[1],
         [10] = (1 - 2 * (x * x + y * y)) * s[2],
         [11] = p[2],
         [15] = 1},
    };
}

/* Finds the columns of a run, in the order of the doubles in the type's struct. */
static void find_lanes(const relics_iter *it, const relics_type *type, double **lanes) {
    for (int i = 0; i < (int)relics_type_field_count(type); i++) {
        const relics_field *field = relics_type_field(type, i);
        for (uint32_t element = 0; element < field->count; element++) {
            lanes[field->offset / sizeof(double) + element] =
                relics_iter_element(it, 0, i, element);
        }
    }
}

static bool is_bulk(const scene *graph, size_t count) {
    return count > BLOCK + graph->records.count / BULK_SHARE;
}

static relics_status read_columns(scene *graph, scene_role role) {
    bool nodes = role == SCENE_NODE;
    relics_iter it;
    relics_iter_begin(nodes ? graph->with_local : graph->with_offset, &it);
    while (relics_iter_next(&it)) {
        double *lanes[TRANSFORM_LANES] = {0}, numbers[TRANSFORM_LANES];
        find_lanes(&it, nodes ? graph->types.local : graph->types.offset, lanes);
        for (size_t row = 0; row < it.count; row++) {
            uint32_t index = scene_record_of(graph, it.entities[row]);
            if (graph->records.items[index].role == role) {
                for (int lane = 0; lane < TRANSFORM_LANES; lane++) {
                    numbers[lane] = lanes[lane][row];
                }
                scene_transform local;
                scene_set_local(graph, index, memcpy(&local, numbers, sizeof local));
            }
        }
    }
    return relics_iter_end(&it);
}

/* Only stores matter here: the mirror reads a transform that comes or goes. */
static relics_status read_motion(scene *graph) {
    relics_changes changes = relics_tracker_poll(graph->motion);
    if (changes.everything || is_bulk(graph, changes.count)) {
        relics_status status = read_columns(graph, SCENE_NODE);
        status = status == RELICS_OK ? read_columns(graph, SCENE_ATTACHED) : status;
        if (status != RELICS_OK) {
            relics_tracker_reset(graph->motion);
        }
        return status;
    }
    for (size_t i = 0; i < changes.count; i++) {
        uint32_t index = scene_record_in(graph, changes.slots[i]);
        if (index) {
            const scene_record *record = &graph->records.items[index];
            scene_transform local = scene_local_of(graph, record->entity, record->role);
            scene_set_local(graph, index, &local);
        }
    }
    return RELICS_OK;
}

/* It lists the subtree first, so that it can fetch each transform ahead of its turn. If that is
 * much of the scene, it leaves `top` dirty and returns false. */
static bool recompute_subtree(scene *graph, uint32_t top) {
    scene_record *records = graph->records.items;
    uint32_t *queue = graph->queue.items, count = 0;
    queue[count++] = top;
    for (uint32_t i = 0; i < count; i++) {
        if (is_bulk(graph, count)) {
            records[top].dirty = true;
            return false;
        }
        scene_record *record = &records[queue[i]];
        record->dirty = false;
        scene_mark(&graph->stale, &record->stale, queue[i]);
        for (uint32_t child = record->child; child; child = records[child].next) {
            /* While changes are staged, a mirror that has seen only some of them can loop. */
            if (child != top) {
                queue[count++] = child;
            }
        }
    }

    const scene_transform *locals = graph->locals.items;
    scene_transform *worlds = graph->worlds.items;
    for (uint32_t i = 0; i < count; i++) {
        if (i + LOOKAHEAD < count) {
            prefetch(&locals[queue[i + LOOKAHEAD]]);
            prefetch(&worlds[queue[i + LOOKAHEAD]]);
        }
        worlds[queue[i]] = compose(&worlds[records[queue[i]].parent], &locals[queue[i]]);
    }
    return true;
}

static uint32_t begin_pass(scene *graph) {
    if (graph->pass == UINT32_MAX) {
        for (uint32_t i = 0; i < graph->records.count; i++) {
            graph->records.items[i].seen = 0;
        }
        graph->pass = 0;
    }
    return ++graph->pass;
}

/* Recomputes all that is dirty or below it in the order of the records, which suits the cache
 * whatever the tree's shape. A record whose parent comes later brings that forward. */
static void sweep(scene *graph) {
    scene_record *records = graph->records.items;
    scene_transform *worlds = graph->worlds.items;
    uint32_t *chain = graph->queue.items, count = graph->records.count, pass = begin_pass(graph);
    records[0].seen = pass;
    for (uint32_t i = 1; i < count; i++) {
        if (i + LOOKAHEAD < count) {
            ADDON_PREFETCH(&records[records[i + LOOKAHEAD].parent]);
            prefetch(&worlds[records[i + LOOKAHEAD].parent]);
        }
        uint32_t length = 0;
        for (uint32_t above = i; records[above].seen != pass; above = records[above].parent) {
            records[above].seen = pass;
            chain[length++] = above;
        }
        while (length) {
            uint32_t index = chain[--length];
            scene_record *record = &records[index];
            record->dirty |= records[record->parent].dirty;
            if (record->dirty) {
                worlds[index] = compose(&worlds[record->parent], &graph->locals.items[index]);
                scene_mark(&graph->stale, &record->stale, index);
            }
        }
    }
    for (uint32_t i = 1; i < count; i++) {
        records[i].dirty = false;
    }
}

/* Recomputes each dirty subtree once, from its top. No ancestor is looked at twice. */
static void recompute_dirty(scene *graph) {
    scene_record *records = graph->records.items;
    uint32_t pass = begin_pass(graph);
    bool is_few = !is_bulk(graph, graph->dirty.count);
    for (uint32_t i = 0; is_few && i < graph->dirty.count; i++) {
        uint32_t top = graph->dirty.items[i];
        if (!records[top].dirty) {
            continue;
        }
        uint32_t above = graph->dirty.count > 1 ? records[top].parent : 0;
        for (; above && records[above].seen != pass; above = records[above].parent) {
            records[above].seen = pass;
            top = records[above].dirty ? above : top;
        }
        is_few = recompute_subtree(graph, top);
    }
    if (!is_few) {
        sweep(graph);
    }
    graph->dirty.count = 0;
}

static relics_status compute(scene *graph, relics_entity entity) {
    relics_status status = scene_catch_up(graph, entity);
    status = status == RELICS_OK ? read_motion(graph) : status;
    if (status == RELICS_OK) {
        recompute_dirty(graph);
    }
    return status;
}

/* Writes the stale ones among up to BLOCK rows from `first`, and returns how many they were. */
static uint32_t write_block(scene *graph, const relics_iter *it, double **lanes, size_t first) {
    size_t end = first + BLOCK < it->count ? first + BLOCK : it->count;
    uint32_t indices[BLOCK], count = 0;
    size_t rows[BLOCK];
    for (size_t row = first; row < end; row++) {
        uint32_t index = scene_record_of(graph, it->entities[row]);
        if (graph->records.items[index].stale) {
            graph->records.items[index].stale = false;
            prefetch(&graph->worlds.items[index]);
            indices[count] = index;
            rows[count++] = row;
        }
    }

    double numbers[VARYING_LANES][BLOCK];
    for (uint32_t i = 0; i < count; i++) {
        /* There are more columns than a processor follows by itself. Eight rows share a line. */
        for (uint32_t lane = i % 8; lane < VARYING_LANES; lane += 8) {
            ADDON_PREFETCH(&lanes[lane][rows[i]]);
        }
        scene_placement placement = place(&graph->worlds.items[indices[i]]);
        double flat[PLACEMENT_LANES];
        memcpy(flat, &placement, sizeof flat);
        for (int lane = 0; lane < VARYING_LANES; lane++) {
            numbers[lane][i] = flat[lane];
        }
    }
    for (int lane = 0; lane < VARYING_LANES; lane++) {
        if (count == BLOCK) {
            memcpy(lanes[lane] + first, numbers[lane], sizeof numbers[lane]);
            continue;
        }
        for (uint32_t i = 0; i < count; i++) {
            lanes[lane][rows[i]] = numbers[lane][i];
        }
    }
    return count;
}

static relics_status write_columns(scene *graph) {
    uint32_t written = 0;
    relics_iter it;
    relics_iter_begin(graph->with_placement, &it);
    while (relics_iter_next(&it)) {
        double *lanes[PLACEMENT_LANES] = {0};
        find_lanes(&it, graph->types.placement, lanes);
        for (size_t first = 0; first < it.count; first += BLOCK) {
            written += write_block(graph, &it, lanes, first);
        }
    }
    if (written == graph->stale.count) {
        graph->stale.count = 0;
    }
    return relics_iter_end(&it);
}

relics_status scene_update(scene *graph) {
    relics_world *world = graph->object.world;
    relics_status status = compute(graph, 0);
    if (status == RELICS_OK && is_bulk(graph, graph->stale.count)) {
        status = write_columns(graph);
    }
    while (graph->stale.count) {
        uint32_t index = graph->stale.items[--graph->stale.count];
        scene_record *record = &graph->records.items[index];
        if (status == RELICS_OK && record->stale &&
            relics_has(world, record->entity, graph->types.placement)) {
            scene_placement placement = place(&graph->worlds.items[index]);
            relics_value value = {.type = graph->types.placement, .data = &placement};
            status = relics_set(world, record->entity, &value, 1);
        }
        record->stale = false;
    }
    if (status != RELICS_OK) {
        relics_tracker_reset(graph->structure);
    }
    return status;
}

/* Climbing through the world itself sees staged changes, and leaves the rest of a dirty scene
 * alone. Higher ancestors come from the mirror, so that reading all of a long chain is linear. */
relics_status scene_world_transform(scene *graph, relics_entity entity, scene_transform *out) {
    scene_transform locals[SHORT_CLIMB], world = SCENE_IDENTITY;
    int count = 0;
    for (relics_entity anchor; entity && count < SHORT_CLIMB; entity = anchor) {
        locals[count++] = scene_local_of(graph, entity, scene_role_of(graph, entity, &anchor));
    }
    if (entity) {
        relics_status status = compute(graph, entity);
        if (status != RELICS_OK) {
            return status;
        }
        world = graph->worlds.items[scene_record_of(graph, entity)];
    }
    while (count) {
        world = compose(&world, &locals[--count]);
    }
    *out = world;
    return RELICS_OK;
}
