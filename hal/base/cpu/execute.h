/* Descriptors carried out by the host's processors: for the host backend, and for staging. */
#ifndef WEIR_BASE_CPU_EXECUTE_H
#define WEIR_BASE_CPU_EXECUTE_H

#include <weir/descriptor.h>

/* A copy that outlives the original, with its moves and inline lists of any size. free() it. */
weir_status wr_descriptor_clone(const weir_descriptor *descriptor, weir_descriptor **out_clone);

/* Returns when all is moved. Every address is the host's, and scratch and the fault word are
 * optional. */
void wr_cpu_execute(const weir_descriptor *descriptor);

/* As memcpy(), on up to `threads` threads if it is long. 0 means one for each processor. */
void wr_cpu_copy(void *dst, const void *src, size_t size, unsigned threads);

/* Sleeps until `bytes` would have been moved since `start`, a time of wr_now(), at that rate. */
void wr_cpu_pace(uint64_t start, uint64_t bytes, uint64_t bytes_per_second);

#endif
