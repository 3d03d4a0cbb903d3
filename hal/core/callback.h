/* Callbacks in a stream. hal/core/submit.h has the calls that enqueue them. */
#ifndef WEIR_CORE_CALLBACK_H
#define WEIR_CORE_CALLBACK_H

#include "hal/core/device.h"

/* Whether this thread is running a stream's callback, or a block of a host kernel. */
bool wr_in_callback(void);
void wr_set_in_callback(bool inside);

/* Fails on such a thread. `what` is such as "waiting". */
weir_status wr_refuse_in_callback(const char *what);

/* Frees the callbacks that a lost device skipped, once it has no streams left to run them. */
void wr_callbacks_free_abandoned(weir_device *device);

#endif
