#include "hal/copy/overlap.h"

#include "hal/base/error.h"

enum {
    DIGIT_BITS = 8,
    DIGITS = 1 << DIGIT_BITS,
    FEW_INTERVALS = 32
};

wr_region wr_numbered_region(const weir_view *view)
{
    wr_region region = wr_region_of_view(view);
    region.offset = (int64_t)wr_byte_number(view->buffer, (size_t)region.offset);
    return region;
}

bool wr_views_meet(const weir_view *a, const weir_view *b)
{
    const uint64_t a_first = wr_byte_number(a->buffer, 0);
    const uint64_t b_first = wr_byte_number(b->buffer, 0);
    if (a_first + a->buffer->size <= b_first || b_first + b->buffer->size <= a_first)
        return false;
    const wr_region of_a = wr_numbered_region(a);
    const wr_region of_b = wr_numbered_region(b);
    return wr_regions_overlap(&of_a, &of_b, NULL) != WR_DISJOINT;
}

weir_status wr_check_distinct(const weir_view *view, const char *role)
{
    switch (wr_strided_self_overlap(view->element_size, view->rank, view->shape, view->strides)) {
    case WR_DISJOINT:
        return WEIR_OK;
    case WR_OVERLAPPING:
        return wr_fail(WEIR_INVALID_ARGUMENT, "%s has elements that overlap", role);
    default:
        return wr_fail(WEIR_UNSUPPORTED,
                       "%s has strides too tangled to tell whether its elements overlap", role);
    }
}

static void sort_few(wr_interval *intervals, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        const wr_interval next = intervals[i];
        size_t at = i;
        for (; at > 0 && intervals[at - 1].first > next.first; at--)
            intervals[at] = intervals[at - 1];
        intervals[at] = next;
    }
}

static void sort_by_digit(const wr_interval *from, wr_interval *to, size_t count, int shift)
{
    uint32_t starts[DIGITS] = {0};
    for (size_t i = 0; i < count; i++)
        starts[from[i].first >> shift & (DIGITS - 1)]++;
    for (uint32_t digit = 0, total = 0; digit < DIGITS; digit++) {
        const uint32_t these = starts[digit];
        starts[digit] = total;
        total += these;
    }
    for (size_t i = 0; i < count; i++)
        to[starts[from[i].first >> shift & (DIGITS - 1)]++] = from[i];
}

/* A radix sort on just the bits that differ. Returns whichever array has the result. */
static const wr_interval *sort(wr_interval *intervals, wr_interval *spare, size_t count)
{
    uint64_t differing = 0;
    bool rising = true;
    for (size_t i = 1; i < count; i++) {
        differing |= intervals[i].first ^ intervals[0].first;
        rising &= intervals[i].first >= intervals[i - 1].first;
    }
    if (rising || count <= FEW_INTERVALS) {
        sort_few(intervals, count);
        return intervals;
    }
    while (differing != 0) {
        wr_interval *sorted = spare;
        const int shift = __builtin_ctzll(differing);
        sort_by_digit(intervals, sorted, count, shift);
        differing &= ~((uint64_t)(DIGITS - 1) << shift);
        spare = intervals;
        intervals = sorted;
    }
    return intervals;
}

static bool sorted_conflict(const wr_interval *intervals, size_t count)
{
    uint64_t touched_end = 0;
    uint64_t written_end = 0;
    for (size_t i = 0; i < count; i++) {
        const bool writes = intervals[i].size_and_write % 2 != 0;
        const uint64_t end = intervals[i].first + intervals[i].size_and_write / 2;
        if (intervals[i].first < (writes ? touched_end : written_end))
            return true;
        touched_end = WR_MAX(touched_end, end);
        written_end = writes ? end : written_end;
    }
    return false;
}

bool wr_pieces_conflict(const weir_piece *pieces, size_t count, wr_interval *room)
{
    uint64_t lowest = UINT64_MAX;
    uint64_t highest = 0;
    size_t listed = count;
    for (size_t i = 0; i < count; i++) {
        const uint64_t first = wr_byte_number(pieces[i].dst, pieces[i].dst_offset);
        room[i] = (wr_interval){first, 2 * pieces[i].size + 1};
        lowest = WR_MIN(lowest, first);
        highest = WR_MAX(highest, first + pieces[i].size);
    }
    /* Most batches read nowhere near where they write. */
    for (size_t i = 0; i < count; i++) {
        const uint64_t first = wr_byte_number(pieces[i].src, pieces[i].src_offset);
        if (first < highest && first + pieces[i].size > lowest)
            room[listed++] = (wr_interval){first, 2 * pieces[i].size};
    }
    return sorted_conflict(sort(room, room + listed, listed), listed);
}
