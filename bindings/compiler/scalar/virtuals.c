/* Virtual tables, which spare a row from allocating its vectors and other small records.
 *
 * A constructor makes no table. Its fields get places, and the compiler knows their keys and kinds
 * and the metatable. Only fields under constant strings can be used like that. For any other use
 * the table is made then, and takes the place of the virtual one in every register (allocation
 * sinking).
 *
 * The registers are all that can refer to a virtual table, so it is known by a number that no other
 * has while they do. The places of its fields belong to that number. */
#include "bindings/compiler/scalar/compiler.h"

enum {
    /* In nanoseconds. */
    TABLE_SAVING = 100,
    LOST_SAVING = 85, /* What is lost of that if the table is made after all. */
    KEY_SAVING = 12,
    KEY_COST = 12,
};

/* What is known about a virtual table. It has no padding. */
typedef struct sk_virtual {
    uint32_t site;      /* The hint of its constructor. */
    uint16_t room;      /* The number of keys that the constructor makes room for. */
    uint16_t metatable; /* The place of the variable that is its metatable, or zero. */
    uint32_t count;     /* The length of `fields`. */
    struct {
        uint16_t key, kind;          /* The place of a constant string, and an sk_kind. */
    } fields[SK_MAX_VIRTUAL_FIELDS]; /* In the order of their first assignment. */
} sk_virtual;

static const sk_virtual *about(sk_value table) {
    return table.info;
}

static sk_value field_of(const sk_compiler *c, sk_value table, uint32_t number) {
    return sk_placed(about(table)->fields[number].kind,
                     c->program->virtual_places[table.detail][number]);
}

/* Returns the number of the field with a key, or the number of fields. */
static uint32_t find_field(sk_value table, sk_value key) {
    uint32_t number = 0;
    while (number < about(table)->count && about(table)->fields[number].key != key.place) {
        number++;
    }
    return number;
}

static bool refers_to(sk_value value, int number) {
    return value.kind == SK_VIRTUAL && value.detail == number;
}

static sk_value change(sk_compiler *c, sk_value table, const sk_virtual *changed) {
    table.info = sk_intern(c, changed, sizeof *changed);
    for (int i = 0; i < c->state.count; i++) {
        c->values[i] = refers_to(c->values[i], table.detail) ? table : c->values[i];
    }
    return table;
}

sk_value sk_new_virtual(sk_compiler *c, int index) {
    int number = 0;
    for (int i = 0; i < c->state.count; i++) {
        if (refers_to(c->values[i], number)) {
            number++;
            i = -1;
        }
    }
    if (number == SK_MAX_VIRTUALS || c->instruction->sizes.elements ||
        c->instruction->sizes.keys > SK_MAX_VIRTUAL_FIELDS || sk_is_real_site(c)) {
        return sk_new_table(c, index);
    }
    sk_count_saving(c, TABLE_SAVING);
    const sk_virtual empty = {sk_site_hint(c), .room = (uint16_t)c->instruction->sizes.keys};
    return change(c, (sk_value){SK_VIRTUAL, .detail = (uint16_t)number}, &empty);
}

uint32_t sk_virtual_site(sk_value table) {
    return about(table)->site;
}

sk_value sk_virtual_metatable(sk_value table) {
    return sk_placed(about(table)->metatable ? SK_TABLE : SK_NIL, about(table)->metatable);
}

sk_value sk_set_virtual_metatable(sk_compiler *c, sk_value table, sk_value metatable) {
    /* A __gc that is added before the table is made must not count, so there must be none yet. */
    const sk_variable *finalizer =
        sk_variable_of(c, metatable)
            ? sk_variable_for(c, SK_FIELD, metatable.place, sk_string(c, "__gc", 4).place, "__gc")
            : NULL;
    if (!finalizer || finalizer->mode != SK_FIXED) {
        sk_need_real(c, table);
    }
    sk_virtual changed = *about(table);
    changed.metatable = metatable.place;
    return change(c, table, &changed);
}

sk_value sk_get_virtual(sk_compiler *c, sk_value table, sk_value key) {
    if (key.kind != SK_STRING || !sk_is_constant(c, key)) {
        sk_need_real(c, table);
    }
    uint32_t number = find_field(table, key);
    return number < about(table)->count ? field_of(c, table, number) : SK_NIL_VALUE;
}

int sk_list_virtual(const sk_compiler *c, sk_value table, sk_value *out) {
    int count = 0;
    for (uint32_t i = 0; i < about(table)->count; i++) {
        out[count++] = sk_placed(SK_STRING, about(table)->fields[i].key);
        out[count++] = field_of(c, table, i);
    }
    return count;
}

bool sk_set_virtual(sk_compiler *c, sk_value table, sk_value key, sk_value value) {
    if (table.kind != SK_VIRTUAL || key.kind != SK_STRING || !sk_is_constant(c, key) ||
        value.kind < SK_BOOLEAN || value.kind > SK_TEXT || sk_is_made_query(value)) {
        return false;
    }
    sk_virtual changed = *about(table);
    uint32_t number = find_field(table, key);
    if (number == changed.count) {
        if (number == SK_MAX_VIRTUAL_FIELDS ||
            sk_metamethod(c, table, "__newindex").kind != SK_NIL) {
            return false;
        }
        sk_count_saving(c, KEY_SAVING);
        changed.count++;
    }
    uint16_t *place = &c->program->virtual_places[table.detail][number];
    if (!*place) {
        *place = (uint16_t)sk_new_places(c, SK_TEMPORARY, 1);
    }
    sk_move(c, *place, value);
    changed.fields[number].key = key.place;
    changed.fields[number].kind = value.kind;
    change(c, table, &changed);
    return true;
}

/* The operands are the room for keys, the metatable, and then each key and its value. */
static void make_table(lua_State *L, sk_machine *m, const void *argument) {
    const sk_op *op = argument;
    lua_createtable(L, 0, (int)sk_arg(m, op, 0)->integer);
    for (int i = 2; i < op->count; i += 2) {
        rlua_raw_push(L, sk_slot(m, op->args[i].place));
        if (sk_push_plain(m, op->args[i + 1])) {
            rlua_raw_push(L, --*sk_top(m));
        } else {
            sk_push(L, m, op->args[i + 1]);
        }
        lua_rawset(L, 1);
    }
    if (op->args[1].kind != SK_NIL) {
        sk_push(L, m, op->args[1]);
        lua_setmetatable(L, 1);
    }
}

void sk_make_real(sk_compiler *c, int index) {
    sk_value table = sk_value_at(c, index);
    if (table.kind != SK_VIRTUAL) {
        return;
    }
    sk_value args[2 + 2 * SK_MAX_VIRTUAL_FIELDS] = {sk_integer(c, about(table)->room),
                                                    sk_virtual_metatable(table)};
    int count = 2 + sk_list_virtual(c, table, args + 2);
    int first = 0;
    while (!refers_to(c->values[first], table.detail)) {
        first++;
    }
    c->spent += sk_is_replaying(c) ? 0 : KEY_COST * (int)about(table)->count;
    sk_count_saving(c, -LOST_SAVING);
    sk_value real = sk_emit_protected(c, make_table, SK_TABLE, first, args, count);
    real.flags = SK_FRESH;
    for (int i = first; i < c->state.count; i++) {
        c->values[i] = refers_to(c->values[i], table.detail) ? real : c->values[i];
    }
}

void sk_make_all_real(sk_compiler *c, int first) {
    for (int i = first; i < c->state.count; i++) {
        sk_make_real(c, i);
    }
}
