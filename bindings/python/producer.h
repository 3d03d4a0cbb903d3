/* Finding the stream on which the library that a tensor comes from, its producer, works. */
#ifndef WEIR_PYTHON_PRODUCER_H
#define WEIR_PYTHON_PRODUCER_H

#include "bindings/python/objects.h"

bool wp_producer_prepare(void);

/* Gives a reference to the current stream, by the tensor's exchange table. For the host's own
 * memory there is none, and `*out_stream` stays as it is. */
bool wp_find_table_stream(const wp_tensor *tensor, weir_stream **out_stream);

/* Gives a reference to the stream to pass to __dlpack__. That is the library's current one if its
 * Owner knows it, which costs no wait; else `offered`, if it is on `device`; else one of weir's. */
weir_stream *wp_choose_producer_stream(PyObject *owner, wp_device *device, const wp_stream *offered,
                                       bool *out_is_its_own);

/* Calls __dlpack__, which is told of `stream` unless that is NULL. */
PyObject *wp_ask_for_capsule(PyObject *owner, weir_stream *stream);

/* Gives a reference to the stream that work on `offered` must follow for a tensor, or NULL. */
bool wp_find_producer(const wp_tensor *tensor, const wp_stream *offered, weir_stream **out_stream);

#endif
