/*
 * Most offsets rise in even steps along a row of an array, and an operation on such a series costs
 * the same for any number of items. So a strip ends where its row does. Any other series is listed,
 * and an operation on it is a loop that the compiler vectorises.
 */
#include "hal/base/cpu/series.h"

#include "hal/base/arithmetic.h"

#include <string.h>

/* Opcodes and types must reach the loops as constants. */
#define SPECIALISED static inline __attribute__((always_inline))
#define WR_EVALUATOR SPECIALISED
#include "hal/base/evaluate.h"

/* A result may take its operand's place, but overlaps it in no other way. */
#ifdef __clang__
#pragma clang diagnostic ignored "-Wpass-failed" /* Some operations, and sanitizers, cannot be. */
#define VECTORISED _Pragma("clang loop vectorize(assume_safety) unroll(disable)")
#else
#define VECTORISED _Pragma("GCC ivdep") _Pragma("GCC unroll 4")
#endif

enum {
    WIDTH = 16,  /* Lists are padded to a multiple of this, so that loops have no remainder. */
    MIN_ROW = 16 /* Shorter rows are not worth a strip each. */
};

typedef struct evaluation {
    const weir_descriptor_program *program;
    wr_series_registers *registers;
    int64_t count;
    int64_t capacity; /* Of each register's list. */
} evaluation;

SPECIALISED int64_t *list_of(const evaluation *e, unsigned number)
{
    return e->registers->room + number * e->capacity;
}

SPECIALISED int64_t padded(int64_t count)
{
    return (count + WIDTH - 1) & -WIDTH;
}

SPECIALISED bool is_unary(weir_index_instruction step)
{
    return step.opcode < WEIR_OP_ADD || step.opcode == WEIR_OPCODE_CONVERT;
}

/* An operand of a loop, WIDTH values at a time. A constant repeats the same ones. */
typedef struct operand {
    const int64_t *values;
    int64_t advance;
} operand;

SPECIALISED operand repeat(int64_t value, int64_t *spare)
{
    for (int i = 0; i < WIDTH; i++)
        spare[i] = value;
    return (operand){spare, 0};
}

SPECIALISED operand open_operand(const evaluation *e, unsigned number, int64_t *spare)
{
    const wr_series series = wr_series_in(e->registers, number);
    if (wr_series_is_constant(series))
        return repeat(series.first, spare);
    int64_t *list = list_of(e, number);
    if (series.values)
        return (operand){list, WIDTH};
    for (int i = 0; i < WIDTH; i++)
        spare[i] = wr_series_at(series, i);
    for (int64_t at = 0, count = e->count; at < count; at += WIDTH) {
        VECTORISED
        for (int i = 0; i < WIDTH; i++)
            list[at + i] = (int64_t)((uint64_t)spare[i] + (uint64_t)at * (uint64_t)series.step);
    }
    return (operand){list, WIDTH};
}

SPECIALISED void apply_typed(unsigned opcode, unsigned bits, bool is_signed, operand x, operand y,
                             int64_t *out, int64_t count)
{
    for (; count > 0; count -= WIDTH, out += WIDTH, x.values += x.advance, y.values += y.advance) {
        VECTORISED
        for (int i = 0; i < WIDTH; i++)
            out[i] = wr_apply(opcode, bits, is_signed, x.values[i], y.values[i]);
    }
}

SPECIALISED void apply_opcode(unsigned opcode, weir_index_instruction step, operand x, operand y,
                              int64_t *out, int64_t count)
{
    if (!step.is_signed)
        apply_typed(opcode, step.bits, false, x, y, out, count);
    else if (step.bits == 64)
        apply_typed(opcode, 64, true, x, y, out, count);
    else
        apply_typed(opcode, step.bits, true, x, y, out, count);
}

/* The bits that any of the values has. */
SPECIALISED uint64_t bits_of(operand x, int64_t count)
{
    int64_t bits[WIDTH] = {0};
    for (; count > 0; count -= WIDTH, x.values += x.advance) {
        VECTORISED
        for (int i = 0; i < WIDTH; i++)
            bits[i] |= x.values[i];
    }
    for (int i = 1; i < WIDTH; i++)
        bits[0] |= bits[i];
    return (uint64_t)bits[0];
}

/* For numbers below 2^31, a product with the reciprocal, rounded up, has the exact quotient. */
SPECIALISED void divide_by(uint32_t divisor, bool remainders, operand x, int64_t *out,
                           int64_t count)
{
    const unsigned shift = 31 + wr_count_bits(divisor - 1, true);
    const uint32_t reciprocal = (uint32_t)wr_divide_up(UINT64_C(1) << shift, divisor);
    for (; count > 0; count -= WIDTH, out += WIDTH, x.values += x.advance) {
        VECTORISED
        for (int i = 0; i < WIDTH; i++) {
            const uint64_t quotient = (uint64_t)x.values[i] * reciprocal >> shift;
            out[i] = (int64_t)(remainders ? (uint64_t)x.values[i] - quotient * divisor : quotient);
        }
    }
}

/* Processors have no vector division, and few a vector multiplication of 64 bits. This does those
 * by a constant in cheaper ways, where it can. */
SPECIALISED bool apply_constant(weir_index_instruction step, operand x, int64_t y, int64_t *out,
                                int64_t count)
{
    const bool is_power = y > 0 && (y & (y - 1)) == 0;
    int64_t spare[WIDTH];
    if (step.opcode == WEIR_OP_MULTIPLY && is_power) {
        apply_opcode(WEIR_OP_SHIFT_LEFT, step, x, repeat(__builtin_ctzll((uint64_t)y), spare), out,
                     count);
        return true;
    }
    if ((step.opcode != WEIR_OP_DIVIDE && step.opcode != WEIR_OP_REMAINDER) || y <= 0)
        return false;
    const uint64_t bits = is_power && !step.is_signed ? 0 : bits_of(x, count) | (uint64_t)y;
    if (bits >> (is_power ? 63 : 31) != 0)
        return false;
    if (is_power && step.opcode == WEIR_OP_REMAINDER)
        apply_typed(WEIR_OP_AND, 64, true, x, repeat(y - 1, spare), out, count);
    else if (is_power)
        apply_typed(WEIR_OP_SHIFT_RIGHT_LOGICAL, 64, true, x,
                    repeat(__builtin_ctzll((uint64_t)y), spare), out, count);
    else if (step.opcode == WEIR_OP_REMAINDER)
        divide_by((uint32_t)y, true, x, out, count);
    else
        divide_by((uint32_t)y, false, x, out, count);
    return true;
}

SPECIALISED void apply_to_lists(const evaluation *e, weir_index_instruction step, int64_t *out)
{
    int64_t spare[2][WIDTH];
    const operand x = open_operand(e, step.a, spare[0]);
    const operand y = is_unary(step) ? x : open_operand(e, step.b, spare[1]);
    if (y.advance == 0 && apply_constant(step, x, y.values[0], out, e->count))
        return;
#define CASE(opcode)                                                                               \
    case opcode:                                                                                   \
        apply_opcode(opcode, step, x, y, out, e->count);                                           \
        break
    switch (step.opcode) {
        CASE(WEIR_OPCODE_CONVERT);
        CASE(WEIR_OP_NEGATE);
        CASE(WEIR_OP_ABS);
        CASE(WEIR_OP_SIGN);
        CASE(WEIR_OP_NOT);
        CASE(WEIR_OP_ADD);
        CASE(WEIR_OP_SUBTRACT);
        CASE(WEIR_OP_MULTIPLY);
        CASE(WEIR_OP_MINIMUM);
        CASE(WEIR_OP_MAXIMUM);
        CASE(WEIR_OP_AND);
        CASE(WEIR_OP_OR);
        CASE(WEIR_OP_XOR);
        CASE(WEIR_OP_SHIFT_LEFT);
        CASE(WEIR_OP_SHIFT_RIGHT_LOGICAL);
        CASE(WEIR_OP_SHIFT_RIGHT_ARITHMETIC);
        CASE(WEIR_OP_EQ);
        CASE(WEIR_OP_NE);
        CASE(WEIR_OP_LT);
        CASE(WEIR_OP_LE);
        CASE(WEIR_OP_GT);
        CASE(WEIR_OP_GE);
    default:
        apply_typed(step.opcode, step.bits, step.is_signed, x, y, out, e->count);
    }
#undef CASE
}

SPECIALISED void select_from_lists(const evaluation *e, weir_index_instruction step, int64_t *out)
{
    int64_t spare[3][WIDTH];
    operand x = open_operand(e, step.a, spare[0]);
    operand y = open_operand(e, step.b, spare[1]);
    operand z = open_operand(e, step.c, spare[2]);
    for (int64_t count = e->count; count > 0; count -= WIDTH, out += WIDTH) {
        VECTORISED
        for (int i = 0; i < WIDTH; i++) {
            const int64_t if_true = y.values[i], if_false = z.values[i];
            out[i] = x.values[i] != 0 ? if_true : if_false;
        }
        x.values += x.advance;
        y.values += y.advance;
        z.values += z.advance;
    }
}

/* As wr_load_integer(), for a whole type on a little-endian host. */
SPECIALISED int64_t load(const unsigned char *address, unsigned bits, bool is_signed)
{
#define LOAD(type) (memcpy(&(type){0}, address, sizeof(type)))
    switch (bits) {
    case 8:
        return is_signed ? *(const int8_t *)address : *address;
    case 16:
        return is_signed ? *(int16_t *)LOAD(int16_t) : *(uint16_t *)LOAD(uint16_t);
    case 32:
        return is_signed ? *(int32_t *)LOAD(int32_t) : (int64_t) * (uint32_t *)LOAD(uint32_t);
    case 64:
        return *(int64_t *)LOAD(int64_t);
    default:
        return wr_load_integer(address, bits, is_signed);
    }
#undef LOAD
}

SPECIALISED void widen(const unsigned char *restrict from, unsigned bits, bool is_signed,
                       int64_t *restrict out, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        out[i] = load(from + i * (bits / 8), bits, is_signed);
}

SPECIALISED void load_typed(const unsigned char *table, wr_series offsets, unsigned bits,
                            bool is_signed, int64_t *out, int64_t count)
{
    int64_t i = 0;
    if (offsets.values) {
#pragma GCC unroll 4
        for (; i < count; i++)
            out[i] = load(table + offsets.values[i], bits, is_signed);
    } else if (offsets.step * 8 == bits) {
        i = count & -32;
        widen(table + offsets.first, bits, is_signed, out, i);
    }
#pragma GCC unroll 4
    for (; i < count; i++)
        out[i] = load(table + offsets.first + i * offsets.step, bits, is_signed);
    for (; i % WIDTH != 0; i++)
        out[i] = 0;
}

SPECIALISED void load_list(const unsigned char *table, wr_series offsets,
                           weir_index_instruction step, int64_t *out, int64_t count)
{
#define CASE(bits)                                                                                 \
    case bits:                                                                                     \
        step.is_signed ? load_typed(table, offsets, bits, true, out, count)                        \
                       : load_typed(table, offsets, bits, false, out, count);                      \
        break
    switch (step.bits) {
        CASE(8);
        CASE(16);
        CASE(32);
        CASE(64);
    default:
        load_typed(table, offsets, step.bits, step.is_signed, out, count);
    }
#undef CASE
}

SPECIALISED int64_t apply_at(weir_index_instruction step, wr_series x, wr_series y, int64_t i)
{
    return wr_apply(step.opcode, step.bits, step.is_signed, wr_series_at(x, i), wr_series_at(y, i));
}

/* Whether x < y is the same for all items. Two straight lines cross only once. */
SPECIALISED bool keep_order(wr_series x, wr_series y, bool is_signed, int64_t count)
{
    const int64_t last_x = wr_series_at(x, count - 1), last_y = wr_series_at(y, count - 1);
    return (is_signed || (x.first | y.first | last_x | last_y) >= 0) &&
           (x.first < y.first) == (last_x < last_y);
}

/* Whether x / y is the same for all items, once the strip is cut at the end of a long row. */
SPECIALISED bool keep_quotient(wr_series x, wr_series y, int64_t *count)
{
    const uint64_t pace = wr_magnitude(x.step);
    if (y.step != 0 || y.first <= 0 || (x.first | wr_series_at(x, *count - 1)) < 0 ||
        (uint64_t)y.first / MIN_ROW < pace)
        return false;
    const int64_t within = x.first - (int64_t)wr_quotient(x.first, y.first, true) * y.first;
    const int64_t left = x.step > 0 ? y.first - 1 - within : within;
    *count = WR_MIN(*count, (int64_t)wr_quotient(left, (int64_t)pace, false) + 1);
    return true;
}

/* Whether an operation on series in even steps, not both constant, gives another, unless it wraps.
 */
SPECIALISED bool stays_even(weir_index_instruction step, wr_series x, wr_series y, int64_t *count)
{
    switch (step.opcode) {
    case WEIR_OPCODE_CONVERT:
    case WEIR_OP_NEGATE:
    case WEIR_OP_NOT:
    case WEIR_OP_ADD:
    case WEIR_OP_SUBTRACT:
        return true;
    case WEIR_OP_MULTIPLY:
        return x.step == 0 || y.step == 0;
    case WEIR_OP_DIVIDE:
    case WEIR_OP_REMAINDER:
        return keep_quotient(x, y, count);
    case WEIR_OP_MINIMUM:
    case WEIR_OP_MAXIMUM:
    case WEIR_OP_LT:
    case WEIR_OP_GE:
        return keep_order(x, y, step.is_signed, *count);
    case WEIR_OP_GT:
    case WEIR_OP_LE:
        return keep_order(y, x, step.is_signed, *count);
    case WEIR_OP_EQ:
    case WEIR_OP_NE:
        return keep_order(x, y, step.is_signed, *count) && keep_order(y, x, step.is_signed, *count);
    default:
        return false;
    }
}

/* Works an operation out from the first two items alone, if they decide the rest. */
SPECIALISED bool extrapolate(weir_index_instruction step, wr_series x, wr_series y, int64_t *count,
                             wr_series *out)
{
    if (x.values || y.values)
        return false;
    const bool varies = (x.step | y.step) != 0;
    if (varies && !stays_even(step, x, y, count))
        return false;
    *out = (wr_series){.first = apply_at(step, x, y, 0)};
    int64_t last;
    return !varies || *count == 1 ||
           (wr_subtract(apply_at(step, x, y, 1), out->first, &out->step) &&
            wr_multiply(out->step, *count - 1, &last) && wr_add(last, out->first, &last) &&
            last == wr_wrap((uint64_t)last, step.bits, step.is_signed));
}

SPECIALISED wr_series execute(evaluation *e, weir_index_instruction step, int64_t first)
{
    const unsigned char *const *tables = e->program->tables.address;
    const wr_series x = wr_series_in(e->registers, step.a);
    int64_t *list = list_of(e, step.result);
    wr_series result;
    switch (step.opcode) {
    case WEIR_OPCODE_CONSTANT:
        return (wr_series){.first = step.value};
    case WEIR_OPCODE_SCALAR:
        return (wr_series){.first = ((const int64_t *)e->program->scalars.address)[step.value]};
    case WEIR_OPCODE_ITEM:
        return (wr_series){.first = first, .step = 1};
    case WEIR_OPCODE_LOAD:
        if (wr_series_is_constant(x))
            return (wr_series){.first =
                                   load(tables[step.value] + x.first, step.bits, step.is_signed)};
        load_list(tables[step.value], x, step, list, e->count);
        break;
    case WEIR_OPCODE_SELECT:
        result = wr_series_in(e->registers, x.first != 0 ? step.b : step.c);
        if (!wr_series_is_constant(x))
            select_from_lists(e, step, list);
        else if (!result.values)
            return result;
        else if (result.values != list)
            memcpy(list, result.values, (size_t)padded(e->count) * sizeof *list);
        break;
    default:
        result = is_unary(step) ? (wr_series){0} : wr_series_in(e->registers, step.b);
        if (extrapolate(step, x, result, &e->count, &result))
            return result;
        apply_to_lists(e, step, list);
    }
    return (wr_series){.values = list};
}

SPECIALISED void put(wr_series_registers *registers, unsigned number, wr_series series)
{
    registers->values[number] = series.values;
    registers->first[number] = series.first;
    registers->step[number] = series.step;
}

SPECIALISED int64_t evaluate(const weir_descriptor_program *program, int64_t first, int64_t count,
                             wr_series_registers *registers)
{
    const weir_index_instruction *code = program->code.address;
    const int64_t capacity = WR_SERIES_ROOM / WR_MAX(program->register_count, 1) & -WIDTH;
    evaluation e = {program, registers, WR_MIN(count, capacity), capacity};
    put(registers, 0, (wr_series){0});
    for (uint32_t at = 0; at < program->length; at++)
        put(registers, code[at].result, execute(&e, code[at], program->first_item + first));
    return e.count;
}

#ifdef __x86_64__
/* The vectors that every x86-64 has cannot compare 64-bit integers. */
__attribute__((target("avx2"))) static int64_t
evaluate_with_avx2(const weir_descriptor_program *program, int64_t first, int64_t count,
                   wr_series_registers *registers)
{
    return evaluate(program, first, count, registers);
}
#endif

int64_t wr_series_evaluate(const weir_descriptor_program *program, int64_t first, int64_t count,
                           wr_series_registers *registers)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2"))
        return evaluate_with_avx2(program, first, count, registers);
#endif
    return evaluate(program, first, count, registers);
}
