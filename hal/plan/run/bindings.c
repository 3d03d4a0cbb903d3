/* Kernels cannot accumulate in memory that they do not reach, such as pageable memory. Each item
 * would cross the bus alone, so a run works on a copy of such a binding instead. */
#include "hal/core/buffer.h"
#include "hal/core/submit.h"
#include "hal/plan/run/runner.h"

#include <weir/copy.h>

static bool needs_copy(const weir_executable *executable, const wr_plan_storage *storage,
                       const weir_buffer *buffer)
{
    return storage->accumulated && !storage->may_overlap && !storage->needs_host_address &&
           !wr_buffer_address_for(buffer, executable->device);
}

static weir_status copy_all(weir_stream *stream, weir_buffer *dst, weir_buffer *src,
                            const wr_plan_storage *storage)
{
    return weir_stream_copy(stream, dst, 0, src, 0, (size_t)storage->size);
}

weir_status wr_runner_open_bindings(wr_runner *runner, weir_stream *stream)
{
    const weir_run *run = runner->run;
    runner->bindings = run->buffers;
    for (size_t i = 0; i < run->buffer_count; i++) {
        const wr_plan_storage *storage = wr_bound_storage(runner->executable, i);
        if (!needs_copy(runner->executable, storage, run->buffers[i]))
            continue;
        if (!runner->copies)
            runner->copies = wr_duplicate(run->buffers, run->buffer_count, sizeof(weir_buffer *));
        if (!runner->copies)
            return WEIR_OUT_OF_MEMORY;
        runner->bindings = runner->copies;
        weir_buffer *copy;
        WR_TRY(
            wr_stream_scratch_in_order(stream, WEIR_MEMORY_DEVICE, (size_t)storage->size, &copy));
        runner->copies[i] = copy;
        WR_TRY(copy_all(stream, copy, run->buffers[i], storage));
    }
    return WEIR_OK;
}

weir_status wr_runner_write_back(wr_runner *runner, weir_stream *stream)
{
    const weir_run *run = runner->run;
    for (size_t i = 0; runner->copies && i < run->buffer_count; i++)
        if (runner->copies[i] != run->buffers[i])
            WR_TRY(copy_all(stream, run->buffers[i], runner->copies[i],
                            wr_bound_storage(runner->executable, i)));
    return WEIR_OK;
}

void wr_runner_close_bindings(wr_runner *runner)
{
    for (size_t i = 0; runner->copies && i < runner->run->buffer_count; i++)
        if (runner->copies[i] != runner->run->buffers[i])
            weir_buffer_release(runner->copies[i]);
    free(runner->copies);
}
