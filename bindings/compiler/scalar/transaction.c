/* What makes a row a transaction: the undo log, and a safe way to do what can raise.
 *
 * A row's changes are in three logs. The machine's own has stores into memory, and marks where the
 * world's journal has the changes made through the core. The old values of stores into Lua are on
 * the stack above the slots. Host functions with effects are put off until the row has finished. */
#include "bindings/compiler/scalar/machine.h"

enum {
    FIRST_MEMORY = 512,    /* In bytes. */
    KEPT_MEMORY = 1 << 22, /* The largest memory that outlasts a run. */
    MAX_MEMORY = 1 << 26,  /* A row that needs a larger one exits. */
    STACK_STEP = 128,      /* How many values the stack of slots grows by. */

    /* In kilobytes. */
    MAX_ROW_GARBAGE = 1 << 12,
    SMALL_RELEASE = 32,   /* Resizing a table can free this much, with no collection. */
    MAX_GARBAGE = 1 << 8, /* More than this ends the run after its current row. */

    /* In nanoseconds. A budget's processor time is polled often, because a host function can take
     * any time. */
    METERED_POLL_INTERVAL = 1000,
    MAX_LOSS = 200000, /* A kernel that is this far behind the interpreter stops at once. */
};

/* The worker's table of memories. */
enum { WORKER_MEMORIES = 1 };

static void refuse_lua(lua_State *L, lua_Debug *event) {
    (void)event;
    lua_pushnil(L);
    lua_error(L);
}

sk_machine *sk_push_machine(lua_State *L) {
    static const char key = 0;
    if (lua_rawgetp(L, LUA_REGISTRYINDEX, &key) == LUA_TNIL) {
        lua_pop(L, 1);
        sk_machine *m = memset(lua_newuserdatauv(L, sizeof *m, 2), 0, sizeof *m);
        m->worker = rlua_new_ref_stack(L);
        lua_setiuservalue(L, -2, 1);
        m->strings = rlua_new_ref_stack(L);
        lua_setiuservalue(L, -2, 2);
        if (!lua_checkstack(m->strings, SK_CACHED_STRINGS + 1)) {
            rlua_error(L, RELICS_ERR_NO_MEMORY, "out of memory");
        }
        lua_settop(m->strings, SK_CACHED_STRINGS);
        lua_newtable(L);
        lua_xmove(L, m->worker, 1);
        lua_sethook(m->worker, refuse_lua, LUA_MASKCOUNT, 1);
        m->knows_layout = rlua_knows_lua(L);
        lua_pushliteral(L, "__newindex");
        m->newindex = lua_topointer(L, -1);
        lua_pop(L, 1);
        lua_pushvalue(L, -1);
        lua_rawsetp(L, LUA_REGISTRYINDEX, &key);
    }
    return lua_touserdata(L, -1);
}

/* Protected calls. */

typedef struct protected_call {
    sk_machine *m;
    sk_body body;
    const void *argument;
} protected_call;

static int run_body(lua_State *L) {
    const protected_call *call = lua_touserdata(L, 1);
    lua_pop(L, 1);
    call->body(L, call->m, call->argument);
    return lua_gettop(L);
}

/* A finalizer must not see half a row. Returns false if the row has made too much garbage, or if an
 * emergency collection may have ended the hold. */
static bool hold_collector(sk_machine *m) {
    if (!m->holds_collector) {
        if (!rlua_hold_collector(m->worker)) {
            return true;
        }
        m->holds_collector = true;
        m->held_at = m->most_in_use = rlua_collector_count(m->worker);
    }
    int64_t in_use = rlua_collector_count(m->worker);
    bool has_shrunk = in_use + SMALL_RELEASE < m->most_in_use;
    m->most_in_use = RLUA_MAX(m->most_in_use, in_use);
    m->needs_checks = true;
    m->wants_pause |= has_shrunk || in_use > m->held_at + MAX_GARBAGE;
    return !has_shrunk && in_use < m->held_at + MAX_ROW_GARBAGE;
}

void sk_resume_collector(sk_machine *m, lua_State *L) {
    if (m->holds_collector) {
        m->holds_collector = false;
        rlua_release_collector(L);
    }
}

int sk_protect(sk_machine *m, sk_body body, const void *argument) {
    lua_State *worker = m->worker;
    if (!hold_collector(m) && !m->is_own_work) {
        return sk_fail(m, "makes too many Lua objects in one row");
    }
    int top = lua_gettop(worker);
    lua_pushcfunction(worker, run_body);
    lua_pushlightuserdata(worker, &(protected_call){m, body, argument});
    int status = lua_pcall(worker, 1, LUA_MULTRET, 0);
    int count = lua_gettop(worker) - top;
    if (status != LUA_OK || count > RELICS_MAX_RESULTS) {
        lua_settop(worker, top);
        return status == LUA_OK ? sk_fail(m, "gets too many results from a call") : SK_FAIL;
    }
    lua_xmove(worker, m->slots, count);
    return count;
}

int sk_protect_own(sk_machine *m, sk_body body, const void *argument) {
    hold_collector(m);
    int64_t before = rlua_collector_count(m->worker);
    m->is_own_work = true;
    int count = sk_protect(m, body, argument);
    m->is_own_work = false;
    int64_t growth = rlua_collector_count(m->worker) - before;
    /* Any more growth is the sign of an emergency collection, which must still be noticed. */
    m->held_at += growth > 0 && growth <= 2 * MAX_MEMORY / 1024 ? growth : 0;
    return count;
}

/* Memory. */

static void push_memory(lua_State *L, sk_machine *m, const void *size) {
    (void)m;
    lua_newuserdatauv(L, *(const size_t *)size, 0);
}

/* Runs on the worker, whose own stack is out of reach of a protected call. */
static int keep_memory(lua_State *L) {
    lua_rawset(L, 1);
    return 0;
}

unsigned char *sk_grow(sk_machine *m, int use, size_t size) {
    if (use >= SK_MEMORIES || size >= MAX_MEMORY) {
        m->reason = "does too much in one row";
        return NULL;
    }
    sk_memory *memory = &m->memories[use];
    size_t grown = RLUA_MAX(memory->size, FIRST_MEMORY);
    while (grown <= size) {
        grown *= 2;
    }
    if (sk_protect_own(m, push_memory, &grown) == SK_FAIL) {
        return NULL;
    }
    unsigned char *bytes = lua_touserdata(m->slots, -1);
    if (memory->size) {
        memcpy(bytes, memory->bytes, memory->size);
    }
    lua_State *worker = m->worker;
    lua_pushcfunction(worker, keep_memory);
    lua_pushvalue(worker, WORKER_MEMORIES);
    lua_pushinteger(worker, use);
    lua_xmove(m->slots, worker, 1);
    if (lua_pcall(worker, 3, 0, 0) != LUA_OK) {
        lua_pop(worker, 1);
        return NULL;
    }
    *memory = (sk_memory){bytes, grown};
    m->has_large_memory |= grown > KEPT_MEMORY || m->world->state->limits;
    return bytes;
}

/* Under a memory limit, the machine keeps only a small share of it. */
void sk_trim_memories(sk_machine *m) {
    const rlua_limits *limits = m->world->state->limits;
    size_t kept = limits && limits->memory_limit ? limits->memory_limit / 64 : KEPT_MEMORY;
    for (int use = 0; use < SK_MEMORIES; use++) {
        if (m->memories[use].size > RLUA_MIN(kept, KEPT_MEMORY)) {
            m->memories[use] = (sk_memory){0};
            lua_pushnil(m->worker);
            lua_rawseti(m->worker, WORKER_MEMORIES, use);
        }
    }
    m->has_large_memory = false;
}

/* The logs. */

/* Where addresses have 32 bits, a memory may not hold a whole number of entries. */
bool sk_grow_log(sk_machine *m) {
    size_t size = m->memories[SK_LOG].size;
    sk_undo *first = (sk_undo *)(void *)sk_grow(m, SK_LOG, size);
    if (first) {
        m->log = first + size / sizeof *first;
        m->log_end = first + m->memories[SK_LOG].size / sizeof *first;
    }
    return first != NULL;
}

bool sk_begin_change(sk_machine *m, relics_entity entity) {
    if (!m->in_scope) {
        m->reason = "makes a change that would be committed at once";
        return false;
    }
    if (m->log == m->log_end && !sk_grow_log(m)) {
        return false;
    }
    *m->log++ = (sk_undo){NULL, rl_journal_mark(m->core)};
    sk_mark_dirty(m);
    m->is_local &= !entity || entity == sk_row_entity(m);
    return true;
}

bool sk_grow_stack(sk_machine *m) {
    int top = lua_gettop(m->slots);
    int size = RLUA_MAX(top, m->kernel->capacity) + STACK_STEP;
    if (!lua_checkstack(m->slots, size - top)) {
        m->reason = "does too much in one row";
        return false;
    }
    m->kernel->stack_limit = size - LUA_MINSTACK;
    return true;
}

static void forget_row(sk_machine *m) {
    rl_journal_accept(m->core);
    if (m->world->temp_refs.count > m->temp_refs) {
        rlua_temp_refs_end(m->world, m->temp_refs);
    }
    m->effect_bytes = 0;
    m->is_dirty = false;
}

void sk_finish_dirty_row(sk_machine *m) {
    if (m->effect_bytes) {
        sk_run_effects(m);
    }
    forget_row(m);
}

static int restore_field(lua_State *L) {
    lua_rawset(L, 1);
    return 0;
}

/* Putting back a key that the row has cleared can allocate, if the table has been rebuilt since. A
 * memory limit must not refuse that. */
static void undo_stores(sk_machine *m) {
    lua_State *slots = m->slots;
    while (lua_gettop(slots) >= m->kernel->capacity) {
        if (lua_islightuserdata(slots, -3)) {
            sk_store_variable(m, lua_touserdata(slots, -3));
            lua_pop(slots, 2);
            continue;
        }
        rlua_raw_value *old = *sk_top(m) - 1;
        old->tag = rlua_raw_is_nil(old) ? LUA_TNIL : old->tag;
        hold_collector(m);
        lua_pushcfunction(m->worker, restore_field);
        lua_xmove(slots, m->worker, 3);
        if (rlua_pcall_limited(m->worker, 3, 0, 0, false) != LUA_OK) {
            lua_pop(m->worker, 1);
        }
    }
}

void sk_undo_row(sk_machine *m) {
    const sk_undo *first = (const sk_undo *)(void *)m->memories[SK_LOG].bytes;
    while (m->log != first) {
        const sk_undo *entry = --m->log;
        if (entry->address) {
            memcpy(entry->address, &entry->old, sizeof entry->old);
        } else {
            rl_journal_rollback(m->core, (uint32_t)entry->old);
        }
    }
    lua_settop(m->worker, WORKER_MEMORIES);
    undo_stores(m);
    m->call_bytes = 0;
    m->call_depth = 0;
    m->list_base = SK_FIRST_LIST;
    forget_row(m);
}

bool sk_poll(sk_machine *m) {
    int64_t interval = m->is_metered ? METERED_POLL_INTERVAL : SK_POLL_INTERVAL;
    int64_t spent = m->spent - m->fuel;
    m->kept_fuel += interval - m->fuel;
    m->spent = spent + interval;
    m->fuel = interval;
    lua_State *L = m->call->subject->L;
    if (rlua_debug_hook_mask(L)) {
        m->reason = "runs under a debugger's hook";
        return false;
    }
    if (m->is_metered && (spent > m->allowance || rlua_budget_left(L) < 0)) {
        m->reason = "uses up the instruction budget";
        return false;
    }
    if (spent > m->saved + MAX_LOSS && !m->call->is_forced) {
        m->reason = sk_gains_nothing;
        return false;
    }
    return true;
}
