/* Decides whether a move goes through tiles, and covers its blocks with them. */
#include "backends/gpu/kernels/tiles.h"

#include "backends/gpu/kernels/layout.h"
#include "backends/gpu/kernels/tuning.h"
#include "hal/base/arithmetic.h"

#include <string.h>

enum {
    MAX_SHARED_BYTES = 48 * 1024, /* What any device gives a block unasked. */
    MIN_TILE_BYTES = 2048
};

_Static_assert(sizeof(wr_tiles) <= WR_LONG_ARGUMENTS, "the arguments must fit a launch");

static uint64_t item_bytes(const weir_descriptor_move *move)
{
    uint64_t bytes = (uint64_t)move->run;
    for (uint32_t at = 0; at < move->rank; at++)
        bytes *= (uint64_t)move->axes[at].count;
    return bytes;
}

/* Whether to go along the destination is to go along the source. */
static bool orders_agree(const weir_descriptor_move *move)
{
    uint64_t before = 0;
    for (uint32_t at = 0; at < move->rank; at++) {
        const uint64_t stride = wr_magnitude(move->axes[at].src_stride);
        if (stride != 0 && stride < before)
            return false;
        before = WR_MAX(before, stride);
    }
    return true;
}

static bool suits_tiles(const weir_descriptor_move *move)
{
    if (move->kind != WEIR_DESCRIPTOR_COPY || move->order == WEIR_ORDER_SERIAL || move->rank == 0)
        return false;
    const bool aligned = move->alignment == WR_VECTOR;
    if (aligned ? move->run >= WR_LONG_ALIGNED_RUN || orders_agree(move)
                : move->run >= WR_LONG_RAGGED_RUN)
        return false;
    const uint64_t bytes = item_bytes(move);
    return bytes >= WR_TILED_ITEM_BYTES &&
           bytes * (uint64_t)(move->count * move->view_count) >= WR_TILED_BYTES &&
           wr_items_size(move) <= sizeof(wr_items) + WR_TILE_LIST_BYTES;
}

/* Lays out the largest tile that fits shared memory, and returns how much of that it takes; or 0.
 */
static uint32_t fit_tile(const weir_descriptor_move *move, wr_box *box, wr_tiles *tiles)
{
    for (int64_t bytes = WR_TILE_BYTES; bytes >= MIN_TILE_BYTES; bytes /= 2) {
        wr_box_choose(move, bytes, WR_TILE_THREADS, box);
        const uint32_t tile_bytes = wr_lay_out_tile(box, tiles);
        tiles->table_offset = tile_bytes + (-tile_bytes & (WR_VECTOR - 1));
        tiles->places_offset = tiles->table_offset + tiles->table_rows * (uint32_t)sizeof(int64_t);
        const uint32_t end =
            tiles->places_offset + wr_places_needed(move, 1) * (uint32_t)sizeof(wr_place);
        if (end <= MAX_SHARED_BYTES)
            return end;
    }
    return 0;
}

/* Adds an axis to the grid, unless one tile covers it. False if there are too many tiles. */
static bool add_to_grid(wr_box_axis *axis, wr_tiles *tiles)
{
    const uint64_t count = wr_divide_up((uint64_t)axis->count, (uint64_t)axis->extent);
    if (count == 1)
        return true;
    if (!wr_multiply(tiles->tasks, count, &tiles->tasks) || tiles->tasks > WR_MAX_INDEX)
        return false;
    tiles->grid[tiles->grid_rank++] = (wr_grid_axis){
        .dst_stride = axis->dst_stride,
        .src_stride = axis->src_stride,
        .last = (uint64_t)(axis->count - axis->extent),
        .step = (uint32_t)axis->extent,
        .count = wr_divisor_of(count),
    };
    axis->count = axis->extent;
    return true;
}

/*
 * Tiles that share lines of the cache should run together: first those that follow each other in
 * the destination, whose partial writes then merge, and next those that do in the source.
 */
static bool cover_block(wr_box *box, wr_tiles *tiles)
{
    uint8_t order[WR_MAX_TILE_RANK];
    wr_source_order(box->axes, box->rank, order);
    bool fits = true;
    tiles->tasks = 1;
    for (uint32_t at = 0; fits && at < box->rank && tiles->grid_rank < WR_GRID_DST; at++)
        fits = add_to_grid(&box->axes[at], tiles);
    for (uint32_t at = 0; fits && at < box->rank && tiles->grid_rank < WR_GRID_DST + WR_GRID_SRC;
         at++)
        fits = add_to_grid(&box->axes[order[at]], tiles);
    for (uint32_t at = 0; fits && at < box->rank; at++)
        fits = add_to_grid(&box->axes[at], tiles);
    return fits;
}

/* The bits that may be set in an offset of a walk. */
static uint64_t walk_bits(const wr_tiles *tiles, const wr_walk *walk)
{
    uint64_t bits = 0;
    for (uint32_t at = walk->first_axis; at < walk->end_axis; at++)
        bits |= (uint64_t)tiles->axes[at].stride;
    return bits;
}

/* Finds out how rows and segments are aligned, in all tiles. */
static void find_alignments(const weir_descriptor_move *move, wr_tiles *tiles)
{
    const uint64_t items = tiles->placed ? move->alignment : 0;
    uint64_t dst = items | tiles->dst | walk_bits(tiles, &tiles->rows);
    uint64_t src = items | (tiles->src + (uint64_t)tiles->segments.origin) |
                   walk_bits(tiles, &tiles->segments);
    for (const wr_grid_axis *axis = tiles->grid; axis < tiles->grid + tiles->grid_rank; axis++) {
        dst |= (axis->step | axis->last) * (uint64_t)axis->dst_stride;
        src |= (axis->step | axis->last) * (uint64_t)axis->src_stride;
    }
    tiles->ragged = (dst | (uint64_t)tiles->columns.count * tiles->unit) % WR_WORD != 0;
    const uint32_t lead = src % WR_VECTOR ? WR_VECTOR - WR_WORD : 0;
    tiles->segment_vectors = wr_divisor_of(wr_divide_up(tiles->segment_bytes + lead, WR_VECTOR));
}

bool wr_tiles_plan(const wr_launcher *launcher, const weir_descriptor_move *move,
                   wr_tile_launch *out_launch)
{
    if (!suits_tiles(move))
        return false;
    wr_tiles *tiles = &out_launch->arguments;
    memset(tiles, 0, sizeof *tiles);
    wr_box box;
    const uint32_t shared_bytes = fit_tile(move, &box, tiles);
    if (shared_bytes == 0 || !cover_block(&box, tiles))
        return false;
    tiles->item_tiles = wr_divisor_of(tiles->tasks);
    if (!wr_multiply(tiles->tasks, move->count * move->view_count, &tiles->tasks) ||
        tiles->tasks > WR_MAX_INDEX)
        return false;

    tiles->dst = move->dst.address;
    tiles->src = move->src.address;
    tiles->placed = move->placement != WEIR_PLACE_ONCE;
    if (tiles->placed)
        wr_pack_items(launcher, move, &tiles->items);
    wr_find_readable(move, tiles->readable);
    find_alignments(move, tiles);

    const uint32_t blocks = wr_blocks_for(launcher, tiles->tasks);
    const float tile_bytes = (float)item_bytes(move) / (float)tiles->item_tiles.value;
    tiles->ticks_per_tile = wr_ticks_per_byte(launcher, blocks) * tile_bytes;
    out_launch->geometry =
        (wr_geometry){blocks, wr_threads_for(launcher, WR_TILE_THREADS), shared_bytes};
    return true;
}
