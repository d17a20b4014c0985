/* Accumulators, the script's variables that a kernel assigns: alias checks, and write-back.
 *
 * While a kernel runs, an accumulator's current value is in the program and the Lua variable is
 * stale. So no other input, lookup or metamethod may read that variable under another name. */
#include "bindings/compiler/inputs/inputs.h"

static bool same_key(const rlua_run_context *ctx, int a, int b) {
    if (a < 0 && b < 0) {
        return a == b;
    }
    rlua_push_key(ctx, a);
    rlua_push_key(ctx, b);
    bool same = lua_rawequal(ctx->L, -1, -2);
    lua_pop(ctx->L, 2);
    return same;
}

static bool is_field(const rlua_input *input) {
    return input->origin == RLUA_FROM_FIELD || input->origin == RLUA_FROM_RAW;
}

static const void *upvalue_id(const rlua_run_context *ctx, const rlua_input *input) {
    return input->parent ? lua_upvalueid(ctx->L, rlua_input_index(ctx, input->parent), input->key)
                         : rlua_subject_id(&ctx->subject, input->key - 1);
}

bool rlua_same_variable(const rlua_run_context *ctx, int a, int b) {
    lua_State *L = ctx->L;
    const rlua_input *first = &ctx->kernel->inputs[a];
    const rlua_input *second = &ctx->kernel->inputs[b];
    int left = rlua_input_index(ctx, first->parent);
    int right = rlua_input_index(ctx, second->parent);
    if (a == b) {
        return true;
    }
    if (first->origin == RLUA_FROM_UPVALUE && second->origin == RLUA_FROM_UPVALUE) {
        return upvalue_id(ctx, first) == upvalue_id(ctx, second);
    }
    return is_field(first) && is_field(second) && same_key(ctx, first->key, second->key) &&
           lua_rawequal(L, left, right);
}

bool rlua_has_accumulators(const rlua_run_context *ctx, const void *table) {
    const rlua_kernel *kernel = ctx->kernel;
    for (int i = 0; i < kernel->accumulator_count; i++) {
        const rlua_input *variable =
            kernel->accumulators[i] < 0 ? NULL : &kernel->inputs[kernel->accumulators[i]];
        if (variable && is_field(variable) &&
            (!table || table == lua_topointer(ctx->L, rlua_input_index(ctx, variable->parent)))) {
            return true;
        }
    }
    return false;
}

/* Loading reads metamethods without making them inputs, so the alias check would miss an
 * accumulator that is a metamethod. */
static bool may_be_metamethod(const rlua_run_context *ctx, const rlua_input *input) {
    if (!is_field(input)) {
        return false;
    }
    rlua_push_key(ctx, input->key);
    bool reserved =
        lua_type(ctx->L, -1) == LUA_TSTRING && strncmp(lua_tostring(ctx->L, -1), "__", 2) == 0;
    lua_pop(ctx->L, 1);
    return reserved;
}

bool rlua_accumulators_unaliased(const rlua_run_context *ctx) {
    const rlua_kernel *kernel = ctx->kernel;
    for (int accumulator = 0; accumulator < kernel->accumulator_count; accumulator++) {
        int variable = kernel->accumulators[accumulator];
        if (variable >= 0 && may_be_metamethod(ctx, &kernel->inputs[variable])) {
            return false;
        }
        for (int i = 0; variable >= 0 && i < kernel->input_count; i++) {
            const rlua_input *input = &kernel->inputs[i];
            /* An inherited field with the same key may come from the accumulator's table. */
            bool may_alias = input->inherited && kernel->inputs[variable].origin == input->origin &&
                             same_key(ctx, kernel->inputs[variable].key, input->key);
            if (may_alias ||
                rlua_same_variable(ctx, variable, i) != (input->accumulator == accumulator + 1)) {
                return false;
            }
        }
    }
    return true;
}

void rlua_write_back_accumulators(const rlua_run_context *ctx) {
    lua_State *L = ctx->L;
    const rlua_kernel *kernel = ctx->kernel;
    for (int i = 0; i < kernel->accumulator_count; i++) {
        rl_accumulator *accumulator = &kernel->program->externals.accumulators[i];
        if (!accumulator->changed) {
            continue;
        }
        accumulator->changed = false;
        const rlua_input *input = &kernel->inputs[kernel->accumulators[i]];
        if (input->origin == RLUA_FROM_FIELD) {
            rlua_push_key(ctx, input->key);
        }
        if (accumulator->tag == RL_TAG_INTEGER) {
            lua_pushinteger(L, accumulator->integer);
        } else if (accumulator->tag == RL_TAG_FLOAT) {
            lua_pushnumber(L, accumulator->as_float);
        } else {
            lua_pushboolean(L, accumulator->tag == RL_TAG_TRUE);
        }
        if (input->origin == RLUA_FROM_FIELD) {
            lua_rawset(L, rlua_input_index(ctx, input->parent));
        } else if (input->parent) {
            lua_setupvalue(L, rlua_input_index(ctx, input->parent), input->key);
        } else {
            rlua_subject_set(&ctx->subject, input->key - 1);
        }
    }
}
