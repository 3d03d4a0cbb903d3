/*
 * Most offsets rise in even steps along a row of an array, and an operation on such a series costs
 * the same for any number of items. So a strip ends where a long row does. Any other series is
 * listed, and an operation on it is a loop that the compiler vectorises.
 *
 * Short rows share a strip. What rises evenly along each is worked out for the rows' first items
 * alone, and is spread over the others only for an operation that needs them all.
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
    WIDTH = 16,    /* Lists are padded to a multiple of this, so that loops have no remainder. */
    MIN_STRIP = 64 /* Fewer items are not worth a strip of their own. */
};

SPECIALISED int64_t *list_of(wr_series_registers *r, unsigned number)
{
    return r->room + number * (r->capacity + WIDTH);
}

SPECIALISED wr_series get(const wr_series_registers *r, unsigned number)
{
    return (wr_series){r->values[number], r->first[number], r->step[number]};
}

SPECIALISED void put(wr_series_registers *r, unsigned number, wr_series series)
{
    r->values[number] = series.values;
    r->first[number] = series.first;
    r->step[number] = series.step;
    r->by_rows &= ~(UINT64_C(1) << number);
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

/* An even series is written out in `list`. */
SPECIALISED operand open_operand(wr_series series, int64_t count, int64_t *list, int64_t *spare)
{
    if (wr_series_is_constant(series))
        return repeat(series.first, spare);
    if (series.values)
        return (operand){series.values, WIDTH};
    for (int i = 0; i < WIDTH; i++)
        spare[i] = wr_series_at(series, i);
    for (int64_t at = 0; at < count; at += WIDTH) {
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
    if (opcode == WEIR_OP_AND || opcode == WEIR_OP_OR || opcode == WEIR_OP_XOR ||
        ((opcode == WEIR_OP_MINIMUM || opcode == WEIR_OP_MAXIMUM) && step.is_signed))
        apply_typed(opcode, 64, true, x, y, out, count); /* These never leave their type. */
    else if (!step.is_signed)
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

SPECIALISED void apply_to_lists(wr_series_registers *r, weir_index_instruction step,
                                const wr_series *in, int64_t *out, int64_t count)
{
    int64_t spare[2][WIDTH];
    const operand x = open_operand(in[0], count, list_of(r, step.a), spare[0]);
    const operand y = is_unary(step) ? x : open_operand(in[1], count, list_of(r, step.b), spare[1]);
    if (y.advance == 0 && apply_constant(step, x, y.values[0], out, count))
        return;
#define CASE(opcode)                                                                               \
    case opcode:                                                                                   \
        apply_opcode(opcode, step, x, y, out, count);                                              \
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
        apply_typed(step.opcode, step.bits, step.is_signed, x, y, out, count);
    }
#undef CASE
}

SPECIALISED void select_from_lists(wr_series_registers *r, weir_index_instruction step,
                                   const wr_series *in, int64_t *out, int64_t count)
{
    int64_t spare[3][WIDTH];
    operand x = open_operand(in[0], count, list_of(r, step.a), spare[0]);
    operand y = open_operand(in[1], count, list_of(r, step.b), spare[1]);
    operand z = open_operand(in[2], count, list_of(r, step.c), spare[2]);
    for (; count > 0; count -= WIDTH, out += WIDTH) {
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

SPECIALISED void load_even(const unsigned char *restrict from, int64_t step, unsigned bits,
                           bool is_signed, int64_t *restrict out, int64_t count)
{
    const int64_t dense = step * 8 == bits ? count & -2 * WIDTH : 0;
    int64_t i = 0;
    for (; i < dense; i++)
        out[i] = load(from + i * (bits / 8), bits, is_signed);
#pragma GCC unroll 4
    for (; i < count; i++)
        out[i] = load(from + i * step, bits, is_signed);
}

/* The offsets of a load: each of `starts` begins `length` of them, which rise by `step`. */
typedef struct offsets {
    wr_series starts;
    int64_t length;
    int64_t step;
} offsets;

SPECIALISED void load_typed(const unsigned char *table, offsets at, unsigned bits, bool is_signed,
                            int64_t *out, int64_t count)
{
    if (at.length == 1 && at.starts.values) {
#pragma GCC unroll 4
        for (int64_t i = 0; i < count; i++)
            out[i] = load(table + at.starts.values[i], bits, is_signed);
    } else {
        for (int64_t row = 0, i = 0; i < count; row++, i += at.length)
            load_even(table + wr_series_at(at.starts, row), at.step, bits, is_signed, out + i,
                      WR_MIN(at.length, count - i));
    }
}

SPECIALISED void load_list(const unsigned char *table, offsets at, weir_index_instruction step,
                           int64_t *out, int64_t count)
{
#define CASE(bits)                                                                                 \
    case bits:                                                                                     \
        step.is_signed ? load_typed(table, at, bits, true, out, count)                             \
                       : load_typed(table, at, bits, false, out, count);                           \
        break
    switch (step.bits) {
        CASE(8);
        CASE(16);
        CASE(32);
        CASE(64);
    default:
        load_typed(table, at, step.bits, step.is_signed, out, count);
    }
#undef CASE
    for (int64_t i = count; i % WIDTH != 0; i++)
        out[i] = 0;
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
        (uint64_t)y.first / MIN_STRIP < pace)
        return false;
    const int64_t within = x.first - (int64_t)wr_quotient(x.first, y.first, true) * y.first;
    const int64_t left = x.step > 0 ? y.first - 1 - within : within;
    *count = WR_MIN(*count, (int64_t)wr_quotient(left, (int64_t)pace, false) + 1);
    return true;
}

SPECIALISED bool is_sum(weir_index_instruction step)
{
    return step.opcode == WEIR_OPCODE_CONVERT || step.opcode == WEIR_OP_NEGATE ||
           step.opcode == WEIR_OP_NOT || step.opcode == WEIR_OP_ADD ||
           step.opcode == WEIR_OP_SUBTRACT;
}

/* Whether an operation on series in even steps, not both constant, gives another, unless it wraps.
 */
SPECIALISED bool stays_even(weir_index_instruction step, wr_series x, wr_series y, int64_t *count)
{
    switch (step.opcode) {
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
        return is_sum(step);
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

/* Carries out an operation on `*count` values of each operand. It may lower that count. */
SPECIALISED wr_series operate(const weir_descriptor_program *program, wr_series_registers *r,
                              weir_index_instruction step, const wr_series *in, int64_t *count)
{
    const unsigned char *const *tables = program->tables.address;
    const wr_series x = in[0];
    int64_t *list = list_of(r, step.result);
    wr_series result;
    switch (step.opcode) {
    case WEIR_OPCODE_LOAD:
        if (wr_series_is_constant(x))
            return (wr_series){.first =
                                   load(tables[step.value] + x.first, step.bits, step.is_signed)};
        load_list(tables[step.value], (offsets){x, x.values ? 1 : *count, x.step}, step, list,
                  *count);
        break;
    case WEIR_OPCODE_SELECT:
        result = x.first != 0 ? in[1] : in[2];
        if (!wr_series_is_constant(x))
            select_from_lists(r, step, in, list, *count);
        else if (!result.values)
            return result;
        else if (result.values != list)
            memcpy(list, result.values, (size_t)padded(*count) * sizeof *list);
        break;
    default:
        if (extrapolate(step, x, in[1], count, &result))
            return result;
        apply_to_lists(r, step, in, list, *count);
    }
    return (wr_series){.values = list};
}

SPECIALISED bool is_by_rows(const wr_series_registers *r, unsigned number)
{
    return r->by_rows >> number & 1;
}

SPECIALISED int64_t row_count(const wr_series_registers *r)
{
    return (int64_t)((uint32_t)(r->count + r->columns - 1) / (uint32_t)r->columns);
}

SPECIALISED bool get_rows(const wr_series_registers *r, unsigned number, wr_series_rows *out)
{
    *out = (wr_series_rows){get(r, number), r->step[number]};
    if (!is_by_rows(r, number))
        return !out->starts.values && wr_multiply(out->across, r->columns, &out->starts.step);
    out->across = r->across[number];
    return true;
}

/* Rows that carry on from each other are one even series again, unless that overflows. */
SPECIALISED void put_rows(wr_series_registers *r, unsigned number, wr_series_rows series)
{
    int64_t rise;
    if (!series.starts.values && wr_multiply(series.across, r->columns, &rise) &&
        rise == series.starts.step && wr_multiply(series.across, r->count - 1, &rise) &&
        wr_add(series.starts.first, rise, &rise)) {
        put(r, number, (wr_series){.first = series.starts.first, .step = series.across});
        return;
    }
    put(r, number, series.starts);
    r->across[number] = series.across;
    r->by_rows |= UINT64_C(1) << number;
}

/* Moves a list of the rows' starts out of its register, whose room is to hold all the items. */
SPECIALISED wr_series set_aside(wr_series_registers *r, wr_series starts)
{
    if (starts.values)
        starts.values = memcpy(r->aside, starts.values, (size_t)row_count(r) * sizeof *r->aside);
    return starts;
}

/* Each row is written in whole vectors, and the next overwrites what is too much. */
SPECIALISED void spread_by(int64_t width, wr_series_rows series, int64_t columns, int64_t *out,
                           int64_t count)
{
    uint64_t rise[WIDTH];
    for (int64_t i = 0; i < width; i++)
        rise[i] = (uint64_t)i * (uint64_t)series.across;
    for (int64_t row = 0; count > 0; row++, out += columns, count -= columns) {
        uint64_t start = (uint64_t)wr_series_at(series.starts, row);
        for (int64_t at = 0; at < WR_MIN(columns, count); at += width) {
            VECTORISED
            for (int64_t i = 0; i < width; i++)
                out[at + i] = (int64_t)(start + rise[i]);
            start += (uint64_t)width * (uint64_t)series.across;
        }
    }
}

/* Lists all the items of a register that is by rows. */
SPECIALISED void spread(wr_series_registers *r, unsigned number)
{
    const wr_series_rows series = {set_aside(r, get(r, number)), r->across[number]};
    int64_t *list = list_of(r, number);
    if (r->columns <= WIDTH / 2)
        spread_by(WIDTH / 4, series, r->columns, list, r->count);
    else
        spread_by(WIDTH, series, r->columns, list, r->count);
    for (int64_t i = r->count; i % WIDTH != 0; i++)
        list[i] = 0;
    put(r, number, (wr_series){.values = list});
}

SPECIALISED bool divides(weir_index_instruction step)
{
    return step.opcode == WEIR_OP_DIVIDE || step.opcode == WEIR_OP_REMAINDER;
}

/* The first division of consecutive items by a small constant gives a strip its rows. A strip that
 * begins within a row ends with it, so that the next does not. */
SPECIALISED void find_rows(wr_series_registers *r, wr_series x, wr_series y)
{
    if (x.values || x.step != 1 || x.first < 0 || !wr_series_is_constant(y) || y.first < 2 ||
        y.first > r->count / 2)
        return;
    const int64_t within = x.first % y.first;
    r->count = within != 0 ? y.first - within : r->count - r->count % y.first;
    r->columns = within != 0 ? 0 : y.first;
}

/* Whether x / y is the same along each row. */
SPECIALISED bool has_whole_rows(const wr_series_registers *r, unsigned number, wr_series y)
{
    const wr_series x = get(r, number);
    return !is_by_rows(r, number) && x.step == 1 && x.first >= 0 && x.first % r->columns == 0 &&
           y.first > 0 && y.first % r->columns == 0;
}

/* Whether an operation's result rises evenly along each row, and by how much. */
SPECIALISED bool find_across(const wr_series_registers *r, weir_index_instruction step,
                             wr_series_rows a, wr_series_rows b, int64_t *out)
{
    *out = 0;
    if ((a.across | b.across) == 0)
        return true;
    if (step.opcode == WEIR_OPCODE_LOAD || step.opcode == WEIR_OPCODE_SELECT)
        return false;
    const bool is_fixed[2] = {wr_series_is_constant(a.starts), wr_series_is_constant(b.starts)};
    const wr_series x = {.first = a.starts.first, .step = a.across};
    const wr_series y = {.first = b.starts.first, .step = b.across};
    if (divides(step)) {
        *out = step.opcode == WEIR_OP_REMAINDER;
        return is_fixed[1] && y.step == 0 && has_whole_rows(r, step.a, y);
    }
    const bool scales = step.opcode == WEIR_OP_MULTIPLY &&
                        ((is_fixed[0] && x.step == 0) || (is_fixed[1] && y.step == 0));
    if (!scales && !is_sum(step))
        return false;
    /* These are even in arithmetic that wraps at 64 bits. A narrower type must not wrap. */
    const uint64_t start = (uint64_t)apply_at(step, x, y, 0);
    *out = (int64_t)((uint64_t)apply_at(step, x, y, 1) - start);
    int64_t last;
    return step.bits == 64 ||
           (is_fixed[0] && is_fixed[1] && wr_multiply(*out, r->columns - 1, &last) &&
            wr_add(last, (int64_t)start, &last) &&
            last == wr_wrap((uint64_t)last, step.bits, step.is_signed));
}

SPECIALISED void load_rows(const weir_descriptor_program *program, wr_series_registers *r,
                           weir_index_instruction step)
{
    const unsigned char *const *tables = program->tables.address;
    const offsets at = {set_aside(r, get(r, step.a)), r->columns, r->across[step.a]};
    load_list(tables[step.value], at, step, list_of(r, step.result), r->count);
    put(r, step.result, (wr_series){.values = list_of(r, step.result)});
}

/* Replaces the operands by the starts of their rows, if those decide the result's other items. */
SPECIALISED bool narrow_to_rows(const wr_series_registers *r, weir_index_instruction step,
                                wr_series *in, int64_t *out_across)
{
    const unsigned count = wr_operand_count(step.opcode);
    wr_series_rows x, y = {0}, z = {0};
    if (!get_rows(r, step.a, &x) || (count > 1 && !get_rows(r, step.b, &y)) ||
        (count > 2 && !get_rows(r, step.c, &z)) || z.across != 0 ||
        !find_across(r, step, x, y, out_across))
        return false;
    in[0] = x.starts;
    in[1] = y.starts;
    in[2] = z.starts;
    return true;
}

SPECIALISED void execute(const weir_descriptor_program *program, wr_series_registers *r,
                         weir_index_instruction step)
{
    const unsigned operands = wr_operand_count(step.opcode);
    const uint64_t used = UINT64_C(1) << step.a | (uint64_t)(operands > 1) << step.b |
                          (uint64_t)(operands > 2) << step.c;
    wr_series in[3];
    int64_t across = 0;
    if (r->columns == 0 && divides(step))
        find_rows(r, get(r, step.a), get(r, step.b));
    const bool in_rows = r->columns != 0 && ((r->by_rows & used) != 0 || divides(step)) &&
                         narrow_to_rows(r, step, in, &across);
    if (!in_rows) {
        if (step.opcode == WEIR_OPCODE_LOAD && is_by_rows(r, step.a)) {
            load_rows(program, r, step);
            return;
        }
        while (r->by_rows & used)
            spread(r, (unsigned)__builtin_ctzll(r->by_rows & used));
        in[0] = get(r, step.a);
        in[1] = operands > 1 ? get(r, step.b) : (wr_series){0};
        in[2] = operands > 2 ? get(r, step.c) : (wr_series){0};
    }
    int64_t count = in_rows ? row_count(r) : r->count;
    const wr_series result = operate(program, r, step, in, &count);
    r->count = in_rows ? WR_MIN(r->count, count * r->columns) : count;
    if (in_rows)
        put_rows(r, step.result, (wr_series_rows){result, across});
    else
        put(r, step.result, result);
}

SPECIALISED void evaluate(const weir_descriptor_program *program, int64_t first,
                          wr_series_registers *r)
{
    const weir_index_instruction *code = program->code.address;
    const int64_t *scalars = program->scalars.address;
    for (uint32_t at = 0; at < program->length; at++) {
        const weir_index_instruction step = code[at];
        if (step.opcode == WEIR_OPCODE_CONSTANT)
            put(r, step.result, (wr_series){.first = step.value});
        else if (step.opcode == WEIR_OPCODE_SCALAR)
            put(r, step.result, (wr_series){.first = scalars[step.value]});
        else if (step.opcode == WEIR_OPCODE_ITEM)
            put(r, step.result, (wr_series){.first = program->first_item + first, .step = 1});
        else
            execute(program, r, step);
    }
}

#ifdef __x86_64__
/* The vectors that every x86-64 has cannot compare 64-bit integers. */
__attribute__((target("avx2"))) static void
evaluate_with_avx2(const weir_descriptor_program *program, int64_t first, wr_series_registers *r)
{
    evaluate(program, first, r);
}

__attribute__((target("avx2"))) static void spread_with_avx2(wr_series_registers *r,
                                                             unsigned number)
{
    spread(r, number);
}
#define FASTEST(function)                                                                          \
    (__builtin_cpu_supports("avx2") ? function##_with_avx2 : function##_plainly)
#else
#define FASTEST(function) function##_plainly
#endif

static void evaluate_plainly(const weir_descriptor_program *program, int64_t first,
                             wr_series_registers *r)
{
    evaluate(program, first, r);
}

static void spread_plainly(wr_series_registers *r, unsigned number)
{
    spread(r, number);
}

int64_t wr_series_evaluate(const weir_descriptor_program *program, int64_t first, int64_t count,
                           wr_series_registers *registers)
{
    registers->capacity = WR_SERIES_ROOM / WR_MAX(program->register_count, 4) & -WIDTH;
    registers->count = WR_MIN(count, registers->capacity);
    registers->columns = 0;
    registers->by_rows = 0;
    put(registers, 0, (wr_series){0});
    FASTEST(evaluate)(program, first, registers);
    return registers->count;
}

wr_series wr_series_in(wr_series_registers *registers, unsigned number)
{
    if (is_by_rows(registers, number))
        FASTEST(spread)(registers, number);
    return get(registers, number);
}

bool wr_series_get_rows(const wr_series_registers *registers, unsigned number, wr_series_rows *out)
{
    return get_rows(registers, number, out);
}
