/* Registering and removing observers, and finding the changes in the matches of observed queries.
 * Events are delivered by event_queue.c.
 *
 * An observer of a query remembers which slots matched. Each round of a commit tests again only the
 * slots that its tracker has marked. An observer that is removed during a delivery stays in its
 * lists until the delivery ends, because they are being iterated. */
#include "src/query/query.h"
#include "src/world/change.h"

enum { OF_ENTITIES = RELICS_ON_SPAWN | RELICS_ON_DESPAWN };

/* What a new observer adds to the work of a commit. */
enum { REGISTRATION_WORK = 8 };

static unsigned allowed_kinds(const relics_observer_desc *desc) {
    if (desc->type && desc->type->role == RELICS_EVENT) {
        return RELICS_ON_EVENT;
    }
    if (desc->type || desc->query) {
        bool monitored = desc->type && rl_type_is(desc->type, RELICS_MONITORED);
        return RELICS_ON_ADD | RELICS_ON_REMOVE | (monitored ? RELICS_ON_CHANGE : 0);
    }
    return OF_ENTITIES | (desc->prefab ? 0 : RELICS_ON_RESTORE);
}

static relics_status check_desc(const relics_world *world, const relics_observer_desc *desc) {
    const char *problem = NULL;
    unsigned disallowed = desc->kinds & ~allowed_kinds(desc);
    if ((desc->type != NULL) + (desc->query != NULL) + (desc->prefab != NULL) > 1) {
        problem = "an observer has one subject";
    } else if ((desc->type && desc->type->registry != world->registry) ||
               (desc->query && desc->query->world != world)) {
        problem = "the subject is of another world";
    } else if (!desc->notify || !desc->kinds) {
        problem = "an observer needs a handler";
    } else if (disallowed == RELICS_ON_CHANGE && desc->type) {
        return relics_fail(world->registry, RELICS_ERR_BAD_ARGUMENT,
                           "%s is not monitored, so its changes cannot be observed",
                           desc->type->name->text);
    } else if (disallowed) {
        problem = "the subject never gives such a notice";
    }
    return problem ? relics_fail(world->registry, RELICS_ERR_BAD_ARGUMENT, "%s", problem)
                   : RELICS_OK;
}

/* Finds the lists that an observer belongs in, and returns how many there are. */
static int lists_of(const relics_observer *observer, rl_observer_list *out[2]) {
    rl_observers *all = &observer->world->observers;
    const relics_observer_desc *desc = &observer->desc;
    int count = 0;
    if (desc->type) {
        out[count++] = &all->of_types.items[desc->type->id];
    } else if (desc->query) {
        out[count++] = &all->of_queries;
    }
    if (desc->kinds & OF_ENTITIES) {
        out[count++] = &all->of_entities;
    }
    if (desc->kinds & RELICS_ON_RESTORE) {
        out[count++] = &all->of_restores;
    }
    return count;
}

/* Resets an observer's `members` to its query's present matches; false if out of memory. */
static bool resync(relics_observer *observer) {
    relics_world *world = observer->world;
    observer->members.count = 0;
    rl_tracker_take(observer->tracker);
    if (!RL_EXTEND(&world->heap, observer->members, world->store.records.count)) {
        relics_tracker_reset(observer->tracker);
        return false;
    }
    for (uint32_t slot = 1; slot < world->store.records.count; slot++) {
        observer->members.items[slot] =
            rl_entity_matches(world, observer->desc.query->plan, relics_entity_in(world, slot));
    }
    return true;
}

void rl_observers_resync(relics_world *world) {
    world->heap.limit_bypasses++;
    for (uint32_t i = 0; i < world->observers.of_queries.list.count; i++) {
        resync(world->observers.of_queries.list.items[i]);
    }
    world->heap.limit_bypasses--;
}

static void free_observer(relics_observer *observer) {
    relics_world *world = observer->world;
    if (observer->desc.release) {
        observer->desc.release(observer->desc.context);
    }
    relics_tracker_destroy(observer->tracker);
    relics_string_release(world->registry, observer->name);
    RL_VEC_FREE(&world->heap, observer->members);
    rl_free(&world->heap, observer, sizeof *observer);
}

/* Gets all that a new observer needs, including room in its lists, so that adding it cannot
 * fail. */
static relics_status init_observer(relics_observer *observer, const relics_observer_desc *desc) {
    relics_world *world = observer->world;
    RL_TRY(rl_name_create(world->registry, desc->name, &observer->name));
    if (desc->prefab) {
        RL_TRY(rl_prefab_id(world, desc->prefab, &observer->prefab));
    }
    if (desc->query) {
        RL_TRY(rl_tracker_of_matches(desc->query, &observer->tracker));
    }
    bool ok = !desc->query || resync(observer);
    if (desc->type) {
        ok = RL_EXTEND(&world->heap, world->observers.of_types, (size_t)desc->type->id + 1);
    }
    rl_observer_list *lists[2];
    for (int i = ok ? lists_of(observer, lists) : 0; ok && i--;) {
        ok = RL_RESERVE(&world->heap, lists[i]->list, 1);
    }
    return ok ? RELICS_OK : rl_no_memory(world->registry);
}

relics_status relics_observe(relics_world *world, const relics_observer_desc *desc,
                             relics_observer **out) {
    RL_TRY(rl_world_ready(world));
    RL_TRY(check_desc(world, desc));
    relics_observer *observer = rl_alloc(&world->heap, sizeof *observer);
    if (!observer) {
        return rl_no_memory(world->registry);
    }
    *observer = (relics_observer){
        .world = world, .desc = *desc, .registered_in = world->observers.deliveries};
    observer->desc.name = observer->desc.prefab = NULL;
    relics_status status = init_observer(observer, desc);
    if (status != RELICS_OK) {
        observer->desc.release = NULL;
        free_observer(observer);
        return status;
    }
    rl_observer_list *lists[2];
    for (int i = lists_of(observer, lists); i--;) {
        RL_APPEND(lists[i]->list, observer);
        lists[i]->kinds |= desc->kinds;
    }
    world->observers.count++;
    /* Each observer of a query makes every later change cost more. */
    world->observers.extra_work +=
        REGISTRATION_WORK + (desc->query ? world->observers.of_queries.list.count : 0);
    if (out) {
        *out = observer;
    }
    return RELICS_OK;
}

static void mark_removed(relics_observer *observer) {
    rl_observers *all = &observer->world->observers;
    rl_observer_list *lists[2];
    for (int i = lists_of(observer, lists); i--;) {
        lists[i]->has_removed = true;
    }
    observer->removed = true;
    observer->next_removed = all->removed;
    all->removed = observer;
    all->count--;
}

static void drop_removed(rl_observer_list *observers) {
    uint32_t count = observers->list.count;
    observers->list.count = observers->kinds = 0;
    observers->has_removed = false;
    for (uint32_t i = 0; i < count; i++) {
        relics_observer *observer = observers->list.items[i];
        if (!observer->removed) {
            RL_APPEND(observers->list, observer);
            observers->kinds |= observer->desc.kinds;
        }
    }
}

void rl_observers_sweep(relics_world *world) {
    while (world->observers.removed && !world->observers.in_delivery) {
        relics_observer *observer = world->observers.removed;
        world->observers.removed = observer->next_removed;
        rl_observer_list *lists[2];
        for (int i = lists_of(observer, lists); i--;) {
            if (lists[i]->has_removed) {
                drop_removed(lists[i]);
            }
        }
        free_observer(observer);
    }
}

void relics_observer_remove(relics_observer *observer) {
    if (observer && !observer->removed) {
        mark_removed(observer);
        rl_observers_sweep(observer->world);
    }
}

/* Enumerates all the lists of observers. It returns NULL past the last. */
static rl_observer_list *list_at(rl_observers *all, uint32_t index) {
    if (index < all->of_types.count) {
        return &all->of_types.items[index];
    }
    rl_observer_list *others[] = {&all->of_entities, &all->of_restores, &all->of_queries, NULL};
    return others[index - all->of_types.count];
}

void rl_observers_remove_all(relics_world *world,
                             relics_status (*notify)(void *context, relics_world *world,
                                                     const relics_notice *notice)) {
    for (uint32_t i = 0; list_at(&world->observers, i); i++) {
        const rl_observer_list *observers = list_at(&world->observers, i);
        for (uint32_t at = 0; at < observers->list.count; at++) {
            relics_observer *observer = observers->list.items[at];
            if (!observer->removed && (!notify || observer->desc.notify == notify)) {
                mark_removed(observer);
            }
        }
    }
    rl_observers_sweep(world);
}

void rl_observer_mute(relics_observer *observer, bool muted) {
    observer->muted = muted;
}

void rl_observers_free(relics_world *world) {
    rl_observers *all = &world->observers;
    all->in_delivery = false; /* An exception may have ended one. */
    rl_observers_remove_all(world, NULL);
    for (uint32_t i = 0; list_at(all, i); i++) {
        rl_observer_list *observers = list_at(all, i);
        RL_VEC_FREE(&world->heap, observers->list);
    }
    RL_VEC_FREE(&world->heap, all->of_types);
    relics_string_release(world->registry, all->last_name);
    *all = (rl_observers){0};
}

static bool is_member(const relics_observer *observer, uint32_t slot) {
    return slot < observer->members.count && observer->members.items[slot];
}

static bool queue_match_event(relics_observer *observer, relics_notice_kind kind, uint32_t slot,
                              uint64_t order) {
    relics_world *world = observer->world;
    bool dying = (world->store.records.items[slot].state & RL_RECORD_DYING) != 0;
    return !(observer->desc.kinds & kind) ||
           rl_queue_event(world, (rl_queued_event){.kind = kind,
                                                   .order = order,
                                                   .entity = rl_entity_at(&world->store, slot),
                                                   .observer = observer,
                                                   .despawning = dying});
}

bool rl_queue_unmatched(relics_world *world, const rl_despawn *despawn) {
    const rl_observer_list *observers = &world->observers.of_queries;
    for (uint32_t i = 0; i < observers->list.count; i++) {
        relics_observer *observer = observers->list.items[i];
        if (is_member(observer, despawn->slot) &&
            !queue_match_event(observer, RELICS_ON_REMOVE, despawn->slot, despawn->order)) {
            return false;
        }
    }
    return true;
}

/* Tests one slot against the query, and queues an event if the answer has changed. */
static bool update_match(relics_observer *observer, uint32_t slot) {
    relics_world *world = observer->world;
    relics_entity entity = relics_entity_in(world, slot);
    bool matches = rl_entity_matches(world, observer->desc.query->plan, entity);
    if (matches == is_member(observer, slot)) {
        return true;
    }
    const rl_staged_entity *staged = rl_staged_of(&world->stage, &world->store.records.items[slot]);
    /* `entity` is zero for a dying entity, whose event rl_queue_unmatched() has queued. */
    if (entity && (!RL_EXTEND(&world->heap, observer->members, (size_t)slot + 1) ||
                   !queue_match_event(observer, matches ? RELICS_ON_ADD : RELICS_ON_REMOVE, slot,
                                      staged ? staged->last_order : world->clock))) {
        return false;
    }
    observer->members.items[slot] = matches;
    return true;
}

bool rl_queue_match_changes(relics_world *world) {
    bool ok = true;
    world->heap.limit_bypasses++;
    for (uint32_t i = 0; i < world->observers.of_queries.list.count; i++) {
        relics_observer *observer = world->observers.of_queries.list.items[i];
        relics_changes changes = rl_tracker_take(observer->tracker);
        size_t count = changes.everything ? world->store.records.count : changes.count;
        for (uint32_t at = 0; at < count; at++) {
            if (!update_match(observer, changes.everything ? at : changes.slots[at])) {
                relics_tracker_reset(observer->tracker); /* The next commit tests every slot. */
                ok = false;
            }
        }
    }
    world->heap.limit_bypasses--;
    return ok;
}
