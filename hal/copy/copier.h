/*
 * One call into the engine: its stream, its limits, and the submission that its work goes in. The
 * submission begins with the first work, and is suspended only to wait or to use another stream.
 */
#ifndef WEIR_COPY_COPIER_H
#define WEIR_COPY_COPIER_H

#include "hal/base/error.h"
#include "hal/copy/place.h"
#include "hal/core/submit.h"

#include <weir/descriptor.h>

typedef struct wr_copier {
    weir_stream *stream;
    weir_device *device;
    const char *name;
    weir_copy_options options; /* With the defaults of staging filled in. */
    bool kernels;              /* The device has them, and the caller allows them. */
    bool staging;              /* The work at hand is half of a staged copy. */
    bool faulted; /* The caller met a bad entry, which must not stop the work that is left. */
    bool submitting;
    wr_submission submission;
    weir_copy_report report;
    weir_buffer *spares[2];   /* Intermediate buffers that later work can use again. */
    struct wr_copier *helper; /* On the other device that was last asked for. */
} wr_copier;

/* Reads and checks a caller's options. */
weir_status wr_copy_options_read(weir_copy_options *ours, const weir_copy_options *options);

/* `options` were read, or are NULL. */
void wr_copier_begin(wr_copier *copier, weir_stream *stream, const char *name,
                     const weir_copy_options *options);

/* Fills in the caller's report, and returns the outcome, of which `status` is the part so far. */
weir_status wr_copier_end(wr_copier *copier, weir_status status);

/* Makes `copier->submission` usable, until the next call that suspends it. */
static inline weir_status wr_copier_submit(wr_copier *copier)
{
    if (!copier->submitting)
        WR_TRY(wr_submit_begin(&copier->submission, copier->stream, WR_WORK_COPY, copier->name));
    copier->submitting = true;
    return WEIR_OK;
}

static inline void wr_copier_count(wr_copier *copier, uint64_t method)
{
    copier->report.methods |= method;
    copier->report.operations++;
}

/* Sets the cap on the rate, or 0 for none, and returns the one before. */
static inline uint64_t wr_copier_exchange_rate(wr_copier *copier, uint64_t rate)
{
    const uint64_t before = copier->options.max_bytes_per_second;
    copier->options.max_bytes_per_second = rate;
    return before;
}

/* Ends the submission, if there is one, and returns the outcome. */
weir_status wr_copier_suspend(wr_copier *copier, weir_status status);

/* Lends memory that is touched only in the order of the stream. A graph too uses it again. */
weir_status wr_copier_take_staging(wr_copier *copier, weir_memory memory, size_t size,
                                   weir_buffer **out_buffer);
void wr_copier_return_staging(wr_copier *copier, weir_buffer *buffer);

/* Has the device's kernels run some moves, whose buffers are kept already. */
weir_status wr_copier_launch(wr_copier *copier, const weir_descriptor_move *moves, size_t count,
                             uint32_t flags, bool may_fault);

/* Has the host's processors run one, in the order of the stream. */
weir_status wr_copier_run_on_host(wr_copier *copier, const weir_descriptor_move *move,
                                  bool may_fault);

/* Starts `child`, which takes over the reference to `stream`, with the limits of `parent`. */
void wr_copier_begin_child(wr_copier *child, const wr_copier *parent, weir_stream *stream);

/* If `status` is a success, `parent` is suspended and follows all the work of `child`. */
weir_status wr_copier_end_child(wr_copier *child, wr_copier *parent, weir_status status);

/* Gives a child on another device, which `copier` owns, and whose work follows its own so far. */
weir_status wr_copier_hand_over(wr_copier *copier, weir_device *device, wr_copier **out_helper);

/* Makes the later work of `waiter` follow that of `other`. */
weir_status wr_copier_follow(wr_copier *waiter, wr_copier *other);

/* The same, whatever fails: `status`, the outcome of the child's work, or the wait itself. */
weir_status wr_copier_join(wr_copier *parent, wr_copier *child, weir_status status);

/* Fails if the stream is being captured. `what` names the obstacle. Not within a submission. */
weir_status wr_refuse_if_captured(weir_stream *stream, const char *what);

/* Blocks until the work now on a stream is done, without waiting for callbacks on completion. */
weir_status wr_await_stream(weir_stream *stream);

#endif
