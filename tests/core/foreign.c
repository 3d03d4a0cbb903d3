/* The caller's own streams, events and memory, on a host backend that watches how they are used. */
#include "hal/base/thread.h"
#include "hal/core/registry.h"
#include "tests/core/common.h"

#include <weir/dlpack.h>

enum {
    MIB = 1 << 20
};

static void *_Atomic destroyed; /* A handle that the caller no longer has. */
static weir_stream *_Atomic to_release_in_a_wait;
static _Thread_local bool is_caller;

static weir_status record(void *device, void *stream, void *event)
{
    CHECK(stream != destroyed);
    return wr_host_backend.event_record(device, stream, event);
}

static weir_status await(void *device, void *event)
{
    CHECK(event != destroyed);
    return wr_host_backend.event_synchronize(device, event);
}

/* Does, in the middle of a call, what another thread may do at any time. */
static weir_status wait_and_release(void *device, void *stream, void *event)
{
    weir_stream *wrapper = atomic_exchange(&to_release_in_a_wait, NULL);
    if (wrapper) {
        void *native = weir_stream_native(wrapper);
        weir_stream_release(wrapper);
        destroyed = native;
    }
    return wr_host_backend.stream_wait_event(device, stream, event);
}

static weir_status describe_as_per_thread(void *device, void *stream, weir_backend_stream_info *out)
{
    (void)device, (void)stream;
    *out = (weir_backend_stream_info){.per_thread = true};
    return WEIR_OK;
}

static weir_status copy_as_caller(void *device, void *stream, weir_direction direction, void *dst,
                                  const void *src, size_t size)
{
    CHECK(is_caller);
    sleep_for(1); /* Other threads get their chance. */
    return wr_host_backend.copy(device, stream, direction, dst, src, size);
}

static weir_device *open_variant(weir_backend table, const char *name)
{
    table.name = name;
    table.event_record = record;
    table.event_synchronize = await;
    table.stream_wait_event = wait_and_release;
    CHECK_OK(weir_backend_register(&table));
    destroyed = NULL;
    return open_device(name);
}

static void a_pool_does_not_keep_a_wrapper_past_its_release(void)
{
    weir_device *device = open_variant(wr_host_backend, "pooling");
    weir_stream *owner = new_stream(device);
    weir_stream *wrapper = new_wrapper(owner);
    weir_stream *next = new_stream(device);
    weir_pool *pool;
    weir_buffer *buffer;
    CHECK_OK(weir_pool_create(device, &(weir_pool_options){sizeof(weir_pool_options), 256}, &pool));
    gate *closed = close_gate(owner);
    CHECK_OK(weir_pool_allocate(pool, wrapper, 256, &buffer));
    CHECK_OK(weir_stream_zero(wrapper, buffer, 0, 256));
    weir_buffer_release(buffer);
    to_release_in_a_wait = wrapper;
    CHECK_OK(weir_pool_allocate(pool, next, 256, &buffer));
    CHECK(destroyed != NULL);
    destroyed = NULL;
    open_gate(closed);
    weir_buffer_release(buffer);
    weir_pool_release(pool);
    weir_stream_release(next);
    weir_stream_release(owner);
    weir_device_release(device);
}

static atomic_int closings;

static weir_status count_two(int *out_count)
{
    *out_count = 2;
    return WEIR_OK;
}

static void count_closing(void *device)
{
    wr_host_backend.device_close(device);
    closings++;
}

/* The event's device must outlast a call that is as slow as can be. */
static weir_status wait_slowly(void *device, void *stream, void *event)
{
    sleep_for(100);
    CHECK_EQUAL(closings, 0);
    return wr_host_backend.stream_wait_event(device, stream, event);
}

static void a_pool_leaves_a_closing_device_alone(void)
{
    weir_backend table = wr_host_backend;
    table.name = "pair";
    table.count_devices = count_two;
    table.device_close = count_closing;
    table.stream_wait_event = wait_slowly;
    CHECK_OK(weir_backend_register(&table));
    weir_device *device = open_device("pair:0");
    weir_device *closing = open_device("pair:1");
    weir_stream *stream = new_stream(device);
    weir_stream *borrowed;
    weir_pool *pool;
    weir_buffer *buffer;
    CHECK_OK(weir_device_external_stream(closing, &borrowed));
    weir_device_release(closing);
    CHECK_OK(weir_pool_create(device, &(weir_pool_options){sizeof(weir_pool_options), 256}, &pool));
    CHECK_OK(weir_pool_allocate(pool, stream, 256, &buffer));
    CHECK_OK(weir_stream_add_callback(borrowed, take_a_while, NULL, NULL));
    CHECK_OK(weir_stream_zero(borrowed, buffer, 0, 256));
    weir_buffer_release(buffer);
    weir_stream_release(borrowed); /* Its device now closes, once that work is done. */
    CHECK_OK(weir_pool_allocate(pool, stream, 256, &buffer));
    await_count(&closings, 1);
    weir_buffer_release(buffer);
    weir_pool_release(pool);
    weir_stream_release(stream);
    weir_device_release(device);
}

static void a_wait_across_backends_is_done_with_a_wrapped_event_on_return(void)
{
    weir_device *device = open_variant(wr_host_backend, "eventful");
    weir_device *host = open_device("host");
    weir_stream *source = new_stream(device);
    weir_stream *waiting = new_stream(host);
    weir_event *wrapper;
    gate *first = close_gate(source);
    CHECK_OK(weir_stream_wait_stream(waiting, source)); /* The next wait's turn comes late. */
    gate *second = close_gate(source);
    weir_event *event = recorded_event(source);
    CHECK_OK(weir_event_wrap(device, weir_event_native(event), &wrapper));
    CHECK_OK(weir_stream_wait_event(waiting, wrapper));
    weir_event_release(wrapper);
    destroyed = weir_event_native(event);
    open_gate(first);
    CHECK_FAILS(weir_stream_synchronize_for(waiting, 5 * MILLISECOND), WEIR_TIMED_OUT, "");
    open_gate(second);
    CHECK_OK(weir_stream_synchronize(waiting));
    destroyed = NULL;
    weir_event_release(event);
    weir_stream_release(waiting);
    weir_stream_release(source);
    weir_device_release(host);
    weir_device_release(device);
}

static weir_status find_pageable(void *device, const void *address, weir_pointer_info *out)
{
    (void)device, (void)address;
    out->memory = WEIR_MEMORY_PAGEABLE;
    return WEIR_OK;
}

static weir_status know_nothing(void *device, weir_device_key key, int64_t *out_value)
{
    (void)device, (void)key;
    *out_value = 0;
    return WEIR_OK;
}

static void only_the_caller_enqueues_on_a_per_thread_stream(void)
{
    static char bytes[8 * MIB];
    if (wr_processor_count() == 1)
        tap_skip("one processor copies with one thread");
    weir_backend table = wr_host_backend;
    table.device_query = know_nothing;
    table.memory_query = find_pageable;
    table.stream_describe = describe_as_per_thread;
    table.copy = copy_as_caller;
    weir_device *device = open_variant(table, "threaded");
    weir_stream *owner = new_stream(device);
    weir_stream *wrapper = new_wrapper(owner);
    weir_buffer *buffer = new_buffer(device, WEIR_MEMORY_DEVICE, sizeof bytes);
    is_caller = true;
    CHECK_OK(weir_stream_upload(wrapper, buffer, 0, bytes, sizeof bytes));
    CHECK_OK(weir_stream_download(wrapper, bytes, buffer, 0, sizeof bytes));
    weir_buffer_release(buffer);
    weir_stream_release(wrapper);
    weir_stream_release(owner);
    weir_device_release(device);
}

static weir_status refuse_event(void *device, bool timing, void **out_event)
{
    (void)device, (void)timing, (void)out_event;
    return weir_error_set(WEIR_OUT_OF_MEMORY, 2, "there is no room for an event");
}

static void a_download_that_fails_is_done_with_the_callers_memory(void)
{
    static char bytes[4 * MIB];
    weir_backend table = wr_host_backend;
    table.event_create = refuse_event;
    weir_device *device = open_variant(table, "eventless");
    weir_stream *stream = new_stream(device);
    weir_buffer *buffer = new_buffer(device, WEIR_MEMORY_DEVICE, sizeof bytes);
    CHECK_OK(weir_stream_zero(stream, buffer, 0, sizeof bytes));
    CHECK_OK(weir_stream_add_callback(stream, take_a_while, NULL, NULL));
    (void)weir_stream_download(stream, bytes, buffer, 0, sizeof bytes);
    const weir_status on_return = weir_stream_query(stream);
    CHECK_OK(weir_stream_synchronize(stream));
    weir_buffer_release(buffer);
    weir_stream_release(stream);
    weir_device_release(device);
    CHECK_OK(on_return);
}

int main(void)
{
    RUN(a_pool_does_not_keep_a_wrapper_past_its_release);
    RUN(a_pool_leaves_a_closing_device_alone);
    RUN(a_wait_across_backends_is_done_with_a_wrapped_event_on_return);
    RUN(only_the_caller_enqueues_on_a_per_thread_stream);
    RUN(a_download_that_fails_is_done_with_the_callers_memory);
    return tap_finish();
}
