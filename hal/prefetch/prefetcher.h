/*
 * A prefetcher's state, and what it does once calls.c has checked the arguments and taken the lock.
 *
 * The items that stay on the device, the residents, have fixed offsets at the start of its memory.
 * The rest of it is a ring, which the other items pass through first in, first out.
 *
 * All uploads are on one stream, which waits for the last use of an item when it evicts it. Any
 * later upload into those bytes is therefore safe, and free memory needs no record of its past.
 * Write-backs have a second stream, so that they hold up neither the uploads nor the caller.
 */
#ifndef WEIR_PREFETCH_PREFETCHER_H
#define WEIR_PREFETCH_PREFETCHER_H

#include "hal/base/thread.h"
#include "hal/prefetch/order.h"

#include <weir/event.h>
#include <weir/prefetch.h>

enum {
    WR_ITEM_ALIGNMENT = 256
};

typedef struct wr_prefetch_item {
    WR_ARRAY(weir_buffer *) buffers;
    size_t capacity; /* The bytes of all the buffers, which it takes on the device too. */
    size_t size;     /* Those that are contents, and are uploaded. */

    size_t offset;          /* Where it is on the device, or WR_NOWHERE. */
    size_t resident_offset; /* Where it belongs if it is a resident, or else WR_NOWHERE. */
    size_t holders;         /* Acquisitions that are not released. */
    weir_event *used;       /* After its upload and the work of all its releases. */
    weir_event *saved;      /* After its write-backs. NULL until there is one. */

    size_t uses;             /* Acquisitions in the current period. */
    uint64_t expected_at;    /* Its latest position in the look-ahead window. */
    bool unused;             /* It was prefetched, and has not been acquired since. */
    unsigned mispredictions; /* Prefetches in vain, less acquisitions that were predicted. */
} wr_prefetch_item;

/* Rounds an offset or a size, which is at most PTRDIFF_MAX, up to where an item may begin. */
static inline size_t wr_item_align(size_t bytes)
{
    return (bytes + WR_ITEM_ALIGNMENT - 1) / WR_ITEM_ALIGNMENT * WR_ITEM_ALIGNMENT;
}

/* The bytes that an item takes on the device. An empty one takes one, so that no two begin at the
 * same offset. */
static inline size_t wr_item_footprint(const wr_prefetch_item *item)
{
    return item->capacity > 0 ? item->capacity : 1;
}

/* The ring is cut into sections, which no item straddles if it can help it. An item in use then
 * blocks only its own section, and the next one always has room in another. */
typedef struct wr_ring {
    size_t start;
    size_t section; /* The size of each. */
} wr_ring;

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

    /* Uses are counted for a period, after which the residents may be chosen anew. */
    size_t period_first_item;
    size_t period_length;
    double missed_savings;  /* Bytes that other residents would have saved in earlier periods. */
    bool residents_guessed; /* They were chosen from an expected order, not from real use. */

    wr_order order;
    /* The look-ahead window, as positions in the sequence of predicted acquisitions. The items in
     * it are on the device, and no prefetch may evict them. */
    uint64_t window_start;
    uint64_t window_end;

    weir_prefetcher_info info;
};

/* Empties the look-ahead window, when the prediction was wrong. */
static inline void wr_prefetcher_close_window(weir_prefetcher *prefetcher)
{
    prefetcher->window_start = prefetcher->window_end;
}

/* Makes `stream` wait for the work on an item. The host, NULL, does so without the lock. */
weir_status wr_prefetcher_wait(weir_prefetcher *prefetcher, size_t item, weir_stream *stream);

/* Frees the device memory of an item that is not acquired, if it has one. */
weir_status wr_prefetcher_evict(weir_prefetcher *prefetcher, size_t item);

/* Counts an acquisition, and enqueues the item's upload unless that is done. */
weir_status wr_prefetcher_fetch(weir_prefetcher *prefetcher, size_t item);

/* Enqueues the uploads of the items that are expected next, as far as there is room. */
void wr_prefetcher_look_ahead(weir_prefetcher *prefetcher);

/* Enqueues the copy of a range of an item to its buffers, after the work now on `stream`. */
weir_status wr_prefetcher_save(weir_prefetcher *prefetcher, wr_prefetch_item *item,
                               weir_stream *stream, size_t offset, size_t size);

/* In residency.c */

/* Makes all the memory the ring until the period ends, after a change of sizes. */
void wr_prefetcher_forget_residents(weir_prefetcher *prefetcher);

/* Chooses the residents by the uses that were counted, and begins a new period. */
void wr_prefetcher_choose_residents(weir_prefetcher *prefetcher);

/* Counts an acquisition, after choosing the residents if it ends a period. */
void wr_prefetcher_count_use(weir_prefetcher *prefetcher, size_t item);

#endif
