/* Calls. Lua functions and `__call` metamethods are inlined, the C functions that the compiler
 * knows are replaced by IR, and calling anything else is an exit. Where rows differ in their
 * callee, each callee is compiled under its own mask and the results are merged. */
#include "bindings/compiler/vector/compiler.h"

static const rlua_builtin_entry *const libraries[] = {rlua_maths, rlua_library, rlua_methods};

rlua_symbol rlua_builtin(rlua_compiler *c, const char *name) {
    for (int library = 0; library < (int)RL_COUNT(libraries); library++) {
        for (int i = 0; libraries[library][i].name; i++) {
            if (strcmp(libraries[library][i].name, name) == 0) {
                return rlua_single(
                    c, (rlua_case){.kind = RLUA_IS_BUILTIN, .index = i, .library = library});
            }
        }
    }
    return (rlua_symbol){0};
}

static rlua_list exit_at_call(rlua_compiler *c, const char *name) {
    rlua_exit(c, name ? rlua_format(c, "calls %s", name) : "calls something that is not known");
    return (rlua_list){0};
}

static rlua_list call_table(rlua_compiler *c, const rlua_case *table, const char *name,
                            rlua_list arguments) {
    int handler = rlua_object_input(c, rlua_metamethod(c, table, "__call"), RLUA_INPUT_FUNCTION);
    if (handler < 0) {
        return exit_at_call(c, name);
    }
    rlua_list all = {.count = arguments.count + 1};
    all.values = RL_TAKE(c->scratch, rlua_symbol, all.count);
    for (int i = 0; i < all.count; i++) {
        all.values[i] = i ? arguments.values[i - 1] : rlua_single(c, *table);
    }
    return rlua_inline(c, rlua_closure_of(c, handler), name, all);
}

static rlua_list call_input(rlua_compiler *c, int index, const char *name, rlua_list arguments) {
    const rlua_input_value *input = &rlua_input_of(c, index)->expected;
    if (input->kind == RLUA_INPUT_FUNCTION) {
        return rlua_inline(c, rlua_closure_of(c, index), name, arguments);
    }
    if (input->kind == RLUA_INPUT_TYPE) {
        return rlua_one_value(c, rlua_make_value(c, index, arguments));
    }
    const char *known = input->function ? rlua_library_name(c->L, input->function) : NULL;
    rlua_symbol builtin = known ? rlua_builtin(c, known) : (rlua_symbol){0};
    if (builtin.count) {
        return rlua_call(c, builtin, arguments);
    }
    if (known && strcmp(known, "math.random") == 0) {
        known = "math.random; world:random can be compiled";
    }
    return exit_at_call(c, known ? known : name);
}

static rlua_list call_case(rlua_compiler *c, const rlua_case *callee, const char *name,
                           rlua_list arguments) {
    if (rlua_is_script_table(c, callee)) {
        return call_table(c, callee, name, arguments);
    }
    switch (callee->kind) {
    case RLUA_IS_BUILTIN: {
        const rlua_builtin_entry *entry = &libraries[callee->library][callee->index];
        return entry->function(c, arguments, entry->detail);
    }
    case RLUA_IS_CLOSURE:
        return rlua_inline(c, c->pass->closures[callee->index], name, arguments);
    case RLUA_IS_OBJECT_INPUT:
        return call_input(c, callee->index, name, arguments);
    case RLUA_IS_OPAQUE: /* It may be a function, which another pass could inline. */
        rlua_enumerate_table(c, callee->index);
        return exit_at_call(c, name);
    default:
        return exit_at_call(c, name);
    }
}

rlua_list rlua_call(rlua_compiler *c, rlua_symbol callee, rlua_list arguments) {
    callee = rlua_refine_and_demote(c, callee);
    rl_node_id path = rlua_path(c);
    rl_node_id returned = RL_NEVER;
    rlua_list results = {0};
    for (int i = 0; i < callee.count; i++) {
        if (!rlua_set_path(c, rl_and(c->dag, path, callee.cases[i].when))) {
            continue;
        }
        rlua_list returned_here = call_case(c, &callee.cases[i], callee.name, arguments);
        rl_node_id rows = rlua_path(c);
        if (rows != RL_NEVER) {
            rlua_set_path(c, rl_or(c->dag, returned, rows));
            results = returned == RL_NEVER ? returned_here
                                           : rlua_merge_lists(c, rows, returned_here, results);
            returned = rlua_path(c);
        }
    }
    rlua_set_path(c, returned);
    return results;
}
