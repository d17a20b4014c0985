/* The script's variables that a kernel assigns: telling them from its other inputs, which may be
 * the same variables under other names, and writing them back. */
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
        return lua_upvalueid(L, left, first->key) == lua_upvalueid(L, right, second->key);
    }
    return is_field(first) && is_field(second) && same_key(ctx, first->key, second->key) &&
           lua_rawequal(L, left, right);
}

bool rlua_has_accumulators(const rlua_run_context *ctx, int index) {
    const rlua_kernel *kernel = ctx->kernel;
    for (int accumulator = 0; accumulator < kernel->accumulator_count; accumulator++) {
        const rlua_input *own = kernel->accumulators[accumulator] < 0
                                    ? NULL
                                    : &kernel->inputs[kernel->accumulators[accumulator]];
        if (own && is_field(own) &&
            lua_rawequal(ctx->L, index, rlua_input_index(ctx, own->parent))) {
            return true;
        }
    }
    return false;
}

/* Metamethods are looked up in ways that no input stands for, so none may be a cell. */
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

bool rlua_accumulators_hold(const rlua_run_context *ctx) {
    const rlua_kernel *kernel = ctx->kernel;
    for (int accumulator = 0; accumulator < kernel->accumulator_count; accumulator++) {
        int own = kernel->accumulators[accumulator];
        if (own >= 0 && may_be_metamethod(ctx, &kernel->inputs[own])) {
            return false;
        }
        for (int i = 0; own >= 0 && i < kernel->input_count; i++) {
            const rlua_input *input = &kernel->inputs[i];
            bool may_inherit_it = input->inherited && kernel->inputs[own].origin == input->origin &&
                                  same_key(ctx, kernel->inputs[own].key, input->key);
            if (may_inherit_it ||
                rlua_same_variable(ctx, own, i) != (input->accumulator == accumulator + 1)) {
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
        rl_accumulator *accumulator = &kernel->program->parts.accumulators[i];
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
            lua_pushnumber(L, accumulator->real);
        } else {
            lua_pushboolean(L, accumulator->tag == RL_TAG_TRUE);
        }
        if (input->origin == RLUA_FROM_FIELD) {
            lua_rawset(L, rlua_input_index(ctx, input->parent));
        } else {
            lua_setupvalue(L, rlua_input_index(ctx, input->parent), input->key);
        }
    }
}
