/* entity:clone(). Observers must not see a clone until it has its handle and Lua tables of its own,
 * so the world stays locked until then. */
#include "bindings/api/api.h"
#include "src/world/prefab.h"

/* One call. */
typedef struct clone_call {
    const rlua_entity *original;
    bool children;      /* Whether to copy its descendants too. */
    rlua_entity *clone; /* The copy of `original`, once there is one. */
    rl_map copies;      /* With `children`, maps the id of each original to that of its copy. */
} clone_call;

/* Replaces the Lua tables in one component or edge of a clone, which it shares with its original,
 * by deep copies. Unless `copies` is NULL, the entities that it lists are replaced too. Shared
 * boxes stay shared. A template is copied when it is first read, but it may hold such an entity. */
static void copy_lua_tables(lua_State *L, const rlua_entity *clone, const relics_type *type,
                            relics_entity target, const rl_map *copies) {
    rlua_world *world = clone->world;
    for (uint32_t column = 0; column < type->schema.column_count; column++) {
        rl_component_ref ref;
        if (type->schema.columns[column].kind != RELICS_ANY ||
            !rl_locate(world->core, clone->live_id, type, target, RL_SEE_PENDING_DELETE, &ref) ||
            (ref.box && ref.box->refs > 1)) {
            continue;
        }
        if (copies || !(rl_any_in(rl_ref_cell(&ref, column)) & RL_ANY_TEMPLATE)) {
            rlua_unshare_cell(L, world, &ref, column, copies);
            lua_pop(L, 1);
        }
    }
}

static void copy_entity_tables(lua_State *L, const rlua_entity *clone, const rl_map *copies) {
    size_t count;
    const relics_type **types = rlua_push_types_of(L, clone, &count);
    for (size_t i = 0; i < count; i++) {
        if (types[i]->schema.has_refs && types[i]->role == RELICS_COMPONENT) {
            copy_lua_tables(L, clone, types[i], 0, copies);
        } else if (types[i]->schema.has_refs) {
            size_t edges;
            const relics_entity *targets =
                rlua_push_neighbours(L, clone, types[i], RELICS_OUT, &edges);
            for (size_t edge = 0; edge < edges; edge++) {
                copy_lua_tables(L, clone, types[i], targets[edge], copies);
            }
            lua_pop(L, 1);
        }
    }
}

static void copy_all_lua_tables(lua_State *L, void *argument) {
    const clone_call *call = argument;
    rlua_world *world = call->clone->world;
    relics_entity root = call->clone->live_id;
    for (relics_entity at = root; at;
         at = call->children ? rl_subtree_next(world->core, root, at) : 0) {
        copy_entity_tables(L, at == root ? call->clone : rlua_push_handle(L, world, at),
                           call->children ? &call->copies : NULL);
        lua_settop(L, 0);
    }
}

static void make_clone(lua_State *L, void *argument) {
    clone_call *call = argument;
    const rlua_entity *original = call->original;
    rlua_world *world = original->world;
    relics_world *core = world->core;
    relics_entity id = 0;
    rlua_new_handle(L, world, 0);
    rlua_core(L, world);
    /* If copying fails the clone is despawned, and that must not fail too. */
    if (!rl_despawn_reserve(core, 1)) {
        rlua_raise(L, rl_no_memory(core->registry));
    }
    uint32_t slot = rlua_offer_handle(L, world, lua_gettop(L));
    relics_status status;
    RLUA_CALL(status, world->state, L,
              call->children ? rl_clone_tree(core, original->live_id, &call->copies, &id)
                             : relics_clone(core, original->live_id, &id));
    call->clone = rlua_settle_handle(L, world, slot, status == RELICS_OK ? id : 0);
    bool failed = status == RELICS_OK && rlua_protect(L, copy_all_lua_tables, call, 0) != LUA_OK;
    rl_map_free(&core->heap, &call->copies);
    rlua_ok(L, status);
    if (failed) {
        relics_despawn(core, id);
        lua_error(L);
    }
}

/* entity:clone([options]) -> entity */
static int entity_clone(lua_State *L) {
    rlua_entity *entity = rlua_check(L, 1, RLUA_ENTITY);
    clone_call call = {.original = entity};
    /* Anything else is ignored, such as the views that a loop passes to its `each` function. */
    if (lua_istable(L, 2)) {
        relics_lua_check_options(L, 2, "a clone", (const char *const[]){"children", NULL});
        call.children = rlua_flag_option(L, 2, "children", false);
    }
    if (!relics_alive(rlua_core(L, entity->world), entity->live_id)) {
        rlua_raise_dead(L, entity);
    }
    rlua_run_locked(L, entity->world, make_clone, &call, 0);
    return 1;
}

void rlua_open_clones(lua_State *L, rlua_state *state) {
    static const luaL_Reg methods[] = {{"clone", entity_clone}, {NULL, NULL}};
    rlua_add_methods(L, state, RLUA_ENTITY, methods);
}
