/*
 * Lowers a scan: a running total of integers in about log n rounds, and any other by writing its
 * iterations out.
 */
#include "hal/hlo/lower/opcodes.h"

#include "hal/base/arithmetic.h"
#include "hal/tensor/type.h"

#include <inttypes.h>
#include <string.h>

/* An array of slices like `slice`, one for each entry of `axis`. */
static weir_status check_stacked(const weir_hlo_instruction *scan, const weir_hlo_shape *stacked,
                                 const weir_hlo_shape *slice, uint32_t axis, int64_t length)
{
    if (slice->rank < axis || slice->rank >= WEIR_MAX_RANK || slice->kind != WEIR_HLO_ARRAY)
        return wr_malformed(scan, "%s cannot be a slice along dimension %u",
                            wr_hlo_shape_format(slice).text, axis);
    int64_t dimensions[WEIR_MAX_RANK];
    for (uint32_t i = 0; i <= slice->rank; i++)
        dimensions[i] = i == axis ? length : slice->dimensions[i - (i > axis)];
    return wr_check_array(scan, "an input or an output", stacked, slice->type, slice->rank + 1,
                          dimensions);
}

/* The operands are inputs and then carries, and the results outputs and then carries. */
static weir_status check_scan(const wr_lowering *l, const wr_hlo_step *step, uint32_t axis,
                              uint32_t *out_carries)
{
    const weir_hlo_instruction *scan = step->instruction;
    const weir_hlo_computation *body = scan->callees[0];
    const wr_hlo_step *root = wr_hlo_step_of(l, body->root);
    const int64_t length = wr_operand_shape(scan, 0)->dimensions[axis];
    int64_t carries;
    WR_TRY(wr_hlo_attribute_integer(scan, "num_carries", &carries));
    if (carries < 0 || carries >= scan->operand_count || carries > step->result_count ||
        body->parameter_count != scan->operand_count || root->result_count != step->result_count)
        return wr_malformed(scan,
                            "its operands, its results and %s do not suit num_carries=%" PRId64,
                            body->name, carries);
    *out_carries = (uint32_t)carries;
    const uint32_t inputs = scan->operand_count - *out_carries;
    const uint32_t outputs = step->result_count - *out_carries;
    for (uint32_t i = 0; i < inputs; i++)
        WR_TRY(check_stacked(scan, wr_operand_shape(scan, i), body->parameters[i]->shape, axis,
                             length));
    for (uint32_t i = 0; i < outputs; i++)
        WR_TRY(check_stacked(scan, step->leaves[i], root->leaves[i], axis, length));
    for (uint32_t i = 0; i < carries; i++) {
        const weir_hlo_shape *const shapes[] = {body->parameters[inputs + i]->shape,
                                                root->leaves[outputs + i],
                                                step->leaves[outputs + i]};
        for (size_t k = 0; k < 3; k++)
            WR_TRY(wr_check_same(scan, "a carry", shapes[k], wr_operand_shape(scan, inputs + i)));
    }
    return WEIR_OK;
}

/* Joins `length` slices, which it drops, into result number `leaf`. */
static weir_status yield_stacked(wr_lowering *l, wr_hlo_step *step, uint32_t leaf, uint32_t axis,
                                 wr_value **slices, size_t length)
{
    const weir_hlo_shape *shape = step->leaves[leaf];
    int64_t dimensions[WEIR_MAX_RANK];
    memcpy(dimensions, shape->dimensions, shape->rank * sizeof *dimensions);
    dimensions[axis] = 1;
    WR_TRY(wr_values_check_converted(l, slices, length));
    wr_lazy **parts = wr_lazies_create(l, length);
    if (!parts)
        return wr_hlo_step_status(l, step);
    for (size_t i = 0; i < length; i++)
        parts[i] = wr_lazy_reshape(l, slices[i]->lazy, shape->rank, dimensions);
    wr_values_drop(slices, length);
    return wr_hlo_step_yield_leaf(l, step, leaf, wr_lazy_join(l, parts, (uint32_t)length, axis));
}

weir_operator wr_associative_operator(const weir_hlo_instruction *total)
{
    if (total->operand_count != 2 || total->operands[0] == total->operands[1] ||
        !wr_type_is_integer(total->shape->type))
        return 0;
    for (uint32_t i = 0; i < 2; i++)
        if (total->operands[i]->opcode != WR_HLO_PARAMETER ||
            !wr_hlo_shape_compatible(total->operands[i]->shape, total->shape))
            return 0;
    const weir_operator op = wr_rule_of(total)->op;
    return wr_operator_is_associative(op) && total->opcode != WR_HLO_CLAMP ? op : 0;
}

weir_operator wr_total_operator(const weir_hlo_instruction *scan)
{
    if (scan->callee_count != 1 || scan->operand_count != 2 ||
        !wr_hlo_attribute_is(scan, "num_carries", "1"))
        return 0;
    const weir_hlo_instruction *root = scan->callees[0]->root;
    if (root->opcode != WR_HLO_TUPLE || root->operand_count != 2 ||
        root->operands[0] != root->operands[1])
        return 0;
    return wr_associative_operator(root->operands[0]);
}

/* After the round with some shift, each entry has the total of twice that many, up to itself. */
static wr_lazy *totals_by_doubling(wr_lowering *l, weir_operator op, wr_lazy *lazy, uint32_t axis)
{
    const int64_t length = lazy->dimensions[axis];
    for (int64_t shift = 1; shift < length; shift += WR_MIN(shift, length - shift)) {
        lazy = wr_lazy_settle(l, lazy);
        wr_lazy *parts[2];
        parts[0] = wr_lazy_range(l, lazy, axis, 0, shift, 1);
        wr_lazy *early = wr_lazy_range(l, lazy, axis, 0, length - shift, 1);
        parts[1] =
            wr_lazy_operate(l, op, early, wr_lazy_range(l, lazy, axis, shift, length - shift, 1));
        lazy = wr_lazy_join(l, parts, 2, axis);
    }
    return lazy;
}

/* The totals of pairs give every other entry's, and those the rest: two passes for each halving. */
wr_lazy *wr_lazy_totals(wr_lowering *l, weir_operator op, wr_lazy *lazy, uint32_t axis)
{
    if (!wr_lazy_is_data(lazy) || lazy->dimensions[axis] <= 2)
        return totals_by_doubling(l, op, lazy, axis);
    const int64_t odd_count = lazy->dimensions[axis] / 2;
    const int64_t even_count = (lazy->dimensions[axis] - 1) / 2; /* Without entry 0. */
    wr_lazy *early = wr_lazy_range(l, lazy, axis, 0, odd_count, 2);
    wr_lazy *pairs = wr_lazy_operate(l, op, early, wr_lazy_range(l, lazy, axis, 1, odd_count, 2));
    wr_lazy *odd = wr_lazy_totals(l, op, wr_lazy_detach(l, pairs), axis);
    if (odd->kind != WR_LAZY_VIEW)
        odd = wr_lazy_detach(l, odd);
    wr_lazy *before = wr_lazy_range(l, odd, axis, 0, even_count, 1);
    wr_lazy *even = wr_lazy_operate(l, op, before, wr_lazy_range(l, lazy, axis, 2, even_count, 2));
    wr_lazy *first = wr_lazy_range(l, lazy, axis, 0, 1, 1);

    wr_lazy *totals = wr_storage_scratch(l, lazy, (wr_placement){0});
    wr_lazy_write(l, wr_lazy_range(l, totals, axis, 0, 1, 1), first);
    wr_lazy_write(l, wr_lazy_range(l, totals, axis, 1, odd_count, 2), odd);
    wr_lazy_write(l, wr_lazy_range(l, totals, axis, 2, even_count, 2), even);
    return totals;
}

static weir_status yield_totals(wr_lowering *l, wr_hlo_step *step, weir_operator op, uint32_t axis,
                                bool is_reverse)
{
    wr_lazy *input = wr_hlo_step_operand(step, 0);
    wr_lazy *initial = wr_hlo_step_operand(step, 1);
    const int64_t length = input->dimensions[axis];
    const int64_t first = is_reverse ? length - 1 : 0;
    const int64_t direction = is_reverse ? -1 : 1;
    wr_axis_map map[WEIR_MAX_RANK];
    for (uint32_t i = 0; i < initial->rank; i++)
        map[i] = (wr_axis_map){.from = i + (i >= axis), .step = 1};
    wr_lazy *before = wr_lazy_rearrange(l, initial, input->rank, input->dimensions, map);
    wr_lazy *totals =
        wr_lazy_totals(l, op, wr_lazy_range(l, input, axis, first, length, direction), axis);
    totals = wr_lazy_operate(l, op, totals, before);
    WR_TRY(wr_hlo_step_yield_leaf(l, step, 0,
                                  wr_lazy_range(l, totals, axis, first, length, direction)));
    wr_lazy *last = length > 0 ? wr_lazy_range(l, totals, axis, length - 1, 1, 1) : initial;
    return wr_hlo_step_yield_leaf(l, step, 1,
                                  wr_lazy_reshape(l, last, initial->rank, initial->dimensions));
}

static weir_status write_out(wr_lowering *l, wr_hlo_step *step, uint32_t axis, uint32_t carries,
                             bool is_reverse)
{
    const weir_hlo_computation *body = step->instruction->callees[0];
    const size_t inputs = step->operand_count - carries;
    const uint32_t outputs = step->result_count - carries;
    const size_t length = (size_t)wr_hlo_step_operand(step, 0)->dimensions[axis];
    wr_value **arguments = wr_values_create(l, step->operand_count);
    wr_value **slices =
        wr_lowering_spend(l, outputs * length) ? wr_values_create(l, outputs * length) : NULL;
    if (!arguments || !slices)
        return wr_hlo_step_status(l, step);
    for (uint32_t i = 0; i < carries; i++)
        step->results[outputs + i] = wr_value_clone(l, step->operands[inputs + i]);
    for (size_t turn = 0; turn < length; turn++) {
        const size_t at = is_reverse ? length - 1 - turn : turn;
        for (size_t i = 0; i < inputs; i++) {
            const weir_hlo_shape *shape = body->parameters[i]->shape;
            wr_lazy *slice =
                wr_lazy_range(l, wr_hlo_step_operand(step, i), axis, (int64_t)at, 1, 1);
            arguments[i] =
                wr_value_create(l, wr_lazy_reshape(l, slice, shape->rank, shape->dimensions));
        }
        memcpy(arguments + inputs, step->results + outputs, carries * sizeof(wr_value *));
        WR_TRY(wr_walk(l, body, arguments, step->results));
        for (uint32_t i = 0; i < outputs; i++)
            slices[i * length + at] = step->results[i];
    }
    for (uint32_t i = 0; i < outputs; i++)
        WR_TRY(yield_stacked(l, step, i, axis, slices + i * length, length));
    return WEIR_OK;
}

weir_status wr_lower_scan(wr_lowering *l, wr_hlo_step *step)
{
    uint32_t axis;
    uint32_t carries;
    WR_TRY(wr_read_axis(step->instruction, &axis));
    WR_TRY(check_scan(l, step, axis, &carries));
    const bool is_reverse = wr_hlo_attribute_is(step->instruction, "is_reverse", "true");
    const weir_operator op = wr_total_operator(step->instruction);
    return op != 0 ? yield_totals(l, step, op, axis, is_reverse)
                   : write_out(l, step, axis, carries, is_reverse);
}
