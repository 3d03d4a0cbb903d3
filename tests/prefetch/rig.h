/* A prefetcher on a device that is checked for races, with items whose bytes are known. */
#ifndef WEIR_TESTS_PREFETCH_RIG_H
#define WEIR_TESTS_PREFETCH_RIG_H

#include "hal/base/arithmetic.h"
#include "tests/support/devices.h"

#include <weir/weir.h>

typedef struct prefetch_rig {
    weir_device *device;
    weir_stream *stream;
    weir_buffer *memory;
    weir_prefetcher *prefetcher;
    size_t item_count;
} prefetch_rig;

prefetch_rig rig_start(weir_device *device, size_t memory);

/* Fails the test if the checker has found a race. */
void rig_finish(const prefetch_rig *r);

/* Adds an item in one pinned buffer. Each of its bytes is its number plus one. */
void rig_add(prefetch_rig *r, size_t size);

/* Acquires and releases an item, and returns the offset that it had. */
size_t rig_use(const prefetch_rig *r, size_t item);

/* Likewise, and waits to check its bytes. */
void rig_check(const prefetch_rig *r, size_t item);

weir_prefetcher_info rig_info(const prefetch_rig *r);

#endif
