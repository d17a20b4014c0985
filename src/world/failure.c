/* Failures of callbacks. The registry has only one error text, so the first failure is copied aside
 * while later callbacks run. A failed system or observer is also reported to the world's error
 * handler. */
#include "src/world/change.h"

#include <string.h>

void rl_failure_keep(relics_world *world, rl_failure *failure, relics_status status) {
    if (status != RELICS_OK && failure->status == RELICS_OK) {
        bool kept =
            rl_name_create(world->registry, world->registry->error, &failure->message) == RELICS_OK;
        failure->status = kept ? status : RELICS_ERR_NO_MEMORY;
    }
}

relics_status rl_failure_raise(relics_world *world, rl_failure *failure) {
    if (failure->message) {
        relics_fail(world->registry, failure->status, "%s", failure->message->text);
        relics_string_release(world->registry, failure->message);
    } else if (failure->status == RELICS_ERR_NO_MEMORY) {
        rl_no_memory(world->registry);
    }
    return failure->status;
}

relics_status rl_report_failure(relics_world *world, relics_status status, const char *what,
                                const relics_string *name) {
    relics_registry *registry = world->registry;
    const char *text = registry->error;
    size_t first_line = strcspn(text, "\n");
    relics_fail(registry, status, "%.*s (in %s '%.200s')%s", (int)first_line, text, what,
                relics_string_text(name), text + first_line);
    if (world->on_error) {
        RL_CALL_HOST(world, status = world->on_error(world->error_context, status, text,
                                                     relics_string_text(name)));
    }
    return status;
}

void relics_world_on_error(relics_world *world, relics_error_fn handler, void *context) {
    world->on_error = handler;
    world->error_context = context;
}
