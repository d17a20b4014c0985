/* Component values that the function makes, and the calls that change a row's own components.
 *
 * A value is never allocated: its fields are kept in a temporary. Setting a component that the
 * entity has only writes its fields, and removing one that it lacks does nothing. Rows where the
 * call would add or remove a component exit. */
#include "bindings/compiler/vector/compiler.h"
#include "src/type/number.h"

enum { MAX_FIELDS = 32 };

static const relics_type *type_in(const rlua_compiler *c, int input) {
    return rlua_input_of(c, input)->expected.identity;
}

/* Whether it is an unshared component whose fields are all single numbers, booleans or strings,
 * none of them required. */
static bool is_simple_component(const relics_type *type) {
    const rl_schema *schema = &type->schema;
    bool simple = type->role == RELICS_COMPONENT && !rl_type_is(type, RELICS_SHARED) &&
                  !schema->has_required && schema->field_count <= MAX_FIELDS;
    for (uint32_t i = 0; simple && i < schema->field_count; i++) {
        simple = !schema->fields[i].info.count && schema->fields[i].info.kind <= RELICS_STRING;
    }
    return simple;
}

rlua_symbol rlua_make_value(rlua_compiler *c, int type, rlua_list arguments) {
    const relics_type *core = type_in(c, type);
    const rlua_case *table = rlua_only(c, rlua_item(arguments, 0), RLUA_IS_TEMPORARY);
    const char *reason = rlua_format(c, "makes a value of %s", relics_type_name(core));
    if (!table || arguments.count > 1 || !is_simple_component(core) ||
        rlua_temporary_metatable(c, table) >= 0) {
        rlua_exit(c, reason);
        return rlua_nil();
    }
    /* Having a source of the type makes the kernel check that the type is not redeclared. */
    rlua_source_for(c, c->pass->self, core, RL_NONE);
    const rlua_case *copy = rlua_new_temporary(c).cases;
    for (uint32_t i = 0; i < core->schema.field_count; i++) {
        const rl_field *field = &core->schema.fields[i];
        rlua_symbol given = rlua_temporary_field(c, table, field->info.name);
        if (given.count) {
            rlua_to_column(c, core, field->column, given);
            rlua_write_temporary(c, copy, rlua_string(c, field->info.name), given);
        }
    }
    if (rlua_temporary_size(c, copy) != rlua_temporary_size(c, table)) {
        rlua_exit(c, reason);
    }
    return rlua_single(
        c, (rlua_case){.kind = RLUA_IS_VALUE, .index = copy->index, .type_input = type});
}

static rlua_symbol default_of(rlua_compiler *c, const rl_schema *schema, const rl_field *field) {
    const unsigned char *from = schema->defaults + field->info.offset;
    if (field->info.kind == RELICS_STRING) {
        const relics_string *string;
        memcpy((void *)&string, from, sizeof(void *));
        rlua_text text = {relics_string_text(string), relics_string_length(string)};
        return rlua_single(c, (rlua_case){.kind = RLUA_IS_STRING, .text = text});
    }
    if (field->info.kind == RELICS_BOOL) {
        return rlua_boolean(c, *from ? RL_ALWAYS : RL_NEVER);
    }
    if (rl_kind_is_float(field->info.kind)) {
        return rlua_numeric(
            c, rlua_from_float(rl_float(c->dag, rl_load_float(field->info.kind, from))));
    }
    return rlua_integer_symbol(c, rl_load_integer(field->info.kind, from));
}

/* Writes the fields that `value` gives, and unless `patch` the defaults of the rest. `value` is
 * NULL for a bare type. */
static void overwrite(rlua_compiler *c, int source, const rlua_case *value, bool patch) {
    const rl_schema *schema = &c->pass->sources[source].type->schema;
    const rlua_case view = {.kind = RLUA_IS_VIEW, .index = source};
    for (uint32_t i = 0; i < schema->field_count && rlua_path(c) != RL_NEVER; i++) {
        const rl_field *field = &schema->fields[i];
        rlua_symbol given =
            value ? rlua_temporary_field(c, value, field->info.name) : (rlua_symbol){0};
        if (given.count || !patch) {
            rlua_write_field(c, &view, rlua_string(c, field->info.name),
                             given.count ? given : default_of(c, schema, field));
        }
    }
}

/* Applies one argument of the call. Returns false if every row must exit. */
static bool change_one(rlua_compiler *c, rlua_symbol argument, rlua_change change,
                       const char *reason) {
    const rlua_case *value = change == RLUA_REMOVE ? NULL : rlua_only(c, argument, RLUA_IS_VALUE);
    int input = value ? value->type_input : rlua_object_input(c, argument, RLUA_INPUT_TYPE);
    const relics_type *type = input < 0 ? NULL : type_in(c, input);
    if (!type ||
        (change == RLUA_REMOVE ? type->role != RELICS_COMPONENT : !is_simple_component(type))) {
        return false;
    }
    int source = rlua_source_for(c, c->pass->self, type, RL_NONE);
    if (source < 0) {
        return false;
    }
    rl_node_id found = c->pass->source_states[source].found;
    rl_node_id structural = change == RLUA_REMOVE ? found : rl_not(c->dag, found);
    if (structural != RL_NEVER && rlua_path(c) == c->pass->common_path) {
        return false; /* A call that every row makes is surely meant to add or remove. */
    }
    rl_node_id path = rlua_narrow_path(c, structural);
    rlua_exit(c, reason);
    if (rlua_set_path(c, rl_and_not(c->dag, path, structural)) && change != RLUA_REMOVE) {
        overwrite(c, source, value, change == RLUA_PATCH);
    }
    return true;
}

rlua_list rlua_call_change(rlua_compiler *c, rlua_list arguments, int change) {
    static const char *const reasons[] = {[RLUA_SET] = "calls entity:set",
                                          [RLUA_PATCH] = "calls entity:patch",
                                          [RLUA_REMOVE] = "calls entity:remove"};
    const rlua_case *entity = rlua_only(c, rlua_item(arguments, 0), RLUA_IS_ENTITY);
    bool known = entity && entity->node == c->pass->self && arguments.count > 1 &&
                 arguments.count <= RELICS_MAX_VALUES;
    for (int i = 1; known && i < arguments.count; i++) {
        known = change_one(c, arguments.values[i], change, reasons[change]);
    }
    if (!known) {
        rlua_exit(c, reasons[change]);
    }
    return rlua_one_value(c, rlua_item(arguments, 0));
}
