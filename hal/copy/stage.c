#include "hal/copy/stage.h"

#include "hal/base/workers.h"
#include "hal/copy/cut.h"
#include "hal/copy/tuning.h"
#include "hal/core/event.h"

typedef struct pipeline {
    const wr_hops *path;
    size_t chunk_size;
    size_t chunks;                          /* That are enqueued. */
    wr_copier *copiers[WR_STAGING_STREAMS]; /* One for each stream; the caller's is first. */
    size_t streams;
} pipeline;

/* The copier of the chunk at hand, or of one that comes so many later. */
static wr_copier *copier_of(const pipeline *pipe, size_t later)
{
    return pipe->copiers[(pipe->chunks + later) % pipe->streams];
}

/* Under a cap on its threads, the host works on one chunk only after it has on the one before. */
static weir_status make_hop(const pipeline *pipe, size_t index, wr_task *task)
{
    const wr_hop *hop = &pipe->path->hops[index];
    wr_copier *copier = copier_of(pipe, 0);
    const bool in_turn = hop->on_host && pipe->streams > 1 && copier->options.staging_threads != 0;
    task->unpaced = hop->unpaced;
    task->pipelined = pipe->streams > 1;
    if (in_turn && index > 0)
        WR_TRY(wr_copier_follow(copier, copier_of(pipe, pipe->streams - 1)));
    WR_TRY(hop->method(copier, task));
    return in_turn && index == 0 ? wr_copier_follow(copier_of(pipe, 1), copier) : WEIR_OK;
}

/* Takes a chunk through the hops from `index` to `end` - 1. */
static weir_status make_hops(const pipeline *pipe, size_t index, size_t end, wr_task *chunk)
{
    const wr_hop *hop = &pipe->path->hops[index];
    wr_copier *copier = copier_of(pipe, 0);
    wr_binding staging = {0};
    wr_halves halves;
    if (index + 1 == end)
        return make_hop(pipe, index, chunk);
    WR_TRY(wr_copier_take_staging(copier, hop->memory, pipe->chunk_size, &staging.buffer));
    weir_status status = wr_task_halve(chunk, staging, hop->like_dst, &halves);
    if (status == WEIR_OK)
        status = make_hop(pipe, index, &halves.first);
    if (status == WEIR_OK)
        status = make_hops(pipe, index + 1, end, &halves.second);
    free(halves.pieces);
    wr_copier_return_staging(copier, staging.buffer);
    return status;
}

static weir_status stage_chunk(void *context, wr_task *chunk)
{
    pipeline *pipe = context;
    weir_status status = make_hops(pipe, 0, pipe->path->count, chunk);
    if (pipe->streams > 1)
        status = wr_copier_suspend(copier_of(pipe, 0), status);
    pipe->chunks++;
    return status;
}

/* A full device may have no room for another stream. The copy then makes do with fewer. */
static weir_status stage_on_streams(pipeline pipe, const wr_task *task, size_t streams)
{
    wr_copier *copier = pipe.copiers[0];
    wr_copier children[WR_STAGING_STREAMS - 1];
    weir_status status = WEIR_OK;
    while (status == WEIR_OK && pipe.streams < streams) {
        pipe.copiers[pipe.streams] = &children[pipe.streams - 1];
        status = wr_copier_fork(copier, copier->device, pipe.copiers[pipe.streams]);
        pipe.streams += status == WEIR_OK;
    }
    if (status == WEIR_OK || status == WEIR_OUT_OF_MEMORY)
        status = wr_task_cut(task, pipe.path->hops->like_dst, (int64_t)pipe.chunk_size, stage_chunk,
                             &pipe);
    for (size_t i = 1; i < pipe.streams; i++)
        status = wr_copier_join(copier, pipe.copiers[i], status);
    return status;
}

/* A worker's pinned staging. It has two, and works on one while the bus works on the other. */
typedef struct bounce {
    weir_buffer *buffer;
    weir_event *event;    /* Follows the chunk's queued hops. */
    const wr_task *chunk; /* That is on its way, or NULL. */
} bounce;

typedef struct workers {
    pipeline pipe;
    bool up; /* The caller's hop is the first; else it is the last. */
    unsigned count;
    WR_ARRAY(wr_task) chunks;
    bounce bounces[WR_STAGING_THREADS][2];
    unsigned turns[WR_STAGING_THREADS];
    atomic_bool device_full;
    wr_first_error outcome;
} workers;

/* A lone chunk goes in the call's own submission. Others have a copier each, on the same stream. */
static weir_status queue_hops(workers *all, bounce *through, wr_task *half)
{
    pipeline pipe = all->pipe;
    const size_t first = all->up ? 1 : 0;
    const size_t end = first + pipe.path->count - 1;
    wr_copier copier = wr_copier_like(pipe.copiers[0]);
    if (all->chunks.count > 1)
        pipe.copiers[0] = &copier;
    const weir_status status = make_hops(&pipe, first, end, half);
    if (all->chunks.count == 1 && all->up)
        return status;
    if (copier.device_full)
        all->device_full = true;
    WR_TRY(wr_copier_end(&copier, wr_copier_suspend(pipe.copiers[0], status)));
    if (!through->event)
        WR_TRY(weir_event_create(copier.device, 0, &through->event));
    return weir_stream_record_event(copier.stream, through->event);
}

static weir_status make_callers_hop(const workers *all, wr_task *half)
{
    const wr_hops *path = all->pipe.path;
    half->pipelined = all->count > 1;
    return path->hops[all->up ? 0 : path->count - 1].method(all->pipe.copiers[0], half);
}

/* Waits until the bus is done with a bounce buffer, and empties it if the chunk came that way. */
static weir_status finish_chunk(const workers *all, bounce *through)
{
    const wr_task *chunk = through->chunk;
    wr_halves halves;
    if (!chunk)
        return WEIR_OK;
    through->chunk = NULL;
    WR_TRY(wr_event_await(through->event, WR_FOREVER));
    if (all->up)
        return WEIR_OK;
    WR_TRY(wr_task_halve(chunk, (wr_binding){through->buffer}, !all->up, &halves));
    return make_callers_hop(all, &halves.second);
}

static weir_status start_chunk(workers *all, bounce *through, const wr_task *chunk)
{
    wr_halves halves;
    if (!through->buffer)
        WR_TRY(wr_stream_scratch(all->pipe.copiers[0]->stream, WEIR_MEMORY_PINNED,
                                 all->pipe.chunk_size, &through->buffer));
    WR_TRY(finish_chunk(all, through));
    WR_TRY(wr_task_halve(chunk, (wr_binding){through->buffer}, !all->up, &halves));
    if (all->up)
        WR_TRY(make_callers_hop(all, &halves.first));
    WR_TRY(queue_hops(all, through, all->up ? &halves.second : &halves.first));
    through->chunk = chunk;
    return WEIR_OK;
}

static void take_chunk(void *context, size_t index, unsigned worker)
{
    workers *all = context;
    const unsigned turn = all->turns[worker]++ % 2;
    if (!all->outcome.failed)
        wr_first_error_note(&all->outcome, start_chunk(all, &all->bounces[worker][turn],
                                                       &all->chunks.items[index]));
    if (!all->outcome.failed && !all->up)
        wr_first_error_note(&all->outcome, finish_chunk(all, &all->bounces[worker][!turn]));
}

static void finish_last_chunk(void *context, size_t index, unsigned worker)
{
    workers *all = context;
    (void)worker;
    wr_first_error_note(&all->outcome,
                        finish_chunk(all, &all->bounces[index][(all->turns[index] + 1) % 2]));
}

static weir_status list_chunk(void *context, wr_task *chunk)
{
    workers *all = context;
    WR_TRY(WR_RESERVE(&all->chunks, 1));
    all->chunks.items[all->chunks.count++] = *chunk;
    return WEIR_OK;
}

/* On another thread, the handle of a per-thread stream would mean another stream. */
static weir_status stage_on_workers(wr_copier *copier, const wr_task *task, const wr_hops *path)
{
    const size_t size = (size_t)wr_task_size(task);
    const bool up = path->hops->by_caller;
    const bool alone = size <= WR_MIN_CHUNK || copier->stream->per_thread;
    const unsigned processors = alone ? 1 : wr_worker_count(0);
    workers all = {{path, alone ? WR_MIN(size, WR_MIN_CHUNK) : WR_THREAD_CHUNK, 0, {copier}, 1},
                   .up = up,
                   .count = WR_MIN(processors, WR_STAGING_THREADS)};
    /* A submission locks the stream. It stays open only for a lone chunk that is queued first. */
    if (up || size > all.pipe.chunk_size)
        WR_TRY(wr_copier_suspend(copier, WEIR_OK));
    wr_first_error_note(&all.outcome,
                        wr_task_cut(task, !up, (int64_t)all.pipe.chunk_size, list_chunk, &all));
    wr_parallel_for(all.chunks.count, all.count, take_chunk, &all);
    if (!up && !all.outcome.failed)
        wr_parallel_for(all.count, all.count, finish_last_chunk, &all);
    for (size_t i = 0; i < 2 * (size_t)all.count; i++) {
        weir_buffer_release(all.bounces[i / 2][i % 2].buffer);
        weir_event_release(all.bounces[i / 2][i % 2].event);
    }
    free(all.chunks.items);
    copier->device_full |= all.device_full;
    return wr_first_error_raise(&all.outcome);
}

/* Several streams would each use the whole of a cap, and would finish in any order. */
static bool needs_one_stream(const wr_copier *copier, const wr_task *task)
{
    return copier->dry_run || copier->options.max_bytes_per_second != 0 ||
           copier->options.max_multiprocessors != 0 || task->move.order != WEIR_ORDER_ANY;
}

weir_status wr_copy_staged(wr_copier *copier, const wr_task *task, const wr_hops *path)
{
    if (path->hops->by_caller || path->hops[path->count - 1].by_caller)
        return stage_on_workers(copier, task, path);
    const size_t size = (size_t)wr_task_size(task);
    const size_t best = WR_MAX(size / WR_STAGING_STREAMS / 2, WR_MIN_CHUNK);
    const size_t bound = copier->options.staging_bytes;
    pipeline pipe = {path, WR_MIN(best, bound / WR_STAGING_STREAMS), 0, {copier}, 1};
    /* Packing on the device takes a few percent of the time on the bus, and hiding that costs the
     * calling thread more than it saves. */
    const bool packs_at_once =
        path->count == 2 && path->hops->memory == WEIR_MEMORY_DEVICE && size <= bound;
    if (size > pipe.chunk_size && !packs_at_once && !needs_one_stream(copier, task))
        return stage_on_streams(pipe, task, WR_STAGING_STREAMS);
    pipe.chunk_size = WR_MIN(size, bound);
    return stage_on_streams(pipe, task, 1);
}
