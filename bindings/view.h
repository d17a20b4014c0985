/* Views, which follow an entity, and cursors, which follow a loop. */
#ifndef RLUA_VIEW_H
#define RLUA_VIEW_H

#include "value.h"

/* Its user values keep its entity and its target. */
typedef struct rlua_view {
    uint64_t tag;
    const rlua_type *type;
    const rlua_entity *entity;
    const rlua_entity *target; /* of an edge */
    rl_sight sight;
} rlua_view;

enum { RLUA_NEAR_FIELDS = 8 };

/* A plain field of a cursor's span. */
typedef struct rlua_near_field {
    const void *key;
    rl_lane lane;
} rlua_near_field;

enum {
    RLUA_CURSOR_KEPT = 1, /* the loop's userdata, or without one the cursor before */
    RLUA_CURSOR_ARRAYS,   /* field to its proxy, which serves every step; or nil */
    RLUA_CURSOR_VALUES = RLUA_CURSOR_ARRAYS
};

typedef struct rlua_cursor {
    uint64_t tag;
    const rl_lane *lanes; /* of the span, if the term is there in plain lanes; otherwise NULL */
    const rlua_shape *shape;
    rlua_loop *loop; /* NULL once the loop has ended */
    const rlua_type *type;
    uint32_t yield;
    uint32_t near_count; /* while it has `lanes`, its first plain fields are fewer loads away */
    rlua_near_field near[RLUA_NEAR_FIELDS];
} rlua_cursor;

/* Pushes a view of a component, or of the edge to `target`. Both entities must exist. */
void rlua_push_view(lua_State *L, rlua_world *world, const relics_type *type, relics_entity entity,
                    relics_entity target, rl_sight sight);

/* The same for the entity at `entity` on the stack, and the target at `target`, or 0 for none. */
void rlua_push_view_of(lua_State *L, int entity, const rlua_type *type, int target, rl_sight sight);

/* A tag has nothing to view, so `true` stands for it. */
static inline bool rlua_is_tag(const relics_type *type) {
    return !type->schema.field_count && type->role == RELICS_COMPONENT;
}

/* Whether the value at `index` is a view or a cursor. If so, it gives its type. */
const rlua_type *rlua_view_type(lua_State *L, int index);

/* Finds what the view or cursor at `index` stands for, or raises stale_view. Returns its world. */
rlua_world *rlua_view_place(lua_State *L, int index, rl_place *out);

/* The same without raising or committing: false if it is stale. */
bool rlua_view_is_live(lua_State *L, int index, rl_place *out);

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
                        const rl_place *place, int index);

/* Pushes a proxy for an array field of the view, cursor or value at `index`. */
void rlua_push_array(lua_State *L, int index, const rlua_shape *shape, const rlua_field *field);

/* The __pairs of views, cursors and values. */
int rlua_pairs(lua_State *L);

/* The __tostring of the same. */
int rlua_fields_tostring(lua_State *L);

#endif
