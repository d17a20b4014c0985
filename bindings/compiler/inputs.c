/* Reads a script's variables for a kernel, without ever running the script. */
#include "kernel.h"

enum { MAX_INHERITANCE = 16, WORKING_ROOM = 8 };

int rlua_push_metamethod(const rlua_bench *bench, int index, int anchor) {
    lua_State *L = bench->L;
    if (!lua_getmetatable(L, index)) {
        return LUA_TNIL;
    }
    lua_rawgeti(L, bench->anchors, anchor);
    int type = lua_rawget(L, -2);
    if (type == LUA_TNIL) {
        lua_pop(L, 2);
    } else {
        lua_replace(L, -2);
    }
    return type;
}

rlua_outcome rlua_inherit(const rlua_bench *bench, int index, bool past_cells) {
    lua_State *L = bench->L;
    int key = lua_gettop(L);
    luaL_checkstack(L, MAX_INHERITANCE + WORKING_ROOM, NULL);
    for (int depth = 0; depth < MAX_INHERITANCE; depth++) {
        int type = rlua_push_metamethod(bench, index, RLUA_ANCHOR_INDEX);
        if (type == LUA_TNIL) {
            lua_pushnil(L);
        } else if (type == LUA_TTABLE && (past_cells || !rlua_has_cells(bench, -1))) {
            index = lua_gettop(L);
            lua_pushvalue(L, key);
            if (lua_rawget(L, index) == LUA_TNIL) {
                lua_pop(L, 1);
                continue;
            }
        } else {
            break;
        }
        lua_replace(L, key);
        lua_settop(L, key);
        return type == LUA_TNIL && depth == 0 ? RLUA_OWN : RLUA_INHERITED;
    }
    lua_settop(L, key);
    return RLUA_FAILED;
}

static void push_key(const rlua_bench *bench, int key) {
    if (key < 0) {
        lua_rawgeti(bench->L, bench->anchors, -key);
    } else {
        lua_pushvalue(bench->L, rlua_input_index(bench, key));
    }
}

static rlua_outcome push_field(const rlua_bench *bench, const rlua_input *input) {
    lua_State *L = bench->L;
    int parent = rlua_input_index(bench, input->parent);
    push_key(bench, input->key);
    if (bench->kernel->inputs[input->parent].first.form == RLUA_FORM_VALUE) {
        const rlua_value *value = lua_touserdata(L, parent);
        const rlua_field *field = rlua_field_by_key(value->shape, lua_topointer(L, -1));
        if (!field || field->count || field->kind > RELICS_BOOL) {
            return RLUA_FAILED;
        }
        lua_gettable(L, parent);
        return RLUA_INHERITED;
    }
    if (lua_rawget(L, parent) != LUA_TNIL) {
        return RLUA_OWN;
    }
    lua_pop(L, 1);
    push_key(bench, input->key);
    return rlua_inherit(bench, parent, true);
}

rlua_outcome rlua_push_length(const rlua_bench *bench, int index) {
    if (rlua_push_metamethod(bench, index, RLUA_ANCHOR_LENGTH) != LUA_TNIL) {
        return RLUA_FAILED;
    }
    lua_pushinteger(bench->L, (lua_Integer)lua_rawlen(bench->L, index));
    return RLUA_OWN;
}

/* A key that the table lacks could make lua_next() raise. */
static rlua_outcome push_next(const rlua_bench *bench, const rlua_input *input) {
    lua_State *L = bench->L;
    int parent = rlua_input_index(bench, input->parent);
    lua_pushnil(L);
    if (input->key) {
        lua_copy(L, rlua_input_index(bench, input->key), -1);
        if (lua_rawget(L, parent) == LUA_TNIL) {
            return RLUA_FAILED;
        }
        lua_copy(L, rlua_input_index(bench, input->key), -1);
    }
    if (lua_next(L, parent)) {
        lua_pop(L, 1);
    } else {
        lua_pushnil(L);
    }
    return RLUA_OWN;
}

static rlua_outcome push_input(const rlua_bench *bench, const rlua_input *input) {
    lua_State *L = bench->L;
    int parent = rlua_input_index(bench, input->parent);
    switch (input->origin) {
    case RLUA_FROM_STACK:
        lua_pushvalue(L, bench->function + input->key);
        return RLUA_OWN;
    case RLUA_FROM_CONSTANT:
        lua_rawgeti(L, bench->anchors, input->key);
        return RLUA_OWN;
    case RLUA_FROM_WORLD:
        rlua_push_from(L, bench->world->vault, RLUA_WORLD_SELF);
        return RLUA_OWN;
    case RLUA_FROM_UPVALUE:
        lua_getupvalue(L, parent, input->key);
        return RLUA_OWN;
    case RLUA_FROM_FIELD:
        return push_field(bench, input);
    case RLUA_FROM_RAW:
        push_key(bench, input->key);
        lua_rawget(L, parent);
        return RLUA_OWN;
    case RLUA_FROM_NEXT:
        return push_next(bench, input);
    case RLUA_FROM_METATABLE:
        if (!lua_getmetatable(L, parent)) {
            lua_pushnil(L);
        }
        return RLUA_OWN;
    case RLUA_FROM_LENGTH:
        return rlua_push_length(bench, parent);
    default:
        lua_rawgeti(L, bench->anchors, input->key);
        lua_gettable(L, parent);
        lua_pushvalue(L, parent);
        lua_call(L, 1, 1);
        return RLUA_OWN;
    }
}

/* Forms. */

static void sample_number(lua_State *L, rlua_sample *sample) {
    rl_word *words = sample->words;
    if (lua_isinteger(L, -1)) {
        int64_t value = lua_tointeger(L, -1);
        sample->form = value == (int32_t)value ? RLUA_FORM_SMALL : RLUA_FORM_INTEGER;
        words[RLUA_WORD_MAIN].i = value;
        words[RLUA_WORD_REAL].f = (double)value;
        words[RLUA_WORD_WHOLE].i = -1;
    } else {
        sample->form = RLUA_FORM_FLOAT;
        words[RLUA_WORD_REAL].f = lua_tonumber(L, -1);
    }
}

/* A dead entity gets a number of its own that is no id. */
static uint64_t entity_word(const rlua_entity *entity) {
    return entity->key ? entity->key : UINT64_C(1) << 63 | (uintptr_t)entity;
}

static void sample_view(rlua_sample *sample, const rlua_type *type, uint64_t entity) {
    if (type->core && type->core->role == RELICS_COMPONENT) {
        sample->form = RLUA_FORM_VIEW;
        sample->identity = type->core;
        sample->words[RLUA_WORD_MAIN].u = entity;
    }
}

static void sample_userdata(const rlua_bench *bench, rlua_sample *sample) {
    lua_State *L = bench->L;
    const void *object = lua_touserdata(L, -1);
    uint64_t tag = lua_rawlen(L, -1) >= sizeof tag ? *(const uint64_t *)object : 0;
    const rlua_entity *entity = object;
    const rlua_view *view = object;
    const rlua_cursor *cursor = object;
    if (object == bench->world) {
        sample->form = RLUA_FORM_WORLD;
    } else if (tag == RLUA_TAG(RLUA_TYPE) && ((const rlua_type *)object)->core) {
        sample->form = RLUA_FORM_TYPE;
        sample->identity = ((const rlua_type *)object)->core;
    } else if (tag == RLUA_TAG(RLUA_VALUE)) {
        sample->form = RLUA_FORM_VALUE;
    } else if (tag == RLUA_TAG(RLUA_ENTITY) && entity->world == bench->world) {
        sample->form = RLUA_FORM_ENTITY;
        sample->words[RLUA_WORD_MAIN].u = entity_word(entity);
    } else if (tag == RLUA_TAG(RLUA_VIEW) && view->entity->world == bench->world) {
        sample_view(sample, view->type, entity_word(view->entity));
    } else if (tag == RLUA_TAG(RLUA_CURSOR) && cursor->loop && cursor->loop != bench->loop &&
               cursor->loop->world == bench->world &&
               !rl_yield(cursor->loop->core.query->plan, cursor->yield)->via) {
        sample_view(sample, cursor->type, cursor->loop->entity);
    }
}

uint64_t rlua_intern(const rlua_bench *bench) {
    return (uintptr_t)rlua_loan_string(bench->L, bench->world, lua_gettop(bench->L));
}

rlua_sample rlua_fetch(const rlua_bench *bench, rlua_input *input) {
    lua_State *L = bench->L;
    rlua_outcome found = push_input(bench, input);
    rlua_sample sample = {.form = found == RLUA_FAILED ? RLUA_FORM_UNLOADABLE : RLUA_FORM_OTHER};
    input->inherited = found != RLUA_OWN;
    switch (found == RLUA_FAILED ? LUA_TNONE : lua_type(L, -1)) {
    case LUA_TNIL:
        sample.form = RLUA_FORM_NIL;
        break;
    case LUA_TBOOLEAN:
        sample.form = RLUA_FORM_BOOLEAN;
        sample.words[RLUA_WORD_MAIN].i = -lua_toboolean(L, -1);
        break;
    case LUA_TNUMBER:
        sample_number(L, &sample);
        break;
    case LUA_TSTRING:
        sample.form = RLUA_FORM_STRING;
        sample.words[RLUA_WORD_MAIN].u = rlua_intern(bench);
        break;
    case LUA_TTABLE:
        sample.form = RLUA_FORM_TABLE;
        sample.words[RLUA_WORD_MAIN].u = (uintptr_t)lua_topointer(L, -1);
        break;
    case LUA_TFUNCTION:
        sample.function = lua_tocfunction(L, -1);
        sample.form = sample.function ? RLUA_FORM_C_FUNCTION : RLUA_FORM_FUNCTION;
        if (!sample.function) {
            sample.identity = rlua_push_routine(L, lua_gettop(L));
            lua_pop(L, 1);
        }
        break;
    case LUA_TUSERDATA:
        sample_userdata(bench, &sample);
        break;
    default:
        break;
    }
    return sample;
}

/* Cells. */

static bool same_key(const rlua_bench *bench, int a, int b) {
    if (a < 0 && b < 0) {
        return a == b;
    }
    push_key(bench, a);
    push_key(bench, b);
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
    push_key(bench, input->key);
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
            push_key(bench, input->key);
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

/* Loading. */

static bool types_hold(const rlua_kernel *kernel, const relics_world *world) {
    for (int i = 0; i < kernel->type_count; i++) {
        const rlua_type_use *use = &kernel->types[i];
        if (use->type->version != use->version ||
            (use->written && use->observed != rlua_changes_observed(world, use->type))) {
            return false;
        }
    }
    return true;
}

static void deliver(rl_program *program, int index, const rlua_input *input,
                    const rlua_sample *sample) {
    if (input->cell) {
        program->parts.cells[input->cell - 1] = (rl_cell){
            .tag = sample->form == RLUA_FORM_FLOAT ? RL_TAG_FLOAT : RL_TAG_INTEGER,
            .real = sample->words[RLUA_WORD_REAL].f,
            .integer = sample->words[RLUA_WORD_MAIN].i,
        };
        return;
    }
    for (int word = 0; word < RLUA_WORDS; word++) {
        rl_program_set_input(program, (uint32_t)(index * RLUA_WORDS + word), sample->words[word]);
    }
}

bool rlua_load_inputs(const rlua_bench *bench) {
    rlua_kernel *kernel = bench->kernel;
    rl_program *program = kernel->program;
    if (!types_hold(kernel, bench->world->core) ||
        !lua_checkstack(bench->L, kernel->input_count + RLUA_MAX_HOPS + LUA_MINSTACK)) {
        return false;
    }
    uint64_t load = ++kernel->loads;
    lua_pushvalue(bench->L, bench->function); /* The kernel was found by it. */
    for (int i = 1; i < kernel->input_count; i++) {
        rlua_input *input = &kernel->inputs[i];
        rlua_sample sample = rlua_fetch(bench, input);
        if (!(input->forms >> sample.form & 1) ||
            (!input->cell && (sample.identity != input->first.identity ||
                              sample.function != input->first.function))) {
            return false;
        }
        deliver(program, i, input, &sample);
    }
    /* A finalizer may have run the kernel meanwhile. */
    return load == kernel->loads && (!kernel->cell_count || rlua_cells_hold(bench)) &&
           rl_program_prepare(program);
}
