/* Sums the runs of a system or an observer, and turns them into the fields of its stats().
 *
 * A loop reports to the system or observer in which it began, even if a coroutine finishes it
 * later. So a report is a userdata of its own, which the loop's profile keeps alive. */
#include "bindings/compiler/driver/driver.h"

/* The registry's key for a Lua table from the addresses of reports to the reports, weakly. */
static const char reports_key = 0;

rlua_report *rlua_new_report(lua_State *L) {
    rlua_report *report = lua_newuserdatauv(L, sizeof *report, RLUA_REPORT_VALUES);
    memset(report, 0, sizeof *report);
    if (lua_rawgetp(L, LUA_REGISTRYINDEX, &reports_key) == LUA_TNIL) {
        rlua_new_weak_table(L, "v");
        lua_copy(L, -1, -2);
        lua_rawsetp(L, LUA_REGISTRYINDEX, &reports_key);
    }
    lua_pushvalue(L, -2);
    lua_rawsetp(L, -2, report);
    lua_pop(L, 1);
    return report;
}

void rlua_push_report(lua_State *L, const rlua_report *report) {
    lua_rawgetp(L, LUA_REGISTRYINDEX, &reports_key);
    lua_rawgetp(L, -1, report);
    lua_replace(L, -2);
}

rlua_report *rlua_push_current_report(lua_State *L, const rlua_state *state) {
    if (state->report) {
        rlua_push_report(L, state->report);
    } else {
        lua_pushnil(L);
    }
    return state->report;
}

relics_status rlua_reported_callback(rlua_state *state, rlua_report *report, rlua_body body,
                                     void *argument) {
    rlua_report *outer = state->report;
    state->report = report;
    report->covers_loops = true;
    relics_status status = rlua_callback(state, body, argument, true);
    state->report = outer;
    return status;
}

static uint64_t last_exits(const rlua_report *report) {
    return report->compiled ? report->last.rows[RLUA_TIER_INTERPRETED] : 0;
}

static inline rlua_tally total_of(const rlua_report *report) {
    rlua_tally total = report->earlier;
    for (int tier = 0; tier < RLUA_TIERS; tier++) {
        total.rows[tier] += report->last.rows[tier];
    }
    total.exits += last_exits(report);
    total.whole_runs += report->last.whole_runs;
    return total;
}

void rlua_report_begin_run(rlua_report *report, bool keeps_mode) {
    report->earlier = total_of(report);
    report->earlier_compiled_runs += report->compiled;
    report->last = (rlua_tally){0};
    report->reason_rows = 0;
    if (!keeps_mode) {
        report->compiled = false;
        report->line = 0;
        report->reason[0] = '\0';
    }
    for (rlua_site_count *site = report->sites.first; site; site = site->next) {
        site->rows = 0;
    }
}

void rlua_report_run(rlua_report *report, const rlua_each_stats *stats) {
    if (!report) {
        return;
    }
    rlua_tally *last = &report->last;
    for (int tier = 0; tier < RLUA_TIERS; tier++) {
        last->rows[tier] += stats->rows[tier];
    }
    uint64_t rows = rlua_all_rows(last->rows);
    report->compiled = rows ? 2 * last->rows[RLUA_TIER_INTERPRETED] <= rows
                            : report->compiled || stats->has_kernel;

    uint64_t interpreted = stats->rows[RLUA_TIER_INTERPRETED];
    if (*stats->reason && (!*report->reason || interpreted > report->reason_rows)) {
        report->reason_rows = interpreted;
        report->line = stats->line;
        memcpy(report->reason, stats->reason, sizeof report->reason);
    }
}

/* Sets a field to the tier that ran most rows. The higher wins a tie. */
static void set_tier(lua_State *L, const char *key, const rlua_tally *tally, bool compiled) {
    static const char *const names[RLUA_TIERS] = {"vector", "scalar", "interpreted"};
    int most = rlua_all_rows(tally->rows) ? RLUA_TIER_VECTOR
               : tally->whole_runs        ? RLUA_TIER_SCALAR
               : compiled                 ? RLUA_TIER_VECTOR
                                          : RLUA_TIER_INTERPRETED;
    for (int tier = 0; tier < RLUA_TIERS; tier++) {
        most = tally->rows[tier] > tally->rows[most] ? tier : most;
    }
    lua_pushstring(L, names[most]);
    lua_setfield(L, -2, key);
}

void rlua_set_report_fields(lua_State *L, const rlua_report *report) {
    rlua_tally total = total_of(report);
    uint64_t compiled_runs = report->earlier_compiled_runs + report->compiled;
    lua_pushstring(L, report->compiled ? "compiled" : "interpreted");
    lua_setfield(L, -2, "mode");
    set_tier(L, "tier", &report->last, report->compiled);
    set_tier(L, "totalTier", &total, compiled_runs != 0);
    rlua_set_integer(L, "rows", rlua_all_rows(report->last.rows));
    rlua_set_integer(L, "exits", last_exits(report));
    rlua_set_integer(L, "compiledRuns", compiled_runs);
    rlua_set_integer(L, "totalRows", rlua_all_rows(total.rows));
    rlua_set_integer(L, "totalExits", total.exits);
    rlua_push_sites(L, &report->sites, false);
    lua_setfield(L, -2, "sites");
    rlua_push_sites(L, &report->sites, true);
    lua_setfield(L, -2, "totalSites");
    if (*report->reason) {
        lua_pushstring(L, report->reason);
        lua_setfield(L, -2, "reason");
    }
    if (report->line) {
        rlua_set_integer(L, "line", (uint64_t)report->line);
    }
}
