/* Copies between slices, fills and stores. */
#include "hal/base/options.h"
#include "hal/plan/builder/builder.h"
#include "hal/tensor/region.h"
#include "hal/tensor/type.h"

#include <string.h>

static weir_status check_items(const weir_builder *builder, weir_index item)
{
    WR_TRY(wr_builder_check_index(builder, item, "the item"));
    const wr_node *node = wr_index_node(&builder->plan->indices, item.id);
    if (node->opcode != WEIR_OPCODE_ITEM)
        return wr_fail(WEIR_INVALID_ARGUMENT, "the item is not from weir_builder_items()");
    return wr_builder_check_index(builder, (weir_index){(uint32_t)node->value},
                                  "the count of items");
}

static weir_status read_options(weir_builder *builder, const weir_move_options *options,
                                wr_move_thunk *move)
{
    weir_move_options given;
    WR_TRY(WR_READ_STRUCT(&given, options));
    WR_TRY(wr_check_flags(given.flags, WEIR_MOVE_UNIQUE, "the move"));
    if (given.item.id)
        WR_TRY(check_items(builder, given.item));
    move->item = given.item.id;
    move->unique = given.flags & WEIR_MOVE_UNIQUE;
    if (!given.when.id)
        return WEIR_OK;

    int64_t truth = 0;
    WR_TRY(wr_builder_check_operand(builder, given.when, move->item, "the condition"));
    const wr_index when = wr_index_convert(&builder->plan->indices, given.when.id, WEIR_PRED);
    WR_TRY(wr_builder_made(builder, when));
    wr_index_is_constant(&builder->plan->indices, when, &truth);
    move->when = truth ? WR_NO_INDEX : when;
    return WEIR_OK;
}

static weir_status begin_move(weir_builder *builder, weir_slice dst,
                              const weir_move_options *options, wr_move_thunk *move)
{
    WR_TRY(read_options(builder, options, move));
    WR_TRY(wr_builder_check_slice_operand(builder, dst, move->item, "the destination"));
    WR_TRY(wr_builder_check_write(builder, dst, "the destination"));
    const wr_slice *slice = wr_plan_slice(builder->plan, dst.id);
    if (wr_strided_self_overlap(weir_type_size(slice->type), slice->rank, slice->shape,
                                slice->strides) != WR_DISJOINT)
        return wr_fail(WEIR_INVALID_ARGUMENT, "elements of the destination overlap each other");
    move->dst = dst.id;
    move->dst_array = wr_slice_array(builder->plan, dst.id);
    return WEIR_OK;
}

static weir_status append_move(weir_builder *builder, weir_thunk_kind kind,
                               const wr_move_thunk *move)
{
    weir_thunk *thunk;
    WR_TRY(wr_builder_append(builder, kind, &thunk));
    thunk->move = *move;
    return WEIR_OK;
}

static weir_thunk_kind kind_of_copy(const wr_move_thunk *move, const wr_slice *dst,
                                    const wr_slice *src)
{
    if (move->item || move->when)
        return WEIR_THUNK_INDEXED_COPY;
    if (!wr_slice_is_contiguous(dst) || !wr_slice_is_contiguous(src))
        return WEIR_THUNK_STRIDED_COPY;
    return dst->term_count + src->term_count > 0 ? WEIR_THUNK_DYNAMIC_MEMCPY : WEIR_THUNK_COPY;
}

static weir_status add_copy(weir_builder *builder, weir_slice dst, weir_slice src,
                            const weir_move_options *options)
{
    wr_move_thunk move = {.src = src.id};
    WR_TRY(begin_move(builder, dst, options, &move));
    WR_TRY(wr_builder_check_slice_operand(builder, src, move.item, "the source"));
    const wr_slice *to = wr_plan_slice(builder->plan, dst.id);
    const wr_slice *from = wr_plan_slice(builder->plan, src.id);
    if (weir_type_size(to->type) != weir_type_size(from->type) || to->rank != from->rank ||
        memcmp(to->shape, from->shape, to->rank * sizeof *to->shape) != 0)
        return wr_fail(WEIR_INVALID_ARGUMENT, "cannot copy %s to %s",
                       wr_shape_format(from->type, from->rank, from->shape).text,
                       wr_shape_format(to->type, to->rank, to->shape).text);
    move.src_array = wr_slice_array(builder->plan, src.id);
    return append_move(builder, kind_of_copy(&move, to, from), &move);
}

weir_status weir_builder_copy(weir_builder *builder, weir_slice dst, weir_slice src,
                              const weir_move_options *options)
{
    return WR_BUILD(builder, add_copy(builder, dst, src, options));
}

static weir_status add_fill(weir_builder *builder, weir_slice dst, const void *element,
                            const weir_move_options *options)
{
    wr_move_thunk move = {0};
    WR_TRY(begin_move(builder, dst, options, &move));
    if (element)
        memcpy(move.pattern, element, weir_type_size(wr_plan_slice(builder->plan, dst.id)->type));
    return append_move(builder, WEIR_THUNK_FILL, &move);
}

weir_status weir_builder_fill(weir_builder *builder, weir_slice dst, const void *element,
                              const weir_move_options *options)
{
    return WR_BUILD(builder, add_fill(builder, dst, element, options));
}

/* An element narrower than a byte is kept with zeros above it, whatever its sign. */
static weir_type stored_type(weir_type type)
{
    switch (type) {
    case WEIR_S1:
        return WEIR_U1;
    case WEIR_S2:
        return WEIR_U2;
    case WEIR_S4:
        return WEIR_U4;
    default:
        return type;
    }
}

static weir_status add_store(weir_builder *builder, weir_slice dst, weir_index value,
                             const weir_move_options *options)
{
    wr_move_thunk move = {0};
    WR_TRY(begin_move(builder, dst, options, &move));
    WR_TRY(wr_builder_check_operand(builder, value, move.item, "the value"));
    const weir_type type = wr_plan_slice(builder->plan, dst.id)->type;
    move.value = wr_index_convert(&builder->plan->indices, value.id, stored_type(type));
    WR_TRY(wr_builder_made(builder, move.value));
    return append_move(builder, WEIR_THUNK_STORE, &move);
}

weir_status weir_builder_store(weir_builder *builder, weir_slice dst, weir_index value,
                               const weir_move_options *options)
{
    return WR_BUILD(builder, add_store(builder, dst, value, options));
}
