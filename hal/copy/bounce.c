#include "hal/copy/bounce.h"

#include "hal/base/arithmetic.h"
#include "hal/base/workers.h"
#include "hal/copy/tuning.h"
#include "hal/core/buffer.h"
#include "hal/core/event.h"

#include <string.h>

typedef struct bounce {
    weir_buffer *buffer;
    weir_event *event; /* Recorded after the copy that uses the buffer. */
    size_t first;      /* The bytes of the whole that are in flight. */
    size_t size;
} bounce;

typedef struct threaded_copy {
    weir_stream *stream;
    const weir_piece *piece;
    bool up;
    bounce bounces[WR_STAGING_THREADS][2];
    unsigned turns[WR_STAGING_THREADS];
    atomic_bool failed;
    wr_error error; /* Written by the thread that set `failed`. */
} threaded_copy;

static weir_status finish_chunk(const threaded_copy *copy, bounce *chunk)
{
    const weir_piece *piece = copy->piece;
    if (chunk->size == 0)
        return WEIR_OK;
    WR_TRY(wr_event_await(chunk->event, WR_FOREVER));
    if (!copy->up)
        memcpy(piece->dst->host_address + piece->dst_offset + chunk->first,
               chunk->buffer->host_address, chunk->size);
    chunk->size = 0;
    return WEIR_OK;
}

static weir_status start_chunk(const threaded_copy *copy, bounce *chunk, size_t first)
{
    weir_stream *stream = copy->stream;
    const weir_piece *piece = copy->piece;
    if (!chunk->buffer) {
        WR_TRY(wr_stream_scratch(stream, WEIR_MEMORY_PINNED, WR_THREAD_CHUNK, &chunk->buffer));
        WR_TRY(weir_event_create(weir_stream_device(stream), 0, &chunk->event));
    }
    WR_TRY(finish_chunk(copy, chunk));
    chunk->first = first;
    chunk->size = WR_MIN(WR_THREAD_CHUNK, piece->size - first);
    if (copy->up) {
        memcpy(chunk->buffer->host_address, piece->src->host_address + piece->src_offset + first,
               chunk->size);
        WR_TRY(weir_stream_copy(stream, piece->dst, piece->dst_offset + first, chunk->buffer, 0,
                                chunk->size));
    } else {
        WR_TRY(weir_stream_copy(stream, chunk->buffer, 0, piece->src, piece->src_offset + first,
                                chunk->size));
    }
    return weir_stream_record_event(stream, chunk->event);
}

static void note(threaded_copy *copy, weir_status status)
{
    if (status != WEIR_OK && !atomic_exchange(&copy->failed, true))
        wr_error_save(&copy->error, status);
}

static void copy_chunk(void *context, size_t index, unsigned worker)
{
    threaded_copy *copy = context;
    const unsigned turn = copy->turns[worker]++ % 2;
    if (!copy->failed)
        note(copy, start_chunk(copy, &copy->bounces[worker][turn], index * WR_THREAD_CHUNK));
    if (!copy->failed && !copy->up)
        note(copy, finish_chunk(copy, &copy->bounces[worker][!turn]));
}

static void finish_last_chunk(void *context, size_t index, unsigned worker)
{
    threaded_copy *copy = context;
    (void)worker;
    note(copy, finish_chunk(copy, &copy->bounces[index][(copy->turns[index] + 1) % 2]));
}

weir_status wr_copy_by_threads(weir_stream *stream, const weir_piece *piece, bool up)
{
    threaded_copy copy = {stream, piece, up};
    const unsigned processors = wr_worker_count(0);
    const unsigned threads = WR_MIN(processors, WR_STAGING_THREADS);
    wr_parallel_for(wr_divide_up(piece->size, WR_THREAD_CHUNK), threads, copy_chunk, &copy);
    if (!up && !copy.failed)
        wr_parallel_for(threads, threads, finish_last_chunk, &copy);
    for (size_t i = 0; i < 2 * (size_t)threads; i++) {
        weir_buffer_release(copy.bounces[i / 2][i % 2].buffer);
        weir_event_release(copy.bounces[i / 2][i % 2].event);
    }
    return copy.failed ? wr_error_raise(&copy.error) : WEIR_OK;
}
