/* Calls and returns, upvalues, and the closures that a row makes. A Lua function is inlined: its
 * frame begins at its arguments, as on Lua's own stack. */
#include "bindings/compiler/scalar/compiler.h"

enum {
    MAX_INSTRUCTIONS = 8000,    /* Of one function. */
    INSTRUCTIONS_PER_PLACE = 4, /* A generous guess at how many constants a function has. */
    CALL_SAVING = 12,           /* The nanoseconds of a call in the interpreter. */
    ROW_SAVING = 25,            /* Those of calling the function for a row. */
};

const sk_function *sk_function_for(sk_compiler *c, const rlua_code *code, sk_value closure) {
    if (!code || code->instruction_count > MAX_INSTRUCTIONS) {
        sk_refuse(c, "is too long, or calls a function that is");
    }
    sk_function *function = c->program->functions;
    while (function && function->code != code) {
        function = function->next;
    }
    if (function) {
        return function;
    }
    /* A restart is cheapest before a long function has been analysed. */
    sk_expect_places(c, code->instruction_count / INSTRUCTIONS_PER_PLACE);
    function = RL_TAKE(c->arena, sk_function, 1);
    *function = (sk_function){.next = c->program->functions, .code = code};
    if (closure.kind == SK_CLOSURE) {
        function->file = c->frames[closure.detail].function->file;
    } else if (closure.kind != SK_NIL) {
        lua_Debug info;
        rlua_push_from(c->L, c->m->slots, closure.place);
        const char *file = rlua_pop_source(c->L, &info);
        function->file = sk_intern(c, file, strlen(file) + 1);
    }
    sk_analyse(c->arena, function);
    return c->program->functions = function;
}

static void inline_call(sk_compiler *c, const sk_function *function, int callee, int count,
                        int result, int wanted) {
    if (c->state.depth == SK_MAX_DEPTH) {
        sk_refuse(c, "has calls that are nested too deeply");
    }
    int parameters = function->code->parameter_count;
    int varargs = function->is_vararg && count > parameters ? count - parameters : 0;
    int base = varargs ? callee + 1 + count : callee + 1;
    for (int i = 0; i < parameters; i++) {
        if (varargs || i >= count) {
            sk_assign(c, base + i, i < count ? sk_value_at(c, callee + 1 + i) : SK_NIL_VALUE);
        }
    }
    sk_forget(c, base + parameters, SK_MAX_VALUES);
    c->frames[c->state.depth++] =
        (sk_frame){function, 0, (int16_t)callee, (int16_t)base, (int16_t)varargs, result, wanted};
}

static void call_lua(sk_compiler *c, const rlua_code *code, int callee, int count, int result,
                     int wanted) {
    sk_value closure = c->values[callee];
    const sk_function *function = sk_function_for(c, code, closure);
    bool is_running = false;
    for (int i = 0; i < c->state.depth; i++) {
        is_running |= c->frames[i].function == function;
    }
    sk_count_saving(c, CALL_SAVING);
    if (is_running && closure.kind == SK_FUNCTION && !function->is_vararg) {
        sk_call_recursively(c, function, callee, count, result, wanted);
    } else {
        inline_call(c, function, callee, count, result, wanted);
    }
}

void sk_move_results(sk_compiler *c, int first, int count, int callee, int result, int wanted) {
    sk_forget(c, callee, first);
    sk_forget(c, first + (wanted == RLUA_OPEN ? count : RLUA_MIN(count, wanted)), SK_MAX_VALUES);
    for (int i = 0; i < (wanted == RLUA_OPEN ? count : wanted); i++) {
        sk_value value = i < count ? sk_value_at(c, first + i) : SK_NIL_VALUE;
        if (i < count) {
            sk_put(c, first + i, (sk_value){0});
        }
        sk_assign(c, result + i, value);
    }
    c->state.top = wanted == RLUA_OPEN ? result + count : 0;
}

/* The arguments leave the state first, so that none is moved just to make room for a result. */
static void call_builtin(sk_compiler *c, const sk_builtin *builtin, int callee, int count,
                         int result, int wanted) {
    if (count > SK_MAX_LIST) {
        sk_refuse(c, "passes too many arguments");
    }
    if (!sk_takes_virtuals(builtin)) {
        sk_make_all_real(c, callee);
    }
    sk_call call = {c->values[callee], count, .index = wanted ? result : SK_TEMP, .wanted = wanted};
    for (int i = 0; i <= SK_MAX_LIST; i++) {
        call.args[i] = i < count ? sk_value_at(c, callee + 1 + i) : SK_NIL_VALUE;
        if (call.args[i].kind == SK_UNSET) {
            sk_refuse(c, "uses a loop's view, or a local function, after its scope has ended");
        }
    }
    sk_forget(c, callee, SK_MAX_VALUES);
    sk_count_saving(c, CALL_SAVING);
    if (builtin->compile) {
        builtin->compile(c, &call, builtin->detail);
    } else {
        sk_call_foreign(c, &call);
    }
    int first = callee + 1 + count;
    for (int i = 0; i < call.result_count; i++) {
        sk_put(c, first + i, call.results[i]);
    }
    if (!call.routine) {
        sk_move_results(c, first, call.result_count, callee, result, wanted);
        return;
    }
    sk_assign(c, callee, SK_NIL_VALUE);
    sk_move_results(c, first, call.result_count, callee + 1, callee + 1, call.result_count);
    inline_call(c, sk_function_for(c, sk_routine_code(c, call.routine), SK_NIL_VALUE), callee,
                call.result_count, result, wanted);
}

/* An error exits whether or not it would be caught, so `pcall` can only succeed here. */
static void call_protected(sk_compiler *c, int callee, int count, int result, int wanted) {
    if (!count || result != callee) {
        sk_refuse_error(c);
    }
    c->m->kernel->nests_c_calls = true;
    sk_assign(c, callee, sk_boolean(c, true));
    sk_call_at(c, callee + 1, count - 1, result + 1, wanted > 0 ? wanted - 1 : wanted);
}

static void call_table(sk_compiler *c, int callee, int count, int result, int wanted) {
    sk_value handler = sk_metamethod(c, c->values[callee], "__call");
    if (handler.kind != SK_FUNCTION) {
        sk_refuse_error(c);
    }
    for (int i = callee + count; i >= callee; i--) {
        sk_assign(c, i + 1, sk_value_at(c, i));
    }
    sk_assign(c, callee, handler);
    sk_call_at(c, callee, count + 1, result, wanted);
}

static void call_function(sk_compiler *c, int callee, int count, int result, int wanted) {
    static const sk_builtin host = {"", sk_call_host, 0};
    sk_value function = sk_pin(c, c->values[callee]);
    const sk_variable *variable = sk_variable_of(c, function);
    if (!variable) {
        sk_refuse(c, "calls too many different functions from one place");
    }
    sk_assign(c, callee, function);
    if (variable->class == SK_LUA_FUNCTION) {
        call_lua(c, variable->info, callee, count, result, wanted);
        return;
    }
    const char *name = NULL;
    const sk_builtin *builtin =
        variable->class == SK_HOST_FUNCTION ? &host : sk_library_function(c, variable->info, &name);
    if (builtin) {
        call_builtin(c, builtin, callee, count, result, wanted);
    } else if (name && !strcmp(name, "pcall")) {
        call_protected(c, callee, count, result, wanted);
    } else if (name && !strcmp(name, "error")) {
        sk_refuse_error(c);
    } else {
        sk_refuse(c, "calls %s",
                  name             ? name
                  : variable->name ? variable->name
                                   : "a function written in C");
    }
}

void sk_call_at(sk_compiler *c, int callee, int count, int result, int wanted) {
    static const sk_builtin constructor = {"", sk_construct, 0};
    int class;
    sk_value value = sk_resolve(c, sk_value_at(c, callee), &class);
    c->keeps_home = false;
    switch (value.kind) {
    case SK_FUNCTION:
        call_function(c, callee, count, result, wanted);
        break;
    case SK_CLOSURE:
        call_lua(c, value.info, callee, count, result, wanted);
        break;
    case SK_BUILTIN:
    case SK_TYPE:
        sk_put(c, callee, value);
        call_builtin(c, value.kind == SK_TYPE ? &constructor : value.info, callee, count, result,
                     wanted);
        break;
    case SK_TABLE:
    case SK_VIRTUAL:
        call_table(c, callee, count, result, wanted);
        break;
    case SK_UNSET:
        sk_refuse(c, "calls a local function after its scope has ended");
    case SK_OBJECT:
        sk_refuse(c, "calls a host's object");
    default:
        sk_refuse_error(c);
    }
}

void sk_call_values(sk_compiler *c, const sk_value *values, int count, int result, int wanted) {
    const sk_frame *frame = sk_frame_of(c);
    int callee = RLUA_MAX(frame->base + frame->function->code->register_count, c->state.count);
    c->keeps_home = false;
    c->m->kernel->nests_c_calls = true;
    for (int i = 0; i < count; i++) {
        sk_assign(c, callee + i, values[i]);
    }
    sk_call_at(c, callee, count - 1, result, wanted);
}

/* The stages of a row. */

static int predicate_count(const sk_compiler *c) {
    const rlua_loop *loop = c->m->call->loop;
    return loop && loop->has_predicates ? (int)loop->query->where_count : 0;
}

/* Nothing follows it in the row, so it need not be undone. */
static int add_match(sk_machine *m, const sk_op *op) {
    (void)op;
    rlua_search *search = m->call->search;
    m->needs_checks |= m->wants_pause |= !search->found;
    return rlua_search_add(search, sk_row_entity(m)) ? 0 : SK_FAIL;
}

void sk_begin_stage(sk_compiler *c) {
    const rlua_scalar_call *call = c->m->call;
    const sk_entry *entry = c->state.entry;
    bool is_body = c->state.passed == predicate_count(c);
    if (is_body && call->search) {
        sk_emit_helper(c, add_match, 2, 0, NULL, 0);
        sk_emit(c, SK_OP_END_ROW, 0, 0, 0)->d = true;
        sk_stop(c);
    }
    sk_variable *variable =
        sk_variable_for(c, is_body ? SK_SUBJECT : SK_PREDICATE, 0, c->state.passed, NULL);
    sk_value closure = sk_read(c, variable, 0);
    closure = closure.kind == SK_FUNCTION ? sk_pin(c, closure) : closure;
    variable = sk_variable_of(c, closure);
    if (!variable || variable->class != SK_LUA_FUNCTION) {
        sk_refuse(c,
                  is_body ? "is not written in Lua" : "has a predicate that is not written in Lua");
    }
    sk_assign(c, 0, closure);
    int count = entry->count;
    for (int i = 0; i < count; i++) {
        sk_value argument = entry->arguments[i];
        argument.place = (uint16_t)(argument.place ? entry->first_place + i : 0);
        if (argument.kind == SK_VALUE) {
            argument.info = sk_read_only_buffer(c, ((const rlua_type *)argument.info)->shape);
        }
        bool is_tag = argument.kind == SK_BOOLEAN && !argument.place;
        sk_assign(c, 1 + i, is_tag ? sk_boolean(c, true) : argument);
    }
    for (int i = 0; is_body && i < call->extras; i++, count++) {
        sk_assign(c, 1 + count, sk_read(c, sk_variable_for(c, SK_ARGUMENT, 0, i, NULL), 1 + count));
    }
    const rlua_code *code = is_body && call->subject->frame ? call->subject->code : variable->info;
    sk_count_saving(c, ROW_SAVING);
    inline_call(c, sk_function_for(c, code, closure), 0, count, 0, 0);
}

static void end_stage(sk_compiler *c, int first, int count) {
    bool is_body = c->state.passed == predicate_count(c);
    if (!is_body && count && sk_value_at(c, first).kind == SK_UNSET) {
        sk_refuse(c, "returns a local function from a predicate");
    }
    if (is_body || !count || !sk_is_true(c, c->values[first])) {
        sk_emit(c, SK_OP_END_ROW, 0, 0, 0)->d = is_body;
        sk_stop(c);
    }
    c->state.passed++;
    c->state.depth = c->state.count = 0;
}

static void end_comparison(sk_compiler *c, bool holds) {
    sk_forget(c, c->frames[--c->state.depth].callee, SK_MAX_VALUES);
    sk_frame *frame = sk_frame_of(c);
    const rlua_instruction *in = &frame->function->code->instructions[frame->pc - 1];
    frame->pc = (int16_t)(holds == in->jump_if ? in->target : frame->pc);
}

void sk_return(sk_compiler *c, int first, int count) {
    sk_close(c, 0);
    if (sk_frame_of(c)->result == SK_TO_BRANCH) {
        end_comparison(c, sk_is_true(c, c->values[first]));
    } else if (c->state.depth > 1) {
        const sk_frame *frame = &c->frames[--c->state.depth];
        sk_move_results(c, first, count, frame->callee, frame->result, frame->wanted);
    } else if (c->state.entry) {
        end_stage(c, first, count);
    } else {
        sk_return_recursively(c, first, count);
    }
}

/* Upvalues. */

/* Follows an upvalue out through the closures that the row has made. Returns its variable; or NULL
 * if it is a register, whose index it stores. */
static sk_variable *find_upvalue(sk_compiler *c, int number, int *index) {
    const sk_frame *frame = sk_frame_of(c);
    const char *name = frame->function->code->upvalue_names[number].bytes;
    sk_value closure = c->values[frame->callee];
    while (closure.kind == SK_CLOSURE) {
        rlua_capture capture = frame->function->code->captures[number];
        frame = &c->frames[closure.detail];
        if (capture.in_register) {
            *index = frame->base + capture.index;
            return NULL;
        }
        number = capture.index;
        closure = c->values[frame->callee];
    }
    if (frame->function->code == c->m->call->subject->code && c->m->call->subject->frame) {
        return sk_variable_for(c, SK_OUTER_UPVALUE, 0, number, name);
    }
    return sk_variable_for(c, SK_UPVALUE, closure.place, number, name);
}

sk_value sk_get_upvalue(sk_compiler *c, int number, int index) {
    int captured = 0;
    sk_variable *variable = find_upvalue(c, number, &captured);
    sk_value value = variable ? sk_read(c, variable, index) : sk_value_at(c, captured);
    if (value.kind == SK_UNSET) {
        sk_refuse(c, "uses a loop's view, or a local function, after its scope has ended");
    }
    return value;
}

void sk_set_upvalue(sk_compiler *c, int number, sk_value value) {
    int captured = 0;
    sk_variable *variable = find_upvalue(c, number, &captured);
    if (variable) {
        sk_write(c, variable, value);
    } else {
        sk_assign(c, captured, value);
    }
}

static bool is_closed(const sk_compiler *c, sk_value value, int first_register) {
    const sk_value *predicates;
    bool closes = false;
    for (int i = sk_added_predicates(value, &predicates); i-- > 0;) {
        closes |= is_closed(c, predicates[i], first_register);
    }
    if (value.kind != SK_CLOSURE || value.detail != c->state.depth - 1) {
        return closes;
    }
    const rlua_code *code = value.info;
    for (int n = 0; n < code->upvalue_count; n++) {
        closes |= code->captures[n].in_register && code->captures[n].index >= first_register;
    }
    return closes || c->instruction->action == RLUA_DO_RETURN;
}

void sk_close(sk_compiler *c, int first_register) {
    for (int i = 0; i < c->state.count; i++) {
        if (is_closed(c, c->values[i], first_register)) {
            sk_forget(c, i, i + 1);
        }
    }
}
