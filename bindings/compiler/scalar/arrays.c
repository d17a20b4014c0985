/* table.sort and table.move, as routines that read, compare and assign in the order that Lua's own
 * do. Lua's sort is not stable, so only the same steps give the same order of equal elements. */
#include "bindings/compiler/scalar/compiler.h"

/* A quicksort about the median of three. The larger part of each range waits for the
 * smaller. After a lopsided partition Lua picks its pivots by the clock, and so the row exits. */
static const char sort_source[] =
    "function(t, less)"
    "  local low, high, waiting, top = 1, #t, nil, 0"
    "  while low < high or top > 0 do"
    "    if low >= high then"
    "      low, high, top = waiting[top - 1], waiting[top], top - 2"
    "    else"
    "      local middle, i, j = (low + high) // 2, low, high - 1"
    "      order(t, less, low, high)"
    "      if high - low > 1 and not order(t, less, low, middle) then"
    "        order(t, less, middle, high)"
    "      end"
    "      if high - low <= 2 then low = high else"
    "        local pivot = t[middle]"
    "        t[middle] = t[j] t[j] = pivot"
    "        repeat"
    "          local a, b"
    "          repeat"
    "            if i == high - 1 then fail() end"
    "            i = i + 1 a = t[i]"
    "          until not less(a, pivot)"
    "          repeat"
    "            j = j - 1 b = t[j]"
    "            local is_above = less(pivot, b)"
    "            if is_above and j < i then fail() end"
    "          until not is_above"
    "          if j < i then t[high - 1] = a t[i] = pivot else t[i] = b t[j] = a end"
    "        until j < i"
    "        local from, to = low, i - 1"
    "        if i - low < high - i then from, to, high = i + 1, high, i - 1 else low = i + 1 end"
    "        if (to - from) // 128 > high - low + 1 then lopsided() end"
    "        waiting, top = waiting or {}, top + 2"
    "        waiting[top - 1], waiting[top] = from, to"
    "      end"
    "    end"
    "  end "
    "end";

/* Swaps two elements if the second is less than the first, and gives whether it has. */
static void routine_order(sk_compiler *c, sk_call *call, int detail) {
    (void)c;
    (void)detail;
    sk_pass_to_routine(call,
                       "function(t, less, i, j)"
                       "  local a, b = t[i], t[j]"
                       "  if less(b, a) then t[i] = b t[j] = a return true end "
                       "end",
                       4);
}

static void routine_less(sk_compiler *c, sk_call *call, int detail) {
    (void)c;
    (void)detail;
    sk_pass_to_routine(call, "function(a, b) return a < b end", 2);
}

static void routine_exit(sk_compiler *c, sk_call *call, int is_lopsided) {
    (void)call;
    if (is_lopsided) {
        sk_refuse(c, "sorts a list that makes Lua choose pivots at random");
    }
    sk_refuse_error(c);
}

static void call_sort(sk_compiler *c, sk_call *call, int detail) {
    static const sk_builtin less = {"", routine_less, 0};
    (void)detail;
    sk_need_plain_table(c, call->args[0]);
    call->args[1] = call->args[1].kind == SK_NIL ? sk_static(SK_BUILTIN, &less) : call->args[1];
    sk_need_function(c, call->args[1]);
    sk_pass_to_routine(call, sort_source, 2);
}

static const char move_source[] =
    "function(from, first, last, at, to)"
    "  if last >= first then"
    "    local span = last - first"
    "    if span + 1 <= 0 or at + span < at then fail() end"
    "    local start, stop, step = 0, span, 1"
    "    if at > first and at <= last and from == to then start, stop, step = span, 0, -1 end"
    "    for i = start, stop, step do to[at + i] = from[first + i] end"
    "  end"
    "  return to "
    "end";

static void call_move(sk_compiler *c, sk_call *call, int detail) {
    (void)detail;
    sk_value *args = call->args;
    sk_need_plain_table(c, args[0]);
    for (int i = 1; i <= 3; i++) {
        args[i] = sk_to_integer(c, args[i]);
    }
    args[4] = args[4].kind == SK_NIL ? args[0] : sk_need_plain_table(c, args[4]);
    sk_pass_to_routine(call, move_source, 5);
}

const sk_builtin sk_array_functions[] = {
    {"table.sort", call_sort, 0},
    {"table.move", call_move, 0},
    {"routine:order", routine_order, 0},
    {"routine:fail", routine_exit, false},
    {"routine:lopsided", routine_exit, true},
    {NULL, NULL, 0},
};
