/* Adding, moving and removing the rows of tables. */
#include "src/world/world.h"

uint32_t rl_row_append(rl_store *store, rl_table *table, relics_entity entity) {
    uint32_t row = table->count++;
    if (!row) {
        rl_table_activate(store, table);
    }
    table->entities[row] = entity;
    rl_slot *slot = &store->slots.items[rl_index(entity)];
    slot->table = table->index;
    slot->row = row;
    return row;
}

/* Fills the place of a row whose references have been moved or released. */
static void close_gap(rl_store *store, rl_table *table, uint32_t row) {
    uint32_t last = --table->count;
    if (row != last) {
        for (uint32_t i = 0; i < table->lane_count; i++) {
            const rl_lane *lane = &table->lanes[i];
            rl_lane_copy(rl_lane_at(lane, row), rl_lane_at(lane, last), lane->size);
        }
        table->entities[row] = table->entities[last];
        store->slots.items[rl_index(table->entities[row])].row = row;
    } else if (!last) {
        rl_table_deactivate(store, table);
    }
}

static void release_lanes(rl_store *store, const rl_table *table, uint32_t first, uint32_t end,
                          uint32_t row) {
    for (uint32_t i = first; table->has_refs && i < end; i++) {
        rl_lane_release(store->world, table->lanes[i].kind, rl_lane_at(&table->lanes[i], row));
    }
}

/* Copies the lanes of `count` rows that both tables have, and releases those that `to` lacks. */
static inline void carry(rl_store *store, const rl_table *from, uint32_t old_row,
                         const rl_table *to, uint32_t new_row, uint32_t count) {
    const rl_part *kept = to->parts;
    const rl_part *kept_end = kept + to->part_count;
    for (uint32_t i = 0; i < from->part_count; i++) {
        const rl_part *part = &from->parts[i];
        uint32_t end = i + 1 < from->part_count ? part[1].lane : from->lane_count;
        while (kept < kept_end && (kept->type_id < part->type_id ||
                                   (kept->type == part->type && kept->target < part->target))) {
            kept++;
        }
        if (kept == kept_end || kept->type != part->type || kept->target != part->target) {
            for (uint32_t row = old_row; from->has_refs && row < old_row + count; row++) {
                release_lanes(store, from, part->lane, end, row);
            }
            continue;
        }
        const rl_lane *target = &to->lanes[kept->lane];
        for (const rl_lane *lane = &from->lanes[part->lane]; lane < from->lanes + end; lane++) {
            void *first = rl_lane_at(target++, new_row);
            if (count == 1) {
                rl_lane_copy(first, rl_lane_at(lane, old_row), lane->size);
            } else {
                memcpy(first, rl_lane_at(lane, old_row), (size_t)count * lane->size);
            }
        }
    }
}

void rl_row_move(rl_store *store, rl_slot *slot, rl_table *to) {
    rl_table *from = rl_table_of(store, slot);
    uint32_t old_row = slot->row;
    carry(store, from, old_row, to, rl_row_append(store, to, from->entities[old_row]), 1);
    close_gap(store, from, old_row);
}

void rl_rows_move(rl_store *store, rl_table *from, rl_table *to) {
    carry(store, from, 0, to, to->count, from->count);
    for (uint32_t row = 0; row < from->count; row++) {
        rl_row_append(store, to, from->entities[row]);
    }
    from->count = 0;
    rl_table_deactivate(store, from);
}

void rl_row_remove(rl_store *store, const rl_slot *slot) {
    rl_table *table = rl_table_of(store, slot);
    release_lanes(store, table, 0, table->lane_count, slot->row);
    close_gap(store, table, slot->row);
}

void rl_table_clear(rl_store *store, rl_table *table) {
    for (uint32_t row = 0; table->has_refs && row < table->count; row++) {
        release_lanes(store, table, 0, table->lane_count, row);
    }
    table->count = 0;
    if (table->activation) {
        rl_table_deactivate(store, table);
    }
}
