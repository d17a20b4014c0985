/* The C API for declaring types. */
#include "fixture.h"

#include <stdio.h>
#include <string.h>

typedef struct every_kind {
    double f64;
    int64_t i64;
    relics_entity entity;
    relics_string *string;
    float f32;
    int32_t i32;
    uint32_t u32;
    int16_t i16;
    uint16_t u16;
    int8_t i8;
    uint8_t u8;
    uint8_t rgb[3];
    bool flag;
} every_kind;

static const relics_field every_kind_fields[] = {
    RELICS_FIELD(every_kind, f64, RELICS_F64),
    RELICS_FIELD(every_kind, i64, RELICS_I64),
    RELICS_FIELD(every_kind, entity, RELICS_ENTITY),
    RELICS_FIELD(every_kind, string, RELICS_STRING),
    RELICS_FIELD(every_kind, f32, RELICS_F32),
    RELICS_FIELD(every_kind, i32, RELICS_I32),
    RELICS_FIELD(every_kind, u32, RELICS_U32),
    RELICS_FIELD(every_kind, i16, RELICS_I16),
    RELICS_FIELD(every_kind, u16, RELICS_U16),
    RELICS_FIELD(every_kind, i8, RELICS_I8),
    RELICS_FIELD(every_kind, u8, RELICS_U8),
    {.name = "rgb", .kind = RELICS_U8, .count = 3, .offset = offsetof(every_kind, rgb)},
    RELICS_FIELD(every_kind, flag, RELICS_BOOL),
};

static void every_kind_survives_a_move(void **state) {
    fixture *f = *state;
    relics_type_desc desc = {
        .name = "All", .fields = every_kind_fields, .size = sizeof(every_kind)};
    desc.field_count = sizeof every_kind_fields / sizeof *every_kind_fields;
    const relics_type *all = NULL;
    assert_ok(relics_type_declare(f->registry, &desc, &all));

    every_kind in = {0.1,        INT64_MIN, spawn(f, NULL, 0), NULL,     0.25F,     INT32_MIN,
                     UINT32_MAX, INT16_MIN, UINT16_MAX,        INT8_MIN, UINT8_MAX, {1, 2, 3},
                     true};
    assert_ok(relics_string_create(f->registry, "a\0b", 3, &in.string));
    relics_entity entity = spawn(f, VALUES({.type = all, .data = &in}));
    relics_string_release(f->registry, in.string);
    assert_ok(relics_set(f->world, entity, VALUES(bare(f->tag))));

    every_kind out = {0};
    assert_ok(relics_get(f->world, entity, all, &out));
    assert_memory_equal(&in, &out, offsetof(every_kind, flag) + sizeof(bool));
    assert_int_equal(relics_string_length(out.string), 3);
    assert_memory_equal(relics_string_text(out.string), "a\0b", 4);

    assert_string_equal(relics_type_field(all, 0)->name, "entity");
    assert_int_equal(relics_type_field_index(all, "u8"), desc.field_count - 1);
    assert_int_equal(relics_type_field_index(all, "absent"), -1);
}

static void a_name_has_one_declaration(void **state) {
    fixture *f = *state;
    assert_ptr_equal(declare_vec2(f, "Position", RELICS_COMPONENT, 0), f->position);
    assert_ptr_equal(relics_type_find(f->registry, "Position"), f->position);
    assert_null(relics_type_find(f->registry, "position"));

    const relics_type *type = NULL;
    relics_type_desc as_tag = {.name = "Position"};
    assert_status(relics_type_declare(f->registry, &as_tag, &type), RELICS_ERR_CONFLICT);
    assert_non_null(strstr(relics_registry_error(f->registry), "Position"));
    assert_int_equal(relics_type_field_count(f->position), 2);
}

static void bad_declarations_are_refused(void **state) {
    fixture *f = *state;
    const relics_field twice[] = {vec2_fields[0], {.name = "x", .offset = 8}};
    const relics_field text_array = {.name = "a", .kind = RELICS_STRING, .count = 2};
    const relics_field long_array = {.name = "a", .count = RELICS_MAX_ELEMENTS + 1};
    const relics_type_desc bad[] = {
        {.name = NULL},
        {.name = ""},
        {.name = "Bad", .fields = twice, .field_count = 2, .size = sizeof(vec2)},
        {.name = "Bad", .fields = vec2_fields, .field_count = 2, .size = sizeof(double)},
        {.name = "Bad", .fields = &text_array, .field_count = 1, .size = 16},
        {.name = "Bad", .fields = &long_array, .field_count = 1, .size = 1 << 14},
        {.name = "Bad", .flags = RELICS_SHARED | RELICS_MONITORED},
        {.name = "Bad", .flags = RELICS_EXCLUSIVE},
        {.name = "Bad", .role = RELICS_RELATIONSHIP, .flags = RELICS_CASCADE_DELETE},
        {.name = "Bad", .needs = &f->ping, .need_count = 1},
    };
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) {
        const relics_type *type = NULL;
        if (relics_type_declare(f->registry, &bad[i], &type) == RELICS_OK) {
            fail_msg("declaration %zu was accepted", i);
        }
    }
    assert_null(relics_type_find(f->registry, "Bad"));
}

static void equal_strings_are_one_pointer(void **state) {
    fixture *f = *state;
    relics_string *strings[3] = {0};
    assert_ok(relics_string_create(f->registry, "same", 4, &strings[0]));
    assert_ok(relics_string_create(f->registry, "same text", 4, &strings[1]));
    assert_ok(relics_string_create(f->registry, "", 0, &strings[2]));
    assert_ptr_equal(strings[0], strings[1]);
    assert_null(strings[2]);
    assert_string_equal(relics_string_text(NULL), "");
    for (int i = 0; i < 3; i++) {
        relics_string_release(f->registry, strings[i]);
    }
}

static void an_entity_can_have_hundreds_of_types(void **state) {
    fixture *f = *state;
    enum { TYPES = 300 };
    const relics_type *types[TYPES];
    relics_entity entity = spawn(f, NULL, 0);
    for (int i = 0; i < TYPES; i++) {
        char name[16];
        snprintf(name, sizeof name, "T%d", i);
        types[i] = declare_vec2(f, name, RELICS_COMPONENT, 0);
        assert_ok(relics_set(f->world, entity, VALUES(VEC2(types[i], i, -i))));
    }
    assert_int_equal(relics_types_of(f->world, entity, NULL, 0), TYPES);
    for (int i = 0; i < TYPES; i++) {
        assert_vec2(f, entity, types[i], i, -i);
    }
}

static void needed_components_come_along(void **state) {
    fixture *f = *state;
    const relics_type *body = NULL;
    const relics_type *ship = NULL;
    const relics_type *needs[] = {f->position, f->velocity};
    relics_type_desc desc = {.name = "Body", .needs = needs, .need_count = 2};
    assert_ok(relics_type_declare(f->registry, &desc, &body));
    desc = (relics_type_desc){.name = "Ship", .needs = &body, .need_count = 1};
    assert_ok(relics_type_declare(f->registry, &desc, &ship));

    relics_entity entity = spawn(f, VALUES(VEC2(f->position, 5, 6)));
    assert_ok(relics_set(f->world, entity, VALUES(bare(ship))));
    assert_true(relics_has(f->world, entity, body));
    assert_vec2(f, entity, f->position, 5, 6);
    assert_vec2(f, entity, f->velocity, 1, 2);
}

static void a_type_serves_only_its_own_registry(void **state) {
    fixture *f = *state;
    fixture other;
    fixture_open(&other, NULL);
    assert_status(relics_spawn(f->world, NULL, VALUES(bare(other.position)), NULL),
                  RELICS_ERR_BAD_ARGUMENT);
    fixture_close(&other);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(every_kind_survives_a_move),
        FIXTURE_TEST(a_name_has_one_declaration),
        FIXTURE_TEST(bad_declarations_are_refused),
        FIXTURE_TEST(equal_strings_are_one_pointer),
        FIXTURE_TEST(an_entity_can_have_hundreds_of_types),
        FIXTURE_TEST(needed_components_come_along),
        FIXTURE_TEST(a_type_serves_only_its_own_registry),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
