/* Links, and sharing with other processes: what the rest of the extension needs of them. */
#ifndef WEIR_PYTHON_LINK_H
#define WEIR_PYTHON_LINK_H

#include "bindings/python/operation.h"

#include <weir/link.h>

extern wp_class wp_link_class;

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

PyObject *wp_stream_send(PyObject *self, PyObject *args, PyObject *kwargs);
PyObject *wp_stream_receive(PyObject *self, PyObject *args, PyObject *kwargs);

/* As wp_tensor_allocate(), for a row-major tensor that other processes can map. */
wp_tensor *wp_tensor_allocate_shared(const wp_device *device, weir_memory memory,
                                     const weir_tensor_info *layout);

/* The module's functions for weir._ipc. */
extern PyMethodDef wp_ipc_functions[];

#endif
