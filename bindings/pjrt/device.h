/* PJRT_Device, which is its own PJRT_DeviceDescription, and PJRT_Memory. */
#ifndef WEIR_PJRT_DEVICE_H
#define WEIR_PJRT_DEVICE_H

#include "bindings/pjrt/plugin.h"

enum {
    WR_PJRT_MEMORIES = 2, /* Of a device: its own and pinned memory, as weir_memory numbers them. */
    WR_PJRT_NAME_CAPACITY = 96
};

/* Each kind has its own stream, so that no upload waits for a download, and no copy of a buffer
 * that is ready waits for a buffer that is not. */
typedef enum wr_pjrt_transfer_kind {
    WR_PJRT_UPLOADS,
    WR_PJRT_FROM_READY,
    WR_PJRT_FROM_PENDING,
    WR_PJRT_TRANSFER_KINDS
} wr_pjrt_transfer_kind;

typedef struct wr_pjrt_memory {
    const void *functions; /* NULL. Clients from 0.105 on look for a table here. */
    struct wr_pjrt_device *device;
    weir_memory kind;
    char name[WR_PJRT_NAME_CAPACITY];
} wr_pjrt_memory;

typedef struct wr_pjrt_device {
    weir_device *device;
    int id;      /* The ordinal. */
    bool is_cpu; /* Its memory is the host's, and the platform's name says so. */
    const char *product;
    char name[WR_PJRT_NAME_CAPACITY];
    weir_stream *streams[WR_PJRT_TRANSFER_KINDS]; /* Transfers run on their substreams, so one's
                                                     failure does not stop the next. */
    wr_pjrt_memory memories[WR_PJRT_MEMORIES];
    wr_pjrt_memory *memory_list[WR_PJRT_MEMORIES];
} wr_pjrt_device;

weir_status wr_pjrt_device_open(const char *backend, int ordinal, const char *platform,
                                wr_pjrt_device **out_device);
void wr_pjrt_device_close(wr_pjrt_device *device);

/* Gives `memory` or, if that is NULL, the device's own. */
weir_status wr_pjrt_choose_memory(wr_pjrt_device *device, wr_pjrt_memory *memory,
                                  wr_pjrt_memory **out_memory);

#endif
