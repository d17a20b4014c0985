/* The playground's engine, as page/worker.js calls it. There is one game for each instance of the
 * WebAssembly module, so the page frees a game by ending its worker. */
#ifndef WEB_HOST_H
#define WEB_HOST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The size of the page's canvas. */
enum { HOST_WIDTH = 960, HOST_HEIGHT = 600 };

/* Receives text for the page. Its `kind` is "print", "error", "refused" for a script that failed to
 * load, or "profile" for JSON. */
typedef void (*host_listener)(const char *kind, const char *text);

/* Makes a sandbox and an empty world. Returns whether it could. */
bool host_open(host_listener listener);

/* Loads the game's script, or replaces it and keeps the world. Returns whether it could. */
bool host_load(const char *source, size_t size);

/* Emits a Point event, and a Click too if `clicked`. */
void host_point(float x, float y, bool clicked);

/* Ticks and draws. Returns rows of RGBA pixels, which last until the next call. */
const uint8_t *host_frame(double dt);

/* Sends the listener the world's counts and the statistics of its systems. */
void host_profile(void);

#endif
