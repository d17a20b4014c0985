/* The instances of types as scripts see them, and the conversion of fields between Lua and C.
 *
 * Three classes of userdata have fields. A value is detached: it owns its data and is in no world.
 * A view owns nothing, and reads and writes one entity's component or edge in the store. A cursor
 * is a view of whichever row its loop is at.
 *
 * A template is a plain table in an `any` cell that many entities share (RL_ANY_TEMPLATE), such as
 * a default or a prefab's. An entity gets a deep copy of its own when a script first reads it. */
#ifndef RLUA_VALUE_VALUE_H
#define RLUA_VALUE_VALUE_H

#include "bindings/value/types.h"
#include "src/type/number.h"

/* marshal.c: converting one cell or one field. */

/* Pushes a scalar cell: a number or a bool. It does not allocate. */
static inline void rlua_push_scalar(lua_State *L, relics_kind kind, const void *cell) {
    if (RL_LIKELY(rl_kind_is_float(kind))) {
        lua_pushnumber(L, rl_load_float(kind, cell));
    } else if (kind == RELICS_BOOL) {
        lua_pushboolean(L, rl_load_integer(kind, cell) != 0);
    } else {
        lua_pushinteger(L, rl_load_integer(kind, cell));
    }
}

/* Pushes a cell of any kind. An entity that is not alive becomes nil, and a template is not copied.
 * `world` may be NULL for numbers, bools and strings. */
void rlua_push_cell(lua_State *L, rlua_world *world, relics_kind kind, const void *cell);

/* Pushes the field at the address `from` in a struct. An array becomes a new Lua table, and a
 * template is copied. */
void rlua_push_struct_field(lua_State *L, rlua_world *world, const rlua_field *field,
                            const void *from);

/* Pushes one cell of a stored component. A template goes through rlua_unshare_cell(). */
void rlua_push_stored_cell(lua_State *L, rlua_world *world, const rl_component_ref *ref,
                           uint32_t column);

/* As rlua_push_stored_cell(), but for a field. An array becomes a new Lua table. */
void rlua_push_stored_field(lua_State *L, rlua_world *world, const rl_component_ref *ref,
                            const rlua_field *field);

/* Pushes the value in an `any` cell, after replacing it with its rlua_deep_copy_mapped().
 * This does not count as a write: no tracker, observer or clock sees it. */
void rlua_unshare_cell(lua_State *L, rlua_world *world, const rl_component_ref *ref,
                       uint32_t column, const rl_map *ids);

/* Looks a component reference up again after an allocation, which may have run a finalizer. Returns
 * false if the component is gone. */
bool rlua_relocate(const rlua_world *world, rl_component_ref *ref);

/* Converts the value at `index` into a scalar cell. If the value does not fit `kind`, or `kind` is
 * not a scalar kind, it returns false and stores nothing. */
static inline bool rlua_to_scalar(lua_State *L, int index, relics_kind kind, void *cell) {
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

/* Converts the number at `index`, which an `any` field held, for a migration. Unlike
 * rlua_to_scalar(), it returns false rather than lose an integer's digits or overflow. */
static inline bool rlua_convert_number(lua_State *L, int index, relics_kind kind, void *cell) {
    return lua_isinteger(L, index)
               ? rl_cell_convert(kind, cell, RELICS_I64, &(int64_t){lua_tointeger(L, index)})
               : rl_cell_convert(kind, cell, RELICS_F64, &(double){lua_tonumber(L, index)});
}

/* Converts the value at `index` into one cell of a field, or raises bad_value, calling the type
 * `owner`. Strings and `any` values become temporary references of `world`, which may be NULL for
 * numbers and bools. */
void rlua_check_cell(lua_State *L, int index, rlua_world *world, const char *owner,
                     const rlua_field *field, void *cell);

/* As rlua_check_cell(), but fills every cell of the field at `out`. An array field takes a list or
 * an array proxy of the same length. */
void rlua_check_cells(lua_State *L, int index, rlua_world *world, const char *owner,
                      const rlua_field *field, void *out);

/* Raises bad_value because the value at `index` does not fit a field of the type called `owner`. */
_Noreturn void rlua_bad_value(lua_State *L, int index, const char *owner, const rlua_field *field);

/* value.c: detached values. */

/* A value. Its numbers and bools are in `data`. Its strings, entities and `any` fields are in user
 * values, so that it needs no world and no finalizer. */
typedef struct rlua_value {
    uint64_t tag;            /* RLUA_TAG(RLUA_VALUE). */
    const rlua_shape *shape; /* The shape that its type had when the value was made. */
    rlua_entity *target;     /* The target of an edge, unless it is an id or a ref; or NULL. */
    unsigned char data[];    /* The type's struct, followed by the flags of rlua_given(). */
} rlua_value;

/* The first user values of an edge's value: the handles of its target and, if known, its source.
 * The target is a number if the value was made with an id, and may be a ref. */
enum { RLUA_VALUE_TARGET = 1, RLUA_VALUE_SOURCE };

/* Returns the size of a value's `data`, flags included, in bytes. */
static inline size_t rlua_value_size(const rlua_shape *shape) {
    return shape->size + shape->field_count * sizeof(bool);
}

/* Returns a value's flags, by field index: true if the field was given, false if it is default. */
static inline bool *rlua_given(rlua_value *value) {
    return (bool *)(value->data + value->shape->size);
}

/* Pushes a value with its defaults and no field given. */
rlua_value *rlua_new_value(lua_State *L, const rlua_type *type);

/* Pushes a value with every field copied from the struct `data`, which finalizers must be unable to
 * change or free. */
rlua_value *rlua_push_value(lua_State *L, rlua_world *world, const relics_type *type,
                            const void *data);

/* Pushes a value with every field copied from a stored component. If a finalizer removes the
 * component meanwhile, the fields not yet read keep their defaults. */
rlua_value *rlua_push_value_at(lua_State *L, rlua_world *world, const rl_component_ref *ref);

/* Pushes a copy of the value, view or cursor at `index`, as a value in its type's current shape. */
rlua_value *rlua_copy_value(lua_State *L, int index);

/* Sets the target of the edge value on top of the stack, and its source unless `source` is zero. */
void rlua_set_endpoints(lua_State *L, rlua_world *world, relics_entity source,
                        relics_entity target);

/* Pushes a field of the value at `index` as a script reads it. An array becomes a proxy, and an
 * entity that is not alive becomes nil, except in an event. */
void rlua_value_get(lua_State *L, int index, const rlua_field *field);

/* Pushes a field of the value at `index` as data. An array becomes a new Lua table, and a dead
 * entity stays a handle. A default that is a plain table is copied, and then counts as given. */
void rlua_value_export(lua_State *L, int index, const rlua_field *field);

/* Pops a Lua value into a field of the value at `index` and marks it given, or raises bad_value. */
void rlua_value_put(lua_State *L, int index, const rlua_field *field);

/* Returns the type of the value, view or cursor at `index`, or NULL for anything else. */
const rlua_type *rlua_type_at(lua_State *L, int index);

/* The __call of types. It makes a value from a Lua table of fields, from positional arguments, or
 * from another value or a view. A relationship takes its target first. */
int rlua_construct(lua_State *L);

/* Defines the class of values, and relics.typeOf. */
void rlua_open_values(lua_State *L, rlua_state *state);

/* value_args.c: the arguments of calls such as `spawn`, `set` and `remove`. */

/* The result of relics.ref(). A value keeps it in the place of an entity's handle. */
typedef struct rlua_ref {
    uint64_t tag;    /* RLUA_TAG(RLUA_REF). */
    uint32_t member; /* The position of a group's member, from 1; zero if it has a path. */
    char path[];     /* The path from the root of a prefab. */
} rlua_ref;

/* How many arguments fit in an rlua_value_args itself. */
enum { RLUA_FEW_VALUES = 16 };

/* A list of arguments in the form that the core takes. */
typedef struct rlua_value_args {
    relics_value *items;               /* The list, in `few` or in a userdata on the stack. */
    size_t count;                      /* The length of `items`. */
    uint32_t temp_refs;                /* The mark to give to rlua_temp_refs_end(). */
    relics_value few[RLUA_FEW_VALUES]; /* Holds a short list, which then needs no allocation. */
} rlua_value_args;

/* Converts the types, values and views at the stack indices `first` to `last`, and may replace them
 * there with copies. It may also push scratch space. All of these must stay on the stack until the
 * caller has used `out` and called rlua_temp_refs_end(). With `templates`, the plain tables in
 * `any` fields become templates, so that each entity gets a copy of its own. */
void rlua_check_value_args(lua_State *L, rlua_world *world, int first, int last, bool templates,
                           rlua_value_args *out);

/* As rlua_check_value_args(), for the values of all the entities of a tree or a group. They may be
 * any number, and may have refs. */
void rlua_check_tree_args(lua_State *L, rlua_world *world, int first, int last, bool templates,
                          rlua_value_args *out);

/* Reads the types at the stack indices `first` to `last`, each relationship with an optional target
 * after it. An edge to a dead target is left out. It may push scratch space, but makes no temporary
 * references. */
void rlua_check_removals(lua_State *L, rlua_world *world, int first, int last,
                         rlua_value_args *out);

/* view.c: views and cursors. */

/* A view. Its user values keep the handles of its entity and its target alive. */
typedef struct rlua_view {
    uint64_t tag;              /* RLUA_TAG(RLUA_VIEW). */
    const rlua_type *type;     /* The component or relationship. */
    const rlua_entity *entity; /* The entity that has the component, or the source of the edge. */
    const rlua_entity *target; /* The target of an edge; otherwise NULL. */
    rl_visibility visibility;  /* How long the view keeps working once a removal is staged. */
} rlua_view;

/* The most fields that a cursor caches. */
enum { RLUA_CACHED_FIELDS = 8 };

/* A scalar field and its column in the current span, copied into a cursor to save loads. */
typedef struct rlua_cached_field {
    const void *key;  /* The field's `key`. */
    rl_column column; /* The field's column in the span's table. */
} rlua_cached_field;

/* The user values of a cursor. */
enum {
    RLUA_CURSOR_KEPT = 1, /* The loop's userdata or, if it has none, the previous cursor. */
    RLUA_CURSOR_ARRAYS,   /* Maps an array field to the proxy that serves every row; or nil. */
    RLUA_CURSOR_VALUES = RLUA_CURSOR_ARRAYS
};

/* A cursor. query/loop.c binds it to each span, and query/cursor.c has its fast paths. */
typedef struct rlua_cursor {
    uint64_t tag; /* RLUA_TAG(RLUA_CURSOR). */
    /* The type's columns in the span's table, if the term is stored there and the loop holds its
     * lock. Otherwise NULL, and each access looks the component up. */
    const rl_column *columns;
    const rlua_shape *shape; /* The type's shape when the cursor was last bound. */
    rlua_loop *loop;         /* The loop that it follows; NULL once that has ended. */
    const rlua_type *type;   /* The component or relationship. */
    uint32_t yield;          /* The position of its term among those that the query yields. */
    uint32_t cached_count;   /* How many entries of `cached` are in use; zero without `columns`. */
    rlua_cached_field cached[RLUA_CACHED_FIELDS]; /* The type's first scalar fields. */
} rlua_cursor;

/* Whether a type is a tag: a component with no fields. Scripts get `true` in place of its view. */
static inline bool rlua_is_tag(const relics_type *type) {
    return !type->schema.field_count && type->role == RELICS_COMPONENT;
}

/* Pushes a view with the contents `view`, whose entity is the handle at the absolute stack index
 * `entity`. If it has a target, the caller stores that handle as the second user value. */
static inline void rlua_new_view(lua_State *L, int entity, rlua_view view) {
    view.tag = RLUA_TAG(RLUA_VIEW);
    *(rlua_view *)lua_newuserdatauv(L, sizeof view, view.target ? 2 : 1) = view;
    lua_rawgeti(L, LUA_REGISTRYINDEX, view.type->state->metatables[RLUA_VIEW]);
    lua_setmetatable(L, -2);
    lua_pushvalue(L, entity);
    lua_setiuservalue(L, -2, 1);
}

/* Pushes a view of a component, or of the edge to a non-zero `target`. Both entities must exist. */
void rlua_push_view(lua_State *L, rlua_world *world, const relics_type *type, relics_entity entity,
                    relics_entity target, rl_visibility visibility);

/* As rlua_push_view(), but `entity` and `target` are the absolute stack indices of handles. A
 * `target` of zero means none. */
void rlua_push_view_of(lua_State *L, int entity, const rlua_type *type, int target,
                       rl_visibility visibility);

/* Returns the type of the view or cursor at `index`, or NULL for anything else. */
const rlua_type *rlua_view_type(lua_State *L, int index);

/* Finds the component of the view or cursor at `index` and returns its world, or raises stale_view.
 * It calls rlua_core(), and so can commit. */
rlua_world *rlua_view_ref(lua_State *L, int index, rl_component_ref *out);

/* As rlua_view_ref(), but it never raises or commits, and returns false if the view is stale. */
bool rlua_view_is_live(lua_State *L, int index, rl_component_ref *out);

/* The general __index of the view or cursor at stack index 1, which is of `type`. */
int rlua_view_index(lua_State *L, const rlua_type *type);

/* The general __newindex of the view or cursor at stack index 1, which is of `type`. */
int rlua_view_newindex(lua_State *L, const rlua_type *type);

/* Whether an `any` cell already holds the value at the absolute `index`, so that storing it changes
 * nothing. A float never counts as the same, since equality cannot tell 1.0 from 1, or 0.0 from
 * -0.0. */
bool rlua_cell_equals(lua_State *L, const rlua_world *world, const void *cell, int index);

/* Stores the Lua value at the stack index `value` into a field of the view or cursor at `index`.
 * `element` is an array element, counted from 1, or zero for all of the field. It flushes, and so
 * can run observers, unless it stores one scalar into a type that has no watchers. */
void rlua_view_store(lua_State *L, int index, const rlua_field *field, uint32_t element, int value);

/* Returns which endpoint of an edge the key at `index` names: RELICS_OUT for "source", RELICS_IN
 * for "target", or -1 for neither. Endpoints are read-only, so with `store`, naming one raises. */
int rlua_edge_endpoint(lua_State *L, const rlua_type *type, int index, bool store);

/* Pushes the endpoint of the edge at `ref` that the key at `index` names. If the key names neither,
 * it pushes nothing and returns false. */
bool rlua_push_endpoint(lua_State *L, rlua_world *world, const rlua_type *type,
                        const rl_component_ref *ref, int index);

/* Defines the class of views. */
void rlua_open_views(lua_State *L, rlua_state *state);

/* array.c: proxies for array fields. */

/* Pushes a proxy for an array field of the value, view or cursor at `index`. */
void rlua_push_array(lua_State *L, int index, const rlua_shape *shape, const rlua_field *field);

/* Returns the length of the array proxy at `index`, or zero for anything else. */
uint32_t rlua_array_length(lua_State *L, int index);

/* Pushes one element, counted from 0, of the array proxy at `index`. */
void rlua_array_push(lua_State *L, int index, uint32_t element);

/* Defines the class of array proxies. */
void rlua_open_arrays(lua_State *L, rlua_state *state);

/* pairs.c: listing fields. */

/* The __pairs of values, views and cursors. */
int rlua_pairs(lua_State *L);

/* The __tostring of values, views and cursors. */
int rlua_fields_tostring(lua_State *L);

#endif
