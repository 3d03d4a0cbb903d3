/* Launches, foreign calls and host callbacks. */
#include "hal/base/arithmetic.h"
#include "hal/base/options.h"
#include "hal/plan/builder/builder.h"

static weir_status check_slice(weir_builder *builder, weir_thunk_kind kind, weir_operand *operand)
{
    const weir_plan *plan = builder->plan;
    WR_TRY(wr_builder_check_slice_operand(builder, operand->slice, WR_NO_INDEX, "it"));
    const wr_plan_buffer *buffer =
        &plan->buffers.items[wr_plan_slice(plan, operand->slice.id)->buffer];
    if (kind == WEIR_THUNK_HOST_CALLBACK && buffer->memory != WEIR_MEMORY_PINNED)
        return wr_fail(WEIR_INVALID_ARGUMENT, "\"%s\" is not in pinned memory", buffer->name);
    if ((unsigned)operand->access > WEIR_READ_WRITE)
        return wr_fail(WEIR_INVALID_ARGUMENT, "%d is not a kind of access", (int)operand->access);
    if (!operand->access) {
        const bool read_only =
            buffer->role == WEIR_ROLE_INPUT || buffer->role == WEIR_ROLE_CONSTANT;
        operand->access = read_only ? WEIR_READ : WEIR_READ_WRITE;
    }
    return operand->access & WEIR_WRITE ? wr_builder_check_write(builder, operand->slice, "it")
                                        : WEIR_OK;
}

/* Replaces `*bytes` by the plan's copy, aligned for any type. */
static weir_status keep_bytes(weir_builder *builder, const void **bytes, size_t size)
{
    if (size > 0 && !*bytes)
        return wr_fail(WEIR_INVALID_ARGUMENT, "%zu bytes are given at NULL", size);
    *bytes = size > 0 ? wr_arena_duplicate(&builder->plan->arena, *bytes, 1, size) : NULL;
    return size == 0 || *bytes ? WEIR_OK : WEIR_OUT_OF_MEMORY;
}

static weir_status keep_operand(weir_builder *builder, weir_thunk_kind kind, weir_operand *operand)
{
    if ((operand->slice.id != 0) + (operand->index.id != 0) + (operand->size != 0) != 1)
        return wr_fail(WEIR_INVALID_ARGUMENT, "it must be one of a slice, an index and bytes");
    WR_TRY(keep_bytes(builder, &operand->bytes, operand->size));
    if (operand->slice.id)
        return check_slice(builder, kind, operand);
    operand->access = 0;
    return operand->index.id ? wr_builder_check_operand(builder, operand->index, WR_NO_INDEX, "it")
                             : WEIR_OK;
}

static weir_status keep_operands(weir_builder *builder, weir_thunk_kind kind,
                                 weir_call_options *call)
{
    if (call->operand_count > WR_MAX_OPERANDS)
        return wr_fail(WEIR_LIMIT_EXCEEDED, "it has %zu operands; the limit is %d",
                       call->operand_count, WR_MAX_OPERANDS);
    if (call->operand_count > 0 && !call->operands)
        return wr_fail(WEIR_INVALID_ARGUMENT, "its operands are NULL");
    weir_operand *operands = wr_arena_duplicate(&builder->plan->arena, call->operands,
                                                call->operand_count, sizeof *operands);
    if (!operands)
        return WEIR_OUT_OF_MEMORY;
    for (size_t i = 0; i < call->operand_count; i++) {
        const weir_status status = keep_operand(builder, kind, &operands[i]);
        if (status != WEIR_OK)
            return wr_fail_in(status, "operand %zu", i);
    }
    call->operands = operands;
    return WEIR_OK;
}

static weir_status fill_in_geometry(weir_builder *builder, weir_call_options *call)
{
    wr_indices *pool = &builder->plan->indices;
    for (size_t axis = 0; axis < WR_COUNT(call->grid); axis++) {
        wr_index blocks = call->grid[axis].id;
        if (blocks)
            WR_TRY(wr_builder_check_operand(builder, call->grid[axis], WR_NO_INDEX, "the grid"));
        /* No device takes this many blocks, so the launch of a larger grid fails as it should. */
        blocks = blocks ? wr_index_clamp(pool, blocks, UINT32_MAX)
                        : wr_index_constant(pool, WEIR_S64, 1);
        WR_TRY(wr_builder_made(builder, blocks));
        call->grid[axis].id = blocks;
        call->block[axis] = WR_MAX(call->block[axis], 1);
        call->cluster[axis] = WR_MAX(call->cluster[axis], 1);
    }
    return WEIR_OK;
}

static weir_status keep_call(weir_builder *builder, weir_thunk_kind kind, weir_call_options *call)
{
    weir_thunk *thunk;
    if (kind == WEIR_THUNK_LAUNCH ? call->target.function != NULL : call->target.kernel != NULL)
        return wr_fail(WEIR_INVALID_ARGUMENT, "a launch takes a kernel, and a call a function");
    WR_TRY(wr_check_flags(call->flags, WEIR_CALL_INDEPENDENT, "it"));
    WR_TRY(keep_bytes(builder, &call->payload, call->payload_size));
    WR_TRY(keep_operands(builder, kind, call));
    WR_TRY(fill_in_geometry(builder, call));
    const weir_call_options *kept =
        wr_arena_duplicate(&builder->plan->arena, call, 1, sizeof *call);
    if (!kept)
        return WEIR_OUT_OF_MEMORY;
    WR_TRY(wr_builder_append(builder, kind, &thunk));
    thunk->call = kept;
    return WEIR_OK;
}

static weir_status add_call(weir_builder *builder, weir_thunk_kind kind, weir_call_options call)
{
    if (!call.name || !call.name[0])
        return wr_fail(WEIR_INVALID_ARGUMENT, "a %s has no name", wr_thunk_kind_name(kind));
    WR_TRY(wr_builder_string(builder, call.name, &call.name));
    WR_TRY(WR_RESERVE(&builder->plan->targets, 1));
    const weir_status status = keep_call(builder, kind, &call);
    if (status != WEIR_OK)
        return wr_fail_in(status, "%s \"%s\"", wr_thunk_kind_name(kind), call.name);
    builder->plan->targets.items[builder->plan->targets.count++] = call.target;
    return WEIR_OK;
}

/* Takes the target over: it goes to the plan or, on any failure, is given back at once. */
static weir_status build_call(weir_builder *builder, weir_thunk_kind kind,
                              const weir_call_options *options)
{
    weir_call_options call;
    const weir_status read = WR_READ_STRUCT(&call, options);
    if (read != WEIR_OK)
        return WR_BUILD(builder, read);
    if (call.target.kernel)
        weir_kernel_retain(call.target.kernel);
    if (WR_BUILD(builder, add_call(builder, kind, call)) != WEIR_OK)
        wr_target_release(&call.target);
    return weir_builder_status(builder);
}

weir_status weir_builder_launch(weir_builder *builder, const weir_call_options *options)
{
    return build_call(builder, WEIR_THUNK_LAUNCH, options);
}

weir_status weir_builder_foreign_call(weir_builder *builder, const weir_call_options *options)
{
    return build_call(builder, WEIR_THUNK_FOREIGN_CALL, options);
}

weir_status weir_builder_host_callback(weir_builder *builder, const weir_call_options *options)
{
    return build_call(builder, WEIR_THUNK_HOST_CALLBACK, options);
}
