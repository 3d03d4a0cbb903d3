#include "backends/gpu/kernels/box.h"

#include "backends/gpu/kernels/tuning.h"
#include "hal/base/arithmetic.h"

enum {
    LINE = 128, /* The bytes in which memory is cached. */
    /* With this many tiles along an axis, it matters little how far the last overlaps. */
    MANY_TILES = 8,
    FINE_EXTENT = 3, /* From this on, an extent can shrink by less than half. */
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

/* Lengthens whichever side is shorter, until the tile has that many units. */
static void fill_box(wr_box *box, int64_t units)
{
    uint8_t order[WR_MAX_TILE_RANK];
    wr_source_order(box->axes, box->rank, order);
    /* To write part of a sector costs more than to read part of one. */
    const int64_t aspect = box->dst_alignment >= WR_SECTOR ? 100 : WR_RAGGED_ASPECT;
    for (;;) {
        const frontier dst = find_frontier(box, NULL);
        const frontier src = find_frontier(box, order);
        const bool dst_first = dst.length * 100 <= src.length * aspect;
        if (!grow(box, dst_first ? dst.axis : src.axis, units) &&
            !grow(box, dst_first ? src.axis : dst.axis, units))
            return;
    }
}

/* The steps of `stride` that make a multiple of `bytes`, a power of two. */
static int64_t steps_to(int64_t stride, int64_t bytes)
{
    const int64_t bits = stride | bytes;
    return bytes / (bits & -bits);
}

/* The steps along an axis that keep both sides aligned to `bytes`, or as far as they are. */
static int64_t aligned_step(const wr_box *box, const wr_box_axis *axis, int64_t bytes)
{
    const int64_t dst =
        box->dst_alignment >= WR_SECTOR ? bytes : WR_MIN(box->dst_alignment, WR_WORD);
    const int64_t src = box->src_alignment >= WR_SECTOR ? bytes : 1;
    return WR_MAX(steps_to(axis->dst_stride, dst), steps_to(axis->src_stride, src));
}

/* An extent of at most `limit`, a multiple of `factor`, by which tiles overlap little. */
static int64_t even_extent(const wr_box *box, const wr_box_axis *axis, int64_t limit,
                           int64_t factor)
{
    int64_t step = aligned_step(box, axis, axis->count < MANY_TILES * limit ? WR_SECTOR : LINE);
    /* Rounding down to a step must leave most of the tile. */
    while (step > 1 && (step == 2 ? step : 2 * step) * factor > limit)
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

/*
 * Returns into how many equal parts to split an axis, so that each has an extent of at most `most`,
 * and may shorten it for that. `bytes` is the length of a row without the axis.
 */
static int64_t split_axis(const wr_box *box, wr_box_axis *axis, int64_t most, int64_t bytes)
{
    int64_t parts = divide_up(axis->extent, most);
    const bool in_whole_words =
        axis->extent % parts == 0 && axis->extent / parts * bytes % WR_WORD == 0;
    if (parts == 1 || in_whole_words)
        return parts;
    /* Short rows cost less than a cut in an axis that the tile has whole. */
    if (bytes >= (axis->extent == axis->count ? WR_SECTOR : 2 * LINE)) {
        while (axis->extent % parts != 0)
            parts++;
    } else {
        axis->extent = even_extent(box, axis, axis->extent, parts);
    }
    return parts;
}

/* Takes as many axes for a row as its threads can write, and a factor of the next. */
static void choose_columns(wr_box *box)
{
    int64_t row_bytes;
    const uint32_t contiguous = contiguous_rank(box, &row_bytes);
    box->in_words = box->unit < WR_WORD && row_bytes >= WR_VECTOR;
    const uint32_t candidates = box->in_words ? contiguous : box->rank;
    const int64_t most = box->in_words ? box->row_threads * WR_WORD / box->unit : box->row_threads;

    int64_t columns = 1;
    int64_t parts = 1;
    for (box->column_rank = 0; box->column_rank < candidates && parts == 1; box->column_rank++) {
        wr_box_axis *axis = &box->axes[box->column_rank];
        parts = split_axis(box, axis, most / columns, columns * box->unit);
        box->last_column_extent = axis->extent / parts;
        columns *= box->last_column_extent;
    }
}

/* Short strides do not count: they lie within a tile. */
static void find_alignments(const weir_descriptor_move *move, wr_box *box)
{
    uint64_t dst = move->dst.address | WR_SECTOR;
    uint64_t src = move->src.address | WR_SECTOR;
    for (const weir_descriptor_axis *axis = move->axes; axis < move->axes + move->rank; axis++) {
        dst |= axis->dst_stride > LONG_STRIDE ? (uint64_t)axis->dst_stride : 0;
        src |= wr_magnitude(axis->src_stride) > LONG_STRIDE ? wr_magnitude(axis->src_stride) : 0;
    }
    box->dst_alignment = (int64_t)(dst & -dst);
    box->src_alignment = (int64_t)(src & -src);
}

void wr_box_choose(const weir_descriptor_move *move, uint32_t row_threads, wr_box *box)
{
    const int64_t unit = WR_MIN(move->alignment, WR_WORD);
    box->unit = (uint32_t)unit;
    box->row_threads = row_threads;
    box->rank = 0;
    if (move->extent > unit)
        box->axes[box->rank++] = (wr_box_axis){move->extent / unit, unit, unit, 1};
    for (const weir_descriptor_axis *axis = move->axes; axis < move->axes + move->rank; axis++)
        box->axes[box->rank++] = (wr_box_axis){axis->count, axis->dst_stride, axis->src_stride, 1};
    find_alignments(move, box);
    fill_box(box, WR_TILE_BYTES / unit);
    even_out(box, WR_TILE_BYTES / unit);
    choose_columns(box);
}

/* An axis that is cut already loses least, above all the source's first. Else the longest does. */
static wr_box_axis *axis_to_shrink(wr_box *box)
{
    uint8_t order[WR_MAX_TILE_RANK];
    wr_source_order(box->axes, box->rank, order);
    wr_box_axis *longest = box->axes;
    for (uint32_t at = 0; at < box->rank; at++) {
        wr_box_axis *axis = &box->axes[order[at]];
        if (axis->extent < axis->count && axis->extent >= FINE_EXTENT)
            return axis;
        longest = axis->extent > longest->extent ? axis : longest;
    }
    return longest;
}

void wr_box_shrink(wr_box *box, uint32_t percent)
{
    wr_box_axis *axis = axis_to_shrink(box);
    axis->extent = even_extent(box, axis, WR_MAX(axis->extent * percent / 100, 1), 1);
    choose_columns(box);
}
