/* Scalar kernels call a host's functions, and put those with effects off until a row has finished.
 */
#include "fixture.h"

#include <lauxlib.h>
#include <relics_lua/function.h>
#include <relics_lua/host.h>
#include <stdio.h>
#include <string.h>

/* `both(each)` runs a system over ten rows, with n from 1, interpreted and then as a scalar kernel.
 * It checks that the worlds, the errors and the host's logs agree, and returns the kernel's stats,
 * the log and the error. `expect(each, exits, log)` checks those. */
static const char prelude[] =
    "local relics = require 'relics' "
    "P = relics.component('P', { x = 0, n = relics.field.i64(0), s = '', "
    "  other = relics.field.entity() }) "
    "local function play(each, mode) "
    "  local world <close> = relics.newWorld { compile = mode } "
    "  rows = {} "
    "  for i = 1, 10 do rows[i] = world:spawn(P { n = i, other = rows[i - 1] }) end "
    "  local system = world:system('s', { query = world:query(P), each = each }) "
    "  local _, problem = pcall(world.tick, world, 0.5) "
    "  return system:stats(), takeLog(), problem, world:hash() "
    "end "
    "function both(each) "
    "  local results = {} "
    "  for i, mode in ipairs { 'never', 'scalar' } do results[i] = { play(each, mode) } end "
    "  for i = 2, 4 do assert(results[1][i] == results[2][i], results[2][i]) end "
    "  return table.unpack(results[2], 1, 3) "
    "end "
    "function expect(each, exits, wanted) "
    "  local stats, log, problem = both(each) "
    "  assert(not problem, problem) "
    "  assert(stats.tier == 'scalar' and stats.exits == exits, stats.reason) "
    "  assert(log == wanted, log) "
    "  return stats "
    "end";

/* The context of every function here. */
typedef struct host {
    relics_registry *registry;
    lua_State *L;
    char log[512];
    char text[32];             /* The latest string result. */
    relics_entity entities[2]; /* The latest list of entities. */
    int compiled_calls;        /* Of those with the general form. */
} host;

static void append(host *h, const char *bytes, size_t length) {
    size_t used = strlen(h->log);
    snprintf(h->log + used, sizeof h->log - used, "%.*s ", (int)length, bytes);
}

static host *host_of(const relics_call *call) {
    host *h = call->context;
    h->compiled_calls += call->compiled;
    return h;
}

static int take_log(lua_State *L) {
    host *h = lua_touserdata(L, lua_upvalueindex(1));
    lua_pushstring(L, h->log);
    h->log[0] = '\0';
    return 1;
}

/* say(string, [string]) */
static relics_status say(relics_call *call) {
    host *h = host_of(call);
    for (int i = 0; i < 2 && !(call->absent >> i & 1); i++) {
        append(h, call->in[i].string.bytes, call->in[i].string.length);
    }
    return RELICS_OK;
}

/* mark(number), an effect in the simple form. */
static double mark(void *context, const double *in) {
    char text[32];
    append(context, text, (size_t)snprintf(text, sizeof text, "%g", in[0]));
    return 0;
}

/* record(number, integer, boolean, entity, object) */
static relics_status record(relics_call *call) {
    const relics_datum *in = call->in;
    char text[64];
    int length = snprintf(text, sizeof text, "%g,%d,%d,%d,%d", in[0].number, (int)in[1].integer,
                          in[2].boolean, in[3].entity != 0, *(const int *)in[4].object);
    append(host_of(call), text, (size_t)length);
    return RELICS_OK;
}

/* logLength() -> number */
static double log_length(void *context, const double *in) {
    (void)in;
    return (double)strlen(((host *)context)->log);
}

/* turn(number, integer, boolean, string, entity, object) -> each of the first five, changed. */
static relics_status turn(relics_call *call) {
    host *h = host_of(call);
    const relics_datum *in = call->in;
    call->out[0].number = in[0].number / 2;
    call->out[1].integer = in[1].integer + *(const int *)in[5].object;
    call->out[2].boolean = !in[2].boolean;
    call->out[3].string.length =
        (size_t)snprintf(h->text, sizeof h->text, "<%s>", in[3].string.bytes);
    call->out[3].string.bytes = h->text;
    call->out[4].entity = in[4].entity;
    return RELICS_OK;
}

/* lists(entity, entity) -> the two in reverse, numbers, integers */
static relics_status lists(relics_call *call) {
    static const double numbers[] = {0.5, 1.5, 2.5};
    static const int64_t integers[] = {7, 8};
    host *h = host_of(call);
    h->entities[0] = call->in[1].entity;
    h->entities[1] = call->in[0].entity;
    call->out[0] = (relics_datum){.list = {h->entities, 2}};
    call->out[1] = (relics_datum){.list = {numbers, 3}};
    call->out[2] = (relics_datum){.list = {integers, 2}};
    return RELICS_OK;
}

/* half(integer, [fallback]) -> its half if it is even, or else the fallback. It fails for 99. */
static relics_status half(relics_call *call) {
    const host *h = host_of(call);
    if (call->in[0].integer == 99) {
        return relics_fail(h->registry, RELICS_ERR_BAD_VALUE, "99 is too many");
    }
    bool is_even = call->in[0].integer % 2 == 0;
    call->nils = !is_even && call->absent >> 1;
    call->out[0].integer = is_even ? call->in[0].integer / 2 : call->nils ? 0 : call->in[1].integer;
    return RELICS_OK;
}

static void run(const host *h, const char *text) {
    if (luaL_dostring(h->L, text)) {
        fail_msg("%s", lua_tostring(h->L, -1));
    }
}

static void define_object(lua_State *L, const char *name, const char *class_name, int value) {
    *(int *)lua_newuserdatauv(L, sizeof value, 0) = value;
    luaL_newmetatable(L, class_name);
    lua_setmetatable(L, -2);
    lua_setglobal(L, name);
}

static void open_host(host *h, const fixture *f) {
    static const relics_function_desc functions[] = {
        {"say", RELICS_EFFECT, .parameters = "s|s", .invoke = say},
        {"mark", RELICS_EFFECT, .inputs = 1, .call = mark},
        {"record", RELICS_EFFECT, .parameters = "nibeo", .invoke = record, .class_name = "Box"},
        {"logLength", RELICS_READS_HOST, .call = log_length},
        {"turn", RELICS_PURE, .parameters = "nibseo", .results = "nibse", .invoke = turn,
         .class_name = "Box"},
        {"lists", RELICS_READS_WORLD, .parameters = "ee", .results = "ENI", .invoke = lists},
        {"half", RELICS_PURE, .parameters = "i|i", .results = "i", .invoke = half},
        {"unflagged", 0, .parameters = "s|s", .invoke = say},
    };
    *h = (host){.registry = f->registry};
    assert_ok(relics_lua_create(&(relics_lua_desc){.registry = f->registry}, &h->L));
    define_object(h->L, "box", "Box", 100);
    define_object(h->L, "crate", "Crate", 5);
    for (size_t i = 0; i < sizeof functions / sizeof functions[0]; i++) {
        relics_function_desc desc = functions[i];
        desc.context = h;
        relics_lua_push_function(h->L, &desc);
        lua_setglobal(h->L, desc.name);
    }
    lua_pushlightuserdata(h->L, h);
    lua_pushcclosure(h->L, take_log, 1);
    lua_setglobal(h->L, "takeLog");
    run(h, prelude);
}

/* Runs a script, and expects kernels to have made that many calls in the general form. */
static void check(void **state, int compiled_calls, const char *text) {
    host h;
    open_host(&h, *state);
    run(&h, text);
    lua_close(h.L);
    assert_int_equal(h.compiled_calls, compiled_calls);
}

static void each_letter_passes_in_and_out(void **state) {
    check(state, 4,
          "expect(function(e, p) "
          "  if p.n ~= 3 then return end "
          "  local n, i, b, s, other = turn(p.n, 2.0, p.n > 5, 'n' .. p.n, p.other, box) "
          "  p.x, p.n, p.s, p.other = n, i, s, e "
          "  say(('%s %s %s %s %s'):format(n, i, b, s, other == rows[2]), turn(1, 1, b, s, e, box) "
          ".. '') "
          "  record(n, i, b, other, box) "
          "end, 0, '1.5 102 true <n3> true 0.5 1.5,102,1,1,100 ')");
}

static void lists_come_back_and_outlast_the_next_call(void **state) {
    check(state, 2,
          "expect(function(e, p) "
          "  if p.n ~= 3 then return end "
          "  local entities, numbers, integers = lists(e, p.other) "
          "  local others = lists(rows[9], rows[8]) "
          "  for _, entity in ipairs(entities) do mark(entity:get(P).n) end "
          "  for i = 1, #numbers do mark(numbers[i]) end "
          "  mark(integers[2] << 1) "
          "  mark(integers[3] or others[1]:get(P).n) "
          "end, 0, '2 3 0.5 1.5 2.5 16 8 ')");
}

static void arguments_can_be_absent_and_results_nil(void **state) {
    check(state, 12,
          "expect(function(_, p) "
          "  if p.n <= 4 then mark(half(p.n) or half(p.n, nil) or half(p.n, -1)) mark(half(2, 9)) "
          "end "
          "end, 0, '-1 1 1 1 -1 1 2 1 ')");
}

static void an_effect_happens_once_and_in_order_when_its_row_exits(void **state) {
    check(state, 3,
          "expect(function(_, p) "
          "  if p.n > 4 then return end "
          "  p.s = 'row' .. p.n "
          "  say(p.s) "
          "  p.s = 'overwritten' "
          "  if p.n == 2 then os.time() end "
          "  mark(p.n) "
          "end, 1, 'row1 1 row2 2 row3 3 row4 4 ')");
}

static void an_effect_happens_once_when_its_row_raises(void **state) {
    check(state, 2,
          "local stats, log, problem = both(function(_, p) "
          "  say('a', 'b') "
          "  if p.n == 3 then error 'on purpose' end "
          "  mark(p.n) "
          "end) "
          "assert(stats.tier == 'scalar' and problem:find 'on purpose') "
          "assert(log == 'a b 1 a b 2 a b ', log)");
}

static void effects_keep_their_order_across_systems_and_observers(void **state) {
    check(state, 0,
          "local Turn = require('relics').event('Turn', { n = 0 }) "
          "expect(function(e, p) "
          "  if p.n == 1 then e:world():observe(Turn, function(turn) "
          "    mark(-turn.n) if turn.n == 3 then os.time() end "
          "  end) elseif p.n <= 4 then e:world():emit(Turn { n = p.n }) mark(p.n) end "
          "end, 1, '2 3 4 -2 -3 -4 ')");
}

static void a_read_of_the_host_sees_every_earlier_effect(void **state) {
    check(state, 0,
          "expect(function(_, p) if p.n <= 4 then mark(logLength()) end end, 0, '0 2 4 6 ') "
          "local stats = expect(function(_, p) "
          "  if p.n <= 3 then mark(7) end "
          "  if p.n == 2 then mark(logLength()) end "
          "end, 1, '7 7 4 7 ') "
          "assert(stats.reason == 'reads the host after an effect on it', stats.reason)");
}

static void only_the_interpreter_calls_a_function_with_no_flags(void **state) {
    check(state, 0,
          "local stats = expect(function(_, p) "
          "  if p.n <= 3 then mark(p.n) end "
          "  if p.n == 2 then unflagged 'plain' end "
          "end, 1, '1 2 plain 3 ') "
          "assert(stats.reason == 'calls unflagged', stats.reason)");
}

static void a_failure_or_a_wrong_argument_raises_at_its_row(void **state) {
    check(state, 1,
          "for text, fail in pairs { "
          "  ['relics[bad_value]: 99 is too many'] = function() half(99) end, "
          "  [\"argument 1 of 'half'\"] = function(p) half(p.n + 0.5) end, "
          "  [\"argument 1 of 'say'\"] = function(p) say(p.n) end, "
          "  [\"argument 3 of 'record'\"] = function(p) record(1, 1, nil, p.other, box) end, "
          "  [\"argument 4 of 'record'\"] = function(p) record(1, 1, true, p, box) end, "
          "  [\"argument 5 of 'record'\"] = function(p) record(1, 1, true, p.other, crate) end, "
          "} do "
          "  local stats, log, problem = both(function(_, p) "
          "    mark(p.n) "
          "    if p.n == 4 then fail(p) end "
          "  end) "
          "  assert(stats.tier == 'scalar' and log == '1 2 3 4 ', log) "
          "  assert(problem:find(text, 1, true), problem) "
          "end");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(each_letter_passes_in_and_out),
        FIXTURE_TEST(lists_come_back_and_outlast_the_next_call),
        FIXTURE_TEST(arguments_can_be_absent_and_results_nil),
        FIXTURE_TEST(an_effect_happens_once_and_in_order_when_its_row_exits),
        FIXTURE_TEST(an_effect_happens_once_when_its_row_raises),
        FIXTURE_TEST(effects_keep_their_order_across_systems_and_observers),
        FIXTURE_TEST(a_read_of_the_host_sees_every_earlier_effect),
        FIXTURE_TEST(only_the_interpreter_calls_a_function_with_no_flags),
        FIXTURE_TEST(a_failure_or_a_wrong_argument_raises_at_its_row),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
