/* Types and their schemas, and the rules for converting values between two declarations of a type.
 *
 * A value has two forms. In struct form each field is at its offset, as in the public API and in
 * boxes. In a table it is one row of columns, where each single field and each array element has a
 * column of its own. A schema describes both forms. */
#ifndef RL_TYPE_TYPE_H
#define RL_TYPE_TYPE_H

#include "src/base/registry.h"

/* Where one of a type's columns lies in the struct form. */
typedef struct rl_column_layout {
    uint32_t offset; /* The offset of the cell in the struct, in bytes. */
    uint16_t field;  /* The index of the field that the column belongs to. */
    uint8_t size;    /* The size of one cell, in bytes. */
    uint8_t kind;    /* The field's relics_kind. */
} rl_column_layout;

/* One field of a schema. */
typedef struct rl_field {
    relics_field info; /* The public description. Its names point into the two strings below. */
    relics_string *name, *was; /* The interned name, and the name before a rename or NULL. */
    uint32_t column;           /* The index of its first column among the type's. */
    uint32_t column_count;     /* 1, or the array's length. */
    uint32_t size;             /* The size of one cell, in bytes. */
    bool is_plain;             /* It is one cell of a row, which holds no counted reference. */
} rl_field;

/* All that one declaration of a type says. It owns its arrays and strings, and a migration
 * exchanges it whole. */
typedef struct rl_schema {
    unsigned flags;                                 /* The relics_type_flag bits. */
    uint32_t field_count, column_count, need_count; /* The lengths of the three arrays. */
    uint32_t size;                                  /* The size of the struct form, in bytes. */
    bool has_refs;     /* Some field is a string or an `any`, and so is reference-counted. */
    bool has_entities; /* Some field holds an entity. */
    bool has_required; /* Some field has no default. */
    bool has_rules;    /* It is built in or a relationship, or has needs or a required field. */
    bool in_columns;   /* It is a component that is not shared, so a row holds its fields. */
    bool is_packed;    /* Every byte of the struct belongs to a field. */
    rl_field *fields;  /* The fields, in the order of their names. */
    rl_column_layout *columns; /* The columns, in the order of their fields and elements. */
    unsigned char *defaults; /* The default value in struct form, which holds its own references. */
    const relics_type **needs;   /* The components that are added with this type. */
    relics_string *was;          /* The type's name before a rename, or NULL. */
    relics_validate_fn validate; /* Checks each edge of a relationship; NULL for no check. */
    void *validate_context;      /* Passed to `validate`. */
} rl_schema;

/* A type. Its address and id stay the same when a migration replaces its schema. */
struct relics_type {
    uint32_t id;      /* Its index in the registry. */
    relics_role role; /* Component, relationship or event. */
    /* How many trackers watch it in any world, plus one if it is monitored. While this is zero, a
     * store into a field needs no stamp, event or tracker update. */
    uint32_t watchers;
    uint32_t version;          /* Rises with every migration of this type. */
    rl_schema schema;          /* The current declaration. */
    relics_registry *registry; /* The registry that owns it. */
    relics_string *name;       /* The interned name. */
    bool fixed;                /* It was declared from C, or is built in, and so never migrates. */
    void *binding;             /* The bindings' object for the type, or NULL. */
};

/* Whether a type has any of the given relics_type_flag bits. */
static inline bool rl_type_is(const relics_type *type, unsigned flags) {
    return (type->schema.flags & flags) != 0;
}

/* A type's bit in a 64-bit Bloom filter. Other types may have the same bit. */
static inline uint64_t rl_type_bit(const relics_type *type) {
    return (uint64_t)1 << (type->id % 64);
}

/* Whether a kind is an integer or a float. RELICS_BOOL is neither. */
static inline bool rl_kind_is_number(relics_kind kind) {
    return kind <= RELICS_U32;
}

/* Whether a kind is RELICS_F64 or RELICS_F32. */
static inline bool rl_kind_is_float(relics_kind kind) {
    return kind <= RELICS_F32;
}

/* type.c */

/* Checks a declaration and builds a pending type, which is not in the registry. The caller
 * registers or frees it. If `desc->size` is zero the fields are laid out here, and their offsets
 * and `desc->defaults` are ignored. */
relics_status rl_type_create_pending(relics_registry *registry, const relics_type_desc *desc,
                                     relics_type **out);

/* Frees a type and its schema, even a half-built one. It does not unregister the type. */
void rl_type_free(relics_type *type);

/* Gives a pending type an id and hands it to its registry. Its name must be new. After a failure
 * the caller still owns it. */
relics_status rl_type_register(relics_type *pending);

/* Whether two schemas have the same flags, needs, fields and defaults. Offsets, validators, `was`
 * names and the defaults of `any` fields do not count. */
bool rl_schema_same(const rl_schema *a, const rl_schema *b);

/* Exchanges the validator functions and `was` names of two schemas for which rl_schema_same() is
 * true. They must also have the same offsets, because the fields are exchanged with their names. */
void rl_schema_exchange_extras(rl_schema *schema, rl_schema *other);

/* Finds a field by name, or fails with RELICS_ERR_UNKNOWN_FIELD and suggests the nearest name. */
relics_status rl_field_named(const relics_type *type, const char *name, const rl_field **out);

/* convert.c */

/* The field index that means there is no such field. */
enum { RL_NO_FIELD = -1 };

/* Stores into `sources`, for each field of `schema`, the index among `old_names` of the old field
 * that supplies its value, or RL_NO_FIELD. No old field is used twice. A field's `was` counts only
 * if no old field of its own name is left for it, so that a rename happens once. */
void rl_fields_match(const rl_schema *schema, const char *const *old_names, uint32_t old_count,
                     int *sources);

/* Fails with RELICS_ERR_CONFLICT unless `field` can take an old field of `old_count` elements (zero
 * for a single value). An array may grow, and its new elements get their defaults, but it may not
 * shrink or become a single value, nor a single value an array. */
relics_status rl_check_length(const relics_type *type, const rl_field *field, uint32_t old_count);

/* Converts one cell from `old_kind` to `kind`. Returns false, and stores nothing, if the value
 * would be lost or misread; only RELICS_F32 rounds. A string or an `any` is copied without adding a
 * reference. */
bool rl_cell_convert(relics_kind kind, void *to, relics_kind old_kind, const void *from);

/* Fails with RELICS_ERR_CONFLICT, naming the field and the value that rl_cell_convert() refused. */
relics_status rl_refuse_cell(const relics_type *type, const rl_field *field, relics_kind old_kind,
                             const void *from);

#endif
