/* Sort and topk of a few integers: each element is compared with every other, and scattered. */
#include "hal/hlo/lower/opcodes.h"

#include <inttypes.h>
#include <string.h>

static weir_status check_sort(const wr_hlo_step *step)
{
    const weir_hlo_instruction *instruction = step->instruction;
    const weir_hlo_computation *less = instruction->callees[0];
    const uint32_t count = instruction->operand_count;
    if (less->parameter_count != 2 * (uint64_t)count || step->result_count != count)
        return wr_malformed(instruction, "each operand needs a result, and two parameters of %s",
                            less->name);
    for (uint32_t i = 0; i < 2 * count; i++) {
        const weir_hlo_shape *operand = wr_operand_shape(instruction, i / 2);
        WR_TRY(wr_check_operand(instruction, i / 2, operand->type, wr_operand_shape(instruction, 0),
                                false));
        WR_TRY(wr_check_same(instruction, "the result", step->leaves[i / 2], operand));
        WR_TRY(wr_check_array(instruction, "its comparator's parameter", less->parameters[i]->shape,
                              operand->type, 0, NULL));
    }
    return wr_check_array(instruction, "its comparator's result", less->root->shape, WEIR_PRED, 0,
                          NULL);
}

/* Adds a first axis that pairs each element with every other along `axis`. The result holds either
 * the element of each pair, or the other. */
static wr_lazy *in_pairs(wr_lowering *l, wr_lazy *lazy, uint32_t axis, bool as_other)
{
    int64_t dimensions[WEIR_MAX_RANK];
    wr_axis_map map[WEIR_MAX_RANK];
    dimensions[0] = lazy->dimensions[axis];
    memcpy(dimensions + 1, lazy->dimensions, lazy->rank * sizeof *dimensions);
    for (uint32_t i = 0; i < lazy->rank; i++)
        map[i] = (wr_axis_map){.from = as_other && i == axis ? 0 : i + 1, .step = 1};
    return wr_lazy_rearrange(l, lazy, lazy->rank + 1, dimensions, map);
}

/* Where each element goes: the number of those that come before it, ties kept in order. `precedes`
 * says of each pair whether the element comes before the other, and then the reverse. */
static wr_lazy *find_ranks(wr_lowering *l, const wr_lazy *like, uint32_t axis,
                           wr_lazy *const *precedes)
{
    wr_lazy *positions = wr_lazy_iota(l, WEIR_S32, like->rank, like->dimensions, axis);
    wr_lazy *own = in_pairs(l, positions, axis, false);
    wr_lazy *earlier = wr_lazy_operate(l, WEIR_OP_LT, in_pairs(l, positions, axis, true), own);
    wr_lazy *ties = wr_lazy_operate(l, WEIR_OP_EQ, precedes[0], precedes[1]);
    wr_lazy *before = wr_lazy_cast(l, wr_lazy_select(l, ties, earlier, precedes[1]), WEIR_S32);
    return wr_lazy_sum(l, wr_lazy_spread(l, before, own->rank, own->dimensions), 0);
}

static bool needs_sorting(const wr_lazy *lazy, uint32_t axis)
{
    return lazy->count > 0 && lazy->dimensions[axis] > 1;
}

/* `ranks` is NULL if the array needs no sorting. */
static wr_lazy *in_order(wr_lowering *l, wr_lazy *lazy, uint32_t axis, wr_lazy *ranks,
                         wr_placement placement)
{
    if (!ranks)
        return lazy;
    wr_axis_map map[WEIR_MAX_RANK];
    wr_map_identity(lazy->rank, map);
    map[axis] = (wr_axis_map){.index = ranks, .limit = lazy->dimensions[axis] - 1};
    wr_lazy *sorted = wr_storage_scratch(l, lazy, placement);
    wr_lazy_write_where(l, wr_lazy_target(l, sorted, lazy->rank, lazy->dimensions, map), lazy, NULL,
                        false);
    return sorted;
}

static weir_status compare_pairs(wr_lowering *l, const wr_hlo_step *step, uint32_t axis,
                                 wr_lazy **out_precedes)
{
    wr_lazy **pairs = wr_lazies_create(l, 2 * step->operand_count);
    for (size_t way = 0; way < 2; way++) {
        for (size_t i = 0; pairs && i < 2 * step->operand_count; i++)
            pairs[i] = in_pairs(l, wr_hlo_step_operand(step, i / 2), axis, (i + way) % 2);
        WR_TRY(wr_hlo_step_status(l, step));
        WR_TRY(wr_walk_elements(l, step->instruction->callees[0], pairs, &out_precedes[way]));
    }
    return WEIR_OK;
}

weir_status wr_lower_sort(wr_lowering *l, wr_hlo_step *step)
{
    const wr_lazy *like = wr_hlo_step_operand(step, 0);
    uint32_t axis;
    wr_lazy *ranks = NULL;
    WR_TRY(check_sort(step));
    WR_TRY(wr_read_axis(step->instruction, &axis));
    if (needs_sorting(like, axis)) {
        wr_lazy *precedes[2];
        WR_TRY(compare_pairs(l, step, axis, precedes));
        ranks = find_ranks(l, like, axis, precedes);
    }
    for (uint32_t i = 0; i < step->result_count; i++) {
        const wr_placement placement = wr_placement_of(step->leaves[i], false);
        WR_TRY(wr_hlo_step_yield_leaf(
            l, step, i, in_order(l, wr_hlo_step_operand(step, i), axis, ranks, placement)));
    }
    return WEIR_OK;
}

static weir_status check_top(const wr_hlo_step *step, int64_t *out_count)
{
    const weir_hlo_instruction *instruction = step->instruction;
    const weir_hlo_shape *operand = wr_operand_shape(instruction, 0);
    WR_TRY(wr_hlo_attribute_integer(instruction, "k", out_count));
    if (*out_count < 0 || *out_count > operand->dimensions[operand->rank - 1] ||
        step->result_count != 2)
        return wr_malformed(instruction, "k=%" PRId64 " does not give %s of %s", *out_count,
                            wr_hlo_shape_format(instruction->shape).text,
                            wr_hlo_shape_format(operand).text);
    for (uint32_t i = 0; i < 2; i++)
        WR_TRY(wr_check_array(instruction, "the result", step->leaves[i],
                              i == 0 ? operand->type : WEIR_S32, step->leaves[i]->rank,
                              step->leaves[i]->dimensions));
    return WEIR_OK;
}

weir_status wr_lower_top(wr_lowering *l, wr_hlo_step *step)
{
    wr_lazy *keys = wr_hlo_step_operand(step, 0);
    const uint32_t axis = keys->rank - 1;
    int64_t count;
    wr_lazy *ranks = NULL;
    WR_TRY(check_top(step, &count));
    if (needs_sorting(keys, axis)) {
        const weir_operator op =
            wr_hlo_attribute_is(step->instruction, "largest", "false") ? WEIR_OP_LT : WEIR_OP_GT;
        wr_lazy *own = in_pairs(l, keys, axis, false);
        wr_lazy *other = in_pairs(l, keys, axis, true);
        wr_lazy *const precedes[] = {wr_lazy_operate(l, op, own, other),
                                     wr_lazy_operate(l, op, other, own)};
        ranks = find_ranks(l, keys, axis, precedes);
    }
    wr_lazy *const arrays[] = {keys, wr_lazy_iota(l, WEIR_S32, keys->rank, keys->dimensions, axis)};
    for (uint32_t i = 0; i < 2; i++) {
        wr_lazy *sorted = in_order(l, arrays[i], axis, ranks, (wr_placement){0});
        WR_TRY(wr_hlo_step_yield_leaf(l, step, i, wr_lazy_range(l, sorted, axis, 0, count, 1)));
    }
    return WEIR_OK;
}
