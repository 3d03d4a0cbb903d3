/* A kernel as the layers above see it. */
#ifndef WEIR_CORE_KERNEL_H
#define WEIR_CORE_KERNEL_H

#include "hal/core/resource.h"

#include <weir/kernel.h>

struct weir_module {
    wr_resource resource;
    void *native;
};

struct weir_kernel {
    wr_resource resource; /* Which has its device. */
    weir_module *module;  /* NULL unless it was found in one. */
    void *native;
    weir_host_kernel_fn host_function;
    char name[];
};

#endif
