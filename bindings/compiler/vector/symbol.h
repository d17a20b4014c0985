/* What a Lua register holds while a function is being specialised: a value for every row at once.
 *
 * Rows may differ in type, so a value is a list of cases, each with the mask of its rows. Values
 * never change once made. */
#ifndef RLUA_COMPILER_VECTOR_SYMBOL_H
#define RLUA_COMPILER_VECTOR_SYMBOL_H

#include "bindings/compiler/bytecode/bytecode.h"
#include "src/kernel/ir/dag.h"

typedef struct rlua_compiler rlua_compiler;

/* A number that is an integer in the rows of `whole` and a float in the rest. */
typedef struct rlua_number {
    rl_node_id whole;
    rl_node_id integer; /* None if no row is whole. */
    rl_node_id real;    /* Every row as a float. May be none if all are whole: see rlua_real. */
} rlua_number;

/* A step that an accumulator is to take if the value is stored back into it. */
typedef struct rlua_pending {
    const struct rlua_pending *earlier;
    uint32_t fold;
    rlua_number operand;
} rlua_pending;

typedef enum rlua_kind {
    RLUA_IS_NIL,
    RLUA_IS_BOOLEAN, /* `node` is the mask of the true rows. */
    RLUA_IS_NUMBER,
    RLUA_IS_STRING,  /* `node` is its interned address; a constant has `text` instead. */
    RLUA_IS_CARRIED, /* Accumulator `index` after `part` of its steps, then `pending`. */
    RLUA_IS_TANGLED, /* Too many cases to follow. */
    /* The rest are objects. */
    RLUA_IS_ENTITY,    /* `node` is its id. */
    RLUA_IS_UNIFORM,   /* Input `index`: a table, function, type, world or something opaque. */
    RLUA_IS_CLOSURE,   /* A function that the function has made, numbered `index`. */
    RLUA_IS_BUILTIN,   /* A function that the compiler knows, numbered `index`. */
    RLUA_IS_FOUND,     /* The table at step `part` of lookup `index`. */
    RLUA_IS_TEMPORARY, /* A table that the function has built, numbered `index`. */
    RLUA_IS_VALUE,     /* Of the type in input `part`; temporary `index` has the given fields. */
    RLUA_IS_OPAQUE,    /* Some other object that lookup `index` found. */
    RLUA_IS_VIEW,      /* Of source `index`. */
    RLUA_IS_ARRAY,     /* Field `part` of source `index`. */
} rlua_kind;

typedef struct rlua_case {
    rlua_kind kind;
    rl_node_id when;
    rl_node_id node;
    rlua_number number;
    int index, part;
    int input; /* One more than the input that this value is, if it is one. */
    rlua_text text;
    const rlua_pending *pending;
} rlua_case;

typedef struct rlua_symbol {
    int count;
    const rlua_case *cases;
    const char *name; /* What the source calls it, if that is known. */
} rlua_symbol;

/* Arguments or results. */
typedef struct rlua_list {
    rlua_symbol *values;
    int count;
    bool ragged; /* Some rows have fewer, and were padded with nil. */
} rlua_list;

rlua_symbol rlua_nil(void);
rlua_symbol rlua_single(rlua_compiler *c, rlua_case only);
rlua_symbol rlua_boolean(rlua_compiler *c, rl_node_id mask);
rlua_symbol rlua_numeric(rlua_compiler *c, rlua_number number);
rlua_symbol rlua_string(rlua_compiler *c, const char *text);
rlua_symbol rlua_from_constant(rlua_compiler *c, const rlua_constant *constant);
rlua_list rlua_list_of(rlua_compiler *c, const rlua_symbol *values, int count);
rlua_symbol rlua_item(rlua_list list, int index);

/* `yes` in the rows of `mask`, `no` in the others. */
rlua_symbol rlua_merge(rlua_compiler *c, rl_node_id mask, rlua_symbol yes, rlua_symbol no);

rlua_list rlua_merge_lists(rlua_compiler *c, rl_node_id mask, rlua_list yes, rlua_list no);

/* The value without the cases that the current path rules out. */
rlua_symbol rlua_refine(rlua_compiler *c, rlua_symbol value);

/* As rlua_refine, for a use that cannot deal with an accumulator. */
rlua_symbol rlua_plain(rlua_compiler *c, rlua_symbol value);

/* The value's one case on this path, if it has just one and that is of `kind`; else NULL. */
const rlua_case *rlua_only(rlua_compiler *c, rlua_symbol value, rlua_kind kind);

/* The bit set of the kinds that the value may be on this path. */
unsigned rlua_kinds(rlua_compiler *c, rlua_symbol value);

/* The first case of `kind`, or NULL. The rows of every other case exit, for `reason`. */
const rlua_case *rlua_narrow(rlua_compiler *c, rlua_symbol value, rlua_kind kind,
                             const char *reason);

/* Calls `visit` for each case whose kind is in the bit set `kinds`, on the path of its rows, and
 * merges the results. Other rows exit, for `reason`. */
typedef rlua_symbol rlua_visitor(rlua_compiler *c, const rlua_case *subject, const void *context);
rlua_symbol rlua_each_case(rlua_compiler *c, rlua_symbol value, unsigned kinds, const char *reason,
                           rlua_visitor *visit, const void *context);

rl_node_id rlua_truth(rlua_compiler *c, rlua_symbol value);
rl_node_id rlua_equal(rlua_compiler *c, rlua_symbol a, rlua_symbol b);
rl_node_id rlua_string_node(rlua_compiler *c, const rlua_case *string);

/* number.c: Lua's arithmetic. */

rlua_number rlua_from_integer(rl_node_id node);
rlua_number rlua_from_float(rl_node_id node);
rlua_number rlua_need_number(rlua_compiler *c, rlua_symbol value);
rl_node_id rlua_real(rlua_compiler *c, rlua_number number);
rlua_number rlua_select_number(rlua_compiler *c, rl_node_id mask, rlua_number yes, rlua_number no);

/* The number as an integer, and in `exact` the rows where it is one in value. */
rl_node_id rlua_to_integer(rlua_compiler *c, rlua_number number, rl_node_id *exact);

/* The number as an integer; rows where it has a fraction exit, for `reason`. */
rl_node_id rlua_need_integer(rlua_compiler *c, rlua_number number, const char *reason);

/* Whether the number is the same constant in all rows. */
bool rlua_is_constant(rlua_compiler *c, rlua_number number);
bool rlua_is_uniform(rlua_compiler *c, rlua_number number);
rlua_number rlua_assume_number(rlua_compiler *c, rlua_number uniform);

/* `op` is not a comparison. */
rlua_number rlua_arithmetic(rlua_compiler *c, rlua_operator op, rlua_number a, rlua_number b);

/* `integer_op` where both are whole, else `float_op`. A whole divisor of zero exits. */
rlua_number rlua_by_subtype(rlua_compiler *c, rl_op integer_op, rl_op float_op, rlua_number a,
                            rlua_number b);

/* `op` is RLUA_EQUAL, RLUA_LESS or RLUA_LESS_EQUAL. */
rl_node_id rlua_compare(rlua_compiler *c, rlua_operator op, rlua_number a, rlua_number b);

#endif
