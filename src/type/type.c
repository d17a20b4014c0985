/* Declaring types: checking a declaration, building its schema, registering it, and the public
 * reflection calls. Fields are sorted by name, so that field indices, columns and saves do not
 * depend on the order in which the fields were declared. */
#include "src/type/number.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_STRUCT_SIZE = 1 << 20 };

static const struct {
    const char *name;
    size_t size;
} kinds[] = {
    {"f64", 8},
    {"f32", 4},
    {"i8", 1},
    {"i16", 2},
    {"i32", 4},
    {"i64", 8},
    {"u8", 1},
    {"u16", 2},
    {"u32", 4},
    {"bool", sizeof(bool)},
    {"string", sizeof(relics_string *)},
    {"entity", sizeof(relics_entity)},
    {"any", sizeof(relics_any)},
};

static bool is_kind(relics_kind kind) {
    return (size_t)kind < RL_COUNT(kinds);
}

const char *relics_kind_name(relics_kind kind) {
    return is_kind(kind) ? kinds[kind].name : NULL;
}

size_t relics_kind_size(relics_kind kind) {
    return is_kind(kind) ? kinds[kind].size : 0;
}

static relics_status bad_declaration(relics_registry *registry, const relics_type_desc *desc,
                                     const char *why) {
    return relics_fail(registry, RELICS_ERR_BAD_ARGUMENT, "%s: %s", desc->name, why);
}

static relics_status check_flags(relics_registry *registry, const relics_type_desc *desc) {
    static const unsigned allowed[] = {
        [RELICS_COMPONENT] = RELICS_MONITORED | RELICS_SHARED | RELICS_TRANSIENT,
        [RELICS_RELATIONSHIP] = RELICS_TRANSIENT | RELICS_EXCLUSIVE | RELICS_REVERSE_INDEX |
                                RELICS_CASCADE_DELETE | RELICS_SPARSE | RELICS_ACYCLIC,
        [RELICS_EVENT] = 0,
    };
    unsigned flags = desc->flags;
    if ((size_t)desc->role >= RL_COUNT(allowed) || (flags & ~allowed[desc->role]) ||
        (desc->validate && desc->role != RELICS_RELATIONSHIP)) {
        return bad_declaration(registry, desc, "an option does not suit this role of type");
    }
    if ((flags & RELICS_SHARED) && (flags & RELICS_MONITORED)) {
        return bad_declaration(registry, desc, "a shared component cannot be monitored");
    }
    if ((flags & RELICS_CASCADE_DELETE) &&
        !((flags & RELICS_EXCLUSIVE) && (flags & RELICS_REVERSE_INDEX))) {
        return bad_declaration(registry, desc, "cascadeDelete needs exclusive and reverseIndex");
    }
    for (size_t i = 0; i < desc->need_count; i++) {
        const relics_type *need = desc->needs[i];
        if (!need || need->registry != registry || need->role != RELICS_COMPONENT) {
            return bad_declaration(registry, desc, "it can require only components");
        }
    }
    return RELICS_OK;
}

static size_t bytes_of(const relics_field *field) {
    return relics_kind_size(field->kind) * (field->count ? field->count : 1);
}

/* Returns what is wrong with a field, as the end of a sentence, or NULL. */
static const char *field_error(const relics_type_desc *desc, const relics_field *field) {
    if ((int)field->kind == RELICS_UNSUITED_) {
        return "has a kind that does not suit the C type of its member";
    }
    if (!is_kind(field->kind)) {
        return "has no valid kind";
    }
    if (field->count && !rl_kind_is_number(field->kind)) {
        return "is an array, but not of numbers";
    }
    if (desc->role == RELICS_RELATIONSHIP &&
        (!strcmp(field->name, "source") || !strcmp(field->name, "target"))) {
        return "has the name of an end of the edge";
    }
    size_t end = field->offset + bytes_of(field);
    if (desc->size && end > desc->size) {
        return "lies outside the struct";
    }
    for (const relics_field *other = desc->fields; other < field; other++) {
        if (!strcmp(other->name, field->name)) {
            return "is declared twice";
        }
        if (desc->size && other->offset < end && field->offset < other->offset + bytes_of(other)) {
            return "overlaps another";
        }
    }
    return NULL;
}

static relics_status check_fields(relics_registry *registry, const relics_type_desc *desc,
                                  uint32_t *columns) {
    if (desc->field_count > RELICS_MAX_FIELDS || desc->need_count > RELICS_MAX_FIELDS ||
        desc->size > MAX_STRUCT_SIZE) {
        return relics_fail(registry, RELICS_ERR_LIMIT,
                           "%s: a type has at most %d fields, %d requirements and %d bytes",
                           desc->name, RELICS_MAX_FIELDS, RELICS_MAX_FIELDS, MAX_STRUCT_SIZE);
    }
    for (size_t i = 0; i < desc->field_count; i++) {
        const relics_field *field = &desc->fields[i];
        if (!field->name || !*field->name) {
            return bad_declaration(registry, desc, "a field has no name");
        }
        *columns += field->count ? field->count : 1;
        if (field->count > RELICS_MAX_ELEMENTS || *columns > RELICS_MAX_LANES) {
            return relics_fail(registry, RELICS_ERR_LIMIT,
                               "%s.%s: an array has at most %d elements, and a type %d in all",
                               desc->name, field->name, RELICS_MAX_ELEMENTS, RELICS_MAX_LANES);
        }
        const char *error = field_error(desc, field);
        if (error) {
            return relics_fail(registry, RELICS_ERR_BAD_ARGUMENT, "%s: field '%s' %s", desc->name,
                               field->name, error);
        }
    }
    return RELICS_OK;
}

static int compare_fields(const void *a, const void *b) {
    return strcmp(((const rl_field *)a)->info.name, ((const rl_field *)b)->info.name);
}

/* Gives each field its columns. If no `struct_size` is given, it also chooses the offsets, with
 * each field naturally aligned. */
static void lay_out(rl_schema *schema, size_t struct_size) {
    uint32_t column = 0;
    uint32_t end = 0;
    for (uint32_t i = 0; i < schema->field_count; i++) {
        rl_field *field = &schema->fields[i];
        relics_kind kind = field->info.kind;
        field->column = column;
        field->column_count = field->info.count ? field->info.count : 1;
        field->size = (uint32_t)kinds[kind].size;
        if (!struct_size) {
            field->info.offset = (end + field->size - 1) & ~(field->size - 1);
            end = field->info.offset + field->size * field->column_count;
        }
        for (uint32_t element = 0; element < field->column_count; element++) {
            schema->columns[column++] =
                (rl_column_layout){field->info.offset + element * field->size, (uint16_t)i,
                                   (uint8_t)field->size, (uint8_t)kind};
        }
        bool is_counted = kind == RELICS_STRING || kind == RELICS_ANY;
        field->is_plain = schema->in_columns && field->column_count == 1 && !is_counted;
        schema->has_refs |= is_counted;
        schema->has_entities |= kind == RELICS_ENTITY;
        schema->has_required |= field->info.required;
    }
    schema->size = struct_size ? (uint32_t)struct_size : (end + 7) & ~7U;
    uint32_t bytes = 0;
    for (uint32_t i = 0; i < schema->column_count; i++) {
        bytes += schema->columns[i].size;
    }
    schema->is_packed = bytes == schema->size;
}

static relics_string *default_string(const rl_schema *schema, const rl_field *field) {
    relics_string *string;
    memcpy((void *)&string, schema->defaults + field->info.offset, sizeof(void *));
    return string;
}

/* An entity or an `any` from C belongs to one world, so its default is left as zero. */
static void copy_defaults(rl_schema *schema, const unsigned char *defaults) {
    for (uint32_t i = 0; i < schema->field_count; i++) {
        const rl_field *field = &schema->fields[i];
        uint32_t offset = field->info.offset;
        if (field->info.kind <= RELICS_STRING) {
            memcpy(schema->defaults + offset, defaults + offset, bytes_of(&field->info));
        }
        if (field->info.kind == RELICS_STRING) {
            relics_string_retain(default_string(schema, field));
        }
    }
}

/* Each array gets one spare item, because an allocation of zero bytes would look like a failure. */
static void *make_array(rl_heap *heap, size_t count, size_t size) {
    return rl_alloc_zeroed(heap, (count + 1) * size);
}

static relics_status build_schema(relics_registry *registry, const relics_type_desc *desc,
                                  rl_schema *schema) {
    rl_heap *heap = &registry->heap;
    schema->fields = make_array(heap, schema->field_count, sizeof(rl_field));
    schema->columns = make_array(heap, schema->column_count, sizeof(rl_column_layout));
    schema->needs = (const relics_type **)make_array(heap, schema->need_count, sizeof(void *));
    if (!schema->fields || !schema->columns || !schema->needs) {
        return rl_no_memory(registry);
    }
    for (uint32_t i = 0; i < schema->need_count; i++) {
        schema->needs[i] = desc->needs[i];
    }
    for (uint32_t i = 0; i < schema->field_count; i++) {
        rl_field *field = &schema->fields[i];
        field->info = desc->fields[i];
        RL_TRY(rl_name_create(registry, field->info.name, &field->name));
        RL_TRY(rl_name_create(registry, field->info.was, &field->was));
        field->info.name = field->name->text;
        field->info.was = field->was ? field->was->text : NULL;
    }
    qsort(schema->fields, schema->field_count, sizeof(rl_field), compare_fields);
    schema->in_columns = desc->role == RELICS_COMPONENT && !(desc->flags & RELICS_SHARED);
    lay_out(schema, desc->size);
    schema->has_rules =
        desc->role != RELICS_COMPONENT || schema->need_count || schema->has_required;
    schema->defaults = make_array(heap, schema->size, 1);
    if (!schema->defaults) {
        return rl_no_memory(registry);
    }
    if (desc->size && desc->defaults) {
        copy_defaults(schema, desc->defaults);
    }
    return rl_name_create(registry, desc->was, &schema->was);
}

relics_status rl_type_create_pending(relics_registry *registry, const relics_type_desc *desc,
                                     relics_type **out) {
    if (!desc->name || !*desc->name) {
        return relics_fail(registry, RELICS_ERR_BAD_ARGUMENT, "a type needs a name");
    }
    uint32_t columns = 0;
    RL_TRY(check_flags(registry, desc));
    RL_TRY(check_fields(registry, desc, &columns));
    relics_type *type = rl_alloc(&registry->heap, sizeof *type);
    if (!type) {
        return rl_no_memory(registry);
    }
    *type = (relics_type){
        .role = desc->role,
        .registry = registry,
        .watchers = desc->flags & RELICS_MONITORED ? 1 : 0,
        .schema = {.flags = desc->flags,
                   .field_count = (uint32_t)desc->field_count,
                   .column_count = columns,
                   .need_count = (uint32_t)desc->need_count,
                   .validate = desc->validate,
                   .validate_context = desc->validate_context},
    };
    relics_status status = rl_name_create(registry, desc->name, &type->name);
    if (status == RELICS_OK) {
        status = build_schema(registry, desc, &type->schema);
    }
    if (status != RELICS_OK) {
        rl_type_free(type);
        return status;
    }
    *out = type;
    return RELICS_OK;
}

static void release_field(relics_registry *registry, const rl_schema *schema,
                          const rl_field *field) {
    relics_string_release(registry, field->name);
    relics_string_release(registry, field->was);
    if (schema->defaults && field->info.kind == RELICS_STRING) {
        relics_string_release(registry, default_string(schema, field));
    } else if (schema->defaults && field->info.kind == RELICS_ANY) {
        relics_any any;
        memcpy(&any, schema->defaults + field->info.offset, sizeof any);
        if (any) {
            rl_any_pool_release(&registry->anys, any & RL_ANY_INDEX);
        }
    }
}

void rl_type_free(relics_type *type) {
    relics_registry *registry = type->registry;
    rl_heap *heap = &registry->heap;
    const rl_schema *schema = &type->schema;
    for (uint32_t i = 0; schema->fields && i < schema->field_count; i++) {
        release_field(registry, schema, &schema->fields[i]);
    }
    rl_free(heap, schema->fields, (schema->field_count + 1) * sizeof(rl_field));
    rl_free(heap, schema->columns, (schema->column_count + 1) * sizeof(rl_column_layout));
    rl_free(heap, (void *)schema->needs, (schema->need_count + 1) * sizeof(void *));
    rl_free(heap, schema->defaults, schema->size + 1);
    relics_string_release(registry, schema->was);
    relics_string_release(registry, type->name);
    rl_free(heap, type, sizeof *type);
}

relics_status rl_type_register(relics_type *pending) {
    relics_registry *registry = pending->registry;
    if (!RL_RESERVE(&registry->heap, registry->types, 1) ||
        !rl_map_put(&registry->heap, &registry->type_names, (uintptr_t)pending->name,
                    (uintptr_t)pending)) {
        return rl_no_memory(registry);
    }
    pending->id = registry->types.count;
    RL_APPEND(registry->types, pending);
    registry->watch_version += pending->watchers;
    return RELICS_OK;
}

static bool same_field(const rl_schema *a, const rl_schema *b, uint32_t index) {
    const rl_field *x = &a->fields[index];
    const rl_field *y = &b->fields[index];
    if (x->name != y->name || x->info.kind != y->info.kind || x->info.count != y->info.count ||
        x->info.required != y->info.required) {
        return false;
    }
    return x->info.kind == RELICS_ANY ||
           !memcmp(a->defaults + x->info.offset, b->defaults + y->info.offset, bytes_of(&x->info));
}

bool rl_schema_same(const rl_schema *a, const rl_schema *b) {
    bool same =
        a->flags == b->flags && a->field_count == b->field_count && a->need_count == b->need_count;
    for (uint32_t i = 0; same && i < a->need_count; i++) {
        same = a->needs[i] == b->needs[i];
    }
    for (uint32_t i = 0; same && i < a->field_count; i++) {
        same = same_field(a, b, i);
    }
    return same;
}

static bool same_struct(const relics_type *a, const relics_type *b) {
    bool same = a->role == b->role && a->schema.size == b->schema.size &&
                rl_schema_same(&a->schema, &b->schema);
    for (uint32_t i = 0; same && i < a->schema.field_count; i++) {
        same = a->schema.fields[i].info.offset == b->schema.fields[i].info.offset;
    }
    return same;
}

relics_status relics_type_declare(relics_registry *registry, const relics_type_desc *desc,
                                  const relics_type **out) {
    relics_type *pending = NULL;
    RL_TRY(rl_type_create_pending(registry, desc, &pending));
    relics_type *type = rl_map_get_pointer(&registry->type_names, (uintptr_t)pending->name);
    relics_status status = RELICS_OK;
    if (!type) {
        status = rl_type_register(pending);
    } else if (!same_struct(type, pending)) {
        status = relics_fail(registry, RELICS_ERR_CONFLICT, "%s is already declared in another way",
                             desc->name);
    }
    if (type || status != RELICS_OK) {
        rl_type_free(pending);
    } else {
        type = pending;
    }
    if (status == RELICS_OK) {
        type->fixed = true;
        *out = type;
    }
    return status;
}

const relics_type *relics_type_find(const relics_registry *registry, const char *name) {
    return rl_map_get_pointer(&registry->type_names, (uintptr_t)rl_name_find(registry, name));
}

const relics_type *relics_type_at(const relics_registry *registry, size_t index) {
    return index < registry->types.count ? registry->types.items[index] : NULL;
}

const relics_type *relics_child_of(const relics_registry *registry) {
    return registry->types.items[0];
}

const char *relics_type_name(const relics_type *type) {
    return type->name->text;
}

relics_role relics_type_role(const relics_type *type) {
    return type->role;
}

unsigned relics_type_flags(const relics_type *type) {
    return type->schema.flags;
}

size_t relics_type_size(const relics_type *type) {
    return type->schema.size;
}

uint32_t relics_type_version(const relics_type *type) {
    return type->version;
}

size_t relics_type_field_count(const relics_type *type) {
    return type->schema.field_count;
}

const relics_field *relics_type_field(const relics_type *type, int field) {
    return (uint32_t)field < type->schema.field_count ? &type->schema.fields[field].info : NULL;
}

int relics_type_field_index(const relics_type *type, const char *name) {
    for (uint32_t i = 0; name && i < type->schema.field_count; i++) {
        if (!strcmp(type->schema.fields[i].info.name, name)) {
            return (int)i;
        }
    }
    return -1;
}

void rl_schema_exchange_extras(rl_schema *schema, rl_schema *other) {
    rl_schema old = *schema;
    schema->was = other->was;
    other->was = old.was;
    schema->validate = other->validate;
    other->validate = old.validate;
    for (uint32_t i = 0; i < schema->field_count; i++) {
        rl_field field = schema->fields[i];
        schema->fields[i] = other->fields[i];
        other->fields[i] = field;
    }
}

relics_status rl_field_named(const relics_type *type, const char *name, const rl_field **out) {
    int index = relics_type_field_index(type, name);
    if (index >= 0) {
        *out = &type->schema.fields[index];
        return RELICS_OK;
    }
    rl_nearest nearest = {.wrong = name ? name : ""};
    for (uint32_t i = 0; i < type->schema.field_count; i++) {
        rl_nearest_offer(&nearest, type->schema.fields[i].info.name);
    }
    rl_fail_unknown(type->registry, RELICS_ERR_UNKNOWN_FIELD, "field", type->name->text, &nearest);
    return RELICS_ERR_UNKNOWN_FIELD;
}
