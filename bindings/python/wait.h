/* Waiting on the host without the GIL, in slices, so that Ctrl-C ends the wait. */
#ifndef WEIR_PYTHON_WAIT_H
#define WEIR_PYTHON_WAIT_H

#include "bindings/python/objects.h"

/* Something that queued work completes: one of these. With none, there is nothing to wait for. */
typedef struct wp_awaited {
    weir_stream *stream;
    weir_event *event;
    weir_tensor *tensor;
} wp_awaited;

bool wp_wait(wp_awaited awaited, uint64_t timeout_ns);

/* Waits for a tensor that the host is about to read, and tells the race checker, as `name`. */
bool wp_wait_to_read(const wp_tensor *tensor, const char *name);

/* The methods query() and synchronize(timeout=None). */
PyObject *wp_query(wp_awaited awaited);
PyObject *wp_synchronize(wp_awaited awaited, PyObject *args, PyObject *kwargs);

#define WP_SYNCHRONIZE_DOC(until)                                                                  \
    "synchronize($self, /, timeout=None)\n--\n\n"                                                  \
    "Block until " until ".\n\n"                                                                   \
    "Raises the work's failure, or TimeoutError after `timeout` seconds; the work goes on."

#endif
