/* From DLPack's strides, which count elements that may be narrower than a byte, to bytes. */
#include "hal/base/arithmetic.h"
#include "hal/core/buffer.h"
#include "hal/dlpack/tensor.h"
#include "hal/tensor/view.h"

int64_t wr_tensor_element_bits(const weir_tensor_info *info)
{
    const int64_t bits = (int64_t)weir_type_bits(info->shape.type) * info->lanes;
    return info->flags & WEIR_TENSOR_PACKED ? bits : (bits + 7) / 8 * 8;
}

bool wr_tensor_is_dense(const weir_tensor_info *info)
{
    return wr_is_row_major(1, info->shape.rank, info->shape.dimensions, info->strides);
}

/* Gives packed elements a view with their own axes, which needs each row to be whole bytes. */
static bool view_rows(weir_view *view, const int64_t *bit_strides, int64_t bits)
{
    if (view->rank == 0)
        return false;
    const uint32_t last = view->rank - 1;
    bool whole = bit_strides[last] == bits && view->shape[last] * bits % 8 == 0;
    for (uint32_t axis = 0; axis < last; axis++)
        whole = whole && (bit_strides[axis] % 8 == 0 || view->shape[axis] == 1);
    view->shape[last] = view->shape[last] * bits / 8;
    view->strides[last] = 1;
    return whole;
}

weir_status wr_tensor_lay_out(weir_tensor_info *info, size_t *out_size, size_t *out_first_byte)
{
    const weir_shape *shape = &info->shape;
    const int64_t bits = wr_tensor_element_bits(info);
    int64_t bit_strides[WEIR_MAX_RANK];
    wr_span span;
    bool fits = true;
    for (uint32_t axis = 0; axis < shape->rank; axis++)
        fits = wr_multiply(info->strides[axis], bits, &bit_strides[axis]) && fits;
    if (!fits || !wr_strided_span(0, bits, shape->rank, shape->dimensions, bit_strides, &span))
        return wr_fail(WEIR_MALFORMED, "its strides overflow");
    *out_first_byte = wr_divide_up(wr_magnitude(span.first), 8);
    *out_size = *out_first_byte + wr_divide_up((uint64_t)span.end, 8);

    const bool packed = info->flags & WEIR_TENSOR_PACKED;
    info->view = (weir_view){NULL, *out_first_byte, packed ? 1 : (uint32_t)(bits / 8), shape->rank};
    for (uint32_t axis = 0; axis < shape->rank; axis++) {
        info->view.shape[axis] = shape->dimensions[axis];
        info->view.strides[axis] = bit_strides[axis] / 8;
    }
    if (packed && !view_rows(&info->view, bit_strides, bits))
        info->view = (weir_view){NULL, 0, 1, 1, {(int64_t)*out_size}, {1}};
    return WEIR_OK;
}

void *wr_tensor_data(const weir_tensor *tensor)
{
    const weir_tensor_info *info = &tensor->info;
    const weir_buffer *buffer = info->view.buffer;
    if (wr_element_count(info->shape.rank, info->shape.dimensions) == 0 ||
        buffer->memory == WEIR_MEMORY_FILE)
        return NULL;
    return (buffer->host_address ? buffer->host_address : buffer->device_address) +
           tensor->first_byte;
}
