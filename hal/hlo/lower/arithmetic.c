/* Constants, conversions, and the elementwise opcodes. */
#include "hal/hlo/lower/opcodes.h"

#include "hal/base/arithmetic.h"
#include "hal/hlo/literal.h"
#include "hal/hlo/lower/fold.h"
#include "hal/tensor/type.h"

#include <inttypes.h>
#include <string.h>

static weir_status decode(wr_lowering *l, wr_hlo_step *step, uint32_t leaf, wr_lazy **out_lazy)
{
    const weir_hlo_shape *shape = step->leaves[leaf];
    *out_lazy = l->nothing;
    if (shape->kind != WEIR_HLO_ARRAY)
        return WEIR_OK;
    void *decoded;
    size_t size;
    WR_TRY(weir_hlo_literal(step->instruction, leaf, &decoded, &size));
    void *bytes = wr_lowering_allocate(l, size, 1);
    if (bytes)
        *out_lazy = wr_storage_constant(l, shape->type, shape->rank, shape->dimensions,
                                        memcpy(bytes, decoded, size));
    free(decoded);
    return WEIR_OK;
}

weir_status wr_lower_constant(wr_lowering *l, wr_hlo_step *step)
{
    if (!step->literals) {
        wr_lazy **literals = wr_lazies_create(l, step->result_count);
        if (!literals)
            return wr_hlo_step_status(l, step);
        for (uint32_t i = 0; i < step->result_count; i++)
            WR_TRY(decode(l, step, i, &literals[i]));
        step->literals = literals;
    }
    for (uint32_t i = 0; i < step->result_count; i++)
        step->results[i] = wr_value_create(l, step->literals[i]);
    return WEIR_OK;
}

weir_status wr_lower_iota(wr_lowering *l, wr_hlo_step *step)
{
    const weir_hlo_shape *shape = step->instruction->shape;
    int64_t axis;
    WR_TRY(wr_hlo_attribute_integer(step->instruction, "iota_dimension", &axis));
    if (axis < 0 || axis >= shape->rank)
        return wr_malformed(step->instruction, "iota_dimension is %" PRId64 ", but the rank is %u",
                            axis, shape->rank);
    const bool is_integer = wr_type_is_integer(shape->type);
    wr_lazy *lazy = wr_lazy_iota(l, is_integer ? shape->type : WEIR_S32, shape->rank,
                                 shape->dimensions, (uint32_t)axis);
    if (!is_integer)
        lazy = wr_fold_convert(l, lazy, shape->type, false);
    if (!lazy)
        return wr_hlo_fail(step->instruction, WEIR_LIMIT_EXCEEDED,
                           "an iota of %" PRId64 " reals is too long to work out ahead",
                           shape->dimensions[axis]);
    return wr_hlo_step_yield(l, step, lazy);
}

/* The size of a dimension, or the number of the only device. */
weir_status wr_lower_known_number(wr_lowering *l, wr_hlo_step *step)
{
    const weir_hlo_instruction *instruction = step->instruction;
    const bool is_size = instruction->opcode == WR_HLO_GET_DIMENSION_SIZE;
    const weir_type type = is_size ? WEIR_S32 : WEIR_U32;
    int64_t number = 0;
    WR_TRY(wr_check_array(instruction, "the result", instruction->shape, type, 0, NULL));
    if (is_size) {
        uint32_t axis;
        WR_TRY(wr_read_axis(instruction, &axis));
        number = wr_hlo_step_operand(step, 0)->dimensions[axis];
    }
    return wr_hlo_step_yield(l, step,
                             wr_lazy_scalar(l, wr_index_constant(l->pool, type, number), 0, NULL));
}

static weir_status read_direction(const weir_hlo_instruction *compare, weir_operator *out_op)
{
    static const struct {
        const char *text;
        weir_operator op;
    } directions[] = {{"EQ", WEIR_OP_EQ}, {"NE", WEIR_OP_NE}, {"LT", WEIR_OP_LT},
                      {"LE", WEIR_OP_LE}, {"GT", WEIR_OP_GT}, {"GE", WEIR_OP_GE}};
    for (size_t i = 0; i < WR_COUNT(directions); i++) {
        *out_op = directions[i].op;
        if (wr_hlo_attribute_is(compare, "direction", directions[i].text))
            return WEIR_OK;
    }
    return wr_malformed(compare, "direction should be EQ, NE, LT, LE, GT or GE");
}

/* Whether an instruction that computes can be worked out ahead. */
static bool can_fold(const wr_hlo_step *step)
{
    for (size_t i = 0; i < step->operand_count; i++) {
        const wr_value *operand = step->operands[i];
        if (!operand->lazy->constant || operand->widening ||
            wr_type_is_integer(operand->lazy->type))
            return false;
    }
    return (wr_rule_of(step->instruction)->flags & WR_FOLDS) &&
           !wr_hlo_attribute_is(step->instruction, "type", "TOTALORDER");
}

weir_status wr_lower_elementwise(wr_lowering *l, wr_hlo_step *step)
{
    const weir_hlo_instruction *instruction = step->instruction;
    const weir_hlo_shape *shape = instruction->shape;
    const weir_type type = wr_operand_shape(instruction, 0)->type;
    weir_operator op = wr_rule_of(instruction)->op;
    for (uint32_t i = 0; i < instruction->operand_count; i++)
        WR_TRY(wr_check_operand(instruction, i, type, shape, false));
    wr_lazy *x = wr_hlo_step_operand(step, 0);
    wr_lazy *y = step->operand_count > 1 ? wr_hlo_step_operand(step, 1) : NULL;
    const bool compares = instruction->opcode == WR_HLO_COMPARE;
    if (compares) {
        WR_TRY(read_direction(instruction, &op));
        WR_TRY(wr_check_array(instruction, "the result", shape, WEIR_PRED, shape->rank,
                              shape->dimensions));
    }
    if (!step->computes)
        return wr_hlo_step_yield(l, step, wr_lazy_operate(l, op, x, y));
    wr_lazy *folded = can_fold(step) ? wr_fold_operate(l, instruction->opcode, op, x, y) : NULL;
    return folded && folded->type == shape->type ? wr_hlo_step_yield(l, step, folded)
                                                 : wr_refuse_computing(l, instruction);
}

static wr_lazy *fold_clamp(wr_lowering *l, wr_lazy *low, wr_lazy *x, wr_lazy *high)
{
    wr_lazy *raised = wr_fold_operate(l, WR_HLO_MAXIMUM, 0, x, low);
    return raised ? wr_fold_operate(l, WR_HLO_MINIMUM, 0, raised, high) : NULL;
}

weir_status wr_lower_clamp(wr_lowering *l, wr_hlo_step *step)
{
    const weir_hlo_shape *shape = step->instruction->shape;
    for (uint32_t i = 0; i < 3; i++)
        WR_TRY(wr_check_operand(step->instruction, i, shape->type, shape, i != 1));
    wr_lazy *low = wr_hlo_step_operand(step, 0);
    wr_lazy *x = wr_hlo_step_operand(step, 1);
    wr_lazy *high = wr_hlo_step_operand(step, 2);
    if (!step->computes) {
        wr_lazy *raised = wr_lazy_operate(l, WEIR_OP_MAXIMUM, x, low);
        return wr_hlo_step_yield(l, step, wr_lazy_operate(l, WEIR_OP_MINIMUM, raised, high));
    }
    wr_lazy *folded = can_fold(step) ? fold_clamp(l, low, x, high) : NULL;
    return folded ? wr_hlo_step_yield(l, step, folded) : wr_refuse_computing(l, step->instruction);
}

/* Whether `wide` has every value of `narrow`, another type of real. */
static bool widens(weir_type narrow, weir_type wide)
{
    if (wr_type_is_integer(narrow) || wr_type_part(narrow) != narrow ||
        weir_type_bits(wide) <= weir_type_bits(narrow))
        return false;
    return wide == WEIR_F64 || wide == WEIR_F32 || wide == WEIR_BF16 ||
           (wide == WEIR_F16 && narrow != WEIR_F8E8M0FNU);
}

/* XLA widens types that a processor lacks, moves the elements, and narrows them again. So a
 * widening convert is put off, its operand is moved as it is, and the narrowing convert cancels
 * it. */
weir_status wr_lower_convert(wr_lowering *l, wr_hlo_step *step)
{
    const weir_hlo_instruction *instruction = step->instruction;
    const weir_type type = instruction->shape->type;
    WR_TRY(wr_check_operand(instruction, 0, wr_operand_shape(instruction, 0)->type,
                            instruction->shape, false));
    wr_lazy *operand = wr_hlo_step_operand(step, 0);
    if (operand->type == type || (wr_type_is_integer(operand->type) && wr_type_is_integer(type)))
        return wr_hlo_step_yield(l, step, wr_lazy_cast(l, operand, type));
    wr_lazy *result = wr_fold_convert(l, operand, type, false);
    if (!result && wr_type_is_integer(operand->type))
        result = wr_fold_convert_range(l, operand, type);
    if (result)
        return wr_hlo_step_yield(l, step, result);
    if (!widens(operand->type, type))
        return wr_refuse_computing(l, instruction);
    WR_TRY(wr_hlo_step_yield(l, step, operand));
    step->results[0]->widening = instruction;
    return WEIR_OK;
}

weir_status wr_values_unify(wr_lowering *l, wr_value **holders, size_t count, size_t stride)
{
    const wr_value *narrow = NULL;
    for (size_t i = 0; i < count; i++)
        if (holders[i * stride]->widening)
            narrow = holders[i * stride];
    for (size_t i = 0; narrow && i < count; i++) {
        wr_value **holder = &holders[i * stride];
        if ((*holder)->lazy->type == narrow->lazy->type)
            continue;
        wr_lazy *narrowed = wr_fold_convert(l, (*holder)->lazy, narrow->lazy->type, true);
        if (!narrowed)
            return wr_refuse_computing(l, narrow->widening);
        wr_value_drop(holder);
        *holder = wr_value_create(l, narrowed);
        (*holder)->widening = narrow->widening;
    }
    return weir_builder_status(l->builder);
}

bool wr_keeps_precision(const weir_hlo_instruction *instruction)
{
    static const struct {
        weir_type type;
        int64_t exponent_bits, mantissa_bits;
    } formats[] = {{WEIR_F64, 11, 52}, {WEIR_F32, 8, 23}, {WEIR_BF16, 8, 7}, {WEIR_F16, 5, 10}};
    int64_t exponent_bits;
    int64_t mantissa_bits;
    if (wr_hlo_attribute_integer(instruction, "exponent_bits", &exponent_bits) != WEIR_OK ||
        wr_hlo_attribute_integer(instruction, "mantissa_bits", &mantissa_bits) != WEIR_OK)
        return false;
    for (size_t i = 0; i < WR_COUNT(formats); i++)
        if (formats[i].type == instruction->shape->type)
            return exponent_bits >= formats[i].exponent_bits &&
                   mantissa_bits >= formats[i].mantissa_bits;
    return false;
}

weir_status wr_lower_reduce_precision(wr_lowering *l, wr_hlo_step *step)
{
    return wr_hlo_step_yield(l, step, wr_hlo_step_operand(step, 0));
}
