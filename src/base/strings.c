/* Interned, reference-counted strings, in a hash table with chaining. A registry has at most one
 * string with any text, so strings are compared by address. */
#include "src/base/registry.h"

#include <string.h>

/* The seed is the registry's address, so that a hostile file cannot choose texts that collide. */
static uint32_t hash_text(const relics_registry *registry, const char *text, size_t length) {
    uint64_t hash = (uintptr_t)registry ^ length;
    for (; length >= 8; text += 8, length -= 8) {
        uint64_t word;
        memcpy(&word, text, 8);
        hash = rl_mix(hash ^ word);
    }
    uint64_t tail = 0;
    for (size_t i = 0; i < length; i++) {
        tail = tail << 8 | (unsigned char)text[i];
    }
    return (uint32_t)rl_mix(hash ^ tail);
}

static size_t size_of(size_t length) {
    return offsetof(relics_string, text) + length + 1;
}

static relics_string **bucket_of(const relics_registry *registry, uint32_t hash) {
    return &registry->strings[hash & (registry->string_buckets - 1)];
}

static relics_string *find(const relics_registry *registry, const char *text, size_t length,
                           uint32_t hash) {
    relics_string *string = registry->string_buckets ? *bucket_of(registry, hash) : NULL;
    while (string && (string->hash != hash || string->length != length ||
                      memcmp(string->text, text, length) != 0)) {
        string = string->next;
    }
    return string;
}

static void insert(relics_registry *registry, relics_string *string) {
    relics_string **bucket = bucket_of(registry, string->hash);
    string->next = *bucket;
    *bucket = string;
}

/* Moves the strings to the fewest buckets that have room for one more. */
static bool rehash(relics_registry *registry) {
    uint32_t old_count = registry->string_buckets, count = 64;
    while (count && count <= registry->string_count) {
        count *= 2;
    }
    relics_string **old = registry->strings;
    void *buckets = count ? rl_alloc_zeroed(&registry->heap, count * sizeof(void *)) : NULL;
    if (!buckets) {
        return false;
    }
    registry->strings = (relics_string **)buckets;
    registry->string_buckets = count;
    for (uint32_t i = 0; i < old_count; i++) {
        for (relics_string *string = old[i], *next; string; string = next) {
            next = string->next;
            insert(registry, string);
        }
    }
    rl_free(&registry->heap, (void *)old, old_count * sizeof(void *));
    return true;
}

void rl_strings_compact(relics_registry *registry) {
    if (registry->string_count + 64 < registry->string_buckets / 4) {
        rehash(registry);
    }
}

relics_string *rl_string_find(const relics_registry *registry, const char *text, size_t length) {
    return length ? find(registry, text, length, hash_text(registry, text, length)) : NULL;
}

relics_string *rl_name_find(const relics_registry *registry, const char *name) {
    return name ? rl_string_find(registry, name, strlen(name)) : NULL;
}

relics_status relics_string_create(relics_registry *registry, const char *text, size_t length,
                                   relics_string **out) {
    if (!length) {
        *out = NULL;
        return RELICS_OK;
    }
    uint32_t hash = hash_text(registry, text, length);
    relics_string *string = find(registry, text, length, hash);
    if (!string) {
        bool ok = registry->string_count < registry->string_buckets || rehash(registry);
        string = ok ? rl_alloc(&registry->heap, size_of(length)) : NULL;
        if (!string) {
            return rl_no_memory(registry);
        }
        string->refs = 0;
        string->length = length;
        string->hash = hash;
        memcpy(string->text, text, length);
        string->text[length] = '\0';
        insert(registry, string);
        registry->string_count++;
    }
    string->refs++;
    *out = string;
    return RELICS_OK;
}

relics_status rl_name_create(relics_registry *registry, const char *name, relics_string **out) {
    return relics_string_create(registry, name, name ? strlen(name) : 0, out);
}

void relics_string_retain(relics_string *string) {
    if (string) {
        string->refs++;
    }
}

void relics_string_release(relics_registry *registry, relics_string *string) {
    if (!string || --string->refs) {
        return;
    }
    relics_string **link = bucket_of(registry, string->hash);
    while (*link != string) {
        link = &(*link)->next;
    }
    *link = string->next;
    registry->string_count--;
    rl_free(&registry->heap, string, size_of(string->length));
}

const char *relics_string_text(const relics_string *string) {
    return string ? string->text : "";
}

size_t relics_string_length(const relics_string *string) {
    return string ? string->length : 0;
}

void rl_strings_free(relics_registry *registry) {
    for (uint32_t i = 0; i < registry->string_buckets; i++) {
        for (relics_string *string = registry->strings[i], *next; string; string = next) {
            next = string->next;
            rl_free(&registry->heap, string, size_of(string->length));
        }
    }
    rl_free(&registry->heap, (void *)registry->strings, registry->string_buckets * sizeof(void *));
}
