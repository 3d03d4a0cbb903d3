/* The fields of a weir_tensor, and the functions that the files of this folder share. */
#ifndef WEIR_DLPACK_TENSOR_H
#define WEIR_DLPACK_TENSOR_H

#include "hal/base/memory.h"
#include "hal/base/thread.h"
#include "hal/dlpack/devices.h"

#include <weir/event.h>

/* The latest event on one stream, in one capture or outside any, that a tensor waits for. */
typedef struct wr_ready_point {
    weir_stream *stream; /* The event holds it. */
    uint64_t position;
    uint64_t capture;
    weir_event *event;
    const struct wr_failure_state *failure; /* The event's. */
    uint64_t follower; /* The id of the stream that last waited for it outside a capture, or 0. */
} wr_ready_point;

typedef WR_ARRAY(wr_ready_point) wr_ready_points;

struct weir_tensor {
    wr_references references;
    weir_tensor_info info; /* Fixed. It holds a reference to its view's buffer. */
    size_t first_byte;     /* Of the first element. The view of a packed one may begin before. */
    bool has_no_deleter;   /* Imported, and the producer need not be told when the work is done. */
    weir_tensor *root;     /* Whose points count: itself or, for an alias, the original. */
    pthread_mutex_t lock; /* Of the points. It is held while streams are locked, never in a wait. */
    wr_ready_points ready;        /* All work on the tensor. */
    wr_ready_points first_values; /* The part of that which gives it its first values. */
};

/* Makes a tensor that is ready, with a reference of its own to the buffer. */
weir_status wr_tensor_create(const weir_tensor_info *info, size_t first_byte,
                             weir_tensor **out_tensor);

/* The bits from one element to the next, where the stride is 1. */
int64_t wr_tensor_element_bits(const weir_tensor_info *info);

/*
 * Sets the view of `info`, but for its buffer, from its other fields, as if the buffer held just
 * the tensor's bytes. Gives their number, and where among them the first element is.
 */
weir_status wr_tensor_lay_out(weir_tensor_info *info, size_t *out_size, size_t *out_first_byte);

bool wr_tensor_is_dense(const weir_tensor_info *info);

/* The address of the first element, the host's if it has one; NULL if it is empty. */
void *wr_tensor_data(const weir_tensor *tensor);

/* Gives the point at which an event was last recorded. It borrows the event. */
weir_status wr_ready_point_of(weir_event *event, wr_ready_point *out_point);

/* As weir_tensor_add_event(). With `first_values`, all later work on the tensor waits for it. */
weir_status wr_tensor_add_point(weir_tensor *tensor, const wr_ready_point *point,
                                bool first_values);

/* Likewise for weir_stream_record_tensor(). */
weir_status wr_stream_record_tensor(weir_stream *stream, weir_tensor *tensor, bool first_values);

weir_status wr_stream_wait_first_values(weir_stream *stream, weir_tensor *tensor);

/* Fails if `stream` is the device's default stream: its wait for captured work ends the capture. */
weir_status wr_stream_may_join_capture(const weir_stream *stream);

#endif
