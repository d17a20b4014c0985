/* Compiles one decoded instruction, by passing it to the file for its subject. Branches and numeric
 * loops are here. */
#include "bindings/compiler/scalar/compiler.h"

#include <math.h>

enum { CONCAT_COST = 70 }; /* In nanoseconds, beyond those of sk_emit_protected(). */

static sk_value in_register(sk_compiler *c, int index) {
    sk_value value = sk_value_at(c, index);
    if (value.kind == SK_UNSET) {
        sk_refuse(c, "uses a loop's view, or a local function, after its scope has ended");
    }
    return value;
}

static sk_value from_constant(sk_compiler *c, const rlua_constant *constant) {
    switch (constant->tag) {
    case RLUA_CONSTANT_NIL:
        return SK_NIL_VALUE;
    case RLUA_CONSTANT_INTEGER:
        return sk_integer(c, constant->integer);
    case RLUA_CONSTANT_FLOAT:
        return sk_float(c, constant->number);
    case RLUA_CONSTANT_STRING:
        return sk_string(c, constant->string.bytes, constant->string.length);
    default:
        return sk_boolean(c, constant->tag == RLUA_CONSTANT_TRUE);
    }
}

sk_value sk_operand(sk_compiler *c, rlua_operand operand) {
    if (operand.storage == RLUA_IN_REGISTER) {
        sk_make_real(c, sk_frame_of(c)->base + operand.index);
    }
    return sk_virtual_operand(c, operand);
}

sk_value sk_virtual_operand(sk_compiler *c, rlua_operand operand) {
    const sk_frame *frame = sk_frame_of(c);
    switch ((rlua_storage)operand.storage) {
    case RLUA_IN_REGISTER:
        return in_register(c, frame->base + operand.index);
    case RLUA_IN_CONSTANT:
        return from_constant(c, &frame->function->code->constants[operand.index]);
    case RLUA_IN_UPVALUE:
        return sk_get_upvalue(c, operand.index, SK_TEMP);
    case RLUA_IMMEDIATE_BOOLEAN:
        return sk_boolean(c, operand.index);
    case RLUA_IMMEDIATE_INTEGER:
        return sk_integer(c, operand.index);
    default:
        return sk_float(c, operand.index);
    }
}

bool sk_is_true(sk_compiler *c, sk_value value) {
    if (value.kind != SK_BOOLEAN) {
        return value.kind != SK_NIL;
    }
    if (sk_is_constant(c, value)) {
        return sk_now(c, value)->integer;
    }
    return !sk_test(c, sk_emit(c, SK_OP_IEQUAL, 0, value.place, sk_boolean(c, false).place));
}

/* The length of a list of registers. An open list can be read only once. */
static int take_count(sk_compiler *c, rlua_registers list) {
    int top = c->state.top;
    c->state.top = 0;
    return list.count == RLUA_OPEN ? top - sk_frame_of(c)->base - list.first : list.count;
}

/* Numeric loops. As in Lua, an integer loop replaces its limit with the number of further turns. */

/* `a` is the counter and `b` the limit. The outcome is whether the loop runs. */
static int enter_integer_loop(sk_machine *m, const sk_op *op) {
    int64_t start = sk_arg(m, op, 0)->integer;
    int64_t limit = sk_arg(m, op, 1)->integer;
    int64_t step = sk_arg(m, op, 2)->integer;
    if (op->args[1].kind == SK_FLOAT) {
        double number = sk_arg(m, op, 1)->number;
        if (!(fabs(number) < 0x1p63) && (isnan(number) || (number > 0) != (step > 0))) {
            return SK_FAIL;
        }
        limit = fabs(number) < 0x1p63 ? (int64_t)(step > 0 ? floor(number) : ceil(number))
                : number > 0          ? INT64_MAX
                                      : INT64_MIN;
    }
    if (!step || (step > 0 ? start > limit : start < limit)) {
        return step ? false : SK_FAIL;
    }
    uint64_t distance = step > 0 ? (uint64_t)limit - start : (uint64_t)start - limit;
    uint64_t stride = step > 0 ? (uint64_t)step : 0 - (uint64_t)step;
    sk_at(m, op->a)->integer = start;
    sk_at(m, op->b)->integer = (int64_t)(stride == 1 ? distance : distance / stride);
    return true;
}

static int enter_float_loop(sk_machine *m, const sk_op *op) {
    double start = sk_arg(m, op, 0)->number;
    double limit = sk_arg(m, op, 1)->number;
    double step = sk_arg(m, op, 2)->number;
    return step == 0 ? SK_FAIL : !(step > 0 ? limit < start : start < limit);
}

static int repeat_float_loop(sk_machine *m, const sk_op *op) {
    double limit = sk_arg(m, op, 1)->number;
    double step = sk_arg(m, op, 2)->number;
    double next = sk_at(m, op->a)->number += step;
    return step > 0 ? next <= limit : limit <= next;
}

static bool enter_loop(sk_compiler *c, const int indices[3], int variable) {
    bool is_integer = in_register(c, indices[0]).kind == SK_INTEGER &&
                      in_register(c, indices[2]).kind == SK_INTEGER;
    int counter = sk_into(c, indices[0]);
    int turns = sk_into(c, indices[1]);
    sk_value parts[3];
    for (int i = 0; i < 3; i++) {
        parts[i] = in_register(c, indices[i]);
        parts[i] = is_integer && sk_is_number(parts[i]) ? parts[i] : sk_to_float(c, parts[i]);
    }
    sk_op *op =
        sk_emit_helper(c, is_integer ? enter_integer_loop : enter_float_loop, 3, counter, parts, 3);
    op->b = sk_operand_for(turns);
    if (!sk_test(c, op)) {
        return false;
    }
    if (is_integer) {
        parts[0] = sk_placed(SK_INTEGER, counter);
        parts[1] = sk_placed(SK_INTEGER, turns);
    }
    for (int i = 0; i < 3; i++) {
        sk_assign(c, indices[i], parts[i]);
    }
    sk_assign(c, variable, sk_placed(parts[0].kind, sk_own(c, indices[0])));
    return true;
}

static bool repeat_loop(sk_compiler *c, const int indices[3], int variable) {
    int counter = sk_own(c, indices[0]);
    sk_op *op;
    if (c->values[indices[0]].kind == SK_INTEGER) {
        int turns = sk_own(c, indices[1]);
        op = sk_emit(c, SK_OP_FOR, counter, turns, c->values[indices[2]].place);
    } else {
        const sk_value parts[] = {c->values[indices[0]], c->values[indices[1]],
                                  c->values[indices[2]]};
        op = sk_emit_helper(c, repeat_float_loop, 2, counter, parts, 3);
    }
    bool goes_on = sk_test(c, op);
    sk_assign(c, variable, c->values[indices[0]]);
    return goes_on;
}

/* Returns whether the instruction jumps. */
static bool numeric_loop(sk_compiler *c, const rlua_instruction *in, int base) {
    const rlua_numeric_for *loop = &in->numeric_for;
    const int indices[] = {base + loop->counter, base + loop->limit, base + loop->step};
    return in->action == RLUA_DO_FOR_ENTER ? !enter_loop(c, indices, base + loop->variable)
                                           : repeat_loop(c, indices, base + loop->variable);
}

/* Lists. */

static void join_strings(lua_State *L, sk_machine *m, const void *argument) {
    const sk_op *op = argument;
    luaL_checkstack(L, op->count + LUA_MINSTACK, NULL);
    for (int i = 0; i < op->count; i++) {
        sk_push(L, m, op->args[i]);
    }
    lua_concat(L, op->count);
}

static sk_value concatenate(sk_compiler *c, int first, int count, int index) {
    for (int i = 0; i < count; i++) {
        sk_value part = in_register(c, first + i);
        if (!sk_is_number(part) && !sk_is_string(part)) {
            sk_refuse(c, "joins something other than strings and numbers");
        }
    }
    sk_count_saving(c, CONCAT_COST / 2);
    sk_into(c, index);
    return sk_emit_protected(c, join_strings, SK_STRING, index, &c->values[first], count);
}

static void copy_varargs(sk_compiler *c, int first, int wanted) {
    const sk_frame *frame = sk_frame_of(c);
    int count = wanted == RLUA_OPEN ? frame->vararg_count : wanted;
    for (int i = 0; i < count; i++) {
        int from = frame->base - frame->vararg_count + i;
        sk_assign(c, first + i, i < frame->vararg_count ? in_register(c, from) : SK_NIL_VALUE);
    }
    c->state.top = wanted == RLUA_OPEN ? first + count : 0;
}

/* Makes a copy of a table with room for a number of elements. Lua's API cannot resize one. */
static void copy_with_room(lua_State *L, sk_machine *m, const void *argument) {
    const sk_op *op = argument;
    int keys = 0;
    sk_push(L, m, op->args[0]);
    for (lua_pushnil(L); lua_next(L, 1); lua_pop(L, 1)) {
        keys += !lua_isinteger(L, -2);
    }
    lua_createtable(L, (int)sk_arg(m, op, 1)->integer, keys);
    for (lua_pushnil(L); lua_next(L, 1); lua_rawset(L, 2)) {
        lua_pushvalue(L, -2);
        lua_insert(L, -2);
    }
    lua_remove(L, 1);
}

static void set_list(sk_compiler *c, const rlua_instruction *in, int first) {
    int count = take_count(c, in->list);
    sk_make_all_real(c, first);
    sk_value table = sk_operand(c, in->value);
    sk_need_real(c, table);
    /* Lua makes room for all the values of an open list, which decides the length if one is nil. */
    if (in->list.count == RLUA_OPEN && count) {
        const sk_value args[] = {table, sk_integer(c, in->index + count - 1)};
        table = sk_emit_protected(c, copy_with_room, SK_TABLE, first - 1, args, 2);
        table.flags = SK_FRESH;
        sk_assign(c, first - 1, table);
    }
    for (int i = 0; i < count; i++) {
        sk_raw_set(c, table, sk_integer(c, in->index + i), in_register(c, first + i), true);
    }
}

/* Returns whether the instruction jumps. */
static bool branch(sk_compiler *c, const rlua_instruction *in, int base) {
    switch (in->action) {
    case RLUA_DO_COMPARE:
        return sk_comparison(c, in);
    case RLUA_DO_TEST:
    case RLUA_DO_TEST_MOVE: {
        sk_value value = sk_virtual_operand(c, in->value);
        bool jumps = sk_is_true(c, value) == in->jump_if;
        if (jumps && in->action == RLUA_DO_TEST_MOVE) {
            sk_assign(c, base + in->result,
                      value.kind == SK_BOOLEAN ? sk_boolean(c, in->jump_if) : value);
        }
        return jumps;
    }
    case RLUA_DO_FOR_ENTER:
    case RLUA_DO_FOR_REPEAT:
        return numeric_loop(c, in, base);
    case RLUA_DO_FOR_IN_ENTER:
        if (in_register(c, base + in->generic_for.closing).kind != SK_NIL) {
            sk_refuse(c, "has a loop with a value to close");
        }
        if (in->value.index != in->generic_for.control) {
            sk_assign(c, base + in->generic_for.control, sk_virtual_operand(c, in->value));
        }
        return true;
    case RLUA_DO_FOR_IN_REPEAT: {
        sk_value first = in_register(c, base + in->generic_for.variables.first);
        if (first.kind != SK_NIL) {
            sk_assign(c, base + in->generic_for.control, first);
        }
        return first.kind != SK_NIL;
    }
    default:
        return true;
    }
}

static void get(sk_compiler *c, const rlua_instruction *in, int base) {
    if (!sk_frame_of(c)->function->file && in->access.object.storage == RLUA_IN_UPVALUE) {
        sk_assign(c, base + in->result, sk_routine_global(c, sk_operand(c, in->access.key)));
        return;
    }
    sk_value key = sk_operand(c, in->access.key);
    bool is_name = key.kind == SK_STRING && sk_is_constant(c, key);
    sk_value object = (is_name ? sk_virtual_operand : sk_operand)(c, in->access.object);
    if (in->action == RLUA_DO_METHOD) {
        /* A long name is in a register, which `self` is about to take. */
        key = in->access.key.storage == RLUA_IN_REGISTER ? sk_pin_string(c, key) : key;
        sk_assign(c, base + in->access.self, object);
        object = c->values[base + in->access.self];
        c->keeps_home = true;
    }
    sk_value found = sk_get(c, object, key, base + in->result, true);
    if (found.kind != SK_UNSET) {
        sk_assign(c, base + in->result, found);
    }
}

static sk_value negation(sk_compiler *c, sk_value value, int index) {
    if (value.kind == SK_BOOLEAN && !sk_is_constant(c, value)) {
        return sk_compute(c, SK_OP_XOR, SK_BOOLEAN, index, value, sk_boolean(c, true));
    }
    return sk_boolean(c, !sk_is_true(c, value));
}

void sk_instruction(sk_compiler *c) {
    const rlua_instruction *in = c->instruction;
    sk_frame *frame = sk_frame_of(c);
    int base = frame->base;
    int result = base + in->result;
    switch (in->action) {
    case RLUA_DO_NOTHING:
        break;
    case RLUA_DO_MOVE:
        sk_assign(c, result,
                  in->value.storage == RLUA_IN_UPVALUE ? sk_get_upvalue(c, in->value.index, result)
                                                       : sk_virtual_operand(c, in->value));
        break;
    case RLUA_DO_NIL:
        for (int i = 0; i < in->list.count; i++) {
            sk_assign(c, base + in->list.first + i, SK_NIL_VALUE);
        }
        break;
    case RLUA_DO_SET_UPVALUE:
        sk_set_upvalue(c, in->index, sk_operand(c, in->value));
        break;
    case RLUA_DO_CLOSURE:
        sk_assign(c, result,
                  (sk_value){SK_CLOSURE, .detail = (uint16_t)(c->state.depth - 1),
                             .info = &frame->function->code->nested[in->index]});
        break;
    case RLUA_DO_VARARG:
        copy_varargs(c, base + in->list.first, in->list.count);
        break;
    case RLUA_DO_NEW_TABLE:
        sk_assign(c, result, sk_begin_constructor(c, result));
        break;
    case RLUA_DO_GET:
    case RLUA_DO_METHOD:
        get(c, in, base);
        break;
    case RLUA_DO_SET: {
        sk_value key = sk_operand(c, in->access.key);
        sk_value value = sk_operand(c, in->value);
        if (!sk_set_virtual(c, sk_virtual_operand(c, in->access.object), key, value)) {
            sk_set_field(c, sk_operand(c, in->access.object), key, value);
        }
        break;
    }
    case RLUA_DO_SET_LIST:
        set_list(c, in, base + in->list.first);
        break;
    case RLUA_DO_ARITHMETIC:
        sk_arithmetic(c, result, &in->operation);
        break;
    case RLUA_DO_NOT:
        sk_assign(c, result, negation(c, sk_virtual_operand(c, in->value), result));
        break;
    case RLUA_DO_LENGTH:
        sk_assign(c, result, sk_length(c, sk_operand(c, in->value), result, false));
        break;
    case RLUA_DO_CONCAT:
        sk_assign(c, result, concatenate(c, base + in->list.first, in->list.count, result));
        break;
    case RLUA_DO_CALL:
    case RLUA_DO_TAIL_CALL: {
        /* A return follows a tail call, so it can be an ordinary call with all of its results. */
        int callee = base + in->value.index;
        sk_call_at(c, callee, take_count(c, in->call.arguments), callee,
                   in->action == RLUA_DO_CALL ? in->call.results.count : RLUA_OPEN);
        break;
    }
    case RLUA_DO_RETURN:
        sk_return(c, base + in->list.first, take_count(c, in->list));
        break;
    case RLUA_DO_FOR_IN_CALL:
        sk_iterate(c, &in->generic_for);
        break;
    case RLUA_DO_CLOSE:
        sk_close(c, in->index);
        break;
    case RLUA_DO_MARK_TO_CLOSE:
        sk_refuse(c, "has a to-be-closed variable");
    case RLUA_DO_UNKNOWN:
        sk_refuse(c, "has an instruction that only Lua can run");
    case RLUA_DO_EXIT:
        sk_refuse(c, "%s", frame->function->code->exit_reasons[in->index]);
    default:
        if (branch(c, in, base)) {
            frame->pc = (int16_t)in->target;
        }
    }
}
