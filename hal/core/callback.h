/* Work that holds a stream until the host lets it go. */
#ifndef WEIR_CORE_CALLBACK_H
#define WEIR_CORE_CALLBACK_H

#include "hal/core/device.h"

/* Counts such work, or its end, so that frees can keep out of its way. The first waits for a free
 * that has begun. Both need the core lock. */
void wr_device_block(weir_device *device);
void wr_device_unblock(weir_device *device);

/* Frees the callbacks that a lost device skipped, once it has no streams left to run them. */
void wr_callbacks_free_abandoned(weir_device *device);

#endif
