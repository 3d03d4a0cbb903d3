/* The backends that are built in, registered or loaded. */
#ifndef WEIR_CORE_REGISTRY_H
#define WEIR_CORE_REGISTRY_H

#include <weir/backend.h>

extern const weir_backend wr_cuda_backend;
extern const weir_backend wr_hip_backend;
extern const weir_backend wr_host_backend;

/* The table of the backend that weir_backend_name() names, or NULL past the last. Opens no driver.
 * One that is left out of this build has no functions. */
const weir_backend *wr_backend_at(size_t index);

/* Finds a backend that has devices, and counts them. The table lasts as long as the process. */
weir_status wr_backend_start(const char *name, const weir_backend **out_backend, int *out_count);

#endif
