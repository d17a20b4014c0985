/* A call has several paths: direct or staged, and with or without a list of steps. Random calls on
 * types of every layout go by the shortest path in one world, and by longer ones in its twin. Both
 * must hold what a plain array of structs does, and give the same events and the same hash. */
#include "fixture.h"
#include "src/world/world.h"

#include <stdio.h>
#include <string.h>

/* The types in use have ids 64 apart, which share a table's hints and the bits of Bloom filters. */
enum { TYPES = 20, FIELDS = 5, POPULATION = 6, MAX_SIZE = 128, MAX_VALUES = 20, STEPS = 400 };

typedef struct blob {
    _Alignas(8) unsigned char bytes[MAX_SIZE];
} blob;

/* What an entity or the prefab should have. */
typedef struct contents {
    bool has[TYPES];
    blob values[TYPES];
} contents;

/* The arguments of one call, with room for two more values. */
typedef struct arguments {
    size_t count;
    int types[MAX_VALUES];
    blob data[MAX_VALUES];
    bool given[MAX_VALUES][FIELDS];
    relics_value values[MAX_VALUES + 2];
} arguments;

typedef struct twins {
    fixture f;
    uint64_t random;
    relics_world *worlds[2];
    uint64_t heard[2]; /* A digest of each world's events. */
    relics_string *strings[3];
    const relics_type *types[TYPES];
    blob defaults[TYPES];
    contents prefab, expected[POPULATION];
    relics_entity entities[POPULATION];
} twins;

static unsigned below(twins *t, size_t limit) {
    t->random = t->random * 6364136223846793005U + 1442695040888963407U;
    return (unsigned)((t->random >> 33) % limit);
}

static size_t bytes_of(const relics_field *field) {
    return relics_kind_size(field->kind) * (field->count ? field->count : 1);
}

static void fill_field(twins *t, const relics_field *field, blob *out) {
    size_t size = relics_kind_size(field->kind);
    for (size_t at = field->offset; at < field->offset + bytes_of(field); at += size) {
        /* These bytes make an ordinary number of any kind. */
        memset(out->bytes + at, (int)below(t, field->kind == RELICS_BOOL ? 2 : 3), size);
        if (field->kind == RELICS_STRING) {
            memcpy(out->bytes + at, (void *)&t->strings[below(t, 3)], size);
        }
    }
}

static const relics_type *declare_random(twins *t, int number, blob *defaults) {
    static const char *const names[FIELDS] = {"c", "e", "a", "d", "b"};
    static const unsigned flags[] = {0, 0, 0, 0, RELICS_MONITORED, RELICS_MONITORED, RELICS_SHARED};
    char name[16];
    snprintf(name, sizeof name, "T%d", number);
    relics_field fields[FIELDS];
    relics_type_desc desc = {.name = name, .fields = fields, .defaults = defaults};
    desc.field_count = below(t, FIELDS + 1);
    desc.flags = flags[below(t, sizeof flags / sizeof *flags)];
    for (size_t i = 0; i < desc.field_count; i++) {
        relics_kind kind = (relics_kind)below(t, RELICS_STRING + 1);
        size_t size = relics_kind_size(kind);
        fields[i] = (relics_field){.name = names[i], .kind = kind};
        fields[i].count = kind < RELICS_BOOL && !below(t, 5) ? 1 + below(t, 3) : 0;
        fields[i].offset = (desc.size + size - 1) / size * size;
        desc.size = fields[i].offset + bytes_of(&fields[i]);
        fill_field(t, &fields[i], defaults);
    }
    const relics_type *type = NULL;
    assert_ok(relics_type_declare(t->f.registry, &desc, &type));
    return type;
}

/* Chooses values, of which some may have the same type. Most are of a few types, so that a call
 * often finds its tables already there. */
static void choose(twins *t, arguments *args) {
    bool many = !below(t, 20);
    args->count = below(t, many ? MAX_VALUES + 1 : 4);
    for (size_t i = 0; i < args->count; i++) {
        args->types[i] = (int)below(t, many ? TYPES : 6);
        const relics_type *type = t->types[args->types[i]];
        for (int field = 0; relics_type_field(type, field); field++) {
            fill_field(t, relics_type_field(type, field), &args->data[i]);
            args->given[i][field] = below(t, 2);
        }
        args->values[i] = (relics_value){.type = type,
                                         .data = below(t, 6) ? &args->data[i] : NULL,
                                         .given = below(t, 2) ? args->given[i] : NULL};
    }
}

/* The rule of spawn, set and patch. Only a set, or a patch that adds, starts from the defaults. */
static void apply(const twins *t, contents *to, const arguments *args, bool resets) {
    for (size_t i = 0; i < args->count; i++) {
        const relics_value *value = &args->values[i];
        int type = args->types[i];
        if (resets || !to->has[type]) {
            to->values[type] = t->defaults[type];
        }
        to->has[type] = true;
        const relics_field *field;
        for (int at = 0; value->data && (field = relics_type_field(value->type, at)); at++) {
            if (!value->given || value->given[at]) {
                memcpy(to->values[type].bytes + field->offset, args->data[i].bytes + field->offset,
                       bytes_of(field));
            }
        }
    }
}

static void check(const twins *t, relics_world *world, int entity) {
    for (int i = 0; i < TYPES; i++) {
        const relics_type *type = t->types[i];
        blob whole, single;
        bool has = t->expected[entity].has[i];
        assert_int_equal(relics_get(world, t->entities[entity], type, &whole),
                         has ? RELICS_OK : RELICS_ERR_MISSING_COMPONENT);
        const relics_field *field;
        for (int at = 0; has && (field = relics_type_field(type, at)); at++) {
            const unsigned char *wanted = t->expected[entity].values[i].bytes + field->offset;
            assert_ok(relics_read(world, t->entities[entity], type, at, &single));
            assert_memory_equal(single.bytes, wanted, bytes_of(field));
            assert_memory_equal(whole.bytes + field->offset, wanted, bytes_of(field));
        }
    }
}

static relics_status hear(void *context, relics_world *world, const relics_notice *notice) {
    uint64_t *digest = context;
    blob now;
    const unsigned char *value = notice->value;
    if (notice->kind == RELICS_ON_ADD) {
        assert_ok(relics_get(world, notice->entity, notice->type, &now));
        value = now.bytes;
    }
    *digest = *digest * 31 + notice->entity + (uintptr_t)notice->type + notice->kind +
              (uint64_t)notice->field;
    const relics_field *field;
    for (int at = 0; value && (field = relics_type_field(notice->type, at)); at++) {
        for (size_t i = 0; i < bytes_of(field); i++) {
            *digest = *digest * 31 + value[field->offset + i];
        }
    }
    return RELICS_OK;
}

typedef enum call { SPAWN, SPAWN_PREFAB, SET, PATCH, REMOVE, WRITE } call;

/* Every entity has the fixture's tag. Giving it twice changes nothing but the path. */
static void make_call(twins *t, relics_world *world, call kind, int at, arguments *args, int field,
                      bool repeats_tag) {
    relics_entity *entity = &t->entities[at];
    size_t count = args->count + (repeats_tag ? 2 : kind <= SPAWN_PREFAB);
    args->values[args->count] = args->values[args->count + 1] = bare(t->f.tag);
    const relics_type *type = args->values[0].type;
    uint64_t clock = rl_clock(world);
    if (kind <= SPAWN_PREFAB) {
        assert_ok(relics_spawn(world, kind == SPAWN ? NULL : "unit", args->values, count, entity));
    } else if (kind <= PATCH) {
        assert_ok((kind == SET ? relics_set : relics_patch)(world, *entity, args->values, count));
    } else if (kind == REMOVE) {
        assert_ok(relics_remove(world, *entity, type));
    } else {
        assert_ok(relics_write(world, *entity, type, field,
                               args->data[0].bytes + relics_type_field(type, field)->offset));
    }
    assert_true(rl_clock(world) > clock || kind == SET || kind == PATCH || kind == REMOVE);
    check(t, world, at);
}

static void step(twins *t, int at) {
    arguments args;
    choose(t, &args);
    contents *expected = &t->expected[at];
    call kind = (call)below(t, t->entities[at] ? WRITE + 1 : SPAWN_PREFAB + 1);
    const relics_type *type = args.count ? args.values[0].type : NULL;
    int field = type ? (int)below(t, relics_type_field_count(type) + 1) : 0;
    if (kind <= SPAWN_PREFAB) {
        assert_ok(relics_despawn(t->worlds[0], t->entities[at]));
        assert_ok(relics_despawn(t->worlds[1], t->entities[at]));
        *expected = kind == SPAWN ? (contents){0} : t->prefab;
    }
    if (kind <= PATCH) {
        apply(t, expected, &args, kind == SET);
    } else if (kind == REMOVE && type) {
        expected->has[args.types[0]] = false;
    } else if (type && expected->has[args.types[0]] && relics_type_field(type, field) &&
               !(relics_type_flags(type) & RELICS_SHARED)) {
        const relics_field *written = relics_type_field(type, field);
        memcpy(expected->values[args.types[0]].bytes + written->offset,
               args.data[0].bytes + written->offset, bytes_of(written));
    } else {
        return;
    }
    make_call(t, t->worlds[0], kind, at, &args, field, false);
    assert_ok(relics_defer_begin(t->worlds[1]));
    make_call(t, t->worlds[1], kind, at, &args, field, below(t, 2));
    assert_ok(relics_defer_end(t->worlds[1]));
    check(t, t->worlds[0], at);
    check(t, t->worlds[1], at);
    assert_int_equal(t->heard[0], t->heard[1]);
}

static void open_twins(twins *t) {
    fixture_open(&t->f, NULL);
    t->worlds[0] = t->f.world;
    assert_ok(relics_world_create(t->f.registry, NULL, &t->worlds[1]));
    assert_ok(relics_string_create(t->f.registry, "one", 3, &t->strings[1]));
    assert_ok(relics_string_create(t->f.registry, "two", 3, &t->strings[2]));
    for (int number = 0; number < 64 + TYPES / 2; number++) {
        int at = number % 64 * 2 + number / 64;
        blob defaults = {0};
        const relics_type *type = declare_random(t, number, &defaults);
        if (at < TYPES) {
            t->types[at] = type;
            t->defaults[at] = defaults;
        }
    }
    arguments args;
    choose(t, &args);
    apply(t, &t->prefab, &args, false);
    unsigned observed = below(t, 2) ? below(t, 64) : 0;
    for (int side = 0; side < 2; side++) {
        assert_ok(relics_prefab_define(t->worlds[side], "unit", NULL, args.values, args.count));
        for (int i = 0; i < TYPES; i++) {
            relics_observer_desc desc = {.type = t->types[i], .notify = hear};
            desc.context = &t->heard[side];
            desc.kinds = RELICS_ON_ADD | RELICS_ON_REMOVE |
                         (relics_type_flags(desc.type) & RELICS_MONITORED ? RELICS_ON_CHANGE : 0);
            assert_ok(observed >> i & 1 ? relics_observe(t->worlds[side], &desc, NULL) : RELICS_OK);
        }
    }
}

static void every_path_of_a_call_has_the_same_result(void **state) {
    (void)state;
    for (uint64_t seed = 1; seed <= 100; seed++) {
        static twins t;
        memset(&t, 0, sizeof t);
        t.random = seed;
        open_twins(&t);
        for (int i = 0; i < STEPS; i++) {
            step(&t, (int)below(&t, POPULATION));
        }
        uint64_t hashes[2];
        assert_ok(relics_world_hash(t.worlds[0], &hashes[0]));
        assert_ok(relics_world_hash(t.worlds[1], &hashes[1]));
        assert_int_equal(hashes[0], hashes[1]);
        assert_ok(relics_world_validate(t.worlds[1]));
        assert_ok(relics_world_destroy(t.worlds[1]));
        relics_string_release(t.f.registry, t.strings[1]);
        relics_string_release(t.f.registry, t.strings[2]);
        fixture_close(&t.f);
    }
}

/* The short paths must refuse all that the long ones do. */
static void a_wrong_argument_fails_on_every_path(void **state) {
    fixture *f = *state, other;
    fixture_open(&other, NULL);
    relics_entity entity = spawn(f, VALUES(bare(f->position), bare(f->velocity)));
    const relics_type *wrong[] = {NULL, other.position, f->ping};
    vec2 value = {0};
    for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++) {
        const relics_status bad = RELICS_ERR_BAD_ARGUMENT;
        assert_status(relics_get(f->world, entity, wrong[i], &value), bad);
        assert_status(relics_read(f->world, entity, wrong[i], X, &value), bad);
        assert_status(relics_write(f->world, entity, wrong[i], X, &value), bad);
        assert_status(relics_remove(f->world, entity, wrong[i]), bad);
        assert_status(relics_set(f->world, entity, VALUES(bare(wrong[i]))), bad);
        assert_status(relics_set(f->world, entity, VALUES(VEC2(f->velocity, 7, 7), bare(wrong[i]))),
                      bad);
        assert_status(relics_spawn(f->world, NULL, VALUES(bare(f->tag), bare(wrong[i])), NULL),
                      bad);
    }
    assert_vec2(f, entity, f->velocity, 1, 2);
    /* A free slot must not pass for a used one, whatever the high bits of the id are. */
    assert_ok(relics_despawn(f->world, entity));
    for (int bit = 32; bit < 64; bit++) {
        assert_false(relics_alive(f->world, (entity + ((uint64_t)1 << 32)) ^ (uint64_t)1 << bit));
    }
    fixture_close(&other);
}

static relics_status count_call(void *count, relics_world *world, const relics_notice *notice) {
    (void)world;
    (void)notice;
    ++*(int *)count;
    return RELICS_OK;
}

static void an_observed_query_hears_of_spawns_outside_a_scope(void **state) {
    fixture *f = *state;
    int calls = 0;
    relics_query *query = query_of(f, TERMS({.type = f->position}));
    relics_observer_desc desc = {.query = query, .kinds = RELICS_ON_ADD, .notify = count_call};
    desc.context = &calls;
    assert_ok(relics_observe(f->world, &desc, NULL));
    relics_query_release(query);
    spawn(f, VALUES(bare(f->velocity)));
    spawn(f, VALUES(bare(f->velocity), bare(f->position)));
    assert_ok(relics_spawn_many(f->world, 3, NULL, VALUES(bare(f->position)), NULL));
    assert_int_equal(calls, 4);

    /* A load stages no entity, and the commit must still look for matches. */
    relics_snapshot snapshot;
    assert_ok(relics_world_snapshot(f->world, &snapshot));
    assert_ok(relics_world_restore(f->world, snapshot.bytes, snapshot.size,
                                   &(relics_restore_desc){.notify = true}));
    relics_snapshot_free(f->registry, &snapshot);
    assert_int_equal(calls, 8);
}

static void a_tracker_hears_of_a_staged_addition_at_once(void **state) {
    fixture *f = *state;
    relics_entity entity = spawn(f, NULL, 0);
    relics_tracker *tracker = NULL;
    assert_ok(relics_tracker_create(f->world, NULL, &f->position, 1, &tracker));
    relics_tracker_poll(tracker);
    assert_ok(relics_defer_begin(f->world));
    assert_ok(relics_set(f->world, entity, VALUES(bare(f->tag), bare(f->position))));
    assert_int_equal(relics_tracker_poll(tracker).count, 1);
    assert_ok(relics_defer_end(f->world));
    relics_tracker_destroy(tracker);
}

static void a_direct_change_frees_the_table_of_an_edge_that_it_empties(void **state) {
    fixture *f = *state;
    relics_value link = edge(f->likes, spawn(f, NULL, 0));
    spawn(f, VALUES(link));
    size_t tables = relics_world_get_stats(f->world).archetypes;
    assert_ok(relics_remove(f->world, spawn(f, VALUES(link, bare(f->tag))), f->tag));
    assert_int_equal(relics_world_get_stats(f->world).archetypes, tables);
}

static void a_move_is_forgotten_once_its_table_is_freed(void **state) {
    fixture *f = *state;
    relics_value link = edge(f->likes, spawn(f, NULL, 0));
    relics_entity keeper = spawn(f, VALUES(link));
    relics_entity first = spawn(f, VALUES(link, bare(f->tag)));
    relics_entity second = spawn(f, VALUES(link, bare(f->tag)));
    assert_ok(relics_remove(f->world, first, f->tag));
    assert_ok(relics_despawn(f->world, first));
    assert_ok(relics_despawn(f->world, keeper));
    spawn(f, VALUES(bare(f->position))); /* Its table takes the index of the one that was freed. */
    assert_ok(relics_remove(f->world, second, f->tag));
    assert_false(relics_has(f->world, second, f->position));
}

static void staged_neighbours_keep_their_own_prefabs(void **state) {
    fixture *f = *state;
    relics_entity plain = 0, unit = 0;
    assert_ok(relics_prefab_define(f->world, "unit", NULL, VALUES(bare(f->tag))));
    assert_ok(relics_defer_begin(f->world));
    assert_ok(relics_spawn(f->world, NULL, VALUES(bare(f->tag)), &plain));
    assert_ok(relics_spawn(f->world, "unit", NULL, 0, &unit));
    assert_ok(relics_defer_end(f->world));
    assert_null(relics_prefab_of(f->world, plain));
    assert_non_null(relics_prefab_of(f->world, unit));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_path_of_a_call_has_the_same_result),
        FIXTURE_TEST(a_wrong_argument_fails_on_every_path),
        FIXTURE_TEST(an_observed_query_hears_of_spawns_outside_a_scope),
        FIXTURE_TEST(a_tracker_hears_of_a_staged_addition_at_once),
        FIXTURE_TEST(a_direct_change_frees_the_table_of_an_edge_that_it_empties),
        FIXTURE_TEST(a_move_is_forgotten_once_its_table_is_freed),
        FIXTURE_TEST(staged_neighbours_keep_their_own_prefabs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
