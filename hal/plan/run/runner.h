/* The state of one run, which lives on the stack of the thread that enqueues it. */
#ifndef WEIR_PLAN_RUN_RUNNER_H
#define WEIR_PLAN_RUN_RUNNER_H

#include "hal/plan/prepare/compile.h"

#include <weir/event.h>

/* The streams and events of a run that has more than one stream. */
typedef struct wr_run_streams {
    weir_stream *handles[WR_MAX_RUN_STREAMS];
    uint64_t records[WR_MAX_RUN_STREAMS]; /* So far. */
    uint32_t forked; /* A bit for each stream whose work stream 0 has yet to wait for. */
    uint32_t used;   /* And one for each that has had any. */
    bool is_captured;
    weir_event **events;
} wr_run_streams;

typedef struct wr_runner {
    weir_executable *executable;
    const weir_run *run;
    weir_buffer *const *bindings; /* The run's, or else `copies`. */
    weir_buffer **copies;         /* The run's, with scratch in the place of some; or NULL. */
    weir_buffer *heaps[WR_HEAP_COUNT];
    int64_t *variables; /* See formula.h. */
    wr_run_streams *streams;
    uint64_t done; /* Steps and iterations. */
} wr_runner;

/* Refuses bindings and parameters that the plan cannot take, and a run that cannot be captured. */
weir_status wr_check_run(const weir_executable *executable, weir_stream *stream,
                         const weir_run *run);

static inline const wr_plan_storage *wr_bound_storage(const weir_executable *executable,
                                                      size_t binding)
{
    return wr_storage_of(executable, executable->bound.items[binding]);
}

/* A run calls these in this order. Opening sets `bindings`, with a copy in device memory for any
 * buffer that needs one. The copies are then written back, and closing releases them. */
weir_status wr_runner_open_bindings(wr_runner *runner, weir_stream *stream);
weir_status wr_runner_write_back(wr_runner *runner, weir_stream *stream);
void wr_runner_close_bindings(wr_runner *runner);

/* Where a storage begins, in the current iteration. */
static inline wr_binding wr_runner_find(const wr_runner *runner, uint32_t number)
{
    const wr_plan_storage *storage = wr_storage_of(runner->executable, number);
    if (wr_role_is_bound(storage->role))
        return (wr_binding){runner->bindings[storage->binding], 0};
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
weir_status wr_runner_open_streams(wr_runner *runner, weir_stream *stream);
void wr_runner_close_streams(wr_runner *runner);

/* Issues a step's waits, in an iteration of its sequence, and gives its stream. */
weir_status wr_runner_wait(wr_runner *runner, const wr_step *step, int64_t iteration,
                           weir_stream **out_stream);

weir_status wr_runner_record(wr_runner *runner, uint32_t number);

/* Makes stream 0 wait for the streams with a bit in `joined`, which have waited for all others. */
weir_status wr_runner_join_streams(wr_runner *runner, uint32_t joined);

#endif
