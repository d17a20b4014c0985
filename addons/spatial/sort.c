/* Sorts a few ids with a sorting network, which has no branch to mispredict. More are sorted by
 * most-significant-digit radix sort, finished by one insertion sort.
 *
 * Results are sorted by id so that they depend on the world and not on the tree's history: a
 * restored world must replay exactly. A comparison sort would cost more than the search. */
#include "tree.h"

#define BUCKETS 256
#define INSERTION_SORT_MAX 16

#define NETWORK_MAX 16

/* Batcher's odd-even merge sort of 16 inputs. For fewer, the steps beyond them are left out. */
static const unsigned char network[][2] = {
    {0, 1},   {2, 3},   {4, 5}, {6, 7},   {8, 9},   {10, 11}, {12, 13}, {14, 15}, {0, 2},
    {1, 3},   {4, 6},   {5, 7}, {8, 10},  {9, 11},  {12, 14}, {13, 15}, {1, 2},   {5, 6},
    {9, 10},  {13, 14}, {0, 4}, {1, 5},   {2, 6},   {3, 7},   {8, 12},  {9, 13},  {10, 14},
    {11, 15}, {2, 4},   {3, 5}, {10, 12}, {11, 13}, {1, 2},   {3, 4},   {5, 6},   {9, 10},
    {11, 12}, {13, 14}, {0, 8}, {1, 9},   {2, 10},  {3, 11},  {4, 12},  {5, 13},  {6, 14},
    {7, 15},  {4, 8},   {5, 9}, {6, 10},  {7, 11},  {2, 4},   {3, 5},   {6, 8},   {7, 9},
    {10, 12}, {11, 13}, {1, 2}, {3, 4},   {5, 6},   {7, 8},   {9, 10},  {11, 12}, {13, 14}};

/* Sorts at most `size` ids, with a constant `size`, so that the loops unroll into registers. */
static inline void network_sort(spatial_id *ids, size_t count, size_t size) {
    spatial_id wires[NETWORK_MAX], ignored;
    /* The last few wires may have no id. Choosing an address keeps that from being a branch. */
    static const spatial_id padding = UINT64_MAX;
    ADDON_UNROLL(16)
    for (size_t i = 0; i < size; i++) {
        wires[i] = *(i < count ? &ids[i] : &padding);
    }
    ADDON_UNROLL(64)
    for (size_t step = 0; step < sizeof network / sizeof *network; step++) {
        if (network[step][1] < size) {
            spatial_id a = wires[network[step][0]], b = wires[network[step][1]];
            wires[network[step][0]] = a < b ? a : b;
            wires[network[step][1]] = a < b ? b : a;
        }
    }
    ADDON_UNROLL(16)
    for (size_t i = 0; i < size; i++) {
        *(i < count ? &ids[i] : &ignored) = wires[i];
    }
}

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
    if (count > NETWORK_MAX) {
        radix_partition(ids, spare, count);
        insertion_sort(ids, count);
    } else if (count > 12) {
        network_sort(ids, count, NETWORK_MAX);
    } else if (count > 4) {
        network_sort(ids, count, 12);
    } else if (count > 1) {
        network_sort(ids, count, 4);
    }
}
