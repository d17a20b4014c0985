/* index:gather(): sums fields over each member's neighbours, and stores the totals in a component.
 * Flocking, crowding and fluid code needs each row to read its neighbours, which a kernel cannot
 * do.
 *
 * Fields are copied into a matrix, each close pair adds to a second matrix, and that is copied out.
 * The tree is canonical, so the order of the additions depends only on the world's state. */
#include "../support/number.h"
#include "index.h"

#include <string.h>

/* Two matrices, in which each point has `width` consecutive numbers, one for each sum. */
typedef struct sum_matrices {
    double *values; /* What each point adds to its neighbours. */
    double *totals; /* What each point has received. */
    size_t width;
} sum_matrices;

static void add_pairs(void *context, const spatial_pair *pairs, size_t count) {
    const sum_matrices *matrices = context;
    size_t width = matrices->width;
    for (const spatial_pair *pair = pairs; pair < pairs + count; pair++) {
        for (size_t i = 0; i < width; i++) {
            matrices->totals[pair->a * width + i] += matrices->values[pair->b * width + i];
            matrices->totals[pair->b * width + i] += matrices->values[pair->a * width + i];
        }
    }
}

/* Resolves a sum's fields, and checks that the target's kind can hold any total. */
static relics_status find_sum(relics_world *world, spatial_sum *sum) {
    relics_status status = spatial_field_find(world, &sum->to);
    if (status == RELICS_OK && sum->from.type) {
        status = spatial_field_find(world, &sum->from);
    }
    relics_kind kind = sum->to.kind;
    bool holds_counts = kind == RELICS_I32 || kind == RELICS_U32 || kind == RELICS_I64;
    if (status == RELICS_OK && kind > RELICS_F32 && (sum->from.type || !holds_counts)) {
        return relics_fail(relics_world_registry(world), RELICS_ERR_BAD_ARGUMENT,
                           "%s.%s is %s, which cannot hold every %s: make it f64",
                           relics_type_name(sum->to.type), sum->to.name, relics_kind_name(kind),
                           sum->from.type ? "sum" : "count");
    }
    return status;
}

static void store(void *column, relics_kind kind, size_t row, double total) {
    if (kind == RELICS_F64) {
        ((double *)column)[row] = total;
    } else if (kind == RELICS_F32) {
        ((float *)column)[row] = (float)total;
    } else if (kind == RELICS_I64) {
        ((int64_t *)column)[row] = (int64_t)total;
    } else {
        ((uint32_t *)column)[row] = (uint32_t)total;
    }
}

typedef enum transfer_mode { READ, COUNT, WRITE } transfer_mode;

/* Copies between a field and one column of a matrix, which starts at `matrix`, for each member that
 * has the field's component. READ copies the field into the matrix, COUNT puts 1 there instead, and
 * WRITE copies the matrix into the field. It uses a query loop, which skips despawned entities. */
static relics_status transfer(spatial_index *index, const spatial_field *field, transfer_mode mode,
                              double *matrix, size_t width) {
    relics_term term = {.type = field->type, .writes = mode == WRITE};
    relics_query *query;
    relics_status status = spatial_query_of(index->set.object.world, term, true, &query);
    if (status != RELICS_OK) {
        return status;
    }
    relics_iter it;
    relics_iter_begin(query, &it);
    while (relics_iter_next(&it)) {
        void *column = spatial_field_column(field, &it);
        for (size_t row = 0; row < it.count; row++) {
            const spatial_point *point = spatial_point_in(index, relics_slot_of(it.entities[row]));
            if (!point) {
                continue;
            }
            double *element = &matrix[(size_t)(point - index->set.tree.points.items) * width];
            if (mode == WRITE) {
                store(column, field->kind, row, *element);
            } else {
                *element = mode == COUNT ? 1 : addon_number(column, field->kind, row);
            }
        }
    }
    status = relics_iter_end(&it);
    relics_query_release(query);
    return status;
}

relics_status spatial_gather(lua_State *L, spatial_index *index, double radius, spatial_sum *sums,
                             size_t count) {
    relics_world *world = index->set.object.world;
    relics_status status = spatial_index_catch_up(&index->set, SPATIAL_NEED_CANONICAL);
    for (size_t i = 0; i < count && status == RELICS_OK; i++) {
        status = find_sum(world, &sums[i]);
    }
    if (status == RELICS_OK) {
        status = spatial_fill_slot_map(index);
    }
    size_t elements = index->set.tree.points.count * count;
    if (status != RELICS_OK || elements == 0) {
        return status;
    }
    if (!ADDON_RESERVE(world, index->scratch,
                       2 * elements + spatial_pairs_scratch(index->set.tree.points.count))) {
        return addon_no_memory(world);
    }

    sum_matrices matrices = {index->scratch.items, index->scratch.items + elements, count};
    memset(matrices.values, 0, 2 * elements * sizeof *matrices.values);
    for (size_t i = 0; i < count && status == RELICS_OK; i++) {
        status = sums[i].from.type
                     ? transfer(index, &sums[i].from, READ, matrices.values + i, count)
                     : transfer(index, index->fields, COUNT, matrices.values + i, count);
    }
    if (status == RELICS_OK) {
        status = spatial_pairs(L, &index->set.tree, 0, radius, matrices.totals + elements,
                               add_pairs, &matrices);
    }
    for (size_t i = 0; i < count && status == RELICS_OK; i++) {
        status = transfer(index, &sums[i].to, WRITE, matrices.totals + i, count);
    }
    return status;
}
