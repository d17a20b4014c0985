/* Finds the kernel for a call of an `each` function, and compiles one where that is worth it. */
#ifndef RLUA_COMPILER_CACHE_H
#define RLUA_COMPILER_CACHE_H

#include "costs.h"

typedef struct rlua_family rlua_family;

enum { RLUA_FULL_BALANCE = 20000 };

/* How one function has fared with one system or query. */
typedef struct rlua_record {
    rlua_family *family;
    bool reads_entity; /* The function may use its first argument. */
    int variant;       /* The one that last served. */

    bool owed;        /* A system gets a first kernel however many its family has had. */
    int refusals;     /* Runs in a row that found that no row can be a kernel. */
    int setbacks;     /* Rests since a kernel last did well. */
    int64_t balance;  /* What kernels have saved lately, less what they have cost. */
    uint64_t resting; /* Rows to interpret before trying again. */
    int line;         /* Why. */
    char reason[sizeof((rlua_each_stats){0}.reason)];
} rlua_record;

/* Pushes some values, the last being the record for the bench's function. User value `slot` of
 * `owner` keeps it. */
rlua_record *rlua_push_record(const rlua_bench *bench, int owner, int slot);

/* Given the record at `index`, puts a kernel that serves on the bench and the stack. False, with
 * nothing pushed, if there is none and the rows so far have not paid for another. */
bool rlua_acquire(rlua_bench *bench, int index, bool insist);

/* Counts the rows of a run towards paying for compilations. */
void rlua_earn(rlua_record *record, uint64_t compiled, uint64_t interpreted);

/* Notes a row that has overrun a loop. True if the kernel is to give way to one with more spins. */
bool rlua_outgrows(rlua_record *record, rlua_kernel *kernel);

#endif
