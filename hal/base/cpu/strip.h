/* Moves the items of a table or a program a strip at a time: all are located, and then moved. */
#ifndef WEIR_BASE_CPU_STRIP_H
#define WEIR_BASE_CPU_STRIP_H

#include "hal/base/cpu/block.h"

/* Moves items `first` to `end` - 1. The move's order is not WEIR_ORDER_SERIAL. */
void wr_strips_move(const wr_block_plan *plan, int64_t first, int64_t end);

/* The same for a move of which wr_move_accumulates() holds. */
void wr_strips_accumulate(const weir_descriptor_move *move, int64_t first, int64_t end);

/* The same for the pages of one view, whose spans and groups are 1. False if an entry is too large.
 */
bool wr_strips_move_pages(const wr_block_plan *plan, int64_t first, int64_t end);

#endif
