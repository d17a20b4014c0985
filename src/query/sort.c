/* An adaptive merge sort. Short runs are sorted by insertion, and a merge moves only the entries in
 * which its two halves overlap. So repairing the last tick's order, in which most entries are near
 * their places, takes about one comparison for each. */
#include "src/query/order.h"

enum { SHORT_RUN = 24 }; /* The most entries that are sorted by insertion. */

static const relics_string *text_of(rl_sort_entry entry) {
    uintptr_t key = (uintptr_t)(entry.high << 32 | entry.low >> 32);
    return (const relics_string *)key; // NOLINT(performance-no-int-to-ptr)
}

static int compare_texts(const relics_string *a, const relics_string *b) {
    size_t left = relics_string_length(a);
    size_t right = relics_string_length(b);
    int order = memcmp(relics_string_text(a), relics_string_text(b), left < right ? left : right);
    return order ? order : (left > right) - (left < right);
}

static RL_INLINE bool precedes(rl_sort_entry a, rl_sort_entry b, rl_key_order order) {
    if (order != RL_BY_NUMBER && a.high >> 32 == b.high >> 32 && text_of(a) != text_of(b)) {
        return (compare_texts(text_of(a), text_of(b)) < 0) == (order == RL_BY_TEXT);
    }
    return rl_sort_entry_less(a, b);
}

static RL_INLINE void sort_by_insertion(rl_sort_entry *entries, size_t count, rl_key_order order) {
    for (rl_sort_entry *next = entries + 1; next < entries + count; next++) {
        rl_sort_entry entry = *next;
        if (precedes(entry, next[-1], order)) {
            rl_sort_entry *at = next;
            do {
                *at = at[-1];
            } while (--at > entries && precedes(entry, at[-1], order));
            *at = entry;
        }
    }
}

/* Merges the sorted entries from `first` up to `middle` with those from there up to `end`. */
static RL_INLINE void merge(rl_sort_entry *first, rl_sort_entry *middle, const rl_sort_entry *end,
                            rl_key_order order, rl_sort_entry *scratch) {
    rl_sort_entry *to = middle;
    while (to > first && precedes(*middle, to[-1], order)) {
        to--;
    }
    if (to == middle) {
        return;
    }
    const rl_sort_entry *left = scratch, *left_end = scratch + (middle - to), *right = middle;
    memcpy(scratch, to, (size_t)(middle - to) * sizeof *to);
    while (left < left_end && right < end) {
        *to++ = precedes(*right, *left, order) ? *right++ : *left++;
    }
    memcpy(to, left, (size_t)(left_end - left) * sizeof *to);
}

void rl_sort_entries(rl_sort_entry *entries, uint32_t count, rl_key_order order, void *scratch) {
    uint32_t half = count / 2;
    if (count > SHORT_RUN) {
        rl_sort_entries(entries, half, order, scratch);
        rl_sort_entries(entries + half, count - half, order, scratch);
    }
    /* Each call with RL_BY_NUMBER is inlined without the test for strings. */
    if (count > SHORT_RUN && order == RL_BY_NUMBER) {
        merge(entries, entries + half, entries + count, RL_BY_NUMBER, scratch);
    } else if (count > SHORT_RUN) {
        merge(entries, entries + half, entries + count, order, scratch);
    } else if (order == RL_BY_NUMBER) {
        sort_by_insertion(entries, count, RL_BY_NUMBER);
    } else {
        sort_by_insertion(entries, count, order);
    }
}
