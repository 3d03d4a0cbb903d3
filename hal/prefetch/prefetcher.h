/*
 * A prefetcher's state, and what it does once calls.c has checked the arguments and taken the lock.
 *
 * All uploads are on one stream, which waits for the last use of an item when it evicts it. Any
 * later upload into those bytes is therefore safe, and free memory needs no record of its past.
 * Write-backs have a second stream, so that they hold up neither the uploads nor the caller.
 */
#ifndef WEIR_PREFETCH_PREFETCHER_H
#define WEIR_PREFETCH_PREFETCHER_H

#include "hal/base/thread.h"
#include "hal/prefetch/residency.h"

#include <weir/event.h>
#include <weir/prefetch.h>

typedef struct wr_prefetch_item {
    WR_ARRAY(weir_buffer *) buffers;
    size_t capacity; /* The bytes of all the buffers, which it takes on the device too. */
    size_t size;     /* Those that are contents, and are uploaded. */

    size_t offset;     /* Where it is on the device, or WR_NOWHERE. */
    size_t home;       /* Where it belongs as a resident, or WR_NOWHERE. */
    size_t holders;    /* Acquisitions that are not released. */
    weir_event *used;  /* After its upload and the work of all its releases. */
    weir_event *saved; /* After its write-backs. NULL until there is one. */

    size_t uses;     /* Acquisitions since the last review. */
    uint64_t needed; /* The ticket of the expected acquisition that it is kept for. */
    bool unused;     /* It was prefetched, and has not been acquired since. */
    unsigned doubt;  /* Rises when it is prefetched in vain, and falls when it comes as expected. */
} wr_prefetch_item;

/* The bytes that an item takes on the device. An empty one takes one, so that no two begin at the
 * same offset. */
static inline size_t wr_item_footprint(const wr_prefetch_item *item)
{
    return item->capacity > 0 ? item->capacity : 1;
}

/* The acquisitions from which the residents are chosen next. */
typedef struct wr_review {
    size_t first_item;
    size_t length;
    double regret; /* Bytes that other residents would have saved in the earlier reviews. */
    bool trusted;  /* The residents were chosen from real use, not from an expectation. */
} wr_review;

struct weir_prefetcher {
    wr_references references;
    weir_device *device;
    weir_stream *uploads;
    weir_stream *downloads;

    pthread_mutex_t lock; /* Of all that follows. It is taken before any lock of core. */
    weir_buffer *memory;
    WR_ARRAY(wr_prefetch_item) items;
    WR_ARRAY(size_t) present; /* The items on the device, by offset. It has room for all. */
    size_t largest;           /* The greatest capacity of an item. */
    wr_ring ring;
    size_t cursor; /* Where the ring is filled next. */
    wr_review review;

    wr_order order;
    /* Expected acquisitions are numbered by tickets. Those from `serving` up to `issued` are
     * provided for: their items are on the device, and no prefetch may evict them. */
    uint64_t serving;
    uint64_t issued;

    weir_prefetcher_info info;
};

/* Makes `stream` wait for the work on an item. The host, NULL, does so without the lock. */
weir_status wr_prefetcher_wait(weir_prefetcher *prefetcher, size_t item, weir_stream *stream);

/* Frees the place of an item that is not acquired, if it has one. */
weir_status wr_prefetcher_evict(weir_prefetcher *prefetcher, size_t item);

/* Takes `items` for the order, and begins to upload them. */
weir_status wr_prefetcher_assume(weir_prefetcher *prefetcher, const size_t *items, size_t count);

/* Counts an acquisition, and enqueues the item's upload unless that is done. */
weir_status wr_prefetcher_demand(weir_prefetcher *prefetcher, size_t item);

/* Enqueues the uploads of the items that are expected next, as far as there is room. */
void wr_prefetcher_look_ahead(weir_prefetcher *prefetcher);

/* Enqueues the copy of a range of an item to its buffers, after the work now on `stream`. */
weir_status wr_prefetcher_save(weir_prefetcher *prefetcher, wr_prefetch_item *item,
                               weir_stream *stream, size_t offset, size_t size);

/* In review.c */

/* Makes all the memory the ring until the next review, after a change of sizes. */
void wr_prefetcher_forget_residents(weir_prefetcher *prefetcher);

/* Chooses the residents for an order that is only expected. */
void wr_prefetcher_guess_residents(weir_prefetcher *prefetcher, const size_t *items, size_t count);

/* Counts an acquisition towards the next review, and holds that when it is due. */
void wr_prefetcher_count_use(weir_prefetcher *prefetcher, size_t item);

#endif
