/* What every other header needs: statuses, the opaque types, the registry and its strings. */
#ifndef RELICS_BASE_H
#define RELICS_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define RELICS_VERSION "0.1.0"

/* Whether the extensions of GCC and Clang are in use. Define RELICS_STRICT_C11 to have none. As
 * with every name that ends in an underscore, this one is not for hosts. */
#if defined(__GNUC__) && !defined(RELICS_STRICT_C11)
#define RELICS_GNU_C_ 1
#else
#define RELICS_GNU_C_ 0
#endif

/* Whether single functions can be compiled for AVX. GCC for Windows misaligns wide vectors on the
 * stack, so there a build must pass -Wa,-muse-unaligned-vector-move, and say that it has. */
#if RELICS_GNU_C_ && defined(__x86_64__) &&                                                        \
    (!defined(_WIN32) || defined(__clang__) || defined(RELICS_UNALIGNED_VECTOR_MOVES))
#define RELICS_AVX_ 1
#else
#define RELICS_AVX_ 0
#endif

/* Marks a public function. On Windows, a DLL is built with RELICS_EXPORT, and its host may define
 * RELICS_IMPORT to spare each call a jump. */
#if defined(_WIN32) && defined(RELICS_EXPORT)
#define RELICS_API __declspec(dllexport)
#elif defined(_WIN32) && defined(RELICS_IMPORT)
#define RELICS_API __declspec(dllimport)
#elif RELICS_GNU_C_ && !defined(_WIN32)
#define RELICS_API __attribute__((visibility("default")))
#else
#define RELICS_API
#endif

/* Marks a function that formats as printf() does in C99, which MinGW does not assume. */
#if RELICS_GNU_C_ && defined(_WIN32) && !defined(__clang__)
#define RELICS_PRINTF(text, first) __attribute__((format(gnu_printf, text, first)))
#elif RELICS_GNU_C_
#define RELICS_PRINTF(text, first) __attribute__((format(printf, text, first)))
#else
#define RELICS_PRINTF(text, first)
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* The result of a call that can fail. */
typedef enum relics_status {
    RELICS_OK,               /* The call succeeded. */
    RELICS_ERR_BAD_ARGUMENT, /* An argument is invalid, or belongs to another world or registry. */
    RELICS_ERR_BAD_VALUE,    /* A value does not fit its field, or cannot be saved. */
    RELICS_ERR_DEAD_ENTITY,  /* The entity, or an edge's target, has been despawned. */
    RELICS_ERR_MISSING_COMPONENT, /* The entity lacks the component or edge. */
    RELICS_ERR_STALE_VIEW,        /* A script used a view of something that has gone. */
    RELICS_ERR_UNKNOWN_FIELD,     /* The type has no such field. */
    RELICS_ERR_UNKNOWN_NAME,      /* No phase, prefab, type or the like has that name. */
    RELICS_ERR_CONFLICT,          /* A declaration or a save contradicts what exists. */
    RELICS_ERR_INVALID_EDGE,      /* A relationship's validator refused the edge. */
    RELICS_ERR_CYCLE,             /* Acyclic edges, systems or phases would form a cycle. */
    RELICS_ERR_BUSY,              /* The call must wait until a scope or tick has ended. */
    RELICS_ERR_CLOSED,            /* The world has been destroyed. */
    RELICS_ERR_LIMIT,             /* A fixed or configured limit would be passed. */
    RELICS_ERR_NO_MEMORY,         /* An allocation failed, or the memory limit was reached. */
    RELICS_ERR_IO,                /* A file or socket could not be used. */
    RELICS_ERR_EXISTS,            /* A save of that name exists already. */
    RELICS_ERR_BAD_FILE,          /* A file is damaged, malformed or from a newer version. */
    RELICS_ERR_NOT_COMPILED,      /* A system that must be compiled cannot be. */
    RELICS_ERR_CALLBACK           /* A system, observer or other callback failed in its own way. */
} relics_status;

/* Returns the stable code of a status, such as "dead_entity", as a static string. */
RELICS_API const char *relics_status_code(relics_status status);

/* The types, interned strings and hooks that any number of worlds share. */
typedef struct relics_registry relics_registry;

/* An immutable, interned, reference-counted string. NULL is the empty string. */
typedef struct relics_string relics_string;

/* A component, relationship or event type. Its registry owns it. */
typedef struct relics_type relics_type;

/* A set of entities, with the systems and observers that act on them. */
typedef struct relics_world relics_world;

/* A reference-counted description of which entities of one world to visit, and in what order. */
typedef struct relics_query relics_query;

/* An entity's id: positive and below 2^53, with zero for no entity. A world never gives out an id
 * twice, unless a restore takes it back to an earlier state. */
typedef uint64_t relics_entity;

/* Allocates, resizes or (with a `new_size` of zero) frees, as Lua's allocator does. Blocks are
 * aligned for any type. Returning NULL leaves `block` as it was. */
typedef void *(*relics_alloc_fn)(void *context, void *block, size_t old_size, size_t new_size);

/* Called when the library no longer needs a callback's context. It must not call the library. */
typedef void (*relics_release_fn)(void *context);

/* The options of relics_registry_create(). */
typedef struct relics_registry_desc {
    relics_alloc_fn alloc; /* Serves the registry and its worlds. Default: realloc and free. */
    void *alloc_context;   /* Passed to `alloc`. */
    /* Receives what relics_log() is given. Default: messages are dropped. */
    void (*log)(void *context, const char *message);
    void *log_context; /* Passed to `log`. */
} relics_registry_desc;

/* Creates a registry. `desc` may be NULL. The caller releases `*out` with
 * relics_registry_release(); each world holds a reference of its own. */
RELICS_API relics_status relics_registry_create(const relics_registry_desc *desc,
                                                relics_registry **out);

/* Adds a reference to a registry. */
RELICS_API void relics_registry_retain(relics_registry *registry);

/* Drops a reference. Dropping the last frees the registry, with its types and strings. NULL is
 * allowed. */
RELICS_API void relics_registry_release(relics_registry *registry);

/* Returns the message of the last failed call on the registry or one of its worlds. The next
 * failure overwrites it. */
RELICS_API const char *relics_registry_error(const relics_registry *registry);

/* Formats the registry's error message, as printf() does, and returns `status`. A callback fails by
 * returning this call's result. */
RELICS_API relics_status relics_fail(relics_registry *registry, relics_status status,
                                     const char *format, ...) RELICS_PRINTF(3, 4);

/* Passes a message to the registry's log hook, if there is one. It is for problems that cannot be
 * returned to any caller. */
RELICS_API void relics_log(relics_registry *registry, const char *message);

/* Interns `length` bytes of `text`, for use in a string field. Equal texts give equal pointers, and
 * the empty text gives NULL. The caller releases `*out`; a world takes references of its own. */
RELICS_API relics_status relics_string_create(relics_registry *registry, const char *text,
                                              size_t length, relics_string **out);

/* Adds a reference to a string. NULL is allowed. */
RELICS_API void relics_string_retain(relics_string *string);

/* Drops a reference to a string of `registry`, and frees the string with the last. NULL is
 * allowed. */
RELICS_API void relics_string_release(relics_registry *registry, relics_string *string);

/* Returns the bytes of a string, followed by a zero. They live as long as the string. */
RELICS_API const char *relics_string_text(const relics_string *string);

/* Returns the length of a string in bytes, without the final zero. */
RELICS_API size_t relics_string_length(const relics_string *string);

#ifdef __cplusplus
}
#endif

#endif
