/* Recursive calls, which cannot be inlined. The caller saves its places, and the callee is compiled
 * as if it were the outermost function. Its return gives an outcome that stands for the kinds of
 * its results, and the caller goes on from a split on that. */
#include "bindings/compiler/scalar/compiler.h"

enum {
    MAX_CALL_BYTES = 1 << 18, /* Of saved places. Lua's own stack would overflow much later. */
    MAX_C_DEPTH = 24, /* Of recursion that may go through C, which Lua limits to 200 levels. */
    CALL_COST = 8,    /* In nanoseconds. */
    OUTER_LIST = UINT16_MAX, /* The `detail` of a list whose buffer is a caller's. */
};

/* What the operation CALL saves. */
typedef struct call_site {
    const sk_op *after; /* The split on the results. */
    int list_count;     /* How many list buffers the caller is using. */
    int count;          /* The length of `saved`. */
    sk_value saved[];
} call_site;

/* What a callee returns. */
typedef struct sk_results {
    int64_t count;
    sk_value values[RELICS_MAX_RESULTS];
} sk_results;

bool sk_push_call(sk_machine *m, const sk_op *call) {
    const call_site *site = call->info;
    size_t end = m->call_bytes + ((size_t)site->count + 1) * sizeof(sk_register);
    unsigned char *bytes = end < MAX_CALL_BYTES ? sk_reserve(m, SK_CALLS, end) : NULL;
    if (!bytes || (m->kernel->nests_c_calls && m->call_depth >= MAX_C_DEPTH) ||
        !lua_checkstack(m->worker, site->count + LUA_MINSTACK)) {
        m->reason = "has calls that are nested too deeply";
        return false;
    }
    sk_register *to = (sk_register *)(void *)(bytes + m->call_bytes);
    for (int i = 0; i < site->count; i++) {
        to[i] = m->registers[site->saved[i].place];
        if (sk_in_slot(site->saved[i].kind)) {
            rlua_push_from(m->worker, m->slots, site->saved[i].place);
        }
    }
    to[site->count].object = site;
    m->call_bytes = end;
    m->call_depth++;
    m->list_base += site->list_count;
    return true;
}

const sk_op *sk_pop_call(sk_machine *m) {
    const sk_register *from =
        (const sk_register *)(void *)(m->memories[SK_CALLS].bytes + m->call_bytes) - 1;
    const call_site *site = from->object;
    for (int i = site->count - 1; i >= 0; i--) {
        m->registers[site->saved[i].place] = *--from;
        if (sk_in_slot(site->saved[i].kind)) {
            lua_xmove(m->worker, m->slots, 1);
            lua_replace(m->slots, site->saved[i].place);
        }
    }
    m->call_bytes -= ((size_t)site->count + 1) * sizeof(sk_register);
    m->call_depth--;
    m->list_base -= site->list_count;
    return site->after;
}

static bool is_in_home(const sk_compiler *c, sk_value value) {
    return c->program->places[value.place].role == SK_HOME;
}

/* A callee would overwrite a value's buffer, and cannot reach the frames that closures refer to. */
static void check_outlasts(sk_compiler *c, sk_value value, bool crosses) {
    bool is_buffered = (value.kind == SK_VALUE && !value.place) || value.kind == SK_FIELDS;
    const sk_value *predicates;
    bool is_local = value.kind == SK_CLOSURE || value.kind == SK_LOOP ||
                    sk_added_predicates(value, &predicates);
    if (is_buffered || (crosses && is_local)) {
        sk_refuse(c, "keeps a value, an iterator or a local function across a recursive call");
    }
}

/* Puts an argument or a result where the other side's homes cannot overwrite it. A constant number
 * goes there too, so that it needs no code of its own. */
static sk_value set_aside(sk_compiler *c, sk_value value) {
    check_outlasts(c, value, true);
    bool moves = is_in_home(c, value) || (value.place && value.kind <= SK_ENTITY);
    return moves ? sk_move(c, sk_into(c, SK_TEMP), value) : value;
}

static call_site *emit_call(sk_compiler *c, int callee) {
    int list_count = 0;
    for (int i = 0; i < c->state.count; i++) {
        sk_value value = c->values[i];
        check_outlasts(c, value, false);
        if ((value.kind == SK_LIST || value.kind == SK_LOOP) && value.detail != OUTER_LIST) {
            list_count = RLUA_MAX(list_count, value.detail + 1);
        }
    }
    if (sk_is_replaying(c)) {
        return NULL;
    }
    call_site *site = rl_arena_take(c->arena, sizeof *site + (size_t)callee * sizeof(sk_value));
    site->list_count = list_count;
    for (int i = 0; i < callee; i++) {
        if (is_in_home(c, c->values[i]) && c->program->places[c->values[i].place].index <= i) {
            site->saved[site->count++] = c->values[i];
        }
    }
    c->spent += CALL_COST + site->count;
    sk_emit(c, SK_OP_CALL, 0, 0, 0)->info = site;
    return site;
}

/* Emits the moves into the callee's registers, and the jump to its code. */
static void enter(sk_compiler *c, const sk_function *function, sk_value closure,
                  const sk_value *args) {
    sk_frame frame = {function, .base = 1};
    sk_value values[SK_MAX_LIST + 1] = {closure};
    int count = function->code->parameter_count;
    sk_state caller = c->state;
    c->state.count = 0; /* The caller's values are saved, so there is none to move. */
    for (int i = 0; i < count; i++) {
        values[1 + i] = args[i];
        values[1 + i].loop = 0;
        values[1 + i].detail = args[i].kind == SK_LIST ? OUTER_LIST : args[i].detail;
        if (c->program->places[args[i].place].role == SK_TEMPORARY) {
            values[1 + i] = sk_move(c, sk_into(c, 1 + i), values[1 + i]);
        }
    }
    sk_jump_to_stub(
        c, &(sk_state){.depth = 1, .count = 1 + count, .frames = &frame, .values = values});
    c->state = caller;
}

void sk_call_recursively(sk_compiler *c, const sk_function *function, int callee, int count,
                         int result, int wanted) {
    sk_value args[SK_MAX_LIST];
    if (function->code->parameter_count > SK_MAX_LIST) {
        sk_refuse(c, "passes too many arguments");
    }
    sk_make_all_real(c, 0);
    sk_unbind_views(c, NULL);
    for (int i = 0; i < function->code->parameter_count; i++) {
        args[i] = i < count ? set_aside(c, sk_value_at(c, callee + 1 + i)) : SK_NIL_VALUE;
    }
    call_site *site = emit_call(c, callee);
    enter(c, function, c->values[callee], args);
    sk_op *after = sk_emit(c, SK_OP_CASE, 0, 0, 0);
    if (site) {
        site->after = after;
    }
    const sk_results *results = c->program->returns[sk_split(c, after)];
    sk_forget(c, callee, SK_MAX_VALUES);
    for (int i = 0; i < results->count; i++) {
        sk_put(c, callee + 1 + i, results->values[i]);
    }
    sk_move_results(c, callee + 1, (int)results->count, callee, result, wanted);
}

_Noreturn void sk_return_recursively(sk_compiler *c, int first, int count) {
    sk_results results = {.count = count};
    if (count > RELICS_MAX_RESULTS) {
        sk_refuse(c, "gets too many results from a call");
    }
    for (int i = 0; i < count; i++) {
        sk_make_real(c, first + i);
        sk_value value = sk_value_at(c, first + i);
        sk_need_real(c, value);
        results.values[i] = value.flags & SK_CURSOR ? (sk_value){0} : set_aside(c, value);
    }
    sk_program *program = c->program;
    const sk_results *kept = sk_intern(c, &results, sizeof results);
    int outcome = 0;
    while (outcome < program->return_count && program->returns[outcome] != kept) {
        outcome++;
    }
    if (outcome == program->return_count) {
        *RL_ADD(c->arena, program->returns, program->return_count) = kept;
    }
    sk_emit(c, SK_OP_RETURN, 0, 0, 0)->d = (uint16_t)outcome;
    sk_stop(c);
}
