/* Kernels of the host backend: a C function, with the blocks of its grid spread over threads. */
#ifndef WEIR_HOST_LAUNCH_H
#define WEIR_HOST_LAUNCH_H

#include <weir/backend.h>

/* The backend's `launch`. */
weir_status wr_host_launch(void *device, void *stream, const weir_backend_launch *launch);

#endif
