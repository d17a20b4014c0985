/* How a value of an earlier declaration becomes one of the present declaration. Migrations and
 * loads share these rules. */
#ifndef RL_CONVERT_H
#define RL_CONVERT_H

#include "storage/type.h"

enum { RL_NO_FIELD = -1 };

/* Stores into `sources`, for each field of `schema`, the index among `old_names` of the field that
 * it continues, or RL_NO_FIELD. No old field is continued twice. A `was` counts only while the
 * field's own name is not in use, so that a rename happens once. */
void rl_fields_match(const rl_schema *schema, const char *const *old_names, uint32_t old_count,
                     int *sources);

/* Fails with RELICS_ERR_CONFLICT unless `field` has room for an old field of `old_count` elements
 * (zero for a single value). An array may grow: its further elements take their defaults. */
relics_status rl_check_length(const relics_type *type, const rl_field *field, uint32_t old_count);

/* Converts one lane, or returns false, and stores nothing, if that would lose or misread it. Only
 * RELICS_F32 rounds. A string or an `any` is copied without a reference of its own. */
bool rl_lane_convert(relics_kind kind, void *to, relics_kind old_kind, const void *from);

/* Fails with RELICS_ERR_CONFLICT, naming the field and the lane that it could not take. */
relics_status rl_refuse_lane(const relics_type *type, const rl_field *field, relics_kind old_kind,
                             const void *from);

#endif
