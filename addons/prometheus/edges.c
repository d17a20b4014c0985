/* The Lua module relics.addons.prometheus.edges: a function(world, R) that counts the edges of a
 * relationship. It is in C so that counting makes no handle for each source. */
#include <relics_lua.h>

int addon_open_edge_count(lua_State *L);

static int count_edges(lua_State *L) {
    relics_term term = {.type = relics_lua_check_type(L, 2), .op = RELICS_WITH};
    relics_world *world = relics_lua_check_world(L, 1);
    relics_query *query;
    relics_status status = relics_query_create(
        world, &(relics_query_desc){.terms = &term, .term_count = 1, .include_disabled = true},
        &query);
    if (status != RELICS_OK) {
        return relics_lua_raise(L, status);
    }
    size_t count = 0;
    if (relics_type_flags(term.type) & RELICS_EXCLUSIVE) {
        status = relics_query_count(query, &count); /* Each source has exactly one edge. */
    } else {
        relics_iter it;
        relics_iter_begin(query, &it);
        while (relics_iter_next(&it)) {
            for (size_t i = 0; i < it.count; i++) {
                count += relics_neighbours(world, it.entities[i], term.type, RELICS_OUT, NULL, 0);
            }
        }
        status = relics_iter_end(&it);
    }
    relics_query_release(query);
    lua_pushinteger(L, (lua_Integer)count);
    return status == RELICS_OK ? 1 : relics_lua_raise(L, status);
}

int addon_open_edge_count(lua_State *L) {
    lua_pushcfunction(L, count_edges);
    return 1;
}
