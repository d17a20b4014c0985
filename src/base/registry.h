/* The registry, which holds what worlds share: types, interned strings, the `any` defaults of
 * types, and the last error's message. src/type/registry.c creates and frees it. */
#ifndef RL_BASE_REGISTRY_H
#define RL_BASE_REGISTRY_H

#include "relics/type.h"
#include "src/base/heap.h"

/* The size of an error message, with its final zero. A longer one is cut short. */
enum { RL_ERROR_SIZE = 4096 };

/* An interned string. The empty string is NULL, and has no struct. */
struct relics_string {
    relics_string *next; /* The next string in its hash bucket. */
    size_t refs;         /* The reference count. */
    size_t length;       /* The length of `text` in bytes, without the final zero. */
    uint32_t hash;       /* The hash of `text`, which differs between registries. */
    char text[];         /* The bytes, followed by a zero. */
};

/* A relics_any is an index into a pool, with two flags above it. */

/* The index is into the registry's pool, as for a field's default, and not the world's. */
#define RL_ANY_STATIC 0x80000000U

/* The value is a template: each holder gets its own deep copy when a script first reads it. */
#define RL_ANY_TEMPLATE 0x40000000U

/* The mask of the index. */
#define RL_ANY_INDEX 0x3fffffffU

/* The reference counts of `any` values. The bindings keep the values themselves, by the same
 * indices. */
typedef struct rl_any_pool {
    rl_u32s counts; /* By index: its reference count, or for a free index the next free one. */
    uint32_t free;  /* The first free index, or zero. */
    /* Called when an index loses its last reference, so that the bindings drop the value. It never
     * calls back and never allocates. It may be NULL. */
    void (*on_free)(void *context, uint32_t index);
    void *context; /* Passed to `on_free`. */
} rl_any_pool;

/* What worlds share. Each world holds a reference to its registry. */
struct relics_registry {
    rl_heap heap;                /* For the registry's own data. It has no limit. */
    size_t refs;                 /* The reference count. */
    RL_VEC(relics_type *) types; /* The registered types, by id. The registry owns them. */
    rl_map type_names;           /* Maps the address of an interned name to its type. */
    uint32_t schema_version;     /* Rises with every migration, which outdates cached layouts. */
    /* Rises when a type with entity fields may have gained its first watcher or lost its last. */
    uint32_t watch_version;
    relics_string **strings; /* The hash buckets of the interned strings. */
    /* Strings interned, and buckets (zero or a power of two). */
    uint32_t string_count, string_buckets;
    rl_any_pool anys;     /* The defaults of `any` fields. */
    relics_world *worlds; /* The first of the open worlds, which are a linked list. */
    void (*log)(void *context, const char *message); /* The host's log hook, or NULL. */
    void *log_context;                               /* Passed to `log`. */
    char error[RL_ERROR_SIZE];                       /* The message of the last failure. */
};

/* errors.c */

/* Fails with RELICS_ERR_NO_MEMORY. */
relics_status rl_no_memory(relics_registry *registry);

/* A search for the valid name that is nearest to a wrong one. Set `wrong`, zero the other fields,
 * and pass each valid name to rl_nearest_offer(). */
typedef struct rl_nearest {
    const char *wrong; /* The name that was not found. */
    const char *best;  /* The nearest name so far, borrowed; NULL if none is near. */
    size_t distance;   /* How far `best` is, in half edits. Zero until a name is offered. */
} rl_nearest;

/* Makes `name` the best suggestion if it is near, and nearer than those offered before. */
void rl_nearest_offer(rl_nearest *nearest, const char *name);

/* Fails with `status` and "unknown WHAT 'wrong' in OWNER; did you mean 'best'?". `owner` and
 * `best` may be NULL. */
relics_status rl_fail_unknown(relics_registry *registry, relics_status status, const char *what,
                              const char *owner, const rl_nearest *nearest);

/* strings.c */

/* As relics_string_create(), for a C string. NULL or "" gives NULL. */
relics_status rl_name_create(relics_registry *registry, const char *name, relics_string **out);

/* Returns the interned string with this text, without adding a reference; NULL if there is none. */
relics_string *rl_string_find(const relics_registry *registry, const char *text, size_t length);

/* As rl_string_find(), for a C string, which may be NULL. */
relics_string *rl_name_find(const relics_registry *registry, const char *name);

/* Frees the string table's spare buckets, if there is memory to move the others. */
void rl_strings_compact(relics_registry *registry);

/* Frees the string table, with any strings that the host did not release. */
void rl_strings_free(relics_registry *registry);

/* any_pool.c */

/* Returns an unused index, with one reference; zero if there is no memory. */
uint32_t rl_any_pool_take(rl_heap *heap, rl_any_pool *pool);

/* Drops a reference to an index, which has no flags, and frees the index with the last. */
void rl_any_pool_release(rl_any_pool *pool, uint32_t index);

/* Frees the entries above the highest index in use, and has the lowest free ones used first. */
void rl_any_pool_compact(rl_heap *heap, rl_any_pool *pool);

#endif
