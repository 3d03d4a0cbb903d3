#include "hal/base/cpu/block.h"

#include "hal/base/arithmetic.h"
#include "hal/base/cpu/transpose.h"

#include <string.h>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

enum {
    PART_BYTES = 1 << 18,  /* Of a long extent. */
    LONG_EXTENT = 256,     /* From here on, extents use the cache well in any order. */
    TILE_ROW_BYTES = 512,  /* What a group of axes tries to reach. */
    MIN_TILE_ENTRIES = 64, /* A smaller tile costs more to set up than it saves. */
    FEW_REPEATS = 4,       /* The most rows that are interleaved in vector registers. */
    SHORT_ROW = 8,         /* Extents. Starting a loop over fewer costs more than the loop. */
    BAND_ROWS = 256,       /* Short rows that stay in the cache while each column is copied. */
    PATTERN_BYTES = 2048,
    SPLAT_BYTES = 64,   /* That are written at once where a row repeats one extent. */
    MIN_UNCACHED = 4096 /* For less, the fence costs more than the stores save. */
};

/* memcpy() does this too, but only for far more bytes than a thread's share of a copy. */
void wr_copy_uncached(unsigned char *dst, const unsigned char *src, size_t size)
{
    size_t done = 0;
#ifdef __SSE2__
    if (size >= MIN_UNCACHED) {
        done = -(uintptr_t)dst % WR_CACHE_LINE;
        memcpy(dst, src, done);
        for (; size - done >= WR_CACHE_LINE; done += WR_CACHE_LINE)
#pragma GCC unroll 4
            for (size_t i = 0; i < WR_CACHE_LINE; i += sizeof(__m128i))
                _mm_stream_si128((void *)(dst + done + i),
                                 _mm_loadu_si128((const void *)(src + done + i)));
        _mm_sfence();
    }
#endif
    memcpy(dst + done, src + done, size - done);
}

/* Repeats one extent along most of a contiguous row of `count`, and returns how often. */
static inline __attribute__((always_inline)) int64_t
splat(unsigned char *dst, const unsigned char *src, int64_t count, size_t size)
{
    unsigned char repeated[SPLAT_BYTES];
    const size_t end = (size_t)count * size / SPLAT_BYTES * SPLAT_BYTES;
    for (size_t at = 0; at < SPLAT_BYTES; at += size)
        memcpy(repeated + at, src, size);
    for (size_t at = 0; at < end; at += SPLAT_BYTES)
        memcpy(dst + at, repeated, SPLAT_BYTES);
    return (int64_t)(end / size);
}

static inline __attribute__((always_inline)) void
copy_sized(unsigned char *dst, const unsigned char *src, weir_descriptor_axis along, size_t size)
{
    int64_t done = 0;
    if (along.src_stride == 0 && along.dst_stride == (int64_t)size && SPLAT_BYTES % size == 0 &&
        along.count * along.dst_stride / SPLAT_BYTES > 1)
        done = splat(dst, src, along.count, size);
#pragma GCC unroll 4
    for (int64_t i = done; i < along.count; i++)
        memcpy(dst + i * along.dst_stride, src + i * along.src_stride, size);
}

/* Copies extents of `size` bytes along one axis. Common sizes become single instructions. */
static void copy_along(unsigned char *dst, const unsigned char *src, weir_descriptor_axis along,
                       int64_t size)
{
    if (size == 1)
        copy_sized(dst, src, along, 1);
    else if (size == 2)
        copy_sized(dst, src, along, 2);
    else if (size == 3)
        copy_sized(dst, src, along, 3);
    else if (size == 4)
        copy_sized(dst, src, along, 4);
    else if (size == 8)
        copy_sized(dst, src, along, 8);
    else if (size == 16)
        copy_sized(dst, src, along, 16);
    else
        copy_sized(dst, src, along, (size_t)size);
}

/* What the extents of an item are read from: its source, or `period` bytes of a repeated pattern.
 */
typedef struct source {
    const unsigned char *bytes;
    int64_t period; /* 0 for a copy. */
    unsigned char repeated[PATTERN_BYTES];
} source;

static void open_source(source *from, const weir_descriptor_move *move, const wr_item *item)
{
    from->bytes = wr_pointer(item->src);
    from->period = 0;
    if (move->kind == WEIR_DESCRIPTOR_COPY)
        return;
    const int64_t size = WR_MAX(move->pattern_size, 1);
    memcpy(from->repeated, move->pattern, sizeof move->pattern);
    for (int64_t i = 0; move->kind == WEIR_DESCRIPTOR_STORE && i < size; i++)
        from->repeated[i] = (unsigned char)(item->src >> (8 * i));
    from->bytes = from->repeated;
    from->period = item->extent <= PATTERN_BYTES ? item->extent : PATTERN_BYTES / size * size;
    for (int64_t have = size; have < from->period; have *= 2)
        memcpy(from->repeated + have, from->repeated, (size_t)WR_MIN(have, from->period - have));
}

/* Writes bytes `first` to `end` - 1 of the extent at `dst`, whose source is `src_offset` on. */
static void put_part(const wr_block_plan *plan, unsigned char *dst, const source *from,
                     int64_t src_offset, int64_t first, int64_t end)
{
    if (from->period == 0) {
        if (plan->uncached)
            wr_copy_uncached(dst + first, from->bytes + src_offset + first, (size_t)(end - first));
        else
            memcpy(dst + first, from->bytes + src_offset + first, (size_t)(end - first));
        return;
    }
    for (int64_t phase = first % from->period; first < end; phase = 0) {
        const int64_t size = WR_MIN(from->period - phase, end - first);
        memcpy(dst + first, from->bytes + phase, (size_t)size);
        first += size;
    }
}

static void move_parts(const wr_block_plan *plan, const wr_item *item, const source *from,
                       int64_t first, int64_t end)
{
    const weir_descriptor_move *move = plan->move;
    unsigned char *dst = wr_pointer(item->dst);
    wr_cursor at;
    wr_cursor_seek(&at, move->axes, move->rank, first / plan->parts);
    for (int64_t part = first % plan->parts; first < end; part = 0) {
        const int64_t parts = WR_MIN(plan->parts - part, end - first);
        put_part(plan, dst + at.dst, from, at.src, part * PART_BYTES,
                 WR_MIN((part + parts) * PART_BYTES, item->extent));
        first += parts;
        wr_cursor_next(&at, move->axes, move->rank);
    }
}

static void move_rows(const weir_descriptor_move *move, const wr_item *item, const source *from,
                      int64_t first, int64_t end)
{
    unsigned char *dst = wr_pointer(item->dst);
    weir_descriptor_axis row = move->axes[0];
    wr_cursor at;
    wr_cursor_seek(&at, move->axes + 1, move->rank - 1, first / row.count);
    for (int64_t skip = first % row.count; first < end; skip = 0) {
        row.count = WR_MIN(move->axes[0].count - skip, end - first);
        copy_along(dst + at.dst + skip * row.dst_stride,
                   from->bytes + at.src + skip * row.src_stride, row, move->extent);
        first += row.count;
        wr_cursor_next(&at, move->axes + 1, move->rank - 1);
    }
}

/* Copies whole rows, a band of them at a time and column by column. */
static void move_columns(const weir_descriptor_move *move, const wr_item *item, const source *from,
                         int64_t first_row, int64_t end_row)
{
    unsigned char *dst = wr_pointer(item->dst);
    const weir_descriptor_axis row = move->axes[0];
    weir_descriptor_axis column = move->axes[1];
    for (; first_row < end_row; first_row += column.count) {
        wr_cursor at;
        wr_cursor_seek(&at, move->axes + 1, move->rank - 1, first_row);
        column.count =
            WR_MIN(WR_MIN(move->axes[1].count - at.index[0], end_row - first_row), BAND_ROWS);
        for (int64_t i = 0; i < row.count; i++)
            copy_along(dst + at.dst + i * row.dst_stride, from->bytes + at.src + i * row.src_stride,
                       column, move->extent);
    }
}

static void move_extents(const weir_descriptor_move *move, const wr_item *item, const source *from,
                         int64_t first, int64_t end)
{
    const int64_t width = move->axes[0].count;
    if (move->rank > 1 && width < SHORT_ROW && move->axes[1].count >= 2 * SHORT_ROW &&
        move->extent * width <= WR_CACHE_LINE && end - first >= 2 * width) {
        const int64_t first_row = (first + width - 1) / width, end_row = end / width;
        move_rows(move, item, from, first, first_row * width);
        move_columns(move, item, from, first_row, end_row);
        first = end_row * width;
    }
    move_rows(move, item, from, first, end);
}

static int64_t tile_count(const wr_axis_group *group)
{
    return (int64_t)wr_divide_up((uint64_t)group->count, (uint64_t)group->side);
}

/* Lists where a tile's rows begin on the side in which the group is not even. */
static void list_rows(const wr_axis_group *group, int64_t first, bool in_dst, int64_t *rows)
{
    const int64_t count = WR_MIN(group->side, group->count - first);
    const int64_t step = in_dst ? group->axes[0].dst_stride : group->axes[0].src_stride;
    wr_cursor at;
    wr_cursor_seek(&at, group->axes + 1, group->rank - 1, first / group->axes[0].count);
    for (int64_t listed = 0, index = first % group->axes[0].count; listed < count; index = 0) {
        const int64_t base = in_dst ? at.dst : at.src;
        const int64_t stop = WR_MIN(count, listed + group->axes[0].count - index);
        while (listed < stop)
            rows[listed++] = base + index++ * step;
        wr_cursor_next(&at, group->axes + 1, group->rank - 1);
    }
}

/* Copies element by element, in strips of source rows that are evenly spaced. */
static void copy_tile(const wr_tile *tile, const weir_descriptor_axis *across, int64_t first)
{
    weir_descriptor_axis strip = *across;
    for (int64_t i = 0; i < tile->width; i += strip.count) {
        strip.count = WR_MIN(across->count - (first + i) % across->count, tile->width - i);
        /* NOLINTBEGIN(clang-analyzer-core.UndefinedBinaryOperatorResult): the rows are listed. */
        for (int64_t j = 0; j < tile->height; j++)
            copy_along(tile->dst + tile->dst_rows[j] + i * tile->dst_step,
                       tile->src + tile->src_rows[i] + j * tile->src_step, strip,
                       tile->element_size);
        /* NOLINTEND(clang-analyzer-core.UndefinedBinaryOperatorResult) */
    }
}

/* A group of one axis has the same rows in every tile, so they are listed once and then shifted. */
static void move_tiles(const wr_block_plan *plan, const wr_item *item, int64_t first, int64_t end)
{
    const wr_axis_group *across = &plan->across;
    const wr_axis_group *down = &plan->down;
    const int64_t tiles_across = tile_count(across);
    const int64_t tiles_down = tile_count(down);
    wr_tile tile;
    tile.element_size = plan->move->extent;
    tile.dst_step = across->axes[0].dst_stride;
    tile.src_step = down->axes[0].src_stride;
    tile.dst_row_step = down->rank == 1 ? down->axes[0].dst_stride : 0;
    tile.src_row_step = across->rank == 1 ? across->axes[0].src_stride : 0;
    for (int64_t unit = first; unit < end; unit++) {
        const int64_t i = unit % tiles_across * across->side;
        const int64_t j = unit / tiles_across % tiles_down * down->side;
        wr_cursor at;
        wr_cursor_seek(&at, plan->outer.axes, plan->outer.rank, unit / tiles_across / tiles_down);
        tile.dst =
            wr_pointer(item->dst + (uint64_t)(at.dst + i * tile.dst_step + j * tile.dst_row_step));
        tile.src =
            wr_pointer(item->src + (uint64_t)(at.src + j * tile.src_step + i * tile.src_row_step));
        tile.width = WR_MIN(across->side, across->count - i);
        tile.height = WR_MIN(down->side, down->count - j);
        if (across->rank > 1 || unit == first)
            list_rows(across, across->rank > 1 ? i : 0, false, tile.src_rows);
        if (down->rank > 1 || unit == first)
            list_rows(down, down->rank > 1 ? j : 0, true, tile.dst_rows);
        if (!wr_tile_transpose(&tile))
            copy_tile(&tile, across->axes, i);
    }
}

void wr_block_move(const wr_block_plan *plan, const wr_item *item, int64_t first, int64_t end)
{
    const weir_descriptor_move *move = plan->move;
    if (move->kind == WEIR_DESCRIPTOR_COPY && item->dst == item->src)
        return;
    if (plan->tiled) {
        move_tiles(plan, item, first, end);
        return;
    }
    source from;
    open_source(&from, move, item);
    if (move->rank == 0)
        put_part(plan, wr_pointer(item->dst), &from, 0, first * PART_BYTES,
                 WR_MIN(end * PART_BYTES, item->extent));
    else if (move->extent > PATTERN_BYTES)
        move_parts(plan, item, &from, first, end);
    else
        move_extents(move, item, &from, first, end);
}

static void take_axis(wr_axis_group *group, wr_axis_group *rest, uint32_t axis)
{
    group->count = (group->rank > 0 ? group->count : 1) * rest->axes[axis].count;
    group->axes[group->rank++] = rest->axes[axis];
    rest->count /= rest->axes[axis].count;
    memmove(&rest->axes[axis], &rest->axes[axis + 1], (--rest->rank - axis) * sizeof *rest->axes);
}

/* Takes the axis that carries on from a short group, if there is one. */
static bool extend(wr_axis_group *group, wr_axis_group *rest, int64_t extent, bool in_dst)
{
    const int64_t step = in_dst ? group->axes[0].dst_stride : group->axes[0].src_stride;
    int64_t wanted;
    if (group->count * extent >= TILE_ROW_BYTES || !wr_multiply(step, group->count, &wanted))
        return false;
    for (uint32_t axis = 0; axis < rest->rank; axis++) {
        if ((in_dst ? rest->axes[axis].dst_stride : rest->axes[axis].src_stride) == wanted) {
            take_axis(group, rest, axis);
            return true;
        }
    }
    return false;
}

/* Makes tiles as square as the groups allow, and all of about one size. */
static void choose_sides(wr_block_plan *plan)
{
    const int64_t entries = WR_TILE_BYTES / plan->move->extent;
    const bool across_is_short = plan->across.count <= plan->down.count;
    wr_axis_group *shorter = across_is_short ? &plan->across : &plan->down;
    wr_axis_group *longer = across_is_short ? &plan->down : &plan->across;
    int64_t side = 1;
    while (4 * side * side <= entries)
        side *= 2;
    shorter->side = shorter->count < 2 * side ? shorter->count : side;
    side = WR_MIN(entries / shorter->side, WR_TILE_MAX_SIDE);
    longer->side = WR_MIN(longer->count, side >= 32 ? side / 16 * 16 : side);
}

static bool plan_tiles(wr_block_plan *plan, uint32_t down_axis)
{
    const weir_descriptor_move *move = plan->move;
    plan->across.rank = plan->down.rank = 0;
    plan->outer.rank = move->rank;
    plan->outer.count = wr_block_size(move) / move->extent;
    memcpy(plan->outer.axes, move->axes, sizeof move->axes);
    take_axis(&plan->down, &plan->outer, down_axis);
    take_axis(&plan->across, &plan->outer, 0);
    for (bool extended = true; extended;)
        extended = (plan->across.count <= plan->down.count &&
                    extend(&plan->across, &plan->outer, move->extent, true)) ||
                   extend(&plan->down, &plan->outer, move->extent, false) ||
                   extend(&plan->across, &plan->outer, move->extent, true);
    choose_sides(plan);
    return plan->across.side * plan->down.side >= MIN_TILE_ENTRIES;
}

/* To repeat each element a few times is to interleave that many rows, which are all the same. */
static bool repeats_elements(const weir_descriptor_move *move)
{
    return move->kind == WEIR_DESCRIPTOR_COPY && move->rank >= 2 && move->axes[0].src_stride == 0 &&
           move->axes[0].count <= FEW_REPEATS;
}

void wr_block_plan_init(wr_block_plan *plan, const weir_descriptor_move *move)
{
    const uint32_t down_axis = repeats_elements(move) ? 1 : wr_source_axis(move);
    plan->move = move;
    plan->uncached = false;
    plan->parts = (int64_t)wr_divide_up((uint64_t)move->extent, PART_BYTES);
    plan->tiled = down_axis != 0 && move->extent < LONG_EXTENT && plan_tiles(plan, down_axis);
    plan->units = plan->tiled
                      ? plan->outer.count * tile_count(&plan->across) * tile_count(&plan->down)
                      : wr_block_size(move) / move->extent * plan->parts;
}
