/* The index of a client view's references. Each is in two linked lists: its referrer's, which is
 * only ever dropped whole, and its target's. */
#include "referrers.h"

#include "sync.h"

static ws_reference *reference_at(const ws_referrers *index, uint32_t number) {
    return number ? WS_ARRAY(ws_reference, index->references) + number - 1 : NULL;
}

static uint32_t first_of(const net_buffer *firsts, size_t at) {
    return at < WS_COUNT(uint32_t, *firsts) ? WS_ARRAY(uint32_t, *firsts)[at] : 0;
}

bool ws_referrers_add(const net_heap *heap, ws_referrers *index, size_t referrer, uint32_t target) {
    size_t count = WS_COUNT(ws_reference, index->references);
    uint32_t number = index->first_free ? index->first_free : (uint32_t)(count + 1);
    if (!number || !net_extend(heap, &index->references, number * sizeof(ws_reference)) ||
        !net_extend(heap, &index->by_referrer, (referrer + 1) * sizeof number) ||
        !net_extend(heap, &index->by_target, ((size_t)target + 1) * sizeof number)) {
        return false;
    }
    uint32_t *own = WS_ARRAY(uint32_t, index->by_referrer) + referrer;
    uint32_t *first = WS_ARRAY(uint32_t, index->by_target) + target;
    index->first_free = reference_at(index, number)->sibling;
    *reference_at(index, number) = (ws_reference){referrer, target, 0, *first, *own};
    if (*first) {
        reference_at(index, *first)->previous = number;
    }
    *own = *first = number;
    return true;
}

void ws_referrers_drop(ws_referrers *index, size_t referrer) {
    for (uint32_t number; (number = first_of(&index->by_referrer, referrer));) {
        ws_reference *gone = reference_at(index, number);
        if (gone->previous) {
            reference_at(index, gone->previous)->next = gone->next;
        } else {
            WS_ARRAY(uint32_t, index->by_target)[gone->target] = gone->next;
        }
        if (gone->next) {
            reference_at(index, gone->next)->previous = gone->previous;
        }
        WS_ARRAY(uint32_t, index->by_referrer)[referrer] = gone->sibling;
        gone->sibling = index->first_free;
        index->first_free = number;
    }
}

const ws_reference *ws_referrers_next(const ws_referrers *index, uint32_t target,
                                      const ws_reference *after) {
    return reference_at(index, after ? after->next : first_of(&index->by_target, target));
}

void ws_referrers_free(const net_heap *heap, ws_referrers *index) {
    net_free(heap, &index->references);
    net_free(heap, &index->by_referrer);
    net_free(heap, &index->by_target);
}
