/* A small dot of integers, as a product of broadcasts and a sum. */
#include "hal/hlo/lower/opcodes.h"

#include <inttypes.h>

/* A dot's operands, as seen from its result with the contracted axes after it. */
typedef struct dot_space {
    uint32_t rank;
    int64_t dimensions[2 * WEIR_MAX_RANK];
    wr_axis_map maps[2][WEIR_MAX_RANK];
} dot_space;

/* Adds axes that the two operands share. */
static weir_status pair_axes(const weir_hlo_instruction *dot, const wr_hlo_list *lists,
                             dot_space *space)
{
    for (uint32_t i = 0; i < lists[0].count; i++) {
        const int64_t size = wr_operand_shape(dot, 0)->dimensions[lists[0].items[i]];
        if (size != wr_operand_shape(dot, 1)->dimensions[lists[1].items[i]])
            return wr_malformed(
                dot, "dimensions %" PRId64 " and %" PRId64 " of its operands differ in size",
                lists[0].items[i], lists[1].items[i]);
        for (int side = 0; side < 2; side++)
            space->maps[side][lists[side].items[i]] = (wr_axis_map){.from = space->rank, .step = 1};
        space->dimensions[space->rank++] = size;
    }
    return WEIR_OK;
}

static weir_status read_dot(const weir_hlo_instruction *dot, dot_space *space)
{
    static const char *const names[2][2] = {{"lhs_batch_dims", "rhs_batch_dims"},
                                            {"lhs_contracting_dims", "rhs_contracting_dims"}};
    wr_hlo_list lists[2][2];
    wr_axes axes[2][2];
    for (int kind = 0; kind < 2; kind++) {
        for (uint32_t side = 0; side < 2; side++)
            WR_TRY(wr_read_axes(dot, names[kind][side], wr_operand_shape(dot, side)->rank,
                                &lists[kind][side], &axes[kind][side]));
        WR_TRY(wr_check_length(dot, names[kind][1], lists[kind][1].count, lists[kind][0].count));
    }
    if ((axes[0][0] & axes[1][0]) || (axes[0][1] & axes[1][1]))
        return wr_malformed(dot, "a dimension is both batched and contracted");
    WR_TRY(pair_axes(dot, lists[0], space));
    for (uint32_t side = 0; side < 2; side++) {
        const weir_hlo_shape *operand = wr_operand_shape(dot, side);
        for (uint32_t axis = 0; axis < operand->rank; axis++) {
            if (wr_axes_have(axes[0][side] | axes[1][side], axis))
                continue;
            space->maps[side][axis] = (wr_axis_map){.from = space->rank, .step = 1};
            space->dimensions[space->rank++] = operand->dimensions[axis];
        }
    }
    WR_TRY(wr_check_length(dot, "the result's list of dimensions", dot->shape->rank, space->rank));
    return pair_axes(dot, lists[1], space);
}

weir_status wr_lower_dot(wr_lowering *l, wr_hlo_step *step)
{
    const weir_hlo_shape *shape = step->instruction->shape;
    dot_space space = {0};
    WR_TRY(read_dot(step->instruction, &space));
    WR_TRY(wr_check_array(step->instruction, "the result", shape, shape->type, shape->rank,
                          space.dimensions));
    wr_lazy *factors[2];
    for (size_t side = 0; side < 2; side++)
        factors[side] =
            wr_lazy_rearrange(l, wr_lazy_cast(l, wr_hlo_step_operand(step, side), shape->type),
                              space.rank, space.dimensions, space.maps[side]);
    wr_lazy *lazy = wr_lazy_operate(l, WEIR_OP_MULTIPLY, factors[0], factors[1]);
    while (lazy->rank > shape->rank && !wr_lowering_failed(l))
        lazy = wr_lazy_sum(l, lazy, lazy->rank - 1);
    return wr_hlo_step_yield(l, step, lazy);
}
