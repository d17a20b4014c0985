/* The journal, tested with twin worlds. Both get the same random calls. One of them also gets extra
 * calls, which are rolled back, and must stay indistinguishable from the other. */
#include "fixture.h"

#include "src/world/journal.h"

enum { SEEDS = 150, SCOPES = 12, SLOTS = 24, MAX_SLOTS = 1024 };

/* Every type of the test has this struct, or no fields. */
typedef struct value {
    double number;
    relics_entity who;
    relics_string *text;
    relics_any any;
    int16_t pair[2];
} value;

enum { PLAIN, MONITORED, SHARED, NEEDY, TAG, DENSE, SPARSE, EXCLUSIVE, CHILD_OF, EVENT, TYPES };

typedef struct twin {
    fixture f;
    const relics_type *types[TYPES];
    relics_query *changed;
    relics_tracker *tracker;
    bool journalled;  /* Whether this is the world with the extra calls. */
    uint64_t random;  /* The source of the calls that both worlds get. */
    uint64_t extra;   /* The source of the others. */
    uint64_t log;     /* A hash of all that the world has answered and its observers have heard. */
    unsigned handles; /* How many entities with a handle have yet to be reported dead. */
    unsigned reactions; /* How many more rows observers may run in this commit. */
} twin;

static uint32_t below(uint64_t *random, uint32_t limit) {
    return (uint32_t)(rl_mix(*random += 0x9e3779b97f4a7c15U) % limit);
}

static void note(uint64_t *hash, uint64_t number) {
    *hash = rl_mix(*hash + number + 1);
}

static void note_value(uint64_t *hash, const value *v) {
    note(hash, (uint64_t)v->number + 8 * (uint64_t)v->pair[1] + 64 * relics_string_length(v->text));
    note(hash, 2 * v->who + (v->any != 0));
}

static relics_entity pick_entity(twin *t, uint64_t *random) {
    uint32_t slot = 1 + below(random, SLOTS);
    const rl_store *store = &t->f.world->store;
    relics_entity entity = slot < store->records.count ? rl_entity_at(store, slot) : 0;
    return rl_record_find(store, entity) ? entity : 0;
}

/* Makes one random call, and returns a hash of its results. The world is left with the only
 * references to the string and the `any` value, so that an early release is a use after free. */
static uint64_t random_call(twin *t, uint64_t *random) {
    relics_world *world = t->f.world;
    relics_entity entities[] = {pick_entity(t, random), pick_entity(t, random)}, made = 0;
    value data = {below(random, 3), pick_entity(t, random), .pair = {1, (int16_t)below(random, 2)}};
    relics_string_create(t->f.registry, "abcdefgh", below(random, 8), &data.text);
    data.any = below(random, 2) ? rl_any_pool_take(&world->heap, &world->anys) : 0;
    const bool given[] = {true, below(random, 2), false, true, below(random, 2)};
    relics_value values[3];
    for (size_t i = 0; i < RL_COUNT(values); i++) {
        uint32_t type = below(random, EVENT);
        values[i] = (relics_value){t->types[type], below(random, 4) ? &data : NULL,
                                   type >= DENSE ? pick_entity(t, random) : 0,
                                   below(random, 2) ? given : NULL};
    }
    size_t count = below(random, 2) ? 1 : below(random, 4), many = 1 + !below(random, 4);
    const relics_type *type = values->type;
    relics_status status = RELICS_OK;
    rl_component_ref ref;
    switch (below(random, 12)) {
    case 0:
    case 1:
        status = relics_spawn(world, below(random, 2) ? "Base" : NULL, values, count, &made);
        break;
    case 2:
        status = relics_clone(world, *entities, &made);
        break;
    case 3:
        status = rl_despawn_many(world, entities, many);
        break;
    case 4:
        status = relics_despawn(world, *entities);
        break;
    case 5:
    case 6:
        values->target *= below(random, 2);
        status = rl_remove_many(world, entities, many, values, count);
        break;
    case 7:
        status = rl_emit(world, &(relics_value){t->types[EVENT], &data, 0, given}, data.any);
        break;
    case 8:
        if (type->schema.field_count &&
            rl_locate(world, *entities, type, 0, RL_SEE_PENDING_REMOVE, &ref) &&
            rl_write_reserve(world, type, 1) == RELICS_OK) {
            const rl_field *field = &type->schema.fields[below(random, type->schema.field_count)];
            rl_write_cells(world, &ref, field, 0, field->column_count,
                           (const char *)&data + field->info.offset);
        }
        break;
    default:
        status = rl_set_many(world, entities, many, values, count, below(random, 2));
    }
    if (made) {
        rl_record_mark_handle(rl_record_find(&world->store, made));
        t->handles++;
    }
    relics_string_release(t->f.registry, data.text);
    rl_any_release(world, data.any);
    return made * 64 + status;
}

/* A hash of what calls can learn about the entity in a slot. */
static uint64_t describe(twin *t, uint32_t slot) {
    relics_world *world = t->f.world;
    const rl_store *store = &world->store;
    relics_entity entity = slot < store->records.count ? rl_entity_at(store, slot) : 0;
    uint64_t hash = relics_alive(world, entity);
    for (int i = 0; i < EVENT; i++) {
        relics_entity ends[MAX_SLOTS];
        for (int side = RELICS_OUT; side <= RELICS_IN; side++) {
            size_t count = relics_neighbours(world, entity, t->types[i], side, ends, MAX_SLOTS);
            for (size_t at = 0; at < count; at++) {
                note(&hash, ends[at]);
            }
        }
        rl_component_ref ref;
        value v = {0};
        if (rl_locate(world, entity, t->types[i], 0, RL_SEE_CURRENT, &ref)) {
            rl_ref_read(&ref, &v);
            note_value(&hash, &v);
            note(&hash, 2 * (uint64_t)i + (ref.columns && relics_alive(world, v.who)));
        }
    }
    return hash;
}

/* Rolls back after a poll, and checks that the tracker reports every entity that this changes. */
static void roll_back_tracked(twin *t, uint32_t mark) {
    uint64_t before[SLOTS + 1];
    bool reported[SLOTS + 1] = {0};
    relics_tracker_poll(t->tracker);
    for (uint32_t slot = 1; slot <= SLOTS; slot++) {
        before[slot] = describe(t, slot);
    }
    rl_journal_rollback(t->f.world, mark);
    relics_changes changes = relics_tracker_poll(t->tracker);
    for (size_t i = 0; i < changes.count; i++) {
        reported[changes.slots[i] <= SLOTS ? changes.slots[i] : 0] = true;
    }
    for (uint32_t slot = 1; slot <= SLOTS && !changes.everything; slot++) {
        assert_true(reported[slot] || describe(t, slot) == before[slot]);
    }
}

/* Makes calls, some of them short of memory, and takes them back. */
static void detour(twin *t) {
    relics_world *world = t->f.world;
    uint32_t mark = rl_journal_mark(world);
    unsigned handles = t->handles;
    t->f.heap.fail_at = below(&t->extra, 2) ? t->f.heap.requests + 1 + below(&t->extra, 4) : 0;
    t->f.heap.exhausted = below(&t->extra, 2);
    for (uint32_t calls = 1 + below(&t->extra, 12); calls--;) {
        random_call(t, &t->extra);
    }
    if (below(&t->extra, 4)) {
        rl_journal_rollback(world, mark);
    } else {
        roll_back_tracked(t, mark);
    }
    t->f.heap.fail_at = 0;
    assert_int_equal(t->handles, handles);
}

static void run_row(twin *t) {
    relics_world *world = t->f.world;
    if (t->journalled) {
        rl_journal_begin(world);
    }
    for (uint32_t calls = below(&t->random, 8); calls--;) {
        if (t->journalled && below(&t->extra, 2)) {
            detour(t);
        }
        note(&t->log, random_call(t, &t->random));
    }
    rl_journal_accept(world);
    rl_journal_end(world);
    /* Spare room would hide a reservation that is too small. */
    RL_VEC_FREE(&world->heap, world->journal.entries);
    for (uint32_t slot = 1; slot <= SLOTS; slot++) {
        note(&t->log, describe(t, slot));
    }
    note(&t->log, world->stage.waiting + 2 * world->observers.extra_work);
    note(&t->log, world->stage.changes.count + 1024 * world->stage.entities.count);
    note(&t->log, world->observers.queue.words.count);
}

static relics_status hear(void *context, relics_world *world, const relics_notice *notice) {
    (void)world;
    twin *t = context;
    note(&t->log, notice->kind + 256 * (notice->type ? notice->type->id : 0));
    note(&t->log, notice->entity + 1024 * notice->target);
    if (notice->value && notice->type->schema.field_count) {
        note_value(&t->log, notice->value);
    }
    note(&t->log, (uint64_t)notice->field);
    if (t->reactions && !below(&t->random, 8)) {
        t->reactions--;
        run_row(t);
    }
    return RELICS_OK;
}

static void count_death(void *context, const uint32_t *slots, uint32_t count) {
    (void)slots;
    ((twin *)context)->handles -= count;
}

static void declare_types(twin *t) {
    static const relics_field fields[] = {
        RELICS_FIELD(value, number, RELICS_F64),
        RELICS_FIELD(value, who, RELICS_ENTITY),
        RELICS_FIELD(value, text, RELICS_STRING),
        {.name = "pair", .kind = RELICS_I16, .count = 2, .offset = offsetof(value, pair)},
        RELICS_FIELD(value, any, RELICS_ANY)};
    const relics_type_desc descs[TYPES] = {
        [PLAIN] = {"Plain"},
        [MONITORED] = {"Monitored", .flags = RELICS_MONITORED},
        [SHARED] = {"Shared", .flags = RELICS_SHARED},
        [NEEDY] = {"Needy", .flags = RELICS_TRANSIENT, .needs = t->types, .need_count = 2},
        [DENSE] = {"Dense", RELICS_RELATIONSHIP, RELICS_REVERSE_INDEX},
        [SPARSE] = {"Sparse", RELICS_RELATIONSHIP, RELICS_SPARSE | RELICS_REVERSE_INDEX},
        [EXCLUSIVE] = {"Exclusive", RELICS_RELATIONSHIP, RELICS_EXCLUSIVE | RELICS_ACYCLIC},
        [EVENT] = {"Event", RELICS_EVENT}};
    t->types[TAG] = t->f.tag;
    t->types[CHILD_OF] = t->f.child_of;
    for (int i = 0; i < TYPES; i++) {
        relics_type_desc desc = descs[i];
        desc.fields = fields;
        /* The core cannot save an `any`, so only the types that are never saved have one. */
        desc.field_count = RL_COUNT(fields) - (i != NEEDY && i != EVENT);
        desc.size = sizeof(value);
        if (desc.name) {
            assert_ok(relics_type_declare(t->f.registry, &desc, &t->types[i]));
        }
    }
}

static void observe(twin *t, relics_observer_desc desc) {
    desc.notify = hear;
    desc.context = t;
    assert_ok(relics_observe(t->f.world, &desc, NULL));
}

static void twin_open(twin *t, uint64_t seed, bool journalled) {
    *t = (twin){.journalled = journalled, .random = rl_mix(seed), .extra = rl_mix(~seed)};
    fixture_open(&t->f, NULL);
    relics_world *world = t->f.world;
    world->binding = (rl_binding){.context = t, .died = count_death};
    declare_types(t);
    const relics_type *const *types = t->types;
    assert_ok(relics_prefab_define(world, "Base", NULL,
                                   VALUES(bare(types[SHARED]), bare(types[MONITORED]))));
    assert_ok(relics_spawn_many(world, SLOTS / 2, "Base", NULL, 0, NULL));
    assert_ok(relics_tracker_create(world, NULL, types, EVENT, &t->tracker));
    t->changed = query_of(&t->f, TERMS({.type = types[MONITORED], .op = RELICS_CHANGED}));
    if (seed % 4 == 0) {
        return; /* A commit takes shortcuts when nothing is observed. */
    }
    for (int i = 0; i < EVENT; i++) {
        unsigned changes = i == MONITORED ? RELICS_ON_CHANGE : 0;
        observe(t, (relics_observer_desc){.kinds = RELICS_ON_ADD | RELICS_ON_REMOVE | changes,
                                          .type = types[i]});
    }
    observe(t, (relics_observer_desc){.kinds = RELICS_ON_EVENT, .type = types[EVENT]});
    observe(t, (relics_observer_desc){.kinds = RELICS_ON_SPAWN | RELICS_ON_DESPAWN});
    relics_query *query = query_of(&t->f, TERMS({.type = types[PLAIN], .via = types[EXCLUSIVE]}));
    observe(t, (relics_observer_desc){.kinds = RELICS_ON_ADD | RELICS_ON_REMOVE, .query = query});
    relics_query_release(query);
}

static void twin_close(twin *t) {
    relics_tracker_destroy(t->tracker);
    relics_query_release(t->changed);
    fixture_close(&t->f);
}

static void run_scope(twin *t) {
    relics_world *world = t->f.world;
    t->reactions = 3;
    rl_lock(world);
    for (int rows = 0; rows < 4; rows++) {
        run_row(t);
    }
    assert_valid(&t->f);
    assert_ok(rl_unlock_and_flush(world, RELICS_OK));
    assert_valid(&t->f);
    relics_iter it;
    relics_iter_begin(t->changed, &it);
    while (relics_iter_next(&it)) {
        note(&t->log, it.entities[0] + 1024 * it.count);
    }
    assert_ok(relics_iter_end(&it));
    /* The entities of the old prefab are left as the only holders of their shared value. */
    if (!below(&t->random, 2)) {
        assert_ok(relics_prefab_define(world, "Base", NULL, VALUES(bare(t->types[SHARED]))));
    }
}

static relics_snapshot save(twin *t) {
    relics_world *world = t->f.world;
    relics_snapshot snapshot;
    assert_ok(relics_world_snapshot(world, &snapshot));
    return snapshot;
}

static void a_rollback_leaves_no_trace(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        twin a, b;
        twin_open(&a, seed, true);
        twin_open(&b, seed, false);
        for (int scope = 0; scope < SCOPES; scope++) {
            run_scope(&a);
            run_scope(&b);
            relics_snapshot left = save(&a), right = save(&b);
            if (a.log != b.log || left.size != right.size ||
                memcmp(left.bytes, right.bytes, left.size) != 0) {
                fail_msg("the worlds differ after scope %d of seed %d", scope, (int)seed);
            }
            relics_snapshot_free(a.f.registry, &left);
            relics_snapshot_free(b.f.registry, &right);
        }
        twin_close(&a);
        twin_close(&b);
    }
}

static void keeps_dropped_strings_until_a_row_is_accepted(void **state) {
    fixture *f = *state;
    relics_entity entities[2] = {spawn(f, VALUES(bare(f->name))), spawn(f, NULL, 0)};
    rl_lock(f->world);
    for (size_t i = 0; i < 2; i++) {
        label name;
        assert_ok(relics_string_create(f->registry, "qz", i + 1, &name.text));
        assert_ok(relics_set(f->world, entities[i], VALUES({.type = f->name, .data = &name})));
        relics_string_release(f->registry, name.text);
    }
    uint32_t strings = f->registry->string_count;
    rl_journal_begin(f->world);
    assert_ok(relics_set(f->world, entities[0], VALUES(bare(f->name))));
    assert_ok(relics_remove(f->world, entities[1], f->name));
    assert_int_equal(f->registry->string_count, strings);
    rl_journal_accept(f->world);
    assert_int_equal(f->registry->string_count, strings - 2);
    rl_journal_end(f->world);
    assert_ok(rl_unlock_and_flush(f->world, RELICS_OK));
}

static void gives_back_the_memory_of_a_large_row(void **state) {
    fixture *f = *state;
    relics_entity entity = spawn(f, VALUES(bare(f->position)));
    size_t bytes = f->heap.bytes;
    rl_lock(f->world);
    rl_journal_begin(f->world);
    for (int i = 0; i < 10000; i++) {
        assert_ok(relics_write(f->world, entity, f->position, X, &(double){i}));
    }
    rl_journal_rollback(f->world, 0);
    rl_journal_end(f->world);
    rl_unlock(f->world);
    assert_int_equal(f->heap.bytes, bytes);
    assert_vec2(f, entity, f->position, 0, 0);
}

static relics_status never_validate(void *context, relics_world *world, relics_entity source,
                                    const relics_value *edge) {
    (void)context, (void)world, (void)source, (void)edge;
    fail();
    return RELICS_OK;
}

static relics_status never_filter(void *context, relics_entity entity, bool *passes) {
    (void)context, (void)entity;
    *passes = false;
    fail();
    return RELICS_OK;
}

static void refuses_to_run_validators_and_filters(void **state) {
    fixture *f = *state;
    const relics_type *checked;
    relics_type_desc type = {"Checked", RELICS_RELATIONSHIP, .validate = never_validate};
    assert_ok(relics_type_declare(f->registry, &type, &checked));
    relics_query *query;
    relics_query_desc desc = {TERMS({.type = f->position}), .filter = never_filter};
    assert_ok(relics_query_create(f->world, &desc, &query));
    relics_entity entity = spawn(f, VALUES(bare(f->position)));
    size_t count;
    rl_lock(f->world);
    rl_journal_begin(f->world);
    assert_status(relics_set(f->world, entity, VALUES(edge(checked, entity))), RELICS_ERR_BUSY);
    assert_status(relics_spawn(f->world, NULL, VALUES(edge(checked, entity)), NULL),
                  RELICS_ERR_BUSY);
    assert_status(relics_query_count(query, &count), RELICS_ERR_BUSY);
    assert_false(f->world->stage.waiting);
    rl_journal_end(f->world);
    rl_unlock(f->world);
    relics_query_release(query);
}

/* An observer that writes its letter to a trace, and asks to be kept open if that is 'a'. */
typedef struct tracer {
    char *trace;
    char letter;
    relics_observer *observer;
} tracer;

static void trace_close(void *trace) {
    ((char *)trace)[strlen(trace)] = '.';
}

static relics_status trace_error(void *trace, relics_status status, const char *message,
                                 const char *name) {
    (void)status, (void)message, (void)name;
    ((char *)trace)[strlen(trace)] = '!';
    return RELICS_OK;
}

static relics_status trace_call(void *context, relics_world *world, const relics_notice *notice) {
    const tracer *self = context;
    self->trace[strlen(self->trace)] = self->letter;
    if (self->letter == 'a') {
        world->binding.open_observer = self->observer;
    }
    return notice->kind == RELICS_ON_EVENT && ((const vec2 *)notice->value)->x != 0
               ? RELICS_ERR_BAD_VALUE
               : RELICS_OK;
}

static void closes_an_open_observer_before_any_other_callback(void **state) {
    fixture *f = *state;
    char trace[32] = "";
    tracer a = {.trace = trace, .letter = 'a'}, b = {.trace = trace, .letter = 'b'};
    f->world->binding = (rl_binding){.context = trace, .close_observer = trace_close};
    relics_world_on_error(f->world, trace_error, trace);
    relics_observer_desc desc = {
        .kinds = RELICS_ON_EVENT, .type = f->ping, .notify = trace_call, .context = &a};
    assert_ok(relics_observe(f->world, &desc, &a.observer));
    desc = (relics_observer_desc){.kinds = RELICS_ON_SPAWN, .notify = trace_call, .context = &b};
    assert_ok(relics_observe(f->world, &desc, NULL));
    assert_ok(relics_defer_begin(f->world));
    for (const char *call = "eesefe"; *call; call++) {
        assert_ok(*call == 's' ? relics_spawn(f->world, NULL, NULL, 0, NULL)
                               : relics_emit(f->world, &VEC2(f->ping, *call == 'f', 0)));
    }
    assert_ok(relics_defer_end(f->world));
    assert_string_equal(trace, "aa.baa.!a.");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_rollback_leaves_no_trace),
        FIXTURE_TEST(keeps_dropped_strings_until_a_row_is_accepted),
        FIXTURE_TEST(gives_back_the_memory_of_a_large_row),
        FIXTURE_TEST(refuses_to_run_validators_and_filters),
        FIXTURE_TEST(closes_an_open_observer_before_any_other_callback),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
