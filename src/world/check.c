/* The checks on types and values that setting, spawning, emitting and queries share. Each sets the
 * registry's error when it fails. */
#include "src/world/change.h"

#include <inttypes.h>

relics_status rl_check_type(const relics_world *world, const relics_type *type) {
    if (!type || type->registry != world->registry) {
        return relics_fail(world->registry, RELICS_ERR_BAD_ARGUMENT,
                           "a type is missing, or is of another registry");
    }
    if (type->role == RELICS_EVENT) {
        return relics_fail(world->registry, RELICS_ERR_BAD_ARGUMENT,
                           "%s is an event, which entities cannot have", type->name->text);
    }
    return RELICS_OK;
}

static relics_status check_value(const relics_world *world, const relics_value *value) {
    RL_TRY(rl_check_type(world, value->type));
    if ((value->type->role == RELICS_RELATIONSHIP) != (value->target != 0)) {
        return relics_fail(world->registry, RELICS_ERR_BAD_ARGUMENT,
                           value->target ? "%s is a component, and takes no target"
                                         : "%s is a relationship, and needs a target",
                           value->type->name->text);
    }
    return !value->target || relics_alive(world, value->target) ? RELICS_OK
                                                                : rl_dead(world, value->target);
}

relics_status rl_check_values_slow(const relics_world *world, const relics_value *values,
                                   size_t count) {
    if (count > RELICS_MAX_VALUES) {
        return relics_fail(world->registry, RELICS_ERR_LIMIT, "a call takes at most %d values",
                           RELICS_MAX_VALUES);
    }
    for (size_t i = 0; i < count; i++) {
        RL_TRY(check_value(world, &values[i]));
    }
    return RELICS_OK;
}

relics_status rl_not_given(const relics_type *type, uint32_t field) {
    return relics_fail(type->registry, RELICS_ERR_BAD_VALUE, "%s.%s is required, and was not given",
                       type->name->text, type->schema.fields[field].info.name);
}

relics_status rl_check_required(const relics_type *type, const relics_value *value) {
    for (uint32_t i = 0; type->schema.has_required && i < type->schema.field_count; i++) {
        if (type->schema.fields[i].info.required && !(value && rl_value_gives(value, i))) {
            return rl_not_given(type, i);
        }
    }
    return RELICS_OK;
}

relics_status rl_validate_edge(relics_world *world, relics_entity source, relics_entity target,
                               const rl_box *payload) {
    const relics_type *type = payload->type;
    relics_value edge = {.type = type, .data = payload->data, .target = target};
    /* This is the message if the validator refuses the edge without setting its own. */
    relics_fail(world->registry, RELICS_OK,
                "the %s edge from entity %" PRIu64 " to entity %" PRIu64 " was refused",
                type->name->text, source, target);
    relics_status status;
    RL_CALL_HOST(
        world, status = type->schema.validate(type->schema.validate_context, world, source, &edge));
    return status;
}
