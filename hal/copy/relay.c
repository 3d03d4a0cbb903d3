#include "hal/copy/relay.h"

#include "hal/copy/cut.h"
#include "hal/copy/describe.h"
#include "hal/copy/dispatch.h"
#include "hal/copy/file.h"
#include "hal/copy/tuning.h"
#include "hal/core/event.h"

enum {
    FEW_WORKERS = 8, /* That do not fill the bandwidth of memory. */
    CHUNKS_AT_ONCE = 4096
};

static weir_status copy_on_host(const wr_relay *relay, wr_task *half)
{
    half->pipelined = relay->shape.workers > 1;
    return wr_copy_by_caller(relay->copier, half);
}

static weir_status copy_near_half(const wr_relay *relay, wr_task *half)
{
    return wr_side(half, !relay->up)->lent ? copy_on_host(relay, half)
                                           : wr_copy_file_now(half, false);
}

static weir_status copy_far_half(const wr_relay *relay, wr_task *half, wr_relay_area *area)
{
    const weir_buffer *far = wr_side(half, relay->up)->buffer;
    if (relay->idle && far->host_address && far->memory != WEIR_MEMORY_MANAGED && !half->scale &&
        !half->pieces)
        return copy_on_host(relay, half);
    wr_copier copier = wr_copier_like(relay->copier);
    WR_TRY(wr_copier_end(&copier, half->pieces ? wr_copy_pieces(&copier, half->pieces,
                                                                (size_t)half->move.count, false)
                                               : wr_copy_tasks(&copier, half, 1)));
    if (!area->event)
        WR_TRY(weir_event_create(copier.device, 0, &area->event));
    return weir_stream_record_event(copier.stream, area->event);
}

/* The near half first waits until the bus is done with the area. */
static weir_status copy_half(wr_relay *relay, const wr_task *chunk, size_t index, bool near)
{
    wr_relay_area *area = &relay->areas[index];
    const wr_binding staging = {relay->staging, (int64_t)index * relay->shape.chunk_size};
    wr_halves halves;
    wr_task *half = near == relay->up ? &halves.first : &halves.second;
    if (near && area->event)
        WR_TRY(wr_event_await(area->event, WR_FOREVER));
    weir_status status = wr_task_halve(chunk, staging, !relay->up, &halves);
    if (status == WEIR_OK)
        status = near ? copy_near_half(relay, half) : copy_far_half(relay, half, area);
    free(halves.pieces);
    return status;
}

/* Gives a worker the next of its areas. It is the one that it used longest ago. */
static size_t next_area(const wr_relay *relay, size_t worker)
{
    return worker + (size_t)(relay->turns[worker] % relay->shape.areas_each) * relay->shape.workers;
}

static weir_status empty_area(wr_relay *relay, size_t index)
{
    const wr_task *chunk = relay->areas[index].chunk;
    relay->areas[index].chunk = NULL;
    return chunk ? copy_half(relay, chunk, index, true) : WEIR_OK;
}

/* On its way down, a chunk stays in its area until the worker needs that again. */
static weir_status stage_chunk(wr_relay *relay, const wr_task *chunk, unsigned worker)
{
    const size_t index = next_area(relay, worker);
    relay->turns[worker]++;
    if (relay->up)
        WR_TRY(copy_half(relay, chunk, index, true));
    WR_TRY(copy_half(relay, chunk, index, false));
    if (relay->up)
        return WEIR_OK;
    relay->areas[index].chunk = chunk;
    return empty_area(relay, next_area(relay, worker));
}

static void take_chunk(void *context, size_t index, unsigned worker)
{
    wr_relay *relay = context;
    const wr_relay_chunk *chunk = &relay->chunks.items[index];
    if (relay->outcome.failed)
        return;
    wr_first_error_note(&relay->outcome,
                        chunk->staged
                            ? stage_chunk(relay, &chunk->task, worker)
                            : wr_copy_file_now(&chunk->task, relay->shape.workers > FEW_WORKERS));
}

static void take_area(void *context, size_t index, unsigned worker)
{
    wr_relay *relay = context;
    (void)worker;
    if (!relay->outcome.failed)
        wr_first_error_note(&relay->outcome, empty_area(relay, index));
}

static size_t area_count(const wr_relay *relay)
{
    return (size_t)relay->shape.workers * relay->shape.areas_each;
}

static weir_status copy_chunks(wr_relay *relay)
{
    wr_parallel_for(relay->chunks.count, relay->shape.workers, take_chunk, relay);
    if (!relay->up && relay->shape.areas_each > 1)
        wr_parallel_for(area_count(relay), relay->shape.workers, take_area, relay);
    relay->chunks.count = 0;
    return wr_first_error_raise(&relay->outcome);
}

/* The staging is one allocation, since the driver lets no copy be enqueued while it pins memory. */
static weir_status add_chunk(void *context, wr_task *task)
{
    wr_relay *relay = context;
    const bool staged = wr_route_of(relay->copier, task, false).method != WR_BY_FILE;
    if (staged && !relay->staging)
        WR_TRY(wr_stream_scratch(relay->copier->stream, WEIR_MEMORY_PINNED,
                                 area_count(relay) * (size_t)relay->shape.chunk_size,
                                 &relay->staging));
    WR_TRY(WR_RESERVE(&relay->chunks, 1));
    relay->chunks.items[relay->chunks.count++] = (wr_relay_chunk){*task, staged};
    wr_copier_count(relay->copier, WEIR_COPY_BY_HOST | (staged ? WEIR_COPY_BY_STAGING : 0U));
    return relay->chunks.count < CHUNKS_AT_ONCE ? WEIR_OK : copy_chunks(relay);
}

weir_status wr_relay_add(wr_relay *relay, const wr_task *task)
{
    return wr_task_cut(task, !relay->up, relay->shape.chunk_size, add_chunk, relay);
}

weir_status wr_relay_end(wr_relay *relay, weir_status status)
{
    if (status == WEIR_OK)
        status = copy_chunks(relay);
    for (size_t i = 0; i < area_count(relay); i++)
        weir_event_release(relay->areas[i].event);
    weir_buffer_release(relay->staging);
    free(relay->chunks.items);
    return status;
}

/* On another thread, the handle of a per-thread stream would mean another stream. */
static wr_relay_shape shape_of_loan(const wr_copier *copier, int64_t size)
{
    if (size <= WR_MIN_CHUNK)
        return (wr_relay_shape){1, 1, size};
    if (copier->stream->per_thread)
        return (wr_relay_shape){1, 2, WR_MIN_CHUNK};
    const unsigned workers = wr_workers_up_to(WR_STAGING_THREADS);
    return (wr_relay_shape){workers, size / WR_THREAD_CHUNK > workers ? 2 : 1, WR_THREAD_CHUNK};
}

weir_status wr_relay_loan(wr_copier *copier, const wr_task *task)
{
    WR_TRY(wr_copier_suspend(copier, WEIR_OK));
    wr_relay relay = {copier, shape_of_loan(copier, wr_task_size(task)), .up = task->src.lent};
    return wr_relay_end(&relay, wr_relay_add(&relay, task));
}
