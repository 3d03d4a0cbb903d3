/*
 * Copies from and to a raw host pointer. Each of a few threads has two pinned chunks, and works on
 * one while the link works on the other.
 */
#include "hal/base/memory.h"
#include "hal/base/workers.h"
#include "hal/copy/copier.h"
#include "hal/copy/tuning.h"
#include "hal/core/stream.h"

#include <string.h>

typedef struct chunk {
    weir_buffer *buffer;
    weir_event *event; /* Recorded after the copy that uses the buffer. */
    size_t first;      /* The bytes of the whole that are in flight. */
    size_t size;
} chunk;

typedef struct hand {
    chunk chunks[2];
    unsigned turn;
} hand;

typedef struct raw_copy {
    weir_stream *stream;
    bool uploads;
    char *host;
    weir_buffer *buffer;
    size_t offset;
    size_t size;
    size_t chunk_size;
    hand hands[WR_STAGING_THREADS];
    atomic_bool failed;
    wr_error error; /* Written by the thread that set `failed`. */
} raw_copy;

/* Enqueues the copy between `host`, from its start, and `size` bytes from `first` of the whole. */
static weir_status enqueue(const raw_copy *copy, weir_buffer *host, size_t first, size_t size)
{
    const size_t offset = copy->offset + first;
    return copy->uploads ? weir_stream_copy(copy->stream, copy->buffer, offset, host, 0, size)
                         : weir_stream_copy(copy->stream, host, 0, copy->buffer, offset, size);
}

static weir_status finish_chunk(const raw_copy *copy, chunk *part)
{
    if (part->size == 0)
        return WEIR_OK;
    WR_TRY(weir_event_synchronize(part->event));
    if (!copy->uploads)
        memcpy(copy->host + part->first, part->buffer->host_address, part->size);
    part->size = 0;
    return WEIR_OK;
}

static weir_status start_chunk(const raw_copy *copy, chunk *part, size_t first)
{
    /* Nobody waits for the one chunk of a short upload. */
    const bool awaited = !copy->uploads || copy->size > copy->chunk_size;
    if (!part->buffer) {
        WR_TRY(
            wr_stream_scratch(copy->stream, WEIR_MEMORY_PINNED, copy->chunk_size, &part->buffer));
        if (awaited)
            WR_TRY(weir_event_create(weir_stream_device(copy->stream), 0, &part->event));
    }
    WR_TRY(finish_chunk(copy, part));
    part->first = first;
    part->size = WR_MIN(copy->chunk_size, copy->size - first);
    if (copy->uploads)
        memcpy(part->buffer->host_address, copy->host + first, part->size);
    WR_TRY(enqueue(copy, part->buffer, first, part->size));
    return awaited ? weir_stream_record_event(copy->stream, part->event) : WEIR_OK;
}

static void note(raw_copy *copy, weir_status status)
{
    if (status != WEIR_OK && !atomic_exchange(&copy->failed, true))
        wr_error_save(&copy->error, status);
}

static void take_turn(void *context, size_t index, unsigned worker)
{
    raw_copy *copy = context;
    hand *ours = &copy->hands[worker];
    if (atomic_load(&copy->failed))
        return;
    weir_status status =
        start_chunk(copy, &ours->chunks[ours->turn++ % 2], index * copy->chunk_size);
    if (status == WEIR_OK && !copy->uploads)
        status = finish_chunk(copy, &ours->chunks[ours->turn % 2]);
    note(copy, status);
}

static void finish_hand(void *context, size_t index, unsigned worker)
{
    raw_copy *copy = context;
    hand *theirs = &copy->hands[index];
    (void)worker;
    note(copy, finish_chunk(copy, &theirs->chunks[(theirs->turn + 1) % 2]));
}

/* Nobody waits for an upload's last chunks, so on a busy stream they would pin ever more memory. */
static weir_status limit_backlog(weir_stream *stream, size_t in_flight)
{
    if (atomic_fetch_add(&stream->upload_backlog, in_flight) + in_flight <= WR_UPLOAD_BACKLOG)
        return WEIR_OK;
    stream->upload_backlog = in_flight;
    return wr_await_stream(stream);
}

static weir_status copy_in_chunks(raw_copy *copy)
{
    /* On another thread, the handle of a per-thread stream would mean another stream. */
    const unsigned most =
        copy->stream->per_thread ? 1 : WR_MIN(wr_worker_count(0), WR_STAGING_THREADS);
    /* Chunks of few sizes are easy to use again. */
    copy->chunk_size = WR_THREAD_CHUNK;
    while (copy->chunk_size > WR_MIN_THREAD_CHUNK && copy->chunk_size * 2 * most > copy->size)
        copy->chunk_size /= 2;
    copy->chunk_size = WR_MIN(copy->chunk_size, copy->size);
    const size_t count = wr_divide_up(copy->size, copy->chunk_size);
    const unsigned threads = (unsigned)WR_MIN(most, count);
    if (copy->uploads && count > 1)
        WR_TRY(limit_backlog(copy->stream, WR_MIN(count, 2 * (size_t)threads) * copy->chunk_size));

    wr_parallel_for(count, threads, take_turn, copy);
    if (!copy->uploads && !atomic_load(&copy->failed))
        wr_parallel_for(threads, threads, finish_hand, copy);
    for (size_t i = 0; i < 2 * (size_t)threads; i++) {
        weir_buffer_release(copy->hands[i / 2].chunks[i % 2].buffer);
        weir_event_release(copy->hands[i / 2].chunks[i % 2].event);
    }
    return atomic_load(&copy->failed) ? wr_error_raise(&copy->error) : WEIR_OK;
}

/* Even after a failure, nothing may still be using the caller's memory. */
static weir_status copy_in_place(const raw_copy *copy, weir_buffer *host)
{
    wr_error first;
    wr_error_save(&first, enqueue(copy, host, 0, copy->size));
    const weir_status status = wr_await_stream(copy->stream);
    return first.status != WEIR_OK ? wr_error_raise(&first) : status;
}

/* Memory that the device can reach needs no staging, which is worth asking about if it is long. */
static weir_status copy_raw(raw_copy *copy)
{
    weir_device *device = weir_stream_device(copy->stream);
    weir_buffer *host;
    WR_TRY(wr_refuse_if_captured(copy->stream, copy->uploads ? "an upload" : "a download"));
    if (copy->size == 0)
        return WEIR_OK;
    if (copy->size <= WR_THREAD_CHUNK ||
        weir_buffer_wrap(device, copy->host, copy->size, NULL, &host) != WEIR_OK)
        return copy_in_chunks(copy);
    const weir_status status =
        wr_place_of(host, device) == WR_PAGEABLE ? copy_in_chunks(copy) : copy_in_place(copy, host);
    weir_buffer_release(host);
    return status;
}

weir_status weir_stream_upload(weir_stream *stream, weir_buffer *dst, size_t dst_offset,
                               const void *src, size_t size)
{
    WR_REQUIRE(stream);
    if (size > 0)
        WR_REQUIRE(src);
    WR_TRY(wr_buffer_check(dst, dst_offset, size, WEIR_WRITE, "the destination"));
    return copy_raw(&(raw_copy){stream, true, (char *)src, dst, dst_offset, size});
}

weir_status weir_stream_download(weir_stream *stream, void *dst, weir_buffer *src,
                                 size_t src_offset, size_t size)
{
    WR_REQUIRE(stream);
    if (size > 0)
        WR_REQUIRE(dst);
    WR_TRY(wr_buffer_check(src, src_offset, size, WEIR_READ, "the source"));
    return copy_raw(&(raw_copy){stream, false, dst, src, src_offset, size});
}
