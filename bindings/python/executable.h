/* weir.Executable, as compiling makes it and a run uses it. */
#ifndef WEIR_PYTHON_EXECUTABLE_H
#define WEIR_PYTHON_EXECUTABLE_H

#include "bindings/python/objects.h"

#include <weir/executable.h>

/* A buffer that each run binds. */
typedef struct wp_binding {
    size_t number; /* In the plan. */
    weir_plan_buffer_info info;
} wp_binding;

typedef struct wp_executable {
    PyObject base;
    weir_executable *handle;
    weir_plan *plan;
    wp_device *device;
    PyObject *calls;     /* A dict of our own, which keeps the functions that the plan calls. */
    PyObject *signature; /* A weir._jax.Signature if it was made of JAX's object, else NULL. */
    wp_binding *bindings;
    size_t binding_count;
    size_t input_count; /* In-outs too. The other bindings are outputs. */
    bool reads_back;
} wp_executable;

/* Gives the index among the bindings of a buffer that has one. */
size_t wp_executable_find_binding(const wp_executable *executable, size_t number);

#endif
