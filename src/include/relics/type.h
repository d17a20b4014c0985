/* Declaring component, relationship and event types, inspecting them, and passing values of
 * them. */
#ifndef RELICS_TYPE_H
#define RELICS_TYPE_H

#include "base.h"
#include "kind.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The most fields in one type. */
#define RELICS_MAX_FIELDS 256

/* The most elements in one array field. */
#define RELICS_MAX_ELEMENTS 1024

/* The most columns in one type: its single fields and array elements together. */
#define RELICS_MAX_LANES 8192

/* The most relics_value structs in one call. */
#define RELICS_MAX_VALUES 1024

/* A reference to a script's value, which C can copy within a world but cannot inspect. Zero is
 * nil. */
typedef uint32_t relics_any;

/* Returns the name of a kind, such as "f64", or NULL if it is not a valid kind. */
RELICS_API const char *relics_kind_name(relics_kind kind);

/* Returns the size in bytes of one value of a kind, or zero if it is not a valid kind. */
RELICS_API size_t relics_kind_size(relics_kind kind);

/* What a type's values are for. */
typedef enum relics_role {
    RELICS_COMPONENT,    /* An entity holds at most one value. */
    RELICS_RELATIONSHIP, /* A value is the payload of an edge from a source entity to a target. */
    RELICS_EVENT         /* A value is sent to observers by relics_emit(), and is not stored. */
} relics_role;

/* The options of a type. Those from RELICS_EXCLUSIVE on are for relationships, and an event has
 * none. */
enum relics_type_flag {
    RELICS_MONITORED = 1 << 0, /* For components: changes are recorded and can be observed. */
    /* For components: a prefab's entities share its one value. It excludes RELICS_MONITORED. */
    RELICS_SHARED = 1 << 1,
    RELICS_TRANSIENT = 1 << 2,     /* Values are left out of every save. */
    RELICS_EXCLUSIVE = 1 << 3,     /* A source has at most one target. */
    RELICS_REVERSE_INDEX = 1 << 4, /* A target's sources come in the order they were linked. */
    /* Sources are despawned with their target. It needs RELICS_EXCLUSIVE and
     * RELICS_REVERSE_INDEX. */
    RELICS_CASCADE_DELETE = 1 << 5,
    RELICS_SPARSE = 1 << 6, /* Edges never move an entity between archetype tables. */
    RELICS_ACYCLIC = 1 << 7 /* An edge that would close a cycle is RELICS_ERR_CYCLE. */
};

/* One field of a type. */
typedef struct relics_field {
    /* Unique in the type. A relationship's field cannot be "source" or "target". */
    const char *name;
    relics_kind kind; /* What the field, or each of its elements, holds. */
    uint32_t count;   /* The length of a numeric array; zero for a single value. */
    uint32_t offset;  /* Where the field is in the type's struct, in bytes. */
    bool required;    /* The field has no default, and must be given. */
    const char *was;  /* Its name before a rename, so that older saves still load; or NULL. */
} relics_field;

/* A component, edge or event to store. Nothing in it is kept after the call that takes it. */
typedef struct relics_value {
    const relics_type *type; /* The type of the value. */
    const void *data;        /* The type's struct; NULL for the defaults. */
    relics_entity target;    /* The target of an edge; otherwise zero. */
    const bool *given;       /* By field index, which fields of `data` count; NULL for all. */
} relics_value;

/* Checks an edge before it is set. Returning any status but RELICS_OK refuses the edge. */
typedef relics_status (*relics_validate_fn)(void *context, relics_world *world,
                                            relics_entity source, const relics_value *edge);

/* The options of relics_type_declare(). */
typedef struct relics_type_desc {
    const char *name;           /* Identifies the type in its registry and in saves. */
    relics_role role;           /* Default: RELICS_COMPONENT. */
    unsigned flags;             /* The relics_type_flag bits, which must suit the role. */
    const relics_field *fields; /* The fields, in any order. A type with none is a tag. */
    size_t field_count;         /* The number of fields. */
    /* The size of the struct that the fields' offsets describe. If it is zero the library lays the
     * struct out, and ignores the offsets and `defaults`. */
    size_t size;
    /* A struct of default values; NULL for zeros. Entity and `any` fields always default to
     * zero. */
    const void *defaults;
    /* Components that are added with this type where they are missing. */
    const relics_type *const *needs;
    size_t need_count; /* The number of components in `needs`. */
    const char *was; /* The type's name before a rename, so that older saves still load; or NULL. */
    relics_validate_fn validate; /* For a relationship: checks each edge. It may be NULL. */
    void *validate_context;      /* Passed to `validate`. */
} relics_type_desc;

/* An initialiser for the relics_field that describes `member` of the struct `type`. If `kind` does
 * not suit the member's C type, or that of an array's elements, relics_type_declare() refuses the
 * field with RELICS_ERR_BAD_ARGUMENT. An integer of either sign takes every integer kind of its
 * size. Of a member that is a struct, only the size is checked. */
#define RELICS_FIELD(type, member, kind)                                                           \
    { #member, RELICS_CHECK_KIND_(type, member, kind), 0, offsetof(type, member), false, NULL }

/* Declares a type, which lives as long as the registry. Declaring a name again in the same way
 * gives the same type; in another way it is RELICS_ERR_CONFLICT. */
RELICS_API relics_status relics_type_declare(relics_registry *registry,
                                             const relics_type_desc *desc, const relics_type **out);

/* Returns the type of that name, or NULL. */
RELICS_API const relics_type *relics_type_find(const relics_registry *registry, const char *name);

/* Returns the `index`-th type in the order of declaration, or NULL past the last. */
RELICS_API const relics_type *relics_type_at(const relics_registry *registry, size_t index);

/* Returns ChildOf, the built-in relationship from a child to its parent. It is exclusive,
 * reverse-indexed, cascading, sparse and acyclic. */
RELICS_API const relics_type *relics_child_of(const relics_registry *registry);

/* Returns a type's name, which the type owns. */
RELICS_API const char *relics_type_name(const relics_type *type);

/* Returns whether a type is a component, a relationship or an event. */
RELICS_API relics_role relics_type_role(const relics_type *type);

/* Returns a type's relics_type_flag bits. */
RELICS_API unsigned relics_type_flags(const relics_type *type);

/* Returns the size in bytes of a type's struct, as relics_get() fills it. */
RELICS_API size_t relics_type_size(const relics_type *type);

/* Returns a number that rises whenever a script changes the type's declaration. Field indices,
 * field pointers and sizes that were fetched before then are out of date. */
RELICS_API uint32_t relics_type_version(const relics_type *type);

/* Returns how many fields a type has. */
RELICS_API size_t relics_type_field_count(const relics_type *type);

/* Returns the field with that index, or NULL if there is none. Fields are indexed in the order of
 * their names, not of their declaration. */
RELICS_API const relics_field *relics_type_field(const relics_type *type, int field);

/* Returns the index of the named field, or -1. */
RELICS_API int relics_type_field_index(const relics_type *type, const char *name);

#ifdef __cplusplus
}
#endif

#endif
