/* The example engine: it opens a window, feeds input to a script, and draws the world. */
#include "engine.h"

#include <math.h>
#include <stdio.h>

typedef struct point {
    float x, y;
} point;

typedef struct disc {
    float radius;
    uint8_t colour[3];
} disc;

typedef struct box {
    float width, height;
    uint8_t colour[3];
} box;

typedef struct caption {
    relics_string *text;
} caption;

typedef struct key {
    relics_string *name;
} key;

/* The yielding terms of the queries that are drawn. */
enum { POSITION, SHAPE };

static const SDL_Color background = {18, 22, 34, SDL_ALPHA_OPAQUE};

/* With a handler, an error disables the system at fault until the next save replaces it. */
static relics_status report(void *context, relics_status status, const char *message,
                            const char *name) {
    (void)context, (void)status, (void)name;
    fprintf(stderr, "%s\n", message);
    return RELICS_OK;
}

/* The parts of a type's description that follow from its struct and its array of fields. */
#define LAYOUT(type)                                                                               \
    .fields = type##_fields, .field_count = SDL_arraysize(type##_fields), .size = sizeof(type)

static relics_status declare_types(engine *game) {
    static const relics_field point_fields[] = {RELICS_FIELD(point, x, RELICS_F32),
                                                RELICS_FIELD(point, y, RELICS_F32)};
    static const relics_field box_fields[] = {
        RELICS_FIELD(box, width, RELICS_F32),
        RELICS_FIELD(box, height, RELICS_F32),
        {.name = "colour", .kind = RELICS_U8, .count = 3, .offset = offsetof(box, colour)}};
    static const relics_field disc_fields[] = {
        RELICS_FIELD(disc, radius, RELICS_F32),
        {.name = "colour", .kind = RELICS_U8, .count = 3, .offset = offsetof(disc, colour)}};
    static const relics_field caption_fields[] = {RELICS_FIELD(caption, text, RELICS_STRING)};
    static const relics_field key_fields[] = {RELICS_FIELD(key, name, RELICS_STRING)};
    const struct {
        const relics_type **out;
        relics_type_desc desc;
    } types[] = {
        {&game->position, {.name = "Position", LAYOUT(point)}},
        {&game->box, {.name = "Box", LAYOUT(box), .defaults = &(box){10, 10, {255, 255, 255}}}},
        {&game->disc, {.name = "Disc", LAYOUT(disc), .defaults = &(disc){10, {255, 255, 255}}}},
        {&game->caption, {.name = "Caption", LAYOUT(caption)}},
        {&game->click, {.name = "Click", .role = RELICS_EVENT, LAYOUT(point)}},
        {&game->key, {.name = "Key", .role = RELICS_EVENT, LAYOUT(key)}},
    };
    relics_status status = RELICS_OK;
    for (size_t i = 0; i < SDL_arraysize(types) && !status; i++) {
        status = relics_type_declare(game->registry, &types[i].desc, types[i].out);
    }
    return status;
}

static relics_status query_shapes(const engine *game, const relics_type *shape,
                                  relics_query **out) {
    relics_term terms[] = {[POSITION] = {.type = game->position}, [SHAPE] = {.type = shape}};
    return relics_query_create(game->world, &(relics_query_desc){.terms = terms, .term_count = 2},
                               out);
}

static bool start_game(engine *game, const char *script) {
    /* The budget turns an endless loop in a script that is being edited into an error. */
    relics_lua_desc lua = {.registry = game->registry, .instruction_budget = 50000000};
    relics_world_desc world = {.threads = (unsigned)SDL_min(SDL_GetCPUCount(), 4)};
    if (declare_types(game) || relics_world_create(game->registry, &world, &game->world) ||
        relics_lua_create(&lua, &game->lua)) {
        return false;
    }
    relics_query_desc captions = {.terms = &(relics_term){.type = game->caption}, .term_count = 1};
    relics_world_on_error(game->world, report, NULL);
    return !query_shapes(game, game->box, &game->boxes) &&
           !query_shapes(game, game->disc, &game->discs) &&
           !relics_query_create(game->world, &captions, &game->captions) &&
           !relics_lua_use(game->lua, game->world, script);
}

static bool open_window(engine *game) {
    if (SDL_Init(SDL_INIT_VIDEO) != 0) {
        return false;
    }
    game->window = SDL_CreateWindow("Relics", SDL_WINDOWPOS_CENTERED, SDL_WINDOWPOS_CENTERED,
                                    ENGINE_WIDTH, ENGINE_HEIGHT, 0);
    game->renderer = game->window ? SDL_CreateRenderer(game->window, -1, 0) : NULL;
    return game->renderer && SDL_SetRenderDrawBlendMode(game->renderer, SDL_BLENDMODE_BLEND) == 0;
}

bool engine_open(engine *game, const char *script) {
    *game = (engine){0};
    const char *problem = NULL;
    if (!open_window(game)) {
        problem = SDL_GetError();
    } else if (relics_registry_create(NULL, &game->registry)) {
        problem = "out of memory";
    } else if (!start_game(game, script)) {
        problem = relics_registry_error(game->registry);
    }
    if (problem) {
        fprintf(stderr, "%s\n", problem);
    }
    return !problem;
}

void engine_close(engine *game) {
    relics_query_release(game->boxes);
    relics_query_release(game->discs);
    relics_query_release(game->captions);
    relics_world_destroy(game->world);
    if (game->lua) {
        lua_close(game->lua);
    }
    relics_registry_release(game->registry);
    if (game->renderer) {
        SDL_DestroyRenderer(game->renderer);
    }
    if (game->window) {
        SDL_DestroyWindow(game->window);
    }
    SDL_Quit();
}

static void emit_key(const engine *game, const char *name) {
    key pressed = {NULL};
    if (relics_string_create(game->registry, name, SDL_strlen(name), &pressed.name) == RELICS_OK) {
        relics_emit(game->world, &(relics_value){.type = game->key, .data = &pressed});
        relics_string_release(game->registry, pressed.name);
    }
}

static void handle_input(engine *game) {
    for (SDL_Event event; SDL_PollEvent(&event);) {
        if (event.type == SDL_MOUSEBUTTONDOWN) {
            point at = {(float)event.button.x, (float)event.button.y};
            relics_emit(game->world, &(relics_value){.type = game->click, .data = &at});
        } else if (event.type == SDL_QUIT ||
                   (event.type == SDL_KEYDOWN && event.key.keysym.sym == SDLK_ESCAPE)) {
            relics_world_quit(game->world, 0);
        } else if (event.type == SDL_KEYDOWN && !event.key.repeat) {
            emit_key(game, SDL_GetKeyName(event.key.keysym.sym));
        }
    }
}

/* A script can store any number, NaN included. */
static int on_screen(float coordinate, int extent) {
    return (int)fminf(fmaxf(coordinate, 0), (float)extent);
}

/* Each row is a solid span, with pixels at its ends that fade as they leave the disc. */
static void draw_disc(SDL_Renderer *renderer, point centre, float radius, SDL_Color ink) {
    int bottom = on_screen(centre.y + radius + 2, ENGINE_HEIGHT);
    for (int y = on_screen(centre.y - radius - 1, ENGINE_HEIGHT); y < bottom; y++) {
        float dy = (float)y + 0.5F - centre.y;
        float inner = sqrtf(fmaxf(0, (radius - 1) * (radius - 1) - dy * dy));
        float outer = sqrtf(fmaxf(0, (radius + 1) * (radius + 1) - dy * dy));
        int solid = on_screen(centre.x - inner + 1, ENGINE_WIDTH);
        int solid_end = SDL_max(solid, on_screen(centre.x + inner, ENGINE_WIDTH));
        int end = on_screen(centre.x + outer + 1, ENGINE_WIDTH);
        if (solid < solid_end) {
            SDL_SetRenderDrawColor(renderer, ink.r, ink.g, ink.b, SDL_ALPHA_OPAQUE);
            SDL_RenderFillRect(renderer, &(SDL_Rect){solid, y, solid_end - solid, 1});
        }
        for (int x = on_screen(centre.x - outer, ENGINE_WIDTH); x < end; x++) {
            x = x == solid ? solid_end : x;
            float cover = radius + 0.5F - hypotf((float)x + 0.5F - centre.x, dy);
            SDL_SetRenderDrawColor(renderer, ink.r, ink.g, ink.b, on_screen(cover * 255, 255));
            SDL_RenderDrawPoint(renderer, x, y);
        }
    }
}

static void draw_box(SDL_Renderer *renderer, point centre, point size, SDL_Color ink) {
    SDL_Rect area = {.x = on_screen(centre.x - size.x / 2, ENGINE_WIDTH),
                     .y = on_screen(centre.y - size.y / 2, ENGINE_HEIGHT)};
    area.w = on_screen(centre.x + size.x / 2, ENGINE_WIDTH) - area.x;
    area.h = on_screen(centre.y + size.y / 2, ENGINE_HEIGHT) - area.y;
    if (area.w > 0 && area.h > 0) {
        SDL_SetRenderDrawColor(renderer, ink.r, ink.g, ink.b, ink.a);
        SDL_RenderFillRect(renderer, &area);
    }
}

static const float *column(const relics_iter *it, int term, const relics_type *type,
                           const char *name) {
    return relics_iter_column(it, term, relics_type_field_index(type, name));
}

static relics_status draw_shapes(const engine *game, relics_query *query,
                                 const relics_type *shape) {
    bool round = shape == game->disc;
    int colour = relics_type_field_index(shape, "colour");
    relics_iter it;
    relics_iter_begin(query, &it);
    while (relics_iter_next(&it)) {
        const float *x = column(&it, POSITION, game->position, "x");
        const float *y = column(&it, POSITION, game->position, "y");
        const float *across = column(&it, SHAPE, shape, round ? "radius" : "width");
        const float *down = round ? across : column(&it, SHAPE, shape, "height");
        const uint8_t *red = relics_iter_element(&it, SHAPE, colour, 0);
        const uint8_t *green = relics_iter_element(&it, SHAPE, colour, 1);
        const uint8_t *blue = relics_iter_element(&it, SHAPE, colour, 2);
        for (size_t i = 0; i < it.count; i++) {
            SDL_Color ink = {red[i], green[i], blue[i], SDL_ALPHA_OPAQUE};
            point centre = {x[i], y[i]};
            if (round) {
                draw_disc(game->renderer, centre, across[i] + 1, background); /* an outline */
                draw_disc(game->renderer, centre, across[i], ink);
            } else {
                draw_box(game->renderer, centre, (point){across[i], down[i]}, ink);
            }
        }
    }
    return relics_iter_end(&it);
}

static relics_status show_caption(const engine *game) {
    relics_iter it;
    relics_iter_begin(game->captions, &it);
    if (relics_iter_next(&it)) {
        relics_string *const *texts = relics_iter_column(&it, 0, 0);
        if (SDL_strcmp(relics_string_text(texts[0]), SDL_GetWindowTitle(game->window)) != 0) {
            SDL_SetWindowTitle(game->window, relics_string_text(texts[0]));
        }
    }
    return relics_iter_end(&it);
}

static bool draw(const engine *game) {
    SDL_SetRenderDrawColor(game->renderer, background.r, background.g, background.b, background.a);
    SDL_RenderClear(game->renderer);
    return !draw_shapes(game, game->boxes, game->box) &&
           !draw_shapes(game, game->discs, game->disc) && !show_caption(game);
}

bool engine_frame(engine *game, double dt) {
    handle_input(game);
    const char *news = relics_lua_watch(game->lua, game->world);
    if (news) {
        fprintf(stderr, "%s\n", news);
    }
    if (relics_world_tick(game->world, dt, NULL) || !draw(game)) {
        fprintf(stderr, "%s\n", relics_registry_error(game->registry));
    }
    return !relics_world_quitting(game->world, NULL) && !relics_world_closed(game->world);
}

SDL_Surface *engine_capture(const engine *game) {
    SDL_Surface *copy =
        SDL_CreateRGBSurfaceWithFormat(0, ENGINE_WIDTH, ENGINE_HEIGHT, 24, SDL_PIXELFORMAT_RGB24);
    if (copy && SDL_RenderReadPixels(game->renderer, NULL, SDL_PIXELFORMAT_RGB24, copy->pixels,
                                     copy->pitch) != 0) {
        SDL_FreeSurface(copy);
        return NULL;
    }
    return copy;
}
