/* A stream of the host backend: a bounded queue of operations, and the thread that runs them. */
#ifndef WEIR_HOST_STREAM_H
#define WEIR_HOST_STREAM_H

#include <weir/backend.h>

enum {
    WR_HOST_PAYLOAD_CAPACITY = 32
};

typedef struct wr_host_stream wr_host_stream;

/* Runs on the stream's thread. */
typedef void (*wr_host_operation_fn)(void *payload);

/* A point in a stream. It can outlive the stream. Zero is always reached. */
typedef struct wr_host_point {
    wr_host_stream *stream;
    uint64_t count; /* Of operations before it. */
} wr_host_point;

weir_status wr_host_stream_create(wr_host_stream **out_stream);

/* Runs what is queued, and ends the thread. */
void wr_host_stream_destroy(wr_host_stream *stream);

/* Names the thread, as profilers and debuggers show it. */
void wr_host_stream_set_name(wr_host_stream *stream, const char *name);

/* Enqueues an operation with a copy of a small payload. Waits while the queue is full. */
void wr_host_enqueue_bytes(wr_host_stream *stream, wr_host_operation_fn run, const void *payload,
                           size_t size);

#define WR_HOST_ENQUEUE(stream, run, payload)                                                      \
    do {                                                                                           \
        _Static_assert(sizeof(payload) <= WR_HOST_PAYLOAD_CAPACITY, "the payload is too large");   \
        wr_host_enqueue_bytes((stream), (run), (const void *)&(payload), sizeof(payload));         \
    } while (0)

/* The same for a payload from wr_allocate(), which is freed after the operation has run. */
void wr_host_enqueue_owned(wr_host_stream *stream, wr_host_operation_fn run, void *payload);

/* Runs a short operation on the calling thread if nothing is queued, and returns whether it did.
 * Under WEIR_HOST_JITTER it never does. */
bool wr_host_run_if_idle(wr_host_stream *stream, wr_host_operation_fn run, void *payload);

/* Each gives a point to be released: after all that is queued now, and a copy of another. */
wr_host_point wr_host_stream_tail(wr_host_stream *stream);
wr_host_point wr_host_point_copy(wr_host_point point);

void wr_host_point_release(wr_host_point point);
bool wr_host_point_reached(wr_host_point point);
void wr_host_point_await(wr_host_point point);

#endif
