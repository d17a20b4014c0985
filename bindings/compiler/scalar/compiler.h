/* The compiler of scalar kernels, which works by lazy basic block versioning.
 *
 * It executes a function's instructions on sk_values, which say what kind each value is and where,
 * and emits operations for whatever is left to do at run time. Calls are inlined. At a split it
 * stops, and leaves a stub. So code is made only for the paths and kinds that rows really take.
 * Where paths meet, a state that has been there before shares the code that was made for it: a
 * version of that instruction.
 *
 * A stub keeps the state before its instruction, and the outcomes of that instruction's splits so
 * far. To go on, the compiler runs the instruction again with those outcomes, and emits nothing
 * until it has passed the last. So the code for an instruction is written as if sk_split() simply
 * returned, but must take the same course each time.
 *
 * Each Lua register, of all the inlined frames together, has an index in the state and a home: a
 * place of its own. A register that is a copy of a lower one just names that one's home, until that
 * is overwritten. So moves and arguments cost nothing. */
#ifndef RLUA_COMPILER_SCALAR_COMPILER_H
#define RLUA_COMPILER_SCALAR_COMPILER_H

#include "bindings/compiler/scalar/machine.h"

#include <setjmp.h>

enum {
    SK_MAX_VALUES = 400,       /* Registers in all of the inlined frames. */
    SK_MAX_DEPTH = 16,         /* Inlined frames. */
    SK_MAX_TEMPS = 64,         /* Places for one instruction's own use. */
    SK_MAX_DECISIONS = 200,    /* Splits and peeks in one instruction. */
    SK_MAX_LIST = 40,          /* Arguments or results of one built-in function. */
    SK_MAX_VIRTUALS = 12,      /* Virtual tables at one time. */
    SK_MAX_VIRTUAL_FIELDS = 8, /* In each. */
    SK_TEMP = -1,              /* In place of a register's index, asks for a temporary place. */
    SK_TO_BRANCH = SK_TEMP,    /* As a routine's result, decides its caller's comparison. */
};

/* liveness.c */

/* A set of one function's registers. */
typedef struct sk_set {
    uint64_t words[4]; /* A bit for each. */
} sk_set;

/* Whether a set has a register. */
static inline bool sk_set_has(const sk_set *set, int index) {
    return index < 256 && (set->words[index / 64] >> index % 64 & 1);
}

/* What is known about one instruction. */
typedef struct sk_facts {
    sk_set live;                 /* The registers that it or a later one may read. */
    const sk_set *assigned;      /* For the head of a loop, the registers that the loop assigns. */
    struct sk_version *versions; /* The code that has been made from here on. */
    bool is_label;               /* Jumps lead to it. */
    bool in_loop;                /* It can run more than once in a call. */
} sk_facts;

/* A function that the kernel has met. */
typedef struct sk_function {
    struct sk_function *next; /* The kernel's next function. */
    const rlua_code *code;    /* Its instructions. */
    const char *file;         /* Its source; NULL for a routine. */
    bool is_vararg;           /* It uses `...`. */
    sk_facts *facts;          /* By instruction. */
} sk_function;

/* Fills in the `facts` and `is_vararg` of a function. */
void sk_analyse(rl_arena *arena, sk_function *function);

/* The state. */

/* One inlined call. It has no padding. */
typedef struct sk_frame {
    const sk_function *function; /* What it runs. */
    int16_t pc;                  /* Its next instruction. */
    int16_t callee;              /* The index of its closure. The arguments follow that. */
    int16_t base;                /* The index of its first register. */
    int16_t vararg_count;        /* How many values of `...` are just below `base`. */
    int32_t result, wanted;      /* Where its results go, and how many; or RLUA_OPEN for all. */
} sk_frame;

/* The code for rows whose own arguments are of certain kinds. */
typedef struct sk_entry {
    struct sk_entry *next; /* The kernel's next entry. */
    sk_op *start;          /* Its first operation. */
    int first_place;       /* The place of its first argument. */
    int count;             /* The length of `arguments`. */
    sk_value *arguments;   /* As sk_entry_for() was given them. */
} sk_entry;

/* All that is known at one point of a row. */
typedef struct sk_state {
    const sk_entry *entry; /* How the row began; NULL inside a recursive call. */
    int passed;            /* How many predicates the row has passed. */
    int depth;             /* The length of `frames`; zero before a stage begins. */
    int count;             /* The length of `values`. */
    int top;               /* The index after the last value of an open list. */
    bool has_split;        /* There has been a split since the last version. */
    sk_frame *frames;      /* From the outermost in. */
    sk_value *values;      /* By index. */
} sk_state;

/* The code from one instruction on, for one state. */
typedef struct sk_version {
    struct sk_version *next; /* The instruction's next version. */
    const sk_state *state;   /* What the code assumes. */
    const sk_op *start;      /* Its first operation. */
    int spent, saved;        /* What its operations count for the code before it. */
} sk_version;

/* What a place is for. */
typedef enum sk_role {
    SK_UNUSED,
    SK_HOME,
    SK_TEMPORARY,
    SK_CONSTANT,
    SK_VARIABLE,
    SK_GIVEN
} sk_role;

/* One place. */
typedef struct sk_place {
    uint8_t role;          /* An sk_role. SK_GIVEN is for a row's own arguments. */
    uint8_t kind;          /* A constant's sk_kind. */
    bool is_cleared;       /* It is among the kernel's `object_places`. */
    int16_t index;         /* The register whose home it is. */
    sk_variable *variable; /* The variable that is loaded there. */
} sk_place;

/* An object that the compiler has one copy of. Its bytes follow. */
typedef struct sk_interned {
    struct sk_interned *next; /* The kernel's next. */
    size_t size;              /* In bytes. */
} sk_interned;

/* What the compiler keeps with a kernel's code. */
typedef struct sk_program {
    rlua_arena arena;              /* Holds all of it. */
    sk_op *next, *end;             /* The free part of the current chunk of code. */
    int op_count;                  /* The operations so far. */
    int place_count;               /* The places so far. */
    int pin_count;                 /* The objects that have been pinned. */
    sk_place *places;              /* By number. */
    uint16_t homes[SK_MAX_VALUES]; /* By register; zero until it is needed. */
    uint16_t temps[SK_MAX_TEMPS];  /* Likewise. */
    /* Likewise, by virtual table and field. */
    uint16_t virtual_places[SK_MAX_VIRTUALS][SK_MAX_VIRTUAL_FIELDS];
    sk_function *functions;            /* A list. */
    sk_entry *entries;                 /* A list. */
    sk_buffer *buffers;                /* A list. */
    sk_interned *interned;             /* A list. */
    const struct sk_results **returns; /* What recursive calls have returned, by outcome. */
    int return_count;                  /* The length of that array. */
} sk_program;

/* One run of the compiler, from a stub to the next. */
typedef struct sk_compiler {
    sk_machine *m;       /* Stopped at the stub. */
    lua_State *L;        /* The worker, in a protected call. */
    sk_program *program; /* The kernel's. */
    rl_arena *arena;     /* The program's. */
    sk_state state;      /* The present state. Its arrays are the two below. */
    sk_frame frames[SK_MAX_DEPTH];
    sk_value values[SK_MAX_VALUES];

    const rlua_instruction *instruction; /* The one that is being compiled, if any. */
    const sk_state *before;              /* The state before it. */
    bool is_before_kept;                 /* That state is in the arena. */
    int temp_count;                      /* The temporary places that it has taken. */
    bool keeps_home; /* It is a method's look-up, whose `self` may stay in the method's home. */
    uintptr_t decisions[SK_MAX_DECISIONS]; /* The outcomes of its splits and peeks. */
    int decision_count;                    /* The length of `decisions`. */
    int replayed;                          /* How many of them it has been given again. */

    const sk_position *position; /* That of the last operation. */
    int spent, saved;            /* As in an sk_op, up to here. */
    int emitted;                 /* The operations since the stub, which the machine has not run. */
    const sk_op *latest;         /* The last of those; NULL if a jump can lead to the next. */
    bool has_version;            /* A version has been made since the stub. */
    sk_op ignored;               /* Stands for each operation during a replay. */
    jmp_buf stop;                /* Where to go once the code ends. */
} sk_compiler;

/* The innermost frame. */
static inline sk_frame *sk_frame_of(sk_compiler *c) {
    return &c->frames[c->state.depth - 1];
}

/* A value that needs no place. */
static inline sk_value sk_static(sk_kind kind, const void *info) {
    return (sk_value){.kind = (uint8_t)kind, .info = info};
}

/* A value of a plain kind. */
static inline sk_value sk_placed(int kind, int place) {
    return (sk_value){.kind = (uint8_t)kind, .place = kind == SK_NIL ? 0 : (uint16_t)place};
}

#define SK_NIL_VALUE ((sk_value){.kind = SK_NIL})

/* Whether a value is an integer or a float. */
static inline bool sk_is_number(sk_value value) {
    return value.kind == SK_INTEGER || value.kind == SK_FLOAT;
}

/* Whether a value is a string, in either form. */
static inline bool sk_is_string(sk_value value) {
    return value.kind == SK_STRING || value.kind == SK_TEXT;
}

/* Whether a value is a table that may have a metatable, real or virtual. */
static inline bool sk_is_table(sk_value value) {
    return value.kind == SK_TABLE || value.kind == SK_VIRTUAL;
}

/* Whether a value is a query that the row has made, which must not outlast it. */
static inline bool sk_is_made_query(sk_value value) {
    return value.kind == SK_OBJECT && value.info;
}

/* Whether a value is a constant, so that its register can be read now. */
static inline bool sk_is_constant(const sk_compiler *c, sk_value value) {
    return c->program->places[value.place].role == SK_CONSTANT;
}

/* The register of a value, as it is now. */
static inline const sk_register *sk_now(const sk_compiler *c, sk_value value) {
    return &c->m->registers[value.place];
}

/* The variable that a value is, or NULL. */
static inline sk_variable *sk_variable_of(const sk_compiler *c, sk_value value) {
    return c->program->places[value.place].variable;
}

/* compile.c */

/* Ends the code here with an exit. The reason is a printf() format, worded to follow "it". */
_Noreturn void sk_refuse(sk_compiler *c, const char *format, ...);

/* As sk_refuse(), for something that would raise. */
_Noreturn void sk_refuse_error(sk_compiler *c);

/* As sk_demote(), and stops compiling. */
_Noreturn void sk_restart(sk_compiler *c, uint32_t hint, sk_mode mode);

/* Whether the instruction is being run again, up to a split whose operation is already there. */
static inline bool sk_is_replaying(const sk_compiler *c) {
    return c->replayed < c->decision_count;
}

/* Appends an operation whose operands are places. */
sk_op *sk_emit(sk_compiler *c, sk_opcode code, int a, int b, int c_place);

/* Appends an operation that calls a helper, and takes about `cost` nanoseconds. */
sk_op *sk_emit_helper(sk_compiler *c, sk_helper helper, int cost, int result, const sk_value *args,
                      int count);

/* Counts nanoseconds that the interpreter would spend, beyond those of its own instruction. */
void sk_count_saving(sk_compiler *c, int nanoseconds);

/* Makes the last operation a split, and returns its outcome. */
int sk_split(sk_compiler *c, sk_op *op);

/* As sk_split(), for an operation whose only outcomes are 0 and 1. */
bool sk_test(sk_compiler *c, sk_op *op);

/* Looks at a value that a row has at this point, and returns what `look` has made of it. */
uintptr_t sk_peek(sk_compiler *c, uintptr_t (*look)(sk_compiler *c, sk_value value),
                  sk_value value);

/* Appends a jump to a stub that will compile from a state, as from a label. */
void sk_jump_to_stub(sk_compiler *c, const sk_state *state);

/* Ends the code here with a jump to a version. */
_Noreturn void sk_jump_to(sk_compiler *c, const sk_version *version);

/* Ends the code here, after an operation that does not fall through. */
_Noreturn void sk_stop(sk_compiler *c);

/* The hint of the present instruction. */
uint32_t sk_site_hint(sk_compiler *c);

/* Whether the present instruction must make a real table, rather than a list or a value's fields.
 */
static inline bool sk_is_real_site(sk_compiler *c) {
    return sk_hinted_mode(c->m->kernel, sk_site_hint(c)) != SK_FIXED;
}

/* Returns the program's one copy of `size` bytes. */
const void *sk_intern(sk_compiler *c, const void *bytes, size_t size);

/* state.c */

/* Restarts with more room unless there is enough for `count` more places. */
void sk_expect_places(sk_compiler *c, int count);

/* Returns `count` new places in a row, or restarts with room for more. */
int sk_new_places(sk_compiler *c, sk_role role, int count);

/* The constants. */
sk_value sk_boolean(sk_compiler *c, bool value);
sk_value sk_integer(sk_compiler *c, int64_t value);
sk_value sk_float(sk_compiler *c, double value);
sk_value sk_string(sk_compiler *c, const char *bytes, size_t length);

/* The value of a register; SK_UNSET if it has none. */
sk_value sk_value_at(const sk_compiler *c, int index);

/* Returns the place into which an operation can write the next value of a register, or for SK_TEMP
 * a temporary one. The operation must read its operands before it writes. */
int sk_into(sk_compiler *c, int index);

/* Notes that a place may come to hold a Lua object. */
void sk_may_hold_object(sk_compiler *c, int place);

/* Appends a move, and returns the value in its new place. */
sk_value sk_move(sk_compiler *c, int place, sk_value value);

/* Gives a register a value. */
void sk_assign(sk_compiler *c, int index, sk_value value);

/* Gives a register a value as it is, wherever that is. It must be moved on in this instruction. */
void sk_put(sk_compiler *c, int index, sk_value value);

/* Moves a register's value into its home, and leaves no copy of it there. Returns that place. */
int sk_own(sk_compiler *c, int index);

/* Forgets the registers in [first, end). */
void sk_forget(sk_compiler *c, int first, int end);

/* Forgets the cursors of the nested loop in a list buffer. */
void sk_forget_cursors(sk_compiler *c, int buffer);

/* Copies a state into the arena. */
const sk_state *sk_keep_state(sk_compiler *c, const sk_state *state);

/* Forgets the registers that the next instruction cannot need. If paths meet there, it jumps to a
 * version that suits the state, or else begins one. */
void sk_arrive(sk_compiler *c, bool is_label);

/* lookup.c: variables. Where one is read, `index` is the register that the value is for. */

/* Finds or makes a variable. Returns NULL for a field that must be read from its table. */
sk_variable *sk_variable_for(sk_compiler *c, sk_source source, int parent, int key,
                             const char *name);

/* Reads a variable. */
sk_value sk_read(sk_compiler *c, sk_variable *variable, int index);

/* Assigns a variable. */
void sk_write(sk_compiler *c, sk_variable *variable, sk_value value);

/* Reads the cell whose value and kind are at two places. */
sk_value sk_read_cell(sk_compiler *c, int place, int kind_place, int index);

/* Makes an operation that writes a Lua value into its `a` a split, and returns that value. */
sk_value sk_split_kind(sk_compiler *c, sk_op *op, int place);

/* Returns a table, function or object as a variable, behind a guard; or as it is, if too many
 * others have come this way. */
sk_value sk_pin(sk_compiler *c, sk_value value);

/* As sk_pin(), for a string, which becomes a constant. */
sk_value sk_pin_string(sk_compiler *c, sk_value value);

/* Turns an SK_OBJECT into the type, world or view that it is. For any other it sets `*class`. */
sk_value sk_resolve(sk_compiler *c, sk_value value, int *class);

/* instructions.c */

/* The value of an operand of the present instruction. A virtual table is made real first. */
sk_value sk_operand(sk_compiler *c, rlua_operand operand);

/* As sk_operand(), for a use that a virtual table can have. */
sk_value sk_virtual_operand(sk_compiler *c, rlua_operand operand);

/* Whether a value counts as true. */
bool sk_is_true(sk_compiler *c, sk_value value);

/* Compiles the present instruction. Its frame's `pc` is already that of the next. */
void sk_instruction(sk_compiler *c);

/* arithmetic.c */

/* Converts a number to a float, or to an integer that it equals. Anything else exits. */
sk_value sk_to_float(sk_compiler *c, sk_value value);
sk_value sk_to_integer(sk_compiler *c, sk_value value);

/* Appends an operation on one or two numbers, whose result is for the register `index`. */
sk_value sk_compute(sk_compiler *c, sk_opcode code, sk_kind kind, int index, sk_value a,
                    sk_value b);

/* Compiles RLUA_DO_ARITHMETIC. */
void sk_arithmetic(sk_compiler *c, int index, const rlua_operation *operation);

/* Compares two values, without metamethods. */
bool sk_compare(sk_compiler *c, rlua_operator op, sk_value a, sk_value b);

/* Compiles RLUA_DO_COMPARE, and returns whether it jumps. If it calls a metamethod it returns
 * false, and the jump is made as that returns. */
bool sk_comparison(sk_compiler *c, const rlua_instruction *in);

/* calls.c */

/* A call of a function that is not written in Lua. */
typedef struct sk_call {
    sk_value callee;                /* The function. */
    int count;                      /* The length of `args`. */
    sk_value args[SK_MAX_LIST + 1]; /* The arguments, and then nils. */
    int index;        /* The register for its result, if it has just one; or SK_TEMP. */
    int wanted;       /* How many results the caller takes, or RLUA_OPEN. */
    int result_count; /* The length of `results`. */
    sk_value results[SK_MAX_LIST]; /* What it returns. */
    const char *routine; /* If not NULL, a routine that gets those, and returns instead. */
} sk_call;

/* A function that the compiler knows. */
typedef struct sk_builtin {
    const char *name; /* As in "math.floor", or "entity:get" for a method. */
    /* Compiles a call. NULL if the function itself can be called, since it changes only what the
     * world's journal records. */
    void (*compile)(sk_compiler *c, sk_call *call, int detail);
    int detail; /* Passed to `compile`. */
} sk_builtin;

/* Adds a result to a call. */
static inline void sk_give(sk_call *call, sk_value value) {
    call->results[call->result_count++] = value;
}

/* The function for some code, which the closure `closure` has. */
const sk_function *sk_function_for(sk_compiler *c, const rlua_code *code, sk_value closure);

/* Calls the value in the register `callee` with the `count` after it. `wanted` results go to the
 * registers from `result` on, now or when the callee's frame returns. */
void sk_call_at(sk_compiler *c, int callee, int count, int result, int wanted);

/* As sk_call_at(), for values that are in no register, such as a metamethod and its operands. */
void sk_call_values(sk_compiler *c, const sk_value *values, int count, int result, int wanted);

/* Moves `count` results from the register `first` on to their caller, and forgets its arguments. */
void sk_move_results(sk_compiler *c, int first, int count, int callee, int result, int wanted);

/* Returns from the innermost frame, with `count` values from the register `first` on. */
void sk_return(sk_compiler *c, int first, int count);

/* Begins the next stage of a row: a call of a predicate, or of the function itself. */
void sk_begin_stage(sk_compiler *c);

/* Reads or assigns an upvalue of the innermost frame. */
sk_value sk_get_upvalue(sk_compiler *c, int number, int index);
void sk_set_upvalue(sk_compiler *c, int number, sk_value value);

/* Forgets the closures that the innermost frame has made, as their variables go out of scope. */
void sk_close(sk_compiler *c, int first_register);

/* routines.c */

/* Has a routine finish a call, from its first `count` arguments. `source` must be static. */
void sk_pass_to_routine(sk_call *call, const char *source, int count);

/* The code of a routine; NULL if this Lua's bytecode is unknown. */
const rlua_code *sk_routine_code(sk_compiler *c, const char *source);

/* The built-in function that a routine means by a global name. */
sk_value sk_routine_global(sk_compiler *c, sk_value key);

/* Exits unless a value is a function. */
void sk_need_function(sk_compiler *c, sk_value value);

/* recursion.c */

/* As sk_call_at(), with a frame that exists at run time. */
void sk_call_recursively(sk_compiler *c, const sk_function *function, int callee, int count,
                         int result, int wanted);

/* As sk_return(), from such a frame. */
_Noreturn void sk_return_recursively(sk_compiler *c, int first, int count);

/* strings.c */

/* Returns an SK_TEXT as an SK_STRING, and any other value as it is. */
sk_value sk_to_lua_string(sk_compiler *c, sk_value value);

/* tables.c */

/* Returns a value in a form that can be stored in Lua, or exits. */
sk_value sk_storable(sk_compiler *c, sk_value value);

/* Restarts if a value stands for a table that was never made, and so makes it next time. */
void sk_need_real(sk_compiler *c, sk_value value);

/* The metatable of a table, string or object; or nil. */
sk_value sk_metatable(sk_compiler *c, sk_value value);

/* A field of that metatable, or nil. */
sk_value sk_metamethod(sk_compiler *c, sk_value value, const char *name);

/* Reads or assigns a field of a table, without metamethods. */
sk_value sk_raw_get(sk_compiler *c, sk_value table, sk_value key, int index);
void sk_raw_set(sk_compiler *c, sk_value table, sk_value key, sk_value value, bool is_raw);

/* Indexes any value. If that needs a function it calls it for the register `index`, and returns
 * SK_UNSET; for SK_TEMP, or without `may_call`, it exits. */
sk_value sk_get(sk_compiler *c, sk_value object, sk_value key, int index, bool may_call);

/* Assigns a field of any value. */
void sk_set_field(sk_compiler *c, sk_value object, sk_value key, sk_value value);

/* The length of any value. */
sk_value sk_length(sk_compiler *c, sk_value value, int index, bool is_raw);

/* Makes an empty table. */
sk_value sk_new_table(sk_compiler *c, int index);

/* virtuals.c */

/* Begins a table, which is virtual if it can be. */
sk_value sk_new_virtual(sk_compiler *c, int index);

/* The hint of a virtual table's constructor. */
uint32_t sk_virtual_site(sk_value table);

/* Its metatable, or nil; and the table with a new one, which every register then has too. */
sk_value sk_virtual_metatable(sk_value table);
sk_value sk_set_virtual_metatable(sk_compiler *c, sk_value table, sk_value metatable);

/* One of its own fields, or nil. */
sk_value sk_get_virtual(sk_compiler *c, sk_value table, sk_value key);

/* Stores each of its keys and then that key's value, and returns how many values that is. */
int sk_list_virtual(const sk_compiler *c, sk_value table, sk_value *out);

/* Assigns a field if `table` is virtual and can stay so. Returns whether it has. */
bool sk_set_virtual(sk_compiler *c, sk_value table, sk_value key, sk_value value);

/* Makes the table in a register, if it is virtual; or those in the registers from `first` on. */
void sk_make_real(sk_compiler *c, int index);
void sk_make_all_real(sk_compiler *c, int first);

/* fields.c */

/* Reads or assigns a field of a view, an array or a value. */
sk_value sk_get_field(sk_compiler *c, sk_value object, sk_value key, int index);
void sk_put_field(sk_compiler *c, sk_value object, sk_value key, sk_value value);

/* As sk_put_field(), for a field that has been found. */
void sk_store(sk_compiler *c, sk_value object, const rlua_field *field, sk_value value);

/* Makes the views of a type that `get` has given look their component up at each use, as they must
 * once it may have been removed. NULL stands for all types. */
void sk_unbind_views(sk_compiler *c, const rlua_type *type);

/* values.c */

/* Compiles RLUA_DO_NEW_TABLE, which may begin the fields of a value. */
sk_value sk_begin_constructor(sk_compiler *c, int index);

/* Compiles a call of a type. */
void sk_construct(sk_compiler *c, sk_call *call, int detail);

/* The buffer that stands for the read-only values of a shape. */
const sk_buffer *sk_read_only_buffer(sk_compiler *c, const rlua_shape *shape);

/* entities.c */

/* Resolves a value, and returns its type if it is a component or a relationship. */
const rlua_type *sk_storable_type(sk_compiler *c, sk_value *value);

/* library.c */

/* Exits unless a value is a table with no metamethod that the functions of `table` obey. */
sk_value sk_need_plain_table(sk_compiler *c, sk_value value);

/* Whether a built-in function can be given virtual tables. */
bool sk_takes_virtuals(const sk_builtin *builtin);

/* lists.c */

/* Returns a list buffer that no register uses, from `first` on. */
int sk_free_list_buffer(sk_compiler *c, int first);

/* Describes a list that an operation has left in a buffer, with its register at `place`. */
sk_value sk_made_list(sk_compiler *c, char letter, const rlua_type *type, int place, int buffer);

/* Copies `count` 8-byte items into a list buffer, and points `out` at them; false if it cannot. */
bool sk_fill_list(sk_machine *m, int buffer, const void *items, size_t count, sk_register *out);

/* Reads an element of a list. */
sk_value sk_list_item(sk_compiler *c, sk_value list, sk_value key, int index);

/* The start of the generic `for` that the present call gives its iterator to, or NULL. */
const rlua_instruction *sk_following_for(sk_compiler *c);

/* Compiles RLUA_DO_FOR_IN_CALL. */
void sk_iterate(sk_compiler *c, const rlua_generic_for *loop);

/* Compiles a call of an iterator that only a `for` can call: it exits. */
void sk_refuse_step(sk_compiler *c, sk_call *call, int detail);

/* What `ipairs` returns first. */
extern const sk_builtin sk_ipairs_step;

/* queries.c */

/* What `iter` returns first. */
extern const sk_builtin sk_query_step;

/* Compiles a step of a loop over a query, into `count` registers from `first` on. */
void sk_step_loop(sk_compiler *c, sk_value loop, int first, int count);

/* refinements.c */

/* Finds the predicates that the row has added to a query or a loop, and returns their number. */
int sk_added_predicates(sk_value value, const sk_value **out);

/* patterns.c */

/* Compiles `count` or `first` of a pattern, for an rl_join_goal. It takes a virtual table. */
void sk_search_pattern(sk_compiler *c, sk_call *call, int goal);

/* foreign.c */

/* Finds a built-in function by its name; or NULL. */
const sk_builtin *sk_find_builtin(const char *name);

/* Compiles a call of the function itself, on the worker. */
void sk_call_foreign(sk_compiler *c, sk_call *call);

/* The same, for one that changes the world. */
void sk_call_foreign_change(sk_compiler *c, sk_call *call);

/* An sk_body, which pushes the first operand of its operation. */
void sk_push_first(lua_State *L, sk_machine *m, const void *op);

/* Appends a helper that runs `body` with the operation as its argument, and gives one result, of
 * `kind` unless that is SK_UNSET. */
sk_value sk_emit_protected(sk_compiler *c, sk_body body, sk_kind kind, int index,
                           const sk_value *args, int count);

/* Finds a method of one of the library's classes, or exits. */
sk_value sk_method(sk_compiler *c, int class, sk_value key);

/* Finds one of Lua's own functions by its address; or NULL. Sets `*name` if it has one. */
const sk_builtin *sk_library_function(sk_compiler *c, const void *address, const char **name);

/* The built-in functions of each file. Each list ends with a NULL name. */
extern const sk_builtin sk_maths[], sk_library[], sk_entity_methods[], sk_effects[],
    sk_query_methods[], sk_refinements[], sk_array_functions[], sk_disabling[], sk_patterns[];

/* host.c */

/* Compiles a call of a host function. */
void sk_call_host(sk_compiler *c, sk_call *call, int detail);

#endif
