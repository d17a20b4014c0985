/* A host with no manifest, so that its code page is not UTF-8. It is linked once with the DLLs and
 * once statically. It uses the script "spiel é世\main.lua" in the folder that it is given. */
#include <relics_lua.h>
#include <relics_lua/host.h>

#include <stdio.h>
#include <windows.h>

int main(int argc, char **argv) {
    lua_State *L = NULL;
    relics_world *world = NULL;
    char path[MAX_PATH];
    if (argc != 2 || GetACP() == CP_UTF8) {
        return 2;
    }
    snprintf(path, sizeof path, "%s\\spiel \xC3\xA9\xE4\xB8\x96\\main.lua", argv[1]);
    if (relics_lua_create(&(relics_lua_desc){.instruction_budget = 5000000}, &L) != RELICS_OK ||
        relics_world_create(relics_lua_registry(L), NULL, &world) != RELICS_OK) {
        return 3;
    }
    bool ok = relics_lua_use(L, world, path) == RELICS_OK &&
              relics_world_tick(world, 1, NULL) == RELICS_OK;
    if (!ok) {
        fprintf(stderr, "%s\n", relics_registry_error(relics_lua_registry(L)));
    }
    relics_world_destroy(world);
    lua_close(L);
    return !ok;
}
