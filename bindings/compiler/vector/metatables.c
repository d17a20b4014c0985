/* Metatables, as scripts use them for vector types and classes. Metamethods are inlined. A
 * metatable and its metamethods are inputs, so the kernel's guards notice when they change. */
#include "bindings/compiler/vector/compiler.h"

bool rlua_is_script_table(const rlua_compiler *c, const rlua_case *object) {
    return object->kind == RLUA_IS_TEMPORARY ||
           (object->kind == RLUA_IS_OBJECT_INPUT &&
            rlua_input_of(c, object->index)->expected.kind == RLUA_INPUT_TABLE);
}

int rlua_metatable_of(rlua_compiler *c, const rlua_case *table) {
    if (table->kind == RLUA_IS_TEMPORARY) {
        return rlua_temporary_metatable(c, table);
    }
    int input = rlua_add_input(c, RLUA_FROM_METATABLE, table->index, 0);
    return input >= 0 && rlua_input_of(c, input)->expected.kind == RLUA_INPUT_TABLE ? input : -1;
}

rlua_symbol rlua_metamethod(rlua_compiler *c, const rlua_case *table, const char *name) {
    int metatable = rlua_metatable_of(c, table);
    if (metatable < 0) {
        return rlua_nil();
    }
    rlua_symbol method =
        rlua_raw_field(c, metatable, rlua_anchor_text(c, (rlua_text){name, strlen(name)}));
    method.name = name;
    return method;
}

bool rlua_has_metamethod(rlua_compiler *c, const rlua_case *table, const char *name) {
    return !rlua_only(c, rlua_metamethod(c, table, name), RLUA_IS_NIL);
}

/* An `__index` is called only if it is a Lua function. The depth of inlining is limited, whereas a
 * built-in function could recurse here without end. */
rlua_symbol rlua_inherited(rlua_compiler *c, const rlua_case *table, rlua_symbol key) {
    rlua_symbol handler = rlua_metamethod(c, table, "__index");
    if (rlua_object_input(c, handler, RLUA_INPUT_FUNCTION) >= 0) {
        rlua_symbol arguments[] = {rlua_single(c, *table), key};
        return rlua_item(rlua_call(c, handler, rlua_list_of(c, arguments, 2)), 0);
    }
    return rlua_only(c, handler, RLUA_IS_NIL) ? handler : rlua_get_index(c, handler, key);
}

rl_node_id rlua_same_table(rlua_compiler *c, const rlua_case *a, const rlua_case *b,
                           rl_node_id mask) {
    rl_node_id same = a->kind == b->kind && a->index == b->index ? RL_ALWAYS : RL_NEVER;
    if (a->kind == RLUA_IS_OBJECT_INPUT && b->kind == RLUA_IS_OBJECT_INPUT) {
        rl_node_id address = rlua_input_word(c, a->index, RLUA_WORD_MAIN, RL_INTEGER);
        same = rl_binary(c->dag, RL_OP_IEQ, address,
                         rlua_input_word(c, b->index, RLUA_WORD_MAIN, RL_INTEGER));
    }
    if (same != RL_ALWAYS &&
        (rlua_has_metamethod(c, a, "__eq") || rlua_has_metamethod(c, b, "__eq"))) {
        rlua_exit_if(c, rl_and_not(c->dag, mask, same), "compares tables that have an __eq");
    }
    return same;
}

bool rlua_is_overloaded(rlua_compiler *c, rlua_symbol value) {
    if (value.count == 1) {
        return rlua_is_script_table(c, value.cases);
    }
    value = rlua_refine(c, value);
    for (int i = 0; i < value.count; i++) {
        if (!rlua_is_script_table(c, &value.cases[i])) {
            return false;
        }
    }
    return true;
}

static rlua_symbol handler_of_case(rlua_compiler *c, const rlua_case *table, const void *name) {
    return rlua_metamethod(c, table, name);
}

/* An operand's metamethod, or nil for a number. */
static rlua_symbol handler_of(rlua_compiler *c, rlua_symbol operand, const char *name) {
    if (!rlua_is_overloaded(c, operand)) {
        rlua_need_number(c, operand); /* Other types may have metamethods, so they exit. */
        return rlua_nil();
    }
    return rlua_each_case(c, operand, ~0U, name, handler_of_case, name);
}

rlua_symbol rlua_overload(rlua_compiler *c, rlua_operator op, rlua_symbol a, rlua_symbol b) {
    static const char *const names[] = {
        [RLUA_ADD] = "__add",           [RLUA_SUBTRACT] = "__sub", [RLUA_MULTIPLY] = "__mul",
        [RLUA_MODULO] = "__mod",        [RLUA_POWER] = "__pow",    [RLUA_DIVIDE] = "__div",
        [RLUA_FLOOR_DIVIDE] = "__idiv", [RLUA_BIT_AND] = "__band", [RLUA_BIT_OR] = "__bor",
        [RLUA_SHIFT_LEFT] = "__shl",    [RLUA_BIT_XOR] = "__bxor", [RLUA_SHIFT_RIGHT] = "__shr",
        [RLUA_BIT_NOT] = "__bnot",      [RLUA_NEGATE] = "__unm",
    };
    rlua_symbol handler = handler_of(c, a, names[op]);
    if (rlua_only(c, handler, RLUA_IS_NIL)) {
        handler = handler_of(c, b, names[op]);
    }
    if (rlua_only(c, handler, RLUA_IS_NIL)) {
        rlua_exit(c, rlua_format(c, "does arithmetic on a table that has no %s", names[op]));
        return handler;
    }
    rlua_symbol operands[] = {a, b};
    handler.name = names[op];
    return rlua_item(rlua_call(c, handler, rlua_list_of(c, operands, 2)), 0);
}
