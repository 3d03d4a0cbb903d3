/*
 * Shared memory holds each segment as the source does, gaps and direction included, and segments
 * lie a pitch apart in the destination's order. The pitch is what keeps threads in different banks.
 */
#include "backends/gpu/kernels/layout.h"

#include "backends/gpu/kernels/launcher.h"
#include "hal/base/arithmetic.h"

enum {
    BANKS = 32,
    MAX_GAP = 12,      /* Unwanted bytes that a segment may step over. */
    LONG_SEGMENT = 64, /* Bytes from which a segment is read well enough by itself. */
    SKEWED_SEGMENTS = 16
};

typedef struct layout {
    uint32_t unit;
    uint32_t rank;
    uint32_t column_rank;
    wr_box_axis axes[WR_MAX_TILE_RANK]; /* Those with an extent, columns first. */
    uint8_t order[WR_MAX_TILE_RANK];    /* The source's. */
    /* Segments that a step along an axis moves by, or 0 for an axis within the segment. */
    int32_t segment_steps[WR_MAX_TILE_RANK];
    int32_t segments; /* With any that pad. */
    int32_t pitch;
} layout;

static void list_axes(const wr_box *box, layout *tile)
{
    for (uint32_t at = 0; at < box->rank; at++) {
        wr_box_axis axis = box->axes[at];
        const bool last_column = at + 1 == box->column_rank;
        if (last_column) {
            const int64_t inner = box->last_column_extent;
            if (inner > 1)
                tile->axes[tile->rank++] =
                    (wr_box_axis){0, axis.dst_stride, axis.src_stride, inner};
            tile->column_rank = tile->rank;
            axis = (wr_box_axis){0, axis.dst_stride * inner, axis.src_stride * inner,
                                 axis.extent / inner};
        }
        if (axis.extent > 1)
            tile->axes[tile->rank++] = axis;
    }
    wr_source_order(tile->axes, tile->rank, tile->order);
}

/* Marks the axes that are not in the segment, and returns its bytes. */
static uint32_t choose_segment(layout *tile)
{
    uint64_t bytes = tile->unit;
    bool open = true;
    int64_t columns = 1; /* In the segment. */
    for (uint32_t at = 0; at < tile->rank; at++) {
        const uint32_t index = tile->order[at];
        const wr_box_axis *axis = &tile->axes[index];
        const uint64_t stride = wr_magnitude(axis->src_stride);
        const bool column = index < tile->column_rank;
        /* Threads would be `stride` apart, and only between segments can that be padded. */
        const bool collides = stride >= WR_VECTOR && stride % (UINT64_C(8) * tile->unit) == 0;
        if (stride > bytes + MAX_GAP || (column && ((collides && columns < BANKS / 2) ||
                                                    (bytes >= LONG_SEGMENT && columns == 1))))
            open = false;
        tile->segment_steps[index] = !open && stride != 0;
        if (open)
            bytes += stride * (uint64_t)(axis->extent - 1);
        columns *= column ? axis->extent : 1;
    }
    return (uint32_t)bytes;
}

/*
 * A thread that makes words takes `units` segments in a row, so no pitch can spread threads over
 * all banks. A spare word after every `units` segments does. Rows then move by whole such groups.
 */
static void number_segments(layout *tile, int32_t units, wr_tiles *tiles)
{
    tile->segments = 1;
    for (uint32_t at = 0; at < tile->rank; at++) {
        if (tile->segment_steps[at]) {
            tile->segment_steps[at] = tile->segments;
            tile->segments *= (int32_t)tile->axes[at].extent;
        }
        if (at + 1 == tile->column_rank && units > 1 && tile->segment_steps[0] &&
            tile->segments >= SKEWED_SEGMENTS) {
            tiles->skewed = true;
            tile->segments += -tile->segments & (units - 1);
        }
    }
}

/* How many rows lie side by side in words of shared memory, if all words are like that; or 0. */
static uint32_t rows_side_by_side(const layout *tile)
{
    uint64_t bytes = tile->unit;
    bool dense = true;
    for (uint32_t at = 0; at < tile->rank; at++) {
        const uint32_t index = tile->order[at];
        const uint64_t stride = wr_magnitude(tile->axes[index].src_stride);
        if (tile->segment_steps[index])
            continue;
        dense = dense && index >= tile->column_rank && stride == bytes;
        if (dense)
            bytes *= (uint64_t)tile->axes[index].extent;
        else if (stride % WR_WORD != 0)
            return 0;
    }
    return bytes > WR_WORD / 2 ? (uint32_t)bytes / tile->unit : 0;
}

/* Where a thread reads first: which segment, and where in it. */
typedef struct probe {
    int32_t segment;
    int32_t offset;
} probe;

static probe probe_column(const layout *tile, uint32_t column)
{
    probe found = {0, 0};
    for (uint32_t at = 0; at < tile->column_rank && column != 0; at++) {
        const uint32_t extent = (uint32_t)tile->axes[at].extent;
        const int32_t digit = (int32_t)(column % extent);
        column /= extent;
        if (tile->segment_steps[at])
            found.segment += digit * tile->segment_steps[at];
        else
            found.offset += digit * (int32_t)tile->axes[at].src_stride;
    }
    return found;
}

/* The most words that the probes want of one bank. */
static uint32_t count_conflicts(const probe *probes, uint32_t count, int32_t pitch)
{
    uint32_t last[BANKS];
    uint32_t wanted[BANKS] = {0};
    uint32_t worst = 0;
    for (uint32_t at = 0; at < count; at++) {
        const uint32_t word = (uint32_t)(probes[at].segment * pitch + probes[at].offset) / WR_WORD;
        const uint32_t bank = word % BANKS;
        wanted[bank] += wanted[bank] == 0 || last[bank] != word;
        last[bank] = word;
        worst = WR_MAX(worst, wanted[bank]);
    }
    return worst;
}

/* Tries the pitches that waste little on the first threads of a row. */
static int32_t choose_pitch(const layout *tile, uint32_t units, const wr_tiles *tiles)
{
    const int32_t words = (int32_t)wr_divide_up(tiles->segment_bytes, WR_WORD) | 1;
    int32_t best = words * WR_WORD;
    if (tiles->skewed || tile->segments == 1)
        return best;

    probe probes[BANKS];
    const uint32_t count = WR_MIN(tiles->row_threads.value, BANKS);
    for (uint32_t thread = 0; thread < count; thread++)
        probes[thread] = probe_column(tile, thread * units);
    uint32_t fewest = count_conflicts(probes, count, best);
    for (int32_t pad = 1; fewest > 1 + (uint32_t)pad / 8 && pad < WR_MIN(BANKS, 2 + words / 8);
         pad++) {
        const uint32_t conflicts = count_conflicts(probes, count, (words + pad) * WR_WORD);
        if (conflicts < fewest) {
            fewest = conflicts;
            best = (words + pad) * WR_WORD;
        }
    }
    return best;
}

static int32_t shared_stride(const layout *tile, uint32_t index)
{
    const int32_t step = tile->segment_steps[index];
    return step ? step * tile->pitch : (int32_t)tile->axes[index].src_stride;
}

static void add_axis(wr_tiles *tiles, wr_walk *walk, int64_t extent, int64_t stride, int32_t shared)
{
    tiles->axes[walk->end_axis++] = (wr_walk_axis){stride, shared, wr_divisor_of((uint64_t)extent)};
    walk->count *= (uint32_t)extent;
}

static wr_walk walk_after(const wr_walk *before)
{
    return (wr_walk){.count = 1, .first_axis = before->end_axis, .end_axis = before->end_axis};
}

static void walk_segments(const layout *tile, wr_tiles *tiles)
{
    wr_walk *walk = &tiles->segments;
    *walk = (wr_walk){.count = 1};
    for (uint32_t at = 0; at < tile->rank; at++) {
        const uint32_t index = tile->order[at];
        const wr_box_axis *axis = &tile->axes[index];
        if (tile->segment_steps[index])
            add_axis(tiles, walk, axis->extent, axis->src_stride, shared_stride(tile, index));
        else if (axis->src_stride < 0)
            walk->origin += (axis->extent - 1) * axis->src_stride;
    }
}

static void walk_columns(const layout *tile, wr_tiles *tiles)
{
    wr_walk *walk = &tiles->columns;
    *walk = walk_after(&tiles->segments);
    for (uint32_t index = 0; index < tile->column_rank; index++) {
        const wr_box_axis *axis = &tile->axes[index];
        const int32_t shared = shared_stride(tile, index);
        add_axis(tiles, walk, axis->extent, axis->dst_stride, shared);
        if (shared < 0)
            walk->shared_origin -= (int32_t)(axis->extent - 1) * shared;
    }
}

/* Rows go forwards through shared memory, and so backwards through a reversed destination. */
static void walk_rows(const layout *tile, wr_tiles *tiles)
{
    wr_walk *walk = &tiles->rows;
    *walk = walk_after(&tiles->columns);
    for (uint32_t at = 0; at < tile->rank; at++) {
        const uint32_t index = tile->order[at];
        if (index < tile->column_rank)
            continue;
        const wr_box_axis *axis = &tile->axes[index];
        const int32_t shared = shared_stride(tile, index);
        const int32_t sign = shared < 0 ? -1 : 1;
        add_axis(tiles, walk, axis->extent, sign * axis->dst_stride, sign * shared);
        if (shared < 0)
            walk->origin += (axis->extent - 1) * axis->dst_stride;
    }
}

/* Chooses how rows are written, which decides how their table is padded. */
static void choose_store(const layout *tile, uint32_t units, wr_tiles *tiles)
{
    uint32_t group = units > 1 ? rows_side_by_side(tile) : 0;
    uint32_t padded = group + (-group & (units - 1));
    tiles->store = WR_STORE_TRANSPOSED;
    if (group == 0) {
        tiles->store = units > 1 ? WR_STORE_GATHERED : WR_STORE_UNITS;
        group = padded = 1;
    }
    tiles->row_group = group;
    tiles->padded_group = wr_divisor_of(padded);
    const uint32_t rows = tiles->rows.count / group * padded;
    tiles->table_rows = rows + (-rows & (WR_ROW_BATCH - 1));
}

uint32_t wr_lay_out_tile(const wr_box *box, wr_tiles *tiles)
{
    const uint32_t units = box->in_words ? WR_WORD / box->unit : 1; /* That a thread writes. */
    layout tile = {.unit = box->unit};
    list_axes(box, &tile);
    uint32_t columns = 1;
    for (uint32_t at = 0; at < tile.column_rank; at++)
        columns *= (uint32_t)tile.axes[at].extent;

    tiles->unit = box->unit;

    tiles->row_threads = wr_divisor_of(columns / units);
    tiles->segment_bytes = choose_segment(&tile);
    tiles->skewed = false;
    number_segments(&tile, (int32_t)units, tiles);
    tile.pitch = choose_pitch(&tile, units, tiles);
    tiles->skew_period = wr_divisor_of((uint64_t)tile.pitch * units);

    walk_segments(&tile, tiles);
    walk_columns(&tile, tiles);
    walk_rows(&tile, tiles);
    choose_store(&tile, units, tiles);
    const uint32_t spare = tiles->skewed ? (uint32_t)tile.segments / units * WR_WORD : 0;
    return (uint32_t)(tile.segments * tile.pitch) + spare;
}
