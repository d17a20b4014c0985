/* Component, relationship and event types as scripts see them, and declaring them. value.h has
 * their instances.
 *
 * A type keeps one userdata for life, but a reload can give it other fields. So the layout is in a
 * separate userdata, the shape, which is replaced when the type migrates. */
#ifndef RLUA_VALUE_TYPES_H
#define RLUA_VALUE_TYPES_H

#include "bindings/runtime/world.h"

/* types.c: types, shapes and finding fields. */

typedef struct rlua_type rlua_type;

/* One field of a shape. */
typedef struct rlua_field {
    const void *key;  /* What lua_topointer() gives for its name, for comparison by address. */
    const char *name; /* The text of its name, which the shape keeps alive. */
    relics_kind kind; /* Its kind, or that of an array's elements. */
    uint32_t index;   /* Its position among the type's fields, from 0. */
    uint32_t column;  /* Its first column among the type's columns. */
    uint32_t count;   /* An array's length; zero for any other field. */
    uint32_t offset;  /* Its offset in the type's struct, in bytes. */
    uint32_t size;    /* The size of one cell, in bytes. */
    int user_value;   /* Which user value of a value holds a string, entity or `any`; else zero. */
    bool required;    /* It has no default, and must be given. */
} rlua_field;

/* The layout of one declaration of a type. A value keeps its shape alive through its metatable, and
 * so stays usable after a redeclaration. */
typedef struct rlua_shape {
    rlua_type *type;         /* The type, which may have a newer shape by now. */
    uint32_t field_count;    /* The length of `fields`. */
    uint32_t size;           /* The size of the type's struct, in bytes. */
    uint32_t arg_count;      /* The length of `args`. */
    bool has_user_values;    /* At least one field is a string, an entity or an `any`. */
    int user_value_count;    /* How many user values a value has, counting an edge's endpoints. */
    unsigned char *defaults; /* The `data` of a new value. Read only its numbers and bools. */
    uint16_t *args;          /* The field index of each positional argument of the constructor. */
    rlua_field fields[];     /* The fields, in the order of the core's schema. */
} rlua_shape;

/* The user values of a shape. */
enum {
    RLUA_SHAPE_NAMES = 1, /* A list of the fields' names, which keeps those strings alive. */
    RLUA_SHAPE_DEFAULTS,  /* The defaults of string and `any` fields, by field index from 1. */
    RLUA_SHAPE_METATABLE, /* The metatable of its values, whose element 1 is the shape. */
    RLUA_SHAPE_INFO,      /* { file, position, validate, encode = { [name] = fn }, decode } */
    RLUA_SHAPE_VALUES = RLUA_SHAPE_INFO
};

/* The userdata of a type. Its user value is its shape. It lives as long as the Lua state. */
struct rlua_type {
    uint64_t tag;            /* RLUA_TAG(RLUA_TYPE). */
    relics_type *core;       /* The core's type; NULL once the state is closing. */
    const rlua_shape *shape; /* The current shape. */
    rlua_state *state;       /* The data of the Lua state that the type is in. */
    int reference;           /* A Lua registry reference to this userdata. */
    int metatable;           /* A Lua registry reference to the shape's RLUA_SHAPE_METATABLE. */
};

/* A boolean option of a declaration. */
typedef struct rlua_flag {
    const char *name; /* Its name in Lua, such as "monitored". */
    unsigned bit;     /* Its bit in a schema's flags, such as RELICS_MONITORED. */
} rlua_flag;

/* Every boolean option. The list ends with a NULL name. */
extern const rlua_flag rlua_flags[];

/* Returns "component", "relationship" or "event". */
const char *rlua_role_name(relics_role role);

/* Returns the type at `index`. Raises if it is anything else, or the state is closing. */
static inline rlua_type *rlua_check_type(lua_State *L, int index) {
    rlua_type *type = rlua_check(L, index, RLUA_TYPE);
    if (RL_UNLIKELY(!type->core)) {
        rlua_raise_closing(L);
    }
    return type;
}

/* Returns the type at `index`, which must be a component or a relationship. */
static inline rlua_type *rlua_check_storable(lua_State *L, int index) {
    rlua_type *type = rlua_test(L, index, RLUA_TYPE);
    if (RL_UNLIKELY(!type || !type->core || type->core->role == RELICS_EVENT)) {
        rlua_wrong_argument(L, index, "a component or a relationship");
    }
    return type;
}

/* Returns the type at `index`, which must have `role`. */
rlua_type *rlua_check_role(lua_State *L, int index, relics_role role);

/* Pushes a type that has no core or shape yet. */
rlua_type *rlua_new_type(lua_State *L, rlua_state *state);

/* Returns the userdata of a core type, making it if there is none. It pushes nothing. */
rlua_type *rlua_type_of(lua_State *L, const relics_type *core);

/* As rlua_type_of(), but also pushes the userdata. */
rlua_type *rlua_push_type(lua_State *L, const relics_type *core);

/* Pushes a new shape for `type` with the schema of `source`. The caller fills in its `arg_count`
 * entries of `args`. */
rlua_shape *rlua_push_shape(lua_State *L, rlua_type *type, const relics_type *source,
                            uint32_t arg_count);

/* Pops a shape and makes it the type's current one. It cannot fail. */
void rlua_adopt_shape(lua_State *L, rlua_type *type);

/* Pushes a user value of a type's current shape. `which` is an RLUA_SHAPE_ constant. */
void rlua_push_shape_value(lua_State *L, const rlua_type *type, int which);

/* Returns the field with that name, or NULL. */
const rlua_field *rlua_field_named(const rlua_shape *shape, const char *name);

/* Returns the field whose name is the Lua string at the address `key`, or NULL. Lua interns only
 * short strings, so after NULL the caller must still try rlua_field_by_text(). */
static inline const rlua_field *rlua_field_by_key(const rlua_shape *shape, const void *key) {
    for (uint32_t i = 0; i < shape->field_count; i++) {
        if (shape->fields[i].key == key) {
            return &shape->fields[i];
        }
    }
    return NULL;
}

/* Finds a field by the text of the key at `index`, or raises unknown_field. */
const rlua_field *rlua_field_by_text(lua_State *L, const rlua_shape *shape, int index);

/* Returns the field that the key at `index` names, or raises unknown_field. */
static inline const rlua_field *rlua_check_field(lua_State *L, const rlua_shape *shape, int index) {
    const rlua_field *field = rlua_field_by_key(shape, lua_topointer(L, index));
    return field ? field : rlua_field_by_text(L, shape, index);
}

/* Whether a field is a scalar: one number or bool, which converts without allocating. */
static inline bool rlua_is_scalar(const rlua_field *field) {
    return field->kind <= RELICS_BOOL && !field->count;
}

/* Defines the class of types, relics.lookup, relics.types and relics.ChildOf. */
void rlua_open_types(lua_State *L, rlua_state *state);

/* fields.c: the specs of fields in a declaration. */

/* A field spec, the userdata that a call such as relics.field.i32() returns. */
typedef struct rlua_field_spec {
    uint64_t tag;     /* RLUA_TAG(RLUA_FIELD). */
    relics_kind kind; /* The field's kind, or that of an array's elements. */
    uint32_t count;   /* An array's length; zero for any other field. */
    bool required;    /* The option `required` is set. */
} rlua_field_spec;

/* The user values of a field spec: its default, and the options `was`, `encode` and `decode`. */
enum { RLUA_SPEC_DEFAULT = 1, RLUA_SPEC_WAS, RLUA_SPEC_ENCODE, RLUA_SPEC_DECODE };

/* Returns the field spec on top of the stack, first replacing a bare default such as 0 with one.
 * Raises for any other value, calling the field `owner`.`name`. */
const rlua_field_spec *rlua_to_field_spec(lua_State *L, const char *owner, const char *name);

/* Defines the class of field specs, and relics.field. */
void rlua_open_fields(lua_State *L, rlua_state *state);

/* schema_parse.c: reading a declaration into a pending schema. */

/* The stack indices of a declaration in progress. The first three are the arguments of
 * rlua_parse_schema(), which pushes the rest. The other functions on a pending schema read them. */
enum {
    RLUA_PENDING_NAME = 1, /* The type's name. */
    RLUA_PENDING_FIELDS,   /* The Lua table of fields, or nil. */
    RLUA_PENDING_OPTIONS,  /* The Lua table of options, or nil. */
    RLUA_PENDING_GUARD,    /* The guard that owns the rlua_pending_schema. */
    RLUA_PENDING_SPECS,    /* Maps each field's name to its field spec. */
    RLUA_PENDING_INFO      /* The Lua table that will become RLUA_SHAPE_INFO. */
};

/* A declaration that has been read but not yet applied. It is the block of a guard. */
typedef struct rlua_pending_schema {
    relics_registry *registry; /* The state's registry, retained. */
    relics_type *type;  /* The unregistered type. The guard frees it unless this is set to NULL. */
    uint32_t arg_count; /* How many entries of `args` are in use. */
    uint16_t args[RELICS_MAX_FIELDS]; /* The field index of each name in the option `args`. */
    bool validates;                   /* The option `validate` is set. */
} rlua_pending_schema;

/* Reads a declaration, or raises. The stack must hold just the name, the fields and the options. */
rlua_pending_schema *rlua_parse_schema(lua_State *L, rlua_state *state, relics_role role);

/* Pushes a shape for `type` with the fields, `args` and info of a pending schema. */
void rlua_push_pending_shape(lua_State *L, rlua_type *type, const rlua_pending_schema *pending);

/* Whether a pending schema declares just what `type` already is. Functions, such as a validator,
 * and former names (`was`) are not compared. */
bool rlua_pending_matches(lua_State *L, const rlua_type *type, const rlua_pending_schema *pending);

/* declare.c: the functions with which scripts declare types. */

/* Defines relics.component, relics.relationship and relics.event. */
void rlua_open_declarations(lua_State *L, rlua_state *state);

/* redeclare.c: changing a type that already exists. */

/* Applies a pending schema to `type`, and takes over `pending->type`. With `changed`, every world
 * migrates and the type gets a new shape; without, only its functions and former names change. If a
 * script is loading, the change joins the undo log, so that a failure can revert it. Pushes the log
 * entry either way. */
void rlua_redeclare(lua_State *L, rlua_type *type, rlua_pending_schema *pending, bool changed);

/* The functions with which a reload keeps or reverts an entry of that undo log. */
extern const luaL_Reg rlua_redeclaration_functions[];

#endif
