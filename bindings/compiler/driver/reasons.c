/* Records why a run left rows to the interpreter, in its stats and in its system's counts. */
#include "bindings/compiler/driver/run.h"

void rlua_set_reason(rlua_runner *r, int line, const char *reason) {
    r->stats->line = line;
    size_t length = strlen(reason);
    length = length < sizeof r->stats->reason ? length : sizeof r->stats->reason - 1;
    memcpy(r->stats->reason, reason, length);
    r->stats->reason[length] = '\0';
}

void rlua_set_site_reason(rlua_runner *r, int site) {
    if (site >= 0) {
        rlua_set_reason(r, r->ctx->kernel->sites[site].line, r->ctx->kernel->sites[site].reason);
    }
}

void rlua_set_backoff_reason(rlua_each_stats *stats, const rlua_profile *profile) {
    stats->line = profile->line;
    memcpy(stats->reason, profile->reason, sizeof stats->reason);
}

rlua_site_count *rlua_count_for(rlua_runner *r, int site, const char *reason) {
    if (!r->call->report) {
        return NULL;
    }
    rlua_sites *sites = &r->call->report->sites;
    const rlua_code *code = r->ctx->subject.code;
    if (site < 0) {
        return rlua_find_site(r->ctx->L, sites, r->call->profile_index, r->ctx->subject.function,
                              code ? code->loop_line : 0, reason);
    }
    const rlua_exit_site *exit = &r->ctx->kernel->sites[site];
    return rlua_find_site(r->ctx->L, sites, r->call->profile_index,
                          rlua_input_index(r->ctx, exit->inner_function), exit->inner_line,
                          exit->reason);
}

void rlua_count_exit(rlua_runner *r, int site) {
    static const char staged[] = "visits an entity that has staged changes";
    if (r->stats->exits++ == 0) {
        rlua_set_reason(r, 0, staged);
        rlua_set_site_reason(r, site);
    }
    if (!r->exit_count || r->counted_site != site) {
        r->exit_count = rlua_count_for(r, site, staged);
        r->counted_site = site;
    }
    rlua_count_rows(r->exit_count, 1);
    rlua_profile *profile = r->profile;
    if (r->exit_count && (!profile->blamed || r->exit_count->rows > profile->blamed->rows)) {
        profile->blamed = r->exit_count;
        profile->blamed_line = site < 0 ? 0 : r->ctx->kernel->sites[site].line;
    }
}
