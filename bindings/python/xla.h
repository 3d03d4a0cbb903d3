/* What weir.jax needs of the extension. */
#ifndef WEIR_PYTHON_XLA_H
#define WEIR_PYTHON_XLA_H

#include "bindings/python/interpreter.h"

/* Adds _xla_handler and _describe() to the module. */
bool wp_xla_add(PyObject *module);

#endif
