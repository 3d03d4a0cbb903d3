/*
 * The streams and events of one run. Each stream records into a ring of events, so a wait only has
 * to say how many records to go back. A run waits only for records that it made itself, so the next
 * can have its events. A captured run has its own, so that none crosses into a capture or out.
 */
#include "hal/core/observer.h"
#include "hal/core/stream.h"
#include "hal/core/submit.h"
#include "hal/plan/run/runner.h"

static weir_event **exchange_spare_events(weir_executable *executable, weir_event **events)
{
    wr_happens_before(&executable->spare_events);
    events = atomic_exchange(&executable->spare_events, events);
    wr_happens_after(&executable->spare_events);
    return events;
}

weir_status wr_runner_open_streams(wr_runner *runner, weir_stream *stream)
{
    weir_executable *executable = runner->executable;
    uint64_t capture;
    WR_TRY(wr_stream_capture(stream, &capture));
    wr_run_streams *streams = runner->streams = wr_allocate(1, sizeof *streams);
    if (!streams)
        return WEIR_OUT_OF_MEMORY;
    streams->is_captured = capture != 0;
    streams->events = capture ? NULL : exchange_spare_events(executable, NULL);
    if (!streams->events &&
        !(streams->events = wr_allocate(executable->event_count, sizeof(weir_event *))))
        return WEIR_OUT_OF_MEMORY;
    streams->handles[0] = stream;
    for (uint32_t number = 1; number < executable->stream_count; number++) {
        WR_TRY(wr_stream_borrow(stream, executable->device, &streams->handles[number]));
        if (wr_device_is_observed(executable->device))
            WR_TRY(weir_stream_set_name(streams->handles[number],
                                        wr_planned_stream_name(executable->streams[number]).text));
    }
    return WEIR_OK;
}

void wr_runner_close_streams(wr_runner *runner)
{
    wr_run_streams *streams = runner->streams;
    for (uint32_t number = 1; number < runner->executable->stream_count; number++) {
        weir_stream *side = streams->handles[number];
        const bool forked = streams->forked >> number & 1; /* Only a failure leaves it so. */
        if (forked ? wr_stream_join(streams->handles[0], side) == WEIR_OK
                   : streams->used >> number & 1)
            wr_stream_note_join(streams->handles[0], side);
        weir_stream_release(side);
    }
    if (!streams->is_captured)
        streams->events = exchange_spare_events(runner->executable, streams->events);
    wr_events_free(runner->executable, streams->events);
    free(streams);
}

/* Events are created as they are needed, so that the first work need not wait for them all. */
static weir_status find_event(const wr_runner *runner, uint32_t number, uint64_t record,
                              weir_event **out_event)
{
    const wr_planned_stream *plan = &runner->executable->streams[number];
    weir_event **event = &runner->streams->events[plan->first_event + record % plan->event_count];
    if (!*event)
        WR_TRY(weir_event_create(runner->executable->device, 0, event));
    *out_event = *event;
    return WEIR_OK;
}

weir_status wr_runner_wait(wr_runner *runner, const wr_step *step, int64_t iteration,
                           weir_stream **out_stream)
{
    wr_run_streams *streams = runner->streams;
    *out_stream = streams->handles[step->stream];
    for (uint32_t i = 0; i < step->wait_count; i++) {
        const wr_wait *wait = &step->waits[i];
        if (wait->step ? iteration < wait->distance : iteration > 0)
            continue;
        weir_event *event;
        WR_TRY(
            find_event(runner, wait->stream, streams->records[wait->stream] - wait->back, &event));
        WR_TRY(weir_stream_wait_event(*out_stream, event));
        streams->forked |= 1U << step->stream;
        streams->used |= 1U << step->stream;
    }
    return WEIR_OK;
}

weir_status wr_runner_record(wr_runner *runner, uint32_t number)
{
    wr_run_streams *streams = runner->streams;
    weir_event *event;
    WR_TRY(find_event(runner, number, streams->records[number]++, &event));
    return weir_stream_record_event(streams->handles[number], event);
}

weir_status wr_runner_join_streams(wr_runner *runner, uint32_t joined)
{
    weir_stream *const *handles = runner->streams->handles;
    for (uint32_t number = 1; number < runner->executable->stream_count; number++)
        if (joined >> number & 1)
            WR_TRY(weir_stream_wait_stream(handles[0], handles[number]));
    runner->streams->forked = 0;
    return WEIR_OK;
}
