/* Moves the items of a program in turn, where each may read what those before it wrote. */
#ifndef WEIR_BASE_CPU_SERIAL_H
#define WEIR_BASE_CPU_SERIAL_H

#include "hal/base/cpu/block.h"

/* Moves items `first` to `end` - 1. False, with nothing moved, if the program is too large. */
bool wr_serial_move(const wr_block_plan *plan, int64_t first, int64_t end);

#endif
