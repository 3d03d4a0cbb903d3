/* The public calls of a prefetcher: its creation, the checks of arguments, and the lock. */
#include "hal/base/arithmetic.h"
#include "hal/base/error.h"
#include "hal/base/options.h"
#include "hal/core/buffer.h"
#include "hal/core/stream.h"
#include "hal/core/submit.h"
#include "hal/prefetch/prefetcher.h"

#include <weir/debug.h>

/* After a fork, a thread that is gone may have the lock, so the device is checked first. */
static weir_status lock(weir_prefetcher *prefetcher)
{
    WR_REQUIRE(prefetcher);
    if (wr_device_is_inherited(prefetcher->device))
        return wr_device_refuse(prefetcher->device);
    pthread_mutex_lock(&prefetcher->lock);
    return WEIR_OK;
}

static weir_status unlock(weir_prefetcher *prefetcher, weir_status status)
{
    pthread_mutex_unlock(&prefetcher->lock);
    return status;
}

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

static weir_status check_device(const weir_prefetcher *prefetcher, const char *what,
                                const weir_device *device)
{
    if (device != prefetcher->device)
        return wr_fail(WEIR_INVALID_ARGUMENT, "the %s is of %s, but the prefetcher of %s", what,
                       weir_device_name(device), weir_device_name(prefetcher->device));
    return WEIR_OK;
}

/* A replay would use the item's memory when another item has it. */
static weir_status check_stream(const weir_prefetcher *prefetcher, weir_stream *stream)
{
    uint64_t capture;
    if (!stream)
        return WEIR_OK;
    WR_TRY(check_device(prefetcher, "stream", weir_stream_device(stream)));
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

/* Creating and destroying */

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
    prefetcher->window_start = prefetcher->window_end = 1; /* After a new item's position, 0. */
    prefetcher->residents_guessed = true;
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
    return WR_RETAIN(prefetcher);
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
    for (size_t item = 0; item < prefetcher->items.count; item++)
        WR_TRY(check_acquired(prefetcher, item, false));
    while (prefetcher->present.count > 0)
        WR_TRY(wr_prefetcher_evict(prefetcher,
                                   prefetcher->present.items[prefetcher->present.count - 1]));
    return WEIR_OK;
}

static weir_status set_memory(weir_prefetcher *prefetcher, weir_buffer *memory)
{
    WR_TRY(check_memory(memory, prefetcher->largest));
    WR_TRY(check_device(prefetcher, "memory", weir_buffer_device(memory)));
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
    WR_TRY(lock(prefetcher));
    return unlock(prefetcher, set_memory(prefetcher, memory));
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

static weir_status add_item(weir_prefetcher *prefetcher, wr_prefetch_item *item,
                            weir_buffer *const *buffers, size_t count, size_t *out_item)
{
    for (size_t i = 0; i < count; i++)
        WR_TRY(append_buffer(prefetcher, item, buffers[i]));
    item->size = item->capacity;
    WR_TRY(weir_event_create(prefetcher->device, 0, &item->used));
    const size_t number = prefetcher->items.count;
    WR_TRY(WR_RESERVE(&prefetcher->items, 1));
    WR_TRY(WR_RESERVE(&prefetcher->present, number + 1 - prefetcher->present.count));
    WR_TRY(wr_order_add_item(&prefetcher->order));
    prefetcher->items.items[prefetcher->items.count++] = *item;
    note_growth(prefetcher, item);
    *out_item = number;
    return WEIR_OK;
}

weir_status weir_prefetcher_add_item(weir_prefetcher *prefetcher, weir_buffer *const *buffers,
                                     size_t count, size_t *out_item)
{
    if (count > 0)
        WR_REQUIRE(buffers);
    WR_REQUIRE(out_item);
    wr_prefetch_item item = {.offset = WR_NOWHERE, .resident_offset = WR_NOWHERE};
    WR_TRY(lock(prefetcher));
    const weir_status status = add_item(prefetcher, &item, buffers, count, out_item);
    if (status != WEIR_OK)
        free_item(&item);
    return unlock(prefetcher, status);
}

static weir_status invalidate_item(weir_prefetcher *prefetcher, size_t item)
{
    WR_TRY(check_acquired(prefetcher, item, false));
    return wr_prefetcher_evict(prefetcher, item);
}

weir_status weir_prefetcher_invalidate_item(weir_prefetcher *prefetcher, size_t item)
{
    WR_TRY(lock(prefetcher));
    return unlock(prefetcher, invalidate_item(prefetcher, item));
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
    WR_TRY(lock(prefetcher));
    return unlock(prefetcher, extend_item(prefetcher, item, buffer));
}

weir_status weir_prefetcher_truncate_item(weir_prefetcher *prefetcher, size_t item, size_t size)
{
    WR_TRY(lock(prefetcher));
    const weir_status status = check_item(prefetcher, item);
    if (status == WEIR_OK && size < prefetcher->items.items[item].size)
        prefetcher->items.items[item].size = size;
    return unlock(prefetcher, status);
}

static weir_status expect(weir_prefetcher *prefetcher, const size_t *items, size_t count)
{
    for (size_t i = 0; i < count; i++)
        WR_TRY(check_item(prefetcher, items[i]));
    WR_TRY(wr_order_expect(&prefetcher->order, items, count));
    for (size_t i = 0; i < prefetcher->items.count; i++)
        prefetcher->items.items[i].uses = prefetcher->items.items[i].mispredictions = 0;
    for (size_t i = 0; i < count; i++)
        prefetcher->items.items[items[i]].uses++;
    wr_prefetcher_forget_residents(prefetcher);
    wr_prefetcher_choose_residents(prefetcher);
    prefetcher->residents_guessed = true;
    wr_prefetcher_close_window(prefetcher);
    wr_prefetcher_look_ahead(prefetcher);
    return WEIR_OK;
}

weir_status weir_prefetcher_expect(weir_prefetcher *prefetcher, const size_t *items, size_t count)
{
    if (count > 0)
        WR_REQUIRE(items);
    WR_TRY(lock(prefetcher));
    return unlock(prefetcher, expect(prefetcher, items, count));
}

/* Use */

/* Tells core of the caller's work on a range, for the memory's lifetime and the race checker. */
static weir_status declare(const weir_prefetcher *prefetcher, weir_stream *stream, size_t offset,
                           size_t size, weir_access access)
{
    static const char name[] = "the work on a prefetched item";
    const weir_use use = wr_use_of_range(prefetcher->memory, offset, size, access);
    return stream ? weir_stream_record_use(stream, name, &use, 1)
                  : weir_device_record_host_use(prefetcher->device, name, &use, 1);
}

static weir_status acquire_item(weir_prefetcher *prefetcher, size_t item, weir_stream *stream,
                                weir_view *out_view)
{
    WR_TRY(check_item(prefetcher, item));
    WR_TRY(check_stream(prefetcher, stream));
    WR_TRY(wr_prefetcher_fetch(prefetcher, item));
    prefetcher->items.items[item].holders++;
    wr_prefetcher_look_ahead(prefetcher);
    const weir_status status = wr_prefetcher_wait(prefetcher, item, stream);
    wr_prefetch_item *held = &prefetcher->items.items[item]; /* It can move during that wait. */
    if (status == WEIR_OK)
        *out_view =
            (weir_view){prefetcher->memory, held->offset, 1, 1, {(int64_t)held->capacity}, {1}};
    else
        held->holders--;
    return status;
}

weir_status weir_prefetcher_acquire_item(weir_prefetcher *prefetcher, size_t item,
                                         weir_stream *stream, weir_view *out_view)
{
    WR_REQUIRE(out_view);
    WR_TRY(lock(prefetcher));
    return unlock(prefetcher, acquire_item(prefetcher, item, stream, out_view));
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
    WR_TRY(declare(prefetcher, stream, written->offset + offset, size, WEIR_WRITE));
    return wr_prefetcher_save(prefetcher, written, stream, offset, size);
}

weir_status weir_prefetcher_write_back(weir_prefetcher *prefetcher, size_t item,
                                       weir_stream *stream, size_t offset, size_t size)
{
    WR_TRY(lock(prefetcher));
    return unlock(prefetcher, write_back(prefetcher, item, stream, offset, size));
}

static weir_status release_item(weir_prefetcher *prefetcher, size_t item, weir_stream *stream)
{
    WR_TRY(check_acquired(prefetcher, item, true));
    WR_TRY(check_stream(prefetcher, stream));
    wr_prefetch_item *released = &prefetcher->items.items[item];
    WR_TRY(declare(prefetcher, stream, released->offset, released->size, WEIR_READ));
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
    WR_TRY(lock(prefetcher));
    return unlock(prefetcher, release_item(prefetcher, item, stream));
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
    WR_TRY(lock(prefetcher));
    return unlock(prefetcher, clear_failure(prefetcher));
}

weir_status weir_prefetcher_describe(weir_prefetcher *prefetcher, weir_prefetcher_info *out_info)
{
    WR_REQUIRE(out_info);
    WR_TRY(lock(prefetcher));
    return unlock(prefetcher, WR_WRITE_STRUCT(out_info, &prefetcher->info));
}
