/* Types. A value has two forms: a struct, with each field at its offset, and a row of "lanes",
 * where each single field and each array element has a column of its own. */
#ifndef RL_TYPE_TYPE_H
#define RL_TYPE_TYPE_H

#include "src/base/registry.h"

typedef struct rl_column_layout {
    uint32_t offset; /* in the struct */
    uint16_t field;
    uint8_t size;
    uint8_t kind;
} rl_column_layout;

typedef struct rl_field {
    relics_field info; /* its names are the texts of the two strings below */
    relics_string *name, *was;
    uint32_t column;       /* its first */
    uint32_t column_count; /* 1, or the array's length */
    uint32_t size;         /* of one lane */
} rl_field;

/* All that a declaration says. A migration exchanges it whole. */
typedef struct rl_schema {
    unsigned flags;
    uint32_t field_count, column_count, need_count;
    uint32_t size;
    bool has_refs;     /* some field is a string or an `any` */
    bool has_required; /* some field has no default */
    rl_field *fields;  /* in the order of their names */
    rl_column_layout *columns;
    unsigned char *defaults;
    const relics_type **needs;
    relics_string *was;
    relics_validate_fn validate;
    void *validate_context;
} rl_schema;

struct relics_type {
    uint32_t id; /* its index in the registry */
    relics_role role;
    /* Trackers that watch it in any world, plus one if it is monitored. While this is zero a store
     * into a field is only a store. */
    uint32_t watchers;
    uint32_t version;
    rl_schema schema;
    relics_registry *registry;
    relics_string *name;
    bool fixed;    /* it describes a C struct, or is built in, and so never migrates */
    void *binding; /* the script's object for it */
};

/* Checks a declaration and builds a type that no one can find yet. With a `size` of zero the
 * fields are packed, and their offsets and `defaults` are ignored. */
relics_status rl_type_create_pending(relics_registry *registry, const relics_type_desc *desc,
                                     relics_type **out);
void rl_type_free(relics_type *type);

/* Gives a draft, whose name is new, to its registry. */
relics_status rl_type_register(relics_type *pending);

/* Whether two schemas store the same things in the same way. Validators, `was` names and the
 * defaults of `any` fields do not count. */
bool rl_schema_same(const rl_schema *a, const rl_schema *b);

/* Exchanges what may differ between two such schemas: their validators and `was` names. */
void rl_schema_exchange_extras(rl_schema *schema, rl_schema *other);

/* Finds a field, or fails with RELICS_ERR_UNKNOWN_FIELD and the nearest name. */
relics_status rl_field_named(const relics_type *type, const char *name, const rl_field **out);

static inline bool rl_type_is(const relics_type *type, unsigned flags) {
    return (type->schema.flags & flags) != 0;
}

static inline bool rl_kind_is_number(relics_kind kind) {
    return kind <= RELICS_U32;
}
static inline bool rl_kind_is_float(relics_kind kind) {
    return kind <= RELICS_F32;
}

/* How a value of an earlier declaration becomes one of the present declaration. Migrations and
 * loads share these rules. */

enum { RL_NO_FIELD = -1 };

/* Stores into `sources`, for each field of `schema`, the index among `old_names` of the field that
 * it continues, or RL_NO_FIELD. No old field is continued twice. A `was` counts only while the
 * field's own name is not in use, so that a rename happens once. */
void rl_fields_match(const rl_schema *schema, const char *const *old_names, uint32_t old_count,
                     int *sources);

/* Fails with RELICS_ERR_CONFLICT unless `field` has room for an old field of `old_count` elements
 * (zero for a single value). An array may grow: its further elements take their defaults. */
relics_status rl_check_length(const relics_type *type, const rl_field *field, uint32_t old_count);

/* Converts one lane, or returns false, and stores nothing, if that would lose or misread it. Only
 * RELICS_F32 rounds. A string or an `any` is copied without a reference of its own. */
bool rl_cell_convert(relics_kind kind, void *to, relics_kind old_kind, const void *from);

/* Fails with RELICS_ERR_CONFLICT, naming the field and the lane that it could not take. */
relics_status rl_refuse_cell(const relics_type *type, const rl_field *field, relics_kind old_kind,
                             const void *from);

#endif
