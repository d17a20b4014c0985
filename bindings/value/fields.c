/* relics.field.KIND(): field specs, with which a declaration gives a field an exact kind, an array
 * length or options. A bare default, such as 0 or "", is turned into a spec too. */
#include "bindings/value/value.h"

/* Pushes a spec with the default at `index`. */
static rlua_field_spec *push_spec(lua_State *L, relics_kind kind, int index) {
    index = lua_absindex(L, index);
    rlua_field_spec *spec =
        rlua_new(L, rlua_state_of(L), RLUA_FIELD, sizeof *spec, RLUA_SPEC_DECODE);
    spec->kind = kind;
    lua_pushvalue(L, index);
    rlua_deep_copy(L);
    lua_setiuservalue(L, -2, RLUA_SPEC_DEFAULT);
    return spec;
}

const rlua_field_spec *rlua_to_field_spec(lua_State *L, const char *owner, const char *name) {
    static const relics_kind kinds[] = {[LUA_TNUMBER] = RELICS_F64,
                                        [LUA_TBOOLEAN] = RELICS_BOOL,
                                        [LUA_TSTRING] = RELICS_STRING,
                                        [LUA_TTABLE] = RELICS_ANY};
    const rlua_field_spec *spec = rlua_test(L, -1, RLUA_FIELD);
    if (spec) {
        return spec;
    }
    int type = lua_type(L, -1);
    if (type != LUA_TNUMBER && type != LUA_TBOOLEAN && type != LUA_TSTRING && type != LUA_TTABLE) {
        rlua_error(L, RELICS_ERR_BAD_ARGUMENT,
                   "%s.%s needs a number, boolean, string or table as its default, or the result "
                   "of a call such as relics.field.i32(); got %s",
                   owner, name, rlua_describe(L, -1));
    }
    spec = push_spec(L, kinds[type], -1);
    lua_replace(L, -2);
    return spec;
}

/* Checks the default at stack index 1, and returns its length if it is an array, or else zero. */
static uint32_t check_default(lua_State *L, relics_kind kind) {
    rlua_field field = {.name = relics_kind_name(kind), .kind = kind};
    uint64_t cells[RELICS_MAX_ELEMENTS];
    if (lua_isnil(L, 1) || kind == RELICS_ANY ||
        (kind == RELICS_STRING && lua_type(L, 1) == LUA_TSTRING)) {
        return 0;
    }
    if (kind == RELICS_ENTITY) {
        rlua_error(L, RELICS_ERR_BAD_VALUE, "an entity field has no default but nil, got %s",
                   rlua_describe(L, 1));
    }
    if (rl_kind_is_number(kind) && lua_istable(L, 1)) {
        if (lua_rawlen(L, 1) > RELICS_MAX_ELEMENTS) {
            rlua_error(L, RELICS_ERR_LIMIT, "an array field has at most %d elements",
                       RELICS_MAX_ELEMENTS);
        }
        field.count = (uint32_t)lua_rawlen(L, 1);
    }
    rlua_check_cells(L, 1, NULL, "field", &field, cells);
    return field.count;
}

/* relics.field.KIND([default], [options]) -> spec */
static int make_field(lua_State *L) {
    static const char *const keys[] = {"required", "was", "encode", "decode", NULL};
    relics_kind kind = (relics_kind)lua_tointeger(L, lua_upvalueindex(1));
    lua_settop(L, 2);
    relics_lua_check_options(L, 2, "a field", keys);
    uint32_t count = check_default(L, kind);
    rlua_field_spec *spec = push_spec(L, kind, 1);
    spec->count = count;
    spec->required = rlua_flag_option(L, 2, "required", false);
    lua_pushstring(L, rlua_name_option(L, 2, "was"));
    lua_setiuservalue(L, 3, RLUA_SPEC_WAS);
    bool codec = rlua_option(L, 2, "encode", LUA_TFUNCTION);
    lua_setiuservalue(L, 3, RLUA_SPEC_ENCODE);
    codec |= rlua_option(L, 2, "decode", LUA_TFUNCTION);
    lua_setiuservalue(L, 3, RLUA_SPEC_DECODE);
    if (codec && kind != RELICS_ANY) {
        rlua_error(L, RELICS_ERR_BAD_ARGUMENT, "only an `any` field takes encode and decode");
    }
    return 1;
}

static int field_tostring(lua_State *L) {
    const rlua_field_spec *spec = rlua_check(L, 1, RLUA_FIELD);
    lua_pushfstring(L, spec->count ? "field %s[%d]" : "field %s", relics_kind_name(spec->kind),
                    (int)spec->count);
    return 1;
}

void rlua_open_fields(lua_State *L, rlua_state *state) {
    static const luaL_Reg metamethods[] = {{"__tostring", field_tostring}, {NULL, NULL}};
    rlua_define_class(L, state, RLUA_FIELD, metamethods, NULL);
    rlua_push_from(L, state->ref_stack, RLUA_STATE_MODULE);
    lua_newtable(L);
    for (int kind = RELICS_F64; kind <= RELICS_ANY; kind++) {
        lua_pushinteger(L, kind);
        lua_pushcclosure(L, make_field, 1);
        lua_setfield(L, -2, relics_kind_name((relics_kind)kind));
    }
    lua_setfield(L, -2, "field");
    lua_pop(L, 1);
}
