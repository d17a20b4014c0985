/* The registry: what worlds share. Its types, interned strings, and the last error's text. */
#ifndef RL_BASE_REGISTRY_H
#define RL_BASE_REGISTRY_H

#include "relics/type.h"
#include "src/base/heap.h"

enum { RL_ERROR_SIZE = 4096 };

struct relics_string {
    relics_string *next; /* in its hash bucket */
    size_t refs;
    size_t length;
    uint32_t hash;
    char text[];
};

/* An `any` reference is an index into a pool, with two flags. */
#define RL_ANY_STATIC 0x80000000U   /* the pool is the registry's (a default), not the world's */
#define RL_ANY_TEMPLATE 0x40000000U /* each holder gets a deep copy when a script first reads */
#define RL_ANY_INDEX 0x3fffffffU

/* Reference counts for values that the bindings keep. */
typedef struct rl_any_pool {
    rl_u32s counts; /* by index; for a free index, the next free one */
    uint32_t free;
    void (*forget)(void *context, uint32_t index); /* never calls back, never allocates */
    void *context;
} rl_any_pool;

struct relics_registry {
    rl_heap heap;
    size_t refs;
    RL_VEC(relics_type *) types; /* by id */
    rl_map type_names;           /* interned name to type */
    uint32_t schema_version;     /* rises with every migration */
    relics_string **strings;     /* hash buckets */
    uint32_t string_count, string_buckets;
    rl_any_pool anys;
    relics_world *worlds; /* the open ones */
    void (*log)(void *context, const char *message);
    void *log_context;
    char error[RL_ERROR_SIZE];
};

relics_status rl_no_memory(relics_registry *registry);

/* Interns a name; NULL or "" gives NULL. */
relics_status rl_name_create(relics_registry *registry, const char *name, relics_string **out);

/* The interned string with this text, without a new reference, or NULL. */
relics_string *rl_string_find(const relics_registry *registry, const char *text, size_t length);
relics_string *rl_name_find(const relics_registry *registry, const char *name);

/* Frees the string table, with any strings that a host did not release. */
void rl_strings_free(relics_registry *registry);

/* A new index with one reference; zero if there is no memory. */
uint32_t rl_any_pool_take(rl_heap *heap, rl_any_pool *pool);
void rl_any_pool_release(rl_any_pool *pool, uint32_t index);

/* Finds the valid name that is nearest to a wrong one: offer it each in turn. */
typedef struct rl_nearest {
    const char *wrong;
    const char *best;
    size_t distance;
} rl_nearest;

void rl_nearest_offer(rl_nearest *nearest, const char *name);

/* Fails with "unknown WHAT 'wrong' in OWNER; did you mean 'best'?". `owner` may be NULL. */
relics_status rl_unknown(relics_registry *registry, relics_status status, const char *what,
                         const char *owner, const rl_nearest *nearest);

#endif
