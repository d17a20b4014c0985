/* Stores into Lua's tables, with the old values logged. Each takes the cheapest way that is safe:
 * in place, by a call of Lua that cannot raise, or else by a protected one. */
#include "bindings/compiler/scalar/machine.h"

enum {
    /* In nanoseconds. */
    SET_COST = 12, /* Of a store that has no opcode. The next three add to it. */
    RAW_SET_COST = 4,
    INSERT_COST = 12,
    GROW_COST = 50,
};

/* Adds a key. The table, the key and the value are on top of the slots. */
static void insert(lua_State *L, sk_machine *m, const void *argument) {
    (void)argument;
    lua_xmove(m->slots, L, 3);
    lua_rawset(L, 1);
    lua_settop(L, 0);
}

static bool has_newindex(const sk_machine *m, const rlua_raw_table *table) {
    rlua_raw_node *node = table->metatable ? rlua_raw_find(table->metatable, m->newindex) : NULL;
    return node && !rlua_raw_is_nil(rlua_raw_value_of(node));
}

/* Pushes the value that a table has under the key on top of the slots. Returns that key's cell;
 * none if the table does not have the key, or if only Lua knows where. */
static rlua_raw_cell push_old_value(sk_machine *m, int place) {
    const rlua_raw_table *table = m->registers[place].table.raw;
    const rlua_raw_value *key = *sk_top(m) - 1;
    rlua_raw_cell cell = {0};
    if (key->tag == RLUA_RAW_INTEGER && rlua_raw_has_element(table, key->as.integer)) {
        cell = rlua_raw_element_cell(table, key->as.integer);
    } else if (key->tag == RLUA_RAW_INTEGER) {
        lua_rawgeti(m->slots, place, key->as.integer);
        return rlua_raw_has_element(table, key->as.integer)
                   ? rlua_raw_element_cell(table, key->as.integer)
                   : cell;
    } else if (rlua_raw_can_find(key)) {
        rlua_raw_node *node = rlua_raw_find_any(table, key);
        cell = node ? rlua_raw_node_cell(node) : cell;
    } else {
        rlua_raw_push(m->slots, key);
        lua_rawget(m->slots, place);
        return cell;
    }
    rlua_raw_value old = cell.tag ? rlua_raw_read(cell) : (rlua_raw_value){0};
    old.tag = rlua_raw_is_nil(&old) ? LUA_TNIL : old.tag;
    rlua_raw_push(m->slots, &old);
    return cell;
}

/* Stores the value on top of the slots, and pops it. The table, the key and the old value are
 * below it, and `cell` is what push_old_value() has returned. */
static bool store_top(sk_machine *m, int place, rlua_raw_cell cell, bool is_raw) {
    const rlua_raw_table *table = m->registers[place].table.raw;
    rlua_raw_value *value = *sk_top(m) - 1;
    const rlua_raw_value *key = value - 2;
    bool is_new = rlua_raw_is_nil(value - 1);
    if (is_new && !is_raw && has_newindex(m, table)) {
        m->reason = "adds to a table that has a __newindex";
        return false;
    }
    /* A new string may be the name of a metamethod, whose absence Lua remembers. */
    if (cell.tag && !rlua_raw_needs_barrier(table, value) &&
        (!is_new || key->tag != RLUA_RAW_SHORT_STRING)) {
        rlua_raw_write(cell, value);
        *sk_top(m) = value;
        return true;
    }
    bool is_valid_key = !rlua_raw_is_nil(key) && !rlua_raw_is_awkward_key(key);
    if (!RLUA_ADDS_KEYS_FOR_NIL && is_new && is_valid_key && rlua_raw_is_nil(value)) {
        *sk_top(m) = value;
        return true;
    }
    bool cannot_raise = !is_new || (is_valid_key && (cell.tag || rlua_raw_has_room(table)));
    m->fuel -= !cannot_raise ? GROW_COST : is_new && !cell.tag ? INSERT_COST : RAW_SET_COST;
    if (cannot_raise && key->tag == RLUA_RAW_INTEGER) {
        lua_rawseti(m->slots, place, key->as.integer);
        return true;
    }
    rlua_raw_copy(value + 2, value);
    rlua_raw_copy(value + 1, key);
    rlua_raw_copy(value, key - 1);
    *sk_top(m) += 2;
    if (!cannot_raise) {
        return sk_protect(m, insert, NULL) != SK_FAIL;
    }
    lua_rawset(m->slots, -3);
    --*sk_top(m);
    return true;
}

int sk_store_in_table(sk_machine *m, sk_value table, sk_value key, sk_value value, bool is_raw) {
    if (!sk_begin_store(m)) {
        return SK_FAIL;
    }
    m->fuel -= SET_COST;
    int before = (int)(*sk_top(m) - sk_slot(m, 0));
    rlua_raw_push(m->slots, sk_slot(m, table.place));
    /* Making the value can allocate, and so comes before the cell is found. */
    bool stored = sk_push_any(m, key) && sk_push_any(m, value);
    if (stored) {
        rlua_raw_value made;
        rlua_raw_copy(&made, --*sk_top(m));
        rlua_raw_cell cell = push_old_value(m, table.place);
        rlua_raw_push(m->slots, &made);
        stored = store_top(m, table.place, cell, is_raw);
    }
    /* A table that the row has made need not be undone. */
    if (!stored || (table.flags & SK_FRESH)) {
        *sk_top(m) = sk_slot(m, before);
    }
    return stored ? 0 : SK_FAIL;
}

int sk_set_in_table(sk_machine *m, const sk_op *op) {
    const void *table = sk_arg(m, op, 0)->object;
    const rlua_raw_string *name = sk_short_string(m, op->args[1].place);
    /* In Lua 5.5 a long string can equal a short one, so the filter cannot rule it out. */
    if (op->args[1].kind == SK_STRING && (!name || sk_may_be_variable(m, table, name)) &&
        sk_has_variable(m, table, sk_arg(m, op, 1), true)) {
        return SK_FAIL;
    }
    return sk_store_in_table(m, op->args[0], op->args[1], op->args[2], op->info != NULL);
}
