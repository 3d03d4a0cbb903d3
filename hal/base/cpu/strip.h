/* Moves the items of a table or a program a strip at a time: all are located, and then moved. */
#ifndef WEIR_BASE_CPU_STRIP_H
#define WEIR_BASE_CPU_STRIP_H

#include "hal/base/cpu/block.h"

/* Units `first` to `end` - 1 of each block. If blocks are tiled, it must be all of them. */
typedef struct wr_band {
    int64_t first;
    int64_t end;
} wr_band;

/* Moves items `first` to `end` - 1, or a band of them. The move's order is not WEIR_ORDER_SERIAL.
 */
void wr_strips_move(const wr_block_plan *plan, int64_t first, int64_t end);
void wr_strips_move_band(const wr_block_plan *plan, int64_t first, int64_t end, wr_band band);

/* Moves whole items of a move of which wr_move_accumulates() holds. */
void wr_strips_accumulate(const weir_descriptor_move *move, int64_t first, int64_t end);

/* The same for the pages of one view, whose spans and groups are 1. False if an entry is too large.
 */
bool wr_strips_move_pages(const wr_block_plan *plan, int64_t first, int64_t end);

#endif
