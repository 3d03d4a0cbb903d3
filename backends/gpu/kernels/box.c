#include "backends/gpu/kernels/box.h"

#include "backends/gpu/kernels/tuning.h"
#include "hal/base/arithmetic.h"

enum {
    LINE = 128, /* Bytes in which memory is cached. */
    /* With this many tiles along an axis, it matters little how far the last overlaps. */
    MANY_TILES = 8,
    LONG_STRIDE = 2 * LINE
};

static int64_t divide_up(int64_t value, int64_t divisor)
{
    return (value + divisor - 1) / divisor;
}

void wr_source_order(const wr_box_axis *axes, uint32_t rank, uint8_t *order)
{
    for (uint32_t next = 0; next < rank; next++) {
        const uint64_t key = wr_magnitude(axes[next].src_stride) - 1;
        uint32_t at = next;
        for (; at > 0 && wr_magnitude(axes[order[at - 1]].src_stride) - 1 > key; at--)
            order[at] = order[at - 1];
        order[at] = (uint8_t)next;
    }
}

/* The axis along which a tile grows longer on one side. */
typedef struct frontier {
    wr_box_axis *axis; /* NULL if the tile has all of every axis. */
    int64_t length;    /* Units so far. */
} frontier;

/* `order` is the source's, or NULL for the destination's. */
static frontier find_frontier(wr_box *box, const uint8_t *order)
{
    frontier found = {NULL, 1};
    for (uint32_t at = 0; at < box->rank && !found.axis; at++) {
        wr_box_axis *axis = &box->axes[order ? order[at] : at];
        if (order && axis->src_stride == 0)
            break;
        found.length *= axis->extent;
        if (axis->extent < axis->count)
            found.axis = axis;
    }
    return found;
}

static int64_t volume_of(const wr_box *box)
{
    int64_t units = 1;
    for (const wr_box_axis *axis = box->axes; axis < box->axes + box->rank; axis++)
        units *= axis->extent;
    return units;
}

/* The largest extent that an axis can have in a tile of `units`. */
static int64_t room_for(const wr_box *box, const wr_box_axis *axis, int64_t units)
{
    return WR_MIN(units * axis->extent / volume_of(box), axis->count);
}

static bool grow(const wr_box *box, wr_box_axis *axis, int64_t units)
{
    if (!axis)
        return false;
    const int64_t room = room_for(box, axis, units);
    const int64_t before = axis->extent;
    axis->extent = WR_MIN(room, 2 * before);
    return axis->extent > before;
}

/*
 * Lengthens whichever side is shorter, until the tile is full. Returns the units that it may have,
 * which are half as many where both sides are long by then: more and smaller blocks mix better.
 */
static int64_t fill_box(wr_box *box, int64_t units)
{
    uint8_t order[WR_MAX_TILE_RANK];
    wr_source_order(box->axes, box->rank, order);
    /* To write part of a sector costs more than to read part of one. */
    const int64_t aspect = box->dst_aligned ? WR_ALIGNED_ASPECT : WR_RAGGED_ASPECT;
    const int64_t half = WR_TILE_BYTES / 2 / box->unit;
    wr_box_axis *last_of_src = NULL;
    for (;;) {
        const frontier dst = find_frontier(box, NULL);
        const frontier src = find_frontier(box, order);
        if (WR_MIN(dst.length, src.length) * box->unit >= WR_LONG_SIDE && volume_of(box) <= half)
            units = WR_MIN(units, half);
        const bool dst_first = dst.length * 100 <= src.length * aspect;
        if (dst_first && grow(box, dst.axis, units))
            continue;
        if (dst_first && dst.axis && dst.axis->extent == 1 && last_of_src &&
            last_of_src->extent >= 4 && last_of_src > dst.axis &&
            dst.length * box->unit < WR_SHORT_ROW) {
            dst.axis->extent = 2;
            last_of_src->extent = room_for(box, last_of_src, units);
            return units;
        }
        if (grow(box, src.axis, units))
            last_of_src = src.axis;
        else if (!grow(box, dst.axis, units))
            return units;
    }
}

/* The steps along an axis that keep a side aligned to `bytes`, or to a word if it is not aligned.
 */
static int64_t aligned_step(const wr_box *box, const wr_box_axis *axis, int64_t bytes)
{
    const uint64_t dst = box->dst_aligned ? (uint64_t)bytes : WR_WORD;
    const uint64_t src = box->src_aligned ? (uint64_t)bytes : WR_WORD;
    const uint64_t dst_bits = (uint64_t)axis->dst_stride | dst;
    const uint64_t src_bits = (uint64_t)axis->src_stride | src;
    return (int64_t)WR_MAX(dst / (dst_bits & -dst_bits), src / (src_bits & -src_bits));
}

/* An extent of at most `limit`, a multiple of `factor`, by which tiles overlap little. */
static int64_t even_extent(const wr_box *box, const wr_box_axis *axis, int64_t limit,
                           int64_t factor)
{
    int64_t step = aligned_step(box, axis, axis->count < MANY_TILES * limit ? WR_SECTOR : LINE);
    while (step > 1 && 2 * step * factor > limit)
        step /= 2;
    step *= factor;

    const int64_t steps = divide_up(axis->count, step);
    const int64_t tiles = divide_up(steps, limit / step);
    const int64_t fewer = divide_up(steps, tiles);
    const int64_t more = divide_up(steps, tiles + 1);
    /* A tile costs about half a step more than its extent. */
    return step * ((tiles + 1) * (2 * more + 1) < tiles * (2 * fewer + 1) ? more : fewer);
}

/* Evens out the axes that the tile has in part, and then shares out what that has freed. */
static void even_out(wr_box *box, int64_t units)
{
    for (int pass = 0; pass < 2; pass++) {
        for (wr_box_axis *axis = box->axes; axis < box->axes + box->rank; axis++) {
            if (axis->extent == 1 || axis->extent == axis->count)
                continue;
            const int64_t limit = pass == 0 ? axis->extent : room_for(box, axis, units);
            axis->extent = limit == axis->count ? limit : even_extent(box, axis, limit, 1);
        }
    }
}

/* How many of the first axes make a contiguous row of the tile, and its bytes. */
static uint32_t contiguous_rank(const wr_box *box, int64_t *out_bytes)
{
    uint32_t rank = 0;
    *out_bytes = box->unit;
    while (rank < box->rank && box->axes[rank].dst_stride == *out_bytes &&
           box->axes[rank].extent > 1)
        *out_bytes *= box->axes[rank++].extent;
    return rank;
}

/* Takes as many axes for a row as `lanes` threads can write, and a factor of the next. */
static void choose_columns(wr_box *box, uint32_t lanes)
{
    int64_t row_bytes;
    const uint32_t contiguous = contiguous_rank(box, &row_bytes);
    box->in_words = box->unit < WR_WORD && row_bytes >= WR_VECTOR;
    const uint32_t candidates = box->in_words ? contiguous : box->rank;
    const int64_t most = box->in_words ? lanes * WR_WORD / box->unit : lanes;

    int64_t columns = 1;
    for (box->column_rank = 0; box->column_rank < candidates && 2 * columns <= most;) {
        wr_box_axis *axis = &box->axes[box->column_rank];
        int64_t parts = divide_up(axis->extent, most / columns);
        const int64_t bytes = columns * box->unit;
        const bool whole = axis->extent == axis->count;
        if (parts > 1 && whole && bytes >= WR_SECTOR) {
            while (axis->extent % parts != 0)
                parts++;
        } else if (parts > 1 &&
                   axis->extent * bytes % (parts * WR_WORD) + axis->extent % parts != 0) {
            if (bytes >= 2 * LINE)
                return;
            axis->extent = even_extent(box, axis, axis->extent, parts);
        }
        box->column_rank++;
        box->last_column_extent = axis->extent / parts;
        columns *= box->last_column_extent;
        if (parts > 1)
            return;
    }
}

/*
 * If tiles would cut rows inside sectors, makes them overlap by one instead. That is not worth its
 * cost for short rows, nor needed for long ones.
 */
static void overlap_rows(wr_box *box)
{
    int64_t row_bytes;
    if (box->dst_aligned || !box->in_words || contiguous_rank(box, &row_bytes) != box->column_rank)
        return;
    wr_box_axis *cut = &box->axes[box->column_rank - 1];
    const int64_t overlap = divide_up(WR_SECTOR, cut->dst_stride);
    if (cut->extent == cut->count || cut->extent != box->last_column_extent ||
        overlap * 100 > cut->extent * WR_OVERLAP_PERCENT)
        return;
    const int64_t before = divide_up(cut->count, cut->extent);
    const int64_t after = divide_up(cut->count - overlap, cut->extent - overlap);
    if ((after - before) * 100 <= before * WR_OVERLAP_PERCENT)
        cut->overlap = overlap;
}

/* Sets whether each side is aligned. What steps by less than a tile is long lies within one. */
static void find_aligned_sides(const weir_descriptor_move *move, wr_box *box)
{
    uint64_t dst = move->dst.address;
    uint64_t src = move->src.address;
    for (const weir_descriptor_axis *axis = move->axes; axis < move->axes + move->rank; axis++) {
        dst |= axis->dst_stride > LONG_STRIDE ? (uint64_t)axis->dst_stride : 0;
        src |= wr_magnitude(axis->src_stride) > LONG_STRIDE ? wr_magnitude(axis->src_stride) : 0;
    }
    box->dst_aligned = dst % WR_SECTOR == 0;
    box->src_aligned = src % WR_SECTOR == 0;
}

void wr_box_choose(const weir_descriptor_move *move, int64_t bytes, uint32_t lanes, wr_box *box)
{
    const int64_t unit = WR_MIN(move->alignment, WR_WORD);
    box->unit = (uint32_t)unit;
    box->rank = 0;
    if (move->run > unit)
        box->axes[box->rank++] = (wr_box_axis){move->run / unit, unit, unit, 1, 0};
    for (const weir_descriptor_axis *axis = move->axes; axis < move->axes + move->rank; axis++)
        box->axes[box->rank++] =
            (wr_box_axis){axis->count, axis->dst_stride, axis->src_stride, 1, 0};
    find_aligned_sides(move, box);
    even_out(box, fill_box(box, bytes / unit));
    choose_columns(box, lanes);
    overlap_rows(box);
}
