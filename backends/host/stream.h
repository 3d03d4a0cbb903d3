/* A stream of the host backend: a bounded queue of jobs, and the thread that runs them. */
#ifndef WEIR_HOST_STREAM_H
#define WEIR_HOST_STREAM_H

#include <weir/backend.h>

/* Runs on the stream's thread. It cannot fail, and must not free `payload`. */
typedef void (*wr_host_job_fn)(void *payload);

/* Enqueues a job with a copy of `size` bytes, aligned for any type. Waits while the queue is full.
 * `stream` is what a slot was given. Small payloads need no allocation. */
weir_status wr_host_enqueue(void *stream, wr_host_job_fn run, const void *payload, size_t size);

/* The same for a payload from wr_allocate(), which is freed after the job has run. */
void wr_host_enqueue_owned(void *stream, wr_host_job_fn run, void *payload);

#endif
