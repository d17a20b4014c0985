/* Where the machine and the compiler meet: emitting operations, ending code at a stub, and going on
 * from one. Start at sk_compile(). */
#include "bindings/compiler/scalar/compiler.h"

#include <stdarg.h>
#include <stdio.h>

enum {
    CHUNK = 48,           /* Operations in one piece of code. */
    MAX_OPS = 20000,      /* In one kernel. */
    MAX_BYTES = 4 << 20,  /* Of all that one kernel keeps. */
    MAX_STEPS = 4000,     /* Instructions compiled at one stub, which keeps each pause short. */
    MAX_COUNTED = 10000,  /* The most nanoseconds that an operation has to count. */
    UNRESOLVED = -1,      /* What a split expects until it has first run. */
    INSTRUCTION_COST = 2, /* The nanoseconds of one of Lua's own instructions. */
    EMIT_COST = 400,      /* The nanoseconds of compiling one operation. */
    STUB_COST = 1500,     /* The nanoseconds of stopping at a stub and going on. */
};

/* The end of a path that has not been compiled yet. */
typedef struct stub {
    sk_op op;    /* What the machine stops at. */
    sk_op *from; /* The operation that jumps to it. */
    enum { AT_LABEL, AFTER_PEEK, AFTER_TEST, AFTER_SPLIT } kind;
    const sk_state *state;      /* The state before the instruction. */
    const uintptr_t *decisions; /* The outcomes in that instruction before this one. */
    int decision_count;
    uintptr_t decision; /* The outcome that leads here, for AFTER_PEEK. */
} stub;

/* Emitting. */

static const sk_position *find_position(sk_compiler *c) {
    sk_position now = {"?", 0, 0};
    if (c->state.depth) {
        const sk_frame *outer = c->frames;
        const rlua_code *code = outer->function->code;
        const sk_frame *inner = sk_frame_of(c);
        now.line = c->instruction ? c->instruction->line : 0;
        while (!inner->function->file) {
            inner--;
            now.line = inner->function->code->instructions[inner->pc - 1].line;
        }
        now.file = inner->function->file;
        now.outer_line = c->state.depth > 1 ? code->instructions[outer->pc - 1].line : now.line;
    }
    if (!c->position || memcmp(c->position, &now, sizeof now) != 0) {
        c->position = rl_arena_copy(c->arena, &now, sizeof now);
    }
    return c->position;
}

/* Whether an operation would leave room for one more, which is where the code goes on. */
static bool has_room(const sk_program *program) {
    return program->end - program->next >= 2;
}

static sk_op *append(sk_compiler *c, sk_opcode code) {
    sk_program *program = c->program;
    if (!has_room(program)) {
        sk_op *chunk = RL_TAKE(c->arena, sk_op, CHUNK);
        *program->next = (sk_op){SK_OP_JUMP, .other = chunk, .position = find_position(c)};
        program->next = chunk;
        program->end = chunk + CHUNK;
    }
    c->spent++;
    c->emitted++;
    program->op_count++;
    *program->next = (sk_op){(uint8_t)code, .spent = (int16_t)c->spent, .saved = (int16_t)c->saved,
                             .position = find_position(c)};
    c->latest = program->next;
    return program->next++;
}

/* Returns the chained form of an operation, if it has one for the latest float. */
static sk_opcode chain(const sk_compiler *c, sk_opcode code, int b, int c_place) {
#define FORM(name, operand) {SK_OP_##name, SK_OP_##name##_##operand, #operand},
    static const struct {
        uint8_t plain, chained;
        char operand[2];
    } forms[] = {SK_CHAINED_OPCODES(FORM)};
#undef FORM
    bool follows = c->latest && sk_leaves_float(c->latest->code) && has_room(c->program);
    for (size_t i = 0; follows && i < RL_COUNT(forms); i++) {
        if (forms[i].plain == code &&
            sk_place_of(c->latest->a) == (*forms[i].operand == 'b' ? b : c_place)) {
            return forms[i].chained;
        }
    }
    return code;
}

sk_op *sk_emit(sk_compiler *c, sk_opcode code, int a, int b, int c_place) {
    sk_op *op = sk_is_replaying(c) ? &c->ignored : append(c, chain(c, code, b, c_place));
    op->a = sk_operand_for(a);
    op->b = sk_operand_for(b);
    op->c = sk_operand_for(c_place);
    return op;
}

sk_op *sk_emit_helper(sk_compiler *c, sk_helper helper, int cost, int result, const sk_value *args,
                      int count) {
    if (sk_is_replaying(c)) {
        return &c->ignored;
    }
    c->spent = RLUA_MIN(c->spent + cost, 2 * MAX_COUNTED);
    sk_op *op = sk_emit(c, SK_OP_RUN, result, 0, 0);
    op->helper = helper;
    op->args = rl_arena_copy(c->arena, args, (size_t)count * sizeof *args);
    op->count = (uint8_t)count;
    return op;
}

void sk_count_saving(sk_compiler *c, int nanoseconds) {
    c->saved = RLUA_MIN(c->saved + (sk_is_replaying(c) ? 0 : nanoseconds), 2 * MAX_COUNTED);
}

const void *sk_intern(sk_compiler *c, const void *bytes, size_t size) {
    sk_interned *found = c->program->interned;
    while (found && (found->size != size || memcmp(found + 1, bytes, size) != 0)) {
        found = found->next;
    }
    if (!found) {
        found = rl_arena_take(c->arena, sizeof *found + size);
        *found = (sk_interned){c->program->interned, size};
        memcpy(found + 1, bytes, size);
        c->program->interned = found;
    }
    return found + 1;
}

uint32_t sk_site_hint(sk_compiler *c) {
    const sk_frame *frame = sk_frame_of(c);
    return (uint32_t)rl_mix((uint64_t)frame->function->code->weight << 32 | (uint32_t)frame->pc) |
           1;
}

/* Ending the code. */

_Noreturn void sk_stop(sk_compiler *c) {
    longjmp(c->stop, 1);
}

_Noreturn void sk_refuse(sk_compiler *c, const char *format, ...) {
    char reason[sizeof c->m->kernel->exit.reason];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    append(c, SK_OP_EXIT)->info = sk_intern(c, reason, strlen(reason) + 1);
    sk_stop(c);
}

_Noreturn void sk_refuse_error(sk_compiler *c) {
    append(c, SK_OP_EXIT);
    sk_stop(c);
}

_Noreturn void sk_restart(sk_compiler *c, uint32_t hint, sk_mode mode) {
    sk_demote(c->m, hint, mode);
    sk_stop(c);
}

/* The end of a row is copied, rather than jumped to. */
_Noreturn void sk_jump_to(sk_compiler *c, const sk_version *version) {
    const sk_op *target = version->start;
    if (target != c->program->next && target->code == SK_OP_END_ROW) {
        append(c, SK_OP_END_ROW)->d = target->d;
        sk_stop(c);
    }
    sk_op *jump = append(c, SK_OP_JUMP);
    jump->other = target;
    jump->spent = (int16_t)(c->spent - version->spent);
    jump->saved = (int16_t)(c->saved - version->saved);
    sk_stop(c);
}

static stub *add_stub(sk_compiler *c, sk_op *from, int kind, const sk_state *state) {
    stub *made = RL_TAKE(c->arena, stub, 1);
    *made =
        (stub){{SK_OP_STUB, .info = made, .position = from->position}, from, kind, .state = state};
    from->other = &made->op;
    return made;
}

void sk_jump_to_stub(sk_compiler *c, const sk_state *state) {
    if (!sk_is_replaying(c)) {
        add_stub(c, append(c, SK_OP_JUMP), AT_LABEL, sk_keep_state(c, state));
        c->spent = c->saved = 0;
    }
}

static _Noreturn void suspend(sk_compiler *c, sk_op *from, int kind) {
    stub *made =
        add_stub(c, from, kind, c->is_before_kept ? c->before : sk_keep_state(c, c->before));
    made->decisions =
        rl_arena_copy(c->arena, c->decisions, (size_t)c->decision_count * sizeof *c->decisions);
    made->decision_count = c->decision_count;
    sk_stop(c);
}

static uintptr_t decide(sk_compiler *c, uintptr_t decision) {
    if (c->decision_count == SK_MAX_DECISIONS - 1) {
        sk_refuse(c, "chooses among too many values at once");
    }
    c->replayed = c->decision_count + 1;
    return c->decisions[c->decision_count++] = decision;
}

static int split(sk_compiler *c, sk_op *op, int kind) {
    c->state.has_split = true;
    if (sk_is_replaying(c)) {
        return (int)c->decisions[c->replayed++];
    }
    op->code = op->code == SK_OP_RUN ? SK_OP_ASK : op->code;
    op->expected = UNRESOLVED;
    suspend(c, op, kind);
}

int sk_split(sk_compiler *c, sk_op *op) {
    return split(c, op, AFTER_SPLIT);
}

bool sk_test(sk_compiler *c, sk_op *op) {
    return split(c, op, AFTER_TEST);
}

/* The machine must first run what has been emitted. That is a decision too, so that a replay knows
 * to emit nothing before it. */
uintptr_t sk_peek(sk_compiler *c, uintptr_t (*look)(sk_compiler *c, sk_value value),
                  sk_value value) {
    if (sk_is_replaying(c)) {
        c->replayed++;
    } else if (c->emitted) {
        suspend(c, append(c, SK_OP_JUMP), AFTER_PEEK);
    } else {
        decide(c, 0);
    }
    return sk_is_replaying(c) ? c->decisions[c->replayed++] : decide(c, look(c, value));
}

/* Compiling. */

static void copy_state(sk_state *to, const sk_state *from) {
    sk_frame *frames = to->frames;
    sk_value *values = to->values;
    *to = *from;
    to->frames = memcpy(frames, from->frames, (size_t)from->depth * sizeof *frames);
    to->values = memcpy(values, from->values, (size_t)from->count * sizeof *values);
}

static void compile_instruction(sk_compiler *c) {
    c->temp_count = 0;
    c->keeps_home = false;
    if (!c->state.depth) {
        c->instruction = NULL;
        sk_begin_stage(c);
        return;
    }
    sk_frame *frame = sk_frame_of(c);
    c->instruction = &frame->function->code->instructions[frame->pc++];
    sk_count_saving(c, INSTRUCTION_COST * (c->instruction->weight && frame->function->file));
    sk_instruction(c);
}

/* Runs until the code ends, by a long jump. */
static _Noreturn void compile_from(sk_compiler *c, const stub *from) {
    sk_frame frames[SK_MAX_DEPTH];
    sk_value values[SK_MAX_VALUES];
    sk_state before = {.frames = frames, .values = values};
    copy_state(&c->state, from->state);
    if (from->kind != AT_LABEL) {
        c->before = from->state;
        c->is_before_kept = true;
        compile_instruction(c);
    }
    c->before = &before;
    c->is_before_kept = false;
    for (int steps = 0;; steps++) {
        c->decision_count = c->replayed = 0;
        c->keeps_home = false;
        if (c->program->op_count > MAX_OPS || c->arena->taken > MAX_BYTES) {
            sk_refuse(c, "is too long, or takes too many different paths");
        }
        if (steps > MAX_STEPS || RLUA_MAX(c->spent, c->saved) > MAX_COUNTED) {
            sk_jump_to_stub(c, &c->state);
            sk_stop(c);
        }
        if (c->state.depth) {
            sk_arrive(c, !steps && from->kind == AT_LABEL);
        }
        copy_state(&before, &c->state);
        compile_instruction(c);
    }
}

/* The split `test` has been followed by nothing but a jump, as at the end of a loop. This makes the
 * split jump there itself, and fall through to the stub. */
static void invert(sk_op *test, stub *other) {
    sk_op *jump = test + 1;
    sk_op old = *test;
    test->expected = !old.expected;
    test->other = jump->other;
    test->spent = jump->spent;
    test->saved = jump->saved;
    jump->other = &other->op;
    jump->spent = old.spent;
    jump->saved = old.saved;
    other->from = jump;
    other->kind = AFTER_PEEK;
    other->decision = (uintptr_t)test->expected;
}

/* Makes `from` jump to new code; or past it, if that is only a jump. */
static void link_to(sk_op *from, const sk_op *start, bool is_only_jump) {
    from->other = is_only_jump ? start->other : start;
    from->spent = (int16_t)(from->spent + (is_only_jump ? start->spent : 0));
    from->saved = (int16_t)(from->saved + (is_only_jump ? start->saved : 0));
}

static bool ends_in_version(const sk_compiler *c, const sk_op *start) {
    return !c->has_version && c->emitted == 1 && start + 1 == c->program->next &&
           start->code == SK_OP_JUMP && start->other->code != SK_OP_STUB;
}

static void compile_until_stopped(sk_compiler *c, const stub *from) {
    if (!setjmp(c->stop)) {
        compile_from(c, from);
    }
}

static void begin(sk_compiler *c, lua_State *L, sk_machine *m) {
    memset(&c->instruction, 0,
           offsetof(sk_compiler, decisions) - offsetof(sk_compiler, instruction));
    c->m = m;
    c->L = L;
    c->program = m->kernel->program;
    c->arena = &c->program->arena.core;
    c->state = (sk_state){.frames = c->frames, .values = c->values};
    c->decision_count = c->replayed = c->spent = c->saved = c->emitted = 0;
    c->position = NULL;
    c->latest = NULL;
    c->has_version = false;
    rlua_push_from(L, m->slots, SK_SLOT_MEMORY);
    c->program->arena.L = L;
    c->program->arena.index = lua_gettop(L);
}

/* An sk_body. If the operation before the stub is still the last, the code goes on right there. */
static void resume(lua_State *L, sk_machine *m, const void *argument) {
    const sk_op **op = (const sk_op **)argument;
    stub *at = (stub *)(*op)->info;
    sk_op *from = at->from;
    sk_compiler compiler;
    sk_compiler *c = &compiler;
    begin(c, L, m);
    sk_program *program = c->program;
    bool is_split = at->kind >= AFTER_TEST;
    /* A jump that has much to count must stay, since the counts begin again after it. */
    bool is_last =
        from + 1 == program->next && (is_split ? from->expected == UNRESOLVED
                                               : RLUA_MAX(from->spent, from->saved) <= MAX_COUNTED);
    if (is_last) {
        /* What the machine has counted for `from`, it will count again. */
        c->spent = from->spent;
        c->saved = from->saved;
        m->fuel += from->spent;
        m->saved -= from->saved;
        program->next -= !is_split;
    }
    const sk_op *start = *op = program->next;
    bool needs_case = is_split && !is_last && (at->kind == AFTER_SPLIT || from->expected < 0);
    if (needs_case) {
        at->from = append(c, SK_OP_CASE);
        at->from->other = &at->op;
        c->emitted = 0;
    }
    if (needs_case || (is_split && is_last)) {
        at->from->expected = (int16_t)m->outcome;
    }
    if (at->kind != AT_LABEL) {
        memcpy(c->decisions, at->decisions, (size_t)at->decision_count * sizeof *c->decisions);
        c->decisions[at->decision_count] = is_split ? (uintptr_t)m->outcome : at->decision;
        c->decision_count = at->decision_count + 1;
    }
    compile_until_stopped(c, at);

    if (!is_last) {
        link_to(from, start, ends_in_version(c, start));
    } else if (at->kind == AFTER_TEST && ends_in_version(c, start)) {
        *op = start->other;
        invert(from, at);
    }
    m->compiling += STUB_COST + EMIT_COST * c->emitted;
    lua_settop(L, 0);
}

const sk_op *sk_compile(sk_machine *m, const sk_op *stub_op) {
    const sk_op *op = stub_op;
    if (sk_protect_own(m, resume, &op) == SK_FAIL) {
        m->is_broken = true;
    }
    return m->is_broken || m->must_restart ? NULL : op;
}

/* Beginning a kernel's code. */

typedef struct entry_request {
    const sk_value *arguments;
    int count;
    sk_entry *made;
} entry_request;

static void add_entry(sk_compiler *c, entry_request *request) {
    if (setjmp(c->stop)) {
        return;
    }
    sk_entry *entry = RL_TAKE(c->arena, sk_entry, 1);
    sk_entry *latest = c->program->entries;
    int count = request->count;
    entry->next = latest;
    entry->count = count;
    entry->arguments = rl_arena_copy(c->arena, request->arguments, count * sizeof(sk_value));
    entry->first_place =
        latest && latest->count >= count ? latest->first_place : sk_new_places(c, SK_GIVEN, count);
    entry->start = c->program->next;
    c->state.entry = entry;
    sk_jump_to_stub(c, &c->state);
    request->made = c->program->entries = entry;
}

static void add_entry_protected(lua_State *L, sk_machine *m, const void *request) {
    sk_compiler c;
    begin(&c, L, m);
    add_entry(&c, (entry_request *)request);
    lua_settop(L, 0);
}

const sk_op *sk_entry_for(sk_machine *m, const sk_value *arguments, int count) {
    sk_entry *entry = m->kernel->program->entries;
    while (entry && (entry->count != count ||
                     memcmp(entry->arguments, arguments, count * sizeof *arguments) != 0)) {
        entry = entry->next;
    }
    if (!entry) {
        entry_request request = {arguments, count, NULL};
        m->is_broken |= sk_protect_own(m, add_entry_protected, &request) == SK_FAIL;
        entry = request.made;
    }
    m->arguments = entry ? &m->registers[entry->first_place] : NULL;
    return entry ? entry->start : NULL;
}

static void make_program(lua_State *L, sk_machine *m, const void *argument) {
    (void)argument;
    rlua_scalar *kernel = m->kernel;
    lua_newtable(L);
    rlua_new_weak_table(L, "v");
    rlua_arena first;
    rlua_arena_init(&first, L, SK_SLOT_MEMORY);
    sk_program *program = RL_TAKE(&first.core, sk_program, 1);
    program->arena = first;
    program->arena.core.context = &program->arena;
    rl_arena *arena = &program->arena.core;
    program->next = RL_TAKE(arena, sk_op, CHUNK);
    program->end = program->next + CHUNK;
    program->places = RL_TAKE(arena, sk_place, kernel->capacity);
    program->place_count = SK_FIRST_PLACE;
    kernel->object_places = RL_TAKE(arena, uint16_t, kernel->capacity);
    kernel->registers = RL_TAKE(arena, sk_register, kernel->capacity);
    kernel->program = program;
}

bool sk_reset(sk_machine *m) {
    rlua_scalar *kernel = m->kernel;
    lua_settop(m->slots, 0);
    kernel->program = NULL;
    kernel->variables = NULL;
    kernel->variable_count = kernel->object_count = 0;
    kernel->has_written = kernel->writes_other_rows = kernel->nests_c_calls = false;
    kernel->capacity = kernel->next_capacity;
    if (!sk_grow_stack(m) || sk_protect_own(m, make_program, NULL) == SK_FAIL) {
        return false;
    }
    lua_settop(m->slots, kernel->capacity - 1);
    m->registers = kernel->registers;
    return sk_load_variables(m);
}
