/* Buffers over memory that another library owns. */
#include "bindings/pjrt/buffer.h"

#include <weir/dlpack.h>

/*
 * Gives the stream that writes the memory, or NULL. PJRT says 0 for "no stream named", and DLPack
 * then has the producer order the default stream, where there is one.
 */
static weir_status open_producer(weir_device *device, intptr_t handle, weir_stream **out_stream)
{
    void *native;
    *out_stream = NULL;
    if (handle == WR_PJRT_NO_ORDERING || (handle == 0 && wr_pjrt_is_host(device)))
        return WEIR_OK;
    if (handle != 0)
        return wr_pjrt_stream_of(device, handle, out_stream);
    const weir_status status = weir_stream_native_from_dlpack(device, NULL, &native);
    if (status != WEIR_OK)
        return status == WEIR_UNSUPPORTED ? WEIR_OK : status;
    return weir_stream_wrap(device, native, out_stream);
}

static weir_status follow_producer(wr_pjrt_buffer *buffer, intptr_t handle)
{
    weir_stream *stream;
    WR_PJRT_TRY(open_producer(buffer->memory->device->device, handle, &stream));
    const weir_status status = stream ? wr_pjrt_event_record(stream, &buffer->ready) : WEIR_OK;
    weir_stream_release(stream);
    return status;
}

static weir_status check_reach(const wr_pjrt_memory *memory, const void *address)
{
    weir_pointer_info info = {sizeof info};
    WR_PJRT_TRY(weir_device_describe_pointer(memory->device->device, address, &info));
    if (!(memory->kind == WEIR_MEMORY_DEVICE ? info.device_address : info.host_address))
        return wr_pjrt_fail(WEIR_INVALID_ARGUMENT, "%p is not in %s", address, memory->name);
    return WEIR_OK;
}

/* The loan comes last, since a call that fails must leave the memory with its caller. */
static weir_status borrow(wr_pjrt_buffer *buffer, const wr_pjrt_view_args *args)
{
    const size_t size = wr_pjrt_stored_size(&buffer->shape);
    if (size > 0)
        WR_PJRT_TRY(check_reach(buffer->memory, args->address));
    WR_PJRT_TRY(weir_buffer_wrap(buffer->memory->device->device, args->address, size, NULL,
                                 &buffer->storage));
    return wr_pjrt_loan_create(buffer->memory->device, args, &buffer->loan);
}

weir_status wr_pjrt_Client_CreateViewOfDeviceBuffer(wr_pjrt_view_args *args)
{
    wr_pjrt_memory *memory;
    wr_pjrt_buffer *buffer;
    weir_shape shape;
    WR_PJRT_TRY(wr_pjrt_choose_memory(args->device, args->memory, &memory));
    WR_PJRT_TRY(wr_pjrt_read_shape(args->type, args->dimensions, args->rank, args->layout, &shape));
    WR_PJRT_TRY(wr_pjrt_buffer_create(memory, &shape, &buffer));
    weir_status status = follow_producer(buffer, args->stream);
    if (status == WEIR_OK)
        status = borrow(buffer, args);
    return wr_pjrt_buffer_finish(buffer, status, &args->result);
}
