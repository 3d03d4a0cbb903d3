/* What core does about a capture, on a host backend that pretends to have one. */
#include "hal/core/registry.h"
#include "tests/core/common.h"
#include "tests/support/minimal.h"

#include <unistd.h>

static _Atomic uint64_t current_capture;
static void *_Atomic only_captured; /* If set, other streams are not in the capture. */
static atomic_bool refuses_streams; /* As a default stream is while a blocking one is captured. */
static weir_release_fn destroy_graph;
static void *graph;

static weir_status capture_query(void *device, void *stream, uint64_t *out_capture)
{
    (void)device;
    if (refuses_streams)
        return weir_error_set(WEIR_FAILED_PRECONDITION, 906, "that would disturb a capture");
    *out_capture = !only_captured || stream == only_captured ? current_capture : 0;
    return WEIR_OK;
}

static weir_status capture_attach(void *device, void *stream, weir_release_fn release, void *user)
{
    (void)device, (void)stream;
    destroy_graph = release;
    graph = user;
    return WEIR_OK;
}

static weir_status record_outside_capture(void *device, void *stream, void *event)
{
    CHECK_EQUAL(current_capture, 0);
    return wr_host_backend.event_record(device, stream, event);
}

static weir_status synchronize_outside_capture(void *device, void *stream)
{
    CHECK(!refuses_streams);
    return wr_host_backend.stream_synchronize(device, stream);
}

static weir_stream *open_capturable_stream(const char *name, bool forbid_records)
{
    weir_backend table = wr_host_backend;
    table.name = name;
    table.capture_query = capture_query;
    table.capture_attach = capture_attach;
    table.stream_synchronize = synchronize_outside_capture;
    if (forbid_records)
        table.event_record = record_outside_capture;
    CHECK_OK(weir_backend_register(&table));
    weir_device *device = open_device(name);
    weir_stream *stream = new_stream(device);
    weir_device_release(device);
    CHECK(weir_stream_native(stream) != NULL);
    return stream;
}

static void a_release_waits_for_the_end_of_a_capture(void)
{
    char bytes[4];
    atomic_int deletions = 0;
    weir_stream *stream = open_capturable_stream("strict", true);
    weir_buffer *buffer = counted_buffer(weir_stream_device(stream), bytes, 4, &deletions);
    CHECK_OK(weir_stream_zero(stream, buffer, 0, 4));
    current_capture = 1;
    weir_buffer_release(buffer);
    sleep_for(5);
    CHECK_EQUAL(deletions, 0);
    current_capture = 0;
    await_count(&deletions, 1);
    CHECK_OK(weir_device_drain(weir_stream_device(stream)));
    weir_stream_release(stream);
}

static void a_graph_owns_what_it_captured(void)
{
    char bytes[4];
    atomic_int releases = 0;
    weir_stream *stream = open_capturable_stream("lenient", false);
    weir_device *device = weir_stream_device(stream);
    weir_buffer *buffer = counted_buffer(device, bytes, 4, &releases);
    current_capture = 2;
    CHECK_OK(weir_stream_zero(stream, buffer, 0, 4));
    gate *closed = close_gate(stream);
    CHECK_OK(weir_stream_add_callback(stream, fail_call, &releases, count_release));
    weir_event *event = recorded_event(stream);
    weir_buffer_release(buffer);
    weir_timer *timer;
    CHECK_FAILS(weir_stream_query(stream), WEIR_FAILED_PRECONDITION, "capture");
    CHECK_FAILS(weir_stream_synchronize(stream), WEIR_FAILED_PRECONDITION, "capture");
    CHECK_FAILS(weir_stream_on_completion(stream, note_outcome, NULL), WEIR_FAILED_PRECONDITION,
                "capture");
    CHECK_FAILS(weir_timer_start(stream, 0, &timer), WEIR_FAILED_PRECONDITION, "capture");
    CHECK_FAILS(weir_event_query(event), WEIR_FAILED_PRECONDITION, "capture");
    current_capture = 0;
    CHECK_FAILS(weir_stream_wait_event(stream, event), WEIR_FAILED_PRECONDITION, "has ended");
    open_gate(closed); /* This backend runs what it captures, which stands for a replay. */
    CHECK_FAILS(weir_device_drain(device), WEIR_IO_ERROR, "the disk is full");
    CHECK_EQUAL(releases, 0);
    destroy_graph(graph);
    await_count(&releases, 2);
    weir_event_release(event);
    weir_stream_release(stream);
}

static void a_drain_does_not_wait_for_the_end_of_a_capture(void)
{
    weir_stream *stream = open_capturable_stream("draining", true);
    weir_device *device = weir_device_retain(weir_stream_device(stream));
    current_capture = 3;
    weir_stream_release(stream);
    CHECK_FAILS(weir_device_drain(device), WEIR_FAILED_PRECONDITION, "capture");
    current_capture = 0;
    CHECK_OK(weir_device_drain(device));
    weir_device_release(device);
}

static void a_default_stream_is_left_alone_during_a_capture(void)
{
    weir_stream *owner = open_capturable_stream("implicit", false);
    weir_stream *wrapper = new_wrapper(owner);
    weir_event_release(recorded_event(wrapper));
    refuses_streams = true;
    weir_stream_release(wrapper);
    refuses_streams = false;
    CHECK_OK(weir_device_drain(weir_stream_device(owner)));
    weir_stream_release(owner);
}

static void a_drain_reports_a_replay_whose_stream_is_released(void)
{
    weir_stream *owner = open_capturable_stream("orphaned", false);
    weir_device *device = weir_stream_device(owner);
    weir_stream *wrapper = new_wrapper(owner);
    weir_event *earlier = recorded_event(wrapper);
    CHECK_OK(weir_event_synchronize(earlier));
    gate *closed = close_gate(owner);
    current_capture = 4;
    CHECK_OK(weir_stream_add_callback(wrapper, fail_call, NULL, NULL));
    current_capture = 0;
    weir_stream_release(wrapper);
    open_gate(closed);
    CHECK_FAILS(weir_device_drain(device), WEIR_IO_ERROR, "the disk is full");
    CHECK_OK(weir_device_drain(device));
    CHECK_OK(weir_event_query(earlier));
    destroy_graph(graph);
    weir_event_release(earlier);
    weir_stream_release(owner);
}

static void a_capture_does_not_catch_the_loss_of_another_device(void)
{
    weir_stream *stream = open_capturable_stream("bystander", false);
    weir_stream *side = new_stream(weir_stream_device(stream));
    weir_device *doomed = open_device("minimal");
    weir_stream *source = new_stream(doomed);
    gate *closed = close_gate(source);
    CHECK_OK(weir_stream_wait_stream(side, source));
    minimal_lose(doomed);
    open_gate(closed);
    CHECK_FAILS(weir_stream_synchronize(side), WEIR_DEVICE_LOST, "minimal:0 is lost");
    weir_event *event = recorded_event(side);
    only_captured = weir_stream_native(stream);
    current_capture = 5;
    CHECK_FAILS(weir_stream_wait_event(stream, event), WEIR_DEVICE_LOST, "minimal:0 is lost");
    current_capture = 0;
    only_captured = NULL;
    CHECK_OK(weir_stream_synchronize(stream));
    weir_event_release(event);
    weir_stream_release(source);
    weir_device_release(doomed);
    weir_stream_release(side);
    weir_stream_release(stream);
}

int main(void)
{
    alarm(60);
    RUN(a_release_waits_for_the_end_of_a_capture);
    RUN(a_graph_owns_what_it_captured);
    RUN(a_drain_does_not_wait_for_the_end_of_a_capture);
    RUN(a_default_stream_is_left_alone_during_a_capture);
    RUN(a_drain_reports_a_replay_whose_stream_is_released);
    RUN(a_capture_does_not_catch_the_loss_of_another_device);
    return tap_finish();
}
