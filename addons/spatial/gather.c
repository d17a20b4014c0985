/* Sums over each member's neighbours, stored in a component. This does in C the part of flocking,
 * crowding or fluid code that a kernel cannot: one row reading others. */
#include "../support/number.h"
#include "index.h"

#include <string.h>

/* Two matrices, with a row for each point and a column for each sum. */
typedef struct ledger {
    double *values, *totals;
    size_t width;
} ledger;

static void add_pair(void *context, uint32_t a, uint32_t b) {
    const ledger *book = context;
    size_t width = book->width;
    for (size_t i = 0; i < width; i++) {
        book->totals[a * width + i] += book->values[b * width + i];
        book->totals[b * width + i] += book->values[a * width + i];
    }
}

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

typedef enum errand { READ, MARK, WRITE } errand;

/* For each member with the field's component, reads the field into a matrix's column, marks that
 * with a one, or writes it to the field. Being a loop, it passes over the despawned. */
static relics_status transfer(spatial_index *index, const spatial_field *field, errand task,
                              double *cells, size_t width) {
    relics_term term = {.type = field->type, .writes = task == WRITE};
    relics_query_desc desc = {.terms = &term, .term_count = 1};
    relics_query *query;
    relics_status status = relics_query_create(index->set.object.world, &desc, &query);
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
            double *cell = &cells[(size_t)(point - index->set.tree.points.items) * width];
            if (task == WRITE) {
                store(column, field->kind, row, *cell);
            } else {
                *cell = task == MARK ? 1 : addon_number(column, field->kind, row);
            }
        }
    }
    status = relics_iter_end(&it);
    relics_query_release(query);
    return status;
}

relics_status spatial_gather(spatial_index *index, double radius, spatial_sum *sums, size_t count) {
    relics_world *world = index->set.object.world;
    relics_status status = spatial_index_catch_up(&index->set, true);
    for (size_t i = 0; i < count && status == RELICS_OK; i++) {
        status = find_sum(world, &sums[i]);
    }
    if (status == RELICS_OK) {
        status = spatial_fill_places(index);
    }
    size_t cells = index->set.tree.points.count * count;
    if (status != RELICS_OK || cells == 0) {
        return status;
    }
    if (!ADDON_RESERVE(world, index->scratch, 2 * cells)) {
        return addon_no_memory(world);
    }

    ledger book = {index->scratch.items, index->scratch.items + cells, count};
    memset(book.values, 0, 2 * cells * sizeof *book.values);
    for (size_t i = 0; i < count && status == RELICS_OK; i++) {
        status = sums[i].from.type ? transfer(index, &sums[i].from, READ, book.values + i, count)
                                   : transfer(index, index->fields, MARK, book.values + i, count);
    }
    if (status == RELICS_OK) {
        spatial_pairs(&index->set.tree, radius, add_pair, &book);
    }
    for (size_t i = 0; i < count && status == RELICS_OK; i++) {
        status = transfer(index, &sums[i].to, WRITE, book.totals + i, count);
    }
    return status;
}
