/*
 * The bus kernel, for pages and pieces that are long and aligned, on few blocks. The general
 * kernel looks items up a block at a time, and the bus is idle meanwhile. Here each team of threads
 * looks up its own, and none waits for another.
 *
 * Writes that queue for the bus hold up other kernels' loads, and would slow a decoding step by a
 * third. So a thread's stores wait for its earlier ones, which bounds the queue at any bus's rate.
 */
#ifndef WEIR_GPU_KERNELS_BUS_CUH
#define WEIR_GPU_KERNELS_BUS_CUH

#include "backends/gpu/kernels/items.cuh"

/* Gives the addresses of an extent, and as its size the bytes to copy. */
WR_DEVICE wr_found_item find_extent(const wr_bus_arguments &work, uint32_t number)
{
    const wr_items &items = work.items;
    if (items.placement == WEIR_PLACE_PIECES)
        return place_piece(items, number);
    const uint64_t extent = take_digit(number, work.item_extents);
    const uint64_t item = take_digit(number, work.view_items);
    wr_found_item place = place_by_pages(items, item);
    place.dst += work.dst + item * items.dst.item_stride + view_address(items, items.dst, number);
    place.src += work.src + item * items.src.item_stride + view_address(items, items.src, number);
    place.dst += extent * work.dst_stride;
    place.src += extent * work.src_stride;
    place.size *= work.extent;
    return place;
}

/* Copies this thread's share of a team's round, whose vectors begin at `first`. */
WR_DEVICE void copy_round(const wr_found_item &item, uint32_t first, bool fences)
{
    constexpr uint32_t STEP = WR_TEAM * WR_VECTOR;
    uint4 values[WR_DEPTH] = {};
    WR_UNROLL
    for (int k = 0; k < WR_DEPTH; k++)
        if (first + k * STEP < item.size)
            values[k] = *global<const uint4>(item.src + first + k * STEP);
    if (fences)
        await_stores();
    WR_UNROLL
    for (int k = 0; k < WR_DEPTH; k++)
        if (first + k * STEP < item.size)
            *global<uint4>(item.dst + first + k * STEP) = values[k];
}

WR_DEVICE void copy_over_bus(const wr_bus_arguments &work)
{
    const uint32_t thread = blockIdx.x * blockDim.x + threadIdx.x;
    const uint32_t teams = gridDim.x * blockDim.x / WR_TEAM;
    for (uint32_t stretch = thread / WR_TEAM; stretch < work.count; stretch += teams) {
        uint32_t number = stretch;
        const uint32_t start = take_digit(number, work.extent_stretches) * WR_STRETCH;
        const wr_found_item item = find_extent(work, number);
        WR_NO_UNROLL
        for (uint32_t round = 0; round < WR_STRETCH; round += WR_TEAM_ROUND)
            copy_round(item, start + round + thread % WR_TEAM * WR_VECTOR, work.fences);
    }
}

#endif
