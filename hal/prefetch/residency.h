/*
 * Chooses the items that stay on the device. These residents have fixed offsets at the start of the
 * memory. The rest of it is the ring, which the other items pass through first in, first out.
 */
#ifndef WEIR_PREFETCH_RESIDENCY_H
#define WEIR_PREFETCH_RESIDENCY_H

#include "hal/prefetch/order.h"

enum {
    WR_ITEM_ALIGNMENT = 256
};

/* Rounds an offset or a size, which is at most PTRDIFF_MAX, up to where an item may begin. */
static inline size_t wr_item_align(size_t bytes)
{
    return (bytes + WR_ITEM_ALIGNMENT - 1) / WR_ITEM_ALIGNMENT * WR_ITEM_ALIGNMENT;
}

/* An item that was used lately. */
typedef struct wr_candidate {
    size_t item;
    size_t size;     /* Aligned. */
    size_t uses;     /* How often it was acquired. */
    size_t position; /* Where it comes in the order. */
    size_t home;     /* The result: its offset as a resident, or WR_NOWHERE. */
} wr_candidate;

/* The ring is cut into segments, which no item straddles if it can help it. An item in use then
 * blocks only its own segment, and the next one always has room in another. */
typedef struct wr_ring {
    size_t start;
    size_t segment; /* The size of each. */
} wr_ring;

/* Gives the ring from `start` to the end of `memory`, for items of up to `largest` bytes. */
wr_ring wr_ring_lay_out(size_t start, size_t memory, size_t largest);

/* Sorts the candidates, sets the home of each, and returns the ring. */
wr_ring wr_choose_residents(wr_candidate *candidates, size_t count, size_t memory);

#endif
