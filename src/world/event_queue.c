/* The queue of notices, and their delivery. */
#include "src/world/change.h"

#include <stdlib.h>

static void release(relics_world *world, const rl_notice_queue *queue, const rl_notice *notice) {
    rl_box_release(world, notice->box);
    rl_any_release(world, notice->attachment);
    if (notice->kind == RELICS_ON_CHANGE) {
        const rl_field *field = &notice->type->schema.fields[notice->field];
        const uint64_t *before = queue->bytes.items + notice->values;
        rl_lane_release(world, field->info.kind, before);
        rl_lane_release(world, field->info.kind, before + rl_field_words(field));
    }
}

bool rl_notice_post(relics_world *world, rl_notice notice) {
    rl_notice_queue *queue = &world->observers.queue;
    notice.sequence = queue->notices.count;
    if (!RL_PUSH(&world->heap, queue->notices, notice)) {
        release(world, queue, &notice);
        return false;
    }
    world->stage.waiting = true;
    return true;
}

bool rl_notice_removal(relics_world *world, const rl_place *place, uint64_t order,
                       bool despawning) {
    if (!rl_observed(&world->observers, place->type, RELICS_ON_REMOVE)) {
        return true;
    }
    rl_box *box = rl_box_copy(world, place);
    return box && rl_notice_post(world, (rl_notice){.kind = RELICS_ON_REMOVE,
                                                    .order = order,
                                                    .type = place->type,
                                                    .entity = place->entity,
                                                    .target = place->target,
                                                    .box = box,
                                                    .despawning = despawning});
}

static void truncate_queue(relics_world *world, rl_notice_queue *queue, uint32_t count) {
    while (queue->notices.count > count) {
        release(world, queue, &queue->notices.items[--queue->notices.count]);
    }
    queue->bytes.count = count ? queue->bytes.count : 0;
}

void rl_notices_truncate(relics_world *world, uint32_t count) {
    truncate_queue(world, &world->observers.queue, count);
}

relics_status rl_emit(relics_world *world, const relics_value *event, relics_any attachment) {
    const relics_type *type = event->type;
    RL_TRY(rl_world_ready(world));
    if (!type || type->registry != world->registry || type->role != RELICS_EVENT) {
        return relics_fail(world->registry, RELICS_ERR_BAD_ARGUMENT,
                           "only an event can be emitted");
    }
    RL_TRY(rl_check_required(type, event));
    if (!rl_observed(&world->observers, type, RELICS_ON_EVENT)) {
        return RELICS_OK;
    }
    rl_box *box = rl_box_create(world, type, NULL);
    if (!box) {
        return rl_no_memory(world->registry);
    }
    rl_place place = rl_place_of_box(box);
    rl_place_overlay(world, &place, event);
    rl_any_retain(world, attachment);
    rl_notice notice = {.kind = RELICS_ON_EVENT,
                        .order = ++world->clock,
                        .type = type,
                        .box = box,
                        .attachment = attachment};
    return rl_notice_post(world, notice) ? rl_settle(world) : rl_no_memory(world->registry);
}

relics_status relics_emit(relics_world *world, const relics_value *event) {
    return rl_emit(world, event, 0);
}

static int by_order(const void *left, const void *right) {
    const rl_notice *a = left;
    const rl_notice *b = right;
    if (a->order != b->order) {
        return a->order < b->order ? -1 : 1;
    }
    return a->sequence < b->sequence ? -1 : 1;
}

/* Notices are queued entity by entity, but are heard in the order of the calls that caused them. */
static void sort(rl_notice_queue *queue) {
    for (uint32_t i = 1; i < queue->notices.count; i++) {
        if (queue->notices.items[i - 1].order > queue->notices.items[i].order) {
            qsort(queue->notices.items, queue->notices.count, sizeof(rl_notice), by_order);
            return;
        }
    }
}

/* The dying can still be written to, and a later handler sees that in the removed value. */
static void refresh_value(relics_world *world, const rl_notice *notice) {
    rl_place now;
    if (!rl_locate(world, notice->entity, notice->type, notice->target, RL_SEE_HELD, &now)) {
        return;
    }
    const rl_schema *schema = &notice->type->schema;
    for (uint32_t i = 0; i < schema->lane_count; i++) {
        rl_lane_assign(world, schema->lanes[i].kind, notice->box->data + schema->lanes[i].offset,
                       rl_place_lane(&now, i));
    }
}

static relics_notice public_form(const rl_notice_queue *queue, const rl_notice *notice) {
    relics_notice form = {.kind = notice->kind,
                          .type = notice->type,
                          .entity = notice->entity,
                          .target = notice->target,
                          .value = notice->box ? notice->box->data : NULL,
                          .despawning = notice->despawning,
                          .field = notice->field};
    if (notice->kind == RELICS_ON_CHANGE) {
        const uint64_t *before = queue->bytes.items + notice->values;
        form.before = before;
        form.after = before + rl_field_words(&notice->type->schema.fields[notice->field]);
    }
    return form;
}

static void tell(relics_observer *observer, const rl_notice *notice, rl_failure *failure) {
    relics_world *world = observer->world;
    rl_observers *all = &world->observers;
    if (observer->removed || observer->muted || observer->round == all->round ||
        !(observer->desc.kinds & notice->kind) ||
        (observer->prefab && observer->prefab != notice->prefab)) {
        return;
    }
    if (notice->despawning && notice->box) {
        refresh_value(world, notice);
    }
    relics_notice form = public_form(&all->delivering, notice);
    uint64_t clock = world->clock;
    unsigned bit = 0;
    while (notice->kind >> (bit + 1)) {
        bit++;
    }
    all->calls[bit]++;
    relics_status status = observer->desc.notify(observer->desc.context, world, &form);
    if (status != RELICS_OK) {
        rl_failure_keep(world, failure, rl_blame(world, status, "observer", observer->name));
    }
    if (world->clock != clock && all->last_name != observer->name) {
        relics_string_retain(observer->name);
        relics_string_release(world->registry, all->last_name);
        all->last_name = observer->name;
    }
}

/* A handler can register observers, which moves the audiences. */
static const rl_audience *audience_of(const rl_observers *all, const rl_notice *notice) {
    if (notice->type) {
        return notice->type->id < all->of_types.count ? &all->of_types.items[notice->type->id]
                                                      : NULL;
    }
    return notice->kind == RELICS_ON_RESTORE ? &all->of_restores : &all->of_entities;
}

static bool is_moot(const relics_world *world, const rl_notice *notice) {
    if (!notice->doubtful) {
        return false;
    }
    const rl_slot *slot = rl_slot_find(&world->store, notice->entity);
    return (slot->state & RL_SLOT_DYING) ||
           !rl_part_find(rl_table_of(&world->store, slot), notice->type, 0);
}

void rl_notices_deliver(relics_world *world, rl_failure *failure) {
    rl_observers *all = &world->observers;
    rl_notice_queue spare = all->delivering;
    all->delivering = all->queue;
    all->queue = spare;
    sort(&all->delivering);
    all->round++;
    all->in_delivery = true;
    rl_pin(world);
    for (uint32_t i = 0; i < all->delivering.notices.count; i++) {
        const rl_notice *notice = &all->delivering.notices.items[i];
        const rl_audience *audience = notice->observer ? NULL : audience_of(all, notice);
        uint32_t count = audience && !is_moot(world, notice) ? audience->list.count : 0;
        all->current = notice;
        if (notice->observer) {
            tell(notice->observer, notice, failure);
        }
        for (uint32_t at = 0; at < count; at++) {
            tell(audience_of(all, notice)->list.items[at], notice, failure);
        }
    }
    all->current = NULL;
    /* A loop that a handler left in a stopped coroutine must let go before rows move. */
    if (world->binding.loose_loops) {
        rl_failure_keep(world, failure, rl_world_attend(world));
    }
    rl_unpin(world);
    all->in_delivery = false;
    truncate_queue(world, &all->delivering, 0);
    rl_observers_sweep(world);
}
