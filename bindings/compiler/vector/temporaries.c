/* Scalar replacement of the Lua tables that the function builds for its own use, as in
 * `sprite.colour = { 255, 0, 0 }` or a helper that returns `{ x = x, y = y }`.
 *
 * Such a temporary is never allocated: each constant key is a variable. No escape analysis is
 * needed, because anything that would let a table outlive its row is an exit already. */
#include "bindings/compiler/vector/compiler.h"

enum { MAX_CHOICES = 32 }; /* The most keys that a row may choose among. */

typedef struct entry {
    int anchor; /* The anchor of the key, which identifies it. */
    rlua_symbol key, value;
} entry;

struct rlua_temporary {
    rl_node_id region; /* The rows that built it. */
    entry *entries;
    int count;
    int metatable; /* The input that is its metatable, or -1. */
};

rlua_symbol rlua_new_temporary(rlua_compiler *c) {
    rlua_pass *pass = c->pass;
    *RL_ADD(c->scratch, pass->temporaries, pass->temporary_count) =
        (rlua_temporary){.region = rlua_path(c), .metatable = -1};
    return rlua_single(c,
                       (rlua_case){.kind = RLUA_IS_TEMPORARY, .index = pass->temporary_count - 1});
}

static entry *find(rlua_compiler *c, const rlua_case *object, int anchor) {
    const rlua_temporary *table = &c->pass->temporaries[object->index];
    c->work += table->count / 2;
    for (int i = 0; i < table->count; i++) {
        if (table->entries[i].anchor == anchor) {
            return &table->entries[i];
        }
    }
    return NULL;
}

static int anchor_of(rlua_compiler *c, rlua_symbol key) {
    key = rlua_refine_and_demote(c, key);
    return key.count == 1 ? rlua_anchor_key(c, key.cases) : 0;
}

static rlua_symbol read_own(rlua_compiler *c, const rlua_case *object, rlua_symbol key) {
    int anchor = anchor_of(c, key);
    if (anchor) {
        const entry *found = find(c, object, anchor);
        return found ? found->value : rlua_nil();
    }
    const rlua_temporary *table = &c->pass->temporaries[object->index];
    rlua_symbol value = rlua_nil();
    if (table->count > MAX_CHOICES) {
        rlua_exit(c, "indexes a long table that it has built by something other than a constant");
        return value;
    }
    for (const entry *one = table->entries; one && one < table->entries + table->count; one++) {
        value = rlua_merge(c, rlua_equal(c, key, one->key), one->value, value);
    }
    return value;
}

rlua_symbol rlua_read_temporary(rlua_compiler *c, const rlua_case *object, rlua_symbol key) {
    rlua_symbol value = read_own(c, object, key);
    if (rlua_temporary_metatable(c, object) < 0) {
        return value;
    }
    rl_node_id absent = rlua_equal(c, value, rlua_nil());
    rl_node_id path = rlua_narrow_path(c, absent);
    rlua_symbol inherited = rlua_path(c) == RL_NEVER ? value : rlua_inherited(c, object, key);
    rlua_set_path(c, path);
    return rlua_merge(c, absent, inherited, value);
}

void rlua_write_temporary(rlua_compiler *c, const rlua_case *object, rlua_symbol key,
                          rlua_symbol value) {
    rlua_temporary *table = &c->pass->temporaries[object->index];
    int anchor = anchor_of(c, key);
    if (!anchor) {
        rlua_exit(c, "fills a table that it has built under something other than a constant");
    }
    rl_node_id path = rlua_path(c);
    if (path == RL_NEVER) {
        return;
    }
    entry *found = find(c, object, anchor);
    if (!found) {
        found = RL_ADD(c->scratch, table->entries, table->count);
        *found = (entry){anchor, rlua_refine(c, key), rlua_nil()};
    }
    rlua_set_path(c, table->region);
    found->value = rlua_merge(c, path, value, found->value);
    rlua_set_path(c, path);
}

/* Lua defines the length only of a list without holes. */
rlua_symbol rlua_temporary_length(rlua_compiler *c, const rlua_case *object) {
    const rlua_temporary *table = &c->pass->temporaries[object->index];
    int length = 0;
    if (table->metatable >= 0) {
        rlua_exit(c, "takes the length of a table that it has given a metatable");
    }
    c->work += table->count;
    for (int i = 0; i < table->count && rlua_check_work(c); i++) {
        if (table->entries[i].key.cases->kind == RLUA_IS_NUMBER) {
            const entry *found = find(c, object, rlua_anchor_integer(c, ++length));
            rlua_exit_if(c, found ? rlua_equal(c, found->value, rlua_nil()) : RL_ALWAYS,
                         "takes the length of a list that it has built with holes");
        }
    }
    return rlua_integer_symbol(c, length);
}

int rlua_temporary_metatable(const rlua_compiler *c, const rlua_case *object) {
    return c->pass->temporaries[object->index].metatable;
}

void rlua_set_temporary_metatable(rlua_compiler *c, const rlua_case *object, int metatable) {
    rlua_temporary *table = &c->pass->temporaries[object->index];
    rl_node_id remaining = rl_and_not(c->dag, table->region, c->pass->exited);
    if (table->metatable >= 0 || !rl_implies(c->dag, remaining, rlua_path(c))) {
        rlua_exit(c, "gives a table a metatable twice, or in some rows only");
    } else if (rlua_path(c) != RL_NEVER) {
        table->metatable = metatable;
    }
}

int rlua_temporary_size(const rlua_compiler *c, const rlua_case *object) {
    return c->pass->temporaries[object->index].count;
}

rlua_symbol rlua_temporary_field(rlua_compiler *c, const rlua_case *object, const char *name) {
    const entry *found = find(c, object, anchor_of(c, rlua_string(c, name)));
    return found ? found->value : (rlua_symbol){0};
}
