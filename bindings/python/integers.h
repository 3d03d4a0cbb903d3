/* Lists of integers that the host reads at once. */
#ifndef WEIR_PYTHON_INTEGERS_H
#define WEIR_PYTHON_INTEGERS_H

#include "bindings/python/objects.h"

/* Starts zeroed, and is freed also after a failure. */
typedef struct wp_integers {
    const int64_t *items;
    size_t count;
    int64_t *own;     /* The items, if they are a copy; */
    PyObject *holder; /* else the tensor that they are in. */
} wp_integers;

/* Reads any iterable of integers, or a DLPack object with one axis. One on a GPU is downloaded.
 * Dense int64 is not copied, so another thread can change the items while the GIL is released. */
bool wp_read_integers(PyObject *object, wp_integers *out_integers);

/* Gives the items in memory that the caller frees. */
int64_t *wp_integers_take(wp_integers *integers);

/* Needs the GIL. */
void wp_integers_free(wp_integers *integers);

#endif
