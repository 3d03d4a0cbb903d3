/* The opcodes that only look at one array in another way. */
#include "hal/hlo/lower/opcodes.h"

#include "hal/base/arithmetic.h"
#include "hal/tensor/type.h"

#include <inttypes.h>
#include <string.h>

weir_status wr_lower_slice(wr_lowering *l, wr_hlo_step *step)
{
    wr_lazy *operand = wr_hlo_step_operand(step, 0);
    wr_hlo_slice slice;
    WR_TRY(wr_hlo_attribute_slice(step->instruction, &slice));
    WR_TRY(wr_check_length(step->instruction, "slice", slice.rank, operand->rank));
    int64_t dimensions[WEIR_MAX_RANK];
    wr_axis_map map[WEIR_MAX_RANK];
    for (uint32_t axis = 0; axis < operand->rank; axis++) {
        const int64_t start = slice.axes[axis].start;
        const int64_t limit = slice.axes[axis].limit;
        const int64_t stride = slice.axes[axis].stride;
        if (start < 0 || limit < start || limit > operand->dimensions[axis] || stride < 1)
            return wr_malformed(step->instruction,
                                "the slice [%" PRId64 ":%" PRId64 ":%" PRId64
                                "] does not fit dimension %u of its operand, of size %" PRId64,
                                start, limit, stride, axis, operand->dimensions[axis]);
        dimensions[axis] = (int64_t)wr_divide_up((uint64_t)(limit - start), (uint64_t)stride);
        map[axis] = (wr_axis_map){.from = axis, .start = start, .step = stride};
    }
    return wr_hlo_step_yield(l, step,
                             wr_lazy_rearrange(l, operand, operand->rank, dimensions, map));
}

weir_status wr_window_map(const wr_hlo_step *step, uint32_t first, const int64_t *sizes,
                          wr_axis_map *out_map)
{
    const weir_hlo_instruction *instruction = step->instruction;
    const weir_hlo_shape *whole = wr_operand_shape(instruction, 0);
    WR_TRY(wr_check_operand_count(instruction, first + whole->rank, first + whole->rank));
    for (uint32_t axis = 0; axis < whole->rank; axis++) {
        const weir_type type = wr_operand_shape(instruction, first + axis)->type;
        const bool is_index = wr_type_is_integer(type) && type != WEIR_PRED;
        WR_TRY(wr_check_scalar_operand(instruction, first + axis, is_index ? type : WEIR_S32));
        if (sizes[axis] < 0 || sizes[axis] > whole->dimensions[axis])
            return wr_malformed(instruction,
                                "a slice of size %" PRId64
                                " does not fit dimension %u of its operand, of size %" PRId64,
                                sizes[axis], axis, whole->dimensions[axis]);
        out_map[axis] = (wr_axis_map){.from = axis,
                                      .step = 1,
                                      .index = wr_hlo_step_operand(step, first + axis),
                                      .limit = whole->dimensions[axis] - sizes[axis]};
    }
    return WEIR_OK;
}

weir_status wr_lower_dynamic_slice(wr_lowering *l, wr_hlo_step *step)
{
    wr_lazy *operand = wr_hlo_step_operand(step, 0);
    wr_hlo_list sizes;
    wr_axis_map map[WEIR_MAX_RANK];
    WR_TRY(wr_hlo_attribute_list(step->instruction, "dynamic_slice_sizes", &sizes));
    WR_TRY(wr_check_length(step->instruction, "dynamic_slice_sizes", sizes.count, operand->rank));
    WR_TRY(wr_window_map(step, 1, sizes.items, map));
    return wr_hlo_step_yield(l, step,
                             wr_lazy_rearrange(l, operand, operand->rank, sizes.items, map));
}

weir_status wr_lower_transpose(wr_lowering *l, wr_hlo_step *step)
{
    wr_lazy *operand = wr_hlo_step_operand(step, 0);
    wr_hlo_list order;
    wr_axes axes;
    WR_TRY(wr_read_axes(step->instruction, "dimensions", operand->rank, &order, &axes));
    WR_TRY(wr_check_length(step->instruction, "dimensions", order.count, operand->rank));
    return wr_hlo_step_yield(l, step, wr_lazy_permute(l, operand, order.items));
}

weir_status wr_lower_reverse(wr_lowering *l, wr_hlo_step *step)
{
    wr_lazy *operand = wr_hlo_step_operand(step, 0);
    wr_hlo_list list;
    wr_axes axes;
    WR_TRY(wr_read_axes(step->instruction, "dimensions", operand->rank, &list, &axes));
    wr_axis_map map[WEIR_MAX_RANK];
    wr_map_identity(operand->rank, map);
    for (uint32_t axis = 0; axis < operand->rank; axis++)
        if (wr_axes_have(axes, axis))
            map[axis] = (wr_axis_map){axis, .start = operand->dimensions[axis] - 1, .step = -1};
    return wr_hlo_step_yield(
        l, step, wr_lazy_rearrange(l, operand, operand->rank, operand->dimensions, map));
}

weir_status wr_lower_broadcast(wr_lowering *l, wr_hlo_step *step)
{
    const weir_hlo_shape *shape = step->instruction->shape;
    wr_lazy *operand = wr_hlo_step_operand(step, 0);
    wr_hlo_list positions;
    wr_axes axes;
    WR_TRY(wr_read_axes(step->instruction, "dimensions", shape->rank, &positions, &axes));
    WR_TRY(wr_check_length(step->instruction, "dimensions", positions.count, operand->rank));
    wr_axis_map map[WEIR_MAX_RANK];
    for (uint32_t axis = 0; axis < operand->rank; axis++) {
        const uint32_t position = (uint32_t)positions.items[axis];
        if (operand->dimensions[axis] != shape->dimensions[position] &&
            operand->dimensions[axis] != 1)
            return wr_malformed(step->instruction,
                                "dimension %u of its operand has size %" PRId64
                                ", but dimension %u of the result has %" PRId64,
                                axis, operand->dimensions[axis], position,
                                shape->dimensions[position]);
        map[axis] = (wr_axis_map){.from = position, .step = 1};
    }
    return wr_hlo_step_yield(l, step,
                             wr_lazy_rearrange(l, operand, shape->rank, shape->dimensions, map));
}

static weir_status fail_sizes(const weir_hlo_instruction *instruction)
{
    return wr_malformed(instruction, "its operand, %s, and the result, %s, differ in size",
                        wr_hlo_shape_format(wr_operand_shape(instruction, 0)).text,
                        wr_hlo_shape_format(instruction->shape).text);
}

weir_status wr_lower_reshape(wr_lowering *l, wr_hlo_step *step)
{
    const weir_hlo_shape *shape = step->instruction->shape;
    if (wr_hlo_step_operand(step, 0)->count != shape->element_count)
        return fail_sizes(step->instruction);
    return wr_hlo_step_yield(
        l, step, wr_lazy_reshape(l, wr_hlo_step_operand(step, 0), shape->rank, shape->dimensions));
}

/* The operand and the result of an instruction that changes the type of bits. */
typedef struct sides {
    const weir_hlo_shape *wide;
    const weir_hlo_shape *narrow;
    uint32_t ratio; /* Of their elements' sizes. */
} sides;

static weir_status find_sides(const weir_hlo_instruction *instruction, sides *out)
{
    const weir_hlo_shape *from = wr_operand_shape(instruction, 0);
    const weir_hlo_shape *to = instruction->shape;
    const bool splits = weir_type_bits(from->type) > weir_type_bits(to->type);
    *out = (sides){splits ? from : to, splits ? to : from};
    const weir_type wide = out->wide->type;
    const uint32_t bits = weir_type_bits(out->narrow->type);
    out->ratio = weir_type_bits(wide) / bits;
    if (weir_type_bits(wide) % bits != 0 || (bits < 8 && wr_type_part(wide) != wide))
        return wr_malformed(instruction, "%s is not made of pieces of %s", weir_type_name(wide),
                            weir_type_name(out->narrow->type));
    return WEIR_OK;
}

/* The narrower side has a last dimension more, for the pieces of an element of the wider. */
static weir_status check_pieces(const weir_hlo_instruction *instruction)
{
    sides s;
    WR_TRY(find_sides(instruction, &s));
    int64_t dimensions[WEIR_MAX_RANK + 1];
    memcpy(dimensions, s.wide->dimensions, s.wide->rank * sizeof *dimensions);
    dimensions[s.wide->rank] = s.ratio;
    return wr_check_array(instruction,
                          s.narrow == instruction->shape ? "the result" : "its operand", s.narrow,
                          s.narrow->type, s.wide->rank + (s.ratio > 1), dimensions);
}

weir_status wr_lower_bitcast_convert(wr_lowering *l, wr_hlo_step *step)
{
    WR_TRY(check_pieces(step->instruction));
    return wr_hlo_step_yield(
        l, step, wr_lazy_retype(l, wr_hlo_step_operand(step, 0), step->instruction->shape->type));
}

/* The same bits, in row-major order, as elements of another type. */
static wr_lazy *retype_flat(wr_lowering *l, wr_lazy *lazy, weir_type type)
{
    const int64_t ratio = weir_type_bits(type) / weir_type_bits(lazy->type);
    if (ratio > 1)
        lazy = wr_lazy_reshape(l, lazy, 2, (int64_t[]){lazy->count / ratio, ratio});
    return wr_lazy_retype(l, lazy, type);
}

static bool has_gaps(const weir_hlo_shape *shape)
{
    const uint32_t bits = weir_type_bits(shape->type);
    return bits < 8 && shape->element_bits != bits;
}

static weir_status check_bitcast(const weir_hlo_instruction *instruction)
{
    sides s;
    WR_TRY(find_sides(instruction, &s));
    const char *tiling = s.wide->tiling ? s.wide->tiling : s.narrow->tiling;
    if (tiling)
        return wr_hlo_fail(instruction, WEIR_UNSUPPORTED, "a plan has no layouts such as %.40s",
                           tiling);
    if (s.ratio > 1 && (has_gaps(s.narrow) || has_gaps(s.wide)))
        return wr_hlo_fail(instruction, WEIR_UNSUPPORTED,
                           "it would show the unused bits of %s, whose layout is not packed",
                           weir_type_name(has_gaps(s.narrow) ? s.narrow->type : s.wide->type));
    const int64_t pieces = s.narrow->element_count;
    return pieces % s.ratio == 0 && pieces / s.ratio == s.wide->element_count
               ? WEIR_OK
               : fail_sizes(instruction);
}

/* Lists the operand's elements as its layout does, and reads the list by the result's layout. */
weir_status wr_lower_bitcast(wr_lowering *l, wr_hlo_step *step)
{
    const weir_hlo_shape *from = wr_operand_shape(step->instruction, 0);
    const weir_hlo_shape *to = step->instruction->shape;
    WR_TRY(check_bitcast(step->instruction));
    int64_t order[WEIR_MAX_RANK];
    for (uint32_t i = 0; i < from->rank; i++)
        order[i] = from->minor_to_major[from->rank - 1 - i];
    wr_lazy *lazy = wr_lazy_permute(l, wr_hlo_step_operand(step, 0), order);
    if (from->type != to->type) {
        WR_TRY(wr_values_check_converted(l, step->operands, 1));
        lazy = retype_flat(l, lazy, to->type);
    }
    int64_t dimensions[WEIR_MAX_RANK];
    for (uint32_t i = 0; i < to->rank; i++) {
        const int64_t axis = to->minor_to_major[to->rank - 1 - i];
        dimensions[i] = to->dimensions[axis];
        order[axis] = i;
    }
    lazy = wr_lazy_reshape(l, lazy, to->rank, dimensions);
    return wr_hlo_step_yield(l, step, wr_lazy_permute(l, lazy, order));
}

weir_status wr_lower_complex_part(wr_lowering *l, wr_hlo_step *step)
{
    const weir_hlo_shape *shape = step->instruction->shape;
    const bool is_probe_only = step->instruction->opcode == WR_HLO_IMAG;
    wr_lazy *lazy = wr_hlo_step_operand(step, 0);
    const weir_type part = wr_type_part(lazy->type);
    WR_TRY(
        wr_check_array(step->instruction, "the result", shape, part, lazy->rank, lazy->dimensions));
    wr_axis_map map[WEIR_MAX_RANK + 1];
    wr_map_identity(shape->rank, map);
    map[shape->rank] = (wr_axis_map){.start = is_probe_only};
    if (part != lazy->type)
        lazy = wr_lazy_retype(l, lazy, part);
    else if (is_probe_only)
        lazy = wr_storage_zero(l, part);
    return wr_hlo_step_yield(l, step,
                             wr_lazy_rearrange(l, lazy, shape->rank, shape->dimensions, map));
}
