/* The opcodes that put an array together from several. */
#include "hal/hlo/lower/opcodes.h"

#include "hal/base/arithmetic.h"

#include <inttypes.h>
#include <string.h>

weir_status wr_lower_concatenate(wr_lowering *l, wr_hlo_step *step)
{
    const weir_hlo_instruction *instruction = step->instruction;
    weir_hlo_shape expected = *wr_operand_shape(instruction, 0);
    uint32_t axis;
    WR_TRY(wr_read_axis(instruction, &axis));
    int64_t dimensions[WEIR_MAX_RANK];
    expected.dimensions =
        memcpy(dimensions, expected.dimensions, expected.rank * sizeof *dimensions);
    int64_t total = 0;
    for (uint32_t i = 0; i < instruction->operand_count; i++) {
        const weir_hlo_shape *part = wr_operand_shape(instruction, i);
        if (part->rank == expected.rank)
            dimensions[axis] = part->dimensions[axis];
        WR_TRY(wr_check_operand(instruction, i, expected.type, &expected, false));
        if (!wr_add(total, dimensions[axis], &total))
            return wr_malformed(instruction, "the sizes of dimension %u overflow", axis);
    }
    dimensions[axis] = total;
    WR_TRY(wr_check_array(instruction, "the result", instruction->shape, expected.type,
                          expected.rank, dimensions));

    WR_TRY(wr_values_unify(l, step->operands, step->operand_count, 1));
    wr_lazy **parts = wr_lazies_create(l, step->operand_count);
    if (!parts)
        return wr_hlo_step_status(l, step);
    for (size_t i = 0; i < step->operand_count; i++)
        parts[i] = wr_hlo_step_operand(step, i);
    return wr_hlo_step_yield(l, step, wr_lazy_join(l, parts, instruction->operand_count, axis));
}

bool wr_padded_size(int64_t size, int64_t low, int64_t high, int64_t interior, int64_t *out)
{
    int64_t gaps;
    int64_t with_high;
    return interior >= 0 && interior < INT64_MAX && low > INT64_MIN && high > INT64_MIN &&
           wr_multiply(WR_MAX(size - 1, 0), interior, &gaps) && wr_add(gaps, size, out) &&
           wr_add(*out, high, &with_high) && wr_add(*out, low, out) && wr_add(*out, high, out) &&
           *out >= 0;
}

/* An array like `like`, but for one size, of the one element of `filler`. */
static wr_lazy *filling(wr_lowering *l, const wr_lazy *like, wr_lazy *filler, uint32_t axis,
                        int64_t size)
{
    int64_t dimensions[WEIR_MAX_RANK];
    memcpy(dimensions, like->dimensions, like->rank * sizeof *dimensions);
    dimensions[axis] = size;
    return wr_lazy_spread(l, filler, like->rank, dimensions);
}

/* Follows each entry of an axis with `gap` fillers, by joining them along a new axis. */
static wr_lazy *space_out(wr_lowering *l, wr_lazy *lazy, wr_lazy *filler, uint32_t axis,
                          int64_t gap)
{
    if (wr_lowering_failed(l))
        return l->nothing;
    int64_t dimensions[WEIR_MAX_RANK + 1];
    wr_axis_map map[WEIR_MAX_RANK];
    for (uint32_t i = 0; i < lazy->rank; i++) {
        map[i] = (wr_axis_map){.from = i + (i > axis), .step = 1};
        dimensions[map[i].from] = lazy->dimensions[i];
    }
    dimensions[axis + 1] = 1;
    wr_lazy *parts[2] = {wr_lazy_rearrange(l, lazy, lazy->rank + 1, dimensions, map)};
    if (wr_lowering_failed(l))
        return l->nothing;
    parts[1] = filling(l, parts[0], filler, axis + 1, gap);
    memcpy(dimensions, lazy->dimensions, lazy->rank * sizeof *dimensions);
    dimensions[axis] *= gap + 1;
    return wr_lazy_reshape(l, wr_lazy_join(l, parts, 2, axis + 1), lazy->rank, dimensions);
}

/* The entries, `period` apart, that a negative edge removes. */
static int64_t entries_cut(int64_t edge, int64_t period)
{
    return edge < 0 ? (int64_t)wr_divide_up(wr_magnitude(edge), (uint64_t)period) : 0;
}

wr_lazy *wr_lazy_pad(wr_lowering *l, wr_lazy *lazy, wr_lazy *filler, uint32_t axis, int64_t low,
                     int64_t high, int64_t interior)
{
    int64_t size;
    if (wr_lowering_failed(l) ||
        !wr_padded_size(lazy->dimensions[axis], low, high, interior, &size))
        return l->nothing;
    const int64_t period = interior + 1;
    const int64_t first = entries_cut(low, period);
    const int64_t end = lazy->dimensions[axis] - entries_cut(high, period);
    if (first >= end || lazy->count == 0)
        return filling(l, lazy, filler, axis, size);

    const int64_t before = low + first * period;
    const int64_t after = size - before - (end - first - 1) * period - 1;
    const int64_t last = interior == 0 ? first : end - 1; /* Where the gaps stop. */
    wr_lazy *parts[4];
    uint32_t count = 0;
    parts[count++] = filling(l, lazy, filler, axis, before);
    if (last > first)
        parts[count++] = space_out(l, wr_lazy_range(l, lazy, axis, first, last - first, 1), filler,
                                   axis, interior);
    parts[count++] = wr_lazy_range(l, lazy, axis, last, end - last, 1);
    parts[count++] = filling(l, lazy, filler, axis, after);
    return wr_lazy_join(l, parts, count, axis);
}

weir_status wr_lower_pad(wr_lowering *l, wr_hlo_step *step)
{
    const weir_hlo_instruction *instruction = step->instruction;
    const weir_hlo_shape *operand = wr_operand_shape(instruction, 0);
    wr_hlo_padding padding = {0};
    if (operand->rank > 0)
        WR_TRY(wr_hlo_attribute_padding(instruction, &padding));
    WR_TRY(wr_check_length(instruction, "padding", padding.rank, operand->rank));
    WR_TRY(wr_check_scalar_operand(instruction, 1, operand->type));
    int64_t dimensions[WEIR_MAX_RANK];
    for (uint32_t axis = 0; axis < operand->rank; axis++)
        if (!wr_padded_size(operand->dimensions[axis], padding.axes[axis].low,
                            padding.axes[axis].high, padding.axes[axis].interior,
                            &dimensions[axis]))
            return wr_malformed(instruction,
                                "the padding %" PRId64 "_%" PRId64 "_%" PRId64
                                " does not suit dimension %u of its operand, of size %" PRId64,
                                padding.axes[axis].low, padding.axes[axis].high,
                                padding.axes[axis].interior, axis, operand->dimensions[axis]);
    WR_TRY(wr_check_array(instruction, "the result", instruction->shape, operand->type,
                          operand->rank, dimensions));

    WR_TRY(wr_values_unify(l, step->operands, 2, 1));
    wr_lazy *lazy = wr_hlo_step_operand(step, 0);
    for (uint32_t axis = operand->rank; axis-- > 0;)
        lazy = wr_lazy_pad(l, lazy, wr_hlo_step_operand(step, 1), axis, padding.axes[axis].low,
                           padding.axes[axis].high, padding.axes[axis].interior);
    return wr_hlo_step_yield(l, step, lazy);
}

weir_status wr_lower_select(wr_lowering *l, wr_hlo_step *step)
{
    const weir_hlo_shape *shape = step->instruction->shape;
    WR_TRY(wr_check_operand(step->instruction, 0, WEIR_PRED, shape, true));
    WR_TRY(wr_check_operand(step->instruction, 1, shape->type, shape, false));
    WR_TRY(wr_check_operand(step->instruction, 2, shape->type, shape, false));
    WR_TRY(wr_values_unify(l, step->operands + 1, 2, 1));
    return wr_hlo_step_yield(l, step,
                             wr_lazy_select(l, wr_hlo_step_operand(step, 0),
                                            wr_hlo_step_operand(step, 1),
                                            wr_hlo_step_operand(step, 2)));
}

weir_status wr_lower_update(wr_lowering *l, wr_hlo_step *step)
{
    const weir_hlo_instruction *instruction = step->instruction;
    const weir_hlo_shape *shape = instruction->shape;
    const weir_hlo_shape *window = wr_operand_shape(instruction, 1);
    WR_TRY(wr_check_operand(instruction, 0, shape->type, shape, false));
    if (window->type != shape->type || window->rank != shape->rank)
        return wr_malformed(instruction, "an update of %s does not suit %s",
                            wr_hlo_shape_format(window).text, wr_hlo_shape_format(shape).text);
    wr_axis_map map[WEIR_MAX_RANK];
    WR_TRY(wr_window_map(step, 2, window->dimensions, map));
    WR_TRY(wr_values_unify(l, step->operands, 2, 1));

    const wr_value *operand = step->operands[0];
    const wr_value *update = step->operands[1];
    const bool pinned = operand->pinned || update->pinned;
    wr_lazy *result = window->element_count == 0 ? operand->lazy : update->lazy;
    if (window->element_count != 0 && window->element_count != shape->element_count) {
        /* The update may read what it overwrites. The starts may not, so they are still held, and
         * may be moved out of the way. */
        wr_value_drop(&step->operands[1]);
        result = wr_value_take(l, &step->operands[0], wr_placement_of(shape, pinned), false);
        WR_TRY(wr_window_map(step, 2, window->dimensions, map));
        wr_lazy_write(l, wr_lazy_target(l, result, shape->rank, window->dimensions, map),
                      update->lazy);
    }
    WR_TRY(wr_hlo_step_yield(l, step, result));
    step->results[0]->pinned = pinned;
    step->results[0]->widening = operand->widening;
    return WEIR_OK;
}

weir_status wr_lower_complex(wr_lowering *l, wr_hlo_step *step)
{
    const weir_hlo_shape *shape = step->instruction->shape;
    const weir_type part = wr_type_part(shape->type);
    if (part == shape->type)
        return wr_malformed(step->instruction, "the result is %s, but should be complex",
                            wr_hlo_shape_format(shape).text);
    int64_t dimensions[WEIR_MAX_RANK + 1];
    for (uint32_t axis = 0; axis <= shape->rank; axis++)
        dimensions[axis] = axis < shape->rank ? shape->dimensions[axis] : 1;
    wr_lazy *parts[2];
    for (uint32_t i = 0; i < 2; i++) {
        WR_TRY(wr_check_operand(step->instruction, i, part, shape, false));
        parts[i] = wr_lazy_spread(l, wr_hlo_step_operand(step, i), shape->rank + 1, dimensions);
    }
    return wr_hlo_step_yield(
        l, step, wr_lazy_retype(l, wr_lazy_join(l, parts, 2, shape->rank), shape->type));
}
