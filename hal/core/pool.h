/* The two pools from which a device lends scratch. */
#ifndef WEIR_CORE_POOL_H
#define WEIR_CORE_POOL_H

#include "hal/core/device.h"

/* Creates device->scratch[memory], which does not keep the device open. */
weir_status wr_pool_create_scratch(weir_device *device, weir_memory memory);

/* Allocates memory that no queued work uses. It locks no stream. */
weir_status wr_pool_take_idle(weir_pool *pool, size_t size, weir_buffer **out_buffer);

/* Gives back each scratch pool's idle memory beyond `keep_bytes`. Does not block. */
void wr_scratch_trim(weir_device *device, size_t keep_bytes);

#endif
