/* The device's cache: reuse, the cap on what idles, and memory that was exported. */
#include "hal/core/cache.h"
#include "hal/core/pool.h"
#include "hal/core/submit.h"
#include "tests/core/common.h"
#include "tests/support/minimal.h"

#include <string.h>

#define MIB ((size_t)1 << 20)

static weir_pool_info cache_of(weir_device *device, weir_memory memory)
{
    weir_pool_info info = {sizeof info};
    CHECK_OK(weir_pool_describe(device->cache[memory], &info));
    return info;
}

static size_t reserved_on(weir_device *device)
{
    return cache_of(device, WEIR_MEMORY_DEVICE).reserved;
}

static void start_empty(weir_device *device)
{
    CHECK_OK(weir_device_drain(device));
    CHECK_OK(weir_device_empty_cache(device));
    CHECK_EQUAL(reserved_on(device), 0);
}

static weir_buffer *cached(weir_device *device, weir_stream *stream, size_t size)
{
    weir_buffer *buffer;
    CHECK_OK(weir_buffer_allocate_cached(device, WEIR_MEMORY_DEVICE, stream, size, &buffer));
    CHECK_EQUAL(weir_buffer_size(buffer), size);
    return buffer;
}

/* Makes no call that could help the cache along. */
static void await_cap(weir_device *device, weir_memory memory)
{
    for (int waited = 0; cache_of(device, memory).reserved > WR_CACHE_CAP; waited++) {
        CHECK(waited < 20000);
        sleep_for(1);
    }
}

static void a_loop_on_one_stream_reuses_one_block(weir_device *device)
{
    weir_stream *stream = new_stream(device);
    start_empty(device);
    gate *closed = close_gate(stream);
    for (int i = 0; i < 20; i++) {
        weir_buffer *buffer = cached(device, stream, 2 * MIB);
        CHECK_OK(weir_stream_zero(stream, buffer, 0, 4));
        weir_buffer_release(buffer);
    }
    const size_t in_order = reserved_on(device);
    weir_buffer *idle = cached(device, NULL, 2 * MIB);
    open_gate(closed);
    CHECK_EQUAL(in_order, 2 * MIB);
    CHECK_EQUAL(reserved_on(device), 4 * MIB);
    weir_buffer_release(idle);
    weir_stream_release(stream);
    start_empty(device);
}

static void what_idles_is_capped(weir_device *device)
{
    weir_stream *stream = new_stream(device);
    for (weir_memory memory = WEIR_MEMORY_DEVICE; memory <= WEIR_MEMORY_PINNED; memory++) {
        weir_buffer *scratch;
        CHECK_OK(wr_stream_scratch_in_order(stream, memory, WR_CACHE_CAP + MIB, &scratch));
        CHECK_OK(weir_stream_zero(stream, scratch, 0, 4));
        weir_buffer_release(scratch);
        await_cap(device, memory);
    }
    weir_stream_release(stream);
}

static void growing_scratch_leaves_little_behind(weir_device *device)
{
    weir_stream *stream = new_stream(device);
    start_empty(device);
    gate *closed = close_gate(stream);
    for (size_t i = 1; i <= 32; i++) {
        weir_buffer *scratch;
        CHECK_OK(wr_stream_scratch(stream, WEIR_MEMORY_DEVICE, i * 2 * MIB, &scratch));
        CHECK_OK(weir_stream_zero(stream, scratch, 0, 4));
        weir_buffer_release(scratch);
    }
    const size_t reserved = reserved_on(device);
    open_gate(closed);
    CHECK(reserved <= 4 * (64 * MIB));
    weir_stream_release(stream);
}

static void a_small_buffer_keeps_no_large_segment(weir_device *device)
{
    start_empty(device);
    weir_buffer_release(cached(device, NULL, 128 * MIB));
    weir_buffer *small = cached(device, NULL, 4);
    CHECK_OK(weir_device_empty_cache(device));
    CHECK(reserved_on(device) <= 32 * MIB);
    weir_buffer_release(small);
}

static void a_host_that_runs_ahead_is_held_back(weir_device *device)
{
    const size_t size = WR_CACHE_CAP / 4;
    weir_stream *stream = new_stream(device);
    start_empty(device);
    for (int i = 0; i < 12; i++) {
        weir_buffer *buffer;
        CHECK_OK(weir_buffer_allocate_cached(device, WEIR_MEMORY_PINNED, NULL, size, &buffer));
        CHECK_OK(weir_stream_add_callback(stream, take_a_while, NULL, NULL));
        CHECK_OK(weir_stream_record_use(stream, NULL, &(weir_use){{buffer, 0, 1}}, 1));
        weir_buffer_release(buffer);
        CHECK(cache_of(device, WEIR_MEMORY_PINNED).reserved <= WR_CACHE_CAP + 2 * size);
    }
    weir_stream_release(stream);
}

static void a_backlog_that_is_stuck_is_waited_for_once(weir_device *device)
{
    weir_stream *stream = new_stream(device);
    weir_buffer *buffers[3];
    start_empty(device);
    for (size_t i = 0; i < 3; i++)
        CHECK_OK(
            weir_buffer_allocate_cached(device, WEIR_MEMORY_PINNED, NULL, 88 * MIB, &buffers[i]));
    gate *closed = close_gate(stream);
    for (size_t i = 0; i < 3; i++) {
        CHECK_OK(weir_stream_record_use(stream, NULL, &(weir_use){{buffers[i], 0, 1}}, 1));
        weir_buffer_release(buffers[i]);
    }
    CHECK_OK(weir_buffer_allocate_cached(device, WEIR_MEMORY_PINNED, NULL, 88 * MIB, &buffers[0]));
    const size_t stuck = device->cache[WEIR_MEMORY_PINNED]->stuck_bytes;
    open_gate(closed);
    CHECK_EQUAL(stuck, 3 * (88 * MIB));
    weir_buffer_release(buffers[0]);
    weir_stream_release(stream);
}

static void small_exports_do_not_pile_up(weir_device *device)
{
    start_empty(device);
    for (int i = 1; i <= 30000; i++) {
        weir_buffer *buffer = cached(device, NULL, 16);
        wr_buffer_note_export(buffer);
        weir_buffer_release(buffer);
        if (i % 4096 == 0)
            CHECK_OK(weir_device_drain(device));
    }
    CHECK_EQUAL(reserved_on(device), 2 * MIB);
}

static void dawdle(void *unused)
{
    (void)unused;
    sleep_for(100);
}

/* As a consumer does, on a stream that weir has never seen. */
static void *fill_later_unseen(weir_buffer *buffer, uint8_t value)
{
    weir_device *device = weir_buffer_device(buffer);
    const weir_backend *backend = device->backend;
    wr_device_scope scope;
    void *stream;
    CHECK_OK(wr_device_enter(device, &scope));
    CHECK_OK(backend->stream_create(device->native, 0, &stream));
    CHECK_OK(backend->callback(device->native, stream, dawdle, NULL));
    CHECK_OK(backend->fill(device->native, stream, buffer->device_address, buffer->size, value, 1));
    CHECK_OK(wr_device_leave(&scope, WEIR_OK));
    return stream;
}

static void end_unseen(weir_device *device, void *stream)
{
    wr_device_scope scope;
    CHECK_OK(wr_device_enter(device, &scope));
    CHECK_OK(device->backend->stream_synchronize(device->native, stream));
    device->backend->stream_destroy(device->native, stream);
    CHECK_OK(wr_device_leave(&scope, WEIR_OK));
}

/* The pool has room for one block, so the second buffer is the first one's memory. */
static void exported_memory_waits_for_every_stream(weir_device *device)
{
    NEED(device, WEIR_DEVICE_HAS_CAPTURE); /* Only a GPU's free waits for its work. */
    weir_stream *stream = new_stream(device);
    weir_pool *pool;
    weir_buffer *buffer;
    CHECK_OK(weir_pool_create(device, &(weir_pool_options){sizeof(weir_pool_options), MIB}, &pool));
    CHECK_OK(weir_pool_allocate(pool, stream, MIB, &buffer));
    wr_buffer_note_export(buffer);
    void *consumer = fill_later_unseen(buffer, 1);
    weir_buffer_release(buffer);
    CHECK_OK(weir_pool_allocate(pool, stream, MIB, &buffer));
    CHECK_OK(weir_stream_fill8(stream, buffer, 0, MIB, 2));
    CHECK_OK(weir_stream_synchronize(stream));
    end_unseen(device, consumer);
    check_filled(buffer, 0, MIB, 2);
    weir_buffer_release(buffer);
    weir_pool_release(pool);
    weir_stream_release(stream);
}

static void exported_memory_comes_back_by_itself(weir_device *device)
{
    weir_buffer *buffers[5];
    start_empty(device);
    for (size_t i = 0; i < 5; i++)
        buffers[i] = cached(device, NULL, WR_CACHE_CAP / 4);
    for (size_t i = 0; i < 5; i++) {
        wr_buffer_note_export(buffers[i]);
        weir_buffer_release(buffers[i]);
    }
    await_cap(device, WEIR_MEMORY_DEVICE);
    buffers[0] = cached(device, NULL, 4);
    wr_buffer_note_export(buffers[0]);
    weir_buffer_release(buffers[0]);
    start_empty(device);
}

static void a_cached_buffer_keeps_its_device_open(void)
{
    weir_device *device = open_device("minimal:1");
    weir_buffer *buffer = cached(device, NULL, 4);
    weir_device_release(device);
    write_buffer(buffer, 0, "\7\7\7\7", 4);
    check_filled(buffer, 0, 4, 7);
    device = weir_device_retain(weir_buffer_device(buffer));
    wr_buffer_note_export(buffer);
    weir_buffer_release(buffer);
    weir_device_release(device);
    CHECK_EQUAL(minimal_live_objects(), 0);
}

static void bad_requests_are_refused(weir_device *device)
{
    weir_device *other = open_device("minimal:1");
    weir_stream *foreign = new_stream(other);
    weir_buffer *none;
    CHECK_FAILS(weir_buffer_allocate_cached(device, WEIR_MEMORY_PAGEABLE, NULL, 1, &none),
                WEIR_INVALID_ARGUMENT, "only device and pinned");
    CHECK_FAILS(weir_buffer_allocate_cached(device, WEIR_MEMORY_DEVICE, foreign, 1, &none),
                WEIR_INVALID_ARGUMENT, "minimal:1");
    CHECK_FAILS(weir_buffer_allocate_cached(device, WEIR_MEMORY_DEVICE, NULL, SIZE_MAX, &none),
                WEIR_OUT_OF_MEMORY, "address space");
    weir_stream_release(foreign);
    weir_device_release(other);
}

static void pinned_scratch_is_idle(weir_device *device)
{
    weir_stream *stream = new_stream(device);
    weir_buffer *first;
    weir_buffer *second;
    gate *closed = close_gate(stream);
    CHECK_OK(wr_stream_scratch(stream, WEIR_MEMORY_PINNED, 1024, &first));
    CHECK_OK(weir_stream_fill8(stream, first, 0, 1024, 1));
    weir_buffer_release(first);
    CHECK_OK(wr_stream_scratch(stream, WEIR_MEMORY_PINNED, 1024, &second));
    memset(weir_buffer_host_address(second), 2, 1024);
    open_gate(closed);
    CHECK_OK(weir_stream_synchronize(stream));
    check_filled(second, 0, 1024, 2);
    weir_buffer_release(second);
    weir_stream_release(stream);
}

int main(void)
{
    RUN(a_cached_buffer_keeps_its_device_open);
    RUN_ON_DEVICES(a_loop_on_one_stream_reuses_one_block);
    RUN_ON_DEVICES(what_idles_is_capped);
    RUN_ON_DEVICES(growing_scratch_leaves_little_behind);
    RUN_ON_DEVICES(a_small_buffer_keeps_no_large_segment);
    RUN_ON_DEVICES(a_host_that_runs_ahead_is_held_back);
    RUN_ON_DEVICES(a_backlog_that_is_stuck_is_waited_for_once);
    RUN_ON_DEVICES(small_exports_do_not_pile_up);
    RUN_ON_DEVICES(exported_memory_waits_for_every_stream);
    RUN_ON_DEVICES(exported_memory_comes_back_by_itself);
    RUN_ON_DEVICES(bad_requests_are_refused);
    RUN_ON_DEVICES(pinned_scratch_is_idle);
    return tap_finish();
}
