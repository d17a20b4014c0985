/* Tables that the function builds for its own use, as in `sprite.colour = { 255, 0, 0 }` or a
 * helper that returns `{ x = x, y = y }`. They are never made: each constant key is a variable.
 * Whatever would let one outlive its row is an exit already. */
#include "compiler.h"

typedef struct entry {
    int key; /* An anchor. */
    bool numeric;
    rlua_symbol value;
} entry;

struct rlua_temporary {
    rl_ref born; /* The rows that built it. */
    entry *entries;
    int count;
};

rlua_symbol rlua_new_temporary(rlua_compiler *c) {
    rlua_pass *pass = c->pass;
    *RL_ADD(c->scratch, pass->temporaries, pass->temporary_count) =
        (rlua_temporary){.born = rlua_path(c)};
    return rlua_single(c,
                       (rlua_case){.kind = RLUA_IS_TEMPORARY, .index = pass->temporary_count - 1});
}

static entry *find(rlua_compiler *c, const rlua_case *object, int key) {
    const rlua_temporary *table = &c->pass->temporaries[object->index];
    c->work += table->count / 64;
    for (int i = 0; i < table->count; i++) {
        if (table->entries[i].key == key) {
            return &table->entries[i];
        }
    }
    return NULL;
}

static int key_of(rlua_compiler *c, rlua_symbol key) {
    key = rlua_plain(c, key);
    int anchor = key.count == 1 ? rlua_anchor_key(c, key.cases) : 0;
    if (!anchor) {
        rlua_exit(c, "indexes a table that it has built by something other than a constant");
    }
    return anchor;
}

rlua_symbol rlua_read_temporary(rlua_compiler *c, const rlua_case *object, rlua_symbol key) {
    const entry *found = find(c, object, key_of(c, key));
    return found ? found->value : rlua_nil();
}

void rlua_write_temporary(rlua_compiler *c, const rlua_case *object, rlua_symbol key,
                          rlua_symbol value) {
    rlua_temporary *table = &c->pass->temporaries[object->index];
    int anchor = key_of(c, key);
    rl_ref path = rlua_path(c);
    if (path == RL_NEVER) {
        return;
    }
    entry *found = find(c, object, anchor);
    if (!found) {
        found = RL_ADD(c->scratch, table->entries, table->count);
        *found = (entry){anchor, rlua_only(c, key, RLUA_IS_NUMBER) != NULL, rlua_nil()};
    }
    rlua_follow(c, table->born);
    found->value = rlua_merge(c, path, value, found->value);
    rlua_follow(c, path);
}

/* Only a list without holes has one length for certain. */
rlua_symbol rlua_temporary_length(rlua_compiler *c, const rlua_case *object) {
    const rlua_temporary *table = &c->pass->temporaries[object->index];
    int length = 0;
    for (int i = 0; i < table->count; i++) {
        if (table->entries[i].numeric) {
            const entry *found = find(c, object, rlua_anchor_integer(c, ++length));
            rlua_exit_if(c, found ? rlua_equal(c, found->value, rlua_nil()) : RL_ALWAYS,
                         "takes the length of a list that it has built with holes");
        }
    }
    return rlua_numeric(c, rlua_from_integer(rl_integer(c->dag, length)));
}
