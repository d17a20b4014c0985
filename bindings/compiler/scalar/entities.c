/* The methods that read and write one entity's components and edges. They follow
 * bindings/api/entity.c and edges.c, to which they leave the rarer forms of their arguments. */
#include "bindings/compiler/scalar/compiler.h"
#include "src/world/prefab.h"

enum {
    /* In nanoseconds. */
    METHOD_SAVING = 25,
    VIEW_SAVING = 90,
    LIST_SAVING = 200,
    ITEM_SAVING = 20,
    FIND_COST = 10,
    ITEM_COST = 3,
};

const rlua_type *sk_storable_type(sk_compiler *c, sk_value *value) {
    int class;
    *value = sk_resolve(c, *value, &class);
    const rlua_type *type = value->kind == SK_TYPE ? value->info : NULL;
    return type && type->core->role != RELICS_EVENT ? type : NULL;
}

/* Finds the type `info`, with the visibility `d`. A second operand is the edge's target. */
static int find(sk_machine *m, const sk_op *op) {
    rl_component_ref ref;
    relics_entity target = op->count > 1 ? sk_arg(m, op, 1)->entity : 0;
    return rl_locate(m->core, sk_arg(m, op, 0)->entity, op->info, target, op->d, &ref)
               ? sk_bind_view(sk_at(m, op->a), &ref)
               : SK_NIL;
}

/* Gives a view, or nil. */
static sk_value find_view(sk_compiler *c, const rlua_type *type, sk_value entity, sk_value target,
                          rl_visibility visibility, int index) {
    int to = sk_into(c, index);
    sk_op *op;
    if (type->core->role == RELICS_COMPONENT && !rl_type_is(type->core, RELICS_SHARED)) {
        op = sk_emit(c, SK_OP_GET, to, entity.place, 0);
        op->type_key = sk_type_key(type->core);
        c->spent += 2;
    } else {
        op = sk_emit_helper(c, find, FIND_COST, to, (sk_value[]){entity, target},
                            target.kind == SK_NIL ? 1 : 2);
    }
    op->info = type->core;
    op->d = (uint16_t)visibility;
    sk_value view = sk_placed(sk_split(c, op), to);
    view.info = view.kind == SK_NIL ? NULL : type;
    return view;
}

/* entity:get(), or with `only_tests` entity:has(). */
static void entity_get(sk_compiler *c, sk_call *call, int only_tests) {
    const rlua_type *type = sk_storable_type(c, &call->args[1]);
    sk_value entity = call->args[0];
    sk_value target = call->args[2];
    bool is_edge = type && type->core->role == RELICS_RELATIONSHIP;
    if (!type || (entity.kind != SK_ENTITY && entity.kind != SK_DEAD) ||
        (target.kind != SK_NIL && (!is_edge || target.kind != SK_ENTITY))) {
        sk_call_foreign(c, call);
        return;
    }
    bool is_test = only_tests || rlua_is_tag(type->core);
    sk_count_saving(c, is_test ? METHOD_SAVING : VIEW_SAVING);
    sk_value view = entity.kind == SK_DEAD ? SK_NIL_VALUE
                                           : find_view(c, type, entity, target, RL_SEE_CURRENT,
                                                       is_test ? SK_TEMP : call->index);
    bool is_found = view.kind != SK_NIL;
    sk_give(call, only_tests || (is_test && is_found) ? sk_boolean(c, is_found) : view);
}

/* The view through which `read` or `write` works, if all of the fields from the argument `first` on
 * are named by constants, and none is an array. Otherwise SK_UNSET. */
static sk_value view_for_fields(sk_compiler *c, sk_call *call, int stride) {
    const rlua_type *type = sk_storable_type(c, &call->args[1]);
    bool is_plain = type && call->args[0].kind == SK_ENTITY && (call->count - 2) % stride == 0;
    for (int i = 2; is_plain && i < call->count; i += stride) {
        sk_value key = call->args[i];
        const rlua_field *field =
            key.kind == SK_STRING && sk_is_constant(c, key)
                ? rlua_field_by_key(type->shape, lua_topointer(c->m->slots, key.place))
                : NULL;
        /* `write` does not spare an `any` field that already has the value, as a view does. */
        is_plain = field && !field->count && (stride == 1 || field->kind != RELICS_ANY);
        for (int earlier = 2; stride == 2 && earlier < i; earlier += 2) {
            is_plain &= call->args[earlier].place != key.place; /* Two writes are one change. */
        }
    }
    if (!is_plain) {
        return (sk_value){0};
    }
    sk_value view = find_view(c, type, call->args[0], SK_NIL_VALUE, RL_SEE_PENDING_DELETE, SK_TEMP);
    if (view.kind == SK_NIL) {
        sk_refuse_error(c);
    }
    return view;
}

static void entity_read(sk_compiler *c, sk_call *call, int detail) {
    (void)detail;
    sk_value view = view_for_fields(c, call, 1);
    if (view.kind == SK_UNSET) {
        sk_call_foreign(c, call);
        return;
    }
    for (int i = 2; i < call->count; i++) {
        sk_give(call,
                sk_get_field(c, view, call->args[i], call->count == 3 ? call->index : SK_TEMP));
    }
}

static void entity_write(sk_compiler *c, sk_call *call, int detail) {
    (void)detail;
    sk_value view = view_for_fields(c, call, 2);
    if (view.kind == SK_UNSET) {
        sk_call_foreign_change(c, call);
        return;
    }
    for (int i = 2; i < call->count; i += 2) {
        sk_put_field(c, view, call->args[i], call->args[i + 1]);
    }
    sk_give(call, call->args[0]);
}

static int is_alive(sk_machine *m, const sk_op *op) {
    return relics_alive(m->core, sk_arg(m, op, 0)->entity);
}

static void entity_alive(sk_compiler *c, sk_call *call, int detail) {
    (void)detail;
    if (call->args[0].kind != SK_ENTITY && call->args[0].kind != SK_DEAD) {
        sk_refuse_error(c);
    }
    sk_count_saving(c, METHOD_SAVING);
    sk_give(call, sk_boolean(c, call->args[0].kind == SK_ENTITY &&
                                    sk_test(c, sk_emit_helper(c, is_alive, 2, 0, call->args, 1))));
}

static void world_entity(sk_compiler *c, sk_call *call, int detail) {
    (void)detail;
    if (call->args[0].kind != SK_WORLD || call->args[1].kind != SK_INTEGER) {
        sk_call_foreign(c, call);
        return;
    }
    sk_count_saving(c, 2 * METHOD_SAVING);
    bool exists = sk_test(c, sk_emit_helper(c, is_alive, 2, 0, call->args + 1, 1));
    sk_give(call,
            exists ? sk_compute(c, SK_OP_MOVE, SK_ENTITY, call->index, call->args[1], SK_NIL_VALUE)
                   : SK_NIL_VALUE);
}

/* entity:id(), or with `gives_world` entity:world(). */
static void entity_identity(sk_compiler *c, sk_call *call, int gives_world) {
    if (call->args[0].kind != SK_ENTITY) {
        sk_call_foreign(c, call);
        return;
    }
    sk_count_saving(c, METHOD_SAVING);
    sk_give(call, gives_world ? sk_static(SK_WORLD, NULL)
                              : sk_compute(c, SK_OP_MOVE, SK_INTEGER, call->index, call->args[0],
                                           SK_NIL_VALUE));
}

/* Edges. */

enum { INCOMING = 1 << 0, OF_CHILDREN = 1 << 1, GIVES_VIEWS = 1 << 2 };

/* The relationship that a method follows; NULL if the function itself must be called. */
static const rlua_type *relationship_of(sk_compiler *c, sk_call *call, int flags) {
    const rlua_type *type = flags & OF_CHILDREN
                                ? rlua_type_of(c->L, relics_child_of(c->m->core->registry))
                                : sk_storable_type(c, &call->args[1]);
    if (call->args[0].kind == SK_ENTITY && type && type->core->role == RELICS_RELATIONSHIP) {
        return type;
    }
    sk_call_foreign(c, call);
    return NULL;
}

static int find_target(sk_machine *m, const sk_op *op) {
    relics_entity target = relics_target(m->core, sk_arg(m, op, 0)->entity, op->info);
    sk_at(m, op->a)->entity = target;
    return target != 0;
}

static void entity_target(sk_compiler *c, sk_call *call, int flags) {
    const rlua_type *type = relationship_of(c, call, flags);
    if (type) {
        int to = sk_into(c, call->index);
        sk_op *op = sk_emit_helper(c, find_target, FIND_COST, to, call->args, 1);
        op->info = type->core;
        sk_count_saving(c, 2 * METHOD_SAVING);
        sk_give(call, sk_placed(sk_test(c, op) ? SK_ENTITY : SK_NIL, to));
    }
}

static int find_child(sk_machine *m, const sk_op *op) {
    const sk_register *path = sk_arg(m, op, 1);
    if (strlen(path->string.bytes) != path->string.length) {
        return SK_FAIL;
    }
    size_t passed = 0;
    relics_entity child =
        rl_child_find(m->core, sk_arg(m, op, 0)->entity, path->string.bytes, &passed);
    m->fuel -= ITEM_COST * (int64_t)passed;
    sk_at(m, op->a)->entity = child;
    return child != 0;
}

static void entity_child(sk_compiler *c, sk_call *call, int detail) {
    (void)detail;
    if (call->args[0].kind != SK_ENTITY || !sk_is_string(call->args[1])) {
        sk_call_foreign(c, call);
        return;
    }
    int to = sk_into(c, call->index);
    sk_op *op = sk_emit_helper(c, find_child, 2 * FIND_COST, to, call->args, 2);
    sk_count_saving(c, 2 * METHOD_SAVING);
    sk_give(call, sk_placed(sk_test(c, op) ? SK_ENTITY : SK_NIL, to));
}

/* `c` has the flags. */
static int count_edges(sk_machine *m, const sk_op *op) {
    sk_at(m, op->a)->integer =
        (int64_t)relics_neighbours(m->core, sk_arg(m, op, 0)->entity, op->info,
                                   op->c & INCOMING ? RELICS_IN : RELICS_OUT, NULL, 0);
    return 0;
}

static void entity_count(sk_compiler *c, sk_call *call, int flags) {
    const rlua_type *type = relationship_of(c, call, flags);
    if (type) {
        int to = sk_into(c, call->index);
        sk_op *op = sk_emit_helper(c, count_edges, FIND_COST, to, call->args, 1);
        op->info = type->core;
        op->c = (uint16_t)flags;
        sk_count_saving(c, METHOD_SAVING);
        sk_give(call, sk_placed(SK_INTEGER, to));
    }
}

/* `c` has the flags, and `d` is the list buffer. */
static int list_neighbours(sk_machine *m, const sk_op *op) {
    const sk_memory *memory = &m->memories[RLUA_MIN(m->list_base + op->d, SK_MEMORIES - 1)];
    relics_entity entity = sk_arg(m, op, 0)->entity;
    relics_direction side = op->c & INCOMING ? RELICS_IN : RELICS_OUT;
    if (sk_may_prefetch(m) && m->row >= m->fetched_end && entity == sk_row_entity(m)) {
        sk_prefetch_neighbours(m, op->info, side);
    }
    size_t item_size = sizeof entity << !!(op->c & GIVES_VIEWS);
    size_t count = 0;
    relics_entity *ends;
    do {
        ends = (relics_entity *)(void *)sk_reserve(m, m->list_base + op->d, count * item_size);
        if (!ends) {
            return SK_FAIL;
        }
        count =
            relics_neighbours(m->core, entity, op->info, side, ends, memory->size / sizeof entity);
    } while (RL_UNLIKELY(count * item_size > memory->size));
    *sk_at(m, op->a) = (sk_register){.list = {ends, count}};
    m->fuel -= ITEM_COST * (int64_t)count;
    m->saved += ITEM_SAVING * (int64_t)count;
    return 0;
}

/* As list_neighbours(), with both ends of each edge. */
static int list_edges(sk_machine *m, const sk_op *op) {
    relics_entity entity = sk_arg(m, op, 0)->entity;
    if (list_neighbours(m, op) == SK_FAIL) {
        return SK_FAIL;
    }
    relics_entity *ends = (relics_entity *)sk_at(m, op->a)->list.items;
    for (size_t i = sk_at(m, op->a)->list.count; i-- > 0;) {
        relics_entity other = ends[i];
        ends[2 * i] = op->c & INCOMING ? other : entity;
        ends[2 * i + 1] = op->c & INCOMING ? entity : other;
    }
    return 0;
}

static void entity_list(sk_compiler *c, sk_call *call, int flags) {
    const rlua_type *type = relationship_of(c, call, flags);
    if (type) {
        int buffer = sk_free_list_buffer(c, 0);
        int to = sk_into(c, call->index);
        sk_op *op = sk_emit_helper(c, flags & GIVES_VIEWS ? list_edges : list_neighbours, FIND_COST,
                                   to, call->args, 1);
        op->info = type->core;
        op->c = (uint16_t)flags;
        op->d = (uint16_t)buffer;
        sk_count_saving(c, LIST_SAVING);
        sk_give(call, sk_made_list(c, flags & GIVES_VIEWS ? 'R' : 'E', type, to, buffer));
    }
}

/* world:relationshipSources(R, target) */
static void world_sources(sk_compiler *c, sk_call *call, int flags) {
    const rlua_type *type = sk_storable_type(c, &call->args[1]);
    if (call->args[0].kind != SK_WORLD || call->args[2].kind != SK_ENTITY || !type ||
        type->core->role != RELICS_RELATIONSHIP) {
        sk_call_foreign(c, call);
        return;
    }
    call->args[0] = call->args[2];
    entity_list(c, call, flags);
}

static int is_linked(sk_machine *m, const sk_op *op) {
    const sk_register *edge = sk_arg(m, op, 0);
    return relics_has_edge(m->core, edge->view.entity, ((const rlua_type *)op->args[0].info)->core,
                           edge->view.target);
}

/* Whether an edge of a list is still there. */
static void routine_linked(sk_compiler *c, sk_call *call, int detail) {
    (void)detail;
    if (call->args[0].kind != SK_VIEW) {
        sk_refuse(c, "has too many variables and lists that change");
    }
    sk_count_saving(c, VIEW_SAVING);
    sk_give(call,
            sk_boolean(c, sk_test(c, sk_emit_helper(c, is_linked, FIND_COST, 0, call->args, 1))));
}

/* world:forEachRelationship(source, R, fn) */
static void world_for_each(sk_compiler *c, sk_call *call, int flags) {
    const rlua_type *type = sk_storable_type(c, &call->args[2]);
    sk_value function = call->args[3];
    if (!type || type->core->role != RELICS_RELATIONSHIP) {
        sk_refuse_error(c);
    }
    sk_need_function(c, function);
    if (call->args[0].kind != SK_WORLD ||
        (call->args[1].kind != SK_ENTITY && call->args[1].kind != SK_DEAD)) {
        sk_refuse(c, "gives world:forEachRelationship something other than an entity");
    }
    if (call->args[1].kind == SK_DEAD) {
        return;
    }
    call->args[0] = call->args[1];
    call->args[1] = call->args[2];
    call->index = SK_TEMP;
    entity_list(c, call, flags);
    call->args[0] = call->results[0];
    call->args[1] = function;
    sk_pass_to_routine(call,
                       "function(edges, f)"
                       "  for i = 1, #edges do"
                       "    local edge = edges[i]"
                       "    if linked(edge) then f(edge) end"
                       "  end "
                       "end",
                       2);
}

/* world:get() and the like, which are the entity's methods unless they are given an id. */
static void world_forward(sk_compiler *c, sk_call *call, int detail) {
    (void)detail;
    const char *name = strchr(((const sk_builtin *)call->callee.info)->name, ':') + 1;
    bool has_id = false;
    for (int i = 1; i < call->count; i++) {
        has_id |= sk_is_number(call->args[i]);
    }
    if (has_id || call->args[0].kind != SK_WORLD || call->args[1].kind != SK_ENTITY) {
        sk_call_foreign_change(c, call);
        return;
    }
    call->callee = sk_method(c, RLUA_ENTITY, sk_string(c, name, strlen(name)));
    memmove(call->args, call->args + 1, (size_t)call->count-- * sizeof *call->args);
    const sk_builtin *method = call->callee.info;
    method->compile(c, call, method->detail);
}

const sk_builtin sk_entity_methods[] = {
    {"entity:get", entity_get, false},
    {"entity:has", entity_get, true},
    {"entity:read", entity_read, 0},
    {"entity:write", entity_write, 0},
    {"entity:alive", entity_alive, 0},
    {"entity:id", entity_identity, false},
    {"entity:world", entity_identity, true},
    {"entity:prefab", NULL, 0},
    {"entity:target", entity_target, 0},
    {"entity:parent", entity_target, OF_CHILDREN},
    {"entity:child", entity_child, 0},
    {"entity:countOutgoing", entity_count, 0},
    {"entity:countIncoming", entity_count, INCOMING},
    {"entity:children", entity_list, INCOMING | OF_CHILDREN},
    {"entity:outgoing", entity_list, GIVES_VIEWS},
    {"entity:incoming", entity_list, GIVES_VIEWS | INCOMING},
    {"world:relationshipSources", world_sources, INCOMING},
    {"world:forEachRelationship", world_for_each, GIVES_VIEWS},
    {"routine:linked", routine_linked, 0},
    {"world:get", world_forward, 0},
    {"world:has", world_forward, 0},
    {"world:set", world_forward, 0},
    {"world:remove", world_forward, 0},
    {"world:despawn", world_forward, 0},
    {"world:entity", world_entity, 0},
    {"type:name", NULL, 0},
    {NULL, NULL, 0},
};
