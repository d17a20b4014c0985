/* How a value of an earlier declaration of a type becomes a value of the present one: which old
 * field supplies each new field, and which changes of length and kind are allowed. Migrations and
 * loads share these rules. A field that is kept never loses its value, except by rounding to
 * f32. */
#include "src/type/type.h"

#include "src/type/number.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

static int find_name(const char *const *names, uint32_t count, const char *name) {
    for (uint32_t i = 0; name && i < count; i++) {
        if (strcmp(names[i], name) == 0) {
            return (int)i;
        }
    }
    return RL_NO_FIELD;
}

/* Makes the old field `source` supply the renamed `field`. It takes `source` from a field that
 * matched it by name, but returns false if another renamed field has it. */
static bool claim_source(const rl_schema *schema, int *sources, bool *renamed, uint32_t field,
                         int source) {
    for (uint32_t other = 0; other < schema->field_count; other++) {
        if (sources[other] == source) {
            if (renamed[other]) {
                return false;
            }
            sources[other] = RL_NO_FIELD;
        }
    }
    sources[field] = source;
    renamed[field] = true;
    return true;
}

void rl_fields_match(const rl_schema *schema, const char *const *old_names, uint32_t old_count,
                     int *sources) {
    bool renamed[RELICS_MAX_FIELDS] = {false};
    for (uint32_t i = 0; i < schema->field_count; i++) {
        sources[i] = find_name(old_names, old_count, schema->fields[i].info.name);
    }
    /* One rename can free a name for the next, as in a to b and b to c. */
    for (bool again = true; again;) {
        again = false;
        for (uint32_t i = 0; i < schema->field_count; i++) {
            if (sources[i] == RL_NO_FIELD) {
                int source = find_name(old_names, old_count, schema->fields[i].info.was);
                again |= source != RL_NO_FIELD && claim_source(schema, sources, renamed, i, source);
            }
        }
    }
}

static const char *describe_length(char *text, size_t size, uint32_t count) {
    snprintf(text, size, "an array of %" PRIu32, count);
    return count ? text : "a single value";
}

relics_status rl_check_length(const relics_type *type, const rl_field *field, uint32_t old_count) {
    uint32_t count = field->info.count;
    if (count >= old_count && !count == !old_count) {
        return RELICS_OK;
    }
    char before[32];
    char after[32];
    return relics_fail(type->registry, RELICS_ERR_CONFLICT, "%s.%s cannot change from %s to %s",
                       type->name->text, field->info.name,
                       describe_length(before, sizeof before, old_count),
                       describe_length(after, sizeof after, count));
}

bool rl_cell_convert(relics_kind kind, void *to, relics_kind old_kind, const void *from) {
    if (kind == old_kind) {
        memcpy(to, from, relics_kind_size(kind));
        return true;
    }
    if (!rl_kind_is_number(kind) || !rl_kind_is_number(old_kind)) {
        return false;
    }
    if (rl_kind_is_float(old_kind)) {
        double number = rl_load_float(old_kind, from);
        bool overflows = kind == RELICS_F32 && isfinite(number) && isinf((float)number);
        return !overflows && rl_store_float(kind, to, number);
    }
    int64_t integer = rl_load_integer(old_kind, from);
    double nearest = (double)integer;
    bool exact = nearest < 0x1p63 && (int64_t)nearest == integer;
    return (exact || kind != RELICS_F64) && rl_store_integer(kind, to, integer);
}

relics_status rl_refuse_cell(const relics_type *type, const rl_field *field, relics_kind old_kind,
                             const void *from) {
    char value[48] = "values";
    if (rl_kind_is_float(old_kind)) {
        snprintf(value, sizeof value, "the value %.17g", rl_load_float(old_kind, from));
    } else if (rl_kind_is_number(old_kind)) {
        snprintf(value, sizeof value, "the value %" PRId64, rl_load_integer(old_kind, from));
    }
    return relics_fail(type->registry, RELICS_ERR_CONFLICT,
                       "%s.%s cannot change from %s to %s: it holds %s that would be lost; "
                       "a field under a new name would start from its default",
                       type->name->text, field->info.name, relics_kind_name(old_kind),
                       relics_kind_name(field->info.kind), value);
}
