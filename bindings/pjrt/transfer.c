/* Transfers from the host, to the host and between memories. Each ends in an event. */
#include "bindings/pjrt/buffer.h"
#include "bindings/pjrt/packed.h"

#include <inttypes.h>
#include <string.h>
#include <weir/copy.h>

typedef struct transfer {
    weir_stream *stream;
    weir_buffer *source; /* Held for a transfer from one of the plugin's buffers. */
    wr_pjrt_loan *loan;  /* That of the source. */
    bool borrows_host;   /* Queued work may use the caller's memory. */
} transfer;

/* Whether or not this succeeds, finish() follows. */
static weir_status start_from(transfer *work, wr_pjrt_buffer *buffer)
{
    const bool pending = wr_pjrt_event_query(buffer->ready) == WEIR_NOT_READY;
    weir_stream *parent =
        buffer->memory->device->streams[pending ? WR_PJRT_FROM_PENDING : WR_PJRT_FROM_READY];
    WR_PJRT_TRY(wr_pjrt_buffer_hold(buffer, &work->source, &work->loan));
    WR_PJRT_TRY(weir_stream_substream(parent, &work->stream));
    return wr_pjrt_event_order(buffer->ready, work->stream);
}

/* After a failure the caller gets no event, so nothing may be left that uses its memory. */
static weir_status finish(transfer *work, weir_status status, wr_pjrt_event **out_event)
{
    if (status == WEIR_OK)
        status = wr_pjrt_event_record(work->stream, out_event);
    if (status == WEIR_OK)
        wr_pjrt_loan_extend(work->loan, *out_event);
    else if (work->stream && (work->borrows_host || work->loan))
        (void)weir_stream_synchronize(work->stream);
    weir_stream_release(work->stream);
    weir_buffer_release(work->source);
    wr_pjrt_loan_release(work->loan);
    return status;
}

/* Enqueues a copy between the caller's array and dense storage, from `offset` of that. */
static weir_status copy_with_host(transfer *work, const weir_shape *shape,
                                  const wr_pjrt_host_array *array, weir_buffer *storage,
                                  size_t offset)
{
    const bool downloads = storage == work->source;
    weir_view ours;
    WR_PJRT_TRY(weir_view_dense(storage, offset, weir_type_size(shape->type), shape->rank,
                                shape->dimensions, &ours));
    weir_view theirs = ours;
    theirs.offset = array->before;
    memcpy(theirs.strides, array->strides, sizeof theirs.strides);
    WR_PJRT_TRY(weir_buffer_wrap(weir_stream_device(work->stream),
                                 (void *)((uintptr_t)array->first - array->before), array->size,
                                 NULL, &theirs.buffer));
    work->borrows_host = true;
    const weir_status status = downloads
                                   ? weir_stream_copy_view(work->stream, &theirs, &ours, NULL)
                                   : weir_stream_copy_view(work->stream, &ours, &theirs, NULL);
    weir_buffer_release(theirs.buffer);
    return status;
}

static weir_status allocate(wr_pjrt_buffer *buffer)
{
    return weir_buffer_allocate(buffer->memory->device->device, buffer->memory->kind,
                                wr_pjrt_stored_size(&buffer->shape), &buffer->storage);
}

static weir_status upload(transfer *work, wr_pjrt_buffer *buffer, const wr_pjrt_host_array *array,
                          bool only_during_call)
{
    const weir_shape *shape = &buffer->shape;
    WR_PJRT_TRY(allocate(buffer));
    WR_PJRT_TRY(
        weir_stream_substream(buffer->memory->device->streams[WR_PJRT_UPLOADS], &work->stream));
    if (array->size == 0)
        return WEIR_OK;
    if (wr_pjrt_is_packed(shape))
        return wr_pjrt_upload_packed(work->stream, shape, buffer->storage, array);
    if (only_during_call && wr_pjrt_is_row_major(shape, array->strides))
        return weir_stream_upload(work->stream, buffer->storage, 0, array->first, array->size);
    return copy_with_host(work, shape, array, buffer->storage, 0);
}

static weir_status read_source(const wr_pjrt_upload_args *args, weir_shape *shape,
                               wr_pjrt_host_array *array)
{
    const wr_pjrt_layout strided = {
        .numbers = args->strides, .count = args->stride_count, .kind = WR_PJRT_STRIDED};
    if (args->semantics < WR_PJRT_ONLY_DURING_CALL || args->semantics > WR_PJRT_MUTABLE_ZERO_COPY)
        return wr_pjrt_fail(WEIR_INVALID_ARGUMENT, "%d is no kind of host buffer semantics",
                            args->semantics);
    WR_PJRT_TRY(wr_pjrt_read_shape(args->type, args->dimensions, args->rank, args->layout, shape));
    WR_PJRT_TRY(wr_pjrt_read_host_array(shape, args->data, strided.count ? &strided : NULL, array));
    if (array->size > 0 && !args->data)
        return wr_pjrt_fail(WEIR_INVALID_ARGUMENT, "the host array has elements but no data");
    return WEIR_OK;
}

/* The zero-copy semantics allow a copy, and get one. */
weir_status wr_pjrt_Client_BufferFromHostBuffer(wr_pjrt_upload_args *args)
{
    const bool only_during_call = args->semantics == WR_PJRT_ONLY_DURING_CALL;
    transfer work = {0};
    wr_pjrt_host_array array;
    wr_pjrt_memory *memory;
    wr_pjrt_buffer *buffer;
    weir_shape shape;
    WR_PJRT_TRY(wr_pjrt_choose_memory(args->device, args->memory, &memory));
    WR_PJRT_TRY(read_source(args, &shape, &array));
    WR_PJRT_TRY(wr_pjrt_buffer_create(memory, &shape, &buffer));
    weir_status status = upload(&work, buffer, &array, only_during_call);
    status = finish(&work, status, &buffer->ready);
    if (status == WEIR_OK && only_during_call && work.borrows_host)
        status = wr_pjrt_event_await(buffer->ready);
    if (status == WEIR_OK)
        args->done_with_data =
            wr_pjrt_event_retain(work.borrows_host ? buffer->ready : wr_pjrt_event_passed());
    return wr_pjrt_buffer_finish(buffer, status, &args->result);
}

static weir_status enqueue_download(transfer *work, const weir_shape *shape,
                                    const wr_pjrt_host_array *array, size_t offset)
{
    if (array->size == 0)
        return WEIR_OK;
    if (!wr_pjrt_is_packed(shape))
        return copy_with_host(work, shape, array, work->source, offset);
    work->borrows_host = true;
    return wr_pjrt_download_packed(work->stream, shape, array, work->source);
}

/* Downloads what is at `offset` of the buffer as an array of `shape`. */
static weir_status download(wr_pjrt_buffer *buffer, size_t offset, const weir_shape *shape,
                            const wr_pjrt_host_array *array, void **out_done)
{
    transfer work = {0};
    wr_pjrt_event *done;
    weir_status status = start_from(&work, buffer);
    if (status == WEIR_OK)
        status = enqueue_download(&work, shape, array, offset);
    WR_PJRT_TRY(finish(&work, status, &done));
    *out_done = done;
    return WEIR_OK;
}

weir_status wr_pjrt_Buffer_ToHostBuffer(wr_pjrt_download_args *args)
{
    wr_pjrt_buffer *buffer = args->object;
    wr_pjrt_host_array array;
    WR_PJRT_TRY(wr_pjrt_read_host_array(&buffer->shape, args->data, args->layout, &array));
    if (array.before > 0)
        return wr_pjrt_fail(WEIR_INVALID_ARGUMENT, "a negative stride leaves the destination");
    if (!args->data) {
        args->size = array.size;
        /* NULL asks for the size. But it is also where an empty array goes, which needs an event.
         */
        args->done = array.size == 0 ? wr_pjrt_event_passed() : NULL;
        return WEIR_OK;
    }
    if (args->size < array.size)
        return wr_pjrt_fail(WEIR_INVALID_ARGUMENT, "the destination has %zu bytes, and needs %zu",
                            args->size, array.size);
    return download(buffer, 0, &buffer->shape, &array, &args->done);
}

weir_status wr_pjrt_Buffer_CopyRawToHost(wr_pjrt_raw_download_args *args)
{
    wr_pjrt_buffer *buffer = args->object;
    const int64_t stored = (int64_t)wr_pjrt_stored_size(&buffer->shape);
    const weir_shape bytes = {WEIR_U8, 1, {args->size}};
    wr_pjrt_host_array array;
    if (args->offset < 0 || args->size < 0 || args->size > stored - args->offset)
        return wr_pjrt_fail(WEIR_OUT_OF_RANGE,
                            "%" PRId64 " bytes at offset %" PRId64 " leave a buffer of %" PRId64,
                            args->size, args->offset, stored);
    WR_PJRT_TRY(wr_pjrt_read_host_array(&bytes, args->data, NULL, &array));
    return download(buffer, (size_t)args->offset, &bytes, &array, &args->done);
}

static weir_status copy(wr_pjrt_copy_args *args, wr_pjrt_device *device, wr_pjrt_memory *memory)
{
    wr_pjrt_buffer *original = args->object;
    transfer work = {0};
    wr_pjrt_buffer *made;
    WR_PJRT_TRY(wr_pjrt_choose_memory(device, memory, &memory));
    WR_PJRT_TRY(wr_pjrt_buffer_create(memory, &original->shape, &made));
    weir_status status = allocate(made);
    if (status == WEIR_OK)
        status = start_from(&work, original);
    if (status == WEIR_OK)
        status = weir_stream_copy(work.stream, made->storage, 0, work.source, 0,
                                  wr_pjrt_stored_size(&made->shape));
    return wr_pjrt_buffer_finish(made, finish(&work, status, &made->ready), &args->result);
}

weir_status wr_pjrt_Buffer_CopyToDevice(wr_pjrt_copy_args *args)
{
    return copy(args, args->target, NULL);
}

weir_status wr_pjrt_Buffer_CopyToMemory(wr_pjrt_copy_args *args)
{
    return copy(args, NULL, args->target);
}
