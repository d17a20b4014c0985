/* Runs an observer's handlers as scalar kernels. Each notice is a row.
 *
 * A kernel cannot raise, so it needs no protected call, and it stays entered for as long as the
 * notices are its own. The core closes it before anything else can run. */
#include "bindings/compiler/driver/driver.h"

/* The number of a notice's handler, from 0. */
static int handler_of(const relics_notice *notice) {
    int number = 0;
    while (notice->kind >> (number + 1)) {
        number++;
    }
    return number;
}

/* Describes a value before or after a change. Returns its letter, or zero if it has none. */
static char describe_cell(const relics_world *core, relics_kind kind, const void *cell,
                          relics_datum *out) {
    if (rl_kind_is_float(kind)) {
        out->number = rl_load_float(kind, cell);
        return 'n';
    }
    if (kind <= RELICS_BOOL) {
        int64_t integer = rl_load_integer(kind, cell);
        *out = kind == RELICS_BOOL ? (relics_datum){.boolean = integer}
                                   : (relics_datum){.integer = integer};
        return kind == RELICS_BOOL ? 'b' : 'i';
    }
    if (kind == RELICS_STRING) {
        const relics_string *string = *(const relics_string *const *)cell;
        *out = (relics_datum){.string = {relics_string_text(string), relics_string_length(string)}};
        return 's';
    }
    out->entity = kind == RELICS_ENTITY ? *(const relics_entity *)cell : 0;
    return kind != RELICS_ENTITY ? 0 : relics_alive(core, out->entity) ? 'e' : '0';
}

/* Fills in the arguments that api/observer.c would push, and their letters, which end with zeros.
 * Returns false for those that only it can make. */
static bool describe(const relics_world *core, const relics_notice *notice, char *letters,
                     relics_datum *row) {
    const relics_type *type = notice->type;
    if (notice->kind == RELICS_ON_EVENT) {
        letters[0] = 'v';
        row[0].object = (void *)notice->value;
        return !core->observers.current->attachment;
    }
    letters[0] = 'e';
    row[0].entity = notice->entity;
    if (notice->kind == RELICS_ON_CHANGE) {
        const rl_field *field = &type->schema.fields[notice->field];
        letters[1] = 's';
        row[1] = (relics_datum){.string = {field->name->text, field->name->length}};
        letters[2] = describe_cell(core, field->info.kind, notice->before, &row[2]);
        letters[3] = describe_cell(core, field->info.kind, notice->after, &row[3]);
        if (!letters[2] || field->info.count || core->observers.current->target_died) {
            return false;
        }
    } else if (type && notice->kind == RELICS_ON_ADD) {
        letters[1] = rlua_is_tag(type) ? 'b' : 'w';
        row[1] = rlua_is_tag(type) ? (relics_datum){.boolean = true}
                                   : (relics_datum){.entity = notice->target};
    } else if (type) {
        letters[1] = 'v';
        letters[2] = 'b';
        row[1].object = (void *)notice->value;
        row[2].boolean = notice->despawning;
    }
    return rl_record_find(&core->store, notice->entity) &&
           (!notice->target ||
            (notice->kind == RELICS_ON_ADD && rl_record_find(&core->store, notice->target)));
}

static void report_rows(rlua_handlers *handlers, rlua_tier tier, uint64_t rows,
                        rlua_each_stats *stats) {
    stats->rows[tier] = rows;
    rlua_report_run(handlers->report, stats);
}

/* Leaves the open kernel. Returns the time to charge to a budget. */
static int64_t close_kernel(rlua_handlers *handlers) {
    rlua_each_stats stats;
    rlua_clear_stats(&stats);
    report_rows(handlers, RLUA_TIER_SCALAR, handlers->open_rows, &stats);
    rlua_scalar *kernel = handlers->open;
    lua_State *L = handlers->subject.L;
    int top = handlers->subject.function - 1;
    handlers->open = NULL;
    handlers->world->core->binding.open_observer = NULL;
    int64_t time = rlua_scalar_leave(kernel);
    lua_settop(L, top);
    return time;
}

static void close_observer(void *world) {
    close_kernel(((rlua_world *)world)->open_handlers);
}

static bool open_kernel(rlua_handlers *handlers, lua_State *L, int number, const char *letters,
                        const relics_type *type) {
    rlua_scalar *kernel = handlers->kernels[number];
    if (rlua_scalar_take_backoff(kernel, 1) || !lua_checkstack(L, 3)) {
        return false;
    }
    rlua_push_held(L, handlers->world, handlers->anchor);
    lua_getiuservalue(L, -1, number + 1);
    lua_replace(L, -2);
    handlers->subject = (rlua_subject){.L = L, .function = lua_gettop(L)};
    handlers->call =
        (rlua_scalar_call){.subject = &handlers->subject,
                           .world = handlers->world,
                           .is_forced = handlers->world->compile == RLUA_COMPILE_SCALAR};
    memcpy(handlers->letters, letters, sizeof handlers->letters);
    for (handlers->width = 0;
         handlers->width < RLUA_MAX_NOTICE_ARGUMENTS && letters[handlers->width];
         handlers->width++) {
        handlers->parameters[handlers->width] =
            (rlua_parameter){letters[handlers->width], type ? type->binding : NULL};
    }
    if (!rlua_scalar_enter(kernel, &handlers->call)) {
        lua_pop(L, 1);
        return false;
    }
    handlers->open = kernel;
    handlers->open_rows = 0;
    return true;
}

/* Records what the open kernel has done, and returns whether it has handled the current notice. */
static bool record_rows(rlua_handlers *handlers, rlua_scalar_progress done) {
    handlers->open_rows += done.rows;
    handlers->wants_pause = done.wants_pause;
    return !done.has_exited;
}

/* Returns whether a kernel has run the handler. It may leave the kernel open, even if it has not.
 */
static bool run_kernel(rlua_handlers *handlers, lua_State *L, int number,
                       const relics_notice *notice) {
    char letters[RLUA_MAX_NOTICE_ARGUMENTS] = {0};
    relics_datum row[RLUA_MAX_NOTICE_ARGUMENTS];
    bool is_described = describe(handlers->world->core, notice, letters, row);
    if (handlers->open && (handlers->open != handlers->kernels[number] || handlers->wants_pause ||
                           memcmp(handlers->letters, letters, sizeof letters) != 0)) {
        close_kernel(handlers);
        /* Finalizers have run, and may have despawned an entity that the arguments name. */
        is_described = describe(handlers->world->core, notice, letters, row);
    }
    if (!is_described) {
        rlua_scalar_note_refusal(handlers->kernels[number],
                                 "is given a removed edge, a dead entity, a table or an array");
        return false;
    }
    return (handlers->open || open_kernel(handlers, L, number, letters, notice->type)) &&
           record_rows(handlers, rlua_scalar_run_data(handlers->open, handlers->parameters,
                                                      handlers->width, row, 1, false));
}

bool rlua_notify_quickly(rlua_handlers *handlers, relics_observer *observer,
                         const relics_notice *notice) {
    rlua_world *world = handlers->world;
    /* An observer of events has one handler, whose arguments are always of the same kinds. */
    if (notice->kind == RELICS_ON_EVENT && handlers->open && !handlers->wants_pause &&
        !world->core->observers.current->attachment) {
        rlua_scalar_progress done = rlua_scalar_run_events(handlers->open, notice->value);
        handlers->notices += done.next - !done.has_exited;
        if (record_rows(handlers, done)) {
            return true;
        }
        close_kernel(handlers);
        return false;
    }
    int number = handler_of(notice);
    handlers->was_tried = handlers->kernels[number] && !world->state->limits;
    if (handlers->was_tried && run_kernel(handlers, world->state->current, number, notice)) {
        world->open_handlers = handlers;
        world->core->binding.open_observer = observer;
        world->core->binding.close_observer = close_observer;
        return true;
    }
    if (handlers->open) {
        close_kernel(handlers);
    }
    return false;
}

bool rlua_notify_compiled(lua_State *L, rlua_handlers *handlers, const relics_notice *notice) {
    int number = handler_of(notice);
    rlua_each_stats stats;
    rlua_clear_stats(&stats);
    rlua_subject subject = {.L = L, .function = lua_gettop(L)};
    if (handlers->world->compile != RLUA_COMPILE_NEVER && !lua_iscfunction(L, -1)) {
        if (!handlers->kernels[number]) {
            rlua_push_kernels(L, handlers->report);
            rlua_scalar *made = rlua_new_scalar_kernel(L);
            lua_rawseti(L, -2, number);
            handlers->kernels[number] = made;
            lua_settop(L, subject.function);
        }
        bool has_run = !handlers->was_tried && run_kernel(handlers, L, number, notice);
        int64_t time = handlers->open ? close_kernel(handlers) : 0;
        if (time) {
            rlua_charge_kernel(L, time);
        }
        if (has_run) {
            return true;
        }
        rlua_count_rows(
            rlua_blame_exit(handlers->kernels[number], &subject, handlers->report, &stats), 1);
    }
    report_rows(handlers, RLUA_TIER_INTERPRETED, 1, &stats);
    return false;
}
