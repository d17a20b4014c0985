/* The compiler's state: places, constants, what each register holds, and the versions at which
 * paths meet.
 *
 * A register's value is in its own home, in the home of a lower register that has the same value,
 * or in a place that no row writes. So moving a register home never overwrites another's value. */
#include "bindings/compiler/scalar/compiler.h"

enum {
    MAX_PLACES = (UINT16_MAX + 1) / sizeof(sk_register),
    MAX_VERSIONS = 32,     /* Of one instruction, reached through the same calls. */
    SPECIFIC_VERSIONS = 4, /* Later ones no longer know which string or object a register has. */
    VIRTUAL_VERSIONS = 12, /* Later ones have no virtual tables. */
};

/* Places. */

void sk_expect_places(sk_compiler *c, int count) {
    rlua_scalar *kernel = c->m->kernel;
    while (kernel->next_capacity < RLUA_MIN(c->program->place_count + count, MAX_PLACES)) {
        kernel->next_capacity *= 2;
    }
    if (kernel->next_capacity > kernel->capacity) {
        c->m->must_restart = true;
        sk_stop(c);
    }
}

int sk_new_places(sk_compiler *c, sk_role role, int count) {
    sk_program *program = c->program;
    int first = program->place_count;
    if (first + count > MAX_PLACES) {
        sk_refuse(c, "uses too many variables and constants");
    }
    sk_expect_places(c, count);
    for (int i = 0; i < count; i++) {
        program->places[program->place_count++].role = (uint8_t)role;
    }
    return first;
}

void sk_may_hold_object(sk_compiler *c, int place) {
    rlua_scalar *kernel = c->m->kernel;
    if (!c->program->places[place].is_cleared) {
        c->program->places[place].is_cleared = true;
        kernel->object_places[kernel->object_count++] = (uint16_t)place;
    }
}

static sk_value constant(sk_compiler *c, sk_kind kind, sk_register value) {
    sk_register *registers = c->m->registers;
    for (int place = SK_FIRST_PLACE; place < c->program->place_count; place++) {
        const sk_register *other = &registers[place];
        if (c->program->places[place].kind == kind &&
            (kind == SK_STRING
                 ? other->string.length == value.string.length &&
                       !memcmp(other->string.bytes, value.string.bytes, value.string.length)
                 : other->integer == value.integer)) {
            return sk_placed(kind, place);
        }
    }
    int place = sk_new_places(c, SK_CONSTANT, 1);
    c->program->places[place].kind = (uint8_t)kind;
    registers[place] = value;
    if (kind == SK_STRING) {
        lua_pushlstring(c->L, value.string.bytes, value.string.length);
        lua_xmove(c->L, c->m->slots, 1);
        sk_pop(c->m, place);
    }
    return sk_placed(kind, place);
}

sk_value sk_boolean(sk_compiler *c, bool value) {
    return constant(c, SK_BOOLEAN, (sk_register){.integer = value});
}

sk_value sk_integer(sk_compiler *c, int64_t value) {
    return constant(c, SK_INTEGER, (sk_register){.integer = value});
}

sk_value sk_float(sk_compiler *c, double value) {
    return constant(c, SK_FLOAT, (sk_register){.number = value});
}

sk_value sk_string(sk_compiler *c, const char *bytes, size_t length) {
    return constant(c, SK_STRING, (sk_register){.string = {bytes, length}});
}

/* Registers. */

sk_value sk_value_at(const sk_compiler *c, int index) {
    return index < c->state.count ? c->values[index] : (sk_value){0};
}

static void check_index(sk_compiler *c, int index) {
    if (index >= SK_MAX_VALUES) {
        sk_refuse(c, "has too many values in its nested calls");
    }
}

void sk_put(sk_compiler *c, int index, sk_value value) {
    check_index(c, index);
    while (c->state.count <= index) {
        c->values[c->state.count++] = (sk_value){0};
    }
    c->values[index] = value;
}

static int home_of(sk_compiler *c, int index) {
    check_index(c, index);
    if (!c->program->homes[index]) {
        int place = sk_new_places(c, SK_HOME, 1);
        c->program->places[place].index = (int16_t)index;
        c->program->homes[index] = (uint16_t)place;
    }
    return c->program->homes[index];
}

/* Most values are one word. Copying the whole register would wait for the store of that word. */
sk_value sk_move(sk_compiler *c, int place, sk_value value) {
    if (sk_in_slot(value.kind)) {
        sk_may_hold_object(c, place);
    }
    if (value.kind <= SK_OBJECT) {
        sk_emit(c, sk_in_slot(value.kind) ? SK_OP_MOVE_SLOT : SK_OP_MOVE, place, value.place, 0);
    }
    if (value.kind > SK_OBJECT || value.kind == SK_STRING) {
        sk_emit(c, SK_OP_MOVE_WHOLE, place, value.place, 0);
    }
    value.place = (uint16_t)place;
    return value;
}

/* Moves the copies that are in a register's home to their own. */
static void evict(sk_compiler *c, int index) {
    int home = index < SK_MAX_VALUES ? c->program->homes[index] : 0;
    for (int i = index + 1; home && i < c->state.count; i++) {
        if (c->values[i].place == home) {
            c->values[i] = sk_move(c, home_of(c, i), c->values[i]);
        }
    }
}

int sk_into(sk_compiler *c, int index) {
    if (index != SK_TEMP) {
        evict(c, index);
        return home_of(c, index);
    }
    if (c->temp_count == SK_MAX_TEMPS) {
        sk_refuse(c, "has too many values in one call");
    }
    uint16_t *temp = &c->program->temps[c->temp_count++];
    if (!*temp) {
        *temp = (uint16_t)sk_new_places(c, SK_TEMPORARY, 1);
    }
    return *temp;
}

void sk_assign(sk_compiler *c, int index, sk_value value) {
    const sk_place *place = &c->program->places[value.place];
    if (place->role == SK_TEMPORARY || (place->role == SK_HOME && place->index > index)) {
        value = sk_move(c, sk_into(c, index), value);
    } else if (!(place->role == SK_HOME ? place->index == index : c->keeps_home)) {
        evict(c, index);
    }
    sk_put(c, index, value);
}

int sk_own(sk_compiler *c, int index) {
    int home = sk_into(c, index);
    if (c->values[index].place != home) {
        c->values[index] = sk_move(c, home, c->values[index]);
    }
    return home;
}

void sk_forget_cursors(sk_compiler *c, int buffer) {
    for (int i = 0; i < c->state.count; i++) {
        if (c->values[i].loop == buffer + 1) {
            c->values[i] = (sk_value){0};
        }
    }
}

void sk_forget(sk_compiler *c, int first, int end) {
    for (int i = first; i < end && i < c->state.count; i++) {
        sk_value old = c->values[i];
        c->values[i] = (sk_value){0};
        bool ends_loop = old.kind == SK_LOOP;
        for (int other = 0; ends_loop && other < c->state.count; other++) {
            ends_loop = memcmp(&c->values[other], &old, sizeof old) != 0;
        }
        if (ends_loop) {
            sk_forget_cursors(c, old.detail);
        }
    }
    while (c->state.count && c->values[c->state.count - 1].kind == SK_UNSET) {
        c->state.count--;
    }
}

/* Versions. */

const sk_state *sk_keep_state(sk_compiler *c, const sk_state *state) {
    sk_state *kept = rl_arena_copy(c->arena, state, sizeof *state);
    kept->frames = rl_arena_copy(c->arena, state->frames, state->depth * sizeof(sk_frame));
    kept->values = rl_arena_copy(c->arena, state->values, state->count * sizeof(sk_value));
    return kept;
}

static bool same_calls(const sk_state *a, const sk_state *b) {
    return a->entry == b->entry && a->passed == b->passed && a->depth == b->depth &&
           a->top == b->top && !memcmp(a->frames, b->frames, a->depth * sizeof(sk_frame));
}

/* Whether moving registers home can turn the present state into `known`. */
static bool can_become(const sk_compiler *c, const sk_state *known) {
    if (known->count != c->state.count) {
        return false;
    }
    for (int i = 0; i < known->count; i++) {
        sk_value wanted = known->values[i];
        sk_value value = c->values[i];
        const sk_place *place = &c->program->places[wanted.place];
        if (place->role == SK_HOME && place->index == i) {
            value.place = value.place ? wanted.place : 0;
        } else if (place->role == SK_HOME &&
                   sk_value_at(c, place->index).place != known->values[place->index].place) {
            return false;
        }
        if (memcmp(&value, &wanted, sizeof value) != 0) {
            return false;
        }
    }
    return true;
}

/* Moves home the registers whose places differ from those in an earlier version, so that the next
 * version suits both paths. A string or an object is worth a version of its own, at first. */
static void generalise(sk_compiler *c, const sk_state *earlier, int version_count) {
    for (int i = 0; i < c->state.count; i++) {
        sk_value value = c->values[i];
        bool is_known = sk_in_slot(value.kind) && c->program->places[value.place].role != SK_HOME;
        if (value.place && i < earlier->count && earlier->values[i].kind == value.kind &&
            earlier->values[i].place != value.place &&
            (!is_known || (version_count >= SPECIFIC_VERSIONS && i >= sk_frame_of(c)->base))) {
            sk_own(c, i);
        }
    }
}

static void join(sk_compiler *c, sk_facts *facts) {
    int base = sk_frame_of(c)->base;
    for (int i = base; facts->assigned && i < c->state.count; i++) {
        if (c->values[i].place && sk_set_has(facts->assigned, i - base)) {
            sk_own(c, i);
        }
    }
    int count = 0;
    for (const sk_version *version = facts->versions; version; version = version->next) {
        count += same_calls(version->state, &c->state);
    }
    if (count >= VIRTUAL_VERSIONS) {
        sk_make_all_real(c, 0);
    }
    const sk_version *latest = NULL;
    for (const sk_version *version = facts->versions; version; version = version->next) {
        if (!same_calls(version->state, &c->state)) {
            continue;
        }
        if (can_become(c, version->state)) {
            for (int i = 0; i < c->state.count; i++) {
                if (c->values[i].place != version->state->values[i].place) {
                    sk_own(c, i);
                }
            }
            sk_jump_to(c, version);
        }
        latest = latest ? latest : version;
    }
    if (count >= MAX_VERSIONS) {
        sk_refuse(c, "has variables whose types differ in too many ways");
    }
    if (latest) {
        generalise(c, latest->state, count);
    }
    sk_version *made = RL_TAKE(c->arena, sk_version, 1);
    *made = (sk_version){facts->versions, sk_keep_state(c, &c->state), c->program->next, c->spent,
                         c->saved};
    facts->versions = made;
    c->has_version = true;
    c->latest = NULL;
}

/* Paths that a split has parted also meet again after a store, and before a call. By then the
 * value that they differ in has often been used up. */
static bool is_meeting_point(const sk_frame *frame) {
    const rlua_instruction *next = &frame->function->code->instructions[frame->pc];
    return next->action == RLUA_DO_CALL || (frame->pc && (next[-1].action == RLUA_DO_SET ||
                                                          next[-1].action == RLUA_DO_SET_UPVALUE));
}

void sk_arrive(sk_compiler *c, bool is_label) {
    const sk_frame *frame = sk_frame_of(c);
    sk_facts *facts = &frame->function->facts[frame->pc];
    for (int i = c->state.count - 1; i >= frame->base; i--) {
        if (i >= c->state.top && !sk_set_has(&facts->live, i - frame->base)) {
            sk_forget(c, i, i + 1);
        }
    }
    if (is_label || facts->is_label || (c->state.has_split && is_meeting_point(frame))) {
        c->state.has_split = false;
        c->instruction = &frame->function->code->instructions[frame->pc];
        join(c, facts);
    }
}
