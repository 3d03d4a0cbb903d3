/* The checks that several opcodes share. */
#include "hal/hlo/lower/check.h"

#include "hal/tensor/type.h"

#include <inttypes.h>
#include <stdio.h>

weir_status wr_check_leaf(const weir_hlo_instruction *instruction, const weir_hlo_shape *leaf)
{
    if (leaf->kind == WEIR_HLO_OPAQUE)
        return wr_hlo_fail(instruction, WEIR_UNSUPPORTED, "a plan cannot hold an opaque value");
    if (leaf->dynamic != 0)
        return wr_hlo_fail(instruction, WEIR_UNSUPPORTED,
                           "%s has a dynamic dimension, and a plan's shapes are fixed",
                           wr_hlo_shape_format(leaf).text);
    if (leaf->rank > WEIR_MAX_RANK)
        return wr_hlo_fail(instruction, WEIR_LIMIT_EXCEEDED, "rank %u is above the limit of %d",
                           leaf->rank, WEIR_MAX_RANK);
    return WEIR_OK;
}

weir_status wr_check_operand_count(const weir_hlo_instruction *instruction, uint32_t least,
                                   uint32_t most)
{
    if (instruction->operand_count >= least && instruction->operand_count <= most)
        return WEIR_OK;
    return wr_malformed(instruction, "%s takes %s%u operand%s, not %u", instruction->opcode_text,
                        least == most ? "" : "at least ", least, least == 1 ? "" : "s",
                        instruction->operand_count);
}

weir_status wr_check_same(const weir_hlo_instruction *instruction, const char *what,
                          const weir_hlo_shape *actual, const weir_hlo_shape *expected)
{
    if (wr_hlo_shape_compatible(actual, expected))
        return WEIR_OK;
    return wr_malformed(instruction, "%s is %s, but should be %s", what,
                        wr_hlo_shape_format(actual).text, wr_hlo_shape_format(expected).text);
}

static bool is_array(const weir_hlo_shape *shape, weir_type type, uint32_t rank,
                     const int64_t *dimensions)
{
    return wr_hlo_shape_compatible(
        shape, &(weir_hlo_shape){.type = type, .rank = rank, .dimensions = dimensions});
}

weir_status wr_check_array(const weir_hlo_instruction *instruction, const char *what,
                           const weir_hlo_shape *actual, weir_type type, uint32_t rank,
                           const int64_t *dimensions)
{
    if (is_array(actual, type, rank, dimensions))
        return WEIR_OK;
    return wr_malformed(instruction, "%s is %s, but should be %s", what,
                        wr_hlo_shape_format(actual).text,
                        wr_shape_format(type, rank, dimensions).text);
}

weir_status wr_check_operand(const weir_hlo_instruction *instruction, uint32_t operand,
                             weir_type type, const weir_hlo_shape *like, bool may_be_scalar)
{
    const weir_hlo_shape *actual = wr_operand_shape(instruction, operand);
    if (is_array(actual, type, like->rank, like->dimensions) ||
        (may_be_scalar && is_array(actual, type, 0, NULL)))
        return WEIR_OK;
    char what[24];
    snprintf(what, sizeof what, "operand %u", operand);
    return wr_check_array(instruction, what, actual, type, like->rank, like->dimensions);
}

weir_status wr_check_scalar_operand(const weir_hlo_instruction *instruction, uint32_t operand,
                                    weir_type type)
{
    return wr_check_operand(instruction, operand, type, &(weir_hlo_shape){0}, false);
}

static weir_status check_parameter_count(const weir_hlo_instruction *instruction,
                                         const weir_hlo_computation *callee, uint64_t count)
{
    if (callee->parameter_count == count)
        return WEIR_OK;
    return wr_malformed(instruction, "%s has %u parameters, but is given %" PRIu64, callee->name,
                        callee->parameter_count, count);
}

weir_status wr_check_call(const weir_hlo_instruction *instruction, uint32_t callee, uint32_t first,
                          uint32_t count, const weir_hlo_shape *result)
{
    const weir_hlo_computation *called = instruction->callees[callee];
    WR_TRY(check_parameter_count(instruction, called, count));
    for (uint32_t i = 0; i < count; i++) {
        const weir_hlo_shape *given = wr_operand_shape(instruction, first + i);
        if (!wr_hlo_shape_compatible(given, called->parameters[i]->shape))
            return wr_malformed(instruction, "parameter %u of %s is %s, but is given %s", i,
                                called->name,
                                wr_hlo_shape_format(called->parameters[i]->shape).text,
                                wr_hlo_shape_format(given).text);
    }
    if (!wr_hlo_shape_compatible(called->root->shape, result))
        return wr_malformed(instruction, "%s returns %s, but should return %s", called->name,
                            wr_hlo_shape_format(called->root->shape).text,
                            wr_hlo_shape_format(result).text);
    return WEIR_OK;
}

weir_status wr_check_combiner(const weir_hlo_instruction *instruction, uint32_t count)
{
    const weir_hlo_computation *combiner = instruction->callees[0];
    const weir_hlo_shape *combined = combiner->root->shape;
    WR_TRY(check_parameter_count(instruction, combiner, 2 * (uint64_t)count));
    if (instruction->shape->leaf_count != count || combined->leaf_count != count)
        return wr_malformed(instruction, "it and %s should each give %u arrays, not %u and %u",
                            combiner->name, count, instruction->shape->leaf_count,
                            combined->leaf_count);
    for (uint32_t i = 0; i < count; i++) {
        const weir_type type = wr_operand_shape(instruction, i)->type;
        const weir_hlo_shape *result = wr_hlo_shape_leaf(instruction->shape, i);
        WR_TRY(wr_check_array(instruction, "the result", result, type, result->rank,
                              result->dimensions));
        WR_TRY(wr_check_array(instruction, "its combiner's result", wr_hlo_shape_leaf(combined, i),
                              type, 0, NULL));
        for (uint32_t k = i; k < 2 * count; k += count)
            WR_TRY(wr_check_array(instruction, "its combiner's parameter",
                                  combiner->parameters[k]->shape, type, 0, NULL));
    }
    return WEIR_OK;
}

weir_status wr_read_axes(const weir_hlo_instruction *instruction, const char *name, uint32_t rank,
                         wr_hlo_list *out_list, wr_axes *out_axes)
{
    out_list->count = 0;
    *out_axes = 0;
    if (weir_hlo_attribute_text(instruction, name))
        WR_TRY(wr_hlo_attribute_list(instruction, name, out_list));
    for (uint32_t i = 0; i < out_list->count; i++) {
        const int64_t axis = out_list->items[i];
        if (axis < 0 || axis >= rank)
            return wr_malformed(instruction, "%s has dimension %" PRId64 ", but the rank is %u",
                                name, axis, rank);
        if (wr_axes_have(*out_axes, (uint32_t)axis))
            return wr_malformed(instruction, "%s has dimension %" PRId64 " twice", name, axis);
        *out_axes |= 1U << axis;
    }
    return WEIR_OK;
}

weir_status wr_check_length(const weir_hlo_instruction *instruction, const char *name,
                            uint32_t length, uint32_t expected)
{
    if (length == expected)
        return WEIR_OK;
    return wr_malformed(instruction, "%s should have %u entries, not %u", name, expected, length);
}

weir_status wr_read_axis(const weir_hlo_instruction *instruction, uint32_t *out_axis)
{
    wr_hlo_list list;
    wr_axes axes;
    WR_TRY(wr_read_axes(instruction, "dimensions", wr_operand_shape(instruction, 0)->rank, &list,
                        &axes));
    WR_TRY(wr_check_length(instruction, "dimensions", list.count, 1));
    *out_axis = (uint32_t)list.items[0];
    return WEIR_OK;
}
