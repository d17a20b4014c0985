/* Defining and reading prefabs: world:prefab() and its kin, the children and refs that it takes,
 * and entity:child(). A child and a ref belong to no world, and never change. */
#include "src/world/prefab.h"

#include "bindings/api/api.h"

/* The result of relics.child(). Its user value is the list of its arguments, with false for no
 * prefab. */
typedef struct rlua_child {
    uint64_t tag;   /* RLUA_TAG(RLUA_CHILD). */
    uint32_t nodes; /* How many children its subtree has, itself included. */
    uint32_t size;  /* That number, plus the number of their values. */
    uint32_t depth; /* How many levels its subtree has. */
} rlua_child;

/* The positions in that list. */
enum { CHILD_NAME = 1, CHILD_PREFAB, CHILD_ITEMS };

static const char *check_path(lua_State *L, int index) {
    if (lua_type(L, index) != LUA_TSTRING ||
        strlen(lua_tostring(L, index)) != lua_rawlen(L, index)) {
        rlua_wrong_argument(L, index, "a path");
    }
    return lua_tostring(L, index);
}

static rlua_ref *push_ref(lua_State *L, const char *path) {
    size_t size = strlen(path) + 1;
    rlua_ref *ref = rlua_new(L, rlua_state_of(L), RLUA_REF, sizeof *ref + size, 0);
    memcpy(ref->path, path, size);
    return ref;
}

/* relics.ref(path or position) -> ref */
static int ref_create(lua_State *L) {
    relics_entity position = rlua_to_id(L, 1);
    if (position && position <= UINT32_MAX) {
        push_ref(L, "")->member = (uint32_t)position;
    } else {
        push_ref(L, check_path(L, 1));
    }
    return 1;
}

static int ref_index(lua_State *L) {
    const rlua_ref *ref = rlua_check(L, 1, RLUA_REF);
    lua_pushliteral(L, "path");
    lua_pushstring(L, !ref->member && lua_rawequal(L, 2, -1) ? ref->path : NULL);
    return 1;
}

static int ref_tostring(lua_State *L) {
    const rlua_ref *ref = rlua_check(L, 1, RLUA_REF);
    if (ref->member) {
        lua_pushfstring(L, "ref %I", (lua_Integer)ref->member);
    } else {
        lua_pushfstring(L, "ref \"%s\"", ref->path);
    }
    return 1;
}

/* Checks the values and children from `first` to the top of the stack, and measures them. A child
 * may be used many times over, so a tree that is too large is refused before anything walks it. */
static rlua_child measure_items(lua_State *L, int first) {
    rlua_child total = {RLUA_TAG(RLUA_CHILD), 0, 0, 0};
    for (int i = first; i <= lua_gettop(L); i++) {
        const rlua_child *child = rlua_test(L, i, RLUA_CHILD);
        if (!child && !rlua_test(L, i, RLUA_TYPE) && !rlua_type_at(L, i)) {
            rlua_wrong_argument(L, i, "a component, a value, a view or a child");
        }
        total.nodes += child ? child->nodes : 0;
        total.size += child ? child->size : 1;
        total.depth = child ? RLUA_MAX(total.depth, child->depth) : total.depth;
        if (total.size > RELICS_MAX_TREE_SIZE || total.depth > RELICS_MAX_TREE_DEPTH) {
            rlua_raise(L, rl_prefab_too_large(rlua_state_of(L)->registry));
        }
    }
    return total;
}

/* Replaces a name at `name`, a prefab's name or false after it, and all the items above with a
 * child. */
static void pack_child(lua_State *L, int name) {
    rlua_child items = measure_items(L, name + 2);
    int count = lua_gettop(L) - name + 1;
    lua_createtable(L, count, 0);
    lua_insert(L, name);
    for (int i = count; i > 0; i--) {
        lua_rawseti(L, name, i);
    }
    rlua_child *child = rlua_new(L, rlua_state_of(L), RLUA_CHILD, sizeof *child, 1);
    *child = (rlua_child){items.tag, items.nodes + 1, items.size + 1, items.depth + 1};
    lua_insert(L, name);
    lua_setiuservalue(L, name, 1);
}

/* relics.child(name, [prefab], values...) -> child */
static int child_create(lua_State *L) {
    if (strchr(rlua_check_name(L, 1), '/')) {
        rlua_wrong_argument(L, 1, "a name with no '/'");
    }
    if (lua_type(L, 2) == LUA_TSTRING) {
        rlua_check_name(L, 2);
    } else {
        measure_items(L, 2); /* Now, while an error would count the arguments right. */
        lua_pushboolean(L, false);
        lua_insert(L, 2);
    }
    pack_child(L, 1);
    return 1;
}

/* A child has a `name`, a `prefab` or nil, and `values`: a new list of its values and children. */
static int child_index(lua_State *L) {
    rlua_check(L, 1, RLUA_CHILD);
    const char *key = lua_type(L, 2) == LUA_TSTRING ? lua_tostring(L, 2) : "";
    lua_settop(L, 2);
    lua_getiuservalue(L, 1, 1);
    if (!strcmp(key, "values")) {
        lua_newtable(L);
        for (lua_Integer i = CHILD_ITEMS; lua_rawgeti(L, 3, i) != LUA_TNIL; i++) {
            lua_rawseti(L, 4, i - CHILD_ITEMS + 1);
        }
        lua_pop(L, 1);
        return 1;
    }
    int position = !strcmp(key, "name") ? CHILD_NAME : !strcmp(key, "prefab") ? CHILD_PREFAB : 0;
    return lua_rawgeti(L, 3, position) == LUA_TSTRING;
}

static int child_tostring(lua_State *L) {
    rlua_check(L, 1, RLUA_CHILD);
    lua_getiuservalue(L, 1, 1);
    lua_rawgeti(L, -1, CHILD_NAME);
    lua_pushfstring(L, "child \"%s\"", lua_tostring(L, -1));
    return 1;
}

/* The children of a definition, in breadth-first order, so that siblings are adjacent. */
typedef struct child_queue {
    int index;                 /* The stack index of the Lua list of the children. */
    relics_prefab_desc *descs; /* The root's descriptor, and then one for each child. */
    uint32_t count;            /* How many children have been queued. */
} child_queue;

/* Takes one item of `desc`, on top of the stack: a value stays there, and a child is queued. */
static void take_item(lua_State *L, child_queue *queue, relics_prefab_desc *desc) {
    if (!rlua_test(L, -1, RLUA_CHILD)) {
        desc->value_count++;
        return;
    }
    lua_rawseti(L, queue->index, ++queue->count);
    queue->descs[queue->count] = (relics_prefab_desc){0};
    desc->children = desc->child_count++ ? desc->children : &queue->descs[queue->count];
}

/* Fills in the descriptor of a queued child, but for `values`, which it pushes. */
static void take_child(lua_State *L, child_queue *queue, uint32_t position) {
    relics_prefab_desc *desc = &queue->descs[position];
    int list = lua_gettop(L) + 1;
    lua_rawgeti(L, queue->index, position);
    lua_getiuservalue(L, list, 1);
    lua_replace(L, list);
    lua_rawgeti(L, list, CHILD_NAME);
    lua_rawgeti(L, list, CHILD_PREFAB);
    desc->name = lua_tostring(L, -2);
    desc->base = lua_tostring(L, -1);
    lua_pop(L, 2);
    for (lua_Integer i = CHILD_ITEMS; lua_rawgeti(L, list, i) != LUA_TNIL; i++) {
        take_item(L, queue, desc);
    }
    lua_pop(L, 1);
    lua_remove(L, list);
}

/* world:prefab(name, [base], values and children...) */
static int world_prefab(lua_State *L) {
    rlua_world *world = rlua_check_world(L, 1);
    const char *name = rlua_check_name(L, 2);
    const char *base = lua_type(L, 3) == LUA_TSTRING ? rlua_check_name(L, 3) : NULL;
    int first = base ? 4 : 3, last = lua_gettop(L);
    rlua_child items = measure_items(L, first);
    if (!lua_checkstack(L, (int)items.size + LUA_MINSTACK)) {
        rlua_raise(L, rl_no_memory(world->state->registry));
    }
    lua_createtable(L, (int)items.nodes, 0);
    child_queue queue = {last + 1, lua_newuserdatauv(L, (items.nodes + 1) * sizeof *queue.descs, 0),
                         0};
    queue.descs[0] = (relics_prefab_desc){.name = name, .base = base};
    for (int i = first; i <= last; i++) {
        lua_pushvalue(L, i);
        take_item(L, &queue, queue.descs);
    }
    for (uint32_t i = 1; i <= queue.count; i++) {
        take_child(L, &queue, i);
    }
    rlua_value_args values;
    rlua_check_tree_args(L, world, last + 3, lua_gettop(L), true, &values);
    for (size_t i = 0, taken = 0; i <= queue.count; taken += queue.descs[i++].value_count) {
        queue.descs[i].values = values.items + taken;
    }
    RLUA_DO_WITH_TEMP_REFS(world, L, values.temp_refs,
                           relics_prefab_define_tree(world->core, queue.descs));
    return 0;
}

/* world:prefabs() -> names */
static int world_prefabs(lua_State *L) {
    rlua_world *world = rlua_check_world(L, 1);
    lua_newtable(L);
    for (size_t i = 0; lua_pushstring(L, relics_prefab_at(rlua_core(L, world), i)); i++) {
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    lua_pop(L, 1);
    return 1;
}

/* A copy of a prefab's definition, which a finalizer could otherwise replace while it is read. */
typedef struct prefab_copy {
    rlua_world *world;
    rl_prefab_values values;
} prefab_copy;

static void push_prefab_value(lua_State *L, rlua_world *world, const rl_prefab_value *stored) {
    const rl_schema *schema = &stored->box->type->schema;
    rlua_value *value = rlua_push_value(L, world, stored->box->type, stored->box->data);
    for (uint32_t i = 0; i < schema->field_count; i++) {
        rlua_given(value)[i] = stored->given[i];
        const char *path =
            rl_ref_path(world->core, rl_entity_field(&schema->fields[i], stored->box->data));
        if (path) {
            push_ref(L, path);
            lua_setiuservalue(L, -2, value->shape->fields[i].user_value);
        }
    }
    const char *path = rl_ref_path(world->core, stored->target);
    if (path) {
        push_ref(L, path);
        lua_setiuservalue(L, -2, RLUA_VALUE_TARGET);
    } else if (stored->target) {
        rlua_set_endpoints(L, world, 0, stored->target);
    }
}

/* Pushes the values of a node, and then its children. */
static void push_items(lua_State *L, rlua_world *world, rl_prefab_node node) {
    if (!lua_checkstack(L, (int)(node.end - node.first) + LUA_MINSTACK)) {
        rlua_raise(L, rl_no_memory(world->core->registry));
    }
    for (uint32_t i = node.first; i < node.children; i++) {
        push_prefab_value(L, world, &node.list[i]);
    }
    RL_EACH_CHILD(child, node) {
        int name = lua_gettop(L) + 1;
        lua_pushstring(L, rl_prefab_child_name(child.header)->text);
        if (child.header->prefab) {
            lua_pushstring(L, world->core->prefabs.items[child.header->prefab - 1].name->text);
        } else {
            lua_pushboolean(L, false);
        }
        push_items(L, world, child);
        pack_child(L, name);
    }
}

/* Pushes a list of the values and children of the prefab whose name is at stack index 1. */
static void list_items(lua_State *L, void *argument) {
    prefab_copy *copy = argument;
    relics_world *core = copy->world->core;
    const rl_prefab *prefab;
    lua_newtable(L);
    rlua_ok(L, rl_prefab_named(core, lua_tostring(L, 1), &prefab));
    bool ok = true;
    core->heap.limit_bypasses++; /* A full world can still be read. */
    for (uint32_t i = 0; ok && i < prefab->values.count; i++) {
        ok = rl_prefab_values_push(core, &copy->values, &prefab->values.items[i]);
    }
    core->heap.limit_bypasses--;
    rlua_ok(L, ok ? RELICS_OK : rl_no_memory(core->registry));
    push_items(L, copy->world, rl_prefab_root(&copy->values));
    while (lua_gettop(L) > 2) {
        lua_rawseti(L, 2, lua_gettop(L) - 2);
    }
}

/* world:getPrefab(name) -> values and children */
static int world_get_prefab(lua_State *L) {
    prefab_copy copy = {.world = rlua_check_world(L, 1)};
    relics_world *core = copy.world->core;
    rlua_check_name(L, 2);
    lua_settop(L, 2);
    rl_lock(core);
    int result = rlua_protect(L, list_items, &copy, 1);
    rl_prefab_values_free(core, &copy.values);
    rl_unlock(core);
    rlua_flush_and_raise(L, copy.world, result);
    return 1;
}

/* entity:child(path) -> entity or nil */
static int entity_child(lua_State *L) {
    const rlua_entity *entity = rlua_check(L, 1, RLUA_ENTITY);
    const char *path = check_path(L, 2);
    const relics_world *core = rlua_core(L, entity->world);
    rlua_push_entity(L, entity->world, relics_child(core, entity->live_id, path));
    return 1;
}

void rlua_open_prefabs(lua_State *L, rlua_state *state) {
    static const luaL_Reg child_metamethods[] = {
        {"__index", child_index}, {"__tostring", child_tostring}, {NULL, NULL}};
    static const luaL_Reg ref_metamethods[] = {
        {"__index", ref_index}, {"__tostring", ref_tostring}, {NULL, NULL}};
    static const luaL_Reg functions[] = {
        {"child", child_create}, {"ref", ref_create}, {NULL, NULL}};
    static const luaL_Reg world_methods[] = {{"prefab", world_prefab},
                                             {"prefabs", world_prefabs},
                                             {"getPrefab", world_get_prefab},
                                             {NULL, NULL}};
    static const luaL_Reg entity_methods[] = {{"child", entity_child}, {NULL, NULL}};
    rlua_define_class(L, state, RLUA_CHILD, child_metamethods, NULL);
    rlua_define_class(L, state, RLUA_REF, ref_metamethods, NULL);
    rlua_add_functions(L, state, RLUA_STATE_MODULE, functions);
    rlua_add_methods(L, state, RLUA_WORLD, world_methods);
    rlua_add_methods(L, state, RLUA_ENTITY, entity_methods);
    rlua_push_from(L, state->ref_stack, RLUA_STATE_MODULE);
    rlua_push_type(L, relics_name_type(state->registry));
    lua_setfield(L, -2, "Name");
    lua_pop(L, 1);
}
