/* Walking, searching, copying and freeing the list of values that defines a prefab. prefab.h says
 * how a tree is laid out in that list. */
#include "src/world/prefab.h"

static uint32_t depth_of(const rl_prefab_node *node) {
    return node->header ? node->header->depth : 0;
}

/* The index of the first header from `at` on that is no deeper than `depth`, or else `end`. */
static uint32_t next_header(const rl_prefab_value *list, uint32_t at, uint32_t end,
                            uint32_t depth) {
    while (at < end && (!list[at].depth || list[at].depth > depth)) {
        at++;
    }
    return at;
}

rl_prefab_node rl_prefab_root(const rl_prefab_values *values) {
    uint32_t children = next_header(values->items, 0, values->count, UINT32_MAX);
    return (rl_prefab_node){values->items, NULL, 0, children, values->count};
}

rl_prefab_node rl_prefab_child_at(const rl_prefab_node *parent, uint32_t at) {
    if (at >= parent->end) {
        return (rl_prefab_node){0};
    }
    const rl_prefab_value *list = parent->list;
    uint32_t children = next_header(list, at + 1, parent->end, UINT32_MAX);
    uint32_t end = next_header(list, children, parent->end, depth_of(parent) + 1);
    return (rl_prefab_node){list, &list[at], at + 1, children, end};
}

rl_prefab_node rl_prefab_child_named(const rl_prefab_node *parent, const relics_string *name) {
    uint32_t at = parent->children, depth = depth_of(parent) + 1;
    while (at < parent->end &&
           (parent->list[at].depth != depth || rl_prefab_child_name(&parent->list[at]) != name)) {
        at++;
    }
    return rl_prefab_child_at(parent, at);
}

/* As rl_prefab_node_like(), but nodes deeper than `depth` count as part of their ancestor. */
static rl_prefab_node node_like(const rl_prefab_values *values, const rl_prefab_value *other,
                                uint32_t index, uint32_t depth) {
    uint32_t at = depth ? index + 1 : 0;
    while (at && (!other[at - 1].depth || other[at - 1].depth > depth)) {
        at--;
    }
    if (!at--) {
        return rl_prefab_root(values);
    }
    rl_prefab_node parent = node_like(values, other, at, other[at].depth - 1);
    return rl_prefab_child_named(&parent, rl_prefab_child_name(&other[at]));
}

rl_prefab_node rl_prefab_node_like(const rl_prefab_values *values, const rl_prefab_values *other,
                                   uint32_t index) {
    return node_like(values, other->items, index, UINT32_MAX);
}

rl_prefab_value *rl_prefab_find_like(const rl_prefab_values *values, const rl_prefab_values *other,
                                     uint32_t index) {
    const rl_prefab_value *like = &other->items[index];
    rl_prefab_node node = rl_prefab_node_like(values, other, index);
    if (like->depth) {
        return node.header ? &values->items[node.first - 1] : NULL;
    }
    for (uint32_t i = node.first; i < node.children; i++) {
        rl_prefab_value *value = &values->items[i];
        if (value->box->type == like->box->type && value->target == like->target) {
            return value;
        }
    }
    return NULL;
}

bool rl_prefab_is_tree(const rl_prefab_values *values) {
    bool found = false;
    for (uint32_t i = 0; !found && i < values->count; i++) {
        const rl_prefab_value *value = &values->items[i];
        const rl_schema *schema = &value->box->type->schema;
        found = value->depth || rl_is_ref(value->target);
        for (uint32_t f = 0; schema->has_entities && f < schema->field_count; f++) {
            found |= rl_is_ref(rl_entity_field(&schema->fields[f], value->box->data));
        }
    }
    return found;
}

relics_status rl_prefab_check_names(relics_world *world, const rl_prefab_values *values) {
    uint32_t ancestors[RELICS_MAX_TREE_DEPTH + 1] = {0}; /* By depth, one plus a header's index. */
    rl_map seen = {0};
    relics_status status = RELICS_OK;
    for (uint32_t i = 0; status == RELICS_OK && i < values->count; i++) {
        const rl_prefab_value *header = &values->items[i];
        if (!header->depth) {
            continue;
        }
        const relics_string *name = rl_prefab_child_name(header);
        uint64_t key = rl_child_key(ancestors[header->depth - 1], name);
        ancestors[header->depth] = i + 1;
        if (rl_map_get(&seen, key)) {
            status = relics_fail(world->registry, RELICS_ERR_BAD_ARGUMENT,
                                 "two children of one parent are named '%s'", name->text);
        } else if (!rl_map_put(&world->heap, &seen, key, 1)) {
            status = rl_no_memory(world->registry);
        }
    }
    rl_map_free(&world->heap, &seen);
    return status;
}

bool rl_prefab_values_push(relics_world *world, rl_prefab_values *values,
                           const rl_prefab_value *value) {
    rl_prefab_value copy = *value;
    size_t size = value->box->type->schema.field_count * sizeof(bool);
    if (!RL_RESERVE(&world->heap, *values, 1) ||
        (value->given && !(copy.given = rl_alloc(&world->heap, size)))) {
        return false;
    }
    if (copy.given) {
        memcpy(copy.given, value->given, size);
    }
    rl_box_retain(copy.box);
    RL_APPEND(*values, copy);
    return true;
}

void rl_prefab_values_free(relics_world *world, rl_prefab_values *values) {
    for (uint32_t i = 0; i < values->count; i++) {
        const rl_prefab_value *value = &values->items[i];
        rl_free(&world->heap, value->given, value->box->type->schema.field_count * sizeof(bool));
        rl_box_release(world, value->box);
    }
    RL_VEC_FREE(&world->heap, *values);
}
