/* A tensor as import and export see it. */
#ifndef WEIR_DLPACK_TENSOR_H
#define WEIR_DLPACK_TENSOR_H

#include "hal/base/memory.h"
#include "hal/base/thread.h"
#include "hal/dlpack/devices.h"

#include <weir/event.h>

/* The latest point on one stream, in one capture or outside any, that a tensor waits for. */
typedef struct wr_ready_point {
    weir_stream *stream; /* The event holds it. */
    uint64_t position;
    uint64_t capture;
    weir_event *event;
    uint64_t follower; /* The id of the stream that last waited for it outside a capture, or 0. */
} wr_ready_point;

struct weir_tensor {
    wr_references references;
    weir_tensor_info info; /* Fixed. It holds a reference to its view's buffer. */
    size_t first_byte;     /* Of the first element. The view of a packed one may begin before. */
    weir_tensor *root;     /* Has the points: itself, or what it is an alias of and references. */
    pthread_mutex_t lock;  /* Of `ready`. It is held while streams are locked, never in a wait. */
    WR_ARRAY(wr_ready_point) ready;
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

#endif
