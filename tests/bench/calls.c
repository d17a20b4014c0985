/* Calls of the C API, for instructions_bench.lua to count. Each row prints its name and its number
 * of calls, and runs them between two calls of mark(). It uses the shared library, as a game would.
 */
#include <relics.h>
#include <stdio.h>
#include <stdlib.h>

enum { COUNT = 10000, TAGS = 14 };

typedef struct vec2 {
    double x, y;
} vec2;

static relics_entity entities[COUNT];
static vec2 at = {1, 2};

/* Callgrind finds this by its name, so it is called through a pointer and never inlined. */
static void mark(void) {
}

static void (*volatile const call_mark)(void) = mark;

static void require(bool holds) {
    if (!holds) {
        fputs("a call failed\n", stderr);
        exit(1);
    }
}

static void check(relics_status status) {
    require(status == RELICS_OK);
}

static void begin_row(const char *name) {
    printf("%s %d\n", name, COUNT);
    call_mark();
}

/* Counts `statement` for each `i`. */
#define ROW(name, statement)                                                                       \
    begin_row(name);                                                                               \
    for (int i = 0; i < COUNT; i++) {                                                              \
        statement;                                                                                 \
    }                                                                                              \
    call_mark()

static relics_value declare(relics_registry *registry, const char *name, unsigned flags) {
    const relics_field fields[] = {RELICS_FIELD(vec2, x, RELICS_F64),
                                   RELICS_FIELD(vec2, y, RELICS_F64)};
    relics_type_desc desc = {
        .name = name, .flags = flags, .fields = fields, .field_count = 2, .size = sizeof(vec2)};
    relics_value value = {.data = &at};
    check(relics_type_declare(registry, &desc, &value.type));
    return value;
}

static void despawn_all(relics_world *world) {
    for (int i = 0; i < COUNT; i++) {
        check(relics_despawn(world, entities[i]));
    }
}

static relics_status hear(void *count, relics_world *world, const relics_notice *notice) {
    (void)world, (void)notice;
    ++*(int *)count;
    return RELICS_OK;
}

static void count_changes(relics_world *world, const relics_value *two, relics_value seen,
                          relics_value late) {
    ROW("spawn-empty", check(relics_spawn(world, NULL, NULL, 0, &entities[i])));
    despawn_all(world);
    ROW("spawn", check(relics_spawn(world, NULL, two, 2, &entities[i])));
    ROW("get", check(relics_get(world, entities[i], two->type, &at)));
    ROW("set", check(relics_set(world, entities[i], two, 1)));
    ROW("write", check(relics_write(world, entities[i], two->type, 0, &at.y)));

    begin_row("add-staged");
    relics_defer_begin(world);
    for (int i = 0; i < COUNT; i++) {
        check(relics_set(world, entities[i], &late, 1));
    }
    check(relics_defer_end(world));
    call_mark();

    int heard = 0;
    relics_observer *observer;
    relics_observer_desc desc = {.kinds = RELICS_ON_ADD | RELICS_ON_REMOVE,
                                 .type = seen.type,
                                 .notify = hear,
                                 .context = &heard};
    check(relics_observe(world, &desc, &observer));
    ROW("add-observed", check(relics_set(world, entities[i], &seen, 1)));
    ROW("remove-observed", check(relics_remove(world, entities[i], seen.type)));
    relics_observer_remove(observer);
    despawn_all(world);
    require(heard == 2 * COUNT);
}

/* Makes COUNT tables of two rows, from the two components and each combination of tags. */
static void make_tables(relics_world *world, const relics_value *two) {
    const relics_type *tags[TAGS];
    for (int tag = 0; tag < TAGS; tag++) {
        const char name[] = {'T', (char)('a' + tag), 0};
        check(relics_type_declare(relics_world_registry(world), &(relics_type_desc){.name = name},
                                  &tags[tag]));
    }
    for (int i = 0; i < 2 * COUNT; i++) {
        relics_value values[2 + TAGS] = {two[0], two[1]};
        size_t count = 2;
        for (int tag = 0; tag < TAGS; tag++) {
            if (i / 2 >> tag & 1) {
                values[count++].type = tags[tag];
            }
        }
        check(relics_spawn(world, NULL, values, count, &entities[i / 2]));
    }
}

static void count_steps(relics_world *world, const relics_value *two, bool writes) {
    relics_term terms[] = {{.type = two[0].type, .writes = writes}, {.type = two[1].type}};
    relics_query *query;
    relics_iter it;
    check(
        relics_query_create(world, &(relics_query_desc){.terms = terms, .term_count = 2}, &query));
    relics_iter_begin(query, &it);
    ROW(writes ? "step-writes" : "step", require(relics_iter_next(&it)));
    ROW("iter-column", require(relics_iter_column(&it, 1, 1)));
    check(relics_iter_end(&it));
    relics_query_release(query);
}

int main(void) {
    relics_registry *registry;
    relics_world *world;
    check(relics_registry_create(NULL, &registry));
    check(relics_world_create(registry, NULL, &world));
    relics_value two[] = {declare(registry, "P", 0), declare(registry, "V", 0)};
    relics_value seen = declare(registry, "Seen", RELICS_MONITORED);
    relics_value late = declare(registry, "Late", 0);

    /* This entity keeps its table in being. The second round is warm, and replaces the first. */
    check(relics_spawn(world, NULL, two, 2, entities));
    count_changes(world, two, seen, late);
    count_changes(world, two, seen, late);

    check(relics_world_clear(world));
    make_tables(world, two);
    count_steps(world, two, false);
    count_steps(world, two, true);
    return 0;
}
