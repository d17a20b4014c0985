/* Drives the example engine without a display, edits its script meanwhile, and reads its pixels. */
#include "engine.h"
#include "fixture.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { BACKGROUND = 0x121622, CALM = 0x78beff, HIT = 0xff4646, GREEN = 0x00ff00 };
enum { GRASS = 0x264230, KEEP = 0xf0d782, FROST = 0x6ec8ff, SNOW = 0xffffff };

static char script[32];
static char source[8192];

static void edit(const char *old, const char *replacement) {
    char *at = strstr(source, old);
    assert_non_null(at);
    memmove(at + strlen(replacement), at + strlen(old), strlen(at + strlen(old)) + 1);
    memcpy(at, replacement, strlen(replacement)); // NOLINT(bugprone-not-null-terminated-result)
    FILE *file = fopen(script, "wb");
    assert_non_null(file);
    fputs(source, file);
    fclose(file);
}

static unsigned colour_at(const SDL_Surface *picture, int x, int y) {
    const uint8_t *rgb = (const uint8_t *)picture->pixels + y * picture->pitch + x * 3;
    return (unsigned)rgb[0] << 16 | (unsigned)rgb[1] << 8 | rgb[2];
}

static unsigned pixel(const engine *game, int x, int y) {
    SDL_Surface *picture = engine_capture(game);
    assert_non_null(picture);
    unsigned colour = colour_at(picture, x, y);
    SDL_FreeSurface(picture);
    return colour;
}

static int area_of(const engine *game, unsigned colour) {
    SDL_Surface *picture = engine_capture(game);
    assert_non_null(picture);
    int area = 0;
    for (int at = 0; at < ENGINE_WIDTH * ENGINE_HEIGHT; at++) {
        area += colour_at(picture, at % ENGINE_WIDTH, at / ENGINE_WIDTH) == colour;
    }
    SDL_FreeSurface(picture);
    return area;
}

/* No game time passes, so the balls stay where they were put. */
static void click(engine *game, int x, int y) {
    SDL_PushEvent(&(SDL_Event){.button = {.type = SDL_MOUSEBUTTONDOWN, .x = x, .y = y}});
    assert_true(engine_frame(game, 0));
}

static void press(engine *game, SDL_Keycode key) {
    SDL_PushEvent(&(SDL_Event){.key = {.type = SDL_KEYDOWN, .keysym.sym = key}});
    assert_true(engine_frame(game, 0));
}

static void run_while(engine *game, int x, int y, unsigned colour, int most_frames) {
    for (int frame = 0; frame < most_frames && pixel(game, x, y) == colour; frame++) {
        SDL_Delay(10);
        assert_true(engine_frame(game, 0));
    }
}

static void the_game_can_be_edited_while_it_runs(void **state) {
    engine *game = *state;
    edit("= 24, 800", "= 0, 800");
    assert_true(engine_open(game, script));
    click(game, 100, 100);
    click(game, 400, 200);
    assert_int_equal(pixel(game, 100, 100), CALM);
    assert_int_equal(pixel(game, 140, 100), BACKGROUND);
    click(game, 405, 200);
    assert_int_equal(pixel(game, 400, 200), HIT);

    edit("{ 120, 190, 255 }", "{ 0, 255, 0 ");
    run_while(game, 100, 100, CALM, 30);
    assert_int_equal(pixel(game, 100, 100), CALM);
    edit("{ 0, 255, 0 ", "{ 0, 255, 0 }");
    run_while(game, 100, 100, CALM, 1000);
    assert_int_equal(pixel(game, 100, 100), GREEN);
    assert_int_equal(pixel(game, 400, 200), HIT);

    click(game, 700, 300);
    assert_int_equal(relics_world_count(game->world), 4);
    assert_true(engine_frame(game, 2));
    assert_int_equal(pixel(game, 700, 300), BACKGROUND);
    SDL_PushEvent(&(SDL_Event){.type = SDL_QUIT});
    assert_false(engine_frame(game, 0));
}

static void scripts_may_declare_the_engines_types_too(void **state) {
    engine *game = *state;
    edit("  local balls =",
         "local f = relics.field "
         "local Box = relics.component('Box', "
         "  { width = f.f32(10), height = f.f32(10), colour = f.u8 { 255, 255, 255 } }) "
         "local Caption = relics.component('Caption', { text = '' }) "
         "world:observe(relics.event('Key', { name = '' }), function(key) world:clear() "
         "  world:spawn(Caption { text = key.name }, Position { x = 50, y = 50 }, "
         "    Box { width = 40, colour = { 0, 255, 0 } }) end) "
         "local balls =");
    assert_true(engine_open(game, script));
    press(game, SDLK_SPACE);
    assert_string_equal(SDL_GetWindowTitle(game->window), "Space");
    assert_int_equal(pixel(game, 69, 54), GREEN);
    assert_int_equal(pixel(game, 69, 55), BACKGROUND);
}

static relics_status count_error(void *count, relics_status status, const char *message,
                                 const char *name) {
    (void)status, (void)name;
    print_error("%s\n", message);
    ++*(int *)count;
    return RELICS_OK;
}

/* Drawing takes longer than ticking, so only the last frames are drawn: enough for a caption. */
static void play(engine *game, int seconds) {
    enum { RATE = 60, DRAWN = 10 };
    for (int tick = 0; tick < seconds * RATE - DRAWN; tick++) {
        assert_ok(relics_world_tick(game->world, 1.0 / RATE, NULL));
    }
    for (int frame = 0; frame < DRAWN; frame++) {
        assert_true(engine_frame(game, 1.0 / RATE));
    }
}

static void the_tower_defence_can_be_played(void **state) {
    engine *game = *state;
    int errors = 0;
    assert_true(engine_open(game, "examples/defence/main.lua"));
    relics_world_on_error(game->world, count_error, &errors);
    press(game, SDLK_3);
    assert_int_equal(pixel(game, 62, 37), GRASS);
    assert_int_equal(pixel(game, 737, 362), KEEP);
    click(game, 60, 30);
    play(game, 1);
    assert_int_equal(pixel(game, 62, 37), FROST);
    assert_non_null(strstr(SDL_GetWindowTitle(game->window), "50 gold"));
    assert_int_equal(area_of(game, SNOW), 0);

    press(game, SDLK_a);
    play(game, 82);
    assert_non_null(strstr(SDL_GetWindowTitle(game->window), "wave 7"));
    assert_null(strstr(SDL_GetWindowTitle(game->window), " 0 kills"));
    assert_true(area_of(game, SNOW) > 2000);
    assert_int_equal(errors, 0);
}

static int copy_script(void **state) {
    static engine game;
    *state = &game;
    snprintf(script, sizeof script, "/tmp/relics-engine-XXXXXX");
    setenv("SDL_VIDEODRIVER", "dummy", 1);
    SDL_SetHint(SDL_HINT_RENDER_DRIVER, "software");
    FILE *file = fopen("examples/host/game.lua", "rb");
    if (!file) {
        return -1;
    }
    size_t size = fread(source, 1, sizeof source / 2, file);
    fclose(file);
    source[size] = 0;
    return size ? close(mkstemp(script)) : -1;
}

static int remove_script(void **state) {
    engine_close(*state);
    return remove(script);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(the_game_can_be_edited_while_it_runs, copy_script,
                                        remove_script),
        cmocka_unit_test_setup_teardown(scripts_may_declare_the_engines_types_too, copy_script,
                                        remove_script),
        cmocka_unit_test_setup_teardown(the_tower_defence_can_be_played, copy_script,
                                        remove_script),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
