/* Gives each move of a descriptor to the kernel that suits it. */
#include "backends/gpu/kernels/launch.h"

#include "backends/gpu/kernels/bus.h"
#include "backends/gpu/kernels/convert.h"
#include "backends/gpu/kernels/elements.h"
#include "backends/gpu/kernels/general.h"
#include "backends/gpu/kernels/patches.h"
#include "backends/gpu/kernels/rows.h"
#include "backends/gpu/kernels/tiles.h"
#include "backends/gpu/kernels/transpose.h"
#include "backends/gpu/kernels/tuning.h"
#include "hal/base/arithmetic.h"
#include "hal/base/cpu/item.h"
#include "hal/base/error.h"

#define NAME_PATCHES(unit, load, store, width, height, ...)                                        \
    "weir_copy_patches_" #unit "_" #load "_" #store "_" #width "x" #height,
#define NAME_TRANSPOSE(bits) "weir_transpose_" #bits,

const char *wr_kernel_name(size_t kernel)
{
    static const char *const names[WR_KERNEL_COUNT] = {
        [WR_KERNEL_ROWS] = "weir_copy_rows",
        [WR_KERNEL_BUS] = "weir_copy_over_bus",
        [WR_KERNEL_ELEMENTS] = "weir_copy_elements",
        [WR_KERNEL_SIMPLE] = "weir_copy_simple",
        [WR_KERNEL_GENERAL] = "weir_copy_general",
        [WR_KERNEL_TILES] = "weir_copy_tiles",
        [WR_KERNEL_CONVERT] = "weir_convert",
        [WR_KERNEL_CONVERT_PATCHES] = "weir_convert_patches",
        [WR_KERNEL_CONVERT_TILES] = "weir_convert_tiles",
        [WR_KERNEL_DELAY] = "weir_delay",
        [WR_KERNEL_PATCHES] = WR_PATCH_SHAPES(NAME_PATCHES) WR_TRANSPOSE_UNITS(NAME_TRANSPOSE)};
    return names[kernel];
}

/* Blocks that keep a pace must all run at once, so a rate limits them too. */
static uint32_t block_limit(const wr_kernels *kernels, const weir_descriptor *descriptor)
{
    uint32_t limit = descriptor->max_multiprocessors;
    if (limit == 0 && descriptor->flags != 0)
        limit = wr_bus_blocks(descriptor);
    if (limit != 0)
        return WR_MIN(limit, kernels->multiprocessors);
    return descriptor->max_bytes_per_second ? kernels->multiprocessors : 0;
}

/* Whether a move is a single strided block that has the whole device, and is worth a launch. */
static bool suits_planes(const wr_launcher *launcher, const weir_descriptor_move *move)
{
    return move->kind == WEIR_DESCRIPTOR_COPY && move->placement == WEIR_PLACE_ONCE &&
           move->rank > 0 && launcher->block_limit == 0 &&
           (launcher->descriptor->move_count == 1 || wr_block_size(move) >= WR_TILED_BYTES);
}

/* Launches a move, or leaves it in the general kernel's queue. */
static weir_status launch_move(const wr_launcher *launcher, const weir_descriptor_move *move,
                               wr_general_queue *general)
{
    if (move->kind == WEIR_DESCRIPTOR_CONVERT)
        return wr_convert_launch(launcher, move);
    if (wr_elements_suit(launcher, move))
        return wr_elements_launch(launcher, move);
    if (suits_planes(launcher, move)) {
        wr_plane_launch planned;
        if (wr_patches_plan(launcher, move, &planned) ||
            wr_transpose_plan(launcher, move, &planned))
            return wr_launch_copy(launcher, planned.kernel, planned.geometry, &planned.arguments,
                                  planned.size);
    }
    if (wr_needs_claims(move))
        WR_TRY(wr_general_claim(general, move));
    wr_tile_launch tiles;
    if (!wr_general_takes_columns(launcher, move) && wr_tiles_plan(launcher, move, &tiles))
        return wr_launch_copy(launcher, WR_KERNEL_TILES, tiles.geometry, &tiles.arguments,
                              sizeof tiles.arguments);
    return wr_general_add(general, move);
}

weir_status wr_kernels_copy(const wr_kernels *kernels, void *stream,
                            const weir_descriptor *descriptor)
{
    if (descriptor->version != WEIR_DESCRIPTOR_VERSION)
        return wr_fail(WEIR_UNSUPPORTED, "the kernels take descriptors of version %d, not %u",
                       WEIR_DESCRIPTOR_VERSION, descriptor->version);
    const wr_launcher launcher = {kernels, stream, descriptor, block_limit(kernels, descriptor)};
    if (wr_rows_suit(&launcher))
        return wr_rows_launch(&launcher);
    if (wr_bus_suits(&launcher))
        return wr_bus_launch(&launcher);

    wr_general_queue general;
    wr_general_begin(&general, &launcher);
    for (uint32_t at = 0; at < descriptor->move_count; at++) {
        const weir_descriptor_move *move = &descriptor->moves[at];
        WR_TRY(launch_move(&launcher, move, &general));
    }
    return wr_general_flush(&general);
}

weir_status wr_kernels_delay(const wr_kernels *kernels, void *stream, void *flag,
                             uint64_t timeout_ns)
{
    enum {
        NS_PER_MS = 1000000
    };
    uint64_t address = (uintptr_t)flag;
    uint64_t ticks;
    ticks = wr_multiply(timeout_ns, kernels->clock_khz, &ticks) ? ticks / NS_PER_MS : UINT64_MAX;
    const weir_backend_launch launch = {
        .function = kernels->functions[WR_KERNEL_DELAY],
        .grid = {1, 1, 1},
        .block = {1, 1, 1},
        .cluster = {1, 1, 1},
        .arguments = (void *[]){&address, &ticks},
        .argument_sizes = (size_t[]){sizeof address, sizeof ticks},
        .argument_count = 2,
    };
    return kernels->launch(kernels->device, stream, &launch);
}
