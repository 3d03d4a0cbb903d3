/* Retains and releases a plan, and describes its buffers, parameters and slices. */
#include "hal/plan/plan.h"

#include "hal/base/error.h"
#include "hal/base/options.h"
#include "hal/tensor/view.h"

#include <string.h>

int64_t wr_slice_size(const wr_slice *slice)
{
    return wr_element_count(slice->rank, slice->shape) * weir_type_size(slice->type);
}

weir_shape wr_slice_shape(const wr_slice *slice)
{
    weir_shape shape = {slice->type, slice->rank};
    memcpy(shape.dimensions, slice->shape, slice->rank * sizeof *slice->shape);
    return shape;
}

bool wr_slice_is_contiguous(const wr_slice *slice)
{
    return wr_is_row_major(weir_type_size(slice->type), slice->rank, slice->shape, slice->strides);
}

bool wr_same_strides(uint32_t rank, const int64_t *shape, const int64_t *a, const int64_t *b)
{
    for (uint32_t axis = 0; axis < rank; axis++)
        if (shape[axis] > 1 && a[axis] != b[axis])
            return false;
    return true;
}

uint32_t wr_slice_array(const weir_plan *plan, uint32_t number)
{
    const wr_slice *slice = wr_plan_slice(plan, number);
    const bool fixed_array = slice->term_count == 0 && wr_slice_is_contiguous(slice);
    return fixed_array ? number : plan->buffers.items[slice->buffer].whole;
}

void wr_target_release(const weir_target *target)
{
    weir_kernel_release(target->kernel);
    if (target->release)
        target->release(target->user);
}

weir_plan *weir_plan_retain(weir_plan *plan)
{
    return WR_RETAIN(plan);
}

void weir_plan_release(weir_plan *plan)
{
    if (!plan || !wr_reference_drop(&plan->references))
        return;
    for (size_t i = 0; i < plan->targets.count; i++)
        wr_target_release(&plan->targets.items[i]);
    free(plan->targets.items);
    free(plan->results.items);
    free(plan->slices.items);
    free(plan->parameters.items);
    free(plan->buffers.items);
    wr_indices_free(&plan->indices);
    wr_arena_free(&plan->arena);
    free(plan);
}

size_t weir_plan_buffer_count(const weir_plan *plan)
{
    return plan ? plan->buffers.count : 0;
}

weir_status weir_plan_describe_buffer(const weir_plan *plan, size_t buffer,
                                      weir_plan_buffer_info *out_info)
{
    WR_REQUIRE(plan);
    WR_REQUIRE(out_info);
    if (buffer >= plan->buffers.count)
        return wr_fail(WEIR_OUT_OF_RANGE, "there is no buffer %zu in a plan that has %zu", buffer,
                       plan->buffers.count);
    const wr_plan_buffer *known = &plan->buffers.items[buffer];
    weir_plan_buffer_info info = {
        .name = known->name,
        .role = known->role,
        .memory = known->memory,
        .flags = known->flags,
        .size = (size_t)known->size,
        .shape = wr_slice_shape(wr_plan_slice(plan, known->whole)),
    };
    wr_dense_strides(weir_type_size(info.shape.type), info.shape.rank, info.shape.dimensions,
                     known->minor_to_major, info.strides);
    return WR_WRITE_STRUCT(out_info, &info);
}

const size_t *weir_plan_results(const weir_plan *plan, size_t *out_count)
{
    if (out_count)
        *out_count = plan ? plan->results.count : 0;
    return plan ? plan->results.items : NULL;
}

size_t weir_plan_parameter_count(const weir_plan *plan)
{
    return plan ? plan->parameters.count : 0;
}

weir_status weir_plan_describe_parameter(const weir_plan *plan, size_t parameter,
                                         weir_plan_parameter_info *out_info)
{
    WR_REQUIRE(plan);
    WR_REQUIRE(out_info);
    if (parameter >= plan->parameters.count)
        return wr_fail(WEIR_OUT_OF_RANGE, "there is no parameter %zu in a plan that has %zu",
                       parameter, plan->parameters.count);
    const wr_parameter *known = &plan->parameters.items[parameter];
    const wr_range range = wr_index_node(&plan->indices, known->index)->range;
    const weir_plan_parameter_info info = {
        .name = known->name, .min = range.low, .max = range.high};
    return WR_WRITE_STRUCT(out_info, &info);
}

const weir_thunk *weir_plan_root(const weir_plan *plan)
{
    return plan ? plan->root : NULL;
}
