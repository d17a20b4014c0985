/* The column userdata that query:column() returns: one field of all of a query's matches. Unlike a
 * table column, it holds no values. It remembers its entities, never where they are stored, and
 * works through them in runs of adjacent rows. */
#ifndef RLUA_QUERY_COLUMN_H
#define RLUA_QUERY_COLUMN_H

#include "bindings/query/query.h"

/* A column userdata. Its user values keep its query and its type's shape alive. */
typedef struct rlua_column {
    uint64_t tag;             /* RLUA_TAG(RLUA_COLUMN). */
    rlua_world *world;        /* The query's world. */
    const relics_type *type;  /* The component or exclusive relationship that has the field. */
    const rlua_field *field;  /* The field, which the shape owns. */
    uint32_t element;         /* The element of an array field, from zero; otherwise zero. */
    uint32_t version;         /* The type's version when the userdata was made. */
    uint64_t structure;       /* The world's `structure` when `entities` was last checked. */
    uint64_t matches_version; /* The query's rl_query_version() at that check. */
    bool whole_tables; /* At that check, the entities were the rows of whole tables, in order. */
    bool stale;        /* The matches or the type have changed, so it can never be used again. */
    uint32_t count;    /* The length of `entities`. */
    relics_entity entities[]; /* The query's matches, in loop order. */
} rlua_column;

/* Consecutive entities of a column userdata whose cells are adjacent in memory. It is valid only
 * until Lua next allocates or the world changes. */
typedef struct rlua_column_run {
    rl_component_ref ref;  /* The first entity's component. */
    const rl_table *table; /* The table, if the run is known to be all of it; otherwise NULL. */
    unsigned char *data;   /* The first entity's cell. */
    uint32_t count;        /* How many entities there are; at least one. */
} rlua_column_run;

/* Whether the values are scalars, which Lua can push without allocating. */
static inline bool rlua_column_is_scalar(const rlua_column *column) {
    return column->field->kind <= RELICS_BOOL;
}

/* ---- column.c ---- */

/* The column userdata at stack index 1. It raises unless the query still has the same matches in
 * the same order. Finding that out can run the query's predicates. */
rlua_column *rlua_check_column(lua_State *L);

/* As rlua_check_column(), but also raises if the field's kind comes after `last` in relics_kind.
 * `what` names the operation in the message. */
rlua_column *rlua_check_column_kind(lua_State *L, relics_kind last, const char *what);

/* The run that starts at position `at`, from zero, and is at most `limit` long. It raises if the
 * type has been declared again, or that entity has lost the component. */
rlua_column_run rlua_check_run(lua_State *L, rlua_column *column, uint32_t at, uint32_t limit);

/* The position, from zero, that the key at stack index 2 names; or `count` if it names none. */
uint32_t rlua_column_position(lua_State *L, const rlua_column *column);

/* column:toTable() returns the values as a Lua array. */
int rlua_column_to_table(lua_State *L);

/* column:bytes() returns the cells of a scalar field, packed in a string. */
int rlua_column_bytes(lua_State *L);

/* ---- column_store.c ---- */

/* column[i] = value stores into one entity. */
int rlua_column_newindex(lua_State *L);

/* column:fill(value) stores one value into every entity. */
int rlua_column_fill(lua_State *L);

/* column:assign(source) stores the values of an array, a column userdata or a string of bytes. */
int rlua_column_assign(lua_State *L);

/* ---- column_reduce.c ---- */

/* column:sum() returns the sum, which is zero if there are no values. */
int rlua_column_sum(lua_State *L);

/* column:min() returns the least value, or nil if there are none. */
int rlua_column_min(lua_State *L);

/* column:max() returns the greatest value, or nil if there are none. */
int rlua_column_max(lua_State *L);

#endif
