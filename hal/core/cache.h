/*
 * A device's cache: its own two pools, of device and of pinned memory, which lend scratch and the
 * buffers of weir_buffer_allocate_cached(). A framework cannot tell us that it is short of memory,
 * so the watcher gives back what idles beyond a cap.
 */
#ifndef WEIR_CORE_CACHE_H
#define WEIR_CORE_CACHE_H

#include "hal/core/device.h"

enum {
    WR_CACHE_CAP = 256 << 20 /* For each of the two pools. */
};

weir_status wr_cache_create(weir_device *device);
void wr_cache_destroy(weir_device *device);

/* Lends memory that no queued work uses. It locks no stream. */
weir_status wr_cache_allocate_idle(weir_device *device, weir_memory memory, size_t size,
                                   weir_buffer **out_buffer);

/* Gives back each pool's idle memory beyond `keep_bytes`. Does not block. */
void wr_cache_trim(weir_device *device, size_t keep_bytes);

/* After a failure to get such memory: empties its pool, and waits a while for pending frees. */
void wr_cache_make_room(weir_device *device, weir_memory memory);

/* Has the watcher look after a pool that is over its cap. */
void wr_cache_watch(weir_pool *pool);

/* For the watcher. Both need the core lock, and the second lets go of it meanwhile. */
bool wr_caches_pending(void);
void wr_caches_poll(void);

void wr_caches_forget_after_fork(void);

#endif
