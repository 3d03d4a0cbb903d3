/*
 * Reductions of integers. XLA takes a combiner to be associative, so whole arrays are combined in
 * about log n rounds. A small one stays one expression, and a large one is stored every few rounds.
 */
#include "hal/hlo/lower/opcodes.h"

#include "hal/base/arithmetic.h"

#include <string.h>

/* A reduction works on lists of arrays, one for each input. After a failure a list is NULL. */
typedef struct reduction {
    wr_lowering *l;
    wr_hlo_step *step;
    uint32_t count;
    weir_status status;
} reduction;

static wr_lazy **new_list(reduction *r, size_t lists)
{
    return r->status == WEIR_OK ? wr_lazies_create(r->l, lists * r->count) : NULL;
}

static wr_lazy **range(reduction *r, wr_lazy **list, uint32_t axis, int64_t start, int64_t count,
                       int64_t step)
{
    wr_lazy **result = list ? new_list(r, 1) : NULL;
    for (uint32_t i = 0; result && i < r->count; i++)
        result[i] = wr_lazy_range(r->l, list[i], axis, start, count, step);
    return result;
}

static wr_lazy **combine(reduction *r, wr_lazy **left, wr_lazy **right)
{
    wr_lazy **lists = left && right ? new_list(r, 3) : NULL;
    if (!lists)
        return NULL;
    memcpy(lists + r->count, left, r->count * sizeof(wr_lazy *));
    memcpy(lists + 2 * (size_t)r->count, right, r->count * sizeof(wr_lazy *));
    r->status = wr_walk_elements(r->l, r->step->instruction->callees[0], lists + r->count, lists);
    return r->status == WEIR_OK ? lists : NULL;
}

/* Checks the operands, and lists the inputs. */
static weir_status begin(wr_lowering *l, wr_hlo_step *step, reduction *r, wr_lazy ***out_inputs)
{
    const weir_hlo_instruction *instruction = step->instruction;
    *r = (reduction){l, step, instruction->operand_count / 2};
    if (instruction->operand_count % 2 != 0)
        return wr_malformed(instruction, "each input needs one initial value");
    WR_TRY(wr_check_combiner(instruction, r->count));
    for (uint32_t i = 0; i < r->count; i++) {
        const weir_type type = wr_operand_shape(instruction, i)->type;
        WR_TRY(wr_check_operand(instruction, i, type, wr_operand_shape(instruction, 0), false));
        WR_TRY(wr_check_scalar_operand(instruction, r->count + i, type));
    }
    *out_inputs = new_list(r, 1);
    for (uint32_t i = 0; *out_inputs && i < r->count; i++)
        (*out_inputs)[i] = wr_hlo_step_operand(step, i);
    return WEIR_OK;
}

/* Yields the initial values combined with `list`, which has as many elements as the results. */
static weir_status finish(reduction *r, wr_lazy **list, bool is_empty, uint32_t rank,
                          const int64_t *dimensions)
{
    wr_lazy **results = list ? new_list(r, 1) : NULL;
    for (uint32_t i = 0; results && i < r->count; i++) {
        results[i] =
            wr_lazy_spread(r->l, wr_hlo_step_operand(r->step, r->count + i), rank, dimensions);
        if (!is_empty)
            list[i] = wr_lazy_reshape(r->l, list[i], rank, dimensions);
    }
    if (!is_empty)
        results = combine(r, results, list);
    for (uint32_t i = 0; results && i < r->count; i++)
        WR_TRY(wr_hlo_step_yield_leaf(r->l, r->step, i, results[i]));
    return r->status;
}

/* Combines pairs until the axis has one entry. An odd one at the end waits for the rest. Where
 * order does not matter, one half is paired with the other, so that neighbours read neighbours. */
static wr_lazy **reduce_axis(reduction *r, wr_lazy **list, uint32_t axis, int64_t length)
{
    const bool commutes = wr_associative_operator(r->step->instruction->callees[0]->root) != 0;
    const int64_t step = commutes ? 1 : 2;
    wr_lazy **rest = NULL;
    for (; length > 1; length /= 2) {
        if (length % 2 != 0) {
            wr_lazy **last = range(r, list, axis, length - 1, 1, 1);
            rest = rest ? combine(r, last, rest) : last;
        }
        wr_lazy **early = range(r, list, axis, 0, length / 2, step);
        list = combine(r, early, range(r, list, axis, commutes ? length / 2 : 1, length / 2, step));
    }
    return rest ? combine(r, list, rest) : list;
}

weir_status wr_lower_reduce(wr_lowering *l, wr_hlo_step *step)
{
    const weir_hlo_shape *input = wr_operand_shape(step->instruction, 0);
    reduction r;
    wr_lazy **list = NULL;
    wr_hlo_list listed;
    wr_axes axes;
    WR_TRY(begin(l, step, &r, &list));
    WR_TRY(wr_read_axes(step->instruction, "dimensions", input->rank, &listed, &axes));
    const bool is_empty = input->element_count == 0;
    for (uint32_t axis = input->rank; axis-- > 0;)
        if (wr_axes_have(axes, axis) && !is_empty)
            list = reduce_axis(&r, list, axis, input->dimensions[axis]);
    int64_t dimensions[WEIR_MAX_RANK];
    uint32_t rank = 0;
    for (uint32_t axis = 0; axis < input->rank; axis++)
        if (!wr_axes_have(axes, axis))
            dimensions[rank++] = input->dimensions[axis];
    return finish(&r, list, is_empty, rank, dimensions);
}

/* How windows lie along one axis of the input. */
typedef struct window_span {
    int64_t padded; /* The input's size, with its padding and holes. */
    int64_t count;
} window_span;

static bool measure_windows(const wr_hlo_window_axis *w, int64_t length, window_span *out)
{
    int64_t reach;
    if (w->size < 1 || w->stride < 1 || w->base_dilation < 1 || w->dilation < 1 ||
        !wr_multiply(w->size - 1, w->dilation, &reach) ||
        !wr_padded_size(length, w->low, w->high, w->base_dilation - 1, &out->padded))
        return false;
    out->count = reach < out->padded ? (out->padded - 1 - reach) / w->stride + 1 : 0;
    return true;
}

/* Reduces windows of 1, 2, 4 and so on entries, and combines those whose sizes add up to the
 * size. */
static wr_lazy **slide(reduction *r, wr_lazy **list, uint32_t axis, const wr_hlo_window_axis *w,
                       window_span span)
{
    wr_lazy **result = NULL;
    int64_t covered = 0;
    int64_t length = span.padded;
    for (int64_t size = 1;; size *= 2) {
        if (w->size & size) {
            wr_lazy **part = range(r, list, axis, covered * w->dilation, span.count, w->stride);
            result = covered > 0 ? combine(r, result, part) : part;
            covered += size;
        }
        if (covered == w->size)
            return result;
        const int64_t shift = size * w->dilation;
        length -= shift;
        wr_lazy **early = range(r, list, axis, 0, length, 1);
        list = combine(r, early, range(r, list, axis, shift, length, 1));
        /* Each round reads the one before twice, and windows that overlap would repeat that. */
        const bool repeats = size > 1 && 4 * size <= w->size && w->size / 4 > w->stride;
        for (uint32_t i = 0; list && i < r->count && repeats; i++)
            list[i] = wr_lazy_is_data(list[i]) ? wr_lazy_detach(r->l, list[i]) : list[i];
    }
}

/* JAX writes `cumsum` and its kind as windows that reach back, or ahead, over the whole axis. This
 * works them out as running totals, if it can. The padding must add nothing to the initial value.
 */
static bool accumulate(const reduction *r, wr_lazy **list, uint32_t axis,
                       const wr_hlo_window_axis *w)
{
    wr_lowering *l = r->l;
    const weir_operator op = wr_associative_operator(r->step->instruction->callees[0]->root);
    if (op == 0 || !list || !wr_lazy_is_data(*list))
        return false;
    const int64_t length = (*list)->dimensions[axis];
    const wr_index initial = wr_lazy_element(l, wr_hlo_step_operand(r->step, 1), NULL);
    if (w->size < length || WR_MAX(w->low, w->high) != w->size - 1 ||
        WR_MIN(w->low, w->high) != 0 || w->stride != 1 || w->dilation != 1 ||
        w->base_dilation != 1 ||
        wr_lowering_index(l, wr_index_binary(l->pool, op, initial, initial)) != initial)
        return false;
    const int64_t first = w->high > 0 ? length - 1 : 0;
    const int64_t direction = w->high > 0 ? -1 : 1;
    wr_lazy *totals =
        wr_lazy_totals(l, op, wr_lazy_range(l, *list, axis, first, length, direction), axis);
    *list = wr_lazy_range(l, totals, axis, first, length, direction);
    return true;
}

weir_status wr_lower_reduce_window(wr_lowering *l, wr_hlo_step *step)
{
    const weir_hlo_shape *input = wr_operand_shape(step->instruction, 0);
    const uint32_t rank = input->rank;
    reduction r;
    wr_lazy **list = NULL;
    wr_hlo_window_axis axes[WEIR_MAX_RANK];
    WR_TRY(begin(l, step, &r, &list));
    WR_TRY(wr_hlo_attribute_window(step->instruction, rank, axes));
    window_span spans[WEIR_MAX_RANK];
    int64_t dimensions[WEIR_MAX_RANK];
    bool is_empty = false;
    for (uint32_t axis = 0; axis < rank; axis++) {
        if (!measure_windows(&axes[axis], input->dimensions[axis], &spans[axis]))
            return wr_malformed(step->instruction, "its window does not suit dimension %u of %s",
                                axis, wr_hlo_shape_format(input).text);
        dimensions[axis] = spans[axis].count;
        is_empty |= dimensions[axis] == 0;
    }
    for (uint32_t axis = rank; axis-- > 0 && !is_empty;) {
        const wr_hlo_window_axis *w = &axes[axis];
        if (accumulate(&r, list, axis, w))
            continue;
        for (uint32_t i = 0; list && i < r.count; i++)
            list[i] = wr_lazy_pad(l, list[i], wr_hlo_step_operand(step, r.count + i), axis, w->low,
                                  w->high, w->base_dilation - 1);
        list = slide(&r, list, axis, w, spans[axis]);
    }
    return finish(&r, list, is_empty, rank, dimensions);
}

weir_status wr_lower_map(wr_lowering *l, wr_hlo_step *step)
{
    const weir_hlo_instruction *instruction = step->instruction;
    const weir_hlo_computation *mapped = instruction->callees[0];
    WR_TRY(wr_check_operand_count(instruction, mapped->parameter_count, mapped->parameter_count));
    WR_TRY(wr_check_array(instruction, "the result of what it maps", mapped->root->shape,
                          instruction->shape->type, 0, NULL));
    wr_lazy **inputs = wr_lazies_create(l, step->operand_count);
    if (!inputs)
        return wr_hlo_step_status(l, step);
    for (uint32_t i = 0; i < instruction->operand_count; i++) {
        WR_TRY(wr_check_operand(instruction, i, mapped->parameters[i]->shape->type,
                                instruction->shape, false));
        inputs[i] = wr_hlo_step_operand(step, i);
    }
    wr_lazy *result = NULL;
    WR_TRY(wr_walk_elements(l, mapped, inputs, &result));
    return wr_hlo_step_yield(l, step, result);
}
