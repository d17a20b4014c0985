/* Reads a script's variables for a kernel, without ever running the script. */
#include "bindings/compiler/inputs/inputs.h"

enum { MAX_INHERITANCE = 16, WORKING_ROOM = 8 };

int rlua_push_metamethod(const rlua_run_context *ctx, int index, int anchor) {
    lua_State *L = ctx->L;
    if (!lua_getmetatable(L, index)) {
        return LUA_TNIL;
    }
    lua_rawgeti(L, ctx->anchors, anchor);
    int type = lua_rawget(L, -2);
    if (type == LUA_TNIL) {
        lua_pop(L, 2);
    } else {
        lua_replace(L, -2);
    }
    return type;
}

rlua_outcome rlua_inherit(const rlua_run_context *ctx, int index, bool past_accumulators) {
    lua_State *L = ctx->L;
    int key = lua_gettop(L);
    luaL_checkstack(L, MAX_INHERITANCE + WORKING_ROOM, NULL);
    for (int depth = 0; depth < MAX_INHERITANCE; depth++) {
        int type = rlua_push_metamethod(ctx, index, RLUA_ANCHOR_INDEX);
        if (type == LUA_TNIL) {
            lua_pushnil(L);
        } else if (type == LUA_TTABLE && (past_accumulators || !rlua_has_accumulators(ctx, -1))) {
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

static rlua_outcome push_field(const rlua_run_context *ctx, const rlua_input *input) {
    lua_State *L = ctx->L;
    int parent = rlua_input_index(ctx, input->parent);
    rlua_push_key(ctx, input->key);
    if (ctx->kernel->inputs[input->parent].first.form == RLUA_FORM_VALUE) {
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
    rlua_push_key(ctx, input->key);
    return rlua_inherit(ctx, parent, true);
}

rlua_outcome rlua_push_length(const rlua_run_context *ctx, int index) {
    if (rlua_push_metamethod(ctx, index, RLUA_ANCHOR_LENGTH) != LUA_TNIL) {
        return RLUA_FAILED;
    }
    lua_pushinteger(ctx->L, (lua_Integer)lua_rawlen(ctx->L, index));
    return RLUA_OWN;
}

/* A key that the table lacks could make lua_next() raise. */
static rlua_outcome push_next(const rlua_run_context *ctx, const rlua_input *input) {
    lua_State *L = ctx->L;
    int parent = rlua_input_index(ctx, input->parent);
    lua_pushnil(L);
    if (input->key) {
        lua_copy(L, rlua_input_index(ctx, input->key), -1);
        if (lua_rawget(L, parent) == LUA_TNIL) {
            return RLUA_FAILED;
        }
        lua_copy(L, rlua_input_index(ctx, input->key), -1);
    }
    if (lua_next(L, parent)) {
        lua_pop(L, 1);
    } else {
        lua_pushnil(L);
    }
    return RLUA_OWN;
}

static rlua_outcome push_input(const rlua_run_context *ctx, const rlua_input *input) {
    lua_State *L = ctx->L;
    int parent = rlua_input_index(ctx, input->parent);
    switch (input->origin) {
    case RLUA_FROM_STACK:
        lua_pushvalue(L, ctx->function + input->key);
        return RLUA_OWN;
    case RLUA_FROM_CONSTANT:
        lua_rawgeti(L, ctx->anchors, input->key);
        return RLUA_OWN;
    case RLUA_FROM_WORLD:
        rlua_push_from(L, ctx->world->ref_stack, RLUA_WORLD_SELF);
        return RLUA_OWN;
    case RLUA_FROM_UPVALUE:
        lua_getupvalue(L, parent, input->key);
        return RLUA_OWN;
    case RLUA_FROM_FIELD:
        return push_field(ctx, input);
    case RLUA_FROM_RAW:
        rlua_push_key(ctx, input->key);
        lua_rawget(L, parent);
        return RLUA_OWN;
    case RLUA_FROM_NEXT:
        return push_next(ctx, input);
    case RLUA_FROM_METATABLE:
        if (!lua_getmetatable(L, parent)) {
            lua_pushnil(L);
        }
        return RLUA_OWN;
    case RLUA_FROM_LENGTH:
        return rlua_push_length(ctx, parent);
    default:
        lua_rawgeti(L, ctx->anchors, input->key);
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

static void sample_userdata(const rlua_run_context *ctx, rlua_sample *sample) {
    lua_State *L = ctx->L;
    const void *object = lua_touserdata(L, -1);
    uint64_t tag = lua_rawlen(L, -1) >= sizeof tag ? *(const uint64_t *)object : 0;
    const rlua_entity *entity = object;
    const rlua_view *view = object;
    const rlua_cursor *cursor = object;
    if (object == ctx->world) {
        sample->form = RLUA_FORM_WORLD;
    } else if (tag == RLUA_TAG(RLUA_TYPE) && ((const rlua_type *)object)->core) {
        sample->form = RLUA_FORM_TYPE;
        sample->identity = ((const rlua_type *)object)->core;
    } else if (tag == RLUA_TAG(RLUA_VALUE)) {
        sample->form = RLUA_FORM_VALUE;
    } else if (tag == RLUA_TAG(RLUA_ENTITY) && entity->world == ctx->world) {
        sample->form = RLUA_FORM_ENTITY;
        sample->words[RLUA_WORD_MAIN].u = entity_word(entity);
    } else if (tag == RLUA_TAG(RLUA_VIEW) && view->entity->world == ctx->world) {
        sample_view(sample, view->type, entity_word(view->entity));
    } else if (tag == RLUA_TAG(RLUA_CURSOR) && cursor->loop && cursor->loop != ctx->loop &&
               cursor->loop->world == ctx->world &&
               !rl_yield(cursor->loop->core.query->plan, cursor->yield)->via) {
        sample_view(sample, cursor->type, cursor->loop->entity);
    }
}

uint64_t rlua_intern(const rlua_run_context *ctx) {
    return (uintptr_t)rlua_temp_string(ctx->L, ctx->world, lua_gettop(ctx->L));
}

rlua_sample rlua_fetch(const rlua_run_context *ctx, rlua_input *input) {
    lua_State *L = ctx->L;
    rlua_outcome found = push_input(ctx, input);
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
        sample.words[RLUA_WORD_MAIN].u = rlua_intern(ctx);
        break;
    case LUA_TTABLE:
        sample.form = RLUA_FORM_TABLE;
        sample.words[RLUA_WORD_MAIN].u = (uintptr_t)lua_topointer(L, -1);
        break;
    case LUA_TFUNCTION:
        sample.function = lua_tocfunction(L, -1);
        sample.form = sample.function ? RLUA_FORM_C_FUNCTION : RLUA_FORM_FUNCTION;
        if (!sample.function) {
            sample.allocated = rlua_push_prototype(L, lua_gettop(L));
            sample.identity = lua_touserdata(L, -1);
            lua_pop(L, 1);
        }
        break;
    case LUA_TUSERDATA:
        sample_userdata(ctx, &sample);
        break;
    default:
        break;
    }
    return sample;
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
    if (input->accumulator) {
        program->parts.accumulators[input->accumulator - 1] = (rl_accumulator){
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

typedef enum loading { REFUSED, LOADED, INTERRUPTED } loading;

static loading load_once(const rlua_run_context *ctx) {
    rlua_kernel *kernel = ctx->kernel;
    if (!types_hold(kernel, ctx->world->core)) {
        return REFUSED;
    }
    bool allocated = false;
    lua_pushvalue(ctx->L, ctx->function); /* The kernel was found by it. */
    for (int i = 1; i < kernel->input_count; i++) {
        rlua_input *input = &kernel->inputs[i];
        rlua_sample sample = rlua_fetch(ctx, input);
        if (!(input->forms >> sample.form & 1) ||
            (!input->accumulator && (sample.identity != input->first.identity ||
                                     sample.function != input->first.function))) {
            return REFUSED;
        }
        deliver(kernel->program, i, input, &sample);
        allocated |= sample.allocated;
    }
    return allocated ? INTERRUPTED : LOADED;
}

bool rlua_load_inputs(const rlua_run_context *ctx) {
    rlua_kernel *kernel = ctx->kernel;
    if (!lua_checkstack(ctx->L, kernel->input_count + RLUA_MAX_HOPS + LUA_MINSTACK)) {
        return false;
    }
    uint64_t load = ++kernel->loads;
    loading outcome = load_once(ctx);
    /* A finalizer may have assigned what was loaded before it, or have run the kernel. */
    if (outcome == INTERRUPTED) {
        lua_settop(ctx->L, ctx->anchors);
        outcome = load_once(ctx);
    }
    return outcome == LOADED && load == kernel->loads &&
           (!kernel->accumulator_count || rlua_accumulators_hold(ctx)) &&
           rl_program_prepare(kernel->program);
}
