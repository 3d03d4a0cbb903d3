/* Which opcodes are lowered and by what, and which compute. */
#include "hal/hlo/lower/opcodes.h"

#include "hal/base/arithmetic.h"
#include "hal/tensor/type.h"

#include <math.h>

#define ANY UINT32_MAX

enum {
    ARRAYS = WR_TAKES_ARRAYS | WR_GIVES_ARRAY,
    MOVES = ARRAYS | WR_KEEPS_TYPE,
    ELEMENTWISE = ARRAYS | WR_ON_SCALARS
};

#define UNARY(name, flags)                                                                         \
    {                                                                                              \
        wr_lower_elementwise, 1, 1, ELEMENTWISE | WR_KEEPS_TYPE | (flags), WEIR_OP_##name          \
    }
#define BINARY(name, flags)                                                                        \
    {                                                                                              \
        wr_lower_elementwise, 2, 2, ELEMENTWISE | WR_KEEPS_TYPE | (flags), WEIR_OP_##name          \
    }
#define OF_REALS                                                                                   \
    {                                                                                              \
        wr_lower_elementwise, 1, 1, ELEMENTWISE | WR_FOLDS                                         \
    }

/* Parameters, and what only passes values on, are the walk's own. */
static const wr_rule rules[] = {
    [WR_HLO_ABS] = UNARY(ABS, WR_FOLDS),
    [WR_HLO_ADD] = BINARY(ADD, WR_FOLDS),
    [WR_HLO_AFTER_ALL] = {wr_lower_token, 0, ANY},
    [WR_HLO_AND] = BINARY(AND, 0),
    [WR_HLO_ASYNC_START] = {wr_lower_async_start, 0, ANY},
    [WR_HLO_BITCAST] = {wr_lower_bitcast, 1, 1, ARRAYS | WR_KEEPS_SITE},
    [WR_HLO_BITCAST_CONVERT] = {wr_lower_bitcast_convert, 1, 1,
                                ARRAYS | WR_KEEPS_SITE | WR_NEEDS_BITS},
    [WR_HLO_BROADCAST] = {wr_lower_broadcast, 1, 1, MOVES},
    [WR_HLO_CALL] = {wr_lower_call, 0, ANY, WR_ON_SCALARS},
    [WR_HLO_CEIL] = OF_REALS,
    [WR_HLO_CLAMP] = {wr_lower_clamp, 3, 3, ELEMENTWISE | WR_KEEPS_TYPE | WR_FOLDS,
                      WEIR_OP_MAXIMUM},
    [WR_HLO_COMPARE] = {wr_lower_elementwise, 2, 2, ELEMENTWISE | WR_FOLDS, WEIR_OP_EQ},
    [WR_HLO_COMPLEX] = {wr_lower_complex, 2, 2, ARRAYS | WR_NEEDS_BITS},
    [WR_HLO_CONCATENATE] = {wr_lower_concatenate, 1, ANY, MOVES},
    [WR_HLO_CONDITIONAL] = {wr_lower_conditional, 2, ANY, WR_UPDATES},
    [WR_HLO_CONSTANT] = {wr_lower_constant, 0, 0, WR_ON_SCALARS},
    [WR_HLO_CONVERT] = {wr_lower_convert, 1, 1, ELEMENTWISE | WR_FOLDS},
    [WR_HLO_COPY] = {wr_lower_copy, 1, 1, WR_ON_SCALARS},
    [WR_HLO_COPY_START] = {wr_lower_copy_start, 1, 1},
    [WR_HLO_COUNT_LEADING_ZEROS] = UNARY(COUNT_LEADING_ZEROS, 0),
    [WR_HLO_CUSTOM_CALL] = {wr_lower_custom_call, 0, ANY},
    [WR_HLO_DIVIDE] = BINARY(DIVIDE, WR_FOLDS),
    [WR_HLO_DOT] = {wr_lower_dot, 2, 2, ARRAYS},
    [WR_HLO_DYNAMIC_SLICE] = {wr_lower_dynamic_slice, 1, ANY, MOVES},
    [WR_HLO_DYNAMIC_UPDATE_SLICE] = {wr_lower_update, 2, ANY, MOVES | WR_UPDATES},
    [WR_HLO_FLOOR] = OF_REALS,
    [WR_HLO_FUSION] = {wr_lower_call, 0, ANY, WR_ON_SCALARS},
    [WR_HLO_GATHER] = {wr_lower_gather, 2, 2, MOVES},
    [WR_HLO_GET_DIMENSION_SIZE] = {wr_lower_known_number, 1, 1, ARRAYS},
    [WR_HLO_IMAG] = {wr_lower_complex_part, 1, 1, ARRAYS | WR_NEEDS_BITS},
    [WR_HLO_IOTA] = {wr_lower_iota, 0, 0, ARRAYS},
    [WR_HLO_IS_FINITE] = OF_REALS,
    [WR_HLO_MAP] = {wr_lower_map, 1, ANY, ARRAYS | WR_NEEDS_BITS},
    [WR_HLO_MAXIMUM] = BINARY(MAXIMUM, WR_FOLDS),
    [WR_HLO_MINIMUM] = BINARY(MINIMUM, WR_FOLDS),
    [WR_HLO_MULHI] = BINARY(MULTIPLY_HIGH, 0),
    [WR_HLO_MULTIPLY] = BINARY(MULTIPLY, WR_FOLDS),
    [WR_HLO_NEGATE] = UNARY(NEGATE, WR_FOLDS),
    [WR_HLO_NOT] = UNARY(NOT, 0),
    [WR_HLO_OR] = BINARY(OR, 0),
    [WR_HLO_PAD] = {wr_lower_pad, 2, 2, MOVES},
    [WR_HLO_PARTITION_ID] = {wr_lower_known_number, 0, 0, ARRAYS},
    [WR_HLO_POPCNT] = UNARY(POPCOUNT, 0),
    [WR_HLO_POWER] = BINARY(POWER, 0),
    [WR_HLO_REAL] = {wr_lower_complex_part, 1, 1, ARRAYS | WR_NEEDS_BITS},
    [WR_HLO_REDUCE] = {wr_lower_reduce, 2, ANY, WR_TAKES_ARRAYS | WR_NEEDS_BITS},
    [WR_HLO_REDUCE_PRECISION] = {wr_lower_reduce_precision, 1, 1, MOVES | WR_KEEPS_SITE},
    [WR_HLO_REDUCE_WINDOW] = {wr_lower_reduce_window, 2, ANY, WR_TAKES_ARRAYS | WR_NEEDS_BITS},
    [WR_HLO_REMAINDER] = BINARY(REMAINDER, WR_FOLDS),
    [WR_HLO_REPLICA_ID] = {wr_lower_known_number, 0, 0, ARRAYS},
    [WR_HLO_RESHAPE] = {wr_lower_reshape, 1, 1, MOVES | WR_KEEPS_SITE},
    [WR_HLO_REVERSE] = {wr_lower_reverse, 1, 1, MOVES},
    [WR_HLO_ROUND_NEAREST_AFZ] = OF_REALS,
    [WR_HLO_ROUND_NEAREST_EVEN] = OF_REALS,
    [WR_HLO_SCAN] = {wr_lower_scan, 1, ANY, WR_TAKES_ARRAYS | WR_NEEDS_BITS},
    [WR_HLO_SCATTER] = {wr_lower_scatter, 3, ANY, WR_TAKES_ARRAYS | WR_UPDATES},
    [WR_HLO_SELECT] = {wr_lower_select, 3, 3, ELEMENTWISE},
    [WR_HLO_SHIFT_LEFT] = BINARY(SHIFT_LEFT, 0),
    [WR_HLO_SHIFT_RIGHT_ARITHMETIC] = BINARY(SHIFT_RIGHT_ARITHMETIC, 0),
    [WR_HLO_SHIFT_RIGHT_LOGICAL] = BINARY(SHIFT_RIGHT_LOGICAL, 0),
    [WR_HLO_SIGN] = UNARY(SIGN, WR_FOLDS),
    [WR_HLO_SLICE] = {wr_lower_slice, 1, 1, MOVES},
    [WR_HLO_SORT] = {wr_lower_sort, 1, ANY, WR_TAKES_ARRAYS | WR_NEEDS_BITS},
    [WR_HLO_SQRT] = OF_REALS,
    [WR_HLO_SUBTRACT] = BINARY(SUBTRACT, WR_FOLDS),
    [WR_HLO_TOPK] = {wr_lower_top, 1, 1, WR_TAKES_ARRAYS},
    [WR_HLO_TRANSPOSE] = {wr_lower_transpose, 1, 1, MOVES},
    [WR_HLO_WHILE] = {wr_lower_while, 1, 1, WR_UPDATES},
    [WR_HLO_XOR] = BINARY(XOR, 0),
};

const wr_rule *wr_rule_of(const weir_hlo_instruction *instruction)
{
    return &rules[instruction->opcode < WR_COUNT(rules) ? instruction->opcode : WR_HLO_UNKNOWN];
}

enum {
    MAX_PAIRS = 1 << 20, /* That a sort compares, or a dot multiplies. */
    MAX_SCAN_LENGTH = 1 << 10
};

/* The product of the sizes along which a sort, a topk, a scan or a dot works; else infinity. */
static double worked_length(const weir_hlo_instruction *instruction)
{
    const weir_hlo_shape *first =
        instruction->operand_count ? wr_operand_shape(instruction, 0) : NULL;
    if (!first || first->kind != WEIR_HLO_ARRAY || first->rank >= WEIR_MAX_RANK)
        return INFINITY;
    if (instruction->opcode == WR_HLO_TOPK)
        return first->rank > 0 ? (double)first->dimensions[first->rank - 1] : INFINITY;
    wr_hlo_list axes;
    const char *name = instruction->opcode == WR_HLO_DOT ? "lhs_contracting_dims" : "dimensions";
    if (wr_read_axes(instruction, name, first->rank, &axes, &(wr_axes){0}) != WEIR_OK)
        return INFINITY;
    double length = 1; /* A double cannot overflow here. */
    for (uint32_t i = 0; i < axes.count; i++)
        length *= (double)first->dimensions[axes.items[i]];
    return length;
}

wr_workload wr_workload_of(const weir_hlo_instruction *instruction)
{
    const bool is_dot = instruction->opcode == WR_HLO_DOT;
    if (instruction->opcode == WR_HLO_SCAN && wr_total_operator(instruction) == 0) {
        const double length = worked_length(instruction);
        return (wr_workload){length >= 1 ? length : INFINITY, MAX_SCAN_LENGTH, "steps"};
    }
    if (!is_dot && instruction->opcode != WR_HLO_SORT && instruction->opcode != WR_HLO_TOPK)
        return (wr_workload){0};
    double pairs = worked_length(instruction);
    if (isfinite(pairs)) {
        const weir_hlo_shape *each = is_dot ? instruction->shape : wr_operand_shape(instruction, 0);
        pairs = each->rank < WEIR_MAX_RANK ? pairs * (double)each->element_count : INFINITY;
    }
    return (wr_workload){pairs, MAX_PAIRS, "pairs of elements"};
}

bool wr_instruction_computes(const wr_lowering *l, const weir_hlo_instruction *instruction)
{
    const wr_workload load = wr_workload_of(instruction);
    return load.amount > load.limit || wr_computes_at_any_size(l, instruction);
}

bool wr_computes_at_any_size(const wr_lowering *l, const weir_hlo_instruction *instruction)
{
    const wr_rule *rule = wr_rule_of(instruction);
    const weir_type type = instruction->shape->type;
    const weir_type from =
        instruction->operand_count ? wr_operand_shape(instruction, 0)->type : type;
    const wr_survey *callee =
        instruction->callee_count == 1 ? &l->surveys[instruction->callees[0]->id] : NULL;
    switch (instruction->opcode) {
    case WR_HLO_CONVERT:
        return from != type && !(wr_type_is_integer(from) && wr_type_is_integer(type));
    case WR_HLO_CUSTOM_CALL:
        return !wr_is_built_in_call(instruction);
    case WR_HLO_DOT:
        return instruction->operand_count != 2 || !wr_type_is_integer(type) ||
               !wr_type_is_integer(from) ||
               !wr_type_is_integer(wr_operand_shape(instruction, 1)->type);
    case WR_HLO_FUSION:
        return callee && callee->computes;
    case WR_HLO_MAP:
    case WR_HLO_REDUCE:
    case WR_HLO_REDUCE_WINDOW:
    case WR_HLO_SCATTER:
    case WR_HLO_SORT:
        return !callee || callee->computes || callee->has_arrays;
    case WR_HLO_SCAN:
        return !callee || callee->computes;
    case WR_HLO_TOPK:
        return instruction->operand_count != 1 || !wr_type_is_integer(from);
    case WR_HLO_REDUCE_PRECISION:
        return !wr_keeps_precision(instruction);
    default:
        if (rule->op != 0)
            return !wr_type_is_integer(from);
        return !rule->lower || (rule->flags & WR_FOLDS);
    }
}
