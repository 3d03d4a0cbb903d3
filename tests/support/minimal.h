/*
 * "minimal:0" and "minimal:1": a backend from outside with only the required functions. It is
 * really asynchronous. Its device memory has no host address, pinned memory has two different
 * addresses, and events must be fresh. It ends the program when a rule of <weir/backend.h> is
 * broken.
 */
#ifndef WEIR_TESTS_MINIMAL_H
#define WEIR_TESTS_MINIMAL_H

#include <weir/backend.h>

/* Registers the backend, once. */
void minimal_register(void);

/* The table, for a test that registers a variant under another name. */
extern const weir_backend minimal_backend;

/* The device dies: callbacks are skipped, and calls answer WEIR_DEVICE_LOST until it is closed. */
void minimal_lose(weir_device *device);

/* Makes the `nth` call from now that can fail answer WEIR_DRIVER_ERROR; 0 for none. Returns whether
 * the failure that was asked for before has happened. */
bool minimal_fail_call(unsigned nth);

/* Devices, allocations, streams and events that exist. */
size_t minimal_live_objects(void);

#endif
