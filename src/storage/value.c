/* Copying values between structs, boxes and columns. Every initialised cell owns one reference to
 * the string, `any` value or box in it, and these functions keep those counts right. */
#include "src/world/world.h"

static rl_any_pool *pool_of(relics_world *world, relics_any any) {
    return any & RL_ANY_STATIC ? &world->registry->anys : &world->anys;
}

void rl_any_retain(relics_world *world, relics_any any) {
    if (any) {
        pool_of(world, any)->counts.items[any & RL_ANY_INDEX]++;
    }
}

void rl_any_release(relics_world *world, relics_any any) {
    if (any) {
        rl_any_pool_release(pool_of(world, any), any & RL_ANY_INDEX);
    }
}

static void *pointer_in(const void *cell) {
    void *pointer;
    memcpy((void *)&pointer, cell, sizeof pointer);
    return pointer;
}

/* The copies double in length, so that memcpy's own loop does the work. They stop growing at a size
 * whose source stays in the cache. */
void rl_cell_repeat(unsigned char *first, uint32_t size, size_t count) {
    enum { MAX_CHUNK = 4096 };
    size_t total = count * size;
    for (size_t done = size; done < total;) {
        size_t chunk = done < MAX_CHUNK ? done : MAX_CHUNK;
        chunk = chunk < total - done ? chunk : total - done;
        memcpy(first + done, first, chunk);
        done += chunk;
    }
}

void rl_cell_retain(relics_world *world, uint32_t kind, const void *cell) {
    if (kind == RELICS_STRING) {
        relics_string_retain(pointer_in(cell));
    } else if (kind == RELICS_ANY) {
        rl_any_retain(world, rl_any_in(cell));
    } else if (kind == RL_COLUMN_BOX) {
        rl_box_retain(pointer_in(cell));
    }
}

static void release_field(relics_world *world, uint32_t kind, const void *cell) {
    if (kind == RELICS_STRING) {
        relics_string_release(world->registry, pointer_in(cell));
    } else if (kind == RELICS_ANY) {
        rl_any_release(world, rl_any_in(cell));
    }
}

void rl_cell_release(relics_world *world, uint32_t kind, const void *cell) {
    if (kind == RL_COLUMN_BOX) {
        rl_box_release(world, pointer_in(cell));
    } else {
        release_field(world, kind, cell);
    }
}

void rl_cell_assign(relics_world *world, relics_kind kind, void *cell, const void *from) {
    rl_cell_retain(world, kind, from);
    release_field(world, kind, cell);
    rl_cell_copy(cell, from, (uint32_t)relics_kind_size(kind));
}

static rl_box *new_box(relics_world *world, const relics_type *type) {
    rl_box *box = rl_alloc(&world->heap, sizeof *box + type->schema.size);
    if (box) {
        box->refs = 1;
        box->size = type->schema.size;
        box->type = type;
        memcpy(box->data, type->schema.defaults, box->size);
    }
    return box;
}

static void retain_fields(relics_world *world, const rl_schema *schema, const unsigned char *data) {
    for (uint32_t i = 0; schema->has_refs && i < schema->field_count; i++) {
        const relics_field *field = &schema->fields[i].info;
        rl_cell_retain(world, field->kind, data + field->offset);
    }
}

rl_box *rl_box_create(relics_world *world, const relics_type *type, const void *data) {
    rl_box *box = new_box(world, type);
    if (box) {
        if (data) {
            memcpy(box->data, data, box->size);
        }
        retain_fields(world, &type->schema, box->data);
    }
    return box;
}

rl_box *rl_box_copy(relics_world *world, const rl_component_ref *ref) {
    rl_box *box = new_box(world, ref->type);
    if (box) {
        rl_ref_read(ref, box->data);
        retain_fields(world, &ref->type->schema, box->data);
    }
    return box;
}

void rl_box_release(relics_world *world, rl_box *box) {
    if (!box || --box->refs) {
        return;
    }
    const rl_schema *schema = &box->type->schema;
    for (uint32_t i = 0; schema->has_refs && i < schema->field_count; i++) {
        const relics_field *field = &schema->fields[i].info;
        release_field(world, field->kind, box->data + field->offset);
    }
    rl_free(&world->heap, box, sizeof *box + box->size);
}

void rl_ref_init(relics_world *world, const rl_component_ref *ref, const void *data) {
    const rl_schema *schema = &ref->type->schema;
    const unsigned char *from = data;
    for (uint32_t i = 0; i < schema->column_count; i++) {
        rl_cell_copy(rl_ref_cell(ref, i), from + schema->columns[i].offset,
                     schema->columns[i].size);
    }
    retain_fields(world, schema, from);
}

void rl_unbox(relics_world *world, const relics_type *type, const rl_column *columns, uint32_t row,
              rl_box *box) {
    if (rl_type_is(type, RELICS_SHARED)) {
        *(rl_box **)rl_cell_at(columns, row) = box;
    } else if (box) {
        rl_ref_init(world, &(rl_component_ref){.type = type, .columns = columns, .row = row},
                    box->data);
        rl_box_release(world, box);
    }
}

void rl_ref_overlay(relics_world *world, const rl_component_ref *ref, const relics_value *value) {
    const rl_schema *schema = &ref->type->schema;
    for (uint32_t i = 0; value->data && i < schema->column_count; i++) {
        const rl_column_layout *column = &schema->columns[i];
        const unsigned char *from = (const unsigned char *)value->data + column->offset;
        if (!rl_value_gives(value, column->field)) {
            continue;
        }
        if (schema->has_refs) {
            rl_cell_assign(world, column->kind, rl_ref_cell(ref, i), from);
        } else {
            rl_cell_copy(rl_ref_cell(ref, i), from, column->size);
        }
    }
}

void rl_ref_read(const rl_component_ref *ref, void *out) {
    const rl_schema *schema = &ref->type->schema;
    for (uint32_t i = 0; i < schema->column_count; i++) {
        rl_cell_copy((unsigned char *)out + schema->columns[i].offset, rl_ref_cell(ref, i),
                     schema->columns[i].size);
    }
}
