/* Generic `for` loops, and the lists that a row only looks at, such as `entity:children()`. Such a
 * list is a plain array in one of the machine's buffers. If a row uses it in any other way, the
 * code is thrown away, and its call makes a Lua table from then on. */
#include "bindings/compiler/scalar/compiler.h"

enum { ITEM_SAVING = 15 }; /* In nanoseconds. */

int sk_free_list_buffer(sk_compiler *c, int first) {
    for (int i = 0; i < c->state.count; i++) {
        sk_value value = c->values[i];
        if ((value.kind == SK_LIST || value.kind == SK_LOOP) && value.detail == first) {
            first++;
            i = -1;
        }
    }
    return first;
}

sk_value sk_made_list(sk_compiler *c, char letter, const rlua_type *type, int place, int buffer) {
    sk_list list;
    memset(&list, 0, sizeof list); /* Its padding is compared too. */
    list.letter = letter;
    list.type = type;
    list.site = sk_site_hint(c);
    sk_value made = {SK_LIST, .place = (uint16_t)place, .detail = (uint16_t)buffer,
                     .info = sk_intern(c, &list, sizeof list)};
    return sk_is_real_site(c) ? sk_emit_protected(c, sk_push_first, SK_TABLE, SK_TEMP, &made, 1)
                              : made;
}

bool sk_fill_list(sk_machine *m, int buffer, const void *items, size_t count, sk_register *out) {
    unsigned char *bytes = sk_reserve(m, m->list_base + buffer, count * sizeof(uint64_t));
    if (bytes && count) {
        memcpy(bytes, items, count * sizeof(uint64_t));
    }
    *out = (sk_register){.list = {bytes, count}};
    m->fuel -= (int64_t)count;
    m->saved += ITEM_SAVING * (int64_t)count;
    return bytes != NULL;
}

static sk_value item_of(sk_value list, int place) {
    const sk_list *holds = list.info;
    sk_value item = sk_placed(holds->letter == 'E'   ? SK_ENTITY
                              : holds->letter == 'N' ? SK_FLOAT
                              : holds->letter == 'I' ? SK_INTEGER
                                                     : SK_VIEW,
                              place);
    item.info = item.kind == SK_VIEW ? holds->type : NULL;
    return item;
}

/* The outcome is whether the list has the item. */
static int take_item(sk_machine *m, const sk_op *op) {
    const sk_register *list = sk_arg(m, op, 0);
    uint64_t at = (uint64_t)sk_arg(m, op, 1)->integer - 1;
    if (at >= list->list.count) {
        return false;
    }
    const uint64_t *items = list->list.items;
    bool is_edge = ((const sk_list *)op->args[0].info)->letter == 'R';
    *sk_at(m, op->a) = is_edge ? (sk_register){.view = {items[2 * at], {items[2 * at + 1]}}}
                               : (sk_register){.entity = items[at]};
    return true;
}

sk_value sk_list_item(sk_compiler *c, sk_value list, sk_value key, int index) {
    if (!sk_is_number(key)) {
        return SK_NIL_VALUE;
    }
    key = sk_to_integer(c, key);
    int to = sk_into(c, index);
    sk_op *op = sk_emit_helper(c, take_item, 2, to, (sk_value[]){list, key}, 2);
    return sk_test(c, op) ? item_of(list, to) : SK_NIL_VALUE;
}

/* The loop counts in its own control register, and its first variable is a copy of that. */
static void step_ipairs(sk_compiler *c, sk_value list, int control, int first, int count) {
    int counter = sk_own(c, control);
    sk_value key = sk_placed(SK_INTEGER, counter);
    int index = count > 1 ? first + 1 : SK_TEMP;
    sk_value item;
    sk_count_saving(c, ITEM_SAVING);
    if (list.kind == SK_LIST && ((const sk_list *)list.info)->letter != 'R') {
        int to = sk_into(c, index);
        item = sk_test(c, sk_emit(c, SK_OP_NEXT, to, list.place, counter)) ? item_of(list, to)
                                                                           : SK_NIL_VALUE;
    } else {
        sk_emit(c, SK_OP_IADD, counter, counter, sk_integer(c, 1).place);
        item = sk_get(c, list, key, index, false);
    }
    sk_assign(c, first, item.kind == SK_NIL ? item : key);
    for (int i = 1; i < count; i++) {
        sk_assign(c, first + i, i == 1 ? item : SK_NIL_VALUE);
    }
}

void sk_refuse_step(sk_compiler *c, sk_call *call, int detail) {
    (void)call;
    (void)detail;
    sk_refuse(c, "calls an iterator outside a for loop");
}

const sk_builtin sk_ipairs_step = {"ipairs", sk_refuse_step, 0};

const rlua_instruction *sk_following_for(sk_compiler *c) {
    const sk_frame *frame = sk_frame_of(c);
    const rlua_instruction *next = &frame->function->code->instructions[frame->pc];
    return next->action == RLUA_DO_FOR_IN_ENTER ? next : NULL;
}

void sk_iterate(sk_compiler *c, const rlua_generic_for *loop) {
    int base = sk_frame_of(c)->base;
    int first = base + loop->variables.first;
    sk_value parts[] = {sk_value_at(c, base + loop->iterator), sk_value_at(c, base + loop->state),
                        sk_value_at(c, base + loop->control)};
    if (parts[0].info == &sk_ipairs_step && parts[1].kind != SK_UNSET &&
        parts[2].kind == SK_INTEGER) {
        step_ipairs(c, parts[1], base + loop->control, first, loop->variables.count);
    } else if (parts[0].info == &sk_query_step && parts[1].kind == SK_LOOP) {
        sk_step_loop(c, parts[1], first, loop->variables.count);
    } else {
        sk_call_values(c, parts, 3, first, loop->variables.count);
    }
}
