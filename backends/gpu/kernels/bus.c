#include "backends/gpu/kernels/bus.h"

#include "backends/gpu/kernels/tuning.h"
#include "hal/base/cpu/item.h"

enum {
    TINY_EXTENT = 32, /* Shorter ones need more blocks, in inverse proportion. */
    MOST_BLOCKS = 64,
    /* With a round each, these have 128 KiB of writes on their way, which just fills the bus. */
    WRITING_BLOCKS = 2
};

_Static_assert(offsetof(wr_bus_arguments, lists) ==
                   offsetof(wr_bus_arguments, items) + sizeof(wr_items),
               "inline lists follow their items");

/* Whether neighbouring threads work on neighbouring bytes of a side. */
static bool is_dense(const weir_descriptor_move *move, bool dst)
{
    const weir_descriptor_side *side = dst ? &move->dst : &move->src;
    for (const weir_descriptor_axis *axis = move->axes; axis < move->axes + move->rank; axis++)
        if (wr_magnitude(dst ? axis->dst_stride : axis->src_stride) == (uint64_t)move->extent)
            return true;
    return move->rank == 0 && !side->table.address &&
           side->item_stride + side->pages.outer_stride == move->extent;
}

/* Where tiny extents are scattered only on the device, finding them takes longer than the bus. */
static uint32_t blocks_for_tiny_extents(const weir_descriptor *descriptor)
{
    const weir_descriptor_move *move = descriptor->moves;
    const bool writes = descriptor->flags == WEIR_DESCRIPTOR_REMOTE_DST;
    const bool one_way = writes || descriptor->flags == WEIR_DESCRIPTOR_REMOTE_SRC;
    if (!one_way || move->kind != WEIR_DESCRIPTOR_COPY || !is_dense(move, writes) ||
        is_dense(move, !writes))
        return 0;
    return (uint32_t)WR_MIN(TINY_EXTENT * WR_BUS_BLOCKS / move->extent, MOST_BLOCKS);
}

uint32_t wr_bus_blocks(const weir_descriptor *descriptor)
{
    const weir_descriptor_move *move = descriptor->moves;
    const uint32_t for_tiny = blocks_for_tiny_extents(descriptor);
    if (for_tiny > WR_BUS_BLOCKS)
        return for_tiny;
    const bool long_write =
        descriptor->flags == WEIR_DESCRIPTOR_REMOTE_DST &&
        move->count * move->view_count >= WR_LONG_BUS_WRITE / wr_block_size(move);
    return long_write ? WR_BUS_BLOCKS - 1 : WR_BUS_BLOCKS;
}

static int64_t extent_stretches(const weir_descriptor_move *move)
{
    const int64_t longest = move->placement == WEIR_PLACE_PIECES ? move->max_piece : move->extent;
    return (int64_t)wr_divide_up((uint64_t)longest, WR_STRETCH);
}

static weir_descriptor_axis axis_of(const weir_descriptor_move *move)
{
    return move->rank > 0 ? move->axes[0] : (weir_descriptor_axis){1};
}

/* Each extent gets the stretches of the longest, and a team leaves idle what is past an end. */
static bool fills_its_stretches(const weir_descriptor_move *move)
{
    return move->extent >= extent_stretches(move) * (WR_STRETCH / 2);
}

bool wr_bus_suits(const wr_launcher *launcher)
{
    const weir_descriptor *descriptor = launcher->descriptor;
    const weir_descriptor_move *move = descriptor->moves;
    return descriptor->move_count == 1 && descriptor->max_bytes_per_second == 0 &&
           launcher->block_limit != 0 && move->kind == WEIR_DESCRIPTOR_COPY &&
           move->order == WEIR_ORDER_ANY &&
           (move->placement == WEIR_PLACE_PAGES || move->placement == WEIR_PLACE_PIECES) &&
           move->alignment == WR_VECTOR && move->rank <= 1 && move->extent <= WR_MAX_INDEX &&
           fills_its_stretches(move) &&
           extent_stretches(move) <=
               WR_MAX_INDEX / axis_of(move).count / move->count / move->view_count;
}

weir_status wr_bus_launch(const wr_launcher *launcher)
{
    const weir_descriptor *descriptor = launcher->descriptor;
    const weir_descriptor_move *move = descriptor->moves;
    const weir_descriptor_axis axis = axis_of(move);
    const bool writes =
        descriptor->flags == WEIR_DESCRIPTOR_REMOTE_DST && descriptor->max_multiprocessors == 0;
    wr_bus_arguments work = {
        .dst = move->dst.address,
        .src = move->src.address,
        .extent = (uint32_t)move->extent,
        .count = (uint32_t)(extent_stretches(move) * axis.count * move->count * move->view_count),
        .fences = writes,
        .extent_stretches = wr_divisor_of((uint64_t)extent_stretches(move)),
        .item_extents = wr_divisor_of((uint64_t)axis.count),
        .dst_stride = axis.dst_stride,
        .src_stride = axis.src_stride,
        .view_items = wr_divisor_of((uint64_t)move->count),
    };
    const uint32_t threads = WR_MAX_THREADS;
    wr_pack_items(launcher, move, threads, &work.items);
    const uint32_t blocks = wr_blocks_for(launcher, wr_divide_up(work.count, threads / WR_TEAM));
    const wr_geometry geometry = {writes ? WR_MIN(blocks, WRITING_BLOCKS) : blocks, threads, 0};
    return wr_launch_copy(launcher, WR_KERNEL_BUS, geometry, &work, sizeof work);
}
