/* Types as scripts see them, detached values, and the passage of fields between Lua and C. */
#ifndef RLUA_VALUE_H
#define RLUA_VALUE_H

#include "storage/access.h"
#include "storage/number.h"
#include "world.h"

typedef struct rlua_type rlua_type;

typedef struct rlua_field {
    const void *key; /* the address of its name as a Lua string */
    const char *name;
    relics_kind kind;
    uint32_t index;
    uint32_t lane;
    uint32_t count; /* an array's length, or zero */
    uint32_t offset;
    uint32_t size; /* of one lane */
    int slot; /* the user value that holds it in a value, for a string, an entity or an `any` */
    bool required;
} rlua_field;

/* One declaration of a type. A value keeps its shape alive, through its metatable, and so outlives
 * a redeclaration. The user values are listed below. */
typedef struct rlua_shape {
    rlua_type *type;
    uint32_t field_count, size, arg_count;
    bool has_slots; /* some field has one */
    int slot_count; /* of a value's user values */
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

/* A detached value. After `data`, in the form of the core's struct, comes a `given` flag for each
 * field. An edge keeps its target and its source in the first two user values. */
typedef struct rlua_value {
    uint64_t tag;
    const rlua_shape *shape;
    rlua_entity *target;
    unsigned char data[];
} rlua_value;

enum { RLUA_VALUE_TARGET = 1, RLUA_VALUE_SOURCE };

/* The bytes of a value's `data` and flags. */
static inline size_t rlua_value_size(const rlua_shape *shape) {
    return shape->size + shape->field_count * sizeof(bool);
}

static inline bool *rlua_given(rlua_value *value) {
    return (bool *)(value->data + value->shape->size);
}

_Noreturn void rlua_closing(lua_State *L);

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
rlua_shape *rlua_push_shape(lua_State *L, rlua_type *type, const relics_type *draft,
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

/* Pushes a numeric or bool lane. */
static inline void rlua_push_plain(lua_State *L, relics_kind kind, const void *lane) {
    if (RL_LIKELY(rl_kind_is_float(kind))) {
        lua_pushnumber(L, rl_load_float(kind, lane));
    } else if (kind == RELICS_BOOL) {
        lua_pushboolean(L, rl_load_integer(kind, lane) != 0);
    } else {
        lua_pushinteger(L, rl_load_integer(kind, lane));
    }
}

/* Pushes one lane of any kind. An entity that is not alive is nil, and a template is itself. */
void rlua_push_lane(lua_State *L, rlua_world *world, relics_kind kind, const void *lane);

/* Pushes a field from its place in a struct; an array as a new table, a template as a copy. */
void rlua_push_copy(lua_State *L, rlua_world *world, const rlua_field *field, const void *from);

/* Finds a place again after an allocation; false if a finalizer has done away with it. */
bool rlua_relocate(const rlua_world *world, rl_place *place);

/* Pushes one lane of a place. A template there is first replaced by a copy of its own. */
void rlua_push_stored(lua_State *L, rlua_world *world, const rl_place *place, uint32_t lane);

/* Replaces the value in an `any` lane with a deep copy, which it pushes. It tells no one. */
void rlua_own_copy(lua_State *L, rlua_world *world, const rl_place *place, uint32_t lane);

/* As rlua_push_stored() for a whole field, an array as a new table. */
void rlua_push_whole(lua_State *L, rlua_world *world, const rl_place *place,
                     const rlua_field *field);

/* Raises bad_value for the value at `index`. `owner` names the field's type. */
_Noreturn void rlua_bad_value(lua_State *L, int index, const char *owner, const rlua_field *field);

/* Converts the value at `index` to a numeric or bool lane. If it does not fit, it returns false and
 * stores nothing. */
static inline bool rlua_to_plain(lua_State *L, int index, relics_kind kind, void *lane) {
    if (RL_LIKELY(rl_kind_is_float(kind))) {
        return lua_type(L, index) == LUA_TNUMBER &&
               rl_store_float(kind, lane, lua_tonumber(L, index));
    }
    if (!rl_kind_is_number(kind)) {
        bool flag = lua_toboolean(L, index);
        return kind == RELICS_BOOL && lua_isboolean(L, index) && memcpy(lane, &flag, sizeof flag);
    }
    if (lua_isinteger(L, index)) {
        return rl_store_integer(kind, lane, lua_tointeger(L, index));
    }
    return lua_type(L, index) == LUA_TNUMBER && rl_store_float(kind, lane, lua_tonumber(L, index));
}

/* Converts the value at `index` to one lane of a field, or raises. Strings and `any` values are
 * lent by `world`, which may be NULL for numbers and bools. */
void rlua_check_lane(lua_State *L, int index, rlua_world *world, const char *owner,
                     const rlua_field *field, void *lane);

/* The same for a whole field, which for an array is a list or another array field. */
void rlua_check_whole(lua_State *L, int index, rlua_world *world, const char *owner,
                      const rlua_field *field, void *out);

/* Pushes a value with its defaults and nothing given. */
rlua_value *rlua_new_value(lua_State *L, const rlua_type *type);

/* Pushes a value with all the fields of a struct, which must be out of the reach of finalizers. */
rlua_value *rlua_push_value(lua_State *L, rlua_world *world, const relics_type *type,
                            const void *data);

/* Pushes a value with all the fields of a place. */
rlua_value *rlua_push_value_at(lua_State *L, rlua_world *world, const rl_place *place);

/* Gives the edge value on top of the stack its ends. A zero `source` leaves that out. */
void rlua_set_ends(lua_State *L, rlua_world *world, relics_entity source, relics_entity target);

/* Pushes a field of the value at `index`, an array as a proxy; or stores the value on top of the
 * stack, which it pops, into one. */
void rlua_value_get(lua_State *L, int index, const rlua_field *field);
void rlua_value_put(lua_State *L, int index, const rlua_field *field);

/* The type of the value, view or cursor at `index`; NULL for anything else. */
const rlua_type *rlua_type_at(lua_State *L, int index);

/* Pushes a copy of the value or view at `index`, in its type's current shape. */
rlua_value *rlua_copy_value(lua_State *L, int index);

/* Pushes a field of the value at `index` as plain data: an array as a new table. */
void rlua_value_export(lua_State *L, int index, const rlua_field *field);

/* The __call of types. */
int rlua_construct(lua_State *L);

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

enum { RLUA_FEW_VALUES = 16 };

/* Arguments in the core's form. */
typedef struct rlua_values {
    relics_value *items;
    size_t count;
    uint32_t loans; /* the world's count before */
    relics_value few[RLUA_FEW_VALUES];
} rlua_values;

/* Converts the types, values and views from `first` to `last`. It can push scratch space, which
 * must stay until rlua_loans_end(world, out->loans). With `templates`, each entity will get a deep
 * copy of the plain tables in `any` fields. */
void rlua_check_values(lua_State *L, rlua_world *world, int first, int last, bool templates,
                       rlua_values *out);

/* Reads the types from `first` to `last`, each relationship with an optional target after it. */
void rlua_check_removals(lua_State *L, rlua_world *world, int first, int last, rlua_values *out);

#endif
