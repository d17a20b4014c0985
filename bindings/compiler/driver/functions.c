/* Gives scalar kernels to functions that are not over a query: a system's `run`, which is one long
 * row, and a callback that is called for many rows of data. The predicates of a search, such as
 * query:count(), are kept like such a callback. */
#include "bindings/compiler/driver/driver.h"

/* A closure that is new must be dumped to find its kernel, which fewer rows would not repay. */
enum { MIN_ROWS_FOR_NEW_CLOSURE = 32 };

/* Fewer rows would not repay entering a kernel that is known. */
enum { MIN_ROWS_FOR_SEARCH = 4 };

/* Whether a `run` function has finished in its kernel. */
static bool run_whole(rlua_scalar *kernel, const rlua_scalar_call *call) {
    if (rlua_scalar_take_backoff(kernel, 1) || !rlua_scalar_enter(kernel, call)) {
        return false;
    }
    bool has_finished = rlua_scalar_run_data(kernel, NULL, 0, &(relics_datum){0}, 1, false).rows;
    rlua_leave_scalar(call->subject->L, kernel);
    return has_finished;
}

/* Whether the Lua function at an absolute index is over before a kernel could have been entered. */
static bool is_trivial(lua_State *L, int function) {
    enum { MAX_INSTRUCTIONS = 12 };
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    rlua_push_prototype(L, function);
    const rlua_code *code = ((const rlua_prototype *)lua_touserdata(L, -1))->code;
    bool trivial = code && code->instruction_count <= MAX_INSTRUCTIONS;
    for (int pc = 0; trivial && pc < code->instruction_count; pc++) {
        rlua_action action = code->instructions[pc].action;
        trivial = action != RLUA_DO_CALL && action != RLUA_DO_TAIL_CALL &&
                  action != RLUA_DO_FOR_ENTER && action != RLUA_DO_FOR_IN_ENTER &&
                  action != RLUA_DO_JUMP && action != RLUA_DO_COMPARE && action != RLUA_DO_TEST;
    }
    lua_pop(L, 1);
    return trivial;
}

/* The function itself is not among the stats' rows, which are those of its loops. */
void rlua_call_run(lua_State *L, rlua_world *world, int report, int arguments) {
    rlua_report *owner = lua_touserdata(L, report);
    rlua_compile_mode compile = rlua_mode_in(world, owner->compile);
    rlua_subject subject = {.L = L, .function = lua_gettop(L) - arguments};
    if (compile == RLUA_COMPILE_NEVER || lua_iscfunction(L, subject.function)) {
        lua_call(L, arguments, 0);
        return;
    }
    rlua_each_stats stats;
    rlua_clear_stats(&stats);
    const void *function = lua_topointer(L, subject.function);
    if (!owner->run_kernel && compile == RLUA_COMPILE_AUTO &&
        (owner->trivial_run == function || is_trivial(L, subject.function))) {
        owner->trivial_run = function;
        lua_call(L, arguments, 0);
        strcpy(stats.reason, "does too little to gain by a kernel");
        rlua_report_run(owner, &stats);
        return;
    }
    if (!owner->run_kernel) {
        owner->run_kernel = rlua_new_scalar_kernel(L);
        lua_setiuservalue(L, report, RLUA_REPORT_RUN);
    }
    rlua_scalar_call call = {&subject,
                             world,
                             .first_extra = subject.function + 1,
                             .extras = arguments,
                             .is_whole_run = true,
                             .is_forced = compile == RLUA_COMPILE_SCALAR};
    stats.has_kernel = run_whole(owner->run_kernel, &call);
    owner->last.whole_runs += stats.has_kernel;
    if (!stats.has_kernel) {
        uint64_t rows = rlua_all_rows(owner->last.rows);
        for (int i = 0; i <= arguments; i++) {
            lua_pushvalue(L, subject.function + i);
        }
        lua_call(L, arguments, 0);
        if (rlua_scalar_last_exit(owner->run_kernel)->is_for_loop ||
            rows != rlua_all_rows(owner->last.rows)) {
            return;
        }
        rlua_count_rows(rlua_blame_exit(owner->run_kernel, &subject, owner, &stats), 1);
    }
    rlua_report_run(owner, &stats);
}

/* Rows of data. */

/* Pushes a datum. An entity that is gone becomes nil. */
static void push_datum(lua_State *L, rlua_world *world, char letter, const relics_datum *datum) {
    switch (letter) {
    case 'n':
        lua_pushnumber(L, datum->number);
        break;
    case 'i':
        lua_pushinteger(L, datum->integer);
        break;
    case 'b':
        lua_pushboolean(L, datum->boolean);
        break;
    case 's':
        lua_pushlstring(L, datum->string.bytes, datum->string.length);
        break;
    default:
        rlua_push_entity(L, world, datum->entity);
    }
}

/* Calls the function at the absolute `index` with one row, unless one of its entities is dead.
 * Returns whether it has. */
static bool call_row(lua_State *L, int index, rlua_world *world, const char *parameters,
                     const relics_datum *row) {
    int count = 0;
    lua_pushvalue(L, index);
    for (; parameters[count]; count++) {
        push_datum(L, world, parameters[count], &row[count]);
    }
    /* This comes last, because pushing can run a finalizer that despawns. */
    for (int i = 0; i < count; i++) {
        if (parameters[i] == 'e' &&
            !(rlua_is_open(world) && relics_alive(world->core, row[i].entity))) {
            lua_pop(L, 1 + count);
            return false;
        }
    }
    lua_call(L, count, 0);
    return true;
}

void rlua_push_kernels(lua_State *L, const rlua_report *report) {
    static const char key = 0;
    int owner = lua_gettop(L) + 1;
    if (report) {
        rlua_push_report(L, report);
        lua_getiuservalue(L, owner, RLUA_REPORT_FUNCTIONS);
    } else {
        lua_pushnil(L);
        lua_rawgetp(L, LUA_REGISTRYINDEX, &key);
    }
    if (lua_isnil(L, -1)) {
        rlua_new_weak_table(L, "k");
        lua_copy(L, -1, -2);
        if (report) {
            lua_setiuservalue(L, owner, RLUA_REPORT_FUNCTIONS);
        } else {
            lua_rawsetp(L, LUA_REGISTRYINDEX, &key);
        }
    }
    lua_remove(L, owner);
}

/* Pushes several values, with the kernel for the function at an absolute index on top. */
static rlua_scalar *push_kernel(lua_State *L, int function, const rlua_report *report) {
    rlua_push_kernels(L, report);
    int kernels = lua_gettop(L);
    rlua_push_prototype(L, function);
    lua_pushvalue(L, -1);
    if (lua_rawget(L, kernels) == LUA_TNIL) {
        rlua_new_scalar_kernel(L);
        lua_pushvalue(L, kernels + 1);
        lua_pushvalue(L, -2);
        lua_rawset(L, kernels);
    }
    return lua_touserdata(L, -1);
}

void rlua_call_rows(lua_State *L, int function, rlua_world *world, const char *letters,
                    const relics_datum *rows, size_t count) {
    int top = lua_gettop(L);
    luaL_checkstack(L, RELICS_MAX_PARAMETERS + LUA_MINSTACK, NULL);
    rlua_report *report = rlua_loop_report(world->state);
    rlua_compile_mode compile = rlua_loop_mode(world);
    rlua_scalar *kernel = NULL;
    if (lua_iscfunction(L, function)) {
        rlua_time_calls(L);
    } else if (compile == RLUA_COMPILE_SCALAR ||
               (compile != RLUA_COMPILE_NEVER &&
                (count >= MIN_ROWS_FOR_NEW_CLOSURE || rlua_find_prototype(L, function)))) {
        kernel = push_kernel(L, function, report);
    }
    rlua_parameter parameters[RELICS_MAX_PARAMETERS];
    int width = 0;
    for (; letters[width]; width++) {
        parameters[width] = (rlua_parameter){letters[width], NULL};
    }
    rlua_subject subject = {.L = L, .function = function};
    rlua_scalar_call call = {&subject, world, .is_forced = compile == RLUA_COMPILE_SCALAR};
    rlua_each_stats stats;
    rlua_clear_stats(&stats);
    for (size_t row = 0, end = count; row < count; end = count) {
        size_t backoff = kernel ? rlua_scalar_take_backoff(kernel, count - row) : 0;
        if (backoff) {
            end = row + backoff;
        } else if (kernel && rlua_scalar_enter(kernel, &call)) {
            rlua_scalar_progress done = rlua_scalar_run_data(kernel, parameters, width,
                                                             rows + row * width, count - row, true);
            stats.rows[RLUA_TIER_SCALAR] += done.rows;
            row += done.next;
            end = row + done.has_exited;
            rlua_leave_scalar(L, kernel);
        }
        rlua_site_count *site =
            kernel && row < end ? rlua_blame_exit(kernel, &subject, report, &stats) : NULL;
        for (; row < end; row++) {
            bool has_run = call_row(L, function, world, letters, rows + row * width);
            stats.rows[RLUA_TIER_INTERPRETED] += has_run;
            rlua_count_rows(site, has_run);
        }
    }
    rlua_report_run(report, &stats);
    lua_settop(L, top);
}

/* The kernel belongs to the first predicate. A search for one match may end at once, so it counts
 * only the rows behind it towards using the kernel. */
void rlua_run_search(lua_State *L, rlua_search *search) {
    rlua_loop *loop = &search->loop;
    rlua_report *report = rlua_loop_report(loop->world->state);
    rlua_compile_mode compile = rlua_loop_mode(loop->world);
    lua_rawgeti(L, RLUA_SEARCH_WHERE, 1);
    rlua_subject subject = {.L = L, .function = lua_gettop(L)};
    rlua_scalar_call call = {&subject,
                             loop->world,
                             loop,
                             RLUA_SEARCH_WHERE,
                             .is_forced = compile == RLUA_COMPILE_SCALAR,
                             .search = search};
    bool compiles = compile != RLUA_COMPILE_NEVER && !lua_iscfunction(L, subject.function);
    uint32_t least = call.is_forced || !compiles                ? 0
                     : rlua_find_prototype(L, subject.function) ? MIN_ROWS_FOR_SEARCH
                                                                : MIN_ROWS_FOR_NEW_CLOSURE;
    rlua_scalar *kernel = NULL;
    rlua_each_stats stats;
    rlua_clear_stats(&stats);
    while (!search->first && (loop->next < loop->end || rlua_loop_next_span(loop))) {
        uint32_t row = loop->next;
        uint32_t end = loop->end;
        if (compiles && !kernel) {
            uint64_t behind = rlua_all_rows(stats.rows);
            if (behind + (search->found ? end - row : 0) >= least) {
                luaL_checkstack(L, 2 * LUA_MINSTACK + RELICS_MAX_YIELDS, NULL);
                kernel = push_kernel(L, subject.function, report);
            } else {
                end = RLUA_MIN(end, row + least - (uint32_t)behind);
            }
        }
        uint32_t backoff = kernel ? (uint32_t)rlua_scalar_take_backoff(kernel, end - row) : 0;
        if (backoff) {
            end = row + backoff;
        } else if (kernel && rlua_scalar_enter(kernel, &call)) {
            rlua_scalar_progress done = rlua_scalar_run_span(kernel, row, end, RLUA_TO_END);
            stats.rows[RLUA_TIER_SCALAR] += done.next - row;
            row = (uint32_t)done.next;
            end = row + done.has_exited;
            rlua_leave_scalar(L, kernel);
        }
        rlua_site_count *site =
            kernel && row < end ? rlua_blame_exit(kernel, &subject, report, &stats) : NULL;
        uint32_t interpreted = rlua_search_rows(L, search, row, end);
        stats.rows[RLUA_TIER_INTERPRETED] += interpreted;
        rlua_count_rows(site, interpreted);
        loop->next = end;
    }
    rlua_report_run(kernel ? report : NULL, &stats);
}

void relics_lua_call_rows(lua_State *L, int index, relics_world *world, const char *parameters,
                          const relics_datum *rows, size_t count) {
    index = lua_absindex(L, index);
    parameters = parameters ? parameters : "";
    size_t width = strlen(parameters);
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    if (width > RELICS_MAX_PARAMETERS || strspn(parameters, "nibse") != width) {
        rlua_error(L, RELICS_ERR_BAD_ARGUMENT,
                   "a row has at most %d of the letters n, i, b, s and e, got '%s'",
                   RELICS_MAX_PARAMETERS, parameters);
    }
    if (!world || !lua_isfunction(L, index)) {
        rlua_error(L, RELICS_ERR_BAD_ARGUMENT, "calling rows needs a function and a world");
    }
    rlua_world *owner = rlua_world_of(L, world);
    rlua_push_from(L, owner->ref_stack, RLUA_WORLD_SELF); /* The function may drop the world. */
    rlua_call_rows(L, index, owner, parameters, width ? rows : &(relics_datum){0}, count);
    lua_pop(L, 1);
}
