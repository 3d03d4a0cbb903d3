/* Decides whether a move goes through tiles, and covers its blocks with them. */
#include "backends/gpu/kernels/tiles.h"

#include "backends/gpu/kernels/layout.h"
#include "backends/gpu/kernels/tuning.h"
#include "hal/base/arithmetic.h"

enum {
    MIN_TILE_BYTES = 2048,
    MIN_THREADS = WEIR_DESCRIPTOR_FEW_ITEMS, /* Each compares one of those. */
    THREAD_STEP = 64,
    THREAD_BYTES = WR_DEPTH * WR_VECTOR
};

_Static_assert(WR_TILE_BYTES <= WR_MAX_TILE_THREADS * THREAD_BYTES, "a block loads a tile at once");
_Static_assert(sizeof(wr_tiles) <= WR_LONG_ARGUMENTS, "the arguments must fit a launch");

static uint64_t item_bytes(const weir_descriptor_move *move)
{
    uint64_t bytes = (uint64_t)move->extent;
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
    if (aligned ? move->extent >= WR_LONG_ALIGNED_EXTENT || orders_agree(move)
                : move->extent >= WR_LONG_RAGGED_EXTENT)
        return false;
    const uint64_t bytes = item_bytes(move);
    return bytes >= WR_TILED_ITEM_BYTES &&
           bytes * (uint64_t)(move->count * move->view_count) >= WR_TILED_BYTES &&
           wr_items_size(move) <= sizeof(wr_items) + WR_TILE_LIST_BYTES;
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
static bool cover_block(wr_box box, wr_tiles *tiles)
{
    uint8_t order[WR_MAX_TILE_RANK];
    wr_source_order(box.axes, box.rank, order);
    bool fits = true;
    tiles->tasks = 1;
    tiles->grid_rank = 0;
    for (uint32_t at = 0; fits && at < box.rank && tiles->grid_rank < 1; at++)
        fits = add_to_grid(&box.axes[at], tiles);
    for (uint32_t at = 0; fits && at < box.rank && tiles->grid_rank < 2; at++)
        fits = add_to_grid(&box.axes[order[at]], tiles);
    for (uint32_t at = 0; fits && at < box.rank; at++)
        fits = add_to_grid(&box.axes[at], tiles);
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
    tiles->ragged_segments = (src | tiles->segment_bytes) % WR_VECTOR != 0;
    tiles->ragged_rows = (dst | (uint64_t)tiles->columns.count * tiles->unit) % WR_WORD != 0;
    const uint32_t lead = src % WR_VECTOR ? WR_VECTOR - WR_WORD : 0;
    tiles->segment_vectors = wr_divisor_of(wr_divide_up(tiles->segment_bytes + lead, WR_VECTOR));
}

static void find_spans(const wr_box *box, wr_tiles *tiles)
{
    tiles->readable[0] = tiles->tile_span[0] = 0;
    tiles->readable[1] = tiles->tile_span[1] = box->unit;
    for (const wr_box_axis *axis = box->axes; axis < box->axes + box->rank; axis++) {
        tiles->readable[axis->src_stride > 0] += (axis->count - 1) * axis->src_stride;
        tiles->tile_span[axis->src_stride > 0] += (axis->extent - 1) * axis->src_stride;
    }
}

/* Sets a block's threads and shared memory. Returns how much of the tile fits, in percent. */
static uint32_t size_block(const weir_descriptor_move *move, uint32_t tile_bytes,
                           wr_tile_launch *launch)
{
    wr_tiles *tiles = &launch->arguments;
    const uint32_t read = tiles->segments.count * tiles->segment_vectors.value * WR_VECTOR;
    const uint32_t written = tiles->rows.count * tiles->columns.count * tiles->unit;
    const uint32_t steps =
        (uint32_t)wr_divide_up(WR_MAX(read, written), THREAD_BYTES * THREAD_STEP);
    const uint32_t threads = WR_MAX(steps * THREAD_STEP, MIN_THREADS);
    tiles->row_step = threads / tiles->row_threads.value * WR_ROW_BATCH;

    const uint32_t borrowed = wr_look_up_bytes(move, MIN_THREADS, WR_ORIGINS);
    tiles->table_offset =
        (uint32_t)wr_divide_up(WR_MAX(tile_bytes, borrowed), WR_VECTOR) * WR_VECTOR;
    tiles->origins_offset = tiles->table_offset + tiles->table_rows * WR_ROW_BYTES;
    launch->geometry.threads = threads;
    const uint32_t column_bytes =
        tiles->store == WR_STORE_UNITS
            ? tiles->columns.count * WR_ROW_BYTES
            : (tiles->columns.count + WR_WORD) * (uint32_t)sizeof(uint16_t);
    tiles->columns_offset = tiles->origins_offset + WR_ORIGINS * (uint32_t)sizeof(wr_origin);
    launch->geometry.shared_bytes = tiles->columns_offset + column_bytes;
    return WR_MIN(100U * WR_TILE_BYTES / read,
                  100U * WR_MAX_SHARED_BYTES / launch->geometry.shared_bytes);
}

/* Finds the largest tile that a block can hold, and the grid of such tiles over one item. */
static bool fit_tile(const weir_descriptor_move *move, wr_tile_launch *launch)
{
    wr_tiles *tiles = &launch->arguments;
    wr_box box;
    wr_box_choose(move, MIN_THREADS, &box);
    for (;;) {
        const uint32_t tile_bytes = wr_lay_out_tile(&box, tiles);
        if (!cover_block(box, tiles))
            return false;
        find_alignments(move, tiles);
        const uint32_t percent = size_block(move, tile_bytes, launch);
        if (percent >= 100)
            break;
        if (tiles->rows.count * tiles->columns.count * tiles->unit < MIN_TILE_BYTES)
            return false;
        wr_box_shrink(&box, percent);
    }
    find_spans(&box, tiles);
    return true;
}

/* Shares the tasks out among blocks. */
static void share_tasks(const wr_launcher *launcher, wr_tile_launch *launch)
{
    wr_tiles *tiles = &launch->arguments;
    const uint64_t resident = (uint64_t)launcher->kernels->multiprocessors *
                              (WR_RESIDENT_THREADS / launch->geometry.threads);
    const uint64_t each = tiles->rows.end_axis <= WR_FEW_AXES ? WR_TILES_EACH - 1 : WR_TILES_EACH;
    const uint64_t turns = WR_MAX(1, tiles->tasks / (resident * each));
    launch->geometry.blocks = wr_blocks_for(launcher, WR_MIN(tiles->tasks, resident * turns));
    tiles->blocks = wr_divisor_of(launch->geometry.blocks);
}

bool wr_tiles_plan(const wr_launcher *launcher, const weir_descriptor_move *move,
                   wr_tile_launch *out_launch)
{
    if (!suits_tiles(move))
        return false;
    wr_tiles *tiles = &out_launch->arguments;
    out_launch->geometry = (wr_geometry){0};
    *tiles = (wr_tiles){
        .dst = move->dst.address,
        .src = move->src.address,
        .placed = move->placement != WEIR_PLACE_ONCE,
    };
    if (!fit_tile(move, out_launch))
        return false;
    tiles->item_tiles = wr_divisor_of(tiles->tasks);
    if (!wr_multiply(tiles->tasks, move->count * move->view_count, &tiles->tasks) ||
        tiles->tasks > WR_MAX_INDEX)
        return false;
    if (tiles->placed)
        wr_pack_items(launcher, move, MIN_THREADS, &tiles->items);

    share_tasks(launcher, out_launch);
    const float tile_bytes = (float)item_bytes(move) / (float)tiles->item_tiles.value;
    tiles->ticks_per_tile = wr_ticks_per_byte(launcher, out_launch->geometry.blocks) * tile_bytes;
    return true;
}
