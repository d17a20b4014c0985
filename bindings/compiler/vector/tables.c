/* Indexing, length and assignment: dispatch on the kind of object. Indexing a Lua table of the
 * script gives an input if the key is a constant or an input, and otherwise a lookup. */
#include "bindings/compiler/vector/compiler.h"

#define INDEXABLE                                                                                  \
    (1U << RLUA_IS_ENTITY | 1U << RLUA_IS_OBJECT_INPUT | 1U << RLUA_IS_FOUND_TABLE |               \
     1U << RLUA_IS_VIEW | 1U << RLUA_IS_ARRAY | 1U << RLUA_IS_TEMPORARY)

/* One indexing or assignment, for the visitors of its cases. */
typedef struct access {
    const char *name; /* What exit reasons call the object. */
    rlua_symbol key, value;
    const rlua_case *table; /* The case of the object, while the cases of the key are visited. */
} access;

static const char *name_of(rlua_symbol value) {
    return value.name ? value.name : "(unnamed)";
}

const char *rlua_constant_text(rlua_compiler *c, rlua_symbol value) {
    const rlua_case *only = rlua_only(c, value, RLUA_IS_STRING);
    const char *text = only ? only->text.bytes : NULL;
    c->work += text ? (int64_t)only->text.length / 16 : 0;
    return text && strlen(text) == only->text.length ? text : NULL;
}

int rlua_anchor_key(rlua_compiler *c, const rlua_case *key) {
    if (key->kind == RLUA_IS_STRING) {
        return key->text.bytes ? rlua_anchor_text(c, key->text) : 0;
    }
    if (key->number.is_integer == RL_ALWAYS && rl_is_constant(c->dag, key->number.integer)) {
        return rlua_anchor_integer(c, rl_node_of(c->dag, key->number.integer)->known_value.i);
    }
    return 0;
}

/* Reading. */

static rlua_symbol read_input(rlua_compiler *c, int input, const char *name) {
    if (input >= 0 && rlua_input_of(c, input)->expected.kind == RLUA_INPUT_UNLOADABLE) {
        rlua_exit(c, rlua_format(c, "reads '%s' through a metamethod", name));
    }
    return rlua_read_input(c, input);
}

static rlua_symbol index_by_case(rlua_compiler *c, const rlua_case *key, const void *context) {
    const access *request = context;
    const rlua_case *table = request->table;
    int anchor = rlua_anchor_key(c, key);
    if (table->kind == RLUA_IS_FOUND_TABLE && anchor) {
        return rlua_lookup_read(c, table->index,
                                (rlua_table_read){table->table_read, RLUA_BY_ANCHOR, anchor});
    }
    if (table->kind == RLUA_IS_OBJECT_INPUT && (anchor || key->input)) {
        int input =
            rlua_add_input(c, RLUA_FROM_FIELD, table->index, anchor ? -anchor : key->input - 1);
        return read_input(c, input, key->text.bytes ? key->text.bytes : request->name);
    }
    if (table->kind == RLUA_IS_OBJECT_INPUT && rlua_input_of(c, table->index)->enumerated) {
        return rlua_use_enumerated(c, table->index, rlua_single(c, *key), NULL,
                                   rlua_format(c, "reads what '%s' inherits", request->name));
    }
    return rlua_look_up(c, table, key);
}

static rlua_symbol builtin_method(rlua_compiler *c, const char *owner, rlua_symbol key) {
    const char *text = rlua_constant_text(c, key);
    const char *name = rlua_format(c, "%s:%s", owner, text ? text : "?");
    rlua_symbol known = rlua_builtin(c, name);
    if (known.count) {
        return known;
    }
    rlua_exit(c, rlua_format(c, "calls %s", name));
    return rlua_nil();
}

/* A view that is an input names the same entity's component for every row. */
static rlua_symbol index_input_view(rlua_compiler *c, int input, rlua_symbol key) {
    rl_node_id entity = rlua_input_word(c, input, RLUA_WORD_MAIN, RL_INTEGER);
    int source = rlua_source_for(c, entity, rlua_input_of(c, input)->expected.identity, RL_NONE);
    if (source < 0) {
        return rlua_nil();
    }
    rlua_exit_if(c, rl_not(c->dag, c->pass->source_states[source].found), "reads a stale view");
    return rlua_read_field(c, &(rlua_case){.kind = RLUA_IS_VIEW, .index = source}, key);
}

static rlua_input_kind input_kind_of(const rlua_compiler *c, const rlua_case *object) {
    return object->kind == RLUA_IS_OBJECT_INPUT  ? rlua_input_of(c, object->index)->expected.kind
           : object->kind == RLUA_IS_FOUND_TABLE ? RLUA_INPUT_TABLE
                                                 : RLUA_INPUT_OTHER;
}

static rlua_symbol index_case(rlua_compiler *c, const rlua_case *object, const void *context) {
    access request = *(const access *)context;
    rlua_input_kind input_kind = input_kind_of(c, object);
    const char *text = rlua_constant_text(c, request.key);
    if (object->kind == RLUA_IS_VIEW || object->kind == RLUA_IS_ARRAY) {
        return rlua_read_field(c, object, request.key);
    }
    if (object->kind == RLUA_IS_TEMPORARY) {
        return rlua_read_temporary(c, object, request.key);
    }
    if (object->kind == RLUA_IS_ENTITY || input_kind == RLUA_INPUT_WORLD) {
        return builtin_method(c, input_kind == RLUA_INPUT_WORLD ? "world" : "entity", request.key);
    }
    if (input_kind == RLUA_INPUT_VIEW) {
        return index_input_view(c, object->index, request.key);
    }
    if (input_kind == RLUA_INPUT_TABLE || (input_kind == RLUA_INPUT_VALUE && text)) {
        request.table = object;
        return rlua_each_case(
            c, request.key, 1U << RLUA_IS_NUMBER | 1U << RLUA_IS_STRING | 1U << RLUA_IS_ENTITY,
            rlua_format(c, "indexes '%s' by what is no number, string or entity", request.name),
            index_by_case, &request);
    }
    rlua_exit(c, text ? rlua_format(c, "uses '%s' of the object '%s'", text, request.name)
                      : rlua_format(c, "indexes the object '%s'", request.name));
    return rlua_nil();
}

static const char *not_indexable(rlua_compiler *c, rlua_symbol object) {
    if (object.count == 1 && INDEXABLE >> object.cases->kind & 1) {
        return NULL; /* No row will exit. */
    }
    if (rlua_only(c, object, RLUA_IS_STRING)) {
        return "works on the text of a string";
    }
    return object.name ? rlua_format(c, "indexes '%s', which is not a table or a view", object.name)
                       : "indexes something that is not a table or a view";
}

rlua_symbol rlua_get_index(rlua_compiler *c, rlua_symbol object, rlua_symbol key) {
    access request = {.name = name_of(object), .key = key};
    rlua_symbol result =
        rlua_each_case(c, object, INDEXABLE, not_indexable(c, object), index_case, &request);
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
        return rlua_integer_symbol(c, rlua_element_count(c, object));
    }
    if (object->kind == RLUA_IS_TEMPORARY) {
        return rlua_temporary_length(c, object);
    }
    if (object->kind == RLUA_IS_FOUND_TABLE) {
        return rlua_found_length(c, object);
    }
    if (input_kind_of(c, object) == RLUA_INPUT_TABLE) {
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

static void assign_to_input(rlua_compiler *c, int table, const access *request,
                            const char *reason) {
    rlua_symbol key = rlua_refine_and_demote(c, request->key);
    bool one_key =
        key.count == 1 && (key.cases->kind == RLUA_IS_STRING || key.cases->kind == RLUA_IS_NUMBER);
    int anchor = one_key ? rlua_anchor_key(c, key.cases) : 0;
    if (anchor || (one_key && key.cases->input)) {
        int field =
            rlua_add_input(c, RLUA_FROM_FIELD, table, anchor ? -anchor : key.cases->input - 1);
        rlua_set_input(c, field, request->value, reason);
    } else if (rlua_input_of(c, table)->enumerated) {
        rlua_use_enumerated(c, table, key, &request->value, reason);
    } else {
        /* Enumerates a table that is also looked up, as in `t[key] = t[key] + x`, so that its
         * fields can be accumulators. A table that is only written is not worth it. Nor is any in a
         * generalised kernel: the function has been recompiled often, perhaps because the keys come
         * and go. */
        for (int lookup = 0; lookup < c->pass->lookup_count && !c->generalised; lookup++) {
            if (c->pass->access_paths[lookup].root == table) {
                rlua_enumerate_table(c, lookup);
            }
        }
        rlua_exit(c, reason);
    }
}

static rlua_symbol assign_case(rlua_compiler *c, const rlua_case *object, const void *context) {
    const access *request = context;
    if (object->kind == RLUA_IS_VIEW || object->kind == RLUA_IS_ARRAY) {
        rlua_write_field(c, object, request->key, request->value);
        return rlua_nil();
    }
    if (object->kind == RLUA_IS_TEMPORARY) {
        rlua_write_temporary(c, object, request->key, request->value);
        return rlua_nil();
    }
    const char *text = rlua_constant_text(c, request->key);
    const char *reason = text && strcmp(request->name, "_ENV") == 0
                             ? rlua_format(c, "assigns the global '%s'", text)
                             : rlua_format(c, "writes to '%s'", request->name);
    if (object->kind == RLUA_IS_OBJECT_INPUT && input_kind_of(c, object) == RLUA_INPUT_TABLE) {
        assign_to_input(c, object->index, request, reason);
    } else {
        rlua_exit(c, reason);
    }
    return rlua_nil();
}

void rlua_assign(rlua_compiler *c, rlua_symbol object, rlua_symbol key, rlua_symbol value) {
    access request = {.name = name_of(object), .key = key, .value = value};
    rlua_each_case(c, object, INDEXABLE, not_indexable(c, object), assign_case, &request);
}
