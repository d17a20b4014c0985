/* Calls of host functions. One that only computes or reads is called at once. One with an effect is
 * put off, with its arguments, until its row has finished, so that it happens exactly once. */
#include "bindings/compiler/scalar/compiler.h"
#include "bindings/runtime/function.h"

enum {
    /* In nanoseconds. The function's own work is the same in the interpreter. */
    CALL_COST = 6,
    CALL_SAVING = 30,
    LIST_SAVING = 150,
};

/* One call of a host function. Its operands are the parameters, nil where they are absent. */
typedef struct host_site {
    const rlua_host_function *function;
    uint16_t places[RELICS_MAX_RESULTS];  /* Where each result goes. */
    uint16_t buffers[RELICS_MAX_RESULTS]; /* The list buffer of each that is a list. */
} host_site;

/* A call that has been put off. The bytes of its strings follow its arguments. */
typedef struct put_off {
    const rlua_host_function *function;
    size_t size; /* Of all this, in bytes. */
    uint64_t absent;
    relics_datum in[];
} put_off;

static uint32_t take_arguments(const sk_machine *m, const sk_op *op, relics_datum *in) {
    enum { STRINGS = 1 << SK_STRING | 1 << SK_TEXT, ZEROS = 1 << SK_NIL | 1 << SK_DEAD };
    uint32_t absent = 0;
    for (int i = 0, count = op->count; i < count; i++) {
        int kind = op->args[i].kind;
        const sk_register *from = sk_arg(m, op, i);
        if (!(1 << kind & (STRINGS | ZEROS | 1 << SK_BOOLEAN))) {
            in[i].integer = from->integer;
        } else if (1 << kind & ZEROS) {
            in[i] = (relics_datum){0};
            absent |= (uint32_t)(kind == SK_NIL) << i;
        } else if (kind == SK_BOOLEAN) {
            in[i].boolean = from->integer;
        } else {
            in[i].string.bytes = from->string.bytes;
            in[i].string.length = from->string.length;
        }
    }
    return absent;
}

static inline void take_numbers(const sk_machine *m, const sk_op *op, double *in) {
    for (int i = 0; i < op->count; i++) {
        in[i] = sk_arg(m, op, i)->number;
    }
}

/* Effects. */

/* Appends a call of `size` bytes to the row's effects, or returns NULL. */
static inline put_off *add_effect(sk_machine *m, const sk_op *op, size_t size) {
    unsigned char *bytes = sk_reserve(m, SK_EFFECTS, m->effect_bytes + size);
    if (!bytes) {
        return NULL;
    }
    put_off *call = (put_off *)(void *)(bytes + m->effect_bytes);
    call->function = ((const host_site *)op->info)->function;
    call->size = size;
    m->effect_bytes += size;
    sk_mark_dirty(m);
    return call;
}

static int put_effect_off(sk_machine *m, const sk_op *op) {
    size_t head = sizeof(put_off) + op->count * sizeof(relics_datum);
    size_t size = head;
    for (int i = 0; i < op->count; i++) {
        size += sk_is_string(op->args[i]) ? (sk_arg(m, op, i)->string.length + 8) / 8 * 8 : 0;
    }
    put_off *call = add_effect(m, op, size);
    if (!call) {
        return SK_FAIL;
    }
    call->absent = take_arguments(m, op, call->in);
    for (int i = 0; head < size; i++) {
        if (sk_is_string(op->args[i])) {
            memcpy((char *)call + head, call->in[i].string.bytes, call->in[i].string.length + 1);
            head += (call->in[i].string.length + 8) / 8 * 8;
        }
    }
    return 0;
}

/* A call of the simple form has its numbers in place of `in`. */
static int put_numeric_effect_off(sk_machine *m, const sk_op *op) {
    put_off *call = add_effect(m, op, sizeof(put_off) + op->count * sizeof(double));
    if (!call) {
        return SK_FAIL;
    }
    take_numbers(m, op, (double *)(void *)call->in);
    return 0;
}

void sk_run_effects(sk_machine *m) {
    for (size_t at = 0; at < m->effect_bytes;) {
        put_off *call = (put_off *)(void *)(m->memories[SK_EFFECTS].bytes + at);
        const rlua_host_function *function = call->function;
        at += call->size;
        if (function->desc.call) {
            function->desc.call(function->desc.context, (double *)(void *)call->in);
            continue;
        }
        const char *text = (const char *)(call->in + function->parameter_count);
        for (int i = 0; text < (const char *)call + call->size; i++) {
            if (function->parameters[i] == 's' && !(call->absent >> i & 1)) {
                call->in[i].string.bytes = text;
                text += (call->in[i].string.length + 8) / 8 * 8;
            }
        }
        function->desc.invoke(&(relics_call){function->desc.context, call->in, NULL,
                                             (uint32_t)call->absent, 0, m->core, true});
    }
}

/* Calls with results. */

static void push_text(lua_State *L, sk_machine *m, const void *datum) {
    (void)m;
    const relics_datum *text = datum;
    lua_pushlstring(L, text->string.bytes, text->string.length);
}

/* Returns 1 if the result is nil, 0 if it is not, or SK_FAIL. */
static int take_result(sk_machine *m, const host_site *site, int i, const relics_call *call) {
    const relics_datum *result = &call->out[i];
    sk_register *to = &m->registers[site->places[i]];
    char letter = site->function->results[i];
    if ((letter == 'e' || letter == 'E') && call->world != m->core) {
        return sk_fail(m, "gets the entities of another world from a host function");
    }
    switch (letter) {
    case 'b':
        to->integer = result->boolean;
        return 0;
    case 's':
        return sk_protect(m, push_text, result) == SK_FAIL ? SK_FAIL : !sk_pop(m, site->places[i]);
    case 'E':
    case 'N':
    case 'I':
        return sk_fill_list(m, site->buffers[i], result->list.items, result->list.count, to)
                   ? 0
                   : SK_FAIL;
    default:
        to->integer = result->integer;
        return letter == 'e' && !rl_record_find(&m->core->store, result->entity);
    }
}

static bool would_miss_effect(sk_machine *m, const rlua_host_function *function) {
    bool misses = m->effect_bytes && (function->desc.flags & RELICS_READS_HOST);
    m->reason = misses ? "reads the host after an effect on it" : m->reason;
    return misses;
}

static int call_numeric(sk_machine *m, const sk_op *op) {
    const rlua_host_function *function = ((const host_site *)op->info)->function;
    double in[RELICS_MAX_PARAMETERS];
    if (would_miss_effect(m, function)) {
        return SK_FAIL;
    }
    take_numbers(m, op, in);
    sk_at(m, op->a)->number = function->desc.call(function->desc.context, in);
    return 0;
}

/* The outcome has a bit for each result that is nil. */
static int call_general(sk_machine *m, const sk_op *op) {
    const host_site *site = op->info;
    const rlua_host_function *function = site->function;
    relics_datum in[RELICS_MAX_PARAMETERS];
    relics_datum out[RELICS_MAX_RESULTS];
    relics_call call = {
        function->desc.context, in, out, take_arguments(m, op, in), 0, m->core, true};
    if (would_miss_effect(m, function)) {
        return SK_FAIL;
    }
    if (function->desc.invoke(&call) != RELICS_OK) {
        return sk_fail(m, "calls a host function that fails, or that needs the interpreter");
    }
    int nils = 0;
    for (int i = 0; i < function->result_count; i++) {
        int is_nil = call.nils >> i & 1 ? 1 : take_result(m, site, i, &call);
        if (is_nil == SK_FAIL) {
            return SK_FAIL;
        }
        nils |= is_nil << i;
    }
    return nils;
}

/* Compiling. */

/* The metatable must be the function's own class. Both are variables, and so are one if it is. */
static sk_value check_object(sk_compiler *c, const sk_call *call, sk_value object) {
    object = sk_pin(c, object);
    sk_variable *class =
        sk_variable_for(c, SK_UPVALUE, call->callee.place, RLUA_FUNCTION_CLASS - 1, "a class");
    sk_value wanted = sk_read(c, class, SK_TEMP);
    /* Pinning turns a type into a value that has no slot, and so no metatable to read. */
    bool is_variable = object.kind == SK_OBJECT && sk_variable_of(c, object);
    sk_value metatable = is_variable ? sk_metatable(c, object) : SK_NIL_VALUE;
    if (metatable.kind != SK_TABLE || wanted.kind != SK_TABLE ||
        (metatable.place != wanted.place && !sk_compare(c, RLUA_EQUAL, metatable, wanted))) {
        sk_refuse(c, "gives a host function an object of another class, or too many objects");
    }
    return object;
}

static int unwrap_query(sk_machine *m, const sk_op *op) {
    relics_datum datum = {0};
    datum.query = ((const rlua_query *)sk_arg(m, op, 0)->object)->core;
    if (!datum.query || datum.query->world != m->core) {
        return sk_fail(m, "gives a host function a query of another world");
    }
    sk_at(m, op->a)->integer = datum.integer;
    return 0;
}

/* Returns an integer that has the bits of the query's datum. The predicates that a row adds are not
 * in the core's query, so the host function would miss them. */
static sk_value check_query(sk_compiler *c, sk_value query) {
    int class;
    const sk_value *predicates;
    query = sk_resolve(c, query, &class);
    if (class != RLUA_QUERY || sk_added_predicates(query, &predicates)) {
        sk_refuse(c, "gives a host function a filter that is a function, or that calls one");
    }
    int to = sk_into(c, SK_TEMP);
    sk_emit_helper(c, unwrap_query, 2, to, &query, 1);
    return sk_placed(SK_INTEGER, to);
}

/* As move_last_query() in bindings/runtime/function.c. */
static void place_last_query(sk_call *call, const rlua_host_function *function) {
    int place = function->parameter_count - 1, last = place;
    while (last >= function->required_count && call->args[last].kind == SK_NIL) {
        last--;
    }
    if (last >= function->required_count && call->args[last].kind == SK_OBJECT &&
        !strchr("oq", function->parameters[last])) {
        call->args[place] = call->args[last];
        call->args[last] = SK_NIL_VALUE;
    }
}

static sk_value check_argument(sk_compiler *c, const sk_call *call, char letter, sk_value value) {
    if (letter == 'q') {
        return check_query(c, value);
    }
    if (letter == 'n' || letter == 'i') {
        return letter == 'n' ? sk_to_float(c, value) : sk_to_integer(c, value);
    }
    bool fits = letter == 'b'   ? value.kind == SK_BOOLEAN
                : letter == 's' ? sk_is_string(value)
                : letter == 'e' ? value.kind == SK_ENTITY || value.kind == SK_DEAD
                                : value.kind == SK_OBJECT;
    if (!fits) {
        sk_refuse(c, "gives a host function an argument that does not fit its signature");
    }
    return letter == 'o' ? check_object(c, call, value) : value;
}

static void give_results(sk_compiler *c, sk_call *call, const host_site *site, int nils) {
    static const char letters[] = "bines";
    static const sk_kind kinds[] = {SK_BOOLEAN, SK_INTEGER, SK_FLOAT, SK_ENTITY, SK_STRING};
    for (int i = 0; i < site->function->result_count; i++) {
        char letter = site->function->results[i];
        const char *plain = strchr(letters, letter);
        sk_count_saving(c, plain ? 0 : LIST_SAVING);
        sk_value result = nils >> i & 1 ? SK_NIL_VALUE
                          : plain
                              ? sk_placed(kinds[plain - letters], site->places[i])
                              : sk_made_list(c, letter, NULL, site->places[i], site->buffers[i]);
        sk_give(call, result);
    }
}

void sk_call_host(sk_compiler *c, sk_call *call, int detail) {
    (void)detail;
    const rlua_host_function *function = sk_variable_of(c, call->callee)->info;
    unsigned flags = function->desc.flags;
    bool reads = flags & (RELICS_PURE | RELICS_READS_WORLD | RELICS_READS_HOST);
    bool has_effect = flags & RELICS_EFFECT;
    bool sees_world =
        (flags & RELICS_READS_WORLD) || memchr(function->parameters, 'q', RELICS_MAX_PARAMETERS);
    /* An effect that is put off would find the world as the row has left it. */
    if ((!reads && !has_effect) || (has_effect && sees_world) ||
        (function->desc.world && function->desc.world != c->m->core)) {
        sk_refuse(c, "calls %s", function->desc.name);
    }
    if (rlua_takes_last_query(function)) {
        place_last_query(call, function);
    }
    for (int i = 0; i < function->parameter_count; i++) {
        if (i < function->required_count || call->args[i].kind != SK_NIL) {
            call->args[i] = check_argument(c, call, function->parameters[i], call->args[i]);
        }
    }
    host_site site = {.function = function};
    for (int i = 0, buffer = -1; !has_effect && i < function->result_count; i++) {
        site.places[i] = (uint16_t)sk_into(c, function->result_count == 1 ? call->index : SK_TEMP);
        buffer = strchr("ENI", function->results[i]) ? sk_free_list_buffer(c, buffer + 1) : buffer;
        site.buffers[i] = (uint16_t)buffer;
        if (function->results[i] == 's') {
            sk_may_hold_object(c, site.places[i]);
        }
    }
    sk_count_saving(c, CALL_SAVING);
    sk_helper helper = function->desc.call ? (has_effect ? put_numeric_effect_off : call_numeric)
                                           : (has_effect ? put_effect_off : call_general);
    sk_op *op =
        sk_emit_helper(c, helper, CALL_COST, site.places[0], call->args, function->parameter_count);
    op->info = sk_intern(c, &site, sizeof site);
    if (!has_effect) {
        give_results(c, call, &site, helper == call_general ? sk_split(c, op) : 0);
    }
}
