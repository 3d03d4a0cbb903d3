/* Places: the kinds of memory that the router tells apart, as one device sees them. */
#ifndef WEIR_COPY_PLACE_H
#define WEIR_COPY_PLACE_H

#include "hal/copy/route.h"
#include "hal/core/buffer.h"

/* The address by which the device's kernels reach a buffer, or NULL. */
static inline char *wr_kernel_address(const weir_buffer *buffer, const weir_device *device)
{
    if (buffer->host_address && wr_device_has(device, WEIR_DEVICE_HAS_HOST_MEMORY))
        return buffer->host_address;
    return buffer->device == device ? buffer->device_address
                                    : wr_buffer_address_for(buffer, device);
}

static inline wr_place wr_place_of(const weir_buffer *buffer, const weir_device *device)
{
    if (!wr_kernel_address(buffer, device)) {
        if (buffer->host_address)
            return WR_PAGEABLE;
        if (buffer->memory == WEIR_MEMORY_FILE)
            return WR_FILE;
        const bool sibling = buffer->device->backend == device->backend &&
                             wr_buffer_reach(buffer, device) != WEIR_REACH_NONE;
        return sibling ? WR_SIBLING : WR_FOREIGN;
    }
    if (wr_device_has(device, WEIR_DEVICE_HAS_HOST_MEMORY) || buffer->memory == WEIR_MEMORY_MANAGED)
        return WR_LOCAL;
    if (buffer->memory == WEIR_MEMORY_DEVICE)
        return buffer->device == device ? WR_LOCAL : WR_PEER;
    return buffer->memory == WEIR_MEMORY_PINNED ? WR_PINNED : WR_PAGEABLE;
}

/* Whether a buffer is in one of some places. */
static inline bool wr_is_in(unsigned places, const weir_buffer *buffer, const weir_device *device)
{
    return (wr_place_of(buffer, device) & places) != 0;
}

/*
 * A number for a byte that is the same through every buffer that holds it. Bytes of different
 * devices can share one, which costs only time.
 */
static inline uint64_t wr_byte_number(const weir_buffer *buffer, size_t offset)
{
    return (wr_buffer_start(buffer) + offset) | (buffer->host_address ? 0 : UINT64_C(1) << 62);
}

/* Whether byte `offset` of `next` is byte `end` of `buffer`, in the same allocation, so that one
 * call of the driver can go on across it. Two buffers are known to be of one if they overlap. */
static inline bool wr_bytes_adjoin(const weir_buffer *buffer, size_t end, const weir_buffer *next,
                                   size_t offset)
{
    if (next == buffer)
        return offset == end;
    return wr_byte_number(buffer, end) == wr_byte_number(next, offset) &&
           next->device == buffer->device && next->memory == buffer->memory &&
           next->chunked == buffer->chunked &&
           (next->root == buffer->root || end < buffer->size || offset > 0);
}

#endif
