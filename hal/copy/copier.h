/*
 * A copier is the state of one call into the copy engine: its stream, its limits, and the
 * submission that its work goes in. The submission is suspended only to wait, or to use another
 * stream, whose work has a child copier.
 */
#ifndef WEIR_COPY_COPIER_H
#define WEIR_COPY_COPIER_H

#include "hal/base/error.h"
#include "hal/base/memory.h"
#include "hal/copy/place.h"
#include "hal/core/submit.h"

#include <weir/copy.h>

typedef struct wr_copier {
    weir_stream *stream;
    weir_device *device;
    const char *name;
    weir_copy_options options; /* With the defaults of staging filled in. */
    const weir_backend_thresholds *thresholds;
    bool kernels;     /* The device has them, and the caller allows them. */
    bool batches;     /* The driver takes batches on this stream now. */
    bool capturing;   /* A graph captures the stream. */
    bool dry_run;     /* Nothing is enqueued; see wr_copier_run(). */
    bool device_full; /* Device memory has run out, so the rest of the call asks for none. */
    bool submitting;
    wr_submission submission;
    weir_copy_report report;
    weir_buffer *spares[2]; /* Staging that later work can use again. */
    WR_ARRAY(weir_buffer *) scratch;
    weir_buffer *fault_word;        /* Or NULL, until it is asked for. */
    WR_ARRAY(weir_buffer *) faults; /* The fault words of the copier and its ended children. */
} wr_copier;

/* Begins the submission. `options` were checked, or are NULL. After a failure there is no end. */
weir_status wr_copier_begin(wr_copier *copier, weir_stream *stream, const char *name,
                            const weir_copy_options *options);

/* Fills in the caller's report, and returns the outcome, of which `status` is the part so far. */
weir_status wr_copier_end(wr_copier *copier, weir_status status);

/*
 * Checks a caller's options, and has `enqueue` use a copier. In a capture it is first called for a
 * dry run, so that a call of which any part cannot be captured adds nothing to the graph.
 */
weir_status wr_copier_run(weir_stream *stream, const char *name, const weir_copy_options *options,
                          weir_status (*enqueue)(wr_copier *copier, void *context), void *context);

/* Makes `copier->submission` usable, until the next call that suspends it. */
static inline weir_status wr_copier_submit(wr_copier *copier)
{
    if (!copier->submitting)
        WR_TRY(wr_submit_begin(&copier->submission, copier->stream, WR_WORK_COPY, copier->name));
    copier->submitting = true;
    return WEIR_OK;
}

/* Ends the submission, if there is one, and returns the outcome. */
weir_status wr_copier_suspend(wr_copier *copier, weir_status status);

static inline void wr_copier_count(wr_copier *copier, uint64_t method)
{
    copier->report.methods |= method;
    copier->report.operations++;
}

/* Gives the pinned word that work sets if it meets a bad entry. The failure latches only when the
 * call ends, or else the stream could refuse the rest of the call. */
weir_status wr_copier_fault_word(wr_copier *copier, weir_buffer **out_word);

/* Lends memory that is touched only in the order of the stream, until the call ends. Sets
 * `device_full` if it is. */
weir_status wr_copier_scratch(wr_copier *copier, weir_memory memory, size_t size,
                              weir_buffer **out_buffer);

/* The same for pinned memory that the host may fill at once. */
weir_status wr_copier_idle_scratch(wr_copier *copier, size_t size, weir_buffer **out_buffer);

/* Gives back early all but the first `count` of `copier->scratch`, whose work is enqueued. */
static inline void wr_copier_drop_scratch(wr_copier *copier, size_t count)
{
    while (copier->scratch.count > count)
        weir_buffer_release(copier->scratch.items[--copier->scratch.count]);
}

/* Lends staging, which is given back. A graph too then uses it again. */
weir_status wr_copier_take_staging(wr_copier *copier, weir_memory memory, size_t size,
                                   weir_buffer **out_buffer);
void wr_copier_return_staging(wr_copier *copier, weir_buffer *buffer);

/* Another copier for the same stream, with the same limits. It has not begun a submission. */
wr_copier wr_copier_like(const wr_copier *copier);

/* Starts `child` on a borrowed stream of `device`. Its work follows the parent's so far. */
weir_status wr_copier_fork(wr_copier *parent, weir_device *device, wr_copier *child);

/* Makes the later work of `waiter` follow that of `other`. */
weir_status wr_copier_follow(wr_copier *waiter, wr_copier *other);

/* Ends a child, whose outcome so far is `status`. The parent's later work follows the child's. */
weir_status wr_copier_join(wr_copier *parent, wr_copier *child, weir_status status);

/* Blocks until the work now on a stream is done, without waiting for callbacks on completion. */
weir_status wr_await_stream(weir_stream *stream);

#endif
