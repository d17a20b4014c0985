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

/* AddressSanitizer could not see a use after free in a pooled box. */
#if defined(__SANITIZE_ADDRESS__)
enum { POOLS_BOXES = false };
#else
enum { POOLS_BOXES = true };
#endif

static size_t words_of(uint32_t size) {
    return ((size_t)size + 7) / 8;
}

static size_t box_bytes(size_t words) {
    return sizeof(rl_box) + words * 8;
}

/* Copies 8 to 32 bytes. Most structs are so small that a call to memcpy() would cost more. */
static RL_INLINE void copy_small_struct(unsigned char *to, const unsigned char *from, size_t size) {
    if (size <= 16) {
        memcpy(to, from, 8);
        memcpy(to + size - 8, from + size - 8, 8);
    } else {
        memcpy(to, from, 16);
        memcpy(to + size - 16, from + size - 16, 16);
    }
}

static bool is_small(uint32_t size) {
    return size >= 8 && size <= 32;
}

/* Returns a box from the pool, with its `data` unset; NULL if the pool has none of that size. */
static RL_INLINE rl_box *reuse_box(relics_world *world, const relics_type *type) {
    size_t words = words_of(type->schema.size);
    rl_box *box = words <= RL_POOLED_WORDS ? world->boxes.free[words] : NULL;
    if (RL_LIKELY(box)) {
        world->boxes.free[words] = box->next_free;
        world->boxes.bytes -= box_bytes(words);
        box->refs = 1;
        box->size = type->schema.size;
        box->type = type;
    }
    return box;
}

static RL_NOINLINE rl_box *allocate_box(relics_world *world, const relics_type *type) {
    rl_box *box = rl_alloc(&world->heap, box_bytes(words_of(type->schema.size)));
    if (box) {
        world->boxes.allocated++;
        *box = (rl_box){.refs = 1, .size = type->schema.size, .type = type};
    }
    return box;
}

/* Returns a box with a copy of `data`, unless that is NULL. It has yet to retain its references. */
static RL_INLINE rl_box *new_box(relics_world *world, const relics_type *type, const void *data) {
    rl_box *box = reuse_box(world, type);
    box = RL_LIKELY(box) ? box : allocate_box(world, type);
    if (box && data && is_small(box->size)) {
        copy_small_struct(box->data, data, box->size);
    } else if (box && data) {
        memcpy(box->data, data, box->size);
    }
    return box;
}

/* Frees a box whose references have been released or moved. */
static inline void free_box(relics_world *world, rl_box *box) {
    size_t words = words_of(box->size);
    if (RL_LIKELY(POOLS_BOXES && words <= RL_POOLED_WORDS &&
                  world->boxes.bytes + box_bytes(words) <= world->boxes.limit)) {
        box->next_free = world->boxes.free[words];
        world->boxes.free[words] = box;
        world->boxes.bytes += box_bytes(words);
    } else {
        rl_free(&world->heap, box, box_bytes(words));
    }
}

void rl_box_pool_limit(relics_world *world, size_t limit) {
    if (world->boxes.bytes > limit) {
        for (size_t words = 0; words <= RL_POOLED_WORDS; words++) {
            for (rl_box *box = world->boxes.free[words], *next; box; box = next) {
                next = box->next_free;
                rl_free(&world->heap, box, box_bytes(words));
            }
        }
        world->boxes = (rl_box_pool){.allocated = world->boxes.allocated};
    }
    enum { FEW_BOXES = 256 };
    world->boxes.limit = world->boxes.allocated > FEW_BOXES ? limit : 0;
}

static RL_NOINLINE void retain_fields(relics_world *world, const rl_schema *schema,
                                      const unsigned char *data) {
    for (uint32_t i = 0; i < schema->field_count; i++) {
        const relics_field *field = &schema->fields[i].info;
        rl_cell_retain(world, field->kind, data + field->offset);
    }
}

/* Retains the strings and `any` values in a new box, which may be NULL. */
static inline rl_box *finish_box(relics_world *world, rl_box *box) {
    if (box && box->type->schema.has_refs) {
        retain_fields(world, &box->type->schema, box->data);
    }
    return box;
}

static RL_NOINLINE rl_box *copy_any_struct(relics_world *world, const relics_type *type,
                                           const void *data) {
    return finish_box(world, new_box(world, type, data));
}

/* A small struct with no references needs no call if the pool has a box, and so saves no registers.
 */
static RL_INLINE rl_box *box_of_struct(relics_world *world, const relics_type *type,
                                       const void *data) {
    uint32_t size = type->schema.size;
    rl_box *box = is_small(size) && !type->schema.has_refs ? reuse_box(world, type) : NULL;
    if (RL_UNLIKELY(!box)) {
        return copy_any_struct(world, type, data);
    }
    copy_small_struct(box->data, data, size);
    return box;
}

rl_box *rl_box_create(relics_world *world, const relics_type *type, const void *data) {
    return box_of_struct(world, type, data ? data : type->schema.defaults);
}

static RL_NOINLINE rl_box *merge_value(relics_world *world, const relics_value *value,
                                       const void *base) {
    const rl_schema *schema = &value->type->schema;
    rl_box *box = new_box(world, value->type, base ? base : schema->defaults);
    const unsigned char *from = value->data;
    const bool *given = value->given;
    const rl_column_layout *column = schema->columns;
    for (uint32_t left = box ? schema->column_count : 0; left; left--, column++) {
        if (!given || given[column->field]) {
            rl_cell_copy(box->data + column->offset, from + column->offset, column->size);
        }
    }
    return finish_box(world, box);
}

rl_box *rl_box_of_value(relics_world *world, const relics_value *value, const void *base) {
    if (value->data && !value->given && value->type->schema.is_packed) {
        return box_of_struct(world, value->type, value->data);
    }
    if (!value->data) {
        return rl_box_create(world, value->type, base);
    }
    return merge_value(world, value, base);
}

rl_box *rl_box_copy(relics_world *world, const rl_component_ref *ref) {
    if (ref->box) {
        return rl_box_create(world, ref->type, ref->box->data);
    }
    /* The defaults supply the padding. */
    const rl_schema *schema = &ref->type->schema;
    rl_box *box = new_box(world, ref->type, schema->is_packed ? NULL : schema->defaults);
    if (box) {
        rl_row_load(schema, ref->columns, ref->row, box->data);
    }
    return finish_box(world, box);
}

static RL_NOINLINE void free_box_with_refs(relics_world *world, rl_box *box) {
    const rl_schema *schema = &box->type->schema;
    for (uint32_t i = 0; i < schema->field_count; i++) {
        const relics_field *field = &schema->fields[i].info;
        release_field(world, field->kind, box->data + field->offset);
    }
    free_box(world, box);
}

void rl_box_release(relics_world *world, rl_box *box) {
    if (!box || --box->refs) {
        return;
    }
    if (box->type->schema.has_refs) {
        free_box_with_refs(world, box);
    } else {
        free_box(world, box);
    }
}

void rl_ref_init(relics_world *world, const rl_component_ref *ref, const void *data) {
    const rl_schema *schema = &ref->type->schema;
    const unsigned char *from = data;
    for (uint32_t i = 0; i < schema->column_count; i++) {
        rl_cell_copy(rl_ref_cell(ref, i), from + schema->columns[i].offset,
                     schema->columns[i].size);
    }
    if (schema->has_refs) {
        retain_fields(world, schema, from);
    }
}

void rl_row_retain(relics_world *world, const rl_schema *schema, const rl_column *columns,
                   uint32_t row) {
    for (const rl_column *column = columns; column < columns + schema->column_count; column++) {
        if (rl_cell_is_counted(column->kind)) {
            rl_cell_retain(world, column->kind, rl_cell_at(column, row));
        }
    }
}

static RL_INLINE void unbox_cells(unsigned char *to, rl_box *const *boxes, uint32_t count,
                                  size_t offset, size_t size) {
    for (size_t i = 0; i < count; i++) {
        memcpy(to + i * size, boxes[i]->data + offset, size);
    }
}

static RL_INLINE void unbox(relics_world *world, const relics_type *type, const rl_column *columns,
                            uint32_t first, rl_box *const *boxes, uint32_t count) {
    const rl_schema *schema = &type->schema;
    if (schema->flags & RELICS_SHARED) {
        memcpy(rl_cell_at(columns, first), (const void *)boxes, count * sizeof(rl_box *));
        return;
    }
    if (count == 1 && *boxes) {
        rl_row_store(schema, columns, first, NULL, (*boxes)->data);
    }
    for (uint32_t i = 0; count > 1 && i < schema->column_count; i++) {
        unsigned char *to = rl_cell_at(&columns[i], first);
        size_t offset = schema->columns[i].offset;
        if (columns[i].size == 8) {
            unbox_cells(to, boxes, count, offset, 8);
        } else if (columns[i].size == 4) {
            unbox_cells(to, boxes, count, offset, 4);
        } else if (columns[i].size == 1) {
            unbox_cells(to, boxes, count, offset, 1);
        } else {
            unbox_cells(to, boxes, count, offset, 2);
        }
    }
    for (uint32_t i = 0; i < count && boxes[i]; i++) {
        /* The last holder of a box hands the references in it over to the cells. */
        if (!--boxes[i]->refs) {
            free_box(world, boxes[i]);
        } else if (schema->has_refs) {
            retain_fields(world, schema, boxes[i]->data);
        }
    }
}

void rl_unbox(relics_world *world, const relics_type *type, const rl_column *columns, uint32_t row,
              rl_box *box) {
    unbox(world, type, columns, row, &box, 1);
}

void rl_unbox_rows(relics_world *world, const relics_type *type, const rl_column *columns,
                   uint32_t first, rl_box *const *boxes, uint32_t count) {
    unbox(world, type, columns, first, boxes, count);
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
    if (!ref->box) {
        rl_row_load(schema, ref->columns, ref->row, out);
        return;
    }
    for (uint32_t i = 0; i < schema->column_count; i++) {
        rl_column_layout column = schema->columns[i];
        rl_cell_copy((unsigned char *)out + column.offset, ref->box->data + column.offset,
                     column.size);
    }
}
