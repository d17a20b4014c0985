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

/* The yielding terms of the `discs` query. */
enum { POSITION, DISC };

/* With a handler, a script's error disables the system at fault, until the next save replaces it.
 */
static relics_status report(void *context, relics_status status, const char *message,
                            const char *name) {
    (void)context, (void)status, (void)name;
    fprintf(stderr, "%s\n", message);
    return RELICS_OK;
}

static relics_status declare_types(engine *game) {
    static const relics_field point_fields[] = {RELICS_FIELD(point, x, RELICS_F32),
                                                RELICS_FIELD(point, y, RELICS_F32)};
    static const relics_field disc_fields[] = {
        RELICS_FIELD(disc, radius, RELICS_F32),
        {.name = "colour", .kind = RELICS_U8, .count = 3, .offset = offsetof(disc, colour)}};
    static const disc plain = {10, {255, 255, 255}};
    const relics_type_desc descs[] = {
        {.name = "Position", .fields = point_fields, .field_count = 2, .size = sizeof(point)},
        {.name = "Disc",
         .fields = disc_fields,
         .field_count = 2,
         .size = sizeof(disc),
         .defaults = &plain},
        {.name = "Click",
         .role = RELICS_EVENT,
         .fields = point_fields,
         .field_count = 2,
         .size = sizeof(point)},
    };
    const relics_type **types[] = {&game->position, &game->disc, &game->click};
    relics_status status = RELICS_OK;
    for (size_t i = 0; i < SDL_arraysize(descs) && !status; i++) {
        status = relics_type_declare(game->registry, &descs[i], types[i]);
    }
    return status;
}

static bool start_game(engine *game, const char *script) {
    /* The budget turns an endless loop in a script that is being edited into an error. */
    relics_lua_desc lua = {.registry = game->registry, .instruction_budget = 50000000};
    if (declare_types(game) || relics_world_create(game->registry, NULL, &game->world) ||
        relics_lua_create(&lua, &game->lua)) {
        return false;
    }
    relics_term terms[] = {[POSITION] = {.type = game->position}, [DISC] = {.type = game->disc}};
    relics_query_desc query = {.terms = terms, .term_count = SDL_arraysize(terms)};
    relics_world_on_error(game->world, report, NULL);
    return !relics_query_create(game->world, &query, &game->discs) &&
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
    relics_query_release(game->discs);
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

static void handle_input(engine *game) {
    for (SDL_Event event; SDL_PollEvent(&event);) {
        if (event.type == SDL_MOUSEBUTTONDOWN) {
            point at = {(float)event.button.x, (float)event.button.y};
            relics_emit(game->world, &(relics_value){.type = game->click, .data = &at});
        } else if (event.type == SDL_QUIT ||
                   (event.type == SDL_KEYDOWN && event.key.keysym.sym == SDLK_ESCAPE)) {
            relics_world_quit(game->world, 0);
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

static relics_status draw(const engine *game) {
    int x_field = relics_type_field_index(game->position, "x");
    int y_field = relics_type_field_index(game->position, "y");
    int radius_field = relics_type_field_index(game->disc, "radius");
    int colour_field = relics_type_field_index(game->disc, "colour");
    SDL_SetRenderDrawColor(game->renderer, 18, 22, 34, SDL_ALPHA_OPAQUE);
    SDL_RenderClear(game->renderer);
    relics_iter it;
    relics_iter_begin(game->discs, &it);
    while (relics_iter_next(&it)) {
        const float *x = relics_iter_column(&it, POSITION, x_field);
        const float *y = relics_iter_column(&it, POSITION, y_field);
        const float *radius = relics_iter_column(&it, DISC, radius_field);
        const uint8_t *red = relics_iter_element(&it, DISC, colour_field, 0);
        const uint8_t *green = relics_iter_element(&it, DISC, colour_field, 1);
        const uint8_t *blue = relics_iter_element(&it, DISC, colour_field, 2);
        for (size_t i = 0; i < it.count; i++) {
            SDL_Color ink = {red[i], green[i], blue[i], SDL_ALPHA_OPAQUE};
            draw_disc(game->renderer, (point){x[i], y[i]}, radius[i], ink);
        }
    }
    return relics_iter_end(&it);
}

bool engine_frame(engine *game, double dt) {
    handle_input(game);
    const char *news = relics_lua_watch(game->lua, game->world);
    if (news) {
        fprintf(stderr, "%s\n", news);
    }
    if (relics_world_tick(game->world, dt, NULL) || draw(game)) {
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
