/* A group: entities that may refer to each other, and that spawn all or none. Prefab trees, clones
 * and relics_spawn_group() each build one. */
#ifndef RL_WORLD_GROUP_H
#define RL_WORLD_GROUP_H

#include "src/world/prefab.h"
#include "src/world/spawn_list.h"

/* One entity of a group. */
typedef struct rl_member {
    uint32_t prefab;     /* Its prefab's id, or zero. */
    uint32_t first, end; /* Its spawn list, in the group's `entries`. */
    bool has_checks;     /* Whether each spawn must check its fields or edges. */
    rl_table *table;     /* During a direct spawn, its table. */
} rl_member;

/* An entity field that is to name a member. It is written only if it holds a ref by then, so a
 * value that overrides the ref wins, and so does the first of several links. */
typedef struct rl_link {
    const relics_type *type; /* The component or relationship that has the field. */
    relics_entity target;    /* The edge's target, as in its spawn entry; or zero. */
    uint32_t column;         /* The field's column. */
    uint32_t from, to;       /* The member that has the field, and the member that it names. */
} rl_link;

/* A group borrows the values that its entries point to. All zeros is an empty one. */
typedef struct rl_group {
    RL_VEC(rl_member) members; /* In the order of their ids. */
    /* The members' spawn lists. An edge to a member has a relics_member_ref() as its target. */
    RL_VEC(rl_spawn_entry) entries;
    RL_VEC(rl_link) links; /* The fields that name members. */
    rl_entities ids;       /* By member, the ids of the latest copy. */
    uint32_t culprit;      /* After a failed spawn, one plus the member at fault, or zero. */
} rl_group;

/* Makes `list` the spawn list of one member, which must exist; false if there is no memory. */
bool rl_group_set(relics_world *world, rl_group *group, uint32_t member, uint32_t prefab,
                  rl_spawn_list list);

/* Spawns `copies` copies of a group, all or none, and does not flush. `out` is NULL or receives the
 * first member of each. The caller ends with rl_spawns_finish(), which can run validators. */
relics_status rl_group_spawn(relics_world *world, rl_group *group, size_t copies,
                             relics_entity *out);

/* Frees a group's arrays. */
void rl_group_free(relics_world *world, rl_group *group);

#endif
