/* Creating patterns, and the public call that runs a join. */
#include "src/query/pattern.h"
#include "src/world/change.h"

static bool is_set(relics_operand operand) {
    return operand.variable || operand.entity;
}

static bool is_valid(relics_operand operand) {
    return operand.variable ? *operand.variable && !operand.entity : operand.entity != 0;
}

/* What is wrong with a clause, worded to follow its type's name; NULL if nothing is. */
static const char *clause_error(const relics_clause *clause) {
    bool is_edge = clause->type->role == RELICS_RELATIONSHIP;
    if (!is_edge && (is_set(clause->object) || clause->transitive)) {
        return "is not a relationship, so it takes no object and cannot be transitive";
    }
    if (is_edge && !is_set(clause->object)) {
        return "is a relationship, so it needs an object";
    }
    return is_valid(clause->subject) && (!is_edge || is_valid(clause->object))
               ? NULL
               : "has a subject or an object that is not either a variable or an entity";
}

static relics_status check_clauses(const relics_world *world, const relics_pattern_desc *desc) {
    if (!desc || !desc->clause_count) {
        return relics_fail(world->registry, RELICS_ERR_BAD_ARGUMENT, "a pattern needs a clause");
    }
    if (desc->clause_count > RELICS_MAX_CLAUSES) {
        return relics_fail(world->registry, RELICS_ERR_LIMIT, "a pattern has at most %d clauses",
                           RELICS_MAX_CLAUSES);
    }
    for (unsigned i = 0; i < desc->clause_count; i++) {
        RL_TRY(rl_check_type(world, desc->clauses[i].type));
        const char *problem = clause_error(&desc->clauses[i]);
        if (problem) {
            return relics_fail(world->registry, RELICS_ERR_BAD_ARGUMENT, "in clause %u, %s %s",
                               i + 1, desc->clauses[i].type->name->text, problem);
        }
    }
    return RELICS_OK;
}

uint32_t rl_pattern_find_variable(const relics_pattern *pattern, const char *name, size_t length) {
    uint32_t at = 0;
    while (at < pattern->variable_count &&
           (pattern->operands[at].name->length != length ||
            memcmp(pattern->operands[at].name->text, name, length) != 0)) {
        at++;
    }
    return at;
}

static relics_status add_variable(relics_pattern *pattern, const char *name) {
    uint32_t at = pattern->variable_count;
    if (name && rl_pattern_find_variable(pattern, name, strlen(name)) == at) {
        RL_TRY(rl_name_create(pattern->world->registry, name, &pattern->operands[at].name));
        pattern->operand_count = ++pattern->variable_count;
    }
    return RELICS_OK;
}

/* The number of a variable, or a new one for a constant. */
static uint8_t number_operand(relics_pattern *pattern, relics_operand operand) {
    if (operand.variable) {
        return (uint8_t)rl_pattern_find_variable(pattern, operand.variable,
                                                 strlen(operand.variable));
    }
    pattern->operands[pattern->operand_count].entity = operand.entity;
    return (uint8_t)pattern->operand_count++;
}

static void add_clause(relics_pattern *pattern, const relics_clause *given) {
    uint8_t subject = number_operand(pattern, given->subject);
    uint8_t object = is_set(given->object) ? number_operand(pattern, given->object) : subject;
    uint32_t at = pattern->clause_count++;
    for (; at && !given->transitive && pattern->clauses[at - 1].transitive; at--) {
        pattern->clauses[at] = pattern->clauses[at - 1];
    }
    pattern->clauses[at] =
        (rl_clause){given->type,       rl_operand_bit(subject) | rl_operand_bit(object),
                    {subject, object}, is_set(given->object),
                    given->transitive, given->absent};
    pattern->skips_disabled &= !rl_is_disabling_tag(given->type);
}

/* Fills in the sets of clauses, once those are in their final order. */
static void index_clauses(relics_pattern *pattern) {
    for (uint32_t i = 0; i < pattern->clause_count; i++) {
        const rl_clause *clause = &pattern->clauses[i];
        rl_clause_set bit = (rl_clause_set)1 << i;
        pattern->operands[clause->ends[RELICS_OUT]].ends[RELICS_OUT] |= bit;
        pattern->operands[clause->ends[RELICS_IN]].ends[RELICS_IN] |= bit;
        pattern->edges |= clause->is_edge ? bit : 0;
        pattern->positive |= clause->absent ? 0 : bit;
    }
}

static relics_status check_negations(const relics_pattern *pattern) {
    for (uint32_t i = 0; i < pattern->variable_count; i++) {
        const rl_clause_set *ends = pattern->operands[i].ends;
        if (!((ends[RELICS_OUT] | ends[RELICS_IN]) & pattern->positive)) {
            return relics_fail(pattern->world->registry, RELICS_ERR_BAD_ARGUMENT,
                               "the variable '%s' is unbound: it appears only in absent clauses",
                               pattern->operands[i].name->text);
        }
    }
    return RELICS_OK;
}

static void find_upstream(relics_pattern *pattern) {
    rl_pattern_operand *operands = pattern->operands;
    for (uint32_t i = 0; i < pattern->operand_count; i++) {
        operands[i].upstream = rl_operand_bit(i);
    }
    /* No way from one operand to another has more steps than there are clauses. */
    for (uint32_t pass = 0; pass < pattern->clause_count; pass++) {
        for (uint32_t i = 0; i < pattern->clause_count; i++) {
            const rl_clause *clause = &pattern->clauses[i];
            if (clause->is_edge && !clause->absent) {
                operands[clause->ends[RELICS_IN]].upstream |=
                    operands[clause->ends[RELICS_OUT]].upstream;
            }
        }
    }
}

static relics_status make_query(relics_pattern *pattern, uint32_t variable) {
    relics_term terms[RELICS_MAX_CLAUSES];
    relics_query_desc desc = {.terms = terms, .include_disabled = !pattern->skips_disabled};
    bool is_required = false;
    for (uint32_t i = 0; i < pattern->clause_count; i++) {
        const rl_clause *clause = &pattern->clauses[i];
        if (clause->ends[RELICS_OUT] == variable && (!clause->absent || !clause->is_edge)) {
            terms[desc.term_count++] = (relics_term){
                .type = clause->type, .op = clause->absent ? RELICS_WITHOUT : RELICS_WITH};
            is_required |= !clause->absent;
        }
    }
    return is_required
               ? relics_query_create(pattern->world, &desc, &pattern->operands[variable].query)
               : RELICS_OK;
}

static relics_status make_queries(relics_pattern *pattern) {
    for (uint32_t i = 0; i < pattern->variable_count; i++) {
        RL_TRY(make_query(pattern, i));
    }
    return RELICS_OK;
}

static relics_status build(relics_pattern *pattern, const relics_pattern_desc *desc) {
    for (size_t i = 0; i < desc->clause_count; i++) {
        RL_TRY(add_variable(pattern, desc->clauses[i].subject.variable));
        RL_TRY(add_variable(pattern, desc->clauses[i].object.variable));
    }
    pattern->skips_disabled = !desc->include_disabled;
    for (size_t i = 0; i < desc->clause_count; i++) {
        add_clause(pattern, &desc->clauses[i]);
    }
    index_clauses(pattern);
    RL_TRY(check_negations(pattern));
    find_upstream(pattern);
    return make_queries(pattern);
}

static relics_status new_pattern(relics_world *world, relics_pattern **out) {
    *out = rl_alloc_zeroed(&world->heap, sizeof **out);
    if (!*out) {
        rl_no_memory(world->registry);
        return RELICS_ERR_NO_MEMORY;
    }
    (*out)->world = world;
    (*out)->refs = 1;
    relics_world_retain(world);
    return RELICS_OK;
}

/* Hands over a pattern whose building ended in `status`, or frees it. */
static relics_status finish(relics_pattern *pattern, relics_status status, relics_pattern **out) {
    if (status == RELICS_OK) {
        *out = pattern;
    } else {
        relics_pattern_release(pattern);
    }
    return status;
}

relics_status relics_pattern_create(relics_world *world, const relics_pattern_desc *desc,
                                    relics_pattern **out) {
    relics_pattern *pattern;
    RL_TRY(rl_world_ready(world));
    RL_TRY(check_clauses(world, desc));
    RL_TRY(new_pattern(world, &pattern));
    return finish(pattern, build(pattern, desc), out);
}

relics_status rl_pattern_including_disabled(const relics_pattern *pattern, relics_pattern **out) {
    relics_pattern *copy;
    RL_TRY(new_pattern(pattern->world, &copy));
    *copy = *pattern;
    copy->refs = 1;
    copy->spare = NULL;
    copy->skips_disabled = false;
    for (uint32_t i = 0; i < copy->variable_count; i++) {
        relics_string_retain(copy->operands[i].name);
        copy->operands[i].query = NULL;
    }
    return finish(copy, make_queries(copy), out);
}

void relics_pattern_release(relics_pattern *pattern) {
    if (!pattern || --pattern->refs) {
        return;
    }
    relics_world *world = pattern->world;
    for (uint32_t i = 0; i < pattern->variable_count; i++) {
        relics_string_release(world->registry, pattern->operands[i].name);
        relics_query_release(pattern->operands[i].query);
    }
    rl_join_free_spare(pattern);
    rl_free(&world->heap, pattern, sizeof *pattern);
    relics_world_release(world);
}

const char *relics_pattern_variable(const relics_pattern *pattern, size_t index) {
    return index < pattern->variable_count ? pattern->operands[index].name->text : NULL;
}

static relics_status run_join(rl_join *join, const relics_match_desc *desc) {
    relics_world *world = join->pattern->world;
    relics_status status = RELICS_OK;
    while (status == RELICS_OK && (!desc->limit || join->count < desc->limit)) {
        rl_join_result result = rl_join_next(join);
        if (result == RL_JOIN_FOUND) {
            if (desc->visit) {
                RL_CALL_HOST(world, status = desc->visit(desc->context, join->values));
            }
        } else if (result == RL_JOIN_PAUSED) {
            join->work = 0;
            if (desc->progress) {
                RL_CALL_HOST(world, status = desc->progress(desc->context));
            }
        } else {
            return result == RL_JOIN_DONE ? RELICS_OK : rl_no_memory(world->registry);
        }
    }
    return status;
}

static rl_join_goal goal_of(const relics_match_desc *desc) {
    if (desc->visit) {
        return desc->limit == 1 ? RL_JOIN_FIRST : RL_JOIN_EACH;
    }
    return desc->limit ? RL_JOIN_COMMITTED : RL_JOIN_COUNT;
}

relics_status relics_pattern_match(relics_pattern *pattern, const relics_match_desc *desc,
                                   size_t *count) {
    relics_world *world = pattern->world;
    relics_match_desc options = desc ? *desc : (relics_match_desc){0};
    RL_TRY(rl_world_ready(world));
    RL_TRY(options.visit || options.progress ? rl_journal_forbid_callback(world) : RELICS_OK);
    rl_join *join = rl_join_create(pattern, goal_of(&options));
    if (!join) {
        return rl_no_memory(world->registry);
    }
    for (uint32_t i = 0; options.bound && i < pattern->variable_count; i++) {
        if (options.bound[i]) {
            rl_join_give(join, i, options.bound[i]);
        }
    }
    rl_lock(world);
    relics_status status = run_join(join, &options);
    if (count) {
        *count = (size_t)join->count;
    }
    rl_join_release(join);
    return rl_unlock_and_flush(world, status);
}
