/* set:pairs(), set:overlaps() and set:pairsWith(), which hand close pairs to the script's function
 * in batches of rows.
 *
 * Each runs under world:defer(), which keeps the world open, and walks a copy of the tree, so that
 * the function can move members and search. For pairsWith, the other set's tree follows it in the
 * same arrays. The copy and the batch are in one userdata, which the set keeps for the next call.
 */
#include "bodies.h"
#include "lookups.h"

#include <string.h>

#define BATCH_ROWS 1024 /* A batch is called once it has this many. */
#define ROW_WIDTH 3     /* Two ids and their distance. */

/* The stack indices of the arguments, as pairsWith takes them, and of the buffer after them. OTHER
 * is nil for pairs within one set, and DISTANCE is nil for overlaps. */
enum { SET = 1, OTHER, DISTANCE, FUNCTION, FILTER, BUFFER };

typedef struct pair_batch {
    lua_State *L;
    relics_world *world;
    char parameters[ROW_WIDTH + 1]; /* The letters of a row. */
    size_t width;                   /* How many there are: two for overlaps. */
    bool is_join;       /* A pair keeps its order, rather than have its lower id first. */
    bool ids_are_alike; /* In a join, equal ids are the same member. */
    spatial_tree copy;
    uint32_t second_root; /* The root of the other set's tree in `copy`, or zero. */
    double *scratch;      /* For spatial_pairs(). */
    relics_datum *rows;
    size_t count; /* The number of rows. */
} pair_batch;

static void call_batch(pair_batch *batch) {
    relics_lua_call_rows(batch->L, FUNCTION, batch->world, batch->parameters, batch->rows,
                         batch->count);
    batch->count = 0;
}

/* Adds rows for pairs of points within one set. */
static void add_point_pairs(void *context, const spatial_pair *pairs, size_t count) {
    pair_batch *batch = context;
    const spatial_point *points = batch->copy.points.items;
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

static double distance_of_pair(const spatial_tree *tree, spatial_pair pair) {
    if (!tree->has_extents) {
        return spatial_distance(tree->points.items[pair.a].at, tree->points.items[pair.b].at);
    }
    spatial_body a, b;
    spatial_body_of(tree, pair.a, &a);
    spatial_body_of(tree, pair.b, &b);
    return spatial_separation(&a, &b);
}

/* As add_point_pairs(), for every other case. */
static void add_any_pairs(void *context, const spatial_pair *pairs, size_t count) {
    pair_batch *batch = context;
    const spatial_point *points = batch->copy.points.items;
    for (size_t i = 0; i < count; i++) {
        spatial_id a = points[pairs[i].a].id, b = points[pairs[i].b].id;
        if (a == b && batch->ids_are_alike) {
            continue;
        }
        relics_datum *row = batch->rows + batch->count++ * batch->width;
        bool swaps = !batch->is_join && b < a;
        row[0].entity = swaps ? b : a;
        row[1].entity = swaps ? a : b;
        if (batch->width == ROW_WIDTH) {
            row[2].number = distance_of_pair(&batch->copy, pairs[i]);
        }
    }
    if (batch->count >= BATCH_ROWS) {
        call_batch(batch);
    }
}

/* Catches up with one set or both, and returns whether each has a member that can be in a pair. */
static bool catch_up_sets(lua_State *L, spatial_set *set, spatial_set *other) {
    spatial_recheck(L, set);
    spatial_catch_up(L, set, SPATIAL_NEED_CANONICAL);
    if (other && other != set) {
        addon_check(L, OTHER, other->object.class);
        spatial_catch_up(L, other, SPATIAL_NEED_CANONICAL);
        spatial_recheck(L, set);
        if (!set->canonical) {
            relics_lua_error(L, RELICS_ERR_BUSY,
                             "the query of the other index must not change this %s",
                             set->object.class->name);
        }
    }
    return set->tree.nodes.count && (!other || other->tree.nodes.count);
}

/* Appends the nodes of a tree, and the points in its leaves, to a copy that has room for them. */
static void append_tree(spatial_tree *copy, const spatial_tree *tree) {
    uint32_t first = copy->points.count, root = copy->nodes.count;
    uint32_t count = spatial_points_end(tree, 0);
    memcpy(copy->points.items + first, tree->points.items, count * sizeof(spatial_point));
    if (tree->has_extents) {
        memcpy(copy->extents.items + first, tree->extents.items, count * sizeof(spatial_extent));
    } else if (copy->has_extents) {
        memset(copy->extents.items + first, 0, count * sizeof(spatial_extent));
    }
    spatial_node *nodes = copy->nodes.items + root;
    memcpy(nodes, tree->nodes.items, ((size_t)tree->nodes.count + 1) * sizeof *nodes);
    for (uint32_t i = 0; root && i <= tree->nodes.count; i++) {
        nodes[i].first += first;
        nodes[i].skip += root;
    }
    copy->points.count += count;
    copy->nodes.count += tree->nodes.count;
}

/* Copies the trees into the buffer, if it is large enough. Returns the size that it must have. */
static size_t copy_trees(pair_batch *batch, const spatial_tree *tree, const spatial_tree *other) {
    spatial_tree *copy = &batch->copy;
    *copy = (spatial_tree){.has_extents = tree->has_extents || (other && other->has_extents)};
    size_t points = (size_t)tree->points.count + (other ? other->points.count : 0);
    size_t nodes = (size_t)tree->nodes.count + (other ? other->nodes.count : 0) + 1;
    uint64_t rows = (uint64_t)points * points / 2;
    rows = rows < BATCH_ROWS + SPATIAL_PAIRS_AT_MOST ? rows : BATCH_ROWS + SPATIAL_PAIRS_AT_MOST;
    size_t extents = copy->has_extents ? points : 0;
    size_t size = (size_t)rows * ROW_WIDTH * sizeof(relics_datum) + points * sizeof(spatial_point) +
                  extents * sizeof(spatial_extent) + nodes * sizeof(spatial_node) +
                  spatial_pairs_scratch(points) * sizeof(double);
    if (size <= lua_rawlen(batch->L, BUFFER)) {
        batch->rows = lua_touserdata(batch->L, BUFFER);
        copy->points.items = (void *)(batch->rows + rows * ROW_WIDTH);
        copy->extents.items = (void *)(copy->points.items + points);
        copy->nodes.items = (void *)(copy->extents.items + extents);
        batch->scratch = (void *)(copy->nodes.items + nodes);
        append_tree(copy, tree);
        if (other) {
            batch->second_root = copy->nodes.count;
            append_tree(copy, other);
        }
    }
    return size;
}

/* Hides from the copy the members under a root that fail the filter. They are those of the set at
 * stack index `owner`. The trees are canonical, so their order is the same in a replay. */
static void apply_filter(pair_batch *batch, uint32_t root, int owner) {
    lua_State *L = batch->L;
    spatial_set *set = lua_touserdata(L, owner);
    addon_check(L, owner, set->object.class);
    spatial_filter filter = spatial_check_filter(L, set, FILTER);
    filter.owner = owner;
    uint32_t end = spatial_points_end(&batch->copy, root);
    for (uint32_t i = batch->copy.nodes.items[root].first; i < end; i++) {
        spatial_point *point = &batch->copy.points.items[i];
        if (!spatial_passes(L, set, &filter, point->id)) {
            point->at[0] = NAN;
        }
    }
}

static char letter_of(const spatial_set *set) {
    return spatial_class_of(set)->of_entities ? 'e' : 'i';
}

/* The function that world:defer() calls. Its upvalues are the arguments. */
static int visit_pairs(lua_State *L) {
    lua_settop(L, 0);
    for (int i = SET; i <= FILTER; i++) {
        lua_pushvalue(L, lua_upvalueindex(i));
    }
    /* The buffer is taken from the set, so that a nested call makes its own. */
    lua_getiuservalue(L, SET, SPATIAL_USER_VALUE_PAIRS);
    lua_pushnil(L);
    lua_setiuservalue(L, SET, SPATIAL_USER_VALUE_PAIRS);

    spatial_set *set = lua_touserdata(L, SET), *other = lua_touserdata(L, OTHER);
    char first = letter_of(set), second = letter_of(other ? other : set);
    pair_batch batch = {.L = L,
                        .parameters = {first, second, lua_isnil(L, DISTANCE) ? '\0' : 'n'},
                        .is_join = other != NULL,
                        .ids_are_alike = other == set || (first == 'e' && second == 'e')};
    batch.width = strlen(batch.parameters);
    for (;;) {
        if (!catch_up_sets(L, set, other)) {
            return 0;
        }
        size_t size = copy_trees(&batch, &set->tree, other ? &other->tree : NULL);
        if (batch.rows) {
            break;
        }
        lua_settop(L, FILTER);
        lua_newuserdatauv(L, size + size / 8, 0);
    }
    batch.world = set->object.world;
    if (spatial_has_filter(L, FILTER)) {
        apply_filter(&batch, 0, SET);
        if (other) {
            apply_filter(&batch, batch.second_root, OTHER);
        }
    }
    bool is_plain = !other && !batch.copy.has_extents && batch.width == ROW_WIDTH;
    relics_status status =
        spatial_pairs(L, &batch.copy, batch.second_root, fabs(lua_tonumber(L, DISTANCE)),
                      batch.scratch, is_plain ? add_point_pairs : add_any_pairs, &batch);
    if (status != RELICS_OK) {
        return relics_lua_raise(L, status);
    }
    call_batch(&batch);
    lua_setiuservalue(L, SET, SPATIAL_USER_VALUE_PAIRS);
    return 0;
}

/* Checks the function and the filter, which are the last two of `count` arguments. Then it fills
 * the places of the missing arguments with nil, and visits the pairs. */
static int defer_pairs(lua_State *L, const spatial_set *set, int count) {
    addon_check_type(L, count - 1, "the visitor of pairs", LUA_TFUNCTION);
    spatial_check_filter(L, set, count);
    lua_settop(L, count);
    lua_settop(L, FILTER);
    lua_rotate(L, OTHER, FILTER - count);
    lua_getiuservalue(L, SET, ADDON_USER_VALUE_WORLD);
    lua_getfield(L, -1, "defer");
    lua_insert(L, 1);
    lua_insert(L, 2);
    lua_pushcclosure(L, visit_pairs, FILTER);
    lua_call(L, 2, 0);
    return 0;
}

int spatial_call_pairs(lua_State *L) {
    const spatial_set *set = spatial_check_set(L, lua_upvalueindex(1));
    spatial_check_distance(L, 2);
    return defer_pairs(L, set, 4);
}

int spatial_call_overlaps(lua_State *L) {
    return defer_pairs(L, spatial_check_set(L, lua_upvalueindex(1)), 3);
}

int spatial_call_pairs_with(lua_State *L) {
    const spatial_set *set = spatial_check_set(L, lua_upvalueindex(1));
    bool is_points = addon_test(L, OTHER, &spatial_points_class.base) != NULL;
    if (!is_points && !addon_test(L, OTHER, &spatial_index_class.base)) {
        return relics_lua_error(L, RELICS_ERR_BAD_ARGUMENT,
                                "pairsWith needs a spatial index or a point set, got %s",
                                luaL_typename(L, OTHER));
    }
    const spatial_set *other =
        addon_check(L, OTHER, is_points ? &spatial_points_class.base : &spatial_index_class.base);
    if (other->object.world != set->object.world || other->axes != set->axes) {
        return relics_lua_error(L, RELICS_ERR_BAD_ARGUMENT, "the other %s is %s",
                                other->object.class->name,
                                other->axes == set->axes ? "of another world"
                                : other->axes == 2       ? "2D"
                                                         : "3D");
    }
    spatial_check_distance(L, DISTANCE);
    spatial_check_filter(L, other, FILTER);
    return defer_pairs(L, set, FILTER);
}
