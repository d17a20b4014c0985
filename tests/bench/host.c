/* An engine that gives scripts two functions, each both as a host function and as an ordinary
 * lua_CFunction: `noise(x, y)`, which is pure, and `draw(x, y, frame)`, which adds a sprite to a
 * batch. It runs host_calls.lua with its one argument. */
#include <lauxlib.h>
#include <lualib.h>
#include <relics_lua.h>
#include <relics_lua/function.h>
#include <stdio.h>

enum { BATCH = 16384 };

static struct {
    float sprites[BATCH][3];
    size_t count;
} batch;

/* White noise from 0 to 1, by hashing the cell that holds the point. */
static double noise(void *context, const double *in) {
    (void)context;
    uint32_t hash = (uint32_t)(int32_t)in[0] * 0x9e3779b1U ^ (uint32_t)(int32_t)in[1] * 0x85ebca77U;
    return (double)((hash ^ hash >> 15) * 0xc2b2ae3dU) * 0x1p-32;
}

static double draw(void *context, const double *in) {
    (void)context;
    float *sprite = batch.sprites[batch.count++ % BATCH];
    for (int i = 0; i < 3; i++) {
        sprite[i] = (float)in[i];
    }
    return 0;
}

static int plain_noise(lua_State *L) {
    lua_pushnumber(L, noise(NULL, (double[]){luaL_checknumber(L, 1), luaL_checknumber(L, 2)}));
    return 1;
}

static int plain_draw(lua_State *L) {
    draw(NULL, (double[]){luaL_checknumber(L, 1), luaL_checknumber(L, 2), luaL_checknumber(L, 3)});
    return 0;
}

/* Empties the batch, and gives a checksum of its sprites and their order. */
static int flush(lua_State *L) {
    double sum = 0;
    for (size_t i = 0; i < batch.count && i < BATCH; i++) {
        const float *sprite = batch.sprites[i];
        sum += (double)(i + 1) * (sprite[0] + 2 * sprite[1] + 3 * sprite[2]);
    }
    batch.count = 0;
    lua_pushnumber(L, sum);
    return 1;
}

static int run(lua_State *L) {
    static const relics_function_desc functions[] = {
        {.name = "noise", .flags = RELICS_PURE, .inputs = 2, .call = noise},
        {.name = "draw", .flags = RELICS_EFFECT, .inputs = 3, .call = draw},
    };
    static const luaL_Reg plain[] = {
        {"plainNoise", plain_noise}, {"plainDraw", plain_draw}, {"flush", flush}, {NULL, NULL}};
    luaL_openlibs(L);
    luaL_requiref(L, "relics", luaopen_relics, 0);
    if (luaL_loadfile(L, "tests/bench/host_calls.lua") != LUA_OK) {
        return lua_error(L);
    }
    lua_pushvalue(L, 1);
    luaL_newlib(L, plain);
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++) {
        relics_lua_push_function(L, &functions[i]);
        lua_setfield(L, -2, functions[i].name);
    }
    lua_call(L, 2, 0);
    return 0;
}

int main(int argc, char **argv) {
    lua_State *L = luaL_newstate();
    if (!L) {
        return 1;
    }
    lua_pushcfunction(L, run);
    lua_pushstring(L, argc == 2 ? argv[1] : "");
    int status = lua_pcall(L, 1, 0, 0);
    if (status != LUA_OK) {
        fprintf(stderr, "%s\n", lua_tostring(L, -1));
    }
    lua_close(L);
    return status != LUA_OK;
}
