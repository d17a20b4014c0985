/* How changes reach trackers. Marking never fails: a tracker that cannot remember a change
 * reports everything instead. */
#ifndef RL_TRACKER_H
#define RL_TRACKER_H

#include "storage/world.h"

void rl_trackers_mark(relics_world *world, uint32_t slot);

/* An entity has come, gone, moved between tables, or gained or lost an edge at either end. */
static inline void rl_track_entity(relics_world *world, uint32_t slot) {
    if (world->trackers.count) {
        rl_trackers_mark(world, slot);
    }
}

void rl_track_place(relics_world *world, const rl_place *place);
void rl_track_table(relics_world *world, const rl_table *table, const relics_type *type);
void rl_track_everything(relics_world *world);

/* A tracker of structure alone, for an observer of `query`. */
relics_status rl_tracker_of_matches(relics_query *query, relics_tracker **out);

#endif
