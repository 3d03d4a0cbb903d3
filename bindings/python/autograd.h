/*
 * Telling PyTorch's autograd of writes. It detects them by the version counter of a tensor: the one
 * that weir imported, or one that torch.from_dlpack() made of weir's memory.
 */
#ifndef WEIR_PYTHON_AUTOGRAD_H
#define WEIR_PYTHON_AUTOGRAD_H

#include "bindings/python/objects.h"

/* Notes, in the capsule's context, which bytes of which buffer it shares with `tensor`. */
bool wp_autograd_note_export(PyObject *capsule, const wp_tensor *tensor);

bool wp_autograd_note_write(const wp_tensor *tensor);

#endif
