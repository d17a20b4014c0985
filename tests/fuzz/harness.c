/* A libFuzzer target that gives each input to the Lua script named by RELICS_FUZZ_SCRIPT. The
 * script returns a function, and any error from that is a finding. */
#include "src/snapshot/format.h"

#include <lauxlib.h>
#include <lualib.h>
#include <relics_lua.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Much of the text readers is Lua, so its lines guide the fuzzer as C's branches do. */
__attribute__((section("__libfuzzer_extra_counters"), used)) static uint8_t lines[1 << 15];

static void count_line(lua_State *L, lua_Debug *event) {
    lua_getinfo(L, "S", event);
    lines[rl_mix(event->srclen << 16 | (size_t)event->currentline) % sizeof lines] = 1;
}

static int checksum(lua_State *L) {
    size_t size;
    const char *bytes = luaL_checklstring(L, 1, &size);
    lua_pushinteger(L, (lua_Integer)rl_checksum(bytes, size));
    return 1;
}

static void check(lua_State *L, int result) {
    if (result != LUA_OK) {
        fprintf(stderr, "%s\n", lua_tostring(L, -1));
        abort();
    }
}

static lua_State *start(void) {
    lua_State *L = luaL_newstate();
    const char *script = getenv("RELICS_FUZZ_SCRIPT");
    if (!L || !script) {
        abort();
    }
    luaL_openlibs(L);
    if (relics_lua_open(L, NULL) != RELICS_OK) {
        abort();
    }
    check(L, luaL_loadfile(L, script));
    lua_pushcfunction(L, checksum);
    check(L, lua_pcall(L, 1, 1, 0));
    lua_sethook(L, count_line, LUA_MASKLINE, 0);
    return L;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static lua_State *L;
    L = L ? L : start();
    lua_pushvalue(L, 1);
    lua_pushlstring(L, (const char *)data, size);
    check(L, lua_pcall(L, 1, 0, 0));
    return 0;
}
