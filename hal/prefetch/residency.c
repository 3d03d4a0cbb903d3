/* Chooses the residents, and decides when to choose them anew. */
#include "hal/base/arithmetic.h"
#include "hal/prefetch/prefetcher.h"

/* This much keeps the bus busy for about a millisecond, through a caller's usual pauses. */
#define AMPLE_RING ((size_t)64 << 20)

/* An item that was used in the period. */
typedef struct candidate {
    size_t number; /* Of the item. */
    size_t uses;
    size_t size;     /* Aligned. */
    size_t position; /* Where it comes in the order. */
    size_t offset;   /* As a resident, or WR_NOWHERE. */
} candidate;

/* The memory that residents may take. */
typedef struct budget {
    size_t used;
    size_t limit;
} budget;

/* What the ring takes is lost to residents, and is uploaded in every pass. It needs two items for
 * any overlap. A third evens out the work, and gets up to an eighth of the memory. */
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
    const candidate *a = left;
    const candidate *b = right;
    return a->size != b->size ? compare(b->size, a->size) : compare(a->number, b->number);
}

static int most_used_first(const void *left, const void *right)
{
    const candidate *a = left;
    const candidate *b = right;
    return a->uses != b->uses ? compare(b->uses, a->uses) : compare(a->position, b->position);
}

static bool assign(candidate *chosen, budget *room)
{
    if (chosen->offset != WR_NOWHERE || chosen->size > room->limit - room->used)
        return false;
    chosen->offset = room->used;
    room->used += chosen->size;
    return true;
}

/* Keeping the few largest items, such as a table of embeddings, lets the ring be small. */
static budget assign_largest(candidate *candidates, size_t count, size_t memory)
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
    budget room = {0, memory - ring};
    for (size_t i = 0; i < kept; i++)
        (void)assign(&candidates[i], &room);
    return room;
}

/* Keeps the same share of every part of the order, so that the work on the residents hides the
 * uploads of the items between them. */
static void assign_evenly(candidate *candidates, size_t count, budget *room)
{
    double total = 0;
    for (size_t i = 0; i < count; i++)
        total += candidates[i].offset == WR_NOWHERE ? (double)candidates[i].size : 0;
    const double share = (double)(room->limit - room->used) / WR_MAX(total, 1);
    double deficit = 0;
    for (size_t i = 0; i < count; i++) {
        const double size = candidates[i].offset == WR_NOWHERE ? (double)candidates[i].size : 0;
        deficit += share * size;
        if (deficit >= size / 2 && assign(&candidates[i], room))
            deficit -= size;
    }
    for (size_t i = 0; i < count; i++)
        (void)assign(&candidates[i], room);
}

/* Gives the candidates their offsets, the most used first, and returns the bytes that they take. */
static size_t assign_all(candidate *candidates, size_t count, size_t memory)
{
    budget room = assign_largest(candidates, count, memory);
    qsort(candidates, count, sizeof *candidates, most_used_first);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && candidates[end].uses == candidates[first].uses)
            end++;
        assign_evenly(candidates + first, end - first, &room);
    }
    return room.used;
}

/* Drops the residents, and lays out the ring from `start` for items of up to `largest` bytes. */
static void set_ring(weir_prefetcher *prefetcher, size_t start, size_t largest)
{
    for (size_t i = 0; prefetcher->ring.start > 0 && i < prefetcher->items.count; i++)
        prefetcher->items.items[i].resident_offset = WR_NOWHERE;
    const size_t size = weir_buffer_size(prefetcher->memory) - start;
    const size_t sections = largest > 0 ? size / wr_item_align(largest) : 0;
    prefetcher->ring.start = start;
    prefetcher->ring.section = sections > 1
                                   ? size / sections / WR_ITEM_ALIGNMENT * WR_ITEM_ALIGNMENT
                                   : wr_item_align(size);
    prefetcher->cursor = WR_MAX(prefetcher->cursor, start);
}

void wr_prefetcher_forget_residents(weir_prefetcher *prefetcher)
{
    set_ring(prefetcher, 0, prefetcher->largest);
}

/* Changing residents costs their upload, so they change once keeping them has cost as much. The
 * first choice from real use replaces a poor guess at once. */
static void adopt_if_better(weir_prefetcher *prefetcher, candidate *candidates, size_t count)
{
    const size_t memory = weir_buffer_size(prefetcher->memory);
    const size_t old_bytes = prefetcher->ring.start;
    const size_t new_bytes = assign_all(candidates, count, memory);
    bool ring_too_small = false;
    size_t largest = 0;
    double savings = 0;
    for (const candidate *each = candidates; each < candidates + count; each++) {
        const bool is_resident =
            prefetcher->items.items[each->number].resident_offset != WR_NOWHERE;
        const bool would_be = each->offset != WR_NOWHERE;
        savings += (would_be - is_resident) * (double)each->uses * (double)each->size;
        ring_too_small |= !is_resident && each->size > memory - old_bytes;
        largest = WR_MAX(largest, would_be ? 0 : each->size);
    }
    prefetcher->missed_savings =
        savings > (double)memory / 16 ? prefetcher->missed_savings + savings : 0;
    const double cost = prefetcher->residents_guessed ? 0 : (double)old_bytes;
    if (old_bytes > 0 && !ring_too_small && prefetcher->missed_savings <= cost)
        return;
    set_ring(prefetcher, new_bytes, largest);
    for (size_t i = 0; i < count; i++)
        prefetcher->items.items[candidates[i].number].resident_offset = candidates[i].offset;
    prefetcher->missed_savings = 0;
}

/* If the list of candidates cannot be allocated, the old residents stay. */
void wr_prefetcher_choose_residents(weir_prefetcher *prefetcher)
{
    candidate *candidates = wr_allocate(prefetcher->items.count, sizeof *candidates);
    size_t count = 0;
    for (size_t i = 0; i < prefetcher->items.count; i++) {
        wr_prefetch_item *item = &prefetcher->items.items[i];
        if (candidates && item->uses > 0)
            candidates[count++] = (candidate){i, item->uses, wr_item_align(wr_item_footprint(item)),
                                              prefetcher->order.last_use.items[i], WR_NOWHERE};
        item->uses = 0;
    }
    prefetcher->period_length = 0;
    if (candidates)
        adopt_if_better(prefetcher, candidates, count);
    free(candidates);
}

/* A period covers whole passes if it can, so that items which are used alike have equal counts. */
void wr_prefetcher_count_use(weir_prefetcher *prefetcher, size_t item)
{
    const size_t items = prefetcher->items.count;
    const size_t length = prefetcher->period_length;
    if ((item == prefetcher->period_first_item && length > items / 2) || length > 8 * items) {
        wr_prefetcher_choose_residents(prefetcher);
        prefetcher->residents_guessed = false;
    }
    if (prefetcher->period_length++ == 0)
        prefetcher->period_first_item = item;
    prefetcher->items.items[item].uses++;
}
