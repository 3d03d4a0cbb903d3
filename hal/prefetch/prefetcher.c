/* Where items lie on the device, their copies and waits, and the uploads ahead of their use. */
#include "hal/prefetch/prefetcher.h"

#include "hal/base/arithmetic.h"
#include "hal/base/error.h"

#include <string.h>
#include <weir/copy.h>

enum {
    MOST_MISPREDICTIONS = 2 /* An item with this many is not prefetched. */
};

/* Copies and waits */

/* Copies a range of an item between the device and the buffers that hold it. */
static weir_status copy_range(weir_prefetcher *prefetcher, const wr_prefetch_item *item,
                              weir_stream *stream, size_t offset, size_t size)
{
    const size_t end = offset + size;
    for (size_t i = 0, start = 0; offset < end; i++) {
        weir_buffer *host = item->buffers.items[i];
        const size_t stop = WR_MIN(start + weir_buffer_size(host), end);
        if (offset < stop) {
            weir_buffer *memory = prefetcher->memory;
            const size_t at = item->offset + offset;
            WR_TRY(stream == prefetcher->uploads
                       ? weir_stream_copy(stream, memory, at, host, offset - start, stop - offset)
                       : weir_stream_copy(stream, host, offset - start, memory, at, stop - offset));
            offset = stop;
        }
        start = stop;
    }
    return WEIR_OK;
}

weir_status wr_prefetcher_wait(weir_prefetcher *prefetcher, size_t item, weir_stream *stream)
{
    weir_event *used = prefetcher->items.items[item].used;
    weir_event *saved = prefetcher->items.items[item].saved;
    if (stream) {
        WR_TRY(weir_stream_wait_event(stream, used));
        return saved ? weir_stream_wait_event(stream, saved) : WEIR_OK;
    }
    pthread_mutex_unlock(&prefetcher->lock);
    weir_status status = weir_event_synchronize(used);
    if (status == WEIR_OK && saved)
        status = weir_event_synchronize(saved);
    pthread_mutex_lock(&prefetcher->lock);
    return status;
}

weir_status wr_prefetcher_save(weir_prefetcher *prefetcher, wr_prefetch_item *item,
                               weir_stream *stream, size_t offset, size_t size)
{
    weir_stream *downloads = prefetcher->downloads;
    if (!item->saved)
        WR_TRY(weir_event_create(prefetcher->device, 0, &item->saved));
    if (stream)
        WR_TRY(weir_stream_wait_stream(downloads, stream));
    /* A copy that fails may be enqueued in part, and that part must be waited for too. */
    const weir_status status = copy_range(prefetcher, item, downloads, offset, size);
    WR_TRY(weir_stream_record_event(downloads, item->saved));
    WR_TRY(status);
    item->size = WR_MAX(item->size, offset + size);
    prefetcher->info.bytes_written_back += size;
    return WEIR_OK;
}

/* Allocating the device memory */

static wr_prefetch_item *present_item(const weir_prefetcher *prefetcher, size_t index)
{
    return &prefetcher->items.items[prefetcher->present.items[index]];
}

static size_t end_of(const wr_prefetch_item *item)
{
    return item->offset + wr_item_footprint(item);
}

/* The index in `present` of the first item that ends after `offset`. */
static size_t first_after(const weir_prefetcher *prefetcher, size_t offset)
{
    size_t low = 0;
    size_t high = prefetcher->present.count;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (end_of(present_item(prefetcher, middle)) <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool begins_before(const weir_prefetcher *prefetcher, size_t index, size_t offset)
{
    return index < prefetcher->present.count && present_item(prefetcher, index)->offset < offset;
}

static bool is_in_window(const weir_prefetcher *prefetcher, const wr_prefetch_item *item)
{
    return item->expected_at >= prefetcher->window_start;
}

weir_status wr_prefetcher_evict(weir_prefetcher *prefetcher, size_t item)
{
    wr_prefetch_item *evicted = &prefetcher->items.items[item];
    if (evicted->offset == WR_NOWHERE)
        return WEIR_OK;
    WR_TRY(wr_prefetcher_wait(prefetcher, item, prefetcher->uploads));
    const size_t index = first_after(prefetcher, evicted->offset);
    size_t *entry = &prefetcher->present.items[index];
    memmove(entry, entry + 1, (--prefetcher->present.count - index) * sizeof *entry);
    evicted->offset = WR_NOWHERE;
    if (is_in_window(prefetcher, evicted))
        wr_prefetcher_close_window(prefetcher);
    return WEIR_OK;
}

/* The first item within a range that is acquired or in the window, or NULL. */
static const wr_prefetch_item *find_obstacle(const weir_prefetcher *prefetcher, size_t offset,
                                             size_t size)
{
    for (size_t i = first_after(prefetcher, offset); begins_before(prefetcher, i, offset + size);
         i++) {
        const wr_prefetch_item *item = present_item(prefetcher, i);
        if (item->holders > 0 || is_in_window(prefetcher, item))
            return item;
    }
    return NULL;
}

/* Looks once round a ring for `size` bytes, from `offset` on. It passes the items that are
 * acquired, but not one in the window, since those after it are in the window as well. */
static size_t search_ring(const weir_prefetcher *prefetcher, wr_ring ring, size_t offset,
                          size_t size)
{
    const size_t memory = weir_buffer_size(prefetcher->memory);
    for (unsigned laps = 0; laps < 2 && ring.start < memory;) {
        const size_t within = (offset - ring.start) % ring.section;
        if (size <= ring.section && size > ring.section - within)
            offset += ring.section - within;
        if (!wr_range_fits(offset, size, memory)) {
            offset = ring.start;
            laps++;
            continue;
        }
        const wr_prefetch_item *obstacle = find_obstacle(prefetcher, offset, size);
        if (!obstacle)
            return offset;
        if (obstacle->holders == 0)
            break;
        offset = wr_item_align(end_of(obstacle));
    }
    return WR_NOWHERE;
}

/* Where an item belongs, or WR_NOWHERE if that is taken. */
static size_t find_offset(const weir_prefetcher *prefetcher, const wr_prefetch_item *item)
{
    if (item->resident_offset == WR_NOWHERE)
        return search_ring(prefetcher, prefetcher->ring, prefetcher->cursor,
                           wr_item_footprint(item));
    return find_obstacle(prefetcher, item->resident_offset, wr_item_footprint(item))
               ? WR_NOWHERE
               : item->resident_offset;
}

static weir_status upload(weir_prefetcher *prefetcher, size_t number, size_t offset)
{
    wr_prefetch_item *item = &prefetcher->items.items[number];
    const size_t index = first_after(prefetcher, offset);
    while (begins_before(prefetcher, index, offset + wr_item_footprint(item))) {
        wr_prefetch_item *victim = present_item(prefetcher, index);
        WR_TRY(wr_prefetcher_evict(prefetcher, prefetcher->present.items[index]));
        if (victim->unused && victim->mispredictions < MOST_MISPREDICTIONS)
            victim->mispredictions++;
    }
    item->offset = offset;
    weir_status status = copy_range(prefetcher, item, prefetcher->uploads, 0, item->size);
    if (status == WEIR_OK)
        status = weir_stream_record_event(prefetcher->uploads, item->used);
    if (status != WEIR_OK) {
        item->offset = WR_NOWHERE;
        return status;
    }
    size_t *entry = &prefetcher->present.items[index];
    memmove(entry + 1, entry, (prefetcher->present.count++ - index) * sizeof *entry);
    *entry = number;
    item->unused = true;
    if (offset >= prefetcher->ring.start)
        prefetcher->cursor = wr_item_align(end_of(item));
    prefetcher->info.bytes_uploaded += item->size;
    return WEIR_OK;
}

/* Following the order */

/* An item that is wanted now takes any memory that is not acquired, a resident's too. */
static weir_status upload_on_demand(weir_prefetcher *prefetcher, size_t number)
{
    const wr_prefetch_item *item = &prefetcher->items.items[number];
    const size_t memory = weir_buffer_size(prefetcher->memory);
    wr_prefetcher_close_window(prefetcher);
    size_t offset = find_offset(prefetcher, item);
    if (offset == WR_NOWHERE)
        offset = search_ring(prefetcher, (wr_ring){0, wr_item_align(memory)},
                             prefetcher->ring.start, wr_item_footprint(item));
    if (offset == WR_NOWHERE)
        return wr_fail(WEIR_OUT_OF_MEMORY,
                       "item %zu needs %zu bytes in one piece, and the items that are acquired "
                       "leave no such gap in the prefetcher's %zu",
                       number, item->capacity, memory);
    prefetcher->info.misses++;
    return upload(prefetcher, number, offset);
}

weir_status wr_prefetcher_fetch(weir_prefetcher *prefetcher, size_t item)
{
    wr_prefetch_item *wanted = &prefetcher->items.items[item];
    const bool expected = wr_order_record(&prefetcher->order, item);
    if (expected && prefetcher->window_start < prefetcher->window_end)
        prefetcher->window_start++;
    else
        wr_prefetcher_close_window(prefetcher);
    if (expected && wanted->mispredictions > 0)
        wanted->mispredictions--;
    wr_prefetcher_count_use(prefetcher, item);
    if (wanted->offset == WR_NOWHERE)
        WR_TRY(upload_on_demand(prefetcher, item));
    wanted->unused = false;
    prefetcher->info.acquisitions++;
    return WEIR_OK;
}

/* A failure is left for the acquisition of that item to meet. */
static bool prefetch(weir_prefetcher *prefetcher, size_t number)
{
    const wr_prefetch_item *item = &prefetcher->items.items[number];
    if (item->offset != WR_NOWHERE)
        return true;
    const size_t offset =
        item->mispredictions < MOST_MISPREDICTIONS ? find_offset(prefetcher, item) : WR_NOWHERE;
    return offset != WR_NOWHERE && upload(prefetcher, number, offset) == WEIR_OK;
}

void wr_prefetcher_look_ahead(weir_prefetcher *prefetcher)
{
    for (;;) {
        const size_t item =
            wr_order_predict(&prefetcher->order, prefetcher->window_end - prefetcher->window_start);
        if (item == WR_NOWHERE || !prefetch(prefetcher, item))
            return;
        prefetcher->items.items[item].expected_at = prefetcher->window_end++;
    }
}
