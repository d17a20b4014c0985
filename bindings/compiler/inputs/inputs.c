/* Loads a kernel's inputs from the script's variables, and checks their guards.
 *
 * Loading never calls the script's code: a read that would need a metamethod makes the input
 * unloadable instead. Only a finalizer can run meanwhile, and rlua_load_inputs() allows for
 * that. */
#include "bindings/compiler/inputs/inputs.h"
#include "bindings/compiler/bytecode/layout.h"
#include "bindings/runtime/function.h"

enum {
    MAX_INHERITANCE = 16, /* The longest chain of `__index` tables that is followed. */
    STACK_MARGIN = 8,
};

_Static_assert(MAX_INHERITANCE + STACK_MARGIN <= RLUA_READING_STACK, "a read must have room");

/* Reading. */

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

bool rlua_has_weak_values(const rlua_run_context *ctx, int index) {
    lua_State *L = ctx->L;
    int top = lua_gettop(L);
    bool is_weak = rlua_push_metamethod(ctx, index, RLUA_ANCHOR_MODE) == LUA_TSTRING &&
                   strchr(lua_tostring(L, -1), 'v');
    lua_settop(L, top);
    return is_weak;
}

/* Whether a lookup may follow the `__index` table on top of the stack, which is that of the table
 * at `index`. A weak metatable would let the collector take that whole table. */
static bool suits_lookup(const rlua_run_context *ctx, int index) {
    lua_State *L = ctx->L;
    int top = lua_gettop(L);
    bool suits = !rlua_has_accumulators(ctx, lua_topointer(L, top)) &&
                 !rlua_has_weak_values(ctx, top) && lua_getmetatable(L, index) &&
                 !rlua_has_weak_values(ctx, top + 1);
    lua_settop(L, top);
    return suits;
}

rlua_read_result rlua_read_inherited(const rlua_run_context *ctx, int index, bool for_lookup) {
    lua_State *L = ctx->L;
    int key = lua_gettop(L);
    luaL_checkstack(L, MAX_INHERITANCE + STACK_MARGIN, NULL);
    for (int depth = 0; depth < MAX_INHERITANCE; depth++) {
        int type = rlua_push_metamethod(ctx, index, RLUA_ANCHOR_INDEX);
        if (type == LUA_TNIL) {
            lua_pushnil(L);
        } else if (type == LUA_TTABLE && (!for_lookup || suits_lookup(ctx, index))) {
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
        return type == LUA_TNIL && depth == 0 ? RLUA_READ_OWN : RLUA_READ_INHERITED;
    }
    lua_settop(L, key);
    return RLUA_READ_FAILED;
}

/* Pushes a field of a Lua table, or a number or boolean field of a detached component. The latter
 * is reported as inherited, which keeps it from becoming an accumulator. */
static rlua_read_result push_field(const rlua_run_context *ctx, const rlua_input *input) {
    lua_State *L = ctx->L;
    int parent = rlua_input_index(ctx, input->parent);
    rlua_push_key(ctx, input->key);
    if (ctx->kernel->inputs[input->parent].expected.kind == RLUA_INPUT_VALUE) {
        const rlua_value *value = lua_touserdata(L, parent);
        const rlua_field *field = rlua_field_by_key(value->shape, lua_topointer(L, -1));
        if (!field || field->count || field->kind > RELICS_BOOL) {
            return RLUA_READ_FAILED;
        }
        lua_gettable(L, parent);
        return RLUA_READ_INHERITED;
    }
    if (lua_rawget(L, parent) != LUA_TNIL) {
        return RLUA_READ_OWN;
    }
    lua_pop(L, 1);
    rlua_push_key(ctx, input->key);
    return rlua_read_inherited(ctx, parent, false);
}

rlua_read_result rlua_push_length(const rlua_run_context *ctx, int index) {
    if (rlua_push_metamethod(ctx, index, RLUA_ANCHOR_LENGTH) != LUA_TNIL) {
        return RLUA_READ_FAILED;
    }
    lua_pushinteger(ctx->L, (lua_Integer)lua_rawlen(ctx->L, index));
    return RLUA_READ_OWN;
}

/* Fails if the table lacks the previous key, for which lua_next() could raise. */
static rlua_read_result push_next(const rlua_run_context *ctx, const rlua_input *input) {
    lua_State *L = ctx->L;
    int parent = rlua_input_index(ctx, input->parent);
    lua_pushnil(L);
    if (input->key) {
        lua_copy(L, rlua_input_index(ctx, input->key), -1);
        if (lua_rawget(L, parent) == LUA_TNIL) {
            return RLUA_READ_FAILED;
        }
        lua_copy(L, rlua_input_index(ctx, input->key), -1);
    }
    if (lua_next(L, parent)) {
        lua_pop(L, 1);
    } else {
        lua_pushnil(L);
    }
    return RLUA_READ_OWN;
}

static RL_NOINLINE rlua_read_result push_indirect_input(const rlua_run_context *ctx,
                                                        const rlua_input *input) {
    lua_State *L = ctx->L;
    int parent = rlua_input_index(ctx, input->parent);
    switch (input->origin) {
    case RLUA_FROM_CONSTANT:
        lua_rawgeti(L, ctx->anchors, input->key);
        return RLUA_READ_OWN;
    case RLUA_FROM_WORLD:
    case RLUA_FROM_HELD:
        rlua_push_from(L, ctx->world->ref_stack,
                       input->origin == RLUA_FROM_HELD ? RLUA_WORLD_HELD : RLUA_WORLD_SELF);
        return RLUA_READ_OWN;
    case RLUA_FROM_UPVALUE:
        lua_getupvalue(L, parent, input->key);
        return RLUA_READ_OWN;
    case RLUA_FROM_FIELD:
        return push_field(ctx, input);
    case RLUA_FROM_RAW:
        rlua_push_key(ctx, input->key);
        lua_rawget(L, parent);
        return RLUA_READ_OWN;
    case RLUA_FROM_NEXT:
        return push_next(ctx, input);
    case RLUA_FROM_METATABLE:
        if (!lua_getmetatable(L, parent)) {
            lua_pushnil(L);
        }
        return RLUA_READ_OWN;
    case RLUA_FROM_LENGTH:
        return rlua_push_length(ctx, parent);
    default: /* RLUA_FROM_METHOD */
        lua_rawgeti(L, ctx->anchors, input->key);
        lua_gettable(L, parent);
        lua_pushvalue(L, parent);
        lua_call(L, 1, 1);
        return RLUA_READ_OWN;
    }
}

/* Pushes exactly one value, even if it fails. */
static inline rlua_read_result push_input(const rlua_run_context *ctx, const rlua_input *input) {
    if (input->origin == RLUA_FROM_STACK) {
        lua_pushvalue(ctx->L, ctx->subject.function + input->key);
    } else if (input->origin == RLUA_FROM_UPVALUE && !input->parent) {
        rlua_subject_push(&ctx->subject, input->key - 1);
    } else {
        return push_indirect_input(ctx, input);
    }
    return RLUA_READ_OWN;
}

/* Classifying. Each function describes the value on top of the stack. */

/* Returns false if it is not a number. */
static inline bool classify_number(lua_State *L, rlua_input_value *loaded) {
    rl_word *words = loaded->words;
    if (lua_isinteger(L, -1)) {
        int64_t integer = lua_tointeger(L, -1);
        loaded->kind = integer == (int32_t)integer ? RLUA_INPUT_INT32 : RLUA_INPUT_INTEGER;
        words[RLUA_WORD_MAIN].i = integer;
        words[RLUA_WORD_AS_FLOAT].f = (double)integer;
        words[RLUA_WORD_IS_INTEGER].i = -1;
        return true;
    }
    if (lua_type(L, -1) != LUA_TNUMBER) {
        return false;
    }
    loaded->kind = RLUA_INPUT_FLOAT;
    words[RLUA_WORD_AS_FLOAT].f = lua_tonumber(L, -1);
    return true;
}

/* An entity's id. A dead handle gets a number that equals no id and no other handle's number. */
static uint64_t entity_word(const rlua_entity *entity) {
    return entity->live_id ? entity->live_id : UINT64_C(1) << 63 | (uintptr_t)entity;
}

static void classify_view(rlua_input_value *loaded, const rlua_type *type, uint64_t entity) {
    if (type->core && type->core->role == RELICS_COMPONENT) {
        loaded->kind = RLUA_INPUT_VIEW;
        loaded->identity = type->core;
        loaded->words[RLUA_WORD_MAIN].u = entity;
    }
}

static void classify_userdata(const rlua_run_context *ctx, rlua_input_value *loaded) {
    lua_State *L = ctx->L;
    const void *object = lua_touserdata(L, -1);
    uint64_t tag = lua_rawlen(L, -1) >= sizeof tag ? *(const uint64_t *)object : 0;
    const rlua_entity *entity = object;
    const rlua_view *view = object;
    const rlua_cursor *cursor = object;
    if (object == ctx->world) {
        loaded->kind = RLUA_INPUT_WORLD;
    } else if (tag == RLUA_TAG(RLUA_TYPE) && ((const rlua_type *)object)->core) {
        loaded->kind = RLUA_INPUT_TYPE;
        loaded->identity = ((const rlua_type *)object)->core;
    } else if (tag == RLUA_TAG(RLUA_VALUE)) {
        loaded->kind = RLUA_INPUT_VALUE;
    } else if (tag == RLUA_TAG(RLUA_ENTITY) && entity->world == ctx->world) {
        loaded->kind = RLUA_INPUT_ENTITY;
        loaded->words[RLUA_WORD_MAIN].u = entity_word(entity);
    } else if (tag == RLUA_TAG(RLUA_VIEW) && view->entity->world == ctx->world) {
        classify_view(loaded, view->type, entity_word(view->entity));
    } else if (tag == RLUA_TAG(RLUA_CURSOR) && cursor->loop && cursor->loop != ctx->loop &&
               cursor->loop->world == ctx->world &&
               !rl_yield(cursor->loop->core.query->plan, cursor->yield)->via) {
        /* A cursor of another loop stays at one entity while this loop runs, as a view does. */
        classify_view(loaded, cursor->type, cursor->loop->entity);
    }
}

uint64_t rlua_intern_string(const rlua_run_context *ctx) {
    rlua_meter_string(ctx, lua_rawlen(ctx->L, -1));
    return (uintptr_t)rlua_temp_string(ctx->L, ctx->world, lua_gettop(ctx->L));
}

static void classify_string(const rlua_run_context *ctx, rlua_input_value *loaded) {
    if (lua_rawlen(ctx->L, -1) > RLUA_MAX_STRING) {
        loaded->kind = RLUA_INPUT_LONG_STRING;
    } else if (ctx->unprotected) {
        loaded->kind = RLUA_INPUT_NOT_LOADED;
    } else {
        loaded->kind = RLUA_INPUT_STRING;
        loaded->words[RLUA_WORD_MAIN].u = rlua_intern_string(ctx);
    }
}

static void identify_function(const rlua_run_context *ctx, rlua_input_value *loaded) {
    lua_State *L = ctx->L;
    if (ctx->unprotected) {
        loaded->identity = rlua_find_prototype(L, lua_gettop(L));
        return;
    }
    loaded->allocated = rlua_push_prototype(L, lua_gettop(L));
    loaded->identity = lua_touserdata(L, -1);
    lua_pop(L, 1);
}

rlua_input_value rlua_load_input(const rlua_run_context *ctx, rlua_input *input) {
    lua_State *L = ctx->L;
    rlua_read_result result = push_input(ctx, input);
    rlua_input_value loaded = {.kind = result == RLUA_READ_FAILED ? RLUA_INPUT_UNLOADABLE
                                                                  : RLUA_INPUT_OTHER};
    input->inherited = result != RLUA_READ_OWN;
    switch (result == RLUA_READ_FAILED ? LUA_TNONE : lua_type(L, -1)) {
    case LUA_TNIL:
        loaded.kind = RLUA_INPUT_NIL;
        break;
    case LUA_TBOOLEAN:
        loaded.kind = RLUA_INPUT_BOOLEAN;
        loaded.words[RLUA_WORD_MAIN].i = -lua_toboolean(L, -1);
        break;
    case LUA_TNUMBER:
        classify_number(L, &loaded);
        break;
    case LUA_TSTRING:
        classify_string(ctx, &loaded);
        break;
    case LUA_TTABLE:
        loaded.kind = RLUA_INPUT_TABLE;
        loaded.words[RLUA_WORD_MAIN].u = (uintptr_t)lua_topointer(L, -1);
        break;
    case LUA_TFUNCTION:
        loaded.function = lua_tocfunction(L, -1);
        loaded.kind = loaded.function ? RLUA_INPUT_C_FUNCTION : RLUA_INPUT_FUNCTION;
        loaded.identity = loaded.function ? rlua_to_host_function(L, -1) : NULL;
        /* Input 0 needs no identity, and for a loop it is not the code that runs. */
        if (!loaded.function && input != ctx->kernel->inputs) {
            identify_function(ctx, &loaded);
        }
        break;
    case LUA_TUSERDATA:
        classify_userdata(ctx, &loaded);
        break;
    default:
        break;
    }
    return loaded;
}

/* Guards. */

static bool types_unchanged(const rlua_kernel *kernel, const relics_world *world) {
    for (int i = 0; i < kernel->type_count; i++) {
        const rlua_type_guard *guard = &kernel->types[i];
        if (guard->type->version != guard->version ||
            (guard->written && guard->observed != rlua_changes_observed(world, guard->type))) {
            return false;
        }
    }
    return true;
}

/* Gives the program the value of input number `index`. */
static inline void set_program_input(rl_program *program, int index, const rlua_input *input,
                                     const rlua_input_value *loaded) {
    if (input->accumulator) {
        program->externals.accumulators[input->accumulator - 1] = (rl_accumulator){
            .tag = loaded->kind == RLUA_INPUT_FLOAT ? RL_TAG_FLOAT : RL_TAG_INTEGER,
            .as_float = loaded->words[RLUA_WORD_AS_FLOAT].f,
            .integer = loaded->words[RLUA_WORD_MAIN].i,
        };
        return;
    }
    for (int word = 0; word < RLUA_WORDS; word++) {
        rl_program_set_input(program, (uint32_t)(index * RLUA_WORDS + word), loaded->words[word]);
    }
}

typedef enum load_result {
    GUARD_FAILED,
    LOADED,
    ALLOCATED /* The guards passed, but a finalizer may have run among them. */
} load_result;

/* Loads an input that only a number suits, as most do, with no more work than that takes. */
static inline bool load_number(const rlua_run_context *ctx, int index, rlua_input *input) {
    rlua_read_result result = push_input(ctx, input);
    rlua_input_value loaded = {0};
    input->inherited = result != RLUA_READ_OWN;
    if (result == RLUA_READ_FAILED || !classify_number(ctx->L, &loaded) ||
        !(input->allowed_kinds >> loaded.kind & 1)) {
        return false;
    }
    set_program_input(ctx->kernel->program, index, input, &loaded);
    return true;
}

/* Pushes an input, and gives it to the program unless its guard fails. */
static inline bool load_guarded(const rlua_run_context *ctx, int index, rlua_input *input,
                                bool *allocated) {
    if (!(input->allowed_kinds & ~RLUA_NUMBER_INPUTS)) {
        return load_number(ctx, index, input);
    }
    rlua_input_value loaded = rlua_load_input(ctx, input);
    if (!(input->allowed_kinds >> loaded.kind & 1) ||
        (!input->accumulator && (loaded.identity != input->expected.identity ||
                                 loaded.function != input->expected.function))) {
        return false;
    }
    set_program_input(ctx->kernel->program, index, input, &loaded);
    *allocated |= loaded.allocated;
    return true;
}

static inline bool finish_loading(const rlua_run_context *ctx, uint64_t this_load) {
    rlua_kernel *kernel = ctx->kernel;
    return this_load == kernel->load_count &&
           (!kernel->accumulator_count || rlua_accumulators_unaliased(ctx)) &&
           rl_program_prepare(kernel->program);
}

static inline load_result load_once(const rlua_run_context *ctx) {
    rlua_kernel *kernel = ctx->kernel;
    if (!types_unchanged(kernel, ctx->world->core)) {
        return GUARD_FAILED;
    }
    bool allocated = false;
    /* Input 0 needs no guard: the kernel was found through this function's prototype. */
    lua_pushvalue(ctx->L, ctx->subject.function);
    for (int i = 1; i < kernel->input_count; i++) {
        if (!load_guarded(ctx, i, &kernel->inputs[i], &allocated)) {
            return GUARD_FAILED;
        }
    }
    return allocated ? ALLOCATED : LOADED;
}

bool rlua_load_inputs(const rlua_run_context *ctx) {
    rlua_kernel *kernel = ctx->kernel;
    if (!ctx->unprotected && !lua_checkstack(ctx->L, rlua_stack_for_inputs(kernel))) {
        return false;
    }
    uint64_t this_load = ++kernel->load_count;
    load_result result;
    /* A finalizer may have changed a variable that was already loaded, so load them all again. It
     * may also have run this kernel with other inputs, which `load_count` shows. */
    for (int pass = 0; (result = load_once(ctx)) == ALLOCATED && !pass; pass++) {
        lua_settop(ctx->L, ctx->anchors);
    }
    return result == LOADED && finish_loading(ctx, this_load);
}

/* The kinds whose description cannot change while the value stays the same. */
#define STABLE_INPUTS                                                                              \
    (1U << RLUA_INPUT_NIL | 1U << RLUA_INPUT_BOOLEAN | 1U << RLUA_INPUT_STRING |                   \
     1U << RLUA_INPUT_TABLE | 1U << RLUA_INPUT_FUNCTION | 1U << RLUA_INPUT_C_FUNCTION |            \
     1U << RLUA_INPUT_WORLD)

/* Whether an input is still the very value that was loaded, as far as a quick look can tell. That
 * value's description has then not changed, if it is a number or of a stable kind. `values` are the
 * anchors and the inputs, on the stack. */
static inline bool is_unchanged(const rlua_run_context *ctx, const rlua_raw_value *values,
                                int index, const rlua_input *input) {
    const rlua_raw_value *now = NULL;
    if (input->allowed_kinds & ~(STABLE_INPUTS | RLUA_NUMBER_INPUTS) || input->accumulator) {
        return false;
    }
    if (input->origin <= RLUA_FROM_HELD) {
        return true;
    }
    const rlua_raw_table *anchors = values[0].as.object;
    const rlua_raw_value *parent = &values[1 + input->parent];
    if (input->origin == RLUA_FROM_UPVALUE) {
        push_input(ctx, input);
        now = --rlua_raw_thread_of(ctx->L)->top;
    } else if (input->origin == RLUA_FROM_FIELD && !input->inherited &&
               parent->tag == RLUA_RAW_TABLE && rlua_raw_has_element(anchors, -input->key)) {
        rlua_raw_value key = rlua_raw_read(rlua_raw_element_cell(anchors, -input->key));
        if (key.tag == RLUA_RAW_SHORT_STRING) {
            now = rlua_raw_value_of(rlua_raw_find(parent->as.object, key.as.object));
        }
    }
    const rlua_raw_value *before = &values[1 + index];
    return now && now->tag == before->tag && (now->tag & RLUA_TYPE_BITS) > LUA_TBOOLEAN &&
           (now->tag & RLUA_IS_OBJECT ? now->as.object == before->as.object
                                      : now->as.integer == before->as.integer);
}

static inline bool refresh_input(const rlua_run_context *ctx, int index, rlua_input *input) {
    lua_State *L = ctx->L;
    if (!input->accumulator && !(input->allowed_kinds & ~STABLE_INPUTS)) {
        rlua_read_result result = push_input(ctx, input);
        input->inherited = result != RLUA_READ_OWN;
        bool is_same =
            result != RLUA_READ_FAILED && lua_rawequal(L, -1, rlua_input_index(ctx, index));
        lua_pop(L, 1);
        return is_same;
    }
    bool allocated = false;
    if (!load_guarded(ctx, index, input, &allocated) || allocated) {
        return false;
    }
    lua_replace(L, rlua_input_index(ctx, index));
    return true;
}

bool rlua_refresh_inputs(const rlua_run_context *ctx) {
    rlua_kernel *kernel = ctx->kernel;
    uint64_t this_load = ++kernel->load_count;
    bool passes = types_unchanged(kernel, ctx->world->core);
    int above_anchors = lua_gettop(ctx->L) - ctx->anchors;
    for (int i = 1; passes && i < kernel->input_count; i++) {
        const rlua_raw_value *values = rlua_raw_thread_of(ctx->L)->top - above_anchors - 1;
        passes = is_unchanged(ctx, values, i, &kernel->inputs[i]) ||
                 refresh_input(ctx, i, &kernel->inputs[i]);
    }
    return passes && finish_loading(ctx, this_load);
}
