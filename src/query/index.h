/* What the bindings need of indexes beyond the public calls. */
#ifndef RL_INDEX_H
#define RL_INDEX_H

#include "query/query.h"

/* As relics_index_create(). Unless `filtered`, the members are all that match the query's terms:
 * for a filter whose answer can change without the tracker hearing of it. */
relics_status rl_index_create(const relics_index_desc *desc, bool filtered, relics_index **out);

/* The key field as it is declared now. It fails if the index has no key, or if a migration has
 * dropped the field or made it one that cannot be a key. */
relics_status rl_index_key(const relics_index *index, const rl_field **out);

#endif
