/* The entry points of weir's own kernels, for CUDA and HIP alike. launch.c names them. */
#include "backends/gpu/kernels/rows.cuh"
#include "backends/gpu/kernels/runs.cuh"
#include "backends/gpu/kernels/stretches.cuh"
#include "backends/gpu/kernels/tiles.cuh"

WR_KERNEL(WR_MAX_THREADS, 1) weir_copy_rows(WR_IN_PLACE wr_rows rows)
{
    copy_rows(rows);
}

WR_KERNEL(WR_MAX_THREADS, 1) weir_copy_stretches(WR_IN_PLACE wr_stretches stretches)
{
    copy_stretches(*(const wr_stretches *)WR_ADDRESS_OF(stretches));
}

WR_KERNEL(WR_MAX_THREADS, 1) weir_copy_simple_runs(WR_IN_PLACE wr_short_runs runs)
{
    copy_runs<true>(WR_ADDRESS_OF(runs));
}

WR_KERNEL(WR_MAX_THREADS, 1) weir_copy_runs(WR_IN_PLACE wr_long_runs runs)
{
    copy_runs<false>(WR_ADDRESS_OF(runs));
}

WR_KERNEL(WR_MAX_TILE_THREADS, 2) weir_copy_tiles(WR_IN_PLACE wr_tiles tiles)
{
    copy_tiles(*(const wr_tiles *)WR_ADDRESS_OF(tiles));
}

/* Holds its stream until the word at `flag` is not 0, or for `ticks`. */
WR_KERNEL(1, 1) weir_delay(uint64_t flag, uint64_t ticks)
{
    const uint64_t start = read_clock();
    while (*global<const volatile uint32_t>(flag) == 0 && read_clock() - start < ticks)
        doze();
}
