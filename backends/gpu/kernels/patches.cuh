/*
 * The patch kernel. Each thread loads one small rectangle of a plane, transposes it in its
 * registers and stores it. With no shared memory and no barrier, it is the quickest to start.
 */
#ifndef WEIR_GPU_KERNELS_PATCHES_CUH
#define WEIR_GPU_KERNELS_PATCHES_CUH

#include "backends/gpu/kernels/planes.cuh"
#include "backends/gpu/kernels/words.cuh"

template <int UNIT, int LOAD, int STORE, int WIDTH, int HEIGHT>
WR_DEVICE void copy_patches(const wr_patches &patches)
{
    constexpr int BYTES = UNIT * WIDTH * HEIGHT;
    const wr_planes &planes = patches.planes;
    const wr_coordinate *lines = planes.coordinates;
    const uint32_t across = threadIdx.x & ((1U << patches.x_bits) - 1);
    const uint32_t x = ((blockIdx.x << patches.x_bits) + across) * WIDTH;
    uint32_t y = ((blockIdx.y << patches.y_bits) + (threadIdx.x >> patches.x_bits)) * HEIGHT;
    if (x >= lines[WR_X].count || y >= lines[WR_Y].count)
        return;
    /* Where units go by themselves, the last patch along y may overlap the one before it. */
    if (LOAD == UNIT && HEIGHT > 1)
        y = least(y, lines[WR_Y].count - HEIGHT);

    const plane mine = find_plane(planes, blockIdx.z);
    const uint64_t src = add_offset<WR_X>(planes, x, mine.src + times(y, lines[WR_Y].step));
    packet loaded[BYTES / LOAD];
    WR_UNROLL
    for (int k = 0; k < BYTES / LOAD; k++)
        loaded[k] = load_sized<LOAD>(src + times(k, patches.load_stride));

    const uint64_t dst = add_offset<WR_Y>(planes, y, mine.dst + times(x, lines[WR_X].step));
    WR_UNROLL
    for (int k = 0; k < BYTES / STORE; k++)
        store_sized<STORE>(dst + times(k, patches.store_stride),
                           transposed_packet<UNIT, LOAD, STORE, WIDTH, HEIGHT>(loaded, k));
}

#endif
