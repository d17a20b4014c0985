/* Host functions and rows of calls, and the addons' functions as a kernel calls them. */
#include "fixture.h"

#include <lauxlib.h>
#include <relics_lua/host.h>
#include <string.h>

static const char prelude[] =
    "relics = require 'relics' "
    "function raises(text, ...) "
    "  local ok, problem = pcall(...) "
    "  assert(not ok and problem:find(text, 1, true), problem) "
    "end "
    "function show(...) "
    "  local values = table.pack(...) "
    "  for i = 1, values.n do "
    "    local value = values[i] "
    "    values[i] = type(value) == 'table' and '{' .. show(table.unpack(value)) .. '}' "
    "      or tostring(value) "
    "  end "
    "  return table.concat(values, ' ') "
    "end "
    "function gives(text, ...) assert(show(...) == text, show(...)) end";

static void run(lua_State *L, const char *text) {
    if (luaL_dostring(L, text)) {
        fail_msg("%s", lua_tostring(L, -1));
    }
}

static lua_State *create(fixture *f) {
    lua_State *L = NULL;
    assert_ok(relics_lua_create(&(relics_lua_desc){.registry = f->registry}, &L));
    relics_lua_push_world(L, f->world);
    lua_setglobal(L, "world");
    run(L, prelude);
    return L;
}

static void define(lua_State *L, relics_function_desc desc) {
    relics_lua_push_function(L, &desc);
    lua_setglobal(L, desc.name);
}

/* Adds the product of two numbers to a total, and returns the total. */
static double add_product(void *total, const double *in) {
    return *(double *)total += in[0] * in[1];
}

static void the_simple_form_takes_numbers(void **state) {
    lua_State *L = create(*state);
    double total = 0;
    char name[] = "add";
    define(L, (relics_function_desc){
                  .name = name, .context = &total, .inputs = 2, .call = add_product});
    define(L, (relics_function_desc){.name = "draw",
                                     .flags = RELICS_EFFECT,
                                     .context = &total,
                                     .inputs = 2,
                                     .call = add_product});
    name[0] = '?';
    run(L, "gives('6.0', add(2, 3, 'ignored')) gives('', draw(0.5, 2)) "
           "raises([[bad_argument]: argument 2 of 'add' must be a number, got the string \"3\"]], "
           "  add, 2, '3') "
           "raises([[argument 1 of 'draw' must be a number, got nothing]], draw)");
    assert_true(total == 7);
    lua_close(L);
}

/* Gives its five arguments back, with nil for those that are absent. */
static relics_status echo(relics_call *call) {
    assert_false(call->compiled);
    memcpy(call->out, call->in, 5 * sizeof *call->in);
    call->nils = call->absent;
    return RELICS_OK;
}

static void each_letter_is_converted_strictly(void **state) {
    lua_State *L = create(*state);
    define(L, (relics_function_desc){
                  .name = "echo", .parameters = "ni|bse", .results = "nibse", .invoke = echo});
    define(L, (relics_function_desc){
                  .name = "five", .parameters = "eeeee", .results = "ee", .invoke = echo});
    run(L, "local e, gone = world:spawn(), world:spawn() "
           "gone:despawn() "
           "gives('1.0 2 false a\\0b ' .. tostring(e), echo(1, 2.0, false, 'a\\0b', e)) "
           "assert(select(5, echo(1, 2, nil, nil, e)) == e) "
           "gives('0.5 -3 nil nil nil', echo(0.5, -3)) "
           "gives('1.0 2 true  nil', echo(1, 2, true, '', gone)) "
           "raises([[1 of 'echo' must be a number, got nil]], echo, nil, 1) "
           "raises([[2 of 'echo' must be an integer, got 1.5]], echo, 1, 1.5) "
           "raises([[2 of 'echo' must be an integer, got the string]], echo, 1, '1') "
           "raises([[3 of 'echo' must be a boolean, got 0]], echo, 1, 1, 0) "
           "raises([[4 of 'echo' must be a string, got 7]], echo, 1, 1, true, 7) "
           "raises([[5 of 'echo' must be an entity, got 1]], echo, 1, 1, true, '', 1) "
           "local other = relics.newWorld() "
           "local stranger = other:spawn() "
           "assert(five(stranger, stranger, stranger, stranger, stranger) == stranger) "
           "raises('belongs to another world', five, e, e, e, e, stranger) "
           "other:close() "
           "raises('relics[closed]', echo, 1, 1, true, '', stranger)");
    lua_close(L);
}

static relics_status read_counter(relics_call *call) {
    call->out[0].integer = *(const int *)call->in[0].object + call->in[1].integer;
    return RELICS_OK;
}

static void an_object_must_be_of_its_class(void **state) {
    lua_State *L = create(*state);
    *(int *)lua_newuserdatauv(L, sizeof(int), 0) = 40;
    luaL_newmetatable(L, "counter");
    lua_pushvalue(L, -1);
    lua_setglobal(L, "class");
    lua_setmetatable(L, -2);
    lua_setglobal(L, "counter");
    define(L, (relics_function_desc){.name = "plus",
                                     .parameters = "oi",
                                     .results = "i",
                                     .invoke = read_counter,
                                     .class_name = "counter"});
    run(L, "class.__index = { plus = plus } "
           "gives('42', counter:plus(2)) "
           "raises([[argument 1 of 'plus' must be an integer]], function() counter:plus() end) "
           "raises([[argument 1 of 'plus' must be a counter, got a world]], plus, world, 1) "
           "raises([['plus' must be called on a counter, got a table]], "
           "  function() setmetatable({}, class):plus(1) end)");
    lua_close(L);
}

/* tally([base], [query]) gives the base plus the number of matches. */
static relics_status tally(relics_call *call) {
    size_t count = 0;
    relics_status status =
        call->absent & 1 << 1 ? RELICS_OK : relics_query_count(call->in[1].query, &count);
    call->out[0].integer = call->in[0].integer + (int64_t)count;
    return status;
}

static void a_last_query_may_come_early(void **state) {
    lua_State *L = create(*state);
    define(L, (relics_function_desc){
                  .name = "tally", .parameters = "|iq", .results = "i", .invoke = tally});
    define(L, (relics_function_desc){.name = "mixed", .parameters = "eq", .invoke = tally});
    run(L, "local entity, all = world:spawn(), world:query() "
           "gives('0 5 6 1 1', tally(), tally(5), tally(5, all), tally(all), tally(all, nil)) "
           "raises([[argument 2 of 'tally' must be a query, got a function]], tally, 1, print) "
           "raises('a query of another world', mixed, entity, relics.newWorld():query())");
    lua_close(L);
}

enum { LONG_LIST = 1000 };

/* What list_from() gives. Each call overwrites it. */
typedef struct lists {
    relics_entity entities[LONG_LIST];
    double numbers[LONG_LIST];
    int64_t integers[LONG_LIST];
    char text[LONG_LIST];
} lists;

/* list(entity, count, value) gives lists and a string of that length, full of the arguments. */
static relics_status list_from(relics_call *call) {
    lists *given = call->context;
    size_t count = (size_t)call->in[1].integer;
    for (size_t i = 0; i < count; i++) {
        given->entities[i] = call->in[0].entity;
        given->numbers[i] = (double)call->in[2].integer;
        given->integers[i] = call->in[2].integer;
        given->text[i] = (char)('0' + call->in[2].integer);
    }
    const void *items[] = {given->entities, given->numbers, given->integers};
    for (int i = 0; i < 3; i++) {
        call->out[i].list.items = count ? items[i] : NULL;
        call->out[i].list.count = count;
    }
    call->out[3].string.bytes = given->text;
    call->out[3].string.length = count;
    return RELICS_OK;
}

static lua_State *create_with_list(fixture *f) {
    static lists given;
    lua_State *L = create(f);
    define(L, (relics_function_desc){.name = "list",
                                     .context = &given,
                                     .parameters = "eii",
                                     .results = "ENIs",
                                     .invoke = list_from});
    return L;
}

static void lists_survive_finalizers_that_call_again(void **state) {
    lua_State *L = create_with_list(*state);
    run(L, "local a, b = world:spawn(), world:spawn() "
           "gives(show({ a, a }, { 7.0, 7.0 }, { 7, 7 }, '77'), list(a, 2, 7)) "
           "gives('{} {} {} ', list(a, 0, 7)) "
           "local inside, interruptions = false, 0 "
           "local class = { __gc = function() "
           "  if inside then interruptions = interruptions + 1 list(b, 1000, 2) end "
           "end } "
           "collectgarbage('generational', 1) "
           "for _, count in ipairs { 50, 1000 } do "
           "  interruptions = 0 "
           "  for _ = 1, 300 do "
           "    setmetatable({}, class) "
           "    inside = true "
           "    local entities, numbers, integers, text = list(a, count, 1) "
           "    inside = false "
           "    assert(entities[count] == a and numbers[count] == 1 and integers[count] == 1) "
           "    assert(text == ('1'):rep(count)) "
           "  end "
           "  assert(interruptions > 0) "
           "end");
    lua_close(L);
}

static void a_finalizer_may_close_the_world_of_a_list(void **state) {
    lua_State *L = create_with_list(*state);
    run(L, "local inside, closed = nil, 0 "
           "local class = { __gc = function() "
           "  if inside then inside:close() inside, closed = nil, closed + 1 end "
           "end } "
           "collectgarbage('generational', 1) "
           "for _ = 1, 100 do "
           "  local other = relics.newWorld() "
           "  local entity = other:spawn() "
           "  setmetatable({}, class) "
           "  inside = other "
           "  local entities, numbers = list(entity, 1000, 1) "
           "  inside = nil "
           "  assert(#numbers == 1000 and (#entities == 1000 or not entity:alive())) "
           "end "
           "assert(closed > 0)");
    lua_close(L);
}

static void a_failed_allocation_is_an_error(void **state) {
    fixture *f = *state;
    lua_State *L = create_with_list(f);
    run(L, "entity = world:spawn()");
    f->heap.fail_at = f->heap.requests + 1;
    run(L, "raises('relics[no_memory]', list, entity, 1000, 1)");
    f->heap.fail_at = 0;
    run(L, "assert(#list(entity, 1000, 1) == 1000)");
    lua_close(L);
}

static void running_out_of_lua_memory_leaks_nothing(void **state) {
    static lists given;
    fixture *f = *state;
    lua_State *L = NULL;
    assert_ok(relics_lua_create(
        &(relics_lua_desc){.registry = f->registry, .memory_limit = 1 << 20}, &L));
    relics_lua_push_world(L, f->world);
    lua_setglobal(L, "world");
    define(L, (relics_function_desc){.name = "list",
                                     .context = &given,
                                     .parameters = "eii",
                                     .results = "ENIs",
                                     .invoke = list_from});
    run(L, "local entity = world:spawn() "
           "local ok, problem = pcall(function() "
           "  local kept = {} "
           "  for i = 1, 1000 do kept[i] = list(entity, 1000, 1) end "
           "end) "
           "assert(not ok and problem:find 'memory', problem)");
    lua_close(L);
}

static relics_status refuse(relics_call *call) {
    return relics_fail(call->context, RELICS_ERR_LIMIT, "too far");
}

static relics_status forget_world(relics_call *call) {
    call->out[0].entity = 1;
    return RELICS_OK;
}

static void failures_are_raised(void **state) {
    fixture *f = *state;
    lua_State *L = create(f);
    define(L, (relics_function_desc){.name = "refuse", .context = f->registry, .invoke = refuse});
    define(L, (relics_function_desc){.name = "forget", .results = "e", .invoke = forget_world});
    run(L, "raises(':1: relics[limit]: too far', refuse) "
           "raises([['forget' gave entities without their world]], forget)");
    lua_close(L);
}

static int give_upvalues(lua_State *L) {
    lua_pushvalue(L, RELICS_UPVALUE(1));
    lua_pushvalue(L, RELICS_UPVALUE(2));
    return lua_gettop(L);
}

static void the_interpreter_can_have_its_own_version(void **state) {
    lua_State *L = create(*state);
    lua_pushinteger(L, 1);
    lua_pushinteger(L, 2);
    define(L, (relics_function_desc){.name = "own",
                                     .parameters = "n",
                                     .invoke = refuse,
                                     .interpret = give_upvalues,
                                     .upvalues = 2});
    assert_int_equal(lua_gettop(L), 0);
    run(L, "gives('any 1 2', own 'any')");
    lua_close(L);
}

static int push_described(lua_State *L) {
    const relics_function_desc *desc = lua_touserdata(L, 1);
    lua_settop(L, 0);
    relics_lua_push_function(L, desc);
    return 1;
}

static bool reads_nothing(void *context, const relics_type *type) {
    (void)context;
    (void)type;
    return false;
}

static void no_block(void *context, const double *const *in, double *out, size_t count) {
    (void)context, (void)in, (void)out, (void)count;
}

static void invalid_descriptions_are_refused(void **state) {
    static const struct {
        const char *problem;
        relics_function_desc desc;
    } cases[] = {
        {"needs a name", {.call = add_product}},
        {"either", {.name = "f"}},
        {"either", {.name = "f", .call = add_product, .invoke = echo}},
        {"`inputs` is out", {.name = "f", .call = add_product, .inputs = -1}},
        {"`inputs` is out", {.name = "f", .call = add_product, .inputs = 17}},
        {"go with `invoke`", {.name = "f", .call = add_product, .results = "n"}},
        {"go with `call`", {.name = "f", .invoke = echo, .inputs = 1}},
        {"`parameters` may", {.name = "f", .invoke = echo, .parameters = "E"}},
        {"`parameters` may", {.name = "f", .invoke = echo, .parameters = "n|n|n"}},
        {"many parameters", {.name = "f", .invoke = echo, .parameters = "nnnnnnnn|nnnnnnnnn"}},
        {"`results` may", {.name = "f", .invoke = echo, .results = "o"}},
        {"many results", {.name = "f", .invoke = echo, .results = "nnnnnnnnn"}},
        {"needs a `class_name`", {.name = "f", .invoke = echo, .parameters = "o"}},
        {"no metatable", {.name = "f", .invoke = echo, .parameters = "o", .class_name = "none"}},
        {"unknown flag", {.name = "f", .invoke = echo, .flags = 1 << 5}},
        {"a pure", {.name = "f", .invoke = echo, .flags = RELICS_PURE | RELICS_EFFECT}},
        {"need RELICS_PURE", {.name = "f", .call = add_product, .block = no_block}},
        {"need RELICS_PURE", {.name = "f", .call = add_product, .flags = RELICS_THREAD_SAFE}},
        {"`reads` needs", {.name = "f", .call = add_product, .reads = reads_nothing}},
        {"no results", {.name = "f", .invoke = echo, .results = "n", .flags = RELICS_EFFECT}},
        {"`upvalues`", {.name = "f", .invoke = echo, .upvalues = 1}},
        {NULL,
         {.name = "f", .invoke = echo, .parameters = "nnnnnnnn|nnnnnnnn", .results = "nnnnnnnn"}},
    };
    lua_State *L = create(*state);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        lua_pushcfunction(L, push_described);
        lua_pushlightuserdata(L, (void *)&cases[i].desc);
        assert_int_equal(lua_pcall(L, 1, 1, 0), cases[i].problem ? LUA_ERRRUN : LUA_OK);
        if (cases[i].problem) {
            assert_non_null(strstr(lua_tostring(L, -1), "relics[bad_argument]"));
            assert_non_null(strstr(lua_tostring(L, -1), cases[i].problem));
        }
        lua_pop(L, 1);
    }
    lua_close(L);
}

/* callRows(fn, world, parameters, a, b, c) calls `fn` with a row for each of three entities. */
static int call_rows(lua_State *L) {
    relics_world *world = relics_lua_check_world(L, 2);
    relics_datum rows[3][5];
    for (int i = 0; i < 3; i++) {
        rows[i][0].number = i + 0.5;
        rows[i][1].integer = i;
        rows[i][2].boolean = i == 0;
        rows[i][3].string.bytes = i == 1 ? NULL : "abc";
        rows[i][3].string.length = i == 1 ? 0 : (size_t)i + 1;
        rows[i][4].entity = relics_lua_check_entity(L, 4 + i, world);
    }
    relics_lua_call_rows(L, -6, world, lua_tostring(L, 3), (const relics_datum *)rows, 3);
    assert_int_equal(lua_gettop(L), 6);
    return 0;
}

static void rows_are_called_in_order_while_their_entities_live(void **state) {
    lua_State *L = create(*state);
    lua_register(L, "callRows", call_rows);
    run(L, "local a, b, c, seen = world:spawn(), world:spawn(), world:spawn(), {} "
           "callRows(function(...) seen[#seen + 1] = show(...) b:despawn() end, "
           "  world, 'nibse', a, b, c) "
           "gives(show(0.5, 0, true, 'a', a, 2.5, 2, false, 'abc', c), table.unpack(seen)) "
           "raises('stop', callRows, function() error 'stop' end, world, 'nibse', a, b, c) "
           "raises('relics[bad_argument]', callRows, print, world, 'o', a, b, c) "
           "raises('relics[bad_argument]', callRows, 7, world, 'nibse', a, b, c) "
           "local other, calls = relics.newWorld(), 0 "
           "callRows(function() calls = calls + 1 other:close() end, "
           "  other, 'nibse', other:spawn(), other:spawn(), other:spawn()) "
           "assert(calls == 1)");
    lua_close(L);
}

static void an_empty_string_in_a_row_needs_no_bytes(void **state) {
    lua_State *L = create(*state);
    lua_register(L, "callRows", call_rows);
    run(L, "local compiled, seen = relics.newWorld { compile = 'scalar' }, {} "
           "callRows(function(_, i, _, s) seen[s] = i end, compiled, 'nibse', "
           "  compiled:spawn(), compiled:spawn(), compiled:spawn()) "
           "assert(seen.a == 0 and seen[''] == 1 and seen.abc == 2)");
    lua_close(L);
}

/* The addons */

typedef struct kernel_call {
    relics_function_desc desc;
    relics_world *world;
} kernel_call;

static relics_status invoke_as_kernel(relics_call *call) {
    const kernel_call *kernel = call->context;
    call->context = kernel->desc.context;
    call->world = kernel->world;
    call->compiled = true;
    return kernel->desc.invoke(call);
}

/* asKernel(fn, world) -> a function that calls the `call` or `invoke` of the host function `fn` */
static int as_kernel(lua_State *L) {
    lua_getupvalue(L, 1, 1); /* Its userdata starts with its description. */
    relics_function_desc desc = *(const relics_function_desc *)lua_touserdata(L, -1);
    kernel_call *kernel = lua_newuserdatauv(L, sizeof *kernel, 0);
    *kernel = (kernel_call){desc, relics_lua_check_world(L, 2)};
    if (desc.invoke) {
        desc.context = kernel;
        desc.invoke = invoke_as_kernel;
    }
    desc.interpret = NULL;
    desc.upvalues = lua_gettop(L);
    relics_lua_push_function(L, &desc);
    return 1;
}

static void the_addons_give_kernels_what_they_give_the_interpreter(void **state) {
    lua_State *L = create(*state);
    lua_register(L, "asKernel", as_kernel);
    run(L, "dofile 'tests/unit/functions.lua'");
    lua_close(L);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(the_simple_form_takes_numbers),
        FIXTURE_TEST(each_letter_is_converted_strictly),
        FIXTURE_TEST(an_object_must_be_of_its_class),
        FIXTURE_TEST(a_last_query_may_come_early),
        FIXTURE_TEST(lists_survive_finalizers_that_call_again),
        FIXTURE_TEST(a_finalizer_may_close_the_world_of_a_list),
        FIXTURE_TEST(a_failed_allocation_is_an_error),
        FIXTURE_TEST(running_out_of_lua_memory_leaks_nothing),
        FIXTURE_TEST(failures_are_raised),
        FIXTURE_TEST(the_interpreter_can_have_its_own_version),
        FIXTURE_TEST(invalid_descriptions_are_refused),
        FIXTURE_TEST(rows_are_called_in_order_while_their_entities_live),
        FIXTURE_TEST(an_empty_string_in_a_row_needs_no_bytes),
        FIXTURE_TEST(the_addons_give_kernels_what_they_give_the_interpreter),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
