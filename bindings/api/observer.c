/* Observers written in Lua, and world:emit(). During a commit the core calls notify(), which turns
 * a relics_notice into the arguments of a Lua handler. The world keeps an observer's userdata alive
 * until the core releases the observer. */
#include "bindings/api/api.h"

/* The user values of an observer. The handler for the kind `1 << i` is number i + 1; the last of
 * those is for events, and has no name. */
enum {
    HANDLERS = RLUA_HANDLERS,
    OBSERVER_WORLD,
    OBSERVER_NAME,
    OBSERVER_REPORT,
    OBSERVER_VALUES = OBSERVER_REPORT
};

static const char *const handler_names[HANDLERS] = {"onAdd",     "onRemove",  "onChange", "onSpawn",
                                                    "onDespawn", "onRestore", NULL};

typedef struct rlua_observer {
    uint64_t tag;
    relics_observer *core;  /* NULL once it is removed. */
    rlua_handlers handlers; /* A user value keeps its report. */
} rlua_observer;

typedef struct handler_call {
    rlua_observer *observer;
    const relics_notice *notice;
} handler_call;

/* If world:emit() attached the original, this copies it. */
void rlua_push_event(lua_State *L, rlua_world *world, const relics_notice *notice) {
    relics_any original = world->core->observers.current->attachment;
    if (original) {
        rlua_push_held(L, world, original);
        rlua_copy_value(L, -1);
        lua_replace(L, -2);
        return;
    }
    const rlua_shape *shape = rlua_push_value(L, world, notice->type, notice->value)->shape;
    for (uint32_t i = 0; notice->type->schema.has_entities && i < shape->field_count; i++) {
        const rlua_field *field = &shape->fields[i];
        relics_entity entity = 0;
        if (field->kind == RELICS_ENTITY) {
            memcpy(&entity, (const char *)notice->value + field->offset, sizeof entity);
        }
        if (entity && !relics_alive(world->core, entity)) {
            rlua_push_handle(L, world, entity);
            lua_setiuservalue(L, -2, field->user_value);
        }
    }
}

/* Pushes the field's name, its old value and its new one. Returns false if an `any` field only got
 * another reference to the same Lua value, which is no change to a script. */
static bool push_change(lua_State *L, rlua_world *world, const relics_notice *notice) {
    const rlua_field *field = &rlua_type_of(L, notice->type)->shape->fields[notice->field];
    lua_pushstring(L, field->name);
    if (world->core->observers.current->target_died) {
        rlua_push_handle(L, world, *(const relics_entity *)notice->before);
    } else {
        rlua_push_struct_field(L, world, field, notice->before);
    }
    rlua_push_struct_field(L, world, field, notice->after);
    return field->kind != RELICS_ANY || !lua_rawequal(L, -1, -2);
}

/* Pushes what follows the entity, which is on top of the stack. For onAdd that is a view, or true
 * for a tag. For onRemove it is a copy of the value, and whether the entity is being despawned. */
static void push_component(lua_State *L, rlua_world *world, const relics_notice *notice) {
    if (notice->kind == RELICS_ON_ADD && rlua_is_tag(notice->type)) {
        lua_pushboolean(L, true);
    } else if (notice->kind == RELICS_ON_ADD && !notice->target) {
        rlua_push_view_of(L, lua_gettop(L), rlua_type_of(L, notice->type), 0,
                          RL_SEE_PENDING_REMOVE);
    } else if (notice->kind == RELICS_ON_ADD) {
        rlua_push_view(L, world, notice->type, notice->entity, notice->target,
                       RL_SEE_PENDING_REMOVE);
    } else {
        rlua_push_value(L, world, notice->type, notice->value);
        if (notice->target) {
            rlua_set_endpoints(L, world, notice->entity, notice->target);
        }
        lua_pushboolean(L, notice->despawning);
    }
}

static void call_handler(lua_State *L, void *argument) {
    const handler_call *call = argument;
    const relics_notice *notice = call->notice;
    rlua_world *world = call->observer->handlers.world;
    int user_value = 1;
    while (notice->kind >> user_value) {
        user_value++;
    }
    rlua_push_held(L, world, call->observer->handlers.anchor);
    lua_getiuservalue(L, 1, user_value);
    if (rlua_notify_compiled(L, &call->observer->handlers, notice)) {
        return;
    }
    if (notice->kind == RELICS_ON_EVENT) {
        rlua_push_event(L, world, notice);
    } else if (notice->kind != RELICS_ON_RESTORE) {
        rlua_push_handle(L, world, notice->entity);
        if (notice->kind == RELICS_ON_CHANGE) {
            if (!push_change(L, world, notice)) {
                return;
            }
        } else if (notice->type) {
            push_component(L, world, notice);
        }
    }
    lua_call(L, lua_gettop(L) - 2, 0);
}

static relics_status notify(void *context, relics_world *core, const relics_notice *notice) {
    (void)core;
    rlua_observer *observer = context;
    handler_call call = {observer, notice};
    observer->handlers.notices++;
    if (rlua_notify_quickly(&observer->handlers, observer->core, notice)) {
        return RELICS_OK;
    }
    return rlua_reported_callback(observer->handlers.world->state, observer->handlers.report,
                                  call_handler, &call);
}

static void release(void *context) {
    rlua_observer *observer = context;
    observer->core = NULL;
    rl_any_release(observer->handlers.world->core, observer->handlers.anchor);
}

void rlua_observers_unregister(rlua_world *world) {
    rl_observers_remove_all(world->core, notify);
}

/* Reads the subject, argument 2, into `desc`, and pushes its name. Returns the names of the
 * handlers that such a subject can have. */
static const char *const *read_subject(lua_State *L, rlua_world *world,
                                       relics_observer_desc *desc) {
    static const char *const for_components[] = {"onAdd", "onRemove", "onChange", NULL};
    static const char *const for_membership[] = {"onAdd", "onRemove", NULL};
    static const char *const for_prefabs[] = {"onSpawn", "onDespawn", NULL};
    if (rlua_test(L, 2, RLUA_TYPE)) {
        desc->type = rlua_check_type(L, 2)->core;
        lua_pushstring(L, desc->type->name->text);
        return desc->type->role == RELICS_COMPONENT ? for_components : for_membership;
    }
    if (rlua_test(L, 2, RLUA_QUERY)) {
        luaL_tolstring(L, 2, NULL);
        return for_membership;
    }
    if (lua_type(L, 2) == LUA_TSTRING) {
        desc->prefab = rlua_check_name(L, 2);
        rlua_check_prefab(L, world, desc->prefab);
        lua_pushvalue(L, 2);
        return for_prefabs;
    }
    if (rlua_test(L, 2, RLUA_WORLD) != world) {
        rlua_wrong_argument(L, 2, "a type, a query, a prefab's name or this world");
    }
    lua_pushliteral(L, "world");
    return handler_names + 3; /* onSpawn, onDespawn and onRestore. */
}

/* Copies the handlers in argument 3 to the userdata at `observer`, and returns their kinds. */
static unsigned read_handlers(lua_State *L, int observer, const char *const *keys) {
    unsigned kinds = 0;
    if (!lua_istable(L, 3)) {
        rlua_wrong_argument(L, 3, "a table of handlers");
    }
    relics_lua_check_options(L, 3, "the handlers", keys);
    for (int i = 0; handler_names[i]; i++) {
        kinds |= (unsigned)rlua_option(L, 3, handler_names[i], LUA_TFUNCTION) << i;
        lua_setiuservalue(L, observer, i + 1);
    }
    return kinds;
}

/* world:observe(subject, handlers) -> observer */
static int world_observe(lua_State *L) {
    rlua_world *world = rlua_check_world(L, 1);
    relics_observer_desc desc = {.notify = notify, .release = release};
    lua_settop(L, 3);
    const char *const *keys = read_subject(L, world, &desc);
    rlua_push_position(L);
    desc.name = lua_pushfstring(L, lua_rawlen(L, 5) ? "%s at %s" : "%s", lua_tostring(L, 4),
                                lua_tostring(L, 5));
    rlua_observer *observer =
        rlua_new(L, world->state, RLUA_OBSERVER, sizeof *observer, OBSERVER_VALUES);
    int self = lua_gettop(L);
    observer->handlers.world = world;
    desc.context = observer;
    lua_pushvalue(L, 1);
    lua_setiuservalue(L, self, OBSERVER_WORLD);
    lua_pushvalue(L, self - 1);
    lua_setiuservalue(L, self, OBSERVER_NAME);
    observer->handlers.report = rlua_new_report(L);
    lua_setiuservalue(L, self, OBSERVER_REPORT);
    if (desc.type && desc.type->role == RELICS_EVENT) {
        rlua_check_function(L, 3);
        lua_pushvalue(L, 3);
        lua_setiuservalue(L, self, HANDLERS);
        desc.kinds = RELICS_ON_EVENT;
    } else {
        desc.kinds = read_handlers(L, self, keys);
    }
    desc.query = rlua_test(L, 2, RLUA_QUERY) ? rlua_check_query(L, 2)->core : NULL;
    relics_world *core = rlua_core(L, world);
    observer->handlers.anchor = rlua_hold(L, world, self);
    relics_status status;
    RLUA_CALL(status, world->state, L, relics_observe(core, &desc, &observer->core));
    if (status != RELICS_OK) {
        release(observer);
        rlua_raise(L, status);
    }
    return 1;
}

relics_observer *rlua_check_observer(lua_State *L, int index) {
    return ((rlua_observer *)rlua_check(L, index, RLUA_OBSERVER))->core;
}

/* observer:remove() */
static int observer_remove(lua_State *L) {
    relics_observer_remove(rlua_check_observer(L, 1));
    return 0;
}

/* observer:stats() -> table */
static int observer_stats(lua_State *L) {
    const rlua_observer *observer = rlua_check(L, 1, RLUA_OBSERVER);
    lua_createtable(L, 0, 13);
    rlua_set_report_fields(L, observer->handlers.report);
    rlua_set_integer(L, "runs", observer->handlers.notices);
    rlua_set_integer(L, "compiledRuns",
                     observer->handlers.report->compiled ? observer->handlers.notices : 0);
    return 1;
}

/* native.observers(world) -> the observers written in Lua, in no order */
static int native_observers(lua_State *L) {
    rlua_push_from(L, rlua_check_world(L, 1)->ref_stack, RLUA_WORLD_HELD);
    int held = lua_gettop(L);
    lua_newtable(L);
    lua_Integer count = 0;
    for (lua_pushnil(L); lua_next(L, held); lua_pop(L, 1)) {
        const rlua_observer *observer = rlua_test(L, -1, RLUA_OBSERVER);
        if (observer && observer->core && observer->handlers.world == lua_touserdata(L, 1) &&
            lua_tointeger(L, -2) == (observer->handlers.anchor & RL_ANY_INDEX)) {
            lua_pushvalue(L, -1);
            lua_rawseti(L, held + 1, ++count);
        }
    }
    return 1;
}

static int observer_tostring(lua_State *L) {
    rlua_check(L, 1, RLUA_OBSERVER);
    lua_getiuservalue(L, 1, OBSERVER_NAME);
    lua_pushfstring(L, "observer of %s", lua_tostring(L, -1));
    return 1;
}

/* Whether a field of the value at `index` names an entity that is not alive. */
static bool names_dead_entity(lua_State *L, int index, const rlua_world *world) {
    const rlua_shape *shape = ((const rlua_value *)lua_touserdata(L, index))->shape;
    bool found = false;
    for (uint32_t i = 0; !found && i < shape->field_count; i++) {
        if (shape->fields[i].kind == RELICS_ENTITY) {
            lua_getiuservalue(L, index, shape->fields[i].user_value);
            const rlua_entity *handle = lua_touserdata(L, -1);
            found = handle && !relics_alive(world->core, handle->live_id);
            lua_pop(L, 1);
        }
    }
    return found;
}

const rlua_type *rlua_check_event(lua_State *L, int index) {
    const rlua_value *value = rlua_test(L, index, RLUA_VALUE);
    const rlua_type *type = value ? value->shape->type : rlua_test(L, index, RLUA_TYPE);
    if (!type || type->core->role != RELICS_EVENT) {
        rlua_wrong_argument(L, index, "an event");
    }
    return type;
}

/* world:emit(event) */
static int world_emit(lua_State *L) {
    rlua_world *world = rlua_check_world(L, 1);
    const rlua_type *type = rlua_check_event(L, 2);
    if (!lua_isnoneornil(L, 3)) {
        rlua_error(L, RELICS_ERR_BAD_ARGUMENT, "emit takes one event, but got %s after it",
                   rlua_describe(L, 3));
    }
    /* A live entity keeps its handle until the event has been delivered, even if it is despawned.
     * The id of any other would not find its handle, so the event carries a copy of the value. */
    bool attaches = type->core->schema.has_entities && rlua_test(L, 2, RLUA_VALUE) &&
                    rl_event_is_wanted(world->core, type->core) && names_dead_entity(L, 2, world);
    if (attaches) {
        rlua_copy_value(L, 2);
        lua_replace(L, 2);
    }
    rlua_value_args event;
    rlua_check_value_args(L, world, 2, 2, false, &event);
    relics_any attachment = attaches ? rlua_temp_any(L, world, 2) : 0;
    RLUA_DO_WITH_TEMP_REFS(world, L, event.temp_refs,
                           rl_emit(world->core, event.items, attachment));
    return 0;
}

void rlua_open_observers(lua_State *L, rlua_state *state) {
    static const luaL_Reg metamethods[] = {{"__tostring", observer_tostring}, {NULL, NULL}};
    static const luaL_Reg methods[] = {
        {"remove", observer_remove}, {"stats", observer_stats}, {NULL, NULL}};
    static const luaL_Reg world_methods[] = {
        {"observe", world_observe}, {"emit", world_emit}, {NULL, NULL}};
    static const luaL_Reg native[] = {{"observers", native_observers}, {NULL, NULL}};
    rlua_add_functions(L, state, RLUA_STATE_NATIVE, native);
    rlua_define_class(L, state, RLUA_OBSERVER, metamethods, methods);
    rlua_add_methods(L, state, RLUA_WORLD, world_methods);
}
