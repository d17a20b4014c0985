/* Loads a kernel's variables as it is entered, and keeps them true to Lua's own.
 *
 * A variable is a copy, so nothing else may change its original while the kernel runs, and nothing
 * may read an original whose copy has changed. Two paths to one object or upvalue are one variable,
 * which each entry checks. A row that reaches a table by another way checks that no variable stands
 * for the field. lookup.c has the compiler's side. */
#include "bindings/compiler/scalar/machine.h"

sk_mode sk_hinted_mode(const rlua_scalar *kernel, uint32_t key) {
    for (int i = 0; i < kernel->hint_count; i++) {
        if (kernel->hints[i].key == key) {
            return (sk_mode)kernel->hints[i].mode;
        }
    }
    /* With no room for another hint, only the last mode is sure to work. */
    return kernel->hint_count < SK_MAX_HINTS ? SK_FIXED : SK_LIVE;
}

void sk_demote(sk_machine *m, uint32_t key, sk_mode mode) {
    rlua_scalar *kernel = m->kernel;
    int at = 0;
    while (at < kernel->hint_count && kernel->hints[at].key != key) {
        at++;
    }
    if (at < SK_MAX_HINTS) {
        kernel->hints[at] = (sk_hint){key, (uint8_t)RLUA_MAX(mode, sk_hinted_mode(kernel, key))};
        kernel->hint_count += at == kernel->hint_count;
    }
    m->must_restart = true;
}

void sk_push_variable(sk_machine *m, const sk_variable *variable) {
    lua_State *slots = m->slots;
    const rlua_scalar_call *call = m->call;
    lua_State *L = call->subject->L;
    switch ((sk_source)variable->source) {
    case SK_FIELD:
        lua_pushvalue(slots, variable->key);
        lua_rawget(slots, variable->parent);
        return;
    case SK_PINNED:
        lua_rawgeti(slots, SK_SLOT_PINS, variable->key);
        return;
    case SK_METATABLE:
        if (!lua_getmetatable(slots, variable->parent)) {
            lua_pushnil(slots);
        }
        return;
    case SK_UPVALUE:
        if (!lua_getupvalue(slots, variable->parent, variable->key + 1)) {
            lua_pushnil(slots);
        }
        return;
    case SK_INNER_PREDICATE:
        sk_push_predicate(m, variable->parent, variable->key);
        return;
    case SK_RESOURCES:
    case SK_HELD:
        rlua_push_from(slots, m->world->ref_stack,
                       variable->source == SK_HELD ? RLUA_WORLD_HELD : RLUA_WORLD_RESOURCES);
        return;
    case SK_SUBJECT:
        lua_pushvalue(L, call->subject->function);
        break;
    case SK_ARGUMENT:
        lua_pushvalue(L, call->first_extra + variable->key);
        break;
    case SK_PREDICATE:
        lua_rawgeti(L, call->where, variable->key + 1);
        break;
    case SK_OUTER_UPVALUE:
        rlua_subject_push(call->subject, variable->key);
        break;
    }
    lua_xmove(L, slots, 1);
}

void sk_store_variable(sk_machine *m, const sk_variable *variable) {
    lua_State *slots = m->slots;
    if (variable->source == SK_FIELD) {
        lua_pushvalue(slots, variable->key);
        lua_insert(slots, -2);
        lua_rawset(slots, variable->parent);
    } else if (variable->source == SK_UPVALUE) {
        lua_setupvalue(slots, variable->parent, variable->key + 1);
    } else {
        lua_xmove(slots, m->call->subject->L, 1);
        rlua_subject_set(m->call->subject, variable->key);
    }
}

void sk_learn_code(lua_State *L, sk_machine *m, const void *variable) {
    int top = lua_gettop(L);
    rlua_push_from(L, m->slots, SK_SLOT_MEMORY);
    rlua_push_from(L, m->slots, ((const sk_variable *)variable)->place);
    rlua_push_prototype(L, top + 2);
    lua_pushboolean(L, true);
    lua_rawset(L, top + 1);
    lua_settop(L, top);
}

static bool is_upvalue(const sk_variable *variable) {
    return variable->source == SK_UPVALUE || variable->source == SK_OUTER_UPVALUE;
}

int sk_load_variable(sk_machine *m, sk_variable *variable, int *class, const void **info) {
    if (is_upvalue(variable)) {
        variable->identity = variable->source == SK_UPVALUE
                                 ? lua_upvalueid(m->slots, variable->parent, variable->key + 1)
                                 : rlua_subject_id(m->call->subject, variable->key);
    }
    *class = 0;
    *info = NULL;
    if (variable->mode == SK_LIVE || sk_is_same_upvalue(variable)) {
        return SK_UNSET;
    }
    sk_register *loaded = &m->registers[variable->place];
    sk_push_variable(m, variable);
    int kind = sk_pop(m, variable->place);
    if (variable->mode == SK_CELL) {
        variable->loaded = *loaded;
        loaded[1].integer = variable->loaded_kind = kind;
    } else if (!variable->same && (kind == SK_FUNCTION || kind == SK_OBJECT)) {
        *class = sk_classify(m, variable->place, info);
        if (*class == SK_LUA_FUNCTION && !*info &&
            sk_protect(m, sk_learn_code, variable) != SK_FAIL) {
            sk_classify(m, variable->place, info);
        }
    }
    return kind;
}

void sk_add_to_filters(sk_machine *m, const sk_variable *variable) {
    bool is_field = variable->source == SK_FIELD;
    if (is_field || variable->source == SK_METATABLE) {
        const void *table = m->registers[variable->parent].object;
        size_t bit = sk_filter_bit(table, is_field ? sk_short_string(m, variable->key) : NULL);
        m->variable_filter[bit / 64] |= (uint64_t)1 << bit % 64;
        m->written_holders |= variable->is_written ? sk_holder_bit(table) : 0;
    }
}

bool sk_check_aliases(sk_machine *m, const sk_variable *written) {
    for (const sk_variable *other = m->kernel->variables; other; other = other->next) {
        bool same =
            written->source == SK_FIELD
                ? other->source == SK_FIELD && other->key == written->key &&
                      m->registers[other->parent].object == m->registers[written->parent].object
                : is_upvalue(other) && other->identity == written->identity;
        if (same && other != written && other->same != written) {
            /* Fields that go to Lua each time cannot disagree. Upvalues will be made one. */
            sk_demote(m, written->hint, written->source == SK_FIELD ? SK_LIVE : SK_CELL);
            return false;
        }
    }
    return true;
}

static bool suits(sk_machine *m, sk_variable *variable) {
    int class;
    const void *info;
    int kind = sk_load_variable(m, variable, &class, &info);
    const sk_variable *same = variable->same;
    if (sk_is_same_upvalue(variable)) {
        return same->identity == variable->identity;
    }
    if (same) {
        return kind == same->kind &&
               m->registers[variable->place].object == m->registers[same->place].object;
    }
    return variable->mode != SK_FIXED ||
           (kind == variable->kind && class == variable->class && info == variable->info);
}

bool sk_load_variables(sk_machine *m) {
    m->written_holders = 0;
    memset(m->variable_filter, 0, sizeof m->variable_filter);
    for (sk_variable *variable = m->kernel->variables; variable; variable = variable->next) {
        if (!suits(m, variable)) {
            /* A pinned object has only been collected, and the subject must be known. */
            bool can_demote = variable->source != SK_PINNED && variable->source != SK_SUBJECT;
            sk_demote(m, variable->hint, can_demote ? SK_CELL : SK_FIXED);
            return false;
        }
        sk_add_to_filters(m, variable);
    }
    for (const sk_variable *variable = m->kernel->has_written ? m->kernel->variables : NULL;
         variable; variable = variable->next) {
        if (variable->is_written && !sk_check_aliases(m, variable)) {
            return false;
        }
    }
    return true;
}

void sk_unload_variables(sk_machine *m) {
    const rlua_scalar *kernel = m->kernel;
    for (const sk_variable *variable = kernel->has_written ? kernel->variables : NULL; variable;
         variable = variable->next) {
        const sk_register *cell = &m->registers[variable->place];
        if (variable->is_written && variable->mode == SK_CELL &&
            (cell[1].integer != variable->loaded_kind ||
             cell->integer != variable->loaded.integer)) {
            sk_push_plain(m, (sk_value){(uint8_t)cell[1].integer, .place = variable->place});
            sk_store_variable(m, variable);
        }
    }
    for (int i = 0; i < kernel->object_count; i++) {
        sk_slot(m, kernel->object_places[i])->tag = LUA_TNIL;
    }
}

bool sk_has_variable(sk_machine *m, const void *table, const sk_register *key, bool store) {
    for (const sk_variable *variable = m->kernel->variables; variable; variable = variable->next) {
        if (variable->source != SK_FIELD ||
            (table && m->registers[variable->parent].object != table) ||
            !(store || variable->is_written)) {
            continue;
        }
        const sk_register *own = &m->registers[variable->key];
        if (!key || (own->string.length == key->string.length &&
                     !memcmp(own->string.bytes, key->string.bytes, key->string.length))) {
            sk_demote(m, variable->hint, SK_LIVE);
            return true;
        }
    }
    m->fuel -= m->kernel->variable_count;
    return false;
}
