/* Addresses in a stack of planes. */
#ifndef WEIR_GPU_KERNELS_PLANES_CUH
#define WEIR_GPU_KERNELS_PLANES_CUH

#include "backends/gpu/kernels/common.cuh"
#include "backends/gpu/kernels/plane_arguments.h"

struct plane {
    uint64_t dst;
    uint64_t src;
};

/* `count` has 31 bits, so this is one instruction. */
WR_DEVICE int64_t times(uint32_t count, int32_t stride)
{
    return (int64_t)(int32_t)count * stride;
}

WR_DEVICE plane find_plane(const wr_planes &planes, uint32_t number)
{
    plane found = {planes.dst, planes.src};
    WR_NO_UNROLL
    for (uint32_t at = 0; at < planes.stack_rank; at++) {
        const uint64_t digit = take_digit(number, planes.stack[at].count);
        found.dst += digit * planes.stack[at].dst_stride;
        found.src += digit * planes.stack[at].src_stride;
    }
    return {found.dst + number * planes.dst_stride, found.src + number * planes.src_stride};
}

/* Takes the digits of a coordinate's inner axes, from axis AT on. */
template <int COORDINATE, uint32_t AT = 0, int COUNT>
WR_DEVICE void add_inner_offsets(const wr_planes &planes, uint32_t (&values)[COUNT],
                                 uint64_t (&addresses)[COUNT])
{
    if constexpr (AT < WR_MAX_INNER_RANK) {
        if (AT >= planes.coordinates[COORDINATE].inner_rank)
            return;
        const wr_inner_axis &axis = planes.inner[AT][COORDINATE];
        WR_UNROLL
        for (int k = 0; k < COUNT; k++)
            addresses[k] += times(take_digit(values[k], axis.count), axis.stride);
        add_inner_offsets<COORDINATE, AT + 1>(planes, values, addresses);
    }
}

/* Adds to each address the offset of its value of a coordinate, on that coordinate's other side. */
template <int COORDINATE, int COUNT>
WR_DEVICE void add_offsets(const wr_planes &planes, uint32_t (&values)[COUNT],
                           uint64_t (&addresses)[COUNT])
{
    add_inner_offsets<COORDINATE>(planes, values, addresses);
    WR_UNROLL
    for (int k = 0; k < COUNT; k++)
        addresses[k] += times(values[k], planes.coordinates[COORDINATE].stride);
}

template <int COORDINATE>
WR_DEVICE uint64_t add_offset(const wr_planes &planes, uint32_t value, uint64_t address)
{
    uint32_t values[] = {value};
    uint64_t addresses[] = {address};
    add_offsets<COORDINATE>(planes, values, addresses);
    return addresses[0];
}

#endif
