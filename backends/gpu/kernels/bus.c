#include "backends/gpu/kernels/bus.h"

#include "hal/base/arithmetic.h"

_Static_assert(offsetof(wr_bus_arguments, lists) ==
                   offsetof(wr_bus_arguments, items) + sizeof(wr_items),
               "inline lists follow their items");

static int64_t longest_item(const weir_descriptor_move *move)
{
    return move->placement == WEIR_PLACE_PIECES ? move->max_piece : move->extent;
}

static int64_t item_stretches(const weir_descriptor_move *move)
{
    return (int64_t)wr_divide_up((uint64_t)longest_item(move), WR_STRETCH);
}

/* Each item gets the stretches of the longest, and a team leaves idle what is past an end. */
static bool fills_its_stretches(const weir_descriptor_move *move)
{
    return move->extent >= item_stretches(move) * (WR_STRETCH / 2);
}

bool wr_bus_suits(const wr_launcher *launcher)
{
    const weir_descriptor *descriptor = launcher->descriptor;
    const weir_descriptor_move *move = descriptor->moves;
    return descriptor->move_count == 1 && descriptor->max_bytes_per_second == 0 &&
           launcher->block_limit != 0 && move->kind == WEIR_DESCRIPTOR_COPY &&
           move->order == WEIR_ORDER_ANY &&
           (move->placement == WEIR_PLACE_PAGES || move->placement == WEIR_PLACE_PIECES) &&
           move->alignment == WR_VECTOR && move->rank == 0 && move->extent <= WR_MAX_INDEX &&
           fills_its_stretches(move) &&
           item_stretches(move) <= WR_MAX_INDEX / move->count / move->view_count;
}

weir_status wr_bus_launch(const wr_launcher *launcher)
{
    const weir_descriptor_move *move = launcher->descriptor->moves;
    wr_bus_arguments work = {
        .dst = move->dst.address,
        .src = move->src.address,
        .extent = (uint32_t)move->extent,
        .count = (uint32_t)(item_stretches(move) * move->count * move->view_count),
        .item_stretches = wr_divisor_of((uint64_t)item_stretches(move)),
        .view_items = wr_divisor_of((uint64_t)move->count),
    };
    wr_pack_items(launcher, move, WR_MAX_THREADS, &work.items);
    const uint64_t blocks = wr_divide_up(work.count, WR_MAX_THREADS / WR_TEAM);
    const wr_geometry geometry = {wr_blocks_for(launcher, blocks), WR_MAX_THREADS, 0};
    return wr_launch_copy(launcher, WR_KERNEL_BUS, geometry, &work, sizeof work);
}
