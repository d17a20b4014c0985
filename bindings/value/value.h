/* Types as scripts see them, detached values, and the passage of fields between Lua and C. */
#ifndef RLUA_VALUE_VALUE_H
#define RLUA_VALUE_VALUE_H

#include "bindings/value/types.h"
#include "src/type/number.h"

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

/* Pushes a numeric or bool lane. */
static inline void rlua_push_plain(lua_State *L, relics_kind kind, const void *cell) {
    if (RL_LIKELY(rl_kind_is_float(kind))) {
        lua_pushnumber(L, rl_load_float(kind, cell));
    } else if (kind == RELICS_BOOL) {
        lua_pushboolean(L, rl_load_integer(kind, cell) != 0);
    } else {
        lua_pushinteger(L, rl_load_integer(kind, cell));
    }
}

/* Pushes one lane of any kind. An entity that is not alive is nil, and a template is itself. */
void rlua_push_cell(lua_State *L, rlua_world *world, relics_kind kind, const void *cell);

/* Pushes a field from its place in a struct; an array as a new table, a template as a copy. */
void rlua_push_copy(lua_State *L, rlua_world *world, const rlua_field *field, const void *from);

/* Finds a place again after an allocation; false if a finalizer has done away with it. */
bool rlua_relocate(const rlua_world *world, rl_component_ref *ref);

/* Pushes one lane of a place. A template there is first replaced by a copy of its own. */
void rlua_push_stored(lua_State *L, rlua_world *world, const rl_component_ref *ref,
                      uint32_t column);

/* Replaces the value in an `any` lane with a deep copy, which it pushes. It tells no one. */
void rlua_own_copy(lua_State *L, rlua_world *world, const rl_component_ref *ref, uint32_t column);

/* As rlua_push_stored() for a whole field, an array as a new table. */
void rlua_push_whole(lua_State *L, rlua_world *world, const rl_component_ref *ref,
                     const rlua_field *field);

/* Raises bad_value for the value at `index`. `owner` names the field's type. */
_Noreturn void rlua_bad_value(lua_State *L, int index, const char *owner, const rlua_field *field);

/* Converts the value at `index` to a numeric or bool lane. If it does not fit, it returns false and
 * stores nothing. */
static inline bool rlua_to_plain(lua_State *L, int index, relics_kind kind, void *cell) {
    if (RL_LIKELY(rl_kind_is_float(kind))) {
        return lua_type(L, index) == LUA_TNUMBER &&
               rl_store_float(kind, cell, lua_tonumber(L, index));
    }
    if (!rl_kind_is_number(kind)) {
        bool flag = lua_toboolean(L, index);
        return kind == RELICS_BOOL && lua_isboolean(L, index) && memcpy(cell, &flag, sizeof flag);
    }
    if (lua_isinteger(L, index)) {
        return rl_store_integer(kind, cell, lua_tointeger(L, index));
    }
    return lua_type(L, index) == LUA_TNUMBER && rl_store_float(kind, cell, lua_tonumber(L, index));
}

/* Migrates the number at `index`, which an `any` field held. Unlike a store, it refuses to lose an
 * integer's digits or to overflow. */
static inline bool rlua_convert_number(lua_State *L, int index, relics_kind kind, void *cell) {
    return lua_isinteger(L, index)
               ? rl_cell_convert(kind, cell, RELICS_I64, &(int64_t){lua_tointeger(L, index)})
               : rl_cell_convert(kind, cell, RELICS_F64, &(double){lua_tonumber(L, index)});
}

/* Converts the value at `index` to one lane of a field, or raises. Strings and `any` values are
 * lent by `world`, which may be NULL for numbers and bools. */
void rlua_check_cell(lua_State *L, int index, rlua_world *world, const char *owner,
                     const rlua_field *field, void *cell);

/* The same for a whole field, which for an array is a list or another array field. */
void rlua_check_whole(lua_State *L, int index, rlua_world *world, const char *owner,
                      const rlua_field *field, void *out);

/* Pushes a value with its defaults and nothing given. */
rlua_value *rlua_new_value(lua_State *L, const rlua_type *type);

/* Pushes a value with all the fields of a struct, which must be out of the reach of finalizers. */
rlua_value *rlua_push_value(lua_State *L, rlua_world *world, const relics_type *type,
                            const void *data);

/* Pushes a value with all the fields of a place. */
rlua_value *rlua_push_value_at(lua_State *L, rlua_world *world, const rl_component_ref *ref);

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

enum { RLUA_FEW_VALUES = 16 };

/* Arguments in the core's form. */
typedef struct rlua_value_args {
    relics_value *items;
    size_t count;
    uint32_t temp_refs; /* the world's count before */
    relics_value few[RLUA_FEW_VALUES];
} rlua_value_args;

/* Converts the types, values and views from `first` to `last`. It can push scratch space, which
 * must stay until rlua_temp_refs_end(world, out->loans). With `templates`, each entity will get a
 * deep copy of the plain tables in `any` fields. */
void rlua_check_value_args(lua_State *L, rlua_world *world, int first, int last, bool templates,
                           rlua_value_args *out);

/* Reads the types from `first` to `last`, each relationship with an optional target after it. */
void rlua_check_removals(lua_State *L, rlua_world *world, int first, int last,
                         rlua_value_args *out);

/* Views, which follow an entity, and cursors, which follow a loop. */

/* Its user values keep its entity and its target. */
typedef struct rlua_view {
    uint64_t tag;
    const rlua_type *type;
    const rlua_entity *entity;
    const rlua_entity *target; /* of an edge */
    rl_visibility visibility;
} rlua_view;

enum { RLUA_CACHED_FIELDS = 8 };

/* A plain field of a cursor's span. */
typedef struct rlua_cached_field {
    const void *key;
    rl_column column;
} rlua_cached_field;

enum {
    RLUA_CURSOR_KEPT = 1, /* the loop's userdata, or without one the cursor before */
    RLUA_CURSOR_ARRAYS,   /* field to its proxy, which serves every step; or nil */
    RLUA_CURSOR_VALUES = RLUA_CURSOR_ARRAYS
};

typedef struct rlua_cursor {
    uint64_t tag;
    const rl_column *columns; /* of the span, if the term is there in plain lanes; otherwise NULL */
    const rlua_shape *shape;
    rlua_loop *loop; /* NULL once the loop has ended */
    const rlua_type *type;
    uint32_t yield;
    uint32_t cached_count; /* while it has `lanes`, its first plain fields are fewer loads away */
    rlua_cached_field cached[RLUA_CACHED_FIELDS];
} rlua_cursor;

/* Pushes a view of a component, or of the edge to `target`. Both entities must exist. */
void rlua_push_view(lua_State *L, rlua_world *world, const relics_type *type, relics_entity entity,
                    relics_entity target, rl_visibility visibility);

/* The same for the entity at `entity` on the stack, and the target at `target`, or 0 for none. */
void rlua_push_view_of(lua_State *L, int entity, const rlua_type *type, int target,
                       rl_visibility visibility);

/* A tag has nothing to view, so `true` stands for it. */
static inline bool rlua_is_tag(const relics_type *type) {
    return !type->schema.field_count && type->role == RELICS_COMPONENT;
}

/* Whether the value at `index` is a view or a cursor. If so, it gives its type. */
const rlua_type *rlua_view_type(lua_State *L, int index);

/* Finds what the view or cursor at `index` stands for, or raises stale_view. Returns its world. */
rlua_world *rlua_view_ref(lua_State *L, int index, rl_component_ref *out);

/* The same without raising or committing: false if it is stale. */
bool rlua_view_is_live(lua_State *L, int index, rl_component_ref *out);

/* The __index and __newindex of a view or cursor of that type, for any field. */
int rlua_view_index(lua_State *L, const rlua_type *type);
int rlua_view_newindex(lua_State *L, const rlua_type *type);

/* Stores the value at `value` into a field, or one `element` of it (from 1; 0 for the whole), of
 * the view or cursor at `index`. */
void rlua_view_store(lua_State *L, int index, const rlua_field *field, uint32_t element, int value);

/* The length of the array proxy at `index`; zero if it is something else. */
uint32_t rlua_array_length(lua_State *L, int index);

/* Pushes one element, counted from 0, of that proxy. */
void rlua_array_push(lua_State *L, int index, uint32_t element);

/* Which end of an edge the key at `index` names: RELICS_OUT for "source", RELICS_IN for "target",
 * or -1. With `store`, naming one raises instead. */
int rlua_edge_end(lua_State *L, const rlua_type *type, int index, bool store);

/* Pushes the end of the edge in `place` that the key at `index` names; false if it names none. */
bool rlua_push_edge_end(lua_State *L, rlua_world *world, const rlua_type *type,
                        const rl_component_ref *ref, int index);

/* Pushes a proxy for an array field of the view, cursor or value at `index`. */
void rlua_push_array(lua_State *L, int index, const rlua_shape *shape, const rlua_field *field);

/* The __pairs of views, cursors and values. */
int rlua_pairs(lua_State *L);

/* The __tostring of the same. */
int rlua_fields_tostring(lua_State *L);

/* Each file's part of opening the library. */
void rlua_open_values(lua_State *L, rlua_state *state);
void rlua_open_views(lua_State *L, rlua_state *state);
void rlua_open_arrays(lua_State *L, rlua_state *state);

#endif
