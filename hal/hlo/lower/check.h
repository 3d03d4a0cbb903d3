/*
 * Checks of an instruction's shapes and attributes. A failure is WEIR_MALFORMED, and names the
 * line.
 */
#ifndef WEIR_HLO_LOWER_CHECK_H
#define WEIR_HLO_LOWER_CHECK_H

#include "hal/hlo/attribute.h"
#include "hal/hlo/lower/lazy.h"

#define wr_malformed(instruction, ...) wr_hlo_fail(instruction, WEIR_MALFORMED, __VA_ARGS__)

static inline const weir_hlo_shape *wr_operand_shape(const weir_hlo_instruction *instruction,
                                                     uint32_t operand)
{
    return instruction->operands[operand]->shape;
}

/* Refuses a leaf that a plan cannot hold. */
weir_status wr_check_leaf(const weir_hlo_instruction *instruction, const weir_hlo_shape *leaf);

/* `most` may be UINT32_MAX. */
weir_status wr_check_operand_count(const weir_hlo_instruction *instruction, uint32_t least,
                                   uint32_t most);

/* That two shapes are equal but for layouts. `what` names the first, as in "operand 1". */
weir_status wr_check_same(const weir_hlo_instruction *instruction, const char *what,
                          const weir_hlo_shape *actual, const weir_hlo_shape *expected);

weir_status wr_check_array(const weir_hlo_instruction *instruction, const char *what,
                           const weir_hlo_shape *actual, weir_type type, uint32_t rank,
                           const int64_t *dimensions);

/* That an operand has the sizes of `like`, and `type`; or is a scalar, if `may_be_scalar`. */
weir_status wr_check_operand(const weir_hlo_instruction *instruction, uint32_t operand,
                             weir_type type, const weir_hlo_shape *like, bool may_be_scalar);

weir_status wr_check_scalar_operand(const weir_hlo_instruction *instruction, uint32_t operand,
                                    weir_type type);

/* That a callee takes `count` operands from `first` on, and returns `result`. */
weir_status wr_check_call(const weir_hlo_instruction *instruction, uint32_t callee, uint32_t first,
                          uint32_t count, const weir_hlo_shape *result);

/* That the result has an array for each of the first `count` operands, of its type, and that the
 * one callee combines two such lists of scalars into one. */
weir_status wr_check_combiner(const weir_hlo_instruction *instruction, uint32_t count);

/* Reads a list of distinct axes below `rank`. One that is absent is empty. */
weir_status wr_read_axes(const weir_hlo_instruction *instruction, const char *name, uint32_t rank,
                         wr_hlo_list *out_list, wr_axes *out_axes);

/* Reads "dimensions" as one axis of the first operand. */
weir_status wr_read_axis(const weir_hlo_instruction *instruction, uint32_t *out_axis);

/* That a list has `expected` entries. */
weir_status wr_check_length(const weir_hlo_instruction *instruction, const char *name,
                            uint32_t length, uint32_t expected);

#endif
