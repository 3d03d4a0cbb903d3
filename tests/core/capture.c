/* What core does about a capture, on a host backend that pretends to have one. */
#include "hal/core/registry.h"
#include "tests/core/common.h"

static _Atomic uint64_t current_capture;
static weir_release_fn destroy_graph;
static void *graph;

static weir_status capture_query(void *device, void *stream, uint64_t *out_capture)
{
    (void)device, (void)stream;
    *out_capture = current_capture;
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

static weir_stream *open_capturable_stream(const char *name, bool forbid_records)
{
    weir_backend table = wr_host_backend;
    table.name = name;
    table.capture_query = capture_query;
    table.capture_attach = capture_attach;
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

int main(void)
{
    RUN(a_release_waits_for_the_end_of_a_capture);
    RUN(a_graph_owns_what_it_captured);
    return tap_finish();
}
