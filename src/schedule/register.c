/* The registered systems: their list, and the maps that find a system and the rules that name it.
 *
 * Nothing here sorts, so that n changes cost about n. But a registration that would close a loop
 * must fail at once. The others had no loop, so any loop passes through the new system, and a
 * search from it finds out. The search goes both ways in turn, and ends when either way does. */
#include "src/world/world.h"

bool rl_system_reserve(const relics_system *system) {
    rl_heap *heap = &system->world->heap;
    rl_schedule *schedule = &system->world->schedule;
    return RL_RESERVE(heap, schedule->order, schedule->registered.count + 1U) &&
           rl_map_reserve(heap, &schedule->named, 1) &&
           rl_map_reserve(heap, &schedule->mentions[RL_AFTER], system->after.count) &&
           rl_map_reserve(heap, &schedule->mentions[RL_BEFORE], system->before.count);
}

static const rl_names *names_of(const relics_system *system, rl_side side) {
    return side == RL_AFTER ? &system->after : &system->before;
}

/* The rules that have this system's name on one side. */
static rl_rule *mentions_of(const relics_system *system, rl_side side) {
    return rl_map_get_pointer(&system->world->schedule.mentions[side], (uintptr_t)system->name);
}

/* Adds each of a system's rules to the mentions of the name that it has, or takes it out. */
static void list_rules(relics_system *system, bool listed) {
    rl_rule *rule = system->rules.items;
    for (rl_side side = RL_AFTER; side <= RL_BEFORE; side++) {
        rl_map *mentions = &system->world->schedule.mentions[side];
        for (uint32_t i = 0; i < names_of(system, side)->count; i++, rule++) {
            uintptr_t name = (uintptr_t)names_of(system, side)->items[i];
            if (listed) {
                *rule = (rl_rule){.owner = system, .older = rl_map_get_pointer(mentions, name)};
            }
            if (rule->older) {
                rule->older->newer = listed ? rule : rule->newer;
            }
            if (rule->newer) {
                rule->newer->older = rule->older;
            } else {
                rl_map_set(mentions, name, (uintptr_t)(listed ? rule : rule->older));
            }
        }
    }
}

/* Whether a system has no rule and is named by none, so that it has no bearing on the order of the
 * others. A running pass then need not start again when it comes or goes. */
static bool stands_alone(const relics_system *system) {
    return !system->rules.count && !mentions_of(system, RL_AFTER) &&
           !mentions_of(system, RL_BEFORE);
}

/* Registers a system just ahead of `next`, or last if that is NULL. */
static void link_system(relics_system *system, relics_system *next) {
    rl_schedule *schedule = &system->world->schedule;
    system->next = next;
    system->previous = next ? next->previous : schedule->registered.last;
    *(system->previous ? &system->previous->next : &schedule->registered.first) = system;
    *(next ? &next->previous : &schedule->registered.last) = system;
    schedule->registered.count++;
    rl_map_set(&schedule->named, (uintptr_t)system->name, (uintptr_t)system);
    list_rules(system, true);
    schedule->is_ordered = false;
    schedule->version += !stands_alone(system);
}

void rl_system_unregister(relics_system *system) {
    rl_schedule *schedule = &system->world->schedule;
    *(system->previous ? &system->previous->next : &schedule->registered.first) = system->next;
    *(system->next ? &system->next->previous : &schedule->registered.last) = system->previous;
    schedule->registered.count--;
    rl_map_set(&schedule->named, (uintptr_t)system->name, 0);
    list_rules(system, false);
    if (system->place < schedule->order.count && schedule->order.items[system->place] == system) {
        schedule->order.items[system->place] = NULL;
    }
    schedule->is_ordered = false;
    schedule->version += !stands_alone(system);
}

void rl_system_move_first(relics_system *system) {
    rl_schedule *schedule = &system->world->schedule;
    rl_system_unregister(system);
    link_system(system, schedule->registered.first);
    schedule->version++;
}

/* One way of the search for a loop: to the systems that `start` runs after, or before. */
typedef struct search {
    const relics_system *start;
    rl_side side;
    uint64_t number;        /* Marks the systems that it has reached. */
    relics_system *pending; /* A stack of those whose rules it has yet to follow. */
    size_t work;            /* How many rules it has followed. */
    bool has_looped;
} search;

static void reach(search *way, relics_system *system) {
    way->work++;
    if (system && system->phase == way->start->phase &&
        system->reached[way->side].by != way->number) {
        way->has_looped |= system == way->start;
        system->reached[way->side] = (rl_reached){way->number, way->pending};
        way->pending = system;
    }
}

static void follow_rules(search *way, const relics_system *system) {
    const rl_names *names = names_of(system, way->side);
    for (uint32_t i = 0; i < names->count; i++) {
        reach(way, rl_system_named(&system->world->schedule, names->items[i]));
    }
    for (const rl_rule *rule = mentions_of(system, !way->side); rule; rule = rule->older) {
        reach(way, rule->owner);
    }
}

static bool is_on_loop(const relics_system *system) {
    uint64_t number = ++system->world->schedule.searches;
    search ways[2];
    for (rl_side side = RL_AFTER; side <= RL_BEFORE; side++) {
        ways[side] = (search){.start = system, .side = side, .number = number};
        follow_rules(&ways[side], system);
    }
    while (ways[0].pending && ways[1].pending && !ways[0].has_looped && !ways[1].has_looped) {
        search *way = &ways[ways[1].work < ways[0].work];
        const relics_system *next = way->pending;
        way->pending = next->reached[way->side].next;
        follow_rules(way, next);
    }
    return ways[0].has_looped || ways[1].has_looped;
}

/* Whether a system's rules are the first of another's, so that it closes no loop in its place. */
static bool adds_no_rule(const relics_system *system, const relics_system *old) {
    bool same = old && old->phase == system->phase;
    for (rl_side side = RL_AFTER; same && side <= RL_BEFORE; side++) {
        const rl_names *names = names_of(system, side), *known = names_of(old, side);
        for (uint32_t i = 0; same && i < names->count; i++) {
            same = i < known->count && names->items[i] == known->items[i];
        }
    }
    return same;
}

relics_status rl_system_register(relics_system *system, relics_system *old) {
    relics_system *next = old ? old->next : NULL;
    if (old) {
        rl_system_unregister(old);
        system->world->schedule.version++;
    }
    link_system(system, next);
    if (adds_no_rule(system, old) || !is_on_loop(system)) {
        return RELICS_OK;
    }
    relics_status status = rl_systems_sort(system->world); /* It words the error. */
    rl_system_unregister(system);
    if (old) {
        link_system(old, next);
    }
    return status;
}
