/* Enqueueing work on tensors, in order with the libraries that they come from. */
#ifndef WEIR_PYTHON_OPERATION_H
#define WEIR_PYTHON_OPERATION_H

#include "bindings/python/objects.h"

#include <weir/copy.h>

typedef struct wp_operand {
    wp_tensor *tensor;
    bool written;
} wp_operand;

/* Starts as {stream}. It has a reference to each operand. */
typedef struct wp_operation {
    wp_stream *stream;
    wp_operand *operands;
    size_t count;
    size_t capacity;
    weir_event *end; /* After the work, once that is enqueued. */
} wp_operation;

/* Enqueues the work. It runs without the GIL. */
typedef weir_status (*wp_work_fn)(weir_stream *stream, void *argument);

bool wp_operation_add(wp_operation *operation, wp_tensor *tensor, bool written);

/* Adds a Tensor or any other DLPack object, and gives the operation's reference to it. */
wp_tensor *wp_operation_borrow(wp_operation *operation, PyObject *object, bool written);

/* Orders the stream after the operands' producers, enqueues the work, and orders them after it. */
bool wp_operation_perform(wp_operation *operation, wp_work_fn work, void *argument);

void wp_operation_free(wp_operation *operation);

/* The keywords that all copies take, and their part of a call to wp_parse(). */
typedef struct wp_limits {
    int unique;
    int kernels;
    size_t multiprocessors;
    size_t rate;
} wp_limits;

#define WP_NO_LIMITS ((wp_limits){.kernels = true})
#define WP_LIMIT_FORMAT "pO&O&"
#define WP_LIMIT_KEYWORDS "kernels", "max_multiprocessors", "max_bytes_per_second"
#define WP_LIMIT_OUTPUTS(limits)                                                                   \
    &(limits).kernels, wp_to_size, &(limits).multiprocessors, wp_to_size, &(limits).rate

weir_copy_options wp_copy_options(const wp_limits *limits);

#endif
