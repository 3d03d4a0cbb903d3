/*
 * The one evaluator of indices, with XLA's integer rules. It is C and C++, and is compiled for the
 * host and into the GPU kernels, which define WR_EVALUATOR as their function qualifiers.
 */
#ifndef WEIR_BASE_EVALUATE_H
#define WEIR_BASE_EVALUATE_H

#include <weir/index_program.h>

#ifndef WR_EVALUATOR
#define WR_EVALUATOR static inline
#endif

/* Reduces a number to `bits`, and extends it again. */
WR_EVALUATOR int64_t wr_wrap(uint64_t value, unsigned bits, bool is_signed)
{
    const uint64_t mask = UINT64_MAX >> (64 - bits) % 64;
    const uint64_t sign = is_signed ? mask ^ mask >> 1 : 0;
    return (int64_t)(((value & mask) ^ sign) - sign);
}

WR_EVALUATOR bool wr_less(int64_t x, int64_t y, bool is_signed)
{
    return is_signed ? x < y : (uint64_t)x < (uint64_t)y;
}

WR_EVALUATOR uint64_t wr_quotient(int64_t x, int64_t y, bool is_signed)
{
    if (y == 0)
        return UINT64_MAX;
    if (((uint64_t)(x | y) >> 32) == 0) /* Several times faster on a GPU. */
        return (uint32_t)x / (uint32_t)y;
    if (!is_signed)
        return (uint64_t)x / (uint64_t)y;
    return y == -1 ? 0 - (uint64_t)x : (uint64_t)(x / y);
}

WR_EVALUATOR uint64_t wr_power(int64_t base, int64_t exponent, bool is_signed)
{
    uint64_t result = 1;
    uint64_t square = (uint64_t)base;
    if (is_signed && exponent < 0 && base != 1 && base != -1)
        return 0;
    for (uint64_t rest = (uint64_t)exponent; rest != 0; rest >>= 1, square *= square)
        if (rest & 1)
            result *= square;
    return result;
}

WR_EVALUATOR uint64_t wr_multiply_high(int64_t x, int64_t y, unsigned bits, bool is_signed)
{
    const uint64_t a = (uint64_t)x;
    const uint64_t b = (uint64_t)y;
    if (bits < 64)
        return a * b >> bits;
    const uint64_t low = (a & UINT32_MAX) * (b & UINT32_MAX);
    const uint64_t middle = (a >> 32) * (b & UINT32_MAX) + (low >> 32);
    const uint64_t other = (a & UINT32_MAX) * (b >> 32) + (middle & UINT32_MAX);
    const uint64_t high = (a >> 32) * (b >> 32) + (middle >> 32) + (other >> 32);
    return is_signed ? high - (x < 0 ? b : 0) - (y < 0 ? a : 0) : high;
}

/* Counts the set bits of `x` or, with `up_to_highest`, all bits up to the highest that is set. */
WR_EVALUATOR unsigned wr_count_bits(uint64_t x, bool up_to_highest)
{
    unsigned count = 0;
    for (; x != 0; count++)
        x = up_to_highest ? x >> 1 : x & (x - 1);
    return count;
}

WR_EVALUATOR uint64_t wr_unwrapped_result(unsigned opcode, unsigned bits, bool is_signed, int64_t x,
                                          int64_t y)
{
    const uint64_t a = (uint64_t)x;
    const uint64_t b = (uint64_t)y;
    switch (opcode) {
    case WEIR_OP_NEGATE:
        return 0 - a;
    case WEIR_OP_ABS:
        return is_signed && x < 0 ? 0 - a : a;
    case WEIR_OP_SIGN:
        return is_signed && x < 0 ? UINT64_MAX : (uint64_t)(x != 0);
    case WEIR_OP_NOT:
        return ~a;
    case WEIR_OP_POPCOUNT:
        return wr_count_bits((uint64_t)wr_wrap(a, bits, false), false);
    case WEIR_OP_COUNT_LEADING_ZEROS:
        return bits - wr_count_bits((uint64_t)wr_wrap(a, bits, false), true);
    case WEIR_OP_ADD:
        return a + b;
    case WEIR_OP_SUBTRACT:
        return a - b;
    case WEIR_OP_MULTIPLY:
        return a * b;
    case WEIR_OP_MULTIPLY_HIGH:
        return wr_multiply_high(x, y, bits, is_signed);
    case WEIR_OP_DIVIDE:
        return wr_quotient(x, y, is_signed);
    case WEIR_OP_REMAINDER:
        return a - wr_quotient(x, y, is_signed) * b;
    case WEIR_OP_POWER:
        return wr_power(x, y, is_signed);
    case WEIR_OP_MINIMUM:
        return wr_less(x, y, is_signed) ? a : b;
    case WEIR_OP_MAXIMUM:
        return wr_less(x, y, is_signed) ? b : a;
    case WEIR_OP_AND:
        return a & b;
    case WEIR_OP_OR:
        return a | b;
    case WEIR_OP_XOR:
        return a ^ b;
    case WEIR_OP_SHIFT_LEFT:
        return b < bits ? a << b : 0;
    case WEIR_OP_SHIFT_RIGHT_LOGICAL:
        return b < bits ? (uint64_t)wr_wrap(a, bits, false) >> b : 0;
    case WEIR_OP_SHIFT_RIGHT_ARITHMETIC:
        return (uint64_t)(wr_wrap(a, bits, true) >> (b < bits ? b : bits - 1));
    default: /* WEIR_OPCODE_CONVERT */
        return a;
    }
}

/* Applies an operator, or WEIR_OPCODE_CONVERT. A unary one ignores `y`. */
WR_EVALUATOR int64_t wr_apply(unsigned opcode, unsigned bits, bool is_signed, int64_t x, int64_t y)
{
    switch (opcode) {
    case WEIR_OP_EQ:
        return x == y;
    case WEIR_OP_NE:
        return x != y;
    case WEIR_OP_LT:
        return wr_less(x, y, is_signed);
    case WEIR_OP_LE:
        return !wr_less(y, x, is_signed);
    case WEIR_OP_GT:
        return wr_less(y, x, is_signed);
    case WEIR_OP_GE:
        return !wr_less(x, y, is_signed);
    default:
        return wr_wrap(wr_unwrapped_result(opcode, bits, is_signed, x, y), bits, is_signed);
    }
}

/* Applies an operator to an element, of which `stored` has the bytes and zeros above them. */
WR_EVALUATOR uint64_t wr_accumulate(unsigned opcode, unsigned bits, bool is_signed, uint64_t stored,
                                    int64_t operand)
{
    const int64_t element = bits == 1 ? stored != 0 : wr_wrap(stored, bits, is_signed);
    return wr_unwrapped_result(opcode, bits, is_signed, element, operand);
}

/* Reads a little-endian integer at any alignment. One narrower than a byte takes a whole byte. */
WR_EVALUATOR int64_t wr_load_integer(const unsigned char *address, unsigned bits, bool is_signed)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < bits; shift += 8)
        value |= (uint64_t)*address++ << shift;
    return wr_wrap(value, bits, is_signed);
}

/* What a step gives for an item, whose registers are `spacing` entries apart. */
WR_EVALUATOR int64_t wr_step_result(weir_index_instruction step, const int64_t *scalars,
                                    const unsigned char *const *tables, int64_t item,
                                    const int64_t *registers, size_t spacing)
{
    switch (step.opcode) {
    case WEIR_OPCODE_CONSTANT:
        return step.value;
    case WEIR_OPCODE_SCALAR:
        return scalars[step.value];
    case WEIR_OPCODE_ITEM:
        return item;
    case WEIR_OPCODE_LOAD:
        return wr_load_integer(tables[step.value] + registers[step.a * spacing], step.bits,
                               step.is_signed != 0);
    case WEIR_OPCODE_SELECT:
        return registers[(registers[step.a * spacing] != 0 ? step.b : step.c) * spacing];
    default:
        return wr_apply(step.opcode, step.bits, step.is_signed != 0, registers[step.a * spacing],
                        registers[step.b * spacing]);
    }
}

/* Runs a program for one item. `registers` has WEIR_PROGRAM_MAX_REGISTERS entries. */
WR_EVALUATOR void wr_evaluate(const weir_index_instruction *code, uint32_t length,
                              const int64_t *scalars, const unsigned char *const *tables,
                              int64_t item, int64_t *registers)
{
    registers[0] = 0; /* Operands that an opcode does not use name this register. */
    for (uint32_t at = 0; at < length; at++) {
        const weir_index_instruction step = code[at];
        registers[step.result] = wr_step_result(step, scalars, tables, item, registers, 1);
    }
}

#endif
