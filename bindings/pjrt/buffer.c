#include "bindings/pjrt/buffer.h"

#include <stdlib.h>

/* Its last `rank` entries are the order of a row-major array's axes. */
static const int64_t descending[] = {15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0};
_Static_assert(sizeof descending / sizeof *descending == WEIR_MAX_RANK, "an entry for each axis");

weir_status wr_pjrt_buffer_create(wr_pjrt_memory *memory, const weir_shape *shape,
                                  wr_pjrt_buffer **out_buffer)
{
    wr_pjrt_buffer *buffer = wr_pjrt_allocate(1, sizeof *buffer);
    if (!buffer)
        return WEIR_OUT_OF_MEMORY;
    *buffer = (wr_pjrt_buffer){memory, *shape, wr_pjrt_event_passed()};
    pthread_mutex_init(&buffer->lock, NULL);
    *out_buffer = buffer;
    return WEIR_OK;
}

/* Unlocks the buffer, and frees what nobody can ask for any more. Queued work has its own hold. */
static void unlock_and_collect(wr_pjrt_buffer *buffer)
{
    const bool unused = buffer->deleted && buffer->external_references == 0;
    const bool gone = unused && buffer->destroyed;
    weir_buffer *storage = unused ? buffer->storage : NULL;
    wr_pjrt_loan *loan = unused ? buffer->loan : NULL;
    if (unused) {
        buffer->storage = NULL;
        buffer->loan = NULL;
    }
    pthread_mutex_unlock(&buffer->lock);
    weir_buffer_release(storage);
    wr_pjrt_loan_release(loan);
    if (gone) {
        wr_pjrt_event_release(buffer->ready);
        pthread_mutex_destroy(&buffer->lock);
        free(buffer);
    }
}

static void destroy(wr_pjrt_buffer *buffer)
{
    pthread_mutex_lock(&buffer->lock);
    buffer->deleted = buffer->destroyed = true;
    unlock_and_collect(buffer);
}

weir_status wr_pjrt_buffer_finish(wr_pjrt_buffer *buffer, weir_status status, void **out_result)
{
    if (status == WEIR_OK)
        *out_result = buffer;
    else
        destroy(buffer);
    return status;
}

static weir_status fail_as_deleted(void)
{
    return wr_pjrt_event_query(wr_pjrt_event_deleted());
}

static bool is_deleted(wr_pjrt_buffer *buffer)
{
    pthread_mutex_lock(&buffer->lock);
    const bool deleted = buffer->deleted;
    pthread_mutex_unlock(&buffer->lock);
    return deleted;
}

weir_status wr_pjrt_buffer_hold(wr_pjrt_buffer *buffer, weir_buffer **out_storage,
                                wr_pjrt_loan **out_loan)
{
    pthread_mutex_lock(&buffer->lock);
    *out_storage = buffer->deleted ? NULL : weir_buffer_retain(buffer->storage);
    *out_loan = buffer->deleted ? NULL : wr_pjrt_loan_retain(buffer->loan);
    pthread_mutex_unlock(&buffer->lock);
    return *out_storage ? WEIR_OK : fail_as_deleted();
}

weir_status wr_pjrt_Buffer_Destroy(wr_pjrt_object_args *args)
{
    if (args->object)
        destroy(args->object);
    wr_pjrt_loans_collect();
    return WEIR_OK;
}

weir_status wr_pjrt_Buffer_Delete(wr_pjrt_object_args *args)
{
    wr_pjrt_buffer *buffer = args->object;
    pthread_mutex_lock(&buffer->lock);
    buffer->deleted = true;
    unlock_and_collect(buffer);
    wr_pjrt_loans_collect();
    return WEIR_OK;
}

weir_status wr_pjrt_Buffer_IsDeleted(wr_pjrt_flag_args *args)
{
    args->result = is_deleted(args->object);
    return WEIR_OK;
}

weir_status wr_pjrt_Buffer_IncreaseExternalReferenceCount(wr_pjrt_object_args *args)
{
    wr_pjrt_buffer *buffer = args->object;
    pthread_mutex_lock(&buffer->lock);
    const bool alive = !buffer->deleted;
    if (alive)
        buffer->external_references++;
    pthread_mutex_unlock(&buffer->lock);
    return alive ? WEIR_OK : fail_as_deleted();
}

weir_status wr_pjrt_Buffer_DecreaseExternalReferenceCount(wr_pjrt_object_args *args)
{
    wr_pjrt_buffer *buffer = args->object;
    pthread_mutex_lock(&buffer->lock);
    const bool held = buffer->external_references > 0;
    if (held)
        buffer->external_references--;
    unlock_and_collect(buffer);
    return held ? WEIR_OK
                : wr_pjrt_fail(WEIR_INVALID_ARGUMENT, "the buffer has no external reference");
}

/* The holder of an external reference may ask after the buffer is deleted. */
weir_status wr_pjrt_Buffer_OpaqueDeviceMemoryDataPointer(wr_pjrt_pointer_args *args)
{
    wr_pjrt_buffer *buffer = args->object;
    pthread_mutex_lock(&buffer->lock);
    const weir_buffer *storage = buffer->storage;
    if (storage)
        args->result = buffer->memory->kind == WEIR_MEMORY_DEVICE
                           ? weir_buffer_device_address(storage)
                           : weir_buffer_host_address(storage);
    pthread_mutex_unlock(&buffer->lock);
    return storage ? WEIR_OK : fail_as_deleted();
}

weir_status wr_pjrt_Buffer_UnsafePointer(wr_pjrt_pointer_args *args)
{
    return wr_pjrt_Buffer_OpaqueDeviceMemoryDataPointer(args);
}

weir_status wr_pjrt_Buffer_ReadyEvent(wr_pjrt_pointer_args *args)
{
    wr_pjrt_buffer *buffer = args->object;
    args->result =
        wr_pjrt_event_retain(is_deleted(buffer) ? wr_pjrt_event_deleted() : buffer->ready);
    return WEIR_OK;
}

weir_status wr_pjrt_wait_stream(wr_pjrt_wait_stream_args *args)
{
    wr_pjrt_buffer *buffer = args->buffer;
    weir_stream *stream;
    if (is_deleted(buffer))
        return fail_as_deleted();
    if (args->stream == WR_PJRT_NO_ORDERING)
        return WEIR_OK;
    WR_PJRT_TRY(wr_pjrt_stream_of(buffer->memory->device->device, args->stream, &stream));
    const weir_status status = wr_pjrt_event_order(buffer->ready, stream);
    weir_stream_release(stream);
    return status;
}

weir_status wr_pjrt_Buffer_ElementType(wr_pjrt_int_args *args)
{
    args->result = wr_pjrt_type_number(((const wr_pjrt_buffer *)args->object)->shape.type);
    return WEIR_OK;
}

weir_status wr_pjrt_Buffer_Dimensions(wr_pjrt_list_args *args)
{
    const wr_pjrt_buffer *buffer = args->object;
    return wr_pjrt_give_list(args, buffer->shape.dimensions, buffer->shape.rank);
}

weir_status wr_pjrt_Buffer_UnpaddedDimensions(wr_pjrt_list_args *args)
{
    return wr_pjrt_Buffer_Dimensions(args);
}

weir_status wr_pjrt_Buffer_DynamicDimensionIndices(wr_pjrt_list_args *args)
{
    return wr_pjrt_give_list(args, NULL, 0);
}

weir_status wr_pjrt_Buffer_GetMemoryLayout(wr_pjrt_layout_args *args)
{
    const uint32_t rank = ((const wr_pjrt_buffer *)args->object)->shape.rank;
    args->result = (wr_pjrt_layout){
        .head = {WR_PJRT_END(wr_pjrt_layout, kind)},
        .kind_head = {offsetof(wr_pjrt_layout, kind) - offsetof(wr_pjrt_layout, kind_head)},
        .numbers = descending + WEIR_MAX_RANK - rank,
        .count = rank,
        .kind = WR_PJRT_ORDERED};
    return WEIR_OK;
}

weir_status wr_pjrt_Buffer_OnDeviceSizeInBytes(wr_pjrt_size_args *args)
{
    args->result = wr_pjrt_stored_size(&((const wr_pjrt_buffer *)args->object)->shape);
    return WEIR_OK;
}

weir_status wr_pjrt_Buffer_Device(wr_pjrt_pointer_args *args)
{
    args->result = ((const wr_pjrt_buffer *)args->object)->memory->device;
    return WEIR_OK;
}

weir_status wr_pjrt_Buffer_Memory(wr_pjrt_pointer_args *args)
{
    args->result = ((const wr_pjrt_buffer *)args->object)->memory;
    return WEIR_OK;
}

weir_status wr_pjrt_Buffer_IsOnCpu(wr_pjrt_flag_args *args)
{
    args->result = ((const wr_pjrt_buffer *)args->object)->memory->device->is_cpu;
    return WEIR_OK;
}
