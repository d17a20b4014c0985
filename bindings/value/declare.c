/* relics.component, relics.relationship and relics.event, and the call of an edge's validator.
 *
 * schema_parse.c reads a declaration, and this file decides what it means. A new name makes a type.
 * An identical declaration returns the existing type. A different one goes to redeclare.c if it
 * comes from the file that first declared the type, and is otherwise a conflict. */
#include "bindings/value/value.h"

/* The arguments and the result of one call of a relationship's `validate` function. */
typedef struct validation {
    const rlua_type *type;
    relics_world *core;
    relics_entity source;
    const relics_value *edge;
    relics_status status; /* RELICS_ERR_INVALID_EDGE if the validator refused the edge. */
} validation;

/* The validator refuses an edge by returning false, or nil and a reason. */
static void call_validator(lua_State *L, void *argument) {
    validation *call = argument;
    rlua_world *world = rlua_world_of(L, call->core);
    rlua_push_shape_value(L, call->type, RLUA_SHAPE_INFO);
    lua_getfield(L, -1, "validate");
    rlua_push_entity(L, world, call->source);
    rlua_push_entity(L, world, call->edge->target);
    rlua_push_value(L, world, call->edge->type, call->edge->data);
    rlua_set_endpoints(L, world, call->source, call->edge->target);
    lua_call(L, 3, 2);
    bool has_reason = !lua_isnil(L, -1);
    if (lua_toboolean(L, -2) || (lua_isnil(L, -2) && !has_reason)) {
        return;
    }
    const char *reason = has_reason ? luaL_tolstring(L, -1, NULL) : "";
    call->status = relics_fail(
        call->core->registry, RELICS_ERR_INVALID_EDGE, "%s",
        lua_pushfstring(L, "the %s edge from entity %I to entity %I was refused%s%s",
                        call->edge->type->name->text, (lua_Integer)call->source,
                        (lua_Integer)call->edge->target, has_reason ? ": " : "", reason));
}

static relics_status validate(void *context, relics_world *core, relics_entity source,
                              const relics_value *edge) {
    validation call = {context, core, source, edge, RELICS_OK};
    RL_TRY(rlua_callback(call.type->state, call_validator, &call, false));
    return call.status;
}

static void set_validator(rl_schema *schema, rlua_type *type, const rlua_pending_schema *pending) {
    schema->validate = pending->validates ? validate : NULL;
    schema->validate_context = type;
}

/* Pushes one field of the type's RLUA_SHAPE_INFO. */
static void push_info(lua_State *L, const rlua_type *type, const char *key) {
    rlua_push_shape_value(L, type, RLUA_SHAPE_INFO);
    lua_getfield(L, -1, key);
    lua_replace(L, -2);
}

/* Whether the pending schema is from the file that first declared the type, which may change it. */
static bool is_from_declaring_file(lua_State *L, const rlua_type *type) {
    push_info(L, type, "file");
    lua_getfield(L, RLUA_PENDING_INFO, "file");
    bool same = lua_rawequal(L, -1, -2);
    lua_pop(L, 2);
    return same && !type->core->fixed;
}

static _Noreturn void raise_conflict(lua_State *L, const rlua_type *type) {
    push_info(L, type, "position");
    lua_getfield(L, RLUA_PENDING_INFO, "position");
    bool by_host = type->core->fixed || lua_isnil(L, -2);
    rlua_error(L, RELICS_ERR_CONFLICT, "the %s %s, declared %s%s, is declared in another way at %s",
               rlua_role_name(type->core->role), type->core->name->text,
               by_host ? "by the host" : "at ", by_host ? "" : lua_tostring(L, -2),
               lua_tostring(L, -1));
}

static rlua_type *declare_new(lua_State *L, rlua_state *state, rlua_pending_schema *pending) {
    rlua_type *type = rlua_new_type(L, state);
    rlua_push_pending_shape(L, type, pending);
    rlua_adopt_shape(L, type);
    if (relics_type_find(state->registry, pending->type->name->text)) {
        rlua_error(L, RELICS_ERR_CONFLICT, "a finalizer has just declared %s",
                   pending->type->name->text);
    }
    rlua_ok(L, rl_type_register(pending->type));
    type->core = pending->type;
    pending->type = NULL;
    type->core->binding = type;
    set_validator(&type->core->schema, type, pending);
    return type;
}

static void redeclare(lua_State *L, rlua_type *type, rlua_pending_schema *pending, bool changed) {
    set_validator(&pending->type->schema, type, pending);
    rlua_redeclare(L, type, pending, changed);
}

/* Returns the type that a pending schema declares again, found by its name or else by its former
 * name (`was`); NULL if the type is new. */
static rlua_type *find_existing(lua_State *L, const rlua_pending_schema *pending) {
    const relics_type *known = relics_type_find(pending->registry, pending->type->name->text);
    if (known) {
        return rlua_type_of(L, known);
    }
    known = relics_type_find(pending->registry, relics_string_text(pending->type->schema.was));
    bool renames = known && known->role == pending->type->role &&
                   is_from_declaring_file(L, rlua_type_of(L, known));
    return renames ? known->binding : NULL;
}

/* The stack holds the name, the fields and the options. */
static int declare(lua_State *L, relics_role role) {
    rlua_state *state = rlua_state_of(L);
    rlua_pending_schema *pending = rlua_parse_schema(L, state, role);
    rlua_type *type = find_existing(L, pending);
    if (!type) {
        type = declare_new(L, state, pending);
    } else if (type->core->name == pending->type->name && rlua_pending_matches(L, type, pending)) {
        if (is_from_declaring_file(L, type)) {
            redeclare(L, type, pending, false);
        }
    } else if (type->core->role == role && is_from_declaring_file(L, type)) {
        redeclare(L, type, pending, true);
    } else {
        raise_conflict(L, type);
    }
    rlua_guard_end(pending);
    lua_rawgeti(L, LUA_REGISTRYINDEX, type->reference);
    return 1;
}

/* relics.component(name, [fields], [options]) -> type */
static int declare_component(lua_State *L) {
    static const char *const keys[] = {"monitored", "shared", "transient", "requires",
                                       "args",      "was",    NULL};
    lua_settop(L, RLUA_PENDING_OPTIONS);
    relics_lua_check_options(L, RLUA_PENDING_OPTIONS, "a component", keys);
    return declare(L, RELICS_COMPONENT);
}

/* relics.relationship(name, [options]) -> type */
static int declare_relationship(lua_State *L) {
    static const char *const keys[] = {"exclusive", "reverseIndex", "cascadeDelete", "sparse",
                                       "transient", "acyclic",      "fields",        "validate",
                                       "requires",  "args",         "was",           NULL};
    lua_settop(L, 2);
    relics_lua_check_options(L, 2, "a relationship", keys);
    rlua_option(L, 2, "fields", LUA_TTABLE);
    lua_insert(L, RLUA_PENDING_FIELDS);
    return declare(L, RELICS_RELATIONSHIP);
}

/* relics.event(name, [fields], [options]) -> type */
static int declare_event(lua_State *L) {
    static const char *const keys[] = {"args", "was", NULL};
    lua_settop(L, RLUA_PENDING_OPTIONS);
    relics_lua_check_options(L, RLUA_PENDING_OPTIONS, "an event", keys);
    return declare(L, RELICS_EVENT);
}

void rlua_open_declarations(lua_State *L, rlua_state *state) {
    static const luaL_Reg functions[] = {{"component", declare_component},
                                         {"relationship", declare_relationship},
                                         {"event", declare_event},
                                         {NULL, NULL}};
    rlua_add_functions(L, state, RLUA_STATE_MODULE, functions);
}
