/* Events beside captures, other threads and destroyed streams, where HIP's differ from CUDA's. */
#include "tests/drivers/caller.h"
#include <pthread.h>

enum {
    WORDS = 256,
    SIZE = WORDS * sizeof(uint32_t),
    MILLISECOND = 1000000
};

static weir_event *recorded_event(weir_stream *stream)
{
    weir_event *event;
    CHECK_OK(weir_event_create(weir_stream_device(stream), 0, &event));
    CHECK_OK(weir_stream_record_event(stream, event));
    return event;
}

/* As when a model is warmed up and then captured on the same stream. */
static void a_release_is_watched_during_a_capture(weir_device *device)
{
    NEED(device, WEIR_DEVICE_HAS_CAPTURE);
    static atomic_int deleted;
    const weir_wrap_options options = {sizeof options, .deleter = count_call, .user = &deleted};
    weir_stream *stream = new_stream(device);
    weir_buffer *memory = new_counting_buffer(device, WORDS);
    weir_buffer *buffer;
    deleted = 0;
    CHECK_OK(weir_buffer_wrap(device, weir_buffer_device_address(memory), SIZE, &options, &buffer));
    gate *closed = close_gate(stream);
    CHECK_OK(weir_stream_zero(stream, buffer, 0, SIZE));
    weir_buffer_release(buffer);

    begin_capture(device, weir_stream_native(stream));
    open_gate(closed);
    for (unsigned naps = 0; deleted == 0 && nap(&naps);)
        continue;
    discard_capture(device, weir_stream_native(stream));
    CHECK_EQUAL(deleted, 1);
    weir_buffer_release(memory);
    weir_stream_release(stream);
}

static void an_earlier_event_is_used_during_a_capture(weir_device *device)
{
    NEED(device, WEIR_DEVICE_HAS_CAPTURE);
    weir_stream *stream = new_stream(device);
    weir_stream *side = new_stream(device);
    weir_buffer *src = new_counting_buffer(device, WORDS);
    weir_buffer *dst = new_counting_buffer(device, WORDS);
    gate *closed = close_gate(stream);
    CHECK_OK(weir_stream_fill32(stream, src, 0, SIZE, 6));
    weir_event *awaited = recorded_event(stream);
    weir_event *reused = recorded_event(stream);

    begin_capture(device, weir_stream_native(stream));
    const weir_status polled = weir_event_query(awaited);
    const weir_status results[] = {weir_stream_record_event(stream, reused),
                                   weir_stream_wait_event(side, awaited),
                                   weir_stream_copy(side, dst, 0, src, 0, SIZE)};
    const weir_status early = weir_stream_synchronize_for(side, MILLISECOND);
    open_gate(closed);
    const weir_status late[] = {weir_event_synchronize(awaited),
                                weir_stream_wait_event(side, awaited),
                                weir_stream_wait_event(stream, awaited)};
    discard_capture(device, weir_stream_native(stream));

    CHECK(polled == WEIR_NOT_READY && early == WEIR_TIMED_OUT);
    for (size_t i = 0; i < 3; i++)
        CHECK(results[i] == WEIR_OK && late[i] == WEIR_OK);
    CHECK_OK(weir_stream_synchronize(side));
    check_words(dst, 6, 0);
    weir_event_release(reused);
    weir_event_release(awaited);
    weir_buffer_release(dst);
    weir_buffer_release(src);
    weir_stream_release(side);
    weir_stream_release(stream);
}

static void forked_streams_wait_for_each_other(weir_device *device)
{
    NEED(device, WEIR_DEVICE_HAS_CAPTURE);
    weir_kernel *kernel = new_kernel(device, "add_to_words");
    weir_buffer *buffer = new_counting_buffer(device, WORDS);
    weir_stream *origin = new_stream(device);
    weir_stream *forks[] = {new_stream(device), new_stream(device), new_stream(device)};
    begin_capture(device, weir_stream_native(origin));
    for (size_t i = 0; i < 3; i++)
        CHECK_OK(weir_stream_wait_stream(forks[i], origin));
    for (size_t i = 0; i < 6; i++) {
        CHECK_OK(add_to_words(forks[i % 3], kernel, buffer, 10));
        CHECK_OK(weir_stream_wait_stream(forks[(i + 1) % 3], forks[i % 3]));
    }
    CHECK_OK(weir_stream_wait_stream(origin, forks[0]));
    void *graph = end_capture(device, weir_stream_native(origin));
    replay_graph(device, graph, weir_stream_native(origin));
    check_words(buffer, 60, 1);

    destroy_graph(device, graph);
    for (size_t i = 0; i < 3; i++)
        weir_stream_release(forks[i]);
    weir_stream_release(origin);
    weir_buffer_release(buffer);
    weir_kernel_release(kernel);
}

static void an_event_outlives_its_stream(weir_device *device)
{
    weir_stream *stream = new_stream(device);
    weir_stream *other = new_stream(device);
    weir_event *event = recorded_event(stream);
    weir_stream_release(stream);
    CHECK_OK(weir_device_drain(device));
    CHECK_OK(weir_event_query(event));
    CHECK_OK(weir_event_synchronize(event));
    CHECK_OK(weir_stream_wait_event(other, event));
    CHECK_OK(weir_stream_synchronize(other));
    weir_event_release(event);
    weir_stream_release(other);
}

static void *await_event(void *event)
{
    CHECK_OK(weir_event_synchronize(event));
    return NULL;
}

/* If one of the calls blocks, the gate gives way and the event is seen complete. */
static void a_waiting_thread_blocks_no_other(weir_device *device)
{
    weir_stream *stream = new_stream(device);
    weir_stream *other = new_stream(device);
    gate *closed = close_yielding_gate(stream);
    weir_event *event = recorded_event(stream);
    pthread_t waiter;
    CHECK(pthread_create(&waiter, NULL, await_event, event) == 0);
    for (unsigned naps = 0; naps < 50;)
        nap(&naps);
    const weir_status timed = weir_event_synchronize_for(event, MILLISECOND);
    const weir_status ordered = weir_stream_wait_event(other, event);
    const weir_status polled = weir_event_query(event);
    open_gate(closed);
    CHECK(pthread_join(waiter, NULL) == 0);
    CHECK(timed == WEIR_TIMED_OUT && ordered == WEIR_OK && polled == WEIR_NOT_READY);
    weir_event_release(event);
    weir_stream_release(other);
    weir_stream_release(stream);
}

/* The program's own events usually have no timing. */
static void polls_an_event_without_timing(weir_device *device)
{
    typedef unsigned creator(void **out_event, unsigned flags);
    void *native;
    weir_event *event;
    CALL_DRIVER(device, creator, is_cuda(device) ? "EventCreate" : "EventCreateWithFlags", &native,
                WR_GPU_EVENT_NO_TIMING);
    CHECK_OK(weir_event_wrap(device, native, &event));
    CHECK_OK(weir_event_query(event));
    weir_stream *stream = new_stream(device);
    gate *closed = close_gate(stream);
    CHECK_OK(weir_stream_record_event(stream, event));
    const weir_status polled = weir_event_query(event);
    open_gate(closed);
    CHECK_EQUAL(polled, WEIR_NOT_READY);
    CHECK_OK(weir_event_synchronize(event));
    weir_event_release(event);
    NATIVE(device, event_destroy, native);
    weir_stream_release(stream);
}

static void waiting_for_an_event_returns_a_race(void)
{
    const weir_device_options options = {sizeof options, WEIR_DEVICE_CHECK_RACES};
    weir_device *device;
    CHECK_OK(weir_device_open("host", &options, &device));
    weir_stream *streams[] = {new_stream(device), new_stream(device)};
    for (int timed = 0; timed < 2; timed++) {
        weir_buffer *buffer = new_buffer(device, WEIR_MEMORY_DEVICE, SIZE);
        const weir_use use = {{buffer, 0, 4, 1, {WORDS}, {4}}, WEIR_WRITE};
        CHECK_OK(weir_stream_record_use(streams[0], "first", &use, 1));
        CHECK_OK(weir_stream_record_use(streams[1], "second", &use, 1));
        weir_event *event = recorded_event(streams[1]);
        CHECK_FAILS(timed ? weir_event_synchronize_for(event, UINT64_C(60000) * MILLISECOND)
                          : weir_event_synchronize(event),
                    WEIR_RACE, "second");
        CHECK_OK(weir_event_synchronize(event));
        weir_event_release(event);
        weir_buffer_release(buffer);
    }
    weir_stream_release(streams[0]);
    weir_stream_release(streams[1]);
    weir_device_release(device);
}

int main(void)
{
    RUN(waiting_for_an_event_returns_a_race);
    RUN_ON_DEVICES(a_release_is_watched_during_a_capture);
    RUN_ON_DEVICES(an_earlier_event_is_used_during_a_capture);
    RUN_ON_DEVICES(forked_streams_wait_for_each_other);
    RUN_ON_DEVICES(an_event_outlives_its_stream);
    RUN_ON_DEVICES(a_waiting_thread_blocks_no_other);
    RUN_ON_DEVICES(polls_an_event_without_timing);
    return tap_finish();
}
