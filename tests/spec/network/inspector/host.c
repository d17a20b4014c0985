/* A C host for the inspector's test in a browser. It has types and systems of its own, never asks
 * whether to hold a tick, ignores a tick's status, and watches its script, which serves the page.
 * Usage: HOST SCRIPT */
#include <relics_lua/host.h>
#include <stdio.h>

typedef struct body {
    float x, y;
    int32_t fuse;
} body;

static const relics_type *body_type;
static relics_entity rocket;

static relics_status climb(void *context, relics_world *world, double dt) {
    (void)context;
    body now;
    relics_status status = relics_get(world, rocket, body_type, &now);
    if (status == RELICS_OK && now.fuse < 0) {
        return relics_fail(relics_world_registry(world), RELICS_ERR_BAD_VALUE, "the fuse is wet");
    }
    now.y += (float)dt;
    return status ? status
                  : relics_set(world, rocket, &(relics_value){.type = body_type, .data = &now}, 1);
}

int main(int argc, char **argv) {
    static const relics_field fields[] = {RELICS_FIELD(body, x, RELICS_F32),
                                          RELICS_FIELD(body, y, RELICS_F32),
                                          RELICS_FIELD(body, fuse, RELICS_I32)};
    relics_type_desc desc = {
        .name = "Body", .fields = fields, .field_count = 3, .size = sizeof(body)};
    lua_State *L;
    if (argc != 2 || relics_lua_create(NULL, &L)) {
        return 2;
    }
    relics_registry *registry = relics_lua_registry(L);
    relics_world *world = NULL;
    bool failed =
        relics_type_declare(registry, &desc, &body_type) ||
        relics_world_create(registry, NULL, &world) ||
        relics_spawn(world, NULL, &(relics_value){.type = body_type}, 1, &rocket) ||
        relics_system_add(world, &(relics_system_desc){.name = "climb", .run = climb}, NULL) ||
        relics_lua_use(L, world, argv[1]);
    while (!failed && !relics_world_quitting(world, NULL)) {
        relics_lua_watch(L, world);
        (void)relics_world_tick(world, 1.0 / 60, NULL);
    }
    fprintf(stderr, "%s\n", relics_registry_error(registry));
    relics_world_destroy(world);
    lua_close(L);
    return 1;
}
