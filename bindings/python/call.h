/* Calling the Python functions that compile() was given in `calls`, from a running plan. */
#ifndef WEIR_PYTHON_CALL_H
#define WEIR_PYTHON_CALL_H

#include "bindings/python/interpreter.h"

#include <weir/call.h>

/* A weir_call_fn. An exception stays set on the calling thread until Stream.run() returns. */
weir_status wp_call_python(void *function, const weir_call *call);

#endif
