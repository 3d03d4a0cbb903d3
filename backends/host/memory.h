/* The host backend's memory. It lists what was allocated or registered, as a GPU's driver does, so
 * that a copy by raw pointer can tell such memory from a variable on the stack. */
#ifndef WEIR_HOST_MEMORY_H
#define WEIR_HOST_MEMORY_H

#include <weir/backend.h>

/* Gives _SC_PHYS_PAGES or _SC_AVPHYS_PAGES in bytes. */
int64_t wr_host_memory_in_pages(int pages);

weir_status wr_host_memory_allocate(void *device, weir_memory memory, size_t size,
                                    weir_backend_memory *out_memory);
void wr_host_memory_free(void *device, weir_memory memory, weir_backend_memory allocation);
weir_status wr_host_memory_register(void *device, void *host_address, size_t size, bool read_only,
                                    weir_backend_memory *out_memory);
void wr_host_memory_unregister(void *device, void *host_address);
weir_status wr_host_memory_query(void *device, const void *address, weir_pointer_info *out_info);

#endif
