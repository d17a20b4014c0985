/* Relics: an entity-component-system runtime with graph semantics. This header includes the whole C
 * API.
 *
 * Conventions of the whole API:
 * - A call that can fail returns a status. After a failure it has changed nothing, unless the
 *   status came from a callback, and relics_registry_error() says why it failed.
 * - Descriptors are copied, and their zeroed fields choose the defaults.
 * - A structural change (a spawn, a despawn, or adding or removing a component or edge) is
 *   committed before the call returns, unless a scope is open; see relics_defer_begin().
 * - A registry and its worlds belong to one thread at a time. There is no global state. */
#ifndef RELICS_H
#define RELICS_H

#include "relics/base.h"
#include "relics/disable.h"
#include "relics/entity.h"
#include "relics/graph.h"
#include "relics/observe.h"
#include "relics/pattern.h"
#include "relics/prefab.h"
#include "relics/query.h"
#include "relics/schedule.h"
#include "relics/snapshot.h"
#include "relics/timer.h"
#include "relics/track.h"
#include "relics/type.h"
#include "relics/world.h"

#endif
