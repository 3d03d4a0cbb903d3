/* Taking tensors from other libraries. */
#ifndef WEIR_PYTHON_BORROW_H
#define WEIR_PYTHON_BORROW_H

#include "bindings/python/objects.h"

bool wp_borrow_prepare(void);

/* Whether wp_borrow() has a way to take `object`. */
bool wp_is_tensor_like(PyObject *object);

/* Raises TypeError if it has not. */
bool wp_require_tensor_like(PyObject *object);

/* Gives a Tensor as it is, and any other DLPack object as a loan. A producer whose stream is
 * unknown is told of `offered`, which may be NULL, if that is on its device. */
wp_tensor *wp_borrow(PyObject *object, const wp_stream *offered);

/* Makes a loan a Tensor, which arrives after the work now on its producer's stream. */
bool wp_adopt(wp_tensor *tensor);

#endif
