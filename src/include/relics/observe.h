/* Observers, which are callbacks for changes to a world, and events. Observers run during a commit,
 * in the order of their registration. */
#ifndef RELICS_OBSERVE_H
#define RELICS_OBSERVE_H

#include "type.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The changes that observers make in one round of a commit form the next round. After this many,
 * observers are no longer notified, and the commit fails with RELICS_ERR_LIMIT. */
#define RELICS_MAX_ROUNDS 100000

/* A commit also stops in that way when its observers have done too much work. Each call of an
 * observer, and each event or structural change that it makes, counts one; large events, failures
 * and new observers count more. The limit is this number, plus 8 for each live entity, plus 8 times
 * the work of the first round or of the busiest early call. */
#define RELICS_MAX_COMMIT_WORK 1000000

/* A registered observer. Its world owns it. */
typedef struct relics_observer relics_observer;

/* What has happened. The kinds are bits, so that an observer can ask for several. */
typedef enum relics_notice_kind {
    /* A component or edge was added, or an entity began to match a query. */
    RELICS_ON_ADD = 1 << 0,
    RELICS_ON_REMOVE = 1 << 1, /* A component or edge was removed, or an entity stopped matching. */
    /* A field of a monitored component changed, or the entity that it names is dying. */
    RELICS_ON_CHANGE = 1 << 2,
    RELICS_ON_SPAWN = 1 << 3,   /* An entity was spawned. */
    RELICS_ON_DESPAWN = 1 << 4, /* An entity is being despawned. */
    RELICS_ON_RESTORE = 1 << 5, /* The world was restored from a save. */
    RELICS_ON_EVENT = 1 << 6    /* An event was emitted. */
} relics_notice_kind;

/* What an observer receives. The notice and the values that it points to are valid only during the
 * call. */
typedef struct relics_notice {
    relics_notice_kind kind; /* What has happened. */
    const relics_type *type; /* The component, relationship or event; otherwise NULL. */
    relics_entity entity;    /* The entity, or an edge's source; zero for an event or a restore. */
    relics_entity target;    /* An edge's target; otherwise zero. */
    const void *value;       /* The struct of an event, or of a removed component or edge. */
    bool despawning;         /* The entity is dying: no longer alive, but still readable. */
    int field;               /* For RELICS_ON_CHANGE: the index of the field that changed. */
    const void *before;      /* For RELICS_ON_CHANGE: the field's old value, in its own kind. */
    const void *after; /* For RELICS_ON_CHANGE: its new value, which is zero for a dying entity. */
} relics_notice;

/* The options of relics_observe(). At most one of `type`, `query` and `prefab` is set, and is the
 * observer's subject. With none, the subject is the whole world: all spawns, despawns and
 * restores. */
typedef struct relics_observer_desc {
    const char *name; /* Names the observer in error messages. It may be NULL. */
    unsigned kinds;   /* The relics_notice_kind bits wanted, which must suit the subject. */
    /* Observe additions, removals and changes of this type, or events of it. */
    const relics_type *type;
    /* Observe entities that begin or stop matching this query. Only its terms count, not its filter
     * or what has changed. */
    relics_query *query;
    const char *prefab; /* Observe the spawns and despawns of this prefab's entities. */
    /* Receives each notice. Its structural changes are staged for the commit's next round. */
    relics_status (*notify)(void *context, relics_world *world, const relics_notice *notice);
    void *context;             /* Passed to `notify` and `release`. */
    relics_release_fn release; /* Called when the observer is freed. It may be NULL. */
} relics_observer_desc;

/* Registers an observer, which is valid until it is removed or the world is destroyed. `out` may be
 * NULL. If the call fails, `desc->release` is not called. */
RELICS_API relics_status relics_observe(relics_world *world, const relics_observer_desc *desc,
                                        relics_observer **out);

/* Unregisters and frees an observer. An observer may remove itself, or any other, while it runs.
 * NULL is allowed. */
RELICS_API void relics_observer_remove(relics_observer *observer);

/* Sends a value of an event type to that type's observers. Like a structural change, it is
 * delivered at once, or inside a scope at the commit, in the order of the calls. */
RELICS_API relics_status relics_emit(relics_world *world, const relics_value *event);

#ifdef __cplusplus
}
#endif

#endif
