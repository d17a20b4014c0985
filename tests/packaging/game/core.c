/* A program that uses only the core, with the parts of it that need the system's libraries. */
#include <relics.h>
#include <stdio.h>

int main(void) {
    relics_registry *registry;
    relics_world *world;
    if (relics_registry_create(NULL, &registry) || relics_world_create(registry, NULL, &world) ||
        relics_world_tick(world, 1, NULL) || relics_world_destroy(world)) {
        return 1;
    }
    relics_registry_release(registry);
    return puts(relics_status_code(RELICS_ERR_CYCLE)) < 0;
}
