/* Counts the rows that a system leaves to the interpreter, by file, line and reason.
 *
 * The counts belong to the system's report, because a kernel can be shared by several systems and
 * replaced at any time. They are a list of userdata, each of which keeps the next alive. */
#include "bindings/compiler/driver/driver.h"

enum { MAX_SITES = 128 }; /* In one system. Any further ones share one more count. */

rlua_site_count *rlua_find_site(lua_State *L, rlua_report *report, const char *file, int line,
                                const char *reason) {
    rlua_sites *sites = &report->sites;
    for (rlua_site_count *site = sites->first; site; site = site->next) {
        if (site->line == line && !strcmp(site->reason, reason) && !strcmp(site->file, file)) {
            return site;
        }
    }
    if (sites->count > MAX_SITES) {
        return sites->first;
    }
    if (sites->count == MAX_SITES) {
        file = "?";
        line = 0;
        reason = "exits at other places, too many to list";
    }
    size_t reason_size = strlen(reason) + 1;
    size_t file_size = strlen(file) + 1;
    rlua_site_count *site = lua_newuserdatauv(L, sizeof *site + reason_size + file_size, 1);
    if (sites->count > MAX_SITES) { /* A finalizer's loop has added the last one. */
        lua_pop(L, 1);
        return sites->first;
    }
    *site = (rlua_site_count){.next = sites->first, .line = line};
    memcpy(site->reason, reason, reason_size);
    site->file = memcpy(site->reason + reason_size, file, file_size);
    rlua_push_report(L, report);
    lua_insert(L, -2);
    lua_getiuservalue(L, -2, RLUA_REPORT_SITES);
    lua_setiuservalue(L, -2, 1);
    lua_setiuservalue(L, -2, RLUA_REPORT_SITES);
    lua_pop(L, 1);
    sites->count++;
    return sites->first = site;
}

void rlua_push_sites(lua_State *L, const rlua_sites *sites, bool total) {
    /* An insertion sort, in which older sites win ties. The rows are copied, since a finalizer can
     * tick the world while the list is built. */
    struct {
        const rlua_site_count *site;
        uint64_t rows;
    } sorted[MAX_SITES + 1];
    int count = 0;
    for (const rlua_site_count *site = sites->first; site; site = site->next) {
        uint64_t rows = total ? site->total_rows : site->rows;
        if (!rows) {
            continue;
        }
        int at = count++;
        for (; at > 0 && sorted[at - 1].rows <= rows; at--) {
            sorted[at] = sorted[at - 1];
        }
        sorted[at].site = site;
        sorted[at].rows = rows;
    }
    lua_createtable(L, count, 0);
    for (int i = 0; i < count; i++) {
        lua_createtable(L, 0, 4);
        lua_pushstring(L, sorted[i].site->file);
        lua_setfield(L, -2, "file");
        lua_pushstring(L, sorted[i].site->reason);
        lua_setfield(L, -2, "reason");
        rlua_set_integer(L, "line", (uint64_t)sorted[i].site->line);
        rlua_set_integer(L, "rows", sorted[i].rows);
        lua_rawseti(L, -2, i + 1);
    }
}
