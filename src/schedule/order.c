/* The order of the systems within each phase, by Kahn's topological sort of their `before` and
 * `after` rules. Of the systems that are ready, a skew heap picks the one of lowest rank, and then
 * the earliest registered.
 *
 * Sorting never allocates: its memory is reserved as each system is registered. So removing a
 * system, or undoing a change, cannot fail. */
#include "src/world/world.h"

/* Ranks. `before = "*"` is early and `after = "*"` is late. A "*" is a rank and not a rule, so that
 * several systems can have it and a rule that names a system overrides it. */
enum { EARLY, ORDINARY, LATE };

/* The indices of the two ends of a rule. */
enum { FIRST, THEN };

bool rl_systems_reserve(relics_world *world) {
    rl_schedule *schedule = &world->schedule;
    return RL_RESERVE(&world->heap, schedule->registered, 1) &&
           RL_RESERVE(&world->heap, schedule->order, 1) &&
           rl_map_reserve(&world->heap, &schedule->ordering, schedule->registered.count + 1U);
}

static void link_rule(rl_rule *rule, relics_system *first, relics_system *then) {
    if (first && then) {
        *rule = (rl_rule){{first, then}, {first->node.rules[FIRST], then->node.rules[THEN]}};
        first->node.rules[FIRST] = then->node.rules[THEN] = rule;
        then->node.in_degree++;
    }
}

/* Builds the graph of one phase's systems, and leaves the map `named` empty again. Rules that name
 * no system of the phase are left out. */
static void link_rules(rl_map *named, relics_system *const *systems, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        systems[i]->node = (rl_order_node){.position = i, .rank = ORDINARY};
        rl_map_set(named, (uintptr_t)systems[i]->name, (uintptr_t)systems[i]);
    }
    for (uint32_t i = 0; i < count; i++) {
        relics_system *system = systems[i];
        rl_rule *rule = system->rules.items;
        for (uint32_t at = 0; at < system->after.count; at++) {
            link_rule(rule++, rl_map_get_pointer(named, (uintptr_t)system->after.items[at]),
                      system);
        }
        for (uint32_t at = 0; at < system->before.count; at++) {
            link_rule(rule++, system,
                      rl_map_get_pointer(named, (uintptr_t)system->before.items[at]));
        }
    }
    for (uint32_t i = 0; i < count; i++) {
        rl_map_set(named, (uintptr_t)systems[i]->name, 0);
    }
}

/* Makes a system early, with all its predecessors. The worklist is linked through `left`. */
static void make_early(relics_system *system) {
    system->node.rank = EARLY;
    while (system) {
        relics_system *pending = system->node.left;
        system->node.left = NULL;
        for (const rl_rule *rule = system->node.rules[THEN]; rule; rule = rule->next[THEN]) {
            relics_system *first = rule->ends[FIRST];
            if (first->node.rank != EARLY) {
                first->node.rank = EARLY;
                first->node.left = pending;
                pending = first;
            }
        }
        system = pending;
    }
}

static void rank_systems(const relics_world *world, relics_system *const *systems, uint32_t count) {
    const relics_string *all = rl_name_find(world->registry, "*");
    for (uint32_t i = 0; i < count; i++) {
        if (rl_names_have(&systems[i]->before, all)) {
            make_early(systems[i]);
        } else if (systems[i]->node.rank != EARLY && rl_names_have(&systems[i]->after, all)) {
            systems[i]->node.rank = LATE;
        }
    }
}

static bool runs_sooner(const rl_order_node *a, const rl_order_node *b) {
    return a->rank != b->rank ? a->rank < b->rank : a->position < b->position;
}

/* Merges two skew heaps of ready systems. The system to run next is at the top. */
static relics_system *merge(relics_system *a, relics_system *b) {
    relics_system *top = NULL;
    relics_system **end = &top;
    while (a && b) {
        relics_system *sooner = runs_sooner(&a->node, &b->node) ? a : b;
        b = sooner == a ? b : a;
        a = sooner->node.right;
        sooner->node.right = sooner->node.left;
        *end = sooner;
        end = &sooner->node.left;
    }
    *end = a ? a : b;
    return top;
}

/* A predecessor of `system` that the sort could not place either. */
static const relics_system *blocker_of(const relics_system *system) {
    const rl_rule *rule = system->node.rules[THEN];
    while (!rule->ends[FIRST]->node.in_degree) {
        rule = rule->next[THEN];
    }
    return rule->ends[FIRST];
}

/* Fails with the names of a cycle. Each of the phase's `count` unplaced systems has an unplaced
 * predecessor, so `count` steps back from any of them end on a cycle. */
static relics_status fail_cycle(relics_world *world, const relics_string *phase, uint32_t count) {
    relics_registry *registry = world->registry;
    relics_system *const *waiting = world->schedule.registered.items;
    while ((*waiting)->phase != phase || !(*waiting)->node.in_degree) {
        waiting++;
    }
    const relics_system *start = *waiting;
    for (uint32_t i = 0; i < count; i++) {
        start = blocker_of(start);
    }
    relics_fail(registry, RELICS_ERR_CYCLE, "the order of systems has a loop: '%s'",
                start->name->text);
    const relics_system *system = start;
    do {
        system = blocker_of(system);
        relics_fail(registry, RELICS_ERR_CYCLE, "%s after '%s'", registry->error,
                    system->name->text);
    } while (system != start);
    return RELICS_ERR_CYCLE;
}

/* Sorts one phase's systems in place. They come in order of registration. */
static relics_status order_phase(relics_world *world, relics_system **systems, uint32_t count) {
    link_rules(&world->schedule.ordering, systems, count);
    rank_systems(world, systems, count);
    relics_system *ready = NULL;
    for (uint32_t i = count; i--;) {
        ready = systems[i]->node.in_degree ? ready : merge(ready, systems[i]);
    }
    uint32_t placed = 0;
    while (ready) {
        const rl_order_node *node = &ready->node;
        systems[placed++] = ready;
        ready = merge(node->left, node->right);
        for (const rl_rule *rule = node->rules[FIRST]; rule; rule = rule->next[FIRST]) {
            ready = --rule->ends[THEN]->node.in_degree ? ready : merge(ready, rule->ends[THEN]);
        }
    }
    return placed == count ? RELICS_OK : fail_cycle(world, systems[0]->phase, count - placed);
}

relics_status rl_systems_order(relics_world *world) {
    rl_schedule *schedule = &world->schedule;
    relics_system **order = schedule->order.items;
    uint32_t count = 0;
    schedule->version++;
    schedule->order.count = schedule->registered.count;
    for (uint32_t phase = 0; phase < schedule->phases.count; phase++) {
        uint32_t first = count;
        bool has_rules = false;
        for (uint32_t i = 0; i < schedule->registered.count; i++) {
            relics_system *system = schedule->registered.items[i];
            if (system->phase == schedule->phases.items[phase].name) {
                order[count++] = system;
                has_rules |= system->rules.count != 0;
            }
        }
        schedule->phases.items[phase].has_systems = count > first;
        RL_TRY(has_rules ? order_phase(world, order + first, count - first) : RELICS_OK);
    }
    return RELICS_OK;
}

relics_status rl_system_insert(relics_system *system, uint32_t at) {
    rl_systems *registered = &system->world->schedule.registered;
    relics_system *old = at < registered->count ? registered->items[at] : NULL;
    registered->items[at] = system;
    registered->count += !old;
    relics_status status = rl_systems_order(system->world);
    if (status != RELICS_OK) {
        registered->items[at] = old;
        registered->count -= !old;
        rl_systems_order(system->world);
    }
    return status;
}
