/* One call that enqueues work: the tensors that it uses, and the options that all copies take. */
#ifndef WEIR_PYTHON_OPERATION_H
#define WEIR_PYTHON_OPERATION_H

#include "bindings/python/borrow.h"

#include <weir/copy.h>

typedef struct wp_operand {
    wp_tensor *tensor;
    bool written;
} wp_operand;

/* Starts as {stream}. It has a reference to each operand, and to each stream in `shared`. */
typedef struct wp_operation {
    wp_stream *stream;
    wp_operand *operands;
    weir_shared_tensor *shared; /* One for each operand. */
    size_t count;
    size_t capacity;
    wp_operand first_operands[2]; /* So that a copy allocates nothing. */
    weir_shared_tensor first_shared[2];
    wp_seen_storage storage;
    bool is_over; /* The host has waited for the work. `enqueue` may say so too. */
} wp_operation;

/* Fails if the tensor's bytes are gone, or if it is `written` and read-only. */
bool wp_operation_add(wp_operation *operation, wp_tensor *tensor, bool written);

/* Adds a tensor that was just allocated, and that the work fills. */
bool wp_operation_add_new(wp_operation *operation, wp_tensor *tensor);

/* Adds a Tensor or any other DLPack object, and gives the operation's reference to it. */
wp_tensor *wp_operation_borrow(wp_operation *operation, PyObject *object, bool written);

/* Calls `enqueue` without the GIL, in order with the operands' libraries, and waits if it must. */
bool wp_operation_perform(wp_operation *operation, weir_enqueue_fn enqueue, void *user);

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
    &(limits).kernels, wp_to_multiprocessors, &(limits).multiprocessors, wp_to_rate, &(limits).rate

int wp_to_multiprocessors(PyObject *object, void *out_size);
int wp_to_rate(PyObject *object, void *out_size);

weir_copy_options wp_copy_options(const wp_limits *limits);

#endif
