/* Status codes, the registry's error message and log, and "did you mean" suggestions, which pick
 * the name at the least Levenshtein distance. */
#include "src/base/registry.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

const char *relics_status_code(relics_status status) {
    static const char *const codes[] = {
        "ok",         "bad_argument",  "bad_value",    "dead_entity",  "missing_component",
        "stale_view", "unknown_field", "unknown_name", "conflict",     "invalid_edge",
        "cycle",      "busy",          "closed",       "limit",        "no_memory",
        "io",         "exists",        "bad_file",     "not_compiled", "callback",
    };
    return (size_t)status < RL_COUNT(codes) ? codes[status] : "unknown";
}

const char *relics_registry_error(const relics_registry *registry) {
    return registry->error;
}

relics_status relics_fail(relics_registry *registry, relics_status status, const char *format,
                          ...) {
    char text[RL_ERROR_SIZE]; /* Not formatted in place: an argument may be the last message. */
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    memcpy(registry->error, text, strlen(text) + 1);
    return status;
}

void relics_log(relics_registry *registry, const char *message) {
    if (registry->log) {
        registry->log(registry->log_context, message);
    }
}

relics_status rl_no_memory(relics_registry *registry) {
    return relics_fail(registry, RELICS_ERR_NO_MEMORY,
                       "out of memory, or at the world's memory limit");
}

enum { MAX_COMPARED = 48 }; /* Only so many bytes of a name count towards its distance. */

static size_t min_size(size_t a, size_t b) {
    return a < b ? a : b;
}

static int to_lower(char c) {
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

/* The edit distance, in which a change of case costs 1 and any other edit costs 2. */
static size_t distance(const char *a, const char *b) {
    size_t row[MAX_COMPARED + 1];
    size_t width = min_size(strlen(b), MAX_COMPARED);
    for (size_t j = 0; j <= width; j++) {
        row[j] = 2 * j;
    }
    for (size_t i = 0; i < MAX_COMPARED && a[i]; i++) {
        size_t diagonal = row[0];
        row[0] += 2;
        for (size_t j = 0; j < width; j++) {
            size_t change = (size_t)(a[i] != b[j]) + (size_t)(to_lower(a[i]) != to_lower(b[j]));
            size_t best = min_size(diagonal + change, min_size(row[j], row[j + 1]) + 2);
            diagonal = row[j + 1];
            row[j + 1] = best;
        }
    }
    return row[width];
}

void rl_nearest_offer(rl_nearest *nearest, const char *name) {
    size_t edits = distance(nearest->wrong, name);
    if (!strcmp(name, nearest->wrong)) {
        return; /* The name exists but was not valid here, so suggesting it would not help. */
    }
    /* Ties are broken alphabetically, because the order of offers can differ between runs. */
    if (!nearest->best || edits < nearest->distance ||
        (edits == nearest->distance && strcmp(name, nearest->best) < 0)) {
        nearest->best = name;
        nearest->distance = edits;
    }
}

relics_status rl_fail_unknown(relics_registry *registry, relics_status status, const char *what,
                              const char *owner, const rl_nearest *nearest) {
    relics_fail(registry, status, "unknown %s '%.200s'%s%.200s", what, nearest->wrong,
                owner ? " in " : "", owner ? owner : "");
    if (!nearest->best) {
        return relics_fail(registry, status, "%s; there are none", registry->error);
    }
    return relics_fail(registry, status, "%s; did you mean '%.200s'?", registry->error,
                       nearest->best);
}
