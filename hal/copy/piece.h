/* Checks on a weir_piece, a contiguous copy. Batches make them for each piece, so all are inline.
 */
#ifndef WEIR_COPY_PIECE_H
#define WEIR_COPY_PIECE_H

#include "hal/base/arithmetic.h"
#include "hal/copy/place.h"

#include <weir/copy.h>

/* The quick way to tell that wr_piece_check() would find nothing. */
static inline bool wr_piece_is_valid(const weir_piece *piece)
{
    return piece->dst && piece->src && !piece->dst->read_only &&
           wr_range_fits(piece->dst_offset, piece->size, piece->dst->size) &&
           wr_range_fits(piece->src_offset, piece->size, piece->src->size);
}

static inline weir_status wr_piece_check(const weir_piece *piece)
{
    WR_TRY(
        wr_buffer_check(piece->dst, piece->dst_offset, piece->size, WEIR_WRITE, "the destination"));
    return wr_buffer_check(piece->src, piece->src_offset, piece->size, WEIR_READ, "the source");
}

static inline bool wr_piece_overlaps_itself(const weir_piece *piece)
{
    const uint64_t dst = wr_byte_number(piece->dst, piece->dst_offset);
    const uint64_t src = wr_byte_number(piece->src, piece->src_offset);
    return WR_MAX(dst, src) - WR_MIN(dst, src) < piece->size;
}

/* Whether `next` begins where `piece` ends, on both sides. */
static inline bool wr_piece_continues(const weir_piece *piece, const weir_piece *next)
{
    return next->dst_offset == piece->dst_offset + piece->size &&
           next->src_offset == piece->src_offset + piece->size && next->dst == piece->dst &&
           next->src == piece->src;
}

#endif
