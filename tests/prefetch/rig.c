#include "tests/prefetch/rig.h"

#include <stdlib.h>
#include <string.h>

prefetch_rig rig_start(weir_device *device, size_t memory)
{
    const weir_device_options options = {sizeof options, WEIR_DEVICE_CHECK_RACES};
    prefetch_rig r = {0};
    CHECK_OK(weir_device_open(weir_device_name(device), &options, &r.device));
    r.stream = new_stream(device);
    r.memory = new_buffer(device, WEIR_MEMORY_DEVICE, memory);
    CHECK_OK(weir_prefetcher_create(r.memory, &r.prefetcher));
    return r;
}

void rig_finish(const prefetch_rig *r)
{
    weir_prefetcher_release(r->prefetcher);
    weir_buffer_release(r->memory);
    weir_stream_release(r->stream);
    CHECK_OK(weir_device_drain(r->device));
    weir_device_release(r->device);
}

void rig_add(prefetch_rig *r, size_t size)
{
    size_t item;
    weir_buffer *buffer = new_buffer(r->device, WEIR_MEMORY_PINNED, size);
    memset(weir_buffer_host_address(buffer), (int)r->item_count + 1, size);
    CHECK_OK(weir_prefetcher_add_item(r->prefetcher, &buffer, 1, &item));
    CHECK_EQUAL(item, r->item_count++);
    weir_buffer_release(buffer);
}

size_t rig_use(const prefetch_rig *r, size_t item)
{
    weir_view view;
    CHECK_OK(weir_prefetcher_acquire_item(r->prefetcher, item, r->stream, &view));
    CHECK_OK(weir_prefetcher_release_item(r->prefetcher, item, r->stream));
    return view.offset;
}

void rig_check(const prefetch_rig *r, size_t item)
{
    weir_view view;
    CHECK_OK(weir_prefetcher_acquire_item(r->prefetcher, item, r->stream, &view));
    const size_t size = (size_t)view.shape[0];
    uint8_t *bytes = malloc(size);
    CHECK(bytes);
    CHECK_OK(weir_stream_download(r->stream, bytes, view.buffer, view.offset, size));
    CHECK_OK(weir_prefetcher_release_item(r->prefetcher, item, r->stream));
    size_t right = 0;
    while (right < size && bytes[right] == (uint8_t)(item + 1))
        right++;
    free(bytes);
    CHECK_EQUAL(right, size);
}

weir_prefetcher_info rig_info(const prefetch_rig *r)
{
    weir_prefetcher_info info = {sizeof info};
    CHECK_OK(weir_prefetcher_describe(r->prefetcher, &info));
    return info;
}
