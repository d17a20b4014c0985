/* Turns the script's variables into inputs, and inputs into symbols. Each input is loaded once
 * while compiling, and the kernel is specialised to the kind of value that it has then. */
#include "bindings/compiler/vector/compiler.h"
#include "bindings/runtime/function.h"

/* Pops a value, keeps it for as long as the kernel lives, and returns its anchor. */
static int anchor(rlua_compiler *c) {
    lua_State *L = c->L;
    c->work += 4 * RLUA_STEP_WORK;
    lua_pushvalue(L, -1);
    int index = lua_rawget(L, c->constants) == LUA_TNIL ? 0 : (int)lua_tointeger(L, -1);
    lua_pop(L, 1);
    if (!index) {
        index = (int)lua_rawlen(L, c->ctx.anchors) + 1;
        lua_pushvalue(L, -1);
        lua_rawseti(L, c->ctx.anchors, index);
        lua_pushvalue(L, -1);
        lua_pushinteger(L, index);
        lua_rawset(L, c->constants);
    }
    lua_pop(L, 1);
    return index;
}

int rlua_anchor_text(rlua_compiler *c, rlua_text text) {
    c->work += 2 * (int64_t)text.length;
    lua_pushlstring(c->L, text.bytes, text.length);
    return anchor(c);
}

int rlua_anchor_integer(rlua_compiler *c, int64_t value) {
    lua_pushinteger(c->L, value);
    return anchor(c);
}

/* Returns the entry of the hash table that has this input, or the empty one where it belongs. */
static uint16_t *find_input(rlua_compiler *c, rlua_origin origin, int parent, int key) {
    uint32_t hash = ((uint32_t)parent * 0x85EBCA6BU + (uint32_t)key * 16 + origin) * 0x9E3779B1U;
    for (uint32_t at = hash >> 20;; at++, c->work += 2) {
        uint16_t *entry = &c->input_table[at % RL_COUNT(c->input_table)];
        const rlua_input *old = *entry ? rlua_input_of(c, *entry - 1) : NULL;
        if (!old || (old->key == key && old->parent == parent && old->origin == origin)) {
            return entry;
        }
    }
}

/* The work of loading the input on top of the stack. A function counts as if it had to be decoded,
 * so that the outcome does not depend on what is cached. */
static int64_t load_work(const rlua_compiler *c, const rlua_input_value *loaded) {
    if (loaded->kind == RLUA_INPUT_FUNCTION) {
        const rlua_prototype *prototype = loaded->identity ? loaded->identity : c->ctx.prototype;
        return RLUA_DECODE_WORK * (int64_t)prototype->size;
    }
    return RLUA_INPUT_WORK +
           (loaded->kind == RLUA_INPUT_STRING ? 2 * (int64_t)lua_rawlen(c->L, -1) : 0);
}

int rlua_add_input(rlua_compiler *c, rlua_origin origin, int parent, int key) {
    rlua_kernel *kernel = c->ctx.kernel;
    uint16_t *entry = find_input(c, origin, parent, key);
    if (*entry) {
        return *entry - 1;
    }
    if (kernel->input_count == RLUA_MAX_INPUTS || !lua_checkstack(c->L, 2 * LUA_MINSTACK)) {
        rlua_exit(c, "reads too many variables and table fields");
        return -1;
    }
    rlua_input *input = RL_ADD(c->persistent, kernel->inputs, kernel->input_count);
    *input = (rlua_input){.origin = origin, .parent = parent, .key = key};
    input->expected = rlua_load_input(&c->ctx, input);
    *entry = (uint16_t)kernel->input_count;
    c->work += load_work(c, &input->expected);
    input->allowed_kinds = 1U << input->expected.kind;
    if (input->allowed_kinds & RLUA_NUMBER_INPUTS && c->generalised) {
        input->allowed_kinds |= 1U << RLUA_INPUT_INT32 | 1U << RLUA_INPUT_FLOAT;
    } else if (input->expected.kind == RLUA_INPUT_INTEGER) {
        input->allowed_kinds |= 1U << RLUA_INPUT_INT32;
    }
    if (input->expected.kind == RLUA_INPUT_FUNCTION && kernel->input_count > 1) {
        /* The guard compares the prototype's address, which must not be reused. */
        rlua_push_prototype(c->L, lua_gettop(c->L));
        anchor(c);
    } else if (input->expected.kind == RLUA_INPUT_C_FUNCTION && input->expected.identity) {
        lua_getupvalue(c->L, -1, RLUA_FUNCTION_DESC); /* Likewise. */
        anchor(c);
    }
    return kernel->input_count - 1;
}

rl_node_id rlua_input_word(rlua_compiler *c, int input, int word, rl_ir_type ir_type) {
    const rlua_input *from = rlua_input_of(c, input);
    bool is_int32 = from->allowed_kinds & 1U << RLUA_INPUT_INT32 &&
                    !(from->allowed_kinds & 1U << RLUA_INPUT_INTEGER);
    return rl_add_node(c->dag,
                       (rl_node){
                           .op = RL_OP_INPUT,
                           .ir_type = (uint8_t)ir_type,
                           .detail = (uint32_t)(input * RLUA_WORDS + word),
                           .known_value = from->expected.words[word],
                           .range = is_int32 ? (rl_range){INT32_MIN, INT32_MAX} : RL_ANY_INTEGER,
                       });
}

static rlua_number input_number(rlua_compiler *c, int input) {
    unsigned allowed_kinds = rlua_input_of(c, input)->allowed_kinds;
    rlua_number number = {.is_integer = RL_ALWAYS,
                          .as_float = rlua_input_word(c, input, RLUA_WORD_AS_FLOAT, RL_FLOAT)};
    if (allowed_kinds == 1U << RLUA_INPUT_FLOAT) {
        return rlua_from_float(number.as_float);
    }
    number.integer = rlua_input_word(c, input, RLUA_WORD_MAIN, RL_INTEGER);
    if (allowed_kinds & 1U << RLUA_INPUT_FLOAT) {
        number.is_integer = rlua_input_word(c, input, RLUA_WORD_IS_INTEGER, RL_MASK);
    }
    return number;
}

rlua_symbol rlua_read_input(rlua_compiler *c, int input) {
    rlua_symbol result = rlua_nil();
    if (input < 0 || rlua_accumulate_read(c, input, &result)) {
        return result;
    }
    rlua_case only = {.kind = RLUA_IS_OBJECT_INPUT, .index = input, .input = input + 1};
    switch (rlua_input_of(c, input)->expected.kind) {
    case RLUA_INPUT_NIL:
        return result;
    case RLUA_INPUT_BOOLEAN:
        return rlua_boolean(c, rlua_input_word(c, input, RLUA_WORD_MAIN, RL_MASK));
    case RLUA_INPUT_INT32:
    case RLUA_INPUT_INTEGER:
    case RLUA_INPUT_FLOAT:
        only.kind = RLUA_IS_NUMBER;
        only.number = input_number(c, input);
        break;
    case RLUA_INPUT_STRING:
        only.kind = RLUA_IS_STRING;
        only.node = rlua_input_word(c, input, RLUA_WORD_MAIN, RL_INTEGER);
        break;
    case RLUA_INPUT_LONG_STRING:
        rlua_exit(c, rlua_format(c, "reads a string of more than %d bytes", RLUA_MAX_STRING));
        return result;
    case RLUA_INPUT_ENTITY:
        return rlua_entity_symbol(c, rlua_input_word(c, input, RLUA_WORD_MAIN, RL_INTEGER));
    default:
        break;
    }
    return rlua_single(c, only);
}

rlua_symbol rlua_raw_field(rlua_compiler *c, int table, int anchor) {
    return rlua_read_input(c, rlua_add_input(c, RLUA_FROM_RAW, table, -anchor));
}

rl_node_id rlua_constant_string(rlua_compiler *c, rlua_text text) {
    int input = rlua_add_input(c, RLUA_FROM_CONSTANT, 0, rlua_anchor_text(c, text));
    if (text.length > RLUA_MAX_STRING) {
        rlua_read_input(c, input); /* This exits. */
    }
    return input < 0 ? rl_integer(c->dag, 0)
                     : rlua_input_word(c, input, RLUA_WORD_MAIN, RL_INTEGER);
}

rlua_closure rlua_closure_of(rlua_compiler *c, int function) {
    const rlua_prototype *prototype =
        function ? rlua_input_of(c, function)->expected.identity : c->ctx.prototype;
    rlua_closure closure = {.code = prototype->code, .input = function};
    if (prototype->size < RLUA_MAX_BYTECODE) {
        return closure;
    }
    if (c->ctx.kernel->required) {
        closure.code = rlua_decode_long_function(c->L, rlua_input_index(&c->ctx, function));
    } else {
        closure.code = NULL;
        c->ctx.kernel->cut_short = true;
        rlua_exit(c, "is too long");
    }
    return closure;
}

rlua_symbol rlua_assume_text(rlua_compiler *c, rlua_symbol value) {
    const rlua_case *only = rlua_only(c, value, RLUA_IS_STRING);
    if (!only || !only->input) {
        return value;
    }
    rlua_text text;
    text.bytes = lua_tolstring(c->L, rlua_input_index(&c->ctx, only->input - 1), &text.length);
    rlua_symbol constant = rlua_single(c, (rlua_case){.kind = RLUA_IS_STRING, .text = text});
    rl_node_id same = rlua_equal(c, rlua_single(c, *only), constant);
    return rl_node_of(c->dag, same)->uniform && rl_assume(c->dag, same).i ? constant : value;
}

int rlua_object_input(rlua_compiler *c, rlua_symbol value, rlua_input_kind input_kind) {
    const rlua_case *only = rlua_only(c, value, RLUA_IS_OBJECT_INPUT);
    return only && rlua_input_of(c, only->index)->expected.kind == input_kind ? only->index : -1;
}
