/* Converts one cell or one field between its C form and a Lua value, in both directions. Values,
 * views, columns and saves all use it; it defines no userdata of its own. Scalars have inline fast
 * paths in value.h. */
#include "bindings/value/value.h"

void rlua_push_cell(lua_State *L, rlua_world *world, relics_kind kind, const void *cell) {
    if (kind <= RELICS_BOOL) {
        rlua_push_scalar(L, kind, cell);
    } else if (kind == RELICS_STRING) {
        const relics_string *string;
        memcpy((void *)&string, cell, sizeof(void *));
        lua_pushlstring(L, relics_string_text(string), relics_string_length(string));
    } else if (kind == RELICS_ENTITY) {
        relics_entity entity;
        memcpy(&entity, cell, sizeof entity);
        rlua_push_entity(L, world, world->core && relics_alive(world->core, entity) ? entity : 0);
    } else {
        rlua_push_held(L, world, rl_any_in(cell));
    }
}

void rlua_push_struct_field(lua_State *L, rlua_world *world, const rlua_field *field,
                            const void *from) {
    if (!field->count) {
        bool is_template = field->kind == RELICS_ANY && (rl_any_in(from) & RL_ANY_TEMPLATE);
        rlua_push_cell(L, world, field->kind, from);
        if (is_template) {
            rlua_deep_copy(L);
        }
        return;
    }
    size_t size = relics_kind_size(field->kind);
    lua_createtable(L, (int)field->count, 0);
    for (uint32_t i = 0; i < field->count; i++) {
        rlua_push_cell(L, world, field->kind, (const unsigned char *)from + i * size);
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
}

bool rlua_relocate(const rlua_world *world, rl_component_ref *ref) {
    return world->core &&
           rl_locate(world->core, ref->entity, ref->type, ref->target, RL_SEE_PENDING_REMOVE, ref);
}

void rlua_unshare_cell(lua_State *L, rlua_world *world, const rl_component_ref *ref,
                       uint32_t column, const rl_map *ids) {
    rl_component_ref current = *ref;
    relics_any before = rl_any_in(rl_ref_cell(ref, column));
    rlua_push_held(L, world, before);
    const void *original = lua_topointer(L, -1);
    rlua_deep_copy_mapped(L, world, ids);
    if (lua_topointer(L, -1) == original) {
        return;
    }
    /* Copying can run a finalizer, which may have moved, removed or overwritten the cell. */
    if (rlua_relocate(world, &current) && rl_any_in(rl_ref_cell(&current, column)) == before) {
        relics_any copy = rlua_hold_unlimited(L, world, -1);
        memcpy(rl_ref_cell(&current, column), &copy, sizeof copy);
        rl_any_release(world->core, before);
    }
}

void rlua_push_stored_cell(lua_State *L, rlua_world *world, const rl_component_ref *ref,
                           uint32_t column) {
    relics_kind kind = ref->type->schema.columns[column].kind;
    const void *from = rl_ref_cell(ref, column);
    if (kind == RELICS_ANY && (rl_any_in(from) & RL_ANY_TEMPLATE)) {
        rlua_unshare_cell(L, world, ref, column, NULL);
    } else {
        rlua_push_cell(L, world, kind, from);
    }
}

void rlua_push_stored_field(lua_State *L, rlua_world *world, const rl_component_ref *ref,
                            const rlua_field *field) {
    if (!field->count) {
        rlua_push_stored_cell(L, world, ref, field->column);
        return;
    }
    unsigned char elements[RELICS_MAX_ELEMENTS * sizeof(uint64_t)];
    uint32_t size = (uint32_t)relics_kind_size(field->kind);
    for (uint32_t i = 0; i < field->count; i++) {
        rl_cell_copy(elements + (size_t)i * size, rl_ref_cell(ref, field->column + i), size);
    }
    rlua_push_struct_field(L, world, field, elements);
}

_Noreturn void rlua_bad_value(lua_State *L, int index, const char *owner, const rlua_field *field) {
    static const char *const expected[] = {
        [RELICS_F64] = "a number",
        [RELICS_F32] = "a number",
        [RELICS_I8] = "an integer from -128 to 127",
        [RELICS_I16] = "an integer from -32768 to 32767",
        [RELICS_I32] = "an integer from -2147483648 to 2147483647",
        [RELICS_I64] = "an integer",
        [RELICS_U8] = "an integer from 0 to 255",
        [RELICS_U16] = "an integer from 0 to 65535",
        [RELICS_U32] = "an integer from 0 to 4294967295",
        [RELICS_BOOL] = "a boolean",
        [RELICS_STRING] = "a string",
        [RELICS_ENTITY] = "an entity of the same world, or nil",
    };
    rlua_error(L, RELICS_ERR_BAD_VALUE, "%s%s.%s (%s) must be %s, got %s",
               field->count ? "an element of " : "", owner, field->name,
               relics_kind_name(field->kind), expected[field->kind], rlua_describe(L, index));
}

void rlua_check_cell(lua_State *L, int index, rlua_world *world, const char *owner,
                     const rlua_field *field, void *cell) {
    if (field->kind <= RELICS_BOOL) {
        if (rlua_to_scalar(L, index, field->kind, cell)) {
            return;
        }
    } else if (field->kind == RELICS_ANY) {
        relics_any any = rlua_temp_any(L, world, index);
        memcpy(cell, &any, sizeof any);
        return;
    } else if (field->kind == RELICS_ENTITY) {
        const rlua_entity *entity = rlua_test(L, index, RLUA_ENTITY);
        if (entity ? entity->world == world : lua_isnil(L, index)) {
            relics_entity id = entity ? entity->live_id : 0;
            memcpy(cell, &id, sizeof id);
            return;
        }
    } else if (lua_type(L, index) == LUA_TSTRING) {
        relics_string *string = rlua_temp_string(L, world, index);
        memcpy(cell, (void *)&string, sizeof(void *));
        return;
    }
    rlua_bad_value(L, index, owner, field);
}

void rlua_check_cells(lua_State *L, int index, rlua_world *world, const char *owner,
                      const rlua_field *field, void *out) {
    if (!field->count) {
        rlua_check_cell(L, index, world, owner, field, out);
        return;
    }
    index = lua_absindex(L, index);
    uint32_t length = rlua_array_length(L, index);
    bool is_list = lua_istable(L, index);
    if ((is_list ? lua_rawlen(L, index) : length) != field->count) {
        const char *got =
            is_list || length
                ? lua_pushfstring(L, "one of %I",
                                  is_list ? (lua_Integer)lua_rawlen(L, index) : length)
                : rlua_describe(L, index);
        rlua_error(L, RELICS_ERR_BAD_VALUE, "%s.%s must be a list of %d numbers, got %s", owner,
                   field->name, (int)field->count, got);
    }
    size_t size = relics_kind_size(field->kind);
    for (uint32_t i = 0; i < field->count; i++) {
        if (is_list) {
            lua_rawgeti(L, index, (lua_Integer)i + 1);
        } else {
            rlua_array_push(L, index, i);
        }
        rlua_check_cell(L, -1, world, owner, field, (unsigned char *)out + i * size);
        lua_pop(L, 1);
    }
}
