/* Columns: one field of all of a query's matches. A column remembers its entities, never where
 * they are, and works through them in runs of adjacent rows. */
#ifndef RLUA_QUERY_COLUMN_H
#define RLUA_QUERY_COLUMN_H

#include "bindings/query/query.h"

typedef struct rlua_column {
    uint64_t tag;
    rlua_world *world;
    const relics_type *type;
    const rlua_field *field;
    uint32_t element;   /* from zero */
    uint32_t version;   /* of the type */
    uint64_t structure; /* the world's, when the matches were last compared */
    bool tabular;       /* the entities were then the rows of whole tables */
    bool stale;
    uint32_t count;
    relics_entity entities[];
} rlua_column;

/* The values of `count` entities, side by side from the first one's place on. */
typedef struct rlua_column_run {
    rl_component_ref ref;
    const rl_table *table; /* if the run is the whole of it */
    unsigned char *data;
    uint32_t count;
} rlua_column_run;

static inline bool rlua_column_is_plain(const rlua_column *column) {
    return column->field->kind <= RELICS_BOOL;
}

/* The column at 1, whose query must still have the same matches in the same order. */
rlua_column *rlua_check_column(lua_State *L);

/* The same, if its kind is no later than `last`, as the method `what` needs. */
rlua_column *rlua_check_column_kind(lua_State *L, relics_kind last, const char *what);

/* The run that starts at the `at`-th entity, and is at most `most` long. */
rlua_column_run rlua_check_run(lua_State *L, rlua_column *column, uint32_t at, uint32_t most);

/* The position, from zero, that the key at 2 names; or the column's length if it names none. */
uint32_t rlua_column_position(lua_State *L, const rlua_column *column);

/* Methods. */
int rlua_column_to_table(lua_State *L);
int rlua_column_bytes(lua_State *L);
int rlua_column_newindex(lua_State *L);
int rlua_column_fill(lua_State *L);
int rlua_column_assign(lua_State *L);
int rlua_column_sum(lua_State *L);
int rlua_column_min(lua_State *L);
int rlua_column_max(lua_State *L);

#endif
