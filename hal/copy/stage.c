#include "hal/copy/stage.h"

#include "hal/copy/cut.h"
#include "hal/copy/tuning.h"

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

/* Takes a chunk through the hops from `index` on. */
static weir_status make_hops(const pipeline *pipe, size_t index, wr_task *chunk)
{
    const wr_hop *hop = &pipe->path->hops[index];
    wr_copier *copier = copier_of(pipe, 0);
    wr_binding staging = {0};
    wr_halves halves;
    if (index + 1 == pipe->path->count)
        return make_hop(pipe, index, chunk);
    WR_TRY(wr_copier_take_staging(copier, hop->memory, pipe->chunk_size, &staging.buffer));
    weir_status status = wr_task_halve(chunk, staging, hop->like_dst, &halves);
    if (status == WEIR_OK)
        status = make_hop(pipe, index, &halves.first);
    if (status == WEIR_OK)
        status = make_hops(pipe, index + 1, &halves.second);
    free(halves.pieces);
    wr_copier_return_staging(copier, staging.buffer);
    return status;
}

static weir_status stage_chunk(void *context, wr_task *chunk)
{
    pipeline *pipe = context;
    weir_status status = make_hops(pipe, 0, chunk);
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

/* Several streams would each use the whole of a cap, and would finish in any order. */
static bool needs_one_stream(const wr_copier *copier, const wr_task *task)
{
    return copier->dry_run || copier->options.max_bytes_per_second != 0 ||
           copier->options.max_multiprocessors != 0 || task->move.order != WEIR_ORDER_ANY;
}

weir_status wr_copy_staged(wr_copier *copier, const wr_task *task, const wr_hops *path)
{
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
