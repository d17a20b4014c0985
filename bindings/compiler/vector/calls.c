/* Calls. Lua functions and `__call` metamethods are inlined, the C functions that the compiler
 * knows are replaced by IR, a host's functions of numbers are called from the kernel, and
 * calling anything else is an exit. Where rows differ in their callee, each callee is compiled
 * under its own mask and the results are merged. */
#include "bindings/compiler/vector/compiler.h"
#include "bindings/runtime/function.h"

_Static_assert(RELICS_MAX_PARAMETERS <= RL_MAX_ARGUMENTS, "kernels can call any simple function");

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

/* Returns a function's index among those that the kernel calls, adding it if need be. */
static int function_index(rlua_compiler *c, const relics_function_desc *desc) {
    rlua_pass *pass = c->pass;
    c->work += pass->function_count;
    for (int i = 0; i < pass->function_count; i++) {
        const rl_function *old = &pass->functions[i];
        if (old->call == desc->call && old->block == desc->block && old->context == desc->context &&
            old->argument_count == desc->inputs && old->reads == desc->reads &&
            old->is_affected == desc->is_affected) {
            return i;
        }
    }
    *RL_ADD(c->scratch, pass->functions, pass->function_count) = (rl_function){
        desc->call, desc->block, desc->context, desc->inputs, desc->reads, desc->is_affected};
    return pass->function_count - 1;
}

void rlua_finish_calls(rlua_compiler *c) {
    rlua_pass *pass = c->pass;
    for (int i = 0; i < pass->function_count; i++) {
        const rl_function *function = &pass->functions[i];
        for (int source = 1; function->reads && source < pass->source_count; source++) {
            if (pass->source_states[source].write_attempted &&
                function->reads(function->context, pass->sources[source].type)) {
                c->writes_what_host_reads = pass->needs_another = true;
            }
        }
    }
}

static rlua_list call_host(rlua_compiler *c, const relics_function_desc *desc,
                           rlua_list arguments) {
    bool reads_world =
        desc->reads && desc->world == c->ctx.world->core && !c->writes_what_host_reads;
    if (!desc->call || !(desc->flags & RELICS_PURE || reads_world)) {
        return exit_at_call(c, desc->name);
    }
    rl_node_id values[RL_MAX_ARGUMENTS] = {0};
    bool drawn = false;
    for (int i = 0; i < desc->inputs; i++) {
        values[i] = rlua_as_float(c, rlua_need_number(c, rlua_item(arguments, i)));
        drawn = drawn || rl_node_of(c->dag, values[i])->depends_on_draw;
    }
    c->pass->accesses += rlua_path(c) == c->pass->common_path; /* Both are calls into C. */

    /* A row that has exited may hold values that the script would never have passed. */
    rl_node call = {.op = reads_world                        ? RL_OP_WORLD_CALL
                          : desc->flags & RELICS_THREAD_SAFE ? RL_OP_CALL
                                                             : RL_OP_SERIAL_CALL,
                    .region = rl_and_not(c->dag, rlua_path(c), c->pass->exited),
                    .detail = (uint32_t)function_index(c, desc)};
    for (int i = 0; i < desc->inputs; i++) {
        if (i < rl_direct_arguments(&c->pass->functions[call.detail])) {
            call.in[i] = values[i];
            continue;
        }
        /* If the call must wait for random draws, so must its chain, or another would intervene. */
        rl_node_id *chain = &call.in[RL_OPERANDS - 1];
        *chain = rl_add_node(c->dag, (rl_node){.op = RL_OP_ARGUMENT,
                                               .depends_on_draw = drawn,
                                               .detail = rl_argument_detail(c->dag, i),
                                               .in = {values[i], *chain},
                                               .region = call.region});
    }
    return rlua_one_value(c, rlua_numeric(c, rlua_from_float(rl_add_node(c->dag, call))));
}

static rlua_list call_input(rlua_compiler *c, int index, const char *name, rlua_list arguments) {
    const rlua_input_value *input = &rlua_input_of(c, index)->expected;
    if (input->kind == RLUA_INPUT_FUNCTION) {
        return rlua_inline(c, rlua_closure_of(c, index), name, arguments);
    }
    if (input->kind == RLUA_INPUT_TYPE) {
        return rlua_one_value(c, rlua_make_value(c, index, arguments));
    }
    if (input->kind == RLUA_INPUT_C_FUNCTION && input->identity) {
        return call_host(c, &((const rlua_host_function *)input->identity)->desc, arguments);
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
