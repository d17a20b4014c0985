/* Values that a row makes, such as `Position { x = 1 }`. They are built in buffers of the kernel's,
 * in the form that the core takes, so neither the table nor the value is ever made in Lua. */
#include "bindings/compiler/scalar/compiler.h"

enum {
    MAX_SIZE = 4096,    /* Of a value's struct, in bytes. A larger one is made in Lua. */
    CLEAR_COST = 3,     /* In nanoseconds. */
    VALUE_SAVING = 130, /* Likewise. */
};

static bool is_in_use(const sk_compiler *c, const sk_buffer *buffer) {
    for (int i = 0; i < c->state.count; i++) {
        if (c->values[i].info == buffer) {
            return true;
        }
    }
    return false;
}

/* The size of a buffer. It has room to read a whole word of the flags of given fields. */
static size_t words_of(const rlua_shape *shape) {
    return (shape->size + RLUA_MAX(shape->field_count, sizeof(uint64_t)) + 7) / sizeof(uint64_t);
}

/* Finds or makes a buffer for a site that no register is using. Site zero has no memory. */
static const sk_buffer *find_buffer(sk_compiler *c, const rlua_shape *shape, uint32_t site) {
    sk_buffer **link = &c->program->buffers;
    while (*link &&
           ((*link)->shape != shape || (*link)->site != site || (site && is_in_use(c, *link)))) {
        link = &(*link)->next;
    }
    if (*link) {
        return *link;
    }
    const relics_type *type = shape->type->core;
    size_t size = site ? words_of(shape) * sizeof(uint64_t) : 0;
    sk_buffer *buffer = RL_TAKE(c->arena, sk_buffer, 1);
    *buffer = (sk_buffer){NULL, shape, site, .data = rl_arena_take(c->arena, size),
                          .blank = rl_arena_take(c->arena, size)};
    buffer->value =
        (relics_value){type, buffer->data, 0, (const bool *)(buffer->data + shape->size)};
    if (site) {
        memset(buffer->blank, true, size);
        memcpy(buffer->blank, type->schema.defaults, shape->size);
        memset(buffer->blank + shape->size, false, shape->field_count);
    }
    return *link = buffer;
}

static int clear_buffer(sk_machine *m, const sk_op *op) {
    (void)m;
    const sk_buffer *buffer = op->info;
    memcpy(buffer->data, buffer->blank, op->d * sizeof(uint64_t));
    return 0;
}

static int set_target(sk_machine *m, const sk_op *op) {
    ((sk_buffer *)op->info)->value.target = sk_arg(m, op, 0)->entity;
    return 0;
}

static sk_value begin_value(sk_compiler *c, const rlua_type *type, sk_kind kind) {
    const sk_buffer *buffer = find_buffer(c, type->shape, sk_site_hint(c));
    sk_op *op = sk_emit_helper(c, clear_buffer, CLEAR_COST, 0, NULL, 0);
    op->info = buffer;
    op->d = (uint16_t)words_of(type->shape);
    return sk_static(kind, buffer);
}

/* A table is taken for the fields of a value if it stands where that argument of a type would. If
 * it is then used in any other way, sk_need_real() corrects the guess. */
sk_value sk_begin_constructor(sk_compiler *c, int index) {
    int base = sk_frame_of(c)->base;
    for (int before = 1; before <= 2 && index - before >= base; before++) {
        sk_value callee = sk_value_at(c, index - before);
        const rlua_type *type = callee.kind == SK_TYPE ? callee.info : NULL;
        if (type && (type->core->role == RELICS_RELATIONSHIP) == (before == 2) &&
            type->shape->size <= MAX_SIZE && !sk_is_real_site(c)) {
            sk_count_saving(c, VALUE_SAVING / 2);
            return begin_value(c, type, SK_FIELDS);
        }
    }
    return sk_new_virtual(c, index);
}

/* Whether arguments are plain enough to be stored one by one, as rlua_construct() would. */
static bool are_positional(const rlua_shape *shape, const sk_value *args, int count) {
    bool is_sole = count == 1 && args[0].kind > SK_STRING && args[0].kind != SK_TEXT;
    return !is_sole && (uint32_t)count <= shape->arg_count && shape->size <= MAX_SIZE;
}

void sk_construct(sk_compiler *c, sk_call *call, int detail) {
    (void)detail;
    const rlua_type *type = call->callee.info;
    const rlua_shape *shape = type->shape;
    bool is_edge = type->core->role == RELICS_RELATIONSHIP;
    const sk_value *args = call->args + is_edge;
    int count = call->count - is_edge;
    sk_value value = args[0];
    bool has_fields = count == 1 && value.kind == SK_FIELDS &&
                      ((const sk_buffer *)value.info)->shape == shape && !is_in_use(c, value.info);
    if ((is_edge && call->args[0].kind != SK_ENTITY) ||
        !(has_fields || are_positional(shape, args, count))) {
        sk_call_foreign(c, call);
        return;
    }
    value = has_fields ? sk_static(SK_VALUE, value.info) : begin_value(c, type, SK_VALUE);
    for (int i = 0; !has_fields && i < count; i++) {
        if (args[i].kind != SK_NIL) {
            sk_store(c, value, &shape->fields[shape->args[i]], args[i]);
        }
    }
    if (is_edge) {
        sk_emit_helper(c, set_target, 1, 0, call->args, 1)->info = value.info;
    }
    sk_count_saving(c, VALUE_SAVING);
    sk_give(call, value);
}

const sk_buffer *sk_read_only_buffer(sk_compiler *c, const rlua_shape *shape) {
    return find_buffer(c, shape, 0);
}
