/* Waiting on the host, without the GIL and with an ear for Ctrl-C. */
#ifndef WEIR_PYTHON_WAIT_H
#define WEIR_PYTHON_WAIT_H

#include "bindings/python/interpreter.h"

#include <weir/dlpack.h>

/* Something that queued work completes: one of these. With none, there is nothing to wait for. */
typedef struct wp_awaited {
    weir_stream *stream;
    weir_event *event;
    weir_tensor *tensor;
} wp_awaited;

bool wp_wait(wp_awaited awaited, uint64_t timeout_ns);

/* The methods query() and synchronize(timeout=None). */
PyObject *wp_query(wp_awaited awaited);
PyObject *wp_synchronize(wp_awaited awaited, PyObject *args, PyObject *kwargs);

#define WP_SYNCHRONIZE_DOC(until)                                                                  \
    "synchronize($self, /, timeout=None)\n--\n\n"                                                  \
    "Block until " until ".\n\n"                                                                   \
    "Raises the work's failure, or TimeoutError after `timeout` seconds; the work goes on."

#endif
