/* set:pairs(), which hands the close pairs to the script's function in batches of rows.
 *
 * It runs under world:defer(), which keeps the world open, and walks a copy of the tree, so that
 * the function can move members and search. The copy and the batch are in one userdata, which the
 * set keeps for the next call. */
#include "distance.h"
#include "lookups.h"

#include <string.h>

#define BATCH_ROWS 1024 /* A batch is called once it has this many. */
#define ROW_WIDTH 3     /* Two ids and their distance. */

/* The stack indices of the arguments, and of the buffer after them. */
enum { SET = 1, DISTANCE, FUNCTION, BUFFER };

typedef struct pair_batch {
    lua_State *L;
    relics_world *world;
    const char *parameters;
    const spatial_point *points;
    relics_datum *rows;
    size_t count; /* The number of rows. */
} pair_batch;

static void call_batch(pair_batch *batch) {
    relics_lua_call_rows(batch->L, FUNCTION, batch->world, batch->parameters, batch->rows,
                         batch->count);
    batch->count = 0;
}

static void add_pairs(void *context, const spatial_pair *pairs, size_t count) {
    pair_batch *batch = context;
    const spatial_point *points = batch->points;
    relics_datum *row = batch->rows + batch->count * ROW_WIDTH;
    for (size_t i = 0; i < count; i++, row += ROW_WIDTH) {
        const spatial_point *a = &points[pairs[i].a], *b = &points[pairs[i].b];
        spatial_id low = a->id < b->id ? a->id : b->id, high = a->id ^ b->id ^ low;
        row[0].entity = low; /* A point set's ids are positive, so `integer` reads the same. */
        row[1].entity = high;
        row[2].number = spatial_distance(a->at, b->at);
    }
    batch->count += count;
    if (batch->count >= BATCH_ROWS) {
        call_batch(batch);
    }
}

/* The function that world:defer() calls. Its upvalues are the arguments. */
static int visit_pairs(lua_State *L) {
    lua_settop(L, 0);
    for (int i = SET; i <= FUNCTION; i++) {
        lua_pushvalue(L, lua_upvalueindex(i));
    }
    /* The buffer is taken from the set, so that a nested call makes its own. */
    lua_getiuservalue(L, SET, SPATIAL_USER_VALUE_PAIRS);
    lua_pushnil(L);
    lua_setiuservalue(L, SET, SPATIAL_USER_VALUE_PAIRS);

    spatial_set *set = lua_touserdata(L, SET);
    size_t row_bytes, point_bytes, node_bytes;
    for (;;) {
        spatial_recheck(L, set);
        spatial_catch_up(L, set, SPATIAL_NEED_CANONICAL);
        if (set->tree.nodes.count == 0) {
            return 0;
        }
        uint64_t rows = (uint64_t)set->members * set->members / 2;
        rows =
            rows < BATCH_ROWS + SPATIAL_PAIRS_AT_MOST ? rows : BATCH_ROWS + SPATIAL_PAIRS_AT_MOST;
        row_bytes = (size_t)rows * ROW_WIDTH * sizeof(relics_datum);
        point_bytes = set->tree.points.count * sizeof(spatial_point);
        node_bytes = ((size_t)set->tree.nodes.count + 1) * sizeof(spatial_node);
        size_t size = row_bytes + point_bytes + node_bytes +
                      spatial_pairs_scratch(&set->tree) * sizeof(double);
        if (size <= lua_rawlen(L, BUFFER)) {
            break;
        }
        lua_settop(L, FUNCTION);
        lua_newuserdatauv(L, size + size / 8, 0);
    }
    unsigned char *buffer = lua_touserdata(L, BUFFER);
    spatial_tree copy = {.nodes.count = set->tree.nodes.count};
    copy.points.items = memcpy(buffer + row_bytes, set->tree.points.items, point_bytes);
    copy.nodes.items = memcpy(buffer + row_bytes + point_bytes, set->tree.nodes.items, node_bytes);
    pair_batch batch = {.L = L,
                        .world = set->object.world,
                        .parameters = spatial_class_of(set)->of_entities ? "een" : "iin",
                        .points = copy.points.items,
                        .rows = lua_touserdata(L, BUFFER)};
    double *scratch = (void *)(buffer + row_bytes + point_bytes + node_bytes);
    relics_status status =
        spatial_pairs(L, &copy, fabs(lua_tonumber(L, DISTANCE)), scratch, add_pairs, &batch);
    if (status != RELICS_OK) {
        return relics_lua_raise(L, status);
    }
    call_batch(&batch);
    lua_setiuservalue(L, SET, SPATIAL_USER_VALUE_PAIRS);
    return 0;
}

int spatial_call_pairs(lua_State *L) {
    spatial_check_distance(L, DISTANCE);
    addon_check_type(L, FUNCTION, "the visitor of pairs", LUA_TFUNCTION);
    lua_settop(L, FUNCTION);
    lua_getiuservalue(L, SET, ADDON_USER_VALUE_WORLD);
    lua_getfield(L, -1, "defer");
    lua_insert(L, 1);
    lua_insert(L, 2);
    lua_pushcclosure(L, visit_pairs, FUNCTION);
    lua_call(L, 2, 0);
    return 0;
}
