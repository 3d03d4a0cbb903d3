/* Whether the order of a batch's pieces matters, even if they meet through different buffers. */
#ifndef WEIR_COPY_CONFLICT_H
#define WEIR_COPY_CONFLICT_H

#include "hal/copy/piece.h"

enum {
    WR_CONFLICT_ROOM = 64 /* Bytes for each piece. */
};

/*
 * Whether a piece writes a byte that it or another reads, or that another writes. There is at least
 * one, and none is empty. `room` is aligned for uint64_t, and need not be cleared.
 */
bool wr_pieces_conflict(const weir_piece *pieces, size_t count, void *room);

#endif
