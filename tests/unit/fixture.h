/* A world with a few types, on an allocator that counts and can be made to fail. Closing the
 * fixture validates the world and checks that nothing leaked. */
#ifndef FIXTURE_H
#define FIXTURE_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <relics.h>

typedef struct vec2 {
    double x, y;
} vec2;

/* The field indexes of a vec2. */
enum { X, Y };

typedef struct label {
    relics_string *text;
} label;

typedef struct test_heap {
    size_t bytes;    /* in use */
    size_t requests; /* for more memory, so far */
    size_t fail_at;  /* the request to refuse; zero for none */
    bool exhausted;  /* refuse the later ones too */
} test_heap;

typedef struct fixture {
    test_heap heap;
    relics_registry *registry;
    relics_world *world;
    const relics_type *position; /* vec2 */
    const relics_type *velocity; /* vec2, by default (1, 2) */
    const relics_type *health;   /* a monitored vec2 */
    const relics_type *name;     /* label */
    const relics_type *tag;
    const relics_type *likes; /* a dense relationship with a vec2 */
    const relics_type *knows; /* the same, sparse */
    const relics_type *ping;  /* an event with a vec2 */
    const relics_type *child_of;
} fixture;

extern const relics_field vec2_fields[2];

void *test_heap_alloc(void *context, void *block, size_t old_size, size_t new_size);

void fixture_open(fixture *f, const relics_world_desc *desc);
void fixture_close(fixture *f);
int fixture_setup(void **state);
int fixture_teardown(void **state);

#define FIXTURE_TEST(test) cmocka_unit_test_setup_teardown(test, fixture_setup, fixture_teardown)

#define assert_status(call, expected)                                                              \
    assert_string_equal(relics_status_code(call), relics_status_code(expected))
#define assert_ok(call) assert_status(call, RELICS_OK)

/* Two arguments: an array of the given items, and its length. */
#define LIST(type, ...) (type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__}) / sizeof(type)
#define VALUES(...) LIST(relics_value, __VA_ARGS__)
#define TERMS(...) LIST(relics_term, __VA_ARGS__)

relics_value bare(const relics_type *type);
relics_value edge(const relics_type *type, relics_entity target);
#define VEC2(of, x, y) ((relics_value){.type = (of), .data = &(vec2){x, y}})

/* These fail the test if the call beneath them fails. */
const relics_type *declare_vec2(fixture *f, const char *name, relics_role role, unsigned flags);
relics_entity spawn(fixture *f, const relics_value *values, size_t count);
relics_query *query_of(fixture *f, const relics_term *terms, size_t count);
size_t count_of(relics_query *query);
void assert_vec2(fixture *f, relics_entity entity, const relics_type *type, double x, double y);
void assert_valid(fixture *f);

/* Checks that a query's loop visits exactly these entities, in this order. */
void assert_visits(relics_query *query, const relics_entity *expected, size_t count);
#define ENTITIES(...) LIST(relics_entity, __VA_ARGS__)

#endif
