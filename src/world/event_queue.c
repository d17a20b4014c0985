/* The queue of events, and their delivery to observers at the end of each round of a commit.
 *
 * Events are delivered in the order of the calls that caused them, and each goes to its observers
 * in the order of their registration. The queue is double-buffered and the world is locked during a
 * delivery, so what observers cause waits for the next round, and no observer runs inside another.
 * An observer's failure does not stop the delivery. */
#include "src/world/change.h"

#include <stdlib.h>

/* The weights of a commit's work, whose unit is about the time of an empty handler in Lua. */
enum {
    FAILURE_WORK = 200,       /* A call that fails, and so makes a message and a traceback. */
    ANY_WORK = 2,             /* An event's `any` field, whose value the collector must keep. */
    ATTACHMENT_WORK = 4,      /* An event's attachment, which is copied at each call too. */
    BYTES_PER_WORK = 256,     /* Of an event's fields and strings. */
    OBSERVERS_PER_WORK = 128, /* That an event is offered to, whether or not they are called. */
    /* Only a call that begins within this much work can raise the limit. Otherwise a handler that
     * does twice as much each time would raise it for ever. */
    EARLY_WORK = RELICS_MAX_COMMIT_WORK / 10
};

static void release_event(relics_world *world, const rl_event_queue *queue,
                          const rl_queued_event *queued) {
    if (queued->box) {
        rl_box_release(world, queued->box);
    }
    if (queued->attachment) {
        rl_any_release(world, queued->attachment);
    }
    if (queued->kind == RELICS_ON_CHANGE) {
        const rl_field *field = &queued->type->schema.fields[queued->field];
        const uint64_t *before = queue->words.items + queued->first_word;
        rl_cell_release(world, field->info.kind, before);
        rl_cell_release(world, field->info.kind, before + rl_field_words(field));
    }
}

bool rl_queue_event(relics_world *world, rl_queued_event queued) {
    rl_event_queue *queue = &world->observers.queue;
    queued.sequence = queue->events.count;
    if (!RL_PUSH(&world->heap, queue->events, queued)) {
        release_event(world, queue, &queued);
        return false;
    }
    world->stage.waiting = true;
    return true;
}

bool rl_queue_removal(relics_world *world, const rl_component_ref *ref, uint64_t order,
                      bool despawning) {
    if (!rl_observed(&world->observers, ref->type, RELICS_ON_REMOVE)) {
        return true;
    }
    bool ok = RL_RESERVE(&world->heap, world->observers.queue.events, 1);
    rl_box *box = ok ? rl_box_copy(world, ref) : NULL;
    if (box) {
        rl_queued_event *queued = rl_event_append(world, RELICS_ON_REMOVE, order);
        queued->type = ref->type;
        queued->entity = ref->entity;
        queued->target = ref->target;
        queued->box = box;
        queued->despawning = despawning;
    }
    return box != NULL;
}

static void truncate_queue(relics_world *world, rl_event_queue *queue, uint32_t count) {
    while (queue->events.count > count) {
        release_event(world, queue, &queue->events.items[--queue->events.count]);
    }
    queue->words.count = count ? queue->words.count : 0;
}

void rl_events_truncate(relics_world *world, uint32_t count) {
    truncate_queue(world, &world->observers.queue, count);
}

void rl_events_free(relics_world *world) {
    truncate_queue(world, &world->observers.queue, 0);
    truncate_queue(world, &world->observers.delivering, 0);
}

/* The work that an emitted event counts as, beyond one. */
static size_t extra_work_of(const rl_box *box, const rl_schema *schema, relics_any attachment) {
    size_t bytes = box->size, work = attachment ? ATTACHMENT_WORK : 0;
    for (uint32_t i = 0; schema->has_refs && i < schema->column_count; i++) {
        const unsigned char *cell = box->data + schema->columns[i].offset;
        if (schema->columns[i].kind == RELICS_STRING) {
            const relics_string *string;
            memcpy((void *)&string, cell, sizeof(void *));
            bytes += relics_string_length(string);
        }
        work += schema->columns[i].kind == RELICS_ANY && rl_any_in(cell) ? ANY_WORK : 0;
    }
    return work + bytes / BYTES_PER_WORK;
}

relics_status rl_emit(relics_world *world, const relics_value *event, relics_any attachment) {
    const relics_type *type = event->type;
    RL_TRY(rl_world_ready(world));
    RL_TRY(rl_check_event(world, event));
    if (!rl_event_is_wanted(world, type)) {
        return RELICS_OK;
    }
    bool ok =
        RL_RESERVE(&world->heap, world->observers.queue.events, 1) && rl_journal_reserve(world, 1);
    rl_box *box = ok ? rl_box_of_value(world, event, NULL) : NULL;
    if (!box) {
        return rl_no_memory(world->registry);
    }
    if (world->journal.on) {
        rl_journal_add(world, RL_UNDO_EVENT, 0)->old = world->observers.extra_work;
    }
    if (attachment) {
        rl_any_retain(world, attachment);
    }
    world->observers.extra_work += extra_work_of(box, &type->schema, attachment);
    rl_queued_event *queued = rl_event_append(world, RELICS_ON_EVENT, ++world->clock);
    queued->type = type;
    queued->box = box;
    queued->attachment = attachment;
    return rl_flush(world);
}

relics_status relics_emit(relics_world *world, const relics_value *event) {
    return rl_emit(world, event, 0);
}

static int by_order(const void *left, const void *right) {
    const rl_queued_event *a = left;
    const rl_queued_event *b = right;
    if (a->order != b->order) {
        return a->order < b->order ? -1 : 1;
    }
    return a->sequence < b->sequence ? -1 : 1;
}

/* A commit queues events entity by entity; this puts them in the order of the calls that caused
 * them. They often are in order already. */
static void sort_events(rl_event_queue *queue) {
    for (uint32_t i = 1; i < queue->events.count; i++) {
        if (queue->events.items[i - 1].order > queue->events.items[i].order) {
            qsort(queue->events.items, queue->events.count, sizeof(rl_queued_event), by_order);
            return;
        }
    }
}

/* Copies a dying entity's value into its removal event again. An earlier observer may have written
 * to the entity, and later ones must see that. */
static void refresh_removed_value(relics_world *world, const rl_queued_event *queued) {
    rl_component_ref now;
    if (!rl_locate(world, queued->entity, queued->type, queued->target, RL_SEE_PENDING_DELETE,
                   &now)) {
        return;
    }
    const rl_schema *schema = &queued->type->schema;
    for (uint32_t i = 0; i < schema->column_count; i++) {
        rl_cell_assign(world, schema->columns[i].kind,
                       queued->box->data + schema->columns[i].offset, rl_ref_cell(&now, i));
    }
}

static relics_notice to_notice(const rl_event_queue *queue, const rl_queued_event *queued) {
    relics_notice notice = {.kind = queued->kind,
                            .type = queued->type,
                            .entity = queued->entity,
                            .target = queued->target,
                            .value = queued->box ? queued->box->data : NULL,
                            .despawning = queued->despawning,
                            .field = queued->field};
    if (queued->kind == RELICS_ON_CHANGE) {
        const uint64_t *before = queue->words.items + queued->first_word;
        notice.before = before;
        notice.after = before + rl_field_words(&queued->type->schema.fields[queued->field]);
    }
    return notice;
}

/* A count that rises by the work of whatever an observer makes. */
static uint64_t work_made(const relics_world *world) {
    const rl_stage *stage = &world->stage;
    return world->observers.extra_work + world->observers.queue.events.count +
           stage->entities.count + stage->changes.count + stage->pending_deletes.count;
}

static void add_work(rl_commit_progress *commit, uint64_t work) {
    uint64_t peak = !commit->round ? commit->work + work : commit->work < EARLY_WORK ? work : 0;
    commit->peak = peak > commit->peak ? peak : commit->peak;
    commit->work += work;
}

/* Has the bindings end what they keep open for an observer, unless that observer is `next`. */
static void close_observer(relics_world *world, const relics_observer *next) {
    if (world->binding.open_observer && world->binding.open_observer != next) {
        world->binding.open_observer = NULL;
        world->binding.close_observer(world->binding.context);
    }
}

/* The state of one delivery. */
typedef struct rl_delivery {
    relics_world *world;
    rl_commit_progress *commit;
    uint64_t made;              /* What work_made() was after the last call. */
    const rl_queued_event *end; /* The end of the events. */
    relics_notice notice;       /* What the present call is given. */
} delivery;

static inline void count_call(delivery *run) {
    uint64_t made = work_made(run->world);
    add_work(run->commit, 1 + made - run->made);
    run->made = made;
}

static RL_NOINLINE void report_failure(const delivery *run, const relics_observer *observer,
                                       relics_status status) {
    rl_commit_progress *commit = run->commit;
    close_observer(run->world, NULL);
    rl_failure_keep(run->world, &commit->failure,
                    rl_report_failure(run->world, status, "observer", observer->name));
    /* There can be a failure for each of the caller's own changes, without that ending it. */
    commit->work += commit->failures++ > commit->peak ? FAILURE_WORK : 0;
}

/* The number of the one bit of a kind of event. */
static unsigned bit_number(relics_notice_kind kind) {
    static const uint8_t numbers[] = {
        [2] = 1, [4] = 2, [8] = 3, [16] = 4, [32] = 5, [64] = 6, [128] = 7};
    return numbers[kind];
}

static RL_INLINE void call_observer(delivery *run, relics_observer *observer,
                                    const rl_queued_event *queued) {
    relics_world *world = run->world;
    rl_observers *all = &world->observers;
    if (observer->removed || observer->muted || !(observer->desc.kinds & queued->kind)) {
        return;
    }
    close_observer(world, observer);
    if (RL_UNLIKELY(queued->despawning && queued->box)) {
        refresh_removed_value(world, queued);
    }
    run->notice = to_notice(&all->delivering, queued);
    uint64_t clock = world->clock;
    all->calls[bit_number(queued->kind)]++;
    relics_status status;
    RL_CALL_HOST(world,
                 status = observer->desc.notify(observer->desc.context, world, &run->notice));
    if (RL_UNLIKELY(status != RELICS_OK)) {
        report_failure(run, observer, status);
    }
    count_call(run);
    if (world->clock != clock && all->last_name != observer->name) {
        relics_string_retain(observer->name);
        relics_string_release(world->registry, all->last_name);
        all->last_name = observer->name;
    }
}

/* Calls the observers of two lists in the order of their registration. `link` is always the one
 * that comes next. */
static RL_INLINE void call_observers(delivery *run, const rl_observer_link *link,
                                     const rl_observer_link *other, const rl_queued_event *queued) {
    for (;; link = link->next) {
        if (RL_UNLIKELY(other) && (!link || other->observer->number < link->observer->number)) {
            const rl_observer_link *later = link;
            link = other;
            other = later;
        }
        /* Those that are newer than this delivery come last. */
        if (!link || link->observer->registered_in == run->world->observers.deliveries) {
            return;
        }
        call_observer(run, link->observer, queued);
    }
}

/* Offers an emitted event to the tasks that wait for its type, in the order in which they began. */
static RL_NOINLINE void resume_tasks(delivery *run, const rl_queued_event *queued) {
    relics_world *world = run->world;
    relics_notice notice = to_notice(&world->observers.delivering, queued);
    for (rl_task *task; (task = rl_next_listener(&world->tasks, queued->type, queued->order));) {
        close_observer(world, NULL);
        rl_failure_keep(world, &run->commit->failure, rl_task_offer(task, &notice, queued->order));
        count_call(run);
    }
}

/* The observers of an event's subject, or NULL. An observer can register others, which moves the
 * lists, so the result is valid only until the next one is called. */
static const rl_observer_list *observers_of(const rl_observers *all,
                                            const rl_queued_event *queued) {
    if (queued->type) {
        return queued->type->id < all->of_types.count
                   ? &all->of_types.items[queued->type->id].lists[RL_SUBJECT]
                   : NULL;
    }
    return queued->kind == RELICS_ON_RESTORE ? &all->of_restores : &all->of_entities;
}

/* Whether the event is a change to a component whose staged removal has since been committed. */
static bool is_obsolete(const relics_world *world, const rl_queued_event *queued) {
    if (!queued->after_removal) {
        return false;
    }
    const rl_entity_record *record = rl_record_find(&world->store, queued->entity);
    return (record->state & RL_RECORD_DYING) ||
           !rl_signature_find(rl_table_of(&world->store, record), queued->type, 0);
}

const void *rl_events_advance(relics_world *world) {
    rl_observers *all = &world->observers;
    delivery *run = all->delivery;
    const rl_queued_event *next = all->current + 1;
    if (next == run->end || next->type != run->notice.type || next->attachment ||
        all->of_types.items[next->type->id].lists[RL_SUBJECT].count != 1 ||
        (world->tasks.listeners && rl_has_listeners(&world->tasks, next->type))) {
        return NULL;
    }
    count_call(run);
    if (rl_commit_is_overworked(run->commit)) {
        return NULL;
    }
    all->calls[bit_number(RELICS_ON_EVENT)]++;
    all->current = next;
    return run->notice.value = next->box->data;
}

void rl_events_deliver(relics_world *world, rl_commit_progress *commit) {
    rl_observers *all = &world->observers;
    rl_event_queue spare = all->delivering;
    all->delivering = all->queue;
    all->queue = spare;
    sort_events(&all->delivering);
    all->deliveries++;
    all->in_delivery = true;
    rl_lock(world);
    delivery run = {.world = world, .commit = commit, .made = work_made(world)};
    all->delivery = &run;
    all->current = all->delivering.events.items;
    run.end = all->current ? all->current + all->delivering.events.count : NULL;
    for (; all->current != run.end && !rl_commit_is_overworked(commit); all->current++) {
        const rl_queued_event *queued = all->current;
        if (queued->observer) {
            call_observer(&run, queued->observer, queued);
            continue;
        }
        const rl_observer_list *observers = observers_of(all, queued);
        if (observers && !is_obsolete(world, queued)) {
            const rl_observer_list *more = rl_prefab_observers(all, queued->prefab, RL_SUBJECT);
            if (observers->count + more->count >= OBSERVERS_PER_WORK) {
                add_work(commit, (observers->count + more->count) / OBSERVERS_PER_WORK);
            }
            call_observers(&run, observers->first, more->first, queued);
        }
        if (RL_UNLIKELY(world->tasks.listeners) && queued->kind == RELICS_ON_EVENT) {
            resume_tasks(&run, all->current); /* A kernel may have advanced it. */
        }
    }
    close_observer(world, NULL);
    all->current = NULL;
    all->delivery = NULL;
    /* An observer may have left a loop in a stopped coroutine. That loop must be suspended before
     * the next round moves rows. */
    if (world->binding.coroutine_loops) {
        rl_failure_keep(world, &commit->failure, rl_world_ready_slow(world));
    }
    rl_unlock(world);
    all->in_delivery = false;
    truncate_queue(world, &all->delivering, 0);
    if (all->removed) {
        rl_observers_sweep(world);
    }
}
