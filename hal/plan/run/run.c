/* Walks the steps of an executable, and enqueues each. */
#include "hal/base/options.h"
#include "hal/core/submit.h"
#include "hal/plan/run/runner.h"

#include <string.h>

enum {
    PROGRESS_INTERVAL = 64, /* Steps and iterations. */
    FEW_PARAMETERS = 64     /* Up to this many need no allocation. */
};

static weir_status report_progress(const wr_runner *runner)
{
    const weir_run *run = runner->run;
    (void)weir_error_set(WEIR_OK, 0, "the progress function stopped the run");
    return run->progress(run->user, runner->done, runner->executable->total_work);
}

static weir_status advance(wr_runner *runner)
{
    const bool due = ++runner->done % PROGRESS_INTERVAL == 0 && runner->run->progress;
    return due ? report_progress(runner) : WEIR_OK;
}

static weir_status run_step(wr_runner *runner, weir_stream *stream, const wr_step *step);

static weir_status run_steps(wr_runner *runner, weir_stream *stream, const wr_sequence *sequence,
                             int64_t iteration)
{
    for (const wr_step *step = sequence->first; step; step = step->next) {
        if (sequence->spread)
            WR_TRY(wr_runner_wait(runner, step, iteration, &stream));
        WR_TRY(run_step(runner, stream, step));
        if (step->records)
            WR_TRY(wr_runner_record(runner, step->stream));
        WR_TRY(advance(runner));
    }
    return WEIR_OK;
}

static weir_status enter(wr_runner *runner, const wr_sequence *sequence)
{
    return sequence->forks ? wr_runner_record(runner, 0) : WEIR_OK;
}

static weir_status leave(wr_runner *runner, const wr_sequence *sequence)
{
    return sequence->spread ? wr_runner_join_streams(runner, sequence->joins) : WEIR_OK;
}

static weir_status run_once(wr_runner *runner, weir_stream *stream, const wr_sequence *sequence)
{
    WR_TRY(enter(runner, sequence));
    WR_TRY(run_steps(runner, stream, sequence, 0));
    return leave(runner, sequence);
}

static weir_status named(weir_status status, const wr_step *step)
{
    return status == WEIR_OK ? WEIR_OK : wr_fail_in_thunk(status, step->thunk);
}

static weir_status find_control(wr_runner *runner, weir_stream *stream, const wr_step *step,
                                int64_t *out_value)
{
    return named(wr_runner_value(runner, stream, step->formula, out_value), step);
}

/* Streams fork before the first iteration and join after the last, so that iterations overlap. */
static weir_status run_loop(wr_runner *runner, weir_stream *stream, const wr_step *step)
{
    int64_t *counter = &runner->variables[step->sequence->depth];
    int64_t trips;
    WR_TRY(find_control(runner, stream, step, &trips));
    if (trips <= 0)
        return WEIR_OK;
    WR_TRY(enter(runner, step->bodies));
    for (*counter = 0; *counter < trips; ++*counter) {
        WR_TRY(run_steps(runner, stream, step->bodies, *counter));
        WR_TRY(advance(runner));
    }
    return leave(runner, step->bodies);
}

static weir_status run_while(wr_runner *runner, weir_stream *stream, const wr_step *step)
{
    int64_t *counter = &runner->variables[step->sequence->depth];
    for (*counter = 0;; ++*counter) {
        int64_t holds;
        WR_TRY(run_once(runner, stream, &step->bodies[WR_LOOP_CONDITION]));
        WR_TRY(find_control(runner, stream, step, &holds));
        if (!holds)
            return WEIR_OK;
        WR_TRY(run_once(runner, stream, &step->bodies[WR_LOOP_BODY]));
        WR_TRY(advance(runner));
    }
}

static weir_status run_branch(wr_runner *runner, weir_stream *stream, const wr_step *step)
{
    int64_t branch;
    WR_TRY(find_control(runner, stream, step, &branch));
    return (uint64_t)branch < step->body_count ? run_once(runner, stream, &step->bodies[branch])
                                               : WEIR_OK;
}

static weir_status run_step(wr_runner *runner, weir_stream *stream, const wr_step *step)
{
    switch (step->kind) {
    case WR_STEP_MOVES:
        return named(wr_run_batch(runner, stream, step->batch), step);
    case WR_STEP_CALL:
        return named(wr_run_call(runner, stream, step), step);
    case WR_STEP_LOOP:
        return run_loop(runner, stream, step);
    case WR_STEP_WHILE:
        return run_while(runner, stream, step);
    default:
        return run_branch(runner, stream, step);
    }
}

static weir_status borrow_heap(wr_runner *runner, weir_stream *stream, wr_heap_kind heap,
                               weir_memory memory)
{
    const int64_t size = runner->executable->heap_sizes[heap];
    if (size == 0)
        return WEIR_OK;
    const weir_status status =
        wr_stream_scratch_in_order(stream, memory, (size_t)size, &runner->heaps[heap]);
    return status == WEIR_OK ? WEIR_OK : wr_fail_in(status, "the plan's scratch");
}

static weir_status borrow_and_run(wr_runner *runner, weir_stream *stream)
{
    const weir_run *run = runner->run;
    for (size_t i = 0; i < run->parameter_count; i++)
        runner->variables[WR_FIRST_PARAMETER + i] = run->parameters[i];
    WR_TRY(borrow_heap(runner, stream, WR_HEAP_SCRATCH, WEIR_MEMORY_DEVICE));
    WR_TRY(borrow_heap(runner, stream, WR_HEAP_PINNED_SCRATCH, WEIR_MEMORY_PINNED));
    WR_TRY(wr_runner_open_bindings(runner, stream));
    if (runner->executable->stream_count > 1)
        WR_TRY(wr_runner_open_streams(runner, stream));
    WR_TRY(run_once(runner, stream, &runner->executable->root));
    WR_TRY(wr_runner_write_back(runner, stream));
    const bool unreported =
        runner->done > PROGRESS_INTERVAL && runner->done % PROGRESS_INTERVAL != 0;
    return run->progress && unreported ? report_progress(runner) : WEIR_OK;
}

/* Gives back what the run borrowed, and returns its outcome with the cause intact. */
static weir_status finish(wr_runner *runner, weir_status status)
{
    wr_error failure;
    if (status != WEIR_OK)
        wr_error_save(&failure, status);
    if (runner->streams)
        wr_runner_close_streams(runner);
    wr_runner_close_bindings(runner);
    weir_buffer_release(runner->heaps[WR_HEAP_SCRATCH]);
    weir_buffer_release(runner->heaps[WR_HEAP_PINNED_SCRATCH]);
    return status == WEIR_OK ? WEIR_OK : wr_error_raise(&failure);
}

weir_status weir_stream_run(weir_stream *stream, weir_executable *executable, const weir_run *run)
{
    int64_t few[WR_FIRST_PARAMETER + FEW_PARAMETERS];
    weir_run own;
    WR_REQUIRE(stream);
    WR_REQUIRE(executable);
    WR_TRY(WR_READ_STRUCT(&own, run));
    WR_TRY(wr_check_run(executable, stream, &own));

    int64_t *many = NULL;
    if (own.parameter_count > FEW_PARAMETERS &&
        !(many = wr_allocate(WR_FIRST_PARAMETER + own.parameter_count, sizeof *many)))
        return WEIR_OUT_OF_MEMORY;
    wr_runner runner = {.executable = executable, .run = &own, .variables = many ? many : few};
    memcpy(runner.heaps, executable->heaps, sizeof runner.heaps);
    const weir_status status = finish(&runner, borrow_and_run(&runner, stream));
    free(many);
    return status;
}
