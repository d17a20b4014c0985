/* What the rest of the core asks about disabled entities. See disable.c. */
#ifndef RL_WORLD_DISABLE_H
#define RL_WORLD_DISABLE_H

#include "src/world/world.h"

/* The ids of the built-in types, which src/type/registry.c declares first. */
enum { RL_CHILD_OF_ID, RL_DISABLED_ID, RL_DISABLED_BY_PARENT_ID };

/* Whether a type is one of the two tags of disabled entities. */
static inline bool rl_is_disabling_tag(const relics_type *type) {
    return type->id == RL_DISABLED_ID || type->id == RL_DISABLED_BY_PARENT_ID;
}

/* Whether a table's entities are disabled. ChildOf is sparse, so the tag would come first. */
static inline bool rl_table_is_disabled(const rl_table *table) {
    return table->signature_length && table->signature[0].type_id == RL_DISABLED_ID;
}

/* Whether some table, even an empty one, has either tag. */
static inline bool rl_uses_disabling(const rl_store *store) {
    return (store->with_type.count > RL_DISABLED_ID && store->with_type.items[RL_DISABLED_ID]) ||
           (store->with_type.count > RL_DISABLED_BY_PARENT_ID &&
            store->with_type.items[RL_DISABLED_BY_PARENT_ID]);
}

/* Whether a spawn with this component or edge must go through the stage, so that the commit can
 * settle its tags. The world must be flushed. */
static inline bool rl_spawn_inherits_disabling(const rl_store *store, const relics_type *type,
                                               relics_entity target) {
    return type->id == RL_CHILD_OF_ID ? rl_table_is_disabled(rl_table_of(
                                            store, &store->records.items[relics_slot_of(target)]))
                                      : type->id == RL_DISABLED_BY_PARENT_ID;
}

/* What rl_disabling_settle() has found. */
typedef enum rl_settling {
    RL_NO_TAGS_STAGED,   /* The round disables and enables nothing. */
    RL_TAGS_SETTLED,     /* It does, and all that follows from that was staged already. */
    RL_TAGS_RESTAGED,    /* More has been staged, so the round must be prepared again. */
    RL_TAGS_OUT_OF_ROOM, /* There was no memory to stage it. */
} rl_settling;

/* Stages the tags that follow from a round's changes. The round's despawns must have begun. */
rl_settling rl_disabling_settle(relics_world *world);

#endif
