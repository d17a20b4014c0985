/* Reads saved blocks into cells, a column at a time, converting them as a migration would. It also
 * reads the strings and shared values that blocks refer to by number. An entity field whose entity
 * is not alive in the save becomes zero. */
#include "src/snapshot/snapshot.h"
#include "src/type/type.h"

rl_saved_block rl_take_block(rl_load *load, const rl_saved_type *saved, uint32_t rows) {
    return (rl_saved_block){saved, rl_take(load->in, rows, saved->row_size), rows};
}

/* One run of a saved column, and the cells that it is loaded into. */
typedef struct transfer {
    const relics_type *type;      /* The declared type. */
    uint32_t field;               /* The index of the declared field. */
    relics_kind kind, saved_kind; /* The field's kind now, and in the save. */
    const unsigned char *from;    /* The first saved cell. */
    unsigned char *to;            /* The first cell to store into. */
    size_t count;                 /* The number of cells. */
} transfer;

static relics_status find_string(rl_load *load, uint32_t number, relics_string **out) {
    if (number > load->strings.count) {
        return rl_damaged(load->in, "a string is not in the list of strings");
    }
    *out = number ? load->strings.items[number - 1] : NULL;
    return RELICS_OK;
}

/* One cell of any kind, in its saved or its loaded form. */
typedef union cell_value {
    uint8_t byte;    /* A saved bool. */
    uint32_t number; /* The number of a saved string or `any` value. */
    relics_entity entity;
    relics_string *string;
    relics_any any;
    double real;
    bool truth;
} cell_value;

/* Converts a cell to or from `any` through the bindings; false if that cannot be done. `to` must
 * hold a valid reference or zero. */
static bool convert_any(rl_load *load, const transfer *t, cell_value from, void *to) {
    const rl_load_options *options = &load->options;
    cell_value converted = {.entity = 0};
    if (t->kind == RELICS_ANY && options->make_any) {
        if (t->saved_kind == RELICS_STRING) {
            find_string(load, from.number, &from.string);
        } else if (t->saved_kind == RELICS_ENTITY) {
            from.entity = rl_load_entity(load, from.entity) ? from.entity : 0;
        } else if (t->saved_kind == RELICS_BOOL) {
            from.truth = from.byte != 0;
        }
        if (load->in->status != RELICS_OK) {
            return false;
        }
        converted.any = options->make_any(options->context, t->saved_kind, &from);
    } else if (t->saved_kind != RELICS_ANY || !options->read_any ||
               !options->read_any(options->context, from.number, t->kind, &converted)) {
        return false;
    }
    if (t->kind == RELICS_ENTITY) {
        converted.entity = rl_load_entity(load, converted.entity);
    }
    rl_cell_release(load->world, t->kind, to);
    memcpy(to, &converted, relics_kind_size(t->kind));
    return true;
}

static relics_status convert_column(rl_load *load, const transfer *t) {
    const rl_field *field = &t->type->schema.fields[t->field];
    size_t size = rl_saved_size(t->saved_kind);
    for (size_t i = 0; i < t->count; i++) {
        cell_value cell = {.entity = 0};
        void *to = t->to + i * field->size;
        rl_copy_little(&cell, t->from + i * size, size, 1);
        if (!rl_cell_convert(t->kind, to, t->saved_kind, &cell) &&
            !convert_any(load, t, cell, to)) {
            RL_TRY(load->in->status);
            return rl_refuse_cell(t->type, field, t->saved_kind, &cell);
        }
    }
    return RELICS_OK;
}

static relics_status load_string_column(rl_load *load, const transfer *t) {
    for (size_t i = 0; i < t->count; i++) {
        relics_string *string = NULL;
        RL_TRY(find_string(load, rl_get_u32(t->from, i), &string));
        rl_cell_assign(load->world, RELICS_STRING, t->to + i * sizeof string, (void *)&string);
    }
    return RELICS_OK;
}

static relics_status load_any_column(rl_load *load, const transfer *t) {
    const rl_load_options *options = &load->options;
    for (size_t i = 0; i < t->count; i++) {
        uint32_t number = rl_get_u32(t->from, i);
        if (number && !options->take_any) {
            return relics_fail(t->type->registry, RELICS_ERR_BAD_VALUE,
                               "%s.%s holds a script's values, which need a Lua state",
                               t->type->name->text, t->type->schema.fields[t->field].info.name);
        }
        relics_any any =
            number ? options->take_any(options->context, number, t->type, t->field) : 0;
        rl_cell_release(load->world, RELICS_ANY, t->to + i * sizeof any);
        memcpy(t->to + i * sizeof any, &any, sizeof any);
    }
    return RELICS_OK;
}

static void load_entity_column(const rl_load *load, unsigned char *restrict to,
                               const unsigned char *from, size_t count) {
    for (size_t i = 0; i < count; i++) {
        relics_entity entity = rl_load_entity(load, rl_get_u64(from, i));
        memcpy(to + i * sizeof entity, &entity, sizeof entity);
    }
}

static relics_status load_column(rl_load *load, const transfer *t) {
    if (t->kind != t->saved_kind) {
        return convert_column(load, t);
    }
    switch (t->kind) {
    case RELICS_STRING:
        return load_string_column(load, t);
    case RELICS_ANY:
        return load_any_column(load, t);
    case RELICS_ENTITY:
        load_entity_column(load, t->to, t->from, t->count);
        break;
    case RELICS_BOOL:
        for (size_t i = 0; i < t->count; i++) {
            ((bool *)t->to)[i] = t->from[i] != 0;
        }
        break;
    default:
        rl_copy_little(t->to, t->from, rl_saved_size(t->kind), t->count);
    }
    return RELICS_OK;
}

static void fill_default(rl_load *load, const rl_component_ref *ref, uint32_t column,
                         size_t count) {
    const rl_schema *schema = &ref->type->schema;
    const rl_column_layout *layout = &schema->columns[column];
    unsigned char *to = rl_ref_cell(ref, column);
    for (size_t i = 0; i < count; i++) {
        rl_cell_assign(load->world, layout->kind, to + i * layout->size,
                       schema->defaults + layout->offset);
    }
}

relics_status rl_load_values(rl_load *load, const rl_saved_block *block, uint32_t row,
                             const rl_component_ref *ref, uint32_t count) {
    const rl_schema *schema = &ref->type->schema;
    for (uint32_t i = 0; i < schema->field_count; i++) {
        const rl_field *field = &schema->fields[i];
        const rl_saved_field *source = &load->sources.items[block->saved->first_source + i];
        uint32_t kept = source->kind == RL_NO_SOURCE ? 0 : source->count ? source->count : 1;
        for (uint32_t element = 0; element < kept; element++) {
            size_t size = rl_saved_size(source->kind);
            size_t column_start = (source->offset + element * size) * block->rows;
            transfer t = {.type = ref->type,
                          .field = i,
                          .kind = field->info.kind,
                          .saved_kind = source->kind,
                          .from = block->bytes + column_start + row * size,
                          .to = rl_ref_cell(ref, field->column + element),
                          .count = count};
            RL_TRY(load_column(load, &t));
        }
        for (uint32_t element = kept; element < field->column_count; element++) {
            fill_default(load, ref, field->column + element, count);
        }
    }
    return RELICS_OK;
}

void rl_make_templates(const rl_component_ref *ref) {
    for (uint32_t column = 0; column < ref->type->schema.column_count; column++) {
        if (ref->type->schema.columns[column].kind == RELICS_ANY) {
            relics_any any;
            memcpy(&any, rl_ref_cell(ref, column), sizeof any);
            any |= any ? RL_ANY_TEMPLATE : 0;
            memcpy(rl_ref_cell(ref, column), &any, sizeof any);
        }
    }
}

relics_status rl_load_box(rl_load *load, const rl_saved_block *block, uint32_t row, rl_box **out) {
    *out = rl_box_create(load->world, block->saved->type, NULL);
    if (!*out) {
        return rl_no_memory(load->world->registry);
    }
    rl_component_ref ref = rl_ref_to_box(*out);
    return rl_load_values(load, block, row, &ref, 1);
}

relics_status rl_load_strings(rl_load *load) {
    uint32_t count = rl_take_count(load->in, 5);
    RL_TRY(rl_load_allocated(load, RL_RESERVE(load->heap, load->strings, count)));
    while (load->strings.count < count) {
        size_t length;
        const char *text = rl_take_string(load->in, &length);
        relics_string *string;
        RL_TRY(relics_string_create(load->world->registry, text, length, &string));
        RL_APPEND(load->strings, string);
    }
    return RELICS_OK;
}

relics_status rl_load_shared(rl_load *load) {
    uint32_t count = rl_take_count(load->in, 4);
    RL_TRY(rl_load_allocated(load, RL_EXTEND(load->heap, load->shared, count)));
    for (uint32_t i = 0; i < count; i++) {
        rl_saved_shared *shared = &load->shared.items[i];
        const rl_saved_type *saved = rl_take_type(load);
        if (!saved || saved->role != RL_SAVED_SHARED) {
            return rl_damaged(load->in, "a shared value is of a type that is not shared");
        }
        shared->block = rl_take_block(load, saved, 1);
        RL_TRY(load->in->status);
        if (saved->type && rl_type_is(saved->type, RELICS_SHARED)) {
            RL_TRY(rl_load_box(load, &shared->block, 0, &shared->box));
        }
    }
    return RELICS_OK;
}

rl_saved_shared *rl_shared_at(rl_load *load, const rl_saved_type *saved, uint32_t number) {
    if (!number || number > load->shared.count ||
        load->shared.items[number - 1].block.saved != saved) {
        rl_damaged(load->in, "a shared value is not in the list, or is of another type");
        return NULL;
    }
    return &load->shared.items[number - 1];
}
