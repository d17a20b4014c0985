/* The script's variables that a kernel assigns: telling them from its other inputs, which may be
 * the same variables under other names, and writing them back. */
#include "bindings/compiler/inputs/inputs.h"

static bool same_key(const rlua_bench *bench, int a, int b) {
    if (a < 0 && b < 0) {
        return a == b;
    }
    rlua_push_key(bench, a);
    rlua_push_key(bench, b);
    bool same = lua_rawequal(bench->L, -1, -2);
    lua_pop(bench->L, 2);
    return same;
}

static bool is_field(const rlua_input *input) {
    return input->origin == RLUA_FROM_FIELD || input->origin == RLUA_FROM_RAW;
}

bool rlua_same_variable(const rlua_bench *bench, int a, int b) {
    lua_State *L = bench->L;
    const rlua_input *first = &bench->kernel->inputs[a];
    const rlua_input *second = &bench->kernel->inputs[b];
    int left = rlua_input_index(bench, first->parent);
    int right = rlua_input_index(bench, second->parent);
    if (a == b) {
        return true;
    }
    if (first->origin == RLUA_FROM_UPVALUE && second->origin == RLUA_FROM_UPVALUE) {
        return lua_upvalueid(L, left, first->key) == lua_upvalueid(L, right, second->key);
    }
    return is_field(first) && is_field(second) && same_key(bench, first->key, second->key) &&
           lua_rawequal(L, left, right);
}

bool rlua_has_cells(const rlua_bench *bench, int index) {
    const rlua_kernel *kernel = bench->kernel;
    for (int cell = 0; cell < kernel->cell_count; cell++) {
        const rlua_input *own =
            kernel->cells[cell] < 0 ? NULL : &kernel->inputs[kernel->cells[cell]];
        if (own && is_field(own) &&
            lua_rawequal(bench->L, index, rlua_input_index(bench, own->parent))) {
            return true;
        }
    }
    return false;
}

/* Metamethods are looked up in ways that no input stands for, so none may be a cell. */
static bool may_be_metamethod(const rlua_bench *bench, const rlua_input *input) {
    if (!is_field(input)) {
        return false;
    }
    rlua_push_key(bench, input->key);
    bool reserved =
        lua_type(bench->L, -1) == LUA_TSTRING && strncmp(lua_tostring(bench->L, -1), "__", 2) == 0;
    lua_pop(bench->L, 1);
    return reserved;
}

bool rlua_cells_hold(const rlua_bench *bench) {
    const rlua_kernel *kernel = bench->kernel;
    for (int cell = 0; cell < kernel->cell_count; cell++) {
        int own = kernel->cells[cell];
        if (own >= 0 && may_be_metamethod(bench, &kernel->inputs[own])) {
            return false;
        }
        for (int i = 0; own >= 0 && i < kernel->input_count; i++) {
            const rlua_input *input = &kernel->inputs[i];
            bool may_inherit_it = input->inherited && kernel->inputs[own].origin == input->origin &&
                                  same_key(bench, kernel->inputs[own].key, input->key);
            if (may_inherit_it || rlua_same_variable(bench, own, i) != (input->cell == cell + 1)) {
                return false;
            }
        }
    }
    return true;
}

void rlua_flush_cells(const rlua_bench *bench) {
    lua_State *L = bench->L;
    const rlua_kernel *kernel = bench->kernel;
    for (int i = 0; i < kernel->cell_count; i++) {
        rl_cell *cell = &kernel->program->parts.cells[i];
        if (!cell->changed) {
            continue;
        }
        cell->changed = false;
        const rlua_input *input = &kernel->inputs[kernel->cells[i]];
        if (input->origin == RLUA_FROM_FIELD) {
            rlua_push_key(bench, input->key);
        }
        if (cell->tag == RL_TAG_INTEGER) {
            lua_pushinteger(L, cell->integer);
        } else if (cell->tag == RL_TAG_FLOAT) {
            lua_pushnumber(L, cell->real);
        } else {
            lua_pushboolean(L, cell->tag == RL_TAG_TRUE);
        }
        if (input->origin == RLUA_FROM_FIELD) {
            lua_rawset(L, rlua_input_index(bench, input->parent));
        } else {
            lua_setupvalue(L, rlua_input_index(bench, input->parent), input->key);
        }
    }
}
