/* Statuses, handles, the registry and its strings. */
#ifndef RELICS_BASE_H
#define RELICS_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define RELICS_VERSION "0.1.0"

#if defined(__GNUC__)
#define RELICS_API __attribute__((visibility("default")))
#define RELICS_PRINTF(text, first) __attribute__((format(printf, text, first)))
#else
#define RELICS_API
#define RELICS_PRINTF(text, first)
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef enum relics_status {
    RELICS_OK,
    RELICS_ERR_BAD_ARGUMENT,
    RELICS_ERR_BAD_VALUE,
    RELICS_ERR_DEAD_ENTITY,
    RELICS_ERR_MISSING_COMPONENT,
    RELICS_ERR_STALE_VIEW,
    RELICS_ERR_UNKNOWN_FIELD,
    RELICS_ERR_UNKNOWN_NAME,
    RELICS_ERR_CONFLICT,
    RELICS_ERR_INVALID_EDGE,
    RELICS_ERR_CYCLE,
    RELICS_ERR_BUSY,
    RELICS_ERR_CLOSED,
    RELICS_ERR_LIMIT,
    RELICS_ERR_NO_MEMORY,
    RELICS_ERR_IO,
    RELICS_ERR_EXISTS,
    RELICS_ERR_BAD_FILE,
    RELICS_ERR_NOT_COMPILED,
    RELICS_ERR_CALLBACK /* a system, observer or other callback failed in a way of its own */
} relics_status;

/* The stable code of a status, such as "dead_entity". */
RELICS_API const char *relics_status_code(relics_status status);

typedef struct relics_registry relics_registry;
typedef struct relics_string relics_string;
typedef struct relics_type relics_type;
typedef struct relics_world relics_world;
typedef struct relics_query relics_query;

/* An entity's id: positive, below 2^53 and never reused within one history. Zero is none. */
typedef uint64_t relics_entity;

/* Allocates, resizes or (with a `new_size` of zero) frees, as Lua's allocator does. Blocks are
 * aligned for any type. Returning NULL leaves `block` as it was. */
typedef void *(*relics_alloc_fn)(void *context, void *block, size_t old_size, size_t new_size);

/* Told when the library is done with a callback's context. It must not call the library. */
typedef void (*relics_release_fn)(void *context);

typedef struct relics_registry_desc {
    relics_alloc_fn alloc; /* for the registry and its worlds; default: realloc and free */
    void *alloc_context;
    void (*log)(void *context, const char *message); /* default: messages are dropped */
    void *log_context;
} relics_registry_desc;

/* Creates the registry that holds the types and strings of any number of worlds. `desc` may be
 * NULL. The caller releases it; each world holds a reference of its own. */
RELICS_API relics_status relics_registry_create(const relics_registry_desc *desc,
                                                relics_registry **out);
RELICS_API void relics_registry_retain(relics_registry *registry);
RELICS_API void relics_registry_release(relics_registry *registry);

/* Why the last failed call on the registry or one of its worlds failed. The next failure
 * overwrites it. */
RELICS_API const char *relics_registry_error(const relics_registry *registry);

/* Records why something failed and returns `status`: the way for a callback to fail. */
RELICS_API relics_status relics_fail(relics_registry *registry, relics_status status,
                                     const char *format, ...) RELICS_PRINTF(3, 4);

/* Passes a message that no caller can receive to the registry's log hook. */
RELICS_API void relics_log(relics_registry *registry, const char *message);

/* String fields hold interned strings, so equal texts are equal pointers. NULL is the empty
 * string. The caller releases `*out`; a world takes references of its own. */
RELICS_API relics_status relics_string_create(relics_registry *registry, const char *text,
                                              size_t length, relics_string **out);
RELICS_API void relics_string_retain(relics_string *string);
RELICS_API void relics_string_release(relics_registry *registry, relics_string *string);

/* The bytes of a string, followed by a zero. */
RELICS_API const char *relics_string_text(const relics_string *string);
RELICS_API size_t relics_string_length(const relics_string *string);

#ifdef __cplusplus
}
#endif

#endif
