/*
 * Pinned memory from huge pages. A driver's own allocation has one thread fault in and pin small
 * pages, and lets no copy be enqueued meanwhile. Several threads that clear huge pages, which the
 * driver then only registers, are several times faster.
 */
#ifndef WEIR_GPU_HUGE_PAGES_H
#define WEIR_GPU_HUGE_PAGES_H

#include "backends/gpu/gpu.h"

/* Gives NULL, with no message, if the driver had better allocate it. */
void *wr_gpu_pin_huge_pages(const wr_gpu *gpu, size_t size);

/* False if the memory is not from wr_gpu_pin_huge_pages(). */
bool wr_gpu_free_huge_pages(const wr_gpu *gpu, void *address);

#endif
