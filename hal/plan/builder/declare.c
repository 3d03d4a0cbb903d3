/* What a plan takes and gives: its buffers, parameters and results. */
#include "hal/base/options.h"
#include "hal/plan/builder/builder.h"
#include "hal/tensor/view.h"

#include <inttypes.h>

static weir_status check_buffer(weir_role role, const weir_plan_buffer_options *options,
                                size_t size)
{
    if ((unsigned)role > WEIR_ROLE_CONSTANT)
        return wr_fail(WEIR_INVALID_ARGUMENT, "%d is not a role", (int)role);
    if (options->memory != WEIR_MEMORY_DEVICE && options->memory != WEIR_MEMORY_PINNED)
        return wr_fail(WEIR_INVALID_ARGUMENT, "its memory must be the device's or pinned");
    if (role == WEIR_ROLE_CONSTANT ? !options->data && size > 0 : options->data != NULL)
        return wr_fail(WEIR_INVALID_ARGUMENT, "a constant must have data, and nothing else may");
    WR_TRY(wr_check_flags(options->reserved, 0, "the reserved field"));
    WR_TRY(wr_check_flags(options->flags, WEIR_PLAN_BUFFER_MAY_OVERLAP, "it"));
    if (options->flags != 0 && !wr_role_is_bound(role))
        return wr_fail(WEIR_INVALID_ARGUMENT, "only a buffer that a run binds can overlap another");
    return WEIR_OK;
}

static weir_status keep_contents(weir_plan *plan, const weir_plan_buffer_options *options,
                                 uint32_t rank, wr_plan_buffer *buffer)
{
    if (options->minor_to_major) {
        WR_TRY(wr_permutation_check(rank, options->minor_to_major));
        buffer->minor_to_major =
            wr_arena_duplicate(&plan->arena, options->minor_to_major, rank, sizeof(uint32_t));
        if (!buffer->minor_to_major)
            return WEIR_OUT_OF_MEMORY;
    }
    if (buffer->role != WEIR_ROLE_CONSTANT)
        return WEIR_OK;
    buffer->data = wr_arena_duplicate(&plan->arena, options->data, (size_t)buffer->size, 1);
    return buffer->data ? WEIR_OK : WEIR_OUT_OF_MEMORY;
}

static weir_status add_buffer(weir_builder *builder, wr_plan_buffer buffer, const weir_shape *shape,
                              const weir_plan_buffer_options *options, weir_slice *out_slice)
{
    weir_plan *plan = builder->plan;
    weir_plan_buffer_options given;
    int64_t strides[WEIR_MAX_RANK];
    size_t size;
    WR_TRY(WR_READ_STRUCT(&given, options));
    WR_TRY(weir_shape_size(shape, &size));
    WR_TRY(check_buffer(buffer.role, &given, size));
    buffer.memory = given.memory;
    buffer.flags = given.flags;
    buffer.size = (int64_t)size;
    buffer.whole = (uint32_t)plan->slices.count;
    WR_TRY(keep_contents(plan, &given, shape->rank, &buffer));
    WR_TRY(WR_APPEND(&plan->buffers, buffer));

    wr_dense_strides(weir_type_size(shape->type), shape->rank, shape->dimensions,
                     buffer.minor_to_major, strides);
    *out_slice =
        wr_builder_slice(builder, &(wr_slice){(uint32_t)plan->buffers.count - 1, shape->type,
                                              shape->rank, 0, shape->dimensions, strides});
    return weir_builder_status(builder);
}

static weir_status declare_buffer(weir_builder *builder, const char *name, weir_role role,
                                  const weir_shape *shape, const weir_plan_buffer_options *options,
                                  weir_slice *out_slice)
{
    wr_plan_buffer buffer = {.role = role};
    WR_TRY(wr_builder_string(builder, name, &buffer.name));
    const weir_status status = add_buffer(builder, buffer, shape, options, out_slice);
    return status == WEIR_OK ? status : wr_fail_in(status, "buffer \"%s\"", buffer.name);
}

weir_slice weir_builder_buffer(weir_builder *builder, const char *name, weir_role role,
                               const weir_shape *shape, const weir_plan_buffer_options *options)
{
    weir_slice whole = {0};
    (void)WR_BUILD(builder, declare_buffer(builder, name, role, shape, options, &whole));
    return whole;
}

weir_status wr_builder_pin_buffer(weir_builder *builder, uint32_t buffer)
{
    WR_TRY(weir_builder_status(builder));
    builder->plan->buffers.items[buffer].memory = WEIR_MEMORY_PINNED;
    return WEIR_OK;
}

static weir_status merge_buffers(weir_builder *builder, uint32_t output, uint32_t scratch)
{
    wr_plan_buffer *buffers = builder->plan->buffers.items;
    if (scratch >= builder->plan->buffers.count || output >= scratch ||
        buffers[output].role != WEIR_ROLE_OUTPUT || buffers[output].written ||
        buffers[scratch].role != WEIR_ROLE_SCRATCH ||
        buffers[scratch].size != buffers[output].size ||
        buffers[scratch].memory != buffers[output].memory)
        return wr_fail(WEIR_INTERNAL, "buffer %" PRIu32 " cannot replace buffer %" PRIu32, output,
                       scratch);
    return wr_map_add(&builder->merged, scratch, output);
}

weir_status wr_builder_merge_buffers(weir_builder *builder, uint32_t output, uint32_t scratch)
{
    return WR_BUILD(builder, merge_buffers(builder, output, scratch));
}

weir_status wr_builder_apply_merges(weir_builder *builder)
{
    weir_plan *plan = builder->plan;
    wr_plan_buffer *buffers = plan->buffers.items;
    uint32_t *numbers = wr_allocate(plan->buffers.count, sizeof *numbers);
    if (!numbers)
        return WEIR_OUT_OF_MEMORY;
    uint32_t kept = 0;
    for (size_t i = 0; i < plan->buffers.count; i++) {
        const uint64_t output = wr_map_get(&builder->merged, i);
        numbers[i] = output == WR_MAP_NONE ? kept++ : numbers[output];
        if (output == WR_MAP_NONE)
            buffers[numbers[i]] = buffers[i];
        else
            buffers[numbers[i]].written |= buffers[i].written;
    }
    plan->buffers.count = kept;
    for (size_t i = 1; i < plan->slices.count; i++)
        plan->slices.items[i].buffer = numbers[plan->slices.items[i].buffer];
    for (size_t i = 0; i < plan->results.count; i++)
        plan->results.items[i] = numbers[plan->results.items[i]];
    free(numbers);
    return WEIR_OK;
}

static weir_status declare_parameter(weir_builder *builder, const char *name, wr_range range,
                                     weir_index *out_index)
{
    weir_plan *plan = builder->plan;
    wr_parameter parameter;
    WR_TRY(wr_builder_string(builder, name, &parameter.name));
    if (range.low > range.high)
        return wr_fail(WEIR_INVALID_ARGUMENT,
                       "parameter \"%s\" has no values from %" PRId64 " to %" PRId64,
                       parameter.name, range.low, range.high);
    parameter.index = wr_index_variable(&plan->indices, WR_OPCODE_PARAMETER,
                                        (int64_t)plan->parameters.count, range);
    WR_TRY(wr_builder_made(builder, parameter.index));
    WR_TRY(WR_APPEND(&plan->parameters, parameter));
    out_index->id = parameter.index;
    return WEIR_OK;
}

weir_index weir_builder_parameter(weir_builder *builder, const char *name, int64_t min, int64_t max)
{
    weir_index index = {0};
    (void)WR_BUILD(builder, declare_parameter(builder, name, (wr_range){min, max}, &index));
    return index;
}

weir_status wr_builder_set_results(weir_builder *builder, const size_t *buffers, size_t count)
{
    weir_plan *plan = builder->plan;
    plan->results.count = 0;
    builder->results_given = true;
    for (size_t i = 0; i < count; i++) {
        if (buffers[i] >= plan->buffers.count ||
            !wr_role_is_bound(plan->buffers.items[buffers[i]].role))
            return wr_fail(WEIR_INVALID_ARGUMENT, "result %zu is buffer %zu, which no run binds", i,
                           buffers[i]);
        WR_TRY(WR_APPEND(&plan->results, buffers[i]));
    }
    return WEIR_OK;
}
