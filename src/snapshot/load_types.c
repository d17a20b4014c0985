/* Reads the saved types, and matches them and their fields with the declared ones, by name or by
 * `was`. No two saved types may become the same declared type. */
#include "src/snapshot/snapshot.h"
#include "src/type/type.h"

/* Whether a type and a role are both of events, or both of what entities hold. */
static bool is_alike(const relics_type *type, relics_role role) {
    return (type->role == RELICS_EVENT) == (role == RELICS_EVENT);
}

const relics_type *rl_type_for_saved(const relics_registry *registry, const char *name,
                                     relics_role role) {
    const relics_type *named = relics_type_find(registry, name);
    const relics_string *was = named && named->role == role ? NULL : rl_name_find(registry, name);
    for (uint32_t i = registry->types.count; was && i--;) {
        const relics_type *type = registry->types.items[i];
        if (type->schema.was == was && type->role == role) {
            return type;
        }
    }
    return named && is_alike(named, role) ? named : NULL;
}

relics_status rl_unknown_type(relics_registry *registry, const char *name, relics_role role) {
    rl_nearest nearest = {.wrong = name};
    for (uint32_t i = 0; i < registry->types.count; i++) {
        if (is_alike(registry->types.items[i], role)) {
            rl_nearest_offer(&nearest, registry->types.items[i]->name->text);
        }
    }
    return rl_fail_unknown(registry, RELICS_ERR_UNKNOWN_NAME, "type", NULL, &nearest);
}

static relics_status match_fields(rl_load *load, rl_saved_type *saved, const char *const *names,
                                  const rl_saved_field *fields) {
    const relics_type *type = saved->type;
    int sources[RELICS_MAX_FIELDS];
    rl_fields_match(&type->schema, names, saved->field_count, sources);
    RL_TRY(
        rl_load_allocated(load, RL_RESERVE(load->heap, load->sources, type->schema.field_count)));
    saved->first_source = load->sources.count;
    for (uint32_t i = 0; i < type->schema.field_count; i++) {
        const rl_field *field = &type->schema.fields[i];
        if (sources[i] != RL_NO_FIELD) {
            RL_TRY(rl_check_length(type, field, fields[sources[i]].count));
            RL_APPEND(load->sources, fields[sources[i]]);
        } else if (field->info.required) {
            return relics_fail(type->registry, RELICS_ERR_CONFLICT,
                               "%s.%s is required, and the save has no value for it",
                               type->name->text, field->info.name);
        } else {
            RL_APPEND(load->sources, (rl_saved_field){.kind = RL_NO_SOURCE});
        }
    }
    return RELICS_OK;
}

static relics_status match_type(rl_load *load, rl_saved_type *saved) {
    relics_registry *registry = load->world->registry;
    bool relationship = saved->role == RL_SAVED_RELATIONSHIP;
    relics_role role = relationship                    ? RELICS_RELATIONSHIP
                       : saved->role == RL_SAVED_EVENT ? RELICS_EVENT
                                                       : RELICS_COMPONENT;
    const relics_type *type = rl_type_for_saved(registry, saved->name, role);
    if (!type) {
        return load->options.skip_unknown ? RELICS_OK
                                          : rl_unknown_type(registry, saved->name, role);
    }
    if (type->role != role) {
        return relics_fail(registry, RELICS_ERR_CONFLICT, "%s was saved as a %s, and is not one",
                           type->name->text, relationship ? "relationship" : "component");
    }
    uint64_t other = rl_map_get(&load->visited, type->id);
    if (other) {
        return relics_fail(registry, RELICS_ERR_CONFLICT,
                           "the save's types %s and %s would both become %s",
                           load->types.items[other - 1].name, saved->name, type->name->text);
    }
    saved->type = type;
    return rl_load_allocated(
        load, rl_map_put(load->heap, &load->visited, type->id, load->types.count + 1));
}

static relics_status load_type(rl_load *load) {
    rl_reader *in = load->in;
    rl_saved_type saved = {.name = rl_take_name(in)};
    saved.role = rl_take_u8(in);
    saved.field_count = rl_take_u32(in);
    rl_saved_role last =
        load->image.version == RL_FIRST_VERSION ? RL_SAVED_RELATIONSHIP : RL_SAVED_EVENT;
    if (saved.role > last || saved.field_count > RELICS_MAX_FIELDS) {
        return rl_damaged(in, "a type has an unknown role, or too many fields");
    }
    const char *names[RELICS_MAX_FIELDS];
    rl_saved_field fields[RELICS_MAX_FIELDS];
    for (uint32_t i = 0; i < saved.field_count; i++) {
        names[i] = rl_take_name(in);
        relics_kind kind = rl_take_u8(in);
        uint32_t count = rl_take_u32(in);
        if (kind > RELICS_ANY || count > (rl_kind_is_number(kind) ? RELICS_MAX_ELEMENTS : 0)) {
            return rl_damaged(in, "a field has an unknown kind, or too many elements");
        }
        fields[i] = (rl_saved_field){kind, count, i, saved.row_size};
        saved.row_size += (size_t)rl_saved_size(kind) * (count ? count : 1);
    }
    RL_TRY(in->status);
    RL_TRY(match_type(load, &saved));
    if (saved.type) {
        RL_TRY(match_fields(load, &saved, names, fields));
    }
    return rl_load_allocated(load, RL_PUSH(load->heap, load->types, saved));
}

relics_status rl_load_types(rl_load *load) {
    for (uint32_t count = rl_take_count(load->in, 11); count; count--) {
        RL_TRY(load_type(load));
    }
    return RELICS_OK;
}

rl_saved_type *rl_take_type(rl_load *load) {
    uint32_t number = rl_take_u32(load->in);
    if (!number || number > load->types.count) {
        rl_damaged(load->in, "a type is not in the list of types");
        return NULL;
    }
    return &load->types.items[number - 1];
}
