/* Observers, and the queue of notices that waits for them. */
#ifndef RL_OBSERVERS_H
#define RL_OBSERVERS_H

#include "relics/observe.h"
#include "relics/track.h"
#include "storage/stage.h"

struct relics_observer {
    relics_world *world;
    relics_observer_desc desc; /* without its names */
    relics_string *name;
    uint32_t prefab;
    uint64_t round; /* in which it was registered: it hears only of later ones */
    bool removed;
    bool muted; /* its script is being replaced */
    relics_observer *next_removed;
    relics_tracker *tracker; /* for a query: who may have started or stopped matching */
    RL_VEC(bool) members;    /* by slot */
};

/* The observers of one subject, in the order of their registration. */
typedef struct rl_audience {
    RL_VEC(relics_observer *) list;
    unsigned kinds; /* that any of them wants */
} rl_audience;

typedef struct rl_notice {
    uint64_t order;    /* the clock when its cause was asked for */
    uint32_t sequence; /* breaks ties */
    relics_notice_kind kind;
    const relics_type *type;
    relics_entity entity, target;
    rl_box *box;               /* an event, or a removed value */
    relics_observer *observer; /* the only one to tell, for a query */
    uint32_t prefab;
    uint32_t values; /* where in `bytes` a changed field's two values are */
    int field;
    relics_any attachment; /* what the bindings keep with an event */
    bool despawning;
    bool doubtful; /* a change made after a staged removal, which counts if that is taken back */
} rl_notice;

typedef struct rl_notice_queue {
    RL_VEC(rl_notice) notices;
    RL_VEC(uint64_t) bytes; /* counted in words, to keep values aligned */
} rl_notice_queue;

typedef struct rl_observers {
    RL_VEC(rl_audience) of_types; /* by type id */
    rl_audience of_entities;      /* spawns and despawns */
    rl_audience of_restores;
    rl_audience of_queries;
    rl_notice_queue queue;
    rl_notice_queue delivering;
    const rl_notice *current;
    relics_observer *removed; /* to be freed once no notice can name them */
    relics_string *last_name; /* of the last observer that staged something */
    uint64_t round;
    uint64_t calls[8]; /* by the number of their kind's bit */
    size_t count;
    bool in_delivery;
} rl_observers;

static inline bool rl_observed(const rl_observers *observers, const relics_type *type,
                               unsigned kinds) {
    return type->id < observers->of_types.count &&
           (observers->of_types.items[type->id].kinds & kinds);
}

/* How many words of a queue's `bytes` one value of a field takes. */
static inline uint32_t rl_field_words(const rl_field *field) {
    return (field->lanes * field->size + 7) / 8;
}

/* Queues a notice, taking over its references even if there is no memory, which gives false. */
bool rl_notice_post(relics_world *world, rl_notice notice);

/* Queues the removal of the value in `place`, if anyone observes that. */
bool rl_notice_removal(relics_world *world, const rl_place *place, uint64_t order, bool despawning);

/* Drops the queued notices from the `count`-th on. */
void rl_notices_truncate(relics_world *world, uint32_t count);

/* Queues a notice for each observer of a query that the dying entity matched. */
bool rl_notice_unmatched(relics_world *world, const rl_death *death);

/* Queues a notice for each entity that has started or stopped matching an observed query. */
bool rl_notice_matches(relics_world *world);

/* Makes the observers of queries take the present matches as known. */
void rl_observers_resync(relics_world *world);

/* The first failure of a commit, kept while the other observers run. */
typedef struct rl_failure {
    relics_status status;
    relics_string *message;
} rl_failure;

void rl_failure_keep(relics_world *world, rl_failure *failure, relics_status status);
relics_status rl_failure_raise(relics_world *world, rl_failure *failure);

/* Tells the observers of everything in the queue. */
void rl_notices_deliver(relics_world *world, rl_failure *failure);

/* As relics_emit(), with a reference that the notice holds for the bindings. */
relics_status rl_emit(relics_world *world, const relics_value *event, relics_any attachment);

/* Frees the observers that were removed during a delivery. */
void rl_observers_sweep(relics_world *world);
void rl_observers_free(relics_world *world);

#endif
