/* A world's time, and timers, which emit an event when that time has come. */
#ifndef RELICS_TIMER_H
#define RELICS_TIMER_H

#include "type.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The id of a timer. A world counts them from 1, and saves the count, so an id can be kept in a
 * component. Zero is no timer. */
typedef uint64_t relics_timer;

/* Returns the sum of the `dt` of all ticks begun so far. It is saved and restored with the world,
 * but is not part of its hash. */
RELICS_API double relics_world_time(const relics_world *world);

/* Sets a timer, which emits a copy of `event` at the start of the first tick that is at least
 * `seconds` later. Timers fire in the order of their times and then of their ids, and each event is
 * committed before the next is emitted. A timer that is set meanwhile waits for the next tick.
 *
 * `seconds` must be finite and not negative. `owner` is zero, or a live entity whose despawn
 * cancels the timer. `out` may be NULL. Timers are saved and restored with the world. */
RELICS_API relics_status relics_timer_after(relics_world *world, double seconds,
                                            const relics_value *event, relics_entity owner,
                                            relics_timer *out);

/* Cancels a timer, and returns whether it was still waiting. */
RELICS_API bool relics_timer_cancel(relics_world *world, relics_timer timer);

#ifdef __cplusplus
}
#endif

#endif
