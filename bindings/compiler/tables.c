/* Indexing, length and assignment, for every kind of object. A script's table gives an input when
 * its key is the same for all rows, and a lookup when it is not. */
#include "compiler.h"

#define INDEXABLE                                                                                  \
    (1U << RLUA_IS_ENTITY | 1U << RLUA_IS_UNIFORM | 1U << RLUA_IS_FOUND | 1U << RLUA_IS_VIEW |     \
     1U << RLUA_IS_ARRAY | 1U << RLUA_IS_TEMPORARY)

typedef struct access {
    const char *name;
    rlua_symbol key, value;
    const rlua_case *table;
} access;

static const char *name_of(rlua_symbol value) {
    return value.name ? value.name : "(unnamed)";
}

const char *rlua_constant_text(rlua_compiler *c, rlua_symbol value) {
    const rlua_case *only = rlua_only(c, value, RLUA_IS_STRING);
    const char *text = only ? only->text.bytes : NULL;
    return text && strlen(text) == only->text.length ? text : NULL;
}

int rlua_anchor_key(rlua_compiler *c, const rlua_case *key) {
    if (key->kind == RLUA_IS_STRING) {
        return key->text.bytes ? rlua_anchor_text(c, key->text) : 0;
    }
    if (key->number.whole == RL_ALWAYS && rl_is_constant(c->dag, key->number.integer)) {
        return rlua_anchor_integer(c, rl_node_of(c->dag, key->number.integer)->sample.i);
    }
    return 0;
}

/* Lookups. */

static rl_ref tagged(rlua_compiler *c, int lookup, int column, unsigned tags) {
    return rl_add_node(c->dag,
                       (rl_node){
                           .op = RL_OP_TAGGED,
                           .in = {c->pass->searches[lookup].probe},
                           .detail = rl_column_detail((uint32_t)lookup, (uint32_t)column, tags),
                       });
}

static rl_ref gathered(rlua_compiler *c, int lookup, int column, rl_sort sort) {
    uint32_t detail = rl_column_detail((uint32_t)lookup, (uint32_t)column, sort == RL_INTEGER);
    return rl_add_node(c->dag, (rl_node){.op = RL_OP_GATHER,
                                         .sort = (uint8_t)sort,
                                         .in = {c->pass->searches[lookup].probe},
                                         .detail = detail});
}

/* A column may hold anything. The cases that the function has no use for cost nothing. */
static rlua_symbol column_symbol(rlua_compiler *c, int lookup, int column) {
    rlua_exit_if(c, tagged(c, lookup, column, 1U << RL_TAG_FAILED),
                 "looks up a value that takes a metamethod, or that the function also changes");
    rl_ref integer = gathered(c, lookup, column, RL_INTEGER);
    rlua_number number = {tagged(c, lookup, column, 1U << RL_TAG_INTEGER), integer,
                          gathered(c, lookup, column, RL_FLOAT)};
    const rlua_case cases[] = {
        {RLUA_IS_NIL, .when = tagged(c, lookup, column, 1U << RL_TAG_NIL)},
        {RLUA_IS_BOOLEAN, .when = tagged(c, lookup, column, 1U << RL_TAG_FALSE | 1U << RL_TAG_TRUE),
         .node = tagged(c, lookup, column, 1U << RL_TAG_TRUE)},
        {RLUA_IS_NUMBER,
         .when = tagged(c, lookup, column, 1U << RL_TAG_INTEGER | 1U << RL_TAG_FLOAT),
         .number = number},
        {RLUA_IS_STRING, .when = tagged(c, lookup, column, 1U << RL_TAG_STRING), .node = integer},
        {RLUA_IS_FOUND, .when = tagged(c, lookup, column, 1U << RL_TAG_TABLE), .index = lookup,
         .part = column},
        {RLUA_IS_OPAQUE, .when = tagged(c, lookup, column, 1U << RL_TAG_OTHER)},
    };
    return (rlua_symbol){RL_COUNT(cases), rl_arena_copy(c->scratch, cases, sizeof cases), NULL};
}

/* The column that a hop leads to, or -1 after an exit. */
static int add_hop(rlua_compiler *c, rlua_route *route, rlua_hop hop) {
    for (uint32_t i = 0; i < route->hop_count; i++) {
        const rlua_hop *old = &route->hops[i];
        if (old->parent == hop.parent && old->by == hop.by && old->key == hop.key) {
            return (int)i;
        }
    }
    if (route->hop_count == RLUA_MAX_HOPS) {
        rlua_exit(c, "reads too many fields of a table that it has looked up");
        return -1;
    }
    *RL_ADD(c->scratch, route->hops, route->hop_count) = hop;
    return (int)route->hop_count - 1;
}

static rlua_symbol follow_hop(rlua_compiler *c, int lookup, rlua_hop hop) {
    int column = lookup < 0 ? -1 : add_hop(c, &c->pass->routes[lookup], hop);
    return column < 0 ? rlua_nil() : column_symbol(c, lookup, column);
}

/* Gives `route` the hops that lead to a column of another. */
static int copy_hops(rlua_compiler *c, rlua_route *route, const rlua_route *from, int column) {
    if (column < 0) {
        return -1;
    }
    rlua_hop hop = from->hops[column];
    hop.parent = copy_hops(c, route, from, hop.parent);
    return add_hop(c, route, hop);
}

static int lookup_for(rlua_compiler *c, int root, const rl_ref keys[RL_LOOKUP_KEYS]) {
    rlua_pass *pass = c->pass;
    for (int i = 0; i < pass->lookup_count; i++) {
        const rlua_search *old = &pass->searches[i];
        if (pass->routes[i].root == root && memcmp(old->keys, keys, sizeof old->keys) == 0 &&
            rl_implies(c->dag, rlua_path(c), old->region)) {
            return i;
        }
    }
    if (pass->lookup_count == RLUA_MAX_LOOKUPS) {
        rlua_exit(c, "looks up too many tables by a row's value");
        return -1;
    }
    /* The key of a row that has exited may not even be an address. */
    rl_node probe = {.op = RL_OP_PROBE,
                     .in = {keys[0], keys[1], rl_and_not(c->dag, rlua_path(c), pass->exited)},
                     .detail = (uint32_t)pass->lookup_count};
    pass->routes[pass->lookup_count] = (rlua_route){.root = root};
    pass->searches[pass->lookup_count] =
        (rlua_search){{keys[0], keys[1]}, rlua_path(c), rl_add_node(c->dag, probe)};
    return pass->lookup_count++;
}

static rlua_symbol look_up(rlua_compiler *c, const rlua_case *table, const rlua_case *key) {
    bool nested = table->kind == RLUA_IS_FOUND;
    const rlua_search *outer = nested ? &c->pass->searches[table->index] : NULL;
    if (nested && outer->keys[1]) {
        rlua_exit(c, "indexes a table by more than two of a row's values");
        return rlua_nil();
    }
    rl_ref node = key->kind == RLUA_IS_STRING
                      ? key->node
                      : rlua_need_integer(c, key->number, "indexes a table by a fraction");
    rl_ref keys[] = {nested ? outer->keys[0] : node, nested ? node : RL_NONE};
    int lookup = lookup_for(c, nested ? c->pass->routes[table->index].root : table->index, keys);
    rlua_hop hop = {-1, key->kind == RLUA_IS_STRING ? RLUA_BY_STRING : RLUA_BY_INTEGER, nested};
    if (nested && lookup >= 0) {
        hop.parent =
            copy_hops(c, &c->pass->routes[lookup], &c->pass->routes[table->index], table->part);
    }
    return follow_hop(c, lookup, hop);
}

/* Reading. */

static rlua_symbol read_input(rlua_compiler *c, int input, const char *name) {
    if (input >= 0 && rlua_input_of(c, input)->first.form == RLUA_FORM_UNLOADABLE) {
        rlua_exit(c, rlua_format(c, "reads '%s' through a metamethod", name));
    }
    return rlua_read_input(c, input);
}

static rlua_symbol index_by_case(rlua_compiler *c, const rlua_case *key, const void *context) {
    const access *wanted = context;
    const rlua_case *table = wanted->table;
    int anchor = rlua_anchor_key(c, key);
    if (table->kind == RLUA_IS_FOUND && anchor) {
        return follow_hop(c, table->index, (rlua_hop){table->part, RLUA_BY_ANCHOR, anchor});
    }
    if (table->kind == RLUA_IS_UNIFORM && (anchor || key->input)) {
        int input =
            rlua_add_input(c, RLUA_FROM_FIELD, table->index, anchor ? -anchor : key->input - 1);
        return read_input(c, input, key->text.bytes ? key->text.bytes : wanted->name);
    }
    return look_up(c, table, key);
}

static rlua_symbol method(rlua_compiler *c, const char *owner, rlua_symbol key) {
    const char *text = rlua_constant_text(c, key);
    const char *name = rlua_format(c, "%s:%s", owner, text ? text : "?");
    rlua_symbol known = rlua_builtin(c, name);
    if (known.count) {
        return known;
    }
    rlua_exit(c, rlua_format(c, "calls %s", name));
    return rlua_nil();
}

/* A view that the script holds is the same entity's component for every row. */
static rlua_symbol index_held_view(rlua_compiler *c, int input, rlua_symbol key) {
    rl_ref entity = rlua_input_word(c, input, RLUA_WORD_MAIN, RL_INTEGER);
    int source = rlua_reach_for(c, entity, rlua_input_of(c, input)->first.identity, RL_NONE);
    if (source < 0) {
        return rlua_nil();
    }
    rlua_exit_if(c, rl_not(c->dag, c->pass->reaches[source].found), "reads a stale view");
    return rlua_read_field(c, &(rlua_case){.kind = RLUA_IS_VIEW, .index = source}, key);
}

static rlua_form form_of(const rlua_compiler *c, const rlua_case *object) {
    return object->kind == RLUA_IS_UNIFORM ? rlua_input_of(c, object->index)->first.form
           : object->kind == RLUA_IS_FOUND ? RLUA_FORM_TABLE
                                           : RLUA_FORM_OTHER;
}

static rlua_symbol index_case(rlua_compiler *c, const rlua_case *object, const void *context) {
    access wanted = *(const access *)context;
    rlua_form form = form_of(c, object);
    const char *text = rlua_constant_text(c, wanted.key);
    if (object->kind == RLUA_IS_VIEW || object->kind == RLUA_IS_ARRAY) {
        return rlua_read_field(c, object, wanted.key);
    }
    if (object->kind == RLUA_IS_TEMPORARY) {
        return rlua_read_temporary(c, object, wanted.key);
    }
    if (object->kind == RLUA_IS_ENTITY || form == RLUA_FORM_WORLD) {
        return method(c, form == RLUA_FORM_WORLD ? "world" : "entity", wanted.key);
    }
    if (form == RLUA_FORM_VIEW) {
        return index_held_view(c, object->index, wanted.key);
    }
    if (form == RLUA_FORM_TABLE || (form == RLUA_FORM_VALUE && text)) {
        wanted.table = object;
        return rlua_each_case(
            c, wanted.key, 1U << RLUA_IS_NUMBER | 1U << RLUA_IS_STRING,
            rlua_format(c, "indexes '%s' by neither a number nor a string", wanted.name),
            index_by_case, &wanted);
    }
    rlua_exit(c, text ? rlua_format(c, "uses '%s' of the object '%s'", text, wanted.name)
                      : rlua_format(c, "indexes the object '%s'", wanted.name));
    return rlua_nil();
}

static const char *not_indexable(rlua_compiler *c, rlua_symbol object) {
    if (rlua_only(c, object, RLUA_IS_STRING)) {
        return "works on the text of a string";
    }
    return object.name ? rlua_format(c, "indexes '%s', which is not a table or a view", object.name)
                       : "indexes something that is not a table or a view";
}

rlua_symbol rlua_index(rlua_compiler *c, rlua_symbol object, rlua_symbol key) {
    access wanted = {.name = name_of(object), .key = key};
    rlua_symbol result =
        rlua_each_case(c, object, INDEXABLE, not_indexable(c, object), index_case, &wanted);
    const char *text = rlua_constant_text(c, key);
    if (!object.name) {
        result.name = text;
    } else if (!text) {
        result.name = rlua_format(c, "%s[...]", object.name);
    } else {
        bool global = strcmp(object.name, "_ENV") == 0;
        result.name = global ? text : rlua_format(c, "%s.%s", object.name, text);
    }
    return result;
}

static rlua_symbol length_of_case(rlua_compiler *c, const rlua_case *object, const void *context) {
    const char *name = context;
    if (object->kind == RLUA_IS_ARRAY) {
        return rlua_numeric(c,
                            rlua_from_integer(rl_integer(c->dag, rlua_element_count(c, object))));
    }
    if (object->kind == RLUA_IS_TEMPORARY) {
        return rlua_temporary_length(c, object);
    }
    if (object->kind == RLUA_IS_FOUND) {
        return follow_hop(c, object->index, (rlua_hop){object->part, RLUA_BY_LENGTH, 0});
    }
    if (form_of(c, object) == RLUA_FORM_TABLE) {
        return read_input(c, rlua_add_input(c, RLUA_FROM_LENGTH, object->index, 0), name);
    }
    rlua_exit(c, rlua_format(c, "takes the length of the object '%s'", name));
    return rlua_nil();
}

rlua_symbol rlua_length(rlua_compiler *c, rlua_symbol object) {
    return rlua_each_case(c, object, INDEXABLE, "takes the length of something that is not a table",
                          length_of_case, name_of(object));
}

/* Writing. */

static rlua_symbol assign_case(rlua_compiler *c, const rlua_case *object, const void *context) {
    const access *wanted = context;
    if (object->kind == RLUA_IS_VIEW || object->kind == RLUA_IS_ARRAY) {
        rlua_write_field(c, object, wanted->key, wanted->value);
        return rlua_nil();
    }
    if (object->kind == RLUA_IS_TEMPORARY) {
        rlua_write_temporary(c, object, wanted->key, wanted->value);
        return rlua_nil();
    }
    const char *text = rlua_constant_text(c, wanted->key);
    const char *reason = text && strcmp(wanted->name, "_ENV") == 0
                             ? rlua_format(c, "assigns the global '%s'", text)
                             : rlua_format(c, "writes to '%s'", wanted->name);
    if (text && object->kind == RLUA_IS_UNIFORM && form_of(c, object) == RLUA_FORM_TABLE) {
        int key = -rlua_anchor_text(c, (rlua_text){text, strlen(text)});
        rlua_set_input(c, rlua_add_input(c, RLUA_FROM_FIELD, object->index, key), wanted->value,
                       reason);
    } else {
        rlua_exit(c, reason);
    }
    return rlua_nil();
}

void rlua_assign(rlua_compiler *c, rlua_symbol object, rlua_symbol key, rlua_symbol value) {
    access wanted = {.name = name_of(object), .key = key, .value = value};
    rlua_each_case(c, object, INDEXABLE, not_indexable(c, object), assign_case, &wanted);
}
