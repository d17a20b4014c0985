/* The fields of components and edges, by scalar promotion.
 *
 * Each column that the function uses is a variable: it is loaded once, assignments change it under
 * the mask of their path, and it is stored once, at the end. A row that exits has stored
 * nothing. Rows write only their own sources; a row that could read what an earlier row of its
 * block has written exits. */
#include "bindings/compiler/vector/compiler.h"

enum {
    MAX_LOCATED = 24, /* Sources that are not in the columns of the row's own table. */
    MAX_CHOICES = 16, /* The most elements that a row's index may choose among. */
};

/* How each kind of cell is loaded and stored, and the integers that it can hold. */
static const struct {
    rl_op load, store;
    rl_range range;
} kinds[] = {
    [RELICS_F64] = {RL_OP_COLUMN, RL_OP_STORE_64, {0, 0}},
    [RELICS_F32] = {RL_OP_LOAD_F32, RL_OP_STORE_F32, {0, 0}},
    [RELICS_I8] = {RL_OP_LOAD_I8, RL_OP_STORE_8, {INT8_MIN, INT8_MAX}},
    [RELICS_I16] = {RL_OP_LOAD_I16, RL_OP_STORE_16, {INT16_MIN, INT16_MAX}},
    [RELICS_I32] = {RL_OP_LOAD_I32, RL_OP_STORE_32, {INT32_MIN, INT32_MAX}},
    [RELICS_I64] = {RL_OP_COLUMN, RL_OP_STORE_64, {INT64_MIN, INT64_MAX}},
    [RELICS_U8] = {RL_OP_LOAD_U8, RL_OP_STORE_8, {0, UINT8_MAX}},
    [RELICS_U16] = {RL_OP_LOAD_U16, RL_OP_STORE_16, {0, UINT16_MAX}},
    [RELICS_U32] = {RL_OP_LOAD_U32, RL_OP_STORE_32, {0, UINT32_MAX}},
    [RELICS_BOOL] = {RL_OP_LOAD_U8, RL_OP_STORE_8, {0, UINT8_MAX}},
    [RELICS_STRING] = {sizeof(void *) == 8 ? RL_OP_COLUMN : RL_OP_LOAD_U32,
                       RL_OP_STORE_STRING,
                       {INT64_MIN, INT64_MAX}},
    [RELICS_ENTITY] = {RL_OP_COLUMN, RL_OP_STORE_64, {0, INT64_MAX}},
    [RELICS_ANY] = {RL_OP_LOAD_U32, .range = {0, UINT32_MAX}},
};

static relics_kind kind_of(const rlua_compiler *c, uint32_t source, uint32_t column) {
    return c->pass->sources[source].type->schema.columns[column].kind;
}

static rl_node_id column_node(rlua_compiler *c, uint32_t source, uint32_t column,
                              rl_ir_type ir_type) {
    rl_node node = {.op = RL_OP_COLUMN,
                    .ir_type = (uint8_t)ir_type,
                    .detail = rl_column_detail(source, column)};
    return rl_add_node(c->dag, node);
}

/* Sources. */

/* Returns the new source, or -1 after an exit. */
static int add_source(rlua_compiler *c, rl_source source, rlua_source_state state) {
    rlua_pass *pass = c->pass;
    int located = 0;
    for (int i = 0; i < pass->source_count; i++) {
        located += pass->sources[i].located;
    }
    if (pass->source_count == RLUA_MAX_SOURCES || (source.located && located == MAX_LOCATED)) {
        rlua_exit(c, "reaches too many components");
        return -1;
    }
    uint32_t index = (uint32_t)pass->source_count++;
    rl_node found = {.op = RL_OP_PRESENT, .detail = rl_column_detail(index, 0)};
    state.region = RL_ALWAYS;
    if (source.located) {
        rl_node_id target = state.target ? state.target : rl_integer(c->dag, 0);
        rl_node_id entity = state.entity ? state.entity : pass->self;
        found = (rl_node){.op = RL_OP_LOCATE, .in = {entity, target}, .detail = index};
        state.region = rlua_path(c);
    }
    state.found = rl_and(c->dag, state.region, rl_add_node(c->dag, found));
    state.written = state.changed = RL_NEVER;
    pass->sources[index] = source;
    pass->source_states[index] = state;
    return (int)index;
}

int rlua_source_for(rlua_compiler *c, rl_node_id entity, const relics_type *type,
                    rl_node_id target) {
    const rlua_pass *pass = c->pass;
    for (int i = 1; i < pass->source_count; i++) {
        const rlua_source_state *old = &pass->source_states[i];
        if (pass->sources[i].type == type && old->entity == entity && old->target == target &&
            rl_implies(c->dag, rlua_path(c), old->region)) {
            return i;
        }
    }
    bool own =
        entity == pass->self && type->role == RELICS_COMPONENT && !rl_type_is(type, RELICS_SHARED);
    return add_source(c, (rl_source){.type = type, .yield = -1, .located = !own},
                      (rlua_source_state){.entity = entity, .target = target, .writable = own});
}

/* Two terms of one relationship may be the same edge in some rows and not in others. */
static bool is_only_term_of_its_type(const rl_plan *plan, uint32_t yield) {
    for (uint32_t i = 0; i < plan->yield_count; i++) {
        if (i != yield && rl_yield(plan, i)->type == rl_yield(plan, yield)->type) {
            return false;
        }
    }
    return true;
}

static int source_of_term(rlua_compiler *c, const rl_plan *plan, uint32_t yield) {
    const relics_term *term = rl_yield(plan, yield);
    const relics_type *type = term->type;
    if (type->role == RELICS_COMPONENT && !term->via) {
        int source = rlua_source_for(c, c->pass->self, type, RL_NONE);
        if (source >= 0) {
            c->pass->sources[source].yield = (int)yield;
        }
        return source;
    }
    bool located = term->via || rl_type_is(type, RELICS_SPARSE);
    return add_source(
        c, (rl_source){.type = type, .yield = (int)yield, .located = located},
        (rlua_source_state){.writable = !term->via && is_only_term_of_its_type(plan, yield)});
}

/* What a source is in the rows that have it. */
static rlua_symbol present_source(rlua_compiler *c, int source) {
    const relics_type *type = c->pass->sources[source].type;
    if (rlua_is_tag(type)) {
        return rlua_boolean(c, RL_ALWAYS);
    }
    return rlua_single(c, (rlua_case){.kind = RLUA_IS_VIEW, .index = source});
}

rlua_symbol rlua_source_symbol(rlua_compiler *c, int source) {
    if (source < 0) {
        return rlua_nil();
    }
    rlua_symbol symbol =
        rlua_merge(c, c->pass->source_states[source].found, present_source(c, source), rlua_nil());
    symbol.name = relics_type_name(c->pass->sources[source].type);
    return symbol;
}

rlua_symbol rlua_entity_symbol(rlua_compiler *c, rl_node_id id) {
    return rlua_single(c, (rlua_case){.kind = RLUA_IS_ENTITY, .node = id});
}

rlua_list rlua_row_arguments(rlua_compiler *c, int more) {
    const rl_plan *plan = c->ctx.query->core->plan;
    rlua_list list = {.values =
                          RL_TAKE(c->scratch, rlua_symbol, 1 + (int)plan->yield_count + more)};
    rl_node_id matching = RL_ALWAYS;
    c->pass->source_count = 1;
    c->pass->self =
        rl_add_node(c->dag, (rl_node){.op = RL_OP_COLUMN, .range = kinds[RELICS_ENTITY].range});
    list.values[list.count++] = rlua_entity_symbol(c, c->pass->self);
    for (uint32_t yield = 0; yield < plan->yield_count; yield++) {
        int source = source_of_term(c, plan, yield);
        bool required = source >= 0 && rl_yield(plan, yield)->op != RELICS_OPTIONAL;
        if (required && !c->pass->sources[source].located) {
            c->pass->source_states[source].found = RL_ALWAYS;
        }
        list.values[list.count] =
            required ? present_source(c, source) : rlua_source_symbol(c, source);
        list.values[list.count++].name = relics_type_name(rl_yield(plan, yield)->type);
        if (required && !c->pass->source_states[source].entity) {
            matching = rl_and(c->dag, matching, c->pass->source_states[source].found);
        }
    }
    rlua_narrow_path(c, matching);
    return list;
}

rl_node_id rlua_alive(rlua_compiler *c, rl_node_id id) {
    if (id == c->pass->self) {
        return RL_ALWAYS; /* A row that is pending delete never gets to the kernel. */
    }
    return rl_add_node(c->dag, (rl_node){.op = RL_OP_ALIVE, .in = {id}});
}

/* Columns. */

static rl_node_id fetch(rlua_compiler *c, uint32_t source, uint32_t column, relics_kind kind) {
    return rl_add_node(c->dag, (rl_node){.op = RL_OP_FETCH,
                                         .ir_type = rl_kind_is_float(kind) ? RL_FLOAT : RL_INTEGER,
                                         .in = {c->pass->source_states[source].found},
                                         .detail = rl_column_detail(source, column),
                                         .range = kinds[kind].range});
}

static rl_node_id load(rlua_compiler *c, uint32_t source, uint32_t column) {
    relics_kind kind = kind_of(c, source, column);
    rl_node_id value;
    if (c->pass->sources[source].located) {
        c->pass->last_line = c->caller ? c->caller->line : 0;
        c->pass->last_function = c->caller ? c->caller->function : 0;
        value = fetch(c, source, column, kind);
    } else {
        value = column_node(c, source, column, kind == RELICS_F64 ? RL_FLOAT : RL_INTEGER);
        if (kinds[kind].load != RL_OP_COLUMN) {
            value = rl_add_node(c->dag, (rl_node){.op = (uint8_t)kinds[kind].load,
                                                  .in = {value},
                                                  .range = kinds[kind].range});
        }
    }
    return kind == RELICS_BOOL ? rl_binary(c->dag, RL_OP_ILT, rl_integer(c->dag, 0), value) : value;
}

/* Finds or adds the variable for a column, and counts one access. */
static rlua_variable *variable_of(rlua_compiler *c, uint32_t source, uint32_t column) {
    rlua_pass *pass = c->pass;
    pass->accesses += rlua_path(c) == pass->common_path;
    c->work += pass->variable_count; /* This search, and that of exit_on_hazards(). */
    for (int i = 0; i < pass->variable_count; i++) {
        if (pass->variables[i].source == source && pass->variables[i].column == column) {
            return &pass->variables[i];
        }
    }
    rlua_variable *made = RL_ADD(c->scratch, pass->variables, pass->variable_count);
    *made = (rlua_variable){.source = source, .column = column, .written = RL_NEVER};
    return made;
}

static rl_node_id current(rlua_compiler *c, const rlua_variable *variable) {
    return variable->value ? rl_within(c->dag, rlua_path(c), variable->value)
                           : load(c, variable->source, variable->column);
}

static rlua_symbol read_column(rlua_compiler *c, uint32_t source, uint32_t column) {
    relics_kind kind = kind_of(c, source, column);
    rl_node_id value = current(c, variable_of(c, source, column));
    switch (kind) {
    case RELICS_BOOL:
        return rlua_boolean(c, value);
    case RELICS_STRING:
        return rlua_single(c, (rlua_case){.kind = RLUA_IS_STRING, .node = value});
    case RELICS_ENTITY:
        return rlua_merge(c, rlua_alive(c, value), rlua_entity_symbol(c, value), rlua_nil());
    case RELICS_ANY:
        return rlua_held_value(c, value);
    default:
        return rlua_numeric(c, rl_kind_is_float(kind) ? rlua_from_float(value)
                                                      : rlua_from_integer(value));
    }
}

/* An entity field takes a live entity, or nil as the id 0. */
static rl_node_id to_entity_column(rlua_compiler *c, rlua_symbol value, const char *reason) {
    rl_dag *dag = c->dag;
    rl_node_id id = rl_integer(dag, 0);
    rl_node_id fits = RL_NEVER;
    value = rlua_refine_and_demote(c, value);
    for (int i = 0; i < value.count; i++) {
        const rlua_case *one = &value.cases[i];
        if (one->kind == RLUA_IS_ENTITY) {
            id = rl_select(dag, one->when, one->node, id);
            fits = rl_or(dag, fits, rl_and(dag, one->when, rlua_alive(c, one->node)));
        } else if (one->kind == RLUA_IS_NIL) {
            fits = rl_or(dag, fits, one->when);
        }
    }
    rlua_exit_if(c, rl_not(dag, fits), reason);
    return id;
}

rl_node_id rlua_to_column(rlua_compiler *c, const relics_type *type, uint32_t column,
                          rlua_symbol value) {
    rl_dag *dag = c->dag;
    relics_kind kind = type->schema.columns[column].kind;
    const char *reason =
        rlua_format(c, "stores a value that does not fit %s.%s", relics_type_name(type),
                    type->schema.fields[type->schema.columns[column].field].info.name);
    if (kind == RELICS_ENTITY) {
        return to_entity_column(c, value, reason);
    }
    rlua_kind wanted = kind == RELICS_BOOL     ? RLUA_IS_BOOLEAN
                       : kind == RELICS_STRING ? RLUA_IS_STRING
                                               : RLUA_IS_NUMBER;
    const rlua_case *found = rlua_need_kind(c, value, wanted, reason);
    if (!found || wanted != RLUA_IS_NUMBER) {
        return !found                     ? RL_NONE
               : wanted == RLUA_IS_STRING ? rlua_string_node(c, found)
                                          : found->node;
    }
    rlua_number number = rlua_need_number(c, rlua_numeric(c, found->number));
    if (rl_kind_is_float(kind)) {
        rl_node_id as_float = rlua_as_float(c, number);
        return kind == RELICS_F32 ? rl_unary(dag, RL_OP_ROUND_F32, as_float) : as_float;
    }
    rl_node_id integer = rlua_need_integer(c, number, reason);
    rl_node_id below = rl_binary(dag, RL_OP_ILT, integer, rl_integer(dag, kinds[kind].range.low));
    rl_node_id above = rl_binary(dag, RL_OP_ILT, rl_integer(dag, kinds[kind].range.high), integer);
    rlua_exit_if(c, rl_or(dag, below, above), reason);
    return integer;
}

/* The rows where two cells are equal as rl_cell_same() has it: all NaNs are the same. */
static rl_node_id same(rl_dag *dag, rl_node_id a, rl_node_id b) {
    switch (rl_node_of(dag, a)->ir_type) {
    case RL_MASK:
        return rl_select(dag, a, b, rl_not(dag, b));
    case RL_FLOAT:
        return rl_or(dag, rl_binary(dag, RL_OP_FEQ, a, b),
                     rl_not(dag, rl_or(dag, rl_binary(dag, RL_OP_FEQ, a, a),
                                       rl_binary(dag, RL_OP_FEQ, b, b))));
    default:
        return rl_binary(dag, RL_OP_IEQ, a, b);
    }
}

static void write_column(rlua_compiler *c, uint32_t source, uint32_t column, rlua_symbol symbol) {
    rl_dag *dag = c->dag;
    const relics_type *type = c->pass->sources[source].type;
    rl_node_id value = rlua_to_column(c, type, column, symbol);
    rl_node_id path = rlua_path(c);
    if (path == RL_NEVER) {
        return;
    }
    rlua_variable *variable = variable_of(c, source, column);
    rlua_source_state *state = &c->pass->source_states[source];
    if (rl_type_is(type, RELICS_MONITORED)) {
        rl_node_id unchanged = same(dag, current(c, variable), value);
        state->changed = rl_or(dag, state->changed, rl_and_not(dag, path, unchanged));
    }
    rlua_set_path(c, RL_ALWAYS);
    rl_node_id old = variable->value ? variable->value : load(c, source, column);
    variable->value = rl_select(dag, path, value, rl_within(dag, rl_not(dag, path), old));
    variable->written = rl_or(dag, variable->written, path);
    state->written = rl_or(dag, state->written, path);
    rlua_set_path(c, path);
}

/* Fields and elements. */

static const rl_field *field_of(const rlua_compiler *c, const rlua_case *array) {
    return &c->pass->sources[array->index].type->schema.fields[array->field];
}

uint32_t rlua_element_count(const rlua_compiler *c, const rlua_case *array) {
    return field_of(c, array)->info.count;
}

/* Sets `out` to the field that a key names, as an array case even if it is no array. Returns false
 * after an exit. */
static bool find_field(rlua_compiler *c, const rlua_case *view, rlua_symbol key, rlua_case *out) {
    const relics_type *type = c->pass->sources[view->index].type;
    const char *name = rlua_constant_text(c, key);
    int field = name ? relics_type_field_index(type, name) : -1;
    *out = (rlua_case){.kind = RLUA_IS_ARRAY, .index = view->index, .field = field};
    if (!name) {
        rlua_exit(c, rlua_format(c, "chooses a field of %s by the row", relics_type_name(type)));
    } else if (field < 0) {
        rlua_exit(c, rlua_format(c, "uses '%s', which is not a field of %s", name,
                                 relics_type_name(type)));
    }
    return rlua_path(c) != RL_NEVER;
}

/* Reads the element that each row asks for, or writes it if `value` is not NULL. Each element that
 * the index could name is selected under its own mask. */
static rlua_symbol access_element(rlua_compiler *c, const rlua_case *array, rlua_symbol key,
                                  const rlua_symbol *value) {
    static const char reason[] = "indexes an array field outside its bounds";
    rl_dag *dag = c->dag;
    const rl_field *field = field_of(c, array);
    rl_node_id index = rlua_need_integer(c, rlua_need_number(c, key), reason);
    if (field->column_count > MAX_CHOICES && rl_node_of(dag, index)->uniform) {
        index = rl_integer(dag, rl_assume(dag, index).i);
    }
    rl_node_id outside =
        rl_or(dag, rl_binary(dag, RL_OP_ILT, index, rl_integer(dag, 1)),
              rl_binary(dag, RL_OP_ILT, rl_integer(dag, field->column_count), index));
    rlua_exit_if(c, value ? outside : RL_NEVER, reason);
    rl_range range = rl_node_of(dag, index)->range;
    int64_t first = range.low < 1 ? 1 : range.low;
    int64_t last = range.high > field->column_count ? field->column_count : range.high;
    if (first <= last && last - first >= MAX_CHOICES) {
        rlua_exit(c,
                  rlua_format(c, "indexes an array of more than %d by a row's value", MAX_CHOICES));
    }
    rl_node_id path = rlua_path(c);
    rlua_symbol result = rlua_nil();
    for (int64_t element = first; element <= last && path != RL_NEVER; element++) {
        rl_node_id chosen = rl_binary(dag, RL_OP_IEQ, index, rl_integer(dag, element));
        uint32_t column = field->column + (uint32_t)element - 1;
        if (value) {
            rlua_narrow_path(c, chosen);
            write_column(c, (uint32_t)array->index, column, *value);
            rlua_set_path(c, path);
        } else {
            rlua_symbol read = read_column(c, (uint32_t)array->index, column);
            result = element == first ? read : rlua_merge(c, chosen, read, result);
        }
    }
    return value ? result : rlua_merge(c, outside, rlua_nil(), result);
}

rlua_symbol rlua_edge_target(rlua_compiler *c, int source) {
    rl_source edge = c->pass->sources[source];
    if (!edge.located) { /* Targets are not in columns, so they take a located source. */
        edge = (rl_source){.type = edge.type, .yield = edge.yield, .located = true};
        source = add_source(c, edge, (rlua_source_state){0});
        if (source < 0) {
            return rlua_nil();
        }
    }
    return rlua_entity_symbol(c, fetch(c, (uint32_t)source, RL_TARGET_COLUMN, RELICS_ENTITY));
}

rlua_symbol rlua_read_field(rlua_compiler *c, const rlua_case *view, rlua_symbol key) {
    if (view->kind == RLUA_IS_ARRAY) {
        return access_element(c, view, key, NULL);
    }
    const rl_source *source = &c->pass->sources[view->index];
    key = rlua_assume_text(c, key);
    const char *name = rlua_constant_text(c, key);
    if (name && source->type->role == RELICS_RELATIONSHIP) {
        if (strcmp(name, "target") == 0) {
            return rlua_edge_target(c, view->index);
        }
        const rl_plan *plan = c->ctx.query->core->plan;
        if (strcmp(name, "source") == 0 &&
            (source->yield < 0 || !rl_yield(plan, (uint32_t)source->yield)->via)) {
            return rlua_entity_symbol(
                c, source->yield < 0 ? c->pass->source_states[view->index].entity : c->pass->self);
        }
    }
    rlua_case field;
    if (!find_field(c, view, key, &field)) {
        return rlua_nil();
    }
    return rlua_element_count(c, &field)
               ? rlua_single(c, field)
               : read_column(c, (uint32_t)view->index, field_of(c, &field)->column);
}

static void write_array(rlua_compiler *c, const rlua_case *array, rlua_symbol list) {
    static const char reason[] = "assigns an array field something other than a list of its length";
    const rl_field *field = field_of(c, array);
    int table = rlua_object_input(c, list, RLUA_INPUT_TABLE);
    if (table < 0 && !rlua_only(c, list, RLUA_IS_ARRAY) && !rlua_only(c, list, RLUA_IS_TEMPORARY)) {
        rlua_exit(c, reason);
        return;
    }
    rlua_number wanted = rlua_from_integer(rl_integer(c->dag, field->column_count));
    rlua_number length = rlua_need_number(c, rlua_length(c, list));
    rlua_exit_if(c, rl_not(c->dag, rlua_compare(c, RLUA_EQUAL, length, wanted)), reason);
    for (uint32_t i = 0; i < field->column_count && rlua_check_work(c) && rlua_path(c) != RL_NEVER;
         i++) {
        rlua_symbol element = table < 0 ? rlua_get_index(c, list, rlua_integer_symbol(c, i + 1))
                                        : rlua_raw_field(c, table, rlua_anchor_integer(c, i + 1));
        write_column(c, (uint32_t)array->index, field->column + i, element);
    }
}

static bool may_write(rlua_compiler *c, int index) {
    rl_source *source = &c->pass->sources[index];
    const char *name = relics_type_name(source->type);
    if (!c->pass->source_states[index].writable) {
        bool shared = rl_type_is(source->type, RELICS_SHARED);
        rlua_exit(c, rlua_format(c,
                                 shared ? "writes to the shared component %s"
                                        : "writes to a %s that may not be the row's own",
                                 name));
        return false;
    }
    c->pass->source_states[index].write_attempted = true;
    if (rlua_changes_observed(c->ctx.world->core, source->type)) {
        rlua_exit(c, rlua_format(c, "writes to %s, which has an onChange observer", name));
        return false;
    }
    return true;
}

void rlua_write_field(rlua_compiler *c, const rlua_case *view, rlua_symbol key, rlua_symbol value) {
    rlua_case field;
    if (!may_write(c, view->index)) {
        return;
    }
    if (view->kind == RLUA_IS_ARRAY) {
        access_element(c, view, key, &value);
    } else if (!find_field(c, view, rlua_assume_text(c, key), &field)) {
        return;
    } else if (field_of(c, &field)->info.kind == RELICS_ANY) {
        rlua_exit(c, rlua_format(c, "assigns %s.%s, which holds any Lua value",
                                 relics_type_name(c->pass->sources[view->index].type),
                                 field_of(c, &field)->info.name));
    } else if (rlua_element_count(c, &field)) {
        write_array(c, &field, value);
    } else if (c->pass->sources[view->index].located &&
               field_of(c, &field)->info.kind == RELICS_STRING) {
        rlua_exit(c, "writes a string to a sparse edge");
    } else {
        write_column(c, (uint32_t)view->index, field_of(c, &field)->column, value);
    }
}

/* Write-back. */

/* A read-after-write hazard: a row may read, through another entity, a column that an earlier row
 * of its block has written but not yet stored. Such rows exit. */
static void exit_on_hazards(rlua_compiler *c, const rlua_variable *written) {
    const rlua_pass *pass = c->pass;
    const rl_source *source = &pass->sources[written->source];
    for (int i = 0; i < pass->variable_count; i++) {
        const rlua_variable *read = &pass->variables[i];
        if (read == written || read->column != written->column ||
            pass->sources[read->source].type != source->type) {
            continue;
        }
        rl_node_id found = pass->source_states[read->source].found;
        rl_node hazard = {.op = RL_OP_HAZARD, .in = {found}, .detail = read->source};
        rlua_exit_if(c, source->located ? found : rl_add_node(c->dag, hazard),
                     rlua_format(c, "reads another entity's %s, which it also writes",
                                 relics_type_name(source->type)));
        rlua_set_path(c, RL_ALWAYS);
    }
}

static void store(rlua_compiler *c, const rlua_variable *variable) {
    rl_dag *dag = c->dag;
    relics_kind kind = kind_of(c, variable->source, variable->column);
    rl_source *source = &c->pass->sources[variable->source];
    rl_node node = {.op = (uint8_t)kinds[kind].store};
    /* If no row can exit, all rows are stored, which lets the assignments be computed in the column
     * itself. */
    bool unmasked = node.op == RL_OP_STORE_64 && !source->located && c->pass->exited == RL_NEVER &&
                    c->pass->source_states[variable->source].found == RL_ALWAYS;
    rl_node_id mask = unmasked ? RL_ALWAYS : variable->written;
    rl_node_id value = rl_within(dag, mask, variable->value);
    if (kind == RELICS_BOOL) {
        value = rl_select(dag, value, rl_integer(dag, 1), rl_integer(dag, 0));
    }
    if (source->located) {
        node.op = RL_OP_SCATTER;
        node.in[0] = c->pass->source_states[variable->source].found;
        node.detail = rl_column_detail(variable->source, variable->column);
    } else {
        node.in[0] = column_node(c, variable->source, variable->column,
                                 kind == RELICS_F64 ? RL_FLOAT : RL_INTEGER);
    }
    node.in[1] = value;
    node.in[2] = mask;
    rl_add_node(dag, node);
    source->written = true;
}

void rlua_finish_fields(rlua_compiler *c) {
    rlua_pass *pass = c->pass;
    for (int i = 0; i < pass->variable_count; i++) {
        const rlua_variable *variable = &pass->variables[i];
        if (!variable->value) {
            continue;
        }
        exit_on_hazards(c, variable);
        if (kind_of(c, variable->source, variable->column) == RELICS_STRING) {
            rl_node_id value = rl_within(c->dag, variable->written, variable->value);
            rl_add_node(c->dag, (rl_node){.op = RL_OP_RETAIN, .in = {value, variable->written}});
        }
    }

    /* Marks the written rows for trackers, and stamps those whose monitored fields changed. */
    for (uint32_t i = 1; i < (uint32_t)pass->source_count; i++) {
        const rlua_source_state *state = &pass->source_states[i];
        const rl_source *source = &pass->sources[i];
        if (state->written != RL_NEVER && !source->located) {
            rl_add_node(c->dag, (rl_node){.op = RL_OP_TOUCH, .in = {state->written}, .detail = i});
        }
        if (state->changed != RL_NEVER) {
            rl_node_id stamps = column_node(c, i, source->type->schema.column_count, RL_INTEGER);
            rl_add_node(c->dag, (rl_node){.op = RL_OP_STAMP, .in = {stamps, state->changed}});
        }
    }

    for (int i = 0; i < pass->variable_count; i++) {
        if (pass->variables[i].value) {
            store(c, &pass->variables[i]);
        }
    }
}
