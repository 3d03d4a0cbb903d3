/*
 * Keeping buffers and callbacks alive for as long as a graph that captured them exists. Each
 * function takes a submission on a stream that is being captured.
 */
#ifndef WEIR_CORE_CAPTURE_H
#define WEIR_CORE_CAPTURE_H

#include "hal/core/resource.h"
#include "hal/core/submit.h"

/* Gives the graph a reference to `resource`, unless it has one. */
weir_status wr_capture_keep(wr_submission *submission, wr_resource *resource);

/* Has `release` called once the graph is gone, unless this fails. */
weir_status wr_capture_defer(wr_submission *submission, weir_release_fn release, void *user);

/* Gives the first stream that weir saw in the capture, on which failures of replays latch. */
weir_status wr_capture_origin(wr_submission *submission, weir_stream **out_stream);

void wr_captures_forget_after_fork(void);

#endif
