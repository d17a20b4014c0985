/* The playground's engine: it runs a visitor's script in a sandbox, and draws the world's dots. */
#include "host.h"

#include <lauxlib.h>
#include <math.h>
#include <relics_lua/host.h>

#define SCRIPT "game.lua"

enum {
    MEMORY_LIMIT = 64 << 20,
    INSTRUCTION_BUDGET = 10000000,
    MAX_LINE = 500,                         /* The most bytes of one print that are shown. */
    MAX_INK = 16 * HOST_WIDTH * HOST_HEIGHT /* The most pixels that one frame's dots may cover. */
};

typedef struct point {
    float x, y;
} point;

typedef struct dot {
    float radius, hue, light;
} dot;

static struct {
    host_listener tell;
    lua_State *lua;
    relics_registry *registry;
    relics_world *world;
    const relics_type *position, *dot, *point, *click;
    relics_query *dots;
    int profile; /* A reference to the function that `profiler` returns. */
    uint32_t pixels[HOST_HEIGHT * HOST_WIDTH]; /* 0xAABBGGRR, as WebAssembly is little-endian. */
} game;

/* Tiers and exits belong to the Lua API. This runs before the script, which can replace globals. */
static const char profiler[] =
    "local world, encode, ipairs = ..., require('relics.json').encode, ipairs\n"
    "return function()\n"
    "  local systems = {}\n"
    "  for i, system in ipairs(world:systems()) do\n"
    "    systems[i] = { name = system:name(), enabled = system:enabled(), stats = system:stats() "
    "}\n"
    "  end\n"
    "  local profile = { tick = world:epoch(), entities = world:count(), systems = systems }\n"
    "  return encode(profile, { lossy = true })\n"
    "end";

static int print(lua_State *L) {
    int count = lua_gettop(L);
    luaL_Buffer line;
    luaL_buffinit(L, &line);
    for (int i = 1; i <= count && luaL_bufflen(&line) <= MAX_LINE; i++) {
        luaL_addstring(&line, i > 1 ? "\t" : "");
        luaL_tolstring(L, i, NULL);
        luaL_addvalue(&line);
    }
    if (luaL_bufflen(&line) > MAX_LINE) {
        luaL_buffsub(&line, luaL_bufflen(&line) - MAX_LINE);
        luaL_addstring(&line, "...");
    }
    luaL_pushresult(&line);
    game.tell("print", lua_tostring(L, -1));
    return 0;
}

/* With a handler, an error disables the system at fault until the next edit replaces it. */
static relics_status report(void *context, relics_status status, const char *message,
                            const char *name) {
    (void)context, (void)status, (void)name;
    game.tell("error", message);
    return RELICS_OK;
}

static bool succeeds(relics_status status, const char *kind) {
    if (status) {
        game.tell(kind, relics_registry_error(game.registry));
    }
    return !status;
}

/* The parts of a type's description that follow from its struct and its array of fields. */
#define LAYOUT(type)                                                                               \
    .fields = type##_fields, .field_count = sizeof type##_fields / sizeof(relics_field),           \
    .size = sizeof(type)

static relics_status make_world(void) {
    static const relics_field point_fields[] = {RELICS_FIELD(point, x, RELICS_F32),
                                                RELICS_FIELD(point, y, RELICS_F32)};
    static const relics_field dot_fields[] = {RELICS_FIELD(dot, radius, RELICS_F32),
                                              RELICS_FIELD(dot, hue, RELICS_F32),
                                              RELICS_FIELD(dot, light, RELICS_F32)};
    const struct {
        const relics_type **out;
        relics_type_desc desc;
    } types[] = {
        {&game.position, {.name = "Position", LAYOUT(point)}},
        {&game.dot, {.name = "Dot", LAYOUT(dot), .defaults = &(dot){2, 0, 1}}},
        {&game.point, {.name = "Point", .role = RELICS_EVENT, LAYOUT(point)}},
        {&game.click, {.name = "Click", .role = RELICS_EVENT, LAYOUT(point)}},
    };
    relics_status status = relics_world_create(game.registry, NULL, &game.world);
    for (size_t i = 0; i < sizeof types / sizeof *types && !status; i++) {
        status = relics_type_declare(game.registry, &types[i].desc, types[i].out);
    }
    relics_term terms[] = {{.type = game.position}, {.type = game.dot}};
    relics_query_desc dots = {.terms = terms, .term_count = 2};
    return status ? status : relics_query_create(game.world, &dots, &game.dots);
}

bool host_open(host_listener listener) {
    game.tell = listener;
    /* The state makes its own registry, so that one limit covers Lua and the world. */
    relics_lua_desc desc = {
        .sandbox = true, .memory_limit = MEMORY_LIMIT, .instruction_budget = INSTRUCTION_BUDGET};
    if (relics_lua_create(&desc, &game.lua)) {
        return false;
    }
    lua_State *L = game.lua;
    game.registry = relics_lua_registry(L);
    if (make_world() || luaL_loadstring(L, profiler)) {
        return false;
    }
    relics_world_on_error(game.world, report, NULL);
    lua_register(L, "print", print);
    relics_lua_push_world(L, game.world);
    if (lua_pcall(L, 1, 1, 0)) {
        return false;
    }
    game.profile = luaL_ref(L, LUA_REGISTRYINDEX);
    return true;
}

bool host_load(const char *source, size_t size) {
    return succeeds(relics_lua_provide(game.lua, SCRIPT, source, size), "refused") &&
           succeeds(relics_lua_use(game.lua, game.world, SCRIPT), "refused");
}

void host_point(float x, float y, bool clicked) {
    relics_value event = {.type = game.point, .data = &(point){x, y}};
    relics_lua_renew_budget(game.lua);
    if (succeeds(relics_emit(game.world, &event), "error") && clicked) {
        event.type = game.click;
        succeeds(relics_emit(game.world, &event), "error");
    }
}

/* A script can store any number. NaN gives zero. */
static float clamp(float value, float most) {
    return value > 0 ? (value < most ? value : most) : 0;
}

/* Adds a dot's light, which falls off towards its rim. Returns how many pixels that took. */
static int draw_dot(point at, dot shape) {
    int left = (int)clamp(at.x - shape.radius, HOST_WIDTH);
    int right = (int)clamp(at.x + shape.radius + 1, HOST_WIDTH);
    int top = (int)clamp(at.y - shape.radius, HOST_HEIGHT);
    int bottom = (int)clamp(at.y + shape.radius + 1, HOST_HEIGHT);
    float ink[3];
    for (int channel = 0; channel < 3; channel++) {
        /* Some white in every hue lets a crowd of dots burn out to white. */
        float turn = shape.hue / 360 - (float)channel / 3;
        ink[channel] = shape.light * (50 + 205 * clamp(2 - 6 * fabsf(turn - rintf(turn)), 1));
    }
    float scale = 1 / (shape.radius * shape.radius);
    for (int y = top; y < bottom; y++) {
        for (int x = left; x < right; x++) {
            float dx = (float)x + 0.5F - at.x;
            float dy = (float)y + 0.5F - at.y;
            float glow = clamp(1 - (dx * dx + dy * dy) * scale, 1);
            uint8_t *pixel = (uint8_t *)&game.pixels[y * HOST_WIDTH + x];
            for (int channel = 0; channel < 3; channel++) {
                pixel[channel] =
                    (uint8_t)clamp((float)pixel[channel] + ink[channel] * glow * glow * glow, 255);
            }
        }
    }
    return shape.radius > 0 ? (right - left) * (bottom - top) : 0;
}

static const float *column(const relics_iter *it, const relics_type *type, const char *name) {
    return relics_iter_column(it, type == game.dot, relics_type_field_index(type, name));
}

/* Dims the last frame instead of clearing it, so that what moves leaves a trail. */
static void fade(void) {
    const uint32_t opaque = 0xFF000000, red_and_blue = 0xFF00FF, green = 0xFF00;
    for (int i = 0; i < HOST_HEIGHT * HOST_WIDTH; i++) {
        uint32_t old = game.pixels[i];
        game.pixels[i] = opaque | ((old & red_and_blue) * 13 / 16 & red_and_blue) |
                         ((old & green) * 13 / 16 & green);
    }
}

static relics_status draw(void) {
    fade();
    int ink = 0;
    relics_iter it;
    relics_iter_begin(game.dots, &it);
    while (relics_iter_next(&it)) {
        const float *x = column(&it, game.position, "x");
        const float *y = column(&it, game.position, "y");
        const float *radius = column(&it, game.dot, "radius");
        const float *hue = column(&it, game.dot, "hue");
        const float *light = column(&it, game.dot, "light");
        for (size_t i = 0; i < it.count && ink < MAX_INK; i++) {
            ink += draw_dot((point){x[i], y[i]}, (dot){radius[i], hue[i], light[i]});
        }
    }
    return relics_iter_end(&it);
}

const uint8_t *host_frame(double dt) {
    succeeds(relics_world_tick(game.world, dt, NULL), "error");
    succeeds(draw(), "error");
    return (const uint8_t *)game.pixels;
}

void host_profile(void) {
    lua_State *L = game.lua;
    relics_lua_renew_budget(L);
    lua_rawgeti(L, LUA_REGISTRYINDEX, game.profile);
    /* It fails only when the script has filled the memory, which the page has heard already. */
    if (lua_pcall(L, 0, 1, 0) == LUA_OK) {
        game.tell("profile", lua_tostring(L, -1));
    }
    lua_pop(L, 1);
}
