#include "hal/prefetch/residency.h"

#include "hal/base/arithmetic.h"

/* The link carries this in about a millisecond, which bridges the usual pauses of a caller. */
#define AMPLE_RING ((size_t)64 << 20)

wr_ring wr_ring_lay_out(size_t start, size_t memory, size_t largest)
{
    const size_t units = (memory - start) / WR_ITEM_ALIGNMENT;
    const size_t segments = largest > 0 ? (memory - start) / wr_item_align(largest) : 0;
    return (wr_ring){start, segments > 1 ? units / segments * WR_ITEM_ALIGNMENT
                                         : wr_item_align(memory - start)};
}

/* Each byte of the ring is one more to upload in every pass. Two items are needed for any overlap,
 * and a third, which evens out the work, is worth up to an eighth of the memory. */
static size_t ring_size(size_t largest, size_t memory)
{
    if (largest > memory / 2)
        return memory;
    const size_t wanted = WR_MAX(3 * largest, AMPLE_RING);
    return WR_MAX(2 * largest, WR_MIN(wanted, memory / 8));
}

static int compare(size_t a, size_t b)
{
    return (a > b) - (a < b);
}

static int largest_first(const void *left, const void *right)
{
    const wr_candidate *a = left;
    const wr_candidate *b = right;
    return a->size != b->size ? compare(b->size, a->size) : compare(a->item, b->item);
}

static int most_used_first(const void *left, const void *right)
{
    const wr_candidate *a = left;
    const wr_candidate *b = right;
    return a->uses != b->uses ? compare(b->uses, a->uses) : compare(a->position, b->position);
}

/* The memory that residents may take. */
typedef struct allowance {
    size_t used;
    size_t limit;
} allowance;

static bool settle(wr_candidate *candidate, allowance *room)
{
    if (candidate->home != WR_NOWHERE || candidate->size > room->limit - room->used)
        return false;
    candidate->home = room->used;
    room->used += candidate->size;
    return true;
}

/* Keeping the few largest items, such as a table of embeddings, lets the ring be small. */
static allowance settle_largest(wr_candidate *candidates, size_t count, size_t memory)
{
    size_t ring = memory;
    size_t kept = 0;
    qsort(candidates, count, sizeof *candidates, largest_first);
    for (size_t i = 0, bytes = 0; i <= count && bytes <= memory; i++) {
        const size_t needed = i < count ? ring_size(candidates[i].size, memory) : 0;
        if (needed < ring && needed <= memory - bytes) {
            ring = needed;
            kept = i;
        }
        bytes += i < count ? candidates[i].size : 0;
    }
    allowance room = {0, memory - ring};
    for (size_t i = 0; i < kept; i++)
        (void)settle(&candidates[i], &room);
    return room;
}

/* Keeps the same share of every part of the order, so that the work on the residents hides the
 * uploads of the items between them. */
static void settle_evenly(wr_candidate *candidates, size_t count, allowance *room)
{
    double total = 0;
    for (size_t i = 0; i < count; i++)
        total += candidates[i].home == WR_NOWHERE ? (double)candidates[i].size : 0;
    const double share = (double)(room->limit - room->used) / WR_MAX(total, 1);
    double owed = 0;
    for (size_t i = 0; i < count; i++) {
        const double size = candidates[i].home == WR_NOWHERE ? (double)candidates[i].size : 0;
        owed += share * size;
        if (owed >= size / 2 && settle(&candidates[i], room))
            owed -= size;
    }
    for (size_t i = 0; i < count; i++)
        (void)settle(&candidates[i], room);
}

wr_ring wr_choose_residents(wr_candidate *candidates, size_t count, size_t memory)
{
    for (size_t i = 0; i < count; i++)
        candidates[i].home = WR_NOWHERE;
    allowance room = settle_largest(candidates, count, memory);
    qsort(candidates, count, sizeof *candidates, most_used_first);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && candidates[end].uses == candidates[first].uses)
            end++;
        settle_evenly(candidates + first, end - first, &room);
    }
    size_t largest = 0;
    for (size_t i = 0; i < count; i++)
        if (candidates[i].home == WR_NOWHERE)
            largest = WR_MAX(largest, candidates[i].size);
    return wr_ring_lay_out(room.used, memory, largest);
}
