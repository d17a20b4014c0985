/* The methods of queries and indexes inside a row: loops over them, and counting, listing and
 * testing their matches. Those that call predicates or a function are routines over an SK_LOOP. */
#include "bindings/compiler/scalar/queries.h"

enum {
    MAX_SHAPES = 8, /* Of the queries that one loop goes over. */
    /* In nanoseconds. */
    BEGIN_COST = 30,
    BEGIN_SAVING = 400,
    STEP_COST = 4,
    STEP_SAVING = 30,
};

static const sk_loop *info_of(sk_value loop) {
    return loop.info;
}

/* Loops. */

static uintptr_t look_at_yields(sk_compiler *c, sk_value object) {
    sk_yields yields;
    return (uintptr_t)sk_intern(c, &yields, sk_describe_yields(sk_now(c, object)->object, &yields));
}

/* Replaces a method's object with a loop over it. A second operand is the only entity to visit. */
static void begin_loop(sk_compiler *c, sk_call *call, int operands, const sk_predicates *predicates,
                       uintptr_t flags) {
    int buffer = 0;
    for (int i = 0; i < call->count; i++) {
        bool has_buffer = call->args[i].kind == SK_LIST || call->args[i].kind == SK_LOOP;
        buffer = has_buffer ? RLUA_MAX(buffer, (uint16_t)(call->args[i].detail + 1)) : buffer;
    }
    buffer = sk_free_list_buffer(c, buffer);
    sk_count_saving(c, BEGIN_SAVING);
    for (int tries = 0; tries < MAX_SHAPES; tries++) {
        sk_loop loop = {(const sk_yields *)sk_peek(c, look_at_yields, call->args[0]), predicates,
                        flags};
        sk_op *op = sk_emit_helper(c, sk_begin_loop, BEGIN_COST, 0, call->args, operands);
        const void *info = op->info = sk_intern(c, &loop, sizeof loop);
        op->d = (uint16_t)buffer;
        if (sk_test(c, op)) {
            call->args[0] = (sk_value){SK_LOOP, .detail = (uint16_t)buffer, .info = info};
            return;
        }
    }
    sk_refuse(c, "loops over too many different queries");
}

static sk_op *emit_on_loop(sk_compiler *c, sk_helper helper, sk_value loop, int to) {
    sk_op *op = sk_emit_helper(c, helper, STEP_COST, to, NULL, 0);
    op->d = loop.detail;
    return op;
}

/* Moves to the next match, whatever the predicates say. Returns that, or nil. */
static sk_value next_match(sk_compiler *c, sk_value loop, int index) {
    sk_forget_cursors(c, loop.detail);
    sk_count_saving(c, STEP_SAVING);
    int to = sk_into(c, index);
    sk_op *op = emit_on_loop(c, sk_next_match, loop, to);
    op->c = (uint16_t)info_of(loop)->flags;
    return sk_placed(sk_test(c, op) ? SK_ENTITY : SK_NIL, to);
}

/* What stands for a yielded term: a view of an rl_visibility, or else this. */
enum { CURSOR = -1 };

static sk_value take_yield(sk_compiler *c, sk_value loop, int yield, int form, int index) {
    const relics_type *type = info_of(loop)->yields->types[yield];
    int to = sk_into(c, index);
    sk_op *op = emit_on_loop(c, form == CURSOR ? sk_take_cursor : sk_take_view, loop, to);
    op->b = (uint16_t)form;
    op->c = (uint16_t)yield;
    sk_value value = sk_placed(sk_split(c, op), to);
    if (value.kind == SK_NIL || rlua_is_tag(type)) {
        return value.kind == SK_NIL ? value : sk_boolean(c, true);
    }
    value.info = rlua_type_of(c->L, type);
    if (form == CURSOR) {
        value.flags = SK_CURSOR | (value.kind == SK_ROW ? SK_SEES_REMOVED : SK_BY_TERM);
        value.loop = (uint16_t)(loop.detail + 1);
    } else if (form == RL_SEE_PENDING_REMOVE) {
        value.flags = SK_SEES_REMOVED;
    }
    return value;
}

/* The functions that routines call, whose first argument is a loop. */

static void routine_advance(sk_compiler *c, sk_call *call, int detail) {
    (void)detail;
    sk_give(call, sk_boolean(c, next_match(c, call->args[0], SK_TEMP).kind != SK_NIL));
}

/* Gives the current entity, what it yields, and then the other arguments. Those are copies of
 * lower registers, so the results can go straight to their own. */
static void routine_row(sk_compiler *c, sk_call *call, int form) {
    sk_value loop = call->args[0];
    int count = (int)info_of(loop)->yields->count;
    if (count + call->count > SK_MAX_LIST) {
        sk_refuse(c, "passes too many arguments");
    }
    form = info_of(loop)->flags & SK_AS_FILTER ? RL_SEE_PENDING_REMOVE : form;
    int to = sk_into(c, call->index);
    emit_on_loop(c, sk_take_match, loop, to);
    sk_give(call, sk_placed(SK_ENTITY, to));
    sk_count_saving(c, form == CURSOR ? STEP_SAVING : 3 * STEP_SAVING * count);
    for (int i = 0; i < count; i++) {
        sk_give(call, take_yield(c, loop, i, form, call->index + 1 + i));
    }
    for (int i = 1; i < call->count; i++) {
        sk_give(call, call->args[i]);
    }
}

static void routine_predicates(sk_compiler *c, sk_call *call, int detail) {
    (void)detail;
    const sk_predicates *predicates = info_of(call->args[0])->predicates;
    for (int i = 0; i < predicates->inherited; i++) {
        sk_value test =
            sk_read(c, sk_variable_for(c, SK_INNER_PREDICATE, predicates->owner, i, NULL), SK_TEMP);
        sk_need_function(c, test);
        sk_give(call, test);
    }
    for (int i = 0; i < predicates->count; i++) {
        sk_give(call, predicates->added[i]);
    }
}

static void routine_passes(sk_compiler *c, sk_call *call, int detail) {
    (void)detail;
    if (call->count == 1) {
        sk_give(call, sk_boolean(c, true));
        return;
    }
    sk_pass_to_routine(call,
                       "function(loop, test, ...) return test(row(loop)) and passes(loop, ...) end",
                       call->count);
}

/* Moves to the next match that passes the predicates, and gives whether there is one. */
static void routine_find(sk_compiler *c, sk_call *call, int detail) {
    if (!sk_has_predicates(info_of(call->args[0])->predicates)) {
        routine_advance(c, call, detail);
        return;
    }
    sk_pass_to_routine(call,
                       "function(loop)"
                       "  while advance(loop) do"
                       "    if passes(loop, predicates(loop)) then return true end"
                       "  end"
                       "  return false "
                       "end",
                       1);
}

static void routine_keep(sk_compiler *c, sk_call *call, int detail) {
    (void)detail;
    emit_on_loop(c, sk_keep_match, call->args[0], 0);
}

static void routine_kept(sk_compiler *c, sk_call *call, int detail) {
    (void)detail;
    int to = sk_into(c, call->index);
    emit_on_loop(c, sk_take_kept, call->args[0], to);
    sk_give(call, sk_made_list(c, 'E', NULL, to, call->args[0].detail));
}

/* `iter` and `each`. */

/* Leaves a `run` function whose loop over a query is not inside another loop. */
static void leave_to_own_kernel(sk_compiler *c) {
    bool in_loop = !c->state.entry;
    for (int i = 0; i < c->state.depth; i++) {
        in_loop |= c->frames[i].function->facts[c->frames[i].pc - 1].in_loop;
    }
    if (c->m->call->is_whole_run && !in_loop) {
        sk_refuse(c, "%s", sk_has_own_loop);
    }
}

const sk_builtin sk_query_step = {"iter", sk_refuse_step, 0};

/* Code that calls methods, such as those of entities, is seldom a vector kernel. */
static bool may_be_vector(sk_compiler *c, const rlua_code *code, int first, int end) {
    for (int pc = first; pc < end; pc++) {
        if (code->instructions[pc].action == RLUA_DO_METHOD) {
            return false;
        }
    }
    return !c->m->call->is_forced;
}

/* The iterator lacks the value that a `for` closes, so a script must not keep it. */
static void iterate(sk_compiler *c, sk_call *call, int class) {
    const sk_frame *frame = sk_frame_of(c);
    const rlua_instruction *header = sk_following_for(c);
    if (!header && c->instruction->action != RLUA_DO_TAIL_CALL) {
        sk_refuse(c, "keeps an iterator outside a for loop");
    }
    leave_to_own_kernel(c);
    bool if_short = header && may_be_vector(c, frame->function->code, frame->pc, header->target);
    begin_loop(c, call, 1, sk_take_query(c, call, class),
               SK_SKIPS_ENDED | SK_CONSUMES | (if_short ? SK_IF_SHORT : 0));
    sk_give(call, sk_static(SK_BUILTIN, &sk_query_step));
    sk_give(call, call->args[0]);
}

static void step_with_predicates(sk_compiler *c, sk_call *call, int detail) {
    (void)c;
    (void)detail;
    sk_pass_to_routine(call, "function(loop) if find(loop) then return row(loop) end end", 1);
}

void sk_step_loop(sk_compiler *c, sk_value loop, int first, int count) {
    static const sk_builtin step = {"iter", step_with_predicates, 0};
    if (sk_has_predicates(info_of(loop)->predicates)) {
        sk_call_values(c, (sk_value[]){sk_static(SK_BUILTIN, &step), loop}, 2, first, count);
        return;
    }
    sk_value entity = next_match(c, loop, first);
    sk_assign(c, first, entity);
    const sk_frame *frame = sk_frame_of(c);
    const sk_set *live = &frame->function->facts[frame->pc].live;
    for (int i = 1; i < count; i++) {
        bool is_used = entity.kind != SK_NIL && (uint64_t)i <= info_of(loop)->yields->count &&
                       sk_set_has(live, first + i - frame->base);
        sk_assign(c, first + i,
                  is_used ? take_yield(c, loop, i - 1, CURSOR, first + i) : SK_NIL_VALUE);
    }
}

static bool may_be_vector_function(sk_compiler *c, sk_value function) {
    const sk_variable *variable = sk_variable_of(c, function);
    const rlua_code *code = function.kind == SK_CLOSURE                      ? function.info
                            : variable && variable->class == SK_LUA_FUNCTION ? variable->info
                                                                             : NULL;
    return may_be_vector(c, code, 0, code ? code->instruction_count : 0);
}

/* In a `run` function, the interpreter's `each` can use a vector kernel wherever it stands. */
static void each(sk_compiler *c, sk_call *call, int class) {
    if (c->m->call->is_whole_run) {
        sk_refuse(c, "%s", sk_has_own_loop);
    }
    sk_need_function(c, call->args[1]);
    begin_loop(c, call, 1, sk_take_query(c, call, class),
               SK_SKIPS_ENDED | SK_CONSUMES |
                   (may_be_vector_function(c, call->args[1]) ? SK_IF_SHORT : 0));
    sk_pass_to_routine(call, "function(loop, f, ...) while find(loop) do f(row(loop, ...)) end end",
                       call->count);
}

/* Counting, listing and testing. */

static void give_list(sk_compiler *c, sk_call *call, int operands) {
    int buffer = sk_free_list_buffer(c, 0);
    int to = sk_into(c, call->index);
    sk_emit_helper(c, sk_list_matches, BEGIN_COST, to, call->args, operands)->d = (uint16_t)buffer;
    sk_count_saving(c, BEGIN_SAVING);
    sk_give(call, sk_made_list(c, 'E', NULL, to, buffer));
}

static void entities(sk_compiler *c, sk_call *call, int class) {
    const sk_predicates *predicates = sk_take_query(c, call, class);
    if (!sk_has_predicates(predicates)) {
        give_list(c, call, 1);
        return;
    }
    begin_loop(c, call, 1, predicates, SK_KEEPS);
    sk_pass_to_routine(
        call, "function(loop) while find(loop) do keep(loop) end return kept(loop) end", 1);
}

static void index_find(sk_compiler *c, sk_call *call, int class) {
    sk_take_query(c, call, class);
    give_list(c, call, RLUA_MAX(call->count, 2));
}

static void count(sk_compiler *c, sk_call *call, int class) {
    const sk_predicates *predicates = sk_take_query(c, call, class);
    if (sk_has_predicates(predicates)) {
        begin_loop(c, call, 1, predicates, class == RLUA_INDEX ? SK_AS_FILTER : 0);
        sk_pass_to_routine(
            call, "function(loop) local n = 0 while find(loop) do n = n + 1 end return n end", 1);
        return;
    }
    int buffer = sk_free_list_buffer(c, 0);
    int to = sk_into(c, call->index);
    sk_emit_helper(c, sk_count_matches, BEGIN_COST, to, call->args, 1)->d = (uint16_t)buffer;
    sk_count_saving(c, 2 * BEGIN_COST);
    sk_give(call, sk_placed(SK_INTEGER, to));
}

static void first(sk_compiler *c, sk_call *call, int class) {
    begin_loop(c, call, 1, sk_take_query(c, call, class), SK_SKIPS_ENDED);
    sk_pass_to_routine(
        call, "function(loop) if find(loop) then return views(loop) end return nil end", 1);
}

static void contains(sk_compiler *c, sk_call *call, int class) {
    const sk_predicates *predicates = sk_take_query(c, call, class);
    sk_kind kind = call->args[1].kind;
    if (kind != SK_ENTITY && kind != SK_DEAD) {
        sk_refuse_error(c);
    }
    sk_count_saving(c, 2 * STEP_SAVING);
    bool matches = kind == SK_ENTITY &&
                   sk_test(c, sk_emit_helper(c, sk_test_match, STEP_SAVING, 0, call->args, 2));
    if (matches && sk_has_predicates(predicates)) {
        begin_loop(c, call, 2, predicates, SK_AS_FILTER);
        routine_find(c, call, 0);
    } else {
        sk_give(call, sk_boolean(c, matches));
    }
}

const sk_builtin sk_query_methods[] = {
    {"query:iter", iterate, RLUA_QUERY},
    {"query:each", each, RLUA_QUERY},
    {"query:entities", entities, RLUA_QUERY},
    {"query:count", count, RLUA_QUERY},
    {"query:first", first, RLUA_QUERY},
    {"query:contains", contains, RLUA_QUERY},
    {"index:iter", iterate, RLUA_INDEX},
    {"index:entities", entities, RLUA_INDEX},
    {"index:find", index_find, RLUA_INDEX},
    {"index:count", count, RLUA_INDEX},
    {"index:contains", contains, RLUA_INDEX},
    {"routine:advance", routine_advance, 0},
    {"routine:row", routine_row, CURSOR},
    {"routine:views", routine_row, RL_SEE_PENDING_DELETE},
    {"routine:predicates", routine_predicates, 0},
    {"routine:passes", routine_passes, 0},
    {"routine:find", routine_find, 0},
    {"routine:keep", routine_keep, 0},
    {"routine:kept", routine_kept, 0},
    {NULL, NULL, 0},
};
