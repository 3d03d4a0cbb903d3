/* Counts how often each item is used, and decides when the residents are chosen anew. */
#include "hal/base/arithmetic.h"
#include "hal/prefetch/prefetcher.h"

static void set_ring(weir_prefetcher *prefetcher, wr_ring ring)
{
    for (size_t i = 0; i < prefetcher->items.count; i++)
        prefetcher->items.items[i].home = WR_NOWHERE;
    prefetcher->ring = ring;
    prefetcher->cursor = WR_MAX(prefetcher->cursor, ring.start);
}

void wr_prefetcher_forget_residents(weir_prefetcher *prefetcher)
{
    const size_t memory = weir_buffer_size(prefetcher->memory);
    const wr_ring whole = wr_ring_lay_out(0, memory, prefetcher->largest);
    if (prefetcher->ring.start > 0)
        set_ring(prefetcher, whole);
    prefetcher->ring = whole;
}

/* Moving residents costs their upload, so they move once keeping them has cost as much. The first
 * choice from real use replaces a poor guess at once. */
static bool is_worth_adopting(weir_prefetcher *prefetcher, const wr_candidate *candidates,
                              size_t count)
{
    const size_t memory = weir_buffer_size(prefetcher->memory);
    wr_review *review = &prefetcher->review;
    bool cramped = false;
    double gain = 0;
    for (size_t i = 0; i < count; i++) {
        const wr_candidate *candidate = &candidates[i];
        const bool stays_now = prefetcher->items.items[candidate->item].home != WR_NOWHERE;
        gain += ((candidate->home != WR_NOWHERE) - stays_now) * (double)candidate->uses *
                (double)candidate->size;
        cramped |= !stays_now && candidate->size > memory - prefetcher->ring.start;
    }
    review->regret = gain > (double)memory / 16 ? review->regret + gain : 0;
    return cramped || prefetcher->ring.start == 0 ||
           review->regret > (review->trusted ? (double)prefetcher->ring.start : 0);
}

/* Chooses residents by the uses that were counted. Without memory to do so, the old ones stay. */
static void review_residents(weir_prefetcher *prefetcher)
{
    wr_candidate *candidates = wr_allocate(prefetcher->items.count, sizeof *candidates);
    size_t count = 0;
    for (size_t i = 0; i < prefetcher->items.count; i++) {
        wr_prefetch_item *item = &prefetcher->items.items[i];
        if (candidates && item->uses > 0)
            candidates[count++] = (wr_candidate){i, wr_item_align(wr_item_footprint(item)),
                                                 item->uses, prefetcher->order.last_use.items[i]};
        item->uses = 0;
    }
    prefetcher->review.length = 0;
    if (!candidates)
        return;
    const size_t memory = weir_buffer_size(prefetcher->memory);
    const wr_ring ring = wr_choose_residents(candidates, count, memory);
    if (is_worth_adopting(prefetcher, candidates, count)) {
        set_ring(prefetcher, ring);
        for (size_t i = 0; i < count; i++)
            prefetcher->items.items[candidates[i].item].home = candidates[i].home;
        prefetcher->review.regret = 0;
    }
    free(candidates);
}

/* A review covers whole passes if it can, so that items which are used alike have equal counts. */
void wr_prefetcher_count_use(weir_prefetcher *prefetcher, size_t item)
{
    wr_review *review = &prefetcher->review;
    const size_t items = prefetcher->items.count;
    if ((item == review->first_item && review->length > items / 2) || review->length > 8 * items) {
        review_residents(prefetcher);
        review->trusted = true;
    }
    if (review->length++ == 0)
        review->first_item = item;
    prefetcher->items.items[item].uses++;
}

void wr_prefetcher_guess_residents(weir_prefetcher *prefetcher, const size_t *items, size_t count)
{
    for (size_t i = 0; i < prefetcher->items.count; i++)
        prefetcher->items.items[i].uses = 0;
    for (size_t i = 0; i < count; i++)
        prefetcher->items.items[items[i]].uses++;
    wr_prefetcher_forget_residents(prefetcher);
    review_residents(prefetcher);
    prefetcher->review.trusted = false;
}
