/* A small engine on SDL2. It owns the window, input and drawing, and leaves the game to a script.
 *
 * It declares, for scripts to look up:
 *   Position  x, y                      in pixels
 *   Box       width, height, colour[3]  drawn around the entity's Position
 *   Disc      radius, colour[3]         the same, over the boxes
 *   Caption   text                      the window's title
 *   Click     x, y                      an event, for each press of a mouse button
 *   Key       name                      an event, for each press of a key, such as "Space" */
#ifndef ENGINE_H
#define ENGINE_H

#include <SDL.h>
#include <relics_lua/host.h>

enum { ENGINE_WIDTH = 800, ENGINE_HEIGHT = 450 };

typedef struct engine {
    SDL_Window *window;
    SDL_Renderer *renderer;
    lua_State *lua;
    relics_registry *registry;
    relics_world *world;
    const relics_type *position, *box, *disc, *caption, *click, *key;
    relics_query *boxes, *discs, *captions;
} engine;

/* Opens the window and uses the script. If it fails it says why, and still needs closing. */
bool engine_open(engine *game, const char *script);
void engine_close(engine *game);

/* Handles input, reloads the script if it was saved, ticks and draws, but does not present. False
 * once the player or the script wants to quit. */
bool engine_frame(engine *game, double dt);

/* A copy of what was last drawn, in SDL_PIXELFORMAT_RGB24, for the caller to free; or NULL. */
SDL_Surface *engine_capture(const engine *game);

#endif
