/* Reads and assigns the fields of views, of their arrays, and of values.
 *
 * A cell in a table's column has operations of its own. All else goes through the helpers
 * here, which follow bindings/value/view.c and marshal.c. */
#include "bindings/compiler/scalar/compiler.h"

enum {
    /* In nanoseconds. */
    FIELD_SAVING = 25,
    LOAD_COST = 6,
    STORE_COST = 20,
    PUT_COST = 4,
};

bool sk_locate(const sk_machine *m, sk_value view, rl_component_ref *out) {
    const relics_type *type = ((const rlua_type *)view.info)->core;
    const sk_register *at = &m->registers[view.place];
    if (view.kind == SK_ROW) {
        *out = (rl_component_ref){.type = type,
                                  .entity = rl_entity_at(&m->core->store, at->row.slot),
                                  .columns = at->row.columns,
                                  .row = at->row.index};
        return true;
    }
    if (view.flags & SK_BY_TERM) {
        return rl_term_ref(m->core, at->view.term, at->view.entity, out);
    }
    return rl_locate(m->core, at->view.entity, type, at->view.target,
                     view.flags & SK_SEES_REMOVED ? RL_SEE_PENDING_REMOVE : RL_SEE_PENDING_DELETE,
                     out);
}

static int unbind(sk_machine *m, const sk_op *op) {
    relics_entity entity = rl_entity_at(&m->core->store, sk_arg(m, op, 0)->row.slot);
    *sk_at(m, op->a) = (sk_register){.view = {entity, {0}}};
    return 0;
}

void sk_unbind_views(sk_compiler *c, const rlua_type *type) {
    for (int i = 0; i < c->state.count; i++) {
        sk_value view = c->values[i];
        if (view.kind != SK_ROW || (view.flags & SK_SEES_REMOVED) || (type && view.info != type)) {
            continue;
        }
        sk_emit_helper(c, unbind, 1, view.place, &view, 1);
        for (int copy = i; copy < c->state.count; copy++) {
            c->values[copy].kind =
                c->values[copy].place == view.place ? SK_VIEW : c->values[copy].kind;
        }
    }
}

/* The operands of the helpers are the object, the value to store, and an array's key. */
enum { OBJECT, VALUE, KEY };

static bool is_buffered(sk_value object) {
    return object.kind == SK_VALUE || object.kind == SK_FIELDS;
}

static const rlua_shape *shape_of(sk_value object) {
    return is_buffered(object) ? ((const sk_buffer *)object.info)->shape
                               : ((const rlua_type *)object.info)->shape;
}

static const rlua_field *field_of(const sk_op *op) {
    return &shape_of(op->args[OBJECT])->fields[op->d];
}

/* Reading. */

typedef struct stored_cell {
    const rl_component_ref *ref;
    uint32_t column;
} stored_cell;

static void unshare(lua_State *L, sk_machine *m, const void *argument) {
    const stored_cell *cell = argument;
    rlua_unshare_cell(L, m->world, cell->ref, cell->column, NULL);
}

static int load_cell(sk_machine *m, relics_kind kind, const void *cell, int place) {
    sk_register *out = &m->registers[place];
    if (rl_kind_is_float(kind)) {
        out->number = rl_load_float(kind, cell);
        return SK_FLOAT;
    }
    if (kind <= RELICS_BOOL) {
        out->integer = rl_load_integer(kind, cell);
        return kind == RELICS_BOOL ? SK_BOOLEAN : SK_INTEGER;
    }
    if (kind == RELICS_STRING) {
        const relics_string *string;
        memcpy((void *)&string, cell, sizeof(void *));
        *out = (sk_register){.string = {string ? string->text : "", string ? string->length : 0}};
        return SK_TEXT;
    }
    if (kind == RELICS_ENTITY) {
        memcpy(&out->entity, cell, sizeof out->entity);
        return relics_alive(m->core, out->entity) ? SK_ENTITY : SK_NIL;
    }
    rlua_push_held(m->slots, m->world, rl_any_in(cell));
    return sk_pop(m, place);
}

static int load_from_value(sk_machine *m, const sk_op *op) {
    const rlua_field *field = field_of(op);
    const sk_buffer *buffer = op->args[OBJECT].info;
    const unsigned char *data =
        op->args[OBJECT].place ? sk_arg(m, op, OBJECT)->object : buffer->data;
    const void *cell = data + field->offset;
    if (field->kind == RELICS_ANY && (rl_any_in(cell) & RL_ANY_TEMPLATE)) {
        return sk_fail(m, "reads a default table from a value");
    }
    return load_cell(m, field->kind, cell, sk_place_of(op->a));
}

/* An event keeps an entity that is pending delete. `info` is the field. */
static int load_event_entity(sk_machine *m, const sk_op *op) {
    const char *data = op->args[OBJECT].place ? sk_arg(m, op, OBJECT)->object
                                              : ((const sk_buffer *)op->args[OBJECT].info)->data;
    relics_entity entity;
    memcpy(&entity, data + ((const rlua_field *)op->info)->offset, sizeof entity);
    sk_at(m, op->a)->entity = entity;
    return rl_record_find(&m->core->store, entity) ? SK_ENTITY
           : entity                                ? sk_fail(m, "reads a dead entity from an event")
                                                   : SK_NIL;
}

/* Whether an array has the element that the operation's key names, counted from 1. */
static bool has_element(const sk_machine *m, const sk_op *op, const rlua_field *field) {
    return (uint64_t)sk_arg(m, op, KEY)->integer - 1 < field->count;
}

static int load_from_view(sk_machine *m, const sk_op *op) {
    const rlua_field *field = field_of(op);
    if (field->count && !has_element(m, op, field)) {
        return SK_NIL;
    }
    rl_component_ref ref;
    if (!sk_locate(m, op->args[OBJECT], &ref)) {
        return SK_FAIL;
    }
    uint32_t column =
        field->column + (field->count ? (uint32_t)sk_arg(m, op, KEY)->integer - 1 : 0);
    const void *cell = rl_ref_cell(&ref, column);
    if (field->kind == RELICS_ANY && (rl_any_in(cell) & RL_ANY_TEMPLATE)) {
        return sk_protect(m, unshare, &(stored_cell){&ref, column}) == SK_FAIL
                   ? SK_FAIL
                   : sk_pop(m, sk_place_of(op->a));
    }
    return load_cell(m, field->kind, cell, sk_place_of(op->a));
}

static int check_view(sk_machine *m, const sk_op *op) {
    rl_component_ref ref;
    return sk_locate(m, op->args[OBJECT], &ref) ? 0 : SK_FAIL;
}

/* `d` says which end. */
static int load_endpoint(sk_machine *m, const sk_op *op) {
    rl_component_ref ref;
    if (!sk_locate(m, op->args[OBJECT], &ref)) {
        return SK_FAIL;
    }
    sk_at(m, op->a)->entity = op->d == RELICS_OUT ? ref.entity : ref.target;
    return 0;
}

static sk_kind kind_of(const rlua_field *field) {
    return rl_kind_is_float(field->kind)  ? SK_FLOAT
           : field->kind == RELICS_BOOL   ? SK_BOOLEAN
           : field->kind == RELICS_STRING ? SK_TEXT
                                          : SK_INTEGER;
}

static sk_opcode load_opcode(relics_kind kind) {
    switch (kind) {
    case RELICS_F64:
        return SK_OP_LOAD_F64;
    case RELICS_F32:
        return SK_OP_LOAD_F32;
    case RELICS_BOOL:
    case RELICS_U8:
        return SK_OP_LOAD_U8;
    case RELICS_I32:
        return SK_OP_LOAD_I32;
    case RELICS_ENTITY:
        return SK_OP_LOAD_ENTITY;
    case RELICS_STRING:
        return SK_OP_LOAD_TEXT;
    case RELICS_ANY:
        return SK_OP_LOAD_ANY;
    default:
        return SK_OP_LOAD_INTEGER;
    }
}

/* Makes a helper's operation one that reaches a column of a row by itself. */
static void use_column(sk_op *op, sk_opcode code, sk_value row, const rlua_field *field) {
    op->code = (uint8_t)code;
    op->b = sk_operand_for(row.place);
    op->c = (uint16_t)(field->column * sizeof(rl_column));
}

/* Whether a field is near enough to the start for an operand to say where it is. */
static bool is_near(const rlua_field *field) {
    return !field->count && field->column * sizeof(rl_column) < UINT16_MAX &&
           field->offset < UINT16_MAX;
}

/* Whether an SK_ROW is a cursor of the row's own entity, as the row was given it. */
static bool is_own_row(const sk_compiler *c, sk_value view) {
    return c->program->places[view.place].role == SK_GIVEN && !(view.flags & SK_OF_OTHER);
}

static sk_value load(sk_compiler *c, sk_value object, const rlua_field *field, sk_value key,
                     int index) {
    int to = sk_into(c, index);
    bool is_column = object.kind == SK_ROW && is_near(field);
    bool is_word = object.kind == SK_VALUE && object.place && is_near(field) &&
                   (field->kind == RELICS_F64 || field->kind == RELICS_I64);
    const sk_variable *held =
        is_column && field->kind == RELICS_ANY ? sk_variable_for(c, SK_HELD, 0, 0, NULL) : NULL;
    if (held && is_own_row(c, object)) {
        sk_op *fetch = sk_emit_helper(c, sk_prefetch_table, 0, 0, &object, 1);
        fetch->info = held;
        fetch->d = (uint16_t)field->column;
    }
    sk_count_saving(c, FIELD_SAVING);
    sk_op *op = sk_emit_helper(c, object.kind == SK_VALUE ? load_from_value : load_from_view,
                               (is_column && field->kind != RELICS_ANY) || is_word ? 0 : LOAD_COST,
                               to, (sk_value[]){object, SK_NIL_VALUE, key}, 3);
    op->d = (uint16_t)field->index;
    if (is_column) {
        use_column(op, load_opcode(field->kind), object, field);
        op->info = held;
    } else if (is_word) {
        op->code = SK_OP_TAKE_WORD;
        op->b = sk_operand_for(object.place);
        op->c = (uint16_t)field->offset;
    } else if (field->kind == RELICS_ENTITY && shape_of(object)->type->core->role == RELICS_EVENT) {
        op->helper = load_event_entity;
        op->info = field;
    }
    bool varies = field->count || field->kind == RELICS_ENTITY || field->kind == RELICS_ANY;
    return varies ? sk_split_kind(c, op, to) : sk_placed(kind_of(field), to);
}

/* Makes a key a constant, and returns the field that it names; NULL if there is none. */
static const rlua_field *find_field(sk_compiler *c, sk_value object, sk_value *key) {
    if (!sk_is_string(*key)) {
        return NULL;
    }
    *key = sk_pin_string(c, *key);
    if (!sk_is_constant(c, *key)) {
        sk_refuse(c, "chooses among too many fields");
    }
    const sk_register *name = sk_now(c, *key);
    return strlen(name->string.bytes) == name->string.length
               ? rlua_field_named(shape_of(object), name->string.bytes)
               : NULL;
}

static sk_value get_endpoint(sk_compiler *c, sk_value object, sk_value key, int index) {
    bool is_edge = shape_of(object)->type->core->role == RELICS_RELATIONSHIP;
    bool is_source = is_edge && key.place == sk_string(c, "source", 6).place;
    if (!is_source && (!is_edge || key.place != sk_string(c, "target", 6).place)) {
        sk_refuse_error(c);
    }
    if (object.kind == SK_VALUE) {
        sk_refuse(c, "reads an end of an edge that is not in the world");
    }
    int to = sk_into(c, index);
    sk_count_saving(c, 2 * FIELD_SAVING);
    sk_emit_helper(c, load_endpoint, STORE_COST, to, &object, 1)->d =
        is_source ? RELICS_OUT : RELICS_IN;
    return sk_placed(SK_ENTITY, to);
}

sk_value sk_get_field(sk_compiler *c, sk_value object, sk_value key, int index) {
    if (object.kind == SK_ARRAY) {
        return sk_is_number(key) ? load(c, object, &shape_of(object)->fields[object.detail],
                                        sk_to_integer(c, key), index)
                                 : SK_NIL_VALUE;
    }
    const rlua_field *field = find_field(c, object, &key);
    if (!field) {
        return get_endpoint(c, object, key, index);
    }
    if (!field->count) {
        return load(c, object, field, key, index);
    }
    if (object.kind == SK_VALUE) {
        sk_refuse(c, "uses an array field of a value");
    }
    if (object.kind == SK_ROW) {
        int to = sk_into(c, index);
        sk_emit_helper(c, unbind, 1, to, &object, 1);
        object.place = (uint16_t)to;
    } else {
        sk_emit_helper(c, check_view, LOAD_COST, 0, &object, 1);
    }
    sk_count_saving(c, 2 * FIELD_SAVING);
    object.kind = SK_ARRAY;
    object.detail = (uint16_t)field->index;
    return object;
}

/* Assigning. */

static void hold_value(lua_State *L, sk_machine *m, const void *argument) {
    sk_push(L, m, *(const sk_value *)argument);
    lua_pushinteger(L, rlua_temp_any(L, m->world, 1));
    lua_replace(L, 1);
}

/* An `any` cell `old` that already holds the value keeps its reference, so that nothing changes. */
static bool to_any(sk_machine *m, sk_value value, const void *old, relics_any *out) {
    bool is_same = false;
    if (old && sk_push_any(m, value)) {
        is_same = rlua_cell_equals(m->slots, m->world, old, lua_gettop(m->slots));
        lua_pop(m->slots, 1);
    }
    *out = is_same ? rl_any_in(old) : 0;
    if (is_same || value.kind == SK_NIL) {
        return true;
    }
    sk_mark_dirty(m);
    if (sk_protect(m, hold_value, &value) == SK_FAIL) {
        return false;
    }
    *out = (relics_any)lua_tointeger(m->slots, -1);
    lua_pop(m->slots, 1);
    return true;
}

static bool to_string(sk_machine *m, const sk_register *text, relics_string **out) {
    rlua_world *world = m->world;
    if (!RL_RESERVE(&m->core->heap, world->temp_refs, 1) ||
        relics_string_create(m->core->registry, text->string.bytes, text->string.length, out) !=
            RELICS_OK) {
        return false;
    }
    RL_APPEND(world->temp_refs, (rlua_temp_ref){.string = *out});
    sk_mark_dirty(m);
    return true;
}

bool sk_to_cell(sk_machine *m, sk_value value, relics_kind kind, const void *old, void *out) {
    const sk_register *from = &m->registers[value.place];
    union {
        relics_entity entity;
        relics_string *string;
        relics_any any;
        bool boolean;
    } cell = {0};
    bool fits;
    if (rl_kind_is_number(kind)) {
        return value.kind == SK_FLOAT
                   ? rl_store_float(kind, out, from->number)
                   : value.kind == SK_INTEGER && rl_store_integer(kind, out, from->integer);
    }
    if (kind == RELICS_BOOL) {
        fits = value.kind == SK_BOOLEAN;
        cell.boolean = fits && from->integer;
    } else if (kind == RELICS_ENTITY) {
        fits = value.kind == SK_ENTITY || value.kind == SK_NIL || value.kind == SK_DEAD;
        cell.entity = value.kind == SK_ENTITY ? from->entity : 0;
    } else if (kind == RELICS_STRING) {
        fits = sk_is_string(value) && to_string(m, from, &cell.string);
    } else {
        fits = to_any(m, value, old, &cell.any);
    }
    rl_cell_copy(out, &cell, (uint32_t)relics_kind_size(kind));
    return fits;
}

/* Converts a Lua table to all the elements of an array field. */
static bool to_elements(sk_machine *m, sk_value table, const rlua_field *field,
                        unsigned char *out) {
    bool fits = lua_rawlen(m->slots, table.place) == field->count;
    for (uint32_t i = 0; fits && i < field->count; i++) {
        lua_rawgeti(m->slots, table.place, (lua_Integer)i + 1);
        fits = rlua_to_scalar(m->slots, -1, field->kind, out + (size_t)i * field->size);
        lua_pop(m->slots, 1);
    }
    m->fuel -= (int64_t)LOAD_COST * field->count;
    return fits;
}

static int store_in_value(sk_machine *m, const sk_op *op) {
    const rlua_field *field = field_of(op);
    const sk_buffer *buffer = op->args[OBJECT].info;
    sk_value value = op->args[VALUE];
    unsigned char *cell = buffer->data + field->offset;
    bool is_given = value.kind != SK_NIL || op->args[OBJECT].kind == SK_VALUE;
    buffer->data[buffer->shape->size + field->index] = is_given;
    if (!is_given) {
        memcpy(cell, buffer->blank + field->offset, field->size * RLUA_MAX(field->count, 1));
        return 0;
    }
    bool fits = field->count ? to_elements(m, value, field, cell)
                             : sk_to_cell(m, value, field->kind, NULL, cell);
    return fits ? 0 : SK_FAIL;
}

static int write_cells(sk_machine *m, const rl_component_ref *ref, const rlua_field *field,
                       uint32_t first, uint32_t count, const void *from) {
    bool is_shared = rl_type_is(ref->type, RELICS_SHARED);
    if (!sk_begin_change(m, is_shared ? UINT64_MAX : ref->entity) ||
        rl_write_reserve(m->core, ref->type, 1) != RELICS_OK) {
        return SK_FAIL;
    }
    rl_write_cells(m->core, ref, &ref->type->schema.fields[field->index], first, count, from);
    return 0;
}

static RL_NOINLINE int store_array(sk_machine *m, const sk_op *op, const rl_component_ref *ref) {
    unsigned char elements[RELICS_MAX_ELEMENTS * sizeof(uint64_t)];
    const rlua_field *field = field_of(op);
    return to_elements(m, op->args[VALUE], field, elements)
               ? write_cells(m, ref, field, 0, field->count, elements)
               : SK_FAIL;
}

static int store_in_view(sk_machine *m, const sk_op *op) {
    const rlua_field *field = field_of(op);
    bool is_element = op->args[OBJECT].kind == SK_ARRAY;
    rl_component_ref ref;
    uint64_t cell;
    if (!sk_locate(m, op->args[OBJECT], &ref) || (is_element && !has_element(m, op, field))) {
        return SK_FAIL;
    }
    if (field->count && !is_element) {
        return store_array(m, op, &ref);
    }
    uint32_t first = is_element ? (uint32_t)sk_arg(m, op, KEY)->integer - 1 : 0;
    return sk_to_cell(m, op->args[VALUE], field->kind, rl_ref_cell(&ref, field->column), &cell)
               ? write_cells(m, &ref, field, first, 1, &cell)
               : SK_FAIL;
}

/* Whether a table has been made inside a constructor of fields, so that nothing else can change it
 * before the value is made. */
static bool is_made_inside(const sk_compiler *c, sk_value table, sk_value fields) {
    const sk_place *place = &c->program->places[table.place];
    for (int i = 0; table.flags & SK_FRESH && place->role == SK_HOME && i < place->index; i++) {
        if (c->values[i].info == fields.info) {
            return true;
        }
    }
    return false;
}

static void store(sk_compiler *c, sk_value object, const rlua_field *field, sk_value value,
                  sk_value key) {
    bool is_whole_array = field->count && object.kind != SK_ARRAY;
    sk_need_real(c, value);
    if (is_whole_array && value.kind != SK_TABLE && value.kind != SK_NIL) {
        sk_refuse(c, "copies one array field to another");
    }
    if (is_whole_array && value.kind == SK_TABLE && !is_made_inside(c, value, object)) {
        sk_need_real(c, object);
    }
    if (is_whole_array && value.kind == SK_NIL && object.kind != SK_FIELDS) {
        sk_refuse_error(c);
    }
    value = field->kind == RELICS_ANY ? sk_storable(c, value) : value;
    value = rl_kind_is_float(field->kind) && sk_is_number(value) ? sk_to_float(c, value) : value;
    bool is_f64 = field->kind == RELICS_F64 && value.kind == SK_FLOAT && !field->count;
    sk_count_saving(c, FIELD_SAVING);
    bool is_word =
        is_f64 || (!field->count && value.kind == (field->kind == RELICS_ENTITY ? SK_ENTITY
                                                   : field->kind == RELICS_I64  ? SK_INTEGER
                                                                                : SK_UNSET));
    if (is_buffered(object) && is_word && shape_of(object)->size < UINT16_MAX - RELICS_MAX_FIELDS) {
        const sk_buffer *buffer = object.info;
        sk_op *put = sk_emit(c, SK_OP_PUT_WORD, value.place, 0, 0);
        put->info = buffer->data + field->offset;
        put->c = (uint16_t)(buffer->shape->size + field->index - field->offset);
        return;
    }
    if (is_buffered(object) && value.kind == SK_DEAD) {
        sk_refuse(c, "puts a dead entity in a value");
    }
    bool is_direct = object.kind == SK_ROW && rlua_is_scalar(field) && is_near(field) &&
                     (field->kind == RELICS_BOOL ? value.kind == SK_BOOLEAN : sk_is_number(value));
    int cost = is_direct ? 1 : is_buffered(object) ? PUT_COST : STORE_COST;
    sk_op *op = sk_emit_helper(c, is_buffered(object) ? store_in_value : store_in_view, cost,
                               value.place, (sk_value[]){object, value, key}, 3);
    op->d = (uint16_t)field->index;
    if (is_direct) {
        use_column(op, is_f64 ? SK_OP_STORE_F64 : SK_OP_STORE_SCALAR, object, field);
        op->info = ((const rlua_type *)object.info)->core;
        c->m->kernel->writes_other_rows |= !is_own_row(c, object);
    }
}

void sk_store(sk_compiler *c, sk_value object, const rlua_field *field, sk_value value) {
    store(c, object, field, value, SK_NIL_VALUE);
}

void sk_put_field(sk_compiler *c, sk_value object, sk_value key, sk_value value) {
    if (object.kind == SK_ARRAY) {
        store(c, object, &shape_of(object)->fields[object.detail], value, sk_to_integer(c, key));
        return;
    }
    if (object.kind == SK_VALUE && object.place) {
        sk_refuse(c, "changes a value that an observer was given");
    }
    const rlua_field *field = find_field(c, object, &key);
    if (!field) {
        sk_need_real(c, object);
        sk_refuse_error(c);
    }
    sk_store(c, object, field, value);
}
