/* Converts between the places of the machine and Lua values. */
#include "bindings/compiler/scalar/machine.h"
#include "bindings/query/pattern.h"
#include "bindings/runtime/function.h"

/* Fills in the register of a value that is in its slot. */
static RL_NOINLINE int describe_slot(sk_machine *m, int place) {
    sk_register *out = &m->registers[place];
    int type = sk_slot(m, place)->tag & RLUA_TYPE_BITS;
    if (type == LUA_TSTRING) {
        out->string.bytes = lua_tolstring(m->slots, place, &out->string.length);
        return SK_STRING;
    }
    out->object = lua_topointer(m->slots, place);
    return sk_to_handle(m, sk_slot(m, place)) ? SK_DEAD
           : type == LUA_TFUNCTION            ? SK_FUNCTION
                                              : SK_OBJECT;
}

int sk_load(sk_machine *m, int place, const rlua_raw_value *from) {
    sk_register *out = &m->registers[place];
    const rlua_entity *handle = sk_to_handle(m, from);
    if (handle && handle->live_id) {
        out->entity = handle->live_id;
        return SK_ENTITY;
    }
    if ((from->tag & RLUA_TYPE_BITS) == LUA_TNUMBER) {
        out->integer = from->as.integer;
        return from->tag == RLUA_RAW_FLOAT ? SK_FLOAT : SK_INTEGER;
    }
    if (rlua_raw_is_nil(from)) {
        return SK_NIL;
    }
    if ((from->tag & RLUA_TYPE_BITS) == LUA_TBOOLEAN) {
        out->integer = from->tag == RLUA_RAW_TRUE;
        return SK_BOOLEAN;
    }
    rlua_raw_copy(sk_slot(m, place), from);
    if (from->tag == RLUA_RAW_TABLE) {
        out->object = from->as.object;
        return SK_TABLE;
    }
    if (from->tag != RLUA_RAW_SHORT_STRING) {
        return describe_slot(m, place);
    }
    const rlua_raw_string *string = from->as.object;
    *out = (sk_register){.string = {string->bytes, string->length}};
    return SK_STRING;
}

int sk_pop(sk_machine *m, int place) {
    int kind = sk_load(m, place, *sk_top(m) - 1);
    --*sk_top(m);
    return kind;
}

bool sk_push_own(sk_machine *m, sk_value value) {
    lua_State *slots = m->slots;
    lua_State *ref_stack = m->world->ref_stack;
    const sk_register *from = &m->registers[value.place];
    switch (value.kind) {
    case SK_ENTITY: {
        uint32_t slot = relics_slot_of(from->entity);
        if (!(m->core->store.records.items[slot].state & RL_RECORD_HAS_HANDLE)) {
            return false;
        }
        const rlua_raw_table *handles = rlua_raw_stack(ref_stack)[RLUA_WORLD_HANDLES].as.object;
        if (RL_LIKELY(rlua_raw_has_element(handles, slot))) {
            rlua_raw_value spare;
            rlua_raw_push(slots, rlua_raw_element(handles, slot, &spare));
            return true;
        }
        lua_rawgeti(ref_stack, RLUA_WORLD_HANDLES, slot);
        lua_xmove(ref_stack, slots, 1);
        return true;
    }
    case SK_TYPE:
        lua_rawgeti(slots, LUA_REGISTRYINDEX, ((const rlua_type *)value.info)->reference);
        return true;
    case SK_WORLD:
        rlua_push_from(slots, ref_stack, RLUA_WORLD_SELF);
        return true;
    default:
        return false;
    }
}

/* An event's entity keeps its handle even if it is no longer alive. */
static void push_value(lua_State *L, sk_machine *m, sk_value value) {
    const sk_buffer *buffer = value.info;
    const rlua_shape *shape = buffer->shape;
    const relics_type *type = shape->type->core;
    const unsigned char *data = value.place ? m->registers[value.place].object : buffer->data;
    rlua_value *made = rlua_push_value(L, m->world, type, data);
    if (!value.place) {
        memcpy(rlua_given(made), data + shape->size, shape->field_count * sizeof(bool));
    }
    for (uint32_t i = 0; i < shape->field_count; i++) {
        relics_entity entity = 0;
        if (shape->fields[i].kind == RELICS_ENTITY &&
            (!value.place || type->role == RELICS_EVENT)) {
            memcpy(&entity, data + shape->fields[i].offset, sizeof entity);
        }
        if (entity) {
            rlua_push_handle(L, m->world, entity);
            lua_setiuservalue(L, -2, shape->fields[i].user_value);
        }
    }
    if (type->role == RELICS_RELATIONSHIP) {
        rlua_set_endpoints(L, m->world, 0, buffer->value.target);
    }
}

static void push_list(lua_State *L, sk_machine *m, sk_value value) {
    const sk_list *list = value.info;
    const sk_register *from = &m->registers[value.place];
    const uint64_t *items = from->list.items;
    if (list->letter == 'E') {
        rlua_push_entities(L, m->world, items, from->list.count);
        return;
    }
    lua_createtable(L, (int)from->list.count, 0);
    for (size_t i = 0; i < from->list.count; i++) {
        if (list->letter == 'R') {
            rlua_push_view(L, m->world, list->type->core, items[2 * i], items[2 * i + 1],
                           RL_SEE_PENDING_DELETE);
        } else {
            rlua_push_scalar(L, list->letter == 'N' ? RELICS_F64 : RELICS_I64, &items[i]);
        }
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
}

void sk_push(lua_State *L, sk_machine *m, sk_value value) {
    const sk_register *from = &m->registers[value.place];
    rl_component_ref ref;
    if (sk_push_plain(m, value)) {
        rlua_raw_push(L, --*sk_top(m));
    } else if (value.kind == SK_ENTITY) {
        rlua_push_entity(L, m->world, from->entity);
    } else if (value.kind == SK_TEXT) {
        lua_pushlstring(L, from->string.bytes, from->string.length);
    } else if (value.kind == SK_VALUE) {
        push_value(L, m, value);
    } else if (value.kind == SK_LIST) {
        push_list(L, m, value);
    } else if ((value.kind == SK_ROW || value.kind == SK_VIEW) && sk_locate(m, value, &ref)) {
        rlua_push_view(L, m->world, ref.type, ref.entity, ref.target,
                       value.flags & SK_SEES_REMOVED ? RL_SEE_PENDING_REMOVE
                                                     : RL_SEE_PENDING_DELETE);
    } else {
        lua_pushnil(L);
        lua_error(L);
    }
}

static void push_protected(lua_State *L, sk_machine *m, const void *value) {
    sk_push(L, m, *(const sk_value *)value);
}

bool sk_push_new(sk_machine *m, sk_value value) {
    return sk_protect(m, push_protected, &value) != SK_FAIL;
}

static int classify_function(lua_State *slots, int place, const void **info) {
    lua_CFunction function = lua_tocfunction(slots, place);
    if (!function) {
        const rlua_prototype *prototype = rlua_find_prototype(slots, place);
        *info = prototype ? prototype->code : NULL;
        return SK_LUA_FUNCTION;
    }
    *info = rlua_to_host_function(slots, place);
    if (*info) {
        return SK_HOST_FUNCTION;
    }
    memcpy((void *)info, (void *)&function, sizeof *info);
    return SK_C_FUNCTION;
}

/* The world of a userdata of a class that kernels know; NULL for any other. */
static const rlua_world *world_of(const sk_machine *m, const void *object, uint64_t class) {
    switch (class) {
    case RLUA_WORLD:
        return object;
    case RLUA_TYPE:
    case RLUA_VALUE:
        return m->world;
    case RLUA_VIEW:
        return ((const rlua_view *)object)->entity->world;
    case RLUA_CURSOR: {
        const rlua_loop *loop = ((const rlua_cursor *)object)->loop;
        return loop && loop != m->call->loop ? loop->world : NULL;
    }
    case RLUA_QUERY:
        return ((const rlua_query *)object)->world;
    case RLUA_INDEX:
        return ((const rlua_index *)object)->world;
    case RLUA_PATTERN:
        return ((const rlua_pattern *)object)->world;
    default:
        return NULL;
    }
}

int sk_classify(sk_machine *m, int place, const void **info) {
    int type = lua_type(m->slots, place);
    *info = NULL;
    if (type == LUA_TFUNCTION) {
        return classify_function(m->slots, place, info);
    }
    const uint64_t *tag = lua_touserdata(m->slots, place);
    if (type != LUA_TUSERDATA || lua_rawlen(m->slots, place) < sizeof *tag) {
        return SK_FOREIGN;
    }
    uint64_t class = *tag - RLUA_TAG(0);
    if (world_of(m, tag, class) != m->world) {
        return SK_FOREIGN;
    }
    *info = class == RLUA_TYPE ? tag : NULL;
    return (int)class;
}
