/* The journal: an undo log of the changes made inside a scope, so that a scalar kernel can take
 * back a row that it cannot finish.
 *
 * While the journal is on, spawning, cloning, setting, patching, removing, despawning, emitting and
 * rl_write_cells() record how to undo themselves. They reserve room for that with the rest of their
 * memory, so a call that fails has changed nothing that a rollback would not restore. A call that
 * would run a validator or a query's filter fails with RELICS_ERR_BUSY instead. Random draws and
 * rl_write_unwatched() are not recorded. */
#ifndef RL_WORLD_JOURNAL_H
#define RL_WORLD_JOURNAL_H

#include "src/world/world.h"

/* Turns the journal on. The world must stay locked until rl_journal_end(). */
void rl_journal_begin(relics_world *world);

/* The number of entries, as a mark to roll back to. */
uint32_t rl_journal_mark(const relics_world *world);

/* Undoes the changes made since `mark`, newest first. It cannot fail. Later calls then give the
 * ids, orders, events and saves that they would have given without those changes. Trackers hear
 * again of whatever it restores. */
void rl_journal_rollback(relics_world *world, uint32_t mark);

/* Makes the recorded changes final, and empties the journal. Until then the journal keeps alive
 * every string and `any` value that has been overwritten or dropped. */
void rl_journal_accept(relics_world *world);

/* Turns an empty journal off. */
void rl_journal_end(relics_world *world);

#endif
