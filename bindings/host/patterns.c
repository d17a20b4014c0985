/* A pattern can backtrack for years, and no hook interrupts Lua's matcher. So a sandbox tries each
 * search here first, where it can stop counting. A malformed pattern ends the count early, at the
 * point where Lua raises. */
#include "bindings/host/host.h"

#include <ctype.h>

enum { MAX_DEPTH = 256, MAX_CAPTURES = 32 }; /* Lua raises before either is passed */

typedef struct capture {
    const char *start, *end; /* no end while it is open */
} capture;

typedef struct trial {
    const char *start, *end, *pattern_end;
    int64_t steps, most;
    bool over;
    int depth, capture_count;
    capture captures[MAX_CAPTURES];
} trial;

static const char *give_up(trial *run) {
    run->over = true;
    return NULL;
}

static bool spend(trial *run, ptrdiff_t steps) {
    run->steps += steps;
    run->over |= run->steps > run->most;
    return !run->over;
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

/* The end of the item that stands for one character, or NULL. */
static const char *item_end(trial *run, const char *item) {
    const char *at = item + 1 + (*item == '%');
    if (*item == '[') {
        at += at < run->pattern_end && *at == '^';
        for (const char *first = at; at < run->pattern_end && (at == first || *at != ']');) {
            at += 1 + (*at == '%');
        }
        at++;
    }
    return at <= run->pattern_end && spend(run, at - item) ? at : give_up(run);
}

static bool fits(trial *run, const char *text, const char *item, const char *end) {
    if (text >= run->end || !spend(run, end - item)) {
        return false;
    }
    int byte = (unsigned char)*text;
    if (*item == '%') {
        return in_class(byte, (unsigned char)item[1]);
    }
    return *item == '[' ? in_set(byte, item, end) : *item == '.' || *item == *text;
}

static const char *skip_balanced(trial *run, const char *text, char open, char close) {
    if (text >= run->end || *text != open) {
        return NULL;
    }
    for (size_t unclosed = 1; ++text < run->end && spend(run, 1);) {
        if (*text == close && --unclosed == 0) {
            return text + 1;
        }
        unclosed += *text == open && *text != close;
    }
    return NULL;
}

static const char *skip_captured(trial *run, const char *text, int index) {
    if (index < 0 || index >= run->capture_count || !run->captures[index].end) {
        return give_up(run);
    }
    const capture *taken = &run->captures[index];
    ptrdiff_t length = taken->start ? taken->end - taken->start : PTRDIFF_MAX;
    bool same = length <= run->end - text && spend(run, length / 16) &&
                memcmp(text, taken->start, (size_t)length) == 0;
    return same ? text + length : NULL;
}

/* Passes %b, %f or a back-reference, moving `*pattern` past it. */
static const char *skip_special(trial *run, const char *text, const char **pattern) {
    const char *item = *pattern + 2;
    if (item[-1] == 'b') {
        *pattern = item + 2;
        return run->pattern_end - item < 2 ? give_up(run)
                                           : skip_balanced(run, text, item[0], item[1]);
    }
    if (item[-1] != 'f') {
        *pattern = item;
        return skip_captured(run, text, item[-1] - '1');
    }
    *pattern = *item == '[' ? item_end(run, item) : give_up(run);
    int before = text > run->start ? (unsigned char)text[-1] : 0;
    bool frontier =
        *pattern && !in_set(before, item, *pattern) && in_set((unsigned char)*text, item, *pattern);
    return frontier ? text : NULL;
}

static const char *match(trial *run, const char *text, const char *pattern);

static const char *match_capture(trial *run, const char *text, const char *pattern) {
    int index = run->capture_count;
    if (*pattern == ')') {
        while (--index >= 0 && run->captures[index].end) {
        }
        if (index < 0) {
            return give_up(run);
        }
        run->captures[index].end = text;
        const char *end = match(run, text, pattern + 1);
        run->captures[index].end = NULL;
        return end;
    }
    if (index == MAX_CAPTURES) {
        return give_up(run);
    }
    bool position = pattern[1] == ')';
    run->captures[run->capture_count++] = position ? (capture){NULL, text} : (capture){text, NULL};
    const char *end = match(run, text, pattern + 1 + position);
    run->capture_count--;
    return end;
}

/* The item has fitted at `text`, and its quantifier is at `end`. */
static const char *match_repeats(trial *run, const char *text, const char *item, const char *end) {
    const char *found = NULL;
    if (*end == '-') {
        while (!(found = match(run, text, end + 1)) && fits(run, text, item, end)) {
            text++;
        }
        return found;
    }
    ptrdiff_t count = 1;
    while (fits(run, text + count, item, end)) {
        count++;
    }
    for (; !found && !run->over && count >= (*end == '+'); count--) {
        found = match(run, text + count, end + 1);
    }
    return found;
}

static const char *match_items(trial *run, const char *text, const char *pattern) {
    while (text && spend(run, 1) && pattern < run->pattern_end) {
        if (*pattern == '(' || *pattern == ')') {
            return match_capture(run, text, pattern);
        }
        if (*pattern == '$' && pattern + 1 == run->pattern_end) {
            return text == run->end ? text : NULL;
        }
        if (*pattern == '%' && pattern[1] && strchr("bf0123456789", pattern[1])) {
            text = skip_special(run, text, &pattern);
            continue;
        }
        const char *end = item_end(run, pattern);
        if (!end) {
            break;
        }
        bool fitted = fits(run, text, pattern, end);
        bool optional = *end == '*' || *end == '-' || *end == '?';
        if (fitted && *end != '?' && (optional || *end == '+')) {
            return match_repeats(run, text, pattern, end);
        }
        const char *found = fitted && optional ? match(run, text + 1, end + 1) : NULL;
        if (found || !(fitted || optional)) {
            return found;
        }
        text += !optional;
        pattern = end + optional;
    }
    return run->over ? NULL : text;
}

static const char *match(trial *run, const char *text, const char *pattern) {
    const char *end = ++run->depth > MAX_DEPTH ? give_up(run) : match_items(run, text, pattern);
    run->depth--;
    return end;
}

static void find_text(trial *run, const char *text, const char *wanted, size_t length) {
    for (; length && (size_t)(run->end - text) >= length && spend(run, 1); text++) {
        if (*text == *wanted && spend(run, (ptrdiff_t)length / 16) &&
            memcmp(text, wanted, length) == 0) {
            return;
        }
    }
}

int64_t rlua_search_cost(rlua_pattern_search search, const char *subject, size_t length,
                         size_t start, const char *pattern, size_t pattern_length, int64_t most) {
    trial run = {.start = subject,
                 .end = subject + length,
                 .pattern_end = pattern + pattern_length,
                 .most = most};
    if (search == RLUA_FIND_TEXT) {
        find_text(&run, subject + start, pattern, pattern_length);
        return run.steps;
    }
    bool anchored = search != RLUA_ITERATE && *pattern == '^';
    const char *previous = NULL;
    for (const char *text = subject + start; text <= run.end && !run.over;) {
        const char *end = match(&run, text, pattern + anchored);
        if (anchored || (end && search == RLUA_FIND)) {
            break;
        }
        if (end && end != previous) {
            text = previous = end;
        } else {
            text++;
        }
    }
    return run.steps;
}
