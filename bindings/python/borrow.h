/*
 * Taking tensors from other libraries: by DLPack's C exchange table where there is one, else by
 * __dlpack__. This finds out how each is shared, and weir_stream_enqueue_shared() places the waits.
 */
#ifndef WEIR_PYTHON_BORROW_H
#define WEIR_PYTHON_BORROW_H

#include "bindings/python/objects.h"

bool wp_borrow_prepare(void);

/* Whether wp_borrow() has a way to take `object`. */
bool wp_is_tensor_like(PyObject *object);

/* Raises TypeError if it has not. */
bool wp_require_tensor_like(PyObject *object);

/* Gives a Tensor as it is, and any other DLPack object as a plain tensor. A producer whose stream
 * is unknown is told of `offered`, which may be NULL, if that is on its device. */
wp_tensor *wp_borrow(PyObject *object, const wp_stream *offered);

/* The same for one operation only: the tensor may not keep its memory on a GPU any longer. */
wp_tensor *wp_borrow_for_work(PyObject *object, const wp_stream *offered);

/* Turns a plain tensor into a Tensor, whose first values are those after its library's work. */
bool wp_adopt(wp_tensor *tensor);

/* Gives a Tensor, as from_dlpack(object) does. */
wp_tensor *wp_import(PyObject *object);

/* Lets a plain tensor take part in later calls, as a plain tensor. */
bool wp_keep_plain(wp_tensor *tensor);

/* Gives a reference to the stream that work on `offered` must follow for a tensor, or NULL. */
bool wp_find_producer(const wp_tensor *tensor, const wp_stream *offered, weir_stream **out_stream);

/* Raises BufferError if the tensor's library has freed or moved its bytes. */
bool wp_tensor_check(const wp_tensor *tensor);

/* The storage that was asked last, and its answer. Starts zeroed. */
typedef struct wp_seen_storage {
    const PyObject *storage;
    wp_storage_range range;
} wp_seen_storage;

/* The same for one of many tensors in a call, which often share their storage. */
bool wp_tensor_check_again(const wp_tensor *tensor, wp_seen_storage *seen);

#endif
