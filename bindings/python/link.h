/* Links, and sharing with other processes: what the rest of the extension needs of them. */
#ifndef WEIR_PYTHON_LINK_H
#define WEIR_PYTHON_LINK_H

#include "bindings/python/objects.h"

extern wp_class wp_link_class;

PyObject *wp_stream_send(PyObject *self, PyObject *args, PyObject *kwargs);
PyObject *wp_stream_receive(PyObject *self, PyObject *args, PyObject *kwargs);

/* As wp_tensor_allocate(), for a row-major tensor that other processes can map. */
wp_tensor *wp_tensor_allocate_shared(const wp_device *device, weir_memory memory,
                                     const weir_tensor_info *layout);

/* The module's functions for weir._ipc. */
extern PyMethodDef wp_ipc_functions[];

#endif
