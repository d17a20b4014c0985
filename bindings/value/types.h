/* Types as scripts see them, and declaring them. */
#ifndef RLUA_VALUE_TYPES_H
#define RLUA_VALUE_TYPES_H

#include "bindings/runtime/world.h"

typedef struct rlua_type rlua_type;

typedef struct rlua_field {
    const void *key; /* the address of its name as a Lua string */
    const char *name;
    relics_kind kind;
    uint32_t index;
    uint32_t column;
    uint32_t count; /* an array's length, or zero */
    uint32_t offset;
    uint32_t size;  /* of one lane */
    int user_value; /* the user value that holds it in a value, for a string, an entity or an `any`
                     */
    bool required;
} rlua_field;

/* One declaration of a type. A value keeps its shape alive, through its metatable, and so outlives
 * a redeclaration. The user values are listed below. */
typedef struct rlua_shape {
    rlua_type *type;
    uint32_t field_count, size, arg_count;
    bool has_user_values; /* some field has one */
    int user_value_count; /* of a value's user values */
    unsigned char *defaults;
    uint16_t *args; /* field indices */
    rlua_field fields[];
} rlua_shape;

enum {
    RLUA_SHAPE_NAMES = 1, /* by field index, from 1 */
    RLUA_SHAPE_DEFAULTS,  /* by field index: those of strings and `any` fields */
    RLUA_SHAPE_METATABLE, /* of its values */
    RLUA_SHAPE_INFO,      /* { file, position, validate, encode = { [name] = fn }, decode } */
    RLUA_SHAPE_VALUES = RLUA_SHAPE_INFO
};

/* A type. Its user value is its shape, and the Lua registry keeps it for good. */
struct rlua_type {
    uint64_t tag;
    relics_type *core; /* NULL once the state is closing */
    const rlua_shape *shape;
    rlua_state *state;
    int reference;
    int metatable; /* a reference to the shape's */
};

static inline rlua_type *rlua_check_type(lua_State *L, int index) {
    rlua_type *type = rlua_check(L, index, RLUA_TYPE);
    if (RL_UNLIKELY(!type->core)) {
        rlua_closing(L);
    }
    return type;
}

const char *rlua_role_name(relics_role role);

/* The options that are flags. The list ends with a NULL name. */
typedef struct rlua_flag {
    const char *name;
    unsigned bit;
} rlua_flag;

extern const rlua_flag rlua_flags[];

/* The component or relationship at `index`. */
static inline rlua_type *rlua_check_storable(lua_State *L, int index) {
    rlua_type *type = rlua_test(L, index, RLUA_TYPE);
    if (RL_UNLIKELY(!type || !type->core || type->core->role == RELICS_EVENT)) {
        rlua_wrong_argument(L, index, "a component or a relationship");
    }
    return type;
}

/* The type at `index`, which must have that role. */
rlua_type *rlua_check_role(lua_State *L, int index, relics_role role);

/* Pushes the userdata of a core type, which it makes if there is none. */
rlua_type *rlua_push_type(lua_State *L, const relics_type *core);

rlua_type *rlua_type_of(lua_State *L, const relics_type *core);

/* Pushes a new shape for `type` with the schema of `draft`, and room for `arg_count` arguments. */
rlua_shape *rlua_push_shape(lua_State *L, rlua_type *type, const relics_type *pending,
                            uint32_t arg_count);

/* Makes the shape on top of the stack, which it pops, the type's own. It cannot fail. */
void rlua_adopt_shape(lua_State *L, rlua_type *type);

/* Pushes a type that has no core or shape yet. */
rlua_type *rlua_new_type(lua_State *L, rlua_state *state);

/* Pushes one of the user values of a type's current shape. */
void rlua_push_shape_value(lua_State *L, const rlua_type *type, int which);

/* NULL if there is no field of that name. */
const rlua_field *rlua_field_named(const rlua_shape *shape, const char *name);

/* Finds a field by the text of the key at `index`, or raises unknown_field. */
const rlua_field *rlua_field_by_text(lua_State *L, const rlua_shape *shape, int index);

/* Short strings are interned, so an address almost always settles it. NULL if it does not. */
static inline const rlua_field *rlua_field_by_key(const rlua_shape *shape, const void *key) {
    for (uint32_t i = 0; i < shape->field_count; i++) {
        if (shape->fields[i].key == key) {
            return &shape->fields[i];
        }
    }
    return NULL;
}

static inline const rlua_field *rlua_check_field(lua_State *L, const rlua_shape *shape, int index) {
    const rlua_field *field = rlua_field_by_key(shape, lua_topointer(L, index));
    return field ? field : rlua_field_by_text(L, shape, index);
}

/* Whether a field is one number or bool, which passes to and from Lua without allocating. */
static inline bool rlua_is_plain(const rlua_field *field) {
    return field->kind <= RELICS_BOOL && !field->count;
}

/* What relics.field makes. Its user values are listed below. */
typedef struct rlua_field_spec {
    uint64_t tag;
    relics_kind kind;
    uint32_t count;
    bool required;
} rlua_field_spec;

enum { RLUA_SPEC_DEFAULT = 1, RLUA_SPEC_WAS, RLUA_SPEC_ENCODE, RLUA_SPEC_DECODE };

/* Replaces the bare default on top of the stack, if it is one, with a field spec. */
const rlua_field_spec *rlua_to_field_spec(lua_State *L, const char *owner, const char *name);

/* Where the parts of a declaration are on the stack. Those after the options are pushed. */
enum {
    RLUA_PENDING_NAME = 1,
    RLUA_PENDING_FIELDS,
    RLUA_PENDING_OPTIONS,
    RLUA_PENDING_GUARD,
    RLUA_PENDING_SPECS, /* field name to field spec */
    RLUA_PENDING_INFO   /* for RLUA_SHAPE_INFO */
};

/* The block of a guard, which frees `type` unless that is set to NULL. */
typedef struct rlua_pending_schema {
    relics_registry *registry;
    relics_type *type;
    uint32_t arg_count;
    uint16_t args[RELICS_MAX_FIELDS];
    bool validates;
} rlua_pending_schema;

/* The stack must hold just the name, the fields and the options. */
rlua_pending_schema *rlua_parse_schema(lua_State *L, rlua_state *state, relics_role role);

/* Pushes the draft's shape, as that of `type`. */
void rlua_push_pending_shape(lua_State *L, rlua_type *type, const rlua_pending_schema *pending);

/* Whether the draft declares just what the type is, leaving aside its functions and old names. */
bool rlua_pending_matches(lua_State *L, const rlua_type *type, const rlua_pending_schema *pending);

/* Gives a type the draft's declaration, and takes the draft's type over. If it has `changed`, the
 * worlds migrate. A reload that fails takes it back. */
void rlua_redeclare(lua_State *L, rlua_type *type, rlua_pending_schema *pending, bool changed);

extern const luaL_Reg rlua_redeclaration_functions[];

/* Each file's part of opening the library. */
void rlua_open_types(lua_State *L, rlua_state *state);
void rlua_open_fields(lua_State *L, rlua_state *state);
void rlua_open_declarations(lua_State *L, rlua_state *state);

#endif
