/* Host functions in the interpreter: checking a description, and the C closure that converts a
 * script's arguments, calls the host and pushes its results.
 *
 * Pushing a result can run a finalizer, which may call the function again or close the world. So
 * strings and lists are copied before any result is pushed. */
#include "bindings/runtime/function.h"
#include "bindings/runtime/world.h"

enum {
    ALL_FLAGS = 2 * RELICS_THREAD_SAFE - 1,
    MAX_UPVALUES = 255 - RLUA_FUNCTION_CLASS, /* Lua allows a C closure 255. */
    STACK_WORDS = 256 /* Results of up to this many words are copied to the C stack. */
};

_Static_assert(RELICS_UPVALUE(1) == lua_upvalueindex(RLUA_FUNCTION_CLASS + 1),
               "the host's upvalues follow the library's");

/* The userdata in the upvalue RLUA_FUNCTION_DESC. */
typedef struct function_box {
    rlua_host_function checked;
    rlua_state *state;
    char text[]; /* The copies of the description's strings. */
} function_box;

/* Arguments */

static _Noreturn void wrong_argument(lua_State *L, const rlua_host_function *function, int index,
                                     const char *article, const char *expected) {
    const char *got = rlua_describe(L, index), *name = function->desc.name;
    lua_Debug frame;
    if (lua_getstack(L, 0, &frame) && lua_getinfo(L, "n", &frame)) {
        index -= !strcmp(frame.namewhat, "method"); /* A method call does not count `self`. */
    }
    if (!index) {
        rlua_error(L, RELICS_ERR_BAD_ARGUMENT, "'%s' must be called on %s %s, got %s", name,
                   article, expected, got);
    }
    rlua_error(L, RELICS_ERR_BAD_ARGUMENT, "argument %d of '%s' must be %s %s, got %s", index, name,
               article, expected, got);
}

static bool is_of_class(lua_State *L, int index) {
    if (!lua_getmetatable(L, index)) {
        return false;
    }
    bool same = lua_rawequal(L, -1, lua_upvalueindex(RLUA_FUNCTION_CLASS));
    lua_pop(L, 1);
    return same;
}

/* Converts the argument at `index`, whose Lua type is `type`. An entity is left as its handle. */
static relics_datum check_argument(lua_State *L, const rlua_host_function *function, int index,
                                   int type) {
    relics_datum datum = {0};
    int is_integer = 0;
    switch (function->parameters[index - 1]) {
    case 'n':
        if (type != LUA_TNUMBER) {
            wrong_argument(L, function, index, "a", "number");
        }
        datum.number = lua_tonumber(L, index);
        break;
    case 'i':
        datum.integer = type == LUA_TNUMBER ? lua_tointegerx(L, index, &is_integer) : 0;
        if (!is_integer) {
            wrong_argument(L, function, index, "an", "integer");
        }
        break;
    case 'b':
        if (type != LUA_TBOOLEAN) {
            wrong_argument(L, function, index, "a", "boolean");
        }
        datum.boolean = lua_toboolean(L, index);
        break;
    case 's':
        if (type != LUA_TSTRING) {
            wrong_argument(L, function, index, "a", "string");
        }
        datum.string.bytes = lua_tolstring(L, index, &datum.string.length);
        break;
    case 'e':
        datum.object = rlua_test(L, index, RLUA_ENTITY);
        if (!datum.object) {
            wrong_argument(L, function, index, "an", "entity");
        }
        break;
    case 'q':
        if (!rlua_test(L, index, RLUA_QUERY)) {
            wrong_argument(L, function, index, "a", "query");
        }
        datum.query = rlua_check_query(L, index)->core;
        break;
    default:
        if (type != LUA_TUSERDATA || !is_of_class(L, index)) {
            wrong_argument(L, function, index, "a", function->desc.class_name);
        }
        datum.object = lua_touserdata(L, index);
    }
    return datum;
}

/* If the last argument is a query in the place of an earlier optional parameter, moves it to its
 * own place. */
static void move_last_query(lua_State *L, const rlua_host_function *function) {
    int last = RLUA_MIN(lua_gettop(L), function->parameter_count);
    while (last > function->required_count && lua_isnil(L, last)) {
        last--;
    }
    if (last > function->required_count && !strchr("oq", function->parameters[last - 1]) &&
        rlua_test(L, last, RLUA_QUERY)) {
        lua_settop(L, function->parameter_count);
        lua_rotate(L, last, -1);
    }
}

/* Gives the call the world of its queries, which must be that of its entities too. */
static void check_query_worlds(lua_State *L, const rlua_host_function *function, uint32_t queries,
                               relics_call *call) {
    for (int i = 0; queries >> i; i++) {
        if (queries >> i & 1) {
            relics_world *world = relics_query_world(call->in[i].query);
            if (call->world && call->world != world) {
                rlua_error(L, RELICS_ERR_BAD_ARGUMENT, "'%s' was given a query of another world",
                           function->desc.name);
            }
            call->world = world;
        }
    }
}

/* Fills `in`, and the call's `absent` and `world`. */
static void check_arguments(lua_State *L, const rlua_host_function *function, relics_datum *in,
                            relics_call *call) {
    uint32_t entities = 0, queries = 0;
    if (rlua_takes_last_query(function)) {
        move_last_query(L, function);
    }
    for (int i = 0; i < function->parameter_count; i++) {
        int type = lua_type(L, i + 1);
        if (i >= function->required_count && (type == LUA_TNONE || type == LUA_TNIL)) {
            in[i] = (relics_datum){0};
            call->absent |= 1U << i;
        } else {
            in[i] = check_argument(L, function, i + 1, type);
            entities |= (uint32_t)(function->parameters[i] == 'e') << i;
            queries |= (uint32_t)(function->parameters[i] == 'q') << i;
        }
    }
    rlua_world *world = NULL;
    for (int i = 0; entities >> i; i++) {
        if (entities >> i & 1) {
            if (!world) { /* This can commit, so it comes before any id is read. */
                world = ((const rlua_entity *)in[i].object)->world;
                call->world = rlua_core(L, world);
            }
            in[i].entity = rlua_check_entity_of(L, i + 1, world)->live_id;
        }
    }
    check_query_worlds(L, function, queries, call);
}

/* Results */

/* A call that has succeeded. */
typedef struct call_results {
    const rlua_host_function *function;
    const relics_call *call;
} call_results;

/* The letter of a result, or zero if it is nil. */
static char result_letter(const call_results *results, int i) {
    return (char)(results->call->nils >> i & 1 ? 0 : results->function->results[i]);
}

/* The bytes outside the datum that a result refers to. */
static size_t borrowed_size(const call_results *results, int i) {
    const relics_datum *datum = &results->call->out[i];
    switch (result_letter(results, i)) {
    case 's':
        return datum->string.length;
    case 'E':
    case 'N':
    case 'I':
        return datum->list.count * sizeof(uint64_t);
    default:
        return 0;
    }
}

static size_t words_for(size_t bytes) {
    return (bytes + sizeof(uint64_t) - 1) / sizeof(uint64_t);
}

/* Copies the strings and lists to `words`, and makes the results refer to the copies. */
static void copy_borrowed(const call_results *results, uint64_t *words) {
    for (int i = 0; i < results->function->result_count; i++) {
        relics_datum *datum = &results->call->out[i];
        size_t size = borrowed_size(results, i);
        if (size && result_letter(results, i) == 's') {
            datum->string.bytes = memcpy(words, datum->string.bytes, size);
        } else if (size) {
            datum->list.items = memcpy(words, datum->list.items, size);
        }
        words += words_for(size);
    }
}

static void push_numbers(lua_State *L, const relics_datum *datum, bool integers) {
    lua_createtable(L, datum->list.count < INT32_MAX ? (int)datum->list.count : 0, 0);
    for (size_t i = 0; i < datum->list.count; i++) {
        if (integers) {
            lua_pushinteger(L, ((const int64_t *)datum->list.items)[i]);
        } else {
            lua_pushnumber(L, ((const double *)datum->list.items)[i]);
        }
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
}

/* Pushes the results. Below them it may leave the userdata of their world, to keep that alive. */
static void push_results(lua_State *L, void *argument) {
    const call_results *results = argument;
    const rlua_host_function *function = results->function;
    relics_world *core = results->call->world;
    rlua_world *world = NULL;
    if (core && !core->closed) {
        relics_lua_push_world(L, core);
        world = lua_touserdata(L, -1);
    }
    for (int i = 0; i < function->result_count; i++) {
        const relics_datum *datum = &results->call->out[i];
        char letter = result_letter(results, i);
        if (letter == 'n') {
            lua_pushnumber(L, datum->number);
        } else if (letter == 'i') {
            lua_pushinteger(L, datum->integer);
        } else if (letter == 'b') {
            lua_pushboolean(L, datum->boolean);
        } else if (letter == 's') {
            lua_pushlstring(L, datum->string.bytes, datum->string.length);
        } else if (letter == 'N' || letter == 'I') {
            push_numbers(L, datum, letter == 'I');
        } else if (!core && (letter == 'E' ? datum->list.count : letter && datum->entity)) {
            rlua_error(L, RELICS_ERR_BAD_VALUE, "'%s' gave entities without their world",
                       function->desc.name);
        } else if (letter == 'E' && world) {
            rlua_push_entities(L, world, datum->list.items, datum->list.count);
        } else if (letter == 'E') {
            lua_newtable(L);
        } else if (letter == 'e' && world) {
            rlua_push_entity(L, world, datum->entity);
        } else {
            lua_pushnil(L);
        }
    }
}

static void copy_and_push_results(lua_State *L, relics_registry *registry, call_results *results) {
    size_t words = 0;
    for (int i = 0; i < results->function->result_count; i++) {
        words += words_for(borrowed_size(results, i));
    }
    if (words <= STACK_WORDS) {
        uint64_t copies[STACK_WORDS];
        if (words) {
            copy_borrowed(results, copies);
        }
        push_results(L, results);
        return;
    }
    /* Making a userdata for the copies could itself run a finalizer. */
    uint64_t *copies = rl_alloc(&registry->heap, words * sizeof *copies);
    if (!copies) {
        rlua_raise(L, rl_no_memory(registry));
    }
    copy_borrowed(results, copies);
    int result = rlua_protect(L, push_results, results, 0);
    rl_free(&registry->heap, copies, words * sizeof *copies);
    if (result != LUA_OK) {
        lua_error(L);
    }
}

/* Calls */

RL_NOINLINE static int call_simple(lua_State *L, const rlua_host_function *function) {
    double in[RELICS_MAX_PARAMETERS];
    for (int i = 0; i < function->parameter_count; i++) {
        if (lua_type(L, i + 1) != LUA_TNUMBER) {
            wrong_argument(L, function, i + 1, "a", "number");
        }
        in[i] = lua_tonumber(L, i + 1);
    }
    lua_pushnumber(L, function->desc.call(function->desc.context, in));
    return function->result_count;
}

RL_NOINLINE static int call_general(lua_State *L, const function_box *box) {
    const rlua_host_function *function = &box->checked;
    relics_datum in[RELICS_MAX_PARAMETERS], out[RELICS_MAX_RESULTS] = {0};
    relics_call call = {.context = function->desc.context, .in = in, .out = out};
    if (!box->state->registry) {
        rlua_raise_closing(L);
    }
    check_arguments(L, function, in, &call);
    RLUA_DO(box->state, L, function->desc.invoke(&call));
    copy_and_push_results(L, box->state->registry, &(call_results){function, &call});
    return function->result_count;
}

/* The closure of every host function. */
static int call_host(lua_State *L) {
    const function_box *box = lua_touserdata(L, lua_upvalueindex(RLUA_FUNCTION_DESC));
    const relics_function_desc *desc = &box->checked.desc;
    if (desc->interpret) {
        return desc->interpret(L);
    }
    return desc->call ? call_simple(L, &box->checked) : call_general(L, box);
}

const rlua_host_function *rlua_to_host_function(lua_State *L, int index) {
    if (lua_tocfunction(L, index) != call_host || !lua_getupvalue(L, index, RLUA_FUNCTION_DESC)) {
        return NULL;
    }
    const rlua_host_function *function = lua_touserdata(L, -1);
    lua_pop(L, 1);
    return function;
}

/* Descriptions. Each check returns what is wrong, or NULL. */

static const char *read_simple_form(rlua_host_function *function) {
    const relics_function_desc *desc = &function->desc;
    if (desc->inputs < 0 || desc->inputs > RELICS_MAX_PARAMETERS) {
        return "`inputs` is out of range";
    }
    if (desc->parameters || desc->results) {
        return "`parameters` and `results` go with `invoke`";
    }
    function->parameter_count = function->required_count = desc->inputs;
    function->result_count = !(desc->flags & RELICS_EFFECT);
    memset(function->parameters, 'n', (size_t)function->parameter_count);
    memset(function->results, 'n', (size_t)function->result_count);
    return NULL;
}

static const char *read_general_form(rlua_host_function *function) {
    const relics_function_desc *desc = &function->desc;
    if (desc->inputs || desc->block) {
        return "`inputs` and `block` go with `call`";
    }
    const char *bar = desc->parameters ? strchr(desc->parameters, '|') : NULL;
    for (const char *at = desc->parameters; at && *at; at++) {
        if (at == bar) {
            continue;
        }
        if (!strchr("nibseoq", *at)) {
            return "`parameters` may have the letters n, i, b, s, e, o and q, and one |";
        }
        if (function->parameter_count == RELICS_MAX_PARAMETERS) {
            return "it has too many parameters";
        }
        function->parameters[function->parameter_count++] = *at;
    }
    function->required_count = bar ? (int)(bar - desc->parameters) : function->parameter_count;
    for (const char *at = desc->results; at && *at; at++) {
        if (!strchr("nibseENI", *at)) {
            return "`results` may have the letters n, i, b, s, e, E, N and I";
        }
        if (function->result_count == RELICS_MAX_RESULTS) {
            return "it has too many results";
        }
        function->results[function->result_count++] = *at;
    }
    return NULL;
}

static const char *check_flags(const rlua_host_function *function) {
    const relics_function_desc *desc = &function->desc;
    unsigned flags = desc->flags;
    if (flags & ~(unsigned)ALL_FLAGS) {
        return "it has an unknown flag";
    }
    if (flags & RELICS_PURE && flags & (RELICS_READS_WORLD | RELICS_READS_HOST | RELICS_EFFECT)) {
        return "a pure function reads nothing and has no effect";
    }
    if (desc->reads && (flags != RELICS_READS_WORLD || !desc->call || !desc->world)) {
        return "`reads` needs `call`, `world` and RELICS_READS_WORLD alone";
    }
    if (!(flags & RELICS_PURE) && ((desc->block && !desc->reads) || flags & RELICS_THREAD_SAFE)) {
        return "`block` and RELICS_THREAD_SAFE need RELICS_PURE";
    }
    return flags & RELICS_EFFECT && function->result_count ? "an effect has no results" : NULL;
}

static const char *read_description(lua_State *L, rlua_host_function *function) {
    const relics_function_desc *desc = &function->desc;
    if (!desc->call == !desc->invoke) {
        return "give either `call` or `invoke`";
    }
    if (desc->upvalues < 0 || desc->upvalues > RLUA_MIN(MAX_UPVALUES, lua_gettop(L))) {
        return "`upvalues` is out of range";
    }
    const char *problem = desc->call ? read_simple_form(function) : read_general_form(function);
    if (!problem && !desc->class_name && memchr(function->parameters, 'o', RELICS_MAX_PARAMETERS)) {
        return "an `o` parameter needs a `class_name`";
    }
    return problem ? problem : check_flags(function);
}

/* Pushes a box with a copy of the function, and of its strings. */
static void push_box(lua_State *L, rlua_state *state, rlua_host_function function) {
    const char **strings[] = {&function.desc.name, &function.desc.parameters,
                              &function.desc.results, &function.desc.class_name, NULL};
    size_t size = sizeof(function_box);
    for (int i = 0; strings[i]; i++) {
        size += *strings[i] ? strlen(*strings[i]) + 1 : 0;
    }
    function_box *box = lua_newuserdatauv(L, size, 0);
    char *text = box->text;
    for (int i = 0; strings[i]; i++) {
        if (*strings[i]) {
            size = strlen(*strings[i]) + 1;
            *strings[i] = memcpy(text, *strings[i], size);
            text += size;
        }
    }
    box->checked = function;
    box->state = state;
}

void relics_lua_push_function(lua_State *L, const relics_function_desc *desc) {
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    if (!desc || !desc->name || !*desc->name) {
        rlua_error(L, RELICS_ERR_BAD_ARGUMENT, "a host function needs a name");
    }
    rlua_host_function function = {.desc = *desc};
    const char *problem = read_description(L, &function);
    if (problem) {
        rlua_error(L, RELICS_ERR_BAD_ARGUMENT, "host function '%s': %s", desc->name, problem);
    }
    push_box(L, rlua_state_of(L), function);
    if (!desc->class_name) {
        lua_pushnil(L);
    } else if (luaL_getmetatable(L, desc->class_name) != LUA_TTABLE) {
        rlua_error(L, RELICS_ERR_BAD_ARGUMENT, "host function '%s': no metatable is named '%s'",
                   desc->name, desc->class_name);
    }
    lua_rotate(L, -(RLUA_FUNCTION_CLASS + desc->upvalues), RLUA_FUNCTION_CLASS);
    lua_pushcclosure(L, call_host, RLUA_FUNCTION_CLASS + desc->upvalues);
}
