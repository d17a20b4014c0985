/* Turns the text of a string field into a Lua string.
 *
 * Lua would hash the text and might allocate, which needs a protected call. Games use the same few
 * names again and again, so the machine has a direct-mapped cache of their strings. */
#include "bindings/compiler/scalar/compiler.h"

enum { HIT_COST = 2, MISS_COST = 100 }; /* In nanoseconds. */

/* The slow path of the operation TO_STRING. */
static int make_string(sk_machine *m, const sk_op *op) {
    size_t entry = sk_string_entry(sk_arg(m, op, 0));
    m->fuel -= MISS_COST + (int64_t)sk_arg(m, op, 0)->string.length / 4;
    if (!sk_push_any(m, op->args[0])) {
        return SK_FAIL;
    }
    sk_pop(m, sk_place_of(op->a));
    if (sk_short_string(m, sk_place_of(op->a))) {
        rlua_push_from(m->strings, m->slots, sk_place_of(op->a));
        lua_replace(m->strings, (int)entry);
    }
    return 0;
}

sk_value sk_to_lua_string(sk_compiler *c, sk_value value) {
    if (value.kind != SK_TEXT) {
        return value;
    }
    int to = sk_into(c, SK_TEMP);
    sk_may_hold_object(c, to);
    sk_op *op = sk_emit_helper(c, make_string, HIT_COST, to, &value, 1);
    op->code = SK_OP_TO_STRING;
    op->b = sk_operand_for(value.place);
    return sk_placed(SK_STRING, to);
}
