/* The vector compiler: turns a decoded Lua function into IR that runs it for a block of rows at
 * once. This header has the state of one compilation, and the functions that its files share.
 *
 * The method is symbolic execution with if-conversion; specialise.c has the main loop. The current
 * path is the mask of the rows that reach the instruction being executed. Rows that need something
 * which kernels cannot do exit to the interpreter. Compiling goes on after that, even if the path
 * is empty: any function here may then be called, and returns a harmless placeholder. */
#ifndef RLUA_COMPILER_VECTOR_COMPILER_H
#define RLUA_COMPILER_VECTOR_COMPILER_H

#include "bindings/compiler/inputs/inputs.h"
#include "bindings/compiler/vector/symbol.h"

/* The limits of one kernel. */
enum {
    RLUA_MAX_INPUTS = 2048,
    RLUA_MAX_ACCUMULATORS = 32,
    RLUA_MAX_SOURCES = 96,
    RLUA_MAX_LOOKUPS = 32,
    RLUA_MAX_DEPTH = 12,           /* Nested inlined calls. */
    RLUA_MAX_ENUMERATED_KEYS = 12, /* In one Lua table; see lookups.c. */
};

/* The compiler's work, in nanoseconds of a typical machine. It is estimated from counts and never
 * measured, so a function compiles on every machine or on none. */
enum {
    RLUA_MAX_WORK = 4500000,           /* In all the passes of one compilation. */
    RLUA_MAX_REQUIRED_WORK = 60000000, /* The same for a `required` kernel. */
    RLUA_INSTRUCTION_WORK = 50,        /* Executing one Lua instruction. */
    RLUA_NODE_WORK = 80,               /* Making and lowering one IR node. */
    RLUA_STEP_WORK = 12,     /* One step of the IR's or the BDD's, or of any similar search. */
    RLUA_INPUT_WORK = 200,   /* Loading one input. */
    RLUA_DECODE_WORK = 20,   /* Decoding one byte of bytecode. */
    RLUA_BYTES_PER_WORK = 3, /* The bytes of fresh memory for one unit. */
};

/* One entry of the stack of inlined calls, from which exits take their lines. */
typedef struct rlua_caller {
    const struct rlua_caller *caller; /* The entry below, or NULL for the outermost function. */
    const char *name;                 /* What its caller calls the function, or NULL. */
    int function;                     /* The input that is the function, or that made it. */
    int line;                         /* The line being executed. */
    int depth;                        /* The number of entries below. */
    const rlua_code *code;            /* The function's instructions. */
    rl_node_id path;                  /* The rows that called it. */
    int64_t work;                     /* The compilation's rlua_work() when it was called. */
} rlua_caller;

/* One column of a source, as the function has left it so far. */
typedef struct rlua_variable {
    uint32_t source, column; /* Which source, and which column of its type. */
    rl_node_id value;        /* Its new value; RL_NONE until written. A mask for a bool field. */
    rl_node_id written;      /* The rows that have written it. */
} rlua_variable;

/* What the compiler knows of a source, besides the rl_source that the program needs. A source is a
 * component or edge that each row uses, of its own entity or of another. */
typedef struct rlua_source_state {
    rl_node_id entity;    /* Its entity; RL_NONE for an edge or `via` term of the query. */
    rl_node_id target;    /* The target that the function asked for, or RL_NONE. */
    rl_node_id region;    /* The rows for which it was looked up. */
    rl_node_id found;     /* The rows that have it. */
    rl_node_id written;   /* The rows that have written any of its fields. */
    rl_node_id changed;   /* For a monitored type, the rows where a write changed a field. */
    bool writable;        /* It is the row's own, and no other term of the query may alias it. */
    bool write_attempted; /* The function assigns it, even if an observer makes that an exit. */
} rlua_source_state;

/* One update of an accumulator, which rows make in row order. */
typedef struct rlua_update {
    uint32_t reduction;  /* The operation, as an rl_reduction. */
    rl_node_id mask;     /* The rows that make it. */
    rlua_number operand; /* Each row's operand. A boolean is in `is_integer`. */
} rlua_update;

/* A script variable that the function assigns. Only `input` and `demoted` outlast a pass. */
typedef struct rlua_accumulator {
    int input;            /* The input that it is. */
    bool demoted;         /* Its uses are not a reduction, so assigning it is an exit. */
    bool read;            /* The function reads it. */
    rlua_update *updates; /* The function's updates of it, in order. */
    int update_count;     /* The length of `updates`. */
    /* After `if x > best`, the assignment `best = x`, which must be the only update. */
    rlua_update expected_update;
    int comparison_count; /* How many such comparisons the function makes. */
} rlua_accumulator;

/* A key of a lookup. */
typedef struct rlua_key {
    rl_node_id node;        /* Each row's key. */
    rlua_key_kind key_kind; /* Whether that is an integer, a string or an entity. */
} rlua_key;

/* What the compiler knows of a lookup, besides its access path. */
typedef struct rlua_lookup_state {
    rlua_key key;      /* Its key. */
    rl_node_id table;  /* The address of each row's table; RL_NONE if that is the root. */
    rl_node_id region; /* The rows for which it is made. */
    rl_node_id probe;  /* The node that finds each row's entry in the lookup caches. */
} rlua_lookup_state;

typedef struct rlua_temporary rlua_temporary;

/* A Lua function that can be inlined: an input, or a closure that the code of an input has made. */
typedef struct rlua_closure {
    const rlua_code *code;               /* Its instructions, or NULL if their format is unknown. */
    int input;                           /* The input that is the function, or that made it. */
    const struct rlua_upvalue *upvalues; /* Where its upvalues are; NULL for the input itself. */
} rlua_closure;

/* The state of one pass over the function. Each pass starts afresh. */
typedef struct rlua_pass {
    rl_node_id self;    /* The id of each row's entity. */
    rl_node_id exited;  /* The rows that have exited so far. */
    bool needs_another; /* Another pass must run, with what this one has learnt. */

    rlua_exit_site *sites; /* The exit sites, by the number that an EXIT node carries. */
    int site_count;        /* The length of `sites`. */
    /* One more than the first site that is for something which kernels do not do, or zero. */
    int first_unsupported;
    int last_exit;       /* One more than the latest site, or zero. */
    rl_node_id matching; /* The rows that the function is called for. */
    rl_node_id returned; /* Those of them that have returned from it so far. */
    bool too_long;       /* The limit on work has been reached, and all other rows have exited. */
    bool recursion_cut;  /* It has lowered the limit on recursion, so it inlines no more of any. */
    int last_line;       /* The line of the latest read of a located source, for hazard exits. */
    int last_function;   /* The input in whose source that line is. */

    rl_node_id common_path; /* The path of all the rows that have the query's terms. */
    uint32_t accesses;      /* The field accesses on that path, for the cost model. */
    uint32_t instructions;  /* The Lua instructions on that path, for costs and count hooks. */

    rl_source sources[RLUA_MAX_SOURCES]; /* The sources. Number 0 is the column of entity ids. */
    rlua_source_state source_states[RLUA_MAX_SOURCES]; /* The state of each source. */
    int source_count;                                  /* The number of sources. */
    rlua_variable *variables;                          /* The columns that have been used. */
    int variable_count;                                /* The length of `variables`. */
    rlua_access_path access_paths[RLUA_MAX_LOOKUPS];   /* The access path of each lookup. */
    rlua_lookup_state lookup_states[RLUA_MAX_LOOKUPS]; /* The state of each lookup. */
    int lookup_count;                                  /* The number of lookups. */
    rl_function *functions;                            /* The host functions that it calls. */
    int function_count;                                /* The length of `functions`. */
    rlua_temporary *temporaries;                       /* The tables that the function builds. */
    int temporary_count;                               /* The length of `temporaries`. */
    rlua_closure *closures;                            /* The closures that the function makes. */
    int closure_count;                                 /* The length of `closures`. */
} rlua_pass;

/* The state of one compilation. It owns only Lua memory, so any step may raise an error. */
struct rlua_compiler {
    lua_State *L;         /* The thread whose stack holds the inputs and the arenas. */
    rlua_run_context ctx; /* The run that wants the kernel; `ctx.kernel` is being built. */
    rl_arena *scratch;    /* Memory that lasts until the end of the pass. */
    rl_arena *persistent; /* Memory that lasts as long as the kernel. */
    int constants;        /* The stack index of a Lua table from constants to their anchors. */
    bool generalised;     /* Numeric inputs may be integers or floats, whichever they are now. */
    int enumerated_count; /* How many Lua tables have been enumerated. */
    /* The accumulators, of which there are `ctx.kernel->accumulator_count`. */
    rlua_accumulator accumulators[RLUA_MAX_ACCUMULATORS];
    rl_dag *dag;               /* The IR of this pass. Its region is the current path. */
    rlua_pass *pass;           /* The other state of this pass. */
    const rlua_caller *caller; /* The innermost inlined call, or NULL outside the function. */
    int64_t max_work;          /* The limit on rlua_work(). */
    int recursion_limit; /* The deepest that a recursion which depends on the row is inlined. */
    bool writes_what_host_reads; /* So it must not call the host functions that read the world. */
    int64_t work; /* The work so far, less what rlua_work() reads from the IR and scratch arena. */
    /* A hash table of the inputs, probed linearly. An entry is one more than an input, or zero. */
    uint16_t input_table[2 * RLUA_MAX_INPUTS];
};

/* The rows of one path through a function, and their registers. */
typedef struct rlua_path_state {
    rl_node_id mask;        /* The rows, or RL_NONE if there is no such path. */
    int top;                /* The register after the last value of the latest open list. */
    rlua_symbol *registers; /* A symbol for each; one with no cases is not in use. */
} rlua_path_state;

/* What an inlined call keeps for each instruction. */
typedef struct rlua_program_point {
    rlua_path_state waiting; /* The paths that are queued here, merged into one. */
    rl_node_id last_mask;    /* For a jump backwards, the rows that last took it. */
    int iterations;          /* For the end of a loop, its count towards the unroll limit. */
} rlua_program_point;

/* The activation record of one inlined call. */
typedef struct rlua_activation {
    rlua_compiler *c;           /* The compilation. */
    rlua_closure function;      /* The function that is being executed. */
    rlua_list varargs;          /* The values of `...`. */
    rl_node_id returned;        /* The rows that have returned. */
    rlua_list results;          /* What those rows have returned. */
    rlua_program_point *points; /* One for each instruction. */
    int earliest;               /* No path waits at an instruction before this one. */
    int pc;                     /* The instruction that is being executed. */
    rlua_path_state current;    /* The path that is executing it. */
    int backward_jumps;         /* How many times loops other than `for` have repeated. */
    /* How often each register has gone out of scope. NULL until the function makes a closure. */
    int *close_counts;
} rlua_activation;

/* Returns the mask of the current path. */
static inline rl_node_id rlua_path(const rlua_compiler *c) {
    return c->dag->region;
}

/* Makes `path` the current path. Returns whether it may have any rows. */
static inline bool rlua_set_path(rlua_compiler *c, rl_node_id path) {
    c->dag->region = path;
    return path != RL_NEVER;
}

/* Narrows the current path to the rows of `condition`, and returns what it was. */
static inline rl_node_id rlua_narrow_path(rlua_compiler *c, rl_node_id condition) {
    rl_node_id before = rlua_path(c);
    rlua_set_path(c, rl_and(c->dag, before, condition));
    return before;
}

/* Returns the work of the compilation so far. */
static inline int64_t rlua_work(const rlua_compiler *c) {
    const rl_dag *dag = c->dag;
    return c->work + RLUA_NODE_WORK * (int64_t)dag->count +
           RLUA_STEP_WORK * (int64_t)(dag->steps + dag->bdd.steps) +
           (int64_t)(c->scratch->taken / RLUA_BYTES_PER_WORK);
}

/* Returns an input of the kernel. Adding another input may move it. */
static inline const rlua_input *rlua_input_of(const rlua_compiler *c, int input) {
    return &c->ctx.kernel->inputs[input];
}

/* Returns a constant integer. */
static inline rlua_symbol rlua_integer_symbol(rlua_compiler *c, int64_t value) {
    return rlua_numeric(c, rlua_from_integer(rl_integer(c->dag, value)));
}

/* Returns a list of one value. */
static inline rlua_list rlua_one_value(rlua_compiler *c, rlua_symbol value) {
    return rlua_list_of(c, &value, 1);
}

/* Returns what a register holds on the current path, or nil if it is not in use. */
static inline rlua_symbol rlua_register(const rlua_activation *f, int r) {
    return f->current.registers[r].count ? f->current.registers[r] : rlua_nil();
}

/* compile.c */

/* Compiles the function of a run, and pushes the new kernel. It always makes one, though every row
 * of it may exit. A `generalised` kernel takes integers and floats alike in its numeric inputs.
 * A `required` one may take many times as long to compile. */
rlua_kernel *rlua_compile_kernel(const rlua_run_context *ctx, bool generalised, bool required,
                                 int unroll_limit);

/* Formats a string that lasts until the end of the pass. It takes only %s and %d, and cuts a long
 * result short. */
const char *rlua_format(rlua_compiler *c, const char *format, ...) RELICS_PRINTF(2, 3);

/* Returns whether the work is within its limit. If not, every row that has not returned from the
 * function exits, and the path is left empty. */
bool rlua_check_work(rlua_compiler *c);

/* Makes every row of the current path exit, at something that kernels do not do, and leaves the
 * path empty. A reason is worded to follow "the function". */
void rlua_exit(rlua_compiler *c, const char *reason);

/* Makes the path's rows that are in `mask` exit, as a case that should be rare. They stay on the
 * path, where their results are ignored; but if they are the whole path, it becomes empty. */
void rlua_exit_if(rlua_compiler *c, rl_node_id mask, const char *reason);

/* Makes the current path exit at a loop that has reached the kernel's unroll limit. */
void rlua_exit_at_unroll_limit(rlua_compiler *c);

/* specialise.c */

/* Inlines a call for the current path, and returns its results. The path becomes the rows that
 * return. `name` is for exit reasons, and may be NULL. */
rlua_list rlua_inline(rlua_compiler *c, rlua_closure function, const char *name,
                      rlua_list arguments);

/* operators.c */

/* Returns the value of an instruction's operand. */
rlua_symbol rlua_read_operand(const rlua_activation *f, rlua_operand operand);

/* Returns the result of an arithmetic or bitwise operation, which may inline a metamethod. */
rlua_symbol rlua_compute(const rlua_activation *f, const rlua_operation *operation);

/* Returns the mask of the rows where a comparison holds. */
rl_node_id rlua_condition(const rlua_activation *f, const rlua_operation *comparison);

/* closures.c */

/* Returns a closure of the function's nested function number `nested`. */
rlua_symbol rlua_make_closure(rlua_activation *f, int nested);

/* Returns the value of an upvalue: an input, or a register of an enclosing inlined call. */
rlua_symbol rlua_get_upvalue(const rlua_activation *f, int index);

/* Assigns an upvalue for the rows of the current path. */
void rlua_set_upvalue(const rlua_activation *f, int index, rlua_symbol value);

/* Notes that the registers from `first` on go out of scope. */
void rlua_close_registers(rlua_activation *f, int first);

/* input_symbols.c */

/* Returns the input with this origin, parent and key. A new one is loaded onto the Lua stack, and
 * stays there. At the limit on inputs the path exits, and the result is -1. */
int rlua_add_input(rlua_compiler *c, rlua_origin origin, int parent, int key);

/* Returns the symbol for an input, or nil for -1. */
rlua_symbol rlua_read_input(rlua_compiler *c, int input);

/* Returns the field of the input `table` whose key is `anchor`, ignoring the table's metatable. */
rlua_symbol rlua_raw_field(rlua_compiler *c, int table, int anchor);

/* Returns the node for one of an input's words, such as RLUA_WORD_MAIN. */
rl_node_id rlua_input_word(rlua_compiler *c, int input, int word, rl_ir_type ir_type);

/* Returns the anchor of a string: its positive index in the list of values that the kernel keeps.
 * Equal strings have the same anchor. */
int rlua_anchor_text(rlua_compiler *c, rlua_text text);

/* As rlua_anchor_text(), but for an integer. */
int rlua_anchor_integer(rlua_compiler *c, int64_t value);

/* Returns the node for the interned address of a constant string, which becomes an input. */
rl_node_id rlua_constant_string(rlua_compiler *c, rlua_text text);

/* Returns the closure for an input that is a Lua function. The path exits if that is too long. */
rlua_closure rlua_closure_of(rlua_compiler *c, int function);

/* Returns a string that is an input as a constant. The kernel is then valid only while the input
 * keeps that text. Any other value is returned as it is. */
rlua_symbol rlua_assume_text(rlua_compiler *c, rlua_symbol value);

/* Returns the input that the value is, if that is an object of the given kind; otherwise -1. */
int rlua_object_input(rlua_compiler *c, rlua_symbol value, rlua_input_kind input_kind);

/* tables.c */

/* Returns `object[key]`. */
rlua_symbol rlua_get_index(rlua_compiler *c, rlua_symbol object, rlua_symbol key);

/* Returns `#object`. */
rlua_symbol rlua_length(rlua_compiler *c, rlua_symbol object);

/* Performs `object[key] = value` for the rows of the current path. */
void rlua_assign(rlua_compiler *c, rlua_symbol object, rlua_symbol key, rlua_symbol value);

/* Returns the text of a constant string that has no zero byte, or NULL for any other value. */
const char *rlua_constant_text(rlua_compiler *c, rlua_symbol value);

/* Returns the anchor of a key that is a constant string or integer, or 0 for any other key. */
int rlua_anchor_key(rlua_compiler *c, const rlua_case *key);

/* lookups.c */

/* Returns `table[key]` for a key that may differ by the row. `table` is an input or an
 * RLUA_IS_FOUND_TABLE, and `key` is a number, string or entity. */
rlua_symbol rlua_look_up(rlua_compiler *c, const rlua_case *table, const rlua_case *key);

/* Returns `#table` of an RLUA_IS_FOUND_TABLE. */
rlua_symbol rlua_found_length(rlua_compiler *c, const rlua_case *table);

/* Returns the value of an `any` field, given its cell. */
rlua_symbol rlua_held_value(rlua_compiler *c, rl_node_id cell);

/* Adds a table read to a lookup's access path, and returns what it finds; nil if `lookup` is -1. */
rlua_symbol rlua_lookup_read(rlua_compiler *c, int lookup, rlua_table_read read);

/* Asks for another pass in which the root table of a lookup is enumerated, if it has few keys. */
void rlua_enumerate_table(rlua_compiler *c, int lookup);

/* Reads `table[key]`, or assigns it if `value` is not NULL, where `table` is an enumerated input.
 * Rows whose key the table lacks exit, for `reason`, if they assign it or may inherit it. */
rlua_symbol rlua_use_enumerated(rlua_compiler *c, int table, rlua_symbol key,
                                const rlua_symbol *value, const char *reason);

/* metatables.c */

/* Returns whether the case is a script table: an input that is a Lua table, or a temporary. Every
 * case that is given to the other functions of this section must be one. */
bool rlua_is_script_table(const rlua_compiler *c, const rlua_case *object);

/* Returns the input that is the table's metatable, or -1 if it has none. */
int rlua_metatable_of(rlua_compiler *c, const rlua_case *table);

/* Returns the field `name` of the table's metatable, or nil. */
rlua_symbol rlua_metamethod(rlua_compiler *c, const rlua_case *table, const char *name);

/* Returns whether the table's metatable has the field `name`. */
bool rlua_has_metamethod(rlua_compiler *c, const rlua_case *table, const char *name);

/* Returns what a temporary's `__index` gives for a key that the temporary lacks. */
rlua_symbol rlua_inherited(rlua_compiler *c, const rlua_case *table, rlua_symbol key);

/* Returns the mask of the rows where two tables are the same one. Rows of `mask` that would call
 * an `__eq` exit. */
rl_node_id rlua_same_table(rlua_compiler *c, const rlua_case *a, const rlua_case *b,
                           rl_node_id mask);

/* Returns whether the value is a script table in every row of the path. */
bool rlua_is_overloaded(rlua_compiler *c, rlua_symbol value);

/* Calls the metamethod of an arithmetic or bitwise operator. rlua_is_overloaded() must hold for at
 * least one operand. */
rlua_symbol rlua_overload(rlua_compiler *c, rlua_operator op, rlua_symbol a, rlua_symbol b);

/* temporaries.c */

/* Returns a new, empty temporary. */
rlua_symbol rlua_new_temporary(rlua_compiler *c);

/* Returns `object[key]` of a temporary, following its `__index`. */
rlua_symbol rlua_read_temporary(rlua_compiler *c, const rlua_case *object, rlua_symbol key);

/* Performs `object[key] = value` on a temporary. The path exits unless the key is a constant. */
void rlua_write_temporary(rlua_compiler *c, const rlua_case *object, rlua_symbol key,
                          rlua_symbol value);

/* Returns `#object` of a temporary. Rows exit if it has holes or a metatable. */
rlua_symbol rlua_temporary_length(rlua_compiler *c, const rlua_case *object);

/* Returns how many keys of a temporary have ever been assigned, in any row. */
int rlua_temporary_size(const rlua_compiler *c, const rlua_case *object);

/* Returns a temporary's own field `name`, or a symbol with no cases if it was never assigned. */
rlua_symbol rlua_temporary_field(rlua_compiler *c, const rlua_case *object, const char *name);

/* Returns the input that is a temporary's metatable, or -1 if it has none. */
int rlua_temporary_metatable(const rlua_compiler *c, const rlua_case *object);

/* Gives a temporary the input `metatable`. The path exits if the temporary has one already, or if
 * the path lacks some of the rows that built it and have not exited. */
void rlua_set_temporary_metatable(rlua_compiler *c, const rlua_case *object, int metatable);

/* accumulators.c */

/* Assigns the script variable that is `input`, as an update of an accumulator. If it cannot be one,
 * or `input` is -1, the path exits for `reason`. */
void rlua_set_input(rlua_compiler *c, int input, rlua_symbol value, const char *reason);

/* Turns an accumulator back into an ordinary input for good, and asks for another pass. */
void rlua_demote(rlua_compiler *c, int accumulator);

/* If `input` is an accumulator, sets `result` to its value and returns true. */
bool rlua_accumulate_read(rlua_compiler *c, int input, rlua_symbol *result);

/* If the operation adds to, subtracts from or multiplies an accumulator's value, sets `result` to
 * that value with a pending update, and returns true. */
bool rlua_accumulate_arithmetic(rlua_compiler *c, rlua_operator op, rlua_symbol a, rlua_symbol b,
                                rlua_symbol *result);

/* As rlua_accumulate_arithmetic(), but for math.max if `greatest`, and otherwise math.min. */
bool rlua_accumulate_extreme(rlua_compiler *c, bool greatest, rlua_symbol a, rlua_symbol b,
                             rlua_symbol *result);

/* If `a < b` or `a <= b` compares an accumulator with a number, as `if x > best then best = x end`
 * does, returns the mask of the rows where it holds. Otherwise returns RL_NONE. */
rl_node_id rlua_accumulate_order(rlua_compiler *c, rlua_operator op, rlua_symbol a, rlua_symbol b);

/* Ends a pass: emits the reductions, and demotes the accumulators whose uses do not fit one. */
void rlua_finish_accumulators(rlua_compiler *c);

/* fields.c */

/* Starts a pass: returns the row's entity and what the query yields, in a list with room for `more`
 * values. The path narrows to the rows that have every required term. */
rlua_list rlua_row_arguments(rlua_compiler *c, int more);

/* Returns the source for a component or edge of an entity, adding one if need be. `target` may be
 * RL_NONE. At the limit on sources the path exits, and the result is -1. */
int rlua_source_for(rlua_compiler *c, rl_node_id entity, const relics_type *type,
                    rl_node_id target);

/* Returns a source as entity:get() gives it: a view, true for a tag, or nil in the rows that lack
 * it. Returns nil for -1. */
rlua_symbol rlua_source_symbol(rlua_compiler *c, int source);

/* Returns the target of a source that is an edge. */
rlua_symbol rlua_edge_target(rlua_compiler *c, int source);

/* Returns the entity whose id is the node `id`. */
rlua_symbol rlua_entity_symbol(rlua_compiler *c, rl_node_id id);

/* Returns the mask of the rows where the entity `id` is alive. */
rl_node_id rlua_alive(rlua_compiler *c, rl_node_id id);

/* Returns `view[key]`, where `view` is a view or an array field. */
rlua_symbol rlua_read_field(rlua_compiler *c, const rlua_case *view, rlua_symbol key);

/* Performs `view[key] = value`, where `view` is a view or an array field. */
void rlua_write_field(rlua_compiler *c, const rlua_case *view, rlua_symbol key, rlua_symbol value);

/* Returns the number of elements of an array field, or 0 if the field is not an array. */
uint32_t rlua_element_count(const rlua_compiler *c, const rlua_case *array);

/* Returns what a column holds once the value is stored in it. Rows where it does not fit exit. */
rl_node_id rlua_to_column(rlua_compiler *c, const relics_type *type, uint32_t column,
                          rlua_symbol value);

/* Ends a pass: emits the write-back of every column that was written, and the exits for hazards. */
void rlua_finish_fields(rlua_compiler *c);

/* constructors.c */

/* Calls the input `type` as a constructor, as in `Position { x = 1 }`. */
rlua_symbol rlua_make_value(rlua_compiler *c, int type, rlua_list arguments);

/* The methods of entities that change components. */
typedef enum rlua_change { RLUA_SET, RLUA_PATCH, RLUA_REMOVE } rlua_change;

/* Compiles the method that `change`, an rlua_change, names. Rows exit unless it is called on their
 * own entity, and neither adds nor removes a component. */
rlua_list rlua_call_change(rlua_compiler *c, rlua_list arguments, int change);

/* calls.c */

/* Asks for another pass if the function writes a type that one of its host functions reads. */
void rlua_finish_calls(rlua_compiler *c);

/* Calls a value for the current path, and returns its results. The path becomes the rows that
 * return. */
rlua_list rlua_call(rlua_compiler *c, rlua_symbol callee, rlua_list arguments);

/* Returns the built-in function with a name such as "entity:has" or "math.sqrt", or a symbol with
 * no cases if there is none. */
rlua_symbol rlua_builtin(rlua_compiler *c, const char *name);

/* Compiles a call of a built-in function, and returns its results. */
typedef rlua_list rlua_builtin_function(rlua_compiler *c, rlua_list arguments, int detail);

/* A built-in function, or intrinsic: a C function whose calls the compiler turns into IR. */
typedef struct rlua_builtin_entry {
    const char *name;                /* Its name for rlua_builtin(). */
    rlua_builtin_function *function; /* What compiles a call of it. */
    int detail;                      /* Passed to `function`, which may serve several entries. */
} rlua_builtin_entry;

/* The built-in functions of maths.c, library.c and methods.c. Each list ends with a NULL name. */
extern const rlua_builtin_entry rlua_maths[], rlua_library[], rlua_methods[];

#endif
