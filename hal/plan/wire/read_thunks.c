/* Reading the tree of thunks. */
#include "hal/base/arithmetic.h"
#include "hal/plan/wire/reader.h"

#include <inttypes.h>

weir_status wr_wire_read_sequence(wr_wire_reader *reader, const wr_pb_sequence *sequence)
{
    WR_TRY(weir_builder_status(reader->builder));
    for (size_t i = 0; sequence && i < sequence->thunks.count; i++) {
        const weir_status status = wr_wire_read_thunk(reader, sequence->thunks.items[i]);
        if (status != WEIR_OK)
            return wr_fail_in(status, "thunk %zu", i);
    }
    return WEIR_OK;
}

/* Reads the last part of a thunk that was begun, and ends it. */
static weir_status read_to_end(wr_wire_reader *reader, const wr_pb_sequence *sequence)
{
    WR_TRY(wr_wire_read_sequence(reader, sequence));
    return weir_builder_end(reader->builder);
}

static weir_status read_xla_loop(wr_wire_reader *reader, const wr_pb_while *loop)
{
    weir_builder *builder = reader->builder;
    weir_slice result;
    if (loop->trip_count.present) {
        weir_builder_begin_loop(builder, weir_index_constant(builder, loop->trip_count.value));
    } else {
        WR_TRY(wr_wire_read_allocation_slice(reader, loop->condition_result, WEIR_PRED, &result));
        weir_builder_begin_while(builder);
        WR_TRY(wr_wire_read_sequence(reader, loop->condition));
        weir_builder_begin_body(builder, weir_index_load(builder, result));
    }
    return read_to_end(reader, loop->body);
}

static weir_status read_loop(wr_wire_reader *reader, const wr_pb_loop *loop)
{
    weir_index control;
    if (loop->trip_count) {
        if (loop->test || (loop->condition && loop->condition->thunks.count > 0))
            return wr_fail(WEIR_MALFORMED, "a loop has both a trip count and a condition");
        WR_TRY(wr_wire_read_index(reader, loop->trip_count, &control));
        weir_builder_begin_loop(reader->builder, control);
    } else {
        weir_builder_begin_while(reader->builder);
        WR_TRY(wr_wire_read_sequence(reader, loop->condition));
        WR_TRY(wr_wire_read_index(reader, loop->test, &control));
        weir_builder_begin_body(reader->builder, control);
    }
    return read_to_end(reader, loop->body);
}

static weir_status read_branches(wr_wire_reader *reader, weir_index selector,
                                 const wr_pb_messages *branches)
{
    if (branches->count == 0)
        return wr_fail(WEIR_MALFORMED, "a conditional has no branches");
    weir_builder_begin_conditional(reader->builder, selector);
    for (size_t i = 0; i + 1 < branches->count; i++) {
        WR_TRY(wr_wire_read_sequence(reader, branches->items[i]));
        weir_builder_next_branch(reader->builder);
    }
    return read_to_end(reader, branches->items[branches->count - 1]);
}

static weir_status read_xla_conditional(wr_wire_reader *reader, const wr_pb_xla_conditional *saved)
{
    weir_slice selector;
    WR_TRY(wr_wire_read_shaped_slice(reader, saved->branch_index, &selector));
    const weir_type type = wr_plan_slice(reader->builder->plan, selector.id)->type;
    if (type != WEIR_PRED && type != WEIR_S32)
        return wr_fail(WEIR_MALFORMED, "a branch index is %s, not pred or s32",
                       weir_type_name(type));
    return read_branches(reader, weir_index_load(reader->builder, selector), &saved->branches);
}

static weir_status read_conditional(wr_wire_reader *reader, const wr_pb_conditional *saved)
{
    weir_index selector;
    WR_TRY(wr_wire_read_index(reader, saved->selector, &selector));
    return read_branches(reader, selector, &saved->branches);
}

/* Describes contiguous bytes within an array as one side of a dynamic memcpy. */
static weir_status read_side(wr_wire_reader *reader, int64_t array, weir_slice bytes,
                             weir_memcpy_side *out)
{
    WR_TRY(wr_wire_read_slice(reader, array, &out->slice));
    const wr_slice *outer = wr_plan_slice(reader->builder->plan, out->slice.id);
    const wr_slice *inner = wr_plan_slice(reader->builder->plan, bytes.id);
    if (!bytes.id || inner->buffer != outer->buffer || !wr_slice_is_contiguous(inner) ||
        !wr_subtract(inner->offset, outer->offset, &out->static_offset))
        return wr_fail(WEIR_MALFORMED, "a side of a dynamic memcpy is not bytes within its array");
    weir_dynamic_offset *offsets =
        wr_arena_allocate(&reader->arena, inner->term_count, sizeof *offsets);
    if (!offsets)
        return WEIR_OUT_OF_MEMORY;
    for (uint32_t i = 0; i < inner->term_count; i++) {
        const wr_term *term = &inner->terms[i];
        offsets[i] = (weir_dynamic_offset){{term->index}, term->limit, 0, term->stride};
    }
    out->dynamic_offsets = offsets;
    out->dynamic_offset_count = inner->term_count;
    return WEIR_OK;
}

static weir_status read_dynamic_memcpy(wr_wire_reader *reader, const wr_pb_move *move,
                                       weir_slice dst, weir_slice src)
{
    const weir_plan *plan = reader->builder->plan;
    weir_memcpy_side to;
    weir_memcpy_side from;
    WR_TRY(read_side(reader, move->dst_array, dst, &to));
    WR_TRY(read_side(reader, move->src_array, src, &from));
    const int64_t size = wr_slice_size(wr_plan_slice(plan, dst.id));
    if (move->item || move->when || size != wr_slice_size(wr_plan_slice(plan, src.id)))
        return wr_fail(WEIR_MALFORMED, "a dynamic memcpy is indexed, or its sides differ in size");
    return weir_builder_dynamic_memcpy(reader->builder, &to, &from, (size_t)size);
}

static weir_status read_move(wr_wire_reader *reader, const wr_pb_move *move)
{
    weir_builder *builder = reader->builder;
    weir_move_options options = {sizeof options, .flags = move->unique ? WEIR_MOVE_UNIQUE : 0};
    weir_slice dst;
    weir_slice src;
    weir_index value;
    WR_TRY(wr_wire_read_slice(reader, move->dst, &dst));
    WR_TRY(wr_wire_read_slice(reader, move->src, &src));
    WR_TRY(wr_wire_read_index(reader, move->value, &value));
    WR_TRY(wr_wire_read_index(reader, move->item, &options.item));
    WR_TRY(wr_wire_read_index(reader, move->when, &options.when));
    if ((src.id != 0) + (value.id != 0) + (move->pattern.size != 0) != 1)
        return wr_fail(WEIR_MALFORMED, "a move must have one of a source, a value and a pattern");
    if (move->dst_array || move->src_array)
        return read_dynamic_memcpy(reader, move, dst, src);
    if (src.id)
        return weir_builder_copy(builder, dst, src, &options);
    if (value.id)
        return weir_builder_store(builder, dst, value, &options);
    if (move->pattern.size != weir_type_size(wr_plan_slice(builder->plan, dst.id)->type))
        return wr_fail(WEIR_MALFORMED, "a pattern of %zu bytes is not one element",
                       move->pattern.size);
    return weir_builder_fill(builder, dst, move->pattern.data, &options);
}

static weir_status read_geometry(wr_wire_reader *reader, const wr_pb_call *saved,
                                 weir_call_options *call)
{
    const size_t axes = WR_COUNT(call->grid);
    if (saved->grid.count != axes || saved->block.count != axes || saved->cluster.count != axes)
        return wr_fail(WEIR_MALFORMED, "a launch must have %zu of each dimension", axes);
    for (size_t axis = 0; axis < axes; axis++) {
        WR_TRY(wr_wire_read_index(reader, saved->grid.items[axis], &call->grid[axis]));
        call->block[axis] = wr_wire_read_small(saved->block.items[axis]);
        call->cluster[axis] = wr_wire_read_small(saved->cluster.items[axis]);
    }
    call->shared_bytes = wr_wire_read_small(saved->shared_bytes);
    return WEIR_OK;
}

static weir_status read_call(wr_wire_reader *reader, uint32_t member, const wr_pb_call *saved)
{
    weir_operand *operands =
        wr_arena_allocate(&reader->arena, saved->operands.count, sizeof *operands);
    weir_call_options call = {
        .struct_size = sizeof call,
        .operands = operands,
        .operand_count = saved->operands.count,
        .payload = saved->payload.data,
        .payload_size = saved->payload.size,
        .flags = saved->independent ? WEIR_CALL_INDEPENDENT : 0,
    };
    if (!operands)
        return WEIR_OUT_OF_MEMORY;
    WR_TRY(wr_wire_read_string(reader, saved->name, &call.name));
    for (size_t i = 0; i < call.operand_count; i++) {
        const wr_pb_operand *operand = saved->operands.items[i];
        operands[i].access = wr_wire_read_small(operand->access);
        operands[i].bytes = operand->data.data;
        operands[i].size = operand->data.size;
        WR_TRY(wr_wire_read_slice(reader, operand->slice, &operands[i].slice));
        WR_TRY(wr_wire_read_index(reader, operand->index, &operands[i].index));
    }
    if (member == WR_PB_FOREIGN_CALL)
        return weir_builder_foreign_call(reader->builder, &call);
    if (member == WR_PB_HOST_CALLBACK)
        return weir_builder_host_callback(reader->builder, &call);
    WR_TRY(read_geometry(reader, saved, &call));
    return weir_builder_launch(reader->builder, &call);
}

static weir_status read_async_done(wr_wire_reader *reader, const wr_pb_async_done *done)
{
    if (done->start < 0 || (uint64_t)done->start >= reader->starts.count)
        return wr_fail(WEIR_MALFORMED, "there is no async start %" PRId64 " before this",
                       done->start);
    return weir_builder_async_done(reader->builder, reader->starts.items[done->start]);
}

static weir_status read_info(wr_wire_reader *reader, const wr_pb_thunk_info *info)
{
    weir_thunk_options options = {sizeof options, NULL, info->id, wr_wire_read_small(info->stream),
                                  info->pinned ? WEIR_THUNK_PINNED : 0};
    WR_TRY(wr_wire_read_string(reader, info->annotation, &options.annotation));
    return weir_builder_annotate(reader->builder, &options);
}

weir_status wr_wire_read_thunk(wr_wire_reader *reader, const wr_pb_thunk *thunk)
{
    const void *message = thunk->impl.message;
    if (thunk->info)
        WR_TRY(read_info(reader, thunk->info));
    switch (thunk->impl.number) {
    case WR_PB_SEQUENTIAL_THUNK:
        weir_builder_begin_sequence(reader->builder);
        return read_to_end(reader, message);
    case WR_PB_WHILE_THUNK:
        return read_xla_loop(reader, message);
    case WR_PB_CONDITIONAL_THUNK:
        return read_xla_conditional(reader, message);
    case WR_PB_MOVE:
        return read_move(reader, message);
    case WR_PB_LOOP:
        return read_loop(reader, message);
    case WR_PB_CONDITIONAL:
        return read_conditional(reader, message);
    case WR_PB_LAUNCH:
    case WR_PB_FOREIGN_CALL:
    case WR_PB_HOST_CALLBACK:
        return read_call(reader, thunk->impl.number, message);
    case WR_PB_ASYNC_START:
        WR_TRY(WR_APPEND(&reader->starts, weir_builder_begin_async(reader->builder)));
        return read_to_end(reader, message);
    case WR_PB_ASYNC_DONE:
        return read_async_done(reader, message);
    default:
        return wr_wire_read_xla_move(reader, thunk->impl);
    }
}
