/* Turns the text of a string field into a Lua string.
 *
 * Lua would hash the text and might allocate, which needs a protected call. Games use the same few
 * names again and again, so the machine has a direct-mapped cache of their strings. */
#include "bindings/compiler/scalar/compiler.h"

enum { HIT_COST = 4, MISS_COST = 100 }; /* In nanoseconds. */

/* A short text can be read up to its final zero. */
static size_t entry_for(const sk_register *text) {
    const unsigned char *bytes = (const unsigned char *)text->string.bytes;
    size_t length = text->string.length;
    size_t last = length - (length > 0);
    return (length + (size_t)bytes[0] * 5 + (size_t)bytes[last / 2] * 11 +
            (size_t)bytes[last - (last > 0)] * 23 + (size_t)bytes[last] * 67) %
           SK_CACHED_STRINGS;
}

static RL_NOINLINE int make_string(sk_machine *m, const sk_op *op, size_t entry) {
    m->fuel -= MISS_COST + (int64_t)sk_arg(m, op, 0)->string.length / 4;
    if (!sk_push_any(m, op->args[0])) {
        return SK_FAIL;
    }
    sk_pop(m, sk_place_of(op->a));
    if (sk_short_string(m, sk_place_of(op->a))) {
        rlua_push_from(m->strings, m->slots, sk_place_of(op->a));
        lua_replace(m->strings, (int)entry + 1);
    }
    return 0;
}

static int find_string(sk_machine *m, const sk_op *op) {
    const sk_register *text = sk_arg(m, op, 0);
    size_t entry = entry_for(text);
    const rlua_raw_value *cached = &rlua_raw_thread_of(m->strings)->stack[entry + 1];
    if (cached->tag == RLUA_RAW_SHORT_STRING) {
        const rlua_raw_string *string = cached->as.object;
        sk_register found = {.string = {string->bytes, string->length}};
        if (sk_same_text(&found, text)) {
            *sk_at(m, op->a) = found;
            rlua_raw_copy(sk_slot(m, sk_place_of(op->a)), cached);
            return 0;
        }
    }
    return make_string(m, op, entry);
}

sk_value sk_to_lua_string(sk_compiler *c, sk_value value) {
    if (value.kind != SK_TEXT) {
        return value;
    }
    int to = sk_into(c, SK_TEMP);
    sk_may_hold_object(c, to);
    sk_emit_helper(c, find_string, HIT_COST, to, &value, 1);
    return sk_placed(SK_STRING, to);
}
