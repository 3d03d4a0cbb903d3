/*
 * Cuts memory at both ends of every contiguous piece that some accesses touch. A cell is the bytes
 * between two neighbouring cuts, so each piece is a range of whole cells.
 */
#ifndef WEIR_PLAN_FUSE_CELLS_H
#define WEIR_PLAN_FUSE_CELLS_H

#include "hal/base/memory.h"
#include "hal/tensor/region.h"

/* The cells from `first` to before `end`. */
typedef struct wr_cell_range {
    uint32_t first;
    uint32_t end;
} wr_cell_range;

/* Zero has no pieces. */
typedef struct wr_cells {
    WR_ARRAY(struct wr_cut) cuts;
    wr_cell_range *pieces; /* Once it is cut: in the order in which they were added. */
    size_t cell_count;
} wr_cells;

/* How many pieces a region has. */
double wr_piece_count(const wr_region *region);

/* Adds the pieces of a region, moved by `offset`, which makes all its bytes' offsets positive. */
weir_status wr_cells_add(wr_cells *cells, const wr_region *region, int64_t offset);

/* Numbers the cells, in time linear in the pieces. */
weir_status wr_cells_cut(wr_cells *cells);

void wr_cells_free(wr_cells *cells);

#endif
