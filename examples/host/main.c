/* build/examples/host/host examples/host/game.lua [SCREENSHOT.bmp]
 *
 * Edit the script while it runs. With a second argument it saves the fifth second and stops. */
#include "engine.h"

#include <stdio.h>

enum { RATE = 60, SCREENSHOT_FRAME = 5 * RATE };

static void play(engine *game) {
    const double period = 1000.0 / RATE;
    double due = (double)SDL_GetTicks64();
    while (engine_frame(game, 1.0 / RATE)) {
        SDL_RenderPresent(game->renderer);
        double now = (double)SDL_GetTicks64();
        due = SDL_max(due + period, now);
        SDL_Delay((Uint32)(due - now));
    }
}

static bool take_screenshot(engine *game, const char *path) {
    for (int frame = 0; frame < SCREENSHOT_FRAME; frame++) {
        engine_frame(game, 1.0 / RATE);
    }
    SDL_Surface *picture = engine_capture(game);
    bool saved = picture && SDL_SaveBMP(picture, path) == 0;
    if (!saved) {
        fprintf(stderr, "cannot save %s: %s\n", path, SDL_GetError());
    }
    SDL_FreeSurface(picture);
    return saved;
}

int main(int argc, char **argv) {
    if (argc < 2 || argc > 3) {
        fputs("usage: host SCRIPT [SCREENSHOT.bmp]\n", stderr);
        return 2;
    }
    engine game;
    int code = 1;
    if (engine_open(&game, argv[1])) {
        if (argc == 3) {
            code = !take_screenshot(&game, argv[2]);
        } else {
            play(&game);
            relics_world_quitting(game.world, &code);
        }
    }
    engine_close(&game);
    return code;
}
