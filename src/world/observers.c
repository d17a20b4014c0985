/* Registering and removing observers. Events are delivered by event_queue.c, and matches.c finds
 * those of queries.
 *
 * An observer is linked into a list for each subject or type that concerns it, so that adding,
 * finding and removing one costs the same however many others there are. One that is removed during
 * a delivery leaves its lists at once, but stays allocated, and counted in them, until that ends.
 */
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
               (desc->query && relics_query_world(desc->query) != world)) {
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

bool rl_observer_enlist(relics_observer *observer, const relics_type *type, rl_listing listing) {
    relics_world *world = observer->world;
    rl_observer_link link = {.observer = observer, .type = type, .listing = listing};
    return (!type || RL_EXTEND(&world->heap, world->observers.of_types, (size_t)type->id + 1)) &&
           (!observer->prefab ||
            RL_EXTEND(&world->heap, world->observers.of_prefabs, (size_t)observer->prefab + 1)) &&
           RL_PUSH(&world->heap, observer->links, link);
}

/* A link cannot point at its list, because the lists of types move. */
static rl_observer_list *list_of(const rl_observer_link *link) {
    rl_observers *all = &link->observer->world->observers;
    if (link->type) {
        return &all->of_types.items[link->type->id].lists[link->listing];
    }
    if (link->observer->prefab && link->listing != RL_NAMING) {
        return &all->of_prefabs.items[link->observer->prefab].lists[link->listing];
    }
    rl_observer_list *lists[] = {[RL_SUBJECT] = &all->of_entities,
                                 [RL_NAMING] = &all->of_queries,
                                 [RL_ANCHORED] = &all->unanchored,
                                 [RL_RESTORES] = &all->of_restores};
    return lists[link->listing];
}

/* Counts an observer into a list, or out of it if `step` is -1. */
static void count_in(rl_observer_list *list, const relics_observer *observer, int step) {
    list->count += (uint32_t)step;
    list->kinds = 0;
    for (unsigned bit = 0; bit < RL_NOTICE_KINDS; bit++) {
        list->wanting[bit] += observer->desc.kinds >> bit & 1 ? (uint32_t)step : 0;
        list->kinds |= list->wanting[bit] ? 1U << bit : 0;
    }
}

static void join_lists(relics_observer *observer) {
    for (uint32_t i = 0; i < observer->links.count; i++) {
        rl_observer_link *link = &observer->links.items[i];
        rl_observer_list *list = list_of(link);
        link->previous = list->last;
        *(list->last ? &list->last->next : &list->first) = link;
        list->last = link;
        count_in(list, observer, 1);
    }
}

/* The links keep their own `next`, so a loop that is at one can go on. */
static void leave_lists(const relics_observer *observer) {
    for (uint32_t i = 0; i < observer->links.count; i++) {
        const rl_observer_link *link = &observer->links.items[i];
        rl_observer_list *list = list_of(link);
        *(link->previous ? &link->previous->next : &list->first) = link->next;
        *(link->next ? &link->next->previous : &list->last) = link->previous;
    }
}

static void free_observer(relics_observer *observer) {
    relics_world *world = observer->world;
    if (observer->desc.release) {
        observer->desc.release(observer->desc.context);
    }
    if (observer->desc.query) {
        rl_matches_end(observer);
    }
    relics_string_release(world->registry, observer->name);
    RL_VEC_FREE(&world->heap, observer->links);
    rl_free(&world->heap, observer, sizeof *observer);
}

/* Gets all that a new observer needs, so that joining its lists cannot fail. */
static relics_status init_observer(relics_observer *observer, const relics_observer_desc *desc) {
    relics_world *world = observer->world;
    if (desc->query) {
        RL_TRY(rl_matches_begin(observer));
    }
    RL_TRY(rl_name_create(world->registry, desc->name, &observer->name));
    if (desc->prefab) {
        RL_TRY(rl_prefab_id(world, desc->prefab, &observer->prefab));
    }
    bool ok = true;
    if (desc->type || (desc->kinds & OF_ENTITIES)) {
        ok = rl_observer_enlist(observer, desc->type, RL_SUBJECT);
    }
    if (desc->kinds & RELICS_ON_RESTORE) {
        ok = ok && rl_observer_enlist(observer, NULL, RL_RESTORES);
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
    *observer = (relics_observer){.world = world,
                                  .desc = *desc,
                                  .number = world->observers.registrations++,
                                  .registered_in = world->observers.deliveries};
    observer->desc.name = observer->desc.prefab = NULL;
    relics_status status = init_observer(observer, desc);
    if (status != RELICS_OK) {
        observer->desc.release = NULL;
        free_observer(observer);
        return status;
    }
    join_lists(observer);
    world->observers.count++;
    /* Each observer of a query can make every later change cost more. */
    world->observers.extra_work +=
        REGISTRATION_WORK + (desc->query ? world->observers.of_queries.count : 0);
    if (out) {
        *out = observer;
    }
    return RELICS_OK;
}

static void mark_removed(relics_observer *observer) {
    rl_observers *all = &observer->world->observers;
    leave_lists(observer);
    observer->removed = true;
    observer->next_removed = all->removed;
    all->removed = observer;
    all->count--;
}

void rl_observers_sweep(relics_world *world) {
    while (world->observers.removed && !world->observers.in_delivery) {
        relics_observer *observer = world->observers.removed;
        world->observers.removed = observer->next_removed;
        for (uint32_t i = 0; i < observer->links.count; i++) {
            count_in(list_of(&observer->links.items[i]), observer, -1);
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

/* Enumerates lists that between them have every observer. It returns NULL past the last. */
static rl_observer_list *list_at(rl_observers *all, uint32_t index) {
    if (index < all->of_types.count) {
        return &all->of_types.items[index].lists[RL_SUBJECT];
    }
    index -= all->of_types.count;
    if (index < all->of_prefabs.count) {
        return &all->of_prefabs.items[index].lists[RL_SUBJECT];
    }
    rl_observer_list *others[] = {&all->of_entities, &all->of_restores, &all->of_queries, NULL};
    return others[index - all->of_prefabs.count];
}

void rl_observers_remove_all(relics_world *world,
                             relics_status (*notify)(void *context, relics_world *world,
                                                     const relics_notice *notice)) {
    for (uint32_t i = 0; list_at(&world->observers, i); i++) {
        RL_EACH_OBSERVER(link, list_at(&world->observers, i)) {
            relics_observer *observer = link->observer;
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
    RL_VEC_FREE(&world->heap, all->of_types);
    RL_VEC_FREE(&world->heap, all->of_prefabs);
    relics_string_release(world->registry, all->last_name);
    *all = (rl_observers){0};
}
