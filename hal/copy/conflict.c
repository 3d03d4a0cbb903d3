/*
 * The bus carries a piece of 4 KiB in less time than it takes to sort one. But small pieces are
 * mostly pages, which lie on a grid, and there a bit for each cell tells the same. Only others are
 * sorted.
 */
#include "hal/copy/conflict.h"

#include <string.h>

enum {
    WORD_BITS = 64,
    DIGIT_BITS = 8,
    DIGITS = 1 << DIGIT_BITS,
    FEW_INTERVALS = 32
};

typedef struct interval {
    uint64_t first;
    uint64_t size_and_write; /* Twice the size, plus 1 if it is written. */
} interval;

_Static_assert(WR_CONFLICT_ROOM >= 4 * sizeof(interval), "a read and a write, each sorted aside");

/* Where the pieces write, in the numbers of wr_byte_number(). */
typedef struct territory {
    uint64_t first;
    uint64_t end;
    uint64_t bits; /* No piece that meets it begins or ends on a finer grid than their lowest. */
    bool is_read;  /* Most batches read nowhere near where they write. */
} territory;

static uint64_t first_written(const weir_piece *piece)
{
    return wr_byte_number(piece->dst, piece->dst_offset);
}

static uint64_t first_read(const weir_piece *piece)
{
    return wr_byte_number(piece->src, piece->src_offset);
}

static bool meets(const territory *land, uint64_t first, uint64_t size)
{
    return first < land->end && first + size > land->first;
}

static territory survey(const weir_piece *pieces, size_t count)
{
    const uint64_t origin = first_written(pieces);
    territory land = {origin, origin};
    for (const weir_piece *piece = pieces; piece < pieces + count; piece++) {
        const uint64_t first = first_written(piece);
        land.first = WR_MIN(land.first, first);
        land.end = WR_MAX(land.end, first + piece->size);
        land.bits |= (first - origin) | piece->size;
    }
    const weir_buffer *elsewhere = NULL;
    for (const weir_piece *piece = pieces; piece < pieces + count; piece++) {
        if (piece->src == elsewhere)
            continue;
        if (!meets(&land, wr_byte_number(piece->src, 0), piece->src->size)) {
            elsewhere = piece->src;
        } else if (meets(&land, first_read(piece), piece->size)) {
            land.bits |= first_read(piece) - origin;
            land.is_read = true;
        }
    }
    return land;
}

/* Whether any of some cells is marked. If `marking`, all are afterwards. */
static inline bool find_marked(uint64_t *marks, uint64_t first, uint64_t end, bool marking)
{
    uint64_t *word = &marks[first / WORD_BITS];
    uint64_t mask = UINT64_MAX << first % WORD_BITS;
    for (; word < &marks[(end - 1) / WORD_BITS]; word++, mask = UINT64_MAX) {
        if (*word & mask)
            return true;
        *word |= marking ? mask : 0;
    }
    mask &= UINT64_MAX >> (0 - end) % WORD_BITS;
    if (*word & mask)
        return true;
    *word |= marking ? mask : 0;
    return false;
}

/* A cell has 2 to the power of `shift` bytes. `marks` is clear. */
static bool conflict_on_grid(const weir_piece *pieces, size_t count, territory land, int shift,
                             uint64_t *marks)
{
    for (const weir_piece *piece = pieces; piece < pieces + count; piece++) {
        const uint64_t first = first_written(piece) - land.first;
        if (find_marked(marks, first >> shift, (first + piece->size) >> shift, true))
            return true;
    }
    for (const weir_piece *piece = pieces; land.is_read && piece < pieces + count; piece++) {
        if (!meets(&land, first_read(piece), piece->size))
            continue;
        const uint64_t first = WR_MAX(first_read(piece), land.first) - land.first;
        const uint64_t end = WR_MIN(first_read(piece) + piece->size, land.end) - land.first;
        if (find_marked(marks, first >> shift, end >> shift, false))
            return true;
    }
    return false;
}

static void sort_few(interval *intervals, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        const interval next = intervals[i];
        size_t at = i;
        for (; at > 0 && intervals[at - 1].first > next.first; at--)
            intervals[at] = intervals[at - 1];
        intervals[at] = next;
    }
}

static void sort_by_digit(const interval *from, interval *to, size_t count, int shift)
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
static const interval *sort(interval *intervals, interval *spare, size_t count)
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
        interval *sorted = spare;
        const int shift = __builtin_ctzll(differing);
        sort_by_digit(intervals, sorted, count, shift);
        differing &= ~((uint64_t)(DIGITS - 1) << shift);
        spare = intervals;
        intervals = sorted;
    }
    return intervals;
}

static bool sorted_conflict(const interval *intervals, size_t count)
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

static bool conflict_when_sorted(const weir_piece *pieces, size_t count, territory land,
                                 interval *intervals)
{
    size_t listed = 0;
    for (const weir_piece *piece = pieces; piece < pieces + count; piece++)
        intervals[listed++] = (interval){first_written(piece), 2 * piece->size + 1};
    for (const weir_piece *piece = pieces; land.is_read && piece < pieces + count; piece++)
        if (meets(&land, first_read(piece), piece->size))
            intervals[listed++] = (interval){first_read(piece), 2 * piece->size};
    return sorted_conflict(sort(intervals, intervals + listed, listed), listed);
}

bool wr_pieces_conflict(const weir_piece *pieces, size_t count, void *room)
{
    const territory land = survey(pieces, count);
    const int shift = __builtin_ctzll(land.bits);
    const uint64_t words = wr_divide_up((land.end - land.first) >> shift, WORD_BITS);
    if (words > count * (WR_CONFLICT_ROOM / sizeof(uint64_t)))
        return conflict_when_sorted(pieces, count, land, room);
    return conflict_on_grid(pieces, count, land, shift, memset(room, 0, words * sizeof(uint64_t)));
}
