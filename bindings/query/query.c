/* world:query() and the methods that refine a query. A query never changes: each refinement copies
 * its description into a builder, adds to that, and makes a new query. */
#include "bindings/query/query.h"

/* A query's limit on predicates, on withIndex sets, and on withoutIndex sets. */
enum { MAX_LIST_LENGTH = 64 };

/* A query that is being made. */
typedef struct builder {
    rlua_world *world;
    int base; /* The stack index of the query that is being refined, or zero. */
    relics_query_desc desc;
    relics_term terms[RELICS_MAX_TERMS];
    relics_sort_key keys[RELICS_MAX_SORT_KEYS + 1]; /* The core refuses the one too many. */
} builder;

relics_query *relics_lua_check_query(lua_State *L, int index) {
    return rlua_check_query(L, index)->core;
}

bool rlua_push_query(lua_State *L, const rlua_query *query) {
    lua_State *ref_stack = query->world->state->ref_stack;
    bool found = lua_rawgetp(ref_stack, RLUA_STATE_QUERIES, query) != LUA_TNIL;
    lua_xmove(ref_stack, L, 1);
    return found;
}

/* Fills a builder with the description of the query at stack index 1. */
static void begin_refinement(lua_State *L, builder *build) {
    const rlua_query *base = rlua_check_query(L, 1);
    const relics_query *core = base->core;
    const rl_plan *plan = core->plan;
    build->world = base->world;
    build->base = 1;
    build->desc = (relics_query_desc){
        .term_count = plan->term_count,
        .prefab = plan->prefab ? core->world->prefabs.items[plan->prefab - 1].name->text : NULL,
        .parents_first = core->parents_first,
        .include_disabled = !plan->skips_disabled,
        .then_by = build->keys,
        .then_by_count = core->key_count,
    };
    for (uint32_t i = 0; i < core->key_count; i++) {
        const rl_sort_key *key = &core->keys[i];
        build->keys[i] =
            (relics_sort_key){key->type, key->type ? key->field->text : NULL, key->descending};
    }
    memcpy(build->terms, plan->terms, plan->term_count * sizeof(relics_term));
}

static void add_term(lua_State *L, builder *build, relics_term term) {
    if (build->desc.term_count == RELICS_MAX_TERMS) {
        rlua_error(L, RELICS_ERR_LIMIT, "a query has at most %d terms", RELICS_MAX_TERMS);
    }
    build->terms[build->desc.term_count++] = term;
}

uint32_t rlua_inherit_list(lua_State *L, int base, int which, bool appends) {
    lua_getiuservalue(L, base, which);
    int count = (int)lua_rawlen(L, -1);
    if (appends) {
        if (count == MAX_LIST_LENGTH) {
            rlua_error(L, RELICS_ERR_LIMIT,
                       "a query or pattern takes this refinement at most %d times",
                       MAX_LIST_LENGTH);
        }
        lua_createtable(L, count + 1, 0);
        for (int i = 1; i <= count; i++) {
            lua_rawgeti(L, -2, i);
            lua_rawseti(L, -2, i);
        }
        lua_pushvalue(L, 2);
        lua_rawseti(L, -2, ++count);
        lua_replace(L, -2);
    }
    lua_setiuservalue(L, -2, which);
    return (uint32_t)count;
}

/* Pushes the new query. `list` is the user value whose list gains argument 2, or zero. */
static void push_built(lua_State *L, builder *build, int list) {
    rlua_world *world = build->world;
    rlua_query *query = rlua_new(L, world->state, RLUA_QUERY, sizeof *query, RLUA_QUERY_VALUES);
    query->world = world;
    rlua_push_from(L, world->ref_stack, RLUA_WORLD_SELF);
    lua_setiuservalue(L, -2, RLUA_QUERY_WORLD);
    if (build->base) {
        query->where_count =
            rlua_inherit_list(L, build->base, RLUA_QUERY_WHERE, list == RLUA_QUERY_WHERE);
        for (int sets = RLUA_QUERY_WITHIN; sets <= RLUA_QUERY_OUTSIDE; sets++) {
            query->has_sets |= rlua_inherit_list(L, build->base, sets, list == sets) != 0;
        }
    }
    if (query->where_count || query->has_sets) {
        rlua_push_from(L, world->state->ref_stack, RLUA_STATE_QUERIES);
        lua_pushvalue(L, -2);
        lua_rawsetp(L, -2, query);
        lua_pop(L, 1);
        build->desc.filter = rlua_query_filter;
        build->desc.filter_context = query;
    }
    if (build->base) {
        /* `desc` borrows names from the base, which a finalizer may have freed by now. */
        rlua_check_query(L, build->base);
    }
    build->desc.terms = build->terms;
    relics_world *core = rlua_core(L, world);
    RLUA_DO(world->state, L, relics_query_create(core, &build->desc, &query->core));
}

/* As push_built(), for a script, which may make any number of queries. It returns 1. */
static int build_query(lua_State *L, builder *build, int list) {
    rlua_pace_collector(L, build->world);
    push_built(L, build, list);
    return 1;
}

/* Empties a builder for the world at stack index 1. */
static void begin_query(lua_State *L, builder *build) {
    build->world = rlua_check_world(L, 1);
    build->base = 0;
    build->desc = (relics_query_desc){0};
}

void rlua_push_with_terms(lua_State *L, const relics_term *terms, int count,
                          bool include_disabled) {
    builder build;
    (rlua_test(L, 1, RLUA_QUERY) ? begin_refinement : begin_query)(L, &build);
    for (int i = 0; i < count; i++) {
        add_term(L, &build, terms[i]);
    }
    build.desc.include_disabled |= include_disabled;
    push_built(L, &build, 0);
}

/* world:query(terms...) -> query */
static int world_query(lua_State *L) {
    builder build;
    begin_query(L, &build);
    for (int i = 2; i <= lua_gettop(L); i++) {
        add_term(L, &build, rlua_check_term(L, i, build.world));
    }
    return build_query(L, &build, 0);
}

static int with_terms(lua_State *L, relics_term_op op) {
    builder build;
    begin_refinement(L, &build);
    uint16_t group = op == RELICS_ONE_OF ? (uint16_t)build.desc.term_count : 0;
    for (int i = 2; i <= lua_gettop(L); i++) {
        relics_term term = rlua_check_term(L, i, build.world);
        if (term.op == RELICS_OPTIONAL) {
            rlua_error(L, RELICS_ERR_BAD_ARGUMENT, "an optional term cannot narrow a query");
        }
        term.op = op;
        term.group = group;
        add_term(L, &build, term);
    }
    return build_query(L, &build, 0);
}

/* query:with(terms...), query:without(terms...), query:any(terms...) -> query */
static int query_with(lua_State *L) {
    return with_terms(L, RELICS_WITH);
}

static int query_without(lua_State *L) {
    return with_terms(L, RELICS_WITHOUT);
}

static int query_any(lua_State *L) {
    return with_terms(L, RELICS_ONE_OF);
}

/* query:changed(C...) -> query */
static int query_changed(lua_State *L) {
    rlua_check_term(L, 2, rlua_check_query(L, 1)->world); /* At least one term is required. */
    return with_terms(L, RELICS_CHANGED);
}

static int with_incoming(lua_State *L, relics_term_op op) {
    builder build;
    begin_refinement(L, &build);
    relics_term term = {.type = rlua_check_role(L, 2, RELICS_RELATIONSHIP)->core, .op = op};
    term.other =
        lua_isnoneornil(L, 3) ? 0 : rlua_term_other(L, rlua_check_entity_or_id(L, 3, build.world));
    add_term(L, &build, term);
    return build_query(L, &build, 0);
}

/* query:withIncoming(R, [source]), query:withoutIncoming(R, [source]) -> query */
static int query_with_incoming(lua_State *L) {
    return with_incoming(L, RELICS_INCOMING);
}

static int query_without_incoming(lua_State *L) {
    return with_incoming(L, RELICS_NOT_INCOMING);
}

/* query:fromPrefab(name) -> query */
static int query_from_prefab(lua_State *L) {
    builder build;
    begin_refinement(L, &build);
    const char *name = rlua_check_name(L, 2);
    rlua_check_prefab(L, build.world, name);
    if (build.desc.prefab && strcmp(build.desc.prefab, name) != 0) {
        rlua_error(L, RELICS_ERR_BAD_ARGUMENT, "the query is already limited to prefab '%s'",
                   build.desc.prefab);
    }
    build.desc.prefab = name;
    return build_query(L, &build, 0);
}

/* query:includeDisabled() -> query */
static int query_include_disabled(lua_State *L) {
    builder build;
    begin_refinement(L, &build);
    build.desc.include_disabled = true;
    return build_query(L, &build, 0);
}

/* query:where(fn) -> query */
static int query_where(lua_State *L) {
    builder build;
    begin_refinement(L, &build);
    rlua_check_function(L, 2);
    return build_query(L, &build, RLUA_QUERY_WHERE);
}

static int with_set(lua_State *L, int list) {
    builder build;
    begin_refinement(L, &build);
    if (lua_istable(L, 2)) {
        for (lua_Integer i = 1; i <= (lua_Integer)lua_rawlen(L, 2); i++) {
            rlua_member_at(L, 2, i, build.world);
        }
    } else if (!rlua_test(L, 2, RLUA_INDEX)) {
        rlua_wrong_argument(L, 2, "an index or an array of entities");
    } else if (rlua_index_world(L, 2) != build.world) {
        rlua_error(L, RELICS_ERR_BAD_ARGUMENT, "the index belongs to another world");
    }
    return build_query(L, &build, list);
}

/* query:withIndex(set), query:withoutIndex(set) -> query */
static int query_with_index(lua_State *L) {
    return with_set(L, RLUA_QUERY_WITHIN);
}

static int query_without_index(lua_State *L) {
    return with_set(L, RLUA_QUERY_OUTSIDE);
}

/* query:parentsFirst(R) -> query */
static int query_parents_first(lua_State *L) {
    builder build;
    begin_refinement(L, &build);
    if (build.desc.parents_first) {
        rlua_error(L, RELICS_ERR_BAD_ARGUMENT, "the query already has the parents of %s first",
                   build.desc.parents_first->name->text);
    }
    build.desc.parents_first = rlua_check_role(L, 2, RELICS_RELATIONSHIP)->core;
    return build_query(L, &build, 0);
}

/* Reads the optional direction of a sort key at `index`. */
static bool is_descending(lua_State *L, int index) {
    const char *order = lua_isnoneornil(L, index) ? "asc" : rlua_check_name(L, index);
    bool descending = !strcmp(order, "desc");
    if (!descending && strcmp(order, "asc") != 0) {
        rlua_wrong_argument(L, index, "\"asc\" or \"desc\"");
    }
    return descending;
}

/* Adds the key that the arguments `C, field, ["desc"]` give. */
static int sort_by_field(lua_State *L, builder *build) {
    relics_sort_key *key = &build->keys[build->desc.then_by_count++];
    key->type = rlua_check_storable(L, 2)->core;
    key->field = rlua_check_name(L, 3);
    key->descending = is_descending(L, 4);
    return build_query(L, build, 0);
}

/* query:sortedBy(C, field, ["desc"]) -> query */
static int query_sorted_by(lua_State *L) {
    builder build;
    begin_refinement(L, &build);
    const relics_sort_key *first = build.keys;
    if (build.desc.then_by_count) {
        rlua_error(L, RELICS_ERR_BAD_ARGUMENT,
                   "the query is already sorted by %s.%s; add a key with thenBy",
                   first->type ? first->type->name->text : "entity",
                   first->type ? first->field : "id");
    }
    return sort_by_field(L, &build);
}

/* query:thenBy(C, field, ["desc"]), query:thenBy("id", ["desc"]) -> query */
static int query_then_by(lua_State *L) {
    builder build;
    begin_refinement(L, &build);
    if (lua_type(L, 2) != LUA_TSTRING) {
        return sort_by_field(L, &build);
    }
    if (strcmp(rlua_check_name(L, 2), "id") != 0) {
        rlua_wrong_argument(L, 2, "a type or \"id\"");
    }
    build.keys[build.desc.then_by_count++] = (relics_sort_key){.descending = is_descending(L, 3)};
    return build_query(L, &build, 0);
}

static int query_gc(lua_State *L) {
    rlua_query *query = rlua_check(L, 1, RLUA_QUERY);
    if (query->core) {
        query->core->filter_context = NULL; /* C code may still hold the core query. */
        relics_query_release(query->core);
        query->core = NULL;
    }
    return 0;
}

static int query_tostring(lua_State *L) {
    const rlua_query *query = rlua_check(L, 1, RLUA_QUERY);
    lua_pushliteral(L, "query (");
    for (uint32_t i = 0; query->core && i < query->core->plan->term_count; i++) {
        relics_term term = query->core->plan->terms[i];
        lua_pushstring(L, i ? ", " : "");
        rlua_push_term_text(L, &term);
        lua_concat(L, 3);
    }
    lua_pushliteral(L, ")");
    lua_concat(L, 2);
    return 1;
}

void rlua_open_queries(lua_State *L, rlua_state *state) {
    static const luaL_Reg metamethods[] = {
        {"__gc", query_gc}, {"__tostring", query_tostring}, {NULL, NULL}};
    static const luaL_Reg methods[] = {
        {"with", query_with},
        {"without", query_without},
        {"any", query_any},
        {"changed", query_changed},
        {"withIncoming", query_with_incoming},
        {"withoutIncoming", query_without_incoming},
        {"fromPrefab", query_from_prefab},
        {"includeDisabled", query_include_disabled},
        {"where", query_where},
        {"withIndex", query_with_index},
        {"withoutIndex", query_without_index},
        {"parentsFirst", query_parents_first},
        {"sortedBy", query_sorted_by},
        {"thenBy", query_then_by},
        {NULL, NULL},
    };
    static const luaL_Reg of_worlds[] = {{"query", world_query}, {NULL, NULL}};
    rlua_define_class(L, state, RLUA_QUERY, metamethods, methods);
    rlua_add_methods(L, state, RLUA_WORLD, of_worlds);
}
