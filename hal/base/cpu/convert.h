/* Converting one strided block with the host's processor, in tiles that threads can share out. */
#ifndef WEIR_BASE_CPU_CONVERT_H
#define WEIR_BASE_CPU_CONVERT_H

#include "hal/base/cpu/item.h"

/* The tiles in each block of a conversion. */
int64_t wr_conversion_tiles(const weir_descriptor_move *move);

/* Converts tiles `first` to `end` - 1 of an item's block in a view, whose base `item` includes. The
 * floating-point environment must be the default one. */
void wr_block_convert(const weir_descriptor_move *move, const wr_item *item, int64_t view,
                      int64_t first, int64_t end);

#endif
