/* Sorts a small array by integers: each element is compared with every other, and scattered. */
#include "hal/hlo/lower/opcodes.h"

#include <string.h>

static weir_status check_sort(const wr_step *step)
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

/* Where each element goes: the number of those that come before it, ties kept in order. A last axis
 * is added, along which the element meets each of the others. */
static weir_status find_ranks(wr_lowering *l, const wr_step *step, uint32_t axis,
                              wr_lazy **out_ranks)
{
    const wr_lazy *like = wr_step_operand(step, 0);
    const uint32_t rank = like->rank + 1;
    int64_t dimensions[WEIR_MAX_RANK];
    wr_axis_map maps[2][WEIR_MAX_RANK];
    memcpy(dimensions, like->dimensions, like->rank * sizeof *dimensions);
    dimensions[like->rank] = dimensions[axis];
    wr_map_identity(like->rank, maps[0]);
    wr_map_identity(like->rank, maps[1]);
    maps[1][axis].from = like->rank;

    wr_lazy *less[2]; /* The element than the other, and the other than the element. */
    wr_lazy **pairs = wr_lazies_create(l, 2 * step->operand_count);
    for (size_t way = 0; way < 2; way++) {
        for (size_t i = 0; pairs && i < 2 * step->operand_count; i++)
            pairs[i] = wr_lazy_rearrange(l, wr_step_operand(step, i / 2), rank, dimensions,
                                         maps[(i + way) % 2]);
        WR_TRY(wr_step_status(l, step));
        WR_TRY(wr_walk_elements(l, step->instruction->callees[0], pairs, &less[way]));
    }
    wr_lazy *other = wr_lazy_iota(l, WEIR_S32, rank, dimensions, like->rank);
    wr_lazy *earlier =
        wr_lazy_operate(l, WEIR_OP_LT, other, wr_lazy_iota(l, WEIR_S32, rank, dimensions, axis));
    wr_lazy *ties = wr_lazy_operate(l, WEIR_OP_EQ, less[0], less[1]);
    wr_lazy *before = wr_lazy_cast(l, wr_lazy_select(l, ties, earlier, less[1]), WEIR_S32);
    WR_TRY(wr_step_status(l, step));
    *out_ranks = wr_lazy_sum(l, wr_lazy_spread(l, before, rank, dimensions));
    return WEIR_OK;
}

weir_status wr_lower_sort(wr_lowering *l, wr_step *step)
{
    const wr_lazy *like = wr_step_operand(step, 0);
    uint32_t axis;
    wr_lazy *ranks = NULL;
    WR_TRY(check_sort(step));
    WR_TRY(wr_read_axis(step->instruction, &axis));
    if (like->count > 0 && like->dimensions[axis] > 1)
        WR_TRY(find_ranks(l, step, axis, &ranks));
    wr_axis_map map[WEIR_MAX_RANK];
    wr_map_identity(like->rank, map);
    map[axis] = (wr_axis_map){.index = ranks, .limit = like->dimensions[axis] - 1};
    for (uint32_t i = 0; i < step->result_count; i++) {
        wr_lazy *result = wr_step_operand(step, i);
        if (ranks) {
            wr_lazy *sorted = wr_storage_for(l, step->leaves[i]);
            wr_lazy_write_where(l, wr_lazy_target(l, sorted, like->rank, like->dimensions, map),
                                result, NULL, false);
            result = sorted;
        }
        WR_TRY(wr_step_yield_leaf(l, step, i, result));
    }
    return WEIR_OK;
}
