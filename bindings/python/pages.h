/* weir.Pages, and how a call selects from them. */
#ifndef WEIR_PYTHON_PAGES_H
#define WEIR_PYTHON_PAGES_H

#include "bindings/python/operation.h"

#include <weir/link.h>

typedef struct wp_pages {
    PyObject base;
    weir_pages *handle;
    PyObject *layers; /* A tuple of Tensors and plain tensors. */
    size_t page_count;
    size_t slots_per_page;
    uint32_t page_axis;
    uint32_t slot_axis;
} wp_pages;

/* As Pages(). With a `stream` they serve one call on that, and otherwise any number of calls. */
wp_pages *wp_pages_create(PyObject *layers, int64_t page_axis, PyObject *slot_axis,
                          const wp_stream *stream);

static inline wp_tensor *wp_pages_layer(const wp_pages *pages, size_t index)
{
    return (wp_tensor *)PyTuple_GetItem(pages->layers, (Py_ssize_t)index);
}

static inline size_t wp_pages_layer_count(const wp_pages *pages)
{
    return (size_t)PyTuple_Size(pages->layers);
}

/* The arguments of Stream.send() and Stream.receive() that say what moves. Each may be None. */
typedef struct wp_selection {
    PyObject *memory;
    PyObject *pages;
    PyObject *slots;
    PyObject *count;
    PyObject *layers;
} wp_selection;

/* Reads a selection as one side of Stream.copy_pages(), and adds its layers to the operation last.
 * Even after a failure, the caller releases the payload's pages and frees its table's entries. */
bool wp_select_pages(wp_operation *operation, const wp_selection *given, bool written,
                     weir_payload *payload);

#endif
