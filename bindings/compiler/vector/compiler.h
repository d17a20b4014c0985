/* The state of one compilation, and the parts that share it.
 *
 * The current path is the mask of the rows that have come this far. When nothing can be done for
 * them they exit, and the path is empty; what is asked of an empty path gets a harmless answer. */
#ifndef RLUA_COMPILER_VECTOR_COMPILER_H
#define RLUA_COMPILER_VECTOR_COMPILER_H

#include "bindings/compiler/inputs/inputs.h"
#include "bindings/compiler/vector/symbol.h"

/* A function that is being inlined. */
typedef struct rlua_caller {
    const struct rlua_caller *caller;
    const char *name;
    int function, line, depth;
} rlua_caller;

/* One lane of a source, as the function has left it so far. */
typedef struct rlua_variable {
    uint32_t source, column;
    rl_node_id value; /* None until it is written. A mask, for a bool. */
    rl_node_id written;
} rlua_variable;

/* What is known of a source beyond what the program needs. */
typedef struct rlua_reach {
    rl_node_id entity, target; /* None for an edge or `via` term of the query. */
    rl_node_id region;         /* Where it was looked for. */
    rl_node_id found;
    rl_node_id written, changed;
    bool writable;
    bool wanted; /* The function tries to write it. */
} rlua_reach;

typedef struct rlua_turn {
    uint32_t fold;
    rl_node_id mask;
    rlua_number operand;
} rlua_turn;

/* A variable of the script that the function assigns. It outlasts a pass. */
typedef struct rlua_accumulator {
    int input;
    bool demoted; /* Its uses fit no pattern, so assigning it is an exit. */
    bool read;
    rlua_turn *turns;
    int turn_count;
    rlua_turn race; /* Its comparison with a row's number. */
    int race_count;
} rlua_accumulator;

typedef struct rlua_key {
    rl_node_id node;
    rlua_by by;
} rlua_key;

/* What is known of a lookup beyond its route. */
typedef struct rlua_search {
    rlua_key keys[RL_LOOKUP_KEYS];
    rl_node_id region, probe;
} rlua_search;

typedef struct rlua_temporary rlua_temporary;

/* A Lua function that can be inlined: an input, or one that has been made inside that input. */
typedef struct rlua_closure {
    const rlua_code *code;
    int input;
    const struct rlua_upvalue *upvalues; /* NULL for the input itself. */
} rlua_closure;

enum { RLUA_MAX_SPREAD = 12 }; /* The keys of a table that is spread. */

enum {
    RLUA_MAX_INPUTS = 2048,
    RLUA_MAX_ACCUMULATORS = 32,
    RLUA_MAX_SOURCES = 96,
    RLUA_MAX_LOOKUPS = 32
};

/* What each pass starts afresh. */
typedef struct rlua_pass {
    rl_node_id exited;
    rl_node_id self;
    rlua_site *sites;
    int site_count;
    int first_lack, last_exit; /* Sites, plus one: of a thing not compiled; that left no row. */
    rl_node_id common;         /* The path that every row takes. */
    uint32_t accesses, instructions; /* On that path. */
    int last_line;                   /* Of a read through another entity. */
    int source_count, variable_count, lookup_count, temporary_count, closure_count;
    rlua_closure *closures;
    rlua_temporary *temporaries;
    rl_source sources[RLUA_MAX_SOURCES];
    rlua_reach reaches[RLUA_MAX_SOURCES];
    rlua_variable *variables;
    rlua_route routes[RLUA_MAX_LOOKUPS];
    rlua_search searches[RLUA_MAX_LOOKUPS];
    bool again; /* It has learnt something that it should have known from the start. */
} rlua_pass;

struct rlua_compiler {
    lua_State *L;
    rlua_run_context ctx;
    rl_arena *scratch, *lasting;
    int constants; /* The index of the table from constants to their anchors. */
    bool lenient;
    int spreads;
    rlua_accumulator accumulators[RLUA_MAX_ACCUMULATORS];
    rl_dag *dag;
    rlua_pass *pass;
    const rlua_caller *caller;
    int work;
};

static inline rl_node_id rlua_path(const rlua_compiler *c) {
    return c->dag->region;
}

/* Returns whether the new path has any rows. */
static inline bool rlua_follow(rlua_compiler *c, rl_node_id path) {
    c->dag->region = path;
    return path != RL_NEVER;
}

/* Narrows the path, and returns what it was. */
static inline rl_node_id rlua_enter(rlua_compiler *c, rl_node_id condition) {
    rl_node_id before = rlua_path(c);
    rlua_follow(c, rl_and(c->dag, before, condition));
    return before;
}

static inline const rlua_input *rlua_input_of(const rlua_compiler *c, int input) {
    return &c->ctx.kernel->inputs[input];
}

/* compile.c */

/* Pushes a new kernel. A `lenient` one takes integers and floats alike wherever it takes either. */
rlua_kernel *rlua_compile_kernel(const rlua_run_context *ctx, bool lenient, int unroll_limit);

const char *rlua_format(rlua_compiler *c, const char *format, ...) RELICS_PRINTF(2, 3);

#define RLUA_TOO_LONG "is too long once its loops are unrolled and its calls inlined"

/* Ends the path at something that kernels do not do. A reason reads on from "the function". */
void rlua_exit(rlua_compiler *c, const char *reason);

/* Makes the rows of `mask` exit, as a rare case. They stay on the path, unless they are all. */
void rlua_exit_if(rlua_compiler *c, rl_node_id mask, const char *reason);

/* Ends the path at a loop that has had all of the kernel's spins. */
void rlua_exit_overrun(rlua_compiler *c);

/* specialise.c */

rlua_list rlua_inline(rlua_compiler *c, rlua_closure function, const char *name,
                      rlua_list arguments);

/* uniforms.c */

/* Finds or loads an input. Past the limit the path exits, and it gives -1. */
int rlua_add_input(rlua_compiler *c, rlua_origin origin, int parent, int key);
rlua_symbol rlua_read_input(rlua_compiler *c, int input);
rlua_symbol rlua_raw_field(rlua_compiler *c, int table, int anchor);
rl_node_id rlua_input_word(rlua_compiler *c, int input, int word, rl_ir_type ir_type);

int rlua_anchor_text(rlua_compiler *c, rlua_text text);
int rlua_anchor_integer(rlua_compiler *c, int64_t value);
rl_node_id rlua_constant_string(rlua_compiler *c, rlua_text text);
rlua_closure rlua_closure_of(const rlua_compiler *c, int function);

/* A string in a variable as a constant, for a kernel that serves while the variable has it. Any
 * other value stays as it is. */
rlua_symbol rlua_assume_text(rlua_compiler *c, rlua_symbol value);

/* The input that the value is, if it is one of that form; otherwise -1. */
int rlua_uniform_of(rlua_compiler *c, rlua_symbol value, rlua_form form);

/* tables.c */

rlua_symbol rlua_get_index(rlua_compiler *c, rlua_symbol object, rlua_symbol key);
rlua_symbol rlua_length(rlua_compiler *c, rlua_symbol object);
void rlua_assign(rlua_compiler *c, rlua_symbol object, rlua_symbol key, rlua_symbol value);

/* The text of a string that is the same in all rows and runs; else NULL. */
const char *rlua_constant_text(rlua_compiler *c, rlua_symbol value);

/* The anchor of a key that is a constant string or integer; else 0. */
int rlua_anchor_key(rlua_compiler *c, const rlua_case *key);

/* lookups.c */

/* `table` is an input or has been found. `key` is a number, string or entity. */
rlua_symbol rlua_look_up(rlua_compiler *c, const rlua_case *table, const rlua_case *key);

/* Takes a further step from what a lookup has found. */
rlua_symbol rlua_follow_hop(rlua_compiler *c, int lookup, rlua_hop hop);

/* Asks for another pass, in which the table of a lookup is spread, if it is small enough. */
void rlua_spread(rlua_compiler *c, int lookup);

/* Reads, or with a `value` assigns, what each row asks of an input that is spread. */
rlua_symbol rlua_use_spread(rlua_compiler *c, int table, rlua_symbol key, const rlua_symbol *value,
                            const char *reason);

/* metatables.c */

/* Whether the case is an input that is a table, or a temporary. The rest take only such cases. */
bool rlua_is_script_table(const rlua_compiler *c, const rlua_case *object);

/* An input, or -1 if there is none. */
int rlua_metatable_of(rlua_compiler *c, const rlua_case *table);
rlua_symbol rlua_metamethod(rlua_compiler *c, const rlua_case *table, const char *name);
bool rlua_has_metamethod(rlua_compiler *c, const rlua_case *table, const char *name);

/* What a temporary gives under a key that it lacks. */
rlua_symbol rlua_inherited(rlua_compiler *c, const rlua_case *table, rlua_symbol key);

/* The `==` of two tables, for the rows of `mask`. */
rl_node_id rlua_same_table(rlua_compiler *c, const rlua_case *a, const rlua_case *b,
                           rl_node_id mask);

/* Whether the value is such a table in all rows of the path. */
bool rlua_is_overloaded(rlua_compiler *c, rlua_symbol value);

/* Applies the metamethod for an arithmetic operator. One of the operands is overloaded. */
rlua_symbol rlua_overload(rlua_compiler *c, rlua_operator op, rlua_symbol a, rlua_symbol b);

/* temporaries.c */

rlua_symbol rlua_new_temporary(rlua_compiler *c);
rlua_symbol rlua_read_temporary(rlua_compiler *c, const rlua_case *object, rlua_symbol key);
void rlua_write_temporary(rlua_compiler *c, const rlua_case *object, rlua_symbol key,
                          rlua_symbol value);
rlua_symbol rlua_temporary_length(rlua_compiler *c, const rlua_case *object);

/* How many keys it has had, and what it holds under one of them; no cases if it is none. */
int rlua_temporary_size(const rlua_compiler *c, const rlua_case *object);
rlua_symbol rlua_temporary_field(rlua_compiler *c, const rlua_case *object, const char *name);

/* An input, or -1. */
int rlua_temporary_metatable(const rlua_compiler *c, const rlua_case *object);
void rlua_set_temporary_metatable(rlua_compiler *c, const rlua_case *object, int metatable);

/* accumulators.c */

void rlua_set_input(rlua_compiler *c, int input, rlua_symbol value, const char *reason);
void rlua_demote(rlua_compiler *c, int accumulator);

/* These do nothing, and give false or no node, unless an accumulator is involved. */
bool rlua_accumulate_read(rlua_compiler *c, int input, rlua_symbol *result);
bool rlua_accumulate_arithmetic(rlua_compiler *c, rlua_operator op, rlua_symbol a, rlua_symbol b,
                                rlua_symbol *result);
bool rlua_accumulate_extreme(rlua_compiler *c, bool greatest, rlua_symbol a, rlua_symbol b,
                             rlua_symbol *result);
rl_node_id rlua_accumulate_order(rlua_compiler *c, rlua_operator op, rlua_symbol a, rlua_symbol b);

void rlua_finish_accumulators(rlua_compiler *c);

/* fields.c */

/* The entity and what the query yields, in a list with room for `more`. The path narrows to the
 * rows that have it all. */
rlua_list rlua_row_arguments(rlua_compiler *c, int more);

/* The source for a component or edge of an entity, or -1 after an exit. `target` may be none. */
int rlua_reach_for(rlua_compiler *c, rl_node_id entity, const relics_type *type, rl_node_id target);

/* As entity:get() gives it. */
rlua_symbol rlua_source_symbol(rlua_compiler *c, int source);
rlua_symbol rlua_edge_target(rlua_compiler *c, int source);
rlua_symbol rlua_entity_symbol(rlua_compiler *c, rl_node_id id);
rl_node_id rlua_alive(rlua_compiler *c, rl_node_id id);

/* `view` is a view or an array. */
rlua_symbol rlua_read_field(rlua_compiler *c, const rlua_case *view, rlua_symbol key);
void rlua_write_field(rlua_compiler *c, const rlua_case *view, rlua_symbol key, rlua_symbol value);
uint32_t rlua_element_count(const rlua_compiler *c, const rlua_case *array);

/* What a lane holds once the value is stored in it. Rows where it does not fit exit. */
rl_node_id rlua_to_column(rlua_compiler *c, const relics_type *type, uint32_t column,
                          rlua_symbol value);

void rlua_finish_fields(rlua_compiler *c);

/* values.c */

/* Calls the type that is an input. */
rlua_symbol rlua_make_value(rlua_compiler *c, int type, rlua_list arguments);

/* The entity's method of that name, for the rows where it changes no structure. */
typedef enum rlua_change { RLUA_SET, RLUA_PATCH, RLUA_REMOVE } rlua_change;
rlua_list rlua_call_change(rlua_compiler *c, rlua_list arguments, int change);

/* calls.c */

rlua_list rlua_call(rlua_compiler *c, rlua_symbol callee, rlua_list arguments);

/* The function of that name, as in "entity:has" or "math.sqrt". No cases if it is not known. */
rlua_symbol rlua_builtin(rlua_compiler *c, const char *name);

typedef rlua_list rlua_builtin_function(rlua_compiler *c, rlua_list arguments, int detail);

typedef struct rlua_builtin_entry {
    const char *name;
    rlua_builtin_function *function;
    int detail;
} rlua_builtin_entry;

/* From maths.c, library.c and methods.c. The last of each has no name. */
extern const rlua_builtin_entry rlua_maths[], rlua_library[], rlua_methods[];

static inline rlua_symbol rlua_whole(rlua_compiler *c, int64_t value) {
    return rlua_numeric(c, rlua_from_integer(rl_integer(c->dag, value)));
}

static inline rlua_list rlua_one(rlua_compiler *c, rlua_symbol value) {
    return rlua_list_of(c, &value, 1);
}

/* One inlined call, for the parts that follow its instructions. */

typedef struct rlua_path_state {
    rl_node_id mask;
    int top; /* After a call or `...` that gives all of its values. */
    rlua_symbol *registers;
} rlua_path_state;

typedef struct rlua_stop {
    rlua_path_state waiting;
    rl_node_id last_mask; /* Of a jump backwards. */
    int iterations;
} rlua_stop;

typedef struct rlua_activation {
    rlua_compiler *c;
    rlua_closure function;
    rlua_list extras, results;
    rl_node_id returned;
    rlua_stop *stops;
    int *closings; /* How often each register has gone out of scope, once a closure is made. */
    int earliest, pc;
    int while_turns;
    rlua_path_state now;
} rlua_activation;

static inline rlua_symbol rlua_register(const rlua_activation *f, int r) {
    return f->now.registers[r].count ? f->now.registers[r] : rlua_nil();
}

/* closures.c */

rlua_symbol rlua_make_closure(rlua_activation *f, int nested);
rlua_symbol rlua_get_upvalue(const rlua_activation *f, int index);
void rlua_set_upvalue(const rlua_activation *f, int index, rlua_symbol value);

/* The registers from `first` on go out of scope. */
void rlua_close_registers(rlua_activation *f, int first);

/* operators.c */

rlua_symbol rlua_read_operand(const rlua_activation *f, rlua_operand operand);

/* For an arithmetic or bitwise operation. */
rlua_symbol rlua_compute(const rlua_activation *f, const rlua_operation *operation);

/* For a comparison. */
rl_node_id rlua_condition(const rlua_activation *f, const rlua_operation *comparison);

#endif
