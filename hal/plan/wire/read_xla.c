/* Reading XLA's shapes and slices, and its copies and fills. */
#include "hal/plan/wire/reader.h"
#include "hal/tensor/type.h"
#include "hal/tensor/view.h"

#include <inttypes.h>

weir_status wr_wire_read_shape(const wr_pb_shape *shape, weir_shape *out_shape,
                               uint32_t *out_minor_to_major)
{
    if (!shape)
        return wr_fail(WEIR_MALFORMED, "a shape is missing");
    const size_t rank = shape->dimensions.count;
    const wr_pb_integers *order = shape->layout ? &shape->layout->minor_to_major : NULL;
    WR_TRY(wr_dimensions_check(1, (uint32_t)rank, shape->dimensions.items));
    if (order && order->count != rank && order->count != 0)
        return wr_fail(WEIR_MALFORMED, "a shape of rank %zu has a layout of %zu axes", rank,
                       order->count);
    *out_shape = (weir_shape){wr_wire_read_small(shape->element_type), (uint32_t)rank};
    for (size_t i = 0; i < rank; i++) {
        out_shape->dimensions[i] = shape->dimensions.items[i];
        out_minor_to_major[i] =
            wr_wire_read_small(order && order->count ? order->items[i] : (int64_t)(rank - 1 - i));
    }
    return wr_permutation_check((uint32_t)rank, out_minor_to_major);
}

weir_status wr_wire_read_allocation_slice(wr_wire_reader *reader,
                                          const wr_pb_allocation_slice *slice, weir_type type,
                                          weir_slice *out_slice)
{
    const weir_plan *plan = reader->builder->plan;
    const int64_t stride = weir_type_size(type);
    if (!slice)
        return wr_fail(WEIR_MALFORMED, "a slice is missing");
    if (slice->allocation < 0 || (uint64_t)slice->allocation >= plan->buffers.count)
        return wr_fail(WEIR_OUT_OF_RANGE, "a slice is of allocation %" PRId64 ", but there are %zu",
                       slice->allocation, plan->buffers.count);
    if (slice->size < 0 || slice->size % stride != 0)
        return wr_fail(WEIR_MALFORMED, "a slice of %s has %" PRId64 " bytes", weir_type_name(type),
                       slice->size);
    const int64_t count = slice->size / stride;
    *out_slice = wr_builder_slice(reader->builder,
                                  &(wr_slice){(uint32_t)slice->allocation, type, 1, .shape = &count,
                                              .strides = &stride, .offset = slice->offset});
    return weir_builder_status(reader->builder);
}

weir_status wr_wire_read_shaped_slice(wr_wire_reader *reader, const wr_pb_shaped_slice *shaped,
                                      weir_slice *out_slice)
{
    uint32_t minor_to_major[WEIR_MAX_RANK];
    int64_t strides[WEIR_MAX_RANK];
    weir_shape shape;
    size_t size;
    if (!shaped)
        return wr_fail(WEIR_MALFORMED, "a slice is missing");
    WR_TRY(wr_wire_read_allocation_slice(reader, shaped->slice, WEIR_U8, out_slice));
    if (!shaped->shape || !weir_type_name(wr_wire_read_small(shaped->shape->element_type)))
        return WEIR_OK; /* A tuple, say: only its bytes matter. */
    WR_TRY(wr_wire_read_shape(shaped->shape, &shape, minor_to_major));
    WR_TRY(weir_shape_size(&shape, &size));
    if (size > (uint64_t)shaped->slice->size && weir_type_bits(shape.type) >= 8)
        return wr_fail(WEIR_MALFORMED, "a slice of %" PRId64 " bytes has the shape %s",
                       shaped->slice->size,
                       wr_shape_format(shape.type, shape.rank, shape.dimensions).text);
    if (size != (uint64_t)shaped->slice->size)
        return WEIR_OK; /* It is packed or padded. */
    wr_dense_strides(weir_type_size(shape.type), shape.rank, shape.dimensions, minor_to_major,
                     strides);
    *out_slice = weir_slice_reinterpret(reader->builder, *out_slice, 0, &shape, strides);
    return weir_builder_status(reader->builder);
}

static weir_status read_sides(wr_wire_reader *reader, const wr_pb_copy *copy, weir_slice *out_dst,
                              weir_slice *out_src)
{
    if (!copy)
        return wr_fail(WEIR_MALFORMED, "the copy is missing");
    WR_TRY(wr_wire_read_shaped_slice(reader, copy->destination, out_dst));
    WR_TRY(wr_wire_read_shaped_slice(reader, copy->source, out_src));
    if (copy->mem_size < 0 || copy->mem_size > copy->destination->slice->size ||
        copy->mem_size > copy->source->slice->size)
        return wr_fail(WEIR_OUT_OF_RANGE,
                       "it copies %" PRId64 " bytes from a slice of %" PRId64 " to one of %" PRId64,
                       copy->mem_size, copy->source->slice->size, copy->destination->slice->size);
    return WEIR_OK;
}

static bool are_alike(const wr_slice *a, const wr_slice *b)
{
    bool alike = a->rank == b->rank && weir_type_size(a->type) == weir_type_size(b->type);
    for (uint32_t axis = 0; alike && axis < a->rank; axis++)
        alike = a->shape[axis] == b->shape[axis];
    return alike && wr_slice_is_contiguous(a) && wr_slice_is_contiguous(b);
}

/* XLA copies bytes, whatever the shapes say. They are kept where that comes to the same. */
static weir_status read_copy(wr_wire_reader *reader, const wr_pb_copy *copy)
{
    weir_builder *builder = reader->builder;
    weir_slice dst;
    weir_slice src;
    WR_TRY(read_sides(reader, copy, &dst, &src));
    const wr_slice *to = wr_plan_slice(builder->plan, dst.id);
    if (wr_slice_size(to) != copy->mem_size ||
        !are_alike(to, wr_plan_slice(builder->plan, src.id))) {
        const weir_shape bytes = {WEIR_U8, 1, {copy->mem_size}};
        dst = weir_slice_reinterpret(builder, dst, 0, &bytes, NULL);
        src = weir_slice_reinterpret(builder, src, 0, &bytes, NULL);
    }
    return weir_builder_copy(builder, dst, src, NULL);
}

static weir_status read_dynamic_memcpy(wr_wire_reader *reader, const wr_pb_copy *copy)
{
    weir_slice dst;
    weir_slice src;
    WR_TRY(read_sides(reader, copy, &dst, &src));
    const weir_offsets table =
        copy->offsets ? wr_wire_read_offsets(copy->offsets) : (weir_offsets){0};
    return weir_builder_dynamic_memcpy_table(reader->builder, dst, src, (size_t)copy->mem_size,
                                             &table);
}

static weir_status read_memzero(wr_wire_reader *reader, const wr_pb_memzero *zero)
{
    weir_slice dst;
    WR_TRY(wr_wire_read_shaped_slice(reader, zero->destination, &dst));
    return weir_builder_fill(reader->builder, dst, NULL, NULL);
}

static weir_status read_memset32(wr_wire_reader *reader, const wr_pb_memset32 *set)
{
    const uint32_t word = (uint32_t)set->value;
    weir_slice dst;
    WR_TRY(wr_wire_read_allocation_slice(reader, set->destination, WEIR_U32, &dst));
    return weir_builder_fill(reader->builder, dst, &word, NULL);
}

weir_status wr_wire_read_xla_move(wr_wire_reader *reader, wr_pb_choice impl)
{
    switch (impl.number) {
    case WR_PB_COPY_THUNK:
        return read_copy(reader, impl.message);
    case WR_PB_DEVICE_TO_HOST_THUNK:
    case WR_PB_HOST_TO_DEVICE_THUNK:
    case WR_PB_DEVICE_TO_DEVICE_THUNK:
        return read_copy(reader, ((const wr_pb_directed_copy *)impl.message)->copy);
    case WR_PB_DYNAMIC_MEMCPY_THUNK:
        return read_dynamic_memcpy(reader, impl.message);
    case WR_PB_MEMZERO_THUNK:
        return read_memzero(reader, impl.message);
    case WR_PB_MEMSET32_THUNK:
        return read_memset32(reader, impl.message);
    default:
        return wr_fail(WEIR_UNSUPPORTED, "it is not a kind of thunk that weir %s has",
                       weir_version());
    }
}
