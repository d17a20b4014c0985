/* The observers of queries: finding the entities that have started or stopped matching.
 *
 * Each observer remembers which slots matched. A round of a commit tests only the pairs of observer
 * and entity that it finds through three lists for each type:
 * - RL_NAMING, for an entity that gains or loses a component.
 * - RL_ANCHORED, for a spawn or a despawn. An observer's anchor is a type or prefab that all of its
 *   matches have. Those with no anchor are tested for every spawn and despawn.
 * - RL_FOLLOWING, for a change that can affect the matches of other entities. Such an observer is
 *   woken, and tests all that the round has touched.
 *
 * Testing a pair twice does no harm, and the events are put in order afterwards. */
#include "src/query/query.h"
#include "src/world/change.h"

#include <stdlib.h>

static const rl_observer_list *list_of(const relics_world *world, uint32_t type_id,
                                       rl_listing listing) {
    static const rl_observer_list none;
    const rl_observers *all = &world->observers;
    return type_id < all->of_types.count ? &all->of_types.items[type_id].lists[listing] : &none;
}

static bool is_member(const relics_observer *observer, uint32_t slot) {
    return slot < observer->members.count && observer->members.items[slot];
}

/* Resets an observer's `members` to its query's present matches; false if out of memory. */
static bool resync(relics_observer *observer) {
    relics_world *world = observer->world;
    const rl_plan *plan = observer->desc.query->plan;
    observer->members.count = 0;
    for (const rl_table *table = world->store.active.first; table; table = table->next) {
        uint32_t rows = rl_table_matches(plan, table) == RL_NO ? 0 : table->count;
        for (uint32_t row = 0; row < rows; row++) {
            uint32_t slot = relics_slot_of(table->entities[row]);
            if (rl_entity_matches(world, plan, table->entities[row])) {
                if (!RL_EXTEND(&world->heap, observer->members, (size_t)slot + 1)) {
                    return false;
                }
                observer->members.items[slot] = true;
            }
        }
    }
    return true;
}

void rl_observers_resync(relics_world *world) {
    world->heap.limit_bypasses++;
    world->observers.retests_all = false;
    RL_EACH_OBSERVER(link, &world->observers.of_queries) {
        world->observers.retests_all |= !resync(link->observer);
    }
    world->heap.limit_bypasses--;
}

void rl_matches_forget(relics_world *world) {
    RL_EACH_OBSERVER(link, &world->observers.of_queries) {
        link->observer->members.count = 0;
        world->observers.retests_all = world->stage.waiting = true;
    }
}

/* The type that an entity itself must have to satisfy a term. */
static const relics_type *own_type(const relics_term *term) {
    return term->via ? term->via : term->type;
}

/* Anchors an observer on the required type that has the fewest observers so far, which keeps the
 * lists of common types short. Failing that, a match has one of the types of its `one of` terms.
 * The last resort is the query's prefab. */
static bool choose_anchors(relics_observer *observer, const rl_plan *plan) {
    const relics_type *anchor = NULL;
    uint32_t fewest = UINT32_MAX;
    for (const relics_term *term = plan->terms; term < plan->terms + plan->term_count; term++) {
        uint32_t count = list_of(observer->world, own_type(term)->id, RL_ANCHORED)->count;
        if (term->op != RELICS_OPTIONAL && term->op != RELICS_WITHOUT &&
            term->op != RELICS_NOT_INCOMING && term->op != RELICS_ONE_OF && count <= fewest) {
            anchor = own_type(term);
            fewest = count;
        }
    }
    if (anchor) {
        return rl_observer_enlist(observer, anchor, RL_ANCHORED);
    }
    bool ok = true;
    for (const relics_term *term = plan->terms; term < plan->terms + plan->term_count; term++) {
        if (term->op == RELICS_ONE_OF) {
            anchor = own_type(term);
            ok = ok && rl_observer_enlist(observer, anchor, RL_ANCHORED);
        }
    }
    return ok && (anchor || rl_observer_enlist(observer, NULL, RL_ANCHORED));
}

static bool enlist_term(relics_observer *observer, const relics_type *type, bool follows) {
    return rl_observer_enlist(observer, type, RL_NAMING) &&
           (!follows || rl_observer_enlist(observer, type, RL_FOLLOWING));
}

relics_status rl_matches_begin(relics_observer *observer) {
    relics_world *world = observer->world;
    rl_observers *all = &world->observers;
    const rl_plan *plan = observer->desc.query->plan;
    relics_query_retain(observer->desc.query);
    observer->prefab = plan->prefab;
    if (plan->relational && !all->relational++) {
        RL_TRY(relics_tracker_create(world, NULL, NULL, 0, &all->touched));
    }
    bool ok =
        rl_observer_enlist(observer, NULL, RL_NAMING) && choose_anchors(observer, plan) &&
        (!plan->skips_disabled || enlist_term(observer, relics_disabled(world->registry), false));
    for (const relics_term *term = plan->terms; term < plan->terms + plan->term_count; term++) {
        if (ok && term->op != RELICS_OPTIONAL) {
            ok = enlist_term(observer, term->type,
                             term->via || term->type->role == RELICS_RELATIONSHIP) &&
                 (!term->via || enlist_term(observer, term->via, true));
        }
    }
    return ok && resync(observer) ? RELICS_OK : rl_no_memory(world->registry);
}

void rl_matches_end(relics_observer *observer) {
    rl_observers *all = &observer->world->observers;
    if (observer->desc.query->plan->relational && !--all->relational) {
        relics_tracker_destroy(all->touched);
        all->touched = NULL;
    }
    RL_VEC_FREE(&observer->world->heap, observer->members);
    relics_query_release(observer->desc.query);
}

/* A search for the events of some entities. */
typedef struct search {
    relics_world *world;
    void (*test)(struct search *self, relics_observer *observer, uint32_t slot);
    uint64_t order;         /* The order of the despawn whose events are wanted, if any. */
    uint64_t number;        /* Marks the observers and lists that this search has dealt with. */
    uint32_t first_event;   /* The length of the queue when the search began. */
    relics_observer *woken; /* The first of the observers that must test all that was touched. */
    bool failed;            /* Whether memory ran out. */
} search;

static search begin_search(relics_world *world) {
    return (search){.world = world,
                    .number = ++world->observers.searches,
                    .first_event = world->observers.queue.events.count};
}

static int by_call_and_observer(const void *left, const void *right) {
    const rl_queued_event *a = left;
    const rl_queued_event *b = right;
    if (a->order != b->order) {
        return a->order < b->order ? -1 : 1;
    }
    if (a->observer != b->observer) {
        return a->observer->number < b->observer->number ? -1 : 1;
    }
    return a->sequence < b->sequence ? -1 : 1;
}

/* Puts the events of each change in the order of their observers' registration. Returns whether all
 * were queued. */
static bool end_search(const search *self) {
    rl_queued_event *events = self->world->observers.queue.events.items;
    uint32_t first = self->first_event, end = self->world->observers.queue.events.count;
    uint32_t at = first + 1;
    while (at < end && by_call_and_observer(&events[at - 1], &events[at]) < 0) {
        at++;
    }
    if (at < end) {
        qsort(events + first, end - first, sizeof *events, by_call_and_observer);
        for (at = first; at < end; at++) {
            events[at].sequence = at;
        }
    }
    return !self->failed;
}

static void test_list(search *self, const rl_observer_list *list, uint32_t slot) {
    RL_EACH_OBSERVER(link, list) {
        self->test(self, link->observer, slot);
    }
}

/* Tests an entity that has a row against every observer that it could match as it is now. */
static void test_anchored(search *self, uint32_t slot) {
    const relics_world *world = self->world;
    const rl_graph *graph = &world->store.graph;
    const rl_table *table = rl_table_of(&world->store, &world->store.records.items[slot]);
    test_list(self, &world->observers.unanchored, slot);
    test_list(self, rl_prefab_observers(&world->observers, table->prefab, RL_ANCHORED), slot);
    for (uint32_t i = 0; i < table->signature_length; i++) {
        if (!table->signature[i].target) {
            test_list(self, list_of(world, table->signature[i].type_id, RL_ANCHORED), slot);
        }
    }
    for (uint32_t at = rl_first_adjacency(graph, slot); at;
         at = graph->adjacencies.items[at].next) {
        test_list(self, list_of(world, graph->adjacencies.items[at].type_id, RL_ANCHORED), slot);
    }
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

/* The entity stays a member for now, because the despawn may yet be undone. */
static void report_dying(search *self, relics_observer *observer, uint32_t slot) {
    if (observer->searched != self->number && is_member(observer, slot)) {
        observer->searched = self->number;
        self->failed |= !queue_match_event(observer, RELICS_ON_REMOVE, slot, self->order);
    }
}

bool rl_queue_unmatched(relics_world *world, const rl_despawn *despawn) {
    search self = begin_search(world);
    self.test = report_dying;
    self.order = despawn->order;
    if (world->observers.retests_all) {
        test_list(&self, &world->observers.of_queries, despawn->slot);
    } else if (world->store.records.items[despawn->slot].table) {
        test_anchored(&self, despawn->slot);
    }
    return end_search(&self);
}

/* Tests one slot against the query, and queues an event if the answer has changed. */
static void update_match(search *self, relics_observer *observer, uint32_t slot) {
    relics_world *world = self->world;
    relics_entity entity = relics_entity_in(world, slot);
    bool matches = rl_entity_matches(world, observer->desc.query->plan, entity);
    if (matches == is_member(observer, slot)) {
        return;
    }
    const rl_staged_entity *staged = rl_staged_of(&world->stage, &world->store.records.items[slot]);
    /* `entity` is zero for a dying entity, whose event rl_queue_unmatched() has queued. */
    if (entity && (!RL_EXTEND(&world->heap, observer->members, (size_t)slot + 1) ||
                   !queue_match_event(observer, matches ? RELICS_ON_ADD : RELICS_ON_REMOVE, slot,
                                      staged ? staged->last_order : world->clock))) {
        self->failed = true;
    } else {
        observer->members.items[slot] = matches;
    }
}

static void wake_list(search *self, const rl_observer_list *list) {
    RL_EACH_OBSERVER(link, list) {
        if (link->observer->searched != self->number) {
            link->observer->searched = self->number;
            link->observer->next_woken = self->woken;
            self->woken = link->observer;
        }
    }
}

/* Wakes the observers that follow a type, once in a search. */
static void wake_followers(search *self, uint32_t type_id) {
    rl_observers *all = &self->world->observers;
    const rl_observer_list *list = list_of(self->world, type_id, RL_FOLLOWING);
    if (list->count && all->of_types.items[type_id].searched != self->number) {
        all->of_types.items[type_id].searched = self->number;
        wake_list(self, list);
    }
}

static void test_staged(search *self, const rl_staged_entity *staged) {
    enum { FEW = 8 }; /* If more observers name a type, the entity's anchors may find fewer. */
    const relics_world *world = self->world;
    const rl_change *changes = world->stage.changes.items;
    bool by_anchors = staged->spawned;
    for (uint32_t at = staged->components; at; at = changes[at - 1].next) {
        uint32_t type_id = changes[at - 1].type->id;
        const rl_observer_list *naming = list_of(world, type_id, RL_NAMING);
        wake_followers(self, type_id);
        by_anchors |= naming->count > FEW;
        if (!by_anchors) {
            test_list(self, naming, staged->slot);
        } else if (!changes[at - 1].adds) {
            test_list(self, list_of(world, type_id, RL_ANCHORED), staged->slot);
        }
    }
    for (uint32_t at = staged->edges; at; at = changes[at - 1].next) {
        wake_followers(self, changes[at - 1].type->id);
    }
    if (by_anchors) {
        test_anchored(self, staged->slot);
    }
}

static void test_dying(search *self, uint32_t slot) {
    const rl_store *store = &self->world->store;
    if (store->records.items[slot].table) {
        test_anchored(self, slot);
    }
    for (uint32_t at = rl_first_adjacency(&store->graph, slot); at;
         at = store->graph.adjacencies.items[at].next) {
        wake_followers(self, store->graph.adjacencies.items[at].type_id);
    }
}

/* Tests the touched entities, and then the sources that read them through a `via` term. */
static void test_touched(search *self, relics_observer *observer, relics_changes touched) {
    const rl_store *store = &self->world->store;
    const rl_plan *plan = observer->desc.query->plan;
    for (uint32_t i = 0; i < (touched.everything ? store->records.count : touched.count); i++) {
        update_match(self, observer, touched.everything ? i : touched.slots[i]);
    }
    for (const relics_term *term = plan->terms; term < plan->terms + plan->term_count; term++) {
        for (size_t i = 0; term->via && i < touched.count; i++) {
            for (uint32_t at = rl_edge_first(&store->graph, touched.slots[i], term->via, RELICS_IN);
                 at; at = store->graph.edges.items[at].next[RELICS_IN]) {
                update_match(self, observer, store->graph.edges.items[at].ends[RELICS_OUT]);
            }
        }
    }
}

bool rl_queue_match_changes(relics_world *world) {
    rl_observers *all = &world->observers;
    const rl_stage *stage = &world->stage;
    search self = begin_search(world);
    self.test = update_match;
    world->heap.limit_bypasses++;
    for (uint32_t i = 0; i < stage->entities.count; i++) {
        if (stage->entities.items[i].destination) {
            test_staged(&self, &stage->entities.items[i]);
        }
    }
    for (uint32_t i = 0; i < stage->dying.count; i++) {
        test_dying(&self, stage->dying.items[i].slot);
    }
    relics_changes touched = {.everything = true};
    if (all->retests_all) {
        wake_list(&self, &all->of_queries);
    } else if (self.woken) {
        touched = rl_tracker_take(all->touched);
    }
    for (relics_observer *observer = self.woken; observer; observer = observer->next_woken) {
        test_touched(&self, observer, touched);
    }
    world->heap.limit_bypasses--;
    all->retests_all = self.failed;
    return end_search(&self);
}
