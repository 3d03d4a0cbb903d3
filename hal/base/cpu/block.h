/* Moving one strided block with the host's processor, in units that threads can share out. */
#ifndef WEIR_BASE_CPU_BLOCK_H
#define WEIR_BASE_CPU_BLOCK_H

#include "hal/base/cpu/item.h"

enum {
    WR_CACHE_LINE = 64
};

/* Axes that one side passes through in even steps, so that they can count as one. */
typedef struct wr_axis_group {
    weir_descriptor_axis axes[WEIR_MAX_RANK];
    uint32_t rank;
    int64_t count; /* Entries in all. */
    int64_t side;  /* Entries in a tile. */
} wr_axis_group;

/* How to go through the blocks of a move. A unit is a tile, an extent, or a part of a long extent.
 */
typedef struct wr_block_plan {
    const weir_descriptor_move *move;
    int64_t units;
    int64_t parts; /* Of each extent. */
    bool tiled;
    bool uncached;        /* Long extents are written past the caches. The caller may set it. */
    wr_axis_group across; /* Even in the destination. */
    wr_axis_group down;   /* Even in the source. */
    wr_axis_group outer;  /* The other axes. */
} wr_block_plan;

void wr_block_plan_init(wr_block_plan *plan, const weir_descriptor_move *move);

/* Moves units `first` to `end` - 1 of an item's block. */
void wr_block_move(const wr_block_plan *plan, const wr_item *item, int64_t first, int64_t end);

/* As memcpy(), but a long copy is written past the processor's caches. */
void wr_copy_uncached(unsigned char *dst, const unsigned char *src, size_t size);

#endif
