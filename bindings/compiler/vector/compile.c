/* One compilation from start to end: the passes over the function, the exit sites that they record,
 * and lowering the last pass's IR to a program.
 *
 * A pass may find that a variable is an accumulator, that it cannot be one after all, that a Lua
 * table should be enumerated, or that a recursion branches too much. The function is then executed
 * again from the start, with that known, until a pass learns nothing new. Inputs are kept from one
 * pass to the next.
 *
 * All passes share one limit on work, which holds a compilation to a few milliseconds. Whatever
 * takes time in proportion to the script's code or data must count towards it; see rlua_work(). */
#include "bindings/compiler/vector/compiler.h"

#include <stdarg.h>

enum {
    TEXT_SIZE = 200,
    EXIT_WORK = 100, /* Describing an exit site, for each inlined call around it. */
};

static const char too_long[] = "is too long once its loops are unrolled and its calls inlined";

/* Most instructions format a name or a reason, and vsnprintf() would take most of their time. */
const char *rlua_format(rlua_compiler *c, const char *format, ...) {
    char text[TEXT_SIZE];
    size_t length = 0;
    va_list arguments;
    va_start(arguments, format);
    for (; *format && length < sizeof text - 1; format++) {
        if (*format != '%') {
            text[length++] = *format;
            continue;
        }
        char digits[sizeof "-2147483648"];
        const char *piece = digits;
        if (*++format == 'd') {
            snprintf(digits, sizeof digits, "%d", va_arg(arguments, int));
        } else {
            piece = va_arg(arguments, const char *);
        }
        while (*piece && length < sizeof text - 1) {
            text[length++] = *piece++;
        }
    }
    va_end(arguments);
    text[length] = '\0';
    c->work += (int64_t)length;
    return rl_arena_copy(c->scratch, text, length + 1);
}

/* Exits. */

static const char *source_of(const rlua_compiler *c, int function) {
    lua_Debug info;
    lua_pushvalue(c->L, rlua_input_index(&c->ctx, function));
    lua_getinfo(c->L, ">S", &info);
    return info.source;
}

/* The `line` is that of the innermost inlined call that is in the compiled function's own file. */
static rlua_exit_site site_here(rlua_compiler *c, const char *reason) {
    const rlua_caller *inner = c->caller;
    if (!inner) {
        return (rlua_exit_site){.line = c->pass->last_line,
                                .inner_function = c->pass->last_function,
                                .inner_line = c->pass->last_line,
                                .reason = reason};
    }
    const rlua_caller *outer = inner;
    while (outer->caller) {
        outer = outer->caller;
    }
    const rlua_caller *shown = inner;
    while (shown != outer && source_of(c, shown->function) != source_of(c, outer->function)) {
        shown = shown->caller;
    }
    if (inner != outer) {
        reason = rlua_format(c, "%s (in %s, called at line %d)", reason,
                             inner->name ? inner->name : "a function", outer->line);
    }
    return (rlua_exit_site){.line = shown->line,
                            .inner_function = inner->function,
                            .inner_line = inner->line,
                            .reason = reason};
}

/* Adds no site if the rows have all exited before. */
static void add_exit(rlua_compiler *c, rl_node_id mask, const char *reason, bool unsupported) {
    rlua_pass *pass = c->pass;
    rl_node_id rows = rl_and(c->dag, rlua_path(c), mask);
    if (!rl_implies(c->dag, rows, pass->exited)) {
        c->work += EXIT_WORK * (c->caller ? c->caller->depth + 1 : 1);
        rl_add_node(
            c->dag,
            (rl_node){.op = RL_OP_EXIT, .in = {rows}, .detail = (uint32_t)pass->site_count});
        *RL_ADD(c->scratch, pass->sites, pass->site_count) = site_here(c, reason);
        pass->exited = rl_or(c->dag, pass->exited, rows);
        pass->last_exit = pass->site_count;
        if (unsupported && !pass->first_unsupported) {
            pass->first_unsupported = pass->site_count;
        }
    }
    if (rows == rlua_path(c)) {
        rlua_set_path(c, RL_NEVER);
    }
}

void rlua_exit(rlua_compiler *c, const char *reason) {
    add_exit(c, RL_ALWAYS, reason, true);
}

void rlua_exit_if(rlua_compiler *c, rl_node_id mask, const char *reason) {
    if (mask != RL_NEVER) {
        add_exit(c, mask, reason, false);
    }
}

void rlua_exit_at_unroll_limit(rlua_compiler *c) {
    int site = c->pass->site_count;
    rlua_exit_if(c, RL_ALWAYS, "repeats a loop whose length depends on the row too often");
    if (site < c->pass->site_count) {
        c->pass->sites[site].at_unroll_limit = true;
    }
}

bool rlua_check_work(rlua_compiler *c) {
    rlua_pass *pass = c->pass;
    if (rlua_work(c) <= c->max_work && c->dag->count <= RL_MAX_NODES / 2) {
        return true;
    }
    if (!pass->too_long) {
        pass->too_long = c->ctx.kernel->cut_short = true;
        rlua_set_path(c, rl_and_not(c->dag, pass->matching, pass->returned));
        rlua_exit(c, too_long);
    }
    rlua_set_path(c, RL_NEVER);
    return false;
}

/* Passes. */

static rlua_symbol argument(rlua_compiler *c, int position) {
    return rlua_read_input(c, rlua_add_input(c, RLUA_FROM_STACK, 0, position));
}

/* Inlines the query's `where` predicates, and narrows the path to the rows that pass them. */
static void apply_predicates(rlua_compiler *c, rlua_list row) {
    for (int i = 1; i <= c->ctx.predicates; i++) {
        rlua_symbol predicate =
            rlua_get_index(c, argument(c, c->ctx.extras + 1), rlua_integer_symbol(c, i));
        predicate.name = "a where predicate";
        rlua_narrow_path(c, rlua_truth(c, rlua_item(rlua_call(c, predicate, row), 0)));
    }
    if (rlua_path(c) != RL_ALWAYS) {
        rl_add_node(c->dag, (rl_node){.op = RL_OP_COUNT_ROWS, .in = {rlua_path(c)}});
    }
}

/* Returns whether a row that passes the predicates might get to the end without an exit. */
static bool run_pass(rlua_compiler *c) {
    c->dag = rl_dag_create(c->scratch);
    c->pass = RL_TAKE(c->scratch, rlua_pass, 1);
    c->pass->exited = c->pass->returned = RL_NEVER;
    c->pass->matching = RL_ALWAYS;
    for (int accumulator = 0; accumulator < c->ctx.kernel->accumulator_count; accumulator++) {
        rlua_accumulator *old = &c->accumulators[accumulator];
        *old = (rlua_accumulator){.input = old->input, .demoted = old->demoted};
    }

    rlua_list arguments = rlua_row_arguments(c, c->ctx.extras);
    c->pass->common_path = rlua_path(c);
    apply_predicates(c, arguments);
    rl_node_id matching = c->pass->too_long ? RL_ALWAYS : rlua_path(c);
    c->pass->matching = matching;
    for (int i = 1; i <= c->ctx.extras; i++) {
        arguments.values[arguments.count++] = argument(c, i);
    }
    rlua_inline(c, rlua_closure_of(c, 0), NULL, arguments);

    rlua_set_path(c, RL_ALWAYS);
    /* Reductions come first, as they may read columns that are about to be stored. */
    rlua_finish_accumulators(c);
    rlua_finish_fields(c);
    rlua_finish_calls(c);
    if (c->dag->count > RL_MAX_NODES) { /* Nodes are still added after the last check of work. */
        c->dag = rl_dag_create(c->scratch);
        c->pass->exited = RL_NEVER;
        rlua_exit(c, too_long);
        return false;
    }
    return c->pass->exited == RL_NEVER || !rl_implies(c->dag, matching, c->pass->exited);
}

/* Copying what the kernel needs out of scratch memory. */

static rl_externals keep_externals(rlua_compiler *c) {
    rlua_kernel *kernel = c->ctx.kernel;
    rlua_pass *pass = c->pass;
    for (int i = 1; i < pass->source_count; i++) {
        pass->sources[i].optional = pass->source_states[i].found != RL_ALWAYS;
    }
    rl_externals externals = {
        .sources = rl_arena_copy(c->persistent, pass->sources,
                                 (size_t)pass->source_count * sizeof(rl_source)),
        .lookups = RL_TAKE(c->persistent, rl_lookup, pass->lookup_count),
        .accumulators = RL_TAKE(c->persistent, rl_accumulator, kernel->accumulator_count),
        .source_count = (uint32_t)pass->source_count,
        .lookup_count = (uint32_t)pass->lookup_count,
        .function_count = (uint32_t)pass->function_count,
        .input_count = (uint32_t)kernel->input_count * RLUA_WORDS,
    };
    if (pass->function_count) {
        externals.functions = rl_arena_copy(c->persistent, pass->functions,
                                            (size_t)pass->function_count * sizeof(rl_function));
    }
    kernel->access_paths = RL_TAKE(c->persistent, rlua_access_path, pass->lookup_count);
    for (int i = 0; i < pass->lookup_count; i++) {
        rlua_access_path access_path = pass->access_paths[i];
        access_path.reads = rl_arena_copy(c->persistent, access_path.reads,
                                          access_path.read_count * sizeof *access_path.reads);
        kernel->access_paths[i] = access_path;
        externals.lookups[i].starts_uncached =
            kernel->inputs[access_path.root].origin == RLUA_FROM_HELD;
        externals.lookups[i].cache_count = access_path.read_count;
        externals.lookups[i].caches =
            RL_TAKE(c->persistent, rl_lookup_cache, access_path.read_count);
    }
    return externals;
}

static void finish_kernel(rlua_compiler *c, bool runnable) {
    rlua_kernel *kernel = c->ctx.kernel;
    kernel->sites = RL_TAKE(c->persistent, rlua_exit_site, c->pass->site_count);
    for (int i = 0; i < c->pass->site_count; i++) {
        rlua_exit_site site = c->pass->sites[i];
        site.reason = rl_arena_copy(c->persistent, site.reason, strlen(site.reason) + 1);
        kernel->sites[i] = site;
    }

    kernel->types = RL_TAKE(c->persistent, rlua_type_guard, c->pass->source_count);
    for (int i = 1; i < c->pass->source_count; i++) {
        const relics_type *type = c->pass->sources[i].type;
        kernel->types[kernel->type_count++] =
            (rlua_type_guard){type, type->version, c->pass->source_states[i].write_attempted,
                              rlua_changes_observed(c->ctx.world->core, type)};
    }

    kernel->reported_site = (runnable ? c->pass->first_unsupported : c->pass->last_exit) - 1;
    kernel->node_count = c->dag->count;
    kernel->compile_work = rlua_work(c);
    kernel->accesses = c->pass->accesses;
    kernel->instructions = c->pass->instructions;

    /* Even if every row exits, a program must check the assumptions that led to those exits. */
    kernel->program = rl_lower(c->dag, keep_externals(c), c->persistent);
    if (runnable) {
        kernel->frame = rl_frame_init(rl_arena_take(c->persistent, kernel->program->frame_size),
                                      kernel->program);
    }
}

rlua_kernel *rlua_compile_kernel(const rlua_run_context *ctx, bool generalised, bool required,
                                 int unroll_limit) {
    lua_State *L = ctx->L;
    luaL_checkstack(L, 3 * LUA_MINSTACK, NULL);
    rlua_kernel *kernel = lua_newuserdatauv(L, sizeof *kernel, 1);
    *kernel = (rlua_kernel){.unroll_limit = unroll_limit, .required = required};
    int kernel_index = lua_gettop(L);
    rlua_arena scratch;
    rlua_arena persistent;
    rlua_compiler c = {.L = L,
                       .ctx = *ctx,
                       .scratch = &scratch.core,
                       .persistent = &persistent.core,
                       .generalised = generalised,
                       .max_work = required ? RLUA_MAX_REQUIRED_WORK : RLUA_MAX_WORK,
                       .recursion_limit = RLUA_MAX_DEPTH};
    c.ctx.kernel = kernel;

    lua_newtable(L);
    c.constants = lua_gettop(L);
    lua_newtable(L);
    rlua_arena_init(&scratch, L, lua_gettop(L));
    lua_newtable(L);
    c.ctx.anchors = lua_gettop(L);
    rlua_arena_init(&persistent, L, c.ctx.anchors);
    lua_pushvalue(L, -1);
    lua_setiuservalue(L, kernel_index, 1);
    /* RLUA_ANCHOR_INDEX and the two after it, and then input 0: the function. */
    rlua_anchor_text(&c, (rlua_text){"__index", strlen("__index")});
    rlua_anchor_text(&c, (rlua_text){"__len", strlen("__len")});
    rlua_anchor_text(&c, (rlua_text){"__mode", strlen("__mode")});
    rlua_add_input(&c, RLUA_FROM_STACK, 0, 0);

    /* This ends, as each further pass follows a table being enumerated, or an accumulator being
     * made or demoted, or host functions being given up, none of which happens twice, or the limit
     * on recursion being halved. */
    bool runnable = run_pass(&c);
    while (c.pass->needs_another) {
        c.work = rlua_work(&c);
        lua_newtable(L);
        lua_replace(L, scratch.index);
        rlua_arena_init(&scratch, L, scratch.index);
        runnable = run_pass(&c);
    }
    finish_kernel(&c, runnable);
    lua_settop(L, kernel_index);
    return kernel;
}
