/* Loads and checked stores of the numeric kinds. */
#ifndef RL_NUMBER_H
#define RL_NUMBER_H

#include "storage/type.h"

/* `kind` is an integer kind or RELICS_BOOL. */
int64_t rl_load_integer(relics_kind kind, const void *from);

/* `kind` is any numeric kind. */
double rl_load_float(relics_kind kind, const void *from);

/* Float kinds round. Integer kinds return false, and store nothing, for a number that is out of
 * their range or has a fraction. */
bool rl_store_integer(relics_kind kind, void *to, int64_t value);
bool rl_store_float(relics_kind kind, void *to, double value);

/* Whether two lanes hold the same value. All NaNs are the same, and so are the two zeros. */
bool rl_lane_same(relics_kind kind, const void *a, const void *b);

#endif
