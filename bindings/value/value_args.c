/* Converts the argument lists of calls such as `spawn`, `set` and `remove` into the core's arrays
 * of relics_value. marshal.c converts the single fields. There are two passes: the first does all
 * that allocates in Lua, so that no finalizer can run while the second takes ids and references. */
#include "bindings/value/value.h"

/* A value keeps strings, entities and `any` fields in user values, so the core needs a copy of its
 * struct with those filled in. This is the size of that copy, rounded up to keep alignment. */
static size_t scratch_size(const rlua_shape *shape) {
    return shape->has_user_values ? (rlua_value_size(shape) + 7) & ~(size_t)7 : 0;
}

/* Deep-copies the `any` fields of the value on top of the stack, so that the script's later edits
 * do not change the templates made from them. */
static void copy_any_tables(lua_State *L, rlua_value *value) {
    for (uint32_t i = 0; i < value->shape->field_count; i++) {
        const rlua_field *field = &value->shape->fields[i];
        if (field->kind == RELICS_ANY && rlua_given(value)[i]) {
            lua_getiuservalue(L, -1, field->user_value);
            rlua_deep_copy(L);
            lua_setiuservalue(L, -2, field->user_value);
        }
    }
}

/* If the edge at `index` has an id as its target, replaces it with a copy that has the handle. */
static void resolve_target(lua_State *L, int index, rlua_world *world) {
    if (lua_getiuservalue(L, index, RLUA_VALUE_TARGET) == LUA_TNUMBER) {
        rlua_entity *target = rlua_check_entity_or_id(L, lua_gettop(L), world);
        rlua_copy_value(L, index)->target = target;
        lua_replace(L, index);
        lua_setiuservalue(L, index, RLUA_VALUE_TARGET);
    } else {
        lua_pop(L, 1);
    }
}

/* Leaves a type or a value of the current shape at `index`, copying a view or an outdated value.
 * Returns the bytes of scratch space that the argument needs. */
static size_t prepare_argument(lua_State *L, rlua_world *world, int index, bool templates) {
    rlua_value *value = rlua_test(L, index, RLUA_VALUE);
    if (!value && rlua_test(L, index, RLUA_TYPE)) {
        return 0;
    }
    if (!value && !rlua_view_type(L, index)) {
        rlua_wrong_argument(L, index, "a component, a value or a view");
    }
    if (!value || value->shape != value->shape->type->shape ||
        (templates && value->shape->has_user_values)) {
        value = rlua_copy_value(L, index);
        if (templates) {
            copy_any_tables(L, value);
        }
        lua_replace(L, index);
    }
    size_t size = scratch_size(value->shape);
    if (!value->target && value->shape->type->core->role == RELICS_RELATIONSHIP) {
        resolve_target(L, index, world);
    }
    return size;
}

/* The core's form of the ref on top of the stack, which is in a value of `shape`. */
static RL_NOINLINE relics_entity convert_ref(lua_State *L, const rlua_world *world,
                                             const rlua_shape *shape, bool takes_refs) {
    const rlua_ref *ref = lua_touserdata(L, -1);
    if (!takes_refs) {
        rlua_error(L, RELICS_ERR_BAD_VALUE,
                   "%s has a ref, which can only be an entity field or an edge's target in "
                   "world:prefab or world:spawnGroup",
                   shape->type->core->name->text);
    }
    relics_entity id = relics_member_ref(ref->member - 1);
    rlua_ok(L, ref->member ? RELICS_OK : relics_ref(world->core, ref->path, &id));
    return id;
}

/* Copies the value at `index` to `data`, with its user values converted to the core's cells. */
static void convert_fields(lua_State *L, int index, rlua_world *world, bool templates,
                           bool takes_refs, unsigned char *data) {
    rlua_value *value = lua_touserdata(L, index);
    const rlua_shape *shape = value->shape;
    memcpy(data, value->data, rlua_value_size(shape));
    for (uint32_t i = 0; i < shape->field_count; i++) {
        const rlua_field *field = &shape->fields[i];
        if (!field->user_value || !rlua_given(value)[i]) {
            continue;
        }
        if (lua_getiuservalue(L, index, field->user_value) == LUA_TUSERDATA &&
            RL_UNLIKELY(rlua_test(L, -1, RLUA_REF) != NULL)) {
            relics_entity ref =
                convert_ref(L, world, shape, takes_refs && field->kind == RELICS_ENTITY);
            memcpy(data + field->offset, &ref, sizeof ref);
        } else if (templates && field->kind == RELICS_ANY && rlua_is_plain_table(L, -1)) {
            relics_any any = rlua_temp_any(L, world, -1) | RL_ANY_TEMPLATE;
            memcpy(data + field->offset, &any, sizeof any);
        } else {
            rlua_check_cell(L, -1, world, shape->type->core->name->text, field,
                            data + field->offset);
        }
        lua_pop(L, 1);
    }
}

static relics_entity check_live_target(lua_State *L, const rlua_world *world,
                                       const rlua_entity *target) {
    rlua_check_target(L, target, world);
    if (!target->live_id) {
        rlua_raise_dead(L, target);
    }
    return target->live_id;
}

static void check_count(lua_State *L, int count) {
    if (count > RELICS_MAX_VALUES) {
        rlua_error(L, RELICS_ERR_LIMIT, "a call takes at most %d values", RELICS_MAX_VALUES);
    }
}

/* Points `out->items` at space for `count` values, and returns `extra` bytes that follow them. */
static unsigned char *reserve_items(lua_State *L, rlua_value_args *out, int count, size_t extra) {
    size_t size = (size_t)(count > 0 ? count : 0) * sizeof(relics_value);
    out->count = 0;
    out->items = size + extra <= sizeof out->few ? out->few : lua_newuserdatauv(L, size + extra, 0);
    return (unsigned char *)out->items + size;
}

static RL_INLINE void check_args(lua_State *L, rlua_world *world, int first, int last,
                                 bool templates, bool takes_refs, rlua_value_args *out) {
    size_t extra = 0;
    for (int index = first; index <= last; index++) {
        extra += prepare_argument(L, world, index, templates);
    }
    unsigned char *scratch = reserve_items(L, out, last - first + 1, extra);
    rlua_core(L, world);
    out->temp_refs = rlua_temp_refs_begin(world);
    for (int index = first; index <= last; index++) {
        rlua_value *value = lua_touserdata(L, index);
        if (value->tag == RLUA_TAG(RLUA_TYPE)) {
            out->items[out->count++] = (relics_value){.type = ((rlua_type *)value)->core};
            continue;
        }
        const rlua_shape *shape = value->shape;
        unsigned char *data = value->data;
        if (shape->has_user_values) {
            data = scratch;
            scratch += scratch_size(shape);
            convert_fields(L, index, world, templates, takes_refs, data);
        }
        relics_entity target = value->target ? check_live_target(L, world, value->target) : 0;
        if (!target && RL_UNLIKELY(shape->type->core->role == RELICS_RELATIONSHIP)) {
            lua_getiuservalue(L, index, RLUA_VALUE_TARGET);
            target = rlua_test(L, -1, RLUA_REF) ? convert_ref(L, world, shape, takes_refs) : 0;
            lua_pop(L, 1);
        }
        out->items[out->count++] =
            (relics_value){shape->type->core, data, target, (const bool *)(data + shape->size)};
    }
}

void rlua_check_value_args(lua_State *L, rlua_world *world, int first, int last, bool templates,
                           rlua_value_args *out) {
    check_count(L, last - first + 1);
    check_args(L, world, first, last, templates, false, out);
}

void rlua_check_tree_args(lua_State *L, rlua_world *world, int first, int last, bool templates,
                          rlua_value_args *out) {
    check_args(L, world, first, last, templates, true, out);
}

void rlua_check_removals(lua_State *L, rlua_world *world, int first, int last,
                         rlua_value_args *out) {
    if (last < first) {
        rlua_check_storable(L, first); /* Raises for the missing argument. */
    }
    check_count(L, last - first + 1);
    reserve_items(L, out, last - first + 1, 0);
    rlua_core(L, world);
    for (int index = first; index <= last; index++) {
        relics_value what = {.type = rlua_check_storable(L, index)->core};
        bool is_edge = what.type->role == RELICS_RELATIONSHIP;
        if (is_edge && index < last && lua_isnil(L, index + 1)) {
            index++;
        } else if (is_edge && index < last && !rlua_test(L, index + 1, RLUA_TYPE)) {
            what.target = rlua_check_entity_of(L, ++index, world)->live_id;
            if (!what.target) {
                continue; /* A dead target has no edge to remove. */
            }
        }
        out->items[out->count++] = what;
    }
}
