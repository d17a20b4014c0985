/* What the two halves of relics_world_validate() share. Only they include this. */
#ifndef RL_MIGRATE_VALIDATE_H
#define RL_MIGRATE_VALIDATE_H

#include "src/world/change.h"

/* One validation. */
typedef struct rl_validator {
    relics_world *world;   /* The world that is checked. */
    const rl_store *store; /* Its store. */
    const rl_graph *graph; /* That store's graph. */
    rl_heap heap; /* Separate, so that validating does not count against the world's limit. */
    /* How many references to each box, string and `any` value have been seen. */
    rl_map boxes, strings, anys;
} rl_validator;

/* Fails unless `condition` holds, naming it and the numbered thing that it is about. It needs an
 * rl_validator called `run`. */
#define EXPECT(condition, thing, number)                                                           \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            return relics_fail(run->world->registry, RELICS_ERR_CONFLICT,                          \
                               "%s %llu is corrupt: expected %s", thing,                           \
                               (unsigned long long)(number), #condition);                          \
        }                                                                                          \
    } while (0)

/* Checks what a world derives from its store, which must have been found sound. */
relics_status rl_check_caches(rl_validator *run);

#endif
