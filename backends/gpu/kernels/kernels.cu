/*
 * The entry points of weir's own kernels, for CUDA and HIP alike. launch.c chooses among them:
 *
 *     rows        aligned rows of one size within a device; the quickest to start
 *     over_bus    long, aligned pages or pieces, on the few blocks that fill the bus
 *     patches     one strided block that is small, or has long extents; in registers
 *     transpose   one large block whose two sides have long rows along different axes
 *     tiles       other transposes: with short rows, with items, or on few blocks
 *     elements    many single elements, each of which a program places or computes
 *     general     any move, and several in one launch; `simple` is its form for the common ones
 *     convert     any conversion; `convert_tiles` for those that transpose too, and
 *                 `convert_patches` for one block with long rows
 */
#include "backends/gpu/kernels/bus.cuh"
#include "backends/gpu/kernels/convert.cuh"
#include "backends/gpu/kernels/convert_patches.cuh"
#include "backends/gpu/kernels/elements.cuh"
#include "backends/gpu/kernels/general.cuh"
#include "backends/gpu/kernels/patches.cuh"
#include "backends/gpu/kernels/rows.cuh"
#include "backends/gpu/kernels/tiles.cuh"
#include "backends/gpu/kernels/transpose.cuh"

WR_KERNEL(WR_MAX_THREADS, 1) weir_copy_rows(WR_IN_PLACE wr_rows rows)
{
    copy_rows(rows);
}

WR_KERNEL(WR_MAX_THREADS, 1) weir_copy_over_bus(WR_IN_PLACE wr_bus_arguments stretches)
{
    copy_over_bus(*(const wr_bus_arguments *)WR_ADDRESS_OF(stretches));
}

WR_KERNEL(WR_ELEMENT_THREADS, 14) weir_copy_elements(WR_IN_PLACE wr_elements job)
{
    move_elements(*(const wr_elements *)WR_ADDRESS_OF(job));
}

WR_KERNEL(WR_MAX_THREADS, 1) weir_copy_simple(WR_IN_PLACE wr_simple_arguments arguments)
{
    copy_general<true>(WR_ADDRESS_OF(arguments));
}

WR_KERNEL(WR_MAX_THREADS, 1) weir_copy_general(WR_IN_PLACE wr_general_arguments arguments)
{
    copy_general<false>(WR_ADDRESS_OF(arguments));
}

#define WR_DEFINE_PATCHES(unit, load, store, width, height, ...)                                   \
    WR_KERNEL(WR_MAX_PATCH_THREADS, 1)                                                             \
    WR_PATCH_KERNEL(unit, load, store, width, height, __VA_ARGS__)(WR_IN_PLACE wr_patches job)     \
    {                                                                                              \
        copy_patches<unit, load, store, width, height>(*(const wr_patches *)WR_ADDRESS_OF(job));   \
    }
WR_PATCH_SHAPES(WR_DEFINE_PATCHES)

#define WR_DEFINE_TRANSPOSE(bits)                                                                  \
    WR_KERNEL(WR_MAX_TRANSPOSE_THREADS, 4) weir_transpose_##bits(WR_IN_PLACE wr_transpose job)     \
    {                                                                                              \
        transpose_planes<uint##bits##_t>(*(const wr_transpose *)WR_ADDRESS_OF(job));               \
    }
WR_TRANSPOSE_UNITS(WR_DEFINE_TRANSPOSE)

WR_KERNEL(WR_MAX_TILE_THREADS, 2) weir_copy_tiles(WR_IN_PLACE wr_tiles tiles)
{
    copy_tiles(*(const wr_tiles *)WR_ADDRESS_OF(tiles));
}

WR_KERNEL(WR_MAX_THREADS, 1) weir_convert(WR_IN_PLACE wr_convert_arguments job)
{
    convert_straight(*(const wr_convert_arguments *)WR_ADDRESS_OF(job));
}

WR_KERNEL(WR_CONVERT_PATCH_THREADS, 6) weir_convert_patches(WR_IN_PLACE wr_convert_arguments job)
{
    convert_patches(*(const wr_convert_arguments *)WR_ADDRESS_OF(job));
}

WR_KERNEL(WR_MAX_THREADS, 1) weir_convert_tiles(WR_IN_PLACE wr_convert_arguments job)
{
    convert_tiles(*(const wr_convert_arguments *)WR_ADDRESS_OF(job));
}

/* Holds its stream until the word at `flag` is not 0, or for `ticks`. */
WR_KERNEL(1, 1) weir_delay(uint64_t flag, uint64_t ticks)
{
    const uint64_t start = read_clock();
    while (*global<const volatile uint32_t>(flag) == 0 && read_clock() - start < ticks)
        doze();
}
