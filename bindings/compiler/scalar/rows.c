/* Entering and leaving a kernel, and feeding it rows. Start at run_rows().
 *
 * A kernel is kept only while it gains. Its credit rises by what the interpreter would have spent,
 * and falls by what the kernel spends, on rows that exit too. Both are estimated from counts, so a
 * script always takes the same course. When the credit runs out, the kernel backs off for a number
 * of rows in proportion to the loss. */
#include "bindings/compiler/scalar/machine.h"
#include "src/world/change.h"

#include <stdio.h>

enum {
    FIRST_CAPACITY = 128,   /* In places. */
    FREE_RESTARTS = 40,     /* After these, compiling counts against the credit. */
    MAX_RESTARTS = 64,      /* In one call. */
    BACKOFF_RATIO = 25,     /* A back-off lasts this many times as long as its trial lost. */
    SHORT_RUNS = 16,        /* How many runs in a row of a `run` function may lose. */
    MAX_FAILURES = 4,       /* Consecutive back-off n is n times as long, up to this n. */
    WHOLE_RUN_BACKOFF = 16, /* The most runs in the first back-off of a `run` function. */

    ROWS_BETWEEN_PAUSES = 32, /* Are interpreted, once compiling has taken MAX_PAUSE. */

    /* In nanoseconds. */
    MAX_PAUSE = 1000000,
    FULL_CREDIT = 20000,
    TRIAL_CREDIT = 200,
    ENTRY_COST = 70,
    VARIABLE_COST = 24,
    CURSOR_SAVING = 50,
    EXIT_COST = 40,
    SPAN_COST = 15,
    LEAST_ROW_SAVING = 40,
};

const char sk_gains_nothing[] =
    "does too little, or makes too many Lua objects, to gain by a kernel";
const char sk_has_own_loop[] = "has a loop that is compiled by itself";

rlua_scalar *rlua_new_scalar_kernel(lua_State *L) {
    rlua_scalar *kernel = lua_newuserdatauv(L, sizeof *kernel, 1);
    *kernel = (rlua_scalar){.next_capacity = FIRST_CAPACITY, .credit = FULL_CREDIT};
    kernel->machine = sk_push_machine(L);
    lua_pop(L, 1);
    kernel->slots = rlua_new_ref_stack(L);
    lua_setiuservalue(L, -2, 1);
    return kernel;
}

rlua_scalar_exit *rlua_scalar_last_exit(rlua_scalar *kernel) {
    return &kernel->exit;
}

uint64_t rlua_scalar_take_backoff(rlua_scalar *kernel, uint64_t rows) {
    rows = RLUA_MIN(rows, kernel->backoff);
    kernel->backoff -= rows;
    return rows;
}

static void copy_text(char *to, size_t size, const char *from) {
    size_t length = RLUA_MIN(strlen(from), size - 1);
    memcpy(to, from, length);
    to[length] = '\0';
}

/* Without a position, the exit is of the function as a whole. */
static void record_exit(rlua_scalar *kernel, const sk_position *position, const char *reason,
                        bool is_permanent) {
    rlua_scalar_exit *exit = &kernel->exit;
    if (position == kernel->exit_position && reason == kernel->exit_reason) {
        return;
    }
    kernel->exit_position = position;
    kernel->exit_reason = reason;
    exit->count = NULL;
    exit->serial++;
    copy_text(exit->file, sizeof exit->file, position && position->line ? position->file : "");
    copy_text(exit->reason, sizeof exit->reason, reason);
    exit->line = position ? position->line : 0;
    exit->outer_line = position ? position->outer_line : 0;
    exit->is_permanent = is_permanent;
    exit->is_for_loop = !strcmp(reason, sk_has_own_loop);
}

void rlua_scalar_note_refusal(rlua_scalar *kernel, const char *reason) {
    record_exit(kernel, NULL, reason, true);
}

/* Entering and leaving. */

/* Throws the code away if it is not fit to run. Returns false if there is no memory for more. */
static bool load(sk_machine *m) {
    rlua_scalar *kernel = m->kernel;
    const rlua_scalar_call *call = m->call;
    int shape =
        call->extras * RELICS_MAX_TERMS * 2 +
        (call->loop && call->loop->has_predicates ? (int)call->loop->query->where_count : 0);
    const rlua_code *code = call->subject->frame ? call->subject->code : NULL;
    uint32_t schema_version = m->core->registry->schema_version;
    m->registers = kernel->registers;
    if (kernel->program && !m->must_restart && !m->is_broken && kernel->shape == shape &&
        kernel->code == code && kernel->schema_version == schema_version && sk_load_variables(m)) {
        return true;
    }
    kernel->is_settled = kernel->restarts++ >= FREE_RESTARTS;
    kernel->shape = shape;
    kernel->code = code;
    kernel->schema_version = schema_version;
    kernel->exit_reason = NULL;
    m->start = m->latest_start = NULL;
    m->must_restart = m->is_broken = false;
    return sk_reset(m);
}

/* The interpreter would first suspend or resume loops in coroutines, and that can commit. */
static bool has_coroutines_to_settle(lua_State *L, rlua_world *world) {
    return (world->core->binding.coroutine_loops &&
            (world->needs_flush || rlua_loops_stopped(world))) ||
           (world->suspended.count && rl_map_get(&world->suspended, (uintptr_t)L));
}

bool rlua_scalar_enter(rlua_scalar *kernel, const rlua_scalar_call *call) {
    sk_machine *m = kernel->machine;
    rlua_world *world = call->world;
    lua_State *L = call->subject->L;
    bool is_hooked = lua_gethookmask(L) != 0;
    if (is_hooked && rlua_debug_hook_mask(L)) {
        record_exit(kernel, NULL, "runs under a debugger's hook", false);
        return false;
    }
    if (!m->knows_layout) {
        record_exit(kernel, NULL, "runs in a build of Lua whose tables are not known", true);
        return false;
    }
    int64_t budget = is_hooked ? rlua_budget_left(L) : INT64_MAX;
    if (m->is_busy || !rlua_is_open(world) || has_coroutines_to_settle(L, world) || budget < 0 ||
        !lua_checkstack(L, 2)) {
        record_exit(kernel, NULL, "runs when no kernel can", false);
        return false;
    }
    m->kernel = kernel;
    m->call = call;
    m->world = world;
    m->core = world->core;
    m->slots = kernel->slots;
    m->log = (sk_undo *)(void *)m->memories[SK_LOG].bytes;
    m->log_end = m->log ? m->log + m->memories[SK_LOG].size / sizeof *m->log : NULL;
    m->is_metered = budget != INT64_MAX;
    m->allowance = m->is_metered ? rlua_kernel_time_left(L) : INT64_MAX;
    m->spent = m->fuel = m->kept_fuel = m->is_metered ? 0 : SK_POLL_INTERVAL;
    m->saved = m->kept_saved = m->compiling = 0;
    /* The interpreter would make the cursors for a loop's first row, unless a `for` has. */
    if (call->loop && !call->loop->has_cursors && !call->loop->entity) {
        m->saved = CURSOR_SAVING * (int64_t)call->loop->yield_count;
    }
    m->tried = m->exits = m->fetched_end = 0;
    m->start = m->latest_start = NULL;
    m->in_scope = rl_scope_depth(m->core) != 0;
    m->wants_pause = m->must_restart = m->is_broken = false;
    m->temp_refs = world->temp_refs.count;
    m->list_base = SK_FIRST_LIST;
    m->is_busy = true;
    rl_lock(m->core);
    rl_journal_begin(m->core);
    if (!load(m)) {
        record_exit(kernel, NULL, "has no memory for a kernel", false);
        m->exits++;
        rlua_scalar_leave(kernel);
        return false;
    }
    return true;
}

static void settle_credit(rlua_scalar *kernel, const sk_machine *m, int64_t spent) {
    int64_t overhead = ENTRY_COST + VARIABLE_COST * kernel->variable_count +
                       EXIT_COST * (int64_t)m->exits + (kernel->is_settled ? m->compiling : 0);
    const rlua_scalar_call *call = m->call;
    int64_t gain = m->kept_saved - spent - overhead;
    kernel->credit += gain;
    /* A `run` function that loses a little each time need not use up all of its credit. */
    if (call->is_whole_run && gain < 0 && !m->compiling) {
        kernel->credit = RLUA_MIN(kernel->credit, -gain * SHORT_RUNS) + gain;
    }
    if (kernel->credit >= FULL_CREDIT || m->call->is_forced) {
        kernel->credit = FULL_CREDIT;
        kernel->failures = 0;
    } else if (kernel->credit < 0) {
        kernel->failures += kernel->failures < MAX_FAILURES;
        int64_t row_saving = m->saved / (int64_t)RLUA_MAX(m->tried, 1);
        int64_t rows = (TRIAL_CREDIT - kernel->credit) * BACKOFF_RATIO /
                       RLUA_MAX(row_saving, LEAST_ROW_SAVING);
        rows = m->call->is_whole_run && spent < FULL_CREDIT && !m->compiling
                   ? RLUA_MIN(rows, WHOLE_RUN_BACKOFF)
                   : rows;
        kernel->backoff = (uint64_t)(rows + 1) * kernel->failures;
        kernel->credit = call->is_whole_run ? 0 : TRIAL_CREDIT;
        if (!m->exits) {
            record_exit(kernel, NULL, sk_gains_nothing, false);
        }
    }
}

int64_t rlua_scalar_leave(rlua_scalar *kernel) {
    sk_machine *m = kernel->machine;
    if (kernel->program) {
        sk_unload_variables(m);
    }
    if (m->must_restart || m->is_broken) {
        kernel->program = NULL;
    }
    m->first_table += m->core->store.tables.count;
    if (m->first_table > INT32_MAX) {
        m->first_table = 0;
        memset(m->found_columns, 0, sizeof m->found_columns);
    }
    rl_journal_end(m->core);
    rl_touch_world(m->core);
    rl_unlock(m->core);
    int64_t spent = m->spent - m->fuel;
    settle_credit(kernel, m, spent);
    if (m->has_large_memory) {
        sk_trim_memories(m);
    }
    /* The interpreter will charge for a row that has exited, and can say where the budget ends. */
    int64_t charge = m->is_metered ? m->spent - m->kept_fuel + m->compiling : 0;
    m->is_busy = false;
    sk_resume_collector(m, m->call->subject->L);
    return charge;
}

/* Running rows. */

/* The slow path of run_rows(), once the machine has stopped at `op`. It compiles, and starts again
 * with new code, until the rows are done or one exits. Returns whether one has. */
static RL_NOINLINE bool go_on(sk_machine *m, const sk_op *op,
                              const sk_op *(*begin)(sk_machine *m)) {
    rlua_scalar *kernel = m->kernel;
    for (int restarts = 0;; restarts++) {
        while (op && op->code == SK_OP_STUB) {
            if (m->compiling > MAX_PAUSE && !m->call->is_forced) {
                m->reason = "is long, and so is being compiled a part at a time";
                kernel->backoff = ROWS_BETWEEN_PAUSES;
                break;
            }
            op = sk_compile(m, op);
            op = op ? sk_execute(m, op) : NULL;
        }
        if (op || m->must_restart || m->is_broken) {
            sk_undo_row(m);
        }
        if (!m->must_restart || m->is_broken || restarts == MAX_RESTARTS) {
            break;
        }
        sk_unload_variables(m);
        if (!load(m)) {
            m->is_broken = true;
            break;
        }
        m->reason = NULL;
        op = begin(m);
        op = op ? sk_execute(m, op) : NULL;
    }
    bool has_exited = op || m->must_restart || m->is_broken;
    if (has_exited) {
        bool has_position = op && !m->must_restart && !m->is_broken;
        bool is_permanent = has_position && op->code == SK_OP_EXIT && op->info;
        const char *reason = is_permanent   ? op->info
                             : m->is_broken ? "has no memory for a kernel"
                             : m->reason
                                 ? m->reason
                                 : "raises an error, or has a number out of the usual range";
        record_exit(kernel, has_position ? op->position : NULL, reason, is_permanent);
        m->exits++;
    }
    return has_exited;
}

/* `begin` finds the first row from `m->row` on, and returns its code. */
static RL_INLINE rlua_scalar_progress run_rows(sk_machine *m,
                                               const sk_op *(*begin)(sk_machine *m)) {
    rlua_scalar *kernel = m->kernel;
    size_t first = m->row;
    m->rows = 0;
    m->is_local = true;
    m->reason = NULL;
    const sk_op *op = begin(m);
    op = op ? sk_execute(m, op) : NULL;
    bool has_exited = (op || m->must_restart || m->is_broken) && go_on(m, op, begin);
    m->tried += m->row - first + has_exited;
    /* Once the collector has been held back, leaving can run finalizers, which may do anything. */
    bool is_local =
        m->is_local && !kernel->has_written && !kernel->writes_other_rows && !m->holds_collector;
    return (rlua_scalar_progress){m->row, m->rows, has_exited, is_local, m->wants_pause};
}

/* The rows of a loop. */

static const sk_op *end_dry_row(sk_machine *m, bool has_run) {
    (void)has_run;
    sk_undo_row(m);
    return NULL;
}

static RL_NOINLINE const sk_op *find_loop_entry(sk_machine *m) {
    const rlua_loop *loop = m->call->loop;
    sk_value kinds[1 + RELICS_MAX_YIELDS] = {{SK_ENTITY, .place = 1}};
    for (uint32_t i = 0; i < loop->yield_count; i++) {
        const relics_type *type = rl_yield(loop->core.query->plan, i)->type;
        sk_value kind = sk_bind_yield(m, &loop->core, i, loop->row, &(sk_register){0});
        kinds[1 + i] = kind.kind == SK_NIL ? kind
                       : rlua_is_tag(type)
                           ? (sk_value){.kind = SK_BOOLEAN}
                           : (sk_value){kind.kind, kind.flags, 1, .info = type->binding};
    }
    return sk_entry_for(m, kinds, 1 + (int)loop->yield_count);
}

/* Finds the code for the current row. Later rows of the span can use it too, unless some term has
 * to be looked up for each. */
static const sk_op *begin_any_row(sk_machine *m) {
    const rlua_loop *loop = m->call->loop;
    sk_register values[RELICS_MAX_YIELDS];
    uint64_t kinds = 0;
    bool is_uniform = true;
    for (uint32_t i = 0; i < m->yield_count; i++) {
        values[i] = (sk_register){0};
        sk_value found = sk_bind_yield(m, &loop->core, i, loop->row, &values[i]);
        kinds = kinds << 2 | (found.kind == SK_NIL ? 0 : found.kind == SK_ROW ? 1 : 2);
        is_uniform &= loop->core.columns[i] != RL_BY_ROW && found.kind != SK_VIEW;
    }
    if (!m->latest_start || kinds != m->yield_kinds) {
        m->latest_start = find_loop_entry(m);
        m->yield_kinds = kinds;
    }
    for (uint32_t i = 0; m->latest_start && i <= m->yield_count; i++) {
        m->arguments[i] = i ? values[i - 1] : (sk_register){.entity = loop->entity};
    }
    m->start = is_uniform ? m->latest_start : NULL;
    return m->latest_start;
}

static bool begin_next_span(sk_machine *m) {
    rlua_loop *loop = m->call->loop;
    const rl_table *table = loop->core.table;
    if (m->reach != RLUA_ALL_SPANS || !rlua_loop_next_span(loop)) {
        return false;
    }
    m->tried += m->row - loop->next;
    m->row = loop->next;
    m->end = loop->end;
    m->start = loop->core.table == table ? m->start : NULL;
    m->plain_end = m->fetched_end = 0;
    m->fuel -= SPAN_COST;
    m->saved += SPAN_COST;
    return true;
}

static inline const sk_op *begin_loop_row(sk_machine *m) {
    rlua_loop *loop = m->call->loop;
    for (; m->row < m->end || begin_next_span(m); m->row++) {
        if (RL_UNLIKELY(!rlua_loop_seek(loop, (uint32_t)m->row))) {
            continue;
        }
        m->needs_checks = true;
        const sk_op *start = m->start;
        if (start) {
            sk_bind_row(m, loop->row);
        } else {
            start = begin_any_row(m);
        }
        m->plain_end = m->start && m->reach != RLUA_ONE_DRY_ROW ? m->end : 0;
        return start;
    }
    return NULL;
}

static const sk_op *next_loop_row(sk_machine *m, bool has_run) {
    sk_finish_row(m);
    if (RL_UNLIKELY(!has_run)) {
        rl_loop_skip(&m->call->loop->core, sk_row_entity(m));
    }
    m->rows += has_run;
    m->row++;
    return RL_UNLIKELY(m->wants_pause) ? NULL : begin_loop_row(m);
}

rlua_scalar_progress rlua_scalar_run_span(rlua_scalar *kernel, uint32_t first, uint32_t end,
                                          rlua_scalar_reach reach) {
    sk_machine *m = kernel->machine;
    m->reach = reach;
    m->next_row = reach == RLUA_ONE_DRY_ROW ? end_dry_row : next_loop_row;
    m->row = first;
    m->end = end;
    rlua_loop *loop = m->call->loop;
    m->span = &loop->core;
    m->yield_count = loop->yield_count;
    rlua_scalar_progress done = run_rows(m, begin_loop_row);
    /* The machine steps through plain rows without moving the loop. */
    uint32_t last = (uint32_t)done.next - !done.has_exited;
    if (m->plain_end && last > loop->row) {
        rlua_loop_move(loop, last);
    }
    m->plain_end = 0;
    return done;
}

/* Rows of data. */

static const sk_op *find_data_entry(sk_machine *m) {
    static const char letters[] = "0bines";
    sk_value kinds[RELICS_MAX_PARAMETERS];
    m->entity_parameters = m->converted_parameters = 0;
    for (int i = 0; i < m->width; i++) {
        const rlua_parameter *parameter = &m->parameters[i];
        const char *plain = strchr(letters, parameter->letter);
        int kind = !plain          ? (parameter->letter == 'v' ? SK_VALUE : SK_VIEW)
                   : *plain == 's' ? SK_TEXT
                                   : SK_NIL + (int)(plain - letters);
        kinds[i] = (sk_value){(uint8_t)kind, kind == SK_VIEW ? SK_SEES_REMOVED : 0, kind != SK_NIL,
                              .info = plain ? NULL : parameter->type};
        m->entity_parameters |= (uint32_t)(kind == SK_ENTITY) << i;
        m->converted_parameters |= (uint32_t)(kind == SK_BOOLEAN || kind == SK_VIEW) << i;
    }
    return sk_entry_for(m, kinds, m->width);
}

/* All other data are laid out as their registers are. */
static RL_NOINLINE void convert_data(sk_machine *m, const relics_datum *row) {
    for (int i = 0; i < m->width; i++) {
        if (m->parameters[i].letter == 'w') {
            m->arguments[i] = (sk_register){.view = {row[0].entity, {row[i].entity}}};
        } else if (m->parameters[i].letter == 'b') {
            m->arguments[i].integer = row[i].boolean;
        }
    }
}

static inline bool are_alive(const sk_machine *m, const relics_datum *row) {
    for (uint32_t left = m->entity_parameters; left; left >>= 1, row++) {
        if (left & 1 && !rl_is_alive(&m->core->store, row->entity)) {
            return false;
        }
    }
    return true;
}

static RL_INLINE const sk_op *begin_data_row(sk_machine *m) {
    if (RL_UNLIKELY(!m->start) && (m->start = find_data_entry(m)) == NULL) {
        return NULL;
    }
    size_t width = (size_t)m->width;
    for (; m->row < m->end; m->row++) {
        const relics_datum *row = m->data + m->row * width;
        if (m->only_alive && !are_alive(m, row)) {
            continue;
        }
        sk_register *arguments = m->arguments;
        for (size_t i = 0; i < width; i++) {
            memcpy(&arguments[i], &row[i], sizeof *row);
        }
        if (RL_UNLIKELY(m->converted_parameters)) {
            convert_data(m, row);
        }
        return m->start;
    }
    return NULL;
}

static const sk_op *next_data_row(sk_machine *m, bool has_run) {
    sk_finish_row(m);
    m->rows += has_run;
    m->row++;
    return RL_UNLIKELY(m->wants_pause) ? NULL : begin_data_row(m);
}

rlua_scalar_progress rlua_scalar_run_data(rlua_scalar *kernel, const rlua_parameter *parameters,
                                          int width, const relics_datum *rows, size_t count,
                                          bool only_alive) {
    sk_machine *m = kernel->machine;
    m->start = m->parameters == parameters ? m->start : NULL;
    m->parameters = parameters;
    m->width = width;
    m->data = rows;
    m->only_alive = only_alive;
    m->next_row = next_data_row;
    m->row = 0;
    m->end = count;
    m->span = NULL;
    return run_rows(m, begin_data_row);
}

/* Events. */

static const sk_op *begin_event(sk_machine *m) {
    if (RL_UNLIKELY(!m->start) && (m->start = find_data_entry(m)) == NULL) {
        return NULL;
    }
    m->arguments->object = m->event;
    return m->start;
}

static const sk_op *next_event(sk_machine *m, bool has_run) {
    sk_finish_row(m);
    m->rows += has_run;
    m->row++;
    m->event = m->wants_pause ? NULL : rl_events_advance(m->core);
    return m->event ? begin_event(m) : NULL;
}

rlua_scalar_progress rlua_scalar_run_events(rlua_scalar *kernel, const void *event) {
    sk_machine *m = kernel->machine;
    m->event = event;
    m->next_row = next_event;
    m->row = 0;
    return run_rows(m, begin_event);
}
