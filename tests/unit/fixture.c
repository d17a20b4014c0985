/* The world, the allocator and the assertions that the C tests share. */
#include "fixture.h"

#include <stdlib.h>

const relics_field vec2_fields[2] = {RELICS_FIELD(vec2, x, RELICS_F64),
                                     RELICS_FIELD(vec2, y, RELICS_F64)};

void *test_heap_alloc(void *context, void *block, size_t old_size, size_t new_size) {
    test_heap *heap = context;
    if (new_size > old_size) {
        heap->requests++;
        bool past = heap->exhausted && heap->fail_at && heap->requests > heap->fail_at;
        if (heap->requests == heap->fail_at || past) {
            return NULL;
        }
    }
    heap->bytes += new_size - old_size;
    if (new_size == 0) {
        free(block);
        return NULL;
    }
    return realloc(block, new_size);
}

static const relics_type *declare(fixture *f, relics_type_desc desc) {
    const relics_type *type = NULL;
    assert_ok(relics_type_declare(f->registry, &desc, &type));
    return type;
}

static relics_type_desc describe_vec2(const char *name) {
    return (relics_type_desc){
        .name = name, .fields = vec2_fields, .field_count = 2, .size = sizeof(vec2)};
}

const relics_type *declare_vec2(fixture *f, const char *name, relics_role role, unsigned flags) {
    relics_type_desc desc = describe_vec2(name);
    desc.role = role;
    desc.flags = flags;
    return declare(f, desc);
}

void fixture_open(fixture *f, const relics_world_desc *desc) {
    *f = (fixture){0};
    relics_registry_desc hooks = {.alloc = test_heap_alloc, .alloc_context = &f->heap};
    assert_ok(relics_registry_create(&hooks, &f->registry));
    assert_ok(relics_world_create(f->registry, desc, &f->world));

    relics_type_desc velocity = describe_vec2("Velocity");
    velocity.defaults = &(vec2){1, 2};
    relics_type_desc name = {.name = "Name", .field_count = 1, .size = sizeof(label)};
    name.fields = &(relics_field)RELICS_FIELD(label, text, RELICS_STRING);

    f->position = declare_vec2(f, "Position", RELICS_COMPONENT, 0);
    f->velocity = declare(f, velocity);
    f->health = declare_vec2(f, "Health", RELICS_COMPONENT, RELICS_MONITORED);
    f->name = declare(f, name);
    f->tag = declare(f, (relics_type_desc){.name = "Tag"});
    f->likes = declare_vec2(f, "Likes", RELICS_RELATIONSHIP, 0);
    f->knows = declare_vec2(f, "Knows", RELICS_RELATIONSHIP, RELICS_SPARSE);
    f->ping = declare_vec2(f, "Ping", RELICS_EVENT, 0);
    f->child_of = relics_child_of(f->registry);
}

void fixture_close(fixture *f) {
    if (f->world) {
        assert_valid(f);
        assert_ok(relics_world_destroy(f->world));
    }
    relics_registry_release(f->registry);
    assert_int_equal(f->heap.bytes, 0);
}

int fixture_setup(void **state) {
    static fixture current;
    fixture_open(&current, NULL);
    *state = &current;
    return 0;
}

int fixture_teardown(void **state) {
    fixture_close(*state);
    return 0;
}

relics_value bare(const relics_type *type) {
    return (relics_value){.type = type};
}

relics_value edge(const relics_type *type, relics_entity target) {
    return (relics_value){.type = type, .target = target};
}

relics_entity spawn(fixture *f, const relics_value *values, size_t count) {
    relics_entity entity = 0;
    assert_ok(relics_spawn(f->world, NULL, values, count, &entity));
    return entity;
}

relics_query *query_of(fixture *f, const relics_term *terms, size_t count) {
    relics_query *query = NULL;
    relics_query_desc desc = {.terms = terms, .term_count = count};
    assert_ok(relics_query_create(f->world, &desc, &query));
    return query;
}

size_t count_of(relics_query *query) {
    size_t count = 0;
    assert_ok(relics_query_count(query, &count));
    return count;
}

void assert_vec2(fixture *f, relics_entity entity, const relics_type *type, double x, double y) {
    vec2 value = {0};
    assert_ok(relics_get(f->world, entity, type, &value));
    if (value.x != x || value.y != y) {
        fail_msg("%s is (%g, %g), not (%g, %g)", relics_type_name(type), value.x, value.y, x, y);
    }
}

void assert_valid(fixture *f) {
    if (relics_world_validate(f->world) != RELICS_OK) {
        fail_msg("invalid world: %s", relics_registry_error(f->registry));
    }
}

void assert_visits(relics_query *query, const relics_entity *expected, size_t count) {
    size_t seen = 0;
    size_t in_place = 0;
    relics_iter it;
    relics_iter_begin(query, &it);
    while (relics_iter_next(&it)) {
        for (size_t i = 0; i < it.count; i++, seen++) {
            in_place += seen < count && it.entities[i] == expected[seen];
        }
    }
    assert_ok(relics_iter_end(&it));
    assert_int_equal(seen, count);
    assert_int_equal(in_place, count);
}
