/* cc minimal.c $(pkg-config --cflags --libs relics-lua) && ./a.out fall.lua */
#include <relics_lua/host.h>
#include <stdio.h>

int main(int argc, char **argv) {
    lua_State *L;
    if (argc != 2 || relics_lua_create(NULL, &L)) {
        fputs("usage: minimal SCRIPT\n", stderr);
        return 2;
    }
    relics_registry *registry = relics_lua_registry(L);
    relics_field field = {.name = "metres", .kind = RELICS_F64};
    relics_type_desc desc = {.name = "Height", .fields = &field, .field_count = 1, .size = 8};
    double metres = 100;
    relics_value height = {.data = &metres};
    relics_world *world = NULL;
    relics_entity stone;
    bool failed = relics_type_declare(registry, &desc, &height.type) ||
                  relics_world_create(registry, NULL, &world) ||
                  relics_spawn(world, NULL, &height, 1, &stone) ||
                  relics_lua_use(L, world, argv[1]);
    for (int tick = 0; tick < 60 && !failed; tick++) {
        failed = relics_world_tick(world, 1.0 / 60, NULL) ||
                 relics_get(world, stone, height.type, &metres);
    }
    failed ? fprintf(stderr, "%s\n", relics_registry_error(registry)) : printf("%.1f m\n", metres);
    relics_world_destroy(world);
    lua_close(L);
    return failed;
}
