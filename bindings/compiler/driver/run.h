/* The state of one run of a kernel over a loop, which run.c and reasons.c share. */
#ifndef RLUA_COMPILER_DRIVER_RUN_H
#define RLUA_COMPILER_DRIVER_RUN_H

#include "bindings/compiler/driver/cache.h"

/* The state of one run. */
typedef struct rlua_runner {
    rlua_each_call *call;   /* The loop and its function. */
    rlua_each_stats *stats; /* Those of the call. */
    relics_world *world;    /* The loop's world. */
    rlua_run_context ctx;   /* What inputs are loaded through, with the kernel. */
    rlua_profile *profile;  /* The function's profile. */
    int profile_index;      /* The profile's stack index. A loaded kernel's values are above it. */
    uint32_t temp_refs;     /* How many temporary references the world had before the run. */
    rl_frame *frame;        /* The loaded kernel's frame; NULL while none is loaded. */
    uint64_t last_load;     /* The kernel's `load_count` when this run last loaded it. */
    rl_staged_cursor staged_cursor; /* The staged changes that the run has looked at. */
    /* The most rows to compute in the next block. It shrinks when an exit wastes computed rows, and
     * doubles with each block. */
    uint32_t window;
    uint32_t since_exit;           /* Rows written back since the last exit. */
    uint32_t since_poll;           /* Rows written back since the last check of the debug hook. */
    uint64_t skipped_instructions; /* Lua instructions saved since the count hook last fired. */
    uint64_t kernel_rows;          /* Rows given to a kernel, including those that exited. */
    uint64_t backoff_rows;         /* Rows interpreted while no kernel was loaded. */
    bool given_up;                 /* No kernel is tried again in this run. */
    bool cursors_bound;            /* The loop's cursors point at the current span. */
    int counted_site;              /* The loaded kernel's site at which a row last exited. */
    rlua_site_count *exit_count;   /* The system's count for that site; NULL until a row exits. */
} rlua_runner;

/* reasons.c */

/* Sets the line and the reason of the run's stats. */
void rlua_set_reason(rlua_runner *r, int line, const char *reason);

/* Sets them to those of one of the loaded kernel's sites, unless `site` is -1. */
void rlua_set_site_reason(rlua_runner *r, int site);

/* Sets them to those of a profile's back-off. */
void rlua_set_backoff_reason(rlua_each_stats *stats, const rlua_profile *profile);

/* Finds a system's count for one of the loaded kernel's sites. If `site` is -1, the count is for
 * `reason` and the function as a whole. Returns NULL unless the run is a system's. */
rlua_site_count *rlua_count_for(rlua_runner *r, int site, const char *reason);

/* Counts a row that exits at one of the loaded kernel's sites, or for -1 at staged changes. */
void rlua_count_exit(rlua_runner *r, int site);

#endif
