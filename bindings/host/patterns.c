/* Counts the steps of a Lua pattern search, with a backtracking matcher that mirrors Lua's own.
 *
 * A pattern can backtrack for years, and no hook interrupts Lua's matcher. So a sandbox runs each
 * search here first, where it can be stopped at a limit. A malformed pattern ends the count early,
 * at the point where Lua would raise. The matching functions return the end of the text that they
 * matched, or NULL. */
#include "bindings/host/host.h"

#include <ctype.h>

enum { MAX_DEPTH = 256, MAX_CAPTURES = 32 }; /* Lua raises before either is passed. */

enum { SCAN_BYTES = 64 }; /* memchr() passes over this many bytes in the time of a step. */

/* `end` is NULL while the capture is open. `start` is NULL for a position capture. */
typedef struct capture {
    const char *start, *end;
} capture;

/* The state of one search. */
typedef struct matcher {
    const char *start, *end; /* The subject. */
    const char *pattern_end;
    int64_t steps, max_steps;
    bool stopped; /* The steps have passed the limit, or Lua would have raised. */
    int depth, capture_count;
    capture captures[MAX_CAPTURES];
} matcher;

static const char *stop(matcher *m) {
    m->stopped = true;
    return NULL;
}

static bool count_steps(matcher *m, ptrdiff_t steps) {
    m->steps += steps;
    m->stopped |= m->steps > m->max_steps;
    return !m->stopped;
}

static bool in_class(int byte, int letter) {
    static const char letters[] = "acdglpsuwx";
    static int (*const tests[])(int) = {isalpha, iscntrl, isdigit, isgraph, islower,
                                        ispunct, isspace, isupper, isalnum, isxdigit};
    const char *found = memchr(letters, tolower(letter), sizeof letters - 1);
    if (!found && tolower(letter) != 'z') {
        return byte == letter;
    }
    bool member = found ? tests[found - letters](byte) : byte == 0;
    return member != (isupper(letter) != 0);
}

/* `set` is at the opening bracket and `end` just past the closing one. */
static bool in_set(int byte, const char *set, const char *end) {
    const unsigned char *at = (const unsigned char *)set + 1;
    const unsigned char *last = (const unsigned char *)end - 1;
    bool negated = *at == '^';
    bool found = false;
    for (at += negated; at < last && !found; at++) {
        if (*at == '%') {
            found = in_class(byte, *++at);
        } else if (at[1] == '-' && at + 2 < last) {
            found = at[0] <= byte && byte <= at[2];
            at += 2;
        } else {
            found = *at == byte;
        }
    }
    return found != negated;
}

/* Returns the end of a single-character item, such as `a`, `%d` or `[a-z]`; NULL if the search
 * stops. */
static const char *item_end(matcher *m, const char *item) {
    const char *at = item + 1 + (*item == '%');
    if (*item == '[') {
        at += at < m->pattern_end && *at == '^';
        for (const char *first = at; at < m->pattern_end && (at == first || *at != ']');) {
            at += 1 + (*at == '%');
        }
        at++;
    }
    return at <= m->pattern_end && count_steps(m, at - item) ? at : stop(m);
}

/* Whether the character at `text` matches the single-character item from `item` to `end`. */
static bool match_char(matcher *m, const char *text, const char *item, const char *end) {
    if (text >= m->end || !count_steps(m, end - item)) {
        return false;
    }
    int byte = (unsigned char)*text;
    if (*item == '%') {
        return in_class(byte, (unsigned char)item[1]);
    }
    return *item == '[' ? in_set(byte, item, end) : *item == '.' || *item == *text;
}

static const char *match_balanced(matcher *m, const char *text, char open, char close) {
    if (text >= m->end || *text != open) {
        return NULL;
    }
    for (size_t unclosed = 1; ++text < m->end && count_steps(m, 1);) {
        if (*text == close && --unclosed == 0) {
            return text + 1;
        }
        unclosed += *text == open && *text != close;
    }
    return NULL;
}

static const char *match_back_reference(matcher *m, const char *text, int index) {
    if (index < 0 || index >= m->capture_count || !m->captures[index].end) {
        return stop(m);
    }
    const capture *captured = &m->captures[index];
    ptrdiff_t length = captured->start ? captured->end - captured->start : PTRDIFF_MAX;
    bool same = length <= m->end - text && count_steps(m, length / 16) &&
                memcmp(text, captured->start, (size_t)length) == 0;
    return same ? text + length : NULL;
}

/* Matches %b, %f or a back-reference, and moves `*pattern` past it. */
static const char *match_special(matcher *m, const char *text, const char **pattern) {
    const char *item = *pattern + 2;
    if (item[-1] == 'b') {
        *pattern = item + 2;
        return m->pattern_end - item < 2 ? stop(m) : match_balanced(m, text, item[0], item[1]);
    }
    if (item[-1] != 'f') {
        *pattern = item;
        return match_back_reference(m, text, item[-1] - '1');
    }
    *pattern = *item == '[' ? item_end(m, item) : stop(m);
    int before = text > m->start ? (unsigned char)text[-1] : 0;
    bool frontier =
        *pattern && !in_set(before, item, *pattern) && in_set((unsigned char)*text, item, *pattern);
    return frontier ? text : NULL;
}

static const char *match(matcher *m, const char *text, const char *pattern);

static const char *match_capture(matcher *m, const char *text, const char *pattern) {
    int index = m->capture_count;
    if (*pattern == ')') {
        while (--index >= 0 && m->captures[index].end) {
        }
        if (index < 0) {
            return stop(m);
        }
        m->captures[index].end = text;
        const char *end = match(m, text, pattern + 1);
        m->captures[index].end = NULL;
        return end;
    }
    if (index == MAX_CAPTURES) {
        return stop(m);
    }
    bool position = pattern[1] == ')';
    m->captures[m->capture_count++] = position ? (capture){NULL, text} : (capture){text, NULL};
    const char *end = match(m, text, pattern + 1 + position);
    m->capture_count--;
    return end;
}

/* Matches an item under `*`, `+` or `-`, and the remainder of the pattern. The item is known to
 * match once at `text`, and its quantifier is at `end`. */
static const char *match_repeats(matcher *m, const char *text, const char *item, const char *end) {
    const char *found = NULL;
    if (*end == '-') {
        while (!(found = match(m, text, end + 1)) && match_char(m, text, item, end)) {
            text++;
        }
        return found;
    }
    ptrdiff_t count = 1;
    while (match_char(m, text + count, item, end)) {
        count++;
    }
    for (; !found && !m->stopped && count >= (*end == '+'); count--) {
        found = match(m, text + count, end + 1);
    }
    return found;
}

static const char *match_items(matcher *m, const char *text, const char *pattern) {
    while (text && count_steps(m, 1) && pattern < m->pattern_end) {
        if (*pattern == '(' || *pattern == ')') {
            return match_capture(m, text, pattern);
        }
        if (*pattern == '$' && pattern + 1 == m->pattern_end) {
            return text == m->end ? text : NULL;
        }
        if (*pattern == '%' && pattern[1] && strchr("bf0123456789", pattern[1])) {
            text = match_special(m, text, &pattern);
            continue;
        }
        const char *end = item_end(m, pattern);
        if (!end) {
            break;
        }
        bool matched = match_char(m, text, pattern, end);
        bool optional = *end == '*' || *end == '-' || *end == '?';
        if (matched && *end != '?' && (optional || *end == '+')) {
            return match_repeats(m, text, pattern, end);
        }
        const char *found = matched && optional ? match(m, text + 1, end + 1) : NULL;
        if (found || !(matched || optional)) {
            return found;
        }
        text += !optional;
        pattern = end + optional;
    }
    return m->stopped ? NULL : text;
}

static const char *match(matcher *m, const char *text, const char *pattern) {
    const char *end = ++m->depth > MAX_DEPTH ? stop(m) : match_items(m, text, pattern);
    m->depth--;
    return end;
}

static void find_text(matcher *m, const char *text, const char *wanted, size_t length) {
    while (length && (size_t)(m->end - text) >= length) {
        size_t starts = (size_t)(m->end - text) - length + 1;
        const char *first = memchr(text, *wanted, starts);
        size_t cost =
            first ? (size_t)(first - text) / SCAN_BYTES + length / 16 : starts / SCAN_BYTES;
        if (!count_steps(m, 1 + (ptrdiff_t)cost) || !first || memcmp(first, wanted, length) == 0) {
            return;
        }
        text = first + 1;
    }
}

bool rlua_search_next(rlua_search *search, int64_t *steps, int64_t max_steps) {
    matcher m; /* Its captures are not cleared, as gsub comes here for every match. */
    m.start = search->subject;
    m.end = search->subject + search->length;
    m.pattern_end = search->pattern + search->pattern_length;
    m.steps = *steps;
    m.max_steps = max_steps;
    m.stopped = search->next > search->length;
    m.depth = m.capture_count = 0;
    if (search->kind == RLUA_FIND_TEXT && !m.stopped) {
        find_text(&m, m.start + search->next, search->pattern, search->pattern_length);
        m.stopped = true;
    }
    bool anchored = search->kind == RLUA_FIND && *search->pattern == '^';
    bool found = false;
    for (size_t at = search->next; at <= search->length && !found && !m.stopped; at++) {
        const char *end = match(&m, m.start + at, search->pattern + anchored);
        found = end && end != search->last_match;
        if (found) {
            search->last_match = end;
            search->next = anchored ? SIZE_MAX : (size_t)(end - m.start);
        }
        m.stopped |= anchored;
    }
    *steps = m.steps;
    return found;
}
