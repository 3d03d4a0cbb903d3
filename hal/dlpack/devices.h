/* Translating DLPack's device types and stream numbers, with the help of each backend. */
#ifndef WEIR_DLPACK_DEVICES_H
#define WEIR_DLPACK_DEVICES_H

#include <weir/dlpack.h>

/* Memory of one kind on one device, and what DLPack calls it. */
typedef struct wr_location {
    weir_device *device;
    weir_memory memory;
    weir_dlpack_device label;
} wr_location;

/*
 * Opens the device of a label. Pinned and managed memory belong to no device in particular, so
 * `nearby`, which may be NULL, is taken for them if it can be, rather than another GPU woken.
 */
weir_status wr_location_open(weir_dlpack_device label, weir_device *nearby,
                             wr_location *out_location);

/* Opens a GPU that is open already, `nearby` if it can, and knows `address` as pinned memory. */
bool wr_location_find_pinned(const void *address, weir_device *nearby, wr_location *out_location);

/* Labels memory of a device, which the result borrows. */
weir_status wr_location_of(weir_device *device, weir_memory memory, wr_location *out_location);

#endif
