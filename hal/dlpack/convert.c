#include "hal/dlpack/convert.h"

#include "hal/core/buffer.h"
#include "hal/dlpack/abi.h"
#include "hal/tensor/view.h"

#include <weir/copy.h>

static bool is_in_place(const weir_tensor *tensor, const wr_location *location)
{
    const weir_buffer *buffer = tensor->info.view.buffer;
    if (location->label.type == WR_DL_CPU)
        return buffer->host_address || !buffer->device_address;
    return location->label.type == tensor->info.device.type &&
           (location->memory != WEIR_MEMORY_DEVICE || location->device == buffer->device);
}

static const char *reason_to_copy(const weir_tensor *tensor, const wr_needs *needs)
{
    if (tensor->info.view.buffer->memory == WEIR_MEMORY_FILE)
        return "it is in a file";
    if (!is_in_place(tensor, &needs->location))
        return "it is on another device";
    if (needs->alignment && (uintptr_t)wr_tensor_data(tensor) % needs->alignment != 0)
        return "it is not aligned as required";
    if (needs->dense && !wr_tensor_is_dense(&tensor->info))
        return "it is not dense and row-major";
    if (needs->writable && tensor->info.view.buffer->read_only)
        return "it is read-only, which DLPack's legacy struct cannot say";
    return NULL;
}

weir_status wr_tensor_must_copy(const weir_tensor *tensor, const wr_needs *needs, bool *out_copy)
{
    const char *reason = reason_to_copy(tensor, needs);
    if ((unsigned)needs->policy > WEIR_COPY_ALWAYS)
        return wr_fail(WEIR_INVALID_ARGUMENT, "%d is not a copy policy", (int)needs->policy);
    if (reason && needs->policy == WEIR_COPY_NEVER)
        return wr_fail(WEIR_FAILED_PRECONDITION, "the tensor needs a copy, which is forbidden: %s",
                       reason);
    *out_copy = reason || needs->policy == WEIR_COPY_ALWAYS;
    return WEIR_OK;
}

static bool have_same_shape(const weir_view *a, const weir_view *b)
{
    bool same = a->rank == b->rank;
    for (uint32_t axis = 0; same && axis < a->rank; axis++)
        same = a->shape[axis] == b->shape[axis];
    return same;
}

/*
 * A copy is dense. Packed elements whose rows are not whole bytes are the exception: the engine
 * moves bytes, so they keep their strides.
 */
static weir_status lay_out_copy(const weir_tensor_info *original, const wr_needs *needs,
                                weir_tensor_info *copy)
{
    const weir_shape *shape = &original->shape;
    size_t size;
    size_t first_byte;
    wr_dense_strides(1, shape->rank, shape->dimensions, NULL, copy->strides);
    WR_TRY(wr_tensor_lay_out(copy, &size, &first_byte));
    if (!(original->flags & WEIR_TENSOR_PACKED) || wr_tensor_is_dense(original) ||
        (shape->rank > 1 && original->view.rank > 1 &&
         have_same_shape(&copy->view, &original->view)))
        return WEIR_OK;
    *copy = *original;
    WR_TRY(wr_tensor_lay_out(copy, &size, &first_byte));
    if (needs->dense || (needs->alignment && first_byte % needs->alignment != 0))
        return wr_fail(WEIR_UNSUPPORTED, "packed elements cannot be moved within their bytes");
    return WEIR_OK;
}

static weir_status allocate_copy(const weir_tensor *tensor, const wr_needs *needs,
                                 weir_stream *stream, weir_tensor **out_copy)
{
    const wr_location *location = &needs->location;
    /* Neither pageable nor managed memory can be allocated. */
    const weir_memory memory =
        location->memory == WEIR_MEMORY_DEVICE ? WEIR_MEMORY_DEVICE : WEIR_MEMORY_PINNED;
    weir_tensor_info layout = tensor->info;
    WR_TRY(lay_out_copy(&tensor->info, needs, &layout));
    layout.struct_size = sizeof layout;
    WR_TRY(weir_tensor_allocate(location->device, memory,
                                weir_stream_device(stream) == location->device ? stream : NULL,
                                &layout, out_copy));
    if (location->label.type == WR_DL_CPU)
        (*out_copy)->info.device = location->label;
    (*out_copy)->info.flags |= WEIR_TENSOR_COPIED;
    return WEIR_OK;
}

/* A copy to or from a GPU runs on that GPU. */
static weir_device *copying_device(const weir_tensor *from, weir_device *to)
{
    return wr_device_has(to, WEIR_DEVICE_HAS_HOST_MEMORY) ? from->info.view.buffer->device : to;
}

static weir_status copy_on(weir_stream *stream, weir_tensor *tensor, const wr_needs *needs,
                           weir_tensor **out_copy)
{
    weir_tensor *copy;
    WR_TRY(weir_stream_wait_tensor(stream, tensor));
    WR_TRY(allocate_copy(tensor, needs, stream, &copy));
    weir_status status = weir_stream_copy_view(stream, &copy->info.view, &tensor->info.view, NULL);
    if (status == WEIR_OK)
        status = wr_stream_record_tensor(stream, copy, true);
    if (status == WEIR_OK)
        *out_copy = copy;
    else
        weir_tensor_release(copy);
    return status;
}

weir_status wr_tensor_copy(weir_tensor *tensor, const wr_needs *needs, weir_stream *stream,
                           weir_tensor **out_copy)
{
    weir_device *device = copying_device(tensor, needs->location.device);
    if (stream && weir_stream_device(stream) == device)
        return copy_on(stream, tensor, needs, out_copy);
    WR_TRY(weir_device_external_stream(device, &stream));
    const weir_status status = copy_on(stream, tensor, needs, out_copy);
    weir_stream_release(stream);
    return status;
}

weir_status weir_stream_clone_tensor(weir_stream *stream, weir_tensor *tensor, weir_device *device,
                                     weir_tensor **out_tensor)
{
    wr_needs needs = {.policy = WEIR_COPY_ALWAYS};
    WR_REQUIRE(stream);
    WR_REQUIRE(tensor);
    WR_REQUIRE(device);
    WR_REQUIRE(out_tensor);
    if (weir_stream_device(stream) != copying_device(tensor, device))
        return wr_fail(WEIR_INVALID_ARGUMENT, "the copy needs a stream of %s, not of %s",
                       copying_device(tensor, device)->name, weir_stream_device(stream)->name);
    WR_TRY(wr_location_of(device, WEIR_MEMORY_DEVICE, &needs.location));
    return wr_tensor_copy(tensor, &needs, stream, out_tensor);
}
