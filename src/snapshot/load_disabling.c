/* Makes the tags of disabled entities agree with the loaded hierarchy, as a commit would. A save
 * that this library wrote needs nothing, but in an edited one a parent may have gained or lost
 * Disabled, or a child may have moved. The invariant is in src/world/disable.c. */
#include "src/snapshot/snapshot.h"
#include "src/world/disable.h"

static bool has_tag(const rl_store *store, uint32_t slot, const relics_type *tag) {
    return rl_signature_find(rl_table_of(store, &store->records.items[slot]), tag, 0) != NULL;
}

static uint32_t first_edge(const rl_load *load, uint32_t slot, relics_direction side) {
    return rl_edge_first(&load->store.graph, slot, relics_child_of(load->world->registry), side);
}

static bool add_tag(rl_load *load, const relics_type *tag) {
    return RL_PUSH(load->heap, load->signature,
                   (rl_signature_entry){.type = tag, .type_id = tag->id});
}

/* Moves an entity to the table that has both tags if `disabled`, and otherwise neither. */
static bool retag(rl_load *load, uint32_t slot, bool disabled) {
    const relics_registry *registry = load->world->registry;
    rl_entity_record *record = &load->store.records.items[slot];
    const rl_table *from = rl_table_of(&load->store, record);
    load->signature.count = 0;
    bool ok = RL_RESERVE(load->heap, load->signature, 1) &&
              (!disabled || (add_tag(load, relics_disabled(registry)) &&
                             add_tag(load, relics_disabled_by_parent(registry))));
    for (uint32_t i = 0; ok && i < from->signature_length; i++) {
        ok = rl_is_disabling_tag(from->signature[i].type) ||
             RL_PUSH(load->heap, load->signature, from->signature[i]);
    }
    rl_table *to =
        ok ? rl_table_get(&load->store, from->prefab, load->signature.items, load->signature.count)
           : NULL;
    if (!to || !rl_table_reserve(&load->store, to, 1)) {
        return false;
    }
    rl_row_move(&load->store, record, to);
    return true;
}

/* Fills `load->scratch` with the slots of the entities that have a tag. */
static bool list_tagged(rl_load *load, const relics_type *tag) {
    load->scratch.count = 0;
    for (const rl_table *table = load->store.active.first; table; table = table->next) {
        uint32_t count = rl_signature_find(table, tag, 0) ? table->count : 0;
        if (!RL_RESERVE(load->heap, load->scratch, count)) {
            return false;
        }
        for (uint32_t row = 0; row < count; row++) {
            RL_APPEND(load->scratch, relics_slot_of(table->entities[row]));
        }
    }
    return true;
}

static bool list_children(rl_load *load, uint32_t slot) {
    const rl_edge *edges = load->store.graph.edges.items;
    bool ok = true;
    for (uint32_t at = first_edge(load, slot, RELICS_IN); ok && at;
         at = edges[at].next[RELICS_IN]) {
        ok = RL_PUSH(load->heap, load->scratch, edges[at].ends[RELICS_OUT]);
    }
    return ok;
}

static bool has_disabled_parent(const rl_load *load, uint32_t slot) {
    uint32_t up = first_edge(load, slot, RELICS_OUT);
    return up && has_tag(&load->store, load->store.graph.edges.items[up].ends[RELICS_IN],
                         relics_disabled(load->world->registry));
}

/* Enables the entities that have DisabledByParent, but no disabled parent. */
static bool enable_orphans(rl_load *load) {
    const relics_type *by_parent = relics_disabled_by_parent(load->world->registry);
    bool ok = list_tagged(load, by_parent);
    /* The list is its own worklist. */
    for (uint32_t i = 0; ok && i < load->scratch.count; i++) {
        uint32_t slot = load->scratch.items[i];
        if (has_tag(&load->store, slot, by_parent) && !has_disabled_parent(load, slot)) {
            ok = retag(load, slot, false) && list_children(load, slot);
        }
    }
    return ok;
}

/* Disables the descendants of disabled entities. */
static bool disable_descendants(rl_load *load) {
    const relics_type *disabled = relics_disabled(load->world->registry);
    bool ok = list_tagged(load, disabled);
    uint32_t tagged = load->scratch.count;
    for (uint32_t i = 0; ok && i < load->scratch.count; i++) {
        uint32_t slot = load->scratch.items[i];
        if (i < tagged) {
            ok = list_children(load, slot);
        } else if (!has_tag(&load->store, slot, disabled)) {
            ok = retag(load, slot, true) && list_children(load, slot);
        }
    }
    return ok;
}

relics_status rl_load_settle_disabling(rl_load *load) {
    /* One pass only enables and the other only disables, so no entity moves more than twice. */
    return rl_load_allocated(load, !rl_uses_disabling(&load->store) ||
                                       (enable_orphans(load) && disable_descendants(load)));
}
