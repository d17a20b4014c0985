/* Component, relationship and event types, and values of them. */
#ifndef RELICS_TYPE_H
#define RELICS_TYPE_H

#include "base.h"

#ifdef __cplusplus
extern "C" {
#endif

#define RELICS_MAX_FIELDS 256    /* in one type */
#define RELICS_MAX_ELEMENTS 1024 /* in one array field */
#define RELICS_MAX_LANES 8192    /* single fields and array elements in one type */
#define RELICS_MAX_VALUES 1024   /* in one call */

/* A reference to a script's value, which C can copy within a world but not open. Zero is nil. */
typedef uint32_t relics_any;

typedef enum relics_kind {
    RELICS_F64,
    RELICS_F32,
    RELICS_I8,
    RELICS_I16,
    RELICS_I32,
    RELICS_I64,
    RELICS_U8,
    RELICS_U16,
    RELICS_U32,
    RELICS_BOOL,   /* bool */
    RELICS_STRING, /* relics_string * */
    RELICS_ENTITY, /* relics_entity; it keeps the id of an entity that has died */
    RELICS_ANY     /* relics_any */
} relics_kind;

RELICS_API const char *relics_kind_name(relics_kind kind);
RELICS_API size_t relics_kind_size(relics_kind kind);

typedef enum relics_role { RELICS_COMPONENT, RELICS_RELATIONSHIP, RELICS_EVENT } relics_role;

enum relics_type_flag {
    RELICS_MONITORED = 1 << 0,      /* components: changes are stamped and can be observed */
    RELICS_SHARED = 1 << 1,         /* components: a prefab's entities share its one value */
    RELICS_TRANSIENT = 1 << 2,      /* left out of every save */
    RELICS_EXCLUSIVE = 1 << 3,      /* one target per source */
    RELICS_REVERSE_INDEX = 1 << 4,  /* a target's sources come in the order they were linked */
    RELICS_CASCADE_DELETE = 1 << 5, /* sources die with their target; needs the two above */
    RELICS_SPARSE = 1 << 6,         /* edges never move an entity between archetypes */
    RELICS_ACYCLIC = 1 << 7         /* an edge that would close a loop is refused */
};

typedef struct relics_field {
    const char *name;
    relics_kind kind;
    uint32_t count;  /* the length of a numeric array; zero for a single value */
    uint32_t offset; /* in the value's struct */
    bool required;   /* it has no default and must be given */
    const char *was; /* its name before a rename */
} relics_field;

/* A value to store. Nothing in it is kept after the call that takes it. */
typedef struct relics_value {
    const relics_type *type;
    const void *data;     /* the type's struct; NULL for the defaults */
    relics_entity target; /* of an edge */
    const bool *given;    /* by field index, which fields of `data` count; NULL for all */
} relics_value;

/* Judges an edge before it is set. Any status but RELICS_OK refuses it. */
typedef relics_status (*relics_validate_fn)(void *context, relics_world *world,
                                            relics_entity source, const relics_value *edge);

typedef struct relics_type_desc {
    const char *name;
    relics_role role;
    unsigned flags;
    const relics_field *fields; /* none makes a tag */
    size_t field_count;
    size_t size;                     /* of the struct that the offsets describe */
    const void *defaults;            /* such a struct; default: zeros */
    const relics_type *const *needs; /* components added with this type where they are missing */
    size_t need_count;
    const char *was; /* its name before a rename */
    relics_validate_fn validate;
    void *validate_context;
} relics_type_desc;

/* Describes `member` of `type` as a field. */
#define RELICS_FIELD(type, member, kind)                                                           \
    { #member, kind, 0, offsetof(type, member), false, NULL }

/* Declares a type, which lives as long as the registry. Declaring a name again in the same way
 * gives the same type; in another way it is RELICS_ERR_CONFLICT. */
RELICS_API relics_status relics_type_declare(relics_registry *registry,
                                             const relics_type_desc *desc, const relics_type **out);

/* The type of that name, or NULL. */
RELICS_API const relics_type *relics_type_find(const relics_registry *registry, const char *name);

/* The types in the order of their declaration; NULL past the last. */
RELICS_API const relics_type *relics_type_at(const relics_registry *registry, size_t index);

/* The built-in parent relationship: exclusive, reverse-indexed, cascading, sparse and acyclic. */
RELICS_API const relics_type *relics_child_of(const relics_registry *registry);

RELICS_API const char *relics_type_name(const relics_type *type);
RELICS_API relics_role relics_type_role(const relics_type *type);
RELICS_API unsigned relics_type_flags(const relics_type *type);
RELICS_API size_t relics_type_size(const relics_type *type);

/* Rises when a script changes the type's declaration, which outdates its fields and size. */
RELICS_API uint32_t relics_type_version(const relics_type *type);

/* Fields are indexed in the order of their names, not of their declaration. */
RELICS_API size_t relics_type_field_count(const relics_type *type);
RELICS_API const relics_field *relics_type_field(const relics_type *type, int field);

/* The index of the named field, or -1. */
RELICS_API int relics_type_field_index(const relics_type *type, const char *name);

#ifdef __cplusplus
}
#endif

#endif
