/* Whether the parts of a copy get in each other's way, through whichever buffers they are seen. */
#ifndef WEIR_COPY_OVERLAP_H
#define WEIR_COPY_OVERLAP_H

#include "hal/copy/place.h"
#include "hal/tensor/region.h"

/* The region of a checked view, in the numbers of wr_byte_number(). */
wr_region wr_numbered_region(const weir_view *view);

/* Whether two checked views may share a byte. */
bool wr_views_meet(const weir_view *a, const weir_view *b);

/* Refuses a checked view in which two elements share a byte. */
weir_status wr_check_distinct(const weir_view *view, const char *role);

typedef struct wr_interval {
    uint64_t first;
    uint64_t size_and_write; /* Twice the size, plus 1 if it is written. */
} wr_interval;

enum {
    WR_INTERVALS_PER_PIECE = 4
};

/*
 * Whether a piece writes a byte that it or another reads, or that another writes. None is empty.
 * `room` has WR_INTERVALS_PER_PIECE entries for each.
 */
bool wr_pieces_conflict(const weir_piece *pieces, size_t count, wr_interval *room);

#endif
