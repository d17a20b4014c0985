/* The loop of the register machine. code.h lists its operations. */
#include "bindings/compiler/scalar/machine.h"

#include <math.h>

/* The nanoseconds that an integer key takes beyond its estimate, if it is not in an array. */
enum { HASHED_ELEMENT_COST = 4 };

/* A position that wraps is rarely twice the divisor, and below that a subtraction is exact. */
static inline double float_modulo(double a, double b) {
    if (RL_LIKELY(a >= 0 && a < b)) {
        return a;
    }
    double rest = a >= b && a - b < b ? a - b : fmod(a, b);
    return (rest > 0 && b < 0) || (rest < 0 && b > 0) ? rest + b : rest;
}

/* The divisor is not zero. C's own operators overflow for -1. */
static inline int64_t integer_modulo(int64_t a, int64_t b) {
    int64_t rest = b == -1 ? 0 : a % b;
    return rest && (rest ^ b) < 0 ? rest + b : rest;
}

static inline int64_t floor_divide(int64_t a, int64_t b) {
    return b == -1 ? (int64_t)(0 - (uint64_t)a) : a / b - (a % b && (a ^ b) < 0);
}

/* Stores a number or a boolean of the sk_kind `from` into a column; false if it does not fit. A
 * column is aligned and padded, so the whole word around a small cell can be logged. */
static inline bool store_scalar(sk_machine *m, const rl_column *column, uint32_t row, int from,
                                const sk_register *value) {
    unsigned char *cell = rl_cell_at(column, row);
    if (!sk_log_word(m, cell - (uintptr_t)cell % sizeof(uint64_t))) {
        return false;
    }
    if (from == SK_BOOLEAN) {
        *cell = (unsigned char)value->integer;
        return true;
    }
    return from == SK_FLOAT ? rl_store_float(column->kind, cell, value->number)
                            : rl_store_integer(column->kind, cell, value->integer);
}

/* Does the work of sk_store_in_table() unless Lua must, and returns whether it has. */
static RL_INLINE bool overwrite(sk_machine *m, const sk_op *op, const rlua_raw_table *table,
                                const rlua_raw_value *key, rlua_raw_cell cell) {
    const rlua_raw_value old = rlua_raw_read(cell);
    bool is_refused = rlua_raw_is_nil(&old) && (key->tag != RLUA_RAW_INTEGER || table->metatable);
    rlua_raw_value value = {{.integer = sk_at(m, op->a)->integer}, (uint8_t)op->d};
    if (op->d == RLUA_IS_OBJECT) {
        rlua_raw_copy(&value, sk_slot(m, sk_place_of(op->a)));
        is_refused |= rlua_raw_needs_barrier(table, &value);
    }
    if (RL_UNLIKELY(is_refused || !sk_log_store(m, op->args[0], key, &old))) {
        return false;
    }
    rlua_raw_write(cell, &value);
    return true;
}

static RL_NOINLINE int get_slowly(const sk_machine *m, const relics_type *type,
                                  relics_entity entity, sk_register *out) {
    rl_component_ref ref;
    return rl_locate(m->core, entity, type, 0, RL_SEE_CURRENT, &ref) ? sk_bind_view(out, &ref)
                                                                     : SK_NIL;
}

/* The columns of a component that is not shared, or NULL. */
static RL_INLINE const rl_column *find_columns(const sk_machine *m, uint32_t index,
                                               const relics_type *type) {
    const rl_table *table = m->core->store.tables.items[index];
    const rl_signature_entry *entry = rl_signature_find(table, type, 0);
    return entry ? table->columns + entry->column : NULL;
}

/* Does the work of `next_row` in the usual case, which is a loop's next row that has nothing
 * staged. Returns whether it has. */
static inline bool step_row(sk_machine *m) {
    size_t row = m->row + 1;
    if (RL_UNLIKELY(row >= m->plain_end)) {
        return false;
    }
    if (RL_UNLIKELY(m->needs_checks)) {
        m->needs_checks = !rl_loop_span_unchanged(m->span);
        if (m->wants_pause || (m->needs_checks && !rl_loop_row_unchanged(m->span, (uint32_t)row))) {
            m->needs_checks = true;
            return false;
        }
        sk_finish_row(m);
    }
    m->log = (sk_undo *)(void *)m->memories[SK_LOG].bytes;
    m->row = row;
    m->rows++;
    sk_bind_row(m, (uint32_t)row);
    return true;
}

#define AT(operand) (*(sk_register *)(void *)(registers + op->operand))
#define A AT(a)
#define B AT(b)
#define C AT(c)
#define SLOT(operand) sk_slot(m, sk_place_of(op->operand))
#define COLUMN ((const rl_column *)(const void *)((const char *)B.row.columns + op->c))
#define CELL(type) (((type *)(void *)COLUMN->data)[B.row.index])
#define WRAP(operator) (int64_t)((uint64_t)B.integer operator(uint64_t) C.integer)

/* With a jump of its own, each operation lets the processor predict the next. The empty assembly
 * differs in each, so that the compiler cannot merge those jumps. */
#if RELICS_GNU_C_
#pragma GCC diagnostic ignored "-Wpedantic"
#define LABEL(name) &&do_##name,
#define CHAINED_LABEL(name, operand) &&do_##name##_##operand,
#define OP(name) do_##name:
#define DISPATCH()                                                                                 \
    __asm__ volatile("" : : "i"(__COUNTER__));                                                     \
    goto *labels[op->code]
#else
#define OP(name) case SK_OP_##name:
#define DISPATCH() goto dispatch
#endif

#define NEXT()                                                                                     \
    op++;                                                                                          \
    DISPATCH()

#define JUMP()                                                                                     \
    m->saved += op->saved;                                                                         \
    fuel -= op->spent;                                                                             \
    if (RL_UNLIKELY(fuel < 0)) {                                                                   \
        goto poll;                                                                                 \
    }                                                                                              \
    op = op->other;                                                                                \
    DISPATCH()

#define SPLIT(result)                                                                              \
    outcome = (result);                                                                            \
    if (RL_LIKELY(outcome == op->expected)) {                                                      \
        NEXT();                                                                                    \
    }                                                                                              \
    m->outcome = outcome;                                                                          \
    JUMP()

/* As SPLIT(sk_load()), with the commonest kinds first and each with a jump of its own. */
#define LOAD(value)                                                                                \
    from = (value);                                                                                \
    if (RL_LIKELY((from->tag & RLUA_TYPE_BITS) == LUA_TNUMBER)) {                                  \
        A.integer = from->as.integer;                                                              \
        SPLIT(from->tag == RLUA_RAW_FLOAT ? SK_FLOAT : SK_INTEGER);                                \
    }                                                                                              \
    if (from->tag == RLUA_RAW_TABLE) {                                                             \
        A.object = from->as.object;                                                                \
        rlua_raw_copy(SLOT(a), from);                                                              \
        SPLIT(SK_TABLE);                                                                           \
    }                                                                                              \
    if ((handle = sk_to_handle(m, from)) != NULL && handle->live_id) {                             \
        A.entity = handle->live_id;                                                                \
        SPLIT(SK_ENTITY);                                                                          \
    }                                                                                              \
    SPLIT(sk_load(m, sk_place_of(op->a), from))

#define DO(name, statement)                                                                        \
    OP(name) {                                                                                     \
        statement;                                                                                 \
        NEXT();                                                                                    \
    }

#define TEST(name, result)                                                                         \
    OP(name) {                                                                                     \
        SPLIT(result);                                                                             \
    }

#define COMPUTE(name, result) DO(name, A.number = latest = (result))

/* An operation on two floats, and its chained forms. */
#define CHAINED(KIND, name, operator)                                                              \
    KIND(name, B.number operator C.number)                                                         \
    KIND(name##_b, latest operator C.number)                                                       \
    KIND(name##_c, B.number operator latest)

#define ROUND_DOWN(name, operand)                                                                  \
    OP(name) {                                                                                     \
        double number = (operand);                                                                 \
        REQUIRE(fabs(number) < 0x1p63)                                                             \
        A.integer = (int64_t)number - (number < (double)(int64_t)number);                          \
        NEXT();                                                                                    \
    }

/* No chain crosses a call, so the processor need not save `latest` for one. */
#define AFTER_CALL() (fuel = m->fuel, latest = 0)

#define REQUIRE(condition)                                                                         \
    if (RL_UNLIKELY(!(condition))) {                                                               \
        goto stop;                                                                                 \
    }

const sk_op *sk_execute(sk_machine *m, const sk_op *op) {
    char *registers = (char *)m->registers;
    int64_t fuel = m->fuel;
    double latest = 0; /* For a chained operation. */
    int outcome;
    const rlua_raw_value *from;
    rlua_raw_value spare;
    const rlua_entity *handle;
#if RELICS_GNU_C_
    static const void *const labels[] = {SK_OPCODES(LABEL) SK_CHAINED_OPCODES(CHAINED_LABEL)};
    DISPATCH();
#else
dispatch:
    switch ((sk_opcode)op->code)
#endif
    {
        DO(MOVE, A.integer = B.integer)
        DO(MOVE_WHOLE, A = B)
        DO(MOVE_SLOT, A.integer = B.integer; rlua_raw_copy(SLOT(a), SLOT(b)))
        COMPUTE(TO_FLOAT, (double)B.integer)
        CHAINED(COMPUTE, FADD, +)
        CHAINED(COMPUTE, FSUB, -)
        CHAINED(COMPUTE, FMUL, *)
        CHAINED(COMPUTE, FDIV, /)
        COMPUTE(FMOD, float_modulo(B.number, C.number))
        COMPUTE(FMIN, C.number < B.number ? C.number : B.number)
        COMPUTE(FMAX, B.number < C.number ? C.number : B.number)
        COMPUTE(FNEG, -B.number)
        COMPUTE(FABS, fabs(B.number))
        COMPUTE(FSQRT, rl_sqrt(B.number))
        COMPUTE(FSQRT_b, rl_sqrt(latest))
        COMPUTE(FCALL, op->function(B.number))
        DO(IADD, A.integer = WRAP(+))
        DO(ISUB, A.integer = WRAP(-))
        DO(IMUL, A.integer = WRAP(*))
        DO(IMOD, REQUIRE(C.integer) A.integer = integer_modulo(B.integer, C.integer))
        DO(IDIV, REQUIRE(C.integer) A.integer = floor_divide(B.integer, C.integer))
        DO(IMIN, A.integer = C.integer < B.integer ? C.integer : B.integer)
        DO(IMAX, A.integer = B.integer < C.integer ? C.integer : B.integer)
        DO(AND, A.integer = B.integer & C.integer)
        DO(OR, A.integer = B.integer | C.integer)
        DO(XOR, A.integer = B.integer ^ C.integer)
        ROUND_DOWN(FLOOR, B.number)
        ROUND_DOWN(FLOOR_b, latest)
        OP(TO_INTEGER) {
            double number = B.number;
            REQUIRE(fabs(number) < 0x1p63 && (double)(int64_t)number == number)
            A.integer = (int64_t)number;
            NEXT();
        }
        OP(TO_EXACT_FLOAT) {
            REQUIRE((uint64_t)B.integer + ((uint64_t)1 << 53) <= (uint64_t)1 << 54)
            A.number = (double)B.integer;
            NEXT();
        }

        COMPUTE(LOAD_F64, CELL(double))
        COMPUTE(LOAD_F32, CELL(float))
        DO(LOAD_U8, A.integer = CELL(uint8_t))
        DO(LOAD_I32, A.integer = CELL(int32_t))
        DO(LOAD_INTEGER, A.integer = rl_load_integer(COLUMN->kind, rl_cell_at(COLUMN, B.row.index)))
        OP(LOAD_TEXT) {
            const relics_string *string = CELL(const relics_string *);
            A = (sk_register){.string = {string ? string->text : "", string ? string->length : 0}};
            NEXT();
        }
        OP(STORE_F64) {
            if (RL_UNLIKELY(((const relics_type *)op->info)->watchers)) {
                goto run_helper;
            }
            double *cell = &CELL(double);
            REQUIRE(sk_log_word(m, cell))
            *cell = A.number;
            NEXT();
        }
        OP(STORE_SCALAR) {
            if (RL_UNLIKELY(((const relics_type *)op->info)->watchers)) {
                goto run_helper;
            }
            REQUIRE(store_scalar(m, COLUMN, B.row.index, op->args[1].kind, &A))
            NEXT();
        }
        OP(SET_ELEMENT) {
            const rlua_raw_table *table = B.table.raw;
            rlua_raw_value key = {{.integer = C.integer}, RLUA_RAW_INTEGER};
            if (RL_UNLIKELY(
                    !rlua_raw_has_element(table, C.integer) ||
                    !overwrite(m, op, table, &key, rlua_raw_element_cell(table, C.integer)))) {
                goto run_helper;
            }
            NEXT();
        }
        OP(SET_FIELD) {
            const rlua_raw_value *key = SLOT(c);
            if (RL_UNLIKELY(key->tag != RLUA_RAW_SHORT_STRING ||
                            sk_may_be_variable(m, B.object, key->as.object))) {
                goto run_helper;
            }
            rlua_raw_node *node = rlua_raw_find(B.table.raw, key->as.object);
            if (RL_UNLIKELY(!node ||
                            !overwrite(m, op, B.table.raw, key, rlua_raw_node_cell(node)))) {
                goto run_helper;
            }
            NEXT();
        }
        OP(TO_STRING) {
            from = &rlua_raw_stack(m->strings)[sk_string_entry(&B)];
            if (RL_UNLIKELY(from->tag != RLUA_RAW_SHORT_STRING)) {
                goto run_helper;
            }
            const rlua_raw_string *string = from->as.object;
            A = (sk_register){.string = {string->bytes, string->length}};
            if (RL_UNLIKELY(!sk_same_text(&A, &B))) {
                goto run_helper;
            }
            rlua_raw_copy(SLOT(a), from);
            NEXT();
        }
        DO(TAKE_WORD, memcpy(&A, (const char *)B.object + op->c, sizeof(uint64_t)))
        OP(PUT_WORD) {
            unsigned char *cell = (unsigned char *)op->info;
            memcpy(cell, &A, sizeof(uint64_t));
            cell[op->c] = true;
            NEXT();
        }
        OP(WRITE_CELL) {
            sk_register *kind = &A + 1;
            if (RL_UNLIKELY(kind->integer != op->d)) {
                /* The helper refuses to overwrite anything but a number or a boolean. */
                REQUIRE(op->helper(m, op) != SK_FAIL && sk_log_word(m, kind))
                kind->integer = op->d;
            }
            REQUIRE(sk_log_word(m, &A))
            A.integer = B.integer;
            NEXT();
        }
        OP(RUN) {
        run_helper:
            m->fuel = fuel;
            outcome = op->helper(m, op);
            AFTER_CALL();
            REQUIRE(outcome != SK_FAIL)
            NEXT();
        }

        CHAINED(TEST, FLESS, <)
        CHAINED(TEST, FLESS_EQUAL, <=)
        TEST(FEQUAL, B.number == C.number)
        TEST(ILESS, B.integer < C.integer)
        TEST(ILESS_EQUAL, B.integer <= C.integer)
        TEST(IEQUAL, B.integer == C.integer)
        TEST(SAME, B.object == C.object)
        TEST(SAME_TEXT, sk_same_text(&B, &C))
        OP(GET) {
            uint32_t slot = relics_slot_of(B.entity);
            const rl_entity_record *record = &m->core->store.records.items[slot];
            if (RL_UNLIKELY(record->staged | (record->state & RL_RECORD_PENDING_DELETE))) {
                SPLIT(get_slowly(m, op->info, B.entity, &A));
            }
            uint64_t key = op->type_key + m->first_table + record->table;
            sk_found_columns *found = &m->found_columns[key % SK_CACHED_COLUMNS];
            if (RL_UNLIKELY(found->key != key)) {
                *found = (sk_found_columns){key, find_columns(m, record->table, op->info)};
            }
            if (!found->columns) {
                SPLIT(SK_NIL);
            }
            A = (sk_register){.row = {found->columns, record->row, slot}};
            SPLIT(SK_ROW);
        }
        TEST(CASE, m->outcome)
        OP(READ_CELL) {
            int kind = (int)C.integer;
            if (RL_UNLIKELY(sk_in_slot(kind))) {
                rlua_raw_copy(SLOT(a), SLOT(b));
                A = B;
            } else if (kind != SK_NIL) {
                A.integer = B.integer;
            }
            SPLIT(kind);
        }
        OP(LOAD_ENTITY) {
            relics_entity entity = CELL(relics_entity);
            A.entity = entity;
            SPLIT(rl_is_alive(&m->core->store, entity) ? SK_ENTITY : SK_NIL);
        }
        OP(LOAD_ANY) {
            relics_any any = CELL(relics_any);
            const rlua_raw_table *held =
                m->registers[((const sk_variable *)op->info)->place].table.raw;
            if (RL_UNLIKELY(!rlua_raw_has_element(held, any))) {
                goto ask_helper;
            }
            LOAD(rlua_raw_element(held, any, &spare));
        }
        OP(GET_ELEMENT) {
            if (RL_LIKELY(rlua_raw_has_element(B.table.raw, C.integer))) {
                LOAD(rlua_raw_element(B.table.raw, C.integer, &spare));
            }
            fuel -= HASHED_ELEMENT_COST;
            lua_rawgeti(m->slots, sk_place_of(op->b), C.integer);
            LOAD(--*sk_top(m));
        }
        OP(GET_FIELD) {
            const rlua_raw_value *key = SLOT(c);
            if (RL_UNLIKELY(
                    key->tag != RLUA_RAW_SHORT_STRING ||
                    (m->written_holders && sk_may_be_variable(m, B.object, key->as.object)))) {
                goto ask_helper;
            }
            rlua_raw_node *node = rlua_raw_find(B.table.raw, key->as.object);
            if (RL_LIKELY(node)) {
                LOAD(rlua_raw_value_of(node));
            }
            SPLIT(SK_NIL);
        }
        OP(METATABLE) {
            if (B.table.raw->metatable) {
                LOAD((&(rlua_raw_value){{B.table.raw->metatable}, RLUA_RAW_TABLE}));
            }
            SPLIT(SK_NIL);
        }
        OP(FOR) {
            bool goes_on = B.integer != 0;
            B.integer = (int64_t)((uint64_t)B.integer - 1);
            A.integer = (int64_t)((uint64_t)A.integer + (uint64_t)C.integer);
            SPLIT(goes_on);
        }
        OP(NEXT) {
            uint64_t done = (uint64_t)C.integer;
            bool goes_on = done < B.list.count;
            if (goes_on) {
                C.integer++;
                memcpy(&A, (const uint64_t *)B.list.items + done, sizeof(uint64_t));
            }
            SPLIT(goes_on);
        }
        OP(ASK) {
        ask_helper:
            m->fuel = fuel;
            outcome = op->helper(m, op);
            AFTER_CALL();
            REQUIRE(outcome != SK_FAIL)
            SPLIT(outcome);
        }

        OP(CALL) {
            REQUIRE(sk_push_call(m, op))
            NEXT();
        }
        OP(JUMP) {
            JUMP();
        }
        OP(RETURN) {
            m->saved += op->saved;
            fuel -= op->spent;
            m->outcome = op->d;
            op = sk_pop_call(m);
            DISPATCH();
        }
        OP(END_ROW) {
            m->saved += op->saved;
            fuel -= op->spent;
            if (RL_UNLIKELY(fuel < 0)) {
                m->fuel = fuel;
                m->needs_checks |= m->wants_pause |= !sk_poll(m);
                AFTER_CALL();
            }
            m->kept_fuel = fuel;
            m->kept_saved = m->saved;
            if (RL_LIKELY(op->d && step_row(m))) {
                op = m->start;
                DISPATCH();
            }
            m->fuel = fuel;
            op = m->next_row(m, op->d);
            AFTER_CALL();
            REQUIRE(op)
            DISPATCH();
        }
        OP(EXIT)
        OP(STUB)
        goto stop;
    }

poll:
    m->fuel = fuel;
    outcome = sk_poll(m);
    AFTER_CALL();
    REQUIRE(outcome)
    op = op->other;
    DISPATCH();

stop:
    m->fuel = fuel;
    return op;
}
