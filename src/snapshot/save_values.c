/* Writes values as blocks, a column at a time, in a canonical form: strings and `any` values become
 * numbers, every NaN is the same NaN, and the id of an entity that is not saved becomes zero. */
#include "src/snapshot/snapshot.h"

rl_block_out rl_put_block(rl_save *save, const relics_type *type, uint32_t rows) {
    size_t size = 0;
    for (uint32_t i = 0; i < type->schema.field_count; i++) {
        const rl_field *field = &type->schema.fields[i];
        size += (size_t)field->column_count * rl_saved_size(field->info.kind);
    }
    return (rl_block_out){rl_put_space(&save->out, rows, size), rows};
}

static uint32_t string_number(rl_save *save, const relics_string *string) {
    rl_heap *heap = save->out.heap;
    uint32_t number = string ? (uint32_t)rl_map_get(&save->numbers, (uintptr_t)string) : 0;
    if (string && !number && rl_save_allocated(save, RL_PUSH(heap, save->strings, string))) {
        number = save->strings.count;
        rl_save_allocated(save, rl_map_put(heap, &save->numbers, (uintptr_t)string, number));
    }
    return number;
}

uint32_t rl_save_shared(rl_save *save, rl_box *box) {
    rl_heap *heap = save->out.heap;
    uint32_t number = (uint32_t)rl_map_get(&save->numbers, (uintptr_t)box);
    if (!number && rl_save_allocated(save, RL_PUSH(heap, save->shared, box))) {
        number = save->shared.count;
        rl_save_allocated(save, rl_map_put(heap, &save->numbers, (uintptr_t)box, number));
    }
    return number;
}

static void save_doubles(unsigned char *restrict to, const unsigned char *restrict from,
                         size_t count) {
    for (size_t i = 0; i < count; i++) {
        double value;
        memcpy(&value, from + i * sizeof value, sizeof value);
        rl_set_u64(to, i, rl_f64_bits(value));
    }
}

static void save_floats(unsigned char *restrict to, const unsigned char *restrict from,
                        size_t count) {
    for (size_t i = 0; i < count; i++) {
        uint32_t bits;
        memcpy(&bits, from + i * sizeof bits, sizeof bits);
        rl_set_u32(to, i, (bits & 0x7fffffffU) > 0x7f800000U ? 0x7fc00000U : bits);
    }
}

static void save_strings(rl_save *save, unsigned char *to, const unsigned char *from,
                         size_t count) {
    const relics_string *previous = NULL;
    uint32_t number = 0;
    for (size_t i = 0; i < count; i++) {
        const relics_string *string;
        memcpy(&string, from + i * sizeof string, sizeof string);
        number = string == previous ? number : string_number(save, string);
        previous = string;
        rl_set_u32(to, i, number);
    }
}

static void save_entities(const rl_save *save, unsigned char *restrict to,
                          const unsigned char *from, size_t count) {
    for (size_t i = 0; i < count; i++) {
        relics_entity entity;
        memcpy(&entity, from + i * sizeof entity, sizeof entity);
        rl_set_u64(to, i, rl_save_has(save, entity) ? entity : 0);
    }
}

static void save_anys(rl_save *save, unsigned char *to, const unsigned char *from, size_t count,
                      rl_saved_any saved, const relics_entity *owners) {
    if (!rl_save_allocated(save, RL_RESERVE(save->out.heap, save->anys, count))) {
        return;
    }
    for (size_t i = 0; i < count; i++) {
        memcpy(&saved.any, from + i * sizeof saved.any, sizeof saved.any);
        saved.entity = owners[i];
        if (saved.any) {
            RL_APPEND(save->anys, saved);
        }
        rl_set_u32(to, i, saved.any ? save->anys.count : 0);
    }
}

void rl_save_column(rl_save *save, unsigned char *to, const rl_component_ref *ref, uint32_t column,
                    const relics_entity *owners, uint32_t count) {
    const rl_column_layout *layout = &ref->type->schema.columns[column];
    const unsigned char *from = rl_ref_cell(ref, column);
    switch (layout->kind) {
    case RELICS_F64:
        save_doubles(to, from, count);
        break;
    case RELICS_F32:
        save_floats(to, from, count);
        break;
    case RELICS_STRING:
        save_strings(save, to, from, count);
        break;
    case RELICS_ENTITY:
        save_entities(save, to, from, count);
        break;
    case RELICS_ANY:
        save_anys(save, to, from, count, (rl_saved_any){0, layout->field, ref->type, 0}, owners);
        break;
    default:
        rl_copy_little(to, from, layout->size, count);
    }
}

void rl_save_value(rl_save *save, rl_block_out block, uint32_t row, const rl_component_ref *ref) {
    const rl_schema *schema = &ref->type->schema;
    for (uint32_t column = 0; block.bytes && column < schema->column_count; column++) {
        size_t size = rl_saved_size(schema->columns[column].kind);
        rl_save_column(save, block.bytes + row * size, ref, column, &ref->entity, 1);
        block.bytes += block.rows * size;
    }
}

void rl_save_box(rl_save *save, rl_box *box) {
    rl_component_ref ref = rl_ref_to_box(box);
    rl_save_value(save, rl_put_block(save, box->type, 1), 0, &ref);
}
