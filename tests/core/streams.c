/* Conformance: order, events, waits, callbacks, failures and timers. */
#include "tests/core/common.h"
#include "tests/support/graphs.h"

#include <string.h>

static void priorities_and_names(weir_device *device)
{
    int64_t highest = 0;
    (void)weir_device_query(device, WEIR_DEVICE_HIGHEST_PRIORITY, &highest);
    weir_stream_options options = {sizeof options, "loads", WEIR_PRIORITY_NUMBER, -1000};
    weir_stream *stream;
    CHECK_OK(weir_stream_create(device, &options, &stream));
    CHECK_EQUAL(weir_stream_priority(stream), highest);
    const char *before = weir_stream_name(stream);
    CHECK_OK(weir_stream_set_name(stream, "stores"));
    CHECK_TEXT(before, "loads");
    CHECK_TEXT(weir_stream_name(stream), "stores");
    weir_stream_release(stream);
    options.priority = WEIR_PRIORITY_LOWEST;
    CHECK_FAILS(weir_stream_create(device, &options, &stream), WEIR_INVALID_ARGUMENT, "-1000");
}

static void held_work_is_pending(weir_device *device)
{
    atomic_int calls = 0;
    weir_stream *stream = new_stream(device);
    weir_event *event = new_event(device, 0);
    CHECK_OK(weir_event_query(event));
    CHECK_OK(weir_stream_wait_event(stream, event));
    gate *closed = close_gate(stream);
    CHECK_OK(weir_stream_add_callback(stream, count_call, &calls, NULL));
    CHECK_OK(weir_stream_record_event(stream, event));
    CHECK_FAILS(weir_stream_query(stream), WEIR_NOT_READY, "at work");
    CHECK_FAILS(weir_event_query(event), WEIR_NOT_READY, "pending");
    CHECK_FAILS(weir_stream_synchronize_for(stream, MILLISECOND), WEIR_TIMED_OUT, "at work");
    CHECK_FAILS(weir_event_synchronize_for(event, MILLISECOND), WEIR_TIMED_OUT, "pending");
    CHECK_EQUAL(calls, 0);
    open_gate(closed);
    CHECK_OK(weir_stream_synchronize_for(stream, UINT64_C(60000) * MILLISECOND));
    CHECK_EQUAL(calls, 1);
    CHECK_OK(weir_event_synchronize(event));
    CHECK_OK(weir_stream_query(stream));
    weir_event_release(event);
    weir_stream_release(stream);
}

/* The wait must hold for the work before the record, and for none after. */
static void check_wait(weir_device *source_device, weir_device *waiting_device)
{
    weir_stream *source = new_stream(source_device);
    weir_stream *waiting = new_independent_stream(waiting_device);
    gate *before = close_gate(source);
    weir_event *event = recorded_event(source);
    gate *after = close_gate(source);
    CHECK_OK(weir_stream_wait_event(waiting, event));
    CHECK_OK(weir_stream_record_event(source, event));
    weir_event_release(event);
    CHECK_FAILS(weir_stream_synchronize_for(waiting, 5 * MILLISECOND), WEIR_TIMED_OUT, "");
    open_gate(before);
    CHECK_OK(weir_stream_synchronize(waiting));
    CHECK_OK(weir_stream_wait_stream(waiting, source));
    CHECK_OK(weir_stream_wait_stream(waiting, waiting));
    weir_stream_release(source);
    CHECK_FAILS(weir_stream_synchronize_for(waiting, 5 * MILLISECOND), WEIR_TIMED_OUT, "");
    open_gate(after);
    CHECK_OK(weir_stream_synchronize(waiting));
    weir_stream_release(waiting);
}

static void a_wait_uses_the_current_record(weir_device *device)
{
    check_wait(device, device);
}

static void waits_cross_devices(weir_device *device)
{
    weir_device *other = open_device("minimal:1");
    check_wait(other, device);
    check_wait(device, other);
    weir_device_release(other);
}

static void a_failure_latches_at_its_place(weir_device *device)
{
    outcome early = {0};
    outcome late = {0};
    weir_stream *stream = new_stream(device);
    gate *closed = close_gate(stream);
    weir_event *before = recorded_event(stream);
    CHECK_OK(weir_stream_on_completion(stream, note_outcome, &early));
    CHECK_OK(weir_stream_add_callback(stream, fail_call, NULL, NULL));
    weir_event *after = recorded_event(stream);
    open_gate(closed);
    CHECK_FAILS(weir_stream_synchronize(stream), WEIR_IO_ERROR, "the disk is full");
    CHECK_EQUAL(weir_error_native_code(), 28);
    CHECK_FAILS(weir_stream_query(stream), WEIR_IO_ERROR, "the disk is full");
    CHECK_FAILS(weir_stream_add_callback(stream, fail_call, NULL, NULL), WEIR_IO_ERROR, "cleared");
    CHECK_OK(weir_stream_on_completion(stream, note_outcome, &late));
    CHECK_FAILS(weir_device_drain(device), WEIR_IO_ERROR, "the disk is full");
    CHECK(early.calls == 1 && early.status == WEIR_OK);
    CHECK(late.calls == 1 && late.status == WEIR_IO_ERROR);

    CHECK_OK(weir_stream_clear_failure(stream));
    CHECK_OK(weir_stream_synchronize(stream));
    CHECK_OK(weir_event_query(before));
    CHECK_FAILS(weir_event_query(after), WEIR_IO_ERROR, "the disk is full");
    CHECK_OK(weir_stream_record_event(stream, after));
    CHECK_OK(weir_event_synchronize(after));
    weir_event_release(before);
    weir_event_release(after);
    weir_stream_release(stream);
}

static void a_failure_reaches_those_who_wait(weir_device *device)
{
    weir_device *other = open_device("minimal:1");
    weir_stream *chain[] = {new_stream(device), new_stream(device), new_stream(device),
                            new_stream(other)};
    weir_stream *spared = new_stream(device);
    weir_stream *latecomer = new_stream(device);
    gate *closed = close_gate(chain[0]);
    CHECK_OK(weir_stream_wait_stream(spared, chain[0]));
    CHECK_OK(weir_stream_add_callback(chain[0], fail_call, NULL, NULL));
    for (int i = 1; i < 4; i++)
        CHECK_OK(weir_stream_wait_stream(chain[i], chain[i - 1]));
    open_gate(closed);
    for (int i = 3; i >= 0; i--)
        CHECK_FAILS(weir_stream_synchronize(chain[i]), WEIR_IO_ERROR, "the disk is full");
    CHECK_OK(weir_stream_synchronize(spared));
    CHECK_OK(weir_stream_wait_stream(latecomer, chain[2]));
    CHECK_FAILS(weir_stream_synchronize(latecomer), WEIR_IO_ERROR, "the disk is full");
    CHECK_OK(weir_stream_clear_failure(chain[1]));
    CHECK_OK(weir_stream_synchronize(chain[1]));
    for (int i = 0; i < 4; i++)
        weir_stream_release(chain[i]);
    weir_stream_release(spared);
    weir_stream_release(latecomer);
    weir_device_release(other);
}

static weir_status answer_not_ready(void *unused)
{
    (void)unused;
    return WEIR_NOT_READY;
}

static void a_failure_never_looks_like_pending_work(weir_device *device)
{
    weir_stream *stream = new_stream(device);
    CHECK_OK(weir_stream_add_callback(stream, answer_not_ready, NULL, NULL));
    CHECK_FAILS(weir_stream_synchronize(stream), WEIR_FAILED_PRECONDITION, "callback");
    weir_stream_release(stream);
}

static void substreams_are_lent_again_while_healthy(weir_device *device)
{
    weir_stream *parent = new_stream(device);
    weir_stream *first;
    weir_stream *second;
    weir_stream *again;
    CHECK_OK(weir_stream_substream(parent, &first));
    CHECK_OK(weir_stream_substream(parent, &second));
    CHECK(first != second);
    weir_stream_release(first);
    CHECK_OK(weir_stream_substream(parent, &again));
    CHECK(again == first);
    gate *closed = close_gate(again);
    CHECK_OK(weir_stream_add_callback(again, fail_call, NULL, NULL));
    weir_stream_release(again);
    open_gate(closed);
    CHECK_FAILS(weir_device_drain(device), WEIR_IO_ERROR, "substream of");
    CHECK_OK(weir_stream_substream(parent, &again));
    CHECK_OK(weir_stream_synchronize(again));
    weir_stream_release(again);
    weir_stream_release(parent);
    weir_stream_release(second);
}

static void a_substream_is_not_lent_again_while_it_is_captured(weir_device *device)
{
    NEED(device, WEIR_DEVICE_HAS_CAPTURE);
    weir_stream *parent = new_stream(device);
    weir_stream *first, *second, *again;
    void *native = weir_stream_native(parent);
    CHECK_OK(weir_stream_substream(parent, &first));
    begin_capture(device, native);
    CHECK_OK(weir_stream_wait_stream(first, parent));
    CHECK_OK(weir_stream_wait_stream(parent, first));
    weir_stream_release(first);
    CHECK_OK(weir_stream_substream(parent, &second));
    const weir_status polled = weir_stream_query(second);
    discard_capture(device, native);
    CHECK_OK(polled);
    CHECK_OK(weir_stream_substream(parent, &again));
    CHECK(again == first);
    weir_stream_release(again);
    weir_stream_release(second);
    weir_stream_release(parent);
}

static void clearing_a_failure_clears_the_substreams_that_were_returned(weir_device *device)
{
    weir_stream *parent = new_stream(device);
    weir_stream *lane;
    gate *closed = close_gate(parent);
    CHECK_OK(weir_stream_add_callback(parent, fail_call, NULL, NULL));
    CHECK_OK(weir_stream_substream(parent, &lane));
    CHECK_OK(weir_stream_wait_stream(lane, parent));
    weir_stream_release(lane);
    open_gate(closed);
    CHECK_OK(weir_stream_clear_failure(parent));
    const weir_status drained = weir_device_drain(device);
    weir_stream_release(parent);
    CHECK_OK(drained);
}

typedef struct reentry {
    weir_stream *stream;
    atomic_int calls;
    atomic_int may_return;
} reentry;

static void call_back_into_weir(void *user, weir_status status)
{
    reentry *state = user;
    CHECK_OK(status);
    CHECK_OK(weir_stream_add_callback(state->stream, count_call, &state->calls, NULL));
    CHECK_OK(weir_stream_synchronize(state->stream));
    CHECK_FAILS(weir_device_drain(weir_stream_device(state->stream)), WEIR_FAILED_PRECONDITION,
                "itself");
    await_count(&state->may_return, 1);
    state->calls++;
}

static void completions_hold_up_nothing(weir_device *device)
{
    reentry busy = {new_stream(device)};
    weir_stream *held = new_stream(device);
    weir_stream *quick = new_stream(device);
    outcome slow = {0};
    outcome fast = {0};
    CHECK_OK(weir_stream_on_completion(busy.stream, call_back_into_weir, &busy));
    await_count(&busy.calls, 1);
    gate *closed = close_gate(held);
    CHECK_OK(weir_stream_on_completion(held, note_outcome, &slow));
    CHECK_OK(weir_stream_on_completion(quick, note_outcome, &fast));
    await_count(&fast.calls, 1);
    CHECK_EQUAL(slow.calls, 0);
    CHECK_FAILS(weir_stream_synchronize_for(busy.stream, MILLISECOND), WEIR_TIMED_OUT, "");
    busy.may_return = 1;
    CHECK_OK(weir_stream_synchronize(busy.stream));
    CHECK_EQUAL(busy.calls, 2);
    weir_stream_release(held);
    open_gate(closed);
    await_count(&slow.calls, 1);
    weir_stream_release(busy.stream);
    weir_stream_release(quick);
}

static void native_handles_can_be_wrapped(weir_device *device)
{
    weir_stream *owner = new_stream(device);
    weir_stream *wrapper;
    if (weir_stream_wrap(device, weir_stream_native(owner), &wrapper) == WEIR_UNSUPPORTED) {
        weir_stream_release(owner);
        tap_skip("%s", weir_error_message());
    }
    char bytes[8];
    atomic_int deletions = 0;
    const weir_use use = {{counted_buffer(device, bytes, 8, &deletions), 0, 8}, WEIR_READ};
    gate *closed = close_gate(owner);
    weir_event *event = recorded_event(owner);
    weir_event *twin;
    CHECK_OK(weir_event_wrap(device, weir_event_native(event), &twin));
    CHECK_FAILS(weir_event_query(twin), WEIR_NOT_READY, "");
    CHECK_OK(weir_stream_record_use(wrapper, "theirs", &use, 1));
    CHECK_FAILS(weir_stream_synchronize_for(wrapper, MILLISECOND), WEIR_TIMED_OUT, "");
    weir_stream_release(wrapper);
    weir_buffer_release(use.view.buffer);
    sleep_for(5);
    CHECK_EQUAL(deletions, 0);
    open_gate(closed);
    CHECK_OK(weir_event_synchronize(twin));
    await_count(&deletions, 1);
    weir_event_release(twin);
    weir_event_release(event);
    weir_stream_release(owner);
}

static void timers_cover_the_work(weir_device *device)
{
    NEED(device, WEIR_DEVICE_HAS_TIMING);
    weir_stream *stream = new_stream(device);
    for (uint32_t flags = 0; flags <= WEIR_TIMER_DELAY; flags++) {
        weir_timer *timer;
        int64_t elapsed = 0;
        CHECK_OK(weir_timer_start(stream, flags, &timer));
        CHECK_OK(weir_stream_add_callback(stream, take_a_while, NULL, NULL));
        CHECK_OK(weir_timer_stop(timer, &elapsed));
        CHECK(elapsed >= 2 * MILLISECOND);
        CHECK_FAILS(weir_timer_stop(timer, &elapsed), WEIR_FAILED_PRECONDITION, "before");
        weir_timer_release(timer);
        CHECK_OK(weir_timer_start(stream, flags, &timer));
        weir_timer_release(timer);
    }
    weir_stream_release(stream);
}

static void elapsed_time_needs_complete_timing_events(weir_device *device)
{
    NEED(device, WEIR_DEVICE_HAS_TIMING);
    weir_stream *stream = new_stream(device);
    weir_event *timed = new_event(device, WEIR_EVENT_TIMING);
    weir_event *plain = recorded_event(stream);
    int64_t elapsed = -1;
    CHECK_FAILS(weir_event_elapsed(plain, timed, &elapsed), WEIR_INVALID_ARGUMENT, "TIMING");
    CHECK_FAILS(weir_event_elapsed(timed, timed, &elapsed), WEIR_FAILED_PRECONDITION, "never");
    gate *closed = close_gate(stream);
    CHECK_OK(weir_stream_record_event(stream, timed));
    CHECK_FAILS(weir_event_elapsed(timed, timed, &elapsed), WEIR_NOT_READY, "pending");
    open_gate(closed);
    CHECK_OK(weir_event_synchronize(timed));
    CHECK_OK(weir_event_elapsed(timed, timed, &elapsed));
    CHECK_EQUAL(elapsed, 0);
    weir_event_release(timed);
    weir_event_release(plain);
    weir_stream_release(stream);
}

int main(void)
{
    RUN_ON_DEVICES(priorities_and_names);
    RUN_ON_DEVICES(held_work_is_pending);
    RUN_ON_DEVICES(a_wait_uses_the_current_record);
    RUN_ON_DEVICES(waits_cross_devices);
    RUN_ON_DEVICES(a_failure_latches_at_its_place);
    RUN_ON_DEVICES(a_failure_reaches_those_who_wait);
    RUN_ON_DEVICES(a_failure_never_looks_like_pending_work);
    RUN_ON_DEVICES(substreams_are_lent_again_while_healthy);
    RUN_ON_DEVICES(a_substream_is_not_lent_again_while_it_is_captured);
    RUN_ON_DEVICES(clearing_a_failure_clears_the_substreams_that_were_returned);
    RUN_ON_DEVICES(completions_hold_up_nothing);
    RUN_ON_DEVICES(native_handles_can_be_wrapped);
    RUN_ON_DEVICES(timers_cover_the_work);
    RUN_ON_DEVICES(elapsed_time_needs_complete_timing_events);
    return tap_finish();
}
