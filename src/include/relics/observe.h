/* Observers and events. Observers run at a commit, in the order of their registration. */
#ifndef RELICS_OBSERVE_H
#define RELICS_OBSERVE_H

#include "type.h"

#ifdef __cplusplus
extern "C" {
#endif

#define RELICS_MAX_ROUNDS 100000 /* of changes that observers make in answer to changes */

typedef struct relics_observer relics_observer;

typedef enum relics_notice_kind {
    RELICS_ON_ADD = 1 << 0,     /* a component, an edge, or a match of a query */
    RELICS_ON_REMOVE = 1 << 1,  /* the same */
    RELICS_ON_CHANGE = 1 << 2,  /* a field of a monitored component */
    RELICS_ON_SPAWN = 1 << 3,   /* an entity, of one prefab or of any */
    RELICS_ON_DESPAWN = 1 << 4, /* the same */
    RELICS_ON_RESTORE = 1 << 5, /* the world was loaded */
    RELICS_ON_EVENT = 1 << 6
} relics_notice_kind;

/* What an observer is told. It is valid during the call. */
typedef struct relics_notice {
    relics_notice_kind kind;
    const relics_type *type;
    relics_entity entity;
    relics_entity target; /* of an edge */
    const void *value;    /* the struct of an event, or of a removed component or edge */
    bool despawning;      /* the entity is dying: not alive, but still readable */
    int field;            /* that changed */
    const void *before;   /* the field's values, in its own kind */
    const void *after;
} relics_notice;

typedef struct relics_observer_desc {
    const char *name; /* for error messages */
    unsigned kinds;   /* of notices wanted */
    /* The subject is one of these three, or else the whole world. */
    const relics_type *type;
    relics_query *query; /* only its terms count, not its filter or changes */
    const char *prefab;
    relics_status (*notify)(void *context, relics_world *world, const relics_notice *notice);
    void *context;
    relics_release_fn release;
} relics_observer_desc;

/* `out` may be NULL. The observer is valid until it is removed or the world destroyed. */
RELICS_API relics_status relics_observe(relics_world *world, const relics_observer_desc *desc,
                                        relics_observer **out);

/* An observer may remove itself, or any other, while it runs. */
RELICS_API void relics_observer_remove(relics_observer *observer);

/* Delivers an event like any change: at once, or at the commit, in order. */
RELICS_API relics_status relics_emit(relics_world *world, const relics_value *event);

#ifdef __cplusplus
}
#endif

#endif
