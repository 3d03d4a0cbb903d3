/*
 * The streams and events of one run. Each lane records into a ring of events, so a wait only has to
 * say how many records to go back. No event outlives the run, so none crosses into a capture.
 */
#include "hal/core/observer.h"
#include "hal/core/stream.h"
#include "hal/plan/run/runner.h"

weir_status wr_lanes_open(wr_runner *runner, weir_stream *stream)
{
    const weir_executable *executable = runner->executable;
    wr_lanes *lanes =
        wr_allocate(1, sizeof *lanes + executable->event_count * sizeof(weir_event *));
    if (!lanes)
        return WEIR_OUT_OF_MEMORY;
    runner->lanes = lanes;
    lanes->streams[0] = stream;
    for (uint32_t lane = 1; lane < executable->lane_count; lane++) {
        WR_TRY(wr_stream_borrow(stream, executable->device, &lanes->streams[lane]));
        if (wr_device_is_observed(executable->device))
            WR_TRY(weir_stream_set_name(lanes->streams[lane],
                                        wr_lane_name(executable->lanes[lane]).text));
    }
    return WEIR_OK;
}

void wr_lanes_close(wr_runner *runner)
{
    wr_lanes *lanes = runner->lanes;
    for (uint32_t lane = 1; lane < runner->executable->lane_count; lane++) {
        weir_stream *side = lanes->streams[lane];
        const bool forked = lanes->forked >> lane & 1; /* Only a failure leaves it so. */
        if (forked ? wr_stream_join(lanes->streams[0], side) == WEIR_OK : lanes->used >> lane & 1)
            wr_stream_note_join(lanes->streams[0], side);
        weir_stream_release(side);
    }
    for (uint32_t i = 0; i < runner->executable->event_count; i++)
        weir_event_release(lanes->events[i]);
    free(lanes);
}

/* Events are created as they are needed, so that the first work need not wait for them all. */
static weir_status find_event(const wr_runner *runner, uint32_t lane, uint64_t record,
                              weir_event **out_event)
{
    const wr_lane_plan *plan = &runner->executable->lanes[lane];
    weir_event **event = &runner->lanes->events[plan->first_event + record % plan->event_count];
    if (!*event)
        WR_TRY(weir_event_create(runner->executable->device, 0, event));
    *out_event = *event;
    return WEIR_OK;
}

weir_status wr_lanes_wait(wr_runner *runner, const wr_step *step, int64_t iteration,
                          weir_stream **out_stream)
{
    wr_lanes *lanes = runner->lanes;
    *out_stream = lanes->streams[step->lane];
    for (uint32_t i = 0; i < step->wait_count; i++) {
        const wr_wait *wait = &step->waits[i];
        if (wait->step ? iteration < wait->distance : iteration > 0)
            continue;
        weir_event *event;
        WR_TRY(find_event(runner, wait->lane, lanes->records[wait->lane] - wait->back, &event));
        WR_TRY(weir_stream_wait_event(*out_stream, event));
        lanes->forked |= 1U << step->lane;
        lanes->used |= 1U << step->lane;
    }
    return WEIR_OK;
}

weir_status wr_lanes_record(wr_runner *runner, uint32_t lane)
{
    wr_lanes *lanes = runner->lanes;
    weir_event *event;
    WR_TRY(find_event(runner, lane, lanes->records[lane]++, &event));
    return weir_stream_record_event(lanes->streams[lane], event);
}

weir_status wr_lanes_join(wr_runner *runner, uint32_t lanes)
{
    weir_stream *const *streams = runner->lanes->streams;
    for (uint32_t lane = 1; lane < runner->executable->lane_count; lane++)
        if (lanes >> lane & 1)
            WR_TRY(weir_stream_wait_stream(streams[0], streams[lane]));
    runner->lanes->forked = 0;
    return WEIR_OK;
}
