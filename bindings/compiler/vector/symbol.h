/* Symbolic values: what a Lua register holds during symbolic execution, for every row at once.
 *
 * Rows may differ in type, so a symbol is a list of cases, each with the mask of its rows. On the
 * path where a symbol is used, every row is in exactly one case. Symbols never change once made,
 * and last until the end of the pass. */
#ifndef RLUA_COMPILER_VECTOR_SYMBOL_H
#define RLUA_COMPILER_VECTOR_SYMBOL_H

#include "bindings/compiler/bytecode/bytecode.h"
#include "src/kernel/ir/dag.h"

typedef struct rlua_compiler rlua_compiler;

/* A Lua number, which may be an integer in some rows and a float in others. */
typedef struct rlua_number {
    rl_node_id is_integer; /* The mask of the rows where it is an integer. */
    rl_node_id integer;    /* Its value in those rows, or RL_NONE if there are none. */
    /* Its value in every row, as a float. May be RL_NONE if all rows are integers, so read it
     * through rlua_as_float(). */
    rl_node_id as_float;
} rlua_number;

/* An operation on a value that was read from an accumulator. It becomes an update of that
 * accumulator if the result is stored back. */
typedef struct rlua_pending_update {
    const struct rlua_pending_update *earlier; /* The operation before this one, or NULL. */
    uint32_t reduction;                        /* The operation, as an rl_reduction. */
    rlua_number operand;                       /* Its other operand. */
} rlua_pending_update;

/* What a case is, in terms of the members of rlua_case. */
typedef enum rlua_kind {
    RLUA_IS_NIL,
    RLUA_IS_BOOLEAN,     /* `node` is the mask of the true rows. */
    RLUA_IS_NUMBER,      /* `number` is its value. */
    RLUA_IS_STRING,      /* `node` is its interned address; a constant has `text` instead. */
    RLUA_IS_ACCUMULATOR, /* Accumulator `index` after `update_count` updates, then `pending`. */
    RLUA_IS_UNKNOWN,     /* A merge gave too many cases to track. Rows that use it exit. */

    /* Objects, which must come last. */
    RLUA_IS_ENTITY,       /* `node` is its id. */
    RLUA_IS_OBJECT_INPUT, /* Input `index`: a Lua table, function or other object. */
    RLUA_IS_CLOSURE,      /* Closure `index` of those that the function has made. */
    RLUA_IS_BUILTIN,      /* Entry `index` of `library`: a C function that the compiler knows. */
    RLUA_IS_FOUND_TABLE,  /* The table at `node`, which `table_read` of lookup `index` found. */
    RLUA_IS_TEMPORARY,    /* Temporary `index`: a Lua table that the function has built. */
    RLUA_IS_VALUE,        /* A value of `type_input`; its fields are in temporary `index`. */
    RLUA_IS_OPAQUE,       /* Some other object that lookup `index` found. */
    RLUA_IS_VIEW,         /* A view of source `index`. */
    RLUA_IS_ARRAY,        /* The array `field` of source `index`. */
} rlua_kind;

/* What a symbol is in some of the rows. Unused members other than `index` are zero. */
typedef struct rlua_case {
    rlua_kind kind;     /* Says which other members apply. */
    rl_node_id when;    /* The mask of its rows. */
    rl_node_id node;    /* The value of a boolean, string, entity or found table. */
    rlua_number number; /* The value of a number. */
    int index;          /* Which accumulator, input, closure, lookup, temporary or source. */
    union {
        int subindex;     /* Any of the following, for comparing cases. */
        int update_count; /* How many updates the accumulator had when it was read. */
        int library;      /* Which list of built-in functions; see calls.c. */
        int table_read;   /* Which read of the lookup's access path. */
        int type_input;   /* The input that is the value's type. */
        int field;        /* The index of the field in its type. */
    };                    /* What some kinds need besides `index`. */
    /* One more than the input that it is, or zero. Only numbers, strings and
     * RLUA_IS_OBJECT_INPUT keep this. */
    int input;
    rlua_text text;                     /* The text of a constant string; else NULL bytes. */
    const rlua_pending_update *pending; /* The last operation on an accumulator, or NULL. */
} rlua_case;

/* A Lua value in every row. */
typedef struct rlua_symbol {
    int count;              /* The number of cases. Zero means no value at all, not even nil. */
    const rlua_case *cases; /* The cases, which symbols share. */
    const char *name;       /* What the source calls it, for exit reasons; NULL if unknown. */
} rlua_symbol;

/* The arguments or results of a call. */
typedef struct rlua_list {
    rlua_symbol *values;  /* The values, in order. */
    int count;            /* The length of `values`. */
    bool variable_length; /* Some rows have fewer values, and were padded with nil. */
} rlua_list;

/* symbol.c */

/* Returns nil. */
rlua_symbol rlua_nil(void);

/* Returns a symbol that is `only` in every row, whatever its `when`. */
rlua_symbol rlua_single(rlua_compiler *c, rlua_case only);

/* Returns a boolean that is true in the rows of `mask`. */
rlua_symbol rlua_boolean(rlua_compiler *c, rl_node_id mask);

/* Returns a symbol that is `number` in every row. */
rlua_symbol rlua_numeric(rlua_compiler *c, rlua_number number);

/* Returns a constant string. `text` is not copied, and must outlast the pass. */
rlua_symbol rlua_string(rlua_compiler *c, const char *text);

/* Returns the symbol for a constant of a decoded function. */
rlua_symbol rlua_from_constant(rlua_compiler *c, const rlua_constant *constant);

/* Returns a list that holds a copy of `values`. */
rlua_list rlua_list_of(rlua_compiler *c, const rlua_symbol *values, int count);

/* Returns the value at `index`, counting from 0, or nil past the end of the list. */
rlua_symbol rlua_item(rlua_list list, int index);

/* Returns `yes` in the rows of `mask` and `no` in the others: the select of if-conversion. The
 * result is valid only for the rows of the current path. */
rlua_symbol rlua_merge(rlua_compiler *c, rl_node_id mask, rlua_symbol yes, rlua_symbol no);

/* Applies rlua_merge() to each position of two lists, padding the shorter with nil. */
rlua_list rlua_merge_lists(rlua_compiler *c, rl_node_id mask, rlua_list yes, rlua_list no);

/* Returns the value without the cases that the current path rules out. Rows where it is
 * RLUA_IS_UNKNOWN exit. */
rlua_symbol rlua_refine(rlua_compiler *c, rlua_symbol value);

/* As rlua_refine(), for a use that a reduction cannot express: it demotes any accumulator that the
 * value may be. */
rlua_symbol rlua_refine_and_demote(rlua_compiler *c, rlua_symbol value);

/* Returns the value's case on this path, if it has just one and that is of `kind`; else NULL. */
const rlua_case *rlua_only(rlua_compiler *c, rlua_symbol value, rlua_kind kind);

/* Returns the bit set of the kinds that the value may be on this path. */
unsigned rlua_kinds(rlua_compiler *c, rlua_symbol value);

/* Returns the value's first case of `kind`, or NULL. All other rows exit, for `reason`. */
const rlua_case *rlua_need_kind(rlua_compiler *c, rlua_symbol value, rlua_kind kind,
                                const char *reason);

/* Computes a result for one case, on the path of that case's rows. */
typedef rlua_symbol rlua_visitor(rlua_compiler *c, const rlua_case *subject, const void *context);

/* Calls `visit` for each case whose kind is in the bit set `kinds`, and merges the results. The
 * rows of other cases exit, for `reason`. */
rlua_symbol rlua_each_case(rlua_compiler *c, rlua_symbol value, unsigned kinds, const char *reason,
                           rlua_visitor *visit, const void *context);

/* Returns the mask of the rows where the value is neither nil nor false. */
rl_node_id rlua_truth(rlua_compiler *c, rlua_symbol value);

/* Returns the mask of the rows where `a == b`. Rows exit where that could call a metamethod, or
 * compares objects other than two entities or two Lua tables. */
rl_node_id rlua_equal(rlua_compiler *c, rlua_symbol a, rlua_symbol b);

/* Returns the interned address of a string case. A constant string becomes an input for this. */
rl_node_id rlua_string_node(rlua_compiler *c, const rlua_case *string);

/* number.c */

/* Returns a number that is the integer `node` in every row. */
rlua_number rlua_from_integer(rl_node_id node);

/* Returns a number that is the float `node` in every row. */
rlua_number rlua_from_float(rl_node_id node);

/* Returns the value as a number, with the subtype that the path implies. Rows where it is anything
 * else exit, even if it is a string that Lua would convert. */
rlua_number rlua_need_number(rlua_compiler *c, rlua_symbol value);

/* Returns the number as a float in every row. */
rl_node_id rlua_as_float(rlua_compiler *c, rlua_number number);

/* Returns `yes` in the rows of `mask` and `no` in the others, each with its own subtype. */
rlua_number rlua_select_number(rlua_compiler *c, rl_node_id mask, rlua_number yes, rlua_number no);

/* Returns the number as an integer, and sets `exact` to the rows where that loses nothing. */
rl_node_id rlua_to_integer(rlua_compiler *c, rlua_number number, rl_node_id *exact);

/* Returns the number as an integer. Rows where no integer equals it exit, for `reason`. */
rl_node_id rlua_need_integer(rlua_compiler *c, rlua_number number, const char *reason);

/* Returns whether the number is the same in all rows and all runs. */
bool rlua_is_constant(rlua_compiler *c, rlua_number number);

/* Returns whether the number is the same in all rows of one run. */
bool rlua_is_uniform(rlua_compiler *c, rlua_number number);

/* Returns a uniform number's present value as a constant. The kernel is then valid only while the
 * number keeps that value and subtype. */
rlua_number rlua_assume_number(rlua_compiler *c, rlua_number uniform);

/* Applies an arithmetic or bitwise operator; a unary one ignores `b`. Rows where Lua would raise an
 * error exit. */
rlua_number rlua_arithmetic(rlua_compiler *c, rlua_operator op, rlua_number a, rlua_number b);

/* Applies `integer_op` in the rows where both numbers are integers, and `float_op` in the others.
 * As a `float_op`, RL_OP_FLOOR means floor division, and RL_OP_FNEG negates `b`. Rows that divide
 * an integer by zero exit. */
rlua_number rlua_by_subtype(rlua_compiler *c, rl_op integer_op, rl_op float_op, rlua_number a,
                            rlua_number b);

/* Returns the mask of the rows where the comparison `op` holds. Like Lua, it compares an integer
 * with a float exactly. */
rl_node_id rlua_compare(rlua_compiler *c, rlua_operator op, rlua_number a, rlua_number b);

#endif
