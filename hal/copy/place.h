/* Where a buffer is, as a device's copies see it, and who can reach it there. */
#ifndef WEIR_COPY_PLACE_H
#define WEIR_COPY_PLACE_H

#include "hal/base/arithmetic.h"
#include "hal/core/buffer.h"

#include <weir/copy.h>

typedef enum wr_place {
    WR_LOCAL,   /* The device's own memory, or as good. */
    WR_PINNED,  /* On the host, and in reach of the driver and of kernels. */
    WR_PEER,    /* On another device, in reach of kernels. */
    WR_FOREIGN, /* On another device, out of their reach. */
    WR_PAGEABLE /* In reach of the host's processors only. */
} wr_place;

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
    if (!wr_kernel_address(buffer, device))
        return buffer->host_address ? WR_PAGEABLE : WR_FOREIGN;
    if (wr_device_has(device, WEIR_DEVICE_HAS_HOST_MEMORY) || buffer->memory == WEIR_MEMORY_MANAGED)
        return WR_LOCAL;
    if (buffer->memory == WEIR_MEMORY_DEVICE)
        return buffer->device == device ? WR_LOCAL : WR_PEER;
    return buffer->memory == WEIR_MEMORY_PINNED ? WR_PINNED : WR_PAGEABLE;
}

static inline bool wr_is_on_host(wr_place place)
{
    return place == WR_PINNED || place == WR_PAGEABLE;
}

static inline bool wr_is_on_other_device(wr_place place)
{
    return place == WR_PEER || place == WR_FOREIGN;
}

static inline bool wr_kernels_reach(wr_place place)
{
    return place != WR_FOREIGN && place != WR_PAGEABLE;
}

/* Whether the driver has a call that copies between two buffers. */
static inline bool wr_driver_reaches(const weir_device *device, const weir_buffer *dst,
                                     const weir_buffer *src)
{
    const wr_place to = wr_place_of(dst, device);
    const wr_place from = wr_place_of(src, device);
    if (to == WR_PAGEABLE || from == WR_PAGEABLE)
        return false;
    if (to == WR_PINNED || from == WR_PINNED)
        return to == WR_LOCAL || from == WR_LOCAL;
    return (to == WR_LOCAL && from == WR_LOCAL) ||
           (device->backend->copy_peer && dst->device->backend == device->backend &&
            src->device->backend == device->backend);
}

/* Another device that holds one side and can do the whole copy itself, or NULL. `src` may be NULL.
 */
static inline weir_device *wr_device_in_charge(const weir_device *device, const weir_buffer *dst,
                                               const weir_buffer *src)
{
    const bool dst_is_away = wr_is_on_other_device(wr_place_of(dst, device));
    const weir_buffer *away = dst_is_away ? dst : src;
    const weir_buffer *other = dst_is_away ? src : dst;
    if (!away || !wr_is_on_other_device(wr_place_of(away, device)))
        return NULL;
    return !other || other->host_address || other->device == away->device ? away->device : NULL;
}

/*
 * A number for a byte that is the same through every buffer that holds it. Bytes of different
 * devices can share one, which costs only time.
 */
static inline uint64_t wr_byte_number(const weir_buffer *buffer, size_t offset)
{
    return buffer->host_address ? (uintptr_t)buffer->host_address + offset
                                : ((uintptr_t)buffer->device_address + offset) | UINT64_C(1) << 62;
}

/* The quick way to tell that wr_piece_check() would find nothing. */
static inline bool wr_piece_is_valid(const weir_piece *piece)
{
    return piece->dst && piece->src && !piece->dst->read_only &&
           wr_range_fits(piece->dst_offset, piece->size, piece->dst->size) &&
           wr_range_fits(piece->src_offset, piece->size, piece->src->size);
}

static inline weir_status wr_piece_check(const weir_piece *piece)
{
    WR_TRY(
        wr_buffer_check(piece->dst, piece->dst_offset, piece->size, WEIR_WRITE, "the destination"));
    return wr_buffer_check(piece->src, piece->src_offset, piece->size, WEIR_READ, "the source");
}

static inline bool wr_piece_overlaps_itself(const weir_piece *piece)
{
    const uint64_t dst = wr_byte_number(piece->dst, piece->dst_offset);
    const uint64_t src = wr_byte_number(piece->src, piece->src_offset);
    return WR_MAX(dst, src) - WR_MIN(dst, src) < piece->size;
}

/* Whether `next` begins where `piece` ends, on both sides. */
static inline bool wr_piece_continues(const weir_piece *piece, const weir_piece *next)
{
    return next->dst_offset == piece->dst_offset + piece->size &&
           next->src_offset == piece->src_offset + piece->size && next->dst == piece->dst &&
           next->src == piece->src;
}

#endif
