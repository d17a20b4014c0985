/* Sorts ids by most-significant-digit radix sort, finished by one insertion sort.
 *
 * Results are sorted by id so that they depend on the world and not on the tree's history: a
 * restored world must replay exactly. A comparison sort would cost more than the search. */
#include "tree.h"

#define BUCKETS 256
#define INSERTION_SORT_MAX 16

static void insertion_sort(spatial_id *ids, size_t count) {
    for (size_t i = 1; i < count; i++) {
        spatial_id id = ids[i];
        size_t hole = i;
        for (; hole && ids[hole - 1] > id; hole--) {
            ids[hole] = ids[hole - 1];
        }
        ids[hole] = id;
    }
}

/* Partitions distinct ids, recursively, into ascending buckets of at most INSERTION_SORT_MAX. The
 * ids within a bucket stay unsorted. */
static void radix_partition(spatial_id *ids, spatial_id *spare, size_t count) {
    spatial_id low = ids[0], high = ids[0];
    for (size_t i = 1; i < count; i++) {
        low = ids[i] < low ? ids[i] : low;
        high = ids[i] > high ? ids[i] : high;
    }
    int shift = 0;
    while ((high - low) >> shift >= BUCKETS) {
        shift++;
    }

    uint32_t ends[BUCKETS] = {0}, start = 0, largest = 0;
    for (size_t i = 0; i < count; i++) {
        spare[i] = ids[i];
        ends[(ids[i] - low) >> shift]++;
    }
    for (int bucket = 0; bucket < BUCKETS; bucket++) {
        uint32_t size = ends[bucket];
        largest = size > largest ? size : largest;
        ends[bucket] = start;
        start += size;
    }
    for (size_t i = 0; i < count; i++) {
        ids[ends[(spare[i] - low) >> shift]++] = spare[i];
    }

    start = 0;
    for (int bucket = 0; largest > INSERTION_SORT_MAX && bucket < BUCKETS; start = ends[bucket++]) {
        if (ends[bucket] - start > INSERTION_SORT_MAX) {
            radix_partition(ids + start, spare, ends[bucket] - start);
        }
    }
}

void spatial_sort(spatial_id *ids, spatial_id *spare, size_t count) {
    if (count > INSERTION_SORT_MAX) {
        radix_partition(ids, spare, count);
    }
    insertion_sort(ids, count);
}
