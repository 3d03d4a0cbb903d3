/* Positions in a tile, in global and in shared memory. */
#ifndef WEIR_GPU_KERNELS_WALK_CUH
#define WEIR_GPU_KERNELS_WALK_CUH

#include "backends/gpu/kernels/common.cuh"

struct position {
    int64_t offset;
    uint32_t shared;
};

/* Turns numbers into positions. Those of a row and a column add up to that of a unit. */
template <int COUNT>
WR_DEVICE void walk_to(const wr_tiles &tiles, const wr_walk &walk, uint32_t (&numbers)[COUNT],
                       position (&found)[COUNT])
{
    WR_UNROLL
    for (int k = 0; k < COUNT; k++)
        found[k] = {walk.origin, (uint32_t)walk.shared_origin};
    WR_NO_UNROLL
    for (uint32_t at = walk.first_axis; at < walk.end_axis; at++) {
        const wr_walk_axis axis = tiles.axes[at];
        WR_UNROLL
        for (int k = 0; k < COUNT; k++) {
            const uint32_t digit = take_digit(numbers[k], axis.count);
            found[k].offset += digit * axis.stride;
            found[k].shared += digit * axis.shared_stride;
        }
    }
    WR_UNROLL
    for (int k = 0; k < COUNT; k++)
        if (tiles.skewed)
            found[k].shared += divide(found[k].shared, tiles.skew_period) * WR_WORD;
}

WR_DEVICE position walk_to(const wr_tiles &tiles, const wr_walk &walk, uint32_t number)
{
    uint32_t numbers[] = {number};
    position found[1];
    walk_to(tiles, walk, numbers, found);
    return found[0];
}

#endif
