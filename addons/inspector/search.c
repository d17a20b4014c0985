/* A search of a whole world for one page of entities, in steps that each take a small part of a
 * tick. It goes through the entities by slot, since a slot stays the same while the game runs on
 * between the steps. A sorted search keeps the best entities so far, and reads their keys afresh in
 * each step, so it holds nothing that the game can invalidate. */
#include "../support/number.h"
#include "inspector.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define SEARCH_CLASS "inspector search"

enum {
    MAX_KEPT = 1000,      /* The most entities that a search keeps. */
    STEP_SLOTS = 512,     /* The most slots in one step. */
    STEP_WORK = 50000,    /* A step ends after about this many comparisons of characters. */
    MAX_CONDITIONS = 32,  /* The most terms of a query. */
    MAX_PHRASE = 256,     /* The most bytes in the words to find. */
    MAX_SEARCHED = 10000, /* Only this many bytes of a string are searched. */
    MAX_SEARCHED_TYPES = 256
};

/* One term of a query. */
typedef struct search_term {
    const relics_type *type;
    relics_entity other; /* The other end of an edge, or zero for any. */
    bool incoming;       /* The entity is the edge's target. */
    bool negated;
    bool alternative; /* It or the next term must hold. */
} search_term;

/* One of the words that an entity must mention. */
typedef struct search_word {
    size_t start, length; /* Where it is in the phrase. */
    relics_entity id;     /* The number that it spells, or zero. */
} search_word;

/* An entity with its key in a sorted search. The members that the key does not use are zero. */
typedef struct search_entry {
    relics_entity entity;
    bool absent;     /* It lacks the field, or has NaN there, and so comes last. */
    bool descending; /* Kept here, since qsort() passes no context. */
    double number;
    int64_t integer;
    const relics_string *text; /* Valid only during one step. */
} search_entry;

typedef struct entity_search {
    search_term terms[MAX_CONDITIONS];
    size_t term_count;
    int32_t phrase[MAX_PHRASE];
    search_word words[MAX_PHRASE / 2];
    size_t word_count;
    bool sorted, descending;
    const relics_type *sort_type; /* NULL to sort by id. The user value names the field. */
    int sort_field;               /* That field's index during one step. */
    relics_entity until;          /* The search ends at this entity. */
    uint32_t slot;                /* The next slot to visit. */
    size_t offset, limit, found, work;
    size_t count;           /* How many entries are kept. */
    search_entry entries[]; /* Room for those and, if it is sorted, for one step's more. */
} entity_search;

static bool term_holds(const relics_world *world, relics_entity entity, const search_term *term) {
    if (term->other) {
        return term->incoming ? relics_has_edge(world, term->other, term->type, entity)
                              : relics_has_edge(world, entity, term->type, term->other);
    }
    return term->incoming ? relics_neighbours(world, entity, term->type, RELICS_IN, NULL, 0) > 0
                          : relics_has(world, entity, term->type);
}

static bool terms_hold(const entity_search *search, const relics_world *world,
                       relics_entity entity) {
    bool holds = false;
    for (size_t i = 0; i < search->term_count; i++) {
        const search_term *term = &search->terms[i];
        holds = holds || term_holds(world, entity, term) != term->negated;
        if (!term->alternative && !holds) {
            return false;
        }
        holds = holds && term->alternative;
    }
    return true;
}

/* Marks the words that a text contains, and returns how many were not marked before. */
static size_t mark_words(entity_search *search, const char *text, size_t size, bool *marked) {
    int32_t folded[MAX_SEARCHED];
    size_t length = inspector_fold(text, size < MAX_SEARCHED ? size : MAX_SEARCHED, folded);
    size_t count = 0;
    for (size_t i = 0; i < search->word_count; i++) {
        const int32_t *word = search->phrase + search->words[i].start;
        size_t letters = search->words[i].length;
        for (size_t at = 0; !marked[i] && at + letters <= length; at++) {
            marked[i] = folded[at] == *word && !memcmp(folded + at, word, letters * sizeof *word);
            count += marked[i];
        }
    }
    search->work += length * (search->word_count + 1);
    return count;
}

/* Whether each word is the entity's id, or is in the name of its prefab or of one of its types, or
 * in a string field of one of its components. */
static bool mentions_words(entity_search *search, relics_world *world, relics_entity entity) {
    bool marked[MAX_PHRASE / 2];
    size_t left = search->word_count;
    for (size_t i = 0; i < search->word_count; i++) {
        marked[i] = search->words[i].id == entity;
        left -= marked[i];
    }
    const char *prefab = left ? relics_prefab_of(world, entity) : NULL;
    left -= prefab ? mark_words(search, prefab, strlen(prefab), marked) : 0;
    const relics_type *types[MAX_SEARCHED_TYPES];
    size_t count = left ? relics_types_of(world, entity, types, MAX_SEARCHED_TYPES) : 0;
    for (size_t i = 0; left && i < count && i < MAX_SEARCHED_TYPES; i++) {
        const char *name = relics_type_name(types[i]);
        left -= mark_words(search, name, strlen(name), marked);
        bool is_component = relics_type_role(types[i]) == RELICS_COMPONENT;
        size_t fields = is_component ? relics_type_field_count(types[i]) : 0;
        for (int field = 0; left && (size_t)field < fields; field++) {
            relics_string *text;
            if (relics_type_field(types[i], field)->kind == RELICS_STRING &&
                relics_read(world, entity, types[i], field, &text) == RELICS_OK) {
                left -= mark_words(search, relics_string_text(text), relics_string_length(text),
                                   marked);
            }
        }
    }
    return !left;
}

/* Reads an entity's key. The field is looked up in each step, since a reload can change it. */
static search_entry entry_of(const entity_search *search, relics_world *world,
                             relics_entity entity) {
    search_entry entry = {.entity = entity, .descending = search->descending};
    const relics_type *type = search->sort_type;
    if (!type) {
        entry.integer = (int64_t)entity;
        return entry;
    }
    const relics_field *field = relics_type_field(type, search->sort_field);
    union {
        double number;
        int64_t integer;
        bool flag;
        relics_string *text;
    } cell;
    if (!field || field->count || field->kind == RELICS_ANY || !relics_has(world, entity, type) ||
        relics_read(world, entity, type, search->sort_field, &cell) != RELICS_OK) {
        entry.absent = true;
    } else if (field->kind == RELICS_STRING) {
        entry.text = cell.text;
    } else if (field->kind == RELICS_I64 || field->kind == RELICS_ENTITY) {
        entry.integer = cell.integer;
        entry.absent =
            field->kind == RELICS_ENTITY && !relics_alive(world, (relics_entity)cell.integer);
    } else {
        entry.number = field->kind == RELICS_BOOL ? cell.flag : addon_number(&cell, field->kind, 0);
        entry.absent = isnan(entry.number);
    }
    return entry;
}

static int compare_keys(const search_entry *a, const search_entry *b) {
    if (a->text != b->text) {
        int order = strncmp(relics_string_text(a->text), relics_string_text(b->text), MAX_PHRASE);
        return (order > 0) - (order < 0);
    }
    return a->number != b->number ? (a->number > b->number) - (a->number < b->number)
                                  : (a->integer > b->integer) - (a->integer < b->integer);
}

/* Ties go by id, so that rows keep still from one search to the next. */
static int compare_entries(const void *first, const void *second) {
    const search_entry *a = first, *b = second;
    if (a->absent != b->absent) {
        return a->absent - b->absent;
    }
    int order = a->absent ? 0 : a->descending ? compare_keys(b, a) : compare_keys(a, b);
    return order ? order : (a->entity > b->entity) - (a->entity < b->entity);
}

/* Drops the kept entities that have died or no longer meet the terms, and reads the others' keys.
 * Returns the one that comes last. */
static const search_entry *renew_entries(entity_search *search, relics_world *world) {
    const search_entry *last = NULL;
    size_t kept = 0;
    for (size_t i = 0; i < search->count; i++) {
        relics_entity entity = search->entries[i].entity;
        if (relics_alive(world, entity) && terms_hold(search, world, entity)) {
            search_entry *entry = &search->entries[kept++];
            *entry = entry_of(search, world, entity);
            last = !last || compare_entries(entry, last) > 0 ? entry : last;
        }
    }
    search->count = kept;
    return last;
}

/* Takes one step, and returns whether it was the last. */
static bool step_search(entity_search *search, relics_world *world) {
    const search_entry *last = renew_entries(search, world);
    size_t before = search->count, wanted = search->limit + (search->sorted ? search->offset : 0);
    bool unfiltered = !search->term_count && !search->word_count && !search->sorted;
    uint32_t end = relics_slot_limit(world);
    search->work = 0;
    for (int i = 0; i < STEP_SLOTS && search->slot < end && search->work < STEP_WORK; i++) {
        relics_entity entity = relics_entity_in(world, search->slot++);
        if (entity && entity == search->until) {
            return true;
        }
        if (!entity || !terms_hold(search, world, entity) ||
            (search->word_count && !mentions_words(search, world, entity))) {
            continue;
        }
        search_entry entry = entry_of(search, world, entity);
        bool past_offset = search->found++ >= search->offset;
        if (search->sorted ? before < wanted || (last && compare_entries(&entry, last) < 0)
                           : past_offset && search->count < wanted) {
            search->entries[search->count++] = entry;
        }
        if (unfiltered && wanted && search->count == wanted) {
            search->found = relics_world_count(world);
            return true;
        }
    }
    bool done = search->slot >= end;
    if (search->sorted && (done || search->count > before)) {
        qsort(search->entries, search->count, sizeof *search->entries, compare_entries);
        search->count = search->count < wanted ? search->count : wanted;
    }
    return done;
}

int inspector_advance(lua_State *L) {
    entity_search *search = net_check_object(L, 2, SEARCH_CLASS);
    relics_world *world = relics_lua_check_world(L, 1);
    if (lua_getiuservalue(L, 2, 1) == LUA_TSTRING) {
        search->sort_field = relics_type_field_index(search->sort_type, lua_tostring(L, -1));
    }
    if (!step_search(search, world)) {
        return 0;
    }
    relics_entity page[MAX_KEPT];
    size_t count = 0;
    for (size_t i = search->sorted ? search->offset : 0; i < search->count; i++) {
        page[count++] = search->entries[i].entity;
    }
    relics_lua_push_entities(L, world, page, count);
    lua_pushinteger(L, (lua_Integer)search->found);
    return 2;
}

/* Returns an integer from the table on top of the stack; zero if it has none of that name. */
static uint64_t integer_member(lua_State *L, const char *key, lua_Integer most) {
    lua_Integer value = lua_getfield(L, -1, key) == LUA_TNIL ? 0 : net_check_integer(L, -1);
    net_expect(L, value >= 0 && value <= most, "a number in range");
    lua_pop(L, 1);
    return (uint64_t)value;
}

static bool flag_member(lua_State *L, const char *key) {
    lua_getfield(L, -1, key);
    bool flag = lua_toboolean(L, -1);
    lua_pop(L, 1);
    return flag;
}

/* Reads the list of terms on top of the stack. */
static void read_search_terms(lua_State *L, entity_search *search) {
    net_check_table(L, -1);
    search->term_count = lua_rawlen(L, -1);
    net_expect(L, search->term_count <= MAX_CONDITIONS, "at most 32 terms");
    for (size_t i = 0; i < search->term_count; i++) {
        search_term *term = &search->terms[i];
        lua_rawgeti(L, -1, (lua_Integer)i + 1);
        term->other = integer_member(L, "other", LUA_MAXINTEGER);
        term->incoming = flag_member(L, "incoming");
        term->negated = flag_member(L, "negated");
        term->alternative = flag_member(L, "alternative");
        lua_getfield(L, -1, "type");
        term->type = relics_lua_check_type(L, lua_gettop(L));
        lua_pop(L, 2);
    }
}

/* Splits the string on top of the stack into words, at plain and ideographic spaces. */
static void read_search_words(lua_State *L, entity_search *search) {
    enum { IDEOGRAPHIC_SPACE = 0x3000, MAX_ID_DIGITS = 16 };
    size_t size;
    const char *text = net_check_text(L, -1, &size);
    net_expect(L, size <= MAX_PHRASE, "at most 256 bytes to search for");
    size_t length = inspector_fold(text, size, search->phrase);
    for (size_t at = 0; at < length; at++) {
        search_word word = {.start = at};
        bool is_number = true;
        for (; at < length && search->phrase[at] > ' ' && search->phrase[at] != IDEOGRAPHIC_SPACE;
             at++) {
            uint32_t digit = (uint32_t)search->phrase[at] - '0';
            is_number = is_number && digit <= 9 && word.length < MAX_ID_DIGITS;
            word.id = is_number ? word.id * 10 + digit : 0;
            word.length++;
        }
        if (word.length) {
            search->words[search->word_count++] = word;
        }
    }
}

int inspector_search(lua_State *L) {
    net_check_table(L, 1);
    lua_settop(L, 1);
    entity_search options = {.sorted = flag_member(L, "sorted")};
    options.descending = flag_member(L, "descending");
    options.until = integer_member(L, "before", LUA_MAXINTEGER);
    options.limit = (size_t)integer_member(L, "limit", MAX_KEPT);
    options.offset = (size_t)integer_member(
        L, "offset", options.sorted ? (lua_Integer)(MAX_KEPT - options.limit) : INT32_MAX);
    size_t room = options.limit + (options.sorted ? options.offset + STEP_SLOTS : 0);
    entity_search *search = lua_newuserdatauv(L, sizeof *search + room * sizeof(search_entry), 1);
    *search = options;
    luaL_newmetatable(L, SEARCH_CLASS);
    lua_setmetatable(L, 2);
    if (lua_getfield(L, 1, "terms") != LUA_TNIL) {
        read_search_terms(L, search);
    }
    if (lua_getfield(L, 1, "words") != LUA_TNIL) {
        read_search_words(L, search);
    }
    if (lua_getfield(L, 1, "type") != LUA_TNIL) {
        search->sort_type = relics_lua_check_type(L, lua_gettop(L));
        lua_getfield(L, 1, "field");
        net_check_text(L, -1, NULL);
        lua_setiuservalue(L, 2, 1);
    }
    lua_settop(L, 2);
    return 1;
}
