/*
 * A history holds integers that a loop carries: a row for each iteration, and one for after the
 * last. Nothing in it is overwritten, so preparing can work out all rows first, and then fuse what
 * uses them. Compilers call this scalar expansion.
 */
#ifndef WEIR_HLO_LOWER_HISTORY_H
#define WEIR_HLO_LOWER_HISTORY_H

#include "hal/hlo/lower/lazy.h"

/* Whether a history of that many columns is small enough. The trip count may be WR_NO_INDEX. */
bool wr_history_fits(const wr_lowering *l, wr_index trip_count, int64_t columns);

wr_lazy *wr_history_create(wr_lowering *l, wr_index trip_count, int64_t columns, weir_type type);

/* An array of that shape, whose elements are a row's from `column` on. */
wr_lazy *wr_history_read(wr_lowering *l, wr_lazy *history, wr_index row, int64_t column,
                         const weir_hlo_shape *shape);

/* Fills a row with the elements of `parts`, which it changes. They may read earlier rows. */
void wr_history_write(wr_lowering *l, const wr_lazy *history, wr_index row, wr_lazy **parts,
                      uint32_t count);

#endif
