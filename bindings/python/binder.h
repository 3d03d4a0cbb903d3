/* Finds the functions of compile()'s `calls` for the instructions that compute. */
#ifndef WEIR_PYTHON_BINDER_H
#define WEIR_PYTHON_BINDER_H

#include "bindings/python/convert.h"

#include <weir/executable.h>

typedef struct wp_binder {
    PyObject *calls;
    PyObject *unused; /* A copy of that dict, which loses each key that matches. */
} wp_binder;

/* Lowers HLO text. If instructions have no function, the exception lists them all. */
bool wp_binder_lower(wp_binder *binder, const char *text, size_t size, weir_plan **out_plan);

/* A weir_resolve_fn. */
weir_status wp_binder_resolve(void *binder, weir_device *device, weir_thunk_kind kind,
                              const char *name, const void *payload, size_t payload_size,
                              weir_target *out_target);

/* Raises ValueError if a key has matched nothing. */
bool wp_binder_require_all_used(const wp_binder *binder);

#endif
