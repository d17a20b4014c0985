/* The methods that switch an entity off and on. They follow bindings/api/disable.c. */
#include "bindings/compiler/scalar/compiler.h"

enum { SWITCH_COST = 40, SWITCH_SAVING = 60, TEST_COST = 4, TEST_SAVING = 25 }; /* Nanoseconds. */

/* `d` says whether to enable. */
static int switch_entity(sk_machine *m, const sk_op *op) {
    relics_world *core = m->core;
    relics_entity entity = sk_arg(m, op, 0)->entity;
    if (!sk_begin_change(m, entity)) {
        return SK_FAIL;
    }
    size_t children =
        relics_neighbours(core, entity, relics_child_of(core->registry), RELICS_IN, NULL, 0);
    m->is_local &= !children;
    uint32_t mark = rl_journal_mark(core);
    relics_status status = (op->d ? relics_enable : relics_disable)(core, entity);
    m->fuel -= SWITCH_COST * (int64_t)(rl_journal_mark(core) - mark);
    m->reason = NULL;
    return status == RELICS_OK ? 0 : SK_FAIL;
}

static void entity_switch(sk_compiler *c, sk_call *call, int enables) {
    if (call->args[0].kind != SK_ENTITY) {
        sk_refuse_error(c);
    }
    sk_count_saving(c, SWITCH_SAVING);
    sk_emit_helper(c, switch_entity, SWITCH_COST, 0, call->args, 1)->d = (uint16_t)enables;
    sk_give(call, call->args[0]);
}

static int is_enabled(sk_machine *m, const sk_op *op) {
    return relics_enabled(m->core, sk_arg(m, op, 0)->entity);
}

static void entity_enabled(sk_compiler *c, sk_call *call, int detail) {
    (void)detail;
    if (call->args[0].kind != SK_ENTITY && call->args[0].kind != SK_DEAD) {
        sk_refuse_error(c);
    }
    sk_count_saving(c, TEST_SAVING);
    bool enabled = call->args[0].kind == SK_ENTITY &&
                   sk_test(c, sk_emit_helper(c, is_enabled, TEST_COST, 0, call->args, 1));
    sk_give(call, sk_boolean(c, enabled));
}

const sk_builtin sk_disabling[] = {
    {"entity:disable", entity_switch, false},
    {"entity:enable", entity_switch, true},
    {"entity:enabled", entity_enabled, 0},
    {NULL, NULL, 0},
};
