/* The register machine that runs scalar kernels: its state, and all that a row does at run time.
 * code.h describes what it runs. */
#ifndef RLUA_COMPILER_SCALAR_MACHINE_H
#define RLUA_COMPILER_SCALAR_MACHINE_H

#include "bindings/compiler/scalar/code.h"
#include "src/world/journal.h"

/* One entry of the undo log: 8 bytes of memory and what they held. Without an address, it is a mark
 * to roll the world's journal back to. */
typedef struct sk_undo {
    void *address; /* NULL for a mark. */
    uint64_t old;  /* The bytes, or the mark. */
} sk_undo;

/* Memory that the machine keeps from one run to the next. It is a userdata. */
typedef struct sk_memory {
    unsigned char *bytes; /* NULL while it is empty. */
    size_t size;          /* In bytes. */
} sk_memory;

/* The uses of the machine's memory. The rest are for lists. */
enum { SK_LOG, SK_CALLS, SK_EFFECTS, SK_FIRST_LIST, SK_MEMORIES = 256 };

/* Where a component is in a table. */
typedef struct sk_found_columns {
    uint64_t key;             /* The type's sk_type_key(), plus the table's number in this run. */
    const rl_column *columns; /* NULL if the table lacks the component. */
} sk_found_columns;

/* The sizes of the machine's `strings`, `found_columns` and `variable_filter`. */
enum { SK_CACHED_STRINGS = 256, SK_CACHED_COLUMNS = 256, SK_FILTER_BITS = 4096 };

/* The state of the kernel that is running. A Lua state has one. */
struct sk_machine {
    sk_register *registers; /* The kernel's. */
    lua_State *slots;       /* The kernel's. Above its places are the old values of Lua's stores. */
    relics_world *core;     /* The world's. */
    sk_undo *log, *log_end; /* The free part of the undo log. */
    int outcome;            /* That of the last split that has jumped. */
    /* Added to a table's index, gives a number that no earlier run has left in `found_columns`. A
     * commit can give the index to another table. It is at most INT32_MAX. */
    uint64_t first_table;
    int64_t fuel;  /* The nanoseconds that may be spent before sk_poll(). */
    int64_t spent; /* The nanoseconds since the kernel was entered, with `fuel`. */
    int64_t saved; /* What the interpreter would have taken for them. */
    /* What `fuel` and `saved` would be if only the rows that have finished had run. */
    int64_t kept_fuel, kept_saved;
    int64_t compiling;     /* The nanoseconds of compiling since the kernel was entered. */
    uint64_t tried, exits; /* The rows that it has been given, and those that have exited. */

    /* Ends a row unless it is the first, and begins the next. Returns its code, or NULL to stop. */
    const sk_op *(*next_row)(sk_machine *m, bool has_run);
    size_t row, end;           /* The row that is running, and the one after the last. */
    uint64_t rows;             /* How many the function has run for. */
    const sk_op *start;        /* The code of each row, if they all have the same. */
    sk_register *arguments;    /* The registers of a row's own arguments. */
    const rl_loop *span;       /* The loop whose rows these are; NULL for other rows. */
    uint32_t yield_count;      /* How many of its terms give an argument. */
    uint64_t yield_kinds;      /* What `latest_start` is for: the kinds that those give. */
    const sk_op *latest_start; /* The code of the latest of its rows, or NULL. */
    rlua_scalar_reach reach;   /* Which of its rows to run. */
    size_t fetched_end;        /* The row up to which the span's neighbours have been prefetched. */
    size_t plain_end;          /* `end` if the loop's rows all have the same code, or zero. */
    const rlua_parameter *parameters; /* Those of the rows of data. */
    int width;                        /* The length of `parameters`. */
    /* A bit for each of them that is an entity, and for each that is not in a register's form. */
    uint32_t entity_parameters, converted_parameters;
    const relics_datum *data; /* The rows. */
    const void *event;        /* The value of the event that is being handled. */
    bool only_alive;          /* See rlua_scalar_run_data(). */

    bool is_dirty; /* The row has used the journal, temporary references or effects. */
    /* step_row() must look at the stage, at `wants_pause` and at all of the logs. */
    bool needs_checks;
    bool is_local;        /* See rlua_scalar_progress. */
    bool in_scope;        /* The world had a scope open, so that a change would not be committed. */
    bool is_metered;      /* There is an instruction budget. */
    bool wants_pause;     /* The kernel should be left after this row. */
    bool must_restart;    /* An assumption has failed, so the code must be thrown away. */
    bool is_broken;       /* So must code that is half made, for lack of memory. */
    bool is_own_work;     /* It is in sk_protect_own(). */
    bool knows_layout;    /* See rlua_knows_lua(). */
    bool holds_collector; /* See rlua_hold_collector(). */
    bool is_busy;         /* A kernel has been entered. */
    uint64_t written_holders; /* A Bloom filter of the tables that have a written variable. */
    int64_t allowance;   /* The value of `spent` at which the instruction budget would run out. */
    int64_t held_at;     /* The rlua_collector_count() when the collector was held back. */
    int64_t most_in_use; /* The highest that it has been since then. */
    uint32_t temp_refs;  /* How many temporary references the world had on entry. */
    size_t call_bytes;   /* The part of the SK_CALLS memory that is in use. */
    int call_depth;      /* The recursive calls that have not returned. */
    size_t effect_bytes; /* The part of the SK_EFFECTS memory that is in use. */
    int list_base;       /* The memory of list buffer 0, which rises with recursion. */
    const char *reason;  /* Why the row is exiting, if a helper knows. */

    rlua_scalar *kernel;          /* The kernel that has been entered. */
    const rlua_scalar_call *call; /* What it runs. */
    rlua_world *world;            /* The call's. */
    /* The thread on which all that can raise is done. It refuses to run Lua code. Its stack has the
     * table that keeps `memories`, and then the slots that recursive calls have saved. */
    lua_State *worker;
    lua_State *strings; /* A thread that never runs, whose stack is the cache of strings.c. */
    const rlua_raw_string *newindex; /* The string "__newindex", which Lua never collects. */
    bool has_large_memory;           /* One of `memories` is too large to keep. */
    sk_memory memories[SK_MEMORIES]; /* By use. */
    sk_found_columns found_columns[SK_CACHED_COLUMNS]; /* A direct-mapped cache for GET. */
    /* A Bloom filter of the fields and metatables that are variables. */
    uint64_t variable_filter[SK_FILTER_BITS / 64];
};

/* The register of an operand that is a place. */
static inline sk_register *sk_at(const sk_machine *m, uint16_t operand) {
    return (sk_register *)(void *)((char *)m->registers + operand);
}

/* The register of a helper's operand number `index`. */
static inline sk_register *sk_arg(const sk_machine *m, const sk_op *op, int index) {
    return &m->registers[op->args[index].place];
}

/* The high half tells types apart and is never zero. The low half spreads them over the cache. */
static inline uint64_t sk_type_key(const relics_type *type) {
    return ((uint64_t)type->id + 1) << 32 | type->id * 37 % SK_CACHED_COLUMNS;
}

/* The entity of a loop's row; zero for any other row. */
static inline relics_entity sk_row_entity(const sk_machine *m) {
    return m->span ? m->span->table->entities[m->row] : 0;
}

/* The slot of a place. */
static inline rlua_raw_value *sk_slot(const sk_machine *m, int place) {
    return &rlua_raw_stack(m->slots)[place];
}

/* The first free value on the stack of slots. */
static inline rlua_raw_value **sk_top(const sk_machine *m) {
    return &rlua_raw_thread_of(m->slots)->top;
}

/* Whether two strings have the same bytes. Most are short names, for which a call of memcmp() would
 * cost more than the work. */
static inline bool sk_same_text(const sk_register *a, const sk_register *b) {
    const char *x = a->string.bytes, *y = b->string.bytes;
    size_t length = a->string.length;
    if (length != b->string.length) {
        return false;
    }
    if (length < 4) {
        return !length ||
               (x[0] == y[0] && x[length / 2] == y[length / 2] && x[length - 1] == y[length - 1]);
    }
    return !memcmp(x, y, 4) && !memcmp(x + length - 4, y + length - 4, 4) &&
           (length <= 8 || x == y || !memcmp(x, y, length));
}

/* The stack index that a text has in the machine's `strings`. Names differ most at their ends. */
static inline size_t sk_string_entry(const sk_register *text) {
    const unsigned char *bytes = (const unsigned char *)text->string.bytes;
    size_t length = text->string.length;
    if (RL_UNLIKELY(!length)) { /* A host may give NULL for its bytes. */
        return 1;
    }
    uint32_t tail = bytes[length / 2] * 256U + bytes[length - 1];
    if (RL_LIKELY(length >= sizeof tail)) {
        memcpy(&tail, bytes + length - sizeof tail, sizeof tail);
    }
    return 1 + (tail + (uint32_t)length * 1000 + bytes[0] * 31U) * 0x9e3779b1U /
                   (UINT32_MAX / SK_CACHED_STRINGS + 1);
}

/* Makes the row exit for a reason. Returns SK_FAIL. */
static inline int sk_fail(sk_machine *m, const char *reason) {
    m->reason = reason;
    return SK_FAIL;
}

/* The bit of a table in the filter `written_holders`. */
static inline uint64_t sk_holder_bit(const void *table) {
    return (uint64_t)1 << ((uint32_t)(uintptr_t)table * 0x9e3779b1U >> 26);
}

/* The bit in `variable_filter` of a table and a key. NULL stands for the metatable, and for all
 * keys but short strings. */
static inline size_t sk_filter_bit(const void *table, const rlua_raw_string *key) {
    return ((uintptr_t)table / 16 + (key ? key->hash : 0)) % SK_FILTER_BITS;
}

/* Whether a variable may stand for such a field. */
static inline bool sk_may_be_variable(const sk_machine *m, const void *table,
                                      const rlua_raw_string *key) {
    size_t bit = sk_filter_bit(table, key);
    return m->variable_filter[bit / 64] >> bit % 64 & 1;
}

/* The short string in a place's slot, or NULL. */
static inline const rlua_raw_string *sk_short_string(const sk_machine *m, int place) {
    return sk_slot(m, place)->tag == RLUA_RAW_SHORT_STRING ? sk_slot(m, place)->as.object : NULL;
}

/* execute.c */

/* Runs rows from `op` on. Returns NULL once `next_row` has, and otherwise the operation that has
 * stopped a row: a stub, or one that exits. */
const sk_op *sk_execute(sk_machine *m, const sk_op *op);

/* transaction.c: undoing a row, and all that needs memory or can raise. */

/* Pushes the machine of a Lua state, making it if need be. */
sk_machine *sk_push_machine(lua_State *L);

/* A body for sk_protect(). `L` is the worker. */
typedef void (*sk_body)(lua_State *L, sk_machine *m, const void *argument);

/* Runs `body` protected, with no finalizer able to run, and moves all that it leaves on its stack
 * to the top of the slots. Returns the number of those values, or SK_FAIL if it has raised. */
int sk_protect(sk_machine *m, sk_body body, const void *argument);

/* As sk_protect(), for the kernel's own code and memory, which are not a row's garbage. */
int sk_protect_own(sk_machine *m, sk_body body, const void *argument);

/* Lets the collector run again after sk_protect(), which can run finalizers on `L`. */
void sk_resume_collector(sk_machine *m, lua_State *L);

/* The slow path of sk_reserve(). */
unsigned char *sk_grow(sk_machine *m, int use, size_t size);

/* Returns one of the machine's memories with at least `size` bytes, or NULL. Its contents stay. */
static inline unsigned char *sk_reserve(sk_machine *m, int use, size_t size) {
    bool fits = use < SK_MEMORIES && size < m->memories[use].size;
    return RL_LIKELY(fits) ? m->memories[use].bytes : sk_grow(m, use, size);
}

/* Drops the memories that are too large to keep between runs. */
void sk_trim_memories(sk_machine *m);

/* Makes room in a full undo log; false if it cannot. */
bool sk_grow_log(sk_machine *m);

/* Logs the 8 bytes at `address` before they are overwritten; false if there is no room. */
static inline bool sk_log_word(sk_machine *m, void *address) {
    if (RL_UNLIKELY(m->log == m->log_end) && !sk_grow_log(m)) {
        return false;
    }
    m->log->address = address;
    memcpy(&m->log++->old, address, sizeof(uint64_t));
    return true;
}

/* Sets `is_dirty`. */
static inline void sk_mark_dirty(sk_machine *m) {
    m->is_dirty = m->needs_checks = true;
}

/* Precedes a call of the core that changes `entity`, or for zero adds something new. Returns false
 * if the row must exit instead. */
bool sk_begin_change(sk_machine *m, relics_entity entity);

/* Whether the stack of slots has room for a store. */
static inline bool sk_has_stack(const sk_machine *m) {
    return *sk_top(m) <= sk_slot(m, m->kernel->stack_limit);
}

/* Makes room for many more values on the stack of slots; false if it cannot. */
bool sk_grow_stack(sk_machine *m);

/* Makes room on the stack of slots for a store's old value, and for the work of making it. The
 * store then pushes its table, key and old value; or for an upvalue, its sk_variable as light
 * userdata, nil and its old value. */
static inline bool sk_begin_store(sk_machine *m) {
    m->needs_checks = true;
    m->is_local = false;
    return RL_LIKELY(sk_has_stack(m)) || sk_grow_stack(m);
}

/* Logs what a table has under a key, before that is overwritten in place. Returns false if only
 * sk_begin_store() can make room. */
static RL_INLINE bool sk_log_store(sk_machine *m, sk_value table, const rlua_raw_value *key,
                                   const rlua_raw_value *old) {
    rlua_raw_value *log = *sk_top(m);
    if (table.flags & SK_FRESH) {
        return true;
    }
    if (RL_UNLIKELY(!sk_has_stack(m))) {
        return false;
    }
    rlua_raw_copy(&log[0], &(rlua_raw_value){{m->registers[table.place].object}, RLUA_RAW_TABLE});
    rlua_raw_copy(&log[1], key);
    rlua_raw_copy(&log[2], old);
    *sk_top(m) = log + 3;
    m->needs_checks = true;
    m->is_local = false;
    return true;
}

/* The slow path of sk_finish_row(). */
void sk_finish_dirty_row(sk_machine *m);

/* Makes what a row has done final. */
static inline void sk_finish_row(sk_machine *m) {
    m->log = (sk_undo *)(void *)m->memories[SK_LOG].bytes;
    *sk_top(m) = sk_slot(m, m->kernel->capacity);
    if (RL_UNLIKELY(m->is_dirty)) {
        sk_finish_dirty_row(m);
    }
}

/* Points a row's own arguments at row `row` of the loop's span. */
static inline void sk_bind_row(sk_machine *m, uint32_t row) {
    sk_register *arguments = m->arguments;
    relics_entity entity = arguments->entity = m->span->table->entities[row];
    for (size_t i = m->yield_count; i; i--) {
        arguments[i].row.index = row;
        arguments[i].row.slot = relics_slot_of(entity);
    }
}

/* Takes back all that a row has done. */
void sk_undo_row(sk_machine *m);

/* The nanoseconds between polls, where there is no budget. */
enum { SK_POLL_INTERVAL = 100000 };

/* The reason of an exit from code that is slower than the interpreter. */
extern const char sk_gains_nothing[];

/* Refills `fuel`. Returns false if the row must exit: for a debug hook, for the budget, or because
 * the kernel loses. */
bool sk_poll(sk_machine *m);

/* box.c: converting between places and Lua values. */

/* Returns the handle that a value is, if that is one of the kernel's world; or NULL. */
static inline const rlua_entity *sk_to_handle(const sk_machine *m, const rlua_raw_value *value) {
    const rlua_raw_userdata *userdata = value->as.object;
    if (value->tag != RLUA_RAW_USERDATA || userdata->user_values ||
        userdata->size != sizeof(rlua_entity)) {
        return NULL;
    }
    const rlua_entity *handle = (const void *)&userdata->memory;
    return handle->tag == RLUA_TAG(RLUA_ENTITY) && handle->world == m->world ? handle : NULL;
}

/* Copies a Lua value into a place, and returns its kind. Nil leaves the place as it is. */
int sk_load(sk_machine *m, int place, const rlua_raw_value *from);

/* As sk_load(), for the top value of the slots, which it pops. */
int sk_pop(sk_machine *m, int place);

/* Lua's tag for nil, a boolean or a number. */
static inline uint8_t sk_plain_tag(int kind, const sk_register *value) {
    return kind == SK_INTEGER ? RLUA_RAW_INTEGER
           : kind == SK_FLOAT ? RLUA_RAW_FLOAT
           : kind == SK_NIL   ? LUA_TNIL
           : value->integer   ? RLUA_RAW_TRUE
                              : RLUA_RAW_FALSE;
}

/* The slow path of sk_push_plain(), for the library's own objects. */
bool sk_push_own(sk_machine *m, sk_value value);

/* Pushes a value on the slots if that needs no allocation, and returns whether it has. */
static inline bool sk_push_plain(sk_machine *m, sk_value value) {
    const sk_register *from = &m->registers[value.place];
    rlua_raw_value *to = *sk_top(m);
    if (value.kind >= SK_NIL && value.kind <= SK_FLOAT) {
        to->as.integer = from->integer;
        to->tag = sk_plain_tag(value.kind, from);
    } else if (sk_in_slot(value.kind)) {
        rlua_raw_copy(to, sk_slot(m, value.place));
    } else {
        return sk_push_own(m, value);
    }
    *sk_top(m) = to + 1;
    return true;
}

/* Pushes a value on the worker, in an sk_body. A view, value or list becomes a new object. */
void sk_push(lua_State *L, sk_machine *m, sk_value value);

/* The slow path of sk_push_any(). */
bool sk_push_new(sk_machine *m, sk_value value);

/* Pushes a value on the slots, allocating if it must; false if that has failed. */
static inline bool sk_push_any(sk_machine *m, sk_value value) {
    return sk_push_plain(m, value) || sk_push_new(m, value);
}

/* Returns what the function or SK_OBJECT in a slot is, and sets `*info` as sk_variable has it. For
 * a Lua function that is NULL until it has a prototype. */
int sk_classify(sk_machine *m, int place, const void **info);

/* stores.c */

/* Logs the old value of `table[key]`, and stores the new one. Returns 0 or SK_FAIL. */
int sk_store_in_table(sk_machine *m, sk_value table, sk_value key, sk_value value, bool is_raw);

/* The same as a helper, whose `info` is not NULL if the store is raw. */
int sk_set_in_table(sk_machine *m, const sk_op *op);

/* variables.c */

/* The mode that the hints give for a key. */
sk_mode sk_hinted_mode(const rlua_scalar *kernel, uint32_t key);

/* Records that a hint's key needs at least `mode`, and that the code must be thrown away. */
void sk_demote(sk_machine *m, uint32_t key, sk_mode mode);

/* Pushes a variable's present value on the slots. */
void sk_push_variable(sk_machine *m, const sk_variable *variable);

/* Pops a value from the slots into the Lua variable itself, which must not be nil if it is a
 * field. */
void sk_store_variable(sk_machine *m, const sk_variable *variable);

/* An sk_body, which decodes the Lua function of a variable and keeps its code alive. */
void sk_learn_code(lua_State *L, sk_machine *m, const void *variable);

/* Loads one variable, and returns its kind. It finds the `class` and `info` of a fixed one. */
int sk_load_variable(sk_machine *m, sk_variable *variable, int *class, const void **info);

/* Enters a variable that has been loaded in the machine's filters. */
void sk_add_to_filters(sk_machine *m, const sk_variable *variable);

/* Returns false, and demotes a written variable, if another is the same upvalue or field. */
bool sk_check_aliases(sk_machine *m, const sk_variable *written);

/* Loads all the variables. Returns false if the code does not suit them. */
bool sk_load_variables(sk_machine *m);

/* Stores the cells that have changed, and clears the slots. */
void sk_unload_variables(sk_machine *m);

/* Whether a row must exit rather than use a table in Lua, because a variable stands for the field:
 * for a load a written one, and for a store any. `table` and `key` can be NULL for all. */
bool sk_has_variable(sk_machine *m, const void *table, const sk_register *key, bool store);

/* compile.c */

/* Returns the code for rows whose own arguments are these, or NULL if there is no memory. The
 * places of the arguments are numbered from zero here, and are `arguments` at run time. */
const sk_op *sk_entry_for(sk_machine *m, const sk_value *arguments, int count);

/* Gives the kernel new, empty code; false if there is no memory. */
bool sk_reset(sk_machine *m);

/* Compiles what follows a stub that the machine has reached, and returns where to go on. Returns
 * NULL if the code must be thrown away. */
const sk_op *sk_compile(sk_machine *m, const sk_op *stub);

/* fields.c */

/* Finds the component of an SK_ROW, SK_VIEW or SK_ARRAY; false if the view is stale. */
bool sk_locate(const sk_machine *m, sk_value view, rl_component_ref *out);

/* Makes `out` the view of a component that has been found, and returns SK_ROW or SK_VIEW. */
static inline int sk_bind_view(sk_register *out, const rl_component_ref *ref) {
    if (ref->box || !ref->columns || ref->target) {
        *out = (sk_register){.view = {ref->entity, {ref->target}}};
        return SK_VIEW;
    }
    *out = (sk_register){.row = {ref->columns, ref->row, relics_slot_of(ref->entity)}};
    return SK_ROW;
}

/* Converts a value to a cell of a kind, with temporary references; false if it does not fit. `old`
 * is the cell that it will replace, or NULL. */
bool sk_to_cell(sk_machine *m, sk_value value, relics_kind kind, const void *old, void *out);

/* matches.c */

/* Pushes a predicate of the query or index in a place, or nil. */
void sk_push_predicate(sk_machine *m, int place, int number);

/* The slow path of sk_bind_yield(), for a term that is no component in the span's columns. */
sk_value sk_find_yield(const sk_machine *m, const relics_term *term, relics_entity entity,
                       bool may_lack, sk_register *out);

/* Fills in the register of what a term yields for a row of a loop's span. Returns its kind and its
 * flags. */
static inline sk_value sk_bind_yield(const sk_machine *m, const rl_loop *loop, uint32_t yield,
                                     uint32_t row, sk_register *out) {
    const relics_term *term = rl_yield(loop->query->plan, yield);
    relics_entity entity = loop->table->entities[row];
    int32_t column = loop->columns[yield];
    if (column < 0 || term->type->role != RELICS_COMPONENT) {
        return sk_find_yield(m, term, entity, column < 0 && term->op == RELICS_OPTIONAL, out);
    }
    *out = (sk_register){.row = {loop->table->columns + column, row, relics_slot_of(entity)}};
    return (sk_value){SK_ROW, .flags = SK_CURSOR | SK_SEES_REMOVED};
}

/* prefetch.c */

/* Whether the row is one of so many that what they read may not fit in the cache. */
static inline bool sk_may_prefetch(const sk_machine *m) {
    enum { LEAST_ROWS = 512 };
    return m->plain_end >= LEAST_ROWS;
}

/* A helper that fetches a later row's table. Its operand is a cursor, `d` is the column of an `any`
 * field, and `info` the variable SK_HELD. */
int sk_prefetch_table(sk_machine *m, const sk_op *op);

/* Fetches the fields of the neighbours of the next rows, up to a new `fetched_end`. */
void sk_prefetch_neighbours(sk_machine *m, const relics_type *type, relics_direction side);

/* rows.c */

/* The reason of the exit that leaves a loop over a query to its own kernel. */
extern const char sk_has_own_loop[];

/* recursion.c */

/* Saves the caller's places for the operation CALL; false if the row must exit. */
bool sk_push_call(sk_machine *m, const sk_op *call);

/* Restores them, and returns the operation after that call. */
const sk_op *sk_pop_call(sk_machine *m);

/* host.c */

/* Calls the host functions whose effects a row has put off. */
void sk_run_effects(sk_machine *m);

#endif
