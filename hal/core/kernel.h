/* A kernel as the layers above see it. */
#ifndef WEIR_CORE_KERNEL_H
#define WEIR_CORE_KERNEL_H

#include "hal/core/resource.h"

#include <weir/kernel.h>

struct weir_module {
    wr_resource resource;
    void *native;
};

/* The size of each of a kernel's parameters. */
typedef struct wr_parameters {
    size_t count;
    size_t sizes[];
} wr_parameters;

struct weir_kernel {
    wr_resource resource; /* Which has its device. */
    weir_module *module;  /* NULL unless it was found in one. */
    void *native;
    weir_host_kernel_fn host_function;
    wr_parameters *_Atomic parameters; /* NULL while they are unknown, and then fixed. */
    char name[];
};

/* Each refuses what differs from the kernel's parameters, if those are known. */
weir_status wr_kernel_check_count(const weir_kernel *kernel, size_t count);
weir_status wr_kernel_check_size(const weir_kernel *kernel, size_t index, size_t size);

#endif
