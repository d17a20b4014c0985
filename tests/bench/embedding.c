/* What the core costs a C game. Each mode prints the best seconds for each entity: `system` for a
 * system and then for a bare loop, `tag` for an add and a remove, `spawn` for a spawn and a
 * despawn. */
#include <relics.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { COUNT = 10000, SAMPLES = 200 };

typedef struct vec2 {
    double x, y;
} vec2;

typedef struct scene {
    relics_world *world;
    relics_value values[2]; /* a position and a velocity */
    relics_value tag;
    relics_query *movers;
    relics_entity entities[COUNT];
    _Alignas(64) double columns[4][COUNT];
} scene;

static void check(relics_status status) {
    if (status != RELICS_OK) {
        fprintf(stderr, "failed: %s\n", relics_status_code(status));
        exit(1);
    }
}

static void advance(double *restrict x, double *restrict y, const double *restrict vx,
                    const double *restrict vy, size_t count, double dt) {
    for (size_t i = 0; i < count; i++) {
        x[i] += vx[i] * dt;
        y[i] += vy[i] * dt;
    }
}

/* Both sides call the same machine code. */
static void (*volatile const move)(double *, double *, const double *, const double *, size_t,
                                   double) = advance;

static relics_status move_system(void *context, relics_world *world, double dt) {
    relics_iter it;
    (void)world;
    relics_iter_begin(context, &it);
    while (relics_iter_next(&it)) {
        move(relics_iter_column(&it, 0, 0), relics_iter_column(&it, 0, 1),
             relics_iter_column(&it, 1, 0), relics_iter_column(&it, 1, 1), it.count, dt);
    }
    return relics_iter_end(&it);
}

static void tick(scene *s) {
    check(relics_world_tick(s->world, 1.0 / 60, NULL));
}

static void bare_loop(scene *s) {
    move(s->columns[0], s->columns[1], s->columns[2], s->columns[3], COUNT, 1.0 / 60);
}

static void toggle_tags(scene *s) {
    for (size_t i = 0; i < COUNT; i++) {
        check(relics_set(s->world, s->entities[i], &s->tag, 1));
    }
    for (size_t i = 0; i < COUNT; i++) {
        check(relics_remove(s->world, s->entities[i], s->tag.type));
    }
}

static void spawn_all(scene *s) {
    for (size_t i = 0; i < COUNT; i++) {
        check(relics_spawn(s->world, NULL, s->values, 2, &s->entities[i]));
    }
}

static void respawn(scene *s) {
    for (size_t i = 0; i < COUNT; i++) {
        check(relics_despawn(s->world, s->entities[i]));
    }
    spawn_all(s);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

/* The works take turns, so that a busy spell slows them all. */
static void time_works(scene *s, void (*const *works)(scene *), size_t count, int repeats) {
    double best[2] = {1, 1};
    for (int sample = 0; sample < SAMPLES; sample++) {
        for (size_t i = 0; i < count; i++) {
            double start = now();
            for (int repeat = 0; repeat < repeats; repeat++) {
                works[i](s);
            }
            double each = (now() - start) / repeats / COUNT;
            best[i] = each < best[i] ? each : best[i];
        }
    }
    for (size_t i = 0; i < count; i++) {
        printf("%g\n", best[i]);
    }
}

static void build(scene *s, relics_registry *registry) {
    static const relics_field fields[] = {RELICS_FIELD(vec2, x, RELICS_F64),
                                          RELICS_FIELD(vec2, y, RELICS_F64)};
    static const vec2 start = {1, 2};
    static const char *const names[] = {"Position", "Velocity"};
    for (size_t i = 0; i < 2; i++) {
        relics_type_desc desc = {
            .name = names[i], .fields = fields, .field_count = 2, .size = sizeof(vec2)};
        check(relics_type_declare(registry, &desc, &s->values[i].type));
        s->values[i].data = &start;
    }
    check(relics_type_declare(registry, &(relics_type_desc){.name = "Tag"}, &s->tag.type));
    check(relics_world_create(registry, NULL, &s->world));
    relics_term terms[] = {{.type = s->values[0].type, .writes = true},
                           {.type = s->values[1].type}};
    check(relics_query_create(s->world, &(relics_query_desc){.terms = terms, .term_count = 2},
                              &s->movers));
    relics_system_desc system = {.name = "move", .run = move_system, .context = s->movers};
    check(relics_system_add(s->world, &system, NULL));
    spawn_all(s);
    for (size_t i = 0; i < COUNT; i++) {
        s->columns[0][i] = s->columns[2][i] = start.x;
        s->columns[1][i] = s->columns[3][i] = start.y;
    }
}

int main(int argc, char **argv) {
    static scene s;
    static void (*const works[])(scene *) = {tick, bare_loop, toggle_tags, respawn};
    const char *mode = argc == 2 ? argv[1] : "";
    relics_registry *registry = NULL;
    check(relics_registry_create(NULL, &registry));
    build(&s, registry);
    if (strcmp(mode, "system") == 0) {
        time_works(&s, works, 2, 50);
    } else if (strcmp(mode, "tag") == 0 || strcmp(mode, "spawn") == 0) {
        time_works(&s, works + (*mode == 't' ? 2 : 3), 1, 1);
    } else {
        check(RELICS_ERR_BAD_ARGUMENT);
    }
    relics_query_release(s.movers);
    check(relics_world_destroy(s.world));
    relics_registry_release(registry);
    return 0;
}
