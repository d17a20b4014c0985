/* Computes world transforms by dirty propagation, and writes them to the WorldTransform component.
 *
 * An update reads the local transforms that have changed, recomputes each dirty entry and all below
 * it, parents first, and writes the stale entries. Each of the three steps goes entity by entity
 * when few have changed, and over everything in memory order when many have; is_bulk() decides. */
#include "scene.h"

#include <math.h>
#include <string.h>

#define TRANSFORM_COLUMNS 10 /* The doubles in a scene_transform. */
#define WORLD_COLUMNS 26     /* The doubles in a scene_world_data. */
#define VARYING_COLUMNS 22   /* All but the matrix's last row, which never changes. */
#define LOOKAHEAD 12         /* How many entries ahead to prefetch. */
#define BATCH_ROWS 64        /* Rows that are transposed into columns together. */
#define BULK_SHARE 16        /* Bulk work is cheaper once one entry in this many has changed. */
/* The most levels that scene_world_transform() reads from the world itself. */
#define MAX_DIRECT_DEPTH 64

static inline void prefetch(const scene_transform *transform) {
    ADDON_PREFETCH(transform->position);
    ADDON_PREFETCH(&transform->scale[2]);
}

/* Returns the world transform of a child. Scales multiply on each axis, so shear never arises.
 *
 * Seen in a mirror, a turn about either axis in the mirror's plane goes the other way. So each
 * negative scale of the parent negates the other two axes of the child's quaternion. The sign bit
 * decides, because a mirrored scale of zero is -0. */
static ADDON_UNFUSED scene_transform compose(const scene_transform *parent,
                                             const scene_transform *local) {
    const double *p = parent->rotation, *turn = local->rotation;
    double x = copysign(1, parent->scale[0]), y = copysign(1, parent->scale[1]);
    double z = copysign(1, parent->scale[2]);
    double q[4] = {y * z * turn[0], x * z * turn[1], x * y * turn[2], turn[3]};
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

/* Returns a world transform together with its matrix: scale, then rotation, then translation. */
static ADDON_UNFUSED scene_world_data with_matrix(const scene_transform *world) {
    const double *p = world->position, *s = world->scale;
    double x = world->rotation[0], y = world->rotation[1], z = world->rotation[2];
    double w = world->rotation[3];
    return (scene_world_data){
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

/* Finds the columns of the iterator's current rows, in the order of the doubles in the type's
 * struct. */
static void find_columns(const relics_iter *it, const relics_type *type, double **columns) {
    for (int i = 0; i < (int)relics_type_field_count(type); i++) {
        const relics_field *field = relics_type_field(type, i);
        for (uint32_t element = 0; element < field->count; element++) {
            columns[field->offset / sizeof(double) + element] =
                relics_iter_element(it, 0, i, element);
        }
    }
}

/* Returns whether `count` changes are cheaper to handle by going over the whole scene. */
static bool is_bulk(const scene *graph, size_t count) {
    return count > BATCH_ROWS + graph->entries.count / BULK_SHARE;
}

/* Reads the local transform of every entry that has this role. */
static relics_status read_columns(scene *graph, scene_role role) {
    bool nodes = role == SCENE_NODE;
    relics_iter it;
    relics_iter_begin(nodes ? graph->with_local : graph->with_offset, &it);
    while (relics_iter_next(&it)) {
        double *columns[TRANSFORM_COLUMNS] = {0}, numbers[TRANSFORM_COLUMNS];
        find_columns(&it, nodes ? graph->types.local : graph->types.offset, columns);
        for (size_t row = 0; row < it.count; row++) {
            uint32_t index = scene_entry_of(graph, it.entities[row]);
            if (graph->entries.items[index].role == role) {
                for (int column = 0; column < TRANSFORM_COLUMNS; column++) {
                    numbers[column] = columns[column][row];
                }
                scene_transform local;
                scene_set_local(graph, index, memcpy(&local, numbers, sizeof local));
            }
        }
    }
    return relics_iter_end(&it);
}

/* Reads the local transforms that have been written to. One that is added or removed is a
 * structural change, which scene_catch_up() has already read. */
static relics_status read_local_changes(scene *graph) {
    relics_changes changes = relics_tracker_poll(graph->motion_tracker);
    if (changes.everything || is_bulk(graph, changes.count)) {
        relics_status status = read_columns(graph, SCENE_NODE);
        status = status == RELICS_OK ? read_columns(graph, SCENE_ATTACHED) : status;
        if (status != RELICS_OK) {
            relics_tracker_reset(graph->motion_tracker);
        }
        return status;
    }
    for (size_t i = 0; i < changes.count; i++) {
        uint32_t index = scene_entry_in(graph, changes.slots[i]);
        if (index) {
            const scene_entry *entry = &graph->entries.items[index];
            scene_transform local = scene_local_of(graph, entry->entity, entry->role);
            scene_set_local(graph, index, &local);
        }
    }
    return RELICS_OK;
}

/* Recomputes `top` and all below it. The subtree is listed first, breadth first, so that transforms
 * can be prefetched. If it proves large enough for a sweep, this leaves `top` dirty and returns
 * false. */
static bool recompute_subtree(scene *graph, uint32_t top) {
    scene_entry *entries = graph->entries.items;
    uint32_t *queue = graph->queue.items, count = 0;
    queue[count++] = top;
    for (uint32_t i = 0; i < count; i++) {
        if (is_bulk(graph, count)) {
            entries[top].dirty = true;
            return false;
        }
        scene_entry *entry = &entries[queue[i]];
        entry->dirty = false;
        scene_mark(&graph->stale, &entry->stale, queue[i]);
        for (uint32_t child = entry->child; child; child = entries[child].next) {
            /* A mirror that has seen only some of the staged changes can hold a cycle. */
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
        worlds[queue[i]] = compose(&worlds[entries[queue[i]].parent], &locals[queue[i]]);
    }
    return true;
}

/* Returns a pass number that no entry's `last_pass` holds. */
static uint32_t begin_pass(scene *graph) {
    if (graph->pass == UINT32_MAX) {
        for (uint32_t i = 0; i < graph->entries.count; i++) {
            graph->entries.items[i].last_pass = 0;
        }
        graph->pass = 0;
    }
    return ++graph->pass;
}

/* Recomputes every entry that is dirty or below a dirty one. It goes in index order, which suits
 * the cache whatever the tree's shape. Ancestors that have not been visited yet are done first. */
static void sweep(scene *graph) {
    scene_entry *entries = graph->entries.items;
    scene_transform *worlds = graph->worlds.items;
    uint32_t *chain = graph->queue.items, count = graph->entries.count, pass = begin_pass(graph);
    entries[0].last_pass = pass;
    for (uint32_t i = 1; i < count; i++) {
        if (i + LOOKAHEAD < count) {
            ADDON_PREFETCH(&entries[entries[i + LOOKAHEAD].parent]);
            prefetch(&worlds[entries[i + LOOKAHEAD].parent]);
        }
        uint32_t length = 0;
        for (uint32_t above = i; entries[above].last_pass != pass; above = entries[above].parent) {
            entries[above].last_pass = pass;
            chain[length++] = above;
        }
        while (length) {
            uint32_t index = chain[--length];
            scene_entry *entry = &entries[index];
            entry->dirty |= entries[entry->parent].dirty;
            if (entry->dirty) {
                worlds[index] = compose(&worlds[entry->parent], &graph->locals.items[index]);
                scene_mark(&graph->stale, &entry->stale, index);
            }
        }
    }
    for (uint32_t i = 1; i < count; i++) {
        entries[i].dirty = false;
    }
}

/* Recomputes each dirty subtree once, from its highest dirty entry, or sweeps if that is cheaper.
 * The search for that entry visits no ancestor twice in a pass. */
static void recompute_dirty(scene *graph) {
    scene_entry *entries = graph->entries.items;
    uint32_t pass = begin_pass(graph);
    bool incremental = !is_bulk(graph, graph->dirty.count);
    for (uint32_t i = 0; incremental && i < graph->dirty.count; i++) {
        uint32_t top = graph->dirty.items[i];
        if (!entries[top].dirty) {
            continue;
        }
        uint32_t above = graph->dirty.count > 1 ? entries[top].parent : 0;
        for (; above && entries[above].last_pass != pass; above = entries[above].parent) {
            entries[above].last_pass = pass;
            top = entries[above].dirty ? above : top;
        }
        incremental = recompute_subtree(graph, top);
    }
    if (!incremental) {
        sweep(graph);
    }
    graph->dirty.count = 0;
}

/* Brings the mirror's world transforms up to date. `entity` is as for scene_catch_up(). */
static relics_status compute(scene *graph, relics_entity entity) {
    relics_status status = scene_catch_up(graph, entity);
    status = status == RELICS_OK ? read_local_changes(graph) : status;
    if (status == RELICS_OK) {
        recompute_dirty(graph);
    }
    return status;
}

/* Writes the stale entries among up to BATCH_ROWS rows from `first`, and returns their number. */
static uint32_t write_batch(scene *graph, const relics_iter *it, double **columns, size_t first) {
    size_t end = first + BATCH_ROWS < it->count ? first + BATCH_ROWS : it->count;
    uint32_t indices[BATCH_ROWS], count = 0;
    size_t rows[BATCH_ROWS];
    for (size_t row = first; row < end; row++) {
        uint32_t index = scene_entry_of(graph, it->entities[row]);
        if (graph->entries.items[index].stale) {
            graph->entries.items[index].stale = false;
            prefetch(&graph->worlds.items[index]);
            indices[count] = index;
            rows[count++] = row;
        }
    }

    double numbers[VARYING_COLUMNS][BATCH_ROWS];
    for (uint32_t i = 0; i < count; i++) {
        /* There are more columns than a hardware prefetcher follows. Eight rows share a cache line,
         * so each row prefetches an eighth of the columns. */
        for (uint32_t column = i % 8; column < VARYING_COLUMNS; column += 8) {
            ADDON_PREFETCH(&columns[column][rows[i]]);
        }
        scene_world_data data = with_matrix(&graph->worlds.items[indices[i]]);
        double flat[WORLD_COLUMNS];
        memcpy(flat, &data, sizeof flat);
        for (int column = 0; column < VARYING_COLUMNS; column++) {
            numbers[column][i] = flat[column];
        }
    }
    for (int column = 0; column < VARYING_COLUMNS; column++) {
        if (count == BATCH_ROWS) {
            memcpy(columns[column] + first, numbers[column], sizeof numbers[column]);
            continue;
        }
        for (uint32_t i = 0; i < count; i++) {
            columns[column][rows[i]] = numbers[column][i];
        }
    }
    return count;
}

/* Writes the stale entries through the table columns. The stale list is emptied only if that
 * reached all of them; scene_update() writes any others one by one. */
static relics_status write_columns(scene *graph) {
    uint32_t written = 0;
    relics_iter it;
    relics_iter_begin(graph->with_world_transform, &it);
    while (relics_iter_next(&it)) {
        double *columns[WORLD_COLUMNS] = {0};
        find_columns(&it, graph->types.world_transform, columns);
        for (size_t first = 0; first < it.count; first += BATCH_ROWS) {
            written += write_batch(graph, &it, columns, first);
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
        scene_entry *entry = &graph->entries.items[index];
        if (status == RELICS_OK && entry->stale &&
            relics_has(world, entry->entity, graph->types.world_transform)) {
            scene_world_data data = with_matrix(&graph->worlds.items[index]);
            relics_value value = {.type = graph->types.world_transform, .data = &data};
            status = relics_set(world, entry->entity, &value, 1);
        }
        entry->stale = false;
    }
    if (status != RELICS_OK) {
        relics_tracker_reset(graph->structure_tracker);
    }
    return status;
}

/* The nearest ancestors are read from the world itself, which shows staged changes and leaves the
 * rest of a dirty scene alone. Higher ones come from the mirror, so that reading every node of a
 * long chain takes linear time. */
relics_status scene_world_transform(scene *graph, relics_entity entity, scene_transform *out) {
    scene_transform locals[MAX_DIRECT_DEPTH], world = SCENE_IDENTITY;
    int count = 0;
    for (relics_entity anchor; entity && count < MAX_DIRECT_DEPTH; entity = anchor) {
        locals[count++] = scene_local_of(graph, entity, scene_role_of(graph, entity, &anchor));
    }
    if (entity) {
        relics_status status = compute(graph, entity);
        if (status != RELICS_OK) {
            return status;
        }
        world = graph->worlds.items[scene_entry_of(graph, entity)];
    }
    while (count) {
        world = compose(&world, &locals[--count]);
    }
    *out = world;
    return RELICS_OK;
}
