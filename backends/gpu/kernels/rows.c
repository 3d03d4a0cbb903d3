#include "backends/gpu/kernels/rows.h"

#include "backends/gpu/kernels/tuning.h"
#include "hal/base/arithmetic.h"

bool wr_rows_suit(const wr_launcher *launcher)
{
    const weir_descriptor_move *move = launcher->descriptor->moves;
    return launcher->descriptor->move_count == 1 && launcher->block_limit == 0 &&
           move->kind == WEIR_DESCRIPTOR_COPY && move->order == WEIR_ORDER_ANY &&
           (move->placement == WEIR_PLACE_ONCE || move->placement == WEIR_PLACE_OFFSETS) &&
           move->dst.table.inline_size == 0 && move->src.table.inline_size == 0 &&
           move->alignment == WR_VECTOR && move->rank == 0 &&
           move->extent / WR_VECTOR <= WR_MAX_INDEX / move->count;
}

static wr_row_side side_of(const weir_descriptor_side *side)
{
    return (wr_row_side){side->address, side->item_stride, (uintptr_t)side->table.address};
}

weir_status wr_rows_launch(const wr_launcher *launcher)
{
    const weir_descriptor_move *move = launcher->descriptor->moves;
    wr_rows rows = {
        .dst = side_of(&move->dst),
        .src = side_of(&move->src),
        .row_vectors = wr_divisor_of((uint64_t)move->extent / WR_VECTOR),
        .vectors = (uint32_t)(move->extent / WR_VECTOR * move->count),
    };
    const uint32_t blocks =
        (uint32_t)wr_divide_up(rows.vectors, (uint64_t)WR_ROW_THREADS * WR_DEPTH);
    const wr_geometry geometry = {blocks, WR_ROW_THREADS, 0};
    return wr_launch_copy(launcher, WR_KERNEL_ROWS, geometry, &rows, sizeof rows);
}
