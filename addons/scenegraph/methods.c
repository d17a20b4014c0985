/* The module relics.addons.scenegraph.native: declares the scene graph's types, and exposes the
 * mirror to scenegraph.lua, which builds the public API on it. */
#include "scene.h"

#include <string.h>

/* Describes an array field of `length` doubles that begins `start` doubles into its struct. */
#define NUMBERS(member, length, start)                                                             \
    { .name = #member, .kind = RELICS_F64, .count = (length), .offset = (start) * sizeof(double) }

int addon_open_scenegraph(lua_State *L);

static const addon_class scene_class = {"scene graph", sizeof(scene), scene_free};

static const relics_type *declare(lua_State *L, relics_type_desc desc) {
    const relics_type *type = NULL;
    relics_status status = relics_type_declare(relics_lua_registry(L), &desc, &type);
    if (status != RELICS_OK) {
        relics_lua_raise(L, status);
    }
    return type;
}

/* Declares the types. They are declared in C so that no script can change their layout, which must
 * match the structs in scene.h. */
static scene_types declare_types(lua_State *L) {
    static const relics_field numbers[] = {NUMBERS(position, 3, 0), NUMBERS(rotation, 4, 3),
                                           NUMBERS(scale, 3, 7), NUMBERS(matrix, 16, 10)};
    static const relics_field name = {.name = "name", .kind = RELICS_STRING};
    static const scene_world_data identity = {SCENE_IDENTITY,
                                              {[0] = 1, [5] = 1, [10] = 1, [15] = 1}};
    scene_types types = {.child_of = relics_child_of(relics_lua_registry(L))};
    relics_type_desc transform = {.name = "LocalTransform",
                                  .flags = RELICS_MONITORED,
                                  .fields = numbers,
                                  .field_count = 3,
                                  .size = sizeof(scene_transform),
                                  .defaults = &identity};
    types.local = declare(L, transform);
    transform.name = "LocalOffset";
    types.offset = declare(L, transform);
    types.world_transform = declare(L, (relics_type_desc){.name = "WorldTransform",
                                                          .fields = numbers,
                                                          .field_count = 4,
                                                          .size = sizeof identity,
                                                          .defaults = &identity});
    const relics_type *needs[] = {types.world_transform, types.local};
    types.name = declare(L, (relics_type_desc){.name = "NodeName",
                                               .flags = RELICS_MONITORED,
                                               .fields = &name,
                                               .field_count = 1,
                                               .size = sizeof(relics_string *),
                                               .needs = needs,
                                               .need_count = 2});
    unsigned flags = RELICS_EXCLUSIVE | RELICS_REVERSE_INDEX | RELICS_SPARSE;
    types.attached_to = declare(L, (relics_type_desc){.name = "AttachedTo",
                                                      .role = RELICS_RELATIONSHIP,
                                                      .flags = flags,
                                                      .needs = needs,
                                                      .need_count = 1});
    return types;
}

static scene *check_scene(lua_State *L) {
    return addon_check(L, 1, &scene_class);
}

/* Checks the mirror in argument 1 and the optional entity in argument 2, then calls
 * scene_catch_up() with them. */
static scene *check_current(lua_State *L, relics_entity *entity) {
    scene *graph = check_scene(L);
    *entity = lua_isnoneornil(L, 2) ? 0 : relics_lua_check_entity(L, 2, graph->object.world);
    addon_enter(&graph->object);
    addon_leave(L, &graph->object, scene_catch_up(graph, *entity));
    return graph;
}

/* mirror:read([entity]) catches up with the world, and with the entity's staged changes. */
static int mirror_read(lua_State *L) {
    relics_entity entity;
    check_current(L, &entity);
    return 0;
}

/* mirror:find(from, path) -> the node at "a/b/c" below `from`, or nil. If `from` is nil, the path
 * starts among the roots. */
static int mirror_find(lua_State *L) {
    size_t length;
    addon_check_type(L, 3, "a path", LUA_TSTRING);
    const char *name = lua_tolstring(L, 3, &length), *end = name + length;
    relics_entity node;
    const scene *graph = check_current(L, &node);
    for (;;) {
        const char *slash = memchr(name, '/', (size_t)(end - name));
        node = scene_child_named(graph, node, name, (size_t)((slash ? slash : end) - name));
        if (!node || !slash) {
            break;
        }
        name = slash + 1;
    }
    relics_lua_push_entity(L, graph->object.world, node);
    return 1;
}

/* mirror:nextRoot([root]) -> the next root, in no particular order, or nil */
static int mirror_next_root(lua_State *L) {
    relics_entity root;
    const scene *graph = check_current(L, &root);
    const scene_entry *entries = graph->entries.items;
    uint32_t index = scene_entry_of(graph, root);
    uint32_t next = index ? entries[index].next : lua_isnoneornil(L, 2) ? entries[0].child : 0;
    while (next && !relics_alive(graph->object.world, entries[next].entity)) {
        next = entries[next].next;
    }
    relics_lua_push_entity(L, graph->object.world, entries[next].entity);
    return 1;
}

static int push_transform(lua_State *L, const scene_transform *transform) {
    addon_push_numbers(L, transform->position, 3);
    addon_push_numbers(L, transform->rotation, 4);
    addon_push_numbers(L, transform->scale, 3);
    return 3;
}

/* Returns the entity in argument 2. Raises if it has been despawned. */
static relics_entity check_entity(lua_State *L, const scene *graph) {
    addon_expect(L, 2, "an entity");
    relics_entity entity = relics_lua_check_entity(L, 2, graph->object.world);
    if (!entity) {
        relics_lua_error(L, RELICS_ERR_DEAD_ENTITY, "%s was despawned", luaL_tolstring(L, 2, NULL));
    }
    return entity;
}

/* mirror:worldTransform(entity) -> position, rotation, scale */
static int mirror_world_transform(lua_State *L) {
    scene *graph = check_scene(L);
    relics_entity entity = check_entity(L, graph), anchor;
    scene_world_data data;
    addon_enter(&graph->object);
    addon_leave(L, &graph->object,
                scene_role_of(graph, entity, &anchor) == SCENE_NONE
                    ? relics_get(graph->object.world, entity, graph->types.world_transform, &data)
                    : scene_world_transform(graph, entity, &data.transform));
    return push_transform(L, &data.transform);
}

/* mirror:localTransform(entity) -> position, rotation, scale */
static int mirror_local_transform(lua_State *L) {
    const scene *graph = check_scene(L);
    relics_entity entity = check_entity(L, graph), anchor;
    scene_transform local = scene_local_of(graph, entity, scene_role_of(graph, entity, &anchor));
    return push_transform(L, &local);
}

/* mirror:update() -> revision */
static int mirror_update(lua_State *L) {
    scene *graph = check_scene(L);
    addon_enter(&graph->object);
    addon_leave(L, &graph->object, scene_update(graph));
    lua_pushinteger(L, graph->revision);
    return 1;
}

/* new(world) -> mirror */
static int mirror_new(lua_State *L) {
    scene_types types = declare_types(L);
    scene *graph = addon_new(L, &scene_class, 1, 0);
    graph->types = types;
    addon_enter(&graph->object);
    addon_leave(L, &graph->object, scene_start(graph));
    return 1;
}

int addon_open_scenegraph(lua_State *L) {
    static const luaL_Reg methods[] = {{"read", mirror_read},
                                       {"find", mirror_find},
                                       {"nextRoot", mirror_next_root},
                                       {"worldTransform", mirror_world_transform},
                                       {"localTransform", mirror_local_transform},
                                       {"update", mirror_update},
                                       {NULL, NULL}};
    declare_types(L);
    addon_define(L, &scene_class, methods);
    lua_pushcfunction(L, mirror_new);
    return 1;
}
