/* The limit for kernels: the same work as C loops over columns, vectorised by the compiler for this
 * processor. Usage: kernels_bench WORK ROWS. Prints the best seconds for a pass, and a checksum. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define DT (1.0 / 60)
#define COLUMNS double *restrict x, double *restrict y, double *restrict u, double *restrict v
#define INLINE static inline __attribute__((always_inline))

enum { CHECKED_PASSES = 30, SAMPLES = 9, ROWS_IN_A_SAMPLE = 20000000 };

INLINE void move(COLUMNS, size_t rows) {
    for (size_t i = 0; i < rows; i++) {
        x[i] += u[i] * DT;
        y[i] += v[i] * DT;
    }
}

INLINE void bounce(COLUMNS, size_t rows) {
    for (size_t i = 0; i < rows; i++) {
        x[i] += u[i] * DT;
        y[i] += v[i] * DT;
        double across = ((x[i] < 0) | (x[i] > 1000)) ? -u[i] : u[i];
        double down = ((y[i] < 0) | (y[i] > 1000)) ? -v[i] : v[i];
        double speed = sqrt(across * across + down * down);
        double scale = speed > 120 ? 120 / speed : 1;
        u[i] = across * scale;
        v[i] = down * scale;
    }
}

typedef void pass(COLUMNS, size_t rows, int bouncing);

#define PASS(name)                                                                                 \
    static void name(COLUMNS, size_t rows, int bouncing) {                                         \
        bouncing ? bounce(x, y, u, v, rows) : move(x, y, u, v, rows);                              \
    }

PASS(portable)
#ifdef __x86_64__
__attribute__((target("avx2"))) PASS(avx2) __attribute__((target("avx512f,avx512dq,avx512vl")))
PASS(avx512)
#endif

    static pass *widest(void) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
        return avx512;
    }
    if (__builtin_cpu_supports("avx2")) {
        return avx2;
    }
#endif
    return portable;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

int main(int argc, char **argv) {
    size_t rows = argc == 3 ? strtoul(argv[2], NULL, 10) : 0;
    size_t stride = rows / 8 * 8 + 8;
    double *x = rows ? aligned_alloc(64, 4 * stride * sizeof *x) : NULL;
    if (!x) {
        fputs("usage: kernels_bench move|bounce ROWS\n", stderr);
        return EXIT_FAILURE;
    }
    double *y = x + stride;
    double *u = y + stride;
    double *v = u + stride;
    for (size_t i = 0; i < rows; i++) {
        double member = (double)i + 1; /* As in crowd.lua. */
        x[i] = fmod(member * 0.7548776662, 1) * 1000;
        y[i] = fmod(member * 0.5698402910, 1) * 1000;
        u[i] = fmod(member * 0.6180339887, 1) * 200 - 100;
        v[i] = fmod(member * 0.4142135624, 1) * 200 - 100;
    }
    pass *volatile run = widest();
    int bouncing = strcmp(argv[1], "bounce") == 0;
    double checksum = 0;
    for (int i = 0; i < CHECKED_PASSES; i++) {
        run(x, y, u, v, rows, bouncing);
    }
    for (size_t i = 0; i < rows; i++) {
        checksum += x[i] + v[i];
    }

    double best = INFINITY;
    size_t passes = ROWS_IN_A_SAMPLE / rows + 1;
    for (int sample = 0; sample < SAMPLES; sample++) {
        double start = now();
        for (size_t i = 0; i < passes; i++) {
            run(x, y, u, v, rows, bouncing);
        }
        best = fmin(best, (now() - start) / (double)passes);
    }
    printf("%.17g %.17g\n", best, checksum);
    free(x);
    return EXIT_SUCCESS;
}
