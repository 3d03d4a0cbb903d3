/* The public calls of a prefetcher: its life, the checks of arguments, and the lock. */
#include "hal/base/arithmetic.h"
#include "hal/base/error.h"
#include "hal/base/options.h"
#include "hal/core/stream.h"
#include "hal/core/submit.h"
#include "hal/prefetch/prefetcher.h"

#include <weir/debug.h>

/* Runs a call that returns a status under the lock. After a fork, a thread that is gone may have
 * that, so the device is checked first. */
#define RETURN_LOCKED(prefetcher, call)                                                            \
    do {                                                                                           \
        WR_REQUIRE(prefetcher);                                                                    \
        if (wr_device_is_inherited((prefetcher)->device))                                          \
            return wr_device_refuse((prefetcher)->device);                                         \
        pthread_mutex_lock(&(prefetcher)->lock);                                                   \
        const weir_status locked_status = (call);                                                  \
        pthread_mutex_unlock(&(prefetcher)->lock);                                                 \
        return locked_status;                                                                      \
    } while (0)

/* Checks */

static weir_status check_item(const weir_prefetcher *prefetcher, size_t item)
{
    if (item >= prefetcher->items.count)
        return wr_fail(WEIR_OUT_OF_RANGE, "there is no item %zu: the prefetcher has %zu", item,
                       prefetcher->items.count);
    return WEIR_OK;
}

static weir_status check_acquired(const weir_prefetcher *prefetcher, size_t item, bool wanted)
{
    WR_TRY(check_item(prefetcher, item));
    if ((prefetcher->items.items[item].holders > 0) != wanted)
        return wr_fail(WEIR_FAILED_PRECONDITION, "item %zu is %s acquired", item,
                       wanted ? "not" : "still");
    return WEIR_OK;
}

static weir_status check_none_acquired(const weir_prefetcher *prefetcher)
{
    for (size_t item = 0; item < prefetcher->items.count; item++)
        WR_TRY(check_acquired(prefetcher, item, false));
    return WEIR_OK;
}

/* A replay would use the item's place when another item has it. */
static weir_status check_stream(const weir_prefetcher *prefetcher, weir_stream *stream)
{
    uint64_t capture;
    if (!stream)
        return WEIR_OK;
    if (weir_stream_device(stream) != prefetcher->device)
        return wr_fail(WEIR_INVALID_ARGUMENT, "the stream is of %s, but the prefetcher of %s",
                       weir_device_name(weir_stream_device(stream)),
                       weir_device_name(prefetcher->device));
    WR_TRY(wr_stream_capture(stream, &capture));
    return capture ? wr_refuse_capture(stream, "the use of a prefetcher") : WEIR_OK;
}

static weir_status check_memory(const weir_buffer *memory, size_t largest)
{
    if (weir_buffer_is_read_only(memory) || weir_buffer_size(memory) == 0)
        return wr_fail(WEIR_INVALID_ARGUMENT, "a prefetcher's memory cannot be empty or read-only");
    if (largest > weir_buffer_size(memory))
        return wr_fail(WEIR_OUT_OF_RANGE,
                       "an item of %zu bytes does not fit the prefetcher's memory of %zu", largest,
                       weir_buffer_size(memory));
    return WEIR_OK;
}

/* Life */

static void free_item(const wr_prefetch_item *item)
{
    for (size_t i = 0; i < item->buffers.count; i++)
        weir_buffer_release(item->buffers.items[i]);
    free(item->buffers.items);
    weir_event_release(item->used);
    weir_event_release(item->saved);
}

static weir_status create_stream(weir_device *device, const char *name, weir_stream **out_stream)
{
    const weir_stream_options options = {sizeof options, name};
    return weir_stream_create(device, &options, out_stream);
}

weir_status weir_prefetcher_create(weir_buffer *memory, weir_prefetcher **out_prefetcher)
{
    WR_REQUIRE(memory);
    WR_REQUIRE(out_prefetcher);
    WR_TRY(check_memory(memory, 0));
    weir_prefetcher *prefetcher = wr_allocate(1, sizeof *prefetcher);
    if (!prefetcher)
        return WEIR_OUT_OF_MEMORY;
    atomic_init(&prefetcher->references, 1);
    pthread_mutex_init(&prefetcher->lock, NULL);
    prefetcher->device = weir_buffer_device(memory);
    prefetcher->memory = weir_buffer_retain(memory);
    prefetcher->serving = prefetcher->issued = 1; /* A new item's ticket, 0, has been served. */
    wr_prefetcher_forget_residents(prefetcher);
    weir_status status = create_stream(prefetcher->device, "prefetch", &prefetcher->uploads);
    if (status == WEIR_OK)
        status = create_stream(prefetcher->device, "write-back", &prefetcher->downloads);
    if (status == WEIR_OK)
        *out_prefetcher = prefetcher;
    else
        weir_prefetcher_release(prefetcher);
    return status;
}

weir_prefetcher *weir_prefetcher_retain(weir_prefetcher *prefetcher)
{
    if (prefetcher)
        wr_reference_add(&prefetcher->references);
    return prefetcher;
}

void weir_prefetcher_release(weir_prefetcher *prefetcher)
{
    if (!prefetcher || !wr_reference_drop(&prefetcher->references))
        return;
    for (size_t i = 0; i < prefetcher->items.count; i++)
        free_item(&prefetcher->items.items[i]);
    free(prefetcher->items.items);
    free(prefetcher->present.items);
    wr_order_free(&prefetcher->order);
    weir_stream_release(prefetcher->uploads);
    weir_stream_release(prefetcher->downloads);
    weir_buffer_release(prefetcher->memory);
    pthread_mutex_destroy(&prefetcher->lock);
    free(prefetcher);
}

static weir_status evict_all(weir_prefetcher *prefetcher)
{
    WR_TRY(check_none_acquired(prefetcher));
    while (prefetcher->present.count > 0)
        WR_TRY(wr_prefetcher_evict(prefetcher,
                                   prefetcher->present.items[prefetcher->present.count - 1]));
    return WEIR_OK;
}

static weir_status set_memory(weir_prefetcher *prefetcher, weir_buffer *memory)
{
    WR_TRY(check_memory(memory, prefetcher->largest));
    if (weir_buffer_device(memory) != prefetcher->device)
        return wr_fail(WEIR_INVALID_ARGUMENT, "the memory is of %s, but the prefetcher of %s",
                       weir_device_name(weir_buffer_device(memory)),
                       weir_device_name(prefetcher->device));
    WR_TRY(evict_all(prefetcher));
    weir_buffer *old = prefetcher->memory;
    prefetcher->memory = weir_buffer_retain(memory);
    weir_buffer_release(old);
    prefetcher->cursor = 0;
    wr_prefetcher_forget_residents(prefetcher);
    return WEIR_OK;
}

weir_status weir_prefetcher_set_memory(weir_prefetcher *prefetcher, weir_buffer *memory)
{
    WR_REQUIRE(memory);
    RETURN_LOCKED(prefetcher, set_memory(prefetcher, memory));
}

/* Items */

static weir_status append_buffer(const weir_prefetcher *prefetcher, wr_prefetch_item *item,
                                 weir_buffer *buffer)
{
    if (!buffer)
        return wr_fail(WEIR_INVALID_ARGUMENT, "buffer %zu of the item is NULL",
                       item->buffers.count);
    const size_t capacity = item->capacity + weir_buffer_size(buffer);
    WR_TRY(check_memory(prefetcher->memory, capacity));
    WR_TRY(WR_APPEND(&item->buffers, buffer));
    weir_buffer_retain(buffer);
    item->capacity = capacity;
    return WEIR_OK;
}

static void note_growth(weir_prefetcher *prefetcher, const wr_prefetch_item *item)
{
    prefetcher->largest = WR_MAX(prefetcher->largest, item->capacity);
    wr_prefetcher_forget_residents(prefetcher);
}

static weir_status prepare_item(weir_prefetcher *prefetcher, wr_prefetch_item *item,
                                weir_buffer *const *buffers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        WR_TRY(append_buffer(prefetcher, item, buffers[i]));
    item->size = item->capacity;
    WR_TRY(weir_event_create(prefetcher->device, 0, &item->used));
    WR_TRY(WR_RESERVE(&prefetcher->items, 1));
    WR_TRY(
        WR_RESERVE(&prefetcher->present, prefetcher->items.count + 1 - prefetcher->present.count));
    return wr_order_add_item(&prefetcher->order);
}

static weir_status add_item(weir_prefetcher *prefetcher, weir_buffer *const *buffers, size_t count,
                            size_t *out_item)
{
    wr_prefetch_item item = {.offset = WR_NOWHERE, .home = WR_NOWHERE};
    const weir_status status = prepare_item(prefetcher, &item, buffers, count);
    if (status != WEIR_OK) {
        free_item(&item);
        return status;
    }
    *out_item = prefetcher->items.count++;
    prefetcher->items.items[*out_item] = item;
    note_growth(prefetcher, &item);
    return WEIR_OK;
}

weir_status weir_prefetcher_add_item(weir_prefetcher *prefetcher, weir_buffer *const *buffers,
                                     size_t count, size_t *out_item)
{
    if (count > 0)
        WR_REQUIRE(buffers);
    WR_REQUIRE(out_item);
    RETURN_LOCKED(prefetcher, add_item(prefetcher, buffers, count, out_item));
}

static weir_status invalidate_item(weir_prefetcher *prefetcher, size_t item)
{
    WR_TRY(check_acquired(prefetcher, item, false));
    return wr_prefetcher_evict(prefetcher, item);
}

weir_status weir_prefetcher_invalidate_item(weir_prefetcher *prefetcher, size_t item)
{
    RETURN_LOCKED(prefetcher, invalidate_item(prefetcher, item));
}

static weir_status extend_item(weir_prefetcher *prefetcher, size_t item, weir_buffer *buffer)
{
    WR_TRY(invalidate_item(prefetcher, item));
    WR_TRY(append_buffer(prefetcher, &prefetcher->items.items[item], buffer));
    note_growth(prefetcher, &prefetcher->items.items[item]);
    return WEIR_OK;
}

weir_status weir_prefetcher_extend_item(weir_prefetcher *prefetcher, size_t item,
                                        weir_buffer *buffer)
{
    RETURN_LOCKED(prefetcher, extend_item(prefetcher, item, buffer));
}

static weir_status truncate_item(weir_prefetcher *prefetcher, size_t item, size_t size)
{
    WR_TRY(check_item(prefetcher, item));
    wr_prefetch_item *cut = &prefetcher->items.items[item];
    cut->size = WR_MIN(cut->size, size);
    return WEIR_OK;
}

weir_status weir_prefetcher_truncate_item(weir_prefetcher *prefetcher, size_t item, size_t size)
{
    RETURN_LOCKED(prefetcher, truncate_item(prefetcher, item, size));
}

static weir_status expect(weir_prefetcher *prefetcher, const size_t *items, size_t count)
{
    for (size_t i = 0; i < count; i++)
        WR_TRY(check_item(prefetcher, items[i]));
    return wr_prefetcher_assume(prefetcher, items, count);
}

weir_status weir_prefetcher_expect(weir_prefetcher *prefetcher, const size_t *items, size_t count)
{
    if (count > 0)
        WR_REQUIRE(items);
    RETURN_LOCKED(prefetcher, expect(prefetcher, items, count));
}

/* Use */

static weir_view view_of(const weir_prefetcher *prefetcher, const wr_prefetch_item *item,
                         size_t offset, size_t size)
{
    return (weir_view){prefetcher->memory, item->offset + offset, 1, 1, {(int64_t)size}, {1}};
}

/* Tells core of the caller's work, for the memory's lifetime and for the race checker. */
static weir_status declare(const weir_prefetcher *prefetcher, weir_stream *stream, weir_use use)
{
    static const char name[] = "the work on a prefetched item";
    return stream ? weir_stream_record_use(stream, name, &use, 1)
                  : weir_device_record_host_use(prefetcher->device, name, &use, 1);
}

static weir_status acquire_item(weir_prefetcher *prefetcher, size_t item, weir_stream *stream,
                                weir_view *out_view)
{
    WR_TRY(check_item(prefetcher, item));
    WR_TRY(check_stream(prefetcher, stream));
    WR_TRY(wr_prefetcher_demand(prefetcher, item));
    prefetcher->items.items[item].holders++;
    wr_prefetcher_look_ahead(prefetcher);
    const weir_status status = wr_prefetcher_wait(prefetcher, item, stream);
    wr_prefetch_item *acquired =
        &prefetcher->items.items[item]; /* The items can move while a host waits. */
    if (status == WEIR_OK)
        *out_view = view_of(prefetcher, acquired, 0, acquired->capacity);
    else
        acquired->holders--;
    return status;
}

weir_status weir_prefetcher_acquire_item(weir_prefetcher *prefetcher, size_t item,
                                         weir_stream *stream, weir_view *out_view)
{
    WR_REQUIRE(out_view);
    RETURN_LOCKED(prefetcher, acquire_item(prefetcher, item, stream, out_view));
}

static weir_status write_back(weir_prefetcher *prefetcher, size_t item, weir_stream *stream,
                              size_t offset, size_t size)
{
    WR_TRY(check_acquired(prefetcher, item, true));
    WR_TRY(check_stream(prefetcher, stream));
    wr_prefetch_item *written = &prefetcher->items.items[item];
    if (offset > written->size || !wr_range_fits(offset, size, written->capacity))
        return wr_fail(WEIR_OUT_OF_RANGE,
                       "%zu bytes at offset %zu cannot be written to item %zu, which has %zu bytes "
                       "of contents and room for %zu in all",
                       size, offset, item, written->size, written->capacity);
    WR_TRY(declare(prefetcher, stream,
                   (weir_use){view_of(prefetcher, written, offset, size), WEIR_WRITE}));
    return wr_prefetcher_save(prefetcher, written, stream, offset, size);
}

weir_status weir_prefetcher_write_back(weir_prefetcher *prefetcher, size_t item,
                                       weir_stream *stream, size_t offset, size_t size)
{
    RETURN_LOCKED(prefetcher, write_back(prefetcher, item, stream, offset, size));
}

static weir_status release_item(weir_prefetcher *prefetcher, size_t item, weir_stream *stream)
{
    WR_TRY(check_acquired(prefetcher, item, true));
    WR_TRY(check_stream(prefetcher, stream));
    wr_prefetch_item *released = &prefetcher->items.items[item];
    WR_TRY(declare(prefetcher, stream,
                   (weir_use){view_of(prefetcher, released, 0, released->size), WEIR_READ}));
    if (stream) {
        /* The one event goes on standing for the other streams that have released the item. */
        WR_TRY(weir_stream_wait_event(stream, released->used));
        WR_TRY(weir_stream_record_event(stream, released->used));
    }
    released->holders--;
    wr_prefetcher_look_ahead(prefetcher);
    return WEIR_OK;
}

weir_status weir_prefetcher_release_item(weir_prefetcher *prefetcher, size_t item,
                                         weir_stream *stream)
{
    RETURN_LOCKED(prefetcher, release_item(prefetcher, item, stream));
}

weir_status weir_prefetcher_synchronize(weir_prefetcher *prefetcher)
{
    WR_REQUIRE(prefetcher);
    const weir_status status = weir_stream_synchronize(prefetcher->uploads);
    WR_TRY(weir_stream_synchronize(prefetcher->downloads));
    return status;
}

static weir_status clear_failure(weir_prefetcher *prefetcher)
{
    WR_TRY(evict_all(prefetcher)); /* The stream of uploads now follows all the work. */
    WR_TRY(weir_stream_clear_failure(prefetcher->downloads));
    WR_TRY(weir_stream_clear_failure(prefetcher->uploads));
    for (size_t i = 0; i < prefetcher->items.count; i++) {
        const wr_prefetch_item *item = &prefetcher->items.items[i];
        if (item->saved) /* It may carry the failure. An upload records `used` anew. */
            WR_TRY(weir_stream_record_event(prefetcher->downloads, item->saved));
    }
    return WEIR_OK;
}

weir_status weir_prefetcher_clear_failure(weir_prefetcher *prefetcher)
{
    RETURN_LOCKED(prefetcher, clear_failure(prefetcher));
}

weir_status weir_prefetcher_describe(weir_prefetcher *prefetcher, weir_prefetcher_info *out_info)
{
    WR_REQUIRE(out_info);
    RETURN_LOCKED(prefetcher, WR_WRITE_STRUCT(out_info, &prefetcher->info));
}
