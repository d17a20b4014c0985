/* Relics: an entity-component-system runtime with graph semantics.
 *
 * Conventions of the whole API:
 * - A call that can fail returns a status. It has then changed nothing, unless the status came
 *   from a callback, and relics_registry_error() says why it failed.
 * - Descriptors are copied, and their zeroed fields choose the defaults.
 * - A registry and its worlds belong to one thread at a time. There is no global state. */
#ifndef RELICS_H
#define RELICS_H

#include "relics/base.h"
#include "relics/entity.h"
#include "relics/graph.h"
#include "relics/observe.h"
#include "relics/query.h"
#include "relics/schedule.h"
#include "relics/snapshot.h"
#include "relics/track.h"
#include "relics/type.h"
#include "relics/world.h"

#endif
