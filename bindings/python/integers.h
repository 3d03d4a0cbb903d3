/* Lists of integers that the host reads at once. */
#ifndef WEIR_PYTHON_INTEGERS_H
#define WEIR_PYTHON_INTEGERS_H

#include "bindings/python/objects.h"

/* Starts zeroed. The caller frees `items`, also after a failure. */
typedef struct wp_integers {
    int64_t *items;
    size_t count;
} wp_integers;

/* Reads any iterable of integers, or a DLPack object with one axis. One on a GPU is downloaded. */
bool wp_read_integers(PyObject *object, wp_integers *out_integers);

#endif
