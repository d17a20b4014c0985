/* Creating and freeing a registry. This is not in src/base because a registry owns types, and
 * starts with the built-in ones. */
#include "src/type/type.h"

/* Their ids are their places here, which src/world/disable.h and prefab.h rely on. */
static relics_status declare_built_in_types(relics_registry *registry) {
    static const relics_field name = {.name = "value", .kind = RELICS_STRING};
    static const relics_type_desc types[] = {
        {.name = "ChildOf",
         .role = RELICS_RELATIONSHIP,
         .flags = RELICS_EXCLUSIVE | RELICS_REVERSE_INDEX | RELICS_CASCADE_DELETE | RELICS_SPARSE |
                  RELICS_ACYCLIC},
        {.name = "relics.Disabled"},
        {.name = "relics.DisabledByParent"},
        {.name = "relics.Name", .fields = &name, .field_count = 1},
    };
    for (size_t i = 0; i < RL_COUNT(types); i++) {
        const relics_type *type;
        RL_TRY(relics_type_declare(registry, &types[i], &type));
        /* This keeps the tags off the fast paths of adding and spawning. */
        registry->types.items[type->id]->schema.has_rules = !types[i].field_count;
    }
    return RELICS_OK;
}

relics_status relics_registry_create(const relics_registry_desc *desc, relics_registry **out) {
    relics_registry_desc options = desc ? *desc : (relics_registry_desc){0};
    rl_heap heap = {.alloc = options.alloc ? options.alloc : rl_default_alloc,
                    .context = options.alloc_context};
    relics_registry *registry = rl_alloc_zeroed(&heap, sizeof *registry);
    if (!registry) {
        return RELICS_ERR_NO_MEMORY;
    }
    registry->heap = heap;
    registry->refs = 1;
    registry->log = options.log;
    registry->log_context = options.log_context;

    relics_status status = declare_built_in_types(registry);
    if (status != RELICS_OK) {
        relics_registry_release(registry);
        return status;
    }
    *out = registry;
    return RELICS_OK;
}

void relics_registry_retain(relics_registry *registry) {
    registry->refs++;
}

void relics_registry_release(relics_registry *registry) {
    if (!registry || --registry->refs) {
        return;
    }
    rl_heap *heap = &registry->heap;
    for (uint32_t i = 0; i < registry->types.count; i++) {
        rl_type_free(registry->types.items[i]);
    }
    RL_VEC_FREE(heap, registry->types);
    rl_map_free(heap, &registry->type_names);
    RL_VEC_FREE(heap, registry->anys.counts);
    rl_strings_free(registry);
    rl_heap copy = *heap; /* The heap is inside the block that it frees. */
    rl_free(&copy, registry, sizeof *registry);
}
