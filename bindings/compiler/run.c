/* Drives a kernel over a loop, and hands the rows that exit to the interpreter.
 *
 * An interpreted row can change anything. So after each, the inputs are loaded again, and the rest
 * of the block is computed again unless they and the world are as they were. */
#include "run.h"
#include "cache.h"

enum {
    STRETCH = 16384,   /* Rows between looks at the debug hook. */
    LEAST_WINDOW = 16, /* The fewest rows worth computing ahead of a likely exit. */
    PATIENCE = 64,     /* Runs without a kernel before it is looked for less often. */
    TRIAL_BALANCE = 4000,
    REST_RATIO = 25, /* The time spent interpreting, to the time lost on a trial. */
};

/* What things cost, in nanoseconds. Only their ratios matter. */
enum { CALL_COST = 40, ACCESS_COST = 25, INPUT_COST = 12, ACTION_COST = 3, EXIT_COST = 30 };

typedef struct runner {
    rlua_each_call *call;
    rlua_each_stats *stats;
    relics_world *world;
    rlua_bench bench;
    rlua_record *record;
    int record_index; /* The kernel and its inputs come after it. */
    uint32_t loans;
    rl_frame *frame; /* NULL while no kernel is loaded. */
    uint64_t load;
    uint32_t window;
    uint32_t since_exit, since_poll; /* In rows. */
    uint64_t owed;                   /* Instructions that a count hook has not been told of. */
    uint64_t by_kernel, by_rest;
    bool given_up; /* For the rest of this run. */
    bool aimed;    /* The cursors show the span. */
} runner;

static void explain(runner *r, int line, const char *reason) {
    r->stats->line = line;
    size_t length = strlen(reason);
    length = length < sizeof r->stats->reason ? length : sizeof r->stats->reason - 1;
    memcpy(r->stats->reason, reason, length);
    r->stats->reason[length] = '\0';
}

static void explain_site(runner *r, int site) {
    if (site >= 0) {
        explain(r, r->bench.kernel->sites[site].line, r->bench.kernel->sites[site].reason);
    }
}

/* The balance. */

static int64_t row_cost(const rlua_kernel *kernel) {
    return CALL_COST + ACCESS_COST * (int64_t)kernel->accesses;
}

static int64_t load_cost(const rlua_kernel *kernel) {
    return INPUT_COST * (int64_t)kernel->input_count;
}

static void spend(runner *r, int64_t cost) {
    int64_t balance = r->record->balance - cost;
    r->record->balance = balance < RLUA_FULL_BALANCE ? balance : RLUA_FULL_BALANCE;
}

static int64_t block_cost(const rl_program *program, uint32_t rows) {
    return ACTION_COST * (int64_t)program->step_count + (int64_t)rows * program->cost / 16;
}

static void unload(runner *r) {
    r->frame = NULL;
    r->bench.kernel = NULL;
    lua_settop(r->bench.L, r->record_index);
    rlua_loans_end(r->bench.world, r->loans);
}

/* Stops using the kernel for as many rows as it takes to make its losses look small. */
static void rest(runner *r) {
    rlua_record *record = r->record;
    int64_t lost = TRIAL_BALANCE - record->balance;
    record->resting = (uint64_t)(REST_RATIO * lost / row_cost(r->bench.kernel)) + 1;
    record->balance = TRIAL_BALANCE;
    record->line = r->stats->exits ? r->stats->line : 0;
    if (r->stats->exits) {
        snprintf(record->reason, sizeof record->reason, "too many rows exit, where it %.120s",
                 r->stats->reason);
    } else {
        snprintf(record->reason, sizeof record->reason,
                 "has too few rows at a time to gain by a kernel");
    }
    unload(r);
}

/* Loading. */

static void give_up(runner *r) {
    r->given_up = true;
    unload(r);
}

static void adopt(runner *r) {
    r->load = r->bench.kernel->loads;
    r->frame = r->bench.kernel->frame;
    r->frame->world = r->world;
    r->frame->plan = r->bench.query->core->plan;
    r->frame->resolve = rlua_resolve;
    r->frame->context = &r->bench;
    r->frame->rows = 0;
}

static void refuse(runner *r) {
    rlua_record *record = r->record;
    const rlua_kernel *kernel = r->bench.kernel;
    explain_site(r, kernel->verdict);
    if (r->call->each->compile == RLUA_REQUIRE && !r->by_kernel) {
        rlua_error(r->bench.L, RELICS_ERR_NOT_COMPILED,
                   "the function cannot be a kernel: at line %d it %s", r->stats->line,
                   r->stats->reason);
    }
    if (record->refusals < PATIENCE || r->by_kernel) {
        record->refusals += record->refusals < PATIENCE;
    } else {
        record->resting =
            (uint64_t)(REST_RATIO * (load_cost(kernel) + EXIT_COST) / row_cost(kernel));
        record->line = r->stats->line;
        memcpy(record->reason, r->stats->reason, sizeof record->reason);
    }
    give_up(r);
}

static bool is_debugged(runner *r) {
    if (!(lua_gethookmask(r->bench.L) & ~LUA_MASKCOUNT)) {
        return false;
    }
    explain(r, 0, "runs under a debugger's hook");
    give_up(r);
    return true;
}

static void acquire(runner *r) {
    if (is_debugged(r)) {
        return;
    }
    if (!rlua_acquire(&r->bench, r->record_index, r->call->each->compile == RLUA_REQUIRE)) {
        explain(r, 0, "reads variables whose types or loop bounds keep changing");
        give_up(r);
    } else if (!r->bench.kernel->frame) {
        refuse(r);
    } else {
        adopt(r);
        r->record->refusals = 0;
        if (!r->stats->exits) {
            explain_site(r, r->bench.kernel->verdict);
        }
        if (r->call->each->compile != RLUA_REQUIRE) {
            spend(r, load_cost(r->bench.kernel));
        }
    }
}

/* After the script has run. Returns whether the frame and the inputs are just as they were. */
static bool reload(runner *r) {
    rlua_kernel *kernel = r->bench.kernel;
    bool untouched = kernel->loads == r->load;
    uint64_t revision = kernel->program->revision;
    if (is_debugged(r)) {
        return false;
    }
    lua_settop(r->bench.L, r->bench.anchors);
    rlua_loans_end(r->bench.world, r->loans);
    spend(r, load_cost(kernel));
    if (!rlua_load_inputs(&r->bench)) {
        unload(r);
        return false;
    }
    adopt(r);
    return untouched && revision == kernel->program->revision;
}

/* A kernel runs no instructions, so a count hook is made to fire once enough would have run. */
static void poll_hook(runner *r) {
    lua_State *L = r->bench.L;
    uint32_t rows = r->since_poll;
    r->since_poll = 0;
    if (!lua_gethookmask(L) || is_debugged(r)) {
        return;
    }
    int count = lua_gethookcount(L);
    r->owed += (uint64_t)rows * (2 + 2 * r->bench.kernel->accesses);
    if (r->owed < (uint64_t)count) {
        return;
    }
    r->owed = 0;
    lua_Hook hook = lua_gethook(L);
    int status = luaL_loadstring(L, "");
    if (status == LUA_OK) {
        lua_sethook(L, hook, LUA_MASKCOUNT, 1);
        status = lua_pcall(L, 0, 0, 0);
        if (lua_gethook(L) == hook && lua_gethookcount(L) == 1) {
            lua_sethook(L, hook, lua_gethookmask(L), count);
        }
    }
    if (status != LUA_OK) {
        lua_error(L);
    }
    reload(r);
}

/* Rows. */

static void interpret(runner *r, const rl_span *span, uint32_t first, uint32_t end) {
    if (!r->aimed) {
        rlua_loop_aim(&r->call->loop);
        r->aimed = true;
    }
    if (!span->mixed) {
        rlua_interpret_rows(r->bench.L, r->call, first, end);
        return;
    }
    for (uint32_t row = first; row < end; row++) {
        if (rl_entity_matches(r->world, r->bench.query->core->plan, span->table->entities[row])) {
            rlua_interpret_rows(r->bench.L, r->call, row, row + 1);
        }
    }
}

static uint32_t run_resting(runner *r, const rl_span *span, uint32_t first) {
    rlua_record *record = r->record;
    uint32_t count = span->end - first;
    if (!r->given_up && record->resting < count) {
        count = (uint32_t)record->resting;
    }

    record->resting -= record->resting < count ? record->resting : count;
    r->by_rest += count;
    interpret(r, span, first, first + count);
    return first + count;
}

static inline void note_committed(runner *r, uint32_t rows) {
    r->stats->rows += r->frame->rows;
    r->frame->rows = 0;
    r->by_kernel += rows;
    r->since_exit += rows;
    r->since_poll += rows;
    spend(r, -row_cost(r->bench.kernel) * rows);
    if (r->bench.kernel->cell_count) {
        rlua_flush_cells(&r->bench);
    }
}

/* Whether a store by the row's own cursors could be one that other rows read. */
static bool cursors_reach_out(const runner *r) {
    return r->frame->program->roams || r->frame->plan->relational;
}

/* Interprets one row. Returns whether what was computed for the rows after it still holds. */
static bool take_exit(runner *r, const rl_span *span, uint32_t row) {
    const rl_program *program = r->frame->program;
    const rlua_loop *loop = &r->call->loop;
    if (r->stats->exits++ == 0) {
        explain(r, 0, "visits an entity that has staged changes");
        explain_site(r, r->frame->exit_site);
    }
    bool reaches_out = cursors_reach_out(r);
    uint64_t clock = r->world->clock;
    uint64_t stores = loop->stores;
    r->by_kernel++;
    interpret(r, span, row, row + 1);
    bool quiet = r->world->clock - clock == (reaches_out ? 0 : loop->stores - stores);

    spend(r, EXIT_COST + 3 * ACTION_COST * (int64_t)(program->step_count - program->late));
    bool holds = reload(r) && quiet && !program->fragile;
    if (!holds) {
        uint32_t gap = r->since_exit;
        r->window = gap < LEAST_WINDOW / 2 ? LEAST_WINDOW : gap < RL_BLOCK / 2 ? 2 * gap : RL_BLOCK;
    }
    r->since_exit = 0;
    return holds;
}

/* Returns the row that it got to. */
static uint32_t run_block(runner *r, const rl_span *span, uint32_t row, bool disturbed) {
    rl_frame *frame = r->frame;
    rl_span block = *span;
    block.first = row;
    block.end = rl_block_end(row, span->end - row > r->window ? row + r->window : span->end);
    r->window = r->window < RL_BLOCK / 2 ? 2 * r->window : RL_BLOCK;
    frame->exit_site = -1;
    rl_frame_compute(frame, &block, disturbed);
    spend(r, block_cost(frame->program, block.end - row));
    while (row < block.end) {
        uint32_t exit = rl_frame_next_exit(frame, row);
        if (exit > row) {
            rl_frame_commit(frame, row, exit);
            rl_frame_touch(frame, span->table);
            note_committed(r, exit - row);
        }
        if (exit == block.end) {
            return exit;
        }
        row = exit + 1;
        if (!take_exit(r, span, exit) || r->record->balance < 0) {
            break;
        }
    }
    return row;
}

static inline uint32_t run_stretch(runner *r, const rl_span *span, uint32_t row) {
    rl_span stretch = *span;
    stretch.first = row;
    stretch.end = span->end - row > STRETCH ? row - row % RL_GROUP + STRETCH : span->end;
    rl_frame_run(r->frame, &stretch);
    rl_frame_touch(r->frame, span->table);
    spend(r, block_cost(r->frame->program, stretch.end - row));
    note_committed(r, stretch.end - row);
    return stretch.end;
}

static inline bool is_disturbed(const runner *r) {
    const rl_stage *stage = &r->world->stage;
    return (stage->pending.count || stage->doomed.count) &&
           !rl_loop_undisturbed(&r->call->loop.core);
}

static void run_span(runner *r, const rl_span *span) {
    r->aimed = false;
    for (uint32_t row = span->first; row < span->end;) {
        if (r->frame && r->record->balance < 0) {
            rest(r);
        } else if (r->frame && r->since_poll >= STRETCH) {
            poll_hook(r);
        } else if (r->frame) {
            bool disturbed = is_disturbed(r);
            bool held = disturbed || span->unsifted || r->frame->program->exits;
            row = held ? run_block(r, span, row, disturbed) : run_stretch(r, span, row);
        } else if (r->given_up || r->record->resting) {
            row = run_resting(r, span, row);
        } else {
            acquire(r);
        }
    }
}

static void run_loop(runner *r) {
    rl_loop *loop = &r->call->loop.core;
    if (r->frame && !lua_gethookmask(r->bench.L) && rl_frame_run_split(r->frame, loop)) {
        note_committed(r, (uint32_t)r->frame->rows);
        return;
    }
    for (rl_span span; rl_next_span(loop, &span);) {
        run_span(r, &span);
    }
}

static bool is_compilable(lua_State *L, const rlua_each_call *call) {
    if (lua_type(L, call->function) == LUA_TFUNCTION && !lua_iscfunction(L, call->function)) {
        return true;
    }
    if (call->each->compile == RLUA_REQUIRE) {
        rlua_error(L, RELICS_ERR_NOT_COMPILED, "only a Lua function can be a kernel");
    }
    snprintf(call->each->stats->reason, sizeof call->each->stats->reason, "is not written in Lua");
    return false;
}

bool rlua_run_compiled(lua_State *L, rlua_each_call *call) {
    rlua_loop *loop = &call->loop;
    if (!is_compilable(L, call)) {
        return false;
    }
    rlua_push_routines(L);
    int routines = lua_gettop(L);
    const rlua_prototype *code = rlua_push_routine(L, routines, call->function)->code;
    call->ignores_entity = code && !code->reads_first && !lua_gethookmask(L);
    if (call->each->compile == RLUA_NEVER) {
        return false;
    }

    runner r = {
        .call = call,
        .stats = call->each->stats,
        .world = loop->world->core,
        .bench = {.L = L,
                  .world = loop->world,
                  .query = loop->query,
                  .loop = loop,
                  .function = call->function,
                  .extras = call->each->extras,
                  .routines = routines},
        .loans = loop->world->loans.count,
        .window = RL_BLOCK,
    };
    r.record = rlua_push_record(&r.bench, call->owner, call->each->cache);
    r.record_index = lua_gettop(L);
    r.world->clock++; /* A kernel that has exited to this call must see that rows may change. */
    if (!r.record->resting) {
        acquire(&r);
    } else {
        explain(&r, r.record->line, r.record->reason);
    }
    r.stats->compiled = r.frame != NULL;
    run_loop(&r);
    rlua_loans_end(loop->world, r.loans);
    rlua_earn(r.record, r.by_kernel + r.by_rest);

    if (r.by_rest > r.by_kernel) {
        r.stats->compiled = false;
        r.stats->exits = 0;
        if (!r.given_up) {
            explain(&r, r.record->line, r.record->reason);
        }
    } else if (r.by_kernel) {
        r.stats->compiled = true;
        r.stats->exits += r.by_rest;
    }
    return true;
}
