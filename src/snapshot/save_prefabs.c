/* Writes the definitions of prefabs. One with children or refs has no values in RL_PREFABS, and all
 * of its nodes in RL_TREES. Which prefab a variant follows is not saved: it is part of the program.
 */
#include "src/snapshot/snapshot.h"
#include "src/world/prefab.h"

static void put_text(rl_save *save, const char *text) {
    rl_put_string(&save->out, text, strlen(text));
}

/* The path of the ref in a field, counted from 1, or for zero in the target; NULL if it is none. */
static const char *ref_at(const rl_save *save, const rl_prefab_value *value, uint32_t position) {
    const rl_field *fields = value->box->type->schema.fields;
    return rl_ref_path(save->world, position
                                        ? rl_entity_field(&fields[position - 1], value->box->data)
                                        : value->target);
}

static void save_refs(rl_save *save, const rl_prefab_value *value) {
    uint32_t fields = value->box->type->schema.field_count, count = 0;
    for (uint32_t i = 0; i <= fields; i++) {
        count += ref_at(save, value, i) != NULL;
    }
    rl_put_u32(&save->out, count);
    for (uint32_t i = 0; i <= fields; i++) {
        if (ref_at(save, value, i)) {
            rl_put_u32(&save->out, i);
            put_text(save, ref_at(save, value, i));
        }
    }
}

static void save_value(rl_save *save, const rl_prefab_value *value) {
    const relics_type *type = value->box->type;
    rl_put_u32(&save->out, save->type_numbers.items[type->id]);
    /* Any possible id will do for a target that the value's refs replace. */
    rl_put_u64(&save->out, rl_is_ref(value->target) ? 1 : value->target);
    for (uint32_t field = 0; field < type->schema.field_count; field++) {
        rl_put_u8(&save->out, value->given[field]);
    }
    if (rl_type_is(type, RELICS_SHARED)) {
        rl_put_u32(&save->out, rl_save_shared(save, value->box));
    } else {
        rl_save_box(save, value->box);
    }
}

static void save_values(rl_save *save, rl_prefab_node node, bool with_refs) {
    uint32_t count = 0;
    for (uint32_t i = node.first; i < node.children; i++) {
        count += rl_save_keeps(save, node.list[i].box->type);
    }
    rl_put_u32(&save->out, count);
    for (uint32_t i = node.first; i < node.children; i++) {
        if (!rl_save_keeps(save, node.list[i].box->type)) {
            continue;
        }
        save_value(save, &node.list[i]);
        if (with_refs) {
            save_refs(save, &node.list[i]);
        }
    }
}

/* Whether a prefab is a tree even without the values that the save leaves out. */
static bool is_saved_as_tree(const rl_save *save, const rl_prefab *prefab) {
    for (uint32_t i = 0; prefab->is_tree && i < prefab->values.count; i++) {
        rl_prefab_value *value = &prefab->values.items[i];
        if (rl_save_keeps(save, value->box->type) &&
            rl_prefab_is_tree(&(rl_prefab_values){value, 1, 1})) {
            return true;
        }
    }
    return false;
}

void rl_save_prefab_values(rl_save *save, const rl_prefab *prefab) {
    save_values(save,
                is_saved_as_tree(save, prefab) ? (rl_prefab_node){0}
                                               : rl_prefab_root(&prefab->values),
                false);
}

static void save_node(rl_save *save, uint32_t number, rl_prefab_node node) {
    const rl_prefab_value *header = node.header;
    rl_put_u32(&save->out, number);
    rl_put_u32(&save->out, header ? header->depth : 0);
    if (header) {
        const rl_prefab *prefabs = save->world->prefabs.items;
        put_text(save, rl_prefab_child_name(header)->text);
        put_text(save, header->prefab ? prefabs[header->prefab - 1].name->text : "");
    }
    save_values(save, node, true);
    RL_EACH_CHILD(child, node) {
        save_node(save, number, child);
    }
}

/* The nodes follow each other to the end of the section, so that with none it is empty. */
void rl_save_trees(rl_save *save) {
    const relics_world *world = save->world;
    for (uint32_t i = 0; i < save->prefabs.count; i++) {
        const rl_prefab *prefab = &world->prefabs.items[save->prefabs.items[i] - 1];
        if (is_saved_as_tree(save, prefab)) {
            save_node(save, i + 1, rl_prefab_root(&prefab->values));
        }
    }
}
