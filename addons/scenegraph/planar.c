/* The module relics.addons.scenegraph.planar, which keeps Transform2D up to date.
 *
 * A *follower* is an entity with RelativeTransform2D whose ChildOf parent has Transform2D. Its own
 * Transform2D is computed from those two. There are no names to find, so there is no mirror: a
 * tracker reports what has changed, and the followers below that are recomputed in the world
 * itself, each once and parents first. */
#include "../support/object.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

int addon_open_scenegraph_planar(lua_State *L);

enum { POSE_X, POSE_Y, POSE_ROTATION, POSE_SCALE_X, POSE_SCALE_Y, POSE_NUMBERS };

/* A 2D transform. */
typedef struct pose {
    double at[POSE_NUMBERS];
} pose;

/* Transform2D or RelativeTransform2D. Lua declares them, so their layout is looked up. */
typedef struct pose_type {
    const relics_type *type;
    uint32_t version;              /* The type's version when `places` were found. */
    uint32_t places[POSE_NUMBERS]; /* Where each number of a pose is in the type's struct. */
} pose_type;

typedef struct planar_scene {
    addon_object object;
    pose_type placed, relative; /* Transform2D and RelativeTransform2D. */
    const relics_type *child_of;
    relics_query *relatives; /* Matches every entity with RelativeTransform2D. */
    /* NULL until there is such an entity, because a tracker slows every structural change. */
    relics_tracker *tracker;
    ADDON_VEC(relics_entity) affected; /* What has changed, and then the children of those. */
    ADDON_VEC(bool) is_dirty;          /* By slot: it is in `affected`, and is yet to be visited. */
    ADDON_VEC(relics_entity) chain;    /* Scratch: an entity's children, or its ancestors. */
} planar_scene;

static void free_planar_scene(void *object) {
    planar_scene *scene = object;
    relics_tracker_destroy(scene->tracker);
    relics_query_release(scene->relatives);
    ADDON_FREE(scene->object.world, scene->affected);
    ADDON_FREE(scene->object.world, scene->is_dirty);
    ADDON_FREE(scene->object.world, scene->chain);
}

static const addon_class planar_class = {"2D scene graph", sizeof(planar_scene), free_planar_scene};

/* Poses */

static relics_status find_layout(relics_world *world, pose_type *layout) {
    static const char *const names[POSE_NUMBERS] = {"x", "y", "rotation", "scaleX", "scaleY"};
    const relics_type *type = layout->type;
    for (int i = 0; i < POSE_NUMBERS; i++) {
        int index = relics_type_field_index(type, names[i]);
        const relics_field *field = index < 0 ? NULL : relics_type_field(type, index);
        if (!field || field->kind != RELICS_F64 || relics_type_size(type) != sizeof(pose)) {
            return relics_fail(relics_world_registry(world), RELICS_ERR_CONFLICT,
                               "%s has been declared in another way", relics_type_name(type));
        }
        layout->places[i] = field->offset / sizeof(double);
    }
    layout->version = relics_type_version(type);
    return RELICS_OK;
}

/* Finds the layouts, unless the scene has begun and the types have not changed since. */
static relics_status find_layouts(planar_scene *scene) {
    if (scene->relatives && scene->placed.version == relics_type_version(scene->placed.type) &&
        scene->relative.version == relics_type_version(scene->relative.type)) {
        return RELICS_OK;
    }
    relics_status status = find_layout(scene->object.world, &scene->placed);
    return status == RELICS_OK ? find_layout(scene->object.world, &scene->relative) : status;
}

/* Reads a component that the entity must have. */
static pose read_pose(const planar_scene *scene, const pose_type *layout, relics_entity entity) {
    pose stored = {0}, read;
    relics_get(scene->object.world, entity, layout->type, &stored);
    for (int i = 0; i < POSE_NUMBERS; i++) {
        read.at[i] = stored.at[layout->places[i]];
    }
    return read;
}

/* Returns the world pose of a child, by the rules of compose() in propagate.c. */
static ADDON_UNFUSED pose compose_poses(const pose *parent, const pose *relative) {
    const double *p = parent->at, *r = relative->at;
    double x = p[POSE_SCALE_X] * r[POSE_X], y = p[POSE_SCALE_Y] * r[POSE_Y];
    double cosine = cos(p[POSE_ROTATION]), sine = sin(p[POSE_ROTATION]);
    double turn = copysign(1, p[POSE_SCALE_X]) * copysign(1, p[POSE_SCALE_Y]);
    return (pose){{p[POSE_X] + (x * cosine - y * sine), p[POSE_Y] + (x * sine + y * cosine),
                   p[POSE_ROTATION] + turn * r[POSE_ROTATION], p[POSE_SCALE_X] * r[POSE_SCALE_X],
                   p[POSE_SCALE_Y] * r[POSE_SCALE_Y]}};
}

/* Returns the parent of a follower, or zero for any other entity. */
static relics_entity leader_of(const planar_scene *scene, relics_entity entity) {
    const relics_world *world = scene->object.world;
    relics_entity parent = relics_has(world, entity, scene->relative.type)
                               ? relics_target(world, entity, scene->child_of)
                               : 0;
    return parent && relics_has(world, parent, scene->placed.type) ? parent : 0;
}

/* Updates */

static bool is_dirty(const planar_scene *scene, relics_entity entity) {
    uint32_t slot = relics_slot_of(entity);
    return slot < scene->is_dirty.capacity && scene->is_dirty.items[slot];
}

/* Adds an entity to `affected`, if it has Transform2D. Returns false if memory runs out. */
static bool affect(planar_scene *scene, relics_entity entity) {
    relics_world *world = scene->object.world;
    if (!entity || is_dirty(scene, entity) || !relics_has(world, entity, scene->placed.type) ||
        !relics_alive(world, entity)) {
        return true;
    }
    uint32_t slot = relics_slot_of(entity);
    if (!ADDON_RESERVE(world, scene->is_dirty, (size_t)slot + 1) ||
        !ADDON_PUSH(world, scene->affected, entity)) {
        return false;
    }
    scene->is_dirty.items[slot] = true;
    return true;
}

static bool affect_all_relatives(planar_scene *scene) {
    bool ok = true;
    relics_iter it;
    relics_iter_begin(scene->relatives, &it);
    while (ok && relics_iter_next(&it)) {
        for (size_t row = 0; ok && row < it.count; row++) {
            ok = affect(scene, it.entities[row]);
        }
    }
    return relics_iter_end(&it) == RELICS_OK && ok;
}

static bool affect_followers_of(planar_scene *scene, relics_entity parent) {
    relics_world *world = scene->object.world;
    size_t count = relics_neighbours(world, parent, scene->child_of, RELICS_IN, NULL, 0);
    bool ok = ADDON_RESERVE(world, scene->chain, count);
    if (ok && count) {
        relics_neighbours(world, parent, scene->child_of, RELICS_IN, scene->chain.items, count);
    }
    for (size_t i = 0; ok && i < count; i++) {
        relics_entity child = scene->chain.items[i];
        ok = !relics_has(world, child, scene->relative.type) || affect(scene, child);
    }
    return ok;
}

/* Fills `affected`, and reserves room in `chain` for all of them. Returns false if memory runs
 * out. */
static bool find_affected(planar_scene *scene) {
    relics_world *world = scene->object.world;
    relics_changes changes = relics_tracker_poll(scene->tracker);
    bool ok = !changes.everything || affect_all_relatives(scene);
    for (size_t i = 0; ok && i < changes.count; i++) {
        ok = affect(scene, relics_entity_in(world, changes.slots[i]));
    }
    for (uint32_t i = 0; ok && i < scene->affected.count; i++) {
        ok = affect_followers_of(scene, scene->affected.items[i]);
    }
    return ok && ADDON_RESERVE(world, scene->chain, scene->affected.count);
}

/* Recomputes a follower. An unchanged pose is not stored, so that `changed` queries pass over it.
 */
static relics_status follow(planar_scene *scene, relics_entity entity, relics_entity leader) {
    pose above = read_pose(scene, &scene->placed, leader);
    pose relative = read_pose(scene, &scene->relative, entity);
    pose was = read_pose(scene, &scene->placed, entity), now = compose_poses(&above, &relative);
    if (memcmp((const char *)&was, (const char *)&now, sizeof now) == 0) {
        return RELICS_OK;
    }
    pose stored;
    for (int i = 0; i < POSE_NUMBERS; i++) {
        stored.at[scene->placed.places[i]] = now.at[i];
    }
    relics_value value = {.type = scene->placed.type, .data = &stored};
    return relics_set(scene->object.world, entity, &value, 1);
}

/* Recomputes a dirty entity, after the dirty ancestors that it follows. */
static relics_status visit_dirty(planar_scene *scene, relics_entity entity) {
    relics_entity *chain = scene->chain.items;
    uint32_t length = 0;
    for (; entity && is_dirty(scene, entity); entity = leader_of(scene, entity)) {
        scene->is_dirty.items[relics_slot_of(entity)] = false;
        chain[length++] = entity;
    }
    relics_status status = RELICS_OK;
    for (; length && status == RELICS_OK; entity = chain[length]) {
        length--;
        status = entity ? follow(scene, chain[length], entity) : RELICS_OK;
    }
    return status;
}

static int compare_entities(const void *a, const void *b) {
    relics_entity first = *(const relics_entity *)a, second = *(const relics_entity *)b;
    return (first > second) - (first < second);
}

/* Must run in a scope, so that no observer runs meanwhile. Observers hear of the stores in their
 * order, which must not depend on the tracker's history, so the entities are sorted. */
static relics_status propagate_poses(planar_scene *scene) {
    relics_status status = find_affected(scene) ? RELICS_OK : addon_no_memory(scene->object.world);
    if (scene->affected.count > 1) {
        qsort(scene->affected.items, scene->affected.count, sizeof(relics_entity),
              compare_entities);
    }
    for (uint32_t i = 0; i < scene->affected.count; i++) {
        relics_entity entity = scene->affected.items[i];
        status = status == RELICS_OK ? visit_dirty(scene, entity) : status;
        scene->is_dirty.items[relics_slot_of(entity)] = false;
    }
    scene->affected.count = 0;
    if (status == RELICS_OK) {
        relics_tracker_poll(scene->tracker); /* These are the scene's own stores. */
    } else {
        relics_tracker_reset(scene->tracker);
    }
    return status;
}

static relics_status update_poses(planar_scene *scene) {
    relics_world *world = scene->object.world;
    relics_status status = RELICS_OK;
    if (!scene->tracker) {
        size_t count = 0;
        status = relics_query_count(scene->relatives, &count);
        if (count == 0) {
            return status;
        }
        const relics_type *watches[] = {scene->placed.type, scene->relative.type};
        status = relics_tracker_create(world, NULL, watches, 2, &scene->tracker);
    }
    status = status == RELICS_OK ? find_layouts(scene) : status;
    status = status == RELICS_OK ? relics_defer_begin(world) : status;
    if (status != RELICS_OK) {
        return status;
    }
    status = propagate_poses(scene);
    relics_status ended = relics_defer_end(world);
    return status == RELICS_OK ? ended : status;
}

/* Stores where an entity is now, from its ancestors as they are now. It changes no component. */
static relics_status current_pose(planar_scene *scene, relics_entity entity, pose *out) {
    relics_world *world = scene->object.world;
    relics_status status = find_layouts(scene);
    scene->chain.count = 0;
    for (relics_entity leader; (leader = leader_of(scene, entity)) != 0; entity = leader) {
        if (!ADDON_PUSH(world, scene->chain, entity)) {
            return addon_no_memory(world);
        }
    }
    if (status != RELICS_OK) {
        return status;
    }
    for (*out = read_pose(scene, &scene->placed, entity); scene->chain.count;) {
        pose relative =
            read_pose(scene, &scene->relative, scene->chain.items[--scene->chain.count]);
        *out = compose_poses(out, &relative);
    }
    return RELICS_OK;
}

/* Methods */

/* planar:update() -> whether it has ever found a RelativeTransform2D */
static int planar_update(lua_State *L) {
    planar_scene *scene = addon_check(L, 1, &planar_class);
    addon_enter(&scene->object);
    addon_leave(L, &scene->object, update_poses(scene));
    lua_pushboolean(L, scene->tracker != NULL);
    return 1;
}

/* planar:worldTransform(entity) -> x, y, rotation, scaleX, scaleY. The entity must have
 * Transform2D. */
static int planar_world_transform(lua_State *L) {
    planar_scene *scene = addon_check(L, 1, &planar_class);
    pose now = {0};
    relics_entity entity = relics_lua_check_entity(L, 2, scene->object.world);
    addon_enter(&scene->object);
    addon_leave(L, &scene->object, current_pose(scene, entity, &now));
    for (int i = 0; i < POSE_NUMBERS; i++) {
        lua_pushnumber(L, now.at[i]);
    }
    return POSE_NUMBERS;
}

/* new(world, Transform2D, RelativeTransform2D) -> planar */
static int planar_new(lua_State *L) {
    const relics_type *placed = relics_lua_check_type(L, 2),
                      *relative = relics_lua_check_type(L, 3);
    planar_scene *scene = addon_new(L, &planar_class, 1, 0);
    relics_world *world = scene->object.world;
    scene->placed.type = placed;
    scene->relative.type = relative;
    scene->child_of = relics_child_of(relics_world_registry(world));
    relics_term term = {.type = relative, .op = RELICS_WITH};
    relics_query_desc desc = {.terms = &term, .term_count = 1, .include_disabled = true};
    relics_status status = find_layouts(scene);
    addon_enter(&scene->object);
    addon_leave(L, &scene->object,
                status == RELICS_OK ? relics_query_create(world, &desc, &scene->relatives)
                                    : status);
    return 1;
}

int addon_open_scenegraph_planar(lua_State *L) {
    static const luaL_Reg methods[] = {
        {"update", planar_update}, {"worldTransform", planar_world_transform}, {NULL, NULL}};
    addon_define(L, &planar_class, methods);
    lua_pushcfunction(L, planar_new);
    return 1;
}
