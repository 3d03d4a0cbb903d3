/* Sorts the ends of pieces by radix, and numbers the cells between them. */
#include "hal/plan/fuse/cells.h"

#include "hal/base/error.h"

enum {
    DIGIT_BITS = 8,
    DIGITS = 1 << DIGIT_BITS
};

typedef struct wr_cut {
    uint64_t offset;
    size_t number; /* Twice that of its piece, plus 1 for the piece's end. */
} wr_cut;

double wr_piece_count(const wr_region *region)
{
    double count = 1;
    for (uint32_t at = 0; at < region->rank; at++)
        count *= (double)region->axes[at].count;
    return count;
}

static weir_status add_pieces(wr_cells *cells, const wr_region *region, uint32_t rank,
                              int64_t offset)
{
    if (rank == 0) {
        const size_t number = cells->cuts.count;
        WR_TRY(WR_APPEND(&cells->cuts, (wr_cut){(uint64_t)offset, number}));
        return WR_APPEND(&cells->cuts, (wr_cut){(uint64_t)(offset + region->extent), number + 1});
    }
    for (int64_t i = 0; i < region->axes[rank - 1].count; i++)
        WR_TRY(add_pieces(cells, region, rank - 1, offset + i * region->axes[rank - 1].stride));
    return WEIR_OK;
}

weir_status wr_cells_add(wr_cells *cells, const wr_region *region, int64_t offset)
{
    return add_pieces(cells, region, region->rank, region->offset + offset);
}

static void sort_by_digit(const wr_cut *from, wr_cut *to, size_t count, unsigned shift)
{
    size_t starts[DIGITS + 1] = {0};
    for (size_t i = 0; i < count; i++)
        starts[(from[i].offset >> shift) % DIGITS + 1]++;
    for (size_t digit = 1; digit < DIGITS; digit++)
        starts[digit] += starts[digit - 1];
    for (size_t i = 0; i < count; i++)
        to[starts[(from[i].offset >> shift) % DIGITS]++] = from[i];
}

/* Returns whichever of the two arrays ends up sorted. */
static const wr_cut *sort_cuts(wr_cut *cuts, wr_cut *spare, size_t count)
{
    uint64_t differing = 0;
    for (size_t i = 0; i < count; i++)
        differing |= cuts[i].offset ^ cuts[0].offset;
    while (differing != 0) {
        const unsigned shift = (unsigned)__builtin_ctzll(differing);
        wr_cut *sorted = spare;
        sort_by_digit(cuts, sorted, count, shift);
        spare = cuts;
        cuts = sorted;
        differing &= ~((uint64_t)(DIGITS - 1) << shift);
    }
    return cuts;
}

weir_status wr_cells_cut(wr_cells *cells)
{
    const size_t count = cells->cuts.count;
    wr_cut *spare = wr_allocate(count, sizeof *spare);
    cells->pieces = wr_allocate(count / 2, sizeof *cells->pieces);
    if (!spare || !cells->pieces) {
        free(spare);
        return WEIR_OUT_OF_MEMORY;
    }
    const wr_cut *sorted = sort_cuts(cells->cuts.items, spare, count);
    for (size_t i = 0; i < count; i++) {
        wr_cell_range *piece = &cells->pieces[sorted[i].number / 2];
        cells->cell_count += i > 0 && sorted[i].offset != sorted[i - 1].offset;
        *(sorted[i].number % 2 ? &piece->end : &piece->first) = (uint32_t)cells->cell_count;
    }
    free(spare);
    return WEIR_OK;
}

void wr_cells_free(wr_cells *cells)
{
    free(cells->cuts.items);
    free(cells->pieces);
}
