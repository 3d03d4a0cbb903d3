/* Creating, aliasing and releasing tensors. */
#include "hal/dlpack/tensor.h"

#include "hal/base/options.h"
#include "hal/core/buffer.h"
#include "hal/core/observer.h"
#include "hal/tensor/view.h"

#include <inttypes.h>
#include <weir/pool.h>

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

weir_status weir_tensor_allocate(weir_device *device, weir_memory memory, weir_stream *stream,
                                 const weir_tensor_info *layout, weir_tensor **out_tensor)
{
    weir_tensor_info info;
    size_t size;
    size_t first_byte;
    WR_REQUIRE(layout);
    WR_REQUIRE(out_tensor);
    WR_TRY(WR_READ_STRUCT(&info, layout));
    info.flags &= WEIR_TENSOR_PACKED;
    if (info.lanes == 0 || info.lanes > UINT16_MAX)
        return wr_fail(WEIR_INVALID_ARGUMENT, "an element cannot have %" PRIu32 " lanes",
                       info.lanes);
    WR_TRY(weir_shape_size(&info.shape, &size));
    WR_TRY(wr_tensor_lay_out(&info, &size, &first_byte));
    WR_TRY(weir_device_to_dlpack(device, memory, &info.device));
    WR_TRY(weir_buffer_allocate_cached(device, memory, stream, size, &info.view.buffer));
    const weir_status status = wr_tensor_create(&info, first_byte, out_tensor);
    weir_buffer_release(info.view.buffer);
    return status;
}

weir_status weir_tensor_reinterpret(weir_tensor *tensor, const weir_view *view, weir_type type,
                                    uint32_t lanes, weir_tensor **out_tensor)
{
    WR_REQUIRE(tensor);
    WR_REQUIRE(out_tensor);
    WR_TRY(wr_view_check(view, "the view"));
    if (view->buffer != tensor->info.view.buffer)
        return wr_fail(WEIR_INVALID_ARGUMENT, "the view is not of the tensor's buffer");
    weir_tensor_info info = tensor->info;
    info.shape.type = type;
    info.lanes = lanes;
    info.flags &= ~(uint32_t)WEIR_TENSOR_PACKED;
    WR_TRY(create_from_view(view, &info, out_tensor));
    (*out_tensor)->root = weir_tensor_retain(tensor->root);
    return WEIR_OK;
}

weir_status weir_tensor_alias(weir_tensor *tensor, const weir_view *view, weir_type type,
                              weir_tensor **out_tensor)
{
    WR_REQUIRE(tensor);
    const weir_tensor_info *info = &tensor->info;
    if (type != WEIR_TYPE_INVALID)
        return weir_tensor_reinterpret(tensor, view, type, 1, out_tensor);
    if (info->flags & WEIR_TENSOR_PACKED)
        return wr_fail(WEIR_UNSUPPORTED, "a view cannot address packed elements of %s",
                       weir_type_name(info->shape.type));
    return weir_tensor_reinterpret(tensor, view, info->shape.type, info->lanes, out_tensor);
}

static void release_buffer(void *buffer)
{
    weir_buffer_release(buffer);
}

weir_status weir_tensor_pin(weir_tensor *tensor, weir_device *device, weir_tensor **out_tensor)
{
    WR_REQUIRE(tensor);
    WR_REQUIRE(out_tensor);
    weir_tensor_info info = tensor->info;
    weir_buffer *pageable = info.view.buffer;
    if (!pageable->host_address && pageable->size > 0)
        return wr_fail(WEIR_INVALID_ARGUMENT, "only host memory can be pinned, not that of %s",
                       pageable->device->name);
    const weir_wrap_options options = {
        sizeof options, pageable->read_only ? WEIR_BUFFER_READ_ONLY : 0U, release_buffer, pageable};
    WR_TRY(weir_buffer_register(device, pageable->host_address, pageable->size, &options,
                                &info.view.buffer));
    weir_buffer_retain(pageable);
    const weir_status status = wr_tensor_create(&info, tensor->first_byte, out_tensor);
    if (status == WEIR_OK)
        (*out_tensor)->root = weir_tensor_retain(tensor->root);
    weir_buffer_release(info.view.buffer);
    return status;
}

weir_tensor *weir_tensor_retain(weir_tensor *tensor)
{
    return WR_RETAIN(tensor);
}

static void free_points(wr_ready_points *points)
{
    for (size_t i = 0; i < points->count; i++)
        weir_event_release(points->items[i].event);
    free(points->items);
}

/*
 * Releasing a buffer that queued work uses costs an event and wakes a thread, to run its deleter on
 * time. Work on a GPU's memory needs only addresses, so with no deleter there is nothing to wait
 * for, unless the race checker has to learn when the work ends.
 */
static void skip_waiting(weir_buffer *buffer)
{
    if (!buffer->host_address && buffer->resource.references == 1 &&
        !wr_device_is_observed(buffer->device) && !wr_device_is_inherited(buffer->device))
        wr_resource_forget(&buffer->resource);
}

void weir_tensor_release(weir_tensor *tensor)
{
    if (!tensor || !wr_reference_drop(&tensor->references))
        return;
    weir_tensor *aliased = tensor->root != tensor ? tensor->root : NULL;
    free_points(&tensor->ready);
    free_points(&tensor->first_values);
    if (tensor->has_no_deleter)
        skip_waiting(tensor->info.view.buffer);
    weir_buffer_release(tensor->info.view.buffer);
    pthread_mutex_destroy(&tensor->lock);
    free(tensor);
    weir_tensor_release(aliased);
}

weir_status weir_tensor_describe(const weir_tensor *tensor, weir_tensor_info *out_info)
{
    WR_REQUIRE(tensor);
    WR_REQUIRE(out_info);
    return WR_WRITE_STRUCT(out_info, &tensor->info);
}
