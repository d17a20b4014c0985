/* Switching entities off without despawning them. A disabled entity keeps its data and edges, and
 * queries pass over it.
 *
 * An entity is disabled in its own right, or because its ChildOf parent is disabled. Every commit
 * keeps that so: an entity that is spawned or moved under a disabled parent becomes disabled, and
 * one that is moved out is enabled again, unless it is disabled in its own right. */
#ifndef RELICS_DISABLE_H
#define RELICS_DISABLE_H

#include "type.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Returns "relics.Disabled", the built-in tag of every disabled entity. Adding or removing it
 * disables or enables the entity, and the descendants follow at the commit. */
RELICS_API const relics_type *relics_disabled(const relics_registry *registry);

/* Returns "relics.DisabledByParent", the built-in tag that a disabled entity also has unless it is
 * disabled in its own right. The library adds and removes it. */
RELICS_API const relics_type *relics_disabled_by_parent(const relics_registry *registry);

/* Disables an entity in its own right, and with it its descendants. */
RELICS_API relics_status relics_disable(relics_world *world, relics_entity entity);

/* Takes back relics_disable(). The entity stays disabled while its parent is, and so does a
 * descendant that is disabled in its own right. */
RELICS_API relics_status relics_enable(relics_world *world, relics_entity entity);

/* Returns whether an entity is alive and not disabled. It sees staged changes. */
RELICS_API bool relics_enabled(const relics_world *world, relics_entity entity);

#ifdef __cplusplus
}
#endif

#endif
