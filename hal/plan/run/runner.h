/* The state of one run, which lives on the stack of the thread that enqueues it. */
#ifndef WEIR_PLAN_RUN_RUNNER_H
#define WEIR_PLAN_RUN_RUNNER_H

#include "hal/plan/prepare/compile.h"

#include <weir/event.h>

/* The streams and events of a run that has more than one lane. */
typedef struct wr_lanes {
    weir_stream *streams[WR_MAX_LANES];
    uint64_t records[WR_MAX_LANES]; /* So far. */
    uint32_t forked;                /* A bit for each lane whose work lane 0 has yet to wait for. */
    uint32_t used;                  /* And one for each that has had any. */
    weir_event *events[];
} wr_lanes;

typedef struct wr_runner {
    weir_executable *executable;
    const weir_run *run;
    weir_buffer *heaps[WR_HEAP_COUNT];
    int64_t *variables; /* See formula.h. */
    wr_lanes *lanes;
    uint64_t done; /* Steps and iterations. */
} wr_runner;

/* Refuses bindings and parameters that the plan cannot take, and a run that cannot be captured. */
weir_status wr_check_run(const weir_executable *executable, weir_stream *stream,
                         const weir_run *run);

/* Where a storage begins, in the current iteration. */
static inline wr_binding wr_runner_find(const wr_runner *runner, uint32_t number)
{
    const wr_storage *storage = wr_storage_of(runner->executable, number);
    if (wr_role_is_bound(storage->role))
        return (wr_binding){runner->run->buffers[storage->binding], 0};
    const int64_t copy =
        storage->copies > 1 ? runner->variables[storage->home->depth - 1] % storage->copies : 0;
    return (wr_binding){runner->heaps[storage->heap], storage->offset + copy * storage->pitch};
}

/* Evaluates a formula. If it has loads, that waits for the work on `stream`. */
weir_status wr_runner_value(wr_runner *runner, weir_stream *stream, const wr_formula *formula,
                            int64_t *out_value);

weir_status wr_run_batch(wr_runner *runner, weir_stream *stream, const wr_batch *batch);
weir_status wr_run_call(wr_runner *runner, weir_stream *stream, const wr_step *step);

/* Borrows the streams beside the caller's. Closing joins whatever a failure left forked. */
weir_status wr_lanes_open(wr_runner *runner, weir_stream *stream);
void wr_lanes_close(wr_runner *runner);

/* Issues a step's waits, in an iteration of its sequence, and gives its stream. */
weir_status wr_lanes_wait(wr_runner *runner, const wr_step *step, int64_t iteration,
                          weir_stream **out_stream);

weir_status wr_lanes_record(wr_runner *runner, uint32_t lane);

/* Makes lane 0 wait for the lanes with a bit in `lanes`, which implies all others. */
weir_status wr_lanes_join(wr_runner *runner, uint32_t lanes);

#endif
