/** weir_index - integer expressions for a plan's offsets, trip counts and conditions
 *
 * An index is a typed expression over constants, a run's parameters, the counters of enclosing
 * loops, tables, and loads from buffers. It is evaluated each time a thunk that uses it runs, by
 * XLA's rules: results wrap to their type, x / 0 has all bits set, x % 0 is x, the most negative
 * number divided by -1 is itself, and a shift by the width or more shifts everything out.
 *
 * An index belongs to its builder and needs no release. No call here blocks; one thread at a time
 * may use a builder. A call that fails returns an index whose `id` is 0, and the builder keeps the
 * failure for weir_builder_finish(). So calls can be nested, without a check of each.
 *
 * Guide: plans.md. Examples: ring_buffer.c.
 */
#ifndef WEIR_INDEX_H
#define WEIR_INDEX_H

#include <weir/view.h>

#ifdef __cplusplus
extern "C" {
#endif

/** A plan under construction; see <weir/builder.h>. */
typedef struct weir_builder weir_builder;

/** An expression in a builder. Zero is none. */
typedef struct weir_index {
    uint32_t id;
} weir_index;

/** A strided part of one of a plan's buffers, whose offset may depend on indices. Zero is none. */
typedef struct weir_slice {
    uint32_t id;
} weir_slice;

/** An operation on indices of one type. A comparison gives WEIR_PRED, the others that type. */
typedef enum weir_operator {
    WEIR_OP_NEGATE = 1,
    WEIR_OP_ABS = 2,
    WEIR_OP_SIGN = 3,
    WEIR_OP_NOT = 4,
    WEIR_OP_POPCOUNT = 5,
    WEIR_OP_COUNT_LEADING_ZEROS = 6,
    WEIR_OP_ADD = 16,
    WEIR_OP_SUBTRACT = 17,
    WEIR_OP_MULTIPLY = 18,
    WEIR_OP_MULTIPLY_HIGH = 19, /**< The upper half of the full product. */
    WEIR_OP_DIVIDE = 20,        /**< Rounds towards zero. */
    WEIR_OP_REMAINDER = 21,     /**< Has the sign of the dividend. */
    WEIR_OP_POWER = 22,
    WEIR_OP_MINIMUM = 23,
    WEIR_OP_MAXIMUM = 24,
    WEIR_OP_AND = 25,
    WEIR_OP_OR = 26,
    WEIR_OP_XOR = 27,
    WEIR_OP_SHIFT_LEFT = 28,
    WEIR_OP_SHIFT_RIGHT_LOGICAL = 29,
    WEIR_OP_SHIFT_RIGHT_ARITHMETIC = 30,
    WEIR_OP_EQ = 48,
    WEIR_OP_NE = 49,
    WEIR_OP_LT = 50,
    WEIR_OP_LE = 51,
    WEIR_OP_GT = 52,
    WEIR_OP_GE = 53
} weir_operator;

/** Returns a constant of type WEIR_S64. Convert it for another type. */
WEIR_API weir_index weir_index_constant(weir_builder *builder, int64_t value);

/** Returns `x` in another integer type, wrapped. To WEIR_PRED it is whether `x` is not 0. */
WEIR_API weir_index weir_index_convert(weir_builder *builder, weir_index x, weir_type type);

/** Returns `op(x)`, for an operator from WEIR_OP_NEGATE to WEIR_OP_COUNT_LEADING_ZEROS. */
WEIR_API weir_index weir_index_unary(weir_builder *builder, weir_operator op, weir_index x);

/** Returns `x op y`, for an operator from WEIR_OP_ADD on. `x` and `y` have the same type. */
WEIR_API weir_index weir_index_binary(weir_builder *builder, weir_operator op, weir_index x,
                                      weir_index y);

/** Returns `if_true` where `condition` is not 0, else `if_false`. */
WEIR_API weir_index weir_index_select(weir_builder *builder, weir_index condition,
                                      weir_index if_true, weir_index if_false);

/** Returns `x * scale + offset`, in the type of `x`. */
WEIR_API weir_index weir_index_affine(weir_builder *builder, weir_index x, int64_t scale,
                                      int64_t offset);

/** Returns `x` modulo a positive `modulus`, never negative, in the type of `x`. */
WEIR_API weir_index weir_index_modulo(weir_builder *builder, weir_index x, int64_t modulus);

/** Returns `entries[position]`, of type WEIR_S64. `position` is clamped to the table. The entries
 * are copied. */
WEIR_API weir_index weir_index_table(weir_builder *builder, const int64_t *entries, size_t count,
                                     weir_index position);

/** Returns the value of `element`, a slice of one integer. It is read from the buffer each time a
 * thunk that uses the index runs. */
WEIR_API weir_index weir_index_load(weir_builder *builder, weir_slice element);

#ifdef __cplusplus
}
#endif

#endif
