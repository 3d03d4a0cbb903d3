#include "backends/gpu/kernels/box.h"

#include "backends/gpu/kernels/tuning.h"
#include "hal/base/arithmetic.h"

enum {
    SECTOR = 32, /* The bytes in which memory is read and written, */
    LINE = 128,  /* and those in which it is cached. */
    /* With this many tiles along an axis, it matters little how far the last overlaps. */
    MANY_TILES = 8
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

/* The largest extent that an axis can have in a tile of `units`. */
static int64_t room_for(const wr_box *box, const wr_box_axis *axis, int64_t units)
{
    int64_t others = 1;
    for (const wr_box_axis *other = box->axes; other < box->axes + box->rank; other++)
        others *= other == axis ? 1 : other->extent;
    return WR_MIN(units / others, axis->count);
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

/* Lengthens whichever side is shorter, until the tile is full. */
static void fill_box(wr_box *box, int64_t units)
{
    uint8_t order[WR_MAX_TILE_RANK];
    wr_source_order(box->axes, box->rank, order);
    for (bool grown = true; grown;) {
        const frontier dst = find_frontier(box, NULL);
        const frontier src = find_frontier(box, order);
        const bool dst_first = dst.length * 100 <= src.length * WR_TILE_ASPECT;
        grown = grow(box, dst_first ? dst.axis : src.axis, units) ||
                grow(box, dst_first ? src.axis : dst.axis, units);
    }
}

/* The steps along an axis that keep both sides aligned to `bytes`: a power of two. */
static int64_t aligned_step(const wr_box_axis *axis, int64_t bytes)
{
    const int64_t strides = axis->dst_stride | axis->src_stride | bytes;
    return bytes / (strides & -strides);
}

/* An extent of at most `limit`, a multiple of `factor`, by which tiles overlap little. */
static int64_t even_extent(const wr_box_axis *axis, int64_t limit, int64_t factor)
{
    int64_t step = aligned_step(axis, LINE);
    if (axis->count < MANY_TILES * limit)
        step = WR_MIN(aligned_step(axis, SECTOR), factor > 1 ? SECTOR : axis->count & -axis->count);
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
            axis->extent = limit == axis->count ? limit : even_extent(axis, limit, 1);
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
        const int64_t parts = divide_up(axis->extent, most / columns);
        const bool divides = axis->extent % parts == 0;
        const bool whole_words = axis->extent / parts * columns * box->unit % WR_WORD == 0;
        if (parts > 1 && !(divides && whole_words)) {
            if (columns * box->unit >= LINE)
                return;
            axis->extent = even_extent(axis, axis->extent, parts);
        }
        box->column_rank++;
        box->last_column_extent = axis->extent / parts;
        columns *= box->last_column_extent;
        if (parts > 1)
            return;
    }
}

void wr_box_choose(const weir_descriptor_move *move, int64_t bytes, uint32_t lanes, wr_box *box)
{
    const int64_t unit = WR_MIN(move->alignment, WR_WORD);
    box->unit = (uint32_t)unit;
    box->rank = 0;
    if (move->run > unit)
        box->axes[box->rank++] = (wr_box_axis){move->run / unit, unit, unit, 1};
    for (const weir_descriptor_axis *axis = move->axes; axis < move->axes + move->rank; axis++)
        box->axes[box->rank++] = (wr_box_axis){axis->count, axis->dst_stride, axis->src_stride, 1};
    fill_box(box, bytes / unit);
    even_out(box, bytes / unit);
    choose_columns(box, lanes);
}
