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

/* The same, but raises TypeError if not. */
bool wp_require_tensor_like(PyObject *object);

/* Gives a Tensor as it is, and any other DLPack object as a plain tensor. A producer whose stream
 * is unknown is told of `offered`, which may be NULL, if that is on its device. */
wp_tensor *wp_borrow(PyObject *object, const wp_stream *offered);

/* The same, for the one operation that is being enqueued. PyTorch may have its GPU memory back as
 * soon as that is in the stream, so the tensor must not be used again. */
wp_tensor *wp_borrow_for_work(PyObject *object, const wp_stream *offered);

/* The rest is in import.c. */

/* Turns a plain tensor into a Tensor. All work on that waits for what its library has queued. */
bool wp_adopt(wp_tensor *tensor);

/* Gives a Tensor, as from_dlpack(object) does. */
wp_tensor *wp_import(PyObject *object);

/* Lets a plain tensor take part in later calls, as a plain tensor. */
bool wp_keep_plain(wp_tensor *tensor);

#endif
