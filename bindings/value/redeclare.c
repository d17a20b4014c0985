/* Changes a type that is declared again, and reverts the change when a reload fails. The core's
 * migration converts the stored data; this file swaps the shape, and converts the cells that go to
 * or from `any`. While a script loads, `native.redeclarations` is an undo log that gains an entry
 * for each change. At any other time a change is final at once. */
#include "bindings/value/value.h"
#include "src/migrate/migrate.h"

#define REDECLARATION "relics.redeclaration"

/* An entry of the undo log. Its user value is what the type had before: the shape if it migrated,
 * and otherwise the RLUA_SHAPE_INFO. */
typedef struct redeclaration {
    rlua_type *type;
    /* The entry owns the migration's pending type, and retains that type's registry. */
    rl_migration migration;
    bool applied;           /* The change is in effect, and not yet kept or reverted. */
    bool migrated;          /* The change needs a migration, as the schema or the name differs. */
    rlua_world *temp_world; /* The world with the last converted cell's temporary reference. */
    uint32_t temp_refs;     /* The mark for releasing that reference. */
} redeclaration;

/* The arguments of convert_any(), for its protected body. */
typedef struct cell_conversion {
    redeclaration *change;
    relics_world *core;
    relics_kind kind, old_kind;
    void *to;
    const void *from;
} cell_conversion;

static void end_temp_ref(redeclaration *change) {
    if (change->temp_world) {
        rlua_temp_refs_end(change->temp_world, change->temp_refs);
    }
    change->temp_world = NULL;
}

static void convert_any_through_lua(lua_State *L, void *argument) {
    const cell_conversion *conversion = argument;
    rlua_world *world = rlua_world_of(L, conversion->core);
    conversion->change->temp_world = world;
    conversion->change->temp_refs = world->temp_refs.count;
    rlua_push_cell(L, world, conversion->old_kind, conversion->from);
    if (lua_type(L, -1) != LUA_TNUMBER || conversion->kind == RELICS_ANY) {
        rlua_check_cell(L, lua_gettop(L), world, "",
                        &(rlua_field){.name = "", .kind = conversion->kind}, conversion->to);
    } else if (!rlua_convert_number(L, -1, conversion->kind, conversion->to)) {
        rlua_error(L, RELICS_ERR_CONFLICT, "the number would change");
    }
}

/* The migration's hook for a cell that goes to or from `any`. An error only means that the cell
 * cannot be converted, so it is not raised again. */
static bool convert_any(void *context, relics_world *core, relics_kind kind, void *to,
                        relics_kind old_kind, const void *from) {
    cell_conversion conversion = {context, core, kind, old_kind, to, from};
    end_temp_ref(conversion.change);
    rlua_state *state = conversion.change->type->state;
    relics_status status = rlua_callback(state, convert_any_through_lua, &conversion, false);
    state->has_error = false;
    return status == RELICS_OK;
}

/* Applies or reverts a migration with the collector stopped, because converting a cell allocates,
 * and no finalizer may change a world meanwhile. */
static relics_status run_without_gc(lua_State *L, redeclaration *change,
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
    relics_status status = run_without_gc(L, change, step);
    /* The obstacle may be a world or a loop that is garbage, so collect and try once more. */
    if (status == RELICS_ERR_CONFLICT || status == RELICS_ERR_BUSY) {
        lua_gc(L, LUA_GCCOLLECT);
        status = run_without_gc(L, change, step);
    }
    rlua_ok(L, status);
}

/* Exchanges validators and former names with the pending type, whose schema is otherwise the same.
 * Then it pops a Lua table and makes that the type's RLUA_SHAPE_INFO. */
static void exchange_extras(lua_State *L, const redeclaration *change) {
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

/* keepDeclaration(entry) */
static int keep_declaration(lua_State *L) {
    end_change(luaL_checkudata(L, 1, REDECLARATION));
    return 0;
}

/* Appends the entry on top of the stack to the undo log. Returns false if no script is loading. */
static bool add_to_undo_log(lua_State *L, const rlua_state *state) {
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
    bool reversible = add_to_undo_log(L, type->state);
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
        exchange_extras(L, change);
    }
    change->applied = true;
    if (!reversible) {
        end_change(change);
    }
}

/* revertDeclaration(entry) */
static int revert_declaration(lua_State *L) {
    redeclaration *change = luaL_checkudata(L, 1, REDECLARATION);
    lua_getiuservalue(L, 1, 1);
    if (change->applied && change->migrated) {
        migrate(L, change, rl_migration_revert);
        rlua_adopt_shape(L, change->type);
    } else if (change->applied &&
               rl_schema_same(&change->type->core->schema, &change->migration.pending->schema)) {
        exchange_extras(L, change);
    }
    end_change(change);
    return 0;
}

/* migratedName(entry) -> the type's name, or nil if it did not migrate */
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
