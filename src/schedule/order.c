/* The order of the systems within each phase, by Kahn's topological sort of their `before` and
 * `after` rules. Of the systems that are ready, a skew heap picks the one of lowest rank, and then
 * the earliest registered.
 *
 * The sort waits until the order is needed. It never allocates, as its memory is reserved when each
 * system is registered, so it cannot fail then. */
#include "src/world/world.h"

/* Ranks. `before = "*"` is early and `after = "*"` is late. A "*" is a rank and not a rule, so that
 * several systems can have it and a rule that names a system overrides it. */
enum { EARLY, ORDINARY, LATE };

/* The indices of the two ends of a rule. */
enum { FIRST, THEN };

/* A rule that names no system of its own phase is left out. */
static void link_rule(rl_rule *rule, relics_system *first, relics_system *then) {
    if (first && then && first->phase == then->phase) {
        rule->ends[FIRST] = first;
        rule->ends[THEN] = then;
        rule->next[FIRST] = first->node.rules[FIRST];
        rule->next[THEN] = then->node.rules[THEN];
        first->node.rules[FIRST] = then->node.rules[THEN] = rule;
        then->node.in_degree++;
    }
}

/* Builds the graph of one phase's systems. */
static void link_rules(const rl_schedule *schedule, relics_system *const *systems, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        systems[i]->node = (rl_order_node){.position = i, .rank = ORDINARY};
    }
    for (uint32_t i = 0; i < count; i++) {
        relics_system *system = systems[i];
        rl_rule *rule = system->rules.items;
        for (uint32_t at = 0; at < system->after.count; at++) {
            link_rule(rule++, rl_system_named(schedule, system->after.items[at]), system);
        }
        for (uint32_t at = 0; at < system->before.count; at++) {
            link_rule(rule++, system, rl_system_named(schedule, system->before.items[at]));
        }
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
    const relics_system *start = world->schedule.registered.first;
    while (start->phase != phase || !start->node.in_degree) {
        start = start->next;
    }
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
    link_rules(&world->schedule, systems, count);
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

relics_status rl_systems_sort(relics_world *world) {
    rl_schedule *schedule = &world->schedule;
    relics_system **order = schedule->order.items;
    uint32_t count = 0;
    schedule->version++;
    schedule->order.count = 0;
    for (uint32_t phase = 0; phase < schedule->phases.count; phase++) {
        uint32_t first = count;
        bool has_rules = false;
        for (relics_system *system = schedule->registered.first; system; system = system->next) {
            if (system->phase == schedule->phases.items[phase].name) {
                order[count++] = system;
                has_rules |= system->rules.count != 0;
            }
        }
        schedule->phases.items[phase].has_systems = count > first;
        RL_TRY(has_rules ? order_phase(world, order + first, count - first) : RELICS_OK);
    }
    for (uint32_t i = 0; i < count; i++) {
        order[i]->place = i;
    }
    schedule->order.count = count;
    schedule->is_ordered = true;
    return RELICS_OK;
}

void rl_systems_order(relics_world *world) {
    if (!world->schedule.is_ordered) {
        rl_systems_sort(world);
    }
}
