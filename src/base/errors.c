/* Status codes, the registry's error message and log, and "did you mean" suggestions, which offer
 * a name only if it is within an edit or two. */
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

static int to_lower(char c) {
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

static bool same_letter(char a, char b, bool any_case) {
    return any_case ? to_lower(a) == to_lower(b) : a == b;
}

/* Whether `a` becomes `b` in at most `edits` insertions, deletions, replacements and swaps of
 * neighbours: the restricted Damerau-Levenshtein distance. */
// NOLINTNEXTLINE(misc-no-recursion): `edits` bounds it
static bool within_edits(const char *a, const char *b, size_t edits, bool any_case) {
    while (*a && same_letter(*a, *b, any_case)) {
        a++;
        b++;
    }
    if (!*a || !*b || !edits) {
        return strlen(a) + strlen(b) <= edits;
    }
    bool swapped = same_letter(a[0], b[1], any_case) && same_letter(a[1], b[0], any_case);
    return within_edits(a + 1, b + 1, edits - 1, any_case) ||
           within_edits(a + 1, b, edits - 1, any_case) ||
           within_edits(a, b + 1, edits - 1, any_case) ||
           (swapped && within_edits(a + 2, b + 2, edits - 1, any_case));
}

/* Returns twice the edits from `wrong` to `name`, plus one if case differs too; or SIZE_MAX if the
 * name is not near. A word of over five bytes may be two edits away, a single letter none, and any
 * other word one. addons/procedural/definition.lua has the same rule. */
static size_t distance(const char *wrong, const char *name) {
    size_t length = strlen(wrong), most = length > 5 ? 2 : length > 1;
    for (size_t halves = 0; halves <= 2 * most + 1; halves++) {
        if (within_edits(wrong, name, halves / 2, halves % 2)) {
            return halves;
        }
    }
    return SIZE_MAX;
}

void rl_nearest_offer(rl_nearest *nearest, const char *name) {
    size_t found = distance(nearest->wrong, name);
    if (!found) {
        return; /* The name exists but was not valid here, so suggesting it would not help. */
    }
    /* Ties are broken alphabetically, because the order of offers can differ between runs. */
    if (!nearest->best || found < nearest->distance ||
        (found == nearest->distance && strcmp(name, nearest->best) < 0)) {
        nearest->best = found == SIZE_MAX ? NULL : name;
        nearest->distance = found;
    }
}

relics_status rl_fail_unknown(relics_registry *registry, relics_status status, const char *what,
                              const char *owner, const rl_nearest *nearest) {
    relics_fail(registry, status, "unknown %s '%.200s'%s%.200s", what, nearest->wrong,
                owner ? " in " : "", owner ? owner : "");
    if (!nearest->best) {
        return nearest->distance
                   ? status
                   : relics_fail(registry, status, "%s; there are none", registry->error);
    }
    return relics_fail(registry, status, "%s; did you mean '%.200s'?", registry->error,
                       nearest->best);
}
