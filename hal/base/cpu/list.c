#include "hal/base/cpu/list.h"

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
    WIDTH = WR_LIST_WIDTH
};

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

SPECIALISED operand open_operand(const wr_series *series, int64_t *spare)
{
    return series->values ? (operand){series->values, WIDTH} : repeat(series->first, spare);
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
    const bool never_wraps = opcode >= WEIR_OP_MINIMUM && opcode <= WEIR_OP_XOR;
    if (!step.is_signed)
        apply_typed(opcode, never_wraps ? 64 : step.bits, false, x, y, out, count);
    else if (never_wraps || step.bits == 64)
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

SPECIALISED void apply(weir_index_instruction step, const wr_series *in, int64_t *out,
                       int64_t count)
{
    int64_t spare[2][WIDTH];
    const operand x = open_operand(&in[0], spare[0]);
    const operand y = open_operand(&in[1], spare[1]);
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

SPECIALISED void choose(const wr_series *in, int64_t *out, int64_t count)
{
    int64_t spare[3][WIDTH];
    operand x = open_operand(&in[0], spare[0]);
    operand y = open_operand(&in[1], spare[1]);
    operand z = open_operand(&in[2], spare[2]);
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
    const int64_t dense = step * 8 == bits ? count : 0;
    int64_t i = 0;
    for (; i + WR_VECTOR_BYTES <= dense; i += WR_VECTOR_BYTES) {
        VECTORISED
        for (int k = 0; k < WR_VECTOR_BYTES; k++)
            out[i + k] = load(from + (i + k) * (bits / 8), bits, is_signed);
    }
#pragma GCC unroll 4
    for (; i < count; i++)
        out[i] = load(from + i * step, bits, is_signed);
}

SPECIALISED void load_typed(const unsigned char *table, wr_series_rows at, int64_t columns,
                            unsigned bits, bool is_signed, int64_t *out, int64_t count)
{
    if (columns == 1 && at.starts.values) {
#pragma GCC unroll 4
        for (int64_t i = 0; i < count; i++)
            out[i] = load(table + at.starts.values[i], bits, is_signed);
    } else {
        for (int64_t row = 0, i = 0; i < count; row++, i += columns)
            load_even(table + wr_series_at(at.starts, row), at.across, bits, is_signed, out + i,
                      WR_MIN(columns, count - i));
    }
}

SPECIALISED void pad(int64_t *list, int64_t count)
{
    for (int64_t i = count; i % WIDTH != 0; i++)
        list[i] = 0;
}

SPECIALISED void load_rows(weir_index_instruction step, const unsigned char *table,
                           const wr_series_rows *at, int64_t columns, int64_t *out, int64_t count)
{
#define CASE(bits)                                                                                 \
    case bits:                                                                                     \
        step.is_signed ? load_typed(table, *at, columns, bits, true, out, count)                   \
                       : load_typed(table, *at, columns, bits, false, out, count);                 \
        break
    switch (step.bits) {
        CASE(8);
        CASE(16);
        CASE(32);
        CASE(64);
    default:
        load_typed(table, *at, columns, step.bits, step.is_signed, out, count);
    }
#undef CASE
    pad(out, count);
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

SPECIALISED void spread(const wr_series_rows *series, int64_t columns, int64_t *out, int64_t count)
{
    if (columns <= WIDTH / 2)
        spread_by(WIDTH / 4, *series, columns, out, count);
    else
        spread_by(WIDTH, *series, columns, out, count);
    pad(out, count);
}

SPECIALISED void narrow_to(unsigned char *dst, const int64_t *values, int64_t count, size_t size)
{
    for (; count > 0;
         count -= WR_VECTOR_BYTES, dst += WR_VECTOR_BYTES * size, values += WR_VECTOR_BYTES) {
        VECTORISED
        for (size_t i = 0; i < WR_VECTOR_BYTES; i++) {
            if (size == 1)
                dst[i] = (uint8_t)values[i];
            else if (size == 2)
                memcpy(dst + i * 2, &(uint16_t){(uint16_t)values[i]}, 2);
            else
                memcpy(dst + i * 4, &(uint32_t){(uint32_t)values[i]}, 4);
        }
    }
}

SPECIALISED void narrow(unsigned char *dst, const int64_t *values, int64_t count, size_t size)
{
    if (size == 1)
        narrow_to(dst, values, count, 1);
    else if (size == 2)
        narrow_to(dst, values, count, 2);
    else
        narrow_to(dst, values, count, 4);
}

/* Each loop is compiled twice: the vectors that every x86-64 has cannot compare 64-bit integers. */
#ifdef __x86_64__
#define DEFINE(name, parameters, body, arguments)                                                  \
    __attribute__((target("avx2"))) static void name##_with_avx2 parameters                        \
    {                                                                                              \
        body arguments;                                                                            \
    }                                                                                              \
    void name parameters                                                                           \
    {                                                                                              \
        __builtin_cpu_supports("avx2") ? name##_with_avx2 arguments : body arguments;              \
    }
#else
#define DEFINE(name, parameters, body, arguments)                                                  \
    void name parameters                                                                           \
    {                                                                                              \
        body arguments;                                                                            \
    }
#endif

DEFINE(wr_list_apply,
       (weir_index_instruction step, const wr_series *in, int64_t *out, int64_t count), apply,
       (step, in, out, count))
DEFINE(wr_list_select, (const wr_series *in, int64_t *out, int64_t count), choose, (in, out, count))
DEFINE(wr_list_load,
       (weir_index_instruction step, const unsigned char *table, const wr_series_rows *at,
        int64_t columns, int64_t *out, int64_t count),
       load_rows, (step, table, at, columns, out, count))
DEFINE(wr_list_spread, (const wr_series_rows *series, int64_t columns, int64_t *out, int64_t count),
       spread, (series, columns, out, count))
DEFINE(wr_list_narrow, (unsigned char *dst, const int64_t *values, int64_t count, size_t size),
       narrow, (dst, values, count, size))
