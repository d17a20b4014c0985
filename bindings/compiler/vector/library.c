/* The functions of Lua's basic and table libraries that the compiler turns into IR. Each gives the
 * results of the original, and exits for arguments that it does not handle or that would raise. */
#include "bindings/compiler/vector/compiler.h"

enum {
    MAX_UNPACKED = 32,       /* The longest list that table.unpack takes. */
    MAX_UNPACKED_BY_ROW = 6, /* The limit if its length depends on the row. */
};

static const char bad_arguments[] =
    "calls a library function with arguments that kernels do not take";

static rlua_list exit_unsupported(rlua_compiler *c) {
    rlua_exit(c, bad_arguments);
    return (rlua_list){0};
}

static rl_node_id integer_at(rlua_compiler *c, rlua_list arguments, int index) {
    return rlua_need_integer(c, rlua_need_number(c, rlua_item(arguments, index)), bad_arguments);
}

static rlua_symbol type_of_case(rlua_compiler *c, const rlua_case *subject, const void *context) {
    static const char *const names[] = {
        [RLUA_IS_NIL] = "nil",
        [RLUA_IS_BOOLEAN] = "boolean",
        [RLUA_IS_NUMBER] = "number",
        [RLUA_IS_STRING] = "string",
        [RLUA_IS_ENTITY] = "userdata",
        [RLUA_IS_BUILTIN] = "function",
        [RLUA_IS_FOUND_TABLE] = "table",
        [RLUA_IS_VIEW] = "userdata",
        [RLUA_IS_ARRAY] = "userdata",
        [RLUA_IS_TEMPORARY] = "table",
        [RLUA_IS_ACCUMULATOR] = "number",
        [RLUA_IS_CLOSURE] = "function",
    };
    const char *name = names[subject->kind];
    if (subject->kind == RLUA_IS_OBJECT_INPUT) {
        rlua_input_kind input_kind = rlua_input_of(c, subject->index)->expected.kind;
        bool function = input_kind == RLUA_INPUT_FUNCTION || input_kind == RLUA_INPUT_C_FUNCTION;
        name = input_kind == RLUA_INPUT_TABLE ? "table" : function ? "function" : NULL;
    }
    rlua_exit_if(c, name ? RL_NEVER : RL_ALWAYS, context);
    return name ? rlua_string(c, name) : rlua_nil();
}

static rlua_list call_type(rlua_compiler *c, rlua_list arguments, int detail) {
    static const char reason[] = "asks for the type of an object";
    (void)detail;
    rlua_exit_if(c, arguments.count ? RL_NEVER : RL_ALWAYS, reason);
    return rlua_one_value(
        c, rlua_each_case(c, rlua_item(arguments, 0), ~0U, reason, type_of_case, reason));
}

static rlua_list call_assert(rlua_compiler *c, rlua_list arguments, int detail) {
    (void)detail;
    rlua_exit_if(c, rl_not(c->dag, rlua_truth(c, rlua_item(arguments, 0))), "fails an assertion");
    return arguments;
}

static rlua_list call_ipairs(rlua_compiler *c, rlua_list arguments, int detail) {
    (void)detail;
    rlua_exit_if(c, arguments.count ? RL_NEVER : RL_ALWAYS, "calls ipairs without a table");
    rlua_symbol results[] = {rlua_builtin(c, "ipairs step"), rlua_item(arguments, 0),
                             rlua_integer_symbol(c, 0)};
    return rlua_list_of(c, results, 3);
}

/* The iterator that ipairs returns. The original returns only nil at the end, not two values. */
static rlua_list call_ipairs_step(rlua_compiler *c, rlua_list arguments, int detail) {
    rl_dag *dag = c->dag;
    (void)detail;
    rl_node_id last = integer_at(c, arguments, 1);
    rl_node_id next = rl_binary(dag, RL_OP_IADD, last, rl_integer(dag, 1));
    rlua_symbol key = rlua_numeric(c, rlua_from_integer(next));
    rlua_symbol value = rlua_get_index(c, rlua_item(arguments, 0), key);
    rlua_symbol results[] = {rlua_merge(c, rlua_equal(c, value, rlua_nil()), rlua_nil(), key),
                             value};
    rlua_list list = rlua_list_of(c, results, 2);
    list.variable_length = true;
    return list;
}

static rlua_list call_pairs(rlua_compiler *c, rlua_list arguments, int detail) {
    (void)detail;
    rlua_symbol table = rlua_refine(c, rlua_item(arguments, 0));
    if (rlua_object_input(c, table, RLUA_INPUT_TABLE) < 0 ||
        rlua_has_metamethod(c, table.cases, "__pairs")) {
        rlua_exit(c, "calls pairs on something other than a plain table in a variable");
        return (rlua_list){0};
    }
    rlua_symbol results[] = {rlua_builtin(c, "next"), table, rlua_nil(), rlua_nil()};
    return rlua_list_of(c, results, RLUA_PAIRS_RESULTS);
}

/* Each key is an input, so every run follows the order that the table has at the time. */
static rlua_list call_next(rlua_compiler *c, rlua_list arguments, int detail) {
    (void)detail;
    int table = rlua_object_input(c, rlua_item(arguments, 0), RLUA_INPUT_TABLE);
    rlua_symbol last = rlua_refine_and_demote(c, rlua_item(arguments, 1));
    bool first = last.cases->kind == RLUA_IS_NIL;
    int after = first ? 0 : last.cases->input - 1;
    if (table < 0 || last.count > 1 ||
        (!first && (after < 0 || rlua_input_of(c, after)->origin != RLUA_FROM_NEXT))) {
        return exit_unsupported(c);
    }
    int key = rlua_add_input(c, RLUA_FROM_NEXT, table, after);
    if (key < 0 || rlua_input_of(c, key)->expected.kind == RLUA_INPUT_UNLOADABLE) {
        return exit_unsupported(c);
    }
    if (rlua_input_of(c, key)->expected.kind == RLUA_INPUT_NIL) {
        return rlua_one_value(c, rlua_nil());
    }
    rlua_symbol results[] = {rlua_read_input(c, key), rlua_nil()};
    results[1] = rlua_read_input(c, rlua_add_input(c, RLUA_FROM_FIELD, table, key));
    return rlua_list_of(c, results, 2);
}

static rlua_list call_select(rlua_compiler *c, rlua_list arguments, int detail) {
    (void)detail;
    const char *text = rlua_constant_text(c, rlua_item(arguments, 0));
    if (text && strcmp(text, "#") == 0) {
        return rlua_one_value(c, rlua_integer_symbol(c, arguments.count - 1));
    }
    rl_node_id position = integer_at(c, arguments, 0);
    int64_t first = rl_node_of(c->dag, position)->uniform ? rl_assume(c->dag, position).i : 0;
    first = first < 0 ? first + arguments.count : first;
    if (first < 1) {
        return exit_unsupported(c);
    }
    int skipped = first < arguments.count ? (int)first : arguments.count;
    return (rlua_list){.values = arguments.values + skipped, .count = arguments.count - skipped};
}

static rlua_list call_unpack(rlua_compiler *c, rlua_list arguments, int detail) {
    rl_dag *dag = c->dag;
    (void)detail;
    if (arguments.count != 1) {
        return exit_unsupported(c);
    }
    rl_node_id length = integer_at(c, rlua_one_value(c, rlua_length(c, arguments.values[0])), 0);
    const rl_node *node = rl_node_of(dag, length);
    int64_t most = node->uniform ? MAX_UNPACKED : MAX_UNPACKED_BY_ROW;
    /* A list that is too long now may be of any length in a later run. */
    rlua_list results = {.variable_length = !node->uniform || node->known_value.i > most};
    if (!results.variable_length) {
        most = rl_assume(dag, length).i;
        length = rl_integer(dag, most);
    }
    rlua_exit_if(c, rl_binary(dag, RL_OP_ILT, rl_integer(dag, most), length),
                 "unpacks a long list");
    results.values = RL_TAKE(c->scratch, rlua_symbol, most);
    for (; results.count < most; results.count++) {
        rl_node_id inside = rl_binary(dag, RL_OP_ILT, rl_integer(dag, results.count), length);
        rlua_symbol item =
            rlua_get_index(c, arguments.values[0], rlua_integer_symbol(c, results.count + 1));
        results.values[results.count] = rlua_merge(c, inside, item, rlua_nil());
    }
    return results;
}

static rlua_list call_pack(rlua_compiler *c, rlua_list arguments, int detail) {
    (void)detail;
    rlua_symbol table = rlua_new_temporary(c);
    for (int i = 0; i < arguments.count; i++) {
        rlua_assign(c, table, rlua_integer_symbol(c, i + 1), arguments.values[i]);
    }
    rlua_assign(c, table, rlua_string(c, "n"), rlua_integer_symbol(c, arguments.count));
    return rlua_one_value(c, table);
}

static rlua_list call_tonumber(rlua_compiler *c, rlua_list arguments, int detail) {
    (void)detail;
    return arguments.count == 1
               ? rlua_one_value(c, rlua_numeric(c, rlua_need_number(c, arguments.values[0])))
               : exit_unsupported(c);
}

static rlua_list call_setmetatable(rlua_compiler *c, rlua_list arguments, int detail) {
    (void)detail;
    const rlua_case *table = rlua_only(c, rlua_item(arguments, 0), RLUA_IS_TEMPORARY);
    int metatable = rlua_object_input(c, rlua_item(arguments, 1), RLUA_INPUT_TABLE);
    if (!table || metatable < 0) {
        return exit_unsupported(c);
    }
    rlua_set_temporary_metatable(c, table, metatable);
    if (rlua_has_metamethod(c, table, "__gc") || rlua_has_metamethod(c, table, "__newindex")) {
        rlua_exit(c, "makes a table with a __gc or __newindex");
    }
    return rlua_one_value(c, arguments.values[0]);
}

static rlua_symbol metatable_of_case(rlua_compiler *c, const rlua_case *subject,
                                     const void *reason) {
    if (!rlua_is_script_table(c, subject) || rlua_has_metamethod(c, subject, "__metatable")) {
        rlua_exit(c, reason);
        return rlua_nil();
    }
    return rlua_read_input(c, rlua_metatable_of(c, subject));
}

static rlua_list call_getmetatable(rlua_compiler *c, rlua_list arguments, int detail) {
    static const char reason[] = "asks for the metatable of something other than a plain table";
    (void)detail;
    return rlua_one_value(
        c, rlua_each_case(c, rlua_item(arguments, 0), ~0U, reason, metatable_of_case, reason));
}

const rlua_builtin_entry rlua_library[] = {
    {"assert", call_assert, 0},
    {"getmetatable", call_getmetatable, 0},
    {"ipairs", call_ipairs, 0},
    {"ipairs step", call_ipairs_step, 0},
    {"next", call_next, 0},
    {"pairs", call_pairs, 0},
    {"select", call_select, 0},
    {"setmetatable", call_setmetatable, 0},
    {"table.pack", call_pack, 0},
    {"table.unpack", call_unpack, 0},
    {"tonumber", call_tonumber, 0},
    {"type", call_type, 0},
    {NULL, NULL, 0},
};
