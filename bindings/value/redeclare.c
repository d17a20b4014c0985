/* Changing a type that is declared again, and taking that back when a reload fails. While a script
 * loads, `native.redeclarations` is a list that gains a record of each change. */
#include "bindings/value/value.h"
#include "src/migrate/migrate.h"

#define REDECLARATION "relics.redeclaration"

/* Its user value is what the type had before: a shape if it migrated, and otherwise an info. */
typedef struct redeclaration {
    rlua_type *type;
    rl_migration migration; /* it owns the draft, and retains the draft's registry */
    bool applied, migrated;
    rlua_world *lender; /* of the last lane that was recast, until the next */
    uint32_t temp_refs;
} redeclaration;

typedef struct recasting {
    redeclaration *change;
    relics_world *core;
    relics_kind kind, old_kind;
    void *to;
    const void *from;
} recasting;

static void end_temp_ref(redeclaration *change) {
    if (change->lender) {
        rlua_temp_refs_end(change->lender, change->temp_refs);
    }
    change->lender = NULL;
}

static void convert_any_through_lua(lua_State *L, void *argument) {
    const recasting *column = argument;
    rlua_world *world = rlua_world_of(L, column->core);
    column->change->lender = world;
    column->change->temp_refs = world->temp_refs.count;
    rlua_push_cell(L, world, column->old_kind, column->from);
    if (lua_type(L, -1) != LUA_TNUMBER || column->kind == RELICS_ANY) {
        rlua_check_cell(L, lua_gettop(L), world, "",
                        &(rlua_field){.name = "", .kind = column->kind}, column->to);
    } else if (!rlua_convert_number(L, -1, column->kind, column->to)) {
        rlua_error(L, RELICS_ERR_CONFLICT, "the number would change");
    }
}

static bool convert_any(void *context, relics_world *core, relics_kind kind, void *to,
                        relics_kind old_kind, const void *from) {
    recasting column = {context, core, kind, old_kind, to, from};
    end_temp_ref(column.change);
    rlua_state *state = column.change->type->state;
    relics_status status = rlua_callback(state, convert_any_through_lua, &column, false);
    state->has_error = false;
    return status == RELICS_OK;
}

/* The collector rests meanwhile: a recast allocates, and no finalizer may change a world. */
static relics_status run_step(lua_State *L, redeclaration *change,
                              relics_status (*step)(rl_migration *)) {
    int collecting = lua_gc(L, LUA_GCISRUNNING);
    /* A finalizer can interrupt any binding, which would then be left with the old fields. */
    if (collecting < 0) {
        rlua_error(L, RELICS_ERR_BUSY, "cannot change %s inside a finalizer",
                   change->type->core->name->text);
    }
    relics_status status;
    lua_gc(L, LUA_GCSTOP);
    RLUA_CALL(status, change->type->state, L, step(&change->migration));
    end_temp_ref(change);
    if (collecting) {
        lua_gc(L, LUA_GCRESTART);
    }
    return status;
}

static void migrate(lua_State *L, redeclaration *change, relics_status (*step)(rl_migration *)) {
    relics_status status = run_step(L, change, step);
    /* The refusal may come from a world or a loop that is garbage. */
    if (status == RELICS_ERR_CONFLICT || status == RELICS_ERR_BUSY) {
        lua_gc(L, LUA_GCCOLLECT);
        status = run_step(L, change, step);
    }
    rlua_ok(L, status);
}

/* Exchanges what may differ between schemas that store the same: validators and old names. Then it
 * makes the info on top of the stack, which it pops, the type's. */
static void refresh(lua_State *L, const redeclaration *change) {
    rl_schema_exchange_extras(&change->type->core->schema, &change->migration.pending->schema);
    lua_rawgeti(L, LUA_REGISTRYINDEX, change->type->reference);
    lua_getiuservalue(L, -1, 1);
    lua_rotate(L, -3, -1);
    lua_setiuservalue(L, -2, RLUA_SHAPE_INFO);
    lua_pop(L, 2);
}

static void end_change(redeclaration *change) {
    relics_type *pending = change->migration.pending;
    change->applied = false;
    if (pending) {
        relics_registry *registry = pending->registry;
        rl_migration_end(&change->migration);
        change->migration.pending = NULL;
        rl_type_free(pending);
        relics_registry_release(registry);
    }
}

/* keepDeclaration(record) */
static int keep_declaration(lua_State *L) {
    end_change(luaL_checkudata(L, 1, REDECLARATION));
    return 0;
}

/* Appends the record on top of the stack to the list, if a script is loading. */
static bool enlist(lua_State *L, const rlua_state *state) {
    rlua_push_from(L, state->ref_stack, RLUA_STATE_NATIVE);
    bool loading = lua_getfield(L, -1, "redeclarations") == LUA_TTABLE;
    if (loading) {
        lua_pushvalue(L, -3);
        lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1);
    }
    lua_pop(L, 2);
    return loading;
}

void rlua_redeclare(lua_State *L, rlua_type *type, rlua_pending_schema *pending, bool changed) {
    if (changed) {
        rlua_push_pending_shape(L, type, pending);
    } else {
        lua_pushvalue(L, RLUA_PENDING_INFO);
    }
    redeclaration *change = rlua_new_closable(L, REDECLARATION, sizeof *change, keep_declaration);
    bool reversible = enlist(L, type->state);
    *change = (redeclaration){.type = type, .migrated = changed};
    change->migration = (rl_migration){.type = type->core,
                                       .pending = pending->type,
                                       .reversible = reversible,
                                       .convert_any = convert_any,
                                       .context = change};
    relics_registry_retain(pending->registry);
    pending->type = NULL;
    if (changed) {
        lua_rawgeti(L, LUA_REGISTRYINDEX, type->reference);
        lua_getiuservalue(L, -1, 1);
        lua_replace(L, -2);
    } else {
        rlua_push_shape_value(L, type, RLUA_SHAPE_INFO);
    }
    lua_setiuservalue(L, -2, 1);
    lua_insert(L, -2);
    if (changed) {
        migrate(L, change, rl_migration_apply);
        rlua_adopt_shape(L, type);
    } else {
        refresh(L, change);
    }
    change->applied = true;
    if (!reversible) {
        end_change(change);
    }
}

/* revertDeclaration(record) */
static int revert_declaration(lua_State *L) {
    redeclaration *change = luaL_checkudata(L, 1, REDECLARATION);
    lua_getiuservalue(L, 1, 1);
    if (change->applied && change->migrated) {
        migrate(L, change, rl_migration_revert);
        rlua_adopt_shape(L, change->type);
    } else if (change->applied &&
               rl_schema_same(&change->type->core->schema, &change->migration.pending->schema)) {
        refresh(L, change);
    }
    end_change(change);
    return 0;
}

/* migratedName(record) -> the type's name, or nil if it did not migrate */
static int migrated_name(lua_State *L) {
    const redeclaration *change = luaL_checkudata(L, 1, REDECLARATION);
    lua_pushstring(L, change->applied && change->migrated ? change->type->core->name->text : NULL);
    return 1;
}

const luaL_Reg rlua_redeclaration_functions[] = {
    {"keepDeclaration", keep_declaration},
    {"revertDeclaration", revert_declaration},
    {"migratedName", migrated_name},
    {NULL, NULL},
};
