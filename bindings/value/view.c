/* Views and cursors: userdata that read and write a component where it is stored, unlike the
 * detached values of value.c. A view keeps no pointer into the store. It looks its component up at
 * each access, so it survives moves between tables, and raises stale_view once the component is
 * gone. Cursors come here for whatever the fast paths of query/cursor.c do not cover. */
#include "bindings/query/query.h"

void rlua_push_view_of(lua_State *L, int entity, const rlua_type *type, int target,
                       rl_visibility visibility) {
    rlua_new_view(L, entity,
                  (rlua_view){.type = type,
                              .entity = lua_touserdata(L, entity),
                              .target = target ? lua_touserdata(L, target) : NULL,
                              .visibility = visibility});
    if (target) {
        lua_pushvalue(L, target);
        lua_setiuservalue(L, -2, 2);
    }
}

void rlua_push_view(lua_State *L, rlua_world *world, const relics_type *type, relics_entity entity,
                    relics_entity target, rl_visibility visibility) {
    const rlua_type *binding = rlua_type_of(L, type);
    int top = lua_gettop(L);
    rlua_push_handle(L, world, entity);
    if (target) {
        rlua_push_handle(L, world, target);
    }
    rlua_push_view_of(L, top + 1, binding, target ? top + 2 : 0, visibility);
    lua_copy(L, -1, top + 1);
    lua_settop(L, top + 1);
}

const rlua_type *rlua_view_type(lua_State *L, int index) {
    const rlua_view *view = rlua_test(L, index, RLUA_VIEW);
    const rlua_cursor *cursor = view ? NULL : rlua_test(L, index, RLUA_CURSOR);
    if (view) {
        return view->type;
    }
    return cursor ? cursor->type : NULL;
}

static bool locate_view(const rlua_view *view, rl_component_ref *out) {
    const rlua_entity *target = view->target;
    return (!target || target->live_id) &&
           rl_locate(view->entity->world->core, view->entity->live_id, view->type->core,
                     target ? target->live_id : 0, view->visibility, out);
}

static bool locate_cursor(const rlua_cursor *cursor, rl_component_ref *out) {
    const rlua_loop *loop = cursor->loop;
    const relics_type *type = cursor->type->core;
    if (cursor->columns && type->role == RELICS_COMPONENT) {
        *out = (rl_component_ref){
            .type = type, .entity = loop->entity, .columns = cursor->columns, .row = loop->row};
        return true;
    }
    return loop && loop->entity &&
           rl_term_ref(loop->world->core, rl_yield(loop->core.query->plan, cursor->yield),
                       loop->entity, out);
}

/* The world of a view or cursor; NULL for a cursor whose loop has ended. */
static rlua_world *world_of(const void *object) {
    const rlua_view *view = object;
    const rlua_cursor *cursor = object;
    if (view->tag == RLUA_TAG(RLUA_VIEW)) {
        return view->entity->world;
    }
    return cursor->loop ? cursor->loop->world : NULL;
}

static bool locate(const void *object, rl_component_ref *out) {
    bool is_view = *(const uint64_t *)object == RLUA_TAG(RLUA_VIEW);
    return is_view ? locate_view(object, out) : locate_cursor(object, out);
}

bool rlua_view_is_live(lua_State *L, int index, rl_component_ref *out) {
    const void *object = lua_touserdata(L, index);
    const rlua_world *world = world_of(object);
    return world && rlua_is_open(world) && locate(object, out);
}

rlua_world *rlua_view_ref(lua_State *L, int index, rl_component_ref *out) {
    const void *object = lua_touserdata(L, index);
    rlua_world *world = world_of(object);
    if (world) {
        rlua_core(L, world);
        if (locate(object, out)) {
            return world;
        }
    }
    const rlua_type *type = rlua_view_type(L, index);
    if (!type->core) {
        rlua_raise_closing(L);
    }
    const rlua_view *view = rlua_test(L, index, RLUA_VIEW);
    const char *name = type->core->name->text;
    if (view) {
        rlua_error(L, RELICS_ERR_STALE_VIEW,
                   view->entity->live_id ? "the %s of entity %I has gone"
                                         : "the %s of entity %I went when it was despawned",
                   name, (lua_Integer)view->entity->id);
    }
    rlua_error(L, RELICS_ERR_STALE_VIEW,
               "a view from a loop is valid for one step; keep entity:get(%s) instead", name);
}

int rlua_edge_endpoint(lua_State *L, const rlua_type *type, int index, bool store) {
    if (!type->core || type->core->role != RELICS_RELATIONSHIP ||
        lua_type(L, index) != LUA_TSTRING || lua_rawlen(L, index) != 6) {
        return -1;
    }
    const char *key = lua_tostring(L, index);
    bool is_source = !strcmp(key, "source");
    if (!is_source && strcmp(key, "target") != 0) {
        return -1;
    }
    if (store) {
        rlua_error(L, RELICS_ERR_BAD_VALUE,
                   "the %s of an edge of %s is read-only; set a new edge instead", key,
                   type->core->name->text);
    }
    return is_source ? RELICS_OUT : RELICS_IN;
}

bool rlua_push_endpoint(lua_State *L, rlua_world *world, const rlua_type *type,
                        const rl_component_ref *ref, int index) {
    int endpoint = rlua_edge_endpoint(L, type, index, false);
    if (endpoint >= 0) {
        rlua_push_entity(L, world, endpoint == RELICS_OUT ? ref->entity : ref->target);
    }
    return endpoint >= 0;
}

static relics_status store_and_flush(rlua_world *world, const rl_component_ref *ref,
                                     const rlua_field *field, uint32_t first, uint32_t count,
                                     const void *from) {
    RL_TRY(rl_write_reserve(world->core, ref->type, 1));
    rl_write_cells(world->core, ref, &ref->type->schema.fields[field->index], first, count, from);
    return rl_flush(world->core);
}

bool rlua_cell_equals(lua_State *L, const rlua_world *world, const void *cell, int index) {
    relics_any any = rl_any_in(cell);
    rlua_push_held(L, world, any);
    bool same =
        !(any & RL_ANY_TEMPLATE) && lua_rawequal(L, -1, index) &&
        (lua_type(L, -1) != LUA_TNUMBER || (lua_isinteger(L, -1) && lua_isinteger(L, index)));
    lua_pop(L, 1);
    return same;
}

static RL_NOINLINE void store_array(lua_State *L, int index, const rlua_field *field, int value) {
    unsigned char elements[RELICS_MAX_ELEMENTS * sizeof(uint64_t)];
    rl_component_ref ref;
    rlua_view_ref(L, index, &ref);
    rlua_check_cells(L, value, NULL, ref.type->name->text, field, elements);
    /* Looked up again, because reading from another proxy can commit and move the row. */
    rlua_world *world = rlua_view_ref(L, index, &ref);
    RLUA_DO(world->state, L, store_and_flush(world, &ref, field, 0, field->count, elements));
}

void rlua_view_store(lua_State *L, int index, const rlua_field *field, uint32_t element,
                     int value) {
    if (field->count && !element) {
        store_array(L, index, field, value);
        return;
    }
    rl_component_ref ref;
    uint64_t cell;
    rlua_world *world = rlua_view_ref(L, index, &ref);
    uint32_t first = element ? element - 1 : 0;
    if (!ref.type->watchers && rlua_to_scalar(L, value, field->kind, &cell)) {
        rl_write_unwatched(world->core, rl_ref_cell(&ref, field->column + first), &cell,
                           field->size);
        return;
    }
    uint32_t temp_refs = rlua_temp_refs_begin(world);
    if (field->kind == RELICS_ANY &&
        rlua_cell_equals(L, world, rl_ref_cell(&ref, field->column), value)) {
        memcpy(&cell, rl_ref_cell(&ref, field->column), sizeof(relics_any));
    } else {
        rlua_check_cell(L, value, world, ref.type->name->text, field, &cell);
    }
    RLUA_DO_WITH_TEMP_REFS(world, L, temp_refs,
                           store_and_flush(world, &ref, field, first, 1, &cell));
}

int rlua_view_index(lua_State *L, const rlua_type *type) {
    rl_component_ref ref;
    rlua_world *world = rlua_view_ref(L, 1, &ref);
    const rlua_field *field = rlua_field_by_key(type->shape, lua_topointer(L, 2));
    if (!field && rlua_push_endpoint(L, world, type, &ref, 2)) {
        return 1;
    }
    field = field ? field : rlua_field_by_text(L, type->shape, 2);
    if (rlua_is_scalar(field)) {
        rlua_push_scalar(L, field->kind, rl_ref_cell(&ref, field->column));
    } else if (field->count) {
        rlua_push_array(L, 1, type->shape, field);
    } else {
        rlua_push_stored_cell(L, world, &ref, field->column);
    }
    return 1;
}

int rlua_view_newindex(lua_State *L, const rlua_type *type) {
    const rlua_field *field = rlua_field_by_key(type->shape, lua_topointer(L, 2));
    if (!field) {
        rlua_edge_endpoint(L, type, 2, true);
        field = rlua_field_by_text(L, type->shape, 2);
    }
    lua_settop(L, 3);
    rlua_view_store(L, 1, field, 0, 3);
    return 0;
}

/* The field that the key at stack index 2 names, if the view is of a component that sits in its
 * entity's table with nothing staged, and `*cell` is then its first cell. Otherwise NULL. */
static inline const rlua_field *find_in_table(lua_State *L, const rlua_view *view, void **cell) {
    const void *key = lua_topointer(L, 2);
    const relics_world *core = view->entity->world->core;
    if (!rlua_is_ready(view->entity->world)) {
        return NULL;
    }
    const relics_type *type = view->type->core;
    const rl_entity_record *record = rl_record_find(&core->store, view->entity->live_id);
    if (!record || !rl_signature_suffices(record, type) || rl_type_is(type, RELICS_SHARED)) {
        return NULL;
    }
    const rl_table *table = rl_table_of(&core->store, record);
    const rl_signature_entry *entry = rl_signature_find(table, type, 0);
    const rlua_field *field = entry ? rlua_field_by_key(view->type->shape, key) : NULL;
    if (field) {
        *cell = rl_cell_at(&table->columns[entry->column + field->column], record->row);
    }
    return field;
}

static int view_index(lua_State *L) {
    const rlua_view *view = rlua_check(L, 1, RLUA_VIEW);
    void *cell;
    const rlua_field *field = find_in_table(L, view, &cell);
    if (!field || field->count ||
        (field->kind == RELICS_ANY && rl_any_in(cell) & RL_ANY_TEMPLATE)) {
        return rlua_view_index(L, view->type);
    }
    if (RL_LIKELY(rlua_is_scalar(field))) {
        rlua_push_scalar(L, field->kind, cell);
    } else {
        rlua_push_cell(L, view->entity->world, field->kind, cell);
    }
    return 1;
}

static int view_newindex(lua_State *L) {
    const rlua_view *view = rlua_check(L, 1, RLUA_VIEW);
    void *cell;
    const rlua_field *field = find_in_table(L, view, &cell);
    rl_number value;
    if (!field || field->count || view->type->core->watchers ||
        !rlua_to_scalar(L, 3, field->kind, &value)) {
        return rlua_view_newindex(L, view->type);
    }
    rl_write_unwatched(view->entity->world->core, cell, &value, field->size);
    return 0;
}

static int view_eq(lua_State *L) {
    const rlua_view *a = rlua_test(L, 1, RLUA_VIEW);
    const rlua_view *b = rlua_test(L, 2, RLUA_VIEW);
    lua_pushboolean(L, a && b && a->type == b->type && a->entity == b->entity &&
                           a->target == b->target);
    return 1;
}

void rlua_open_views(lua_State *L, rlua_state *state) {
    static const luaL_Reg metamethods[] = {
        {"__index", view_index}, {"__newindex", view_newindex},        {"__eq", view_eq},
        {"__pairs", rlua_pairs}, {"__tostring", rlua_fields_tostring}, {NULL, NULL}};
    rlua_define_class(L, state, RLUA_VIEW, metamethods, NULL);
}
