/* Sorts, scans and dots of small integer arrays. Larger ones compute. */
#include "hal/hlo/lower/opcodes.h"

#include "hal/tensor/type.h"

#include <inttypes.h>
#include <string.h>

enum {
    MAX_PAIRS = 1 << 20, /* That a sort compares, or a dot multiplies. */
    MAX_SCAN_LENGTH = 1 << 10
};

bool wr_is_small_work(const weir_hlo_instruction *instruction)
{
    wr_hlo_list axes;
    const weir_hlo_shape *first =
        instruction->operand_count ? wr_operand_shape(instruction, 0) : NULL;
    const char *name = instruction->opcode == WR_HLO_DOT ? "lhs_contracting_dims" : "dimensions";
    if (!first || first->kind != WEIR_HLO_ARRAY || first->rank >= WEIR_MAX_RANK ||
        wr_read_axes(instruction, name, first->rank, &axes, &(wr_axes){0}) != WEIR_OK)
        return false;
    double length = 1; /* A double cannot overflow here. */
    for (uint32_t i = 0; i < axes.count; i++)
        length *= (double)first->dimensions[axes.items[i]];
    if (instruction->opcode == WR_HLO_SCAN)
        return length >= 1 && length <= MAX_SCAN_LENGTH;
    const weir_hlo_shape *each = instruction->opcode == WR_HLO_DOT ? instruction->shape : first;
    return each->rank < WEIR_MAX_RANK && length * (double)each->element_count <= MAX_PAIRS;
}

static weir_status read_axis(const weir_hlo_instruction *instruction, uint32_t *out_axis)
{
    wr_hlo_list list;
    wr_axes axes;
    WR_TRY(wr_read_axes(instruction, "dimensions", wr_operand_shape(instruction, 0)->rank, &list,
                        &axes));
    WR_TRY(wr_check_length(instruction, "dimensions", list.count, 1));
    *out_axis = (uint32_t)list.items[0];
    return WEIR_OK;
}

/* Adds up the last axis, and drops it. */
static wr_lazy *sum_last_axis(wr_lowering *l, wr_lazy *lazy)
{
    const uint32_t axis = lazy->rank - 1;
    wr_lazy *sum = wr_lazy_scalar(l, wr_index_constant(l->pool, lazy->type, 0), 0, NULL);
    const int64_t *dimensions = lazy->dimensions;
    for (int64_t extent = lazy->count ? dimensions[axis] : 0; extent > 0; extent /= 2) {
        if (extent % 2 != 0)
            sum = wr_lazy_operate(l, WEIR_OP_ADD, wr_lazy_range(l, lazy, axis, extent - 1, 1, 1),
                                  sum);
        wr_lazy *even = wr_lazy_range(l, lazy, axis, 0, extent / 2, 2);
        lazy =
            wr_lazy_operate(l, WEIR_OP_ADD, even, wr_lazy_range(l, lazy, axis, 1, extent / 2, 2));
    }
    return wr_lazy_reshape(l, sum, axis, dimensions);
}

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
    *out_ranks = sum_last_axis(l, wr_lazy_spread(l, before, rank, dimensions));
    return WEIR_OK;
}

weir_status wr_lower_sort(wr_lowering *l, wr_step *step)
{
    const wr_lazy *like = wr_step_operand(step, 0);
    uint32_t axis;
    wr_lazy *ranks = NULL;
    WR_TRY(check_sort(step));
    WR_TRY(read_axis(step->instruction, &axis));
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
static weir_status check_scan(const wr_lowering *l, const wr_step *step, uint32_t axis,
                              uint32_t *out_carries)
{
    const weir_hlo_instruction *scan = step->instruction;
    const weir_hlo_computation *body = scan->callees[0];
    const wr_step *root = wr_step_of(l, body->root);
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
        const weir_hlo_shape *const places[] = {body->parameters[inputs + i]->shape,
                                                root->leaves[outputs + i],
                                                step->leaves[outputs + i]};
        for (size_t k = 0; k < 3; k++)
            WR_TRY(wr_check_same(scan, "a carry", places[k], wr_operand_shape(scan, inputs + i)));
    }
    return WEIR_OK;
}

/* Joins `length` slices, which it drops, into result number `leaf`. */
static weir_status yield_stacked(wr_lowering *l, wr_step *step, uint32_t leaf, uint32_t axis,
                                 wr_value **slices, size_t length)
{
    const weir_hlo_shape *shape = step->leaves[leaf];
    int64_t dimensions[WEIR_MAX_RANK];
    memcpy(dimensions, shape->dimensions, shape->rank * sizeof *dimensions);
    dimensions[axis] = 1;
    WR_TRY(wr_values_check_paid(l, slices, length));
    wr_lazy **parts = wr_lazies_create(l, length);
    if (!parts)
        return wr_step_status(l, step);
    for (size_t i = 0; i < length; i++)
        parts[i] = wr_lazy_reshape(l, slices[i]->lazy, shape->rank, dimensions);
    wr_values_drop(slices, length);
    return wr_step_yield_leaf(l, step, leaf, wr_lazy_join(l, parts, (uint32_t)length, axis));
}

/* Writes the iterations out. */
weir_status wr_lower_scan(wr_lowering *l, wr_step *step)
{
    const weir_hlo_computation *body = step->instruction->callees[0];
    uint32_t axis;
    uint32_t carries;
    WR_TRY(read_axis(step->instruction, &axis));
    WR_TRY(check_scan(l, step, axis, &carries));
    const size_t inputs = step->operand_count - carries;
    const uint32_t outputs = step->result_count - carries;
    const size_t length = (size_t)wr_step_operand(step, 0)->dimensions[axis];
    const bool is_reverse = wr_hlo_attribute_is(step->instruction, "is_reverse", "true");
    wr_value **arguments = wr_values_create(l, step->operand_count);
    wr_value **slices =
        wr_lowering_spend(l, outputs * length) ? wr_values_create(l, outputs * length) : NULL;
    if (!arguments || !slices)
        return wr_step_status(l, step);
    for (uint32_t i = 0; i < carries; i++)
        step->results[outputs + i] = wr_value_clone(l, step->operands[inputs + i]);
    for (size_t turn = 0; turn < length; turn++) {
        const size_t at = is_reverse ? length - 1 - turn : turn;
        for (size_t i = 0; i < inputs; i++) {
            const weir_hlo_shape *shape = body->parameters[i]->shape;
            wr_lazy *slice = wr_lazy_range(l, wr_step_operand(step, i), axis, (int64_t)at, 1, 1);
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
        const int64_t extent = wr_operand_shape(dot, 0)->dimensions[lists[0].items[i]];
        if (extent != wr_operand_shape(dot, 1)->dimensions[lists[1].items[i]])
            return wr_malformed(
                dot, "dimensions %" PRId64 " and %" PRId64 " of its operands differ in size",
                lists[0].items[i], lists[1].items[i]);
        for (int side = 0; side < 2; side++)
            space->maps[side][lists[side].items[i]] = (wr_axis_map){.from = space->rank, .step = 1};
        space->dimensions[space->rank++] = extent;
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

weir_status wr_lower_dot(wr_lowering *l, wr_step *step)
{
    const weir_hlo_shape *shape = step->instruction->shape;
    dot_space space = {0};
    WR_TRY(read_dot(step->instruction, &space));
    WR_TRY(wr_check_array(step->instruction, "the result", shape, shape->type, shape->rank,
                          space.dimensions));
    wr_lazy *factors[2];
    for (size_t side = 0; side < 2; side++)
        factors[side] =
            wr_lazy_rearrange(l, wr_lazy_cast(l, wr_step_operand(step, side), shape->type),
                              space.rank, space.dimensions, space.maps[side]);
    wr_lazy *lazy = wr_lazy_operate(l, WEIR_OP_MULTIPLY, factors[0], factors[1]);
    while (lazy->rank > shape->rank && !wr_lowering_failed(l))
        lazy = sum_last_axis(l, lazy);
    return wr_step_yield(l, step, lazy);
}
