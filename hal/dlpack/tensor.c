/* A tensor's life. */
#include "hal/dlpack/tensor.h"

#include "hal/base/options.h"
#include "hal/core/buffer.h"
#include "hal/tensor/view.h"

#include <inttypes.h>

weir_status wr_tensor_create(const weir_tensor_info *info, size_t first_byte,
                             weir_tensor **out_tensor)
{
    weir_tensor *tensor = wr_allocate(1, sizeof *tensor);
    if (!tensor)
        return WEIR_OUT_OF_MEMORY;
    atomic_init(&tensor->references, 1);
    pthread_mutex_init(&tensor->lock, NULL);
    tensor->root = tensor;
    tensor->info = *info;
    tensor->first_byte = first_byte;
    weir_buffer_retain(info->view.buffer);
    *out_tensor = tensor;
    return WEIR_OK;
}

/* Completes `info`, which has its type, lanes and device, from a view that has been checked. */
static weir_status create_from_view(const weir_view *view, weir_tensor_info *info,
                                    weir_tensor **out_tensor)
{
    const char *type_name = weir_type_name(info->shape.type);
    if (wr_tensor_element_bits(info) != (int64_t)view->element_size * 8)
        return wr_fail(WEIR_INVALID_ARGUMENT,
                       "the view has elements of %" PRIu32 " bytes, not of %s", view->element_size,
                       type_name ? type_name : "a type");
    info->view = *view;
    info->shape.rank = view->rank;
    for (uint32_t axis = 0; axis < view->rank; axis++) {
        if (view->shape[axis] > 1 && view->strides[axis] % view->element_size != 0)
            return wr_fail(WEIR_INVALID_ARGUMENT,
                           "the stride of axis %" PRIu32 " is not whole elements", axis);
        info->shape.dimensions[axis] = view->shape[axis];
        info->strides[axis] = view->strides[axis] / view->element_size;
    }
    return wr_tensor_create(info, view->offset, out_tensor);
}

weir_status weir_tensor_create(const weir_view *view, weir_type type, weir_tensor **out_tensor)
{
    weir_tensor_info info = {.shape = {type}, .lanes = 1};
    WR_REQUIRE(out_tensor);
    WR_TRY(wr_view_check(view, "the view"));
    WR_TRY(weir_device_to_dlpack(view->buffer->device, view->buffer->memory, &info.device));
    return create_from_view(view, &info, out_tensor);
}

weir_status weir_tensor_alias(weir_tensor *tensor, const weir_view *view, weir_type type,
                              weir_tensor **out_tensor)
{
    WR_REQUIRE(tensor);
    WR_REQUIRE(out_tensor);
    WR_TRY(wr_view_check(view, "the view"));
    if (view->buffer != tensor->info.view.buffer)
        return wr_fail(WEIR_INVALID_ARGUMENT, "the view is not of the tensor's buffer");
    weir_tensor_info info = tensor->info;
    if (type != WEIR_TYPE_INVALID) {
        info.shape.type = type;
        info.lanes = 1;
        info.flags &= ~(uint32_t)WEIR_TENSOR_PACKED;
    }
    if (info.flags & WEIR_TENSOR_PACKED)
        return wr_fail(WEIR_UNSUPPORTED, "a view cannot address packed elements of %s",
                       weir_type_name(info.shape.type));
    WR_TRY(create_from_view(view, &info, out_tensor));
    (*out_tensor)->root = weir_tensor_retain(tensor->root);
    return WEIR_OK;
}

weir_tensor *weir_tensor_retain(weir_tensor *tensor)
{
    if (tensor)
        wr_reference_add(&tensor->references);
    return tensor;
}

static void destroy(weir_tensor *tensor)
{
    for (size_t i = 0; i < tensor->ready.count; i++)
        weir_event_release(tensor->ready.items[i].event);
    weir_buffer_release(tensor->info.view.buffer);
    pthread_mutex_destroy(&tensor->lock);
    free(tensor->ready.items);
    free(tensor);
}

void weir_tensor_release(weir_tensor *tensor)
{
    if (!tensor || !wr_reference_drop(&tensor->references))
        return;
    weir_tensor *root = tensor->root;
    if (root != tensor)
        destroy(tensor);
    if (root == tensor || wr_reference_drop(&root->references))
        destroy(root);
}

weir_status weir_tensor_describe(const weir_tensor *tensor, weir_tensor_info *out_info)
{
    WR_REQUIRE(tensor);
    WR_REQUIRE(out_info);
    return WR_WRITE_STRUCT(out_info, &tensor->info);
}
