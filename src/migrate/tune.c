/* Tuning: gives living entities the edits that a reload has made to their prefabs, in the fields
 * that still have the old value. A checkpoint's backups are the old definitions.
 *
 * Several definitions can speak of a child: its own prefab, and those of its ancestors, by its path
 * of names. As in a spawn (src/world/tree.c), the outermost one that gives a field decides it. */
#include "src/migrate/migrate.h"
#include "src/type/number.h"
#include "src/world/change.h"
#include "src/world/prefab.h"

enum { BEFORE, AFTER, MAX_LAYERS = RELICS_MAX_TREE_DEPTH + 1 };

/* The definitions of one entity, the outermost first. */
typedef struct tuned_layers {
    rl_prefab_node nodes[MAX_LAYERS];
    uint32_t count;
} tuned_layers;

/* One field whose value for an entity differs between the old definitions and the new. */
typedef struct field_edit {
    const rl_field *field;
    rl_box *boxes[2]; /* The values that have the field, BEFORE and AFTER. */
    bool is_whole;    /* No other new definition has the component. */
} field_edit;

typedef struct tuning {
    relics_world *world;
    rl_same_any *same_any;
    void *context;
    RL_VEC(const rl_prefab_values *) backups; /* By the id of a prefab, less one; or NULL. */
    RL_VEC(field_edit) edits;                 /* Those of the entity at hand. */
    RL_VEC(rl_prefab_node) nodes;             /* The children that have been listed. */
    rl_map children; /* Maps a child_key() to one plus an index into `nodes`. */
} tuning;

/* The parent of an entity that has a name, which it stores; otherwise zero. */
static relics_entity named_parent(const relics_world *world, relics_entity entity,
                                  const relics_string **name) {
    rl_component_ref ref;
    if (!rl_locate(world, entity, relics_name_type(world->registry), 0, RL_SEE_CURRENT, &ref)) {
        return 0;
    }
    memcpy((void *)name, rl_ref_cell(&ref, 0), sizeof(void *));
    return rl_locate(world, entity, relics_child_of(world->registry), 0, RL_SEE_CURRENT, &ref)
               ? ref.target
               : 0;
}

/* The key of a node's child in `children`. A NULL name marks a node whose children are there. */
static uint64_t child_key(const rl_prefab_node *parent, const relics_string *name) {
    return rl_mix((uintptr_t)(parent->list + parent->first)) ^ (uintptr_t)name;
}

/* Replaces a node with its child of that name, or no node; false if there is no memory. Each node's
 * children are listed once, so that a wide tree costs no more than a narrow one. */
static bool enter_child(tuning *t, rl_prefab_node *node, const relics_string *name) {
    rl_heap *heap = &t->world->heap;
    if (!rl_map_get(&t->children, child_key(node, NULL))) {
        RL_EACH_CHILD(child, *node) {
            if (!RL_PUSH(heap, t->nodes, child) ||
                !rl_map_put(heap, &t->children, child_key(node, rl_prefab_child_name(child.header)),
                            t->nodes.count)) {
                return false;
            }
        }
        if (!rl_map_put(heap, &t->children, child_key(node, NULL), 1)) {
            return false;
        }
    }
    uint64_t found = name ? rl_map_get(&t->children, child_key(node, name)) : 0;
    *node = found ? t->nodes.items[found - 1] : (rl_prefab_node){0};
    return true;
}

/* Finds an entity's old and new definitions; false if there is no memory. */
static bool find_layers(tuning *t, relics_entity entity, tuned_layers layers[2]) {
    const relics_world *world = t->world;
    const relics_string *names[MAX_LAYERS];
    uint32_t prefabs[MAX_LAYERS], count = 0;
    for (; entity && count < MAX_LAYERS; count++) {
        prefabs[count] = rl_prefab_of(world, rl_record_find(&world->store, entity));
        entity = named_parent(world, entity, &names[count]);
    }
    layers[BEFORE].count = layers[AFTER].count = 0;
    while (count--) {
        uint32_t id = prefabs[count];
        for (int side = BEFORE; id && t->backups.items[id - 1] && side <= AFTER; side++) {
            rl_prefab_node node = rl_prefab_root(
                side == BEFORE ? t->backups.items[id - 1] : &world->prefabs.items[id - 1].values);
            for (uint32_t step = count; node.list && step--;) {
                if (!enter_child(t, &node, names[step])) {
                    return false;
                }
            }
            layers[side].nodes[layers[side].count] = node;
            layers[side].count += node.list != NULL;
        }
    }
    return true;
}

/* Returns the value that decides a field, or NULL if no layer has the component. It adds to
 * `*count` the layers that have it. */
static rl_box *deciding_box(const tuned_layers *layers, const relics_type *type, uint32_t field,
                            uint32_t *count) {
    rl_box *box = NULL;
    bool given = false;
    for (const rl_prefab_node *node = layers->nodes; node < layers->nodes + layers->count; node++) {
        for (uint32_t i = node->first; i < node->children; i++) {
            const rl_prefab_value *value = &node->list[i];
            if (value->box->type == type) {
                box = given ? box : value->box;
                given = given || !value->given || value->given[field];
                ++*count;
            }
        }
    }
    return box;
}

/* Whether the value at `ref` has a field as `box` has it. */
static bool has_field_of(const tuning *t, const rl_component_ref *ref, const rl_field *field,
                         const rl_box *box) {
    for (uint32_t i = 0; i < field->column_count; i++) {
        const void *cell = rl_ref_cell(ref, field->column + i);
        const void *other = box->data + field->info.offset + (size_t)i * field->size;
        if (!rl_cell_same(field->info.kind, cell, other) &&
            !(field->info.kind == RELICS_ANY &&
              t->same_any(t->context, rl_any_in(cell), rl_any_in(other)))) {
            return false;
        }
    }
    return true;
}

/* Lists the edits that concern an entity of a table; false if there is no memory. */
static bool find_edits(tuning *t, const rl_table *table, relics_entity entity) {
    tuned_layers layers[2];
    if (!find_layers(t, entity, layers)) {
        return false;
    }
    t->edits.count = 0;
    for (uint32_t at = 0; layers[BEFORE].count && at < table->signature_length; at++) {
        const relics_type *type = table->signature[at].type;
        for (uint32_t i = 0; type->role == RELICS_COMPONENT && i < type->schema.field_count; i++) {
            uint32_t counts[2] = {0};
            rl_box *before = deciding_box(&layers[BEFORE], type, i, &counts[BEFORE]);
            rl_box *after = deciding_box(&layers[AFTER], type, i, &counts[AFTER]);
            if (!before || !after) {
                break;
            }
            field_edit edit = {&type->schema.fields[i], {before, after}, counts[AFTER] == 1};
            rl_component_ref ref = rl_ref_to_box(after);
            if (!rl_is_ref(rl_entity_field(edit.field, after->data)) &&
                !has_field_of(t, &ref, edit.field, before) &&
                !RL_PUSH(&t->world->heap, t->edits, edit)) {
                return false;
            }
        }
    }
    return true;
}

/* Whether an entity is to be given an edit's field. It is not if it can share the new value. */
static bool share_or_select(const tuning *t, relics_entity entity, const field_edit *edit) {
    relics_world *world = t->world;
    rl_box *after = edit->boxes[AFTER];
    const relics_type *type = after->type;
    rl_component_ref ref;
    if (!rl_locate(world, entity, type, 0, RL_SEE_CURRENT, &ref) ||
        !has_field_of(t, &ref, edit->field, edit->boxes[BEFORE])) {
        return false;
    }
    /* An entity that shared the prefab's value goes on doing so. */
    if (ref.box == edit->boxes[BEFORE] && edit->is_whole && rl_type_is(type, RELICS_SHARED)) {
        rl_box_retain(after);
        rl_box_release(world, ref.box);
        *rl_shared_holder(world, relics_slot_of(entity), type) = ref.box = after;
        world->clock++;
        rl_touch_ref(world, &ref);
        return false;
    }
    return true;
}

/* Gives an edit to those of some entities that have the old value, a run of them at a time. */
static relics_status apply_edit(const tuning *t, const relics_entity *entities, uint32_t count,
                                const field_edit *edit) {
    const rl_box *after = edit->boxes[AFTER];
    bool given[RELICS_MAX_FIELDS] = {0};
    given[edit->field - after->type->schema.fields] = true;
    relics_value value = {after->type, after->data, 0, given};
    for (uint32_t first = 0, end = 0; first < count; first = ++end) {
        while (end < count && share_or_select(t, entities[end], edit)) {
            end++;
        }
        if (end > first) {
            RL_TRY(rl_set_many(t->world, entities + first, end - first, &value, 1, true));
        }
    }
    return RELICS_OK;
}

static relics_status tune_table(tuning *t, const rl_table *table) {
    /* Without a name, every row has the same definitions. */
    bool by_row = rl_signature_find(table, relics_name_type(t->world->registry), 0) != NULL;
    uint32_t step = by_row ? 1 : table->count;
    for (uint32_t row = 0; row < table->count; row += step) {
        if (!find_edits(t, table, table->entities[row])) {
            return rl_no_memory(t->world->registry);
        }
        for (uint32_t i = 0; i < t->edits.count; i++) {
            RL_TRY(apply_edit(t, table->entities + row, step, &t->edits.items[i]));
        }
    }
    return RELICS_OK;
}

static relics_status tune_tables(tuning *t, uint64_t checkpoint) {
    relics_world *world = t->world;
    if (!RL_EXTEND(&world->heap, t->backups, world->prefabs.count)) {
        return rl_no_memory(world->registry);
    }
    for (uint32_t i = 0; i < world->prefab_backups.count; i++) {
        const rl_prefab *backup = &world->prefab_backups.items[i];
        if (backup->checkpoint == checkpoint) {
            t->backups.items[backup->id - 1] = &backup->values;
        }
    }
    for (const rl_table *table = world->store.active.first; table; table = table->next) {
        RL_TRY(tune_table(t, table));
    }
    return RELICS_OK;
}

relics_status rl_checkpoint_tune(const rl_checkpoint *point, rl_same_any *same_any, void *context) {
    relics_world *world = point->world;
    if (world->prefab_edits == point->prefab_edits) {
        return RELICS_OK;
    }
    RL_TRY(rl_world_ready(world));
    tuning t = {.world = world, .same_any = same_any, .context = context};
    rl_lock(world);
    relics_status status = tune_tables(&t, point->number);
    RL_VEC_FREE(&world->heap, t.backups);
    RL_VEC_FREE(&world->heap, t.edits);
    RL_VEC_FREE(&world->heap, t.nodes);
    rl_map_free(&world->heap, &t.children);
    return rl_unlock_and_flush(world, status);
}
